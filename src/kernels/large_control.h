/* Takes a large system from record to record, as a sequence of operations.
 *
 * On a GPU the explicit method runs this inside the kernel, where every thread makes the same
 * decisions. Otherwise the library runs it, and launches each operation. Before this file come:
 *
 *   large_solver                     with the fields job, shape and at
 *   large_do(solver, op, is_stage)   returns once the operation and its sums are complete
 *   large_total(solver, index)       of the last operation that made totals
 *   large_pass_kind(solver, pass)
 *   LARGE_HAS_STIFF_METHOD           and if so, the three functions declared below */
#ifndef OFG_KERNELS_LARGE_CONTROL_H
#define OFG_KERNELS_LARGE_CONTROL_H

#include "kernels/large_job.h"
#include "kernels/ode_pace.h"
#include "kernels/tsit5.h"

#if LARGE_HAS_STIFF_METHOD
static double large_stiff_try(large_solver *s, double h);
static ode_outcome large_stiff_settle(large_solver *s);
static void large_stiff_jump(large_solver *s, large_op *jump);
#endif

/* Operations */

/* Makes `index` the last term. An index that the compiler knows keeps the point in registers. */
OFG_INLINE void large_set_term(large_point *point, int index, int vector, double weight) {
  point->vectors[index] = vector;
  point->weights[index] = weight;
  point->terms = index + 1;
}

/* An operation on all columns, whose point is one vector unless that is LARGE_NO_VECTOR. */
OFG_INLINE large_op large_new(const large_solver *s, large_kind kind, int vector, int to) {
  large_op op = {kind};
  if (vector != LARGE_NO_VECTOR) large_set_term(&op.point, 0, vector, 1);
  op.to = to;
  op.end_column = 1 + s->shape.columns;
  return op;
}

OFG_INLINE double large_model_time(const large_solver *s, double elapsed) {
  return fmin(fmax(s->job->t0 + elapsed, s->at.first), s->at.last);
}

/* Runs the passes of a function. `op` is that of its last, and has the rows of temporaries. */
OFG_INLINE void large_run(large_solver *s, int function, const large_op *op, bool is_stage) {
  const int last = s->shape.first_pass[function + 1] - 1;
  OFG_UNROLL
  for (int pass = s->shape.first_pass[function]; pass <= last; pass++) {
    large_op each = *op;
    each.pass = pass;
    if (pass < last)
      each.sums = large_pass_kind(s, pass) == LARGE_PASS_SUM ? LARGE_TO_TEMPS : LARGE_NO_SUMS;
    large_do(s, &each, is_stage);
  }
}

/* Notes a failed check that the last totals hold, and says whether there is one. */
OFG_INLINE bool large_note_check(large_solver *s) {
  s->at.report.check = (int)large_total(s, LARGE_CODE);
  if (s->at.report.check) s->at.report.culprit = large_total(s, LARGE_CULPRIT);
  return s->at.report.check != 0;
}

/* The largest of the last sums, over the number of states. It is NaN if any is. */
OFG_INLINE double large_worst(large_solver *s, int columns) {
  double worst = 0;
  double all = 0;
  for (int column = 0; column < columns; column++) {
    double sum = large_total(s, LARGE_FIRST_SUM + column);
    worst = sum > worst ? sum : worst;
    all += sum;
  }
  return (all == all ? worst : all) / s->shape.states;
}

OFG_INLINE bool large_is_finite(large_solver *s, int columns) {
  double zero = 0;
  for (int column = 0; column < columns; column++)
    zero += 0 * large_total(s, LARGE_FIRST_SUM + column);
  return zero == 0;
}

/* The squared size of a point's first columns, in units of the tolerance at two vectors. */
OFG_INLINE double large_size(large_solver *s, const large_point *point, int columns, int a, int b) {
  large_op op = large_new(s, LARGE_NORM, LARGE_NO_VECTOR, b);
  op.point = *point;
  op.other = a;
  op.end_column = columns;
  op.sums = LARGE_TO_TOTALS;
  large_do(s, &op, false);
  return large_worst(s, columns);
}

OFG_INLINE double large_vector_size(large_solver *s, int vector) {
  const large_point point = {1, {vector}, {1}};
  return large_size(s, &point, 1 + s->shape.columns, LARGE_STATE + s->at.flip,
                    LARGE_STATE + s->at.flip);
}

/* The slope where a solve starts or restarts, and whether that can be used. */
OFG_INLINE ode_outcome large_first_slope(large_solver *s) {
  large_op op = large_new(s, LARGE_PASS, LARGE_STATE + s->at.flip, LARGE_SLOPE + s->at.flip);
  op.t = large_model_time(s, s->at.reached);
  op.sums = LARGE_TO_TOTALS;
  large_run(s, LARGE_RHS, &op, false);
  s->at.report.restarts++;
  if (large_note_check(s)) return ODE_RHS_CHECK;
  return large_is_finite(s, op.end_column) ? ODE_DONE : ODE_RHS_NOT_FINITE;
}

OFG_INLINE ode_outcome large_restart(large_solver *s) {
#if LARGE_HAS_STIFF_METHOD
  if (s->shape.has_algebraic) return large_stiff_settle(s);
#endif
  return large_first_slope(s);
}

/* The explicit method. A step goes from the vectors of `flip` to those of its opposite. */

OFG_INLINE int large_stage_vector(int flip, int stage) {
  return stage == 0                  ? LARGE_SLOPE + flip
         : stage == TSIT5_STAGES - 1 ? LARGE_SLOPE + 1 - flip
                                     : LARGE_STAGE + stage - 1;
}

/* The argument of a stage, from its first terms. */
OFG_INLINE void large_stage_point(large_point *point, int flip, int stage, int terms, double h) {
  large_set_term(point, 0, LARGE_STATE + flip, 1);
  OFG_UNROLL
  for (int j = 0; j < TSIT5_STAGES - 1; j++)
    if (j < terms)
      large_set_term(point, 1 + j, large_stage_vector(flip, j), h * TSIT5_COUPLING[stage][j]);
}

/* Where stages are combined in place, the last but one also finishes the step's end and most of its
 * error, which saves reading all the stages again. Its own slope is then stored only if
 * `keeps_all`. */
OFG_INLINE void large_explicit_stage(large_solver *s, int stage, double h, bool keeps_all) {
  enum { LAST = TSIT5_STAGES - 1 };
  const int flip = s->at.flip;
  const int end = LARGE_STATE + 1 - flip;
  const bool in_place = s->shape.combines_in_place;
  large_op op = large_new(s, LARGE_PASS, LARGE_NO_VECTOR, large_stage_vector(flip, stage));
  op.t = large_model_time(s, s->at.reached + TSIT5_NODES[stage] * h);
  op.is_reversed = in_place && stage % 2;
  large_stage_point(&op.point, flip, stage, stage, h);
  OFG_UNROLL
  for (int j = 0; j < LAST; j++)
    if (j < stage && stage == LAST - in_place)
      large_set_term(&op.error, j, large_stage_vector(flip, j), h * TSIT5_ERROR[j]);
  op.numbers[1] = h * TSIT5_ERROR[stage];
  if (in_place && stage == LAST - 1) {
    large_stage_point(&op.end, flip, LAST, stage, h);
    op.numbers[0] = h * TSIT5_COUPLING[LAST][stage];
    op.kept = end;
    if (!keeps_all) op.to = LARGE_NO_VECTOR;
  }
  if (!in_place) {
    large_op combine =
        large_new(s, LARGE_COMBINE, LARGE_NO_VECTOR, stage == LAST ? end : LARGE_SCRATCH);
    combine.point = op.point;
    large_do(s, &combine, false);
    large_set_term(&op.point, 0, combine.to, 1);
  }
  if (stage == LAST) {
    large_set_term(&op.point, 0, end, 1);
    if (in_place) large_set_term(&op.error, 0, LARGE_SCRATCH, 1);
    op.other = LARGE_STATE + flip;
    op.sums = LARGE_TO_TOTALS;
  }
  large_run(s, LARGE_RHS, &op, in_place);
}

/* Returns the squared norm of the step's error. */
OFG_INLINE double large_try(large_solver *s, double h, bool keeps_all) {
#if LARGE_HAS_STIFF_METHOD
  if (s->shape.is_stiff) return large_stiff_try(s, h);
#endif
  OFG_UNROLL
  for (int stage = 1; stage < TSIT5_STAGES; stage++) large_explicit_stage(s, stage, h, keeps_all);
  return large_note_check(s) ? OFG_NAN : large_worst(s, 1 + s->shape.columns);
}

/* As stepper_is_stiff in kernels/ode_explicit.h, for a step that started at `flip`. */
OFG_INLINE bool large_seems_stiff(large_solver *s, int flip) {
  enum { LAST = TSIT5_STAGES - 1 };
  const large_point slopes = {
      2, {large_stage_vector(flip, LAST), large_stage_vector(flip, LAST - 1)}, {1, -1}};
  large_point states = {0};
  OFG_UNROLL
  for (int j = 0; j < LAST; j++)
    large_set_term(&states, j, large_stage_vector(flip, j),
                   TSIT5_COUPLING[LAST][j] - TSIT5_COUPLING[LAST - 1][j]);
  double slope = large_size(s, &slopes, 1, LARGE_STATE + flip, LARGE_STATE + flip);
  return slope > 4 * large_size(s, &states, 1, LARGE_STATE + flip, LARGE_STATE + flip);
}

/* Tries steps toward `stop` until one passes. The next record is at `due`. */
OFG_INLINE ode_outcome large_step(large_solver *s, double stop, double due) {
  large_progress *at = &s->at;
  ode_report *report = &at->report;
  const double left = stop - at->reached;
  for (bool is_retry = false;; is_retry = true) {
    const bool is_last = 1.01 * at->h >= left;
    const bool is_stuck = !is_last && ode_is_too_short(at->h, at->reached);
    if (is_stuck || report->check < 0 ||
        report->accepted_steps + report->rejected_steps >= s->job->common.max_steps) {
      if (report->check || is_stuck) return report->check ? ODE_RHS_CHECK : ODE_STEP_TOO_SMALL;
      bool has_stages = !s->shape.is_stiff && (is_retry || at->last_step > 0);
      return has_stages && large_seems_stiff(s, is_retry ? at->flip : 1 - at->flip)
                 ? ODE_TOO_STIFF
                 : ODE_TOO_MANY_STEPS;
    }
    const double h = is_last ? left : fmin(at->h, 0.5 * left);
    const bool is_last_allowed =
        report->accepted_steps + report->rejected_steps + 1 == s->job->common.max_steps;
    const double error =
        large_try(s, h, due < (is_last ? stop : at->reached + h) || is_last_allowed);
    const float factor = ode_step_factor(error, ODE_LARGE_SAFETY, is_retry, &at->history);
    at->history = fmaxf(at->history, ODE_LARGE_LEAST_LEVEL);
    at->h = factor >= 1 ? fmax(at->h, h * factor) : h * factor;
    if (error <= 1) {
      report->accepted_steps++;
      at->reached = is_last ? stop : at->reached + h;
      at->last_step = h;
      at->flip = 1 - at->flip;
      return ODE_DONE;
    }
    report->rejected_steps++;
  }
}

/* Switches in time; see kernels/ode_events.h. */

OFG_INLINE double large_final_time(const large_solver *s) {
  return s->job->times[s->job->records - 1];
}

OFG_INLINE void large_seek_switch(large_solver *s) {
  large_progress *at = &s->at;
  large_op op = large_new(s, LARGE_SEGMENT, LARGE_NO_VECTOR, LARGE_NO_VECTOR);
  op.parity = at->shift_parity = 1 - at->shift_parity;
  op.numbers[0] = at->cursor[0];
  op.numbers[1] = at->cursor[1];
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
#if LARGE_HAS_STIFF_METHOD
  if (s->shape.is_stiff) {
    large_stiff_jump(s, &op);
    return;
  }
#endif
  large_do(s, &op, false);
}

OFG_INLINE ode_outcome large_cross(large_solver *s, bool is_at_last_record) {
  const bool moves = s->at.switch_moves;
  const int parity = s->at.shift_parity;
  if (moves) large_shift(s, parity, 1);
  large_seek_switch(s);
  s->at.last_step = 0;
  ode_outcome outcome = large_restart(s);
  if (!moves)
    return is_at_last_record && (outcome == ODE_RHS_CHECK || outcome == ODE_RHS_NOT_FINITE)
               ? ODE_DONE
               : outcome;
  if (outcome != ODE_DONE) return outcome;
  large_shift(s, parity, -1);
  return large_restart(s);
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
    tsit5_dense_weights(1 - (at->reached - due) / at->last_step, at->last_step, weights);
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

OFG_INLINE void large_mind_curve(large_solver *s, double span) {
  if (!s->shape.has_gated_curve) return;
  const double length = fmin(s->at.cursor[0] - s->job->t0, span) - s->at.reached;
  s->at.h = fmin(s->at.h, ode_step_into_curve(length, span));
}

OFG_INLINE ode_outcome large_begin(large_solver *s) {
  const large_job *job = s->job;
  large_progress *at = &s->at;
  const bool has_initial =
      s->shape.first_pass[LARGE_INITIAL + 1] > s->shape.first_pass[LARGE_INITIAL];
  large_op op =
      large_new(s, LARGE_LOAD, LARGE_NO_VECTOR, has_initial ? LARGE_SCRATCH : LARGE_STATE);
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
  at->history = ODE_LARGE_LEAST_LEVEL;
  at->last = large_final_time(s);
  at->first = ode_just_after(job->t0, at->last);
  at->cursor[0] = job->t0;
  at->cursor[1] = OFG_INFINITY;
  const double span = at->last - job->t0;
  if (s->shape.has_switches) large_seek_switch(s);
  if (span == 0 && !s->shape.has_algebraic) return ODE_DONE;
  ode_outcome outcome = large_restart(s);
  if (outcome != ODE_DONE) return outcome;
  const double size = large_vector_size(s, LARGE_STATE);
  const double speed = large_vector_size(s, LARGE_SLOPE);
  at->h = ode_first_length(size, speed, span, ode_large_stretch(size));
  large_mind_curve(s, span);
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
    const double due = job->times[at->record] - job->t0;
    const double span = large_final_time(s) - job->t0;
    const double next_switch = s->shape.has_switches ? at->cursor[0] - job->t0 : OFG_INFINITY;
    const double slack = s->shape.has_switches ? ode_slack(job->t0, at->reached) : 0;
    const bool is_switch = next_switch <= at->reached + slack;
    const bool is_at_end = due >= at->reached - slack;
    if (due <= at->reached + slack && !(is_at_end && is_switch)) {
      outcome = large_take_record(s, due, is_at_end);
      at->record += outcome == ODE_DONE;
    } else if (is_switch) {
      outcome = large_cross(s, at->reached + slack >= span);
      large_mind_curve(s, span);
    } else {
      outcome = large_step(s, fmin(next_switch, s->shape.is_stiff ? due : span), due);
    }
  }
  at->report.outcome = outcome;
  at->report.time = job->t0 + at->reached;
  if (outcome != ODE_DONE && at->record < job->records)
    at->report.time = fmin(at->report.time, job->times[at->record]);
}

#endif
