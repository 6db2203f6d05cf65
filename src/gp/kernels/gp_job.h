/* What the library hands to the GP kernels, and what comes back.
 *
 * A group has two matrices of `padded` rows, each with room for two triangles: a lower one, and an
 * upper one that is shifted right by one tile, so that both have whole tiles on their diagonal.
 *
 *   factor   lower: the covariance C, and then its factor L    upper: U, the inverse of Lᵀ
 *   gram     lower: G, which gives the adjoint of C            upper: V, where G = U Vᵀ
 *
 * Points past n pad C with the identity. Columns of y or z are stored transposed, as rows that
 * continue the matrix, so that tile tasks solve for them as they do for any other row. */
#ifndef OFG_GP_KERNELS_GP_JOB_H
#define OFG_GP_KERNELS_GP_JOB_H

#include "gp/kernels/gp_linear_job.h"

#define GP_LOG_TWO_PI 1.8378770664093454836

/* A pivot this far below its diagonal entry is nothing but rounding error. Calling it a failure
 * makes repeated points without noise fail whichever way that error falls. */
#define GP_LEAST_PIVOT 1e-15

/* A running sum along a row is split into at most GP_SCAN_SPANS spans, which run at once. */
enum { GP_SCAN_SPANS = 16, GP_PRODUCT_COLUMNS = 2 };

/* See gp/kernels/gp_rounding.h. */
enum { GP_PROBES = 4 };

typedef struct gp_group {
  ofg_index index; /* in the plan */
  ofg_index first; /* point */
  ofg_index n;
  ofg_index padded;
  ofg_index ld;
  ofg_index matrix; /* the offset of its lower triangles */
  ofg_index upper;  /* and of its upper ones */
  ofg_index point;  /* its offset, in padded points, in the vectors and rows */
  ofg_index first_pair_block;
  ofg_index pair_blocks;
} gp_group;

/* A block's lanes are the rows from `row` on. */
typedef struct gp_block {
  int group;
  int row;
  int column;
} gp_block;

/* Runs `lane` and `i` over the points below n. */
#define GP_EACH_POINT(lane, i, n)                                                                  \
  for (ofg_index base_ = 0; base_ < (n); base_ += OFG_LANES)                                       \
    OFG_EACH_LANE(lane, 0, ofg_lanes((n)-base_))                                                   \
  for (ofg_index i = base_ + (lane), again_ = 1; again_; again_ = 0)

typedef enum gp_outcome {
  GP_DONE,
  GP_BAD_INPUT,
  GP_CHECK,
  GP_ENTRY_NOT_FINITE,
  GP_NOT_SYMMETRIC,
  GP_NOT_POSITIVE_DEFINITE,
  GP_NO_VARIANCE_LEFT, /* the same, where points are not taken in their own order */
  GP_LOST_TO_ROUNDING,
  GP_MODES_CANCEL,
  GP_MODES_ALIKE,
  GP_RESULT_NOT_FINITE
} gp_outcome;

typedef struct gp_report {
  int outcome;
  int check;
  int row;
  int column;
  double culprit;
} gp_report;

/* The fitted GP, for the kernels whose job describes the new points. */
typedef struct gp_known {
  const double *x;
  ofg_index n;
  ofg_index padded;
  double *cross;     /* K(new, known), and then that times U; it has the new points' ld */
  double *means;     /* rows */
  double *explained; /* of each variance, from a method that has no `cross`; or NULL */
  ofg_index rows_ld;
  ofg_index columns;
  ofg_index new_points; /* fewer than the group has in a last, short chunk */
  ofg_index widens;     /* see gp_moments */
} gp_known;

typedef struct gp_job {
  const gp_group *groups;
  const gp_block *blocks;
  const double *x;
  double *factor;
  double *gram;
  double *diagonal; /* of C */
  double *slopes;   /* the diagonal of the adjoint of C */
  double *rows;     /* y and then L⁻¹ y; or z */
  double *weights;  /* rows too: C⁻¹ y; or L z; or Lᵀ times the adjoint of f */
  double *probes;   /* rows too, of their own ld */
  double *partials; /* sums that blocks leave for a later kernel */
  ofg_index rows_ld, probes_ld;
  ofg_index columns; /* of y or z */
  ofg_index column;  /* the one that a scan is for */
  int tile;
  int block_columns;
  int scan_columns;
  int noise_per_point;
  int has_gradient;
  int has_probes;
  int leaves_one_out;
  unsigned long long terms; /* that a prediction is of; see gp_has_term */
  /* The adjoint of C is (gram_scale G + the outer products of `outer_columns` weights) / 2. */
  ofg_index outer_columns;
  double gram_scale;
  double out_scale;
  view noise;
  view d_noise;
  view in;      /* an item for each column */
  view adjoint; /* likewise */
  view out;     /* likewise */
  view value;
  view mean;
  view variance;
  gp_report *reports;
  gp_known known;
  gp_linear_job linear;
  union {
    series_job series;
    vecchia_job vecchia;
  };
  view views[2 * OFG_ARGUMENTS];
} gp_job;

#define gp_has_term(job, term) (!(job)->terms || (job)->terms >> (term)&1)

#endif
