/* What the ensemble workloads share: a problem's arrays, its plan and its timed call. */
#ifndef BENCH_ENSEMBLE_H
#define BENCH_ENSEMBLE_H

#include <stdbool.h>

#include "workload.h"

/* A system whose members differ in their parameters. The source defines `rhs(t, y, p)`. */
typedef struct ode_system {
  const char *source;
  int states;
  int parameters;
  const double *y0;
  const double *times;
  int time_count;
  double rtol;
  double atol;
  int64_t method;
  /* OFG_FLOAT64 or OFG_FLOAT32: the type of the solve, the parameters and the trajectories. */
  int32_t precision;
  bool has_events; /* by `guard(t, y)` and `event(i, t, y)` */
} ode_system;

typedef struct ensemble {
  int64_t members;
  ofg_array y0;
  ofg_input theta;
  /* A workload returns one of these two. */
  ofg_array y;
  ofg_array values;
} ensemble;

/* The problem of a value and a gradient for each member, with parameters spread about `centre`.
 * The source also defines `misfit(observed, y)`, and every observation is 1. */
ensemble *create_fit(ofg_context *context, const ode_system *system, const double *centre,
                     bench_size size, ofg_plan **plan, ofg_status *status);

/* Such a problem alone, for a workload that makes its own plan. Without `centre`, the workload
 * sets the parameters too. */
ensemble *new_fit(const ode_system *system, const double *centre, int64_t members);
bench_result summarise_fit(const void *opaque);

/* The problem of each member's trajectory. The caller fills in the parameters. `table`, if it is
 * not NULL, is a further argument of `rhs` with an item for each member, and `mass` a diagonal. */
ensemble *create_simulation(ofg_context *context, const ode_system *system, const ofg_array *table,
                            const double *mass, bench_size size, ofg_plan **plan,
                            ofg_status *status);

ofg_status evaluate_ensemble(ofg_plan *plan, void *opaque);
void destroy_ensemble(void *opaque);

#endif
