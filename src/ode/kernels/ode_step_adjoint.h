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

/* The sums of a step's pullback. */
typedef struct ODE_ALIGNED ode_pulled {
  real y[ODE_STATES][2][ODE_INNER];
  real reads[ODE_RHS_READS + 1][2][ODE_INNER];
  real error[ODE_STATES][ODE_INNER]; /* what the error estimate weighs: all that reads the step */
} ode_pulled;

/* The adjoints of a slope's arguments, from those of the slope. */
OFG_INLINE void ode_pull_slope(const ode_system *system, int slot, double elapsed, const real *y,
                               const real *weights, real *pulled) {
  ODE_MODEL_IN_SLOTS(system);
  const real t = ode_model_time(system, slot, elapsed);
  ode_rhs_pullback_in_slots(ODE_HELD_BY(system), &t, y, ODE_MODEL(system, slot), weights, pulled);
}

OFG_INLINE void ode_add_pulled(ode_pulled *sums, int slot, int which, real pulled[][ODE_INNER]) {
  ODE_EACH_ELEMENT(i, ODE_STATES) sums->y[i][which][ODE_OWN] += pulled[i][ODE_OWN];
  ODE_EACH_ELEMENT(r, ODE_RHS_READS)
  sums->reads[r][which][ODE_OWN] += pulled[ODE_STATES + r][ODE_OWN];
}

#if STEPPER_INTERPOLATES

/* `sums` starts with the adjoints of the step's end, and gains what the stages add. */
OFG_INLINE void stepper_pull(const ode_system *system, int slot, const ode_adjoints *a,
                             ode_pulled *sums) {
  enum { LAST = TSIT5_STAGES - 1 };
  real arguments[TSIT5_STAGES][2][ODE_STATES][ODE_INNER] ODE_ALIGNED; /* their adjoints */
  ODE_EACH_STAGE
  for (int stage = LAST; stage >= 0; stage--) {
    real slopes[2][ODE_STATES][ODE_INNER] ODE_ALIGNED; /* the adjoints of this stage's k */
    ODE_WITH_STAGE(known, stage, TSIT5_STAGES) ODE_EACH_ELEMENT(i, ODE_STATES) ODE_BOTH(w) {
      real sum = w ? TSIT5_ERROR[known] * sums->error[i][ODE_OWN] : -0.0;
      if (ODE_HAS_TERMS(w) && known == 0) sum += ODE_TERM(1, i, w);
      ODE_WHOLE(m, 3 * ODE_HAS_TERMS(w)) sum += TSIT5_DENSE[known][m] * ODE_TERM(2 + m, i, w);
      OFG_UNROLL
      for (int j = LAST; j > 0; j--)
        if (j > known) sum += TSIT5_COUPLING[j][known] * arguments[j][w][i][ODE_OWN];
      slopes[w][i][ODE_OWN] = a->h[slot] * sum;
    }
    const real(*point)[ODE_WIDTH] = stage ? a->kept[stage - 1] : a->start;
    ODE_EACH_STAGE
    for (int w = 0; w < 2; w++) {
      real pulled[ODE_PULLED][ODE_INNER] ODE_ALIGNED;
      ODE_INNER_SLOTS {
        ODE_AS_OWN(real, y, point, ODE_STATES);
        ode_pull_slope(system, slot, a->t[slot] + TSIT5_NODES[stage] * a->h[slot], y,
                       ODE_PASS(slopes[w]), ODE_PASS(pulled));
      }
      ode_add_pulled(sums, slot, w, pulled);
      ODE_EACH_ELEMENT(i, ODE_STATES)
      arguments[stage][w][i][ODE_OWN] = stage == LAST ? sums->y[i][w][ODE_OWN] : pulled[i][ODE_OWN];
    }
  }
}

#else

/* As for the explicit method. A stage also depends on the step's start through J and df/dt. */
OFG_INLINE void stepper_pull(const ode_system *system, int slot, const ode_adjoints *a,
                             ode_pulled *sums) {
  enum { LAST = RODAS5P_STAGES - 1 };
  ode_step_factors factors[1];
  ODE_INNER_SLOTS {
    ODE_AS_OWN(real, start, a->start, ODE_STATES);
    ode_step_factor(system, slot, a->t[slot], start, RODAS5P_GAMMA * a->h[slot], factors);
  }
  real k[RODAS5P_STAGES][2][ODE_STATES][ODE_INNER] ODE_ALIGNED; /* their adjoints */
  ODE_EACH_ELEMENT(i, ODE_STATES) ODE_BOTH(w) {
    OFG_UNROLL
    for (int j = 0; j <= LAST; j++) {
      real sum = rodas5p_coupling(RODAS5P_STAGES, j) * (sums->y[i][w][ODE_OWN] + ODE_TERM(1, i, w));
      ODE_WHOLE(m, RODAS5P_DENSE_TERMS * ODE_HAS_TERMS(w))
      sum += RODAS5P_DENSE[m][j] * (ODE_TERM(1 + m, i, w) - ODE_TERM(2 + m, i, w));
      k[j][w][i][ODE_OWN] = w && j == LAST ? sum + sums->error[i][ODE_OWN] : sum;
    }
  }
  ODE_EACH_STAGE
  for (int stage = LAST; stage >= 0; stage--) {
    real point[ODE_STATES][ODE_INNER] ODE_ALIGNED;
    ODE_WITH_STAGE(known, stage, RODAS5P_STAGES) ODE_EACH_ELEMENT(i, ODE_STATES) {
      real sum = a->start[i][slot];
      OFG_UNROLL
      for (int j = 0; j < LAST; j++)
        if (j < known) sum += rodas5p_coupling(known, j) * a->kept[j][i][slot];
      point[i][ODE_OWN] = sum;
    }
    ODE_EACH_STAGE
    for (int w = 0; w < 2; w++) {
      real solved[ODE_STATES][ODE_INNER] ODE_ALIGNED, weights[ODE_STATES][ODE_INNER] ODE_ALIGNED;
      real pulled[ODE_PULLED][ODE_INNER] ODE_ALIGNED;
      ODE_INNER_SLOTS ode_step_substitute_transposed(factors, ODE_PASS(k[stage][w]),
                                                     ODE_PASS(solved));
      ODE_EACH_ELEMENT(i, ODE_STATES)
      weights[i][ODE_OWN] = (RODAS5P_GAMMA * a->h[slot]) * solved[i][ODE_OWN];
      ODE_INNER_SLOTS {
        const real t = ode_model_time(system, slot, a->t[slot]);
        const real drift = a->h[slot] * RODAS5P_DRIFT[stage];
        ODE_MODEL_IN_SLOTS(system);
        ODE_AS_OWN(real, start, a->start, ODE_STATES);
        ODE_AS_OWN(real, own, a->kept[stage], ODE_STATES);
        ode_coupling_pullback_in_slots(ODE_HELD_BY(system), &t, start, ODE_MODEL(system, slot),
                                       &drift, own, ODE_PASS(weights), ODE_PASS(pulled));
      }
      ode_add_pulled(sums, slot, w, pulled);
      ODE_INNER_SLOTS ode_pull_slope(system, slot, a->t[slot] + RODAS5P_NODES[stage] * a->h[slot],
                                     ODE_PASS(point), ODE_PASS(weights), ODE_PASS(pulled));
      ode_add_pulled(sums, slot, w, pulled);
      ODE_EACH_STAGE
      for (int j = 0; j < stage; j++) {
        const real coupling = rodas5p_coupling(stage, j);
        const real feedback = RODAS5P_GAMMA * RODAS5P_FEEDBACK[stage][j];
        ODE_EACH_ELEMENT(i, ODE_STATES)
        k[j][w][i][ODE_OWN] += coupling * pulled[i][ODE_OWN] + feedback * solved[i][ODE_OWN];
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
  ODE_OUTER_SLOTS {
    ode_pulled sums;
    ODE_EACH_ELEMENT(i, ODE_STATES) {
      ODE_BOTH(w) sums.y[i][w][ODE_OWN] = a->y[i][w][slot];
      sums.error[i][ODE_OWN] = a->y[i][0][slot] + ODE_TERM(0, i, 0);
    }
    ODE_EACH_ELEMENT(r, ODE_RHS_READS) ODE_BOTH(w) sums.reads[r][w][ODE_OWN] = -0.0;
    stepper_pull(system, slot, a, &sums);
    ODE_EACH_ELEMENT(i, ODE_STATES) ODE_BOTH(w) {
      const bool moves = ODE_WIDTH == 1 || a->moves[slot] != 0;
      ode_set_if(moves, &a->y[i][w][slot], sums.y[i][w][ODE_OWN] + ODE_TERM(0, i, w));
      ODE_WHOLE(m, ODE_TERMS * ODE_HAS_TERMS(w)) ode_set_if(moves, &a->terms[m][i][w][slot], 0);
    }
    ODE_EACH_ELEMENT(r, ODE_RHS_READS)
    ODE_BOTH(w) a->reads[r][w][slot] = sums.reads[r][w][ODE_OWN];
  }
}

#endif
