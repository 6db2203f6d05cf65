/* The explicit stepper: one step of Tsitouras's pair, and the solution within it. */
#ifndef OFG_KERNELS_ODE_EXPLICIT_H
#define OFG_KERNELS_ODE_EXPLICIT_H

#include "kernels/ode_system.h"
#include "kernels/tsit5.h"

/* The last step tried went from `before`, at elapsed time `t`, to `after`, at t + h. */
typedef struct ODE_ALIGNED ode_stepper {
  double t[ODE_WIDTH];
  double h[ODE_WIDTH];
  real error[ODE_WIDTH]; /* its squared norm */
  ode_vector before;
  ode_vector after;
  ode_vector k[TSIT5_STAGES];
} ode_stepper;

#define STEPPER_END_SLOPE(s) ((s)->k[TSIT5_STAGES - 1])

/* Starts as if a step of no length had just ended at `after`. The slope there is 0 unless the solve
 * `moves`. */
OFG_INLINE void stepper_start(ode_stepper *s, ode_system *system, int slot, bool moves) {
  s->t[slot] = s->h[slot] = 0;
  ODE_EACH(i, ODE_SIZE) {
    s->before[i][slot] = s->after[i][slot];
    OFG_UNROLL
    for (int stage = 0; stage < TSIT5_STAGES; stage++) s->k[stage][i][slot] = 0;
  }
  if (moves) ode_slope(system, slot, 0, s->after, STEPPER_END_SLOPE(s));
}

/* Tries a step of h from t. If it `advances`, t is the end of the last step, and else its start. */
OFG_INLINE void stepper_try(ode_stepper *s, ode_system *system, int slot, bool advances) {
  double h = s->h[slot];
  ODE_EACH(i, ODE_SIZE) {
    ode_set_if(advances, &s->before[i][slot], s->after[i][slot]);
    ode_set_if(advances, &s->k[0][i][slot], STEPPER_END_SLOPE(s)[i][slot]);
  }
  OFG_UNROLL
  for (int stage = 1; stage < TSIT5_STAGES; stage++) {
    ODE_EACH(i, ODE_SIZE) {
      real z = s->before[i][slot];
      OFG_UNROLL
      for (int j = 0; j < stage; j++) z += (h * TSIT5_COUPLING[stage][j]) * s->k[j][i][slot];
      s->after[i][slot] = z;
    }
    ode_slope(system, slot, s->t[slot] + TSIT5_NODES[stage] * h, s->after, s->k[stage]);
  }
  ode_vector error;
  ODE_EACH(i, ODE_SIZE) {
    real sum = (h * TSIT5_ERROR[0]) * s->k[0][i][slot];
    OFG_UNROLL
    for (int j = 1; j < TSIT5_STAGES; j++) sum += (h * TSIT5_ERROR[j]) * s->k[j][i][slot];
    error[i][slot] = sum;
  }
  s->error[slot] = ode_squared_norm(system, slot, error, s->before, s->after);
}

/* The solution at an elapsed time within the last step. */
OFG_INLINE void stepper_interpolate(const ode_stepper *s, int slot, double t, real *z) {
  double h = s->h[slot];
  double weights[TSIT5_STAGES];
  tsit5_dense_weights(h > 0 ? (t - s->t[slot]) / h : 0, h, weights);
  ODE_EACH(i, ODE_SIZE) {
    real sum = s->before[i][slot];
    OFG_UNROLL
    for (int j = 0; j < TSIT5_STAGES; j++) sum += weights[j] * s->k[j][i][slot];
    z[i] = sum;
  }
}

#endif
