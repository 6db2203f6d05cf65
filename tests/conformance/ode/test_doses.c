/* Boluses, infusions and resets, against the superposition of closed forms. Every gradient is
 * checked throughout: rates, y0, amount, bioavailability, lag and duration. */
#include <math.h>

#include "../../support/ode_doses.h"
#include "../../support/ode_large.h"

static const double TIMES[] = {0, 0.5, 1, 1, 2, 2.75, 4, 6};

static ensemble new_study(regimen doses) { return new_dosed_ensemble(doses, TIMES, COUNT(TIMES)); }

/* The same study among idle states, which make the system large. A log likelihood takes the
 * adjoint. */
static void assert_large_study_right(const ensemble *problem, int64_t method, ode_form form) {
  enum { STATES = 130 };
  ofg_context *context = new_context();
  assert_ok(ofg_context_set(context, "ode_gradient", "adjoint"));
  const large_system system = {*problem, STATES, new_spread(STATES * problem->members, 1, 2, 2),
                               .initial_theta_size = problem->model.dose_theta_size};
  for (int64_t i = 0; i < 2 * problem->members; i++)
    system.y0.at[i / 2 * STATES + i % 2] = problem->y0.at[i];
  ofg_ode_spec spec = dosed_spec(context, problem);
  spec.states = STATES;
  spec.outputs = put(context, ofg_int_items((int32_t[]){1, 2}, 2, 1));
  spec.method = method;
  spec.rtol = spec.atol = LARGE_TOLERANCE;
  ode_result exact = ode_exact(problem, form);
  exact.d_y0.count = 0;
  assert_ode_close(large_evaluate(new_ode_plan(context, spec), &system, form), exact, LARGE_ERROR);
}

/* Code depends on the compartments that are infused, so only one test compiles every form. */
static void assert_study_right(const ensemble *problem) {
  ofg_context *context = new_context();
  ofg_ode_spec spec = dosed_spec(context, problem);
  assert_ode_right(new_ode_plan(context, spec), problem, SOLVE);
  spec.method = OFG_ODE_STIFF;
  assert_ode_right(new_ode_plan(context, spec), problem, LOG_LIKELIHOOD);
  spec.method = OFG_ODE_AUTO;
  assert_ode_right(new_ode_plan(context, spec), problem, SOLVE);
  if (!runs_many_states()) return;
  assert_large_study_right(problem, OFG_ODE_RK45, SOLVE);
  assert_large_study_right(problem, OFG_ODE_STIFF, LOG_LIKELIHOOD);
}

static void assert_regimen_right(regimen doses) {
  ensemble problem = new_study(doses);
  assert_study_right(&problem);
}

static void boluses_into_either_compartment(UNUSED_STATE) {
  /* Member 1 has no dose, and member 3 none before its last record. */
  const dosing_record doses[] = {{0, 0.3, 1, 5, 1},   {0, 1.7, 1, 2, 2}, {0, 3.1, 1, 4, 1},
                                 {2, 0.1, 1, 0, 1},   {2, 5.9, 1, 3, 2}, {3, 7, 1, 9, 1},
                                 {4, 1e-9, 1, 30, 2}, {4, 2e-9, 1, 1, 1}};
  assert_regimen_right(REGIMEN(doses));
}

static void infusions_overlap_and_outlast_the_records(UNUSED_STATE) {
  const dosing_record doses[] = {{0, 0.2, 1, 6, 2, .rate = 2}, {0, 0.4, 1, 3, 2, .rate = 4},
                                 {0, 0.4, 1, 5, 1, .rate = 1}, {0, 0.7, 1, 1, 2},
                                 {1, 3, 1, 500, 1, .rate = 2}, {2, 1.3, 1, 2, 2, .rate = 1e4},
                                 {3, 0, 1, 4, 2, .rate = 3},   {3, 0, 1, 4, 2, .rate = 3}};
  assert_regimen_right(REGIMEN(doses));
}

/* The search for the next event passes over those that are over. */
static void many_doses_come_and_go_during_long_infusions(UNUSED_STATE) {
  const dosing_record doses[] = {
      {0, 0.05, 1, 3, 1, .rate = 1},  {0, 0.11, 1, 1, 2, .ii = 0.13, .addl = 40},
      {0, 0.93, 1, 8, 2, .rate = 2},  {0, 1.01, 1, 2, 1, .delay = 1.5},
      {1, 0.05, 1, 50, 1, .rate = 1}, {1, 0.11, 1, 0.1, 2, .rate = 2, .ii = 0.13, .addl = 40},
      {1, 2.3, 4, 9, 2, .rate = 1},   {1, 2.41, 1, 1, 1, .ii = 0.13, .addl = 20}};
  assert_regimen_right(REGIMEN(doses));
}

/* In member 4 they end in no order, and a reset cuts some short. */
static void dozens_of_infusions_run_at_once_above_short_doses(UNUSED_STATE) {
  enum { IRREGULAR = 120, REGULAR = 8 };
  const int32_t repeats[] = {29, 30, 31, 70};
  dosing_record doses[REGULAR + IRREGULAR];
  dosing_record *next = doses;
  for (int member = 0; member < COUNT(repeats); member++) {
    *next++ = (dosing_record){member, 0.01, 1, 0.7, 2, 0.2, .ii = 0.031, .addl = repeats[member]};
    *next++ = (dosing_record){member, 0.02, 1, 0.1, 1, .ii = 0.019, .addl = 300, .delay = 0.1};
  }
  for (int k = 0; k < IRREGULAR; k++)
    *next++ = (dosing_record){.member = 4,
                              .time = 0.047 * k + 0.01 * weyl(k, 2),
                              .evid = k == 80 ? 4 : 1,
                              .amt = k % 3 ? 0.02 : 2 * weyl(k, 3),
                              .cmt = 1 + k % 2,
                              .rate = k % 3 == 1 ? 0 : 0.5,
                              .delay = k % 5 == 0};
  assert_regimen_right(REGIMEN(doses));
}

static void a_modelled_duration_sets_the_rate(UNUSED_STATE) {
  const dosing_record doses[] = {{0, 0.2, 1, 6, 1, .rate = -2},
                                 {0, 0.3, 1, 2, 2, .rate = -2, .delay = 1},
                                 {0, 0.4, 1, 3, 2, .rate = 4},
                                 {1, 5.9, 1, 3, 2, .rate = -2},
                                 {2, 0.1, 1, 0, 2, .rate = -2}};
  assert_regimen_right(REGIMEN(doses));
}

static void repeats_interleave_with_each_other_and_with_later_records(UNUSED_STATE) {
  const dosing_record doses[] = {
      {0, 0.1, 1, 2, 1, .ii = 0.7, .addl = 5},
      {0, 0.2, 1, 1, 2, .ii = 1.1, .addl = 3, .delay = 1},
      {0, 1.2, 1, 4, 1},
      /* Each infusion lasts beyond the start of several more. */
      {1, 0.1, 1, 9, 2, .rate = 2, .ii = 0.13, .addl = 20},
      {2, 0.1, 1, 3, 1, .rate = -2, .ii = 0.17, .addl = 9, .delay = 2},
      /* Nearly all of these come after the last record, and must cost nothing. */
      {3, 0.3, 1, 1, 1, .ii = 1, .addl = 1000000000},
      {4, 0.3, 1, 1, 1, .ii = 1, .addl = 0}};
  assert_regimen_right(REGIMEN(doses));
}

static void lags_reorder_doses(UNUSED_STATE) {
  const dosing_record doses[] = {{0, 0.1, 1, 5, 1, .delay = 4},
                                 {0, 0.2, 1, 2, 2, .delay = 2},
                                 {0, 0.3, 1, 3, 1, .rate = 2, .delay = 1},
                                 {0, 0.4, 1, 1, 2},
                                 {1, 0.1, 1, 5, 1, .delay = 100},
                                 {1, 0.6, 1, 5, 2, .delay = 0.5}};
  assert_regimen_right(REGIMEN(doses));
}

static void a_lag_of_zero_still_has_a_gradient(UNUSED_STATE) {
  const dosing_record doses[] = {{0, 0, 1, 5, 1, .delay = 1},
                                 {0, 1, 1, 2, 2, .delay = 1},
                                 {1, 0, 1, 5, 2, .rate = 2, .delay = 1}};
  ensemble problem = new_study(REGIMEN(doses));
  set_theta(&problem, LAG, 0);
  assert_study_right(&problem);
}

static void resets_cancel_what_is_left_of_earlier_doses(UNUSED_STATE) {
  const dosing_record doses[] = {
      {0, 0.2, 1, 5, 1},
      {0, 1.5, 3, 0, 1},
      /* An infusion under way, repeats to come, and a dose that its lag has held back. */
      {1, 0.1, 1, 90, 2, .rate = 2},
      {1, 0.2, 1, 1, 1, .ii = 0.45, .addl = 30},
      {1, 1.4, 1, 7, 2, .delay = 1},
      {1, 1.5, 3, 0, 1},
      {1, 2.5, 1, 2, 2, .rate = 1},
      /* The reset comes at once and only once; the dose is lagged and repeated. */
      {2, 0.2, 1, 5, 1, .rate = 1},
      {2, 0.9, 4, 3, 1, .ii = 1.3, .addl = 2, .delay = 1},
      {3, 0.7, 4, 3, 2, .rate = 1},
      {3, 2.2, 4, 1, 1}};
  assert_regimen_right(REGIMEN(doses));
}

static void rows_that_are_not_doses_are_skipped(UNUSED_STATE) {
  const dosing_record doses[] = {{0, 0.2, 0, 5, 1},
                                 {0, 0.3, 1, 2, 1},
                                 {0, 0.7, 2, 5, 2},
                                 {1, 0.4, 0, 0, 0},
                                 {1, 0.8, 0, 0, 9}};
  assert_regimen_right(REGIMEN(doses));
}

static void events_at_one_time_follow_the_order_of_their_rows(UNUSED_STATE) {
  const dosing_record doses[] = {
      {0, 0.7, 1, 5, 1},
      {0, 0.7, 3, 0, 1},
      {1, 0.7, 3, 0, 1},
      {1, 0.7, 1, 5, 1},
      {2, 0.7, 1, 5, 1},
      {2, 0.7, 1, 2, 1},
      {2, 0.7, 1, 1, 2},
      /* With a lag of 0.25 all three arrive together, but each moves at its own speed. */
      {3, 0.25, 1, 5, 1, .delay = 2},
      {3, 0.5, 1, 2, 2, .delay = 1},
      {3, 0.75, 1, 1, 1},
      /* Each infusion ends as the next starts. */
      {4, 0.125, 1, 2, 2, .rate = -2, .ii = 0.5, .addl = 4}};
  ensemble problem = new_study(REGIMEN(doses));
  set_theta(&problem, LAG, 0.25);
  set_theta(&problem, DURATION, 0.5);
  assert_study_right(&problem);
}

static void a_record_sees_the_state_before_a_dose_at_its_time(UNUSED_STATE) {
  const dosing_record doses[] = {
      {0, 0, 1, 5, 1},   {0, 1, 1, 2, 2}, {0, 6, 1, 3, 2}, {1, 0, 1, 5, 2, .ii = 0.5, .addl = 12},
      {2, 0.3, 1, 5, 1}, {2, 2, 3, 0, 1}, {2, 4, 4, 1, 2}, {3, 0.75, 1, 5, 2, .delay = 1}};
  ensemble problem = new_study(REGIMEN(doses));
  set_theta(&problem, LAG, 0.25);
  assert_study_right(&problem);
}

static void before_records_puts_the_dose_first_but_not_its_repeats_or_a_lagged_one(UNUSED_STATE) {
  const dosing_record doses[] = {{0, 0, 1, 5, 1, .before_records = 1},
                                 {0, 1, 1, 2, 2, .before_records = 1},
                                 {0, 1, 1, 7, 2},
                                 {0, 6, 1, 3, 2, .before_records = 1},
                                 {1, 0.5, 1, 5, 2, .ii = 0.5, .addl = 11, .before_records = 1},
                                 {2, 0.3, 1, 5, 1},
                                 {2, 2, 3, 0, 1, .before_records = 1},
                                 {2, 4, 4, 1, 2, .before_records = 1},
                                 {3, 1, 1, 5, 2, .before_records = 1, .delay = 1},
                                 {3, 2, 1, 5, 1, .rate = 2, .before_records = 1},
                                 {4, 0.5, 1, 5, 2, .before_records = 1, .delay = 2}};
  ensemble problem = new_study(REGIMEN(doses));
  set_theta(&problem, LAG, 0.25);
  assert_study_right(&problem);
}

/* 1.13 + 12 rounds to below 13.13, and 1.12 + 12 does not round. */
static void before_records_overtakes_a_repeat_or_a_lagged_dose(UNUSED_STATE) {
  const dosing_record doses[] = {{0, 1.13, 1, 100, 2, .ii = 12, .addl = 1},
                                 {0, 13.13, 1, 7, 2, .before_records = 1},
                                 {1, 1.12, 1, 100, 2, .ii = 12, .addl = 1},
                                 {1, 13.12, 1, 7, 2, .before_records = 1},
                                 {2, 0, 1, 100, 2, .delay = 1},
                                 {2, 0.5, 1, 7, 2, .before_records = 1},
                                 {3, 0, 1, 10, 2},
                                 {3, 0, 1, 100, 2, .delay = 1},
                                 {3, 0.5, 3, 0, 1, .before_records = 1},
                                 {4, 0, 1, 10, 2},
                                 {4, nextafter(0.5, 0), 3, 0, 1},
                                 {4, 0.5, 1, 7, 2, .before_records = 1}};
  const double times[] = {0.5, 13.12, 13.13, 1e16}; /* so late a record changes no order */
  const double central[][COUNT(times)] = {
      {0, 100, 107, 207}, {0, 107, 207, 207}, {7, 107, 107, 107}, {0, 0, 0, 0}, {10, 7, 7, 7}};
  ensemble problem = new_dosed_ensemble(REGIMEN(doses), times, COUNT(times));
  problem.y0 = new_spread(problem.y0.count, 0, 0, 2);
  set_theta(&problem, ABSORPTION, 0);
  set_theta(&problem, ELIMINATION, 0);
  set_theta(&problem, POTENCY, 1);
  set_theta(&problem, LAG, 0.5);
  ofg_context *context = new_context();
  reals y = ode_evaluate(new_ode_plan(context, dosed_spec(context, &problem)), &problem, SOLVE).y;
  for (int member = 0; member < COUNT(central); member++)
    for (int k = 0; k < COUNT(times); k++)
      assert_close(y.at[2 * (member * COUNT(times) + k) + 1], central[member][k], 1e-12);
}

static void doses_count_once_at_inexact_times(UNUSED_STATE) {
  const dosing_record doses[] = {{0, 0, 1, 100, 2, .delay = 1},
                                 {0, 4.5, 1, 100, 2, .delay = 1},
                                 {0, 9, 1, 100, 2, .delay = 1},
                                 {0, 13.5, 1, 100, 2, .delay = 1},
                                 {1, 0, 1, 100, 2, .ii = 4.5, .addl = 3, .delay = 1},
                                 {2, 0.1, 1, 1, 2, .ii = 0.1, .addl = 140, .delay = 1}};
  ensemble problem = new_dosed_ensemble(REGIMEN(doses), (double[]){16}, 1);
  problem.y0 = new_spread(problem.y0.count, 0, 0, 2);
  set_theta(&problem, ELIMINATION, 0.1);
  set_theta(&problem, POTENCY, 1);
  set_theta(&problem, LAG, 0.206);
  ofg_context *context = new_context();
  reals y = ode_evaluate(new_ode_plan(context, dosed_spec(context, &problem)), &problem, SOLVE).y;
  assert_close(y.at[1], 183.125737436, 1e-9);
  assert_close(y.at[3], 183.125737436, 1e-9);
  assert_study_right(&problem);
}

/* Members with their own starts and records, and doses of every kind. */
static ensemble new_population(int members) {
  enum { EACH = 4 };
  const double rates[] = {0, 3, -2};
  dosing_record *doses = new_guarded(members * EACH * (int64_t)sizeof *doses);
  ensemble problem = new_ragged_ensemble(ORAL, members, 7);
  for (int k = 0, member = 0; member < members; member++)
    for (int own = 0; own < EACH; own++, k++)
      doses[k] = (dosing_record){.member = member,
                                 .time = problem.t0.at[member] + 0.6 * (own + weyl(k, 2)),
                                 .evid = k % 11 == 5 ? 4 : 1,
                                 .amt = 1 + 4 * weyl(k, 3),
                                 .cmt = 1 + (weyl(k, 5) < 0.5),
                                 .rate = rates[k % 3],
                                 .ii = 0.2 + weyl(k, 7),
                                 .addl = k % 5,
                                 .delay = 2 * weyl(k, 11)};
  ensemble dosed = new_study((regimen){doses, members * EACH});
  problem.model = dosed.model;
  problem.theta = dosed.theta;
  problem.known = dosed.known;
  return problem;
}

static void a_population_in_every_form_by_each_method(UNUSED_STATE) {
  ofg_context *context = new_context();
  ensemble problem = new_population(70);
  assert_both_methods_right(context, dosed_spec(context, &problem), &problem);
}

static void a_population_of_large_systems(UNUSED_STATE) {
  ensemble problem = new_population(runs_many_states() ? 40 : 2);
  assert_large_study_right(&problem, OFG_ODE_RK45, SOLVE);
  assert_large_study_right(&problem, OFG_ODE_RK45, LOG_LIKELIHOOD);
  if (runs_many_states()) assert_large_study_right(&problem, OFG_ODE_STIFF, SOLVE);
}

static void a_population_that_goes_to_a_gpu_in_chunks(UNUSED_STATE) {
  ofg_context *context = new_context();
  ensemble problem = new_population(40000);
  ofg_ode_spec spec = dosed_spec(context, &problem);
  spec.rtol = spec.atol = 1e-6;
  assert_ode_close(ode_evaluate(new_ode_plan(context, spec), &problem, SOLVE),
                   ode_exact(&problem, SOLVE), 1e-3);
}

static void a_late_start_loses_no_accuracy(UNUSED_STATE) {
  const double late = 1.7e9;
  const dosing_record doses[] = {{0, late, 1, 5, 1, .delay = 1},
                                 {0, late + 0.5, 1, 3, 2, .rate = -2, .ii = 1, .addl = 2}};
  ensemble problem = new_dosed_ensemble(REGIMEN(doses), (double[]){late + 1.75, late + 4}, 2);
  problem.t0.at[0] = late;
  /* The closed form needs times that a double holds. */
  set_theta(&problem, LAG, 0.25);
  set_theta(&problem, DURATION, 0.375);
  assert_study_right(&problem);
}

static void a_dose_model_may_return_less(UNUSED_STATE) {
  ofg_context *context = new_context();
  dosing_record doses[] = {{0, 0.2, 1, 5, 1, .delay = 1}, {0, 0.7, 1, 3, 2, .rate = 2}};
  ensemble problem = new_study(REGIMEN(doses));
  ofg_ode_spec spec = dosed_spec(context, &problem);
  spec.doses.model.name = "lagged";
  assert_ode_right(new_ode_plan(context, spec), &problem, LOG_LIKELIHOOD);
  spec.doses.model.name = "amount";
  doses[0].delay = 0;
  assert_ode_right(new_ode_plan(context, spec), &problem, PULLBACK);
}

static void members_may_share_doses_of_time_and_amount_alone(UNUSED_STATE) {
  const dosing_record doses[] = {{0, 0, 1, 5, 1},   {0, 1.2, 1, 3, 1}, {1, 0, 1, 5, 1},
                                 {1, 1.2, 1, 3, 1}, {2, 0, 1, 5, 1},   {2, 1.2, 1, 3, 1}};
  ensemble dosed = new_study(REGIMEN(doses));
  set_theta(&dosed, BIOAVAILABILITY, 1);
  set_theta(&dosed, POTENCY, 1);
  ode_result exact = ode_exact(&dosed, LOG_LIKELIHOOD);

  ensemble plain = dosed;
  plain.model = ORAL;
  plain.theta = new_reals(2 * dosed.members);
  for (int64_t i = 0; i < plain.theta.count; i++)
    plain.theta.at[i] = dosed.theta.at[i / 2 * DOSED_THETA + i % 2];
  ofg_context *context = new_context();
  ofg_ode_spec spec = ode_spec(context, &plain);
  spec.doses = (ofg_doses){.time = put(context, ofg_vector((double[]){0, 1.2}, 2)),
                           .amt = put(context, ofg_vector((double[]){5, 3}, 2))};
  ode_result actual = ode_evaluate(new_ode_plan(context, spec), &plain, LOG_LIKELIHOOD);
  assert_all_close(actual.value, exact.value, SOLUTION_ERROR);
  assert_all_close(actual.d_y0, exact.d_y0, SOLUTION_ERROR);
  for (int64_t member = 0; member < dosed.members; member++)
    assert_all_close(slice(actual.d_theta, 2 * member, 2),
                     slice(exact.d_theta, DOSED_THETA * member, 2), SOLUTION_ERROR);
}

/* y' = -p y^2 while t < 1.5, and twice that later: 1 / y grows in straight lines. */
static void second_order_solution(const ensemble *problem, int64_t member, double t,
                                  const double complex *y0, const double complex *theta,
                                  double complex *y) {
  const regimen *doses = problem->known;
  double complex now = 0;
  y[0] = y0[0];
  for (const dosing_record *row = doses->records; row <= doses->records + doses->count; row++) {
    bool is_end = row == doses->records + doses->count;
    if (!is_end && row->member != member) continue;
    double complex next = is_end ? t : row->time + theta[2];
    if (!is_end && creal(next) >= t) continue;
    double complex exposure = next - now;
    if (creal(next) > 1.5) exposure += next - (creal(now) > 1.5 ? now : 1.5);
    y[0] = 1 / (1 / y[0] + theta[0] * exposure) + (is_end ? 0 : theta[1] * row->amt);
    now = next;
  }
}

static void doses_into_a_nonlinear_system_with_a_switch(UNUSED_STATE) {
  const ode_model model = {
      "vector rhs(real t, vector y, vector p) { return -(t < 1.5 ? 1 : 2) * p[1] * square(y); }\n"
      "vector dose(int cmt, real amt, vector q) { return [q[1] * amt, q[2]]'; "
      "}\n" NORMAL_OBSERVATIONS,
      1, 3, second_order_solution, 2};
  const dosing_record rows[] = {
      {0, 0, 1, 5, 1}, {0, 0.1, 1, 2, 1}, {0, 2, 1, 4, 1}, {1, 1.4, 1, 9, 1}};
  const regimen doses = REGIMEN(rows);
  ensemble problem = new_regular_ensemble(model, 2, TIMES, COUNT(TIMES));
  problem.known = &doses;
  ofg_context *context = new_context();
  ofg_ode_spec spec = ode_spec(context, &problem);
  spec.doses = put_doses(context, doses, problem.members);
  spec.doses.model = (ofg_function){"dose", &(ofg_argument){.dims = {2}}, 1};
  assert_ode_right(new_ode_plan(context, spec), &problem, SOLVE);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      TEST(boluses_into_either_compartment),
      TEST(infusions_overlap_and_outlast_the_records),
      TEST(many_doses_come_and_go_during_long_infusions),
      TEST(dozens_of_infusions_run_at_once_above_short_doses),
      TEST(a_modelled_duration_sets_the_rate),
      TEST(repeats_interleave_with_each_other_and_with_later_records),
      TEST(lags_reorder_doses),
      TEST(a_lag_of_zero_still_has_a_gradient),
      TEST(resets_cancel_what_is_left_of_earlier_doses),
      TEST(rows_that_are_not_doses_are_skipped),
      TEST(events_at_one_time_follow_the_order_of_their_rows),
      TEST(a_record_sees_the_state_before_a_dose_at_its_time),
      TEST(before_records_puts_the_dose_first_but_not_its_repeats_or_a_lagged_one),
      TEST(before_records_overtakes_a_repeat_or_a_lagged_dose),
      TEST(doses_count_once_at_inexact_times),
      TEST(a_population_in_every_form_by_each_method),
      TEST(a_population_of_large_systems),
      TEST(a_population_that_goes_to_a_gpu_in_chunks),
      TEST(a_late_start_loses_no_accuracy),
      TEST(a_dose_model_may_return_less),
      TEST(members_may_share_doses_of_time_and_amount_alone),
      TEST(doses_into_a_nonlinear_system_with_a_switch),
  };
  return cmocka_run_group_tests_name("ode doses", tests, NULL, NULL);
}
