/* What the timing loop needs of a family of workloads, and the inputs that families share. */
#ifndef BENCH_WORKLOAD_H
#define BENCH_WORKLOAD_H

#include <stdbool.h>
#include <stdint.h>

#include "offgrad.h"

enum { GRADIENT_HEAD = 3, MAX_DEFAULT_SIZES = 8 };

/* What the scorer checks: the value summed over members, and the start of the first's gradient. */
typedef struct bench_result {
  double value_sum;
  double gradient_head[GRADIENT_HEAD];
  int gradient_count;
  /* Each member's own value and gradient, in an ensemble that has them. */
  const double *values;
  const double *gradients;
  int64_t gradient_size;
} bench_result;

typedef struct bench_size {
  int64_t count;
  /* 0 in a family of one size. */
  int64_t each;
  /* 0 except in a family of three sizes. */
  int64_t parameters;
  /* An ensemble's relative tolerance, which the absolute one follows. 0 means the workload's. */
  double tolerance;
} bench_size;

/* The workload "NAME-N" is the family NAME at the size {N}, "NAME-GxN" at {G, N}, and "NAME-GxNxP"
 * at {G, N, P}. An ensemble's name may end in "@TOLERANCE". */
typedef struct bench_family {
  const char *name;
  /* How many sizes follow the first in a name. */
  int further_sizes;
  /* The sizes that run when no workload is named, ended by {0}. */
  bench_size gpu_sizes[MAX_DEFAULT_SIZES];
  bench_size cpu_sizes[MAX_DEFAULT_SIZES];
  /* Caches the data and makes the plan. Returns the problem, which `destroy` frees, even if
   * `*status` is a failure. The caller owns the plan. */
  void *(*create)(ofg_context *context, bench_size size, ofg_plan **plan, ofg_status *status);
  /* The timed call: from parameters in host memory to results in host memory. */
  ofg_status (*evaluate)(ofg_plan *plan, void *problem);
  bench_result (*summarise)(const void *problem);
  void (*destroy)(void *problem);
} bench_family;

extern const bench_family gp_marginal_family;
extern const bench_family gp_value_family;
extern const bench_family gp_latent_family;
extern const bench_family gp_batch_family;
extern const bench_family gp_series_family;
extern const bench_family gp_vecchia_family;
extern const bench_family gp_plain_family;
extern const bench_family gp_composite_family;
extern const bench_family gp_builtins_family;
extern const bench_family gp_laplace_family, gp_counts_family;
extern const bench_family glm_logit_family;
extern const bench_family glm_normal_family;
extern const bench_family glm_negbin_family;
extern const bench_family glm_multiply_family;
extern const bench_family glm_transposed_family;
extern const bench_family ode_lv_family;
extern const bench_family ode_robertson_family;
extern const bench_family ode_hires_family;
extern const bench_family ode_brusselator_family;
extern const bench_family ode_chain_family;
extern const bench_family ode_stiff_chain_family;
extern const bench_family ode_thermal_family;
extern const bench_family ode_thermostat_family;
extern const bench_family ode_network_family;
extern const bench_family ode_seir_family;
extern const bench_family ode_oral_family;
extern const bench_family ode_steady_oral_family;
extern const bench_family ode_lorenz_family;
extern const bench_family ode_lorenz_resident_family;
extern const bench_family ode_stencil_family;
extern const bench_family ode_dense_family;
extern const bench_family ode_field_family, ode_stiff_field_family, ode_rod_family;
extern const bench_family ode_grid_family;
extern const bench_family ode_growth_family;

/* The fractional part of i * sqrt(prime), from i = 1: inputs that any language reproduces. */
double weyl(int64_t i, int prime);

/* Parameter j of a member, both counted from 0: within a quarter of its centre. */
double spread(double centre, int j, int64_t member);

/* In seconds. */
double now(void);

/* Sorts the samples. */
double median(double *samples, int count);

/* Ends the program with the message if a call has failed. */
void require(ofg_status status);

/* Zeroed memory. Ends the program if there is none. */
void *allocate(int64_t count, int64_t size);

/* Caches an array under a UID derived from its content. */
ofg_status put(ofg_context *context, ofg_array array, ofg_data **data);

#endif
