/* Translates expressions, other than indexing and built-in functions. */
#include "compiler/lower/translate.h"

/* A literal of more constants than this is a table. */
enum { MOST_STORED_CONSTANTS = 16 };

lang_node translate_scalar(translator *to, const expression *node) {
  return translate_expression(to, node)->scalar;
}

static void append_store(ir_form *ir, ir_block *block, int buffer, lang_node value) {
  ir_statement *store = ir_new_statement(ir, IR_STORE);
  store->buffer = buffer;
  store->index = NODE_FALSE;
  store->value = value;
  ir_append(ir, block, store);
  ir_forget(ir, buffer);
}

static tensor *choose_scalar(translator *to, const expression *node, lang_node condition) {
  ir_form *ir = to->ir;
  lang_node values[2];
  ir_block sides[2];
  for (int side = 0; side < 2; side++) {
    ir_open(ir);
    values[side] =
        tensor_as(to, translate_expression(to, node->operands[side + 1]), node->type)->scalar;
    sides[side] = ir_close(ir);
  }
  if (ir_is_harmless(ir, sides[0]) && ir_is_harmless(ir, sides[1])) {
    ir_branch(ir, condition, sides[0], sides[1]);
    return tensor_scalar(to, graph_select(to->graph, condition, values[0], values[1]));
  }
  const int chosen = ir_allocate(ir, node->type.base == LANG_INT, NODE_TRUE, NO_NODE, "chosen");
  for (int side = 0; side < 2; side++) append_store(ir, &sides[side], chosen, values[side]);
  ir_branch(ir, condition, sides[0], sides[1]);
  return tensor_scalar(to, ir_load(ir, chosen, NODE_FALSE));
}

static tensor *translate_conditional(translator *to, const expression *node) {
  ir_form *ir = to->ir;
  const lang_node condition = ir_truth(ir, translate_scalar(to, node->operands[0]));
  if (ir_is_constant(ir, condition))
    return tensor_as(to, translate_expression(to, node->operands[condition == NODE_TRUE ? 1 : 2]),
                     node->type);
  if (type_is_scalar(node->type)) return choose_scalar(to, node, condition);
  holder held = holder_here(to, node->type);
  ir_block sides[2];
  for (int side = 0; side < 2; side++) {
    ir_open(ir);
    holder_put(to, &held, node->location, translate_expression(to, node->operands[side + 1]));
    sides[side] = ir_close(ir);
  }
  ir_branch(ir, condition, sides[0], sides[1]);
  return holder_take(to, &held);
}

static tensor **translate_operands(translator *to, const expression *node) {
  tensor **operands = job_new(to->job, (size_t)node->operand_count, sizeof(tensor *));
  for (int i = 0; i < node->operand_count; i++)
    operands[i] = translate_expression(to, node->operands[i]);
  to->ir->where = node->location;
  return operands;
}

static tensor *as_table(translator *to, const expression *node, lang_type type, tensor **items,
                        const lang_node *dims) {
  ir_form *ir = to->ir;
  for (int i = 0; i < node->operand_count; i++)
    if (items[i]->scalar == NO_NODE || !ir_is_constant(ir, items[i]->scalar)) return NULL;
  const bool is_int = type.base == LANG_INT;
  void *values = ir_hold(ir, node->operand_count, sizeof(double));
  for (int i = 0; i < node->operand_count; i++)
    ir_set_element(values, is_int, i, graph_number(to->graph, items[i]->scalar));
  return tensor_dense(to, type, dims, ir_new_table(ir, is_int, values, node->operand_count));
}

/* {a, b} and [a, b] both put a new dimension in front. */
static tensor *make_literal(translator *to, const expression *node, lang_type type,
                            tensor **items) {
  if (type_is_tuple(type)) {
    tensor *tuple = tuple_new(to, type);
    for (int k = 0; k < type.part_count; k++) {
      tensor **parts = job_new(to->job, (size_t)node->operand_count, sizeof(tensor *));
      for (int i = 0; i < node->operand_count; i++) parts[i] = items[i]->operands[k];
      tuple_set(tuple, k, make_literal(to, node, type_of_part(type, k), parts));
    }
    return tuple;
  }
  lang_node dims[LANG_MAX_RANK] = {ir_int(to->ir, node->operand_count)};
  window_axis axes[LANG_MAX_RANK] = {{.follows = -1}};
  for (int axis = 0; node->operand_count > 0 && axis < items[0]->rank; axis++) {
    dims[axis + 1] = items[0]->dims[axis];
    axes[axis + 1] = (window_axis){NODE_FALSE, axis, 1};
  }
  tensor *literal =
      node->operand_count > MOST_STORED_CONSTANTS ? as_table(to, node, type, items, dims) : NULL;
  if (literal) return literal;
  literal = tensor_allocate(to, type, dims, NO_NODE, "literal");
  for (int i = 0; i < node->operand_count; i++) {
    tensor_check_alike(to, node->operands[i]->location, items[i], items[0],
                       " is here, but the first is a ");
    axes[0].start = ir_int(to->ir, i);
    tensor_copy(to, window_on(to, literal, items[i]->type, dims + 1, axes), items[i]);
  }
  return literal;
}

static tensor *translate_function(translator *to, const expression *call) {
  const bool is_measuring = to->is_measuring;
  to->is_measuring |= word_is_in(call->name, "result_rows__");
  tensor **arguments = translate_operands(to, call);
  to->is_measuring = is_measuring;
  if (call->ode) return translate_ode(to, call, arguments);
  if (call->rhs) return translate_events(to, call, arguments);
  const expansion outside = to->inside;
  if (!outside.call && (call->builtin || call->definition->is_built_in)) to->inside.call = call;
  translate_note_origin(to);
  const stan_scope *scope = to->frame ? to->frame->scope : NULL;
  tensor *result = translate_for_gp(to, call, arguments);
  if (!result && call->builtin)
    result =
        tensor_as(to, apply_builtin(to, without_constants(scope, call), arguments), call->type);
  else if (!result)
    result = translate_call(to, call->definition, arguments, scope_of_call(scope, call));
  to->inside = outside;
  return result;
}

static tensor *translate_by_kind(translator *to, const expression *node) {
  switch (node->kind) {
  case EXPRESSION_NUMBER:
    return tensor_scalar(to, node->type.base == LANG_INT ? ir_int(to->ir, (int64_t)node->number)
                                                         : lang_real(to->graph, node->number));
  case EXPRESSION_VARIABLE:
    return tensor_loaded(to, to->slots[node->slot]);
  case EXPRESSION_PART:
    return tensor_loaded(
        to, translate_expression(to, node->operands[0])->operands[(int)node->number - 1]);
  case EXPRESSION_TUPLE: {
    tensor *tuple = tuple_new(to, node->type);
    tuple->operands = translate_operands(to, node);
    return tensor_settle(to, tuple, "part");
  }
  case EXPRESSION_CALL:
    return translate_function(to, node);
  case EXPRESSION_CONDITIONAL:
    return translate_conditional(to, node);
  case EXPRESSION_INDEX:
    return translate_indexing(to, node);
  default:
    return make_literal(to, node, node->type, translate_operands(to, node));
  }
}

tensor *translate_expression(translator *to, const expression *node) {
  translate_descend(to, node->location);
  tensor *result = translate_by_kind(to, node);
  to->nesting--;
  return result;
}
