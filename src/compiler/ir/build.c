/* Appends statements to open blocks. A load of an element whose value is known gives that value,
 * and a store that adds to its element becomes an accumulation. */
#include <math.h>

#include "compiler/ir/form.h"

/* Each element of a buffer is followed up to this size, and else only the most recent. */
enum { MOST_FOLLOWED = 256, MOST_RECENT = 16, MOST_ADDENDS = 8 };

ir_statement *ir_new_statement(ir_form *ir, ir_kind kind) {
  ir_spend(ir, 1);
  ir_statement *made = job_new(ir->job, 1, sizeof *made);
  *made = (ir_statement){kind,
                         ir->where,
                         NO_BUFFER,
                         NO_NODE,
                         .operands = {NO_NODE, NO_NODE, NO_NODE},
                         .trips = NO_NODE};
  return made;
}

void ir_append(ir_form *ir, ir_block *block, ir_statement *statement) {
  JOB_APPEND(ir->job, ir_statement *, block->items, block->count, statement);
}

static ir_statement *emit_at(ir_form *ir, int depth, ir_kind kind) {
  ir_statement *made = ir_new_statement(ir, kind);
  ir_append(ir, &ir->scopes[depth].block, made);
  return made;
}

ir_statement *ir_emit(ir_form *ir, ir_kind kind) { return emit_at(ir, ir->depth, kind); }

/* Blocks */

void ir_begin(ir_form *ir) {
  ir->depth = 0;
  ir->scopes[0] = (ir_scope){.id = ir_new_stamp(ir)};
}

void ir_begin_again(ir_form *ir) {
  for (int i = 0; i < ir->buffer_count; i++) {
    ir_buffer *output = ir->buffers[i];
    if (output->role != IR_OUTPUT) continue;
    output->fill = NODE_ZERO;
    output->elements = NULL;
    output->recent_count = 0;
    output->version = 1;
    output->is_written = false;
  }
  ir_begin(ir);
}

ir_block ir_end(ir_form *ir) { return ir->scopes[0].block; }

void ir_open(ir_form *ir) {
  if (ir->depth + 1 >= LANG_MAX_BLOCK_DEPTH)
    job_fail(ir->job, OFG_ERROR_LIMIT, ir->where,
             "loops, branches and early exits nest deeper than the limit of %d",
             LANG_MAX_BLOCK_DEPTH);
  ir->scopes[ir->depth + 1] = (ir_scope){.id = ir_new_stamp(ir),
                                         .barrier = ir->scopes[ir->depth].barrier,
                                         .loop_count = ir->scopes[ir->depth].loop_count};
  ir->depth++;
}

ir_block ir_close(ir_form *ir) { return ir->scopes[ir->depth--].block; }

/* A graph keeps a certain failure in its branch, since that side's values then need no select. */
bool ir_is_harmless(const ir_form *ir, ir_block block) {
  IR_EACH(each, block) {
    if (each->kind != IR_LOAD && each->kind != IR_CHECK) return false;
    if (each->kind == IR_CHECK && each->condition == NODE_TRUE && ir->purpose != IR_FOR_TERM)
      return false;
  }
  return true;
}

static ir_block speculate(ir_form *ir, lang_node condition, ir_block block) {
  if (!ir_is_harmless(ir, block)) return block;
  IR_EACH(each, block) {
    if (each->kind == IR_CHECK)
      ir_check(ir, each->number, graph_and(ir->graph, condition, each->condition), each->culprit,
               each->row);
    else
      ir_append(ir, &ir->scopes[ir->depth].block, each);
  }
  return (ir_block){0};
}

void ir_branch(ir_form *ir, lang_node condition, ir_block body, ir_block otherwise) {
  body = speculate(ir, condition, body);
  otherwise = speculate(ir, graph_not(ir->graph, condition), otherwise);
  if (body.count + otherwise.count == 0) return;
  ir_statement *branch = ir_emit(ir, IR_IF);
  branch->condition = condition;
  branch->body = body;
  branch->otherwise = otherwise;
}

void ir_enter_loop(ir_form *ir, ir_statement *loop, bool knows_writes) {
  ir_open(ir);
  ir->scopes[ir->depth].loop = loop;
  if (++ir->scopes[ir->depth].loop_count > LANG_MAX_LOOP_NEST)
    job_fail(ir->job, OFG_ERROR_LIMIT, ir->where,
             "with all calls inlined, loops nest deeper than the limit of %d", LANG_MAX_LOOP_NEST);
  if (!knows_writes) ir->scopes[ir->depth].barrier = ir->depth;
}

ir_statement *ir_open_loop(ir_form *ir, lang_node count, bool knows_writes) {
  ir_statement *loop = ir_new_statement(ir, IR_FOR);
  loop->count = count;
  const double most = ir_facts_of(ir, count)->high;
  ir_enter_loop(ir, loop, knows_writes);
  loop->result = ir_variable(ir, true);
  ir_facts *index = ir_facts_of(ir, loop->result);
  index->low = 0;
  index->high = fmax(most - 1, 0);
  index->is_data = true;
  return loop;
}

void ir_close_loop(ir_form *ir, lang_node stop) {
  if (stop != NODE_FALSE) ir_emit(ir, IR_BREAK)->condition = stop;
  ir_statement *loop = ir->scopes[ir->depth].loop;
  loop->body = ir_close(ir);
  if (loop->body.count > 0) ir_append(ir, &ir->scopes[ir->depth].block, loop);
}

/* Buffers */

int ir_new_buffer(ir_form *ir, ir_role role, bool is_int, lang_node size, const char *name) {
  ir_buffer *made = job_new(ir->job, 1, sizeof *made);
  *made = (ir_buffer){
      role, is_int, name, size, .argument = -1, .fill = NO_NODE, .token = NO_NODE, .version = 1};
  made->capacity =
      ir_is_constant(ir, size) ? (int64_t)fmax(0, graph_number(ir->graph, size)) : IR_UNKNOWN_SIZE;
  JOB_APPEND(ir->job, ir_buffer *, ir->buffers, ir->buffer_count, made);
  return ir->buffer_count - 1;
}

void ir_measure(const void *values, bool is_int, int64_t count, double *low, double *high) {
  double least = INFINITY;
  double most = -INFINITY;
  bool has_nan = false;
  for (int64_t i = 0; i < count; i++) {
    double x = ir_element(values, is_int, i);
    least = x < least ? x : least;
    most = x > most ? x : most;
    has_nan |= x != x;
  }
  *low = has_nan ? NAN : least;
  *high = has_nan ? NAN : most;
}

int ir_new_table(ir_form *ir, bool is_int, const void *values, int64_t count) {
  int made = ir_new_buffer(ir, IR_DATA, is_int, ir_int(ir, count), "table");
  ir_buffer *table = ir->buffers[made];
  table->values = values;
  ir_measure(values, is_int, count, &table->low, &table->high);
  return made;
}

ir_statement *ir_allocate_at(ir_form *ir, int depth, bool is_int, lang_node size, lang_node fill,
                             const char *name) {
  ir_statement *made = emit_at(ir, depth, IR_ALLOCATE);
  made->buffer = ir_new_buffer(ir, IR_LOCAL, is_int, size, name);
  made->size = size;
  made->fill = ir->buffers[made->buffer]->fill = fill;
  ir->buffers[made->buffer]->depth = depth;
  return made;
}

void ir_forget(ir_form *ir, int buffer) {
  ir->buffers[buffer]->version++;
  ir->buffers[buffer]->recent_count = 0;
  ir->buffers[buffer]->is_written = true;
}

/* Elements */

/* NULL unless each element of the buffer is followed, and the index is a constant. */
static ir_known *entry_for(ir_form *ir, ir_buffer *buffer, lang_node index) {
  if (!ir_is_constant(ir, index) || buffer->capacity > MOST_FOLLOWED) return NULL;
  const int64_t at = ir_number(ir, index);
  if (at < 0 || at >= buffer->capacity) return NULL;
  if (!buffer->elements)
    buffer->elements = job_new(ir->job, (size_t)buffer->capacity, sizeof *buffer->elements);
  return &buffer->elements[at];
}

/* What is left of an index without the constant that it adds. */
static lang_node base_of(const ir_form *ir, lang_node index, int64_t *offset) {
  const graph_node node = ir_node(ir, index);
  const bool adds = node.op == OP_ADD && ir_is_constant(ir, node.operands[1]);
  *offset = adds ? ir_number(ir, node.operands[1]) : 0;
  return adds ? node.operands[0] : index;
}

static bool are_apart(const ir_form *ir, lang_node index, lang_node other) {
  int64_t offsets[2];
  return base_of(ir, index, &offsets[0]) == base_of(ir, other, &offsets[1]) &&
         offsets[0] != offsets[1];
}

static void note(ir_form *ir, ir_buffer *buffer, lang_node index, lang_node value) {
  ir_known *entry = entry_for(ir, buffer, index);
  if (!entry) {
    const int most = ir->purpose == IR_FOR_TERM ? MOST_RECENT : 1;
    if (!buffer->recent) buffer->recent = job_new(ir->job, (size_t)most, sizeof *buffer->recent);
    if (buffer->recent_count < most) buffer->recent_count++;
    entry = &buffer->recent[buffer->recent_count - 1];
  }
  *entry = (ir_known){index, value, ir_here(ir), buffer->version};
}

static void note_write(ir_form *ir, int which, lang_node index, lang_node value) {
  ir_buffer *buffer = ir->buffers[which];
  const int count = buffer->recent_count;
  if (!entry_for(ir, buffer, index)) ir_forget(ir, which);
  buffer->recent_count = 0;
  for (int i = 0; i < count; i++)
    if (are_apart(ir, index, buffer->recent[i].index))
      buffer->recent[buffer->recent_count++] = buffer->recent[i];
  buffer->is_written = true;
  note(ir, buffer, index, value);
}

lang_node ir_peek(ir_form *ir, int which, lang_node index) {
  ir_buffer *buffer = ir->buffers[which];
  const int barrier = buffer->token == NO_NODE ? ir->scopes[ir->depth].barrier : 0;
  const ir_known *entry = entry_for(ir, buffer, index);
  const bool is_untouched = !buffer->is_written || (entry && buffer->version == 1);
  if (entry && entry->version != buffer->version) entry = NULL;
  for (int i = buffer->recent_count - 1; i >= 0 && !entry; i--)
    if (buffer->recent[i].index == index) entry = &buffer->recent[i];
  if (entry)
    return ir_is_open(ir, entry->place) && entry->place.depth >= barrier ? entry->value : NO_NODE;
  return is_untouched && buffer->depth >= barrier ? buffer->fill : NO_NODE;
}

/* Real data stays in memory, so that the code serves other data. */
static lang_node read_input(ir_form *ir, int which, lang_node index) {
  const ir_buffer *buffer = ir->buffers[which];
  if (buffer->role == IR_DATA && buffer->is_int && ir_is_constant(ir, index) &&
      ir_is_in_range(ir, which, index))
    return ir_int(ir, ((const int32_t *)buffer->values)[ir_number(ir, index)]);
  return graph_intern_with(ir->graph, OP_READ, buffer->is_int, which, index, NO_NODE);
}

lang_node ir_load(ir_form *ir, int which, lang_node index) {
  ir_buffer *buffer = ir->buffers[which];
  if (buffer->role == IR_DATA || buffer->role == IR_PARAMETER) return read_input(ir, which, index);
  const lang_node known = ir_peek(ir, which, index);
  if (known != NO_NODE) return known;
  if (buffer->token != NO_NODE)
    return graph_intern_with(ir->graph, OP_READ, buffer->is_int, which, index, buffer->token);
  ir_statement *load = ir_emit(ir, IR_LOAD);
  load->buffer = which;
  load->index = index;
  load->result = ir_variable(ir, buffer->is_int);
  note(ir, buffer, index, load->result);
  return load->result;
}

static void write(ir_form *ir, ir_kind kind, int buffer, lang_node index, lang_node value) {
  ir_statement *made = ir_emit(ir, kind);
  made->buffer = buffer;
  made->index = index;
  made->value = value;
}

void ir_accumulate(ir_form *ir, int buffer, lang_node index, lang_node value) {
  if (value == NODE_ZERO) return;
  const lang_node old = ir_peek(ir, buffer, index);
  write(ir, IR_ACCUMULATE, buffer, index, value);
  note_write(ir, buffer, index, old == NO_NODE ? NO_NODE : lang_add(ir->graph, old, value));
}

static lang_node increment(ir_form *ir, lang_node sum, lang_node old, int depth) {
  if (sum == old) return NODE_ZERO;
  const graph_node node = ir_node(ir, sum);
  if (sum < old || depth == MOST_ADDENDS || (node.op != OP_ADD && node.op != OP_SUBTRACT))
    return NO_NODE;
  for (int k = 0; k < (node.op == OP_ADD ? 2 : 1); k++) {
    const lang_node rest = increment(ir, node.operands[k], old, depth + 1);
    if (rest == NO_NODE) continue;
    const lang_node other = node.operands[1 - k];
    return node.op == OP_ADD ? lang_add(ir->graph, rest, other)
                             : lang_subtract(ir->graph, rest, other);
  }
  return NO_NODE;
}

lang_node ir_increment(ir_form *ir, lang_node sum, lang_node old) {
  return increment(ir, sum, old, 0);
}

/* A constant that is the first value of a scalar is its fill. */
static bool becomes_fill(ir_form *ir, int which, lang_node index, lang_node value) {
  ir_buffer *buffer = ir->buffers[which];
  const ir_block open = ir->scopes[ir->depth].block;
  ir_statement *last = open.count ? open.items[open.count - 1] : NULL;
  if (!last || last->kind != IR_ALLOCATE || last->buffer != which || buffer->capacity != 1 ||
      index != NODE_FALSE || !ir_is_constant(ir, value))
    return false;
  last->fill = buffer->fill = value;
  return true;
}

void ir_store(ir_form *ir, int buffer, lang_node index, lang_node value) {
  const bool is_int = ir->buffers[buffer]->is_int;
  if (!is_int) value = graph_unary(ir->graph, OP_TO_REAL, value);
  if (becomes_fill(ir, buffer, index, value)) return;
  const lang_node old = ir_peek(ir, buffer, index);
  const bool may_add = !is_int && old != NO_NODE && !ir_is_constant(ir, old);
  const lang_node added = may_add ? ir_increment(ir, value, old) : NO_NODE;
  if (added != NO_NODE && ir->buffers[buffer]->depth < ir->depth)
    write(ir, IR_ACCUMULATE, buffer, index, added);
  else
    write(ir, IR_STORE, buffer, index, value);
  note_write(ir, buffer, index, value);
}

void ir_freeze(ir_form *ir, int buffer) {
  ir_statement *made = ir_emit(ir, IR_FREEZE);
  made->buffer = buffer;
  made->result = ir->buffers[buffer]->token = ir_variable(ir, true);
}

/* Checks */

/* A check that every iteration would repeat goes before the loop. One that ends the run stays,
 * since a reject before it may be there to prevent just that. */
static int depth_for_check(ir_form *ir, lang_node condition, lang_node culprit) {
  int least = ir_facts_of(ir, condition)->depth;
  if (culprit != NO_NODE && ir_facts_of(ir, culprit)->depth > least)
    least = ir_facts_of(ir, culprit)->depth;
  int depth = ir->depth;
  while (depth > least && condition != NODE_TRUE && ir->scopes[depth].loop &&
         ir_facts_of(ir, ir->scopes[depth].loop->count)->low > 0)
    depth--;
  return depth;
}

void ir_check(ir_form *ir, int number, lang_node condition, lang_node culprit, lang_node row) {
  if (condition == NODE_FALSE || ir_is_open(ir, ir_facts_of(ir, condition)->checked)) return;
  const int depth = ir->checks[number].is_fatal || ir->purpose != IR_FOR_TERM
                        ? ir->depth
                        : depth_for_check(ir, condition, culprit);
  ir_statement *check = emit_at(ir, depth, IR_CHECK);
  check->number = number;
  check->condition = condition;
  check->culprit = culprit;
  if (row != NO_NODE && (depth == ir->depth || ir_facts_of(ir, row)->depth <= depth))
    check->row = row;
  ir_facts_of(ir, condition)->checked = (ir_place){depth, ir->scopes[depth].id};
}
