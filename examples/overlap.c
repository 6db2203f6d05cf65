/* Overlaps host work with a GP's gradient, and reports how much of the shorter that hides.
 *
 *   overlap [POINTS]
 */
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include <offgrad.h>

enum { ROUNDS = 200, CHAINS = 4 };

static void check(ofg_status status) {
  if (status == OFG_OK) return;
  fprintf(stderr, "%s\n", ofg_last_error());
  exit(EXIT_FAILURE);
}

static double microseconds(void) {
  struct timespec now;
  timespec_get(&now, TIME_UTC);
  static time_t first_second; /* a double could not hold the date in nanoseconds */
  if (!first_second) first_second = now.tv_sec;
  return 1e6 * (double)(now.tv_sec - first_second) + 1e-3 * (double)now.tv_nsec;
}

/* Stands for the rest of a model: priors, transforms, another likelihood. */
static void host_work(long steps) {
  volatile double x = 0.3;
  for (long i = 0; i < steps; i++) x = 3.9 * x * (1 - x);
}

typedef struct chain {
  double theta[2], d_theta[2], value;
  ofg_request *request;
} chain;

/* The call and `theta` may go when this returns. The arrays must last until the wait. */
static void start(ofg_plan *plan, ofg_data *y, chain *state) {
  static const double noise_variance = 0.09;
  ofg_input theta = {ofg_vector(state->theta, 2), ofg_vector(state->d_theta, 2)};
  ofg_gp_call call = {.struct_size = sizeof call,
                      .parameters = &theta,
                      .parameter_count = 1,
                      .noise_variance = {.value = ofg_vector(&noise_variance, 1)},
                      .y = {.value = ofg_cached(y)},
                      .value = ofg_vector(&state->value, 1),
                      .request = &state->request};
  check(ofg_gp_marginal(plan, &call));
}

/* The mean time of starting `count` chains' calls, doing host work, and waiting. */
static double time_rounds(ofg_plan *plan, ofg_data *y, chain *chains, int count, long steps,
                          double *starting) {
  double began = microseconds();
  *starting = 0;
  for (int round = 0; round < ROUNDS; round++) {
    double before = microseconds();
    for (int k = 0; k < count; k++) start(plan, y, &chains[k]);
    *starting += (microseconds() - before) / ROUNDS;
    host_work(steps);
    for (int k = 0; k < count; k++) check(ofg_request_wait(chains[k].request));
  }
  return (microseconds() - began) / ROUNDS;
}

int main(int argc, char **argv) {
  long n = argc > 1 ? strtol(argv[1], NULL, 10) : 512;
  double *points = n > 0 ? calloc((size_t)n, sizeof *points) : NULL;
  if (!points) {
    fprintf(stderr, "usage: overlap [POINTS]\n");
    return EXIT_FAILURE;
  }
  for (long i = 0; i < n; i++) points[i] = (double)i / (double)n;

  ofg_context *context = NULL;
  ofg_plan *plan = NULL;
  ofg_gp_spec spec = {.struct_size = sizeof spec, .kernel = {.name = "exp_quad"}};
  ofg_array x = ofg_items(points, 1, n);
  check(ofg_context_create(&context));
  check(ofg_data_put(context, OFG_UID_FROM_CONTENT, &x, &spec.x));
  check(ofg_gp_create(context, &spec, &plan));
  ofg_data *y = spec.x; /* the observations are y = x */

  chain chains[CHAINS];
  for (int k = 0; k < CHAINS; k++) chains[k] = (chain){.theta = {1.3, 0.7 + 0.1 * k}};
  double starting = 0, unused = 0;
  time_rounds(plan, y, chains, CHAINS, 0, &unused); /* compiles, and warms up */
  double four = time_rounds(plan, y, chains, CHAINS, 0, &unused);
  double call = time_rounds(plan, y, chains, 1, 0, &starting);
  long steps = (long)(1e4 * call / time_rounds(plan, y, chains, 0, 10000, &unused));
  double work = time_rounds(plan, y, chains, 0, steps, &unused);
  double both = time_rounds(plan, y, chains, 1, steps, &unused);

  printf("backend    %s\nvalue      %.6f\n", ofg_plan_backend(plan), chains[0].value);
  printf("start      %.1f us\ncall       %.1f us\nfour_calls %.1f us\n", starting, call, four);
  printf("host_work  %.1f us\nboth       %.1f us\nhidden     %.0f%%\n", work, both,
         100 * (call + work - both) / (call < work ? call : work));
  ofg_plan_destroy(plan);
  ofg_data_release(spec.x);
  ofg_context_destroy(context);
  free(points);
  return EXIT_SUCCESS;
}
