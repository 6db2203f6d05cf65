/* Reads a program's blocks as far as outlining needs: their statements' extents, and the variables
 * that those declare, read and write. It works on tokens, so it also reads what the compiler
 * refuses. */
#include <stdlib.h>
#include <string.h>

#include "compiler/front/types.h"
#include "stan/outline/outline.h"

enum { MOST_NESTING = 1000 };

const char *const block_names[BLOCK_COUNT] = {"functions",
                                              "data",
                                              "transformed data",
                                              "parameters",
                                              "transformed parameters",
                                              "model",
                                              "generated quantities"};

int depth_change(const token *each) {
  return word_is_in(each->text, "( [ {") - word_is_in(each->text, ") ] }");
}

void skip_until(token_reader *reader, const char *stops) {
  for (int depth = 0; depth > 0 || !word_is_in(reader->next->text, stops); reader->next++) {
    depth += depth_change(reader->next);
    if (reader->next->kind == TOKEN_END || depth < 0) token_unexpected(reader, "';'");
  }
}

/* Statements */

void outline_check_nesting(const token_reader *reader, int depth) {
  if (depth > MOST_NESTING)
    job_fail(reader->job, OFG_ERROR_LIMIT, reader->next->location,
             "statements nest deeper than the limit of %d", MOST_NESTING);
}

void skip_statement(token_reader *reader, int depth) {
  outline_check_nesting(reader, depth);
  if (word_is_in(reader->next->text, "if for while profile")) {
    const bool is_branch = token_is(reader->next++, "if");
    skip_bracketed(reader, "(", ")");
    skip_statement(reader, depth + 1);
    if (is_branch && token_accept(reader, "else")) skip_statement(reader, depth + 1);
  } else if (starts_block(*reader)) {
    skip_bracketed(reader, "{", "}");
  } else {
    skip_until(reader, ";");
    reader->next++;
  }
}

/* Declarations */

static bool read_base(token_reader *reader, block_statement *declaration, lang_base *base) {
  const char *keyword = reader->next->text;
  if (!type_base_named(keyword, base)) {
    const bool is_vector =
        word_is_in(keyword, "simplex unit_vector ordered positive_ordered sum_to_zero_vector");
    if (!is_vector && !word_is_in(keyword, "cholesky_factor_corr cholesky_factor_cov corr_matrix "
                                           "cov_matrix column_stochastic_matrix "
                                           "row_stochastic_matrix sum_to_zero_matrix"))
      return false;
    *base = is_vector ? LANG_VECTOR : LANG_MATRIX;
    declaration->structure = reader->next;
  }
  if (token_is(reader->next++, "tuple")) skip_bracketed(reader, "(", ")");
  return true;
}

static void read_constraint(token_reader *reader, block_statement *declaration) {
  declaration->constraint.first = reader->next;
  if (token_accept(reader, "<")) {
    do {
      const token *keyword = reader->next;
      skip_until(reader, "=");
      const token *first = ++reader->next;
      skip_until(reader, ", >");
      if (token_is(keyword, "lower")) declaration->lower = (token_range){first, reader->next};
      if (token_is(keyword, "upper")) declaration->upper = (token_range){first, reader->next};
    } while (token_is(reader->next++, ","));
  }
  declaration->constraint.end = reader->next;
}

bool read_declared_type(token_reader *reader, block_statement *declaration, lang_type *type) {
  if (token_accept(reader, "array")) {
    token_expect(reader, "[");
    do {
      skip_until(reader, ", ]");
      type->array_rank++;
    } while (token_is(reader->next++, ","));
  }
  if (!read_base(reader, declaration, &type->base)) return false;
  read_constraint(reader, declaration);
  if (token_is(reader->next, "[")) skip_bracketed(reader, "[", "]");
  return true;
}

/* Does nothing if the statement is no declaration. */
static void read_declaration(lang_job *job, outline *program, int index) {
  block_statement *declaration = &program->statements[index];
  token_reader reader = {job, declaration->tokens.first, 0};
  lang_type type = {0};
  if (!read_declared_type(&reader, declaration, &type)) return;
  do {
    if (reader.next->kind != TOKEN_NAME) token_unexpected(&reader, "a name");
    JOB_APPEND(job, block_variable, program->variables, program->variable_count,
               ((block_variable){reader.next->text, type, declaration->block, index, index, -1}));
    skip_until(&reader, ", ;");
  } while (token_is(reader.next++, ","));
}

/* Uses */

static int compare_names(const void *left, const void *right) {
  return strcmp(((const block_variable *)left)->name, ((const block_variable *)right)->name);
}

block_variable *outline_find_variable(const outline *program, const token *name) {
  if (name->kind != TOKEN_NAME || program->variable_count == 0) return NULL;
  return bsearch(&(block_variable){name->text}, program->variables, (size_t)program->variable_count,
                 sizeof(block_variable), compare_names);
}

/* Stan allows no shadowing, so a name means the block's variable wherever that is in scope. */
static void note_use(lang_job *job, outline *program, int index, const token *name, bool is_write) {
  block_variable *variable = outline_find_variable(program, name);
  if (!variable) return;
  variable->has_namesake |= variable->declaration > index;
  if (variable->declaration > index) return;
  block_statement *user = &program->statements[index];
  int at = 0;
  while (at < user->use_count && user->uses[at].variable != variable) at++;
  if (at == user->use_count)
    JOB_APPEND(job, variable_use, user->uses, user->use_count, (variable_use){variable});
  if (variable->block != user->block || !(is_write || variable->declaration == index)) return;
  user->uses[at].is_write = true;
  variable->last_write = index;
}

/* Goes back from an assignment's operator, over indices and parts, to the variable. In a tuple of
 * targets, every name counts. */
static void note_targets(lang_job *job, outline *program, int index, const token *sign) {
  const token *first = program->statements[index].tokens.first;
  const bool is_tuple = sign > first && token_is(sign - 1, ")");
  int depth = 0;
  for (const token *each = sign; each-- > first;) {
    depth -= depth_change(each);
    const bool is_root = depth == 0 && each->kind == TOKEN_NAME;
    if (is_root || is_tuple) note_use(job, program, index, each, true);
    if (is_root || (is_tuple && depth == 0)) return;
  }
}

static void find_uses(lang_job *job, outline *program, int index) {
  const token_range tokens = program->statements[index].tokens;
  for (const token *each = tokens.first; each < tokens.end; each++) {
    note_use(job, program, index, each, false);
    if (word_is_in(each->text, ASSIGNMENT_SIGNS)) note_targets(job, program, index, each);
  }
}

/* Blocks */

static bool accept_name(token_reader *reader, const char *name) {
  const char *space = strchr(name, ' ');
  if (!space) return token_accept(reader, name);
  const char *first = job_copy(reader->job, name, (size_t)(space - name));
  if (!token_is(reader->next, first) || !token_is(reader->next + 1, space + 1)) return false;
  reader->next += 2;
  return true;
}

static void read_statements(lang_job *job, outline *program, block_kind block) {
  token_reader reader = {job, program->blocks[block].first, 0};
  while (reader.next < program->blocks[block].end) {
    if (token_accept(&reader, ";")) continue;
    const token *first = reader.next;
    skip_statement(&reader, 0);
    JOB_APPEND(job, block_statement, program->statements, program->statement_count,
               ((block_statement){block, {first, reader.next}}));
    read_declaration(job, program, program->statement_count - 1);
  }
}

void outline_read_blocks(lang_job *job, const token *tokens, block_kind last, outline *program) {
  token_reader reader = {job, tokens, 0};
  for (block_kind block = 0; block < BLOCK_COUNT; block++) {
    if (block == BLOCK_TRANSFORMED_PARAMETERS) program->first_evaluated = program->statement_count;
    if (!accept_name(&reader, block_names[block])) continue;
    const token *opening = reader.next;
    skip_bracketed(&reader, "{", "}");
    program->blocks[block] = (token_range){opening + 1, reader.next - 1};
    if (block >= BLOCK_DATA && (block < BLOCK_MODEL || block == last))
      read_statements(job, program, block);
  }
  if (reader.next->kind != TOKEN_END) token_unexpected(&reader, "a block");
  if (program->variable_count > 0)
    qsort(program->variables, (size_t)program->variable_count, sizeof(block_variable),
          compare_names);
  for (int i = program->first_evaluated; i < program->statement_count; i++)
    find_uses(job, program, i);
}
