/* Cuts C++ where ofg_stan_fingerprint starts a new hash, and gives it each piece for only the names
 * that occur there. The whole of the C++ for each name would take quadratic time. */
#include "cli/fingerprints.h"

#include "../../stan-integration/fingerprint.h"
#include "core/error.h"
#include "lang/program.h"

typedef struct piece {
  const char *start;
  bool is_in_namespace;
  overloads named[LANG_MAX_FUNCTIONS]; /* the functions that it may define */
  int count;
} piece;

static void note_name(const lang_program *program, ofg_stan_token word, piece *current) {
  static const char escape[] = "_stan_";
  size_t skipped = strncmp(word.start, escape, strlen(escape)) == 0 ? strlen(escape) : 0;
  char name[LANG_MAX_WORD_BYTES + 1];
  size_t length = word.length - skipped;
  if (length >= sizeof name) return;
  memcpy(name, word.start + skipped, length);
  name[length] = '\0';
  overloads named = program_overloads(program, name);
  if (named.count == 0) return;
  for (int i = 0; i < current->count; i++)
    if (current->named[i].functions == named.functions) return;
  current->named[current->count++] = named;
}

static ofg_status add_piece(const lang_program *program, const piece *whole, const char *end,
                            uint64_t *sums) {
  text code = {0};
  text_printf(&code, "%s", whole->is_in_namespace ? "{;" : "");
  text_append(&code, whole->start, (size_t)(end - whole->start));
  for (const overloads *named = whole->named; named < whole->named + whole->count; named++) {
    uint64_t hash = ofg_stan_fingerprint(text_string(&code), named->functions[0]->signature.name);
    for (int i = 0; i < named->count; i++)
      sums[program_index(program, &named->functions[i]->signature)] += hash;
  }
  ofg_status status = text_status(&code);
  text_free(&code);
  return status;
}

ofg_status fingerprints_take(const lang_program *program, const char *code, uint64_t *sums) {
  piece current = {.start = code};
  int depth = 0;
  for (ofg_stan_token word = {code, 0}; (word = ofg_stan_next(word)).length > 0;) {
    char first = *word.start;
    depth += (first == '{') - (first == '}');
    if (depth > 1) continue;
    if (ofg_stan_in_word(first)) note_name(program, word, &current);
    if (first == '}') TRY(add_piece(program, &current, word.start + 1, sums));
    if (first != '}' && first != ';') continue;
    current.start = word.start + 1;
    current.is_in_namespace = depth == 1;
    current.count = 0;
  }
  return OFG_OK;
}
