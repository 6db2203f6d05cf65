/* Reads an element of a field, by finding the iteration that wrote it. Where the index was a sum of
 * multiples of the counters, that is arithmetic. Otherwise the iterations are run now, on the data,
 * and sorted by element. */
#include <math.h>
#include <stdlib.h>

#include "compiler/scalar/scalarise.h"

enum { MOST_ENTRIES = (1 << 27) / LANG_WORK_DIVISOR / LANG_WORK_DIVISOR };

/* So many entries for each element are taken without a loop, if that is at most thrice the work.
 * The value may then be vectorised. */
enum { MOST_UNROLLED_ENTRIES = 4, MOST_IDLE_FACTOR = 3 };

void field_add_write(scalariser *run, int buffer, lang_location where, lang_node index,
                     lang_node value, bool adds) {
  scalar_buffer *field = &run->buffers[buffer];
  field_write *made = job_new(run->job, 1, sizeof *made);
  *made = (field_write){
      field->newest, where,      index, value, run->guard == field->guard ? NODE_TRUE : run->guard,
      adds,          .table = -1};
  field->newest = made;
}

/* What a write gives an element, if `hits` holds. */
typedef struct contribution {
  lang_node hits;
  lang_node value;
} contribution;

static contribution at_iteration(scalariser *run, const field_write *write,
                                 const lang_node *counters, lang_node hits) {
  lang_node nodes[] = {write->predicate, write->value};
  if (hits == NODE_FALSE) return (contribution){hits};
  for (int k = 0; k < write->level_count; k++)
    graph_substitute(run->job, run->graph, nodes, 2, write->levels[k]->counter, counters[k]);
  scalar_spend(run, 1);
  return (contribution){graph_and(run->graph, hits, nodes[0]), nodes[1]};
}

/* By arithmetic */

typedef struct lattice {
  linear origin; /* the least index */
  int64_t strides[MOST_LEVELS];
  int64_t counts[MOST_LEVELS];
  int order[MOST_LEVELS]; /* from the shortest stride */
  int64_t span;
} lattice;

static bool find_lattice(scalariser *run, const field_write *write, lattice *found) {
  *found = (lattice){linear_of(run->graph, write->index), .span = 1};
  for (int k = 0; k < write->level_count; k++) {
    if (!graph_is_constant(run->graph, write->levels[k]->count)) return false;
    found->counts[k] = (int64_t)graph_number(run->graph, write->levels[k]->count);
    found->strides[k] = linear_take(&found->origin, write->levels[k]->counter);
    if (found->strides[k] < 0) found->origin.constant += found->strides[k] * (found->counts[k] - 1);
    int place = k;
    for (; place > 0 && llabs(found->strides[found->order[place - 1]]) > llabs(found->strides[k]);
         place--)
      found->order[place] = found->order[place - 1];
    found->order[place] = k;
  }
  for (int place = 0; place < write->level_count; place++) {
    const int k = found->order[place];
    if (llabs(found->strides[k]) < found->span ||
        graph_depends(run->job, run->graph, found->origin.nodes, found->origin.count,
                      write->levels[k]->counter))
      return false;
    found->span += llabs(found->strides[k]) * (found->counts[k] - 1);
    if (found->span > INT32_MAX) return false;
  }
  return llabs(found->origin.constant) <= INT32_MAX;
}

/* Bounds on an offset from a lattice's origin, for an element that is in its field. */
static void bound_offset(const scalariser *run, const linear *offset, const lattice *along,
                         int64_t size, double *low, double *high) {
  *low = *high = (double)offset->constant;
  for (int i = 0; i < offset->count; i++) {
    const level *open = run->large->open;
    while (open && open->counter != offset->nodes[i]) open = open->outer;
    const bool is_bounded = open && graph_is_constant(run->graph, open->count);
    const double reach = (double)offset->factors[i] *
                         (is_bounded ? graph_number(run->graph, open->count) - 1 : INT32_MAX);
    *low += is_bounded && reach > 0 ? 0 : -fabs(reach);
    *high += is_bounded && reach < 0 ? 0 : fabs(reach);
  }
  if (along->origin.count > 0) return;
  *low = fmax(*low, (double)-along->origin.constant);
  *high = fmin(*high, (double)(size - 1 - along->origin.constant));
}

static contribution on_lattice(scalariser *run, const field_write *write, const lattice *along,
                               lang_node index, int64_t size) {
  lang_graph *graph = run->graph;
  const linear offset = linear_difference(graph, index, linear_node(graph, &along->origin));
  lang_node rest = linear_node(graph, &offset);
  double low = 0;
  double high = 0;
  bound_offset(run, &offset, along, size, &low, &high);
  if (high < 0 || low >= (double)along->span) return (contribution){NODE_FALSE};
  if (write->level_count == 0)
    return at_iteration(run, write, NULL, graph_with_int(graph, OP_EQUAL, rest, 0));
  lang_node hits = low < 0 ? graph_binary(graph, OP_LESS_EQUAL, NODE_FALSE, rest) : NODE_TRUE;
  if (high >= (double)along->span)
    hits = graph_and(graph, hits, graph_with_int(graph, OP_LESS, rest, along->span));
  lang_node counters[MOST_LEVELS] = {0};
  for (int place = write->level_count - 1; place >= 0; place--) {
    const int k = along->order[place];
    const int64_t stride = llabs(along->strides[k]);
    const lang_node steps = graph_with_int(graph, OP_DIVIDE, rest, stride);
    if (place + 1 < write->level_count &&
        stride * along->counts[k] < llabs(along->strides[along->order[place + 1]]))
      hits = graph_and(graph, hits, graph_with_int(graph, OP_LESS, steps, along->counts[k]));
    counters[k] = along->strides[k] > 0
                      ? steps
                      : graph_binary(graph, OP_SUBTRACT,
                                     lang_int(graph, (int32_t)along->counts[k] - 1), steps);
    rest =
        graph_binary(graph, OP_SUBTRACT, rest, graph_with_int(graph, OP_MULTIPLY, steps, stride));
  }
  return at_iteration(run, write, counters,
                      graph_and(graph, hits, graph_with_int(graph, OP_EQUAL, rest, 0)));
}

/* By a table. It has the start of each element's entries, and then each counter of every entry. */

typedef struct sorter {
  scalariser *run;
  field_write *write;
  int64_t size;
  node_list needed;
  double *values; /* by node */
  int32_t *starts;
  int32_t *table; /* NULL while entries are counted */
  int64_t visited;
} sorter;

static bool is_counter(const field_write *write, lang_node node) {
  for (int k = 0; k < write->level_count; k++)
    if (write->levels[k]->counter == node) return true;
  return false;
}

static void evaluate(const sorter *sort) {
  const lang_graph *graph = sort->run->graph;
  double *values = sort->values;
  for (int i = 0; i < sort->needed.count; i++) {
    const lang_node id = sort->needed.nodes[i];
    const graph_node *node = &graph->nodes[id];
    const double a = node->operands[0] == NO_NODE ? node->number : values[node->operands[0]];
    const double b = node->operands[1] == NO_NODE ? 0 : values[node->operands[1]];
    if (node->op == OP_SELECT) {
      values[id] = a != 0 ? b : values[node->operands[2]];
    } else if (node->op != OP_LOAD) {
      values[id] = node->op == OP_CONSTANT ? a : graph_fold(node->op, node->is_int, a, b);
    } else if (graph->arrays[node->array].known) {
      values[id] = a >= 0 && a < (double)graph->arrays[node->array].size
                       ? graph->arrays[node->array].known[(int64_t)a]
                       : 0;
    }
  }
}

static void visit_iterations(sorter *sort, int k) {
  field_write *write = sort->write;
  evaluate(sort);
  if (++sort->visited > 2 * (int64_t)MOST_ENTRIES)
    job_fail(sort->run->job, OFG_ERROR_LIMIT, write->where,
             "a scatter has more iterations than the limit of %d", MOST_ENTRIES);
  if (k >= 0) {
    const int64_t count = (int64_t)sort->values[write->levels[k]->count];
    for (int64_t i = 0; i < count; i++) {
      sort->values[write->levels[k]->counter] = (double)i;
      visit_iterations(sort, k - 1);
    }
    return;
  }
  const double element = sort->values[write->index];
  if (element < 0 || element >= (double)sort->size) return;
  const int64_t entry = sort->starts[(int64_t)element + (sort->table ? 1 : 2)]++;
  for (int j = 0; sort->table && j < write->level_count; j++)
    sort->table[sort->size + 1 + j * write->entries + entry] =
        (int32_t)sort->values[write->levels[j]->counter];
}

static _Noreturn void refuse_index(const scalariser *run, const field_write *write) {
  scalar_refuse(run, write->where,
                "in a large system, an assignment at an index that neither the loops' counters nor "
                "shared integers decide");
}

static void sort_iterations(scalariser *run, field_write *write, int64_t size) {
  lang_graph *graph = run->graph;
  lang_node roots[MOST_LEVELS + 1] = {write->index};
  for (int k = 0; k < write->level_count; k++) roots[k + 1] = write->levels[k]->count;
  sorter sort = {run, write, size,
                 graph_reach(run->job, graph, roots, write->level_count + 1, 0, false)};
  for (int i = 0; i < sort.needed.count; i++) {
    const graph_node *node = &graph->nodes[sort.needed.nodes[i]];
    if (node->op == OP_CARRIED || (node->op == OP_LOAD && !graph->arrays[node->array].known &&
                                   !is_counter(write, sort.needed.nodes[i])))
      refuse_index(run, write);
  }
  sort.values = ir_hold(run->ir, graph->node_count, sizeof *sort.values);
  sort.starts = ir_hold(run->ir, size + 2, sizeof *sort.starts);
  visit_iterations(&sort, write->level_count - 1);
  write->longest = 0;
  for (int64_t e = 2; e < size + 2; e++) {
    if (sort.starts[e] > write->longest) write->longest = sort.starts[e];
    sort.starts[e] += sort.starts[e - 1];
  }
  write->entries = sort.starts[size + 1];
  const int64_t length = size + 1 + write->level_count * write->entries;
  sort.table = ir_hold(run->ir, length, sizeof *sort.table);
  sort.visited = 0;
  visit_iterations(&sort, write->level_count - 1);
  for (int64_t e = 0; e <= size; e++) sort.table[e] = sort.starts[e];
  write->table = scalar_keep_table(run, sort.table, true, length);
  ir_release(run->ir, sort.table);
  ir_release(run->ir, sort.starts);
  ir_release(run->ir, sort.values);
  if (write->table < 0 || (write->longest > 1 && !write->adds)) refuse_index(run, write);
}

static contribution at_entry(scalariser *run, const field_write *write, int64_t size,
                             lang_node entry, lang_node hits) {
  lang_node counters[MOST_LEVELS] = {0};
  for (int k = 0; k < write->level_count; k++)
    counters[k] =
        graph_load(run->graph, write->table,
                   graph_with_int(run->graph, OP_ADD, entry, size + 1 + k * write->entries));
  return at_iteration(run, write, counters, hits);
}

static contribution by_table(scalariser *run, field_write *write, lang_node index, int64_t size) {
  lang_graph *graph = run->graph;
  if (write->table < 0) sort_iterations(run, write, size);
  /* An index that has failed its check, or is not used, must not start a long loop. */
  const lang_node is_inside =
      graph_and(graph, graph_binary(graph, OP_LESS_EQUAL, NODE_FALSE, index),
                graph_with_int(graph, OP_LESS, index, size));
  index = graph_select(graph, is_inside, index, NODE_FALSE);
  const lang_node first = graph_load(graph, write->table, index);
  const lang_node count =
      graph_binary(graph, OP_SUBTRACT,
                   graph_load(graph, write->table, graph_with_int(graph, OP_ADD, index, 1)), first);
  if (write->longest <= 1)
    return at_entry(run, write, size, first,
                    write->entries == size ? NODE_TRUE : graph_truth(graph, count));
  if (write->longest <= MOST_UNROLLED_ENTRIES &&
      size * write->longest <= MOST_IDLE_FACTOR * write->entries) {
    lang_node sum = NODE_ZERO;
    for (int k = 0; k < write->longest; k++) {
      const contribution each = at_entry(run, write, size, graph_with_int(graph, OP_ADD, first, k),
                                         graph_binary(graph, OP_LESS, lang_int(graph, k), count));
      sum = lang_add(graph, sum, graph_select(graph, each.hits, each.value, NODE_ZERO));
    }
    return (contribution){NODE_TRUE, sum};
  }
  const counted_loop loop = open_counted(run, count);
  const contribution each =
      at_entry(run, write, size, graph_binary(graph, OP_ADD, first, loop.counter), NODE_TRUE);
  return (contribution){
      NODE_TRUE, close_sum(run, &loop, graph_select(graph, each.hits, each.value, NODE_ZERO))};
}

lang_node field_read(scalariser *run, int buffer, lang_node index) {
  lang_graph *graph = run->graph;
  const scalar_buffer *field = &run->buffers[buffer];
  const field_write **writes = NULL;
  contribution *found = NULL;
  int count = 0;
  for (field_write *write = field->newest; write; write = write->older) {
    lattice along;
    scalar_spend(run, 1);
    const contribution own = find_lattice(run, write, &along)
                                 ? on_lattice(run, write, &along, index, field->size)
                                 : by_table(run, write, index, field->size);
    if (own.hits == NODE_FALSE) continue;
    int also = count;
    JOB_APPEND(run->job, const field_write *, writes, also, write);
    JOB_APPEND(run->job, contribution, found, count, own);
    if (own.hits == NODE_TRUE && !write->adds) break;
  }
  lang_node element = field->fill;
  for (int i = count - 1; i >= 0; i--) {
    const lang_node next = writes[i]->adds && element != NO_NODE
                               ? lang_add(graph, element, found[i].value)
                               : found[i].value;
    element = element == NO_NODE ? next : graph_select(graph, found[i].hits, next, element);
  }
  return element;
}
