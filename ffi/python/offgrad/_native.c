/* Fills a call struct from arrays and evaluates it without the GIL. Only this step is in C, since
 * ctypes takes over a microsecond to find each array's address. */
#define PY_SSIZE_T_CLEAN
#include <Python.h>
#include <stdbool.h>
#include <stddef.h>
#include <string.h>

#include "offgrad.h"

typedef struct field {
  const char *name;
  size_t offset;
} field;

/* clang-format off */
#define ARRAY(call, name) {#name, offsetof(call, name)}
#define INPUT(call, name) \
  {#name, offsetof(call, name) + offsetof(ofg_input, value)}, \
  {"d_" #name, offsetof(call, name) + offsetof(ofg_input, derivative)}

static const field gp_fields[] = {
    INPUT(ofg_gp_call, noise_variance), INPUT(ofg_gp_call, y), ARRAY(ofg_gp_call, value),
    ARRAY(ofg_gp_call, status), INPUT(ofg_gp_call, z), ARRAY(ofg_gp_call, f),
    ARRAY(ofg_gp_call, f_adjoint), ARRAY(ofg_gp_call, factor), ARRAY(ofg_gp_call, factor_adjoint),
    ARRAY(ofg_gp_call, x_new), ARRAY(ofg_gp_call, new_noise_variance), ARRAY(ofg_gp_call, mean),
    ARRAY(ofg_gp_call, variance), ARRAY(ofg_gp_call, covariance), ARRAY(ofg_gp_call, normals),
    ARRAY(ofg_gp_call, draws), ARRAY(ofg_gp_call, log_densities), {NULL}};
static const field ode_fields[] = {
    INPUT(ofg_ode_call, y0), ARRAY(ofg_ode_call, y), ARRAY(ofg_ode_call, y_adjoint),
    ARRAY(ofg_ode_call, value), ARRAY(ofg_ode_call, status), ARRAY(ofg_ode_call, accepted_steps),
    ARRAY(ofg_ode_call, rejected_steps), ARRAY(ofg_ode_call, evaluations),
    ARRAY(ofg_ode_call, failure_time), {NULL}};
static const field glm_fields[] = {
    INPUT(ofg_glm_call, alpha), INPUT(ofg_glm_call, beta), INPUT(ofg_glm_call, auxiliary),
    ARRAY(ofg_glm_call, value), ARRAY(ofg_glm_call, pointwise), ARRAY(ofg_glm_call, right),
    ARRAY(ofg_glm_call, product), {NULL}};
/* clang-format on */

enum { GP, ODE, GLM, PRIMITIVES };
static const field *const fields_of[PRIMITIVES] = {gp_fields, ode_fields, glm_fields};

enum { MOST_PARAMETERS = 64, MOST_ARRAYS = 2 * MOST_PARAMETERS + 32 };

typedef struct evaluation {
  union {
    ofg_gp_call gp;
    ofg_ode_call ode;
    ofg_glm_call glm;
  } call;
  ofg_input parameters[MOST_PARAMETERS];
  /* Holding these keeps other threads from resizing or freeing the arrays. */
  Py_buffer buffers[MOST_ARRAYS];
  int borrowed;
} evaluation;

static bool refuse(const char *message) {
  PyErr_SetString(PyExc_ValueError, message);
  return false;
}

/* A C-contiguous array is one flat item; or if it `has_rows` and two axes, an item for each row. */
static bool borrow(evaluation *e, PyObject *object, bool has_rows, ofg_array *array) {
  *array = (ofg_array){0};
  if (object == Py_None) return true;
  if (e->borrowed == MOST_ARRAYS) return refuse("the call has too many arrays");
  Py_buffer *buffer = &e->buffers[e->borrowed];
  if (PyObject_GetBuffer(object, buffer, PyBUF_C_CONTIGUOUS | PyBUF_FORMAT) != 0) return false;
  e->borrowed++;
  bool is_int = strcmp(buffer->format, "i") == 0;
  if (!is_int && strcmp(buffer->format, "d") != 0)
    return refuse("an array is not of aligned float64 or int32");
  *array = has_rows && buffer->ndim == 2
               ? ofg_items(buffer->buf, buffer->shape[1], buffer->shape[0])
               : ofg_vector(buffer->buf, buffer->len / buffer->itemsize);
  array->type = is_int ? OFG_INT32 : OFG_FLOAT64;
  return true;
}

static bool borrow_fields(evaluation *e, const field *fields, PyObject *arrays) {
  PyObject *key = NULL;
  PyObject *value = NULL;
  for (Py_ssize_t at = 0; PyDict_Next(arrays, &at, &key, &value);) {
    const char *name = PyUnicode_AsUTF8AndSize(key, NULL);
    if (!name) return false;
    const field *found = fields;
    while (found->name && strcmp(found->name, name) != 0) found++;
    if (!found->name) return refuse("the call has no such field");
    if (!borrow(e, value, true, (ofg_array *)((char *)&e->call + found->offset))) return false;
  }
  return true;
}

static bool borrow_parameters(evaluation *e, PyObject *values, PyObject *derivatives) {
  Py_ssize_t count = PyList_Size(values);
  if (count > MOST_PARAMETERS || count != PyList_Size(derivatives))
    return refuse("the call has too many parameters, or not as many derivatives");
  for (Py_ssize_t i = 0; i < count; i++)
    if (!borrow(e, PyList_GetItem(values, i), false, &e->parameters[i].value) ||
        !borrow(e, PyList_GetItem(derivatives, i), false, &e->parameters[i].derivative))
      return false;
  return true;
}

typedef union entry_point {
  void *address;
  ofg_status (*gp)(ofg_plan *, const ofg_gp_call *);
  ofg_status (*ode)(ofg_plan *, const ofg_ode_call *);
  ofg_status (*glm)(ofg_plan *, const ofg_glm_call *);
} entry_point;

static ofg_status run(evaluation *e, int primitive, entry_point form, ofg_plan *plan,
                      int64_t parameter_count) {
  switch (primitive) {
  case GP:
    e->call.gp.struct_size = sizeof e->call.gp;
    e->call.gp.parameters = e->parameters;
    e->call.gp.parameter_count = parameter_count;
    return form.gp(plan, &e->call.gp);
  case ODE:
    e->call.ode.struct_size = sizeof e->call.ode;
    e->call.ode.parameters = e->parameters;
    e->call.ode.parameter_count = parameter_count;
    return form.ode(plan, &e->call.ode);
  default:
    e->call.glm.struct_size = sizeof e->call.glm;
    return form.glm(plan, &e->call.glm);
  }
}

static PyObject *evaluate(PyObject *Py_UNUSED(module), PyObject *arguments) {
  int primitive = 0;
  PyObject *function, *handle, *arrays, *values, *derivatives;
  if (!PyArg_ParseTuple(arguments, "(iO)OO!O!O!", &primitive, &function, &handle, &PyDict_Type,
                        &arrays, &PyList_Type, &values, &PyList_Type, &derivatives))
    return NULL;
  entry_point form = {PyLong_AsVoidPtr(function)};
  ofg_plan *plan = form.address ? PyLong_AsVoidPtr(handle) : NULL;
  if (!plan || primitive < 0 || primitive >= PRIMITIVES) {
    refuse("the call names no function or no plan");
    return NULL;
  }
  evaluation e;
  memset(&e.call, 0, sizeof e.call);
  e.borrowed = 0;
  PyObject *result = NULL;
  if (borrow_fields(&e, fields_of[primitive], arrays) &&
      borrow_parameters(&e, values, derivatives)) {
    int64_t parameter_count = PyList_Size(values);
    PyThreadState *thread = PyEval_SaveThread();
    ofg_status status = run(&e, primitive, form, plan, parameter_count);
    PyEval_RestoreThread(thread);
    result = PyLong_FromLong(status);
  }
  while (e.borrowed > 0) PyBuffer_Release(&e.buffers[--e.borrowed]);
  return result;
}

static PyMethodDef methods[] = {{"evaluate", evaluate, METH_VARARGS, NULL}, {NULL}};
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "offgrad._native", NULL, 0, methods};

PyMODINIT_FUNC PyInit__native(void);
PyMODINIT_FUNC PyInit__native(void) { return PyModuleDef_Init(&definition); }
