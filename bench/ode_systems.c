/* The workloads that solve one large system. */
#include <math.h>
#include <stdlib.h>

#include "workload.h"

enum { MOST_PARAMETERS = 3 };

typedef struct system_problem {
  ofg_data *y0;
  int parameter_count;
  double parameters[MOST_PARAMETERS];
  ofg_input field; /* if it is there, it is the one parameter */
  /* A workload returns a value and a gradient, or else a trajectory. */
  double value;
  double gradient[MOST_PARAMETERS];
  ofg_array y;
} system_problem;

/* Caches y0 and the times, and completes `spec`. Frees `y0`. */
static ofg_status create_plan(ofg_context *context, ofg_ode_spec spec, double *y0, ofg_array times,
                              bench_size size, system_problem *problem, ofg_plan **plan) {
  spec.struct_size = sizeof spec;
  spec.rhs.name = "rhs";
  spec.states = size.count;
  spec.members = 1;
  spec.rtol = spec.atol = size.tolerance > 0 ? size.tolerance : 1e-6;
  ofg_status status = put(context, ofg_vector(y0, size.count), &problem->y0);
  if (status == OFG_OK) status = put(context, times, &spec.ts);
  if (status == OFG_OK) status = ofg_ode_create(context, &spec, plan);
  ofg_data_release(spec.ts);
  free(y0);
  return status;
}

#define MISFIT "real misfit(real observed, vector y) { return -0.5 * dot_self(y - observed); }\n"

/* The same, with MISFIT as the observation model, and every observation 1. */
static ofg_status create_fit_plan(ofg_context *context, ofg_ode_spec spec, double *y0,
                                  ofg_array times, bench_size size, system_problem *problem,
                                  ofg_plan **plan) {
  const double observed = 1;
  spec.observation_model.name = "misfit";
  require(put(context, ofg_vector(&observed, 1), &spec.observations.data));
  ofg_status status = create_plan(context, spec, y0, times, size, problem, plan);
  ofg_data_release(spec.observations.data);
  return status;
}

static system_problem *new_problem(system_problem start) {
  system_problem *problem = allocate(1, sizeof *problem);
  *problem = start;
  return problem;
}

static double *new_irregular_state(int64_t states) {
  double *y0 = allocate(states, sizeof *y0);
  for (int64_t i = 0; i < states; i++) y0[i] = weyl(i + 1, 2);
  return y0;
}

static ofg_status evaluate_system(ofg_plan *plan, void *opaque) {
  system_problem *problem = opaque;
  ofg_input parameters[MOST_PARAMETERS];
  for (int j = 0; j < problem->parameter_count; j++)
    parameters[j] =
        (ofg_input){ofg_vector(&problem->parameters[j], 1), ofg_vector(&problem->gradient[j], 1)};
  if (problem->field.value.data) parameters[0] = problem->field;
  ofg_ode_call call = {.struct_size = sizeof call,
                       .y0 = {.value = ofg_cached(problem->y0)},
                       .parameters = parameters,
                       .parameter_count = problem->parameter_count,
                       .y = problem->y};
  if (problem->y.data) return ofg_ode_solve(plan, &call);
  call.value = ofg_vector(&problem->value, 1);
  return ofg_ode_log_likelihood(plan, &call);
}

static bench_result summarise_system_fit(const void *opaque) {
  const system_problem *problem = opaque;
  bench_result result = {.value_sum = problem->value, .gradient_count = problem->parameter_count};
  for (int j = 0; j < problem->parameter_count; j++) result.gradient_head[j] = problem->gradient[j];
  if (problem->field.derivative.data)
    result.gradient_head[0] = *(double *)problem->field.derivative.data;
  return result;
}

static void destroy_system(void *opaque) {
  system_problem *problem = opaque;
  ofg_data_release(problem->y0);
  free(problem->y.data);
  free(problem->field.value.data);
  free(problem->field.derivative.data);
  free(problem);
}

#define SYSTEM_FUNCTIONS(creator, summariser)                                                      \
  .create = (creator), .evaluate = evaluate_system, .summarise = (summariser),                     \
  .destroy = destroy_system

static const ofg_argument SCALARS[MOST_PARAMETERS];
static const double END = 2;

static const char STENCIL[] = "vector rhs(real t, vector y, real D, real r) {\n"
                              "  int n = num_elements(y);\n"
                              "  vector[n] dy;\n"
                              "  for (i in 1:n) {\n"
                              "    real left = y[i == 1 ? n : i - 1];\n"
                              "    real right = y[i == n ? 1 : i + 1];\n"
                              "    dy[i] = D * (left - 2 * y[i] + right) + r * y[i] * (1 - y[i]);\n"
                              "  }\n"
                              "  return dy;\n"
                              "}\n" MISFIT;

static void *create_stencil(ofg_context *context, bench_size size, ofg_plan **plan,
                            ofg_status *status) {
  system_problem *problem =
      new_problem((system_problem){.parameter_count = 2, .parameters = {1, 1}});
  const ofg_ode_spec spec = {.source.text = STENCIL, .rhs = {NULL, SCALARS, 2}};
  *status = create_fit_plan(context, spec, new_irregular_state(size.count), ofg_vector(&END, 1),
                            size, problem, plan);
  return problem;
}

const bench_family ode_stencil_family = {.name = "ode-stencil",
                                         .gpu_sizes = {{512}, {1048576}},
                                         SYSTEM_FUNCTIONS(create_stencil, summarise_system_fit)};

static const char DENSE[] = "vector rhs(real t, vector y, real a, real b, data matrix A) {\n"
                            "  return a * A * y - b * y;\n"
                            "}\n" MISFIT;

static void *create_dense(ofg_context *context, bench_size size, ofg_plan **plan,
                          ofg_status *status) {
  system_problem *problem =
      new_problem((system_problem){.parameter_count = 2, .parameters = {1, 1}});
  int64_t n = size.count;
  double *matrix = allocate(n * n, sizeof *matrix);
  for (int64_t j = 1; j <= n; j++)
    for (int64_t i = 1; i <= n; i++)
      matrix[(j - 1) * n + i - 1] = sin((double)(i * (j + 1))) / sqrt((double)n);
  ofg_argument arguments[3] = {[2] = {.dims = {n, n}}};
  *status = put(context, ofg_vector(matrix, n * n), &arguments[2].data);
  free(matrix);
  const ofg_ode_spec spec = {.source.text = DENSE, .rhs = {NULL, arguments, 3}};
  if (*status == OFG_OK)
    *status = create_fit_plan(context, spec, new_irregular_state(n), ofg_vector(&END, 1), size,
                              problem, plan);
  ofg_data_release(arguments[2].data);
  return problem;
}

const bench_family ode_dense_family = {.name = "ode-dense",
                                       .gpu_sizes = {{8192}},
                                       SYSTEM_FUNCTIONS(create_dense, summarise_system_fit)};

/* A rod of unit length with a diffusivity between each two cells, and closed ends. */
static const char FIELD[] = "vector rhs(real t, vector y, vector diffusivity, data real scale) {\n"
                            "  vector[rows(y)] dy = y .* (1 - y);\n"
                            "  for (i in 1:rows(y) - 1) {\n"
                            "    real flux = scale * diffusivity[i] * (y[i + 1] - y[i]);\n"
                            "    dy[i] += flux;\n"
                            "    dy[i + 1] -= flux;\n"
                            "  }\n"
                            "  return dy;\n"
                            "}\n" MISFIT;

/* The further size is 1 for the value alone, and 2 for its gradient too. */
static void *create_field(ofg_context *context, bench_size size, double scale, int method,
                          ofg_plan **plan, ofg_status *status) {
  const int64_t n = size.count;
  system_problem *problem = new_problem((system_problem){.parameter_count = 1});
  problem->field.value = ofg_vector(allocate(n - 1, sizeof(double)), n - 1);
  if (size.each > 1) problem->field.derivative = ofg_vector(allocate(n - 1, sizeof(double)), n - 1);
  double *y0 = allocate(n, sizeof *y0);
  for (int64_t i = 0; i < n; i++) {
    y0[i] = 0.5 + 0.4 * cos(3 * M_PI * ((double)i + 0.5) / (double)n);
    if (i > 0) ((double *)problem->field.value.data)[i - 1] = 0.5 + weyl(i, 3);
  }
  ofg_argument arguments[2] = {{.dims = {n - 1}}};
  require(put(context, ofg_vector(&scale, 1), &arguments[1].data));
  const double times[] = {1, 2, 3, 4, 5, 6, 7, 8, 9, 10};
  const ofg_ode_spec spec = {.source.text = FIELD, .rhs = {NULL, arguments, 2}, .method = method};
  *status = create_fit_plan(context, spec, y0, ofg_vector(times, 10), size, problem, plan);
  ofg_data_release(arguments[1].data);
  return problem;
}

static void *create_mild_field(ofg_context *context, bench_size size, ofg_plan **plan,
                               ofg_status *status) {
  return create_field(context, size, 10, OFG_ODE_RK45, plan, status);
}

static void *create_stiff_field(ofg_context *context, bench_size size, ofg_plan **plan,
                                ofg_status *status) {
  const double n = (double)size.count;
  return create_field(context, size, 0.002 * n * n, OFG_ODE_STIFF, plan, status);
}

const bench_family ode_field_family = {.name = "ode-field",
                                       .further_sizes = 1,
                                       SYSTEM_FUNCTIONS(create_mild_field, summarise_system_fit)};
const bench_family ode_stiff_field_family = {
    .name = "ode-stiff-field",
    .further_sizes = 1,
    SYSTEM_FUNCTIONS(create_stiff_field, summarise_system_fit)};

/* Hairer and Wanner, Solving Ordinary Differential Equations II, section IV.1. The species u and v
 * alternate, and are held at 1 and 3 beyond the ends. */
static const char ROD[] =
    "vector rhs(real t, vector y, real A, real B, real alpha) {\n"
    "  int cells = num_elements(y) %/% 2;\n"
    "  real D = alpha * square(cells + 1);\n"
    "  vector[2 * cells] dy;\n"
    "  for (i in 1:cells) {\n"
    "    real u = y[2 * i - 1];\n"
    "    real v = y[2 * i];\n"
    "    real u_sides = (i > 1 ? y[2 * i - 3] : 1) + (i < cells ? y[2 * i + 1] : 1);\n"
    "    real v_sides = (i > 1 ? y[2 * i - 2] : 3) + (i < cells ? y[2 * i + 2] : 3);\n"
    "    real made = (u * v - B) * u;\n"
    "    dy[2 * i - 1] = A - u + made + D * (u_sides - 2 * u);\n"
    "    dy[2 * i] = D * (v_sides - 2 * v) - made;\n"
    "  }\n"
    "  return dy;\n"
    "}\n" MISFIT;

/* The same on a square, whose cells lie line after line. */
static const char GRID[] =
    "vector rhs(real t, vector y, real A, real B, real alpha, int side) {\n"
    "  int line = 2 * side;\n"
    "  real D = alpha * square(side + 1);\n"
    "  vector[line * side] dy;\n"
    "  for (j in 1:side) for (i in 1:side) {\n"
    "    int k = (j - 1) * line + 2 * i - 1;\n"
    "    real u = y[k];\n"
    "    real v = y[k + 1];\n"
    "    real u_sides = (i > 1 ? y[k - 2] : 1) + (i < side ? y[k + 2] : 1)\n"
    "        + (j > 1 ? y[k - line] : 1) + (j < side ? y[k + line] : 1);\n"
    "    real v_sides = (i > 1 ? y[k - 1] : 3) + (i < side ? y[k + 3] : 3)\n"
    "        + (j > 1 ? y[k + 1 - line] : 3) + (j < side ? y[k + 1 + line] : 3);\n"
    "    real made = (u * v - B) * u;\n"
    "    dy[k] = A - u + made + D * (u_sides - 4 * u);\n"
    "    dy[k + 1] = D * (v_sides - 4 * v) - made;\n"
    "  }\n"
    "  return dy;\n"
    "}\n" MISFIT;

/* One line of cells is a rod. */
static void *create_brusselator(ofg_context *context, ofg_ode_spec spec, int64_t width,
                                int64_t height, bench_size size, ofg_plan **plan,
                                ofg_status *status) {
  system_problem *problem =
      new_problem((system_problem){.parameter_count = 3, .parameters = {1, 3, 0.02}});
  const double angle = 2 * M_PI / (double)(width + 1);
  double *y0 = allocate(size.count, sizeof *y0), *next = y0;
  for (int64_t j = 1; j <= height; j++)
    for (int64_t i = 1; i <= width; i++) {
      *next++ = 1 + sin(angle * (double)i) * (height > 1 ? sin(angle * (double)j) : 1);
      *next++ = 3;
    }
  const double times[] = {1, 2, 3, 4, 5, 6, 7, 8, 9, 10};
  spec.method = OFG_ODE_STIFF;
  *status = create_fit_plan(context, spec, y0, ofg_vector(times, 10), size, problem, plan);
  return problem;
}

static void *create_rod(ofg_context *context, bench_size size, ofg_plan **plan,
                        ofg_status *status) {
  const ofg_ode_spec spec = {.source.text = ROD, .rhs = {NULL, SCALARS, 3}};
  return create_brusselator(context, spec, size.count / 2, 1, size, plan, status);
}

const bench_family ode_rod_family = {.name = "ode-rod",
                                     SYSTEM_FUNCTIONS(create_rod, summarise_system_fit)};

static void *create_grid(ofg_context *context, bench_size size, ofg_plan **plan,
                         ofg_status *status) {
  const int32_t side = (int32_t)size.count;
  ofg_argument arguments[4] = {0};
  require(put(context, ofg_int_items(&side, 1, 1), &arguments[3].data));
  const ofg_ode_spec spec = {.source.text = GRID, .rhs = {NULL, arguments, 4}};
  size.count *= 2 * size.count;
  void *problem = create_brusselator(context, spec, side, side, size, plan, status);
  ofg_data_release(arguments[3].data);
  return problem;
}

const bench_family ode_grid_family = {.name = "ode-grid",
                                      SYSTEM_FUNCTIONS(create_grid, summarise_system_fit)};

static void *create_growth(ofg_context *context, bench_size size, ofg_plan **plan,
                           ofg_status *status) {
  enum { RECORDS = 1001 };
  double times[RECORDS];
  for (int k = 0; k < RECORDS; k++) times[k] = k / 100.0;
  ofg_array y = ofg_items(allocate(RECORDS * size.count, sizeof(float)), size.count, RECORDS);
  y.type = OFG_FLOAT32;
  system_problem *problem = new_problem((system_problem){.y = y});
  const ofg_ode_spec spec = {.source.text = "vector rhs(real t, vector y) { return y; }",
                             .precision = OFG_FLOAT32};
  *status = create_plan(context, spec, new_irregular_state(size.count), ofg_vector(times, RECORDS),
                        size, problem, plan);
  return problem;
}

static bench_result summarise_growth(const void *opaque) {
  const ofg_array *y = &((const system_problem *)opaque)->y;
  const float *last = (const float *)y->data + (y->count - 1) * y->size;
  bench_result result = {0};
  for (int64_t i = 0; i < y->size; i++) result.value_sum += last[i];
  return result;
}

const bench_family ode_growth_family = {.name = "ode-growth",
                                        .gpu_sizes = {{500}, {500000}},
                                        SYSTEM_FUNCTIONS(create_growth, summarise_growth)};
