/* Compiles a model for `offgrad check`. */
#ifndef OFG_CLI_CHECK_BUILD_H
#define OFG_CLI_CHECK_BUILD_H

#include "cli/check.h"
#include "cli/process.h"

/* Writes the header and builds the model, all in the runner's directory. */
ofg_status check_build(runner *run, const check_options *options, char executable[WORD_BYTES]);

#endif
