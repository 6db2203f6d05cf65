real g(vector x, array[] int n) {
  vector[20] v = rep_vector(x[1], 20);
  int k = 0;
  while (1) {
    k += 1;
    if (k > n[1]) break;
    v[k] *= x[2];
    for (j in n) if (v[j] < 0) return v[k]; else if (j) continue; else reject("at ", j);
  }
  return sum(v);
}
