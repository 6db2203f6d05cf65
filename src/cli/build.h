/* `offgrad build` and `offgrad explain`. */
#ifndef OFG_CLI_BUILD_H
#define OFG_CLI_BUILD_H

#include "offgrad/status.h"

/* The lists end with NULL. */
typedef struct build_options {
  const char *model;
  const char *output;      /* NULL for the model's path without .stan */
  const char *user_header; /* may be NULL */
  const char *data;        /* these two are for explain, and may be NULL */
  const char *parameters;
  const char **include_paths;
  const char *const *make_arguments;
} build_options;

ofg_status build_command(const build_options *options);
ofg_status explain_command(const build_options *options);

#endif
