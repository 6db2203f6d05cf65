/* The fronts of an order of elimination, as in Liu, "The multifrontal method for sparse matrix
 * solution", SIAM Review 34 (1992). */
#include <stdlib.h>

#include "base/counts.h"
#include "base/error.h"
#include "base/memory.h"
#include "cpu/sparse/methods.h"
#include "runtime/interrupt.h"

/* A front takes a further pivot if it has few, or if few of its factors' entries are then zeros. */
enum { FEW_PIVOTS = 4 };
static const double MOST_ZEROS = 0.05;

/* Each list has an item for each unknown. */
typedef struct builder {
  const sparse_pattern *pattern;
  sparse_graph graph;
  front_tree *tree;
  int *ranks;   /* the inverse of the tree's order */
  int *parents; /* in the elimination tree, or -1 */
  int *counts;  /* of a column of L, with its diagonal */
  int *owners;  /* the front that has it as a pivot */
  int *marks;
  int *spare;
} builder;

enum { LISTS = 6 };

#define EACH_NEIGHBOUR(at, b, unknown)                                                             \
  for (const int *(at) = (b)->graph.neighbours + (b)->graph.starts[(b)->tree->order[unknown]],     \
                 *end = (b)->graph.neighbours + (b)->graph.starts[(b)->tree->order[unknown] + 1];  \
       (at) < end; (at)++)

/* An unknown's parent is the first later one that its elimination touches. */
static void find_parents(const builder *b) {
  int *ancestors = b->marks;
  for (int j = 0; j < b->graph.n; j++) b->ranks[b->tree->order[j]] = j;
  for (int j = 0; j < b->graph.n; j++) {
    b->parents[j] = ancestors[j] = -1;
    EACH_NEIGHBOUR(at, b, j) {
      for (int i = b->ranks[*at], next = 0; i >= 0 && i < j; i = next) {
        next = ancestors[i];
        ancestors[i] = j;
        if (next < 0) b->parents[i] = j;
      }
    }
  }
}

/* Renumbers the unknowns so that each subtree is a run, which changes no fill. */
static void order_by_subtrees(const builder *b) {
  const int n = b->graph.n;
  int *sizes = b->counts, *ends = b->marks; /* of what is still free in a subtree's run */
  for (int j = 0; j < n; j++) sizes[j] = 1;
  for (int j = 0; j < n; j++)
    if (b->parents[j] >= 0) sizes[b->parents[j]] += sizes[j];
  for (int j = n - 1, roots_end = n; j >= 0; j--) {
    int *end = b->parents[j] < 0 ? &roots_end : &ends[b->parents[j]];
    ends[j] = *end - 1;
    b->spare[ends[j]] = b->tree->order[j];
    *end -= sizes[j];
  }
  for (int j = 0; j < n; j++) b->tree->order[j] = b->spare[j];
}

/* Row j of L is the paths from j's earlier neighbours up to j. */
static void count_columns(const builder *b) {
  for (int j = 0; j < b->graph.n && !interrupt_has_come(); j++) {
    b->counts[j] = 1;
    b->marks[j] = j;
    EACH_NEIGHBOUR(at, b, j) {
      for (int i = b->ranks[*at]; i < j && b->marks[i] != j; i = b->parents[i]) {
        b->marks[i] = j;
        b->counts[i]++;
      }
    }
  }
}

static void find_owners(const builder *b) {
  double zeros = 0;
  for (int j = 0, pivots = 0; j < b->graph.n; j++, pivots++) {
    const bool follows = j > 0 && b->parents[j - 1] == j;
    const double added = follows ? (double)pivots * (b->counts[j] - b->counts[j - 1] + 1) : 0;
    const double entries = (pivots + 1) * (b->counts[j] + 0.5 * pivots);
    const double most = pivots < FEW_PIVOTS ? 6 * MOST_ZEROS : MOST_ZEROS;
    zeros += added;
    if (!follows || (added > 0 && zeros > most * entries)) {
      b->tree->count++;
      zeros = pivots = 0;
    }
    b->owners[j] = b->tree->count - 1;
  }
}

static void lay_out_fronts(const builder *b) {
  front_tree *tree = b->tree;
  for (int j = 0; j < b->graph.n; j++) {
    front *own = &tree->fronts[b->owners[j]];
    own->first = j - own->pivots;
    own->size = own->pivots++ + b->counts[j];
    own->parent = b->parents[j] < 0 ? -1 : b->owners[b->parents[j]];
  }
  for (front *own = tree->fronts; own < tree->fronts + tree->count; own++) {
    const int64_t border = own->size - own->pivots;
    own[1].border = own->border + border;
    own[1].lower = own->lower + own->pivots * (own->size + border + 1) / 2;
    own[1].first = own->first + own->pivots;
    tree->largest = (int)larger(tree->largest, own->size);
    if (own->parent >= 0) tree->fronts[own->parent].children++;
  }
}

static int owner_of_entry(const builder *b, int row, int at) {
  return b->owners[smaller(b->ranks[row], b->ranks[b->pattern->columns[at]])];
}

/* Until a front has its places, an entry's offset is its row. */
static void sort_entries(const builder *b) {
  const sparse_pattern *pattern = b->pattern;
  front *fronts = b->tree->fronts;
  for (int i = 0; i < pattern->n; i++)
    for (int at = pattern->starts[i]; at < pattern->starts[i + 1]; at++)
      fronts[owner_of_entry(b, i, at)].first_entry++;
  for (int k = 0; k < b->tree->count; k++) fronts[k + 1].first_entry += fronts[k].first_entry;
  for (int i = 0; i < pattern->n; i++)
    for (int at = pattern->starts[i]; at < pattern->starts[i + 1]; at++) {
      const int place = --fronts[owner_of_entry(b, i, at)].first_entry;
      b->tree->entries[place] = at;
      b->tree->offsets[place] = i;
    }
}

static int compare_ints(const void *a, const void *b) { return *(const int *)a - *(const int *)b; }

static void add_to_border(const builder *b, int k, int unknown, int **end) {
  if (b->owners[unknown] <= k || b->marks[unknown] == k) return;
  b->marks[unknown] = k;
  *(*end)++ = unknown;
}

/* A border is what the pivots' neighbours and the children's borders have beyond the pivots. */
static void fill_front(const builder *b, int k, const int *children) {
  const front_tree *tree = b->tree;
  const front *own = &tree->fronts[k];
  int *border = tree->borders + own->border, *last = border, *places = b->counts;
  for (int j = own->first; j < own->first + own->pivots; j++) {
    places[j] = j - own->first;
    EACH_NEIGHBOUR(at, b, j) add_to_border(b, k, b->ranks[*at], &last);
  }
  for (int c = 0; c < own->children; c++)
    for (int64_t i = tree->fronts[children[c]].border; i < tree->fronts[children[c] + 1].border;
         i++)
      add_to_border(b, k, tree->borders[i], &last);
  qsort(border, (size_t)(last - border), sizeof *border, compare_ints);
  for (int i = 0; i < last - border; i++) places[border[i]] = own->pivots + i;
  for (int c = 0; c < own->children; c++)
    for (int64_t i = tree->fronts[children[c]].border; i < tree->fronts[children[c] + 1].border;
         i++)
      tree->places[i] = places[tree->borders[i]];
  for (int i = own->first_entry; i < own[1].first_entry; i++)
    tree->offsets[i] = places[b->ranks[tree->offsets[i]]] * own->size +
                       places[b->ranks[b->pattern->columns[tree->entries[i]]]];
}

static int64_t border_squared(const front *own) {
  return (int64_t)(own->size - own->pivots) * (own->size - own->pivots);
}

/* A front's children are the last ones that still wait. */
static void fill_fronts(const builder *b) {
  front_tree *tree = b->tree;
  int *waiting = b->spare;
  int64_t numbers = 0;
  for (int j = 0; j < b->graph.n; j++) b->marks[j] = -1;
  for (int k = 0; k < tree->count; k++) {
    const front *own = &tree->fronts[k];
    waiting -= own->children;
    fill_front(b, k, waiting);
    for (int c = 0; c < own->children; c++) numbers -= border_squared(&tree->fronts[waiting[c]]);
    if (own->parent >= 0) *waiting++ = k;
    tree->stack = larger(tree->stack, numbers += border_squared(own));
  }
}

static ofg_status build(builder *b, const int *order) {
  front_tree *tree = b->tree;
  const size_t n = (size_t)b->pattern->n, entries = (size_t)b->pattern->starts[n];
  TRY(sparse_graph_create(b->pattern, &b->graph));
  b->ranks = memory_new(LISTS * n, sizeof(int));
  tree->order = memory_new(n, sizeof(int));
  if (!b->ranks || !tree->order) return OFG_ERROR_MEMORY;
  int **lists[LISTS] = {&b->ranks, &b->parents, &b->counts, &b->owners, &b->marks, &b->spare};
  for (size_t k = 1; k < LISTS; k++) *lists[k] = b->ranks + k * n;
  for (size_t j = 0; j < n; j++) tree->order[j] = order[j];
  find_parents(b);
  order_by_subtrees(b);
  find_parents(b);
  count_columns(b);
  TRY(interrupt_status());
  find_owners(b);
  if (!(tree->fronts = memory_new((size_t)tree->count + 1, sizeof(front)))) return OFG_ERROR_MEMORY;
  lay_out_fronts(b);
  tree->borders = memory_new((size_t)tree->fronts[tree->count].border, sizeof(int));
  tree->places = memory_new((size_t)tree->fronts[tree->count].border, sizeof(int));
  tree->entries = memory_new(entries, sizeof(int));
  tree->offsets = memory_new(entries, sizeof(int));
  if (!tree->borders || !tree->places || !tree->entries || !tree->offsets) return OFG_ERROR_MEMORY;
  sort_entries(b);
  fill_fronts(b);
  return OFG_OK;
}

ofg_status front_tree_create(const sparse_pattern *pattern, const int *order, front_tree *tree) {
  builder b = {pattern, .tree = tree};
  const ofg_status status = build(&b, order);
  sparse_graph_clear(&b.graph);
  memory_free(b.ranks);
  if (status != OFG_OK) front_tree_clear(tree);
  return status;
}

void front_tree_clear(front_tree *tree) {
  memory_free(tree->fronts);
  memory_free(tree->order);
  memory_free(tree->borders);
  memory_free(tree->places);
  memory_free(tree->entries);
  memory_free(tree->offsets);
  *tree = (front_tree){0};
}
