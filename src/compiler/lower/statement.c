/* Translates statements. What follows an early exit becomes a branch. */
#include <math.h>

#include "compiler/lower/translate.h"

static const exits NO_EXIT = {NODE_FALSE, NODE_FALSE, NODE_FALSE};
static const exits RETURNED = {NODE_TRUE, NODE_TRUE, NODE_TRUE};

/* Branches */

/* Lets a truth value of the innermost block be read after it, where it is false unless the block
 * has run. It is a node if that needs nothing of the block's, and else a buffer. */
typedef struct escaped {
  lang_node node;
  int buffer;
} escaped;

static escaped escape(ir_form *ir, lang_node truth) {
  if (ir_facts_of(ir, truth)->depth < ir->depth) return (escaped){truth, NO_BUFFER};
  const int flag = ir_allocate_at(ir, ir->depth - 1, true, NODE_TRUE, NODE_FALSE, "exit")->buffer;
  ir_store(ir, flag, NODE_FALSE, truth);
  return (escaped){NO_NODE, flag};
}

static lang_node recover(ir_form *ir, escaped truth) {
  return truth.buffer == NO_BUFFER ? truth.node
                                   : ir_truth(ir, ir_load(ir, truth.buffer, NODE_FALSE));
}

typedef struct side {
  ir_block block;
  escaped leaves, breaks, returns;
} side;

static side close_side(ir_form *ir, exits ends) {
  side closed = {.leaves = escape(ir, ends.leaves)};
  closed.breaks = ends.breaks == ends.leaves ? closed.leaves : escape(ir, ends.breaks);
  closed.returns = ends.returns == ends.breaks ? closed.breaks : escape(ir, ends.returns);
  closed.block = ir_close(ir);
  return closed;
}

static lang_node either(ir_form *ir, lang_node condition, escaped taken, escaped other) {
  const lang_node first = recover(ir, taken);
  return graph_or(ir->graph, graph_and(ir->graph, condition, first),
                  graph_and(ir->graph, graph_not(ir->graph, condition), recover(ir, other)));
}

static exits join(ir_form *ir, lang_node condition, side taken, side other) {
  ir_branch(ir, condition, taken.block, other.block);
  exits ends = {either(ir, condition, taken.leaves, other.leaves)};
  ends.breaks = either(ir, condition, taken.breaks, other.breaks);
  ends.returns = either(ir, condition, taken.returns, other.returns);
  return ends;
}

static exits translate_if(translator *to, const statement *node) {
  ir_form *ir = to->ir;
  const lang_node condition = ir_truth(ir, translate_scalar(to, node->condition));
  const statement *chosen = condition == NODE_TRUE ? node->body : node->otherwise;
  if (ir_is_constant(ir, condition)) return chosen ? translate_statement(to, chosen) : NO_EXIT;
  ir_open(ir);
  const side first = close_side(ir, translate_statement(to, node->body));
  ir_open(ir);
  return join(ir, condition, first,
              close_side(ir, node->otherwise ? translate_statement(to, node->otherwise) : NO_EXIT));
}

exits translate_unless(translator *to, lang_node condition, translation *rest,
                       const void *context) {
  ir_form *ir = to->ir;
  if (ir_is_constant(ir, condition)) return condition == NODE_TRUE ? NO_EXIT : rest(to, context);
  ir_open(ir);
  const side nothing = close_side(ir, NO_EXIT);
  ir_open(ir);
  return join(ir, condition, nothing, close_side(ir, rest(to, context)));
}

static exits translate_one(translator *to, const void *node) {
  return translate_statement(to, node);
}

/* The rest of a block goes inside the branch on an exit, until those nest deeply. From then on each
 * statement has a branch of its own, unless later ones need what it declares. */
static exits translate_list(translator *to, const void *first) {
  enum { MOST_NESTED_EXITS = 32 };
  lang_graph *graph = to->graph;
  exits ends = NO_EXIT;
  for (const statement *each = first; each && ends.leaves != NODE_TRUE; each = each->next) {
    const bool takes_rest = ends.leaves != NODE_FALSE &&
                            (to->ir->depth < MOST_NESTED_EXITS || each->kind == STATEMENT_DECLARE ||
                             each->kind == STATEMENT_BIND);
    const exits later =
        translate_unless(to, ends.leaves, takes_rest ? translate_list : translate_one, each);
    ends = (exits){graph_or(graph, ends.leaves, later.leaves),
                   graph_or(graph, ends.breaks, later.breaks),
                   graph_or(graph, ends.returns, later.returns)};
    if (takes_rest) break;
  }
  return ends;
}

/* Other statements */

static void bind(translator *to, const statement *node, tensor *value) {
  if (tensor_reads(to, value, NO_BUFFER)) value = tensor_duplicate(to, value, node->name);
  to->slots[node->slot] = tensor_settle(to, value, node->name);
}

/* The shape of a declared value, whose first `known` sizes are given. With a name, it has storage.
 */
static tensor *declared(translator *to, const statement *node, lang_type type,
                        const lang_node *outer, int known, int *next, const char *name) {
  lang_node dims[LANG_MAX_RANK] = {0};
  const int rank = lang_type_rank(type);
  for (int axis = 0; axis < rank; axis++)
    dims[axis] = axis < known ? outer[axis] : translate_scalar(to, node->items[(*next)++]);
  to->ir->where = node->location;
  tensor_check_dims(to, node->location, dims, rank);
  if (!type_is_tuple(type)) {
    const lang_node unset =
        type.base == LANG_INT ? ir_int(to->ir, INT32_MIN) : lang_real(to->graph, NAN);
    return name ? tensor_allocate(to, type, dims, unset, name) : tensor_shape(to, type, dims);
  }
  tensor *tuple = tuple_new(to, type);
  for (int i = 0; i < type.part_count; i++)
    tuple_set(tuple, i, declared(to, node, type_of_part(type, i), dims, rank, next, name));
  return tuple;
}

static void mark_variable(ir_form *ir, const tensor *variable) {
  for (int i = 0; i < variable->type.part_count; i++) mark_variable(ir, variable->operands[i]);
  if (variable->buffer != NO_BUFFER) ir->buffers[variable->buffer]->is_variable = true;
}

static void translate_declaration(translator *to, const statement *node) {
  const tensor *shape = to->slots[node->slot] =
      declared(to, node, node->type, NULL, 0, &(int){0},
               !node->value || node->reads_itself ? node->name : NULL);
  if (node->value) {
    tensor *value = tensor_as(to, translate_expression(to, node->value), node->type);
    if (tensor_bounded_size(to, shape) != NODE_FALSE)
      tensor_check_alike(to, node->location, value, shape, CANNOT_BE_ASSIGNED);
    if (node->is_assigned)
      to->slots[node->slot] = tensor_duplicate(to, value, node->name);
    else
      bind(to, node, value);
  }
  if (node->is_assigned) mark_variable(to->ir, to->slots[node->slot]);
}

static void translate_return(translator *to, const statement *node) {
  call_frame *frame = to->frame;
  if (!node->value) return;
  tensor *value = tensor_as(to, translate_expression(to, node->value), frame->result.type);
  if (to->ir->depth == frame->result.depth)
    frame->only_result = value;
  else
    holder_put(to, &frame->result, node->location, value);
}

/* The message shows constants, and the first scalar that only the run knows. */
static void translate_message(translator *to, const statement *node) {
  const char *halves[2] = {"", NULL};
  lang_node culprit = NODE_ZERO;
  for (int i = 0; i < node->item_count; i++) {
    const expression *item = node->items[i];
    const char *piece = item->kind == EXPRESSION_STRING ? item->name : "...";
    if (item->kind != EXPRESSION_STRING && type_is_scalar(item->type)) {
      const lang_node scalar = translate_scalar(to, item);
      if (ir_is_constant(to->ir, scalar)) {
        piece = job_printf(to->job, "%.10g", graph_number(to->graph, scalar));
      } else if (!halves[1]) {
        culprit = scalar;
        piece = halves[1] = "";
      }
    }
    const char **half = &halves[halves[1] != NULL];
    *half = job_printf(to->job, "%s%s", *half, piece);
  }
  translate_check(to,
                  (failure){node->location, NODE_TRUE, culprit, halves[1],
                            node->kind == STATEMENT_FATAL_ERROR, true},
                  "%s", halves[0]);
}

static exits translate_by_kind(translator *to, const statement *node) {
  switch (node->kind) {
  case STATEMENT_BLOCK:
    return translate_list(to, node->body);
  case STATEMENT_IF:
    return translate_if(to, node);
  case STATEMENT_LOOP:
    return translate_loop(to, node);
  case STATEMENT_BREAK:
    return (exits){NODE_TRUE, NODE_TRUE, NODE_FALSE};
  case STATEMENT_CONTINUE:
    return (exits){NODE_TRUE, NODE_FALSE, NODE_FALSE};
  case STATEMENT_RETURN:
    translate_return(to, node);
    return RETURNED;
  case STATEMENT_DECLARE:
    translate_declaration(to, node);
    break;
  case STATEMENT_BIND:
    bind(to, node, translate_expression(to, node->value));
    break;
  case STATEMENT_ASSIGN:
    translate_assignment(to, node->target, translate_expression(to, node->value));
    break;
  case STATEMENT_CALL:
    translate_expression(to, node->value);
    break;
  case STATEMENT_TARGET:
    to->gps->summed = node->value;
    ir_accumulate(to->ir, to->target, NODE_FALSE,
                  graph_unary(to->graph, OP_TO_REAL, translate_scalar(to, node->value)));
    break;
  case STATEMENT_REJECT:
  case STATEMENT_FATAL_ERROR:
    /* Nothing that follows a failure is seen, so it needs no exit, unless it is certain. */
    translate_message(to, node);
    return to->ir->depth == to->frame->result.depth ? RETURNED : NO_EXIT;
  case STATEMENT_TILDE:
  case STATEMENT_FOR_EACH:
  case STATEMENT_PRINT:
    break;
  }
  return NO_EXIT;
}

exits translate_statement(translator *to, const statement *node) {
  translate_descend(to, node->location);
  if (to->frame->scope) scope_declare(to->frame->scope, node);
  const exits ends = translate_by_kind(to, node);
  to->nesting--;
  return ends;
}
