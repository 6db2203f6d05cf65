/* Looks for offgrad's installation and for CmdStan. */
#include "cli/places.h"

#include <errno.h>
#include <glob.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/error.h"

ofg_status find_installation(char command[PATH_MAX], char prefix[PATH_MAX]) {
  if (!realpath("/proc/self/exe", command))
    return fail(OFG_ERROR_ARGUMENT, "cannot tell where offgrad is installed: %s", strerror(errno));
  snprintf(prefix, PATH_MAX, "%s", command);
  for (int level = 0; level < 2; level++) {
    char *slash = strrchr(prefix, '/');
    if (slash) *slash = '\0';
  }
  return OFG_OK;
}

typedef struct search {
  const char *file;
  int mode;
  char *home;
} search;

static bool found_under(const search *wanted, const char *directory, const char *rest) {
  char path[WORD_BYTES];
  if (!directory || !*directory) return false;
  snprintf(path, sizeof path, "%s/%s/%s", directory, rest, wanted->file);
  if (access(path, wanted->mode) != 0) return false;
  snprintf(path, sizeof path, "%s/%s", directory, rest);
  return realpath(path, wanted->home) != NULL;
}

/* The newest of those that Stan's packages for Python and R install. */
static bool found_in_home(const search *wanted, const char *pattern) {
  glob_t matches;
  if (glob(pattern, GLOB_TILDE, NULL, &matches) != 0) return false;
  const char *newest = NULL;
  for (size_t i = 0; i < matches.gl_pathc; i++) {
    const char *each = matches.gl_pathv[i];
    if ((!newest || strverscmp(each, newest) > 0) && found_under(wanted, each, "")) newest = each;
  }
  bool found = newest != NULL;
  globfree(&matches);
  return found;
}

ofg_status find_cmdstan(const char *file, int mode, char home[PATH_MAX]) {
  const search wanted = {file, mode, home};
  const char *chosen = getenv("CMDSTAN");
  if (found_under(&wanted, chosen, "")) return OFG_OK;
  if (chosen && *chosen)
    return fail(OFG_ERROR_ARGUMENT, "CMDSTAN is %s, which has no %s", chosen, file);
  bool found = found_in_home(&wanted, "~/.cmdstan/cmdstan-*/") ||
               found_under(&wanted, getenv("CONDA_PREFIX"), "bin/cmdstan") ||
               found_under(&wanted, getenv("XDG_CACHE_HOME"), "offgrad/conda/bin/cmdstan") ||
               found_under(&wanted, getenv("XDG_CACHE_HOME"), "offgrad/cmdstan") ||
               found_under(&wanted, getenv("HOME"), ".cache/offgrad/conda/bin/cmdstan") ||
               found_under(&wanted, getenv("HOME"), ".cache/offgrad/cmdstan");
  if (!found) home[0] = '\0';
  return OFG_OK;
}

ofg_status find_bridgestan(char home[PATH_MAX]) {
  const search wanted = {"src/bridgestan.cpp", R_OK, home};
  const char *chosen = getenv("BRIDGESTAN");
  if (found_under(&wanted, chosen, "")) return OFG_OK;
  if (chosen && *chosen)
    return fail(OFG_ERROR_ARGUMENT, "BRIDGESTAN is %s, which has no %s", chosen, wanted.file);
  if (found_in_home(&wanted, "~/.bridgestan/bridgestan-*/")) return OFG_OK;
  return fail(OFG_ERROR_ARGUMENT,
              "there is no BridgeStan to build the library. Set BRIDGESTAN to its sources, or have "
              "its Python package fetch them: python -c 'import bridgestan.compile as c; "
              "c.get_bridgestan_path()'");
}

ofg_status require_file(const char *path) {
  if (!path || access(path, R_OK) == 0) return OFG_OK;
  return fail(OFG_ERROR_ARGUMENT, "cannot read %s: %s", path, strerror(errno));
}

const char *directory_of(const char *path, char directory[WORD_BYTES]) {
  const char *slash = strrchr(path, '/');
  snprintf(directory, WORD_BYTES, "%.*s.", slash ? (int)(slash + 1 - path) : 0, path);
  return directory;
}
