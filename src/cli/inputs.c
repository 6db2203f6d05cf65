/* Goes by the content of files, and never by their times. */
#include "cli/inputs.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <glob.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#include "base/error.h"
#include "cli/output.h"

#define RECORD_NAME "%s_offgrad.inputs"

enum { MOST_FILE_BYTES = 1 << 30 };

int inputs_lock(const char *model) {
  const int lock = open(model, O_RDONLY | O_CLOEXEC);
  if (lock >= 0) flock(lock, LOCK_EX);
  return lock;
}

static digest add_word(digest before, const char *word) {
  return hash_bytes(before, word, strlen(word) + 1);
}

/* A file that cannot be read counts as empty. */
static digest add_file(digest before, const char *directory, const char *name) {
  char path[WORD_BYTES];
  text content = {0};
  snprintf(path, sizeof path, "%s%s", directory, name);
  (void)text_append_file(&content, path, MOST_FILE_BYTES);
  const digest sum = hash_bytes(before, text_string(&content), content.length + 1);
  text_free(&content);
  return sum;
}

static digest add_headers(digest sum, const char *prefix) {
  text pattern = {0};
  for (const char *at = prefix; *at; at++) text_printf(&pattern, *at == '/' ? "%c" : "\\%c", *at);
  text_printf(&pattern, "/include/offgrad/{*.h,stan/*.hpp}");
  glob_t found = {0};
  if (glob(text_string(&pattern), GLOB_BRACE, NULL, &found) == 0)
    for (size_t i = 0; i < found.gl_pathc; i++) sum = add_file(sum, "", found.gl_pathv[i]);
  globfree(&found);
  text_free(&pattern);
  return sum;
}

/* Whether Stan's makefiles or the compiler read this NAME=VALUE of the environment. */
static bool is_build_setting(const char *setting) {
  static const char names[] =
      "@(STAN!(_NUM_THREADS)|BRIDGESTAN_*|CMDSTAN_MAIN*|CXX*|CC|@(C|CPP|LD)FLAGS*|LDLIBS*|O|INC|"
      "INC_*|TBB*|MATH|EIGEN|BOOST|SUNDIALS|OPENCL*|INTEGRATED_OPENCL|RAPIDJSON|CLI11|MAKEFILES|"
      "CPATH|CPLUS_INCLUDE_PATH|LIBRARY_PATH)";
  char name[WORD_BYTES];
  snprintf(name, sizeof name, "%.*s", (int)strcspn(setting, "="), setting);
  return fnmatch(names, name, FNM_EXTMATCH) == 0;
}

/* The order of the variables does not count. */
static digest add_environment(digest before) {
  digest sum = before;
  for (char **setting = environ; *setting; setting++) {
    if (!is_build_setting(*setting)) continue;
    const digest one = add_word(before, *setting);
    sum.high += one.high;
    sum.low += one.low;
  }
  return sum;
}

static bool names_header(const char *line) {
  line += strspn(line, " \t");
  return fnmatch("?(override |export )USER_HEADER*([ :+?])=*", line, FNM_EXTMATCH) == 0;
}

bool inputs_have_user_header(const workshop *shop, const build_options *options) {
  bool has = options->user_header != NULL;
  for (const char *const *word = options->make_arguments; *word; word++) has |= names_header(*word);
  for (char **setting = environ; *setting; setting++) has |= names_header(*setting);
  char line[WORD_BYTES];
  snprintf(line, sizeof line, "%s/make/local", shop->home);
  FILE *local = fopen(line, "re");
  if (!local) return has;
  while (fgets(line, sizeof line, local)) has |= names_header(line);
  fclose(local);
  return has;
}

digest inputs_digest(const workshop *shop, const build_options *options) {
  digest sum = add_word(add_word(shop->files.content, options->model), shop->home);
  for (const char *const *word = options->make_arguments; *word; word++) sum = add_word(sum, *word);
  sum = add_environment(sum);
  sum = add_file(add_file(sum, shop->home, "/make/local"), shop->home, shop->kind->makefile);
  sum = add_file(add_word(sum, shop->run->prefix), "", shop->run->command);
  return add_headers(sum, shop->run->prefix);
}

static void write_record(const char *output, digest inputs, text *record) {
  const digest sum = add_file(inputs, "", output);
  text_printf(record, "%016" PRIx64 "%016" PRIx64 "\n", sum.high, sum.low);
}

bool inputs_are_recorded(const char *output, digest inputs) {
  char path[WORD_BYTES];
  text record = {0};
  snprintf(path, sizeof path, RECORD_NAME, output);
  write_record(output, inputs, &record);
  const bool are_recorded = !record.failed && file_has_content(path, &record);
  text_free(&record);
  return are_recorded;
}

ofg_status inputs_record(const char *output, digest inputs) {
  char path[WORD_BYTES];
  text record = {0};
  snprintf(path, sizeof path, RECORD_NAME, output);
  write_record(output, inputs, &record);
  ofg_status status = text_status(&record);
  if (status == OFG_OK) status = replace_file(path, &record);
  text_free(&record);
  return status;
}
