/* Calls whose arrays are on the GPU, on the caller's stream. */
#include <math.h>

#include "../../support/device.h"
#include "../../support/gp.h"
#include "../../support/ode.h"

static gp_evaluation *gp_to_device(gp_evaluation *e, void *stream) {
  move_inputs_to_device(e->parameters, e->call.parameter_count);
  move_to_device(&e->call.noise_variance.value, &e->call.log_densities);
  e->call.stream = stream;
  return e;
}

static ode_evaluation *ode_to_device(ode_evaluation *e, void *stream) {
  move_inputs_to_device(&e->call.y0, 1);
  move_inputs_to_device(e->parameters, e->call.parameter_count);
  move_to_device(&e->call.y, &e->call.failure_time);
  e->call.stream = stream;
  return e;
}

/* Returns the statuses. */
static int32_t *run_gp_on_device(ofg_plan *plan, gp_evaluation *e, int64_t groups) {
  int32_t *status = new_ints(groups);
  e->call.status = ofg_int_items(status, 1, groups);
  void *stream = new_stream();
  assert_ok(gp_run(plan, gp_to_device(e, stream)));
  copy_back(stream);
  return status;
}

static void run_ode_on_device(ofg_plan *plan, ode_evaluation *e) {
  void *stream = new_stream();
  assert_ok(ode_run(plan, ode_to_device(e, stream)));
  copy_back(stream);
}

static void assert_gp_forms_match_host(ofg_plan *plan, const gp_problem *problem, gp_form end) {
  int64_t groups = problem->counts ? problem->groups : 1;
  for (gp_form form = 0; form < end; form++) {
    gp_evaluation *e = new_gp_evaluation(problem, form);
    int32_t *status = run_gp_on_device(plan, e, groups);
    for (int64_t group = 0; group < groups; group++) assert_int_equal(status[group], OFG_OK);
    assert_gp_same_bits(e->result, gp_evaluate(plan, problem, form));
  }
}

static gp_problem new_matrix_problem(int64_t n, ofg_plan **plan) {
  gp_problem problem = new_gp_problem(n, 2);
  problem.kernel = NULL;
  problem.theta = new_reals(n * n);
  for (int64_t j = 0; j < n; j++)
    for (int64_t i = 0; i < n; i++) problem.theta.at[j * n + i] = exp(-0.3 * fabs((double)(i - j)));
  assert_ok(ofg_gp_create_matrix(new_context(), n, plan));
  keep_plan(*plan);
  return problem;
}

static void every_gp_form_has_the_bits_of_a_host_call(UNUSED_STATE) {
  if (!on_gpu()) skip();
  gp_problem single = new_gp_problem(70, 2), batch = new_gp_batch((int32_t[]){20, 0, 130, 40}, 4);
  set_gp_columns(&single, 2);
  set_gp_new_points(&single, 30);
  assert_gp_forms_match_host(gp_plan_for(&single), &single, GP_FORM_COUNT);
  assert_gp_forms_match_host(gp_plan_for(&batch), &batch, GP_CHOLESKY);
  ofg_plan *plan = NULL;
  gp_problem matrix = new_matrix_problem(70, &plan);
  assert_gp_forms_match_host(plan, &matrix, GP_MOMENTS);
}

static void predictions_come_in_chunks_from_cached_points(UNUSED_STATE) {
  if (!on_gpu()) skip();
  ofg_context *context = new_context();
  gp_problem problem = new_gp_problem(10, 2);
  set_gp_new_points(&problem, 1100);
  ofg_plan *plan = new_gp_plan(context, gp_spec(context, &problem));
  gp_evaluation *e = new_gp_evaluation(&problem, GP_MOMENTS);
  e->call.x_new = ofg_cached(put(context, e->call.x_new));
  assert_int_equal(*run_gp_on_device(plan, e, 1), OFG_OK);
  assert_gp_same_bits(e->result, gp_evaluate(plan, &problem, GP_MOMENTS));
}

static void assert_gp_rejected(ofg_plan *plan, const gp_problem *problem, gp_form form,
                               ofg_status expected) {
  assert_int_equal(gp_run(plan, new_gp_evaluation(problem, form)), expected);
  gp_evaluation *e = new_gp_evaluation(problem, form);
  for (int k = 0; k < GP_OUTPUT_COUNT; k++)
    for (int64_t i = 0; i < e->result.outputs[k].count; i++) e->result.outputs[k].at[i] = 0;
  assert_int_equal(*run_gp_on_device(plan, e, 1), expected);
  if (e->result.value.count) assert_true(e->result.value.at[0] == -INFINITY);
  for (int k = 1; k < GP_OUTPUT_COUNT; k++) assert_all_nan(e->result.outputs[k]);
}

static void assert_rejected_with(double *input, double bad, ofg_plan *plan,
                                 const gp_problem *problem, gp_form form, ofg_status expected) {
  gp_problem copy = *problem;
  double good = *input;
  *input = bad;
  /* Copying back rewrites every array that has been on the device, so those must be copies. */
  reals *inputs[] = {&copy.theta, &copy.y, &copy.noise_variance, &copy.x_new,
                     &copy.new_noise_variance};
  for (int k = 0; k < COUNT(inputs); k++) *inputs[k] = copy_reals(*inputs[k]);
  *input = good;
  assert_gp_rejected(plan, &copy, form, expected);
}

static void a_gp_reject_is_minus_infinity_on_the_device(UNUSED_STATE) {
  if (!on_gpu()) skip();
  gp_problem p = new_gp_problem(20, 2);
  for (int d = 0; d < 2; d++) p.x.at[2 + d] = p.x.at[d];
  set_gp_new_points(&p, 5);
  ofg_plan *plan = gp_plan_for(&p);
  for (gp_form form = 0; form < GP_FORM_COUNT; form++)
    assert_rejected_with(p.noise_variance.at, 0, plan, &p, form, OFG_REJECT_NOT_POSITIVE_DEFINITE);
  assert_rejected_with(p.noise_variance.at, -1, plan, &p, GP_GRADIENT, OFG_REJECT_DOMAIN);
  assert_rejected_with(p.theta.at, NAN, plan, &p, GP_GRADIENT, OFG_REJECT_NOT_FINITE);
  assert_rejected_with(p.y.at + 7, INFINITY, plan, &p, GP_GRADIENT, OFG_REJECT_NOT_FINITE);
  assert_rejected_with(p.x_new.at + 3, INFINITY, plan, &p, GP_MOMENTS, OFG_REJECT_NOT_FINITE);
  assert_rejected_with(p.new_noise_variance.at + 4, -1, plan, &p, GP_MOMENTS, OFG_REJECT_DOMAIN);
  assert_gp_forms_match_host(plan, &p, GP_LATENT);

  gp_problem matrix = new_matrix_problem(20, &plan);
  assert_rejected_with(matrix.theta.at + 20, 0.1, plan, &matrix, GP_GRADIENT, OFG_REJECT_DOMAIN);
  assert_rejected_with(matrix.theta.at + 20, NAN, plan, &matrix, GP_CHOLESKY,
                       OFG_REJECT_NOT_FINITE);
}

static void so_do_the_methods_of_linear_cost(UNUSED_STATE) {
  if (!on_gpu()) skip();
  ofg_context *context = new_context();
  gp_problem p = new_gp_problem(70, 1);
  for (int i = 0; i < 70; i++) p.x.at[i] += 10 * i;
  p.theta.at[1] = 30;
  p.noise_variance = new_spread(70, 0.1, 0.2, 3);
  set_gp_new_points(&p, 5);
  for (int64_t method = OFG_GP_STATE_SPACE; method <= OFG_GP_VECCHIA; method++) {
    ofg_gp_spec spec = gp_spec(context, &p);
    spec.kernel = (ofg_function){"matern32"};
    spec.method = method;
    ofg_plan *plan = new_gp_plan(context, spec);
    assert_gp_forms_match_host(plan, &p, method == OFG_GP_VECCHIA ? GP_CHOLESKY : GP_FORM_COUNT);
    assert_rejected_with(p.noise_variance.at + 69, -1e-3, plan, &p, GP_GRADIENT, OFG_REJECT_DOMAIN);
    assert_rejected_with(p.y.at + 7, INFINITY, plan, &p, GP_LATENT, OFG_REJECT_NOT_FINITE);
  }
}

static void modes_that_cancel_are_dense_or_rejected(UNUSED_STATE) {
  if (!on_gpu()) skip();
  ofg_context *context = new_context();
  gp_problem p = new_gp_problem(70, 1);
  p.theta = copy_reals((reals){(double[]){1, 2, 5e4, 1, 3, 1e5}, 6});
  p.parameter_sizes[0] = p.parameter_sizes[1] = 3;
  ofg_gp_spec spec = gp_spec(context, &p);
  spec.kernel = (ofg_function){"oscillator * oscillator"};
  assert_gp_forms_match_host(new_gp_plan(context, spec), &p, GP_GRADIENT);
  spec.method = OFG_GP_STATE_SPACE;
  assert_gp_rejected(new_gp_plan(context, spec), &p, GP_VALUE, OFG_REJECT_NOT_POSITIVE_DEFINITE);
}

static void a_group_fails_alone(UNUSED_STATE) {
  if (!on_gpu()) skip();
  gp_problem batch = new_gp_batch((int32_t[]){20, 9, 130}, 3);
  batch.noise_variance.at[1] = -1;
  ofg_plan *plan = gp_plan_for(&batch);
  gp_evaluation *host = new_gp_evaluation(&batch, GP_GRADIENT);
  gp_evaluation *each = new_gp_evaluation(&batch, GP_GRADIENT);
  assert_int_equal(gp_run(plan, host), OFG_REJECT_DOMAIN);
  assert_memory_equal(run_gp_on_device(plan, each, 3), ((int32_t[]){0, OFG_REJECT_DOMAIN, 0}), 12);
  for (int group = 0; group < 3; group += 2)
    assert_gp_same_bits(gp_group_result(&batch, each->result, group),
                        gp_group_result(&batch, host->result, group));
  assert_true(each->result.value.at[1] == -INFINITY);
  assert_all_nan(gp_group_result(&batch, each->result, 1).d_y);
  assert_all_nan(gp_group_result(&batch, each->result, 1).d_theta);
}

static void every_ensemble_form_has_the_bits_of_a_host_call(UNUSED_STATE) {
  if (!on_gpu()) skip();
  ofg_context *context = new_context();
  ensemble problem = new_ragged_ensemble(ORAL, 150, 4);
  ofg_plan *plan = new_ode_plan(context, ode_spec(context, &problem));
  for (ode_form form = 0; form < FORM_COUNT; form++) {
    ode_evaluation *host = new_ode_evaluation(&problem, form);
    ode_evaluation *e = new_ode_evaluation(&problem, form);
    int32_t *evaluations[] = {new_ints(problem.members), new_ints(problem.members)};
    host->call.evaluations = ofg_int_items(evaluations[0], 1, problem.members);
    e->call.evaluations = ofg_int_items(evaluations[1], 1, problem.members);
    run_ode_on_device(plan, e);
    assert_ok(ode_run(plan, host));
    assert_ode_same_bits(e->result, host->result);
    assert_memory_equal(e->status, host->status, 4 * problem.members);
    assert_memory_equal(evaluations[1], evaluations[0], 4 * problem.members);
    assert_memory_equal(e->accepted_steps, host->accepted_steps, 4 * problem.members);
  }
}

static ode_evaluation *new_summed(const ensemble *problem) {
  ode_evaluation *e = new_ode_evaluation(problem, LOG_LIKELIHOOD);
  e->call.value.count = e->result.value.count = 1;
  e->parameters[0].derivative.count = 1;
  e->result.d_theta.count = problem->model.theta_size;
  return e;
}

/* On a real GPU the ensemble is large enough to need several launches. */
static void sums_over_members_are_taken_on_the_device(UNUSED_STATE) {
  if (!on_gpu()) skip();
  ofg_context *context = new_context();
  ensemble problem = new_ragged_ensemble(ORAL, is_emulated() ? 300 : 2400000, 2);
  ofg_plan *plan = new_ode_plan(context, ode_spec(context, &problem));
  ode_evaluation *e = new_summed(&problem), *host = new_summed(&problem);
  run_ode_on_device(plan, e);
  assert_int_equal(counter(context, "bytes_to_device") + counter(context, "bytes_from_device"), 0);
  assert_ok(ode_run(plan, host));
  assert_ode_close(e->result, host->result, 1e-10);
}

static void assert_same_with_nans(reals actual, reals expected) {
  for (int64_t i = 0; i < expected.count; i++)
    assert_true(isnan(expected.at[i]) ? isnan(actual.at[i]) : actual.at[i] == expected.at[i]);
}

static void a_member_fails_alone_and_takes_the_sum_to_minus_infinity(UNUSED_STATE) {
  if (!on_gpu()) skip();
  ofg_context *context = new_context();
  ensemble problem = new_regular_ensemble(ORAL, 3, (double[]){0.001, 50}, 2);
  problem.theta.at[2] = 1e4;
  ofg_ode_spec spec = ode_spec(context, &problem);
  spec.max_steps = 2000;
  ofg_plan *plan = new_ode_plan(context, spec);
  ode_evaluation *host = new_ode_evaluation(&problem, SOLVE);
  ode_evaluation *solve = new_ode_evaluation(&problem, SOLVE), *summed = new_summed(&problem);
  reals times[] = {new_reals(3), new_reals(3)};
  host->call.failure_time = ofg_vector(times[0].at, 3);
  solve->call.failure_time = ofg_vector(times[1].at, 3);
  assert_int_equal(ode_run(plan, host), OFG_REJECT_TOO_MANY_STEPS);
  run_ode_on_device(plan, solve);
  assert_memory_equal(solve->status, ((int32_t[]){0, OFG_REJECT_TOO_MANY_STEPS, 0}), 12);
  assert_true(isfinite(solve->result.y.at[4]) && isnan(solve->result.y.at[6]));
  assert_same_with_nans(solve->result.y, host->result.y);
  assert_same_with_nans(solve->result.d_theta, host->result.d_theta);
  assert_same_with_nans(times[1], times[0]);
  run_ode_on_device(plan, summed);
  assert_true(summed->result.value.at[0] == -INFINITY);
  assert_all_nan(summed->result.d_theta);
}

static void device_arrays_may_have_any_type_and_strides(UNUSED_STATE) {
  if (!on_gpu()) skip();
  enum { MEMBERS = 5 };
  ofg_context *context = new_context();
  ensemble problem = new_regular_ensemble(ORAL, MEMBERS, (double[]){1}, 1);
  float *theta = new_guarded(2 * MEMBERS * sizeof(float));
  float *d_theta = new_guarded(2 * MEMBERS * sizeof(float));
  int64_t *status = new_guarded(MEMBERS * sizeof(int64_t));
  for (int i = 0; i < 2 * MEMBERS; i++)
    problem.theta.at[i] = theta[i % 2 * MEMBERS + i / 2] = (float)problem.theta.at[i];
  ofg_plan *plan = new_ode_plan(context, ode_spec(context, &problem));
  ode_evaluation *e = new_ode_evaluation(&problem, PULLBACK);
  e->parameters[0] = (ofg_input){{theta, OFG_FLOAT32, OFG_HOST, 2, MEMBERS, MEMBERS, 1},
                                 {d_theta, OFG_FLOAT32, OFG_HOST, 2, MEMBERS, MEMBERS, 1}};
  e->call.status = (ofg_array){status, OFG_INT64, OFG_HOST, 1, MEMBERS, 1, 1};
  run_ode_on_device(plan, e);
  ode_result expected = ode_evaluate(plan, &problem, PULLBACK);
  for (int i = 0; i < 2 * MEMBERS; i++)
    assert_true(d_theta[i % 2 * MEMBERS + i / 2] == (float)expected.d_theta.at[i]);
  for (int member = 0; member < MEMBERS; member++) assert_int_equal(status[member], OFG_OK);

  e = new_ode_evaluation(&problem, PULLBACK);
  e->call.y_adjoint.data = new_spread(2 * MEMBERS, 1e100, 2e100, 2).at;
  e->parameters[0].derivative = (ofg_array){d_theta, OFG_FLOAT32, OFG_HOST, 2, 1, 1, 2};
  run_ode_on_device(plan, e);
  assert_int_equal(e->status[0], OFG_REJECT_NOT_FINITE);
}

/* The calls return while their stream is held up. */
static void a_warm_call_waits_for_nothing(UNUSED_STATE) {
  if (!on_gpu()) skip();
  ofg_context *context = new_context();
  gp_problem gp = new_gp_problem(200, 2);
  set_gp_new_points(&gp, 30);
  ensemble ode = new_ragged_ensemble(ORAL, 100, 3);
  ofg_plan *gp_plan = new_gp_plan(context, gp_spec(context, &gp));
  ofg_plan *ode_plan = new_ode_plan(context, ode_spec(context, &ode));
  void *stream = new_stream();
  gp_evaluation *forms[GP_FORM_COUNT];
  for (gp_form form = 0; form < GP_FORM_COUNT; form++)
    forms[form] = gp_to_device(new_gp_evaluation(&gp, form), stream);
  ode_evaluation *summed = ode_to_device(new_summed(&ode), stream);
  for (int round = 0; round < 2; round++) {
    int64_t allocations = counter(context, "allocations");
    if (round) block_stream(stream);
    for (gp_form form = 0; form < GP_FORM_COUNT; form++) assert_ok(gp_run(gp_plan, forms[form]));
    assert_ok(ode_run(ode_plan, summed));
    if (round) assert_int_equal(counter(context, "allocations"), allocations);
  }
  assert_true(open_stream());
  copy_back(stream);
  for (gp_form form = 0; form < GP_FORM_COUNT; form++)
    assert_gp_same_bits(forms[form]->result, gp_evaluate(gp_plan, &gp, form));
}

static void calls_on_other_streams_leave_a_busy_workspace_alone(UNUSED_STATE) {
  if (!on_gpu()) skip();
  enum { CALLS = 12 };
  gp_problem problems[CALLS];
  gp_evaluation *calls[CALLS];
  void *streams[] = {new_stream(), new_stream(), NULL};
  for (int k = 0; k < CALLS; k++) {
    problems[k] = new_gp_problem(is_emulated() ? 20 : 1000, 2);
    problems[k].theta.at[1] += 0.05 * k;
    calls[k] = new_gp_evaluation(&problems[k], GP_GRADIENT);
    if (k % 4 < 3) gp_to_device(calls[k], streams[k % 4]);
  }
  ofg_plan *plan = gp_plan_for(&problems[0]);
  for (int k = 0; k < CALLS; k++) assert_ok(gp_run(plan, calls[k]));
  for (int k = 0; k < COUNT(streams); k++) copy_back(streams[k]);
  for (int k = 0; k < CALLS; k++)
    assert_gp_same_bits(calls[k]->result, gp_evaluate(plan, &problems[k], GP_GRADIENT));
}

static void a_plan_on_the_cpu_refuses_device_arrays(UNUSED_STATE) {
  ofg_context *context = new_context();
  assert_ok(ofg_context_set(context, "backend", "cpu"));
  gp_problem problem = new_gp_problem(5, 2);
  ofg_gp_spec spec = gp_spec(context, &problem);
  ofg_plan *plan = NULL;
  assert_ok(ofg_gp_create(context, &spec, &plan));
  gp_evaluation *e = new_gp_evaluation(&problem, GP_VALUE);
  e->call.stream = e;
  assert_fails(gp_run(plan, e), OFG_ERROR_ARGUMENT, "stream", "OFG_DEVICE");
  e->call.y.value = ofg_on_device(e->call.y.value);
  assert_fails(gp_run(plan, e), OFG_ERROR_ARGUMENT, "y", "OFG_DEVICE", "CPU");
  ofg_plan_destroy(plan);
  ofg_data *data = NULL;
  assert_fails(ofg_data_put(context, 1, &e->call.y.value, &data), OFG_ERROR_ARGUMENT, "host");
}

static void arrays_in_the_wrong_place_are_refused(UNUSED_STATE) {
  if (!on_gpu()) skip();
  gp_problem problem = new_gp_problem(5, 2);
  ofg_plan *plan = gp_plan_for(&problem);
  void *stream = new_stream();
  gp_evaluation *e = gp_to_device(new_gp_evaluation(&problem, GP_VALUE), stream);
  ofg_gp_call call = e->call;
  call.request = &(ofg_request *){NULL};
  assert_fails(ofg_gp_marginal(plan, &call), OFG_ERROR_ARGUMENT, "request", "stream");
  call = e->call;
  call.y.value = ofg_vector(problem.y.at, problem.n);
  assert_fails(ofg_gp_marginal(plan, &call), OFG_ERROR_ARGUMENT, "y", "host", "device");
  begin_capture(stream);
  assert_fails(gp_run(plan, e), OFG_ERROR_ARGUMENT, "capturing");
  end_capture(stream);
  call.y.value = ofg_on_device(call.y.value);
  assert_fails(ofg_gp_marginal(plan, &call), OFG_ERROR_ARGUMENT, "y", "not memory of");
  assert_gp_forms_match_host(plan, &problem, GP_LATENT);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      TEST(every_gp_form_has_the_bits_of_a_host_call),
      TEST(predictions_come_in_chunks_from_cached_points),
      TEST(a_gp_reject_is_minus_infinity_on_the_device),
      TEST(so_do_the_methods_of_linear_cost),
      TEST(modes_that_cancel_are_dense_or_rejected),
      TEST(a_group_fails_alone),
      TEST(every_ensemble_form_has_the_bits_of_a_host_call),
      TEST(sums_over_members_are_taken_on_the_device),
      TEST(a_member_fails_alone_and_takes_the_sum_to_minus_infinity),
      TEST(device_arrays_may_have_any_type_and_strides),
      TEST(a_warm_call_waits_for_nothing),
      TEST(calls_on_other_streams_leave_a_busy_workspace_alone),
      TEST(a_plan_on_the_cpu_refuses_device_arrays),
      TEST(arrays_in_the_wrong_place_are_refused),
  };
  return cmocka_run_group_tests_name("device arrays", tests, NULL, NULL);
}
