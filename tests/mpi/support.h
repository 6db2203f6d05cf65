/* What the programs that test_mpi.py starts under mpirun share. A failed check ends the run at
 * once, since the other ranks would wait for this one. */
#ifndef MPI_TESTS_SUPPORT_H
#define MPI_TESTS_SUPPORT_H

#include <stdbool.h>

#include "offgrad/mpi.h"

extern int rank, ranks;
extern ofg_mpi_team *team;

#define CHECK(condition) check(condition, #condition, __FILE__, __LINE__)
#define CHECK_OK(call) CHECK((call) == OFG_OK)
/* The call fails with `status`, and its message matches a shell pattern. */
#define CHECK_FAILS(call, status, pattern) CHECK((call) == (status) && message_matches(pattern))
#define ON_ROOT(pointer) (rank == 0 ? (pointer) : NULL)

void check(bool holds, const char *text, const char *file, int line);
bool message_matches(const char *pattern);

/* Starts MPI and makes the team; and checks that no data is left, and ends both. */
void start(void);
int finish(void);

int64_t counter(const char *name);
int64_t context_counter(const char *name);
int64_t sum_over_ranks(int64_t value);

/* On rank 0, caches an array in the team's context, until release_data. */
ofg_data *put(ofg_array array);
void release_data(void);

/* Numbers spread over (from, to), which differ with `seed`. */
void spread(double *numbers, int count, double from, double to, int seed);

bool are_close(const double *got, const double *expected, int count, double tolerance);

/* On rank 0, prints a hash of the bits, which must not depend on the number of ranks. */
void print_bits(const char *name, const void *bytes, size_t count);

#endif
