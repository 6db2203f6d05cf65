/* The fingerprints of all of a program's functions, from one pass over stanc's C++. */
#ifndef OFG_CLI_FINGERPRINTS_H
#define OFG_CLI_FINGERPRINTS_H

#include "lang/lang.h"

/* Sets sums[i], which starts as 0, to the fingerprint of function i. */
void fingerprints_take(const lang_program *program, const char *code, uint64_t *sums);

#endif
