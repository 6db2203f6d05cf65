/* The exponential of a linear system, with its derivatives.
 *
 * Within a segment  y' = A y + u + v t.  The elements of u and v that are not always 0 follow y in
 * an *extended* vector x, for which  x' = B x.  A *propagator* is the rows of y in exp(h B).
 *
 * Taylor's series is summed over a time so short that its first term in each element outweighs the
 * rest, and the result is squared. So where A moves amounts between compartments, nothing cancels:
 * each amount stays positive and keeps its digits. No step divides by a rate, so equal and zero
 * rates need no care. */
#ifndef OFG_ODE_KERNELS_ODE_PROPAGATOR_H
#define OFG_ODE_KERNELS_ODE_PROPAGATOR_H

#include "ode/kernels/ode_dual.h"
#include "ode/kernels/ode_pace.h"

#define ODE_EXTENDED (ODE_STATES + ODE_INPUTS + ODE_RAMPS)

/* A small propagator's loops are unrolled, and then leave out the elements that are always 0. */
#define ODE_IS_SMALL (ODE_REACHED * (1 + 2 * ODE_VECTORS) <= 400)
#if ODE_IS_SMALL
#define ODE_ALL(i, count) OFG_UNROLL for (int i = 0; i < (count); i++)
#define ODE_REACHES(j, i) (ode_sources(i) >> (j)&1)
#else
#define ODE_ALL ODE_LOOP
#define ODE_REACHES(j, i) 1
#endif

/* The elements of A that ODE_EACH_LINK lists. */
typedef struct ode_generator {
  ode_dual links[ODE_LINKS + 1];
  real rate; /* a bound on the norm */
} ode_generator;

typedef struct ode_propagator {
  ode_dual at[ODE_EXTENDED][ODE_STATES]; /* by column */
} ode_propagator;

/* NaN unless A is finite. */
OFG_INLINE real ode_bound_rate(const ode_generator *a) {
  real sums[ODE_STATES] = {0};
#define ODE_LINK(k, i, j) sums[i] += fabs(ODE_VALUE(a->links[k]));
  ODE_EACH_LINK
#undef ODE_LINK
  real rate = 0;
  ODE_EACH(i, ODE_STATES) rate = fmax(rate, sums[i]);
  return ode_all_finite(sums, ODE_STATES) ? rate : OFG_NAN;
}

/* The terms after which the series has converged, for a time of `reach` over the rate. */
OFG_INLINE int ode_count_terms(real reach) {
  int terms = 1;
  for (float power = (float)reach, factorial = 1; power > 2e-17F * factorial; power *= (float)reach)
    factorial *= (float)++terms;
  return terms + ODE_DEPTH;
}

/* Sets `change` to the rows of y in (exp(h B) - I) x, by Horner's rule. */
OFG_OUTLINE void ode_sum_series(const ode_generator *__restrict__ a, const ode_dual *__restrict__ x,
                                double h, int terms, ode_dual *__restrict__ change) {
  ode_dual w[ODE_STATES + ODE_INPUTS], slope[ODE_STATES];
  ODE_ALL(i, ODE_STATES + ODE_INPUTS) w[i] = x[i];
  ODE_ROLLED for (; terms > 0; terms--) {
    const real share = ode_fraction(h, terms);
    ODE_ALL(i, ODE_STATES) slope[i] = ode_constant(0);
    ODE_ALL(k, ODE_INPUTS) slope[ode_input(k)] = w[ODE_STATES + k];
#define ODE_LINK(k, i, j) ode_add_product(&slope[i], &a->links[k], &w[j]);
    ODE_EACH_LINK
#undef ODE_LINK
    if (terms == 1) break;
    ODE_ALL(i, ODE_STATES) {
      w[i] = x[i];
      ode_add_share(&w[i], share, &slope[i]);
    }
    ODE_ALL(k, ODE_RAMPS) {
      const int i = ODE_STATES + ode_ramp(k);
      w[i] = x[i];
      ode_add_share(&w[i], share, &x[ODE_STATES + ODE_INPUTS + k]);
    }
  }
  ODE_ALL(i, ODE_STATES) {
    change[i] = ode_constant(0);
    ode_add_share(&change[i], h, &slope[i]);
  }
}

/* Moves the inputs of x on by a time. */
OFG_INLINE void ode_follow_ramps(ode_dual *x, double h) {
  ODE_ALL(k, ODE_RAMPS)
  ode_add_share(&x[ODE_STATES + ode_ramp(k)], h, &x[ODE_STATES + ODE_INPUTS + k]);
}

/* Moves x on by a time, in `pieces`, with no propagator. */
OFG_INLINE void ode_flow(const ode_generator *a, ode_dual *x, double h, int pieces) {
  ode_dual moving[ODE_EXTENDED], change[ODE_STATES];
  ODE_ALL(i, ODE_EXTENDED) moving[i] = x[i];
  h = ode_fraction(h, pieces);
  const int terms = ode_count_terms(a->rate * fabs(h));
  ODE_LOOP(piece, pieces) {
    ode_sum_series(a, moving, h, terms, change);
    ODE_ALL(i, ODE_STATES) ode_add_share(&moving[i], 1, &change[i]);
    ode_follow_ramps(moving, h);
  }
  ODE_ALL(i, ODE_EXTENDED) x[i] = moving[i];
}

/* y = P x, of the first `columns` */
OFG_INLINE void ode_apply(const ode_propagator *p, const ode_dual *x, int columns, ode_dual *y) {
  ode_dual sums[ODE_STATES];
  ODE_ALL(i, ODE_STATES) sums[i] = ode_constant(0);
  ODE_ALL(j, ODE_EXTENDED) {
    if (j >= columns) continue;
    ODE_ALL(i, ODE_STATES) if (ODE_REACHES(j, i)) ode_add_product(&sums[i], &p->at[j][i], &x[j]);
  }
  ODE_ALL(i, ODE_STATES) y[i] = sums[i];
}

/* Doubles the time `h` of a propagator's first `columns`. A diagonal element near 1 would double
 * its rounding error each time, so its difference from 1 is kept in `gaps`. */
OFG_OUTLINE void ode_square(const ode_propagator *__restrict__ p, double h, int columns,
                            real *__restrict__ gaps, ode_propagator *__restrict__ square) {
  ODE_LOOP(j, columns) {
    ode_dual x[ODE_EXTENDED];
    ODE_ALL(i, ODE_EXTENDED) x[i] = i < ODE_STATES ? p->at[j][i] : ode_constant(i == j);
    ode_follow_ramps(x, h);
    ode_apply(p, x, j < ODE_STATES ? ODE_STATES : ODE_EXTENDED, square->at[j]);
    if (j >= ODE_STATES) continue;
    real gap = gaps[j] * (2 + gaps[j]);
    ODE_ALL(k, ODE_STATES) gap += k == j ? 0 : ODE_VALUE(p->at[k][j]) * ODE_VALUE(x[k]);
    if (fabs(gap) < 0.5) ode_set_value(&square->at[j][j], 1 + gap);
    gaps[j] = fabs(gap) < 0.5 ? gap : ODE_VALUE(square->at[j][j]) - 1;
  }
}

/* Makes the propagator of a time h in `made`, by way of `spare`. */
OFG_OUTLINE void ode_exponentiate(const ode_generator *a, double h, ode_propagator *made,
                                  ode_propagator *spare) {
  int squarings = 0;
  for (; a->rate * h > 0.25; h *= 0.5) squarings++;
  const int terms = ode_count_terms(a->rate * h);
  ode_propagator *p = squarings % 2 ? spare : made;
  real gaps[ODE_STATES];
  ODE_LOOP(j, ODE_EXTENDED) {
    ode_dual x[ODE_EXTENDED];
    ODE_ALL(i, ODE_EXTENDED) x[i] = ode_constant(i == j);
    ode_sum_series(a, x, h, terms, p->at[j]);
    if (j >= ODE_STATES) continue;
    gaps[j] = ODE_VALUE(p->at[j][j]);
    ode_set_value(&p->at[j][j], 1 + gaps[j]);
  }
  for (; squarings > 0; squarings--, h *= 2) {
    ode_propagator *square = p == made ? spare : made;
    ode_square(p, h, ODE_EXTENDED, gaps, square);
    p = square;
  }
}

#endif
