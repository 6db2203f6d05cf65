/* A stand-in for the CUDA module, so that a machine without a GPU tests the GPU's kernels and the
 * library's handling of separate device memory. It compiles kernels as C++ against cuda_on_cpu.hpp
 * and, where the toolkit is installed, has NVRTC compile them for a real card as well.
 *
 * It must run from the repository's root. */
#include <dlfcn.h>
#include <limits.h>
#include <pthread.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/error.h"
#include "base/memory.h"
#include "compiler.h"
#include "errors.h"
#include "lu.h"
#include "runtime/backend.h"

static const char PRELUDE[] = "tests/emulator/cuda_on_cpu.hpp";
enum { GPUS = 3, SHARED_BYTES = 227 * 1024, MEMORY_BYTES = 1 << 30 };

static ofg_status count_devices(int *count) {
  *count = GPUS;
  return OFG_OK;
}

/* OFFGRAD_TEST_GPU may be "taken", "full", or "integrated": one whose driver says that it is full.
 */
static bool pretends(const char *state) {
  const char *named = getenv("OFFGRAD_TEST_GPU");
  return named && !strcmp(named, state);
}

static ofg_status open_device(int index, backend_device **device, device_traits *traits) {
  if (index >= GPUS) return fail(OFG_ERROR_BACKEND, "there is no cuda:%d", index);
  if (pretends("taken")) return fail(OFG_ERROR_MEMORY, "the GPU is taken");
#ifdef HAS_NVRTC
  TRY(compiler_check_target(90));
#endif
  *device = NULL;
  *traits = (device_traits){"an emulated GPU", true,
                            SHARED_BYTES,      .multiprocessors = 2,
                            .gigaflops = 1e4,  .is_integrated = pretends("integrated")};
  return OFG_OK;
}

static void close_device(backend_device *device) { (void)device; }

static ofg_status free_bytes(backend_device *device, int64_t *bytes) {
  (void)device;
  *bytes = pretends("full") || pretends("integrated") ? 0 : MEMORY_BYTES;
  return OFG_OK;
}

/* Memory starts as NaN, since no kernel may count on what it has not written. */
static ofg_status allocate(backend_device *device, memory_kind kind, size_t bytes, void **block) {
  (void)device;
  (void)kind;
  *block = memory_resize(NULL, bytes, 1);
  if (!*block) return OFG_ERROR_MEMORY;
  memset(*block, 0xff, bytes);
  return OFG_OK;
}

static void release(backend_device *device, memory_kind kind, void *block) {
  (void)device;
  (void)kind;
  memory_free(block);
}

static ofg_status upload(backend_device *device, void *to, const void *from, size_t bytes) {
  (void)device;
  memcpy(to, from, bytes);
  return OFG_OK;
}

static ofg_status identify(backend_device *device, const char *cc, text *identity, text *compiler) {
  (void)device;
  (void)cc;
  (void)compiler;
  int error = text_append_file(identity, PRELUDE, MEMORY_BYTES);
  TRY(text_status(identity));
  return error ? fail(OFG_ERROR_COMPILER, "cannot read %s", PRELUDE) : OFG_OK;
}

static ofg_status compile_for_cards(const char *source) {
#ifdef HAS_NVRTC
  /* The tile kernels have other instructions for each of these. */
  static const int capabilities[] = {90, 80, 75};
  for (int i = 0; i < (strstr(source, "mma.sync") ? 3 : 1); i++) {
    text cubin = {0};
    ofg_status status = compiler_run(capabilities[i], source, &cubin);
    text_free(&cubin);
    TRY(status);
  }
#endif
  (void)source;
  return OFG_OK;
}

static ofg_status compile(backend_device *device, const compile_request *request, text *binary) {
  (void)device;
  TRY(compile_for_cards(request->source));
  char source[PATH_MAX];
  char object[PATH_MAX];
  snprintf(source, sizeof source, "%s/kernel.cpp", request->directory);
  snprintf(object, sizeof object, "%s/kernel.so", request->directory);
  FILE *file = fopen(source, "w");
  if (!file) return fail(OFG_ERROR_COMPILER, "cannot write %s", source);
  fputs(request->source, file);
  fclose(file);
  const char *arguments[] = {"c++",   "-O1",  "-w", "-fPIC", "-shared", "-include",
                             PRELUDE, source, "-o", object,  NULL};
  pid_t child = 0;
  if (!posix_spawnp(&child, arguments[0], NULL, NULL, (char *const *)arguments, environ))
    waitpid(child, NULL, 0);
  int error = text_append_file(binary, object, MEMORY_BYTES);
  TRY(text_status(binary));
  return error ? fail(OFG_ERROR_COMPILER, "c++ could not compile a kernel") : OFG_OK;
}

static ofg_status load(backend_device *device, const char *path, const text *binary,
                       backend_code **code) {
  (void)device;
  (void)binary;
  *code = dlopen(path, RTLD_NOW | RTLD_LOCAL);
  return *code ? OFG_OK : fail(OFG_ERROR_COMPILER, "%s", dlerror());
}

static void unload(backend_device *device, backend_code *code) {
  (void)device;
  dlclose(code);
}

static ofg_status find_kernel(backend_device *device, backend_code *code, const char *name,
                              backend_kernel **kernel) {
  (void)device;
  *kernel = dlsym(code, name);
  return *kernel ? OFG_OK : fail(OFG_ERROR_COMPILER, "there is no kernel %s", name);
}

static ofg_status queue_create(backend_device *device, int threads, backend_queue **queue) {
  (void)device;
  (void)threads;
  *queue = (backend_queue *)PRELUDE; /* anything but NULL */
  return OFG_OK;
}

static void queue_destroy(backend_queue *queue) { (void)queue; }

static ofg_status copy(backend_queue *queue, void *to, const void *from, size_t bytes) {
  (void)queue;
  return upload(NULL, to, from, bytes);
}

static ofg_status launch(backend_queue *queue, backend_kernel *kernel, const void *job,
                         const launch_shape *shape) {
  static pthread_mutex_t one_at_a_time = PTHREAD_MUTEX_INITIALIZER;
  (void)queue;
  if (shape->shared_bytes > SHARED_BYTES) return fail(OFG_ERROR_DEVICE, "too much shared memory");
  Dl_info info;
  dladdr(kernel, &info);
  void *code = dlopen(info.dli_fname, RTLD_NOW | RTLD_NOLOAD);
  const char *(*run)(void *, const void *, long long, int, int) = dlsym(code, "emulator_launch");
  /* Blocks run one after another, so only one can be resident. */
  int64_t blocks = shape->is_cooperative ? 1 : shape->blocks;
  pthread_mutex_lock(&one_at_a_time);
  const char *fault = run(kernel, job, blocks, shape->threads, shape->shared_bytes);
  pthread_mutex_unlock(&one_at_a_time);
  dlclose(code);
  return fault ? fail(OFG_ERROR_DEVICE, "%s: %s", info.dli_sname, fault) : OFG_OK;
}

static ofg_status finish(backend_queue *queue) {
  (void)queue;
  return OFG_OK;
}

static ofg_status map(backend_device *device, void *pages, size_t bytes, void **address) {
  (void)device;
  size_t page = (size_t)sysconf(_SC_PAGESIZE);
  *address = pages;
  return (uintptr_t)pages % page || bytes % page ? fail(OFG_ERROR_DEVICE, "not whole pages")
                                                 : OFG_OK;
}

static void unmap(backend_device *device, void *pages) {
  (void)device;
  (void)pages;
}

static ofg_status can_address(backend_device *device, const void *address, bool *can) {
  (void)device;
  *can = address != NULL;
  return OFG_OK;
}

static ofg_status zero(backend_queue *queue, void *to, size_t bytes) {
  (void)queue;
  memset(to, 0, bytes);
  return OFG_OK;
}

/* Work runs as it is enqueued, so a queue is always idle and a caller's stream changes nothing. */
static bool is_idle(backend_queue *queue) { return finish(queue) == OFG_OK; }

static ofg_status join_stream(backend_queue *queue, void *stream) {
  (void)stream;
  return finish(queue);
}

static void *stream_of(backend_queue *queue) { return queue; }

backend_entry ofg_backend_entry;

const backend_table *ofg_backend_entry(void (*set_error)(const char *format, ...)) {
  static const backend_table table = {
      BACKEND_VERSION, count_devices, open_device,   close_device, free_bytes, allocate,
      release,         upload,        identify,      compile,      load,       unload,
      find_kernel,     queue_create,  queue_destroy, copy,         copy,       launch,
      finish,          lu_bytes,      lu_factor,     lu_solve,     map,        unmap,
      can_address,     zero,          is_idle,       join_stream,  finish,     stream_of};
  errors_forward_to(set_error);
  return &table;
}
