/* A whole sampler: Hamiltonian Monte Carlo for the rate of a decay and the noise of its
 * measurements. Their logarithms have standard normal priors. It prints each one's posterior mean
 * and standard deviation. */
#include <math.h>
#include <offgrad.h>
#include <stdio.h>
#include <stdlib.h>

enum { TIMES = 8, PARAMETERS = 2, WARM_UP = 500, DRAWS = 5000, MOST_LEAPS = 16 };

static const char MODEL[] =
    "vector decay(real t, vector y, real log_rate) { return -exp(log_rate) * y; }\n"
    "real measured(real m, vector y, real log_sigma) {\n"
    "  return normal_lpdf(m | y[1], exp(log_sigma));\n"
    "}\n";

static void check(ofg_status status) {
  if (status == OFG_OK) return;
  fprintf(stderr, "%s\n", ofg_last_error());
  exit(EXIT_FAILURE);
}

static ofg_plan *make_plan(ofg_context *context) {
  const double times[TIMES] = {0.25, 0.5, 1, 1.5, 2, 3, 4, 6};
  const double measurements[TIMES] = {0.93, 0.71, 0.66, 0.42, 0.41, 0.17, 0.19, 0.01};
  const ofg_argument parameter = {0};
  ofg_ode_spec spec = {.struct_size = sizeof spec,
                       .source = {.text = MODEL},
                       .rhs = {"decay", &parameter, 1},
                       .observation_model = {"measured", &parameter, 1},
                       .observations = {.scope = OFG_PER_RECORD},
                       .states = 1,
                       .members = 1};
  ofg_array array = ofg_vector(times, TIMES);
  check(ofg_data_put(context, OFG_UID_FROM_CONTENT, &array, &spec.ts));
  array = ofg_vector(measurements, TIMES);
  check(ofg_data_put(context, OFG_UID_FROM_CONTENT, &array, &spec.observations.data));
  ofg_plan *plan = NULL;
  check(ofg_ode_create(context, &spec, &plan));
  ofg_data_release(spec.ts); /* the plan holds them now */
  ofg_data_release(spec.observations.data);
  return plan;
}

typedef struct point {
  double position[PARAMETERS];
  double gradient[PARAMETERS];
  double log_density;
} point;

/* A reject is a density of 0. Any other failure ends the run. */
static void evaluate(ofg_plan *plan, point *at) {
  const double start = 1;
  ofg_input parameters[PARAMETERS];
  for (int i = 0; i < PARAMETERS; i++)
    parameters[i] = (ofg_input){ofg_vector(&at->position[i], 1), ofg_vector(&at->gradient[i], 1)};
  ofg_ode_call call = {.struct_size = sizeof call,
                       .y0 = {.value = ofg_vector(&start, 1)},
                       .parameters = parameters,
                       .parameter_count = PARAMETERS,
                       .value = ofg_vector(&at->log_density, 1)};
  ofg_status status = ofg_ode_log_likelihood(plan, &call);
  if (ofg_is_reject(status)) {
    at->log_density = -INFINITY;
    return;
  }
  check(status);
  for (int i = 0; i < PARAMETERS; i++) {
    at->log_density -= 0.5 * at->position[i] * at->position[i];
    at->gradient[i] -= at->position[i];
  }
}

/* From the top bits of Knuth's 64-bit linear congruential generator; never 0 or 1. */
static double uniform(uint64_t *seed) {
  *seed = *seed * 6364136223846793005U + 1442695040888963407U;
  return ((double)(*seed >> 12) + 0.5) * 0x1p-52;
}

static double normal(uint64_t *seed) {
  double radius = sqrt(-2 * log(uniform(seed)));
  return radius * cos(2 * acos(-1) * uniform(seed));
}

/* One trajectory of random length. Returns the probability with which it was accepted. */
static double transition(ofg_plan *plan, point *current, double step, uint64_t *seed) {
  point proposal = *current;
  double momentum[PARAMETERS];
  double log_ratio = -current->log_density;
  for (int i = 0; i < PARAMETERS; i++) {
    momentum[i] = normal(seed);
    log_ratio += 0.5 * momentum[i] * momentum[i];
  }
  for (int leaps = 1 + (int)(MOST_LEAPS * uniform(seed)); leaps > 0; leaps--) {
    for (int i = 0; i < PARAMETERS; i++) {
      momentum[i] += 0.5 * step * proposal.gradient[i];
      proposal.position[i] += step * momentum[i];
    }
    evaluate(plan, &proposal);
    if (proposal.log_density == -INFINITY) return 0;
    for (int i = 0; i < PARAMETERS; i++) momentum[i] += 0.5 * step * proposal.gradient[i];
  }
  log_ratio += proposal.log_density;
  for (int i = 0; i < PARAMETERS; i++) log_ratio -= 0.5 * momentum[i] * momentum[i];
  double probability = log_ratio < 0 ? exp(log_ratio) : 1;
  if (uniform(seed) < probability) *current = proposal;
  return probability;
}

int main(void) {
  ofg_context *context = NULL;
  check(ofg_context_create(&context));
  ofg_plan *plan = make_plan(context);
  point current = {{0}};
  evaluate(plan, &current);

  /* Warm-up looks for the step at which nine trajectories in ten are accepted. */
  uint64_t seed = 1;
  double step = 0.1;
  for (int i = 1; i <= WARM_UP; i++)
    step *= exp((transition(plan, &current, step, &seed) - 0.9) / sqrt(i));

  double sums[PARAMETERS] = {0}, squares[PARAMETERS] = {0};
  for (int draw = 0; draw < DRAWS; draw++) {
    transition(plan, &current, step, &seed);
    for (int i = 0; i < PARAMETERS; i++) {
      sums[i] += current.position[i];
      squares[i] += current.position[i] * current.position[i];
    }
  }
  static const char *const names[PARAMETERS] = {"log_rate", "log_sigma"};
  for (int i = 0; i < PARAMETERS; i++) {
    double mean = sums[i] / DRAWS;
    printf("%s %.4f %.4f\n", names[i], mean, sqrt(squares[i] / DRAWS - mean * mean));
  }

  ofg_plan_destroy(plan);
  ofg_context_destroy(context);
  return EXIT_SUCCESS;
}
