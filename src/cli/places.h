/* Where offgrad, CmdStan, BridgeStan and a model lie. */
#ifndef OFG_CLI_PLACES_H
#define OFG_CLI_PLACES_H

#include <limits.h>

#include "offgrad/status.h"

/* Under the prefix: the glue, and the Stan files that a model may include. */
#define STAN_DIRECTORY "/include/offgrad/stan"

/* Room for an option's name, a path, and a file's name under that. */
enum { WORD_BYTES = PATH_MAX + 256 };

/* This program, and the directory above the one that holds it. */
ofg_status find_installation(char command[PATH_MAX], char prefix[PATH_MAX]);

/* The first CmdStan whose `file` allows access()'s `mode`, in the order of scripts/cmdstan.py.
 * `home` is empty if there is none. It is a failure only that $CMDSTAN names some other place. */
ofg_status find_cmdstan(const char *file, int mode, char home[PATH_MAX]);

/* The sources that $BRIDGESTAN names, or else those that its own packages have fetched. */
ofg_status find_bridgestan(char home[PATH_MAX]);

/* Fails unless the path is NULL, or can be read. */
ofg_status require_file(const char *path);

/* Writes the directory that holds `path`. Returns `directory`. */
const char *directory_of(const char *path, char directory[WORD_BYTES]);

#endif
