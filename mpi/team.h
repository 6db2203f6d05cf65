/* A team, and the two steps that keep its ranks together.
 *
 * Nothing hangs because of one rule: every collective function starts with team_meet, and whatever
 * can fail on one rank alone is followed by team_settle before any other message. */
#ifndef OFG_MPI_TEAM_H
#define OFG_MPI_TEAM_H

#include "common.h"

typedef enum operation {
  MAP_CREATE,
  ODE_CREATE,
  GP_CREATE,
  GLM_CREATE,
  EVALUATE,
  SERVE,
  LEAVE
} operation;

enum { NOTE_WORDS = 4 };

/* What a rank tells all the others: why it has come, and words whose meaning depends on that. */
typedef struct note {
  int64_t operation;
  int64_t words[NOTE_WORDS];
} note;

typedef struct team_counters {
  int64_t jobs, busy_nanoseconds, data_bytes, parameter_bytes, result_bytes;
} team_counters;

struct ofg_mpi_team {
  MPI_Comm ranks; /* MPI_COMM_NULL once this rank has left */
  int rank;
  int size;
  int finalizer; /* the key of the attribute through which MPI_Finalize has the rank leave */
  int references;
  bool is_in_job;
  ofg_context *context;
  note *notes; /* each rank's, from the latest meeting */
  ofg_mpi_plan *plans;
  int64_t last_serial;
  team_counters counters;
};

/* Exchanges notes. If ranks have come for different things, all of them fail and leave the team. */
ofg_status team_meet(ofg_mpi_team *team, note mine);

/* Gives every rank the status and message of the worst failure: a fatal one before a reject, and
 * then the one of the lowest job. `job` counts from 1, and is 0 for a failure of no job. */
ofg_status team_settle(ofg_mpi_team *team, ofg_status status, int64_t job);

void team_release(ofg_mpi_team *team);

#endif
