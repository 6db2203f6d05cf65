/* Runs an ensemble in chunks of members. On a GPU each chunk has its own channel, so that the host
 * stages one while another is copied and a third is solved. */
#include <math.h>

#include "core/array.h"
#include "core/counts.h"
#include "core/error.h"
#include "ode/large.h"

/* A chunk is large enough to be worth a launch, and small enough to bound the staging memory. */
enum { LEAST_CHUNK_MEMBERS = 8192, MOST_CHUNK_BYTES = 32 << 20 };

/* On the CPU a block fills its slots up to this many times, so that few stand idle at its end. */
enum { MOST_REFILLS = 8 };

/* A workspace's state: the evaluation in flight. */
typedef struct progress {
  int64_t most; /* members in a chunk */
  int64_t count;
  int channels;
  chunk running[MAX_CHANNELS];
  ode_totals all;
  backend_kernel *_Atomic verdict_kernel;
} progress;

static chunk chunk_at(const ode_plan *plan, int64_t first, int64_t most) {
  chunk c = {.first = first, .members = smaller(most, plan->model.members - first)};
  c.first_record = ode_first_record(plan, first);
  c.records = ode_first_record(plan, first + c.members) - c.first_record;
  return c;
}

static int64_t report_bytes(const ode_evaluation *e, const chunk *c) {
  return c->members * e->variant->parts * (int64_t)sizeof(ode_report);
}

static int64_t input_room(const ode_evaluation *e, const chunk *c) {
  int64_t bytes = e->form == ODE_PULLBACK ? operand_input_room(&e->y, c->records) : 0;
  for (int i = 0; i < e->arguments.count; i++)
    bytes += operand_input_room(&e->arguments.inputs[i], c->members);
  return bytes;
}

static int64_t output_room(const ode_evaluation *e, const chunk *c) {
  int64_t bytes = e->form == ODE_SOLVE ? operand_output_room(&e->y, c->records)
                                       : operand_output_room(&e->value, c->members);
  for (int i = 0; i < e->arguments.count; i++)
    bytes += operand_output_room(&e->arguments.derivatives[i],
                                 e->form == ODE_SOLVE ? c->records : c->members);
  return bytes;
}

int64_t ode_chunk_room(const ode_evaluation *e, const chunk *c) {
  return input_room(e, c) + channel_room(sizeof(int)) + channel_room(report_bytes(e, c)) +
         output_room(e, c);
}

static bool wants_reports(const ode_evaluation *e) {
  return e->status.is_present || e->accepted_steps.is_present || e->rejected_steps.is_present ||
         e->evaluations.is_present || e->failure_time.is_present;
}

static int solves_per_block(const ode_evaluation *e, const channel *on, int64_t members) {
  const ofg_plan *plan = &e->plan->base;
  if (plan->device->traits.is_gpu) {
    /* The chunks in flight share the warps that fit. */
    const progress *run = on->space->state;
    int64_t solves = smaller(e->plan->model.members, run->most * run->channels) * e->variant->parts;
    return ODE_WARP * (int)(e->variant->warps
                                ? larger(1, divide_up(solves, ODE_WARP * e->variant->warps))
                                : 1);
  }
  int64_t refills = members / e->variant->width / (4 * plan->settings.threads);
  return e->variant->width * (int)larger(1, smaller(refills, MOST_REFILLS));
}

ofg_status ode_start_chunk(const ode_evaluation *e, chunk *c) {
  channel *on = c->channel;
  ode_job job = e->plan->job;
  job.first = c->first;
  job.members = c->members;
  job.first_record = c->first_record;
  bool is_large = e->plan->is_large && c->members > 0;
  if (!is_large) channel_hold(on);
  channel_route(on, is_large ? ROUTE_MIRRORED : input_room(e, c));
  /* Only a solve's first chunk reads y0. */
  for (int i = c->resumes; i < e->arguments.count; i++)
    job.views[i] = model_pack_one(&e->plan->model, &e->arguments, i, on, c->first, c->members);
  if (e->form == ODE_PULLBACK) job.y = operand_pack(on, &e->y, c->first_record, c->records);
  TRY(channel_send(on, 0, on->used));

  channel_route(on, sizeof *c->any_failed);
  int *any_failed = channel_take(on, sizeof *any_failed, (void **)&job.any_failed);
  if (!on->space->is_on_stream) *any_failed = 0;
  c->any_failed = any_failed;
  /* Unless the call wants them, the reports stay on the device until a member has failed. */
  channel_route(on, wants_reports(e) ? report_bytes(e, c) + output_room(e, c) : ROUTE_MIRRORED);
  int64_t outputs_start = on->used;
  c->reports = channel_take(on, report_bytes(e, c), (void **)&job.reports);
  c->device_reports = job.reports;
  if (!wants_reports(e)) {
    outputs_start = on->used;
    channel_route(on, output_room(e, c));
  }
  if (e->form == ODE_SOLVE) job.y = operand_expect(on, &e->y, c->records, &c->y);
  job.value = operand_expect(on, &e->value, c->members, &c->value);
  for (int i = 0; i < e->arguments.count; i++)
    job.views[e->arguments.count + i] =
        operand_expect(on, &e->arguments.derivatives[i],
                       e->form == ODE_SOLVE ? c->records : c->members, &c->derivatives[i]);

  if (is_large) {
    int64_t outputs_end = on->used;
    TRY(large_launch(e, c, &job));
    return channel_fetch(on, outputs_start, outputs_end);
  }
  job.solves_per_block = solves_per_block(e, on, c->members);
  launch_shape shape = {.blocks = divide_up(c->members * e->variant->parts, job.solves_per_block),
                        .threads = ODE_WARP};
  shape.job_bytes = (int)(offsetof(ode_job, views) + 2 * e->arguments.count * sizeof(view));
  TRY(channel_launch(on, e->variant->kernel, &job, shape));
  TRY(channel_fetch(on, outputs_start, on->used));
  return channel_submit(on);
}

/* Overwrites a failed member's results with NaN. The records before the failure stand. */
static void spoil(const ode_evaluation *e, const chunk *c, int64_t member,
                  const ode_report *report) {
  int64_t first = member;
  int64_t end = member + 1;
  if (e->form == ODE_SOLVE) {
    const ode_plan *plan = e->plan;
    int64_t start = ode_first_record(plan, c->first + member);
    first = larger(start - c->first_record, 0);
    end = smaller(ode_first_record(plan, c->first + member + 1) - c->first_record, c->records);
    int64_t time = c->first_record + first - (plan->job.shares_times ? start : 0);
    while (first < end && array_get(&plan->times->values, 0, time++) < report->time) first++;
  }
  for (int i = 0; i <= e->arguments.count; i++) {
    const ofg_array *staged = i < e->arguments.count ? &c->derivatives[i]
                              : e->form == ODE_SOLVE ? &c->y
                                                     : &c->value;
    ofg_array lost = array_items(staged, first, end - first);
    array_fill(&lost, NAN);
  }
}

static void set_statistic(const operand *output, int64_t member, double value) {
  if (output->is_present) array_set(&output->array, member, 0, value);
}

static void read_reports(const ode_evaluation *e, const chunk *c, ode_totals *all) {
  int parts = e->variant->parts;
  for (int64_t i = 0; i < c->members; i++) {
    const ode_report *report = ode_decisive_report(c->reports + i * parts, parts);
    ofg_status status = ode_report_status(report);
    int64_t member = c->first + i;
    set_statistic(&e->status, member, status);
    set_statistic(&e->accepted_steps, member, report->accepted_steps);
    set_statistic(&e->rejected_steps, member, report->rejected_steps);
    set_statistic(&e->evaluations, member,
                  (double)smaller(ode_report_evaluations(e->plan, report), INT32_MAX));
    set_statistic(&e->failure_time, member, status == OFG_OK ? NAN : report->time);
    if (status == OFG_OK) continue;
    spoil(e, c, i, report);
    if (all->failed_member < 0 ||
        (ofg_is_fatal(status) && !ofg_is_fatal(ode_report_status(&all->failure)))) {
      all->failed_member = member;
      all->failure = *report;
    }
  }
}

ofg_status ode_finish_chunk(const ode_evaluation *e, const chunk *c, ode_totals *all) {
  TRY(channel_finish(c->channel));
  if (c->is_partial && e->form != ODE_SOLVE) return OFG_OK;
  if (*c->any_failed && !wants_reports(e)) {
    TRY(channel_fetch_from(c->channel, c->reports, c->device_reports, report_bytes(e, c)));
    TRY(channel_finish(c->channel));
  }
  if (*c->any_failed || wants_reports(e)) read_reports(e, c, all);
  if (e->form == ODE_SOLVE) operand_unpack(c->channel, &e->y, &c->y, c->first_record, NULL);
  operand_unpack(c->channel, &e->value, &c->value, c->first, &all->value);
  for (int i = 0; i < e->arguments.count; i++)
    operand_unpack(c->channel, &e->arguments.derivatives[i], &c->derivatives[i],
                   e->form == ODE_SOLVE ? c->first_record : c->first,
                   all->derivatives + e->plan->model.arguments[i].offset);
  return OFG_OK;
}

/* Chooses the members per chunk, and gives the staging bytes of the largest. */
static int64_t choose_chunks(const ode_evaluation *e, int channels, int64_t *room) {
  int64_t members = e->plan->model.members;
  for (int64_t most = larger(LEAST_CHUNK_MEMBERS, divide_up(members, channels));;
       most = divide_up(smaller(most, members), 2)) {
    *room = 0;
    for (int64_t first = 0; first == 0 || first < members; first += most) {
      chunk c = chunk_at(e->plan, first, most);
      *room = larger(*room, ode_chunk_room(e, &c));
    }
    if (*room <= MOST_CHUNK_BYTES || most <= 1) return larger(most, 1);
  }
}

bool ode_has_chunks(const ode_evaluation *e) {
  int64_t room = 0;
  return e->plan->is_large || choose_chunks(e, MAX_CHANNELS, &room) < e->plan->model.members;
}

static ofg_status start_next(const ode_evaluation *e, workspace *space, int64_t index) {
  progress *run = space->state;
  chunk *c = &run->running[index % run->channels];
  *c = chunk_at(e->plan, index * run->most, run->most);
  c->channel = workspace_channel(space, (int)(index % run->channels));
  TRY(ode_start_chunk(e, c));
  return space->is_on_stream ? ode_deliver_on_stream(e, c, &run->verdict_kernel) : OFG_OK;
}

ofg_status ode_start(void *evaluation, workspace *space) {
  const ode_evaluation *e = evaluation;
  if (e->plan->is_large && e->plan->model.members > 0) return large_start(e, space);
  TRY(workspace_reserve_state(space, sizeof(progress)));
  progress *run = space->state;
  int channels = space->device->traits.is_gpu && !space->is_on_stream ? MAX_CHANNELS : 1;
  int64_t room = 0;
  run->most = choose_chunks(e, channels, &room);
  /* An empty ensemble is one empty chunk, which sets the sums to 0. */
  run->count = larger(1, divide_up(e->plan->model.members, run->most));
  run->channels = (int)smaller(channels, run->count);
  run->all.failed_member = -1;
  TRY(workspace_reserve(space, run->channels, room, space->is_on_stream ? ODE_SUMS_BYTES : 0));
  for (int64_t i = 0; i < (space->is_on_stream ? run->count : run->channels); i++)
    TRY(start_next(e, space, i));
  return OFG_OK;
}

ofg_status ode_finish(void *evaluation, workspace *space) {
  const ode_evaluation *e = evaluation;
  if (e->plan->is_large && e->plan->model.members > 0) return large_finish_all(e, space);
  progress *run = space->state;
  for (int64_t i = 0; i < run->count; i++) {
    TRY(ode_finish_chunk(e, &run->running[i % run->channels], &run->all));
    if (i + run->channels < run->count) TRY(start_next(e, space, i + run->channels));
  }
  return ode_conclude(e, &run->all);
}

ofg_status ode_conclude(const ode_evaluation *e, const ode_totals *all) {
  if (all->failed_member >= 0) return ode_explain(e, all->failed_member, &all->failure);
  for (int i = 0; i < e->arguments.count; i++)
    TRY(operand_check_delivered(&e->arguments.derivatives[i]));
  return operand_check_delivered(e->form == ODE_SOLVE ? &e->y : &e->value);
}
