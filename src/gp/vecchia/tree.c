/* Builds and searches the tree. Distances are squared. */
#include "gp/vecchia/tree.h"

#include <limits.h>
#include <math.h>
#include <string.h>

#include "base/error.h"
#include "base/memory.h"
#include "runtime/interrupt.h"

enum { LEAF = 16 };

typedef struct node {
  int64_t number;
  int first;
  int end;
} node;

static node root_of(const point_tree *tree) { return (node){0, 0, tree->n}; }
static bool is_leaf(node at) { return at.end - at.first <= LEAF; }

static node child_of(node at, int which) {
  const int middle = at.first + (at.end - at.first) / 2;
  return (node){2 * at.number + 1 + which, which ? middle : at.first, which ? at.end : middle};
}

static double *point_at(const point_tree *tree, int place) {
  return tree->x + (int64_t)place * tree->dimensions;
}

static double distance(const point_tree *tree, const double *x, int place) {
  const double *other = point_at(tree, place);
  double sum = 0;
  for (int k = 0; k < tree->dimensions; k++) sum += (x[k] - other[k]) * (x[k] - other[k]);
  return sum;
}

static double box_distance(const point_tree *tree, const double *x, node at) {
  const double *low = tree->boxes + 2 * at.number * tree->dimensions,
               *high = low + tree->dimensions;
  double sum = 0;
  for (int k = 0; k < tree->dimensions; k++) {
    const double above = x[k] > low[k] ? x[k] : low[k], nearest = above < high[k] ? above : high[k];
    sum += (x[k] - nearest) * (x[k] - nearest);
  }
  return sum;
}

/* Building */

static void swap_places(point_tree *tree, int i, int j) {
  const int point = tree->points[i];
  tree->points[i] = tree->points[j];
  tree->points[j] = point;
  double *a = point_at(tree, i), *b = point_at(tree, j);
  for (int k = 0; k < tree->dimensions; k++) {
    const double coordinate = a[k];
    a[k] = b[k];
    b[k] = coordinate;
  }
}

/* Hoare's selection. Pivots come from scattered places, so that no natural order is slow. */
static void split_at(point_tree *tree, int low, int high, int middle, int axis) {
  for (uint64_t state = (uint64_t)middle; low < high;) {
    state = state * 6364136223846793005U + 1442695040888963407U;
    const double pivot = point_at(tree, low + (int)((state >> 33) % (uint64_t)(high - low)))[axis];
    int i = low, j = high;
    while (i <= j) {
      while (point_at(tree, i)[axis] < pivot) i++;
      while (point_at(tree, j)[axis] > pivot) j--;
      if (i <= j) swap_places(tree, i++, j--);
    }
    if (j < middle) low = i;
    if (middle < i) high = j;
  }
}

static void build(point_tree *tree, node at) {
  double *low = tree->boxes + 2 * at.number * tree->dimensions, *high = low + tree->dimensions;
  int widest = 0;
  for (int k = 0; k < tree->dimensions; k++) {
    double least = INFINITY, greatest = -INFINITY;
    for (int place = at.first; place < at.end; place++) {
      const double coordinate = point_at(tree, place)[k];
      least = coordinate < least ? coordinate : least;
      greatest = coordinate > greatest ? coordinate : greatest;
    }
    low[k] = least;
    high[k] = greatest;
    if (greatest - least > high[widest] - low[widest]) widest = k;
  }
  if (is_leaf(at)) return;
  split_at(tree, at.first, at.end - 1, child_of(at, 1).first, widest);
  for (int which = 0; which < 2; which++) build(tree, child_of(at, which));
}

static int note_ranks(point_tree *tree, node at) {
  int least = INT_MAX;
  for (int place = at.first; is_leaf(at) && place < at.end; place++)
    if (tree->ranks[place] < least) least = tree->ranks[place];
  for (int which = 0; !is_leaf(at) && which < 2; which++) {
    const int below = note_ranks(tree, child_of(at, which));
    if (below < least) least = below;
  }
  return tree->least_ranks[at.number] = least;
}

static size_t count_nodes(int n) {
  size_t leaves = 1;
  while (leaves * LEAF < (size_t)n) leaves *= 2;
  return 2 * leaves;
}

ofg_status tree_build(point_tree *tree, const double *x, int n, int dimensions) {
  const size_t nodes = count_nodes(n), point_bytes = (size_t)dimensions * sizeof(double);
  *tree = (point_tree){n,
                       dimensions,
                       memory_new((size_t)n, sizeof(int)),
                       memory_new((size_t)n, sizeof(int)),
                       memory_new((size_t)n, point_bytes),
                       memory_new(2 * nodes, point_bytes),
                       memory_new(nodes, sizeof(int))};
  if (!tree->points || !tree->ranks || !tree->x || !tree->boxes || !tree->least_ranks)
    return OFG_ERROR_MEMORY;
  if (n > 0) memcpy(tree->x, x, (size_t)n * point_bytes);
  for (int i = 0; i < n; i++) tree->points[i] = i;
  build(tree, root_of(tree));
  memcpy(tree->ranks, tree->points, (size_t)n * sizeof(int));
  note_ranks(tree, root_of(tree));
  return OFG_OK;
}

void tree_clear(point_tree *tree) {
  void *blocks[] = {tree->points, tree->ranks, tree->x, tree->boxes, tree->least_ranks};
  for (int i = 0; i < 5; i++) memory_free(blocks[i]);
  *tree = (point_tree){0};
}

/* The order. Each node knows its farthest point, so the tree is the priority queue as well. */

typedef struct farthest {
  double gap; /* to the nearest ranked point, or -1 once it is ranked itself */
  int place;
} farthest;

typedef struct ordering {
  const point_tree *tree;
  double *gaps;    /* by place */
  farthest *bests; /* by node */
  int ranked;      /* the place of the latest */
} ordering;

static void narrow_gaps(const ordering *o, node at) {
  const double *x = point_at(o->tree, o->ranked);
  farthest *best = &o->bests[at.number];
  const bool has_ranked = o->ranked >= at.first && o->ranked < at.end;
  if (!has_ranked && best->gap <= box_distance(o->tree, x, at)) return;
  *best = (farthest){-1};
  for (int place = at.first; is_leaf(at) && place < at.end; place++) {
    const double gap = distance(o->tree, x, place);
    if (gap < o->gaps[place]) o->gaps[place] = gap;
    if (o->gaps[place] > best->gap) *best = (farthest){o->gaps[place], place};
  }
  for (int which = 0; !is_leaf(at) && which < 2; which++) {
    const node child = child_of(at, which);
    narrow_gaps(o, child);
    if (o->bests[child.number].gap > best->gap) *best = o->bests[child.number];
  }
}

static int place_nearest_the_middle(const point_tree *tree) {
  const double *low = tree->boxes, *high = low + tree->dimensions;
  farthest nearest = {INFINITY};
  for (int place = 0; place < tree->n; place++) {
    double gap = 0;
    for (int k = 0; k < tree->dimensions; k++)
      gap += pow(point_at(tree, place)[k] - (low[k] / 2 + high[k] / 2), 2);
    if (gap < nearest.gap) nearest = (farthest){gap, place};
  }
  return nearest.place;
}

ofg_status tree_rank_max_min(point_tree *tree) {
  const size_t nodes = count_nodes(tree->n);
  ordering o = {tree, memory_new((size_t)tree->n, sizeof(double)),
                memory_new(nodes, sizeof(farthest)), place_nearest_the_middle(tree)};
  ofg_status status = o.gaps && o.bests ? OFG_OK : OFG_ERROR_MEMORY;
  for (int place = 0; status == OFG_OK && place < tree->n; place++) o.gaps[place] = INFINITY;
  for (size_t i = 0; status == OFG_OK && i < nodes; i++) o.bests[i].gap = NAN; /* never skipped */
  for (int rank = 0; status == OFG_OK && rank < tree->n; rank++) {
    tree->ranks[o.ranked] = rank;
    o.gaps[o.ranked] = -1;
    narrow_gaps(&o, root_of(tree));
    o.ranked = o.bests->place;
    status = interrupt_status();
  }
  note_ranks(tree, root_of(tree));
  memory_free(o.gaps);
  memory_free(o.bests);
  return status;
}

/* Neighbours */

typedef struct search {
  const point_tree *tree;
  const double *x;
  int rank;
  int count;
  int *found;
  double gaps[MOST_NEIGHBOURS];
} search;

static bool is_near_enough(const search *s, double gap) {
  return s->found[0] < 0 || gap < s->gaps[0];
}

static void visit(search *s, node at, double box_gap) {
  const point_tree *tree = s->tree;
  if (tree->least_ranks[at.number] >= s->rank || !is_near_enough(s, box_gap)) return;
  if (!is_leaf(at)) {
    const node children[] = {child_of(at, 0), child_of(at, 1)};
    const double gaps[] = {box_distance(tree, s->x, children[0]),
                           box_distance(tree, s->x, children[1])};
    const int nearer = gaps[1] < gaps[0];
    visit(s, children[nearer], gaps[nearer]);
    visit(s, children[!nearer], gaps[!nearer]);
    return;
  }
  for (int place = at.first; place < at.end; place++) {
    if (tree->ranks[place] >= s->rank) continue;
    const double gap = distance(tree, s->x, place);
    if (!is_near_enough(s, gap)) continue;
    int i = 0;
    for (; i + 1 < s->count && (s->found[i + 1] < 0 || gap < s->gaps[i + 1]); i++) {
      s->found[i] = s->found[i + 1];
      s->gaps[i] = s->gaps[i + 1];
    }
    s->found[i] = tree->points[place];
    s->gaps[i] = gap;
  }
}

void tree_find_nearest(const point_tree *tree, const double *x, int rank, int count, int *found) {
  search s;
  s.tree = tree;
  s.x = x;
  s.rank = rank;
  s.count = count;
  s.found = found;
  for (int i = 0; i < count; i++) {
    found[i] = -1;
    s.gaps[i] = INFINITY;
  }
  if (count > 0) visit(&s, root_of(tree), 0);
}
