/* Runs Vecchia's approximation. */
#include <limits.h>
#include <string.h>

#include "base/counts.h"
#include "base/error.h"
#include "gp/vecchia/vecchia.h"

/* In operations of the dense algebra: an entry of K, and the least that pays on a GPU. */
static const double ENTRY_WORK = 100, GPU_WORK = 1e8;

static double row_work(const gp_plan *plan) {
  const double size = (double)vecchia_row_size(plan);
  return size * size * (size / 2 + ENTRY_WORK);
}

static double size(const gp_plan *plan) { return (double)plan->n * row_work(plan) / GPU_WORK; }

static bool is_latent(gp_form form) { return form == GP_LATENT || form == GP_LATENT_PULLBACK; }

static void place(const gp_arguments *in, const gp_shape *shape, gp_scratch *scratch, gp_job *job) {
  const gp_plan *plan = in->plan;
  gp_linear_job *linear = &job->linear;
  vecchia_job *vecchia = &job->vecchia;
  *linear = plan->tables.linear;
  *vecchia = plan->tables.vecchia;
  const bool predicts = in->form == GP_PREDICT;
  const int64_t rows = predicts ? round_up(shape->new_points, GP_CPU_PACK) : linear->parts;
  const int64_t size = vecchia->size, members = rows * size, vectors = in->columns * plan->n;
  const int64_t held = plan->dimensions <= VECCHIA_HELD_DIMENSIONS ? plan->dimensions : 0;
  int64_t own = 0;
  vecchia->own_size = size * (size + 1) / 2 + size * (5 + held);
  linear->blocks = gp_pack_blocks(plan, rows, vecchia->own_size, &own);
  linear->own = gp_take(scratch, own);
  linear->layers = 1;
  if (predicts) {
    if (shape->is_joint) vecchia->weights = gp_take(scratch, members);
    return;
  }
  const int64_t parameters = model_parameter_elements(&plan->model, plan->model.count);
  linear->totals = gp_take(scratch, rows * (GP_TOTAL_GRADIENT + parameters));
  if (in->noise_per_point && in->d_noise.is_present) vecchia->slopes = gp_take(scratch, members);
  if (in->form == GP_MARGINAL && !in->out.is_present) return;
  vecchia->weights = gp_take(scratch, members);
  vecchia->multipliers = gp_take(scratch, vectors);
  if (!is_latent(in->form)) return;
  vecchia->latent = gp_take(scratch, vectors);
  vecchia->started = (unsigned long long *)gp_take(scratch, 1);
}

static int64_t room(const gp_arguments *in, const gp_shape *shape) {
  gp_scratch counted = {0};
  gp_job job;
  place(in, shape, &counted, &job);
  return counted.used;
}

static ofg_status launch(gp_evaluation *e, gp_kernel_id kernel, int64_t blocks, double each) {
  return gp_launch(e->plan, e->channel, kernel, &e->job, blocks, (double)e->plan->n * each);
}

static ofg_status over_rows(gp_evaluation *e) {
  return launch(e, GP_KERNEL_VECCHIA_ROWS, e->job.linear.blocks, row_work(e->plan));
}

static ofg_status solve(gp_evaluation *e, bool is_backward) {
  e->job.vecchia.is_backward = is_backward;
  if (!e->plan->base.device->traits.is_gpu)
    return launch(e, GP_KERNEL_VECCHIA_SOLVE, e->plan->model.members * e->in->columns, 1e3);
  const int64_t elements = e->plan->n * e->in->columns;
  TRY(check_limit(elements, INT32_MAX, "elements of z"));
  TRY(launch(e, GP_KERNEL_VECCHIA_CLEAR, divide_up(elements, OFG_LANES), 0));
  return launch(e, GP_KERNEL_VECCHIA_SOLVE, elements, 0);
}

/* The gradient needs f and the adjoint of z, which need the weights, so the rows run twice. */
static ofg_status latent(gp_evaluation *e) {
  vecchia_job *vecchia = &e->job.vecchia;
  TRY(over_rows(e));
  if (e->in->form == GP_LATENT || e->in->has_gradient) TRY(solve(e, false));
  if (e->in->form == GP_LATENT_PULLBACK) TRY(solve(e, true));
  vecchia->values = (view){vecchia->latent, 1, e->plan->n};
  return e->in->has_gradient ? over_rows(e) : OFG_OK;
}

/* A prediction reads only the new points' neighbours, so here it only has its inputs judged. */
static ofg_status enqueue(gp_evaluation *e) {
  gp_job *job = &e->job;
  place(e->in, &e->schedule->shape, &(gp_scratch){e->space->scratch.address}, job);
  job->groups = e->plan->tables.groups;
  job->vecchia.noise = job->noise;
  job->vecchia.noise_per_point = job->noise_per_point;
  e->plan->base.context->counters.factorisations++;
  if (!is_latent(e->in->form)) job->vecchia.values = job->in;
  if (e->in->form == GP_PREDICT) {
    job->linear.layers = 0;
    TRY(gp_check_noise(&e->in->noise, 0, e->in->noise_per_point ? e->plan->n : 1, 0));
  } else {
    TRY(is_latent(e->in->form) ? latent(e) : over_rows(e));
  }
  if (job->vecchia.slopes || (job->vecchia.multipliers && !job->vecchia.latent))
    TRY(launch(e, GP_KERNEL_VECCHIA_GATHER, divide_up(e->plan->n, OFG_LANES), 1e3));
  return gp_launch(e->plan, e->channel, GP_KERNEL_VECCHIA_SUMMARISE, job, e->plan->model.members,
                   5e4 * (double)e->plan->model.members);
}

static int64_t new_point_bytes(const gp_plan *plan, int64_t count) {
  return round_up(count, GP_CPU_PACK) * vecchia_row_size(plan) * (int64_t)sizeof(int);
}

static void stage_new_points(gp_evaluation *e, const double *x, int64_t count) {
  const gp_plan *plan = e->plan;
  const int64_t size = vecchia_row_size(plan), bytes = new_point_bytes(plan, count);
  const int neighbours = (int)plan->vecchia.neighbours;
  int *members = channel_take(e->channel, bytes, (void **)&e->job.vecchia.members);
  memset(members, -1, (size_t)bytes);
  for (int i = 0; i < count; i++) {
    int *own = members + (i + 1) * size - 1;
    tree_find_nearest(&plan->vecchia.tree, x + i * plan->dimensions, INT_MAX, neighbours,
                      own - neighbours);
    *own = i;
  }
}

static ofg_status condition(gp_evaluation *e) {
  TRY(gp_launch(e->plan, e->channel, GP_KERNEL_VECCHIA_NEW_ROWS, &e->job, e->job.linear.blocks,
                (double)e->job.known.new_points * row_work(e->plan)));
  if (!e->schedule->shape.is_joint) return OFG_OK;
  return gp_over(e, GP_KERNEL_VECCHIA_DOWNDATE, &e->schedule->target.layout, GP_PAIRS);
}

const gp_method gp_vecchia_method = {OFG_GP_VECCHIA, size,      vecchia_prepare, room,
                                     enqueue,        condition, new_point_bytes, stage_new_points};
