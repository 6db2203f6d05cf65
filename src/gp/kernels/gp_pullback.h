/* The kernels that turn the adjoint of a factor into V, so that the adjoint of C is U Vᵀ / 2.
 *
 * In general V = U S, where S is symmetric and has the lower triangle of Lᵀ times L's adjoint. For
 * f = L z with adjoint g, and a = Lᵀ g, that triangle is a zᵀ, so a row of V is running sums:
 *
 *   V[i, k] = a[k] * (the sum over l <= k of U[i, l] z[l]) + z[k] * (that over l > k of U[i, l]
 * a[l])
 *
 * Only V's upper triangle is ever needed. */
#include "base/kernels/launch.h"
#include "gp/kernels/gp_job.h"

/* Sets the weights to Lᵀ times the adjoint. A block takes GP_PRODUCT_COLUMNS columns of L. */
OFG_KERNEL(gp_transposed_product, gp_job) {
  const gp_block at = job->blocks[block];
  const gp_group group = job->groups[at.group];
  for (ofg_index j = at.column; j < at.column + GP_PRODUCT_COLUMNS && j < group.padded; j++)
    for (ofg_index c = 0; c < job->columns; c++) {
      const double *column = job->factor + group.matrix + j * group.ld;
      double sum[OFG_SLOTS] = {0};
      for (ofg_index base = j; base < group.n; base += OFG_LANES)
        OFG_EACH_LANE(lane, 0, ofg_lanes(group.n - base)) {
          sum[OFG_SLOT(lane)] +=
              column[base + lane] * OFG_AT(job->adjoint, c, group.first + base + lane);
        }
      double total = ofg_lane_sum(sum);
      if (OFG_LEADER) job->weights[(group.point + j) * job->rows_ld + c] = total;
    }
}

/* A block of a scan has one tile's rows, and its part of a span of scan_columns columns. */
typedef struct gp_scan_span {
  const double *u;
  double *v;
  const double *z;
  const double *a;
  double *totals; /* of U z and of U a, for each span of these rows */
  ofg_index ld, rows_ld, first, end, total_ld;
  int lanes, span, first_span, spans;
} gp_scan_span;

OFG_INLINE gp_scan_span gp_open_scan(const gp_job *job, ofg_index block) {
  const gp_block at = job->blocks[block];
  const gp_group group = job->groups[at.group];
  ofg_index end = at.column + job->scan_columns;
  ofg_index left = group.padded - at.row;
  gp_scan_span s;
  s.u = job->factor + group.upper + at.row;
  s.v = job->gram + group.upper + at.row;
  s.z = job->rows + group.point * job->rows_ld + job->column;
  s.a = job->weights + group.point * job->rows_ld + job->column;
  s.totals = job->partials + group.point * 2 * GP_SCAN_SPANS + at.row;
  s.ld = group.ld;
  s.rows_ld = job->rows_ld;
  s.end = end < group.padded ? end : group.padded;
  s.total_ld = group.padded;
  ofg_index in_tile = job->tile - at.row % job->tile;
  s.lanes = ofg_lanes(left < in_tile ? left : in_tile);
  s.span = at.column / job->scan_columns;
  s.first_span = at.row / job->scan_columns;
  s.spans = (int)((group.padded + job->scan_columns - 1) / job->scan_columns);
  s.first = at.column > at.row - at.row % job->tile ? at.column : at.row - at.row % job->tile;
  return s;
}

#ifdef __CUDACC__
#define GP_SCAN_UNROLL _Pragma("unroll 8")
#else
#define GP_SCAN_UNROLL
#endif

OFG_KERNEL(gp_scan_totals, gp_job) {
  const gp_scan_span s = gp_open_scan(job, block);
  double with_z[OFG_SLOTS] = {0};
  double with_a[OFG_SLOTS] = {0};
  if (!OFG_ACTIVE(s.lanes)) return;
  GP_SCAN_UNROLL
  for (ofg_index k = s.first; k < s.end; k++) OFG_ACTIVE_LANES(lane, s.lanes) {
      with_z[OFG_SLOT(lane)] += s.u[k * s.ld + lane] * s.z[k * s.rows_ld];
      with_a[OFG_SLOT(lane)] += s.u[k * s.ld + lane] * s.a[k * s.rows_ld];
    }
  OFG_ACTIVE_LANES(lane, s.lanes) {
    s.totals[2 * s.span * s.total_ld + lane] = with_z[OFG_SLOT(lane)];
    s.totals[(2 * s.span + 1) * s.total_ld + lane] = with_a[OFG_SLOT(lane)];
  }
}

/* Both sums only ever add terms. Taking one from a total instead would cancel badly, as U is large
 * when the jitter is small. */
OFG_INLINE void gp_sweep(const gp_scan_span *s, const double *__restrict__ u,
                         double *__restrict__ v, const double *__restrict__ z,
                         const double *__restrict__ a, bool adds) {
  double before[OFG_SLOTS] = {0};
  double after[OFG_SLOTS] = {0};
  for (int span = s->first_span; span < s->span; span++) OFG_ACTIVE_LANES(lane, s->lanes) {
      before[OFG_SLOT(lane)] += s->totals[2 * span * s->total_ld + lane];
    }
  for (int span = s->spans - 1; span > s->span; span--) OFG_ACTIVE_LANES(lane, s->lanes) {
      after[OFG_SLOT(lane)] += s->totals[(2 * span + 1) * s->total_ld + lane];
    }
  /* Eight columns are read before any is written, so that a GPU has their loads in flight at once.
   */
  enum { BATCH = OFG_SLOTS == 1 ? 8 : 1 };
  for (ofg_index k = s->end - 1; k >= s->first; k -= BATCH) OFG_ACTIVE_LANES(lane, s->lanes) {
      double old[BATCH];
      OFG_UNROLL
      for (int b = 0; b < BATCH; b++) old[b] = adds ? v[(k - b) * s->ld + lane] : 0;
      OFG_UNROLL
      for (int b = 0; b < BATCH; b++) {
        v[(k - b) * s->ld + lane] = old[b] + z[(k - b) * s->rows_ld] * after[OFG_SLOT(lane)];
        after[OFG_SLOT(lane)] += u[(k - b) * s->ld + lane] * a[(k - b) * s->rows_ld];
      }
    }
  for (ofg_index k = s->first; k < s->end; k += BATCH) OFG_ACTIVE_LANES(lane, s->lanes) {
      double old[BATCH];
      OFG_UNROLL
      for (int b = 0; b < BATCH; b++) old[b] = v[(k + b) * s->ld + lane];
      OFG_UNROLL
      for (int b = 0; b < BATCH; b++) {
        before[OFG_SLOT(lane)] += u[(k + b) * s->ld + lane] * z[(k + b) * s->rows_ld];
        v[(k + b) * s->ld + lane] = old[b] + a[(k + b) * s->rows_ld] * before[OFG_SLOT(lane)];
      }
    }
}

/* Sets V for the first column of z, and adds to it for the others. */
OFG_KERNEL(gp_scan, gp_job) {
  const gp_scan_span s = gp_open_scan(job, block);
  if (OFG_ACTIVE(s.lanes)) gp_sweep(&s, s.u, s.v, s.z, s.a, job->column > 0);
}

/* Runs `i` and `j` over a block of the table that covers the lower triangle. */
#define GP_EACH_ENTRY(i, j)                                                                        \
  const gp_block at = job->blocks[block];                                                          \
  const gp_group group = job->groups[at.group];                                                    \
  for (ofg_index j = at.column; j < at.column + job->block_columns && j < group.padded; j++)       \
    OFG_EACH_LANE(lane, 0, ofg_lanes(group.padded - at.row))                                       \
  for (ofg_index i = at.row + lane, again_ = i >= j; again_; again_ = 0)

/* Copies entry (i, j) of a lower triangle to the upper one beside it, with zeros below its diagonal
 * and past n. */
OFG_INLINE void gp_turn(double *matrix, const gp_group *group, int tile, ofg_index i, ofg_index j) {
  double *upper = matrix + group->upper;
  if (i / tile == j / tile) upper[j * group->ld + i] = 0;
  upper[i * group->ld + j] = i < group->n ? matrix[group->matrix + j * group->ld + i] : 0;
}

/* Puts Lᵀ in U's place, and the transpose of G in V's. */
OFG_KERNEL(gp_transpose, gp_job) {
  GP_EACH_ENTRY(i, j) {
    gp_turn(job->factor, &group, job->tile, i, j);
    gp_turn(job->gram, &group, job->tile, i, j);
  }
}

/* Halves G's diagonal and clears what is above it, so that S = G + Gᵀ. */
OFG_KERNEL(gp_halve, gp_job) {
  GP_EACH_ENTRY(i, j) {
    double *gram = job->gram + group.matrix;
    if (i == j)
      gram[j * group.ld + i] *= 0.5;
    else if (i / job->tile == j / job->tile)
      gram[i * group.ld + j] = 0;
  }
}
