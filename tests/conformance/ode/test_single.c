/* Single precision: states are floats, and time stays exact. */
#include <math.h>

#include "../../support/ode_doses.h"

#define SINGLE_ERROR 2e-4

static ofg_ode_spec in_single(ofg_ode_spec spec) {
  spec.precision = OFG_FLOAT32;
  spec.rtol = spec.atol = 1e-6;
  return spec;
}

static void assert_single_right(ofg_plan *plan, const ensemble *problem, ode_form form) {
  assert_ode_close(ode_evaluate(plan, problem, form), ode_exact(problem, form), SINGLE_ERROR);
}

static void every_form_matches_the_closed_form(UNUSED_STATE) {
  ofg_context *context = new_context();
  ensemble problem = new_ragged_ensemble(ORAL, 70, 6);
  ofg_plan *plan = new_ode_plan(context, in_single(ode_spec(context, &problem)));
  assert_every_form_right(plan, &problem, SINGLE_ERROR);
  reals y = ode_evaluate(plan, &problem, SOLVE).y;
  for (int64_t i = 0; i < y.count; i++) assert_true(y.at[i] == (float)y.at[i]);
}

static void the_stiff_method_with_and_without_a_constraint(UNUSED_STATE) {
  ofg_context *context = new_context();
  ensemble problem = new_ragged_ensemble(ORAL, 20, 6);
  for (int member = 0; member < 20; member++) problem.theta.at[2 * member] *= pow(10, member % 5);
  ofg_ode_spec spec = in_single(ode_spec(context, &problem));
  spec.method = OFG_ODE_STIFF;
  assert_single_right(new_ode_plan(context, spec), &problem, LOG_LIKELIHOOD);

  /* y' = -y and 0 = z - y^2, from (1, 0). */
  const ode_model model = {
      "vector rhs(real t, vector y, vector p) { return [-p[1] * y[1], y[2] - y[1] ^ 2]'; }", 2, 1};
  problem = new_regular_ensemble(model, 1, (double[]){1}, 1);
  problem.y0.at = (double[]){1, 0};
  problem.theta.at[0] = 1;
  spec = in_single(ode_spec(context, &problem));
  spec.mass = put(context, ofg_vector((double[]){1, 0}, 2));
  spec.method = OFG_ODE_AUTO;
  ode_result result = ode_evaluate(new_ode_plan(context, spec), &problem, SOLVE);
  assert_close(result.y.at[1], exp(-2), 1e-5);
  assert_close(result.d_theta.at[1], -2 * exp(-2), 1e-5);
}

static float *as_floats(ofg_array *array) {
  float *floats = new_guarded(array->size * array->count * (int64_t)sizeof *floats);
  for (int64_t i = 0; i < array->size * array->count; i++)
    floats[i] = (float)((const double *)array->data)[i];
  array->data = floats;
  array->type = OFG_FLOAT32;
  return floats;
}

static void arrays_may_be_floats(UNUSED_STATE) {
  ofg_context *context = new_context();
  ensemble problem = new_ragged_ensemble(ORAL, 70, 6);
  ode_evaluation *evaluation = new_ode_evaluation(&problem, SOLVE);
  as_floats(&evaluation->call.y0.value);
  as_floats(&evaluation->parameters[0].value);
  const float *y = as_floats(&evaluation->call.y);
  const float *d_theta = as_floats(&evaluation->parameters[0].derivative);
  assert_ok(ode_run(new_ode_plan(context, in_single(ode_spec(context, &problem))), evaluation));
  ode_result result = evaluation->result;
  for (int64_t i = 0; i < result.y.count; i++) result.y.at[i] = y[i];
  for (int64_t i = 0; i < result.d_theta.count; i++) result.d_theta.at[i] = d_theta[i];
  assert_ode_close(result, ode_exact(&problem, SOLVE), SINGLE_ERROR);
}

/* A clock, a pulse at a parameter's time, and a wave in the time since then. */
static void clock_solution(const ensemble *problem, int64_t member, double t,
                           const double complex *y0, const double complex *p, double complex *y) {
  double t0 = problem->t0.at[member];
  y[0] = y0[0] + (t - t0);
  y[1] = y0[1] + ramp_response(0, t0, t, p[0], p[0] + 0.25, 4, 0);
  y[2] = y0[2] + csin(t - p[0]) - csin(t0 - p[0]);
}

static void time_stays_exact(UNUSED_STATE) {
  const ode_model model = {"vector rhs(real t, vector y, vector p) {\n"
                           "  return [1, t > p[1] && t < p[1] + 0.25 ? 4 : 0, cos(t - p[1])]';\n"
                           "}\n",
                           3, 1, clock_solution};
  /* Floats are 128 apart at the last of these starts. */
  const double starts[] = {0, 86400, 1.7e9};
  double times[10];
  for (int k = 0; k < COUNT(times); k++) times[k] = 0.1 * (k + 1);
  ensemble problem = new_regular_ensemble(model, COUNT(starts), times, COUNT(times));
  problem.y0.at[0] = 0;
  for (int member = 0; member < COUNT(starts); member++) {
    problem.t0.at[member] = starts[member];
    problem.theta.at[member] = starts[member] + 0.3125;
    for (int k = 0; k < COUNT(times); k++) problem.times.at[member * 10 + k] += starts[member];
  }
  ofg_context *context = new_context();
  ofg_plan *plan = new_ode_plan(context, in_single(ode_spec(context, &problem)));
  ode_result result = ode_evaluate(plan, &problem, SOLVE);
  assert_close(result.y.at[3 * 9], 1, 5e-7);
  assert_ode_close(result, ode_exact(&problem, SOLVE), 1e-5);
}

static void doses_keep_their_times(UNUSED_STATE) {
  const double late = 1.7e9;
  const dosing_record doses[] = {{0, late, 1, 5, 1, .delay = 1},
                                 {0, late + 0.5, 1, 3, 2, .rate = -2, .ii = 1, .addl = 2}};
  ensemble problem = new_dosed_ensemble(REGIMEN(doses), (double[]){late + 1.75, late + 4}, 2);
  problem.t0.at[0] = late;
  ofg_context *context = new_context();
  ofg_plan *plan = new_ode_plan(context, in_single(dosed_spec(context, &problem)));
  assert_single_right(plan, &problem, LOG_LIKELIHOOD);
}

static void a_tolerance_that_the_precision_cannot_meet_is_refused(UNUSED_STATE) {
  ofg_context *context = new_context();
  ensemble problem = new_ragged_ensemble(ORAL, 3, 2);
  ofg_ode_spec spec = in_single(ode_spec(context, &problem));
  spec.rtol = 9e-7;
  assert_fails(ode_create_status(context, spec), OFG_ERROR_ARGUMENT, "rtol", "9e-07", "single");
  spec.rtol = 0;
  assert_ok(ode_create_status(context, spec));
  spec.precision = OFG_FLOAT64;
  spec.rtol = 1e-17;
  assert_fails(ode_create_status(context, spec), OFG_ERROR_ARGUMENT, "rtol", "1e-17");
  spec.rtol = 0;
  spec.precision = OFG_INT32;
  assert_fails(ode_create_status(context, spec), OFG_ERROR_ARGUMENT, "precision");
}

int main(void) {
  const struct CMUnitTest tests[] = {
      TEST(every_form_matches_the_closed_form),
      TEST(the_stiff_method_with_and_without_a_constraint),
      TEST(arrays_may_be_floats),
      TEST(time_stays_exact),
      TEST(doses_keep_their_times),
      TEST(a_tolerance_that_the_precision_cannot_meet_is_refused),
  };
  return cmocka_run_group_tests_name("ode single precision", tests, NULL, NULL);
}
