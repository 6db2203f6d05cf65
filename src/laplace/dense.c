/* The Laplace approximation on the dense method, in a workspace of the GP's plan.
 *
 * With D = W⁻¹ and K + D = L Lᵀ, a solve is a = L⁻ᵀ L⁻¹ D r and f = K a. Cholesky's accuracy does
 * not depend on the scale of rows, so this is as stable as factoring I + W½ K W½. */
#include <string.h>

#include "base/array.h"
#include "base/counts.h"
#include "base/error.h"
#include "base/memory.h"
#include "laplace/laplace.h"
#include "runtime/code.h"

/* Below this many points, waking the CPU's other threads costs more than a product saves. */
enum { LIGHT_POINTS = 700 };

/* A GPU needs a block for each column. */
enum { CPU_PRODUCT_COLUMNS = 32 };

static const gp_layout *layout_of(const laplace_run *run) {
  return &run->dense.gp.schedule->layout;
}

static int64_t vector_bytes(const laplace_run *run) { return run->n * (int64_t)sizeof(double); }

/* Where the device sees staging memory. */
static double *seen(const laplace_run *run, double *staged) {
  const channel *on = run->dense.gp.channel;
  return on->is_mapped ? staged : (double *)(on->mirror + ((char *)staged - on->host));
}

/* Two vectors on the device. */
static double *kept(const laplace_run *run, int which) {
  return (double *)run->dense.gp.space->scratch.address + layout_of(run)->end + which * run->n;
}

static ofg_status launch(laplace_run *run, laplace_dense_kernel which, int64_t blocks) {
  static const char *const names[] = {"laplace_turn",    "laplace_add_noise",
                                      "laplace_load",    "laplace_product",
                                      "laplace_moments", "laplace_subtract_outer"};
  laplace_plan *plan = run->plan;
  channel *on = run->dense.gp.channel;
  backend_kernel *kernel = NULL;
  TRY(code_plain_kernel(on->device, &plan->base.settings, "laplace/kernels/laplace_dense.h",
                        names[which], &plan->dense_kernels[which], &kernel));
  const launch_shape shape = {blocks, OFG_LANES, OFG_LANES * sizeof(double),
                              run->n < LIGHT_POINTS || which == LAPLACE_LOAD,
                              sizeof(laplace_dense_job)};
  return channel_launch(on, kernel, &run->dense.job, shape);
}

static ofg_status over_triangle(laplace_run *run, laplace_dense_kernel which, int64_t size) {
  return launch(run, which, divide_up(size, OFG_LANES) * divide_up(size, LAPLACE_BLOCK_COLUMNS));
}

static ofg_status over_columns(laplace_run *run, laplace_dense_kernel which, const double *in,
                               double *out) {
  run->dense.job.in = in;
  run->dense.job.out = out;
  return launch(run, which, divide_up(run->n, run->dense.job.columns));
}

static ofg_status turn(laplace_run *run, laplace_matrix made) {
  run->dense.job.matrix = made;
  return over_triangle(run, LAPLACE_TURN, run->n);
}

/* Starts to hold work, unless it has. A job then keeps nothing of what went before. */
static void hold(laplace_run *run) {
  laplace_dense *dense = &run->dense;
  if (dense->is_holding) return;
  channel_hold(dense->gp.channel);
  dense->is_holding = true;
  dense->job.in = dense->job.out = dense->job.copy = NULL;
  dense->job.matrix = dense->job.loaded = 0;
}

static ofg_status send(const laplace_run *run, double *staged, int vectors) {
  return channel_send_to(run->dense.gp.channel, seen(run, staged), staged,
                         vectors * vector_bytes(run));
}

/* Puts the first `vectors` of dense.in in the kept ones. */
static ofg_status load(laplace_run *run, int vectors) {
  laplace_dense *dense = &run->dense;
  hold(run);
  TRY(send(run, dense->in, vectors));
  dense->job.in = seen(run, dense->in);
  dense->job.out = kept(run, 0);
  dense->job.loaded = vectors * run->n;
  return launch(run, LAPLACE_LOAD, divide_up(dense->job.loaded, OFG_LANES));
}

static ofg_status wait_for_outputs(laplace_run *run) {
  gp_evaluation *e = &run->dense.gp;
  run->dense.is_holding = false;
  TRY(channel_fetch(e->channel, e->outputs_start, e->channel->used));
  TRY(channel_submit(e->channel));
  return channel_finish(e->channel);
}

/* Waits, and rejects if the factor has failed. */
static ofg_status judge(laplace_run *run) {
  gp_evaluation *e = &run->dense.gp;
  hold(run);
  TRY(gp_summarise(e, layout_of(run)));
  TRY(wait_for_outputs(run));
  return e->reports->outcome == GP_DONE ? OFG_OK
                                        : gp_explain(e, 0, e->reports, "the covariance matrix");
}

static int64_t noise_items(const laplace_run *run) {
  return run->in->prior.noise_per_point ? run->n : 1;
}

static ofg_status reserve(laplace_run *run, int64_t panel_bytes) {
  gp_evaluation *e = &run->dense.gp;
  const gp_arguments *in = e->in;
  int64_t room = channel_room(panel_bytes) + gp_counters_room(e->schedule) +
                 5 * channel_room(vector_bytes(run)) + channel_room(sizeof(gp_report)) +
                 operand_input_room(&in->noise, noise_items(run)) +
                 operand_output_room(&in->d_noise, noise_items(run));
  for (int i = 0; i < in->kernel.count; i++)
    room += operand_input_room(&in->kernel.inputs[i], 1) +
            operand_output_room(&in->kernel.derivatives[i], 1);
  const int64_t doubles = layout_of(run)->end + 2 * run->n + 1;
  return workspace_reserve(e->space, 1, room, doubles * (int64_t)sizeof(double));
}

/* Sends the prior's inputs, and takes the staging memory that every later step uses. */
static ofg_status stage(laplace_run *run) {
  laplace_dense *dense = &run->dense;
  gp_evaluation *e = &dense->gp;
  const gp_arguments *in = e->in;
  const int64_t ld = e->plan->is_matrix ? layout_of(run)->groups->ld : 0;
  e->panel_columns = gp_panel_columns(ld);
  const int64_t panel_bytes = 2 * e->panel_columns * ld * (int64_t)sizeof(double);
  TRY(reserve(run, panel_bytes));
  channel *on = e->channel = workspace_channel(e->space, 0);
  void *unused = NULL;
  e->panel = channel_take(on, panel_bytes, &unused);
  gp_job *job = &e->job;
  gp_layout_describe(layout_of(run), e->space->scratch.address, job);
  if (e->plan->is_matrix) TRY(gp_send_matrix(e, &in->matrix, job->gram, ld, true));

  hold(run);
  const int64_t inputs_start = on->used;
  job->x = e->plan->x;
  job->noise_per_point = in->noise_per_point;
  job->gram_scale = -1;
  model_pack(&e->plan->model, &in->kernel, on, 0, 1, job->views);
  job->noise = operand_pack(on, &in->noise, 0, noise_items(run));
  TRY(gp_take_counters(e));
  TRY(channel_send(on, inputs_start, on->used));

  channel_route(on, 4 * vector_bytes(run));
  dense->noise = channel_take(on, vector_bytes(run), &unused);
  dense->in = channel_take(on, 2 * vector_bytes(run), &unused);
  e->outputs_start = on->used;
  dense->out = channel_take(on, 2 * vector_bytes(run), &unused);
  e->reports = channel_take(on, sizeof(gp_report), (void **)&job->reports);
  return OFG_OK;
}

static ofg_status open_method(laplace_run *run) {
  laplace_dense *dense = &run->dense;
  gp_evaluation *e = &dense->gp;
  e->in = &run->in->prior;
  e->plan = e->in->plan;
  dense->tally = memory_tally;
  TRY(plan_acquire(&e->plan->base, (digest){0}, NULL, &e->space));
  e->space->kept = (digest){0};
  TRY(gp_schedule_for(e->plan, e->space, (gp_shape){0}, &e->schedule));
  TRY(stage(run));
  const gp_group *group = layout_of(run)->groups;
  laplace_dense_job *job = &dense->job;
  job->k = e->job.gram;
  job->l = e->job.factor;
  job->u = e->job.factor + group->upper;
  job->n = run->n;
  job->padded = group->padded;
  job->ld = group->ld;
  job->columns = e->space->device->traits.is_gpu ? 1 : CPU_PRODUCT_COLUMNS;
  job->counters = e->counters;
  job->counter_count = gp_program_counters(layout_of(run), &e->schedule->target);

  e->job.factor = job->k;
  TRY(gp_over(e, GP_KERNEL_COVARIANCE, layout_of(run), GP_PAIRS));
  e->job.factor = job->l;
  return turn(run, LAPLACE_K);
}

/* The costs are this evaluation's, and the memory that the workspace has gained is the GP's. */
static ofg_status close_method(laplace_run *run, ofg_status status) {
  gp_evaluation *e = &run->dense.gp;
  if (!e->space) return status;
  run->space->costs = e->space->costs;
  e->space->costs = (costs){0};
  status = plan_count_memory(&e->plan->base, run->dense.tally, status);
  if (ofg_is_reject(status)) workspace_drain(e->space);
  plan_release(&e->plan->base, e->space, ofg_is_reject(status) ? OFG_OK : status);
  return status;
}

static double factor_cost(const laplace_run *run) {
  return run->dense.gp.space->device->traits.is_gpu ? 3 + (double)run->n / 200
                                                    : 2 + (double)run->n / 20;
}

static ofg_status factor(laplace_run *run) {
  laplace_dense *dense = &run->dense;
  gp_evaluation *e = &dense->gp;
  e->plan->base.context->counters.factorisations++;
  for (int64_t i = 0; i < run->n; i++) dense->noise[i] = 1 / run->factored[i];
  hold(run);
  TRY(send(run, dense->noise, 1));
  dense->job.in = seen(run, dense->noise);
  TRY(over_triangle(run, LAPLACE_ADD_NOISE, dense->job.padded));
  e->counters = dense->job.counters;
  TRY(gp_tiles(e, layout_of(run), GP_FACTOR | GP_INVERT));
  return turn(run, LAPLACE_U_TRANSPOSED);
}

static ofg_status multiply(laplace_run *run, laplace_matrix matrix, const double *in, double *out,
                           double *copy) {
  run->dense.job.matrix = matrix;
  run->dense.job.copy = copy;
  return over_columns(run, LAPLACE_PRODUCT, in, out);
}

static ofg_status solve(laplace_run *run, const double *r, double *a, double *f) {
  laplace_dense *dense = &run->dense;
  const int64_t n = run->n;
  for (int64_t i = 0; i < n; i++) dense->in[i] = dense->noise[i] * r[i];
  TRY(load(run, 1));
  TRY(multiply(run, LAPLACE_U_TRANSPOSED, kept(run, 0), kept(run, 1), NULL));
  TRY(multiply(run, LAPLACE_U, kept(run, 1), kept(run, 0), seen(run, dense->out)));
  TRY(multiply(run, LAPLACE_K, kept(run, 0), seen(run, dense->out + n), NULL));
  TRY(wait_for_outputs(run));
  memcpy(a, dense->out, (size_t)vector_bytes(run));
  memcpy(f, dense->out + n, (size_t)vector_bytes(run));
  return numbers_are_finite(f, n) ? OFG_OK : judge(run);
}

static ofg_status moments(laplace_run *run, double *variance, double *log_determinant) {
  laplace_dense *dense = &run->dense;
  memcpy(dense->in, dense->noise, (size_t)vector_bytes(run));
  TRY(load(run, 1));
  TRY(over_columns(run, LAPLACE_MOMENTS, kept(run, 0), seen(run, dense->out)));
  TRY(judge(run));
  memcpy(variance, dense->out, (size_t)vector_bytes(run));
  *log_determinant = 0;
  for (int64_t i = 0; i < run->n; i++) *log_determinant += dense->out[run->n + i];
  return OFG_OK;
}

/* G -= x xᵀ + x yᵀ + y xᵀ, where y may be NULL. */
static ofg_status subtract_outer(laplace_run *run, const double *x, const double *y) {
  double *in = run->dense.in;
  for (int64_t i = 0; i < run->n; i++) {
    in[i] = x[i];
    in[run->n + i] = x[i] / 2 + (y ? y[i] : 0);
  }
  TRY(load(run, 2));
  run->dense.job.in = kept(run, 0);
  return over_triangle(run, LAPLACE_SUBTRACT_OUTER, run->n);
}

static ofg_status pull_back(laplace_run *run) {
  gp_evaluation *e = &run->dense.gp;
  const gp_arguments *in = e->in;
  const gp_layout *layout = layout_of(run);
  hold(run);
  TRY(gp_tiles(e, layout, GP_GRAM_UU));
  for (int64_t c = 0; c < run->correction.count; c++) {
    TRY(subtract_outer(run, run->correction.q + c * run->n, NULL));
    TRY(wait_for_outputs(run));
  }
  TRY(subtract_outer(run, run->a, run->implicit_a));
  e->job.has_gradient = true;
  e->job.d_noise = gp_expect(e, &in->d_noise, noise_items(run),
                             in->noise_per_point ? GP_ITEM_PER_POINT : GP_ITEM_PER_GROUP);
  for (int i = 0; i < in->kernel.count; i++)
    e->job.views[in->kernel.count + i] =
        gp_expect(e, &in->kernel.derivatives[i], 1, GP_ITEM_PER_GROUP);
  TRY(gp_over(e, GP_KERNEL_CONTRACT, layout, GP_PAIRS));
  TRY(judge(run));
  TRY(gp_deliver(e));
  if (!in->d_matrix.is_present) return OFG_OK;
  return gp_fetch_matrix(e, &in->d_matrix, e->job.gram, layout->groups->ld, true);
}

const laplace_method laplace_dense_method = {open_method, close_method, factor_cost, factor,
                                             solve,       moments,      pull_back};
