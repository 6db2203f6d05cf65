/* Runs one pass of one of the model's functions, for the value and its derivatives. */
#ifndef OFG_ODE_KERNELS_LARGE_PASS_H
#define OFG_ODE_KERNELS_LARGE_PASS_H

#include "ode/kernels/large_product.h"
#include "ode/kernels/large_scales.h"

/* A thread computes this many columns together, so that they share what they read. */
#ifdef __CUDACC__
#define LARGE_GROUP (!LARGE_IS_STIFF && LARGE_WIDTH <= 4 ? LARGE_WIDTH : 1)
#else
#define LARGE_GROUP 1
#endif

/* The stiff method's matrix is M - numbers[0] J, but -J in an algebraic row. This leaves out M.
 * A dense one is stored transposed if numbers[1] is not 0. */
OFG_INLINE double large_matrix_entry(const large_job *job, const large_op *op, ofg_index row,
                                     real derivative) {
  return -(large_is_algebraic(job, row) ? 1 : op->numbers[0]) * derivative;
}

/* Stores what belongs to a position, and returns its term of the column's sum. */
OFG_INLINE double large_store(const large_at *at, int which, ofg_index i, real value) {
  const large_pass pass = large_pass_at(which);
  const large_job *job = at->job;
  const large_op *op = at->op;
  if (pass.kind == LARGE_PASS_STORE)
    large_temps(job, op->out_row + at->column)[pass.to + i] = value;
  if (ODE_EVENTS && which == LARGE_GUARD_RESULT)
    large_guard_row(job, op->kept + at->column)[i] = value;
  if (pass.kind != LARGE_PASS_RESULT || op->to == LARGE_NO_VECTOR) return value;
  if (!large_is(at, LARGE_UNITS))
    large_vector(job, op->to, at->column)[i] = (ode_real)value;
  else if (at->column < LARGE_FIRST_UNIT)
    large_vector(job, LARGE_COUPLED, 0)[i] = (ode_real)value;
  else if (LARGE_REVERSES && op->numbers[1] != 0)
    job->matrix[i * ODE_STATES + (at->column - LARGE_FIRST_UNIT)] =
        large_matrix_entry(job, op, i, value);
  else
    job->matrix[(at->column - LARGE_FIRST_UNIT) * (ofg_index)ODE_STATES + i] =
        large_matrix_entry(job, op, i, value);
  return 0 * value;
}

/* Callers give two constants: `which` is op->pass, and `combines` says that the point is not
 * stored, as in some stages, and for a guard. */
OFG_INLINE void large_run_pass(const large_job *job, const large_op *op, int which, bool combines,
                               ofg_index block) {
  const large_pass pass = large_pass_at(which);
  const model_data data = model_data_at(job->common.views, job->common.first, op->record);
  if (pass.kind == LARGE_PASS_PRODUCT) {
    /* Called by name, it would get only the registers that the caller has left, which are too few
     * for a batch of loads. */
    void (*volatile multiply)(const large_job *, int, const real *, int, int, ofg_index) =
        large_multiply;
    multiply(job, which, large_matrix(which, &data), op->out_row + op->first_column,
             op->out_row + op->end_column, block);
    return;
  }
  LARGE_DECLARE_P(job);
  const real t = op->t;
  const bool is_slope = !LARGE_IS_STIFF && !LARGE_HAS_SWEEPS &&
                        combines == LARGE_COMBINES_IN_PLACE && which == LARGE_RHS_RESULT;
  const bool ends = is_slope && combines && op->end.terms > 0;
  const bool measures = is_slope && !ends && op->error.terms > 0;
  large_failure failure = {OFG_INFINITY};
  LARGE_ROLLED for (int first = op->first_column; first < op->end_column; first += LARGE_GROUP) {
    double sums[LARGE_GROUP] = {0};
    ode_worst worst[LARGE_GROUP] = {{0}};
    large_column columns[LARGE_GROUP];
    OFG_UNROLL
    for (int g = 0; g < LARGE_GROUP; g++)
      if (measures && first + g < op->end_column) columns[g] = large_column_at(job, first + g);
    LARGE_EACH(step, pass.count, job, block) {
      const int i = (int)(op->is_reversed ? pass.count - 1 - step : step);
      real values[LARGE_GROUP];
      ode_real states[LARGE_GROUP];
      ode_real errors[LARGE_GROUP];
      /* All is read before anything is stored, since a compiler must assume that the two overlap.
       */
      OFG_UNROLL
      for (int g = 0; g < LARGE_GROUP; g++) {
        const large_at at = {job, op, first + g, combines};
        int code = 0;
        real culprit = 0;
        if (at.column >= op->end_column) continue;
        large_element(which,
                      at.column == 0                ? 0
                      : large_is(&at, LARGE_SECOND) ? 2
                                                    : 1,
                      &at, &i, &t, p, &data, (const ode_segment *)job->segment, &values[g], &code,
                      &culprit);
        if (ODE_INLETS && which == LARGE_RHS_RESULT) values[g] += large_infusion(&at, i);
        if (code && i < failure.position) {
          const large_failure found = {(double)i, code, culprit};
          failure = found;
        }
        const ode_real slope = (ode_real)values[g];
        if (ends)
          states[g] =
              large_combine_with(job, &op->end, at.column, i, (ode_real)op->numbers[0] * slope);
        if (ends || measures)
          errors[g] =
              large_combine_with(job, &op->error, at.column, i, (ode_real)op->numbers[1] * slope);
        if (measures)
          large_take_error(&worst[g], job, columns[g], i, errors[g],
                           large_vector(job, op->other, at.column)[i],
                           large_read(&at, at.column, i), large_read(&at, 0, i));
      }
      OFG_UNROLL
      for (int g = 0; g < LARGE_GROUP; g++) {
        const large_at at = {job, op, first + g, combines};
        if (at.column >= op->end_column) continue;
        double term = large_store(&at, which, i, values[g]);
        if (!measures) sums[g] += term;
        if (!ends) continue;
        large_vector(job, op->kept, at.column)[i] = states[g];
        large_vector(job, LARGE_SCRATCH, at.column)[i] = errors[g];
      }
    }
    OFG_UNROLL
    for (int g = 0; g < LARGE_GROUP; g++)
      if (op->sums != LARGE_NO_SUMS && first + g < op->end_column)
        large_share(job, op, block, first + g, measures ? ode_worst_size(&worst[g]) : sums[g]);
  }
  if (pass.has_checks) large_keep_failure(job, block, &failure);
}

#endif
