/* Makes algebraic states and their sensitivities consistent, keeping M z as it is. */
#ifndef OFG_KERNELS_ODE_ALGEBRAIC_H
#define OFG_KERNELS_ODE_ALGEBRAIC_H

#include "kernels/ode_control.h"
#include "kernels/ode_linear.h"

#define ODE_MOST_NEWTON_EVALUATIONS 300

/* The sum of the squared algebraic residuals of the state. */
OFG_INLINE double ode_residual(ode_vector slope, int slot) {
  double sum = 0;
  ODE_EACH(i, ODE_STATES) if (ODE_IS_ALGEBRAIC(i)) sum += (double)slope[i][slot] * slope[i][slot];
  return sum;
}

/* Newton's correction. The sensitivities' equations are linear, and have the state's matrix. */
OFG_INLINE void ode_correct(const ode_system *system, int slot, double elapsed, ode_vector at,
                            ode_vector slope, ode_vector correction) {
  ode_factors factors;
  ODE_GATHER(ode_real, z, at, ODE_SIZE, slot);
  ode_factor(system, slot, elapsed, z, 0, &factors);
  ODE_EACH_STAGE
  for (int block = 0; block < ODE_SIZE; block += ODE_STATES) {
    ode_real b[ODE_STATES];
    ode_real x[ODE_STATES];
    ODE_EACH(i, ODE_STATES) b[i] = ODE_IS_ALGEBRAIC(i) ? slope[block + i][slot] : 0;
    ode_substitute(&factors, b, x);
    ODE_EACH(i, ODE_STATES) correction[block + i][slot] = x[i];
  }
}

OFG_INLINE bool ode_moves_state(const ode_system *system, int slot, ode_vector z,
                                ode_vector correction) {
  bool moves = false;
  ODE_EACH(i, ODE_STATES) {
    moves |= ODE_ABS(correction[i][slot]) >
             system->absolute_tolerance + system->relative_tolerance * ODE_ABS(z[i][slot]);
  }
  return moves;
}

/* Newton's method, which halves a correction until the residual falls. It ends a thousand times
 * within the tolerance, or merely within it once rounding stops the progress. */
OFG_INLINE ode_outcome ode_settle(ode_system *system, int slot, double elapsed, ode_vector z,
                                  ode_vector slope, ode_vector base, int *evaluations) {
  ode_vector correction;
  double least = OFG_INFINITY;
  ode_real last_size = (ode_real)OFG_INFINITY;
  for (int tried = 0; tried < ODE_MOST_NEWTON_EVALUATIONS; tried++) {
    ode_outcome outcome = ode_first_slope(system, slot, elapsed, z, slope);
    ++*evaluations;
    double residual = outcome == ODE_RHS_CHECK ? OFG_NAN : ode_residual(slope, slot);
    if (residual < least) {
      ode_correct(system, slot, elapsed, z, slope, correction);
      ode_real size = ode_squared_norm(system, slot, correction, z, z);
      if (size <= (ode_real)1e-6 || (size <= 1 && 4 * size > last_size)) return outcome;
      ODE_GATHER(ode_real, found, correction, ODE_SIZE, slot);
      if (!ode_is_finite(found, ODE_SIZE))
        return tried > 0             ? ODE_ALGEBRAIC_UNSOLVED
               : outcome != ODE_DONE ? outcome
                                     : ODE_ALGEBRAIC_SINGULAR;
      last_size = size;
      least = ode_moves_state(system, slot, z, correction) ? residual : OFG_INFINITY;
      ODE_EACH(i, ODE_SIZE) base[i][slot] = z[i][slot];
    } else if (tried == 0) {
      return outcome == ODE_DONE ? ODE_RHS_NOT_FINITE : outcome;
    } else {
      ODE_EACH(i, ODE_SIZE) correction[i][slot] *= (ode_real)0.5;
    }
    ODE_EACH(i, ODE_SIZE) z[i][slot] = base[i][slot] + correction[i][slot];
  }
  return ODE_ALGEBRAIC_UNSOLVED;
}

#endif
