/* The covariance of new points, each of which is predicted from its own neighbours.
 *
 * It is that of the predictions' errors under the exact GP: wᵀ C w for two rows of weights. So it
 * is positive semi-definite, it has the variances on its diagonal, and with all the known points
 * for neighbours it is exact. */
#include "gp/kernels/gp_model.h"

OFG_KERNEL(vecchia_downdate, gp_job) {
  GP_OPEN_BLOCK();
  const vecchia_job *all = &job->vecchia;
  const int size = (int)all->size, last = size - 1, lanes = ofg_lanes(group.n - at.row);
  gp_model chosen;
  gp_load_model(job, &group, &chosen);
  gp_model whole = chosen;
#ifdef GP_SELECTS_TERMS
  for (int term = 0; term < GP_TERMS; term++) whole.chosen[term] = 1;
#endif
  for (ofg_index j = at.column; j < gp_min(at.column + job->block_columns, group.n); j++) {
    double *out = job->factor + group.matrix + j * group.ld + at.row;
    const int first = j > at.row ? (int)(j - at.row) : 0;
    for (int p = 0; p < size; p++) {
      real points[OFG_SLOTS][GP_DIMENSIONS], weights[OFG_SLOTS], sums[OFG_SLOTS];
      int members[OFG_SLOTS];
      OFG_EACH_LANE(lane, first, lanes) {
        const ofg_index i = at.row + lane, member = all->members[i * size + p];
        const real *point =
            p == last || member < 0 ? gp_point(&chosen, i) : job->known.x + member * GP_DIMENSIONS;
        for (int k = 0; k < GP_DIMENSIONS; k++) points[OFG_SLOT(lane)][k] = point[k];
        members[OFG_SLOT(lane)] = p == last ? -1 : (int)member;
        weights[OFG_SLOT(lane)] = all->weights[i * size + p];
        sums[OFG_SLOT(lane)] = 0;
      }
      /* The new points' own entry is there already. */
      for (int q = 0; q < (p == last ? last : size); q++) {
        const ofg_index member = all->members[j * size + q];
        if (member < 0) continue;
        const real *b = q == last ? gp_point(&chosen, j) : job->known.x + member * GP_DIMENSIONS;
        const gp_model model = p == last || q == last ? chosen : whole;
        const double weight = all->weights[j * size + q];
        const double noise =
            q < last && all->noise.data ? OFG_AT(all->noise, all->noise_per_point * member, 0) : 0;
        OFG_EACH_LANE(lane, first, lanes) {
          sums[OFG_SLOT(lane)] += weight * (gp_entry(&model, points[OFG_SLOT(lane)], b) +
                                            (members[OFG_SLOT(lane)] == member ? noise : 0));
        }
      }
      OFG_EACH_LANE(lane, first, lanes) out[lane] += weights[OFG_SLOT(lane)] * sums[OFG_SLOT(lane)];
    }
  }
}
