/* The CUDA back end's table, and the module's entry point. Code is a CUmodule, and a kernel is a
 * CUfunction. */
#include <stdio.h>

#include "compiler.h"
#include "driver.h"
#include "errors.h"
#include "queue.h"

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
  if (kind == MEMORY_STAGING)
    return driver_leave(cuMemHostAlloc(block, bytes, CU_MEMHOSTALLOC_DEVICEMAP), to);
  CUdeviceptr address = 0;
  CUresult result = cuMemAlloc(&address, bytes);
  if (!result && (result = settled(cuMemsetD8(address, 0, bytes)))) cuMemFree(address);
  *block =
      (void *)address; // NOLINT(performance-no-int-to-ptr): the driver's addresses are integers
  return driver_leave(result, to);
}

static void cuda_release(backend_device *gpu, memory_kind kind, void *block) {
  if (driver_enter(gpu) != OFG_OK) return;
  gpu->releases++;
  driver_leave(kind == MEMORY_STAGING ? cuMemFreeHost(block) : cuMemFree((CUdeviceptr)block),
               "free memory");
}

static ofg_status cuda_upload(backend_device *gpu, void *to, const void *from, size_t bytes) {
  TRY(driver_enter(gpu));
  return driver_leave(settled(cuMemcpyHtoD((CUdeviceptr)to, from, bytes)), "upload data");
}

/* Pages are registered for all GPUs at once, so a second GPU finds that done. */
static ofg_status cuda_map(backend_device *gpu, void *pages, size_t bytes, void **address) {
  TRY(driver_enter(gpu));
  CUresult result =
      cuMemHostRegister(pages, bytes, CU_MEMHOSTREGISTER_PORTABLE | CU_MEMHOSTREGISTER_DEVICEMAP);
  bool is_first = result == CUDA_SUCCESS;
  if (is_first || result == CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED)
    result = cuMemHostGetDevicePointer((CUdeviceptr *)address, pages, 0);
  if (result && is_first) cuMemHostUnregister(pages);
  return driver_leave(result, "map data in place (OFFGRAD_IN_PLACE=0 copies it)");
}

static void cuda_unmap(backend_device *gpu, void *pages) {
  if (driver_enter(gpu) != OFG_OK) return;
  CUresult result = cuMemHostUnregister(pages);
  driver_leave(result == CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED ? CUDA_SUCCESS : result,
               "unmap data");
}

/* The query leaves zeros for an address that CUDA does not know. */
static ofg_status cuda_can_address(backend_device *gpu, const void *address, bool *can) {
  CUpointer_attribute asked[] = {CU_POINTER_ATTRIBUTE_MEMORY_TYPE,
                                 CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL};
  unsigned type = 0;
  int index = 0;
  TRY(driver_enter(gpu));
  CUresult result =
      cuPointerGetAttributes(2, asked, (void *[]){&type, &index}, (CUdeviceptr)address);
  *can = type == CU_MEMORYTYPE_HOST || (type != 0 && index == gpu->index);
  return driver_leave(result, "look up an array");
}

static ofg_status cuda_identify(backend_device *gpu, const char *cc, text *target, text *compiler) {
  (void)cc;
  (void)compiler; /* NVRTC is always there */
  compiler_identify(gpu->capability, target);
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

#if __has_include(<nvtx3/nvToolsExt.h>)
#define HAS_NVTX
#include <nvtx3/nvToolsExt.h>
static void push_range(const char *name) { nvtxRangePushA(name); }
static void pop_range(void) { nvtxRangePop(); }
#endif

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
    .queue_create = queue_create,
    .queue_destroy = queue_destroy,
    .send = queue_send,
    .fetch = queue_fetch,
    .launch = queue_launch,
    .finish = queue_finish,
    .lu_bytes = queue_lu_bytes,
    .lu_factor = queue_lu_factor,
    .lu_solve = queue_lu_solve,
    .map = cuda_map,
    .unmap = cuda_unmap,
    .can_address = cuda_can_address,
    .zero = queue_zero,
    .is_idle = queue_is_idle,
    .join_stream = queue_join_stream,
    .leave_stream = queue_leave_stream,
    .stream_of = queue_stream,
    .hold = queue_hold,
    .submit = queue_submit,
#ifdef HAS_NVTX
    .push_range = push_range,
    .pop_range = pop_range,
#endif
};

backend_entry ofg_backend_entry;

const backend_table *ofg_backend_entry(void (*set_error)(const char *format, ...)) {
  errors_forward_to(set_error);
  return &table;
}
