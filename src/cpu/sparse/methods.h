/* What the methods of sparse.h share. */
#ifndef OFG_CPU_SPARSE_METHODS_H
#define OFG_CPU_SPARSE_METHODS_H

#include "cpu/sparse/lanes.h"

/* An edge joins i and j if either of their two entries is in the pattern. */
typedef struct sparse_graph {
  int n;
  int *starts;
  int *neighbours;
} sparse_graph;

/* A run of pivots that are eliminated together, from a dense matrix of `size` rows and columns: the
 * pivots, and then the *border*, which is the later unknowns that they touch. */
typedef struct front {
  int first;
  int pivots;
  int size;
  int parent; /* which takes what is left of the border, or -1 */
  int children;
  int first_entry; /* among the tree's `entries` */
  int64_t border;  /* its start in the tree's `borders` and `places` */
  int64_t lower;   /* the numbers of L in earlier fronts, with the diagonal; U has `first` fewer */
} front;

/* Unknowns are numbered in the order of elimination. Children precede their parents, and one more
 * front marks the ends of the lists. */
typedef struct front_tree {
  int count;
  int largest;
  int64_t stack; /* the most numbers that wait for a parent */
  front *fronts;
  int *order; /* the pattern's number for each unknown */
  int *borders;
  int *places;  /* of each of those, in the parent */
  int *entries; /* of the pattern, front by front */
  int *offsets; /* of each of those, in its front, which lies row after row */
} front_tree;

struct sparse_plan {
  const sparse_pattern *pattern;
  const struct sparse_method *method;
  sparse_cost cost;

  int *band_places; /* of each unknown */
  int *band_order;  /* the unknown at each place */
  int below;
  int above;

  int *least_fill; /* the unknowns, in an order for that */
  front_tree tree;

  void *klu;
  double klu_bytes;
};

typedef struct sparse_method {
  /* Orders the unknowns. A method that cannot take the pattern leaves the cost infinite. */
  ofg_status (*estimate)(sparse_plan *plan, const sparse_graph *graph, sparse_cost *cost);
  int64_t (*work_bytes)(const sparse_plan *plan);
  /* It sets lu->method, unless it has no sound factors. */
  ofg_status (*factor)(sparse_lu *lu, const double *entries);
  void (*solve)(const sparse_lu *lu, const sparse_group *group);
} sparse_method;

extern const sparse_method band_method, fronts_method, klu_method;

/* graph.c */

ofg_status sparse_graph_create(const sparse_pattern *pattern, sparse_graph *graph);
void sparse_graph_clear(sparse_graph *graph);

/* Gives each unknown a place near its neighbours'. */
ofg_status sparse_graph_narrow(const sparse_graph *graph, int *places);

/* Nested dissection. Sets the stage, from 0, in which to eliminate each unknown. */
ofg_status sparse_graph_dissect(const sparse_graph *graph, int *stages);

/* tree.c */

ofg_status front_tree_create(const sparse_pattern *pattern, const int *order, front_tree *tree);
void front_tree_clear(front_tree *tree);

/* suitesparse.c. A build without that library has no order of least fill, and no KLU. */

/* Of a factor, in the symmetric pattern of a graph. */
typedef struct sparse_fill {
  double entries; /* below the diagonal */
  double products;
  double longest; /* column */
} sparse_fill;

/* The order of least degrees, stage by stage unless `stages` is NULL. */
ofg_status suitesparse_order(const sparse_pattern *pattern, const int *stages, int *order,
                             sparse_fill *fill);
void suitesparse_clear(sparse_plan *plan);

#endif
