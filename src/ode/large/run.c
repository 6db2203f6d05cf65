/* Runs large systems one member after another, unless members.c takes them. Trajectories and their
 * adjoints travel in chunks of records, so that memory does not grow with them; the host moves one
 * while the next is solved. */
#include "base/counts.h"
#include "base/error.h"
#include "ode/large/large.h"

enum { MOST_CHUNK_BYTES = 32 << 20, CHANNELS = 2 };

/* A workspace's state. Members that run together use that too, so nothing lasts between calls. */
typedef struct large_work {
  large_job job; /* but for the fields of a chunk */
  large_host_memory memory;
  large_progress at; /* unless the kernel keeps it */
  int64_t most_records;
  chunk running[CHANNELS];
  ode_totals all;
  double derivatives[]; /* the totals' */
} large_work;

/* The chunk that starts at a record of a member. */
static chunk chunk_at(const ode_plan *plan, const large_work *work, int64_t member,
                      int64_t record) {
  int64_t left = ode_first_record(plan, member + 1) - record;
  return (chunk){.first = member,
                 .members = 1,
                 .first_record = record,
                 .records = smaller(left, work->most_records),
                 .resumes = record > ode_first_record(plan, member),
                 .is_partial = left > work->most_records};
}

static ofg_status reserve(const ode_evaluation *e, workspace *space) {
  const ode_plan *plan = e->plan;
  large_work *work = space->state;
  const int64_t longest = large_most_records(plan);
  int64_t fixed = ode_chunk_room(e, &(chunk){.members = 1});
  int64_t each = ode_chunk_room(e, &(chunk){.members = 1, .records = 1}) - fixed;
  work->most_records = each == 0 || space->is_on_stream || e->variant->reverses
                           ? longest
                           : smaller(longest, larger(1, MOST_CHUNK_BYTES / each));
  int64_t room = ode_chunk_room(e, &(chunk){.members = 1, .records = work->most_records});
  bool is_single_chunk = plan->model.members == 1 && work->most_records == longest;
  int channels = is_single_chunk || space->is_on_stream ? 1 : CHANNELS;
  int64_t lu_bytes = 0;
  TRY(workspace_reserve(space, channels, room, 0));
  TRY(large_count_lu_bytes(e, space, &lu_bytes));
  TRY(workspace_reserve(space, channels, room,
                        large_lay_out(e, NULL, lu_bytes, &work->job, &work->memory)));
  large_lay_out(e, space->scratch.address, lu_bytes, &work->job, &work->memory);
  return OFG_OK;
}

void large_set_member(const ode_evaluation *e, large_job *job) {
  const ode_plan *plan = e->plan;
  const ode_job *common = &job->common;
  job->t0 = ode_start_time(plan, common->first);
  job->member_record = ode_first_record(plan, common->first);
  job->end_record = job->records = ode_record_count(plan, common->first);
  job->times = (large_is_resident(plan, e->variant) ? common->times : plan->large.times) +
               (common->shares_times ? 0 : job->member_record);
}

ofg_status large_launch(const ode_evaluation *e, const chunk *c) {
  const ode_plan *plan = e->plan;
  if (e->variant->shape.is_together) return large_launch_members(e, c);
  large_work *work = c->channel->space->state;
  large_job *job = &work->job;
  large_set_member(e, job);
  job->end_record = c->first_record + c->records - job->member_record;
  job->resumes = c->resumes;
  if (!large_is_resident(plan, e->variant)) {
    work->memory.totals = channel_take(c->channel, LARGE_DRIVE_BYTES, &(void *){NULL});
    return large_drive(e, c->channel, job, &work->memory, &work->at);
  }
  return channel_launch(c->channel, e->variant->kernel, job,
                        large_launch_shape(plan, e->variant, job->blocks));
}

static ofg_status start_chunk(const ode_evaluation *e, workspace *space, int turn, int64_t member,
                              int64_t record) {
  large_work *work = space->state;
  chunk *c = &work->running[turn];
  *c = chunk_at(e->plan, work, member, record);
  c->channel = workspace_channel(space, turn);
  c->job = &work->job.common;
  return ode_start_chunk(e, c);
}

ofg_status large_start(const ode_evaluation *e, workspace *space) {
  TRY(workspace_reserve_state(space, sizeof(large_work) + ode_count_sums(e) * sizeof(double)));
  large_work *work = space->state;
  *work = (large_work){.all = {.derivatives = work->derivatives, .failed_member = -1}};
  TRY(reserve(e, space));
  if (!space->is_on_stream) return start_chunk(e, space, 0, 0, 0);
  for (int64_t member = 0; member < e->plan->model.members; member++) {
    TRY(start_chunk(e, space, 0, member, ode_first_record(e->plan, member)));
    TRY(ode_deliver_on_stream(e, &work->running[0]));
  }
  return OFG_OK;
}

static ofg_status finish_members(const ode_evaluation *e, workspace *space, int64_t end);

/* Solves a member that has proved stiff again from its start, with the memory of that method. */
static ofg_status take_over(const ode_evaluation *e, workspace *space, int64_t member) {
  ode_evaluation again = *e;
  again.stiff_cost = 0;
  TRY(ode_take_over(e, &again.variant));
  TRY(reserve(&again, space));
  TRY(start_chunk(&again, space, 0, member, ode_first_record(e->plan, member)));
  TRY(finish_members(&again, space, member + 1));
  return reserve(e, space);
}

/* The first chunk is running on the first channel. */
static ofg_status finish_members(const ode_evaluation *e, workspace *space, int64_t end) {
  large_work *work = space->state;
  for (int turn = 0, is_last = false; !is_last; turn = 1 - turn) {
    const chunk *c = &work->running[turn];
    TRY(channel_finish(c->channel)); /* the next chunk needs the same scratch memory */
    const bool is_stiff = c->flags->has_stiff_member;
    const int64_t next = c->first + (is_stiff || !c->is_partial);
    const int64_t record =
        is_stiff ? ode_first_record(e->plan, next) : c->first_record + c->records;
    is_last = next == end;
    if (is_stiff) TRY(take_over(e, space, c->first));
    if (!is_last) TRY(start_chunk(e, space, 1 - turn, next, record));
    if (!is_stiff) TRY(ode_finish_chunk(e, c, &work->all));
  }
  return OFG_OK;
}

ofg_status large_finish_all(const ode_evaluation *e, workspace *space, ode_totals **all) {
  *all = &((large_work *)space->state)->all;
  return finish_members(e, space, e->plan->model.members);
}
