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
      double w = all->weights[own] * e[point];
      EACH_USE(at, point) w += all->weights[at] * e[all->users[use_]];
      if (job->mean.data) OFG_AT(job->mean, c, point) = OFG_AT(job->in, c, point) - w / d;
      if (job->out.data)
        OFG_AT(job->out, c, point) =
            job->leaves_one_out ? 0.5 * (log(d) - GP_LOG_TWO_PI - w * w / d) : -w;
    }
  }
}

/* The solves are L⁻¹ f = z, and L⁻ᵀ a = the adjoint. On the CPU, a block takes one column of one
 * group. On a GPU, it is one warp, which takes the next point in the order of levels, and waits for
 * the elements that it reads. Those belong to blocks that have started already. */
#ifdef __CUDACC__

#define UNSOLVED (-1LL) /* the bits of a NaN that is never stored */
#define EACH_TERM(i, first, end) for (ofg_index i = (first) + threadIdx.x; i < (end); i += 32)

OFG_INLINE double solved(const double *element) {
  long long bits;
  do bits = *(const volatile long long *)element;
  while (bits == UNSOLVED);
  return __longlong_as_double(bits);
}

OFG_INLINE double add_terms(double sum) {
  OFG_UNROLL
  for (int step = 16; step > 0; step /= 2) sum += __shfl_xor_sync(~0U, sum, step);
  return sum;
}

OFG_KERNEL(vecchia_clear, gp_job) {
  const vecchia_job *all = &job->vecchia;
  double *x = all->is_backward ? all->multipliers : all->latent;
  GP_EACH_ITEM(i, job->columns * job->linear.points) x[i] = __longlong_as_double(UNSOLVED);
  if (block == 0 && OFG_LEADER) *all->started = 0;
}

#else

#define EACH_TERM(i, first, end) for (ofg_index i = (first); i < (end); i++)
#define solved(element) (*(element))
#define add_terms(sum) (sum)

#endif

/* `step` counts the points from `first` up to `end` in the order in which they are solved. */
OFG_INLINE void solve_point(const gp_job *job, ofg_index column, ofg_index first, ofg_index end,
                            ofg_index step) {
  const vecchia_job *all = &job->vecchia;
  double *x = (all->is_backward ? all->multipliers : all->latent) + column * job->linear.points;
  const int point = all->by_level[all->is_backward ? end - 1 - step : first + step];
  const ofg_index own = own_place(all, all->rows[point]);
  const view given = all->is_backward ? job->adjoint : job->in;
  const double right = OFG_AT(given, column, point), pivot = all->weights[own];
  double sum = 0;
  if (all->is_backward) EACH_TERM(use, all->first_uses[point], all->first_uses[point + 1]) {
      sum += all->weights[all->uses[use]] * solved(&x[all->users[use]]);
    }
  if (!all->is_backward) EACH_TERM(at, own + 1 - all->size, own) {
      if (all->members[at] >= 0) sum += all->weights[at] * solved(&x[all->members[at]]);
    }
  const double element = (right - add_terms(sum)) / pivot;
  if (!OFG_LEADER) return;
  *(volatile double *)&x[point] = element == element ? element : OFG_NAN;
  if (job->out.data && (all->is_backward || !job->adjoint.data))
    OFG_AT(job->out, column, point) = element;
}

OFG_KERNEL(vecchia_solve, gp_job) {
#ifdef __CUDACC__
  const ofg_index turn =
      __shfl_sync(~0U, OFG_LEADER ? atomicAdd(job->vecchia.started, 1ULL) : 0ULL, 0);
  solve_point(job, turn % job->columns, 0, job->linear.points, turn / job->columns);
#else
  const gp_group group = job->groups[block / job->columns];
  for (ofg_index step = 0; step < group.n; step++)
    solve_point(job, block % job->columns, group.first, group.first + group.n, step);
#endif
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
