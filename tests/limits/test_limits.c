/* Past each limit of docs/limits.md comes a refusal that names it, under a cap on memory and time.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "../faults/files.h"
#include "jobs.h"

enum { CAP_BYTES = 512 << 20, CAP_SECONDS = 3 };

static struct rlimit memory_before, time_before;

static void lift_caps(void *unused) {
  (void)unused;
  setrlimit(RLIMIT_AS, &memory_before);
  setrlimit(RLIMIT_CPU, &time_before);
}

/* Until the test ends. SIGXCPU ends the program. */
static void set_caps(int64_t bytes) {
  long long pages = 0;
  FILE *memory = fopen("/proc/self/statm", "r");
  assert_int_equal(fscanf(memory, "%lld", &pages), 1);
  fclose(memory);
  struct rusage used;
  assert_int_equal(getrusage(RUSAGE_SELF, &used) || getrlimit(RLIMIT_AS, &memory_before) ||
                       getrlimit(RLIMIT_CPU, &time_before),
                   0);
  struct rlimit space = {pages * sysconf(_SC_PAGESIZE) + bytes, memory_before.rlim_max};
  struct rlimit time = {used.ru_utime.tv_sec + used.ru_stime.tv_sec + 2 + CAP_SECONDS,
                        time_before.rlim_max};
  hold(NULL, lift_caps);
  /* CUDA reserves addresses far beyond the memory that it uses. */
  if (!on_gpu()) assert_int_equal(setrlimit(RLIMIT_AS, &space) || setrlimit(RLIMIT_CPU, &time), 0);
}

typedef struct excess {
  const char *name;
  job_maker *make;
  int64_t size;
  ofg_status status;
  const char *words[2];
} excess;

#define PAST(bits) ((INT64_C(1) << (bits)) + 1)
#define EXCESS(maker, size, status, ...)                                                           \
  {                                                                                                \
#maker " " #size, maker, size, OFG_ERROR_##status, { __VA_ARGS__ }                             \
  }

static const excess excesses[] = {
    EXCESS(with_data_elements, INT64_MAX, SHAPE, "impossible", "shape"),
    EXCESS(with_data_elements, PAST(46), MEMORY, "bytes are needed", "free"),
    EXCESS(with_points, 3000000, MEMORY, "72000000000000 bytes are needed", "free"),
    EXCESS(with_matrix_order, PAST(30), LIMIT, "points", "1073741824"),
    EXCESS(with_matrix_order, INT64_MAX, LIMIT, "points", "1073741824"),
    EXCESS(with_matrix_order, 1 << 30, MEMORY, "bytes are needed", "free"),
    EXCESS(with_large_groups, 400, MEMORY, "2880000000000 bytes are needed", "free"),
    EXCESS(with_dimensions, 4097, LIMIT, "dimensions", "4096"),
    EXCESS(with_length_scales, 256, LIMIT, "hyperparameters", "256"),
    EXCESS(with_y_columns, PAST(24), LIMIT, "columns of y", "16777216"),
    EXCESS(with_y_columns, INT64_MAX, LIMIT, "columns of y", "16777216"),
    EXCESS(with_new_points, PAST(30), LIMIT, "new points", "1073741824"),
    EXCESS(with_joint_points, 3000000, MEMORY, "bytes are needed", "free"),
    EXCESS(with_joint_points, 10000000, MEMORY, "bytes are needed", "free"),
    EXCESS(with_draws, PAST(24), LIMIT, "draws", "16777216"),
    EXCESS(with_members, PAST(30), LIMIT, "members", "1073741824"),
    EXCESS(with_members, INT64_MAX, LIMIT, "members", "1073741824"),
    EXCESS(with_records, PAST(40), LIMIT, "records", "1099511627776"),
    EXCESS(with_states, PAST(28), LIMIT, "states", "268435456"),
    EXCESS(with_states, INT64_MAX, LIMIT, "states", "268435456"),
    EXCESS(with_dense_stiff_states, 20001, LIMIT, "stiff", "20000"),
    EXCESS(with_parameters, (1 << 20) - 1, LIMIT, "parameters", "1048576"),
    EXCESS(with_parameters, INT64_MAX, SHAPE, "dimension 1", "impossible"),
    EXCESS(with_large_sensitivities, 65, LIMIT, "derivatives", "64"),
    EXCESS(with_outputs, 129, LIMIT, "outputs", "128"),
    EXCESS(with_max_steps, PAST(31), ARGUMENT, "max_steps", "2147483647"),
    EXCESS(with_repeats, 1 << 25, LIMIT, "repeats", "33554432"),
    EXCESS(with_repeats, INT32_MAX, LIMIT, "repeats", "33554432"),
    EXCESS(with_rows, PAST(34), LIMIT, "rows", "17179869184"),
    EXCESS(with_rows, PAST(46), LIMIT, "rows", "17179869184"),
    EXCESS(with_columns, PAST(24), LIMIT, "columns", "16777216"),
    EXCESS(with_vectors, PAST(24), LIMIT, "columns of right", "16777216"),
    EXCESS(with_vectors, INT64_MAX, LIMIT, "columns of right", "16777216"),
    EXCESS(with_threads, 1025, ARGUMENT, "threads", "1024"),
};

static void is_refused(void **state) {
  const excess *past = *state;
  job made = {new_context()};
  set_caps(CAP_BYTES);
  past->make(&made, past->size);
  if (made.status == OFG_OK) {
    assert_non_null(made.evaluate);
    made.status = made.evaluate(&made);
  }
  assert_fails(made.status, past->status, past->words[0], past->words[1]);
  assert_int_equal(counter(made.context, "compilations"), 0);
}

static void the_cache_holds_many_data_sets(UNUSED_STATE) {
  job made = {new_context()};
  set_caps(CAP_BYTES);
  with_data_sets(&made, 50000);
  assert_ok(made.status);
  assert_ok(made.evaluate(&made));
  assert_int_equal(counter(made.context, "data_hits"), 50000);
}

/* OpenBLAS itself would try for ever. This must be the program's first use of it. */
static void too_few_addresses_for_openblas_are_an_error(UNUSED_STATE) {
  if (on_gpu()) skip();
  job made = {new_context()};
  /* The compiler would inherit the cap. */
  set_environment("PLAIN_CC", getenv("OFFGRAD_CC") ? getenv("OFFGRAD_CC") : "cc");
  const char *cc = new_file(new_directory(), "cc",
                            "#!/bin/sh\nulimit -Sv \"$(ulimit -Hv)\"\nexec \"$PLAIN_CC\" \"$@\"\n");
  assert_ok(ofg_context_set(made.context, "cc", cc));
  assert_ok(ofg_context_set(made.context, "cache_dir", new_directory()));
  with_points(&made, 200);
  assert_ok(made.status);
  set_caps(64 << 20);
  assert_fails(made.evaluate(&made), OFG_ERROR_MEMORY, "OpenBLAS", "ulimit");
  lift_caps(NULL);
  assert_ok(made.evaluate(&made));
}

/* OpenBLAS starts its threads before main, and each maps 128 MB when it first runs. That can fall
 * between the measure and the cap of set_caps, so the program starts again without them. */
static void restart_without_openblas_threads(char **arguments) {
  const char *threads = getenv("OPENBLAS_NUM_THREADS");
  if (threads && strcmp(threads, "1") == 0) return;
  if (setenv("OPENBLAS_NUM_THREADS", "1", 1) == 0) execv("/proc/self/exe", arguments);
  perror("could not start again");
  exit(EXIT_FAILURE);
}

int main(int count, char **arguments) {
  (void)count;
  restart_without_openblas_threads(arguments);
  struct CMUnitTest tests[COUNT(excesses) + 2] = {TEST(too_few_addresses_for_openblas_are_an_error),
                                                  TEST(the_cache_holds_many_data_sets)};
  for (int i = 0; i < COUNT(excesses); i++)
    tests[i + 2] =
        (struct CMUnitTest){excesses[i].name, is_refused, NULL, tear_down, (void *)&excesses[i]};
  return cmocka_run_group_tests_name("limits", tests, NULL, NULL);
}
