/* The kinds of term that the cost rule takes from Stan. docs/performance.md has their times. */
#include <math.h>
#include <stdio.h>
#include <string.h>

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
  const bool is_on_cpu = !plan || strcmp(ofg_plan_backend(plan), "cpu") == 0;
  ofg_plan_destroy(plan);
  assert_true(is_on_cpu);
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

static term_case logarithms(ofg_context *context) {
  term_case term = new_term_case(context, "vector f(vector a) { return log(a); }", new_reals(3));
  term.theta.at[0] = -1;
  term.theta.at[1] = 0;
  term.theta.at[2] = 1;
  term_add_parameter(&term, 3, 0);
  return term;
}

static ofg_status evaluate_with(const term_case *term, ofg_term_spec spec, double values[3]) {
  spec.struct_size = sizeof spec;
  spec.source.text = term->source;
  spec.function = (ofg_function){NULL, term->arguments, term->count};
  ofg_plan *plan = NULL;
  const ofg_status status = ofg_term_create(term->context, &spec, &plan);
  if (status != OFG_OK) return status;
  const ofg_input input = {ofg_vector(term->theta.at, 3)};
  return ofg_term_evaluate(
      keep_plan(plan), &(ofg_term_call){sizeof(ofg_term_call), &input, 1, ofg_vector(values, 3)});
}

static void a_plan_for_values_delivers_what_is_not_finite(UNUSED_STATE) {
  const term_case term = logarithms(new_context());
  double values[3] = {7, 7, 7};
  assert_int_equal(evaluate_with(&term, (ofg_term_spec){0}, values), OFG_REJECT_NOT_FINITE);
  assert_ok(evaluate_with(&term, (ofg_term_spec){.is_for_values = 1}, values));
  assert_true(isnan(values[0]) && values[1] == -INFINITY && values[2] == 0);
}

static void only_the_parts_of_a_divided_term_take_calls(UNUSED_STATE) {
  const term_case term = logarithms(new_context());
  double values[3];
  ofg_term_spec spec = {.is_for_values = 1, .division = OFG_TERM_WHOLE};
  assert_int_equal(evaluate_with(&term, spec, values), OFG_ERROR_ARGUMENT);
  assert_mentions(ofg_last_error(), "evaluate its parts");
  for (spec.division++; spec.division <= OFG_TERM_PART_ON_GPU; spec.division++)
    assert_ok(evaluate_with(&term, spec, values));
  assert_int_equal(evaluate_with(&term, spec, values), OFG_ERROR_ARGUMENT);
  assert_mentions(ofg_last_error(), "no division 4");
}

int main(void) {
  const struct CMUnitTest tests[] = {
      TEST(a_small_term_is_left_to_stan_without_a_look_at_the_gpu),
      TEST(rows_move_and_wait_for_no_gpu_unless_they_are_many),
      TEST(a_long_recurrence_moves_to_the_cpu),
      TEST(linear_algebra_stays_unless_it_is_written_in_loops),
      TEST(a_prior_alone_stays),
      TEST(a_plan_for_values_delivers_what_is_not_finite),
      TEST(only_the_parts_of_a_divided_term_take_calls),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
