/* Tile tasks on OpenBLAS. A task's calls do not depend on timing, so neither do its bits. */
#include "cpu/tiles.h"

#include <cblas.h>
#include <math.h>
#include <pthread.h>
#include <sched.h>
#include <stdbool.h>
#include <string.h>
#ifdef __x86_64__
#include <xmmintrin.h>
#endif

#include "kernels/tile_task.h"

/* OpenBLAS exports LAPACK, but declares it only through the separate LAPACKE package. */
void dpotrf_(const char *triangle, const blasint *n, double *a, const blasint *ld, blasint *info,
             size_t triangle_length);

/* dtrsm is much slower than dgemm, so a solve is split until its triangles are this narrow. */
enum { NARROW = 8 };

static pthread_mutex_t threads_lock = PTHREAD_MUTEX_INITIALIZER;
static int entered;
static int host_threads;

void tiles_enter(void) {
  pthread_mutex_lock(&threads_lock);
  if (entered++ == 0 && (host_threads = openblas_get_num_threads()) > 1)
    openblas_set_num_threads(1);
  pthread_mutex_unlock(&threads_lock);
}

void tiles_leave(void) {
  pthread_mutex_lock(&threads_lock);
  if (--entered == 0 && host_threads > 1) openblas_set_num_threads(host_threads);
  pthread_mutex_unlock(&threads_lock);
}

const char *tiles_library(void) { return openblas_get_config(); }

static void await(const tile_job *job, int counter, int tiles) {
  if (counter == TILE_NO_COUNTER) return;
  while (__atomic_load_n(&job->counters[counter], __ATOMIC_ACQUIRE) < tiles) sched_yield();
}

static void start(const tile_task *task, double *out) {
  if (task->start == TILE_START_OUT) return;
  for (ofg_index j = 0; j < task->columns; j++) {
    memset(out + j * task->out_ld, 0, (size_t)task->rows * sizeof *out);
    if (task->start == TILE_START_IDENTITY) out[j * task->out_ld + j] = 1;
  }
}

static void accumulate(const tile_task *task, const double *base, double *out) {
  if (task->left == task->right)
    cblas_dsyrk(CblasColMajor, CblasLower, CblasNoTrans, task->rows, task->depth, task->sign,
                base + task->left, task->left_ld, 1, out, task->out_ld);
  else
    cblas_dgemm(CblasColMajor, CblasNoTrans, CblasTrans, task->rows, task->columns, task->depth,
                task->sign, base + task->left, task->left_ld, base + task->right, task->right_ld, 1,
                out, task->out_ld);
}

static void factor(const tile_task *task, double *out) {
  blasint n = task->rows;
  blasint ld = task->out_ld;
  blasint failed = 0;
  dpotrf_("L", &n, out, &ld, &failed, 1);
  if (failed > 0) out[(ofg_index)(failed - 1) * (ld + 1)] = NAN;
  for (ofg_index j = 1; j < n; j++) memset(out + j * ld, 0, (size_t)j * sizeof *out);
}

static void solve(int rows, int columns, const double *pivot, ofg_index pivot_ld, double *out,
                  ofg_index out_ld) {
  if (columns <= NARROW) {
    for (int j = 0; j < columns; j++) {
      double *column = out + j * out_ld;
      if (j > 0)
        cblas_dgemv(CblasColMajor, CblasNoTrans, rows, j, -1, out, (blasint)out_ld, pivot + j,
                    (blasint)pivot_ld, 1, column, 1);
      cblas_dscal(rows, 1 / pivot[j * (pivot_ld + 1)], column, 1);
    }
    return;
  }
  int half = (columns / 2 + NARROW - 1) / NARROW * NARROW;
  solve(rows, half, pivot, pivot_ld, out, out_ld);
  cblas_dgemm(CblasColMajor, CblasNoTrans, CblasTrans, rows, columns - half, half, -1, out,
              (blasint)out_ld, pivot + half, (blasint)pivot_ld, 1, out + half * out_ld,
              (blasint)out_ld);
  solve(rows, columns - half, pivot + half * (pivot_ld + 1), pivot_ld, out + half * out_ld, out_ld);
}

static void run(const tile_job *job, const tile_task *task) {
  double *out = job->base + task->out;
  int end_tile = task->first_tile + (task->depth + job->tile - 1) / job->tile;
  start(task, out);
  if (task->depth > 0) {
    await(job, task->left_counter, end_tile);
    await(job, task->right_counter, end_tile);
    accumulate(task, job->base, out);
  }
  if (task->finish == TILE_FACTOR) factor(task, out);
  if (task->finish == TILE_SOLVE) {
    await(job, task->right_counter, end_tile + 1);
    solve(task->rows, task->columns,
          job->base + task->right + (ofg_index)task->depth * task->right_ld, task->right_ld, out,
          task->out_ld);
  }
  if (task->out_counter != TILE_NO_COUNTER)
    __atomic_store_n(&job->counters[task->out_counter], end_tile + 1, __ATOMIC_RELEASE);
}

void tiles_run_task(const void *job, ofg_index block) {
  const tile_job *tiles = job;
#ifdef __x86_64__
  /* A short length scale fills a factor with subnormal numbers, which cost up to 100 cycles each.
   */
  enum { FLUSH_SUBNORMALS = 0x8040 };
  unsigned mode = _mm_getcsr();
  _mm_setcsr(mode | FLUSH_SUBNORMALS);
  run(tiles, &tiles->tasks[block]);
  _mm_setcsr(mode);
#else
  run(tiles, &tiles->tasks[block]);
#endif
}
