/* Integers as polynomials, so that two ways to reach an element give the same index. */
#include <math.h>
#include <stdlib.h>

#include "compiler/gp/covariance.h"

enum { MOST_TERMS = 16, MOST_VISITS = 256 };

/* Its factors are in order, and NO_NODE stands for 1. */
typedef struct monomial {
  lang_node factors[2];
  int64_t coefficient;
} monomial;

typedef struct polynomial {
  monomial terms[MOST_TERMS];
  int count;
} polynomial;

/* These return false if the result would be too large. */

static bool add_term(polynomial *sum, monomial term) {
  monomial *like = sum->terms;
  while (like < sum->terms + sum->count &&
         (like->factors[0] != term.factors[0] || like->factors[1] != term.factors[1]))
    like++;
  if (like == sum->terms + MOST_TERMS) return false;
  if (like == sum->terms + sum->count)
    sum->terms[sum->count++] = (monomial){{term.factors[0], term.factors[1]}};
  like->coefficient += term.coefficient;
  if (like->coefficient == 0) *like = sum->terms[--sum->count];
  return llabs(like->coefficient) <= INT32_MAX;
}

static bool add_product(polynomial *sum, monomial a, monomial b, int sign) {
  const lang_node all[] = {a.factors[0], a.factors[1], b.factors[0], b.factors[1]};
  monomial product = {{NO_NODE, NO_NODE}, a.coefficient * b.coefficient * sign};
  for (int i = 0; i < COUNT_OF(all); i++) {
    if (all[i] == NO_NODE) continue;
    if (product.factors[1] != NO_NODE) return false;
    const lang_node other = product.factors[0];
    product.factors[all[i] < other] = all[i];
    if (all[i] >= other) product.factors[1] = other;
  }
  return add_term(sum, product);
}

static bool add_node(const ir_form *ir, polynomial *sum, lang_node id, int sign, int *visits) {
  const graph_node node = ir_node(ir, id);
  if (++*visits > MOST_VISITS) return false;
  if (node.op == OP_CONSTANT)
    return add_term(sum, (monomial){{NO_NODE, NO_NODE}, sign * ir_number(ir, id)});
  if (node.op == OP_ADD || node.op == OP_SUBTRACT)
    return add_node(ir, sum, node.operands[0], sign, visits) &&
           add_node(ir, sum, node.operands[1], node.op == OP_ADD ? sign : -sign, visits);
  if (node.op != OP_MULTIPLY) return add_term(sum, (monomial){{id, NO_NODE}, sign});
  polynomial sides[2] = {0};
  bool fits = add_node(ir, &sides[0], node.operands[0], 1, visits) &&
              add_node(ir, &sides[1], node.operands[1], 1, visits);
  for (int i = 0; i < sides[0].count; i++)
    for (int j = 0; j < sides[1].count; j++)
      fits = fits && add_product(sum, sides[0].terms[i], sides[1].terms[j], sign);
  return fits;
}

/* The constant comes last. */
static int compare_terms(const void *first, const void *second) {
  const monomial *a = first;
  const monomial *b = second;
  const int k = a->factors[0] == b->factors[0];
  return b->factors[k] - a->factors[k];
}

static bool expand(const ir_form *ir, lang_node integer, polynomial *sum) {
  sum->count = 0;
  if (!add_node(ir, sum, integer, 1, &(int){0})) return false;
  qsort(sum->terms, (size_t)sum->count, sizeof *sum->terms, compare_terms);
  return true;
}

lang_node index_normalise(ir_form *ir, lang_node integer) {
  polynomial sum;
  if (!expand(ir, integer, &sum)) return integer;
  lang_node total = NODE_FALSE;
  for (const monomial *each = sum.terms; each < sum.terms + sum.count; each++) {
    lang_node term = NODE_TRUE;
    for (int k = 0; k < 2 && each->factors[k] != NO_NODE; k++)
      term = ir_multiply(ir, term, each->factors[k]);
    total = ir_add(ir, total, ir_with(ir, OP_MULTIPLY, term, each->coefficient));
  }
  return total;
}

lang_node index_combine(ir_form *ir, lang_node a, lang_node factor, lang_node b) {
  return index_normalise(ir, ir_add(ir, a, ir_multiply(ir, factor, b)));
}

/* The only multiple of `part` that could cancel its first term in `whole`. */
static int64_t multiple_in(const ir_form *ir, lang_node whole, lang_node part) {
  polynomial sums[2];
  if (!expand(ir, whole, &sums[0]) || !expand(ir, part, &sums[1]) || !sums[1].count) return 0;
  for (const monomial *each = sums[0].terms; each < sums[0].terms + sums[0].count; each++)
    if (compare_terms(each, sums[1].terms) == 0)
      return each->coefficient / sums[1].terms[0].coefficient;
  return 0;
}

int index_ratio(ir_form *ir, lang_node whole, lang_node part) {
  const int64_t ratio = multiple_in(ir, whole, part);
  return ratio > 0 && index_combine(ir, whole, ir_int(ir, -ratio), part) == NODE_FALSE ? (int)ratio
                                                                                       : 0;
}

/* What is linear in the positions and the size has its extremes at the corners of their range. */
static bool find_range(const position_space *space, lang_node integer, double *low, double *high) {
  ir_form *ir = space->ir;
  const lang_node unknowns[] = {space->row, space->column, space->size};
  double slopes[3] = {0};
  for (int k = 0; k < 3; k++) {
    if (unknowns[k] == NO_NODE || ir_is_constant(ir, unknowns[k])) continue;
    const int64_t slope = multiple_in(ir, integer, unknowns[k]);
    integer = index_combine(ir, integer, ir_int(ir, -slope), unknowns[k]);
    slopes[k] = (double)slope;
  }
  if (!ir_is_constant(ir, integer)) return false;
  const double gap = space->column != NO_NODE;
  const ir_facts size = *ir_facts_of(ir, space->size);
  *low = INFINITY;
  *high = -INFINITY;
  for (int corner = 0; corner < 6; corner++) {
    const double n = fmax(corner % 2 ? size.low : size.high, gap + 1);
    const double value = graph_number(ir->graph, integer) + slopes[0] * (corner < 2 ? gap : n - 1) +
                         slopes[1] * (corner < 4 ? 0 : n - 2) + slopes[2] * n;
    *low = fmin(*low, value);
    *high = fmax(*high, value);
  }
  return true;
}

lang_node index_compare(const position_space *space, graph_op op, lang_node left, lang_node right) {
  ir_form *ir = space->ir;
  double low = 0;
  double high = 0;
  if (!find_range(space, index_combine(ir, left, ir_int(ir, -1), right), &low, &high))
    return ir_binary(ir, op, left, right);
  const double at_low = graph_fold(op, true, low, 0);
  const bool is_decided =
      op == OP_EQUAL ? low == high || low > 0 || high < 0 : at_low == graph_fold(op, true, high, 0);
  return is_decided ? ir_int(ir, (int64_t)at_low) : ir_binary(ir, op, left, right);
}

/* Rebuilding */

static lang_node apply(const rebuilder *how, lang_node id, const lang_node *x) {
  ir_form *ir = how->ir;
  const graph_node node = ir_node(ir, id);
  if (node.op == OP_CONSTANT || node.op == OP_VARIABLE) return id;
  if (node.op == OP_READ)
    return graph_intern_with(ir->graph, OP_READ, node.is_int, node.array, x[0], x[1]);
  const bool is_arithmetic = node.op >= OP_ADD && node.op <= OP_MULTIPLY;
  if (is_arithmetic && node.is_int) return index_normalise(ir, ir_apply(ir, &node, x));
  if (how->space && node.op >= OP_LESS && node.op <= OP_EQUAL && ir_node(ir, x[0]).is_int)
    return index_compare(how->space, node.op, x[0], x[1]);
  /* The zeros around a scaled diagonal leave no trace. */
  if (node.op == OP_ADD) return lang_add(ir->graph, x[0], x[1]);
  if (node.op == OP_MULTIPLY && x[1] == NODE_ZERO && !ir_is_constant(ir, x[0])) return NODE_ZERO;
  if (node.op == OP_MULTIPLY && x[0] == NODE_ZERO && !ir_is_constant(ir, x[1])) return NODE_ZERO;
  return ir_apply(ir, &node, x);
}

static bool is_unbuilt(void *context, lang_node node) {
  const rebuilder *how = context;
  return ir_facts_of(how->ir, node)->visit != how->stamp;
}

static void build(void *context, lang_node id) {
  const rebuilder *how = context;
  lang_node operands[3] = {NO_NODE, NO_NODE, NO_NODE};
  for (int k = 0; k < 3 && ir_node(how->ir, id).operands[k] != NO_NODE; k++)
    operands[k] = ir_facts_of(how->ir, ir_node(how->ir, id).operands[k])->copy;
  const lang_node built = how->finish(how->context, id, apply(how, id, operands));
  ir_facts *facts = ir_facts_of(how->ir, id);
  facts->visit = how->stamp;
  facts->copy = built;
}

lang_node rebuild(rebuilder *how, lang_node root) {
  if (!how->stamp) how->stamp = ir_new_stamp(how->ir);
  ir_traverse(how->ir, root, &(ir_visitor){is_unbuilt, build, how});
  return ir_facts_of(how->ir, root)->copy;
}

typedef struct exchange {
  const position_space *space;
  lang_node row;
  lang_node column;
} exchange;

static lang_node exchanged(void *context, lang_node original, lang_node built) {
  const exchange *with = context;
  return original == with->space->row      ? with->row
         : original == with->space->column ? with->column
                                           : built;
}

lang_node at_positions(const position_space *space, lang_node node, lang_node row,
                       lang_node column) {
  return rebuild(&(rebuilder){space->ir, NULL, exchanged, &(exchange){space, row, column}}, node);
}

typedef struct search {
  const position_space *space;
  uint32_t stamp;
  int found;
} search;

static bool is_unsearched(void *context, lang_node node) {
  const search *so_far = context;
  return ir_facts_of(so_far->space->ir, node)->visit != so_far->stamp;
}

static void note_position(void *context, lang_node node) {
  search *so_far = context;
  ir_facts_of(so_far->space->ir, node)->visit = so_far->stamp;
  so_far->found |= (node == so_far->space->row) * ON_ROW;
  so_far->found |= (node == so_far->space->column) * ON_COLUMN;
}

int positions_in(const position_space *space, lang_node node) {
  search so_far = {space, ir_new_stamp(space->ir)};
  ir_traverse(space->ir, node, &(ir_visitor){is_unsearched, note_position, &so_far});
  return so_far.found;
}
