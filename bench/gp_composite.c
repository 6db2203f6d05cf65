/* The workloads that show what a composite kernel costs: the Mauna Loa kernel (Rasmussen and
 * Williams, 2006, section 5.4.3) written in two ways, and its first term alone. */
#include <math.h>
#include <stdlib.h>

#include "workload.h"

enum { MAX_TERMS = 5, MAX_HYPERPARAMETERS = 12 };

static const double WEEK = 7 / 365.25, NOISE_VARIANCE = 0.19 * 0.19;

typedef struct series_kernel {
  const char *source;
  const char *name;
  int64_t argument_count;
  ofg_argument arguments[MAX_TERMS];
  double theta[MAX_HYPERPARAMETERS];
} series_kernel;

static const series_kernel PLAIN = {
    .name = "exp_quad", .argument_count = 1, .arguments = {{.dims = {2}}}, .theta = {66, 67}};

static const series_kernel COMPOSITE = {
    .source = "real mauna_loa(real a, real b, vector p) {\n"
              "  real d2 = square(a - b);\n"
              "  real season = 2 * square(sin(pi() * (a - b)) / p[5]);\n"
              "  return square(p[1]) * exp(-0.5 * d2 / square(p[2]))\n"
              "       + square(p[3]) * exp(-0.5 * d2 / square(p[4]) - season)\n"
              "       + square(p[6]) * pow(1 + d2 / (2 * p[8] * square(p[7])), -p[8])\n"
              "       + square(p[9]) * exp(-0.5 * d2 / square(p[10]));\n"
              "}\n",
    .argument_count = 1,
    .arguments = {{.dims = {10}}},
    .theta = {66, 67, 2.4, 90, 1.3, 0.66, 1.2, 0.78, 0.18, 1.6 / 12}};

static const series_kernel BUILTINS = {
    .name = "exp_quad + exp_quad * periodic + rational_quadratic + exp_quad",
    .argument_count = 5,
    .arguments = {{.dims = {2}}, {.dims = {2}}, {.dims = {3}}, {.dims = {3}}, {.dims = {2}}},
    .theta = {66, 67, 2.4, 90, 1, 1.3, 1, 0.66, 1.2, 0.78, 0.18, 1.6 / 12}};

typedef struct series_problem {
  const series_kernel *kernel;
  ofg_data *y;
  double value;
  double d_theta[MAX_HYPERPARAMETERS];
  double d_noise_variance;
} series_problem;

static void *create(const series_kernel *kernel, ofg_context *context, int64_t n, ofg_plan **plan,
                    ofg_status *status) {
  series_problem *problem = allocate(1, sizeof *problem);
  problem->kernel = kernel;
  double *t = allocate(n, sizeof *t), *y = allocate(n, sizeof *y);
  double middle = 0.5 * WEEK * (double)(n - 1);
  for (int64_t i = 0; i < n; i++) {
    t[i] = WEEK * (double)i;
    y[i] = 1.3 * (t[i] - middle) + 3 * sin(2 * M_PI * t[i]) + 0.6 * (weyl(i + 1, 5) - 0.5);
  }
  ofg_gp_spec spec = {.struct_size = sizeof spec,
                      .source = {.text = kernel->source},
                      .kernel = {kernel->name, kernel->arguments, kernel->argument_count}};
  *status = put(context, ofg_items(t, 1, n), &spec.x);
  if (*status == OFG_OK) *status = put(context, ofg_vector(y, n), &problem->y);
  if (*status == OFG_OK) *status = ofg_gp_create(context, &spec, plan);
  ofg_data_release(spec.x);
  free(t);
  free(y);
  return problem;
}

static void *create_plain(ofg_context *context, bench_size size, ofg_plan **plan,
                          ofg_status *status) {
  return create(&PLAIN, context, size.count, plan, status);
}

static void *create_composite(ofg_context *context, bench_size size, ofg_plan **plan,
                              ofg_status *status) {
  return create(&COMPOSITE, context, size.count, plan, status);
}

static void *create_builtins(ofg_context *context, bench_size size, ofg_plan **plan,
                             ofg_status *status) {
  return create(&BUILTINS, context, size.count, plan, status);
}

static ofg_status evaluate(ofg_plan *plan, void *opaque) {
  series_problem *problem = opaque;
  const series_kernel *kernel = problem->kernel;
  ofg_input parameters[MAX_TERMS];
  for (int64_t term = 0, first = 0; term < kernel->argument_count; term++) {
    int64_t size = kernel->arguments[term].dims[0];
    parameters[term] = (ofg_input){ofg_vector(kernel->theta + first, size),
                                   ofg_vector(problem->d_theta + first, size)};
    first += size;
  }
  ofg_gp_call call = {
      .struct_size = sizeof call,
      .parameters = parameters,
      .parameter_count = kernel->argument_count,
      .noise_variance = {ofg_vector(&NOISE_VARIANCE, 1), ofg_vector(&problem->d_noise_variance, 1)},
      .y = {.value = ofg_cached(problem->y)},
      .value = ofg_vector(&problem->value, 1)};
  return ofg_gp_marginal(plan, &call);
}

static bench_result summarise(const void *opaque) {
  const series_problem *problem = opaque;
  return (bench_result){
      problem->value, {problem->d_theta[0], problem->d_theta[1], problem->d_noise_variance}, 3};
}

static void destroy(void *opaque) {
  series_problem *problem = opaque;
  ofg_data_release(problem->y);
  free(problem);
}

const bench_family gp_plain_family = {.name = "gp-plain",
                                      .create = create_plain,
                                      .evaluate = evaluate,
                                      .summarise = summarise,
                                      .destroy = destroy};

const bench_family gp_composite_family = {.name = "gp-composite",
                                          .create = create_composite,
                                          .evaluate = evaluate,
                                          .summarise = summarise,
                                          .destroy = destroy};

const bench_family gp_builtins_family = {.name = "gp-builtins",
                                         .create = create_builtins,
                                         .evaluate = evaluate,
                                         .summarise = summarise,
                                         .destroy = destroy};
