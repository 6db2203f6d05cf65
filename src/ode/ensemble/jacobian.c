/* The stiff method's matrix: its pattern, its order of elimination, and the code that factors it.
 *
 * Where the pattern allows, the elimination is written out here, on nonzero entries alone and
 * without pivoting. Algebraic equations go first, each while it has one algebraic entry left, so
 * there is no choice to make. What remains is I - scale J for an ordinary system, whose diagonal a
 * shorter step always makes safe. Any other matrix is factored densely, with pivoting, at run time.
 */
#include "base/error.h"
#include "base/memory.h"
#include "ode/ensemble/routines.h"
#include "ode/ensemble/symbolic.h"

/* Past this, written-out code takes too long to compile. */
enum { MOST_SPARSE_ENTRIES = 800 };

typedef unsigned __int128 column_set;

static column_set only(int64_t column) { return (column_set)1 << column; }
static int size_of(column_set set) {
  return __builtin_popcountll((uint64_t)set) + __builtin_popcountll((uint64_t)(set >> 64));
}

uint64_t ode_algebraic_set(const ode_plan *plan) {
  uint64_t set = 0;
  for (int64_t i = 0; i < plan->states; i++)
    if (mass_is_algebraic(&plan->mass, plan->states, i)) set |= (uint64_t)only(i);
  return set;
}

static ofg_status differentiate(ode_plan *plan) {
  const ode_function *rhs = &plan->rhs;
  ode_jacobian *jacobian = &plan->jacobian;
  int64_t n = plan->states;
  memory_free(jacobian->columns);
  jacobian->columns = memory_new((size_t)(n * (n + 1)), sizeof(lang_node));
  if (!jacobian->columns) return OFG_ERROR_MEMORY;
  lang_node direction[ODE_MOST_STATES + 1];
  const lang_seed seeds[] = {{rhs->state, .nodes = direction},
                             {rhs->first_array, .nodes = direction + n}};
  for (int64_t j = 0; j <= n; j++) {
    for (int64_t k = 0; k <= n; k++) direction[k] = lang_real(rhs->graph, k == j);
    TRY(lang_forward(rhs->graph, plan->slopes, n, seeds, 2, jacobian->columns + j * n));
  }
  return OFG_OK;
}

/* Looks for a state that equation `row` can determine, moving other equations to other states. */
static bool match(const column_set *options, int64_t row, column_set *tried, int64_t *row_of) {
  for (int64_t j = 0; j < ODE_MOST_STATES; j++) {
    if (!(options[row] & ~*tried & only(j))) continue;
    *tried |= only(j);
    if (row_of[j] >= 0 && !match(options, row_of[j], tried, row_of)) continue;
    row_of[j] = row;
    return true;
  }
  return false;
}

/* For index 1, each algebraic equation must involve a free direction of its own. */
static ofg_status check_index(const ode_plan *plan, const column_set *pattern) {
  int64_t n = plan->states;
  column_set algebraic = ode_algebraic_set(plan);
  column_set options[ODE_MOST_STATES] = {0};
  int64_t row_of[ODE_MOST_STATES];
  for (int64_t j = 0; j < ODE_MOST_STATES; j++) row_of[j] = -1;
  for (int64_t row = 0; row < n; row++) {
    if (!(algebraic & only(row))) continue;
    options[row] = pattern[row] & algebraic;
    for (int64_t i = 0; i < n; i++)
      for (int64_t j = 0; j < n && pattern[row] & only(i); j++)
        if (plan->mass.reduced[i * n + j] != 0) options[row] |= only(j) & algebraic;
    column_set tried = 0;
    if (match(options, row, &tried, row_of)) continue;
    int64_t equation = 0;
    while (mass_share(&plan->mass, n, row, equation) == 0) equation++;
    return fail(
        OFG_ERROR_MODEL,
        "the system has an index above 1: equation %lld is algebraic, but leaves the "
        "algebraic states undetermined; differentiate that constraint until it involves them",
        (long long)equation + 1);
  }
  return OFG_OK;
}

/* The next pivot: an algebraic one if any such row is left, and else the diagonal entry that fills
 * in least, by Markowitz's count. */
static bool choose_pivot(int64_t n, const column_set *pattern, column_set algebraic,
                         column_set rows, column_set columns, ode_pivot *pivot) {
  int least = INT32_MAX;
  for (int64_t i = 0; i < n; i++) {
    column_set free = pattern[i] & columns & algebraic;
    if (!(rows & only(i)) || (rows & algebraic && !(algebraic & only(i) && size_of(free) == 1)))
      continue;
    int column = rows & algebraic ? __builtin_ctzll((uint64_t)free) : (int)i;
    int below = -1;
    for (int64_t other = 0; other < n; other++)
      below += rows & only(other) && pattern[other] & only(column);
    int products = below * (size_of(pattern[i] & columns) - 1);
    if (products >= least) continue;
    least = products;
    *pivot = (ode_pivot){(int)i, column};
  }
  return least < INT32_MAX;
}

static bool order_sparsely(ode_plan *plan, column_set *pattern) {
  int64_t n = plan->states;
  column_set algebraic = ode_algebraic_set(plan);
  for (int64_t i = 0; i < n; i++) pattern[i] |= only(i) & ~algebraic;
  column_set rows = 0;
  for (int64_t i = 0; i < n; i++) rows |= only(i);
  column_set columns = rows;
  int products = 0;
  int entries = 0;
  for (ode_pivot *pivot = plan->jacobian.pivots; rows; pivot++) {
    if (!choose_pivot(n, pattern, algebraic, rows, columns, pivot)) return false;
    rows &= ~only(pivot->row);
    columns &= ~only(pivot->column);
    entries += size_of(pattern[pivot->row]);
    for (int64_t i = 0; i < n; i++) {
      if (!(rows & only(i) && pattern[i] & only(pivot->column))) continue;
      pattern[i] |= pattern[pivot->row] & columns;
      products += size_of(pattern[pivot->row] & columns);
    }
  }
  plan->jacobian.entries = entries;
  return products <= SYMBOLIC_MOST_PRODUCTS && entries <= MOST_SPARSE_ENTRIES;
}

ofg_status ode_analyse_jacobian(ode_plan *plan) {
  TRY(differentiate(plan));
  int64_t n = plan->states;
  column_set pattern[ODE_MOST_STATES] = {0};
  for (int64_t i = 0; i < n; i++) {
    for (int64_t j = 0; j < n; j++)
      if (!lang_is_zero(plan->rhs.graph, plan->jacobian.columns[j * n + i])) pattern[i] |= only(j);
    plan->jacobian.drifts |= !lang_is_zero(plan->rhs.graph, plan->jacobian.columns[n * n + i]);
  }
  TRY(check_index(plan, pattern));
  plan->jacobian.is_dense = plan->mass.is_coupled || !order_sparsely(plan, pattern);
  return OFG_OK;
}

/* Code */

static ofg_status write_solve(ode_writer *w, const lang_node *factors) {
  const ode_plan *plan = w->plan;
  lang_graph *graph = plan->rhs.graph;
  int64_t n = plan->states;
  int b = ode_declare(plan, graph, "b", n);
  lang_node given[ODE_MOST_STATES];
  lang_node x[ODE_MOST_STATES];
  for (int64_t i = 0; i < n; i++) given[i] = lang_load(graph, b, i);
  symbolic_solve(graph, n, plan->jacobian.pivots, factors, given, x);
  lang_routine routine = {"ode_sparse_solve",
                          "const ode_real *entries, const ode_real *b, ode_real *x",
                          &(lang_output){"x", x, n}, 1, true};
  TRY(ode_emit_for_steps(w, &routine));
  if (!w->variant->reverses) return OFG_OK;
  lang_node transposed[ODE_MOST_STATES];
  TRY(lang_reverse(graph, x, given, n, &(lang_seed){b, .nodes = transposed}, 1));
  routine.name = "ode_sparse_solve_transposed";
  routine.outputs = &(lang_output){"x", transposed, n};
  return ode_emit_for_steps(w, &routine);
}

static ofg_status write_matrix(ode_writer *w, lang_node *matrix, lang_node *entries) {
  const ode_plan *plan = w->plan;
  lang_graph *graph = plan->rhs.graph;
  const ode_jacobian *jacobian = &plan->jacobian;
  int64_t n = plan->states;
  lang_node scale = lang_load(graph, ode_declare(plan, graph, "scale", 1), 0);
  for (int64_t i = 0; i < n; i++)
    for (int64_t j = 0; j < n; j++)
      matrix[i * n + j] = symbolic_less_product(
          graph, lang_real(graph, plan->mass.reduced ? plan->mass.reduced[i * n + j] : i == j),
          mass_is_algebraic(&plan->mass, n, i) ? lang_real(graph, 1) : scale,
          jacobian->columns[j * n + i]);
  if (!jacobian->is_dense) symbolic_factor(graph, n, jacobian->pivots, matrix);

  int stored = ode_declare(plan, graph, "entries", n * n);
  int64_t count = 0;
  for (int64_t at = 0; at < n * n; at++) {
    if (!jacobian->is_dense && lang_is_zero(graph, matrix[at])) continue;
    entries[count] = matrix[at];
    matrix[at] = lang_load(graph, stored, count++);
  }
  text_printf(w->out, "#define ODE_FACTORS %lld\n", (long long)count);
  lang_output outputs[] = {{"entries", entries, count},
                           {"drift", jacobian->columns + n * n, jacobian->drifts ? n : 0}};
  lang_routine routine = {"ode_matrix",
                          ODE_POINT_PARAMETERS
                          "const ode_real *scale, ode_real *entries, ode_real *drift",
                          outputs, 2, true};
  TRY(ode_emit_for_steps(w, &routine));
  return jacobian->is_dense ? OFG_OK : write_solve(w, matrix);
}

ofg_status ode_write_matrix(ode_writer *w) {
  size_t square = (size_t)(w->plan->states * w->plan->states);
  lang_node *nodes = memory_new(2 * square, sizeof *nodes);
  ofg_status status = nodes ? write_matrix(w, nodes, nodes + square) : OFG_ERROR_MEMORY;
  memory_free(nodes);
  return status;
}
