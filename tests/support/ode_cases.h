/* Small problems with known answers, which the default tolerances must give to four digits. */
#ifndef CONFORMANCE_SUPPORT_ODE_CASES_H
#define CONFORMANCE_SUPPORT_ODE_CASES_H

#include "ode.h"

enum { CASE_SIZE = 8 };

typedef enum answer_kind { NO_ANSWER, STATE, BY_THETA, BY_Y0 } answer_kind;

/* A state at the last time, or its derivative by an element. Both count from 1. */
typedef struct answer {
  answer_kind kind;
  int state;
  int by;
  double value;
} answer;

/* Lists are numbers in a string, apart by spaces. */
typedef struct ode_case {
  const char *name;
  /* The body of rhs(t, y, p), or if it has no `return`, the elements of its result. */
  const char *rhs;
  const char *y0;
  const char *theta;
  const char *times;
  answer answers[CASE_SIZE];
  /* The elements of the results of guard(t, y, p) and of event(i, t, y, p). */
  const char *guard;
  const char *event;
  const char *mass;
  const char *dose; /* the time and amount of a bolus into the first state */
  /* Further states that are 1 and stay so. A body must then set them itself. */
  int idle_states;
  /* With those, one method takes sensitivities, and the other an adjoint with the gradient in y0.
   */
  bool takes_adjoint;
  int accumulator;
  double max_step;
  double rtol;
  double atol;
  bool is_single;
  bool is_too_stiff; /* for the explicit method */
  /* Where there is no answer: the reject, and a word of its message, which names the line. */
  ofg_status reject;
  const char *complaint;
} ode_case;

typedef enum case_coverage { ONE_FORM_EACH, EVERY_FORM } case_coverage;

/* Runs each case as a test. Each variant costs a compilation, so ONE_FORM_EACH takes the forms in
 * turn, and the emulator also the methods. */
int run_ode_cases(const char *title, const ode_case *cases, int count, case_coverage coverage);

#endif
