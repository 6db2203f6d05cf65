/* The dosing records as the caller gave them: what each row means, and where it stands among the
 * records. Every host's order of events is decided here. */
#ifndef OFG_ODE_EVENT_TABLE_H
#define OFG_ODE_EVENT_TABLE_H

#include "ode/ode.h"

enum { EVID_OBSERVATION, EVID_DOSE, EVID_OTHER, EVID_RESET, EVID_RESET_AND_DOSE };

typedef struct dosing_record {
  double time, amt, cmt, rate, dur, evid, ii, addl, ss, before_records;
} dosing_record;

typedef struct observation_row {
  double time;
  int64_t row;
} observation_row;

/* A member's rows from `first` up to `end`, which share one clock. */
typedef struct table_occasion {
  const ofg_ode_spec *spec;
  int64_t first;
  int64_t end;
  double t0;
  observation_row *observations; /* by time, and then by row */
  int64_t observation_count;
  int64_t observations_above; /* the row that was placed last */
  bool splits_records;        /* a row lies between two observations of its own time */
} table_occasion;

dosing_record table_record(const ofg_ode_spec *spec, int64_t row);

static inline bool record_gives(const dosing_record *r) {
  return r->evid == EVID_DOSE || r->evid == EVID_RESET_AND_DOSE;
}

static inline bool record_resets(const dosing_record *r) {
  return r->evid == EVID_RESET || r->evid == EVID_RESET_AND_DOSE;
}

static inline bool record_infuses_constantly(const dosing_record *r) {
  return r->ss != 0 && r->amt == 0 && r->rate != 0 && r->rate != ODE_MODELLED_DURATION;
}

static inline bool record_empties(const dosing_record *r) {
  return r->cmt < 0 && (r->evid == EVID_OBSERVATION || r->evid == EVID_OTHER);
}

/* Checks a row's own cells. */
ofg_status table_check_record(const ode_plan *plan, const dosing_record *r);

/* Checks the place of a row that changes the state. `last` is the latest such row above it. */
ofg_status table_check_order(const dosing_record *r, const dosing_record *last, double t0);

/* The first row after `first` that restarts the clock, or else `end`. */
int64_t table_next_restart(const ofg_ode_spec *spec, int64_t first, int64_t end);

/* Fills `observations`, which must have room for all of the occasion's rows. */
void table_list_observations(table_occasion *occasion);

/* The `records_after` of an ode_dose. Rows must be asked for in the order of their times. */
int table_place(table_occasion *occasion, const dosing_record *r, int64_t row);

#endif
