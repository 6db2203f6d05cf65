// Trees in the cells of a forest plot. Their counts are Poisson, and the log of the rate is a
// regression on the terrain plus a Gaussian process. The Laplace approximation integrates that
// process out, so the sampler has five parameters, and not one for each cell.
functions {
  int matern32_gp_setup(data array[] vector x);
  real matern32_gp_laplace_poisson_log_lpmf(array[] int y, int plan, vector mean, vector theta,
                                            real noise_variance);
  vector matern32_gp_laplace_poisson_log_draws(int plan, data array[] vector x_new,
                                               data vector normals, array[] int y,
                                               data vector mean, data vector theta,
                                               data real noise_variance,
                                               data real new_noise_variance);
}
data {
  int<lower=1> N;
  array[N] vector[2] centre; // in metres
  matrix[N, 2] terrain;      // the elevation and the slope, standardised
  array[N] int<lower=0> count;
}
transformed data {
  int plan = matern32_gp_setup(centre);
}
parameters {
  real level;
  vector[2] beta;
  vector<lower=0>[2] theta; // the magnitude, and the length scale in metres
}
model {
  level ~ normal(1, 2);
  beta ~ std_normal();
  theta ~ lognormal(log([1, 100]), 0.7);
  count ~ matern32_gp_laplace_poisson_log(plan, level + terrain * beta, theta, 0);
}
generated quantities {
  vector[N] rate;
  {
    vector[N] mu = level + terrain * beta;
    vector[N] normals = to_vector(normal_rng(zeros_vector(N), 1));
    rate = exp(mu + matern32_gp_laplace_poisson_log_draws(plan, centre, normals, count, mu, theta,
                                                          0, 1e-8));
  }
}
