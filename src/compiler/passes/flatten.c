/* Where a parallel loop has few rows, or some are far longer than the rest, its inner loop's
 * iterations become the rows. What precedes and follows that loop gets a loop of its own, and the
 * three pass values through buffers with a part for each old row. */
#include <math.h>

#include "compiler/passes/passes.h"

/* A row is too long if its work is above the least, and many times that of an even share. */
static const double LEAST_ROW_WORK = 2000;
static const double GPU_SHARES = 8192;
static const double CPU_SHARES = 32;
enum { MOST_FLAT_ROWS = (1 << 28) / LANG_WORK_DIVISOR / LANG_WORK_DIVISOR };

typedef struct flattener {
  ir_form *ir;
  const ir_statement *outer;
  const ir_statement *inner;
  int place; /* of the inner loop in the outer's body */
  int *
      wide; /* for each statement before it: the buffer that takes its buffer's or result's place */
  ir_copier copier;
  int32_t *rows; /* of each flat row, if the counts differ */
  int32_t *steps;
  int64_t count;
} flattener;

static bool is_too_long(ir_form *ir, const ir_statement *outer, const ir_statement *inner,
                        bool is_gpu, int64_t *total) {
  ir_nest nest = {{outer}, 1};
  double mean = 0;
  double most = 0;
  if (inner->kind != IR_FOR || ir_has_break(inner) ||
      !ir_count_trips(ir, &nest, inner, &mean, &most))
    return false;
  *total = llround(mean * (double)ir_number(ir, outer->count));
  nest.loops[nest.depth++] = inner;
  const bool leaves_idle =
      is_gpu && ir_number(ir, outer->count) <= IR_FEW_ROWS && most >= IR_FEWEST_SHARED_STEPS;
  return most > 1 && *total <= MOST_FLAT_ROWS &&
         most > (double)*total / (is_gpu ? GPU_SHARES : CPU_SHARES) &&
         most * ir_iteration_work(ir, &nest) >
             (leaves_idle ? IR_LEAST_SHARED_WORK : LEAST_ROW_WORK);
}

static bool widen(flattener *flat) {
  ir_form *ir = flat->ir;
  flat->wide = job_new(ir->job, (size_t)flat->place + 1, sizeof *flat->wide);
  for (int i = 0; i < flat->place; i++) {
    const ir_statement *each = flat->outer->body.items[i];
    if (each->kind != IR_ALLOCATE && each->kind != IR_LOAD) continue;
    const ir_buffer *buffer = ir->buffers[each->buffer];
    const int64_t size =
        (each->kind == IR_LOAD ? 1 : buffer->capacity) * ir_number(ir, flat->outer->count);
    if (size < 0 || size > MOST_FLAT_ROWS) return false;
    flat->wide[i] = ir_allocate(ir, buffer->is_int, ir_int(ir, size),
                                each->kind == IR_LOAD ? NO_NODE : each->fill, buffer->name);
  }
  return true;
}

static void enter_row(flattener *flat, lang_node row, bool has_results) {
  ir_form *ir = flat->ir;
  copier_start(&flat->copier);
  copier_bind(&flat->copier, flat->outer->result, row);
  for (int i = 0; i < flat->place; i++) {
    const ir_statement *each = flat->outer->body.items[i];
    if (each->kind == IR_ALLOCATE)
      copier_move(&flat->copier, each->buffer, flat->wide[i], ir_multiply(ir, row, each->size));
    if (each->kind == IR_LOAD && has_results)
      copier_bind(&flat->copier, each->result, ir_load(ir, flat->wide[i], row));
  }
}

static void copy_before(flattener *flat) {
  ir_form *ir = flat->ir;
  const lang_node row = ir_open_loop(ir, flat->outer->count, false)->result;
  enter_row(flat, row, false);
  for (int i = 0; i < flat->place; i++) {
    const ir_statement *each = flat->outer->body.items[i];
    if (each->kind != IR_ALLOCATE) copy_statement(&flat->copier, each);
    if (each->kind == IR_LOAD)
      ir_store(ir, flat->wide[i], row, copy_node(&flat->copier, each->result));
  }
  ir_close_loop(ir, NODE_FALSE);
}

static bool list_row(void *context, int64_t row, double count) {
  flattener *flat = context;
  for (int32_t step = 0; step < count; step++, flat->count++) {
    flat->rows[flat->count] = (int32_t)row;
    flat->steps[flat->count] = step;
  }
  return true;
}

static void copy_flat(flattener *flat, int64_t total) {
  ir_form *ir = flat->ir;
  const lang_node count = flat->inner->count;
  ir_statement *loop = ir_open_loop(ir, ir_int(ir, total), false);
  loop->is_taped = flat->inner->is_taped;
  const lang_node index = loop->result;
  lang_node row = ir_binary(ir, OP_DIVIDE, index, count);
  lang_node step = ir_binary(ir, OP_MODULUS, index, count);
  if (!ir_is_constant(ir, count)) {
    flat->rows = ir_hold(ir, total, sizeof(int32_t));
    flat->steps = ir_hold(ir, total, sizeof(int32_t));
    ir_enumerate(ir, &(ir_nest){{flat->outer}, 1}, 1, count, list_row, flat);
    row = ir_load(ir, ir_new_table(ir, true, flat->rows, total), index);
    step = ir_load(ir, ir_new_table(ir, true, flat->steps, total), index);
  }
  enter_row(flat, row, true);
  copier_bind(&flat->copier, flat->inner->result, step);
  copy_block(&flat->copier, flat->inner->body);
  ir_close_loop(ir, NODE_FALSE);
}

static void copy_after(flattener *flat) {
  const ir_block body = flat->outer->body;
  enter_row(flat, ir_open_loop(flat->ir, flat->outer->count, false)->result, true);
  copy_block(&flat->copier, (ir_block){body.items + flat->place + 1, body.count - flat->place - 1});
  ir_close_loop(flat->ir, NODE_FALSE);
}

/* The statements that replace the outer loop, or none if the inner one is a recurrence. */
static ir_block flattened(flattener *flat, int64_t total) {
  ir_form *ir = flat->ir;
  ir_begin(ir);
  if (!widen(flat)) return (ir_block){0};
  copy_before(flat);
  copy_flat(flat, total);
  copy_after(flat);
  const ir_block parts = ir_end(ir);
  ir_survey(ir, parts);
  IR_EACH(each, parts) {
    if (each->kind == IR_FOR && !(each->is_parallel = loop_is_parallel(ir, each)))
      return (ir_block){0};
  }
  return parts;
}

static void flatten(ir_form *ir, ir_statement *outer, bool is_gpu, ir_block *program) {
  for (int i = 0; outer->is_parallel && i < outer->body.count; i++) {
    flattener flat = {ir, outer, outer->body.items[i], i, .copier = {ir}};
    int64_t total = 0;
    if (!is_too_long(ir, outer, flat.inner, is_gpu, &total)) continue;
    const ir_block parts = flattened(&flat, total);
    IR_EACH(each, parts) flatten(ir, each, is_gpu, program);
    if (parts.count) return;
  }
  ir_append(ir, program, outer);
}

void pass_flatten(ir_form *ir, const term_request *request) {
  ir_block program = {0};
  IR_EACH(each, ir->program) flatten(ir, each, request->is_gpu, &program);
  ir->program = program;
  ir->awaits_flattening = false;
  ir_prune(ir);
}
