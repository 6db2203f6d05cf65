/* Large systems by the stiff method, with and without mass matrices. */
#include <math.h>

#include "../../support/ode_large.h"

/* The 1-D Brusselator of Hairer and Wanner, Solving Ordinary Differential Equations II, IV.1 */

enum { FEED, CONVERSION, DIFFUSION, BRUSSELATOR_THETA };
static const double EDGES[] = {1, 3};

static const char BRUSSELATOR[] =
    "vector rhs(real t, vector y, vector p) {\n"
    "  int cells = rows(y) %/% 2;\n"
    "  real D = p[3] * square(cells + 1) / 50;\n"
    "  vector[2 * cells] dy;\n"
    "  for (i in 1:cells) {\n"
    "    real u = y[2 * i - 1];\n"
    "    real v = y[2 * i];\n"
    "    real u_sides = (i > 1 ? y[2 * i - 3] : 1) + (i < cells ? y[2 * i + 1] : 1);\n"
    "    real v_sides = (i > 1 ? y[2 * i - 2] : 3) + (i < cells ? y[2 * i + 2] : 3);\n"
    "    dy[2 * i - 1] = p[1] + u ^ 2 * v - (p[2] + 1) * u + D * (u_sides - 2 * u);\n"
    "    dy[2 * i] = p[2] * u - u ^ 2 * v + D * (v_sides - 2 * v);\n"
    "  }\n"
    "  return dy;\n"
    "}\n";

/* Euler steps, explicit in the reactions, and implicit in the diffusion by the Thomas algorithm. */
static void take_euler_steps(int64_t n, double span, int steps, const double complex *p,
                             double complex *y, double complex *inverse_pivots) {
  double h = span / steps, intervals = (double)n / 2 + 1;
  double complex coupling = h * p[DIFFUSION] * intervals * intervals / 50;
  for (int64_t i = 0; i < n; i++)
    inverse_pivots[i] =
        1 / (1 + 2 * coupling - (i < 2 ? 0 : coupling * coupling * inverse_pivots[i - 2]));
  for (int step = 0; step < steps; step++) {
    for (int64_t i = 0; i < n; i += 2) {
      double complex u = y[i], made = (u * y[i + 1] - p[CONVERSION]) * u;
      y[i] += h * (p[FEED] - u + made);
      y[i + 1] -= h * made;
    }
    for (int64_t i = 0; i < n; i++)
      y[i] += coupling * (i < 2 ? EDGES[i] : inverse_pivots[i - 2] * y[i - 2]);
    for (int64_t i = n - 1; i >= 0; i--)
      y[i] = (y[i] + coupling * (i + 2 < n ? y[i + 2] : EDGES[i % 2])) * inverse_pivots[i];
  }
}

/* Extrapolates those steps to order 4. Halving them changes the results by less than 1e-9. */
static void brusselator_flow(const large_system *system, double from, double to,
                             const double complex *p, double complex *y) {
  static const double weights[] = {-1.0 / 21, 14.0 / 21, -56.0 / 21, 64.0 / 21};
  int64_t n = system->states;
  double complex *start = new_guarded(3 * n * (int64_t)sizeof *y), *trial = start + n;
  for (int64_t i = 0; i < n; i++) {
    start[i] = y[i];
    y[i] = 0;
  }
  for (int level = 0; level < COUNT(weights); level++) {
    for (int64_t i = 0; i < n; i++) trial[i] = start[i];
    take_euler_steps(n, to - from, (int)ceil(200 * (to - from)) << level, p, trial, trial + n);
    for (int64_t i = 0; i < n; i++) y[i] += weights[level] * trial[i];
  }
}

static void a_brusselator_of_a_thousand_states(UNUSED_STATE) {
  int64_t cells = runs_many_states() ? 500 : 65;
  bool runs_to_the_end = (on_gpu() && !is_emulated()) || wants_large_tests();
  large_system system = new_large_system(BRUSSELATOR, 2 * cells, BRUSSELATOR_THETA, 1,
                                         (double[]){0.5, 2, 10}, runs_to_the_end ? 3 : 2);
  system.flow = brusselator_flow;
  system.shown.theta.at = (double[]){1, 3, 1};
  for (int64_t i = 0; i < cells; i++) {
    system.y0.at[2 * i] = 1 + sin(2 * M_PI * (double)(i + 1) / (double)(cells + 1));
    system.y0.at[2 * i + 1] = 3;
  }
  ofg_context *context = new_context();
  ofg_ode_spec spec = large_spec(context, &system);
  spec.method = OFG_ODE_STIFF;
  spec.rtol = spec.atol = 1e-6;
  ode_evaluation *e = new_large_evaluation(&system, SOLVE);
  assert_ok(large_status(context, spec, e));
  assert_ode_close(e->result, large_exact(&system, SOLVE), 1e-4);
  /* An explicit method needs 6,000 steps for each unit of time. */
  assert_in_range(e->accepted_steps[0] + e->rejected_steps[0], 5, 400);
}

/* A rod whose ends are algebraic equations, one of them not linear */

enum { CONDUCTION, LEFT, RIGHT, ROD_THETA };

static const char ROD[] =
    "vector rhs(real t, vector y, vector p, vector capacity) {\n"
    "  int n = rows(y);\n"
    "  vector[n] dy;\n"
    "  dy[1] = y[1] - p[2];\n"
    "  for (i in 2:n - 1) dy[i] = 500 * p[1] * capacity[i] * (y[i - 1] - 2 * y[i] + y[i + 1]);\n"
    "  dy[n] = y[n] + y[n] ^ 3 - p[3] - p[3] ^ 3;\n"
    "  return dy;\n"
    "}\n" NORMAL_OBSERVATIONS;

/* The straight line between the ends stays, and each sine of the rest decays. */
static void rod_flow(const large_system *system, double from, double to, const double complex *p,
                     double complex *y) {
  int last = (int)system->states - 1;
  double complex *rest = new_guarded(last * (int64_t)sizeof *y);
  for (int i = 0; i <= last; i++) {
    double complex line = p[LEFT] + (p[RIGHT] - p[LEFT]) * i / last;
    if (i < last) rest[i] = y[i] - line;
    y[i] = line;
  }
  for (int waves = 1; waves < last; waves++) {
    double angle = M_PI * waves / last;
    double complex amplitude = 0;
    for (int i = 1; i < last; i++) amplitude += 2 * rest[i] * sin(angle * i) / last;
    amplitude *= cexp(-500 * p[CONDUCTION] * (2 - 2 * cos(angle)) * (to - from));
    for (int i = 1; i < last; i++) y[i] += amplitude * sin(angle * i);
  }
}

static void algebraic_ends_from_an_inconsistent_start(UNUSED_STATE) {
  int64_t n = runs_many_states() ? 140 : 66;
  large_system system = new_large_system(ROD, n, ROD_THETA, 1, (double[]){0, 0.01, 1}, 3);
  system.flow = rod_flow;
  reals capacity = new_spread(n, 0.5, 4, 13);
  capacity.at[0] = capacity.at[n - 1] = 0;
  ofg_context *context = new_context();
  ofg_ode_spec spec = large_spec(context, &system);
  add_reals(context, &spec.rhs, capacity);
  spec.method = OFG_ODE_AUTO;
  spec.mass = put(context, ofg_vector(capacity.at, n));
  spec.rtol = spec.atol = 1e-7;
  ofg_plan *plan = new_ode_plan(context, spec);
  assert_large_right(plan, &system, SOLVE, 1e-5);
  assert_large_right(plan, &system, LOG_LIKELIHOOD, 1e-5);
}

/* A lopsided tridiagonal mass matrix, which multiplies both sides of y' = p[2] - p[1] rates y */

static const char MIXED[] = "vector rhs(real t, vector y, vector p, vector rates) {\n"
                            "  int n = rows(y);\n"
                            "  vector[n] g = p[2] - p[1] * rates .* y;\n"
                            "  return g + 0.125 * append_row(0, g[1:n - 1])\n"
                            "           + 0.375 * append_row(g[2:n], 0);\n"
                            "}\n";

static void mixed_flow(const large_system *system, double from, double to, const double complex *p,
                       double complex *y) {
  const double *rates = system->known;
  for (int64_t i = 0; i < system->states; i++) {
    double complex rate = p[0] * rates[i], level = p[1] / rate;
    y[i] = level + (y[i] - level) * cexp(-rate * (to - from));
  }
}

static void a_tridiagonal_mass_matrix(UNUSED_STATE) {
  int64_t n = runs_many_states() ? 140 : 66;
  large_system system = new_large_system(MIXED, n, 2, 2, (double[]){0.01, 2}, 2);
  reals rates = new_spread(n, -1, 5, 13), mass = new_spread(n * n, 0, 0, 2);
  for (int64_t i = 0; i < n; i++) {
    rates.at[i] = pow(10, rates.at[i]);
    mass.at[i * n + i] = 1;
    if (i > 0) mass.at[(i - 1) * n + i] = 0.125;
    if (i < n - 1) mass.at[(i + 1) * n + i] = 0.375;
  }
  system.flow = mixed_flow;
  system.known = rates.at;
  ofg_context *context = new_context();
  ofg_ode_spec spec = large_spec(context, &system);
  add_reals(context, &spec.rhs, rates);
  spec.mass = put(context, ofg_vector(mass.at, n * n));
  spec.method = OFG_ODE_STIFF;
  spec.rtol = spec.atol = 1e-7;
  assert_large_right(new_ode_plan(context, spec), &system, PULLBACK, 1e-5);
  spec.precision = OFG_FLOAT32;
  spec.rtol = spec.atol = 1e-5;
  assert_large_right(new_ode_plan(context, spec), &system, PULLBACK, 1e-3);
}

/* Failures */

/* The first state is the square root of p[2], and each other one blows up in its own time. */
static const char FRAGILE[] = "vector rhs(real t, vector y, vector p) {\n"
                              "  vector[rows(y)] dy = p[1] * square(y);\n"
                              "  dy[1] = square(y[1]) - p[2];\n"
                              "  return dy;\n"
                              "}\n";

static void fragile_flow(const large_system *system, double from, double to,
                         const double complex *p, double complex *y) {
  y[0] = csqrt(p[1]);
  for (int64_t i = 1; i < system->states; i++) y[i] /= 1 - p[0] * y[i] * (to - from);
}

static void failed_members_leave_the_next_alone(UNUSED_STATE) {
  enum { STATES = 65 };
  large_system system = new_large_system(FRAGILE, STATES, 2, 3, &(double){1}, 1);
  system.flow = fragile_flow;
  system.shown.theta.at = (double[]){0.25, -1, 5, 2, 0.25, 2};
  reals mass = new_spread(STATES, 1, 1, 2);
  mass.at[0] = 0;
  ofg_context *context = new_context();
  ofg_ode_spec spec = large_spec(context, &system);
  spec.method = OFG_ODE_AUTO;
  spec.mass = put(context, ofg_vector(mass.at, STATES));
  spec.rtol = spec.atol = 1e-5;
  spec.max_steps = 1000;
  ode_evaluation *e = new_large_evaluation(&system, SOLVE);
  assert_fails(large_status(context, spec, e), OFG_REJECT_INCONSISTENT, "member 1");
  assert_true(ofg_is_reject(e->status[1]));
  assert_all_nan(result_part(&system.shown, e->result, 0, 2).y);
  assert_ode_close(result_part(&system.shown, e->result, 2, 1),
                   result_part(&system.shown, large_exact(&system, SOLVE), 2, 1), 1e-3);
}

/* Transit absorption: a gamma density that starts with no slope, and is over in a ten-thousandth of
 * the span. The other states stand still, or move slowly enough to invite a long first step. */
static void a_brief_curve_is_not_stepped_over(UNUSED_STATE) {
  const int64_t sizes[] = {2, 65};
  for (int k = 0; k < COUNT(sizes); k++) {
    large_system system = new_large_system("vector rhs(real t, vector y, vector p) {\n"
                                           "  real s = 10 * (t - p[1]);\n"
                                           "  vector[rows(y)] d = -p[2] * y;\n"
                                           "  d[1] = t > p[1] ? 10 * s ^ 5 * exp(-s) / 120 : 0;\n"
                                           "  return d;\n"
                                           "}\n",
                                           sizes[k], 2, 1, (double[]){1e4}, 1);
    for (int64_t i = 0; i < system.y0.count; i++) system.y0.at[i] = i > 0;
    ofg_context *context = new_context();
    ofg_ode_spec spec = large_spec(context, &system);
    spec.method = OFG_ODE_STIFF;
    spec.rtol = spec.atol = 1e-6;
    ofg_plan *plan = new_ode_plan(context, spec);
    for (int variant = 0; variant < 4; variant++) {
      system.shown.theta.at[0] = variant % 2;
      system.shown.theta.at[1] = variant < 2 ? 0 : 2e-4;
      ode_evaluation *e = new_large_evaluation(&system, SOLVE);
      ask_for_no_derivatives(e); /* their slopes would keep the step short */
      assert_ok(ode_run(plan, e));
      assert_close(e->result.y.at[0], 1, 1e-5);
    }
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {
      TEST(a_brief_curve_is_not_stepped_over),         TEST(a_brusselator_of_a_thousand_states),
      TEST(algebraic_ends_from_an_inconsistent_start), TEST(a_tridiagonal_mass_matrix),
      TEST(failed_members_leave_the_next_alone),
  };
  return cmocka_run_group_tests_name("ode large stiff", tests, NULL, NULL);
}
