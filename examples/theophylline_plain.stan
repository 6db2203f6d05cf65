// Theophylline after one oral dose: first-order absorption into one compartment, and first-order
// elimination from it. Each subject has an absorption rate (1/h), an elimination rate (1/h) and a
// volume (L/kg) of its own. Both states are amounts divided by that volume, in mg/L.
functions {
  vector oral(real t, vector y, vector rates) {
    real absorbed = rates[1] * y[1];
    return [-absorbed, absorbed - rates[2] * y[2]]';
  }
  real oral_obs_lpdf(real concentration, vector y, real sigma) {
    return normal_lpdf(concentration | y[2], sigma);
  }
}
data {
  int<lower=1> subjects;
  int<lower=1> samples;
  vector<lower=0>[subjects] dose; // mg/kg
  array[subjects, samples] real<lower=0> ts; // hours since the dose
  array[subjects, samples] real concentration;
}
parameters {
  vector<lower=0>[3] typical;
  vector<lower=0>[3] spread;
  matrix[subjects, 3] log_own;
  real<lower=0> sigma;
}
model {
  typical ~ lognormal(log([1.5, 0.1, 0.5]), 1);
  spread ~ lognormal(log(0.3), 0.5);
  sigma ~ lognormal(0, 1);
  for (k in 1 : 3) log_own[ : , k] ~ normal(log(typical[k]), spread[k]);
  matrix[subjects, 2] rates = exp(log_own[ : , 1 : 2]);
  matrix[subjects, 2] y0 = append_col(dose ./ exp(log_own[ : , 3]), rep_vector(0, subjects));
  for (s in 1 : subjects) {
    array[samples] vector[2] y = ode_rk45(oral, y0[s]', 0, ts[s], rates[s]');
    for (i in 1 : samples) target += oral_obs_lpdf(concentration[s, i] | y[i], sigma);
  }
}
