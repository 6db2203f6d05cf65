/* What one evaluation in flight needs: queues, staging memory and scratch memory. */
#ifndef OFG_CORE_WORKSPACE_H
#define OFG_CORE_WORKSPACE_H

#include "core/device.h"
#include "core/hash.h"

enum { MAX_CHANNELS = 8, WORKSPACE_ALIGNMENT = 64 };

/* A queue, and staging memory with a mirror on the device. On the CPU the two are one. */
typedef struct channel {
  device *device;
  backend_queue *queue;
  char *host;
  char *mirror;
  int64_t used;
} channel;

/* Set `device` and `threads`, and zero the rest. */
typedef struct workspace {
  device *device;
  int threads;
  struct workspace *next;
  channel channels[MAX_CHANNELS];
  int64_t channel_bytes;
  buffer staging;
  buffer mirror;
  buffer scratch;
  /* Names the result that a primitive left in the scratch memory. Zero if there is none. */
  digest kept;
  /* The primitive's own, freed by its plan_kind. */
  void *state;
} workspace;

/* Readies `channels` channels of `channel_bytes` each, and the scratch memory. Memory only ever
 * grows. */
ofg_status workspace_reserve(workspace *space, int channels, int64_t channel_bytes,
                             int64_t scratch_bytes);

/* Waits for all channels, and keeps the error message as it is. For the path after a failure. */
void workspace_drain(workspace *space);

void workspace_clear(workspace *space);

/* A reserved channel, with all of its staging memory free again. */
channel *workspace_channel(workspace *space, int index);

/* What channel_take uses up for `bytes`. */
int64_t channel_room(int64_t bytes);

/* Takes staging memory, and gives its addresses on the host and on the device. */
void *channel_take(channel *on, int64_t bytes, void **mirror);

/* Enqueue a copy of staging bytes from `first` up to `end`, to or from the mirror. */
ofg_status channel_send(channel *on, int64_t first, int64_t end);
ofg_status channel_fetch(channel *on, int64_t first, int64_t end);

/* Enqueue a copy between staging memory and any device memory. */
ofg_status channel_send_to(channel *on, void *to, const void *from, int64_t bytes);
ofg_status channel_fetch_from(channel *on, void *to, const void *from, int64_t bytes);

ofg_status channel_launch(channel *on, backend_kernel *kernel, const void *job, launch_shape shape);
ofg_status channel_finish(channel *on);

#endif
