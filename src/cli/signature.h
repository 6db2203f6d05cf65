/* The signature that a form has for one binding: matched with a declaration, or written out. */
#ifndef OFG_CLI_SIGNATURE_H
#define OFG_CLI_SIGNATURE_H

#include "cli/binding.h"

/* What a declared argument stands for. */
typedef struct meaning {
  const char *role;
  int leading; /* how many of its first indices count members, records or points */
} meaning;

/* Checks a declaration, and fills in the meaning of each of its arguments. */
ofg_status signature_match(const form *shape, const binding *bound, const lang_function *declared,
                           meaning *meanings);

/* Appends the usual declaration, without its optional arguments. */
ofg_status signature_write(const form *shape, const binding *bound, text *out);

/* Appends a Stan comment that lists the options which the usual declaration leaves out. */
ofg_status signature_write_options(const form *shape, const binding *bound, text *out);

#endif
