/* Takes a large system from record to record, in the order of ode/kernels/ode_agenda.h. It needs
 * what ode/kernels/large_step.h does. */
#ifndef OFG_ODE_KERNELS_LARGE_CONTROL_H
#define OFG_ODE_KERNELS_LARGE_CONTROL_H

#include "ode/kernels/large_changes.h"

/* Records */

OFG_INLINE ode_outcome large_take_record(large_solver *s, double due, bool is_at_end) {
  const large_progress *at = &s->at;
  const int start = 1 - at->flip;
  large_op op =
      large_new(s, LARGE_SHOW, LARGE_STATE + (is_at_end ? at->flip : start), LARGE_SCRATCH);
  op.record = s->job->member_record + at->record;
  if (!is_at_end)
    large_explicit_interpolate(start, 1 - (at->pace.reached - due) / at->last_step, at->last_step,
                               &op.point);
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
  const int y = large_present(s);
  const large_point state = {1, {y}, {1}}, slope = {1, {LARGE_SLOPE + s->at.flip}, {1}};
  const float size = large_size(s, &state, 1, y, y);
  large_op op = large_new_norm(s, &slope, 1, y, y);
  op.numbers[0] = 1e-9 * span;
  large_do(s, &op, false);
  const float stretch = fmaxf(100 * ode_rough_exp2(-0.2F * ode_rough_log2(fmaxf(size, 1e5F))), 1);
  return ode_first_length(size, large_worst(s, 1), span, stretch);
}

OFG_INLINE ode_outcome large_begin(large_solver *s) {
  const large_job *job = s->job;
  large_progress *at = &s->at;
  large_op op = {LARGE_KEEP_PARAMETERS};
  if (job->p) large_do(s, &op, false);
  ode_outcome outcome = large_initialise(s, true);
  if (outcome != ODE_DONE || job->records == 0) return outcome;
  ode_start_pace(&at->pace, large_caution());
  at->last = large_final_time(s);
  at->first = ode_just_after(job->t0, at->last);
  at->cursor[0] = job->t0;
  at->cursor[1] = OFG_INFINITY;
  const bool has_span = at->last > job->t0;
  if (s->shape.has_switches) large_seek_switch(s);
  if (s->shape.events) large_look_at_guards(s, true, 0);
  /* The model need not make sense at a start that a dose is about to change. */
  at->debts.is_stale = s->shape.has_doses;
  if (s->shape.has_doses) return large_seek_dose(s, LARGE_NO_VECTOR);
  return has_span || s->shape.has_algebraic ? large_restart(s) : ODE_DONE;
}

OFG_INLINE ode_agenda large_read_agenda(const large_solver *s) {
  const large_job *job = s->job;
  const large_progress *at = &s->at;
  /* A record at the time of a crossing follows it. */
  double record = job->times[at->record] - job->t0;
  if (s->shape.events && record >= at->pace.reached - at->window)
    record = fmax(record, at->pace.reached);
  const ode_agenda next = {
      at->pace.reached,
      s->shape.has_switches || s->shape.has_doses ? ode_slack(job->t0, at->pace.reached) : 0,
      record,
      s->shape.has_switches ? at->cursor[0] - job->t0 : OFG_INFINITY,
      s->shape.has_doses ? at->dose_time : OFG_INFINITY,
      s->shape.has_doses && job->records - at->record <= at->records_after_dose,
      false,
      s->shape.events && at->next_event};
  return next;
}

OFG_INLINE ode_outcome large_take_action(large_solver *s) {
  const large_shape *shape = &s->shape;
  large_progress *at = &s->at;
  const bool has_changes =
      shape->has_switches || shape->has_doses || shape->events || shape->accumulators;
  const double span = large_final_time(s) - s->job->t0;
  const ode_agenda next = large_read_agenda(s);
  const ode_action action = ode_next_action(&next);
  const ode_debts debts = at->debts;
  const bool needs_slope =
      large_moves(s, action) || (action == ODE_PASS_SWITCH && shape->has_branches);
  if (has_changes && ode_must_restart(debts, action, needs_slope, shape->has_algebraic)) {
    const ode_outcome outcome = large_pay_debts(s);
    return action == ODE_TAKE_RECORD && ode_is_excused(outcome, &next, debts, span) ? ODE_DONE
                                                                                    : outcome;
  }
  if (action == ODE_TAKE_STEP) {
    if (at->pace.h == 0) at->pace.h = large_first_step(s, span);
    const bool stops_at_record = shape->is_stiff || shape->reverses || shape->accumulators;
    const double stop =
        fmin(fmin(next.next_switch, next.dose), stops_at_record ? next.record : span);
    return large_step(s, stop, next.record, span);
  }
  if (action == ODE_TAKE_RECORD) {
    const ode_outcome outcome = large_take_record(s, next.record, ode_record_is_at_end(&next));
    at->record += outcome == ODE_DONE;
    if (outcome != ODE_DONE || !shape->accumulators || at->record == s->job->records)
      return outcome;
  }
  return has_changes ? large_make_change(s, action) : ODE_DONE;
}

/* Goes on to the job's `end_record`, unless the solve has failed. */
OFG_INLINE void large_advance(large_solver *s) {
  const large_job *job = s->job;
  large_progress *at = &s->at;
  ode_outcome outcome = (ode_outcome)at->report.outcome;
  if (outcome != ODE_DONE) return;
  if (!job->resumes) outcome = large_begin(s);
  while (outcome == ODE_DONE && at->record < job->end_record) outcome = large_take_action(s);
  at->report.outcome = outcome;
  at->report.time = job->t0 + at->pace.reached;
  /* The guard is blamed only if it is crossed often. */
  if (outcome == ODE_TOO_MANY_STEPS)
    at->report.culprit = at->fired > job->common.max_steps / 8 ? 0 : -1;
  if (outcome != ODE_DONE && at->record < job->records)
    at->report.time = fmin(at->report.time, job->times[at->record]);
}

#endif
