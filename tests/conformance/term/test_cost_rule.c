/* The kinds of term that the cost rule takes from Stan. docs/performance.md has their times. */
#include <stdio.h>

#include "../../support/term.h"

/* For a function of `vector a` and `data matrix X`, whose rows are as long as `a`. */
static ofg_status verdict(const char *backend, const char *body, int64_t rows, int64_t columns) {
  char source[1024];
  snprintf(source, sizeof source, "real f(vector a, data matrix X) { %s }", body);
  term_case term = new_term_case(new_context(), source, new_spread(columns, 0.1, 0.5, 2));
  assert_ok(ofg_context_set(term.context, "backend", backend));
  term_add_parameter(&term, columns, 0);
  term_add_reals(&term, new_spread(rows * columns, -1, 1, 3), columns);
  const ofg_term_spec spec = {
      sizeof spec, {source}, {NULL, term.arguments, term.count}, .only_if_faster = 1};
  ofg_plan *plan = NULL;
  const ofg_status status = ofg_term_create(term.context, &spec, &plan);
  assert_true((plan != NULL) == (status == OFG_OK));
  if (plan) assert_string_equal(ofg_plan_backend(keep_plan(plan)), "cpu");
  return status;
}

static const char ROWS[] = "return logistic_lpdf(X[:, 1] | X * a, 1);";

static void a_small_term_is_left_to_stan_without_a_look_at_the_gpu(UNUSED_STATE) {
  assert_int_equal(verdict("cuda:7", ROWS, 100, 2), OFG_ERROR_NOT_FASTER);
  assert_mentions(ofg_last_error(), "chooses Stan for the term f");
}

static void rows_move_and_wait_for_no_gpu_unless_they_are_many(UNUSED_STATE) {
  assert_ok(verdict("auto", ROWS, 15000, 2));
}

static void a_long_recurrence_moves_to_the_cpu(UNUSED_STATE) {
  assert_ok(verdict("auto",
                    "real e = 0, total = 0;"
                    "for (t in 1:rows(X)) { e = X[t, 1] - a[1] * e; total -= e * e; }"
                    "return total;",
                    100000, 1));
}

static void linear_algebra_stays_unless_it_is_written_in_loops(UNUSED_STATE) {
  static const char *const by_eigen[] = {
      "return log_determinant(add_diag(a * a', 1));",
      "return sum(inverse(diag_pre_multiply(a, X)));",
      "matrix[150, 150] M = diag_pre_multiply(a, X); return sum(square(M * M));"};
  for (size_t i = 0; i < sizeof by_eigen / sizeof *by_eigen; i++)
    assert_int_equal(verdict("cpu", by_eigen[i], 150, 150), OFG_ERROR_NOT_FASTER);
  assert_int_equal(verdict("cpu", ROWS, 100, 3000), OFG_ERROR_NOT_FASTER);
  assert_ok(verdict("cpu",
                    "real total = 0; for (n in 1:rows(X)) { real mean = 0;"
                    "for (k in 1:cols(X)) mean += X[n, k] * a[k]; total -= mean^2; }"
                    "return total;",
                    100, 3000));
}

static void a_prior_alone_stays(UNUSED_STATE) {
  assert_int_equal(verdict("cpu", "return std_normal_lpdf(a);", 1, 100000), OFG_ERROR_NOT_FASTER);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      TEST(a_small_term_is_left_to_stan_without_a_look_at_the_gpu),
      TEST(rows_move_and_wait_for_no_gpu_unless_they_are_many),
      TEST(a_long_recurrence_moves_to_the_cpu),
      TEST(linear_algebra_stays_unless_it_is_written_in_loops),
      TEST(a_prior_alone_stays),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
