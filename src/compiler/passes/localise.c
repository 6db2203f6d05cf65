/* Where only one parallel loop uses a buffer, and each row has a row or a column of it, that part
 * becomes a local of the row. It then needs no memory between stages, and no copy for a twin. */
#include <stdlib.h>

#include "compiler/passes/passes.h"

enum { MOST_INDEX_DEPTH = 12 };

/* An index is `per_row` times the row, plus `spacing` times the place within the row's part. */
typedef struct layout {
  int64_t per_row;
  int64_t spacing;
} layout;

typedef struct localiser {
  ir_form *ir;
  const ir_statement *loop;
  int buffer;
  int64_t part;
  layout laid;
  bool fits;
} localiser;

typedef struct linear_form {
  int64_t per_row;
  int64_t constant;
  lang_node rest; /* divided by the spacing; NO_NODE if that does not divide it */
} linear_form;

static void add_terms(const localiser *local, lang_node id, int64_t scale, int depth,
                      linear_form *sum) {
  ir_form *ir = local->ir;
  const graph_node node = ir_node(ir, id);
  if (sum->rest == NO_NODE || depth == MOST_INDEX_DEPTH || llabs(scale) > INT32_MAX) {
    sum->rest = NO_NODE;
  } else if (id == local->loop->result) {
    sum->per_row += scale;
  } else if (node.op == OP_CONSTANT && llabs(scale * ir_number(ir, id)) <= INT32_MAX) {
    sum->constant += scale * ir_number(ir, id);
  } else if (node.op == OP_ADD || node.op == OP_SUBTRACT) {
    add_terms(local, node.operands[0], scale, depth + 1, sum);
    add_terms(local, node.operands[1], node.op == OP_ADD ? scale : -scale, depth + 1, sum);
  } else if (node.op == OP_MULTIPLY && ir_is_constant(ir, node.operands[1])) {
    add_terms(local, node.operands[0], scale * ir_number(ir, node.operands[1]), depth + 1, sum);
  } else {
    const int64_t spacing = local->laid.spacing;
    sum->rest = scale % spacing
                    ? NO_NODE
                    : ir_add(ir, sum->rest, ir_with(ir, OP_MULTIPLY, id, scale / spacing));
  }
}

/* The place within the row's part, or NO_NODE if the index does not have the layout. */
static lang_node place_within(const localiser *local, lang_node index) {
  linear_form sum = {.rest = NODE_FALSE};
  add_terms(local, index, 1, 0, &sum);
  if (sum.rest == NO_NODE || sum.per_row != local->laid.per_row ||
      sum.constant % local->laid.spacing || llabs(sum.constant) > INT32_MAX)
    return NO_NODE;
  return ir_with(local->ir, OP_ADD, sum.rest, sum.constant / local->laid.spacing);
}

static bool is_inside(void *context, int64_t row, double place) {
  (void)row;
  return place >= 0 && place < (double)((const localiser *)context)->part;
}

/* Where the parts are interleaved, a place outside the part is outside the buffer too. */
static void try_access(void *context, ir_statement *each, const ir_nest *nest) {
  localiser *local = context;
  if (each->buffer != local->buffer || !local->fits) return;
  const lang_node place = place_within(local, each->index);
  local->fits = place != NO_NODE && (local->laid.spacing > 1 ||
                                     ir_enumerate(local->ir, nest, 0, place, is_inside, local));
}

static void move_access(void *context, ir_statement *each) {
  const localiser *local = context;
  if (each->buffer == local->buffer) each->index = place_within(local, each->index);
}

static bool localise(ir_form *ir, ir_statement *allocation, ir_statement *loop) {
  const int64_t rows = ir_number(ir, loop->count);
  const int64_t size = ir->buffers[allocation->buffer]->capacity;
  localiser local = {ir, loop, allocation->buffer, size / rows};
  if (size <= 0 || size % rows || local.part > MOST_PRIVATE_ELEMENTS) return false;
  const layout layouts[] = {{1, rows}, {local.part, 1}};
  for (int k = 0; k < COUNT_OF(layouts) && !local.fits; k++) {
    local.laid = layouts[k];
    local.fits = true;
    ir_spend(ir, (int64_t)loop->weight / 16);
    ir_for_nested(loop, try_access, &local);
  }
  if (!local.fits) return false;
  ir_for_all(loop->body, move_access, &local);
  allocation->size = ir_int(ir, local.part);
  ir_block body = {0};
  ir_append(ir, &body, allocation);
  IR_EACH(each, loop->body) ir_append(ir, &body, each);
  loop->body = body;
  return true;
}

/* A buffer's `note` becomes the place of the one statement that uses it, or -1 if several do. */
typedef struct census {
  ir_form *ir;
  uint32_t stamp;
  int place;
} census;

static void note_user(void *context, ir_statement *each) {
  const census *count = context;
  if (each->buffer == NO_BUFFER || each->kind == IR_ALLOCATE) return;
  ir_buffer *buffer = count->ir->buffers[each->buffer];
  const bool is_alone = buffer->visit != count->stamp || buffer->note == count->place;
  buffer->note = is_alone && each->kind != IR_KNOTS ? count->place : -1;
  buffer->visit = count->stamp;
}

void pass_localise(ir_form *ir, const term_request *request) {
  census count = {ir, ir_new_stamp(ir)};
  for (; count.place < ir->program.count; count.place++)
    ir_for_all((ir_block){&ir->program.items[count.place], 1}, note_user, &count);
  ir_block kept = {0};
  IR_EACH(each, ir->program) {
    const ir_buffer *buffer = each->kind == IR_ALLOCATE ? ir->buffers[each->buffer] : NULL;
    const bool has_one_user = buffer && buffer->visit == count.stamp && buffer->note >= 0;
    ir_statement *user = has_one_user ? ir->program.items[buffer->note] : NULL;
    if (!user || !user->is_parallel || !localise(ir, each, user)) ir_append(ir, &kept, each);
  }
  if (kept.count == ir->program.count) return;
  ir->program = kept;
  pass_simplify(ir, request);
}
