/* The jobs. */
#include "jobs.h"

#include <stdio.h>

#include "../support/ode_large.h"

/* The longest item. */
enum { ITEM = 1 << 24 };

/* `count` times the same `size` numbers between 0.5 and 1. */
static ofg_array repeated(int64_t size, int64_t count) {
  ofg_array array = ofg_items(new_spread(size <= ITEM ? size : 1, 0.5, 1, 2).at, size, count);
  array.item_stride = 0;
  return array;
}

static ofg_array spread(int64_t size, int64_t count) {
  return ofg_items(new_spread(size * count, 0, 1, 3).at, size, count);
}

/* `count` numbers that rise to `end`. */
static ofg_array rising(int64_t count, double end) {
  reals values = new_reals(count);
  for (int64_t i = 0; i < count; i++) values.at[i] = end * (double)(i + 1) / (double)count;
  return ofg_vector(values.at, count);
}

static ofg_array repeated_int(int64_t value, int64_t count) {
  int32_t *one = new_ints(1);
  *one = (int32_t)value;
  ofg_array array = ofg_int_items(one, 1, count);
  array.item_stride = 0;
  return array;
}

/* An output too large to have is left unbacked, since the call must refuse before it writes. */
static ofg_array output(int64_t size, int64_t count) {
  bool fits = (double)size * (double)count <= ITEM;
  return ofg_items(new_reals(fits ? size * count : 1).at, size, count);
}

static void release_data(void *data) { ofg_data_release(data); }

static ofg_data *data_of(job *made, ofg_array array) {
  ofg_data *data = NULL;
  if (made->status == OFG_OK)
    made->status = ofg_data_put(made->context, OFG_UID_FROM_CONTENT, &array, &data);
  return hold(data, release_data);
}

#define CREATE(made, function, spec)                                                               \
  do {                                                                                             \
    if ((made)->status == OFG_OK) (made)->status = function((made)->context, spec, &(made)->plan); \
    if ((made)->plan) keep_plan((made)->plan);                                                     \
  } while (0)

/* Data */

static ofg_status put_all_again(const job *made) {
  for (int64_t i = 0; i < made->parameter.value.count; i++) {
    ofg_array array = ofg_vector(&(double){(double)i}, 1);
    ofg_data *data = NULL;
    ofg_status status = ofg_data_put(made->context, OFG_UID_FROM_CONTENT, &array, &data);
    if (status != OFG_OK) return status;
    ofg_data_release(data);
  }
  return OFG_OK;
}

void with_data_sets(job *made, int64_t size) {
  for (int64_t i = 0; i < size; i++) data_of(made, ofg_vector(&(double){(double)i}, 1));
  made->parameter.value.count = size;
  made->evaluate = put_all_again;
}

void with_data_elements(job *made, int64_t size) {
  data_of(made, repeated(1, size));
  made->evaluate = put_all_again;
}

void with_threads(job *made, int64_t size) {
  char value[32];
  snprintf(value, sizeof value, "%lld", (long long)size);
  made->status = ofg_context_set(made->context, "threads", value);
}

/* Gaussian processes */

static ofg_status marginal(const job *made) { return ofg_gp_marginal(made->plan, &made->call.gp); }
static ofg_status predict(const job *made) { return ofg_gp_predict(made->plan, &made->call.gp); }

static void gp(job *made, ofg_array x, int64_t scales, ofg_data *counts) {
  ofg_gp_spec spec = {sizeof spec, .kernel = {"exp_quad", &(ofg_argument){.dims = {1 + scales}}, 1},
                      .x = data_of(made, x), .counts = counts};
  CREATE(made, ofg_gp_create, &spec);
  if (made->status != OFG_OK) return;
  made->parameter = (ofg_input){repeated(1 + scales, 1), output(1 + scales, 1)};
  made->call.gp = (ofg_gp_call){
      sizeof(ofg_gp_call),         &made->parameter,     1, .noise_variance = {repeated(1, 1)},
      .y = {repeated(x.count, 1)}, .value = output(1, 1)};
  made->evaluate = marginal;
}

void with_points(job *made, int64_t size) { gp(made, repeated(2, size), 1, NULL); }
void with_dimensions(job *made, int64_t size) { gp(made, spread(size, 100), 1, NULL); }
void with_length_scales(job *made, int64_t size) { gp(made, spread(size, 100), size, NULL); }

void with_matrix_order(job *made, int64_t size) { CREATE(made, ofg_gp_create_matrix, size); }

void with_groups(job *made, int64_t size) {
  gp(made, repeated(2, 20 * size), 1, data_of(made, repeated_int(20, size)));
}

/* One of them alone takes 7 GB. */
void with_large_groups(job *made, int64_t size) {
  gp(made, repeated(1, 30000 * size), 1, data_of(made, repeated_int(30000, size)));
}

void with_y_columns(job *made, int64_t size) {
  gp(made, spread(2, 100), 1, NULL);
  made->call.gp.y.value = repeated(100, size);
}

void with_new_points(job *made, int64_t size) {
  gp(made, spread(2, 100), 1, NULL);
  made->parameter.derivative = made->call.gp.value = (ofg_array){0};
  made->call.gp.x_new = repeated(2, size);
  made->call.gp.mean = output(size, 1);
  made->evaluate = predict;
}

void with_joint_points(job *made, int64_t size) {
  with_new_points(made, size);
  made->call.gp.covariance = output(size, size);
}

void with_draws(job *made, int64_t size) {
  with_new_points(made, 50);
  made->call.gp.new_noise_variance = repeated(1, 1);
  made->call.gp.normals = repeated(50, size);
  made->call.gp.draws = output(50, size);
}

/* Differential equations */

static ofg_status pullback(const job *made) {
  return ofg_ode_pullback(made->plan, &made->call.ode);
}

/* Each state decays into the next, at rates that all parameters have a part in. */
static ofg_ode_spec chain(job *made, int64_t states, int64_t parameters) {
  ofg_ode_spec spec = {sizeof spec,
                       {"vector f(real t, vector y, vector p) {\n"
                        "  real rate = mean(p);\n"
                        "  vector[rows(y)] dy;\n"
                        "  for (i in 1:rows(y)) dy[i] = rate * ((i > 1 ? y[i - 1] : 0) - y[i]);\n"
                        "  return dy;\n"
                        "}\n"},
                       .states = states,
                       .members = 1,
                       .ts = data_of(made, rising(10, 1))};
  add_argument(&spec.rhs, (ofg_argument){.dims = {parameters}});
  return spec;
}

static void ode(job *made, ofg_ode_spec spec) {
  CREATE(made, ofg_ode_create, &spec);
  if (made->status != OFG_OK) return;
  int64_t parameters = spec.rhs.arguments->dims[0];
  int64_t shown = spec.outputs ? ofg_data_view(spec.outputs).count : spec.states;
  made->parameter = (ofg_input){repeated(parameters, 1), output(parameters, 1)};
  made->call.ode =
      (ofg_ode_call){sizeof(ofg_ode_call),
                     {repeated(spec.states, 1)},
                     &made->parameter,
                     1,
                     .y_adjoint = repeated(shown, spec.members * ofg_data_view(spec.ts).size)};
  made->evaluate = pullback;
}

void with_states(job *made, int64_t size) { ode(made, chain(made, size, 2)); }
void with_large_states(job *made, int64_t size) { with_states(made, size); }
void with_parameters(job *made, int64_t size) { ode(made, chain(made, 2, size)); }
void with_large_parameters(job *made, int64_t size) { ode(made, chain(made, 2000, size)); }

/* Single precision has no adjoint. */
void with_large_sensitivities(job *made, int64_t size) {
  ofg_ode_spec spec = chain(made, 2000, size);
  spec.precision = OFG_FLOAT32;
  ode(made, spec);
}

void with_members(job *made, int64_t size) {
  ofg_ode_spec spec = chain(made, 2, 2);
  spec.members = size;
  ode(made, spec);
}

/* Past a million, members make up the number. */
void with_records(job *made, int64_t size) {
  enum { MOST_EACH = 1 << 20 };
  ofg_ode_spec spec = chain(made, 2, 2);
  spec.members = (size - 1) / MOST_EACH + 1;
  spec.ts = data_of(made, rising(size < MOST_EACH ? size : MOST_EACH, 1));
  ode(made, spec);
}

void with_stiff_states(job *made, int64_t size) {
  ofg_ode_spec spec = chain(made, size, 2);
  spec.method = OFG_ODE_STIFF;
  ode(made, spec);
}

void with_dense_stiff_states(job *made, int64_t size) {
  ofg_ode_spec spec = chain(made, size, 2);
  spec.source.text = "vector f(real t, vector y, vector p) { return p[1] * mean(y) - p[2] * y; }";
  spec.method = OFG_ODE_STIFF;
  ode(made, spec);
}

void with_outputs(job *made, int64_t size) {
  ofg_ode_spec spec = chain(made, 2, 2);
  spec.outputs = data_of(made, repeated_int(1, size));
  ode(made, spec);
}

void with_max_steps(job *made, int64_t size) {
  ofg_ode_spec spec = chain(made, 2, 2);
  spec.max_steps = size;
  ode(made, spec);
}

static ofg_ode_spec dosed(job *made, ofg_array times) {
  ofg_ode_spec spec = chain(made, 2, 2);
  spec.max_steps = INT32_MAX;
  spec.doses.time = data_of(made, times);
  spec.doses.amt = data_of(made, repeated(1, times.size));
  return spec;
}

void with_dosing_records(job *made, int64_t size) { ode(made, dosed(made, rising(size, 0.99))); }

/* Two records share the repeats. */
static ofg_ode_spec repeating(job *made, int64_t size) {
  ofg_ode_spec spec = dosed(made, rising(2, 0.01));
  spec.doses.addl = data_of(made, repeated_int(size / 2, 2));
  double interval = 1.9 / (double)size;
  spec.doses.ii = data_of(made, ofg_vector((double[]){interval, interval}, 2));
  return spec;
}

void with_repeats(job *made, int64_t size) { ode(made, repeating(made, size)); }

/* The first record is one infusion that runs to the end. */
void with_repeats_under_infusion(job *made, int64_t size) {
  ofg_ode_spec spec = repeating(made, 2 * size);
  spec.doses.addl = data_of(made, ofg_int_items((int32_t[]){0, (int32_t)size}, 1, 2));
  spec.doses.rate = data_of(made, ofg_vector((double[]){0.1, 0}, 2));
  ode(made, spec);
}

/* Twenty infusions start one after another among the repeats, and all run to the end. */
void with_repeats_under_infusions(job *made, int64_t size) {
  ofg_ode_spec spec = repeating(made, 2 * size);
  spec.doses.addl = data_of(made, ofg_int_items((int32_t[]){19, (int32_t)size}, 1, 2));
  spec.doses.ii = data_of(made, ofg_vector((double[]){0.04, 0.95 / (double)size}, 2));
  spec.doses.rate = data_of(made, ofg_vector((double[]){0.1, 0}, 2));
  ode(made, spec);
}

void with_simultaneous_doses(job *made, int64_t size) {
  ofg_array times = rising(size, 1);
  for (int64_t i = 0; i < size; i++) ((double *)times.data)[i] = 0.25;
  ofg_ode_spec spec = dosed(made, times);
  ofg_array is_first = rising(size, 1);
  for (int64_t i = 0; i < size; i++) ((double *)is_first.data)[i] = i == 0;
  spec.doses.before_records = data_of(made, is_first);
  ode(made, spec);
}

void with_knots(job *made, int64_t size) {
  ofg_ode_spec spec = chain(made, 2, 2);
  spec.max_steps = INT32_MAX;
  spec.source.text = "#include offgrad_tables.stan\n"
                     "vector f(real t, vector y, vector p, vector knots, vector values) {\n"
                     "  return p * offgrad_linear(t, knots, values) - y;\n"
                     "}\n";
  add_argument(&spec.rhs, (ofg_argument){data_of(made, rising(size, 1))});
  add_argument(&spec.rhs, (ofg_argument){data_of(made, spread(size, 1))});
  ode(made, spec);
}

/* Regressions */

static ofg_status log_likelihood(const job *made) {
  return ofg_glm_log_likelihood(made->plan, &made->call.glm);
}

static ofg_status multiply(const job *made) {
  return ofg_glm_multiply(made->plan, &made->call.glm);
}

static void glm(job *made, int64_t rows, int64_t columns) {
  ofg_glm_spec spec = {sizeof spec, OFG_GLM_BERNOULLI_LOGIT, data_of(made, repeated(columns, rows)),
                       data_of(made, repeated_int(1, rows))};
  CREATE(made, ofg_glm_create, &spec);
  made->call.glm =
      (ofg_glm_call){sizeof(ofg_glm_call), .beta = {repeated(columns, 1), output(columns, 1)},
                     .value = output(1, 1)};
  made->evaluate = log_likelihood;
}

/* A matrix that is too large to have, has no rows or no columns. */
void with_rows(job *made, int64_t size) {
  if (size < ITEM) {
    glm(made, size, 20);
    return;
  }
  ofg_glm_spec spec = {sizeof spec, .x = data_of(made, repeated(0, size))};
  CREATE(made, ofg_glm_create, &spec);
}

void with_columns(job *made, int64_t size) { glm(made, size < ITEM ? 100 : 0, size); }

void with_vectors(job *made, int64_t size) {
  glm(made, 100, 20);
  made->call.glm = (ofg_glm_call){sizeof(ofg_glm_call), .right = repeated(20, size),
                                  .product = output(100, size)};
  made->evaluate = multiply;
}
