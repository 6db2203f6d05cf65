/* What the sharded primitives share: cutting a problem, and carrying its spec to each shard. */
#ifndef OFG_MPI_SHARD_H
#define OFG_MPI_SHARD_H

#include "ports.h"

enum { MAX_ARGUMENTS = 64, MAX_SHARD_ARRAYS = MAX_ARGUMENTS + 24 };

/* A problem on rank 0, as a row of units (members, groups, rows or terms) along AXIS_OWN. */
typedef struct problem {
  const void *spec;
  int64_t units;
  /* Counts of the items that each unit has along the further axes. Either may be NULL. */
  const ofg_data *counts[AXES];
  /* Without counts: the items of every unit. */
  int64_t each[AXES];
  const unit_items *items; /* once it is cut */
  /* A unit's relative cost. NULL means that all are equal. */
  double (*cost)(const struct problem *whole, int64_t unit);
  double mean_duration; /* of an ensemble's members, for their costs */
  /* Whether costs are only guesses. Shards then take units from all over the row, and not a run. */
  bool is_dealt;
  /* The least cost that is worth a shard of its own; for dealt units, the least number. */
  double least_cost;
} problem;

/* Posts a job for each shard. */
ofg_status problem_cut(ofg_mpi_plan *plan, problem *whole, int64_t shards);

/* Where a unit's items start along an axis, and how many it has. */
int64_t problem_first_item(const problem *whole, int64_t axis, int64_t unit);
int64_t problem_items(const problem *whole, int64_t axis, int64_t unit);

/* Bytes that only grow, so that packing a shard again cannot fail. */
typedef struct scratch {
  char *bytes;
  int64_t capacity;
} scratch;

/* A pass over a copy of a spec. One function for each primitive serves both ways. On rank 0 it
 * packs a shard's data: first a stream of the spec's bytes and strings, then slices of its arrays.
 * On the shard's rank it unpacks them, and replaces each of rank 0's pointers that is not NULL. */
typedef struct walk {
  ofg_status status; /* after a failure, further steps do nothing */
  const span *at;
  ofg_mpi_plan *plan;
  const job *mine; /* NULL when packing */
  scratch stream;
  int64_t position;
  ofg_array arrays[MAX_SHARD_ARRAYS];
  int64_t array_count;
  ofg_argument arguments[MAX_ARGUMENTS];
  int64_t argument_count;
  /* For packing alone. */
  const problem *whole;
  scratch gathered[MAX_SHARD_ARRAYS]; /* the slices of dealt units */
  char *source;                       /* expanded once, for all shards */
} walk;

/* Frees what packing has allocated. */
void walk_clear(walk *w);

void walk_bytes(walk *w, void *field, int64_t bytes);

/* Only rank 0 reads included files, so all shards have one model. */
void walk_source(walk *w, ofg_source *source);

/* The shard's part of data that is laid out along `axis`; all of it for AXIS_NONE. */
void walk_data(walk *w, ofg_data **data, const char *label, int64_t axis);

/* Data of which rank 0 has made the shard's slice itself. */
void walk_slice(walk *w, ofg_data **data, ofg_array slice);

/* The numbers of the shard's units: the caller's own, or else their places in the whole. */
void walk_unit_numbers(walk *w, ofg_data **numbers, const char *label);

/* `scope_axes` has the axis for each scope, from OFG_SHARED to OFG_PER_DOSE. */
void walk_argument(walk *w, ofg_argument *argument, const char *label, const int64_t *scope_axes);
void walk_function(walk *w, ofg_function *function, const int64_t *scope_axes);

typedef struct primitive {
  plan_kind kind;
  operation creation;
  /* On rank 0: describes the problem's spec, and checks what cutting needs. The shards' plans check
   * the rest. */
  ofg_status (*measure)(ofg_mpi_plan *plan, problem *whole);
  /* Walks a copy of the spec, which is NULL when unpacking. Then it also makes `*made`. */
  ofg_status (*walk_spec)(walk *w, const void *spec, ofg_plan **made);
} primitive;

/* The body of every creation. `status` is that of reading rank 0's spec. Collective. */
ofg_status shard_create(ofg_mpi_team *team, const primitive *of, const void *spec,
                        ofg_status status, int64_t shards, ofg_mpi_plan **plan);

/* The `prepare` of every primitive's kind. */
ofg_status shard_prepare(ofg_mpi_plan *plan, job *mine);

/* Checks that `counts` has a count for each unit, and that they add up to `total`. */
ofg_status shard_check_counts(const ofg_data *counts, const char *label, int64_t units,
                              int64_t total);

/* Checks data that will be cut, since a shard would give an element's index within its part. */
ofg_status shard_check_finite(const ofg_data *data, const char *label);

/* Notes the sizes of a function's parameters, for checking calls. */
ofg_status shard_list_parameters(ofg_mpi_plan *plan, const ofg_function *function);

/* Adds the two ports of an input, whose value is shared or along `axis`. */
ofg_status shard_add_input(const ofg_mpi_plan *plan, checked_call *call, const ofg_input *input,
                           const char *label, int64_t axis, int64_t size);
ofg_status shard_add_parameters(const ofg_mpi_plan *plan, checked_call *call,
                                const ofg_input *parameters, int64_t count);

/* Where derivatives are Jacobians: an item for each position along `axis`, with `rows` rows. */
typedef struct jacobian_shape {
  int64_t axis;
  int64_t rows;
} jacobian_shape;

/* The same two, for any `jacobian` or NULL, and for a call that takes only the first parameters. */
ofg_status shard_add_input_with(const ofg_mpi_plan *plan, checked_call *call,
                                const ofg_input *input, const char *label, port_rule rule,
                                const jacobian_shape *jacobian);
ofg_status shard_add_first_parameters(const ofg_mpi_plan *plan, checked_call *call,
                                      const ofg_input *parameters, int64_t count, int64_t expected,
                                      const jacobian_shape *jacobian);

/* Makes inputs of the pairs of ports from `first` to the last. Returns their number. */
int64_t shard_inputs(const ofg_mpi_plan *plan, const ofg_array *parts, int64_t first,
                     ofg_input *inputs);

/* Refuses a call that sets one of these arrays, a request or a stream. */
ofg_status shard_refuse_rest(const ofg_array *arrays, int count, const void *request,
                             const void *stream);

/* A place for a request if the shard should overlap with the rank's others, or NULL. */
ofg_request **shard_request(const ofg_mpi_plan *plan, job *mine);

#endif
