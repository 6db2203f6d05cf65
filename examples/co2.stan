// A Gaussian process for the CO2 record of Mauna Loa: a smooth trend, a yearly season whose shape
// drifts, and short-term irregularities. Times are in years, and concentrations in ppm.
functions {
  real co2(real a, real b, vector theta) {
    real lag = abs(a - b);
    real trend = square(theta[1]) * exp(-0.5 * square(lag / theta[2]));
    real season = square(theta[3])
                  * exp(-0.5 * square(lag / theta[4]) - 2 * square(sin(pi() * lag) / theta[5]));
    real short_term = square(theta[6]) * exp(-lag / theta[7]);
    return trend + season + short_term;
  }
  int co2_gp_setup(data array[] real x);
  real co2_gp_lpdf(vector y, int plan, vector theta, real noise_variance);
  vector co2_gp_predict_draws(int plan, data vector y, data array[] real x_new, data vector normals,
                              data vector theta, data real noise_variance, data real new_noise);
}
data {
  int<lower=1> N;
  array[N] real x;
  vector[N] concentration;
  int<lower=0> N_new;
  array[N_new] real x_new;
}
transformed data {
  vector[N] y = concentration - mean(concentration);
  int plan = co2_gp_setup(x);
}
parameters {
  vector<lower=0>[7] theta;
  real<lower=0> sigma;
}
model {
  theta ~ lognormal(log([50, 50, 2.5, 100, 1.3, 0.6, 0.7]), 0.5);
  sigma ~ lognormal(log(0.2), 0.5);
  y ~ co2_gp(plan, theta, square(sigma));
}
generated quantities {
  vector[N_new] forecast; // a possible future of the measurements, noise included
  {
    vector[N_new] normals; // one by one, since Stan's normal_rng crashes on an empty vector
    for (i in 1 : N_new) normals[i] = std_normal_rng();
    forecast = mean(concentration)
               + co2_gp_predict_draws(plan, y, x_new, normals, theta, square(sigma), square(sigma));
  }
}
