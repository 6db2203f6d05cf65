/* The undirected graph of a pattern, and the orders that its breadth-first levels give. */
#include <stdlib.h>
#include <string.h>

#include "base/counts.h"
#include "base/error.h"
#include "base/memory.h"
#include "cpu/sparse/methods.h"

static int compare_ints(const void *a, const void *b) { return *(const int *)a - *(const int *)b; }

static bool has_entry(const sparse_pattern *pattern, int row, int column) {
  return bsearch(&column, pattern->columns + pattern->starts[row],
                 (size_t)(pattern->starts[row + 1] - pattern->starts[row]), sizeof column,
                 compare_ints) != NULL;
}

/* With no room for them yet, it counts each unknown's neighbours two places ahead. */
static void join(const sparse_pattern *pattern, const sparse_graph *graph) {
  for (int i = 0; i < pattern->n; i++)
    for (int at = pattern->starts[i]; at < pattern->starts[i + 1]; at++) {
      const int j = pattern->columns[at];
      if (j == i || (j < i && has_entry(pattern, j, i))) continue;
      const int from_i = graph->starts[i + 1 + !graph->neighbours]++;
      const int from_j = graph->starts[j + 1 + !graph->neighbours]++;
      if (!graph->neighbours) continue;
      graph->neighbours[from_i] = j;
      graph->neighbours[from_j] = i;
    }
}

ofg_status sparse_graph_create(const sparse_pattern *pattern, sparse_graph *graph) {
  const int n = pattern->n;
  *graph = (sparse_graph){n, memory_new((size_t)n + 2, sizeof(int))};
  if (!graph->starts) return OFG_ERROR_MEMORY;
  join(pattern, graph);
  for (int i = 2; i < n + 2; i++) graph->starts[i] += graph->starts[i - 1];
  graph->neighbours = memory_new((size_t)graph->starts[n + 1], sizeof(int));
  if (!graph->neighbours) return OFG_ERROR_MEMORY;
  join(pattern, graph);
  return OFG_OK;
}

void sparse_graph_clear(sparse_graph *graph) {
  memory_free(graph->starts);
  memory_free(graph->neighbours);
}

/* Those of fewer neighbours come first. */
static int compare_degrees(const void *left, const void *right, void *starts) {
  const int a = *(const int *)left, b = *(const int *)right, *at = starts;
  const int difference = (at[a + 1] - at[a]) - (at[b + 1] - at[b]);
  return difference ? difference : a - b;
}

typedef struct walk {
  const sparse_graph *graph;
  int *order;
  int *levels; /* by unknown */
  int *visits; /* likewise: the latest search that met it, or REMOVED */
  int visit;
} walk;

enum { REMOVED = INT32_MAX };

static ofg_status open_walk(const sparse_graph *graph, walk *w) {
  const size_t n = (size_t)graph->n;
  int *lists = memory_new(3 * n, sizeof *lists);
  if (!lists) return OFG_ERROR_MEMORY;
  *w = (walk){graph, lists, lists + n, lists + 2 * n};
  return OFG_OK;
}

/* Lists the root's component breadth first, and returns its size. */
static int search(walk *w, int root, bool sorts) {
  const sparse_graph *graph = w->graph;
  int end = 0;
  w->order[end++] = root;
  w->visits[root] = ++w->visit;
  w->levels[root] = 0;
  for (int next = 0; next < end; next++) {
    const int before = end, own = w->order[next];
    for (int at = graph->starts[own]; at < graph->starts[own + 1]; at++) {
      const int neighbour = graph->neighbours[at];
      if (w->visits[neighbour] >= w->visit) continue;
      w->visits[neighbour] = w->visit;
      w->levels[neighbour] = w->levels[own] + 1;
      w->order[end++] = neighbour;
    }
    if (sorts && end - before > 1)
      qsort_r(w->order + before, (size_t)(end - before), sizeof(int), compare_degrees,
              graph->starts);
  }
  return end;
}

/* The same from a far end of the component, which is where a first search ends. */
static int search_from_afar(walk *w, int root, bool sorts) {
  return search(w, w->order[search(w, root, sorts) - 1], sorts);
}

/* The order of Cuthill and McKee. */
ofg_status sparse_graph_narrow(const sparse_graph *graph, int *places) {
  walk w;
  TRY(open_walk(graph, &w));
  for (int root = 0, done = 0; root < graph->n; root++) {
    const int size = w.visits[root] ? 0 : search_from_afar(&w, root, true);
    for (int i = 0; i < size; i++) places[w.order[i]] = done++;
  }
  memory_free(w.order);
  return OFG_OK;
}

/* The level of the last search that is smallest for the parts that it separates, or -1. */
static int choose_separator(const walk *w, int size) {
  int best = -1;
  double most = 0;
  for (int first = 0, end = 0; first < size; first = end) {
    const int level = w->levels[w->order[first]];
    while (end < size && w->levels[w->order[end]] == level) end++;
    const double merit = (double)first * (size - end) / (end - first);
    if (merit > most) best = level, most = merit;
  }
  return best;
}

static bool touches_level(const walk *w, int own, int level) {
  for (int at = w->graph->starts[own]; at < w->graph->starts[own + 1]; at++) {
    const int neighbour = w->graph->neighbours[at];
    if (w->visits[neighbour] == w->visit && w->levels[neighbour] == level) return true;
  }
  return false;
}

/* George and Liu's method: each round cuts every part that is left along one of its levels. */
ofg_status sparse_graph_dissect(const sparse_graph *graph, int *stages) {
  enum { SMALL_PART = 64, ROUNDS = 32 };
  walk w;
  TRY(open_walk(graph, &w));
  memset(stages, 0, (size_t)graph->n * sizeof *stages);
  for (int stage = (int)smaller(ROUNDS, graph->n - 1); stage > 0; stage--) {
    for (int root = 0, earlier = w.visit; root < graph->n; root++) {
      const int size = w.visits[root] > earlier ? 0 : search_from_afar(&w, root, false);
      const int level = size > SMALL_PART ? choose_separator(&w, size) : -1;
      for (const int *own = w.order; own < w.order + size; own++) {
        const bool separates = w.levels[*own] == level && touches_level(&w, *own, level + 1);
        if (separates) stages[*own] = stage;
        if (separates || level < 0) w.visits[*own] = REMOVED;
      }
    }
  }
  memory_free(w.order);
  return OFG_OK;
}
