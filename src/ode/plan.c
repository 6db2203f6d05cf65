/* Makes an ensemble's plan: checks the times, binds the functions and chooses the device. */
#include <math.h>
#include <stdio.h>

#include "base/array.h"
#include "base/error.h"
#include "base/memory.h"
#include "ode/large/large.h"
#include "ode/rollback.h"

enum { MAX_MEMBERS = 1 << 30, MOST_STIFF_OPERATIONS = 2500 };
/* In all members together. */
static const int64_t MAX_RECORDS = INT64_C(1) << 40;

/* The `auto` rule: a GPU takes about as long for one member as for thousands. */
static const double GPU_MEMBERS = 80;
static const double WEAK_GPU_FACTOR = 8;

static ofg_status read_sizes(ode_plan *plan, const ofg_ode_spec *spec) {
  if (spec->states < 1 || spec->members < 0)
    return fail(OFG_ERROR_SHAPE, "states is %lld and members is %lld, but the least are 1 and 0",
                (long long)spec->states, (long long)spec->members);
  if (spec->states > LARGE_MOST_STATES || spec->members > MAX_MEMBERS)
    return fail(OFG_ERROR_LIMIT, "states is %lld and members is %lld, but the limits are %d and %d",
                (long long)spec->states, (long long)spec->members, LARGE_MOST_STATES, MAX_MEMBERS);
  snprintf(plan->base.title, TITLE_BYTES, "an ensemble of %lld members with %lld states",
           (long long)spec->members, (long long)spec->states);
  plan->states = spec->states;
  plan->model.members = spec->members;
  plan->model.member_name = "member";
  return OFG_OK;
}

static ofg_status read_records(ode_plan *plan, const ofg_ode_spec *spec) {
  TRY(plan_hold_finite(&plan->base, spec->ts, "ts"));
  plan->times = spec->ts;
  const ofg_array *times = &spec->ts->values;
  if (spec->counts) {
    TRY(plan_hold(&plan->base, spec->counts, "counts"));
    if (data_elements(spec->counts) != spec->members)
      return fail(OFG_ERROR_SHAPE, "counts has %lld elements, but there are %lld members",
                  (long long)data_elements(spec->counts), (long long)spec->members);
    plan->model.records = data_elements(spec->ts);
    return plan_offsets(spec->counts, "member", plan->model.records, "ts", &plan->offsets);
  }
  if (times->count != 1 && times->count != spec->members)
    return fail(OFG_ERROR_SHAPE,
                "ts has %lld items, but without counts it needs one, or one for each of %lld "
                "members",
                (long long)times->count, (long long)spec->members);
  plan->job.shares_times = times->count == 1;
  plan->job.records_each = times->size;
  TRY(check_limit(times->size, INT32_MAX, "records in each member"));
  plan->model.records = times->size * spec->members;
  return check_limit(plan->model.records, MAX_RECORDS, "records");
}

static double element(const ofg_data *data, int64_t index) {
  return array_get(&data->values, 0, index); /* the values are dense */
}

static ofg_status read_member_numbers(ode_plan *plan, const ofg_ode_spec *spec) {
  if (!spec->member_numbers) return OFG_OK;
  TRY(plan_hold(&plan->base, spec->member_numbers, "member_numbers"));
  plan->member_numbers = spec->member_numbers;
  if (!array_is_int(&spec->member_numbers->values))
    return fail(OFG_ERROR_ARGUMENT, "member_numbers must be integers, but its data is real");
  if (data_elements(spec->member_numbers) == spec->members) return OFG_OK;
  return fail(OFG_ERROR_SHAPE, "member_numbers has %lld elements, but there are %lld members",
              (long long)data_elements(spec->member_numbers), (long long)spec->members);
}

long long ode_member_number(const ode_plan *plan, int64_t member) {
  return plan->member_numbers ? (long long)element(plan->member_numbers, member) : member + 1;
}

double ode_start_time(const ode_plan *plan, int64_t member) {
  return plan->t0 ? element(plan->t0, member * plan->job.t0.item_stride) : 0;
}

int64_t ode_output_state(const ode_plan *plan, int64_t index) {
  return plan->outputs ? (int64_t)element(plan->outputs, index) - 1 : index;
}

static ofg_status read_outputs(ode_plan *plan, const ofg_ode_spec *spec) {
  plan->output_count = plan->states;
  if (!spec->outputs) return OFG_OK;
  TRY(plan_hold(&plan->base, spec->outputs, "outputs"));
  if (!array_is_int(&spec->outputs->values))
    return fail(OFG_ERROR_ARGUMENT, "outputs must be integers, but its data is real");
  plan->outputs = spec->outputs;
  plan->output_count = data_elements(spec->outputs);
  if (plan->output_count == 0)
    return fail(OFG_ERROR_SHAPE, "outputs is empty; leave it out to have all the states");
  if (!plan->is_large && plan->output_count > ODE_MOST_STATES)
    return fail(OFG_ERROR_LIMIT, "outputs has %lld elements, but an ensemble's limit is %d",
                (long long)plan->output_count, ODE_MOST_STATES);
  TRY(check_limit(plan->output_count, LARGE_MOST_STATES, "outputs"));
  for (int64_t i = 0; i < plan->output_count; i++) {
    int64_t state = ode_output_state(plan, i);
    if (state < 0 || state >= plan->states)
      return fail(OFG_ERROR_ARGUMENT, "outputs[%lld] is %lld, but must be a state from 1 to %lld",
                  (long long)i + 1, (long long)state + 1, (long long)plan->states);
  }
  return OFG_OK;
}

double ode_record_time(const ode_plan *plan, int64_t member, int64_t record) {
  return element(plan->times,
                 (plan->job.shares_times ? 0 : ode_first_record(plan, member)) + record);
}

ofg_status ode_check_times(const ode_plan *plan, int64_t member, int64_t first, int64_t count,
                           double t0) {
  if (plan->job.shares_times && !plan->dosing.has_occasions && member > 0 && count > 1) count = 1;
  double before = t0;
  for (int64_t i = first; i < first + count; i++) {
    double time = ode_record_time(plan, member, i);
    if (time < before)
      return fail(
          OFG_ERROR_ARGUMENT,
          "member %lld, record %lld: the time %.10g is before %s, %.10g; times must be sorted",
          ode_member_number(plan, member), (long long)i + 1, time,
          i > first ? "the last record's" : "t0", before);
    if (!isfinite(time - t0))
      return fail(OFG_ERROR_ARGUMENT, "member %lld: the time %g is too far from t0",
                  ode_member_number(plan, member), time);
    before = time;
  }
  return OFG_OK;
}

static ofg_status check_times(ode_plan *plan, const ofg_ode_spec *spec) {
  if (spec->t0) {
    TRY(plan_hold_finite(&plan->base, spec->t0, "t0"));
    if (data_elements(spec->t0) != 1 && data_elements(spec->t0) != spec->members)
      return fail(OFG_ERROR_SHAPE, "t0 has %lld elements, but needs 1 or %lld, one for each member",
                  (long long)data_elements(spec->t0), (long long)spec->members);
    plan->t0 = spec->t0;
    plan->job.t0.item_stride = data_elements(spec->t0) > 1;
  }
  /* An event table may restart the clock, so with one the doses' schedule checks the order. */
  for (int64_t member = 0; member < spec->members && !spec->doses.evid; member++)
    TRY(ode_check_times(plan, member, 0, ode_record_count(plan, member),
                        ode_start_time(plan, member)));
  return OFG_OK;
}

static ofg_status upload(ode_plan *plan, const ofg_ode_spec *spec) {
  device *on = plan->base.device;
  TRY(model_upload(&plan->model, on));
  TRY(data_address(spec->ts, on, false, (void **)&plan->job.times));
  if (spec->t0) TRY(data_address(spec->t0, on, false, (void **)&plan->job.t0.data));
  if (spec->state_atol) TRY(ode_upload_atols(plan, spec->state_atol));
  if (plan->offsets)
    TRY(buffer_upload(on, &plan->device_offsets, plan->offsets,
                      (spec->members + 1) * (int64_t)sizeof *plan->offsets));
  plan->job.offsets = plan->device_offsets.address;
  return OFG_OK;
}

/* A large system's code does not grow with its states, and its dense matrix goes to LAPACK. */
static ofg_status check_length(const ode_plan *plan) {
  if (!plan->is_stiff || plan->states <= ODE_MOST_STIFF_STATES ||
      !(plan->jacobian.is_dense || plan->census.has_loops ||
        plan->census.operations > MOST_STIFF_OPERATIONS))
    return OFG_OK;
  return fail(OFG_ERROR_LIMIT, "the stiff method's code is too long for an ensemble");
}

static ofg_status build(ofg_plan *base, const void *given) {
  ode_plan *plan = (ode_plan *)base;
  const ofg_ode_spec *spec = given;
  TRY(read_sizes(plan, spec));
  TRY(read_member_numbers(plan, spec));
  TRY(read_records(plan, spec));
  TRY(check_times(plan, spec));
  TRY(ode_read_options(plan, spec));
  TRY(read_outputs(plan, spec));
  TRY(ode_count_doses(plan, spec));
  TRY(ode_bind_functions(plan, spec));
  if (plan->is_large) {
    TRY(large_prepare(plan, spec));
  } else {
    TRY(plan_choose_device(base, (double)spec->members / GPU_MEMBERS, WEAK_GPU_FACTOR));
    TRY(ode_schedule_doses(plan, spec));
    TRY(ode_derive_equations(plan));
    TRY(check_length(plan));
  }
  ode_mark all;
  TRY(ode_set_mark(plan, &all)); /* arithmetic on nodes reports no failure itself */
  for (int i = 0; i < ODE_GRAPHS; i++)
    plan->has_fatal_checks |= all.graphs[i] && lang_has_fatal_checks(all.graphs[i]);
  return upload(plan, spec);
}

static ofg_status build_as_large(ofg_plan *base, const void *given) {
  ((ode_plan *)base)->is_too_long = true;
  return build(base, given);
}

static void clear(ofg_plan *base) {
  ode_plan *plan = (ode_plan *)base;
  while (plan->variants) {
    ode_variant *variant = plan->variants;
    plan->variants = variant->next;
    large_free_reads(base->device, variant);
    memory_free(variant);
  }
  buffer_free(base->device, &plan->device_offsets);
  memory_free(plan->offsets);
  buffer_free(base->device, &plan->atols);
  buffer_free(base->device, &plan->dosing.doses);
  buffer_free(base->device, &plan->dosing.occasions);
  buffer_free(base->device, &plan->dosing.offsets);
  memory_free(plan->jacobian.columns);
  for (int i = 0; i < 3; i++) buffer_free(base->device, &plan->large.mass[i]);
  for (int i = 0; i < 2; i++) buffer_free(base->device, &plan->large.row_copies[i]);
  large_clear_jacobian(&plan->large.jacobian);
  memory_free(plan->large.runs);
  mass_clear(&plan->mass);
  memory_free(plan->guards.surface_of);
  memory_free(plan->needs_column);
  memory_free(plan->accumulators);
  buffer_free(base->device, &plan->large.accumulators);
  lang_graph_free(plan->rhs.graph);
  lang_graph_free(plan->dose.graph);
  lang_graph_free(plan->event.graph);
  lang_graph_free(plan->initial.graph);
  lang_graph_free(plan->observation.graph);
  model_clear(&plan->model);
}

const plan_kind ode_kind = {"an ODE ensemble", sizeof(ode_plan), clear, NULL};

ofg_status ofg_ode_create(ofg_context *context, const ofg_ode_spec *spec, ofg_plan **plan) {
  TRY(plan_check_call(__func__, context, plan));
  ofg_ode_spec known;
  TRY(PLAN_READ_STRUCT(ofg_ode_spec, outputs, &known, spec));
  ofg_ode_spec again = known;
  const ofg_status status = plan_create(context, &ode_kind, build, &known, &known.source, plan);
  const bool may_be_large = again.method == OFG_ODE_STIFF && !again.mass &&
                            again.states > ODE_MOST_STIFF_STATES && again.states <= ODE_MOST_STATES;
  if (status != OFG_ERROR_LIMIT || !may_be_large) return status;
  return plan_create(context, &ode_kind, build_as_large, &again, &again.source, plan);
}

int ofg_ode_is_exact(const ofg_plan *plan) {
  return plan && plan->kind == &ode_kind && ((const ode_plan *)plan)->is_exact;
}

int ofg_ode_has_fatal_checks(const ofg_plan *plan) {
  return plan && plan->kind == &ode_kind && ((const ode_plan *)plan)->has_fatal_checks;
}
