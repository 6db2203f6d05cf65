/* The right-hand side, run by run; see lang_find_stencils. Only
 * the CPU compiles this. */
#ifndef OFG_ODE_KERNELS_LARGE_STENCILS_H
#define OFG_ODE_KERNELS_LARGE_STENCILS_H

#include "ode/kernels/large_rows.h"

/* A few sensitivities are computed together, and so share what they read of the state. */
#define LARGE_TOGETHER (ODE_COLUMNS > 0 && ODE_COLUMNS <= 4 ? ODE_COLUMNS : 1)

OFG_INLINE void large_sweep_cells(const large_sweep *sweep, int first_phase, int period, int first,
                                  int end) {
  const bool fills = LARGE_IS_SPARSE && sweep->op->mode == LARGE_UNITS;
  OFG_INDEPENDENT for (int cell = first; cell < end; cell++) {
    real values[LARGE_TOGETHER][LARGE_MOST_PHASES];
    OFG_UNROLL
    for (int g = 0; g < sweep->columns; g++) {
      OFG_UNROLL
      for (int k = 0; k < period; k++)
        values[g][k] = large_slope_at(sweep, sweep->first_column + g, first_phase + k,
                                      cell * period + k, cell);
    }
    OFG_UNROLL
    for (int g = 0; g < sweep->columns; g++) {
      ode_real *to = fills ? large_vector(sweep->job, LARGE_COUPLED, 0)
                           : large_vector(sweep->job, sweep->op->to, sweep->first_column + g);
      OFG_UNROLL
      for (int k = 0; k < period; k++) to[cell * period + k] = (ode_real)values[g][k];
    }
  }
  for (int cell = first; cell < end && fills; cell++) {
    OFG_UNROLL
    for (int k = 0; k < period; k++)
      large_fill_row(sweep, first_phase + k, cell * period + k, cell);
  }
}

/* Callers give constants for all but a lone sensitivity's column. A block takes the cells that end
 * among its positions. */
OFG_INLINE void large_sweep_runs(const large_job *given, const large_op *asked, large_mode mode,
                                 int column, int columns, ofg_index block) {
  const large_job job = *given; /* which no store can change */
  large_op op = *asked;
  op.mode = mode;
  const model_data data = model_data_at(job.common.views, job.common.first, 0);
  LARGE_DECLARE_P(&job);
  /* As comparisons, they would be branches in the loops. */
  ode_real seeds[LARGE_MOST_OWN_PARAMETERS];
  const large_at at = {&job, &op, column};
  const bool has_seeds = !LARGE_HAS_LONG_P && ODE_COLUMNS > LARGE_TOGETHER && column > 0 &&
                         mode != LARGE_UNITS && mode != LARGE_ALONG;
  for (int k = 0; k < OFG_PARAMETERS && has_seeds; k++) seeds[k] = large_seed(&at, k);
  const large_sweep sweep = {&job, &op, p, &data, column, columns, has_seeds ? seeds : 0};
  const int low = (int)(ODE_STATES * block / job.blocks);
  const int high = (int)(ODE_STATES * (block + 1) / job.blocks);
  const int everywhere[] = {0, -1, ODE_STATES};
  for (const int *run = LARGE_STENCILS ? job.runs : everywhere; run[0] < high; run += 2) {
    const int first = run[0] > low ? run[0] : low, end = run[2] < high ? run[2] : high;
    if (run[1] < 0) large_sweep_cells(&sweep, -1, 1, first, end);
    int phase = 0;
    OFG_UNROLL
    for (int stencil = 0; stencil < LARGE_STENCILS; stencil++) {
      const int period = large_period(stencil);
      if (run[1] == stencil) large_sweep_cells(&sweep, phase, period, first / period, end / period);
      phase += period;
    }
  }
}

/* Runs what it can of a pass, and returns the end of the columns that are left. It takes the
 * right-hand side's last pass if that has no sums, but for a state that has checks. The
 * sensitivities come all together, or not at all. */
OFG_OUTLINE int large_sweep_stage(const large_job *job, const large_op *op, ofg_index block) {
  if (op->pass != LARGE_RHS_RESULT || op->sums != LARGE_NO_SUMS || op->to == LARGE_NO_VECTOR ||
      (op->mode == LARGE_UNITS && !LARGE_IS_SPARSE))
    return op->end_column;
  if (LARGE_IS_SPARSE && op->mode == LARGE_UNITS) {
    large_sweep_runs(job, op, LARGE_UNITS, 1, 1, block);
  } else if (ODE_OWN_SCALE && op->mode == LARGE_ALONG) {
    large_sweep_runs(job, op, LARGE_ALONG, 1, 1, block);
  } else {
    for (int column = 1; column < LARGE_WIDTH && op->end_column > 1; column += LARGE_TOGETHER) {
      if (LARGE_IS_STIFF && op->mode == LARGE_SECOND)
        large_sweep_runs(job, op, LARGE_SECOND, column, LARGE_TOGETHER, block);
      else
        large_sweep_runs(job, op, LARGE_VALUES, column, LARGE_TOGETHER, block);
    }
  }
  if (op->first_column > 0 || large_pass_at(LARGE_RHS_RESULT).has_checks) return 1;
  large_sweep_runs(job, op, LARGE_VALUES, 0, 1, block);
  return 0;
}

#endif
