/* What the library hands to the ensemble kernel, and what comes back. */
#ifndef OFG_KERNELS_ODE_JOB_H
#define OFG_KERNELS_ODE_JOB_H

#include "kernels/view.h"

#define ODE_SOLVE 0
#define ODE_PULLBACK 1
#define ODE_LOG_LIKELIHOOD 2

/* Loops over up to this many components are unrolled. */
#define ODE_MOST_UNROLLED 32

typedef enum ode_outcome {
  ODE_DONE,
  ODE_INPUT_NOT_FINITE,
  ODE_RHS_NOT_FINITE,
  ODE_RHS_CHECK,
  ODE_OBSERVATION_CHECK,
  ODE_RESULT_NOT_FINITE,
  ODE_TOO_MANY_STEPS,
  ODE_STEP_TOO_SMALL
} ode_outcome;

typedef struct ode_report {
  int outcome;
  int check; /* the failed check of the model, negative if it is fatal */
  int accepted_steps;
  int rejected_steps;
  ofg_index evaluations;
  double time; /* of the failure */
  double culprit;
} ode_report;

/* One launch solves `members` members from member `first`. Cached data is indexed from the plan's
 * first member and record; the views of inputs and outputs, from the launch's. */
typedef struct ode_job {
  ofg_index first;
  ofg_index members;
  ofg_index first_record;
  const ofg_index *offsets; /* each member's first record; NULL if all have `records_each` */
  ofg_index records_each;
  const double *times;
  view t0;
  double relative_tolerance;
  double absolute_tolerance;
  int max_steps;
  int shares_times;
  int solves_per_block;
  view y; /* the states at each record or, for a pullback, their adjoints */
  view value;
  int *any_failed;
  ode_report *reports; /* one for each part of each member */
  view views[2 * OFG_ARGUMENTS];
} ode_job;

#endif
