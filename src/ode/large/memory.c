/* The blocks and the scratch memory of one large solve. */
#include <math.h>

#include "base/counts.h"
#include "base/error.h"
#include "ode/large/large.h"
#include "ode/large/tape.h"

/* Up to these, one block of a GPU is faster than many that must wait for each other. */
enum { ONE_BLOCK_ELEMENTS = 4096, ONE_BLOCK_ENTRIES = 1 << 17 };

/* The CPU's blocks follow from the problem alone, so that sums do not depend on the threads. */
enum { CPU_BLOCK_WORK = 16384, MOST_CPU_BLOCKS = 128, LEAST_CPU_BLOCK_STATES = 32 };

static bool is_dense(const large_shape *shape) { return shape->is_stiff && !shape->is_sparse; }

int large_count_blocks(const ode_plan *plan, const large_shape *shape) {
  const device_traits *traits = &plan->base.device->traits;
  double elements = (double)plan->states * (1 + shape->columns);
  double entries = large_product_entries(plan);
  if (!traits->is_gpu) {
    double work = elements + entries / 8 +
                  (is_dense(shape) ? (double)plan->states * (double)plan->states / 16 : 0);
    return (int)fmax(1, fmin(fmin(work / CPU_BLOCK_WORK, MOST_CPU_BLOCKS),
                             (double)plan->states / LEAST_CPU_BLOCK_STATES));
  }
  if (shape->is_together) return 1;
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

int64_t large_dosing_bytes(const ode_plan *plan, const large_shape *shape) {
  return (32 + (plan->dosing.inlet_count + 2) * (shape->width + 1)) * (int64_t)sizeof(double);
}

static void lay_out_changes(const ode_plan *plan, const large_shape *shape, carver *memory,
                            large_job *job) {
  const int64_t inlets = plan->dosing.inlet_count, events = shape->events;
  job->segment = carve(memory,
                       plan->segments.reals.count + plan->segments.ints.count +
                           inlets * shape->width + events + 8,
                       sizeof(double));
  job->dosing = carve(memory, shape->has_doses * large_dosing_bytes(plan, shape), 1);
  job->queue = carve(memory, plan->job.queue_room, sizeof *job->queue);
  job->rate_adjoints = carve(memory, 2 * inlets, sizeof(double));
  job->guards = carve(memory, (LARGE_GUARD_TANGENTS + shape->width) * events, sizeof(double));
  job->watches = carve(memory, events, sizeof *job->watches);
  job->accumulators = plan->large.accumulators.address;
}

static int64_t count_entries(const ode_plan *plan, const large_shape *shape) {
  const int64_t n = plan->states;
  return shape->is_sparse ? plan->large.jacobian.pattern.starts[n] : n * n;
}

static int64_t count_solutions(const large_shape *shape) {
  return shape->states * larger(shape->width, LARGE_RESPONSE + 1);
}

static void lay_out_factors(const ode_plan *plan, const large_shape *shape, carver *memory,
                            large_host_memory *host) {
  const large_jacobian *jacobian = &plan->large.jacobian;
  host->lu_work[0] = carve(memory, sparse_work_bytes(jacobian->lu), 1);
  if (!shape->reverses) return;
  host->transposed = carve(memory, count_entries(plan, shape), sizeof(double));
  host->lu_work[1] = carve(memory, sparse_work_bytes(jacobian->transposed_lu), 1);
}

int64_t large_lay_out(const ode_evaluation *e, char *base, int64_t lu_bytes, large_job *job,
                      large_host_memory *host) {
  const ode_plan *plan = e->plan;
  const large_shape *shape = &e->variant->shape;
  int64_t n = plan->states;
  int64_t width = shape->width;
  carver memory = {base};
  job->blocks = large_count_blocks(plan, shape);
  job->most_sums = (int)(LARGE_TOTALS + (is_dense(shape) ? n + 2 : 0));
  job->runs = plan->large.runs;
  job->outputs = plan->large.outputs;
  job->mass = (large_mass){plan->large.mass[0].address, plan->large.mass[1].address,
                           plan->large.mass[2].address};
  carve(&memory, 1, ode_sums_bytes(plan));
  job->barrier =
      carve(&memory, 1, sizeof *job->barrier); /* it keeps its place, and so stays sound */
  if (shape->is_together && plan->base.device->traits.is_gpu)
    job->own = carve(&memory, 1, sizeof *job);
  job->progress = carve(&memory, 1, sizeof *job->progress);
  job->totals = carve(&memory, LARGE_TOTALS, sizeof(double));
  job->gradient = carve(&memory, LARGE_TOTALS, sizeof(double));
  job->weights = carve(&memory, width, sizeof(double));
  job->scales = carve(&memory, width, sizeof(double));
  job->idles = carve(&memory, width, sizeof(double));
  job->shifts = carve(&memory, LARGE_SHIFT_ROWS * width, sizeof(double));
  lay_out_changes(plan, shape, &memory, job);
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
    job->parameter_sums = carve(&memory, LARGE_SUM_ROWS * parameters, sizeof(double));
    job->piece_sums = carve(&memory, 2 * e->variant->adjoint->most_pieces, sizeof(double));
    job->checkpoints = carve(
        &memory, tape_room(n) * (large_stride(plan) + plan->dosing.inlet_count), sizeof(double));
  }
  if (!shape->is_stiff) return memory.used;
  job->row_starts = plan->large.rows[0];
  job->entry_columns = plan->large.rows[1];
  host->matrix = job->matrix = carve(&memory, count_entries(plan, shape), sizeof(double));
  if (!large_solves_in_place(plan, shape))
    host->solutions = job->solutions = carve(&memory, count_solutions(shape), sizeof(double));
  if (is_dense(shape))
    host->lu_work[0] = carve(&memory, lu_bytes, 1);
  else if (!plan->base.device->traits.is_gpu)
    lay_out_factors(plan, shape, &memory, host);
  return memory.used;
}

ofg_status large_reserve_factors(const ode_evaluation *e, workspace *space,
                                 large_host_memory *host) {
  const large_shape *shape = &e->variant->shape;
  if (!shape->is_sparse || !space->device->traits.is_gpu) return OFG_OK;
  for (int has_room = 0; has_room < 2; has_room++) {
    char *base = has_room ? space->host_scratch.address : NULL;
    carver memory = {base, WORKSPACE_ALIGNMENT - (int64_t)((uintptr_t)base % WORKSPACE_ALIGNMENT)};
    host->matrix = carve(&memory, count_entries(e->plan, shape), sizeof(double));
    host->solutions = carve(&memory, count_solutions(shape), sizeof(double));
    lay_out_factors(e->plan, shape, &memory, host);
    TRY(buffer_reserve(space->device, &space->host_scratch, MEMORY_STAGING, memory.used));
  }
  return OFG_OK;
}

ofg_status large_count_lu_bytes(const ode_evaluation *e, const workspace *space, int64_t *bytes) {
  const large_shape *shape = &e->variant->shape;
  *bytes = 0;
  if (!is_dense(shape)) return OFG_OK;
  return space->device->table->lu_bytes(space->channels[0].queue, shape->states, bytes);
}
