/* The largest of many sizes, for ensembles and large systems alike. In the maximum norm, states and
 * columns that are idle never dilute the rest. */
#ifndef OFG_ODE_KERNELS_ODE_NORM_H
#define OFG_ODE_KERNELS_ODE_NORM_H

#include "ode/kernels/ode_pace.h"

/* Zero it. A GPU compares the leading bits as integers, among which NaN is the largest. */
#ifdef __CUDA_ARCH__

typedef struct ode_worst {
  int bits;
} ode_worst;

OFG_INLINE void ode_take_worst(ode_worst *worst, ode_real x) {
  int bits = ODE_SINGLE ? __float_as_int((float)x) : __double2hiint(x);
  worst->bits = max(worst->bits, bits & 0x7fffffff);
}

OFG_INLINE float ode_worst_size(const ode_worst *worst) {
  float size = ODE_SINGLE ? __int_as_float(worst->bits) : (float)__hiloint2double(worst->bits, 0);
  return worst->bits < (ODE_SINGLE ? 0x7f800000 : 0x7ff00000) ? fminf(size, ODE_HUGE)
                                                              : ODE_NOT_FINITE;
}

#elif defined(LARGE_HAS_SWEEPS) && LARGE_HAS_SWEEPS

/* So does a loop over a large system's states, since the order of integers lets it be vectorised.
 */
typedef union ode_worst {
  long long bits;
  double size;
} ode_worst;

OFG_INLINE void ode_take_worst(ode_worst *worst, ode_real x) {
  const ode_worst own = {.size = fabs(x)};
  worst->bits = own.bits > worst->bits ? own.bits : worst->bits;
}

OFG_INLINE float ode_worst_size(const ode_worst *worst) {
  return worst->size < OFG_INFINITY ? (float)fmin(worst->size, ODE_HUGE) : ODE_NOT_FINITE;
}

#else

typedef struct ode_worst {
  ode_real size;
  ode_real sum; /* which keeps a NaN */
} ode_worst;

OFG_INLINE void ode_take_worst(ode_worst *worst, ode_real x) {
  worst->size = ODE_ABS(x) > worst->size ? ODE_ABS(x) : worst->size;
  worst->sum += ODE_ABS(x);
}

OFG_INLINE ode_real ode_worst_size(const ode_worst *worst) {
  const ode_real size = worst->size < (ode_real)ODE_HUGE ? worst->size : (ode_real)ODE_HUGE;
  return worst->sum < (ode_real)OFG_INFINITY ? size : (ode_real)ODE_NOT_FINITE;
}

#endif

#endif
