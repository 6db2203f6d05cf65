/* A k-d tree over one group's points, for their order and their nearest neighbours. */
#ifndef OFG_GP_VECCHIA_TREE_H
#define OFG_GP_VECCHIA_TREE_H

#include <stdint.h>

#include "offgrad/status.h"

enum { MOST_NEIGHBOURS = 511 };

/* Node k has the children 2k + 1 and 2k + 2, which halve its places, until those are few. */
typedef struct point_tree {
  int n;
  int dimensions;
  int *points;      /* at each place; close places have close points */
  int *ranks;       /* by place: when a point comes in the order */
  double *x;        /* by place */
  double *boxes;    /* by node: the least coordinates, and then the greatest */
  int *least_ranks; /* by node */
} point_tree;

/* `x` has each point's coordinates together. The ranks are those of the points' own order. */
ofg_status tree_build(point_tree *tree, const double *x, int n, int dimensions);

/* Ranks first the point nearest the middle, and then always that farthest from the ranked ones. */
ofg_status tree_rank_max_min(point_tree *tree);

/* Fills `found` with the `count` nearest points of a rank below `rank`, from the farthest to the
 * nearest. It starts with -1 where there are too few. Of equally near points, it takes those that
 * it meets first. */
void tree_find_nearest(const point_tree *tree, const double *x, int rank, int count, int *found);

void tree_clear(point_tree *tree);

#endif
