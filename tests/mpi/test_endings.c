/* The last rank leaves in the way that the argument names, while the others evaluate. */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "support.h"

static ofg_status run(ofg_mpi_task *task) {
  if (rank == ranks - 1 && !strcmp(task->user, "dies")) raise(SIGKILL);
  if (rank == ranks - 1 && !strcmp(task->user, "exits")) exit(EXIT_SUCCESS);
  return rank == ranks - 1 ? ofg_fail(OFG_ERROR_DEVICE, "a fault") : OFG_OK;
}

int main(int argc, char **argv) {
  CHECK(argc == 2);
  start();
  const ofg_mpi_job jobs[4] = {{0}};
  ofg_mpi_map_spec spec = {sizeof spec, 1, 4, 0, run, .user = argv[1], .jobs = jobs};
  ofg_mpi_map_call call = {sizeof call};
  ofg_mpi_plan *plan = NULL, *another = NULL;
  CHECK_OK(ofg_mpi_map_create(team, &spec, &plan));
  if (rank == ranks - 1 && !strcmp(argv[1], "finalizes")) {
    MPI_Finalize();
    ofg_mpi_plan_destroy(plan);
    ofg_mpi_team_destroy(team);
    return EXIT_SUCCESS;
  }
  if (rank == ranks - 1 && !strcmp(argv[1], "creates"))
    CHECK(ofg_mpi_map_create(team, &spec, &another) == OFG_ERROR_ARGUMENT);
  else if (rank < ranks - 1 || strcmp(argv[1], "destroys") != 0)
    for (int i = 0; i < 2; i++) {
      CHECK(ofg_is_fatal(ofg_mpi_map(plan, ON_ROOT(&call))));
      if (rank == 0) puts(ofg_last_error());
    }
  ofg_mpi_plan_destroy(plan);
  return finish();
}
