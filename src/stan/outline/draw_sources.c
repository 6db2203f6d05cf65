/* Writes the terms of a draw, and the program that calls them, as Stan source. */
#include <string.h>

#include "base/kernels/view.h"
#include "stan/outline/draws.h"

#define KEPT "offgrad_kept_"
#define OLD "offgrad_old_"

/* The same statements are written for three purposes. */
typedef enum side { FOR_TERM, AFTER_TERM, WITHOUT_TERM } side;

typedef struct writer {
  const draws *all;
  side side;
  text *out;
} writer;

static void write_tokens(const writer *to, const token *first, const token *end) {
  if (first == end) return;
  (to->side == FOR_TERM ? write_located : write_plain)((token_range){first, end}, to->out);
  text_printf(to->out, " ");
}

static void write_enclosed(const writer *to, const char *before, token_range tokens,
                           const char *after) {
  text_printf(to->out, "%s", before);
  write_tokens(to, tokens.first, tokens.end);
  text_printf(to->out, "%s", after);
}

static const char *declared_name(const piece *declaration) {
  return declaration->declarators->name->text;
}

/* Locals that the term keeps for Stan */

/* Writes the sizes or the indices of the loops around a piece, and returns how many there are. */
static int write_loops(const writer *to, const piece *pieces, int index, bool wants_sizes) {
  if (index < 0) return 0;
  const piece *loop = &pieces[index];
  const int count = write_loops(to, pieces, loop->parent, wants_sizes);
  if (loop->kind != PIECE_RANGE_LOOP) return count;
  text_printf(to->out, "%s", count ? ", " : wants_sizes ? "array[" : "[");
  if (wants_sizes)
    write_enclosed(to, "max(0, (", loop->last, ")");
  else
    text_printf(to->out, "(%s", loop->counter->text);
  write_enclosed(to, " - (", loop->first, ") + 1)");
  return count + 1;
}

static void write_kept_element(const writer *to, const piece *pieces, const piece *local) {
  text_printf(to->out, KEPT "%s", declared_name(local));
  if (write_loops(to, pieces, local->parent, false)) text_printf(to->out, "]");
}

static void declare_kept(const writer *to, const draw_statement *statement) {
  for (int i = 0; i < statement->piece_count; i++) {
    const piece *local = &statement->pieces[i];
    if (!local->is_kept) continue;
    const token *first = local->type_tokens.first;
    if (write_loops(to, statement->pieces, local->parent, true)) {
      text_printf(to->out, local->type.array_rank ? ", " : "] ");
      if (local->type.array_rank) first += 2;
    }
    write_tokens(to, first, local->type_tokens.end);
    text_printf(to->out, KEPT "%s;\n", declared_name(local));
  }
}

/* Statements */

static void write_piece(const writer *to, const piece *pieces, int index) {
  const piece *each = &pieces[index];
  if (to->side == AFTER_TERM && each->is_kept) {
    write_tokens(to, each->type_tokens.first, each->declarators->name + 1);
    text_printf(to->out, "= ");
    write_kept_element(to, pieces, each);
  }
  if (to->side == FOR_TERM ? each->is_stans : to->side == AFTER_TERM && !each->is_needed) {
    text_printf(to->out, ";\n");
    return;
  }
  const token *at = each->tokens.first;
  for (int inner = index + 1; inner < each->end; inner = pieces[inner].end) {
    write_tokens(to, at, pieces[inner].tokens.first);
    write_piece(to, pieces, inner);
    at = pieces[inner].tokens.end;
  }
  for (int inner = index + 1; inner < each->end; inner = pieces[inner].end) {
    if (to->side != FOR_TERM || !pieces[inner].is_kept) continue;
    write_kept_element(to, pieces, &pieces[inner]);
    text_printf(to->out, " = %s;\n", declared_name(&pieces[inner]));
  }
  write_tokens(to, at, each->tokens.end);
}

/* The variables have been declared before, so only their initial values remain. */
static void write_statements(const writer *to, const draw_term *term) {
  for (int i = term->first; i < term->end; i++) {
    const piece *whole = to->all->statements[i].pieces;
    if (whole->kind != PIECE_DECLARATION) write_piece(to, whole, 0);
    for (int k = 0; k < whole->declarator_count; k++) {
      const declarator *each = &whole->declarators[k];
      if (each->value.first != each->value.end)
        write_enclosed(to, "", (token_range){each->name, each->value.end}, ";\n");
    }
  }
}

/* Results */

typedef void result_writer(const writer *to, const char *prefix, const char *name, lang_type type);

/* Goes through the parts of a term's result, and returns how many there are. */
static int for_results(const writer *to, const draw_term *term, result_writer *write) {
  int count = 0;
  for (int i = 0; i < term->variable_count; i++) {
    const block_variable *variable = term->variables[i].variable;
    if (!term->variables[i].is_output) continue;
    if (write) write(to, "", variable->name, variable->type);
    count++;
  }
  const draw_statement *last = &to->all->statements[term->end - 1];
  for (const piece *each = last->pieces; each < last->pieces + last->piece_count; each++) {
    if (!each->is_kept) continue;
    lang_type type = each->type;
    for (int i = each->parent; i >= 0; i = last->pieces[i].parent)
      type.array_rank += last->pieces[i].kind == PIECE_RANGE_LOOP;
    if (write) write(to, KEPT, declared_name(each), type);
    count++;
  }
  return count;
}

static void add_size(const writer *to, const char *prefix, const char *name, lang_type type) {
  if (lang_type_rank(type) == 0)
    text_printf(to->out, "offgrad_at += 1;\n");
  else
    text_printf(to->out, "offgrad_at += num_elements(%s%s);\n", prefix, name);
}

static void put_part(const writer *to, const char *prefix, const char *name, lang_type type) {
  text_printf(to->out, "{ int offgrad_first = offgrad_at + 1; ");
  add_size(to, prefix, name, type);
  text_printf(to->out, "offgrad_result[offgrad_first : offgrad_at] = offgrad_elements(%s%s); }\n",
              prefix, name);
}

static void return_part(const writer *to, const char *prefix, const char *name, lang_type type) {
  (void)type;
  text_printf(to->out, "return offgrad_elements(%s%s);\n", prefix, name);
}

static void take_part(const writer *to, const char *prefix, const char *name, lang_type type) {
  text_printf(to->out, "%s%s = offgrad_part(%s%s, offgrad_at);\n", prefix, name, prefix, name);
  add_size(to, prefix, name, type);
}

/* A term */

static void write_inputs(const writer *to, const draw_term *term, bool has_types) {
  int count = 0;
  text_printf(to->out, "%s(", term->name);
  for (int wants_data = 1; wants_data >= 0; wants_data--) {
    for (int i = 0; i < term->variable_count; i++) {
      const draw_variable *each = &term->variables[i];
      if (!each->is_input || variable_is_data(each->variable) != wants_data) continue;
      text_printf(to->out, "%s%s", count++ ? ", " : "", has_types && wants_data ? "data " : "");
      if (has_types) lang_write_type(each->variable->type, to->out);
      text_printf(to->out, " %s%s", has_types && each->is_output ? OLD : "", each->variable->name);
    }
  }
  text_printf(to->out, ")");
}

/* Without its constraint or structure. A square matrix has its one size twice. */
static void declare_plainly(const writer *to, const draw_variable *each) {
  const block_variable *variable = each->variable;
  const block_statement *statement = &to->all->program.statements[variable->declaration];
  const token_range all = to->all->statements[variable->declaration].pieces->type_tokens;
  const token_range sizes = {statement->constraint.end, all.end};
  write_tokens(to, all.first, statement->constraint.first - 1);
  lang_write_type((lang_type){variable->type.base}, to->out);
  bool is_square = variable->type.base == LANG_MATRIX;
  int depth = 0;
  for (const token *at = sizes.first; at < sizes.end; depth += depth_change(at++))
    is_square &= depth != 1 || !token_is(at, ",");
  if (is_square) write_enclosed(to, " ", (token_range){sizes.first, sizes.end - 1}, ",");
  write_enclosed(to, " ", (token_range){sizes.first + is_square, sizes.end}, variable->name);
  if (each->is_input) text_printf(to->out, " = " OLD "%s", variable->name);
  text_printf(to->out, ";\n");
}

void draws_write_term(const draws *all, const draw_term *term, text *out) {
  const writer to = {all, FOR_TERM, out};
  text_printf(out, "vector ");
  write_inputs(&to, term, true);
  text_printf(out, " {\n");
  for (int i = 0; i < term->variable_count; i++)
    if (term->variables[i].is_output || !term->variables[i].is_input)
      declare_plainly(&to, &term->variables[i]);
  declare_kept(&to, &all->statements[term->end - 1]);
  write_statements(&to, term);
  if (for_results(&to, term, NULL) == 1) {
    for_results(&to, term, return_part);
  } else {
    text_printf(out, "int offgrad_at = 0;\n");
    for_results(&to, term, add_size);
    text_printf(out, "vector[offgrad_at] offgrad_result;\noffgrad_at = 0;\n");
    for_results(&to, term, put_part);
    text_printf(out, "return offgrad_result;\n");
  }
  text_printf(out, "}\n");
}

/* The program */

static void write_call(const draws *all, const draw_term *term, text *out) {
  const writer to = {all, AFTER_TERM, out};
  for (int i = term->first; i < term->end; i++) {
    const piece *whole = all->statements[i].pieces;
    write_tokens(&to, whole->type_tokens.first, whole->type_tokens.end);
    for (int k = 0; k < whole->declarator_count; k++)
      text_printf(out, "%s%s", whole->declarators[k].name->text,
                  k + 1 < whole->declarator_count ? ", " : ";\n");
  }
  const draw_statement *last = &all->statements[term->end - 1];
  text_printf(out, "if (");
  write_inputs(&to, term, false);
  text_printf(out, ") {\nint offgrad_at = 0;\n");
  declare_kept(&to, last);
  for_results(&to, term, take_part);
  write_piece(&to, last->pieces, 0);
  text_printf(out, "\n} else {\n");
  write_statements(&(writer){all, WITHOUT_TERM, out}, term);
  text_printf(out, "\n}\n");
}

static void declare_functions(const draws *all, text *out) {
  for (lang_base base = LANG_INT; base <= LANG_MATRIX; base++) {
    for (lang_type type = {base}; lang_type_rank(type) <= OFG_MAX_RANK; type.array_rank++) {
      lang_write_type(type, out);
      text_printf(out, " offgrad_part(");
      lang_write_type(type, out);
      text_printf(out, " shape, int first);\n");
    }
  }
  for (int i = 0; i < all->term_count; i++) {
    text_printf(out, "int ");
    write_inputs(&(writer){all, AFTER_TERM, out}, &all->terms[i], true);
    text_printf(out, ";\n");
  }
}

void draws_write_program(const draws *all, text *out) {
  const outline *program = &all->program;
  const draw_term *next = all->terms;
  for (block_kind block = 0; block < BLOCK_COUNT; block++) {
    text_printf(out, "%s {\n", block_names[block]);
    if (block <= BLOCK_PARAMETERS) write_plain(program->blocks[block], out);
    if (block == BLOCK_FUNCTIONS) declare_functions(all, out);
    for (int i = program->first_evaluated; i < program->statement_count; i++) {
      if (program->statements[i].block != block) continue;
      if (next < all->terms + all->term_count && next->first == i) {
        write_call(all, next, out);
        i = next++->end - 1;
      } else {
        write_enclosed(&(writer){all, WITHOUT_TERM, out}, "", program->statements[i].tokens, "\n");
      }
    }
    text_printf(out, "\n}\n");
  }
}

void draws_explain(const draws *all, text *out) {
  const outline *program = &all->program;
  const draw_term *term = all->terms;
  bool is_first = true;
  for (int i = program->first_evaluated; i < program->statement_count; i++) {
    const block_statement *each = &program->statements[i];
    if (draws_only_declares(all, i)) continue;
    if (is_first) text_printf(out, "\nWhen a draw is written:\n");
    is_first = false;
    while (!each->stays && term->end <= i) term++;
    explain_statement(each, each->stays ? NULL : term->place, out);
    if (!each->stays && all->statements[i].pieces->is_needed && strcmp(term->place, "Stan") != 0)
      text_printf(out, "    but for what prints or depends on random numbers, which Stan runs\n");
  }
}
