/* The operations on whole containers. */
#include <math.h>
#include <string.h>

#include "compiler/lower/translate.h"

/* A long reduction other than a sum goes in runs of this length, which are independent. */
enum { RUN = 256, LEAST_RUNS = 4 };

/* Shapes */

static tensor *rows(translator *to, const expression *call, tensor **arguments) {
  (void)call;
  return tensor_scalar(to, tensor_rows(arguments[0]));
}

static tensor *columns(translator *to, const expression *call, tensor **arguments) {
  (void)call;
  return tensor_scalar(to, tensor_columns(arguments[0]));
}

static tensor *element_count(translator *to, const expression *call, tensor **arguments) {
  (void)call;
  return tensor_scalar(to, tensor_size(to, arguments[0]));
}

/* A vector counts as a matrix here. */
static lang_node dimension_rule(translator *to, const tensor *self, const lang_node *at) {
  const lang_node *dims = self->detail;
  lang_node chosen = dims[0];
  for (int axis = 1; axis < ir_number(to->ir, self->dims[0]); axis++)
    chosen = graph_select(to->graph, ir_with(to->ir, OP_EQUAL, at[0], axis), dims[axis], chosen);
  return chosen;
}

static tensor *dimensions(translator *to, const expression *call, tensor **arguments) {
  const tensor *shaped = arguments[0];
  const bool is_vector = shaped->rank == shaped->type.array_rank + 1;
  lang_node *dims = job_new(to->job, LANG_MAX_RANK + 1, sizeof *dims);
  dims[0] = NODE_FALSE;
  memcpy(dims, shaped->dims, (size_t)shaped->rank * sizeof *dims);
  if (is_vector) {
    dims[shaped->rank] = dims[shaped->rank - 1];
    dims[shaped->rank - (shaped->type.base == LANG_ROW_VECTOR)] = NODE_TRUE;
  }
  tensor *all = tensor_by_rule(to, call, (lang_node[]){ir_int(to->ir, shaped->rank + is_vector)},
                               dimension_rule, NULL, 0);
  all->detail = dims;
  all->is_free = true;
  return all;
}

static tensor *nonempty(translator *to, const expression *call, tensor **arguments) {
  const lang_node is_empty = ir_with(to->ir, OP_EQUAL, tensor_bounded_size(to, arguments[0]), 0);
  translate_check(to, (failure){call->location, is_empty, .is_fatal = true},
                  "the container is empty");
  return arguments[0];
}

/* Rearranging */

static window_axis following(int axis) { return (window_axis){NODE_FALSE, axis, 1}; }

static tensor *transpose(translator *to, const expression *call, tensor **arguments) {
  tensor *original = arguments[0];
  if (original->rank == 1) return tensor_as(to, original, call->type);
  return window_on(to, original, call->type, (lang_node[]){original->dims[1], original->dims[0]},
                   (window_axis[]){following(1), following(0)});
}

/* Between a matrix and an array of its rows. */
static tensor *reorder(translator *to, const expression *call, tensor **arguments) {
  return tensor_as(to, arguments[0], call->type);
}

static tensor *diagonal(translator *to, const expression *call, tensor **arguments) {
  const lang_node *dims = arguments[0]->dims;
  const lang_node shorter =
      graph_select(to->graph, ir_binary(to->ir, OP_LESS, dims[0], dims[1]), dims[0], dims[1]);
  return window_on(to, tensor_settle(to, arguments[0], "matrix"), call->type, &shorter,
                   (window_axis[]){following(0), following(0)});
}

static lang_node diagonal_rule(translator *to, const tensor *self, const lang_node *at) {
  const lang_node old = tensor_at(to, self->operands[0], at);
  return graph_select(to->graph, ir_binary(to->ir, OP_EQUAL, at[0], at[1]),
                      tensor_at(to, self->operands[1], at), old);
}

/* A matrix with a new diagonal, of the length of its old one. */
static tensor *set_diagonal(translator *to, const expression *call, tensor **arguments) {
  arguments[1] = tensor_settle(to, arguments[1], "diagonal");
  return tensor_by_rule(to, call, arguments[0]->dims, diagonal_rule, arguments, 2);
}

static tensor *reverse(translator *to, const expression *call, tensor **arguments) {
  window_axis axes[LANG_MAX_RANK] = {{ir_with(to->ir, OP_ADD, arguments[0]->dims[0], -1), 0, -1}};
  for (int axis = 1; axis < arguments[0]->rank; axis++) axes[axis] = following(axis);
  return window_on(to, arguments[0], call->type, arguments[0]->dims, axes);
}

/* The first argument again and again. The others are the sizes of the new dimensions. */
static tensor *repeat(translator *to, const expression *call, tensor **arguments) {
  tensor *item = tensor_settle(to, arguments[0], "repeated");
  const int added = call->operand_count - 1;
  const bool adds_columns = call->type.array_rank == 0 && item->rank == 1;
  lang_node dims[LANG_MAX_RANK] = {0};
  window_axis axes[LANG_MAX_RANK] = {0};
  for (int i = 0; i < added; i++) dims[i + adds_columns] = arguments[i + 1]->scalar;
  for (int axis = 0; axis < item->rank; axis++) {
    axes[axis] = following(adds_columns ? axis : added + axis);
    dims[axes[axis].follows] = item->dims[axis];
  }
  tensor_check_dims(to, call->location, dims, added + item->rank);
  return window_on(to, item, call->type, dims, axes);
}

/* The same elements in the same order: in a line, or in a matrix of the given size. */
static tensor *reshape(translator *to, const expression *call, tensor **arguments) {
  tensor *original = arguments[0];
  if (original->rank == 1 && lang_type_rank(call->type) == 1)
    return tensor_as(to, original, call->type);
  lang_node dims[] = {tensor_size(to, original), NODE_TRUE};
  for (int i = 1; i < call->operand_count; i++) dims[i - 1] = arguments[i]->scalar;
  tensor_check_dims(to, call->location, dims, 2);
  if (!tensor_is_dense(to, original)) original = tensor_duplicate(to, original, "reshaped");
  tensor *reshaped = tensor_dense(to, call->type, dims, original->buffer);
  reshaped->offset = original->offset;
  tensor_check_equal(to, call->location, tensor_size(to, reshaped), tensor_size(to, original),
                     original, reshaped, DOES_NOT_GO);
  return reshaped;
}

static lang_node count_rule(translator *to, const tensor *self, const lang_node *at) {
  (void)self;
  return ir_with(to->ir, OP_ADD, at[0], 1);
}

static tensor *count_up(translator *to, const expression *call, tensor **arguments) {
  tensor_check_dims(to, call->location, &arguments[0]->scalar, 1);
  tensor *counted = tensor_by_rule(to, call, &arguments[0]->scalar, count_rule, NULL, 0);
  counted->is_free = true;
  return counted;
}

static tensor *as_matrix(translator *to, tensor *value) {
  if (value->rank == 2) return value;
  return window_on(to, value, type_of(LANG_MATRIX),
                   (lang_node[]){tensor_rows(value), tensor_columns(value)},
                   (window_axis[]){following(value->type.base == LANG_ROW_VECTOR)});
}

/* Joins along the dimension that varies slowest: an array's first, or a matrix's columns. */
static tensor *append(translator *to, const expression *call, tensor **arguments) {
  const bool is_array = call->type.array_rank > 0;
  const int along = !is_array;
  const tensor *parts[2];
  for (int i = 0; i < 2; i++) {
    if (is_array && arguments[i]->dims[0] == NODE_FALSE) return arguments[!i];
    parts[i] = is_array ? arguments[i] : as_matrix(to, arguments[i]);
  }
  lang_node dims[LANG_MAX_RANK] = {0};
  window_axis axes[LANG_MAX_RANK] = {0};
  for (int axis = 0; axis < parts[0]->rank; axis++) {
    if (axis != along)
      tensor_check_equal(to, call->location, parts[1]->dims[axis], parts[0]->dims[axis],
                         arguments[0], arguments[1], DOES_NOT_GO);
    dims[axis] = parts[0]->dims[axis];
    axes[axis] = following(axis);
  }
  dims[along] =
      translate_arithmetic(to, call->location, OP_ADD, dims[along], parts[1]->dims[along]);
  tensor *joined =
      tensor_allocate(to, is_array ? call->type : type_of(LANG_MATRIX), dims, NO_NODE, "joined");
  for (int i = 0; i < 2; i++) {
    tensor_copy(to, window_on(to, joined, joined->type, parts[i]->dims, axes), parts[i]);
    axes[along].start = parts[0]->dims[along];
  }
  return type_is(call->type, LANG_ROW_VECTOR)
             ? tensor_dense(to, call->type, &dims[1], joined->buffer)
             : joined;
}

/* Products and reductions */

static lang_node product_term(translator *to, const tensor *self, const lang_node *at,
                              lang_node k) {
  const bool has_rows = self->call->operands[0]->type.base != LANG_ROW_VECTOR;
  const bool has_columns = self->call->operands[1]->type.base != LANG_VECTOR;
  const lang_node factor =
      tensor_at(to, self->operands[0], (lang_node[]){has_rows ? at[0] : NODE_FALSE, k});
  return ir_multiply(
      to->ir, factor,
      tensor_at(to, self->operands[1], (lang_node[]){k, has_columns ? at[has_rows] : NODE_FALSE}));
}

static lang_node product_rule(translator *to, const tensor *self, const lang_node *at) {
  ir_form *ir = to->ir;
  const int total = ir_allocate(ir, false, NODE_TRUE, NODE_ZERO, "product");
  ir_statement *loop = ir_open_loop(ir, self->operands[0]->dims[1], false);
  loop->is_elementwise = true;
  ir_accumulate(ir, total, NODE_FALSE, product_term(to, self, at, loop->result));
  ir_close_loop(ir, NODE_FALSE);
  return ir_load(ir, total, NODE_FALSE);
}

/* A graph's loop can carry a sum for each element, so one loop serves the whole of a long product.
 */
static tensor *multiply_by_columns(translator *to, const tensor *product) {
  ir_form *ir = to->ir;
  tensor *sums = tensor_allocate(to, product->type, product->dims, NODE_ZERO, "product");
  ir_statement *loop = ir_open_loop(ir, product->operands[0]->dims[1], false);
  loop->is_product = true;
  const sweep each = sweep_begin(to, sums);
  ir_accumulate(ir, sums->buffer, each.at[0], product_term(to, product, each.at, loop->result));
  sweep_end(to, &each);
  ir_close_loop(ir, NODE_FALSE);
  return sums;
}

enum { MOST_WRITTEN_COLUMNS = 24 };

static bool reads_local(const translator *to, const tensor *value) {
  for (int i = 0; i < value->operand_count; i++)
    if (reads_local(to, value->operands[i])) return true;
  return value->buffer != NO_BUFFER && to->ir->buffers[value->buffer]->role == IR_LOCAL;
}

static tensor *multiply(translator *to, const expression *call, tensor **arguments) {
  const lang_node dims[] = {tensor_rows(arguments[0]), tensor_columns(arguments[1])};
  tensor_check_equal(to, call->location, tensor_rows(arguments[1]), tensor_columns(arguments[0]),
                     arguments[0], arguments[1], DOES_NOT_GO);
  for (int i = 0; i < 2; i++)
    arguments[i] = as_matrix(to, dims[!i] == NODE_TRUE ? arguments[i]
                                                       : tensor_settle(to, arguments[i], "factor"));
  tensor *product = tensor_by_rule(to, call, dims + (call->type.base == LANG_ROW_VECTOR),
                                   product_rule, arguments, 2);
  const tensor *matrix = arguments[call->type.base == LANG_ROW_VECTOR];
  const bool is_long = to->ir->purpose == IR_FOR_GRAPH && product->rank == 1 &&
                       ir_facts_of(to->ir, product->dims[0])->low > LANG_FEW_ELEMENTS &&
                       ir_facts_of(to->ir, arguments[0]->dims[1])->low > MOST_WRITTEN_COLUMNS;
  return is_long && !reads_local(to, matrix) ? multiply_by_columns(to, product) : product;
}

/* Takes one more element into a buffer's running result, and returns that. */
static lang_node combine(translator *to, const expression *call, int running, lang_node is_first,
                         lang_node element) {
  ir_form *ir = to->ir;
  const lang_node so_far = ir_load(ir, running, NODE_FALSE);
  lang_node result = NO_NODE;
  if (call->type.base != LANG_INT && !word_is_in(call->name, "min max prod")) {
    ir_accumulate(ir, running, NODE_FALSE, graph_unary(to->graph, OP_TO_REAL, element));
    return ir_load(ir, running, NODE_FALSE);
  }
  if (word_is_in(call->name, "min max")) {
    const lang_node wins = strcmp(call->name, "min") == 0 ? ir_binary(ir, OP_LESS, element, so_far)
                                                          : ir_binary(ir, OP_LESS, so_far, element);
    result = graph_select(to->graph, graph_or(to->graph, is_first, wins), element, so_far);
  } else {
    result = translate_arithmetic(to, call->location,
                                  strcmp(call->name, "prod") == 0 ? OP_MULTIPLY : OP_ADD, so_far,
                                  element);
  }
  ir_store(ir, running, NODE_FALSE, result);
  return result;
}

static int start_running(translator *to, const expression *call) {
  const bool is_int = call->type.base == LANG_INT;
  const double start = strcmp(call->name, "min") == 0   ? INFINITY
                       : strcmp(call->name, "max") == 0 ? -INFINITY
                                                        : (double)(strcmp(call->name, "prod") == 0);
  return ir_allocate(to->ir, is_int, NODE_TRUE,
                     is_int ? ir_int(to->ir, start == 1) : lang_real(to->graph, start), call->name);
}

/* The results of a long vector's runs. */
static tensor *reduce_runs(translator *to, const expression *call, const tensor *values) {
  ir_form *ir = to->ir;
  const lang_node runs = ir_int(ir, (ir_number(ir, values->dims[0]) + RUN - 1) / RUN);
  tensor *results = tensor_allocate(to, values->type, &runs, NO_NODE, "runs");
  const lang_node run = ir_open_loop(ir, runs, false)->result;
  const lang_node first = ir_with(ir, OP_MULTIPLY, run, RUN);
  const lang_node left = ir_binary(ir, OP_SUBTRACT, values->dims[0], first);
  const int running = start_running(to, call);
  const lang_node k =
      ir_open_loop(ir,
                   graph_select(to->graph, ir_with(ir, OP_LESS, left, RUN), left, ir_int(ir, RUN)),
                   false)
          ->result;
  combine(to, call, running, ir_with(ir, OP_EQUAL, k, 0),
          tensor_at(to, values, (lang_node[]){ir_add(ir, first, k)}));
  ir_close_loop(ir, NODE_FALSE);
  ir_store(ir, results->buffer, run, ir_load(ir, running, NODE_FALSE));
  ir_close_loop(ir, NODE_FALSE);
  return results;
}

static tensor *reduce(translator *to, const expression *call, tensor **arguments) {
  ir_form *ir = to->ir;
  tensor *values = arguments[0];
  const bool is_extreme = word_is_in(call->name, "min max");
  if (is_extreme && call->type.base == LANG_INT) nonempty(to, call, arguments);
  while (is_extreme && ir->purpose == IR_FOR_TERM && ir->depth == 0 && values->rank == 1 &&
         ir_is_constant(ir, values->dims[0]) &&
         ir_number(ir, values->dims[0]) >= (int64_t)RUN * LEAST_RUNS)
    values = reduce_runs(to, call, tensor_settle(to, values, "values"));
  const int running = start_running(to, call);
  const sweep each = sweep_begin(to, values);
  lang_node is_first = NODE_TRUE;
  for (int axis = 0; axis < values->rank; axis++)
    is_first = graph_and(to->graph, is_first, ir_with(ir, OP_EQUAL, each.at[axis], 0));
  combine(to, call, running, is_first, tensor_at(to, values, each.at));
  sweep_end(to, &each);
  return tensor_scalar(to, ir_load(ir, running, NODE_FALSE));
}

static tensor *accumulate(translator *to, const expression *call, tensor **arguments) {
  tensor *sums = tensor_allocate(to, call->type, arguments[0]->dims, NO_NODE, "sums");
  const int running = start_running(to, call);
  const sweep each = sweep_begin(to, sums);
  ir_store(to->ir, sums->buffer, each.at[0],
           combine(to, call, running, NODE_FALSE, tensor_at(to, arguments[0], each.at)));
  sweep_end(to, &each);
  return sums;
}

tensor *apply_whole(translator *to, const expression *call, tensor **arguments) {
  static tensor *(*const operations[])(translator *, const expression *, tensor **) = {
      [WHOLE_ROWS] = rows,
      [WHOLE_COLUMNS] = columns,
      [WHOLE_DIMENSIONS] = dimensions,
      [WHOLE_ELEMENT_COUNT] = element_count,
      [WHOLE_REDUCE] = reduce,
      [WHOLE_ACCUMULATE] = accumulate,
      [WHOLE_NONEMPTY] = nonempty,
      [WHOLE_MULTIPLY] = multiply,
      [WHOLE_TRANSPOSE] = transpose,
      [WHOLE_DIAGONAL] = diagonal,
      [WHOLE_SET_DIAGONAL] = set_diagonal,
      [WHOLE_REPEAT] = repeat,
      [WHOLE_COUNT_UP] = count_up,
      [WHOLE_RESHAPE] = reshape,
      [WHOLE_REORDER] = reorder,
      [WHOLE_APPEND] = append,
      [WHOLE_REVERSE] = reverse,
  };
  return operations[call->builtin->whole](to, call, arguments);
}
