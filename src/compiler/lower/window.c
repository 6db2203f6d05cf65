/* Windows on values: indexing, on either side of an assignment, and other rearrangements. */
#include <string.h>

#include "compiler/lower/translate.h"

static bool is_index_below(const ir_form *ir, lang_node position, lang_node size) {
  for (int depth = ir->depth; depth > 0; depth--) {
    const ir_statement *loop = ir->scopes[depth].loop;
    if (loop && loop->result == position) return loop->count == size;
  }
  return false;
}

/* Checks an index where `applies` holds, and returns its position from 0. */
static lang_node checked_position(translator *to, lang_location where, lang_node index,
                                  lang_node size, lang_node applies) {
  ir_form *ir = to->ir;
  const lang_node position = ir_with(ir, OP_ADD, index, -1);
  if (is_index_below(ir, position, size)) return position;
  const lang_node is_outside =
      graph_or(to->graph, ir_with(ir, OP_LESS, index, 1), ir_binary(ir, OP_LESS, size, index));
  const failure check = {where, graph_and(to->graph, applies, is_outside), index,
                         " is out of range", true};
  if (ir_is_constant(ir, size))
    translate_check(to, check, "in a dimension of size %d, the index ", (int)ir_number(ir, size));
  else
    translate_check(to, check, "the index ");
  return position;
}

static void find_positions(translator *to, const tensor *whole, const window_axis *axes,
                           const lang_node *at, lang_node *positions) {
  for (int axis = 0; axis < whole->rank; axis++) {
    const window_axis *along = &axes[axis];
    positions[axis] = along->start;
    if (along->indices)
      positions[axis] =
          checked_position(to, along->where, tensor_at(to, along->indices, &at[along->follows]),
                           whole->dims[axis], NODE_TRUE);
    else if (along->follows >= 0)
      positions[axis] = ir_add(to->ir, along->start,
                               ir_with(to->ir, OP_MULTIPLY, at[along->follows], along->step));
  }
}

static lang_node look_through(translator *to, const tensor *window, const lang_node *at) {
  lang_node positions[LANG_MAX_RANK] = {0};
  find_positions(to, window->operands[0], window->detail, at, positions);
  return tensor_at(to, window->operands[0], positions);
}

static void narrow_view(translator *to, const tensor *whole, const window_axis *axes,
                        tensor *window) {
  lang_node starts[LANG_MAX_RANK] = {0};
  for (int axis = 0; axis < window->rank; axis++) window->strides[axis] = NODE_FALSE;
  for (int axis = 0; axis < whole->rank; axis++) {
    starts[axis] = axes[axis].start;
    if (axes[axis].follows < 0) continue;
    lang_node *stride = &window->strides[axes[axis].follows];
    *stride = ir_add(to->ir, *stride,
                     ir_with(to->ir, OP_MULTIPLY, whole->strides[axis], axes[axis].step));
  }
  window->buffer = whole->buffer;
  window->offset = tensor_place(to, whole, starts);
}

tensor *window_on(translator *to, tensor *whole, lang_type type, const lang_node *dims,
                  const window_axis *axes) {
  tensor *window = tensor_shape(to, type, dims);
  tensor **operands = job_new(to->job, (size_t)whole->rank + 1, sizeof(tensor *));
  int count = 0;
  operands[count++] = whole;
  for (int axis = 0; axis < whole->rank; axis++)
    if (axes[axis].indices) operands[count++] = axes[axis].indices;
  if (whole->buffer != NO_BUFFER && count == 1) {
    narrow_view(to, whole, axes, window);
    return window;
  }
  window->rule = look_through;
  window->is_free = count == 1 && (whole->is_free || whole->scalar != NO_NODE);
  window->operands = operands;
  window->operand_count = count;
  window->detail = memcpy(job_new(to->job, LANG_MAX_RANK, sizeof *axes), axes,
                          (size_t)whole->rank * sizeof *axes);
  window->inside = to->inside;
  return window;
}

/* Indexing */

static lang_node choose_range(translator *to, const expression *range, lang_node size,
                              window_axis *along) {
  ir_form *ir = to->ir;
  const lang_node first = range->operands[0] ? translate_scalar(to, range->operands[0]) : NODE_TRUE;
  const lang_node last = range->operands[1] ? translate_scalar(to, range->operands[1]) : size;
  along->start = NODE_FALSE;
  if (first == NODE_TRUE && last == size) return size;
  const lang_node length = ir_with(ir, OP_ADD, ir_binary(ir, OP_SUBTRACT, last, first), 1);
  const lang_node has_elements = ir_is_constant(ir, length) && !ir_is_constant(ir, first)
                                     ? ir_binary(ir, OP_LESS, NODE_FALSE, length)
                                     : ir_binary(ir, OP_LESS_EQUAL, first, last);
  along->start = checked_position(to, range->location, first, size, has_elements);
  checked_position(to, range->location, last, size, has_elements);
  /* A slice that fails its checks must not be long. */
  const lang_node fits = ir_binary(ir, OP_LESS, length, size);
  const lang_node count = ir_is_constant(ir, length) && !ir_is_constant(ir, size)
                              ? length
                              : graph_select(to->graph, fits, length, size);
  return graph_select(to->graph, has_elements, count, NODE_FALSE);
}

static bool is_local(const translator *to, const tensor *whole) {
  return whole->buffer != NO_BUFFER && to->ir->buffers[whole->buffer]->role == IR_LOCAL;
}

static tensor *index_into(translator *to, tensor *whole, const expression *indexing,
                          lang_type type) {
  if (type_is_tuple(type)) {
    tensor *tuple = tuple_new(to, type);
    for (int i = 0; i < type.part_count; i++)
      tuple_set(tuple, i, index_into(to, whole->operands[i], indexing, type_of_part(type, i)));
    return tuple;
  }
  window_axis axes[LANG_MAX_RANK] = {0};
  lang_node dims[LANG_MAX_RANK] = {0};
  for (int axis = 0, kept = 0; axis < whole->rank; axis++) {
    const expression *index =
        axis + 1 < indexing->operand_count ? indexing->operands[axis + 1] : NULL;
    window_axis *along = &axes[axis];
    *along = (window_axis){NODE_FALSE, kept, 1};
    if (!index) {
      dims[kept++] = whole->dims[axis];
    } else if (index->kind == EXPRESSION_RANGE) {
      dims[kept++] = choose_range(to, index, whole->dims[axis], along);
    } else if (type_is_scalar(index->type)) {
      along->start = checked_position(to, index->location, translate_scalar(to, index),
                                      whole->dims[axis], NODE_TRUE);
      along->follows = -1;
      if (to->ir->purpose == IR_FOR_GRAPH && is_local(to, whole) &&
          !ir_is_constant(to->ir, along->start))
        along->start =
            graph_intern(to->graph, OP_DETACH, true, along->start, whole->dims[axis], NO_NODE);
    } else {
      along->indices = tensor_settle(to, translate_expression(to, index), "indices");
      along->where = index->location;
      dims[kept++] = along->indices->dims[0];
    }
  }
  return window_on(to, whole, type, dims, axes);
}

tensor *translate_indexing(translator *to, const expression *indexing) {
  tensor *whole = tensor_settle(to, translate_expression(to, indexing->operands[0]), "indexed");
  return tensor_loaded(to, index_into(to, whole, indexing, indexing->type));
}

/* Assignment */

static tensor *find_target(translator *to, const expression *target) {
  if (target->kind == EXPRESSION_VARIABLE) return to->slots[target->slot];
  if (target->kind == EXPRESSION_PART)
    return find_target(to, target->operands[0])->operands[(int)target->number - 1];
  if (target->kind == EXPRESSION_INDEX)
    return index_into(to, find_target(to, target->operands[0]), target, target->type);
  tensor *tuple = tuple_new(to, target->type);
  for (int i = 0; i < target->operand_count; i++)
    tuple_set(tuple, i, find_target(to, target->operands[i]));
  return tuple;
}

/* The target has a multi-index. */
static void scatter(translator *to, const tensor *target, const tensor *value) {
  const tensor *whole = target->operands[0];
  window_axis axes[LANG_MAX_RANK] = {0};
  memcpy(axes, target->detail, sizeof axes);
  for (int axis = 0; axis < whole->rank; axis++)
    if (axes[axis].indices && tensor_reads(to, axes[axis].indices, whole->buffer))
      axes[axis].indices = tensor_duplicate(to, axes[axis].indices, "indices");
  const sweep each = sweep_begin(to, value);
  lang_node positions[LANG_MAX_RANK] = {0};
  const lang_node element = tensor_at(to, value, each.at);
  find_positions(to, whole, axes, each.at, positions);
  ir_store(to->ir, whole->buffer, tensor_place(to, whole, positions), element);
  sweep_end(to, &each);
}

/* As in Stan, a variable that is empty takes any size. */
static bool is_replaced(translator *to, const expression *target, const tensor *variable,
                        tensor *value) {
  if (target->kind != EXPRESSION_VARIABLE || type_is_tuple(variable->type) ||
      tensor_bounded_size(to, variable) != NODE_FALSE ||
      to->ir->buffers[variable->buffer]->depth != to->ir->depth)
    return false;
  to->slots[target->slot] = tensor_duplicate(to, tensor_as(to, value, target->type), target->name);
  to->ir->buffers[to->slots[target->slot]->buffer]->is_variable = true;
  return true;
}

static void assign(translator *to, const tensor *place, tensor *value) {
  for (int i = 0; i < place->type.part_count; i++)
    assign(to, place->operands[i], value->operands[i]);
  if (type_is_tuple(place->type)) return;
  if (place->rule)
    scatter(to, place, value);
  else
    tensor_copy(to, place, value);
}

void translate_assignment(translator *to, const expression *target, tensor *value) {
  const tensor *place = find_target(to, target);
  if (is_replaced(to, target, place, value)) return;
  tensor_check_alike(to, target->location, value, place, CANNOT_BE_ASSIGNED);
  if (tensor_reads(to, value, (place->rule ? place->operands[0] : place)->buffer))
    value = tensor_duplicate(to, value, "assigned");
  assign(to, place, value);
}
