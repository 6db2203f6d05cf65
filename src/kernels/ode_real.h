/* The type of states and sensitivities. Times, data and parameters are always doubles. */
#ifndef OFG_KERNELS_ODE_REAL_H
#define OFG_KERNELS_ODE_REAL_H

#include "kernels/portable.h"

#if defined(ODE_SINGLE) && ODE_SINGLE
typedef float ode_real;
typedef int ode_real_bits;
#define ODE_ABS fabsf
#define ODE_EPSILON 1.2e-7F
#else
typedef double ode_real;
typedef long long ode_real_bits;
#define ODE_ABS fabs
#define ODE_EPSILON 2.3e-16
#endif

#endif
