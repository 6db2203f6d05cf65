/* The inside of an ensemble's plan, and what the files of this primitive share. */
#ifndef OFG_ODE_ODE_H
#define OFG_ODE_ODE_H

#include "core/model.h"
#include "kernels/large_job.h"
#include "kernels/ode_report.h"
#include "ode/mass.h"
#include "offgrad/ode.h"

/* On a GPU one warp to a block spreads a small ensemble over the most multiprocessors. */
enum { ODE_WARP = 32 };

enum { ODE_MOST_STATES = 128, ODE_DOSE_TERMS = 3 };

/* One of the model's functions, applied to the arguments from `first` up to `end`. */
typedef struct ode_function {
  lang_graph *graph;
  lang_result result; /* in a large system only its size, and these two */
  lang_passes passes;
  int temps;
  int first_array;               /* the graph's array for the time, or for a dose's compartment */
  int state;                     /* for the state, a dose's amt, y0 or a record's outputs */
  int arrays[OFG_MAX_ARGUMENTS]; /* and for each argument */
  int first;
  int end;
} ode_function;

/* The kernel for one form and one set of derivatives. */
typedef struct ode_variant {
  struct ode_variant *next;
  int form;
  uint64_t wanted;   /* bit i: the derivative for argument i */
  int parts;         /* solves per member */
  int width;         /* solves that one thread has in hand */
  int64_t warps;     /* the most to run on a GPU at once, or 0 for any number */
  large_shape shape; /* of a large system */
  backend_kernel *kernel;
} ode_variant;

/* An inlet is a compartment that receives infusions. */
typedef struct ode_dosing_plan {
  bool has_doses; /* or resets */

  int inlets[ODE_MOST_STATES]; /* the cmt of each, in order */
  int inlet_count;
  int rates; /* the right-hand side's array of the infusion into each */
  buffer doses;
  buffer offsets;
} ode_dosing_plan;

typedef struct ode_pivot {
  int row;
  int column;
} ode_pivot;

typedef struct ode_jacobian {
  lang_node *columns; /* the slopes' derivatives in each state, and then in time */
  bool drifts;        /* the last of those is not zero */
  bool is_dense;
  ode_pivot pivots[ODE_MOST_STIFF_STATES]; /* of a sparse matrix, in order */
} ode_jacobian;

typedef struct ode_large_plan {
  bool has_mass;
  bool has_algebraic;
  buffer mass[3];      /* the fields of a large_mass */
  void *outputs;       /* on the device */
  const double *times; /* on the host */
} ode_large_plan;

/* The model's arguments are y0, the right-hand side's, the dose model's, the initial state's, the
 * observations, and their model's. */
typedef struct ode_plan {
  ofg_plan base;
  model model;
  int64_t states;
  int64_t output_count;    /* the elements of a record */
  const ofg_data *outputs; /* the state, from 1, of each; NULL if a record is the whole state */
  bool is_single;
  bool is_stiff;
  bool is_large;       /* see large.h */
  int solve_arguments; /* those before the observations */
  ode_function rhs;
  ode_function dose; /* the graph of these three is NULL if there is none */
  ode_function initial;
  ode_function observation;
  ode_mass mass;
  ode_dosing_plan dosing;
  lang_segments segments;
  lang_node slopes[ODE_MOST_STATES]; /* of the reduced equations, with infusions */
  ode_jacobian jacobian;             /* for the stiff method */
  ode_large_plan large;
  const ofg_data *t0;
  int64_t *offsets; /* NULL unless the members' records are ragged */
  const ofg_data *times;
  buffer device_offsets;
  ode_job job; /* the fields that every launch has in common */
  ode_variant *variants;
} ode_plan;

extern const plan_kind ode_kind;

/* For one past the last member, this is the number of records. */
static inline int64_t ode_first_record(const ode_plan *plan, int64_t member) {
  return plan->offsets ? plan->offsets[member] : member * plan->job.records_each;
}

/* How many of the model's arguments a form uses. */
static inline int ode_argument_count(const ode_plan *plan, int form) {
  return form == ODE_LOG_LIKELIHOOD ? plan->model.count : plan->solve_arguments;
}

double ode_start_time(const ode_plan *plan, int64_t member);

/* The state, from 0, that an element of a record shows. */
int64_t ode_output_state(const ode_plan *plan, int64_t index);

/* Declares an array of the plan's precision. */
int ode_declare(const ode_plan *plan, lang_graph *graph, const char *name, int64_t size);

/* The steps of making a plan, in order. The third needs the plan's device. */
ofg_status ode_count_doses(ode_plan *plan, const ofg_doses *given);
ofg_status ode_bind_functions(ode_plan *plan, const ofg_ode_spec *spec);
ofg_status ode_schedule_doses(ode_plan *plan, const ofg_doses *given);
ofg_status ode_derive_equations(ode_plan *plan);
ofg_status ode_analyse_jacobian(ode_plan *plan);

/* Freezes the right-hand side's switches in these nodes of it, and sets the plan's segments. */
ofg_status ode_freeze(ode_plan *plan, lang_result *result);

/* Finds the variant, compiling it on its first use. */
ofg_status ode_variant_for(ode_plan *plan, int form, uint64_t wanted, const ode_variant **variant);

/* A call whose arrays have been checked. */
typedef struct ode_evaluation {
  ode_plan *plan;
  int form;
  const ode_variant *variant;
  model_operands arguments;
  operand y; /* an output of a solve, and the adjoints of a pullback */
  operand value;
  operand status;
  operand accepted_steps;
  operand rejected_steps;
  operand evaluations;
  operand failure_time;
} ode_evaluation;

/* The two phases of an evaluation_kind (core/request.h). */
ofg_status ode_start(void *evaluation, workspace *space);
ofg_status ode_finish(void *evaluation, workspace *space);

/* Whether a GPU takes the members in more than one launch. */
bool ode_has_chunks(const ode_evaluation *e);

ofg_status ode_report_status(const ode_report *report);

int64_t ode_report_evaluations(const ode_plan *plan, const ode_report *report);

/* Sets the error message for a member that failed, and returns its status. */
ofg_status ode_explain(const ode_evaluation *evaluation, int64_t member, const ode_report *report);

#endif
