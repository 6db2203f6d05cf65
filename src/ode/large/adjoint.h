/* A large system's discrete adjoint, as a part of host.c. It transposes each step, as
 * ode/kernels/ode_step_adjoint.h does for an ensemble, after computing its stages again.
 *
 * The solve has no columns. On the way back, each vector's column 1 has its adjoint, and column 2
 * the adjoint that ends as an estimate of the gradient's error. */
#ifndef OFG_ODE_LARGE_ADJOINT_H
#define OFG_ODE_LARGE_ADJOINT_H

/* The vectors that have the adjoints of the state, and those of a function's results. */
enum { ADJOINT = LARGE_STATE, WEIGHTS = LARGE_SCRATCH };

/* The last rows of temporaries: their adjoints, those of their change along a stage's k, and room
 * for a product. */
enum { PULLED_ROW = -LARGE_ADJOINT_ROWS, SECOND_PULLED_ROW = -4, PRODUCT_ROW = -2 };

static int row_of(const large_solver *s, int row) { return (int)large_temp_rows(&s->shape) + row; }

static void combine_adjoints(large_solver *s, int to, large_point point) {
  large_do(s, &(large_op){LARGE_COMBINE, point, to, .first_column = 1, .end_column = 3}, false);
}

static void add_adjoint(large_solver *s, int to, int from) {
  combine_adjoints(s, to, (large_point){2, {to, from}, {1, 1}});
}

static void add_error(large_solver *s, int to, double weight) {
  large_do(s, &(large_op){LARGE_ADD_ERROR, .to = to, .other = ADJOINT, .numbers = {weight}}, false);
}

/* Functions */

static void move_temps(large_solver *s, large_kind kind, int to, int from, int first, int count) {
  s->job->pull = (large_pulling){row_of(s, from), row_of(s, to), first, count};
  if (count > 0) large_do(s, &(large_op){kind}, false);
}

/* Adds to the adjoints of what a pass reads. Its own are in the row `from`, unless it is a result.
 */
static void gather(large_solver *s, large_op op, int from, int to) {
  const large_reads *reads = &s->evaluation->variant->adjoint->reads[op.pass - LARGE_OUTPUTS_PASS];
  s->job->pull = (large_pulling){row_of(s, from), row_of(s, to), .reads = *reads};
  op.kind = LARGE_PULL_STENCILS;
  if (s->shape.pulls_stencils && op.pass == s->shape.first_pass[LARGE_RHS + 1] - 1)
    large_do(s, &op, false);
  op.kind = LARGE_PULL;
  if (reads->piece_count > 0) large_do(s, &op, false);
  op.kind = LARGE_ADD_PIECES;
  if (reads->span_count > 0) large_do(s, &op, false);
}

static void pull_product(large_solver *s, large_op op, const lang_pass *pass, int row) {
  move_temps(s, LARGE_COPY_TEMPS, PRODUCT_ROW, row, pass->to, pass->count);
  op.kind = LARGE_MULTIPLY_TRANSPOSED;
  large_do(s, &op, false);
  move_temps(s, LARGE_ADD_TEMPS, row, PRODUCT_ROW, pass->from, pass->columns);
}

/* Takes a function back from the adjoints in `op.kept` to those in `op.to`, at a point whose
 * temporaries are known. In the mode LARGE_SECOND it takes back the function's change along a
 * direction, once the function itself has been. */
static void pull_passes(large_solver *s, int role, large_op op) {
  const lang_passes *passes = &large_function(s->evaluation->plan, role)->passes;
  const bool is_second = op.mode == LARGE_SECOND;
  const int row = is_second ? SECOND_PULLED_ROW : PULLED_ROW;
  move_temps(s, LARGE_CLEAR_TEMPS, row, row, 0, (int)passes->temp_count);
  for (int k = passes->count - 1; k >= 0; k--) {
    op.pass = s->shape.first_pass[role] + k;
    op.mode = LARGE_SECOND;
    if (is_second) gather(s, op, PULLED_ROW, row);
    op.mode = LARGE_VALUES;
    if (passes->passes[k].kind == LANG_PASS_PRODUCT)
      pull_product(s, op, &passes->passes[k], row);
    else if (!is_second || k < passes->count - 1)
      gather(s, op, row, row);
  }
}

/* The same for a function of `op`'s point, whose temporaries are first computed again. */
static void pull_function(large_solver *s, int role, large_op op, int weights, int to) {
  large_run_early(s, role, &op, false);
  op.kept = weights;
  op.to = to;
  pull_passes(s, role, op);
}

static void weigh_rates(large_solver *s, int weights) {
  if (s->shape.pulls_doses && s->evaluation->plan->dosing.inlet_count)
    large_do(s, &(large_op){LARGE_WEIGH_RATES, .kept = weights}, false);
}

static void pull_slope(large_solver *s, large_point point, double elapsed, int to) {
  large_do(s, &(large_op){LARGE_COMBINE, point, LARGE_SCRATCH, .end_column = 1}, false);
  combine_adjoints(s, to, (large_point){0});
  large_op op = large_new(s, LARGE_PASS, LARGE_SCRATCH, LARGE_NO_VECTOR);
  op.t = large_model_time(s, elapsed);
  pull_function(s, LARGE_RHS, op, WEIGHTS, to);
  weigh_rates(s, WEIGHTS);
}

/* For the records from `first` up to `end`, at which the state is that of a vector. */
static void pull_records(large_solver *s, int64_t first, int64_t end, int state) {
  for (int64_t record = end - 1; record >= first; record--) {
    large_op op = large_new(s, LARGE_WEIGH_OUTPUTS, state, LARGE_SCRATCH);
    op.record = s->job->member_record + record;
    large_do(s, &op, false);
    if (s->shape.form == ODE_LOG_LIKELIHOOD) {
      op.kind = LARGE_SHOW;
      large_do(s, &op, false);
      op.kind = LARGE_PASS;
      op.point.vectors[0] = LARGE_SCRATCH;
      pull_function(s, LARGE_OBSERVATION, op, LARGE_NO_VECTOR, WEIGHTS);
    }
    if (s->evaluation->plan->outputs)
      gather(s, (large_op){.to = ADJOINT, .pass = LARGE_OUTPUTS_PASS, .kept = WEIGHTS}, PULLED_ROW,
             PULLED_ROW);
    else
      add_adjoint(s, ADJOINT, WEIGHTS);
  }
  large_op op = {LARGE_MEASURE_ADJOINT, .to = ADJOINT,   .other = state,
                 .first_column = 1,     .end_column = 2, .sums = LARGE_TO_GRADIENT};
  if (first < end) large_do(s, &op, false);
}

/* Returns the vector that has the adjoint of y0. */
static int pull_start(large_solver *s) {
  if (!s->evaluation->plan->initial.graph || s->job->records == 0) return ADJOINT;
  large_do(s, &(large_op){LARGE_LOAD, .to = LARGE_SCRATCH}, false);
  combine_adjoints(s, LARGE_SLOPE, (large_point){0});
  pull_function(s, LARGE_INITIAL, large_new(s, LARGE_PASS, LARGE_SCRATCH, LARGE_NO_VECTOR), ADJOINT,
                LARGE_SLOPE);
  return LARGE_SLOPE;
}

/* The tape */

/* Adds an entry, before which the state was that of a vector. */
static void note(large_solver *s, tape_entry entry, int before) {
  entry.cursor[0] = s->at.entered[0];
  entry.cursor[1] = s->at.entered[1];
  entry.record = s->at.record;
  int slot = -1;
  if (s->status == OFG_OK) s->status = tape_add(s->tape, &entry, &slot);
  if (slot >= 0) large_do(s, &(large_op){LARGE_SAVE, .to = before, .record = slot}, false);
}

static void repeat_slope(large_solver *s) {
  large_op op = large_new(s, LARGE_PASS, large_present(s), LARGE_SLOPE + s->at.flip);
  op.t = large_model_time(s, s->at.pace.reached);
  large_run(s, LARGE_RHS, &op, false);
}

#include "ode/large/changes.h"

/* Steps */

static void large_note_step(large_solver *s, double start) {
  const large_progress *at = &s->at;
  s->reach = fmaxf(s->reach, (float)(at->last_step / (s->job->times[at->record] - s->job->t0)));
  note(s, (tape_entry){ODE_TAKE_STEP, .t = start, .h = at->last_step}, LARGE_STATE + 1 - at->flip);
}

/* Computes a step's stages and its end from the state at its start. */
static void repeat_step(large_solver *s, const tape_entry *step) {
  enum { LAST = TSIT5_STAGES - 1 };
  const large_progress *at = &s->at;
  repeat_slope(s);
  if (s->shape.is_stiff) {
    factor(s, RODAS5P_GAMMA * step->h, false);
    run_stages(s, step->h);
    return;
  }
  for (int stage = 1; stage < LAST; stage++) large_explicit_stage(s, stage, step->h, true);
  large_op op = large_new(s, LARGE_COMBINE, LARGE_NO_VECTOR, LARGE_STATE + 1 - at->flip);
  large_stage_point(&op.point, at->flip, LAST, LAST, step->h);
  large_do(s, &op, false);
}

/* Computes the state after an entry, and with `is_pulled` all that its adjoint needs. */
static void repeat(large_solver *s, const tape_entry *entry, bool is_pulled) {
  large_progress *at = &s->at;
  if (s->shape.has_switches &&
      (at->entered[0] != entry->cursor[0] || at->entered[1] != entry->cursor[1])) {
    at->cursor[0] = entry->cursor[0];
    at->cursor[1] = entry->cursor[1];
    large_seek_switch(s);
  }
  at->pace.reached = entry->t;
  if (entry->action == ODE_TAKE_STEP)
    repeat_step(s, entry);
  else
    repeat_change(s, entry, is_pulled && has_time_adjoint(s, entry->action));
}

/* Sets the state to that before an entry. */
static void return_to(large_solver *s, int64_t number) {
  const tape_checkpoint from = tape_last_before(s->tape, number);
  const int64_t stride = tape_stride(s->tape, number - from.entry);
  large_do(s, &(large_op){LARGE_RESTORE, .to = LARGE_STATE + s->at.flip, .record = from.slot},
           false);
  for (int64_t next = from.entry + 1; next <= number && s->status == OFG_OK; next++) {
    repeat(s, &s->tape->entries[next - 1], false);
    s->at.flip = 1 - s->at.flip;
    if (next == number || (next - from.entry) % stride != 0) continue;
    const int slot = tape_push(s->tape, next);
    large_do(s, &(large_op){LARGE_SAVE, .to = LARGE_STATE + s->at.flip, .record = slot}, false);
  }
}

/* Each stage's vector receives the adjoint of that stage's argument. */
static void pull_explicit_step(large_solver *s, double h) {
  enum { LAST = TSIT5_STAGES - 1 };
  const int flip = s->at.flip;
  /* The last stage, at the step's end, serves only the error estimate. */
  combine_adjoints(s, WEIGHTS, (large_point){0});
  add_error(s, WEIGHTS, h * TSIT5_ERROR[LAST]);
  pull_slope(s, (large_point){1, {LARGE_STATE + 1 - flip}, {1}}, s->at.pace.reached + h,
             large_stage_vector(flip, LAST));
  add_adjoint(s, ADJOINT, large_stage_vector(flip, LAST));
  large_point sum = {1, {ADJOINT}, {1}};
  for (int stage = LAST - 1; stage >= 0; stage--) {
    large_point weights = {1, {ADJOINT}, {h * TSIT5_COUPLING[LAST][stage]}}, point = {0};
    for (int j = stage + 1; j < LAST; j++)
      add_term(&weights, large_stage_vector(flip, j), h * TSIT5_COUPLING[j][stage]);
    combine_adjoints(s, WEIGHTS, weights);
    add_error(s, WEIGHTS, h * TSIT5_ERROR[stage]);
    large_stage_point(&point, flip, stage, stage, h);
    pull_slope(s, point, s->at.pace.reached + TSIT5_NODES[stage] * h,
               large_stage_vector(flip, stage));
    add_term(&sum, large_stage_vector(flip, stage), 1);
  }
  combine_adjoints(s, ADJOINT, sum);
}

/* A stage depends on the step's start through J and df/dt. */
static void pull_coupling(large_solver *s, int k, double drift) {
  large_op op = at_start(s, LARGE_VALUES, LARGE_NO_VECTOR);
  op.kept = WEIGHTS;
  if (has_temps(s)) pull_passes(s, LARGE_RHS, op);
  op = prepare_coupling(s, k, drift);
  op.kept = WEIGHTS;
  op.to = ADJOINT;
  pull_passes(s, LARGE_RHS, op);
}

/* Each stage's vector receives the adjoint of its k, and then of its linear system's right side.
 */
static void pull_stiff_step(large_solver *s, double h) {
  enum { ARGUMENT = LARGE_COUPLED };
  factor(s, RODAS5P_GAMMA * h, true);
  for (int j = 0; j < RODAS5P_STAGES; j++)
    combine_adjoints(s, LARGE_STAGE + j,
                     (large_point){1, {ADJOINT}, {rodas5p_coupling(RODAS5P_STAGES, j)}});
  add_error(s, LARGE_STAGE + RODAS5P_STAGES - 1, 1);
  for (int stage = RODAS5P_STAGES - 1; stage >= 0; stage--) {
    const int own = LARGE_STAGE + stage;
    solve(s, (large_op){LARGE_RIGHT_SIDE,
                        {1, {own}, {1}},
                        own,
                        .first_column = 1,
                        .end_column = 3,
                        .numbers = {1}});
    combine_adjoints(s, WEIGHTS, (large_point){1, {own}, {RODAS5P_GAMMA * h}});
    pull_coupling(s, own, h * RODAS5P_DRIFT[stage]);
    large_point point = {1, {LARGE_STATE + s->at.flip}, {1}};
    for (int j = 0; j < stage; j++) add_term(&point, LARGE_STAGE + j, rodas5p_coupling(stage, j));
    pull_slope(s, point, s->at.pace.reached + RODAS5P_NODES[stage] * h, ARGUMENT);
    add_adjoint(s, ADJOINT, ARGUMENT);
    for (int j = 0; j < stage; j++) {
      const large_point sum = {
          3,
          {LARGE_STAGE + j, ARGUMENT, own},
          {1, rodas5p_coupling(stage, j), RODAS5P_GAMMA * RODAS5P_FEEDBACK[stage][j]}};
      combine_adjoints(s, LARGE_STAGE + j, sum);
    }
  }
}

/* Writes the gradient, and returns its worst relative error. A derivative far below the largest of
 * its argument, as that of a cell far from all sensors is, has no digits to give. */
static double write_gradient(large_solver *s, int y0_adjoint) {
  static const double SHARE_OF_LARGEST = 1e-2;
  const ode_evaluation *e = s->evaluation;
  double worst = 0;
  for (int i = 0; i < e->arguments.count; i++) {
    if (!(e->variant->wanted >> i & 1)) continue;
    const model_argument *argument = &e->plan->model.arguments[i];
    s->job->pull = (large_pulling){.first = (int)argument->offset, .count = (int)argument->size};
    large_op op = {LARGE_WRITE_GRADIENT, .other = y0_adjoint, .end_column = 2, .pass = i};
    large_want_maxima(&op);
    large_do(s, &op, false);
    op.numbers[0] = SHARE_OF_LARGEST * large_total(s, LARGE_FIRST_SUM);
    op.numbers[1] = ODE_GRADIENT_NOISE;
    large_do(s, &op, false);
    worst = fmax(worst, large_total(s, LARGE_FIRST_SUM + 1));
  }
  return worst;
}

/* After a solve that has reached its last record. Returns as write_gradient does. */
static double reverse(large_solver *s) {
  combine_adjoints(s, ADJOINT, (large_point){0});
  weigh_rates(s, LARGE_NO_VECTOR);
  s->time_adjoints[0] = s->time_adjoints[1] = 0;
  int64_t end = s->job->records;
  for (int64_t number = s->tape->entry_count - 1; number >= 0 && s->status == OFG_OK; number--) {
    const tape_entry *entry = &s->tape->entries[number];
    return_to(s, number);
    repeat(s, entry, true);
    pull_records(s, entry->record, end, LARGE_STATE + 1 - s->at.flip);
    end = entry->record;
    if (entry->action == ODE_TAKE_STEP)
      (s->shape.is_stiff ? pull_stiff_step : pull_explicit_step)(s, entry->h);
    else
      pull_change(s, entry);
    if (entry->action != ODE_FIRE_EVENT || entry->has_crossed)
      s->time_adjoints[0] = s->time_adjoints[1] = 0;
    large_do(s, &(large_op){LARGE_END_STEP}, false);
  }
  pull_records(s, 0, end, LARGE_STATE + s->at.flip);
  const int y0_adjoint = pull_start(s);
  large_do(s, &(large_op){LARGE_END_STEP}, false);
  return write_gradient(s, y0_adjoint);
}

/* Why the solve is not to run again with shorter steps, or ODE_DONE. An explicit step that is
 * unstable for the adjoint may overflow, so that gets a few more runs. */
static ode_outcome find_obstacle(large_solver *s, double worst, int runs) {
  enum { MOST_OVERFLOWS = 5 };
  const bool is_finite = worst < INFINITY;
  if (s->reach == 0) return ODE_RESULT_NOT_FINITE; /* it took no step */
  if (s->shape.is_stiff) return is_finite ? ODE_DONE : ODE_RESULT_NOT_FINITE;
  if (worst < ODE_BLIND_ERROR) return ODE_DONE;
  large_learn_stiff_cost(s);
  const double cost = s->job->common.stiff_cost;
  if (cost > 0 && (!is_finite || ode_steps(&s->at.report) >
                                     cost * ode_stiff_steps(s->job->records, s->at.events)))
    return ODE_PROVED_STIFF;
  return is_finite || runs < MOST_OVERFLOWS ? ODE_DONE : ODE_RESULT_NOT_FINITE;
}

static void large_solve_and_reverse(large_solver *s) {
  const double rtol = s->job->common.rtol;
  s->refinement = (ode_refinement){INFINITY, 1};
  for (int runs = 1;; runs++) {
    tape_start(s->tape, s->shape.states);
    s->reach = 0;
    large_advance(s);
    s->was_solved |= s->at.report.outcome == ODE_DONE;
    const double worst = s->at.report.outcome == ODE_DONE ? reverse(s) : 0;
    tape_free(s->tape);
    if (worst <= ode_allowed_gradient_error(rtol) || s->status != OFG_OK) return;
    s->at.report.outcome = find_obstacle(s, worst, runs);
    if (s->at.report.outcome != ODE_DONE) return;
    ode_tighten(&s->refinement, worst, s->reach, rtol);
    s->at = (large_progress){0};
  }
}

#endif
