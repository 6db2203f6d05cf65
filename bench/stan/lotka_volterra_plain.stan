// A population of Lotka-Volterra systems, each with four rates of its own.
functions {
  vector lv(real t, vector u, vector p) {
    return [(p[1] - p[2] * u[2]) * u[1], (p[4] * u[1] - p[3]) * u[2]]';
  }
  real lv_obs_lpdf(vector y, vector u, real sigma) {
    return lognormal_lpdf(y | log(u), sigma);
  }
}
data {
  int<lower=1> subjects;
  int<lower=1> samples;
  array[samples] real ts;
  array[subjects, samples] vector<lower=0>[2] y;
}
parameters {
  vector[4] mu;
  vector<lower=0>[4] tau;
  matrix[subjects, 4] log_theta;
  vector<lower=0>[2] u0;
  real<lower=0> sigma;
}
model {
  mu ~ std_normal();
  tau ~ std_normal();
  u0 ~ lognormal(0, 1);
  sigma ~ lognormal(-1, 1);
  for (k in 1 : 4) log_theta[ : , k] ~ normal(mu[k], tau[k]);
  matrix[subjects, 4] theta = exp(log_theta);
  for (s in 1 : subjects) {
    array[samples] vector[2] u = ode_rk45(lv, u0, 0, ts, theta[s]');
    for (i in 1 : samples) target += lv_obs_lpdf(y[s, i] | u[i], sigma);
  }
}
