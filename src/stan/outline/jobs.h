/* With STAN_MPI, Stan still calls each map_rect, and each rank gives its jobs to one term. */
#ifndef OFG_STAN_OUTLINE_JOBS_H
#define OFG_STAN_OUTLINE_JOBS_H

#include "stan/outline/outline.h"

#define JOBS_NAME "offgrad_jobs"

typedef struct job_function {
  const char *name;
  const char *stays; /* why Stan runs its jobs, or NULL */
} job_function;

/* The functions that a program gives to map_rect. */
typedef struct job_functions {
  outline program;
  job_function *each;
  int count;
} job_functions;

/* After a failure there are none. Free the program even then. */
ofg_status jobs_create(const ofg_source *source, job_functions *out);

/* The source of the term JOBS_NAME, whose arguments stan-integration/rank_jobs.hpp lists. */
void jobs_write_term(const job_functions *all, const job_function *function, text *out);

void jobs_explain(const job_functions *all, text *out);

#endif
