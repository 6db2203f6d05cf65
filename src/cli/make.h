/* CmdStan's or BridgeStan's make, on a model in the runner's directory. */
#ifndef OFG_CLI_MAKE_H
#define OFG_CLI_MAKE_H

#include "cli/marks.h"

typedef struct stan_interface {
  const char *name;
  const char *makefile; /* under its home, after a slash */
  const char *suffix;   /* of what it makes of a model */
} stan_interface;

extern const stan_interface cmdstan, bridgestan;

typedef struct workshop {
  runner *run;
  const char *model;
  const stan_interface *kind;
  char home[PATH_MAX]; /* that interface's */
  text include_list;   /* directories, apart by commas */
  unmarked files;      /* what stanc reads */
} workshop;

/* Finds the interface. `advice` ends the message that there is no CmdStan. Close the workshop even
 * after a failure. */
ofg_status workshop_open(runner *run, const stan_interface *kind, const char *model,
                         const char *const *include_paths, const char *advice, workshop *shop);
void workshop_close(workshop *shop);

/* These make header.hpp, with `offgrad stan`, and model.stan. */
ofg_status workshop_write_header(workshop *shop);
ofg_status workshop_link_model(workshop *shop);

/* Fails, with the command that mends it, if there is no make, or no C++ compiler of the name that
 * make would use with the arguments `more`. It needs only the workshop's runner and home. */
ofg_status workshop_check_tools(workshop *shop, const char *const *more);

/* Both lists of arguments end with NULL, and the second may be NULL. What make printed is left in
 * the runner. After a failure it is shown if `is_loud`, and a missing tool is named. */
ofg_status workshop_make(workshop *shop, const char *const *arguments, const char *const *more,
                         bool is_loud);

#endif
