// The models that a solver integrates. RHS is the user's function, and SOLVER is Stan's. The
// controls are the solver's tolerances and most steps, and then those of the steady state.

int offgrad_pmx_is_linear_SOLVED() {
  return 0;
}

vector offgrad_pmx_repeats_SOLVED(vector dose, int is_infusion, real duration, real ii, real count,
                                  real since, array[] real theta) {
  fatal_error("only a linear system's repeats add up");
}

// These arguments have prefixes, so that none hides the user's function.
vector offgrad_pmx_slope_SOLVED(real offgrad_t, vector offgrad_y, array[] real offgrad_theta,
                                data array[] real offgrad_x_r, array[] int offgrad_x_i) {
  return RHS(offgrad_t, offgrad_y, offgrad_theta, offgrad_x_r, offgrad_x_i);
}

vector offgrad_pmx_slope_ARRAYS(real offgrad_t, vector offgrad_y, array[] real offgrad_theta,
                                data array[] real offgrad_x_r, array[] int offgrad_x_i) {
  return to_vector(RHS(offgrad_t, to_array_1d(offgrad_y), offgrad_theta, offgrad_x_r, offgrad_x_i));
}

vector offgrad_pmx_slope_COUPLED(real offgrad_t, vector offgrad_y, array[] real offgrad_theta,
                                 data array[] real offgrad_x_r, array[] int offgrad_x_i) {
  return append_row(offgrad_pmx_system_KINETICS(offgrad_theta) * offgrad_y[ : STATES],
                    RHS(offgrad_t, offgrad_y[STATES + 1 : ], offgrad_y[ : STATES], offgrad_theta,
                        offgrad_x_r, offgrad_x_i));
}

vector offgrad_pmx_fed_slope_SOLVED(real t, vector y, vector inflow, array[] real theta,
                                    data array[] real x_r, array[] int x_i) {
  return offgrad_pmx_slope_FORM(t, y, theta, x_r, x_i) + inflow;
}

int offgrad_pmx_steps(data real most) {
  return to_int(fmin(most, 2e9));
}

vector offgrad_pmx_advance_SOLVED(vector y, real from, real to, int is_infusing, vector inflow,
                                  array[] real theta, data array[] real x_r, array[] int x_i,
                                  data array[] real controls) {
  // Stan's solvers refuse so short a span.
  if (to - from <= 1e-12 * abs(to))
    return y + (to - from) * offgrad_pmx_fed_slope_FORM(from, y, inflow, theta, x_r, x_i);
  // The inflow costs a sensitivity for each state.
  if (is_infusing)
    return SOLVER(offgrad_pmx_fed_slope_FORM, y, from, {to}, controls[1], controls[2],
                  offgrad_pmx_steps(controls[3]), inflow, theta, x_r, x_i)[1];
  return SOLVER(offgrad_pmx_slope_FORM, y, from, {to}, controls[1], controls[2],
                offgrad_pmx_steps(controls[3]), theta, x_r, x_i)[1];
}

// Newton's method, with differences for the Jacobian. Stan's own solver would end the run where
// there is no steady state. A state that feeds nothing, such as an AUC, has none, and starts from 0.
vector offgrad_pmx_steady_SOLVED(real t, real ii, vector amount, vector inflow, real duration,
                                 array[] real theta, data array[] real x_r, array[] int x_i,
                                 data array[] real controls) {
  int n = rows(amount);
  vector[n] y = zeros_vector(n);
  for (warming in 1 : 4)
    y = offgrad_pmx_period_FORM(y, t, ii, amount, inflow, duration, theta, x_r, x_i, controls);
  vector[n] slope = offgrad_pmx_slope_FORM(t, y, theta, x_r, x_i);
  vector[n] settles;
  for (k in 1 : n) {
    vector[n] nudged = y + (abs(y[k]) + 1) * offgrad_pmx_unit(n, k);
    settles[k] = !(norm1(offgrad_pmx_slope_FORM(t, nudged, theta, x_r, x_i) - slope) == 0);
  }
  real atol = controls[2] + controls[5];
  real most = 1e6 * (norm1(y) + norm1(amount + ii * inflow) + atol);
  y = settles .* y;
  matrix[n, n] slopes = identity_matrix(n); // the Jacobian of y less the state one interval later
  int is_stale = 1;
  real last_size = positive_infinity();
  for (iteration in 1 : offgrad_pmx_steps(controls[6])) {
    vector[n] later = offgrad_pmx_period_FORM(y, t, ii, amount, inflow, duration, theta, x_r, x_i,
                                              controls);
    for (k in 1 : n) {
      if (!is_stale || settles[k] == 0) continue;
      real nudge = sqrt(controls[1]) * (abs(y[k]) + 1e-3 * norm1(y)) + 100 * atol;
      vector[n] unit = offgrad_pmx_unit(n, k);
      vector[n] moved = offgrad_pmx_period_FORM(y + nudge * unit, t, ii, amount, inflow, duration,
                                                theta, x_r, x_i, controls);
      slopes[ : , k] = unit - settles .* (moved - later) / nudge;
    }
    vector[n] change = slopes \ (settles .* later - y);
    y += change;
    if (!(norm1(y) < most)) break;
    real error_size = max(abs(change) ./ ((controls[1] + controls[4]) * abs(y) + atol));
    // Where doses outrun a saturable elimination, the equations still have a root, below 0.
    if (error_size <= 1 && dot_product(y + atol, amount + inflow) < 0) break;
    if (error_size <= 1) return y;
    is_stale = error_size > 0.05 * last_size;
    last_size = error_size;
  }
  reject("the system has no steady state for the dose at time ", t);
}

// In a term, the compiler takes a call of this for a member of an ensemble: see compiler/solver.h.
matrix offgrad_pmx_ensemble_SOLVED(int n, array[] real time, array[] real amt, array[] real rate,
                                   array[] real ii, array[] int evid, array[] int cmt,
                                   array[] int addl, array[] int ss, array[,] real theta,
                                   array[,] real biovar, array[,] real tlag, data array[,] real x_r,
                                   array[,] int x_i, data array[] real controls) {
  return offgrad_pmx_walk_FORM(n, time, amt, rate, ii, evid, cmt, addl, ss, theta, biovar, tlag, x_r,
                               x_i, controls);
}

matrix offgrad_pmx_solve_SOLVED(int n, array[] real time, array[] real amt, array[] real rate,
                                array[] real ii, array[] int evid, array[] int cmt, array[] int addl,
                                array[] int ss, array[,] real theta, array[,] real biovar,
                                array[,] real tlag, data array[,] real x_r, array[,] int x_i,
                                data array[] real controls) {
  return offgrad_pmx_ensemble_FORM(n, time, amt, rate, ii, evid, cmt, addl, ss, theta, biovar, tlag,
                                   x_r, x_i, controls);
}

// The solver carries the kinetics along, and their closed form then replaces its amounts, which may
// be a little below 0.
matrix offgrad_pmx_solve_COUPLED(int n, array[] real time, array[] real amt, array[] real rate,
                                 array[] real ii, array[] int evid, array[] int cmt, array[] int addl,
                                 array[] int ss, array[,] real theta, array[,] real biovar,
                                 array[,] real tlag, data array[,] real x_r, array[,] int x_i,
                                 data array[] real controls) {
  matrix[STATES, size(time)] kinetics = offgrad_pmx_solve_KINETICS(
      STATES, time, amt, rate, ii, evid, cmt, addl, ss, theta, biovar, tlag, x_r, x_i, controls);
  return append_row(kinetics, offgrad_pmx_ensemble_FORM(n, time, amt, rate, ii, evid, cmt, addl, ss,
                                                        theta, biovar, tlag, x_r, x_i,
                                                        controls)[STATES + 1 : ]);
}

// Systems without events

array[,] real offgrad_pmx_integrate_SOLVED(array[] real y0, real t0, array[] real ts,
                                           array[] real theta, data array[] real x_r, array[] int x_i,
                                           data real rtol, data real atol, data real most) {
  array[size(ts)] vector[size(y0)] states = SOLVER(offgrad_pmx_slope_FORM, to_vector(y0), t0, ts,
                                                   rtol, atol, offgrad_pmx_steps(most), theta, x_r,
                                                   x_i);
  array[size(ts), size(y0)] real result;
  for (i in 1 : size(ts)) result[i] = to_array_1d(states[i]);
  return result;
}

matrix offgrad_pmx_integrate_group_SOLVED(array[,] real y0, real t0, array[] int len, array[] real ts,
                                          array[,] real theta, data array[,] real x_r,
                                          array[,] int x_i, data real rtol, data real atol,
                                          data real most) {
  if (sum(len) != size(ts))
    fatal_error("there are ", size(ts), " times, but the sum of len is ", sum(len));
  int count = size(len);
  if (size(y0) != count || size(theta) != count || size(x_r) != count || size(x_i) != count)
    fatal_error("y0, theta, x_r and x_i must have a row for each of the ", count, " elements of len");
  matrix[dims(y0)[2], size(ts)] result;
  int first = 1;
  for (s in 1 : size(len)) {
    int last = first + len[s] - 1;
    result[ : , first : last] = to_matrix(offgrad_pmx_integrate_FORM(
        y0[s], t0, ts[first : last], theta[s], x_r[s], x_i[s], rtol, atol, most))';
    first = last + 1;
  }
  return result;
}

// Straight lines between the points, and level beyond them.
real offgrad_pmx_interpolate(real at, array[] real x, array[] real y) {
  if (size(x) == 0 || size(y) != size(x))
    fatal_error("x has ", size(x), " points and y ", size(y), ", but they must have as many, not 0");
  real value = y[1];
  for (k in 2 : size(x)) {
    if (!(x[k] > x[k - 1])) reject("x[", k, "] is ", x[k], ", but must be above the point before");
    if (!(at <= x[k - 1]))
      value = at >= x[k] ? y[k] : y[k - 1] + (at - x[k - 1]) * (y[k] - y[k - 1]) / (x[k] - x[k - 1]);
  }
  return value;
}

array[] real offgrad_pmx_interpolate(array[] real at, array[] real x, array[] real y) {
  array[size(at)] real values;
  for (i in 1 : size(at)) values[i] = offgrad_pmx_interpolate(at[i], x, y);
  return values;
}
