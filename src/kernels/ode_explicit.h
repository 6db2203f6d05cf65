/* The explicit stepper: one step of Tsitouras's pair, and the solution within it. */
#ifndef OFG_KERNELS_ODE_EXPLICIT_H
#define OFG_KERNELS_ODE_EXPLICIT_H

#include "kernels/ode_system.h"
#include "kernels/tsit5.h"

/* The last step tried went from `before`, at elapsed time `t`, to `after`, at t + h. */
typedef struct ode_stepper {
  double t;
  double h;
  real before[ODE_SIZE];
  real after[ODE_SIZE];
  real k[TSIT5_STAGES][ODE_SIZE];
} ode_stepper;

/* Starts as if a step of no length had just ended at `after`. Returns the slope there, which is 0
 * unless the solve `moves`. */
OFG_INLINE const real *stepper_start(ode_stepper *s, ode_system *system, bool moves) {
  s->t = s->h = 0;
  ODE_EACH(i, ODE_SIZE) {
    s->before[i] = s->after[i];
    OFG_UNROLL
    for (int stage = 0; stage < TSIT5_STAGES; stage++) s->k[stage][i] = 0;
  }
  if (moves) ode_slope(system, 0, s->after, s->k[TSIT5_STAGES - 1]);
  return s->k[TSIT5_STAGES - 1];
}

/* Makes the end of the last step, at elapsed time `t`, the start of the next. */
OFG_INLINE void stepper_advance(ode_stepper *s, double t) {
  s->t = t;
  ODE_EACH(i, ODE_SIZE) {
    s->before[i] = s->after[i];
    s->k[0][i] = s->k[TSIT5_STAGES - 1][i];
  }
}

/* Tries a step, and returns the squared norm of its error. */
OFG_INLINE real stepper_try(ode_stepper *s, ode_system *system, double h) {
  s->h = h;
  OFG_UNROLL
  for (int stage = 1; stage < TSIT5_STAGES; stage++) {
    ODE_EACH(i, ODE_SIZE) {
      real z = s->before[i];
      OFG_UNROLL
      for (int j = 0; j < stage; j++) z += (h * tsit5_coupling(stage, j)) * s->k[j][i];
      s->after[i] = z;
    }
    ode_slope(system, s->t + tsit5_node(stage) * h, s->after, s->k[stage]);
  }
  real error[ODE_SIZE];
  ODE_EACH(i, ODE_SIZE) {
    real sum = (h * tsit5_error_weight(0)) * s->k[0][i];
    OFG_UNROLL
    for (int j = 1; j < TSIT5_STAGES; j++) sum += (h * tsit5_error_weight(j)) * s->k[j][i];
    error[i] = sum;
  }
  return ode_squared_norm(system, error, s->before, s->after);
}

/* The solution at an elapsed time within the last step. */
OFG_INLINE void stepper_interpolate(const ode_stepper *s, double t, real *z) {
  double weights[TSIT5_STAGES];
  tsit5_dense_weights(s->h > 0 ? (t - s->t) / s->h : 0, weights);
  ODE_EACH(i, ODE_SIZE) {
    real sum = s->before[i];
    OFG_UNROLL
    for (int j = 0; j < TSIT5_STAGES; j++) sum += (s->h * weights[j]) * s->k[j][i];
    z[i] = sum;
  }
}

#endif
