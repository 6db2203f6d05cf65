/* The forms that rest on the Cholesky factor, their pullbacks, and the reuse of that factor. */
#include <math.h>

#include "../../support/gp.h"

/* Tiles end at 64 on a GPU and at 96 on the CPU. */
static const int64_t SIZES[] = {0, 1, 2, 33, 64, 65, 96, 97, 129, 200};

static void assert_right_at_every_size(gp_form forward, gp_form pullback) {
  ofg_context *context = new_context();
  for (int k = 0; k < COUNT(SIZES); k++) {
    gp_problem problem = new_gp_problem(SIZES[k], 2);
    if (k % 2) problem.noise_variance = new_spread(problem.n, 0.05, 0.5, 11);
    ofg_plan *plan = new_gp_plan(context, gp_spec(context, &problem));
    assert_gp_form_right(plan, &problem, forward);
    assert_gp_form_right(plan, &problem, pullback);
  }
}

static void latent_and_its_pullback(UNUSED_STATE) {
  assert_right_at_every_size(GP_LATENT, GP_LATENT_PULLBACK);
}

static void cholesky_and_its_pullback(UNUSED_STATE) {
  assert_right_at_every_size(GP_CHOLESKY, GP_CHOLESKY_PULLBACK);
}

static void several_columns_share_a_factor(UNUSED_STATE) {
  /* The last has more columns than a tile has. */
  static const struct { int64_t n, columns; } shapes[] = {{1, 2}, {4, 4}, {100, 3}, {9, 100}};
  ofg_context *context = new_context();
  for (int k = 0; k < COUNT(shapes); k++) {
    gp_problem problem = new_gp_problem(shapes[k].n, 2);
    set_gp_columns(&problem, shapes[k].columns);
    ofg_plan *plan = new_gp_plan(context, gp_spec(context, &problem));
    for (gp_form form = 0; form < GP_CHOLESKY; form++) {
      /* The pullback takes one column at a time, so no tile of columns ends in it. */
      if (form == GP_LATENT_PULLBACK && shapes[k].columns > 4) continue;
      int64_t before = counter(context, "factorisations");
      assert_gp_form_right(plan, &problem, form);
      assert_int_equal(counter(context, "factorisations") - before, form != GP_LATENT_PULLBACK);
    }
  }
}

/* The sum of f_adjoint * f, or of factor_adjoint * L. */
static double objective(ofg_plan *plan, const gp_problem *problem, gp_form form) {
  gp_result result = gp_evaluate(plan, problem, form);
  reals output = form == GP_LATENT ? result.f : result.factor;
  reals adjoint = form == GP_LATENT ? problem->f_adjoint : new_factor_adjoint(problem->n);
  double sum = 0;
  for (int64_t i = 0; i < output.count; i++)
    sum += isnan(adjoint.at[i]) ? 0 : adjoint.at[i] * output.at[i];
  return sum;
}

static double central_difference(ofg_plan *plan, const gp_problem *problem, gp_form form,
                                 double *input) {
  double centre = *input, step = 1e-5 * centre;
  *input = centre + step;
  double above = objective(plan, problem, form);
  *input = centre - step;
  double below = objective(plan, problem, form);
  *input = centre;
  return (above - below) / (2 * step);
}

static void pullbacks_agree_with_finite_differences(UNUSED_STATE) {
  gp_problem problem = new_gp_problem(100, 2);
  ofg_plan *plan = gp_plan_for(&problem);
  static const gp_form pairs[][2] = {{GP_LATENT, GP_LATENT_PULLBACK},
                                     {GP_CHOLESKY, GP_CHOLESKY_PULLBACK}};
  for (int k = 0; k < COUNT(pairs); k++) {
    gp_result gradient = gp_evaluate(plan, &problem, pairs[k][1]);
    assert_close(gradient.d_theta.at[1],
                 central_difference(plan, &problem, pairs[k][0], &problem.theta.at[1]), 1e-6);
    assert_close(gradient.d_noise_variance.at[0],
                 central_difference(plan, &problem, pairs[k][0], problem.noise_variance.at), 1e-6);
  }
}

static void each_latent_derivative_can_be_asked_for_alone(UNUSED_STATE) {
  gp_problem problem = new_gp_problem(70, 2);
  ofg_plan *plan = gp_plan_for(&problem);
  gp_result all = gp_reference(&problem, GP_LATENT_PULLBACK);
  const reals expected[] = {all.d_y, all.d_noise_variance, all.d_theta};
  for (int wanted = 0; wanted < COUNT(expected); wanted++) {
    gp_evaluation *evaluation = new_gp_evaluation(&problem, GP_LATENT_PULLBACK);
    ofg_array *outputs[] = {&evaluation->call.z.derivative,
                            &evaluation->call.noise_variance.derivative,
                            &evaluation->parameters[0].derivative};
    for (int k = 0; k < COUNT(outputs); k++)
      if (k != wanted) outputs[k]->data = NULL;
    assert_ok(gp_run(plan, evaluation));
    reals actual = {outputs[wanted]->data, outputs[wanted]->size};
    assert_all_close(actual, expected[wanted], 1e-10);
  }
}

static int64_t factorisations_in(ofg_context *context, ofg_plan *plan, const gp_problem *problem,
                                 gp_form form) {
  int64_t before = counter(context, "factorisations");
  assert_gp_form_right(plan, problem, form);
  return counter(context, "factorisations") - before;
}

static void a_pullback_reuses_the_factor_only_for_the_same_inputs(UNUSED_STATE) {
  ofg_context *context = new_context();
  gp_problem problem = new_gp_problem(100, 2);
  problem.noise_variance = new_spread(problem.n, 0.05, 0.5, 11);
  ofg_plan *plan = new_gp_plan(context, gp_spec(context, &problem));
  /* A workspace that grows loses its factor, so these calls size it. */
  gp_evaluate(plan, &problem, GP_CHOLESKY_PULLBACK);
  gp_evaluate(plan, &problem, GP_LATENT_PULLBACK);
  problem.theta.at[0] *= 1.5;
  assert_int_equal(factorisations_in(context, plan, &problem, GP_LATENT), 1);
  assert_int_equal(factorisations_in(context, plan, &problem, GP_LATENT_PULLBACK), 0);
  /* The factor depends on neither of these. */
  problem.y.at[70] += 1;
  problem.f_adjoint.at[3] += 1;
  assert_int_equal(factorisations_in(context, plan, &problem, GP_LATENT_PULLBACK), 0);

  double *inputs[] = {&problem.theta.at[0], &problem.theta.at[1], &problem.noise_variance.at[99]};
  for (int k = 0; k < COUNT(inputs); k++) {
    double before = *inputs[k];
    *inputs[k] *= 1.25;
    assert_int_equal(factorisations_in(context, plan, &problem, GP_LATENT), 1);
    *inputs[k] = before;
    assert_int_equal(factorisations_in(context, plan, &problem, GP_LATENT_PULLBACK), 1);
  }
  assert_int_equal(factorisations_in(context, plan, &problem, GP_CHOLESKY), 0);
  assert_int_equal(factorisations_in(context, plan, &problem, GP_CHOLESKY_PULLBACK), 0);
  assert_int_equal(factorisations_in(context, plan, &problem, GP_CHOLESKY_PULLBACK), 0);
}

static void fixed_hyperparameters_are_factored_once(UNUSED_STATE) {
  ofg_context *context = new_context();
  gp_problem problem = new_gp_problem(130, 2);
  ofg_plan *plan = new_gp_plan(context, gp_spec(context, &problem));
  static const gp_form forms[] = {GP_VALUE, GP_LATENT, GP_LEAVE_ONE_OUT, GP_CHOLESKY};
  for (int k = 0; k < COUNT(forms); k++) {
    problem.theta.at[1] *= 1.25;
    assert_int_equal(factorisations_in(context, plan, &problem, forms[k]), 1);
    problem.y.at[70] += 1;
    assert_int_equal(factorisations_in(context, plan, &problem, forms[k]), 0);
  }
  gp_evaluation *in_y = new_gp_evaluation(&problem, GP_GRADIENT);
  in_y->parameters[0].derivative.data = in_y->call.noise_variance.derivative.data = NULL;
  const int64_t before = counter(context, "factorisations");
  for (int round = 0; round < 3; round++) {
    problem.y.at[round] += 1;
    assert_ok(gp_run(plan, in_y));
    assert_all_close(in_y->result.d_y, gp_reference(&problem, GP_VALUE).d_y, 1e-10);
  }
  assert_int_equal(counter(context, "factorisations") - before, 1);
}

static void no_form_spoils_the_factor_for_another(UNUSED_STATE) {
  gp_problem problem = new_gp_problem(70, 2);
  set_gp_new_points(&problem, 5);
  ofg_plan *plan = gp_plan_for(&problem);
  static const gp_form reusers[] = {GP_LATENT_PULLBACK, GP_CHOLESKY_PULLBACK, GP_JOINT};
  for (int k = 0; k < COUNT(reusers); k++) {
    gp_result expected = gp_reference(&problem, reusers[k]);
    for (gp_form earlier = 0; earlier < GP_FORM_COUNT; earlier++) {
      gp_evaluate(plan, &problem, earlier);
      assert_gp_close(gp_evaluate(plan, &problem, reusers[k]), expected, 1e-10);
    }
  }
}

static void a_kept_factor_survives_more_columns(UNUSED_STATE) {
  gp_problem problem = new_gp_problem(70, 2);
  ofg_plan *plan = gp_plan_for(&problem);
  gp_evaluate(plan, &problem, GP_LATENT);
  set_gp_columns(&problem, 2);
  assert_gp_form_right(plan, &problem, GP_LATENT_PULLBACK);
}

static void a_reject_writes_only_the_status_and_leaves_no_factor(UNUSED_STATE) {
  gp_problem problem = new_gp_problem(40, 2);
  set_gp_new_points(&problem, 5);
  for (int d = 0; d < 2; d++) problem.x.at[2 + d] = problem.x.at[d];
  problem.theta.at[0] = 1;
  ofg_plan *plan = gp_plan_for(&problem);
  for (gp_form form = 0; form < GP_FORM_COUNT; form++) {
    problem.noise_variance.at[0] = 0;
    gp_evaluation *evaluation = new_gp_evaluation(&problem, form);
    int32_t *status = new_ints(1);
    evaluation->call.status = ofg_int_items(status, 1, 1);
    for (int again = 0; again < 2; again++)
      assert_fails(gp_run(plan, evaluation), OFG_REJECT_NOT_POSITIVE_DEFINITE, "minor 2");
    assert_int_equal(*status, OFG_REJECT_NOT_POSITIVE_DEFINITE);
    for (int k = 0; k < GP_OUTPUT_COUNT; k++) assert_unwritten(evaluation->result.outputs[k]);
    problem.noise_variance.at[0] = 0.1;
    assert_ok(gp_run(plan, evaluation));
    assert_int_equal(*status, OFG_OK);
    assert_gp_result_right(&problem, form, evaluation->result);
  }
}

static void a_nan_in_z_or_an_adjoint_rejects(UNUSED_STATE) {
  gp_problem problem = new_gp_problem(40, 2);
  ofg_plan *plan = gp_plan_for(&problem);
  gp_evaluation *evaluation = new_gp_evaluation(&problem, GP_CHOLESKY_PULLBACK);
  ((double *)evaluation->call.factor_adjoint.data)[7] = NAN;
  assert_int_equal(gp_run(plan, evaluation), OFG_REJECT_NOT_FINITE);
  problem.f_adjoint.at[20] = NAN;
  assert_fails(gp_run(plan, new_gp_evaluation(&problem, GP_LATENT_PULLBACK)), OFG_REJECT_NOT_FINITE,
               "f_adjoint", "21");
  problem.y.at[39] = NAN;
  assert_fails(gp_run(plan, new_gp_evaluation(&problem, GP_LATENT)), OFG_REJECT_NOT_FINITE, "z",
               "40");
  /* No NaN may linger in the workspace. */
  set_gp_columns(&problem, 1);
  for (gp_form form = 0; form < GP_MOMENTS; form++) assert_gp_form_right(plan, &problem, form);
}

static void fields_that_a_function_does_not_use_are_refused(UNUSED_STATE) {
#define FIELD(name, user)                                                                          \
  { #name, offsetof(ofg_gp_call, name), user }
  static const struct {
    const char *name;
    size_t offset;
    gp_form user;
  } fields[] = {FIELD(noise_variance.derivative, GP_GRADIENT),
                FIELD(y.value, GP_GRADIENT),
                FIELD(y.derivative, GP_GRADIENT),
                FIELD(value, GP_GRADIENT),
                FIELD(z.value, GP_LATENT),
                FIELD(z.derivative, GP_LATENT_PULLBACK),
                FIELD(f, GP_LATENT),
                FIELD(f_adjoint, GP_LATENT_PULLBACK),
                FIELD(factor, GP_CHOLESKY),
                FIELD(factor_adjoint, GP_CHOLESKY_PULLBACK),
                FIELD(x_new, GP_JOINT),
                FIELD(new_noise_variance, GP_JOINT),
                FIELD(mean, GP_JOINT),
                FIELD(variance, GP_JOINT),
                FIELD(covariance, GP_JOINT),
                FIELD(normals, GP_JOINT),
                FIELD(draws, GP_JOINT),
                FIELD(log_densities, GP_LEAVE_ONE_OUT)};
  gp_problem problem = new_gp_problem(5, 2);
  set_gp_new_points(&problem, 5);
  ofg_plan *plan = gp_plan_for(&problem);
  for (gp_form form = 0; form < GP_FORM_COUNT; form++) {
    /* The other forms set every field that their function uses. */
    if (form == GP_VALUE || form == GP_MOMENTS) continue;
    for (int k = 0; k < COUNT(fields); k++) {
      gp_evaluation *evaluation = new_gp_evaluation(&problem, form);
      ofg_array *field = (ofg_array *)((char *)&evaluation->call + fields[k].offset);
      if (field->data) continue;
      *field = *(ofg_array *)((char *)&new_gp_evaluation(&problem, fields[k].user)->call +
                              fields[k].offset);
      assert_fails(gp_run(plan, evaluation), OFG_ERROR_ARGUMENT, fields[k].name);
    }
    gp_evaluation *evaluation = new_gp_evaluation(&problem, form);
    if (evaluation->result.d_theta.at) continue;
    evaluation->parameters[0].derivative = ofg_vector(new_reals(2).at, 2);
    assert_fails(gp_run(plan, evaluation), OFG_ERROR_ARGUMENT, "derivative");
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {
      TEST(latent_and_its_pullback),
      TEST(cholesky_and_its_pullback),
      TEST(several_columns_share_a_factor),
      TEST(pullbacks_agree_with_finite_differences),
      TEST(each_latent_derivative_can_be_asked_for_alone),
      TEST(a_pullback_reuses_the_factor_only_for_the_same_inputs),
      TEST(fixed_hyperparameters_are_factored_once),
      TEST(no_form_spoils_the_factor_for_another),
      TEST(a_kept_factor_survives_more_columns),
      TEST(a_reject_writes_only_the_status_and_leaves_no_factor),
      TEST(a_nan_in_z_or_an_adjoint_rejects),
      TEST(fields_that_a_function_does_not_use_are_refused),
  };
  return cmocka_run_group_tests_name("gp factor", tests, NULL, NULL);
}
