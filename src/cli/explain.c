/* Only the executable can read the data and run `transformed data`, so it is asked. */
#include "cli/explain.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/hash.h"
#include "cli/check_model.h"
#include "offgrad/context.h"
#include "stan/bind/forms.h"

enum { MOST_EXECUTABLE_BYTES = 1 << 30 };

static digest hash_text(digest before, const char *string) {
  return hash_bytes(before, string, strlen(string) + 1);
}

const char *explain_stamp(const runner *run, const outline *program, char stamp[STAMP_BYTES]) {
  digest sum = hash_text(hash_text((digest){0}, run->prefix), ofg_version());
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
  const char *place;
  bool is_left; /* to Stan, for the rest of the run */
  text notes;
  draws *draws;
  bool are_draws_left;
} findings;

static const char *place_of(const char *device) {
  return strcmp(device, "cpu") == 0 ? "CPU" : "GPU";
}

/* A line of the executable's: one of offgrad's notes, or a row of its profile. */
static void read_line(const char *line, findings *found) {
  static const char note[] = "offgrad: ";
  char device[16];
  char calls[24];
  char rejects[24];
  if (strncmp(line, note, strlen(note)) == 0) {
    text_printf(&found->notes, "With this data, %s.\n", line + strlen(note));
    found->is_left |= strstr(line, "the model runs in Stan") != NULL;
    found->are_draws_left |= strstr(line, "each draw runs in Stan, because at the first") != NULL;
  } else if (strstr(line, "  the term " REGION_NAME) &&
             sscanf(line, "%15s %23s %23s", device, calls, rejects) == 3) {
    if (strcmp(calls, rejects) != 0)
      found->place = place_of(device);
    else if (!found->is_left)
      text_printf(&found->notes, "offgrad rejected each point, and Stan evaluated it again.\n");
  } else if (sscanf(line, "%15s %23s %23s", device, calls, rejects) == 3 &&
             strcmp(calls, rejects) != 0 && !found->are_draws_left) {
    for (int i = 0; i < found->draws->term_count; i++)
      if (ends_with(line, found->draws->terms[i].name))
        found->draws->terms[i].place = place_of(device);
  }
}

ofg_status explain_run(runner *run, const build_options *options, const char *executable,
                       const outline *program, draws *all, text *out) {
  built_model model = {run, &(check_options){options->model, options->data}};
  snprintf(model.executable, sizeof model.executable, "%s%s", strchr(executable, '/') ? "" : "./",
           executable);
  TRY(built_model_profile(&model));
  findings found = {"Stan", .draws = all};
  for (int i = 0; i < all->term_count; i++) all->terms[i].place = "Stan";
  for (char *rest = run->printed.bytes, *line; (line = strsep(&rest, "\n"));)
    read_line(line, &found);
  outline_explain(program, found.is_left ? "Stan" : found.place, out);
  draws_explain(all, out);
  const char *offload = getenv("OFFGRAD_OFFLOAD");
  if (offload && strcmp(offload, "never") == 0)
    text_printf(&found.notes, "OFFGRAD_OFFLOAD is never.\n");
  else if (found.notes.length == 0 && strcmp(found.place, "Stan") == 0)
    text_printf(&found.notes, "With this data, the model is too small to gain from offgrad.\n");
  if (found.notes.length > 0) text_printf(out, "\n%s", text_string(&found.notes));
  const ofg_status status = text_status(&found.notes);
  text_free(&found.notes);
  return status;
}
