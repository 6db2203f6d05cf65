/* An ensemble in shards of members. */
#include <math.h>

#include "shard.h"

enum { MEMBERS = AXIS_OWN, RECORDS, DOSES };
enum {
  VALUE,
  Y,
  Y_ADJOINT,
  STATUS,
  ACCEPTED,
  REJECTED,
  EVALUATIONS,
  FAILURE_TIME,
  Y0,
  D_Y0,
  FIRST_PARAMETER
};
enum { SOLVE, PULLBACK, LOG_LIKELIHOOD };

_Static_assert(FIRST_PARAMETER + 2 * MAX_ARGUMENTS <= MAX_PORTS, "a call's ports must fit");

typedef struct form_call {
  int64_t form;
  const ofg_ode_call *call;
} form_call;

/* A default shard has at least this many members, unless each is a large system. */
enum { LEAST_MEMBERS = 128, MOST_SMALL_STATES = 64, MAX_MEMBERS = 1 << 30 };

/* A guess at a member's steps: one for each record, some for its start and for each dose, and more
 * in proportion to its duration. It need not be close, since members are dealt. */
static const double START_STEPS = 10;
static const double DOSE_STEPS = 5;
static const double MEAN_DURATION_STEPS = 30;

_Static_assert(offsetof(ofg_ode_spec, member_numbers) + sizeof(ofg_data *) == sizeof(ofg_ode_spec),
               "walk_spec must visit each pointer of the spec; add the new field there");

static int64_t data_elements(const ofg_data *data) {
  ofg_array view = ofg_data_view(data);
  return elements(&view);
}

/* An element of data, or 0 if there is none. The shards' plans refuse what is wrong. */
static double element(const ofg_data *data, int64_t index) {
  ofg_array view = ofg_data_view(data);
  double value = 0;
  if (index < elements(&view)) array_read(&view, index, 1, &value);
  return value;
}

/* `records` are the member's own, and start at `first` in ts unless all members share them. */
static double end_time(const ofg_ode_spec *spec, int64_t first, int64_t records) {
  if (records == 0) return -INFINITY;
  bool is_shared = !spec->counts && ofg_data_view(spec->ts).count == 1;
  return element(spec->ts, (is_shared ? 0 : first) + records - 1);
}

static double duration(const ofg_ode_spec *spec, int64_t member, double end) {
  return fmax(end - element(spec->t0, data_elements(spec->t0) > 1 ? member : 0), 0);
}

static double mean_duration(const ofg_ode_spec *spec) {
  double mean = 0;
  for (int64_t member = 0, first = 0; member < spec->members; member++) {
    int64_t records =
        spec->counts ? (int64_t)element(spec->counts, member) : ofg_data_view(spec->ts).size;
    mean += duration(spec, member, end_time(spec, first, records)) / (double)spec->members;
    first += records;
  }
  return mean;
}

static double count_doses(const problem *whole, int64_t member, double end) {
  const ofg_doses *d = &((const ofg_ode_spec *)whole->spec)->doses;
  int64_t first = problem_first_item(whole, DOSES, member);
  double doses = 0;
  for (int64_t row = first; row < first + problem_items(whole, DOSES, member); row++) {
    double repeats_in_time = (end - element(d->time, row)) / element(d->ii, row);
    doses += 1 + fmax(fmin(element(d->addl, row), repeats_in_time), 0);
  }
  return doses;
}

static double member_cost(const problem *whole, int64_t member) {
  const ofg_ode_spec *spec = whole->spec;
  int64_t records = problem_items(whole, RECORDS, member);
  double end = end_time(spec, problem_first_item(whole, RECORDS, member), records);
  double length = duration(spec, member, end);
  /* fmax passes over the NaN of 0 / 0. */
  double drift = fmax(MEAN_DURATION_STEPS * length / whole->mean_duration,
                      spec->max_step > 0 ? length / spec->max_step : 0);
  double steps =
      START_STEPS + (double)records + DOSE_STEPS * count_doses(whole, member, end) + drift;
  return fmin(steps, INT32_MAX);
}

static ofg_status measure(ofg_mpi_plan *plan, problem *whole) {
  const ofg_ode_spec *spec = whole->spec;
  if (spec->members < 0 || spec->members > MAX_MEMBERS)
    return fail(OFG_ERROR_SHAPE, "members is %lld, but must be from 0 to %d",
                (long long)spec->members, MAX_MEMBERS);
  if (!spec->ts) return fail(OFG_ERROR_ARGUMENT, "ts is NULL");
  TRY(shard_check_finite(spec->ts, "ts"));
  TRY(shard_check_finite(spec->t0, "t0"));
  ofg_array times = ofg_data_view(spec->ts);
  if (spec->counts)
    TRY(shard_check_counts(spec->counts, "counts", spec->members, elements(&times)));
  else if (times.count != 1 && times.count != spec->members)
    return fail(OFG_ERROR_SHAPE, "ts has %lld items, but without counts it needs one, or %lld",
                (long long)times.count, (long long)spec->members);
  if (spec->doses.counts)
    TRY(shard_check_counts(spec->doses.counts, "the doses' counts", spec->members,
                           data_elements(spec->doses.time)));
  *whole = (problem){.spec = spec,
                     .units = spec->members,
                     .counts = {[RECORDS] = spec->counts, [DOSES] = spec->doses.counts},
                     .each = {[RECORDS] = times.size},
                     .cost = member_cost,
                     .mean_duration = mean_duration(spec),
                     .is_dealt = true,
                     .least_cost = spec->states > MOST_SMALL_STATES ? 1 : LEAST_MEMBERS};
  plan->held_size = spec->states;
  plan->record_size = spec->outputs ? data_elements(spec->outputs) : spec->states;
  TRY(shard_list_parameters(plan, &spec->rhs));
  TRY(shard_list_parameters(plan, &spec->doses.model));
  TRY(shard_list_parameters(plan, &spec->initial_state));
  TRY(shard_list_parameters(plan, &spec->guard));
  TRY(shard_list_parameters(plan, &spec->event));
  plan->solving_count = plan->parameter_count;
  return shard_list_parameters(plan, &spec->observation_model);
}

static void walk_doses(walk *w, ofg_doses *d, const int64_t *axes) {
  ofg_data **columns[] = {&d->time, &d->amt,  &d->cmt, &d->rate,          &d->evid,
                          &d->ii,   &d->addl, &d->ss,  &d->before_records};
  walk_data(w, &d->counts, "the doses' counts", MEMBERS);
  for (size_t i = 0; i < sizeof columns / sizeof *columns; i++)
    walk_data(w, columns[i], "a column of the doses", axes[OFG_PER_DOSE]);
  walk_function(w, &d->model, axes);
}

static ofg_status walk_spec(walk *w, const void *given, ofg_plan **made) {
  ofg_ode_spec spec = {0};
  if (given) spec = *(const ofg_ode_spec *)given;
  walk_bytes(w, &spec, sizeof spec);
  const int64_t axes[] = {AXIS_NONE, MEMBERS, RECORDS, spec.doses.counts ? DOSES : AXIS_NONE};
  bool shares_t0 = given && data_elements(spec.t0) == 1;
  bool shares_times = given && ofg_data_view(spec.ts).count == 1;
  walk_source(w, &spec.source);
  walk_function(w, &spec.rhs, axes);
  walk_function(w, &spec.observation_model, axes);
  walk_function(w, &spec.initial_state, axes);
  walk_function(w, &spec.guard, axes);
  walk_function(w, &spec.event, axes);
  walk_argument(w, &spec.observations, "observations", axes);
  walk_data(w, &spec.t0, "t0", shares_t0 ? AXIS_NONE : MEMBERS);
  walk_data(w, &spec.ts, "ts", spec.counts ? RECORDS : shares_times ? AXIS_NONE : MEMBERS);
  walk_data(w, &spec.counts, "counts", MEMBERS);
  walk_data(w, &spec.mass, "mass", AXIS_NONE);
  walk_data(w, &spec.outputs, "outputs", AXIS_NONE);
  walk_data(w, &spec.state_atol, "atol", AXIS_NONE);
  walk_data(w, &spec.accumulators, "accumulators", AXIS_NONE);
  walk_unit_numbers(w, &spec.member_numbers, "member_numbers");
  walk_doses(w, &spec.doses, axes);
  walk_data(w, &spec.dose_dur, "a column of the doses", axes[OFG_PER_DOSE]);
  if (given || w->status != OFG_OK) return w->status;
  spec.struct_size = sizeof spec;
  spec.members = w->at->count[MEMBERS];
  return ofg_ode_create(w->plan->team->context, &spec, made);
}

static ofg_status add_results(const ofg_mpi_plan *plan, const ofg_ode_call *call,
                              checked_call *checked) {
  const port_rule record = {RECORDS, plan->record_size};
  const port_rule counter = {MEMBERS, 1, .content = PORT_INTEGERS};
  TRY(port_add_output(plan, checked, &call->value, "value", (port_rule){MEMBERS, 1, true, true}));
  TRY(port_add_output(plan, checked, &call->y, "y", record));
  if (checked->shapes.form == PULLBACK)
    TRY(port_add_input(plan, checked, &call->y_adjoint, "y_adjoint", record));
  else
    port_add_absent(checked);
  TRY(port_add_output(plan, checked, &call->status, "status",
                      (port_rule){MEMBERS, 1, .content = PORT_STATUSES}));
  TRY(port_add_output(plan, checked, &call->accepted_steps, "accepted_steps", counter));
  TRY(port_add_output(plan, checked, &call->rejected_steps, "rejected_steps", counter));
  TRY(port_add_output(plan, checked, &call->evaluations, "evaluations", counter));
  return port_add_output(plan, checked, &call->failure_time, "failure_time",
                         (port_rule){MEMBERS, 1});
}

static ofg_status read_call(const ofg_mpi_plan *plan, const void *given, checked_call *checked) {
  const form_call wanted = given ? *(const form_call *)given : (form_call){0};
  ofg_ode_call call;
  TRY(READ_STRUCT(ofg_ode_call, stream, &call, wanted.call));
  checked->shapes.form = wanted.form;
  ofg_array of_others[] = {
      [SOLVE] = call.y, [PULLBACK] = call.y_adjoint, [LOG_LIKELIHOOD] = call.value};
  of_others[wanted.form] = (ofg_array){0};
  TRY(shard_refuse_rest(of_others, sizeof of_others / sizeof *of_others, call.request,
                        call.stream));
  TRY(add_results(plan, &call, checked));
  const jacobian_shape by_record = {RECORDS, plan->record_size};
  const jacobian_shape *jacobian = wanted.form == SOLVE ? &by_record : NULL;
  TRY(shard_add_input_with(plan, checked, &call.y0, "y0",
                           (port_rule){MEMBERS, plan->held_size, true, true}, jacobian));
  const int64_t expected =
      wanted.form == LOG_LIKELIHOOD ? plan->parameter_count : plan->solving_count;
  return shard_add_first_parameters(plan, checked, call.parameters, call.parameter_count, expected,
                                    jacobian);
}

static ofg_status run(ofg_mpi_plan *plan, job *mine, const ofg_array *parts) {
  static ofg_status (*const forms[])(ofg_plan *, const ofg_ode_call *) = {
      [SOLVE] = ofg_ode_solve,
      [PULLBACK] = ofg_ode_pullback,
      [LOG_LIKELIHOOD] = ofg_ode_log_likelihood};
  ofg_input parameters[MAX_ARGUMENTS];
  ofg_ode_call call = {.struct_size = sizeof call,
                       .y0 = {parts[Y0], parts[D_Y0]},
                       .parameters = parameters,
                       .parameter_count = shard_inputs(plan, parts, FIRST_PARAMETER, parameters),
                       .y = parts[Y],
                       .y_adjoint = parts[Y_ADJOINT],
                       .value = parts[VALUE],
                       .status = parts[STATUS],
                       .accepted_steps = parts[ACCEPTED],
                       .rejected_steps = parts[REJECTED],
                       .evaluations = parts[EVALUATIONS],
                       .failure_time = parts[FAILURE_TIME],
                       .request = shard_request(plan, mine)};
  return forms[plan->shapes.form](mine->state, &call);
}

static const primitive ensemble = {
    {"an ensemble", read_call, shard_prepare, run, "member"}, ODE_CREATE, measure, walk_spec};

ofg_status ofg_mpi_ode_create(ofg_mpi_team *team, const ofg_ode_spec *spec, int64_t shards,
                              ofg_mpi_plan **plan) {
  ofg_ode_spec known;
  ofg_status status =
      team && team->rank == 0 ? READ_STRUCT(ofg_ode_spec, outputs, &known, spec) : OFG_OK;
  return shard_create(team, &ensemble, &known, status, shards, plan);
}

static ofg_status evaluate(ofg_mpi_plan *plan, int64_t form, const ofg_ode_call *call) {
  const form_call wanted = {form, call};
  return plan_evaluate(plan, &ensemble.kind, call ? &wanted : NULL);
}

ofg_status ofg_mpi_ode_solve(ofg_mpi_plan *plan, const ofg_ode_call *call) {
  return evaluate(plan, SOLVE, call);
}

ofg_status ofg_mpi_ode_pullback(ofg_mpi_plan *plan, const ofg_ode_call *call) {
  return evaluate(plan, PULLBACK, call);
}

ofg_status ofg_mpi_ode_log_likelihood(ofg_mpi_plan *plan, const ofg_ode_call *call) {
  return evaluate(plan, LOG_LIKELIHOOD, call);
}
