/* The step controller, and the rounding of times, for ensembles and large systems alike. Times are
 * elapsed times, and errors are in units of the tolerance. */
#ifndef OFG_ODE_KERNELS_ODE_PACE_H
#define OFG_ODE_KERNELS_ODE_PACE_H

#include "ode/kernels/ode_job.h"
#include "ode/kernels/ode_real.h"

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

/* Steps are chosen by powers, which need only four digits. These are continuous, and take positive
 * numbers and exponents within a float's range. */
#ifdef __CUDA_ARCH__
#define ode_rough_log2 __log2f
#define ode_rough_exp2 exp2f
#else
typedef union ode_float_bits {
  float number;
  int bits;
} ode_float_bits;

OFG_INLINE float ode_rough_log2(float x) {
  const ode_float_bits whole = {x};
  const float t = (float)(whole.bits & 0x7FFFFF) * 0x1p-23F;
  return (float)(whole.bits - (127 << 23)) * 0x1p-23F +
         (t - t * t) * (0.4380F - t * (0.2367F - 0.0803F * t));
}

OFG_INLINE float ode_rough_exp2(float x) {
  const float t = x - floorf(x);
  ode_float_bits made;
  made.bits = (int)((x - (t - t * t) * (0.3043F + 0.0782F * t)) * 0x1p23F) + (127 << 23);
  return made.number;
}
#endif

/* The error of a step that failed a check, or whose result is not finite. */
#define ODE_NOT_FINITE 3e38F
#define ODE_HUGE 1e38F /* the largest of any other */

/* A first step that moves the state by about 1%, as in Hairer, Nørsett and Wanner, section II.4,
 * from the norms of the state and of its slope; or `stretch` times that. A slope too small to tell
 * anything leaves the step short. */
OFG_INLINE double ode_first_length(double size, double speed, double span, float stretch) {
  double step = 0.01 * (size > 1 ? size : 1) / speed;
  return step > 0 && step < 0.01 * span ? fmin(step * stretch, 0.01 * span) : 1e-4 * span;
}

/* Whether a step no longer separates its stages. */
OFG_INLINE bool ode_is_too_short(double h, double elapsed) { return h <= 4e-15 * elapsed + 1e-300; }

typedef struct ode_pace {
  double reached;
  double h;             /* the step that the controller would like; 0 before the start */
  double h_after_event; /* what it liked after the first step from the last event */
  float history;        /* the base-2 logarithm of the last accepted error */
  bool accepted;        /* the last step was */
  bool is_last;         /* the step being tried ends at the stop */
  bool follows_event;
} ode_pace;

/* `least_level` is the floor of `history`, since a small error in the past slows the growth of
 * steps. */
typedef struct ode_caution {
  float safety;
  float least_level;
} ode_caution;

OFG_INLINE void ode_start_pace(ode_pace *pace, ode_caution caution) {
  const ode_pace start = {0, 0, OFG_INFINITY, caution.least_level, true};
  *pace = start;
}

/* An event starts a transient, for which the last event's is the best guide. */
OFG_INLINE void ode_pace_after_event(ode_pace *pace) {
  pace->h = fmin(pace->h, pace->h_after_event);
  pace->follows_event = true;
}

#define ODE_STRETCH_TO_STOP 1.01

OFG_INLINE void ode_limit_pace(ode_pace *pace, double max_step) {
  pace->h = fmin(pace->h, max_step * (1 / ODE_STRETCH_TO_STOP));
}

/* The length of the next step toward a stop. With `more_stops`, two equal steps to it are taken,
 * which make less error than a long one and a short one. */
OFG_INLINE double ode_step_toward(ode_pace *pace, double stop, bool more_stops) {
  double left = stop - pace->reached;
  pace->is_last = ODE_STRETCH_TO_STOP * pace->h >= left;
  return pace->is_last ? left : more_stops ? fmin(pace->h, 0.5 * left) : pace->h;
}

/* Shortens the steps if one of h has an excess above 1 (see compiler/passes/motion.h), and says
 * whether. */
OFG_INLINE bool ode_yield_to_curves(ode_pace *pace, double h, double excess) {
  if (!(excess > 1) || ode_is_too_short(0.1 * h, pace->reached)) return false;
  pace->h = h * fmax(0.25, fmin(0.7, 0.9 / excess));
  return true;
}

/* Accepts or rejects a step of h toward a stop, and chooses the next. The controller is
 * proportional-integral, for an error estimate of order 4, with the gains of Hairer and Wanner,
 * section IV.2:
 *
 *   next h = h · safety · error^-0.17 · (last accepted error)^0.04
 *
 * A step after a rejected one does not grow. */
OFG_INLINE void ode_judge_step(ode_pace *pace, ode_report *report, ode_caution caution, double h,
                               float error, double stop, bool more_stops) {
  const float most = pace->accepted ? 10.0F : 1.0F;
  const float level = ode_rough_log2(error + 1e-15F);
  pace->accepted = error <= 1;
  float factor =
      caution.safety *
      ode_rough_exp2(pace->accepted ? 0.04F * pace->history - 0.17F * level : -0.2F * level);
  factor = factor > most ? most : factor > 0.2F ? factor : 0.2F;
  /* A step that a stop cut short is no reason to keep the next one short. */
  pace->h = more_stops && factor >= 1 ? fmax(pace->h, h * factor) : h * factor;
  report->accepted_steps += pace->accepted;
  report->rejected_steps += !pace->accepted;
  if (!pace->accepted) return;
  pace->history = level > caution.least_level ? level : caution.least_level;
  pace->reached = pace->is_last ? stop : pace->reached + h;
  if (pace->follows_event) pace->h_after_event = pace->h;
  pace->follows_event = false;
}

OFG_INLINE int ode_steps(const ode_report *report) {
  return report->accepted_steps + report->rejected_steps;
}

/* Why no step can be tried, or ODE_DONE if one can. `check` is the last step's failed one. */
OFG_INLINE ode_outcome ode_obstacle(const ode_pace *pace, double clock, bool is_spent, real check,
                                    bool is_stiff) {
  bool is_stuck = !pace->is_last && ode_is_too_short(pace->h, clock);
  if (!is_stuck && !(check < 0) && !is_spent) return ODE_DONE;
  return check != 0 ? ODE_RHS_CHECK
         : is_stuck ? ODE_STEP_TOO_SMALL
         : is_stiff ? ODE_TOO_STIFF
                    : ODE_TOO_MANY_STEPS;
}

/* Adds the steps' evaluations to those of the restarts. */
OFG_INLINE void ode_count_evaluations(ode_report *report, int in_each_step) {
  ofg_index all = report->evaluations + (ofg_index)ode_steps(report) * in_each_step;
  report->evaluations = all < 2147483647 ? (int)all : 2147483647;
}

/* Times that differ by less than this fraction count as one where an event meets a record, since
 * sums such as a time plus a lag are rounded. */
#define ODE_TIME_ROUNDING 4.5e-16

OFG_INLINE double ode_slack(double t0, double elapsed) {
  return ODE_TIME_ROUNDING * fmax(fabs(t0 + elapsed), elapsed);
}

/* From t0 to the first record after it, or 0 if there is none. */
OFG_INLINE double ode_first_interval(const double *times, ofg_index records, double t0) {
  ofg_index later = 0;
  while (later + 1 < records && times[later] == t0) later++;
  return times[later] - t0;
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
