/* A right-looking LU by panels of a fixed width. LAPACK factors a panel, and the pool's threads
 * then update the others, each with calls whose shapes depend on n alone. */
#include "cpu/lu.h"

#include <cblas.h>

#include "core/counts.h"
#include "core/interrupt.h"
#include "cpu/tiles.h"

/* OpenBLAS exports LAPACK, but declares it only through the separate LAPACKE package. */
void dgetrf_(const blasint *m, const blasint *n, double *a, const blasint *ld, blasint *pivots,
             blasint *info);
void dgetrs_(const char *transpose, const blasint *n, const blasint *count, const double *a,
             const blasint *ld, const blasint *pivots, double *b, const blasint *b_ld,
             blasint *info, size_t transpose_length);
void dlaswp_(const blasint *columns, double *a, const blasint *ld, const blasint *first,
             const blasint *last, const blasint *pivots, const blasint *stride);

enum { PANEL = 128 };

typedef struct update_job {
  blasint n;
  double *matrix;
  const blasint *pivots;
  blasint first; /* the factored panel's first column */
  blasint width;
} update_job;

static void update_panel(const void *job, ofg_index panel) {
  const update_job *done = job;
  ofg_index start = panel * PANEL;
  if (start == done->first) return;
  blasint n = done->n;
  blasint columns = (blasint)smaller(PANEL, n - start);
  blasint end = done->first + done->width;
  double *own = done->matrix + start * n;
  dlaswp_(&columns, own, &n, &(blasint){done->first + 1}, &end, done->pivots, &(blasint){1});
  if (start < done->first) return;
  const double *lower = done->matrix + (ofg_index)done->first * n;
  cblas_dtrsm(CblasColMajor, CblasLeft, CblasLower, CblasNoTrans, CblasUnit, done->width, columns,
              1, lower + done->first, n, own + done->first, n);
  cblas_dgemm(CblasColMajor, CblasNoTrans, CblasNoTrans, n - end, columns, done->width, -1,
              lower + end, n, own + done->first, n, 1, own + end, n);
}

int64_t lu_pivot_bytes(int n) { return n * (int64_t)sizeof(blasint); }

void lu_decompose(pool *workers, int threads, int n, double *matrix, void *pivots) {
  blasint *rows = pivots;
  update_job job = {n, matrix, rows};
  tiles_enter();
  for (; job.first < n && !interrupt_has_come(); job.first += PANEL) {
    job.width = (blasint)smaller(PANEL, n - job.first);
    blasint zero_pivot = 0; /* it shows in the solutions */
    dgetrf_(&(blasint){n - job.first}, &job.width, matrix + (ofg_index)job.first * (n + 1), &job.n,
            rows + job.first, &zero_pivot);
    for (blasint i = 0; i < job.width; i++) rows[job.first + i] += job.first;
    pool_run(workers, threads, update_panel, &job, (n + PANEL - 1) / PANEL);
  }
  tiles_leave();
}

void lu_substitute(int n, const double *matrix, const void *pivots, double *columns, int count) {
  blasint order = n;
  blasint bad_argument = 0;
  tiles_enter();
  dgetrs_("N", &order, &(blasint){count}, matrix, &order, pivots, columns, &order, &bad_argument,
          1);
  tiles_leave();
}
