/* One row of a large system's right-hand side, and of its sparse matrix. */
#ifndef OFG_ODE_KERNELS_LARGE_ROWS_H
#define OFG_ODE_KERNELS_LARGE_ROWS_H

#include "ode/kernels/large_pass.h"

/* What the elements of an operation share. */
typedef struct large_sweep {
  const large_job *job;
  const large_op *op;
  const real *p;
  const model_data *data;
  int first_column;
  int columns;
  const ode_real *seeds; /* of a lone sensitivity */
} large_sweep;

/* A `phase` of -1 serves any position. */
OFG_INLINE real large_slope_at(const large_sweep *sweep, int column, int phase, int i, int cell) {
  const large_at at = {sweep->job, sweep->op, column, false, sweep->seeds};
  const int order = column == 0 ? 0 : large_is(&at, LARGE_SECOND) ? 2 : 1;
  const int position[2] = {i, cell};
  const ode_segment *segment = (const ode_segment *)sweep->job->segment;
  int code = 0;
  real value = 0, culprit = 0;
  large_element(phase < 0 ? LARGE_RHS_RESULT : LARGE_PASSES + phase, order, &at, position,
                &sweep->op->t, sweep->p, sweep->data, segment, &value, &code, &culprit);
  return ODE_INLETS ? value + large_infusion(&at, i) : value;
}

/* Each row is a rule of its own, so it takes one derivative for each of its entries. No colouring
 * of the columns could do with fewer. */
OFG_INLINE void large_fill_row(const large_sweep *sweep, int phase, int i, int cell) {
  const large_job *job = sweep->job;
  const large_mass *mass = &job->mass;
  int next = LARGE_HAS_MASS ? mass->starts[i] : 0;
  for (int entry = job->row_starts[i]; entry < job->row_starts[i + 1]; entry++) {
    const int j = job->entry_columns[entry];
    if (j < 0) __builtin_unreachable(); /* so the compiler knows that the column is a state's */
    double own = !LARGE_HAS_MASS && i == j;
    if (LARGE_HAS_MASS && next < mass->starts[i + 1] && mass->columns[next] == j)
      own = mass->entries[next++];
    const real derivative = large_slope_at(sweep, LARGE_FIRST_UNIT + j, phase, i, cell);
    job->matrix[entry] = own + large_matrix_entry(job, sweep->op, i, derivative);
  }
}

/* For a back end that has no sweeps. */
OFG_INLINE void large_fill_rows(const large_job *job, const large_op *op, ofg_index block) {
  const model_data data = model_data_at(job->common.views, job->common.first, 0);
  LARGE_DECLARE_P(job);
  const large_sweep sweep = {job, op, p, &data};
  LARGE_EACH(i, ODE_STATES, job, block) large_fill_row(&sweep, -1, (int)i, 0);
}

#endif
