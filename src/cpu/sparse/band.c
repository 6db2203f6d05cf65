/* A band, in the given order or a narrower one, factored with partial pivoting.
 *
 * LAPACK calls BLAS for each row, which takes longer than a narrow band's arithmetic. So it factors
 * only wide ones, and the rest is written out. */
#include <math.h>
#include <string.h>

#include "base/counts.h"
#include "base/error.h"
#include "base/memory.h"
#include "cpu/blas.h"
#include "cpu/sparse/methods.h"

/* Up to this many diagonals, the unknowns that a substitution is changing stay in registers. */
enum { WINDOW = 8 };
#define EACH_WIDTH(X) X(1) X(2) X(3) X(4) X(5) X(6) X(7) X(8)

/* As LAPACK keeps it: entry i, j is at diagonal[j * height + i - j], and the `below` rows on top
 * are for what pivoting brings. */
typedef struct band {
  int n;
  int below;
  int64_t height;
  int *reach; /* the diagonals of U that are in use, above the main one */
  sparse_lanes *x;
  double *start;
  double *diagonal; /* once it is factored, it holds reciprocals */
  blasint *pivots;
  const int *order;
} band;

static int64_t height_of(const sparse_plan *plan) {
  return 2 * (int64_t)plan->below + plan->above + 1;
}

static int64_t band_work_bytes(const sparse_plan *plan) {
  return (plan->pattern->n + 1) * (height_of(plan) * (int64_t)sizeof(double) +
                                   (int64_t)(sizeof(sparse_lanes) + sizeof(blasint)));
}

static band band_of(const sparse_lu *lu) {
  const sparse_plan *plan = lu->plan;
  band b = {plan->pattern->n, plan->below, height_of(plan), .x = lu->work,
            .order = plan->band_order};
  b.start = (double *)(b.x + b.n);
  b.diagonal = b.start + plan->below + plan->above;
  b.pivots = (blasint *)(b.start + b.n * b.height);
  b.reach = (int *)(b.pivots + b.n);
  return b;
}

/* Sets the widths for the plan's places, and returns the products in eliminating one unknown. */
static double measure(sparse_plan *plan) {
  const sparse_pattern *pattern = plan->pattern;
  plan->below = plan->above = 0;
  for (int i = 0; i < pattern->n; i++)
    for (int at = pattern->starts[i]; at < pattern->starts[i + 1]; at++) {
      const int down = plan->band_places[i] - plan->band_places[pattern->columns[at]];
      plan->below = (int)larger(plan->below, down);
      plan->above = (int)larger(plan->above, -down);
    }
  return (plan->below + 1.0) * (plan->below + plan->above + 1.0);
}

static double keep_order(sparse_plan *plan) {
  for (int i = 0; i < plan->pattern->n; i++) plan->band_places[i] = i;
  return measure(plan);
}

static ofg_status band_estimate(sparse_plan *plan, const sparse_graph *graph, sparse_cost *cost) {
  const double n = graph->n;
  if (!(plan->band_places = memory_new(2 * (size_t)graph->n, sizeof(int)))) return OFG_ERROR_MEMORY;
  const double as_given = keep_order(plan);
  TRY(sparse_graph_narrow(graph, plan->band_places));
  double products = measure(plan);
  if (products >= as_given) products = keep_order(plan);
  plan->band_order = plan->band_places + graph->n;
  for (int i = 0; i < graph->n; i++) plan->band_order[plan->band_places[i]] = i;
  const double width = plan->below + plan->above;
  *cost = (sparse_cost){n * (10 + 3 * width + 0.08 * products), n * (3 + 0.7 * width),
                        n * (8 * (double)height_of(plan) + 36)};
  return OFG_OK;
}

static ofg_status decompose_wide(band b, int above) {
  int threads = 1;
  TRY(blas_open(&threads));
  const int turn = blas_take_turn();
  blasint zero_pivot = 0; /* it shows in the solutions */
  blas.dgbtrf(&(blasint){b.n}, &(blasint){b.n}, &(blasint){b.below}, &(blasint){above}, b.start,
              &(blasint){(blasint)b.height}, b.pivots, &zero_pivot);
  blas_end_turn(turn);
  blas_close(threads);
  for (int j = 0; j < b.n; j++) {
    *b.reach = (int)larger(*b.reach, --b.pivots[j] - j + above);
    b.diagonal[j * b.height] = 1 / b.diagonal[j * b.height];
  }
  return OFG_OK;
}

/* The same for a constant width below the diagonal. */
LANES_INLINE void decompose_narrow(band b, int above, int width) {
  int reach = above;
  for (int j = 0; j < b.n; j++) {
    double *column = b.diagonal + j * b.height, multipliers[WINDOW + 1];
    int best = 0;
    LANES_UNROLL for (int k = 1; k <= width; k++) best =
        fabs(column[k]) > fabs(column[best]) ? k : best;
    b.pivots[j] = j + best;
    if (__builtin_expect(best > 0, false)) {
      reach = (int)larger(reach, above + best);
      for (int64_t c = 0; c <= smaller(reach, b.n - 1 - j); c++) {
        double *entry = column + c * (b.height - 1), own = *entry;
        *entry = entry[best];
        entry[best] = own;
      }
    }
    const double reciprocal = *column = 1 / *column;
    LANES_UNROLL for (int k = 1; k <= width; k++) multipliers[k] = column[k] *= reciprocal;
    for (int64_t c = 1; c <= smaller(reach, b.n - 1 - j); c++) {
      double *entry = column + c * (b.height - 1);
      LANES_UNROLL for (int k = 1; k <= width; k++) entry[k] -= multipliers[k] * *entry;
    }
  }
  *b.reach = reach;
}

#define NARROW_CASE(width)                                                                         \
  case width:                                                                                      \
    decompose_narrow(b, plan->above, width);                                                       \
    break;

static ofg_status band_factor(sparse_lu *lu, const double *entries) {
  const sparse_plan *plan = lu->plan;
  const int *starts = plan->pattern->starts, *columns = plan->pattern->columns;
  const int *places = plan->band_places;
  const band b = band_of(lu);
  memset(b.start, 0, (size_t)(b.n * b.height) * sizeof(double));
  for (int i = 0; i < b.n; i++) {
    double *row = b.diagonal + places[i];
    for (int at = starts[i]; at < starts[i + 1]; at++)
      row[places[columns[at]] * (b.height - 1)] = entries[at];
  }
  *b.reach = 0;
  switch (b.below) {
    NARROW_CASE(0) EACH_WIDTH(NARROW_CASE) default : TRY(decompose_wide(b, plan->above));
  }
  *b.reach = (int)smaller(*b.reach, b.n - 1);
  lu->method = &band_method;
  return OFG_OK;
}

LANES_INLINE void forward(band b, sparse_group group) {
  for (int j = 0; j < b.n; j++) b.x[j] = GROUP_READ(group, b.order[j]);
  for (int j = 0; j < b.n; j++) {
    const double *column = b.diagonal + j * b.height;
    const sparse_lanes own = b.x[b.pivots[j]];
    b.x[b.pivots[j]] = b.x[j];
    b.x[j] = own;
    for (int64_t k = 1; k <= smaller(b.below, b.n - 1 - j); k++) b.x[j + k] -= column[k] * own;
  }
}

LANES_INLINE void backward(band b, sparse_group group) {
  for (int j = b.n - 1, reach = *b.reach; j >= 0; j--) {
    const double *column = b.diagonal + j * b.height;
    const sparse_lanes own = b.x[j];
    for (int64_t k = 1; k <= smaller(reach, j); k++) b.x[j - k] -= *column * column[-k] * own;
    GROUP_WRITE(group, b.order[j], *column * own);
  }
}

/* The same two for a constant width, which is below n. Beyond the matrix the band has zeros. */

LANES_INLINE void forward_in_window(band b, sparse_group group, int width) {
  sparse_lanes window[WINDOW + 1] = {0};
  LANES_UNROLL for (int k = 0; k < width; k++) window[k] = GROUP_READ(group, b.order[k]);
  for (int j = 0; j < b.n; j++) {
    const double *column = b.diagonal + j * b.height;
    const int next = b.order[smaller(j + width, b.n - 1)];
    window[width] = GROUP_READ(group, next);
    sparse_lanes own = window[0];
    if (__builtin_expect(b.pivots[j] != j, false)) {
      LANES_UNROLL for (int k = 1; k <= width; k++) {
        if (b.pivots[j] != j + k) continue;
        own = window[k];
        window[k] = window[0];
      }
    }
    b.x[j] = own;
    LANES_UNROLL for (int k = 1; k <= width; k++) window[k - 1] = window[k] - column[k] * own;
  }
}

LANES_INLINE void backward_in_window(band b, sparse_group group, int width) {
  sparse_lanes window[WINDOW + 1] = {0};
  LANES_UNROLL for (int k = 0; k < width; k++) window[k] = b.x[b.n - 1 - k];
  for (int j = b.n - 1; j >= 0; j--) {
    const double *column = b.diagonal + j * b.height, reciprocal = *column;
    const sparse_lanes own = window[0], solved = reciprocal * own;
    window[width] = b.x[larger(j - width, 0)];
    LANES_UNROLL for (int k = 1; k <= width; k++) window[k - 1] =
        window[k] - reciprocal * column[-k] * own;
    GROUP_WRITE(group, b.order[j], solved);
  }
}

#define FORWARD_CASE(width)                                                                        \
  case width:                                                                                      \
    forward_in_window(b, *group, width);                                                           \
    break;
#define BACKWARD_CASE(width)                                                                       \
  case width:                                                                                      \
    backward_in_window(b, *group, width);                                                          \
    break;

LANES_INLINE void substitute(const sparse_lu *lu, const sparse_group *group) {
  const band b = band_of(lu);
  switch (b.below) { EACH_WIDTH(FORWARD_CASE) default : forward(b, *group); }
  switch (*b.reach) { EACH_WIDTH(BACKWARD_CASE) default : backward(b, *group); }
}

LANES_FUNCTION(band_solve, substitute, (const sparse_lu *lu, const sparse_group *group), lu, group)

const sparse_method band_method = {band_estimate, band_work_bytes, band_factor, band_solve};
