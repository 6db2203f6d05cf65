/* The table that a back end fills: memory, a compiler, and queues that run kernels.
 *
 * A back end knows no primitive. Its functions are thread-safe, except that one thread at a time
 * uses a queue. Work on a queue runs in order, and may still be running until `finish`. */
#ifndef OFG_RUNTIME_BACKEND_H
#define OFG_RUNTIME_BACKEND_H

#include <stdbool.h>
#include <stdint.h>

#include "base/text.h"

enum { BACKEND_VERSION = 5 };

typedef struct backend_device backend_device;
typedef struct backend_queue backend_queue;
typedef struct backend_code backend_code;
typedef struct backend_kernel backend_kernel;

typedef struct device_traits {
  char description[256];
  bool is_gpu;         /* its memory is not the host's, and each lane of a block is a thread */
  int shared_bytes;    /* the most shared memory that a block can have */
  int multiprocessors; /* of a GPU */
  double gigaflops;    /* a GPU's nominal rate in double precision */
  bool is_integrated;  /* a GPU whose memory is the host's */
  bool is_coherent;    /* an integrated GPU that reads host memory as fast as its own */
  int vector_doubles;  /* that a register of the CPU holds, if that is more than four */
  /* Runs one block of a tile_job for each task. NULL if dense/kernels/tiles.cuh does that. */
  backend_kernel *tile_kernel;
} device_traits;

typedef struct launch_shape {
  int64_t blocks;
  int threads;      /* GPU only */
  int shared_bytes; /* GPU only */
  bool is_light;    /* CPU only: too little work to share among threads */
  int job_bytes;    /* at least what the kernel declares; needed only on a queue that is held */
  /* GPU only: all blocks run at once, so they may wait for each other. There are fewer than
   * `blocks` if the device cannot hold so many, but always as many for one kernel and shape. */
  bool is_cooperative;
} launch_shape;

typedef struct compile_request {
  const char *source;
  const char *cc;        /* the setting of that name */
  const char *directory; /* private, for temporary files */
  int group;             /* the process group for any program that is run, or 0 */
} compile_request;

typedef enum memory_kind {
  MEMORY_DEVICE, /* zeroed */
  MEMORY_STAGING /* host memory that the device can copy, or address, without waiting */
} memory_kind;

typedef struct backend_table {
  int version;

  ofg_status (*count_devices)(int *count);
  ofg_status (*open)(int index, backend_device **device, device_traits *traits);
  void (*close)(backend_device *device);

  ofg_status (*free_bytes)(backend_device *device, int64_t *bytes);
  ofg_status (*allocate)(backend_device *device, memory_kind kind, size_t bytes, void **block);
  void (*release)(backend_device *device, memory_kind kind, void *block);
  /* Copies ordinary host memory to the device, and waits. */
  ofg_status (*upload)(backend_device *device, void *to, const void *from, size_t bytes);

  /* Appends all that decides a binary besides its source: the flags and the target, and apart from
   * those the compiler. It fails if there is no compiler, and still gives the target. */
  ofg_status (*identify)(backend_device *device, const char *cc, text *target, text *compiler);
  ofg_status (*compile)(backend_device *device, const compile_request *request, text *binary);
  /* The file at `path` starts with the bytes of `binary`. */
  ofg_status (*load)(backend_device *device, const char *path, const text *binary,
                     backend_code **code);
  void (*unload)(backend_device *device, backend_code *code);
  ofg_status (*find_kernel)(backend_device *device, backend_code *code, const char *name,
                            backend_kernel **kernel);

  ofg_status (*queue_create)(backend_device *device, int threads, backend_queue **queue);
  void (*queue_destroy)(backend_queue *queue);
  /* Between staging and device memory. */
  ofg_status (*send)(backend_queue *queue, void *to, const void *from, size_t bytes);
  ofg_status (*fetch)(backend_queue *queue, void *to, const void *from, size_t bytes);
  /* The job is read before this returns. */
  ofg_status (*launch)(backend_queue *queue, backend_kernel *kernel, const void *job,
                       const launch_shape *shape);
  ofg_status (*finish)(backend_queue *queue);

  /* LU with partial pivoting, of a column-major matrix of order n in device memory. `work` is
   * device memory of lu_bytes, which carries the pivots to lu_solve. That overwrites `count`
   * columns of length n. A singular matrix is no error, but its solutions are not finite. */
  ofg_status (*lu_bytes)(backend_queue *queue, int n, int64_t *bytes);
  ofg_status (*lu_factor)(backend_queue *queue, int n, double *matrix, void *work);
  ofg_status (*lu_solve)(backend_queue *queue, int n, const double *matrix, void *work,
                         double *columns, int count);

  /* The rest is NULL for the CPU. */

  /* Lets kernels read whole pages of ordinary host memory, at `address`. */
  ofg_status (*map)(backend_device *device, void *pages, size_t bytes, void **address);
  void (*unmap)(backend_device *device, void *pages);
  ofg_status (*can_address)(backend_device *device, const void *address, bool *can);
  ofg_status (*zero)(backend_queue *queue, void *to, size_t bytes);
  /* Whether `finish` would return at once. */
  bool (*is_idle)(backend_queue *queue);
  /* Between these, work goes on a caller's stream, after all that the queue has put on any. */
  ofg_status (*join_stream)(backend_queue *queue, void *stream);
  ofg_status (*leave_stream)(backend_queue *queue);
  /* The stream that the queue's work goes on, which another queue may join. */
  void *(*stream_of)(backend_queue *queue);

  /* A GPU may leave these out too. */

  /* Between these, copies and launches are only noted. A `finish` drops them. */
  void (*hold)(backend_queue *queue);
  ofg_status (*submit)(backend_queue *queue, bool *is_graph);
  /* Name a phase of the calling thread, for a profiler. */
  void (*push_range)(const char *name);
  void (*pop_range)(void);
} backend_table;

/* Any function `void (const void *job, long long block)` is a kernel of this back end. */
extern const backend_table cpu_backend;

/* A module exports one function, of this name and type. It reports errors through `set_error`. */
#define BACKEND_ENTRY "ofg_backend_entry"
typedef const backend_table *backend_entry(void (*set_error)(const char *format, ...));

#endif
