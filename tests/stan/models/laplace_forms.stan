// Stan's own Laplace functions, and offgrad's declared ones beside the same models in Stan's.
functions {
  int matern32_gp_setup(data array[] vector x);
  real matern32_gp_laplace_poisson_log_lpmf(array[] int y, int plan, vector mean, vector theta,
                                            real noise_variance);
  real matern32_gp_laplace_binomial_logit_lpmf(array[] int y, int plan, array[] int trials,
                                               real mean, vector theta, real noise_variance);
  real matern32_gp_laplace_neg_binomial_2_log_lpmf(array[] int y, int plan, array[] int index,
                                                   real mean, real phi, vector theta,
                                                   real noise_variance);
  vector matern32_gp_laplace_poisson_log_draws(int plan, data array[] vector x_new,
                                               data vector normals, array[] int y,
                                               data vector mean, data vector theta,
                                               data real noise_variance,
                                               data real new_noise_variance);

  matrix covariance(array[] vector x, vector theta, real jitter) {
    return add_diag(gp_matern32_cov(x, theta[1], theta[2]), jitter);
  }
  // Its print keeps it from being a term.
  matrix noted(array[] vector x, vector theta, real jitter) {
    if (jitter < 0) print(jitter);
    return covariance(x, theta, jitter);
  }
  real fit(vector f, int kind, array[] int y, array[] int index, real mu, real phi) {
    if (kind == 1) return neg_binomial_2_log_lpmf(y | mu + f[index], phi);
    if (kind == 2) return binomial_logit_lpmf(y[1 : rows(f)] | 40, mu + f);
    if (kind == 3) return student_t_lpdf(to_vector(y) | 3, mu + f[index], phi);
    if (phi > 0) reject("the likelihood rejects");
    return 0;
  }
}
data {
  int form, n, rows;
  array[n] vector[2] x;
  array[rows] int y, index;
}
transformed data {
  int plan = matern32_gp_setup(x);
  array[n] int first = y[1 : n], each = linspaced_int_array(n, 1, n);
  array[n] int trials = rep_array(40, n);
}
parameters {
  vector<lower=0>[2] theta;
  real mu;
  real<lower=0> phi;
  vector[n] means;
}
model {
  real jitter = 0.01 * phi;
  if (form <= 4)
    target += 2 * laplace_marginal_tol(fit, (form, y, index, mu, phi), 1, covariance,
                                       (x, theta, jitter),
                                       (rep_vector(0, n), 1e-12, 100, form == 3 ? 3 : 1, 100, 1));
  if (form == 5)
    target += 2 * laplace_marginal_tol_poisson_log_lpmf(first | each, means, 1, covariance,
                                                        (x, theta, jitter),
                                                        (means, 1e-12, 100, 1, 100, 1));
  if (form == 6)
    first ~ laplace_marginal_bernoulli_logit(trials, means, 1, noted, (x, theta, jitter));
  if (form == 11)
    target += 2 * matern32_gp_laplace_neg_binomial_2_log_lpmf(y | plan, index, mu, phi, theta, jitter);
  if (form == 12)
    target += 2 * matern32_gp_laplace_binomial_logit_lpmf(first | plan, trials, mu, theta, jitter);
  if (form == 15)
    target += 2 * matern32_gp_laplace_poisson_log_lpmf(first | plan, means, theta, jitter);
}
generated quantities {
  vector[n] f;
  if (form < 10) {
    f = laplace_latent_poisson_log_rng(first, each, means, 1, covariance, (x, theta, 0));
  } else {
    vector[n] normals = to_vector(normal_rng(rep_vector(0, n), 1));
    f = matern32_gp_laplace_poisson_log_draws(plan, x, normals, first, means, theta, 0, 0);
  }
}
