/* Problems for the Laplace approximation, calls on them, and a naive reference for their results.
 */
#ifndef CONFORMANCE_SUPPORT_LAPLACE_H
#define CONFORMANCE_SUPPORT_LAPLACE_H

#include "gp.h"

/* Beside OFG_GLM_*: Student's t with 4 degrees of freedom and the scale `auxiliary`, in Stan. */
enum { LAPLACE_STUDENT = 100 };

typedef struct laplace_problem {
  gp_problem gp; /* its y is not used */
  int family;
  int64_t rows;
  int32_t *index; /* or NULL */
  int32_t *trials;
  reals y;
  reals mean;      /* one element, or one for each row */
  reals auxiliary; /* likewise, or none */
} laplace_problem;

/* In two dimensions, with no noise. With `rows` of -1 there is no index. */
laplace_problem new_laplace_problem(int family, int64_t n, int64_t rows);

/* It has a new plan of the GP. */
ofg_laplace_spec laplace_spec(ofg_context *context, const laplace_problem *problem);
ofg_plan *new_laplace_plan(ofg_context *context, ofg_laplace_spec spec);

/* A call of ofg_laplace_marginal with every output. A test may change it. */
typedef struct laplace_evaluation {
  ofg_laplace_call call;
  ofg_input parameters[2];
  reals value, mode, variance, precision;
  reals d_theta, d_noise_variance, d_mean, d_auxiliary;
  int32_t status, steps;
} laplace_evaluation;

laplace_evaluation *new_laplace_evaluation(const laplace_problem *problem);

/* The reference takes Newton's steps from the evaluation's mode, by LU of I + K W. Its derivatives
 * are complex steps through all of that. */
void assert_laplace_result_right(const laplace_problem *problem, const laplace_evaluation *actual,
                                 double tolerance);
laplace_evaluation *assert_laplace_right(ofg_plan *plan, const laplace_problem *problem,
                                         double tolerance);

/* By whole Newton steps from 0, which suit only a mild problem. */
reals laplace_reference_mode(const laplace_problem *problem);

/* The mean, variance and covariance at the GP's new points, and the draws. */
gp_result laplace_reference_prediction(const laplace_problem *problem, reals mode);

#endif
