/* What Torsten's programs need of a term: ensembles of event tables, exponentials of matrices, and
 * loops over subjects that set a variable of the block. Each has a closed form. */
#include <math.h>
#include <stdio.h>

#include "../../support/term.h"

enum { SUBJECTS = 300 };

/* The arguments are a rate `a` for each subject, and `s`. */
static term_case subjects_case(const char *body) {
  enum { BYTES = 2000 };
  char *source = new_guarded(BYTES);
  snprintf(
      source, BYTES,
      "vector offgrad_pmx_slope_1(real t, vector y, array[] real theta, data array[] real x_r,\n"
      "    array[] int x_i) { return -theta[1] * theta[2] * x_r[1] * square(y); }\n"
      "real f(vector a, real s) {\n real total = 0; %s return total; }",
      body);
  term_case term = new_term_case(new_context(), source, new_spread(SUBJECTS + 1, 0.3, 0.9, 2));
  term_add_parameter(&term, SUBJECTS, 0);
  term_add_parameter(&term, 0, 0);
  return term;
}

/* Doses at 0, 5 and 10 lag by s, and a share s of each arrives. After 7, the rate is `later` times
 * what it was. */
#define STUDY(later)                                                                               \
  "for (m in 1:size(a)) {\n"                                                                       \
  "  array[5, 2] real theta;\n"                                                                    \
  "  for (i in 1:5) theta[i] = {a[m], i > 3 ? " later " : 1};\n"                                   \
  "  total += sum(offgrad_pmx_ensemble_1(1, {0, 3, 7, 11, 13}, {10, 0, 0, 0, 0}, "                 \
  "zeros_array(5),\n"                                                                              \
  "      {5, 0, 0, 0, 0}, {1, 0, 0, 0, 0}, ones_int_array(5), {2, 0, 0, 0, 0},\n"                  \
  "      zeros_int_array(5), theta, {{s}}, {{s}}, {{0.1}}, {{0}},\n"                               \
  "      {1e-12, 1e-14, 1e4, 1e-6, 1e-6, 100})); }"

static double complex second_order(const double complex *theta, const void *known) {
  (void)known;
  const double complex s = theta[SUBJECTS];
  const double complex times[] = {s, 3, 5 + s, 7, 10 + s, 11, 13};
  double complex total = 0;
  for (int m = 0; m < SUBJECTS; m++) {
    double complex y = 10 * s;
    for (int i = 1; i < COUNT(times); i++) {
      y = 1 / (1 / y + 0.1 * theta[m] * (i > 3 ? s : 1) * (times[i] - times[i - 1]));
      if (i == 2 || i == 4)
        y += 10 * s;
      else
        total += y;
    }
  }
  return total;
}

static void lagged_repeats_cross_a_change_of_parameters(UNUSED_STATE) {
  const term_case term = subjects_case(STUDY("s"));
  assert_term_right(&term, second_order, NULL);
}

static void rows_that_are_equal_only_at_some_points_are_not_merged_at_others(UNUSED_STATE) {
  const term_case term = subjects_case(STUDY("fmax(s, 1)"));
  ofg_plan *plan = new_term_plan(&term);
  term_evaluate(plan, &term);
  term.theta.at[SUBJECTS] = 1.5;
  assert_int_equal(ofg_term_log_density(plan, &new_term_evaluation(&term, 1)->call),
                   OFG_ERROR_UNSUPPORTED);
  assert_mentions(ofg_last_error(), "the parameters decide at which rows");
}

/* A dose of 10 at 0, and one at 7 that is at steady state every 5, where the rate becomes s times
 * what it was. The peak p has 1 / (p - 10) = 1 / p + 5 k. */
static double complex second_occasion(const double complex *theta, const void *known) {
  (void)known;
  double complex total = 0;
  for (int m = 0; m < SUBJECTS; m++) {
    const double complex k = 0.1 * theta[m] * theta[SUBJECTS];
    const double complex peak = 5 + csqrt(25 + 2 / k);
    total += 10 + 1 / (0.1 + 0.3 * theta[m]) + peak + 1 / (1 / peak + 4 * k);
  }
  return total;
}

static void a_steady_state_takes_its_own_occasions_parameters(UNUSED_STATE) {
  const term_case term = subjects_case(
      "for (m in 1:size(a))\n"
      "  total += sum(offgrad_pmx_ensemble_1(1, {0, 3, 7, 11}, {10, 0, 10, 0}, zeros_array(4),\n"
      "      {0, 0, 5, 0}, {1, 0, 1, 0}, ones_int_array(4), zeros_int_array(4), {0, 0, 1, 0},\n"
      "      {{a[m], 1}, {a[m], 1}, {a[m], s}, {a[m], s}}, {{1}}, {{0}}, {{0.1}}, {{0}},\n"
      "      {1e-12, 1e-14, 1e4, 1e-6, 1e-6, 100}));");
  assert_term_right(&term, second_occasion, NULL);
}

static double complex absorbed(const double complex *theta, const void *known) {
  (void)known;
  const double complex s = theta[SUBJECTS];
  double complex total = theta[SUBJECTS - 1];
  for (int m = 0; m < SUBJECTS; m++)
    total += clog(theta[m] / (theta[m] - 4 * s) * (cexp(-120 * s) - cexp(-30 * theta[m])));
  return total;
}

static void a_matrix_that_each_row_sets_leaves_the_rows_parallel(UNUSED_STATE) {
  const term_case term = subjects_case("matrix[2, 2] K = [[0, 0], [0, -4 * s]];\n"
                                       "for (m in 1:size(a)) {\n"
                                       "  K[1, 1] = -a[m]; K[2, 1] = a[m];\n"
                                       "  total += log(matrix_exp(30 * K)[2, 1]); }\n"
                                       "total += K[2, 1];");
  assert_term_right(&term, absorbed, NULL);
  double work = 0;
  double span = 0;
  assert_int_equal(ofg_term_work(new_term_plan(&term), &work, &span), OFG_OK);
  assert_true(span < work / 50);
}

static double complex carried(const double complex *theta, const void *known) {
  (void)known;
  double complex total = 0;
  double complex kept = 1;
  for (int m = 0; m < SUBJECTS; m++) {
    if (creal(theta[m]) > 0.6) kept = theta[m];
    total += kept * theta[m] * theta[SUBJECTS];
  }
  return total;
}

static void an_element_that_only_some_rows_set_is_carried(UNUSED_STATE) {
  const term_case term = subjects_case("vector[2] v = [1, 1]';\n"
                                       "for (m in 1:size(a)) {\n"
                                       "  v[1] = a[m]; if (a[m] > 0.6) v[2] = a[m];\n"
                                       "  total += prod(v) * s; }");
  assert_term_right(&term, carried, NULL);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      TEST(lagged_repeats_cross_a_change_of_parameters),
      TEST(rows_that_are_equal_only_at_some_points_are_not_merged_at_others),
      TEST(a_steady_state_takes_its_own_occasions_parameters),
      TEST(a_matrix_that_each_row_sets_leaves_the_rows_parallel),
      TEST(an_element_that_only_some_rows_set_is_carried),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
