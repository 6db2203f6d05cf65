/* The programs that the commands run, and the temporary directory in which they work. */
#ifndef OFG_CLI_PROCESS_H
#define OFG_CLI_PROCESS_H

#include "base/text.h"
#include "cli/places.h"

typedef struct runner {
  char command[PATH_MAX]; /* this program */
  char prefix[PATH_MAX];  /* where it is installed */
  char scratch[PATH_MAX];
  text printed; /* by the last program, on both of its outputs */
  bool succeeded;
} runner;

/* From here on, Ctrl-C makes runner_run fail, so that the directory is still removed. Close a
 * runner even after a failure. */
ofg_status runner_open(runner *run);
void runner_close(runner *run);

/* Writes `before`, and then the path of the temporary file `name`. Returns `word`. */
const char *runner_path(const runner *run, const char *before, const char *name,
                        char word[WORD_BYTES]);

/* Runs a program to its end. Its own failure only clears `succeeded`. */
ofg_status runner_run(runner *run, const char *const *arguments);

bool runner_is_interrupted(void);

/* Sets a variable of the environment for the programs that follow. */
ofg_status runner_set(const char *variable, const char *value);

#endif
