/* The stiff stepper: one step of Rodas5P for the state and its sensitivities.
 *
 * The Jacobian of the whole of z is block triangular, with the state's own J all along its
 * diagonal. So one factorisation serves every column, which first takes in the block beside the
 * diagonal times the state's k. That block is exact, and so the sensitivities have the method's
 * order.
 *
 * Steps end at records. The error estimate says nothing of an interpolant between the ends of a
 * step, which for a fast or an algebraic state can be far off. */
#ifndef OFG_ODE_KERNELS_ODE_STIFF_H
#define OFG_ODE_KERNELS_ODE_STIFF_H

#include "ode/kernels/ode_algebraic.h"
#include "ode/kernels/rodas5p.h"

/* An adjoint needs the state's k of each stage. */
#define STEPPER_KEPT RODAS5P_STAGES

/* The last step tried went from `before`, at elapsed time `t`, to `after`, at t + h. */
typedef struct ODE_ALIGNED ode_stepper {
  double t[ODE_WIDTH];
  double h[ODE_WIDTH];
  ode_real error[ODE_WIDTH]; /* in units of the tolerance */
  ode_vector before;
  ode_vector after;
  ode_vector start_slope;
  ode_vector end_slope;
#if ODE_GUARDS
  ode_vector dense[RODAS5P_DENSE_TERMS];
#endif
#if ODE_REVERSES
  ode_real kept[STEPPER_KEPT][ODE_STATES][ODE_WIDTH];
#endif
  ode_carry carry;
} ode_stepper;

#define STEPPER_INTERPOLATES 0
#define STEPPER_EVALUATIONS ODE_STIFF_EVALUATIONS
#define STEPPER_START_SLOPE(s) ((s)->start_slope)
#define STEPPER_END_SLOPE(s) ((s)->end_slope)

OFG_INLINE void stepper_clear(ode_stepper *s, int slot) {
  s->t[slot] = s->h[slot] = 0;
  ode_clear_carry(&s->carry, slot);
  ODE_EACH(i, ODE_OWN_SCALE * ODE_SIZE) s->before[i][slot] = s->after[i][slot];
}

/* Readies a step from `after`, and counts the evaluations that this takes. */
OFG_INLINE ode_outcome stepper_restart(ode_stepper *s, ode_system *system, int slot, double elapsed,
                                       int *evaluations) {
  if (ODE_ALGEBRAIC) return ode_settle(system, slot, elapsed, s->after, s->end_slope, evaluations);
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

/* Tries a step of h from t, by the equation in ode/kernels/rodas5p.h. If it `advances`, t is the
 * end of the last step, and else its start. */
OFG_INLINE void stepper_try(ode_stepper *s, ode_system *system, int slot, bool advances) {
  ode_real h = (ode_real)s->h[slot];
  ode_follow_scales(system, slot, advances, s->before, s->after);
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
  s->error[slot] = ode_norm(system, slot, 1 + ODE_COLUMNS, error, s->before, s->after);
#if ODE_REVERSES
  ODE_EACH_STAGE
  for (int stage = 0; stage < RODAS5P_STAGES; stage++)
    ODE_EACH(i, ODE_STATES) s->kept[stage][i][slot] = k[stage][i];
#endif
#if ODE_GUARDS
  ODE_EACH(i, ODE_SIZE) {
    OFG_UNROLL
    for (int term = 0; term < RODAS5P_DENSE_TERMS; term++) {
      ode_real sum = 0;
      OFG_UNROLL
      for (int j = 0; j < RODAS5P_STAGES; j++) sum += RODAS5P_DENSE[term][j] * k[j][i];
      s->dense[term][i][slot] = sum;
    }
  }
#endif
}

#if ODE_GUARDS

/* Component i within the last step, as the coefficients of powers of the step's fraction. */
OFG_INLINE void stepper_polynomial(const ode_stepper *s, int slot, int i, real *terms) {
  terms[0] = s->before[i][slot];
  terms[1] = (s->after[i][slot] - terms[0]) + s->dense[0][i][slot];
  terms[2] = s->dense[1][i][slot] - s->dense[0][i][slot];
  terms[3] = s->dense[2][i][slot] - s->dense[1][i][slot];
  terms[4] = -s->dense[2][i][slot];
}

/* The rate of each state at `after`. The algebraic equations give theirs by J y' + df/dt = 0. */
OFG_INLINE void stepper_velocity(const ode_stepper *s, const ode_system *system, int slot,
                                 double elapsed, real *velocity) {
  ODE_EACH(i, ODE_STATES) velocity[i] = s->end_slope[i][slot];
  if (!ODE_ALGEBRAIC) return;
  ODE_GATHER(ode_real, z, s->after, ODE_SIZE, slot);
  ode_factors factors;
  ode_real b[ODE_STATES], x[ODE_STATES];
  ode_factor(system, slot, elapsed, z, 0, &factors);
  ODE_EACH(i, ODE_STATES) {
    b[i] = !ODE_IS_ALGEBRAIC(i) ? s->end_slope[i][slot] : ODE_IS_AUTONOMOUS ? 0 : factors.drift[i];
  }
  ode_substitute(&factors, b, x);
  ODE_EACH(i, ODE_STATES) velocity[i] = x[i];
}

#endif

/* Turns a residual of the backward Euler step into a correction. */
OFG_OUTLINE void stepper_damp(const ode_system *system, int slot, double elapsed, const ode_real *z,
                              ode_real length, ode_real *residual) {
  ode_factors factors;
  ode_factor(system, slot, elapsed, z, length, &factors);
  ODE_LOOP(block, 1 + ODE_COLUMNS) {
    ode_real x[ODE_STATES];
    ode_substitute(&factors, residual + block * ODE_STATES, x);
    ODE_EACH(i, ODE_STATES) residual[block * ODE_STATES + i] = x[i];
  }
}

#endif
