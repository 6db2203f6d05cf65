/* Gaussian process problems, calls on them, and a naive reference for their results. */
#include "support_gp.h"

#include <math.h>

double complex exp_quad_reference(const double *a, const double *b, int64_t dimensions,
                                  const double complex *theta) {
  double squared_distance = 0;
  for (int64_t d = 0; d < dimensions; d++) squared_distance += (a[d] - b[d]) * (a[d] - b[d]);
  return theta[0] * theta[0] * cexp(-0.5 * squared_distance / (theta[1] * theta[1]));
}

gp_problem new_gp_problem(int64_t n, int64_t dimensions) {
  gp_problem problem = {.n = n,
                        .dimensions = dimensions,
                        .x = new_reals(n * dimensions),
                        .y = new_reals(n),
                        .noise_variance = copy_reals((reals){(double[]){0.3 * 0.3}, 1}),
                        .theta = copy_reals((reals){(double[]){1.3, 0.7}, 2}),
                        .kernel = exp_quad_reference};
  for (int64_t i = 0; i < n; i++) {
    const double point[] = {10 * weyl(i, 2), 10 * weyl(i, 3), 10 * weyl(i, 7)};
    for (int d = 0; d < dimensions && d < COUNT(point); d++)
      problem.x.at[i * dimensions + d] = point[d];
    problem.y.at[i] = sin(point[0]) * cos(point[1]) + weyl(i, 5) - 0.5;
  }
  return problem;
}

ofg_gp_spec gp_spec(ofg_context *context, const gp_problem *problem) {
  return (ofg_gp_spec){.struct_size = sizeof(ofg_gp_spec),
                       .kernel = {.name = "exp_quad"},
                       .x =
                           put(context, ofg_items(problem->x.at, problem->dimensions, problem->n))};
}

ofg_plan *new_gp_plan(ofg_context *context, ofg_gp_spec spec) {
  ofg_plan *plan = NULL;
  assert_ok(ofg_gp_create(context, &spec, &plan));
  return keep_plan(plan);
}

static gp_result new_result(const gp_problem *problem, gp_outputs outputs) {
  if (outputs == GP_VALUE) return (gp_result){.value = new_reals(1)};
  return (gp_result){new_reals(1), new_reals(problem->theta.count),
                     new_reals(problem->noise_variance.count), new_reals(problem->n)};
}

static ofg_input input_of(reals value, reals derivative, int64_t first, int64_t size) {
  ofg_input input = {.value = ofg_vector(value.at + first, size)};
  if (derivative.at) input.derivative = ofg_vector(derivative.at + first, size);
  return input;
}

gp_evaluation *new_gp_evaluation(const gp_problem *problem, gp_outputs outputs) {
  gp_evaluation *evaluation = new_guarded(sizeof *evaluation);
  gp_result result = new_result(problem, outputs);
  *evaluation = (gp_evaluation){.call = {.struct_size = sizeof(ofg_gp_call),
                                         .parameters = evaluation->parameters,
                                         .y = input_of(problem->y, result.d_y, 0, problem->n),
                                         .value = ofg_vector(result.value.at, 1)},
                                .result = result};
  if (problem->noise_variance.count)
    evaluation->call.noise_variance = input_of(problem->noise_variance, result.d_noise_variance, 0,
                                               problem->noise_variance.count);
  for (int64_t first = 0; first < problem->theta.count;) {
    int64_t index = evaluation->call.parameter_count++, size = problem->parameter_sizes[index];
    if (size == 0) size = problem->theta.count;
    evaluation->parameters[index] = input_of(problem->theta, result.d_theta, first, size);
    first += size;
  }
  return evaluation;
}

gp_result gp_marginal(ofg_plan *plan, const gp_problem *problem, gp_outputs outputs) {
  gp_evaluation *evaluation = new_gp_evaluation(problem, outputs);
  assert_ok(ofg_gp_marginal(plan, &evaluation->call));
  return evaluation->result;
}

/* The reference. Matrices are row-major, and C = K + diag(noise_variance) = L L'. */

static long double *new_long_doubles(int64_t count) {
  return new_guarded(count * (int64_t)sizeof(long double));
}

/* K[i, j], with a complex step in hyperparameter `stepped` unless that is negative. */
static double complex covariance(const gp_problem *problem, int64_t i, int64_t j, int64_t stepped) {
  double complex theta[MAX_HYPERPARAMETERS];
  for (int64_t k = 0; k < problem->theta.count; k++)
    theta[k] = CMPLX(problem->theta.at[k], k == stepped ? COMPLEX_STEP : 0);
  const double *x = problem->x.at;
  int64_t dimensions = problem->dimensions;
  return problem->kernel(x + i * dimensions, x + j * dimensions, dimensions, theta);
}

static long double *cholesky_factor(const gp_problem *problem) {
  int64_t n = problem->n;
  reals noise = problem->noise_variance;
  long double *factor = new_long_doubles(n * n);
  for (int64_t i = 0; i < n; i++)
    for (int64_t j = 0; j <= i; j++) {
      long double rest = creal(covariance(problem, i, j, -1));
      if (i == j && noise.count) rest += noise.at[i % noise.count];
      for (int64_t k = 0; k < j; k++) rest -= factor[i * n + k] * factor[j * n + k];
      factor[i * n + j] = i == j ? sqrtl(rest) : rest / factor[j * n + j];
    }
  return factor;
}

/* Replaces b by the solution of C x = b. */
static void solve_in_place(const long double *factor, int64_t n, long double *b) {
  for (int64_t i = 0; i < n; i++) {
    long double rest = b[i];
    for (int64_t k = 0; k < i; k++) rest -= factor[i * n + k] * b[k];
    b[i] = rest / factor[i * n + i];
  }
  for (int64_t i = n - 1; i >= 0; i--) {
    long double rest = b[i];
    for (int64_t k = i + 1; k < n; k++) rest -= factor[k * n + i] * b[k];
    b[i] = rest / factor[i * n + i];
  }
}

/* With weights w = inverse(C) y, the adjoint of C is (w w' - inverse(C)) / 2. */
static void fill_gradient(const gp_problem *problem, const long double *factor,
                          const long double *weights, gp_result result) {
  int64_t n = problem->n;
  reals d_noise = result.d_noise_variance;
  long double *inverse_row = new_long_doubles(n), d_theta[MAX_HYPERPARAMETERS] = {0};
  for (int64_t i = 0; i < d_noise.count; i++) d_noise.at[i] = 0;
  for (int64_t i = 0; i < n; i++) {
    for (int64_t j = 0; j < n; j++) inverse_row[j] = i == j;
    solve_in_place(factor, n, inverse_row);
    for (int64_t j = 0; j <= i; j++) {
      long double adjoint = (weights[i] * weights[j] - inverse_row[j]) / 2;
      if (i == j && d_noise.count) d_noise.at[i % d_noise.count] += (double)adjoint;
      for (int64_t k = 0; k < problem->theta.count; k++)
        d_theta[k] += (i == j ? 1 : 2) * adjoint * cimag(covariance(problem, i, j, k));
    }
  }
  for (int64_t k = 0; k < problem->theta.count; k++)
    result.d_theta.at[k] = (double)(d_theta[k] / COMPLEX_STEP);
}

gp_result gp_reference(const gp_problem *problem, gp_outputs outputs) {
  int64_t n = problem->n;
  gp_result result = new_result(problem, outputs);
  const long double *factor = cholesky_factor(problem);
  long double *weights = new_long_doubles(n), value = 0;
  for (int64_t i = 0; i < n; i++) weights[i] = problem->y.at[i];
  solve_in_place(factor, n, weights);
  result.d_y = new_reals(n);
  for (int64_t i = 0; i < n; i++) {
    value -= (problem->y.at[i] * weights[i] + logl(2 * M_PI)) / 2 + logl(factor[i * n + i]);
    result.d_y.at[i] = (double)-weights[i];
  }
  result.value.at[0] = (double)value;
  if (outputs == GP_GRADIENT) fill_gradient(problem, factor, weights, result);
  return result;
}

void assert_gp_close(gp_result actual, gp_result expected, double tolerance) {
  assert_all_close(actual.value, expected.value, tolerance);
  assert_all_close(actual.d_theta, expected.d_theta, tolerance);
  assert_all_close(actual.d_noise_variance, expected.d_noise_variance, tolerance);
  assert_all_close(actual.d_y, expected.d_y, tolerance);
}

void assert_gp_same_bits(gp_result actual, gp_result expected) {
  assert_same_bits(actual.value, expected.value);
  assert_same_bits(actual.d_theta, expected.d_theta);
  assert_same_bits(actual.d_noise_variance, expected.d_noise_variance);
  assert_same_bits(actual.d_y, expected.d_y);
}

void assert_gp_right(ofg_plan *plan, const gp_problem *problem) {
  assert_gp_close(gp_marginal(plan, problem, GP_GRADIENT), gp_reference(problem, GP_GRADIENT),
                  1e-10);
}
