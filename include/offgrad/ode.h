/* Ensembles of ordinary differential and differential-algebraic equations:
 * mass * y' = f(t, y, ...).
 *
 * A member is one initial value problem. A record is one output time of one member; records are
 * numbered member by member, and within a member by time.
 *
 * A system is large if it has more than 128 states, and some stiff ones are past 64; see
 * docs/large.md. It has sensitivities for up to 64 elements of parameters. A gradient in more, or
 * in y0, takes an adjoint, and arrays on the host. With a mass matrix it needs the stiff method,
 * takes no doses, events or accumulators, and each algebraic equation must be a row of zeros. */
#ifndef OFFGRAD_ODE_H
#define OFFGRAD_ODE_H

#include "plan.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Methods. RK45 is Tsitouras's explicit 5(4) pair, and STIFF is Rodas5P. AUTO, the default, starts
 * with the first, and solves a member that proves stiff again by the second. It solves a small
 * linear system exactly, with neither. */
enum { OFG_ODE_DEFAULT = 0, OFG_ODE_AUTO = 0, OFG_ODE_RK45 = 1, OFG_ODE_STIFF = 2 };

/* Dosing records, as NONMEM's columns of the same names; docs/dosing.md has their rules. Each
 * column has an element for each dosing record, member after member. Within a member no dose is
 * before t0, and times never decrease, except at a reset. All but `time` and `amt` may be NULL,
 * which means 0, or 1 for cmt and evid.
 *
 * They may be a whole event table, with a row of evid 0 for each record. They must be, where a
 * reset restarts the clock, or a dose lies between two records of its own time. */
typedef struct ofg_doses {
  /* Integers: how many dosing records each member has. NULL means that all members share them. */
  ofg_data *counts;
  ofg_data *time;
  ofg_data *amt;
  /* Integers: the equation that receives the dose, from 1. With evid 0 or 2, -i empties state i. */
  ofg_data *cmt;
  /* Positive for an infusion at that rate; -1 for one at the dose model's rate, and -2 for one of
   * its duration. With 0 the dose is a bolus, unless the spec's `dose_dur` gives a duration. */
  ofg_data *rate;
  /* Integers. 0 is an observation, 1 a dose and 2 neither. 3 resets to the initial state, and
   * cancels what is left of earlier doses. 4 is a reset and then a dose. */
  ofg_data *evid;
  /* The dose is repeated `addl` (integers) more times, `ii` apart. */
  ofg_data *ii;
  ofg_data *addl;
  /* Integers. With 1, the state becomes that of this dose given every `ii` for ever, and what is
   * left of earlier doses is cancelled. With 2, that state is added. An `amt` of 0 with a rate is a
   * constant infusion, which ends here. */
  ofg_data *ss;
  /* Integers. A record at the time of a dose or a reset sees the state before it, unless this is 1.
   * If it is NULL, a record sees those of its time that are above its own row of evid 0. Repeats
   * and lagged doses always follow a record of their time. */
  ofg_data *before_records;
  /* vector d(int cmt, real amt, ...): a dose's amount, and optionally then its lag time, its
   * duration and its rate. A NULL name means amt, with no lag. Its data arguments may be per dose.
   */
  ofg_function model;
} ofg_doses;

typedef struct ofg_ode_spec {
  int64_t struct_size;
  ofg_source source;
  /* vector f(real t, vector y, ...); the state and the result may also be arrays of reals. A NULL
   * name means the source's last function. */
  ofg_function rhs;
  /* real g(T observation, vector y, ...): the log density of one record's observation, given the
   * state at its time. Only ofg_ode_log_likelihood needs it; a NULL name means that there is none.
   * Its data arguments may be per record. */
  ofg_function observation_model;
  /* The observation model's first argument: data, usually with the scope OFG_PER_RECORD. */
  ofg_argument observations;
  int64_t states;
  int64_t members;
  /* The start time: one element, or one for each member. NULL means 0. */
  ofg_data *t0;
  /* The output times. Within a member none is before t0, and they never decrease unless its doses
   * restart the clock. Without `counts`: one item that all members share, or an item for each. With
   * `counts`: an element per record. */
  ofg_data *ts;
  /* Integers: how many records each member has. May be NULL. */
  ofg_data *counts;
  /* The relative and absolute tolerance, which bound the local error of states and sensitivities
   * alike. The default rtol is 1e-6. The default atol follows each state's own scale. */
  double rtol;
  double atol;
  /* The most steps that a member may try, over all its records. The default is 100,000. */
  int64_t max_steps;
  int64_t method;
  /* OFG_FLOAT64 (the default) or OFG_FLOAT32: the type of the states and their sensitivities.
   * Times, data, parameters and sums stay double. */
  int64_t precision;
  /* The mass matrix, which all members share: states * states elements, column-major (one item, or
   * an item for each column, or ofg_rows), or `states` for a diagonal. NULL means the identity. If
   * it is singular, the system must have index 1, and y0 is only a first guess for what the
   * algebraic equations determine. */
  ofg_data *mass;
  /* Zeroed if there are none. */
  ofg_doses doses;
  /* vector h(vector y0, ...): the initial state, from a call's y0. A NULL name means y0 itself.
   * A large system's start may then depend on a few parameters, with no adjoint. */
  ofg_function initial_state;
  /* Integers: the states, from 1, that a record shows, to the caller and to the observation model.
   * NULL means all of them. */
  ofg_data *outputs;
  /* An absolute tolerance for each state, in the place of `atol`. May be NULL. */
  ofg_data *state_atol;
  /* The longest step. By default there is none. */
  double max_step;
  /* vector g(real t, vector y, ...): event i fires as element i rises through 0. A NULL name means
   * that there are no events. */
  ofg_function guard;
  /* vector e(int i, real t, vector y, ...): the state after event i. It goes with `guard`. */
  ofg_function event;
  /* Integers: the states, from 1, that restart from 0 after each record. May be NULL. */
  ofg_data *accumulators;
  /* One more column of `doses`: the duration of an infusion whose rate is 0. May be NULL. */
  ofg_data *dose_dur;
  /* Integers: the number by which messages call each member. NULL means 1, 2 and so on. */
  ofg_data *member_numbers;
} ofg_ode_spec;

/* Makes a plan. It keeps what it needs of the spec, and holds the data. Thread-safe. */
ofg_status ofg_ode_create(ofg_context *context, const ofg_ode_spec *spec, ofg_plan **plan);

/* Whether the plan's system is linear between its stops, and is solved exactly. Thread-safe. */
int ofg_ode_is_exact(const ofg_plan *plan);

/* Whether it is large, so that a gradient in y0 takes an adjoint. Thread-safe. */
int ofg_ode_is_large(const ofg_plan *plan);

/* Whether a member's status can be OFG_ERROR_MODEL. If not, a caller with device arrays need not
 * look for that. Thread-safe. */
int ofg_ode_has_fatal_checks(const ofg_plan *plan);

/* Whether a call may have device arrays, if it wants derivatives in this many elements of one
 * member's inputs. Thread-safe. */
int ofg_ode_takes_device_arrays(const ofg_plan *plan, int64_t derivatives);

/* Each input has an item for each member, or one that they share. An output with one number per
 * member may have any shape with that many elements.
 *
 * If members fail, the call returns the first one's reject. The others' results are valid, a failed
 * member's results are NaN (for trajectories, from the failure on, unless the plan has a clock that
 * restarts), and `status` tells them apart.
 */
typedef struct ofg_ode_call {
  int64_t struct_size;
  /* The initial state: `states` elements. */
  ofg_input y0;
  /* One for each argument that is not data: the right-hand side's in order, the dose model's, the
   * initial state's, the guard's, the event's, and then, for ofg_ode_log_likelihood alone, the
   * observation model's. */
  const ofg_input *parameters;
  int64_t parameter_count;
  /* Output of ofg_ode_solve: an item for each record, with an element for each output. */
  ofg_array y;
  /* Input of ofg_ode_pullback, with the shape of y. */
  ofg_array y_adjoint;
  /* Output of ofg_ode_log_likelihood: a number per member, or one that receives their sum. */
  ofg_array value;
  /* Integer outputs of every form: a number per member. */
  ofg_array status;
  ofg_array accepted_steps;
  ofg_array rejected_steps;
  ofg_array evaluations; /* of the right-hand side */
  /* Output of every form: the time at which each member failed, or NaN if it did not. */
  ofg_array failure_time;
  /* To return before the work is done; see offgrad/request.h. */
  ofg_request **request;
  void *stream;
} ofg_ode_call;

/* Trajectories, with sensitivities. An input's derivative has an item for each record: the
 * column-major matrix of dy[output] / dinput[element]. Thread-safe. */
ofg_status ofg_ode_solve(ofg_plan *plan, const ofg_ode_call *call);

/* The gradient of the sum of y_adjoint * y over outputs and records. It needs no earlier solve, and
 * stores no trajectory. An input's derivative has an item for each member, or one item that
 * receives their sum, taken in member order. Thread-safe. */
ofg_status ofg_ode_pullback(ofg_plan *plan, const ofg_ode_call *call);

/* The sum of the observation model over each member's records, and its gradient, with derivatives
 * shaped as for ofg_ode_pullback. No trajectory is stored. Thread-safe. */
ofg_status ofg_ode_log_likelihood(ofg_plan *plan, const ofg_ode_call *call);

#ifdef __cplusplus
}
#endif

#endif
