/* A call of any primitive, whose arrays are found by the names of their fields. */
#ifndef OFFGRAD_PYTHON_CALL_H
#define OFFGRAD_PYTHON_CALL_H

#define PY_SSIZE_T_CLEAN
#include <Python.h>
#include <stdbool.h>

#include "offgrad.h"

enum { MOST_PARAMETERS = 64, MOST_ARRAYS = 2 * MOST_PARAMETERS + 32 };

/* The module does not link to the library, and is given the addresses of these. */
extern struct library_functions {
  const char *(*last_error)(void);
  void (*context_interrupt)(ofg_context *);
} library;

typedef struct any_call {
  int primitive;
  union {
    void *address;
    ofg_status (*gp)(ofg_plan *, const ofg_gp_call *);
    ofg_status (*ode)(ofg_plan *, const ofg_ode_call *);
    ofg_status (*glm)(ofg_plan *, const ofg_glm_call *);
    ofg_status (*term)(ofg_plan *, const ofg_term_call *);
    ofg_status (*laplace)(ofg_plan *, const ofg_laplace_call *);
  } form;
  ofg_plan *plan;
  ofg_context *context;
  union {
    ofg_gp_call gp;
    ofg_ode_call ode;
    ofg_glm_call glm;
    ofg_term_call term;
    ofg_laplace_call laplace;
  } fields;
  int64_t parameter_count;
  ofg_input parameters[MOST_PARAMETERS];
} any_call;

/* Takes the Python object that stands for one of the call's arrays. An array that `has_rows` and
 * two axes has an item for each row; any other is one flat item. */
typedef bool array_reader(void *reader, PyObject *object, bool has_rows, ofg_array *array);

/* Reads (form, handles, fields, parameters, derivatives), and hands `read` each entry that is not
 * None, but for a GP's integers. False means that an exception is set. */
bool call_read(any_call *call, PyObject *arguments, array_reader *read, void *reader);

ofg_array call_array(void *data, bool has_rows, int rank, const int64_t *dims);

/* Needs no GIL. */
ofg_status call_run(any_call *call, void *stream);

/* Sets a ValueError, and returns false. */
bool call_refuse(const char *message);

#endif
