// The thermal diffusivity of a square plate, from a few noisy sensors. A flash heats a spot of known
// shape, and the edges stay at the room's temperature. The heat equation on an n by n grid is one
// large system. Units are centimetres, seconds and kelvin above the room.
functions {
  vector plate(real t, vector y, real diffusivity, int n, data real spacing) {
    vector[n * n] dy;
    for (j in 1 : n) {
      for (i in 1 : n) {
        int cell = (j - 1) * n + i;
        real around = 0;
        if (i > 1) around += y[cell - 1];
        if (i < n) around += y[cell + 1];
        if (j > 1) around += y[cell - n];
        if (j < n) around += y[cell + n];
        dy[cell] = diffusivity / square(spacing) * (around - 4 * y[cell]);
      }
    }
    return dy;
  }
  // A large system's y0 is data, so the flash's unknown strength comes in here.
  vector plate_init(vector y0, real peak) {
    return peak * y0;
  }
  // y holds only the setup's outputs: the cells that have sensors.
  real plate_obs_lpdf(vector readings, vector y, real sigma) {
    return normal_lpdf(readings | y, sigma);
  }
  int plate_ode_setup(data array[] vector readings, data real t0, data vector ts, int n,
                      data real spacing, array[] int outputs,
                      data real rtol, data real atol, int max_steps);
  real plate_ode_loglik(int plan, vector y0, real diffusivity, real peak, real sigma);
}
data {
  int<lower=1> n;
  real<lower=0> spacing;
  vector[n * n] spot; // the flash's shape, with a peak of 1
  int<lower=1> sensors;
  array[sensors] int<lower=1, upper=n * n> sensor_cells;
  int<lower=1> times;
  vector[times] ts;
  array[times] vector[sensors] readings;
}
transformed data {
  int plan = plate_ode_setup(readings, 0, ts, n, spacing, sensor_cells, 1e-5, 1e-4, 10000);
}
parameters {
  real<lower=0> diffusivity;
  real<lower=0> peak;
  real<lower=0> sigma;
}
model {
  diffusivity ~ lognormal(log(0.5), 1);
  peak ~ lognormal(log(30), 1);
  sigma ~ lognormal(log(0.5), 1);
  target += plate_ode_loglik(plan, spot, diffusivity, peak, sigma);
}
