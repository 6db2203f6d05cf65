/* How an ensemble fails: members that reject alone, and plans and calls that are wrong. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "../../support/ode.h"

static void blow_up_solution(const ensemble *problem, int64_t member, double t,
                             const double complex *y0, const double complex *p, double complex *y) {
  y[0] = y0[0] / (1 - p[0] * y0[0] * (t - problem->t0.at[member]));
}

static const ode_model BLOW_UP = {"vector rhs(real t, vector y, vector p) {\n"
                                  "  if (p[1] < 0 && t > 0.75) reject(\"negative rate \", p[1]);\n"
                                  "  return p[1] * square(y);\n"
                                  "}\n",
                                  1, 1, blow_up_solution};

static ofg_plan *plan_for(const ensemble *problem) {
  ofg_context *context = new_context();
  return new_ode_plan(context, ode_spec(context, problem));
}

static double number_after(const char *message, const char *label) {
  const char *found = strstr(message, label);
  return found ? strtod(found + strlen(label), NULL) : NAN;
}

static ensemble new_blow_up_ensemble(double second_rate) {
  ensemble problem = new_regular_ensemble(BLOW_UP, 3, (double[]){0.5, 2}, 2);
  problem.y0 = new_spread(3, 1, 1, 2);
  problem.theta = copy_reals((reals){(double[]){0.25, second_rate, 0.125}, 3});
  return problem;
}

static void a_member_that_blows_up_fails_alone_and_quickly(UNUSED_STATE) {
  ensemble problem = new_blow_up_ensemble(1);
  ofg_plan *plan = plan_for(&problem);
  ode_evaluation *evaluation = new_ode_evaluation(&problem, SOLVE);
  assert_fails(ode_run(plan, evaluation), OFG_REJECT_STEP_TOO_SMALL, "member 2");
  assert_close(number_after(ofg_last_error(), "t = "), 1, 1e-4);
  assert_only_this_member_failed(&problem, evaluation, 1, OFG_REJECT_STEP_TOO_SMALL);
  assert_close(evaluation->result.y.at[1], 2, SOLUTION_ERROR);
  /* Its record before the failure stands. */
  assert_close(evaluation->result.y.at[2], 2, SOLUTION_ERROR);
  assert_in_range(evaluation->accepted_steps[1] + evaluation->rejected_steps[1], 10, 10000);
  problem.theta.at[1] = 0.3;
  assert_ode_right(plan, &problem, SOLVE);
}

static void the_right_hand_side_may_reject(UNUSED_STATE) {
  ensemble problem = new_blow_up_ensemble(-0.375);
  ode_evaluation *evaluation = new_ode_evaluation(&problem, SOLVE);
  assert_fails(ode_run(plan_for(&problem), evaluation), OFG_REJECT_DOMAIN, "member 2",
               "negative rate", "-0.375", "model.stan:2");
  assert_only_this_member_failed(&problem, evaluation, 1, OFG_REJECT_DOMAIN);
}

static void the_solver_never_looks_past_the_last_output(UNUSED_STATE) {
  ensemble problem = new_regular_ensemble(BLOW_UP, 1, (double[]){0.74}, 1);
  problem.theta.at[0] = -1e-3;
  assert_ode_right(plan_for(&problem), &problem, SOLVE);
}

static void a_nan_input_fails_its_member(UNUSED_STATE) {
  ensemble problem = new_regular_ensemble(ORAL, 11, (double[]){0.5, 2}, 2);
  ofg_plan *plan = plan_for(&problem);
  for (ode_form form = 0; form < FORM_COUNT; form++) {
    ode_evaluation *evaluation = new_ode_evaluation(&problem, form);
    problem.theta.at[2 * 6 + 1] = NAN;
    assert_fails(ode_run(plan, evaluation), OFG_REJECT_NOT_FINITE, "member 7", "rates", "nan");
    assert_only_this_member_failed(&problem, evaluation, 6, OFG_REJECT_NOT_FINITE);
    problem.theta.at[2 * 6 + 1] = 1;
    problem.y0.at[2 * 8] = INFINITY;
    assert_fails(ode_run(plan, evaluation), OFG_REJECT_NOT_FINITE, "member 9", "y0", "inf");
    assert_only_this_member_failed(&problem, evaluation, 8, OFG_REJECT_NOT_FINITE);
    problem.y0.at[2 * 8] = 1;
    assert_ode_right(plan, &problem, form);
  }
  problem.y_adjoint.at[4 * 3] = NAN;
  assert_fails(ode_run(plan, new_ode_evaluation(&problem, PULLBACK)), OFG_REJECT_NOT_FINITE,
               "member 4", "y_adjoint");
}

static void a_domain_error_in_the_density_fails_its_member(UNUSED_STATE) {
  ensemble problem = new_regular_ensemble(ORAL, 11, (double[]){0.5, 2}, 2);
  ofg_plan *plan = plan_for(&problem);
  ode_evaluation *evaluation = new_ode_evaluation(&problem, LOG_LIKELIHOOD);
  problem.sigma.at[8] = -0.625;
  assert_fails(ode_run(plan, evaluation), OFG_REJECT_DOMAIN, "member 9", "normal_lpdf", "-0.625");
  assert_only_this_member_failed(&problem, evaluation, 8, OFG_REJECT_DOMAIN);
  evaluation->call.value.count = 1;
  assert_int_equal(ode_run(plan, evaluation), OFG_REJECT_DOMAIN);
  assert_all_nan(slice(evaluation->result.value, 0, 1));
}

static void the_step_limit_bounds_each_member(UNUSED_STATE) {
  ofg_context *context = new_context();
  ensemble problem = new_regular_ensemble(ORAL, 5, (double[]){0.5, 1, 2}, 3);
  problem.theta.at[2 * 3] = 1e6;
  ofg_ode_spec spec = ode_spec(context, &problem);
  spec.max_steps = 777;
  spec.method = OFG_ODE_RK45;
  ofg_plan *plan = new_ode_plan(context, spec);
  for (ode_form form = 0; form < FORM_COUNT; form++) {
    ode_evaluation *evaluation = new_ode_evaluation(&problem, form);
    assert_fails(ode_run(plan, evaluation), OFG_REJECT_TOO_MANY_STEPS, "member 4", "777");
    assert_only_this_member_failed(&problem, evaluation, 3, OFG_REJECT_TOO_MANY_STEPS);
    assert_int_equal(evaluation->accepted_steps[3] + evaluation->rejected_steps[3], 777);
  }
}

static void wrong_times_name_the_member_and_the_value(UNUSED_STATE) {
  ofg_context *context = new_context();
  ensemble problem = new_regular_ensemble(ORAL, 7, (double[]){0.5, 1, 2}, 3);
  problem.times.at[3 * 4 + 2] = 0.875;
  assert_fails(ode_create_status(context, ode_spec(context, &problem)), OFG_ERROR_ARGUMENT,
               "member 5", "record", "0.875", "sorted");
  problem.times.at[3 * 4 + 2] = NAN;
  assert_fails(ode_create_status(context, ode_spec(context, &problem)), OFG_ERROR_ARGUMENT, "ts",
               "nan");
  problem.times.at[3 * 4 + 2] = 2;
  problem.t0.at[5] = 0.625;
  assert_fails(ode_create_status(context, ode_spec(context, &problem)), OFG_ERROR_ARGUMENT,
               "member 6", "t0", "0.5", "0.625");
}

static void wrong_counts_are_refused(UNUSED_STATE) {
  ofg_context *context = new_context();
  ensemble problem = new_regular_ensemble(ORAL, 7, (double[]){0.5, 1, 2}, 3);
  problem.counts[6] = 5;
  assert_fails(ode_create_status(context, ode_spec(context, &problem)), OFG_ERROR_SHAPE, "counts",
               "23", "21");
  problem.counts[5] = -2;
  problem.counts[6] = 8;
  assert_fails(ode_create_status(context, ode_spec(context, &problem)), OFG_ERROR_ARGUMENT,
               "counts", "member 6", "-2");
  ofg_ode_spec spec = ode_spec(context, &problem);
  spec.counts = put(context, ofg_int_items(problem.counts, 1, 4));
  assert_fails(ode_create_status(context, spec), OFG_ERROR_SHAPE, "counts", "4", "7");
  spec.counts = put(context, ofg_vector(new_spread(7, 3, 3, 2).at, 7));
  assert_fails(ode_create_status(context, spec), OFG_ERROR_ARGUMENT, "counts", "integers");
}

static void wrong_specs_are_refused(UNUSED_STATE) {
  ofg_context *context = new_context();
  ensemble problem = new_regular_ensemble(ORAL, 7, (double[]){0.5, 1, 2}, 3);
  const ofg_ode_spec right = ode_spec(context, &problem);
  ofg_ode_spec spec = right;
  spec.rtol = -0.5;
  assert_fails(ode_create_status(context, spec), OFG_ERROR_ARGUMENT, "rtol", "-0.5");
  spec = right;
  spec.atol = NAN;
  assert_fails(ode_create_status(context, spec), OFG_ERROR_ARGUMENT, "atol", "nan");
  spec.atol = 1e-310;
  assert_fails(ode_create_status(context, spec), OFG_ERROR_ARGUMENT, "atol", "at least");
  spec = right;
  spec.max_steps = -9;
  assert_fails(ode_create_status(context, spec), OFG_ERROR_ARGUMENT, "max_steps", "-9");
  spec = right;
  spec.ts = NULL;
  assert_fails(ode_create_status(context, spec), OFG_ERROR_ARGUMENT, "ts");
  spec = right;
  spec.t0 = put(context, ofg_vector(problem.t0.at, 5));
  assert_fails(ode_create_status(context, spec), OFG_ERROR_SHAPE, "t0", "5", "7");
  spec = right;
  spec.states = 3;
  assert_fails(ode_create_status(context, spec), OFG_ERROR_SHAPE, "rhs", "2", "3");
  spec = right;
  spec.observations.data = put(context, ofg_items(problem.observations.at, 2, 20));
  assert_fails(ode_create_status(context, spec), OFG_ERROR_SHAPE, "observations", "20", "21");
}

static void wrong_source_is_refused_with_its_place(UNUSED_STATE) {
  ofg_context *context = new_context();
  ensemble problem = new_blow_up_ensemble(0.25);
  ofg_ode_spec spec = ode_spec(context, &problem);
  spec.source.text = "vector rhs(real t, vector y, vector p) {\n"
                     "  return eigenvalues_sym(diag_matrix(y));\n}";
  assert_fails(ode_create_status(context, spec), OFG_ERROR_UNSUPPORTED, "model.stan:2:10",
               "eigenvalues_sym");
  spec.source.text = "vector rhs(real t, vector y, vector p) {\n  return p[17] * y;\n}";
  assert_fails(ode_create_status(context, spec), OFG_ERROR_MODEL, "model.stan:2", "17");
  spec.source.text = "vector rhs(real t, vector y, vector p) {\n  return y +;\n}";
  assert_fails(ode_create_status(context, spec), OFG_ERROR_MODEL, "model.stan:2:13");
  spec.source.text = "vector slope(real t, vector y, vector p) { return y; }";
  assert_fails(ode_create_status(context, spec), OFG_ERROR_MODEL, "rhs");
  spec.source.text = NULL;
  assert_fails(ode_create_status(context, spec), OFG_ERROR_ARGUMENT, "source");
}

static void a_plan_says_whether_it_has_fatal_checks(UNUSED_STATE) {
  ofg_context *context = new_context();
  ensemble problem = new_blow_up_ensemble(0.25);
  ofg_ode_spec spec = ode_spec(context, &problem);
  spec.observation_model = (ofg_function){0};
  spec.source.text =
      "vector rhs(real t, vector y, vector p) { if (p[1] < 0) reject(\"no\"); return y; }";
  assert_false(ofg_ode_has_fatal_checks(new_ode_plan(context, spec)));
  spec.source.text =
      "vector rhs(real t, vector y, vector p) { if (p[1] < 0) fatal_error(\"no\"); return y; }";
  assert_true(ofg_ode_has_fatal_checks(new_ode_plan(context, spec)));
}

static void wrong_calls_are_refused(UNUSED_STATE) {
  ofg_context *context = new_context();
  ensemble problem = new_regular_ensemble(ORAL, 7, (double[]){0.5, 1, 2}, 3);
  ofg_ode_spec spec = ode_spec(context, &problem);
  ofg_plan *plan = new_ode_plan(context, spec);
  ode_evaluation *e = new_ode_evaluation(&problem, SOLVE);
  e->call.y.count = 20;
  assert_fails(ode_run(plan, e), OFG_ERROR_SHAPE, "y", "20", "21");
  assert_unwritten(e->result.y);
  e = new_ode_evaluation(&problem, PULLBACK);
  e->call.y_adjoint.data = NULL;
  assert_fails(ode_run(plan, e), OFG_ERROR_ARGUMENT, "y_adjoint");
  e = new_ode_evaluation(&problem, PULLBACK);
  e->parameters[0].value.count = 5;
  assert_fails(ode_run(plan, e), OFG_ERROR_SHAPE, "rates", "5", "7");
  e = new_ode_evaluation(&problem, PULLBACK);
  e->call.y0.derivative.count = 6;
  assert_fails(ode_run(plan, e), OFG_ERROR_SHAPE, "y0", "6", "7");
  e = new_ode_evaluation(&problem, LOG_LIKELIHOOD);
  e->call.parameter_count = 1;
  assert_fails(ode_run(plan, e), OFG_ERROR_SHAPE, "parameter_count", "1", "2");
  e = new_ode_evaluation(&problem, LOG_LIKELIHOOD);
  e->call.status.count = 3;
  assert_fails(ode_run(plan, e), OFG_ERROR_SHAPE, "status", "3", "7");
  assert_ode_right(plan, &problem, LOG_LIKELIHOOD);

  spec.observation_model = (ofg_function){0};
  spec.observations = (ofg_argument){0};
  assert_fails(ode_run(new_ode_plan(context, spec), new_ode_evaluation(&problem, LOG_LIKELIHOOD)),
               OFG_ERROR_ARGUMENT, "observation model");
}

int main(void) {
  const struct CMUnitTest tests[] = {
      TEST(a_member_that_blows_up_fails_alone_and_quickly),
      TEST(the_right_hand_side_may_reject),
      TEST(the_solver_never_looks_past_the_last_output),
      TEST(a_nan_input_fails_its_member),
      TEST(a_domain_error_in_the_density_fails_its_member),
      TEST(the_step_limit_bounds_each_member),
      TEST(wrong_times_name_the_member_and_the_value),
      TEST(wrong_counts_are_refused),
      TEST(wrong_specs_are_refused),
      TEST(wrong_source_is_refused_with_its_place),
      TEST(a_plan_says_whether_it_has_fatal_checks),
      TEST(wrong_calls_are_refused),
  };
  return cmocka_run_group_tests_name("ode errors", tests, NULL, NULL);
}
