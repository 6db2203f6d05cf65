/* `offgrad build` and `offgrad explain`. */
#ifndef OFG_CLI_BUILD_H
#define OFG_CLI_BUILD_H

#include <stdbool.h>

#include "offgrad/status.h"

/* The lists end with NULL. */
typedef struct build_options {
  const char *model;
  const char *output;      /* NULL for the name that the interface gives it */
  const char *user_header; /* may be NULL */
  const char *data;        /* these two are for explain, and may be NULL */
  const char *parameters;
  const char **include_paths;
  const char *const *make_arguments;
  bool is_library; /* these two are for build */
  bool only_if_changed;
} build_options;

ofg_status build_command(const build_options *options);
ofg_status explain_command(const build_options *options);

#endif
