/* Translates a checked function into the structured form. Calls are inlined, loops stay loops, and
 * an operation on containers is a rule for its elements until something needs them stored. */
#ifndef OFG_COMPILER_LOWER_TRANSLATE_H
#define OFG_COMPILER_LOWER_TRANSLATE_H

#include "compiler/builtins/builtins.h"
#include "compiler/ir/form.h"
#include "compiler/term.h"

typedef struct translator translator;
typedef struct tensor tensor;
typedef struct stan_scope stan_scope;
typedef struct kernel_value kernel_value;
typedef struct factorisation factorisation;

/* The built-in function that is being expanded, if any. */
typedef struct expansion {
  const expression *call; /* the outermost, which messages name */
  bool skips_domains;
} expansion;

/* Gives the element at these positions, which count from 0. It may append statements. */
typedef lang_node tensor_rule(translator *to, const tensor *self, const lang_node *at);

/* A value of any type: a scalar, a view of a buffer, or a rule. A scalar variable is a view. The
 * operands of a tuple are its parts. */
struct tensor {
  lang_type type;
  int rank;
  lang_node dims[LANG_MAX_RANK];
  lang_node scalar; /* or NO_NODE */

  int buffer; /* or NO_BUFFER */
  lang_node offset;
  lang_node strides[LANG_MAX_RANK];

  tensor_rule *rule;
  bool is_free; /* the rule costs next to nothing, and checks nothing */
  const expression *call;
  tensor **operands;
  int operand_count;
  const void *detail;
  expansion inside;
};

/* Where the branches of a conditional or the returns of a function leave their value. */
typedef struct holder {
  int depth;
  lang_type type;
  ir_statement *elements;               /* their allocation; NULL until there is a value */
  int dims;                             /* a buffer */
  lang_node common_dims[LANG_MAX_RANK]; /* NO_NODE where the values differ */
  struct holder *parts;
} holder;

typedef struct call_frame {
  const definition *function;
  holder result;
  stan_scope *scope;   /* NULL if the function keeps all constants */
  tensor *only_result; /* that of a return which nothing precedes or guards */
} call_frame;

/* For gp/covariance.h. */
typedef struct gp_notes {
  const factorisation *latest;
  kernel_value *kernels;
  int kernel_count;
  const expression *summed; /* the latest that was added to the target */
} gp_notes;

struct translator {
  ir_form *ir;
  lang_job *job;
  lang_graph *graph;
  tensor **slots;
  call_frame *frame;
  expansion inside;
  lang_node row; /* the index of the outermost loop, as the user counts; or NO_NODE */
  int target;    /* a buffer */
  int nesting;
  int call_depth;
  const definition *definitions;
  const lang_program *program;
  const term_request *request;
  signed char
      *recursions;   /* by function: 1 if it reaches a recursion, -1 if not, and 0 until known */
  bool is_measuring; /* only sizes are wanted, so nothing is checked or solved */
  bool is_in_table_search; /* within a call of offgrad_knot */
  bool is_in_linear_table; /* within one of offgrad_linear */
  gp_notes *gps;
};

/* translate.c */

/* Makes the program that computes the request's function. */
void translate_term(ir_form *ir, const term_request *request);

tensor *translate_call(translator *to, const definition *function, tensor **arguments,
                       stan_scope *scope);

/* Has the conditions that are made next come from the call that is being expanded. */
static inline void translate_note_origin(translator *to) {
  if (to->inside.call)
    to->graph->origin = (graph_origin){to->inside.call->location, to->is_in_linear_table};
}

/* Counts one more level of nesting, which the caller takes off again. */
void translate_descend(translator *to, lang_location where);

typedef struct failure {
  lang_location where;
  lang_node condition;
  lang_node culprit; /* shown between the message and `after`, unless that is NULL */
  const char *after;
  bool is_fatal;
  bool is_users;     /* a fatal_error, which is not an error until it runs */
  lang_node element; /* the culprit's index, if the message ends in " is "; or NODE_ZERO */
} failure;

void translate_check(translator *to, failure check, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* An operation of the user's, which for integers checks that it does not overflow. */
lang_node translate_arithmetic(translator *to, lang_location where, graph_op op, lang_node left,
                               lang_node right);

/* tensor.c */

tensor *tensor_scalar(translator *to, lang_node node);

/* A value with this shape and as yet no elements. */
tensor *tensor_shape(translator *to, lang_type type, const lang_node *dims);
tensor *tensor_by_rule(translator *to, const expression *call, const lang_node *dims,
                       tensor_rule *rule, tensor **operands, int count);

/* A view in the element order of ofg_array. */
tensor *tensor_dense(translator *to, lang_type type, const lang_node *dims, int buffer);
bool tensor_is_dense(translator *to, const tensor *value);
tensor *tensor_allocate(translator *to, lang_type type, const lang_node *dims, lang_node fill,
                        const char *name);

/* Checks sizes that the user has given. */
void tensor_check_dims(translator *to, lang_location where, const lang_node *dims, int rank);

/* The message describes the two values, with `joint` between them, or shows the size that is wrong.
 */
void tensor_check_equal(translator *to, lang_location where, lang_node found, lang_node wanted,
                        const tensor *a, const tensor *b, const char *joint);
void tensor_check_alike(translator *to, lang_location where, const tensor *found,
                        const tensor *wanted, const char *joint);

#define DOES_NOT_GO " does not go with a "
#define CANNOT_BE_ASSIGNED " cannot be assigned to a "

lang_node tensor_size(translator *to, const tensor *value);

/* The same, but INT32_MAX for a square matrix of more elements. Such a one must have been pruned by
 * the time of the second function, which refuses it. */
lang_node tensor_bounded_size(translator *to, const tensor *value);
void tensor_refuse_unstorable(ir_form *ir);
lang_node tensor_rows(const tensor *value);
lang_node tensor_columns(const tensor *value);

tensor *tensor_as(translator *to, tensor *value, lang_type type);
lang_node tensor_at(translator *to, const tensor *value, const lang_node *at);
lang_node tensor_place(translator *to, const tensor *viewed, const lang_node *at);

/* Whether it reads this buffer, or with NO_BUFFER any variable that may still be assigned. */
bool tensor_reads(const translator *to, const tensor *value, int buffer);

/* The value, or the element if it is a scalar variable. */
tensor *tensor_loaded(translator *to, tensor *value);

void tensor_copy(translator *to, const tensor *viewed, const tensor *from);
tensor *tensor_duplicate(translator *to, tensor *value, const char *name);

/* The value, in a form whose elements may be read any number of times. */
tensor *tensor_settle(translator *to, tensor *value, const char *name);

/* Loops over all the positions of a shape, in the order of memory. */
typedef struct sweep {
  lang_node at[LANG_MAX_RANK];
  int rank;
  lang_node outer_row;
} sweep;
sweep sweep_begin(translator *to, const tensor *shape);
void sweep_end(translator *to, const sweep *open);

holder holder_here(const translator *to, lang_type type);
void holder_put(translator *to, holder *held, lang_location where, tensor *value);
tensor *holder_take(translator *to, const holder *held);

/* tuple.c */

/* A tuple whose parts the caller sets. */
tensor *tuple_new(translator *to, lang_type type);
void tuple_set(tensor *tuple, int which, tensor *part);

typedef tensor *tensor_change(translator *to, tensor *value, const char *name);
tensor *tuple_map(translator *to, const tensor *tuple, tensor_change *change, const char *name);

/* window.c: indexing, and other ways to rearrange a value. */

/* How a position along one axis of a whole follows from the positions in a window on it. */
typedef struct window_axis {
  lang_node start;
  int follows; /* the window's axis, or -1 */
  int step;
  tensor *indices; /* in the place of the start and the step; they count from 1 */
  lang_location where;
} window_axis;

/* If the window does not show each element once, the whole must be settled. */
tensor *window_on(translator *to, tensor *whole, lang_type type, const lang_node *dims,
                  const window_axis *axes);

tensor *translate_indexing(translator *to, const expression *indexing);
void translate_assignment(translator *to, const expression *target, tensor *value);

/* expression.c, statement.c and loop.c */

tensor *translate_expression(translator *to, const expression *node);
lang_node translate_scalar(translator *to, const expression *node);

/* Conditions: that the rest of a loop's body is skipped; that the loop ends too; that the function
 * does. Each implies those before it. */
typedef struct exits {
  lang_node leaves, breaks, returns;
} exits;
exits translate_statement(translator *to, const statement *node);
exits translate_loop(translator *to, const statement *loop);

/* A loop of the user's. Its index goes from `first` to `last`, which a while loop lacks. */
typedef struct loop_source {
  const statement *loop;
  tensor **slots;
  lang_node first, last;
} loop_source;

/* Whether a loop that is open may assign to a variable's buffer. */
bool loop_may_assign(const translator *to, const ir_statement *loop, int buffer);

/* Branches on a condition: nothing happens if it holds, and else what `rest` appends. */
typedef exits translation(translator *to, const void *context);
exits translate_unless(translator *to, lang_node condition, translation *rest, const void *context);

/* constants.c: a scope has the types that a function's variables would have in Stan's C++. */

stan_scope *scope_of_term(lang_job *job, const term_request *request, const definition *function);
stan_scope *scope_of_call(const stan_scope *caller, const expression *call);

/* Notes the variable that a statement declares, if any. */
void scope_declare(stan_scope *scope, const statement *node);

/* A built-in call, or a copy whose formula lacks the summands that Stan would drop. */
const expression *without_constants(const stan_scope *scope, const expression *call);

/* solver.c */

/* Makes a site, whose result has this shape. */
tensor *translate_solver(translator *to, const solver_description *solver, lang_location where,
                         tensor **inputs, int input_count, const tensor *shape);
tensor *translate_ode(translator *to, const expression *call, tensor **inputs);
tensor *translate_events(translator *to, const expression *call, tensor **inputs);

/* gp/calls.c */

/* The result of a call that is part of a Gaussian process, or NULL. It may settle an argument. */
tensor *translate_for_gp(translator *to, const expression *call, tensor **arguments);

/* apply.c and whole.c */

tensor *apply_builtin(translator *to, const expression *call, tensor **arguments);
tensor *apply_whole(translator *to, const expression *call, tensor **arguments);

#endif
