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

/* What the runs at both levels share. */
typedef struct run_texts {
  text stanc;
  text model;
  text include_option;
  text scratch;
  text output;
  text log;
} run_texts;

/* So that no file's name passes for an option. */
static void write_path(const char *path, text *out) {
  text_printf(out, "%s%s", *path == '-' ? "./" : "", path);
}

static ofg_status translate(const run_texts *with, const char *level, text *code) {
  const char *stanc = text_string(&with->stanc);
  const char *output = text_string(&with->output);
  const char *arguments[] = {stanc,
                             "--allow-undefined",
                             "--name=model",
                             level,
                             text_string(&with->include_option),
                             "--o",
                             output,
                             text_string(&with->model),
                             NULL};
  bool succeeded = false;
  int error = run(arguments, text_string(&with->log), &succeeded);
  if (error)
    return fail(OFG_ERROR_COMPILER,
                "cannot run %s: %s. Set CMDSTAN to CmdStan's directory, or pass --stanc", stanc,
                strerror(error));
  if (succeeded) {
    error = text_append_file(code, output, MOST_OUTPUT_BYTES);
    unlink(output);
    return error ? fail(OFG_ERROR_COMPILER, "%s wrote no C++: %s", stanc, strerror(error)) : OFG_OK;
  }
  text said = {0};
  text_append_file(&said, text_string(&with->log), MOST_OUTPUT_BYTES);
  fputs(text_string(&said), stderr);
  text_free(&said);
  return fail(OFG_ERROR_MODEL, "stanc %s does not accept %s", level, text_string(&with->model));
}

static ofg_status translate_in_scratch(run_texts *with, text code[STANC_LEVELS]) {
  static const char *const levels[STANC_LEVELS] = {"--O0", "--O1"};
  const char *temporary = getenv("TMPDIR");
  write_path(temporary && *temporary ? temporary : "/tmp", &with->scratch);
  text_printf(&with->scratch, "/offgrad-XXXXXX");
  TRY(text_status(&with->scratch));
  char *scratch = with->scratch.bytes;
  if (!mkdtemp(scratch))
    return fail(OFG_ERROR_ARGUMENT, "cannot make %s: %s", scratch, strerror(errno));
  text_printf(&with->output, "%s/model.hpp", scratch);
  text_printf(&with->log, "%s/log", scratch);
  ofg_status status = text_status(with->output.failed ? &with->output : &with->log);
  for (int i = 0; i < STANC_LEVELS && status == OFG_OK; i++)
    status = translate(with, levels[i], &code[i]);
  unlink(text_string(&with->output));
  unlink(text_string(&with->log));
  rmdir(scratch);
  return status;
}

ofg_status stanc_translate(const char *stanc, const char *model_path, const char *include_list,
                           text code[STANC_LEVELS]) {
  run_texts with = {0};
  if (stanc) text_printf(&with.stanc, "%s", stanc);
  write_path(model_path, &with.model);
  text_printf(&with.include_option, "--include-paths=%s", include_list);
  ofg_status status = stanc ? text_status(&with.stanc) : locate(&with.stanc);
  if (status == OFG_OK)
    status = text_status(with.model.failed ? &with.model : &with.include_option);
  if (status == OFG_OK) status = translate_in_scratch(&with, code);
  text *texts[] = {&with.stanc,   &with.model,  &with.include_option,
                   &with.scratch, &with.output, &with.log};
  for (size_t i = 0; i < sizeof texts / sizeof(text *); i++) text_free(texts[i]);
  return status;
}
