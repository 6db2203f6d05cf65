/* Values: their shapes, their elements, and their storage. */
#include <string.h>

#include "compiler/lower/translate.h"

/* A holder whose size only its own branch knows is given the most that it could need, up to this.
 */
enum { MOST_RESERVED = 1 << 20 };

static tensor *copy_of(translator *to, const tensor *value) {
  return memcpy(job_new(to->job, 1, sizeof *value), value, sizeof *value);
}

tensor *tensor_shape(translator *to, lang_type type, const lang_node *dims) {
  tensor made = {type, lang_type_rank(type), .scalar = NO_NODE, .buffer = NO_BUFFER};
  for (int axis = 0; axis < made.rank; axis++) made.dims[axis] = dims[axis];
  return copy_of(to, &made);
}

tensor *tensor_scalar(translator *to, lang_node node) {
  const lang_type type = type_of(ir_node(to->ir, node).is_int ? LANG_INT : LANG_REAL);
  ir_facts *facts = ir_facts_of(to->ir, node);
  if (!facts->scalar)
    facts->scalar = copy_of(to, &(tensor){type, .scalar = node, .buffer = NO_BUFFER});
  return facts->scalar;
}

tensor *tensor_by_rule(translator *to, const expression *call, const lang_node *dims,
                       tensor_rule *rule, tensor **operands, int count) {
  tensor *made = tensor_shape(to, call->type, dims);
  made->rule = rule;
  made->call = call;
  made->operands = operands;
  made->operand_count = count;
  made->inside = to->inside;
  return made->rank ? made : tensor_scalar(to, tensor_at(to, made, dims));
}

/* The axis that comes at this place in the order of memory, from the slowest. */
static int axis_at(const tensor *shape, int place) {
  const bool is_swapped = shape->type.base == LANG_MATRIX && place >= shape->rank - 2;
  return is_swapped ? 2 * shape->rank - 3 - place : place;
}

tensor *tensor_dense(translator *to, lang_type type, const lang_node *dims, int buffer) {
  tensor *viewed = tensor_shape(to, type, dims);
  viewed->buffer = buffer;
  viewed->offset = NODE_FALSE;
  lang_node stride = NODE_TRUE;
  for (int place = viewed->rank - 1; place >= 0; place--) {
    viewed->strides[axis_at(viewed, place)] = stride;
    stride = ir_multiply(to->ir, stride, dims[axis_at(viewed, place)]);
  }
  return viewed;
}

bool tensor_is_dense(translator *to, const tensor *value) {
  const tensor *dense = tensor_dense(to, value->type, value->dims, NO_BUFFER);
  for (int axis = 0; axis < value->rank; axis++)
    if (value->strides[axis] != dense->strides[axis] && value->dims[axis] != NODE_TRUE)
      return false;
  return value->buffer != NO_BUFFER;
}

/* A GP's matrix may be too large to store, since it is seldom formed. tensor_refuse_unstorable
 * finds one that is. */
static bool is_unstorable(const ir_form *ir, const lang_node *dims, int rank) {
  return ir->purpose == IR_FOR_TERM && rank == 2 && dims[0] == dims[1] &&
         ir_is_constant(ir, dims[0]) && ir_number(ir, dims[0]) > 0 &&
         ir_number(ir, dims[0]) * ir_number(ir, dims[0]) > INT32_MAX;
}

static void refuse_size(ir_form *ir, lang_location where) {
  job_fail(ir->job, OFG_ERROR_LIMIT, where, "a value has more elements than the limit of %d",
           ir->purpose == IR_FOR_GRAPH ? LANG_MAX_ELEMENTS : INT32_MAX);
}

static void refuse_if_unstorable(void *context, ir_statement *each) {
  ir_form *ir = context;
  if (each->kind == IR_ALLOCATE && ir->buffers[each->buffer]->capacity == INT32_MAX)
    refuse_size(ir, each->where);
}

void tensor_refuse_unstorable(ir_form *ir) { ir_for_all(ir->program, refuse_if_unstorable, ir); }

lang_node tensor_bounded_size(translator *to, const tensor *value) {
  return is_unstorable(to->ir, value->dims, value->rank) ? ir_int(to->ir, INT32_MAX)
                                                         : tensor_size(to, value);
}

lang_node tensor_size(translator *to, const tensor *value) {
  if (is_unstorable(to->ir, value->dims, value->rank)) refuse_size(to->ir, to->ir->where);
  lang_node size = NODE_TRUE;
  for (int axis = 0; axis < value->rank; axis++)
    size = ir_multiply(to->ir, size, value->dims[axis]);
  return size;
}

lang_node tensor_rows(const tensor *value) {
  return value->rank == 0 || value->type.base == LANG_ROW_VECTOR ? NODE_TRUE : value->dims[0];
}

lang_node tensor_columns(const tensor *value) {
  return value->type.base >= LANG_ROW_VECTOR ? value->dims[value->rank - 1] : NODE_TRUE;
}

/* Checks */

void tensor_check_dims(translator *to, lang_location where, const lang_node *dims, int rank) {
  ir_form *ir = to->ir;
  if (is_unstorable(ir, dims, rank)) return;
  lang_node size = NODE_ONE;
  double most = 1;
  for (int axis = 0; axis < rank; axis++) {
    translate_check(
        to, (failure){where, ir_with(ir, OP_LESS, dims[axis], 0), dims[axis], " is negative", true},
        "the size ");
    size = ir_multiply(ir, size, dims[axis]);
    most *= ir_facts_of(ir, dims[axis])->high;
  }
  if (ir_is_constant(ir, size) && graph_number(to->graph, size) > INT32_MAX && ir->depth == 0)
    refuse_size(ir, where);
  if (most > INT32_MAX)
    translate_check(to,
                    (failure){where, ir_binary(ir, OP_LESS, ir_int(ir, INT32_MAX), size), size,
                              " elements, and the limit is 2147483647", true},
                    "a value has ");
}

/* NULL unless the sizes are constants. */
static const char *describe(translator *to, const tensor *value) {
  const char *description = type_name(to->job, value->type);
  for (int axis = 0; axis < value->rank; axis++) {
    if (!ir_is_constant(to->ir, value->dims[axis])) return NULL;
    description = job_printf(to->job, "%s%s%d", description, axis ? " x " : " of size ",
                             (int)ir_number(to->ir, value->dims[axis]));
  }
  return description;
}

void tensor_check_equal(translator *to, lang_location where, lang_node found, lang_node wanted,
                        const tensor *a, const tensor *b, const char *joint) {
  ir_form *ir = to->ir;
  const lang_node differ = graph_not(to->graph, ir_binary(ir, OP_EQUAL, found, wanted));
  if (differ == NODE_FALSE) return;
  const char *first = describe(to, a);
  const char *second = describe(to, b);
  if (first && second) {
    translate_check(to, (failure){where, differ, .is_fatal = true}, "a %s%s%s", first, joint,
                    second);
    return;
  }
  const char *after = ir_is_constant(ir, wanted)
                          ? job_printf(to->job, ", but must be %d", (int)ir_number(ir, wanted))
                          : ", which does not match the other";
  translate_check(to, (failure){where, differ, found, after, true}, "a size is ");
}

void tensor_check_alike(translator *to, lang_location where, const tensor *found,
                        const tensor *wanted, const char *joint) {
  for (int i = 0; i < wanted->type.part_count; i++)
    tensor_check_alike(to, where, found->operands[i], wanted->operands[i], joint);
  for (int axis = 0; axis < wanted->rank; axis++)
    tensor_check_equal(to, where, found->dims[axis], wanted->dims[axis], found, wanted, joint);
}

/* Elements */

tensor *tensor_as(translator *to, tensor *value, lang_type type) {
  if (type_equals(value->type, type)) return value;
  if (type_is_tuple(type)) {
    tensor *tuple = tuple_new(to, type);
    for (int i = 0; i < type.part_count; i++)
      tuple_set(tuple, i, tensor_as(to, value->operands[i], type_of_part(type, i)));
    return tuple;
  }
  if (value->scalar != NO_NODE)
    return tensor_scalar(to, graph_unary(to->graph, OP_TO_REAL, value->scalar));
  tensor *converted = copy_of(to, value);
  converted->type = type;
  return converted;
}

lang_node tensor_place(translator *to, const tensor *viewed, const lang_node *at) {
  lang_node place = viewed->offset;
  for (int axis = 0; axis < viewed->rank; axis++)
    place = ir_add(to->ir, place, ir_multiply(to->ir, at[axis], viewed->strides[axis]));
  return place;
}

lang_node tensor_at(translator *to, const tensor *value, const lang_node *at) {
  lang_node element = value->scalar;
  if (value->buffer != NO_BUFFER)
    element = ir_load(to->ir, value->buffer, tensor_place(to, value, at));
  if (value->rule) {
    const expansion outside = to->inside;
    translate_descend(to, to->ir->where);
    to->inside = value->inside;
    translate_note_origin(to);
    element = value->rule(to, value, at);
    to->inside = outside;
    to->nesting--;
  }
  return value->type.base == LANG_INT ? element : graph_unary(to->graph, OP_TO_REAL, element);
}

tensor *tensor_loaded(translator *to, tensor *value) {
  return type_is_scalar(value->type) ? tensor_scalar(to, tensor_at(to, value, value->dims)) : value;
}

bool tensor_reads(const translator *to, const tensor *value, int buffer) {
  ir_spend(to->ir, 1);
  if (value->buffer != NO_BUFFER)
    return buffer == NO_BUFFER ? to->ir->buffers[value->buffer]->is_variable
                               : value->buffer == buffer;
  for (int i = 0; i < value->operand_count; i++)
    if (tensor_reads(to, value->operands[i], buffer)) return true;
  return false;
}

sweep sweep_begin(translator *to, const tensor *shape) {
  sweep open = {.rank = shape->rank, .outer_row = to->row};
  for (int place = 0; place < shape->rank; place++) {
    const int axis = axis_at(shape, place);
    ir_statement *loop = ir_open_loop(to->ir, shape->dims[axis], false);
    loop->is_elementwise = true;
    open.at[axis] = loop->result;
  }
  if (to->row == NO_NODE && shape->rank) to->row = ir_with(to->ir, OP_ADD, open.at[0], 1);
  return open;
}

void sweep_end(translator *to, const sweep *open) {
  for (int place = 0; place < open->rank; place++) ir_close_loop(to->ir, NODE_FALSE);
  to->row = open->outer_row;
}

/* Storage */

tensor *tensor_allocate(translator *to, lang_type type, const lang_node *dims, lang_node fill,
                        const char *name) {
  tensor *viewed = tensor_dense(to, type, dims, NO_BUFFER);
  tensor_check_dims(to, to->ir->where, dims, viewed->rank);
  viewed->buffer =
      ir_allocate(to->ir, type.base == LANG_INT, tensor_bounded_size(to, viewed), fill, name);
  return viewed;
}

void tensor_copy(translator *to, const tensor *viewed, const tensor *from) {
  const sweep each = sweep_begin(to, from);
  const lang_node element = tensor_at(to, from, each.at);
  ir_store(to->ir, viewed->buffer, tensor_place(to, viewed, each.at), element);
  sweep_end(to, &each);
}

tensor *tensor_duplicate(translator *to, tensor *value, const char *name) {
  if (type_is_tuple(value->type)) return tuple_map(to, value, tensor_duplicate, name);
  tensor *viewed = tensor_allocate(to, value->type, value->dims, NO_NODE, name);
  tensor_copy(to, viewed, value);
  return viewed;
}

tensor *tensor_settle(translator *to, tensor *value, const char *name) {
  if (type_is_tuple(value->type)) return tuple_map(to, value, tensor_settle, name);
  return value->rule && !value->is_free ? tensor_duplicate(to, value, name) : value;
}

/* Holders */

holder holder_here(const translator *to, lang_type type) {
  holder made = {to->ir->depth, type};
  if (type_is_tuple(type))
    made.parts = job_new(to->job, (size_t)type.part_count, sizeof *made.parts);
  for (int i = 0; i < type.part_count; i++) made.parts[i] = holder_here(to, type_of_part(type, i));
  return made;
}

static bool is_known_outside(translator *to, const holder *held, lang_node node) {
  return ir_facts_of(to->ir, node)->depth <= held->depth;
}

static void make_room(translator *to, holder *held, lang_location where, const tensor *value) {
  ir_form *ir = to->ir;
  lang_node size = tensor_size(to, value);
  if (!is_known_outside(to, held, size)) {
    const double most = ir_facts_of(ir, size)->high;
    if (most > MOST_RESERVED)
      refuse_construct(to->job, where,
                       "a result of one branch, with a size that only that branch computes,");
    size = ir_int(ir, (int64_t)most);
  }
  if (!held->elements) {
    const bool is_int = held->type.base == LANG_INT;
    held->elements = ir_allocate_at(ir, held->depth, is_int, size, NO_NODE, "held");
    if (value->rank)
      held->dims =
          ir_allocate_at(ir, held->depth, true, ir_int(ir, value->rank), NO_NODE, "dims")->buffer;
    memcpy(held->common_dims, value->dims, sizeof value->dims);
  }
  ir_buffer *buffer = ir->buffers[held->elements->buffer];
  if (size == buffer->size) return;
  held->elements->size = buffer->size = ir_at_least(ir, size, buffer->size);
  buffer->capacity = IR_UNKNOWN_SIZE;
  buffer->elements = NULL;
  ir_forget(ir, held->elements->buffer);
  if (ir_is_constant(ir, buffer->size)) buffer->capacity = ir_number(ir, buffer->size);
}

void holder_put(translator *to, holder *held, lang_location where, tensor *value) {
  for (int i = 0; i < held->type.part_count; i++)
    holder_put(to, &held->parts[i], where, value->operands[i]);
  if (held->parts) return;
  make_room(to, held, where, value);
  for (int axis = 0; axis < value->rank; axis++) {
    if (value->dims[axis] != held->common_dims[axis] ||
        !is_known_outside(to, held, value->dims[axis]))
      held->common_dims[axis] = NO_NODE;
    ir_store(to->ir, held->dims, ir_int(to->ir, axis), value->dims[axis]);
  }
  tensor_copy(to, tensor_dense(to, held->type, value->dims, held->elements->buffer), value);
}

tensor *holder_take(translator *to, const holder *held) {
  if (held->parts) {
    tensor *tuple = tuple_new(to, held->type);
    for (int i = 0; i < held->type.part_count; i++)
      tuple_set(tuple, i, holder_take(to, &held->parts[i]));
    return tuple;
  }
  lang_node dims[LANG_MAX_RANK] = {0};
  for (int axis = 0; axis < lang_type_rank(held->type); axis++) {
    dims[axis] = held->elements ? held->common_dims[axis] : NODE_FALSE;
    if (dims[axis] == NO_NODE) dims[axis] = ir_load(to->ir, held->dims, ir_int(to->ir, axis));
  }
  /* If every way to a value fails, any value will do. */
  tensor *viewed =
      held->elements
          ? tensor_dense(to, held->type, dims, held->elements->buffer)
          : tensor_allocate(to, held->type, dims,
                            held->type.base == LANG_INT ? NODE_FALSE : NODE_ZERO, "none");
  return tensor_loaded(to, viewed);
}
