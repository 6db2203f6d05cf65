/* `offgrad check`. */
#ifndef OFG_CLI_CHECK_H
#define OFG_CLI_CHECK_H

#include "offgrad/status.h"

typedef struct check_options {
  const char *model;          /* a .stan file, or an executable that CmdStan built */
  const char *data;           /* NULL if the model needs none */
  const char *parameters;     /* NULL for CmdStan's random initial values */
  const char **include_paths; /* ended by NULL */
  double tolerance;
  int elements; /* the most elements of the gradient to difference one by one */
} check_options;

/* From best to worst. */
typedef enum check_verdict { CHECK_AGREES, CHECK_UNCLEAR, CHECK_DISAGREES } check_verdict;

/* Prints the report. A disagreement is no failure. */
ofg_status check_command(const check_options *options, check_verdict *verdict);

#endif
