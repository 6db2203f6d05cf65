/* The calls that a term leaves to a solver, such as those of ode_rk45.
 *
 * A *site* is one such call in the inlined function, and it has a *member* for each time that it
 * runs. The data must decide how often that is. An evaluation takes the sites in order: it gathers
 * the inputs of all a site's members, and solves them at once. The function itself then runs, and
 * reads the results. Each list below goes member after member, in the element order of ofg_array.
 */
#ifndef OFG_COMPILER_SOLVER_H
#define OFG_COMPILER_SOLVER_H

#include "base/kernels/view.h"
#include "compiler/bounds.h"
#include "compiler/lang.h"

enum { SOLVER_MOST_SITES = 64 };

typedef enum solver_kind {
  SOLVER_ODE,
  SOLVER_EVENTS,      /* an ODE with Torsten's event table */
  SOLVER_GP_MARGINAL, /* the log density of the columns */
  SOLVER_GP_LATENT,   /* the factor times them */
  SOLVER_GP_FACTOR,
  SOLVER_KIND_COUNT
} solver_kind;

/* The inputs of a GP's site. The columns and the points are arrays of rows, and so is the noise
 * unless the points share it. The kernel's arguments are vectors. A site that names no kernel has
 * the matrix in the place of the points, and nothing after it. */
enum { GP_INPUT_COLUMNS, GP_INPUT_POINTS, GP_INPUT_NOISE, GP_INPUT_ARGUMENTS };
enum { GP_LEAST_POINTS = 24 }; /* the term itself factors a smaller matrix */

/* Where a survey refuses a term's sites, it is repeated with the next of these. */
typedef enum factor_fallback { FACTORS_AS_FOUND, FACTORS_UNSHARED, FACTORS_INLINE } factor_fallback;

/* What surveys have found out about a term's large factorisations; see gp/factors.c. */
typedef struct factor_choices {
  uint64_t needed; /* a bit for each whose factor must be formed */
  uint64_t unused; /* likewise, whose factor nothing uses */
  factor_fallback fallback;
} factor_choices;

/* The first inputs of an ODE's site. Its controls follow, and then the function's arguments. */
enum { ODE_INPUT_Y0, ODE_INPUT_T0, ODE_INPUT_TS, ODE_INPUT_CONTROLS };
enum { ODE_OLD_ARGUMENTS = 3 }; /* theta, x_r and x_i */

/* `offgrad build` defines Torsten's numerical solvers in Stan. A call of the function with the
 * first prefix is a site instead, whose right-hand side has the second prefix and the same ending.
 * These are its arguments. From theta to x_i, each has one row, or as many as the event table. */
#define EVENTS_PREFIX "offgrad_pmx_ensemble_"
#define EVENTS_RHS_PREFIX "offgrad_pmx_slope_"
enum {
  EVENTS_STATES,
  EVENTS_TIME,
  EVENTS_AMT,
  EVENTS_RATE,
  EVENTS_II,
  EVENTS_EVID,
  EVENTS_CMT,
  EVENTS_ADDL,
  EVENTS_SS,
  EVENTS_THETA,
  EVENTS_BIOVAR,
  EVENTS_TLAG,
  EVENTS_X_R,
  EVENTS_X_I,
  EVENTS_CONTROLS,
  EVENTS_INPUT_COUNT
};

static inline lang_type events_input_type(int input) {
  const bool is_int =
      input == EVENTS_STATES || input == EVENTS_X_I || (input >= EVENTS_EVID && input <= EVENTS_SS);
  const bool has_rows = input >= EVENTS_THETA && input <= EVENTS_X_I;
  return (lang_type){is_int ? LANG_INT : LANG_REAL, (input != EVENTS_STATES) + has_rows};
}

/* One of Stan's ODE solvers. */
typedef struct ode_signature {
  const char *name;
  /* A letter for each control: a relative or an absolute tolerance, the most steps, or another. */
  const char *controls;
  double tolerance; /* these two where there is no control */
  double most_steps;
  bool is_old; /* the state is an array, and the controls come last */
} ode_signature;

/* What the translator says of a site. Its texts may be the job's. */
typedef struct solver_description {
  solver_kind kind;
  const char *name;     /* for messages */
  const char *function; /* the one that the solver takes, or NULL */
  const char *source;   /* of that, or NULL if it is the term's own */
  const ode_signature *ode;
  /* A GP's members have the same matrix, and one column each. A marginal's first member then has
   * the sum of their values. */
  bool shares_matrix;
} solver_description;

typedef struct solver_input {
  lang_type type;
  bool is_data;
  bool is_shared; /* it is data, and the lists have one member, which stands for all */
  bool is_even;   /* the members have the same dimensions */
  int32_t *dims;  /* of each member */
  int64_t size;   /* of the whole list */
  void *values;   /* of data, as int32_t or double; or of a parameter at a probe, or NULL */
  /* Of a parameter: its place among the site's gathered inputs, and that of its Jacobian. */
  int64_t offset;
  int64_t jacobian;
  int64_t jacobian_size;
} solver_input;

/* The results and the Jacobians of all sites lie in one array, the *solved* memory. Within a
 * member, a Jacobian has a column-major matrix for each run along the result's last axis: a row for
 * each element of the run, and a column for each element of the input. */
typedef struct solver_site {
  solver_description is;
  const char *place; /* file:line:column */
  int64_t members;
  solver_input *inputs;
  int input_count;
  int64_t gathered_size;
  int64_t result; /* its place */
  int64_t result_size;
  /* The function differentiates through the Jacobians. Otherwise it gives the adjoints of the
   * results, for the solver's pullback. */
  bool is_linearised;
} solver_site;

/* The survey fills in all but the places in the solved memory and `is_linearised`. */
typedef struct solver_sites {
  solver_site *sites;
  int count;
  int64_t pulled_size; /* the results that are not linearised come first */
  int64_t solved_size;
} solver_sites;

/* In a term's code, these two arguments are the solved memory, with and without a derivative. */
enum { ARGUMENT_PULLED = LANG_MAX_FORMALS, ARGUMENT_SOLVED };

void solver_sites_clear(solver_sites *all);

#endif
