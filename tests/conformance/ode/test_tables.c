/* Forcing tables: regular or not, held or linear, shared or each member's own. */
#include <math.h>
#include <string.h>

#include "../../support/ode.h"

enum { ROWS = 12, STATES = 4 };

/* One state for each kind of table. All decay at p[1], and are driven with the gain p[2]. */
static const char FORCED[] =
    "#include offgrad_tables.stan\n"
    "vector rhs(real t, vector y, vector p, data vector knots, data vector values,\n"
    "           data real start, data vector regular) {\n"
    "  return p[2] * [offgrad_hold(t, knots, values), offgrad_linear(t, knots, values),\n"
    "                 offgrad_hold(t, start, 0.3, regular),\n"
    "                 offgrad_linear(t, start, 0.3, regular)]' - p[1] * y;\n"
    "}\n" NORMAL_OBSERVATIONS;

typedef struct tables {
  reals knots;
  reals values;
  reals start;
  reals regular;
} tables;

/* The responses to a table when held and when linear, interval by interval. */
static void respond(const double *knots, const double *values, double t0, double t,
                    double complex rate, double complex y[2]) {
  y[0] = y[1] = ramp_response(rate, t0, t, t0, knots[0], values[0], 0);
  for (int k = 0; k < ROWS && knots[k] < t; k++) {
    bool is_last = k + 1 == ROWS || !isfinite(knots[k + 1]);
    double end = is_last ? t : knots[k + 1];
    double slope = is_last ? 0 : (values[k + 1] - values[k]) / (end - knots[k]);
    y[0] += ramp_response(rate, t0, t, knots[k], end, values[k], 0);
    y[1] += ramp_response(rate, t0, t, knots[k], end, values[k], slope);
  }
}

static void forced_solution(const ensemble *problem, int64_t member, double t,
                            const double complex *y0, const double complex *p, double complex *y) {
  const tables *known = problem->known;
  double t0 = problem->t0.at[member], grid[ROWS];
  for (int k = 0; k < ROWS; k++) grid[k] = known->start.at[member] + 0.3 * k;
  respond(known->knots.at + member * ROWS, known->values.at + member * ROWS, t0, t, p[0], y);
  respond(grid, known->regular.at + member * ROWS, t0, t, p[0], y + 2);
  for (int i = 0; i < STATES; i++) y[i] = p[1] * y[i] + y0[i] * cexp(-p[0] * (t - t0));
}

static const ode_model MODEL = {FORCED, STATES, 2, forced_solution};

/* Tables that start between -1 and 1, and last about 3. */
static tables *add_tables(ensemble *problem) {
  int64_t members = problem->members;
  tables *known = new_guarded(sizeof *known);
  *known =
      (tables){new_spread(members * ROWS, 0.01, 0.5, 23), new_spread(members * ROWS, -3, 5, 29),
               new_spread(members, -1, 1, 31), new_spread(members * ROWS, -3, 5, 37)};
  for (int64_t i = 0; i < known->knots.count; i++)
    known->knots.at[i] += i % ROWS ? known->knots.at[i - 1] : known->start.at[i / ROWS];
  problem->known = known;
  return known;
}

static ofg_ode_spec forced_spec(ofg_context *context, const ensemble *problem, int64_t scope) {
  const tables *known = problem->known;
  const reals columns[] = {known->knots, known->values, known->start, known->regular};
  ofg_ode_spec spec = ode_spec(context, problem);
  for (int k = 0; k < COUNT(columns); k++) {
    ofg_array items = ofg_items(columns[k].at, columns[k].count / problem->members,
                                scope == OFG_SHARED ? 1 : problem->members);
    add_argument(&spec.rhs, (ofg_argument){put(context, items), scope});
  }
  return spec;
}

static void assert_tables_right(const ensemble *problem) {
  ofg_context *context = new_context();
  assert_both_methods_right(context, forced_spec(context, problem, OFG_PER_MEMBER), problem);
}

static void each_member_has_its_own_tables_and_may_run_past_both_ends(UNUSED_STATE) {
  ensemble problem = new_ragged_ensemble(MODEL, 40, 14);
  add_tables(&problem);
  assert_tables_right(&problem);
}

static void members_may_share_tables(UNUSED_STATE) {
  ensemble problem = new_ragged_ensemble(MODEL, 9, 14);
  tables *known = add_tables(&problem);
  repeat_first_item(known->knots, ROWS);
  repeat_first_item(known->values, ROWS);
  repeat_first_item(known->start, 1);
  repeat_first_item(known->regular, ROWS);
  ofg_context *context = new_context();
  ofg_plan *plan = new_ode_plan(context, forced_spec(context, &problem, OFG_SHARED));
  assert_ode_right(plan, &problem, LOG_LIKELIHOOD);
}

static void short_tables_are_padded(UNUSED_STATE) {
  ensemble problem = new_regular_ensemble(MODEL, ROWS - 1, (double[]){1, 2, 5}, 3);
  tables *known = add_tables(&problem);
  for (int member = 0; member < problem.members; member++)
    for (int k = member + 1; k < ROWS; k++) {
      known->knots.at[member * ROWS + k] = member % 2 ? NAN : INFINITY;
      known->values.at[member * ROWS + k] = member % 3 ? NAN : 1e300;
    }
  assert_tables_right(&problem);
}

static void knots_may_repeat_or_fall_on_the_start_and_on_records(UNUSED_STATE) {
  const double knots[ROWS] = {0, 0, 0.5, 0.5, 0.5, 1, 1.5, 1.5, 1.5 + 1e-12, 2, 3, 3};
  ensemble problem = new_regular_ensemble(MODEL, 2, (double[]){0, 0.5, 0.6, 0.9, 1.5, 3}, 6);
  tables *known = add_tables(&problem);
  memcpy(known->knots.at, knots, sizeof knots);
  known->start.at[0] = 0;
  assert_tables_right(&problem);
}

static void tables_long_after_the_epoch(UNUSED_STATE) {
  const double late = 1.7e9;
  ensemble problem = new_regular_ensemble(MODEL, 2, (double[]){late + 1.5, late + 5}, 2);
  tables *known = add_tables(&problem);
  for (int i = 0; i < 2 * ROWS; i++) known->knots.at[i] += late;
  for (int member = 0; member < 2; member++) {
    problem.t0.at[member] = late;
    known->start.at[member] += late;
  }
  ofg_context *context = new_context();
  ofg_ode_spec spec = forced_spec(context, &problem, OFG_PER_MEMBER);
  /* Doubles are 2.4e-7 apart here, which the right-hand side sees as noise. */
  spec.rtol = spec.atol = 1e-6;
  for (spec.method = OFG_ODE_RK45; spec.method <= OFG_ODE_STIFF; spec.method++)
    assert_every_form_right(new_ode_plan(context, spec), &problem, 2e-4);
}

/* Without decay the solution is a polynomial between knots, which a step that crosses none gets
 * right at any tolerance. */
static void no_step_crosses_a_knot(UNUSED_STATE) {
  ensemble problem = new_regular_ensemble(MODEL, 8, (double[]){1.7, 50}, 2);
  add_tables(&problem);
  for (int member = 0; member < problem.members; member++) problem.theta.at[2 * member] = 0;
  ofg_context *context = new_context();
  ofg_ode_spec spec = forced_spec(context, &problem, OFG_PER_MEMBER);
  spec.rtol = spec.atol = 1e-2;
  for (spec.method = OFG_ODE_RK45; spec.method <= OFG_ODE_STIFF; spec.method++)
    assert_all_close(ode_evaluate(new_ode_plan(context, spec), &problem, SOLVE).y,
                     ode_exact(&problem, SOLVE).y, 1e-11);
}

static void rows_that_are_never_reached_may_be_nan(UNUSED_STATE) {
  /* y' = p u(t), where u is 1 up to the last record, and the row after that is NaN. */
  ensemble problem = new_regular_ensemble(MODEL, 1, (double[]){1}, 1);
  tables *known = add_tables(&problem);
  problem.theta.at[0] = known->start.at[0] = 0;
  for (int k = 0; k < ROWS; k++) {
    known->knots.at[k] = 0.25 * k;
    known->values.at[k] = known->regular.at[k] = k <= 4 ? 1 : NAN;
  }
  ofg_context *context = new_context();
  ofg_ode_spec spec = forced_spec(context, &problem, OFG_PER_MEMBER);
  for (spec.method = OFG_ODE_RK45; spec.method <= OFG_ODE_STIFF; spec.method++) {
    reals d_theta = ode_evaluate(new_ode_plan(context, spec), &problem, SOLVE).d_theta;
    assert_all_close(slice(d_theta, STATES, STATES), new_spread(STATES, 1, 1, 2), 1e-12);
  }
  assert_tables_right(&problem);
}

static void a_nan_row_that_is_reached_rejects_its_member(UNUSED_STATE) {
  ofg_context *context = new_context();
  for (int is_regular = 0; is_regular < 2; is_regular++) {
    ensemble problem = new_regular_ensemble(MODEL, 3, (double[]){0.1, 6}, 2);
    tables *known = add_tables(&problem);
    (is_regular ? known->regular : known->values).at[ROWS + 8] = NAN;
    ofg_ode_spec spec = forced_spec(context, &problem, OFG_PER_MEMBER);
    for (spec.method = OFG_ODE_RK45; spec.method <= OFG_ODE_STIFF; spec.method++) {
      ode_evaluation *evaluation = new_ode_evaluation(&problem, LOG_LIKELIHOOD);
      assert_fails(ode_run(new_ode_plan(context, spec), evaluation), OFG_REJECT_DOMAIN, "member 2",
                   "row 9");
      assert_only_this_member_failed(&problem, evaluation, 1, OFG_REJECT_DOMAIN);
    }
  }
}

static void unsorted_knots_are_refused(UNUSED_STATE) {
  ofg_context *context = new_context();
  ensemble problem = new_regular_ensemble(MODEL, 3, (double[]){0.1, 6}, 2);
  tables *known = add_tables(&problem);
  known->knots.at[ROWS + 8] = known->knots.at[ROWS + 7] - 1e-3;
  ofg_ode_spec spec = forced_spec(context, &problem, OFG_PER_MEMBER);
  ofg_plan *plan = NULL;
  ofg_status status = ofg_ode_create(context, &spec, &plan);
  if (status == OFG_OK) status = ode_run(keep_plan(plan), new_ode_evaluation(&problem, SOLVE));
  assert_true(ofg_is_fatal(status));
  assert_fails(status, status, "member 2", "knots", "9");
}

static void a_second_plan_finds_its_tables_in_the_cache(UNUSED_STATE) {
  ofg_context *context = new_context();
  ensemble problem = new_ragged_ensemble(MODEL, 9, 5);
  add_tables(&problem);
  int64_t copied[2];
  for (int k = 0; k < 2; k++) {
    ofg_plan *plan = new_ode_plan(context, forced_spec(context, &problem, OFG_PER_MEMBER));
    assert_ode_right(plan, &problem, LOG_LIKELIHOOD);
    copied[k] = counter(context, "data_bytes_copied") + counter(context, "data_bytes_uploaded");
  }
  assert_in_range(copied[1] - copied[0], 0, problem.members * ROWS * (int64_t)sizeof(double) - 1);
}

/* A wall that follows the weather, and a room that an algebraic equation ties to the wall */

enum { HOURS = 720 };

static void assert_building_right(int64_t method) {
  const ode_model model = {"#include offgrad_tables.stan\n"
                           "vector rhs(real t, vector y, vector p, data vector outdoors) {\n"
                           "  return [(offgrad_linear(t, 0, 3600, outdoors) - y[1]) / p[1],\n"
                           "          5 * (y[1] - y[2])]';\n"
                           "}\n",
                           2, 1};
  double times[HOURS];
  for (int hour = 0; hour < HOURS; hour++) times[hour] = 3600.0 * (hour + 1);
  ensemble problem = new_regular_ensemble(model, 3, times, HOURS);
  problem.theta = (reals){(double[]){2, 1000, 2e5}, 3};
  reals outdoors = new_spread(3 * (HOURS + 1), 5, 15, 3);
  ofg_context *context = new_context();
  ofg_ode_spec spec = ode_spec(context, &problem);
  spec.rtol = spec.atol = 1e-8;
  spec.mass = put(context, ofg_vector((double[]){1, 0}, 2));
  spec.method = method;
  add_argument(&spec.rhs,
               (ofg_argument){put(context, ofg_items(outdoors.at, HOURS + 1, 3)), OFG_PER_MEMBER});
  ode_result result = ode_evaluate(new_ode_plan(context, spec), &problem, SOLVE);

  for (int member = 0; member < 3; member++) {
    double time_constant = problem.theta.at[member];
    double complex rate = 1.0 / CMPLX(time_constant, COMPLEX_STEP),
                   wall = problem.y0.at[2 * member];
    for (int hour = 0; hour < HOURS; hour++) {
      const double *u = outdoors.at + member * (HOURS + 1) + hour;
      wall = wall * cexp(-3600 * rate) +
             rate * ramp_response(rate, 0, 3600, 0, 3600, u[0], (u[1] - u[0]) / 3600);
      for (int i = 2 * (member * HOURS + hour), end = i + 2; i < end; i++) {
        assert_close(result.y.at[i], creal(wall), 1e-6);
        assert_close(time_constant * result.d_theta.at[i],
                     time_constant * cimag(wall) / COMPLEX_STEP, 1e-5);
      }
    }
  }
}

static void a_building_for_thirty_days(UNUSED_STATE) {
  assert_building_right(OFG_ODE_STIFF);
  assert_building_right(OFG_ODE_AUTO);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      TEST(each_member_has_its_own_tables_and_may_run_past_both_ends),
      TEST(members_may_share_tables),
      TEST(short_tables_are_padded),
      TEST(knots_may_repeat_or_fall_on_the_start_and_on_records),
      TEST(tables_long_after_the_epoch),
      TEST(no_step_crosses_a_knot),
      TEST(rows_that_are_never_reached_may_be_nan),
      TEST(a_nan_row_that_is_reached_rejects_its_member),
      TEST(unsorted_knots_are_refused),
      TEST(a_second_plan_finds_its_tables_in_the_cache),
      TEST(a_building_for_thirty_days),
  };
  return cmocka_run_group_tests_name("ode tables", tests, NULL, NULL);
}
