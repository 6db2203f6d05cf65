/* Makes a plan of shards, and reads the parts of calls that the primitives have in common. */
#include "shard.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

typedef struct packer {
  const primitive *of;
  walk pass;
} packer;

ofg_status shard_check_counts(const ofg_data *counts, const char *label, int64_t units,
                              int64_t total) {
  ofg_array view = ofg_data_view(counts);
  if (view.type != OFG_INT32) return fail(OFG_ERROR_ARGUMENT, "%s must be integers", label);
  if (elements(&view) != units)
    return fail(OFG_ERROR_SHAPE, "%s has %lld elements, but needs %lld", label,
                (long long)elements(&view), (long long)units);
  int64_t sum = 0;
  for (int64_t unit = 0; unit < units; unit++) {
    int32_t count = ((const int32_t *)view.data)[unit];
    if (count < 0)
      return fail(OFG_ERROR_ARGUMENT, "element %lld of %s is %d, which is negative",
                  (long long)unit + 1, label, count);
    sum += count;
  }
  if (sum == total) return OFG_OK;
  return fail(OFG_ERROR_SHAPE, "%s adds up to %lld, but must add up to %lld", label, (long long)sum,
              (long long)total);
}

ofg_status shard_check_finite(const ofg_data *data, const char *label) {
  ofg_array view = ofg_data_view(data);
  const double *numbers = view.data;
  for (long long i = 0; view.type == OFG_FLOAT64 && i < elements(&view); i++) {
    if (isfinite(numbers[i])) continue;
    if (view.size == 1 || view.count == 1)
      return fail(OFG_ERROR_ARGUMENT, "%s[%lld] is %g, but must be finite", label, i + 1,
                  numbers[i]);
    return fail(OFG_ERROR_ARGUMENT, "%s[%lld, %lld] is %g, but must be finite", label,
                i / view.size + 1, i % view.size + 1, numbers[i]);
  }
  return OFG_OK;
}

static ofg_status read_job(void *source, int64_t index, const ofg_array **arrays, int64_t *count) {
  packer *p = source;
  walk *w = &p->pass;
  w->at = &w->plan->postings[index].at;
  w->position = w->argument_count = 0;
  w->array_count = 1;
  TRY(p->of->walk_spec(w, w->whole->spec, NULL));
  w->arrays[0] = ofg_int_items((const int32_t *)w->stream.bytes, w->position / 4, 1);
  *arrays = w->arrays;
  *count = w->array_count;
  return OFG_OK;
}

ofg_status shard_prepare(ofg_mpi_plan *plan, job *mine) {
  walk w = {.at = &mine->at, .plan = plan, .mine = mine, .array_count = 1};
  w.stream.bytes = ofg_data_view(mine->data[0]).data;
  ofg_plan *made = NULL;
  ofg_status status = ((const primitive *)plan->kind)->walk_spec(&w, NULL, &made);
  mine->state = made;
  return status;
}

static void destroy_plan(void *plan) { ofg_plan_destroy(plan); }

const ofg_plan *ofg_mpi_first_shard(const ofg_mpi_plan *plan) {
  const bool has_shard = plan && plan->kind->prepare == shard_prepare && plan->job_count > 0;
  return has_shard ? plan->jobs[0].state : NULL;
}

ofg_status shard_create(ofg_mpi_team *team, const primitive *of, const void *spec,
                        ofg_status status, int64_t shards, ofg_mpi_plan **plan) {
  if (plan) *plan = NULL;
  TRY(team_meet(team, (note){of->creation}));
  if (!plan) status = fail(OFG_ERROR_ARGUMENT, "the place for the plan is NULL");
  ofg_mpi_plan *made = plan_new(team, &of->kind);
  if (made)
    made->spec.free_state = destroy_plan;
  else
    status = OFG_ERROR_MEMORY;
  problem whole = {spec};
  if (team->rank == 0 && status == OFG_OK) status = of->measure(made, &whole);
  if (team->rank == 0 && status == OFG_OK) status = problem_cut(made, &whole, shards);
  packer p = {of, {.plan = made, .whole = &whole}};
  status = plan_scatter(team, made, status, read_job, &p, plan);
  walk_clear(&p.pass);
  return status;
}

ofg_status shard_list_parameters(ofg_mpi_plan *plan, const ofg_function *function) {
  if (function->argument_count < 0 || (function->argument_count > 0 && !function->arguments))
    return fail(OFG_ERROR_ARGUMENT, "a function's arguments are NULL, or their count is negative");
  for (int64_t i = 0; i < function->argument_count; i++) {
    const ofg_argument *argument = &function->arguments[i];
    if (argument->data) continue;
    if (plan->parameter_count == MAX_ARGUMENTS)
      return fail(OFG_ERROR_LIMIT, "a plan's functions may have %d arguments in all",
                  MAX_ARGUMENTS);
    double size = 1;
    for (int d = 0; d < OFG_MAX_RANK; d++)
      if (argument->dims[d] > 0) size *= (double)argument->dims[d];
    plan->parameter_sizes[plan->parameter_count++] = (int64_t)fmin(size, INT32_MAX);
  }
  return OFG_OK;
}

ofg_status shard_add_input_with(const ofg_mpi_plan *plan, checked_call *call,
                                const ofg_input *input, const char *label, port_rule rule,
                                const jacobian_shape *jacobian) {
  if (is_omitted(&input->value))
    port_add_absent(call);
  else
    TRY(port_add_input(plan, call, &input->value, label, rule));
  char name[96] = "";
  if (input->derivative.data) snprintf(name, sizeof name, "the derivative for %s", label);
  if (jacobian) rule = (port_rule){jacobian->axis, jacobian->rows * rule.size};
  return port_add_output(plan, call, &input->derivative, name, rule);
}

ofg_status shard_add_input(const ofg_mpi_plan *plan, checked_call *call, const ofg_input *input,
                           const char *label, int64_t axis, int64_t size) {
  return shard_add_input_with(plan, call, input, label, (port_rule){axis, size, true, true}, NULL);
}

ofg_status shard_add_first_parameters(const ofg_mpi_plan *plan, checked_call *call,
                                      const ofg_input *parameters, int64_t count, int64_t expected,
                                      const jacobian_shape *jacobian) {
  if (count < 0 || count > MAX_ARGUMENTS || (count > 0 && !parameters))
    return fail(OFG_ERROR_ARGUMENT, "parameters is NULL, or parameter_count is impossible");
  if (count != expected)
    return fail(OFG_ERROR_SHAPE, "parameter_count is %lld, but this plan takes %lld",
                (long long)count, (long long)expected);
  for (int64_t i = 0; i < count; i++) {
    char label[32];
    snprintf(label, sizeof label, "parameter %lld", (long long)i + 1);
    ofg_array value;
    TRY(array_on_host(&parameters[i].value, label, &value));
    int64_t size = elements(&value) > 0 ? plan->parameter_sizes[i] : 0;
    const port_rule rule = {AXIS_OWN, size, true, true};
    TRY(shard_add_input_with(plan, call, &parameters[i], label, rule, jacobian));
  }
  return OFG_OK;
}

ofg_status shard_add_parameters(const ofg_mpi_plan *plan, checked_call *call,
                                const ofg_input *parameters, int64_t count) {
  return shard_add_first_parameters(plan, call, parameters, count, plan->parameter_count, NULL);
}

int64_t shard_inputs(const ofg_mpi_plan *plan, const ofg_array *parts, int64_t first,
                     ofg_input *inputs) {
  int64_t count = (plan->shapes.count - first) / 2;
  for (int64_t i = 0; i < count; i++)
    inputs[i] = (ofg_input){parts[first + 2 * i], parts[first + 2 * i + 1]};
  return count;
}

ofg_status shard_refuse_rest(const ofg_array *arrays, int count, const void *request,
                             const void *stream) {
  if (request || stream)
    return fail(OFG_ERROR_ARGUMENT, "a call on shards takes no request or stream");
  for (int i = 0; i < count; i++)
    if (arrays[i].data)
      return fail(OFG_ERROR_ARGUMENT,
                  "the call sets an array that shards do not use in this function");
  return OFG_OK;
}

ofg_request **shard_request(const ofg_mpi_plan *plan, job *mine) {
  bool is_on_gpu = strcmp(ofg_plan_backend(mine->state), "cpu") != 0;
  return is_on_gpu && plan->job_count > 1 ? &mine->request : NULL;
}
