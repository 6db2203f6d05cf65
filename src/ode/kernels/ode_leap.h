/* Takes a linear system to its next stop, or over many repeats of its doses. */
#ifndef OFG_ODE_KERNELS_ODE_LEAP_H
#define OFG_ODE_KERNELS_ODE_LEAP_H

#include "ode/kernels/ode_solve.h"

/* Doses have a few intervals that come again, and each record splits one in two. */
#define ODE_KEPT (!ODE_HAS_DOSES ? 1 : ODE_IS_SMALL ? 4 : 2)

/* The longest time of one series that is not squared, times the rate. Its terms may outweigh their
 * sum by the exponential of twice this. */
#define ODE_FARTHEST_REACH 2.5

/* What a solve knows of A. */
typedef struct ode_propagators {
  ode_generator generator;
  ode_propagator kept[ODE_KEPT];
  ode_propagator spare[1 + ODE_SKIPS_REPEATS];
  double lengths[ODE_KEPT];
  int uses[ODE_KEPT];      /* the step of each one's last */
  double flowed[ODE_KEPT]; /* the last times that were passed with no propagator */
#if ODE_SKIPS_REPEATS
  ode_dual aside[ODE_STATES];
#endif
} ode_propagators;

/* The part of that which every leap reads. */
typedef struct ode_memory {
  bool has_generator;
  real rate;
  int last;      /* the propagator that was used last */
  double length; /* and its time, or NaN */
} ode_memory;

/* Reads A, and forgets the propagators if that has changed. */
OFG_INLINE void ode_read_generator(const ode_system *system, ode_memory *memory,
                                   ode_propagators *all) {
  ODE_GATHER_MODEL(system, 0);
  real links[ODE_LINKS + 1][1 + ODE_COLUMNS];
  ode_links(ODE_MODEL(system, 0), links[0]);
  bool is_same = memory->has_generator;
  ODE_ALL(k, ODE_LINKS) {
    const ode_dual link = ode_dual_of(links[k], 1);
    is_same = is_same && ode_are_equal(&link, &all->generator.links[k]);
    all->generator.links[k] = link;
  }
  if (is_same) return;
  ODE_ALL(k, ODE_KEPT) {
    all->lengths[k] = all->flowed[k] = OFG_NAN;
    all->uses[k] = -1;
  }
  memory->has_generator = true;
  memory->length = OFG_NAN;
  memory->rate = all->generator.rate = ode_bound_rate(&all->generator);
}

/* For a solve that has begun. */
OFG_INLINE void ode_start_memory(const ode_system *system, ode_memory *memory,
                                 ode_propagators *all) {
  memory->has_generator = false;
  if (!ODE_MATRIX_VARIES) ode_read_generator(system, memory, all);
}

/* Finds or makes the propagator of a time within `slack` of h. Gives -1 if h is new, and so short
 * that the series alone is cheaper. */
OFG_OUTLINE int ode_find_propagator(ode_propagators *all, double h, double slack, int step,
                                    bool is_needed) {
  int found = -1, oldest = 0;
  ODE_ALL(k, ODE_KEPT) {
    if (fabs(all->lengths[k] - h) <= slack) found = k;
    if (all->uses[k] < all->uses[oldest]) oldest = k;
    is_needed |= fabs(all->flowed[k] - h) <= slack;
  }
  if (found < 0 && !is_needed && all->generator.rate * h <= ODE_FARTHEST_REACH * ODE_EXTENDED) {
    ODE_ALL(k, ODE_KEPT) all->flowed[k] = k + 1 < ODE_KEPT ? all->flowed[k + 1] : h;
    return -1;
  }
  if (found < 0) {
    ode_exponentiate(&all->generator, h, &all->kept[found = oldest], all->spare);
    all->lengths[found] = h;
  }
  all->uses[found] = step;
  return found;
}

/* Times that differ only by the clock's rounding share a propagator. */
OFG_INLINE void ode_propagate(ode_memory *memory, ode_propagators *all, ode_dual *x, double h,
                              double slack, int step) {
  slack = fmin(slack, 0x1p-30 * h);
  if (!(fabs(h - memory->length) <= slack)) {
    const int found = ode_find_propagator(all, h, slack, step, false);
    if (found < 0) {
      ode_flow(&all->generator, x, h, 1 + (int)(memory->rate * h * (1 / ODE_FARTHEST_REACH)));
      return;
    }
    memory->last = found;
    memory->length = all->lengths[found];
  }
  ode_apply(&all->kept[ODE_KEPT > 1 ? memory->last : 0], x, ODE_EXTENDED, x);
}

#if ODE_SKIPS_REPEATS

/* While all doses in the queue repeat at one interval and nothing else happens, each interval maps
 * y to  P y + b.  The solve finds b by running one interval from 0, and takes the rest by squaring.
 */

enum { ODE_MOST_SKIPPED_ITEMS = 8, ODE_FEWEST_SKIPPED = 3 };

/* How many whole intervals the queue will repeat itself for, within `room`; or 0. */
OFG_OUTLINE int ode_count_periods(const ode_dose *doses, ode_queue queue, double now, double room,
                                  double period, double slack) {
  double periods = floor(room / period), latest = now;
  ODE_LOOP(k, queue.count) {
    const ode_pending item = queue.items[k];
    const ode_dose *dose = &doses[item.edge / 2];
    bool is_starting = false; /* its row's doses have begun to start, and go on doing so */
    ODE_LOOP(j, queue.count)
    is_starting |= queue.items[j].edge == item.edge / 2 * 2 && queue.items[j].repeat > 0;
    if (dose->ii != period || !is_starting || item.key < now + 4 * slack) return 0;
    latest = fmax(latest, item.key);
    periods = fmin(periods, dose->repeats - item.repeat);
  }
  return fabs(latest - (now + period)) <= slack && periods >= ODE_FEWEST_SKIPPED ? (int)periods : 0;
}

OFG_INLINE void ode_begin_skip(const ode_job *job, ode_progress *at, const ode_system *system,
                               ode_propagators *all, ode_dual *y) {
  const ode_dosing *dosing = &at->dosing;
  if (!dosing->has_successor || dosing->queue.count == 0 ||
      dosing->queue.count > ODE_MOST_SKIPPED_ITEMS)
    return;
  const double t0 = system->t0[0], period = job->doses[dosing->successor.edge / 2].ii;
  double limit = fmin(at->due, ode_switch_time(at));
  if (limit - at->pace.reached < ODE_FEWEST_SKIPPED * period || dosing->is_held) return;
  if (dosing->unread < dosing->end) limit = fmin(limit, job->doses[dosing->unread].time - t0);
  const double slack = 8 * ode_slack(t0, limit);
  const ode_skip skip = {ode_count_periods(job->doses, dosing->queue, at->pace.reached,
                                           limit - 4 * slack - at->pace.reached, period, slack),
                         dosing->queue.count, period};
  at->skip = skip;
  if (!skip.periods) return;
  ODE_ALL(i, ODE_STATES) {
    all->aside[i] = y[i];
    y[i] = ode_constant(0);
  }
}

/* Takes the state that was put aside through so many intervals, each of which adds b. */
OFG_OUTLINE void ode_repeat(ode_propagators *all, int found, ode_dual *b, int periods) {
  const ode_propagator *power = &all->kept[found];
  real gaps[ODE_STATES];
  ODE_ALL(i, ODE_STATES) gaps[i] = ODE_VALUE(power->at[i][i]) - 1;
  for (int turn = 0;; turn++) {
    ODE_LOOP(is_input, 2) {
      if (is_input ? periods == 1 : periods % 2 == 0) continue;
      ode_dual *y = is_input ? b : all->aside, moved[ODE_STATES];
      ode_apply(power, y, ODE_STATES, moved);
      ODE_ALL(i, ODE_STATES) ode_add_share(&moved[i], 1, &b[i]);
      ODE_ALL(i, ODE_STATES) y[i] = moved[i];
    }
    if ((periods /= 2) == 0) return;
    ode_square(power, 0, ODE_STATES, gaps, &all->spare[turn % 2]);
    power = &all->spare[turn % 2];
  }
}

OFG_INLINE void ode_end_skip(ode_progress *at, const ode_system *system, ode_memory *memory,
                             ode_propagators *all, ode_dual *y) {
  const double period = at->skip.period;
  const double slack = fmin(4 * ode_slack(system->t0[0], at->pace.reached), 0x1p-30 * period);
  const int rest = at->skip.periods - 1;
  ode_dual b[ODE_STATES];
  ODE_ALL(i, ODE_STATES) b[i] = y[i];
  ode_repeat(all, ode_find_propagator(all, period, slack, at->report.accepted_steps, true), b,
             at->skip.periods);
  memory->length = OFG_NAN;
  ODE_ALL(i, ODE_STATES) y[i] = all->aside[i];
  ODE_LOOP(k, at->dosing.queue.count) {
    at->dosing.queue.items[k].repeat += rest;
    at->dosing.queue.items[k].key += rest * period;
  }
  at->pace.reached += rest * period;
  at->skip.periods = 0;
  at->skip.has_moved = true;
}

#endif

/* Returns whether the solve goes on. Only the stops between records count against max_steps. */
OFG_INLINE bool ode_leap(const ode_job *job, ode_progress *at, ode_system *system,
                         ode_stepper *stepper, ode_memory *memory, ode_propagators *all) {
  const double t0 = system->t0[0], stop = fmin(at->stop, at->due);
  at->events += stop < at->due;
  if (at->events > job->max_steps || ODE_IS_INTERRUPTED(at->report.accepted_steps))
    return ode_stop(at, ODE_TOO_MANY_STEPS, t0 + at->pace.reached);
  ode_dual x[ODE_EXTENDED];
  stepper_get(stepper, x);
#if ODE_SKIPS_REPEATS
  if (at->skip.periods && at->skip.events == 0) {
    ode_end_skip(at, system, memory, all, x);
    stepper_set(stepper, x);
    return true;
  }
  if (!at->skip.periods) ode_begin_skip(job, at, system, all, x);
#endif
  ODE_GATHER_MODEL(system, 0);
  const bool is_in_period = ODE_IS_IN_PERIOD(&at->dosing);
  const real t = is_in_period ? system->first[0] : t0 + at->pace.reached;
  real inputs[ODE_INPUTS + ODE_RAMPS + 1][1 + ODE_COLUMNS];
  system->check[0] = ode_inputs(&t, (const ode_real *)stepper->after, ODE_MODEL(system, 0),
                                inputs[0], &system->culprit[0]);
  if (system->check[0]) return ode_stop(at, ODE_RHS_CHECK, t0 + at->pace.reached);
  if (ODE_MATRIX_VARIES) ode_read_generator(system, memory, all);
  bool is_finite = memory->rate == memory->rate;
  ODE_ALL(k, ODE_INPUTS + ODE_RAMPS) {
    x[ODE_STATES + k] =
        k >= ODE_INPUTS && is_in_period ? ode_constant(0) : ode_dual_of(inputs[k], 1);
    is_finite &= ofg_is_finite(inputs[k][0]);
  }
  if (!is_finite)
    return ode_stop(at, ODE_ALGEBRAIC ? ODE_ALGEBRAIC_SINGULAR : ODE_RHS_NOT_FINITE,
                    t0 + at->pace.reached);
  ode_propagate(memory, all, x, stop - at->pace.reached, 4 * ode_slack(t0, stop),
                at->report.accepted_steps++);
  stepper_set(stepper, x);
  at->pace.reached = stop;
  return true;
}

#endif
