/* What a built executable does with its data. */
#ifndef OFG_CLI_EXPLAIN_H
#define OFG_CLI_EXPLAIN_H

#include "cli/build.h"
#include "cli/process.h"
#include "stan/outline/draws.h"

enum { STAMP_BYTES = 64 };

/* A text that `offgrad build` puts in an executable, and that changes with the program and
 * with offgrad. */
const char *explain_stamp(const runner *run, const outline *program, char stamp[STAMP_BYTES]);
bool explain_has_stamp(const char *executable, const char *stamp);

/* Has the executable take one step, and writes where each statement ran. */
ofg_status explain_run(runner *run, const build_options *options, const char *executable,
                       const outline *program, draws *all, text *out);

#endif
