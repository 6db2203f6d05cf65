/* The size of a step's error, for a solve that one thread holds. */
#ifndef OFG_KERNELS_ODE_CONTROL_H
#define OFG_KERNELS_ODE_CONTROL_H

#include "kernels/ode_pace.h"
#include "kernels/ode_system.h"

/* The square of the size of `error`, in units of the tolerance at the mean size of `before` and
 * `after`: the root mean square of the state or of a sensitivity column, whichever is worst.
 * Columns that are small therefore never dilute the rest. It is NaN if any element is. */
OFG_INLINE ode_real ode_squared_norm(const ode_system *system, int slot, ode_vector error,
                                     ode_vector before, ode_vector after) {
  ode_real worst = 0;
  ode_real total = 0;
  ODE_EACH(column, 1 + ODE_COLUMNS) {
    ode_real sum = 0;
    ODE_EACH(state, ODE_STATES) {
      int i = column * ODE_STATES + state;
      ode_real twice = ODE_ABS(before[i][slot]) + ODE_ABS(after[i][slot]);
      ode_real ratio =
          ode_rough_ratio(error[i][slot], system->atol + ((ode_real)0.5 * system->rtol) * twice);
      sum += ratio * ratio;
    }
    worst = sum > worst ? sum : worst;
    total += sum;
  }
  return (total == total ? worst : total) * (ode_real)(1.0 / ODE_STATES);
}

OFG_INLINE double ode_first_step(const ode_system *system, int slot, ode_vector z, ode_vector slope,
                                 double span) {
  ode_real size = ode_squared_norm(system, slot, z, z, z);
  ode_real speed = ode_squared_norm(system, slot, slope, z, z);
  return ode_first_length(size, speed, span, 1);
}

#endif
