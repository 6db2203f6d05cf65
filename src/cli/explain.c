/* Only the executable can read the data and run `transformed data`, so it is asked. */
#include "cli/explain.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/hash.h"
#include "cli/check_model.h"
#include "stan/bind/forms.h"

static const char NOTE[] = "offgrad: ";

enum { MOST_EXECUTABLE_BYTES = 1 << 30 };

static digest hash_text(digest before, const char *string) {
  return hash_bytes(before, string, strlen(string) + 1);
}

const char *explain_stamp(const runner *run, const outline *program, char stamp[STAMP_BYTES]) {
  text command = {0};
  (void)text_append_file(&command, run->command, MOST_EXECUTABLE_BYTES);
  digest sum =
      hash_bytes(hash_text((digest){0}, run->prefix), text_string(&command), command.length);
  text_free(&command);
  for (const token_range *block = program->blocks; block < program->blocks + BLOCK_COUNT; block++) {
    sum = hash_text(sum, "");
    for (const token *each = block->first; each != block->end; each++)
      sum = hash_bytes(hash_text(sum, each->text), &each->location.line, sizeof(int));
  }
  for (int i = program->first_evaluated; i < program->statement_count; i++)
    sum = hash_text(sum, program->statements[i].stays ? "stays" : "moves");
  snprintf(stamp, STAMP_BYTES, "offgrad %016" PRIx64 "%016" PRIx64, sum.high, sum.low);
  return stamp;
}

bool explain_has_stamp(const char *executable, const char *stamp) {
  text content = {0};
  const bool has = text_append_file(&content, executable, MOST_EXECUTABLE_BYTES) == 0 &&
                   memmem(text_string(&content), content.length, stamp, strlen(stamp));
  text_free(&content);
  return has;
}

typedef struct findings {
  const char *place; /* the region's */
  draws *draws;
  bool is_left; /* to Stan, for the rest of the run */
  bool are_draws_left;
  bool
      has_gpu_solver; /* among the rows since the last term's, whose own row follows its solvers' */
  text notes;
} findings;

static void read_term(const char *title, const char *device, bool has_run, findings *found) {
  const char *place = found->has_gpu_solver && strcmp(device, "CPU") == 0 ? "CPU+GPU" : device;
  found->has_gpu_solver = false;
  if (strstr(title, REGION_NAME) && !found->is_left) {
    if (has_run)
      found->place = place;
    else
      text_printf(&found->notes, "offgrad rejected each point, and Stan evaluated it again.\n");
  }
  for (int i = 0; i < found->draws->term_count; i++)
    if (has_run && !found->are_draws_left && ends_with(title, found->draws->terms[i].name))
      found->draws->terms[i].place = place;
}

static void read_profile_row(const char *line, findings *found) {
  char name[16];
  char calls[24];
  char rejects[24];
  int at = 0;
  sscanf(line, " %15s %23[0-9] %23[0-9] %*s %*s %*s %*s %n", name, calls, rejects, &at);
  if (!at || (strcmp(name, "cpu") != 0 && !strstr(name, "cuda:"))) return;
  const char *device = strcmp(name, "cpu") == 0 ? "CPU" : "GPU";
  if (strstr(line + at, "the term offgrad_")) {
    read_term(line + at, device, strcmp(calls, rejects) != 0, found);
  } else {
    text_printf(&found->notes, "On the %s: %s.\n", device, line + at);
    found->has_gpu_solver |= strcmp(device, "GPU") == 0;
  }
}

/* The executable prints one for each plan, so they may repeat, with other estimates. */
static void read_note(const char *note, findings *found) {
  const char *estimates = strstr(note, ": it expects");
  const size_t length = estimates ? (size_t)(estimates - note) + 1 : strlen(note);
  if (memmem(text_string(&found->notes), found->notes.length, note, length)) return;
  text_printf(&found->notes, "With this data, %s.\n", note);
  found->is_left |= strstr(note, "the model runs in Stan") != NULL;
  found->are_draws_left |= strstr(note, "each draw runs in Stan, because at the first") != NULL;
}

ofg_status explain_run(runner *run, const build_options *options, const char *executable,
                       const outline *program, draws *all, text *out) {
  built_model model = {
      run, &(check_options){options->model, options->data, .parameters = options->parameters}};
  snprintf(model.executable, sizeof model.executable, "%s%s", strchr(executable, '/') ? "" : "./",
           executable);
  TRY(built_model_profile(&model));
  findings found = {"Stan", .draws = all};
  for (int i = 0; i < all->term_count; i++) all->terms[i].place = "Stan";
  for (char *rest = run->printed.bytes, *line; (line = strsep(&rest, "\n"));) {
    if (strncmp(line, NOTE, strlen(NOTE)) == 0)
      read_note(line + strlen(NOTE), &found);
    else
      read_profile_row(line, &found);
  }
  outline_explain(program, found.place, out);
  draws_explain(all, out);
  const char *offload = getenv("OFFGRAD_OFFLOAD");
  if (offload && strcmp(offload, "never") == 0)
    text_printf(&found.notes, "OFFGRAD_OFFLOAD is never.\n");
  else if (found.notes.length == 0 && program->moved_count > 0 && strcmp(found.place, "Stan") == 0)
    text_printf(&found.notes, "With this data, what can move is too small to gain from offgrad.\n");
  if (found.notes.length > 0) text_printf(out, "\n%s", text_string(&found.notes));
  const ofg_status status = text_status(&found.notes);
  text_free(&found.notes);
  return status;
}
