/* Workspaces and their channels. */
#include "core/workspace.h"

#include <stdio.h>

#include "core/counts.h"
#include "core/error.h"

ofg_status workspace_reserve(workspace *space, int channels, int64_t channel_bytes,
                             int64_t scratch_bytes) {
  device *on = space->device;
  if (scratch_bytes > space->scratch.bytes) {
    space->kept = (digest){0};
    TRY(buffer_reserve(on, &space->scratch, MEMORY_DEVICE, scratch_bytes));
  }
  space->channel_bytes = channel_room(channel_bytes);
  int64_t bytes = channels * space->channel_bytes;
  if (on->traits.is_gpu) TRY(buffer_reserve(on, &space->mirror, MEMORY_DEVICE, bytes));
  TRY(buffer_reserve(on, &space->staging, MEMORY_STAGING, bytes));
  for (int i = 0; i < channels; i++)
    if (!space->channels[i].queue)
      TRY(on->table->queue_create(on->handle, space->threads, &space->channels[i].queue));
  return OFG_OK;
}

void workspace_drain(workspace *space) {
  char message[ERROR_BYTES];
  snprintf(message, sizeof message, "%s", ofg_last_error());
  for (int i = 0; i < MAX_CHANNELS; i++)
    if (space->channels[i].queue) space->device->table->finish(space->channels[i].queue);
  error_set("%s", message);
}

void workspace_clear(workspace *space) {
  for (int i = 0; i < MAX_CHANNELS; i++)
    if (space->channels[i].queue) space->device->table->queue_destroy(space->channels[i].queue);
  buffer_free(space->device, &space->staging);
  buffer_free(space->device, &space->mirror);
  buffer_free(space->device, &space->scratch);
}

channel *workspace_channel(workspace *space, int index) {
  channel *chosen = &space->channels[index];
  const buffer *mirror = space->device->traits.is_gpu ? &space->mirror : &space->staging;
  chosen->device = space->device;
  chosen->host = (char *)space->staging.address + index * space->channel_bytes;
  chosen->mirror = (char *)mirror->address + index * space->channel_bytes;
  chosen->used = 0;
  return chosen;
}

int64_t channel_room(int64_t bytes) { return round_up(bytes, WORKSPACE_ALIGNMENT); }

void *channel_take(channel *on, int64_t bytes, void **mirror) {
  void *host = on->host + on->used;
  *mirror = on->mirror + on->used;
  on->used += channel_room(bytes);
  return host;
}

ofg_status channel_send_to(channel *on, void *to, const void *from, int64_t bytes) {
  if (bytes == 0 || to == from) return OFG_OK;
  if (on->device->traits.is_gpu) on->device->context->counters.bytes_to_device += bytes;
  return on->device->table->send(on->queue, to, from, (size_t)bytes);
}

ofg_status channel_fetch_from(channel *on, void *to, const void *from, int64_t bytes) {
  if (bytes == 0 || to == from) return OFG_OK;
  if (on->device->traits.is_gpu) on->device->context->counters.bytes_from_device += bytes;
  return on->device->table->fetch(on->queue, to, from, (size_t)bytes);
}

ofg_status channel_send(channel *on, int64_t first, int64_t end) {
  return channel_send_to(on, on->mirror + first, on->host + first, end - first);
}

ofg_status channel_fetch(channel *on, int64_t first, int64_t end) {
  return channel_fetch_from(on, on->host + first, on->mirror + first, end - first);
}

ofg_status channel_launch(channel *on, backend_kernel *kernel, const void *job,
                          launch_shape shape) {
  return shape.blocks ? on->device->table->launch(on->queue, kernel, job, &shape) : OFG_OK;
}

ofg_status channel_finish(channel *on) { return on->device->table->finish(on->queue); }
