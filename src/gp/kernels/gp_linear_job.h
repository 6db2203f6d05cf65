/* The parts of a gp_job for the methods whose cost is linear in the number of points. */
#ifndef OFG_GP_KERNELS_GP_LINEAR_JOB_H
#define OFG_GP_KERNELS_GP_LINEAR_JOB_H

#include "base/kernels/view.h"

/* The most problems that a block takes at once; see gp/kernels/gp_pack.h. */
enum { GP_CPU_PACK = 8, GP_GPU_PACK = 64 };

/* A method cuts each group into parts, and leaves these totals for each part. */
enum {
  /* The least of: -infinity for a bad noise, another negative number where modes cancel, the first
   * place whose pivot has failed, and infinity. */
  GP_TOTAL_FAILURE,
  GP_TOTAL_LEAST_NOISE,
  GP_TOTAL_CURVATURE, /* the series_job's, negated */
  GP_TOTAL_VALUE,     /* from here on they are sums */
  GP_TOTAL_SIZE,      /* this and the error are as in gp/kernels/gp_rounding.h */
  GP_TOTAL_NOISE_SLOPE,
  GP_TOTAL_ERROR,
  GP_TOTAL_LOG_NOISE_SLOPE, /* the state-space method's, for a factor on all the noise */
  GP_TOTAL_GRADIENT         /* and more, as many as the method has */
};

typedef struct gp_linear_job {
  const int *first_parts; /* of each group, and then their number */
  ofg_index parts;
  ofg_index layers; /* each has all the parts again */
  double *totals;   /* total k of a part is at (k * layers + layer) * parts + part */
  ofg_index points;
  double *own; /* the blocks' scratch memory */
  ofg_index blocks;
} gp_linear_job;

/* Consecutive places of one group, whose points are sorted. */
typedef struct series_chunk {
  int group;
  int first;
  int count;
} series_chunk;

/* The chunks are the leaves of a tree for each group, and nodes are numbered on from them. */
typedef struct series_node {
  int first_child;
  int children;
} series_node;

typedef struct series_job {
  const int *points;  /* at each place */
  const double *gaps; /* from the place before, or 0 */
  const series_chunk *chunks;
  const series_node *nodes;
  ofg_index items;      /* chunks and nodes, for each column */
  ofg_index first_item; /* of the level that a scan is at, and the next two */
  ofg_index item_count;
  ofg_index is_top;
  ofg_index is_last; /* walk */
  ofg_index longest; /* chunk */
  ofg_index groups;
  /* Column 2 counts negatively, and without its determinant. */
  ofg_index is_contrast;
  /* The means and variances are those of the latent function, with no point left out. */
  ofg_index is_smoothing;
  double *coefficients; /* for each group */
  double *elements;     /* for each item */
  double *edges;        /* likewise: where a scan writes */
  /* The edges from which a walk takes S, f, r and N. NULL stands for zeros. */
  const double *covariances, *means, *gradients, *curvatures;
  double *slopes;     /* for the noise, by column and point; or NULL */
  double *states;     /* by column and place, for predictions; or NULL */
  double *curvature;  /* with those: the largest entry of any N for a mode's first state */
  double *refiltered; /* room for another S at each place, if they have variances; or NULL */
  double *new_states; /* by rank, for their covariance; or NULL */
} series_job;

/* A row is whole tiles. Points of more dimensions than this are not copied beside its matrix. */
enum { VECCHIA_TILE = 4, VECCHIA_HELD_DIMENSIONS = 16 };

typedef struct vecchia_job {
  /* A row has `size` members, which are points: -1 for padding, the neighbours, and its own. */
  const int *members;
  const int *groups; /* of each GP_CPU_PACK rows */
  ofg_index size;
  ofg_index own_size; /* the packs of a block's scratch memory */
  const int *rows;    /* of each point */
  /* For each point, where it is among the members of others: uses[first_uses[point]] and on. */
  const ofg_index *first_uses, *uses;
  const int *users;            /* the points of those rows */
  const int *by_level;         /* each group's points, in levels that depend only on earlier ones */
  unsigned long long *started; /* the blocks of a GPU's solve */
  double *weights;             /* like `members`: the rows of L⁻¹ */
  double *slopes;              /* likewise, for the noise; or NULL */
  double *multipliers;         /* by column and point */
  double *latent;              /* likewise */
  view values;                 /* y or f, at the members */
  view noise;                  /* of the known points, also while the job is turned to new ones */
  ofg_index noise_per_point;
  ofg_index is_backward;
} vecchia_job;

#endif
