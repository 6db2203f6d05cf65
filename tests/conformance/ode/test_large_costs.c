/* What a large system costs in memory, transfers and compiled code. */
#include <ftw.h>
#include <sys/stat.h>

#include "../../support/ode_plate.h"

/* Memory, in vectors of states for the state and for each parameter, and bytes besides. */
enum { MOST_VECTORS = 12, MOST_FIXED_BYTES = 1 << 20 };

typedef struct cost {
  int64_t peak_bytes;
  int64_t steps;
} cost;

static cost cost_of(int records, double tolerance) {
  reals times = new_reals(records);
  for (int k = 0; k < records; k++) times.at[k] = (k + 1.0) / records;
  large_system plate =
      new_plate(WIDE_GRID, new_regular_ensemble(PLATE(SENSORS), 1, times.at, records));
  ofg_context *context = new_context();
  assert_ok(ofg_context_set(context, "ode_gradient", "forward"));
  ofg_ode_spec spec = plate_spec(context, &plate);
  spec.rtol = spec.atol = tolerance;
  ofg_plan *plan = new_ode_plan(context, spec);
  ode_evaluation *e = new_large_evaluation(&plate, LOG_LIKELIHOOD);
  assert_ok(ode_run(plan, e));
  int64_t allocations = counter(context, "allocations");
  assert_ok(ode_run(plan, e));
  assert_int_equal(counter(context, "allocations"), allocations);
  /* Nothing of the size of the state comes back. */
  assert_in_range(counter(context, "bytes_from_device"), 0, plate.states);
  return (cost){counter(context, "peak_bytes"), e->accepted_steps[0]};
}

static void memory_depends_on_neither_steps_nor_records(UNUSED_STATE) {
  if (!runs_many_states()) skip();
  int64_t vector_bytes = WIDE_GRID.rows * WIDE_GRID.columns * (int64_t)sizeof(double);
  cost least = cost_of(2, 1e-3), more_steps = cost_of(2, 1e-10), more_records = cost_of(100, 1e-3);
  assert_in_range(least.peak_bytes, (1 + PLATE_THETA) * vector_bytes,
                  MOST_VECTORS * (1 + PLATE_THETA) * vector_bytes + MOST_FIXED_BYTES);
  assert_true(more_steps.steps > 5 * least.steps);
  assert_int_equal(more_steps.peak_bytes, least.peak_bytes);
  /* The observations themselves take a little. */
  assert_in_range(more_records.peak_bytes, least.peak_bytes, least.peak_bytes + vector_bytes / 4);
}

static int64_t cached_bytes;

static int add_size(const char *path, const struct stat *file, int kind, struct FTW *walk) {
  (void)path, (void)walk;
  if (kind == FTW_F) cached_bytes += file->st_size;
  return 0;
}

/* The only record is at the start, so that the solve costs little. */
static int64_t code_bytes(grid size) {
  large_system plate = new_plate(size, new_regular_ensemble(PLATE(SENSORS), 1, &(double){0}, 1));
  const char *directory = new_directory();
  ofg_context *context = new_context();
  assert_ok(ofg_context_set(context, "cache_dir", directory));
  ode_evaluation *e = new_large_evaluation(&plate, SOLVE);
  ask_for_no_derivatives(e);
  assert_ok(large_status(context, plate_spec(context, &plate), e));
  assert_all_close(e->result.y, large_exact(&plate, SOLVE).y, 1e-10);
  assert_true(counter(context, "compilations") > 0);
  cached_bytes = 0;
  assert_int_equal(nftw(directory, add_size, 8, FTW_PHYS), 0);
  return cached_bytes;
}

static void code_does_not_grow_with_the_states(UNUSED_STATE) {
  if (!runs_many_states()) skip();
  int64_t bytes = code_bytes((grid){101, 103});
  assert_in_range(code_bytes((grid){1201, 907}), 1, bytes + bytes / 4);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      TEST(memory_depends_on_neither_steps_nor_records),
      TEST(code_does_not_grow_with_the_states),
  };
  return cmocka_run_group_tests_name("ode large costs", tests, NULL, NULL);
}
