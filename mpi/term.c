/* A sum of terms: one function, with a job for each set of its data. */
#include <string.h>

#include "shard.h"

enum { JOBS = AXIS_OWN };
enum { VALUE, FIRST_PARAMETER };

_Static_assert(offsetof(ofg_term_spec, division) + sizeof(int64_t) == sizeof(ofg_term_spec),
               "walk_spec must visit each pointer of the spec; add the new field there");

typedef struct sum_spec {
  ofg_term_spec term;
  int64_t job_count;
  const double *costs;
} sum_spec;

static const ofg_argument *arguments_of(const sum_spec *spec, int64_t index) {
  const ofg_function *function = &spec->term.function;
  return function->arguments ? function->arguments + index * function->argument_count : NULL;
}

static double job_cost(const problem *whole, int64_t index) {
  const sum_spec *spec = whole->spec;
  if (spec->costs) return spec->costs[index];
  double cost = 1;
  for (int64_t i = 0; i < spec->term.function.argument_count; i++) {
    const ofg_array data = ofg_data_view(arguments_of(spec, index)[i].data);
    cost += (double)elements(&data);
  }
  return cost;
}

static ofg_status check_job(const sum_spec *spec, int64_t index) {
  const ofg_argument *first = arguments_of(spec, 0), *own = arguments_of(spec, index);
  for (long long i = 0; i < spec->term.function.argument_count; i++) {
    if (!own[i].data != !first[i].data)
      return fail(OFG_ERROR_ARGUMENT, "argument %lld is %s, but in job 1 it is not", i + 1,
                  own[i].data ? "data" : "a parameter");
    if (!own[i].data && memcmp(own[i].dims, first[i].dims, sizeof own[i].dims) != 0)
      return fail(OFG_ERROR_SHAPE, "argument %lld is a parameter, so it needs the dims of job 1",
                  i + 1);
  }
  return spec->costs ? plan_check_cost(spec->costs[index]) : OFG_OK;
}

static ofg_status measure(ofg_mpi_plan *plan, problem *whole) {
  const sum_spec *spec = whole->spec;
  if (spec->job_count < 1 || spec->job_count >= INT32_MAX)
    return fail(OFG_ERROR_SHAPE, "job_count is %lld, but must be from 1 and below %d",
                (long long)spec->job_count, INT32_MAX);
  TRY(shard_list_parameters(plan, &spec->term.function));
  for (int64_t index = 0; index < spec->job_count; index++) {
    const ofg_status status = check_job(spec, index);
    if (status != OFG_OK)
      return fail(status, "job %lld: %s", (long long)index + 1, ofg_last_error());
  }
  *whole = (problem){.spec = spec, .units = spec->job_count, .cost = job_cost};
  return OFG_OK;
}

static ofg_status walk_spec(walk *w, const void *given, ofg_plan **made) {
  static const int64_t axes[] = {AXIS_NONE, AXIS_NONE, AXIS_NONE, AXIS_NONE};
  ofg_term_spec spec = {0};
  if (given) {
    spec = ((const sum_spec *)given)->term;
    spec.function.arguments = arguments_of(given, w->at->index);
  }
  walk_bytes(w, &spec, sizeof spec);
  walk_source(w, &spec.source);
  walk_function(w, &spec.function, axes);
  if (given || w->status != OFG_OK) return w->status;
  spec.struct_size = sizeof spec;
  return ofg_term_create(w->plan->team->context, &spec, made);
}

static ofg_status read_call(const ofg_mpi_plan *plan, const void *given, checked_call *checked) {
  ofg_term_call call;
  TRY(READ_STRUCT(ofg_term_call, stream, &call, given));
  const ofg_array rest[] = {call.adjoint, call.status};
  TRY(shard_refuse_rest(rest, sizeof rest / sizeof *rest, call.request, call.stream));
  TRY(port_add_output(plan, checked, &call.value, "value", (port_rule){JOBS, 1, true, true}));
  return shard_add_parameters(plan, checked, call.parameters, call.parameter_count);
}

static ofg_status run(ofg_mpi_plan *plan, job *mine, const ofg_array *parts) {
  ofg_input parameters[MAX_ARGUMENTS];
  ofg_term_call call = {.struct_size = sizeof call,
                        .parameters = parameters,
                        .parameter_count = shard_inputs(plan, parts, FIRST_PARAMETER, parameters),
                        .value = parts[VALUE],
                        .request = shard_request(plan, mine)};
  return ofg_term_log_density(mine->state, &call);
}

static const primitive sum = {
    {"a sum of terms", read_call, shard_prepare, run, NULL}, TERM_CREATE, measure, walk_spec};

ofg_status ofg_mpi_term_create(ofg_mpi_team *team, const ofg_term_spec *spec, int64_t job_count,
                               const double *costs, ofg_mpi_plan **plan) {
  sum_spec known = {.job_count = job_count, .costs = costs};
  ofg_status status = team && team->rank == 0
                          ? READ_STRUCT(ofg_term_spec, function.argument_count, &known.term, spec)
                          : OFG_OK;
  return shard_create(team, &sum, &known, status, job_count, plan);
}

ofg_status ofg_mpi_term_log_density(ofg_mpi_plan *plan, const ofg_term_call *call) {
  return plan_evaluate(plan, &sum.kind, call);
}
