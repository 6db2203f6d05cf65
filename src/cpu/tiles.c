/* Tile tasks on OpenBLAS. A task's calls do not depend on timing, so neither do its bits. */
#include "cpu/tiles.h"

#include <cblas.h>
#include <math.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#ifdef __x86_64__
#include <xmmintrin.h>
#endif

#include "core/error.h"
#include "kernels/tile_task.h"

/* OpenBLAS exports LAPACK, but declares it only through the separate LAPACKE package. */
void dpotrf_(const char *triangle, const blasint *n, double *a, const blasint *ld, blasint *info,
             size_t triangle_length);

/* dtrsm is much slower than dgemm, so a solve is split until its triangles are this narrow. */
enum { NARROW = 8 };

/* The width of the strips in which a triangular operand is taken. */
enum { STRIP = 48 };

static pthread_mutex_t threads_lock = PTHREAD_MUTEX_INITIALIZER;
static int entered;
static int host_threads;

enum { DEFAULT_MOST_THREADS = 32 };
static int most_threads;
static char configuration[256]; /* OpenBLAS rewrites its own copy each time that it is asked */

__attribute__((constructor)) static void start_library(void) {
  static const char key[] = "MAX_THREADS=";
  snprintf(configuration, sizeof configuration, "%s", openblas_get_config());
  const char *limit = strstr(configuration, key);
  most_threads = limit ? (int)strtol(limit + strlen(key), NULL, 10) : DEFAULT_MOST_THREADS;
}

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

/* OpenBLAS maps a buffer of up to this size for each thread that is in it, and keeps it. Under a
 * cap on addresses, such as a batch system's, it tries for ever. */
enum { BUFFER_BYTES = 129 << 20 };

static bool has_room_for(int buffers) {
  size_t bytes = (size_t)buffers * BUFFER_BYTES;
  void *trial = mmap(NULL, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  return trial != MAP_FAILED && !munmap(trial, bytes);
}

ofg_status tiles_limit_threads(int *threads) {
  static atomic_int most_so_far;
  if (*threads > most_threads) *threads = most_threads; /* past that, it complains on stderr */
  int known = most_so_far;
  /* A further thread also needs a stack and a heap, which take less than a second buffer would. */
  while (*threads > known && !has_room_for(2 * (*threads - known) - (known == 0))) --*threads;
  if (*threads > known) most_so_far = *threads;
  if (*threads > 0) return OFG_OK;
  return fail(OFG_ERROR_MEMORY,
              "OpenBLAS needs %d bytes of memory, which is past the limit on addresses (ulimit -v)",
              BUFFER_BYTES);
}

const char *tiles_library(void) { return configuration; }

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

/* Adds the product of the operands' columns from `first` up to `end`, for the first `rows` rows. */
static void add_product(const tile_task *task, double *base, int rows, int first, int end) {
  const double *left = base + task->left + (ofg_index)first * task->left_ld;
  const double *right = base + task->right + (ofg_index)first * task->right_ld;
  if (left == right)
    cblas_dsyrk(CblasColMajor, CblasLower, CblasNoTrans, rows, end - first, task->sign, left,
                task->left_ld, 1, base + task->out, task->out_ld);
  else
    cblas_dgemm(CblasColMajor, CblasNoTrans, CblasTrans, rows, task->columns, end - first,
                task->sign, left, task->left_ld, right, task->right_ld, 1, base + task->out,
                task->out_ld);
}

/* An upper triangle's first columns reach only its first rows. */
static void accumulate(const tile_task *task, double *base) {
  int first = 0;
  for (; task->left_is_upper && first + STRIP < task->rows; first += STRIP)
    add_product(task, base, first + STRIP, first, first + STRIP);
  add_product(task, base, task->rows, first, task->depth);
}

static void factor(const tile_task *task, double *out) {
  blasint n = task->rows;
  blasint ld = task->out_ld;
  blasint failed = 0;
  dpotrf_("L", &n, out, &ld, &failed, 1);
  if (failed > 0) out[(ofg_index)(failed - 1) * (ld + 1)] = NAN;
  for (ofg_index j = 1; j < n; j++) memset(out + j * ld, 0, (size_t)j * sizeof *out);
}

/* Solves for the tile's columns from `first` up to `end`. Rows that start as the identity stay
 * upper triangular, so those below a column take no part. */
static void solve(const tile_task *task, const double *pivots, double *out, int first, int end) {
  ofg_index ld = task->out_ld;
  ofg_index pivot_ld = task->right_ld;
  int middle = first + ((end - first) / 2 + NARROW - 1) / NARROW * NARROW;
  bool is_upper = task->start == TILE_START_IDENTITY;
  if (end - first > NARROW) {
    solve(task, pivots, out, first, middle);
    cblas_dgemm(CblasColMajor, CblasNoTrans, CblasTrans, is_upper ? middle : task->rows,
                end - middle, middle - first, -1, out + first * ld, task->out_ld,
                pivots + first * pivot_ld + middle, task->right_ld, 1, out + middle * ld,
                task->out_ld);
    solve(task, pivots, out, middle, end);
    return;
  }
  int rows = is_upper ? end : task->rows;
  for (int j = first; j < end; j++) {
    if (j > first)
      cblas_dgemv(CblasColMajor, CblasNoTrans, rows, j - first, -1, out + first * ld, task->out_ld,
                  pivots + first * pivot_ld + j, task->right_ld, 1, out + j * ld, 1);
    cblas_dscal(rows, 1 / pivots[j * (pivot_ld + 1)], out + j * ld, 1);
  }
}

static void run(const tile_job *job, const tile_task *task) {
  double *out = job->base + task->out;
  int end_tile = task->first_tile + (task->depth + job->tile - 1) / job->tile;
  start(task, out);
  if (task->depth > 0) {
    await(job, task->left_counter, end_tile);
    await(job, task->right_counter, end_tile);
    accumulate(task, job->base);
  }
  if (task->finish == TILE_FACTOR) factor(task, out);
  if (task->finish == TILE_SOLVE) {
    await(job, task->right_counter, end_tile + 1);
    solve(task, job->base + task->right + (ofg_index)task->depth * task->right_ld, out, 0,
          task->columns);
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
