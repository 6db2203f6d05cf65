/* Runs an ensemble in chunks of members. On a GPU each chunk has its own channel, so that the host
 * stages one while another is copied and a third is solved. */
#include <math.h>

#include "core/array.h"
#include "core/counts.h"
#include "core/error.h"
#include "ode/ode.h"

/* A chunk is large enough to be worth a launch, and small enough to bound the staging memory. */
enum { LEAST_CHUNK_MEMBERS = 8192, MOST_CHUNK_BYTES = 32 << 20 };

/* On a GPU one warp to a block spreads a small ensemble over the most multiprocessors. */
enum { GPU_SOLVES_PER_BLOCK = 32 };

/* On the CPU a block fills its slots up to this many times, so that few stand idle at its end. */
enum { MOST_REFILLS = 8 };

/* Staging memory holds the inputs, the failure flag, the outputs and the reports, in that order. */
typedef struct chunk {
  channel *channel;
  int64_t first;
  int64_t members;
  int64_t first_record;
  int64_t records;
  const int *any_failed;
  ofg_array y;
  ofg_array value;
  ofg_array derivatives[OFG_MAX_ARGUMENTS];
  const ode_report *reports;
  int64_t reports_start;
} chunk;

typedef struct totals {
  double value;
  double derivatives[MAX_PARAMETER_ELEMENTS]; /* laid out like p */
  int64_t failed_member;                      /* -1 while there is none */
  ode_report failure;
} totals;

static chunk chunk_at(const ode_plan *plan, int64_t first, int64_t most) {
  chunk c = {.first = first, .members = smaller(most, plan->model.members - first)};
  c.first_record = ode_first_record(plan, first);
  c.records = ode_first_record(plan, first + c.members) - c.first_record;
  return c;
}

static int64_t report_bytes(const ode_evaluation *e, const chunk *c) {
  return c->members * e->variant->parts * (int64_t)sizeof(ode_report);
}

static int64_t chunk_room(const ode_evaluation *e, const chunk *c) {
  int64_t bytes = channel_room(sizeof(int)) + channel_room(report_bytes(e, c)) +
                  operand_input_room(&e->y, c->records) +
                  operand_output_room(&e->value, c->members);
  for (int i = 0; i < e->arguments.count; i++)
    bytes += operand_input_room(&e->arguments.inputs[i], c->members) +
             operand_output_room(&e->arguments.derivatives[i],
                                 e->form == ODE_SOLVE ? c->records : c->members);
  return bytes;
}

static bool wants_reports(const ode_evaluation *e) {
  return e->status.is_present || e->accepted_steps.is_present || e->rejected_steps.is_present ||
         e->evaluations.is_present || e->failure_time.is_present;
}

static int solves_per_block(const ode_evaluation *e, int64_t members) {
  const ofg_plan *plan = &e->plan->base;
  if (plan->device->traits.is_gpu) return GPU_SOLVES_PER_BLOCK;
  int64_t refills = members / e->variant->width / (4 * plan->settings.threads);
  return e->variant->width * (int)larger(1, smaller(refills, MOST_REFILLS));
}

static ofg_status start_chunk(const ode_evaluation *e, chunk *c) {
  channel *on = c->channel;
  ode_job job = e->plan->job;
  job.first = c->first;
  job.members = c->members;
  job.first_record = c->first_record;
  job.solves_per_block = solves_per_block(e, c->members);
  model_pack(&e->plan->model, &e->arguments, on, c->first, c->members, job.views);
  if (e->form == ODE_PULLBACK) job.y = operand_pack(on, &e->y, c->first_record, c->records);

  int64_t outputs_start = on->used;
  int *any_failed = channel_take(on, sizeof *any_failed, (void **)&job.any_failed);
  *any_failed = 0;
  c->any_failed = any_failed;
  TRY(channel_send(on, 0, on->used));

  if (e->form == ODE_SOLVE) job.y = operand_expect(on, &e->y, c->records, &c->y);
  job.value = operand_expect(on, &e->value, c->members, &c->value);
  for (int i = 0; i < e->arguments.count; i++)
    job.views[e->arguments.count + i] =
        operand_expect(on, &e->arguments.derivatives[i],
                       e->form == ODE_SOLVE ? c->records : c->members, &c->derivatives[i]);
  c->reports_start = on->used;
  c->reports = channel_take(on, report_bytes(e, c), (void **)&job.reports);

  launch_shape shape = {.blocks = divide_up(c->members * e->variant->parts, job.solves_per_block),
                        .threads = job.solves_per_block};
  TRY(channel_launch(on, e->variant->kernel, &job, shape));
  return channel_fetch(on, outputs_start, wants_reports(e) ? on->used : c->reports_start);
}

/* Overwrites a failed member's results with NaN. The records before the failure stand. */
static void spoil(const ode_evaluation *e, const chunk *c, int64_t member,
                  const ode_report *report) {
  int64_t first = member;
  int64_t end = member + 1;
  if (e->form == ODE_SOLVE) {
    const ode_plan *plan = e->plan;
    first = ode_first_record(plan, c->first + member) - c->first_record;
    end = ode_first_record(plan, c->first + member + 1) - c->first_record;
    int64_t time = plan->job.shares_times ? 0 : c->first_record + first;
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

static void read_reports(const ode_evaluation *e, const chunk *c, totals *all) {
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

static ofg_status finish_chunk(const ode_evaluation *e, const chunk *c, totals *all) {
  TRY(channel_finish(c->channel));
  if (*c->any_failed && !wants_reports(e)) {
    TRY(channel_fetch(c->channel, c->reports_start, c->channel->used));
    TRY(channel_finish(c->channel));
  }
  if (*c->any_failed || wants_reports(e)) read_reports(e, c, all);
  if (e->form == ODE_SOLVE) operand_unpack(&e->y, &c->y, c->first_record, NULL);
  operand_unpack(&e->value, &c->value, c->first, &all->value);
  for (int i = 0; i < e->arguments.count; i++)
    operand_unpack(&e->arguments.derivatives[i], &c->derivatives[i],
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
      *room = larger(*room, chunk_room(e, &c));
    }
    if (*room <= MOST_CHUNK_BYTES || most <= 1) return larger(most, 1);
  }
}

ofg_status ode_run(const ode_evaluation *e, workspace *space) {
  int channels = space->device->traits.is_gpu ? MAX_CHANNELS : 1;
  int64_t room = 0;
  int64_t most = choose_chunks(e, channels, &room);
  /* An empty ensemble is one empty chunk, which sets the sums to 0. */
  int64_t count = larger(1, divide_up(e->plan->model.members, most));
  channels = (int)smaller(channels, count);
  TRY(workspace_reserve(space, channels, room, 0));
  chunk running[MAX_CHANNELS];
  totals all;
  all.failed_member = -1;
  for (int64_t i = 0; i < count + channels; i++) {
    chunk *c = &running[i % channels];
    if (i >= channels) TRY(finish_chunk(e, c, &all));
    if (i >= count) continue;
    *c = chunk_at(e->plan, i * most, most);
    c->channel = workspace_channel(space, (int)(i % channels));
    TRY(start_chunk(e, c));
  }
  if (all.failed_member >= 0) return ode_explain(e, all.failed_member, &all.failure);
  for (int i = 0; i < e->arguments.count; i++)
    TRY(operand_check_delivered(&e->arguments.derivatives[i]));
  return operand_check_delivered(e->form == ODE_SOLVE ? &e->y : &e->value);
}
