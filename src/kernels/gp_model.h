/* What the GP kernels share: the covariance function, and the verdict on a factor.
 *
 * The generated code before this file defines GP_DIMENSIONS, GP_IS_MATRIX, gp_kernel and
 * gp_kernel_pullback. */
#ifndef OFG_KERNELS_GP_MODEL_H
#define OFG_KERNELS_GP_MODEL_H

#include "kernels/gp_job.h"
#include "kernels/launch.h"

#define GP_LOG_TWO_PI 1.8378770664093454836

/* A pivot this far below its diagonal entry is nothing but rounding error. Calling it a failure
 * makes repeated points without noise fail whichever way that error falls. */
#define GP_LEAST_PIVOT 1e-15

typedef struct gp_model {
  real p[OFG_PARAMETERS + 1];
  model_data data;
  const real *x; /* the group's points */
} gp_model;

OFG_INLINE void gp_load_model(const gp_job *job, const gp_group *group, gp_model *model) {
  model_parameters_at(job->views, group->index, model->p);
  model->data = model_data_at(job->views, group->index, 0);
  model->x = job->x + group->first * GP_DIMENSIONS;
}

OFG_INLINE const real *gp_point(const gp_model *model, ofg_index i) {
  return model->x + i * GP_DIMENSIONS;
}

/* A failed check gives NaN, which spoils the pivot of that row; gp_diagnose then finds the cause.
 */
OFG_INLINE real gp_entry(const gp_model *model, const real *a, const real *b) {
  real k;
  real culprit = 0;
  return gp_kernel(a, b, model->p, &model->data, &k, &culprit) ? OFG_NAN : k;
}

OFG_INLINE double gp_noise(const gp_job *job, const gp_group *group, ofg_index i) {
  if (!job->noise.data) return 0;
  return OFG_AT(job->noise, job->noise_per_point ? group->first + i : group->index, 0);
}

/* Runs `lane` and `i` over the points below n. */
#define GP_EACH_POINT(lane, i, n)                                                                  \
  for (ofg_index base_ = 0; base_ < (n); base_ += OFG_LANES)                                       \
    OFG_EACH_LANE(lane, 0, ofg_lanes((n)-base_))                                                   \
  for (ofg_index i = base_ + (lane), again_ = 1; again_; again_ = 0)

OFG_INLINE void gp_fill_slots(double *slots, double value) {
  for (int slot = 0; slot < OFG_SLOTS; slot++) slots[slot] = value;
}

/* Says why the pivot of a row failed: an entry of that row, or else the matrix itself. */
OFG_OUTLINE gp_report gp_diagnose(const gp_job *job, const gp_group *group, ofg_index row) {
  gp_model model;
  gp_load_model(job, group, &model);
  double first[OFG_SLOTS];
  gp_fill_slots(first, OFG_INFINITY);
  GP_EACH_POINT(lane, j, row + 1) {
    if (!ofg_is_finite(gp_entry(&model, gp_point(&model, row), gp_point(&model, j))))
      first[OFG_SLOT(lane)] = fmin(first[OFG_SLOT(lane)], (double)j);
  }
  double column = ofg_lane_min(first);
  gp_report report = {GP_NOT_POSITIVE_DEFINITE, 0, (int)row, 0, 0};
  if (column == OFG_INFINITY) return report;
  real k;
  report.column = (int)column;
  report.check = gp_kernel(gp_point(&model, row), gp_point(&model, report.column), model.p,
                           &model.data, &k, &report.culprit);
  report.outcome = report.check ? GP_CHECK : GP_ENTRY_NOT_FINITE;
  if (!report.check) report.culprit = k;
  return report;
}

/* Writes a group's report and, if it is wanted, its log density. The pointers are the group's: its
 * factor, the diagonal of its covariance, and the rows that hold L⁻¹ y. */
OFG_INLINE void gp_judge(const gp_job *job, const gp_group *group, const gp_model *model,
                         const double *factor, ofg_index ld, const double *diagonal,
                         const double *rows, ofg_index rows_ld) {
  double failed[OFG_SLOTS]; /* the first bad row, or -1 for a bad input */
  double sum[OFG_SLOTS];
  double zero = 0;
  OFG_UNROLL
  for (int k = 0; k < OFG_PARAMETERS; k++) zero += 0 * model->p[k];
  gp_fill_slots(failed, zero == 0 ? OFG_INFINITY : -1);
  gp_fill_slots(sum, 0);
  ofg_index columns = job->value.data ? job->columns : 0;
  GP_EACH_POINT(lane, i, group->n) {
    double pivot = factor[i * (ld + 1)];
    double noise = gp_noise(job, group, i);
    double *mine = &failed[OFG_SLOT(lane)];
    if (!(pivot > 0 && pivot * pivot > GP_LEAST_PIVOT * diagonal[i]))
      *mine = fmin(*mine, (double)i);
    if (!(noise >= 0 && noise < OFG_INFINITY)) *mine = -1;
    double term = (double)columns * (log(pivot) + 0.5 * GP_LOG_TWO_PI);
    for (ofg_index c = 0; c < columns; c++)
      term += 0.5 * rows[i * rows_ld + c] * rows[i * rows_ld + c];
    sum[OFG_SLOT(lane)] -= term;
  }
  double row = ofg_lane_min(failed);
  double value = ofg_lane_sum(sum);
  gp_report report = {row < 0 ? GP_BAD_INPUT : GP_DONE, 0, 0, 0, 0};
  if (row >= 0 && row < OFG_INFINITY) report = gp_diagnose(job, group, (ofg_index)row);
  if (!OFG_LEADER) return;
  job->reports[group->index] = report;
  if (job->value.data) OFG_AT(job->value, group->index, 0) = value;
}

/* Writes the gradient for the noise, from the diagonal of the adjoint. */
OFG_INLINE void gp_write_noise_gradient(const gp_job *job, const gp_group *group,
                                        const double *slopes) {
  if (!job->d_noise.data) return;
  double sum[OFG_SLOTS];
  gp_fill_slots(sum, 0);
  GP_EACH_POINT(lane, i, group->n) {
    if (job->noise_per_point) OFG_AT(job->d_noise, group->first + i, 0) = slopes[i];
    sum[OFG_SLOT(lane)] += slopes[i];
  }
  double total = ofg_lane_sum(sum);
  if (OFG_LEADER && !job->noise_per_point) OFG_AT(job->d_noise, group->index, 0) = total;
}

OFG_INLINE void gp_write_gradient(const gp_job *job, const gp_group *group, int k, double total) {
  view out = model_derivative(job->views, k);
  if (OFG_LEADER && out.data) OFG_AT(out, group->index, 0) = total;
}

/* Opens a kernel that is launched over a table of gp_block. */
#define GP_OPEN_BLOCK()                                                                            \
  const gp_block at = job->blocks[block];                                                          \
  const gp_group group = job->groups[at.group]

OFG_INLINE ofg_index gp_min(ofg_index a, ofg_index b) { return a < b ? a : b; }

#endif
