// Uses every function that a header of format 7 can name and one of format 6 cannot. Never edit it.
functions {
  int matern32_gp_setup(data array[] real x, int state_space);
  int matern32_gp_setup(data array[] real x, int neighbours, int given_order);
  real matern32_gp_lpdf(vector y, int plan, vector theta, real noise_variance);
  real matern32_gp_laplace_bernoulli_logit_lpmf(array[] int y, int plan, real mean, vector theta,
                                                real noise_variance);
  real matern32_gp_laplace_binomial_logit_lpmf(array[] int y, int plan, array[] int trials,
                                               real mean, vector theta, real noise_variance);
  real matern32_gp_laplace_poisson_log_lpmf(array[] int y, int plan, array[] int index,
                                            real mean, vector theta, real noise_variance);
  real matern32_gp_laplace_neg_binomial_2_log_lpmf(array[] int y, int plan, vector mean, real phi,
                                                   vector theta, real noise_variance);
  vector matern32_gp_laplace_bernoulli_logit_draws(int plan, data array[] real x_new,
      data vector normals, array[] int y, data real mean, data vector theta,
      data real noise_variance, data real new_noise_variance);
  vector matern32_gp_laplace_binomial_logit_draws(int plan, data array[] real x_new,
      data vector normals, array[] int y, array[] int trials, data real mean, data vector theta,
      data real noise_variance, data real new_noise_variance);
  vector matern32_gp_laplace_poisson_log_draws(int plan, data array[] real x_new,
      data vector normals, array[] int y, array[] int index, data real mean, data vector theta,
      data real noise_variance, data real new_noise_variance);
  vector matern32_gp_laplace_neg_binomial_2_log_draws(int plan, data array[] real x_new,
      data vector normals, array[] int y, data vector mean, data real phi, data vector theta,
      data real noise_variance, data real new_noise_variance);

  vector parts(vector a, vector b, vector theta) {
    return [theta[1], theta[2] * exp(-squared_distance(a, b))]';
  }
  int parts_gp_setup(data array[] real x);
  vector parts_gp_predict_mean(int plan, data vector y, data array[] real x_new, data vector theta,
                               data real noise_variance, int terms);
}
transformed data {
  int one = matern32_gp_setup({0.0}, 0);
  int series = matern32_gp_setup({0.0, 1.0}, 1), near = matern32_gp_setup({0.0, 1.0}, 1, 1);
  vector[2] theta = [2, 1]';
}
generated quantities {
  array[4] real marginal = {
    matern32_gp_laplace_bernoulli_logit_lpmf({1} | one, 0.3, theta, 0),
    matern32_gp_laplace_binomial_logit_lpmf({2} | one, {7}, 0.3, theta, 0),
    matern32_gp_laplace_poisson_log_lpmf({2, 5} | one, {1, 1}, 0.3, theta, 0),
    matern32_gp_laplace_neg_binomial_2_log_lpmf({4} | one, [0.3]', 3, theta, 0)};
  array[4] real drawn = {
    matern32_gp_laplace_bernoulli_logit_draws(one, {0.0}, [1]', {1}, 0.3, theta, 0, 0)[1],
    matern32_gp_laplace_binomial_logit_draws(one, {0.0}, [1]', {2}, {7}, 0.3, theta, 0, 0)[1],
    matern32_gp_laplace_poisson_log_draws(one, {0.0}, [1]', {2, 5}, {1, 1}, 0.3, theta, 0, 0)[1],
    matern32_gp_laplace_neg_binomial_2_log_draws(one, {0.0}, [1]', {4}, [0.3]', 3, theta, 0, 0)[1]};
  array[2] real by_method = {matern32_gp_lpdf([1, -1]' | series, theta, 1),
                             matern32_gp_lpdf([1, -1]' | near, theta, 1)};
  real part = parts_gp_predict_mean(parts_gp_setup({0.0}), [8]', {1.0}, theta, 1, 2)[1];
}
