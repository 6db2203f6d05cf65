/* The three forms of an ensemble, against closed forms, finite differences and each other. */
#include <math.h>

#include "../../support/ode.h"

static ofg_plan *plan_for(const ensemble *problem) {
  ofg_context *context = new_context();
  return new_ode_plan(context, ode_spec(context, problem));
}

static void assert_all_forms_right(const ensemble *problem) {
  ofg_plan *plan = plan_for(problem);
  for (ode_form form = 0; form < FORM_COUNT; form++) assert_ode_right(plan, problem, form);
}

static double dot(reals a, reals b) {
  assert_int_equal(a.count, b.count);
  double sum = 0;
  for (int64_t i = 0; i < a.count; i++) sum += a.at[i] * b.at[i];
  return sum;
}

static void every_form_matches_the_closed_form(UNUSED_STATE) {
  ensemble problem = new_ragged_ensemble(ORAL, 131, 6);
  assert_all_forms_right(&problem);
}

static ode_result without_derivatives(ofg_plan *plan, const ensemble *problem, ode_form form) {
  ode_evaluation *evaluation = new_ode_evaluation(problem, form);
  ask_for_no_derivatives(evaluation);
  assert_ok(ode_run(plan, evaluation));
  return evaluation->result;
}

/* What a form's gradient differentiates, from a call that computes no derivative. */
static double objective(ofg_plan *plan, const ensemble *problem, ode_form form) {
  if (form == LOG_LIKELIHOOD) return without_derivatives(plan, problem, form).value.at[0];
  return dot(without_derivatives(plan, problem, SOLVE).y, problem->y_adjoint);
}

static const double STEP = 1e-4;

static void assert_gradient(ofg_plan *plan, const ensemble *problem, ode_form form, reals input,
                            reals gradient) {
  for (int64_t j = 0; j < gradient.count; j++) {
    double centre = input.at[j];
    input.at[j] = centre + STEP;
    double above = objective(plan, problem, form);
    input.at[j] = centre - STEP;
    double below = objective(plan, problem, form);
    input.at[j] = centre;
    assert_close(gradient.at[j], (above - below) / (2 * STEP), 1e-5);
  }
}

static void gradients_match_finite_differences(UNUSED_STATE) {
  ensemble problem = new_ragged_ensemble(ORAL, 1, 6);
  ofg_plan *plan = plan_for(&problem);
  for (ode_form form = PULLBACK; form <= LOG_LIKELIHOOD; form++) {
    ode_result result = ode_evaluate(plan, &problem, form);
    assert_gradient(plan, &problem, form, problem.y0, result.d_y0);
    assert_gradient(plan, &problem, form, problem.theta, result.d_theta);
    assert_gradient(plan, &problem, form, problem.sigma, result.d_sigma);
  }
}

/* J v, for a direction with an item for each member's y0 and theta. */
static reals push_forward(const ensemble *problem, ode_result solved, reals v_y0, reals v_theta) {
  reals product = new_spread(solved.y.count, 0, 0, 2);
  for (int64_t member = 0, record = 0; member < problem->members; member++)
    for (; record < problem->first_record[member + 1]; record++)
      for (int i = 0; i < 2; i++)
        for (int j = 0; j < 2; j++)
          product.at[2 * record + i] +=
              solved.d_y0.at[4 * record + 2 * j + i] * v_y0.at[2 * member + j] +
              solved.d_theta.at[4 * record + 2 * j + i] * v_theta.at[2 * member + j];
  return product;
}

static reals moved(reals centre, reals direction, double step) {
  reals point = copy_reals(centre);
  for (int64_t i = 0; i < point.count; i++) point.at[i] += step * direction.at[i];
  return point;
}

static void sensitivities_match_finite_differences(UNUSED_STATE) {
  ensemble problem = new_ragged_ensemble(ORAL, 9, 6);
  ofg_plan *plan = plan_for(&problem);
  reals v_y0 = new_spread(18, -1, 1, 23), v_theta = new_spread(18, -1, 1, 29), sides[2];
  for (int side = 0; side < 2; side++) {
    ensemble nearby = problem;
    nearby.y0 = moved(problem.y0, v_y0, side ? STEP : -STEP);
    nearby.theta = moved(problem.theta, v_theta, side ? STEP : -STEP);
    sides[side] = without_derivatives(plan, &nearby, SOLVE).y;
  }
  reals slope = push_forward(&problem, ode_evaluate(plan, &problem, SOLVE), v_y0, v_theta);
  for (int64_t i = 0; i < slope.count; i++)
    assert_close(slope.at[i], (sides[1].at[i] - sides[0].at[i]) / (2 * STEP), 1e-5);
}

/* <J v, w> = <v, J' w> holds to rounding even where J itself is crude, if both take the same steps.
 */
static void the_pullback_is_the_transpose_of_the_sensitivities(UNUSED_STATE) {
  ofg_context *context = new_context();
  assert_ok(ofg_context_set(context, "ode_gradient", "forward"));
  ensemble problem = new_ragged_ensemble(ORAL, 9, 6);
  ofg_ode_spec spec = ode_spec(context, &problem);
  spec.rtol = spec.atol = 1e-4;
  ofg_plan *plan = new_ode_plan(context, spec);
  reals v_y0 = new_spread(18, -1, 1, 23), v_theta = new_spread(18, -1, 1, 29);
  ode_result pulled = ode_evaluate(plan, &problem, PULLBACK);
  reals pushed = push_forward(&problem, ode_evaluate(plan, &problem, SOLVE), v_y0, v_theta);
  assert_close(dot(pushed, problem.y_adjoint),
               dot(v_y0, pulled.d_y0) + dot(v_theta, pulled.d_theta), 1e-12);
}

static void a_pullback_uses_its_own_inputs_and_not_the_last_solve(UNUSED_STATE) {
  ensemble problem = new_ragged_ensemble(ORAL, 9, 6);
  ofg_plan *plan = plan_for(&problem);
  ode_evaluate(plan, &problem, SOLVE);
  problem.theta.at[0] *= 2;
  assert_ode_right(plan, &problem, PULLBACK);
  problem.y_adjoint.at[0] += 1;
  assert_ode_right(plan, &problem, PULLBACK);
}

static void error_falls_as_the_tolerance_does(UNUSED_STATE) {
  ofg_context *context = new_context();
  ensemble problem = new_regular_ensemble(ORAL, 20, (double[]){1.5, 4, 9}, 3);
  ode_result exact = ode_exact(&problem, SOLVE);
  ofg_ode_spec spec = ode_spec(context, &problem);
  double last_errors[3] = {INFINITY, INFINITY, INFINITY};
  int32_t last_steps = 0;
  for (int digits = 4; digits <= 12; digits += 2) {
    double tolerance = spec.rtol = spec.atol = pow(10, -digits);
    ode_evaluation *evaluation = new_ode_evaluation(&problem, SOLVE);
    assert_ok(ode_run(new_ode_plan(context, spec), evaluation));
    ode_result actual = evaluation->result;
    const double errors[3] = {largest_error(actual.y, exact.y),
                              largest_error(actual.d_y0, exact.d_y0),
                              largest_error(actual.d_theta, exact.d_theta)};
    for (int k = 0; k < COUNT(errors); k++) {
      assert_close(errors[k], 0, fmin(10 * tolerance, last_errors[k] / 10));
      last_errors[k] = errors[k];
    }
    /* At order 5, a hundredth of the error takes 100^(1/5) = 2.5 times the steps. */
    if (last_steps) assert_in_range(evaluation->accepted_steps[0], last_steps + 1, 3 * last_steps);
    last_steps = evaluation->accepted_steps[0];
  }
}

static void sensitivities_have_error_control_of_their_own(UNUSED_STATE) {
  /* The state stays at 0, so it alone would allow any step. */
  ensemble problem = new_regular_ensemble(ORAL, 2, (double[]){0.5, 6}, 2);
  problem.y0 = new_spread(4, 0, 0, 2);
  assert_all_forms_right(&problem);
}

static void outputs_at_the_start_and_repeated_outputs(UNUSED_STATE) {
  ensemble problem = new_regular_ensemble(ORAL, 1, (double[]){0, 0, 1, 1}, 4);
  problem.y0.at[0] = problem.theta.at[0] = 1;
  reals y = ode_evaluate(plan_for(&problem), &problem, SOLVE).y;
  assert_same_bits(slice(y, 0, 2), problem.y0);
  assert_same_bits(slice(y, 2, 2), problem.y0);
  assert_close(y.at[4], exp(-1), 1e-9);
  assert_same_bits(slice(y, 6, 2), slice(y, 4, 2));
  assert_all_forms_right(&problem);

  ensemble only_the_start = new_regular_ensemble(ORAL, 3, (double[]){0}, 1);
  assert_all_forms_right(&only_the_start);
}

static void many_outputs_fall_within_one_step(UNUSED_STATE) {
  double times[400];
  for (int k = 0; k < COUNT(times); k++) times[k] = 0.001 * (k + 1);
  ensemble problem = new_regular_ensemble(ORAL, 3, times, COUNT(times));
  assert_all_forms_right(&problem);
}

static void a_late_start_loses_no_accuracy(UNUSED_STATE) {
  ensemble problem = new_regular_ensemble(ORAL, 2, (double[]){1.7e9 + 0.5, 1.7e9 + 3}, 2);
  problem.t0.at[0] = problem.t0.at[1] = 1.7e9;
  assert_all_forms_right(&problem);
}

static void equal_or_zero_rates_give_the_limits(UNUSED_STATE) {
  ensemble problem = new_regular_ensemble(ORAL, 4, (double[]){0.5, 2}, 2);
  problem.theta = (reals){(double[]){0.7, 0.7, 0, 0.7, 0.7, 0, 0, 0}, 8};
  problem.y0 = (reals){(double[]){1, 0, 1, 0, 1, 0, 1, 0}, 8};
  assert_close(ode_evaluate(plan_for(&problem), &problem, SOLVE).y.at[3], 1.4 * exp(-1.4), 1e-9);
  assert_all_forms_right(&problem);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      TEST(every_form_matches_the_closed_form),
      TEST(gradients_match_finite_differences),
      TEST(sensitivities_match_finite_differences),
      TEST(the_pullback_is_the_transpose_of_the_sensitivities),
      TEST(a_pullback_uses_its_own_inputs_and_not_the_last_solve),
      TEST(error_falls_as_the_tolerance_does),
      TEST(sensitivities_have_error_control_of_their_own),
      TEST(outputs_at_the_start_and_repeated_outputs),
      TEST(many_outputs_fall_within_one_step),
      TEST(a_late_start_loses_no_accuracy),
      TEST(equal_or_zero_rates_give_the_limits),
  };
  return cmocka_run_group_tests_name("ode accuracy", tests, NULL, NULL);
}
