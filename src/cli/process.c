/* Runs programs without a shell, and keeps what they print. */
#include "cli/process.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/error.h"

enum { MOST_PRINTED_BYTES = 1 << 28 };

static volatile sig_atomic_t ending_signal;

static void note_signal(int number) { ending_signal = number; }

ofg_status runner_open(runner *run) {
  *run = (runner){0};
  TRY(find_installation(run->command, run->prefix));
  struct sigaction action = {.sa_handler = note_signal};
  sigaction(SIGINT, &action, NULL);
  sigaction(SIGTERM, &action, NULL);

  const char *temporary = getenv("TMPDIR");
  char name[PATH_MAX];
  snprintf(name, sizeof name, "%s/offgrad-XXXXXX", temporary && *temporary ? temporary : "/tmp");
  if (mkdtemp(name) && realpath(name, run->scratch)) return OFG_OK;
  run->scratch[0] = '\0';
  return fail(OFG_ERROR_ARGUMENT, "cannot make %s: %s", name, strerror(errno));
}

static int remove_entry(const char *path, const struct stat *about, int kind, struct FTW *place) {
  (void)about, (void)kind, (void)place;
  return remove(path);
}

void runner_close(runner *run) {
  if (*run->scratch) nftw(run->scratch, remove_entry, 4, FTW_DEPTH | FTW_PHYS);
  text_free(&run->printed);
}

const char *runner_path(const runner *run, const char *before, const char *name,
                        char word[WORD_BYTES]) {
  snprintf(word, WORD_BYTES, "%s%s/%s", before, run->scratch, name);
  return word;
}

/* Returns 0, or the errno. */
static int start(const char *const *arguments, const char *log, pid_t *child) {
  posix_spawn_file_actions_t actions;
  int error = posix_spawn_file_actions_init(&actions);
  if (error) return error;
  error = posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, log,
                                           O_WRONLY | O_CREAT | O_TRUNC, 0600);
  if (!error) error = posix_spawn_file_actions_adddup2(&actions, STDOUT_FILENO, STDERR_FILENO);
  if (!error)
    error = posix_spawnp(child, arguments[0], &actions, NULL, (char *const *)arguments, environ);
  posix_spawn_file_actions_destroy(&actions);
  return error;
}

ofg_status runner_run(runner *run, const char *const *arguments) {
  char log[WORD_BYTES];
  pid_t child = 0;
  int outcome = 0;
  fflush(stdout);
  int error = ending_signal ? EINTR : start(arguments, runner_path(run, "", "log", log), &child);
  while (!error && waitpid(child, &outcome, 0) < 0) {
    if (errno != EINTR)
      error = errno;
    else if (ending_signal)
      kill(child, ending_signal);
  }
  if (ending_signal) return fail(OFG_ERROR_ARGUMENT, "interrupted");
  if (error) return fail(OFG_ERROR_ARGUMENT, "cannot run %s: %s", arguments[0], strerror(error));

  run->succeeded = WIFEXITED(outcome) && WEXITSTATUS(outcome) == 0;
  text_free(&run->printed);
  error = text_append_file(&run->printed, log, MOST_PRINTED_BYTES);
  if (error)
    return fail(OFG_ERROR_ARGUMENT, "cannot read what %s printed: %s", arguments[0],
                strerror(error));
  if (WIFSIGNALED(outcome)) text_printf(&run->printed, "%s\n", strsignal(WTERMSIG(outcome)));
  return text_status(&run->printed);
}

bool runner_is_interrupted(void) { return ending_signal != 0; }

ofg_status runner_set(const char *variable, const char *value) {
  return setenv(variable, value, 1) == 0 ? OFG_OK
                                         : fail(OFG_ERROR_MEMORY, "cannot set %s", variable);
}
