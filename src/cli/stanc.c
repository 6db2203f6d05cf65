/* Finds and runs stanc. */
#include "cli/stanc.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "cli/process.h"
#include "core/error.h"

enum { MOST_OUTPUT_BYTES = 1 << 28 };

/* CmdStan's, or else the one on PATH. */
static ofg_status locate(text *path) {
  char home[PATH_MAX];
  TRY(find_cmdstan("bin/stanc", X_OK, home));
  text_printf(path, "%s%s", home, *home ? "/bin/stanc" : "stanc");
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
