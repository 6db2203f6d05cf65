// A GP, an ODE and a regression, each with one parameter whose posterior is exactly normal.
functions {
#include "gp_kernels.stan"
#include "decay.stan"
  real rough(vector a, vector b, vector theta) { return exponential_kernel(a, b, theta); }
  real decay_obs_lpdf(real seen, vector y, real sigma) {
    return normal_lpdf(seen | log(y[1]), sigma);
  }
  int rough_gp_setup(data array[] real x);
  real rough_gp_lpdf(vector y, int plan, vector theta, real noise_variance);
  int decay_ode_setup(data array[] real seen, data real t0, data array[] real ts);
  real decay_ode_loglik(int plan, vector y0, real rate, real sigma);
  int normal_id_glm_setup(data array[] real y, data matrix x);
  real normal_id_glm_loglik(int plan, real alpha, vector beta, real sigma);
}
data {
  int N;
  array[N] real ts;
  array[N] real seen;
  vector[2] theta;
  real sigma;
}
transformed data {
  int gp = rough_gp_setup(ts);
  int ode = decay_ode_setup(seen, 0, ts);
  int glm = normal_id_glm_setup(seen, to_matrix(to_vector(ts)));
}
parameters {
  real level;
  real rate;
  real slope;
}
model {
  [level, rate, slope] ~ std_normal();
  to_vector(seen) - level ~ rough_gp(gp, theta, 0);
  target += decay_ode_loglik(ode, [1]', rate, sigma);
  target += normal_id_glm_loglik(glm, 0.5, [slope]', sigma);
}
