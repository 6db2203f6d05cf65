/* Evaluates a call on NumPy's arrays without the GIL. Only this step is in C, since ctypes takes
 * over a microsecond to find each array's address. */
#include "_call.h"
#include "_xla.h"

#include <signal.h>
#include <stdatomic.h>
#include <string.h>
#include <unistd.h>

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

static ofg_context *_Atomic running;
static struct sigaction hosts_action;

static void on_ctrl_c(int signal_number) {
  library.context_interrupt(running);
  hosts_action.sa_handler(signal_number);
}

/* Python's handler only sets a flag, so for the main thread's calls ours goes before it. It cannot
 * stay there, since notebooks set their own for each cell. */
static ofg_status run_until_ctrl_c(any_call *call) {
  static _Thread_local enum { UNKNOWN, MAIN, OTHER } thread;
  if (thread == UNKNOWN) thread = gettid() == getpid() ? MAIN : OTHER;
  if (thread != MAIN || sigaction(SIGINT, NULL, &hosts_action) != 0 ||
      (hosts_action.sa_flags & SA_SIGINFO) || hosts_action.sa_handler == SIG_DFL ||
      hosts_action.sa_handler == SIG_IGN)
    return call_run(call, NULL);
  struct sigaction ours = hosts_action;
  ours.sa_handler = on_ctrl_c;
  running = call->context;
  sigaction(SIGINT, &ours, NULL);
  ofg_status status = call_run(call, NULL);
  sigaction(SIGINT, &hosts_action, NULL);
  running = NULL;
  return status;
}

static PyObject *evaluate(PyObject *Py_UNUSED(module), PyObject *arguments) {
  /* A plan on several ranks has a function in the place of its handles. */
  PyObject *handles = PyTuple_GetItem(arguments, 1);
  if (!handles) return NULL;
  if (PyCallable_Check(handles)) return PyObject_CallObject(handles, arguments);
  any_call call;
  loans held;
  held.count = 0;
  PyObject *result = NULL;
  for (bool goes_on = call_read(&call, arguments, borrow, &held); goes_on;) {
    PyThreadState *thread = PyEval_SaveThread();
    ofg_status status = run_until_ctrl_c(&call);
    PyEval_RestoreThread(thread);
    if (status != OFG_ERROR_INTERRUPTED) result = PyLong_FromLong(status);
    /* It starts again in another thread, or if the program's handler raises nothing. */
    goes_on = status == OFG_ERROR_INTERRUPTED && PyErr_CheckSignals() == 0;
  }
  while (held.count > 0) PyBuffer_Release(&held.buffers[--held.count]);
  return result;
}

static PyObject *link_to(PyObject *Py_UNUSED(module), PyObject *arguments) {
  PyObject *last_error, *context_interrupt;
  if (!PyArg_ParseTuple(arguments, "OO", &last_error, &context_interrupt)) return NULL;
  library.last_error = (const char *(*)(void))PyLong_AsVoidPtr(last_error);
  library.context_interrupt = (void (*)(ofg_context *))PyLong_AsVoidPtr(context_interrupt);
  if (PyErr_Occurred()) return NULL;
  Py_RETURN_NONE;
}

static PyMethodDef methods[] = {
    {"link_to", link_to, METH_VARARGS, NULL},   {"evaluate", evaluate, METH_VARARGS, NULL},
    {"xla_handler", xla_handler, METH_O, NULL}, {"xla_enrol", xla_enrol, METH_VARARGS, NULL},
    {"xla_forget", xla_forget, METH_O, NULL},   {NULL}};
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "offgrad._native", NULL, 0, methods};

PyMODINIT_FUNC PyInit__native(void);
PyMODINIT_FUNC PyInit__native(void) { return PyModuleDef_Init(&definition); }
