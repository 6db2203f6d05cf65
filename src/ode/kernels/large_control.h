/* Takes a large system from record to record, in the order of ode/kernels/ode_agenda.h. It needs
 * what ode/kernels/large_step.h does. */
#ifndef OFG_ODE_KERNELS_LARGE_CONTROL_H
#define OFG_ODE_KERNELS_LARGE_CONTROL_H

#include "ode/kernels/large_step.h"

/* Switches in time */

OFG_INLINE double large_final_time(const large_solver *s) {
  return s->job->times[s->job->records - 1];
}

OFG_INLINE void large_seek_switch(large_solver *s) {
  large_progress *at = &s->at;
  large_op op = large_new(s, LARGE_SEGMENT, LARGE_NO_VECTOR, LARGE_NO_VECTOR);
  op.parity = at->shift_parity = 1 - at->shift_parity;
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

OFG_INLINE void large_shift(large_solver *s, int parity, double sign) {
  large_op op = large_new(s, LARGE_JUMP, LARGE_STATE + s->at.flip, LARGE_STATE + s->at.flip);
  op.first_column = 1;
  op.other = LARGE_SLOPE + s->at.flip;
  op.parity = parity;
  op.numbers[0] = sign;
#if LARGE_IS_ON_HOST
  if (s->shape.is_stiff) {
    large_stiff_jump(s, &op);
    return;
  }
#endif
  large_do(s, &op, false);
}

OFG_INLINE void large_pass_switch(large_solver *s, ode_debts *debts) {
  const ode_debts owed = {true, s->at.switch_moves != 0};
#if LARGE_IS_ON_HOST
  if (s->shape.has_branches) large_stiff_note_branch(s);
#endif
  if (owed.owes_jump) large_shift(s, s->at.shift_parity, 1);
  large_seek_switch(s);
  *debts = owed;
  s->at.last_step = 0;
  s->at.last_event = s->at.pace.reached;
  s->at.events++;
  ode_pace_after_event(&s->at.pace);
}

OFG_INLINE ode_outcome large_pay_debts(large_solver *s, ode_debts *debts) {
  ode_outcome outcome = large_restart(s);
#if LARGE_IS_ON_HOST
  if (outcome == ODE_DONE && s->shape.has_branches && !large_stiff_keeps_branch(s))
    outcome = ODE_BRANCH_LOST;
#endif
  if (debts->owes_jump) large_shift(s, 1 - s->at.shift_parity, -1);
  *debts = ode_after_restart(*debts);
  return outcome;
}

/* Records */

OFG_INLINE ode_outcome large_take_record(large_solver *s, double due, bool is_at_end) {
  const large_progress *at = &s->at;
  const int start = 1 - at->flip;
  large_op op =
      large_new(s, LARGE_SHOW, LARGE_STATE + (is_at_end ? at->flip : start), LARGE_SCRATCH);
  op.record = s->job->member_record + at->record;
  if (!is_at_end) {
    double weights[TSIT5_STAGES];
    tsit5_dense_weights(1 - (at->pace.reached - due) / at->last_step, at->last_step, weights);
    OFG_UNROLL
    for (int j = 0; j < TSIT5_STAGES; j++)
      large_set_term(&op.point, 1 + j, large_stage_vector(start, j), weights[j]);
  }
  if (s->shape.form == ODE_PULLBACK) op.sums = LARGE_TO_GRADIENT;
  large_do(s, &op, false);
  if (s->shape.form == ODE_SOLVE) return ODE_DONE;
  if (s->shape.form == ODE_LOG_LIKELIHOOD) {
    const ofg_index record = op.record;
    op = large_new(s, LARGE_PASS, LARGE_SCRATCH, LARGE_NO_VECTOR);
    op.record = record;
    op.end_column += s->shape.direct;
    op.sums = LARGE_TO_GRADIENT;
    large_run(s, LARGE_OBSERVATION, &op, false);
    if (large_note_check(s)) return ODE_OBSERVATION_CHECK;
  }
  return large_is_finite(s, op.end_column) ? ODE_DONE : ODE_RESULT_NOT_FINITE;
}

/* A solve */

/* As ode_first_step in ode/kernels/ode_tolerance.h, but up to ten times as long: the step whose
 * error, as the fifth power of the relative change in the state, would be the tolerance. */
OFG_INLINE double large_first_step(large_solver *s, double span) {
  const large_point state = {1, {LARGE_STATE}, {1}}, slope = {1, {LARGE_SLOPE}, {1}};
  const float size = large_size(s, &state, 1, LARGE_STATE, LARGE_STATE);
  large_op op = large_new_norm(s, &slope, 1, LARGE_STATE, LARGE_STATE);
  op.numbers[0] = 1e-9 * span;
  large_do(s, &op, false);
  const float stretch = fmaxf(100 * ode_rough_exp2(-0.2F * ode_rough_log2(fmaxf(size, 1e5F))), 1);
  return ode_first_length(size, large_worst(s, 1), span, stretch);
}

OFG_INLINE ode_outcome large_begin(large_solver *s) {
  const large_job *job = s->job;
  large_progress *at = &s->at;
  const bool has_initial =
      s->shape.first_pass[LARGE_INITIAL + 1] > s->shape.first_pass[LARGE_INITIAL];
  large_op op = {LARGE_KEEP_PARAMETERS};
  if (job->p) large_do(s, &op, false);
  op = large_new(s, LARGE_LOAD, LARGE_NO_VECTOR, has_initial ? LARGE_SCRATCH : LARGE_STATE);
  op.end_column = 1;
  op.sums = LARGE_TO_TOTALS;
  large_do(s, &op, false);
  if (!large_is_finite(s, 1)) return ODE_INPUT_NOT_FINITE;
  if (job->records == 0) return ODE_DONE;
  if (has_initial) {
    op = large_new(s, LARGE_PASS, LARGE_SCRATCH, LARGE_STATE);
    op.sums = LARGE_TO_TOTALS;
    large_run(s, LARGE_INITIAL, &op, false);
    if (large_note_check(s)) return ODE_INITIAL_CHECK;
    if (!large_is_finite(s, op.end_column)) return ODE_INITIAL_NOT_FINITE;
  }
  ode_start_pace(&at->pace, large_caution());
  at->last = large_final_time(s);
  at->first = ode_just_after(job->t0, at->last);
  at->cursor[0] = job->t0;
  at->cursor[1] = OFG_INFINITY;
  const double span = at->last - job->t0;
  if (s->shape.has_switches) large_seek_switch(s);
  if (span == 0 && !s->shape.has_algebraic) return ODE_DONE;
  ode_outcome outcome = large_restart(s);
  if (outcome != ODE_DONE) return outcome;
  at->pace.h = large_first_step(s, span);
  return ODE_DONE;
}

/* Goes on to the job's `end_record`, unless the solve has failed. */
OFG_INLINE void large_advance(large_solver *s) {
  const large_job *job = s->job;
  large_progress *at = &s->at;
  ode_outcome outcome = (ode_outcome)at->report.outcome;
  if (outcome != ODE_DONE) return;
  if (!job->resumes) outcome = large_begin(s);
  while (outcome == ODE_DONE && at->record < job->end_record) {
    const double span = large_final_time(s) - job->t0;
    const ode_agenda next = {
        at->pace.reached, s->shape.has_switches ? ode_slack(job->t0, at->pace.reached) : 0,
        job->times[at->record] - job->t0,
        s->shape.has_switches ? at->cursor[0] - job->t0 : OFG_INFINITY, OFG_INFINITY};
    const ode_action action = ode_next_action(&next);
    const ode_debts debts = at->debts;
    const bool needs_slope =
        action == ODE_PASS_SWITCH && (at->switch_moves || s->shape.has_branches);
    if (s->shape.has_switches &&
        ode_must_restart(debts, action, needs_slope, s->shape.has_algebraic)) {
      outcome = large_pay_debts(s, &at->debts);
      if (action == ODE_TAKE_RECORD && ode_is_excused(outcome, &next, debts, span))
        outcome = ODE_DONE;
    } else if (action == ODE_TAKE_RECORD) {
      outcome = large_take_record(s, next.record, ode_record_is_at_end(&next));
      at->record += outcome == ODE_DONE;
    } else if (s->shape.has_switches && action == ODE_PASS_SWITCH) {
      large_pass_switch(s, &at->debts);
    } else {
      const bool stops_at_record = s->shape.is_stiff || s->shape.reverses;
      outcome = large_step(s, fmin(next.next_switch, stops_at_record ? next.record : span),
                           next.record, span);
    }
  }
  at->report.outcome = outcome;
  at->report.time = job->t0 + at->pace.reached;
  if (outcome != ODE_DONE && at->record < job->records)
    at->report.time = fmin(at->report.time, job->times[at->record]);
}

#endif
