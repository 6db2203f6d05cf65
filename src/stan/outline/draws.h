/* Writing a draw: each run of statements of `transformed parameters` or `generated quantities` that
 * can move becomes a term, whose result is the variables that they set. Stan keeps the
 * declarations, and so checks their constraints. */
#ifndef OFG_STAN_OUTLINE_DRAWS_H
#define OFG_STAN_OUTLINE_DRAWS_H

#include "stan/outline/outline.h"

typedef enum piece_kind {
  PIECE_SIMPLE,
  PIECE_DECLARATION,
  PIECE_JUMP,       /* break or continue */
  PIECE_GROUP,      /* braces, `if` or `profile` */
  PIECE_RANGE_LOOP, /* for (counter in first : last) */
  PIECE_OTHER_LOOP
} piece_kind;

typedef struct declarator {
  const token *name;
  token_range value; /* empty if it has none */
} declarator;

/* A statement at any depth. Those inside it follow it in their list. */
typedef struct piece {
  piece_kind kind;
  token_range tokens;
  token_range own; /* those before the first statement inside it */
  int parent;      /* or -1 */
  int end;         /* the next piece that is not inside it */

  /* Of a range loop. */
  const token *counter;
  token_range first;
  token_range last;

  /* Of a declaration. */
  lang_type type;
  token_range type_tokens;
  declarator *declarators;
  int declarator_count;

  bool is_stans;  /* it draws random numbers, or depends on them, so the term leaves it out */
  bool is_needed; /* Stan runs it after the term has run */
  bool is_kept;   /* a local of which the term hands Stan each iteration's value */
} piece;

/* A statement at a block's outermost level, which is its first piece. */
typedef struct draw_statement {
  piece *pieces;
  int piece_count;
} draw_statement;

/* A block's variable in a term. The term declares one that is no input. */
typedef struct draw_variable {
  const block_variable *variable;
  bool is_input;
  bool is_output;
} draw_variable;

typedef struct draw_term {
  const char *name;
  int first;
  int end; /* only its last statement may have pieces for Stan */
  draw_variable *variables;
  int variable_count;
  const char *place; /* where it runs, for an explanation */
} draw_term;

typedef struct draws {
  outline program;            /* with the generated quantities in the model's place */
  draw_statement *statements; /* numbered as the program's */
  draw_term *terms;
  int term_count;
} draws;

/* A failure means that Stan writes all of a draw. Free its program even then. */
ofg_status draws_create(const ofg_source *source, bool has_ranks, draws *out);

/* Stan runs such a statement in any case, so it neither starts a term nor ends one. */
bool draws_only_declares(const draws *all, int index);

/* split.c */

/* Divides a statement between the term and Stan. `is_withheld` tells, for each of the program's
 * variables, whether no term can have it. Returns why all of it is Stan's, or NULL. */
const char *draws_split(lang_job *job, draws *all, int index, bool *is_withheld);

/* Whether a simple statement or a declaration sets the variable that this token of it names. */
bool piece_sets(const piece *each, const token *name);

/* draw_sources.c */

/* A term's function. Its data comes before its parameters. */
void draws_write_term(const draws *all, const draw_term *term, text *out);

/* A program for stanc, whose draws call each term, and run its statements if that fails. */
void draws_write_program(const draws *all, text *out);

void draws_explain(const draws *all, text *out);

#endif
