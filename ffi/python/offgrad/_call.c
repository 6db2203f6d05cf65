/* Fills a call struct by the names of its fields, and runs it. */
#include "_call.h"

#include <stddef.h>
#include <string.h>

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
    ARRAY(ofg_glm_call, product), ARRAY(ofg_glm_call, status), {NULL}};
static const field term_fields[] = {
    ARRAY(ofg_term_call, value), ARRAY(ofg_term_call, adjoint), ARRAY(ofg_term_call, status),
    {NULL}};
static const field laplace_fields[] = {
    INPUT(ofg_laplace_call, noise_variance), ARRAY(ofg_laplace_call, y),
    INPUT(ofg_laplace_call, mean), ARRAY(ofg_laplace_call, start), ARRAY(ofg_laplace_call, mode),
    ARRAY(ofg_laplace_call, variance), ARRAY(ofg_laplace_call, value),
    ARRAY(ofg_laplace_call, x_new), ARRAY(ofg_laplace_call, new_noise_variance),
    ARRAY(ofg_laplace_call, new_mean), ARRAY(ofg_laplace_call, new_variance),
    ARRAY(ofg_laplace_call, new_covariance), ARRAY(ofg_laplace_call, normals),
    ARRAY(ofg_laplace_call, draws), ARRAY(ofg_laplace_call, status), ARRAY(ofg_laplace_call, steps),
    {NULL}};
/* clang-format on */

enum { GP, ODE, GLM, TERM, LAPLACE, PRIMITIVES };
static const field *const fields_of[PRIMITIVES] = {gp_fields, ode_fields, glm_fields, term_fields,
                                                   laplace_fields};

struct library_functions library;

bool call_refuse(const char *message) {
  PyErr_SetString(PyExc_ValueError, message);
  return false;
}

static void *find_integer(any_call *any, const char *name) {
  if (any->primitive == LAPLACE && strcmp(name, "terms") == 0) return &any->fields.laplace.terms;
  if (any->primitive != GP) return NULL;
  ofg_gp_call *call = &any->fields.gp;
  if (strcmp(name, "noise_per") == 0) return &call->noise_per;
  if (strcmp(name, "terms") == 0) return &call->terms;
  return strcmp(name, "sets") == 0 ? &call->sets : NULL;
}

static bool read_fields(any_call *call, PyObject *arrays, array_reader *read, void *reader) {
  memset(&call->fields, 0, sizeof call->fields);
  PyObject *key = NULL;
  PyObject *value = NULL;
  for (Py_ssize_t at = 0; PyDict_Next(arrays, &at, &key, &value);) {
    if (value == Py_None) continue;
    const char *name = PyUnicode_AsUTF8AndSize(key, NULL);
    if (!name) return false;
    void *integer = find_integer(call, name);
    if (integer) {
      *(uint64_t *)integer = PyLong_AsUnsignedLongLong(value);
      if (PyErr_Occurred()) return false;
      continue;
    }
    const field *found = fields_of[call->primitive];
    while (found->name && strcmp(found->name, name) != 0) found++;
    if (!found->name) return call_refuse("the call has no such field");
    const bool has_rows = call->primitive != TERM;
    if (!read(reader, value, has_rows, (ofg_array *)((char *)&call->fields + found->offset)))
      return false;
  }
  return true;
}

static bool read_parameters(any_call *call, PyObject *values, PyObject *derivatives,
                            array_reader *read, void *reader) {
  call->parameter_count = PyList_Size(values);
  if (call->parameter_count > MOST_PARAMETERS || call->parameter_count != PyList_Size(derivatives))
    return call_refuse("the call has too many parameters, or not as many derivatives");
  for (Py_ssize_t i = 0; i < call->parameter_count; i++) {
    ofg_input *input = &call->parameters[i];
    *input = (ofg_input){0};
    PyObject *derivative = PyList_GetItem(derivatives, i);
    if (!read(reader, PyList_GetItem(values, i), false, &input->value) ||
        (derivative != Py_None && !read(reader, derivative, false, &input->derivative)))
      return false;
  }
  return true;
}

bool call_read(any_call *call, PyObject *arguments, array_reader *read, void *reader) {
  PyObject *function, *plan, *context, *arrays, *values, *derivatives;
  if (!PyArg_ParseTuple(arguments, "(iO)(OO)O!O!O!", &call->primitive, &function, &plan, &context,
                        &PyDict_Type, &arrays, &PyList_Type, &values, &PyList_Type, &derivatives))
    return false;
  call->form.address = PyLong_AsVoidPtr(function);
  call->plan = call->form.address ? PyLong_AsVoidPtr(plan) : NULL;
  call->context = call->plan ? PyLong_AsVoidPtr(context) : NULL;
  if (!call->context || call->primitive < 0 || call->primitive >= PRIMITIVES)
    return call_refuse("the call names no function or no plan");
  return read_fields(call, arrays, read, reader) &&
         read_parameters(call, values, derivatives, read, reader);
}

ofg_array call_array(void *data, bool has_rows, int rank, const int64_t *dims) {
  if (has_rows && rank == 2) return ofg_items(data, dims[1], dims[0]);
  int64_t elements = 1;
  for (int i = 0; i < rank; i++) elements *= dims[i];
  return ofg_vector(data, elements);
}

ofg_status call_run(any_call *call, void *stream) {
  switch (call->primitive) {
  case GP:
    call->fields.gp.struct_size = sizeof call->fields.gp;
    call->fields.gp.parameters = call->parameters;
    call->fields.gp.parameter_count = call->parameter_count;
    call->fields.gp.stream = stream;
    return call->form.gp(call->plan, &call->fields.gp);
  case ODE:
    call->fields.ode.struct_size = sizeof call->fields.ode;
    call->fields.ode.parameters = call->parameters;
    call->fields.ode.parameter_count = call->parameter_count;
    call->fields.ode.stream = stream;
    return call->form.ode(call->plan, &call->fields.ode);
  case TERM:
    call->fields.term.struct_size = sizeof call->fields.term;
    call->fields.term.parameters = call->parameters;
    call->fields.term.parameter_count = call->parameter_count;
    call->fields.term.stream = stream;
    return call->form.term(call->plan, &call->fields.term);
  case LAPLACE:
    call->fields.laplace.struct_size = sizeof call->fields.laplace;
    call->fields.laplace.parameters = call->parameters;
    call->fields.laplace.parameter_count = call->parameter_count;
    return call->form.laplace(call->plan, &call->fields.laplace);
  default:
    call->fields.glm.struct_size = sizeof call->fields.glm;
    call->fields.glm.stream = stream;
    return call->form.glm(call->plan, &call->fields.glm);
  }
}
