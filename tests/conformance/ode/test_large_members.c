/* Many members of a large system, which run side by side. */
#include <math.h>

#include "../../support/ode_large.h"

enum { STATES = 129 };

/* Even states decay at the first rate, and odd ones follow 1 at the second. */
static const char SOURCE[] = "vector rhs(real t, vector y, vector rate) {\n"
                             "  vector[rows(y)] dy;\n"
                             "  for (i in 1:rows(y))\n"
                             "    dy[i] = i % 2 ? rate[2] * (1 - y[i]) : -rate[1] * y[i];\n"
                             "  return dy;\n"
                             "}\n" NORMAL_OBSERVATIONS;

static void relax(const large_system *system, double from, double to, const double complex *rate,
                  double complex *y) {
  for (int64_t i = 0; i < system->states; i++)
    y[i] =
        i % 2 ? y[i] * cexp(-rate[0] * (to - from)) : 1 + (y[i] - 1) * cexp(-rate[1] * (to - from));
}

static large_system new_population(void) {
  const ensemble shown =
      new_ragged_ensemble((ode_model){SOURCE, STATES, 2}, runs_many_states() ? 300 : 5, 3);
  return (large_system){shown, STATES, shown.y0, .flow = relax};
}

static void ragged_members_are_right_in_each_form(UNUSED_STATE) {
  ofg_context *context = new_context();
  const large_system system = new_population();
  ofg_plan *plan = new_ode_plan(context, large_spec(context, &system));
  for (ode_form form = 0; form < FORM_COUNT; form++)
    assert_large_right(plan, &system, form, LARGE_ERROR);
}

static ode_result evaluate_with(const char *threads, const large_system *system) {
  ofg_context *context = new_context();
  assert_ok(ofg_context_set(context, "threads", threads));
  ofg_ode_spec spec = large_spec(context, system);
  spec.method = OFG_ODE_AUTO;
  spec.max_steps = 3000;
  ode_evaluation *e = new_large_evaluation(system, LOG_LIKELIHOOD);
  assert_int_equal(large_status(context, spec, e), OFG_REJECT_NOT_FINITE);
  for (int64_t member = 0; member < system->shown.members; member++)
    assert_int_equal(e->status[member], member == 3 ? OFG_REJECT_NOT_FINITE : OFG_OK);
  return e->result;
}

static void stiff_and_failed_members_leave_the_others_alone(UNUSED_STATE) {
  if (!runs_many_states()) skip();
  const large_system system = new_population();
  const ensemble *shown = &system.shown;
  shown->theta.at[2 * 0 + 1] = shown->theta.at[2 * 200 + 1] = 1e6;
  const ode_result exact = large_exact(&system, LOG_LIKELIHOOD);
  shown->theta.at[2 * 3] = NAN;
  const ode_result one = evaluate_with("1", &system), three = evaluate_with("3", &system);
  const int64_t rest = shown->members - 4;
  assert_all_nan(slice(one.d_theta, 2 * 3, 2));
  assert_all_close(slice(one.value, 0, 3), slice(exact.value, 0, 3), LARGE_ERROR);
  assert_all_close(slice(one.value, 4, rest), slice(exact.value, 4, rest), LARGE_ERROR);
  assert_all_close(slice(one.d_theta, 8, 2 * rest), slice(exact.d_theta, 8, 2 * rest), LARGE_ERROR);
  assert_memory_equal(one.d_theta.at, three.d_theta.at, (size_t)one.d_theta.count * sizeof(double));
}

int main(void) {
  const struct CMUnitTest tests[] = {
      TEST(ragged_members_are_right_in_each_form),
      TEST(stiff_and_failed_members_leave_the_others_alone),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
