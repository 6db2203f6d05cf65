/* Divides a statement of a draw, such as a loop that fills both log_lik[n] and y_rep[n]. The term
 * runs first, without the pieces that draw random numbers or depend on them. Stan then runs those,
 * in their order. It takes what they read from the term where that is safe, and else computes it
 * again. */
#include <string.h>

#include "base/kernels/view.h"
#include "stan/bind/forms.h"
#include "stan/outline/draws.h"

/* Where Stan's pieces get a variable. It only ever changes to a later one of these. */
typedef enum variable_source {
  SOURCE_UNREAD,
  SOURCE_TERM,     /* they read only what the term leaves in it */
  SOURCE_REPEATED, /* a local that both compute */
  SOURCE_STAN      /* the term never sees it */
} variable_source;

/* All the variables of one name count as one. */
typedef struct named {
  const char *text;
  const block_variable *variable; /* NULL for a local */
  int declaration;                /* the latest piece that declares it */
  int declaration_count;
  int last_setter; /* a piece, or -1 */
  bool is_counter;
  variable_source source;
} named;

typedef struct splitter {
  lang_job *job;
  draw_statement *statement;
  const token *first;
  named **by_token; /* NULL for a token that is no name, or is a function's */
  named **names;
  int name_count;
  bool has_changed;
} splitter;

/* Pieces */

static void read_loop(token_reader reader, piece *loop) {
  loop->kind = PIECE_OTHER_LOOP;
  if (!token_is(reader.next, "for")) return;
  loop->counter = reader.next + 2;
  const token *first = reader.next += 4;
  for (int choices = 0;; choices += token_is(reader.next++, "?") ? 1 : -1) {
    skip_until(&reader, "? : )");
    if (token_is(reader.next, ")")) return;
    if (choices == 0 && token_is(reader.next, ":")) break;
  }
  loop->kind = PIECE_RANGE_LOOP;
  loop->first = (token_range){first, reader.next};
  loop->last = (token_range){reader.next + 1, loop->own.end - 1};
}

static void read_declarators(token_reader reader, piece *each) {
  if (!read_declared_type(&reader, &(block_statement){0}, &each->type)) return;
  each->kind = PIECE_DECLARATION;
  each->type_tokens = (token_range){each->tokens.first, reader.next};
  do {
    const token *name = reader.next++;
    token_accept(&reader, "=");
    const token *value = reader.next;
    skip_until(&reader, ", ;");
    JOB_APPEND(reader.job, declarator, each->declarators, each->declarator_count,
               ((declarator){name, {value, reader.next}}));
  } while (token_is(reader.next++, ","));
}

static void read_piece(token_reader *reader, draw_statement *statement, int parent, int depth) {
  outline_check_nesting(reader, depth);
  const token_reader start = *reader;
  const int index = statement->piece_count;
  piece made = {PIECE_GROUP, {start.next}, {start.next, start.next}, parent};
  JOB_APPEND(reader->job, piece, statement->pieces, statement->piece_count, made);
  if (word_is_in(start.next->text, "if for while profile")) {
    reader->next++;
    skip_bracketed(reader, "(", ")");
    made.own.end = reader->next;
    if (word_is_in(start.next->text, "for while")) read_loop(start, &made);
    read_piece(reader, statement, index, depth + 1);
    if (token_is(start.next, "if") && token_accept(reader, "else"))
      read_piece(reader, statement, index, depth + 1);
  } else if (starts_block(start)) {
    for (reader->next++; !token_accept(reader, "}");)
      read_piece(reader, statement, index, depth + 1);
  } else {
    skip_until(reader, ";");
    made.own.end = ++reader->next;
    made.kind = word_is_in(start.next->text, "break continue") ? PIECE_JUMP : PIECE_SIMPLE;
    read_declarators(start, &made);
  }
  made.tokens.end = reader->next;
  made.end = statement->piece_count;
  statement->pieces[index] = made;
}

/* In a tuple of targets, every name counts. */
bool piece_sets(const piece *each, const token *name) {
  for (int i = 0; i < each->declarator_count; i++)
    if (each->declarators[i].name == name) return true;
  const token *first = each->tokens.first;
  if (each->kind != PIECE_SIMPLE || (name != first && !token_is(first, "("))) return false;
  while (name < each->tokens.end && !word_is_in(name->text, ASSIGNMENT_SIGNS)) name++;
  return name < each->tokens.end;
}

static bool is_loop(const piece *each) { return each->kind >= PIECE_RANGE_LOOP; }

/* Names */

static named *name_at(const splitter *split, const token *each) {
  return split->by_token[each - split->first];
}

static named *add_name(splitter *split, const token *each) {
  named **place = &split->by_token[each - split->first];
  for (int i = 0; i < split->name_count; i++)
    if (token_is(each, split->names[i]->text)) return *place = split->names[i];
  *place = job_new(split->job, 1, sizeof **place);
  **place = (named){each->text, .last_setter = -1};
  JOB_APPEND(split->job, named *, split->names, split->name_count, *place);
  return *place;
}

static void find_names(splitter *split, const outline *program, int index,
                       const bool *is_withheld) {
  for (int i = 0; i < split->statement->piece_count; i++) {
    const piece *each = &split->statement->pieces[i];
    for (const token *at = each->own.first; at < each->own.end; at++) {
      if (at->kind != TOKEN_NAME || token_is(at + 1, "(")) continue;
      named *name = add_name(split, at);
      const block_variable *variable = outline_find_variable(program, at);
      if (variable && variable->declaration <= index) name->variable = variable;
      if (name->variable && is_withheld[variable - program->variables]) name->source = SOURCE_STAN;
      const bool is_set = piece_sets(each, at);
      if (is_set) name->last_setter = i;
      if (at == each->counter && each->kind == PIECE_RANGE_LOOP) {
        name->is_counter = true;
      } else if (at == each->counter || (is_set && each->kind == PIECE_DECLARATION)) {
        name->declaration = i;
        name->declaration_count++;
      }
    }
  }
}

/* What Stan can take from the term */

/* The place of a loop's counter among the indices after a variable, or -1. Brackets go on from
 * those before them only if these hold single indices. */
static int place_of_counter(const splitter *split, const token *variable, const token *counter) {
  token_reader reader = {split->job, variable + 1, 0};
  bool are_single = true;
  for (int place = 0; token_is(reader.next, "[") && are_single; reader.next++) {
    do {
      const token *index = ++reader.next;
      skip_until(&reader, ", ]");
      const named *name = reader.next == index + 1 ? name_at(split, index) : NULL;
      if (name && token_is(index, counter->text)) return place;
      are_single &= name ? name->is_counter && !name->declaration_count && !name->variable
                         : reader.next == index + 1 && index->kind == TOKEN_INT;
      place++;
    } while (token_is(reader.next, ","));
  }
  return -1;
}

static bool iterations_share_nothing(const splitter *split, const piece *loop, const named *name) {
  int common = -1;
  if (loop->kind != PIECE_RANGE_LOOP) return false;
  for (const token *at = loop->tokens.first; at < loop->tokens.end; at++) {
    if (name_at(split, at) != name) continue;
    const int place = place_of_counter(split, at, loop->counter);
    if (place < 0 || (common >= 0 && place != common)) return false;
    common = place;
  }
  return true;
}

/* Whether nothing changes the elements of a variable after this piece has read them. */
static bool reads_final_value(const splitter *split, int reader, const named *name) {
  const piece *pieces = split->statement->pieces;
  if (name->last_setter >= reader) return false;
  const int outermost = name->variable ? 0 : name->declaration;
  for (int i = pieces[reader].parent; i >= outermost; i = pieces[i].parent)
    if (is_loop(&pieces[i]) && i < name->last_setter &&
        !iterations_share_nothing(split, &pieces[i], name))
      return false;
  return true;
}

static bool is_of_data(const splitter *split, token_range tokens) {
  for (const token *at = tokens.first; at < tokens.end; at++) {
    const named *name = name_at(split, at);
    if (name && !word_is_in(at->text, "array real vector row_vector matrix") &&
        !(name->variable && variable_is_data(name->variable)))
      return false;
  }
  return true;
}

/* Whether an array with an index for each loop around a local can hold all of its values. */
static bool can_keep(const splitter *split, const named *name) {
  const piece *pieces = split->statement->pieces;
  const piece *declaration = &pieces[name->declaration];
  if (name->declaration_count != 1 || declaration->declarator_count != 1 || name->is_counter ||
      !is_of_data(split, declaration->type_tokens) ||
      !token_is(pieces[declaration->parent].tokens.first, "{"))
    return false;
  for (int i = name->declaration; i < pieces[declaration->parent].end; i++)
    if (pieces[i].kind == PIECE_JUMP) return false;
  int rank = lang_type_rank(declaration->type);
  for (int i = declaration->parent; i >= 0; i = pieces[i].parent) {
    if (pieces[i].kind == PIECE_OTHER_LOOP || !is_of_data(split, pieces[i].first) ||
        !is_of_data(split, pieces[i].last))
      return false;
    rank += is_loop(&pieces[i]);
  }
  return rank <= OFG_MAX_RANK;
}

/* Dividing */

static void raise_source(splitter *split, named *name, variable_source source) {
  split->has_changed |= name->source < source;
  if (name->source < source) name->source = source;
}

static void raise_flag(splitter *split, bool *flag) {
  split->has_changed |= !*flag;
  *flag = true;
}

static const char *judge_own(const splitter *split, const piece *each) {
  for (const token *at = each->own.first; at < each->own.end; at++) {
    const named *name = name_at(split, at);
    if (name && name->source == SOURCE_STAN)
      return job_printf(split->job,
                        name->variable && !variable_is_supported(name->variable)
                            ? "%s is complex, a tuple, or of too many dimensions"
                            : "Stan sets the integer %s",
                        at->text);
    if (token_is(at, "print")) return "it prints";
    if (!name && ends_with(at->text, "_rng")) return "it draws random numbers";
  }
  return NULL;
}

static piece *loop_around(piece *pieces, const piece *each) {
  while (!is_loop(&pieces[each->parent])) each = &pieces[each->parent];
  return &pieces[each->parent];
}

static void mark_stans(splitter *split, piece *each) {
  piece *pieces = split->statement->pieces;
  if (!each->is_stans &&
      ((each->parent >= 0 && pieces[each->parent].is_stans) || judge_own(split, each)))
    raise_flag(split, &each->is_stans);
  if (!each->is_stans) return;
  if (each->kind == PIECE_JUMP) raise_flag(split, &loop_around(pieces, each)->is_stans);
  for (const token *at = each->own.first; at < each->own.end; at++)
    if (name_at(split, at) && piece_sets(each, at))
      raise_source(split, name_at(split, at), SOURCE_STAN);
}

static bool must_repeat(const splitter *split, const piece *each) {
  if (each->kind == PIECE_JUMP) return loop_around(split->statement->pieces, each)->is_needed;
  for (const token *at = each->own.first; at < each->own.end; at++) {
    const named *name = name_at(split, at);
    if (name && name->source == SOURCE_REPEATED && piece_sets(each, at)) return true;
  }
  return false;
}

static void need(splitter *split, int index) {
  piece *each = &split->statement->pieces[index];
  if (each->is_needed) return;
  raise_flag(split, &each->is_needed);
  if (each->parent >= 0) need(split, each->parent);
  for (const token *at = each->own.first; at < each->own.end; at++) {
    named *name = name_at(split, at);
    if (!name || name->last_setter < 0 || name->source > SOURCE_TERM) continue;
    const bool is_taken =
        (name->variable || can_keep(split, name)) && reads_final_value(split, index, name);
    raise_source(split, name,
                 is_taken         ? SOURCE_TERM
                 : name->variable ? SOURCE_STAN
                                  : SOURCE_REPEATED);
  }
}

static void divide(splitter *split) {
  piece *pieces = split->statement->pieces;
  do {
    split->has_changed = false;
    for (int i = 0; i < split->statement->piece_count; i++) mark_stans(split, &pieces[i]);
    for (int i = split->statement->piece_count - 1; i >= 0; i--)
      if (pieces[i].is_stans || must_repeat(split, &pieces[i])) need(split, i);
  } while (split->has_changed);
}

const char *draws_split(lang_job *job, draws *all, int index, bool *is_withheld) {
  const token_range tokens = all->program.statements[index].tokens;
  draw_statement *statement = &all->statements[index];
  read_piece(&(token_reader){job, tokens.first, 0}, statement, -1, 0);
  splitter split = {job, statement, tokens.first,
                    job_new(job, (size_t)(tokens.end - tokens.first), sizeof(named *))};
  find_names(&split, &all->program, index, is_withheld);
  const char *reason = NULL;
  for (int i = 0; i < statement->piece_count && !reason; i++)
    reason = judge_own(&split, &statement->pieces[i]);
  divide(&split);
  bool has_result = false;
  for (int i = 0; i < split.name_count; i++) {
    const named *name = split.names[i];
    const block_variable *variable = name->variable;
    if (name->last_setter < 0) continue;
    if (variable && variable->type.base == LANG_INT && name->source == SOURCE_STAN)
      is_withheld[variable - all->program.variables] = true;
    if (!variable && name->source == SOURCE_TERM)
      has_result = statement->pieces[name->declaration].is_kept = true;
    has_result |= variable && name->source != SOURCE_STAN;
  }
  return has_result ? NULL : reason;
}
