// Stiff, algebraic, forced and dosed ensembles, and a large system. `study` chooses one, and `form`
// how its result comes back: 0 from Stan's own solver, 1 as trajectories, 2 as a log likelihood, 3 as
// one per member.
functions {
#include "offgrad_tables.stan"

  // Robertson's kinetics. If `algebraic`, the third equation conserves the total.
  vector kinetics(real t, vector y, vector log_factor, int algebraic, data matrix mix) {
    vector[3] flux = [0.04 * y[1], 1e4 * y[2] * y[3], 3e7 * square(y[2])]' .* exp(log_factor);
    return mix * [flux[2] - flux[1], flux[1] - flux[2] - flux[3],
                  algebraic ? sum(y) - 1 : flux[3]]';
  }
  real kinetics_obs_lpdf(real observed, vector y, real sigma) {
    return normal_lpdf(observed | y[1] + 1e4 * y[2] + 2 * y[3], sigma);
  }
  int kinetics_ode_setup(data array[,] real observed, data real t0, data array[] real ts,
                         int algebraic, data matrix mix, int stiff,
                         data real rtol, data real atol, int max_steps);
  int kinetics_ode_setup(data array[,] real observed, data real t0, data array[] real ts,
                         int algebraic, data matrix mix,
                         data real rtol, data real atol, int max_steps, data vector mass);
  int kinetics_ode_setup(data array[,] real observed, data real t0, data array[] real ts,
                         int algebraic, data matrix mix, data matrix mass,
                         data real rtol, data real atol, int max_steps);
  array[] vector kinetics_ode_solve(int plan, vector y0, matrix log_factor);
  real kinetics_ode_loglik(int plan, vector y0, matrix log_factor, real sigma);
  vector kinetics_ode_member_loglik(int plan, vector y0, matrix log_factor, real sigma);

  // All six lookups, in tables of each member's own and in a shared one.
  vector room(real t, vector y, vector p, data vector knots, data vector outdoor, data vector sun) {
    return [p[1] * (offgrad_linear(t, knots, outdoor) - y[1]) + offgrad_hold(t, 0.25, 0.5, sun),
            p[2] * (y[1] - y[2]) + p[3] * offgrad_linear(t, 0.1, 0.7, sun)
            + offgrad_hold(t, knots, outdoor) - 0.5 * offgrad_hold_back(t, knots, outdoor)
            + offgrad_hold_back(t, 0.35, 0.6, sun)]';
  }
  vector heavy_room(real t, vector y, vector p, data vector knots, data vector outdoor,
                    data vector sun, data matrix inverse_mass) {
    return inverse_mass * room(t, y, p, knots, outdoor, sun);
  }
  real room_obs_lpdf(real observed, vector y, real sigma) {
    return normal_lpdf(observed | y[1] + 2 * y[2], sigma);
  }
  int room_ode_setup(data array[,] real observed, data real t0, data array[] real ts,
                     data array[] vector knots, data array[] vector outdoor, data vector sun,
                     data matrix mass, int single_precision, int stiff,
                     data real rtol, data real atol, int max_steps);
  array[] vector room_ode_solve(int plan, vector y0, matrix p);
  real room_ode_loglik(int plan, vector y0, matrix p, real sigma);
  vector room_ode_member_loglik(int plan, vector y0, matrix p, real sigma);

  // A depot and a central compartment, with a dose model.
  vector pk(real t, vector y, vector rates, data real weight) {
    return [-rates[1] * y[1], rates[1] * y[1] - rates[2] / weight * y[2]]';
  }
  vector pk_dose(int cmt, real amt, vector uptake, data real strength, data real delay) {
    return [amt * strength * uptake[1], cmt == 1 ? uptake[2] + delay : 0, uptake[3]]';
  }
  real pk_obs_lpdf(real observed, vector y, real sigma, data real share) {
    return normal_lpdf(observed | share * y[1] + y[2], sigma);
  }
  int pk_ode_setup(data vector observed, data real t0, data vector ts, array[] int counts,
                   data vector weight, data vector strength, data real delay, data real share,
                   array[] int dose_counts, data vector time, data vector amt, array[] int cmt,
                   data vector rate, array[] int evid, data vector ii, array[] int addl,
                   array[] int ss, int stiff, data real rtol, data real atol, int max_steps);
  int pk_ode_setup(data vector observed, data real t0, data vector ts, array[] int counts,
                   data vector weight, data vector strength_per_member, data real delay,
                   data real share, data vector time, data vector amt, array[] int cmt,
                   array[] int evid, array[] int before_records);
  int pk_ode_setup(data vector observed, data real t0, data vector ts, array[] int counts,
                   data vector weight, data vector strength_per_dose, data real delay,
                   data real share, data vector amt, data vector time);
  array[] vector pk_ode_solve(int plan, vector y0, matrix rates, matrix uptake);
  real pk_ode_loglik(int plan, vector y0, matrix rates, matrix uptake, real sigma);
  vector pk_ode_member_loglik(int plan, vector y0, matrix rates, matrix uptake, real sigma);

  // An inflow that ends at a parameter, and doses without a dose model.
  vector tank(real t, vector y, vector p) {
    return (t < p[2] ? p[3] : 0) - p[1] * y;
  }
  int tank_ode_setup(data real t0, data array[] real ts, data vector time, data vector amt,
                     data real rtol, data real atol, int max_steps);
  array[] vector tank_ode_solve(int plan, vector y0, matrix p);

  // A rod with cold ends, which starts from a parameter and is seen at chosen cells.
  vector rod(real t, vector y, real rate) {
    int n = rows(y);
    vector[n] dy;
    dy[1] = rate * (y[2] - 2 * y[1]);
    for (i in 2 : n - 1) dy[i] = rate * (y[i - 1] - 2 * y[i] + y[i + 1]);
    dy[n] = rate * (y[n - 1] - 2 * y[n]);
    return dy;
  }
  vector rod_init(vector y0, real height, data vector bump, data real weight) {
    return y0 + weight * square(height) * bump;
  }
  real rod_obs_lpdf(real observed, vector y, real sigma) {
    return normal_lpdf(observed | y[1] + 2 * y[2] - 0.5 * y[3], sigma);
  }
  int rod_ode_setup(data array[,] real observed, data real t0, data array[] real ts,
                    data vector bump, data vector weight, array[] int outputs, int stiff,
                    data real rtol, data real atol, int max_steps);
  array[] vector rod_ode_solve(int plan, vector y0, vector rate, real height);
  real rod_ode_loglik(int plan, vector y0, vector rate, real height, real sigma);
  vector rod_ode_member_loglik(int plan, vector y0, vector rate, real height, real sigma);

  vector grow(real t, vector y, real rate) {
    return rate * square(y);
  }
  int grow_ode_setup(data real t0, data array[] real ts, int stiff);
  matrix grow_ode_statistics(int plan, data vector y0, data vector rate);
}
data {
  int study;
  int form;
  int stiff;
  int single_precision;
  real tol;
  int M; // members
  int T; // times
  array[T] real ts;
  array[M, T] real observed;
  vector[M] importance; // of each member's term

  matrix[3, 3] mix;
  int K; // knots
  array[M] vector[K] knots;
  array[M] vector[K] outdoor;
  vector[K] sun;
  array[2] int mass_dims;
  matrix[mass_dims[1], mass_dims[2]] mass;

  array[M] int counts;
  int R; // ragged records
  vector[R] record_ts;
  vector[R] record_observed;
  vector[M] weight;
  int S;
  vector[S] strength;
  array[M] int dose_counts;
  int D; // dosing records
  int A; // of amt, which a test makes differ
  vector[D] time;
  vector[A] amt;
  array[D] int cmt;
  vector[D] rate;
  array[D] int evid;
  vector[D] ii;
  array[D] int addl;
  array[D] int ss;
  array[D] int before_records;

  vector[M] growth;

  int rods; // the first members
  int cells;
  vector[cells] rod_y0;
  vector[cells] bump;
  array[3] int outputs;
}
transformed data {
  matrix[3, 3] identity = identity_matrix(3);
  vector[3] fresh = [1, 0, 0]';
  vector[3] diagonal = [1, 1, 0]';
  matrix[2, 2] inverse_mass;
  if (form == 0) inverse_mass = inverse(mass);
  int most = 100000;
  int plan; // none for any other study, which leaves only the statistics
  if (study == 1) plan = kinetics_ode_setup(observed, 0, ts, 0, identity, stiff, tol, tol / 1e4, most);
  if (study == 2) plan = kinetics_ode_setup(observed, 0, ts, 1, identity, tol, tol / 1e4, most, diagonal);
  if (study == 3)
    plan = kinetics_ode_setup(observed, 0, ts, 1, mix, diag_post_multiply(mix, diagonal), tol,
                              tol / 1e4, most);
  if (study == 4)
    plan = room_ode_setup(observed, 0, ts, knots, outdoor, sun, mass, single_precision, stiff, tol,
                          tol, most);
  if (study == 5)
    plan = pk_ode_setup(record_observed, 0, record_ts, counts, weight, strength, 0.125, 0.5,
                        dose_counts, time, amt, cmt, rate, evid, ii, addl, ss, stiff, tol, tol, most);
  if (study == 6)
    plan = pk_ode_setup(record_observed, 0, record_ts, counts, weight, strength, 0.125, 0.5, time,
                        amt, cmt, evid, before_records);
  if (study == 7)
    plan = pk_ode_setup(record_observed, 0, record_ts, counts, weight, strength, 0.125, 0.5, amt, time);
  if (study == 8) plan = tank_ode_setup(0, ts, time, amt, tol, tol, most);
  if (study == 9) plan = kinetics_ode_setup(observed, 0, ts, 1, identity, tol, tol, most, ones_vector(9));
  if (study >= 11)
    plan = rod_ode_setup(observed[1 : rods], 0, ts, bump, weight[1 : rods], outputs, stiff, tol, tol, most);
}
parameters {
  matrix[M, 3] p;
  matrix[M, 3] uptake;
  vector[2] y0;
  real sigma;
}
model {
  vector[M] terms = rep_vector(0, M);
  if (study <= 3 || study == 9) {
    vector[3] start = study == 1 ? fresh : [1, 0, 0.3]'; // an algebraic state starts from a guess
    if (form <= 1) {
      array[M * T] vector[3] y;
      if (form == 1) y = kinetics_ode_solve(plan, start, p);
      for (m in 1 : M) {
        if (form == 0)
          y[(m - 1) * T + 1 : m * T] = ode_bdf_tol(kinetics, fresh, 0, ts, 1e-11, 1e-15, most, p[m]',
                                                   0, identity);
        for (i in 1 : T) terms[m] += kinetics_obs_lpdf(observed[m, i] | y[(m - 1) * T + i], sigma);
      }
    }
    if (form == 2) terms[1] = kinetics_ode_loglik(plan, start, p, sigma);
    if (form == 3) terms = kinetics_ode_member_loglik(plan, start, p, sigma);
  } else if (study == 4) {
    if (form <= 1) {
      array[M * T] vector[2] y;
      if (form == 1) y = room_ode_solve(plan, y0, p);
      for (m in 1 : M) {
        if (form == 0)
          y[(m - 1) * T + 1 : m * T] = ode_rk45_tol(heavy_room, y0, 0, ts, 1e-12, 1e-12, most, p[m]',
                                                    knots[m], outdoor[m], sun, inverse_mass);
        for (i in 1 : T) terms[m] += room_obs_lpdf(observed[m, i] | y[(m - 1) * T + i], sigma);
      }
    }
    if (form == 2) terms[1] = room_ode_loglik(plan, y0, p, sigma);
    if (form == 3) terms = room_ode_member_loglik(plan, y0, p, sigma);
  } else if (study <= 7) {
    if (form == 1) {
      array[R] vector[2] y = pk_ode_solve(plan, y0, p, uptake);
      for (m in 1 : M)
        for (r in sum(counts[1 : m]) - counts[m] + 1 : sum(counts[1 : m]))
          terms[m] += pk_obs_lpdf(record_observed[r] | y[r], sigma, 0.5);
    }
    if (form == 2) terms[1] = pk_ode_loglik(plan, y0, p, uptake, sigma);
    if (form == 3) terms = pk_ode_member_loglik(plan, y0, p, uptake, sigma);
  } else if (study == 8) {
    array[M * T] vector[1] y = tank_ode_solve(plan, y0[1 : 1], p);
    for (m in 1 : M) for (i in 1 : T) terms[m] += observed[m, i] * y[(m - 1) * T + i, 1];
  } else if (study == 11) {
    vector[rods] rates = p[1 : rods, 1];
    if (form == 1) {
      // The copy is gone before the gradient is taken.
      array[rods * T] vector[3] y = rod_ode_solve(plan, append_row(rod_y0[1], rod_y0[2 : ]), rates, y0[2]);
      for (m in 1 : rods)
        for (i in 1 : T) terms[m] += rod_obs_lpdf(observed[m, i] | y[(m - 1) * T + i], sigma);
    }
    if (form == 2) terms[1] = rod_ode_loglik(plan, rod_y0, rates, y0[2], sigma);
    if (form == 3) terms[1 : rods] = rod_ode_member_loglik(plan, rod_y0, rates, y0[2], sigma);
  } else if (study == 12) {
    terms[1] = rod_ode_loglik(plan, y0[1] * rod_y0, p[1 : rods, 1], y0[2], sigma);
  }
  target += dot_product(importance, terms);
}
generated quantities {
  matrix[M, 5] statistics = grow_ode_statistics(grow_ode_setup(0, {2}, stiff), [1]', growth);
}
