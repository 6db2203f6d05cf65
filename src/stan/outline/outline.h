/* Outlining: finds the statements of an unchanged program that can run as one term, the region. */
#ifndef OFG_STAN_OUTLINE_OUTLINE_H
#define OFG_STAN_OUTLINE_OUTLINE_H

#include "compiler/front/program.h"

#define REGION_NAME "offgrad_region_lp"
#define ASSIGNMENT_SIGNS "= += -= *= /= .*= ./="

typedef enum block_kind {
  BLOCK_FUNCTIONS,
  BLOCK_DATA,
  BLOCK_TRANSFORMED_DATA,
  BLOCK_PARAMETERS,
  BLOCK_TRANSFORMED_PARAMETERS,
  BLOCK_MODEL,
  BLOCK_GENERATED_QUANTITIES,
  BLOCK_COUNT
} block_kind;

extern const char *const block_names[BLOCK_COUNT];

typedef struct token_range {
  const token *first;
  const token *end;
} token_range;

/* One that a block declares at its outermost level. */
typedef struct block_variable {
  const char *name;
  lang_type type;
  block_kind block;
  int declaration;   /* its statement */
  int last_write;    /* the last statement that may assign to it */
  int stans_reader;  /* a statement that stays in Stan and mentions it, or -1 */
  bool has_namesake; /* in an inner scope before it */
  bool is_input;     /* of the region */
} block_variable;

typedef struct variable_use {
  block_variable *variable;
  bool is_write;
} variable_use;

/* One at a block's outermost level. It moves, or stays in Stan, as a whole. */
typedef struct block_statement {
  block_kind block;
  token_range tokens;
  variable_use *uses; /* one for each variable that it mentions */
  int use_count;

  /* Of a declaration. */
  token_range constraint; /* with its angle brackets */
  token_range lower;
  token_range upper;
  const token *structure; /* the keyword of a type such as simplex, or NULL */

  const char *stays; /* why it stays in Stan; NULL if it moves */
} block_statement;

typedef struct outline {
  lang_arena arena;
  token_range blocks[BLOCK_COUNT]; /* within their braces */
  block_variable *variables;       /* sorted by name */
  int variable_count;
  block_statement *statements; /* from the data block to the model block */
  int statement_count;
  int first_evaluated; /* the first statement after the parameters */
  int moved_count;
  bool has_ranks; /* CmdStan has STAN_MPI, so no term may take a map_rect from them */

  text trials; /* a function for each statement, on which the compiler is tried */
  lang_program *trial_program;
  bool *is_reached;     /* by the functions of that program */
  signed char *endings; /* likewise: 1 if it may not end, -1 if it ends, 0 if that is not known */
} outline;

/* A failure means that all of the program stays in Stan. Free the outline even then. */
ofg_status outline_create(const ofg_source *source, bool has_ranks, outline *out);
void outline_free(outline *program);

static inline bool variable_is_data(const block_variable *variable) {
  return variable->block < BLOCK_PARAMETERS;
}

/* blocks.c */

/* The statements are those of the blocks before the model, and of `last`. */
void outline_read_blocks(lang_job *job, const token *tokens, block_kind last, outline *program);
block_variable *outline_find_variable(const outline *program, const token *name);

/* 1 for an opening bracket, and -1 for a closing one. */
int depth_change(const token *each);

/* Passes tokens until one of `stops` stands outside all brackets. */
void skip_until(token_reader *reader, const char *stops);
void skip_statement(token_reader *reader, int depth);
void outline_check_nesting(const token_reader *reader, int depth);

/* Passes a statement's type, with its constraint and sizes, if it is a declaration. */
bool read_declared_type(token_reader *reader, block_statement *declaration, lang_type *type);

/* region.c */

bool tokens_call(token_range tokens, const char *function);
bool variable_is_supported(const block_variable *variable);

/* Returns how many functions the trials have. */
int outline_parse_trials(lang_job *job, outline *program);

/* Why the function of this number must stay in Stan, or NULL. */
const char *outline_judge_trial(lang_job *job, outline *program, int trial);

/* unnest.c */

/* The program's tokens, with the blocks that stay opened; NULL if none stays. */
const token *outline_unnest(lang_job *job, const outline *program, const token *tokens);

/* sources.c */

/* For stanc, which has no #line, and for the compiler. */
void write_plain(token_range tokens, text *out);
void write_located(token_range tokens, text *out);
void write_formal(const block_variable *variable, bool is_first, text *out);

/* What a type such as simplex requires of a vector @, in Stan; NULL for one that only Stan checks.
 */
const char *structure_condition(const char *keyword);

/* The functions, and then a function for each statement that has not been left to Stan. */
void outline_write_trials(const outline *program, text *out);

/* The term's source, whose last function is the region. Its data comes before its parameters. */
void outline_write_region(const outline *program, text *out);

/* A program for stanc, whose log density is the statements that stay and a call of the region. */
void outline_write_rest(const outline *program, text *out);

void explain_statement(const block_statement *each, const char *place, text *out);

/* A line for each statement, which says where it runs. Those that move run in `place`. */
void outline_explain(const outline *program, const char *place, text *out);

#endif
