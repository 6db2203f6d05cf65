// gp-laplace in plain Stan, for stan_peers.py. It needs CmdStan 2.39.
functions {
  matrix covariance(array[] vector x, real magnitude, real length_scale) {
    return gp_matern32_cov(x, magnitude, length_scale);
  }
  real likelihood(vector f, array[] int y) {
    return poisson_log_lpmf(y | 1 + f);
  }
}
data {
  int n;
}
transformed data {
  array[n] vector[2] x;
  array[n] int y;
  for (i in 1 : n) {
    x[i] = 10 * [fmod(i * sqrt(2), 1), fmod(i * sqrt(3), 1)]';
    y[i] = to_int(floor(2 * fmod(i * sqrt(5), 1) * exp(1 + sin(x[i, 1]) * cos(x[i, 2]))));
  }
}
parameters {
  real<offset=1.3> magnitude;
  real<offset=0.7> length_scale;
}
model {
  target += laplace_marginal(likelihood, (y, ), 1, covariance, (x, magnitude, length_scale));
}
