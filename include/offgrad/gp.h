/* Gaussian processes. */
#ifndef OFFGRAD_GP_H
#define OFFGRAD_GP_H

#include "plan.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct ofg_gp_spec {
  int64_t struct_size;
  /* With NULL text, kernel.name is a built-in kernel, whose one argument is a vector of its
   * hyperparameters in Stan's order: "exp_quad" takes the magnitude and the length scale. */
  ofg_source source;
  /* real k(vector a, vector b, ...), symmetric in the points a and b. They may also be row vectors,
   * arrays of reals or, in one dimension, reals. A NULL name means the source's last function. */
  ofg_function kernel;
  /* The n points: n items, each with one element per dimension. All must be finite. */
  ofg_data *x;
} ofg_gp_spec;

/* Makes a plan for the covariance K[i, j] = kernel(x[i], x[j]). The plan keeps what it needs of the
 * spec, and holds the data. Thread-safe. */
ofg_status ofg_gp_create(ofg_context *context, const ofg_gp_spec *spec, ofg_plan **plan);

/* Each derivative is a gradient, with as many elements as its input. */
typedef struct ofg_gp_call {
  int64_t struct_size;
  /* One for each of the kernel's arguments that is not data, in order. */
  const ofg_input *parameters;
  int64_t parameter_count;
  /* Added to the diagonal of K: one element, or n. Left out, it is 0. */
  ofg_input noise_variance;
  /* The observations less their mean: n elements. */
  ofg_input y;
  /* Output: one element. */
  ofg_array value;
} ofg_gp_call;

/* The log density of y under N(0, K + diag(noise_variance)), constants included, and its gradient.
 * A call that asks for no derivative forms no inverse. A reject leaves the outputs untouched.
 * Thread-safe. */
ofg_status ofg_gp_marginal(ofg_plan *plan, const ofg_gp_call *call);

#ifdef __cplusplus
}
#endif

#endif
