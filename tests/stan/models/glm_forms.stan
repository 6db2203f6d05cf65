// Every regression function beside the same term in plain Stan, and from form 100 on, calls that go
// wrong.
functions {
  int normal_id_glm_setup(data vector y, data matrix x);
  real normal_id_glm_loglik(int plan, real alpha, vector beta, real sigma);
  real normal_id_glm_loglik(int plan, vector alpha, vector beta, vector sigma);
  vector normal_id_glm_pointwise_loglik(int plan, vector alpha, vector beta, vector sigma);

  int bernoulli_logit_glm_setup(array[] int y, data matrix x);
  int bernoulli_logit_glm_setup(int uid, array[] int y, data array[] row_vector x);
  real bernoulli_logit_glm_loglik(int plan, real alpha, vector beta);
  real bernoulli_logit_glm_loglik(int plan, vector alpha, vector beta);
  vector bernoulli_logit_glm_pointwise_loglik(int plan, real alpha, vector beta);

  int binomial_logit_glm_setup(array[] int y, array[] int trials, data matrix x);
  int binomial_logit_glm_setup(array[] int y, int trials, data matrix x);
  real binomial_logit_glm_loglik(int plan, real alpha, vector beta);

  int poisson_log_glm_setup(array[] int y, data matrix x);
  real poisson_log_glm_loglik(int plan, vector alpha, vector beta);

  int neg_binomial_2_log_glm_setup(array[] int y, data matrix x);
  real neg_binomial_2_log_glm_loglik(int plan, real alpha, vector beta, real phi);
  real neg_binomial_2_log_glm_loglik(int plan, vector alpha, vector beta, vector phi);
  vector neg_binomial_2_log_glm_pointwise_loglik(int plan, real alpha, vector beta, real phi);

  int offgrad_matrix_setup(data matrix x);
  vector offgrad_multiply(int plan, vector right);
  matrix offgrad_multiply(int plan, matrix right);
  vector offgrad_multiply_transposed(int plan, vector right);
  matrix offgrad_multiply_transposed(int plan, matrix right);
}
data {
  int form;
  int plain;
  int N;
  int K;
  matrix[N, K] x;
  vector[N] y;
  array[N] int flips;
  array[N] int counts;
  array[N] int trials;
  vector[N] weights;
}
transformed data {
  int gaussian = normal_id_glm_setup(y, x);
  int logistic = bernoulli_logit_glm_setup(flips, x);
  int ragged = binomial_logit_glm_setup(counts, trials, x);
  int even = binomial_logit_glm_setup(counts, 20, x);
  int rates = poisson_log_glm_setup(counts, x);
  int dispersed = neg_binomial_2_log_glm_setup(counts, x);
  int design = offgrad_matrix_setup(x);
  array[N] row_vector[K] x_rows;
  for (i in 1 : N) x_rows[i] = x[i];
  vector[K] known_beta = rep_vector(0.25, K);
}
parameters {
  real alpha;
  vector[N] alphas;
  vector[K] beta;
  real scale;
  vector[N] scales;
  matrix[K, 3] B;
  matrix[N, 2] V;
}
model {
  if (plain) {
    if (form == 1) target += normal_id_glm_lpdf(y | x, alpha, beta, scale);
    if (form == 2) target += normal_id_glm_lpdf(y | x, alphas, beta, scales);
    if (form == 3 || form == 4) target += bernoulli_logit_glm_lpmf(flips | x, alpha, beta);
    if (form == 5) target += bernoulli_logit_glm_lpmf(flips | x, alphas + alpha, 2 * beta);
    if (form == 6) target += binomial_logit_lpmf(counts | trials, alpha + x * beta);
    if (form == 7) target += binomial_logit_lpmf(counts | 20, x * beta);
    if (form == 8) target += poisson_log_glm_lpmf(counts | x, weights, beta);
    if (form == 9) target += poisson_log_glm_lpmf(counts | x, alphas, known_beta);
    if (form == 10) target += neg_binomial_2_log_glm_lpmf(counts | x, alpha, beta, scale);
    if (form == 11) target += neg_binomial_2_log_lpmf(counts | alphas + x * beta, scales);
    for (i in 1 : N) {
      real eta = x[i] * beta;
      if (form == 12) target += weights[i] * normal_lpdf(y[i] | alphas[i] + eta, scales[i]);
      if (form == 13) target += weights[i] * neg_binomial_2_log_lpmf(counts[i] | alpha + eta, scale);
    }
    if (form == 14) target += sum(sin(x * beta)) + sum(sin(x' * alphas));
    if (form == 15) target += sum(sin(x' * sin(x * B))) + sum(sin(x' * V));
    if (form == 16) target += dot_product(x * known_beta, alphas);
  } else {
    if (form == 1) target += normal_id_glm_loglik(gaussian, alpha, beta, scale);
    if (form == 2) target += normal_id_glm_loglik(gaussian, alphas, beta, scales);
    if (form == 3) target += bernoulli_logit_glm_loglik(logistic, alpha, beta);
    if (form == 4)
      target += bernoulli_logit_glm_loglik(bernoulli_logit_glm_setup(7, flips, x_rows), alpha, beta);
    if (form == 5) target += bernoulli_logit_glm_loglik(logistic, alphas + alpha, 2 * beta);
    if (form == 6) target += binomial_logit_glm_loglik(ragged, alpha, beta);
    if (form == 7) target += binomial_logit_glm_loglik(even, 0, beta);
    if (form == 8) target += poisson_log_glm_loglik(rates, weights, beta);
    if (form == 9) target += poisson_log_glm_loglik(rates, alphas, known_beta);
    if (form == 10) target += neg_binomial_2_log_glm_loglik(dispersed, alpha, beta, scale);
    if (form == 11) target += neg_binomial_2_log_glm_loglik(dispersed, alphas, beta, scales);
    if (form == 12)
      target += weights .* normal_id_glm_pointwise_loglik(gaussian, alphas, beta, scales);
    if (form == 13)
      target += weights .* neg_binomial_2_log_glm_pointwise_loglik(dispersed, alpha, beta, scale);
    if (form == 14)
      target += sum(sin(offgrad_multiply(design, beta)))
                + sum(sin(offgrad_multiply_transposed(design, alphas)));
    if (form == 15)
      target += sum(sin(offgrad_multiply_transposed(design, sin(offgrad_multiply(design, B)))))
                + sum(sin(offgrad_multiply_transposed(design, V)));
    if (form == 16) target += dot_product(offgrad_multiply(design, known_beta), alphas);
  }

  if (form == 100) target += poisson_log_glm_loglik(rates, [alpha]', beta);
  if (form == 101) target += normal_id_glm_loglik(gaussian, alphas, beta, [scale]');
  if (form == 102) target += bernoulli_logit_glm_loglik(logistic, alpha, alphas);
  if (form == 103) target += bernoulli_logit_glm_loglik(rates, alpha, beta);
  if (form == 104) target += binomial_logit_glm_setup(counts, {20}, x);
  if (form == 105) target += poisson_log_glm_setup(counts[2 : ], x);
  if (form == 106) target += offgrad_multiply(design, alphas);
  if (form == 107) target += offgrad_multiply_transposed(design, B);
}
generated quantities {
  vector[N] log_lik;
  vector[N] eta;
  real total;
  if (plain) {
    eta = alpha + x * beta;
    for (i in 1 : N) log_lik[i] = bernoulli_logit_lpmf(flips[i] | eta[i]);
    total = sum(log_lik);
  } else {
    eta = alpha + offgrad_multiply(design, beta);
    log_lik = bernoulli_logit_glm_pointwise_loglik(logistic, alpha, beta);
    total = bernoulli_logit_glm_loglik(logistic, alpha, beta);
  }
}
