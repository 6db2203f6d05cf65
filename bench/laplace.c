/* The Laplace approximation: Poisson counts over a Matérn 3/2 GP, in a plane or in time. */
#include <math.h>
#include <stdlib.h>

#include "workload.h"

typedef struct laplace_problem {
  int64_t points;
  double theta[2], mean;
  double value, d_theta[2];
  double y[];
} laplace_problem;

static void *create(ofg_context *context, int64_t n, int dimensions, ofg_plan **plan,
                    ofg_status *status) {
  laplace_problem *problem = allocate(1, (int64_t)(sizeof *problem + n * sizeof(double)));
  *problem = (laplace_problem){n, {1.3, 0.7}, 1};
  double *x = allocate(dimensions * n, sizeof *x);
  for (int64_t i = 0; i < n; i++) {
    double *point = x + dimensions * i;
    if (dimensions == 1) {
      point[0] = (i ? point[-1] : 0) + 0.05 + 0.1 * weyl(i + 1, 2);
    } else {
      point[0] = 10 * weyl(i + 1, 2);
      point[1] = 10 * weyl(i + 1, 3);
    }
    const double f = sin(point[0]) * (dimensions == 1 ? 1 : cos(point[1]));
    problem->y[i] = floor(2 * weyl(i + 1, 5) * exp(1 + f));
  }
  ofg_gp_spec prior = {.struct_size = sizeof prior, .kernel = {.name = "matern32"}};
  ofg_laplace_spec spec = {.struct_size = sizeof spec, .family = OFG_GLM_POISSON_LOG};
  *status = put(context, ofg_items(x, dimensions, n), &prior.x);
  if (*status == OFG_OK) *status = ofg_gp_create(context, &prior, &spec.gp);
  if (*status == OFG_OK) *status = ofg_laplace_create(context, &spec, plan);
  ofg_plan_destroy(spec.gp);
  ofg_data_release(prior.x);
  free(x);
  return problem;
}

static void *create_plane(ofg_context *context, bench_size size, ofg_plan **plan,
                          ofg_status *status) {
  return create(context, size.count, 2, plan, status);
}

static void *create_series(ofg_context *context, bench_size size, ofg_plan **plan,
                           ofg_status *status) {
  return create(context, size.count, 1, plan, status);
}

static ofg_status evaluate(ofg_plan *plan, void *opaque) {
  laplace_problem *problem = opaque;
  const ofg_input theta = {ofg_vector(problem->theta, 2), ofg_vector(problem->d_theta, 2)};
  const ofg_laplace_call call = {.struct_size = sizeof call,
                                 .parameters = &theta,
                                 .parameter_count = 1,
                                 .y = ofg_vector(problem->y, problem->points),
                                 .mean = {ofg_vector(&problem->mean, 1)},
                                 .value = ofg_vector(&problem->value, 1)};
  return ofg_laplace_marginal(plan, &call);
}

static bench_result summarise(const void *opaque) {
  const laplace_problem *problem = opaque;
  return (bench_result){problem->value, {problem->d_theta[0], problem->d_theta[1]}, 2};
}

const bench_family gp_laplace_family = {.name = "gp-laplace",
                                        .gpu_sizes = {{512}, {2048}},
                                        .cpu_sizes = {{512}},
                                        .create = create_plane,
                                        .evaluate = evaluate,
                                        .summarise = summarise,
                                        .destroy = free};

/* It has no bar, so it runs only by name. */
const bench_family gp_counts_family = {.name = "gp-counts",
                                       .create = create_series,
                                       .evaluate = evaluate,
                                       .summarise = summarise,
                                       .destroy = free};
