// Every ODE function and each kind of GP result, beside the same term in plain Stan.
functions {
  vector lv(real t, vector u, vector p) {
    return [(p[1] - p[2] * u[2]) * u[1], (p[4] * u[1] - p[3]) * u[2]]';
  }
  real lv_obs_lpdf(vector y, vector u, real sigma) {
    return lognormal_lpdf(y | log(u), sigma);
  }
  int lv_ode_setup(data array[,] vector y, data real t0, data array[] real ts);
  int lv_ode_setup(data array[,] vector y, data vector t0, data matrix ts,
                   data real rtol, data real atol, int max_steps);
  int lv_ode_setup(int uid, data array[] vector y, data real t0, data array[] real ts,
                   data real rtol, data real atol, int max_steps);
  int lv_ode_setup(data real t0, data array[] real ts,
                   data real rtol, data real atol, int max_steps);
  real lv_ode_loglik(int plan, vector u0, matrix theta, real sigma);
  real lv_ode_loglik(int plan, matrix u0, array[] vector theta, vector sigma);
  real lv_ode_loglik(int plan, vector u0, vector theta, real sigma);
  vector lv_ode_member_loglik(int plan, vector u0, matrix theta, real sigma);
  array[,] vector lv_ode_solve(int plan, vector u0, matrix theta);

  // Data and parameters of many types, interleaved.
  real saturate(real x, int power) {
    return x ^ power / (1 + x ^ power);
  }
  vector mixed(real t, vector y, real rate, data vector inflow, matrix exchange, int power,
               array[] real gains, data matrix mask) {
    vector[2] dy = inflow - rate * y + (mask .* exchange) * y;
    dy[2] += gains[1] * saturate(y[1], power) - gains[2] * sin(t);
    return dy;
  }
  real mixed_obs_lpmf(int count, vector y, data real exposure, real shift, data real scale) {
    return poisson_log_lpmf(count | log(exposure) + shift + scale * y[1] - 0.3 * y[2]);
  }
  int mixed_ode_setup(data array[] int count, data array[] real t0, data array[] real ts,
                      data array[] int counts, data matrix inflow, data array[] int power,
                      data matrix mask, data vector exposure, data array[] real scale,
                      data real rtol, data real atol, int max_steps);
  int mixed_ode_setup(data array[,] int count, data real t0, data vector ts, data vector inflow,
                      int power, data array[] matrix mask, data matrix exposure, data vector scale,
                      data real rtol, data real atol, int max_steps);
  real mixed_ode_loglik(int plan, array[] vector y0, vector rate, matrix exchange,
                        array[,] real gains, real shift);
  matrix mixed_ode_solve(int plan, array[] vector y0, vector rate, matrix exchange,
                         array[,] real gains);

  vector decay(real t, vector y, real rate) {
    return -rate * y;
  }
  int decay_ode_setup(data real t0, data array[] real ts);
  array[] vector decay_ode_solve(int plan, vector y0, real rate);

  int exp_quad_gp_setup(data array[] vector x);
  real exp_quad_gp_lpdf(vector y, int plan, vector theta, real noise_variance);
  vector exp_quad_gp_latent(int plan, vector z, vector theta, real noise_variance);
  vector exp_quad_gp_predict_mean(int plan, data vector y, data array[] vector x_new,
                                  data vector theta, data real noise_variance);
  matrix cov_exp_quad_cholesky(data matrix x, real magnitude, vector length_scale,
                               real noise_variance);

  real stretched(vector a, vector b, real magnitude, data real floor_level, vector scales) {
    return floor_level + square(magnitude) * exp(-0.5 * dot_self((a - b) ./ scales));
  }
  int stretched_gp_setup(int uid, data matrix x, data real floor_level);
  real stretched_gp_lpdf(vector y, int plan, real magnitude, vector scales, vector noise_variance);

  real season(real a, real b, vector theta) {
    return theta[1] * exp(-2 * square(sin(pi() * (a - b)) / theta[2]));
  }
  int season_gp_setup(data array[] real x);
  real season_gp_lpdf(vector y, int plan, vector theta, real noise_variance);

  array[] vector lv_plain(vector u0, data real t0, data array[] real ts, vector p) {
    return ode_rk45_tol(lv, u0, t0, ts, 1e-11, 1e-11, 100000, p);
  }
  real lv_plain_loglik(array[] vector y, vector u0, data real t0, data array[] real ts, vector p,
                       real sigma) {
    array[size(ts)] vector[2] u = lv_plain(u0, t0, ts, p);
    real total = 0;
    for (i in 1 : size(ts)) total += lv_obs_lpdf(y[i] | u[i], sigma);
    return total;
  }
  array[] vector mixed_plain(vector y0, data real t0, data array[] real ts, real rate,
                             data vector inflow, matrix exchange, int power, array[] real gains,
                             data matrix mask) {
    return ode_rk45_tol(mixed, y0, t0, ts, 1e-11, 1e-11, 100000, rate, inflow, exchange, power,
                        gains, mask);
  }
  real plain_gp_lpdf(vector y, matrix covariance) {
    return multi_normal_cholesky_lpdf(y | rep_vector(0, rows(y)), cholesky_decompose(covariance));
  }

  // Weighs each state of each record differently, so that a misplaced one shows.
  real score(vector y, int record) {
    return sin(record * y[1] + 2 * y[2]);
  }

  real subjects(array[] int slice, int first, int last, data array[,] vector y,
                data array[] real ts, vector u0, array[] vector theta, real sigma) {
    real total = 0;
    for (m in slice) {
      int plan = lv_ode_setup(m, y[m], 0, ts, 1e-10, 1e-10, 100000);
      total += lv_ode_loglik(plan, u0, theta[m], sigma);
    }
    return total;
  }
}
data {
  int form;
  int plain;
  int M; // members
  int T; // times
  int R; // ragged records
  int N; // points
  array[M, T] vector[2] y;
  array[T] real ts;
  vector[M] starts;
  matrix[M, T] member_ts;
  array[M] int counts;
  array[R] real record_ts;
  array[R] int record_count;
  vector[R] record_exposure;
  array[M, T] int count;
  matrix[M, T] exposure;
  matrix[M, 2] inflow;
  array[M] int power;
  array[M] matrix[2, 2] masks;
  vector[M] scale;
  matrix[M, 4] known_theta;
  matrix[N, 2] x;
  vector[N] z;
}
transformed data {
  real tol = 1e-10;
  array[N] vector[2] points;
  for (i in 1 : N) points[i] = x[i]';
  int design = lv_ode_setup(y, 0, ts);
  int varied = lv_ode_setup(y, starts, member_ts, tol, tol, 100000);
  int unobserved = lv_ode_setup(0, ts, tol, tol, 100000);
  int ragged = mixed_ode_setup(record_count, to_array_1d(starts), record_ts, counts, inflow, power,
                               masks[1], record_exposure, to_array_1d(scale), tol, tol, 100000);
  int rectangle = mixed_ode_setup(count, 0, to_vector(ts), inflow[1]', 2, masks, exposure, scale,
                                  tol, tol, 100000);
  int built_in = exp_quad_gp_setup(points);
  if (lv_ode_setup(y, 0, ts) != design) reject("the same data gave another plan");
  if (lv_ode_setup(y, -1, ts) == design) reject("other data gave the same plan");
}
parameters {
  vector<lower=0>[2] u0;
  matrix<lower=0>[M, 2] member_u0;
  matrix<lower=0>[M, 4] theta;
  real<lower=0> sigma;
  vector<lower=0>[M] member_sigma;
  matrix[2, 2] exchange;
  vector<lower=0>[N] noise;
}
model {
  array[M] vector[4] thetas;
  array[M] vector[2] u0s;
  for (m in 1 : M) {
    thetas[m] = theta[m]';
    u0s[m] = member_u0[m]';
  }
  array[M, 2] real gains = to_array_2d(theta[ : , 1 : 2]);
  vector[M] terms = rep_vector(0, M);

  if (form == 1 || form == 2) { // the usual call, and with setups by UID in threads
    if (plain) {
      for (m in 1 : M) target += lv_plain_loglik(y[m], u0, 0, ts, thetas[m], sigma);
    } else if (form == 1) {
      target += lv_ode_loglik(design, u0, theta, sigma);
    } else {
      target += reduce_sum(subjects, linspaced_int_array(M, 1, M), 1, y, ts, u0, thetas, sigma);
    }
  } else if (form == 3) { // everything per member
    if (plain) {
      for (m in 1 : M)
        target += lv_plain_loglik(y[m], u0s[m], starts[m], to_array_1d(member_ts[m]), thetas[m],
                                  member_sigma[m]);
    } else {
      target += lv_ode_loglik(varied, member_u0, thetas, member_sigma);
    }
  } else if (form == 4) { // every parameter shared, and passed as an expression
    if (plain) {
      for (m in 1 : M)
        target += lv_plain_loglik(y[m], u0, starts[m], to_array_1d(member_ts[m]), thetas[2], sigma);
    } else {
      target += lv_ode_loglik(varied, u0 + 0, theta[2]', sigma);
    }
  } else if (form == 5) { // data in the place of parameters
    if (plain) {
      vector[2] start = [1, 2]';
      matrix[M, 4] known = known_theta;
      for (m in 1 : M)
        target += lv_plain_loglik(y[m], start, starts[m], to_array_1d(member_ts[m]), known[m]', sigma);
    } else {
      target += lv_ode_loglik(varied, [1, 2]', known_theta, sigma);
    }
  } else if (form == 6) { // a log likelihood per member, each with another adjoint
    if (plain) {
      for (m in 1 : M)
        terms[m] = lv_plain_loglik(y[m], u0, starts[m], to_array_1d(member_ts[m]), thetas[m], sigma);
    } else {
      terms = lv_ode_member_loglik(varied, u0, theta, sigma);
    }
    target += dot_product(scale, terms);
  } else if (form == 7) { // trajectories by member and time; only theta tells how many members
    array[M, T] vector[2] u;
    if (plain) {
      for (m in 1 : M) u[m] = lv_plain(u0, 0, ts, thetas[m]);
    } else {
      u = lv_ode_solve(unobserved, u0, theta);
    }
    for (m in 1 : M) for (i in 1 : T) target += score(u[m, i], m * T + i);
  } else if (form == 8 || form == 9) { // ragged records: counts, then trajectories
    matrix[R, 2] states;
    if (plain) {
      int done = 0;
      for (m in 1 : M) {
        if (counts[m] == 0) continue;
        array[counts[m]] vector[2] u = mixed_plain(u0s[m], starts[m],
                                                   record_ts[done + 1 : done + counts[m]],
                                                   member_sigma[m], inflow[m]', exchange, power[m],
                                                   gains[m], masks[1]);
        for (i in 1 : counts[m]) {
          done += 1;
          states[done] = u[i]';
          terms[m] += mixed_obs_lpmf(record_count[done] | u[i], record_exposure[done], sigma, scale[m]);
        }
      }
    } else if (form == 8) {
      terms[1] = mixed_ode_loglik(ragged, u0s, member_sigma, exchange, gains, sigma);
    } else {
      states = mixed_ode_solve(ragged, u0s, member_sigma, exchange, gains);
    }
    if (form == 8) target += sum(terms);
    else for (r in 1 : R) target += score(states[r]', r);
  } else if (form == 10) { // observation data by member and time
    if (plain) {
      for (m in 1 : M) {
        array[T] vector[2] u = mixed_plain(u0s[m], 0, ts, member_sigma[m], inflow[1]', exchange, 2,
                                           gains[m], masks[m]);
        for (i in 1 : T) target += mixed_obs_lpmf(count[m, i] | u[i], exposure[m, i], sigma, scale[m]);
      }
    } else {
      target += mixed_ode_loglik(rectangle, u0s, member_sigma, exchange, gains, sigma);
    }
  } else if (form == 11) { // one member; one setup serving two numbers of states
    int plan = decay_ode_setup(0, ts);
    array[T] vector[2] pair;
    array[T] vector[4] four;
    if (plain) {
      for (i in 1 : T) {
        pair[i] = u0 * exp(-sigma * ts[i]);
        four[i] = thetas[1] * exp(-sigma * ts[i]);
      }
    } else {
      pair = decay_ode_solve(plan, u0, sigma);
      four = decay_ode_solve(plan, thetas[1], sigma);
    }
    for (i in 1 : T) target += score(pair[i], i) + score(four[i, 3 : 4], i);
  } else if (form == 12) { // a built-in kernel
    if (plain) {
      target += plain_gp_lpdf(z | add_diag(gp_exp_quad_cov(points, u0[1], u0[2]), square(sigma)));
    } else {
      z ~ exp_quad_gp(built_in, u0, square(sigma));
    }
  } else if (form == 13) { // a kernel with data; y and a noise per point are parameters
    if (plain) {
      matrix[N, N] K;
      for (i in 1 : N) for (j in 1 : N) K[i, j] = stretched(points[i], points[j], sigma, 0.25, u0);
      target += plain_gp_lpdf(z - x * exchange[ : , 1] | add_diag(K, noise));
    } else {
      target += stretched_gp_lpdf(z - x * exchange[ : , 1] | stretched_gp_setup(7, x, 0.25), sigma,
                                  u0, noise);
    }
  } else if (form == 14) { // real points, and a noise that is data
    if (plain) {
      matrix[N, N] K;
      for (i in 1 : N) for (j in 1 : N) K[i, j] = season(x[i, 1], x[j, 1], u0);
      target += plain_gp_lpdf(z | add_diag(K, 0.1));
    } else {
      z ~ season_gp(season_gp_setup(to_array_1d(x[ : , 1])), u0, 0.1);
    }
  } else if (form == 15) { // vectors and matrices as results, which --O1 may store differently
    vector[N] f;
    matrix[N, N] L;
    if (plain) {
      L = cholesky_decompose(add_diag(gp_exp_quad_cov(points, u0[1], u0[2]), sigma));
      f = L * noise;
    } else {
      L = cov_exp_quad_cholesky(x, u0[1], rep_vector(u0[2], 2), sigma);
      f = exp_quad_gp_latent(built_in, noise, u0, sigma);
    }
    target += dot_product(z, L * f);
  }
}
generated quantities {
  vector[M] log_lik;
  vector[2] last_state;
  real marginal;
  vector[N] smoothed;
  if (plain) {
    for (m in 1 : M)
      log_lik[m] = lv_plain_loglik(y[m], u0, starts[m], to_array_1d(member_ts[m]), theta[m]', sigma);
    last_state = lv_plain(u0, 0, ts, theta[M]')[T];
    marginal = plain_gp_lpdf(z | add_diag(gp_exp_quad_cov(points, u0[1], u0[2]), sigma));
    smoothed = z - sigma * (add_diag(gp_exp_quad_cov(points, u0[1], u0[2]), sigma) \ z);
  } else {
    log_lik = lv_ode_member_loglik(varied, u0, theta, sigma);
    last_state = lv_ode_solve(unobserved, u0, theta)[M, T];
    marginal = exp_quad_gp_lpdf(z | built_in, u0, sigma);
    smoothed = exp_quad_gp_predict_mean(built_in, z, points, u0, sigma);
  }
}
