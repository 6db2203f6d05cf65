/* Loads back ends, opens and chooses devices, and counts the memory taken on them. */
#include "runtime/device.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/error.h"
#include "base/memory.h"
#include "runtime/code.h"

/* Below this rate, a card counts as one with little double precision. */
static const double STRONG_GIGAFLOPS = 2000;

static const char PURPOSE[] = "a plan";

/* Where this code was loaded from. It is read at load time, because the loader may have been given
 * a relative path and the host may change directory. */
static char library_directory[PATH_MAX];

__attribute__((constructor)) static void find_library_directory(void) {
  Dl_info info;
  bool is_library =
      dladdr(library_directory, &info) && strstr(basename(info.dli_fname), "liboffgrad");
  if (!realpath(is_library ? info.dli_fname : "/proc/self/exe", library_directory)) return;
  char *name = strrchr(library_directory, '/');
  /* The offgrad command holds the library's code, and sits in bin/. */
  snprintf(name, sizeof library_directory - (size_t)(name - library_directory), "%s",
           is_library ? "" : "/../lib");
}

/* Loads the module from beside the library, if need be. */
static ofg_status cuda_table(const backend_table **table) {
  char path[PATH_MAX + 32];
  snprintf(path, sizeof path, "%s/offgrad/cuda.so", library_directory);
  if (access(path, F_OK))
    return fail(OFG_ERROR_BACKEND,
                "the CUDA module %s is missing: offgrad was built without the CUDA toolkit", path);
  /* The module is never unloaded: CUDA's libraries do not survive that. */
  void *module = dlopen(path, RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
  if (!module) {
    const char *reason = dlerror();
    return fail(OFG_ERROR_BACKEND, "the CUDA module does not load, as %s (%s)",
                strstr(reason, "libcuda.so")
                    ? "no NVIDIA driver is installed; a GPU needs one, such as Debian's from `apt "
                      "install nvidia-driver`"
                    : "a CUDA library is missing; run `pip install 'offgrad[cuda]'` if offgrad is "
                      "a wheel, and else add its directory to LD_LIBRARY_PATH",
                reason);
  }
  backend_entry *entry = (backend_entry *)dlsym(module, BACKEND_ENTRY);
  *table = entry ? entry(error_set) : NULL;
  dlclose(module);
  if (!*table || (*table)->version != BACKEND_VERSION)
    return fail(OFG_ERROR_BACKEND, "the CUDA module %s is from another version of offgrad", path);
  return OFG_OK;
}

static ofg_status open_device(ofg_context *context, int gpu, device **result) {
  const backend_table *table = &cpu_backend;
  if (gpu >= 0) TRY(cuda_table(&table));
  device *made = memory_new(1, sizeof *made);
  if (!made) return OFG_ERROR_MEMORY;
  ofg_status status = table->open(gpu, &made->handle, &made->traits);
  if (status != OFG_OK) {
    memory_free(made);
    return status;
  }
  made->context = context;
  made->table = table;
  snprintf(made->name, sizeof made->name, gpu >= 0 ? "cuda:%d" : "cpu", gpu);
  pthread_mutex_init(&made->code_lock, NULL);
  *result = made;
  return OFG_OK;
}

static ofg_status open_once(ofg_context *context, int gpu, device **slot, device **result) {
  pthread_mutex_lock(&context->device_lock);
  int64_t tally = memory_tally; /* a device belongs to no plan */
  ofg_status status = *slot ? OFG_OK : open_device(context, gpu, slot);
  memory_tally = tally;
  *result = *slot;
  pthread_mutex_unlock(&context->device_lock);
  return status;
}

ofg_status device_cpu(ofg_context *context, device **cpu) {
  return open_once(context, -1, &context->cpu, cpu);
}

ofg_status device_gpu(ofg_context *context, int index, device **gpu) {
  TRY(open_once(context, index, &context->gpus[index], gpu));
  int count = 0;
  return (*gpu)->table->count_devices(&count); /* this fails in a forked child */
}

void device_close(device *open) {
  if (!open) return;
  code_unload_all(open);
  open->table->close(open->handle);
  pthread_mutex_destroy(&open->code_lock);
  memory_free(open);
}

ofg_status device_count_gpus(int *count) {
  const backend_table *table = NULL;
  TRY(cuda_table(&table));
  TRY(table->count_devices(count));
  if (*count > MAX_GPUS) *count = MAX_GPUS;
  return *count > 0 ? OFG_OK : fail(OFG_ERROR_BACKEND, "the CUDA driver finds no GPU");
}

static ofg_status gpu_by_slot(ofg_context *context, device **result) {
  int count = 0;
  TRY(device_count_gpus(&count));
  pthread_mutex_lock(&context->device_lock);
  if (!context->slot.is_taken) gpu_slot_take(&context->slot);
  int number = context->slot.number;
  pthread_mutex_unlock(&context->device_lock);
  return device_gpu(context, number % count, result);
}

static ofg_status gpu_by_rank(ofg_context *context, int local_rank, device **result) {
  int count = 1;
  if (local_rank > 0) TRY(device_count_gpus(&count));
  return device_gpu(context, local_rank % count, result);
}

void device_note_fallback(ofg_context *context, const char *reason) {
  if (!atomic_exchange(&context->has_noted_fallback, true))
    fprintf(stderr, "offgrad: using the CPU, since %s\n", reason);
}

static ofg_status check_free(device *on, double bytes) {
  int64_t available = 0;
  /* An integrated GPU's driver counts the page cache as used. */
  TRY((on->traits.is_integrated ? &cpu_backend : on->table)->free_bytes(on->handle, &available));
  if (bytes <= (double)available) return OFG_OK;
  return fail(OFG_ERROR_MEMORY, "not enough memory on %s: %.0f bytes are needed, and %lld are free",
              on->name, bytes, (long long)available);
}

/* Gives NULL if there is no GPU, or none that opens with room to spare. Only the second is worth a
 * word. */
static ofg_status try_gpu(ofg_context *context, int local_rank, device **result) {
  int count = 0;
  *result = NULL;
  if (context->has_failed_gpu) return OFG_OK;
  ofg_status status = device_count_gpus(&count);
  if (status != OFG_OK) return status == OFG_ERROR_BACKEND ? OFG_OK : status;
  status = device_gpu(context, local_rank % count, result);
  if (status == OFG_ERROR_FORK) return status;
  if (status != OFG_OK) context->has_failed_gpu = true;
  if (status == OFG_OK && check_free(*result, CHECKED_BYTES) == OFG_OK) return OFG_OK;
  device_note_fallback(context, ofg_last_error());
  *result = NULL;
  return OFG_OK;
}

ofg_status device_choose(ofg_context *context, const settings *chosen, double size,
                         double weak_size, device **result) {
  if (chosen->backend == BACKEND_ANY_GPU) return gpu_by_slot(context, result);
  if (chosen->backend == BACKEND_CUDA && !chosen->names_gpu)
    return gpu_by_rank(context, chosen->local_rank, result);
  if (chosen->backend == BACKEND_CUDA || chosen->backend == BACKEND_ALL_GPUS)
    return device_gpu(context, chosen->gpu, result);
  if (chosen->backend == BACKEND_AUTO && size >= 1) {
    TRY(try_gpu(context, chosen->local_rank, result));
    if (*result && ((*result)->traits.gigaflops >= STRONG_GIGAFLOPS || size >= weak_size))
      return OFG_OK;
  }
  return device_cpu(context, result);
}

bool device_works_in_place(const device *on, in_place_choice choice) {
  return on->traits.is_gpu &&
         (choice == IN_PLACE_AUTO ? on->traits.is_coherent : choice == IN_PLACE_ALWAYS);
}

void device_push_range(const device *on, const char *name) {
  if (on->table->push_range) on->table->push_range(name);
}

void device_pop_range(const device *on) {
  if (on->table->pop_range) on->table->pop_range();
}

ofg_status device_check_room(device *on, double bytes) {
  TRY(context_check_budget(on->context, bytes, PURPOSE));
  return bytes < CHECKED_BYTES ? OFG_OK : check_free(on, bytes);
}

static bool is_on_gpu(const device *on, memory_kind kind) {
  return on->traits.is_gpu && kind == MEMORY_DEVICE;
}

ofg_status buffer_reserve(device *on, buffer *block, memory_kind kind, int64_t bytes) {
  if (block->address && block->bytes >= bytes) return OFG_OK;
  buffer_free(on, block);
  if (bytes < 8) bytes = 8;
  if (kind == MEMORY_DEVICE || !on->traits.is_gpu) TRY(device_check_room(on, (double)bytes));
  void *address = NULL;
  TRY(context_charge(on->context, is_on_gpu(on, kind), bytes, PURPOSE));
  int64_t tally = memory_tally; /* a buffer is counted here, and not again with its plan */
  ofg_status status = on->table->allocate(on->handle, kind, (size_t)bytes, &address);
  memory_tally = tally;
  if (status != OFG_OK) {
    context_refund(on->context, is_on_gpu(on, kind), bytes);
    return status;
  }
  *block = (buffer){address, bytes, kind};
  context_note_allocation(on->context);
  return OFG_OK;
}

ofg_status buffer_upload(device *on, buffer *block, const void *from, int64_t bytes) {
  TRY(buffer_reserve(on, block, MEMORY_DEVICE, bytes));
  device_push_range(on, "offgrad: upload");
  ofg_status status =
      bytes ? on->table->upload(on->handle, block->address, from, (size_t)bytes) : OFG_OK;
  device_pop_range(on);
  if (status != OFG_OK) buffer_free(on, block);
  return status;
}

void buffer_free(device *on, buffer *block) {
  if (!block->address) return;
  int64_t tally = memory_tally;
  on->table->release(on->handle, block->kind, block->address);
  memory_tally = tally;
  context_refund(on->context, is_on_gpu(on, block->kind), block->bytes);
  *block = (buffer){0};
}
