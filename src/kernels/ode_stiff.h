/* The stiff stepper: one step of Rodas5P for the state and its sensitivities.
 *
 * The Jacobian of the whole of z is block triangular, with the state's own J all along its
 * diagonal. So one factorisation serves every column, which first takes in the block beside the
 * diagonal times the state's k. That block is exact, and so the sensitivities have the method's
 * order.
 *
 * Steps end at records. The error estimate says nothing of an interpolant between the ends of a
 * step, which for a fast or an algebraic state can be far off. */
#ifndef OFG_KERNELS_ODE_STIFF_H
#define OFG_KERNELS_ODE_STIFF_H

#include "kernels/ode_algebraic.h"
#include "kernels/rodas5p.h"

/* The last step tried went from `before`, at elapsed time `t`, to `after`, at t + h. */
typedef struct ODE_ALIGNED ode_stepper {
  double t[ODE_WIDTH];
  double h[ODE_WIDTH];
  ode_real error[ODE_WIDTH]; /* its squared norm */
  ode_vector before;
  ode_vector after;
  ode_vector start_slope;
  ode_vector end_slope;
  ode_carry carry;
} ode_stepper;

#define STEPPER_INTERPOLATES 0
#define STEPPER_END_SLOPE(s) ((s)->end_slope)

OFG_INLINE void stepper_clear(ode_stepper *s, int slot) {
  s->t[slot] = s->h[slot] = 0;
  ode_clear_carry(&s->carry, slot);
}

OFG_INLINE bool stepper_is_stiff(const ode_stepper *s, int slot) { return false; }

/* Readies a step from `after`, and counts the evaluations that this takes. */
OFG_INLINE ode_outcome stepper_restart(ode_stepper *s, ode_system *system, int slot, double elapsed,
                                       int *evaluations) {
  if (ODE_ALGEBRAIC)
    return ode_settle(system, slot, elapsed, s->after, s->end_slope, s->before, evaluations);
  ++*evaluations;
  return ode_first_slope(system, slot, elapsed, s->after, s->end_slope);
}

/* Solves for the k of one block of z, given its part of the slope and of the earlier stages. */
OFG_INLINE void stepper_solve_block(const ode_factors *factors, ode_real h, const ode_real *slope,
                                    const ode_real *feedback, ode_real *k) {
  ode_real b[ODE_STATES];
  ODE_EACH(i, ODE_STATES) {
    ode_real earlier = feedback[i];
#if ODE_MASS_IS_COUPLED
    ODE_EACH(j, ODE_STATES) if (ODE_IS_ALGEBRAIC(j)) earlier += ODE_MASS[i][j] * feedback[j];
#endif
    b[i] = ODE_IS_ALGEBRAIC(i) ? slope[i] : (ode_real)RODAS5P_GAMMA * (h * slope[i] + earlier);
  }
  ode_substitute(factors, b, k);
}

/* Tries a step of h from t. If it `advances`, t is the end of the last step, and else its start. */
OFG_INLINE void stepper_try(ode_stepper *s, ode_system *system, int slot, bool advances) {
  ode_real h = (ode_real)s->h[slot];
  ODE_EACH(i, ODE_SIZE) {
    ode_set_if(advances, &s->before[i][slot], s->after[i][slot]);
    ode_set_if(advances, &s->start_slope[i][slot], s->end_slope[i][slot]);
  }
  ODE_GATHER(ode_real, start, s->before, ODE_SIZE, slot);
  ODE_GATHER_MODEL(system, slot);
  real t = ode_model_time(system, slot, s->t[slot]);
  ode_factors factors;
  ode_factor(system, slot, s->t[slot], start, (ode_real)RODAS5P_GAMMA * h, &factors);

  ode_real k[RODAS5P_STAGES][ODE_SIZE];
  ode_real z[ODE_SIZE];
  ode_real slope[ODE_SIZE];
  ode_real feedback[ODE_SIZE];
  ode_real change[ODE_SINGLE ? ODE_SIZE : 1]; /* from the start, in the chained stages */
  ODE_EACH(i, ODE_SIZE) {
    slope[i] = s->start_slope[i][slot];
    feedback[i] = 0;
  }
  ODE_EACH_STAGE
  for (int stage = 0; stage < RODAS5P_STAGES; stage++) {
    ode_real drift = h * RODAS5P_DRIFT[stage];
    if (stage >= RODAS5P_DRIFTING_STAGES) drift = 0;
    if (!ODE_IS_AUTONOMOUS && stage < RODAS5P_DRIFTING_STAGES)
      ODE_EACH(i, ODE_STATES) slope[i] += drift * factors.drift[i];
    ODE_EACH_STAGE
    for (int block = 0; block < ODE_SIZE; block += ODE_STATES) {
      if (block == ODE_STATES) {
        ode_real coupled[ODE_SIZE];
        ode_coupling(&t, start, ODE_MODEL(system, slot), &drift, k[stage], coupled);
        ODE_EACH(i, ODE_SIZE - ODE_STATES) slope[ODE_STATES + i] += coupled[i];
      }
      stepper_solve_block(&factors, h, slope + block, feedback + block, k[stage] + block);
    }

    /* The next stage's argument and slope. After the last, they are the end's. */
    int next = stage + 1;
    ODE_EACH(i, ODE_SIZE) {
      ode_real moved = 0;
      ode_real fed = 0;
      OFG_UNROLL
      for (int j = 0; j < RODAS5P_STAGES - 1; j++) {
        if (j > stage || next == RODAS5P_STAGES) continue;
        if (next < RODAS5P_FIRST_CHAINED) moved += RODAS5P_COUPLING[next][j] * k[j][i];
        fed += RODAS5P_FEEDBACK[next][j] * k[j][i];
      }
      z[i] = next < RODAS5P_FIRST_CHAINED ? start[i] + moved : z[i] + k[stage][i];
      feedback[i] = fed;
      if (!ODE_SINGLE || next < RODAS5P_FIRST_CHAINED - 1) continue;
      change[i] = next < RODAS5P_FIRST_CHAINED ? moved : change[i] + k[stage][i];
      z[i] = next < RODAS5P_STAGES
                 ? start[i] + change[i]
                 : ode_end_of_step(&s->carry, slot, i, advances, start[i], change[i]);
    }
    double node = next < RODAS5P_FIRST_CHAINED - 1 ? RODAS5P_NODES[next] : 1;
    ode_evaluate(system, slot, s->t[slot] + node * s->h[slot], z, slope);
  }

  ode_vector error;
  ODE_EACH(i, ODE_SIZE) {
    s->after[i][slot] = z[i];
    s->end_slope[i][slot] = slope[i];
    error[i][slot] = k[RODAS5P_STAGES - 1][i] + 0 * slope[i]; /* NaN if the end has no slope */
  }
  s->error[slot] = ode_squared_norm(system, slot, error, s->before, s->after);
}

#endif
