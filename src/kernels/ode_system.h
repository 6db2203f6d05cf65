/* One solve's system of equations, and the control of its error.
 *
 * A solve advances z: the ODE_STATES states, then ODE_COLUMNS columns of sensitivities of that
 * length. A member with more columns than that is ODE_PARTS solves, each with its own steps. The
 * generated code before this file defines those sizes, ode_rhs and ode_column. */
#ifndef OFG_KERNELS_ODE_SYSTEM_H
#define OFG_KERNELS_ODE_SYSTEM_H

#include "kernels/launch.h"
#include "kernels/ode_job.h"

#define ODE_SIZE (ODE_STATES * (1 + ODE_COLUMNS))

/* Unrolled loops keep a small system in registers. A large one would only compile slowly. */
#if ODE_SIZE <= 32
#define ODE_UNROLL OFG_UNROLL
#elif defined(__CUDACC__)
#define ODE_UNROLL _Pragma("unroll 4")
#else
#define ODE_UNROLL
#endif
#define ODE_EACH(i, count) ODE_UNROLL for (int i = 0; i < (count); i++)

typedef struct ode_system {
  real p[OFG_PARAMETERS]; /* the initial state, then the parameters */
  /* With several parts, the direction in p of each of this part's columns. */
  real seed[ODE_PARTS > 1 ? ODE_COLUMNS *OFG_PARAMETERS : 1];
  model_data data;
  double t0; /* steppers count time from here, so that a large t0 costs no precision */
  double relative_tolerance;
  double absolute_tolerance;
  int check; /* the first check of the model to fail since this was cleared */
  real culprit;
} ode_system;

OFG_INLINE void ode_slope(ode_system *system, double elapsed, const real *z, real *slope) {
  real t = system->t0 + elapsed;
  real culprit = 0;
  int check = ode_rhs(&t, z, system->p, system->seed, &system->data, slope, &culprit);
  if (check && !system->check) {
    system->check = check;
    system->culprit = culprit;
  }
}

/* Step control needs only a few digits, and on a GPU exact division and powers are slow. */
OFG_INLINE real ode_rough_ratio(real a, real b) {
#ifdef __CUDA_ARCH__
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

/* The square of the size of `error`, in units of the tolerance at the larger of `before` and
 * `after`: the root mean square of the state or of a sensitivity column, whichever is worst.
 * Columns that are small therefore never dilute the rest. It is NaN if any element is. */
OFG_INLINE real ode_squared_norm(const ode_system *system, const real *error, const real *before,
                                 const real *after) {
  real worst = 0;
  real total = 0;
  ODE_EACH(column, 1 + ODE_COLUMNS) {
    real sum = 0;
    ODE_EACH(state, ODE_STATES) {
      int i = column * ODE_STATES + state;
      real size = fabs(before[i]) > fabs(after[i]) ? before[i] : after[i];
      real ratio = ode_rough_ratio(error[i], system->absolute_tolerance +
                                                 system->relative_tolerance * fabs(size));
      sum += ratio * ratio;
    }
    worst = sum > worst ? sum : worst;
    total += sum;
  }
  return (total == total ? worst : total) * (1.0 / ODE_STATES);
}

/* A first step that moves z by about 1%, as in Hairer, Nørsett and Wanner, section II.4. */
OFG_INLINE double ode_first_step(const ode_system *system, const real *z, const real *slope,
                                 double span) {
  real size = ode_squared_norm(system, z, z, z);
  real speed = ode_squared_norm(system, slope, z, z);
  double step = 0.01 * sqrt((size > 1 ? size : 1) / speed);
  return step > 0 && step < 0.01 * span ? step : 1e-4 * span;
}

/* A proportional-integral controller for an error estimate of order 4, with the gains of Hairer and
 * Wanner, section IV.2. Returns the factor for the next step. `history` is the base-2 logarithm of
 * the last accepted error. A step after a rejected one does not grow. */
OFG_INLINE float ode_step_factor(real squared_error, bool after_rejection, float *history) {
  bool accepted = squared_error <= 1;
  float level = 0.5F * ODE_LOG2((float)squared_error + 1e-30F);
  float factor = 0.9F * exp2f(accepted ? 0.04F * *history - 0.17F * level : -0.2F * level);
  float most = after_rejection ? 1.0F : 10.0F;
  if (accepted) *history = level > -13.0F ? level : -13.0F;
  return factor > most ? most : factor > 0.2F ? factor : 0.2F;
}

#endif
