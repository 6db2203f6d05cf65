/* Packs a shard's part of a spec on rank 0, and unpacks it on the shard's rank. */
#include <stdlib.h>
#include <string.h>

#include "shard.h"

/* The next bytes of the stream, or NULL after a failure. */
static char *advance(walk *w, int64_t bytes) {
  int64_t end = w->position + (bytes + 7) / 8 * 8;
  if (w->status != OFG_OK) return NULL;
  if (!w->mine && end > w->capacity) {
    char *grown = allocate(2 * end, 1);
    if (!grown) {
      w->status = OFG_ERROR_MEMORY;
      return NULL;
    }
    if (w->stream) memcpy(grown, w->stream, (size_t)w->position);
    free(w->stream);
    w->stream = grown;
    w->capacity = 2 * end;
  }
  char *start = w->stream + w->position;
  w->position = end;
  return start;
}

void walk_bytes(walk *w, void *field, int64_t bytes) {
  char *place = advance(w, bytes);
  if (place) memcpy(w->mine ? field : place, w->mine ? place : field, (size_t)bytes);
}

static void walk_string(walk *w, const char **string) {
  if (!*string || w->status != OFG_OK) return;
  size_t bytes = strlen(w->mine ? w->stream + w->position : *string) + 1;
  char *place = advance(w, (int64_t)bytes);
  if (w->mine)
    *string = place;
  else if (place)
    memcpy(place, *string, bytes);
}

void walk_source(walk *w, ofg_source *source) {
  walk_string(w, &source->text);
  walk_string(w, &source->file_name);
  if (!source->include_paths) return;
  for (int i = 0; w->status == OFG_OK; i++) {
    if (!w->mine) w->include_paths[i] = source->include_paths[i];
    walk_bytes(w, &w->include_paths[i], sizeof(const char *));
    if (!w->include_paths[i]) break;
    if (i == MAX_INCLUDE_PATHS)
      w->status = fail(OFG_ERROR_LIMIT, "there may be %d include paths", MAX_INCLUDE_PATHS);
    walk_string(w, &w->include_paths[i]);
  }
  source->include_paths = w->include_paths;
}

void walk_slice(walk *w, ofg_data **data, ofg_array slice) {
  if (!*data || w->status != OFG_OK) return;
  if (w->mine)
    *data = w->mine->data[w->array_count++];
  else
    w->arrays[w->array_count++] = slice;
}

static ofg_status cut(const walk *w, const char *label, int64_t axis, ofg_array *array) {
  int64_t total = w->plan->totals[axis];
  if (axis == AXIS_NONE || total == 0) return OFG_OK;
  int64_t size = elements(array) / total;
  bool is_transposed = total > 1 && size > 1 && size != total && array->size == total;
  if (size * total != elements(array) || (is_transposed && array->count > 1) ||
      (size > 0 && array->size % size != 0 && size % array->size != 0))
    return fail(OFG_ERROR_SHAPE,
                "%s has %lld items of %lld elements, which is not an item for each of %lld", label,
                (long long)array->count, (long long)array->size, (long long)total);
  array->data = (char *)array->data + w->at->first[axis] * size * element_bytes(array);
  array->size = array->item_stride = size;
  array->count = w->at->count[axis];
  return OFG_OK;
}

void walk_data(walk *w, ofg_data **data, const char *label, int64_t axis) {
  if (!*data || w->status != OFG_OK) return;
  ofg_array slice = {0};
  if (!w->mine) {
    slice = ofg_data_view(*data);
    w->status = cut(w, label, axis, &slice);
  }
  walk_slice(w, data, slice);
}

void walk_argument(walk *w, ofg_argument *argument, const char *label, const int64_t *scope_axes) {
  bool is_known = argument->scope >= OFG_SHARED && argument->scope <= OFG_PER_DOSE;
  walk_data(w, &argument->data, label, is_known ? scope_axes[argument->scope] : AXIS_NONE);
}

void walk_function(walk *w, ofg_function *function, const int64_t *scope_axes) {
  walk_string(w, &function->name);
  int64_t count = function->argument_count;
  if (count == 0) function->arguments = NULL;
  if (count == 0 || w->status != OFG_OK) return;
  if (count > MAX_ARGUMENTS - w->argument_count) {
    w->status =
        fail(OFG_ERROR_LIMIT, "a plan's functions may have %d arguments in all", MAX_ARGUMENTS);
    return;
  }
  ofg_argument *arguments = w->arguments + w->argument_count;
  w->argument_count += count;
  if (!w->mine) memcpy(arguments, function->arguments, (size_t)count * sizeof *arguments);
  walk_bytes(w, arguments, count * (int64_t)sizeof *arguments);
  for (int64_t i = 0; i < count; i++)
    walk_argument(w, &arguments[i], "an argument's data", scope_axes);
  function->arguments = arguments;
}
