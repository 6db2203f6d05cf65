/* Large stiff systems whose Jacobians are sparse.
 *
 * A Rosenbrock method whose matrix lacks an entry falls to order 1, so each test also bounds the
 * steps. */
#include <math.h>

#include "../../support/ode_large.h"

static ofg_ode_spec stiff_spec(ofg_context *context, const large_system *system) {
  ofg_ode_spec spec = large_spec(context, system);
  spec.method = OFG_ODE_STIFF;
  spec.rtol = spec.atol = 1e-7;
  return spec;
}

/* The memory must also be well below a dense matrix's. */
static ode_result assert_right_in_few_steps(ofg_context *context, ofg_ode_spec spec,
                                            const large_system *system, ode_form form, int steps) {
  ode_evaluation *e = new_large_evaluation(system, form);
  assert_ok(large_status(context, spec, e));
  assert_ode_close(e->result, large_exact(system, form), 1e-5);
  assert_in_range(e->accepted_steps[0] + e->rejected_steps[0], 3, steps);
  if (runs_many_states()) assert_true(bytes_in_use(context) < 4 * system->states * system->states);
  return e->result;
}

/* Two species on a ring, one after the other. The first flows downwind, and feeds the second, which
 * starts at 0, as do its entries of the Jacobian. */

enum { WIND, FEED, SPREAD, RING_THETA };

static const char RING[] =
    "vector rhs(real t, vector y, vector p, vector shares) {\n"
    "  int n = rows(y) %/% 2;\n"
    "  real feed = sum(p[2] * shares);\n"
    "  vector[n] du;\n"
    "  vector[n] dv;\n"
    "  for (i in 1:n) {\n"
    "    int left = i == 1 ? n : i - 1;\n"
    "    int right = i % n + 1;\n"
    "    real made = feed * y[i] * (1 + square(y[n + i]));\n"
    "    du[i] = abs(p[1]) * (y[p[1] > 0 ? left : right] - y[i]) - made;\n"
    "    dv[i] = made + p[3] * y[n + i] * (y[n + left] - 2 * y[n + i] + y[n + right]);\n"
    "  }\n"
    "  return append_row(du, dv);\n"
    "}\n";

static void ring_slope(const large_system *system, const double complex *y, const double complex *p,
                       double complex *slope) {
  const int64_t n = system->states / 2;
  const double complex *v = y + n;
  for (int64_t i = 0; i < n; i++) {
    const int64_t left = (i + n - 1) % n, right = (i + 1) % n;
    const double complex made = p[FEED] * y[i] * (1 + v[i] * v[i]);
    slope[i] = p[WIND] * (creal(p[WIND]) > 0 ? y[left] - y[i] : y[i] - y[right]) - made;
    slope[n + i] = made + p[SPREAD] * v[i] * (v[left] - 2 * v[i] + v[right]);
  }
}

static void a_ring_with_the_wind_either_way(UNUSED_STATE) {
  enum { SHARES = 100 };
  const int64_t n = runs_many_states() ? 500 : 65;
  large_system system = new_large_system(RING, 2 * n, RING_THETA, 2, (double[]){1}, 1);
  system.flow = flow_by_small_steps;
  system.slope = ring_slope;
  system.shown.theta.at = (double[]){2, 1, 0.5, -2, 1, 0.5};
  for (int64_t i = 0; i < system.y0.count; i++) system.y0.at[i] = i / n % 2 ? 0 : weyl(i, 2);
  ofg_context *context = new_context();
  ofg_ode_spec spec = stiff_spec(context, &system);
  add_reals(context, &spec.rhs, new_spread(SHARES, 1.0 / SHARES, 1.0 / SHARES, 2));
  assert_right_in_few_steps(context, spec, &system, SOLVE, 40);
}

/* A network, with one edge from each node and many into a few */

static const char NETWORK[] = "vector rhs(real t, vector y, vector p, array[] int to) {\n"
                              "  vector[rows(y)] dy = -p[2] * square(y);\n"
                              "  for (e in 1:rows(y)) {\n"
                              "    dy[e] -= p[1] * y[e];\n"
                              "    dy[to[e]] += p[1] * y[e] / (1 + y[to[e]]);\n"
                              "  }\n"
                              "  return dy;\n"
                              "}\n";

static void network_slope(const large_system *system, const double complex *y,
                          const double complex *p, double complex *slope) {
  const int32_t *to = system->known;
  for (int64_t i = 0; i < system->states; i++) slope[i] = -(p[0] + p[1] * y[i]) * y[i];
  for (int64_t i = 0; i < system->states; i++) slope[to[i] - 1] += p[0] * y[i] / (1 + y[to[i] - 1]);
}

static void a_network_from_integer_data(UNUSED_STATE) {
  const int64_t n = runs_many_states() ? 1000 : 130;
  large_system system = new_large_system(NETWORK, n, 2, 1, (double[]){0.25, 1}, 2);
  int32_t *to = new_ints(n);
  for (int64_t i = 0; i < n; i++) to[i] = (int32_t)(1 + (i * i + 3) % n);
  system.flow = flow_by_small_steps;
  system.slope = network_slope;
  system.known = to;
  system.shown.theta.at = (double[]){0.25, 0.5};
  ofg_context *context = new_context();
  ofg_ode_spec spec = stiff_spec(context, &system);
  add_ints(context, &spec.rhs, to, n);
  assert_right_in_few_steps(context, spec, &system, PULLBACK, 60);
}

/* Heat on a rectangle, with cold edges, as two species in each cell, of which the first turns into
 * the second. Each starts as one sine wave, and stays one. */

static const char PLANE[] =
    "vector rhs(real t, vector y, vector p, int width) {\n"
    "  int line = 2 * width;\n"
    "  int height = rows(y) %/% line;\n"
    "  vector[rows(y)] dy;\n"
    "  for (j in 1:height) for (i in 1:width) for (s in 0:1) {\n"
    "    int k = (j - 1) * line + 2 * i - 1 + s;\n"
    "    real sides = (i > 1 ? y[k - 2] : 0) + (i < width ? y[k + 2] : 0) - 2 * y[k];\n"
    "    if (height > 1)\n"
    "      sides += (j > 1 ? y[k - line] : 0) + (j < height ? y[k + line] : 0) - 2 * y[k];\n"
    "    dy[k] = p[1] * square(width + 1.0) * sides + (2 * s - 1) * p[2] * y[k - s];\n"
    "  }\n"
    "  return dy;\n"
    "}\n";

static double half_angle(int64_t cells) { return M_PI / 2 / (double)(cells + 1); }

static void plane_flow(const large_system *system, double from, double to, const double complex *p,
                       double complex *y) {
  const int64_t width = *(const int64_t *)system->known, height = system->states / 2 / width;
  const double curvature =
      pow(sin(half_angle(width)), 2) + (height > 1) * pow(sin(half_angle(height)), 2);
  const double complex kept = cexp(-4 * p[0] * pow((double)width + 1, 2) * curvature * (to - from));
  const double complex left = cexp(-p[1] * (to - from));
  for (int64_t k = 0; k < system->states; k += 2) {
    y[k + 1] = kept * (y[k + 1] + (1 - left) * y[k]);
    y[k] *= kept * left;
  }
}

static large_system new_plane(const int64_t *width, int64_t height) {
  static double theta[] = {0.05, 2};
  large_system system = new_large_system(PLANE, 2 * *width * height, 2, 1, (double[]){0.5, 1}, 2);
  system.flow = plane_flow;
  system.known = width;
  system.shown.theta.at = theta;
  double *y = system.y0.at;
  for (int64_t j = 1; j <= height; j++)
    for (int64_t i = 1; i <= *width; i++, y += 2) {
      y[0] = sin(2 * half_angle(*width) * (double)i) * sin(2 * half_angle(height) * (double)j);
      y[1] = y[0] / 2;
    }
  return system;
}

static ofg_ode_spec plane_spec(ofg_context *context, const large_system *system) {
  ofg_ode_spec spec = stiff_spec(context, system);
  add_int(context, &spec.rhs, *(const int64_t *)system->known);
  return spec;
}

/* It has enough states for the threads to share the operations. */
static void a_plane_has_the_same_bits_on_any_threads(UNUSED_STATE) {
  if (on_gpu()) skip();
  const large_system system = new_plane(&(int64_t){140}, 60);
  ode_result results[2];
  for (int k = 0; k < COUNT(results); k++) {
    ofg_context *context = new_context();
    assert_ok(ofg_context_set(context, "threads", k ? "3" : "1"));
    results[k] =
        assert_right_in_few_steps(context, plane_spec(context, &system), &system, SOLVE, 30);
  }
  assert_ode_same_bits(results[0], results[1]);
}

/* The explicit method would need ten million steps. */
static void the_default_method_takes_over_a_long_rod(UNUSED_STATE) {
  if (!runs_many_states()) skip();
  const large_system system = new_plane(&(int64_t){15000}, 1);
  ofg_context *context = new_context();
  ofg_ode_spec spec = plane_spec(context, &system);
  spec.method = OFG_ODE_AUTO;
  spec.rtol = spec.atol = 0;
  assert_right_in_few_steps(context, spec, &system, SOLVE, 60);
}

static void the_default_back_end_is_the_cpu(UNUSED_STATE) {
  const large_system system = new_plane(&(int64_t){15000}, 1);
  ofg_context *context = new_context();
  const ofg_ode_spec spec = plane_spec(context, &system);
  assert_ok(ofg_context_set(context, "backend", "auto"));
  ofg_plan *plan = NULL;
  assert_ok(ofg_ode_create(context, &spec, &plan));
  assert_string_equal(ofg_plan_backend(plan), "cpu");
  ofg_plan_destroy(plan);
}

static void factors_past_the_budget_are_refused(UNUSED_STATE) {
  if (on_gpu()) skip();
  const large_system system = new_plane(&(int64_t){140}, 60);
  ofg_context *context = new_context();
  assert_ok(ofg_context_set(context, "memory_budget", "2000000"));
  assert_fails(ode_create_status(context, plane_spec(context, &system)), OFG_ERROR_MEMORY,
               "sparse");
}

int main(void) {
  const struct CMUnitTest tests[] = {
      TEST(a_ring_with_the_wind_either_way),
      TEST(a_network_from_integer_data),
      TEST(a_plane_has_the_same_bits_on_any_threads),
      TEST(the_default_method_takes_over_a_long_rod),
      TEST(the_default_back_end_is_the_cpu),
      TEST(factors_past_the_budget_are_refused),
  };
  return cmocka_run_group_tests_name("ode large sparse", tests, NULL, NULL);
}
