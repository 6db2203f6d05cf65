/* The explicit stepper: one step of Tsitouras's pair, and the solution within it. */
#ifndef OFG_ODE_KERNELS_ODE_EXPLICIT_H
#define OFG_ODE_KERNELS_ODE_EXPLICIT_H

#include "ode/kernels/ode_tolerance.h"
#include "ode/kernels/tsit5.h"

/* An adjoint needs the state's argument of each stage after the first. */
#define STEPPER_KEPT (TSIT5_STAGES - 1)

/* The last step tried went from `before`, at elapsed time `t`, to `after`, at t + h. */
typedef struct ODE_ALIGNED ode_stepper {
  double t[ODE_WIDTH];
  double h[ODE_WIDTH];
  real advances[ODE_WIDTH];  /* 1 if the next step starts from `after`, and 0 if from `before` */
  ode_real error[ODE_WIDTH]; /* in units of the tolerance */
  ode_vector before;
  ode_vector after;
  ode_vector k[TSIT5_STAGES];
#if ODE_REVERSES
  ode_real kept[STEPPER_KEPT][ODE_STATES][ODE_WIDTH];
#endif
  ode_carry carry;
} ode_stepper;

#define STEPPER_INTERPOLATES 1
#define STEPPER_EVALUATIONS ODE_EXPLICIT_EVALUATIONS
#define STEPPER_START_SLOPE(s) ((s)->k[0])
#define STEPPER_END_SLOPE(s) ((s)->k[TSIT5_STAGES - 1])

/* Makes it as if a step of no length had just ended at `after`. */
OFG_INLINE void stepper_clear(ode_stepper *s, int slot) {
  s->t[slot] = s->h[slot] = 0;
  ode_clear_carry(&s->carry, slot);
  ODE_EACH(i, ODE_SIZE) {
    s->before[i][slot] = s->after[i][slot];
    OFG_UNROLL
    for (int stage = 0; stage < TSIT5_STAGES; stage++) s->k[stage][i][slot] = 0;
  }
}

/* Readies a step from `after`, and counts the evaluations that this takes. */
OFG_INLINE ode_outcome stepper_restart(ode_stepper *s, ode_system *system, int slot, double elapsed,
                                       int *evaluations) {
  ++*evaluations;
  return ode_first_slope(system, slot, elapsed, s->after, STEPPER_END_SLOPE(s));
}

/* Sets `after` to a stage's argument. */
OFG_INLINE void stepper_combine(ode_stepper *s, int slot, int stage) {
  ODE_EACH_ELEMENT(i, ODE_SIZE) {
    const ode_real h = (ode_real)s->h[slot];
    /* In floats the state is added last, so that it is rounded once. */
    ode_real z = ODE_SINGLE ? 0 : s->before[i][slot];
    OFG_UNROLL
    for (int j = 0; j < TSIT5_STAGES - 1; j++)
      if (j < stage) z += (h * TSIT5_COUPLING[stage][j]) * s->k[j][i][slot];
    if (ODE_SINGLE && stage == TSIT5_STAGES - 1)
      z = ode_end_of_step(&s->carry, slot, i, s->advances[slot] != 0, s->before[i][slot], z);
    else if (ODE_SINGLE)
      z += s->before[i][slot];
    s->after[i][slot] = z;
  }
}

OFG_INLINE void stepper_evaluate(ode_stepper *s, ode_system *system, int slot, int stage) {
  const double t = s->t[slot] + TSIT5_NODES[stage] * s->h[slot];
  ODE_AS_OWN(ode_real, z, s->after, ODE_SIZE);
#if ODE_INNER == ODE_WIDTH
  ode_evaluate_in_slots(system, slot, t, z, ODE_PASS(s->k[stage]));
#else
  ode_real slope[ODE_SIZE];
  ode_evaluate_in_slots(system, slot, t, z, slope);
  ODE_EACH(i, ODE_SIZE) s->k[stage][i][slot] = slope[i];
#endif
}

/* Tries a step of h from t, within ODE_OUTER_SLOTS.
 *
 *   k_i = f(t + NODES_i h, before + h sum COUPLING_ij k_j)      error = h sum ERROR_j k_j
 *
 * The last stage's argument is `after`. */
OFG_INLINE void stepper_try(ode_stepper *s, ode_system *system, int slot) {
  ode_follow_scales(system, slot, s->advances, s->before, s->after);
  ODE_EACH_ELEMENT(i, ODE_SIZE) {
    ode_set_if(s->advances[slot] != 0, &s->before[i][slot], s->after[i][slot]);
    ode_set_if(s->advances[slot] != 0, &s->k[0][i][slot], STEPPER_END_SLOPE(s)[i][slot]);
  }
  ODE_EACH_STAGE
  for (int stage = 1; stage < TSIT5_STAGES; stage++) {
    ODE_WITH_STAGE(known, stage, TSIT5_STAGES) stepper_combine(s, slot, known);
#if ODE_REVERSES
    ODE_EACH_ELEMENT(i, ODE_STATES) s->kept[stage - 1][i][slot] = s->after[i][slot];
#endif
    ODE_INNER_SLOTS stepper_evaluate(s, system, slot, stage);
  }
  ode_vector error ODE_ALIGNED;
  ODE_EACH_ELEMENT(i, ODE_SIZE) {
    const ode_real h = (ode_real)s->h[slot];
    ode_real sum = (h * TSIT5_ERROR[0]) * s->k[0][i][slot];
    OFG_UNROLL
    for (int j = 1; j < TSIT5_STAGES; j++) sum += (h * TSIT5_ERROR[j]) * s->k[j][i][slot];
    error[i][slot] = sum;
  }
  ode_step_norm(system, slot, error, s->before, s->after, s->error);
}

/* The solution at an elapsed time within the last step. */
OFG_INLINE void stepper_interpolate(const ode_stepper *s, int slot, double t, ode_real *z) {
  double h = s->h[slot];
  double weights[TSIT5_STAGES];
  tsit5_dense_weights(ode_fraction(t - s->t[slot], h), h, weights);
  ODE_EACH(i, ODE_SIZE) {
    ode_real sum = ODE_SINGLE ? 0 : s->before[i][slot];
    OFG_UNROLL
    for (int j = 0; j < TSIT5_STAGES; j++) sum += (ode_real)weights[j] * s->k[j][i][slot];
    z[i] = ODE_SINGLE ? s->before[i][slot] + sum : sum;
  }
}

/* Component i within the last step, as the coefficients of powers of the step's fraction. */
OFG_INLINE void stepper_polynomial(const ode_stepper *s, int slot, int i, real *terms) {
  terms[0] = s->before[i][slot];
  terms[1] = s->h[slot] * s->k[0][i][slot];
  OFG_UNROLL
  for (int power = 2; power < ODE_TERMS; power++) {
    real sum = 0;
    OFG_UNROLL
    for (int j = 0; j < TSIT5_STAGES; j++) sum += TSIT5_DENSE[j][power - 2] * s->k[j][i][slot];
    terms[power] = s->h[slot] * sum;
  }
}

/* The rate of each state at `after`. */
OFG_INLINE void stepper_velocity(const ode_stepper *s, const ode_system *system, int slot,
                                 double elapsed, real *velocity) {
  ODE_EACH(i, ODE_STATES) velocity[i] = STEPPER_END_SLOPE(s)[i][slot];
}

/* Turns a residual of the backward Euler step into a correction. */
OFG_INLINE void stepper_damp(const ode_system *system, int slot, double elapsed, const ode_real *z,
                             ode_real length, ode_real *residual) {}

/* The last two stages share a time, so they measure h times the dominant eigenvalue (Hairer and
 * Wanner, section IV.2). */
OFG_INLINE ode_stiffness stepper_stiffness(const ode_stepper *s, const ode_system *system,
                                           int slot) {
  enum { LAST = TSIT5_STAGES - 1 };
  ode_worst slopes = {0}, states = {0}, change = {0};
  ODE_EACH(i, ODE_STATES) {
    ode_real before = s->before[i][slot], after = s->after[i][slot];
    ode_real weight = ode_rough_ratio(1, ode_tolerance(system, slot, 0, i, before, after));
    ode_real state = 0;
    OFG_UNROLL
    for (int j = 0; j < LAST; j++)
      state += (TSIT5_COUPLING[LAST][j] - TSIT5_COUPLING[LAST - 1][j]) * s->k[j][i][slot];
    ode_take_worst(&slopes, weight * (s->k[LAST][i][slot] - s->k[LAST - 1][i][slot]));
    ode_take_worst(&states, weight * state);
    ode_take_worst(&change, weight * (after - before));
  }
  const ode_stiffness found = {ode_worst_size(&slopes), ode_worst_size(&states),
                               ode_worst_size(&change)};
  return found;
}

#endif
