// Transformed parameters and generated quantities of each kind that a draw's terms must handle.
functions {
  vector decay(real t, vector u, real rate) { return -rate * u; }
  real noisy_rng(real mean) { return normal_rng(mean, 0.1); }
}
data {
  int N, G;
  array[N] int<lower=1, upper=G> group;
  vector[N] x, y;
  real least, power, top, most;
  int solves;
}
parameters {
  vector[G] z;
  real<lower=0> sigma;
  real slope;
}
transformed parameters {
  vector<lower=least>[N] expected = z[group] + slope * x;
  real half = sigma / 2, unset;
  cov_matrix[2] spread = [[sigma, 0.1 * sigma], [0.1 * sigma, sigma]];
  array[2, 0] vector[3] nothing;
  array[2] matrix[2, 3] grid;
  for (k in 1 : 2) {
    nothing[k] = nothing[1];
    grid[k, 1] = [k, slope, sigma];
    grid[k, 2, 1 : 2] = [-sigma, sigma];
  }
  real stans = lambert_w0(sigma);
  half += stans;
}
model {
  z ~ std_normal();
  sigma ~ gamma(4, 3);
  slope ~ std_normal();
  y ~ normal(expected, sigma);
}
generated quantities {
  real shift = normal_rng(0, half);
  vector[N] log_lik, y_rep, fitted;
  array[N] int is_above;
  for (n in 1 : N) {
    real scale = sigma * exp(0.1 * x[n]);
    int g = group[n];
    fitted[n] = expected[n] + shift;
    log_lik[n] = normal_lpdf(y[n] | fitted[n], scale);
    is_above[n] = y[n] > fitted[n];
    if (x[n] > 0.9) {
      y_rep[n] = noisy_rng(z[g]);
    } else {
      y_rep[n] = normal_rng(fitted[n], scale);
    }
  }

  // Stan reads these values before they are final.
  real total = 0, previous = 0;
  vector[G] sums = rep_vector(0, G);
  vector[N] residual, walk;
  for (n in 1 : N) {
    real step = x[n];
    if (n % 7 == 3) continue;
    total += step;
    sums[group[n]] += expected[n];
    walk[n] = normal_rng(total + sums[group[n]] + step, 1);
    step *= 2;
    residual[n] = y[n] - expected[n] + step;
  }

  // A random number ends the inner loop.
  array[G] int tries = rep_array(0, G);
  matrix[G, 2] ahead;
  array[G, 2] real seen;
  for (g in 1 : G) {
    vector[2] both = [z[g], slope]';
    for (k in 1 : 5) {
      if (bernoulli_rng(0.4)) break;
      tries[g] += 1;
    }
    for (k in 1 : 2) {
      ahead[g][k] = both[k] * k;
      seen[g, k] = normal_rng(ahead[g, k] + both[k], 1);
    }
  }
  real chosen = z[1 + tries[1] % G];
  tuple(real, real) pair = (slope, shift);
  real area = uniform_cdf(slope | -9, top), far = -sigma ^ power;
  if (shift > most) reject("the shift is too large");
  if (solves) print("shift ", shift);

  array[solves] vector[2] path, path_rep;
  for (s in 1 : solves) {
    array[2] vector[1] u = ode_rk45_tol(decay, [1]', 0, {0.5, 1}, 1e-9, 1e-9, 1000, s * sigma);
    for (t in 1 : 2) {
      path[s, t] = u[t, 1];
      path_rep[s, t] = normal_rng(u[t, 1], 1);
    }
  }
}
