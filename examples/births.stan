// Daily births in the United States, as the sum of four Gaussian processes: a trend, a yearly
// season, a weekly pattern, and short-term irregularities. Days count from the first.
//
// Each term is a sum of damped waves, so the kernel has a state-space form, and the cost is linear
// in the number of days.
functions {
#include gp_kernels.stan
  // A pattern of this period that drifts: a wave for each harmonic, each smaller than the last.
  real cycle(real lag, real period, int harmonics, vector theta) {
    real waves = 0;
    for (k in 1 : harmonics) waves += cos(2 * pi() * k / period * lag) / k;
    return square(theta[1]) * exp(-abs(lag) / theta[2]) * waves;
  }
  vector births(vector a, vector b, vector theta) {
    return [matern32_kernel(a, b, theta[1 : 2]), cycle(a[1] - b[1], 365.25, 4, theta[3 : 4]),
            cycle(a[1] - b[1], 7, 3, theta[5 : 6]), exponential_kernel(a, b, theta[7 : 8])]';
  }
  int births_gp_setup(data array[] real x);
  real births_gp_lpdf(vector y, int plan, vector theta, real noise_variance);
  vector births_gp_predict_draws(int plan, data vector y, data array[] real x_new,
                                 data vector normals, data vector theta, data real noise_variance,
                                 data real new_noise_variance, int terms);
}
data {
  int<lower=1> N;
  array[N] real day;
  vector<lower=0>[N] count;
  int<lower=1> K;
  array[3, K] real shown; // the days at which to draw the trend, the season and the weekly pattern
}
transformed data {
  real level = mean(log(count));
  vector[N] y = log(count) - level;
  int plan = births_gp_setup(day);
}
parameters {
  vector<lower=0>[8] theta;
  real<lower=0> sigma;
}
model {
  theta ~ lognormal(log([0.1, 1000, 0.03, 30000, 0.08, 30000, 0.02, 3]), 1);
  sigma ~ lognormal(log(0.02), 1);
  y ~ births_gp(plan, theta, square(sigma));
}
generated quantities {
  array[3] vector[K] part; // births a day for the trend, and factors for the other two
  for (term in 1 : 3) {
    vector[K] normals = to_vector(normal_rng(zeros_vector(K), 1));
    part[term] = exp((term == 1) * level
                     + births_gp_predict_draws(plan, y, shown[term], normals, theta, square(sigma),
                                               1e-12, term));
  }
}
