/* Changes to the C++ that stanc wrote for a whole program. Each takes the code so far, and writes
 * it anew. */
#ifndef OFG_STAN_OUTLINE_SPLICE_H
#define OFG_STAN_OUTLINE_SPLICE_H

#include "stan/outline/draws.h"
#include "stan/outline/jobs.h"

/* `prefix` is where offgrad is installed, and `part` is stanc's C++ for the rest or for the program
 * of the draws. */
typedef struct splice {
  const char *prefix;
  const char *whole;
  const char *part;
} splice;

ofg_status splice_region(const outline *program, splice code, text *out);
ofg_status splice_draws(const draws *all, splice code, text *out);

/* Has each rank give its jobs of a map_rect to a term. It takes no part. */
ofg_status splice_jobs(const job_functions *all, splice code, text *out);

/* Has Stan's laplace_marginal and laplace_latent functions call offgrad. It takes no part. Without
 * a `program`, no covariance function becomes a term. */
bool splice_has_laplace(const char *code);
ofg_status splice_laplace(const lang_program *program, splice code, text *out);

#endif
