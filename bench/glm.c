/* The regression workloads: each family's log likelihood with its gradient, and the two products.
 */
#include <math.h>
#include <stdlib.h>

#include "workload.h"

typedef struct glm_problem {
  ofg_glm_call call;
  double auxiliary;
  double d_auxiliary;
  double value;
  double *input;  /* beta, or the right factor of a product */
  double *output; /* its gradient, or the product */
  int64_t outputs;
} glm_problem;

static glm_problem *new_problem(int64_t inner, int64_t outer, int64_t vectors) {
  glm_problem *problem = allocate(1, sizeof *problem);
  problem->call.struct_size = sizeof problem->call;
  problem->input = allocate(inner * vectors, sizeof(double));
  problem->outputs = outer * vectors;
  problem->output = allocate(problem->outputs, sizeof(double));
  for (int64_t i = 0; i < inner * vectors; i++)
    problem->input[i] = (2 * weyl(i + 1, 5) - 1) / sqrt((double)inner);
  return problem;
}

static ofg_status make_plan(ofg_context *context, bench_size size, int64_t family,
                            ofg_plan **plan) {
  int64_t n = size.count, k = size.each;
  double *x = allocate(n * k, sizeof *x);
  double *y = allocate(n, sizeof *y);
  for (int64_t i = 0; i < n * k; i++) x[i] = 2 * weyl(i + 1, 2) - 1;
  for (int64_t i = 0; i < n; i++) y[i] = weyl(i + 1, 3) < 0.5;
  ofg_glm_spec spec = {.struct_size = sizeof spec, .family = family};
  ofg_status status = put(context, ofg_items(x, k, n), &spec.x);
  if (status == OFG_OK && family != OFG_GLM_NONE) status = put(context, ofg_vector(y, n), &spec.y);
  if (status == OFG_OK) status = ofg_glm_create(context, &spec, plan);
  ofg_data_release(spec.x);
  ofg_data_release(spec.y);
  free(x);
  free(y);
  return status;
}

static glm_problem *create_likelihood(ofg_context *context, bench_size size, int64_t family,
                                      ofg_plan **plan, ofg_status *status) {
  int64_t k = size.each;
  glm_problem *problem = new_problem(k, k, 1);
  problem->call.beta = (ofg_input){ofg_vector(problem->input, k), ofg_vector(problem->output, k)};
  problem->call.value = ofg_vector(&problem->value, 1);
  problem->auxiliary = 2;
  if (family != OFG_GLM_BERNOULLI_LOGIT)
    problem->call.auxiliary =
        (ofg_input){ofg_vector(&problem->auxiliary, 1), ofg_vector(&problem->d_auxiliary, 1)};
  *status = make_plan(context, size, family, plan);
  return problem;
}

static void *create_logit(ofg_context *context, bench_size size, ofg_plan **plan,
                          ofg_status *status) {
  return create_likelihood(context, size, OFG_GLM_BERNOULLI_LOGIT, plan, status);
}

static void *create_normal(ofg_context *context, bench_size size, ofg_plan **plan,
                           ofg_status *status) {
  return create_likelihood(context, size, OFG_GLM_NORMAL_ID, plan, status);
}

static void *create_negbin(ofg_context *context, bench_size size, ofg_plan **plan,
                           ofg_status *status) {
  return create_likelihood(context, size, OFG_GLM_NEG_BINOMIAL_2_LOG, plan, status);
}

static glm_problem *new_product(int64_t inner, int64_t outer, int64_t vectors) {
  glm_problem *problem = new_problem(inner, outer, vectors);
  problem->call.right = ofg_items(problem->input, inner, vectors);
  problem->call.product = ofg_items(problem->output, outer, vectors);
  return problem;
}

static void *create_multiply(ofg_context *context, bench_size size, ofg_plan **plan,
                             ofg_status *status) {
  *status = make_plan(context, size, OFG_GLM_NONE, plan);
  return new_product(size.each, size.count, size.parameters);
}

static void *create_transposed(ofg_context *context, bench_size size, ofg_plan **plan,
                               ofg_status *status) {
  *status = make_plan(context, size, OFG_GLM_NONE, plan);
  return new_product(size.count, size.each, size.parameters);
}

static ofg_status log_likelihood(ofg_plan *plan, void *problem) {
  return ofg_glm_log_likelihood(plan, &((glm_problem *)problem)->call);
}

static ofg_status multiply(ofg_plan *plan, void *problem) {
  return ofg_glm_multiply(plan, &((glm_problem *)problem)->call);
}

static ofg_status multiply_transposed(ofg_plan *plan, void *problem) {
  return ofg_glm_multiply_transposed(plan, &((glm_problem *)problem)->call);
}

static bench_result summarise_likelihood(const void *opaque) {
  const glm_problem *problem = opaque;
  bench_result result = {.value_sum = problem->value};
  for (int j = 0; j < GRADIENT_HEAD && j < problem->outputs; j++)
    result.gradient_head[result.gradient_count++] = problem->output[j];
  return result;
}

static bench_result summarise_product(const void *opaque) {
  const glm_problem *problem = opaque;
  bench_result result = {0};
  for (int64_t i = 0; i < problem->outputs; i++) result.value_sum += problem->output[i];
  return result;
}

static void destroy(void *opaque) {
  glm_problem *problem = opaque;
  free(problem->input);
  free(problem->output);
  free(problem);
}

#define LIKELIHOOD                                                                                 \
  .further_sizes = 1, .evaluate = log_likelihood, .summarise = summarise_likelihood,               \
  .destroy = destroy
#define PRODUCT .further_sizes = 2, .summarise = summarise_product, .destroy = destroy

const bench_family glm_logit_family = {.name = "glm-logit",
                                       .gpu_sizes = {{10000, 20}, {2000000, 100}},
                                       .cpu_sizes = {{10000, 20}},
                                       .create = create_logit,
                                       LIKELIHOOD};
const bench_family glm_normal_family = {.name = "glm-normal", .create = create_normal, LIKELIHOOD};
const bench_family glm_negbin_family = {.name = "glm-negbin", .create = create_negbin, LIKELIHOOD};
const bench_family glm_multiply_family = {
    .name = "glm-multiply", .create = create_multiply, .evaluate = multiply, PRODUCT};
const bench_family glm_transposed_family = {.name = "glm-transposed",
                                            .create = create_transposed,
                                            .evaluate = multiply_transposed,
                                            PRODUCT};
