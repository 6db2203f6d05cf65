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

/* As in a stepper, the slot is each array's last index. */
typedef struct ODE_ALIGNED ode_adjoints {
  real y[ODE_STATES][2][ODE_WIDTH];
  /* Those of the coefficients of the step's interpolant, as in stepper_polynomial. */
  real terms[ODE_TERMS][ODE_STATES][2][ODE_WIDTH];
  real reads[ODE_RHS_READS + 1][2][ODE_WIDTH]; /* of the last step */
  /* The step to go back over, if the slot `moves`. */
  real moves[ODE_WIDTH];
  double t[ODE_WIDTH];
  double h[ODE_WIDTH];
  real start[ODE_STATES][ODE_WIDTH];
  real kept[STEPPER_KEPT][ODE_STATES][ODE_WIDTH];
} ode_adjoints;

/* Records inside a step bear only on the first adjoint. A crossing cuts a step for both. */
#define ODE_HAS_TERMS(which) (ODE_GUARDS || (STEPPER_INTERPOLATES && (which) == 0))
#define ODE_TERM(m, i, which) (ODE_HAS_TERMS(which) ? a->terms[m][i][which][slot] : 0)

/* A slot's share of a step's pullback. */
typedef struct ode_pulled {
  real y[ODE_STATES][2];
  real reads[ODE_RHS_READS + 1][2];
  real error[ODE_STATES]; /* what the error estimate weighs: all that reads the step */
} ode_pulled;

OFG_INLINE void ode_pull_slope(const ode_system *system, int slot, double elapsed, const real *y,
                               const real *weights, real *pulled) {
  ODE_GATHER_MODEL(system, slot);
  const real t = ode_model_time(system, slot, elapsed);
  ode_rhs_pullback(&t, y, ODE_MODEL(system, slot), weights, pulled);
}

OFG_INLINE void ode_add_pulled(ode_pulled *sums, int which, const real *pulled) {
  ODE_EACH(i, ODE_STATES) sums->y[i][which] += pulled[i];
  ODE_EACH(r, ODE_RHS_READS) sums->reads[r][which] += pulled[ODE_STATES + r];
}

#if STEPPER_INTERPOLATES

/* `sums` starts with the adjoints of the step's end, and gains what the stages add. */
OFG_INLINE void stepper_pull(const ode_system *system, int slot, const ode_adjoints *a,
                             ode_pulled *sums) {
  enum { LAST = TSIT5_STAGES - 1 };
  const real h = a->h[slot];
  real arguments[TSIT5_STAGES][2][ODE_STATES]; /* their adjoints */
  ODE_EACH_STAGE
  for (int stage = LAST; stage >= 0; stage--) {
    ODE_GATHER(real, y, stage ? a->kept[stage - 1] : a->start, ODE_STATES, slot);
    ODE_BOTH(w) {
      real weights[ODE_STATES], pulled[ODE_PULLED];
      ODE_EACH(i, ODE_STATES) {
        real sum = w ? TSIT5_ERROR[stage] * sums->error[i] : -0.0;
        if (ODE_HAS_TERMS(w) && stage == 0) sum += ODE_TERM(1, i, w);
        ODE_EACH(m, 3 * ODE_HAS_TERMS(w)) sum += TSIT5_DENSE[stage][m] * ODE_TERM(2 + m, i, w);
        OFG_UNROLL
        for (int j = LAST; j > 0; j--)
          if (j > stage) sum += TSIT5_COUPLING[j][stage] * arguments[j][w][i];
        weights[i] = h * sum;
      }
      ode_pull_slope(system, slot, a->t[slot] + TSIT5_NODES[stage] * h, y, weights, pulled);
      ode_add_pulled(sums, w, pulled);
      ODE_EACH(i, ODE_STATES) arguments[stage][w][i] = stage == LAST ? sums->y[i][w] : pulled[i];
    }
  }
}

#else

/* The weight of stage j's k in a stage's argument, or past the last stage, in the step's end. */
OFG_INLINE real stepper_coupling(int stage, int j) {
  enum { FULL = RODAS5P_FIRST_CHAINED - 1 };
  return j >= FULL ? 1 : RODAS5P_COUPLING[stage < FULL ? stage : FULL][j];
}

/* As for the explicit method. A stage also depends on the step's start through J and df/dt. */
OFG_INLINE void stepper_pull(const ode_system *system, int slot, const ode_adjoints *a,
                             ode_pulled *sums) {
  enum { LAST = RODAS5P_STAGES - 1 };
  const real h = a->h[slot];
  ODE_GATHER_MODEL(system, slot);
  ODE_GATHER(real, start, a->start, ODE_STATES, slot);
  const real t = ode_model_time(system, slot, a->t[slot]);
  ode_factors factors;
  ode_factor(system, slot, a->t[slot], start, RODAS5P_GAMMA * h, &factors);
  real k[RODAS5P_STAGES][2][ODE_STATES]; /* their adjoints */
  ODE_EACH_STAGE
  for (int j = 0; j <= LAST; j++) ODE_BOTH(w) ODE_EACH(i, ODE_STATES) {
      real sum = stepper_coupling(RODAS5P_STAGES, j) * (sums->y[i][w] + ODE_TERM(1, i, w));
      ODE_EACH(m, RODAS5P_DENSE_TERMS * ODE_HAS_TERMS(w))
      sum += RODAS5P_DENSE[m][j] * (ODE_TERM(1 + m, i, w) - ODE_TERM(2 + m, i, w));
      k[j][w][i] = w && j == LAST ? sum + sums->error[i] : sum;
    }
  ODE_EACH_STAGE
  for (int stage = LAST; stage >= 0; stage--) {
    const real drift = h * RODAS5P_DRIFT[stage];
    ODE_GATHER(real, own, a->kept[stage], ODE_STATES, slot);
    real y[ODE_STATES];
    ODE_EACH(i, ODE_STATES) y[i] = start[i];
    ODE_EACH_STAGE
    for (int j = 0; j < stage; j++)
      ODE_EACH(i, ODE_STATES) y[i] += stepper_coupling(stage, j) * a->kept[j][i][slot];
    ODE_EACH_STAGE
    for (int w = 0; w < 2; w++) {
      real solved[ODE_STATES], weights[ODE_STATES], pulled[ODE_PULLED];
      ode_substitute_transposed(&factors, k[stage][w], solved);
      ODE_EACH(i, ODE_STATES) weights[i] = (RODAS5P_GAMMA * h) * solved[i];
      ode_coupling_pullback(&t, start, ODE_MODEL(system, slot), &drift, own, weights, pulled);
      ode_add_pulled(sums, w, pulled);
      ode_pull_slope(system, slot, a->t[slot] + RODAS5P_NODES[stage] * h, y, weights, pulled);
      ode_add_pulled(sums, w, pulled);
      ODE_EACH_STAGE
      for (int j = 0; j < stage; j++) ODE_EACH(i, ODE_STATES) {
          k[j][w][i] += stepper_coupling(stage, j) * pulled[i] +
                        (RODAS5P_GAMMA * RODAS5P_FEEDBACK[stage][j]) * solved[i];
        }
    }
  }
}

#endif

/* Takes the adjoints of each slot that moves to the start of its step. All slots run the same
 * instructions, so a solve's bits do not depend on its neighbours. */
#if ODE_WIDTH > 1
OFG_OUTLINE
#else
OFG_INLINE
#endif
void ode_pull_steps(ode_adjoints *__restrict__ a, const ode_system *__restrict__ system) {
  ODE_EACH_SLOT(slot) {
    const bool moves = ODE_WIDTH == 1 || a->moves[slot] != 0;
    ode_pulled sums;
    ODE_EACH(i, ODE_STATES) {
      ODE_BOTH(w) sums.y[i][w] = a->y[i][w][slot];
      sums.error[i] = sums.y[i][0] + ODE_TERM(0, i, 0);
    }
    ODE_EACH(r, ODE_RHS_READS) ODE_BOTH(w) sums.reads[r][w] = -0.0;
    stepper_pull(system, slot, a, &sums);
    ODE_EACH(i, ODE_STATES) ODE_BOTH(w) {
      ode_set_if(moves, &a->y[i][w][slot], sums.y[i][w] + ODE_TERM(0, i, w));
      ODE_EACH(m, ODE_TERMS * ODE_HAS_TERMS(w)) ode_set_if(moves, &a->terms[m][i][w][slot], 0);
    }
    ODE_EACH(r, ODE_RHS_READS) ODE_BOTH(w) a->reads[r][w][slot] = sums.reads[r][w];
  }
}

#endif
