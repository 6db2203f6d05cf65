/* Gradients by the adjoint, against closed forms. OFFGRAD_ODE_GRADIENT=adjoint has the rest of the
 * suite take it too. */
#include <math.h>

#include "../../support/ode_doses.h"

static ofg_context *new_adjoint_context(void) {
  ofg_context *context = new_context();
  assert_ok(ofg_context_set(context, "ode_gradient", "adjoint"));
  return context;
}

static void assert_both_gradients_right(ofg_context *context, ofg_ode_spec spec,
                                        const ensemble *problem) {
  spec.method = OFG_ODE_RK45;
  assert_ode_right(new_ode_plan(context, spec), problem, LOG_LIKELIHOOD);
  spec.method = OFG_ODE_STIFF;
  assert_ode_right(new_ode_plan(context, spec), problem, PULLBACK);
}

static void ragged_members_are_right_by_both_methods(UNUSED_STATE) {
  ofg_context *context = new_adjoint_context();
  const ensemble problem = new_ragged_ensemble(ORAL, 37, 9);
  assert_both_gradients_right(context, ode_spec(context, &problem), &problem);
}

/* A state falls at the rate theta[0] until it is 0.25, and at theta[1] below that. At 0.1 an event
 * multiplies it by 1 + theta[2] and takes its time into the second state. */
static void fall_and_jump(const ensemble *problem, int64_t member, double t,
                          const double complex *y0, const double complex *theta,
                          double complex *y) {
  (void)problem, (void)member;
  double complex now = clog(y0[0] / 0.25) / theta[0], level = 0.25;
  y[1] = y0[1];
  y[0] = y0[0] * cexp(-theta[0] * t);
  if (t < creal(now)) return;
  while (creal(now + clog(level / 0.1) / theta[1]) < t) {
    now += clog(level / 0.1) / theta[1];
    level = 0.1 * (1 + theta[2]);
    y[1] += now;
  }
  y[0] = level * cexp(-theta[1] * (t - now));
}

static void crossings_and_events_move_with_the_state(UNUSED_STATE) {
  static const char source[] =
      "vector rhs(real t, vector y, vector p) { return [-(y[1] > 0.25 ? p[1] : p[2]) * y[1], 0]'; "
      "}\n"
      "real low(real t, vector y) { return 0.1 - y[1]; }\n"
      "vector jump(int i, real t, vector y, vector q) { return [y[1] * (1 + q[1]), y[2] + t]'; "
      "}\n" NORMAL_OBSERVATIONS;
  static const double times[] = {0.3, 1.7, 2.9, 4.1, 7.3, 11.9};
  ofg_context *context = new_adjoint_context();
  ensemble problem =
      new_regular_ensemble((ode_model){source, 2, 3, fall_and_jump, 1}, 5, times, COUNT(times));
  problem.y0 = new_spread(2 * problem.members, 0.5, 1, 3);
  problem.theta = new_spread(3 * problem.members, 0.5, 1.2, 5);
  ofg_ode_spec spec = ode_spec(context, &problem);
  spec.guard.name = "low";
  spec.event = (ofg_function){"jump", &(ofg_argument){.dims = {1}}, 1};
  assert_both_gradients_right(context, spec, &problem);
}

/* y' = rate (u - y), where u is theta[1 + day] and the rate is theta[0]. */
typedef struct tracker {
  int64_t days;
  ofg_ode_spec spec;
  ofg_argument theta;
  reals values;
  reals times;
} tracker;

static tracker *new_tracker(ofg_context *context, int64_t days, int64_t records, double rate) {
  tracker *t = new_guarded(sizeof *t);
  *t = (tracker){days, .theta = {.dims = {1 + days}}, new_spread(1 + days, 1, 2, 2),
                 new_reals(records)};
  t->values.at[0] = rate;
  for (int64_t j = 0; j < records; j++)
    t->times.at[j] = (double)days * ((double)j + 0.9) / (double)records;
  t->spec = (ofg_ode_spec){.struct_size = sizeof t->spec,
                           .source = {"#include offgrad_tables.stan\n"
                                      "vector rhs(real t, vector y, vector p) {\n"
                                      "  return p[1] * (offgrad_hold(t, 0, 1, p[2:]) - y); }\n"},
                           .rhs = {"rhs", &t->theta, 1},
                           .states = 1,
                           .members = 1,
                           .ts = put(context, ofg_vector(t->times.at, records))};
  return t;
}

/* The gradient of the sum of the records, but for the rate: the start's, and then each day's. */
static reals tracker_gradient(const tracker *t) {
  const reals gradient = new_reals(1 + t->days);
  const double rate = t->values.at[0];
  double later = 0; /* the sum of exp(-rate (time - end of the day)) over the later records */
  for (int64_t day = t->days - 1, j = t->times.count - 1; day >= 0; day--) {
    gradient.at[1 + day] = -expm1(-rate) * later;
    later *= exp(-rate);
    for (; j >= 0 && t->times.at[j] >= (double)day; j--) {
      gradient.at[1 + day] -= expm1(-rate * (t->times.at[j] - (double)day));
      later += exp(-rate * (t->times.at[j] - (double)day));
    }
  }
  gradient.at[0] = later;
  return gradient;
}

/* Returns the accepted steps. */
static int assert_tracker_right(ofg_plan *plan, const tracker *t, double y0, double tolerance) {
  const reals gradient = new_reals(1 + t->days), ones = new_spread(t->times.count, 1, 1, 2);
  int32_t steps = 0;
  double by_start = 0;
  const ofg_input theta = {ofg_vector(t->values.at, 1 + t->days),
                           ofg_vector(gradient.at, 1 + t->days)};
  const ofg_ode_call call = {.struct_size = sizeof call,
                             .y0 = {ofg_vector(&y0, 1), ofg_vector(&by_start, 1)},
                             .parameters = &theta,
                             .parameter_count = 1,
                             .y_adjoint = ofg_items(ones.at, 1, ones.count),
                             .accepted_steps = ofg_int_items(&steps, 1, 1)};
  assert_ok(ofg_ode_pullback(plan, &call));
  gradient.at[0] = by_start;
  assert_all_close(gradient, tracker_gradient(t), tolerance);
  return steps;
}

static void
ten_thousand_parameters_need_no_setting_and_no_more_memory_for_more_steps(UNUSED_STATE) {
  ofg_context *context = new_context();
  tracker *t = new_tracker(context, is_emulated() ? 2000 : 10000, 700, 0.2);
  ofg_plan *plan = new_ode_plan(context, t->spec);
  const int few = assert_tracker_right(plan, t, 0.5, 1e-5);
  const int64_t bytes = bytes_in_use(context);
  t->values.at[0] = 1.5;
  assert_true(assert_tracker_right(plan, t, 0.5, 1e-5) > 2 * few);
  assert_int_equal(bytes_in_use(context), bytes);
}

/* The state never moves, so it would take one step for each day. */
static void the_gradient_follows_the_tolerance_from_an_equilibrium(UNUSED_STATE) {
  ofg_context *context = new_adjoint_context();
  tracker *t = new_tracker(context, 6, 3, 9);
  for (int day = 0; day < t->days; day++) t->values.at[1 + day] = 1;
  for (t->spec.method = OFG_ODE_RK45; t->spec.method <= OFG_ODE_STIFF; t->spec.method++)
    for (int digits = 4; digits <= 10; digits += 3) {
      t->spec.rtol = pow(10, -digits);
      assert_tracker_right(new_ode_plan(context, t->spec), t, 1, 10 * t->spec.rtol);
    }
}

static void a_stiff_equilibrium_goes_to_the_stiff_method(UNUSED_STATE) {
  ofg_context *context = new_context();
  tracker *t = new_tracker(context, 1100, 20, 1e6);
  for (int day = 0; day < t->days; day++) t->values.at[1 + day] = 1;
  assert_in_range(assert_tracker_right(new_ode_plan(context, t->spec), t, 1, 1e-5), 1, 20000);
}

/* A dose comes each day for so long that every member replays from its checkpoints. */
static void day_by_day(const ensemble *problem, int64_t member, double t, const double complex *y0,
                       const double complex *theta, double complex *y) {
  (void)problem, (void)member;
  const double complex ka = theta[0], ke = theta[1];
  y[0] = y0[0];
  y[1] = y0[1];
  for (int day = 0; day < t; day++) {
    const double h = fmin(t - day, 1);
    y[0] += 1;
    y[1] = y[1] * cexp(-ke * h) + y[0] * ka / (ka - ke) * (cexp(-ke * h) - cexp(-ka * h));
    y[0] *= cexp(-ka * h);
  }
}

static void long_regimens_replay_side_by_side(UNUSED_STATE) {
  double times[40];
  const double spacing = is_emulated() ? 4.13 : 41.3;
  for (int k = 0; k < COUNT(times); k++) times[k] = spacing * (k + 0.5);
  ofg_context *context = new_adjoint_context();
  ode_model model = ORAL;
  model.solution = day_by_day;
  const ensemble problem = new_regular_ensemble(model, 6, times, COUNT(times));
  for (int member = 0; member < problem.members; member++) problem.theta.at[2 * member] += 1.5;
  ofg_ode_spec spec = ode_spec(context, &problem);
  const dosing_record dose[] = {{0, 0, 1, 1, 1, .ii = 1, .addl = 5000}};
  spec.doses = put_doses(context, REGIMEN(dose), 1);
  spec.doses.counts = NULL;
  spec.max_steps = 1000000;
  assert_both_gradients_right(context, spec, &problem);
}

/* The state grows from 1e-250 to 1e184, so its adjoint passes 1e308 on the way back. */
static void an_adjoint_that_overflows_gives_way_to_sensitivities(UNUSED_STATE) {
  enum { RATES = 10 };
  ofg_context *context = new_context();
  assert_ok(ofg_context_set(context, "ode_gradient", "auto"));
  const ofg_ode_spec spec = {
      .struct_size = sizeof spec,
      .source =
          {"vector rhs(real t, vector y, vector p) { return sum(p) * y * (1 + 1e-300 * y[1]); }"},
      .rhs = {"rhs", &(ofg_argument){.dims = {RATES}}, 1},
      .states = 1,
      .members = 1,
      .ts = put(context, ofg_vector(&(double){100}, 1))};
  const reals rates = new_spread(RATES, 1, 1, 2), gradient = new_reals(RATES);
  const ofg_input theta = {ofg_vector(rates.at, RATES), ofg_vector(gradient.at, RATES)};
  const ofg_ode_call call = {.struct_size = sizeof call,
                             .y0 = {ofg_vector(&(double){1e-250}, 1)},
                             .parameters = &theta,
                             .parameter_count = 1,
                             .y_adjoint = ofg_vector(&(double){1}, 1)};
  assert_ok(ofg_ode_pullback(new_ode_plan(context, spec), &call));
  for (int k = 0; k < RATES; k++) assert_close(gradient.at[k] / exp(1000 + log(1e-250)), 100, 1e-3);
}

static void what_no_adjoint_covers_keeps_the_limit(UNUSED_STATE) {
  ofg_context *context = new_context();
  tracker *t = new_tracker(context, 1100, 2, 1);
  const reals y = new_reals(2), by_theta = new_reals(2 * t->values.count);
  const ofg_input theta = {ofg_vector(t->values.at, t->values.count),
                           ofg_items(by_theta.at, t->values.count, 2)};
  const ofg_ode_call call = {.struct_size = sizeof call,
                             .y0 = {ofg_vector(&(double){1}, 1)},
                             .parameters = &theta,
                             .parameter_count = 1,
                             .y = ofg_items(y.at, 1, 2)};
  assert_fails(ofg_ode_solve(new_ode_plan(context, t->spec), &call), OFG_ERROR_LIMIT,
               "sensitivities", "1101", "pullback");
  t->spec.precision = OFG_FLOAT32;
  assert_fails(ode_create_status(context, t->spec), OFG_ERROR_LIMIT, "1024", "single precision");
}

int main(void) {
  const struct CMUnitTest tests[] = {
      TEST(ragged_members_are_right_by_both_methods),
      TEST(crossings_and_events_move_with_the_state),
      TEST(ten_thousand_parameters_need_no_setting_and_no_more_memory_for_more_steps),
      TEST(the_gradient_follows_the_tolerance_from_an_equilibrium),
      TEST(a_stiff_equilibrium_goes_to_the_stiff_method),
      TEST(long_regimens_replay_side_by_side),
      TEST(an_adjoint_that_overflows_gives_way_to_sensitivities),
      TEST(what_no_adjoint_covers_keeps_the_limit),
  };
  return cmocka_run_group_tests_name("ode adjoint", tests, NULL, NULL);
}
