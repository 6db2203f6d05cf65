/* Gives each row of a loop its own copy of a variable that is declared outside the loop, but that
 * no row reads before it has set it. The last row's copy then becomes the variable's value. */
#include "compiler/passes/passes.h"

enum { MOST_COPIED_ELEMENTS = 1 << 26 };

/* What a row does to an element. It is exposed if the row may see what the one before has left. */
enum { IS_WRITTEN = 1, IS_EXPOSED = 2, IS_BEING_SET = 4, IS_SET = 8 };

typedef struct scratch {
  ir_form *ir;
  int buffer;
  int64_t size;
  unsigned char elements[MOST_PRIVATE_ELEMENTS];
  unsigned char effect; /* of the access in hand */
} scratch;

static bool touch(void *context, int64_t row, double index) {
  (void)row;
  scratch *found = context;
  if (index < 0 || index >= (double)found->size) return true;
  unsigned char *element = &found->elements[(int64_t)index];
  if (!(*element & IS_SET)) *element |= found->effect;
  return true;
}

static void follow_access(void *context, ir_statement *each, const ir_nest *nest) {
  scratch *found = context;
  if (each->buffer != found->buffer || (each->kind != IR_LOAD && !ir_is_write(each))) return;
  const unsigned char may_read = IS_EXPOSED | (ir_is_write(each) ? IS_WRITTEN : 0);
  const bool sets = each->kind == IR_STORE && nest->branches == 0;
  found->effect = sets ? IS_WRITTEN | IS_BEING_SET : may_read;
  if (ir_enumerate(found->ir, nest, sets ? nest->depth : 0, each->index, touch, found)) return;
  found->effect = may_read;
  for (int64_t k = 0; k < found->size; k++) touch(found, 0, (double)k);
}

static bool is_scratch(ir_form *ir, const ir_statement *loop, int buffer) {
  scratch found = {ir, buffer, ir->buffers[buffer]->capacity};
  if (ir->buffers[buffer]->role != IR_LOCAL || found.size < 1 ||
      found.size > MOST_PRIVATE_ELEMENTS ||
      found.size * ir_number(ir, loop->count) > MOST_COPIED_ELEMENTS)
    return false;
  IR_EACH(each, loop->body) {
    ir_for_nested(each, follow_access, &found);
    for (int64_t k = 0; k < found.size; k++) {
      if ((found.elements[k] & IS_WRITTEN) && (found.elements[k] & IS_EXPOSED)) return false;
      if (found.elements[k] & IS_BEING_SET) found.elements[k] |= IS_SET;
    }
  }
  return true;
}

static void copy_elements(ir_form *ir, int to, lang_node to_offset, int from, lang_node from_offset,
                          lang_node size) {
  const lang_node k = ir_open_loop(ir, size, false)->result;
  ir_store(ir, to, ir_add(ir, to_offset, k), ir_load(ir, from, ir_add(ir, from_offset, k)));
  ir_close_loop(ir, NODE_FALSE);
}

static ir_block privatised(ir_form *ir, const ir_statement *loop, const int *buffers, int count) {
  int *all_rows = job_new(ir->job, (size_t)count, sizeof(int));
  int *own = job_new(ir->job, (size_t)count, sizeof(int));
  ir_begin(ir);
  for (int i = 0; i < count; i++) {
    const ir_buffer *old = ir->buffers[buffers[i]];
    all_rows[i] =
        ir_allocate(ir, old->is_int, ir_multiply(ir, loop->count, old->size), NO_NODE, old->name);
  }
  ir_statement *copy = ir_open_loop(ir, loop->count, false);
  copy_traits(copy, loop);
  ir_copier copier = {ir};
  copier_start(&copier);
  for (int i = 0; i < count; i++) {
    const ir_buffer *old = ir->buffers[buffers[i]];
    own[i] = ir_allocate(ir, old->is_int, old->size, NO_NODE, old->name);
    copy_elements(ir, own[i], NODE_FALSE, buffers[i], NODE_FALSE, old->size);
    copier_move(&copier, buffers[i], own[i], NODE_FALSE);
  }
  copy_iteration(&copier, loop, copy->result);
  for (int i = 0; i < count; i++) {
    const lang_node size = ir->buffers[buffers[i]]->size;
    copy_elements(ir, all_rows[i], ir_multiply(ir, copy->result, size), own[i], NODE_FALSE, size);
  }
  ir_close_loop(ir, NODE_FALSE);
  for (int i = 0; i < count; i++) {
    const lang_node size = ir->buffers[buffers[i]]->size;
    const lang_node last = ir_multiply(ir, ir_with(ir, OP_ADD, loop->count, -1), size);
    copy_elements(ir, buffers[i], NODE_FALSE, all_rows[i], last, size);
  }
  return ir_end(ir);
}

/* Returns how many buffers keep the loop from being parallel, or 0 if any of them truly does. */
static int find_scratch(ir_form *ir, ir_statement *loop, int *buffers) {
  int count = 0;
  for (int i = 0; i < loop->write_count; i++) {
    if (loop_sharing(ir, loop, loop->writes[i]) != SHARING_CARRIED) continue;
    if (!is_scratch(ir, loop, loop->writes[i])) return 0;
    buffers[count++] = loop->writes[i];
  }
  return count;
}

void privatise_scratch(ir_form *ir, ir_statement *loop, ir_block *program) {
  int *buffers = job_new(ir->job, (size_t)loop->write_count + 1, sizeof(int));
  const int count = find_scratch(ir, loop, buffers);
  const ir_block parts = count ? privatised(ir, loop, buffers, count) : (ir_block){&loop, 1};
  IR_EACH(each, parts) ir_append(ir, program, each);
}
