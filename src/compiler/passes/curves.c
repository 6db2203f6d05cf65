/* Measures how far a step takes the argument of each curve in time.
 *
 * An error estimate sees only a step's stages, so a pulse between them leaves no trace. But a pulse
 * needs some function's argument to run through the range in which that function changes. So each
 * argument is enclosed over the step, with the state held, and has a limit by its function's rule.
 */
#include <math.h>

#include "compiler/passes/moving.h"

typedef enum curve_rule {
  CURVE_NONE,
  CURVE_EXPONENT, /* it changes near 0, and ever less further out */
  CURVE_ANGLE,
  CURVE_RATIO, /* it has no scale, so only the ratio of two arguments counts */
  CURVE_KINK   /* a guard that no one locates must not cross 0 and come back */
} curve_rule;

/* A step of the rule's share of the span always passes, since an argument may start from 0. */
static const double LEAST_SHARES[] = {
    [CURVE_EXPONENT] = 1e-12, [CURVE_ANGLE] = 1e-12, [CURVE_RATIO] = 1e-6, [CURVE_KINK] = 1e-5};

static const double EXPONENT_RANGE = 4; /* and half the distance from 0 */
static const double EXPONENT_UNDERFLOW = 750;
static const double ANGLE_RANGE = 1.5;
static const double MOST_RATIO = 16;
static const double LEAST_STEEP_POWER = 8; /* a higher one counts as an exponential */

/* The nodes that each curve has enclosed. */
enum { ARGUMENT, RATE, IS_USED, CURVE_NODES };

typedef struct curve {
  lang_node node;
  curve_rule rule;
  lang_node argument;
} curve;

typedef struct curve_search {
  lang_graph *graph;
  lang_range time;
  lang_node share;
  const lang_node *nodes;
  int count;
  lang_node *excess;

  lang_job *job;
  movement found;
  bool *has_exponent; /* by node: its dependence on the time passes through such a curve */
  curve *curves;
  int curve_count;
} curve_search;

static void add_curve(curve_search *s, lang_node node, curve_rule rule, lang_node argument) {
  JOB_APPEND(s->job, curve, s->curves, s->curve_count, ((curve){node, rule, argument}));
  s->has_exponent[node] |= rule == CURVE_EXPONENT;
}

/* An exponential in a denominator has its own rule, and the ratio of its values says nothing. */
static void add_ratio(curve_search *s, lang_node node, lang_node argument) {
  if (s->found.moves[argument] && !s->has_exponent[argument])
    add_curve(s, node, CURVE_RATIO, argument);
}

static void add_power(curve_search *s, lang_node id, lang_node base, lang_node power) {
  lang_graph *graph = s->graph;
  add_ratio(s, id, base);
  bool is_base_exponent = s->has_exponent[base];
  lang_node size = graph_unary(graph, OP_LOG, graph_unary(graph, OP_ABS, base));
  lang_node exponent = lang_multiply(graph, power, size);
  if (!s->found.moves[power]) {
    lang_node is_steep = graph_binary(graph, OP_LESS, lang_real(graph, LEAST_STEEP_POWER),
                                      graph_unary(graph, OP_ABS, power));
    exponent = graph_select(graph, is_steep, exponent, NODE_ZERO);
  }
  if (exponent != NODE_ZERO) add_curve(s, id, CURVE_EXPONENT, exponent);
  s->has_exponent[id] = is_base_exponent || s->found.moves[power];
}

static void find_curves(curve_search *s, lang_node id) {
  lang_graph *graph = s->graph;
  const graph_node node = graph->nodes[id];
  const lang_node x = node.operands[0];
  const lang_node y = node.operands[1];
  for (int k = 0; k < 3 && node.operands[k] != NO_NODE; k++)
    s->has_exponent[id] |= s->has_exponent[node.operands[k]];
  if (s->found.is_condition[id] && node.op != OP_ATAN2)
    add_curve(s, id, CURVE_KINK, node.op == OP_ABS ? x : graph_binary(graph, OP_SUBTRACT, x, y));
  if (!s->found.moves[id] || movement_is_in_iterative_loop(graph, node.loop)) return;
  switch (node.op) {
  case OP_EXP:
  case OP_EXP2:
  case OP_EXPM1:
  case OP_SINH:
  case OP_COSH:
  case OP_TANH:
  case OP_ASINH:
  case OP_ATAN:
  case OP_ERF:
  case OP_ERFC:
  case OP_INV_LOGIT:
  case OP_LOG1P_EXP:
  case OP_LOG1M_EXP:
  case OP_LOG_PHI:
    add_curve(s, id, CURVE_EXPONENT, x);
    break;
  case OP_SIN:
  case OP_COS:
  case OP_TAN:
    add_curve(s, id, CURVE_ANGLE, x);
    break;
  case OP_SQRT:
  case OP_CBRT:
  case OP_LOG:
  case OP_LOG2:
  case OP_LOG10:
    add_ratio(s, id, x);
    break;
  case OP_DIVIDE:
    add_ratio(s, id, y);
    break;
  case OP_LOG1P:
    if (!s->has_exponent[x]) add_curve(s, id, CURVE_RATIO, lang_add(graph, x, NODE_ONE));
    break;
  case OP_HYPOT:
  case OP_ATAN2:
    if (!s->has_exponent[id]) add_curve(s, id, CURVE_RATIO, graph_binary(graph, OP_HYPOT, x, y));
    break;
  case OP_POW:
    add_power(s, id, x, y);
    break;
  default:
    break;
  }
}

static lang_node with_real(lang_graph *graph, graph_op op, lang_node node, double number) {
  return graph_binary(graph, op, node, lang_real(graph, number));
}

static lang_node clamped(lang_graph *graph, lang_node x) {
  lang_node within = with_real(
      graph, OP_LEAST, with_real(graph, OP_GREATEST, x, -EXPONENT_UNDERFLOW), EXPONENT_UNDERFLOW);
  return graph_select(graph, graph_binary(graph, OP_EQUAL, x, x), within, x);
}

/* How far a range is from 0. It is negative if the range holds 0. */
static lang_node distance(lang_graph *graph, lang_node low, lang_node high) {
  return graph_binary(graph, OP_GREATEST, low, graph_unary(graph, OP_NEGATE, high));
}

static lang_node excess_of(lang_graph *graph, curve_rule rule, const lang_node *lows,
                           const lang_node *highs) {
  lang_node low = rule == CURVE_EXPONENT ? clamped(graph, lows[ARGUMENT]) : lows[ARGUMENT];
  lang_node high = rule == CURVE_EXPONENT ? clamped(graph, highs[ARGUMENT]) : highs[ARGUMENT];
  if (rule == CURVE_KINK) {
    lang_node clearance = graph_binary(graph, OP_GREATEST, distance(graph, low, high),
                                       distance(graph, lows[RATE], highs[RATE]));
    return graph_select(graph, graph_binary(graph, OP_LESS, clearance, NODE_ZERO),
                        lang_real(graph, 2), NODE_ZERO);
  }
  lang_node away =
      graph_unary(graph, OP_ABS, with_real(graph, OP_GREATEST, distance(graph, low, high), 0));
  lang_node allowed =
      rule == CURVE_ANGLE ? lang_real(graph, ANGLE_RANGE)
      : rule == CURVE_RATIO
          ? with_real(graph, OP_MULTIPLY, away, MOST_RATIO - 1)
          : with_real(graph, OP_ADD, with_real(graph, OP_MULTIPLY, away, 0.5), EXPONENT_RANGE);
  return graph_binary(graph, OP_DIVIDE, graph_binary(graph, OP_SUBTRACT, high, low), allowed);
}

static void require(lang_job *job, ofg_status status) {
  if (status != OFG_OK) job_quit(job, status);
}

static void list_curves(lang_job *job, curve_search *s, lang_motion motion) {
  require(job, graph_status(s->graph));
  s->job = job;
  s->found = movement_analyse(job, s->graph, motion, s->nodes, s->count);
  s->has_exponent = job_new(job, (size_t)s->graph->node_count, sizeof(bool));
  for (int i = 0; i < s->found.order.count; i++) find_curves(s, s->found.order.nodes[i]);
}

static void bound_curves(lang_job *job, void *context) {
  curve_search *s = context;
  lang_graph *graph = s->graph;
  list_curves(job, s, (lang_motion){&(lang_moving){s->time.array, 0, 1}, 1});
  if (s->curve_count == 0) return;

  bool *is_curve = job_new(job, (size_t)graph->node_count, sizeof(bool));
  for (int i = 0; i < s->curve_count; i++) is_curve[s->curves[i].node] = true;
  const lang_node *usage = graph_usage(job, graph, s->found.roots, s->found.order, is_curve);
  const int count = CURVE_NODES * s->curve_count;
  lang_node *wanted = job_new(job, 3 * (size_t)count, sizeof *wanted);
  lang_node *lows = wanted + count;
  lang_node *highs = lows + count;
  lang_node one = NODE_ONE;
  for (int i = 0; i < s->curve_count; i++) {
    lang_node *own = wanted + CURVE_NODES * i;
    own[ARGUMENT] = s->curves[i].argument;
    own[IS_USED] = usage[s->curves[i].node];
    if (s->curves[i].rule == CURVE_KINK)
      require(job, lang_forward(graph, own, 1, &(lang_seed){s->time.array, .nodes = &one}, 1,
                                own + RATE));
  }
  require(job, lang_enclose(graph, &s->time, 1, wanted, count, lows, highs));
  for (int i = 0; i < s->curve_count; i++) {
    const curve_rule rule = s->curves[i].rule;
    lang_node excess = excess_of(graph, rule, lows + CURVE_NODES * i, highs + CURVE_NODES * i);
    lang_node most = with_real(graph, OP_DIVIDE, s->share, LEAST_SHARES[rule]);
    excess = graph_select(graph, graph_binary(graph, OP_LESS, most, excess), most, excess);
    excess = graph_select(graph, highs[CURVE_NODES * i + IS_USED], excess, NODE_ZERO);
    *s->excess =
        graph_binary(graph, OP_GREATEST, *s->excess, graph_reduce(graph, OP_GREATEST, excess));
  }
}

ofg_status lang_bound_curves(lang_graph *graph, lang_range time, lang_node share,
                             const lang_node *nodes, int count, lang_node *excess) {
  *excess = NODE_ZERO;
  curve_search s = {graph, time, share, nodes, count, excess};
  TRY(job_run(bound_curves, &s, NULL));
  return graph_status(graph);
}

typedef struct pulse_search {
  curve_search curves;
  lang_motion motion;
  bool *may_pulse;
} pulse_search;

static void find_pulse(lang_job *job, void *context) {
  pulse_search *s = context;
  list_curves(job, &s->curves, s->motion);
  for (int i = 0; i < s->curves.curve_count; i++) {
    const curve_rule rule = s->curves.curves[i].rule;
    *s->may_pulse |= rule == CURVE_EXPONENT || rule == CURVE_ANGLE;
  }
}

ofg_status lang_may_pulse(lang_graph *graph, lang_motion motion, lang_node node, bool *may_pulse) {
  *may_pulse = false;
  pulse_search s = {{graph, .nodes = &node, .count = 1}, motion, may_pulse};
  return job_run(find_pulse, &s, NULL);
}
