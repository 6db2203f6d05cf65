// A GP's methods and terms, beside the same computations in plain Stan, for test_gp_methods.py.
functions {
#include gp_kernels.stan
  vector parts(vector a, vector b, vector theta) {
    return [matern32_kernel(a, b, theta[1:2]), oscillator_kernel(a, b, theta[3:5])]';
  }
  int parts_gp_setup(data array[] real x, int state_space);
  int parts_gp_setup(data array[] real x, int neighbours, int given_order);
  real parts_gp_lpdf(vector y, int plan, vector theta, real noise_variance);
  vector parts_gp_latent(int plan, vector z, vector theta, real noise_variance);
  vector parts_gp_loo_loglik(int plan, data vector y, data vector theta, data real noise_variance);
  vector parts_gp_predict_mean(int plan, data vector y, data array[] real x_new, data vector theta,
                               data real noise_variance, int terms);
  vector parts_gp_predict_draws(int plan, data vector y, data array[] real x_new,
                                data vector normals, data vector theta, data real noise_variance,
                                data real new_noise_variance, array[] int terms);

  matrix season(array[] real a, array[] real b, vector theta) {
    matrix[size(a), size(b)] d;
    real omega = 2 * pi() / theta[5];
    for (i in 1:size(a)) for (j in 1:size(b)) d[i, j] = abs(a[i] - b[j]);
    return theta[3]^2 * exp(-d / theta[4]) .* (cos(omega * d) + sin(omega * d) / (omega * theta[4]));
  }
  matrix whole(array[] real t, vector theta, real noise) {
    return add_diag(gp_matern32_cov(t, theta[1], theta[2]) + season(t, t, theta), noise);
  }
}
data {
  int N, P, plain, state_space, neighbours, term;
  array[N] real t;
  array[P] real t_new;
  vector[N] y;
  vector[P] normals;
}
transformed data {
  int plan = neighbours ? parts_gp_setup(t, neighbours, 1) : parts_gp_setup(t, state_space);
}
parameters {
  vector[5] theta;
  real noise;
  vector[N] z;
}
model {
  if (plain) {
    matrix[N, N] L = cholesky_decompose(whole(t, theta, noise));
    target += multi_normal_cholesky_lpdf(y | L * z, L);
  } else {
    target += parts_gp_lpdf(y - parts_gp_latent(plan, z, theta, noise) | plan, theta, noise);
  }
}
generated quantities {
  vector[P] trend, drawn;
  vector[N] left_out;
  if (plain) {
    matrix[N, N] precision = inverse_spd(whole(t, theta, noise));
    matrix[P, N] cross = season(t_new, t, theta);
    matrix[P, P] spread = add_diag(season(t_new, t_new, theta) - quad_form(precision, cross'), 0.01);
    trend = gp_matern32_cov(t_new, t, theta[1], theta[2]) * precision * y;
    drawn = cross * precision * y + cholesky_decompose(symmetrize_from_lower_tri(spread)) * normals;
    for (i in 1:N)
      left_out[i] = normal_lpdf(precision[i] * y / precision[i, i] | 0, inv_sqrt(precision[i, i]));
  } else {
    trend = parts_gp_predict_mean(plan, y, t_new, theta, noise, term);
    drawn = parts_gp_predict_draws(plan, y, t_new, normals, theta, noise, 0.01, {2});
    left_out = parts_gp_loo_loglik(plan, y, theta, noise);
  }
}
