/* Makes, evaluates and frees the problems of the ensemble workloads. */
#include "ensemble.h"

#include <stdlib.h>
#include <string.h>

static ofg_array new_items(int32_t type, int64_t size, int64_t count) {
  int64_t element = type == OFG_FLOAT32 ? sizeof(float) : sizeof(double);
  ofg_array items = ofg_items(allocate(count, size * element), size, count);
  items.type = type;
  return items;
}

static ensemble *new_ensemble(const ode_system *system, int64_t members) {
  ensemble *problem = allocate(1, sizeof *problem);
  problem->members = members;
  problem->y0 = new_items(OFG_FLOAT64, system->states, 1);
  memcpy(problem->y0.data, system->y0, (size_t)system->states * sizeof(double));
  problem->theta.value = new_items(system->precision, system->parameters, members);
  return problem;
}

/* Completes `spec` from the system. */
static ofg_status create_plan(ofg_context *context, const ode_system *system, bench_size size,
                              ofg_ode_spec spec, ofg_data *table, ofg_plan **plan) {
  const ofg_argument arguments[] = {{.dims = {system->parameters}},
                                    {.data = table, .scope = OFG_PER_MEMBER}};
  double tightening = size.tolerance > 0 ? size.tolerance / system->rtol : 1;
  spec.struct_size = sizeof spec;
  spec.source.text = system->source;
  spec.rhs = (ofg_function){"rhs", arguments, table ? 2 : 1};
  if (system->has_events) {
    spec.guard.name = "guard";
    spec.event.name = "event";
  }
  spec.states = system->states;
  spec.members = size.count;
  spec.rtol = size.tolerance > 0 ? size.tolerance : system->rtol;
  spec.atol = tightening * system->atol;
  spec.method = system->method;
  spec.precision = system->precision;
  ofg_status status = put(context, ofg_vector(system->times, system->time_count), &spec.ts);
  if (status == OFG_OK) status = ofg_ode_create(context, &spec, plan);
  ofg_data_release(spec.ts);
  return status;
}

ensemble *new_fit(const ode_system *system, const double *centre, int64_t members) {
  ensemble *problem = new_ensemble(system, members);
  problem->theta.derivative = new_items(OFG_FLOAT64, system->parameters, members);
  problem->values = new_items(OFG_FLOAT64, 1, members);
  double *theta = problem->theta.value.data;
  for (int64_t member = 0; centre && member < members; member++)
    for (int j = 0; j < system->parameters; j++) *theta++ = spread(centre[j], j, member);
  return problem;
}

ensemble *create_fit(ofg_context *context, const ode_system *system, const double *centre,
                     bench_size size, ofg_plan **plan, ofg_status *status) {
  const int64_t records = size.count * system->time_count;
  ensemble *problem = new_fit(system, centre, size.count);
  /* Every observation is 1, but each record has its own, as in a real study. */
  ofg_array observed = new_items(OFG_FLOAT64, system->states, records);
  for (int64_t i = 0; i < records * system->states; i++) ((double *)observed.data)[i] = 1;
  ofg_ode_spec spec = {.observation_model = {.name = "misfit"},
                       .observations = {.scope = OFG_PER_RECORD}};
  *status = put(context, observed, &spec.observations.data);
  if (*status == OFG_OK) *status = create_plan(context, system, size, spec, NULL, plan);
  ofg_data_release(spec.observations.data);
  free(observed.data);
  return problem;
}

bench_result summarise_fit(const void *opaque) {
  const ensemble *problem = opaque;
  bench_result result = {.values = problem->values.data,
                         .gradients = problem->theta.derivative.data,
                         .gradient_size = problem->theta.derivative.size};
  for (int64_t member = 0; member < problem->members; member++)
    result.value_sum += result.values[member];
  for (int j = 0; j < GRADIENT_HEAD && j < result.gradient_size; j++)
    result.gradient_head[result.gradient_count++] = result.gradients[j];
  return result;
}

ensemble *create_simulation(ofg_context *context, const ode_system *system, const ofg_array *table,
                            const double *mass, bench_size size, ofg_plan **plan,
                            ofg_status *status) {
  ensemble *problem = new_ensemble(system, size.count);
  problem->y = new_items(system->precision, system->states, size.count * system->time_count);
  ofg_ode_spec spec = {0};
  ofg_data *tables = NULL;
  *status = table ? put(context, *table, &tables) : OFG_OK;
  if (*status == OFG_OK && mass)
    *status = put(context, ofg_vector(mass, system->states), &spec.mass);
  if (*status == OFG_OK) *status = create_plan(context, system, size, spec, tables, plan);
  ofg_data_release(spec.mass);
  ofg_data_release(tables);
  return problem;
}

ofg_status evaluate_ensemble(ofg_plan *plan, void *opaque) {
  const ensemble *problem = opaque;
  ofg_ode_call call = {.struct_size = sizeof call,
                       .y0 = {.value = problem->y0},
                       .parameters = &problem->theta,
                       .parameter_count = 1,
                       .y = problem->y,
                       .value = problem->values};
  return problem->y.data ? ofg_ode_solve(plan, &call) : ofg_ode_log_likelihood(plan, &call);
}

void destroy_ensemble(void *opaque) {
  ensemble *problem = opaque;
  free(problem->y0.data);
  free(problem->theta.value.data);
  free(problem->theta.derivative.data);
  free(problem->y.data);
  free(problem->values.data);
  free(problem);
}
