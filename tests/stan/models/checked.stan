// For `offgrad check`: a sound model, and faults that it should find.
functions {
  int exp_quad_gp_setup(data array[] real x);
  real exp_quad_gp_lpdf(vector y, int plan, vector theta, real noise_variance);
  int on_gpu(); // the test supplies this in C++
  // x, as far as finite differences can tell, but with no derivative.
  real detached(real x) { return round(x * 1e13) / 1e13; }
}
data {
  int fault;
}
transformed data {
  int plan = fault == 5 ? 0 : exp_quad_gp_setup({0.0});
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
}
