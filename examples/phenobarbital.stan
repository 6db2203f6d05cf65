// Phenobarbital in newborn infants, each with its own doses and sampling times: boluses into one
// compartment, and first-order elimination from it. Clearance and volume grow with birth weight,
// and vary between infants. The state is the concentration.
functions {
  vector infant(real t, vector y, real elimination) {
    return -elimination * y;
  }
  vector infant_dose(int cmt, real amt, real volume) {
    return [amt / volume]';
  }
  real infant_obs_lpdf(real concentration, vector y, real sigma) {
    return lognormal_lpdf(concentration | log(y[1]), sigma);
  }
  int infant_ode_setup(data vector concentration, data real t0, data vector ts, array[] int counts,
                       array[] int dose_counts, data vector time, data vector amt);
  real infant_ode_loglik(int plan, vector y0, vector elimination, vector volume, real sigma);
}
data {
  int<lower=1> infants;
  vector<lower=0>[infants] weight; // kg
  array[infants] int<lower=0> counts; // of samples
  vector<lower=0>[sum(counts)] ts; // hours since the first dose
  vector<lower=0>[sum(counts)] concentration;
  array[infants] int<lower=0> dose_counts;
  vector<lower=0>[sum(dose_counts)] time;
  vector<lower=0>[sum(dose_counts)] amt;
}
transformed data {
  int plan = infant_ode_setup(concentration, 0, ts, counts, dose_counts, time, amt);
}
parameters {
  vector<lower=0>[2] typical; // clearance and volume, per kg
  vector<lower=0>[2] spread;
  matrix[infants, 2] z;
  real<lower=0> sigma;
}
model {
  typical ~ lognormal(log([0.005, 1]), 1);
  spread ~ lognormal(log(0.3), 0.5);
  to_vector(z) ~ std_normal();
  sigma ~ lognormal(log(0.1), 1);
  vector[infants] clearance = typical[1] * weight .* exp(spread[1] * z[ : , 1]);
  vector[infants] volume = typical[2] * weight .* exp(spread[2] * z[ : , 2]);
  target += infant_ode_loglik(plan, [0]', clearance ./ volume, volume, sigma);
}
