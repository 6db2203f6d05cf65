/* Puts a command's result in place. */
#include "cli/output.h"

#include <errno.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/error.h"

static ofg_status check_directory(const char *path) {
  char copy[PATH_MAX];
  snprintf(copy, sizeof copy, "%s", path);
  if (access(dirname(copy), W_OK) == 0) return OFG_OK;
  return fail(OFG_ERROR_ARGUMENT, "cannot write %s: %s", path, strerror(errno));
}

ofg_status check_replaceable(const char *path, const char *model_path) {
  struct stat output;
  struct stat input;
  if (stat(path, &output) != 0) return check_directory(path);
  if (!S_ISREG(output.st_mode))
    return fail(OFG_ERROR_ARGUMENT, "the output %s is not a regular file", path);
  if (stat(model_path, &input) == 0 && input.st_dev == output.st_dev &&
      input.st_ino == output.st_ino)
    return fail(OFG_ERROR_ARGUMENT, "the output %s is the model itself", path);
  return OFG_OK;
}

bool file_has_content(const char *path, const text *content) {
  text old = {0};
  bool same = text_append_file(&old, path, content->length) == 0 && old.length == content->length &&
              memcmp(text_string(&old), text_string(content), old.length) == 0;
  text_free(&old);
  return same;
}

ofg_status replace_file(const char *path, const text *content) {
  if (file_has_content(path, content)) return OFG_OK;
  text draft = {0};
  text_printf(&draft, "%s.%ld.tmp", path, (long)getpid());
  TRY(text_status(&draft));
  FILE *file = fopen(draft.bytes, "wxe");
  int error = file ? 0 : errno;
  if (file) {
    if (fwrite(content->bytes, 1, content->length, file) != content->length) error = errno;
    if (fclose(file) != 0 && !error) error = errno;
    if (!error && rename(draft.bytes, path) != 0) error = errno;
    if (error) unlink(draft.bytes);
  }
  text_free(&draft);
  return error ? fail(OFG_ERROR_ARGUMENT, "cannot write %s: %s", path, strerror(error)) : OFG_OK;
}
