/* The first and the last kernels of a state-space evaluation, between hyperparameters and modes.
 *
 * The generated code defines series_modes and series_modes_pullback. */
#define GP_IS_SCALAR
#define GP_GRADIENT_TOTALS AT_SCALES
#include "gp/kernels/series_model.h"

#include "gp/kernels/gp_totals.h"

/* Divides the coefficient of each power by that power of the scale. The kernel does not depend on
 * the scales, which only balance the states. */
OFG_INLINE void rescale(double *coefficients, const double *scales) {
  EACH_MODE(m) for (int i = 0; i < mode_powers(m) * mode_width(m); i++) {
    for (int k = 0; k < i / mode_width(m); k++) coefficients[mode_first(m) + i] /= scales[m];
  }
}

OFG_KERNEL(series_prepare, gp_job) {
  GP_EACH_ITEM(group, job->series.groups) {
    gp_model model;
    gp_load_model(job, &job->groups[group], &model);
    double *coefficients = job->series.coefficients + group * COEFFICIENTS, culprit = 0;
    if (series_modes(model.p, &model.data, coefficients, &culprit)) coefficients[0] = OFG_NAN;
    EACH_MODE(m) {
      coefficients[AT_SCALES + m] = coefficients[AT_RATES + m] > 0 ? coefficients[AT_RATES + m] : 1;
    }
    rescale(coefficients, coefficients + AT_SCALES);
  }
}

OFG_KERNEL(series_add_slopes, gp_job) {
  GP_EACH_ITEM(point, job->linear.points) {
    double sum = 0;
    for (ofg_index c = 0; c < job->columns; c++)
      sum += job->series.slopes[c * job->linear.points + point];
    OFG_AT(job->d_noise, point, 0) = sum;
  }
}

/* Where precise points cannot tell the modes apart, the gradient in their amplitudes loses digits
 * that the result keeps. A factor on all of C shows that, since its slope is also known to be
 * (yᵀ C⁻¹ y - n) / 2. The latent form leaves no size, and its value is f times f's adjoint, which
 * is twice that slope. The last part of each allowance is for the rounding that any factor has. */
OFG_INLINE bool is_gradient_lost(const double *coefficients, const double *totals, double points) {
  double slope = totals[GP_TOTAL_LOG_NOISE_SLOPE], size = fabs(slope);
  EACH_MODE(m) {
    double own = 0;
    for (int i = mode_first(m); i < mode_first(m) + mode_powers(m) * mode_width(m); i++)
      own += coefficients[i] * totals[GP_TOTAL_GRADIENT + i];
    slope += own;
    size += fabs(own);
  }
  if (totals[GP_TOTAL_SIZE] == 0)
    return fabs(slope - totals[GP_TOTAL_VALUE] / 2) > 1e-3 * size + 1e-15 * totals[GP_TOTAL_ERROR];
  const double known = totals[GP_TOTAL_SIZE] / 2 - points;
  return fabs(slope - known) > 1e-4 + 1e-6 * fabs(known) + 1e-15 * totals[GP_TOTAL_ERROR];
}

OFG_KERNEL(series_summarise, gp_job) {
  const gp_group group = job->groups[block];
  double totals[GP_TOTALS];
  gp_add_totals(job, &group, totals);
  if (!OFG_LEADER) return;
  gp_model model;
  gp_load_model(job, &group, &model);
  gp_report failure = {GP_NO_VARIANCE_LEFT, 0, 0, 0, 0};
  if (totals[GP_TOTAL_FAILURE] >= 0 && totals[GP_TOTAL_FAILURE] < OFG_INFINITY) {
    const ofg_index row = job->series.points[(ofg_index)totals[GP_TOTAL_FAILURE]] - group.first;
    const real *point = gp_point(&model, row);
    if (!ofg_is_finite(gp_entry(&model, point, point)))
      failure = gp_diagnose_entry(model, point, point);
    failure.row = failure.column = (int)row;
  }
  gp_report_totals(job, &group, &model, totals, failure);
  if (job->series.curvature) *job->series.curvature = -totals[GP_TOTAL_CURVATURE];
  if (!job->has_gradient) return;
  if (MODES > 1 && !job->series.is_contrast && job->reports[group.index].outcome == GP_DONE &&
      is_gradient_lost(job->series.coefficients + block * COEFFICIENTS, totals,
                       (double)(group.n * job->columns)))
    job->reports[group.index].outcome = GP_MODES_ALIKE;
  real gradient[OFG_PARAMETERS + 1];
  rescale(totals + GP_TOTAL_GRADIENT, job->series.coefficients + block * COEFFICIENTS + AT_SCALES);
  series_modes_pullback(model.p, &model.data, totals + GP_TOTAL_GRADIENT, gradient);
  OFG_UNROLL
  for (int k = 0; k < OFG_PARAMETERS; k++)
    gp_write_gradient(job, &group, k, group.n ? gradient[k] : 0);
}
