/* The intermediate form: a graph of scalar operations, in which equal nodes are one.
 *
 * Every operation is total and has no effect, so a branch is a select between two values that are
 * both computed. A node's operands precede it, except those of OP_CARRIED.
 *
 * A loop is a set of OP_CARRIED nodes, and repeats while the first of them is nonzero. Values leave
 * it only through OP_RESULT. Differentiation adds carried nodes to the same loop, so a value and
 * all of its tangents share one pass. */
#ifndef OFG_COMPILER_IR_GRAPH_H
#define OFG_COMPILER_IR_GRAPH_H

#include "compiler/job.h"

/* Operations that are a C function of reals, which both folds them and is emitted for them. */
#define GRAPH_UNARY_FUNCTIONS(X)                                                                   \
  X(OP_ABS, fabs)                                                                                  \
  X(OP_FLOOR, floor)                                                                               \
  X(OP_CEIL, ceil)                                                                                 \
  X(OP_ROUND, round)                                                                               \
  X(OP_TRUNC, trunc)                                                                               \
  X(OP_SQRT, sqrt)                                                                                 \
  X(OP_CBRT, cbrt)                                                                                 \
  X(OP_EXP, exp)                                                                                   \
  X(OP_EXP2, exp2)                                                                                 \
  X(OP_EXPM1, expm1)                                                                               \
  X(OP_LOG, log)                                                                                   \
  X(OP_LOG2, log2)                                                                                 \
  X(OP_LOG10, log10)                                                                               \
  X(OP_LOG1P, log1p)                                                                               \
  X(OP_SIN, sin)                                                                                   \
  X(OP_COS, cos)                                                                                   \
  X(OP_TAN, tan)                                                                                   \
  X(OP_ASIN, asin)                                                                                 \
  X(OP_ACOS, acos)                                                                                 \
  X(OP_ATAN, atan)                                                                                 \
  X(OP_SINH, sinh)                                                                                 \
  X(OP_COSH, cosh)                                                                                 \
  X(OP_TANH, tanh)                                                                                 \
  X(OP_ASINH, asinh)                                                                               \
  X(OP_ACOSH, acosh)                                                                               \
  X(OP_ATANH, atanh)                                                                               \
  X(OP_ERF, erf)                                                                                   \
  X(OP_ERFC, erfc)                                                                                 \
  X(OP_TGAMMA, tgamma)                                                                             \
  X(OP_LGAMMA, ofg_lgamma)                                                                         \
  X(OP_INV_LOGIT, ofg_inv_logit)                                                                   \
  X(OP_LOG1P_EXP, ofg_log1p_exp)                                                                   \
  X(OP_LOG1M_EXP, ofg_log1m_exp)                                                                   \
  X(OP_LOG_PHI, ofg_log_Phi)                                                                       \
  X(OP_INVERSE_MILLS, ofg_inverse_mills)                                                           \
  X(OP_INV_PHI, ofg_inv_Phi)                                                                       \
  X(OP_GUESS, ofg_guess)                                                                           \
  X(OP_LGAMMA_POSITIVE, ofg_lgamma_positive)                                                       \
  X(OP_DIGAMMA_POSITIVE, ofg_digamma_positive)

#define GRAPH_BINARY_FUNCTIONS(X)                                                                  \
  X(OP_POW, pow)                                                                                   \
  X(OP_ATAN2, atan2)                                                                               \
  X(OP_HYPOT, hypot)                                                                               \
  X(OP_FMOD, fmod)                                                                                 \
  X(OP_POLYGAMMA, ofg_polygamma)                                                                   \
  X(OP_LOG_RISING, ofg_log_rising_factorial)                                                       \
  X(OP_DIGAMMA_RISE, ofg_digamma_rise)                                                             \
  X(OP_DEVIANCE, ofg_deviance)                                                                     \
  X(OP_LEAST, ofg_least)                                                                           \
  X(OP_GREATEST, ofg_greatest)                                                                     \
  X(OP_LEAST_SINE, ofg_least_sine)

#define GRAPH_ENUMERATOR(op, function) op,
typedef enum graph_op {
  OP_CONSTANT,
  OP_LOAD,    /* an element of `array`, at the operand's index from 0 */
  OP_CARRIED, /* the first operand on entry to `loop`, and the second after each iteration */
  OP_RESULT,  /* the last value of its first operand; the second is the loop's condition */
  OP_STORE, /* made only by emission: the first operand, which also goes to `array` at the second */
  /* These two are for ir/form.h. */
  OP_VARIABLE, /* a value that a statement defines; `array` numbers it */
  OP_READ, /* an element of the buffer `array`; the second operand is that buffer's token, if any */
  OP_SELECT,
  /* On integers or reals */
  OP_ADD,
  OP_SUBTRACT,
  OP_MULTIPLY,
  OP_DIVIDE,
  OP_NEGATE,
  /* Truth values, which are the integers 0 and 1 */
  OP_LESS,
  OP_LESS_EQUAL,
  OP_EQUAL,
  /* As OP_LESS_EQUAL, but it chooses between two forms of one smooth function, so no solver has to
   * locate it. The form for false must hold everywhere, though with fewer digits. */
  OP_AT_MOST,
  OP_NOT,
  OP_AND,
  OP_OR,
  /* Other integers */
  OP_MODULUS,
  OP_TO_INT,
  /* Reals */
  OP_TO_REAL,
  OP_DETACH, /* the operand's value, with no derivative */
  GRAPH_UNARY_FUNCTIONS(GRAPH_ENUMERATOR) GRAPH_BINARY_FUNCTIONS(GRAPH_ENUMERATOR)
} graph_op;
#undef GRAPH_ENUMERATOR

/* Every graph starts with the four constants. */
enum { NO_NODE = -1, NODE_ZERO, NODE_ONE, NODE_FALSE, NODE_TRUE };

typedef struct graph_node {
  double number; /* of a constant, integer or real */
  lang_node operands[3];
  int32_t array;
  int32_t loop;   /* the innermost loop in which it varies, or 0; inner loops number higher */
  int32_t stage;  /* a loop's results have a higher stage than anything that the loop reads */
  uint32_t visit; /* the latest traversal that met it */
  uint8_t op;
  bool is_int;
} graph_node;

typedef struct graph_loop {
  int parent;
  int stage;
  lang_node condition;
  /* The condition starts as the conjunction of these two. Its failures count only under the guard.
   */
  lang_node guard;      /* the code around the loop runs */
  lang_node entry;      /* the loop's own test holds */
  lang_node iterations; /* carried: those so far, counted through all the loops around it */
  int most_iterations;  /* of its own; 0 if only the run knows */
  bool has_exit;        /* it is a while loop, or a break or a return may end it */
  bool is_iterative;    /* it runs until a value of the time or the state has converged */
} graph_loop;

/* Where in the source a comparison or a rounding of reals was first written. */
typedef struct graph_origin {
  lang_location where;
  bool is_in_linear_table; /* it is part of offgrad_linear */
} graph_origin;

typedef struct graph_node_origin {
  lang_node node;
  graph_origin origin;
} graph_node_origin;

typedef struct graph_check {
  const char *before; /* the message up to the culprit */
  const char *after;  /* the rest, or NULL if it shows no culprit */
  bool is_fatal;
  bool is_fault; /* of an index or a size, so that if it is certain, the code is wrong */
} graph_check;

/* When `condition` holds, the emitted function returns `code`, unless an earlier failure does. */
typedef struct graph_failure {
  lang_node condition;
  lang_node code;
  lang_node culprit;
} graph_failure;

struct lang_graph {
  char message[256];
  lang_arena arena;
  lang_node *table; /* open addressing, of table_size entries */
  size_t table_size;
  graph_node *nodes;
  lang_array *arrays;
  graph_loop *loops;
  graph_check *checks;
  graph_failure *failures;
  lang_knots *knots;
  lang_table_keeper *keeper;
  void *keeper_context;
  graph_node_origin *origins; /* in the order of their nodes */
  graph_origin origin;        /* of the nodes that are made next */
  int origin_count;
  int node_count;
  int array_count;
  int loop_count;
  int check_count;
  int failure_count;
  int knots_count;
  uint32_t visit;
  ofg_status status;
};

/* graph.c */

/* The graph's failure, if any, with its message set again. */
ofg_status graph_status(const lang_graph *graph);

/* Memory that lasts as long as the graph, or NULL once that has failed. */
void *graph_allocate(lang_graph *graph, size_t count, size_t size);
const char *graph_copy(lang_graph *graph, const char *string);

/* Room for one more item in one of the graph's lists, or NULL once the graph has failed. */
void *graph_grow(lang_graph *graph, void *items, int count, size_t size);

/* The node with this operation and these operands, with no simplification. */
lang_node graph_intern(lang_graph *graph, graph_op op, bool is_int, lang_node first,
                       lang_node second, lang_node third);

lang_node graph_intern_with(lang_graph *graph, graph_op op, bool is_int, int array, lang_node first,
                            lang_node second);
lang_node graph_load(lang_graph *graph, int array, lang_node index);
lang_node graph_store(lang_graph *graph, int array, lang_node index, lang_node value);

static inline bool graph_is_constant(const lang_graph *graph, lang_node node) {
  return graph->nodes[node].op == OP_CONSTANT;
}

static inline double graph_number(const lang_graph *graph, lang_node node) {
  return graph->nodes[node].number;
}

/* Whether a node is a comparison by order, an absolute value, a rounding or an angle, of reals. */
bool graph_is_piecewise(const lang_graph *graph, const graph_node *node);

/* The origin of such a node. */
graph_origin graph_origin_of(const lang_graph *graph, lang_node node);

/* To build or extend a loop: carry values, compute with them, bind them all, then take results. */
int graph_open_loop(lang_graph *graph, int parent);
int graph_open_like(lang_graph *graph, int original, int parent); /* for a copy of a loop */
lang_node graph_carry(lang_graph *graph, int loop, bool is_int);
void graph_bind(lang_graph *graph, lang_node carried, lang_node initial, lang_node next);
lang_node graph_result(lang_graph *graph, lang_node carried);

/* Combines a real over all the iterations of the loops in which it varies, starting from 0. */
lang_node graph_reduce(lang_graph *graph, graph_op op, lang_node node);

typedef struct node_list {
  lang_node *nodes;
  int count;
} node_list;

/* For qsort and bsearch: the order of creation. */
int graph_compare_nodes(const void *a, const void *b);

/* The roots and what they depend on, in order of creation. The search enters no node that is
 * outside `loop`, nor, with `reals_only`, any integer. */
node_list graph_reach(lang_job *job, lang_graph *graph, const lang_node *roots, int64_t count,
                      int loop, bool reals_only);

/* substitute.c */

/* As graph_reach from outside all loops, and with each loop's guard, entry and iterations. */
node_list graph_reach_loops(lang_job *job, lang_graph *graph, const lang_node *roots,
                            int64_t count);

/* A node's operation on other operands. Not for constants, or for the two kinds of a loop. */
lang_node graph_apply(lang_graph *graph, const graph_node *node, const lang_node *operands);

bool graph_depends(lang_job *job, lang_graph *graph, const lang_node *roots, int count,
                   lang_node leaf);

/* The roots, and then the conditions of the loops in which any of them varies. */
node_list graph_with_loops(lang_job *job, const lang_graph *graph, const lang_node *roots,
                           int64_t count);

/* `replace` gives the new node for each that `is_replaced`, from its new operands. */
typedef struct graph_rewriter {
  bool (*is_replaced)(void *context, lang_node node);
  lang_node (*replace)(void *context, lang_node node, const lang_node *operands);
  void *context;
  int host_loop; /* the innermost in which a new node varies, beyond those of its operands */
} graph_rewriter;

/* Replaces each root by a copy in which those nodes are replaced. */
void graph_rewrite(lang_job *job, lang_graph *graph, lang_node *roots, int count,
                   const graph_rewriter *rewriter);

/* Replaces each root by what it would be with `replacement` for `leaf`. */
void graph_substitute(lang_job *job, lang_graph *graph, lang_node *roots, int count, lang_node leaf,
                      lang_node replacement);

/* algebra.c: these fold constants, promote integers, and keep IEEE results. */

/* An operation's result on numbers. */
double graph_fold(graph_op op, bool yields_int, double a, double b);

lang_node graph_unary(lang_graph *graph, graph_op op, lang_node operand);
lang_node graph_binary(lang_graph *graph, graph_op op, lang_node left, lang_node right);
lang_node graph_select(lang_graph *graph, lang_node condition, lang_node if_true,
                       lang_node if_false);

/* 1 if an integer is not 0. The operands of selects and logical operations must be such values. */
lang_node graph_truth(lang_graph *graph, lang_node integer);

static inline lang_node graph_with_int(lang_graph *graph, graph_op op, lang_node node,
                                       int64_t number) {
  return graph_binary(graph, op, node, lang_int(graph, (int32_t)number));
}

static inline lang_node graph_not(lang_graph *graph, lang_node truth) {
  return graph_unary(graph, OP_NOT, truth);
}

static inline lang_node graph_and(lang_graph *graph, lang_node left, lang_node right) {
  return graph_binary(graph, OP_AND, left, right);
}

static inline lang_node graph_or(lang_graph *graph, lang_node left, lang_node right) {
  return graph_binary(graph, OP_OR, left, right);
}

/* usage.c */

/* By node: a truth value that holds whenever the roots use it, which the other side of a select
 * does not. It is set for the nodes that `is_wanted` flags. `order` is what the roots reach. */
const lang_node *graph_usage(lang_job *job, lang_graph *graph, node_list roots, node_list order,
                             const bool *is_wanted);

/* checks.c */

/* Adds a check that fails when `condition` holds. The message is copied. */
void graph_add_check(lang_graph *graph, graph_check check, lang_node condition, lang_node culprit);
void graph_add_failure(lang_graph *graph, graph_failure failure);

/* Notes knots, whose order the caller of the language checks once. */
void graph_add_knots(lang_graph *graph, lang_knots knots);

/* The failures from `first` on as one, whose code is 0 if none occurs. */
graph_failure graph_first_failure(lang_job *job, lang_graph *graph, int first);

/* partials.c */

/* The derivative of a real operation with respect to one operand. Not for selects or leaves. */
lang_node graph_partial(lang_graph *graph, lang_node node, int operand);

#endif
