/* Measures each dimension at a usual size and at ten times that, on one core, and fails if time or
 * memory grows much faster than the job. With a name, it measures only the dimensions that have it
 * in theirs. */
#include <malloc.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <time.h>

#include "jobs.h"

typedef struct dimension {
  const char *name;
  job_maker *make;
  int64_t usual;
  int time_power, memory_power; /* of the size, in the job itself */
} dimension;

static const dimension dimensions[] = {
    {"data sets", with_data_sets, 20000, 1, 1},
    {"GP points", with_points, 400, 3, 2},
    {"GP dimensions", with_dimensions, 20, 1, 1},
    {"GP length scales", with_length_scales, 20, 1, 1},
    {"GP groups", with_groups, 2000, 1, 1},
    {"GP columns of y", with_y_columns, 1000, 1, 1},
    {"GP new points", with_new_points, 10000, 1, 1},
    {"GP new points, jointly", with_joint_points, 300, 2, 2},
    {"GP draws", with_draws, 4000, 1, 1},
    {"ODE members", with_members, 10000, 1, 1},
    {"ODE records", with_records, 10000, 1, 1},
    {"ODE states", with_states, 10, 1, 1},
    {"ODE states, stiff", with_stiff_states, 6, 3, 2},
    {"ODE states, large", with_large_states, 50000, 1, 1},
    {"ODE states, large and stiff", with_dense_stiff_states, 150, 3, 2},
    {"ODE states, large and banded", with_stiff_states, 2000, 1, 1},
    {"ODE parameters", with_parameters, 10, 2, 1},
    {"ODE parameters, large", with_large_parameters, 6, 1, 1},
    {"ODE dosing records", with_dosing_records, 2000, 1, 1},
    {"ODE repeats", with_repeats, 2000, 1, 1},
    {"ODE repeats under one infusion", with_repeats_under_infusion, 2000, 1, 1},
    {"ODE repeats under 20 infusions", with_repeats_under_infusions, 2000, 1, 1},
    {"ODE doses at one time", with_simultaneous_doses, 2000, 1, 1},
    {"ODE knots", with_knots, 2000, 1, 1},
    {"GLM rows", with_rows, 200000, 1, 1},
    {"GLM columns", with_columns, 20000, 1, 1},
    {"GLM vectors", with_vectors, 2000, 1, 1},
};

/* Caches make a large job slower for its size. Amounts below the floors are noise. */
static const double SLACK = 4, TIME_FLOOR = 1e-3, MEMORY_FLOOR = 1e5;

static double seconds_of(struct timeval time) {
  return (double)time.tv_sec + 1e-6 * (double)time.tv_usec;
}

/* Processor time, which other programs hardly disturb, with the compiler's. */
static double seconds_used(void) {
  struct timespec own;
  struct rusage children;
  clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &own);
  getrusage(RUSAGE_CHILDREN, &children);
  return (double)own.tv_sec + 1e-9 * (double)own.tv_nsec + seconds_of(children.ru_utime) +
         seconds_of(children.ru_stime);
}

typedef struct cost {
  double plan, first, warm, bytes;
} cost;

static double time_call(const job *made) {
  double start = seconds_used();
  assert_ok(made->evaluate(made));
  return seconds_used() - start;
}

static cost measure(job_maker *make, int64_t size) {
  job made = {new_context()};
  assert_ok(ofg_context_set(made.context, "threads", "1"));
  assert_ok(ofg_context_set(made.context, "cache_dir", new_directory()));
  double start = seconds_used();
  make(&made, size);
  assert_ok(made.status);
  cost spent = {seconds_used() - start};
  spent.first = time_call(&made);
  spent.warm = fmin(time_call(&made), time_call(&made));
  spent.bytes = (double)counter(made.context, "peak_bytes");
  assert_int_equal(tear_down(NULL), 0);
  return spent;
}

static void grows_as_the_job_does(void **state) {
  const dimension *d = *state;
  cost usual = measure(d->make, d->usual), large = measure(d->make, 10 * d->usual);
  print_message("| %s | %lld | %.3g, %.3g | %.3g, %.3g | %.3g, %.3g | %.3g, %.3g |\n", d->name,
                (long long)d->usual, 1e3 * usual.plan, 1e3 * large.plan, usual.first, large.first,
                1e3 * usual.warm, 1e3 * large.warm, 1e-6 * usual.bytes, 1e-6 * large.bytes);
  double time_growth = SLACK * pow(10, d->time_power);
  assert_true(large.plan <= time_growth * fmax(usual.plan, TIME_FLOOR));
  assert_true(large.first <= time_growth * fmax(usual.first, TIME_FLOOR));
  assert_true(large.warm <= time_growth * usual.warm);
  assert_true(large.bytes <= 1.5 * pow(10, d->memory_power) * fmax(usual.bytes, MEMORY_FLOOR));
}

int main(int count, char **arguments) {
  struct CMUnitTest tests[COUNT(dimensions)];
  size_t chosen = 0;
  for (const dimension *d = dimensions; d < dimensions + COUNT(dimensions); d++)
    if (count < 2 || strstr(d->name, arguments[1]))
      tests[chosen++] =
          (struct CMUnitTest){d->name, grows_as_the_job_does, NULL, tear_down, (void *)d};
  /* A small job must not get pages that are mapped already, when a large one gets fresh ones. */
  mallopt(M_MMAP_THRESHOLD, 1 << 17);
  puts("| dimension | usual size | data and plan, ms | first call, s | warm call, ms | MB |");
  return _cmocka_run_group_tests("scaling", tests, chosen, NULL, NULL);
}
