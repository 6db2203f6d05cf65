/* The C++ header of a model. stan-integration/format.hpp describes its data. */
#ifndef OFG_CLI_HEADER_H
#define OFG_CLI_HEADER_H

#include "cli/model.h"
#include "cli/stanc.h"

/* `prefix` is the absolute path under which offgrad lies, and `code` is stanc's for the model. */
ofg_status header_write(const model *bound, const char *prefix, const text code[STANC_LEVELS],
                        text *out);

#endif
