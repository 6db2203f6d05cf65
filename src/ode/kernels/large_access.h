/* How a large system's generated routines read the state, temporaries and tangents. The generated
 * code before this file defines the sizes that src/ode/large/routines.c lists. */
#ifndef OFG_ODE_KERNELS_LARGE_ACCESS_H
#define OFG_ODE_KERNELS_LARGE_ACCESS_H

#include "ode/kernels/large_job.h"
#include "ode/kernels/ode_segment.h"

#define LARGE_WIDTH (1 + ODE_COLUMNS)

/* The distance in columns from one vector to the next. */
#define LARGE_STORED_WIDTH (LARGE_REVERSES ? 3 : LARGE_WIDTH)

/* In the mode LARGE_UNITS, the first state's column. */
#define LARGE_FIRST_UNIT 2

/* Sources; see large_reads. */
#define LARGE_FIRST_TEMP LARGE_STRIDE
#define LARGE_FIRST_PARAMETER (LARGE_STRIDE + LARGE_TEMPS)

#define LARGE_HAS_LONG_P (OFG_PARAMETERS > LARGE_MOST_OWN_PARAMETERS)
#if LARGE_HAS_LONG_P
#define LARGE_DECLARE_P(job) const real *p = (job)->p
#else
#define LARGE_DECLARE_P(job)                                                                       \
  real p[OFG_PARAMETERS + 1];                                                                      \
  model_parameters_at((job)->common.views, 0, p)
#endif

/* The column that a routine is computing. */
typedef struct large_at {
  const large_job *job;
  const large_op *op;
  int column;
  bool combines;         /* the point may have more than one term */
  const ode_real *seeds; /* NULL, or all that large_seed would return */
  bool is_of_source;     /* the column is the derivative in one source */
  int source;
} large_at;

OFG_INLINE ode_real *large_vector(const large_job *job, int vector, int column) {
  return (ode_real *)job->vectors +
         (vector * LARGE_STORED_WIDTH + column) * (ofg_index)LARGE_STRIDE;
}

OFG_INLINE ode_real *large_scale_row(const large_job *job, int row) {
  return large_vector(job, LARGE_IS_STIFF ? LARGE_STIFF_VECTORS : LARGE_EXPLICIT_VECTORS, row);
}

OFG_INLINE double *large_guard_row(const large_job *job, int row) {
  return job->guards + row * ODE_EVENTS;
}

OFG_INLINE double *large_shifts(const large_job *job, int row) {
  return job->shifts + row * LARGE_WIDTH;
}

OFG_INLINE real *large_temps(const large_job *job, int row) {
  return job->temps + row * (ofg_index)LARGE_TEMPS;
}

/* The first term is added last, so that a state is rounded once. */
OFG_INLINE ode_real large_combine_with(const large_job *job, const large_point *point, int column,
                                       ofg_index i, ode_real sum) {
  OFG_UNROLL
  for (int j = LARGE_MOST_TERMS - 1; j >= 0; j--)
    if (j < point->terms)
      sum += (ode_real)point->weights[j] * large_vector(job, point->vectors[j], column)[i];
  return sum;
}

OFG_INLINE ode_real large_combine(const large_job *job, const large_point *point, int column,
                                  ofg_index i) {
  return large_combine_with(job, point, column, i, 0);
}

OFG_INLINE ode_real large_read(const large_at *at, int column, ofg_index i) {
  if (at->combines) return large_combine(at->job, &at->op->point, column, i);
  return large_vector(at->job, at->op->point.vectors[0], column)[i];
}

OFG_INLINE bool large_is(const large_at *at, large_mode mode) {
  return (LARGE_IS_STIFF || ((ODE_OWN_SCALE || ODE_EVENTS) && mode == LARGE_ALONG)) &&
         at->op->mode == mode;
}

OFG_INLINE ode_real large_state(const large_at *at, ofg_index i) { return large_read(at, 0, i); }

OFG_INLINE real large_temp(const large_at *at, ofg_index i) {
  return large_temps(at->job, at->op->value_row)[i];
}

OFG_INLINE int large_event_number(const large_at *at, ofg_index i) { return at->op->event; }

/* What the infusions add to a column of the right-hand side. */
OFG_INLINE real large_infusion(const large_at *at, ofg_index i) {
  const real *rates = ((const ode_segment *)at->job->segment)->rates + at->column * ODE_INLETS;
  real rate = 0;
  for (int inlet = 0; inlet < ODE_INLETS && at->op->mode == LARGE_VALUES; inlet++)
    rate = i == ode_inlet(inlet) - 1 ? rates[inlet] : rate;
  return rate;
}

/* The direction of a second derivative */

OFG_INLINE ode_real large_state_along(const large_at *at, ofg_index i) {
  return large_vector(at->job, at->op->other, 0)[i];
}

OFG_INLINE real large_time_along(const large_at *at, ofg_index i) { return at->op->numbers[0]; }

OFG_INLINE real large_temp_along(const large_at *at, ofg_index i) {
  return large_temps(at->job, at->op->out_row)[i];
}

OFG_INLINE real large_temp_second(const large_at *at, ofg_index i) {
  if (LARGE_REVERSES && at->is_of_source) return 0;
  return large_temps(at->job, at->op->out_row + at->column)[i];
}

/* Tangents */

OFG_INLINE ode_real large_state_tangent(const large_at *at, ofg_index i) {
  if (LARGE_REVERSES && at->is_of_source) return i == at->source;
  if (large_is(at, LARGE_UNITS)) return i == at->column - LARGE_FIRST_UNIT;
  if (large_is(at, LARGE_ALONG)) return large_state_along(at, i);
  return ODE_DIRECT && at->column >= LARGE_WIDTH ? 0 : large_read(at, at->column, i);
}

OFG_INLINE real large_time_tangent(const large_at *at, ofg_index i) {
  if (LARGE_REVERSES && at->is_of_source) return 0;
  if (large_is(at, LARGE_UNITS)) return at->column < LARGE_FIRST_UNIT;
  return large_is(at, LARGE_ALONG) ? at->op->numbers[0] : 0;
}

/* With numbers[0], an event function's time moves with the sensitivities. */
OFG_INLINE real large_event_time_tangent(const large_at *at, ofg_index i) {
  if (LARGE_REVERSES || large_is(at, LARGE_ALONG)) return large_time_tangent(at, i);
  return at->op->numbers[0] != 0 ? large_shifts(at->job, LARGE_LAST_CHANGE)[at->column] : 0;
}

OFG_INLINE ode_real large_seed(const large_at *at, ofg_index k) {
  if (LARGE_REVERSES && at->is_of_source) return LARGE_FIRST_PARAMETER + k == at->source;
  if (LARGE_HAS_SWEEPS && at->seeds) return at->seeds[k];
  return !large_is(at, LARGE_UNITS) && !large_is(at, LARGE_ALONG) &&
         ode_column(at->column - 1) == k;
}

/* A matrix is sparse only if no temporary depends on the state. */
OFG_INLINE real large_temp_tangent(const large_at *at, ofg_index i) {
  if (LARGE_REVERSES && at->is_of_source) return LARGE_FIRST_TEMP + i == at->source;
  if (LARGE_IS_SPARSE && large_is(at, LARGE_UNITS) && at->column >= LARGE_FIRST_UNIT) return 0;
  return large_temps(at->job, at->op->tangent_row + at->column)[i];
}

#endif
