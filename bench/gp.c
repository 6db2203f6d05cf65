/* The Gaussian process workloads: a marginal likelihood, with and without its gradient. */
#include <math.h>
#include <stdlib.h>

#include "workload.h"

static const double MAGNITUDE = 1.3, LENGTH_SCALE = 0.7, NOISE_SD = 0.3;

typedef struct gp_problem {
  ofg_data *y;
  double value;
  double d_theta[2];
  double d_noise_variance;
} gp_problem;

static void *create(ofg_context *context, int64_t n, ofg_plan **plan, ofg_status *status) {
  gp_problem *problem = allocate(1, sizeof *problem);
  double *x = allocate(n, 2 * sizeof *x), *y = allocate(n, sizeof *y);
  for (int64_t i = 0; i < n; i++) {
    x[2 * i] = 10 * weyl(i + 1, 2);
    x[2 * i + 1] = 10 * weyl(i + 1, 3);
    y[i] = sin(x[2 * i]) * cos(x[2 * i + 1]) + weyl(i + 1, 5) - 0.5;
  }
  ofg_gp_spec spec = {.struct_size = sizeof spec, .kernel = {.name = "exp_quad"}};
  *status = put(context, ofg_items(x, 2, n), &spec.x);
  if (*status == OFG_OK) *status = put(context, ofg_vector(y, n), &problem->y);
  if (*status == OFG_OK) *status = ofg_gp_create(context, &spec, plan);
  ofg_data_release(spec.x);
  free(x);
  free(y);
  return problem;
}

static ofg_status marginal(ofg_plan *plan, gp_problem *problem, bool with_gradient) {
  const double theta[] = {MAGNITUDE, LENGTH_SCALE}, noise_variance = NOISE_SD * NOISE_SD;
  ofg_input parameter = {.value = ofg_vector(theta, 2)};
  ofg_gp_call call = {.struct_size = sizeof call,
                      .parameters = &parameter,
                      .parameter_count = 1,
                      .noise_variance = {.value = ofg_vector(&noise_variance, 1)},
                      .y = {.value = ofg_cached(problem->y)},
                      .value = ofg_vector(&problem->value, 1)};
  if (with_gradient) {
    parameter.derivative = ofg_vector(problem->d_theta, 2);
    call.noise_variance.derivative = ofg_vector(&problem->d_noise_variance, 1);
  }
  return ofg_gp_marginal(plan, &call);
}

static ofg_status evaluate_gradient(ofg_plan *plan, void *problem) {
  return marginal(plan, problem, true);
}

static ofg_status evaluate_value(ofg_plan *plan, void *problem) {
  return marginal(plan, problem, false);
}

static bench_result summarise_gradient(const void *opaque) {
  const gp_problem *problem = opaque;
  double d_noise_sd = 2 * NOISE_SD * problem->d_noise_variance;
  return (bench_result){problem->value, {problem->d_theta[0], problem->d_theta[1], d_noise_sd}, 3};
}

static bench_result summarise_value(const void *opaque) {
  const gp_problem *problem = opaque;
  return (bench_result){.value_sum = problem->value};
}

static void destroy(void *opaque) {
  gp_problem *problem = opaque;
  ofg_data_release(problem->y);
  free(problem);
}

const bench_family gp_marginal_family = {.name = "gp-marginal",
                                         .gpu_sizes = {128, 512, 2048, 8192, 16384},
                                         .cpu_sizes = {512, 2048},
                                         .create = create,
                                         .evaluate = evaluate_gradient,
                                         .summarise = summarise_gradient,
                                         .destroy = destroy};

/* It has no bar, so it runs only by name. */
const bench_family gp_value_family = {.name = "gp-value",
                                      .create = create,
                                      .evaluate = evaluate_value,
                                      .summarise = summarise_value,
                                      .destroy = destroy};
