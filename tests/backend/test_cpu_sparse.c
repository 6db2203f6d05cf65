/* The sparse LU: which method takes a pattern, and that each solves it. */
#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdlib.h>

#include <cmocka.h>

#include "cpu/sparse/methods.h"

/* A whole group of columns, and part of another. */
enum { COLUMNS = SPARSE_GROUP + 2, SOLVES = 9, SIDE = 60 };

#ifdef HAS_SUITESPARSE
static const sparse_method *const FRONTS = &fronts_method, *const KLU = &klu_method;
#else
static const sparse_method *const FRONTS = &band_method, *const KLU = &band_method;
#endif

/* An entry's value, or 0 where the pattern has none. */
typedef double matrix_rule(int n, int i, int j);

typedef struct factored {
  sparse_pattern pattern;
  double *entries;
  sparse_plan *plan;
  sparse_lu lu;
} factored;

static double irregular(int i, int j) { return sin(1.0 + 0.37 * i * i + 3.0 * j + 0.11 * i * j); }
static double solution(int column, int row) { return cos(row + 7.0 * column); }

static factored *new_factored(int n, matrix_rule *rule) {
  enum { MOST_MEAN_ENTRIES = 32 };
  factored *f = test_calloc(1, sizeof *f);
  f->pattern = (sparse_pattern){n, test_calloc((size_t)n + 1, sizeof(int)),
                                test_calloc((size_t)n * MOST_MEAN_ENTRIES, sizeof(int))};
  f->entries = test_calloc((size_t)n * MOST_MEAN_ENTRIES, sizeof(double));
  for (int i = 0, at = 0; i < n; f->pattern.starts[++i] = at)
    for (int j = 0; j < n; j++)
      if ((f->entries[at] = rule(n, i, j)) != 0 || i == j) f->pattern.columns[at++] = j;
  assert_int_equal(sparse_plan_create(&f->pattern, SOLVES, &f->plan), OFG_OK);
  assert_int_equal(sparse_plan_complete(f->plan), OFG_OK);
  f->lu.plan = f->plan;
  assert_int_equal(ofg_context_create(&f->lu.context), OFG_OK);
  assert_int_equal(posix_memalign(&f->lu.work, 64, (size_t)sparse_work_bytes(f->plan)), 0);
  assert_int_equal(sparse_factor(&f->lu, f->entries), OFG_OK);
  return f;
}

static void free_factored(factored *f) {
  sparse_release(&f->lu);
  free(f->lu.work);
  ofg_context_destroy(f->lu.context);
  sparse_plan_free(f->plan);
  test_free(f->pattern.starts);
  test_free(f->pattern.columns);
  test_free(f->entries);
  test_free(f);
}

/* It is NaN unless every solution is finite. */
static double error_of_solutions(const factored *f) {
  const int n = f->pattern.n;
  double *columns = test_calloc((size_t)n * COLUMNS, sizeof *columns), error = 0;
  for (int k = 0; k < COLUMNS; k++)
    for (int i = 0; i < n; i++)
      for (int at = f->pattern.starts[i]; at < f->pattern.starts[i + 1]; at++)
        columns[k * n + i] += f->entries[at] * solution(k, f->pattern.columns[at]);
  double *starts[COLUMNS];
  for (int k = 0; k < COLUMNS; k++) starts[k] = columns + k * n;
  sparse_solve(&f->lu, starts, COLUMNS);
  for (int k = 0; k < COLUMNS; k++)
    for (int i = 0; i < n; i++) error += fabs(columns[k * n + i] - solution(k, i)) / n;
  test_free(columns);
  return error;
}

static void assert_solved(int n, matrix_rule *rule, const sparse_method *chosen,
                          const sparse_method *used) {
  factored *f = new_factored(n, rule);
  assert_ptr_equal(f->plan->method, chosen);
  assert_ptr_equal(f->lu.method, used);
  assert_true(error_of_solutions(f) < 1e-9);
  free_factored(f);
}

static int below, above;

/* Its large entries pair the unknowns off, so it needs pivots if both sides have any. */
static double banded(int n, int i, int j) {
  (void)n;
  if (i - j > below || j - i > above) return 0;
  const int large = below > 0 && above > 0 ? i ^ 1 : i;
  return j == large ? below + above + 1 : i == j ? 0 : irregular(i, j);
}

static void bands_of_each_width_pivot(void **state) {
  (void)state;
  for (below = 0; below < 11; below++)
    for (above = 0; above < 11; above += 1 + above / 2)
      assert_solved(100, banded, &band_method, &band_method);
}

static double ring(int n, int i, int j) {
  return i == j ? 3 : abs(i - j) == 1 || abs(i - j) == n - 1 ? irregular(i, j) : 0;
}

static void a_ring_is_folded_into_a_band(void **state) {
  (void)state;
  factored *f = new_factored(500, ring);
  assert_int_equal(f->plan->below + f->plan->above, 4);
  assert_true(error_of_solutions(f) < 1e-12);
  free_factored(f);
}

static double hub(int n, int i, int j) {
  return i == j ? n : i == 0 || j == 0 ? irregular(i, j) : 0;
}

static double without_cycles(int n, int i, int j) {
  (void)n;
  return i == j ? 3 : j < i && (j == i * i % 499 || j == 7 * i % 311) ? irregular(i, j) : 0;
}

static void networks_need_little_fill(void **state) {
  (void)state;
  assert_solved(1000, without_cycles, KLU, KLU);
  factored *f = new_factored(1000, hub);
  assert_true(error_of_solutions(f) < 1e-12);
  assert_true(KLU == &band_method || sparse_plan_cost(f->plan).bytes < 200 * 1000);
  free_factored(f);
}

static int distance_in_mesh(int i, int j) {
  return abs(i % SIDE - j % SIDE) + abs(i / SIDE - j / SIDE);
}

static double mesh(int n, int i, int j) {
  (void)n;
  return i == j ? 4.5 : distance_in_mesh(i, j) == 1 ? irregular(i, j) : 0;
}

/* Two unknowns in each cell, which always share a front and must change places there. */
static double crossed_mesh(int n, int i, int j) {
  (void)n;
  return j == (i ^ 1) ? 9 : i != j && distance_in_mesh(i / 2, j / 2) == 1 ? irregular(i, j) : 0;
}

/* Each pivot is in the next cell, which a front need not have among its own. */
static double hollow_mesh(int n, int i, int j) {
  (void)n;
  return j == (i ^ 1) ? 4.5 : i == j ? 1e-13 : distance_in_mesh(i, j) == 1 ? irregular(i, j) : 0;
}

static void meshes_take_fronts_while_those_are_stable(void **state) {
  (void)state;
  assert_solved(SIDE * SIDE, mesh, FRONTS, FRONTS);
  assert_solved(2 * SIDE * SIDE, crossed_mesh, FRONTS, FRONTS);
  assert_solved(SIDE * SIDE, hollow_mesh, FRONTS, KLU);
}

static void a_row_of_zeros_or_nans_gives_no_finite_solution(void **state) {
  (void)state;
  matrix_rule *const rules[] = {ring, without_cycles, mesh};
  for (int k = 0; k < 6; k++) {
    factored *f = new_factored(1200, rules[k / 2]);
    for (int at = f->pattern.starts[700]; at < f->pattern.starts[701]; at++)
      f->entries[at] = k % 2 ? NAN : 0;
    assert_int_equal(sparse_factor(&f->lu, f->entries), OFG_OK);
    assert_true(isnan(error_of_solutions(f)));
    free_factored(f);
  }
}

static void the_budget_counts_what_klu_allocates(void **state) {
  (void)state;
  if (KLU == &band_method) skip();
  factored *f = new_factored(1000, without_cycles);
  assert_int_equal(ofg_context_set(f->lu.context, "memory_budget", "10000"), OFG_OK);
  assert_int_equal(sparse_factor(&f->lu, f->entries), OFG_ERROR_MEMORY);
  free_factored(f);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(bands_of_each_width_pivot),
      cmocka_unit_test(a_ring_is_folded_into_a_band),
      cmocka_unit_test(networks_need_little_fill),
      cmocka_unit_test(meshes_take_fronts_while_those_are_stable),
      cmocka_unit_test(a_row_of_zeros_or_nans_gives_no_finite_solution),
      cmocka_unit_test(the_budget_counts_what_klu_allocates),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
