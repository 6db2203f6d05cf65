/* The multifrontal method, which does a mesh's fill with LAPACK's dense routines.
 *
 * A front lies row after row, so LAPACK factors its transpose, and exchanges columns:
 *
 *   [ F11 P  F12 ]   [ L11  0 ] [ U11  U12 ]
 *   [ F21 P  F22 ] = [ L21  I ] [  0    S  ]
 *
 * U11 has a unit diagonal, and S waits on a stack for the parent. A solve is bound by memory, so L
 * and U are kept in just the order in which it reads them, with reciprocals on the diagonal. */
#include <math.h>
#include <string.h>

#include "base/counts.h"
#include "base/error.h"
#include "base/memory.h"
#include "cpu/blas.h"
#include "cpu/sparse/methods.h"
#include "runtime/interrupt.h"

/* Offsets in a front are ints, and merging adds a few rows. */
enum { LARGEST_FRONT = 40000 };

/* Up to this many products, a front is done before four calls to OpenBLAS would have started. */
enum { FEW_PRODUCTS = 1500 };

enum { READ_AHEAD = 256 }; /* numbers */

/* Of the solution to a trial system, row by row. Partial pivoting gives about 1e-15. */
static const double MOST_BACKWARD_ERROR = 1e-12;

typedef struct storage {
  sparse_lanes *x;
  sparse_lanes *gathered; /* for each unknown of a front */
  double *factors;        /* L, and then U from the last front to the first */
  double *front;
  double *stack;
  double *trial; /* its right side, and then its solution */
  blasint *pivots;
  int *waiting;
} storage;

static int64_t numbers_of(const sparse_plan *plan) {
  const front_tree *tree = &plan->tree;
  return 2 * tree->fronts[tree->count].lower + (int64_t)tree->largest * tree->largest +
         tree->stack + plan->pattern->n;
}

static int64_t fronts_work_bytes(const sparse_plan *plan) {
  const int64_t n = plan->pattern->n;
  return (n + plan->tree.largest) * (int64_t)sizeof(sparse_lanes) +
         numbers_of(plan) * (int64_t)sizeof(double) + n * (int64_t)(sizeof(blasint) + sizeof(int));
}

static storage storage_of(const sparse_lu *lu) {
  const front_tree *tree = &lu->plan->tree;
  const int64_t n = lu->plan->pattern->n;
  storage s = {lu->work};
  s.gathered = s.x + n;
  s.factors = (double *)(s.gathered + tree->largest);
  s.front = s.factors + 2 * tree->fronts[tree->count].lower - n;
  s.stack = s.front + (int64_t)tree->largest * tree->largest;
  s.trial = s.stack + tree->stack;
  s.pivots = (blasint *)(s.factors + numbers_of(lu->plan));
  s.waiting = (int *)(s.pivots + n);
  return s;
}

/* Takes the order if it is cheaper than `cost`, and frees the other. */
static ofg_status try_order(sparse_plan *plan, const int *stages, sparse_cost *cost) {
  int *order = memory_new((size_t)plan->pattern->n, sizeof *order);
  if (!order) return OFG_ERROR_MEMORY;
  sparse_fill fill = {0};
  const ofg_status status = suitesparse_order(plan->pattern, stages, order, &fill);
  const double n = plan->pattern->n, solve = 15 * n + 1.2 * fill.entries;
  const sparse_cost own = {80 * n + 10 * fill.entries + 0.07 * fill.products, solve,
                           60 * n + 17 * fill.entries + 16 * fill.longest * fill.longest};
  const bool is_better =
      status == OFG_OK && fill.longest <= LARGEST_FRONT && own.factor < cost->factor;
  memory_free(is_better ? plan->least_fill : order);
  if (is_better) plan->least_fill = order, *cost = own;
  return status;
}

/* Fronts need KLU to fall back on. Dissection suits large meshes, and least degrees the rest. */
static ofg_status fronts_estimate(sparse_plan *plan, const sparse_graph *graph, sparse_cost *cost) {
  if (!plan->klu) return OFG_OK;
  TRY(try_order(plan, NULL, cost));
  int *stages = memory_new((size_t)graph->n, sizeof *stages);
  ofg_status status = stages ? sparse_graph_dissect(graph, stages) : OFG_ERROR_MEMORY;
  if (status == OFG_OK) status = try_order(plan, stages, cost);
  memory_free(stages);
  return status;
}

/* Factoring */

static void eliminate_few(double *f, int size, int pivots, blasint *exchanges) {
  for (int k = 0; k < pivots; k++) {
    double *row = f + k * size;
    int best = k;
    for (int j = k + 1; j < pivots; j++)
      if (fabs(row[j]) > fabs(row[best])) best = j;
    exchanges[k] = best + 1;
    for (double *each = f; best != k && each < f + size * size; each += size) {
      const double own = each[k];
      each[k] = each[best];
      each[best] = own;
    }
    const double reciprocal = 1 / row[k];
    for (int j = k + 1; j < size; j++) row[j] *= reciprocal;
    for (double *later = row + size; later < f + size * size; later += size) {
      const double times = later[k];
      for (int j = k + 1; j < size; j++) later[j] -= times * row[j];
    }
  }
}

static void eliminate(double *f, blasint size, blasint pivots, blasint *exchanges) {
  const blasint border = size - pivots;
  double *lower = f + (int64_t)pivots * size;
  blasint zero_pivot = 0; /* it shows in the trial */
  blas.dgetrf(&pivots, &pivots, f, &size, exchanges, &zero_pivot);
  if (border == 0) return;
  blas.dlaswp(&border, lower, &size, &(blasint){1}, &pivots, exchanges, &(blasint){1});
  blas.dtrsm(CblasColMajor, CblasLeft, CblasLower, CblasNoTrans, CblasUnit, pivots, border, 1, f,
             size, lower, size);
  blas.dtrsm(CblasColMajor, CblasRight, CblasUpper, CblasNoTrans, CblasNonUnit, border, pivots, 1,
             f, size, f + pivots, size);
  blas.dgemm(CblasColMajor, CblasNoTrans, CblasNoTrans, border, border, pivots, -1, f + pivots,
             size, lower, size, 1, lower + pivots, size);
}

/* Adds up a front from its entries and its children, which it takes off the stack. */
static void assemble(const front_tree *tree, const front *own, const double *entries, storage *s) {
  const int64_t size = own->size;
  memset(s->front, 0, (size_t)(size * size) * sizeof(double));
  for (int i = own->first_entry; i < own[1].first_entry; i++)
    s->front[tree->offsets[i]] = entries[tree->entries[i]];
  for (int c = 0; c < own->children; c++) {
    const front *child = &tree->fronts[*--s->waiting];
    const int *places = tree->places + child->border;
    const int64_t border = child->size - child->pivots;
    const double *from = s->stack -= border * border;
    for (int64_t i = 0; i < border; i++, from += border) {
      double *row = s->front + places[i] * size;
      _Pragma("GCC unroll 4") for (int64_t j = 0; j < border; j++) row[places[j]] += from[j];
    }
  }
}

/* Copies rows for subtract_products: four at a time, column by column, and then one at a time. */
static double *pack(const double *from, int64_t stride, int rows, int length, double *to) {
  for (; rows >= 4; rows -= 4, from += 4 * stride)
    for (int j = 0; j < length; j++) {
      LANES_UNROLL for (int k = 0; k < 4; k++) *to++ = from[k * stride + j];
    }
  for (; rows > 0; rows--, from += stride)
    for (int j = 0; j < length; j++) *to++ = from[j];
  return to;
}

/* Takes an eliminated front apart, into the factors and the stack. */
static void keep(const front_tree *tree, const front *own, storage *s) {
  const int64_t size = own->size;
  const int pivots = own->pivots, border = own->size - pivots;
  const double *f = s->front;
  double *to = s->factors + own->lower;
  for (int first = 0; first < pivots; first += 4) {
    const int end = (int)smaller(first + 4, pivots);
    to = pack(f + first * size, size, end - first, first, to);
    for (int k = first; k < end; k++) {
      to = pack(f + k * size + first, size, 1, k - first, to);
      *to++ = 1 / f[k * size + k];
    }
  }
  pack(f + pivots * size, size, border, pivots, to);
  to = s->front - (own[1].lower - own[1].first);
  for (int end = pivots; end > 0; end -= 4) {
    const int first = (int)larger(end - 4, 0);
    to = pack(f + first * size + end, size, end - first, own->size - end, to);
    for (int k = end - 1; k >= first; k--)
      to = pack(f + k * size + k + 1, size, 1, end - k - 1, to);
  }
  for (int64_t i = pivots; i < size; i++, s->stack += border)
    memcpy(s->stack, f + i * size + pivots, (size_t)border * sizeof(double));
  if (own->parent >= 0) *s->waiting++ = (int)(own - tree->fronts);
}

/* Solving. Each function returns the end of the factors that it has read. */

/* Subtracts from each of `rows` outputs the product of a row with x. */
LANES_INLINE const double *subtract_products(const double *next, int rows, int length,
                                             const sparse_lanes *x, sparse_lanes *out) {
  for (; rows >= 4; rows -= 4, out += 4) {
    sparse_lanes a = out[0], b = out[1], c = out[2], d = out[3];
    for (int j = 0; j < length; j++, next += 4) {
      __builtin_prefetch(next + READ_AHEAD);
      a -= next[0] * x[j];
      b -= next[1] * x[j];
      c -= next[2] * x[j];
      d -= next[3] * x[j];
    }
    out[0] = a, out[1] = b, out[2] = c, out[3] = d;
  }
  for (; rows > 0; rows--, out++) {
    sparse_lanes a = *out;
    __builtin_prefetch(next + READ_AHEAD);
    for (int j = 0; j < length; j++) a -= *next++ * x[j];
    *out = a;
  }
  return next;
}

LANES_INLINE const double *solve_forward(const front *own, const int *border, const storage *s,
                                         const double *next) {
  const int pivots = own->pivots, rest = own->size - pivots;
  sparse_lanes *x = s->x + own->first;
  for (int first = 0; first < pivots; first += 4) {
    const int end = (int)smaller(first + 4, pivots);
    next = subtract_products(next, end - first, first, x, x + first);
    for (int k = first; k < end; k++) {
      next = subtract_products(next, 1, k - first, x + first, x + k);
      x[k] *= *next++;
    }
  }
  for (int i = 0; i < rest; i++) s->gathered[i] = s->x[border[i]];
  next = subtract_products(next, rest, pivots, x, s->gathered);
  for (int i = 0; i < rest; i++) s->x[border[i]] = s->gathered[i];
  return next;
}

LANES_INLINE const double *solve_backward(const front *own, const int *border, const storage *s,
                                          const double *next) {
  const int pivots = own->pivots;
  sparse_lanes *x = s->x + own->first, *all = s->gathered;
  for (int i = pivots; i < own->size; i++) all[i] = s->x[border[i - pivots]];
  for (int end = pivots; end > 0; end -= 4) {
    const int first = (int)larger(end - 4, 0);
    next = subtract_products(next, end - first, own->size - end, all + end, x + first);
    for (int k = end - 1; k >= first; k--) {
      next = subtract_products(next, 1, end - k - 1, x + k + 1, x + k);
      all[k] = x[k];
    }
  }
  for (int k = pivots - 1; k >= 0; k--) {
    const blasint other = s->pivots[own->first + k] - 1;
    if (other == k) continue;
    const sparse_lanes kept = x[k];
    x[k] = x[other];
    x[other] = kept;
  }
  return next;
}

LANES_INLINE void substitute(const sparse_lu *lu, const sparse_group *group) {
  const front_tree *tree = &lu->plan->tree;
  const storage s = storage_of(lu);
  const int n = lu->plan->pattern->n;
  for (int j = 0; j < n; j++) s.x[j] = GROUP_READ(*group, tree->order[j]);
  const double *next = s.factors;
  for (int k = 0; k < tree->count; k++)
    next = solve_forward(&tree->fronts[k], tree->borders + tree->fronts[k].border, &s, next);
  for (int k = tree->count - 1; k >= 0; k--)
    next = solve_backward(&tree->fronts[k], tree->borders + tree->fronts[k].border, &s, next);
  for (int j = 0; j < n; j++) GROUP_WRITE(*group, tree->order[j], s.x[j]);
}

LANES_FUNCTION(fronts_solve, substitute, (const sparse_lu *lu, const sparse_group *group), lu,
               group)

/* Elimination keeps a dominant diagonal so, and then nothing grows. */
static bool has_dominant_diagonal(const sparse_pattern *pattern, const double *entries) {
  for (int i = 0; i < pattern->n; i++) {
    double excess = 0;
    for (int at = pattern->starts[i]; at < pattern->starts[i + 1]; at++)
      excess += pattern->columns[at] == i ? fabs(entries[at]) : -fabs(entries[at]);
    if (!(excess > 0)) return false;
  }
  return true;
}

/* A front has only its own pivots to choose from, so the factors may be unstable. A trial system
 * shows that, whose solution is an irregular sequence between 1 and 2. */
static bool is_stable(const sparse_lu *lu, const double *entries) {
  const sparse_pattern *pattern = lu->plan->pattern;
  double *b = storage_of(lu).trial, *x = b + pattern->n;
  for (int i = 0; i < pattern->n; i++) {
    b[i] = 0;
    for (int at = pattern->starts[i]; at < pattern->starts[i + 1]; at++)
      b[i] += entries[at] * (1 + 0x1p-32 * ((unsigned)pattern->columns[at] * 0x9E3779B9U));
    x[i] = b[i];
  }
  fronts_solve(lu, &(sparse_group){{x, x, x, x}});
  for (int i = 0; i < pattern->n; i++) {
    double residual = b[i], size = fabs(b[i]);
    for (int at = pattern->starts[i]; at < pattern->starts[i + 1]; at++) {
      residual -= entries[at] * x[pattern->columns[at]];
      size += fabs(entries[at] * x[pattern->columns[at]]);
    }
    if (!(fabs(residual) / size <= MOST_BACKWARD_ERROR)) return false;
  }
  return true;
}

static ofg_status fronts_factor(sparse_lu *lu, const double *entries) {
  const front_tree *tree = &lu->plan->tree;
  storage s = storage_of(lu);
  int threads = 1;
  TRY(blas_open(&threads));
  const int turn = blas_take_turn();
  for (const front *own = tree->fronts; own < tree->fronts + tree->count && !interrupt_has_come();
       own++) {
    assemble(tree, own, entries, &s);
    const bool is_small = (int64_t)own->size * own->size * own->pivots <= FEW_PRODUCTS;
    if (is_small)
      eliminate_few(s.front, own->size, own->pivots, s.pivots + own->first);
    else
      eliminate(s.front, own->size, own->pivots, s.pivots + own->first);
    keep(tree, own, &s);
  }
  blas_end_turn(turn);
  blas_close(threads);
  TRY(interrupt_status());
  if (has_dominant_diagonal(lu->plan->pattern, entries) || is_stable(lu, entries))
    lu->method = &fronts_method;
  return OFG_OK;
}

const sparse_method fronts_method = {fronts_estimate, fronts_work_bytes, fronts_factor,
                                     fronts_solve};
