/* One large system in every form: a 2-D heat equation against its closed form. */
#include <math.h>

#include "../../support/device.h"
#include "../../support/ode_plate.h"

static ofg_plan *plan_for(const large_system *plate) {
  ofg_context *context = new_context();
  return new_ode_plan(context, plate_spec(context, plate));
}

static void every_form_matches_the_closed_form(UNUSED_STATE) {
  /* A record at the start, two at one time, and several within one step. */
  const double times[] = {0, 0.25, 0.25, 0.2501, 0.2502, 1.5};
  large_system plate =
      new_plate(SMALL_GRID, new_regular_ensemble(PLATE(SENSORS), 1, times, COUNT(times)));
  ofg_plan *plan = plan_for(&plate);
  for (ode_form form = 0; form < FORM_COUNT; form++)
    assert_large_right(plan, &plate, form, LARGE_ERROR);
}

static void members_differ_in_everything(UNUSED_STATE) {
  large_system plate = new_plate(SMALL_GRID, new_ragged_ensemble(PLATE(SENSORS), 4, 3));
  ofg_plan *plan = plan_for(&plate);
  for (ode_form form = 0; form < FORM_COUNT; form++)
    assert_large_right(plan, &plate, form, LARGE_ERROR);
}

static void members_may_share_inputs_and_sum_results(UNUSED_STATE) {
  large_system plate = new_plate(SMALL_GRID, new_ragged_ensemble(PLATE(SENSORS), 4, 3));
  repeat_first_item(plate.y0, plate.states);
  repeat_first_item(plate.shown.theta, PLATE_THETA);
  ofg_context *context = new_context();
  ode_evaluation *e = new_large_evaluation(&plate, LOG_LIKELIHOOD);
  e->call.y0.value = ofg_cached(put(context, ofg_vector(plate.y0.at, plate.states)));
  e->call.value.count = 1;
  for (int k = 0; k < 2; k++) e->parameters[k].value.count = e->parameters[k].derivative.count = 1;
  assert_ok(large_status(context, plate_spec(context, &plate), e));
  ode_result exact = large_exact(&plate, LOG_LIKELIHOOD);
  assert_all_close(slice(e->result.value, 0, 1), sum_items(exact.value, 1), LARGE_ERROR);
  assert_all_close(slice(e->result.d_theta, 0, PLATE_THETA), sum_items(exact.d_theta, PLATE_THETA),
                   LARGE_ERROR);
  assert_all_close(e->result.d_sigma, exact.d_sigma, LARGE_ERROR);
}

static void the_error_follows_the_tolerance(UNUSED_STATE) {
  large_system plate = new_sensed_plate(SMALL_GRID);
  ode_result exact = large_exact(&plate, SOLVE);
  ofg_context *context = new_context();
  ofg_ode_spec spec = plate_spec(context, &plate);
  int32_t looser_steps = 0;
  for (int digits = 3; digits <= (runs_many_states() ? 11 : 7); digits += 4) {
    spec.rtol = spec.atol = pow(10, -digits);
    ode_evaluation *e = new_large_evaluation(&plate, SOLVE);
    int32_t *evaluations = new_ints(1);
    e->call.evaluations = ofg_int_items(evaluations, 1, 1);
    assert_ok(large_status(context, spec, e));
    assert_ode_close(e->result, exact, 20 * spec.rtol);
    /* A fifth-order method needs about 6 times the steps for 4 more digits. */
    int32_t steps = e->accepted_steps[0] + e->rejected_steps[0];
    assert_in_range(steps, looser_steps + 1, looser_steps ? 10 * looser_steps : 20);
    assert_in_range(evaluations[0], 6 * steps, 7 * steps + 3);
    looser_steps = steps;
  }
}

static void the_initial_state_alone_may_have_derivatives(UNUSED_STATE) {
  large_system plate = new_sensed_plate(SMALL_GRID);
  ode_evaluation *e = new_large_evaluation(&plate, PULLBACK);
  e->parameters[0].derivative = (ofg_array){0};
  assert_ok(ode_run(plan_for(&plate), e));
  assert_unwritten(slice(e->result.d_theta, 0, SCALE));
  assert_all_close(slice(e->result.d_theta, SCALE, 2),
                   slice(large_exact(&plate, PULLBACK).d_theta, SCALE, 2), LARGE_ERROR);
}

static void a_small_system_has_an_initial_state_and_outputs_too(UNUSED_STATE) {
  large_system plate = new_plate((grid){6, 4}, new_ragged_ensemble(PLATE(SENSORS), 5, 3));
  assert_large_right(plan_for(&plate), &plate, LOG_LIKELIHOOD, LARGE_ERROR);
}

static large_system new_whole_plate(grid size) {
  return new_plate(size,
                   new_regular_ensemble(PLATE(size.rows * size.columns), 2, (double[]){0.3, 1}, 2));
}

static void single_precision_shows_every_state(UNUSED_STATE) {
  large_system plate = new_whole_plate(SMALL_GRID);
  ofg_context *context = new_context();
  ofg_ode_spec spec = plate_spec(context, &plate);
  spec.precision = OFG_FLOAT32;
  spec.rtol = spec.atol = 1e-6;
  ode_result result = large_evaluate(new_ode_plan(context, spec), &plate, SOLVE);
  assert_ode_close(result, large_exact(&plate, SOLVE), 1e-4);
  for (int64_t i = 0; i < result.y.count; i++) assert_true(result.y.at[i] == (float)result.y.at[i]);
}

static void a_thousand_records_go_into_floats(UNUSED_STATE) {
  enum { RECORDS = 1001 };
  int64_t states = !runs_many_states() ? 130 : wants_large_tests() ? 500000 : 20011;
  reals times = new_reals(RECORDS), y0 = new_spread(states, 0.5, 1, 2);
  for (int k = 0; k < RECORDS; k++) times.at[k] = k / 100.0;
  ofg_context *context = new_context();
  ofg_ode_spec spec = {.struct_size = sizeof spec,
                       .source.text = "vector rhs(real t, vector y) { return y; }",
                       .states = states,
                       .members = 1,
                       .ts = put(context, ofg_vector(times.at, RECORDS)),
                       .precision = OFG_FLOAT32};
  float *y = new_guarded(RECORDS * states * (int64_t)sizeof *y);
  ofg_ode_call call = {.struct_size = sizeof call,
                       .y0 = {ofg_vector(y0.at, states)},
                       .y = {y, OFG_FLOAT32, OFG_HOST, states, RECORDS, 1, states}};
  assert_ok(ofg_ode_solve(new_ode_plan(context, spec), &call));
  for (int k = 0; k < RECORDS; k++) {
    double growth = exp(times.at[k]);
    for (int64_t i = 0; i < states; i++)
      if (!(fabs(y[k * states + i] / (growth * y0.at[i]) - 1) < 3e-5))
        fail_msg("state %lld of record %d is %g", (long long)i, k, y[k * states + i]);
  }
}

static void outputs_may_have_any_strides(UNUSED_STATE) {
  large_system plate = new_sensed_plate(SMALL_GRID);
  int64_t records = plate.shown.records;
  ode_evaluation *e = new_large_evaluation(&plate, SOLVE);
  reals by_rows = new_reals(e->result.y.count);
  e->call.y = ofg_rows(by_rows.at, SENSORS, records);
  assert_ok(ode_run(plan_for(&plate), e));
  for (int64_t i = 0; i < by_rows.count; i++)
    e->result.y.at[i] = by_rows.at[i % SENSORS * records + i / SENSORS];
  assert_ode_close(e->result, large_exact(&plate, SOLVE), LARGE_ERROR);
}

static ode_result evaluate_on_threads(const large_system *plate, ode_form form,
                                      const char *threads) {
  ofg_context *context = new_context();
  assert_ok(ofg_context_set(context, "threads", threads));
  return large_evaluate(new_ode_plan(context, plate_spec(context, plate)), plate, form);
}

static void a_wide_plate_has_the_same_bits_on_any_threads(UNUSED_STATE) {
  if (!runs_many_states()) skip();
  large_system plate = new_whole_plate(WIDE_GRID);
  ode_result exact = large_exact(&plate, SOLVE);
  for (ode_form form = 0; form < FORM_COUNT; form++) {
    if (form == PULLBACK && !wants_large_tests()) continue;
    ode_result result = evaluate_on_threads(&plate, form, "1");
    /* The other forms add up 66,000 terms. */
    assert_ode_close(result, ode_exact_from(&plate.shown, exact, form),
                     form == SOLVE ? LARGE_ERROR : 1e-6);
    assert_ode_same_bits(evaluate_on_threads(&plate, form, "3"), result);
  }
}

static void a_plate_of_two_million_states(UNUSED_STATE) {
  if (!wants_large_tests() || is_emulated()) skip();
  large_system plate = new_sensed_plate((grid){1531, 1399});
  assert_large_right(plan_for(&plate), &plate, LOG_LIKELIHOOD, LARGE_ERROR);
}

static void requests_overlap(UNUSED_STATE) {
  large_system plate = new_sensed_plate(SMALL_GRID);
  ofg_plan *plan = plan_for(&plate);
  ofg_request *requests[FORM_COUNT] = {0};
  ode_evaluation *evaluations[FORM_COUNT];
  for (ode_form form = 0; form < FORM_COUNT; form++) {
    evaluations[form] = new_large_evaluation(&plate, form);
    evaluations[form]->call.request = &requests[form];
    assert_ok(ode_run(plan, evaluations[form]));
  }
  for (ode_form form = 0; form < FORM_COUNT; form++) assert_ok(ofg_request_wait(requests[form]));
  for (ode_form form = 0; form < FORM_COUNT; form++)
    assert_ode_same_bits(evaluations[form]->result, large_evaluate(plan, &plate, form));
}

/* Calls on the device take sensitivities, and alternate with calls on the host. */
static void assert_device_agrees(bool has_adjoint) {
  if (!on_gpu()) skip();
  large_system plate = new_plate(SMALL_GRID, new_ragged_ensemble(PLATE(SENSORS), 3, 2));
  ofg_context *context = new_context();
  assert_ok(ofg_context_set(context, "ode_gradient", has_adjoint ? "adjoint" : "forward"));
  ofg_plan *plan = new_ode_plan(context, plate_spec(context, &plate));
  for (ode_form form = 0; form < FORM_COUNT; form++) {
    ode_evaluation *e = new_large_evaluation(&plate, form);
    /* Each array is moved by itself, so these two must not be interleaved. */
    int64_t items = e->parameters[0].derivative.count, size = e->parameters[0].derivative.size;
    reals halves[] = {new_reals(items * size), new_reals(items * size)};
    for (int k = 0; k < 2; k++) e->parameters[k].derivative = ofg_items(halves[k].at, size, items);
    move_inputs_to_device(&e->call.y0, 1);
    move_inputs_to_device(e->parameters, e->call.parameter_count);
    move_to_device(&e->call.y, &e->call.failure_time);
    e->call.stream = new_stream();
    assert_ok(ode_run(plan, e));
    copy_back(e->call.stream);
    for (int64_t i = 0; i < 2 * items * size; i++)
      e->result.d_theta.at[i] = halves[i / size % 2].at[i / (2 * size) * size + i % size];
    const ode_result on_host = large_evaluate(plan, &plate, form);
    if (has_adjoint)
      assert_ode_close(e->result, on_host, LARGE_ERROR);
    else
      assert_ode_same_bits(e->result, on_host);
  }
}

static void arrays_may_be_on_the_device(UNUSED_STATE) { assert_device_agrees(false); }

static void device_arrays_may_follow_an_adjoint(UNUSED_STATE) { assert_device_agrees(true); }

int main(void) {
  const struct CMUnitTest tests[] = {
      TEST(every_form_matches_the_closed_form),
      TEST(members_differ_in_everything),
      TEST(members_may_share_inputs_and_sum_results),
      TEST(the_error_follows_the_tolerance),
      TEST(the_initial_state_alone_may_have_derivatives),
      TEST(a_small_system_has_an_initial_state_and_outputs_too),
      TEST(single_precision_shows_every_state),
      TEST(a_thousand_records_go_into_floats),
      TEST(outputs_may_have_any_strides),
      TEST(a_wide_plate_has_the_same_bits_on_any_threads),
      TEST(a_plate_of_two_million_states),
      TEST(requests_overlap),
      TEST(arrays_may_be_on_the_device),
      TEST(device_arrays_may_follow_an_adjoint),
  };
  return cmocka_run_group_tests_name("ode large heat", tests, NULL, NULL);
}
