/* The size of a step's error, and the length of the next step. */
#ifndef OFG_KERNELS_ODE_CONTROL_H
#define OFG_KERNELS_ODE_CONTROL_H

#include "kernels/ode_system.h"

/* Step control needs only a few digits, and on a GPU exact division and powers are slow. */
OFG_INLINE ode_real ode_rough_ratio(ode_real a, ode_real b) {
#if defined(__CUDA_ARCH__) && ODE_SINGLE
  return __fdividef(a, b);
#elif defined(__CUDA_ARCH__)
  double reciprocal;
  asm("rcp.approx.ftz.f64 %0, %1;" : "=d"(reciprocal) : "d"(b));
  return a * reciprocal;
#else
  return a / b;
#endif
}

#ifdef __CUDA_ARCH__
#define ODE_LOG2 __log2f
#else
#define ODE_LOG2 log2f
#endif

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
          ode_rough_ratio(error[i][slot], system->absolute_tolerance +
                                              ((ode_real)0.5 * system->relative_tolerance) * twice);
      sum += ratio * ratio;
    }
    worst = sum > worst ? sum : worst;
    total += sum;
  }
  return (total == total ? worst : total) * (ode_real)(1.0 / ODE_STATES);
}

/* A first step that moves z by about 1%, as in Hairer, Nørsett and Wanner, section II.4. */
OFG_INLINE double ode_first_step(const ode_system *system, int slot, ode_vector z, ode_vector slope,
                                 double span) {
  ode_real size = ode_squared_norm(system, slot, z, z, z);
  ode_real speed = ode_squared_norm(system, slot, slope, z, z);
  double step = 0.01 * sqrt((size > 1 ? size : 1) / speed);
  return step > 0 && step < 0.01 * span ? step : 1e-4 * span;
}

/* A proportional-integral controller for an error estimate of order 4, with the gains of Hairer and
 * Wanner, section IV.2. Returns the factor for the next step. `history` is the base-2 logarithm of
 * the last accepted error. A step after a rejected one does not grow. On Lotka-Volterra
 * problems the safety factor of 0.85 rejects 2% of steps where 0.9 rejects 9%, for less error. */
OFG_INLINE float ode_step_factor(ode_real squared_error, bool after_rejection, float *history) {
  bool accepted = squared_error <= 1;
  float level = 0.5F * ODE_LOG2((float)squared_error + 1e-30F);
  float factor = 0.85F * exp2f(accepted ? 0.04F * *history - 0.17F * level : -0.2F * level);
  float most = after_rejection ? 1.0F : 10.0F;
  if (accepted) *history = level > -13.0F ? level : -13.0F;
  return factor > most ? most : factor > 0.2F ? factor : 0.2F;
}

#endif
