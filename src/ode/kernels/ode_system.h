/* The systems of equations that a thread solves.
 *
 * A solve advances z: the ODE_STATES states, then ODE_COLUMNS columns of sensitivities of that
 * length. A member with more columns than that is ODE_PARTS solves, which take the same steps.
 *
 * A thread has ODE_WIDTH solves in hand, one in each slot. On the CPU they take their steps
 * together in vector registers, which is why the slot is every array's last index. On a GPU there
 * is one. The generated code before this file defines the sizes and routines that
 * src/ode/ensemble/routines.c lists. */
#ifndef OFG_ODE_KERNELS_ODE_SYSTEM_H
#define OFG_ODE_KERNELS_ODE_SYSTEM_H

#include "ode/kernels/ode_loops.h"

/* With several parts, a solve is told the direction in p of each of its columns. */
#define ODE_SEEDS (ODE_PARTS > 1 ? ODE_COLUMNS * ODE_DIRECTIONS : 1)

#define ODE_SHARES_MISSES (ODE_HAS_STEADY_STATES && ODE_PARTS > 1 && !ODE_IS_EXACT)

typedef ode_real ode_vector[ODE_SIZE][ODE_WIDTH];

/* p has the initial state, and then the parameters. A long one starts the solve's scratch memory.
 */
#define ODE_P_BYTES (ODE_HAS_LONG_P ? (OFG_PARAMETERS + 7) / 8 * 64 : 0)

typedef struct ODE_ALIGNED ode_system {
  real p[ODE_HAS_LONG_P ? 1 : OFG_PARAMETERS][ODE_WIDTH];
#if ODE_WIDTH > 1
  real held[ODE_HELD + 1][ODE_WIDTH];
#endif
  double t0[ODE_WIDTH]; /* steppers count time from here, so that a large t0 costs no precision */
  /* The times that the model may see, which t0 plus an elapsed time can round past. */
  double first[ODE_WIDTH];
  double last[ODE_WIDTH];
  /* The first check of the model to fail since this was cleared. It is real, like all else that
   * a vectorised step writes. */
  real check[ODE_WIDTH];
  real culprit[ODE_WIDTH];
  ode_real seed[ODE_SEEDS][ODE_WIDTH];
  /* See ode/kernels/ode_tolerance.h for these three. */
  ode_real weight[ODE_COLUMNS + 1][ODE_WIDTH];
  ode_real floor[ODE_OWN_SCALE ? ODE_SIZE : 1][ODE_WIDTH];
  ode_real washout[ODE_WIDTH];
  model_data data[ODE_WIDTH];
  ode_segment segment[ODE_WIDTH];
#if ODE_SHARES_MISSES
  float miss[ODE_WIDTH]; /* see ode/kernels/ode_steady.h; negative if there is none to share */
#endif
  ode_real rtol;
  const double *atols;
  real *scratch; /* of the first slot, if a whole member's solve has any */
} ode_system;

OFG_INLINE real *ode_scratch_of(const ode_system *system, int slot) {
  return system->scratch + slot * (int)(ODE_PART_BYTES / sizeof(real));
}

#if ODE_HAS_LONG_P
#define ODE_GATHER_P(system, slot) const real *p = ode_scratch_of(system, slot)
#else
#define ODE_GATHER_P(system, slot) ODE_GATHER(real, p, (system)->p, OFG_PARAMETERS, slot)
#endif

/* Sets `*to` if the condition holds. GCC would vectorise a plain `if` as a masked store, which is
 * very slow on AMD's processors. */
#if ODE_WIDTH > 1
#define ODE_DEFINE_SET_IF(name, type, integer)                                                     \
  OFG_INLINE void name(bool condition, type *to, type value) {                                     \
    union {                                                                                        \
      type value;                                                                                  \
      integer bits;                                                                                \
    } old = {*to}, given = {value};                                                                \
    old.bits ^= (old.bits ^ given.bits) & -(integer)condition;                                     \
    *to = old.value;                                                                               \
  }
#else
#define ODE_DEFINE_SET_IF(name, type, integer)                                                     \
  OFG_INLINE void name(bool condition, type *to, type value) {                                     \
    if (condition) *to = value;                                                                    \
  }
#endif
ODE_DEFINE_SET_IF(ode_set_real_if, real, long long)
ODE_DEFINE_SET_IF(ode_set_if, ode_real, ode_real_bits)

OFG_INLINE bool ode_all_finite(const real *values, int count) {
  real zero = 0;
  ODE_EACH(i, count) zero += 0 * values[i];
  return zero == 0;
}

OFG_INLINE bool ode_is_finite(const ode_real *z, int count) {
  ode_real zero = 0;
  ODE_EACH(i, count) zero += 0 * z[i];
  return zero == 0;
}

/* In floats, many small steps would each be rounded away. So what a step's end lost is carried into
 * the next, as in Kahan's summation. */
typedef struct ode_carry {
  ode_real before[ODE_SINGLE ? ODE_SIZE : 1][ODE_WIDTH];
  ode_real after[ODE_SINGLE ? ODE_SIZE : 1][ODE_WIDTH];
} ode_carry;

OFG_INLINE void ode_clear_carry(ode_carry *carry, int slot) {
  ODE_EACH(i, ODE_SINGLE * ODE_SIZE) carry->before[i][slot] = carry->after[i][slot] = 0;
}

/* Component i at the end of a step that changes it by `change`. */
OFG_INLINE ode_real ode_end_of_step(ode_carry *carry, int slot, int i, bool advances,
                                    ode_real start, ode_real change) {
  if (!ODE_SINGLE) return start + change;
  ode_set_if(advances, &carry->before[i][slot], carry->after[i][slot]);
  change += carry->before[i][slot];
  ode_real end = start + change;
  carry->after[i][slot] = change - (end - start);
  return end;
}

OFG_INLINE real ode_model_time(const ode_system *system, int slot, double elapsed) {
  real t = system->t0[slot] + elapsed;
  t = t > system->first[slot] ? t : system->first[slot];
  return t < system->last[slot] ? t : system->last[slot];
}

/* Declares p and seed for a slot. ODE_MODEL then passes all that a generated routine knows of it.
 */
#define ODE_GATHER_MODEL(system, slot)                                                             \
  ODE_GATHER_P(system, slot);                                                                      \
  ODE_GATHER(ode_real, seed, (system)->seed, ODE_SEEDS, slot)
#define ODE_MODEL(system, slot) p, seed, &(system)->data[slot], &(system)->segment[slot]

/* The same for the forms `_in_slots`, which read them where they lie. */
#define ODE_MODEL_IN_SLOTS(system)                                                                 \
  const real *p = ODE_HAS_LONG_P ? ode_scratch_of(system, slot) : &(system)->p[0][slot];           \
  const ode_real *seed = &(system)->seed[0][slot]

#define ODE_HELD_BY(system) &(system)->held[0][slot]

/* Copies what those forms read of a slot's data and segment, which a vector could not load. */
OFG_INLINE void ode_refresh_slot(ode_system *system, int slot) {
#if ODE_WIDTH > 1
  ODE_MODEL_IN_SLOTS(system);
  ode_hold(ODE_MODEL(system, slot), ODE_HELD_BY(system));
#endif
}

OFG_INLINE void ode_note_check(ode_system *system, int slot, int check, real culprit) {
  const bool is_first = check && system->check[slot] == 0;
  ode_set_real_if(is_first, &system->culprit[slot], culprit);
  ode_set_real_if(is_first, &system->check[slot], check);
}

OFG_INLINE void ode_evaluate(ode_system *system, int slot, double elapsed, const ode_real *z,
                             ode_real *slope) {
  ODE_GATHER_MODEL(system, slot);
  const real t = ode_model_time(system, slot, elapsed);
  real culprit = 0;
  const int check = ode_rhs(&t, z, ODE_MODEL(system, slot), slope, &culprit);
  ode_note_check(system, slot, check, culprit);
}

OFG_INLINE void ode_evaluate_in_slots(ode_system *system, int slot, double elapsed,
                                      const ode_real *z, ode_real *slope) {
  ODE_MODEL_IN_SLOTS(system);
  const real t = ode_model_time(system, slot, elapsed);
  real culprit = 0;
  const int check =
      ode_rhs_in_slots(ODE_HELD_BY(system), &t, z, ODE_MODEL(system, slot), slope, &culprit);
  ode_note_check(system, slot, check, culprit);
}

OFG_INLINE void ode_slope(ode_system *system, int slot, double elapsed, ode_vector at,
                          ode_vector slope) {
  ODE_GATHER(ode_real, z, at, ODE_SIZE, slot);
#if ODE_WIDTH > 1
  ode_real result[ODE_SIZE];
  ode_evaluate(system, slot, elapsed, z, result);
  ODE_EACH(i, ODE_SIZE) slope[i][slot] = result[i];
#else
  ode_evaluate(system, slot, elapsed, z, (ode_real *)slope);
#endif
}

/* The slope where a solve starts or restarts, and whether that can be used. */
OFG_INLINE ode_outcome ode_first_slope(ode_system *system, int slot, double elapsed, ode_vector at,
                                       ode_vector slope) {
  system->check[slot] = 0;
  ode_slope(system, slot, elapsed, at, slope);
  ODE_GATHER(ode_real, found, slope, ODE_SIZE, slot);
  if (system->check[slot]) return ODE_RHS_CHECK;
  return ode_is_finite(found, ODE_SIZE) ? ODE_DONE : ODE_RHS_NOT_FINITE;
}

#endif
