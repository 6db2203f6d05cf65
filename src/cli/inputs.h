/* The record of what went into a build, for `offgrad build --if-changed`. */
#ifndef OFG_CLI_INPUTS_H
#define OFG_CLI_INPUTS_H

#include "cli/build.h"
#include "cli/make.h"

/* Of several jobs that start together, one compiles. Returns a descriptor to close, or -1. */
int inputs_lock(const char *model);

/* Only the compiler knows what such a header includes, so no digest can stand for it. */
bool inputs_have_user_header(const workshop *shop, const build_options *options);

/* The workshop must have linked its model. */
digest inputs_digest(const workshop *shop, const build_options *options);

/* Whether `output` is as a build from these inputs left it. */
bool inputs_are_recorded(const char *output, digest inputs);

ofg_status inputs_record(const char *output, digest inputs);

#endif
