/* Three samples decay at their own rates. This prints the log likelihood of noisy measurements, and
 * its gradient in each rate and in the noise. */
#include <offgrad.h>
#include <stdio.h>
#include <stdlib.h>

enum { MEMBERS = 3, TIMES = 2 };

static const char MODEL[] =
    "vector decay(real t, vector y, real rate) { return -rate * y; }\n"
    "real measured(real m, vector y, real sigma) { return normal_lpdf(m | y[1], sigma); }\n";

static void check(ofg_status status) {
  if (status == OFG_OK) return;
  fprintf(stderr, "%s\n", ofg_last_error());
  exit(EXIT_FAILURE);
}

int main(void) {
  const double times[TIMES] = {1, 2};
  const double measurements[MEMBERS * TIMES] = {0.62, 0.35, 0.40, 0.12, 0.20, 0.07};
  ofg_context *context = NULL;
  check(ofg_context_create(&context));

  /* Put the data, and make a plan. An argument without data is a parameter. */
  const ofg_argument parameter = {0};
  ofg_ode_spec spec = {.struct_size = sizeof spec,
                       .source = {.text = MODEL},
                       .rhs = {"decay", &parameter, 1},
                       .observation_model = {"measured", &parameter, 1},
                       .observations = {.scope = OFG_PER_RECORD},
                       .states = 1,
                       .members = MEMBERS};
  ofg_array array = ofg_vector(times, TIMES);
  check(ofg_data_put(context, OFG_UID_FROM_CONTENT, &array, &spec.ts));
  array = ofg_items(measurements, TIMES, MEMBERS);
  check(ofg_data_put(context, OFG_UID_FROM_CONTENT, &array, &spec.observations.data));
  ofg_plan *plan = NULL;
  check(ofg_ode_create(context, &spec, &plan));

  /* Evaluate: a sampler repeats only this part. */
  double start = 1, rates[MEMBERS] = {0.5, 1.0, 1.5}, sigma = 0.1;
  double value = 0, d_rates[MEMBERS], d_sigma = 0;
  ofg_input parameters[] = {{ofg_items(rates, 1, MEMBERS), ofg_items(d_rates, 1, MEMBERS)},
                            {ofg_vector(&sigma, 1), ofg_vector(&d_sigma, 1)}};
  ofg_ode_call call = {.struct_size = sizeof call,
                       .y0 = {.value = ofg_vector(&start, 1)},
                       .parameters = parameters,
                       .parameter_count = 2,
                       .value = ofg_vector(&value, 1)};
  check(ofg_ode_log_likelihood(plan, &call));
  printf("backend %s\nvalue %.6f\nd_rates %.6f %.6f %.6f\nd_sigma %.6f\n", ofg_plan_backend(plan),
         value, d_rates[0], d_rates[1], d_rates[2], d_sigma);

  ofg_plan_destroy(plan);
  ofg_data_release(spec.ts);
  ofg_data_release(spec.observations.data);
  ofg_context_destroy(context);
  return EXIT_SUCCESS;
}
