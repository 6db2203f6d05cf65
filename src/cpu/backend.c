/* The CPU back end's table. Work runs as it is enqueued, on the caller and the pool's threads. */
#include "runtime/backend.h"

#include <dlfcn.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

#include "base/counts.h"
#include "base/error.h"
#include "base/machine.h"
#include "base/memory.h"
#include "cpu/blas.h"
#include "cpu/compiler.h"
#include "cpu/lu.h"
#include "cpu/pool.h"
#include "cpu/tiles.h"
#include "runtime/interrupt.h"

/* A device is a pool, code is a dlopen handle, and a kernel is a block_function. */
struct backend_queue {
  pool *workers;
  int threads;
};

static ofg_status cpu_count_devices(int *count) {
  *count = 1;
  return OFG_OK;
}

static ofg_status cpu_open(int index, backend_device **cpu, device_traits *traits) {
  (void)index;
  *traits = (device_traits){.tile_kernel = (backend_kernel *)tiles_run_task};
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx512dq")) traits->vector_doubles = 8;
#endif
  snprintf(traits->description, sizeof traits->description, "%s", blas_description());
  return pool_create((pool **)cpu);
}

static void cpu_close(backend_device *cpu) { pool_destroy((pool *)cpu); }

static ofg_status cpu_free_bytes(backend_device *cpu, int64_t *bytes) {
  (void)cpu;
  *bytes = machine_free_bytes();
  return OFG_OK;
}

/* Blocks start on a cache line. The byte before one says how far in from the allocation it is. */
enum { CACHE_LINE = 64, HUGE_PAGE = 2 << 20 };

static ofg_status cpu_allocate(backend_device *cpu, memory_kind kind, size_t bytes, void **block) {
  (void)cpu;
  (void)kind;
  unsigned char *start = memory_new(bytes + CACHE_LINE, 1);
  if (!start) return OFG_ERROR_MEMORY;
  size_t skipped = CACHE_LINE - (uintptr_t)start % CACHE_LINE;
  start[skipped - 1] = (unsigned char)skipped;
  *block = start + skipped;
  /* Each column of a large matrix is on a page of its own, which would overrun the TLB. */
  size_t to_boundary = -(uintptr_t)start % HUGE_PAGE;
  if (bytes >= to_boundary + HUGE_PAGE)
    madvise(start + to_boundary, (bytes - to_boundary) / HUGE_PAGE * HUGE_PAGE, MADV_HUGEPAGE);
  return OFG_OK;
}

static void cpu_release(backend_device *cpu, memory_kind kind, void *block) {
  (void)cpu;
  (void)kind;
  unsigned char *aligned = block;
  memory_free(aligned - aligned[-1]);
}

static ofg_status cpu_upload(backend_device *cpu, void *to, const void *from, size_t bytes) {
  (void)cpu;
  memcpy(to, from, bytes);
  return OFG_OK;
}

static ofg_status cpu_load(backend_device *cpu, const char *path, const text *binary,
                           backend_code **code) {
  (void)cpu;
  (void)binary;
  *code = dlopen(path, RTLD_NOW | RTLD_LOCAL);
  if (!*code) return fail(OFG_ERROR_COMPILER, "cannot load compiled code: %s", dlerror());
  /* Code whose blocks may run for long has this pointer. Another context may have set it. */
  typedef bool question(void);
  question *_Atomic *is_interrupted = dlsym(*code, "ofg_is_interrupted");
  if (is_interrupted) *is_interrupted = interrupt_has_come;
  return OFG_OK;
}

static void cpu_unload(backend_device *cpu, backend_code *code) {
  (void)cpu;
  dlclose(code);
}

static ofg_status cpu_find_kernel(backend_device *cpu, backend_code *code, const char *name,
                                  backend_kernel **kernel) {
  (void)cpu;
  *kernel = dlsym(code, name);
  return *kernel ? OFG_OK : fail(OFG_ERROR_COMPILER, "compiled code lacks the kernel %s", name);
}

static ofg_status cpu_queue_create(backend_device *cpu, int threads, backend_queue **queue) {
  *queue = memory_new(1, sizeof **queue);
  if (!*queue) return OFG_ERROR_MEMORY;
  **queue = (backend_queue){(pool *)cpu, threads};
  return OFG_OK;
}

static void cpu_queue_destroy(backend_queue *queue) { memory_free(queue); }

static ofg_status cpu_copy(backend_queue *queue, void *to, const void *from, size_t bytes) {
  (void)queue;
  return cpu_upload(NULL, to, from, bytes);
}

static ofg_status cpu_launch(backend_queue *queue, backend_kernel *kernel, const void *job,
                             const launch_shape *shape) {
  block_function *run = (block_function *)kernel;
  int threads = shape->is_light ? 1 : queue->threads;
  if (run != tiles_run_task) {
    pool_run(queue->workers, threads, run, job, shape->blocks);
    return interrupt_status();
  }
  threads = (int)larger(1, smaller(threads, shape->blocks));
  TRY(blas_open(&threads));
  pool_run(queue->workers, threads, run, job, shape->blocks);
  blas_close(threads);
  return interrupt_status();
}

static ofg_status cpu_finish(backend_queue *queue) {
  (void)queue;
  return OFG_OK;
}

static ofg_status cpu_lu_bytes(backend_queue *queue, int n, int64_t *bytes) {
  (void)queue;
  *bytes = lu_pivot_bytes(n);
  return OFG_OK;
}

static ofg_status cpu_lu_factor(backend_queue *queue, int n, double *matrix, void *work) {
  int threads = queue->threads;
  TRY(blas_open(&threads));
  lu_decompose(queue->workers, threads, n, matrix, work);
  blas_close(threads);
  return interrupt_status();
}

static ofg_status cpu_lu_solve(backend_queue *queue, int n, const double *matrix, void *work,
                               double *columns, int count) {
  (void)queue;
  int threads = 1;
  TRY(blas_open(&threads));
  lu_substitute(n, matrix, work, columns, count);
  blas_close(threads);
  return OFG_OK;
}

const backend_table cpu_backend = {
    .version = BACKEND_VERSION,
    .count_devices = cpu_count_devices,
    .open = cpu_open,
    .close = cpu_close,
    .free_bytes = cpu_free_bytes,
    .allocate = cpu_allocate,
    .release = cpu_release,
    .upload = cpu_upload,
    .identify = cpu_identify,
    .compile = cpu_compile,
    .load = cpu_load,
    .unload = cpu_unload,
    .find_kernel = cpu_find_kernel,
    .queue_create = cpu_queue_create,
    .queue_destroy = cpu_queue_destroy,
    .send = cpu_copy,
    .fetch = cpu_copy,
    .launch = cpu_launch,
    .finish = cpu_finish,
    .lu_bytes = cpu_lu_bytes,
    .lu_factor = cpu_lu_factor,
    .lu_solve = cpu_lu_solve,
};
