/* Takes a solve through the records and events at the time that it has reached, in the order of
 * ode/kernels/ode_agenda.h. Each unit is called from one place, so that a time has the same bits
 * whenever it is computed, and so that a GPU's code stays small. */
#ifndef OFG_ODE_KERNELS_ODE_ARRIVAL_H
#define OFG_ODE_KERNELS_ODE_ARRIVAL_H

#include "ode/kernels/ode_agenda.h"
#include "ode/kernels/ode_modes.h"
#include "ode/kernels/ode_occasion.h"
#include "ode/kernels/ode_stretches.h"

#if ODE_SWITCHES

/* Enters the segment that starts at the cursor. */
OFG_INLINE void ode_seek_switch(ode_progress *at, ode_system *system, int slot) {
  ODE_GATHER_MODEL(system, slot);
  ode_segment *segment = &system->segment[slot];
  real first = segment->cursor[0] = at->cursor[0];
  segment->cursor[1] = at->cursor[1];
  ode_switches(p, seed, &system->data[slot], segment, at->cursor, at->next_switch.shift);
  at->next_switch.time = at->cursor[0] - system->t0[slot];
  if (ODE_IS_IN_PERIOD(&at->dosing)) return;
  ode_interior inside = ode_inside(first, at->cursor[0], at->final_time);
  system->first[slot] = inside.first;
  segment->cursor[0] = inside.middle;
  system->last[slot] = inside.last;
}

#endif

#if ODE_HAS_EVENTS

/* Modes and branches must follow each change, so their restart does not wait. */
#define ODE_RESTARTS_AT_ONCE (ODE_GUARDS || ODE_HAS_BRANCHES)

typedef struct ode_arrival {
  ode_action last_change; /* ODE_TAKE_STEP while there is none */
  bool seeks_switch;
  bool seeks_dose;
  bool is_unresolved; /* the modes are those before the last change */
  bool has_dosed;
  int fired;
  ode_debts debts;
  real shift[ODE_COLUMNS + 1]; /* the derivatives of the last change's time */
} ode_arrival;

/* No switch passes in the search for a steady state. */
OFG_INLINE double ode_switch_time(const ode_progress *at) {
  return ODE_SWITCHES && !ODE_IS_IN_PERIOD(&at->dosing) ? at->next_switch.time : OFG_INFINITY;
}

OFG_INLINE ode_agenda ode_read_agenda(const ode_progress *at, const ode_system *system, int slot) {
  ode_agenda next = {at->pace.reached,
                     ode_slack(system->t0[slot], at->pace.reached),
                     at->due,
                     ode_switch_time(at),
                     ODE_HAS_DOSES ? at->dosing.next.time : OFG_INFINITY,
                     ODE_HAS_DOSES && at->end - at->record <= at->dosing.records_after};
#if ODE_GUARDS
  next.has_crossing = at->watch.ahead.guard != ODE_NO_GUARD;
  next.has_event = ode_next_event(&at->watch) >= 0;
#endif
#if ODE_SPLITS_BOLUSES
  next.has_event &= at->dosing.piece == 0; /* it follows the whole bolus */
#endif
  return next;
}

/* The derivative in one column of a switch's or a dose's time. */
OFG_INLINE real ode_planned_shift(const ode_progress *at, ode_action action, int c) {
  return !ODE_EVENTS_MOVE            ? 0
         : action == ODE_PASS_SWITCH ? at->next_switch.shift[c]
         : action == ODE_GIVE_DOSE   ? at->dosing.next.shift[c]
                                     : 0;
}

/* Whether an action needs the slope before it. A restart can move an algebraic state, so there the
 * parts of a member must answer alike. */
OFG_INLINE bool ode_moves(const ode_progress *at, ode_action action) {
  bool moves = action >= ODE_PASS_CROSSING;
  if (ODE_PARTS > 1 && ODE_ALGEBRAIC)
    return moves || (action == ODE_PASS_SWITCH && at->cursor[1] != 0) ||
           (action == ODE_GIVE_DOSE && ODE_HAS_DOSE_MODEL);
  ODE_EACH(c, ODE_EVENTS_MOVE * ODE_COLUMNS) moves |= ode_planned_shift(at, action, c) != 0;
  return moves;
}

/* Adds the slope times `sign` times the shift to the sensitivities of differential states. */
OFG_INLINE void ode_shift(ode_progress *at, ode_stepper *stepper, int slot, const real *shift,
                          real sign) {
  ODE_TAPE(ODE_GATHER(real, slope, STEPPER_END_SLOPE(stepper), ODE_STATES, slot));
  ODE_TAPE(ode_tape_vector(&at->results.tape, ODE_TAPED_SHIFT, sign, slope));
  ODE_EACH(c, ODE_COLUMNS) {
    ODE_EACH(i, ODE_STATES) {
      if (ODE_IS_ALGEBRAIC(i)) continue;
      real jump = sign * shift[c] * STEPPER_END_SLOPE(stepper)[i][slot];
      stepper->after[(1 + c) * ODE_STATES + i][slot] += (ode_real)jump;
    }
  }
}

OFG_INLINE ode_outcome ode_pay_debts(ode_progress *at, ode_arrival *here, ode_system *system,
                                     ode_stepper *stepper, int slot) {
#if ODE_GUARDS
  const ode_outcome outcome = here->is_unresolved ? ode_resolve(at, system, stepper, slot)
                                                  : ode_restart_apart(at, system, stepper, slot);
#else
  const ode_outcome outcome = ode_restart(at, system, stepper, slot);
#endif
  if (here->debts.owes_jump) ode_shift(at, stepper, slot, here->shift, -1);
  here->debts = ode_after_restart(here->debts);
  here->is_unresolved = false;
  return outcome;
}

OFG_INLINE void ode_note_change(ode_arrival *here, ode_action action, bool moves) {
  const ode_debts debts = {true, (ODE_COLUMNS || ODE_REVERSES) && moves};
  here->debts = debts;
  here->is_unresolved = true;
  here->seeks_switch = action == ODE_PASS_SWITCH;
  here->seeks_dose = action == ODE_GIVE_DOSE;
  here->has_dosed |= action == ODE_GIVE_DOSE;
  here->last_change = action;
}

/* A switch passes when the next is sought. An event keeps the shift of the change that set it off.
 */
OFG_INLINE ode_outcome ode_make_change(const ode_job *job, ode_progress *at, ode_arrival *here,
                                       ode_system *system, ode_stepper *stepper, int slot,
                                       ode_action action, bool moves) {
  ode_outcome outcome = ODE_DONE;
  ode_note_origin(at, system, stepper, slot);
  ode_note_change(here, action, moves);
#if ODE_IS_EXACT
  if (action == ODE_GIVE_DOSE) stepper_expose(stepper);
#endif
#if ODE_EVENTS
  if (action == ODE_FIRE_EVENT)
    return ode_fire_event(at, system, stepper, slot, here->shift, here->fired++);
#endif
  ODE_EACH(c, ODE_COLUMNS) here->shift[c] = ode_planned_shift(at, action, c);
  ODE_TAPE(ode_tape_vector(&at->results.tape, ODE_TAPED_TIMING, 0, 0));
#if ODE_GUARDS
  if (action == ODE_PASS_CROSSING)
    outcome = ode_pass_crossing(at, system, stepper, slot, here->shift);
#endif
  if (moves) ode_shift(at, stepper, slot, here->shift, 1);
#if ODE_HAS_DOSES
  if (action == ODE_GIVE_DOSE && at->dosing.cmt <= ODE_RESET)
    ode_clear_carry(&stepper->carry, slot);
  const bool is_steady = ODE_HAS_STEADY_STATES && at->dosing.cmt <= ODE_STEADY_STATE;
  if (action == ODE_GIVE_DOSE && (at->dosing.cmt == ODE_RESET || is_steady)) {
    ode_forget_origin(at);
    ode_allow_washout(system, slot, false);
#if ODE_GUARDS
    ode_start_watch(&at->watch, &system->segment[slot]);
#endif
  }
#if ODE_HAS_STEADY_STATES
  if (action == ODE_GIVE_DOSE && is_steady) {
    here->seeks_switch = true;
    return ode_pass_steady_state(job, at, system, slot, stepper->after);
  }
#endif
  if (action == ODE_GIVE_DOSE) ode_give_dose(at, system, slot, stepper->after);
#if ODE_HAS_STEADY_STATES
  if (action == ODE_GIVE_DOSE && at->dosing.is_in_period) ode_note_peaks(at, slot, stepper->after);
#endif
#endif
  return outcome;
}

/* Steps end at records where there are accumulators, so `after` is the record's state. */
OFG_INLINE void ode_empty_accumulators(ode_progress *at, ode_arrival *here,
                                       const ode_system *system, ode_stepper *stepper, int slot) {
  ode_note_origin(at, system, stepper, slot);
  ode_note_change(here, ODE_TAKE_RECORD, false);
#if ODE_IS_EXACT
  stepper_expose(stepper);
#endif
  ODE_EACH(c, ODE_COLUMNS) here->shift[c] = 0;
  ODE_TAPE(ode_tape_vector(&at->results.tape, ODE_TAPED_TIMING, 0, 0));
  ODE_EACH(k, ODE_ACCUMULATORS) {
    ODE_TAPE(ode_tape_emptying(&at->results.tape, ode_accumulator(k)));
    ODE_EACH(c, 1 + ODE_COLUMNS) {
      const int i = c * ODE_STATES + ode_accumulator(k);
      stepper->after[i][slot] = 0;
      if (ODE_SINGLE) stepper->carry.after[i][slot] = 0;
    }
  }
}

/* Sets the next stop, and the step to try toward it. */
OFG_INLINE void ode_depart(ode_progress *at, const ode_arrival *here, ode_system *system,
                           ode_stepper *stepper, int slot) {
  at->stop = at->span;
  if (ODE_SWITCHES) at->stop = fmin(at->stop, ode_switch_time(at));
  if (ODE_HAS_DOSES) at->stop = fmin(at->stop, at->dosing.next.time);
  if (ODE_IS_EXACT) {
    at->pace.h = OFG_INFINITY;
    return;
  }
  ode_allow_washout(system, slot,
                    !ODE_IS_IN_PERIOD(&at->dosing) &&
                        at->stop < at->due - ode_slack(system->t0[slot], at->due));
  if (at->pace.h == 0) {
    at->pace.h = ode_first_step(system, slot, stepper->after, STEPPER_END_SLOPE(stepper),
                                at->span - at->pace.reached);
  } else if (here->last_change != ODE_TAKE_STEP) {
    ode_pace_after_event(&at->pace);
    at->events += here->last_change != ODE_TAKE_RECORD;
  }
}

/* Returns whether the occasion goes on. */
OFG_INLINE bool ode_pass_changes(const ode_job *job, ode_progress *at, ode_system *system,
                                 ode_stepper *stepper, int slot) {
  const bool is_start = at->pace.h == 0;
  ode_arrival here = {ODE_TAKE_STEP, is_start, is_start, is_start};
#if ODE_SKIPS_REPEATS
  here.seeks_dose |= at->skip.has_moved;
  at->skip.has_moved = false;
#endif
  here.debts.is_stale = ODE_IS_EXACT || is_start || ode_read_agenda(at, system, slot).has_crossing;
  for (;;) {
#if ODE_SWITCHES
    if (here.seeks_switch) ode_seek_switch(at, system, slot);
#endif
#if ODE_PICKS
    if (here.seeks_switch && !ode_follow_picks(job, at, system, stepper, slot)) return false;
#endif
#if ODE_HAS_DOSES
    if (here.seeks_dose && !ode_seek_dose(job, at, system, slot)) return false;
#endif
    here.seeks_switch = here.seeks_dose = false;
    const ode_agenda next = ode_read_agenda(at, system, slot);
    const ode_action action = ode_next_action(&next);
    const bool moves = ode_moves(at, action);
    ode_outcome outcome = ODE_DONE;
    const bool needs_no_slope = ODE_IS_EXACT && action == ODE_TAKE_STEP && !here.debts.owes_jump;
    if ((ODE_RESTARTS_AT_ONCE && here.is_unresolved) ||
        (!needs_no_slope && ode_must_restart(here.debts, action, moves,
                                             ODE_ALGEBRAIC && ode_record_is_at_end(&next)))) {
      const ode_debts debts = here.debts;
      outcome = ode_pay_debts(at, &here, system, stepper, slot);
      /* The model need not make sense at a start that a dose or a reset is about to change. */
      const bool is_early = ODE_RESTARTS_AT_ONCE && !ODE_ALGEBRAIC && !debts.owes_jump && !moves &&
                            action != ODE_TAKE_STEP &&
                            (outcome == ODE_RHS_CHECK || outcome == ODE_RHS_NOT_FINITE);
      if (is_early) here.debts.is_stale = true;
      if (is_early || (action == ODE_TAKE_RECORD && !is_start && !here.has_dosed &&
                       ode_is_excused(outcome, &next, debts, at->span)))
        outcome = ODE_DONE;
    } else if (action == ODE_TAKE_RECORD) {
      if (!ode_pass_record(job, at, system, stepper, slot, ode_record_is_at_end(&next)))
        return false;
      if (ODE_ACCUMULATORS) ode_empty_accumulators(at, &here, system, stepper, slot);
    } else if (action != ODE_TAKE_STEP) {
      outcome = ode_make_change(job, at, &here, system, stepper, slot, action, moves);
    } else {
      break;
    }
    if (outcome != ODE_DONE) return ode_stop(at, outcome, system->t0[slot] + next.reached);
  }
  ode_depart(at, &here, system, stepper, slot);
  return true;
}

#define ODE_IS_PLAIN                                                                               \
  (ODE_IS_EXACT && !(ODE_HAS_DOSES || ODE_HAS_OCCASIONS || ODE_GUARDS || ODE_EVENTS_MOVE ||        \
                     ODE_ALGEBRAIC || ODE_ACCUMULATORS))

/* The same, where nothing owes a restart, and the agenda has only switches and then records. */
OFG_INLINE bool ode_pass_plain_changes(const ode_job *job, ode_progress *at, ode_system *system,
                                       ode_stepper *stepper, int slot) {
  const double now = at->pace.reached + ode_slack(system->t0[slot], at->pace.reached);
#if ODE_SWITCHES
  for (bool seeks = at->pace.h == 0 || at->next_switch.time <= now; seeks;
       seeks = at->next_switch.time <= now) {
    ode_seek_switch(at, system, slot);
#if ODE_PICKS
    if (!ode_follow_picks(job, at, system, stepper, slot)) return false;
#endif
  }
#endif
  while (at->due <= now)
    if (!ode_pass_record(job, at, system, stepper, slot, true)) return false;
  const ode_arrival here = {ODE_TAKE_STEP};
  ode_depart(at, &here, system, stepper, slot);
  return true;
}

/* Returns whether the solve goes on. */
OFG_INLINE bool ode_arrive(const ode_job *job, ode_progress *at, ode_system *system,
                           ode_stepper *stepper, int slot) {
  ODE_TAPE(if (ode_skips_arrival(&at->results.tape)) return true);
  if (ODE_IS_PLAIN) return ode_pass_plain_changes(job, at, system, stepper, slot);
  while (!ode_pass_changes(job, at, system, stepper, slot))
    if (!ode_next_occasion(at, system, stepper, slot)) return false;
  return true;
}

#else

OFG_INLINE bool ode_arrive(const ode_job *job, ode_progress *at, ode_system *system,
                           ode_stepper *stepper, int slot) {
  while (at->due <= at->pace.reached)
    if (!ode_pass_record(job, at, system, stepper, slot, ODE_SINGLE && at->due == at->pace.reached))
      return false;
  return true;
}

#endif

#endif
