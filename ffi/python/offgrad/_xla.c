/* XLA's handlers. A compiled program holds only the key of an enrolled call, never an address, so a
 * program that outlives its plan, or comes from another process, gets an error. */
#include "_xla.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>

#include "_xla_abi.h"

/* Where one of XLA's buffers goes. They are numbered through the operands and then the results. */
typedef struct route {
  ptrdiff_t offset; /* in the call */
  long buffer;
  bool has_rows;
} route;

typedef struct enrolment {
  struct enrolment *next;
  int64_t key;
  int users;
  any_call call;
  int route_count;
  route routes[MOST_ARRAYS];
} enrolment;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static enrolment *enrolments;

static enrolment **find(int64_t key) {
  enrolment **link = &enrolments;
  while (*link && (*link)->key != key) link = &(*link)->next;
  return link;
}

static bool add_route(void *reader, PyObject *object, bool has_rows, ofg_array *array) {
  enrolment *made = reader;
  long buffer = PyLong_AsLong(object);
  if (buffer < 0 || made->route_count == MOST_ARRAYS)
    return call_refuse("the call has too many arrays, or one has no number");
  made->routes[made->route_count++] =
      (route){(char *)array - (char *)&made->call, buffer, has_rows};
  return true;
}

PyObject *xla_enrol(PyObject *Py_UNUSED(module), PyObject *arguments) {
  int64_t key = 0;
  if (getrandom(&key, sizeof key, 0) != sizeof key) return PyErr_SetFromErrno(PyExc_OSError);
  enrolment *made = calloc(1, sizeof *made);
  if (!made) return PyErr_NoMemory();
  if (!call_read(&made->call, arguments, add_route, made)) {
    free(made);
    return NULL;
  }
  made->key = key;
  pthread_mutex_lock(&lock);
  made->next = enrolments;
  enrolments = made;
  pthread_mutex_unlock(&lock);
  return PyLong_FromLongLong(key);
}

PyObject *xla_forget(PyObject *Py_UNUSED(module), PyObject *key) {
  int64_t number = PyLong_AsLongLong(key);
  if (PyErr_Occurred()) return NULL;
  pthread_mutex_lock(&lock);
  enrolment **link = find(number);
  enrolment *found = *link;
  bool is_running = found && found->users > 0;
  if (found && !is_running) {
    *link = found->next;
    free(found);
  }
  pthread_mutex_unlock(&lock);
  return PyBool_FromLong(!is_running);
}

static xla_error *refuse(const xla_frame *frame, const char *message) {
  xla_error_request request = {{sizeof request}, message, XLA_FAILED_PRECONDITION};
  return frame->functions->make_error(&request);
}

static bool fill(any_call *call, const enrolment *enrolled, const xla_frame *frame,
                 bool on_device) {
  *call = enrolled->call;
  int64_t operands = frame->operands.count;
  for (const route *to = enrolled->routes; to < enrolled->routes + enrolled->route_count; to++) {
    if (to->buffer >= operands + frame->results.count) return false;
    bool is_result = to->buffer >= operands;
    const xla_buffer *buffer =
        is_result ? frame->results.each[to->buffer - operands] : frame->operands.each[to->buffer];
    if (buffer->type != XLA_F64 && buffer->type != XLA_F32 && buffer->type != XLA_S32) return false;
    ofg_array array = call_array(buffer->data, to->has_rows, (int)buffer->rank, buffer->dims);
    size_t elements = (size_t)(array.size * array.count);
    if (buffer->type == XLA_S32) array.type = OFG_INT32;
    if (buffer->type == XLA_F32) array.type = OFG_FLOAT32;
    if (on_device) array.location = OFG_DEVICE;
    /* On the host a reject leaves some results unwritten. These are the bytes of 0 and of a NaN. */
    if (is_result && !on_device && elements > 0) {
      if (buffer->type == XLA_S32)
        memset(array.data, 0, elements * sizeof(int32_t));
      else
        memset(array.data, 0xFF,
               elements * (buffer->type == XLA_F32 ? sizeof(float) : sizeof(double)));
    }
    *(ofg_array *)((char *)call + to->offset) = array;
  }
  return true;
}

/* The first result is the status of each member. */
static xla_error *run(const enrolment *enrolled, const xla_frame *frame, bool on_device) {
  xla_stream_request stream = {{sizeof stream}, frame->context};
  xla_error *error = on_device ? frame->functions->get_stream(&stream) : NULL;
  if (error) return error;
  any_call call;
  ofg_status status = OFG_OK;
  do { /* an interruption was meant for another thread's call */
    if (!fill(&call, enrolled, frame, on_device))
      return refuse(frame, "offgrad: the program's arrays are not those of the call");
    status = call_run(&call, stream.stream);
  } while (status == OFG_ERROR_INTERRUPTED);
  if (status == OFG_OK) return NULL;
  const xla_buffer *statuses = frame->results.each[0];
  if (on_device || ofg_is_fatal(status) || statuses->dims[0] == 0)
    return refuse(frame, library.last_error());
  *(int32_t *)statuses->data = status; /* a sum that overflows is no one member's failure */
  return NULL;
}

static xla_error *handle(const xla_frame *frame, bool on_device) {
  const xla_extension *query = frame->head.extension;
  if (query && query->kind == XLA_METADATA_QUERY) {
    query->metadata->version = (xla_version){{sizeof(xla_version)}, XLA_MAJOR, XLA_MINOR};
    query->metadata->traits = 0; /* so XLA never captures the call in a graph */
    return NULL;
  }
  const xla_attributes *attributes = &frame->attributes;
  if (attributes->count != 1 || attributes->kinds[0] != XLA_SCALAR_ATTRIBUTE ||
      attributes->each[0]->type != XLA_S64)
    return refuse(frame, "offgrad: the program gives no key");
  pthread_mutex_lock(&lock);
  enrolment *enrolled = *find(*(const int64_t *)attributes->each[0]->value);
  if (enrolled) enrolled->users++;
  pthread_mutex_unlock(&lock);
  if (!enrolled)
    return refuse(frame, "offgrad: this program's plan is gone, or is of another process; trace "
                         "the function again");
  xla_error *error = run(enrolled, frame, on_device);
  pthread_mutex_lock(&lock);
  enrolled->users--;
  pthread_mutex_unlock(&lock);
  return error;
}

static xla_error *handle_on_host(xla_frame *frame) { return handle(frame, false); }

static xla_error *handle_on_device(xla_frame *frame) { return handle(frame, true); }

PyObject *xla_handler(PyObject *Py_UNUSED(module), PyObject *on_device) {
  return PyCapsule_New((void *)(on_device == Py_True ? handle_on_device : handle_on_host), NULL,
                       NULL);
}
