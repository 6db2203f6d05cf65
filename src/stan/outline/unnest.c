/* Opens the blocks that would stay in Stan, so that their statements may move one by one. Where a
 * block is under a condition on data, each statement gets the condition:
 *
 *   if (c) { vector[N] mu = X * b; ... }     vector[(c) ? N : 0] mu; if (c) mu = X * b; if (c) ...
 */
#include <string.h>

#include "stan/outline/outline.h"

enum { MOST_DEPTH = 8 };

typedef struct condition {
  token_range tokens; /* with its parentheses */
  bool is_negated;
} condition;

typedef struct unnester {
  lang_job *job;
  const outline *program;
  block_kind block;
  condition conditions[MOST_DEPTH];
  int condition_count;
  token *tokens;
  int count;
} unnester;

/* Writing tokens */

static void add_range(unnester *out, const token *first, const token *end) {
  for (; first < end; first++) JOB_APPEND(out->job, token, out->tokens, out->count, *first);
}

/* On the line of another token. In column 0 it touches none that comes before it. */
static void add_word(unnester *out, token_kind kind, const char *word, const token *beside) {
  const token made = {kind, word, {beside->location.file, beside->location.line}};
  add_range(out, &made, &made + 1);
}

static void add_symbol(unnester *out, const char *symbol, const token *beside) {
  add_word(out, TOKEN_SYMBOL, symbol, beside);
}

static void add_condition(unnester *out, condition each, const token *beside) {
  if (each.is_negated) {
    add_symbol(out, "(", beside);
    add_symbol(out, "!", beside);
  }
  for (const token *at = each.tokens.first; at < each.tokens.end; at++) {
    add_word(out, at->kind, at->text, beside);
    if (at->location.line == each.tokens.first->location.line)
      out->tokens[out->count - 1].location.column = at->location.column;
  }
  if (each.is_negated) add_symbol(out, ")", beside);
}

static void add_guarded(unnester *out, const token *first, const token *end) {
  for (int i = 0; i < out->condition_count; i++) {
    add_word(out, TOKEN_NAME, "if", first);
    add_condition(out, out->conditions[i], first);
  }
  add_range(out, first, end);
}

/* Declarations */

static void add_type(unnester *out, token_range type) {
  for (token_reader reader = {out->job, type.first, 0}; reader.next < type.end;) {
    const bool has_sizes = token_is(reader.next, "[");
    do {
      const token *size = ++reader.next;
      add_range(out, size - 1, size);
      if (!has_sizes || token_is(size - 1, "]")) break;
      for (int i = 0; i < out->condition_count; i++) {
        add_condition(out, out->conditions[i], size);
        add_symbol(out, i + 1 < out->condition_count ? "&&" : "?", size);
      }
      skip_until(&reader, ", ]");
      add_range(out, size, reader.next);
      add_symbol(out, ":", size);
      add_word(out, TOKEN_INT, "0", size);
    } while (true);
  }
}

static void add_declaration(unnester *out, token_range type) {
  token_reader reader = {out->job, type.end, 0};
  do {
    const token *name = reader.next;
    add_type(out, type);
    add_word(out, TOKEN_NAME, name->text, name);
    add_symbol(out, ";", name);
    skip_until(&reader, ", ;");
    if (reader.next == name + 1) continue;
    add_guarded(out, name, reader.next);
    add_symbol(out, ";", name);
  } while (token_is(reader.next++, ","));
}

/* What may be opened */

static bool is_variable_name(const token *each) {
  return each->kind == TOKEN_NAME && !token_is(each + 1, "(");
}

/* Such a condition is the same for each statement, and has no effect. */
static bool is_of_data(const outline *program, token_range tokens) {
  for (const token *each = tokens.first; each < tokens.end; each++) {
    const block_variable *variable = outline_find_variable(program, each);
    if (is_variable_name(each) ? !variable || !variable_is_data(variable)
                               : token_is(each, "target") ||
                                     program_overloads(program->trial_program, each->text).count)
      return false;
  }
  return true;
}

/* A block's locals must not become transformed parameters, or hide later ones of their names. */
static bool can_open(const unnester *out, token_range block) {
  for (token_reader reader = {out->job, block.first + 1, 0}; reader.next < block.end - 1;) {
    if (!read_declared_type(&reader, &(block_statement){0}, &(lang_type){0})) {
      skip_statement(&reader, 0);
      continue;
    }
    if (out->block != BLOCK_MODEL) return false;
    do {
      for (const token *later = block.end; later < out->program->blocks[BLOCK_MODEL].end; later++)
        if (token_is(later, reader.next->text) && is_variable_name(later)) return false;
      skip_until(&reader, ", ;");
    } while (token_is(reader.next++, ","));
  }
  return true;
}

/* Statements */

static void add_statement(unnester *out, token_reader *reader, int depth);

static bool add_branches(unnester *out, token_reader reader, int depth) {
  condition *own = &out->conditions[out->condition_count];
  if (!token_accept(&reader, "if")) return false;
  *own = (condition){{reader.next}};
  skip_bracketed(&reader, "(", ")");
  own->tokens.end = reader.next;
  if (!is_of_data(out->program, own->tokens)) return false;
  out->condition_count++;
  add_statement(out, &reader, depth + 1);
  own->is_negated = true;
  if (token_accept(&reader, "else")) add_statement(out, &reader, depth + 1);
  out->condition_count--;
  return true;
}

static void add_statement(unnester *out, token_reader *reader, int depth) {
  token_reader inner = *reader;
  skip_statement(reader, 0);
  const token_range whole = {inner.next, reader->next};
  if (token_is(whole.first, ";") || (depth < MOST_DEPTH && add_branches(out, inner, depth))) return;
  if (depth < MOST_DEPTH && starts_block(inner) && can_open(out, whole)) {
    for (inner.next++; inner.next < whole.end - 1;) add_statement(out, &inner, depth + 1);
  } else if (out->condition_count > 0 &&
             read_declared_type(&inner, &(block_statement){0}, &(lang_type){0})) {
    add_declaration(out, (token_range){whole.first, inner.next});
  } else {
    add_guarded(out, whole.first, whole.end);
  }
}

const token *outline_unnest(lang_job *job, const outline *program, const token *tokens) {
  unnester out = {job, program};
  bool has_block = false;
  for (int i = program->first_evaluated; i < program->statement_count; i++) {
    const block_statement *each = &program->statements[i];
    if (!each->stays || !word_is_in(each->tokens.first->text, "if {")) continue;
    has_block = true;
    add_range(&out, tokens, each->tokens.first);
    out.block = each->block;
    add_statement(&out, &(token_reader){job, each->tokens.first, 0}, 0);
    tokens = each->tokens.end;
  }
  if (!has_block) return NULL;
  do add_range(&out, tokens, tokens + 1);
  while (tokens++->kind != TOKEN_END);
  return out.tokens;
}
