/* The ensemble that stands for a site of Torsten's event tables; docs/torsten.md has their rules.
 */
#ifndef OFG_TERM_EVENT_SITE_H
#define OFG_TERM_EVENT_SITE_H

#include "compiler/job.h"
#include "compiler/solver.h"

/* An item of `size` elements for each member or dosing record, or one for all. */
typedef struct event_column {
  void *values;
  int64_t size;
  int64_t count;
  bool is_int;
} event_column;

typedef enum event_column_name {
  /* Those of ofg_doses, and the dose model's: the places of a bioavailability and a lag among its
   * parameters, from 1, or else 0 and a known lag. */
  COLUMN_TIME,
  COLUMN_AMT,
  COLUMN_RATE,
  COLUMN_DUR,
  COLUMN_II,
  COLUMN_KNOWN_LAG,
  COLUMN_EVID,
  COLUMN_CMT,
  COLUMN_ADDL,
  COLUMN_SS,
  COLUMN_BIOVAR_SLOT,
  COLUMN_LAG_SLOT,
  /* By member. An occasion is a run of rows with the same theta, x_r and x_i. It has a knot, and
   * the place of each element of theta among the right-hand side's parameters. */
  COLUMN_DOSE_COUNTS,
  COLUMN_RECORD_COUNTS,
  COLUMN_T0,
  COLUMN_THETA, /* if that is data */
  COLUMN_X_R,
  COLUMN_X_I,
  COLUMN_SLOTS,
  COLUMN_KNOTS,
  COLUMN_TS, /* by record */
  COLUMN_COUNT
} event_column_name;

/* Where a function's parameters lie among the gathered inputs: `size` places for each member, with
 * -1 for padding. */
typedef struct event_parameters {
  int32_t *places;
  int64_t size;
} event_parameters;

typedef struct event_ensemble {
  int64_t states;
  int64_t occasions; /* the most that a member has */
  double most_stops; /* likewise, of records and doses */
  double stops;      /* of all members */
  bool has_lags;
  event_column columns[COLUMN_COUNT];
  event_parameters rhs;
  event_parameters doses;
  /* For each gathered input, 1 + the place of an earlier one that stands for it, or 0. */
  int32_t *twins;
} event_ensemble;

/* Fails with the reason, if no ensemble means the same. Free the arena even then. */
ofg_status event_site_map(const solver_site *site, lang_arena *arena, event_ensemble *out);

#endif
