// Calls every function and uses every role that a header of format 4 can name. Never edit it.
// Each `gap` is a distance from a closed form or from plain Stan, and each `is` holds.
functions {
  vector f(real t, vector y, real k, data real c) { return -k * c * y; }
  vector f_dose(int cmt, real amt, real bio, data real salt) {
    return [amt == 3 ? amt : bio * salt * amt]';
  }
  vector f_init(vector y0, real gain, data real base) { return base + gain * y0; }
  real f_obs_lpdf(vector z, vector y, real s, data real w) { return normal_lpdf(z | y, s * w); }
  int f_ode_setup(int uid, data matrix z, data real t0, data vector ts, array[] int counts,
                  data real c, data real salt, data real base, data real w, data real rtol,
                  data real atol, array[] int outputs, data vector mass, data vector time,
                  data vector amt, array[] int dose_counts, array[] int cmt, data vector rate,
                  array[] int evid, data vector ii, array[] int addl, array[] int ss,
                  array[] int before_records);
  real f_ode_loglik(int plan, vector y0, real k, real bio, real gain, real s);
  vector f_ode_member_loglik(int plan, vector y0, real k, real bio, real gain, real s);
  matrix f_ode_solve(int plan, vector y0, real k, real bio, real gain);

  vector g(real t, vector y) { return -y; }
  int g_ode_setup(data real t0, data vector ts);
  int g_ode_setup(data real t0, data vector ts, data real rtol);
  int g_ode_setup(data real t0, data row_vector ts, data real atol);
  int g_ode_setup(data real t0, data vector ts, int max_steps);
  int g_ode_setup(data real t0, data row_vector ts, int stiff);
  int g_ode_setup(data real t0, data array[] real ts, int single_precision);
  array[,] vector g_ode_solve(int plan, vector y0);
  matrix g_ode_statistics(int plan, data vector y0);

  real k(real a, real b, real rho, data real height) {
    return height ^ 2 * exp(-0.5 * square((a - b) / rho));
  }
  int k_gp_setup(data array[] real x, data real height);
  real k_gp_lpdf(vector y, int plan, real rho, real noise_variance);
  vector k_gp_latent(int plan, vector z, real rho, real noise_variance);
  matrix k_gp_cholesky(int plan, real rho, real noise_variance);
  vector k_gp_predict_mean(int plan, data vector y, data array[] real x_new, data real rho,
                           data real noise_variance);
  vector k_gp_predict_variance(int plan, data array[] real x_new, data real rho,
                               data real noise_variance, data real new_noise_variance);
  matrix k_gp_predict_covariance(int plan, data array[] real x_new, data real rho,
                                 data real noise_variance);
  vector k_gp_predict_draws(int plan, data vector y, data array[] real x_new, data vector normals,
                            data real rho, data real noise_variance, data real new_noise_variance);
  vector k_gp_loo_loglik(int plan, data vector y, data real rho, data real noise_variance);
  vector k_gp_loo_mean(int plan, data vector y, data real rho, data real noise_variance);
  vector k_gp_loo_variance(int plan, data real rho, data real noise_variance);
  int exp_quad_gp_setup(data array[] real x, array[] int counts);
  vector exp_quad_gp_group_loglik(int plan, vector y, vector theta, real noise_variance);
  matrix cov_exp_quad_cholesky(data array[] real x, real magnitude, real length_scale,
                               real noise_variance);
  matrix offgrad_cholesky_decompose(matrix K);

  int normal_id_glm_setup(data vector y, data matrix x);
  real normal_id_glm_loglik(int plan, real alpha, vector beta, real sigma);
  vector normal_id_glm_pointwise_loglik(int plan, real alpha, vector beta, real sigma);
  int bernoulli_logit_glm_setup(array[] int y, data matrix x);
  real bernoulli_logit_glm_loglik(int plan, real alpha, vector beta);
  vector bernoulli_logit_glm_pointwise_loglik(int plan, real alpha, vector beta);
  int binomial_logit_glm_setup(array[] int y, int trials, data matrix x);
  real binomial_logit_glm_loglik(int plan, real alpha, vector beta);
  vector binomial_logit_glm_pointwise_loglik(int plan, real alpha, vector beta);
  int poisson_log_glm_setup(array[] int y, data matrix x);
  real poisson_log_glm_loglik(int plan, real alpha, vector beta);
  vector poisson_log_glm_pointwise_loglik(int plan, real alpha, vector beta);
  int neg_binomial_2_log_glm_setup(array[] int y, data matrix x);
  real neg_binomial_2_log_glm_loglik(int plan, real alpha, vector beta, real phi);
  vector neg_binomial_2_log_glm_pointwise_loglik(int plan, real alpha, vector beta, real phi);
  int offgrad_matrix_setup(data matrix x);
  vector offgrad_multiply(int plan, vector right);
  vector offgrad_multiply_transposed(int plan, vector right);

  real apart(matrix a, matrix b) { return sum(abs(a - b)); }
  real apart(vector a, vector b) { return sum(abs(a - b)); }
  real apart(real whole, vector parts, real exact) { return hypot(whole - exact, sum(parts) - exact); }
}
transformed data {
  vector[2] y = [0.3, -0.8]';
  array[2] real points = {0, 1};
  int gp = k_gp_setup(points, 2);
}
parameters {
  real level;
}
model {
  y - level ~ k_gp(gp, 1, 0.5);
}
generated quantities {
  vector[3] gap_ode;
  array[5] int is_heeded; // rtol, atol, max_steps, stiff and single_precision
  vector[12] gap_gp;
  vector[7] gap_glm;
  {
    // Both states start at 2.5. The first decays at rate 1/2, and the second, which is dosed, at 1.
    real dosed = 1.5 * (exp(-1.5) + exp(-1) + 1) + 12 * (exp(-0.25) - exp(-0.5));
    matrix[2, 2] exact = [[2.5 * exp(-2) + dosed, 2.5 * exp(-1)], [2.5 * exp(-1), 2.5 * exp(-0.5)]];
    int plan = f_ode_setup(7, [[1, 2], [3, 4]], 0, [2, 1]', {1, 1}, 4, 3, 0.5, 2, 1e-11, 1e-11,
                           {2, 1}, [2, 1]', [0.5, 1.25, 1.5, 2]', [1, 5, 3, 1]', {4, 0},
                           {2, 2, 2, 2}, [0, 0, 12, 0]', {1, 2, 1, 1}, [0.5, 0, 0, 0]',
                           {1, 0, 0, 0}, {0, 0, 0, 0}, {0, 0, 0, 1});
    gap_ode[1] = apart(f_ode_solve(plan, [1, 1]', 0.25, 0.5, 2), exact);
    gap_ode[2] = apart(f_ode_loglik(plan, [1, 1]', 0.25, 0.5, 2, 0.7),
                       f_ode_member_loglik(plan, [1, 1]', 0.25, 0.5, 2, 0.7),
                       normal_lpdf([1, 3, 2, 4] | to_vector(exact), 1.4));
  }
  {
    int usual = g_ode_setup(0, [5]');
    int relative = g_ode_setup(0, [5]', 1e-11);
    int absolute = g_ode_setup(0, [5], 1e-20);
    gap_ode[3] = abs(g_ode_solve(relative, [1e9]')[1, 1, 1] / (1e9 * exp(-5)) - 1);
    // The one tolerance that matters at each size of the state.
    is_heeded[1] = g_ode_statistics(relative, [1e9]')[1, 2] > g_ode_statistics(usual, [1e9]')[1, 2];
    is_heeded[2] = g_ode_statistics(absolute, [1e-9]')[1, 2] > g_ode_statistics(usual, [1e-9]')[1, 2];
    is_heeded[3] = g_ode_statistics(g_ode_setup(0, [5]', 2), [1]')[1, 1] == 4;
    // The explicit method is stable only for steps below about 3.5.
    is_heeded[4] = g_ode_statistics(g_ode_setup(0, [1e4], 1), [1]')[1, 2] < 1000;
    is_heeded[5] = fmod(g_ode_solve(g_ode_setup(0, {0.5}, 1), [1]')[1, 1, 1], 2 ^ -24) == 0;
  }
  {
    real cross = 4 * exp(-0.5);
    matrix[2, 2] L = [[sqrt(4.5), 0], [cross / sqrt(4.5), sqrt(4.5 - cross ^ 2 / 4.5)]];
    vector[2] loo_mean = cross / 4.5 * reverse(y);
    real toward = 4 * exp(-0.125); // from either point to 0.5
    real mean_new = toward * sum(y) / (4.5 + cross);
    real variance_new = 4 - 2 * toward ^ 2 / (4.5 + cross);
    gap_gp[1] = apart(k_gp_latent(gp, y, 1, 0.5), L * y);
    gap_gp[2] = apart(k_gp_cholesky(gp, 1, 0.5), L);
    gap_gp[3] = apart(cov_exp_quad_cholesky(points, 2, 1, 0.5), L);
    gap_gp[4] = apart(offgrad_cholesky_decompose([[4.5, cross], [cross, 4.5]]), L);
    gap_gp[5] = apart(k_gp_predict_mean(gp, y, {0.5}, 1, 0.5), [mean_new]');
    gap_gp[6] = apart(k_gp_predict_variance(gp, {0.5}, 1, 0.5, 0.1), [variance_new + 0.1]');
    gap_gp[7] = apart(k_gp_predict_covariance(gp, {0.5}, 1, 0.5), [[variance_new]]);
    gap_gp[8] = apart(k_gp_predict_draws(gp, y, {0.5}, [2]', 1, 0.5, 0.1),
                      [mean_new + 2 * sqrt(variance_new + 0.1)]');
    gap_gp[9] = apart(k_gp_loo_mean(gp, y, 1, 0.5), loo_mean);
    gap_gp[10] = apart(k_gp_loo_variance(gp, 1, 0.5), rep_vector(L[2, 2] ^ 2, 2));
    gap_gp[11] = abs(sum(k_gp_loo_loglik(gp, y, 1, 0.5)) - normal_lpdf(y | loo_mean, L[2, 2]));
    gap_gp[12] = apart(exp_quad_gp_group_loglik(exp_quad_gp_setup(points, {1, 1}), y, [2, 1]', 0.5),
                       [normal_lpdf(y[1] | 0, L[1, 1]), normal_lpdf(y[2] | 0, L[1, 1])]');
  }
  {
    matrix[2, 2] x = [[1, 2], [-1, 0.5]];
    array[2] int n = {1, 0};
    vector[2] eta = 0.2 + x * y;
    int plan = normal_id_glm_setup(y, x);
    gap_glm[1] = apart(normal_id_glm_loglik(plan, 0.2, y, 3),
                       normal_id_glm_pointwise_loglik(plan, 0.2, y, 3), normal_lpdf(y | eta, 3));
    plan = bernoulli_logit_glm_setup(n, x);
    gap_glm[2] = apart(bernoulli_logit_glm_loglik(plan, 0.2, y),
                       bernoulli_logit_glm_pointwise_loglik(plan, 0.2, y),
                       bernoulli_logit_lpmf(n | eta));
    plan = binomial_logit_glm_setup(n, 4, x);
    gap_glm[3] = apart(binomial_logit_glm_loglik(plan, 0.2, y),
                       binomial_logit_glm_pointwise_loglik(plan, 0.2, y),
                       binomial_logit_lpmf(n | 4, eta));
    plan = poisson_log_glm_setup(n, x);
    gap_glm[4] = apart(poisson_log_glm_loglik(plan, 0.2, y),
                       poisson_log_glm_pointwise_loglik(plan, 0.2, y), poisson_log_lpmf(n | eta));
    plan = neg_binomial_2_log_glm_setup(n, x);
    gap_glm[5] = apart(neg_binomial_2_log_glm_loglik(plan, 0.2, y, 3),
                       neg_binomial_2_log_glm_pointwise_loglik(plan, 0.2, y, 3),
                       neg_binomial_2_log_lpmf(n | eta, 3));
    plan = offgrad_matrix_setup(x);
    gap_glm[6] = apart(offgrad_multiply(plan, y), x * y);
    gap_glm[7] = apart(offgrad_multiply_transposed(plan, y), x' * y);
  }
}
