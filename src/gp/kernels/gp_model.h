/* What the GP kernels share: the noise, and the verdict on a factor. */
#ifndef OFG_GP_KERNELS_GP_MODEL_H
#define OFG_GP_KERNELS_GP_MODEL_H

#include "gp/kernels/gp_entries.h"
#include "gp/kernels/gp_rounding.h"

OFG_INLINE double gp_noise(const gp_job *job, const gp_group *group, ofg_index i) {
  if (!job->noise.data) return 0;
  return OFG_AT(job->noise, job->noise_per_point ? group->first + i : group->index, 0);
}

OFG_INLINE void gp_fill_slots(double *slots, double value) {
  for (int slot = 0; slot < OFG_SLOTS; slot++) slots[slot] = value;
}

/* Whether the group's probes count, because one of its points has no noise. */
OFG_INLINE bool gp_needs_probes(const gp_job *job, const gp_group *group) {
  if (!job->has_probes) return false;
  double least[OFG_SLOTS];
  gp_fill_slots(least, 1);
  GP_EACH_POINT(lane, i, group->n) if (gp_noise(job, group, i) == 0) least[OFG_SLOT(lane)] = 0;
  return ofg_lane_min(least) == 0;
}

/* Says why the pivot of a row failed: an entry of that row, or else the matrix itself. */
OFG_OUTLINE gp_report gp_diagnose(const gp_job *job, const gp_group *group, ofg_index row) {
  gp_model model;
  gp_load_model(job, group, &model);
  double first[OFG_SLOTS];
  gp_fill_slots(first, OFG_INFINITY);
  GP_EACH_POINT(lane, j, row + 1) {
    if (!ofg_is_finite(gp_symmetric_entry(&model, gp_point(&model, row), gp_point(&model, j))))
      first[OFG_SLOT(lane)] = fmin(first[OFG_SLOT(lane)], (double)j);
  }
  double column = ofg_lane_min(first);
  gp_report report = {GP_NOT_POSITIVE_DEFINITE, 0, (int)row, 0, 0};
  if (column == OFG_INFINITY) return report;
  report = gp_diagnose_entry(model, gp_point(&model, row), gp_point(&model, (ofg_index)column));
  report.row = (int)row;
  report.column = (int)column;
  return report;
}

/* Writes a group's report and, if it is wanted, its log density. The pointers are the group's: its
 * factor and the diagonal of its covariance. `probes` has NULL data unless the group needs them. */
OFG_INLINE void gp_judge(const gp_job *job, const gp_group *group, const gp_model *model,
                         const double *factor, ofg_index ld, const double *diagonal, gp_whitened y,
                         gp_whitened probes) {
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
      term += 0.5 * y.data[i * y.ld + c] * y.data[i * y.ld + c];
    sum[OFG_SLOT(lane)] -= term;
  }
  double row = ofg_lane_min(failed);
  double value = ofg_lane_sum(sum);
  gp_report report = {row < 0 ? GP_BAD_INPUT : GP_DONE, 0, 0, 0, 0};
  if (row >= 0 && row < OFG_INFINITY) report = gp_diagnose(job, group, (ofg_index)row);
  if (probes.data && report.outcome == GP_DONE) {
    report.culprit = gp_relative_error(y, job->columns, probes, group->n);
    if (report.culprit > GP_MOST_RELATIVE_ERROR) report.outcome = GP_LOST_TO_ROUNDING;
  }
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
