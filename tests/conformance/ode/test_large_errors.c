/* What a large system refuses, and how it fails. */
#include <math.h>
#include <stdio.h>

#include "../../support/ode_plate.h"

enum { STATES = 200 };
static const double TIMES[] = {0.5, 2};

/* Limits */

/* Each state decays at one of the rates, in turn. */
static const char DECAYS[] =
    "vector rhs(real t, vector y, vector rates) {\n"
    "  vector[rows(y)] dy;\n"
    "  for (i in 1:rows(y)) dy[i] = -rates[(i - 1) % rows(rates) + 1] * y[i];\n"
    "  return dy;\n"
    "}\n";

static void decay(const large_system *system, double from, double to, const double complex *rates,
                  double complex *y) {
  for (int64_t i = 0; i < system->states; i++)
    y[i] *= cexp(-rates[i % system->shown.model.theta_size] * (to - from));
}

static large_system new_decays(int64_t states, int64_t rates) {
  large_system system = new_large_system(DECAYS, states, rates, 1, TIMES, COUNT(TIMES));
  system.flow = decay;
  return system;
}

static void sixty_four_parameters_have_derivatives(UNUSED_STATE) {
  ofg_context *context = new_context();
  large_system system = new_decays(STATES, 64);
  ofg_plan *plan = new_ode_plan(context, large_spec(context, &system));
  assert_large_right(plan, &system, SOLVE, LARGE_ERROR);
}

static void more_may_have_only_values(UNUSED_STATE) {
  ofg_context *context = new_context();
  large_system system = new_decays(STATES, 65);
  ofg_plan *plan = new_ode_plan(context, large_spec(context, &system));
  ode_evaluation *e = new_large_evaluation(&system, SOLVE);
  assert_fails(ode_run(plan, e), OFG_ERROR_LIMIT, "rates", "65", "64");
  assert_unwritten(e->result.y);
  ask_for_no_derivatives(e);
  assert_ok(ode_run(plan, e));
  assert_all_close(e->result.y, large_exact(&system, SOLVE).y, LARGE_ERROR);
}

static void steady_states_and_doses_under_a_mass_matrix_are_refused(UNUSED_STATE) {
  ofg_context *context = new_context();
  large_system system = new_decays(STATES, 2);
  ofg_ode_spec spec = large_spec(context, &system);
  spec.doses.time = spec.doses.amt = put(context, ofg_vector(&(double){1}, 1));
  spec.doses.ii = spec.doses.ss = spec.doses.time;
  assert_fails(ode_create_status(context, spec), OFG_ERROR_LIMIT, "steady-state");
  spec.doses.ii = spec.doses.ss = NULL;
  spec.method = OFG_ODE_STIFF;
  spec.mass = put(context, ofg_vector(system.y0.at, STATES));
  assert_fails(ode_create_status(context, spec), OFG_ERROR_LIMIT, "mass matrix", "doses");
}

static void a_guard_that_may_pulse_in_the_state_needs_max_step(UNUSED_STATE) {
  ofg_context *context = new_context();
  large_system system = new_decays(STATES, 2);
  ofg_ode_spec spec = large_spec(context, &system);
  spec.observation_model.name = NULL;
  spec.source.text = "vector rhs(real t, vector y, vector rates) { return -rates[1] * y; }\n"
                     "real guard(real t, vector y) { return sin(mean(y)); }\n"
                     "vector event(int i, real t, vector y) { return y; }\n";
  spec.guard.name = "guard";
  spec.event.name = "event";
  assert_fails(ode_create_status(context, spec), OFG_ERROR_UNSUPPORTED, "model.stan:2", "max_step");
  spec.max_step = 0.1;
  assert_ok(ode_create_status(context, spec));
}

static void too_large_a_dense_stiff_system_is_refused(UNUSED_STATE) {
  ofg_context *context = new_context();
  large_system system =
      new_large_system("vector rhs(real t, vector y, vector p) { return p[1] * mean(y) - y; }",
                       200000, 1, 1, TIMES, 1);
  ofg_ode_spec spec = large_spec(context, &system);
  spec.method = OFG_ODE_STIFF;
  assert_fails(ode_create_status(context, spec), OFG_ERROR_LIMIT, "200000", "stiff", "dense");
}

static void a_mass_matrix_needs_the_stiff_method(UNUSED_STATE) {
  ofg_context *context = new_context();
  large_system system = new_decays(STATES, 2);
  ofg_ode_spec spec = large_spec(context, &system);
  spec.method = OFG_ODE_RK45;
  spec.mass = put(context, ofg_vector(new_spread(STATES, 1, 2, 2).at, STATES));
  assert_fails(ode_create_status(context, spec), OFG_ERROR_ARGUMENT, "mass", "stiff");
}

static void an_algebraic_equation_must_be_a_row_of_zeros(UNUSED_STATE) {
  ofg_context *context = new_context();
  large_system system = new_decays(STATES, 2);
  reals mass = new_spread(STATES * STATES, 0, 0, 2);
  for (int i = 0; i < STATES; i++) mass.at[i * STATES + i] = 1;
  mass.at[40 * STATES + 41] = mass.at[41 * STATES + 40] = 1;
  ofg_ode_spec spec = large_spec(context, &system);
  spec.method = OFG_ODE_AUTO;
  spec.mass = put(context, ofg_vector(mass.at, mass.count));
  assert_fails(ode_create_status(context, spec), OFG_ERROR_ARGUMENT, "mass", "row 42", "zeros");
}

static void outputs_must_be_states(UNUSED_STATE) {
  ofg_context *context = new_context();
  large_system plate = new_sensed_plate(SMALL_GRID);
  ofg_ode_spec spec = plate_spec(context, &plate);
  ode_evaluation *e = new_large_evaluation(&plate, SOLVE);
  e->call.y = ofg_items(new_reals(3 * plate.states).at, plate.states, 3);
  assert_fails(large_status(context, spec, e), OFG_ERROR_SHAPE, "y", "187", "7");
  spec.outputs = put(context, ofg_int_items((int32_t[SENSORS]){1, 2, 3, 4, 5, 6, 188}, SENSORS, 1));
  assert_fails(ode_create_status(context, spec), OFG_ERROR_ARGUMENT, "outputs", "188", "187");
  spec.outputs = put(context, ofg_int_items((int32_t[SENSORS]){1, 2, 3, 0, 5, 6, 7}, SENSORS, 1));
  assert_fails(ode_create_status(context, spec), OFG_ERROR_ARGUMENT, "outputs", "0");
  spec.outputs = put(context, ofg_vector(new_spread(SENSORS, 1, 1, 2).at, SENSORS));
  assert_fails(ode_create_status(context, spec), OFG_ERROR_ARGUMENT, "outputs", "integers");
}

/* Sources */

/* Solves with `statements` from line 4 on. The data `at` holds 1 to n, but for `stray`. */
static ofg_status status_with(const char *statements, int32_t stray) {
  char source[1024];
  snprintf(source, sizeof source,
           "vector rhs(real t, vector y, vector p, array[] int at) {\n"
           "  int n = rows(y);\n"
           "  vector[n] dy = -p[1] * y;\n"
           "  %s\n"
           "  return dy;\n"
           "}\n",
           statements);
  ofg_context *context = new_context();
  large_system system = new_large_system(source, STATES, 1, 1, TIMES, COUNT(TIMES));
  ofg_ode_spec spec = large_spec(context, &system);
  int32_t *at = new_ints(STATES);
  for (int i = 0; i < STATES; i++) at[i] = i == 150 ? stray : i + 1;
  add_ints(context, &spec.rhs, at, STATES);
  ode_evaluation *e = new_large_evaluation(&system, SOLVE);
  ask_for_no_derivatives(e);
  return large_status(context, spec, e);
}

static void loops_that_cannot_run_at_once_are_refused_with_their_line(UNUSED_STATE) {
  static const char *const statements[] = {
      "for (i in 2:n) dy[i] = dy[i - 1] - y[i];",
      "for (i in 1:n - 1) dy[i + 1] += dy[i];",
      "real carried = 0; for (i in 1:n) { carried += y[i]; dy[i] = -carried; }",
      "real c = 0; for (i in 1:30 * n) c = 0.5 * c + y[1 + i % n]; dy *= c;",
      "for (i in 1:n) { dy[i] = -y[i]; if (i < n) dy[i + 1] = 0; }",
      "for (i in 1:n) { if (y[i] > 1) break; dy[i] = 0; }",
      "for (i in 1:n) dy[at[i]] *= -y[i];",
      "for (i in 1:n) dy[1 + (y[i] > 1) * (i - 1)] += y[i];",
      "int c = 1; for (i in 1:n) { dy[c] = -y[i]; if (y[i] > 0) c += 1; }",
      "dy = -cumulative_sum(y);"};
  for (int k = 0; k < COUNT(statements); k++)
    assert_fails(status_with(statements[k], 1), OFG_ERROR_UNSUPPORTED, "model.stan:4");
}

static void switches_that_differ_among_elements_are_refused(UNUSED_STATE) {
  static const char *const statements[] = {"for (i in 1:n) dy[i] += t < p[1] * i / n;",
                                           "for (i in 1:n) dy[i] += t < (i <= 50 ? 0.5 : p[1]);",
                                           "dy += t < mean(to_vector(at));"};
  for (int k = 0; k < COUNT(statements); k++)
    assert_fails(status_with(statements[k], 1), OFG_ERROR_UNSUPPORTED, "element to element");
  assert_ok(status_with("for (i in 1:n) dy[i] += i <= 50 ? t < 0.5 : t < 0.25;", 1));
}

static void a_jump_that_cannot_be_located_is_refused_with_its_line(UNUSED_STATE) {
  static const char *const jumps[] = {"dy += t < mean(y);",
                                      "for (i in 1:n) dy[i] += y[i] > 1 ? 0.5 : 0;",
                                      "for (i in 1:n) dy[i] += y[i] > 1 ? y[i] : 0;",
                                      "dy += floor(y);",
                                      "dy += y ./ abs(y);",
                                      "dy += sin(t) > 0;"};
  for (int k = 0; k < COUNT(jumps); k++)
    assert_fails(status_with(jumps[k], 1), OFG_ERROR_UNSUPPORTED, "model.stan:4", "may jump");
  assert_ok(status_with("dy += fmax(y, p[1]) + abs(y) + fmin(sin(t), 0) + fdim(y, 2);"
                        "for (i in 1:n) dy[i] += (y[i] > p[1] ? 3 * y[i] - 3 * p[1] : 0) + "
                        "step(y[i]) * sqrt(abs(y[i])) + (at[i] > 0.5 ? 1 : 0);",
                        1));
}

static void a_read_past_the_end_gives_its_line(UNUSED_STATE) {
  assert_fails(status_with("for (i in 1:n)\n dy[i] = -y[i + 1];", 1), OFG_ERROR_MODEL,
               "model.stan:5", "201");
}

static void a_write_past_the_end_gives_its_line(UNUSED_STATE) {
  assert_fails(status_with("for (i in 1:n)\n dy[i + 1] = -y[i];", 1), OFG_ERROR_MODEL,
               "model.stan:5", "201");
}

/* The stray elements would lie in the next column. */
static void a_row_past_the_end_gives_its_line(UNUSED_STATE) {
  assert_fails(status_with("matrix[20, 10] m = to_matrix(y, 20, 10);\n"
                           "for (j in 1:9) for (i in 1:20)\n dy[i + 20 * j] = -m[i + 1, j];",
                           1),
               OFG_ERROR_MODEL, "model.stan:6", "21");
  assert_fails(status_with("matrix[20, 10] m = to_matrix(dy, 20, 10);\n"
                           "for (j in 1:9) for (i in 1:20)\n m[i + 1, j] = -y[i];\n"
                           "dy = to_vector(m);",
                           1),
               OFG_ERROR_MODEL, "model.stan:6", "21");
}

/* The read happens only once the solve is under way. */
static void an_index_from_data_is_checked(UNUSED_STATE) {
  static const char reads[] = "for (i in 1:n)\n if (t > 1) dy[i] -= y[at[i]];";
  assert_fails(status_with(reads, STATES + 1), OFG_ERROR_MODEL, "model.stan:5", "201");
  assert_fails(status_with(reads, 0), OFG_ERROR_MODEL, "model.stan:5", "0");
  assert_fails(status_with(reads, 2000000000), OFG_ERROR_MODEL, "model.stan:5");
  assert_ok(status_with(reads, STATES));
}

/* Failures */

static const char BLOW_UP[] = "vector rhs(real t, vector y, vector p) {\n"
                              "  vector[rows(y)] dy;\n"
                              "  for (i in 1:rows(y)) {\n"
                              "    if (y[i] < 0 && t > 0.75) reject(\"a negative state \", y[i]);\n"
                              "    dy[i] = p[1] * square(y[i]);\n"
                              "  }\n"
                              "  return dy;\n"
                              "}\n";

static void blow_up(const large_system *system, double from, double to, const double complex *p,
                    double complex *y) {
  for (int64_t i = 0; i < system->states; i++) y[i] /= 1 - p[0] * y[i] * (to - from);
}

/* The second of three members has this start for one state. Returns when it failed. */
static double assert_second_member_fails(double start, ofg_status status, const char *word) {
  large_system system = new_large_system(BLOW_UP, STATES, 1, 3, TIMES, COUNT(TIMES));
  system.flow = blow_up;
  system.shown.theta.at = (double[]){0.1, 0.125, 0.15};
  ode_result exact = large_exact(&system, SOLVE);
  ofg_context *context = new_context();
  ofg_ode_spec spec = large_spec(context, &system);
  spec.rtol = spec.atol = 1e-7;
  ofg_plan *plan = new_ode_plan(context, spec);

  double *changed = &system.y0.at[STATES + 177], usual = *changed;
  *changed = start;
  ode_evaluation *e = new_large_evaluation(&system, SOLVE);
  reals failure_times = new_reals(3);
  e->call.failure_time = ofg_vector(failure_times.at, 3);
  assert_fails(ode_run(plan, e), status, "member 2", word);
  assert_memory_equal(e->status, ((int32_t[]){OFG_OK, status, OFG_OK}), 3 * sizeof *e->status);
  for (int member = 0; member < 3; member += 2) {
    assert_ode_close(result_part(&system.shown, e->result, member, 1),
                     result_part(&system.shown, exact, member, 1), 1e-5);
    assert_all_nan(slice(failure_times, member, 1));
  }
  assert_all_nan(slice(e->result.y, 3 * STATES, STATES));
  assert_all_nan(slice(e->result.d_theta, 3 * STATES, STATES));
  /* Its record before the failure stands. */
  if (isfinite(start))
    assert_all_close(slice(e->result.y, 2 * STATES, 177), slice(exact.y, 2 * STATES, 177), 1e-5);

  *changed = usual;
  assert_ode_close(large_evaluate(plan, &system, SOLVE), exact, 1e-5);
  return failure_times.at[1];
}

static void a_member_that_blows_up_fails_alone(UNUSED_STATE) {
  assert_close(assert_second_member_fails(8, OFG_REJECT_STEP_TOO_SMALL, "t"), 1, 1e-3);
}

static void one_state_may_reject(UNUSED_STATE) {
  assert_close(assert_second_member_fails(-1, OFG_REJECT_DOMAIN, "model.stan:4"), 0.75, 1e-3);
}

static void a_nan_in_y0_fails_its_member(UNUSED_STATE) {
  assert_second_member_fails(NAN, OFG_REJECT_NOT_FINITE, "y0");
}

static void a_nan_in_y_adjoint_is_a_reject(UNUSED_STATE) {
  ofg_context *context = new_context();
  large_system plate = new_sensed_plate(SMALL_GRID);
  plate.shown.y_adjoint.at[SENSORS + 2] = NAN;
  ode_evaluation *e = new_large_evaluation(&plate, PULLBACK);
  assert_fails(large_status(context, plate_spec(context, &plate), e), OFG_REJECT_NOT_FINITE,
               "y_adjoint");
  assert_all_nan(e->result.d_theta);
}

static void the_step_limit_holds(UNUSED_STATE) {
  ofg_context *context = new_context();
  large_system plate = new_sensed_plate(SMALL_GRID);
  plate.shown.theta.at[DOWN] = 1e6;
  ofg_ode_spec spec = plate_spec(context, &plate);
  spec.max_steps = 77;
  ode_evaluation *e = new_large_evaluation(&plate, LOG_LIKELIHOOD);
  assert_fails(large_status(context, spec, e), OFG_REJECT_TOO_MANY_STEPS, "77");
  assert_int_equal(e->accepted_steps[0] + e->rejected_steps[0], 77);
  assert_all_nan(e->result.value);
  assert_all_nan(e->result.d_theta);
}

static void a_domain_error_in_the_density_is_a_reject(UNUSED_STATE) {
  ofg_context *context = new_context();
  large_system plate = new_sensed_plate(SMALL_GRID);
  ofg_plan *plan = new_ode_plan(context, plate_spec(context, &plate));
  ode_evaluation *e = new_large_evaluation(&plate, LOG_LIKELIHOOD);
  plate.shown.sigma.at[0] = -0.625;
  assert_fails(ode_run(plan, e), OFG_REJECT_DOMAIN, "normal_lpdf", "-0.625");
  assert_all_nan(e->result.value);
  plate.shown.sigma.at[0] = 0.625;
  assert_large_right(plan, &plate, LOG_LIKELIHOOD, LARGE_ERROR);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      TEST(sixty_four_parameters_have_derivatives),
      TEST(more_may_have_only_values),
      TEST(steady_states_and_doses_under_a_mass_matrix_are_refused),
      TEST(a_guard_that_may_pulse_in_the_state_needs_max_step),
      TEST(too_large_a_dense_stiff_system_is_refused),
      TEST(a_mass_matrix_needs_the_stiff_method),
      TEST(an_algebraic_equation_must_be_a_row_of_zeros),
      TEST(outputs_must_be_states),
      TEST(loops_that_cannot_run_at_once_are_refused_with_their_line),
      TEST(switches_that_differ_among_elements_are_refused),
      TEST(a_jump_that_cannot_be_located_is_refused_with_its_line),
      TEST(a_read_past_the_end_gives_its_line),
      TEST(a_write_past_the_end_gives_its_line),
      TEST(a_row_past_the_end_gives_its_line),
      TEST(an_index_from_data_is_checked),
      TEST(a_member_that_blows_up_fails_alone),
      TEST(one_state_may_reject),
      TEST(a_nan_in_y0_fails_its_member),
      TEST(a_nan_in_y_adjoint_is_a_reject),
      TEST(the_step_limit_holds),
      TEST(a_domain_error_in_the_density_is_a_reject),
  };
  return cmocka_run_group_tests_name("ode large errors", tests, NULL, NULL);
}
