vector f(real t, vector y, data matrix a, real d) {
  int n = rows(y);
  vector[n] dy = a * y - mean(y);
  matrix[n, n] m;
  real total = 0;
  for (i in 2:n - 1) {
    real flux = d * (y[i + 1] - y[i]);
    dy[i] += flux;
    dy[i + 1] -= flux;
    total += square(y[i]);
  }
  for (j in 1:n)
    for (i in 1:n) m[i, j] = i == j ? y[i] : a[j, i];
  dy[1:2] = [total, normal_lpdf(y | 0, d)]';
  return dy + reverse(m[:, 2]) + append_row(y[2:], 0);
}
