/* Map-rect over MPI: jobs are spread over ranks, and each may use its rank's GPU. This is a library
 * of its own; pkg-config knows it as offgrad-mpi.
 *
 * Rank 0 has the data and the parameters, and gets the results. A function marked "collective" must
 * be called by every rank of the team, in the same order, and returns the same status and message
 * on each. Only the thread that may call MPI may use a team or its plans. Messages count ranks from
 * 0 and jobs from 1. A failure of MPI itself, such as a rank's death, ends the run. */
#ifndef OFFGRAD_MPI_H
#define OFFGRAD_MPI_H

#include <mpi.h>

#include "glm.h"
#include "gp.h"
#include "ode.h"
#include "term.h"

#ifdef __cplusplus
extern "C" {
#endif

/* The ranks of a communicator, each with a context. */
typedef struct ofg_mpi_team ofg_mpi_team;

/* Jobs and their data, placed on a team's ranks. It stays usable after a failed evaluation. */
typedef struct ofg_mpi_plan ofg_mpi_plan;

/* Makes a team on a duplicate of `communicator`. The caller starts and ends MPI. Collective. */
ofg_status ofg_mpi_team_create(MPI_Comm communicator, ofg_mpi_team **team);

/* Leaves a team, which may be NULL, as MPI_Finalize also does. Its plans can then only be
 * destroyed. It waits for no other rank. Those that call anything else on the team get an
 * error, and leave too. */
void ofg_mpi_team_destroy(ofg_mpi_team *team);

/* This rank's context, which the team owns, and which counts its plans' memory. Unless the
 * environment sets them, `local_rank` is the rank within the node, and `threads` its share of the
 * cores. */
ofg_context *ofg_mpi_context(const ofg_mpi_team *team);

/* Reads one of this rank's counters. Bytes are those that it sent to other ranks or got from them.
 *
 *   jobs              the jobs that are now placed here
 *   busy_nanoseconds  the time spent evaluating them
 *   data_bytes        jobs' data
 *   parameter_bytes   parameters
 *   result_bytes      values and derivatives */
ofg_status ofg_mpi_counter(const ofg_mpi_team *team, const char *name, int64_t *value);

/* On ranks other than 0, takes part in rank 0's evaluations, of any plans and whatever their
 * status, until rank 0 calls this too. So a sampler need run on rank 0 alone. Collective. */
ofg_status ofg_mpi_serve(ofg_mpi_team *team);

/* Gives up this rank's handle, which may be NULL. The last one frees its jobs. Not collective. */
void ofg_mpi_plan_destroy(ofg_mpi_plan *plan);

/* Jobs of your own */

/* One evaluation of one job. The library owns it, and later versions may add fields at its end. */
typedef struct ofg_mpi_task {
  int64_t job; /* from 0 */
  ofg_context *context;
  void *user;
  /* The one field to change. It starts as NULL, and is kept for the job: the place for its plan. */
  void *state;
  /* The job's data, in this rank's cache. See ofg_data_view. */
  ofg_data *const *data;
  int64_t data_count;
  const double *shared;
  int64_t shared_size;
  const double *own;
  int64_t own_size;
  /* Outputs. Write every value. A derivative is NULL if it is not wanted, and otherwise zeroed; it
   * has the gradient of the first value, then that of the second, and so on. */
  double *values;
  int64_t value_size;
  double *d_shared;
  double *d_own;
} ofg_mpi_task;

/* This never grows. Anything more about jobs comes as another array in the spec, as `costs` does.
 */
typedef struct ofg_mpi_job {
  /* Host arrays, which are copied. */
  const ofg_array *data;
  int64_t data_count;
  /* How many parameters of its own the job takes, and how many values it returns. */
  int64_t own_size;
  int64_t value_size;
} ofg_mpi_job;

typedef struct ofg_mpi_map_spec {
  int64_t struct_size;
  /* Ranks must agree on these three. The UID names the jobs and their data within the team. */
  uint64_t uid;
  int64_t job_count;
  int64_t shared_size;
  /* Evaluates a job, without calling MPI. It returns OFG_OK, or the status of a failed call or of
   * ofg_fail. An output that is not finite rejects. If jobs make plans of one source on `context`,
   * and read different text for its #include, this and all later evaluations fail. */
  ofg_status (*function)(ofg_mpi_task *task);
  /* Frees a job's state, unless that is NULL. May be NULL. */
  void (*free_state)(void *state);
  void *user;
  /* Only rank 0's are read: the jobs, and their relative times. NULL costs mean the data's size. */
  const ofg_mpi_job *jobs;
  const double *costs;
} ofg_mpi_map_spec;

/* Places the jobs, and sends each rank the data of its own. While a plan with this UID exists, it
 * returns another handle to that, and sends nothing; other shapes, another function or other
 * data are then an error. The first 8 repeats compare all elements, and later ones a sample, which
 * is all of them at every 1,024th. Collective. */
ofg_status ofg_mpi_map_create(ofg_mpi_team *team, const ofg_mpi_map_spec *spec,
                              ofg_mpi_plan **plan);

/* Jobs' parts follow one another in job order, which is also the order of sums. So for a summed log
 * density, give each job one value, and pass one element for `values`. */
typedef struct ofg_mpi_map_call {
  int64_t struct_size;
  /* shared_size elements. The derivative has an item for each value, or one that receives their
   * sum. */
  ofg_input shared;
  /* Each job's own_size elements. The derivative has each job's d_own. */
  ofg_input own;
  /* Output: each job's value_size elements, or one that receives the sum of all. */
  ofg_array values;
} ofg_mpi_map_call;

/* Evaluates every job. Here and below, `call` is NULL except on rank 0, its arrays are on the host
 * or cached, and a failure writes no output. If several jobs fail, the status is that of the first
 * fatal one, or else of the first. Collective. */
ofg_status ofg_mpi_map(ofg_mpi_plan *plan, const ofg_mpi_map_call *call);

/* Primitives in shards
 *
 * These cut a problem into `shards` jobs of members, groups or rows; 0 chooses their
 * number from the problem's size. Only rank 0's spec, included files and `shards` are read, and its
 * data may be released afterwards. Calls, and the numbers in messages, are as without MPI, but
 * there is no request or stream. Those of GPs and regressions have no outputs but `value`,
 * `pointwise` and derivatives. All are collective. */

ofg_status ofg_mpi_ode_create(ofg_mpi_team *team, const ofg_ode_spec *spec, int64_t shards,
                              ofg_mpi_plan **plan);

/* A call that has `status` gets its outputs even if members reject, as it does without MPI. */
ofg_status ofg_mpi_ode_solve(ofg_mpi_plan *plan, const ofg_ode_call *call);
ofg_status ofg_mpi_ode_pullback(ofg_mpi_plan *plan, const ofg_ode_call *call);
ofg_status ofg_mpi_ode_log_likelihood(ofg_mpi_plan *plan, const ofg_ode_call *call);

/* The plan of this rank's first shard, for queries such as ofg_ode_is_large, or NULL if it has
 * none. Rank 0 always has one. It lasts as long as `plan`. Not collective. */
const ofg_plan *ofg_mpi_first_shard(const ofg_mpi_plan *plan);

/* The spec must have `counts`. If `y` is not NULL, it is sent once, and calls leave y.value out. */
ofg_status ofg_mpi_gp_create(ofg_mpi_team *team, const ofg_gp_spec *spec, ofg_data *y,
                             int64_t shards, ofg_mpi_plan **plan);
ofg_status ofg_mpi_gp_marginal(ofg_mpi_plan *plan, const ofg_gp_call *call);

ofg_status ofg_mpi_glm_create(ofg_mpi_team *team, const ofg_glm_spec *spec, int64_t shards,
                              ofg_mpi_plan **plan);
ofg_status ofg_mpi_glm_log_likelihood(ofg_mpi_plan *plan, const ofg_glm_call *call);

/* A sum of terms
 *
 * Each job is the spec's function, on data of its own. So `spec->function.arguments` lists
 * `argument_count` arguments for each job in turn. Jobs' data may differ in size, but they must
 * have the same parameters, with the same dims. `costs` are as for a map. Only rank 0's spec,
 * included files, `job_count` and `costs` are read, and its data may be released afterwards.
 * Collective. */
ofg_status ofg_mpi_term_create(ofg_mpi_team *team, const ofg_term_spec *spec, int64_t job_count,
                               const double *costs, ofg_mpi_plan **plan);

/* A parameter has one item that all jobs share, or an item for each. `value` and each derivative
 * have an item for each job, or one that receives their sum in job order. There is no other output,
 * and no request or stream. Collective. */
ofg_status ofg_mpi_term_log_density(ofg_mpi_plan *plan, const ofg_term_call *call);

#ifdef __cplusplus
}
#endif

#endif
