/* What the module offers for XLA. _native.pyi describes each function. */
#ifndef OFFGRAD_PYTHON_XLA_H
#define OFFGRAD_PYTHON_XLA_H

#include "_call.h"

PyObject *xla_handler(PyObject *module, PyObject *on_device);
PyObject *xla_enrol(PyObject *module, PyObject *arguments);
PyObject *xla_forget(PyObject *module, PyObject *key);

#endif
