/* A batch of GPs in shards of groups. */
#include <string.h>

#include "shard.h"

enum { GROUPS = AXIS_OWN, POINTS };
enum { VALUE, Y, D_Y, NOISE, D_NOISE, FIRST_PARAMETER };

/* In operations of the dense algebra: the least for a default shard, an entry of K, and a group. */
static const double LEAST_WORK = 4e6;
static const double ENTRY_WORK = 200;
static const double GROUP_WORK = 5e4;

_Static_assert(offsetof(ofg_gp_spec, order) + sizeof(int64_t) == sizeof(ofg_gp_spec),
               "walk_spec must visit each pointer of the spec; add the new field there");

typedef struct batch_spec {
  ofg_gp_spec gp;
  ofg_data *y;
} batch_spec;

static double group_cost(const problem *whole, int64_t group) {
  double n = (double)problem_items(whole, POINTS, group);
  return n * n * (n + ENTRY_WORK) + GROUP_WORK;
}

/* A matrix of n rows has an item for each column. Anything else can only be one column. */
static int64_t count_columns(const ofg_array *y, int64_t n) {
  return y->size == n && y->count > 0 ? y->count : 1;
}

/* The default arguments of built-in kernels, as in offgrad/gp.h. The shards refuse a bad name. */
static void list_built_ins(ofg_mpi_plan *plan, const char *at) {
  static const char separators[] = " +*()";
  while (at && *(at += strspn(at, separators)) && plan->parameter_count < MAX_ARGUMENTS) {
    size_t length = strcspn(at, separators);
    bool has_three = !strncmp(at, "rational_quadratic", length) ||
                     !strncmp(at, "periodic", length) || !strncmp(at, "oscillator", length);
    bool has_one = !strncmp(at, "dot_prod", length);
    plan->parameter_sizes[plan->parameter_count++] = has_three ? 3 : has_one ? 1 : 2;
    at += length;
  }
}

static ofg_status measure(ofg_mpi_plan *plan, problem *whole) {
  const batch_spec *spec = whole->spec;
  if (!spec->gp.x) return fail(OFG_ERROR_ARGUMENT, "x is NULL");
  if (!spec->gp.counts)
    return fail(OFG_ERROR_ARGUMENT,
                "counts is NULL, but only a batch of GPs can be cut into shards");
  TRY(shard_check_finite(spec->gp.x, "x"));
  int64_t n = ofg_data_view(spec->gp.x).count;
  ofg_array counts = ofg_data_view(spec->gp.counts), y = ofg_data_view(spec->y);
  TRY(shard_check_counts(spec->gp.counts, "counts", elements(&counts), n));
  for (int64_t group = 0; group < elements(&counts); group++)
    plan->has_empty_groups |= ((const int32_t *)counts.data)[group] == 0;
  plan->held_size = spec->y ? count_columns(&y, n) : 0;
  if (elements(&y) != n * plan->held_size)
    return fail(OFG_ERROR_SHAPE, "y has %lld items of %lld elements, but there are %lld points",
                (long long)y.count, (long long)y.size, (long long)n);
  *whole = (problem){.spec = spec,
                     .units = elements(&counts),
                     .counts = {[POINTS] = spec->gp.counts},
                     .cost = group_cost,
                     .least_cost = LEAST_WORK};
  if (!spec->gp.source.text && spec->gp.kernel.argument_count == 0)
    list_built_ins(plan, spec->gp.kernel.name);
  return shard_list_parameters(plan, &spec->gp.kernel);
}

static ofg_array rows_of_y(const walk *w, const ofg_data *y) {
  ofg_array rows = ofg_data_view(y);
  if (!y) return rows;
  rows.data = (char *)rows.data + w->at->first[POINTS] * element_bytes(&rows);
  rows.size = w->at->count[POINTS];
  rows.count = w->plan->held_size;
  rows.item_stride = w->plan->totals[POINTS];
  return rows;
}

static ofg_status walk_spec(walk *w, const void *given, ofg_plan **made) {
  static const int64_t axes[] = {AXIS_NONE, GROUPS, AXIS_NONE, AXIS_NONE};
  batch_spec spec = {0};
  if (given) spec = *(const batch_spec *)given;
  ofg_array y = rows_of_y(w, spec.y);
  walk_bytes(w, &spec, sizeof spec);
  walk_data(w, &spec.gp.counts, "counts", GROUPS);
  walk_data(w, &spec.gp.x, "x", POINTS);
  walk_source(w, &spec.gp.source);
  walk_function(w, &spec.gp.kernel, axes);
  walk_slice(w, &spec.y, y);
  if (given || w->status != OFG_OK) return w->status;
  spec.gp.struct_size = sizeof spec.gp;
  spec.gp.groups_before += w->at->first[GROUPS];
  spec.gp.points_before += w->at->first[POINTS];
  return ofg_gp_create(w->plan->team->context, &spec.gp, made);
}

/* An n by m matrix with an item for each point, so that a shard's part is a run. */
static ofg_array by_point(ofg_array matrix, int64_t n, int64_t m) {
  if (m == 1 || matrix.location != OFG_HOST) return matrix;
  if (matrix.size == 1) matrix = array_transpose(matrix);
  if (matrix.count == 1 && matrix.size == n * m) {
    matrix.size = n;
    matrix.count = m;
    matrix.item_stride = n * matrix.stride;
  }
  return array_transpose(matrix);
}

static ofg_status add_y(const ofg_mpi_plan *plan, checked_call *checked, const ofg_input *y) {
  int64_t n = plan->totals[POINTS], m = plan->held_size;
  if (m > 0 && !is_omitted(&y->value))
    return fail(OFG_ERROR_ARGUMENT, "the plan holds y, so the call must leave y.value out");
  if (m > 0) {
    port_add_absent(checked);
  } else {
    ofg_array value;
    TRY(array_on_host(&y->value, "y", &value));
    m = count_columns(&value, n);
    value = by_point(value, n, m);
    TRY(port_add_input(plan, checked, &value, "y", (port_rule){POINTS, m}));
  }
  ofg_array derivative = by_point(y->derivative, n, m);
  return port_add_output(plan, checked, &derivative, "the derivative for y",
                         (port_rule){POINTS, m});
}

static ofg_status add_noise(const ofg_mpi_plan *plan, checked_call *checked, const ofg_input *noise,
                            int64_t per) {
  ofg_array value;
  TRY(array_on_host(&noise->value, "noise_variance", &value));
  if (per < 0 || per > OFG_GP_PER_GROUP)
    return fail(OFG_ERROR_ARGUMENT, "noise_per is %lld, which is none of OFG_GP_PER_*",
                (long long)per);
  bool fits_points = !per && elements(&value) > 1 && elements(&value) == plan->totals[POINTS];
  if (fits_points && plan->totals[POINTS] == plan->totals[GROUPS] && plan->has_empty_groups)
    return fail(OFG_ERROR_SHAPE,
                "noise_variance may be for the points or for the groups; say which with noise_per");
  return shard_add_input(plan, checked, noise, "noise_variance",
                         fits_points || per == OFG_GP_PER_POINT ? POINTS : GROUPS, 1);
}

static ofg_status read_call(const ofg_mpi_plan *plan, const void *given, checked_call *checked) {
  ofg_gp_call call;
  TRY(READ_STRUCT(ofg_gp_call, stream, &call, given));
  const ofg_array rest[] = {call.status,
                            call.z.value,
                            call.z.derivative,
                            call.f,
                            call.f_adjoint,
                            call.factor,
                            call.factor_adjoint,
                            call.x_new,
                            call.new_noise_variance,
                            call.mean,
                            call.variance,
                            call.covariance,
                            call.normals,
                            call.draws,
                            call.log_densities};
  TRY(shard_refuse_rest(rest, sizeof rest / sizeof *rest, call.request, call.stream));
  TRY(port_add_output(plan, checked, &call.value, "value", (port_rule){GROUPS, 1, true, true}));
  TRY(add_y(plan, checked, &call.y));
  TRY(add_noise(plan, checked, &call.noise_variance, call.noise_per));
  return shard_add_parameters(plan, checked, call.parameters, call.parameter_count);
}

static ofg_status run(ofg_mpi_plan *plan, job *mine, const ofg_array *parts) {
  const port *ports = plan->shapes.ports;
  bool is_per_point = ports[NOISE].axis == POINTS || ports[D_NOISE].axis == POINTS;
  ofg_input parameters[MAX_ARGUMENTS];
  ofg_gp_call call = {.struct_size = sizeof call,
                      .parameters = parameters,
                      .parameter_count = shard_inputs(plan, parts, FIRST_PARAMETER, parameters),
                      .noise_variance = {parts[NOISE], parts[D_NOISE]},
                      .y = {array_transpose(parts[Y]), array_transpose(parts[D_Y])},
                      .value = parts[VALUE],
                      .request = shard_request(plan, mine),
                      .noise_per = is_per_point ? OFG_GP_PER_POINT : OFG_GP_PER_GROUP};
  /* A shard's data ends with y, if it holds that. */
  if (!parts[Y].data) call.y.value = ofg_cached(mine->data[mine->data_count - 1]);
  return ofg_gp_marginal(mine->state, &call);
}

static const primitive batch = {
    {"a batch of GPs", read_call, shard_prepare, run, "group"}, GP_CREATE, measure, walk_spec};

ofg_status ofg_mpi_gp_create(ofg_mpi_team *team, const ofg_gp_spec *spec, ofg_data *y,
                             int64_t shards, ofg_mpi_plan **plan) {
  batch_spec known = {.y = y};
  ofg_status status =
      team && team->rank == 0 ? READ_STRUCT(ofg_gp_spec, counts, &known.gp, spec) : OFG_OK;
  return shard_create(team, &batch, &known, status, shards, plan);
}

ofg_status ofg_mpi_gp_marginal(ofg_mpi_plan *plan, const ofg_gp_call *call) {
  return plan_evaluate(plan, &batch.kind, call);
}
