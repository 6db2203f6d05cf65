/* What follows from the rows of L⁻¹ that gp/kernels/vecchia_rows.h has found. */
#define GP_IS_SCALAR
#define GP_GRADIENT_TOTALS OFG_PARAMETERS
#include "gp/kernels/gp_pack.h"
#include "gp/kernels/gp_totals.h"

/* Runs `at` over where a point is among the members of other rows. */
#define EACH_USE(at, point)                                                                        \
  for (ofg_index use_ = all->first_uses[point], at;                                                \
       use_ < all->first_uses[(point) + 1] && (at = all->uses[use_], true); use_++)

/* Where a row has its own point. */
OFG_INLINE ofg_index own_place(const vecchia_job *all, ofg_index row) {
  return (row + 1) * all->size - 1;
}

/* The other rows' part in an element of L⁻ᵀ x. */
OFG_INLINE double from_others(const vecchia_job *all, const double *x, ofg_index point) {
  double sum = 0;
  EACH_USE(at, point) sum += all->weights[at] * x[all->users[use_]];
  return sum;
}

/* The precision matrix is L⁻ᵀ L⁻¹, and its product with y is L⁻ᵀ e. They give the gradient in y, or
 * what gp_leave_one_out does. */
OFG_KERNEL(vecchia_gather, gp_job) {
  const vecchia_job *all = &job->vecchia;
  GP_EACH_ITEM(point, job->linear.points) {
    const ofg_index own = own_place(all, all->rows[point]);
    if (all->slopes) {
      double slope = all->slopes[own];
      EACH_USE(at, point) slope += all->slopes[at];
      OFG_AT(job->d_noise, point, 0) = slope;
    }
    if (!all->multipliers || all->latent) continue;
    double d = all->weights[own] * all->weights[own];
    if (job->leaves_one_out) EACH_USE(at, point) d += all->weights[at] * all->weights[at];
    if (job->variance.data) OFG_AT(job->variance, 0, point) = 1 / d;
    for (ofg_index c = 0; c < job->columns; c++) {
      const double *e = all->multipliers + c * job->linear.points;
      const double w = all->weights[own] * e[point] + from_others(all, e, point);
      if (job->mean.data) OFG_AT(job->mean, c, point) = OFG_AT(job->in, c, point) - w / d;
      if (job->out.data)
        OFG_AT(job->out, c, point) =
            job->leaves_one_out ? 0.5 * (log(d) - GP_LOG_TWO_PI - w * w / d) : -w;
    }
  }
}

#ifdef __CUDACC__
#define EACH_IN_LEVEL(i, first, end) for (int i = (first) + threadIdx.x; i < (end); i += blockDim.x)
#define END_LEVEL() __syncthreads()
#else
#define EACH_IN_LEVEL(i, first, end) for (int i = (first); i < (end); i++)
#define END_LEVEL()
#endif

/* A block solves L⁻¹ f = z, or L⁻ᵀ a = the adjoint, for one column of one group. */
OFG_KERNEL(vecchia_solve, gp_job) {
  const vecchia_job *all = &job->vecchia;
  const ofg_index column = block % job->columns, group = block / job->columns;
  double *x = (all->is_backward ? all->multipliers : all->latent) + column * job->linear.points;
  const int first = all->first_levels[group], end = all->first_levels[group + 1];
  for (int step = 0; step < end - first; step++) {
    const int level = all->is_backward ? end - 1 - step : first + step;
    EACH_IN_LEVEL(i, all->first_in_level[level], all->first_in_level[level + 1]) {
      const int point = all->by_level[i];
      const ofg_index own = own_place(all, all->rows[point]);
      double sum = all->is_backward ? from_others(all, x, point) : 0;
      for (ofg_index at = own + 1 - all->size; !all->is_backward && at < own; at++)
        sum += all->members[at] < 0 ? 0 : all->weights[at] * x[all->members[at]];
      const view given = all->is_backward ? job->adjoint : job->in;
      x[point] = (OFG_AT(given, column, point) - sum) / all->weights[own];
      if (job->out.data && (all->is_backward || !job->adjoint.data))
        OFG_AT(job->out, column, point) = x[point];
    }
    END_LEVEL();
  }
}

/* Says why a point's pivot failed: an entry among its row's members, or else their matrix. */
OFG_OUTLINE gp_report diagnose(const gp_job *job, const gp_group *group, gp_model model,
                               ofg_index point) {
  const int *members = job->vecchia.members + job->vecchia.rows[point] * job->vecchia.size;
  gp_report report = {GP_NO_VARIANCE_LEFT, 0, (int)(point - group->first), 0, 0};
  for (int i = 0; i < job->vecchia.size; i++)
    for (int j = 0; j <= i; j++) {
      if (members[j] < 0) continue;
      const ofg_index row = members[i] - group->first, column = members[j] - group->first;
      const real *a = gp_point(&model, row), *b = gp_point(&model, column);
      if (ofg_is_finite(gp_symmetric_entry(&model, a, b))) continue;
      report = gp_diagnose_entry(model, a, b);
      report.row = (int)row;
      report.column = (int)column;
      return report;
    }
  return report;
}

OFG_KERNEL(vecchia_summarise, gp_job) {
  const gp_group group = job->groups[block];
  double totals[GP_TOTALS];
  gp_add_totals(job, &group, totals);
  if (!OFG_LEADER) return;
  gp_model model;
  gp_load_model(job, &group, &model);
  gp_report failure = {GP_BAD_INPUT, 0, 0, 0, 0};
  if (totals[GP_TOTAL_FAILURE] >= 0 && totals[GP_TOTAL_FAILURE] < OFG_INFINITY)
    failure = diagnose(job, &group, model, (ofg_index)totals[GP_TOTAL_FAILURE]);
  gp_report_totals(job, &group, &model, totals, failure);
  for (int k = 0; job->has_gradient && k < OFG_PARAMETERS; k++)
    gp_write_gradient(job, &group, k, totals[GP_TOTAL_GRADIENT + k]);
}
