/* Times map-rect under mpirun, and prints a JSON line for each measurement.
 *
 *   mpirun -n RANKS offgrad-mpi-bench [MEMBERS [SHARDS]] */
#include <stdio.h>
#include <stdlib.h>

#include "../workload.h"
#include "offgrad/mpi.h"

enum { MAP_CALLS = 2001, ROUNDS = 11, ROUND_CALLS = 4, STATES = 3, RATES = 3, TIMES = 7 };

static int rank, ranks;

static int64_t counter(const ofg_mpi_team *team, const char *name) {
  int64_t value = 0;
  require(ofg_mpi_counter(team, name, &value));
  return value;
}

static double over_ranks(double value, MPI_Op operation) {
  MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_DOUBLE, operation, MPI_COMM_WORLD);
  return value;
}

static ofg_status do_nothing(ofg_mpi_task *task) {
  task->values[0] = 0;
  return OFG_OK;
}

/* A job for each rank, with one shared parameter and `own` of its own, and their gradient. */
static void time_map(ofg_mpi_team *team, int64_t own) {
  ofg_mpi_job *jobs = allocate(ranks, sizeof *jobs);
  for (int j = 0; j < ranks; j++) jobs[j] = (ofg_mpi_job){.own_size = own, .value_size = 1};
  ofg_mpi_map_spec spec = {sizeof spec, 1, ranks, 1, do_nothing, .jobs = jobs};
  ofg_mpi_plan *plan = NULL;
  require(ofg_mpi_map_create(team, &spec, &plan));
  double shared = 1, d_shared = 0, value = 0, seconds[MAP_CALLS];
  double *parameters = allocate(2 * own * ranks, sizeof *parameters);
  ofg_mpi_map_call call = {
      sizeof call,
      {ofg_vector(&shared, 1), ofg_vector(&d_shared, 1)},
      {ofg_vector(parameters, own * ranks), ofg_vector(parameters + own * ranks, own * ranks)},
      ofg_vector(&value, 1)};
  int64_t before = counter(team, "parameter_bytes") + counter(team, "result_bytes");
  int calls = own > 1000 ? MAP_CALLS / 50 : MAP_CALLS;
  for (int i = 0; rank == 0 && i < calls; i++) {
    double start = now();
    require(ofg_mpi_map(plan, &call));
    seconds[i] = now() - start;
  }
  require(ofg_mpi_serve(team));
  int64_t bytes = counter(team, "parameter_bytes") + counter(team, "result_bytes") - before;
  if (rank == 0)
    printf("{\"workload\": \"map-%lld\", \"ranks\": %d, \"us\": %.2f, \"bytes\": %lld}\n",
           (long long)own, ranks, 1e6 * median(seconds, calls), (long long)(bytes / calls));
  ofg_mpi_plan_destroy(plan);
  free(parameters);
  free(jobs);
}

/* The members from `first` of the workload ode-robertson. */
typedef struct ensemble {
  ofg_ode_spec spec;
  ofg_input rates;
  ofg_ode_call call;
  double value;
} ensemble;

static void set_up(ensemble *e, ofg_context *context, int64_t first, int64_t members) {
  static const char source[] = "vector rhs(real t, vector y, vector p) {\n"
                               "  real a = p[1] * y[1];\n"
                               "  real b = p[2] * square(y[2]);\n"
                               "  real c = p[3] * y[2] * y[3];\n"
                               "  return [c - a, a - b - c, b]';\n"
                               "}\n"
                               "real misfit(vector observed, vector y) {\n"
                               "  return -0.5 * dot_self([1, 1e4, 1]' .* y - observed);\n"
                               "}\n";
  static const double y0[] = {1, 0, 0}, centre[] = {0.04, 3e7, 1e4};
  static const double times[TIMES] = {0.1, 1, 10, 100, 1e3, 1e4, 1e5};
  static const ofg_argument argument = {.dims = {RATES}};
  double *rates = allocate(2 * members * RATES, sizeof *rates);
  for (int64_t i = 0; i < members * RATES; i++)
    rates[i] = spread(centre[i % RATES], (int)(i % RATES), first + i / RATES);
  e->rates = (ofg_input){ofg_items(rates, RATES, members),
                         ofg_items(rates + members * RATES, RATES, members)};
  e->spec = (ofg_ode_spec){.struct_size = sizeof e->spec,
                           .source = {source},
                           .rhs = {"rhs", &argument, 1},
                           .observation_model = {"misfit"},
                           .observations = {.scope = OFG_PER_RECORD},
                           .states = STATES,
                           .members = members,
                           .atol = 1e-10,
                           .method = OFG_ODE_STIFF};
  e->call = (ofg_ode_call){.struct_size = sizeof e->call,
                           .y0 = {ofg_vector(y0, STATES)},
                           .parameters = &e->rates,
                           .parameter_count = 1,
                           .value = ofg_vector(&e->value, 1)};
  double *observed = allocate(members * TIMES * STATES, sizeof *observed);
  for (int64_t i = 0; i < members * TIMES * STATES; i++) observed[i] = 1;
  require(put(context, ofg_items(observed, STATES, members * TIMES), &e->spec.observations.data));
  require(put(context, ofg_vector(times, TIMES), &e->spec.ts));
  free(observed);
}

static void tear_down(ensemble *e) {
  ofg_data_release(e->spec.observations.data);
  ofg_data_release(e->spec.ts);
  free(e->rates.value.data);
}

/* The yardstick: every rank solves its share of the members with a plain plan, all at once and with
 * no messages. Returns the time that their summed throughput would take for the whole. */
static double time_independent(ofg_plan *plan, const ensemble *share, int64_t members) {
  MPI_Barrier(MPI_COMM_WORLD);
  double start = now();
  for (int i = 0; i < ROUND_CALLS; i++) require(ofg_ode_log_likelihood(plan, &share->call));
  double rate = (double)share->spec.members * ROUND_CALLS / (now() - start);
  return (double)members / over_ranks(rate, MPI_SUM);
}

static double time_sharded(ofg_mpi_plan *plan, const ensemble *whole) {
  double start = now();
  for (int i = 0; i < ROUND_CALLS; i++)
    require(ofg_mpi_ode_log_likelihood(plan, rank == 0 ? &whole->call : NULL));
  return (now() - start) / ROUND_CALLS;
}

/* The two take turns, so that a drift in the machine's speed touches both. */
static void time_ensemble(ofg_mpi_team *team, int64_t members, int64_t shards) {
  ofg_context *context = ofg_mpi_context(team);
  int64_t first = members * rank / ranks, data = counter(team, "data_bytes");
  ensemble e = {0}, share;
  set_up(&share, context, first, members * (rank + 1) / ranks - first);
  if (rank == 0) set_up(&e, context, 0, members);
  ofg_plan *plain = NULL;
  ofg_mpi_plan *plan = NULL;
  require(ofg_ode_create(context, &share.spec, &plain));
  require(ofg_mpi_ode_create(team, &e.spec, shards, &plan));
  require(ofg_ode_log_likelihood(plain, &share.call));
  require(ofg_mpi_ode_log_likelihood(plan, rank == 0 ? &e.call : NULL));
  int64_t busy = counter(team, "busy_nanoseconds");
  double alone[ROUNDS], together[ROUNDS];
  for (int round = 0; round < ROUNDS; round++) {
    alone[round] = time_independent(plain, &share, members);
    together[round] = time_sharded(plan, &e);
  }
  ofg_plan_destroy(plain);
  tear_down(&share);
  double busy_ms =
      1e-6 * (double)(counter(team, "busy_nanoseconds") - busy) / (ROUNDS * ROUND_CALLS);
  double least_busy = over_ranks(busy_ms, MPI_MIN), most_busy = over_ranks(busy_ms, MPI_MAX);
  double most_data = over_ranks(rank ? (double)(counter(team, "data_bytes") - data) : 0, MPI_MAX);
  double jobs = over_ranks((double)counter(team, "jobs"), MPI_SUM);
  double sharded = median(together, ROUNDS), independent = median(alone, ROUNDS);
  if (rank == 0)
    printf("{\"workload\": \"ode-robertson-%lld\", \"ranks\": %d, \"shards\": %.0f, \"ms\": %.3f, "
           "\"independent_ms\": %.3f, \"efficiency\": %.3f, \"busy_ms\": [%.3f, %.3f], "
           "\"most_worker_data_bytes\": %.0f, \"value\": %.17g, \"gradient\": %.17g}\n",
           (long long)members, ranks, jobs, 1e3 * sharded, 1e3 * independent, independent / sharded,
           least_busy, most_busy, most_data, e.value, *(double *)e.rates.derivative.data);
  ofg_mpi_plan_destroy(plan);
  tear_down(&e);
}

int main(int argc, char **argv) {
  int provided = 0;
  MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &provided);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  int64_t members = argc > 1 ? strtoll(argv[1], NULL, 10) : 16384;
  if (argc > 3 || members < ranks) {
    if (rank == 0)
      fputs("usage: offgrad-mpi-bench [MEMBERS [SHARDS]], with a member for each rank\n", stderr);
    MPI_Finalize();
    return EXIT_FAILURE;
  }
  ofg_mpi_team *team = NULL;
  require(ofg_mpi_team_create(MPI_COMM_WORLD, &team));
  for (int64_t own = 1; own <= 65536; own *= 256) time_map(team, own);
  time_ensemble(team, members, argc > 2 ? strtoll(argv[2], NULL, 10) : 0);
  ofg_mpi_team_destroy(team);
  MPI_Finalize();
  return EXIT_SUCCESS;
}
