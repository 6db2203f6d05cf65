/* Gaussian process problems, calls on them, and a naive reference for their results. */
#ifndef CONFORMANCE_SUPPORT_GP_H
#define CONFORMANCE_SUPPORT_GP_H

#include <complex.h>

#include "support.h"

enum { MAX_KERNEL_PARAMETERS = 4, MAX_HYPERPARAMETERS = 12 };

/* A kernel in C, analytic in its hyperparameters. */
typedef double complex reference_kernel(const double *a, const double *b, int64_t dimensions,
                                        const double complex *theta);

reference_kernel exp_quad_reference;

typedef struct gp_problem {
  int64_t n;
  int64_t dimensions;
  reals x;
  reals y;
  /* One element, n, or none to leave the noise out. */
  reals noise_variance;
  /* All hyperparameters, and how many each parameter takes, ended by 0. With no sizes they are one
   * parameter. */
  reals theta;
  int64_t parameter_sizes[MAX_KERNEL_PARAMETERS + 1];
  reference_kernel *kernel;
} gp_problem;

/* The benchmark's problem, in up to three dimensions: exp_quad with one noise variance. */
gp_problem new_gp_problem(int64_t n, int64_t dimensions);

/* The problem's points, with the built-in exp_quad. */
ofg_gp_spec gp_spec(ofg_context *context, const gp_problem *problem);
ofg_plan *new_gp_plan(ofg_context *context, ofg_gp_spec spec);

/* Derivatives that were not asked for have no elements. */
typedef struct gp_result {
  reals value;
  reals d_theta;
  reals d_noise_variance;
  reals d_y;
} gp_result;

typedef enum gp_outputs { GP_VALUE, GP_GRADIENT } gp_outputs;

/* A call that reads the problem's arrays and writes to `result`. A test may change it. */
typedef struct gp_evaluation {
  ofg_gp_call call;
  ofg_input parameters[MAX_KERNEL_PARAMETERS];
  gp_result result;
} gp_evaluation;

gp_evaluation *new_gp_evaluation(const gp_problem *problem, gp_outputs outputs);

/* Makes such a call, which must succeed. */
gp_result gp_marginal(ofg_plan *plan, const gp_problem *problem, gp_outputs outputs);

/* By the textbook's formulas, in long double. GP_VALUE includes d_y, which costs nothing more. */
gp_result gp_reference(const gp_problem *problem, gp_outputs outputs);

void assert_gp_close(gp_result actual, gp_result expected, double tolerance);
void assert_gp_same_bits(gp_result actual, gp_result expected);

/* The value and every gradient agree with the reference. */
void assert_gp_right(ofg_plan *plan, const gp_problem *problem);

#endif
