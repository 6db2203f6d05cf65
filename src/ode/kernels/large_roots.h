/* Where a guard of a large system first rises through 0 within a step. The guard is taken as the
 * polynomial through its samples, in the step's fraction. That is exact if it is linear in the
 * state and the time, since a step's interpolant has degree 4. */
#ifndef OFG_ODE_KERNELS_LARGE_ROOTS_H
#define OFG_ODE_KERNELS_LARGE_ROOTS_H

#include "ode/kernels/large_blocks.h"

#define LARGE_DEGREE (LARGE_SAMPLES - 1)

/* Turns the samples into the coefficients of the powers. */
OFG_INLINE void large_interpolate(double *c) {
  LARGE_ROLLED for (int order = 1; order <= LARGE_DEGREE; order++) {
    for (int j = LARGE_DEGREE; j >= order; j--)
      c[j] = (c[j] - c[j - 1]) / (large_sample_place(j) - large_sample_place(j - order));
  }
  LARGE_ROLLED for (int order = LARGE_DEGREE - 1; order > 0; order--) {
    for (int j = order; j < LARGE_DEGREE; j++) c[j] -= large_sample_place(order) * c[j + 1];
  }
}

/* The size of its last two terms as a series of Chebyshev's polynomials, which stands for its
 * error. */
OFG_INLINE double large_tail(const double *c) {
  return fabs(c[6]) * 0x1p-11 + fabs(c[5] + 3 * c[6]) * 0x1p-9;
}

OFG_INLINE double large_horner(const double *c, double s) {
  double value = 0;
  for (int j = LARGE_DEGREE; j >= 0; j--) value = value * s + c[j];
  return value;
}

/* For a polynomial whose sign differs between the two ends. */
OFG_OUTLINE double large_bisect(const double *c, double low, double high) {
  const bool rises = large_horner(c, high) > 0;
  LARGE_ROLLED for (int round = 0; round < 52; round++) {
    const double middle = 0.5 * (low + high);
    *((large_horner(c, middle) > 0) == rises ? &high : &low) = middle;
  }
  return high;
}

/* Lists the ends of the pieces from 0 to `reach` on which it is monotone, and returns their count.
 * Each derivative has at most one root between two of the next one's. */
OFG_INLINE int large_find_pieces(const double *c, double reach, double *ends) {
  int count = 1;
  ends[0] = reach;
  LARGE_ROLLED for (int order = LARGE_DEGREE - 1; order > 0; order--) {
    double derivative[LARGE_SAMPLES];
    for (int j = 0; j <= LARGE_DEGREE; j++) {
      derivative[j] = j + order <= LARGE_DEGREE ? c[j + order] : 0;
      for (int factor = j + 1; factor <= j + order; factor++) derivative[j] *= factor;
    }
    int found = 0;
    double start = 0;
    LARGE_ROLLED for (int piece = 0; piece < count; piece++) {
      const double end = ends[piece];
      if ((large_horner(derivative, start) > 0) != (large_horner(derivative, end) > 0))
        ends[found++] = large_bisect(derivative, start, end);
      start = end;
    }
    ends[found] = reach;
    count = found + 1;
  }
  return count;
}

typedef struct large_rise {
  double place;     /* infinite if there is none */
  bool is_doubtful; /* the polynomial's error is so large that it may hide one, as at a kink */
} large_rise;

/* It overwrites the samples. A guard that is not armed must first go below 0. Errors below `noise`
 * raise no doubt. */
OFG_OUTLINE large_rise large_find_rise(double *c, bool is_armed, double reach, double noise) {
  large_rise rise = {OFG_INFINITY, false};
  double low = c[0], high = c[0], nearest = OFG_INFINITY;
  for (int j = 0; j <= LARGE_DEGREE; j++) {
    low = fmin(low, c[j]);
    high = fmax(high, c[j]);
    nearest = fmin(nearest, fabs(c[j]));
  }
  if (nearest > 2 * (high - low)) return rise;
  large_interpolate(c);
  const double tail = large_tail(c);
  const bool is_rough = tail > fmax(1e-5 * (high - low), noise);
  rise.is_doubtful = is_rough && nearest < 50 * tail;
  double ends[LARGE_SAMPLES], start = 0, before = c[0];
  const int count = large_find_pieces(c, reach, ends);
  LARGE_ROLLED for (int piece = 0; piece < count; piece++) {
    const double after = large_horner(c, ends[piece]);
    is_armed |= before < 0;
    rise.is_doubtful |= is_rough && piece + 1 < count && fabs(after) < 4 * tail;
    if (is_armed && after > 0) {
      rise.place = before >= 0 ? start : large_bisect(c, start, ends[piece]);
      break;
    }
    start = ends[piece];
    before = after;
  }
  return rise;
}

#endif
