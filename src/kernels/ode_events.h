/* Takes a solve through the records and events at the time that it has reached.
 *
 * At one time, switches come first, then records, then doses. Events pass one at a time. If a
 * parameter moves one, the sensitivities jump by the slope before it less the slope after it, times
 * the derivative of its time. */
#ifndef OFG_KERNELS_ODE_EVENTS_H
#define OFG_KERNELS_ODE_EVENTS_H

#include "kernels/ode_doses.h"

#if ODE_SWITCHES

/* Enters the segment that starts at the cursor. */
OFG_INLINE void ode_seek_switch(ode_progress *at, ode_system *system, int slot) {
  ODE_GATHER_MODEL(system, slot);
  ode_segment *segment = &system->segment[slot];
  real first = segment->cursor[0] = at->cursor[0];
  segment->cursor[1] = at->cursor[1];
  ode_switches(p, seed, &system->data[slot], segment, at->cursor, at->next_switch.shift);
  at->next_switch.time = at->cursor[0] - system->t0[slot];
  ode_interior inside = ode_inside(first, at->cursor[0], at->final_time);
  system->first[slot] = inside.first;
  segment->cursor[0] = inside.middle;
  system->last[slot] = inside.last;
}

#endif

#if ODE_HAS_EVENTS

/* Adds the slope times `sign` times the shift to the sensitivities of differential states. */
OFG_INLINE void ode_shift(ode_stepper *stepper, int slot, const real *shift, real sign) {
  ODE_EACH(c, ODE_COLUMNS) {
    ODE_EACH(i, ODE_STATES) {
      if (ODE_IS_ALGEBRAIC(i)) continue;
      real jump = sign * shift[c] * STEPPER_END_SLOPE(stepper)[i][slot];
      stepper->after[(1 + c) * ODE_STATES + i][slot] += (ode_real)jump;
    }
  }
}

/* Returns whether the solve goes on. Each step of the loop is written once, so that a time has the
 * same bits whenever it is computed. */
OFG_INLINE bool ode_arrive(const ode_job *job, ode_progress *at, ode_system *system,
                           ode_stepper *stepper, int slot) {
  const bool is_start = at->h == 0;
  const double slack = ode_slack(system->t0[slot], at->reached);
  bool seeks_switch = is_start;
  bool seeks_dose = is_start;
  bool is_stale = is_start; /* the slope and the algebraic states are those before an event */
  bool has_passed = false;
  bool has_dosed = false;
  bool owes_jump = false;
  real owed[ODE_COLUMNS + 1];
  for (;;) {
#if ODE_SWITCHES
    if (seeks_switch) ode_seek_switch(at, system, slot);
#endif
#if ODE_HAS_DOSES
    if (seeks_dose && !ode_seek_dose(job, at, system, slot)) return false;
#endif
    seeks_switch = seeks_dose = false;

    bool is_switch = ODE_SWITCHES && at->next_switch.time <= at->reached + slack;
    bool is_dose = ODE_HAS_DOSES &&
                   at->dosing.next.time <= at->reached + (at->dosing.is_before_records ? slack : 0);
    bool is_at_end = at->due >= at->reached - slack;
    bool is_record = at->due <= at->reached + slack &&
                     !(is_at_end && (is_switch || (is_dose && at->dosing.is_before_records)));
    bool is_event = !is_record && (is_switch || is_dose);
    real shift[ODE_COLUMNS + 1];
    bool moves = false;
    ODE_EACH(c, ODE_EVENTS_MOVE * ODE_COLUMNS) {
      shift[c] = is_switch ? at->next_switch.shift[c] : at->dosing.next.shift[c];
      moves |= is_event && shift[c] != 0;
    }

    if (is_stale && (owes_jump || moves || (is_record ? ODE_ALGEBRAIC != 0 : !is_event))) {
      ode_outcome outcome =
          stepper_restart(stepper, system, slot, at->reached, &at->report.restarts);
      /* Past the last record the model need not make sense, as when a table ends there. */
      bool is_past_end = is_record && !owes_jump && !is_start && at->reached + slack >= at->span &&
                         !has_dosed && (outcome == ODE_RHS_CHECK || outcome == ODE_RHS_NOT_FINITE);
      if (outcome != ODE_DONE && !is_past_end)
        return ode_stop(at, outcome, system->t0[slot] + at->reached);
      is_stale = owes_jump;
      if (owes_jump) ode_shift(stepper, slot, owed, -1);
      owes_jump = false;
    } else if (is_record) {
      if (!ode_pass_record(job, at, system, stepper, slot, is_at_end)) return false;
    } else if (is_event) {
      if (moves) ode_shift(stepper, slot, shift, 1);
      ODE_EACH(c, ODE_EVENTS_MOVE * ODE_COLUMNS) owed[c] = shift[c];
      owes_jump = moves;
#if ODE_HAS_DOSES
      if (!is_switch && at->dosing.cmt == ODE_RESET) ode_clear_carry(&stepper->carry, slot);
      if (!is_switch) ode_give_dose(at, system, slot, stepper->after);
#endif
      seeks_switch = is_switch;
      seeks_dose = !is_switch;
      has_dosed |= !is_switch;
      is_stale = has_passed = true;
    } else {
      break;
    }
  }

  at->stop = at->span;
  if (ODE_SWITCHES) at->stop = fmin(at->stop, at->next_switch.time);
  if (ODE_HAS_DOSES) at->stop = fmin(at->stop, at->dosing.next.time);
  if (is_start || (ODE_GATES_CURVE && has_passed)) {
    at->h = ode_first_step(system, slot, stepper->after, STEPPER_END_SLOPE(stepper), at->span);
    if (ODE_GATES_CURVE) at->h = fmin(at->h, ode_step_into_curve(at->stop - at->reached, at->span));
  } else if (has_passed) {
    /* An event starts a transient, for which the last event's is the best guide. */
    at->h = fmin(at->h, at->h_after_event);
    at->follows_event = true;
  }
  return true;
}

#else

OFG_INLINE bool ode_arrive(const ode_job *job, ode_progress *at, ode_system *system,
                           ode_stepper *stepper, int slot) {
  while (at->due <= at->reached)
    if (!ode_pass_record(job, at, system, stepper, slot, ODE_SINGLE && at->due == at->reached))
      return false;
  return true;
}

#endif

#endif
