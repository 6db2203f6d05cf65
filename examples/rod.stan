// The diffusivity all along a rod with closed ends, from noisy sensors, as a known pattern of heat
// fades. It is plain Stan. Its cells are one large system, whose gradient in all the diffusivities
// comes from one adjoint. Lengths are in cells.
functions {
  vector rod(real t, vector y, vector diffusivity) {
    vector[rows(y)] dy = rep_vector(0, rows(y));
    for (i in 1 : rows(y) - 1) {
      real flux = diffusivity[i] * (y[i + 1] - y[i]);
      dy[i] += flux;
      dy[i + 1] -= flux;
    }
    return dy;
  }
}
data {
  int<lower=2> cells;
  vector[cells] start;
  int<lower=1> sensors;
  array[sensors] int<lower=1, upper=cells> sensor_cells;
  int<lower=1> times;
  array[times] real ts;
  array[times] vector[sensors] readings;
  real<lower=0> noise;
}
parameters {
  // The bounds keep the wild first steps of warm-up from rods that no solver can follow.
  vector<lower=-6, upper=6>[cells - 1] shock;
}
transformed parameters {
  // An autoregression with a deviation of 0.5, whose memory is about twenty cells.
  vector[cells - 1] log_diffusivity;
  log_diffusivity[1] = 0.5 * shock[1];
  for (i in 2 : cells - 1) {
    log_diffusivity[i] = 0.95 * log_diffusivity[i - 1] + 0.156 * shock[i];
  }
}
model {
  array[times] vector[cells] y = ode_rk45_tol(rod, start, 0, ts, 1e-5, 1e-5, 10000,
                                              exp(log_diffusivity));
  shock ~ std_normal();
  for (k in 1 : times) {
    readings[k] ~ normal(y[k, sensor_cells], noise);
  }
}
