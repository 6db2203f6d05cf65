/* Terms that call Stan's ODE solvers. Each system here has a closed form. */
#include <math.h>
#include <stdio.h>

#include "../../support/term.h"

#define TIGHT "1e-12, 1e-14, 10000"
#define DECAY "vector decay(real t, vector y, real k) { return -k * y; }\n"

enum { MEMBERS = 150, TIMES = 7 };

static reals new_times(int64_t count, double step) {
  const reals times = new_reals(count);
  for (int64_t i = 0; i < count; i++) times.at[i] = step * (double)(i + 1);
  return times;
}

/* A depot empties into a compartment. Each member has its own dose, rates, start and times. */

typedef struct study {
  const int32_t *counts;
  reals times;
  reals starts;
  reals doses;
} study;

static double complex absorption(const double complex *theta, const void *known) {
  const study *data = known;
  double complex total = 0;
  for (int member = 0, record = 0; member < MEMBERS; member++) {
    const double complex in = 2 + theta[member];
    const double complex out = theta[MEMBERS] * data->doses.at[member];
    const double complex dose = data->doses.at[member] * theta[MEMBERS + 1];
    for (int i = 0; i < data->counts[member] - 1; i++) {
      const double t = data->times.at[record++] - data->starts.at[member];
      total += clog(dose * in / (in - out) * (cexp(-out * t) - cexp(-in * t))) * theta[member] +
               dose * cexp(-in * t);
    }
  }
  return total;
}

static void ragged_members_inside_reduce_sum_match_the_closed_form(UNUSED_STATE) {
  study data = {new_groups(MEMBERS, TIMES, 3), new_reals((int64_t)MEMBERS * TIMES),
                new_spread(MEMBERS, -1, 0, 5), new_spread(MEMBERS, 0.5, 1, 7)};
  data.times.count = 0;
  for (int member = 0; member < MEMBERS; member++)
    for (int i = 1; i < data.counts[member]; i++)
      data.times.at[data.times.count++] = i + weyl(member, 11);
  term_case term = new_term_case(
      new_context(),
      "vector slope(real t, vector y, vector k, real scale) {\n"
      "  return [-k[1] * y[1], k[1] * y[1] - scale * k[2] * y[2]]'; }\n"
      "real part(array[] int counts, int first, int last, vector z, real k, real f, vector times,\n"
      "          vector starts, vector doses) {\n"
      "  real total = 0; int at = 1;\n"
      "  for (m in first:last) {\n"
      "    int n = counts[m] - 1;\n"
      "    if (n == 0) continue;\n"
      "    array[n] vector[2] y = ode_rk45_tol(slope, [f * doses[m], 0]', starts[m],\n"
      "        to_array_1d(segment(times, at, n)), " TIGHT ", [2 + z[m], k]', doses[m]);\n"
      "    for (i in 1:n) total += log(y[i, 2]) * z[m] + y[i, 1];\n"
      "    at += n;\n"
      "  }\n"
      "  return total; }\n"
      "real f(vector z, real k, real f, array[] int counts, vector times, vector starts,\n"
      "       vector doses) { return reduce_sum(part, counts, 1, z, k, f, times, starts, doses); }",
      new_spread(MEMBERS + 2, 0.3, 0.9, 2));
  term_add_parameter(&term, MEMBERS, 0);
  term_add_parameter(&term, 0, 0);
  term_add_parameter(&term, 0, 0);
  term_add_ints(&term, data.counts, MEMBERS);
  term_add_reals(&term, data.times, 0);
  term_add_reals(&term, data.starts, 0);
  term_add_reals(&term, data.doses, 0);
  assert_term_right(&term, absorption, &data);
}

/* Rates for each member, and shared times. */
static term_case decay_case(const char *body, int64_t members, reals times) {
  enum { BYTES = 2000 };
  char *source = new_guarded(BYTES);
  snprintf(source, BYTES,
           DECAY "vector slowly(real t, vector y, vector k) { return -mean(k) * y; }\n"
                 "array[] real old(real t, array[] real y, array[] real k, array[] real x_r,\n"
                 "    array[] int x_i) { return {-k[1] * y[1] * x_i[2]}; }\n"
                 "real f(vector k, array[] real ts) {\n real total = 0; %s return total; }",
           body);
  term_case term = new_term_case(new_context(), source, new_spread(members, 0.3, 0.9, 2));
  term_add_parameter(&term, members, 0);
  term_add_reals(&term, times, 0);
  return term;
}

static double complex three_in_a_row(const double complex *theta, const void *known) {
  const double last = *(const double *)known;
  double complex total = 0;
  for (int member = 0; member < MEMBERS; member++) {
    const double complex k = theta[member];
    const double complex first = cexp(-k * last);
    total += first * cexp(-k * k * last) * cexp(-first * 2 * last) + exp(-0.5 * last);
  }
  return total;
}

static void one_call_may_feed_the_next_in_either_interface(UNUSED_STATE) {
  const reals times = new_times(TIMES, 0.25);
  const term_case term = decay_case(
      "for (m in 1:size(k)) {\n"
      "  vector[1] a = ode_bdf_tol(decay, [1]', 0, ts, " TIGHT ", k[m])[7];\n"
      "  vector[1] b = ode_adjoint_tol_ctl(decay, a, 0, ts, 1e-3, [1e-14]', 1e-12, [1e-3]', 1e-3,\n"
      "      1e-3, 10000, 150, 1, 1, 1, square(k[m]))[7];\n"
      "  total += integrate_ode_rk45(old, {b[1]}, 0, ts, {a[1]}, rep_array(0.0, 0), {0, 2}, " TIGHT
      ")[7, 1];\n"
      "  total += ode_adams_tol(decay, [1]', 0, ts, " TIGHT ", 0.5)[7, 1];\n"
      "  if (ts[1] > 1) total += ode_rk45(decay, a, 0, ts, k[m])[1, 1]; }",
      MEMBERS, times);
  assert_term_right(&term, three_in_a_row, &times.at[TIMES - 1]);
  assert_int_equal(ofg_term_solver_count(new_term_plan(&term)), 5);
}

enum { RATES = 64, MANY_TIMES = 1 << 18 };

static double complex long_series(const double complex *theta, const void *known) {
  const reals *times = known;
  double complex mean = 0;
  for (int i = 0; i < RATES; i++) mean += theta[i] / RATES;
  const double complex ratio = cexp(-mean * times->at[0]);
  const double complex start = cexp(-theta[0]);
  return theta[1] * start * ratio * (1 - cexp(-mean * times->at[times->count - 1])) / (1 - ratio);
}

static void too_many_sensitivities_to_store_are_pulled_back(UNUSED_STATE) {
  if (is_emulated()) skip();
  const reals times = new_times(MANY_TIMES, 1.0 / 1024);
  const term_case term =
      decay_case("vector[1] start = ode_rk45_tol(decay, [1]', 0, {1}, " TIGHT ", k[1])[1];\n"
                 "total = k[2] * sum(ode_rk45_tol(slowly, start, 0, ts, " TIGHT ", k)[:, 1]);",
                 RATES, times);
  assert_term_right(&term, long_series, &times);
  assert_true(bytes_in_use(term.context) < (int64_t)sizeof(double) * RATES * MANY_TIMES);
}

static double complex last_states(const double complex *theta, const void *known) {
  double complex total = 0;
  for (int member = 0; member < MEMBERS; member++)
    total += cexp(-theta[member] * *(const double *)known);
  return total;
}

static const char EACH_DECAYS[] =
    "for (m in 1:size(k)) total += ode_rk45_tol(decay, [1]', 0, ts, " TIGHT ", k[m])[7, 1];";

static void values_and_requests_agree_and_warm_calls_allocate_nothing(UNUSED_STATE) {
  const reals times = new_times(TIMES, 0.5);
  const term_case term = decay_case(EACH_DECAYS, MEMBERS, times);
  ofg_plan *plan = new_term_plan(&term);
  const term_evaluation *plain = term_evaluate(plan, &term);
  assert_term_equals(&term, plain->value.at[0], plain->gradient, last_states, &times.at[TIMES - 1]);
  const int64_t allocations = counter(term.context, "allocations");
  term_evaluate(plan, &term);
  assert_int_equal(counter(term.context, "allocations"), allocations);

  ofg_request *request = NULL;
  term_evaluation *e = new_term_evaluation(&term, 1);
  e->call.request = &request;
  assert_ok(ofg_term_log_density(plan, &e->call));
  assert_ok(ofg_request_wait(request));
  assert_same_bits(e->gradient, plain->gradient);

  e = new_term_evaluation(&term, 1);
  e->inputs[0].derivative = (ofg_array){0};
  assert_ok(ofg_term_evaluate(plan, &e->call));
  assert_close(e->value.at[0], plain->value.at[0], 1e-10);
}

static void a_member_that_fails_rejects_even_if_it_is_not_read(UNUSED_STATE) {
  term_case term =
      decay_case("for (m in 1:size(k)) {\n"
                 "array[7] vector[1] y = ode_rk45(decay, [1]', 0, ts, k[m]); total += k[m]; }",
                 MEMBERS, new_times(TIMES, 0.5));
  ofg_plan *plan = new_term_plan(&term);
  const term_evaluation *before = term_evaluate(plan, &term);
  const double rate = term.theta.at[41];
  term.theta.at[41] = -1e4;
  term_evaluation *e = new_term_evaluation(&term, 1);
  int32_t status = 0;
  e->call.status = ofg_int_items(&status, 1, 1);
  const ofg_status returned = ofg_term_log_density(plan, &e->call);
  assert_true(ofg_is_reject(returned));
  assert_int_equal(status, returned);
  assert_mentions(ofg_last_error(), "model.stan:7");
  assert_mentions(ofg_last_error(), " 42");
  assert_unwritten(e->gradient);
  term.theta.at[41] = rate;
  assert_same_bits(term_evaluate(plan, &term)->gradient, before->gradient);
}

static void calls_that_make_no_ensemble_are_refused_by_name(UNUSED_STATE) {
  static const char *const cases[][2] = {
      {"vector[1] y = [1]'; for (m in 1:size(k)) y = ode_rk45(decay, y, 0, ts, k[m])[1]; total = "
       "y[1];",
       "earlier iteration"},
      {"if (k[1] > 0) total = ode_rk45(decay, [1]', 0, ts, k[1])[1, 1];", "the data alone decides"},
      {"total = ode_rk45(decay, [1]', 0, {k[2]}, k[1])[1, 1];", "the output times must be data"},
      {"total = ode_rk45(decay, [1]', -k[2], ts, k[1])[1, 1];", "the initial time must be data"},
      {"total = ode_rk45(decay, [1]', ts[1], ts, k[1])[1, 1];", "must be before 0.5"},
      {"total = ode_rk45(decay, [1]', 0, {2, 1}, k[1])[1, 1];", "ode_rk45"},
      {"total = ode_rk45_tol(decay, [1]', 0, ts, 0, 1e-6, 10, k[1])[1, 1];", "must be positive"},
      {"for (m in 1:70) total += ode_rk45(decay, k[:m], 0, ts, 1.0)[1, 1];", "the same size"},
      {"total = ode_rk45(decay, [1]', 0, ts, k)[1, 1];", "no decay(real, vector, vector)"}};
  for (int i = 0; i < COUNT(cases); i++) {
    const term_case term = decay_case(cases[i][0], MEMBERS, new_times(TIMES, 0.5));
    ofg_plan *plan = NULL;
    assert_int_not_equal(term_create(&term, &plan), OFG_OK);
    assert_mentions(ofg_last_error(), "model.stan:6");
    assert_mentions(ofg_last_error(), cases[i][1]);
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {
      TEST(ragged_members_inside_reduce_sum_match_the_closed_form),
      TEST(one_call_may_feed_the_next_in_either_interface),
      TEST(too_many_sensitivities_to_store_are_pulled_back),
      TEST(values_and_requests_agree_and_warm_calls_allocate_nothing),
      TEST(a_member_that_fails_rejects_even_if_it_is_not_read),
      TEST(calls_that_make_no_ensemble_are_refused_by_name),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
