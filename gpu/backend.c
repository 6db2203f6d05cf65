/* The CUDA back end's table, and the module's entry point. A queue is a stream. */
#include <stdio.h>

#include "compiler.h"
#include "core/memory.h"
#include "driver.h"
#include "errors.h"

/* Code is a CUmodule, and a kernel is a CUfunction. */
struct backend_queue {
  backend_device *gpu;
  CUstream stream;
};

static ofg_status cuda_free_bytes(backend_device *gpu, int64_t *bytes) {
  size_t available = 0;
  size_t total = 0;
  TRY(driver_enter(gpu));
  TRY(driver_leave(cuMemGetInfo(&available, &total), "report its free memory"));
  *bytes = (int64_t)available;
  return OFG_OK;
}

/* Copies and fills on the default stream may return early, and the queues do not wait for it. */
static CUresult settled(CUresult result) { return result ? result : cuStreamSynchronize(NULL); }

static ofg_status cuda_allocate(backend_device *gpu, memory_kind kind, size_t bytes, void **block) {
  char to[64];
  snprintf(to, sizeof to, "allocate %zu bytes%s", bytes, kind == MEMORY_STAGING ? ", pinned" : "");
  TRY(driver_enter(gpu));
  if (kind == MEMORY_STAGING) return driver_leave(cuMemHostAlloc(block, bytes, 0), to);
  CUdeviceptr address = 0;
  CUresult result = cuMemAlloc(&address, bytes);
  if (!result && (result = settled(cuMemsetD8(address, 0, bytes)))) cuMemFree(address);
  *block =
      (void *)address; // NOLINT(performance-no-int-to-ptr): the driver's addresses are integers
  return driver_leave(result, to);
}

static void cuda_release(backend_device *gpu, memory_kind kind, void *block) {
  if (driver_enter(gpu) != OFG_OK) return;
  driver_leave(kind == MEMORY_STAGING ? cuMemFreeHost(block) : cuMemFree((CUdeviceptr)block),
               "free memory");
}

static ofg_status cuda_upload(backend_device *gpu, void *to, const void *from, size_t bytes) {
  TRY(driver_enter(gpu));
  return driver_leave(settled(cuMemcpyHtoD((CUdeviceptr)to, from, bytes)), "upload data");
}

static ofg_status cuda_identify(backend_device *gpu, const char *cc, text *identity) {
  (void)cc;
  compiler_identify(gpu->capability, identity);
  return OFG_OK;
}

static ofg_status cuda_compile(backend_device *gpu, const compile_request *request, text *binary) {
  return compiler_run(gpu->capability, request->source, binary);
}

static ofg_status cuda_load(backend_device *gpu, const char *path, const text *binary,
                            backend_code **code) {
  (void)path;
  TRY(driver_enter(gpu));
  return driver_leave(cuModuleLoadData((CUmodule *)code, binary->bytes), "load compiled code");
}

static void cuda_unload(backend_device *gpu, backend_code *code) {
  if (driver_enter(gpu) == OFG_OK) driver_leave(cuModuleUnload((CUmodule)code), "unload code");
}

static ofg_status cuda_find_kernel(backend_device *gpu, backend_code *code, const char *name,
                                   backend_kernel **kernel) {
  TRY(driver_enter(gpu));
  CUfunction function = NULL;
  CUresult result = cuModuleGetFunction(&function, (CUmodule)code, name);
  if (!result)
    result = cuFuncSetAttribute(function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                                gpu->shared_bytes);
  *kernel = (backend_kernel *)function;
  return driver_leave(result, "find a kernel");
}

static ofg_status cuda_queue_create(backend_device *gpu, int threads, backend_queue **queue) {
  (void)threads;
  backend_queue *made = memory_new(1, sizeof *made);
  if (!made) return OFG_ERROR_MEMORY;
  made->gpu = gpu;
  ofg_status status = driver_enter(gpu);
  if (status == OFG_OK)
    status = driver_leave(cuStreamCreate(&made->stream, CU_STREAM_NON_BLOCKING), "make a stream");
  if (status == OFG_OK)
    *queue = made;
  else
    memory_free(made);
  return status;
}

static void cuda_queue_destroy(backend_queue *queue) {
  if (driver_enter(queue->gpu) == OFG_OK)
    driver_leave(cuStreamDestroy(queue->stream), "free a stream");
  memory_free(queue);
}

static ofg_status cuda_send(backend_queue *queue, void *to, const void *from, size_t bytes) {
  TRY(driver_enter(queue->gpu));
  return driver_leave(cuMemcpyHtoDAsync((CUdeviceptr)to, from, bytes, queue->stream),
                      "send parameters");
}

static ofg_status cuda_fetch(backend_queue *queue, void *to, const void *from, size_t bytes) {
  TRY(driver_enter(queue->gpu));
  return driver_leave(cuMemcpyDtoHAsync(to, (CUdeviceptr)from, bytes, queue->stream),
                      "fetch results");
}

static ofg_status cuda_launch(backend_queue *queue, backend_kernel *kernel, const void *job,
                              const launch_shape *shape) {
  if (shape->blocks > INT32_MAX)
    return fail(OFG_ERROR_LIMIT, "a launch of %lld blocks is too large", (long long)shape->blocks);
  void *parameters[] = {(void *)job};
  TRY(driver_enter(queue->gpu));
  return driver_leave(cuLaunchKernel((CUfunction)kernel, (unsigned)shape->blocks, 1, 1,
                                     (unsigned)shape->threads, 1, 1, (unsigned)shape->shared_bytes,
                                     queue->stream, parameters, NULL),
                      "launch a kernel");
}

static ofg_status cuda_finish(backend_queue *queue) {
  TRY(driver_enter(queue->gpu));
  return driver_leave(cuStreamSynchronize(queue->stream), "finish an evaluation");
}

static const backend_table table = {
    .version = BACKEND_VERSION,
    .count_devices = driver_count_devices,
    .open = driver_open,
    .close = driver_close,
    .free_bytes = cuda_free_bytes,
    .allocate = cuda_allocate,
    .release = cuda_release,
    .upload = cuda_upload,
    .identify = cuda_identify,
    .compile = cuda_compile,
    .load = cuda_load,
    .unload = cuda_unload,
    .find_kernel = cuda_find_kernel,
    .queue_create = cuda_queue_create,
    .queue_destroy = cuda_queue_destroy,
    .send = cuda_send,
    .fetch = cuda_fetch,
    .launch = cuda_launch,
    .finish = cuda_finish,
};

backend_entry ofg_backend_entry;

const backend_table *ofg_backend_entry(void (*set_error)(const char *format, ...)) {
  errors_forward_to(set_error);
  return &table;
}
