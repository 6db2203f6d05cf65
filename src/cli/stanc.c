/* Finds and runs stanc. */
#include "cli/stanc.h"

#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli/check_process.h"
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

static ofg_status translate(runner *run, const char *stanc, const char *level, const char *model,
                            const char *include_option, text *code) {
  char output[WORD_BYTES];
  runner_path(run, "", level, output);
  const char *arguments[] = {
      stanc, "--allow-undefined", "--name=model", level, include_option, "--o", output, model,
      NULL};
  ofg_status status = runner_run(run, arguments);
  if (status != OFG_OK && strstr(ofg_last_error(), stanc))
    return fail(status, "%s. Set CMDSTAN to CmdStan's directory, or pass --stanc",
                ofg_last_error());
  TRY(status);
  if (!run->succeeded) {
    fputs(text_string(&run->printed), stderr);
    return fail(OFG_ERROR_MODEL, "stanc %s does not accept %s", level, model);
  }
  int error = text_append_file(code, output, MOST_OUTPUT_BYTES);
  return error ? fail(OFG_ERROR_COMPILER, "%s wrote no C++: %s", stanc, strerror(error)) : OFG_OK;
}

ofg_status stanc_translate(const char *stanc, const char *model_path, const char *include_list,
                           text code[STANC_LEVELS]) {
  static const char *const levels[STANC_LEVELS] = {"--O0", "--O1"};
  char model[WORD_BYTES]; /* which must not pass for an option */
  snprintf(model, sizeof model, "%s%s", *model_path == '-' ? "./" : "", model_path);
  text located = {0};
  text include_option = {0};
  text_printf(&include_option, "--include-paths=%s", include_list);
  runner run;
  ofg_status status = runner_open(&run);
  if (status == OFG_OK) status = text_status(&include_option);
  if (status == OFG_OK && !stanc) status = locate(&located);
  for (int i = 0; i < STANC_LEVELS && status == OFG_OK; i++)
    status = translate(&run, stanc ? stanc : text_string(&located), levels[i], model,
                       text_string(&include_option), &code[i]);
  runner_close(&run);
  text_free(&located);
  text_free(&include_option);
  return status;
}
