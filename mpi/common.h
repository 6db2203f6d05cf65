/* Errors, memory and host arrays, on the public ABI alone. */
#ifndef OFG_MPI_COMMON_H
#define OFG_MPI_COMMON_H

#include <stdbool.h>
#include <stddef.h>

#include "offgrad/mpi.h"

enum { MESSAGE_BYTES = 2048 };

void set_message(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Sets the message and yields `status`. The arguments may include ofg_last_error(). */
#define fail(status, ...) (set_message(__VA_ARGS__), (ofg_status)(status))

/* Returns from the enclosing function if `call` fails. */
#define TRY(call)                                                                                  \
  do {                                                                                             \
    ofg_status tried_ = (call);                                                                    \
    if (tried_ != OFG_OK) return tried_;                                                           \
  } while (0)

/* Zeroed memory, also for a count of 0. On failure it sets the message and returns NULL. */
void *allocate(int64_t count, size_t size);

/* The same, within the context's budget and counters. The context must outlast the block. */
void *allocate_counted(ofg_context *context, int64_t count, size_t size);
void free_counted(void *block);

/* Copies a caller's size-prefixed struct, of an older or a newer version, to `known`. */
ofg_status read_struct(void *known, size_t known_bytes, size_t least_bytes, const void *given,
                       const char *name);

/* `last` is the type's last word in the first release, and stays that when the type grows. */
#define READ_STRUCT(type, last, known, given)                                                      \
  read_struct(known, sizeof(type), offsetof(type, last) + sizeof(int64_t), given, #type)

static inline int64_t elements(const ofg_array *array) { return array->size * array->count; }

static inline int64_t element_bytes(const ofg_array *array) {
  return array->type == OFG_FLOAT64 || array->type == OFG_INT64 ? 8 : 4;
}

static inline bool is_omitted(const ofg_array *array) {
  return !array->data && array->location == OFG_HOST && array->size == 0 && array->count == 0;
}

/* Checks an array, and gives its view in host memory. */
ofg_status array_on_host(const ofg_array *given, const char *label, ofg_array *view);

ofg_array array_transpose(ofg_array array);

/* These count elements item after item. */
void array_read(const ofg_array *array, int64_t first, int64_t count, double *to);
void array_write(const ofg_array *array, int64_t first, int64_t count, const double *from);

/* Whether it is doubles with no gaps. */
bool array_is_plain(const ofg_array *array);

/* Reads `count` runs of `size` elements, which `numbers` picks, counting from 1. */
void array_gather(const ofg_array *array, const int32_t *numbers, int64_t count, int64_t size,
                  double *to);

/* Copies the elements, in their own type, one after another. */
void array_pack(const ofg_array *array, char *to);

#endif
