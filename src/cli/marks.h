/* Byte-order marks, which offgrad skips, and which stanc and CmdStan refuse. */
#ifndef OFG_CLI_MARKS_H
#define OFG_CLI_MARKS_H

#include "base/hash.h"
#include "cli/process.h"

/* If a file starts with a mark, writes the rest of it to `copy`, a path under the runner's
 * directory, and appends a line that gives the remedy for the user's own runs of Stan. */
ofg_status copy_if_marked(const runner *run, const char *path, char *copy, text *warnings);

/* A model as stanc can read it. A zeroed one is empty. */
typedef struct unmarked {
  text model;        /* its path, or that of its copy */
  text include_list; /* directories, apart by commas; that of the copies comes first */
  text warnings;     /* a line for each marked file */
  digest content;    /* of all the files */
} unmarked;

/* Copies each of a model's files that starts with a mark into the runner's directory, without it.
 * Free the result even after a failure. */
ofg_status unmarked_create(const runner *run, const char *model, const char *include_list,
                           unmarked *out);
void unmarked_free(unmarked *copies);

#endif
