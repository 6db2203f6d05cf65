// Gaussian processes as users write them, for test_term_gps.py.
data {
  int<lower=1> N;
  array[N] real t;
  array[N] vector[2] x;
  vector[N] y;
  array[3] vector[N] Y;
  matrix[N, N] distances;
}
transformed data {
  matrix[N, N] fixed = exp(-distances);
}
parameters {
  real<lower=0> a, l;
  real s;
  vector<lower=0>[3] v;
  vector[N] z;
}
transformed parameters {
  cov_matrix[size(x)] K = add_diag(gp_matern32_cov(x, a, l), v[1]);
  cov_matrix[N] only_checked = add_diag(gp_exponential_cov(t, a, l), s);
  cholesky_factor_cov[N] L = cholesky_decompose(add_diag(gp_exp_quad_cov(t, a, v[2]), 1e-3));
  vector[N] f = L * z;
  corr_matrix[2] Omega = [[1, tanh(s)], [tanh(s), 1]];
  cholesky_factor_corr[2] root = cholesky_decompose(Omega);
  cholesky_factor_cov[3, 2] tall = append_row(root, [a, l]);
}
model {
  y ~ multi_normal(f, K);
  Y ~ multi_normal_cholesky(rep_vector(tall[3, 1], N), L);
  for (m in 1:3) Y[m] ~ multi_normal_cholesky(v[m] * z, L);
  z ~ multi_normal(rep_vector(0, N), fixed);
  y ~ multi_normal(rep_vector(0, N), fixed);
}
