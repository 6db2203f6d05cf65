/* The kernels for after the fit: predictions at new points, and leaving one point out. */
#include "gp/kernels/gp_model.h"

/* Fills K(new, known). A block has OFG_LANES new points and block_columns known ones. */
OFG_KERNEL(gp_cross, gp_job) {
  const gp_group group = job->groups[0];
  const gp_known *known = &job->known;
  gp_model model;
  gp_load_model(job, &group, &model);
  ofg_index strips = (group.padded + OFG_LANES - 1) / OFG_LANES;
  ofg_index row = block % strips * OFG_LANES;
  ofg_index first = block / strips * job->block_columns;
  for (ofg_index j = first; j < gp_min(first + job->block_columns, known->padded); j++) {
    double *__restrict__ out = known->cross + j * group.ld + row;
    int lanes = j < known->n ? ofg_lanes(known->new_points - row) : 0;
    gp_fill_entries(&model, row, 0, lanes, known->x + j * GP_DIMENSIONS, out);
    OFG_EACH_LANE(lane, lanes, ofg_lanes(group.padded - row)) out[lane] = 0;
  }
}

/* Where the data leave no doubt, rounding can take a variance this far below 0, relative to the
 * prior's. */
#define GP_VARIANCE_ROUNDING 1e-6

/* Where a process is pinned, that prior is itself what is left of larger terms. This is relative to
 * the largest prior variance among all the points. */
#define GP_PINNED_ROUNDING 1e-12

/* Lets a covariance of nothing but zeros be factored. */
#define GP_LEAST_ROUNDING 1e-290

OFG_INLINE double gp_largest_prior(const gp_model *model, const gp_known *known) {
  double negated[OFG_SLOTS] = {0};
  GP_EACH_POINT(lane, i, known->n + known->new_points) {
    const real *point = i < known->n ? known->x + i * GP_DIMENSIONS : gp_point(model, i - known->n);
    double prior = gp_entry(model, point, point);
    if (ofg_is_finite(prior)) negated[OFG_SLOT(lane)] = fmin(negated[OFG_SLOT(lane)], -prior);
  }
  return -ofg_lane_min(negated);
}

/* Sets the covariance's negative variances to 0. gp_moments finds one that is more than rounding.
 */
OFG_KERNEL(gp_clamp_variances, gp_job) {
  GP_OPEN_BLOCK();
  OFG_EACH_LANE(lane, 0, ofg_lanes(group.n - at.row)) {
    double *variance = job->factor + group.matrix + (at.row + lane) * (group.ld + 1);
    if (*variance < 0) *variance = 0;
  }
}

/* Writes the means and variances, and the draws to `out`. A variance that is truly negative stays
 * so, without its noise, for the verdict to find. With `widens`, the covariance's diagonal gains
 * what rounding may have taken, so that it has a factor if it is positive semi-definite. */
OFG_KERNEL(gp_moments, gp_job) {
  GP_OPEN_BLOCK();
  const gp_known *known = &job->known;
  gp_model model;
  gp_load_model(job, &group, &model);
  double largest = job->variance.data ? gp_largest_prior(&model, known) : 0;
  int lanes = ofg_lanes(known->new_points - at.row);
  if (!OFG_ACTIVE(lanes)) return;
  double explained[OFG_SLOTS] = {0};
  if (known->explained) OFG_ACTIVE_LANES(lane, lanes) {
      explained[OFG_SLOT(lane)] = known->explained[at.row + lane];
    }
  for (ofg_index j = 0; job->variance.data && j < known->n; j++) OFG_ACTIVE_LANES(lane, lanes) {
      double entry = known->cross[j * group.ld + at.row + lane];
      explained[OFG_SLOT(lane)] += entry * entry;
    }
  OFG_ACTIVE_LANES(lane, lanes) {
    ofg_index i = at.row + lane;
    const double *means = known->means + i * known->rows_ld;
    for (ofg_index c = 0; job->mean.data && c < known->columns; c++)
      OFG_AT(job->mean, c, i) = means[c];
    for (ofg_index c = 0; job->out.data && c < job->columns; c++)
      OFG_AT(job->out, c, i) = means[c % known->columns] + job->weights[i * job->rows_ld + c];
    if (job->variance.data) {
      double prior = gp_entry(&model, gp_point(&model, i), gp_point(&model, i));
      double left = prior - explained[OFG_SLOT(lane)];
      double rounding = GP_VARIANCE_ROUNDING * fabs(prior) + GP_PINNED_ROUNDING * largest +
                        gp_variance_rounding(&model, gp_point(&model, i)) + GP_LEAST_ROUNDING;
      OFG_AT(job->variance, 0, i) =
          left < -rounding ? left : (left < 0 ? 0 : left) + gp_noise(job, &group, i);
      if (known->widens) job->factor[group.matrix + i * (group.ld + 1)] += rounding;
    }
  }
}

/* Looks for an entry of K(new, known) or of K(new, new)'s diagonal that fails, for new point number
 * `column`. One block runs it, after a prediction has come out as NaN. */
OFG_KERNEL(gp_diagnose_new_point, gp_job) {
  gp_model model;
  gp_load_model(job, &job->groups[0], &model);
  const real *point = gp_point(&model, job->column);
  gp_report report = {GP_RESULT_NOT_FINITE, 0, 0, 0, 0};
  for (ofg_index j = 0; OFG_LEADER && j <= job->known.n; j++) {
    const real *other = j < job->known.n ? job->known.x + j * GP_DIMENSIONS : point;
    if (ofg_is_finite(gp_symmetric_entry(&model, point, other))) continue;
    report = gp_diagnose_entry(model, point, other);
    report.row = (int)job->column;
    report.column = (int)j;
    break;
  }
  if (OFG_LEADER) *job->reports = report;
}

/* With the precision d = C⁻¹[i, i] and the weight w = (C⁻¹ y)[i], y[i] given the other points has
 * mean y[i] - w / d and variance 1 / d (Rasmussen and Williams, section 5.4.2). The log densities
 * go to `out`. */
OFG_KERNEL(gp_leave_one_out, gp_job) {
  GP_OPEN_BLOCK();
  const double *u = job->factor + group.upper + at.row;
  int lanes = ofg_lanes(group.n - at.row);
  double precision[OFG_SLOTS] = {0};
  for (ofg_index k = at.row; k < group.n; k++)
    OFG_EACH_LANE(lane, 0, gp_min(lanes, k - at.row + 1)) {
      precision[OFG_SLOT(lane)] += u[k * group.ld + lane] * u[k * group.ld + lane];
    }
  OFG_EACH_LANE(lane, 0, lanes) {
    ofg_index i = group.first + at.row + lane;
    double d = precision[OFG_SLOT(lane)];
    if (job->variance.data) OFG_AT(job->variance, 0, i) = 1 / d;
    for (ofg_index c = 0; c < job->columns; c++) {
      double w = job->weights[(group.point + at.row + lane) * job->rows_ld + c];
      if (job->mean.data) OFG_AT(job->mean, c, i) = OFG_AT(job->in, c, i) - w / d;
      if (job->out.data) OFG_AT(job->out, c, i) = 0.5 * (log(d) - GP_LOG_TWO_PI - w * w / d);
    }
  }
}
