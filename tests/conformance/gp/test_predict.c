/* What follows a fit: predictions at new points, and leave-one-out densities. */
#include <math.h>

#include "../../support/gp.h"

static void moments_covariance_and_draws(UNUSED_STATE) {
  static const struct {
    int64_t known, fresh, columns;
  } shapes[] = {{0, 0, 1},   {0, 70, 1},  {40, 0, 1},  {1, 1, 1},
                {64, 65, 1}, {97, 96, 3}, {130, 2, 2}, {20, 130, 1}};
  ofg_context *context = new_context();
  for (int k = 0; k < COUNT(shapes); k++) {
    gp_problem problem = new_gp_problem(shapes[k].known, 2);
    set_gp_columns(&problem, shapes[k].columns);
    set_gp_new_points(&problem, shapes[k].fresh);
    ofg_plan *plan = new_gp_plan(context, gp_spec(context, &problem));
    assert_gp_form_right(plan, &problem, GP_MOMENTS);
    assert_gp_form_right(plan, &problem, GP_JOINT);
  }
}

static void new_noise_may_be_shared_or_left_out(UNUSED_STATE) {
  gp_problem problem = new_gp_problem(70, 2);
  problem.noise_variance = new_spread(problem.n, 0.05, 0.5, 11);
  set_gp_new_points(&problem, 20);
  ofg_plan *plan = gp_plan_for(&problem);
  for (int count = 1; count >= 0; count--) {
    problem.new_noise_variance.count = count;
    assert_gp_form_right(plan, &problem, GP_MOMENTS);
    assert_gp_form_right(plan, &problem, GP_JOINT);
  }
}

static void each_prediction_can_be_asked_for_alone(UNUSED_STATE) {
  gp_problem problem = new_gp_problem(40, 2);
  set_gp_new_points(&problem, 70);
  ofg_plan *plan = gp_plan_for(&problem);
  gp_result all = gp_reference(&problem, GP_JOINT);
  const reals expected[] = {all.mean, all.variance, all.covariance, all.draws};
  for (int wanted = 0; wanted < COUNT(expected); wanted++) {
    gp_evaluation *evaluation = new_gp_evaluation(&problem, GP_JOINT);
    ofg_gp_call *call = &evaluation->call;
    ofg_array *outputs[] = {&call->mean, &call->variance, &call->covariance, &call->draws};
    for (int k = 0; k < COUNT(outputs); k++)
      if (k != wanted) *outputs[k] = (ofg_array){0};
    if (!call->draws.data) call->normals = (ofg_array){0};
    assert_ok(gp_run(plan, evaluation));
    reals actual = {outputs[wanted]->data, expected[wanted].count};
    assert_all_close(actual, expected[wanted], 1e-10);
  }
}

static void many_new_points_go_in_chunks(UNUSED_STATE) {
  gp_problem problem = new_gp_problem(20, 2);
  set_gp_columns(&problem, 2);
  set_gp_new_points(&problem, 2 * 1024 + 5);
  assert_gp_form_right(gp_plan_for(&problem), &problem, GP_MOMENTS);
}

static void a_new_length_scale_gives_a_new_prediction(UNUSED_STATE) {
  gp_problem problem = new_gp_problem(1, 2);
  set_gp_new_points(&problem, 1);
  problem.x = (reals){(double[]){0, 0}, 2};
  problem.x_new = (reals){(double[]){1, 0}, 2};
  problem.y.at[0] = problem.noise_variance.at[0] = problem.theta.at[0] = problem.theta.at[1] = 1;
  ofg_plan *plan = gp_plan_for(&problem);
  assert_close(gp_evaluate(plan, &problem, GP_MOMENTS).mean.at[0], 0.3032653299, 1e-10);
  problem.theta.at[1] = 2;
  assert_close(gp_evaluate(plan, &problem, GP_MOMENTS).mean.at[0], 0.4412484513, 1e-10);
}

static void a_large_offset_leaves_the_covariance_exact(UNUSED_STATE) {
  gp_problem problem = new_gp_problem(0, 2);
  set_gp_new_points(&problem, 2);
  problem.x_new = (reals){(double[]){1.7e9, 0, 1.7e9 + 1, 0}, 4};
  problem.theta.at[0] = problem.theta.at[1] = 1;
  assert_close(gp_evaluate(gp_plan_for(&problem), &problem, GP_JOINT).covariance.at[1],
               0.6065306597, 1e-10);
}

static void draws_need_a_positive_definite_covariance(UNUSED_STATE) {
  gp_problem problem = new_gp_problem(10, 2);
  set_gp_new_points(&problem, 2);
  /* So far from the known points, the covariance is exactly the prior's. */
  problem.x_new = (reals){(double[]){1e3, 0, 1e3, 0}, 4};
  problem.theta.at[0] = 1;
  problem.new_noise_variance.count = 0;
  ofg_plan *plan = gp_plan_for(&problem);
  gp_evaluation *evaluation = new_gp_evaluation(&problem, GP_JOINT);
  assert_fails(gp_run(plan, evaluation), OFG_REJECT_NOT_POSITIVE_DEFINITE, "predictive", "minor 2");
  assert_unwritten(evaluation->result.mean);
  assert_unwritten(evaluation->result.draws);
  problem.new_noise_variance.count = 1;
  assert_gp_form_right(plan, &problem, GP_JOINT);
}

static void bad_new_inputs_are_refused(UNUSED_STATE) {
  gp_problem problem = new_gp_problem(10, 2);
  set_gp_columns(&problem, 2);
  set_gp_new_points(&problem, 7);
  ofg_plan *plan = gp_plan_for(&problem);
  gp_evaluation *evaluation = new_gp_evaluation(&problem, GP_JOINT);
  problem.normals.at[4] = NAN;
  assert_fails(gp_run(plan, evaluation), OFG_REJECT_NOT_FINITE, "normals", "5");
  problem.new_noise_variance.at[2] = -0.5;
  assert_fails(gp_run(plan, evaluation), OFG_REJECT_DOMAIN, "new_noise_variance", "3", "-0.5");
  problem.x_new.at[2 * 5] = INFINITY;
  assert_fails(gp_run(plan, evaluation), OFG_REJECT_NOT_FINITE, "x_new", "6", "inf");
  evaluation->call.draws.count = evaluation->call.normals.count = 3;
  assert_fails(gp_run(plan, evaluation), OFG_ERROR_SHAPE, "3", "draws", "2");
  evaluation->call.x_new.size = 1;
  assert_fails(gp_run(plan, evaluation), OFG_ERROR_SHAPE, "x_new");
  for (int k = 0; k < GP_OUTPUT_COUNT; k++) assert_unwritten(evaluation->result.outputs[k]);
}

static void leave_one_out_at_every_size(UNUSED_STATE) {
  static const int64_t sizes[] = {0, 1, 2, 64, 65, 96, 97, 200};
  ofg_context *context = new_context();
  for (int k = 0; k < COUNT(sizes); k++) {
    gp_problem problem = new_gp_problem(sizes[k], 2);
    assert_gp_form_right(new_gp_plan(context, gp_spec(context, &problem)), &problem,
                         GP_LEAVE_ONE_OUT);
  }
}

static reals without_item(reals items, int64_t size, int64_t item) {
  reals rest = new_reals(items.count - size);
  for (int64_t i = 0; i < rest.count; i++) rest.at[i] = items.at[i < item * size ? i : i + size];
  return rest;
}

static void leave_one_out_equals_refitting(UNUSED_STATE) {
  gp_problem problem = new_gp_problem(100, 2);
  problem.noise_variance = new_spread(problem.n, 0.05, 0.5, 11);
  gp_result actual = gp_evaluate(gp_plan_for(&problem), &problem, GP_LEAVE_ONE_OUT);
  double whole = gp_reference(&problem, GP_VALUE).value.at[0];
  for (int64_t i = 0; i < problem.n; i += 9) {
    gp_problem rest = problem;
    rest.n--;
    rest.x = without_item(problem.x, 2, i);
    rest.y = without_item(problem.y, 1, i);
    rest.noise_variance = without_item(problem.noise_variance, 1, i);
    rest.new_points = 1;
    rest.x_new = slice(problem.x, 2 * i, 2);
    rest.new_noise_variance = slice(problem.noise_variance, i, 1);
    gp_result refit = gp_reference(&rest, GP_MOMENTS);
    assert_close(actual.mean.at[i], refit.mean.at[0], 1e-10);
    assert_close(actual.variance.at[i], refit.variance.at[0], 1e-10);
    assert_close(actual.log_densities.at[i], whole - gp_reference(&rest, GP_VALUE).value.at[0],
                 1e-10);
  }
}

static void a_rejected_set_of_hyperparameters_spoils_no_other(UNUSED_STATE) {
  gp_problem problem = new_gp_problem(30, 2);
  set_gp_new_points(&problem, 4);
  problem.new_noise_variance.count = 1;
  ofg_plan *plan = gp_plan_for(&problem);
  double thetas[] = {1.1, 0.6, 1.2, -1, problem.theta.at[0], problem.theta.at[1]};
  int32_t *statuses = new_ints(3);
  reals means, variances;
  gp_evaluation *many = new_gp_evaluation(&problem, GP_MOMENTS);
  many->call.sets = 3;
  many->parameters[0].value = ofg_items(thetas, 2, 3);
  many->call.status = ofg_int_items(statuses, 1, 3);
  assert_fails(gp_run(plan, many), OFG_ERROR_SHAPE, "mean", "3 sets");
  many->call.mean = new_output(&means, 4, 3);
  many->call.variance = new_output(&variances, 4, 3);
  assert_fails(gp_run(plan, many), OFG_REJECT_DOMAIN, "set 2", "length scale");
  assert_memory_equal(statuses, ((int32_t[]){OFG_OK, OFG_REJECT_DOMAIN, OFG_OK}), 12);
  assert_all_nan(slice(means, 4, 4));
  const gp_result last = gp_evaluate(plan, &problem, GP_MOMENTS);
  assert_same_bits(slice(means, 8, 4), last.mean);
  assert_same_bits(slice(variances, 8, 4), last.variance);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      TEST(moments_covariance_and_draws),
      TEST(new_noise_may_be_shared_or_left_out),
      TEST(each_prediction_can_be_asked_for_alone),
      TEST(many_new_points_go_in_chunks),
      TEST(a_new_length_scale_gives_a_new_prediction),
      TEST(a_large_offset_leaves_the_covariance_exact),
      TEST(draws_need_a_positive_definite_covariance),
      TEST(bad_new_inputs_are_refused),
      TEST(leave_one_out_at_every_size),
      TEST(leave_one_out_equals_refitting),
      TEST(a_rejected_set_of_hyperparameters_spoils_no_other),
  };
  return cmocka_run_group_tests_name("gp predict", tests, NULL, NULL);
}
