// A factor model of test scores, with the factors integrated out and means that depend on age.
data {
  int<lower=1> N, P, D;
  array[N] vector[P] y;
  vector[N] age;
}
parameters {
  vector[P] level, slope;
  cholesky_factor_cov[P, D] loadings;
  vector<lower=0>[P] uniqueness;
}
transformed parameters {
  cov_matrix[P] Sigma = add_diag(tcrossprod(loadings), square(uniqueness));
}
model {
  level ~ normal(0, 5);
  slope ~ std_normal();
  to_vector(loadings) ~ std_normal();
  uniqueness ~ lognormal(0, 1);
  for (n in 1 : N)
    y[n] ~ multi_normal(level + slope * age[n], Sigma);
}
