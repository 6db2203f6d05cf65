// What changes when CmdStan is built with STAN_MPI, and map_rect's jobs run in other processes.
#ifndef OFFGRAD_STAN_RANKS_HPP
#define OFFGRAD_STAN_RANKS_HPP

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <initializer_list>
#include <optional>
#include <string>

#ifdef STAN_MPI
#include <mpi.h>
#include <sched.h>
#include <unistd.h>
#endif

namespace offgrad::ranks {

// Stan does not tell a job its number. The UID of its latest setup is the next best thing.
inline thread_local std::optional<int> latest_uid;

#ifdef STAN_MPI

// This process's rank, or -1 in a host that has not started MPI.
inline int rank() {
  int is_started = 0, is_over = 0, number = -1;
  MPI_Initialized(&is_started);
  MPI_Finalized(&is_over);
  if (is_started && !is_over) MPI_Comm_rank(MPI_COMM_WORLD, &number);
  return number;
}

// map_rect turns any exception of a job, on any rank, into a rejection without its message.
inline void end_run(const std::string &message) {
  if (rank() < 0) return;
  std::string job = latest_uid ? ", latest UID " + std::to_string(*latest_uid) : "";
  std::fprintf(stderr, "%s (rank %d%s)\n", message.c_str(), rank(), job.c_str());
  std::fflush(nullptr);
  MPI_Abort(MPI_COMM_WORLD, EXIT_FAILURE);
}

// Ranks reach offgrad at different times, or never, so they cannot ask each other about the node.
inline const char *from_launcher(std::initializer_list<const char *> variables) {
  for (const char *variable : variables)
    if (const char *value = std::getenv(variable); value && *value) return value;
  return nullptr;
}

// Calls `set(key, value)` for the settings that give this rank its share of the node.
template <typename Set> void share_node(const Set &set) {
  const char *local_rank = from_launcher(
      {"OFFGRAD_LOCAL_RANK", "OMPI_COMM_WORLD_LOCAL_RANK", "MPI_LOCALRANKID", "SLURM_LOCALID"});
  if (local_rank) set("local_rank", local_rank);
  const char *local_size =
      from_launcher({"OMPI_COMM_WORLD_LOCAL_SIZE", "MPI_LOCALNRANKS", "SLURM_STEP_TASKS_PER_NODE"});
  cpu_set_t usable;
  if (!local_size || from_launcher({"OFFGRAD_THREADS"}) ||
      sched_getaffinity(0, sizeof usable, &usable))
    return;
  long share = sysconf(_SC_NPROCESSORS_ONLN) / std::max(1, std::atoi(local_size));
  set("threads", std::to_string(std::clamp<long>(share, 1, CPU_COUNT(&usable))).c_str());
}

#else

inline int rank() { return -1; }
inline void end_run(const std::string &) {}
template <typename Set> void share_node(const Set &) {}

#endif

} // namespace offgrad::ranks

#endif
