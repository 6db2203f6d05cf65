/* The solvers that a term calls, each through a plan of its own; see compiler/solver.h. */
#ifndef OFG_TERM_SOLVER_H
#define OFG_TERM_SOLVER_H

#include "compiler/job.h"
#include "compiler/solver.h"
#include "runtime/plan.h"

/* A member's most steps, beyond which a GPU would be held for seconds; and for estimates, a step's
 * additions for each state and column. */
static const double ODE_MOST_STEPS = 1e6;
static const double ODE_STEP_WORK = 150;

typedef struct term_solver {
  const solver_site *site;
  ofg_plan *plan; /* NULL if the site never runs */
  /* Room for each input, for solver_put. The term releases it. */
  ofg_data **data;
  /* A solve may have its arrays on the plan's GPU. A failed member's last result is then NaN. */
  bool takes_device_arrays;
  /* The solver's own, which the term frees; and the doubles that a call on the host needs. */
  lang_arena arena;
  void *state;
  int64_t scratch_size;
} term_solver;

typedef struct solver_call {
  const double *gathered;
  double *solved;
  bool wants_jacobians;
  bool is_on_device; /* and so on `stream` */
  void *stream;
  /* Of a pullback, which is always on the host: the adjoints of the site's own results, and room
   * for those of `gathered`. */
  const double *adjoints;
  double *gathered_adjoints;
  double *scratch;
} solver_call;

typedef struct solver_table {
  /* An estimate, in additions. It also checks the site, which has members. */
  ofg_status (*survey)(const solver_site *site, double *work);
  /* Whether the solve is to give Jacobians. Otherwise there is a pullback. */
  bool (*is_linearised)(const solver_site *site);
  /* `source` is the term's, unless the site has its own. */
  ofg_status (*create)(term_solver *solver, ofg_context *context, const ofg_source *source);
  ofg_status (*solve)(const term_solver *solver, const solver_call *call);
  ofg_status (*pull_back)(const term_solver *solver, const solver_call *call);
  /* Whether the survey needs the parameters' values at a probe. May be NULL. */
  bool (*wants_probe)(const solver_site *site);
} solver_table;

extern const solver_table ode_solver_table;
extern const solver_table event_solver_table;
extern const solver_table gp_solver_table;

/* Caches an input that is data in `solver->data`, as `count` items. */
ofg_status solver_put(term_solver *solver, ofg_context *context, int input, int64_t count);

/* `count` items of `size` elements, where the call has its arrays. */
static inline ofg_array solver_items(const solver_call *call, const double *first, int64_t size,
                                     int64_t count) {
  const ofg_array array = ofg_items(first, size, count);
  return call->is_on_device ? ofg_on_device(array) : array;
}

#endif
