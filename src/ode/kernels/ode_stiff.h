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
#include "ode/kernels/ode_stages.h"

/* An adjoint needs the state's k of each stage. */
#define STEPPER_KEPT RODAS5P_STAGES

/* The last step tried went from `before`, at elapsed time `t`, to `after`, at t + h. */
typedef struct ODE_ALIGNED ode_stepper {
  double t[ODE_WIDTH];
  double h[ODE_WIDTH];
  real advances[ODE_WIDTH];  /* 1 if the next step starts from `after`, and 0 if from `before` */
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

/* What one stage hands to the next. */
typedef struct ODE_ALIGNED ode_stage {
  ode_real z[ODE_SIZE][ODE_INNER];
  ode_real slope[ODE_SIZE][ODE_INNER];
  ode_real feedback[ODE_SIZE][ODE_INNER];
} ode_stage;

/* Registers are too few for the feedback. The columns' waits in the place of their k. */
#if ODE_MEMBER_BYTES
#define ODE_FEEDBACK(stages, next, stage, i)                                                       \
  (*((i) < ODE_STATES ? &(stages)->columns[ODE_PART_ROWS + (i)] : &ODE_K(stages, stage, i)))
#else
#define ODE_FEEDBACK(stages, next, stage, i) (next)->feedback[i][ODE_OWN]
#endif

/* Solves for the k of the block of z that starts at `first`. */
OFG_INLINE void stepper_solve_block(const ode_stepper *s, int slot, ode_stages *stages,
                                    ode_stage *next, int stage, int first) {
  ode_real b[ODE_STATES][ODE_INNER] ODE_ALIGNED;
  ODE_EACH_ELEMENT(i, ODE_STATES) {
    const ode_real h = (ode_real)s->h[slot], slope = next->slope[first + i][ODE_OWN];
    ode_real earlier = ODE_FEEDBACK(stages, next, stage, first + i);
#if ODE_MASS_IS_COUPLED
    ODE_EACH(j, ODE_STATES) {
      if (ODE_IS_ALGEBRAIC(j))
        earlier += ODE_MASS[i][j] * ODE_FEEDBACK(stages, next, stage, first + j);
    }
#endif
    b[i][ODE_OWN] = ODE_IS_ALGEBRAIC(i) ? slope : (ode_real)RODAS5P_GAMMA * (h * slope + earlier);
  }
  ODE_INNER_SLOTS ode_step_substitute(stages->factors, ODE_PASS(b), &ODE_K(stages, stage, first));
}

/* Adds the block beside the diagonal, times the state's k, to the columns' slopes. */
OFG_INLINE void stepper_couple(const ode_stepper *s, const ode_system *system, int slot,
                               const ode_stages *stages, ode_stage *next, int stage) {
  ode_real coupled[ODE_SIZE][ODE_INNER] ODE_ALIGNED;
  ODE_INNER_SLOTS {
    ODE_MODEL_IN_SLOTS(system);
    ODE_GATHER_START(start, stages, s);
    const real t = ode_model_time(system, slot, s->t[slot]);
    const ode_real drift =
        stage < RODAS5P_DRIFTING_STAGES ? (ode_real)s->h[slot] * RODAS5P_DRIFT[stage] : 0;
    ode_coupling_in_slots(ODE_HELD_BY(system), &t, start, ODE_MODEL(system, slot), &drift,
                          &ODE_K(stages, stage, 0), ODE_PASS(coupled));
  }
  ODE_EACH_ELEMENT(i, ODE_SIZE - ODE_STATES)
  next->slope[ODE_STATES + i][ODE_OWN] += coupled[i][ODE_OWN];
}

OFG_INLINE void stepper_solve_stage(const ode_stepper *s, const ode_system *system, int slot,
                                    ode_stages *stages, ode_stage *next, int stage) {
  if (!ODE_IS_AUTONOMOUS && stage < RODAS5P_DRIFTING_STAGES) ODE_EACH_ELEMENT(i, ODE_STATES) {
      const ode_real drift = (ode_real)s->h[slot] * RODAS5P_DRIFT[stage];
      next->slope[i][ODE_OWN] += drift * ODE_DRIFT(stages->factors, i);
    }
#if ODE_MEMBER_BYTES
  OFG_UNROLL
#else
  ODE_EACH_STAGE
#endif
  for (int first = 0; first < ODE_SIZE; first += ODE_STATES) {
    if (first == ODE_STATES) stepper_couple(s, system, slot, stages, next, stage);
    stepper_solve_block(s, slot, stages, next, stage, first);
  }
}

/* Sets the argument and the feedback of the stage after this one. After the last, that argument is
 * the step's end. */
OFG_INLINE void stepper_combine(ode_stepper *s, int slot, ode_stages *stages, ode_stage *next,
                                int stage) {
  const bool is_last = stage == RODAS5P_STAGES - 1;
  ODE_EACH_ELEMENT(i, ODE_SIZE) {
    ode_real moved = -0.0, fed = -0.0;
    OFG_UNROLL
    for (int j = 0; j < RODAS5P_STAGES; j++) {
      if (j > stage) continue;
      moved += rodas5p_coupling(stage + 1, j) * ODE_K(stages, j, i);
      if (!is_last) fed += RODAS5P_FEEDBACK[stage + 1][j] * ODE_K(stages, j, i);
    }
    const ode_real start = ODE_START(stages, s, i);
    next->z[i][ODE_OWN] =
        is_last ? ode_end_of_step(&s->carry, slot, i, s->advances[slot] != 0, start, moved)
                : start + moved;
    if (is_last)
      s->after[i][slot] = next->z[i][ODE_OWN];
    else
      ODE_FEEDBACK(stages, next, stage + 1, i) = fed;
  }
}

/* Tries a step of h from t, within ODE_OUTER_SLOTS, by the equation in ode/kernels/rodas5p.h. */
OFG_INLINE void stepper_try(ode_stepper *s, ode_system *system, int slot) {
  ode_stages stages[1];
  ode_stage next[1];
  ode_place_stages(stages);
  ode_follow_scales(system, slot, s->advances, s->before, s->after);
  ODE_EACH_ELEMENT(i, ODE_SIZE) {
    ode_set_if(s->advances[slot] != 0, &s->before[i][slot], s->after[i][slot]);
    ode_set_if(s->advances[slot] != 0, &s->start_slope[i][slot], s->end_slope[i][slot]);
    if (ODE_MEMBER_BYTES) ODE_START(stages, s, i) = s->before[i][slot];
    next->slope[i][ODE_OWN] = s->start_slope[i][slot];
    ODE_FEEDBACK(stages, next, 0, i) = 0;
  }
  ODE_INNER_SLOTS {
    ODE_GATHER_START(start, stages, s);
    const ode_real scale = (ode_real)RODAS5P_GAMMA * (ode_real)s->h[slot];
    ode_step_factor(system, slot, s->t[slot], start, scale, stages->factors);
  }
  ODE_EACH_STAGE
  for (int stage = 0; stage < RODAS5P_STAGES; stage++) {
    stepper_solve_stage(s, system, slot, stages, next, stage);
    ODE_WITH_STAGE(known, stage, RODAS5P_STAGES) stepper_combine(s, slot, stages, next, known);
    const double node = stage + 1 < RODAS5P_FIRST_CHAINED - 1 ? RODAS5P_NODES[stage + 1] : 1;
    ODE_INNER_SLOTS ode_evaluate_in_slots(system, slot, s->t[slot] + node * s->h[slot],
                                          ODE_PASS(next->z), ODE_PASS(next->slope));
  }

  ode_vector error ODE_ALIGNED;
  ODE_EACH_ELEMENT(i, ODE_SIZE) {
    const ode_real slope = s->end_slope[i][slot] = next->slope[i][ODE_OWN];
    /* NaN if the end has no slope. */
    error[i][slot] = ODE_K(stages, RODAS5P_STAGES - 1, i) + 0 * slope;
    if (ODE_MEMBER_BYTES) s->before[i][slot] = ODE_START(stages, s, i);
#if ODE_GUARDS
    OFG_UNROLL
    for (int term = 0; term < RODAS5P_DENSE_TERMS; term++) {
      ode_real sum = 0;
      OFG_UNROLL
      for (int j = 0; j < RODAS5P_STAGES; j++) sum += RODAS5P_DENSE[term][j] * ODE_K(stages, j, i);
      s->dense[term][i][slot] = sum;
    }
#endif
  }
  ode_step_norm(system, slot, error, s->before, s->after, s->error);
#if ODE_REVERSES
  ODE_EACH_STAGE
  for (int stage = 0; stage < RODAS5P_STAGES; stage++)
    ODE_EACH_ELEMENT(i, ODE_STATES) s->kept[stage][i][slot] = ODE_K(stages, stage, i);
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
