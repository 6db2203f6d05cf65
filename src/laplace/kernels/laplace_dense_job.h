/* What the library hands to the dense method's kernels.
 *
 * They use the two matrices of gp/kernels/gp_job.h. With D = W⁻¹, the first has the factor L of
 * K + D and U = L⁻ᵀ, and then Uᵀ below L's diagonal, so that every product runs down columns. The
 * second has the whole of K, until the gradient puts G = (K + D)⁻¹ there. */
#ifndef OFG_LAPLACE_KERNELS_LAPLACE_DENSE_JOB_H
#define OFG_LAPLACE_KERNELS_LAPLACE_DENSE_JOB_H

#include "base/kernels/view.h"

/* A block of a triangle has OFG_LANES rows, and this many columns. */
enum { LAPLACE_BLOCK_COLUMNS = 8 };

typedef enum laplace_matrix { LAPLACE_K, LAPLACE_U, LAPLACE_U_TRANSPOSED } laplace_matrix;

typedef struct laplace_dense_job {
  double *k, *l, *u;
  ofg_index n, padded, ld;
  ofg_index matrix;  /* the laplace_matrix that a kernel makes, or multiplies by */
  ofg_index columns; /* in a block of a product */
  ofg_index loaded;  /* how many doubles laplace_load copies */
  const double *in;
  double *out;
  double *copy; /* of `out`, or NULL */
  int *counters;
  ofg_index counter_count;
} laplace_dense_job;

#endif
