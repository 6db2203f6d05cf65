/* The program's own definitions take the place of the C library's and the CUDA driver's. They pass
 * every call on, and count or refuse only those that come from the library or its CUDA module. The
 * emulator's device memory comes from the host's allocator. */
#include "allocator.h"

#include <dlfcn.h>
#include <errno.h>
#include <link.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

/* The loader allocates before a sanitizer has started. */
#define EARLY __attribute__((no_sanitize("address", "undefined")))

enum { MOST_RANGES = 16, MOST_OBJECTS = 4096 };

static struct range { uintptr_t start, size; } ranges[MOST_RANGES];
static atomic_int range_count;

static atomic_int left = -1, refusals;
static atomic_bool is_for_good;
static atomic_long requests;

static void *_Atomic objects[MOST_OBJECTS];
static atomic_int objects_end;

static int note_code(struct dl_phdr_info *file, size_t size, void *unused) {
  (void)size, (void)unused;
  const char *name = file->dlpi_name;
  if (!strstr(name, "/liboffgrad.so") && !strstr(name, "/liboffgrad-mpi.so") &&
      !strstr(name, "/offgrad/cuda.so"))
    return 0;
  for (const ElfW(Phdr) *part = file->dlpi_phdr; part < file->dlpi_phdr + file->dlpi_phnum; part++)
    if (part->p_type == PT_LOAD && part->p_flags & PF_X) {
      ranges[range_count] = (struct range){file->dlpi_addr + part->p_vaddr, part->p_memsz};
      range_count++;
    }
  return 0;
}

/* The back end must have been started, so that its module is loaded. */
void allocator_refuse_after(int granted, bool for_good) {
  if (range_count == 0) dl_iterate_phdr(note_code, NULL);
  is_for_good = for_good;
  refusals = 0;
  left = granted;
}

int allocator_relent(void) {
  if (refusals > 0) is_for_good = false;
  return atomic_exchange(&refusals, 0);
}

bool allocator_is_counting(void) { return left >= 0; }

long allocator_requests(void) { return requests; }

int allocator_unfreed(void) {
  int count = 0;
  for (int i = 0; i < objects_end; i++) count += objects[i] != NULL;
  return count;
}

EARLY static bool is_offgrad(const void *code) {
  for (int i = 0; i < range_count; i++)
    if ((uintptr_t)code - ranges[i].start < ranges[i].size) return true;
  return false;
}

#define FROM_OFFGRAD is_offgrad(__builtin_return_address(0))

static bool refuses(void) {
  requests++;
  bool is_refused = (left >= 0 && left-- == 0) || (is_for_good && refusals > 0);
  refusals += is_refused;
  return is_refused;
}

static void *remember(void *object) {
  for (int i = 0; object; i++) {
    if (i == MOST_OBJECTS) abort();
    if (!atomic_compare_exchange_strong(&objects[i], &(void *){NULL}, object)) continue;
    if (i >= objects_end) objects_end = i + 1;
    break;
  }
  return object;
}

EARLY static void forget(const void *object) {
  for (int i = 0; object && i < objects_end; i++)
    if (objects[i] == object) {
      objects[i] = NULL;
      return;
    }
}

/* The host */

EARLY void *calloc(size_t nmemb, size_t size) {
  bool is_ours = FROM_OFFGRAD;
  size_t bytes = 0;
  if (__builtin_mul_overflow(nmemb, size, &bytes) || (is_ours && refuses())) return NULL;
  void *block = malloc(bytes);
  /* The compiler would turn memset and malloc back into calloc. */
  if (block) explicit_bzero(block, bytes);
  return is_ours ? remember(block) : block;
}

void *reallocarray(void *ptr, size_t nmemb, size_t size) {
  bool is_ours = FROM_OFFGRAD;
  size_t bytes = 0;
  if (__builtin_mul_overflow(nmemb, size, &bytes) || (is_ours && refuses())) return NULL;
  forget(ptr);
  void *block = realloc(ptr, bytes);
  return is_ours ? remember(block) : block;
}

void *aligned_alloc(size_t alignment, size_t size) {
  bool is_ours = FROM_OFFGRAD;
  void *block = NULL;
  if ((is_ours && refuses()) ||
      posix_memalign(&block, alignment < sizeof block ? sizeof block : alignment, size))
    return NULL;
  return is_ours ? remember(block) : block;
}

/* dlsym may itself free a block, so it is not called from `free`. */
static void (*next_free)(void *);

__attribute__((constructor)) static void find_free(void) { next_free = dlsym(RTLD_NEXT, "free"); }

EARLY void free(void *ptr) {
  forget(ptr);
  if (next_free) next_free(ptr);
}

EARLY int pthread_create(pthread_t *newthread, const pthread_attr_t *attr,
                         void *(*start_routine)(void *), void *arg) {
  if (FROM_OFFGRAD && refuses()) return EAGAIN;
  __typeof__(pthread_create) *next = dlsym(RTLD_NEXT, "pthread_create");
  return next(newthread, attr, start_routine, arg);
}

/* The driver. Its functions here take only pointers and integers, and make the object that their
 * first argument points to. */

enum { CUDA_OUT_OF_MEMORY = 2 };

static int ask_driver(const char *name, void *first, uintptr_t second, uintptr_t third) {
  static void *_Atomic driver;
  if (!driver) driver = dlopen("libcuda.so.1", RTLD_NOW);
  int (*function)(void *, uintptr_t, uintptr_t) = dlsym(driver, name);
  return function(first, second, third);
}

#define DRIVER_PAIR(make, unmake)                                                                  \
  int make(void **object, uintptr_t second, uintptr_t third), unmake(void *object);                \
  int make(void **object, uintptr_t second, uintptr_t third) {                                     \
    bool is_ours = FROM_OFFGRAD;                                                                   \
    if (is_ours && refuses()) return CUDA_OUT_OF_MEMORY;                                           \
    int result = ask_driver(#make, object, second, third);                                         \
    if (is_ours && !result) remember(*object);                                                     \
    return result;                                                                                 \
  }                                                                                                \
  int unmake(void *object) {                                                                       \
    forget(object);                                                                                \
    return ask_driver(#unmake, object, 0, 0);                                                      \
  }

DRIVER_PAIR(cuMemAlloc_v2, cuMemFree_v2)
DRIVER_PAIR(cuMemHostAlloc, cuMemFreeHost)
DRIVER_PAIR(cuStreamCreate, cuStreamDestroy_v2)
DRIVER_PAIR(cuEventCreate, cuEventDestroy_v2)
DRIVER_PAIR(cuModuleLoadData, cuModuleUnload)
DRIVER_PAIR(cuGraphCreate, cuGraphDestroy)
DRIVER_PAIR(cuGraphInstantiateWithFlags, cuGraphExecDestroy)
