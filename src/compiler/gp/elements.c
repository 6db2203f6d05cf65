/* The elements of buffers that a run follows, and the rule on what a loop may write. */
#include "compiler/gp/run.h"

static lang_node square_index(const run *on, lang_node base, lang_node row, lang_node column) {
  return index_combine(on->space.ir, ir_add(on->space.ir, base, row), on->space.size, column);
}

static bool is_in_row(const run *on, layout kind, int width, lang_node index, lang_node row) {
  ir_form *ir = on->space.ir;
  const lang_node rest = less(on, index, kind == LAYOUT_PLANAR ? 1 : width, row);
  if (width == 0 || rest == NODE_FALSE) return width > 0;
  const int64_t place = kind == LAYOUT_PLANAR      ? index_ratio(ir, rest, on->space.size)
                        : ir_is_constant(ir, rest) ? ir_number(ir, rest)
                                                   : 0;
  return place > 0 && place < width;
}

static bool is_followed(const run *on, const contents *buffer, lang_node index) {
  if (buffer->layout == LAYOUT_UNWRITTEN) return true;
  if (buffer->layout == LAYOUT_CONSTANT) return ir_is_constant(on->space.ir, index);
  const lang_node positions[] = {on->space.row, on->space.column};
  const int count = 1 + (positions[1] != NO_NODE);
  for (int i = 0; i < count; i++)
    for (int j = 0; j < count; j++)
      if (buffer->layout == LAYOUT_SQUARE
              ? index == square_index(on, buffer->base, positions[i], positions[j])
              : is_in_row(on, buffer->layout, buffer->width, index, positions[i]))
        return true;
  return false;
}

static element *find(const contents *buffer, lang_node index) {
  element *found = buffer->elements;
  while (found && found->index != index) found = found->next;
  return found;
}

lang_node element_peek(const run *on, int which, lang_node index) {
  const contents *buffer = &on->buffers[which];
  const element *found = find(buffer, index);
  if (found) return found->value;
  return buffer->fill != NO_NODE && is_followed(on, buffer, index) ? buffer->fill : NO_NODE;
}

lang_node element_load(const run *on, int which, lang_node index) {
  ir_form *ir = on->space.ir;
  const ir_role role = ir->buffers[which]->role;
  if (role == IR_DATA || role == IR_PARAMETER) return ir_load(ir, which, index);
  const lang_node known = element_peek(on, which, index);
  return known != NO_NODE ? known
                          : graph_intern_with(ir->graph, OP_READ, ir->buffers[which]->is_int, which,
                                              index, ir_int(ir, on->buffers[which].version));
}

void element_put(run *on, int which, lang_node index, lang_node value) {
  contents *buffer = &on->buffers[which];
  element *found = find(buffer, index);
  if (!found) {
    found = job_new(on->space.ir->job, 1, sizeof *found);
    *found = (element){index, .next = buffer->elements};
    buffer->elements = found;
  }
  found->value = value;
}

void elements_forget(contents *buffer) {
  buffer->layout = LAYOUT_UNWRITTEN;
  buffer->elements = NULL;
  buffer->fill = NO_NODE;
}

/* Writes */

/* Within a statement, iterations that were not run may have written in the old layout. */
static bool take_layout(contents *buffer, layout kind, lang_node base) {
  const bool changes = buffer->layout != LAYOUT_UNWRITTEN &&
                       (buffer->layout != kind || (kind == LAYOUT_SQUARE && buffer->base != base));
  if (changes && buffer->is_written) return false;
  if (changes) elements_forget(buffer);
  buffer->layout = kind;
  buffer->base = base;
  return buffer->is_written = true;
}

static bool choose_layout(run *on, contents *buffer, lang_node index) {
  if (on->loop_count == buffer->loop_count)
    return ir_is_constant(on->space.ir, index) && take_layout(buffer, LAYOUT_CONSTANT, NO_NODE);
  const lang_node outer = on->loops[buffer->loop_count];
  const lang_node inner = on->loops[on->loop_count - 1];
  for (int turn = 0; turn < 2; turn++) {
    const lang_node base = less(
        on, index, 1, square_index(on, NODE_FALSE, turn ? outer : inner, turn ? inner : outer));
    const bool is_fixed = !positions_in(&on->space, base);
    on->values.stamp = 0;
    if (is_fixed) return take_layout(buffer, LAYOUT_SQUARE, base);
  }
  for (layout kind = LAYOUT_INTERLEAVED; outer == inner && kind <= LAYOUT_PLANAR; kind++)
    if (is_in_row(on, kind, buffer->width, index, inner)) return take_layout(buffer, kind, NO_NODE);
  return false;
}

static void write_if(run *on, const ir_statement *write, lang_node guard, lang_node index,
                     lang_node value) {
  lang_graph *graph = on->space.ir->graph;
  const lang_node old = element_load(on, write->buffer, index);
  if (write->kind == IR_ACCUMULATE) value = lang_add(graph, old, value);
  element_put(on, write->buffer, index, graph_select(graph, guard, value, old));
}

/* The first or the last element of a diagonal, which a triangular loop may leave out. */
static bool write_corner(run *on, const ir_statement *write, lang_node guard, lang_node index,
                         lang_node value) {
  ir_form *ir = on->space.ir;
  contents *buffer = &on->buffers[write->buffer];
  const lang_node base = buffer->layout == LAYOUT_SQUARE ? buffer->base : NODE_FALSE;
  const lang_node corner = index == base ? NODE_FALSE : less(on, on->space.size, 1, NODE_TRUE);
  const bool is_square = buffer->layout == LAYOUT_SQUARE ||
                         value_of(on, ir->buffers[write->buffer]->size) ==
                             index_combine(ir, NODE_FALSE, on->space.size, on->space.size);
  if (!is_square || on->loop_count > 0 || index != square_index(on, base, corner, corner) ||
      !take_layout(buffer, LAYOUT_SQUARE, base))
    return false;
  const lang_node positions[] = {on->space.row, on->space.column};
  for (int k = 0; k < 2 && positions[k] != NO_NODE; k++)
    write_if(on, write,
             graph_and(ir->graph, guard, index_compare(&on->space, OP_EQUAL, positions[k], corner)),
             square_index(on, base, positions[k], positions[k]), value);
  return true;
}

bool element_write(run *on, const ir_statement *write) {
  contents *buffer = &on->buffers[write->buffer];
  const lang_node index = value_of(on, write->index);
  const lang_node value = value_of(on, write->value);
  const lang_node guard = on->guard == buffer->guard ? NODE_TRUE : on->guard;
  if (write_corner(on, write, guard, index, value)) return true;
  if (!choose_layout(on, buffer, index)) return false;
  write_if(on, write, guard, index, value);
  return true;
}
