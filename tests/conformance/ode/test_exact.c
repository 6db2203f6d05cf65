/* Linear systems, which the method auto solves exactly. Other programs run their own linear cases
 * by that method too. */
#include <math.h>
#include <stdio.h>

#include "../../support/ode_doses.h"

static ofg_ode_spec by_auto(ofg_ode_spec spec) {
  spec.method = OFG_ODE_AUTO;
  spec.rtol = 1e-2; /* which must not matter */
  spec.atol = 1;
  return spec;
}

static ode_evaluation *solve_exactly(ofg_context *context, ofg_ode_spec spec,
                                     const ensemble *problem, ode_form form) {
  ofg_plan *plan = new_ode_plan(context, by_auto(spec));
  assert_true(ofg_ode_is_exact(plan));
  ode_evaluation *e = new_ode_evaluation(problem, form);
  assert_ok(ode_run(plan, e));
  return e;
}

static void assert_same_digits(reals found, reals exact, double tolerance) {
  for (int64_t i = 0; i < exact.count; i++) {
    assert_true(found.at[i] >= 0);
    if (exact.at[i] > 1e-290) assert_close(found.at[i] / exact.at[i], 1, tolerance);
  }
}

/* (1 - exp(-x)) / x */
static double complex mean_decay(double complex x) {
  if (cabs(x) > 0.5) return (1 - cexp(-x)) / x;
  double complex sum = 1;
  for (int k = 20; k > 1; k--) sum = 1 - x * sum / k;
  return sum;
}

static void absorption(const ensemble *problem, int64_t member, double t, const double complex *y0,
                       const double complex *theta, double complex *y) {
  (void)problem, (void)member;
  const bool is_faster = creal(theta[0]) > creal(theta[1]);
  const double complex slow = theta[is_faster], fast = theta[!is_faster];
  y[0] = y0[0] * cexp(-theta[0] * t);
  y[1] = y0[1] * cexp(-theta[1] * t) +
         y0[0] * theta[0] * t * cexp(-slow * t) * mean_decay((fast - slow) * t);
}

static void amounts_keep_their_digits_at_equal_zero_and_extreme_rates(UNUSED_STATE) {
  static const double rates[][2] = {{1, 1},   {2, 2 + 1e-9}, {0, 1},    {1, 0},
                                    {0, 0},   {50, 0.1},     {0.1, 60}, {1e13, 1e-3},
                                    {30, 30}, {1e-12, 1e-9}};
  ode_model model = ORAL;
  model.solution = absorption;
  const ensemble problem = new_regular_ensemble(
      model, COUNT(rates), (const double[]){1e-9, 0.01, 0.3, 0.6, 0.9, 1.2, 4.7, 10}, 8);
  for (int i = 0; i < 2 * COUNT(rates); i++) problem.theta.at[i] = rates[i / 2][i % 2];
  for (int member = 0; member < COUNT(rates); member++) problem.y0.at[2 * member + 1] = 0;
  ofg_context *context = new_context();
  const ode_evaluation *e = solve_exactly(context, ode_spec(context, &problem), &problem, SOLVE);
  const ode_result exact = ode_exact(&problem, SOLVE);
  assert_ode_close(e->result, exact, 1e-12);
  assert_same_digits(e->result.y, exact.y, 1e-12);
}

/* Transit through compartments of one rate, from any start, is a sum of Poisson's terms. */
static void transit(const ensemble *problem, int64_t member, double t, const double complex *y0,
                    const double complex *theta, double complex *y) {
  (void)member;
  for (int i = 0; i < problem->model.states; i++) {
    double complex term = cexp(-theta[0] * t);
    y[i] = 0;
    for (int j = i; j >= 0; term *= theta[0] * t / (i - --j)) y[i] += y0[j] * term;
  }
}

static ensemble new_transit(int states) {
  static const char source[] = "vector rhs(real t, vector y, vector k) {\n"
                               "  return k[1] * (append_row(0, y[:size(y) - 1]) - y); }";
  const ensemble problem = new_regular_ensemble((ode_model){source, states, 1, transit}, 3,
                                                (const double[]){1e-3, 1, 2, 3, 100, 400}, 6);
  for (int i = 0; i < problem.y0.count; i++) problem.y0.at[i] = i % states == 0;
  return problem;
}

static void the_end_of_the_longest_chain_keeps_its_digits(UNUSED_STATE) {
  ofg_context *context = new_context();
  const ensemble problem = new_transit(24);
  const ode_evaluation *e = solve_exactly(context, ode_spec(context, &problem), &problem, SOLVE);
  const ode_result exact = ode_exact(&problem, SOLVE);
  assert_ode_close(e->result, exact, 1e-12);
  assert_same_digits(e->result.y, exact.y, 1e-12);
  const ensemble longer = new_transit(25);
  assert_false(ofg_ode_is_exact(new_ode_plan(context, by_auto(ode_spec(context, &longer)))));
}

/* y'' = -w² y + a t */
static void driven_spring(const ensemble *problem, int64_t member, double t,
                          const double complex *y0, const double complex *theta,
                          double complex *y) {
  const double t0 = problem->t0.at[member];
  const double complex w = 20 * theta[0], drift = theta[1] / (w * w);
  const double complex away = y0[0] - drift * t0, speed = y0[1] - drift;
  y[0] = drift * t + away * ccos(w * (t - t0)) + speed / w * csin(w * (t - t0));
  y[1] = drift - away * w * csin(w * (t - t0)) + speed * ccos(w * (t - t0));
}

static void an_oscillation_with_a_ramp_in_every_form(UNUSED_STATE) {
  const ode_model model = {
      "vector rhs(real t, vector y, vector p) {\n"
      "  return [y[2], p[2] * t - square(20 * p[1]) * y[1]]'; }\n" NORMAL_OBSERVATIONS,
      2, 2, driven_spring};
  const ensemble problem = new_ragged_ensemble(model, 70, 9);
  ofg_context *context = new_context();
  for (ode_form form = 0; form < FORM_COUNT; form++)
    assert_ode_close(solve_exactly(context, ode_spec(context, &problem), &problem, form)->result,
                     ode_exact(&problem, form), 1e-10);
}

static void only_what_is_linear_between_stops_is_exact(UNUSED_STATE) {
  static const struct {
    const char *body;
    bool is_linear;
  } cases[] = {{"return (t < p[2] ? -p[1] : floor(t)) * y / p[2] + abs(t - 1);", true},
               {"if (p[1] < 0) reject(\"negative\"); return -exp(p[1]) * y;", true},
               {"vector[2] s = y; for (i in 1:100) s += p[1] * y; return s;", true},
               {"return -t * y;", false},
               {"return sin(t) - y;", false},
               {"return -y .* reverse(y);", false},
               {"return -fmax(y, 0);", false},
               {"return y[1] == 0 ? p : -y;", false},
               {"return -floor(y);", false},
               {"if (y[1] < 0) reject(\"negative\"); return -y;", false}};
  ofg_context *context = new_context();
  for (int i = 0; i < COUNT(cases); i++) {
    char source[200];
    snprintf(source, sizeof source, "vector rhs(real t, vector y, vector p) { %s }", cases[i].body);
    const ensemble problem = new_ragged_ensemble((ode_model){source, 2, 2}, 1, 2);
    const ofg_ode_spec spec = ode_spec(context, &problem);
    assert_false(ofg_ode_is_exact(new_ode_plan(context, spec)));
    if (ofg_ode_is_exact(new_ode_plan(context, by_auto(spec))) != cases[i].is_linear)
      fail_msg("%s", source);
  }
}

static void thousands_of_repeats_take_few_steps(UNUSED_STATE) {
  const dosing_record doses[] = {
      {0, 0, 1, 0.01, 1, .ii = 0.001, .addl = 5000},
      {1, 0.01, 1, 0.01, 2, .rate = 40, .ii = 0.002, .addl = 2000, .delay = 1e-3},
      /* Infusions that overlap, and a lag that outlasts several intervals. */
      {2, 0, 1, 0.01, 1, .rate = 0.3, .ii = 0.003, .addl = 1500, .delay = 0.02},
      {3, 0, 1, 0.02, 1, .ii = 0.004, .addl = 2000},
      {3, 0.001, 1, 0.01, 2, .rate = 9, .ii = 0.004, .addl = 700},
      {3, 3.3, 1, 1, 2}};
  const ensemble problem =
      new_dosed_ensemble(REGIMEN(doses), (const double[]){0.50005, 2.00005, 2.00015, 6}, 4);
  ofg_context *context = new_context();
  const ode_evaluation *e = solve_exactly(context, dosed_spec(context, &problem), &problem, SOLVE);
  assert_ode_close(e->result, ode_exact(&problem, SOLVE), 1e-9);
  for (int member = 0; member < problem.members; member++)
    assert_in_range(e->accepted_steps[member], 4, 100);
}

static void thousands_of_rows_run_at_once_and_end_in_no_order(UNUSED_STATE) {
  enum { ROWS = 3000 };
  dosing_record *doses = new_guarded(ROWS * sizeof *doses);
  for (int k = 0; k < ROWS; k++)
    doses[k] = (dosing_record){0,
                               1e-4 * k,
                               1,
                               1e-3 * (1 + 3 * weyl(k, 2)),
                               1 + k % 2,
                               .rate = k == 2000 ? 1e7 : 1e-3,
                               .delay = weyl(k, 3)};
  const ensemble problem =
      new_dosed_ensemble((regimen){doses, ROWS}, (const double[]){0.7, 2, 4, 9}, 4);
  ofg_context *context = new_context();
  const ode_evaluation *e = solve_exactly(context, dosed_spec(context, &problem), &problem, SOLVE);
  assert_ode_close(e->result, ode_exact(&problem, SOLVE), 1e-7);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      TEST(amounts_keep_their_digits_at_equal_zero_and_extreme_rates),
      TEST(the_end_of_the_longest_chain_keeps_its_digits),
      TEST(an_oscillation_with_a_ramp_in_every_form),
      TEST(only_what_is_linear_between_stops_is_exact),
      TEST(thousands_of_repeats_take_few_steps),
      TEST(thousands_of_rows_run_at_once_and_end_in_no_order),
  };
  return cmocka_run_group_tests_name("ode exact", tests, NULL, NULL);
}
