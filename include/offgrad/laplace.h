/* The Laplace approximation, which integrates a GP's latent values out of any likelihood.
 *
 * The n latent values f are N(0, C), with the C of offgrad/gp.h. Each observation y depends on one
 * of them, through eta = mean + f. Newton's method finds the mode of f given y, and the normal
 * distribution with the same curvature there stands for f's posterior. Every function is
 * thread-safe. */
#ifndef OFFGRAD_LAPLACE_H
#define OFFGRAD_LAPLACE_H

#include "glm.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct ofg_laplace_spec {
  int64_t struct_size;
  /* The prior: a GP's plan of one group. The new plan holds it, and runs where it does. */
  ofg_plan *gp;
  /* One of OFG_GLM_*, or else left at 0. The binomial family needs one count of trials, or one for
   * each observation. */
  int64_t family;
  ofg_data *trials;
  /* Or real log_likelihood(real y, real eta, ...), where y may be an int. A NULL name means the
   * source's last function. Data with the scope OFG_PER_MEMBER has an item for each observation.
   * With neither a family nor a source, each call has a callback. */
  ofg_source source;
  ofg_function likelihood;
  /* Integers from 1 to n: the point of each observation. NULL means that each point has one. */
  ofg_data *index;
  /* The search ends within this many posterior standard deviations of the mode, or as close as
   * rounding allows. The defaults are 1e-9 and 500 steps. */
  double tolerance;
  int64_t max_steps;
} ofg_laplace_spec;

/* The likelihood runs on the host, so a family or a source needs the C compiler on either back end.
 */
ofg_status ofg_laplace_create(ofg_context *context, const ofg_laplace_spec *spec, ofg_plan **plan);

/* A log likelihood of the caller's own, whose Hessian is diagonal. It writes its value at f, and n
 * derivatives of each order. `third` may be NULL. After a reject the search takes a shorter step.
 */
typedef ofg_status ofg_laplace_callback(void *user, const double *f, double *value, double *first,
                                        double *second, double *third);

/* A function refuses a field that names only the other. The arrays are on the host, or cached. A
 * reject writes no output but `status`, unless it comes from the prediction itself. */
typedef struct ofg_laplace_call {
  int64_t struct_size;
  /* The GP's parameters, and then the likelihood's, such as a family's sigma or phi. One of the
   * likelihood's has one item, or an item for each observation. */
  const ofg_input *parameters;
  int64_t parameter_count;
  /* One element, or one for each point. Left out, it is 0, and C may be singular. */
  ofg_input noise_variance;

  /* The observations. Counts may have any type, but must be whole. */
  ofg_array y;
  /* One element, or one for each observation. Left out, it is 0. */
  ofg_input mean;
  /* For a plan without a likelihood, in the place of y and the mean. */
  ofg_laplace_callback *callback;
  void *user;
  /* A guess at the mode, which may be left out. */
  ofg_array start;

  /* Outputs of n elements: the mode of f, its posterior variances, and the log likelihood's negated
   * second derivatives there. */
  ofg_array mode;
  ofg_array variance;
  ofg_array precision;

  /* Output of marginal. */
  ofg_array value;
  /* Output of marginal, for a callback's own parameters. Their gradient is that of its value, plus
   * the sums of first_adjoint * first and of variance * second / 2, all at a fixed f. */
  ofg_array first_adjoint;

  /* For predict. They are as ofg_gp_predict's x_new, new_noise_variance, mean, variance,
   * covariance, normals and draws. */
  ofg_array x_new;
  ofg_array new_noise_variance;
  ofg_array new_mean;
  ofg_array new_variance;
  ofg_array new_covariance;
  ofg_array normals;
  ofg_array draws;

  /* Integer outputs: the status, and the steps that the search took. */
  ofg_array status;
  ofg_array steps;
  /* To return before the work is done; see offgrad/request.h. */
  ofg_request **request;

  /* For predict, as in ofg_gp_call. */
  uint64_t terms;
} ofg_laplace_call;

/* The approximate log density of y, constants included, and its exact gradient. A search that does
 * not converge gives OFG_REJECT_TOO_MANY_STEPS or OFG_REJECT_STEP_TOO_SMALL, and one that ends at
 * no maximum gives OFG_REJECT_NOT_POSITIVE_DEFINITE. */
ofg_status ofg_laplace_marginal(ofg_plan *plan, const ofg_laplace_call *call);

/* The approximate distribution of f at x_new, without the mean. The GP must have a kernel. */
ofg_status ofg_laplace_predict(ofg_plan *plan, const ofg_laplace_call *call);

#ifdef __cplusplus
}
#endif

#endif
