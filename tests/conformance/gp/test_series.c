/* The state-space method, against the dense one and the naive reference. */
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "../../support/gp.h"

/* Every kind of mode, and products whose modes merge and do not. */
static const struct series_kernel {
  const char *expression;
  const char *roles; /* magnitudes, length scales and periods, with a space after each term */
} KERNELS[] = {{"matern32", "ml "},
               {"exponential + matern52", "ml ml "},
               {"matern32 * oscillator + cosine * exponential", "ml mlp mp ml "},
               {"oscillator * (cosine + exponential * exponential)", "mlp mp ml ml "}};

static gp_problem new_series(const struct series_kernel *kernel, int64_t n, int seed) {
  gp_problem problem = new_gp_problem(n, 1);
  problem.theta = new_reals(MAX_HYPERPARAMETERS);
  problem.theta.count = 0;
  int term = 0;
  for (const char *role = kernel->roles; *role; role++) {
    if (*role == ' ') {
      term++;
      continue;
    }
    const double draw = weyl(31 * seed + problem.theta.count, 13);
    problem.theta.at[problem.theta.count++] = *role == 'm' ? 0.5 + draw : exp(3 * draw - 1.5);
    problem.parameter_sizes[term]++;
  }
  for (int64_t i = 0; i < n; i++) problem.x.at[i] = (i ? problem.x.at[i - 1] : 0) + weyl(i, 2) / 4;
  problem.noise_variance = new_spread(n, 0.01, 0.3, 11);
  return problem;
}

static ofg_plan *plan_with(ofg_context *context, const gp_problem *problem, const char *expression,
                           int64_t method) {
  ofg_gp_spec spec = gp_spec(context, problem);
  spec.kernel = (ofg_function){expression};
  spec.method = method;
  return new_gp_plan(context, spec);
}

static int64_t method_of(const ofg_plan *plan) {
  int64_t method = 0;
  assert_ok(ofg_gp_method(plan, &method));
  return method;
}

#define FORM(form) (1U << (form))
enum {
  LATENT_FORMS = FORM(GP_LATENT) | FORM(GP_LATENT_PULLBACK),
  BATCH_FORMS = FORM(GP_VALUE) | FORM(GP_GRADIENT) | FORM(GP_LEAVE_ONE_OUT) | LATENT_FORMS,
  LINEAR_FORMS = BATCH_FORMS | FORM(GP_MOMENTS) | FORM(GP_JOINT)
};

static void assert_methods_agree(ofg_context *context, const gp_problem *problem,
                                 const char *expression, unsigned forms, double tolerance) {
  ofg_plan *series = plan_with(context, problem, expression, OFG_GP_STATE_SPACE);
  ofg_plan *dense = plan_with(context, problem, expression, OFG_GP_DENSE);
  for (gp_form form = 0; form < GP_FORM_COUNT; form++)
    if (forms & FORM(form))
      assert_gp_close(gp_evaluate(series, problem, form), gp_evaluate(dense, problem, form),
                      tolerance);
}

static void every_form_equals_the_dense_one(UNUSED_STATE) {
  static const int64_t sizes[] = {0, 1, 2, 16, 17, 150};
  ofg_context *context = new_context();
  for (int k = 0; k < COUNT(sizes); k++) {
    gp_problem problem = new_series(KERNELS, sizes[k], k);
    set_gp_columns(&problem, 1 + k % 3);
    set_gp_new_points(&problem, 9);
    if (k % 2) problem.noise_variance.count = 1;
    assert_methods_agree(context, &problem, "matern32", ~0U, 1e-11);
  }
}

static void random_kernels_with_gaps_of_any_size(UNUSED_STATE) {
  ofg_context *context = new_context();
  for (int seed = 0; seed < (is_emulated() ? 1 : 5 * COUNT(KERNELS)); seed++) {
    const struct series_kernel *kernel = &KERNELS[(seed + 2) % COUNT(KERNELS)];
    gp_problem problem = new_series(kernel, 200, seed);
    /* The gaps widen on the whole, so that the times can hold the small ones. */
    for (int64_t i = 1; i < problem.n; i++)
      problem.x.at[i] =
          problem.x.at[i - 1] + pow(10, -9 + 15 * (double)i / 199 * sqrt(weyl(i + seed, 3)));
    problem.x.at[199] = problem.x.at[198] + 1e6;
    set_gp_new_points(&problem, 20);
    for (int64_t i = 0; i < 10; i++) problem.x_new.at[i] = problem.x.at[i * 22] + 1e-3 * (double)i;
    assert_methods_agree(context, &problem, kernel->expression, LINEAR_FORMS, 1e-9);
  }
}

static void points_may_be_unsorted_and_repeated(UNUSED_STATE) {
  ofg_context *context = new_context();
  gp_problem problem = new_series(KERNELS, 150, 1);
  for (int64_t i = 0; i < problem.n; i++) problem.x.at[i] = floor(60 * weyl(i, 7)) / 6;
  set_gp_new_points(&problem, 30);
  for (int64_t i = 0; i < 30; i++) problem.x_new.at[i] = floor(24 * weyl(i, 5)) / 2 - 1;
  assert_methods_agree(context, &problem, "matern32", LINEAR_FORMS & ~LATENT_FORMS, 1e-10);

  ofg_plan *chosen = plan_with(context, &problem, "matern32", OFG_GP_AUTO);
  assert_int_equal(method_of(chosen), OFG_GP_STATE_SPACE);
  ofg_plan *dense = plan_with(context, &problem, "matern32", OFG_GP_DENSE);
  assert_gp_same_bits(gp_evaluate(chosen, &problem, GP_LATENT),
                      gp_evaluate(dense, &problem, GP_LATENT));
  assert_fails(gp_run(plan_with(context, &problem, "matern32", OFG_GP_STATE_SPACE),
                      new_gp_evaluation(&problem, GP_LATENT)),
               OFG_ERROR_ARGUMENT, "increasing order");
}

static gp_problem new_many_series(void) {
  static const int32_t counts[] = {3, 0, 140, 1, 17, 40, 0};
  gp_problem problem = new_gp_batch(counts, COUNT(counts));
  problem.dimensions = 1;
  problem.x.count = problem.n;
  for (int64_t i = 0; i < problem.n; i++) problem.x.at[i] = ((double)i + weyl(i, 2)) / 7;
  return problem;
}

static void many_series_in_one_call(UNUSED_STATE) {
  ofg_context *context = new_context();
  gp_problem problem = new_many_series();
  assert_methods_agree(context, &problem, "matern32", BATCH_FORMS, 1e-11);
  set_gp_columns(&problem, 3);
  problem.noise_variance = new_spread(problem.n, 0.01, 0.3, 11);
  assert_methods_agree(context, &problem, "matern32", BATCH_FORMS, 1e-11);
}

static void a_failed_series_spoils_no_other(UNUSED_STATE) {
  gp_problem problem = new_many_series();
  ofg_plan *plan = plan_with(new_context(), &problem, "matern32", OFG_GP_STATE_SPACE);
  const reals before = gp_evaluate(plan, &problem, GP_GRADIENT).value;
  problem.theta.at[2 * 2 + 1] = -1;
  gp_evaluation *evaluation = new_gp_evaluation(&problem, GP_GRADIENT);
  assert_fails(gp_run(plan, evaluation), OFG_REJECT_DOMAIN, "group 3", "length scale");
  assert_all_nan(slice(evaluation->result.value, 2, 1));
  assert_same_bits(slice(evaluation->result.value, 3, 4), slice(before, 3, 4));
}

/* Its 8,400 points take more than one level of a CPU's tree. */
static void a_long_series_has_the_density_of_its_markov_chain(UNUSED_STATE) {
  gp_problem problem = new_series(KERNELS, 8400, 2);
  problem.noise_variance.count = 0;
  ofg_plan *plan = plan_with(new_context(), &problem, "exponential", OFG_GP_AUTO);
  const gp_result result = gp_evaluate(plan, &problem, GP_GRADIENT);
  for (int k = 0; k < 2; k++) {
    double complex theta[] = {problem.theta.at[0], problem.theta.at[1]}, sum = 0;
    theta[k] += I * COMPLEX_STEP;
    for (int64_t i = 0; i < problem.n; i++) {
      const double complex a = i ? cexp((problem.x.at[i - 1] - problem.x.at[i]) / theta[1]) : 0;
      const double complex variance = theta[0] * theta[0] * (1 - a * a);
      const double complex error = problem.y.at[i] - (i ? a * problem.y.at[i - 1] : 0);
      sum -= (clog(2 * M_PI * variance) + error * error / variance) / 2;
    }
    assert_close(result.value.at[0], creal(sum), 1e-10);
    assert_close(result.d_theta.at[k], cimag(sum) / COMPLEX_STEP, 1e-9);
  }
}

static double complex matern52_reference(const double *a, const double *b, int64_t dimensions,
                                         const double complex *theta) {
  (void)dimensions;
  const double complex r = sqrt(5) * fabs(*a - *b) / theta[1];
  return theta[0] * theta[0] * (1 + r + r * r / 3) * cexp(-r);
}

static void a_small_jitter_costs_the_digits_that_it_does_a_dense_factor(UNUSED_STATE) {
  gp_problem problem = new_series(KERNELS, 300, 0);
  problem.kernel = matern52_reference;
  problem.theta.at[1] = 30;
  problem.noise_variance = new_spread(1, 1e-8, 1e-8, 2);
  ofg_plan *plan = plan_with(new_context(), &problem, "matern52", OFG_GP_STATE_SPACE);
  for (gp_form form = GP_GRADIENT; form <= GP_LATENT_PULLBACK; form++) {
    const gp_result actual = gp_evaluate(plan, &problem, form);
    const gp_result expected = gp_reference(&problem, form);
    assert_all_close(actual.value, expected.value, 1e-6);
    assert_all_close(actual.f, expected.f, 1e-6);
    assert_all_close(actual.d_theta, expected.d_theta, 1e-5);
  }
}

/* Two oscillators near critical damping, whose product has modes of about ±10⁷ times its size. */
static gp_problem new_cancelling_series(int64_t n) {
  gp_problem problem = new_series(&(struct series_kernel){NULL, "mlp mlp "}, n, 0);
  memcpy(problem.theta.at, (double[]){1, 2, 5e4, 1, 3, 1e5}, 6 * sizeof(double));
  return problem;
}

static void modes_that_cancel_go_dense_or_are_refused(UNUSED_STATE) {
  static const char product[] = "oscillator * oscillator";
  ofg_context *context = new_context();
  gp_problem problem = new_cancelling_series(150);
  set_gp_new_points(&problem, 5);
  ofg_plan *chosen = plan_with(context, &problem, product, OFG_GP_AUTO);
  ofg_plan *asked = plan_with(context, &problem, product, OFG_GP_STATE_SPACE);
  ofg_plan *dense = plan_with(context, &problem, product, OFG_GP_DENSE);
  assert_int_equal(method_of(chosen), OFG_GP_STATE_SPACE);
  for (gp_form form = 0; form < (is_emulated() ? GP_LATENT : GP_FORM_COUNT); form++) {
    if (!(LINEAR_FORMS & FORM(form))) continue;
    assert_gp_same_bits(gp_evaluate(chosen, &problem, form), gp_evaluate(dense, &problem, form));
    assert_fails(gp_run(asked, new_gp_evaluation(&problem, form)), OFG_REJECT_NOT_POSITIVE_DEFINITE,
                 "modes nearly cancel");
  }
  for (int k = 0; k < (is_emulated() ? 1 : 12); k++) {
    problem.theta.at[5] = 2 * (problem.theta.at[2] = 3 << k);
    const gp_result result = gp_evaluate(chosen, &problem, GP_GRADIENT);
    assert_gp_close(result, gp_evaluate(dense, &problem, GP_GRADIENT), 1e-9);
    if (k == 0) assert_gp_same_bits(result, gp_evaluate(asked, &problem, GP_GRADIENT));
  }
  if (is_emulated()) return;
  const gp_problem large = new_cancelling_series(400000);
  assert_fails(
      gp_run(plan_with(context, &large, product, OFG_GP_AUTO), new_gp_evaluation(&large, GP_VALUE)),
      OFG_REJECT_NOT_POSITIVE_DEFINITE, "modes nearly cancel");
}

/* Over these 20 units the three terms are nearly one, and the noise is 10⁻¹⁰ of them. */
static void modes_that_are_alike_go_dense_or_are_refused(UNUSED_STATE) {
  static const char sum[] = "oscillator + matern52 + cosine";
  ofg_context *context = new_context();
  gp_problem problem = new_series(&(struct series_kernel){NULL, "mlp ml mp "}, 200, 0);
  memcpy(problem.theta.at, (double[]){0.5, 55, 75000, 5.3, 260, 5, 360}, 7 * sizeof(double));
  problem.noise_variance = new_spread(1, 1e-8, 1e-8, 2);
  ofg_plan *chosen = plan_with(context, &problem, sum, OFG_GP_AUTO);
  ofg_plan *asked = plan_with(context, &problem, sum, OFG_GP_STATE_SPACE);
  ofg_plan *dense = plan_with(context, &problem, sum, OFG_GP_DENSE);
  for (int i = 0; i < problem.n; i++) problem.y.at[i] = sin(problem.x.at[i] / 50);
  int refused = 0;
  for (int k = 0; k < 40 && !(refused && is_emulated()); k++, problem.theta.at[4] += 7) {
    assert_all_close(gp_evaluate(chosen, &problem, GP_GRADIENT).d_theta,
                     gp_evaluate(dense, &problem, GP_GRADIENT).d_theta, 2e-3);
    const ofg_status status = gp_run(asked, new_gp_evaluation(&problem, GP_GRADIENT));
    if (status != OFG_OK) assert_fails(status, OFG_REJECT_NOT_POSITIVE_DEFINITE, "too alike");
    refused += status != OFG_OK;
    if (is_emulated() && k) continue;
    assert_all_close(gp_evaluate(chosen, &problem, GP_LATENT_PULLBACK).d_theta,
                     gp_evaluate(dense, &problem, GP_LATENT_PULLBACK).d_theta, 1e-2);
  }
  assert_true(refused > 0);
}

static double complex trend_and_cosine(const double *a, const double *b, int64_t dimensions,
                                       const double complex *theta) {
  return matern52_reference(a, b, dimensions, theta) +
         theta[2] * theta[2] * ccos(2 * M_PI * (*a - *b) / theta[3]);
}

/* The variances are 10⁻⁷ of the prior's. The gap moves through a chunk, and past its end. */
static void variances_are_right_just_before_precise_points(UNUSED_STATE) {
  ofg_context *context = new_context();
  gp_problem problem = new_series(&(struct series_kernel){NULL, "ml mp "}, 96, 0);
  memcpy(problem.theta.at, (double[]){1, 300, 1, 70}, 4 * sizeof(double));
  problem.kernel = trend_and_cosine;
  problem.noise_variance = new_spread(1, 1e-8, 1e-8, 2);
  set_gp_new_points(&problem, 4);
  problem.new_noise_variance.count = 0;
  for (int before = is_emulated() ? 48 : 40; before <= (is_emulated() ? 48 : 60); before++) {
    for (int i = 0; i < problem.n; i++)
      problem.y.at[i] = sin((problem.x.at[i] = i + 300 * (i >= before)) / 100);
    memcpy(problem.x_new.at, (double[]){-1, 0.5, before + 299, before + 300.5}, 4 * sizeof(double));
    ofg_plan *plan = plan_with(context, &problem, "matern52 + cosine", OFG_GP_STATE_SPACE);
    const gp_result actual = gp_evaluate(plan, &problem, GP_JOINT);
    const gp_result expected = gp_reference(&problem, GP_JOINT);
    const reals alone = gp_evaluate(plan, &problem, GP_MOMENTS).variance;
    for (int i = 0; i < 4; i++) assert_close(alone.at[i] / expected.variance.at[i], 1, 1e-4);
    for (int i = 0; i < 16; i++)
      assert_true(fabs(actual.covariance.at[i] - expected.covariance.at[i]) < 1e-12);
    assert_all_close(actual.mean, expected.mean, 1e-8);
    assert_all_close(actual.draws, expected.draws, 1e-7);
  }
}

static ofg_status create_from(const char *body, int64_t method, ofg_plan **plan) {
  char source[256];
  snprintf(source, sizeof source, "real k(real a, real b, vector p) { return %s; }", body);
  ofg_context *context = new_context();
  gp_problem problem = new_series(KERNELS, 100, 0);
  ofg_gp_spec spec = gp_spec(context, &problem);
  spec.source.text = source;
  spec.kernel = (ofg_function){NULL, &(ofg_argument){.dims = {2}}, 1};
  spec.method = method;
  const ofg_status status = ofg_gp_create(context, &spec, plan);
  if (status == OFG_OK) keep_plan(*plan);
  return status;
}

static void a_kernel_written_by_hand_is_recognised(UNUSED_STATE) {
  static const char *const bodies[] = {
      "p[1]^2 * (1 + sqrt(3 * (b - a)^2) / p[2]) * exp(-sqrt(3) * abs((a - b) / p[2]))",
      "p[1] + exp(1 - abs(b - a) * p[2]) * square(cos(a - b))"};
  gp_problem problem = new_series(KERNELS, 100, 0);
  for (int k = 0; k < COUNT(bodies); k++) {
    ofg_plan *series = NULL, *dense = NULL;
    assert_ok(create_from(bodies[k], OFG_GP_AUTO, &series));
    assert_ok(create_from(bodies[k], OFG_GP_DENSE, &dense));
    assert_int_equal(method_of(series), OFG_GP_STATE_SPACE);
    assert_gp_close(gp_evaluate(series, &problem, GP_GRADIENT),
                    gp_evaluate(dense, &problem, GP_GRADIENT), 1e-10);
  }
}

static void no_other_kernel_is_approximated(UNUSED_STATE) {
  static const char *const bodies[] = {"exp(-square(a - b) / p[1])",
                                       "exp(-(a - b) / p[1])",
                                       "exp(-abs(a - b)^1.5)",
                                       "exp(-abs(a - b)) + a * b",
                                       "exp(-abs(a - b)) + (a == b)",
                                       "exp(-abs(sin(a - b)))",
                                       "inv(1 + abs(a - b))",
                                       "exp(-abs(a - b)) * exp(normal_lpdf(0 | 0, 1 + abs(a - b)))",
                                       "100 - abs(a - b)"};
  for (int k = 0; k < COUNT(bodies); k++) {
    ofg_plan *plan = NULL;
    assert_fails(create_from(bodies[k], OFG_GP_STATE_SPACE, &plan), OFG_ERROR_MODEL,
                 "no state-space form");
    assert_ok(create_from(bodies[k], OFG_GP_AUTO, &plan));
    assert_int_equal(method_of(plan), OFG_GP_DENSE);
  }
  ofg_plan *plan = NULL;
  assert_fails(create_from("1", 17, &plan), OFG_ERROR_ARGUMENT, "method is 17");
  ofg_context *context = new_context();
  const gp_problem plane = new_gp_problem(5, 2);
  ofg_gp_spec spec = gp_spec(context, &plane);
  spec.method = OFG_GP_STATE_SPACE;
  assert_fails(ofg_gp_create(context, &spec, &plan), OFG_ERROR_ARGUMENT, "one dimension");
}

static void rejects_name_their_cause(UNUSED_STATE) {
  gp_problem problem = new_series(KERNELS, 100, 0);
  problem.x.at[70] = problem.x.at[69];
  ofg_plan *plan = plan_with(new_context(), &problem, "matern32", OFG_GP_STATE_SPACE);
  const gp_evaluation *evaluation = new_gp_evaluation(&problem, GP_GRADIENT);
  problem.y.at[40] = NAN;
  assert_fails(gp_run(plan, evaluation), OFG_REJECT_NOT_FINITE, "y[41]");
  problem.y.at[40] = 0;
  problem.noise_variance.at[50] = -1e-6;
  assert_fails(gp_run(plan, evaluation), OFG_REJECT_DOMAIN, "noise_variance[51]");
  memset(problem.noise_variance.at, 0, 100 * sizeof(double));
  assert_fails(gp_run(plan, evaluation), OFG_REJECT_NOT_POSITIVE_DEFINITE, "point 71");
  problem.noise_variance.at[70] = 0.1;
  assert_ok(gp_run(plan, evaluation));
  problem.theta.at[1] = 700;
  assert_fails(gp_run(plan, evaluation), OFG_REJECT_NOT_POSITIVE_DEFINITE, "rounding");
}

static void memory_is_linear_in_the_points(UNUSED_STATE) {
  if (is_emulated()) skip();
  for (int64_t method = OFG_GP_STATE_SPACE; method <= OFG_GP_VECCHIA; method++) {
    int64_t bytes[2];
    for (int k = 0; k < 2; k++) {
      ofg_context *context = new_context();
      const gp_problem problem = new_series(KERNELS, k ? 200000 : 20000, 0);
      gp_evaluate(plan_with(context, &problem, "matern32", method), &problem, GP_GRADIENT);
      bytes[k] = bytes_in_use(context);
    }
    assert_true(bytes[1] <= 12 * bytes[0]);
  }
}

static void a_dense_gp_that_does_not_fit_names_a_method(UNUSED_STATE) {
  ofg_context *context = new_context();
  const gp_problem problem = new_series(KERNELS, 400000, 0);
  ofg_gp_spec spec = gp_spec(context, &problem);
  ofg_plan *plan = NULL;
  assert_fails(ofg_gp_create(context, &spec, &plan), OFG_ERROR_MEMORY, "vecchia");
  spec.kernel = (ofg_function){"matern52"};
  spec.method = OFG_GP_DENSE;
  assert_fails(ofg_gp_create(context, &spec, &plan), OFG_ERROR_MEMORY, "state_space is exact");
}

int main(void) {
  const struct CMUnitTest tests[] = {
      TEST(every_form_equals_the_dense_one),
      TEST(random_kernels_with_gaps_of_any_size),
      TEST(points_may_be_unsorted_and_repeated),
      TEST(many_series_in_one_call),
      TEST(a_failed_series_spoils_no_other),
      TEST(a_long_series_has_the_density_of_its_markov_chain),
      TEST(a_small_jitter_costs_the_digits_that_it_does_a_dense_factor),
      TEST(modes_that_cancel_go_dense_or_are_refused),
      TEST(modes_that_are_alike_go_dense_or_are_refused),
      TEST(variances_are_right_just_before_precise_points),
      TEST(a_kernel_written_by_hand_is_recognised),
      TEST(no_other_kernel_is_approximated),
      TEST(rejects_name_their_cause),
      TEST(memory_is_linear_in_the_points),
      TEST(a_dense_gp_that_does_not_fit_names_a_method),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
