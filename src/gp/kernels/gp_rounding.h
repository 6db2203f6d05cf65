/* Estimates the rounding error in the log density of a GP that has no noise to bound it.
 *
 * The pivots cannot tell: on a grid, C's least eigenvalue can be as small as the least pivot's
 * cube. Rounding changes C[i, j] by about u √(C[i, i] C[j, j]), with u the unit roundoff, and so
 * changes twice the log density by about u (tr(D C⁻¹) + wᵀ D w), where D is C's diagonal and w =
 * C⁻¹ y. A *probe* r has independent elements of variances D. The means of |L⁻¹ r|² and of (L⁻¹ r ·
 * L⁻¹ y)² are then those two terms, and probes are solved for as further columns of y. */
#ifndef OFG_GP_KERNELS_GP_ROUNDING_H
#define OFG_GP_KERNELS_GP_ROUNDING_H

#include "base/kernels/launch.h"
#include "gp/kernels/gp_job.h"

#define GP_MOST_RELATIVE_ERROR 1e-4
#define GP_UNIT_ROUNDOFF 1.1e-16

/* Element i of a probe: uniform, and the same in every call. */
OFG_INLINE double gp_probe(ofg_index i, int probe, double variance) {
  unsigned hash = (unsigned)i * GP_PROBES + (unsigned)probe + 1;
  for (int round = 0; round < 3; round++) hash = (hash ^ (hash >> 15)) * 0x9E3779B1U;
  return (hash / 2147483648.0 - 1) * sqrt(3 * variance);
}

/* The columns of L⁻¹ y, or of L⁻¹ r: element i of column c is data[i * ld + c]. */
typedef struct gp_whitened {
  const double *data;
  ofg_index ld;
} gp_whitened;

OFG_INLINE double gp_dot(gp_whitened a, ofg_index in_a, gp_whitened b, ofg_index in_b,
                         ofg_index n) {
  double sum[OFG_SLOTS] = {0};
  GP_EACH_POINT(lane, i, n)
  sum[OFG_SLOT(lane)] += a.data[i * a.ld + in_a] * b.data[i * b.ld + in_b];
  return ofg_lane_sum(sum);
}

/* The error, relative to the size of the log density's terms. */
OFG_OUTLINE double gp_relative_error(gp_whitened y, ofg_index columns, gp_whitened probes,
                                     ofg_index n) {
  double error = 0;
  double size = 0;
  for (int k = 0; k < GP_PROBES; k++) error += (double)columns * gp_dot(probes, k, probes, k, n);
  for (ofg_index c = 0; c < columns; c++) {
    size += (double)n + gp_dot(y, c, y, c, n);
    for (int k = 0; k < GP_PROBES; k++) {
      double along = gp_dot(probes, k, y, c, n);
      error += along * along;
    }
  }
  return GP_UNIT_ROUNDOFF * error / (GP_PROBES * size);
}

#endif
