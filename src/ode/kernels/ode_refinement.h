/* Steps that suit the state may be too long for its gradient, as they are from an equilibrium. So
 * an adjoint estimates each derivative's error, and where that is too large, the solve runs again
 * with shorter steps. Ensembles and large systems share these rules. */
#ifndef OFG_ODE_KERNELS_ODE_REFINEMENT_H
#define OFG_ODE_KERNELS_ODE_REFINEMENT_H

#include "base/kernels/view.h"
#include "ode/kernels/ode_real.h"

/* Past this relative error, the state has not seen what the gradient follows. */
#define ODE_BLIND_ERROR 1e-2

/* Rounding leaves at most this share of the records' adjoints times the states. */
#define ODE_GRADIENT_NOISE 1e-12

/* What a solve that runs again has from the last run. */
typedef struct ode_refinement {
  float most_reach; /* of a step: its length over the time from the start to the next record */
  float strictness; /* the factor on each step's error */
  ofg_index count;  /* of that run's entries; 0 in the first */
  real miss;        /* its largest error that was not allowed, times the size of the parameter */
} ode_refinement;

/* Relative to the sum of the sizes of a derivative's terms. */
OFG_INLINE real ode_allowed_gradient_error(double rtol) {
  return fmin(fmax(30 * rtol, 1e-11), ODE_BLIND_ERROR);
}

/* After a run whose worst error was not allowed, and whose steps had at most this reach. A
 * tolerance is of no use where the state is blind, but only the reach. */
OFG_INLINE void ode_tighten(ode_refinement *next, real worst, float reach, double rtol) {
  const bool is_blind = !(worst < ODE_BLIND_ERROR);
  const real excess = worst / ode_allowed_gradient_error(rtol);
  const real shrink = is_blind ? 4 : fmin(1.2 * sqrt(sqrt(excess)), 8.0);
  next->most_reach = (float)(fmin((double)reach, 1.0) / shrink);
  if (!is_blind)
    next->strictness = (float)fmin(next->strictness * shrink * shrink * shrink * shrink * shrink,
                                   fmax(rtol * 1e13, 1.0));
}

#endif
