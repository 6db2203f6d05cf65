/* Finds the pattern of the stiff method's matrix, and chooses between sparse and dense by cost. */
#include <stdlib.h>

#include "base/counts.h"
#include "base/error.h"
#include "base/memory.h"
#include "ode/kernels/rodas5p.h"
#include "ode/large/large.h"
#include "runtime/interrupt.h"

/* A pattern with more entries than these, in all or for each row so far, counts as dense. */
enum { MOST_ENTRIES = 1 << 29, MOST_MEAN_ENTRIES = 512, FULL_ROWS = 64 };

/* Nanoseconds on a nominal core, as in cpu/sparse/sparse.h: for an element of the right-hand side,
 * for each state that it reads, and for the dense LU's n³ and its solves' n². */
static const double ELEMENT_TIME = 1.5;
static const double READ_TIME = 0.5;
static const double DENSE_FACTOR_TIME = 0.02;
static const double DENSE_SOLVE_TIME = 0.4;

/* The state's stages lead the sensitivities' by one. */
enum { SOLVES_IN_STEP = RODAS5P_STAGES + 1 };

typedef struct gatherer {
  const ofg_data *mass; /* NULL unless it is a full matrix */
  sparse_pattern *pattern;
  int rows;
  int64_t room;
  ofg_status status;
} gatherer;

static int compare_ints(const void *a, const void *b) { return *(const int *)a - *(const int *)b; }

static ofg_status make_room(gatherer *g, int64_t entries) {
  if (entries <= g->room) return OFG_OK;
  int *grown = memory_resize(g->pattern->columns, (size_t)(2 * entries), sizeof *grown);
  if (!grown) return OFG_ERROR_MEMORY;
  g->pattern->columns = grown;
  g->room = 2 * entries;
  return OFG_OK;
}

/* A row has the states that its slope reads, the diagonal, and the mass matrix's entries. */
static bool add_row(void *context, const int *states, int count) {
  gatherer *g = context;
  const int n = g->pattern->n, row = g->rows++, start = g->pattern->starts[row];
  g->status = make_room(g, (int64_t)start + count + 1 + (g->mass ? n : 0));
  if (g->status == OFG_OK) g->status = interrupt_status();
  if (g->status != OFG_OK) return false;
  int *columns = g->pattern->columns + start;
  for (int k = 0; k < count; k++) columns[k] = states[k];
  columns[count++] = row;
  for (int j = 0; g->mass && j < n; j++)
    if (data_entry(g->mass, n, row, j) != 0) columns[count++] = j;
  qsort(columns, (size_t)count, sizeof *columns, compare_ints);
  int kept = 1;
  for (int k = 1; k < count; k++)
    if (columns[k] != columns[kept - 1]) columns[kept++] = columns[k];
  g->pattern->starts[row + 1] = start + kept;
  return start + kept <=
         smaller(MOST_ENTRIES, (int64_t)MOST_MEAN_ENTRIES * row + (int64_t)FULL_ROWS * n);
}

/* A sum or a product that reads the state is a pass of its own, and may join all states. */
static ofg_status find_pattern(const ode_plan *plan, const ofg_data *mass, sparse_pattern *pattern,
                               bool *is_found) {
  const ode_function *rhs = &plan->rhs;
  const lang_pass *result = &rhs->passes.passes[rhs->passes.count - 1];
  if (plan->large.has_early_reads) return OFG_OK;
  pattern->n = (int)plan->states;
  if (!(pattern->starts = memory_new((size_t)pattern->n + 1, sizeof(int)))) return OFG_ERROR_MEMORY;
  gatherer g = {mass && data_elements(mass) != plan->states ? mass : NULL, pattern};
  const lang_pattern_query query = {result->value, rhs->position, pattern->n,
                                    rhs->state,    add_row,       &g};
  TRY(lang_find_pattern(rhs->graph, &query, is_found));
  TRY(g.status);
  if (!*is_found) return OFG_OK;
  int *fitted = memory_resize(pattern->columns, (size_t)pattern->starts[pattern->n], sizeof(int));
  if (fitted) pattern->columns = fitted;
  return fitted ? OFG_OK : OFG_ERROR_MEMORY;
}

/* The time of a stiff step's matrix and solves, for so many groups of columns. */
static double sparse_time(const large_jacobian *jacobian, int64_t groups) {
  const sparse_cost cost = sparse_plan_cost(jacobian->lu);
  return jacobian->entries_time + cost.factor + SOLVES_IN_STEP * (double)groups * cost.solve;
}

/* Leaves `lu` NULL if the matrix is to be dense. */
static ofg_status analyse(const ode_plan *plan, const ofg_data *mass, large_jacobian *jacobian) {
  const sparse_pattern *pattern = &jacobian->pattern;
  bool is_sparse = false;
  TRY(find_pattern(plan, mass, &jacobian->pattern, &is_sparse));
  if (!is_sparse) return OFG_OK;
  for (int i = 0; i < pattern->n; i++) {
    const double entries = pattern->starts[i + 1] - pattern->starts[i];
    jacobian->slope_time += ELEMENT_TIME + READ_TIME * entries;
    jacobian->entries_time += entries * (ELEMENT_TIME + READ_TIME * entries);
  }
  TRY(sparse_plan_create(pattern, SOLVES_IN_STEP, &jacobian->lu));
  const double n = pattern->n;
  const double dense_time =
      n * (jacobian->slope_time + n * (n * DENSE_FACTOR_TIME + SOLVES_IN_STEP * DENSE_SOLVE_TIME));
  if (pattern->n > LARGE_MOST_DENSE_STATES || sparse_time(jacobian, 1) < dense_time) return OFG_OK;
  sparse_plan_free(jacobian->lu);
  jacobian->lu = NULL;
  return OFG_OK;
}

static void clear_transpose(large_jacobian *jacobian) {
  sparse_plan_free(jacobian->transposed_lu);
  memory_free(jacobian->transposed.starts);
  jacobian->transposed_lu = NULL;
  jacobian->transposed.starts = NULL;
}

ofg_status large_transpose_jacobian(ode_plan *plan) {
  large_jacobian *jacobian = &plan->large.jacobian;
  if (jacobian->transposed_lu) return OFG_OK;
  const sparse_pattern *own = &jacobian->pattern;
  const int n = own->n, entries = own->starts[n];
  int *starts = memory_new((size_t)n + 2 + 2 * (size_t)entries, sizeof *starts);
  if (!starts) return OFG_ERROR_MEMORY;
  int *columns = starts + n + 2, *from = columns + entries;
  for (int k = 0; k < entries; k++) starts[own->columns[k] + 2]++;
  for (int j = 0; j < n; j++) starts[j + 2] += starts[j + 1];
  for (int i = 0; i < n; i++)
    for (int k = own->starts[i]; k < own->starts[i + 1]; k++) {
      const int place = starts[own->columns[k] + 1]++;
      columns[place] = i;
      from[place] = k;
    }
  jacobian->transposed = (sparse_pattern){n, starts, columns};
  jacobian->transposed_from = from;
  ofg_status status =
      sparse_plan_create(&jacobian->transposed, RODAS5P_STAGES, &jacobian->transposed_lu);
  if (status == OFG_OK) status = sparse_plan_complete(jacobian->transposed_lu);
  if (status != OFG_OK) clear_transpose(jacobian);
  return status;
}

void large_clear_jacobian(large_jacobian *jacobian) {
  sparse_plan_free(jacobian->lu);
  clear_transpose(jacobian);
  memory_free(jacobian->pattern.starts);
  memory_free(jacobian->pattern.columns);
  *jacobian = (large_jacobian){0};
}

ofg_status large_find_jacobian(ode_plan *plan, const ofg_data *mass) {
  if (plan->large.has_jacobian) return OFG_OK;
  large_jacobian *jacobian = &plan->large.jacobian;
  const ofg_status status = analyse(plan, mass, jacobian);
  if (status != OFG_OK || !jacobian->lu) large_clear_jacobian(jacobian);
  plan->large.has_jacobian = status == OFG_OK;
  return status;
}

double large_sparse_cost(const large_jacobian *jacobian, int columns) {
  return sparse_time(jacobian, divide_up(1 + columns, SPARSE_GROUP)) /
         (ODE_EXPLICIT_EVALUATIONS * (1 + columns) * jacobian->slope_time);
}
