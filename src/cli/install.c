/* Installs CmdStan in the user's cache directory, where find_cmdstan looks for it. */
#include "cli/install.h"

#include <stdio.h>
#include <unistd.h>

#include "base/error.h"

#define CMDSTAN_VERSION "2.39.0"

/* conda-forge's build comes with its compiler, and is ready at once. The release records its own
 * path as it is built, so it cannot be made elsewhere and renamed when whole. $0 is for the
 * download. */
static const char script[] =
    "set -e; version=" CMDSTAN_VERSION "; cache=${XDG_CACHE_HOME:-$HOME/.cache}/offgrad\n"
    "mkdir -p \"$cache\"; exec 9>\"$cache/install.lock\"; flock 9\n"
    "[ -e \"$cache/conda/bin/cmdstan/bin/stanc\" -o -e \"$cache/cmdstan/bin/stanc\" ] && exit\n"
    "trap 'rm -rf \"$cache/conda\" \"$cache/cmdstan\"' EXIT; trap exit INT TERM\n"
    "for tool in micromamba mamba conda; do\n"
    "  command -v $tool >/dev/null || continue\n"
    "  $tool create --yes --quiet --prefix \"$cache/conda\" --override-channels \\\n"
    "    --channel conda-forge cmdstan=$version && trap - EXIT && exit\n"
    "  rm -rf \"$cache/conda\"; break\n"
    "done\n"
    "for tool in curl make \"${CXX:-g++}\"; do\n"
    "  command -v ${tool%% *} >/dev/null && continue\n"
    "  echo \"There is no $tool. On Debian or Ubuntu: apt install curl make g++\"; exit 1\n"
    "done\n"
    "[ \"$(uname -m)\" = aarch64 ] && variant=-linux-arm64 || variant=\n"
    "releases=https://github.com/stan-dev/cmdstan/releases/download\n"
    "curl -fsSL -o \"$0\" $releases/v$version/cmdstan-$version$variant.tar.gz\n"
    "mkdir -p \"$cache/cmdstan\"; cd \"$cache/cmdstan\"; tar -xzf \"$0\" --strip-components=1\n"
    "make -s -j$(($(nproc) < 4 ? $(nproc) : 4)) build; trap - EXIT\n";

static ofg_status install(runner *run, char home[PATH_MAX]) {
  char archive[WORD_BYTES];
  fputs("Installing CmdStan " CMDSTAN_VERSION ", which takes some minutes.\n", stderr);
  runner_path(run, "", "cmdstan.tar.gz", archive);
  TRY(runner_run(run, (const char *[]){"sh", "-c", script, archive, NULL}));
  if (run->succeeded) TRY(find_cmdstan("makefile", R_OK, home));
  if (*home) return OFG_OK;
  fputs(text_string(&run->printed), stderr);
  return fail(OFG_ERROR_ARGUMENT, "could not install CmdStan; set CMDSTAN to the directory of one");
}

ofg_status offer_cmdstan(runner *run, char home[PATH_MAX]) {
  if (!isatty(STDIN_FILENO) || !isatty(STDERR_FILENO)) return OFG_OK;
  fputs("There is no CmdStan. Install it in your cache directory? [y/N] ", stderr);
  char answer[16] = "";
  const bool agrees = fgets(answer, sizeof answer, stdin) && (*answer == 'y' || *answer == 'Y');
  return agrees ? install(run, home) : OFG_OK;
}

ofg_status install_command(void) {
  char home[PATH_MAX];
  TRY(find_cmdstan("makefile", R_OK, home));
  if (!*home) {
    runner run;
    ofg_status status = runner_open(&run);
    if (status == OFG_OK) status = install(&run, home);
    runner_close(&run);
    TRY(status);
  }
  puts(home);
  return OFG_OK;
}
