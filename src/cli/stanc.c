/* Finds and runs stanc. */
#include "cli/stanc.h"

#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "core/error.h"

enum { MOST_OUTPUT_BYTES = 1 << 28 };

/* Whether $variable, followed by `rest`, is a program. If so, `path` is set to it. */
static bool found_under(const char *variable, const char *rest, text *path) {
  const char *directory = getenv(variable);
  if (!directory || !*directory) return false;
  text_printf(path, "%s/%s", directory, rest);
  if (access(text_string(path), X_OK) == 0) return true;
  text_free(path);
  return false;
}

/* The newest of those that cmdstanpy and cmdstanr install. */
static bool found_in_home(text *path) {
  glob_t matches;
  if (glob("~/.cmdstan/cmdstan-*/bin/stanc", GLOB_TILDE, NULL, &matches) != 0) return false;
  const char *newest = matches.gl_pathv[0];
  for (size_t i = 1; i < matches.gl_pathc; i++)
    if (strverscmp(matches.gl_pathv[i], newest) > 0) newest = matches.gl_pathv[i];
  text_printf(path, "%s", newest);
  globfree(&matches);
  return true;
}

/* The order is that of scripts/cmdstan.py, and then PATH. */
static ofg_status locate(text *path) {
  if (found_under("CMDSTAN", "bin/stanc", path)) return text_status(path);
  const char *chosen = getenv("CMDSTAN");
  if (chosen && *chosen)
    return fail(OFG_ERROR_ARGUMENT, "CMDSTAN is %s, which has no bin/stanc", chosen);
  bool found = found_in_home(path) || found_under("CONDA_PREFIX", "bin/cmdstan/bin/stanc", path) ||
               found_under("XDG_CACHE_HOME", "offgrad/conda/bin/cmdstan/bin/stanc", path) ||
               found_under("XDG_CACHE_HOME", "offgrad/cmdstan/bin/stanc", path) ||
               found_under("HOME", ".cache/offgrad/conda/bin/cmdstan/bin/stanc", path) ||
               found_under("HOME", ".cache/offgrad/cmdstan/bin/stanc", path);
  if (!found) text_printf(path, "stanc");
  return text_status(path);
}

/* Runs a program with both of its outputs in the file `log`. Returns 0, or the errno. */
static int run(const char *const *arguments, const char *log, bool *succeeded) {
  posix_spawn_file_actions_t actions;
  int error = posix_spawn_file_actions_init(&actions);
  if (error) return error;
  error = posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, log,
                                           O_WRONLY | O_CREAT | O_TRUNC, 0600);
  if (!error) error = posix_spawn_file_actions_adddup2(&actions, STDOUT_FILENO, STDERR_FILENO);
  pid_t child = 0;
  if (!error)
    error = posix_spawnp(&child, arguments[0], &actions, NULL, (char *const *)arguments, environ);
  posix_spawn_file_actions_destroy(&actions);
  int outcome = 0;
  while (!error && waitpid(child, &outcome, 0) < 0) error = errno == EINTR ? 0 : errno;
  *succeeded = WIFEXITED(outcome) && WEXITSTATUS(outcome) == 0;
  return error;
}

/* stanc takes one list, so a directory's name cannot have a comma. The model's own comes first, as
 * it does for the library. */
static void write_include_option(const char *model_path, const char *const *include_paths,
                                 text *option) {
  const char *slash = strrchr(model_path, '/');
  text_printf(option, "--include-paths=%.*s.", slash ? (int)(slash + 1 - model_path) : 0,
              model_path);
  for (const char *const *at = include_paths; *at; at++) text_printf(option, ",%s", *at);
}

static ofg_status translate(const char *stanc, const char *level, const char *model_path,
                            const char *include_option, const char *scratch, text *code) {
  text output = {0};
  text log = {0};
  text said = {0};
  text_printf(&output, "%s/model.hpp", scratch);
  text_printf(&log, "%s/log", scratch);
  const char *arguments[] = {stanc, "--allow-undefined",  "--name=model", level, include_option,
                             "--o", text_string(&output), model_path,     NULL};
  bool succeeded = false;
  int error = output.failed || log.failed ? ENOMEM : run(arguments, text_string(&log), &succeeded);
  ofg_status status = OFG_OK;
  if (error) {
    status = fail(OFG_ERROR_COMPILER,
                  "cannot run %s: %s. Set CMDSTAN to CmdStan's directory, or pass --stanc", stanc,
                  strerror(error));
  } else if (!succeeded) {
    text_append_file(&said, text_string(&log), MOST_OUTPUT_BYTES);
    fputs(text_string(&said), stderr);
    status = fail(OFG_ERROR_MODEL, "stanc %s does not accept %s", level, model_path);
  } else {
    error = text_append_file(code, text_string(&output), MOST_OUTPUT_BYTES);
    if (error) status = fail(OFG_ERROR_COMPILER, "%s wrote no C++: %s", stanc, strerror(error));
  }
  unlink(text_string(&output));
  unlink(text_string(&log));
  text_free(&output);
  text_free(&log);
  text_free(&said);
  return status;
}

ofg_status stanc_translate(const char *stanc, const char *model_path,
                           const char *const *include_paths, text code[STANC_LEVELS]) {
  static const char *const levels[STANC_LEVELS] = {"--O0", "--O1"};
  text located = {0};
  text include_option = {0};
  text scratch = {0};
  const char *temporary = getenv("TMPDIR");
  text_printf(&scratch, "%s/offgrad-XXXXXX", temporary && *temporary ? temporary : "/tmp");
  write_include_option(model_path, include_paths, &include_option);
  ofg_status status = stanc ? OFG_OK : locate(&located);
  if (status == OFG_OK) status = text_status(scratch.failed ? &scratch : &include_option);
  if (status == OFG_OK && !mkdtemp(scratch.bytes))
    status = fail(OFG_ERROR_ARGUMENT, "cannot make %s: %s", scratch.bytes, strerror(errno));
  if (status == OFG_OK) {
    for (int i = 0; i < STANC_LEVELS && status == OFG_OK; i++)
      status = translate(stanc ? stanc : text_string(&located), levels[i], model_path,
                         text_string(&include_option), scratch.bytes, &code[i]);
    rmdir(scratch.bytes);
  }
  text_free(&located);
  text_free(&include_option);
  text_free(&scratch);
  return status;
}
