/* The changes that a large system passes between its steps: switches, doses, events, and the
 * emptying of accumulators. It needs what ode/kernels/large_step.h does. */
#ifndef OFG_ODE_KERNELS_LARGE_CHANGES_H
#define OFG_ODE_KERNELS_LARGE_CHANGES_H

#include "ode/kernels/large_step.h"

OFG_INLINE double large_final_time(const large_solver *s) {
  return s->job->times[s->job->records - 1];
}

OFG_INLINE int large_present(const large_solver *s) { return LARGE_STATE + s->at.flip; }

/* What all changes have in common */

/* Adds the slope times `sign` times the shifts of the last change's time to the sensitivities. */
OFG_INLINE void large_shift(large_solver *s, double sign) {
  large_op op = large_new(s, LARGE_JUMP, large_present(s), large_present(s));
  op.first_column = 1;
  op.other = LARGE_SLOPE + s->at.flip;
  op.numbers[0] = sign;
#if LARGE_IS_ON_HOST
  if (s->shape.is_stiff) {
    large_stiff_jump(s, &op);
    return;
  }
#endif
  large_do(s, &op, false);
}

/* A function's rate of change along the slope and the time, as the column 1 of what `op` writes.
 * The function has just run at the same point. */
OFG_INLINE void large_follow_slope(large_solver *s, int function, large_op op) {
  op.mode = LARGE_ALONG;
  op.other = LARGE_SLOPE + s->at.flip;
  op.numbers[0] = op.first_column = 1;
  op.end_column = 2;
  op.sums = LARGE_NO_SUMS;
  op.tangent_row = op.out_row = s->shape.columns + s->shape.direct;
  large_run(s, function, &op, false);
}

/* Finds the shifts of a change's time. For a crossing, the first total is its guard's rate. */
OFG_INLINE void large_time_change(large_solver *s, ode_action action, int event) {
  large_op op = large_new_guards(s, s->at.pace.reached, LARGE_GUARD_TANGENTS);
  if (s->shape.events && action == ODE_PASS_CROSSING) {
    large_run(s, LARGE_GUARD, &op, false);
    op.kept = LARGE_GUARD_RATES;
    large_follow_slope(s, LARGE_GUARD, op);
  }
  op.kind = LARGE_TIME_CHANGE;
  op.pass = action;
  op.event = event;
  large_do(s, &op, false);
}

/* A guard need not make sense between the changes of one time, so only a step reports its checks.
 */
OFG_INLINE void large_look_at_guards(large_solver *s, bool is_start, int fired) {
  large_op op = large_new_guards(s, s->at.pace.reached, 0);
  op.end_column = 1;
  op.sums = LARGE_TO_TOTALS;
  large_run(s, LARGE_GUARD, &op, false);
  op = large_new(s, LARGE_CHECK_GUARDS, LARGE_NO_VECTOR, LARGE_NO_VECTOR);
  op.pass = is_start;
  op.event = fired;
  large_do(s, &op, false);
  large_read_first_event(s);
}

/* The restart */

OFG_INLINE ode_outcome large_pay_debts(large_solver *s) {
  ode_outcome outcome = large_restart(s);
#if LARGE_IS_ON_HOST
  if (outcome == ODE_DONE && s->shape.has_branches && !large_stiff_keeps_branch(s))
    outcome = ODE_BRANCH_LOST;
#endif
  if (s->at.debts.owes_jump) large_shift(s, -1);
  s->at.debts = ode_after_restart(s->at.debts);
  return outcome;
}

/* Each kind */

OFG_INLINE void large_seek_switch(large_solver *s) {
  large_progress *at = &s->at;
  large_op op = large_new(s, LARGE_SEGMENT, LARGE_NO_VECTOR, LARGE_NO_VECTOR);
  op.numbers[0] = at->entered[0] = at->cursor[0];
  op.numbers[1] = at->entered[1] = at->cursor[1];
  op.t = large_final_time(s);
  large_do(s, &op, false);
  at->cursor[0] = large_total(s, LARGE_FIRST_SUM);
  at->cursor[1] = large_total(s, LARGE_FIRST_SUM + 1);
  at->switch_moves = large_total(s, LARGE_FIRST_SUM + 2) != 0;
  const ode_interior inside = ode_inside(op.numbers[0], at->cursor[0], op.t);
  at->first = inside.first;
  at->last = inside.last;
}

/* Sets the state to the initial one. Only the start checks it, and resets the sums. */
OFG_INLINE ode_outcome large_initialise(large_solver *s, bool is_start) {
  const bool has_initial =
      s->shape.first_pass[LARGE_INITIAL + 1] > s->shape.first_pass[LARGE_INITIAL];
  large_op op = large_new(s, LARGE_LOAD, LARGE_NO_VECTOR,
                          has_initial ? (int)LARGE_SCRATCH : large_present(s));
  op.end_column = 1;
  op.sums = is_start ? LARGE_TO_TOTALS : LARGE_NO_SUMS;
  large_do(s, &op, false);
  if (is_start && !large_is_finite(s, 1)) return ODE_INPUT_NOT_FINITE;
  if (!has_initial || s->job->records == 0) return ODE_DONE;
  op = large_new(s, LARGE_PASS, LARGE_SCRATCH, large_present(s));
  op.sums = LARGE_TO_TOTALS;
  large_run(s, LARGE_INITIAL, &op, false);
  if (large_note_check(s)) return ODE_INITIAL_CHECK;
  return large_is_finite(s, op.end_column) ? ODE_DONE : ODE_INITIAL_NOT_FINITE;
}

/* Gives the next dose to a vector, or without one starts the doses, and then seeks the next. */
OFG_INLINE ode_outcome large_seek_dose(large_solver *s, int to) {
  const large_job *job = s->job;
  large_op op = large_new(s, LARGE_ADVANCE_DOSES, LARGE_NO_VECTOR, to);
  op.t = large_final_time(s) - job->t0;
  if (to == LARGE_NO_VECTOR) op.numbers[0] = ode_first_interval(job->times, job->records, job->t0);
  large_do(s, &op, false);
  double next[LARGE_DOSE_FIELDS];
  for (int k = 0; k < LARGE_DOSE_FIELDS; k++) next[k] = large_total(s, LARGE_NEXT_DOSE + k);
  const large_dose dose = {next[LARGE_DOSE_AMOUNT],        (int)next[LARGE_DOSE_CMT],
                           (int)next[LARGE_DOSE_INFUSION], (int)next[LARGE_DOSE_EDGE],
                           (int)next[LARGE_DOSE_REPEAT],   (int)next[LARGE_DOSE_PIECE]};
  s->at.dose = dose;
  s->at.dose_time = next[LARGE_DOSE_TIME];
  s->at.records_after_dose = (int)next[LARGE_DOSE_RECORDS_AFTER];
  s->at.dose_moves = next[LARGE_DOSE_MOVES] != 0;
  const ode_outcome outcome = (ode_outcome)(int)large_total(s, LARGE_OUTCOME);
  if (outcome == ODE_DONE) return outcome;
  s->at.report.check = (int)large_total(s, LARGE_CODE);
  s->at.report.culprit = large_total(s, LARGE_CULPRIT);
  s->at.report.dose = (int)large_total(s, LARGE_FAILED_DOSE);
  return outcome;
}

OFG_INLINE large_op large_new_event(const large_solver *s, int event) {
  large_op op = large_new(s, LARGE_PASS, large_present(s), LARGE_STATE + 1 - s->at.flip);
  op.t = s->job->t0 + s->at.pace.reached;
  op.event = event;
  return op;
}

/* As ode_fire_event in ode/kernels/ode_modes.h. */
OFG_INLINE ode_outcome large_fire_event(large_solver *s, bool moves) {
  large_progress *at = &s->at;
  if (at->stutters++ > ODE_MOST_STUTTERS * (s->shape.events + 8)) {
    at->report.culprit = at->next_event - 1;
    return ODE_CROSSINGS_PILE_UP;
  }
  large_op op = large_new_event(s, at->next_event);
  op.numbers[0] = moves;
  op.sums = LARGE_TO_TOTALS;
  large_run(s, LARGE_EVENT, &op, false);
  at->flip = 1 - at->flip;
  at->fired++;
  if (large_note_check(s)) return ODE_EVENT_CHECK;
  return large_is_finite(s, op.end_column) ? ODE_DONE : ODE_EVENT_NOT_FINITE;
}

/* Whether the sensitivities jump at an action. An event that no crossing sets off keeps the time of
 * the change that did. */
OFG_INLINE bool large_moves(const large_solver *s, ode_action action) {
  const large_progress *at = &s->at;
  return action == ODE_PASS_SWITCH  ? at->switch_moves != 0
         : action == ODE_GIVE_DOSE  ? at->dose_moves != 0
         : action != ODE_FIRE_EVENT ? false
         : at->has_crossed          ? s->shape.columns > 0 && at->pace.reached > 0
                                    : at->change_moves != 0;
}

/* ODE_TAKE_RECORD stands for the emptying of the accumulators. */
OFG_INLINE ode_outcome large_make_change(large_solver *s, ode_action action) {
  large_progress *at = &s->at;
  const bool moves = large_moves(s, action), is_event = s->shape.events && action == ODE_FIRE_EVENT;
  const int event = is_event ? at->next_event : 0;
#if LARGE_IS_ON_HOST
  if (s->shape.has_branches) large_stiff_note_branch(s);
  if (s->shape.reverses) large_note_change(s, action);
#endif
  if (moves && (!is_event || at->has_crossed))
    large_time_change(s, is_event ? ODE_PASS_CROSSING : action, event);
  if (moves) large_shift(s, 1);
  ode_outcome outcome = ODE_DONE;
  if (s->shape.has_switches && action == ODE_PASS_SWITCH) large_seek_switch(s);
  if (is_event) outcome = large_fire_event(s, moves);
  if (s->shape.has_doses && action == ODE_GIVE_DOSE) {
    if (at->dose.cmt == ODE_RESET) large_initialise(s, false);
    outcome = large_seek_dose(s, large_present(s));
#if LARGE_IS_ON_HOST
    if (s->shape.reverses) large_note_rate(s);
#endif
  }
  if (s->shape.accumulators && action == ODE_TAKE_RECORD) {
    large_op op = large_new(s, LARGE_EMPTY_ACCUMULATORS, LARGE_NO_VECTOR, large_present(s));
    large_do(s, &op, false);
  }
  const ode_debts owed = {true, moves};
  at->debts = owed;
  at->change_moves = moves;
  at->last_step = 0;
  at->last_event = at->pace.reached;
  at->events += action != ODE_TAKE_RECORD;
  ode_pace_after_event(&at->pace);
  if (s->shape.events && outcome == ODE_DONE) large_look_at_guards(s, false, event);
  return outcome;
}

#endif
