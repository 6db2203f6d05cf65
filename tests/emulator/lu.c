/* Gaussian elimination. It skips zeros, so that the tests' banded matrices cost little. */
#include "lu.h"

#include <math.h>

static void exchange(double *column, int64_t i, int64_t j) {
  double kept = column[i];
  column[i] = column[j];
  column[j] = kept;
}

/* Applies step k of the elimination to a column. */
static void eliminate(int n, const double *matrix, const int *pivots, int64_t k, double *column) {
  exchange(column, k, pivots[k]);
  if (column[k] == 0) return;
  for (int64_t i = k + 1; i < n; i++) column[i] -= matrix[k * n + i] * column[k];
}

ofg_status lu_bytes(backend_queue *queue, int n, int64_t *bytes) {
  (void)queue;
  *bytes = n * (int64_t)sizeof(int);
  return OFG_OK;
}

ofg_status lu_factor(backend_queue *queue, int n, double *matrix, void *work) {
  (void)queue;
  int *pivots = work;
  for (int64_t k = 0; k < n; k++) {
    double *column = matrix + k * n;
    pivots[k] = (int)k;
    for (int64_t i = k + 1; i < n; i++)
      if (fabs(column[i]) > fabs(column[pivots[k]])) pivots[k] = (int)i;
    exchange(column, k, pivots[k]);
    for (int64_t i = k + 1; i < n; i++) column[i] /= column[k];
    for (int64_t j = k + 1; j < n; j++) eliminate(n, matrix, pivots, k, matrix + j * n);
  }
  return OFG_OK;
}

ofg_status lu_solve(backend_queue *queue, int n, const double *matrix, void *work, double *columns,
                    int count) {
  (void)queue;
  for (double *column = columns; column < columns + (int64_t)count * n; column += n) {
    for (int64_t k = 0; k < n; k++) eliminate(n, matrix, work, k, column);
    for (int64_t k = n - 1; k >= 0; k--) {
      column[k] /= matrix[k * n + k];
      for (int64_t i = 0; i < k; i++) column[i] -= matrix[k * n + i] * column[k];
    }
  }
  return OFG_OK;
}
