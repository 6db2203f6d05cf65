/* Settles how the rows of each parallel loop add to shared buffers, in a fixed order. By default
 * each thread adds to a copy of its own. A GPU has too many threads for that, unless the buffer is
 * small. If its rows all add to the same elements, as with a matrix of coefficients, a warp adds
 * first, and has one copy. If data decides the element, each addend is stored, and they are sorted
 * once. */
#include <math.h>

#include "compiler/passes/passes.h"

enum {
  MOST_INDEXED_REGISTERS = 8,
  MOST_REGISTERS = 32,
  MOST_ADDENDS = (1 << 29) / LANG_WORK_DIVISOR / LANG_WORK_DIVISOR
};

typedef struct site {
  ir_statement *statement;
  ir_nest *nest;
  lang_node slot;
  int64_t count; /* of its slots */
} site;

typedef struct sorter {
  ir_form *ir;
  int buffer;
  site *sites;
  int site_count;
  int64_t count; /* of slots */
  bool has_failed;
  bool may_skip;
  bool depends_on_row;
  bool is_ragged;
  /* While values are listed. */
  int32_t *list;
  int64_t listed;
} sorter;

static void find_site(void *context, ir_statement *statement, const ir_nest *nest) {
  sorter *sort = context;
  ir_form *ir = sort->ir;
  if (statement->kind != IR_ACCUMULATE || statement->buffer != sort->buffer) return;
  ir_nest *kept = job_new(ir->job, 1, sizeof *kept);
  *kept = *nest;
  JOB_APPEND(ir->job, site, sort->sites, sort->site_count, ((site){statement, kept}));
  sort->may_skip |= nest->branches > 0;
  for (int k = 0; k < nest->depth; k++)
    sort->is_ragged |= !ir_is_constant(ir, nest->loops[k]->count);
  sort->has_failed |= !ir_facts_of(ir, statement->index)->is_data;
  const uint32_t stamp = ir_new_stamp(ir);
  ir_collect(ir, statement->index, stamp, &(node_list){0});
  sort->depends_on_row |= ir_facts_of(ir, nest->loops[0]->result)->visit == stamp;
}

static bool list_value(void *context, int64_t row, double value) {
  (void)row;
  sorter *sort = context;
  sort->list[sort->listed++] = (int32_t)value;
  return true;
}

/* A node's value in each iteration of a nest's first loops, of which there are `count`. */
static int32_t *list_values(sorter *sort, const ir_nest *nest, int depth, lang_node node,
                            int64_t count) {
  ir_nest outer = *nest;
  outer.depth = depth;
  sort->list = ir_hold(sort->ir, count, sizeof *sort->list);
  sort->listed = 0;
  sort->has_failed |= !ir_enumerate(sort->ir, &outer, depth, node, list_value, sort);
  return sort->list;
}

/* Gives each run of the statement a slot. Where it can, neighbouring rows get neighbouring slots.
 */
static void number_slots(sorter *sort, site *at) {
  ir_form *ir = sort->ir;
  const ir_nest *nest = at->nest;
  lang_node number = nest->loops[0]->result;
  int64_t count = ir_number(ir, nest->loops[0]->count);
  for (int depth = 1; depth < nest->depth && !sort->has_failed; depth++) {
    const ir_statement *loop = nest->loops[depth];
    if (ir_is_constant(ir, loop->count) && !loop->is_while) {
      number = ir_add(ir, number, ir_with(ir, OP_MULTIPLY, loop->result, count));
      count *= (int64_t)fmax(graph_number(ir->graph, loop->count), 0);
    } else {
      const int32_t *numbers = list_values(sort, nest, depth, number, count);
      const int32_t *lengths = list_values(sort, nest, depth, loop->count, count);
      int32_t *firsts = ir_hold(ir, count, sizeof *firsts);
      const int64_t outer = count;
      count = 0;
      for (int64_t i = 0; i < outer && count <= MOST_ADDENDS; i++) {
        firsts[numbers[i]] = (int32_t)count;
        count += lengths[i] > 0 ? lengths[i] : 0;
      }
      ir_release(ir, lengths);
      ir_release(ir, numbers);
      number = ir_add(ir, ir_load(ir, ir_new_table(ir, true, firsts, outer), number), loop->result);
      sort->has_failed |= loop->is_while;
    }
    sort->has_failed |= sort->count + count > MOST_ADDENDS;
  }
  sort->has_failed |= sort->count + count > MOST_ADDENDS;
  if (sort->has_failed) return;
  at->slot = ir_with(ir, OP_ADD, number, sort->count);
  at->count = count;
  sort->count += count;
}

/* The element that each slot is for. */
static int32_t *find_targets(sorter *sort) {
  int32_t *targets = ir_hold(sort->ir, sort->count, sizeof *targets);
  for (const site *at = sort->sites; at < sort->sites + sort->site_count && !sort->has_failed;
       at++) {
    const int32_t *slots = list_values(sort, at->nest, at->nest->depth, at->slot, at->count);
    const int32_t *indices =
        list_values(sort, at->nest, at->nest->depth, at->statement->index, at->count);
    for (int64_t i = 0; i < at->count; i++) targets[slots[i]] = indices[i];
    ir_release(sort->ir, indices);
    ir_release(sort->ir, slots);
  }
  return targets;
}

static void sort_slots(sorter *sort, const int32_t *targets, ir_sum *sum) {
  const int64_t size = sort->ir->buffers[sort->buffer]->capacity;
  int32_t *starts = ir_hold(sort->ir, size + 2, sizeof *starts);
  int32_t *order = ir_hold(sort->ir, sort->count, sizeof *order);
  for (int64_t i = 0; i < sort->count; i++)
    if (targets[i] >= 0 && targets[i] < size) starts[targets[i] + 2]++;
  for (int64_t e = 2; e < size + 2; e++) starts[e] += starts[e - 1];
  for (int64_t i = 0; i < sort->count; i++)
    if (targets[i] >= 0 && targets[i] < size) order[starts[targets[i] + 1]++] = (int32_t)i;
  sum->starts = starts;
  sum->order = order;
}

static void try_sorting(ir_form *ir, ir_statement *loop, ir_sum *sum) {
  const int64_t size = ir->buffers[sum->buffer]->capacity;
  if (size <= MOST_INDEXED_REGISTERS) return;
  sorter sort = {ir, sum->buffer};
  ir_for_nested(loop, find_site, &sort);
  if (!sort.depends_on_row) {
    sum->is_by_warp =
        size > MOST_REGISTERS && !sort.has_failed && !sort.may_skip && !sort.is_ragged;
    return;
  }
  for (int i = 0; i < sort.site_count && !sort.has_failed; i++) number_slots(&sort, &sort.sites[i]);
  if (sort.has_failed) return;
  const int32_t *targets = find_targets(&sort);
  if (sort.has_failed) return;
  sort_slots(&sort, targets, sum);
  ir_release(ir, targets);
  sum->addends = ir_allocate(ir, false, ir_int(ir, sort.count), sort.may_skip ? NODE_ZERO : NO_NODE,
                             "addends");
  for (const site *at = sort.sites; at < sort.sites + sort.site_count; at++) {
    at->statement->kind = IR_STORE;
    at->statement->buffer = sum->addends;
    at->statement->index = at->slot;
  }
}

/* Reverse mode has changed the loop, so it is looked at again. */
static void find_sums(ir_form *ir, ir_statement *loop) {
  for (int i = 0; i < loop->write_count && loop->is_parallel; i++) {
    const sharing shared = loop_sharing(ir, loop, loop->writes[i]);
    loop->is_parallel = shared != SHARING_CARRIED;
    if (shared == SHARING_SUMMED)
      JOB_APPEND(ir->job, ir_sum, loop->sums, loop->sum_count,
                 ((ir_sum){loop->writes[i], NO_BUFFER}));
  }
  if (!loop->is_parallel) loop->sum_count = 0;
}

typedef struct coverage {
  ir_form *ir;
  int buffer;
  bool *is_stored; /* by element */
  int64_t left;
  bool is_read;
} coverage;

static bool cover(void *context, int64_t row, double index) {
  (void)row;
  coverage *all = context;
  if (index < 0 || index >= (double)all->ir->buffers[all->buffer]->capacity) return true;
  all->left -= !all->is_stored[(int64_t)index];
  all->is_stored[(int64_t)index] = true;
  return true;
}

static void find_coverage(void *context, ir_statement *each, const ir_nest *nest) {
  coverage *all = context;
  ir_spend(all->ir, 1);
  if (each->buffer != all->buffer) return;
  all->is_read |= each->kind != IR_STORE;
  if (!all->is_read && nest->branches == 0)
    ir_enumerate(all->ir, nest, nest->depth, each->index, cover, all);
}

/* Whether the statements that come next store every element before anything reads one. */
static bool is_overwritten(ir_form *ir, int buffer, ir_statement *const *next) {
  const int64_t size = ir->buffers[buffer]->capacity;
  coverage all = {ir, buffer, ir_hold(ir, size, sizeof(bool)), size};
  for (; next < ir->program.items + ir->program.count && all.left > 0 && !all.is_read; next++)
    ir_for_nested(*next, find_coverage, &all);
  ir_release(ir, all.is_stored);
  return all.left == 0 && !all.is_read;
}

/* A large buffer is filled by all the threads, unless it is with zeros, which come for free. */
static void fill_in_parallel(ir_form *ir, ir_statement *const *place) {
  ir_statement *allocation = *place;
  ir_buffer *buffer = ir->buffers[allocation->buffer];
  if (buffer->capacity <= MOST_PRIVATE_ELEMENTS || allocation->fill == NO_NODE ||
      lang_is_zero(ir->graph, allocation->fill))
    return;
  const lang_node fill = allocation->fill;
  allocation->fill = NO_NODE;
  if (is_overwritten(ir, allocation->buffer, place + 1)) return;
  ir_statement *loop = ir_open_loop(ir, allocation->size, false);
  loop->is_parallel = true;
  ir_store(ir, allocation->buffer, loop->result, fill);
  ir_close_loop(ir, NODE_FALSE);
}

typedef struct unsized_use {
  const ir_form *ir;
  uint32_t stamp; /* of the program's own buffers whose size only the run knows */
  int first;      /* the place of the first allocation among those that are used */
} unsized_use;

static void find_unsized_use(void *context, ir_statement *statement) {
  unsized_use *use = context;
  const ir_buffer *buffer =
      statement->buffer == NO_BUFFER ? NULL : use->ir->buffers[statement->buffer];
  if (buffer && buffer->visit == use->stamp && buffer->note < use->first) use->first = buffer->note;
}

/* Such a buffer belongs to one thread, so all of its life is one stage. */
static void serialise_unsized(ir_form *ir) {
  unsized_use use = {ir, ir_new_stamp(ir), INT32_MAX};
  for (int place = 0; place < ir->program.count; place++) {
    const ir_statement *each = ir->program.items[place];
    if (each->kind != IR_ALLOCATE || ir_is_constant(ir, each->size)) continue;
    ir->buffers[each->buffer]->visit = use.stamp;
    ir->buffers[each->buffer]->note = place;
  }
  for (int place = ir->program.count - 1; place >= 0; place--) {
    ir_for_all((ir_block){&ir->program.items[place], 1}, find_unsized_use, &use);
    ir->program.items[place]->is_marked = use.first <= place;
  }
}

void pass_scatter(ir_form *ir, const term_request *request) {
  serialise_unsized(ir);
  ir_begin(ir);
  IR_EACH(each, ir->program) {
    const bool is_serial = each->is_marked;
    each->is_marked = false;
    each->is_parallel &= !is_serial;
    find_sums(ir, each);
    for (int i = 0; i < each->sum_count && request->is_gpu; i++)
      try_sorting(ir, each, &each->sums[i]);
    ir_append(ir, &ir->scopes[0].block, each);
    if (each->kind == IR_ALLOCATE && !is_serial) fill_in_parallel(ir, each_at);
  }
  ir->program = ir_end(ir);
}
