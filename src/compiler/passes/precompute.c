/* Runs what data alone decides, such as a position that moves through ragged rows, or a check of an
 * index. Where the rest of the program loads such a value, it then reads a table, so no loop has to
 * carry it.
 *
 * A buffer is known if data decides all that is written to it, and when. The interpreter takes both
 * sides of a branch on a parameter, and enters no loop whose length depends on one. */
#include <math.h>
#include <string.h>

#include "compiler/passes/passes.h"

/* Of statements run. Past it, the pass changes nothing. */
static const double MOST_WORK = 4e8 / LANG_WORK_DIVISOR / LANG_WORK_DIVISOR;
enum { MOST_KNOWN_ELEMENTS = (1 << 28) / LANG_WORK_DIVISOR / LANG_WORK_DIVISOR };

typedef struct column {
  void *values;
  int64_t count;
  int64_t capacity;
  int table; /* 0 until it is made */
} column;

typedef struct known_buffer {
  bool is_unknown;
  int doubts;     /* the branches on parameters around its allocation */
  int last_write; /* for one of the program's own: a place in that block; and else INT32_MAX */
  column content;
} known_buffer;

typedef struct known_node {
  bool is_undecided;
  bool is_needed; /* by what the interpreter runs */
  bool is_kept;   /* by what remains */
  column
      *recorded; /* for a load, its value in each iteration; for a loop, its first one's number */
  int64_t iterations; /* of a loop, so far */
  column *trips;      /* of one with a break, each time that it has run */
  /* For a load: its first value less its loop's index, and whether a later one has differed. */
  double offset;
  bool is_irregular;
} known_node;

typedef struct precomputer {
  ir_form *ir;
  known_buffer *buffers;
  known_node *nodes;
  int place; /* in the program's own block */
  bool has_changed;
  double work;
  bool has_stopped;
  lang_node
      iteration; /* in the copy: the number of the innermost loop's iteration, among all its own */
  lang_node index; /* and that loop's index */
  int64_t step;    /* in the interpreter: the same */
} precomputer;

static bool is_decided(const precomputer *pre, lang_node node) {
  return node == NO_NODE || !pre->nodes[node].is_undecided;
}

static bool has_decided_operands(const precomputer *pre, const lang_node *operands) {
  return is_decided(pre, operands[0]) && is_decided(pre, operands[1]) &&
         is_decided(pre, operands[2]);
}

static bool is_known(const precomputer *pre, int buffer) {
  return !pre->buffers[buffer].is_unknown;
}

/* Whether a load comes after all the writes to a known buffer, which can so be a table itself. */
static bool is_complete(const precomputer *pre, const ir_statement *load) {
  return is_known(pre, load->buffer) && pre->buffers[load->buffer].last_write < pre->place;
}

static bool is_run(const precomputer *pre, const ir_statement *loop) {
  return is_decided(pre, loop->count) &&
         (!ir_has_break(loop) ||
          is_decided(pre, loop->body.items[loop->body.count - 1]->condition));
}

/* What is known */

static void doubt(precomputer *pre, bool *flag, bool holds) {
  pre->has_changed |= holds && !*flag;
  *flag |= holds;
}

static void decide_access(precomputer *pre, const ir_statement *each, bool is_sure, int doubts) {
  known_buffer *buffer = &pre->buffers[each->buffer];
  if (each->kind == IR_ALLOCATE) buffer->doubts = doubts;
  if (each->kind == IR_ALLOCATE || ir_is_write(each))
    doubt(pre, &buffer->is_unknown, !is_sure || doubts > buffer->doubts);
  if (each->kind == IR_LOAD) {
    doubt(pre, &buffer->is_unknown, !is_sure && !is_complete(pre, each));
    doubt(pre, &pre->nodes[each->result].is_undecided, !is_sure || buffer->is_unknown);
  }
}

static void decide(precomputer *pre, const ir_statement *each, bool runs, int doubts) {
  const ir_form *ir = pre->ir;
  const bool is_sure = runs && has_decided_operands(pre, each->operands);
  ir_spend(pre->ir, 1);
  if (each->kind == IR_LET) {
    const graph_node node = ir_node(ir, each->result);
    doubt(pre, &pre->nodes[each->result].is_undecided,
          !has_decided_operands(pre, node.operands) ||
              (node.op == OP_READ && ir->buffers[node.array]->role != IR_DATA));
  }
  if (each->buffer != NO_BUFFER) decide_access(pre, each, is_sure, doubts);
  if (each->kind == IR_FOR) {
    runs &= is_run(pre, each);
    doubt(pre, &pre->nodes[each->result].is_undecided, !runs);
  }
  doubts += each->kind == IR_IF && !is_sure;
  IR_EACH(inner, each->body) decide(pre, inner, runs, doubts);
  IR_EACH(inner, each->otherwise) decide(pre, inner, runs, doubts);
}

static void find_known(precomputer *pre) {
  const ir_form *ir = pre->ir;
  for (int i = 0; i < ir->buffer_count; i++)
    pre->buffers[i] = (known_buffer){ir->buffers[i]->role != IR_LOCAL ||
                                         (ir->purpose != IR_FOR_TERM && !ir->buffers[i]->is_int),
                                     .last_write = INT32_MAX};
  for (int place = 0; place < ir->program.count; place++) {
    const ir_statement *each = ir->program.items[place];
    if (each->kind == IR_ALLOCATE || ir_is_write(each))
      pre->buffers[each->buffer].last_write = place;
    for (int i = 0; i < each->write_count; i++) pre->buffers[each->writes[i]].last_write = place;
  }
  do {
    pre->has_changed = false;
    for (pre->place = 0; pre->place < ir->program.count; pre->place++)
      decide(pre, ir->program.items[pre->place], true, 0);
  } while (pre->has_changed);
}

/* What is run. Those statements are marked. */

/* Whether the interpreter does all that a statement does, so that it can go. */
static bool is_done(const precomputer *pre, const ir_statement *each, bool runs) {
  if (each->kind == IR_CHECK) return runs && is_decided(pre, each->condition);
  if (each->kind == IR_RECORD) return runs && has_decided_operands(pre, each->operands);
  return (each->kind == IR_ALLOCATE || ir_is_write(each)) && is_known(pre, each->buffer);
}

static void pass_on(precomputer *pre, const lang_node *operands, bool is_needed, bool is_kept) {
  for (int k = 0; k < 3; k++) {
    if (operands[k] == NO_NODE) continue;
    pre->nodes[operands[k]].is_needed |= is_needed && is_decided(pre, operands[k]);
    pre->nodes[operands[k]].is_kept |= is_kept;
  }
}

/* Returns whether any of the statement remains. A second call finds what a break needs. */
static bool mark(precomputer *pre, ir_statement *each, bool runs) {
  bool remains = each->kind == IR_CHECK || each->kind == IR_KNOTS || each->kind == IR_RECORD ||
                 each->kind == IR_ALLOCATE || ir_is_write(each);
  const lang_node *operands = each->operands;
  const bool is_settled = is_done(pre, each, runs);
  bool is_marked = is_settled;
  remains &= !is_settled;
  if (each->kind == IR_LET || each->kind == IR_LOAD) {
    const known_node *result = &pre->nodes[each->result];
    const bool is_recorded =
        each->kind == IR_LOAD && is_known(pre, each->buffer) && !is_complete(pre, each);
    if (each->kind == IR_LET) operands = pre->ir->graph->nodes[each->result].operands;
    is_marked =
        runs && !result->is_undecided && (result->is_needed || (is_recorded && result->is_kept));
    pass_on(pre, operands, is_marked, result->is_kept && !is_recorded);
    each->is_marked = is_marked;
    return false;
  }
  if (each->kind == IR_BREAK) return false;
  if (each->kind == IR_FOR) runs &= is_run(pre, each);
  for (int side = 0; side < 2; side++) {
    const ir_block block = side ? each->body : each->otherwise;
    for (int i = block.count - 1; i >= 0; i--) {
      remains |= mark(pre, block.items[i], runs);
      is_marked |= block.items[i]->is_marked;
    }
  }
  pre->has_changed |= is_marked && !each->is_marked;
  each->is_marked = is_marked;
  pass_on(pre, operands, is_marked, remains);
  if (ir_has_break(each)) {
    const lang_node *stop = each->body.items[each->body.count - 1]->operands;
    pre->has_changed |= remains && !pre->nodes[stop[0]].is_kept;
    pass_on(pre, stop, is_marked, remains);
  }
  return remains;
}

/* The interpreter */

static bool reserve(precomputer *pre, column *list, int64_t count, bool is_int) {
  const size_t size = is_int ? sizeof(int32_t) : sizeof(double);
  pre->has_stopped |= count > MOST_KNOWN_ELEMENTS;
  if (pre->has_stopped || count <= list->capacity) return !pre->has_stopped;
  const int64_t capacity = count > 2 * list->capacity ? count : 2 * list->capacity;
  void *values = ir_hold(pre->ir, capacity, size);
  if (list->values) memcpy(values, list->values, (size_t)list->count * size);
  ir_release(pre->ir, list->values);
  list->values = values;
  list->capacity = capacity;
  return true;
}

static void record(precomputer *pre, column **list, bool is_int, int64_t iteration, double value) {
  if (!*list) *list = job_new(pre->ir->job, 1, sizeof **list);
  if (!reserve(pre, *list, iteration + 1, is_int)) return;
  ir_set_element((*list)->values, is_int, iteration, value);
  (*list)->count = iteration + 1;
}

static double value_of(const precomputer *pre, lang_node node) {
  return node == NO_NODE ? 0 : pre->ir->facts[node].value;
}

static void run_access(precomputer *pre, const ir_statement *each, int64_t iteration) {
  const bool is_int = pre->ir->buffers[each->buffer]->is_int;
  const column *content = &pre->buffers[each->buffer].content;
  const double at = value_of(pre, each->index);
  const bool is_inside = at >= 0 && at < (double)content->count;
  const double old = is_inside ? ir_element(content->values, is_int, (int64_t)at) : 0;
  if (each->kind == IR_LOAD) {
    pre->ir->facts[each->result].value = old;
    known_node *result = &pre->nodes[each->result];
    if (!result->is_kept || is_complete(pre, each)) return;
    if (!result->recorded) result->offset = old - (double)pre->step;
    result->is_irregular |= result->offset != old - (double)pre->step || result->offset < INT32_MIN;
    record(pre, &result->recorded, is_int, iteration, old);
  } else if (is_inside) {
    ir_set_element(content->values, is_int, (int64_t)at,
                   value_of(pre, each->value) + (each->kind == IR_STORE ? -0.0 : old));
  }
}

static void run_allocation(precomputer *pre, const ir_statement *each) {
  const bool is_int = pre->ir->buffers[each->buffer]->is_int;
  column *content = &pre->buffers[each->buffer].content;
  const int64_t count = (int64_t)fmax(value_of(pre, each->size), 0);
  if (!reserve(pre, content, count, is_int)) return;
  content->count = count;
  pre->work += (double)count;
  for (int64_t i = 0; i < count; i++)
    ir_set_element(content->values, is_int, i, value_of(pre, each->fill));
}

/* An error that every evaluation would meet is the plan's. Any other failure is left to the run. */
static void run_check(precomputer *pre, const ir_statement *check, int doubts) {
  if (value_of(pre, check->condition) == 0) return;
  const graph_check *failed = &pre->ir->checks[check->number];
  pre->has_stopped = true;
  if (doubts > 0 || !failed->is_fault || !has_decided_operands(pre, check->operands)) return;
  job_quit(pre->ir->job,
           term_report(failed, value_of(pre, check->culprit), (int64_t)value_of(pre, check->row)));
}

static void run_record(precomputer *pre, const ir_statement *record, int doubts) {
  ir_list *list = &pre->ir->lists[record->number];
  list->is_undecided |= doubts > 0;
  column grown = {list->values, list->count, list->capacity};
  if (value_of(pre, record->condition) == 0 || !reserve(pre, &grown, list->count + 1, list->is_int))
    return;
  list->values = grown.values;
  list->capacity = grown.capacity;
  ir_set_element(list->values, list->is_int, list->count++, value_of(pre, record->culprit));
}

static void run_block(precomputer *pre, ir_block block, int64_t iteration, int doubts);

static void run_loop(precomputer *pre, const ir_statement *loop, int64_t iteration, int doubts) {
  known_node *own = &pre->nodes[loop->result];
  const int64_t first = own->iterations;
  const int64_t outer_step = pre->step;
  const lang_node stop =
      ir_has_break(loop) ? loop->body.items[loop->body.count - 1]->condition : NODE_FALSE;
  const int64_t count = (int64_t)value_of(pre, loop->count);
  record(pre, &own->recorded, true, iteration, (double)first);
  for (int64_t i = 0; i < count && !pre->has_stopped; i++) {
    pre->ir->facts[loop->result].value = (double)(pre->step = i);
    run_block(pre, loop->body, own->iterations++, doubts);
    if (value_of(pre, stop) != 0) break;
  }
  pre->step = outer_step;
  if (ir_has_break(loop) && pre->ir->purpose == IR_FOR_TERM)
    record(pre, &own->trips, true, iteration, (double)(own->iterations - first));
}

static void run_block(precomputer *pre, ir_block block, int64_t iteration, int doubts) {
  pre->has_stopped |= (pre->work += block.count) > MOST_WORK;
  IR_EACH(each, block) {
    if (!each->is_marked || pre->has_stopped) continue;
    if (each->kind == IR_LET) {
      ir_evaluate(pre->ir, each->result);
    } else if (each->kind == IR_CHECK) {
      run_check(pre, each, doubts);
    } else if (each->kind == IR_RECORD) {
      run_record(pre, each, doubts);
    } else if (each->kind == IR_ALLOCATE) {
      run_allocation(pre, each);
    } else if (each->kind == IR_FOR) {
      run_loop(pre, each, iteration, doubts);
    } else if (each->kind != IR_IF) {
      run_access(pre, each, iteration);
    } else if (is_decided(pre, each->condition)) {
      run_block(pre, value_of(pre, each->condition) != 0 ? each->body : each->otherwise, iteration,
                doubts);
    } else {
      run_block(pre, each->body, iteration, doubts + 1);
      run_block(pre, each->otherwise, iteration, doubts + 1);
    }
  }
}

/* The rest of the program */

static lang_node look_up(ir_form *ir, column *list, bool is_int, lang_node index) {
  if (!list || list->count == 0) return is_int ? NODE_FALSE : NODE_ZERO;
  return ir_look_up(ir, &list->table, is_int, list->values, list->count, index);
}

/* A loop whose break the data decides gets a count instead, and so may be parallel. */
static void copy_numbered_loop(ir_copier *copier, const ir_statement *loop) {
  precomputer *pre = copier->context;
  ir_form *ir = pre->ir;
  const lang_node outer = pre->iteration;
  const lang_node outer_index = pre->index;
  ir->where = loop->where;
  const lang_node first = look_up(ir, pre->nodes[loop->result].recorded, true, outer);
  column *trips = pre->nodes[loop->result].trips;
  ir_statement *copy = ir_open_loop(
      ir, trips ? look_up(ir, trips, true, outer) : copy_node(copier, loop->count), false);
  copy_traits(copy, loop);
  copy->is_while &= !trips;
  pre->iteration = ir_add(ir, first, pre->index = copy->result);
  const lang_node stop = copy_iteration(copier, loop, copy->result);
  ir_close_loop(ir, trips ? NODE_FALSE : stop);
  pre->iteration = outer;
  pre->index = outer_index;
}

static bool replace_known(ir_copier *copier, const ir_statement *each) {
  precomputer *pre = copier->context;
  if (each->kind == IR_LOAD && is_known(pre, each->buffer)) {
    const bool is_int = pre->ir->buffers[each->buffer]->is_int;
    const known_node *result = &pre->nodes[each->result];
    const bool is_counter =
        is_int && result->recorded && !result->is_irregular && pre->ir->purpose == IR_FOR_TERM;
    const lang_node value =
        is_counter ? ir_with(pre->ir, OP_ADD, pre->index, (int64_t)result->offset)
        : is_complete(pre, each)
            ? look_up(pre->ir, &pre->buffers[each->buffer].content, is_int,
                      copy_node(copier, each->index))
            : look_up(pre->ir, pre->nodes[each->result].recorded, is_int, pre->iteration);
    copier_bind(copier, each->result, value);
    return true;
  }
  if (each->kind == IR_FOR && each->is_marked) copy_numbered_loop(copier, each);
  return each->is_marked && each->kind != IR_IF;
}

static void unmark(void *context, ir_statement *statement) {
  (void)context;
  statement->is_marked = false;
}

void pass_precompute(ir_form *ir, const term_request *request) {
  pass_schedule(ir, request);
  ir_facts_of(ir, ir->graph->node_count - 1);
  precomputer pre = {ir, ir_hold(ir, ir->buffer_count, sizeof(known_buffer)),
                     ir_hold(ir, ir->graph->node_count, sizeof(known_node)),
                     .iteration = NODE_FALSE, .index = NODE_FALSE};
  ir_statement **program = ir->program.items;
  const int count = ir->program.count;
  find_known(&pre);
  do {
    pre.has_changed = false;
    for (pre.place = count - 1; pre.place >= 0; pre.place--) mark(&pre, program[pre.place], true);
  } while (pre.has_changed);
  for (pre.place = 0; pre.place < count; pre.place++)
    run_block(&pre, (ir_block){&program[pre.place], 1}, 0, 0);
  if (pre.has_stopped) {
    ir_for_all(ir->program, unmark, NULL);
  } else {
    ir_copier copier = {ir, .intercept = replace_known, .context = &pre};
    ir_begin_again(ir);
    copier_start(&copier);
    for (pre.place = 0; pre.place < count; pre.place++)
      copy_block(&copier, (ir_block){&program[pre.place], 1});
    ir->program = ir_end(ir);
  }
  pass_simplify(ir, request);
}
