// An SEIR epidemic whose rate of transmission has a value for each week, from weekly counts of
// reported cases. It is plain Stan. Time is in weeks, and the states are shares of the population.
functions {
  #include offgrad_tables.stan
  // The states are the susceptible, the exposed, the infectious, and all who have fallen ill.
  vector seir(real t, vector y, vector transmission, data real onset, data real recovery) {
    real infections = offgrad_hold(t, 0, 1, transmission) * y[1] * y[3];
    return [-infections, infections - onset * y[2], onset * y[2] - recovery * y[3], onset * y[2]]';
  }
}
data {
  int<lower=2> weeks;
  array[weeks] int<lower=0> cases;
  real<lower=0> reporting; // the cases that would be reported if everyone fell ill
  real<lower=0> onset; // these two are rates
  real<lower=0> recovery;
}
transformed data {
  array[weeks] real ends = linspaced_array(weeks, 1, weeks);
}
parameters {
  vector[weeks] log_reproduction; // of the transmission over the recovery
  real log_seed;
  real<lower=0> overdispersion;
}
transformed parameters {
  vector[weeks] expected;
  {
    real seed = exp(log_seed);
    array[weeks] vector[4] y = ode_rk45_tol(seir, [1 - 2 * seed, seed, seed, 0]', 0, ends, 1e-6,
                                            1e-14, 10000, recovery * exp(log_reproduction), onset,
                                            recovery);
    for (w in 1 : weeks) {
      expected[w] = reporting * (y[w, 4] - (w > 1 ? y[w - 1, 4] : 0));
    }
  }
}
model {
  log_reproduction[1] ~ normal(0.1, 0.2);
  log_reproduction[2 : ] ~ normal(log_reproduction[ : weeks - 1], 0.1);
  log_seed ~ normal(-12, 2);
  overdispersion ~ lognormal(log(0.2), 0.5);
  cases ~ neg_binomial_2(expected, inv_square(overdispersion));
}
