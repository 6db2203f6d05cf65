/* Evaluates a call on NumPy's arrays without the GIL. Only this step is in C, since ctypes takes
 * over a microsecond to find each array's address. */
#include "_call.h"
#include "_xla.h"

#include <string.h>

_Static_assert(sizeof(Py_ssize_t) == sizeof(int64_t), "a buffer's shape serves as dims");

/* Holding these keeps other threads from resizing or freeing the arrays. */
typedef struct loans {
  Py_buffer buffers[MOST_ARRAYS];
  int count;
} loans;

static bool borrow(void *reader, PyObject *object, bool has_rows, ofg_array *array) {
  loans *held = reader;
  if (held->count == MOST_ARRAYS) return call_refuse("the call has too many arrays");
  Py_buffer *buffer = &held->buffers[held->count];
  if (PyObject_GetBuffer(object, buffer, PyBUF_C_CONTIGUOUS | PyBUF_FORMAT) != 0) return false;
  held->count++;
  bool is_int = strcmp(buffer->format, "i") == 0;
  if (!is_int && strcmp(buffer->format, "d") != 0)
    return call_refuse("an array is not of aligned float64 or int32");
  *array = call_array(buffer->buf, has_rows, buffer->ndim, (const int64_t *)buffer->shape);
  array->type = is_int ? OFG_INT32 : OFG_FLOAT64;
  return true;
}

static PyObject *evaluate(PyObject *Py_UNUSED(module), PyObject *arguments) {
  any_call call;
  loans held;
  held.count = 0;
  PyObject *result = NULL;
  if (call_read(&call, arguments, borrow, &held)) {
    PyThreadState *thread = PyEval_SaveThread();
    ofg_status status = call_run(&call, NULL);
    PyEval_RestoreThread(thread);
    result = PyLong_FromLong(status);
  }
  while (held.count > 0) PyBuffer_Release(&held.buffers[--held.count]);
  return result;
}

static PyMethodDef methods[] = {{"evaluate", evaluate, METH_VARARGS, NULL},
                                {"xla_handler", xla_handler, METH_VARARGS, NULL},
                                {"xla_enrol", xla_enrol, METH_VARARGS, NULL},
                                {"xla_forget", xla_forget, METH_O, NULL},
                                {NULL}};
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "offgrad._native", NULL, 0, methods};

PyMODINIT_FUNC PyInit__native(void);
PyMODINIT_FUNC PyInit__native(void) { return PyModuleDef_Init(&definition); }
