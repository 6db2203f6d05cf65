/* What the Laplace approximation rejects or refuses, and what it then says. */
#include <math.h>

#include "../../support/laplace.h"

static ofg_status run(ofg_plan *plan, const laplace_problem *problem) {
  laplace_evaluation *e = new_laplace_evaluation(problem);
  const ofg_status status = ofg_laplace_marginal(plan, &e->call);
  if (!ofg_is_reject(status)) return status;
  assert_int_equal(e->status, status);
  assert_unwritten(e->value);
  assert_unwritten(e->mode);
  assert_unwritten(e->d_theta);
  assert_unwritten(e->d_mean);
  return status;
}

static ofg_status run_source(const char *source) {
  ofg_context *context = new_context();
  laplace_problem problem = new_laplace_problem(LAPLACE_STUDENT, 20, -1);
  problem.mean.at[0] = 0;
  ofg_laplace_spec spec = laplace_spec(context, &problem);
  spec.source.text = source;
  return run(new_laplace_plan(context, spec), &problem);
}

static void a_search_that_does_not_converge_says_so(UNUSED_STATE) {
  ofg_context *context = new_context();
  const laplace_problem problem = new_laplace_problem(OFG_GLM_POISSON_LOG, 40, -1);
  ofg_laplace_spec spec = laplace_spec(context, &problem);
  spec.max_steps = 2;
  assert_fails(run(new_laplace_plan(context, spec), &problem), OFG_REJECT_TOO_MANY_STEPS,
               "did not converge", "2 steps");
  const char *const sources[] = {
      "real unbounded(real y, real eta, real s) { return y * eta + 9 * s * square(eta); }",
      "real kinked(real y, real eta, real s) { return -9 * s * abs(eta - y); }"};
  for (int k = 0; k < COUNT(sources); k++) {
    assert_true(ofg_is_reject(run_source(sources[k])));
    assert_mentions(ofg_last_error(), "did not converge");
  }
  assert_fails(run_source("real even(real y, real eta, real s) { return 9 * s * eta^2 - eta^4; }"),
               OFG_REJECT_NOT_POSITIVE_DEFINITE, "saddle point");
}

static void bad_numbers_reject(UNUSED_STATE) {
  ofg_context *context = new_context();
  laplace_problem problem = new_laplace_problem(OFG_GLM_NORMAL_ID, 40, -1);
  problem.mean = new_spread(40, 0, 1, 2);
  problem.gp.noise_variance = new_spread(40, 0.1, 0.2, 2);
  ofg_plan *plan = new_laplace_plan(context, laplace_spec(context, &problem));
  const struct {
    double *at, value;
    ofg_status status;
    const char *words[2];
  } faults[] = {
      {&problem.y.at[6], NAN, OFG_REJECT_NOT_FINITE, {"y[7]", "nan"}},
      {&problem.mean.at[8], INFINITY, OFG_REJECT_NOT_FINITE, {"mean", "observation 9"}},
      {&problem.mean.at[8], 1e300, OFG_REJECT_NOT_FINITE, {"converge", "finite"}},
      {&problem.auxiliary.at[0], -1, OFG_REJECT_DOMAIN, {"sigma", "-1"}},
      {&problem.gp.theta.at[1], NAN, OFG_REJECT_NOT_FINITE, {"theta[2]", "nan"}},
      {&problem.gp.theta.at[0], 1e200, OFG_REJECT_NOT_FINITE, {"covariance", "inf"}},
      {&problem.gp.noise_variance.at[2], -0.01, OFG_REJECT_DOMAIN, {"noise_variance[3]", "-0.01"}}};
  for (int k = 0; k < COUNT(faults); k++) {
    const double before = *faults[k].at;
    *faults[k].at = faults[k].value;
    assert_fails(run(plan, &problem), faults[k].status, faults[k].words[0], faults[k].words[1]);
    *faults[k].at = before;
  }
  assert_laplace_right(plan, &problem, 1e-9);
  assert_fails(run_source("real f(real y, real eta, real s) { return log(eta) - s * eta; }"),
               OFG_REJECT_NOT_FINITE, "observation 1", "eta = 0");
}

static void a_matrix_that_is_no_covariance_rejects(UNUSED_STATE) {
  ofg_context *context = new_context();
  laplace_problem problem = new_laplace_problem(OFG_GLM_BERNOULLI_LOGIT, 2, -1);
  problem.gp.kernel = NULL;
  problem.gp.theta = (reals){(double[]){1, 0, 0, -0.1}, 4};
  ofg_plan *plan = new_laplace_plan(context, laplace_spec(context, &problem));
  assert_fails(run(plan, &problem), OFG_REJECT_NOT_POSITIVE_DEFINITE, "covariance matrix");
  problem.gp.theta.at[3] = -100;
  assert_fails(run(plan, &problem), OFG_REJECT_NOT_POSITIVE_DEFINITE, "leading minor 2");
}

static void wrong_specs_are_refused(UNUSED_STATE) {
  ofg_context *context = new_context();
  const laplace_problem problem = new_laplace_problem(OFG_GLM_POISSON_LOG, 4, -1);
  const ofg_laplace_spec good = laplace_spec(context, &problem);
  const gp_problem batch = new_gp_batch((int32_t[]){2, 2}, 2);
  ofg_plan *plan = NULL;
#define REFUSED(change, ...)                                                                       \
  do {                                                                                             \
    ofg_laplace_spec spec = good;                                                                  \
    (change);                                                                                      \
    assert_fails(ofg_laplace_create(context, &spec, &plan), __VA_ARGS__);                          \
  } while (0)
  REFUSED(spec.gp = NULL, OFG_ERROR_ARGUMENT, "gp", "NULL");
  REFUSED(spec.gp = new_laplace_plan(context, good), OFG_ERROR_ARGUMENT, "a GP");
  REFUSED(spec.gp = gp_plan_for(&problem.gp), OFG_ERROR_ARGUMENT, "another context");
  REFUSED(spec.gp = new_gp_plan(context, gp_spec(context, &batch)), OFG_ERROR_ARGUMENT, "counts");
  REFUSED(spec.family = 9, OFG_ERROR_ARGUMENT, "family", "9");
  REFUSED(spec.family = OFG_GLM_BINOMIAL_LOGIT, OFG_ERROR_ARGUMENT, "trials");
  REFUSED(spec.source.text = "", OFG_ERROR_ARGUMENT, "family", "source");
  REFUSED(spec.tolerance = NAN, OFG_ERROR_ARGUMENT, "tolerance");
  REFUSED(spec.max_steps = -1, OFG_ERROR_ARGUMENT, "max_steps");
  REFUSED(spec.index = put(context, ofg_int_items((int32_t[]){1, 5}, 1, 2)), OFG_ERROR_ARGUMENT,
          "index[2]", "5");
  REFUSED((spec.family = 0, spec.source.text = "real f(real y, vector eta) { return y; }"),
          OFG_ERROR_MODEL, "likelihood", "real eta");
}

static void wrong_calls_are_refused(UNUSED_STATE) {
  ofg_context *context = new_context();
  laplace_problem problem = new_laplace_problem(OFG_GLM_BINOMIAL_LOGIT, 5, -1);
  ofg_plan *plan = new_laplace_plan(context, laplace_spec(context, &problem));
  laplace_evaluation *e = new_laplace_evaluation(&problem);
  assert_fails(ofg_laplace_predict(plan, &e->call), OFG_ERROR_ARGUMENT, "ofg_laplace_marginal");
  e->call.parameter_count = 2;
  assert_fails(ofg_laplace_marginal(plan, &e->call), OFG_ERROR_SHAPE, "parameter_count", "2");
  e->call.parameter_count = 1;
  e->call.y.size = 4;
  assert_fails(ofg_laplace_marginal(plan, &e->call), OFG_ERROR_SHAPE, "y", "5");
  e->call.y = ofg_on_device(e->call.y);
  assert_fails(ofg_laplace_marginal(plan, &e->call), OFG_ERROR_UNSUPPORTED, "y", "device");
  const double wrong[] = {4, 0.5, -1, NAN};
  for (int k = 0; k < COUNT(wrong); k++) {
    problem.y.at[3] = wrong[k];
    assert_fails(run(plan, &problem), OFG_ERROR_ARGUMENT, "y[4]", "trials, 3");
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {
      TEST(a_search_that_does_not_converge_says_so),
      TEST(bad_numbers_reject),
      TEST(a_matrix_that_is_no_covariance_rejects),
      TEST(wrong_specs_are_refused),
      TEST(wrong_calls_are_refused),
  };
  return cmocka_run_group_tests_name("laplace errors", tests, NULL, NULL);
}
