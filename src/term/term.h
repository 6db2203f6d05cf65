/* The inside of a term's plan and of its evaluations. */
#ifndef OFG_TERM_TERM_H
#define OFG_TERM_TERM_H

#include "compiler/model.h"
#include "compiler/term.h"
#include "offgrad/term.h"
#include "term/solver.h"

/* As in a term_request. */
typedef struct term_task {
  term_goal goal;
  uint64_t wanted;
  const solver_site *gathered;
  const double *point; /* for a probe: the parameters, which then count as data */
} term_task;

/* The code for one task. */
typedef struct term_variant {
  struct term_variant *next;
  term_task task;
  term_code code;
  buffer tables;
  backend_kernel **kernels; /* of each stage */
  backend_kernel *move;     /* these two on a GPU */
  backend_kernel *judge;
} term_variant;

typedef struct term_plan {
  ofg_plan base;
  model bound;
  const lang_function *function;
  bool drops_constants;
  bool is_for_values;
  int64_t division;
  term_work all;
  term_work algebra;
  int rank;
  int64_t dims[OFG_MAX_RANK];
  int64_t size; /* of the result */
  term_variant *_Atomic variants;
  solver_sites sites;
  factor_choices factors;
  term_solver *solvers; /* for each site */
  double solver_work;   /* which `all` leaves out */
} term_plan;

extern const plan_kind term_kind;

typedef struct term_evaluation {
  term_plan *plan;
  term_goal goal;
  uint64_t wanted; /* a bit for each argument whose derivative is */
  model_operands parameters;
  operand value;
  operand adjoint;
  operand status;
  /* From term_start. */
  const term_variant *variant;
  channel *channel;
  const double *outputs; /* the start of the memory, as the host sees it */
  bool fetches;          /* the host wants those */
  int64_t staged_bytes;  /* that work in flight may still read */
  double *solved;        /* on the device */
} term_evaluation;

/* cost.c */

/* With `only_if_faster`, the status may be OFG_ERROR_NOT_FASTER. */
ofg_status term_choose_device(term_plan *plan, bool only_if_faster);

/* variant.c */

/* Compiles the plan's function, and dumps the passes if the setting asks for that. */
ofg_status term_compile_for(const term_plan *plan, term_task task, bool is_gpu, term_code *code);
ofg_status term_find_variant(term_plan *plan, term_task task, const term_variant **found);
void term_free_variants(term_plan *plan);

/* start.c and finish.c */

ofg_status term_start(void *evaluation, workspace *space);
ofg_status term_finish(void *evaluation, workspace *space);

/* Enqueues the stages of the evaluation's variant. */
ofg_status term_enqueue(term_evaluation *e, workspace *space, bool fetches);

/* Runs the stages again, with a larger pool, for as long as that has run out. It waits for them. */
ofg_status term_complete(term_evaluation *e, workspace *space, uint64_t *header);
ofg_status term_deliver_on_stream(const term_evaluation *e);

/* solvers.c */

/* For a plan that has just found its sites: checks them, and lays out the solved memory. */
ofg_status term_survey_solvers(term_plan *plan);
ofg_status term_probe_solvers(term_plan *plan);
ofg_status term_create_solvers(term_plan *plan, const ofg_source *source);
void term_free_solvers(term_plan *plan);
void term_clear_workspace(workspace *space);

/* These two come before and after the term's own stages. The second completes the derivatives in
 * `outputs`. */
ofg_status term_solve(term_evaluation *e, workspace *space);
ofg_status term_pull_back_solvers(term_evaluation *e, workspace *space);

static inline int64_t bytes_of_doubles(int64_t count) { return count * (int64_t)sizeof(double); }

#endif
