/* The systems of equations that a thread solves, and the control of their error.
 *
 * A solve advances z: the ODE_STATES states, then ODE_COLUMNS columns of sensitivities of that
 * length. A member with more columns than that is ODE_PARTS solves, each with its own steps.
 *
 * A thread has ODE_WIDTH solves in hand, one in each slot. On the CPU they take their steps
 * together in vector registers, which is why the slot is every array's last index. On a GPU there
 * is one. The generated code before this file defines those sizes, ode_rhs and ode_column. */
#ifndef OFG_KERNELS_ODE_SYSTEM_H
#define OFG_KERNELS_ODE_SYSTEM_H

#include "kernels/launch.h"
#include "kernels/ode_job.h"

#define ODE_SIZE (ODE_STATES * (1 + ODE_COLUMNS))

/* With several parts, a solve is told the direction in p of each of its columns. */
#define ODE_SEEDS (ODE_PARTS > 1 ? ODE_COLUMNS * OFG_PARAMETERS : 1)

/* Unrolled loops keep a small system in registers. A large one would only compile slowly. */
#if ODE_SIZE <= ODE_MOST_UNROLLED
#define ODE_UNROLL OFG_UNROLL
#elif defined(__CUDACC__)
#define ODE_UNROLL _Pragma("unroll 4")
#else
#define ODE_UNROLL
#endif
#define ODE_EACH(i, count) ODE_UNROLL for (int i = 0; i < (count); i++)

#if ODE_WIDTH > 1
#define ODE_EACH_SLOT(slot)                                                                        \
  OFG_INDEPENDENT _Pragma("GCC unroll 1") for (int slot = 0; slot < ODE_WIDTH; slot++)
/* Declares `name`, a slot's elements of `array` side by side. */
#define ODE_GATHER(name, array, count, slot)                                                       \
  real name[count];                                                                                \
  ODE_EACH(i_, count) name[i_] = (array)[i_][slot]
#else
#define ODE_EACH_SLOT(slot) for (int slot = 0; slot < 1; slot++)
#define ODE_GATHER(name, array, count, slot) const real *name = (const real *)(array)
#endif

typedef real ode_vector[ODE_SIZE][ODE_WIDTH];

#define ODE_ALIGNED __attribute__((aligned(8 * ODE_WIDTH)))

typedef struct ODE_ALIGNED ode_system {
  real p[OFG_PARAMETERS][ODE_WIDTH]; /* the initial state, then the parameters */
  real seed[ODE_SEEDS][ODE_WIDTH];
  model_data data[ODE_WIDTH];
  double t0[ODE_WIDTH];   /* steppers count time from here, so that a large t0 costs no precision */
  double last[ODE_WIDTH]; /* the last record's time, which t0 plus an elapsed time can round past */
  /* The first check of the model to fail since this was cleared. It is real, like all else that
   * a vectorised step writes. */
  real check[ODE_WIDTH];
  real culprit[ODE_WIDTH];
  double relative_tolerance;
  double absolute_tolerance;
} ode_system;

/* Sets `*to` if the condition holds. GCC would vectorise a plain `if` as a masked store, which is
 * very slow on AMD's processors. */
OFG_INLINE void ode_set_if(bool condition, real *to, real value) {
#if ODE_WIDTH > 1
  union {
    real value;
    long long bits;
  } old = {*to}, given = {value};
  old.bits ^= (old.bits ^ given.bits) & -(long long)condition;
  *to = old.value;
#else
  if (condition) *to = value;
#endif
}

OFG_INLINE void ode_slope(ode_system *system, int slot, double elapsed, ode_vector at,
                          ode_vector slope) {
  ODE_GATHER(z, at, ODE_SIZE, slot);
  ODE_GATHER(p, system->p, OFG_PARAMETERS, slot);
  ODE_GATHER(seed, system->seed, ODE_SEEDS, slot);
  real t = system->t0[slot] + elapsed;
  t = t < system->last[slot] ? t : system->last[slot];
  real culprit = 0;
  real result[ODE_SIZE];
  int check = ode_rhs(&t, z, p, seed, &system->data[slot], result, &culprit);
  ODE_EACH(i, ODE_SIZE) slope[i][slot] = result[i];
  bool is_first = check && system->check[slot] == 0;
  ode_set_if(is_first, &system->culprit[slot], culprit);
  ode_set_if(is_first, &system->check[slot], check);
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

/* The square of the size of `error`, in units of the tolerance at the mean size of `before` and
 * `after`: the root mean square of the state or of a sensitivity column, whichever is worst.
 * Columns that are small therefore never dilute the rest. It is NaN if any element is. */
OFG_INLINE real ode_squared_norm(const ode_system *system, int slot, ode_vector error,
                                 ode_vector before, ode_vector after) {
  real worst = 0;
  real total = 0;
  ODE_EACH(column, 1 + ODE_COLUMNS) {
    real sum = 0;
    ODE_EACH(state, ODE_STATES) {
      int i = column * ODE_STATES + state;
      real twice = fabs(before[i][slot]) + fabs(after[i][slot]);
      real ratio = ode_rough_ratio(error[i][slot], system->absolute_tolerance +
                                                       (0.5 * system->relative_tolerance) * twice);
      sum += ratio * ratio;
    }
    worst = sum > worst ? sum : worst;
    total += sum;
  }
  return (total == total ? worst : total) * (1.0 / ODE_STATES);
}

/* A first step that moves z by about 1%, as in Hairer, Nørsett and Wanner, section II.4. */
OFG_INLINE double ode_first_step(const ode_system *system, int slot, ode_vector z, ode_vector slope,
                                 double span) {
  real size = ode_squared_norm(system, slot, z, z, z);
  real speed = ode_squared_norm(system, slot, slope, z, z);
  double step = 0.01 * sqrt((size > 1 ? size : 1) / speed);
  return step > 0 && step < 0.01 * span ? step : 1e-4 * span;
}

/* A proportional-integral controller for an error estimate of order 4, with the gains of Hairer and
 * Wanner, section IV.2. Returns the factor for the next step. `history` is the base-2 logarithm of
 * the last accepted error. A step after a rejected one does not grow. On Lotka-Volterra
 * problems the safety factor of 0.85 rejects 2% of steps where 0.9 rejects 9%, for less error. */
OFG_INLINE float ode_step_factor(real squared_error, bool after_rejection, float *history) {
  bool accepted = squared_error <= 1;
  float level = 0.5F * ODE_LOG2((float)squared_error + 1e-30F);
  float factor = 0.85F * exp2f(accepted ? 0.04F * *history - 0.17F * level : -0.2F * level);
  float most = after_rejection ? 1.0F : 10.0F;
  if (accepted) *history = level > -13.0F ? level : -13.0F;
  return factor > most ? most : factor > 0.2F ? factor : 0.2F;
}

#endif
