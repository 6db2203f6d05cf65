vector f(real t, vector y, data matrix a, real d) {
  matrix[rows(y), rows(y)] m = a;
  vector[rows(y)] dy;
  int k = 1;
  for (i in 1:rows(y)) {
    m[i] = d * a[i] + y';
    if (i == 1) continue;
    dy[k] = dot_product(a[i], y);
    for (j in 1:2) dy[k] += y[j];
  }
  return dy + m[1]' + linspaced_vector(rows(y), 0, 1);
}
