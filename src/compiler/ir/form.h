/* The structured form: ordered statements over buffers, whose operands are nodes of a graph.
 *
 * A node is pure and total, so it has no place of its own: it may be computed wherever its
 * variables are defined. A statement has an effect, or defines a variable. All that changes lives
 * in buffers, and a buffer lasts until the end of the block that allocates it. An index out of
 * range reads some element and writes none, so memory is safe whether or not a check precedes it.
 *
 * docs/internals/compiler.md follows a function through the passes. */
#ifndef OFG_COMPILER_IR_FORM_H
#define OFG_COMPILER_IR_FORM_H

#include "compiler/ir/graph.h"
#include "compiler/solver.h"

typedef enum ir_kind {
  IR_ALLOCATE,   /* `size` elements of `buffer`, each `fill` unless that is NO_NODE */
  IR_LOAD,       /* result = buffer[index] */
  IR_STORE,      /* buffer[index] = value */
  IR_ACCUMULATE, /* buffer[index] += value */
  IR_FREEZE,     /* `buffer` is never written again; `result` is the token of its OP_READ nodes */
  IR_CHECK,      /* the evaluation fails if `condition` holds; `culprit` and `row` may be NO_NODE */
  IR_IF,         /* `body` if `condition` holds, and else `otherwise` */
  IR_FOR,        /* `body`, with `result` from 0 up to `count` */
  IR_BREAK,      /* the last of a loop's body: it ends the loop if `condition` holds */
  IR_PUSH,       /* `value` goes on the tape */
  IR_POP,        /* `result` comes off it */
  IR_KNOTS, /* a table searches elements of `buffer`; the operands are the first, the stride and the
               count */
  IR_RECORD, /* if `condition` holds, `culprit` joins the list of this `number` */
  IR_LET     /* the node `result` is computed here; only passes/schedule.c makes these */
} ir_kind;

typedef struct ir_block {
  struct ir_statement **items;
  int count;
} ir_block;

/* A buffer to which several rows of a parallel loop add. */
typedef struct ir_sum {
  int buffer;
  /* If this is not NO_BUFFER, the rows store their addends here. Those of element e are at
   * order[k], for k from starts[e] up to starts[e + 1]. */
  int addends;
  const int32_t *starts;
  const int32_t *order;
  bool is_by_warp; /* on a GPU, neighbouring rows add to the same element at the same time */
} ir_sum;

typedef struct ir_statement {
  ir_kind kind;
  lang_location where;
  int buffer;
  lang_node result;
  union {
    lang_node operands[3];
    struct {
      lang_node value, index;
    };
    struct {
      lang_node condition, culprit, row;
    };
    struct {
      lang_node size, fill;
    };
    lang_node count;
  };
  /* Of a check's message; or that which a push and its pop share; or the value that a let's
   * `condition`, if it has one, has whenever the node is needed; or a bound on a while loop's
   * iterations, if that is not 0. */
  int number;
  bool is_elementwise; /* a loop over the elements of a value */
  bool is_product;     /* one over the columns of a long product, which a graph keeps */
  bool is_taped;       /* a loop that costs Stan far more than its arithmetic; see work.c */
  bool is_downward;    /* a loop that takes its indices from the last to the first */
  bool is_marked;      /* for the pass in hand */
  bool is_while;       /* a loop whose count is only a limit */
  bool is_parallel;    /* a loop at the top whose iterations share no element, but for sums */
  ir_block body;
  ir_block otherwise;

  /* From ir_survey, for a loop or a branch. */
  int *writes; /* the buffers from outside that it writes */
  int write_count;
  double weight; /* the size of its code, with small loops inside it unrolled */
  /* For reverse mode: how often a loop with a break has run. */
  lang_node trips;
  /* In translation, for a loop of the user's. */
  const struct loop_source *source;
  /* From passes/scatter.c, for a parallel loop. */
  ir_sum *sums;
  int sum_count;
  /* From passes/order.c, for one of the program's own. */
  int rank;        /* from 1; the failure of the least rank is reported */
  bool joins_wave; /* a parallel loop that may run at the same time as the one before */
} ir_statement;

#define IR_EACH(each, block)                                                                       \
  for (ir_statement *const *each##_at = (block).items,                                             \
                           *const *each##_end = (block).count ? each##_at + (block).count          \
                                                              : each##_at,                         \
                           *each;                                   /* NOLINT */                   \
       each##_at != each##_end && (each = *each##_at); each##_at++) /* NOLINT */

typedef enum ir_role {
  IR_LOCAL,
  IR_DATA,      /* known now: an argument, or a table that a pass has made */
  IR_PARAMETER, /* given by each evaluation */
  IR_OUTPUT     /* it starts as zeros */
} ir_role;

enum { NO_BUFFER = -1, IR_UNKNOWN_SIZE = -1 };

/* A place among the blocks that are being built. It lapses when its block is closed. */
typedef struct ir_place {
  int depth;
  uint32_t block;
} ir_place;

typedef struct ir_known {
  lang_node index;
  lang_node value;
  ir_place place;
  uint32_t version; /* 0 if nothing has been noted */
} ir_known;

typedef struct ir_buffer {
  ir_role role;
  bool is_int;
  const char *name; /* for the printer alone */
  lang_node size;
  int64_t capacity;   /* the size, if that is a constant */
  int argument;       /* the function's argument that it holds or differentiates, or -1 */
  const void *values; /* of data, as int32_t or double */
  double low, high;   /* of those; NaN if one is */

  /* What the builder knows of the content. */
  int depth;
  lang_node fill;
  lang_node token;
  uint32_t version;
  bool is_written;
  ir_known *elements; /* for a small buffer */
  ir_known *recent;   /* the last few of other elements */
  int recent_count;

  bool is_variable; /* in lowering: the program may still assign it */
  bool is_opaque;   /* likewise: it is for a solver's result, and is known only by its loads */
  /* For ir/copy.c: where its elements are now. */
  uint32_t copy_stamp;
  int copy;
  lang_node copy_offset;
  /* For the pass in hand. */
  uint32_t visit;
  int note;
} ir_buffer;

typedef struct ir_facts {
  double low, high; /* bounds on every value that it may take; NaN if it may be NaN */
  int depth;        /* of the innermost block that defined one of its variables, when built */
  bool is_data;     /* it depends only on data and on the indices of loops */
  ir_place checked; /* where a check has found it false */
  lang_node copy;
  ir_place copied;
  uint32_t visit;
  double value; /* while it is evaluated */
  struct tensor
      *scalar; /* in translation: one value serves all the expressions that yield the node */
} ir_facts;

typedef struct ir_scope {
  ir_block block;
  uint32_t id;
  int barrier; /* what was known of buffers outside this depth is not known here */
  ir_statement *loop;
  int loop_count; /* of those around it, and its own */
} ir_scope;

/* Values in the order in which they are computed. passes/precompute.c fills these. */
typedef struct ir_list {
  bool is_int;
  bool is_undecided; /* by the data */
  void *values;
  int64_t count;
  int64_t capacity;
} ir_list;

/* A factor that has been promised, and is not formed. */
typedef struct ir_promise {
  int buffer;      /* 0 if there is none */
  bool is_checked; /* a site finds out whether it exists */
} ir_promise;

/* What the form is to become: a term's stages, a flat graph, or a large system's passes. */
typedef enum ir_purpose { IR_FOR_TERM, IR_FOR_GRAPH, IR_FOR_PASSES } ir_purpose;

typedef struct ir_form {
  lang_job *job;
  lang_graph *graph;
  ir_purpose purpose;
  bool awaits_flattening; /* for a GPU, whose threads a few long rows would leave idle */
  ir_block program;
  ir_buffer **buffers;
  int buffer_count;
  graph_check *checks;
  int check_count;
  int result;          /* the buffer of the function's result */
  int dims;            /* and that of its dimensions, until they are known */
  lang_location where; /* for messages about limits */

  /* For calls of solvers. The buffers of their results are 0 until they are made. */
  solver_site *sites;
  int site_count;
  ir_list *lists;
  int list_count;
  int solved, pulled, unsolved;
  ir_promise promised[SOLVER_MOST_SITES];
  int factor_count;

  ir_scope scopes[LANG_MAX_BLOCK_DEPTH + 1];
  int depth;
  uint32_t stamp;
  int variable_count;
  int tape_count;
  int64_t steps;

  /* These are too large for the job's arena. ir_clear frees them. */
  ir_facts *facts;
  int fact_count;
  int fact_capacity;
  lang_node *stack;
  int stack_count;
  int stack_capacity;
  void **held;
  int held_count;
  int held_capacity;
} ir_form;

/* form.c */

void ir_clear(ir_form *ir);

/* Counts work against the limit, and ends the job if the graph has failed. */
void ir_spend(ir_form *ir, int64_t steps);

/* Zeroed memory of any size, which lasts until ir_release or ir_clear. */
void *ir_hold(ir_form *ir, int64_t count, size_t size) __attribute__((returns_nonnull));
void ir_release(ir_form *ir, const void *memory);

/* Hands such memory to the caller. */
void *ir_give(ir_form *ir, const void *memory);

/* Visits what a node depends on, operands first, and so far as that is pending. A visit must end
 * its node's pending. */
typedef struct ir_visitor {
  bool (*is_pending)(void *context, lang_node node);
  void (*visit)(void *context, lang_node node);
  void *context;
} ir_visitor;
void ir_traverse(ir_form *ir, lang_node root, const ir_visitor *visitor);

/* Adds to a list, operands first, what a node depends on and no call with this stamp has added. */
void ir_collect(ir_form *ir, lang_node root, uint32_t stamp, node_list *list);

static inline uint32_t ir_new_stamp(ir_form *ir) { return ++ir->stamp; }
static inline graph_node ir_node(const ir_form *ir, lang_node id) { return ir->graph->nodes[id]; }

static inline bool ir_is_constant(const ir_form *ir, lang_node id) {
  return graph_is_constant(ir->graph, id);
}

static inline int64_t ir_number(const ir_form *ir, lang_node id) {
  return (int64_t)graph_number(ir->graph, id);
}

static inline bool ir_is_write(const ir_statement *each) {
  return each->kind == IR_STORE || each->kind == IR_ACCUMULATE;
}

static inline bool ir_has_break(const ir_statement *loop) {
  return loop->body.count > 0 && loop->body.items[loop->body.count - 1]->kind == IR_BREAK;
}

/* A position that has been checked against its second operand, a size. Only a form for a graph has
 * these, to narrow a choice among elements. */
static inline bool ir_is_bounded_index(const graph_node *node) {
  return node->op == OP_DETACH && node->is_int;
}

/* Has the nodes that are made next come from where this one did. */
void ir_pass_origin(const lang_graph *from, lang_node node, lang_graph *to);

/* An operation's cost, in additions. */
int ir_cost(graph_op op);

/* Whether a loop or an allocation has no bound in a row whose values are wrong, after a failure. */
bool ir_may_take_long(ir_form *ir, const ir_statement *each);

/* Calls `visit` on each statement of a block and of those inside it, in order. */
void ir_for_all(ir_block block, void (*visit)(void *context, ir_statement *), void *context);
bool ir_contains(ir_block block, ir_kind kind);

/* The loops around a statement, from the outermost. */
typedef struct ir_nest {
  const ir_statement *loops[LANG_MAX_LOOP_NEST];
  int depth;
  int branches; /* and how many of those and of breaks may skip it */
} ir_nest;

/* As ir_for_all, for one statement and those inside it, and with their nest. */
typedef void ir_nested_visitor(void *context, ir_statement *statement, const ir_nest *nest);
void ir_for_nested(ir_statement *statement, ir_nested_visitor *visit, void *context);

/* Sets the `writes` and the `weight` of each loop and branch. */
void ir_survey(ir_form *ir, ir_block block);

/* A GPU's loop of up to so many rows shares out an inner loop of at least these steps and this
 * work. */
enum { IR_FEW_ROWS = 4096, IR_FEWEST_SHARED_STEPS = 12, IR_LEAST_SHARED_WORK = 600 };

/* Whether a loop of so many iterations, whose body has this weight, is unrolled. */
bool ir_is_unrolled(const ir_form *ir, double count, double weight);

/* facts.c: operations that also use what the bounds of their operands decide. */

/* The pointer lasts until the graph next grows. */
ir_facts *ir_facts_of(ir_form *ir, lang_node node);

lang_node ir_variable(ir_form *ir, bool is_int);
lang_node ir_binary(ir_form *ir, graph_op op, lang_node left, lang_node right);
lang_node ir_apply(ir_form *ir, const graph_node *node, const lang_node *operands);
lang_node ir_at_least(ir_form *ir, lang_node integer, lang_node least);
lang_node ir_truth(ir_form *ir, lang_node integer);

static inline lang_node ir_int(ir_form *ir, int64_t number) {
  return lang_int(ir->graph, (int32_t)number);
}

static inline lang_node ir_with(ir_form *ir, graph_op op, lang_node node, int64_t number) {
  return ir_binary(ir, op, node, ir_int(ir, number));
}

static inline lang_node ir_add(ir_form *ir, lang_node a, lang_node b) {
  return ir_binary(ir, OP_ADD, a, b);
}

static inline lang_node ir_multiply(ir_form *ir, lang_node a, lang_node b) {
  return ir_binary(ir, OP_MULTIPLY, a, b);
}

/* Whether an operation on integers may leave their range. */
bool ir_may_overflow(ir_form *ir, graph_op op, lang_node left, lang_node right);

bool ir_is_in_range(ir_form *ir, int buffer, lang_node index);

/* build.c: these append to the innermost open block, and forward what they can. */

ir_statement *ir_new_statement(ir_form *ir, ir_kind kind);
void ir_append(ir_form *ir, ir_block *block, ir_statement *statement);
ir_statement *ir_emit(ir_form *ir, ir_kind kind);

static inline ir_place ir_here(const ir_form *ir) {
  return (ir_place){ir->depth, ir->scopes[ir->depth].id};
}

static inline bool ir_is_open(const ir_form *ir, ir_place place) {
  return place.depth <= ir->depth && ir->scopes[place.depth].id == place.block;
}

/* Bracket a whole program, or statements that will go at its top. */
void ir_begin(ir_form *ir);
void ir_begin_again(ir_form *ir); /* for a whole program, whose outputs so start as zeros */
ir_block ir_end(ir_form *ir);

void ir_open(ir_form *ir);
ir_block ir_close(ir_form *ir);
void ir_branch(ir_form *ir, lang_node condition, ir_block body, ir_block otherwise);

/* Whether a block only loads and checks, so that ir_branch needs no branch for it. */
bool ir_is_harmless(const ir_form *ir, ir_block block);

/* Without `knows_writes`, nothing is forwarded into the loop. With it, the caller has forgotten
 * what the loop writes. */
ir_statement *ir_open_loop(ir_form *ir, lang_node count, bool knows_writes);
void ir_enter_loop(ir_form *ir, ir_statement *loop, bool knows_writes); /* one that has its index */
void ir_close_loop(ir_form *ir, lang_node stop);
void ir_forget(ir_form *ir, int buffer);

int ir_new_buffer(ir_form *ir, ir_role role, bool is_int, lang_node size, const char *name);

/* Data that a pass has made, in memory from ir_hold. */
int ir_new_table(ir_form *ir, bool is_int, const void *values, int64_t count);
static inline void ir_set_element(void *values, bool is_int, int64_t at, double value) {
  if (is_int)
    ((int32_t *)values)[at] = (int32_t)value;
  else
    ((double *)values)[at] = value;
}

static inline double ir_element(const void *values, bool is_int, int64_t at) {
  return is_int ? ((const int32_t *)values)[at] : ((const double *)values)[at];
}

void ir_measure(const void *values, bool is_int, int64_t count, double *low, double *high);

/* The allocation goes at the end of the open block of that depth, and so before what is open. */
ir_statement *ir_allocate_at(ir_form *ir, int depth, bool is_int, lang_node size, lang_node fill,
                             const char *name);

static inline int ir_allocate(ir_form *ir, bool is_int, lang_node size, lang_node fill,
                              const char *name) {
  return ir_allocate_at(ir, ir->depth, is_int, size, fill, name)->buffer;
}

/* An element's value, if the builder knows it; or NO_NODE. */
lang_node ir_peek(ir_form *ir, int which, lang_node index);
lang_node ir_load(ir_form *ir, int which, lang_node index);
void ir_store(ir_form *ir, int buffer, lang_node index, lang_node value);
void ir_accumulate(ir_form *ir, int buffer, lang_node index, lang_node value);

/* What a sum adds to `old`, or NO_NODE if that is not among its first terms. */
lang_node ir_increment(ir_form *ir, lang_node sum, lang_node old);

void ir_freeze(ir_form *ir, int buffer);
void ir_check(ir_form *ir, int number, lang_node condition, lang_node culprit, lang_node row);

/* copy.c: builds statements again, so that they simplify. One copier works at a time. */

typedef struct ir_copier {
  ir_form *ir;
  bool unrolls;
  bool freezes; /* the buffers of the program's own block, and those of a parallel loop's */
  /* May be NULL. It returns whether it has dealt with the statement itself. */
  bool (*intercept)(struct ir_copier *copier, const ir_statement *statement);
  /* May be NULL. It gives the node that is to stand for one that has just been copied. */
  lang_node (*replace)(struct ir_copier *copier, lang_node copy);
  void *context;

  lang_node predicate; /* of the branch that is becoming selects */
  uint32_t stamp;
  int depth;
  uint32_t scopes[2 * LANG_MAX_BLOCK_DEPTH + 4];
} ir_copier;

/* What has not been bound or copied stands for itself. Loops must have been surveyed. */
void copier_start(ir_copier *copier);
void copier_open(ir_copier *copier);
void copier_close(ir_copier *copier);
void copier_bind(ir_copier *copier, lang_node variable, lang_node value);
void copier_move(ir_copier *copier, int buffer, int to, lang_node offset);
lang_node copy_node(ir_copier *copier, lang_node node);
void copy_statement(ir_copier *copier, const ir_statement *statement);
void copy_block(ir_copier *copier, ir_block block);

void copy_traits(ir_statement *copy, const ir_statement *loop);

/* Copies a loop's body for one index, and returns the condition of its break. */
lang_node copy_iteration(ir_copier *copier, const ir_statement *loop, lang_node index);

/* Replaces the program by its copy, and surveys that. */
void copy_program(ir_copier *copier);

/* evaluate.c: runs what depends on data alone. */

/* Sets the node's `value` from those of its operands. A read must be of data. */
void ir_evaluate(ir_form *ir, lang_node id);

/* An arithmetic progression as arithmetic, and any other list as a table, which must then last. */
lang_node ir_look_up(ir_form *ir, int *table, bool is_int, const void *values, int64_t count,
                     lang_node index);

/* Visits a node's values in the first `always` loops of a nest, and in those others that it needs.
 * Returns false if data does not decide them, if they are too many, or if a visit does. */
typedef bool ir_value_visitor(void *context, int64_t row, double value);
bool ir_enumerate(ir_form *ir, const ir_nest *nest, int always, lang_node node,
                  ir_value_visitor *visit, void *context);

/* The mean and the greatest count of a loop inside a nest. If data does not decide them, they are
 * guesses, and the result is false. */
bool ir_count_trips(ir_form *ir, const ir_nest *nest, const ir_statement *loop, double *mean,
                    double *most);

/* The work of one iteration of a nest's innermost loop, on average. It must have been surveyed. */
double ir_iteration_work(ir_form *ir, ir_nest *nest);

/* print.c and verify.c */

const char *ir_op_name(graph_op op);
void ir_print(ir_form *ir, ir_block block, text *out);

/* Ends the job if the program is not well formed, which is a fault of the pass named. */
void ir_verify(ir_form *ir, const char *pass);

#endif
