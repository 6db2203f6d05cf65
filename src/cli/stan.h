/* `offgrad stan`. */
#ifndef OFG_CLI_STAN_H
#define OFG_CLI_STAN_H

#include "offgrad/status.h"

typedef struct stan_options {
  const char *model;
  const char *output;         /* NULL for MODEL_offgrad.hpp, beside the model */
  const char *stanc;          /* NULL to look for one */
  const char **include_paths; /* ended by NULL */
} stan_options;

/* Writes the model's header or, if it declares nothing of offgrad's, prints what it could. */
ofg_status stan_command(const stan_options *options);

#endif
