/* One step of a large system, as a sequence of operations.
 *
 * On a GPU the explicit method runs this inside the kernel, where every thread makes the same
 * decisions. Otherwise the library runs it, and launches each operation. Before this file come:
 *
 *   large_solver                     with the fields job, shape and at
 *   large_do(solver, op, is_stage)   returns once the operation and its sums are complete
 *   large_total(solver, index)       of the last operation that made totals
 *   large_pass_kind(solver, pass)
 *   LARGE_IS_ON_HOST           and if so, the functions declared below */
#ifndef OFG_ODE_KERNELS_LARGE_STEP_H
#define OFG_ODE_KERNELS_LARGE_STEP_H

#include "ode/kernels/large_job.h"
#include "ode/kernels/ode_stiffness.h"
#include "ode/kernels/tsit5.h"

#if LARGE_IS_ON_HOST
static void large_learn_stiff_cost(large_solver *s);
static void large_note_step(large_solver *s, double start);
static void large_note_change(large_solver *s, ode_action action);
static void large_note_rate(large_solver *s);
static void large_stiff_interpolate(large_solver *s, double place, large_point *point);
static float large_stiff_try(large_solver *s, double h);
static ode_outcome large_stiff_settle(large_solver *s);
static void large_stiff_jump(large_solver *s, large_op *jump);
static void large_stiff_damp(large_solver *s, int vector, double h);
static void large_stiff_note_branch(large_solver *s);
static bool large_stiff_keeps_branch(large_solver *s);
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

/* Runs a function's passes but the last. `op` is that one's, and has the rows of temporaries. */
OFG_INLINE void large_run_early(large_solver *s, int function, const large_op *op, bool is_stage) {
  OFG_UNROLL
  for (int pass = s->shape.first_pass[function]; pass < s->shape.first_pass[function + 1] - 1;
       pass++) {
    large_op each = *op;
    each.pass = pass;
    each.sums = large_pass_kind(s, pass) == LARGE_PASS_SUM ? LARGE_TO_TEMPS : LARGE_NO_SUMS;
    each.is_maximum = false;
    large_do(s, &each, is_stage);
  }
}

OFG_INLINE void large_run(large_solver *s, int function, const large_op *op, bool is_stage) {
  large_run_early(s, function, op, is_stage);
  large_op last = *op;
  last.pass = s->shape.first_pass[function + 1] - 1;
  large_do(s, &last, is_stage);
}

/* Notes a failed check that the last totals hold, and says whether there is one. */
OFG_INLINE bool large_note_check(large_solver *s) {
  s->at.report.check = (int)large_total(s, LARGE_CODE);
  if (s->at.report.check) s->at.report.culprit = large_total(s, LARGE_CULPRIT);
  return s->at.report.check != 0;
}

/* The largest of the last maxima. */
OFG_INLINE float large_worst(large_solver *s, int columns) {
  double worst = 0;
  for (int column = 0; column < columns; column++)
    worst = fmax(worst, large_total(s, LARGE_FIRST_SUM + column));
  return (float)worst;
}

OFG_INLINE void large_want_maxima(large_op *op) {
  op->sums = LARGE_TO_TOTALS;
  op->is_maximum = true;
}

OFG_INLINE bool large_is_finite(large_solver *s, int columns) {
  double zero = 0;
  for (int column = 0; column < columns; column++)
    zero += 0 * large_total(s, LARGE_FIRST_SUM + column);
  return zero == 0;
}

/* The size of a point's first columns, in units of the tolerance at two vectors. */
OFG_INLINE large_op large_new_norm(const large_solver *s, const large_point *point, int columns,
                                   int a, int b) {
  large_op op = large_new(s, LARGE_NORM, LARGE_NO_VECTOR, b);
  op.point = *point;
  op.other = a;
  op.end_column = columns;
  large_want_maxima(&op);
  return op;
}

OFG_INLINE float large_size(large_solver *s, const large_point *point, int columns, int a, int b) {
  large_op op = large_new_norm(s, point, columns, a, b);
  large_do(s, &op, false);
  return large_worst(s, columns);
}

/* The slope where a solve starts or restarts, and whether that can be used. */
OFG_INLINE ode_outcome large_first_slope(large_solver *s) {
  large_op op = large_new(s, LARGE_PASS, LARGE_STATE + s->at.flip, LARGE_SLOPE + s->at.flip);
  op.t = large_model_time(s, s->at.pace.reached);
  op.sums = LARGE_TO_TOTALS;
  large_run(s, LARGE_RHS, &op, false);
  s->at.report.evaluations++;
  if (large_note_check(s)) return ODE_RHS_CHECK;
  return large_is_finite(s, op.end_column) ? ODE_DONE : ODE_RHS_NOT_FINITE;
}

OFG_INLINE ode_outcome large_restart(large_solver *s) {
#if LARGE_IS_ON_HOST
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
  op.t = large_model_time(s, s->at.pace.reached + TSIT5_NODES[stage] * h);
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
    if (!s->shape.has_sweeps) large_want_maxima(&op);
  }
  large_run(s, LARGE_RHS, &op, in_place);
  if (stage < LAST || !s->shape.has_sweeps) return;
  large_set_term(&op.error, LAST, op.to, op.numbers[1]);
  op = large_new_norm(s, &op.error, op.end_column, op.other, end);
  large_do(s, &op, false);
}

/* Returns the step's error. */
OFG_INLINE float large_try(large_solver *s, double h, bool keeps_all) {
#if LARGE_IS_ON_HOST
  if (s->shape.is_stiff) return large_stiff_try(s, h);
#endif
  OFG_UNROLL
  for (int stage = 1; stage < TSIT5_STAGES; stage++) large_explicit_stage(s, stage, h, keeps_all);
  return large_note_check(s) ? ODE_NOT_FINITE : large_worst(s, 1 + s->shape.columns);
}

/* As stepper_stiffness in ode/kernels/ode_explicit.h, for a step that started at `flip`. */
OFG_INLINE ode_stiffness large_stiffness(large_solver *s, int flip) {
  enum { LAST = TSIT5_STAGES - 1 };
  const large_point slopes = {
      2, {large_stage_vector(flip, LAST), large_stage_vector(flip, LAST - 1)}, {1, -1}};
  large_point states = {0};
  OFG_UNROLL
  for (int j = 0; j < LAST; j++)
    large_set_term(&states, j, large_stage_vector(flip, j),
                   TSIT5_COUPLING[LAST][j] - TSIT5_COUPLING[LAST - 1][j]);
  const int before = LARGE_STATE + flip, after = LARGE_STATE + 1 - flip;
  const large_point change = {2, {after, before}, {1, -1}};
  ode_stiffness found;
  found.slopes = large_size(s, &slopes, 1, before, after);
  found.states = large_size(s, &states, 1, before, after);
  found.change = large_size(s, &change, 1, before, after);
  return found;
}

/* A place within a step of h that started at `flip`. The point already has that start. */
OFG_INLINE void large_explicit_interpolate(int flip, double place, double h, large_point *point) {
  double weights[TSIT5_STAGES];
  tsit5_dense_weights(place, h, weights);
  OFG_UNROLL
  for (int j = 0; j < TSIT5_STAGES; j++)
    large_set_term(point, 1 + j, large_stage_vector(flip, j), weights[j]);
}

/* Guards; see ode/kernels/large_guards.h. */

/* The guards' pass at the present state, which writes from one of their rows on. */
OFG_INLINE large_op large_new_guards(const large_solver *s, double elapsed, int row) {
  large_op op = large_new(s, LARGE_PASS, LARGE_STATE + s->at.flip, LARGE_NO_VECTOR);
  op.t = large_model_time(s, elapsed);
  op.kept = row;
  return op;
}

OFG_INLINE void large_read_first_event(large_solver *s) {
  s->at.next_event = (int)large_total(s, LARGE_FIRST_EVENT);
  s->at.has_crossed = large_total(s, LARGE_HAS_CROSSED) > 0;
  if (s->at.next_event) s->at.near_misses = 0;
}

/* Returns the part of the step just tried, or NaN if a guard fails in it. A crossing is met to a
 * hundredth of the tolerance. A step that was aimed at one may also have fallen short of it. */
OFG_INLINE double large_scan_step(large_solver *s, double h, double stop, double span, int tries) {
  large_progress *at = &s->at;
  LARGE_ROLLED for (int j = 1; j < LARGE_SAMPLES; j++) {
    const double place = large_sample_place(j);
    large_op op = large_new_guards(s, at->pace.reached + place * h, j);
    op.end_column = 1;
    if (place == 1) {
      op.point.vectors[0] = LARGE_STATE + 1 - at->flip;
      op.sums = LARGE_TO_TOTALS;
    } else if (!s->shape.is_stiff) {
      large_explicit_interpolate(at->flip, place, h, &op.point);
    }
#if LARGE_IS_ON_HOST
    if (s->shape.is_stiff && place < 1) large_stiff_interpolate(s, place, &op.point);
#endif
    large_run(s, LARGE_GUARD, &op, false);
  }
  if (large_note_check(s)) return OFG_NAN;
  large_op op = large_new(s, LARGE_SCAN_GUARDS, LARGE_NO_VECTOR, LARGE_NO_VECTOR);
  /* Rounding may keep a guard from ever reaching its aim, so each near miss widens that. */
  const double share = ldexp(fmax(1e-2 * s->job->common.rtol, 1e-11), 3 * at->near_misses);
  const double window = fmax(share * fmin(at->pace.h, stop - at->pace.reached),
                             10 * ode_slack(s->job->t0, at->pace.reached + h));
  op.pass = tries;
  op.numbers[0] = window / h;
  op.numbers[1] =
      fmax(tries ? fmin(1.005, (stop - at->pace.reached) / h) : 1, fmin(1 + window / h, 1.5));
  op.numbers[2] = h > 1e-7 * span;
  large_do(s, &op, false);
  large_read_first_event(s);
  at->window = at->next_event ? window : 0;
  return large_total(s, LARGE_PART);
}

/* For events that are due before any step. */
OFG_INLINE ode_outcome large_stay(large_solver *s) {
  s->at.window = 0;
  const double repeater = large_total(s, LARGE_REPEATER);
  s->at.report.culprit = repeater - 1;
  return repeater > 0 ? ODE_CROSSINGS_PILE_UP : ODE_DONE;
}

/* Floors; see ode/kernels/large_scales.h. */

#define LARGE_STEPS_BETWEEN_REVIEWS 4

OFG_INLINE int large_scale_vector(const large_solver *s) {
  return s->shape.is_stiff ? (int)LARGE_STIFF_VECTORS : (int)LARGE_EXPLICIT_VECTORS;
}

/* The right-hand side's derivative along the direction, at the end of the step just tried. */
OFG_INLINE void large_respond(large_solver *s, double h) {
  large_op op = large_new(s, LARGE_PASS, LARGE_STATE + 1 - s->at.flip, large_scale_vector(s));
  op.t = large_model_time(s, s->at.pace.reached + h);
  op.mode = LARGE_ALONG;
  op.other = op.to;
  op.first_column = LARGE_RESPONSE;
  op.end_column = LARGE_RESPONSE + 1;
  op.tangent_row = op.out_row = s->shape.columns + s->shape.direct;
  large_run(s, LARGE_RHS, &op, false);
}

OFG_INLINE void large_review_stage_of(large_solver *s, large_op op, large_review_stage stage,
                                      int maxima) {
  op.pass = stage;
  op.end_column = maxima;
  if (maxima) large_want_maxima(&op);
  large_do(s, &op, false);
}

OFG_INLINE void large_review_floors(large_solver *s, double h, double due, bool is_accepted) {
  large_op op = large_new(s, LARGE_REVIEW, LARGE_STATE + 1 - s->at.flip, LARGE_NO_VECTOR);
  op.other = LARGE_STATE + s->at.flip;
  op.kept = LARGE_SLOPE + 1 - s->at.flip;
  large_review_stage_of(s, op, LARGE_MEASURE, 2 + s->shape.columns);
  const double before = large_total(s, LARGE_FIRST_SUM + 1 + s->shape.columns);
  op.numbers[0] = before > 0 && !is_accepted ? before : large_total(s, LARGE_FIRST_SUM);
  op.numbers[1] = (s->at.pace.reached + h - s->at.last_event) / h;
  op.numbers[2] = s->at.reviews;
  op.horizon = fmin(h * (4 << 3 * (s->at.reviews++ % 3)), fmax(due - s->at.pace.reached, h));
  op.t = h;
  if (s->shape.columns) large_review_stage_of(s, op, LARGE_SCALE_COLUMNS, 0);
  large_review_stage_of(s, op, LARGE_FIND_TAILS, 1);
  op.has_tails = large_total(s, LARGE_FIRST_SUM) > 0;
  for (int stage = op.has_tails ? LARGE_TEST_INFLOW : LARGE_STIR; stage <= LARGE_STIR; stage++) {
    if (stage < LARGE_STIR) large_respond(s, h);
    large_review_stage_of(s, op, (large_review_stage)stage, 0);
  }
  large_respond(s, h);
#if LARGE_IS_ON_HOST
  if (s->shape.is_stiff) large_stiff_damp(s, large_scale_vector(s), h);
#endif
  large_review_stage_of(s, op, LARGE_SET_FLOORS, 0);
  if (!s->shape.looks_ahead || !op.has_tails) return;
  large_op later = large_new(s, LARGE_PASS, op.point.vectors[0], large_scale_vector(s));
  later.t = large_model_time(s, s->at.pace.reached + op.horizon);
  later.end_column = 1;
  later.sums = LARGE_TO_TOTALS; /* which clears any failed check */
  large_run(s, LARGE_RHS, &later, false);
  large_review_stage_of(s, op, LARGE_LOOK_AHEAD, 0);
}

/* Steps */

/* A large system's steps are few and dear, so they grow sooner and keep less in reserve. */
OFG_INLINE ode_caution large_caution(void) {
  const ode_caution caution = {0.92F, -3};
  return caution;
}

/* The longest step toward the stop in which no curve in time can hide a pulse. */
OFG_INLINE double large_choose_step(large_solver *s, double stop, double span) {
  ode_pace *pace = &s->at.pace;
  large_op op = large_new(s, LARGE_PASS, LARGE_STATE + s->at.flip, LARGE_NO_VECTOR);
  op.t = large_model_time(s, pace->reached);
  op.end_column = 1;
  const bool looks = s->shape.has_curves && pace->accepted;
  if (looks && s->shape.curves_read_temps) large_run(s, LARGE_RHS, &op, false);
  op.kind = LARGE_CURVES;
  large_want_maxima(&op);
  ode_limit_pace(pace, s->job->common.max_step);
  for (;;) {
    const double h = ode_step_toward(pace, stop, true);
    if (!looks) return h;
    op.numbers[0] = large_model_time(s, pace->reached + h);
    op.numbers[1] = h / span;
    large_do(s, &op, false);
    if (!ode_yield_to_curves(pace, h, large_total(s, LARGE_FIRST_SUM))) return h;
  }
}

OFG_INLINE bool large_is_worth_testing(const large_solver *s, const ode_report *passed,
                                       double span) {
  return ode_is_worth_testing(&s->at.pace, passed, s->job->common.stiff_cost, span,
                              s->job->records - s->at.record, s->at.events);
}

/* On the host the job's stiff_cost is only a lower bound, until a step might be tested. */
OFG_INLINE bool large_tests_stiffness(large_solver *s, const ode_report *passed, bool is_final,
                                      double span) {
#if LARGE_IS_ON_HOST
  if (is_final || large_is_worth_testing(s, passed, span)) large_learn_stiff_cost(s);
#endif
  return is_final || large_is_worth_testing(s, passed, span);
}

/* Tries steps toward `goal` until one passes, or an event is due. The next record is at `due`. */
OFG_INLINE ode_outcome large_step(large_solver *s, double goal, double due, double span) {
  const ode_job *common = &s->job->common;
  large_progress *at = &s->at;
  ode_pace *pace = &at->pace;
  ode_report *report = &at->report;
  double stop = goal;
  int scans = 0;
  for (bool is_stiff = false;;) {
#if LARGE_IS_ON_HOST
    if (s->shape.reverses) ode_limit_pace(pace, s->refinement.most_reach * due);
#endif
    const double h = large_choose_step(s, stop, span), start = pace->reached;
    const ode_outcome obstacle = ode_obstacle(
        pace, pace->reached, ode_steps(report) >= common->max_steps, report->check, is_stiff);
    if (obstacle != ODE_DONE) return obstacle;
    ode_report passed = *report;
    passed.accepted_steps++;
    const bool is_final = ode_steps(&passed) == common->max_steps;
    const bool tests = !s->shape.is_stiff && large_tests_stiffness(s, &passed, is_final, span);
    float error = large_try(
        s, h, tests || s->shape.events || due < (pace->is_last ? stop : pace->reached + h));
#if LARGE_IS_ON_HOST
    if (s->shape.reverses && error < ODE_HUGE)
      error = (float)fmin((double)error * s->refinement.strictness, (double)ODE_HUGE);
#endif
    const double part =
        s->shape.events && error <= 1 ? large_scan_step(s, h, goal, span, scans++) : 1;
    if (part != part) {
      error = ODE_NOT_FINITE;
    } else if (part != 1) {
      report->rejected_steps++;
      if (part <= 0) return large_stay(s);
      if (part == LARGE_DOUBTFUL_PART) pace->h = 0.5 * h;
      stop = part == LARGE_DOUBTFUL_PART ? goal : fmin(pace->reached + part * h, goal);
      continue;
    }
    if (s->shape.has_own_scale && error < ODE_NOT_FINITE &&
        (error > 1 || report->accepted_steps % LARGE_STEPS_BETWEEN_REVIEWS == 0))
      large_review_floors(s, h, due, error <= 1);
    if (s->shape.events && error <= 1)
      at->near_misses =
          stop < goal && !at->next_event && h < 1e-2 * pace->h ? at->near_misses + 1 : 0;
    ode_judge_step(pace, report, large_caution(), h, error, stop, true);
    if (tests && (pace->accepted || is_final)) {
      const ode_stiffness found = large_stiffness(s, at->flip);
      is_stiff = is_final && ode_is_held_by_stability(found);
      if (ode_weigh_stiffness(&at->stiff_evidence, found, common->stiff_cost, common->rtol) ||
          (is_stiff && pace->reached < span))
        return common->stiff_cost > 0 ? ODE_PROVED_STIFF : ODE_TOO_STIFF;
    }
    if (!pace->accepted) continue;
    at->last_step = h;
    at->stutters = 0;
    at->flip = 1 - at->flip;
#if LARGE_IS_ON_HOST
    if (s->shape.reverses) large_note_step(s, start);
#endif
    return ODE_DONE;
  }
}

#endif
