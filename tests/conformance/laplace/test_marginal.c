/* The Laplace approximation's value, gradient and predictions. */
#include <math.h>
#include <string.h>

#include "../../support/laplace.h"

static laplace_evaluation *assert_right(ofg_context *context, const laplace_problem *problem,
                                        double tolerance) {
  return assert_laplace_right(new_laplace_plan(context, laplace_spec(context, problem)), problem,
                              tolerance);
}

static void every_size(UNUSED_STATE) {
  static const int64_t sizes[] = {0, 1, 2, 33, 64, 65, 97, 150};
  ofg_context *context = new_context();
  for (int k = 0; k < COUNT(sizes); k++) {
    laplace_problem problem = new_laplace_problem(OFG_GLM_POISSON_LOG, sizes[k], -1);
    if (k % 3 == 1) problem.gp.noise_variance = new_spread(sizes[k], 0.05, 0.5, 11);
    if (k % 3 == 2) problem.gp.noise_variance = new_spread(1, 0.05, 0.5, 11);
    if (k % 2) problem.mean = new_spread(sizes[k], -1, 1, 7);
    assert_right(context, &problem, 1e-9);
  }
}

/* Some points have many observations, and some have none. */
static void every_family_with_an_index(UNUSED_STATE) {
  ofg_context *context = new_context();
  for (int family = OFG_GLM_NORMAL_ID; family <= OFG_GLM_NEG_BINOMIAL_2_LOG; family++) {
    laplace_problem problem = new_laplace_problem(family, 40, 70);
    assert_right(context, &problem, 1e-9);
    problem.mean = new_spread(70, -1, 1, 7);
    if (problem.auxiliary.count) problem.auxiliary = new_spread(70, 0.3, 2, 11);
    assert_right(context, &problem, 1e-9);
  }
}

static void a_normal_likelihood_is_exact_with_one_factor(UNUSED_STATE) {
  ofg_context *context = new_context();
  laplace_problem problem = new_laplace_problem(OFG_GLM_NORMAL_ID, 70, -1);
  problem.mean.count = 0;
  const laplace_evaluation *e = assert_right(context, &problem, 1e-11);
  assert_int_equal(counter(context, "factorisations"), 1);
  problem.gp.y = problem.y;
  problem.gp.noise_variance = copy_reals(problem.auxiliary);
  problem.gp.noise_variance.at[0] *= problem.auxiliary.at[0];
  const gp_result exact = gp_reference(&problem.gp, GP_GRADIENT);
  assert_all_close(e->value, exact.value, 1e-12);
  assert_all_close(e->d_theta, exact.d_theta, 1e-11);
}

static void outliers_make_the_curvature_negative(UNUSED_STATE) {
  laplace_problem problem = new_laplace_problem(LAPLACE_STUDENT, 70, -1);
  problem.gp.theta.at[1] = 2;
  problem.gp.noise_variance = new_spread(1, 0.01, 0.02, 11);
  const laplace_evaluation *e = assert_right(new_context(), &problem, 1e-8);
  int negative = 0;
  for (int i = 0; i < 70; i++) negative += e->precision.at[i] < 0;
  assert_in_range(negative, 5, 10);
}

static void a_matrix_in_the_place_of_a_kernel(UNUSED_STATE) {
  laplace_problem problem = new_laplace_problem(OFG_GLM_POISSON_LOG, 70, 90);
  problem.gp.kernel = NULL;
  problem.gp.theta = new_reals(70 * 70);
  for (int i = 0; i < 70; i++)
    for (int j = 0; j < 70; j++)
      problem.gp.theta.at[70 * i + j] = exp(-fabs(problem.gp.x.at[i] - problem.gp.x.at[j]));
  assert_right(new_context(), &problem, 1e-9);
}

static void hard_counts_and_singular_priors(UNUSED_STATE) {
  static const struct {
    double magnitude, length_scale, mean, counts, tolerance;
  } cases[] = {{1.3, 50, 0, 1, 1e-8},   {1e-6, 0.7, 0, 1, 1e-9}, {30, 0.7, 0, 1, 1e-7},
               {5, 0.7, 0, 1e5, 1e-6},  {1, 0.7, 25, 1, 1e-7},   {1, 0.7, -300, 0, 1e-9},
               {20, 0.7, -40, 1, 1e-7}, {3, 2, 0, 0, 1e-9}};
  ofg_context *context = new_context();
  for (int k = 0; k < COUNT(cases); k++) {
    laplace_problem problem = new_laplace_problem(OFG_GLM_POISSON_LOG, 50, -1);
    memcpy(problem.gp.x.at, problem.gp.x.at + 2, 2 * sizeof(double));
    problem.gp.theta.at[0] = cases[k].magnitude;
    problem.gp.theta.at[1] = cases[k].length_scale;
    problem.mean.at[0] = cases[k].mean;
    for (int i = 0; i < 50; i++) problem.y.at[i] *= cases[k].counts;
    assert_in_range(assert_right(context, &problem, cases[k].tolerance)->steps, 0, 100);
  }
}

static void a_start_at_the_mode_saves_steps(UNUSED_STATE) {
  ofg_context *context = new_context();
  const laplace_problem problem = new_laplace_problem(OFG_GLM_POISSON_LOG, 40, -1);
  ofg_plan *plan = new_laplace_plan(context, laplace_spec(context, &problem));
  const laplace_evaluation *cold = assert_laplace_right(plan, &problem, 1e-9);
  laplace_evaluation *warm = new_laplace_evaluation(&problem);
  warm->call.start = cold->call.mode;
  assert_ok(ofg_laplace_marginal(plan, &warm->call));
  assert_laplace_result_right(&problem, warm, 1e-9);
  assert_true(warm->steps <= 1 && cold->steps > 3);
}

/* Poisson counts, with a mean that is the callback's own parameter. */
static ofg_status poisson(void *user, const double *f, double *value, double *first, double *second,
                          double *third) {
  const laplace_problem *problem = user;
  *value = 0;
  for (int64_t i = 0; i < problem->rows; i++) {
    const double y = problem->y.at[i], eta = problem->mean.at[0] + f[i];
    if (eta > 4) return ofg_fail(OFG_REJECT_DOMAIN, "too large");
    *value += y * eta - exp(eta) - lgamma(y + 1);
    first[i] = y - exp(eta);
    second[i] = -exp(eta);
    if (third) third[i] = -exp(eta);
  }
  return OFG_OK;
}

static void a_callback_is_the_likelihood(UNUSED_STATE) {
  ofg_context *context = new_context();
  laplace_problem problem = new_laplace_problem(OFG_GLM_POISSON_LOG, 40, -1);
  ofg_laplace_spec spec = laplace_spec(context, &problem);
  spec.family = 0;
  ofg_plan *plan = new_laplace_plan(context, spec);
  laplace_evaluation *e = new_laplace_evaluation(&problem);
  e->call.y = (ofg_array){0};
  e->call.mean = (ofg_input){0};
  assert_fails(ofg_laplace_marginal(plan, &e->call), OFG_ERROR_ARGUMENT, "callback");
  e->call.callback = poisson;
  e->call.user = &problem;
  reals adjoint;
  e->call.first_adjoint = new_output(&adjoint, 40, 1);
  assert_ok(ofg_laplace_marginal(plan, &e->call));
  e->d_mean.at[0] = 0;
  for (int i = 0; i < 40; i++)
    e->d_mean.at[0] +=
        problem.y.at[i] - e->precision.at[i] * (1 + adjoint.at[i] + e->variance.at[i] / 2);
  assert_laplace_result_right(&problem, e, 1e-9);
  problem.mean.at[0] = 5;
  assert_fails(ofg_laplace_marginal(plan, &e->call), OFG_REJECT_DOMAIN, "too large");
}

static double complex matern32(const double *a, const double *b, int64_t dimensions,
                               const double complex *theta) {
  (void)dimensions;
  const double complex r = sqrt(3) * fabs(*a - *b) / theta[1];
  return theta[0] * theta[0] * (1 + r) * cexp(-r);
}

/* Its points are not sorted, and two are the same. */
static laplace_problem as_series(laplace_problem problem) {
  problem.gp.dimensions = 1;
  problem.gp.kernel = matern32;
  problem.gp.x = new_spread(problem.gp.n, 0, 10, 2);
  if (problem.gp.n > 1) problem.gp.x.at[1] = problem.gp.x.at[0];
  return problem;
}

static ofg_plan *new_plan(ofg_context *context, const laplace_problem *problem) {
  ofg_laplace_spec spec = laplace_spec(context, problem);
  ofg_gp_spec series = gp_spec(context, &problem->gp);
  series.kernel.name = "matern32";
  series.method = OFG_GP_STATE_SPACE;
  if (problem->gp.kernel == matern32) spec.gp = new_gp_plan(context, series);
  return new_laplace_plan(context, spec);
}

static void the_state_space_method(UNUSED_STATE) {
  ofg_context *context = new_context();
  laplace_problem problems[] = {new_laplace_problem(OFG_GLM_POISSON_LOG, 0, -1),
                                new_laplace_problem(OFG_GLM_POISSON_LOG, 1, -1),
                                new_laplace_problem(OFG_GLM_POISSON_LOG, 150, -1),
                                new_laplace_problem(OFG_GLM_NEG_BINOMIAL_2_LOG, 90, 70),
                                new_laplace_problem(LAPLACE_STUDENT, 70, -1)};
  for (int k = 0; k < COUNT(problems); k++) {
    laplace_problem problem = as_series(problems[k]);
    ofg_plan *plan = new_plan(context, &problem);
    assert_laplace_right(plan, &problem, 1e-9);
    problem.gp.noise_variance = new_spread(k % 2 ? problem.gp.n : 1, 0.01, 0.1, 11);
    assert_laplace_right(plan, &problem, 1e-9);
  }
}

/* At the start, 1 / W is 10⁻¹⁷ or less, and the repeated point has no variance left. */
static void a_far_start_with_repeated_points(UNUSED_STATE) {
  ofg_context *context = new_context();
  for (int mean = 40; mean <= 70; mean += 30) {
    const laplace_problem problem = as_series(new_laplace_problem(OFG_GLM_POISSON_LOG, 50, -1));
    problem.mean.at[0] = mean;
    assert_laplace_right(new_plan(context, &problem), &problem, 1e-6);
  }
}

/* The two exponentials are each 10⁵ times their difference. */
static void modes_that_cancel_take_the_dense_method(UNUSED_STATE) {
  ofg_context *context = new_context();
  const laplace_problem problem = as_series(new_laplace_problem(OFG_GLM_POISSON_LOG, 90, -1));
  problem.gp.theta.at[1] = 1e-5 + (problem.gp.theta.at[0] = 1);
  ofg_gp_spec prior = gp_spec(context, &problem.gp);
  prior.source.text = "real k(real a, real b, vector l) { real d = abs(a - b);"
                      "return (l[1] * exp(-d / l[1]) - l[2] * exp(-d / l[2])) / (l[1] - l[2]); }";
  prior.kernel = (ofg_function){NULL, &(ofg_argument){.dims = {2}}, 1};
  ofg_laplace_spec spec = laplace_spec(context, &problem);
  laplace_evaluation *by[OFG_GP_VECCHIA];
  for (prior.method = OFG_GP_AUTO; prior.method < OFG_GP_VECCHIA; prior.method++) {
    spec.gp = new_gp_plan(context, prior);
    by[prior.method] = new_laplace_evaluation(&problem);
    const ofg_status status =
        ofg_laplace_marginal(new_laplace_plan(context, spec), &by[prior.method]->call);
    if (prior.method == OFG_GP_STATE_SPACE)
      assert_fails(status, OFG_REJECT_NOT_POSITIVE_DEFINITE, "modes nearly cancel");
    else
      assert_ok(status);
  }
  assert_same_bits(by[OFG_GP_AUTO]->value, by[OFG_GP_DENSE]->value);
  assert_same_bits(by[OFG_GP_AUTO]->d_theta, by[OFG_GP_DENSE]->d_theta);
}

static void predictions_and_draws(UNUSED_STATE) {
  ofg_context *context = new_context();
  const laplace_problem problems[] = {new_laplace_problem(OFG_GLM_POISSON_LOG, 70, 60),
                                      new_laplace_problem(LAPLACE_STUDENT, 70, -1)};
  for (int k = 0; k < 2 * COUNT(problems); k++) {
    laplace_problem problem = k < 2 ? problems[k] : as_series(problems[k - 2]);
    problem.gp.theta.at[1] = 2;
    problem.gp.noise_variance = new_spread(k % 2 ? 1 : 70, 0.01, 0.02, 11);
    set_gp_new_points(&problem.gp, 9);
    laplace_evaluation *e = new_laplace_evaluation(&problem);
    ofg_laplace_call *call = &e->call;
    call->value = call->mean.derivative = call->noise_variance.derivative =
        e->parameters[0].derivative = e->parameters[1].derivative = (ofg_array){0};
    gp_result actual = {0};
    call->x_new = ofg_items(problem.gp.x_new.at, problem.gp.dimensions, 9);
    call->new_noise_variance = ofg_vector(problem.gp.new_noise_variance.at, 9);
    call->normals = ofg_items(problem.gp.normals.at, 9, problem.gp.draws);
    call->new_mean = new_output(&actual.mean, 9, 1);
    call->new_variance = new_output(&actual.variance, 9, 1);
    call->new_covariance = new_output(&actual.covariance, 9, 9);
    call->draws = new_output(&actual.draws, 9, problem.gp.draws);
    assert_ok(ofg_laplace_predict(new_plan(context, &problem), call));
    assert_gp_close(actual, laplace_reference_prediction(&problem, e->mode), 1e-8);
  }
}

static void warm_calls_and_requests_repeat_the_bits(UNUSED_STATE) {
  ofg_context *context = new_context();
  const laplace_problem problem = new_laplace_problem(OFG_GLM_NEG_BINOMIAL_2_LOG, 70, -1);
  const ofg_laplace_spec spec = laplace_spec(context, &problem);
  ofg_plan *plan = new_laplace_plan(context, spec);
  const laplace_evaluation *first = assert_laplace_right(plan, &problem, 1e-9);
  const int64_t allocations = counter(context, "allocations");
  laplace_evaluation *again = new_laplace_evaluation(&problem);
  assert_ok(ofg_laplace_marginal(plan, &again->call));
  assert_int_equal(counter(context, "allocations"), allocations);
  assert_int_equal(counter(context, "evaluations"), 2);

  gp_problem noisy = problem.gp; /* the GP's own calls share the workspace */
  noisy.noise_variance = new_spread(1, 0.1, 0.2, 2);
  assert_gp_form_right(spec.gp, &noisy, GP_LATENT);
  ofg_request *request = NULL;
  again = new_laplace_evaluation(&problem);
  again->call.request = &request;
  assert_ok(ofg_laplace_marginal(plan, &again->call));
  assert_ok(ofg_request_wait(request));
  assert_same_bits(again->value, first->value);
  assert_same_bits(again->d_theta, first->d_theta);
  assert_gp_form_right(spec.gp, &noisy, GP_LATENT_PULLBACK);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      TEST(every_size),
      TEST(every_family_with_an_index),
      TEST(a_normal_likelihood_is_exact_with_one_factor),
      TEST(outliers_make_the_curvature_negative),
      TEST(a_matrix_in_the_place_of_a_kernel),
      TEST(hard_counts_and_singular_priors),
      TEST(a_start_at_the_mode_saves_steps),
      TEST(a_callback_is_the_likelihood),
      TEST(the_state_space_method),
      TEST(a_far_start_with_repeated_points),
      TEST(modes_that_cancel_take_the_dense_method),
      TEST(predictions_and_draws),
      TEST(warm_calls_and_requests_repeat_the_bits),
  };
  return cmocka_run_group_tests_name("laplace marginal", tests, NULL, NULL);
}
