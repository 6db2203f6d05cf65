/* Takes the right-hand side's stencils back, as ode/kernels/large_pull.h does the other positions.
 * Each of a stencil's reads is a run of sources that moves in step with the cells, so a vector loop
 * adds to it. A block takes its own share of the sources. Only the CPU compiles this. */
#ifndef OFG_ODE_KERNELS_LARGE_STENCIL_PULL_H
#define OFG_ODE_KERNELS_LARGE_STENCIL_PULL_H

#include "ode/kernels/large_pull.h"

/* So many cells pass through all reads together, and stay in the cache. */
enum { LARGE_PULLED_CELLS = 512, LARGE_SUM_LANES = 8 };

typedef struct large_back_sweep {
  const large_job *job;
  const large_op *op;
  const real *p;
  const model_data *data;
  int order;
  ofg_index block;
} large_back_sweep;

/* Gives a read's terms in one cell, for both adjoints. */
OFG_INLINE void large_weigh_read(const large_back_sweep *sweep, int read, int cell, real *terms) {
  const large_stencil_read from = large_stencil_read_at(read);
  const int position[2] = {cell * from.period + from.phase, cell};
  const large_at at = {sweep->job, sweep->op, 1};
  real partial = 0;
  large_partial(read, sweep->order, &at, position, &sweep->op->t, sweep->p, sweep->data,
                (const ode_segment *)sweep->job->segment, &partial);
  LARGE_BOTH(w) {
    const real weight = large_vector(sweep->job, sweep->op->kept, 1 + w)[position[0]];
    terms[w] = weight != 0 ? weight * partial : 0;
  }
}

/* For a source that all cells read. */
OFG_INLINE void large_sum_read(const large_back_sweep *sweep, int read, int first, int end) {
  real terms[2][LARGE_PULLED_CELLS + LARGE_SUM_LANES];
  OFG_INDEPENDENT for (int cell = first; cell < end; cell++) {
    real own[2];
    large_weigh_read(sweep, read, cell, own);
    LARGE_BOTH(w) terms[w][cell - first] = own[w];
  }
  LARGE_BOTH(w) {
    real lanes[LARGE_SUM_LANES] = {0};
    for (int k = 0; k < LARGE_SUM_LANES; k++) terms[w][end - first + k] = 0;
    for (int done = 0; done < end - first; done += LARGE_SUM_LANES)
      for (int k = 0; k < LARGE_SUM_LANES; k++) lanes[k] += terms[w][done + k];
    for (int k = 1; k < LARGE_SUM_LANES; k++) lanes[0] += lanes[k];
    *large_adjoint_of(sweep->job, sweep->op, w, large_stencil_read_at(read).source) += lanes[0];
  }
}

OFG_INLINE int large_first_cell_from(large_stencil_read from, ofg_index source) {
  return source <= from.source ? 0 : (int)((source - from.source + from.stride - 1) / from.stride);
}

OFG_INLINE void large_pull_read(const large_back_sweep *sweep, int read, int first, int end) {
  const large_stencil_read from = large_stencil_read_at(read);
  const ofg_index blocks = sweep->job->blocks;
  const ofg_index low = from.first_source + from.sources * sweep->block / blocks;
  const ofg_index high = from.first_source + from.sources * (sweep->block + 1) / blocks;
  if (!large_is_pulled(sweep->op, from.first_source)) return;
  if (from.stride == 0) {
    if (low <= from.source && from.source < high) large_sum_read(sweep, read, first, end);
    return;
  }
  const int least = large_first_cell_from(from, low), most = large_first_cell_from(from, high);
  real *to[2];
  LARGE_BOTH(w) to[w] = large_adjoint_of(sweep->job, sweep->op, w, from.first_source);
  const int stop = end < most ? end : most;
  OFG_INDEPENDENT for (int cell = first > least ? first : least; cell < stop; cell++) {
    real terms[2];
    large_weigh_read(sweep, read, cell, terms);
    LARGE_BOTH(w)
    to[w][from.source - from.first_source + (ofg_index)from.stride * cell] += terms[w];
  }
}

/* Callers give `order` as a constant. */
OFG_INLINE void large_pull_runs(const large_job *given, const large_op *asked, int order,
                                ofg_index block) {
  const large_job job = *given; /* which no store can change */
  const large_op op = *asked;
  const model_data data = model_data_at(job.common.views, job.common.first, 0);
  LARGE_DECLARE_P(&job);
  const large_back_sweep sweep = {&job, &op, p, &data, order, block};
  for (const int *run = job.runs; run[0] < ODE_STATES; run += 2) {
    const int period = run[1] < 0 ? 0 : large_period(run[1]), end = period ? run[2] / period : 0;
    for (int first = period ? run[0] / period : 0; first < end; first += LARGE_PULLED_CELLS) {
      const int stop = end - first < LARGE_PULLED_CELLS ? end : first + LARGE_PULLED_CELLS;
      OFG_UNROLL
      for (int read = 0; read < LARGE_STENCIL_READS; read++)
        if (large_stencil_read_at(read).stencil == run[1] &&
            order <= large_stencil_read_at(read).orders)
          large_pull_read(&sweep, read, first, stop);
    }
  }
}

OFG_OUTLINE void large_pull_stencils(const large_job *job, const large_op *op, ofg_index block) {
  if (LARGE_IS_STIFF && op->mode == LARGE_SECOND)
    large_pull_runs(job, op, 2, block);
  else
    large_pull_runs(job, op, 1, block);
}

#endif
