/* One block's part of each operation of ode/kernels/large_job.h. */
#ifndef OFG_ODE_KERNELS_LARGE_OPERATIONS_H
#define OFG_ODE_KERNELS_LARGE_OPERATIONS_H

#include "ode/kernels/large_doses.h"
#include "ode/kernels/large_guards.h"
#include "ode/kernels/large_pull.h"
#include "ode/kernels/large_rows.h"
#include "ode/kernels/ode_report.h"
#if LARGE_HAS_SWEEPS
#include "ode/kernels/large_stencils.h"
#endif
#if LARGE_STENCIL_READS
#include "ode/kernels/large_stencil_pull.h"
#endif

#define LARGE_EACH_COLUMN(column, op)                                                              \
  LARGE_ROLLED for (int column = (op)->first_column; column < (op)->end_column; column++)

OFG_INLINE void large_keep_parameters(const large_job *job, ofg_index block) {
  LARGE_EACH(k, (ofg_index)OFG_PARAMETERS, job, block) {
    if (LARGE_HAS_LONG_P) job->p[k] = large_parameter(job->common.views, k);
    for (int row = 0; row < LARGE_REVERSES * LARGE_SUM_ROWS; row++)
      job->parameter_sums[row * (ofg_index)OFG_PARAMETERS + k] = 0;
  }
}

/* The sums are NaN unless all inputs are finite. */
OFG_INLINE void large_load(const large_job *job, const large_op *op, ofg_index block) {
  LARGE_DECLARE_P(job);
  double zero = 0;
  LARGE_EACH(k, (ofg_index)OFG_PARAMETERS, job, block)
  zero += 0 * large_parameter(job->common.views, k);
  LARGE_EACH(i, ODE_STATES, job, block) {
    real y0 = OFG_READ(job->common.views[0], 0, i);
    zero += 0 * y0;
    LARGE_ROLLED for (int column = 0; column < LARGE_WIDTH; column++)
        large_vector(job, op->to, column)[i] = column ? 0 : (ode_real)y0;
  }
  if (op->sums == LARGE_NO_SUMS) return;
  large_share(job, op, block, 0, zero);
  LARGE_ROLLED for (int column = 0;
                    column < LARGE_STORED_WIDTH + ODE_DIRECT && block == 0 && OFG_LEADER; column++)
      job->gradient[column] = 0;
  large_start_tolerances(job, p, block);
}

OFG_INLINE void large_store_point(const large_job *job, const large_op *op, ofg_index block) {
  const large_point point = op->point;
  LARGE_EACH_COLUMN(column, op) {
    ode_real *to = large_vector(job, op->to, column);
    LARGE_WITH_KNOWN_TERMS(point)
    LARGE_EACH(i, ODE_STATES, job, block) to[i] = large_combine(job, &point, column, i);
  }
}

OFG_INLINE void large_norm(const large_job *job, const large_op *op, ofg_index block) {
  const large_point point = op->point;
  LARGE_EACH_COLUMN(column, op) {
    const ode_real *a = large_vector(job, op->other, column);
    const ode_real *b = large_vector(job, op->to, column);
    const ode_real *state = large_vector(job, op->to, 0);
    const large_column own = large_column_at(job, column);
    ode_worst worst = {0};
    LARGE_WITH_KNOWN_TERMS(point) LARGE_EACH(i, ODE_STATES, job, block) {
      const ode_real value = large_combine(job, &point, column, i);
      /* With numbers[0], what would grow many times over in so long is left out. */
      const bool is_rising = ODE_OWN_SCALE && op->numbers[0] * ODE_ABS(value) > ODE_ABS(state[i]);
      large_take_error(&worst, job, own, i, is_rising ? 0 : value, a[i], b[i], state[i]);
    }
    large_share(job, op, block, column, ode_worst_size(&worst));
  }
}

OFG_INLINE void large_show(const large_job *job, const large_op *op, ofg_index block) {
  const ode_job *common = &job->common;
  const large_point point = op->point;
  const ofg_index item = op->record - common->first_record;
  LARGE_EACH_COLUMN(column, op) {
    const view out =
        column == 0 ? common->y : model_derivative(common->views, ode_column(column - 1));
    double sum = 0;
    LARGE_EACH(k, ODE_OUTPUTS, job, block) {
      ode_real shown =
          large_combine(job, &point, column, LARGE_CHOOSES_OUTPUTS ? job->outputs[k] - 1 : k);
      if (ODE_FORM == ODE_SOLVE && out.data) OFG_WRITE(out, item, k, shown);
      if (ODE_FORM == ODE_PULLBACK) sum += OFG_READ(common->y, item, k) * shown;
      if (ODE_FORM == ODE_LOG_LIKELIHOOD) large_vector(job, op->to, column)[k] = shown;
    }
    if (ODE_FORM == ODE_PULLBACK) large_share(job, op, block, column, sum);
  }
}

/* The totals are the segment's end, its rank, and whether a parameter moves it. */
OFG_INLINE void large_enter_segment(const large_job *job, const large_op *op) {
#if ODE_SWITCHES
  const model_data data = model_data_at(job->common.views, job->common.first, 0);
  LARGE_DECLARE_P(job);
  ode_segment *segment = (ode_segment *)job->segment;
  segment->cursor[0] = op->numbers[0];
  segment->cursor[1] = op->numbers[1];
  real end[2];
  bool moves = false;
  LARGE_ROLLED for (int column = 0; column < LARGE_WIDTH; column++) {
    const large_at at = {job, op, column};
    real shift = 0;
    large_switches(&at, p, &data, segment, end, &shift);
    large_shifts(job, LARGE_NEXT_SWITCH)[column] = shift;
    moves |= column && shift != 0;
  }
  segment->cursor[0] = ode_inside(op->numbers[0], end[0], op->t).middle;
  job->totals[LARGE_FIRST_SUM] = end[0];
  job->totals[LARGE_FIRST_SUM + 1] = end[1];
  job->totals[LARGE_FIRST_SUM + 2] = moves;
#endif
}

OFG_INLINE void large_set_shifts(const large_job *job, const large_op *op) {
  double *shifts = large_shifts(job, LARGE_LAST_CHANGE);
  LARGE_ROLLED for (int column = 1; column < LARGE_WIDTH; column++) {
    if (op->pass == ODE_PASS_SWITCH) shifts[column] = large_shifts(job, LARGE_NEXT_SWITCH)[column];
#if ODE_HAS_DOSES
    if (op->pass == ODE_GIVE_DOSE)
      shifts[column] = ((ode_dosing *)job->dosing)->next.shift[column - 1];
#endif
  }
#if ODE_EVENTS
  if (op->pass == ODE_PASS_CROSSING)
    job->totals[LARGE_FIRST_SUM] = large_time_crossing(job, op, shifts);
#endif
}

OFG_OUTLINE void large_operate_alone(const large_job *job, const large_op *op) {
  if (op->kind == LARGE_SEGMENT) large_enter_segment(job, op);
  if (op->kind == LARGE_TIME_CHANGE) large_set_shifts(job, op);
#if ODE_HAS_DOSES
  if (op->kind == LARGE_ADVANCE_DOSES) large_advance_doses(job, op);
#endif
#if ODE_HAS_DOSES && LARGE_REVERSES
  if (op->kind == LARGE_REPEAT_DOSE) large_repeat_dose(job, op);
  if (op->kind == LARGE_WEIGH_RATES) large_weigh_rates(job, op);
#endif
#if ODE_EVENTS
  if (op->kind == LARGE_CHECK_GUARDS) large_check_guards(job, op);
  if (op->kind == LARGE_SCAN_GUARDS) large_scan_guards(job, op);
#endif
}

OFG_INLINE void large_empty_accumulators(const large_job *job, const large_op *op,
                                         ofg_index block) {
  LARGE_EACH_COLUMN(column, op) {
    LARGE_EACH(k, (ofg_index)ODE_ACCUMULATORS, job, block)
    large_vector(job, op->to, column)[job->accumulators[k]] = 0;
  }
}

OFG_INLINE void large_jump(const large_job *job, const large_op *op, ofg_index block) {
  const ode_real *slope = large_vector(job, op->other, 0);
  LARGE_EACH_COLUMN(column, op) {
    real shift = op->numbers[0] * large_shifts(job, LARGE_LAST_CHANGE)[column];
    ode_real *to = large_vector(job, op->to, column);
    LARGE_EACH(i, ODE_STATES, job, block)
    to[i] = large_combine(job, &op->point, column, i) + (ode_real)(shift * slope[i]);
  }
}

OFG_INLINE void large_measure_curves(const large_job *job, const large_op *op, ofg_index block) {
  const model_data data = model_data_at(job->common.views, job->common.first, 0);
  LARGE_DECLARE_P(job);
  const large_at at = {job, op};
  real worst = 0;
  OFG_UNROLL
  for (int which = 0; which <= LARGE_GUARD_RESULT; which++)
    LARGE_EACH(step, large_curve_count(which), job, block) {
      const int i = (int)step;
      real excess = 0;
      large_curves(which, &at, &i, &op->t, p, &data, (const ode_segment *)job->segment,
                   &op->numbers[0], &op->numbers[1], &excess);
      worst = excess > worst ? excess : worst;
    }
  large_share(job, op, block, 0, worst);
}

/* After a failure the library overwrites the totals. */
OFG_INLINE void large_finish(const large_job *job, const ode_report *report) {
  const ode_job *common = &job->common;
  common->reports[0] = *report;
  ode_count_evaluations(common->reports,
                        LARGE_IS_STIFF ? ODE_STIFF_EVALUATIONS : ODE_EXPLICIT_EVALUATIONS);
  ode_flag_outcome(common, report->outcome);
  if (ODE_FORM == ODE_SOLVE) return;
  LARGE_ROLLED for (int column = 0; column < LARGE_WIDTH + ODE_DIRECT; column++) {
    const view out =
        column == 0 ? common->value : model_derivative(common->views, ode_column(column - 1));
    if (out.data) OFG_AT(out, 0, 0) = job->gradient[column];
  }
}

#if LARGE_IS_STIFF

OFG_INLINE void large_add_mass(const large_job *job, ofg_index block) {
  const large_mass *mass = &job->mass;
  LARGE_EACH(i, ODE_STATES, job, block) {
#if LARGE_HAS_MASS
    for (int at = mass->starts[i]; at < mass->starts[i + 1]; at++)
      job->matrix[mass->columns[at] * (ofg_index)ODE_STATES + i] += mass->entries[at];
#else
    job->matrix[i * ODE_STATES + i] += 1;
#endif
  }
}

OFG_INLINE double large_times_mass(const large_job *job, const large_point *point, int column,
                                   ofg_index i) {
  if (!LARGE_HAS_MASS) return large_combine(job, point, column, i);
  const large_mass *mass = &job->mass;
  double sum = 0;
  for (int at = mass->starts[i]; at < mass->starts[i + 1] && point->terms > 0; at++)
    sum += mass->entries[at] * large_vector(job, point->vectors[0], column)[mass->columns[at]];
  return sum;
}

/* With g the point's first vector, plus its second with that one's weight: a differential row is
 * numbers[0] g plus numbers[2] of the mass matrix times `end`, and an algebraic one is numbers[1]
 * g. With a mass matrix, `end` is at most one vector. */
OFG_INLINE void large_right_side(const large_job *job, const large_op *op, ofg_index block) {
  const large_point earlier = op->end;
  LARGE_EACH_COLUMN(column, op) {
    const ode_real *first = large_vector(job, op->point.vectors[0], column);
    const ode_real *second = large_vector(job, op->point.vectors[op->point.terms - 1], column);
    double *to = LARGE_SOLVES_IN_PLACE ? (double *)large_vector(job, op->to, column)
                                       : job->solutions + column * (ofg_index)ODE_STATES;
    LARGE_WITH_KNOWN_TERMS(earlier) LARGE_EACH(i, ODE_STATES, job, block) {
      const double g = first[i] + op->point.weights[1] * second[i];
      const double weight = op->numbers[large_is_algebraic(job, i)];
      to[i] = (!LARGE_HAS_MASS || weight != 0 ? weight * g : 0) +
              op->numbers[2] * large_times_mass(job, &earlier, column, i);
    }
  }
}

OFG_INLINE void large_keep(const large_job *job, const large_op *op, ofg_index block) {
  LARGE_EACH_COLUMN(column, op) {
    ode_real *to = large_vector(job, op->to, column);
    LARGE_EACH(i, ODE_STATES, job, block)
    to[i] = (ode_real)job->solutions[column * (ofg_index)ODE_STATES + i];
  }
}

OFG_INLINE void large_find_turns(const large_job *job, const large_op *op, ofg_index block) {
  const ode_real *other = large_vector(job, op->other, 0);
  bool turns = false;
  LARGE_EACH(i, ODE_STATES, job, block) {
    const ode_real own = large_combine(job, &op->point, 0, i);
    turns |= large_is_algebraic(job, i) && (own < 0 ? other[i] > 0 : own > 0 && other[i] < 0);
  }
  large_share(job, op, block, 0, turns);
}

#endif

OFG_INLINE void large_operate(const large_job *job, const large_op *given, ofg_index block) {
  large_op copy = *given; /* which no store can change */
  const large_op *op = &copy;
  switch (op->kind) {
  case LARGE_KEEP_PARAMETERS:
    if (LARGE_HAS_LONG_P || LARGE_REVERSES) large_keep_parameters(job, block);
    break;
  case LARGE_LOAD:
    large_load(job, op, block);
    break;
  case LARGE_COMBINE:
    large_store_point(job, op, block);
    break;
  case LARGE_NORM:
    large_norm(job, op, block);
    break;
  case LARGE_PASS:
#if LARGE_HAS_SWEEPS
    copy.end_column = large_sweep_stage(job, given, block);
    if (op->end_column == op->first_column) break;
#elif LARGE_IS_SPARSE
    if (op->pass == LARGE_RHS_RESULT && op->mode == LARGE_UNITS) large_fill_rows(job, op, block);
#endif
    OFG_UNROLL
    for (int which = 0; which < LARGE_PASSES; which++)
      if (which == op->pass)
        large_run_pass(job, op, which, which > LARGE_RHS_RESULT && which <= LARGE_GUARD_RESULT,
                       block);
    break;
  case LARGE_SHOW:
    large_show(job, op, block);
    break;
  case LARGE_EMPTY_ACCUMULATORS:
    large_empty_accumulators(job, op, block);
    break;
  case LARGE_JUMP:
    large_jump(job, op, block);
    break;
  case LARGE_FINISH:
    if (block != 0 || !OFG_LEADER) break;
    large_finish(job, &job->report);
    if (op->other) ode_raise_flag(&job->common.flags->has_lost_adjoint);
    break;
  case LARGE_CURVES:
    if (LARGE_HAS_CURVES) large_measure_curves(job, op, block);
    break;
  case LARGE_REVIEW:
    if (ODE_OWN_SCALE) large_review(job, op, block);
    break;
#if LARGE_IS_STIFF
  case LARGE_ONES:
    LARGE_EACH(i, ODE_STATES, job, block) large_vector(job, op->to, 0)[i] = 1;
    break;
  case LARGE_TURNS:
    large_find_turns(job, op, block);
    break;
  case LARGE_ADD_MASS:
    large_add_mass(job, block);
    break;
  case LARGE_RIGHT_SIDE:
    large_right_side(job, op, block);
    break;
  case LARGE_KEEP:
    large_keep(job, op, block);
    break;
#endif
#if LARGE_STENCIL_READS
  case LARGE_PULL_STENCILS:
    large_pull_stencils(job, given, block);
    break;
#endif
#if ODE_HAS_DOSES && LARGE_REVERSES
  case LARGE_PULL_DOSE:
    large_pull_dose(job, op, block);
    break;
#endif
  default:
    if (ODE_HAS_EVENTS && large_is_solo(op->kind) && block == 0 && OFG_LEADER)
      large_operate_alone(job, given);
#if LARGE_REVERSES
    large_operate_in_reverse(job, op, block);
#endif
    break;
  }
  large_share_failure(job, op, block);
}

#endif
