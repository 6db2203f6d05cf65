/* A plan: jobs on ranks. The map, the sum of terms and the sharded primitives are kinds of it.
 *
 * A job has an extent along each of a few axes, such as its members or its own parameters. An array
 * of a call is a port, which has items along one axis, so that each job gets or gives a run of it.
 */
#ifndef OFG_MPI_PLAN_H
#define OFG_MPI_PLAN_H

#include "includes.h"

/* A port along AXIS_NONE has one item. Each job gets all of such an input, and such an output
 * receives the sum over jobs. A kind numbers its own axes from AXIS_OWN. */
enum { AXIS_NONE, AXIS_OWN, AXES = AXIS_OWN + 3 };

/* A value and a derivative for each argument, and some outputs. */
enum { MAX_INPUTS = 68, MAX_PORTS = 2 * MAX_INPUTS + 2 };

enum { PORT_ABSENT, PORT_INPUT, PORT_OUTPUT };

/* Integers travel as doubles. With a port of statuses, a reject does not withhold the outputs. */
enum { PORT_REALS, PORT_INTEGERS, PORT_STATUSES };

typedef struct port {
  int64_t direction;
  int64_t axis;
  int64_t size; /* of an item */
  int64_t content;
} port;

/* The shapes of a call. They are sent only when they change. */
typedef struct layout {
  int64_t form; /* which function of its kind is called */
  int64_t count;
  port ports[MAX_PORTS];
} layout;

/* A call as rank 0 has checked it. An output that `sums` has one item, whatever its port's axis. */
typedef struct checked_call {
  layout shapes;
  ofg_array arrays[MAX_PORTS];
  bool sums[MAX_PORTS];
} checked_call;

/* Where a job's items lie along each axis. Along AXIS_NONE, every job has one. */
typedef struct span {
  int64_t index;
  int64_t first[AXES];
  int64_t count[AXES];
} span;

/* A job on its own rank. */
typedef struct job {
  span at;
  ofg_data **data;
  int64_t data_count;
  void *state;
  ofg_request *request; /* set by a kind's `run` that leaves work in flight */
  ofg_status status;    /* of its latest evaluation */
} job;

/* A job on rank 0. */
typedef struct posting {
  span at;
  double cost;
  int rank;
  int64_t offset; /* in the message that is being packed or unpacked */
} posting;

typedef struct plan_kind {
  const char *name;
  /* On rank 0: describes a caller's call by ports. */
  ofg_status (*read_call)(const ofg_mpi_plan *plan, const void *given, checked_call *call);
  /* Once a job's data has arrived. May be NULL. */
  ofg_status (*prepare)(ofg_mpi_plan *plan, job *mine);
  /* Evaluates a job, given its part of each port. That of an absent port is zeroed. */
  ofg_status (*run)(ofg_mpi_plan *plan, job *mine, const ofg_array *parts);
  /* What messages call the items along AXIS_OWN, if jobs are shards of them. */
  const char *unit;
} plan_kind;

/* On rank 0: the items that the caller's units, which lie along AXIS_OWN, have along the further
 * axes. */
typedef struct unit_items {
  int64_t *starts[AXES]; /* each unit's first item, and then their total */
  int64_t each[AXES];    /* where that is NULL, the items of every unit */
} unit_items;

static inline int64_t unit_first_item(const unit_items *items, int64_t axis, int64_t unit) {
  if (axis == AXIS_OWN) return unit;
  return items->starts[axis] ? items->starts[axis][unit] : unit * items->each[axis];
}

typedef struct buffer {
  double *numbers;
  int64_t capacity;
} buffer;

struct ofg_mpi_plan {
  ofg_mpi_team *team;
  const plan_kind *kind;
  ofg_mpi_plan *next;
  int64_t serial; /* the same on every rank, and never 0 */
  int references;

  /* What a map keeps of its spec. Other kinds use free_state alone. */
  ofg_mpi_map_spec spec;
  uint64_t sample_hash, full_hash;
  int64_t repeats; /* of its creation, since the first or since one that differed */
  include_log includes;

  /* What a primitive's calls are checked against on rank 0: the item size of each parameter; and
   * the states, the columns of X or those of a held y. */
  int64_t parameter_sizes[MAX_INPUTS];
  int64_t parameter_count;
  int64_t held_size;
  bool has_empty_groups;
  /* For an ensemble: how many of the parameters a solve takes, and the elements of a record. */
  int64_t solving_count;
  int64_t record_size;

  job *jobs; /* this rank's, in job order */
  int64_t job_count;
  ofg_data **data; /* theirs, one job's after another's */
  int64_t data_count;

  posting *postings; /* on rank 0, all jobs */
  int64_t posting_count;
  int64_t totals[AXES];
  /* On rank 0: the caller's number, from 1, of each item along AXIS_OWN. NULL if that is in order.
   */
  int32_t *dealt;
  unit_items items;

  layout shapes; /* a count of 0 until the buffers fit a call */
  buffer shared, inputs, outputs, delivery;
  int shared_count;
  /* How many numbers each rank gets and gives, and where they lie in rank 0's buffers. Other ranks
   * know only their own counts. */
  int *input_counts, *input_offsets, *output_counts, *output_offsets;
  bool has_inputs;
};

/* Gives the data of job `index` on rank 0. The arrays last until the next call. */
typedef ofg_status job_source(void *source, int64_t index, const ofg_array **arrays,
                              int64_t *count);

/* A plan with no jobs, or NULL with a message. */
ofg_mpi_plan *plan_new(ofg_mpi_team *team, const plan_kind *kind);

/* On rank 0: makes room for the postings, whose counts and costs the caller then fills in. */
ofg_status plan_post(ofg_mpi_plan *plan, int64_t count);

/* Checks a job's cost that the caller has given. */
ofg_status plan_check_cost(double cost);

/* Ends a creation. If `status` is OFG_OK on every rank, it places the jobs, sends their data, and
 * stores the plan in `result`. Otherwise it destroys the plan, which may be NULL. Collective. */
ofg_status plan_scatter(ofg_mpi_team *team, ofg_mpi_plan *plan, ofg_status status,
                        job_source *read_job, void *source, ofg_mpi_plan **result);

/* Keeps the worse of `worst` and a job's status, with its message. */
void plan_keep_worst(failure *worst, const ofg_mpi_plan *plan, const job *mine, ofg_status status);

/* The body of every public evaluation. Collective. */
ofg_status plan_evaluate(ofg_mpi_plan *plan, const plan_kind *kind, const void *given);

#endif
