/* The inside of a GP's plan, and what the files of this primitive share. */
#ifndef OFG_GP_GP_H
#define OFG_GP_GP_H

#include "compiler/gp/modes.h"
#include "compiler/model.h"
#include "gp/kernels/gp_verdict_job.h"
#include "gp/tile_program.h"
#include "gp/vecchia/tree.h"
#include "offgrad/gp.h"
#include "runtime/transfer.h"

/* Points, groups and new points have the first limit, and columns and draws the second. */
enum { GP_MOST_POINTS = 1 << 30, GP_MOST_COLUMNS = 1 << 24 };

/* Plans */

/* Groups of up to 32, 64 or 128 points can run in a single block of a GPU. */
enum { GP_SMALL_CLASSES = 3, GP_SMALLEST_CLASS = 32 };

typedef enum gp_kernel_id {
  GP_KERNEL_COVARIANCE,
  GP_KERNEL_LOAD_ROWS,
  GP_KERNEL_STORE_WEIGHTS,
  GP_KERNEL_CONTRACT,
  GP_KERNEL_SUMMARISE,
  GP_KERNEL_TRANSPOSED_PRODUCT,
  GP_KERNEL_SCAN_TOTALS,
  GP_KERNEL_SCAN,
  GP_KERNEL_TRANSPOSE,
  GP_KERNEL_HALVE,
  GP_KERNEL_NEW_COVARIANCE,
  GP_KERNEL_CROSS,
  GP_KERNEL_CLAMP_VARIANCES,
  GP_KERNEL_MOMENTS,
  GP_KERNEL_DIAGNOSE_NEW_POINT,
  GP_KERNEL_LEAVE_ONE_OUT,
  GP_KERNEL_SCREEN,
  GP_KERNEL_VERDICT,
  GP_KERNEL_SERIES_PREPARE,
  GP_KERNEL_SERIES_ELEMENTS,
  GP_KERNEL_SERIES_FILTER,
  GP_KERNEL_SERIES_SMOOTH,
  GP_KERNEL_SERIES_LATENT_ELEMENTS,
  GP_KERNEL_SERIES_LATENT,
  GP_KERNEL_SERIES_LATENT_PULLBACK,
  GP_KERNEL_SERIES_JOIN,
  GP_KERNEL_SERIES_SPLIT,
  GP_KERNEL_SERIES_ADD_SLOPES,
  GP_KERNEL_SERIES_SUMMARISE,
  GP_KERNEL_SERIES_REFILTER,
  GP_KERNEL_SERIES_CONDITION,
  GP_KERNEL_SERIES_LINK,
  GP_KERNEL_SERIES_DOWNDATE,
  GP_KERNEL_VECCHIA_ROWS,
  GP_KERNEL_VECCHIA_GATHER,
  GP_KERNEL_VECCHIA_CLEAR,
  GP_KERNEL_VECCHIA_SOLVE,
  GP_KERNEL_VECCHIA_SUMMARISE,
  GP_KERNEL_VECCHIA_NEW_ROWS,
  GP_KERNEL_VECCHIA_DOWNDATE,
  GP_KERNEL_TILES,
  GP_KERNEL_SMALL, /* and one more for each larger class */
  GP_KERNELS = GP_KERNEL_SMALL + GP_SMALL_CLASSES
} gp_kernel_id;

/* The CPU has only a tile. */
typedef struct gp_tiling {
  int tile;
  int slab;
  int stages;
  int blocks_at_once; /* on a multiprocessor, which bounds a thread's registers */
  int64_t above;      /* it suits more points than this */
} gp_tiling;

enum { GP_MOST_HYPERPARAMETERS = 256, GP_MOST_TERMS = 64, SERIES_MOST_LEVELS = 12 };

/* For a method of linear cost: the groups and their parts, and the method's own tables, on the
 * device. */
typedef struct gp_tables {
  buffer buffers[12];
  int buffer_count;
  const gp_group *groups;
  gp_linear_job linear;
  series_job series;
  vecchia_job vecchia;
} gp_tables;

typedef struct gp_series {
  text code; /* generated: the shape of the modes, and then the routines for their coefficients */
  size_t shape_length;
  int states; /* 0 if the kernel has no state-space form */
  int modes;
  bool may_cancel;                        /* as in kernel_modes */
  bool is_dense_on_device;                /* such calls cannot be repeated if their modes cancel */
  bool is_sorted;                         /* each group's points are */
  int64_t level_ends[SERIES_MOST_LEVELS]; /* in items; level 0 has the chunks */
  int top;                                /* the level that has one item for each group */
} gp_series;

typedef struct gp_vecchia {
  int64_t neighbours;
  bool is_order_given;
  point_tree tree;
} gp_vecchia;

typedef struct gp_plan {
  ofg_plan base;
  const struct gp_method *method;
  bool is_method_asked;
  model model; /* its members are the groups */
  lang_graph *graph;
  text code; /* generated */
  bool is_matrix;
  int terms; /* of the kernel */
  int64_t n;
  int64_t dimensions;
  int64_t *offsets;        /* each group's first point, and then n; NULL without counts */
  bool is_noise_ambiguous; /* there are as many groups as points, but not a point in each */
  int64_t groups_before, points_before; /* for messages */
  const double *x;                      /* on the device */
  gp_tiling tiling;
  int64_t small_limit; /* the most points of a group that runs in one block, or -1 */
  gp_tables tables;
  gp_series series;
  gp_vecchia vecchia;
  backend_kernel *_Atomic kernels[GP_KERNELS];
} gp_plan;

extern const plan_kind gp_kind;

/* An estimate for a group of this size, in operations of the dense algebra. */
double gp_group_work(int64_t points);

static inline int64_t gp_first_point(const gp_plan *plan, int64_t group) {
  return plan->offsets ? plan->offsets[group] : group * plan->n;
}

static inline int64_t gp_group_size(const gp_plan *plan, int64_t group) {
  return gp_first_point(plan, group + 1) - gp_first_point(plan, group);
}

int64_t gp_largest_group(const gp_plan *plan);

/* Binds the spec's kernel, or none for NULL, and writes the plan's code. */
ofg_status gp_write_code(gp_plan *plan, const ofg_gp_spec *given);

/* Appends `name(inputs, const real *adjoint, real *gradient)`, with the gradient in p of the nodes.
 * With `checks`, it also takes `real *culprit`. */
ofg_status gp_write_pullback(gp_plan *plan, const char *name, const char *inputs,
                             const lang_node *nodes, int count, const lang_actual *arguments,
                             bool checks, text *code);

/* Writes the Stan source of built-in kernels joined by + and *, whose last function is the kernel.
 * If the kernel lists no arguments, it gets `defaults`, which has room for OFG_MAX_ARGUMENTS. */
ofg_status gp_builtin_source(ofg_function *kernel, ofg_argument *defaults, text *source);

/* Checks the sizes of the built-ins' arguments, once the model has bound them. */
ofg_status gp_builtin_check(const char *expression, int64_t dimensions, const model *bound);

/* Sets `tiling` and `small_limit`, from the device and the largest group. */
void gp_choose_tiles(gp_plan *plan, int64_t largest);

/* Enqueues a kernel, compiling it on its first use. `work` is a rough count of its operations. */
ofg_status gp_launch(gp_plan *plan, channel *on, gp_kernel_id kernel, const void *job,
                     int64_t blocks, double work);

/* Schedules: what a workspace has worked out for one shape of call. */

typedef struct gp_shape {
  int64_t columns;    /* of y or z */
  int64_t new_points; /* in one chunk of a prediction */
  int64_t draws;
  bool is_joint;       /* the new points' covariance is needed */
  bool uses_small;     /* groups that fit in one block are left out of the layout */
  bool has_probes;     /* for the rounding error of a log density without noise */
  bool is_linear;      /* the method is not the dense one, so the layout has no groups */
  int64_t method_room; /* the doubles that such a method takes, before the layout's */
} gp_shape;

enum { GP_MAX_PROGRAMS = 16 };

typedef struct gp_program {
  const gp_layout *layout;
  unsigned parts;
  buffer tasks;
  int64_t count;
} gp_program;

typedef struct gp_schedule {
  gp_shape shape;
  uint64_t last_use; /* 0 if the schedule is empty */
  gp_layout layout;
  gp_layout small[GP_SMALL_CLASSES]; /* only their groups */
  gp_target target;
  int64_t prediction_end; /* of the scratch memory that a prediction needs, in doubles */
  gp_program programs[GP_MAX_PROGRAMS];
  int program_count;
} gp_schedule;

ofg_status gp_schedule_for(gp_plan *plan, workspace *space, gp_shape shape, gp_schedule **schedule);
ofg_status gp_schedule_program(gp_schedule *schedule, device *on, const gp_layout *layout,
                               unsigned parts, const gp_program **program);
void gp_schedules_free(workspace *space);

/* Evaluations */

typedef enum gp_form {
  GP_MARGINAL,
  GP_LATENT,
  GP_LATENT_PULLBACK,
  GP_CHOLESKY,
  GP_CHOLESKY_PULLBACK,
  GP_PREDICT,
  GP_LEAVE_ONE_OUT
} gp_form;

/* A call whose arrays have been checked. */
typedef struct gp_arguments {
  gp_plan *plan;
  gp_form form;
  const struct gp_method *method;
  uint64_t terms;
  digest factor_name; /* zero if the call neither keeps nor reuses a factor */
  model_operands kernel;
  operand matrix, d_matrix; /* K, for a plan without a kernel */
  operand noise, d_noise;
  bool noise_per_point;
  bool has_gradient; /* a derivative for the covariance is wanted */
  int64_t columns;
  operand rows;    /* y or z */
  operand adjoint; /* of f, or of the factor */
  operand out;     /* a matrix like `rows`: its derivative, f, the log densities; or the draws */
  operand square;  /* the factor, or the predictive covariance */
  operand value, status, mean, variance;
  operand x_new, new_noise, normals;
} gp_arguments;

/* Checks a call's parameters and noise, for the plan and the form that `in` has. */
ofg_status gp_read_covariance(const gp_plan *plan, const ofg_gp_call *call, gp_arguments *in);

typedef struct gp_output {
  const operand *operand;
  ofg_array staged;
  gp_division division;
} gp_output;

typedef struct gp_evaluation {
  gp_plan *plan;
  const gp_arguments *in;
  workspace *space;
  gp_schedule *schedule;
  channel *channel;
  bool has_factor; /* the workspace has kept it from an earlier call */
  double *panel;   /* staging memory for two panels of a large matrix */
  int64_t panel_columns;
  int *counters; /* on the device: those that the next tile program takes */
  int *verdict;  /* on the device, for a call on a stream that has matrices; else NULL */
  int64_t outputs_start;
  gp_report *reports;
  gp_output outputs[OFG_MAX_ARGUMENTS + GP_OTHER_OUTPUTS];
  int output_count;
  gp_job job;
} gp_evaluation;

/* A call's record, for an evaluation_kind (runtime/request.h). */
typedef struct gp_checked {
  gp_arguments in;
  gp_evaluation run; /* set up by gp_start */
} gp_checked;

/* Methods */

typedef struct gp_method {
  int64_t number; /* of the ABI */
  /* The plan's work over the least that pays on a GPU. */
  double (*size)(const gp_plan *plan);
  /* Readies a plan that has its device. `x` is on the host. */
  ofg_status (*prepare)(gp_plan *plan, const ofg_array *x);
  /* The doubles of scratch memory that a call needs. NULL for the dense method, which has layouts.
   */
  int64_t (*room)(const gp_arguments *in, const gp_shape *shape);
  /* Enqueues all up to the groups' reports, for a job that has been staged. */
  ofg_status (*enqueue)(gp_evaluation *e);
  /* Enqueues the means and the explained variances of a chunk of new points, and for a joint
   * distribution turns their prior covariance into the posterior one. */
  ofg_status (*condition)(gp_evaluation *e);
  /* These may be NULL. For a chunk of new points, which are on the host, the method takes so many
   * bytes of staging memory and fills them. */
  int64_t (*new_point_bytes)(const gp_plan *plan, int64_t count);
  void (*stage_new_points)(gp_evaluation *e, const double *x, int64_t count);
} gp_method;

extern const gp_method gp_dense_method, gp_series_method, gp_vecchia_method;

/* Sets the plan's method and its device, and readies it. */
ofg_status gp_choose_method(gp_plan *plan, int64_t asked, const ofg_array *x);

/* Sets the method of a call that has been read. */
ofg_status gp_choose_call_method(gp_arguments *in, bool is_on_device);

/* Refuses a plan if so many dense matrices do not fit. A value needs one, and a gradient two. */
ofg_status gp_check_dense_room(const gp_plan *plan, int matrices);

/* Passes a status on. To a lack of memory for dense matrices, it adds which method needs less. */
ofg_status gp_advise(const gp_plan *plan, ofg_status status);

/* Puts one of the plan's tables on the device, and sets the pointer at `address` to it. */
ofg_status gp_keep_table(gp_plan *plan, const void *table, int64_t bytes, void *address);

/* Keeps the groups, and each one's first part and then the number of parts. */
ofg_status gp_keep_parts(gp_plan *plan, const int *first_parts);

static inline int64_t gp_pack_size(const gp_plan *plan) {
  return plan->base.device->traits.is_gpu ? GP_GPU_PACK : GP_CPU_PACK;
}

/* The blocks for `count` problems in packs, each of which needs `own` doubles of scratch memory,
 * and the doubles that those blocks need in all. */
int64_t gp_pack_blocks(const gp_plan *plan, int64_t count, int64_t own, int64_t *room);

/* Hands out scratch memory. With a NULL `base`, it only counts. */
typedef struct gp_scratch {
  double *base;
  int64_t used;
} gp_scratch;

double *gp_take(gp_scratch *from, int64_t doubles);

ofg_status gp_start(void *checked, workspace *space);
ofg_status gp_finish(void *checked, workspace *space);

/* Whether the reports show modes that cancel or are alike, in a plan that may choose its method. */
bool gp_needs_dense(const gp_evaluation *e);

/* Whether the call needs C⁻¹ y, and so U, but no gradient in C. It keeps U with the factor. */
bool gp_keeps_inverse(const gp_arguments *in);

/* Names the factor that a call's host arrays give, or is zero for a call that keeps none. */
digest gp_name_factor(const gp_arguments *in);

/* Whether the call takes or gives a large matrix, or new points. Such a call has one group. */
bool gp_has_matrices(const gp_arguments *in);

/* Steps that the dense method and predictions share, which only enqueue. */

/* Takes zeroed counters for the tile programs that follow. They travel with the inputs. */
int64_t gp_counters_room(const gp_schedule *schedule);
ofg_status gp_take_counters(gp_evaluation *e);

ofg_status gp_over(gp_evaluation *e, gp_kernel_id kernel, const gp_layout *layout, gp_table table);
ofg_status gp_tiles(gp_evaluation *e, const gp_layout *layout, unsigned parts);
ofg_status gp_summarise(gp_evaluation *e, const gp_layout *layout);

/* The part of ofg_gp_predict that follows a factor that has passed. */
int64_t gp_prediction_room(const gp_arguments *in, const gp_schedule *schedule);
ofg_status gp_predict(gp_evaluation *e);

int64_t gp_count_new_points(const gp_plan *plan, const ofg_array *x_new);

/* ofg_gp_predict for a call that has `sets`. */
ofg_status gp_predict_sets(gp_plan *plan, ofg_gp_call call);

/* Results */

/* Takes staging memory for an output, and lists it for gp_deliver. */
view gp_expect(gp_evaluation *e, const operand *output, int64_t count, gp_division division);

/* Judges the groups, and hands over the listed outputs. Returns the first failure. */
ofg_status gp_deliver(gp_evaluation *e);

/* Reject, naming the element, if one of `count` noise variances or rows from `first` is bad. The
 * name counts on from `before`. */
ofg_status gp_check_noise(const operand *noise, int64_t first, int64_t count, int64_t before);
ofg_status gp_check_columns(const operand *matrix, int64_t first, int64_t count, int64_t before);

/* Sets the message for a failed report. `subject` names the matrix. */
ofg_status gp_explain(const gp_evaluation *e, int64_t group, const gp_report *report,
                      const char *subject);

/* Results on a caller's stream. These only enqueue. */

/* As gp_deliver. */
ofg_status gp_deliver_on_stream(gp_evaluation *e);

/* Opens transfers that report to the call's verdict, or else to its status. */
void gp_open_transfers(const gp_evaluation *e, transfers *list);

/* Moves a matrix to or from scratch memory, as `form` says. */
ofg_status gp_transfer_matrix(const gp_evaluation *e, transfer_form form, const operand *matrix,
                              double *at, int64_t ld);

/* Adds to the verdict that on a chunk of `count` new points. */
ofg_status gp_judge_new_points(gp_evaluation *e, int64_t count);

/* Ends a call that has a `verdict`. */
ofg_status gp_conclude(const gp_evaluation *e);

/* Large matrices, which travel a panel of columns at a time. `at` is in scratch memory. */

int64_t gp_panel_columns(int64_t ld);

/* Sends the lower triangle, which must be finite. So must the upper one of a symmetric matrix. */
ofg_status gp_send_matrix(gp_evaluation *e, const operand *matrix, double *at, int64_t ld,
                          bool is_symmetric);

/* Fetches the lower triangle, and mirrors it or clears the upper one. */
ofg_status gp_fetch_matrix(gp_evaluation *e, const operand *matrix, double *at, int64_t ld,
                           bool is_symmetric);

#endif
