/* The linear systems of the stiff stepper.
 *
 * The matrix is M - scale J in the rows of differential equations, and -J in those of algebraic
 * ones, so it stays regular as the scale goes to 0. For a sparse matrix, generated code factors and
 * solves. For a dense one it gives the entries, row by row, and the loops here do the rest. */
#ifndef OFG_ODE_KERNELS_ODE_LINEAR_H
#define OFG_ODE_KERNELS_ODE_LINEAR_H

#include "ode/kernels/ode_system.h"

typedef struct ode_factors {
  ode_real entries[ODE_FACTORS];
  ode_real drift[ODE_STATES]; /* df/dt */
  int swaps[ODE_STATES];
} ode_factors;

#if ODE_DENSE

#define ODE_ENTRY(factors, i, j) ((factors)->entries[(i)*ODE_STATES + (j)])

/* A small matrix stays in registers only if no index depends on the pivot. */
#if ODE_STATES <= 6
#define ODE_EACH_PIVOT OFG_UNROLL
#define ODE_WITH_ROW(row, chosen, first)                                                           \
  OFG_UNROLL for (int row = (first); row < ODE_STATES; row++) if (row == (chosen))
#else
#define ODE_EACH_PIVOT
#define ODE_WITH_ROW(row, chosen, first) for (int row = (chosen), once_ = 1; once_; once_ = 0)
#endif

OFG_INLINE void ode_swap(ode_real *a, ode_real *b) {
  ode_real kept = *a;
  *a = *b;
  *b = kept;
}

/* Gaussian elimination with scaled partial pivoting. The diagonal receives reciprocals: NaN where a
 * pivot is no more than the rounding error of the terms that cancelled in it. */
OFG_INLINE void ode_eliminate(ode_factors *f) {
  ode_real weights[ODE_STATES];
  ODE_EACH_PIVOT
  for (int i = 0; i < ODE_STATES; i++) {
    ode_real sum = 0;
    ODE_EACH(j, ODE_STATES) sum += ODE_ABS(ODE_ENTRY(f, i, j));
    weights[i] = 1 / sum;
  }
  ODE_EACH_PIVOT
  for (int k = 0; k < ODE_STATES; k++) {
    int chosen = k;
    ode_real best = 0;
    ODE_EACH_PIVOT
    for (int i = k; i < ODE_STATES; i++) {
      ode_real size = weights[i] * ODE_ABS(ODE_ENTRY(f, i, k));
      if (size > best) chosen = i, best = size;
    }
    f->swaps[k] = chosen;
    if (chosen != k) ODE_WITH_ROW(row, chosen, k + 1) {
        ode_swap(&weights[k], &weights[row]);
        ODE_EACH(j, ODE_STATES) ode_swap(&ODE_ENTRY(f, k, j), &ODE_ENTRY(f, row, j));
      }
    ode_real cancelled = 0;
    ODE_EACH_PIVOT
    for (int j = 0; j < k; j++) cancelled += ODE_ABS(ODE_ENTRY(f, k, j) * ODE_ENTRY(f, j, k));
    ode_real pivot = ODE_ENTRY(f, k, k);
    ode_real inverse = ODE_ABS(pivot) > 8 * ODE_EPSILON * cancelled ? 1 / pivot : (ode_real)OFG_NAN;
    ODE_ENTRY(f, k, k) = inverse;
    ODE_EACH_PIVOT
    for (int i = k + 1; i < ODE_STATES; i++) {
      ode_real multiplier = ODE_ENTRY(f, i, k) *= inverse;
      if (ODE_STATES > 6 && multiplier == 0) continue;
      ODE_EACH_PIVOT
      for (int j = k + 1; j < ODE_STATES; j++)
        ODE_ENTRY(f, i, j) -= multiplier * ODE_ENTRY(f, k, j);
    }
  }
}

OFG_INLINE void ode_substitute(const ode_factors *f, const ode_real *b, ode_real *x) {
  ODE_EACH(i, ODE_STATES) x[i] = b[i];
  ODE_EACH_PIVOT
  for (int k = 0; k < ODE_STATES; k++) {
    if (f->swaps[k] != k) ODE_WITH_ROW(row, f->swaps[k], k + 1) ode_swap(&x[k], &x[row]);
    ode_real sum = x[k];
    ODE_EACH_PIVOT
    for (int j = 0; j < k; j++) sum -= ODE_ENTRY(f, k, j) * x[j];
    x[k] = sum;
  }
  ODE_EACH_PIVOT
  for (int k = ODE_STATES - 1; k >= 0; k--) {
    ode_real sum = x[k];
    ODE_EACH_PIVOT
    for (int j = k + 1; j < ODE_STATES; j++) sum -= ODE_ENTRY(f, k, j) * x[j];
    x[k] = sum * ODE_ENTRY(f, k, k);
  }
}

OFG_INLINE void ode_substitute_transposed(const ode_factors *f, const ode_real *b, ode_real *x) {
  ODE_EACH(i, ODE_STATES) x[i] = b[i];
  ODE_EACH_PIVOT
  for (int k = 0; k < ODE_STATES; k++) {
    x[k] *= ODE_ENTRY(f, k, k);
    ODE_EACH_PIVOT
    for (int j = k + 1; j < ODE_STATES; j++) x[j] -= ODE_ENTRY(f, k, j) * x[k];
  }
  ODE_EACH_PIVOT
  for (int k = ODE_STATES - 1; k >= 0; k--) {
    ODE_EACH_PIVOT
    for (int j = 0; j < k; j++) x[j] -= ODE_ENTRY(f, k, j) * x[k];
    if (f->swaps[k] != k) ODE_WITH_ROW(row, f->swaps[k], k + 1) ode_swap(&x[k], &x[row]);
  }
}

#else

#define ode_substitute_transposed(f, b, x) ode_sparse_solve_transposed((f)->entries, b, x)

OFG_INLINE void ode_eliminate(ode_factors *f) { (void)f; }

OFG_INLINE void ode_substitute(const ode_factors *f, const ode_real *b, ode_real *x) {
  ode_sparse_solve(f->entries, b, x);
}

#endif

OFG_INLINE void ode_factor(const ode_system *system, int slot, double elapsed, const ode_real *z,
                           ode_real scale, ode_factors *f) {
  ODE_GATHER_MODEL(system, slot);
  real t = ode_model_time(system, slot, elapsed);
  ode_matrix(&t, z, ODE_MODEL(system, slot), &scale, f->entries, f->drift);
  ode_eliminate(f);
}

#endif
