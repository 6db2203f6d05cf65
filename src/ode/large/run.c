/* Runs large systems, one member after another. Trajectories and their adjoints travel in chunks of
 * records, so that memory does not grow with them; the host moves one while the next is solved. */
#include <math.h>

#include "base/counts.h"
#include "base/error.h"
#include "ode/large/large.h"
#include "ode/large/tape.h"

enum { MOST_CHUNK_BYTES = 32 << 20, CHANNELS = 2 };

/* Up to these, one block of a GPU is faster than many that must wait for each other. */
enum { ONE_BLOCK_ELEMENTS = 4096, ONE_BLOCK_ENTRIES = 1 << 17 };

/* The CPU's blocks follow from the problem alone, so that sums do not depend on the threads. */
enum { CPU_BLOCK_WORK = 16384, MOST_CPU_BLOCKS = 128, LEAST_CPU_BLOCK_STATES = 32 };

/* A workspace's state. */
typedef struct large_work {
  large_job job; /* but for the fields of a chunk */
  large_host_memory memory;
  large_progress at; /* unless the kernel keeps it */
  int64_t most_records;
  chunk running[CHANNELS];
  ode_totals all;
  backend_kernel *_Atomic verdict_kernel;
  double derivatives[]; /* the totals' */
} large_work;

static bool is_dense(const large_shape *shape) { return shape->is_stiff && !shape->is_sparse; }

static int count_blocks(const ode_plan *plan, const large_shape *shape) {
  const device_traits *traits = &plan->base.device->traits;
  double elements = (double)plan->states * (1 + shape->columns);
  double entries = large_product_entries(plan);
  if (!traits->is_gpu) {
    double work = elements + entries / 8 +
                  (is_dense(shape) ? (double)plan->states * (double)plan->states / 16 : 0);
    return (int)fmax(1, fmin(fmin(work / CPU_BLOCK_WORK, MOST_CPU_BLOCKS),
                             (double)plan->states / LEAST_CPU_BLOCK_STATES));
  }
  if (!shape->is_stiff && elements <= ONE_BLOCK_ELEMENTS && entries <= ONE_BLOCK_ENTRIES) return 1;
  return (int)smaller(traits->multiprocessors,
                      divide_up(plan->states, entries > 0 ? LARGE_PRODUCT_ROWS : LARGE_THREADS));
}

/* Hands out scratch memory from `base`, or only counts it if that is NULL. */
typedef struct carver {
  char *base;
  int64_t used;
} carver;

static void *carve(carver *memory, int64_t count, size_t size) {
  void *piece = memory->base ? memory->base + memory->used : NULL;
  memory->used += round_up(count * (int64_t)size, 256);
  return piece;
}

static int64_t lay_out(const ode_evaluation *e, char *base, int64_t lu_bytes, large_work *work) {
  const ode_plan *plan = e->plan;
  const large_shape *shape = &e->variant->shape;
  large_job *job = &work->job;
  int64_t n = plan->states;
  int64_t width = 1 + shape->columns;
  carver memory = {base};
  job->blocks = count_blocks(plan, shape);
  job->most_sums = (int)(LARGE_TOTALS + (is_dense(shape) ? n + 2 : 0));
  job->outputs = plan->large.outputs;
  job->mass = (large_mass){plan->large.mass[0].address, plan->large.mass[1].address,
                           plan->large.mass[2].address};
  carve(&memory, 1, ode_sums_bytes(plan));
  job->barrier =
      carve(&memory, 1, sizeof *job->barrier); /* it keeps its place, and so stays sound */
  job->progress = carve(&memory, 1, sizeof *job->progress);
  job->totals = carve(&memory, LARGE_TOTALS, sizeof(double));
  job->gradient = carve(&memory, LARGE_TOTALS, sizeof(double));
  job->weights = carve(&memory, width, sizeof(double));
  job->scales = carve(&memory, width, sizeof(double));
  job->idles = carve(&memory, width, sizeof(double));
  job->shifts = carve(&memory, 2 * width, sizeof(double));
  job->segment =
      carve(&memory, plan->segments.reals.count + plan->segments.ints.count + 8, sizeof(double));
  job->failures = carve(&memory, 2 * (int64_t)job->blocks, sizeof(double));
  job->shares = carve(&memory, 2 * (int64_t)job->most_sums * job->blocks, sizeof(double));
  job->temps = carve(&memory, large_temp_rows(shape) * large_temp_count(plan), sizeof(double));
  job->vectors = carve(&memory,
                       ((shape->is_stiff ? LARGE_STIFF_VECTORS : LARGE_EXPLICIT_VECTORS) * width +
                        shape->has_own_scale * LARGE_SCALE_ROWS) *
                           large_stride(plan),
                       plan->is_single ? sizeof(float) : sizeof(double));
  const int64_t parameters = model_parameter_elements(&plan->model, e->arguments.count);
  job->p = parameters > LARGE_MOST_OWN_PARAMETERS || shape->reverses
               ? carve(&memory, parameters, sizeof(double))
               : NULL;
  if (shape->reverses) {
    job->probe = carve(&memory, parameters, sizeof(double));
    job->parameter_adjoints = carve(&memory, parameters, sizeof(double));
    job->piece_sums = carve(&memory, e->variant->adjoint->most_pieces, sizeof(double));
    job->checkpoints = carve(&memory, tape_room(n) * large_stride(plan), sizeof(double));
  }
  if (!shape->is_stiff) return memory.used;
  const sparse_pattern *pattern = &plan->large.jacobian.pattern;
  if (shape->is_sparse) {
    job->row_starts = pattern->starts;
    job->entry_columns = pattern->columns;
    job->runs = plan->large.jacobian.runs;
  }
  job->matrix = carve(&memory, shape->is_sparse ? pattern->starts[n] : n * n, sizeof(double));
  if (!large_solves_in_place(plan, shape))
    job->solutions = carve(&memory, n * larger(width, LARGE_RESPONSE + 1), sizeof(double));
  work->memory.lu_work[0] = carve(&memory, lu_bytes, 1);
  if (!shape->is_sparse || !shape->reverses) return memory.used;
  work->memory.transposed = carve(&memory, pattern->starts[n], sizeof(double));
  work->memory.lu_work[1] =
      carve(&memory, sparse_work_bytes(plan->large.jacobian.transposed_lu), 1);
  return memory.used;
}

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
  int64_t longest = plan->job.records_each;
  for (int64_t member = 0; plan->offsets && member < plan->model.members; member++)
    longest = larger(longest, plan->offsets[member + 1] - plan->offsets[member]);
  int64_t fixed = ode_chunk_room(e, &(chunk){.members = 1});
  int64_t each = ode_chunk_room(e, &(chunk){.members = 1, .records = 1}) - fixed;
  work->most_records = each == 0 || space->is_on_stream || e->variant->reverses
                           ? longest
                           : smaller(longest, larger(1, MOST_CHUNK_BYTES / each));
  int64_t room = ode_chunk_room(e, &(chunk){.members = 1, .records = work->most_records}) +
                 channel_room(LARGE_DRIVE_BYTES);
  bool is_single_chunk = plan->model.members == 1 && work->most_records == longest;
  int channels = is_single_chunk || space->is_on_stream ? 1 : CHANNELS;
  int64_t lu_bytes = e->variant->shape.is_sparse ? sparse_work_bytes(plan->large.jacobian.lu) : 0;
  if (is_dense(&e->variant->shape)) {
    TRY(workspace_reserve(space, channels, room, 0));
    TRY(space->device->table->lu_bytes(space->channels[0].queue, (int)plan->states, &lu_bytes));
  }
  TRY(workspace_reserve(space, channels, room, lay_out(e, NULL, lu_bytes, work)));
  lay_out(e, space->scratch.address, lu_bytes, work);
  return OFG_OK;
}

ofg_status large_launch(const ode_evaluation *e, const chunk *c) {
  const ode_plan *plan = e->plan;
  large_work *work = c->channel->space->state;
  large_job *job = &work->job;
  const ode_job *common = &job->common;
  job->t0 = ode_start_time(plan, c->first);
  job->member_record = ode_first_record(plan, c->first);
  job->records = ode_first_record(plan, c->first + 1) - job->member_record;
  job->end_record = c->first_record + c->records - job->member_record;
  job->resumes = c->resumes;
  job->times = (large_is_resident(plan, e->variant) ? common->times : plan->large.times) +
               (common->shares_times ? 0 : job->member_record);
  if (!large_is_resident(plan, e->variant))
    return large_drive(e, c->channel, job, &work->memory, &work->at);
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
  const int64_t sums = model_parameter_elements(&e->plan->model, e->plan->model.count) +
                       (e->arguments.derivatives[0].is_present ? e->plan->states : 0);
  TRY(workspace_reserve_state(space, sizeof(large_work) + (size_t)sums * sizeof(double)));
  large_work *work = space->state;
  work->all.failed_member = -1;
  work->all.derivatives = work->derivatives;
  TRY(reserve(e, space));
  if (!space->is_on_stream) return start_chunk(e, space, 0, 0, 0);
  for (int64_t member = 0; member < e->plan->model.members; member++) {
    TRY(start_chunk(e, space, 0, member, ode_first_record(e->plan, member)));
    TRY(ode_deliver_on_stream(e, &work->running[0], &work->verdict_kernel));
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

ofg_status large_finish_all(const ode_evaluation *e, workspace *space) {
  TRY(finish_members(e, space, e->plan->model.members));
  return ode_conclude(e, &((large_work *)space->state)->all);
}
