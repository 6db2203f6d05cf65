/* A run of consecutive members, which one launch solves. */
#ifndef OFG_ODE_ENSEMBLE_CHUNK_H
#define OFG_ODE_ENSEMBLE_CHUNK_H

#include "ode/ode.h"

/* The arrays and reports are in staging memory. */
typedef struct chunk {
  channel *channel;
  int64_t first;
  int64_t members;
  int64_t first_record;
  int64_t records;
  ode_job *job;          /* room for it, which lasts until the chunk is finished */
  int64_t in_flight;     /* the members of an ensemble that run at once, in all chunks */
  int64_t outputs_start; /* in the channel */
  /* A large system's records may take several chunks. */
  bool resumes;
  bool is_partial;
  const ode_flags *flags;
  ofg_array y;
  ofg_array value;
  ofg_array derivatives[OFG_MAX_ARGUMENTS];
  ode_report *reports;
  const ode_report *device_reports;
} chunk;

/* What the finished chunks have given. */
typedef struct ode_totals {
  double value;
  double *derivatives;   /* laid out like p */
  int64_t failed_member; /* -1 while there is none */
  ode_report failure;
  bool lacks_room; /* for some member's stretches */
  bool has_lost_adjoint;
} ode_totals;

/* The length of those derivatives: that of p, and then of a large system's y0. */
size_t ode_count_sums(const ode_evaluation *e);

/* The staging bytes that a chunk takes. */
int64_t ode_chunk_room(const ode_evaluation *e, const chunk *c);

ofg_status ode_start_chunk(const ode_evaluation *e, chunk *c);
ofg_status ode_finish_chunk(const ode_evaluation *e, const chunk *c, ode_totals *all);

/* launch.c */

/* The scratch memory that a launch of so many members of an ensemble takes. */
int64_t ode_scratch_bytes(const ode_evaluation *e, int64_t members);

/* Enqueue the solves of all of an ensemble's chunk, and then of the members that proved stiff. */
ofg_status ode_launch(const ode_evaluation *e, const chunk *c);
ofg_status ode_launch_again(const ode_evaluation *e, const chunk *c);

/* The evaluation's status, once all chunks are finished. */
ofg_status ode_conclude(const ode_evaluation *e, const ode_totals *all);

/* The start of the scratch memory, in which ode_deliver_on_stream carries its sums. */
int64_t ode_sums_bytes(const ode_plan *plan);

/* Enqueues the verdicts on a solved chunk and its delivery to arrays on the device. */
ofg_status ode_deliver_on_stream(const ode_evaluation *e, const chunk *c);

#endif
