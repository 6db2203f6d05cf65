/* The kernels between the dense method's tile tasks. */
#include "base/kernels/launch.h"
#include "laplace/kernels/laplace_dense_job.h"

/* Runs `i` and `j` over a block of the entries with i >= j + below, in a square of this size. */
#define EACH_ENTRY(i, j, size, below)                                                              \
  const ofg_index strips_ = ((size) + OFG_LANES - 1) / OFG_LANES;                                  \
  const ofg_index row_ = block % strips_ * OFG_LANES;                                              \
  const ofg_index column_ = block / strips_ * LAPLACE_BLOCK_COLUMNS;                               \
  for (ofg_index j = column_; j < column_ + LAPLACE_BLOCK_COLUMNS; j++)                            \
    OFG_EACH_LANE(lane_, ofg_lanes(j + (below)-row_), ofg_lanes((size)-row_))                      \
  for (ofg_index i = row_ + lane_, again_ = 1; again_; again_ = 0)

/* Fills in K's upper triangle, or Uᵀ. */
OFG_KERNEL(laplace_turn, laplace_dense_job) {
  const bool is_k = job->matrix == LAPLACE_K;
  const double *__restrict__ from = is_k ? job->k : job->u;
  double *__restrict__ to = is_k ? job->k : job->l;
  const ofg_index down = is_k ? job->ld : 1, across = is_k ? 1 : job->ld;
  EACH_ENTRY(i, j, job->n, 1) to[i * down + j * across] = from[j * down + i * across];
}

/* Puts K + D in L's place, for D = `in`, and clears the counters of the tasks that factor it. */
OFG_KERNEL(laplace_add_noise, laplace_dense_job) {
  const double *__restrict__ k = job->k;
  double *__restrict__ l = job->l;
  EACH_ENTRY(i, j, job->padded, 1) l[j * job->ld + i] = k[j * job->ld + i];
  const ofg_index first = block * OFG_LANES;
  OFG_EACH_LANE(lane, 0, ofg_lanes(job->padded - first)) {
    const ofg_index i = first + lane;
    l[i * (job->ld + 1)] = i < job->n ? k[i * (job->ld + 1)] + job->in[i] : 1;
  }
  OFG_EACH_LANE(lane, 0, ofg_lanes(job->counter_count - first)) job->counters[first + lane] = 0;
}

/* Copies staging memory that many blocks are to read. */
OFG_KERNEL(laplace_load, laplace_dense_job) {
  const ofg_index first = block * OFG_LANES;
  OFG_EACH_LANE(lane, 0, ofg_lanes(job->loaded - first))
  job->out[first + lane] = job->in[first + lane];
}

OFG_INLINE double laplace_dot(const double *__restrict__ x, const double *__restrict__ y,
                              ofg_index first, ofg_index end) {
  double sum[OFG_SLOTS] = {0};
  ofg_index base = first;
  /* Whole runs need no test, so that a GPU has their loads in flight at once. */
#ifdef __CUDACC__
#pragma unroll 4
#endif
  for (; base + OFG_LANES <= end; base += OFG_LANES)
    OFG_ACTIVE_LANES(lane, OFG_LANES) sum[OFG_SLOT(lane)] += x[base + lane] * y[base + lane];
  OFG_EACH_LANE(lane, 0, end - base) sum[OFG_SLOT(lane)] += x[base + lane] * y[base + lane];
  return ofg_lane_sum(sum);
}

#define EACH_COLUMN(j)                                                                             \
  for (ofg_index j = block * job->columns; j < (block + 1) * job->columns && j < job->n; j++)

/* out = matrix times `in`. */
OFG_KERNEL(laplace_product, laplace_dense_job) {
  EACH_COLUMN(j) {
    const ofg_index column = j * job->ld;
    double total;
    if (job->matrix == LAPLACE_K)
      total = laplace_dot(job->k + column, job->in, 0, job->n);
    else if (job->matrix == LAPLACE_U_TRANSPOSED)
      total = laplace_dot(job->u + column, job->in, 0, j + 1);
    else
      total =
          job->u[column + j] * job->in[j] + laplace_dot(job->l + column, job->in, j + 1, job->n);
    if (OFG_LEADER) job->out[j] = total;
    if (OFG_LEADER && job->copy) job->copy[j] = total;
  }
}

#ifndef __CUDACC__
/* One block solves L Lᵀ x = `out` in place, and fills `copy`. A CPU then needs no U until the
 * search ends. */
OFG_KERNEL(laplace_substitute, laplace_dense_job) {
  double *__restrict__ x = job->out;
  const ofg_index n = job->n;
  for (ofg_index j = 0; j < n; j++) {
    const double *__restrict__ column = job->l + j * job->ld;
    const double known = x[j] /= column[j];
    OFG_EACH_LANE(i, j + 1, n) x[i] -= known * column[i];
  }
  for (ofg_index j = n - 1; j >= 0; j--) {
    const double *column = job->l + j * job->ld;
    job->copy[j] = x[j] = (x[j] - laplace_dot(column, x, j + 1, n)) / column[j];
  }
}
#endif

/* For D = `in`, `out` gets the diagonal of Σ, and then the terms of the log determinant.
 *
 * Σ = D - D U Uᵀ D cancels where W is small. But Uᵀ (K + D) = Lᵀ, so 1 - D[j] U[j, j]² is U[j, j]
 * times (Uᵀ K)[j, j], which does not. */
OFG_KERNEL(laplace_moments, laplace_dense_job) {
  EACH_COLUMN(j) {
    const ofg_index column = j * job->ld;
    const double own = laplace_dot(job->u + column, job->k + column, 0, j + 1);
    const double later = laplace_dot(job->l + column, job->l + column, j + 1, job->n);
    if (!OFG_LEADER) continue;
    const double d = job->in[j], pivot = job->l[column + j];
    job->out[j] = d * (own / pivot - d * later);
    job->out[job->n + j] = log(pivot * pivot / d);
  }
}

/* G -= x yᵀ + y xᵀ, where `in` has x and then y. */
OFG_KERNEL(laplace_subtract_outer, laplace_dense_job) {
  const double *__restrict__ x = job->in, *__restrict__ y = job->in + job->n;
  double *__restrict__ g = job->k;
  EACH_ENTRY(i, j, job->n, 0) g[j * job->ld + i] -= x[i] * y[j] + y[i] * x[j];
}
