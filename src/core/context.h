/* The inside of a context. */
#ifndef OFG_CORE_CONTEXT_H
#define OFG_CORE_CONTEXT_H

#include <pthread.h>
#include <stdatomic.h>

#include "core/settings.h"
#include "offgrad/data.h"

#define COUNTER_LIST(X)                                                                            \
  X(evaluations)                                                                                   \
  X(factorisations)                                                                                \
  X(allocations)                                                                                   \
  X(data_hits)                                                                                     \
  X(data_bytes_copied)                                                                             \
  X(data_bytes_uploaded)                                                                           \
  X(bytes_to_device)                                                                               \
  X(bytes_from_device)                                                                             \
  X(compilations)                                                                                  \
  X(code_cache_hits)                                                                               \
  X(host_bytes)                                                                                    \
  X(device_bytes)

enum { DATA_BUCKETS = 1024 };

struct ofg_context {
  atomic_int references;
  struct {
#define COUNTER_FIELD(name) _Atomic int64_t name;
    COUNTER_LIST(COUNTER_FIELD)
#undef COUNTER_FIELD
  } counters;

  pthread_mutex_t lock; /* guards the settings and the data cache */
  settings settings;
  ofg_data *buckets[DATA_BUCKETS];
  uint64_t data_serial;

  pthread_mutex_t device_lock; /* guards what follows */
  struct device *cpu;
  struct device *gpus[MAX_GPUS];
};

/* Takes a reference, which ofg_context_destroy gives back. */
ofg_context *context_retain(ofg_context *context);

void context_settings(ofg_context *context, settings *copy);

#endif
