/* Stan's built-in functions and operators. Adding one takes a row in one of the tables below, or a
 * Stan function in src/compiler/library/builtin_*.stan.
 *
 * A row's signatures are patterns such as "vi:m", apart by spaces; the first that fits is taken.
 *
 *   i int    r real    v vector    w row_vector    m matrix    I R V W arrays of those
 *   T array[,] real    a any array    * anything    N an int, or any array of ints
 *   x one of v w R     k one of v w m     c one of v w m R     l one of v w
 *   s one of r v w R   n one of i I       f no array         B any array of scalars
 *   u one of v w V W   g one of r v       h one of w m
 *
 * A result is a type's letter, or 1 or 2 for that argument's type, e for the arguments' one
 * container type with real elements, j for their common type, A for an array of the first argument
 * with a dimension for each of the others, E for an array of its elements, or ! for a signature
 * that is outside the subset. */
#ifndef OFG_COMPILER_BUILTINS_BUILTINS_H
#define OFG_COMPILER_BUILTINS_BUILTINS_H

#include "compiler/front/syntax.h"
#include "compiler/ir/graph.h"

/* The signatures of functions that apply to each element. */
#define UNARY "*:e"
#define BINARY "**:e"

enum { BUILTIN_MAX_ARGUMENTS = 8 };

/* The operations on whole containers that are written in C. */
typedef enum whole_op {
  WHOLE_NONE,
  WHOLE_ROWS,
  WHOLE_COLUMNS,
  WHOLE_DIMENSIONS,
  WHOLE_ELEMENT_COUNT,
  WHOLE_REDUCE,
  WHOLE_ACCUMULATE,
  WHOLE_NONEMPTY,
  WHOLE_MULTIPLY,
  WHOLE_TRANSPOSE,
  WHOLE_DIAGONAL,
  WHOLE_SET_DIAGONAL,
  WHOLE_REPEAT,
  WHOLE_COUNT_UP,
  WHOLE_RESHAPE,
  WHOLE_REORDER,
  WHOLE_APPEND,
  WHOLE_REVERSE
} whole_op;

/* A row has one of `formula`, `op` and `whole`. */
typedef struct builtin {
  const char *name;
  const char *signatures;
  const char *formula; /* a Stan expression in the formals */
  /* Such as "y, sigma positive": names, with the domains that are checked. By default a, b, c... */
  const char *formals;
  const char *requirement; /* a Stan condition on scalar formals that is checked too */
  graph_op op;
  whole_op whole;
} builtin;

/* Each ends with a row that has no name. A name that ends in two underscores is for formulas. */
extern const builtin scalar_builtins[];
extern const builtin special_builtins[];
extern const builtin continuous_builtins[];
extern const builtin discrete_builtins[];
extern const builtin container_builtins[];
extern const builtin multivariate_builtins[];
extern const builtin covariance_builtins[];

bool builtin_exists(const char *name);

/* Whether Stan has, or may have, a function of this name that the subset lacks. */
bool builtin_is_left_out(const char *name);

/* Stan prefers such a function to a user's overload that would promote an integer. */
bool builtin_left_out_takes_ints(const char *name);

/* Sets a call's builtin, family and type from its operands' types. Returns how many of those need
 * promotion, or -1 if no row fits. */
int builtin_resolve(expression *call);

/* A formal's name, and its type within the formula. */
const char *builtin_formal_name(lang_job *job, const builtin *row, int which);
lang_type builtin_formal_type(const expression *call, int which);

/* The part of a row's formals that starts at one of them. */
const char *builtin_formal(const builtin *row, int which);

/* A density's summands, as Stan expressions in its formals, apart by semicolons. They are NULL if
 * Stan drops nothing, even of a density whose arguments are all data. */
typedef struct density_summands {
  const char *name;
  const char *summands;
  const char *support; /* a condition without which a univariate density is 0; may be NULL */
} density_summands;

/* NULL if the density is one summand. */
const density_summands *builtin_summands(const builtin *row);

/* The values that a formal may take: an interval, which includes its ends unless they are open. */
typedef struct domain {
  const char *name;
  const char *complaint;
  double low;
  double high;
  bool is_open_below;
  bool is_open_above;
  bool allows_nan;
} domain;

/* That of the text from builtin_formal, or NULL if it takes any. */
const domain *builtin_domain(const char *formal);
lang_node builtin_is_outside(lang_graph *graph, const domain *range, lang_node x);

/* The solver that a call names, if that takes so many arguments; or NULL. */
const ode_signature *builtin_ode_solver(const expression *call);

#endif
