/* Runs an ensemble in chunks of members. On a GPU each chunk has its own channel, so that the host
 * stages one while another is copied and a third is solved. */
#include "base/counts.h"
#include "base/error.h"
#include "ode/large/large.h"

/* A chunk is large enough to be worth a launch, and small enough to bound the staging memory. */
enum { LEAST_CHUNK_MEMBERS = 8192, MOST_CHUNK_BYTES = 32 << 20 };

typedef struct running_chunk {
  chunk chunk;
  ode_job job;
} running_chunk;

/* A workspace's state: the evaluation in flight. */
typedef struct progress {
  int64_t most; /* members in a chunk */
  int64_t count;
  int channels;
  ode_totals all;
  running_chunk running[]; /* one for each channel, and then the totals' derivatives */
} progress;

static chunk chunk_at(const ode_plan *plan, int64_t first, int64_t most) {
  chunk c = {.first = first, .members = smaller(most, plan->model.members - first)};
  c.first_record = ode_first_record(plan, first);
  c.records = ode_first_record(plan, first + c.members) - c.first_record;
  return c;
}

/* Chooses the members per chunk, and gives the staging bytes of the largest. */
static int64_t choose_chunks(const ode_evaluation *e, int channels, int64_t most_bytes,
                             int64_t *room) {
  int64_t members = e->plan->model.members;
  for (int64_t most = larger(LEAST_CHUNK_MEMBERS, divide_up(members, channels));;
       most = divide_up(smaller(most, members), 2)) {
    *room = 0;
    for (int64_t first = 0; first == 0 || first < members; first += most) {
      chunk c = chunk_at(e->plan, first, most);
      *room = larger(*room, ode_chunk_room(e, &c));
    }
    if (*room <= most_bytes || most <= 1) return larger(most, 1);
  }
}

static bool runs_in_turn(const ode_evaluation *e) {
  return e->plan->is_large && e->plan->model.members > 0 && !e->variant->shape.is_together;
}

bool ode_has_chunks(const ode_evaluation *e) {
  int64_t room = 0;
  return e->plan->is_large ||
         choose_chunks(e, MAX_CHANNELS, MOST_CHUNK_BYTES, &room) < e->plan->model.members;
}

static ofg_status start_next(const ode_evaluation *e, workspace *space, int64_t index) {
  progress *run = space->state;
  chunk *c = &run->running[index % run->channels].chunk;
  *c = chunk_at(e->plan, index * run->most, run->most);
  c->channel = workspace_channel(space, (int)(index % run->channels));
  c->job = &run->running[index % run->channels].job;
  c->in_flight = smaller(e->plan->model.members, run->most * run->channels);
  TRY(ode_start_chunk(e, c));
  return space->is_on_stream ? ode_deliver_on_stream(e, c) : OFG_OK;
}

ofg_status ode_start(void *evaluation, workspace *space) {
  const ode_evaluation *e = evaluation;
  if (runs_in_turn(e)) return large_start(e, space);
  /* Launches at the same time would share the scratch memory. */
  const bool overlaps = !space->is_on_stream && !e->variant->part_bytes && !e->plan->is_large;
  int channels = space->device->traits.is_gpu && overlaps ? MAX_CHANNELS : 1;
  int64_t room = 0;
  /* On a caller's stream chunks run in turn, so one has the room of all, to keep the GPU full. */
  int64_t most_bytes = (int64_t)MOST_CHUNK_BYTES * (space->is_on_stream ? MAX_CHANNELS : 1);
  int64_t most = choose_chunks(e, channels, most_bytes, &room);
  /* An empty ensemble is one empty chunk, which sets the sums to 0. */
  int64_t count = larger(1, divide_up(e->plan->model.members, most));
  channels = (int)smaller(channels, count);
  const size_t sums = ode_count_sums(e);
  TRY(workspace_reserve_state(space, sizeof(progress) + (size_t)channels * sizeof(running_chunk) +
                                         sums * sizeof(double)));
  progress *run = space->state;
  run->most = most;
  run->count = count;
  run->channels = channels;
  run->all = (ode_totals){.derivatives = (double *)(run->running + channels), .failed_member = -1};
  TRY(workspace_reserve(space, run->channels, room,
                        (space->is_on_stream ? ode_sums_bytes(e->plan) : 0) +
                            ode_scratch_bytes(e, smaller(run->most, e->plan->model.members))));
  for (int64_t i = 0; i < (space->is_on_stream ? run->count : run->channels); i++)
    TRY(start_next(e, space, i));
  return OFG_OK;
}

static ofg_status finish_chunks(const ode_evaluation *e, workspace *space, ode_totals **all) {
  progress *run = space->state;
  *all = &run->all;
  for (int64_t i = 0; i < run->count; i++) {
    TRY(ode_finish_chunk(e, &run->running[i % run->channels].chunk, &run->all));
    if (i + run->channels < run->count) TRY(start_next(e, space, i + run->channels));
  }
  return OFG_OK;
}

ofg_status ode_finish(void *evaluation, workspace *space) {
  ode_evaluation *e = evaluation;
  ode_totals *all = NULL;
  TRY((runs_in_turn(e) ? large_finish_all : finish_chunks)(e, space, &all));
  if (all->lacks_room)
    e->plan->picks.room = e->stretch_room *= 4;
  else if (all->has_lost_adjoint && ode_may_give_up_adjoint(e))
    TRY(ode_give_up_adjoint(e));
  else
    return ode_conclude(e, all);
  TRY(ode_start(e, space));
  return ode_finish(e, space);
}
