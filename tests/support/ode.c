/* Ensembles for tests, and calls on them. */
#include "ode.h"

#include <string.h>

static int32_t *first_records(const int32_t *counts, int64_t members) {
  int32_t *first = new_ints(members + 1);
  first[0] = 0;
  for (int64_t member = 0; member < members; member++)
    first[member + 1] = first[member] + counts[member];
  return first;
}

/* Leaves the start and output times to the caller. */
static ensemble new_ensemble(ode_model model, int64_t members, int32_t *counts) {
  int32_t *first_record = first_records(counts, members);
  int64_t records = first_record[members];
  return (ensemble){.model = model,
                    .members = members,
                    .records = records,
                    .counts = counts,
                    .first_record = first_record,
                    .t0 = new_reals(members),
                    .y0 = new_spread(members * model.states, 0.5, 2, 2),
                    .theta = new_spread(members * model.theta_size, 0.2, 1.2, 3),
                    .sigma = new_spread(members, 0.5, 1.5, 5),
                    .times = new_reals(records),
                    .observations = new_spread(records * model.states, 0, 2, 7),
                    .y_adjoint = new_spread(records * model.states, -1, 1, 11)};
}

ensemble new_ragged_ensemble(ode_model model, int64_t members, int most_records) {
  int32_t *counts = new_ints(members);
  for (int64_t member = 0; member < members; member++)
    counts[member] = (int32_t)((most_records + 1) * weyl(member, 13));
  if (members > 0) counts[0] = most_records;
  if (members > 1) counts[1] = 0;
  ensemble problem = new_ensemble(model, members, counts);
  for (int64_t member = 0, record = 0; member < members; member++) {
    double t = problem.t0.at[member] = 2 * weyl(member, 17) - 1;
    for (int k = 0; k < counts[member]; k++, record++) {
      t += 0.05 + 0.7 * weyl(record, 19);
      problem.times.at[record] = t;
    }
  }
  return problem;
}

ensemble new_regular_ensemble(ode_model model, int64_t members, const double *times, int count) {
  int32_t *counts = new_ints(members);
  for (int64_t member = 0; member < members; member++) counts[member] = count;
  ensemble problem = new_ensemble(model, members, counts);
  for (int64_t member = 0; member < members; member++) {
    problem.t0.at[member] = 0;
    for (int k = 0; k < count; k++) problem.times.at[member * count + k] = times[k];
  }
  return problem;
}

/* Items `first` up to `end` of an array that has `items` in all, or nothing. */
static reals items_of(reals values, int64_t items, int64_t first, int64_t end) {
  if (values.count == 0) return values;
  int64_t size = values.count / items;
  return slice(values, first * size, (end - first) * size);
}

ensemble part_of(const ensemble *whole, int64_t first, int64_t members) {
  int64_t end = first + members, from = whole->first_record[first], to = whole->first_record[end];
  return (ensemble){.model = whole->model,
                    .members = members,
                    .records = to - from,
                    .counts = whole->counts + first,
                    .first_record = first_records(whole->counts + first, members),
                    .t0 = items_of(whole->t0, whole->members, first, end),
                    .y0 = items_of(whole->y0, whole->members, first, end),
                    .theta = items_of(whole->theta, whole->members, first, end),
                    .sigma = items_of(whole->sigma, whole->members, first, end),
                    .times = items_of(whole->times, whole->records, from, to),
                    .observations = items_of(whole->observations, whole->records, from, to),
                    .y_adjoint = items_of(whole->y_adjoint, whole->records, from, to)};
}

ode_result result_part(const ensemble *whole, ode_result result, int64_t first, int64_t members) {
  bool by_record = result.y.at != NULL;
  int64_t items = by_record ? whole->records : whole->members;
  int64_t from = by_record ? whole->first_record[first] : first;
  int64_t to = by_record ? whole->first_record[first + members] : first + members;
  return (ode_result){items_of(result.y, items, from, to), items_of(result.value, items, from, to),
                      items_of(result.d_y0, items, from, to),
                      items_of(result.d_theta, items, from, to),
                      items_of(result.d_sigma, items, from, to)};
}

void repeat_first_item(reals values, int64_t item_size) {
  for (int64_t i = item_size; i < values.count; i++) values.at[i] = values.at[i - item_size];
}

reals sum_items(reals values, int64_t item_size) {
  reals sum = new_reals(item_size);
  for (int64_t e = 0; e < item_size; e++) sum.at[e] = 0;
  for (int64_t i = 0; i < values.count; i++) sum.at[i % item_size] += values.at[i];
  return sum;
}

ofg_ode_spec ode_spec(ofg_context *context, const ensemble *problem) {
  static const ofg_argument sigma = {0};
  const ode_model *model = &problem->model;
  ofg_argument *theta = new_guarded(sizeof *theta);
  *theta = (ofg_argument){.dims = {model->theta_size - model->dose_theta_size}};
  ofg_ode_spec spec = {.struct_size = sizeof spec,
                       .method = OFG_ODE_RK45,
                       .source = {.text = model->source, .file_name = "model.stan"},
                       .rhs = {"rhs", theta, 1},
                       .states = model->states,
                       .members = problem->members,
                       .t0 = put(context, ofg_items(problem->t0.at, 1, problem->members)),
                       .ts = put(context, ofg_items(problem->times.at, 1, problem->records)),
                       .counts = put(context, ofg_int_items(problem->counts, 1, problem->members)),
                       .rtol = SOLVER_TOLERANCE,
                       .atol = SOLVER_TOLERANCE};
  if (strstr(model->source, NORMAL_OBSERVATIONS)) {
    spec.observation_model = (ofg_function){"noisy_lpdf", &sigma, 1};
    spec.observations.scope = OFG_PER_RECORD;
    spec.observations.data =
        put(context, ofg_items(problem->observations.at, model->states, problem->records));
  }
  return spec;
}

void add_argument(ofg_function *function, ofg_argument argument) {
  ofg_argument *arguments = new_guarded((function->argument_count + 1) * (int64_t)sizeof argument);
  for (int64_t k = 0; k < function->argument_count; k++) arguments[k] = function->arguments[k];
  arguments[function->argument_count++] = argument;
  function->arguments = arguments;
}

ofg_status ode_create_status(ofg_context *context, ofg_ode_spec spec) {
  ofg_plan *plan = NULL;
  ofg_status status = ofg_ode_create(context, &spec, &plan);
  assert_int_equal(plan != NULL, status == OFG_OK);
  ofg_plan_destroy(plan);
  return status;
}

ofg_plan *new_ode_plan(ofg_context *context, ofg_ode_spec spec) {
  ofg_plan *plan = NULL;
  assert_ok(ofg_ode_create(context, &spec, &plan));
  return keep_plan(plan);
}

static ofg_array new_int_output(int32_t **output, int64_t count) {
  *output = new_ints(count);
  return ofg_int_items(*output, 1, count);
}

/* Takes the last `size` elements from each item. */
static ofg_array split_off(ofg_array *whole, int64_t size) {
  ofg_array tail = *whole;
  whole->size -= size;
  tail.size = size;
  tail.data = (double *)whole->data + whole->size;
  return tail;
}

ode_evaluation *new_ode_evaluation(const ensemble *problem, ode_form form) {
  int64_t states = problem->model.states, theta_size = problem->model.theta_size;
  int64_t members = problem->members, records = problem->records;
  int64_t rows = form == SOLVE ? states : 1, items = form == SOLVE ? records : members;

  ode_evaluation *evaluation = new_guarded(sizeof *evaluation);
  *evaluation = (ode_evaluation){.form = form};
  ode_result *result = &evaluation->result;
  ofg_ode_call *call = &evaluation->call;
  *call = (ofg_ode_call){.struct_size = sizeof *call,
                         .y0 = {ofg_items(problem->y0.at, states, members),
                                new_output(&result->d_y0, rows * states, items)},
                         .parameters = evaluation->parameters,
                         .parameter_count = 1,
                         .status = new_int_output(&evaluation->status, members),
                         .accepted_steps = new_int_output(&evaluation->accepted_steps, members),
                         .rejected_steps = new_int_output(&evaluation->rejected_steps, members)};
  evaluation->parameters[0] = (ofg_input){ofg_items(problem->theta.at, theta_size, members),
                                          new_output(&result->d_theta, rows * theta_size, items)};
  int64_t dose_size = problem->model.dose_theta_size;
  if (dose_size)
    evaluation->parameters[call->parameter_count++] =
        (ofg_input){split_off(&evaluation->parameters[0].value, dose_size),
                    split_off(&evaluation->parameters[0].derivative, rows * dose_size)};
  if (form == SOLVE) call->y = new_output(&result->y, states, records);
  if (form == PULLBACK) call->y_adjoint = ofg_items(problem->y_adjoint.at, states, records);
  if (form == LOG_LIKELIHOOD) {
    call->value = new_output(&result->value, 1, members);
    evaluation->parameters[call->parameter_count++] = (ofg_input){
        ofg_items(problem->sigma.at, 1, members), new_output(&result->d_sigma, 1, members)};
  }
  return evaluation;
}

void ask_for_no_derivatives(ode_evaluation *evaluation) {
  evaluation->call.y0.derivative = (ofg_array){0};
  for (int k = 0; k < COUNT(evaluation->parameters); k++)
    evaluation->parameters[k].derivative = (ofg_array){0};
}

ofg_status ode_run(ofg_plan *plan, const ode_evaluation *evaluation) {
  if (evaluation->form == SOLVE) return ofg_ode_solve(plan, &evaluation->call);
  if (evaluation->form == PULLBACK) return ofg_ode_pullback(plan, &evaluation->call);
  return ofg_ode_log_likelihood(plan, &evaluation->call);
}

ode_result ode_evaluate(ofg_plan *plan, const ensemble *problem, ode_form form) {
  ode_evaluation *evaluation = new_ode_evaluation(problem, form);
  assert_ok(ode_run(plan, evaluation));
  for (int64_t member = 0; member < problem->members; member++)
    assert_int_equal(evaluation->status[member], OFG_OK);
  return evaluation->result;
}

void assert_ode_close(ode_result actual, ode_result expected, double tolerance) {
  assert_all_close(actual.y, expected.y, tolerance);
  assert_all_close(actual.value, expected.value, tolerance);
  assert_all_close(actual.d_y0, expected.d_y0, tolerance);
  assert_all_close(actual.d_theta, expected.d_theta, tolerance);
  assert_all_close(actual.d_sigma, expected.d_sigma, tolerance);
}

void assert_ode_same_bits(ode_result actual, ode_result expected) {
  assert_same_bits(actual.y, expected.y);
  assert_same_bits(actual.value, expected.value);
  assert_same_bits(actual.d_y0, expected.d_y0);
  assert_same_bits(actual.d_theta, expected.d_theta);
  assert_same_bits(actual.d_sigma, expected.d_sigma);
}

void assert_ode_right(ofg_plan *plan, const ensemble *problem, ode_form form) {
  assert_ode_close(ode_evaluate(plan, problem, form), ode_exact(problem, form), SOLUTION_ERROR);
}

void assert_every_form_right(ofg_plan *plan, const ensemble *problem, double tolerance) {
  ode_result trajectories = ode_exact(problem, SOLVE);
  for (ode_form form = 0; form < FORM_COUNT; form++)
    assert_ode_close(ode_evaluate(plan, problem, form), ode_exact_from(problem, trajectories, form),
                     tolerance);
}

void assert_both_methods_right(ofg_context *context, ofg_ode_spec spec, const ensemble *problem) {
  for (spec.method = OFG_ODE_AUTO; spec.method <= OFG_ODE_STIFF; spec.method++) {
    ofg_plan *plan = new_ode_plan(context, spec);
    if (spec.method != OFG_ODE_AUTO)
      assert_every_form_right(plan, problem, SOLUTION_ERROR);
    else if (ofg_ode_is_exact(plan))
      assert_ode_right(plan, problem, SOLVE);
  }
}

void assert_only_this_member_failed(const ensemble *problem, const ode_evaluation *made,
                                    int64_t failed, ofg_status status) {
  ode_result exact = ode_exact(problem, made->form);
  for (int64_t member = 0; member < problem->members; member++) {
    assert_int_equal(made->status[member], member == failed ? status : OFG_OK);
    ode_result actual = result_part(problem, made->result, member, 1);
    if (member != failed) {
      assert_ode_close(actual, result_part(problem, exact, member, 1), SOLUTION_ERROR);
    } else if (made->form == SOLVE) {
      assert_all_nan(slice(actual.y, actual.y.count - 1, 1));
      assert_all_nan(slice(actual.d_y0, actual.d_y0.count - 1, 1));
      assert_all_nan(slice(actual.d_theta, actual.d_theta.count - 1, 1));
    } else {
      assert_all_nan(actual.value);
      assert_all_nan(actual.d_y0);
      assert_all_nan(actual.d_theta);
      assert_all_nan(actual.d_sigma);
    }
  }
}
