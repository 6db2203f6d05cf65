/* The layout of the few structs of XLA's foreign function interface that the handler touches, as of
 * its version 0.1. With these, the package builds without JAX, and one build serves every JAX that
 * accepts that version. */
#ifndef OFFGRAD_PYTHON_XLA_ABI_H
#define OFFGRAD_PYTHON_XLA_ABI_H

#include <stddef.h>
#include <stdint.h>

enum { XLA_MAJOR = 0, XLA_MINOR = 1 };
enum { XLA_S32 = 4, XLA_S64 = 5, XLA_F32 = 11, XLA_F64 = 12 };
enum { XLA_METADATA_QUERY = 1, XLA_SCALAR_ATTRIBUTE = 3, XLA_FAILED_PRECONDITION = 9 };

typedef struct xla_error xla_error;

typedef struct xla_head {
  size_t bytes;
  struct xla_extension *extension;
} xla_head;

typedef struct xla_version {
  xla_head head;
  int major;
  int minor;
} xla_version;

typedef struct xla_metadata {
  size_t bytes;
  xla_version version;
  uint32_t traits;
} xla_metadata;

typedef struct xla_extension {
  size_t bytes;
  int kind;
  struct xla_extension *next;
  xla_metadata *metadata; /* of a query alone */
} xla_extension;

typedef struct xla_buffer {
  xla_head head;
  int type;
  void *data;
  int64_t rank;
  int64_t *dims;
} xla_buffer;

typedef struct xla_buffers {
  xla_head head;
  int64_t count;
  int *kinds;
  xla_buffer **each;
} xla_buffers;

typedef struct xla_scalar {
  int type;
  void *value;
} xla_scalar;

typedef struct xla_attributes {
  xla_head head;
  int64_t count;
  int *kinds;
  void *names;
  xla_scalar **each;
} xla_attributes;

typedef struct xla_error_request {
  xla_head head;
  const char *message;
  int code;
} xla_error_request;

typedef struct xla_stream_request {
  xla_head head;
  void *context;
  void *stream;
} xla_stream_request;

typedef struct xla_functions {
  xla_head head;
  xla_version version;
  void *internal;
  xla_error *(*make_error)(xla_error_request *);
  void *unused[3];
  xla_error *(*get_stream)(xla_stream_request *);
} xla_functions;

typedef struct xla_frame {
  xla_head head;
  const xla_functions *functions;
  void *context;
  int stage;
  xla_buffers operands;
  xla_buffers results;
  xla_attributes attributes;
} xla_frame;

#endif
