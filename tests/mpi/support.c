/* Checks, counters and inputs for the MPI tests. */
#include "support.h"

#include <fnmatch.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

int rank, ranks;
ofg_mpi_team *team;

enum { MOST_HELD = 64 };
static ofg_data *held[MOST_HELD];
static int held_count;

void check(bool holds, const char *text, const char *file, int line) {
  if (holds) return;
  fprintf(stderr, "%s:%d: rank %d: %s\n  latest message: %s\n", file, line, rank, text,
          ofg_last_error());
  exit(EXIT_FAILURE);
}

bool message_matches(const char *pattern) { return fnmatch(pattern, ofg_last_error(), 0) == 0; }

void start(void) {
  int provided = 0;
  MPI_Init_thread(NULL, NULL, MPI_THREAD_FUNNELED, &provided);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  CHECK_OK(ofg_mpi_team_create(MPI_COMM_WORLD, &team));
}

int finish(void) {
  release_data();
  CHECK(counter("jobs") == 0);
  CHECK(context_counter("host_bytes") == 0 && context_counter("device_bytes") == 0);
  ofg_mpi_team_destroy(team);
  MPI_Finalize();
  return EXIT_SUCCESS;
}

int64_t counter(const char *name) {
  int64_t value = 0;
  CHECK_OK(ofg_mpi_counter(team, name, &value));
  return value;
}

int64_t context_counter(const char *name) {
  int64_t value = 0;
  CHECK_OK(ofg_context_counter(ofg_mpi_context(team), name, &value));
  return value;
}

int64_t sum_over_ranks(int64_t value) {
  MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_INT64_T, MPI_SUM, MPI_COMM_WORLD);
  return value;
}

ofg_data *put(ofg_array array) {
  if (rank != 0) return NULL;
  CHECK(held_count < MOST_HELD);
  CHECK_OK(ofg_data_put(ofg_mpi_context(team), OFG_UID_FROM_CONTENT, &array, &held[held_count]));
  return held[held_count++];
}

void release_data(void) {
  while (held_count > 0) ofg_data_release(held[--held_count]);
}

void spread(double *numbers, int count, double from, double to, int seed) {
  for (int i = 0; i < count; i++)
    numbers[i] = from + (to - from) * fmod((i + 1) * sqrt(seed + 0.37), 1);
}

bool are_close(const double *got, const double *expected, int count, double tolerance) {
  for (int i = 0; i < count; i++) {
    if (fabs(got[i] - expected[i]) <= tolerance * (1 + fabs(expected[i]))) continue;
    fprintf(stderr, "element %d is %.17g, and not %.17g\n", i, got[i], expected[i]);
    return false;
  }
  return true;
}

void print_bits(const char *name, const void *bytes, size_t count) {
  unsigned long long hash = 0xcbf29ce484222325; /* FNV-1a */
  for (size_t i = 0; i < count; i++)
    hash = (hash ^ ((const unsigned char *)bytes)[i]) * 0x100000001b3;
  if (rank == 0) printf("%s %016llx\n", name, hash);
}
