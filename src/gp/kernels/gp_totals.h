/* Adds up a group's totals, for a method of linear cost, and gives its verdict and its value.
 *
 * Code before this file defines GP_GRADIENT_TOTALS. */
#include "gp/kernels/gp_model.h"

#define GP_TOTALS (GP_TOTAL_GRADIENT + GP_GRADIENT_TOTALS)

/* Every lane gets the totals. The gradient's are 0 unless it is wanted. */
OFG_INLINE void gp_add_totals(const gp_job *job, const gp_group *group, double *totals) {
  const gp_linear_job *all = &job->linear;
  const ofg_index first = all->first_parts[group->index];
  const ofg_index count = group->n ? all->first_parts[group->index + 1] - first : 0;
  enum { BATCH = 10 }; /* a GPU has their loads in flight at once */
  for (int start = 0; start < GP_TOTALS; start += BATCH) {
    double slots[BATCH][OFG_SLOTS];
    OFG_UNROLL
    for (int b = 0; b < BATCH; b++)
      gp_fill_slots(slots[b], start + b < GP_TOTAL_VALUE ? OFG_INFINITY : 0);
    for (ofg_index layer = 0; layer < all->layers; layer++) GP_EACH_POINT(lane, i, count) {
        OFG_UNROLL
        for (int b = 0; b < BATCH; b++) {
          const int k = start + b;
          if (k >= (job->has_gradient ? GP_TOTALS : GP_TOTAL_GRADIENT)) continue;
          const double part = all->totals[(k * all->layers + layer) * all->parts + first + i];
          double *mine = &slots[b][OFG_SLOT(lane)];
          *mine = k >= GP_TOTAL_VALUE ? *mine + part : part < *mine ? part : *mine;
        }
      }
    OFG_UNROLL
    for (int b = 0; b < BATCH; b++)
      if (start + b < GP_TOTALS)
        totals[start + b] =
            start + b < GP_TOTAL_VALUE ? ofg_lane_min(slots[b]) : ofg_lane_sum(slots[b]);
  }
}

/* For the leader. `failure` explains a place that has failed, if one has. */
OFG_INLINE void gp_report_totals(const gp_job *job, const gp_group *group, const gp_model *model,
                                 const double *totals, gp_report failure) {
  gp_report report = {GP_DONE, 0, 0, 0, 0};
  if (job->has_probes && totals[GP_TOTAL_LEAST_NOISE] == 0) {
    report.culprit = GP_UNIT_ROUNDOFF * totals[GP_TOTAL_ERROR] / totals[GP_TOTAL_SIZE];
    if (report.culprit > GP_MOST_RELATIVE_ERROR) report.outcome = GP_LOST_TO_ROUNDING;
  }
  if (totals[GP_TOTAL_FAILURE] < OFG_INFINITY) report = failure;
  if (totals[GP_TOTAL_FAILURE] < 0) report.outcome = GP_MODES_CANCEL;
  for (int k = 0; k < OFG_PARAMETERS; k++)
    if (!ofg_is_finite(model->p[k])) report.outcome = GP_BAD_INPUT;
  if (totals[GP_TOTAL_FAILURE] == -OFG_INFINITY) report.outcome = GP_BAD_INPUT;
  job->reports[group->index] = report;
  if (job->value.data) OFG_AT(job->value, group->index, 0) = totals[GP_TOTAL_VALUE];
  if (job->d_noise.data && !job->noise_per_point)
    OFG_AT(job->d_noise, group->index, 0) = totals[GP_TOTAL_NOISE_SLOPE];
}
