/* What a result must not depend on: the order of parameters, a gradient, other members, or earlier
 * calls. */
#include <math.h>
#include <string.h>

#include "../../support/device.h"
#include "../../support/ode.h"

static ofg_ode_spec default_spec(ofg_context *context, const ensemble *problem) {
  ofg_ode_spec spec = ode_spec(context, problem);
  spec.rtol = spec.atol = 0;
  return spec;
}

static void assert_relatively_close(reals actual, reals expected, double tolerance) {
  for (int64_t i = 0; i < actual.count; i++)
    assert_close(actual.at[i] / expected.at[i], 1, tolerance);
}

/* Eighteen towns on a ring, each with its susceptible, exposed and infectious. */
#define TOWNS(contact, onset, recovery, travel)                                                    \
  "vector rhs(real t, vector y, vector p) {\n"                                                     \
  "  vector[54] d;\n"                                                                              \
  "  for (i in 1:18) {\n"                                                                          \
  "    real force = p[" #contact "] * (y[36 + i] + p[" #travel "] * y[37 + i % 18]);\n"            \
  "    d[i] = -force * y[i];\n"                                                                    \
  "    d[18 + i] = force * y[i] - p[" #onset "] * y[18 + i];\n"                                    \
  "    d[36 + i] = p[" #onset "] * y[18 + i] - p[" #recovery "] * y[36 + i];\n"                    \
  "  }\n"                                                                                          \
  "  return d;\n"                                                                                  \
  "}\n"

static ode_result spread(const char *source, const double *theta, double tolerance) {
  ensemble problem = new_regular_ensemble((ode_model){source, 54, 4}, 1, (double[]){30, 60}, 2);
  memcpy(problem.theta.at, theta, 4 * sizeof(double));
  for (int i = 0; i < 54; i++) problem.y0.at[i] = i < 18 ? 1 : 1e-9 * weyl(i, 2);
  ofg_context *context = new_context();
  ofg_ode_spec spec = default_spec(context, &problem);
  spec.rtol = tolerance;
  ode_evaluation *made = new_ode_evaluation(&problem, SOLVE);
  made->call.y0.derivative = (ofg_array){0};
  assert_ok(ode_run(new_ode_plan(context, spec), made));
  return made->result;
}

static void the_order_of_parameters_changes_nothing(UNUSED_STATE) {
  const double theta[] = {0.9, 0.3, 0.2, 0.05}, swapped[] = {0.05, 0.3, 0.2, 0.9};
  ode_result one = spread(TOWNS(1, 2, 3, 4), theta, 0);
  ode_result other = spread(TOWNS(4, 2, 3, 1), swapped, 0);
  assert_relatively_close(other.y, one.y, 1e-10);
  assert_relatively_close(slice(other.d_theta, 3 * 54L, 54), slice(one.d_theta, 0, 54), 1e-10);
  assert_relatively_close(one.y, spread(TOWNS(1, 2, 3, 4), theta, 1e-11).y, 2e-5);
}

static void a_gradient_changes_no_value_of_a_small_dose(UNUSED_STATE) {
  ensemble problem = new_regular_ensemble(ORAL, 8, (double[]){0.5, 4, 24}, 3);
  for (int64_t i = 0; i < problem.y0.count; i++) problem.y0.at[i] = i % 2 ? 0 : 1e-4;
  ofg_context *context = new_context();
  ofg_plan *plan = new_ode_plan(context, default_spec(context, &problem));
  ode_evaluation *plain = new_ode_evaluation(&problem, SOLVE);
  ask_for_no_derivatives(plain);
  assert_ok(ode_run(plan, plain));
  reals exact = ode_exact(&problem, SOLVE).y;
  assert_relatively_close(plain->result.y, exact, 5e-5);
  assert_relatively_close(ode_evaluate(plan, &problem, SOLVE).y, exact, 5e-5);
}

static void each_state_may_have_its_own_atol(UNUSED_STATE) {
  ensemble problem = new_regular_ensemble(ORAL, 1, (double[]){20}, 1);
  memcpy(problem.theta.at, (double[]){1.5, 0.01}, 2 * sizeof(double));
  ofg_context *context = new_context();
  ofg_ode_spec spec = default_spec(context, &problem);
  double errors[2];
  for (int strict = 0; strict < 2; strict++) {
    spec.state_atol = put(context, ofg_vector((double[]){strict ? 1e-30 : 1e-3, 1e-3}, 2));
    ode_result solved = ode_evaluate(new_ode_plan(context, spec), &problem, SOLVE);
    errors[strict] = fabs(solved.y.at[0] / ode_exact(&problem, SOLVE).y.at[0] - 1);
  }
  assert_true(errors[0] > 1 && errors[1] < 5e-5);
}

static void bad_settings_are_named(UNUSED_STATE) {
  ensemble problem = new_regular_ensemble(ORAL, 1, (double[]){1}, 1);
  ofg_context *context = new_context();
  const ofg_ode_spec sound = default_spec(context, &problem);
  ofg_ode_spec spec = sound;
  spec.state_atol = put(context, ofg_vector((double[]){1e-6, -1}, 2));
  assert_fails(ode_create_status(context, spec), OFG_ERROR_ARGUMENT, "atol[2]", "positive");
  spec.state_atol = put(context, ofg_vector((double[]){1e-6}, 1));
  assert_fails(ode_create_status(context, spec), OFG_ERROR_SHAPE, "atol", "2 states");
  spec.atol = 1e-6;
  assert_fails(ode_create_status(context, spec), OFG_ERROR_ARGUMENT, "not both");
  spec = sound;
  spec.max_step = NAN;
  assert_fails(ode_create_status(context, spec), OFG_ERROR_ARGUMENT, "max_step");
  spec = sound;
  spec.accumulators = put(context, ofg_int_items((int32_t[]){2, 3}, 1, 2));
  assert_fails(ode_create_status(context, spec), OFG_ERROR_ARGUMENT, "accumulators[2]", "3");
  spec = sound;
  spec.guard = spec.rhs;
  assert_fails(ode_create_status(context, spec), OFG_ERROR_ARGUMENT, "event function", "missing");
  spec.event = spec.rhs;
  spec.event.argument_count = 0;
  assert_fails(ode_create_status(context, spec), OFG_ERROR_MODEL, "event function");
}

/* Its check keeps it from being solved exactly. */
static ode_model checked_oral(void) {
  ode_model model = ORAL;
  model.source = "vector rhs(real t, vector y, vector k) {\n"
                 "  if (y[1] > 1e300) reject(\"too much\");\n"
                 "  return [-k[1] * y[1], k[1] * y[1] - k[2] * y[2]]'; }\n" NORMAL_OBSERVATIONS;
  return model;
}

static ofg_ode_spec auto_spec(ofg_context *context, const ensemble *problem) {
  ofg_ode_spec spec = default_spec(context, problem);
  spec.method = OFG_ODE_AUTO;
  return spec;
}

/* Every third member absorbs a million times as fast. */
static ensemble new_mixed_ensemble(void) {
  ensemble problem = new_regular_ensemble(checked_oral(), 70, (double[]){1, 5}, 2);
  for (int64_t member = 1; member < problem.members; member += 3)
    problem.theta.at[2 * member] *= 1e6;
  return problem;
}

static void auto_gives_each_member_the_method_that_it_needs(UNUSED_STATE) {
  ensemble problem = new_mixed_ensemble();
  ofg_context *context = new_context();
  ofg_ode_spec spec = ode_spec(context, &problem);
  spec.method = OFG_ODE_AUTO;
  ofg_plan *plan = new_ode_plan(context, spec);
  assert_every_form_right(plan, &problem, SOLUTION_ERROR);

  spec.method = OFG_ODE_RK45;
  spec.max_steps = 5000;
  ode_evaluation *named = new_ode_evaluation(&problem, LOG_LIKELIHOOD);
  assert_fails(ode_run(new_ode_plan(context, spec), named), OFG_REJECT_TOO_MANY_STEPS, "member 2");
  reals chosen = ode_evaluate(plan, &problem, LOG_LIKELIHOOD).value;
  assert_same_bits(slice(chosen, 2, 2), slice(named->result.value, 2, 2));
}

static void other_members_and_earlier_calls_change_nothing(UNUSED_STATE) {
  ensemble problem = new_mixed_ensemble();
  ofg_context *context = new_context();
  ofg_plan *plan = new_ode_plan(context, auto_spec(context, &problem));
  ensemble calm = new_regular_ensemble(checked_oral(), 70, (double[]){1, 5}, 2);
  ode_result before = ode_evaluate(plan, &calm, LOG_LIKELIHOOD);
  ode_result whole = ode_evaluate(plan, &problem, LOG_LIKELIHOOD);
  assert_ode_same_bits(ode_evaluate(plan, &calm, LOG_LIKELIHOOD), before);
  /* The CPU's code for a few members is another, and may round otherwise. */
  for (int64_t members = 1; members <= 17; members += 16) {
    ensemble some = part_of(&problem, 52, members);
    ofg_plan *apart = new_ode_plan(context, auto_spec(context, &some));
    assert_ode_close(ode_evaluate(apart, &some, LOG_LIKELIHOOD),
                     result_part(&problem, whole, 52, members), members == 1 ? 1e-11 : 0);
  }
}

static void auto_takes_arrays_on_the_device(UNUSED_STATE) {
  ensemble problem = new_mixed_ensemble();
  ofg_context *context = new_context();
  ofg_plan *plan = new_ode_plan(context, auto_spec(context, &problem));
  ode_evaluation *made = new_ode_evaluation(&problem, LOG_LIKELIHOOD);
  move_inputs_to_device(made->parameters, made->call.parameter_count);
  move_inputs_to_device(&made->call.y0, 1);
  move_to_device(&made->call.y, &made->call.failure_time);
  assert_ok(ode_run(plan, made));
  copy_back(NULL);
  assert_ode_same_bits(made->result, ode_evaluate(plan, &problem, LOG_LIKELIHOOD));
}

/* Each state decays at its own rate, which doubles once the first has halved. */
static void halving_solution(const ensemble *problem, int64_t member, double t,
                             const double complex *y0, const double complex *p, double complex *y) {
  double complex crossing = clog(y0[0] / 0.5) / p[0];
  double complex clock = creal(crossing) < 0 ? 2 * t : creal(crossing) < t ? 2 * t - crossing : t;
  (void)member;
  for (int64_t i = 0; i < problem->model.states; i++) y[i] = y0[i] * cexp(-p[i] * clock);
}

static void many_columns_cross_together(UNUSED_STATE) {
  const ode_model model = {
      "vector rhs(real t, vector y, vector p) { return (y[1] < 0.5 ? -2 : -1) * p .* y; }\n", 40,
      40, halving_solution};
  ensemble problem = new_regular_ensemble(model, 3, (double[]){0.1, 4}, 2);
  for (int64_t member = 0; member < 3; member++) problem.y0.at[40 * member] = 0.4 + (double)member;
  ofg_context *context = new_context();
  assert_ode_right(new_ode_plan(context, ode_spec(context, &problem)), &problem, PULLBACK);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      TEST(the_order_of_parameters_changes_nothing),
      TEST(a_gradient_changes_no_value_of_a_small_dose),
      TEST(each_state_may_have_its_own_atol),
      TEST(bad_settings_are_named),
      TEST(auto_gives_each_member_the_method_that_it_needs),
      TEST(other_members_and_earlier_calls_change_nothing),
      TEST(auto_takes_arrays_on_the_device),
      TEST(many_columns_cross_together),
  };
  return cmocka_run_group_tests_name("ode invariance", tests, NULL, NULL);
}
