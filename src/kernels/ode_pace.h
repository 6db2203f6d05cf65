/* The lengths of steps, and the rounding of times, for small and large systems alike. */
#ifndef OFG_KERNELS_ODE_PACE_H
#define OFG_KERNELS_ODE_PACE_H

#include "kernels/ode_real.h"

/* On a GPU exact division and powers are slow. This has 20 bits, and takes subnormals for 0. */
#ifdef __CUDA_ARCH__
OFG_INLINE double ode_rough_reciprocal(double x) {
  double reciprocal;
  asm("rcp.approx.ftz.f64 %0, %1;" : "=d"(reciprocal) : "d"(x));
  return reciprocal;
}
#endif

/* Step control needs only a few digits. */
OFG_INLINE ode_real ode_rough_ratio(ode_real a, ode_real b) {
#if defined(__CUDA_ARCH__) && ODE_SINGLE
  return __fdividef(a, b);
#elif defined(__CUDA_ARCH__)
  return a * ode_rough_reciprocal(b);
#else
  return a / b;
#endif
}

/* How far `part` is into a step of `whole`, to rounding; 0 for a step of no length. */
OFG_INLINE double ode_fraction(double part, double whole) {
#ifdef __CUDA_ARCH__
  double quarter = 0.25 * whole; /* whose reciprocal is never subnormal */
  double reciprocal = ode_rough_reciprocal(quarter);
  double miss = fma(-quarter, reciprocal, 1.0);
  reciprocal = fma(reciprocal, fma(miss, miss, miss), reciprocal);
  return whole > 1e-307 ? 0.25 * part * reciprocal : 0;
#else
  return whole > 0 ? part / whole : 0;
#endif
}

#ifdef __CUDA_ARCH__
#define ODE_LOG2 __log2f
#else
#define ODE_LOG2 log2f
#endif

/* A first step that moves z by about 1%, as in Hairer, Nørsett and Wanner, section II.4, from the
 * squared norms of z and of its slope; or `stretch` times that. A slope too small to tell anything
 * leaves the step short. */
OFG_INLINE double ode_first_length(double size, double speed, double span, float stretch) {
  double step = 0.01 * sqrt((size > 1 ? size : 1) / speed);
  return step > 0 && step < 0.01 * span ? fmin(step * stretch, 0.01 * span) : 1e-4 * span;
}

/* A large system's steps are few and dear, so it starts with up to ten times that: the step whose
 * error, as the fifth power of the relative change in z, would be the tolerance. */
OFG_INLINE float ode_large_stretch(double size) {
  return fmaxf(100 * exp2f(-0.1F * ODE_LOG2((float)fmax(size, 1e10))), 1);
}

/* The longest first step of a segment that may start a curve. One that rises from nothing and falls
 * again would leave no trace in a long step. */
OFG_INLINE double ode_step_into_curve(double length, double span) {
  return 1e-4 * fmax(length, 1e-6 * span);
}

/* Whether a step no longer separates its stages. */
OFG_INLINE bool ode_is_too_short(double h, double elapsed) { return h <= 4e-15 * elapsed + 1e-300; }

/* On Lotka-Volterra problems a safety factor of 0.85 rejects 2% of steps where 0.9 rejects 9%, for
 * less error. A large system's error is a mean over many states, which varies less from step to
 * step. */
#define ODE_SAFETY 0.85F
#define ODE_LARGE_SAFETY 0.92F

/* The least `history`. A small error in the past slows the growth of steps, which the higher floor
 * spares a large system at its start. */
#define ODE_LEAST_LEVEL (-13.0F)
#define ODE_LARGE_LEAST_LEVEL (-3.0F)

/* A proportional-integral controller for an error estimate of order 4, with the gains of Hairer and
 * Wanner, section IV.2. Returns the factor for the next step. `history` is the base-2 logarithm of
 * the last accepted error. A step after a rejected one does not grow. */
OFG_INLINE float ode_step_factor(ode_real squared_error, float safety, bool after_rejection,
                                 float *history) {
  bool accepted = squared_error <= 1;
  float level = 0.5F * ODE_LOG2((float)squared_error + 1e-30F);
  float factor = safety * exp2f(accepted ? 0.04F * *history - 0.17F * level : -0.2F * level);
  float most = after_rejection ? 1.0F : 10.0F;
  if (accepted) *history = level > ODE_LEAST_LEVEL ? level : ODE_LEAST_LEVEL;
  return factor > most ? most : factor > 0.2F ? factor : 0.2F;
}

/* Times that differ by less than this fraction count as one where an event meets a record, since
 * sums such as a time plus a lag are rounded. */
#define ODE_TIME_ROUNDING 4.5e-16

OFG_INLINE double ode_slack(double t0, double elapsed) {
  return ODE_TIME_ROUNDING * fmax(fabs(t0 + elapsed), elapsed);
}

/* The first time that the model sees from a start on. It is never 0, where log(t) has no
 * derivative. */
OFG_INLINE double ode_just_after(double start, double end) { return start + 1e-30 * (end - start); }

/* The model sees only times a little inside a segment, so that rounding cannot take something like
 * sqrt(t - lag) out of its domain. Switches that it still computes follow the middle. */
typedef struct ode_interior {
  double first;
  double middle;
  double last;
} ode_interior;

OFG_INLINE ode_interior ode_inside(double start, double end, double final_time) {
  end = end < final_time ? end : final_time;
  ode_interior inside = {ode_just_after(start, end) + 2 * ODE_TIME_ROUNDING * fabs(start),
                         start + 0.5 * (end - start), end - 2 * ODE_TIME_ROUNDING * fabs(end)};
  if (!(inside.first < inside.last)) inside.first = inside.middle = inside.last = start;
  return inside;
}

#endif
