/* Writes the parts of an outlined program as Stan source. */
#include <stdio.h>
#include <string.h>

#include "stan/outline/outline.h"

enum { MOST_SHOWN_BYTES = 50 };

static bool is_joined(const token *before, const token *after) {
  return before->location.line == after->location.line &&
         before->location.column + (int)strlen(before->text) == after->location.column;
}

void write_plain(token_range tokens, text *out) {
  for (const token *each = tokens.first; each != tokens.end; each++)
    text_printf(out, "%s%s", each == tokens.first || is_joined(each - 1, each) ? "" : " ",
                each->text);
}

void write_located(token_range tokens, text *out) {
  write_located_tokens(tokens.first, tokens.end, out);
}

void write_formal(const block_variable *variable, bool is_first, text *out) {
  text_printf(out, "%s%s", is_first ? "" : ", ", variable_is_data(variable) ? "data " : "");
  lang_write_type(variable->type, out);
  text_printf(out, " %s", variable->name);
}

static void write_inputs(const outline *program, bool has_types, text *out) {
  int count = 0;
  text_printf(out, REGION_NAME "(");
  for (int wants_data = 1; wants_data >= 0; wants_data--) {
    for (int i = 0; i < program->variable_count; i++) {
      const block_variable *each = &program->variables[i];
      if (!each->is_input || variable_is_data(each) != wants_data) continue;
      if (has_types)
        write_formal(each, count++ == 0, out);
      else
        text_printf(out, "%s%s", count++ ? ", " : "", each->name);
    }
  }
  text_printf(out, ")");
}

/* Statements in a function, where a declaration has no constraint */

/* Writes the start of its plain type, in which a square matrix has its size twice. */
static void write_unstructured(const token *keyword, text *out) {
  if (!strstr(keyword->text, "cov") && !strstr(keyword->text, "corr")) {
    text_printf(out, "vector[");
    return;
  }
  text_printf(out, "matrix[");
  token_range size = {keyword + 2, keyword + 2};
  for (int depth = 0; depth > 0 || !word_is_in(size.end->text, ", ]"); size.end++)
    depth += word_is_in(size.end->text, "( [ {") - word_is_in(size.end->text, ") ] }");
  if (token_is(size.end, ",")) return;
  text_printf(out, "\n");
  write_located(size, out);
  text_printf(out, ",\n");
}

static void write_statement(const block_statement *statement, text *out) {
  const token_range all = statement->tokens;
  const token_range cut = statement->structure
                              ? (token_range){statement->structure, statement->structure + 2}
                              : statement->constraint;
  write_located((token_range){all.first, cut.first == cut.end ? all.end : cut.first}, out);
  if (statement->structure) write_unstructured(statement->structure, out);
  if (cut.first != cut.end) write_located((token_range){cut.end, all.end}, out);
}

/* Rejects unless `condition` holds of each part at this depth of indexing, which it calls @. */
static void write_requirement(const block_variable *variable, int depth, const char *condition,
                              text *out) {
  char element[32];
  const char *part = variable->name;
  for (int level = 0; level < depth; level++) {
    text_printf(out, "for (offgrad_element%d in %s) ", level, part);
    snprintf(element, sizeof element, "offgrad_element%d", level);
    part = element;
  }
  text_printf(out, "if (!(");
  for (const char *at = condition; *at; at++)
    text_append(out, *at == '@' ? part : at, *at == '@' ? strlen(part) : 1);
  text_printf(out, ")) reject(\"%s breaks its constraint\");\n", variable->name);
}

/* Stan evaluates a bound once, even for no elements. */
static void write_bound(const block_variable *variable, token_range bound, const char *condition,
                        text *out) {
  if (!bound.first) return;
  text_printf(out, "{ real offgrad_bound =\n");
  write_located(bound, out);
  text_printf(out, "; ");
  write_requirement(variable, variable->type.array_rank + (variable->type.base > LANG_REAL),
                    condition, out);
  text_printf(out, "}\n");
}

/* These are a little stricter than Stan's, which decides what they reject. */
const char *structure_condition(const char *keyword) {
  static const char *const conditions[][2] = {
      {"simplex", "abs(sum(@) - 1) < 9e-9 && min(@) >= 0"},
      {"unit_vector", "abs(dot_self(@) - 1) < 9e-9"},
      {"sum_to_zero_vector", "size(@) > 0 && abs(sum(@)) < 9e-9"},
      {"ordered", "size(@) < 2 || !is_nan(sum(@)) && !is_inf(sum(@)) && "
                  "min(@[2:] - @[:size(@) - 1]) > 0"},
      {"positive_ordered", "!is_nan(sum(@)) && !is_inf(sum(@)) && min(@) >= 0 && "
                           "(size(@) < 2 || min(@[2:] - @[:size(@) - 1]) > 0)"},
      {"cov_matrix", "rows(cholesky_decompose(@)) > 1 || rows(@) == 1 && @[1, 1] > 1e-8"},
      {"corr_matrix", "rows(cholesky_decompose(@)) > 0 && sum(abs(diagonal(@) - 1)) < 9e-9"},
      {"cholesky_factor_cov", "offgrad_is_cholesky_factor(@)"},
      {"cholesky_factor_corr",
       "offgrad_is_cholesky_factor(@) && sum(abs(rows_dot_self(@) - 1)) < 9e-9"}};
  for (int i = 0; i < COUNT_OF(conditions); i++)
    if (strcmp(keyword, conditions[i][0]) == 0) return conditions[i][1];
  return NULL;
}

static void write_constraints(const outline *program, int index, text *out) {
  const block_statement *statement = &program->statements[index];
  for (int i = 0; i < statement->use_count; i++) {
    const block_variable *variable = statement->uses[i].variable;
    if (variable->declaration != index) continue;
    write_bound(variable, statement->lower, "@ >= offgrad_bound", out);
    write_bound(variable, statement->upper, "@ <= offgrad_bound", out);
    if (statement->structure)
      write_requirement(variable, variable->type.array_rank,
                        structure_condition(statement->structure->text), out);
  }
}

/* Trials */

/* Only its type matters. */
static void write_local(const block_variable *variable, text *out) {
  const lang_type type = variable->type;
  for (int i = 0; i < type.array_rank; i++)
    text_printf(out, "%s1%s", i ? "," : "array[", i + 1 < type.array_rank ? "" : "] ");
  lang_write_type((lang_type){type.base}, out);
  text_printf(out, "%s %s;\n",
              type.base == LANG_MATRIX ? "[1, 1]"
              : type.base > LANG_REAL  ? "[1]"
                                       : "",
              variable->name);
}

static void write_trial(const outline *program, int index, text *out) {
  const block_statement *statement = &program->statements[index];
  text_printf(out, "void offgrad_trial%d_lp(", index);
  for (int i = 0, count = 0; i < statement->use_count; i++)
    if (variable_is_data(statement->uses[i].variable))
      write_formal(statement->uses[i].variable, count++ == 0, out);
  text_printf(out, ") {\n");
  for (int i = 0; i < statement->use_count; i++) {
    const block_variable *variable = statement->uses[i].variable;
    if (!variable_is_data(variable) && variable->declaration != index) write_local(variable, out);
  }
  write_statement(statement, out);
  write_constraints(program, index, out);
  text_printf(out, "}\n");
}

void outline_write_trials(const outline *program, text *out) {
  write_located(program->blocks[BLOCK_FUNCTIONS], out);
  for (int i = program->first_evaluated; i < program->statement_count; i++)
    if (!program->statements[i].stays) write_trial(program, i, out);
}

/* The region and the rest */

void outline_write_region(const outline *program, text *out) {
  write_located(program->blocks[BLOCK_FUNCTIONS], out);
  text_printf(out, "void ");
  write_inputs(program, true, out);
  text_printf(out, " {\n");
  for (int i = program->first_evaluated; i < program->statement_count; i++)
    if (!program->statements[i].stays) write_statement(&program->statements[i], out);
  /* The model block cannot change a transformed parameter, so these checks may come last. */
  for (int i = program->first_evaluated; i < program->statement_count; i++)
    if (!program->statements[i].stays) write_constraints(program, i, out);
  text_printf(out, "}\n");
}

void outline_write_rest(const outline *program, text *out) {
  for (block_kind block = 0; block <= BLOCK_MODEL; block++) {
    text_printf(out, "%s {\n", block_names[block]);
    if (block <= BLOCK_PARAMETERS) write_plain(program->blocks[block], out);
    for (int i = program->first_evaluated; i < program->statement_count; i++) {
      const block_statement *each = &program->statements[i];
      if (each->block != block || !each->stays) continue;
      write_plain(each->tokens, out);
      text_printf(out, "\n");
    }
    if (block == BLOCK_FUNCTIONS || block == BLOCK_MODEL) {
      text_printf(out, "%s", block == BLOCK_FUNCTIONS ? "\nvoid " : "");
      write_inputs(program, block == BLOCK_FUNCTIONS, out);
      text_printf(out, ";");
    }
    text_printf(out, "\n}\n");
  }
}

void explain_statement(const block_statement *each, const char *place, text *out) {
  const token *first = each->tokens.first;
  token_range shown = {first, first + 1};
  while (shown.end < each->tokens.end && shown.end->location.line == first->location.line &&
         shown.end->location.column < first->location.column + MOST_SHOWN_BYTES)
    shown.end++;
  text_printf(out, "%s:%d: %-7s  ", first->location.file, first->location.line,
              each->stays ? "Stan" : place);
  write_plain(shown, out);
  text_printf(out, "%s\n", shown.end < each->tokens.end ? " ..." : "");
  if (each->stays) text_printf(out, "    because %s\n", each->stays);
}

void outline_explain(const outline *program, const char *place, text *out) {
  for (int i = program->first_evaluated; i < program->statement_count; i++)
    explain_statement(&program->statements[i], place, out);
}
