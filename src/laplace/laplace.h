/* The inside of a Laplace approximation's plan, and what the files of this primitive share.
 *
 * Below, K is the prior's covariance with its noise, and a = K⁻¹ f, which is carried along with f
 * so that K is never inverted. W is the diagonal of the log likelihood's negated Hessian, and
 * Σ = (K⁻¹ + W)⁻¹ is the posterior's covariance. The host does all that is linear in n, and a
 * laplace_method does the rest. */
#ifndef OFG_LAPLACE_LAPLACE_H
#define OFG_LAPLACE_LAPLACE_H

#include "glm/glm.h"
#include "gp/gp.h"
#include "laplace/kernels/laplace_dense_job.h"
#include "laplace/kernels/laplace_rows_job.h"
#include "offgrad/laplace.h"

/* Plans */

typedef enum laplace_row_kernel {
  LAPLACE_SLOPES,
  LAPLACE_TERMS,
  LAPLACE_PULLBACK,
  LAPLACE_DIAGNOSE,
  LAPLACE_ROW_KERNELS
} laplace_row_kernel;

typedef enum laplace_dense_kernel {
  LAPLACE_TURN,
  LAPLACE_ADD_NOISE,
  LAPLACE_LOAD,
  LAPLACE_PRODUCT,
  LAPLACE_SUBSTITUTE,
  LAPLACE_MOMENTS,
  LAPLACE_SUBTRACT_OUTER,
  LAPLACE_DENSE_KERNELS
} laplace_dense_kernel;

typedef struct laplace_plan {
  ofg_plan base;
  ofg_plan *gp; /* retained */
  const struct laplace_method *method;
  device *host;
  int64_t n;
  int64_t rows;         /* the observations */
  const int32_t *index; /* each row's point, from 1, or NULL */
  double tolerance;
  int64_t max_steps;

  lang_graph *graph; /* of the likelihood, or NULL if calls have a callback */
  model model;       /* its members are the rows */
  text code;
  const glm_family *family; /* or NULL */
  const ofg_data *trials;
  bool has_counts;
  backend_kernel *_Atomic row_kernels[LAPLACE_ROW_KERNELS];
  backend_kernel *_Atomic dense_kernels[LAPLACE_DENSE_KERNELS];
} laplace_plan;

extern const plan_kind laplace_kind;

/* Binds the spec's family or function, and writes the routines that kernels/laplace_rows.h lists.
 */
ofg_status laplace_compile(laplace_plan *plan, const ofg_laplace_spec *spec);

/* A workspace's state, all of it on the host. */
typedef struct laplace_memory {
  device *host;
  backend_queue *queue;
  buffer vectors;
  buffer corrections;
  buffer prediction;
} laplace_memory;

/* Evaluations */

typedef enum laplace_form { LAPLACE_MARGINAL, LAPLACE_PREDICT } laplace_form;

/* A call whose arrays have been checked, but for those that ofg_gp_predict checks. */
typedef struct laplace_arguments {
  laplace_plan *plan;
  laplace_form form;
  ofg_laplace_call call;
  ofg_input prior_parameters[OFG_MAX_ARGUMENTS]; /* the call's own list may not outlast a request */
  int prior_count;
  gp_arguments prior;
  model_operands likelihood;
  operand y, mean, d_mean, start;
  operand mode, variance, precision, value, first_adjoint, status, steps;
  bool has_gradient;
} laplace_arguments;

/* The log likelihood at some f. */
typedef struct laplace_site {
  double *f;
  double *first;
  double *w;
  double value; /* 0 in a search that has no use for it */
} laplace_site;

/* Where W is negative, Σ exceeds that of the factor by the sum of p pᵀ over `count` columns, and
 * p = K q. */
typedef struct laplace_correction {
  int64_t count;
  double *p, *q;
  double log_determinant;
} laplace_correction;

/* An evaluation of the GP's plan, which a method runs step by step. */
typedef struct laplace_prior {
  gp_evaluation gp;
  bool is_holding;
  bool needs_dense;         /* as gp_needs_dense says of the last report */
  int64_t tally;            /* memory_tally, before the workspace was borrowed */
  double *noise, *in, *out; /* staging memory for one vector, two and two */
} laplace_prior;

typedef struct laplace_run {
  const laplace_arguments *in;
  laplace_plan *plan;
  const struct laplace_method *method;
  workspace *space;
  laplace_memory *memory;
  int64_t n;
  int64_t steps;
  double failed_w; /* the largest W of the last site that had no factor, or 0 */

  laplace_site at, trial;
  double *a;
  double *factored;                   /* the W of the method's factor, which is positive */
  double *residual, *last_residual;   /* the log posterior's gradient in f */
  double *newton_a, *newton_f;        /* the method's solution for it */
  double *direction_a, *direction_f;  /* of the line search */
  double *third, *variance;           /* at the mode */
  double *implicit_a, *first_adjoint; /* see gradient.c */
  double *spare;                      /* for a method's own use */
  laplace_correction correction;

  laplace_rows_job rows;
  double *mean; /* for each row */
  laplace_prior prior;
  laplace_dense_job dense;
  bool has_inverse; /* of the dense factor */
} laplace_run;

/* The algebra of a GP's method. Vectors are on the host. */
typedef struct laplace_method {
  /* Takes in the prior's parameters. */
  ofg_status (*open)(laplace_run *run);
  /* How many solves cost as much as a factor. */
  double (*factor_cost)(const laplace_run *run);
  /* Makes run->factored the W of what follows, which starts with a solve. */
  ofg_status (*factor)(laplace_run *run);
  /* f = Σ r, and a = K⁻¹ f. */
  ofg_status (*solve)(laplace_run *run, const double *r, double *a, double *f);
  /* The diagonal of Σ, and the log determinant of I + K W. */
  ofg_status (*moments)(laplace_run *run, double *variance, double *log_determinant);
  /* Delivers the prior's gradient, for the adjoint of K that gradient.c gives. It comes last. */
  ofg_status (*pull_back)(laplace_run *run);
} laplace_method;

extern const laplace_method laplace_dense_method, laplace_series_method;

/* prior.c */

/* Takes a workspace of the GP's plan, and returns it. The second follows even a failure, and passes
 * its status on. */
ofg_status laplace_borrow(laplace_run *run);
ofg_status laplace_give_back(laplace_run *run, ofg_status status);

static inline int64_t laplace_vector_bytes(const laplace_run *run) {
  return run->n * (int64_t)sizeof(double);
}

/* Of the prior's own noise: how many items the call has, and its value at each point. */
int64_t laplace_noise_items(const laplace_run *run);
void laplace_spread_noise(const laplace_run *run, double *noise);

/* Opens the channel, with room for the prior's parameters and what the next two take. */
ofg_status laplace_reserve(laplace_run *run, int64_t own_bytes, int64_t scratch_doubles);
void laplace_take_vectors(laplace_run *run);
void laplace_expect_gradient(laplace_run *run);

double *laplace_on_device(const laplace_run *run, double *staged);
ofg_status laplace_send(const laplace_run *run, double *staged, int vectors);

/* What is enqueued from a hold to a wait runs as a whole. Returns false if work was held already.
 */
bool laplace_hold(laplace_run *run);

/* These fetch the outputs. The second rejects if the report among those says so. */
ofg_status laplace_wait(laplace_run *run);
ofg_status laplace_wait_for_report(laplace_run *run);

/* run.c */

ofg_status laplace_evaluate(const laplace_arguments *in, workspace *space);

/* Hands over a list of `count` items, whose element k of item i is values[k * count + i]. */
void laplace_deliver(const operand *output, const double *values, int64_t count);

/* likelihood.c */

/* The doubles that the rows need. */
int64_t laplace_rows_room(const laplace_plan *plan);

/* Checks the rows' inputs, and copies them to `room`. */
ofg_status laplace_stage_rows(laplace_run *run, double *room);

/* Fills in a site from its f, or rejects. With `third`, it gives those derivatives too. */
ofg_status laplace_visit(laplace_run *run, laplace_site *site, double *third);

/* Finds the gradient for the mean and the likelihood's parameters, after a visit to the mode. */
ofg_status laplace_pull_back_rows(laplace_run *run);
ofg_status laplace_deliver_rows(const laplace_run *run);

/* mode.c: leaves `at` and `a` at the mode, the method with its factor there, and `residual`. */
ofg_status laplace_find_mode(laplace_run *run);

/* curvature.c */

/* Finds the correction for the negative elements of W, or rejects. */
ofg_status laplace_correct(laplace_run *run);

/* As a method's solve and moments, with the correction. The first only adds that. */
void laplace_add_correction(const laplace_run *run, const double *r, double *a, double *f);
ofg_status laplace_moments(laplace_run *run, double *log_determinant);

/* gradient.c: delivers all derivatives. */
ofg_status laplace_differentiate(laplace_run *run);

/* predict.c: follows laplace_give_back. */
ofg_status laplace_predict(laplace_run *run);

static inline double laplace_dot(const double *x, const double *y, int64_t n) {
  double sums[4] = {0};
  int64_t i = 0;
  for (; i + 4 <= n; i += 4)
    for (int k = 0; k < 4; k++) sums[k] += x[i + k] * y[i + k];
  for (; i < n; i++) sums[0] += x[i] * y[i];
  return (sums[0] + sums[1]) + (sums[2] + sums[3]);
}

/* y += scale x. */
static inline void laplace_add(double *y, double scale, const double *x, int64_t n) {
  for (int64_t i = 0; i < n; i++) y[i] += scale * x[i];
}

#endif
