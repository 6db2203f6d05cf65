/* What the library hands to the ensemble kernel, and what comes back. */
#ifndef OFG_ODE_KERNELS_ODE_JOB_H
#define OFG_ODE_KERNELS_ODE_JOB_H

#include "base/kernels/view.h"

#define ODE_SOLVE 0
#define ODE_PULLBACK 1
#define ODE_LOG_LIKELIHOOD 2

/* The right-hand side's evaluations in a step. */
#define ODE_EXPLICIT_EVALUATIONS 6
#define ODE_STIFF_EVALUATIONS 8

/* Loops over up to this many components are unrolled. An adjoint has several times the code. */
#define ODE_MOST_UNROLLED 32
#define ODE_MOST_UNROLLED_IN_REVERSE 16

typedef enum ode_outcome {
  ODE_DONE,
  ODE_INPUT_NOT_FINITE,
  ODE_INITIAL_NOT_FINITE,
  ODE_INITIAL_CHECK,
  ODE_RHS_NOT_FINITE,
  ODE_RHS_CHECK,
  ODE_OBSERVATION_CHECK,
  ODE_DOSE_CHECK,
  ODE_DOSE_AMOUNT,
  ODE_DOSE_LAG,
  ODE_DOSE_DURATION,
  ODE_DOSE_RATE,
  ODE_DOSE_OVERLAP,
  ODE_NO_STEADY_STATE,
  ODE_EVENT_CHECK,
  ODE_EVENT_NOT_FINITE,
  ODE_CROSSINGS_PILE_UP, /* for these four, the culprit is the guard's number */
  ODE_MODES_CYCLE,
  ODE_SLIDING_IS_AMBIGUOUS,
  ODE_SLIDING_IS_UNSUPPORTED,
  ODE_RESULT_NOT_FINITE,
  ODE_ALGEBRAIC_SINGULAR,
  ODE_ALGEBRAIC_UNSOLVED,
  ODE_BRANCH_LOST,
  ODE_TOO_MANY_STEPS,
  ODE_TOO_STIFF,
  ODE_PROVED_STIFF, /* the stiff method is to solve the member again */
  ODE_STEP_TOO_SMALL
} ode_outcome;

/* What a launch tells the host about all of its members. */
typedef struct ode_flags {
  int has_failure;
  int has_stiff_member;
  int lacks_room;       /* for a member's stretches */
  int has_lost_adjoint; /* of a member whose state was solved */
} ode_flags;

/* A guard is a condition's, an event's, or the weight of a sliding motion. */
typedef enum ode_guard_kind { ODE_COMPARISON, ODE_ROUNDING, ODE_EVENT, ODE_WEIGHT } ode_guard_kind;

typedef struct ode_guard {
  int kind;
  int is_continuous; /* the right-hand side does not jump there */
  int surface;       /* that the solution can slide on there, or -1 */
  int is_edge;       /* the right-hand side's derivatives may be infinite there */
} ode_guard;

typedef struct ode_report {
  int outcome;
  int dose;  /* the member's dosing record that failed, from 1 */
  int check; /* the failed check of the model, negative if it is fatal */
  int accepted_steps;
  int rejected_steps;
  int evaluations; /* of the right-hand side; until the solve ends, those outside steps */
  double time;     /* of the failure */
  double culprit;
} ode_report;

#define ODE_RESET 0
/* These two stand for a compartment in the next dosing event. */
#define ODE_STEADY_STATE (-1000)
#define ODE_END_OF_PERIOD (-1001)
#define ODE_MODELLED_RATE (-1)
#define ODE_MODELLED_DURATION (-2)
#define ODE_ALL_RECORDS 0x7fffffff

/* One row's dose with its repeats, or a reset, an emptying or a steady state. An occasion's are
 * sorted by time, which does not yet include the lag. */
typedef struct ode_dose {
  double time;
  double amt;
  double rate;
  double duration; /* where the rate is 0 */
  double ii;
  int repeats; /* that the solve can see */
  int cmt;     /* or ODE_RESET, or the negative of a state to empty */
  int row;     /* of its dosing record, among all */
  int number;  /* and among the member's, from 1 */
  /* A record at its time sees it if no more than this many of the occasion's are left to take. */
  int records_after;
  /* A dose before the records overtakes a repeat or a lagged dose that falls on its time, and that
   * waits for those records. Resets and emptyings lead too, with the rows of their time above them,
   * so that no record changes the order. */
  unsigned char leads;
  /* A row of steady state is two of these. The first has its `ss`, and sets the state. The second
   * gives its doses, among which are the earlier ones that a lag or a duration has left unfinished.
   * A constant infusion has only the first. */
  unsigned char ss;
  unsigned char has_past;
} ode_dose;

/* See ode/kernels/ode_queue.h. */
typedef struct ode_pending {
  double key;
  int edge;   /* twice the dose's index, and one more for its end */
  int repeat; /* negative for an earlier dose of a steady state */
} ode_pending;

/* A solve holds a queue of up to this many items itself. */
#define ODE_OWN_QUEUE 16

/* The records and doses of a member between two restarts of its clock. It has a record. */
typedef struct ode_occasion {
  double t0; /* NaN for the member's own */
  ofg_index first_dose;
  ofg_index end_dose;
  ofg_index records; /* or ODE_ALL_RECORDS */
} ode_occasion;

/* One launch solves `members` members from member `first`. Cached data is indexed from the plan's
 * first member and record; the views of inputs and outputs, from the launch's. */
typedef struct ode_job {
  ofg_index first;
  ofg_index members;
  ofg_index first_record;
  const ofg_index *offsets; /* each member's first record; NULL if all have `records_each` */
  ofg_index records_each;
  const double *times;
  const ode_dose *doses;
  const ode_occasion *occasions; /* NULL if no clock restarts */
  /* Each member's first dose, or its first occasion; NULL if all share `doses_each`. */
  const ofg_index *dose_offsets;
  ofg_index doses_each;
  ofg_index queue_room;   /* the items that a solve may need */
  ode_pending *queues;    /* for each solve, if that is more than ODE_OWN_QUEUE */
  ofg_index stretch_room; /* for each member; see ode/kernels/ode_stretches.h */
  void *stretches;
  view t0;
  double rtol;
  double atol;         /* 0 for one that follows each state's scale, or if there is `atols` */
  const double *atols; /* of each state */
  double max_step;
  int max_steps;
  int shares_times;
  int members_per_block;
  int members_at_once; /* in a block of a GPU */
  /* What a stiff step costs in explicit ones. If it is 0, no member is left to the stiff method. */
  float stiff_cost;
  int is_second_launch; /* only the members that proved stiff are solved */
  int may_be_idle;      /* and no one has looked whether there are any */
  char *scratch; /* for each solve in hand: its tape, its long p, or on the CPU all of a part */
  view y;        /* the states at each record or, for a pullback, their adjoints */
  view value;
  ode_flags *flags;
  ode_report *reports; /* one for each part of each member */
  view views[2 * OFG_ARGUMENTS];
} ode_job;

#endif
