// Nimotuzumab, infused weekly for ten weeks, from the columns of a NONMEM file: two compartments,
// whose clearance and size vary between patients. A sample below the limit of quantification
// counts by the probability of that. The system is linear, so offgrad solves it exactly.
functions {
  // p holds the clearance, the central volume, the exchange and the peripheral volume.
  vector body(real t, vector y, vector p) {
    real exchange = p[3] * (y[1] / p[2] - y[2] / p[4]);
    return [-p[1] * y[1] / p[2] - exchange, exchange]';
  }
  real body_obs_lpdf(real dv, vector y, real volume, real sigma, int is_censored) {
    real expected = log(y[1] / volume);
    return is_censored ? normal_lcdf(dv | expected, sigma) : normal_lpdf(dv | expected, sigma);
  }
  int body_ode_setup(data vector dv, data real t0, data vector ts, array[] int counts,
                     array[] int is_censored, array[] int dose_counts, data vector time,
                     data vector amt, data vector rate, array[] int evid);
  real body_ode_loglik(int plan, vector y0, matrix p, vector volume, real sigma);
  array[] vector body_ode_solve(int plan, vector y0, matrix p);

  // z has a column for the clearance, and one for the size, which scales the other three.
  matrix own_parameters(vector typical, vector spread, matrix z) {
    return diag_post_multiply(exp(diag_post_multiply(z, spread))[ : , {1, 2, 2, 2}], typical);
  }
}
data {
  int<lower=1> patients;
  array[patients] int<lower=0> row_counts;
  vector[sum(row_counts)] time; // hours
  vector[sum(row_counts)] amt; // mg
  vector[sum(row_counts)] rate;
  array[sum(row_counts)] int evid;
  array[patients] int<lower=0> counts; // of samples
  vector[sum(counts)] ts;
  vector[sum(counts)] dv; // log of the concentration in mg/L, or of the limit
  array[sum(counts)] int<lower=0, upper=1> is_censored;
}
transformed data {
  int plan = body_ode_setup(dv, 0, ts, counts, is_censored, row_counts, time, amt, rate, evid);
}
parameters {
  vector<lower=0>[4] typical;
  vector<lower=0>[2] spread;
  matrix[patients, 2] z;
  real<lower=0> sigma;
}
model {
  typical ~ lognormal(log([0.01, 3, 0.02, 2.5]), 0.5); // as for other antibodies
  spread ~ lognormal(log(0.4), 0.4);
  to_vector(z) ~ std_normal();
  sigma ~ lognormal(log(0.3), 1);
  matrix[patients, 4] p = own_parameters(typical, spread, z);
  target += body_ode_loglik(plan, [0, 0]', p, p[ : , 2], sigma);
}
generated quantities {
  vector[sum(counts)] replicated; // the same study, with new patients
  {
    array[2 * patients] real new_z = normal_rng(zeros_vector(2 * patients), 1);
    matrix[patients, 4] p = own_parameters(typical, spread, to_matrix(new_z, patients, 2));
    array[sum(counts)] vector[2] y = body_ode_solve(plan, [0, 0]', p);
    for (i in 1 : patients) {
      for (j in sum(counts[ : i - 1]) + 1 : sum(counts[ : i])) {
        replicated[j] = normal_rng(log(y[j, 1] / p[i, 2]), sigma);
      }
    }
  }
}
