/* Evaluates a kernel's graph over sums of monomials in t = a - b. The kernel is symmetric, so t may
 * be taken to be positive, and |c t| to be |c| t. */
#include "compiler/gp/modes.h"

#include "compiler/ir/graph.h"

enum { MOST_MONOMIALS = 2 * MOST_STATES, DEEPEST_SIGN = 12 };

/* factor t^degree exp(-rate t), times the cosine or the sine of frequency t */
typedef struct monomial {
  lang_node factor;
  int degree;
  lang_node rate;
  lang_node frequency;
  bool is_sine;
} monomial;

/* NULL stands for a value that has no such form. */
typedef struct expansion {
  monomial *each;
  int count;
} expansion;

typedef struct search {
  lang_graph *graph;
  const lang_node *terms;
  int term_count;
  int arrays[2];
  kernel_modes *found;
  lang_job *job;
  bool *varies; /* with the points, by node */
  const expansion **values;
} search;

static expansion *new_expansion(const search *s) { return job_new(s->job, 1, sizeof(expansion)); }

static void add_monomial(const search *s, expansion *sum, monomial added) {
  if (lang_is_zero(s->graph, added.factor) || (added.is_sine && added.frequency == NODE_ZERO))
    return;
  for (monomial *each = sum->each; each < sum->each + sum->count; each++)
    if (each->degree == added.degree && each->rate == added.rate &&
        each->frequency == added.frequency && each->is_sine == added.is_sine) {
      each->factor = lang_add(s->graph, each->factor, added.factor);
      return;
    }
  JOB_APPEND(s->job, monomial, sum->each, sum->count, added);
}

static const expansion *single(const search *s, monomial only) {
  expansion *made = new_expansion(s);
  add_monomial(s, made, only);
  return made;
}

static const expansion *value_of(const search *s, lang_node id) {
  return s->varies[id] ? s->values[id] : single(s, (monomial){id});
}

static const expansion *add(const search *s, const expansion *x, const expansion *y) {
  if (!x || !y) return NULL;
  expansion *sum = new_expansion(s);
  for (int i = 0; i < x->count; i++) add_monomial(s, sum, x->each[i]);
  for (int i = 0; i < y->count; i++) add_monomial(s, sum, y->each[i]);
  return sum->count <= MOST_MONOMIALS ? sum : NULL;
}

/* In one order, so that equal sums are one node. */
static lang_node sum_of(lang_graph *graph, lang_node a, lang_node b) {
  return lang_add(graph, a < b ? a : b, a < b ? b : a);
}

/* A product of two waves is half the sum of waves of the sum and the difference of frequencies. */
static void add_product(const search *s, expansion *sum, monomial x, monomial y) {
  lang_graph *graph = s->graph;
  if (y.frequency < x.frequency) {
    add_product(s, sum, y, x);
    return;
  }
  monomial both = {lang_multiply(graph, x.factor, y.factor), x.degree + y.degree,
                   sum_of(graph, x.rate, y.rate), sum_of(graph, x.frequency, y.frequency),
                   x.is_sine != y.is_sine};
  if (x.frequency == NODE_ZERO) {
    add_monomial(s, sum, both);
    return;
  }
  monomial slow = both;
  slow.frequency =
      x.frequency == y.frequency ? NODE_ZERO : lang_subtract(graph, x.frequency, y.frequency);
  slow.factor =
      lang_multiply(graph, both.factor, lang_real(graph, y.is_sine && !x.is_sine ? -0.5 : 0.5));
  both.factor =
      lang_multiply(graph, both.factor, lang_real(graph, x.is_sine && y.is_sine ? -0.5 : 0.5));
  add_monomial(s, sum, both);
  add_monomial(s, sum, slow);
}

static const expansion *multiply(const search *s, const expansion *x, const expansion *y) {
  if (!x || !y) return NULL;
  expansion *sum = new_expansion(s);
  for (int i = 0; i < x->count; i++)
    for (int j = 0; j < y->count; j++) {
      add_product(s, sum, x->each[i], y->each[j]);
      if (sum->count > MOST_MONOMIALS || x->each[i].degree + y->each[j].degree > MOST_STATES)
        return NULL;
    }
  return sum;
}

static const expansion *scale(const search *s, const expansion *x, lang_node factor) {
  return multiply(s, x, single(s, (monomial){factor}));
}

static bool is_polynomial(monomial x) { return x.rate == NODE_ZERO && x.frequency == NODE_ZERO; }

/* exp, cos or sin of c + slope t. */
static const expansion *of_line(const search *s, graph_op op, const expansion *x) {
  lang_graph *graph = s->graph;
  lang_node line[2] = {NODE_ZERO, NODE_ZERO};
  for (int i = 0; i < x->count; i++) {
    if (!is_polynomial(x->each[i]) || x->each[i].degree > 1) return NULL;
    line[x->each[i].degree] = x->each[i].factor;
  }
  if (op == OP_EXP)
    return single(s, (monomial){graph_unary(graph, OP_EXP, line[0]), 0,
                                lang_subtract(graph, NODE_ZERO, line[1])});
  if (line[0] != NODE_ZERO) return NULL;
  return single(s, (monomial){NODE_ONE, 0, NODE_ZERO, line[1], op == OP_SIN});
}

/* The absolute value or the root of c t^degree. */
static const expansion *of_power(const search *s, graph_op op, const expansion *x) {
  if (x->count != 1 || !is_polynomial(*x->each) || (op == OP_SQRT && x->each->degree % 2))
    return NULL;
  return single(s, (monomial){graph_unary(s->graph, op, x->each->factor),
                              x->each->degree / (op == OP_SQRT ? 2 : 1)});
}

static const expansion *raise(const search *s, const expansion *x, lang_node exponent) {
  const double power = graph_is_constant(s->graph, exponent) ? graph_number(s->graph, exponent) : 0;
  if (power == 0.5) return of_power(s, OP_SQRT, x);
  if (!(power >= 1 && power <= MOST_STATES) || power != (int)power) return NULL;
  const expansion *product = x;
  for (int k = 1; k < (int)power; k++) product = multiply(s, product, x);
  return product;
}

static bool is_point(const search *s, lang_node id) {
  const graph_node *node = &s->graph->nodes[id];
  return node->op == OP_LOAD && (node->array == s->arrays[0] || node->array == s->arrays[1]);
}

static const expansion *expand(const search *s, graph_node node) {
  lang_graph *graph = s->graph;
  const lang_node *of = node.operands;
  if (node.is_int || node.loop || node.op == OP_LOAD || node.op == OP_CARRIED) return NULL;
  if (node.op == OP_SUBTRACT && is_point(s, of[0]) && is_point(s, of[1])) {
    const int sign =
        (graph->nodes[of[0]].array == s->arrays[0]) - (graph->nodes[of[1]].array == s->arrays[0]);
    return single(s, (monomial){lang_real(graph, sign), 1});
  }
  const expansion *x = value_of(s, of[0]);
  if (!x) return NULL;
  switch (node.op) {
  case OP_ADD:
    return add(s, x, value_of(s, of[1]));
  case OP_SUBTRACT:
    return add(s, x, scale(s, value_of(s, of[1]), lang_real(graph, -1)));
  case OP_NEGATE:
    return scale(s, x, lang_real(graph, -1));
  case OP_MULTIPLY:
    return multiply(s, x, value_of(s, of[1]));
  case OP_DIVIDE:
    return s->varies[of[1]] ? NULL : scale(s, x, lang_invert(graph, of[1]));
  case OP_POW:
    return raise(s, x, of[1]);
  case OP_ABS:
  case OP_SQRT:
    return of_power(s, node.op, x);
  case OP_EXP:
  case OP_COS:
  case OP_SIN:
    return of_line(s, node.op, x);
  default:
    return NULL;
  }
}

static kernel_mode *mode_of(kernel_modes *found, int term, monomial x) {
  for (kernel_mode *mode = found->modes; mode < found->modes + found->count; mode++)
    if (mode->term == term && mode->rate == x.rate && mode->frequency == x.frequency) return mode;
  if (found->count == MOST_STATES) return NULL;
  found->modes[found->count] =
      (kernel_mode){x.rate, x.frequency, .turns = x.frequency != NODE_ZERO, .term = term};
  return &found->modes[found->count++];
}

/* Whether the node's form shows that it is not negative. It looks no deeper than `depth`. */
static bool is_plainly_positive(const lang_graph *graph, lang_node id, int depth) {
  const graph_node *node = &graph->nodes[id];
  if (graph_is_constant(graph, id)) return graph_number(graph, id) >= 0;
  if (node->op == OP_EXP || (node->op == OP_MULTIPLY && node->operands[0] == node->operands[1]))
    return true;
  return depth > 0 && (node->op == OP_ADD || node->op == OP_MULTIPLY) &&
         is_plainly_positive(graph, node->operands[0], depth - 1) &&
         is_plainly_positive(graph, node->operands[1], depth - 1);
}

/* A polynomial that does not decay is no stationary kernel. */
static bool add_term(const search *s, int term, const expansion *sum) {
  kernel_modes *found = s->found;
  const int first = found->count;
  for (int i = 0; i < sum->count; i++) {
    kernel_mode *mode = mode_of(found, term, sum->each[i]);
    if (!mode || (mode->rate == NODE_ZERO && sum->each[i].degree > 0)) return false;
    if (sum->each[i].degree >= mode->powers) mode->powers = sum->each[i].degree + 1;
  }
  for (kernel_mode *mode = found->modes + first; mode < found->modes + found->count; mode++) {
    mode->first_state = found->states;
    found->states += mode->powers * (1 + mode->turns);
  }
  if (found->states > MOST_STATES) return false;
  for (const monomial *x = sum->each; x < sum->each + sum->count; x++) {
    const kernel_mode *mode = mode_of(found, term, *x);
    if (found->count - first > 1 && x->degree == 0)
      found->may_cancel |= x->is_sine || !is_plainly_positive(s->graph, x->factor, DEEPEST_SIGN);
    double factorial = 1;
    for (int k = 2; k <= x->degree; k++) factorial *= k;
    found->coefficients[mode->first_state + x->degree * (1 + mode->turns) + x->is_sine] =
        lang_multiply(s->graph, x->factor, lang_real(s->graph, factorial));
  }
  return true;
}

static void find(lang_job *job, void *context) {
  search *s = context;
  lang_graph *graph = s->graph;
  s->job = job;
  /* A check that reads the points would have to see every pair. */
  for (int i = 0; i < graph->failure_count; i++) {
    const graph_failure failure = graph->failures[i];
    const lang_node parts[] = {failure.condition, failure.code, failure.culprit};
    const node_list read = graph_reach_loops(job, graph, parts, failure.culprit == NO_NODE ? 2 : 3);
    for (int k = 0; k < read.count; k++)
      if (is_point(s, read.nodes[k])) return;
  }
  const node_list order = graph_reach(job, graph, s->terms, s->term_count, 0, false);
  s->varies = job_new(job, (size_t)graph->node_count, sizeof *s->varies);
  s->values = job_new(job, (size_t)graph->node_count, sizeof(expansion *));
  for (const lang_node *id = order.nodes; id < order.nodes + order.count; id++) {
    const graph_node node = graph->nodes[*id];
    s->varies[*id] = is_point(s, *id) || node.op == OP_CARRIED;
    for (int k = 0; k < 3 && node.operands[k] != NO_NODE; k++)
      s->varies[*id] |= s->varies[node.operands[k]];
    if (s->varies[*id]) s->values[*id] = expand(s, node);
  }
  for (int term = 0; term < s->term_count; term++) {
    const expansion *sum = value_of(s, s->terms[term]);
    if (sum && add_term(s, term, sum)) continue;
    s->found->states = 0;
    return;
  }
}

ofg_status lang_find_modes(lang_graph *graph, const lang_node *terms, int term_count, int a, int b,
                           kernel_modes *found) {
  *found = (kernel_modes){0};
  const ofg_status status = job_run(find, &(search){graph, terms, term_count, {a, b}, found}, NULL);
  return status == OFG_OK ? graph_status(graph) : status;
}
