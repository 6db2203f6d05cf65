/* Proves that a value stays the same when two arrays, or two variables, change places.
 *
 * The value is computed both ways in a finite field, with arbitrary numbers for its inputs and for
 * the results of all but sums and products, so that only identities make the two agree. A loop is
 * symmetric by induction: its carried values are taken to be, and their operands must then be. */
#include <math.h>
#include <string.h>

#include "compiler/ir/graph.h"

static const uint64_t PRIME = 4294967291U;

static uint64_t times(uint64_t a, uint64_t b) { return a * b % PRIME; }
static uint64_t minus(uint64_t a, uint64_t b) { return (a + PRIME - b) % PRIME; }

static uint64_t arbitrary(uint64_t key, uint64_t a) {
  uint64_t hash = (key + 1) * 0xD6E8FEB86659FD93U + a;
  for (int round = 0; round < 3; round++) hash = (hash ^ (hash >> 29)) * 0x9E3779B97F4A7C15U;
  return (hash >> 8) % PRIME;
}

static uint64_t even(graph_op op, uint64_t x) { return arbitrary(op, times(x, x)); }
static uint64_t odd(graph_op op, uint64_t x) { return times(x, even(op, x)); }

static uint64_t constant(double number) {
  uint64_t bits;
  memcpy(&bits, &(double){fabs(number)}, sizeof bits);
  return number < 0 ? minus(0, arbitrary(OP_CONSTANT, bits)) : arbitrary(OP_CONSTANT, bits);
}

static uint64_t apply(const graph_node *node, const uint64_t *x) {
  const graph_op op = node->op;
  if (op == OP_DIVIDE && !node->is_int) return times(x[0], odd(op, x[1]));
  switch (op) {
  case OP_CONSTANT:
    return constant(node->number);
  case OP_ADD:
    return (x[0] + x[1]) % PRIME;
  case OP_SUBTRACT:
    return minus(x[0], x[1]);
  case OP_NEGATE:
    return minus(0, x[0]);
  case OP_MULTIPLY:
  case OP_AND:
    return times(x[0], x[1]);
  case OP_OR:
    return arbitrary(op, x[0] + x[1]);
  case OP_EQUAL:
    return even(op, minus(x[0], x[1]));
  case OP_HYPOT:
    return arbitrary(op, times(x[0], x[0]) + times(x[1], x[1]));
  case OP_ABS:
  case OP_COS:
  case OP_COSH:
    return even(op, x[0]);
  case OP_TO_REAL:
  case OP_SIN:
  case OP_TAN:
  case OP_ASIN:
  case OP_ATAN:
  case OP_SINH:
  case OP_TANH:
  case OP_ERF:
    return odd(op, x[0]);
  default:
    return arbitrary(arbitrary(arbitrary(op, x[0]), x[1]), x[2]);
  }
}

typedef struct proof {
  lang_graph *graph;
  lang_node node;
  int arrays[2];
  bool *is_symmetric;
} proof;

/* By node. */
static const uint64_t *evaluate(lang_job *job, const proof *wanted, node_list order,
                                bool is_swapped) {
  uint64_t *values = job_new(job, (size_t)wanted->graph->node_count, sizeof *values);
  for (const lang_node *id = order.nodes; id < order.nodes + order.count; id++) {
    const graph_node *node = &wanted->graph->nodes[*id];
    uint64_t x[3] = {0};
    for (int k = 0; k < 3 && node->operands[k] != NO_NODE; k++) x[k] = values[node->operands[k]];
    int array = node->array;
    const bool is_leaf = node->op == OP_LOAD || node->op == OP_VARIABLE;
    if (is_swapped && is_leaf && (array == wanted->arrays[0] || array == wanted->arrays[1]))
      array = wanted->arrays[array == wanted->arrays[0]];
    values[*id] = node->op == OP_CARRIED ? arbitrary(OP_CARRIED, (uint64_t)*id)
                  : is_leaf || node->op == OP_READ
                      ? arbitrary(arbitrary(node->op, (uint64_t)array), x[0])
                      : apply(node, x);
  }
  return values;
}

static void prove(lang_job *job, void *context) {
  const proof *wanted = context;
  const node_list order = graph_reach(job, wanted->graph, &wanted->node, 1, 0, false);
  const uint64_t *one = evaluate(job, wanted, order, false);
  const uint64_t *other = evaluate(job, wanted, order, true);
  bool agree = one[wanted->node] == other[wanted->node];
  for (int i = 0; i < order.count; i++) {
    const graph_node *node = &wanted->graph->nodes[order.nodes[i]];
    for (int k = 0; k < 2 && node->op == OP_CARRIED; k++)
      agree = agree && one[node->operands[k]] == other[node->operands[k]];
  }
  *wanted->is_symmetric = agree;
}

ofg_status lang_prove_symmetric(lang_graph *graph, lang_node node, int first, int second,
                                bool *is_symmetric) {
  return job_run(prove, &(proof){graph, node, {first, second}, is_symmetric}, NULL);
}
