/* Follows a model's includes as stanc does, through all blocks, and copies the marked files. */
#include "cli/marks.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/error.h"
#include "compiler/bounds.h"

static const char mark[] = "\xEF\xBB\xBF";

typedef struct search {
  const runner *run;
  const char *include_list;
  text names; /* of the includes met so far, each ended by a NUL */
  int name_count;
  int most_climbs; /* by ../ in one name */
} search;

static void note_name(search *all, const char *name, size_t length) {
  if (length == 0 || length >= PATH_MAX || all->name_count == LANG_MAX_INCLUDES) return;
  const char *known = all->names.bytes;
  for (int i = 0; i < all->name_count; i++, known += strlen(known) + 1)
    if (strlen(known) == length && memcmp(known, name, length) == 0) return;
  text_append(&all->names, name, length);
  text_append(&all->names, "", 1);
  if (all->names.failed) return;
  all->name_count++;
  int climbs = 0;
  for (size_t i = 0; i + 1 < length; i++) climbs += name[i] == '.' && name[i + 1] == '.';
  if (climbs > all->most_climbs) all->most_climbs = climbs;
}

static void note_includes(search *all, const char *at) {
  while (*(at += strcspn(at, "/\"#"))) {
    if (strncmp(at, "/*", 2) == 0) {
      const char *end = strstr(at + 2, "*/");
      at = end ? end + 2 : at + strlen(at);
    } else if (strncmp(at, "//", 2) == 0) {
      at += strcspn(at, "\r\n");
    } else if (*at == '"') {
      at += 1 + strcspn(at + 1, "\"\r\n");
      at += *at == '"';
    } else if (strncmp(at, "#include", strlen("#include")) == 0) {
      at += strlen("#include");
      at += strspn(at, " \t\r\n");
      const char *ends = *at == '"' ? "\"\r\n" : *at == '<' ? ">\r\n" : NULL;
      at += ends != NULL;
      size_t length = strcspn(at, ends ? ends : " \t\r\n");
      note_name(all, at, length);
      at += length + (at[length] != '\0');
    } else {
      at++;
    }
  }
}

static bool is_file(const char *path) {
  struct stat file;
  return stat(path, &file) == 0 && S_ISREG(file.st_mode);
}

/* Leaves `content` empty if there is no such file to read, which stanc will report. */
static ofg_status read_file(const char *path, text *content) {
  if (!is_file(path)) return OFG_OK;
  int error = text_append_file(content, path, LANG_MAX_SOURCE_BYTES);
  ofg_status status = text_status(content);
  if (error) text_free(content);
  return status;
}

static void find_include(const search *all, const char *name, char path[2 * PATH_MAX]) {
  for (const char *at = all->include_list; *at;) {
    int length = (int)strcspn(at, ",");
    snprintf(path, (size_t)2 * PATH_MAX, "%.*s/%s", length, at, name);
    if (access(path, F_OK) == 0) return;
    at += length + (at[length] == ',');
  }
  *path = '\0';
}

static ofg_status find_names(search *all, const char *model, digest *sum) {
  char path[2 * PATH_MAX];
  snprintf(path, sizeof path, "%s", model);
  for (size_t next = 0;; next += strlen(all->names.bytes + next) + 1) {
    text content = {0};
    ofg_status status = read_file(path, &content);
    note_includes(all, text_string(&content));
    *sum = hash_bytes(*sum, text_string(&content), content.length + 1);
    text_free(&content);
    TRY(status);
    TRY(text_status(&all->names));
    if (next == all->names.length) return OFG_OK;
    find_include(all, all->names.bytes + next, path);
  }
}

/* Copies the rest of `from`, and makes the directories on the way, within the runner's. */
static ofg_status copy_rest(const runner *run, FILE *from, char *path) {
  for (char *slash = path + strlen(run->scratch); (slash = strchr(slash, '/')); *slash++ = '/') {
    *slash = '\0';
    mkdir(path, 0700);
  }
  FILE *to = fopen(path, "we");
  bool is_whole = to != NULL;
  while (is_whole && !feof(from)) {
    char bytes[BUFSIZ];
    size_t count = fread(bytes, 1, sizeof bytes, from);
    is_whole = !ferror(from) && fwrite(bytes, 1, count, to) == count;
  }
  if (to && fclose(to) == 0 && is_whole) return OFG_OK;
  return fail(OFG_ERROR_ARGUMENT, "cannot make the copy %s: %s", path, strerror(errno));
}

ofg_status copy_if_marked(const runner *run, const char *path, char *copy, text *warnings) {
  FILE *file = is_file(path) ? fopen(path, "re") : NULL;
  if (!file) return OFG_OK;
  ofg_status status = OFG_OK;
  char start[sizeof mark];
  if (fgets(start, sizeof start, file) && strcmp(start, mark) == 0) {
    char full[PATH_MAX]; /* `offgrad check` reaches directories through links of its own */
    text_printf(
        warnings,
        "warning: %s starts with a byte-order mark. offgrad skips it, but stanc and CmdStan "
        "refuse it. Save it as UTF-8 without a mark (\"no BOM\") before you build or fit.\n",
        realpath(path, full) ? full : path);
    status = copy_rest(run, file, copy);
  }
  fclose(file);
  return status == OFG_OK ? text_status(warnings) : status;
}

static ofg_status copy_all(const search *all, const char *model, unmarked *out) {
  char copy[2 * PATH_MAX];
  runner_path(all->run, "", "unmarked.stan", copy);
  TRY(copy_if_marked(all->run, model, copy, &out->warnings));
  text_printf(&out->model, "%s", out->warnings.length ? copy : model);

  /* The copies of includes lie so deep that no name leads out of the runner's directory. */
  text *list = &out->include_list;
  text_printf(list, "%s/unmarked", all->run->scratch);
  for (int i = 0; i < all->most_climbs; i++) text_printf(list, "/_");
  TRY(text_status(list));
  size_t warned = out->warnings.length;
  const char *name = all->names.bytes;
  for (int i = 0; i < all->name_count; i++, name += strlen(name) + 1) {
    char path[2 * PATH_MAX];
    find_include(all, name, path);
    snprintf(copy, sizeof copy, "%s/%s", list->bytes, name);
    TRY(copy_if_marked(all->run, path, copy, &out->warnings));
  }
  if (out->warnings.length == warned) text_free(list);
  if (strchr(text_string(list), ','))
    return fail(OFG_ERROR_ARGUMENT, "stanc cannot search %s; set TMPDIR to a path with no comma",
                all->run->scratch);
  text_printf(list, "%s%s", list->length ? "," : "", all->include_list);
  TRY(text_status(&out->model));
  return text_status(list);
}

ofg_status unmarked_create(const runner *run, const char *model, const char *include_list,
                           unmarked *out) {
  search all = {run, include_list};
  ofg_status status = find_names(&all, model, &out->content);
  if (status == OFG_OK) status = copy_all(&all, model, out);
  text_free(&all.names);
  return status;
}

void unmarked_free(unmarked *copies) {
  text_free(&copies->model);
  text_free(&copies->include_list);
  text_free(&copies->warnings);
}
