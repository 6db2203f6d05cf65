/* Makes algebraic states and their sensitivities consistent, keeping M z as it is. */
#ifndef OFG_KERNELS_ODE_ALGEBRAIC_H
#define OFG_KERNELS_ODE_ALGEBRAIC_H

#include "kernels/ode_control.h"
#include "kernels/ode_linear.h"

#define ODE_MOST_NEWTON_EVALUATIONS 300

/* Newton's correction to one block of z. The sensitivities' equations are linear, and have the
 * state's matrix. */
OFG_INLINE void ode_correct(const ode_factors *factors, ode_vector slope, int slot, int block,
                            ode_real *correction) {
  ode_real b[ODE_STATES];
  ODE_EACH(i, ODE_STATES) b[i] = ODE_IS_ALGEBRAIC(i) ? slope[block + i][slot] : 0;
  ode_substitute(factors, b, correction);
}

/* The squared size of a correction to the state. */
OFG_INLINE double ode_weigh(const ode_real *correction, const ode_real *scales) {
  double sum = 0;
  ODE_EACH(i, ODE_STATES) {
    double ratio = ode_rough_ratio(correction[i], scales[i]);
    sum += ratio * ratio;
  }
  return sum;
}

/* Newton's method. A correction is halved until the same matrix gives a smaller one where it leads,
 * which is Deuflhard's test, and does not depend on how the equations are scaled. It ends a
 * thousand times within the tolerance, or merely within it once rounding stops the progress. */
OFG_INLINE ode_outcome ode_settle(ode_system *system, int slot, double elapsed, ode_vector z,
                                  ode_vector slope, ode_vector base, int *evaluations) {
  ode_factors factors;
  ode_vector correction;
  ode_real scales[ODE_STATES];
  ode_real x[ODE_STATES];
  double distance = 0; /* of the state at the base from the solution, by its correction */
  ode_real last_size = (ode_real)OFG_INFINITY;
  for (int tried = 0; tried < ODE_MOST_NEWTON_EVALUATIONS; tried++) {
    ode_outcome outcome = ode_first_slope(system, slot, elapsed, z, slope);
    ++*evaluations;
    bool is_better = outcome != ODE_RHS_CHECK;
    if (tried > 0) {
      ode_correct(&factors, slope, slot, 0, x);
      is_better &= ode_weigh(x, scales) < (distance > 1 ? distance : OFG_INFINITY);
    }
    if (is_better) {
      ODE_GATHER(ode_real, at, z, ODE_SIZE, slot);
      ode_factor(system, slot, elapsed, at, 0, &factors);
      ODE_EACH_STAGE
      for (int block = ODE_SIZE - ODE_STATES; block >= 0; block -= ODE_STATES) {
        ode_correct(&factors, slope, slot, block, x);
        ODE_EACH(i, ODE_STATES) correction[block + i][slot] = x[i];
      }
      ode_real size = ode_squared_norm(system, slot, correction, z, z);
      if (size <= (ode_real)1e-6 || (size <= 1 && 4 * size > last_size)) return outcome;
      ODE_GATHER(ode_real, found, correction, ODE_SIZE, slot);
      if (!ode_is_finite(found, ODE_SIZE))
        return tried > 0             ? ODE_ALGEBRAIC_UNSOLVED
               : outcome != ODE_DONE ? outcome
                                     : ODE_ALGEBRAIC_SINGULAR;
      last_size = size;
      ODE_EACH(i, ODE_STATES) {
        scales[i] = system->atol + system->rtol * (ODE_ABS(at[i]) + ODE_ABS(x[i]));
      }
      distance = ode_weigh(x, scales);
      ODE_EACH(i, ODE_SIZE) base[i][slot] = z[i][slot];
    } else if (tried == 0) {
      return outcome;
    } else {
      ODE_EACH(i, ODE_SIZE) correction[i][slot] *= (ode_real)0.5;
    }
    ODE_EACH(i, ODE_SIZE) z[i][slot] = base[i][slot] + correction[i][slot];
  }
  return ODE_ALGEBRAIC_UNSOLVED;
}

#endif
