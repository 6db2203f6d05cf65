/* Ensembles whose solutions are known, calls on them, and the exact results of each form. */
#ifndef CONFORMANCE_SUPPORT_ODE_H
#define CONFORMANCE_SUPPORT_ODE_H

#include <complex.h>

#include "support.h"

enum { MAX_STATES = 64, MAX_THETA = 64 };

/* The solver's tolerances unless a test changes them, and the global error that they allow. */
#define SOLVER_TOLERANCE 1e-10
#define SOLUTION_ERROR 1e-7

typedef struct ensemble ensemble;

/* A member's state at time t, analytic in y0 and theta. */
typedef void closed_form(const ensemble *problem, int64_t member, double t,
                         const double complex *y0, const double complex *theta, double complex *y);

/* The source defines `rhs`, whose first own argument is the parameter theta. For the log
 * likelihood it ends with NORMAL_OBSERVATIONS. */
typedef struct ode_model {
  const char *source;
  int64_t states;
  int64_t theta_size;
  closed_form *solution;
  /* How many of theta's last elements are the dose model's parameter instead. */
  int64_t dose_theta_size;
} ode_model;

#define NORMAL_OBSERVATIONS                                                                        \
  "real noisy_lpdf(vector observed, vector y, real sigma) {\n"                                     \
  "  return normal_lpdf(observed | y, sigma);\n"                                                   \
  "}\n"

/* Oral dosing: a depot and a central compartment, with absorption and elimination rates. Most
 * tests use it, since each further model costs a compilation. */
extern const ode_model ORAL;

/* Everything is per member or per record. */
struct ensemble {
  ode_model model;
  int64_t members;
  int64_t records;
  int32_t *counts;
  /* Where each member's records start, and then the number of records. */
  int32_t *first_record;
  reals t0;
  reals y0;
  reals theta;
  reals sigma;
  reals times;
  reals observations;
  reals y_adjoint;
  /* Whatever else the closed form reads. */
  const void *known;
};

/* Members that differ in everything, with 0 to `most_records` records each. Member 0 has the most,
 * and member 1 none. */
ensemble new_ragged_ensemble(ode_model model, int64_t members, int most_records);

/* Members that all start at 0 and have the same output times. */
ensemble new_regular_ensemble(ode_model model, int64_t members, const double *times, int count);

/* Some consecutive members. All but `first_record` is shared with the whole. */
ensemble part_of(const ensemble *whole, int64_t first, int64_t members);

/* Sets every item of `values` to the first. */
void repeat_first_item(reals values, int64_t item_size);

/* By the explicit method, with counts, a start for each member, and NORMAL_OBSERVATIONS if the
 * source has it. */
ofg_ode_spec ode_spec(ofg_context *context, const ensemble *problem);
void add_argument(ofg_function *function, ofg_argument argument);
ofg_plan *new_ode_plan(ofg_context *context, ofg_ode_spec spec);

/* The status of making a plan, which is then freed. */
ofg_status ode_create_status(ofg_context *context, ofg_ode_spec spec);

typedef enum ode_form { SOLVE, PULLBACK, LOG_LIKELIHOOD, FORM_COUNT } ode_form;

/* What a form does not return has no elements. Derivatives have an item for each record in SOLVE,
 * and otherwise for each member. */
typedef struct ode_result {
  reals y;
  reals value;
  reals d_y0;
  reals d_theta;
  reals d_sigma;
} ode_result;

/* A call that reads the ensemble's arrays and asks for every output. A test may change it. */
typedef struct ode_evaluation {
  ode_form form;
  ofg_ode_call call;
  /* theta, the dose model's share of it if there is one, then sigma. */
  ofg_input parameters[3];
  ode_result result;
  int32_t *status;
  int32_t *accepted_steps;
  int32_t *rejected_steps;
} ode_evaluation;

ode_evaluation *new_ode_evaluation(const ensemble *problem, ode_form form);
void ask_for_no_derivatives(ode_evaluation *evaluation);

/* Asserts nothing, so any thread may call it. */
ofg_status ode_run(ofg_plan *plan, const ode_evaluation *evaluation);

/* Makes a call for every output, which must succeed. */
ode_result ode_evaluate(ofg_plan *plan, const ensemble *problem, ode_form form);

/* The same outputs from the closed form. */
ode_result ode_exact(const ensemble *problem, ode_form form);

/* A form's outputs from the exact ones of SOLVE. */
ode_result ode_exact_from(const ensemble *problem, ode_result trajectories, ode_form form);

/* The y(t) of y' = -rate y + u from y(t0) = 0, where u is height + slope (s - from) at times s
 * between `from` and `to`, and 0 at others. */
double complex ramp_response(double complex rate, double t0, double t, double complex from,
                             double complex to, double complex height, double complex slope);

/* The share of a result that belongs to some consecutive members. */
ode_result result_part(const ensemble *whole, ode_result result, int64_t first, int64_t members);

/* The sum of the items of `values`, taken in order. */
reals sum_items(reals values, int64_t item_size);

void assert_ode_close(ode_result actual, ode_result expected, double tolerance);
void assert_ode_same_bits(ode_result actual, ode_result expected);

/* Every output of a form agrees with the closed form. */
void assert_ode_right(ofg_plan *plan, const ensemble *problem, ode_form form);

/* The same of every form. */
void assert_every_form_right(ofg_plan *plan, const ensemble *problem, double tolerance);

/* The same of every form under each method, and of the exact solution if there is one. */
void assert_both_methods_right(ofg_context *context, ofg_ode_spec spec, const ensemble *problem);

/* A call's other members are right, and this one has NaN for results. `problem` may hold the input
 * that made it fail. */
void assert_only_this_member_failed(const ensemble *problem, const ode_evaluation *made,
                                    int64_t failed, ofg_status status);

#endif
