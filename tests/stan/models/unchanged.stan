// A program that knows nothing of offgrad, with statements that move and some that must stay.
functions {
  real tilted_lpdf(vector y, vector mean, real scale) {
    return normal_lupdf(y | mean, scale) + 0.1 * sum(y - mean);
  }
  real part_lpmf(array[] int count, int start, int end, vector rate) {
    return poisson_log_lupmf(count | rate[start : end]);
  }
  vector decay(real t, vector u, real rate) { return -rate * u; }
  real shown(real x) { print("shown ", x); return x; }
}
data {
  int N, G;
  array[N] int<lower=1, upper=G> group;
  array[N] int count;
  vector[N] y;
  real least;
  array[7] real broken;
  int is_loud;
  tuple(real, real) prior;
}
transformed data {
  vector[N] class = linspaced_vector(N, -1, 1);
}
parameters {
  vector[G] z;
  real<lower=0> tau, sigma;
  real slope;
  simplex[3] share;
  real rate;
}
transformed parameters {
  vector<lower=least>[N] expected = tau * z[group] + slope * class;
  row_stochastic_matrix[3, 3] spread = rep_matrix(share', 3);
  real left = lambert_w0(ode_rk45(decay, [1]', 0, {0.5}, rate)[1, 1]);
  simplex[3] turned = reverse(share) * (1 + broken[1]);
  array[2] ordered[2] steps = {[0, 1]', [slope, slope + 1 - broken[2]]'};
  positive_ordered[2] heights = [sigma * (1 - broken[3]), sigma * (2 - broken[4])]';
  unit_vector[2] heading = [cos(slope), sin(slope) + broken[5]]';
  sum_to_zero_vector[2] balance = [slope, broken[6] - slope]';
  array[1] matrix<upper=1>[1, 2] capped = {[[0, broken[7]]]};
}
model {
  real before = slope;
  target += -square(before);
  before = slope + spread[3, 3];
  if (is_loud) target += 0.01 * shown(before);
  z ~ std_normal();
  tau ~ normal(prior.1, prior.2);
  sigma ~ gamma(2, 3);
  rate ~ normal(1, 0.5) T[-9, ];
  {1, 2} ~ poisson(sigma);
  turned ~ dirichlet([2, 3, 4]');
  y ~ tilted(expected + left, sigma);
  if (slope > 0) count[1] ~ poisson(2 + slope);
  target += reduce_sum(part_lupmf, count, 1, 0.1 * expected);
}
generated quantities {
  real drawn = normal_rng(expected[1], sigma);
}
