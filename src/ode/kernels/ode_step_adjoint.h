/* The transpose of one step, for either method.
 *
 * Two adjoints go back side by side. The first is the gradient's. The second is that of the sum of
 * the steps' error estimates, each weighted by the first, so it ends as an estimate of the
 * gradient's own error. */
#ifndef OFG_ODE_KERNELS_ODE_STEP_ADJOINT_H
#define OFG_ODE_KERNELS_ODE_STEP_ADJOINT_H

#include "ode/kernels/ode_tape.h"

#define ODE_BOTH(which) OFG_UNROLL for (int which = 0; which < 2; which++)

/* A pullback gives the adjoint of each state, and then of each element of p that is read. */
#define ODE_PULLED (ODE_STATES + ODE_RHS_READS)

typedef struct ode_adjoints {
  real y[ODE_STATES][2];
  /* Those of the coefficients of the step's interpolant, as in stepper_polynomial. */
  real terms[ODE_TERMS][ODE_STATES][2];
  bool has_terms;
} ode_adjoints;

OFG_INLINE void ode_pull_slope(const ode_system *system, int slot, double elapsed, const real *y,
                               const real *weights, real *pulled) {
  ODE_GATHER_MODEL(system, slot);
  const real t = ode_model_time(system, slot, elapsed);
  ode_rhs_pullback(&t, y, ODE_MODEL(system, slot), weights, pulled);
}

/* What the step's error estimate weighs: all that reads the step. */
OFG_INLINE real ode_error_weight(const ode_adjoints *a, int i) {
  return a->has_terms ? a->y[i][0] + a->terms[0][i][0] : a->y[i][0];
}

#if STEPPER_INTERPOLATES

/* Takes `a` to the start of the step, and adds to the adjoints of what it reads of p. */
OFG_INLINE void stepper_pull(const ode_system *system, int slot, const ode_entry *step,
                             bool has_terms, ode_adjoints *a, real (*reads)[2]) {
  enum { LAST = TSIT5_STAGES - 1 };
  const real h = step->amount;
  real error[ODE_STATES];
  real arguments[TSIT5_STAGES][ODE_STATES][2]; /* their adjoints */
  ODE_EACH(i, ODE_STATES) error[i] = ode_error_weight(a, i);
  ODE_EACH_STAGE
  for (int stage = LAST; stage >= 0; stage--) {
    real y[ODE_STATES], weights[2][ODE_STATES];
    ODE_EACH(i, ODE_STATES) {
      real moved = 0, sums[2] = {0, TSIT5_ERROR[stage] * error[i]};
      OFG_UNROLL
      for (int j = 0; j < LAST; j++) {
        if (j < stage) moved += TSIT5_COUPLING[stage][j] * step->k[j][i];
        if (LAST - j > stage)
          ODE_BOTH(w) sums[w] += TSIT5_COUPLING[LAST - j][stage] * arguments[LAST - j][i][w];
      }
      y[i] = step->y[i] + h * moved;
      ODE_BOTH(w) {
        if (has_terms)
          sums[w] += (stage == 0 ? a->terms[1][i][w] : 0) +
                     TSIT5_DENSE[stage][0] * a->terms[2][i][w] +
                     TSIT5_DENSE[stage][1] * a->terms[3][i][w] +
                     TSIT5_DENSE[stage][2] * a->terms[4][i][w];
        weights[w][i] = h * sums[w];
      }
    }
    ODE_BOTH(w) {
      real pulled[ODE_PULLED] = {0};
      if (stage < LAST || w == 1 || has_terms)
        ode_pull_slope(system, slot, step->t + TSIT5_NODES[stage] * h, y, weights[w], pulled);
      ODE_EACH(i, ODE_STATES) {
        a->y[i][w] += pulled[i];
        arguments[stage][i][w] = stage == LAST ? a->y[i][w] : pulled[i];
      }
      ODE_EACH(r, ODE_RHS_READS) reads[r][w] += pulled[ODE_STATES + r];
    }
  }
  ODE_EACH(i, ODE_STATES) ODE_BOTH(w) a->y[i][w] += has_terms ? a->terms[0][i][w] : 0;
}

#else

/* The weight of stage j's k in a stage's argument, or past the last stage, in the step's end. */
OFG_INLINE real stepper_coupling(int stage, int j) {
  enum { FULL = RODAS5P_FIRST_CHAINED - 1 };
  return j >= stage ? 0 : j >= FULL ? 1 : RODAS5P_COUPLING[stage < FULL ? stage : FULL][j];
}

/* As for the explicit method. A stage also depends on the step's start through J and df/dt. */
OFG_INLINE void stepper_pull(const ode_system *system, int slot, const ode_entry *step,
                             bool has_terms, ode_adjoints *a, real (*reads)[2]) {
  const real h = step->amount;
  ODE_GATHER_MODEL(system, slot);
  const real t = ode_model_time(system, slot, step->t);
  ode_factors factors;
  ode_factor(system, slot, step->t, step->y, RODAS5P_GAMMA * h, &factors);
  real k[RODAS5P_STAGES][2][ODE_STATES]; /* their adjoints */
  ODE_EACH(i, ODE_STATES) {
    const real error = ode_error_weight(a, i);
    ODE_BOTH(w) {
      real terms[ODE_TERMS];
      ODE_EACH(m, ODE_TERMS) terms[m] = has_terms ? a->terms[m][i][w] : 0;
      OFG_UNROLL
      for (int j = 0; j < RODAS5P_STAGES; j++) {
        k[j][w][i] = stepper_coupling(RODAS5P_STAGES, j) * (a->y[i][w] + terms[1]);
        ODE_EACH(m, has_terms * RODAS5P_DENSE_TERMS)
        k[j][w][i] += RODAS5P_DENSE[m][j] * (terms[1 + m] - terms[2 + m]);
      }
      a->y[i][w] += terms[0];
    }
    k[RODAS5P_STAGES - 1][1][i] += error;
  }
  ODE_EACH_STAGE
  for (int stage = RODAS5P_STAGES - 1; stage >= 0; stage--) {
    const real drift = h * RODAS5P_DRIFT[stage];
    real y[ODE_STATES];
    ODE_EACH(i, ODE_STATES) {
      y[i] = step->y[i];
      OFG_UNROLL
      for (int j = 0; j < RODAS5P_STAGES; j++)
        if (j < stage) y[i] += stepper_coupling(stage, j) * step->k[j][i];
    }
    ODE_BOTH(w) {
      real solved[ODE_STATES], weights[ODE_STATES], pulled[ODE_PULLED], bent[ODE_PULLED];
      ode_substitute_transposed(&factors, k[stage][w], solved);
      ODE_EACH(i, ODE_STATES) weights[i] = (RODAS5P_GAMMA * h) * solved[i];
      ode_pull_slope(system, slot, step->t + RODAS5P_NODES[stage] * h, y, weights, pulled);
      ode_coupling_pullback(&t, step->y, ODE_MODEL(system, slot), &drift, step->k[stage], weights,
                            bent);
      ODE_EACH(i, ODE_STATES) {
        a->y[i][w] += pulled[i] + bent[i];
        OFG_UNROLL
        for (int j = 0; j < RODAS5P_STAGES; j++)
          if (j < stage)
            k[j][w][i] += stepper_coupling(stage, j) * pulled[i] +
                          (RODAS5P_GAMMA * RODAS5P_FEEDBACK[stage][j]) * solved[i];
      }
      ODE_EACH(r, ODE_RHS_READS) reads[r][w] += pulled[ODE_STATES + r] + bent[ODE_STATES + r];
    }
  }
}

#endif

#endif
