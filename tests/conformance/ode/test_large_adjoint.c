/* Gradients of large systems by the adjoint, against closed forms and a plain solver.
 * OFFGRAD_ODE_GRADIENT=adjoint has the other tests of large systems take it too. */
#include <math.h>

#include "../../support/ode_large.h"

enum { STATES = 130 };

static const double TIMES[] = {0, 0.3, 0.3, 0.7};

static void assert_both_gradients_right(ofg_context *context, ofg_ode_spec spec,
                                        const large_system *system) {
  spec.method = OFG_ODE_RK45;
  assert_large_right(new_ode_plan(context, spec), system, LOG_LIKELIHOOD, LARGE_ERROR);
  spec.method = OFG_ODE_STIFF;
  assert_large_right(new_ode_plan(context, spec), system, PULLBACK, LARGE_ERROR);
}

/* Matter flows round a ring at a speed of its own out of each cell, and reacts. The Jacobian's
 * pattern is not symmetric. */
static const char RING[] = "vector rhs(real t, vector y, vector speed) {\n"
                           "  vector[rows(y)] dy = -square(y);\n"
                           "  for (i in 1:rows(y)) {\n"
                           "    dy[i] -= speed[i] * y[i];\n"
                           "    dy[i % rows(y) + 1] += speed[i] * y[i];\n"
                           "  }\n"
                           "  return dy;\n"
                           "}\n" NORMAL_OBSERVATIONS;

static void ring_slope(const large_system *system, const double complex *y,
                       const double complex *speed, double complex *slope) {
  for (int64_t i = 0, last = system->states - 1; i < system->states; last = i++)
    slope[i] = speed[last] * y[last] - (speed[i] + y[i]) * y[i];
}

static void a_field_of_speeds_seen_by_repeated_sensors(UNUSED_STATE) {
  static const int32_t sensors[] = {1, 77, 77, 130, 4};
  ofg_context *context = new_context();
  large_system system = new_large_system(RING, COUNT(sensors), STATES, 2, TIMES, COUNT(TIMES));
  system.states = STATES;
  system.y0 = new_spread(2 * STATES, 0.5, 1.5, 3);
  system.outputs = sensors;
  system.flow = flow_by_small_steps;
  system.slope = ring_slope;
  assert_both_gradients_right(context, large_spec(context, &system), &system);
}

/* A sum and two products of one vector join all the states, and the start has parameters too. */
static const char JOINED[] = "vector rhs(real t, vector y, vector rate, data matrix A) {\n"
                             "  vector[rows(y)] flow = rate .* y;\n"
                             "  return (A * flow) .* (A' * flow) - mean(flow) * y;\n"
                             "}\n"
                             "vector initial(vector y0, vector q) { return q[1] * y0 + mean(y0) * "
                             "q[2]; }\n" NORMAL_OBSERVATIONS;

static void joined_slope(const large_system *system, const double complex *y,
                         const double complex *rate, double complex *slope) {
  const double *matrix = system->known;
  double complex total = 0;
  for (int i = 0; i < STATES; i++) total += rate[i] * y[i];
  for (int i = 0; i < STATES; i++) {
    const int next = (i + 1) % STATES, last = (i + STATES - 1) % STATES;
    slope[i] = matrix[next * STATES + i] * rate[next] * y[next] * matrix[i * STATES + last] *
                   rate[last] * y[last] -
               total / STATES * y[i];
  }
}

static void joined_start(const large_system *system, const double complex *theta,
                         double complex *y) {
  double complex total = 0;
  for (int64_t i = 0; i < system->states; i++) total += y[i];
  for (int64_t i = 0; i < system->states; i++)
    y[i] = theta[STATES] * y[i] + total / STATES * theta[STATES + 1];
}

static void sums_products_and_an_initial_state(UNUSED_STATE) {
  ofg_context *context = new_context();
  large_system system = new_large_system(JOINED, STATES, STATES + 2, 1, TIMES, 2);
  const reals matrix = new_spread(STATES * STATES, 0, 0, 2);
  for (int i = 0; i < STATES; i++) matrix.at[(i + 1) % STATES * STATES + i] = 0.3 * weyl(i + 1, 5);
  system.initial_theta_size = 2;
  system.start = joined_start;
  system.flow = flow_by_small_steps;
  system.slope = joined_slope;
  system.known = matrix.at;
  ofg_ode_spec spec = large_spec(context, &system);
  add_argument(&spec.rhs, (ofg_argument){put(context, ofg_vector(matrix.at, matrix.count)),
                                         .dims = {STATES, STATES}});
  assert_both_gradients_right(context, spec, &system);
}

/* All states decay at one rate, which has a value for each hundredth of the time. */
static void decay_by_table(const large_system *system, double from, double to,
                           const double complex *rates, double complex *y) {
  double complex sum = 0;
  for (int k = 0; k < 70; k++)
    sum += rates[k] * fmax(0, fmin(to, 0.01 * (k + 1)) - fmax(from, 0.01 * k));
  for (int64_t i = 0; i < system->states; i++) y[i] *= cexp(-sum);
}

static void a_table_of_rates_in_time(UNUSED_STATE) {
  if (!runs_many_states()) skip();
  ofg_context *context = new_context();
  large_system system = new_large_system(
      "#include offgrad_tables.stan\n"
      "vector rhs(real t, vector y, vector rates) { return -offgrad_hold(t, 0, 0.01, rates) * y; }",
      STATES, 70, 1, TIMES, COUNT(TIMES));
  system.flow = decay_by_table;
  assert_large_right(new_ode_plan(context, large_spec(context, &system)), &system, PULLBACK,
                     LARGE_ERROR);
}

/* y' = rate (level - y), with a rate for each state, and the sum of the last record's states as the
 * objective. All members share the start. */
typedef struct relaxation {
  ofg_ode_spec spec;
  ofg_argument levels;
  double y0;
  double end;
} relaxation;

static double rate_of(int state) { return 1 + 0.1 * (state + 1); }

static relaxation *new_relaxation(ofg_context *context, double y0, double end) {
  relaxation *r = new_guarded(sizeof *r);
  *r = (relaxation){.levels = {.dims = {STATES}}, y0, end};
  r->spec = (ofg_ode_spec){
      .struct_size = sizeof r->spec,
      .source = {"vector rhs(real t, vector y, vector level) {\n"
                 "  vector[rows(y)] dy;\n"
                 "  for (i in 1:rows(y)) dy[i] = (1 + 0.1 * i) * (level[i] - y[i]);\n"
                 "  return dy; }"},
      .rhs = {"rhs", &r->levels, 1},
      .states = STATES,
      .members = 2,
      .ts = put(context, ofg_vector(&r->end, 1))};
  return r;
}

static ofg_ode_call new_relaxation_call(const relaxation *r) {
  ofg_input *levels = new_guarded(sizeof *levels);
  *levels = (ofg_input){ofg_vector(new_spread(STATES, 1, 1, 2).at, STATES),
                        ofg_vector(new_reals(STATES).at, STATES)};
  return (ofg_ode_call){.struct_size = sizeof(ofg_ode_call),
                        .y0 = {ofg_vector(new_spread(STATES, r->y0, r->y0, 2).at, STATES),
                               ofg_vector(new_reals(STATES).at, STATES)},
                        .parameters = levels,
                        .parameter_count = 1,
                        .y_adjoint = ofg_items(new_spread(2 * STATES, 1, 1, 2).at, STATES, 2),
                        .accepted_steps = ofg_int_items(new_ints(2), 1, 2)};
}

/* Returns the steps. */
static int assert_relaxation_right(ofg_context *context, const relaxation *r, double tolerance) {
  const ofg_ode_call call = new_relaxation_call(r);
  assert_ok(ofg_ode_pullback(new_ode_plan(context, r->spec), &call));
  const double *d_y0 = call.y0.derivative.data, *d_level = call.parameters->derivative.data;
  for (int i = 0; i < STATES; i++) {
    const double left = exp(-rate_of(i) * r->end);
    assert_true(fabs(d_y0[i] - 2 * left) < tolerance);
    assert_true(fabs(d_level[i] - 2 * (1 - left)) < tolerance);
  }
  return *(const int32_t *)call.accepted_steps.data;
}

static void the_gradient_follows_the_tolerance_from_an_equilibrium(UNUSED_STATE) {
  ofg_context *context = new_context();
  relaxation *r = new_relaxation(context, 1, 1.5);
  for (r->spec.method = OFG_ODE_RK45; r->spec.method <= OFG_ODE_STIFF; r->spec.method++) {
    r->spec.rtol = 1e-4;
    assert_relaxation_right(context, r, 1e-3);
    r->spec.rtol = 1e-8;
    if (runs_many_states()) assert_relaxation_right(context, r, 1e-7);
  }
}

/* The state stays uniform, and so would take steps that are unstable for all that is not. The
 * gradient of the first cell's last state in each cell's source is a sum over the rod's modes. */
static void a_faint_field_beside_a_strong_source(UNUSED_STATE) {
  const double end = 3;
  ofg_context *context = new_context();
  relaxation *r = new_relaxation(context, 0, end);
  r->spec.source.text =
      "vector rhs(real t, vector y, vector q) {\n"
      "  int n = rows(y);\n"
      "  vector[n] dy;\n"
      "  for (i in 1:n)\n"
      "    dy[i] = 9.8 + q[i] + 5 * (y[max(i - 1, 1)] - 2 * y[i] + y[min(i + 1, n)]);\n"
      "  return dy; }";
  ofg_ode_call call = new_relaxation_call(r);
  ofg_input q = {ofg_vector(new_spread(STATES, -1e-9, 1e-9, 3).at, STATES),
                 call.parameters->derivative};
  const reals adjoints = new_spread(2 * STATES, 0, 0, 2);
  adjoints.at[0] = 1;
  call.parameters = &q;
  call.y_adjoint = ofg_items(adjoints.at, STATES, 2);
  assert_ok(ofg_ode_pullback(new_ode_plan(context, r->spec), &call));
  for (int i = 0; i < STATES; i++) {
    double exact = end / STATES;
    for (int mode = 1; mode < STATES; mode++) {
      const double angle = M_PI * mode / STATES, rate = 10 * (1 - cos(angle));
      exact -= 2 * cos(angle / 2) * cos(angle * (i + 0.5)) * expm1(-rate * end) / (rate * STATES);
    }
    assert_true(fabs(((const double *)q.derivative.data)[i] - exact) < 1e-5);
  }
}

static void memory_does_not_grow_with_the_steps(UNUSED_STATE) {
  if (!runs_many_states()) skip();
  ofg_context *few = new_context(), *many = new_context();
  relaxation *r = new_relaxation(few, 3, 0.5);
  r->spec.method = OFG_ODE_RK45;
  assert_in_range(assert_relaxation_right(few, r, 1e-5), 5, 100);
  r = new_relaxation(many, 3, 0.5);
  r->spec.method = OFG_ODE_RK45;
  r->spec.max_step = 1.7e-4;
  assert_in_range(assert_relaxation_right(many, r, 1e-11), 2900, 3100);
  assert_int_equal(counter(many, "peak_bytes"), counter(few, "peak_bytes"));
}

/* Each state grows from 1e-250 to 1e184, so its adjoint passes 1e308 on the way back. One member
 * runs by itself, and several side by side. */
static void an_adjoint_that_overflows_gives_way_to_sensitivities(UNUSED_STATE) {
  enum { RATES = 13 };
  if (!runs_many_states()) skip();
  ofg_context *context = new_context();
  assert_ok(ofg_context_set(context, "ode_gradient", "auto"));
  for (int members = 1; members <= 2; members++) {
    const ofg_ode_spec spec = {
        .struct_size = sizeof spec,
        .source = {"vector rhs(real t, vector y, vector p) {\n"
                   "  vector[rows(y)] dy;\n"
                   "  for (i in 1:rows(y)) dy[i] = p[i % 13 + 1] * y[i] * (1 + 1e-300 * y[i]);\n"
                   "  return dy; }"},
        .rhs = {"rhs", &(ofg_argument){.dims = {RATES}}, 1},
        .states = STATES,
        .members = members,
        .method = OFG_ODE_RK45,
        .ts = put(context, ofg_vector(&(double){100}, 1))};
    const reals gradient = new_reals(RATES);
    const ofg_input rates = {ofg_vector(new_spread(RATES, 10, 10, 2).at, RATES),
                             ofg_vector(gradient.at, RATES)};
    const ofg_ode_call call = {.struct_size = sizeof call,
                               .y0 = {ofg_vector(new_spread(STATES, 1e-250, 1e-250, 2).at, STATES)},
                               .parameters = &rates,
                               .parameter_count = 1,
                               .y_adjoint =
                                   ofg_items(new_spread(2 * STATES, 1, 1, 2).at, STATES, members)};
    assert_ok(ofg_ode_pullback(new_ode_plan(context, spec), &call));
    for (int k = 0; k < RATES; k++)
      assert_close(gradient.at[k] / exp(1000 + log(1e-250)), 100.0 * members * STATES / RATES,
                   1e-3);
  }
}

static void a_system_without_an_adjoint_says_why(UNUSED_STATE) {
  ofg_context *context = new_context();
  relaxation *r = new_relaxation(context, 3, 0.5);
  const ofg_ode_call call = new_relaxation_call(r);
  r->spec.mass = put(context, ofg_vector(new_spread(STATES, 1, 2, 2).at, STATES));
  assert_fails(ofg_ode_pullback(new_ode_plan(context, r->spec), &call), OFG_ERROR_LIMIT, "y0", "64",
               "mass matrix");
  r->spec.mass = NULL;
  r->spec.doses.time = r->spec.doses.amt = put(context, ofg_vector(&(double){0}, 1));
  r->spec.doses.evid = put(context, ofg_int_items(&(int32_t){4}, 1, 1));
  assert_fails(ofg_ode_pullback(new_ode_plan(context, r->spec), &call), OFG_ERROR_LIMIT, "reset");
}

int main(void) {
  const struct CMUnitTest tests[] = {
      TEST(a_field_of_speeds_seen_by_repeated_sensors),
      TEST(sums_products_and_an_initial_state),
      TEST(a_table_of_rates_in_time),
      TEST(the_gradient_follows_the_tolerance_from_an_equilibrium),
      TEST(a_faint_field_beside_a_strong_source),
      TEST(memory_does_not_grow_with_the_steps),
      TEST(an_adjoint_that_overflows_gives_way_to_sensitivities),
      TEST(a_system_without_an_adjoint_says_why),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
