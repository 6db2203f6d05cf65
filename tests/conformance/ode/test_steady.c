/* Steady states, against geometric series and long simulations. Every gradient is checked. */
#include <math.h>

#include "../../support/ode_doses.h"
#include "../../support/ode_reference.h"

static const double TIMES[] = {0, 0.5, 1, 1, 2, 2.75, 4, 6};

static ofg_plan *plan_by(int64_t method, const ensemble *problem) {
  ofg_context *context = new_context();
  ofg_ode_spec spec = dosed_spec(context, problem);
  spec.method = method;
  return new_ode_plan(context, spec);
}

/* The lags are from 0.2 to 1.2 times `delay`, and so are the modelled durations. */
static const dosing_record REGIMENS[] = {
    {0, 0, 1, 5, 1, .ii = 1.5, .addl = 2, .ss = 1},
    {1, 1, 1, 2, 2, .rate = 4, .ii = 2.5, .ss = 1},
    /* Lags and infusions that outlast several intervals. */
    {2, 0.5, 1, 3, 1, .ii = 0.35, .addl = 3, .ss = 1, .delay = 2},
    {3, 0, 1, 6, 1, .rate = 1, .ii = 0.3, .addl = 9, .ss = 1, .delay = 1},
    {4, 0, 1, 1, 2, .rate = -2, .ii = 0.15, .ss = 1},
    /* A morning and an evening dose, added during an infusion. */
    {5, 0, 1, 4, 1, .rate = 0.5, .ii = 2, .addl = 5, .ss = 1},
    {5, 0.8, 1, 2, 2, .ii = 2, .addl = 5, .ss = 2, .delay = 3},
    /* A second steady state cancels the repeats and the infusions before it. */
    {6, 0.1, 1, 9, 2, .rate = 1, .ii = 0.4, .addl = 20},
    {6, 2, 1, 1, 1, .ii = 1.25, .addl = 1, .ss = 1},
    /* Constant infusions. */
    {7, 0, 1, 0, 1, .rate = 3, .ss = 1},
    {7, 2.75, 1, 0, 2, .rate = 2, .ss = 2},
    {8, 6, 1, 0, 2, .rate = 2, .ss = 1}};

static void every_kind_of_regimen_by_each_method(UNUSED_STATE) {
  const ensemble problem = new_dosed_ensemble(REGIMEN(REGIMENS), TIMES, COUNT(TIMES));
  assert_ode_close(ode_evaluate(plan_by(OFG_ODE_AUTO, &problem), &problem, SOLVE),
                   ode_exact(&problem, SOLVE), 1e-10);
  assert_ode_right(plan_by(OFG_ODE_RK45, &problem), &problem, SOLVE);
  assert_ode_right(plan_by(OFG_ODE_STIFF, &problem), &problem, LOG_LIKELIHOOD);
}

static void half_lives_from_a_hundredth_to_a_thousand_intervals(UNUSED_STATE) {
  enum { LIVES = 11, KINDS = 3 };
  dosing_record doses[LIVES * KINDS];
  for (int member = 0; member < COUNT(doses); member++)
    doses[member] = (dosing_record){member,  0,       1,
                                    5,       1,       .rate = member % KINDS == 1 ? -2 : 0,
                                    .ii = 2, .ss = 1, .delay = member % KINDS == 2};
  const ensemble problem = new_dosed_ensemble(REGIMEN(doses), TIMES, 5);
  for (int member = 0; member < COUNT(doses); member++) {
    const int life = member / KINDS;
    double *theta = &problem.theta.at[member * DOSED_THETA];
    theta[ELIMINATION] = log(2) / (2 * 0.01 * pow(10, life / 2.0));
    theta[ABSORPTION] = 3 * theta[ELIMINATION] + 1;
  }
  const ode_result found = ode_evaluate(plan_by(OFG_ODE_AUTO, &problem), &problem, SOLVE);
  const ode_result exact = ode_exact(&problem, SOLVE);
  assert_ode_close(found, exact, 1e-9);
  for (int64_t i = 0; i < exact.y.count; i++) assert_close(found.y.at[i] / exact.y.at[i], 1, 1e-9);
}

/* Saturable elimination, with an AUC and a total that the system conserves. theta has the rate of
 * absorption, Vmax, Km, and a rate at which the drug moves the conserved amount between two pools.
 * The rest of it only makes a member have several parts. */

enum { SATURABLE_STATES = 5, SATURABLE_THETA = 16, PERIODS = 120 };
static const double AMOUNT = 4;

static void saturable_slope(const double complex *y, const double complex *p,
                            double complex *slope) {
  slope[0] = -p[0] * y[0];
  slope[1] = p[0] * y[0] - p[1] * y[1] / (p[2] + y[1]);
  slope[2] = y[1];
  slope[3] = y[4] - p[3] * y[1] * y[3];
  slope[4] = -slope[3];
}

static void long_simulation(const ensemble *problem, int64_t member, double t,
                            const double complex *y0, const double complex *theta,
                            double complex *y) {
  (void)problem, (void)member;
  for (int i = 0; i < SATURABLE_STATES; i++) y[i] = y0[i];
  for (int period = 0; period <= PERIODS; period++) {
    y[2] = y0[2];
    y[0] += AMOUNT;
    reference_solve(saturable_slope, SATURABLE_STATES, theta, period < PERIODS ? 1 : t, 1e-3, y);
  }
}

static ensemble saturable(ofg_context *context, int64_t members, ofg_ode_spec *spec) {
  static const ode_model model = {
      "vector rhs(real t, vector y, vector p) {\n"
      "  real freed = y[5] - p[4] * y[2] * y[4];\n"
      "  return [-p[1] * y[1], p[1] * y[1] - p[2] * y[2] / (p[3] + y[2]), y[2], freed, -freed]';\n"
      "}\n",
      SATURABLE_STATES, SATURABLE_THETA, long_simulation};
  static const dosing_record dose[] = {{0, 0, 1, 4, 1, .ii = 1, .ss = 1}};
  const ensemble problem = new_regular_ensemble(model, members, (const double[]){0.7}, 1);
  for (int member = 0; member < members; member++)
    problem.theta.at[SATURABLE_THETA * member + 1] = AMOUNT * (member ? 1.25 : 3);
  *spec = ode_spec(context, &problem);
  spec->doses = put_doses(context, REGIMEN(dose), 1);
  spec->doses.counts = NULL;
  spec->method = OFG_ODE_AUTO;
  spec->rtol = 1e-9;
  spec->atol = 0;
  return problem;
}

static void saturable_elimination_matches_a_long_simulation(UNUSED_STATE) {
  ofg_context *context = new_context();
  ofg_ode_spec spec;
  const ensemble problem = saturable(context, 2, &spec);
  assert_ode_close(ode_evaluate(new_ode_plan(context, spec), &problem, SOLVE),
                   ode_exact(&problem, SOLVE), 1e-6);
}

static void a_system_with_no_steady_state_is_a_reject_that_says_so(UNUSED_STATE) {
  ofg_context *context = new_context();
  ofg_ode_spec spec;
  const ensemble overloaded = saturable(context, 2, &spec);
  overloaded.theta.at[SATURABLE_THETA + 1] = 0.9 * AMOUNT;
  overloaded.theta.at[SATURABLE_THETA + 3] = 0;
  ode_evaluation *e = new_ode_evaluation(&overloaded, SOLVE);
  assert_fails(ode_run(new_ode_plan(context, spec), e), OFG_REJECT_DOMAIN, "member 2",
               "dosing record 1", "no steady state", "state 2");
  assert_int_equal(e->status[0], OFG_OK);

  const ensemble problem = new_dosed_ensemble(REGIMEN(REGIMENS), TIMES, COUNT(TIMES));
  ofg_plan *plan = plan_by(OFG_ODE_AUTO, &problem);
  for (int member = 0; member < 8; member += 7)
    for (int growth = 0; growth < 3; growth++) {
      double *rate = &problem.theta.at[member * DOSED_THETA + ELIMINATION];
      const double kept = *rate;
      *rate = growth ? -pow(1e3, growth - 2) : 0;
      e = new_ode_evaluation(&problem, SOLVE);
      assert_fails(ode_run(plan, e), OFG_REJECT_DOMAIN, "no steady state");
      *rate = kept;
      assert_only_this_member_failed(&problem, e, member, OFG_REJECT_DOMAIN);
    }
}

/* One compartment, whose rate is theta times a covariate that has knots at 1 and 3. Unit doses come
 * every 4, and have reached their steady state at time 1. */
static void with_covariate(const ensemble *problem, int64_t member, double t,
                           const double complex *y0, const double complex *theta,
                           double complex *y) {
  (void)member, (void)y0;
  const double *after = problem->known; /* the covariate before and after 3 */
  const double complex left = cexp(-4 * 2 * theta[0]);
  y[0] = (t > 1 ? 1 : left) / (1 - left) *
         cexp(-theta[0] * (after[0] * (fmin(t, 3) - 1) + after[1] * fmax(t - 3, 0)));
}

static ofg_ode_spec covariate_spec(ofg_context *context, const char *source, const double *after,
                                   ensemble *problem) {
  static const dosing_record dose[] = {{0, 1, 1, 1, 1, .ii = 4, .ss = 1}};
  *problem = new_regular_ensemble((ode_model){source, 1, 1, with_covariate}, 1,
                                  (const double[]){1, 2, 3.5}, 3);
  problem->known = after;
  ofg_ode_spec spec = ode_spec(context, problem);
  spec.doses = put_doses(context, REGIMEN(dose), 1);
  return spec;
}

#define DECAY_AT(rate)                                                                             \
  "#include offgrad_tables.stan\n"                                                                 \
  "vector rhs(real t, vector y, vector p) { return -p[1] * (" rate ") * y; }"

static void tables_have_the_value_of_the_rows_own_time(UNUSED_STATE) {
  ofg_context *context = new_context();
  ensemble problem;
  ofg_ode_spec spec = covariate_spec(context, DECAY_AT("offgrad_hold(t, [0, 1, 3]', [7, 2, 0.5]')"),
                                     (const double[]){2, 0.5}, &problem);
  assert_ode_right(new_ode_plan(context, spec), &problem, SOLVE);
  spec = covariate_spec(context, DECAY_AT("offgrad_hold_back(t, -1, 2, [7, 2, 0.5, 0.25]')"),
                        (const double[]){0.5, 0.25}, &problem);
  spec.method = OFG_ODE_AUTO;
  assert_ode_right(new_ode_plan(context, spec), &problem, SOLVE);
  spec = covariate_spec(context, DECAY_AT("1 + (fmod(t, 4) < 1)"), NULL, &problem);
  assert_fails(ode_create_status(context, spec), OFG_ERROR_UNSUPPORTED, "steady state", "fmod");
}

int main(void) {
  const struct CMUnitTest tests[] = {
      TEST(every_kind_of_regimen_by_each_method),
      TEST(half_lives_from_a_hundredth_to_a_thousand_intervals),
      TEST(saturable_elimination_matches_a_long_simulation),
      TEST(a_system_with_no_steady_state_is_a_reject_that_says_so),
      TEST(tables_have_the_value_of_the_rows_own_time),
  };
  return cmocka_run_group_tests_name("ode steady states", tests, NULL, NULL);
}
