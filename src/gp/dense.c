/* The dense method: each form as a sequence of kernels and tile programs. */
#include "base/counts.h"
#include "base/error.h"
#include "gp/gp.h"

/* The `auto` rule (bench/tools/sweep.c), in operations of the dense algebra. On the CPU an entry of
 * K costs about ENTRY_WORK, and a group GROUP_WORK. A GPU gains sooner on a marginal likelihood,
 * which is one launch, than on a latent GP. A single GP's threshold lies between the two, and a
 * batch's is that of the first. */
static const double ENTRY_WORK = 200;
static const double GROUP_WORK = 5e4;
static const double GPU_WORK = 8e5;
static const double GPU_BATCH_WORK = 3.5e5;

double gp_group_work(int64_t points) {
  const double n = (double)points;
  return n * n * (n + ENTRY_WORK) + GROUP_WORK;
}

static double size(const gp_plan *plan) {
  double work = 0;
  for (int64_t group = 0; group < plan->model.members; group++)
    work += gp_group_work(gp_group_size(plan, group));
  return work / (plan->model.members > 1 ? GPU_BATCH_WORK : GPU_WORK);
}

/* Groups that run in one block need none. */
ofg_status gp_check_dense_room(const gp_plan *plan, int matrices) {
  double entries = 0;
  for (int64_t group = 0; group < plan->model.members; group++) {
    int64_t n = gp_group_size(plan, group);
    if (n > plan->small_limit) entries += (double)n * (double)n;
  }
  return gp_advise(plan, device_check_room(plan->base.device, matrices * entries * sizeof(double)));
}

static ofg_status prepare(gp_plan *plan, const ofg_array *x) {
  (void)x;
  return gp_check_dense_room(plan, 1);
}

/* Runs a program of `parts`, together with the factor unless the workspace has kept it. */
static ofg_status factor_and(gp_evaluation *e, unsigned parts) {
  const gp_layout *layout = &e->schedule->layout;
  if (!e->has_factor) {
    e->plan->base.context->counters.factorisations++;
    if (e->plan->is_matrix)
      TRY(gp_send_matrix(e, &e->in->matrix, e->job.factor, layout->groups->ld, true));
    TRY(gp_over(e, GP_KERNEL_COVARIANCE, layout, GP_PAIRS));
  }
  if (e->in->rows.is_present) TRY(gp_over(e, GP_KERNEL_LOAD_ROWS, layout, GP_POINTS));
  const unsigned afresh = parts | GP_FACTOR;
  const unsigned again = gp_keeps_inverse(e->in) ? parts & ~(unsigned)GP_INVERT : parts;
  /* A later call may go the other way, and must allocate nothing. */
  const gp_program *other = NULL;
  if (e->in->factor_name.low && (again || e->has_factor))
    TRY(gp_schedule_program(e->schedule, e->space->device, layout, e->has_factor ? afresh : again,
                            &other));
  return gp_tiles(e, layout, e->has_factor ? again : afresh);
}

static ofg_status store_weights(gp_evaluation *e, double scale) {
  e->job.out_scale = scale;
  if (!e->in->out.is_present) return OFG_OK;
  return gp_over(e, GP_KERNEL_STORE_WEIGHTS, &e->schedule->layout, GP_POINTS);
}

/* The adjoint of C is (w wᵀ - C⁻¹) / 2 for each column, where w = C⁻¹ y. */
static ofg_status marginal(gp_evaluation *e) {
  const gp_arguments *in = e->in;
  for (int i = 0; i < GP_SMALL_CLASSES; i++) {
    const gp_layout *small = &e->schedule->small[i];
    e->job.groups = small->device_groups;
    TRY(gp_launch(e->plan, e->channel, GP_KERNEL_SMALL + i, &e->job, small->group_count, 0));
  }
  e->job.groups = e->schedule->layout.device_groups;
  e->job.gram_scale = -(double)in->columns;
  e->job.outer_columns = in->columns;
  unsigned parts = GP_WHITEN | (in->has_gradient ? GP_GRAM_UU : 0);
  if (in->has_gradient || in->out.is_present) parts |= GP_INVERT | GP_WEIGH;
  TRY(factor_and(e, parts));
  return store_weights(e, -1);
}

/* See gp/kernels/gp_pullback.h. */
static ofg_status latent_pullback(gp_evaluation *e) {
  const gp_layout *layout = &e->schedule->layout;
  TRY(factor_and(e, e->in->has_gradient ? GP_INVERT : 0));
  TRY(gp_over(e, GP_KERNEL_TRANSPOSED_PRODUCT, layout, GP_COLUMNS));
  TRY(store_weights(e, 1));
  if (!e->in->has_gradient) return OFG_OK;
  for (e->job.column = 0; e->job.column < e->in->columns; e->job.column++) {
    TRY(gp_over(e, GP_KERNEL_SCAN_TOTALS, layout, GP_SCANS));
    TRY(gp_over(e, GP_KERNEL_SCAN, layout, GP_SCANS));
  }
  return gp_tiles(e, layout, GP_GRAM_UV);
}

/* With H the lower triangle of Lᵀ times L's adjoint, its diagonal halved, the adjoint of C is
 * U (H + Hᵀ) Uᵀ / 2 (Murray, "Differentiation of the Cholesky decomposition", 2016). With V = U Hᵀ,
 * which is upper triangular, that is (U Vᵀ + V Uᵀ) / 2. */
static ofg_status cholesky_pullback(gp_evaluation *e) {
  const gp_layout *layout = &e->schedule->layout;
  TRY(factor_and(e, 0));
  if (!e->in->has_gradient) return OFG_OK;
  TRY(gp_send_matrix(e, &e->in->adjoint, e->job.gram, layout->groups->ld, false));
  TRY(gp_over(e, GP_KERNEL_TRANSPOSE, layout, GP_PAIRS));
  TRY(gp_tiles(e, layout, GP_GRAM_UV));
  TRY(gp_over(e, GP_KERNEL_HALVE, layout, GP_PAIRS));
  TRY(gp_tiles(e, layout, GP_INVERT | GP_HALF_PRODUCT));
  TRY(gp_tiles(e, layout, GP_GRAM_UV));
  return gp_tiles(e, layout, GP_ADD_GRAM_VU);
}

static ofg_status enqueue_form(gp_evaluation *e) {
  e->job.gram_scale = 1;
  switch (e->in->form) {
  case GP_MARGINAL:
    return marginal(e);
  case GP_LATENT:
    TRY(factor_and(e, GP_COLOUR));
    return store_weights(e, 1);
  case GP_LATENT_PULLBACK:
    return latent_pullback(e);
  case GP_CHOLESKY:
    return factor_and(e, 0);
  case GP_CHOLESKY_PULLBACK:
    return cholesky_pullback(e);
  case GP_PREDICT:
    return factor_and(e, GP_WHITEN);
  default:
    TRY(factor_and(e, GP_WHITEN | GP_INVERT | GP_WEIGH));
    return gp_over(e, GP_KERNEL_LEAVE_ONE_OUT, &e->schedule->layout, GP_POINTS);
  }
}

static ofg_status enqueue(gp_evaluation *e) {
  const gp_layout *layout = &e->schedule->layout;
  TRY(enqueue_form(e));
  if (e->in->has_gradient) TRY(gp_over(e, GP_KERNEL_CONTRACT, layout, GP_PAIRS));
  return gp_summarise(e, layout);
}

/* With R = K(new, known) U, the mean is R L⁻¹ y and the covariance is K(new, new) - R Rᵀ. */
static ofg_status condition(gp_evaluation *e) {
  const gp_layout *known = &e->schedule->layout;
  const gp_layout *fresh = &e->schedule->target.layout;
  bool is_joint = e->schedule->shape.is_joint;
  int64_t blocks = fresh->block_counts[GP_POINTS] * divide_up(known->points, fresh->block_columns);
  TRY(gp_launch(e->plan, e->channel, GP_KERNEL_CROSS, &e->job, blocks,
                30.0 * (double)known->points * (double)fresh->points));
  return gp_tiles(e, known, GP_CONDITION | (is_joint ? GP_DOWNDATE : 0));
}

const gp_method gp_dense_method = {OFG_GP_DENSE, size, prepare, NULL, enqueue, condition};
