/* cuSOLVER and what it needs are a gigabyte that only large stiff systems use. So it is loaded on
 * first use, and its few functions are declared here: the module builds and runs without it. */
#include "solver.h"

#include <dlfcn.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>

#include "compiler.h"

/* From cusolverStatus_t and cublasOperation_t. */
enum { SOLVER_NOT_INITIALIZED = 1, SOLVER_ALLOC_FAILED = 2, NO_TRANSPOSE = 0 };

static struct {
  int (*create)(solver_handle **handle);
  int (*destroy)(solver_handle *handle);
  int (*set_stream)(solver_handle *handle, CUstream stream);
  int (*factor_size)(solver_handle *handle, int m, int n, double *a, int ld, int *doubles);
  int (*factor)(solver_handle *handle, int m, int n, double *a, int ld, double *scratch,
                int *pivots, int *info);
  int (*solve)(solver_handle *handle, int transpose, int n, int count, const double *a, int ld,
               const int *pivots, double *b, int b_ld, int *info);
} library;

/* CUDA 12's is number 11, and CUDA 13's is number 12. That of the module's own toolkit is first. */
static const char *const SONAMES[] = {
    CUDA_VERSION < 13000 ? "libcusolver.so.11" : "libcusolver.so.12",
    CUDA_VERSION < 13000 ? "libcusolver.so.12" : "libcusolver.so.11"};

static pthread_once_t load_once = PTHREAD_ONCE_INIT;
static bool is_loaded;
static char load_error[512];

static void note_load_error(void) {
  const char *reason = dlerror();
  if (!*load_error && reason) snprintf(load_error, sizeof load_error, "%s", reason);
}

static bool find_functions(void *file) {
  library.create = dlsym(file, "cusolverDnCreate");
  library.destroy = dlsym(file, "cusolverDnDestroy");
  library.set_stream = dlsym(file, "cusolverDnSetStream");
  library.factor_size = dlsym(file, "cusolverDnDgetrf_bufferSize");
  library.factor = dlsym(file, "cusolverDnDgetrf");
  library.solve = dlsym(file, "cusolverDnDgetrs");
  return library.create && library.destroy && library.set_stream && library.factor_size &&
         library.factor && library.solve;
}

static void load(void) {
  for (size_t i = 0; i < sizeof SONAMES / sizeof *SONAMES && !is_loaded; i++) {
    void *file = compiler_open_neighbour(SONAMES[i]);
    if (!file) file = dlopen(SONAMES[i], RTLD_NOW | RTLD_LOCAL);
    is_loaded = file && find_functions(file);
    if (is_loaded) return;
    note_load_error();
    if (file) dlclose(file);
  }
}

static ofg_status leave(int result, const char *to) {
  TRY(driver_leave(CUDA_SUCCESS, to));
  if (result == SOLVER_ALLOC_FAILED)
    return fail(OFG_ERROR_MEMORY, "cuSOLVER failed to %s: out of memory", to);
  if (result == SOLVER_NOT_INITIALIZED)
    return fail(OFG_ERROR_BACKEND,
                "cuSOLVER failed to %s; check that the NVIDIA driver supports its version of CUDA",
                to);
  return result ? fail(OFG_ERROR_DEVICE, "cuSOLVER failed to %s: cusolverStatus_t %d", to, result)
                : OFG_OK;
}

/* On success the device is current, until `leave`. */
static ofg_status enter(solver_place place) {
  pthread_once(&load_once, load);
  if (!is_loaded)
    return fail(
        OFG_ERROR_BACKEND,
        "a large stiff system on a GPU needs cuSOLVER (%s); install offgrad's extra `cuda` or the "
        "CUDA toolkit's "
        "libcusolver package, add its folder to LD_LIBRARY_PATH, or set OFFGRAD_BACKEND=cpu",
        load_error);
  TRY(driver_enter(place.gpu));
  if (!*place.handle) {
    solver_handle *made = NULL;
    int result = library.create(&made);
    if (result) return leave(result, "start");
    *place.handle = made;
  }
  int result = library.set_stream(*place.handle, place.stream);
  return result ? leave(result, "select a stream") : OFG_OK;
}

/* The work memory holds the pivots, an info word, and then scratch on a boundary such as
 * cudaMalloc's. Nothing reads the info word, since a zero pivot shows in the solutions. */
enum { SCRATCH_ALIGNMENT = 256 };

static int *info_of(void *work, int n) { return (int *)work + n; }

static double *scratch_of(void *work, int n) {
  char *after = (char *)(info_of(work, n) + 1);
  return (double *)(after + -(uintptr_t)after % SCRATCH_ALIGNMENT);
}

ofg_status solver_bytes(solver_place place, int n, int64_t *bytes) {
  if ((int64_t)n * n > INT_MAX)
    return fail(OFG_ERROR_LIMIT, "a matrix of order %d is too large for cuSOLVER's LU", n);
  int doubles = 0;
  TRY(enter(place));
  TRY(leave(library.factor_size(*place.handle, n, n, NULL, n, &doubles), "size its workspace"));
  if (doubles < 0)
    return fail(OFG_ERROR_LIMIT, "a matrix of order %d is too large for cuSOLVER's workspace", n);
  *bytes = (n + 1) * (int64_t)sizeof(int) + SCRATCH_ALIGNMENT + doubles * (int64_t)sizeof(double);
  return OFG_OK;
}

ofg_status solver_factor(solver_place place, int n, double *matrix, void *work) {
  TRY(enter(place));
  return leave(
      library.factor(*place.handle, n, n, matrix, n, scratch_of(work, n), work, info_of(work, n)),
      "factor a matrix");
}

ofg_status solver_solve(solver_place place, int n, const double *matrix, void *work,
                        double *columns, int count) {
  TRY(enter(place));
  return leave(library.solve(*place.handle, NO_TRANSPOSE, n, count, matrix, n, work, columns, n,
                             info_of(work, n)),
               "solve with a factored matrix");
}

void solver_destroy(solver_handle *handle) {
  if (handle) library.destroy(handle);
}
