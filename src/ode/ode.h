/* The inside of an ensemble's plan, and what the files of this primitive share. */
#ifndef OFG_ODE_ODE_H
#define OFG_ODE_ODE_H

#include "compiler/bounds.h"
#include "compiler/model.h"
#include "compiler/passes/motion.h"
#include "cpu/sparse/sparse.h"
#include "ode/kernels/large_job.h"
#include "ode/kernels/ode_report.h"
#include "ode/mass.h"
#include "offgrad/ode.h"

/* On a GPU one warp to a block spreads a small ensemble over the most multiprocessors. */
enum { ODE_WARP = 32 };

/* A system with more states is large. So is a stiff one past the second, if it has a mass matrix,
 * or if its code would be dense or long. */
enum { ODE_MOST_STATES = 128, ODE_MOST_STIFF_STATES = 64 };

/* Each solve keeps dense matrices for these. An exact one's also has a column for each input. */
enum { ODE_MOST_EXACT_STATES = 24, ODE_MOST_EXACT_COLUMNS = 64, ODE_MOST_STEADY_STATES = 32 };

/* A dose model returns the first so many of the amount, the lag, the duration and the rate. */
enum { ODE_TERMS_WITH_DURATION = 3, ODE_DOSE_TERMS = 4 };

enum { ODE_MOST_EVENTS = 256, ODE_MOST_SURFACES = 128, ODE_MOST_PICKS = 64 };

/* Past MAX_PARAMETER_ELEMENTS, a member is one solve, of at most so many components. */
enum { ODE_MOST_PARAMETERS = 1 << 20, ODE_MOST_UNDIVIDED = 1024 };

/* One of the model's functions, applied to the arguments from `first` up to `end`. */
typedef struct ode_function {
  lang_graph *graph;
  lang_result result; /* in a large system only its size, and these three */
  lang_passes passes;
  int temps;
  int position;
  int first_array;               /* the graph's array for the time, or for a dose's compartment */
  int state;                     /* for the state, a dose's amt, y0 or a record's outputs */
  int arrays[OFG_MAX_ARGUMENTS]; /* and for each argument */
  int first;
  int end;
} ode_function;

/* The kernel for one form, one set of derivatives and one method. */
typedef struct ode_variant {
  struct ode_variant *next;
  int form;
  uint64_t wanted; /* bit i: the derivative for argument i */
  uint64_t tabled; /* those of them that come from stretches */
  bool reverses;   /* an adjoint gives all that need no column */
  bool is_stiff;
  int64_t stretch_bytes;
  int parts;            /* solves per member */
  int64_t part_bytes;   /* of scratch memory, for each solve in hand */
  int width;            /* solves that one thread has in hand */
  int64_t member_bytes; /* of a GPU's shared memory; see ode/kernels/ode_stages.h */
  int64_t warps;        /* the most to run on a GPU at once, or 0 for any number */
  large_shape shape;    /* of a large system */
  struct large_adjoint *adjoint;
  const char *obstacle;   /* to that, which leaves the variant without a kernel */
  backend_kernel *kernel; /* NULL if the stiff method cannot take over such a call */
} ode_variant;

/* An inlet is a compartment that receives infusions. */
typedef struct ode_dosing_plan {
  bool has_doses;     /* or resets, or emptyings */
  bool has_occasions; /* some member's clock restarts */
  bool has_repeats;
  bool has_resets;
  bool has_steady_states;
  bool is_left_out[ODE_MOST_STATES]; /* of a steady state, since it feeds nothing back */
  int inlets[ODE_MOST_STATES];       /* the cmt of each, in order */
  int inlet_count;
  int rates; /* the right-hand side's array of the infusion into each */
  buffer doses;
  buffer occasions;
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
  int entries;                       /* of a sparse matrix's factors, at most */
  ode_pivot pivots[ODE_MOST_STATES]; /* of a sparse matrix, in order */
} ode_jacobian;

/* What the solver watches within a step; see ode/kernels/ode_guards.h. */
typedef struct ode_guard_plan {
  lang_conditions conditions;
  int *surface_of; /* by condition: the surface that the solution can slide on there, or -1 */
  int event_count;
  lang_node events[ODE_MOST_EVENTS]; /* their guards */
  lang_location event_location;
  int surface_count;
  lang_node weights[ODE_MOST_SURFACES];
  lang_node pulls[ODE_MOST_SURFACES];
} ode_guard_plan;

/* A system whose slopes are A y + u + v t within each segment; see ode/kernels/ode_exact.h. The
 * algebraic states have been put in terms of the others, and have no slope. */
typedef struct ode_linear_plan {
  lang_node matrix[ODE_MOST_EXACT_STATES][ODE_MOST_EXACT_STATES];
  lang_node inputs[ODE_MOST_EXACT_STATES]; /* the slopes where y is 0 */
  lang_node ramps[ODE_MOST_EXACT_STATES];  /* and their derivatives in time */
  lang_node algebraic[ODE_MOST_EXACT_STATES];
  bool varies; /* A does, between segments */
} ode_linear_plan;

/* The indices at which the right-hand side reads its tables of parameters, argument by argument. */
typedef struct ode_pick_plan {
  int count;
  int arguments[ODE_MOST_PICKS];
  lang_node indices[ODE_MOST_PICKS];
  _Atomic int64_t room; /* for each member's stretches; it grows when they need more */
} ode_pick_plan;

/* The stiff method's matrix. All is zero if that is dense. */
typedef struct large_jacobian {
  sparse_pattern pattern;
  sparse_plan *lu;
  /* These three for an adjoint. The last has each entry's place in `pattern`. */
  sparse_pattern transposed;
  sparse_plan *transposed_lu;
  const int *transposed_from;
  double slope_time; /* estimates, as in a sparse_cost */
  double entries_time;
} large_jacobian;

typedef struct ode_large_plan {
  /* Of the right-hand side's passes, and then of the guard's; see compiler/passes/motion.h. */
  lang_node excesses[2 * (LANG_MAX_PASSES + 1)];
  bool has_mass;
  bool has_algebraic;
  atomic_bool has_jacobian; /* it has been looked for */
  large_jacobian jacobian;
  const int *rows[2]; /* its pattern's starts and columns, on the device */
  buffer row_copies[2];
  bool has_early_reads; /* of the state, which make the matrix dense */
  int *runs;            /* of the right-hand side's stencils, from the first variant on */
  buffer mass[3];       /* the fields of a large_mass */
  buffer accumulators;
  void *outputs;       /* on the device */
  const double *times; /* on the host */
} ode_large_plan;

/* The model's arguments are y0, the right-hand side's, the dose model's, the initial state's, the
 * guard's, the event's, the observations, and their model's. */
typedef struct ode_plan {
  ofg_plan base;
  model model;
  int64_t states;
  int64_t output_count;    /* the elements of a record */
  const ofg_data *outputs; /* the state, from 1, of each; NULL if a record is the whole state */
  const ofg_data *member_numbers; /* may be NULL */
  bool is_single;
  bool is_stiff;     /* every member takes that method */
  bool may_be_exact; /* the method is auto */
  bool is_exact;
  bool has_fatal_checks;
  bool has_own_scale;  /* the absolute tolerance follows each state */
  bool is_too_long;    /* as an ensemble, so the plan is being made again */
  bool is_large;       /* see large.h */
  int solve_arguments; /* those before the observations */
  ode_function rhs;
  ode_function guard; /* in the right-hand side's graph */
  ode_function dose;  /* the graph of these four is NULL if there is none */
  ode_function event;
  ode_function initial;
  ode_function observation;
  ode_mass mass;
  ode_dosing_plan dosing;
  lang_segments segments;
  lang_node slopes[ODE_MOST_STATES]; /* of the reduced equations, with infusions */
  lang_census census;                /* of those */
  ode_guard_plan guards;
  lang_node excess;  /* of a step over the curves in time, or a structural zero */
  bool has_branches; /* the algebraic equations may have several solutions */
  bool is_depot[ODE_MOST_STATES];
  bool washes_out[ODE_MOST_STATES];
  int *accumulators; /* states, from 0 and in order */
  int accumulator_count;
  ode_jacobian jacobian; /* if the plan is not stiff, only while a stiff variant is compiled */
  ode_linear_plan linear;
  ode_pick_plan picks;
  bool *needs_column; /* by element of p: no adjoint gives its derivative. NULL if there is none */
  ode_large_plan large;
  const ofg_data *t0;
  int64_t *offsets; /* NULL unless the members' records are ragged */
  const ofg_data *times;
  buffer device_offsets;
  buffer atols;
  ode_job job; /* the fields that every launch has in common */
  ode_variant *variants;
} ode_plan;

extern const plan_kind ode_kind;

/* For one past the last member, this is the number of records. */
static inline int64_t ode_first_record(const ode_plan *plan, int64_t member) {
  return plan->offsets ? plan->offsets[member] : member * plan->job.records_each;
}

static inline int64_t ode_record_count(const ode_plan *plan, int64_t member) {
  return ode_first_record(plan, member + 1) - ode_first_record(plan, member);
}

/* How many of the model's arguments a form uses. */
static inline int ode_argument_count(const ode_plan *plan, int form) {
  return form == ODE_LOG_LIKELIHOOD ? plan->model.count : plan->solve_arguments;
}

static inline bool ode_has_dose_model(const ode_plan *plan) {
  return plan->dosing.has_doses && plan->dose.graph;
}

static inline bool ode_has_many_parameters(const ode_plan *plan) {
  return model_parameter_elements(&plan->model, plan->model.count) > MAX_PARAMETER_ELEMENTS;
}

/* The bytes of a block's shared memory that its members may have, after a number for each warp. */
static inline int64_t ode_shared_room(const ode_plan *plan) {
  return plan_shared_bytes(&plan->base) - ODE_WARP * (int64_t)sizeof(double);
}

/* What messages call a member. */
long long ode_member_number(const ode_plan *plan, int64_t member);

double ode_start_time(const ode_plan *plan, int64_t member);

/* In both, records are counted within the member. The second checks that they are in order. */
double ode_record_time(const ode_plan *plan, int64_t member, int64_t record);
ofg_status ode_check_times(const ode_plan *plan, int64_t member, int64_t first, int64_t count,
                           double t0);

/* The state, from 0, that an element of a record shows. */
int64_t ode_output_state(const ode_plan *plan, int64_t index);

/* Declares an array of the plan's precision. */
int ode_declare(const ode_plan *plan, lang_graph *graph, const char *name, int64_t size);

/* The steps of making a plan, in order. The third needs the plan's device. */
ofg_status ode_count_doses(ode_plan *plan, const ofg_ode_spec *spec);
ofg_status ode_bind_functions(ode_plan *plan, const ofg_ode_spec *spec);
ofg_status ode_schedule_doses(ode_plan *plan, const ofg_ode_spec *spec);
ofg_status ode_derive_equations(ode_plan *plan);

/* Parts of the last. */
ofg_status ode_find_depots(ode_plan *plan, int first_varying_array);
ofg_status ode_find_linearity(ode_plan *plan, int first_varying_array);
ofg_status ode_find_picks(ode_plan *plan);
ofg_status ode_find_reversible(ode_plan *plan);
ofg_status ode_find_left_out(ode_plan *plan);
ofg_status ode_find_washouts(ode_plan *plan);
ofg_status ode_find_branches(ode_plan *plan);
ofg_status ode_derive_sliding(ode_plan *plan);
ofg_status ode_analyse_jacobian(ode_plan *plan);

/* Whether a node for each state keeps its value throughout a solve. */
ofg_status ode_is_constant(const ode_plan *plan, const lang_node *nodes, int first_varying_array,
                           bool *constant);

/* The excess of a step over the curves in these nodes of the right-hand side. It reads the step's
 * first time from `t`, its last from `last`, and its `share`. */
ofg_status ode_bound_curves(ode_plan *plan, const lang_node *nodes, int count, lang_node *excess);

/* Checks the settings of the solver, and chooses the method. */
ofg_status ode_read_options(ode_plan *plan, const ofg_ode_spec *spec);
ofg_status ode_upload_atols(ode_plan *plan, const ofg_data *given);

/* Checks the knots of all tables. With `refuses_jumps`, the right-hand side's may have none. */
ofg_status ode_check_tables(const ode_plan *plan, bool refuses_jumps);

static inline int ode_guard_count(const ode_plan *plan) {
  const ode_guard_plan *guards = &plan->guards;
  return guards->conditions.mode_count + guards->event_count + guards->surface_count;
}

/* Where in the source a guard comes from. */
lang_location ode_guard_location(const ode_plan *plan, int guard);

/* Freezes the right-hand side's switches in these nodes of it, and sets the plan's segments. */
ofg_status ode_freeze(ode_plan *plan, lang_result *result);

/* Whether nodes of the right-hand side read the state or the time. */
ofg_status ode_reads_motion(const ode_plan *plan, const lang_node *nodes, int count, bool *reads);

/* The wanted arguments whose gradients are cheaper by stretches, and how many columns that saves;
 * see ode/kernels/ode_stretches.h. */
uint64_t ode_tabled_arguments(const ode_plan *plan, uint64_t wanted, int64_t *saved);

/* The columns that the wanted arguments take, without stretches. */
int64_t ode_count_columns(const ode_plan *plan, uint64_t wanted, bool reverses);

/* Finds a variant by its fields up to `is_stiff`, compiling it on its first use. */
ofg_status ode_find_variant(ode_plan *plan, const ode_variant *key, const ode_variant **variant);

/* Finds the cheapest. */
ofg_status ode_variant_for(ode_plan *plan, int form, uint64_t wanted, bool is_on_device,
                           const ode_variant **variant);

/* A call whose arrays have been checked. */
typedef struct ode_evaluation {
  ode_plan *plan;
  int form;
  const ode_variant *variant;
  float stiff_cost; /* these two as in an ode_job */
  int64_t stretch_room;
  model_operands arguments;
  operand y; /* an output of a solve, and the adjoints of a pullback */
  operand value;
  operand status;
  operand accepted_steps;
  operand rejected_steps;
  operand evaluations;
  operand failure_time;
} ode_evaluation;

/* An adjoint may overflow, or run out of steps, where sensitivities would not. The second of these
 * has an evaluation take them instead. */
bool ode_may_give_up_adjoint(const ode_evaluation *e);
ofg_status ode_give_up_adjoint(ode_evaluation *e);

/* The variant for the members that have proved stiff. If the stiff method cannot take them, it is
 * the evaluation's own, which then solves them to the end. */
ofg_status ode_take_over(const ode_evaluation *e, const ode_variant **variant);

/* The two phases of an evaluation_kind (runtime/request.h). */
ofg_status ode_start(void *evaluation, workspace *space);
ofg_status ode_finish(void *evaluation, workspace *space);

/* Whether a GPU takes the members in more than one launch. */
bool ode_has_chunks(const ode_evaluation *e);

ofg_status ode_report_status(const ode_report *report);

/* Sets the error message for a member that failed, and returns its status. */
ofg_status ode_explain(const ode_evaluation *evaluation, int64_t member, const ode_report *report);

#endif
