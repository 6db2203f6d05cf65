/* The guards that a solve watches, and how it reads them. compiler/passes/motion.h explains guards
 * and modes. A guard that is NaN is not in use, and then its mode is NaN too. */
#ifndef OFG_ODE_KERNELS_ODE_GUARDS_H
#define OFG_ODE_KERNELS_ODE_GUARDS_H

#include "ode/kernels/ode_tolerance.h"

#if ODE_GUARDS

#define ODE_FIRST_WEIGHT (ODE_MODES + ODE_EVENTS)

/* After the guards comes each surface's pull: what its other side adds to its level's rate. */
#define ODE_READINGS (ODE_GUARDS + ODE_SURFACES)

#define ODE_NO_GUARD (-1)

/* A guard that has left its range. */
typedef struct ode_crossing {
  int guard;
  int direction; /* 0 if it has become NaN, or ceased to be */
  real depth;    /* how far the step would have taken it */
} ode_crossing;

typedef struct ode_watch {
  real values[ODE_READINGS]; /* where the solve stands */
  /* Each guard's mode holds while it is in this range: the mode's own, widened to hold a value that
   * rounding has left outside. */
  real low[ODE_GUARDS];
  real high[ODE_GUARDS];
  ode_crossing ahead; /* that has ended the last step, and is yet to pass */
  double aim;         /* where a step is to end, near a crossing; or infinity */
  bool was_aimed;     /* the last accepted step ended there */

  /* Of the last crossing that has passed: */
  int last;
  double last_time;
  real allowance; /* by which its guard's range is wider; negative for mere rounding */
  int onward;     /* its direction, until it is known whether the solution slides there; or 0 */
  int crossings;
  unsigned char stutters[ODE_GUARDS]; /* crossings since the solve last got clear of a surface */
  bool fires[ODE_EVENTS + 1];
  bool is_tied[ODE_EVENTS + 1]; /* its guard has crossed together with another, which went first */
#if ODE_SURFACES
  ode_segment approach;     /* from before it */
  real pulls[ODE_SURFACES]; /* when each slide began */
#endif
} ode_watch;

OFG_INLINE void ode_start_watch(ode_watch *watch, ode_segment *segment) {
  ODE_FOR(k, ODE_GUARDS) watch->values[k] = segment->modes[k] = OFG_NAN;
#if ODE_SURFACES
  ODE_FOR(k, ODE_MODES) segment->across[k] = OFG_NAN;
  ODE_FOR(s, ODE_SURFACES) segment->slides[s] = 0;
#endif
  watch->ahead.guard = watch->last = ODE_NO_GUARD;
  watch->aim = OFG_INFINITY;
  watch->last_time = -OFG_INFINITY;
}

OFG_INLINE bool ode_is_outside(const ode_watch *watch, const ode_segment *segment, int k,
                               real value) {
  return value < watch->low[k] || value > watch->high[k] ||
         (value == value) != (segment->modes[k] == segment->modes[k]);
}

OFG_INLINE void ode_state_of(ode_vector z, int slot, ode_real *y) {
  ODE_EACH(i, ODE_STATES) y[i] = z[i][slot];
}

ODE_SELDOM void ode_read_guards(const ode_system *system, int slot, double elapsed,
                                const ode_real *y, real *values) {
  ODE_GATHER_MODEL(system, slot);
  const real t = ode_model_time(system, slot, elapsed);
  ODE_EACH(k, ODE_READINGS) values[k] = OFG_NAN;
  ode_guards(&t, y, ODE_MODEL(system, slot), values);
}

/* The derivatives of the conditions' and the events' guards along a change of the time, the state
 * and element `varied` of p, which may be -1. */
ODE_SELDOM void ode_differentiate_guards(const ode_system *system, int slot, double elapsed,
                                         const ode_real *y, real dt, const real *dy, int varied,
                                         real *rates) {
  ODE_GATHER_MODEL(system, slot);
  const real t = ode_model_time(system, slot, elapsed);
  const real place = varied;
  ODE_EACH(k, ODE_GUARDS) rates[k] = 0;
  ode_guards_along(&t, y, ODE_MODEL(system, slot), &dt, dy, &place, rates);
}

/* Ranges of the time, of each state, and of each state's rate. */
typedef struct ode_box {
  real low[1 + 2 * ODE_STATES];
  real high[1 + 2 * ODE_STATES];
} ode_box;

enum { ODE_LOW, ODE_HIGH, ODE_RATE_LOW, ODE_RATE_HIGH, ODE_ENDS };

/* Encloses each guard and its rate over a box, in which y is a point. */
ODE_SELDOM void ode_enclose_guards(const ode_system *system, int slot, const ode_real *y,
                                   const ode_box *box, real ranges[ODE_ENDS][ODE_GUARDS]) {
  ODE_GATHER_MODEL(system, slot);
  ODE_EACH(k, ODE_GUARDS) {
    ranges[ODE_LOW][k] = ranges[ODE_HIGH][k] = OFG_NAN;
    ranges[ODE_RATE_LOW][k] = ranges[ODE_RATE_HIGH][k] = 0;
  }
  ode_guard_ranges(box->low, y, ODE_MODEL(system, slot), box->low, box->high, ranges[ODE_LOW],
                   ranges[ODE_HIGH], ranges[ODE_RATE_LOW], ranges[ODE_RATE_HIGH]);
}

/* A guard's margin is how far it moves with a thousandth of the states' relative tolerance, or with
 * the rounding of the time. Within it, a guard is on its surface, or has not changed. */
OFG_INLINE real ode_margin_share(const ode_system *system) {
  return fmax(1e-3 * system->rtol, 16.0 * ODE_EPSILON);
}

ODE_SELDOM void ode_find_margins(const ode_system *system, int slot, double elapsed,
                                 const ode_real *y, real *margins) {
  const real share = ode_margin_share(system);
  const real t = ode_model_time(system, slot, elapsed);
  const real slack =
      8 * ode_slack(system->t0[slot], elapsed) + 1e-29 * (system->last[slot] - system->first[slot]);
  ode_box box = {{t - slack}, {t + slack}};
  ODE_EACH(i, ODE_STATES) {
    box.low[1 + i] = y[i] - share * fabs(y[i]);
    box.high[1 + i] = y[i] + share * fabs(y[i]);
  }
  real ranges[ODE_ENDS][ODE_GUARDS];
  ode_enclose_guards(system, slot, y, &box, ranges);
  ODE_FOR(k, ODE_GUARDS) {
    const real margin = 0.5 * (ranges[ODE_HIGH][k] - ranges[ODE_LOW][k]);
    margins[k] = ofg_is_finite(margin) ? margin : 0;
  }
}

/* The rate of each guard at `after`, whose slope must be up to date. */
ODE_SELDOM void ode_guard_rates(const ode_system *system, ode_stepper *stepper, int slot,
                                double elapsed, real *rates) {
  ode_real y[ODE_STATES];
  real velocity[ODE_STATES];
  ode_state_of(stepper->after, slot, y);
  stepper_velocity(stepper, system, slot, elapsed, velocity);
  ode_differentiate_guards(system, slot, elapsed, y, 1, velocity, -1, rates);
}

#endif

#endif
