/* Sets a model out for CmdStan's or BridgeStan's make, and runs that. */
#include "cli/make.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/error.h"
#include "base/memory.h"
#include "cli/install.h"

#define MEND " (on Debian or Ubuntu: `apt install make g++`)"

const stan_interface cmdstan = {"CmdStan", "/makefile", ""};
const stan_interface bridgestan = {"BridgeStan", "/Makefile", "_model.so"};

/* conda-forge's CmdStan links only with the compiler and flags that its environment's scripts set.
 * $0 is that environment, and the other arguments are the command. */
static const char in_conda_environment[] =
    "export CONDA_PREFIX=\"$0\" PATH=\"$0/bin:$PATH\"\n"
    "for script in \"$0\"/etc/conda/activate.d/*.sh; do . \"$script\" >/dev/null; done\n"
    "exec \"$@\"";

/* make and its shell take few characters in a path, so they see others as links with plain names.
 */
static bool is_plain(const char *path) {
  return !path[strcspn(path, " \t\n\"#$%&'()*,:;<=>?[\\]`|")];
}

static ofg_status refuse_path(const char *path) {
  return fail(OFG_ERROR_ARGUMENT, "cannot use %s: %s", path, strerror(errno));
}

static ofg_status add_include_path(workshop *shop, const char *directory) {
  text *list = &shop->include_list;
  char full[PATH_MAX];
  char name[32];
  char link[WORD_BYTES];
  snprintf(name, sizeof name, "include%zu", list->length);
  runner_path(shop->run, "", name, link);
  if (!realpath(directory, full) || (!is_plain(full) && symlink(full, link) != 0))
    return refuse_path(directory);
  text_printf(list, "%s%s", list->length ? "," : "", is_plain(full) ? full : link);
  return text_status(list);
}

static ofg_status find_home(workshop *shop, const char *advice) {
  if (shop->kind == &bridgestan) return find_bridgestan(shop->home);
  TRY(find_cmdstan("makefile", R_OK, shop->home));
  if (!*shop->home) TRY(offer_cmdstan(shop->run, shop->home));
  if (*shop->home) return OFG_OK;
  return fail(OFG_ERROR_ARGUMENT,
              "there is no CmdStan to build the model. Run `offgrad install-cmdstan`. Or set "
              "CMDSTAN to its directory%s",
              advice);
}

ofg_status workshop_open(runner *run, const stan_interface *kind, const char *model,
                         const char *const *include_paths, const char *advice, workshop *shop) {
  *shop = (workshop){run, model, kind};
  TRY(find_home(shop, advice));
  if (!is_plain(run->scratch))
    return fail(OFG_ERROR_ARGUMENT, "make cannot work in %s; set TMPDIR to a plainer path",
                run->scratch);
  char directory[WORD_BYTES];
  TRY(add_include_path(shop, directory_of(model, directory)));
  for (const char *const *at = include_paths; *at; at++) TRY(add_include_path(shop, *at));
  snprintf(directory, sizeof directory, "%s" STAN_DIRECTORY, run->prefix);
  return add_include_path(shop, directory);
}

void workshop_close(workshop *shop) {
  text_free(&shop->include_list);
  unmarked_free(&shop->files);
}

ofg_status workshop_write_header(workshop *shop) {
  runner *run = shop->run;
  char stanc[WORD_BYTES];
  char header[WORD_BYTES];
  /* A fresh BridgeStan has no stanc until its make is asked for one. */
  if (shop->kind == &bridgestan)
    TRY(workshop_make(shop, (const char *[]){"bin/stanc", NULL}, NULL, true));
  snprintf(stanc, sizeof stanc, "--stanc=%s/bin/stanc", shop->home);
  runner_path(run, "", "header.hpp", header);
  TRY(runner_run(run, (const char *[]){run->command, "stan", stanc, "-I",
                                       text_string(&shop->include_list), "--output", header, "--",
                                       shop->model, NULL}));
  if (run->succeeded && access(header, R_OK) == 0) return OFG_OK;
  fputs(text_string(&run->printed), stderr);
  return fail(OFG_ERROR_MODEL, "`offgrad stan` wrote no header for %s", shop->model);
}

ofg_status workshop_link_model(workshop *shop) {
  TRY(unmarked_create(shop->run, shop->model, text_string(&shop->include_list), &shop->files));
  char full[PATH_MAX];
  char link[WORD_BYTES];
  const char *model = text_string(&shop->files.model);
  if (!realpath(model, full) || symlink(full, runner_path(shop->run, "", "model.stan", link)) != 0)
    return refuse_path(model);
  fputs(text_string(&shop->files.warnings), stderr);
  return OFG_OK;
}

static size_t count_words(const char *const *words) {
  size_t count = 0;
  while (words && words[count]) count++;
  return count;
}

static ofg_status run_make(workshop *shop, const char *const *arguments, const char *const *more) {
  char marker[WORD_BYTES];
  char environment[PATH_MAX] = "";
  snprintf(marker, sizeof marker, "%s/../../conda-meta/..", shop->home);
  const bool is_conda = realpath(marker, environment) != NULL;
  enum { CONDA_WORDS = 4 };
  const char *const start[] = {"bash", "-c", in_conda_environment, environment, "make",
                               "-s",   "-C", shop->home,           NULL};
  const char **command = memory_new(
      count_words(start) + count_words(arguments) + count_words(more) + 1, sizeof(const char *));
  if (!command) return OFG_ERROR_MEMORY;
  const char **end = command;
  const char *const *lists[] = {start, arguments, more};
  for (size_t i = 0; i < sizeof lists / sizeof *lists; i++)
    for (const char *const *word = lists[i]; word && *word; word++) *end++ = *word;
  const ofg_status status = runner_run(shop->run, command + (is_conda ? 0 : CONDA_WORDS));
  memory_free(command);
  return status;
}

ofg_status workshop_check_tools(workshop *shop, const char *const *more) {
  static const char lacks[] = "offgrad lacks ";
  const runner *run = shop->run;
  if (run_make(shop, (const char *[]){"--version", NULL}, NULL) != OFG_OK || !run->succeeded)
    return fail(OFG_ERROR_COMPILER,
                "there is no make to build Stan models; install it and a C++ compiler" MEND);
  const char *probe[] = {"--eval=offgrad-compiler: ; @command -v $(firstword $(CXX)) >/dev/null ||"
                         " echo offgrad lacks $(firstword $(CXX))",
                         "offgrad-compiler", NULL};
  TRY(run_make(shop, probe, more));
  const char *name = strstr(text_string(&run->printed), lacks);
  if (!name) return OFG_OK;
  name += strlen(lacks);
  return fail(OFG_ERROR_COMPILER,
              "there is no C++ compiler %.*s to build Stan models; name one in CXX, or install "
              "one" MEND,
              (int)strcspn(name, "\n"), name);
}

ofg_status workshop_make(workshop *shop, const char *const *arguments, const char *const *more,
                         bool is_loud) {
  const ofg_status status = run_make(shop, arguments, more);
  if (status == OFG_OK && shop->run->succeeded) return OFG_OK;
  if (status == OFG_OK && is_loud) fputs(text_string(&shop->run->printed), stderr);
  if (is_loud && !runner_is_interrupted()) TRY(workshop_check_tools(shop, more));
  TRY(status);
  return fail(OFG_ERROR_COMPILER, "the %s in %s did not build the model", shop->kind->name,
              shop->home);
}
