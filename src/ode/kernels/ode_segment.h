/* What stays fixed from one event to the next. An event is a switch of the right-hand side, the
 * crossing of a guard, a reset, or the start or end of a dose. The arrays have an element to spare,
 * since none may be empty. */
#ifndef OFG_ODE_KERNELS_ODE_SEGMENT_H
#define OFG_ODE_KERNELS_ODE_SEGMENT_H

#include "base/kernels/math.h"
#include "ode/kernels/ode_real.h"

/* A C compiler would call the library for these, and save its vector registers around the call. */
#ifndef __CUDACC__
#define fmin ofg_least
#define fmax ofg_greatest
#endif

/* The guards are those of the conditions, of the event function, and of the sliding weights. */
#define ODE_GUARDS (ODE_MODES + ODE_EVENTS + ODE_SURFACES)

#define ODE_HAS_EVENTS                                                                             \
  (ODE_SWITCHES || ODE_HAS_DOSES || ODE_HAS_OCCASIONS || ODE_GUARDS || ODE_ACCUMULATORS ||         \
   ODE_IS_EXACT)

/* An inlet is a compartment that receives infusions. Their rates come first, then the derivatives
 * for each column. */
#define ODE_RATES (ODE_INLETS * (1 + ODE_DOSE_COLUMNS))

typedef struct ode_segment {
  real cursor[2]; /* a time and a rank, which tell each switch whether it has passed */
  real reals[ODE_HELD_REALS + 1];
  real rates[ODE_RATES + 1];
#if ODE_GUARDS
  real modes[ODE_GUARDS]; /* see compiler/passes/motion.h */
#endif
#if ODE_SURFACES
  real slides[ODE_SURFACES]; /* 1 while the solution slides on the surface, and else 0 */
  real across[ODE_MODES];    /* then, its conditions' modes on its other side */
#endif
  int ints[ODE_HELD_INTS + 1];
} ode_segment;

#endif
