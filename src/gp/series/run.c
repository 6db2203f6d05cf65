/* Runs the state-space method: walks through the chunks, with scans between them. */
#include "base/counts.h"
#include "base/error.h"
#include "gp/series/series.h"

/* The least work that pays on a GPU, where one thread does each step of a scan. */
static const double GPU_WORK = 1e7, GPU_WORK_FOR_A_CUBED_STATE = 3e5;

typedef struct series_run {
  gp_plan *plan;
  channel *channel;
  const series_task *task;
  gp_job *job;
  double *edges[3];
  double *slopes;
} series_run;

static bool is_latent(const series_task *task) {
  return task->form == GP_LATENT || task->form == GP_LATENT_PULLBACK;
}

/* The sizes are those of the structs in the kernels. */
static void place(const gp_plan *plan, gp_scratch *scratch, series_run *run) {
  const series_task *task = run->task;
  gp_linear_job *linear = &run->job->linear;
  series_job *series = &run->job->series;
  const int64_t d = plan->series.states, modes = plan->series.modes, edge = 2 * d * (d + 1);
  *linear = plan->tables.linear;
  *series = plan->tables.series;
  const int64_t items = series->items * task->columns, chunks = linear->parts * task->columns;
  int64_t notes = 0;
  linear->layers = task->columns;
  linear->blocks = gp_pack_blocks(plan, chunks, series->longest * (d * (d + 3) / 2 + 3), &notes);
  linear->own = gp_take(scratch, notes);
  linear->totals = gp_take(scratch, chunks * (GP_TOTAL_GRADIENT + d + 2 * modes));
  series->coefficients = gp_take(scratch, series->groups * (d + 3 * modes));
  series->elements = gp_take(scratch, items * (edge + d * d));
  for (int i = 0; i < (is_latent(task) ? 3 : 2); i++)
    run->edges[i] = gp_take(scratch, items * edge);
  if (task->has_point_slopes) run->slopes = gp_take(scratch, task->columns * plan->n);
  if (task->form != GP_PREDICT) return;
  series->states = gp_take(scratch, task->columns * plan->n * (edge + d + 1));
  series->curvature = gp_take(scratch, 1);
  if (task->has_variances) series->refiltered = gp_take(scratch, plan->n * d * d);
  if (task->joint_points)
    series->new_states = gp_take(scratch, task->joint_points * (d * (d + 2) + 2));
}

int64_t series_room(const gp_plan *plan, const series_task *task) {
  gp_scratch counted = {0};
  gp_job job;
  place(plan, &counted, &(series_run){.task = task, .job = &job});
  return counted.used;
}

static ofg_status over_items(const series_run *run, gp_kernel_id kernel, int64_t count,
                             double each) {
  return gp_launch(run->plan, run->channel, kernel, run->job, divide_up(count, OFG_LANES),
                   (double)count * each);
}

static ofg_status walk(const series_run *run, gp_kernel_id kernel) {
  return gp_launch(run->plan, run->channel, kernel, run->job, run->job->linear.blocks,
                   series_work(run->plan, run->task->columns) / 2);
}

static ofg_status over_level(const series_run *run, gp_kernel_id kernel, int level) {
  const gp_series *trees = &run->plan->series;
  series_job *series = &run->job->series;
  series->first_item = trees->level_ends[level - 1];
  series->item_count = trees->level_ends[level] - series->first_item;
  series->is_top = level == trees->top;
  return over_items(run, kernel, series->item_count * run->task->columns,
                    16 * series_point_work(trees->states));
}

/* Sets `found` to the edges of the elements that a walk leaves. A lone chunk's are zeros. */
static ofg_status scan(const series_run *run, gp_kernel_id kernel, int which,
                       const double **found) {
  const int top = run->plan->series.top;
  if (top == 0) return OFG_OK;
  TRY(walk(run, kernel));
  *found = run->job->series.edges = run->edges[which];
  for (int level = 1; level < top; level++) TRY(over_level(run, GP_KERNEL_SERIES_JOIN, level));
  for (int level = top; level > 0; level--) TRY(over_level(run, GP_KERNEL_SERIES_SPLIT, level));
  return OFG_OK;
}

static ofg_status last_walk(const series_run *run, gp_kernel_id kernel) {
  run->job->series.is_last = true;
  return walk(run, kernel);
}

/* S follows from the noise alone. Given that, f and r are linear recurrences, and given those, so
 * is the adjoint of S. */
static ofg_status latent(const series_run *run) {
  series_job *series = &run->job->series;
  TRY(scan(run, GP_KERNEL_SERIES_LATENT_ELEMENTS, 1, &series->means));
  if (run->task->form == GP_LATENT) return last_walk(run, GP_KERNEL_SERIES_LATENT);
  series->gradients = series->means;
  if (run->job->has_gradient)
    TRY(scan(run, GP_KERNEL_SERIES_LATENT_PULLBACK, 2, &series->curvatures));
  return last_walk(run, GP_KERNEL_SERIES_LATENT_PULLBACK);
}

/* The first scan gives N and r too, but not with the last walk's rounding errors. */
static ofg_status filter(const series_run *run) {
  const gp_job *job = run->job;
  series_job *series = &run->job->series;
  series->means = series->covariances;
  if (run->task->form == GP_MARGINAL && !series->is_smoothing && !job->has_gradient &&
      !job->out.data && !job->has_probes)
    return last_walk(run, GP_KERNEL_SERIES_FILTER);
  TRY(scan(run, GP_KERNEL_SERIES_SMOOTH, 1, &series->gradients));
  series->curvatures = series->gradients;
  return last_walk(run, GP_KERNEL_SERIES_SMOOTH);
}

ofg_status series_enqueue(gp_plan *plan, channel *on, const series_task *task, double *scratch,
                          gp_job *job) {
  series_run run = {plan, on, task, job};
  place(plan, &(gp_scratch){scratch}, &run);
  job->groups = plan->tables.groups;
  job->x = plan->x;
  job->columns = task->columns;
  job->series.is_contrast = task->is_contrast;
  job->series.is_smoothing = task->is_smoothing;
  job->series.slopes = run.slopes;
  TRY(over_items(&run, GP_KERNEL_SERIES_PREPARE, plan->model.members, 1e3));
  TRY(scan(&run, GP_KERNEL_SERIES_ELEMENTS, 0, &job->series.covariances));
  TRY(is_latent(task) ? latent(&run) : filter(&run));
  if (run.slopes) TRY(over_items(&run, GP_KERNEL_SERIES_ADD_SLOPES, plan->n, 20));
  TRY(gp_launch(plan, on, GP_KERNEL_SERIES_SUMMARISE, job, plan->model.members,
                5e4 * (double)plan->model.members));
  return task->has_variances ? gp_launch(plan, on, GP_KERNEL_SERIES_REFILTER, job, 1, 0) : OFG_OK;
}

static series_task task_of(const gp_arguments *in, const gp_shape *shape) {
  return (series_task){in->form, in->columns, shape->is_joint ? shape->new_points : 0,
                       in->noise_per_point && in->d_noise.is_present,
                       .has_variances =
                           in->form == GP_PREDICT && (shape->is_joint || in->variance.is_present)};
}

static double size(const gp_plan *plan) {
  const double d = plan->series.states;
  return series_work(plan, 1) / (GPU_WORK + GPU_WORK_FOR_A_CUBED_STATE * d * d * d);
}

static int64_t room(const gp_arguments *in, const gp_shape *shape) {
  const series_task task = task_of(in, shape);
  return series_room(in->plan, &task);
}

static ofg_status enqueue(gp_evaluation *e) {
  const series_task task = task_of(e->in, &e->schedule->shape);
  e->job.out_scale = -1;
  e->plan->base.context->counters.factorisations++;
  return series_enqueue(e->plan, e->channel, &task, e->space->scratch.address, &e->job);
}

static ofg_status condition(gp_evaluation *e) {
  const series_run run = {e->plan, e->channel, .job = &e->job};
  const int64_t count = e->job.known.new_points;
  const int states = e->plan->series.states;
  const double each = series_point_work(states);
  TRY(over_items(&run, GP_KERNEL_SERIES_CONDITION, count, 8 * each));
  if (!e->schedule->shape.is_joint) return OFG_OK;
  TRY(over_items(&run, GP_KERNEL_SERIES_LINK, (count - 1) * states,
                 each * (double)e->plan->n / (double)count));
  return over_items(&run, GP_KERNEL_SERIES_DOWNDATE, count, each * (double)count);
}

const gp_method gp_series_method = {OFG_GP_STATE_SPACE, size, series_prepare, room, enqueue,
                                    condition};
