/* Covariance kernels that the user writes in Stan. */
#include <math.h>
#include <stdio.h>

#include "../../support/gp.h"

static ofg_gp_spec stan_spec(ofg_context *context, const gp_problem *problem, const char *source,
                             const ofg_argument *arguments, int argument_count) {
  ofg_gp_spec spec = gp_spec(context, problem);
  spec.source = (ofg_source){.text = source, .file_name = "kernel.stan"};
  spec.kernel = (ofg_function){NULL, arguments, argument_count};
  return spec;
}

static const ofg_argument TWO_HYPERPARAMETERS = {.dims = {2}};

/* Matern 5/2, whose distance has no derivative where points coincide */

#define MATERN52                                                                                   \
  "real matern52(vector a, vector b, vector theta) {\n"                                            \
  "  real r = sqrt(5) * distance(a, b) / theta[2];\n"                                              \
  "  return square(theta[1]) * (1 + r + square(r) / 3) * exp(-r);\n"                               \
  "}\n"

static double complex matern52(const double *a, const double *b, int64_t dimensions,
                               const double complex *theta) {
  assert_int_equal(dimensions, 1);
  double complex r = sqrt(5) * fabs(*a - *b) / theta[1];
  return theta[0] * theta[0] * (1 + r + r * r / 3) * cexp(-r);
}

static void repeated_inputs_have_a_finite_gradient(UNUSED_STATE) {
  ofg_context *context = new_context();
  gp_problem problem = {.n = 3,
                        .dimensions = 1,
                        .x = {(double[]){0, 0, 1}, 3},
                        .y = {(double[]){1, 2, 0}, 3},
                        .noise_variance = {(double[]){0.1}, 1},
                        .theta = {(double[]){1, 1}, 2},
                        .kernel = matern52};
  ofg_plan *plan =
      new_gp_plan(context, stan_spec(context, &problem, MATERN52, &TWO_HYPERPARAMETERS, 1));
  gp_result result = gp_evaluate(plan, &problem, GP_GRADIENT);
  assert_close(result.value.at[0], -5.793987227992, 1e-12);
  assert_close(result.d_theta.at[1], -0.621347437234, 1e-12);
  assert_gp_right(plan, &problem);
}

static void the_kernel_may_be_named_in_a_whole_program(UNUSED_STATE) {
  ofg_context *context = new_context();
  gp_problem problem = new_gp_problem(65, 1);
  problem.kernel = matern52;
  const char *program = "functions {\n" MATERN52 "  real unused_rng(real mu) {\n"
                        "    return normal_rng(mu, 1);\n"
                        "  }\n"
                        "}\n"
                        "parameters { real mu; }\n"
                        "model { mu ~ std_normal(); }\n";
  ofg_gp_spec spec = stan_spec(context, &problem, program, &TWO_HYPERPARAMETERS, 1);
  spec.kernel.name = "matern52";
  assert_gp_right(new_gp_plan(context, spec), &problem);
}

static void the_kernel_may_come_from_an_include_path(UNUSED_STATE) {
  ofg_context *context = new_context();
  const char *directory = new_directory();
  char path[4096];
  snprintf(path, sizeof path, "%s/matern.stan", directory);
  FILE *file = fopen(path, "w");
  assert_non_null(file);
  fputs(MATERN52, file);
  assert_int_equal(fclose(file), 0);

  gp_problem problem = new_gp_problem(10, 1);
  problem.kernel = matern52;
  ofg_gp_spec spec =
      stan_spec(context, &problem, "#include \"matern.stan\"\n", &TWO_HYPERPARAMETERS, 1);
  ofg_plan *plan = NULL;
  assert_fails(ofg_gp_create(context, &spec, &plan), OFG_ERROR_MODEL, "matern.stan");
  spec.source.include_paths = (const char *[]){directory, NULL};
  assert_gp_right(new_gp_plan(context, spec), &problem);
}

/* Periodic: real points, and a scalar argument for each hyperparameter */

static const char PERIODIC[] =
    "real periodic(real a, real b, real magnitude, real length_scale, real period) {\n"
    "  if (period < 0) reject(\"the period is negative: \", period);\n"
    "  real phase = pi() * abs(a - b) / period;\n"
    "  return magnitude^2 * exp(-2 * square(sin(phase) / length_scale));\n"
    "}\n";

static double complex periodic(const double *a, const double *b, int64_t dimensions,
                               const double complex *theta) {
  assert_int_equal(dimensions, 1);
  double complex scaled = csin(M_PI * (*a - *b) / theta[2]) / theta[1];
  return theta[0] * theta[0] * cexp(-2 * scaled * scaled);
}

static gp_problem new_periodic_problem(int64_t n) {
  gp_problem problem = new_gp_problem(n, 1);
  problem.theta = copy_reals((reals){(double[]){1, 2, 1}, 3});
  for (int k = 0; k < 3; k++) problem.parameter_sizes[k] = 1;
  problem.kernel = periodic;
  return problem;
}

static ofg_plan *new_periodic_plan(const gp_problem *problem) {
  static const ofg_argument scalars[3] = {{0}};
  ofg_context *context = new_context();
  return new_gp_plan(context, stan_spec(context, problem, PERIODIC, scalars, 3));
}

static void real_points_and_scalar_parameters(UNUSED_STATE) {
  gp_problem problem = new_periodic_problem(129);
  problem.theta = (reals){(double[]){1.3, 0.7, 2.9}, 3};
  assert_gp_right(new_periodic_plan(&problem), &problem);
}

static void periodic_has_stans_parameterisation(UNUSED_STATE) {
  gp_problem problem = new_periodic_problem(2);
  problem.x = (reals){(double[]){0, 0.25}, 2};
  problem.y = (reals){(double[]){1, 0}, 2};
  problem.noise_variance.at[0] = 0;
  /* For two points of unit variance and covariance k, and this y, d_y is (-1, k) / (1 - k^2). */
  reals d_y = gp_evaluate(new_periodic_plan(&problem), &problem, GP_GRADIENT).d_y;
  assert_close(-d_y.at[1] / d_y.at[0], 0.7788007831, 1e-10);
}

static void a_kernel_may_reject(UNUSED_STATE) {
  gp_problem problem = new_periodic_problem(65);
  ofg_plan *plan = new_periodic_plan(&problem);
  gp_evaluation *evaluation = new_gp_evaluation(&problem, GP_GRADIENT);
  problem.theta.at[2] = -2.5;
  assert_fails(ofg_gp_marginal(plan, &evaluation->call), OFG_REJECT_DOMAIN,
               "the period is negative", "-2.5", "kernel.stan");
  assert_unwritten(evaluation->result.value);
  problem.theta.at[2] = 2.5;
  assert_gp_right(plan, &problem);
}

static void a_nan_covariance_rejects(UNUSED_STATE) {
  gp_problem problem = new_periodic_problem(65);
  ofg_plan *plan = new_periodic_plan(&problem);
  gp_evaluation *evaluation = new_gp_evaluation(&problem, GP_GRADIENT);
  /* The parameters are finite, but the phase is 0 / 0. */
  problem.theta.at[2] = 0;
  assert_true(ofg_is_reject(ofg_gp_marginal(plan, &evaluation->call)));
  assert_unwritten(evaluation->result.value);
  assert_unwritten(evaluation->result.d_theta);
  problem.theta.at[2] = 2.5;
  assert_gp_right(plan, &problem);
}

/* A composite, with helpers, branches, and data between its parameters */

static const char COMPOSITE[] =
    "real rational_quadratic(real squared, real alpha) {\n"
    "  return pow(1 + squared / (2 * alpha), -alpha);\n"
    "}\n"
    "// Askey's function. Past its range the power, and the power's derivative, would be NaN.\n"
    "real compact(real r) {\n"
    "  if (r < 1) return pow(1 - r, 2.5);\n"
    "  return 0;\n"
    "}\n"
    "real composite(row_vector a, row_vector b, vector magnitudes, data row_vector origin,\n"
    "               row_vector length_scales, data int trend_axis, real alpha, real range) {\n"
    "  real total = magnitudes[1]^2 * rational_quadratic(dot_self((a - b) ./ length_scales), "
    "alpha);\n"
    "  total += magnitudes[2]^2 * compact(distance(a, b) / range);\n"
    "  for (d in 1:3)\n"
    "    total += d == trend_axis ? magnitudes[3]^2 * (a[d] - origin[d]) * (b[d] - origin[d]) : "
    "0;\n"
    "  return total;\n"
    "}\n";

static const double ORIGIN[] = {4, 5.5, 6};
static const int32_t TREND_AXIS = 2;

static double complex composite(const double *a, const double *b, int64_t dimensions,
                                const double complex *theta) {
  const double complex *magnitudes = theta, *length_scales = theta + 3;
  double complex alpha = theta[6], range = theta[7], scaled = 0;
  double squared = 0;
  for (int64_t d = 0; d < dimensions; d++) {
    squared += (a[d] - b[d]) * (a[d] - b[d]);
    scaled += (a[d] - b[d]) * (a[d] - b[d]) / (length_scales[d] * length_scales[d]);
  }
  int axis = TREND_AXIS - 1;
  double complex r = sqrt(squared) / range;
  return magnitudes[0] * magnitudes[0] * cpow(1 + scaled / (2 * alpha), -alpha) +
         magnitudes[1] * magnitudes[1] * (creal(r) < 1 ? cpow(1 - r, 2.5) : 0) +
         magnitudes[2] * magnitudes[2] * (a[axis] - ORIGIN[axis]) * (b[axis] - ORIGIN[axis]);
}

static void a_composite_with_data_and_branches(UNUSED_STATE) {
  ofg_context *context = new_context();
  gp_problem base = new_gp_problem(70, 3);
  gp_problem problem = {.n = base.n,
                        .dimensions = 3,
                        .x = base.x,
                        .y = base.y,
                        .noise_variance = base.noise_variance,
                        .theta = {(double[]){1.3, 0.8, 0.2, 1.5, 2.5, 3.5, 1.7, 4.2}, 8},
                        .parameter_sizes = {3, 3, 1, 1},
                        .kernel = composite};
  const ofg_argument arguments[] = {
      {.dims = {3}}, {.data = put(context, ofg_vector(ORIGIN, 3))},
      {.dims = {3}}, {.data = put(context, ofg_int_items(&TREND_AXIS, 1, 1))},
      {0},           {0}};
  ofg_plan *plan =
      new_gp_plan(context, stan_spec(context, &problem, COMPOSITE, arguments, COUNT(arguments)));
  assert_gp_right(plan, &problem);
}

static void exp_quad_in_stan_equals_the_built_in(UNUSED_STATE) {
  ofg_context *context = new_context();
  gp_problem problem = new_gp_problem(300, 2);
  const char *source = "real k(array[] real a, array[] real b, array[] real theta) {\n"
                       "  real squared = 0;\n"
                       "  for (d in 1:size(a)) squared += square(a[d] - b[d]);\n"
                       "  return square(theta[1]) * exp(-0.5 * squared / square(theta[2]));\n"
                       "}\n";
  ofg_plan *in_stan =
      new_gp_plan(context, stan_spec(context, &problem, source, &TWO_HYPERPARAMETERS, 1));
  ofg_plan *built_in = new_gp_plan(context, gp_spec(context, &problem));
  assert_gp_close(gp_evaluate(in_stan, &problem, GP_GRADIENT),
                  gp_evaluate(built_in, &problem, GP_GRADIENT), 1e-10);
}

static void a_wrong_kernel_is_refused_when_the_plan_is_made(UNUSED_STATE) {
  ofg_context *context = new_context();
  gp_problem problem = new_gp_problem(5, 2);
  ofg_plan *plan = NULL;
  ofg_gp_spec spec = stan_spec(context, &problem, MATERN52, &TWO_HYPERPARAMETERS, 1);

  spec.kernel.name = "matern32";
  assert_fails(ofg_gp_create(context, &spec, &plan), OFG_ERROR_MODEL, "matern32");
  spec.kernel = (ofg_function){.name = "matern52"};
  assert_true(ofg_is_fatal(ofg_gp_create(context, &spec, &plan)));
  assert_mentions(ofg_last_error(), "matern52");

  spec.kernel = (ofg_function){NULL, &TWO_HYPERPARAMETERS, 1};
  spec.source.text = "real k(vector a, vector b, vector theta) {\n  return magnitude;\n}";
  assert_fails(ofg_gp_create(context, &spec, &plan), OFG_ERROR_MODEL, "kernel.stan:2:10",
               "magnitude");
  spec.source.text = "matrix difference(vector a, vector b, vector theta) { return a * b'; }";
  assert_fails(ofg_gp_create(context, &spec, &plan), OFG_ERROR_MODEL, "difference", "real");
  spec.source.text = "real product(real a, real b, vector theta) { return a * b; }";
  assert_fails(ofg_gp_create(context, &spec, &plan), OFG_ERROR_SHAPE, "2");
  assert_null(plan);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      TEST(repeated_inputs_have_a_finite_gradient),
      TEST(the_kernel_may_be_named_in_a_whole_program),
      TEST(the_kernel_may_come_from_an_include_path),
      TEST(real_points_and_scalar_parameters),
      TEST(periodic_has_stans_parameterisation),
      TEST(a_kernel_may_reject),
      TEST(a_nan_covariance_rejects),
      TEST(a_composite_with_data_and_branches),
      TEST(exp_quad_in_stan_equals_the_built_in),
      TEST(a_wrong_kernel_is_refused_when_the_plan_is_made),
  };
  return cmocka_run_group_tests_name("gp kernels", tests, NULL, NULL);
}
