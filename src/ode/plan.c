/* Makes an ensemble's plan: checks the times, binds the functions and chooses the device. */
#include <math.h>

#include "core/array.h"
#include "core/error.h"
#include "core/memory.h"
#include "ode/ode.h"

enum { MAX_STATES = 128, MAX_MEMBERS = 1 << 30, DEFAULT_MAX_STEPS = 100000 };
static const double DEFAULT_TOLERANCE = 1e-6;
static const double LEAST_RELATIVE_TOLERANCE = 1e-14;

/* The `auto` rule: a GPU takes about as long for one member as for thousands. */
static const double GPU_MEMBERS = 64;
static const double WEAK_GPU_FACTOR = 8;

static ofg_status read_settings(ode_plan *plan, const ofg_ode_spec *spec) {
  if (spec->states < 1 || spec->members < 0)
    return fail(OFG_ERROR_SHAPE, "states is %lld and members is %lld, but the least are 1 and 0",
                (long long)spec->states, (long long)spec->members);
  if (spec->states > MAX_STATES || spec->members > MAX_MEMBERS)
    return fail(OFG_ERROR_LIMIT, "states is %lld and members is %lld, but the limits are %d and %d",
                (long long)spec->states, (long long)spec->members, MAX_STATES, MAX_MEMBERS);
  double relative = spec->relative_tolerance ? spec->relative_tolerance : DEFAULT_TOLERANCE;
  double absolute = spec->absolute_tolerance ? spec->absolute_tolerance : DEFAULT_TOLERANCE;
  if (!(relative >= LEAST_RELATIVE_TOLERANCE && relative < 1))
    return fail(OFG_ERROR_ARGUMENT, "relative_tolerance is %g, but must be from %g and below 1",
                relative, LEAST_RELATIVE_TOLERANCE);
  if (!(absolute > 0 && isnormal(absolute)))
    return fail(OFG_ERROR_ARGUMENT, "absolute_tolerance is %g, but must be positive and finite",
                absolute);
  if (spec->max_steps < 0 || spec->max_steps > INT32_MAX)
    return fail(OFG_ERROR_ARGUMENT, "max_steps is %lld, but must be from 1 to %d",
                (long long)spec->max_steps, INT32_MAX);
  plan->states = spec->states;
  plan->model.members = spec->members;
  plan->model.member_name = "member";
  plan->job.relative_tolerance = relative;
  plan->job.absolute_tolerance = absolute;
  plan->job.max_steps = spec->max_steps ? (int)spec->max_steps : DEFAULT_MAX_STEPS;
  return OFG_OK;
}

static ofg_status read_records(ode_plan *plan, const ofg_ode_spec *spec) {
  TRY(plan_hold_finite(&plan->base, spec->times, "times"));
  plan->times = spec->times;
  const ofg_array *times = &spec->times->values;
  if (spec->counts) {
    TRY(plan_hold(&plan->base, spec->counts, "counts"));
    if (data_elements(spec->counts) != spec->members)
      return fail(OFG_ERROR_SHAPE, "counts has %lld elements, but there are %lld members",
                  (long long)data_elements(spec->counts), (long long)spec->members);
    plan->model.records = data_elements(spec->times);
    return plan_offsets(spec->counts, "member", plan->model.records, "times", &plan->offsets);
  }
  if (times->count != 1 && times->count != spec->members)
    return fail(OFG_ERROR_SHAPE,
                "times has %lld items, but without counts it needs one, or one for each of %lld "
                "members",
                (long long)times->count, (long long)spec->members);
  plan->job.shares_times = times->count == 1;
  plan->job.records_each = times->size;
  plan->model.records = times->size * spec->members;
  return OFG_OK;
}

static double element(const ofg_data *data, int64_t index) {
  return array_get(&data->values, 0, index); /* the values are dense */
}

static ofg_status check_times(ode_plan *plan, const ofg_ode_spec *spec) {
  if (spec->t0) {
    TRY(plan_hold_finite(&plan->base, spec->t0, "t0"));
    if (data_elements(spec->t0) != 1 && data_elements(spec->t0) != spec->members)
      return fail(OFG_ERROR_SHAPE, "t0 has %lld elements, but needs 1 or %lld, one for each member",
                  (long long)data_elements(spec->t0), (long long)spec->members);
    plan->job.t0.item_stride = data_elements(spec->t0) > 1;
  }
  for (int64_t member = 0; member < spec->members; member++) {
    int64_t first = ode_first_record(plan, member);
    int64_t count = ode_first_record(plan, member + 1) - first;
    if (plan->job.shares_times) first = 0;
    if (plan->job.shares_times && member > 0 && count > 1) count = 1;
    double t0 = spec->t0 ? element(spec->t0, member * plan->job.t0.item_stride) : 0;
    for (int64_t i = 0; i < count; i++) {
      double time = element(spec->times, first + i);
      double before = i ? element(spec->times, first + i - 1) : t0;
      if (time < before)
        return fail(
            OFG_ERROR_ARGUMENT,
            "member %lld, record %lld: the time %.10g is before %s, %.10g; times must be sorted",
            (long long)member + 1, (long long)i + 1, time, i ? "the last record's" : "t0", before);
      if (!isfinite(time - t0))
        return fail(OFG_ERROR_ARGUMENT, "member %lld: the time %g is too far from t0",
                    (long long)member + 1, time);
    }
  }
  return OFG_OK;
}

static bool is_real(lang_type type) { return type.base == LANG_REAL && type.array_rank == 0; }

static bool is_state(lang_type type) {
  return (type.base == LANG_VECTOR && type.array_rank == 0) ||
         (type.base == LANG_REAL && type.array_rank == 1);
}

/* Applies a function whose second argument is the state. Its first is the time if `takes_time`, and
 * otherwise the model's argument `first`. The model's later arguments are the rest. */
static ofg_status apply(ode_plan *plan, const lang_function *function, bool takes_time, int first,
                        ode_function *applied) {
  TRY(lang_graph_create(&applied->graph));
  applied->first = first;
  applied->end = plan->model.count;
  applied->state = lang_declare(applied->graph, &(lang_array){"z", .size = plan->states});
  lang_actual actuals[OFG_MAX_ARGUMENTS + 2] = {{0}, {applied->state, {plan->states}}};
  if (takes_time) actuals[0].array = lang_declare(applied->graph, &(lang_array){"t", .size = 1});
  int position = takes_time ? 2 : 0;
  for (int i = first; i < applied->end; i++) {
    actuals[position] = model_declare(&plan->model, applied->graph, i);
    applied->arrays[i] = actuals[position].array;
    position = position ? position + 1 : 2;
  }
  return lang_call(applied->graph, plan->model.program, function, actuals, &applied->result);
}

static ofg_status bind_rhs(ode_plan *plan, const ofg_ode_spec *spec) {
  static const char role[] = "right-hand side";
  static const lang_formal y0 = {"y0", {LANG_VECTOR, 0}, false};
  const lang_function *rhs = NULL;
  TRY(model_find(&plan->model, &spec->rhs, 2, role, &rhs));
  if (!is_real(rhs->formals[0].type) || !is_state(rhs->formals[1].type) || !is_state(rhs->result))
    return model_refuse(rhs, role, "vector f(real t, vector y, ...)");
  TRY(model_add(&plan->model, &plan->base, &y0, &(ofg_argument){.dims = {plan->states}},
                OFG_SHARED));
  TRY(model_add_all(&plan->model, &plan->base, rhs, &spec->rhs, OFG_PER_MEMBER));
  TRY(apply(plan, rhs, true, 1, &plan->rhs));
  if (plan->rhs.result.size == plan->states) return OFG_OK;
  return fail(OFG_ERROR_SHAPE, "%s returns %lld elements, but there are %lld states", rhs->name,
              (long long)plan->rhs.result.size, (long long)plan->states);
}

static ofg_status bind_observation_model(ode_plan *plan, const ofg_ode_spec *spec) {
  static const char role[] = "observation model";
  const lang_function *density = NULL;
  TRY(model_find(&plan->model, &spec->observation_model, 2, role, &density));
  if (!is_state(density->formals[1].type) || !is_real(density->result))
    return model_refuse(density, role, "real g(T observation, vector y, ...)");
  if (!spec->observations.data)
    return fail(OFG_ERROR_ARGUMENT, "there is an observation model, but observations has no data");
  lang_formal observations = {"observations", density->formals[0].type, true};
  TRY(model_add(&plan->model, &plan->base, &observations, &spec->observations, OFG_PER_RECORD));
  TRY(model_add_all(&plan->model, &plan->base, density, &spec->observation_model, OFG_PER_RECORD));
  return apply(plan, density, false, plan->rhs.end, &plan->observation);
}

static ofg_status upload(ode_plan *plan, const ofg_ode_spec *spec) {
  device *on = plan->base.device;
  TRY(model_upload(&plan->model, on));
  TRY(data_address(spec->times, on, false, (void **)&plan->job.times));
  if (spec->t0) TRY(data_address(spec->t0, on, false, (void **)&plan->job.t0.data));
  if (plan->offsets)
    TRY(buffer_upload(on, &plan->device_offsets, plan->offsets,
                      (spec->members + 1) * (int64_t)sizeof *plan->offsets));
  plan->job.offsets = plan->device_offsets.address;
  return OFG_OK;
}

static ofg_status build(ofg_plan *base, const void *given) {
  ode_plan *plan = (ode_plan *)base;
  const ofg_ode_spec *spec = given;
  TRY(read_settings(plan, spec));
  TRY(read_records(plan, spec));
  TRY(check_times(plan, spec));
  if (!spec->source.text) return fail(OFG_ERROR_ARGUMENT, "the source's text is NULL");
  TRY(lang_parse(&spec->source, &plan->model.program));
  TRY(bind_rhs(plan, spec));
  if (spec->observation_model.name) TRY(bind_observation_model(plan, spec));
  TRY(plan_choose_device(base, (double)spec->members / GPU_MEMBERS, WEAK_GPU_FACTOR));
  return upload(plan, spec);
}

static void clear(ofg_plan *base) {
  ode_plan *plan = (ode_plan *)base;
  while (plan->variants) {
    ode_variant *variant = plan->variants;
    plan->variants = variant->next;
    memory_free(variant);
  }
  buffer_free(base->device, &plan->device_offsets);
  memory_free(plan->offsets);
  lang_graph_free(plan->rhs.graph);
  lang_graph_free(plan->observation.graph);
  model_clear(&plan->model);
}

const plan_kind ode_kind = {"an ODE ensemble", sizeof(ode_plan), clear, NULL};

ofg_status ofg_ode_create(ofg_context *context, const ofg_ode_spec *spec, ofg_plan **plan) {
  REQUIRE(plan);
  *plan = NULL;
  REQUIRE(context);
  ofg_ode_spec known;
  TRY(plan_read_struct(&known, sizeof known, spec, "ofg_ode_spec"));
  return plan_create(context, &ode_kind, build, &known, plan);
}
