// Michaelis-Menten elimination with a capacity for each subject, for simulation-based calibration.
// scripts/calibrate.py simulates its data.
functions {
  vector clear(real t, vector y, real capacity, real half_saturation) {
    return -capacity * y / (half_saturation + y[1]);
  }
  real clear_obs_lpdf(real seen, vector y, real sigma) {
    return normal_lpdf(seen | y[1], sigma);
  }
  int clear_ode_setup(data array[,] real seen, data real t0, data array[] real ts);
  real clear_ode_loglik(int plan, vector y0, vector capacity, real half_saturation, real sigma);
}
data {
  int subjects;
  int T;
  array[T] real ts;
  array[subjects, T] real seen;
  real dose;
  int mistaken; // 1 starts the clock half an hour early
}
transformed data {
  int plan = clear_ode_setup(seen, -0.5 * mistaken, ts);
}
parameters {
  real<lower=0> typical;
  real<lower=0> spread;
  real<lower=0> half_saturation;
  real<lower=0> sigma;
  vector<lower=0>[subjects] capacity;
}
model {
  typical ~ lognormal(log(2), 0.3);
  spread ~ lognormal(log(0.3), 0.3);
  half_saturation ~ lognormal(log(3), 0.2);
  sigma ~ lognormal(log(0.5), 0.3);
  capacity ~ lognormal(log(typical), spread);
  target += clear_ode_loglik(plan, [dose]', capacity, half_saturation, sigma);
}
