/* Workspaces and their channels. */
#include "runtime/workspace.h"

#include <stdio.h>
#include <string.h>

#include "base/array.h"
#include "base/counts.h"
#include "base/error.h"
#include "base/memory.h"
#include "runtime/interrupt.h"

/* Up to this many bytes, a kernel's own reads or writes of host memory cost less than a copy. */
enum { MOST_MAPPED_BYTES = 256 << 10 };

/* A copy is shared in pieces of this many elements. A few threads use up the memory's bandwidth. */
enum { PIECE_ELEMENTS = 4096, LEAST_PIECES = 6, MOST_COPYING_THREADS = 8 };

/* Waking those threads pays only in an evaluation that stages this much. */
enum { LEAST_SHARED_BYTES = 2 << 20 };

static ofg_status ensure_queue(workspace *space, int index) {
  device *on = space->device;
  backend_queue **queue = &space->channels[index].queue;
  return *queue ? OFG_OK : on->table->queue_create(on->handle, space->settings->threads, queue);
}

ofg_status workspace_reserve(workspace *space, int channels, int64_t channel_bytes,
                             int64_t scratch_bytes) {
  device *on = space->device;
  space->channel_count = channels;
  space->channel_bytes = channel_room(channel_bytes);
  int64_t bytes = channels * space->channel_bytes;
  if (space->has_stream_work &&
      (scratch_bytes > space->scratch.bytes || bytes > space->mirror.bytes))
    workspace_drain(space);
  if (scratch_bytes > space->scratch.bytes) {
    space->kept = (digest){0};
    TRY(buffer_reserve(on, &space->scratch, MEMORY_DEVICE, scratch_bytes));
  }
  if (on->traits.is_gpu) TRY(buffer_reserve(on, &space->mirror, MEMORY_DEVICE, bytes));
  if (!space->is_on_stream) TRY(buffer_reserve(on, &space->staging, MEMORY_STAGING, bytes));
  for (int i = 0; i < channels; i++) TRY(ensure_queue(space, i));
  return OFG_OK;
}

ofg_status workspace_reserve_state(workspace *space, size_t bytes) {
  if (space->state_bytes >= bytes) return OFG_OK;
  memory_free(space->state);
  space->state = memory_new(1, bytes);
  space->state_bytes = space->state ? bytes : 0;
  return space->state ? OFG_OK : OFG_ERROR_MEMORY;
}

ofg_status workspace_join_stream(workspace *space, void *stream) {
  TRY(ensure_queue(space, 0));
  TRY(space->device->table->join_stream(space->channels[0].queue, stream));
  space->is_on_stream = true;
  space->stream = stream;
  return OFG_OK;
}

ofg_status workspace_leave_stream(workspace *space) {
  space->is_on_stream = false;
  space->has_stream_work = true;
  return space->device->table->leave_stream(space->channels[0].queue);
}

bool workspace_is_idle(workspace *space) {
  backend_queue *queue = space->channels[0].queue;
  if (queue && !space->device->table->is_idle(queue)) return false;
  space->has_stream_work = false;
  return true;
}

void workspace_drain(workspace *space) {
  char message[ERROR_BYTES];
  snprintf(message, sizeof message, "%s", ofg_last_error());
  for (int i = 0; i < MAX_CHANNELS; i++)
    if (space->channels[i].queue) space->device->table->finish(space->channels[i].queue);
  space->has_stream_work = false;
  error_set("%s", message);
}

void workspace_clear(workspace *space) {
  for (int i = 0; i < MAX_CHANNELS; i++)
    if (space->channels[i].queue) space->device->table->queue_destroy(space->channels[i].queue);
  if (space->host_queue) space->host->table->queue_destroy(space->host_queue);
  buffer_free(space->device, &space->staging);
  buffer_free(space->device, &space->mirror);
  buffer_free(space->device, &space->scratch);
  buffer_free(space->device, &space->host_scratch);
  memory_free(space->state);
}

/* The arrays are turned so that a piece is a run of items. */
typedef struct copy_job {
  ofg_array to;
  ofg_array from;
  int64_t piece_items;
} copy_job;

static void copy_piece(const void *argument, long long piece) {
  const copy_job *job = argument;
  int64_t first = piece * job->piece_items;
  int64_t count = smaller(job->piece_items, job->to.count - first);
  ofg_array to = array_items(&job->to, first, count);
  ofg_array from = array_items(&job->from, first, count);
  array_copy(&to, &from);
}

static bool can_share(workspace *space) {
  int threads = (int)smaller(space->settings->threads, MOST_COPYING_THREADS);
  return space->host_queue ||
         (threads > 1 && device_cpu(space->device->context, &space->host) == OFG_OK &&
          space->host->table->queue_create(space->host->handle, threads, &space->host_queue) ==
              OFG_OK);
}

void workspace_copy(workspace *space, const ofg_array *to, const ofg_array *from) {
  if (to->size * to->count < LEAST_PIECES * PIECE_ELEMENTS ||
      space->channel_count * space->channel_bytes < LEAST_SHARED_BYTES || !can_share(space)) {
    array_copy(to, from);
    return;
  }
  copy_job job = {*to, *from};
  if (to->size > to->count) job = (copy_job){array_transpose(to), array_transpose(from)};
  job.piece_items = divide_up(PIECE_ELEMENTS, job.to.size);
  /* Items that are the contiguous run must not be cut finer than a few cache lines. */
  if (job.to.item_stride == 1 || job.from.item_stride == 1)
    job.piece_items = larger(job.piece_items, WORKSPACE_ALIGNMENT);
  launch_shape shape = {.blocks = divide_up(job.to.count, job.piece_items)};
  space->host->table->launch(space->host_queue, (backend_kernel *)copy_piece, &job, &shape);
}

channel *workspace_channel(workspace *space, int index) {
  channel *chosen = &space->channels[index];
  const buffer *mirror = space->device->traits.is_gpu ? &space->mirror : &space->staging;
  const buffer *staging = space->is_on_stream ? mirror : &space->staging;
  *chosen = (channel){space, space->device, chosen->queue,
                      (char *)staging->address + index * space->channel_bytes,
                      (char *)mirror->address + index * space->channel_bytes};
  return chosen;
}

int64_t channel_room(int64_t bytes) { return round_up(bytes, WORKSPACE_ALIGNMENT); }

void channel_route(channel *on, int64_t bytes) {
  on->is_mapped =
      bytes <= MOST_MAPPED_BYTES / on->space->channel_count ||
      (bytes != ROUTE_MIRRORED && device_works_in_place(on->device, on->space->settings->in_place));
}

static char *device_side(const channel *on) { return on->is_mapped ? on->host : on->mirror; }

void *channel_take(channel *on, int64_t bytes, void **mirror) {
  void *host = on->host + on->used;
  *mirror = device_side(on) + on->used;
  on->used += channel_room(bytes);
  return host;
}

ofg_status channel_take_zeros(channel *on, int64_t bytes, void **mirror) {
  void *host = channel_take(on, bytes, mirror);
  if (on->space->is_on_stream) return on->device->table->zero(on->queue, host, (size_t)bytes);
  memset(host, 0, (size_t)bytes);
  return OFG_OK;
}

static bool crosses_to_gpu(const channel *on) {
  return on->device->traits.is_gpu && !on->space->is_on_stream;
}

ofg_status channel_send_to(channel *on, void *to, const void *from, int64_t bytes) {
  if (crosses_to_gpu(on)) on->space->costs.bytes_to_device += bytes;
  if (bytes == 0 || to == from) return OFG_OK;
  return on->device->table->send(on->queue, to, from, (size_t)bytes);
}

ofg_status channel_fetch_from(channel *on, void *to, const void *from, int64_t bytes) {
  if (crosses_to_gpu(on)) on->space->costs.bytes_from_device += bytes;
  if (bytes == 0 || to == from) return OFG_OK;
  return on->device->table->fetch(on->queue, to, from, (size_t)bytes);
}

ofg_status channel_send(channel *on, int64_t first, int64_t end) {
  TRY(on->status);
  return channel_send_to(on, device_side(on) + first, on->host + first, end - first);
}

ofg_status channel_fetch(channel *on, int64_t first, int64_t end) {
  return channel_fetch_from(on, on->host + first, device_side(on) + first, end - first);
}

ofg_status channel_launch(channel *on, backend_kernel *kernel, const void *job,
                          launch_shape shape) {
  return shape.blocks ? on->device->table->launch(on->queue, kernel, job, &shape) : OFG_OK;
}

/* A caller's device arrays move from call to call, and would leave each graph used once. */
void channel_hold(channel *on) {
  if (on->device->table->hold && !on->space->is_on_stream) on->device->table->hold(on->queue);
}

ofg_status channel_submit(channel *on) {
  bool is_graph = false;
  if (on->device->table->submit) TRY(on->device->table->submit(on->queue, &is_graph));
  on->space->costs.graph_launches += is_graph;
  return OFG_OK;
}

ofg_status channel_finish(channel *on) {
  TRY(on->device->table->finish(on->queue));
  return interrupt_status();
}
