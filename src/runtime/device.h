/* An open device of some back end, the rule that chooses one, and counted memory on it. */
#ifndef OFG_RUNTIME_DEVICE_H
#define OFG_RUNTIME_DEVICE_H

#include "runtime/backend.h"
#include "runtime/context.h"

/* A device lasts as long as its context. */
typedef struct device {
  ofg_context *context;
  const backend_table *table;
  backend_device *handle;
  device_traits traits;
  char name[16];
  pthread_mutex_t code_lock;
  struct loaded_code *code;
  backend_kernel *_Atomic transfer_kernel; /* see runtime/transfer.c */
  backend_kernel *_Atomic verdict_kernel;  /* see ode/stream.c */
} device;

ofg_status device_cpu(ofg_context *context, device **cpu);
ofg_status device_gpu(ofg_context *context, int index, device **gpu);
void device_close(device *open);

/* The number of GPUs, which is at least 1 and at most MAX_GPUS. */
ofg_status device_count_gpus(int *count);

/* Follows the setting `backend`. For `auto`, `size` is the problem's work over the least that pays
 * on a data-centre card, and a card with little double precision needs `weak_size` or more. */
ofg_status device_choose(ofg_context *context, const settings *chosen, double size,
                         double weak_size, device **result);

/* Says on stderr, once for a context, why `auto` has passed over a GPU. */
void device_note_fallback(ofg_context *context, const char *reason);

/* Whether kernels read host memory where it lies, under this value of the setting in_place. */
bool device_works_in_place(const device *on, in_place_choice choice);

/* Bracket a phase of the calling thread, for a GPU's profiler. */
void device_push_range(const device *on, const char *name);
void device_pop_range(const device *on);

/* A zeroed buffer is empty. */
typedef struct buffer {
  void *address;
  int64_t bytes;
  memory_kind kind;
} buffer;

/* Refuses `bytes` of device memory that are not free, or that would pass the budget. */
ofg_status device_check_room(device *on, double bytes);

/* Makes the buffer at least this large. If it has to grow, its content is lost. */
ofg_status buffer_reserve(device *on, buffer *block, memory_kind kind, int64_t bytes);

/* Fills the buffer, on the device, with a copy of host memory. */
ofg_status buffer_upload(device *on, buffer *block, const void *from, int64_t bytes);

void buffer_free(device *on, buffer *block);

#endif
