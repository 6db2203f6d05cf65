/* The Gaussian process workloads on scattered points in a plane, which are a marginal likelihood, a
 * latent GP, Vecchia's approximation and a batch of small GPs; and a long series. */
#include <math.h>
#include <stdlib.h>

#include "workload.h"

static const double MAGNITUDE = 1.3, LENGTH_SCALE = 0.7, NOISE_SD = 0.3;

typedef struct gp_problem {
  int64_t groups;
  int64_t points;
  ofg_data *cached_y;
  /* For each group. */
  double *theta, *noise_sd, *noise_variance;
  double *value, *d_theta, *d_noise_variance;
  /* For each point. */
  double *y, *z, *f, *f_adjoint, *d_z;
} gp_problem;

static double *new_doubles(int64_t count) { return allocate(count, sizeof(double)); }

static gp_problem *new_problem(int64_t groups, int64_t points) {
  gp_problem *problem = allocate(1, sizeof *problem);
  *problem = (gp_problem){.groups = groups,
                          .points = points,
                          .theta = new_doubles(2 * groups),
                          .noise_sd = new_doubles(groups),
                          .noise_variance = new_doubles(groups),
                          .value = new_doubles(groups),
                          .d_theta = new_doubles(2 * groups),
                          .d_noise_variance = new_doubles(groups),
                          .y = new_doubles(points),
                          .z = new_doubles(points),
                          .f = new_doubles(points),
                          .f_adjoint = new_doubles(points),
                          .d_z = new_doubles(points)};
  return problem;
}

static void destroy(void *opaque) {
  gp_problem *problem = opaque;
  double *arrays[] = {problem->theta,     problem->noise_sd, problem->noise_variance,
                      problem->value,     problem->d_theta,  problem->d_noise_variance,
                      problem->y,         problem->z,        problem->f,
                      problem->f_adjoint, problem->d_z};
  for (size_t i = 0; i < sizeof arrays / sizeof *arrays; i++) free(arrays[i]);
  ofg_data_release(problem->cached_y);
  free(problem);
}

static void set_parameters(gp_problem *problem, int64_t group, double scale) {
  problem->theta[2 * group] = MAGNITUDE * scale;
  problem->theta[2 * group + 1] = LENGTH_SCALE * scale;
  problem->noise_sd[group] = NOISE_SD * scale;
  problem->noise_variance[group] = problem->noise_sd[group] * problem->noise_sd[group];
}

/* Frees x. */
static ofg_status plan_on(ofg_context *context, gp_problem *problem, ofg_gp_spec spec, double *x,
                          int64_t dimensions, ofg_plan **plan) {
  spec.struct_size = sizeof spec;
  ofg_status status = put(context, ofg_items(x, dimensions, problem->points), &spec.x);
  if (status == OFG_OK)
    status = put(context, ofg_vector(problem->y, problem->points), &problem->cached_y);
  if (status == OFG_OK) status = ofg_gp_create(context, &spec, plan);
  ofg_data_release(spec.x);
  free(x);
  return status;
}

static double *scatter(gp_problem *problem, double side) {
  double *x = new_doubles(2 * problem->points);
  for (int64_t i = 0; i < problem->points; i++) {
    x[2 * i] = side * weyl(i + 1, 2);
    x[2 * i + 1] = side * weyl(i + 1, 3);
    problem->y[i] = sin(x[2 * i]) * cos(x[2 * i + 1]) + weyl(i + 1, 5) - 0.5;
    problem->z[i] = 2 * weyl(i + 1, 7) - 1;
  }
  return x;
}

static ofg_status make_plan(ofg_context *context, gp_problem *problem, ofg_data *counts,
                            ofg_plan **plan) {
  const ofg_gp_spec spec = {.kernel = {"exp_quad"}, .counts = counts};
  return plan_on(context, problem, spec, scatter(problem, 10), 2, plan);
}

static void *create_series(ofg_context *context, bench_size size, ofg_plan **plan,
                           ofg_status *status) {
  gp_problem *problem = new_problem(1, size.count);
  set_parameters(problem, 0, 1);
  double *t = new_doubles(size.count);
  for (int64_t i = 0; i < size.count; i++) {
    t[i] = (i ? t[i - 1] : 0) + (0.05 + 0.1 * weyl(i + 1, 2));
    problem->y[i] = sin(t[i]) + weyl(i + 1, 5) - 0.5;
  }
  *status = plan_on(context, problem, (ofg_gp_spec){.kernel = {"matern32"}}, t, 1, plan);
  return problem;
}

static void *create_vecchia(ofg_context *context, bench_size size, ofg_plan **plan,
                            ofg_status *status) {
  gp_problem *problem = new_problem(1, size.count);
  set_parameters(problem, 0, 1);
  const ofg_gp_spec spec = {
      .kernel = {"matern32"}, .method = OFG_GP_VECCHIA, .neighbours = 30, .order = OFG_GP_GIVEN};
  *status =
      plan_on(context, problem, spec, scatter(problem, sqrt((double)size.count / 20)), 2, plan);
  return problem;
}

static void *create(ofg_context *context, bench_size size, ofg_plan **plan, ofg_status *status) {
  gp_problem *problem = new_problem(1, size.count);
  set_parameters(problem, 0, 1);
  *status = make_plan(context, problem, NULL, plan);
  return problem;
}

static void *create_batch(ofg_context *context, bench_size size, ofg_plan **plan,
                          ofg_status *status) {
  gp_problem *problem = new_problem(size.count, size.count * size.each);
  int32_t *counts = allocate(size.count, sizeof *counts);
  for (int64_t group = 0; group < size.count; group++) {
    counts[group] = (int32_t)size.each;
    set_parameters(problem, group, 0.75 + 0.5 * weyl(group + 1, 11));
  }
  ofg_data *cached_counts = NULL;
  *status = put(context, ofg_int_items(counts, 1, size.count), &cached_counts);
  if (*status == OFG_OK) *status = make_plan(context, problem, cached_counts, plan);
  ofg_data_release(cached_counts);
  free(counts);
  return problem;
}

/* The inputs that every form shares. `theta` must outlive the call. */
static ofg_gp_call start_call(const gp_problem *problem, bool with_gradient, ofg_input *theta) {
  int64_t groups = problem->groups;
  *theta = (ofg_input){.value = ofg_items(problem->theta, 2, groups)};
  ofg_input noise = {.value = ofg_items(problem->noise_variance, 1, groups)};
  if (with_gradient) {
    theta->derivative = ofg_items(problem->d_theta, 2, groups);
    noise.derivative = ofg_items(problem->d_noise_variance, 1, groups);
  }
  return (ofg_gp_call){.struct_size = sizeof(ofg_gp_call),
                       .parameters = theta,
                       .parameter_count = 1,
                       .noise_variance = noise};
}

static ofg_status marginal(ofg_plan *plan, const gp_problem *problem, bool with_gradient) {
  ofg_input theta;
  ofg_gp_call call = start_call(problem, with_gradient, &theta);
  call.y.value = ofg_cached(problem->cached_y);
  call.value = ofg_items(problem->value, 1, problem->groups);
  return ofg_gp_marginal(plan, &call);
}

static ofg_status evaluate_gradient(ofg_plan *plan, void *problem) {
  return marginal(plan, problem, true);
}

/* A plan keeps its factor while the hyperparameters stay the same, and these calls must not. */
static void move_last_bit(gp_problem *problem) {
  problem->theta[0] = problem->theta[0] == MAGNITUDE ? nextafter(MAGNITUDE, 2) : MAGNITUDE;
}

static ofg_status evaluate_value(ofg_plan *plan, void *problem) {
  move_last_bit(problem);
  return marginal(plan, problem, false);
}

static ofg_status evaluate_latent(ofg_plan *plan, void *opaque) {
  gp_problem *problem = opaque;
  int64_t n = problem->points;
  ofg_input theta;
  move_last_bit(problem);
  ofg_gp_call call = start_call(problem, false, &theta);
  call.z.value = ofg_vector(problem->z, n);
  call.f = ofg_vector(problem->f, n);
  ofg_status status = ofg_gp_latent(plan, &call);
  if (status != OFG_OK) return status;

  double squares = 0;
  for (int64_t i = 0; i < n; i++) {
    problem->f_adjoint[i] = problem->y[i] - problem->f[i];
    squares += problem->f_adjoint[i] * problem->f_adjoint[i];
  }
  problem->value[0] = -0.5 * squares;

  call = start_call(problem, true, &theta);
  call.z = (ofg_input){ofg_vector(problem->z, n), ofg_vector(problem->d_z, n)};
  call.f_adjoint = ofg_vector(problem->f_adjoint, n);
  return ofg_gp_latent_pullback(plan, &call);
}

static bench_result summarise_value(const void *opaque) {
  const gp_problem *problem = opaque;
  bench_result result = {0};
  for (int64_t group = 0; group < problem->groups; group++)
    result.value_sum += problem->value[group];
  return result;
}

static bench_result summarise_gradient(const void *opaque) {
  const gp_problem *problem = opaque;
  double d_noise_sd = 2 * problem->noise_sd[0] * problem->d_noise_variance[0];
  return (bench_result){summarise_value(problem).value_sum,
                        {problem->d_theta[0], problem->d_theta[1], d_noise_sd},
                        3};
}

const bench_family gp_marginal_family = {.name = "gp-marginal",
                                         .gpu_sizes = {{128}, {512}, {2048}, {8192}, {16384}},
                                         .cpu_sizes = {{512}, {2048}},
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

const bench_family gp_latent_family = {.name = "gp-latent",
                                       .gpu_sizes = {{512}, {2048}, {8192}},
                                       .cpu_sizes = {{2048}},
                                       .create = create,
                                       .evaluate = evaluate_latent,
                                       .summarise = summarise_gradient,
                                       .destroy = destroy};

const bench_family gp_series_family = {.name = "gp-series",
                                       .gpu_sizes = {{1000000}},
                                       .cpu_sizes = {{1000000}},
                                       .create = create_series,
                                       .evaluate = evaluate_gradient,
                                       .summarise = summarise_gradient,
                                       .destroy = destroy};

const bench_family gp_vecchia_family = {.name = "gp-vecchia",
                                        .gpu_sizes = {{100000}},
                                        .cpu_sizes = {{100000}},
                                        .create = create_vecchia,
                                        .evaluate = evaluate_gradient,
                                        .summarise = summarise_gradient,
                                        .destroy = destroy};

const bench_family gp_batch_family = {.name = "gp-batch",
                                      .further_sizes = 1,
                                      .gpu_sizes = {{4096, 32}, {512, 128}},
                                      .create = create_batch,
                                      .evaluate = evaluate_gradient,
                                      .summarise = summarise_gradient,
                                      .destroy = destroy};
