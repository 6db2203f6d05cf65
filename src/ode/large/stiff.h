/* Rodas5P for a large system, as a part of host.c. ode/kernels/ode_stiff.h and
 * ode/kernels/ode_algebraic.h explain the method; here the back end factors a dense matrix,
 * and cpu/sparse/ a sparse one. */
#ifndef OFG_ODE_LARGE_STIFF_H
#define OFG_ODE_LARGE_STIFF_H

#include "ode/kernels/ode_newton.h"
#include "ode/kernels/rodas5p.h"

/* Temporaries have a set of rows for the stages, one for the step's start, and one for second
 * derivatives, whose first row is the tangent along the state's k. The Jacobian's follow. */
enum { STAGE_ROWS, START_ROWS, SECOND_ROWS, UNIT_ROWS };

static int first_row(const large_shape *shape, int set) {
  return set * (shape->width + shape->direct);
}

/* The time's, and each state's unless the matrix is sparse. */
static int unit_columns(const large_shape *shape) {
  return 1 + (shape->is_sparse ? 0 : shape->states);
}

int64_t large_temp_rows(const large_shape *shape) {
  return LARGE_ADJOINT_ROWS * shape->reverses +
         (shape->is_stiff ? first_row(shape, UNIT_ROWS) + unit_columns(shape)
                          : first_row(shape, START_ROWS) + (shape->has_own_scale || shape->events));
}

static void add_term(large_point *point, int vector, double weight) {
  large_set_term(point, point->terms, vector, weight);
}

/* An operation on the right-hand side at the step's start. */
static large_op at_start(const large_solver *s, large_mode mode, int to) {
  large_op op = large_new(s, LARGE_PASS, LARGE_STATE + s->at.flip, to);
  op.t = large_model_time(s, s->at.pace.reached);
  op.mode = mode;
  op.first_column = mode != LARGE_VALUES;
  op.value_row = op.tangent_row = op.out_row = first_row(&s->shape, START_ROWS);
  return op;
}

static bool has_temps(const large_solver *s) {
  return s->evaluation->plan->rhs.passes.temp_count > 0;
}

static const double *transpose(large_solver *s) {
  const large_jacobian *jacobian = &s->evaluation->plan->large.jacobian;
  for (int k = 0; k < jacobian->pattern.starts[s->shape.states]; k++)
    s->memory->transposed[k] = s->memory->matrix[jacobian->transposed_from[k]];
  return s->memory->transposed;
}

/* Fetches numbers that the host is to work on, unless the two places are one. */
static void fetch(large_solver *s, double *host, const double *own, int64_t count) {
  if (host == own || s->status != OFG_OK) return;
  s->status = channel_fetch_from(s->channel, host, own, count * (int64_t)sizeof *own);
  if (s->status == OFG_OK) s->status = channel_finish(s->channel);
}

static void factor(large_solver *s, double scale, bool transposes) {
  large_op op = at_start(s, LARGE_VALUES, LARGE_NO_VECTOR);
  if (has_temps(s)) large_run(s, LARGE_RHS, &op, false);
  op = at_start(s, LARGE_UNITS, LARGE_SCRATCH);
  op.end_column = 1 + unit_columns(&s->shape);
  op.tangent_row = op.out_row = first_row(&s->shape, UNIT_ROWS) - 1;
  op.numbers[0] = scale;
  op.numbers[1] = s->is_transposed = transposes;
  large_run(s, LARGE_RHS, &op, false);
  if (s->shape.is_sparse)
    fetch(s, s->memory->matrix, s->job->matrix,
          s->evaluation->plan->large.jacobian.pattern.starts[s->shape.states]);
  else
    large_do(s, &(large_op){LARGE_ADD_MASS}, false);
  if (s->status != OFG_OK) return;
  s->status =
      s->shape.is_sparse
          ? sparse_factor(&s->sparse[transposes], transposes ? transpose(s) : s->memory->matrix)
          : s->channel->device->table->lu_factor(s->channel->queue, s->shape.states, s->job->matrix,
                                                 s->memory->lu_work[0]);
}

/* Overwrites these columns of the right sides with their solutions. The first column is for the
 * vector `lead`, and the others are for `rest`. */
static void substitute(large_solver *s, int first, int end, int lead, int rest) {
  const ode_plan *plan = s->evaluation->plan;
  const bool is_in_place = large_solves_in_place(plan, &s->shape);
  const int64_t count = (end - first) * plan->states;
  double *own = is_in_place ? NULL : s->job->solutions + first * plan->states;
  double *host = is_in_place ? NULL : s->memory->solutions + first * plan->states;
  fetch(s, host, own, count);
  if (s->status != OFG_OK || count == 0) return;
  if (!s->shape.is_sparse) {
    s->status =
        s->channel->device->table->lu_solve(s->channel->queue, s->shape.states, s->job->matrix,
                                            s->memory->lu_work[0], own, end - first);
    return;
  }
  double *columns[1 + LARGE_MOST_COLUMNS];
  for (int c = first; c < end; c++)
    columns[c - first] = is_in_place
                             ? (double *)s->job->vectors +
                                   ((c ? rest : lead) * s->shape.width + c) * large_stride(plan)
                             : host + (c - first) * plan->states;
  sparse_solve(&s->sparse[s->is_transposed], columns, end - first);
  if (host != own) s->status = channel_send_to(s->channel, own, host, count * (int64_t)sizeof *own);
}

static void keep(large_solver *s, int to, int first, int end) {
  if (!large_solves_in_place(s->evaluation->plan, &s->shape))
    large_do(s, &(large_op){LARGE_KEEP, .to = to, .first_column = first, .end_column = end}, false);
}

/* Solves for the columns of a LARGE_RIGHT_SIDE operation, into its vector `to`. */
static void solve(large_solver *s, large_op op) {
  if (op.first_column == op.end_column) return;
  large_do(s, &op, false);
  substitute(s, op.first_column, op.end_column, op.to, op.to);
  keep(s, op.to, op.first_column, op.end_column);
}

/* Gives the operation for the change in the sensitivities' slopes along the state's k, and along
 * `drift` of time. */
static large_op prepare_coupling(large_solver *s, int k, double drift) {
  large_op op = at_start(s, LARGE_ALONG, LARGE_NO_VECTOR);
  op.other = k;
  op.numbers[0] = drift;
  op.end_column = 2;
  op.tangent_row = op.out_row = first_row(&s->shape, SECOND_ROWS) - 1;
  if (has_temps(s)) large_run(s, LARGE_RHS, &op, false);
  op = at_start(s, LARGE_SECOND, LARGE_COUPLED);
  op.other = k;
  op.numbers[0] = drift;
  op.out_row = first_row(&s->shape, SECOND_ROWS);
  return op;
}

/* The state's column of a stage, or else the sensitivities'. */
typedef struct stage_part {
  int stage;
  int first_column;
  int end_column;
  double h;
} stage_part;

OFG_INLINE large_op new_in_part(const large_solver *s, stage_part part, large_kind kind, int vector,
                                int to) {
  large_op op = large_new(s, kind, vector, to);
  op.first_column = part.first_column;
  op.end_column = part.end_column;
  return op;
}

static void set_right_side(large_solver *s, stage_part part) {
  const int stage = part.stage;
  const bool is_state = part.first_column == 0;
  large_op op =
      new_in_part(s, part, LARGE_RIGHT_SIDE,
                  LARGE_SLOPE + (stage == 0 ? s->at.flip : 1 - s->at.flip), LARGE_STAGE + stage);
  for (int j = 0; j < stage; j++) add_term(&op.end, LARGE_STAGE + j, RODAS5P_FEEDBACK[stage][j]);
  if (stage > 0 && s->evaluation->plan->large.has_mass) { /* whose rows each read many elements */
    large_op sum = new_in_part(s, part, LARGE_COMBINE, LARGE_NO_VECTOR, LARGE_SCRATCH);
    sum.point = op.end;
    large_do(s, &sum, false);
    op.end = (large_point){1, {LARGE_SCRATCH}, {1}};
  }
  op.numbers[0] = RODAS5P_GAMMA * part.h;
  op.numbers[1] = 1;
  op.numbers[2] = RODAS5P_GAMMA;
  const double drift = part.h * RODAS5P_DRIFT[stage];
  if (!is_state) {
    const large_op coupling = prepare_coupling(s, LARGE_STAGE + stage, drift);
    large_run(s, LARGE_RHS, &coupling, false);
  }
  if (!is_state || drift != 0) add_term(&op.point, LARGE_COUPLED, is_state ? drift : 1);
  large_do(s, &op, false);
}

/* The slope for the stage after this one, or at the step's end. */
static void find_next_slope(large_solver *s, stage_part part) {
  const int before = LARGE_STATE + s->at.flip, after = LARGE_STATE + 1 - s->at.flip;
  const int next = part.stage + 1;
  const bool is_chained = next >= RODAS5P_FIRST_CHAINED;
  large_op op = new_in_part(s, part, LARGE_COMBINE, is_chained ? after : before, after);
  for (int j = is_chained ? part.stage : 0; j < next; j++)
    add_term(&op.point, LARGE_STAGE + j, is_chained ? 1 : RODAS5P_COUPLING[next][j]);
  large_do(s, &op, false);
  op = new_in_part(s, part, LARGE_PASS, after, LARGE_SLOPE + 1 - s->at.flip);
  op.t = large_model_time(s, s->at.pace.reached + (is_chained ? 1 : RODAS5P_NODES[next]) * part.h);
  large_run(s, LARGE_RHS, &op, false);
}

/* A stage of the sensitivities needs the state's, but not the other way round. So the state runs a
 * stage ahead, and one pass over the factors serves both. Its next slope comes last, since the
 * sensitivities' still needs its present argument. */
static void run_stages(large_solver *s, double h) {
  const int width = 1 + s->shape.columns;
  for (int lead = 0; lead < RODAS5P_STAGES + (s->shape.columns > 0); lead++) {
    stage_part parts[2];
    int count = 0;
    if (lead > 0 && s->shape.columns > 0) parts[count++] = (stage_part){lead - 1, 1, width, h};
    if (lead < RODAS5P_STAGES) parts[count++] = (stage_part){lead, 0, 1, h};
    for (int k = 0; k < count; k++) set_right_side(s, parts[k]);
    substitute(s, lead == RODAS5P_STAGES, lead > 0 ? width : 1, LARGE_STAGE + lead,
               LARGE_STAGE + lead - 1);
    for (int k = 0; k < count; k++) {
      keep(s, LARGE_STAGE + parts[k].stage, parts[k].first_column, parts[k].end_column);
      find_next_slope(s, parts[k]);
    }
  }
}

static float large_stiff_try(large_solver *s, double h) {
  const int before = LARGE_STATE + s->at.flip;
  const int after = LARGE_STATE + 1 - s->at.flip;
  const int slope = LARGE_SLOPE + 1 - s->at.flip;
  factor(s, RODAS5P_GAMMA * h, false);
  run_stages(s, h);
  const large_point error = {
      2, {LARGE_STAGE + RODAS5P_STAGES - 1, slope}, {1, 0}}; /* NaN if the end has no slope */
  float size = large_size(s, &error, 1 + s->shape.columns, before, after);
  return large_note_check(s) ? ODE_NOT_FINITE : size;
}

/* As stepper_polynomial in ode/kernels/ode_stiff.h. The point already has the step's start. */
static void large_stiff_interpolate(large_solver *s, double place, large_point *point) {
  large_op op = {LARGE_COMBINE, .to = LARGE_SCRATCH, .end_column = 1};
  for (int j = 0; j < RODAS5P_STAGES; j++) {
    const double bend =
        RODAS5P_DENSE[0][j] + place * (RODAS5P_DENSE[1][j] + place * RODAS5P_DENSE[2][j]);
    add_term(&op.point, LARGE_STAGE + j,
             place * (rodas5p_coupling(RODAS5P_STAGES, j) + (1 - place) * bend));
  }
  large_do(s, &op, false);
  add_term(point, LARGE_SCRATCH, 1);
}

/* Turns the response in a review into what it would do to the state over the last step. */
static void large_stiff_damp(large_solver *s, int vector, double h) {
  large_op op = large_new(s, LARGE_RIGHT_SIDE, vector, vector);
  op.numbers[0] = RODAS5P_GAMMA * h;
  op.numbers[1] = 1;
  op.first_column = LARGE_RESPONSE;
  op.end_column = LARGE_RESPONSE + 1;
  solve(s, op);
}

/* Newton's correction to the first columns, into a vector. Returns its size. */
static float correct(large_solver *s, int columns, int to, int base) {
  large_op op = large_new(s, LARGE_RIGHT_SIDE, LARGE_SLOPE + s->at.flip, to);
  op.numbers[1] = 1;
  op.end_column = columns;
  solve(s, op);
  return large_size(s, &(large_point){1, {to}, {1}}, columns, base, base);
}

static ode_outcome large_stiff_settle(large_solver *s) {
  enum { BASE = LARGE_STAGE, CORRECTION, TRIAL };
  const int state = LARGE_STATE + s->at.flip;
  float distance = 0;
  double damping = 1;
  ode_newton newton = ode_start_newton();
  for (int tried = 0; tried < ODE_MOST_NEWTON_EVALUATIONS && s->status == OFG_OK; tried++) {
    ode_outcome outcome = large_first_slope(s);
    if (outcome == ODE_RHS_CHECK && tried == 0) return outcome;
    if (outcome != ODE_RHS_CHECK &&
        (tried == 0 || ode_newton_is_nearer(correct(s, 1, TRIAL, BASE), distance))) {
      factor(s, 0, false);
      float size = correct(s, 1 + s->shape.columns, CORRECTION, state);
      distance = large_worst(s, 1);
      ode_newton_has_state(&newton, distance);
      if (ode_newton_is_done(&newton, size)) return outcome;
      if (size >= ODE_NOT_FINITE) return ode_newton_failure(tried, outcome);
      damping = 1;
      large_op copy = large_new(s, LARGE_COMBINE, state, BASE);
      large_do(s, &copy, false);
    } else {
      damping /= 2;
    }
    large_op move = large_new(s, LARGE_COMBINE, BASE, state);
    add_term(&move.point, CORRECTION, damping);
    large_do(s, &move, false);
  }
  return ODE_ALGEBRAIC_UNSOLVED;
}

/* Branches. Across a fold the algebraic equations' derivative turns its sign, and so does their
 * response to a residual of ones. */

enum { NOTED_BRANCH = LARGE_STAGE + RODAS5P_STAGES - 1 }; /* which only a step overwrites */

static void respond_to_ones(large_solver *s, int to) {
  factor(s, 0, false);
  large_do(s, &(large_op){LARGE_ONES, .to = to}, false);
  large_op op = large_new(s, LARGE_RIGHT_SIDE, to, to);
  op.numbers[1] = 1;
  op.end_column = 1;
  solve(s, op);
}

static void large_stiff_note_branch(large_solver *s) { respond_to_ones(s, NOTED_BRANCH); }

static bool large_stiff_keeps_branch(large_solver *s) {
  respond_to_ones(s, LARGE_STAGE);
  large_op op = large_new(s, LARGE_TURNS, LARGE_STAGE, LARGE_NO_VECTOR);
  op.other = NOTED_BRANCH;
  op.end_column = 1;
  large_want_maxima(&op);
  large_do(s, &op, false);
  return !(large_total(s, LARGE_FIRST_SUM) > 0);
}

/* The jump is one of M times the sensitivities, so it passes through the matrix at a scale of 0. */
static void large_stiff_jump(large_solver *s, large_op *jump) {
  const int state = jump->to;
  if (s->evaluation->plan->large.has_mass) {
    jump->point.terms = 0;
    jump->to = LARGE_STAGE;
  }
  large_do(s, jump, false);
  if (jump->to == state) return;
  factor(s, 0, false);
  large_op op = large_new(s, LARGE_RIGHT_SIDE, LARGE_STAGE, LARGE_STAGE);
  op.numbers[0] = 1;
  op.first_column = 1;
  solve(s, op);
  op = large_new(s, LARGE_COMBINE, state, state);
  op.first_column = 1;
  add_term(&op.point, LARGE_STAGE, 1);
  large_do(s, &op, false);
}

#endif
