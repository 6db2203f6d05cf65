/* The Laplace approximation on the dense method, in a workspace of the GP's plan.
 *
 * With D = W⁻¹ and K + D = L Lᵀ, a solve is a = L⁻ᵀ L⁻¹ D r and f = K a. Cholesky's accuracy does
 * not depend on the scale of rows, so this is as stable as factoring I + W½ K W½. */
#include <math.h>
#include <string.h>

#include "base/array.h"
#include "base/counts.h"
#include "base/error.h"
#include "laplace/laplace.h"
#include "runtime/code.h"

/* Below this many points, waking the CPU's other threads costs more than a product saves. */
enum { LIGHT_POINTS = 700 };

/* A GPU needs a block for each column. */
enum { CPU_PRODUCT_COLUMNS = 32 };

static const gp_layout *layout_of(const laplace_run *run) {
  return &run->prior.gp.schedule->layout;
}

/* Two vectors on the device. */
static double *kept(const laplace_run *run, int which) {
  return (double *)run->prior.gp.space->scratch.address + layout_of(run)->end + which * run->n;
}

static ofg_status launch(laplace_run *run, laplace_dense_kernel which, int64_t blocks) {
  static const char *const names[] = {
      "laplace_turn",       "laplace_add_noise", "laplace_load",          "laplace_product",
      "laplace_substitute", "laplace_moments",   "laplace_subtract_outer"};
  laplace_plan *plan = run->plan;
  channel *on = run->prior.gp.channel;
  backend_kernel *kernel = NULL;
  TRY(code_plain_kernel(on->device, &plan->base.settings, "laplace/kernels/laplace_dense.h",
                        names[which], &plan->dense_kernels[which], &kernel));
  const launch_shape shape = {blocks, OFG_LANES, OFG_LANES * sizeof(double),
                              run->n < LIGHT_POINTS || which == LAPLACE_LOAD,
                              sizeof(laplace_dense_job)};
  return channel_launch(on, kernel, &run->dense, shape);
}

static ofg_status over_triangle(laplace_run *run, laplace_dense_kernel which, int64_t size) {
  return launch(run, which, divide_up(size, OFG_LANES) * divide_up(size, LAPLACE_BLOCK_COLUMNS));
}

static ofg_status over_columns(laplace_run *run, laplace_dense_kernel which, const double *in,
                               double *out) {
  run->dense.in = in;
  run->dense.out = out;
  return launch(run, which, divide_up(run->n, run->dense.columns));
}

static ofg_status turn(laplace_run *run, laplace_matrix made) {
  run->dense.matrix = made;
  return over_triangle(run, LAPLACE_TURN, run->n);
}

/* Work that is held anew keeps nothing of what went before, so that the same graph serves it. */
static void hold(laplace_run *run) {
  if (!laplace_hold(run)) return;
  run->dense.in = run->dense.out = run->dense.copy = NULL;
  run->dense.matrix = run->dense.loaded = 0;
}

/* Puts the first `vectors` of prior.in in the kept ones. */
static ofg_status load(laplace_run *run, int vectors) {
  hold(run);
  TRY(laplace_send(run, run->prior.in, vectors));
  run->dense.in = laplace_on_device(run, run->prior.in);
  run->dense.out = kept(run, 0);
  run->dense.loaded = vectors * run->n;
  return launch(run, LAPLACE_LOAD, divide_up(run->dense.loaded, OFG_LANES));
}

/* Waits, and rejects if the factor has failed. */
static ofg_status judge(laplace_run *run) {
  gp_evaluation *e = &run->prior.gp;
  hold(run);
  TRY(gp_summarise(e, layout_of(run)));
  return laplace_wait_for_report(run);
}

/* Sends the prior's inputs, and takes the staging memory that every later step uses. */
static ofg_status stage(laplace_run *run) {
  gp_evaluation *e = &run->prior.gp;
  const gp_arguments *in = e->in;
  const int64_t ld = e->plan->is_matrix ? layout_of(run)->groups->ld : 0;
  e->panel_columns = gp_panel_columns(ld);
  const int64_t panel_bytes = 2 * e->panel_columns * ld * (int64_t)sizeof(double);
  const int64_t own_bytes = channel_room(panel_bytes) + gp_counters_room(e->schedule) +
                            operand_input_room(&in->noise, laplace_noise_items(run));
  TRY(laplace_reserve(run, own_bytes, layout_of(run)->end + 2 * run->n));
  channel *on = e->channel;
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
  job->noise = operand_pack(on, &in->noise, 0, laplace_noise_items(run));
  TRY(gp_take_counters(e));
  TRY(channel_send(on, inputs_start, on->used));

  channel_route(on, 4 * laplace_vector_bytes(run));
  laplace_take_vectors(run);
  return OFG_OK;
}

static ofg_status open_method(laplace_run *run) {
  gp_evaluation *e = &run->prior.gp;
  TRY(gp_schedule_for(e->plan, e->space, (gp_shape){0}, &e->schedule));
  TRY(stage(run));
  const gp_group *group = layout_of(run)->groups;
  laplace_dense_job *job = &run->dense;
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

/* A CPU's solves slow down where the matrices leave its caches. A GPU's are mostly latency. */
static double factor_cost(const laplace_run *run) {
  const double n = (double)run->n;
  return run->prior.gp.space->device->traits.is_gpu ? 3 + n / 200 : fmin(2 + n / 40, 12 + n / 200);
}

static ofg_status invert(laplace_run *run, unsigned other_parts) {
  run->has_inverse = true;
  TRY(gp_tiles(&run->prior.gp, layout_of(run), other_parts | GP_INVERT));
  return turn(run, LAPLACE_U_TRANSPOSED);
}

static ofg_status factor(laplace_run *run) {
  gp_evaluation *e = &run->prior.gp;
  e->plan->base.context->counters.factorisations++;
  for (int64_t i = 0; i < run->n; i++) run->prior.noise[i] = 1 / run->factored[i];
  hold(run);
  TRY(laplace_send(run, run->prior.noise, 1));
  run->dense.in = laplace_on_device(run, run->prior.noise);
  TRY(over_triangle(run, LAPLACE_ADD_NOISE, run->dense.padded));
  e->counters = run->dense.counters;
  run->has_inverse = false;
  /* On a GPU the inverse fills time that the factor leaves idle, and substitution would crawl. */
  return e->space->device->traits.is_gpu ? invert(run, GP_FACTOR)
                                         : gp_tiles(e, layout_of(run), GP_FACTOR);
}

static ofg_status multiply(laplace_run *run, laplace_matrix matrix, const double *in, double *out,
                           double *copy) {
  run->dense.matrix = matrix;
  run->dense.copy = copy;
  return over_columns(run, LAPLACE_PRODUCT, in, out);
}

/* Multiplies the first kept vector by (K + D)⁻¹, and copies it to prior.out. */
static ofg_status weigh(laplace_run *run) {
  double *copy = laplace_on_device(run, run->prior.out);
  if (run->has_inverse) {
    TRY(multiply(run, LAPLACE_U_TRANSPOSED, kept(run, 0), kept(run, 1), NULL));
    return multiply(run, LAPLACE_U, kept(run, 1), kept(run, 0), copy);
  }
  run->dense.out = kept(run, 0);
  run->dense.copy = copy;
  return launch(run, LAPLACE_SUBSTITUTE, 1);
}

static ofg_status solve(laplace_run *run, const double *r, double *a, double *f) {
  const int64_t n = run->n;
  for (int64_t i = 0; i < n; i++) run->prior.in[i] = run->prior.noise[i] * r[i];
  TRY(load(run, 1));
  TRY(weigh(run));
  TRY(multiply(run, LAPLACE_K, kept(run, 0), laplace_on_device(run, run->prior.out + n), NULL));
  TRY(laplace_wait(run));
  memcpy(a, run->prior.out, (size_t)laplace_vector_bytes(run));
  memcpy(f, run->prior.out + n, (size_t)laplace_vector_bytes(run));
  /* Once a factor has failed, the next may be finite and yet be only rounding. */
  return numbers_are_finite(f, n) && run->failed_w == 0 ? OFG_OK : judge(run);
}

static ofg_status moments(laplace_run *run, double *variance, double *log_determinant) {
  memcpy(run->prior.in, run->prior.noise, (size_t)laplace_vector_bytes(run));
  TRY(load(run, 1));
  if (!run->has_inverse) TRY(invert(run, 0));
  TRY(over_columns(run, LAPLACE_MOMENTS, kept(run, 0), laplace_on_device(run, run->prior.out)));
  TRY(judge(run));
  memcpy(variance, run->prior.out, (size_t)laplace_vector_bytes(run));
  *log_determinant = 0;
  for (int64_t i = 0; i < run->n; i++) *log_determinant += run->prior.out[run->n + i];
  return OFG_OK;
}

/* G -= x xᵀ + x yᵀ + y xᵀ, where y may be NULL. */
static ofg_status subtract_outer(laplace_run *run, const double *x, const double *y) {
  double *in = run->prior.in;
  for (int64_t i = 0; i < run->n; i++) {
    in[i] = x[i];
    in[run->n + i] = x[i] / 2 + (y ? y[i] : 0);
  }
  TRY(load(run, 2));
  run->dense.in = kept(run, 0);
  return over_triangle(run, LAPLACE_SUBTRACT_OUTER, run->n);
}

static ofg_status pull_back(laplace_run *run) {
  gp_evaluation *e = &run->prior.gp;
  const gp_arguments *in = e->in;
  const gp_layout *layout = layout_of(run);
  hold(run);
  TRY(gp_tiles(e, layout, GP_GRAM_UU));
  for (int64_t c = 0; c < run->correction.count; c++) {
    TRY(subtract_outer(run, run->correction.q + c * run->n, NULL));
    TRY(laplace_wait(run));
  }
  TRY(subtract_outer(run, run->a, run->implicit_a));
  laplace_expect_gradient(run);
  TRY(gp_over(e, GP_KERNEL_CONTRACT, layout, GP_PAIRS));
  TRY(judge(run));
  TRY(gp_deliver(e));
  if (!in->d_matrix.is_present) return OFG_OK;
  return gp_fetch_matrix(e, &in->d_matrix, e->job.gram, layout->groups->ld, true);
}

const laplace_method laplace_dense_method = {open_method, factor_cost, factor,
                                             solve,       moments,     pull_back};
