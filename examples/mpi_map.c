/* A normal model's log density over four groups of unequal size, on any number of ranks.
 *
 *   mpicc mpi_map.c $(pkg-config --cflags --libs offgrad-mpi) -o mpi_map && mpirun -n 2 mpi_map */
#include <offgrad/mpi.h>
#include <stdio.h>

enum { GROUPS = 4 };

/* A group's measurements have the mean shared[0] + own[0], and unit variance. */
static ofg_status group(ofg_mpi_task *task) {
  ofg_array y = ofg_data_view(task->data[0]);
  task->values[0] = 0;
  for (int64_t i = 0; i < y.size; i++) {
    double residual = ((const double *)y.data)[i] - task->shared[0] - task->own[0];
    task->values[0] -= 0.5 * residual * residual;
    if (task->d_shared) task->d_shared[0] += residual;
    if (task->d_own) task->d_own[0] += residual;
  }
  return OFG_OK;
}

/* Where a sampler would run. */
static ofg_status evaluate(ofg_mpi_plan *plan) {
  double mean = 1, effects[GROUPS] = {0, 1, 2, 3}, value = 0, d_mean = 0, d_effects[GROUPS];
  ofg_mpi_map_call call = {.struct_size = sizeof call,
                           .shared = {ofg_vector(&mean, 1), ofg_vector(&d_mean, 1)},
                           .own = {ofg_vector(effects, GROUPS), ofg_vector(d_effects, GROUPS)},
                           .values = ofg_vector(&value, 1)};
  ofg_status status = ofg_mpi_map(plan, &call);
  if (status == OFG_OK) printf("value %g, d_mean %g\n", value, d_mean);
  return status;
}

int main(int argc, char **argv) {
  int rank = 0, provided = 0;
  MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &provided);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);

  /* Only rank 0 needs these. */
  const double y[] = {1, 2, 3, 4, 5, 6, 7, 8, 9, 10};
  const ofg_array data[GROUPS] = {ofg_vector(y, 1), ofg_vector(y + 1, 2), ofg_vector(y + 3, 3),
                                  ofg_vector(y + 6, 4)};
  ofg_mpi_job jobs[GROUPS];
  for (int g = 0; g < GROUPS; g++)
    jobs[g] = (ofg_mpi_job){.data = &data[g], .data_count = 1, .own_size = 1, .value_size = 1};

  ofg_mpi_map_spec spec = {.struct_size = sizeof spec,
                           .uid = 1,
                           .job_count = GROUPS,
                           .shared_size = 1,
                           .function = group,
                           .jobs = jobs};
  ofg_mpi_team *team = NULL;
  ofg_mpi_plan *plan = NULL;
  ofg_status status = ofg_mpi_team_create(MPI_COMM_WORLD, &team);
  if (status == OFG_OK) status = ofg_mpi_map_create(team, &spec, &plan);
  if (status == OFG_OK && rank == 0) status = evaluate(plan);
  if (status == OFG_OK) status = ofg_mpi_serve(team);
  if (status != OFG_OK && rank == 0) fprintf(stderr, "%s\n", ofg_last_error());
  ofg_mpi_plan_destroy(plan);
  ofg_mpi_team_destroy(team);
  MPI_Finalize();
  return status != OFG_OK;
}
