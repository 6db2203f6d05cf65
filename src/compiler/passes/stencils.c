/* Finds the interior of a grid in a pass, where its conditions on the position all go one way, and
 * its indices move in step with it. The value there is plain enough for a C compiler to vectorise.
 *
 * Samples suggest a stencil, and then every position that is to use it is checked. */
#include "base/memory.h"
#include "compiler/passes/positions.h"

enum { SAMPLES = 64, TRIED_SAMPLES = 8, LEAST_HITS = 6, LEAST_CELLS_IN_RUN = 8, MOST_NODES = 1000 };

/* An integer is offset + slope * cell, and below `end`. */
typedef struct assumption {
  lang_node node;
  int64_t slope;
  int64_t offset;
  int64_t end; /* 0 for a condition */
  int misses;
} assumption;

typedef struct phase {
  assumption *assumed;
  int count;
} phase;

typedef struct candidate {
  int period;
  phase phases[LANG_MOST_PHASES];
  int hits; /* among the samples */
} candidate;

typedef struct searcher {
  lang_graph *graph;
  const lang_pass *pass;
  int position;
  lang_stencils *found;
  lang_job *job;
  position_run *run;
  node_list reached;
  int *marks; /* by node */
  int mark;
  signed char *owners; /* by position: 0, or its stencil from 1 */
  const phase *rewritten;
} searcher;

/* These are spread evenly, and in step with no grid. */
static int sample_cell(const searcher *s, int sample, int period) {
  const uint64_t fraction = (uint32_t)(0x9E3779B9U * (unsigned)(sample + 1));
  return (int)(fraction * (uint64_t)(s->pass->count / period - 1) >> 32);
}

static void assume(searcher *s, phase *to, lang_node id, int value, int64_t end) {
  for (int i = 0; i < to->count; i++)
    if (to->assumed[i].node == id) {
      if (to->assumed[i].end > end && end > 0) to->assumed[i].end = end;
      if ((to->assumed[i].end > 0) == (end > 0)) return;
    }
  if (!graph_is_constant(s->graph, id))
    JOB_APPEND(s->job, assumption, to->assumed, to->count, ((assumption){id, 0, value, end}));
}

/* The conditions and the indices that the value uses at this position, and at the next cell's. */
static phase suggest(searcher *s, int cell, int period, int which) {
  phase made = {0};
  const position_fact *facts = positions_visit(s->run, cell * period + which);
  s->marks[s->pass->value] = ++s->mark;
  for (int i = s->reached.count - 1; i >= 0; i--) {
    const graph_node *node = &s->graph->nodes[s->reached.nodes[i]];
    if (s->marks[s->reached.nodes[i]] != s->mark || node->op == OP_CONSTANT) continue;
    const position_fact *first = &facts[node->operands[0]];
    if (first->count == 1 && node->op == OP_LOAD)
      assume(s, &made, node->operands[0], *first->choices, s->graph->arrays[node->array].size);
    if (first->count == 1 && node->op == OP_SELECT) {
      assume(s, &made, node->operands[0], *first->choices, 0);
      s->marks[node->operands[*first->choices ? 1 : 2]] = s->mark;
    } else {
      for (int k = 0; k < 3 && node->operands[k] != NO_NODE; k++)
        s->marks[node->operands[k]] = s->mark;
    }
  }
  facts = positions_visit(s->run, (cell + 1) * period + which);
  for (int i = 0; i < made.count; i++) {
    assumption *each = &made.assumed[i];
    if (each->end) each->slope = *facts[each->node].choices - each->offset;
    each->offset -= each->slope * cell;
  }
  return made;
}

static bool holds(const assumption *each, const position_fact *facts, int cell) {
  const int64_t value = each->offset + each->slope * cell, reach = each->slope * cell;
  return facts[each->node].count == 1 && *facts[each->node].choices == value &&
         (each->end == 0 || (value >= 0 && value < each->end && reach == (int32_t)reach));
}

/* With `counts_misses`, an index that fails is only noted. */
static bool fits(searcher *s, const candidate *c, int cell, bool counts_misses) {
  for (int which = 0; which < c->period; which++) {
    if (s->owners[cell * c->period + which]) return false;
    const position_fact *facts = positions_visit(s->run, cell * c->period + which);
    const phase *own = &c->phases[which];
    for (int i = 0; i < own->count; i++)
      if (!(counts_misses && own->assumed[i].end) && !holds(&own->assumed[i], facts, cell))
        return false;
    for (int i = 0; i < own->count && counts_misses; i++)
      own->assumed[i].misses += !holds(&own->assumed[i], facts, cell);
  }
  return true;
}

/* An index that often fails, such as a line's own in a plane, stays as it is. A sample is a hit if
 * the next cell fits too, which it does not if the period is wrong. */
static candidate try_candidate(searcher *s, int period, int sample) {
  candidate c = {period};
  for (int which = 0; which < period; which++)
    c.phases[which] = suggest(s, sample_cell(s, sample, period), period, which);
  int inside = 0;
  for (int k = 0; k < SAMPLES; k++) inside += fits(s, &c, sample_cell(s, k, period), true);
  for (phase *own = c.phases; own < c.phases + period; own++)
    for (int i = own->count - 1; i >= 0; i--)
      if (4 * own->assumed[i].misses > inside) own->assumed[i] = own->assumed[--own->count];
  for (int k = 0; k < SAMPLES; k++)
    c.hits += fits(s, &c, sample_cell(s, k, period), false) &&
              fits(s, &c, sample_cell(s, k, period) + 1, false);
  return c;
}

/* Gives a stencil the long runs of cells that it fits. */
static void claim(searcher *s, const candidate *c, int stencil) {
  const int cells = s->pass->count / c->period;
  for (int first = 0, end = 0; first < cells; first = ++end) {
    while (end < cells && fits(s, c, end, false)) end++;
    for (int i = first * c->period; i < end * c->period && end - first >= LEAST_CELLS_IN_RUN; i++)
      s->owners[i] = (signed char)(stencil + 1);
  }
}

static const assumption *find_assumption(const searcher *s, lang_node id) {
  for (int i = 0; i < s->rewritten->count; i++)
    if (s->rewritten->assumed[i].node == id) return &s->rewritten->assumed[i];
  return NULL;
}

static bool is_assumed(void *context, lang_node id) { return find_assumption(context, id) != NULL; }

static lang_node as_assumed(void *context, lang_node id, const lang_node *operands) {
  (void)operands;
  const searcher *s = context;
  const assumption *each = find_assumption(s, id);
  if (each->slope == 0) return lang_int(s->graph, (int32_t)each->offset);
  const char *expression = job_printf(s->job, "%lld * %s[1] + (", (long long)each->slope,
                                      s->graph->arrays[s->position].expression);
  const lang_array place = {expression,
                            each->offset,
                            1,
                            .is_int = true,
                            .is_varying = true,
                            .is_call = true,
                            .is_in_range = true,
                            .cell_stride = (int)each->slope};
  return graph_load(s->graph, lang_declare(s->graph, &place), NODE_FALSE);
}

static void list_runs(const searcher *s) {
  lang_stencils *found = s->found;
  const int count = s->pass->count;
  for (int i = 0; i < count; i++) found->run_count += i == 0 || s->owners[i] != s->owners[i - 1];
  if (!(found->runs = memory_new(2 * (size_t)found->run_count + 1, sizeof(int))))
    job_quit(s->job, OFG_ERROR_MEMORY);
  int *next = found->runs;
  for (int i = 0; i < count; i++) {
    if (i > 0 && s->owners[i] == s->owners[i - 1]) continue;
    *next++ = i;
    *next++ = s->owners[i] - 1;
  }
  *next = count;
}

/* A longer period must fit clearly more. */
static candidate find_best(searcher *s, int most_phases) {
  candidate best = {0};
  for (int period = 1; period <= most_phases; period++)
    for (int sample = 0; sample < TRIED_SAMPLES && best.hits < SAMPLES - LEAST_HITS; sample++) {
      const candidate c = try_candidate(s, period, sample);
      if (c.hits >= best.hits + (period == best.period ? 1 : LEAST_HITS)) best = c;
    }
  return best;
}

static void find_stencils(lang_job *job, void *context) {
  searcher *s = context;
  lang_stencils *found = s->found;
  s->job = job;
  s->reached = graph_reach(job, s->graph, &s->pass->value, 1, 0, false);
  if (s->reached.count > MOST_NODES) return;
  for (int i = 0; i < s->reached.count; i++)
    if (s->graph->nodes[s->reached.nodes[i]].loop) return;
  s->run = positions_open(job, s->graph, s->pass->value, s->position, NO_ARRAY);
  s->marks = job_new(job, (size_t)s->graph->node_count, sizeof *s->marks);
  s->owners = job_new(job, (size_t)s->pass->count, 1);
  for (int phases = 0; phases < LANG_MOST_PHASES;) {
    const candidate best = find_best(s, LANG_MOST_PHASES - phases);
    if (best.period == 0) break;
    claim(s, &best, found->count);
    found->periods[found->count++] = best.period;
    for (s->rewritten = best.phases; s->rewritten < best.phases + best.period; s->rewritten++) {
      found->values[phases] = s->pass->value;
      graph_rewrite(job, s->graph, &found->values[phases++], 1,
                    &(graph_rewriter){is_assumed, as_assumed, s});
    }
  }
  if (s->graph->status != OFG_OK) job_quit(job, graph_status(s->graph));
  if (found->count) list_runs(s);
}

ofg_status lang_find_stencils(lang_graph *graph, const lang_pass *pass, int position,
                              lang_stencils *found) {
  *found = (lang_stencils){0};
  if (pass->count < LANG_MOST_PHASES * LEAST_CELLS_IN_RUN) return OFG_OK;
  return job_run(find_stencils, &(searcher){graph, pass, position, found}, NULL);
}

bool lang_is_stencil_index(const lang_graph *graph, lang_node index, int *offset, int *stride) {
  const graph_node *node = &graph->nodes[index];
  const lang_array *place = node->op == OP_LOAD ? &graph->arrays[node->array] : NULL;
  *stride = place ? place->cell_stride : 0;
  *offset = (int)(place ? (double)place->offset : node->number);
  return *stride != 0 || graph_is_constant(graph, index);
}
