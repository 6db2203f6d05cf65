/* The loops of an ensemble's solve, over its components, its stages and a thread's slots. How far
 * they are unrolled, and in which order they nest, follows the solve's size and the back end. */
#ifndef OFG_ODE_KERNELS_ODE_LOOPS_H
#define OFG_ODE_KERNELS_ODE_LOOPS_H

#include "base/kernels/launch.h"
#include "ode/kernels/ode_job.h"
#include "ode/kernels/ode_segment.h"

#define ODE_SIZE (ODE_STATES * (1 + ODE_COLUMNS))

/* Unrolled loops keep a small system in registers. A large one would only compile slowly. */
#if ODE_SIZE <= (ODE_REVERSES ? ODE_MOST_UNROLLED_IN_REVERSE : ODE_MOST_UNROLLED)
#define ODE_UNROLL OFG_UNROLL
#elif defined(__CUDACC__)
#define ODE_UNROLL _Pragma("unroll 4")
#else
#define ODE_UNROLL
#endif
#define ODE_EACH(i, count) ODE_UNROLL for (int i = 0; i < (count); i++)

/* For what runs seldom. */
#ifdef __CUDACC__
#define ODE_ROLLED _Pragma("unroll 1")
#else
#define ODE_ROLLED _Pragma("GCC unroll 1")
#endif
#define ODE_LOOP(i, count) ODE_ROLLED for (int i = 0; i < (count); i++)

/* A GPU keeps a solve in registers only if all of it is inlined, and no index is known only at run
 * time. That is worth its code for a small system with a few guards. */
#define ODE_HAS_FEW_GUARDS (ODE_GUARDS == 0 || (ODE_GUARDS <= 8 && ODE_SIZE <= 12))

#if defined(__CUDACC__) && ODE_HAS_FEW_GUARDS
#define ODE_SELDOM OFG_INLINE
#define ODE_FOR(i, count) OFG_UNROLL for (int i = 0; i < (count); i++)
template <typename type, int count> OFG_INLINE type ODE_GET(const type (&array)[count], int k) {
  type found = array[0];
  ODE_FOR(i, count) {
    const type each = array[i];
    found = i == k ? each : found;
  }
  return found;
}
template <typename type, int count, typename given>
OFG_INLINE void ODE_SET(type (&array)[count], int k, given value) {
  ODE_FOR(i, count) {
    const type each = array[i];
    array[i] = i == k ? (type)value : each;
  }
}
#else
#define ODE_SELDOM OFG_OUTLINE
#define ODE_FOR ODE_LOOP
#define ODE_GET(array, k) (array)[k]
#define ODE_SET(array, k, value) (void)((array)[k] = (value))
#endif

/* A step's stages are unrolled, unless the system is too large to gain from it. */
#if ODE_UNROLLS_STAGES
#define ODE_EACH_STAGE OFG_UNROLL
#else
#define ODE_EACH_STAGE ODE_ROLLED
#endif

/* Runs a statement with `known` as a constant that equals `stage`, even if stages are not unrolled.
 */
#define ODE_WITH_STAGE(known, stage, stages)                                                       \
  OFG_UNROLL for (int known = 0; known < (stages); known++) if (known == (stage))

#if ODE_WIDTH > 1
#define ODE_EACH_SLOT(slot)                                                                        \
  OFG_INDEPENDENT _Pragma("GCC unroll 1") for (int slot = 0; slot < ODE_WIDTH; slot++)
#else
#define ODE_EACH_SLOT(slot) for (int slot = 0; slot < 1; slot++)
#endif

/* The compiler vectorises only a loop over slots that has no other loop inside it. So that loop is
 * either outside a whole step, which is then unrolled, or else inside each statement of the step.
 * A step's own arrays have a last index of ODE_INNER, and take ODE_OWN there. */
#if ODE_WIDTH > 1 && !ODE_UNROLLS_STAGES
#define ODE_INNER ODE_WIDTH
#define ODE_OWN slot
#define ODE_OUTER_SLOTS for (int slot = 0; slot < 1; slot++)
#define ODE_INNER_SLOTS ODE_EACH_SLOT(slot)
#define ODE_WHOLE(i, count) OFG_UNROLL for (int i = 0; i < (count); i++)
#define ODE_EACH_ELEMENT(i, count) ODE_LOOP(i, count) ODE_EACH_SLOT(slot)
#else
#define ODE_INNER 1
#define ODE_OWN 0
#define ODE_OUTER_SLOTS ODE_EACH_SLOT(slot)
#define ODE_INNER_SLOTS
#if ODE_MEMBER_BYTES && ODE_SIZE <= 2 * ODE_MOST_UNROLLED
#define ODE_WHOLE(i, count) OFG_UNROLL for (int i = 0; i < (count); i++)
#else
#define ODE_WHOLE ODE_EACH
#endif
#define ODE_EACH_ELEMENT ODE_WHOLE
#endif

/* The generated routines take a slot's elements side by side. This declares `name` for those of
 * `array`. */
#if ODE_WIDTH > 1
#define ODE_GATHER(type, name, array, count, slot)                                                 \
  type name[count];                                                                                \
  ODE_EACH(i_, count) name[i_] = (array)[i_][slot]
#else
#define ODE_GATHER(type, name, array, count, slot) const type *name = (const type *)(array)
#endif

/* Their forms `_in_slots` take elements that are ODE_INNER apart: a step's own arrays by ODE_PASS,
 * and others by the name that ODE_AS_OWN declares. Their first argument has what ode_hold has read
 * for them. */
#define ODE_PASS(array) (&(array)[0][ODE_OWN])
#if ODE_INNER > 1
#define ODE_AS_OWN(type, name, array, count) const type *name = ODE_PASS(array)
#else
#define ODE_AS_OWN(type, name, array, count) ODE_GATHER(type, name, array, count, slot)
#endif

#define ODE_ALIGNED __attribute__((aligned(8 * ODE_WIDTH)))

#endif
