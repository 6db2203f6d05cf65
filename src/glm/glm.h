/* The inside of a regression's plan, and what the files of this primitive share. */
#ifndef OFG_GLM_GLM_H
#define OFG_GLM_GLM_H

#include "compiler/emit/bytecode.h"
#include "glm/kernels/glm_job.h"
#include "offgrad/glm.h"
#include "runtime/operand.h"
#include "runtime/plan.h"

/* Within these, no count of bytes overflows. The second is for X and for a product's matrices. */
#define GLM_MOST_ROWS (INT64_C(1) << 34)
enum { GLM_MOST_COLUMNS = 1 << 24 };

typedef struct glm_family {
  const char *name;
  const char *density;   /* a Stan expression in y, trials, eta and auxiliary */
  const char *auxiliary; /* its label, or NULL if there is none */
  const char *auxiliary_derivative;
  bool has_trials;
  double most_count; /* the largest outcome, or 0 if outcomes are real */
  /* A row's work on the CPU, as the number of columns that take as long. */
  double cost;
} glm_family;

/* The family of one of OFG_GLM_*, other than OFG_GLM_NONE. */
ofg_status glm_find_family(int64_t number, const glm_family **family);

/* How a kernel divides X. The last three are for a GPU; see glm/kernels/glm.cuh. */
typedef struct glm_tiling {
  glm_matrix x;
  int tile_rows;
  int lanes;
  int each;
  int blocks_at_once;
} glm_tiling;

/* The likelihood's variants are GLM_KERNEL_LIKELIHOOD plus any of the two flags. */
enum { GLM_WITH_GRADIENT = 1, GLM_WITH_ROW_AUXILIARY = 2 };
typedef enum glm_kernel_id {
  GLM_KERNEL_LIKELIHOOD,
  GLM_KERNEL_MULTIPLY = 4,
  GLM_KERNEL_TRANSPOSED,
  GLM_KERNEL_TRANSPOSED_BATCH, /* takes GLM_BATCH vectors at once */
  GLM_KERNEL_ADD,
  GLM_KERNELS
} glm_kernel_id;
enum { GLM_BATCH = 4 };

typedef struct glm_plan {
  ofg_plan base;
  const glm_family *family; /* NULL if the plan serves products alone */
  int64_t rows;
  int64_t rows_before; /* for messages */
  int64_t columns;
  const ofg_data *x;
  const ofg_data *y;
  const ofg_data *trials;
  bool has_large_counts;
  text code;           /* the density, for kernels */
  lang_bytecode *term; /* the same for the host: a row's inputs give its first three sums */
  int constant_count;
  buffer row_trials;
  buffer constants;
  /* A row does not fit in a block's registers. The likelihood then runs between the two products,
   * and its own tiling has no columns. */
  bool is_wide;
  glm_tiling likelihood;
  glm_tiling products;
  glm_job job; /* the fields that every launch has in common */
  backend_kernel *_Atomic kernels[GLM_KERNELS];
} glm_plan;

extern const plan_kind glm_kind;

/* What messages call a row. */
static inline long long glm_row_number(const glm_plan *plan, int64_t row) {
  return plan->rows_before + row + 1;
}

/* As a family's `cost`, for the element that a product carries for each row. */
enum { GLM_PRODUCT_COST = 2 };

/* An evaluation's work, in elements of X. */
static inline double glm_work(const glm_plan *plan) {
  double row_cost = plan->family ? plan->family->cost : GLM_PRODUCT_COST;
  return (double)plan->rows * ((double)plan->columns + row_cost);
}

/* Sets the plan's family, and checks and holds its outcomes. */
ofg_status glm_read_outcomes(glm_plan *plan, const ofg_glm_spec *spec);

/* Generates the density, and puts the outcomes on the device with what follows from them. */
ofg_status glm_upload_outcomes(glm_plan *plan, const ofg_glm_spec *spec);

/* Sets the outcome among a row's GLM_INPUTS. */
void glm_outcome_of(const glm_plan *plan, int64_t row, double *inputs);

/* Sets the plan's code, term and constant_count. `constants` gives those from a row's inputs, and
 * is the caller's to free even after a failure. */
ofg_status glm_compile_density(glm_plan *plan, lang_bytecode **constants);

/* `x` is the matrix's address on the device. */
void glm_choose_tilings(glm_plan *plan, const double *x);

/* Compiles the kernel on its first use. */
ofg_status glm_launch(glm_plan *plan, channel *on, glm_kernel_id kernel, const void *job,
                      int64_t blocks);

typedef enum glm_form { GLM_LOG_LIKELIHOOD, GLM_MULTIPLY, GLM_MULTIPLY_TRANSPOSED } glm_form;

/* A call whose arrays have been checked and, once it has started, where its results will be. */
typedef struct glm_evaluation {
  glm_plan *plan;
  glm_form form;
  operand alpha, beta, auxiliary, right;
  operand value, pointwise, d_alpha, d_beta, d_auxiliary, product, status;

  channel *channel;
  /* Staged results. `sums` is the likelihood's sums or the product, as `runs` that are still to be
   * added. The rest have an element for each row, or are NULL. */
  double *sums;
  int64_t runs;
  int64_t run_size;
  double *row_values;
  double *row_d_alpha;
  double *row_d_auxiliary;
  int *verdict; /* on the device, for a call on a caller's stream */
} glm_evaluation;

/* The two phases of an evaluation_kind (runtime/request.h). */
ofg_status glm_start(void *evaluation, workspace *space);
ofg_status glm_finish(void *evaluation, workspace *space);

/* Enqueues what glm_finish does, for arrays on the device. */
ofg_status glm_deliver_on_stream(const glm_evaluation *evaluation);

/* Rejects if a parameter is outside its domain, naming it. */
ofg_status glm_check_parameters(const glm_evaluation *evaluation);

/* Rejects an evaluation whose `result` is not finite, naming the cause. */
ofg_status glm_explain(const glm_evaluation *evaluation, const operand *result);

#endif
