// For `offgrad check`: a sound model, and faults that it should find.
functions {
  int exp_quad_gp_setup(data array[] real x);
  real exp_quad_gp_lpdf(vector y, int plan, vector theta, real noise_variance);
  vector ramp(real t, vector y, real limit) { return [y[1] > limit ? 0.2 : 1]'; }
  int ramp_ode_setup(data real t0, data array[] real ts);
  array[,] vector ramp_ode_solve(int plan, vector y0, real limit);
  // The state is a clock, and so the solver cannot see this pulse coming.
  vector hidden(real t, vector y, real height) { return [1, height * exp(-square(y[1] - 200))]'; }
  int hidden_ode_setup(data real t0, data array[] real ts, data real max_step);
  array[,] vector hidden_ode_solve(int plan, vector y0, real height);
  vector decay(real t, vector y, real rate) { return -rate * y; }
  int decay_ode_setup(data real t0, data array[] real ts, data vector atol, int stiff);
  array[,] vector decay_ode_solve(int plan, vector y0, real rate);
  int on_gpu(); // the test supplies this in C++
  // x, as far as finite differences can tell, but with no derivative.
  real detached(real x) { return round(x * 1e13) / 1e13; }
}
data {
  int fault;
}
transformed data {
  int plan = fault == 5 ? 0 : exp_quad_gp_setup({0.0});
  int ramp_plan = fault == 9 ? ramp_ode_setup(0, {5.0}) : 0;
}
parameters {
  real<lower=0> magnitude;
  vector[60] z;
  real tiny;
}
model {
  if (fault != 5) [1]' ~ exp_quad_gp(plan, [magnitude, 1]', 0.5);
  z ~ std_normal();
  target += -cosh(1e4 * tiny);
  if (fault == 1) target += 0.01 * detached(magnitude);
  if (fault == 2) target += 0.1 * detached(z[2]);
  if (fault == 3) target += 0.01 * on_gpu();
  if (fault == 4) target += 0.01 * on_gpu() * (z[2] - detached(z[2]));
  if (fault == 6 && magnitude > 2.001) reject("too far");
  if (fault == 7 && magnitude > 2.000001) reject("too far");
  if (fault == 8 && on_gpu()) reject("not here");
  if (fault == 9) target += ramp_ode_solve(ramp_plan, [0]', 2 + z[1])[1, 1][1];
  if (fault == 13 || fault == 14) {
    int pulsed = hidden_ode_setup(0, {365.0}, fault == 13 ? 1000 : 1);
    target += hidden_ode_solve(pulsed, [0, 0]', 2 + z[1])[1, 1][2];
  }
  if (fault == 15)
    target += log(abs(decay_ode_solve(decay_ode_setup(0, {9.0}, [0.01]', 0),
                                      [1]', 1 + z[1])[1, 1][1]));
  if (fault == 16) target += 0.8 * round(1e5 * z[1]) / 1e5;
  if (fault == 10) target += fmax(z[1], 0);
  if (fault == 12) target += log_inv_logit(1e5 * z[1] + 2);
  if (fault == 11) target += 1e-3 * detached(sin(1e9 * z[2]));
}
