// GP regression, for simulation-based calibration. scripts/calibrate.py simulates its data.
functions {
  int matern32_gp_setup(data array[] real x);
  real matern32_gp_lpdf(vector y, int plan, vector theta, real noise_variance);
}
data {
  int N;
  array[N] real x;
  vector[N] y;
  int mistaken; // 1 passes the noise's deviation for its variance
}
transformed data {
  int plan = matern32_gp_setup(x);
}
parameters {
  real<lower=0> magnitude;
  real<lower=0> length_scale;
  real<lower=0> sigma;
}
model {
  magnitude ~ lognormal(0, 0.4);
  length_scale ~ lognormal(log(2), 0.4);
  sigma ~ lognormal(log(0.3), 0.4);
  y ~ matern32_gp(plan, [magnitude, length_scale]', mistaken ? sigma : square(sigma));
}
