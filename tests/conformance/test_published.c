/* The benchmark's expected results (bench/peers/bars.json), at the scorer's tolerances. */
#include "support_gp.h"
#include "support_ode.h"

#define assert_relative(actual, expected, tolerance)                                               \
  assert_close((actual) / (expected)-1, 0, tolerance)

static void assert_gp_marginal(int64_t n, double value, const double gradient[3]) {
  ofg_context *context = new_context();
  gp_problem problem = new_gp_problem(n, 2);
  gp_result result =
      gp_evaluate(new_gp_plan(context, gp_spec(context, &problem)), &problem, GP_GRADIENT);
  const double noise_sd = 0.3;
  assert_relative(result.value.at[0], value, 1e-9);
  assert_relative(result.d_theta.at[0], gradient[0], 1e-6);
  assert_relative(result.d_theta.at[1], gradient[1], 1e-6);
  assert_relative(2 * noise_sd * result.d_noise_variance.at[0], gradient[2], 1e-6);
}

static void gp_marginal_128(UNUSED_STATE) {
  assert_gp_marginal(128, -115.65296795, (double[]){-44.40087, 45.136755, 18.550243});
}

static void gp_marginal_512(UNUSED_STATE) {
  assert_gp_marginal(512, -325.11533624, (double[]){-111.62401, 314.73836, 168.37632});
}

static void ode_lv_1024(UNUSED_STATE) {
  const ode_model lotka_volterra = {
      "vector rhs(real t, vector y, vector p) {\n"
      "  return [(p[1] - p[2] * y[2]) * y[1], (p[4] * y[1] - p[3]) * y[2]]';\n"
      "}\n"
      "real misfit(vector observed, vector y) { return -0.5 * dot_self(y - observed); }\n",
      2, 4, NULL};
  const double centre[] = {1.5, 1, 3, 1}, ones[] = {1, 1};
  const int primes[] = {2, 3, 5, 7};
  double times[20];
  for (int k = 0; k < COUNT(times); k++) times[k] = 0.5 * (k + 1);
  ensemble problem = new_regular_ensemble(lotka_volterra, 1024, times, COUNT(times));
  for (int64_t i = 0; i < problem.theta.count; i++)
    problem.theta.at[i] = centre[i % 4] * (0.75 + 0.5 * weyl(i / 4, primes[i % 4]));

  ofg_context *context = new_context();
  ofg_ode_spec spec = ode_spec(context, &problem);
  /* The workload's tolerances are the defaults. */
  spec.relative_tolerance = spec.absolute_tolerance = 0;
  spec.observation_model.name = "misfit";
  spec.observations = (ofg_argument){.data = put(context, ofg_vector(ones, 2))};
  ode_evaluation *evaluation = new_ode_evaluation(&problem, LOG_LIKELIHOOD);
  evaluation->call.y0 = (ofg_input){.value = ofg_vector(ones, 2)};
  evaluation->call.parameter_count = 1;
  assert_ok(ode_run(new_ode_plan(context, spec), evaluation));

  const double gradient[] = {-10.451280, 36.582065, -61.019639};
  assert_relative(sum_items(evaluation->result.value, 1).at[0], -125927.70, 1e-5);
  for (int j = 0; j < COUNT(gradient); j++)
    assert_relative(evaluation->result.d_theta.at[j], gradient[j], 5e-4);
}

int main(void) {
  const struct CMUnitTest tests[] = {TEST(gp_marginal_128), TEST(gp_marginal_512),
                                     TEST(ode_lv_1024)};
  return cmocka_run_group_tests_name("published results", tests, NULL, NULL);
}
