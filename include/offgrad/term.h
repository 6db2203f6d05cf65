/* Terms: any Stan function of cached data and parameters, with its gradient or its pullback.
 *
 * The function's loops over rows run in parallel, and a gradient costs a small multiple of the
 * value, whatever the number of parameters. Every function here is thread-safe. */
#ifndef OFFGRAD_TERM_H
#define OFFGRAD_TERM_H

#include "plan.h"

#ifdef __cplusplus
extern "C" {
#endif

/* A term whose rows are dealt to several processes chooses its kind of device once, for all rows.
 */
enum {
  OFG_TERM_UNDIVIDED = 0,
  OFG_TERM_WHOLE = 1,       /* it only makes that choice: it uploads nothing, and takes no calls */
  OFG_TERM_PART_ON_CPU = 2, /* under the back end `auto`, whatever its own size */
  OFG_TERM_PART_ON_GPU = 3  /* likewise, if there is a GPU */
};

typedef struct ofg_term_spec {
  int64_t struct_size;
  ofg_source source;
  /* The function, and all of its arguments, whose data must be OFG_SHARED. A NULL name means the
   * source's last function. If the name ends in _lp, the result is what it adds to `target`. */
  ofg_function function;
  /* If not 0, `~`, _lupdf and _lupmf drop the summands that Stan drops when the function's body is
   * its model block. The arguments that have data count as Stan's data. */
  int64_t drops_constants;
  /* If not 0, the plan is made only if the cost rule expects gradients to be faster than Stan's.
   * Otherwise the status is OFG_ERROR_NOT_FASTER. The message has the estimates. */
  int64_t only_if_faster;
  /* If not 0, the plan is for values, such as a draw's. ofg_term_evaluate delivers NaN and
   * infinities to a host array, and the cost rule compares with the time of Stan's values. */
  int64_t is_for_values;
  int64_t division; /* one of OFG_TERM_UNDIVIDED and the three after it */
} ofg_term_spec;

/* Makes a plan, which holds the data. An error that the data alone decides, such as an index out of
 * range, is reported here, with its line and row. */
ofg_status ofg_term_create(ofg_context *context, const ofg_term_spec *spec, ofg_plan **plan);

/* The number of dimensions of the function's result, and their sizes, as Stan indexes it. */
ofg_status ofg_term_result_dims(const ofg_plan *plan, int64_t *rank, int64_t dims[OFG_MAX_RANK]);

/* Estimates the additions that the function's value takes, a costlier operation counting as
 * several: all of them, and the longest sequence that parallel rows do not shorten. */
ofg_status ofg_term_work(const ofg_plan *plan, double *work, double *span);

/* How many calls of solvers, such as ode_rk45, the inlined function has; 0 for another kind of
 * plan. A term with any takes no device arrays. */
int64_t ofg_term_solver_count(const ofg_plan *plan);

/* Each array is one item, in the element order of ofg_array. A failed check, or a result that is
 * not finite, is a reject. A reject writes no output but `status`, unless it is of a result too
 * large for a float32 array. */
typedef struct ofg_term_call {
  int64_t struct_size;

  /* One for each argument that has no data, in their order. */
  const ofg_input *parameters;
  int64_t parameter_count;

  /* Output: the function's result. */
  ofg_array value;
  /* Input of the pullback alone: the adjoint of each element of the result. */
  ofg_array adjoint;

  /* Integer output: the status. */
  ofg_array status;
  /* To return before the work is done; see offgrad/request.h. */
  ofg_request **request;
  void *stream;
} ofg_term_call;

/* The value of a function that returns a scalar, and its gradient. */
ofg_status ofg_term_log_density(ofg_plan *plan, const ofg_term_call *call);

/* The result of any function, with no derivatives. */
ofg_status ofg_term_evaluate(ofg_plan *plan, const ofg_term_call *call);

/* The gradient of the sum of adjoint[i] * result[i]. It computes the result again, which `value`
 * may receive. */
ofg_status ofg_term_pullback(ofg_plan *plan, const ofg_term_call *call);

#ifdef __cplusplus
}
#endif

#endif
