/* The syntax tree of a function's body. The parser builds it, and the type checker completes it. */
#ifndef OFG_COMPILER_FRONT_SYNTAX_H
#define OFG_COMPILER_FRONT_SYNTAX_H

#include "compiler/front/program.h"
#include "compiler/front/types.h"
#include "compiler/solver.h"

typedef enum expression_kind {
  EXPRESSION_NUMBER,
  EXPRESSION_STRING,
  EXPRESSION_VARIABLE,
  EXPRESSION_CALL,        /* operators too, under the names of Stan's functions for them */
  EXPRESSION_CONDITIONAL, /* ?:, and also && and ||, since they short-circuit */
  EXPRESSION_INDEX,       /* the container, then an operand for each index */
  EXPRESSION_RANGE,       /* an index with two bounds, either of which may be NULL */
  EXPRESSION_TUPLE,       /* (a, b) */
  EXPRESSION_PART,        /* the part of a tuple that `number` counts, from 1 */
  EXPRESSION_ARRAY,       /* {a, b} */
  EXPRESSION_ROW          /* [a, b] */
} expression_kind;

/* How a built-in function treats containers. */
typedef enum builtin_family {
  FAMILY_SCALAR,    /* element by element */
  FAMILY_DENSITY,   /* element by element, summed; a _cdf is multiplied */
  FAMILY_CONTAINER, /* whole */
  FAMILY_COUNT
} builtin_family;

typedef struct expression {
  expression_kind kind;
  lang_location location;
  const char *name;   /* of a variable or a function; a string's content */
  const char *symbol; /* an operator's spelling, or NULL */
  double number;
  struct expression **operands;
  int operand_count;
  int height;
  bool has_bar; /* f(y | ...) */

  /* From the type checker. A call has either a builtin or a definition. */
  lang_type type;
  bool is_data;
  bool is_unnormalised; /* a density that was called by ~, or as _lupdf or _lupmf */
  int slot;
  const struct definition *definition;
  const struct builtin *builtin;
  builtin_family family;
  struct expression *formula; /* the builtin's, checked for these argument types */
  struct expression *requirement;
  /* A call of an ODE solver has these instead, and the operands of its site. One with Torsten's
   * events has no signature. */
  const ode_signature *ode;
  const char *rhs_name;
  const lang_function *rhs;
} expression;

typedef enum statement_kind {
  STATEMENT_BLOCK,
  STATEMENT_DECLARE,
  STATEMENT_BIND, /* names a value of any size, for a for-each loop */
  STATEMENT_ASSIGN,
  STATEMENT_CALL,
  STATEMENT_TARGET, /* adds `value` to the target */
  STATEMENT_TILDE,  /* `value` is a distribution's call, and `items` any two bounds, which may be
                       NULL */
  STATEMENT_IF,
  STATEMENT_LOOP,
  STATEMENT_FOR_EACH, /* over `value`; the type checker makes it a block of plain loops */
  STATEMENT_BREAK,
  STATEMENT_CONTINUE,
  STATEMENT_RETURN,
  STATEMENT_PRINT,
  STATEMENT_REJECT,
  STATEMENT_FATAL_ERROR
} statement_kind;

/* A while loop has a `condition`. A for loop counts from `value` to `last`. */
typedef struct statement {
  statement_kind kind;
  lang_location location;
  struct statement *next; /* in its block */
  struct statement *body;
  struct statement *otherwise;
  const char *name; /* of the variable that it declares */
  lang_type type;
  expression *target;
  expression *value;
  expression *condition;
  expression *last;
  expression **items; /* a declaration's sizes, or the parts of a message */
  int item_count;

  /* From the type checker: the variables in scope before it, and so the first slot that is free. */
  int slot;
  bool is_assigned;  /* a declaration's variable is the target of an assignment */
  bool reads_itself; /* a declaration's initial value mentions the variable */
  bool is_element;   /* it binds the variable of a for-each loop */
} statement;

/* A function that has been parsed and checked. Its formals take the first slots. */
typedef struct definition {
  const lang_function *signature;
  statement *body;
  int slot_count;
  bool is_built_in; /* it comes from the library, and all of it is located at its call */
} definition;

statement *parse_body(lang_job *job, const token *opening_brace);
expression *parse_formula(lang_job *job, const char *formula, lang_location call);

/* An expression with up to three operands, which end at the first NULL. */
expression *expression_new(lang_job *job, expression_kind kind, lang_location where,
                           expression *first, expression *second, expression *third);
expression *expression_int(lang_job *job, lang_location where, int number);

/* Checks a function and all that it reaches. The result has an entry for each function of the
 * program, whose body is NULL unless it was reached. */
definition *typecheck_reachable(lang_job *job, const lang_program *program,
                                const lang_function *function);

/* Parses and checks a formula in the formals of a built-in call. NULL gives NULL. */
expression *typecheck_formula(lang_job *job, const expression *call, const char *formula);

/* The variable, or the tuple of them, at the root of an assignment's target. */
const expression *target_root(const expression *target);

bool adds_to_target(const char *function);

/* stanc trusts that a loop runs, and that one which cannot end by its condition returns. */
bool always_returns(const statement *node, bool trusts_loops);

/* rewrite.c: constructs that stand for others. A ~ statement's operands must have their types. */
void rewrite_reduce_sum(lang_job *job, expression *call);
void rewrite_ode(lang_job *job, expression *call, const ode_signature *solver);
bool is_map_rect(const expression *node); /* one that has not been rewritten */
/* Returns the function that it now calls. If `is_summed`, that returns only the results' sum. */
program_function *rewrite_map_rect(lang_job *job, expression *call, bool is_summed);
void rewrite_tilde(lang_job *job, statement *tilde, bool is_discrete);
void rewrite_for_each(lang_job *job, statement *loop); /* whose container has its type */

_Noreturn void refuse_construct(lang_job *job, lang_location where, const char *construct);

#endif
