/* How far a solve has come in its doses. */
#ifndef OFG_ODE_KERNELS_ODE_DOSING_H
#define OFG_ODE_KERNELS_ODE_DOSING_H

#include "ode/kernels/ode_queue.h"
#include "ode/kernels/ode_segment.h"

/* An event that lies ahead: its time, and that time's derivative for each column. */
typedef struct ode_event {
  double time;
  real shift[ODE_DOSE_COLUMNS + 1];
} ode_event;

/* Whether a dose model's duration can be 0; see ode/kernels/ode_schedule.h. */
#define ODE_SPLITS_BOLUSES (ODE_MODELS_DURATION && ODE_INLETS)

/* The rates of infusion themselves are the segment's. */
typedef struct ode_infusions {
  real lost[ODE_RATES + 1]; /* to their rounding */
  int running[ODE_INLETS + 1];
} ode_infusions;

/* The queue's items and the search for a steady state lie outside this struct, which a GPU could
 * otherwise not keep in registers. */
typedef struct ode_dosing {
  ofg_index unread; /* the first dose that has not joined the queue */
  ofg_index end;
  bool is_held; /* no more joins it until a reset or a steady state has passed */
  ode_queue queue;
  ode_infusions infusions;
#if ODE_HAS_STEADY_STATES
  struct ode_steady *steady;
  bool is_in_period; /* of that search */
  double period_end;
#endif

  /* The next event, which is the queue's first. */
  ode_event next;
  int cmt;
  int records_after;
  int infusion;       /* 1 as one starts, -1 as one ends, and else 0 */
  bool has_successor; /* its row has another such event */
  ode_pending successor;
#if ODE_SPLITS_BOLUSES
  double first_interval; /* from t0 to the first record after it */
  int piece;             /* of a bolus that is given in pieces: how many have been */
  bool is_piece;         /* the next event is one */
#endif
  real change[1 + ODE_DOSE_COLUMNS]; /* of the amount or the rate, with its derivatives */
} ode_dosing;

#if ODE_HAS_STEADY_STATES
#define ODE_IS_IN_PERIOD(dosing) ((dosing)->is_in_period)
#else
#define ODE_IS_IN_PERIOD(dosing) false
#endif

#endif
