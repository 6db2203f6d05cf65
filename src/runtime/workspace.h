/* What one evaluation in flight needs: queues, staging memory and scratch memory. */
#ifndef OFG_RUNTIME_WORKSPACE_H
#define OFG_RUNTIME_WORKSPACE_H

#include "base/hash.h"
#include "offgrad/request.h"
#include "runtime/device.h"
#include "runtime/profile.h"

enum { MAX_CHANNELS = 4, WORKSPACE_ALIGNMENT = 64 };

/* A queue, and staging memory with a mirror on the device. On the CPU the two are one. On a
 * caller's stream there is only the mirror, so the host must not touch what it takes. */
typedef struct channel {
  struct workspace *space;
  device *device;
  backend_queue *queue;
  char *host;
  char *mirror;
  int64_t used;
  bool is_mapped;    /* see channel_route */
  ofg_status status; /* a failure of operand_pack, which channel_send then returns */
} channel;

/* Set `device` and `settings`, and zero the rest. */
typedef struct workspace {
  device *device;
  const settings *settings;
  struct workspace *next;
  channel channels[MAX_CHANNELS];
  int channel_count; /* of the evaluation in flight */
  int64_t channel_bytes;
  buffer staging;
  buffer mirror;
  buffer scratch;
  buffer host_scratch; /* staging memory, for what the host computes in the midst of a GPU's work */
  /* Names the result that a primitive left in the scratch memory. Zero if there is none. */
  digest kept;
  /* The primitive's own. Its plan_kind frees what that points to. */
  void *state;
  size_t state_bytes;

  costs costs; /* of the evaluation in flight */
  ofg_request *request;
  bool is_on_stream;    /* the evaluation's arrays are on the device, and it has one channel */
  bool has_stream_work; /* `stream` may still be running an earlier evaluation */
  void *stream;
  device *host;              /* the CPU, whose threads share large copies */
  backend_queue *host_queue; /* NULL until the first */
} workspace;

/* Readies `channels` channels of `channel_bytes` each, and the scratch memory. Memory only ever
 * grows. */
ofg_status workspace_reserve(workspace *space, int channels, int64_t channel_bytes,
                             int64_t scratch_bytes);

/* Gives the workspace a zeroed `state` of this size, unless it has one as large. */
ofg_status workspace_reserve_state(workspace *space, size_t bytes);

/* Between these two, the first channel's work goes on a caller's stream. */
ofg_status workspace_join_stream(workspace *space, void *stream);
ofg_status workspace_leave_stream(workspace *space);

/* Whether the first channel has no work left, on a caller's stream or its own. */
bool workspace_is_idle(workspace *space);

/* Waits for all channels, and keeps the error message as it is. For the path after a failure. */
void workspace_drain(workspace *space);

void workspace_clear(workspace *space);

/* As array_copy, but the CPU's threads share the work if there is much. */
void workspace_copy(workspace *space, const ofg_array *to, const ofg_array *from);

/* A reserved channel, with all of its staging memory free again. */
channel *workspace_channel(workspace *space, int index);

/* What channel_take uses up for `bytes`. */
int64_t channel_room(int64_t bytes);

/* Chooses the route for what is taken, sent and fetched from now on: `bytes` in all, which kernels
 * touch about once. If they are few, on all channels together, kernels address the staging memory
 * itself, and nothing is copied. ROUTE_MIRRORED, with which a channel starts, rules that out. */
#define ROUTE_MIRRORED INT64_MAX
void channel_route(channel *on, int64_t bytes);

/* Takes staging memory, and gives its addresses on the host and on the device. */
void *channel_take(channel *on, int64_t bytes, void **mirror);

/* Takes memory that is zero on the device once it has been sent. */
ofg_status channel_take_zeros(channel *on, int64_t bytes, void **mirror);

/* Enqueue a copy of staging bytes from `first` up to `end`, to or from the mirror. */
ofg_status channel_send(channel *on, int64_t first, int64_t end);
ofg_status channel_fetch(channel *on, int64_t first, int64_t end);

/* Enqueue a copy between staging memory and any device memory. */
ofg_status channel_send_to(channel *on, void *to, const void *from, int64_t bytes);
ofg_status channel_fetch_from(channel *on, void *to, const void *from, int64_t bytes);

ofg_status channel_launch(channel *on, backend_kernel *kernel, const void *job, launch_shape shape);

/* What is enqueued between these two goes to the device as a whole, which is a graph if the queue
 * has seen the same before. Each launch must give its `job_bytes`. */
void channel_hold(channel *on);
ofg_status channel_submit(channel *on);

ofg_status channel_finish(channel *on);

#endif
