/* OpenBLAS, in any of its builds: its routines, and turns at calling them. */
#ifndef OFG_CPU_BLAS_H
#define OFG_CPU_BLAS_H

#include <cblas.h>
#include <stddef.h>

#include "offgrad/status.h"

/* OpenBLAS exports LAPACK, but declares it only through the separate LAPACKE package. */
void dpotrf_(const char *triangle, const blasint *n, double *a, const blasint *ld, blasint *info,
             size_t triangle_length);
void dgetrf_(const blasint *m, const blasint *n, double *a, const blasint *ld, blasint *pivots,
             blasint *info);
void dgetrs_(const char *transpose, const blasint *n, const blasint *count, const double *a,
             const blasint *ld, const blasint *pivots, double *b, const blasint *b_ld,
             blasint *info, size_t transpose_length);
void dgbtrf_(const blasint *m, const blasint *n, const blasint *below, const blasint *above,
             double *a, const blasint *ld, blasint *pivots, blasint *info);
void dlaswp_(const blasint *columns, double *a, const blasint *ld, const blasint *first,
             const blasint *last, const blasint *pivots, const blasint *stride);

#define BLAS_ROUTINES(X)                                                                           \
  X(dgemm, cblas_dgemm)                                                                            \
  X(dgemv, cblas_dgemv)                                                                            \
  X(dscal, cblas_dscal)                                                                            \
  X(dsyrk, cblas_dsyrk)                                                                            \
  X(dtrsm, cblas_dtrsm)                                                                            \
  X(dpotrf, dpotrf_)                                                                               \
  X(dgetrf, dgetrf_)                                                                               \
  X(dgetrs, dgetrs_)                                                                               \
  X(dgbtrf, dgbtrf_)                                                                               \
  X(dlaswp, dlaswp_)

/* OpenBLAS's own, though the process may have another library's under the same names. */
extern struct blas_routines {
#define BLAS_FIELD(field, symbol) __typeof__(symbol) *field; /* NOLINT: this is a declaration */
  BLAS_ROUTINES(BLAS_FIELD)
#undef BLAS_FIELD
} blas;

/* Bracket work on up to `threads` threads, which this lowers to as many as can call at once.
 * Meanwhile OpenBLAS uses no threads of its own, since its results depend on how many it has. */
ofg_status blas_open(int *threads);
void blas_close(int threads);

/* Bracket one thread's calls, between which it must not wait for another. The first returns what
 * the second needs. */
int blas_take_turn(void);
void blas_end_turn(int turn);

/* OpenBLAS's version and the kernels that it has chosen. */
const char *blas_description(void);

#endif
