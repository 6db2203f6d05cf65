/* The patterns of large right-hand sides, and the runs of their stencils. */
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "support.h"

enum { N = 144, SIDE = 12, MOST_TABLES = 4 };

/* A right-hand side of N states. `to` is shared, and `own` is known only to the run. */
#define RHS(body)                                                                                  \
  "vector f(vector y, array[] int to, array[] int own, real a) {\n"                                \
  "  int n = rows(y);\n  vector[n] d = rep_vector(0, n);\n" body "\n  return d;\n}\n"

typedef struct subject {
  lang_program *program;
  lang_graph *graph;
  int32_t to[N];
  int32_t tables[MOST_TABLES][4 * N];
  int table_count;
  int state;
  int position;
  const lang_pass *pass;
  bool has[N][N];
  int rows;
} subject;

/* From 0. Most states have no one that points to them, and some have several. */
static int target(int i) { return i * i % 37; }

static ofg_status keep_table(void *context, lang_graph *graph, const ofg_array *values,
                             int *array) {
  subject *s = context;
  assert_true(s->table_count < MOST_TABLES && values->size <= 4 * N);
  const int32_t *kept =
      memcpy(s->tables[s->table_count++], values->data, (size_t)values->size * sizeof(int32_t));
  *array =
      lang_declare(graph, &(lang_array){"", .size = values->size, .is_int = true, .known = kept});
  return OFG_OK;
}

static subject *new_subject(const char *source) {
  subject *s = test_calloc(1, sizeof *s);
  for (int i = 0; i < N; i++) s->to[i] = 1 + target(i);
  assert_int_equal(lang_parse(&(ofg_source){source}, &s->program), OFG_OK);
  assert_int_equal(lang_graph_create(&s->graph), OFG_OK);
  lang_keep_tables(s->graph, keep_table, s);
  s->state = lang_declare(s->graph, &(lang_array){"y", .size = N, .is_varying = true});
  const lang_actual actuals[] = {
      {s->state, {N}},
      {lang_declare(s->graph, &(lang_array){"", .size = N, .is_int = true, .known = s->to}), {N}},
      {lang_declare(s->graph, &(lang_array){"", .size = N, .is_int = true}), {N}},
      {lang_declare(s->graph, &(lang_array){"", .size = 1, .is_parameter = true})}};
  s->position =
      lang_declare(s->graph, &(lang_array){"", .size = 1, .is_int = true, .is_varying = true});
  const int temps = lang_declare(s->graph, &(lang_array){"", .is_varying = true});
  lang_passes passes;
  if (lang_call_large(s->graph, s->program, lang_function_at(s->program, 0), actuals, s->position,
                      temps, &passes) != OFG_OK)
    fail_msg("%s", ofg_last_error());
  s->pass = &passes.passes[passes.count - 1];
  return s;
}

static void free_subject(subject *s) {
  lang_graph_free(s->graph);
  lang_program_free(s->program);
  test_free(s);
}

static bool note_row(void *context, const int *elements, int count) {
  subject *s = context;
  for (int k = 0; k < count; k++) s->has[s->rows][elements[k]] = true;
  s->rows++;
  return true;
}

/* A NULL `has` expects no pattern. */
static void assert_pattern(const char *source, bool (*has)(int i, int j)) {
  subject *s = new_subject(source);
  const lang_pattern_query query = {s->pass->value, s->position, N, s->state, note_row, s};
  bool is_found = false;
  assert_int_equal(lang_find_pattern(s->graph, &query, &is_found), OFG_OK);
  assert_int_equal(is_found, has != NULL);
  for (int i = 0; i < N && has; i++)
    for (int j = 0; j < N; j++)
      if (s->has[i][j] != has(i, j)) fail_msg("entry %d, %d is wrong for\n%s", i, j, source);
  free_subject(s);
}

static bool on_line(int i, int j) { return abs(i - j) <= 1; }
static bool on_ring(int i, int j) { return on_line(i, j) || abs(i - j) == N - 1; }
static bool beside_on_ring(int i, int j) { return i != j && on_ring(i, j); }
static bool on_plane(int i, int j) {
  return abs(i % SIDE - j % SIDE) + abs(i / SIDE - j / SIDE) <= 1;
}
static bool in_pairs(int i, int j) { return i / 2 == j / 2 || abs(i - j) == 2; }
static bool on_edges(int i, int j) { return i == j || target(i) == j || target(j) == i; }
static bool up_to_three_ahead(int i, int j) { return j >= i && j <= i + 3; }

static const char PLANE[] =
    RHS("for (j in 1:12) for (i in 1:12) { int k = i + 12 * (j - 1);"
        "  d[k] = (i > 1 ? y[k - 1] : 0) + (i < 12 ? y[k + 1] : 0) + (j > 1 ? y[k - 12] : 0)"
        "      + (j < 12 ? y[k + 12] : 0) - 4 * y[k]; }");
static const char PAIRS[] =
    RHS("for (i in 1:n %/% 2) { real made = y[2 * i - 1] * y[2 * i];"
        "  d[2 * i - 1] = made + (i > 1 ? y[2 * i - 3] : 0) + (2 * i < n ? y[2 * i + 1] : 0);"
        "  d[2 * i] = -made + (i > 1 ? y[2 * i - 2] : 0) + (2 * i < n ? y[2 * i + 2] : 0); }");

static void ends_add_no_entries(void **state) {
  (void)state;
  assert_pattern(RHS("d = append_row(0, y[:n - 1]) - 2 * y + append_row(y[2:], 0);"), on_line);
  assert_pattern(RHS("for (i in 1:n) d[i] = y[i % n + 1] * y[i] - y[i == 1 ? n : i - 1];"),
                 on_ring);
  assert_pattern(PLANE, on_plane);
  assert_pattern(PAIRS, in_pairs);
}

static void a_condition_on_reals_keeps_both_sides(void **state) {
  (void)state;
  assert_pattern(RHS("for (i in 1:n - 1) { real flux = a * (a > 0 ? y[i] : y[i + 1]);"
                     "  d[i] -= flux; d[i + 1] += flux; }"),
                 on_line);
  assert_pattern(RHS("for (i in 1:n) d[i] = y[(n + i - 1 + (a > 0 ? 1 : -1)) % n + 1];"),
                 beside_on_ring);
}

static void shared_integers_give_a_network(void **state) {
  (void)state;
  assert_pattern(
      RHS("for (e in 1:n) { real flow = y[e] - y[to[e]]; d[e] -= flow; d[to[e]] += flow; }"),
      on_edges);
}

static void loops_of_unknown_length_keep_all_that_they_may_read(void **state) {
  (void)state;
  assert_pattern(RHS("for (i in 1:n) { real s = 0;"
                     "  for (k in i:min(i + 3, n)) { s += y[k]; if (s > a) break; }"
                     "  d[i] = s; }"),
                 up_to_three_ahead);
  assert_pattern(RHS("for (i in 1:n) { real x = y[i]; real z = y[i % n + 1];"
                     "  while (abs(x) > a) { x = x / 2 + z; z = y[i == 1 ? n : i - 1]; }"
                     "  d[i] = x; }"),
                 on_ring);
}

static void an_index_that_only_the_run_knows_gives_none(void **state) {
  (void)state;
  assert_pattern(RHS("for (i in 1:n) d[i] = y[own[i]];"), NULL);
}

/* The one stencil has this period, and just these positions. */
static void assert_stencil(const char *source, int period, bool (*is_inside)(int i)) {
  subject *s = new_subject(source);
  lang_stencils found;
  assert_int_equal(lang_find_stencils(s->graph, s->pass, s->position, &found), OFG_OK);
  assert_int_equal(found.count, 1);
  assert_int_equal(found.periods[0], period);
  assert_int_equal(found.runs[0], 0);
  assert_int_equal(found.runs[2 * found.run_count], N);
  for (const int *run = found.runs; *run < N; run += 2)
    for (int i = run[0]; i < run[2]; i++) assert_int_equal(run[1], is_inside(i) ? 0 : -1);
  memory_free(found.runs);
  free_subject(s);
}

static bool inside_pairs(int i) { return i >= 2 && i < N - 2; }
static bool inside_plane(int i) { return i % SIDE % (SIDE - 1) != 0 && i / SIDE % (SIDE - 1) != 0; }

static void a_stencil_has_the_interior(void **state) {
  (void)state;
  assert_stencil(PAIRS, 2, inside_pairs);
  assert_stencil(PLANE, 1, inside_plane);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(ends_add_no_entries),
      cmocka_unit_test(a_condition_on_reals_keeps_both_sides),
      cmocka_unit_test(shared_integers_give_a_network),
      cmocka_unit_test(loops_of_unknown_length_keep_all_that_they_may_read),
      cmocka_unit_test(an_index_that_only_the_run_knows_gives_none),
      cmocka_unit_test(a_stencil_has_the_interior),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
