/* How a term fails, and the ways to call one: as a request, and with its arrays on the GPU. */
#include <math.h>

#include "../../support/device.h"
#include "../../support/term.h"

enum { ROWS = 3000, GROUPS = 300 };

/* The index comes from the parameter k. */
static const char CHECKED[] =
    "real f(vector a, real k, array[] int g) {\n"
    "  real total = 0;\n"
    "  for (n in 1:size(g)) {\n"
    "    if (a[g[n]] > 10) reject(\"too large: \", a[g[n]], \" is\");\n"
    "    total += normal_lpdf(0 | a[g[n] + to_int(k)], a[g[n]]) + log(2 - a[1]);\n"
    "  }\n"
    "  return total;\n"
    "}";

static int32_t *new_cycle(void) {
  int32_t *groups = new_ints(ROWS);
  for (int n = 0; n < ROWS; n++) groups[n] = 1 + n % GROUPS;
  return groups;
}

static term_case checked_case(const char *source, const int32_t *groups) {
  term_case term = new_term_case(new_context(), source, new_spread(GROUPS + 1, 0.5, 0.9, 2));
  term_add_parameter(&term, GROUPS, 0);
  term_add_parameter(&term, 0, 0);
  term_add_ints(&term, groups, ROWS);
  return term;
}

/* Evaluates with one parameter changed, and checks that a failure writes nothing. */
static ofg_status status_with(ofg_plan *plan, term_case term, int which, double value) {
  term.theta = copy_reals(term.theta);
  term.theta.at[which] = value;
  term_evaluation *e = new_term_evaluation(&term, 1);
  const ofg_status status = ofg_term_log_density(plan, &e->call);
  assert_unwritten(e->value);
  assert_unwritten(e->gradient);
  return status;
}

static void the_first_failure_gives_its_line_and_row(UNUSED_STATE) {
  const term_case term = checked_case(CHECKED, new_cycle());
  ofg_plan *plan = new_term_plan(&term);
  const term_evaluation *before = term_evaluate(plan, &term);
  assert_fails(status_with(plan, term, 41, 12.5), OFG_REJECT_DOMAIN, "model.stan:4",
               "too large: 12.5 is", "row 42");
  assert_fails(status_with(plan, term, 298, -3), OFG_REJECT_DOMAIN, "model.stan:5", "sigma is -3",
               "row 299");
  assert_fails(status_with(plan, term, GROUPS, 2), OFG_ERROR_MODEL, "model.stan:5",
               "301 is out of range", "row 299");
  assert_fails(status_with(plan, term, GROUPS, -2e9), OFG_ERROR_MODEL,
               "-1999999999 is out of range", "row 1");
  assert_fails(status_with(plan, term, 0, 3), OFG_REJECT_NOT_FINITE, "the result");
  assert_same_bits(term_evaluate(plan, &term)->gradient, before->gradient);
}

static void a_wrong_index_in_the_data_is_the_plans_error(UNUSED_STATE) {
  int32_t *groups = new_cycle();
  groups[1233] = 0;
  const term_case term =
      checked_case("real f(vector a, real k, array[] int g) {\nreturn sum(a[g]); }", groups);
  ofg_plan *plan = NULL;
  assert_fails(term_create(&term, &plan), OFG_ERROR_MODEL, "model.stan:2", "0 is out of range",
               "row 1234");
  assert_null(plan);
}

static void a_loop_without_end_is_a_reject(UNUSED_STATE) {
  if (is_emulated()) skip();
  const term_case term = checked_case(
      "real f(vector a, real k, array[] int g) { real total = 0;\n"
      "for (n in 1:size(g)) { real x = a[g[n]]; while (x > 0.1) x *= k; total += x; }\n"
      "return total; }",
      new_cycle());
  assert_fails(status_with(new_term_plan(&term), term, GROUPS, 1), OFG_REJECT_DOMAIN,
               "model.stan:2", "1000000 iterations", "row 1");
  const term_case stuck =
      checked_case("real f(vector a, real k, array[] int g) { real total = 0;\n"
                   "for (n in 1:size(g)) { int j = 1; while (j < 5) total += k * a[g[n]]; }\n"
                   "return total; }",
                   new_cycle());
  assert_fails(status_with(new_term_plan(&stuck), stuck, GROUPS, 1), OFG_REJECT_DOMAIN,
               "model.stan:2", "1000000 iterations", "row 1");
}

static void what_is_no_term_is_refused(UNUSED_STATE) {
  const struct {
    const char *source;
    ofg_status status;
    const char *cause;
  } refusals[] = {
      {"void f(vector a, real k, array[] int g) {}", OFG_ERROR_MODEL, "returns no value"},
      {"real f(vector a, data real k, array[] int g) { return k; }", OFG_ERROR_ARGUMENT,
       "declared as data"},
      {"real f(vector a, int k, array[] int g) { return k; }", OFG_ERROR_ARGUMENT, "must be data"},
      {"vector f(vector a, real k, array[] int g) { return a[1:to_int(k)]; }",
       OFG_ERROR_UNSUPPORTED, "size"},
      {"tuple(real, real) f(vector a, real k, array[] int g) { return (k, k); }",
       OFG_ERROR_UNSUPPORTED, "tuple"},
      {"real f(vector a, real k, array[] int g) { return sum(a + to_vector(g)); }", OFG_ERROR_MODEL,
       "3000"},
      {"real f(vector a, real k, array[] int g) { matrix[99999, 99998] m; return k; }",
       OFG_ERROR_LIMIT, "elements"},
      {"real f(vector a, real k, array[] int g) { matrix[99999, 99999] m; m[g[1], g[2]] = k; "
       "return m[g[3], g[4]]; }",
       OFG_ERROR_LIMIT, "elements"},
      {"real f(vector a, real k, array[] int g) { return k > 1 ? f(a, k - 1, g) : k; }",
       OFG_ERROR_LIMIT, "recursion"},
  };
  for (int i = 0; i < COUNT(refusals); i++) {
    const term_case term = checked_case(refusals[i].source, new_cycle());
    assert_fails(term_create(&term, &(ofg_plan *){NULL}), refusals[i].status, refusals[i].cause);
  }
}

static void each_function_refuses_the_fields_of_others(UNUSED_STATE) {
  const term_case term =
      checked_case("vector f(vector a, real k, array[] int g) { return k * a; }", new_cycle());
  ofg_plan *plan = new_term_plan(&term);
  term_evaluation *e = new_term_evaluation(&term, GROUPS);
  assert_fails(ofg_term_log_density(plan, &e->call), OFG_ERROR_ARGUMENT, "no scalar");
  assert_fails(ofg_term_evaluate(plan, &e->call), OFG_ERROR_ARGUMENT, "the derivative for a");
  assert_fails(ofg_term_pullback(plan, &e->call), OFG_ERROR_SHAPE, "adjoint", "300");
}

static void requests_have_the_bits_and_the_rejects_of_plain_calls(UNUSED_STATE) {
  term_case terms[] = {checked_case(CHECKED, new_cycle()), {0}};
  terms[1] = terms[0];
  terms[1].theta = copy_reals(terms[0].theta);
  terms[1].theta.at[6] = 11;
  ofg_plan *plan = new_term_plan(&terms[0]);
  term_evaluation *e[2];
  ofg_request *requests[2];
  for (int k = 0; k < 2; k++) {
    e[k] = new_term_evaluation(&terms[k], 1);
    e[k]->call.request = &requests[k];
    assert_ok(ofg_term_log_density(plan, &e[k]->call));
  }
  assert_fails(ofg_request_wait(requests[1]), OFG_REJECT_DOMAIN, "row 7");
  assert_ok(ofg_request_wait(requests[0]));
  assert_same_bits(e[0]->gradient, term_evaluate(plan, &terms[0])->gradient);
}

static void warm_calls_allocate_nothing(UNUSED_STATE) {
  const term_case term = checked_case(CHECKED, new_cycle());
  ofg_plan *plan = new_term_plan(&term);
  term_evaluate(plan, &term);
  const int64_t allocations = counter(term.context, "allocations");
  for (int k = 0; k < 3; k++) term_evaluate(plan, &term);
  assert_int_equal(counter(term.context, "allocations"), allocations);
}

static term_evaluation *on_device(ofg_plan *plan, term_case term, int which, double value,
                                  ofg_status expected) {
  term.theta = copy_reals(term.theta);
  term.theta.at[which] = value;
  term_evaluation *e = new_term_evaluation(&term, 1);
  int32_t *status = new_ints(1);
  e->call.status = ofg_int_items(status, 1, 1);
  e->call.stream = new_stream();
  move_inputs_to_device(e->inputs, e->call.parameter_count);
  move_to_device(&e->call.value, &e->call.status);
  assert_ok(ofg_term_log_density(plan, &e->call));
  copy_back(e->call.stream);
  assert_int_equal(*status, expected);
  return e;
}

static void arrays_on_the_device_match_host_calls(UNUSED_STATE) {
  if (!on_gpu()) skip();
  const term_case term = checked_case(CHECKED, new_cycle());
  ofg_plan *plan = new_term_plan(&term);
  assert_same_bits(on_device(plan, term, 0, term.theta.at[0], OFG_OK)->gradient,
                   term_evaluate(plan, &term)->gradient);
  const term_evaluation *rejected = on_device(plan, term, 5, -1, OFG_REJECT_DOMAIN);
  assert_true(rejected->value.at[0] == -INFINITY);
  assert_all_nan(rejected->gradient);
  on_device(plan, term, 0, 3, OFG_REJECT_NOT_FINITE);
  on_device(plan, term, GROUPS, 2, OFG_ERROR_MODEL);
}

static void a_tape_grows_for_arrays_on_the_device(UNUSED_STATE) {
  if (!on_gpu()) skip();
  const term_case term = checked_case(
      "real f(vector a, real k, array[] int g) { real total = 0;\n"
      "for (n in 1:size(g)) { real x = a[g[n]]; while (x > 0.01) x *= k; total += x; }\n"
      "return total; }",
      new_cycle());
  ofg_plan *plan = new_term_plan(&term);
  const term_evaluation *e = on_device(plan, term, 0, term.theta.at[0], OFG_OK);
  assert_same_bits(e->gradient, term_evaluate(plan, &term)->gradient);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      TEST(the_first_failure_gives_its_line_and_row),
      TEST(a_wrong_index_in_the_data_is_the_plans_error),
      TEST(a_loop_without_end_is_a_reject),
      TEST(what_is_no_term_is_refused),
      TEST(each_function_refuses_the_fields_of_others),
      TEST(requests_have_the_bits_and_the_rejects_of_plain_calls),
      TEST(warm_calls_allocate_nothing),
      TEST(arrays_on_the_device_match_host_calls),
      TEST(a_tape_grows_for_arrays_on_the_device),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
