/* The ensemble workloads that return trajectories, with no gradient. */
#include <stdlib.h>

#include "device.h"
#include "ensemble.h"

enum { HOURS = 720 };

static const char BUILDING[] =
    "#include offgrad_tables.stan\n"
    "vector rhs(real t, vector y, vector p, vector outdoors) {\n"
    "  return [(offgrad_linear(t, 0, 3600, outdoors) - y[1]) / (p[1] * p[2]),\n"
    "          5 * (y[1] - y[2])]';\n"
    "}\n";

static void *create_thermal(ofg_context *context, bench_size size, ofg_plan **plan,
                            ofg_status *status) {
  const double y0[] = {20, 20}, mass[] = {1, 0}, centre[] = {1, 1000};
  double times[HOURS];
  for (int k = 0; k < HOURS; k++) times[k] = 3600.0 * (k + 1);
  double *outdoors = allocate(size.count, (HOURS + 1) * sizeof *outdoors);
  for (int64_t i = 0; i < size.count * (HOURS + 1); i++) outdoors[i] = 5 + 10 * weyl(i + 1, 3);
  const ofg_array table = ofg_items(outdoors, HOURS + 1, size.count);
  const ode_system system = {BUILDING, 2, 2, y0, times, HOURS, 1e-6, 1e-6};
  ensemble *problem = create_simulation(context, &system, &table, mass, size, plan, status);
  free(outdoors);
  double *theta = problem->theta.value.data;
  for (int64_t member = 0; member < size.count; member++)
    for (int j = 0; j < 2; j++) *theta++ = spread(centre[j], j, member);
  return problem;
}

static bench_result summarise_thermal(const void *opaque) {
  const ensemble *problem = opaque;
  const double *y = problem->y.data;
  bench_result result = {0};
  for (int64_t member = 0; member < problem->members; member++)
    result.value_sum += y[2 * (member * HOURS + HOURS - 1)];
  return result;
}

const bench_family ode_thermal_family = {.name = "ode-thermal",
                                         .gpu_sizes = {{4096}},
                                         .create = create_thermal,
                                         .evaluate = evaluate_ensemble,
                                         .summarise = summarise_thermal,
                                         .destroy = destroy_ensemble};

static const char LORENZ[] = "vector rhs(real t, vector y, vector p) {\n"
                             "  return [10 * (y[2] - y[1]), y[1] * (p[1] - y[3]) - y[2],\n"
                             "          y[1] * y[2] - 8.0 / 3 * y[3]]';\n"
                             "}\n";

static void *create_lorenz(ofg_context *context, bench_size size, ofg_plan **plan,
                           ofg_status *status) {
  const double y0[] = {1, 0, 0}, end = 1;
  const ode_system system = {LORENZ, 3, 1, y0, &end, 1, 1e-5, 1e-5, .precision = OFG_FLOAT32};
  ensemble *problem = create_simulation(context, &system, NULL, NULL, size, plan, status);
  float *rho = problem->theta.value.data;
  for (int64_t member = 1; member < size.count; member++)
    rho[member] = (float)(21 * (double)member / (double)(size.count - 1));
  return problem;
}

static bench_result summarise_lorenz(const void *opaque) {
  const ensemble *problem = opaque;
  const float *y = problem->y.data;
  bench_result result = {0};
  for (int64_t i = 0; i < 3 * problem->members; i++) result.value_sum += y[i];
  return result;
}

const bench_family ode_lorenz_family = {.name = "ode-lorenz",
                                        .gpu_sizes = {{1048576}},
                                        .create = create_lorenz,
                                        .evaluate = evaluate_ensemble,
                                        .summarise = summarise_lorenz,
                                        .destroy = destroy_ensemble};

/* The same, with its arrays on the GPU throughout. */

typedef struct resident {
  ensemble *host;
  ensemble device;
} resident;

static void *create_resident(ofg_context *context, bench_size size, ofg_plan **plan,
                             ofg_status *status) {
  resident *problem = allocate(1, sizeof *problem);
  const ensemble *host = problem->host = create_lorenz(context, size, plan, status);
  if (*status == OFG_OK) *status = device_choose(*plan);
  if (*status != OFG_OK) return problem;
  problem->device.y0 = device_copy(host->y0);
  problem->device.theta.value = device_copy(host->theta.value);
  problem->device.y = device_copy(host->y);
  return problem;
}

static ofg_status evaluate_resident(ofg_plan *plan, void *opaque) {
  resident *problem = opaque;
  ofg_status status = evaluate_ensemble(plan, &problem->device);
  device_wait();
  return status;
}

static bench_result summarise_resident(const void *opaque) {
  const resident *problem = opaque;
  device_copy_back(problem->host->y, problem->device.y);
  return summarise_lorenz(problem->host);
}

static void destroy_resident(void *opaque) {
  resident *problem = opaque;
  device_free(problem->device.y0);
  device_free(problem->device.theta.value);
  device_free(problem->device.y);
  destroy_ensemble(problem->host);
  free(problem);
}

const bench_family ode_lorenz_resident_family = {.name = "ode-lorenz-resident",
                                                 .create = create_resident,
                                                 .evaluate = evaluate_resident,
                                                 .summarise = summarise_resident,
                                                 .destroy = destroy_resident};
