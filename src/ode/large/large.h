/* Large systems: those that one thread cannot hold. They share the ensembles' plan and calls. */
#ifndef OFG_ODE_LARGE_LARGE_H
#define OFG_ODE_LARGE_LARGE_H

#include "ode/ensemble/chunk.h"
#include "ode/ensemble/routines.h"
#include "ode/kernels/large_job.h"

enum { LARGE_MOST_STATES = 1 << 28, LARGE_MOST_DENSE_STATES = 20000 };

/* plan.c */

/* The steps of making a plan that differ from an ensemble's. The second chooses the device. */
ofg_status large_check(ode_plan *plan, const ofg_ode_spec *spec);
ofg_status large_prepare(ode_plan *plan, const ofg_ode_spec *spec);

/* The function of one of the kernel's roles, such as LARGE_RHS. */
const ode_function *large_function(const ode_plan *plan, int role);

/* The right-hand side and the guard share a graph, and the solver follows both through time. */
static inline int large_count_timed_passes(const ode_plan *plan) {
  return plan->rhs.passes.count + plan->guard.passes.count;
}

static inline const ode_function *large_timed_function(const ode_plan *plan, int number) {
  return number < plan->rhs.passes.count ? &plan->rhs : &plan->guard;
}

static inline lang_pass *large_timed_pass(const ode_plan *plan, int number) {
  const int own = plan->rhs.passes.count;
  return number < own ? &plan->rhs.passes.passes[number] : &plan->guard.passes.passes[number - own];
}

/* Readies the matrix of a stiff variant. Where that is to take over, it may be past the limits for
 * that. */
ofg_status large_prepare_matrix(ode_plan *plan);

/* The entries of the matrices that one evaluation of the right-hand side multiplies by. */
double large_product_entries(const ode_plan *plan);

/* The shape of a launch of so many blocks. */
launch_shape large_launch_shape(const ode_plan *plan, const ode_variant *variant, int blocks);

/* Adds to *reads those of the state in a function's passes before the last. */
ofg_status large_count_early_reads(const ode_function *function, int64_t *reads);

/* What a stiff step would cost in explicit ones, or 0 if the stiff method is not to take over. On
 * the CPU that needs the Jacobian's pattern, so a solve starts with the first, which is a bound,
 * and asks for the second once that is no longer enough to rule the method out. A GPU cannot ask,
 * so its first is an estimate. */
float large_least_stiff_cost(const ode_plan *plan, const large_shape *shape);
ofg_status large_stiff_cost(ode_plan *plan, const large_shape *shape, float *cost);

/* timing.c */

ofg_status large_find_timing(ode_plan *plan);

/* jacobian.c */

/* Sets the plan's Jacobian, unless that is done. `mass` may be NULL. */
ofg_status large_find_jacobian(ode_plan *plan, const ofg_data *mass);
void large_clear_jacobian(large_jacobian *jacobian);

/* Adds the transpose of a sparse one, unless that is done. */
ofg_status large_transpose_jacobian(ode_plan *plan);

/* What a sparse matrix and its solves add to a stiff step, in explicit steps. */
double large_sparse_cost(const large_jacobian *jacobian, int columns);

/* mass.c */

/* Checks a mass matrix's rank, and puts its nonzero entries on the plan's device. */
ofg_status large_upload_mass(ode_plan *plan, const ofg_data *mass);

/* choice.c */

/* Whether the wanted arguments are too many for sensitivities, or a setting rules those out. */
bool large_must_reverse(const ode_plan *plan, uint64_t wanted);

/* As ode_variant_for, from a key with the form, the method and what is wanted. */
ofg_status large_variant_for(ode_plan *plan, ode_variant key, bool is_on_device,
                             const ode_variant **variant);

/* For a variant that has its shape. It sets either the variant's adjoint or its obstacle. */
ofg_status large_prepare_adjoint(ode_plan *plan, ode_variant *variant);

/* reads.c */

enum { LARGE_MOST_TABLES = 1 + LARGE_FUNCTIONS * (LANG_MAX_PASSES + 1), LARGE_ADJOINT_ROWS = 6 };

/* The tables are by pass, from LARGE_OUTPUTS_PASS on. */
typedef struct large_adjoint {
  large_reads reads[LARGE_MOST_TABLES];
  buffer tables[LARGE_MOST_TABLES];
  int64_t most_pieces;
  int64_t slope_entries; /* in the right-hand side's passes */
} large_adjoint;

/* An array that a function reads, and that has an adjoint; see large_reads. */
typedef struct large_source_array {
  int array;
  int64_t first_source;
  int64_t size;
} large_source_array;

enum { LARGE_MOST_SOURCE_ARRAYS = OFG_MAX_ARGUMENTS + 2 };

int large_list_sources(const ode_plan *plan, const ode_variant *variant,
                       const ode_function *function, large_source_array *arrays);

/* Sets the variant's adjoint, and perhaps its obstacle. */
ofg_status large_list_reads(const ode_plan *plan, ode_variant *variant);
void large_free_reads(device *on, ode_variant *variant);

/* routines.c */

/* Whether the whole solve runs in one launch. */
static inline bool large_is_resident(const ode_plan *plan, const ode_variant *variant) {
  return plan->base.device->traits.is_gpu && !variant->is_stiff && !variant->reverses;
}

/* Whether a linear system is solved in the vector that is to hold the result. */
static inline bool large_solves_in_place(const ode_plan *plan, const large_shape *shape) {
  return shape->is_sparse && !plan->is_single && !plan->base.device->traits.is_gpu;
}

/* The elements from one column of a vector to the next, and from one row of temporaries to the
 * next. */
int64_t large_stride(const ode_plan *plan);
int64_t large_temp_count(const ode_plan *plan);

/* Sets the variant's shape, and compiles its kernel. */
ofg_status large_compile(ode_plan *plan, ode_variant *variant, ode_layout *layout);

/* members.c */

int64_t large_most_records(const ode_plan *plan);

/* For a variant that has the rest of its shape. */
bool large_may_run_together(const ode_plan *plan, const ode_variant *variant);

/* As ode_launch and ode_launch_again. They reserve their own scratch memory. */
ofg_status large_launch_members(const ode_evaluation *e, const chunk *c);
ofg_status large_launch_members_again(const ode_evaluation *e, const chunk *c);

/* run.c: the two phases of an evaluation, and the launch of one of its chunks. */

ofg_status large_start(const ode_evaluation *e, workspace *space);
ofg_status large_finish_all(const ode_evaluation *e, workspace *space, ode_totals **all);
ofg_status large_launch(const ode_evaluation *e, const chunk *c);

/* Sets the job's times for all records of the member that its common part starts with. */
void large_set_member(const ode_evaluation *e, large_job *job);

/* memory.c */

/* What a solve has beside its job. */
typedef struct large_host_memory {
  void *lu_work[2]; /* the second for the transpose of a sparse matrix */
  double *transposed;
  double *matrix; /* these two are the job's, or the host's copies of a GPU's */
  double *solutions;
  double *totals; /* room for the host's copy, which the caller finds */
} large_host_memory;

/* A bound on the size of an ode_dosing. */
int64_t large_dosing_bytes(const ode_plan *plan, const large_shape *shape);

int large_count_blocks(const ode_plan *plan, const large_shape *shape);

/* Of a dense matrix. The workspace must have a channel. */
ofg_status large_count_lu_bytes(const ode_evaluation *e, const workspace *space, int64_t *bytes);

/* Points into the scratch memory at `base`, which may be NULL, and returns the bytes taken. */
int64_t large_lay_out(const ode_evaluation *e, char *base, int64_t lu_bytes, large_job *job,
                      large_host_memory *host);

/* Where the host factors a GPU's sparse matrix, this reserves its memory. Else it does nothing. */
ofg_status large_reserve_factors(const ode_evaluation *e, workspace *space,
                                 large_host_memory *host);

/* host.c */

/* Runs a job by launching each operation. `at` carries the solve from one job to the next. Without
 * a channel, the calling thread runs the CPU's kernel itself. */
ofg_status large_drive(const ode_evaluation *e, channel *on, large_job *job,
                       large_host_memory *memory, large_progress *at);

/* The staging bytes that it takes. */
enum { LARGE_DRIVE_BYTES = LARGE_TOTALS * sizeof(double) };

/* The rows of temporaries that a solve needs. */
int64_t large_temp_rows(const large_shape *shape);

#endif
