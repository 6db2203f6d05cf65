/* Errors, memory and host arrays. */
#include "common.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Far above any memory, and low enough that byte counts never overflow. */
static const double MAX_ELEMENTS = 1e14;

void set_message(const char *format, ...) {
  char message[MESSAGE_BYTES];
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(message, sizeof message, format, arguments);
  va_end(arguments);
  ofg_fail(OFG_OK, message);
}

void *allocate(int64_t count, size_t size) {
  void *block = calloc(count ? (size_t)count : 1, size);
  if (!block) set_message("out of host memory: %.0f bytes needed", (double)count * (double)size);
  return block;
}

/* What precedes a counted block. */
typedef struct receipt {
  ofg_context *context;
  int64_t bytes;
} receipt;

void *allocate_counted(ofg_context *context, int64_t count, size_t size) {
  int64_t bytes = count * (int64_t)size + (int64_t)sizeof(receipt);
  receipt *head = allocate(bytes, 1);
  if (!head || ofg_context_charge(context, bytes, "MPI jobs") != OFG_OK) {
    free(head);
    return NULL;
  }
  *head = (receipt){context, bytes};
  return head + 1;
}

void free_counted(void *block) {
  if (!block) return;
  receipt *head = (receipt *)block - 1;
  ofg_context_refund(head->context, head->bytes);
  free(head);
}

ofg_status read_struct(void *known, size_t known_bytes, size_t least_bytes, const void *given,
                       const char *name) {
  enum { MAX_STRUCT_BYTES = 1 << 16 };
  memset(known, 0, known_bytes);
  if (!given) return fail(OFG_ERROR_ARGUMENT, "the %s is NULL", name);
  int64_t bytes = *(const int64_t *)given;
  if (bytes < (int64_t)least_bytes || bytes > MAX_STRUCT_BYTES || bytes % 8)
    return fail(OFG_ERROR_ARGUMENT, "struct_size is %lld, but must be sizeof(%s)", (long long)bytes,
                name);
  for (size_t at = known_bytes; at < (size_t)bytes; at++)
    if (((const char *)given)[at])
      return fail(OFG_ERROR_ARGUMENT, "the %s sets a field that offgrad %s does not have", name,
                  OFG_VERSION);
  memcpy(known, given, (size_t)bytes < known_bytes ? (size_t)bytes : known_bytes);
  return OFG_OK;
}

ofg_status array_on_host(const ofg_array *given, const char *label, ofg_array *view) {
  *view = given->location == OFG_CACHED && given->data ? ofg_data_view(given->data) : *given;
  if (view->location != OFG_HOST)
    return fail(OFG_ERROR_ARGUMENT, "%s must be in host memory, or cached", label);
  if (view->type < OFG_FLOAT64 || view->type > OFG_INT64)
    return fail(OFG_ERROR_ARGUMENT, "%s has the unknown element type %d", label, view->type);
  if (view->size < 0 || view->count < 0 || (double)view->size * (double)view->count > MAX_ELEMENTS)
    return fail(OFG_ERROR_SHAPE, "%s has an impossible shape: a count of %lld and a size of %lld",
                label, (long long)view->count, (long long)view->size);
  if (!view->data && elements(view) > 0) return fail(OFG_ERROR_ARGUMENT, "%s has NULL data", label);
  if (view->stride == 0 && view->size > 1 && view->count > 0)
    return fail(OFG_ERROR_ARGUMENT, "%s has %lld elements, but a stride of 0", label,
                (long long)view->size);
  return OFG_OK;
}

ofg_array array_transpose(ofg_array array) {
  return (ofg_array){array.data, array.type,        array.location, array.count,
                     array.size, array.item_stride, array.stride};
}

static bool is_dense(const ofg_array *array) {
  return (array->size == 1 || array->stride == 1) &&
         (array->count == 1 || array->item_stride == array->size);
}

bool array_is_plain(const ofg_array *array) {
  return array->type == OFG_FLOAT64 && is_dense(array);
}

static void *array_address(const ofg_array *array, int64_t index) {
  int64_t at = index / array->size * array->item_stride + index % array->size * array->stride;
  return (char *)array->data + at * element_bytes(array);
}

void array_read(const ofg_array *array, int64_t first, int64_t count, double *to) {
  if (count > 0 && array_is_plain(array)) {
    memcpy(to, (const double *)array->data + first, (size_t)count * sizeof *to);
    return;
  }
  for (int64_t i = 0; i < count; i++) {
    const void *at = array_address(array, first + i);
    to[i] = array->type == OFG_FLOAT64   ? *(const double *)at
            : array->type == OFG_FLOAT32 ? (double)*(const float *)at
            : array->type == OFG_INT32   ? (double)*(const int32_t *)at
                                         : (double)*(const int64_t *)at;
  }
}

void array_gather(const ofg_array *array, const int32_t *numbers, int64_t count, int64_t size,
                  double *to) {
  bool is_plain = array_is_plain(array);
  for (int64_t i = 0; i < count; i++, to += size) {
    int64_t first = (numbers[i] - 1) * size;
    if (is_plain)
      for (int64_t e = 0; e < size; e++) to[e] = ((const double *)array->data)[first + e];
    else
      array_read(array, first, size, to);
  }
}

void array_write(const ofg_array *array, int64_t first, int64_t count, const double *from) {
  if (count > 0 && array_is_plain(array)) {
    memcpy((double *)array->data + first, from, (size_t)count * sizeof *from);
    return;
  }
  for (int64_t i = 0; i < count; i++) {
    void *at = array_address(array, first + i);
    if (array->type == OFG_FLOAT64)
      *(double *)at = from[i];
    else if (array->type == OFG_FLOAT32)
      *(float *)at = (float)from[i];
    else if (array->type == OFG_INT32)
      *(int32_t *)at = (int32_t)from[i];
    else
      *(int64_t *)at = (int64_t)from[i];
  }
}

void array_pack(const ofg_array *array, char *to) {
  int64_t width = element_bytes(array), count = elements(array);
  if (count > 0 && is_dense(array))
    memcpy(to, array->data, (size_t)(count * width));
  else
    for (int64_t i = 0; i < count; i++)
      memcpy(to + i * width, array_address(array, i), (size_t)width);
}
