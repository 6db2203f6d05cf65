/* The ensemble workloads: Lotka-Volterra, with a value and a gradient for each member. */
#include <stdlib.h>

#include "workload.h"

enum { STATES = 2, PARAMETERS = 4, TIMES = 20 };

static const char LOTKA_VOLTERRA[] =
    "vector lotka_volterra(real t, vector y, vector p) {\n"
    "  return [(p[1] - p[2] * y[2]) * y[1], (p[4] * y[1] - p[3]) * y[2]]';\n"
    "}\n"
    "real misfit(vector observed, vector y) { return -0.5 * dot_self(y - observed); }\n";

typedef struct ode_problem {
  int64_t members;
  double *theta;
  double *values;
  double *d_theta;
} ode_problem;

static void *create(ofg_context *context, bench_size size, ofg_plan **plan, ofg_status *status) {
  int64_t members = size.count;
  static const double centre[PARAMETERS] = {1.5, 1.0, 3.0, 1.0};
  ode_problem *problem = allocate(1, sizeof *problem);
  problem->members = members;
  problem->theta = allocate(members, PARAMETERS * sizeof(double));
  problem->values = allocate(members, sizeof(double));
  problem->d_theta = allocate(members, PARAMETERS * sizeof(double));
  for (int64_t member = 0; member < members; member++)
    for (int j = 0; j < PARAMETERS; j++)
      problem->theta[member * PARAMETERS + j] = spread(centre[j], j, member);

  double times[TIMES];
  for (int k = 0; k < TIMES; k++) times[k] = 0.5 * (k + 1);
  /* Every observation is 1, but each record has its own, as in a real study. */
  int64_t records = members * TIMES;
  double *observed = allocate(records, STATES * sizeof *observed);
  for (int64_t i = 0; i < records * STATES; i++) observed[i] = 1;

  const ofg_argument theta = {.dims = {PARAMETERS}};
  ofg_ode_spec spec = {.struct_size = sizeof spec,
                       .source = {.text = LOTKA_VOLTERRA},
                       .rhs = {"lotka_volterra", &theta, 1},
                       .observation_model = {.name = "misfit"},
                       .observations = {.scope = OFG_PER_RECORD},
                       .states = STATES,
                       .members = members,
                       .relative_tolerance = 1e-6,
                       .absolute_tolerance = 1e-6};
  *status = put(context, ofg_vector(times, TIMES), &spec.times);
  if (*status == OFG_OK)
    *status = put(context, ofg_items(observed, STATES, records), &spec.observations.data);
  if (*status == OFG_OK) *status = ofg_ode_create(context, &spec, plan);
  ofg_data_release(spec.times);
  ofg_data_release(spec.observations.data);
  free(observed);
  return problem;
}

static ofg_status evaluate(ofg_plan *plan, void *opaque) {
  ode_problem *problem = opaque;
  const double y0[STATES] = {1, 1};
  ofg_input theta = {ofg_items(problem->theta, PARAMETERS, problem->members),
                     ofg_items(problem->d_theta, PARAMETERS, problem->members)};
  ofg_ode_call call = {.struct_size = sizeof call,
                       .y0 = {.value = ofg_vector(y0, STATES)},
                       .parameters = &theta,
                       .parameter_count = 1,
                       .value = ofg_items(problem->values, 1, problem->members)};
  return ofg_ode_log_likelihood(plan, &call);
}

static bench_result summarise(const void *opaque) {
  const ode_problem *problem = opaque;
  bench_result result = {.gradient_count = GRADIENT_HEAD};
  for (int64_t member = 0; member < problem->members; member++)
    result.value_sum += problem->values[member];
  for (int j = 0; j < GRADIENT_HEAD; j++) result.gradient_head[j] = problem->d_theta[j];
  return result;
}

static void destroy(void *opaque) {
  ode_problem *problem = opaque;
  free(problem->theta);
  free(problem->values);
  free(problem->d_theta);
  free(problem);
}

const bench_family ode_lv_family = {.name = "ode-lv",
                                    .gpu_sizes = {{1024}, {65536}},
                                    .cpu_sizes = {{1024}},
                                    .create = create,
                                    .evaluate = evaluate,
                                    .summarise = summarise,
                                    .destroy = destroy};
