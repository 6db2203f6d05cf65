// A GP and a population of growth curves. They share no parameter, so each has its own posterior.
functions {
  real smooth(real a, real b, vector theta) {
    return square(theta[1]) * exp(-0.5 * square((a - b) / theta[2]));
  }
  int smooth_gp_setup(data array[] real x);
  real smooth_gp_lpdf(vector y, int plan, vector theta, real noise_variance);

  real growth_obs_lpdf(real seen, vector y, real sigma) { return normal_lpdf(seen | y[1], sigma); }
  int growth_ode_setup(data array[,] real seen, data real t0, data array[] real ts);
  real growth_ode_loglik(int plan, matrix y0, vector p, real sigma);
  vector growth(real t, vector y, vector p) { return p[1] * y .* (1 - y / p[2]); }
}
data {
  array[25] real x;
  vector[25] y;
  array[5] real ts;
  matrix[4, 1] y0;
  array[4, 5] real seen;
}
transformed data {
  int gp_plan = smooth_gp_setup(x);
  int ode_plan = growth_ode_setup(seen, 0, ts);
}
parameters {
  vector[3] gp; // the logs of the magnitude, the length scale and the noise's deviation
  vector[3] ode; // the logs of the rate, the capacity and the noise's deviation
}
model {
  gp ~ normal(0, 0.7);
  ode ~ normal(0, 0.7);
  y ~ smooth_gp(gp_plan, exp(gp[1:2]), exp(2 * gp[3]));
  target += growth_ode_loglik(ode_plan, y0, exp(ode[1:2]), exp(ode[3]));
}
