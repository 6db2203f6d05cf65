/* Parameters that differ by occasion, whose gradients take no column for each. */
#include <math.h>

#include "../../support/ode_doses.h"

/* theta has the rate of absorption, and then a rate of elimination for each occasion. */
enum { OCCASIONS = 40, THETA = 1 + OCCASIONS, MEMBERS = 5 };

typedef struct schedule {
  int (*occasion_of)(int day); /* from 0 */
  bool starts_steady;          /* by the rate of the first occasion */
} schedule;

static void decay(double complex ka, double complex ke, double t, double complex *y) {
  y[1] = y[1] * cexp(-ke * t) + y[0] * ka / (ka - ke) * (cexp(-ke * t) - cexp(-ka * t));
  y[0] *= cexp(-ka * t);
}

/* A unit dose comes at the start of each day. */
static void day_by_day(const ensemble *problem, int64_t member, double t, const double complex *y0,
                       const double complex *theta, double complex *y) {
  (void)member;
  const schedule *known = problem->known;
  y[0] = y0[0];
  y[1] = y0[1];
  for (int day = known->starts_steady ? -200 : 0; day < t; day++) {
    y[0] += 1;
    decay(theta[0], theta[1 + (day < 0 ? 0 : known->occasion_of(day))], fmin(t - day, 1), y);
  }
}

#define ELIMINATING_AT(rate)                                                                       \
  "#include offgrad_tables.stan\n"                                                                 \
  "vector rhs(real t, vector y, vector p) {\n"                                                     \
  "  return [-p[1] * y[1], p[1] * y[1] - " rate " * y[2]]'; }\n" NORMAL_OBSERVATIONS

static ofg_ode_spec study(ofg_context *context, const char *source, const schedule *known,
                          double spacing, ensemble *problem) {
  double times[30];
  for (int k = 0; k < COUNT(times); k++) times[k] = spacing * (k + 0.5 + 0.5 * (k % 3 == 0));
  *problem =
      new_regular_ensemble((ode_model){source, 2, THETA, day_by_day}, MEMBERS, times, COUNT(times));
  problem->known = known;
  for (int member = 0; member < MEMBERS; member++) problem->theta.at[member * THETA] += 1.5;
  ofg_ode_spec spec = ode_spec(context, problem);
  const dosing_record dose[] = {{0, 0, 1, 1, 1, .ii = 1, .addl = 500, .ss = known->starts_steady}};
  spec.doses = put_doses(context, REGIMEN(dose), 1);
  spec.doses.counts = NULL;
  return spec;
}

static int one_day_each(int day) { return day < OCCASIONS ? day : OCCASIONS - 1; }

static void each_day_has_a_rate_by_each_method(UNUSED_STATE) {
  static const schedule daily = {one_day_each};
  ofg_context *context = new_context();
  ensemble problem;
  ofg_ode_spec spec =
      study(context, ELIMINATING_AT("offgrad_hold(t, 0, 1, p[2:])"), &daily, 1.5, &problem);
  for (spec.method = OFG_ODE_AUTO; spec.method <= OFG_ODE_STIFF; spec.method++)
    assert_ode_right(new_ode_plan(context, spec), &problem,
                     spec.method == OFG_ODE_RK45 ? PULLBACK : LOG_LIKELIHOOD);
}

static int six_days_each_and_backward(int day) { return 1 + day / 6; }

static void a_steady_state_has_a_rate_of_its_own_and_repeats_are_skipped(UNUSED_STATE) {
  static const schedule weekly = {six_days_each_and_backward, true};
  ofg_context *context = new_context();
  ensemble problem;
  ofg_ode_spec spec =
      study(context, ELIMINATING_AT("offgrad_hold_back(t, 0, 6, p[2:])"), &weekly, 7, &problem);
  spec.method = OFG_ODE_AUTO;
  assert_ode_right(new_ode_plan(context, spec), &problem, LOG_LIKELIHOOD);
}

static int in_turn(int day) { return day % OCCASIONS; }

static void occasions_may_come_again_and_again(UNUSED_STATE) {
  static const schedule cyclic = {in_turn};
  ofg_context *context = new_context();
  ensemble problem;
  ofg_ode_spec spec = study(context, ELIMINATING_AT("offgrad_hold(fmod(t, 40), 0, 1, p[2:])"),
                            &cyclic, 7, &problem);
  spec.method = OFG_ODE_AUTO;
  ofg_plan *plan = new_ode_plan(context, spec);
  const ode_result first = ode_evaluate(plan, &problem, LOG_LIKELIHOOD);
  assert_ode_close(first, ode_exact(&problem, LOG_LIKELIHOOD), SOLUTION_ERROR);
  assert_ode_same_bits(ode_evaluate(plan, &problem, LOG_LIKELIHOOD), first);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      TEST(each_day_has_a_rate_by_each_method),
      TEST(a_steady_state_has_a_rate_of_its_own_and_repeats_are_skipped),
      TEST(occasions_may_come_again_and_again),
  };
  return cmocka_run_group_tests_name("ode occasions", tests, NULL, NULL);
}
