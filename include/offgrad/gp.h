/* Gaussian processes.
 *
 * Below, C = K + diag(noise_variance) is the covariance of the plan's n points, and L is its lower
 * Cholesky factor. Every function is thread-safe. A dense GP keeps its last factor while the
 * parameters and the noise stay the same, but for a marginal likelihood's gradient in those. */
#ifndef OFFGRAD_GP_H
#define OFFGRAD_GP_H

#include "plan.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Values of ofg_gp_spec's method. */
enum {
  OFG_GP_AUTO = 0,        /* the cheaper of the next two, which are both exact */
  OFG_GP_DENSE = 1,       /* any kernel, at a cost of n cubed */
  OFG_GP_STATE_SPACE = 2, /* some kernels in one dimension, at a cost of n; see docs/gp.md */
  OFG_GP_VECCHIA = 3      /* an approximation for any kernel, at a cost of n */
};

/* Values of ofg_gp_spec's order. */
enum { OFG_GP_MAX_MIN = 0, OFG_GP_GIVEN = 1 };

typedef struct ofg_gp_spec {
  int64_t struct_size;
  /* With NULL text, kernel.name is a built-in kernel, or built-ins joined by + and * with
   * parentheses. Each takes one argument, a vector of its hyperparameters:
   *
   *   exp_quad, exponential, matern32, matern52   magnitude, length scales
   *   rational_quadratic                          magnitude, length scales, shape
   *   periodic, oscillator                        magnitude, length scale, period
   *   cosine                                      magnitude, period
   *   dot_prod                                    sigma
   *
   * where there is one length scale, or one for each dimension. If kernel.arguments is left out,
   * each vector is a parameter with one length scale. */
  ofg_source source;
  /* real k(vector a, vector b, ...), symmetric in the points a and b, or else an evaluation fails
   * with OFG_ERROR_MODEL. They may also be row vectors, arrays of reals or, in one dimension,
   * reals. A NULL name means the source's last function. Data with the scope OFG_PER_MEMBER has an
   * item for each group. A kernel may also return a vector of terms, and is then their sum. The
   * terms of built-ins are what + joins outside parentheses. */
  ofg_function kernel;
  /* The n points: n items, each with one element per dimension. All must be finite. */
  ofg_data *x;
  /* Integers that split the points into consecutive groups, which are independent GPs. NULL means
   * one group. */
  ofg_data *counts;
  /* For a part of a larger batch: how many groups and points precede it. The messages of a call
   * count on from these. */
  int64_t groups_before;
  int64_t points_before;
  int64_t method;
  /* For OFG_GP_VECCHIA, each point is conditioned on so many of the nearest points that precede it
   * in this order. 0 neighbours means 30. */
  int64_t neighbours;
  int64_t order;
} ofg_gp_spec;

/* Makes a plan for K[i, j] = kernel(x[i], x[j]). It keeps what it needs of the spec, and holds the
 * data. */
ofg_status ofg_gp_create(ofg_context *context, const ofg_gp_spec *spec, ofg_plan **plan);

/* Makes a plan whose one parameter is the symmetric n by n matrix K itself. The gradient for K is
 * symmetric too. It serves every function but ofg_gp_predict. */
ofg_status ofg_gp_create_matrix(ofg_context *context, int64_t n, ofg_plan **plan);

/* The method of a GP's plan, which is never OFG_GP_AUTO. */
ofg_status ofg_gp_method(const ofg_plan *plan, int64_t *method);

/* Values of ofg_gp_call's noise_per. */
enum { OFG_GP_PER_POINT = 1, OFG_GP_PER_GROUP = 2 };

/* A function reads the first two inputs and the fields that name it, and refuses any other field.
 * A matrix has an item for each column. Each derivative is a gradient, shaped like its input; for
 * an input that groups share, it may also have an item for each group.
 *
 * Without `counts`, a reject writes no output but `status`. With `counts`, the call returns the
 * first failed group's reject; that group's results are NaN, and the others' are valid. */
typedef struct ofg_gp_call {
  int64_t struct_size;
  /* One for each of the kernel's arguments that is not data, in order, with one item or an item for
   * each group. */
  const ofg_input *parameters;
  int64_t parameter_count;
  /* One element, one for each point, or one for each group; see noise_per. Left out, it is 0. */
  ofg_input noise_variance;

  /* For marginal, leave_one_out and predict: the observations less their mean, n by m. The m
   * columns are independent, and share the factor. */
  ofg_input y;
  /* Output of marginal: a number per group, or one that receives their sum. */
  ofg_array value;
  /* Integer output of every function: a status per group. */
  ofg_array status;

  /* For latent and latent_pullback: n by m. */
  ofg_input z;
  /* Output of latent, and input of latent_pullback: n by m. */
  ofg_array f;
  ofg_array f_adjoint;

  /* Output of cholesky, and input of cholesky_pullback, which reads its lower triangle: n by n. */
  ofg_array factor;
  ofg_array factor_adjoint;

  /* Input of predict: k items, like those of x. */
  ofg_array x_new;
  /* Input of predict: one element or k, added to the variances. Left out, it is 0, and the
   * prediction is of the latent function. */
  ofg_array new_noise_variance;
  /* Outputs of predict, k by m and k; and of leave_one_out, n by m and n. */
  ofg_array mean;
  ofg_array variance;
  /* Output of predict: k by k. */
  ofg_array covariance;
  /* Input and output of predict, both k by d: standard normals, and the joint draws that they give.
   * d is a multiple of m, and draw c belongs to column c mod m of y. */
  ofg_array normals;
  ofg_array draws;
  /* Output of leave_one_out: n by m. */
  ofg_array log_densities;

  /* To return before the work is done; see offgrad/request.h. */
  ofg_request **request;
  void *stream;

  /* What noise_variance has an element for. Left at 0, its length tells, and it is an error if that
   * fits both: when there are as many groups as points, and some are empty. */
  int64_t noise_per;
  /* For predict: bit t, from 0, asks for the kernel's term t. The prediction is of the sum of those
   * terms' processes. 0 asks for all. */
  uint64_t terms;
  /* For predict, on host arrays: so many sets of hyperparameters, such as a posterior's draws. Each
   * input but x_new then has one item or an item for each set, and each output an item for each
   * set. An item of y or of the outputs is a column. One of the noises is a number, unless
   * noise_per is OFG_GP_PER_POINT. A set that is rejected gives NaN, as a group does. */
  int64_t sets;
} ofg_gp_call;

/* The log density of y under N(0, C), constants included, and its gradient. A call that asks for no
 * derivative forms no inverse. Where a point has no noise, it rejects if rounding would leave the
 * value fewer than about four digits, and so does ofg_gp_leave_one_out. */
ofg_status ofg_gp_marginal(ofg_plan *plan, const ofg_gp_call *call);

/* f = L z. The factor stays on the device. */
ofg_status ofg_gp_latent(ofg_plan *plan, const ofg_gp_call *call);

/* The gradient of the sum of f_adjoint * f. A pullback takes the forward inputs again, and may come
 * late, twice or never. */
ofg_status ofg_gp_latent_pullback(ofg_plan *plan, const ofg_gp_call *call);

/* L, with zeros above the diagonal. The plan must have one group. */
ofg_status ofg_gp_cholesky(ofg_plan *plan, const ofg_gp_call *call);

/* The gradient of the sum of factor_adjoint * L. */
ofg_status ofg_gp_cholesky_pullback(ofg_plan *plan, const ofg_gp_call *call);

/* The distribution at x_new, given y. The plan must have one group. It rejects if a variance, or
 * an eigenvalue of `covariance`, is negative beyond rounding. Draws need a covariance that is
 * positive definite in floating point, which for close points takes some new_noise_variance. A
 * reject may have written `covariance`. */
ofg_status ofg_gp_predict(ofg_plan *plan, const ofg_gp_call *call);

/* The exact distribution of each y[i] given the rest of its group, and its log density there. */
ofg_status ofg_gp_leave_one_out(ofg_plan *plan, const ofg_gp_call *call);

#ifdef __cplusplus
}
#endif

#endif
