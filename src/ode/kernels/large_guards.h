/* The operations by which one thread watches a large system's guards. */
#ifndef OFG_ODE_KERNELS_LARGE_GUARDS_H
#define OFG_ODE_KERNELS_LARGE_GUARDS_H

#include "ode/kernels/large_roots.h"

#if ODE_EVENTS

/* A guard is back on its true level once it is so many times as far from 0. */
#define LARGE_LEVEL_BAND 4

/* What a change has set off comes straight after it, and then the next crossing. */
OFG_INLINE void large_list_first_event(const large_job *job) {
  int first = 0;
  bool is_set_off = false;
  LARGE_ROLLED for (int k = 0; k < ODE_EVENTS && !is_set_off; k++) {
    const large_watch *watch = &job->watches[k];
    is_set_off = watch->fires && watch->is_set_off;
    if (is_set_off || (watch->fires && !first)) first = k + 1;
  }
  job->totals[LARGE_FIRST_EVENT] = first;
  job->totals[LARGE_HAS_CROSSED] = first && !is_set_off;
}

OFG_INLINE void large_trip(large_watch *watch, double level, bool is_set_off) {
  watch->level = level;
  watch->is_armed = false;
  watch->fires = true;
  watch->is_set_off = is_set_off;
}

/* Takes in the first samples, at the start if `pass` is 1, and else after a change. */
OFG_INLINE void large_check_guards(const large_job *job, const large_op *op) {
  LARGE_ROLLED for (int k = 0; k < ODE_EVENTS; k++) {
    large_watch *watch = &job->watches[k];
    const double guard = large_guard_row(job, 0)[k];
    const large_watch fresh = {0, 0, 0, !(guard > 0)};
    if (op->pass) *watch = fresh;
    watch->fires &= k + 1 != op->event;
    watch->level = fabs(guard) <= LARGE_LEVEL_BAND * fabs(watch->level) ? guard : 0;
    watch->is_armed |= guard < watch->level;
    if (watch->is_armed && guard > watch->level) large_trip(watch, 0, true);
  }
  large_list_first_event(job);
}

/* Passes a step, after which the guards that rise up to `place` fire. */
OFG_INLINE void large_pass_step(const large_job *job, double place) {
  LARGE_ROLLED for (int k = 0; k < ODE_EVENTS; k++) {
    large_watch *watch = &job->watches[k];
    const double guard = large_guard_row(job, 0)[k] = large_guard_row(job, LARGE_DEGREE)[k];
    watch->peak = fmax(watch->peak, fabs(guard));
    watch->has_crossed = watch->rise <= place || (watch->is_armed && guard > watch->level);
    if (fabs(guard) > LARGE_LEVEL_BAND * fabs(watch->level)) watch->level = 0;
    watch->is_armed |= guard < watch->level;
    if (watch->has_crossed) large_trip(watch, guard, false);
  }
}

/* Drops a step, at whose start the guards that rise up to `place` fire. Returns the number of one
 * that has crossed at this time before, or 0. */
OFG_INLINE int large_drop_step(const large_job *job, double place) {
  int repeater = 0;
  LARGE_ROLLED for (int k = 0; k < ODE_EVENTS; k++) {
    large_watch *watch = &job->watches[k];
    if (watch->rise > place) continue;
    if (watch->has_crossed) repeater = k + 1;
    watch->has_crossed = true;
    large_trip(watch, large_guard_row(job, 0)[k], false);
  }
  return repeater;
}

/* Past so many tries of one step, it stands. */
enum { LARGE_MOST_SCANS = 64 };

/* For the try number `pass` of a step. Fractions within numbers[0] count as one, and a rise is
 * looked for up to numbers[1]. With numbers[2], the step may be halved for a doubtful guard. */
OFG_INLINE void large_scan_guards(const large_job *job, const large_op *op) {
  const double window = op->numbers[0];
  const double noise = fmax(0.1 * job->common.rtol, 1e3 * ODE_EPSILON);
  double first = OFG_INFINITY, part = 1, zero = 0;
  bool is_doubtful = false;
  LARGE_ROLLED for (int k = 0; k < ODE_EVENTS; k++) {
    large_watch *watch = &job->watches[k];
    double samples[LARGE_SAMPLES];
    for (int j = 0; j < LARGE_SAMPLES; j++) {
      samples[j] = large_guard_row(job, j)[k] - watch->level;
      zero += 0 * samples[j];
    }
    const large_rise rise =
        large_find_rise(samples, watch->is_armed, op->numbers[1], noise * watch->peak);
    first = fmin(first, watch->rise = rise.place);
    is_doubtful |= rise.is_doubtful;
  }
  if (op->pass < LARGE_MOST_SCANS && is_doubtful && op->numbers[2] != 0)
    part = LARGE_DOUBTFUL_PART;
  else if (first < OFG_INFINITY && fabs(1 - first) > window)
    part = first <= window ? 0 : op->pass < LARGE_MOST_SCANS ? first : 1;
  job->totals[LARGE_PART] = part += zero;
  job->totals[LARGE_REPEATER] = part == 0 ? large_drop_step(job, window) : 0;
  if (part == 1) large_pass_step(job, 1 + window);
  large_list_first_event(job);
}

/* Sets the shifts of an event's crossing, and returns its guard's rate. A mere touch has none. */
OFG_INLINE double large_time_crossing(const large_job *job, const large_op *op, double *shifts) {
  const double rate = large_guard_row(job, LARGE_GUARD_RATES + 1)[op->event - 1];
  LARGE_ROLLED for (int column = 1; column < LARGE_WIDTH; column++) {
    const double tangent = large_guard_row(job, LARGE_GUARD_TANGENTS + column)[op->event - 1];
    shifts[column] = rate > 0 ? -tangent / rate : 0;
  }
  return rate;
}

#endif

#endif
