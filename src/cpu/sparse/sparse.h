/* LU of square sparse matrices that share one pattern. Its bits depend on the matrix alone. */
#ifndef OFG_CPU_SPARSE_SPARSE_H
#define OFG_CPU_SPARSE_SPARSE_H

#include <stdbool.h>
#include <stdint.h>

#include "offgrad/context.h"

/* By rows. Each row's columns are in order, and the diagonal is among them. */
typedef struct sparse_pattern {
  int n;
  int *starts;
  int *columns;
} sparse_pattern;

/* A solve takes as long for this many columns as for one. */
enum { SPARSE_GROUP = 4 };

/* Estimates from the pattern alone. Times are nanoseconds on a nominal core. */
typedef struct sparse_cost {
  double factor;
  double solve; /* of a group */
  double bytes;
} sparse_cost;

/* The method and the ordering for a pattern. Once it is complete, threads may share it. */
typedef struct sparse_plan sparse_plan;

/* Chooses the cheapest method for one factorisation and so many solves. It borrows the pattern. */
ofg_status sparse_plan_create(const sparse_pattern *pattern, int solves, sparse_plan **plan);
sparse_cost sparse_plan_cost(const sparse_plan *plan);
void sparse_plan_free(sparse_plan *plan);

/* Does what the estimates did not need, unless that is done. The rest of this file needs it. */
ofg_status sparse_plan_complete(sparse_plan *plan);

int64_t sparse_work_bytes(const sparse_plan *plan);

/* Set the first three, and zero the rest. `work` starts on a cache line. */
typedef struct sparse_lu {
  const sparse_plan *plan;
  ofg_context *context; /* whose budget counts what KLU allocates */
  void *work;
  const struct sparse_method *method; /* that made the factors, or NULL if there are none */
  void *klu;
  int64_t klu_bytes;
} sparse_lu;

/* `entries` is in the pattern's order. A singular matrix is no error, but its solutions are not
 * finite. */
ofg_status sparse_factor(sparse_lu *lu, const double *entries);

/* Overwrites the columns with their solutions. */
void sparse_solve(const sparse_lu *lu, double *const *columns, int count);

/* Frees what the factors hold outside `work`. */
void sparse_release(sparse_lu *lu);

#endif
