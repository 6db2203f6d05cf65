/* For device arrays, a block for each group does what src/gp/results.c does on the host: it gives
 * the group's status, and marks its results if it has failed. */
#include "gp/kernels/gp_verdict_job.h"
#include "runtime/kernels/typed.h"

/* The address of number `at` of the group's part of an output, or NULL past its end. */
OFG_INLINE double *gp_part_at(const gp_staged *output, const gp_group *group, ofg_index at) {
  bool by_element = output->division == GP_ELEMENT_PER_POINT;
  bool by_group = output->division == GP_ITEM_PER_GROUP;
  ofg_index size = by_element ? group->n : output->size;
  ofg_index count = by_element ? output->count : by_group ? 1 : group->n;
  if (at >= size * count) return 0;
  ofg_index item = at / size + (by_element ? 0 : by_group ? group->index : group->first);
  ofg_index element = at % size + (by_element ? group->first : 0);
  return (double *)output->values.data + item * output->values.item_stride +
         element * output->values.stride;
}

OFG_INLINE int gp_report_verdict(gp_report report) {
  if (report.outcome == GP_CHECK) return report.check < 0 ? VERDICT_MODEL : VERDICT_DOMAIN;
  if (report.outcome == GP_NOT_SYMMETRIC) return VERDICT_MODEL;
  if (report.outcome == GP_NOT_POSITIVE_DEFINITE || report.outcome == GP_NO_VARIANCE_LEFT ||
      report.outcome == GP_LOST_TO_ROUNDING || report.outcome == GP_MODES_CANCEL ||
      report.outcome == GP_MODES_ALIKE)
    return VERDICT_NOT_POSITIVE_DEFINITE;
  return report.outcome == GP_DONE ? VERDICT_OK : VERDICT_NOT_FINITE;
}

/* Whether all is finite in every `spans`th run of the group's outputs, from number `span` on. */
OFG_INLINE bool gp_are_finite(const gp_verdict_job *job, const gp_group *group, ofg_index span,
                              ofg_index spans) {
  double zeros[OFG_SLOTS] = {0};
  OFG_EACH_LANE(lane, 0, OFG_LANES) for (int k = 0; k < job->output_count; k++) {
    const double *value;
    for (ofg_index at = span * OFG_LANES + lane; (value = gp_part_at(&job->outputs[k], group, at));
         at += spans * OFG_LANES)
      zeros[OFG_SLOT(lane)] += 0 * *value;
  }
  return ofg_lane_sum(zeros) == 0;
}

/* For a method of linear cost, whose groups may be too long for a block. */
OFG_KERNEL(gp_screen, gp_verdict_job) {
  const gp_group group = job->groups[block / job->spans];
  int *outcome = &job->reports[group.index].outcome;
  if (!gp_are_finite(job, &group, block % job->spans, job->spans) && OFG_LEADER &&
      *outcome == GP_DONE)
    *outcome = GP_RESULT_NOT_FINITE;
}

OFG_KERNEL(gp_verdict, gp_verdict_job) {
  const gp_group group = job->groups[block];
  ofg_index first = job->noise_points ? group.first : group.index;
  ofg_index end = job->noise_points ? first + group.n : first + 1;
  if (job->noise_points && end > job->noise_points) end = job->noise_points;
  if (job->spans && job->reports[group.index].outcome == GP_DONE) end = first;
  double least_noise[OFG_SLOTS] = {0};
  double least_variance[OFG_SLOTS] = {0};
  OFG_EACH_LANE(lane, 0, OFG_LANES) {
    for (ofg_index i = first + lane; job->variance.data && i < end; i += OFG_LANES)
      least_variance[OFG_SLOT(lane)] =
          fmin(least_variance[OFG_SLOT(lane)], OFG_AT(job->variance, 0, i));
    for (ofg_index i = first + lane; job->noise.data && i < end; i += OFG_LANES)
      least_noise[OFG_SLOT(lane)] = fmin(least_noise[OFG_SLOT(lane)], OFG_AT(job->noise, i, 0));
  }
  bool is_finite = job->spans || gp_are_finite(job, &group, 0, 1);
  double noise = ofg_lane_min(least_noise);
  int verdict = job->reports ? gp_report_verdict(job->reports[group.index]) : VERDICT_OK;
  if (job->variance.data && ofg_lane_min(least_variance) < 0)
    verdict = VERDICT_NOT_POSITIVE_DEFINITE;
  if (noise < 0) verdict = ofg_is_finite(noise) ? VERDICT_DOMAIN : VERDICT_NOT_FINITE;
  if (verdict == VERDICT_OK && !is_finite) verdict = VERDICT_NOT_FINITE;
  if (OFG_LEADER && !(job->keeps_failure && typed_get(&job->status, group.index, 0) != VERDICT_OK))
    typed_set(&job->status, group.index, 0, verdict);
  if (verdict == VERDICT_OK) return;
  OFG_EACH_LANE(lane, 0, OFG_LANES) for (int k = 0; k < job->output_count; k++) {
    double *value;
    for (ofg_index at = lane; (value = gp_part_at(&job->outputs[k], &group, at)); at += OFG_LANES)
      *value = typed_failure(&job->outputs[k].values, verdict);
  }
}
