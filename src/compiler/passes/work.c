/* Estimates a program's work, for the rules that choose where it runs. */
#include <math.h>

#include "compiler/passes/passes.h"

/* A GPU runs about so many rows at once. */
static const double ROWS_AT_ONCE = 65536;

/* Stan gives products, solves and factorisations to Eigen, which needs no tape for each element.
 * Their outermost loop may have been flattened, and then multiplies one pair of elements within the
 * first weight. Or their innermost may have been unrolled, into so many pairs of the last weight.
 */
enum { MOST_PRODUCT_WEIGHT = 15, LEAST_UNROLLED_PRODUCTS = 8, UNROLLED_PRODUCT_WEIGHT = 5 };

/* An exponential or the like costs Stan as much as this many additions do in a density. */
enum { FUNCTION_WEIGHT = 32 };

typedef struct tally {
  ir_form *ir;
  uint32_t stamp;
  int depth; /* of the loop's index */
  double products;
  double functions; /* that change from one iteration to the next */
} tally;

static bool is_element(const ir_form *ir, lang_node id) {
  return ir_node(ir, id).op == OP_VARIABLE || ir_node(ir, id).op == OP_READ;
}

static bool is_uncounted(void *context, lang_node id) {
  const tally *count = context;
  return ir_facts_of(count->ir, id)->visit != count->stamp;
}

static void count_node(void *context, lang_node id) {
  tally *count = context;
  const graph_node node = ir_node(count->ir, id);
  ir_facts *facts = ir_facts_of(count->ir, id);
  facts->visit = count->stamp;
  count->functions += !node.is_int && node.op > OP_SQRT && facts->depth >= count->depth;
  count->products += node.op == OP_MULTIPLY && !node.is_int &&
                     is_element(count->ir, node.operands[0]) &&
                     is_element(count->ir, node.operands[1]);
}

static void count_block(tally *count, ir_block block, bool enters_loops) {
  IR_EACH(each, block) {
    for (int k = 0; k < 3; k++)
      ir_traverse(count->ir, each->operands[k], &(ir_visitor){is_uncounted, count_node, count});
    if (each->kind == IR_FOR && !enters_loops) continue;
    count_block(count, each->body, enters_loops);
    count_block(count, each->otherwise, enters_loops);
  }
}

static tally count_loop(ir_form *ir, const ir_statement *loop, bool enters_loops) {
  tally count = {ir, ir_new_stamp(ir), ir_facts_of(ir, loop->result)->depth};
  count_block(&count, loop->body, enters_loops);
  return count;
}

/* In one of its rows, and without the loops inside. */
static double algebra_in_row(ir_form *ir, const ir_statement *loop) {
  const tally count = count_loop(ir, loop, false);
  const double plain = fmax(loop->weight - FUNCTION_WEIGHT * count.functions, 0);
  if (count.products >= LEAST_UNROLLED_PRODUCTS)
    return fmin(count.products * UNROLLED_PRODUCT_WEIGHT, plain);
  return count.products > 0 && loop->weight <= MOST_PRODUCT_WEIGHT ? plain : 0;
}

static double algebra_in(ir_form *ir, ir_nest *nest, const ir_statement *construct) {
  const bool is_loop = construct->kind == IR_FOR;
  const bool is_built_in = is_loop && !construct->is_taped;
  const bool is_inside_built_in = nest->depth > 0 && !nest->loops[nest->depth - 1]->is_taped;
  const bool is_all = is_built_in && !construct->is_parallel &&
                      (is_inside_built_in || ir_contains(construct->body, IR_FOR)) &&
                      count_loop(ir, construct, true).functions == 0;
  double work = is_built_in && construct->is_parallel ? algebra_in_row(ir, construct) : 0;
  if (is_loop) nest->loops[nest->depth++] = construct;
  if (is_all) {
    work = ir_iteration_work(ir, nest);
  } else {
    IR_EACH(each, construct->body) work += algebra_in(ir, nest, each);
    IR_EACH(each, construct->otherwise) work += algebra_in(ir, nest, each);
  }
  nest->depth -= is_loop;
  double trips = 1;
  double most = 0;
  if (is_loop && work > 0) ir_count_trips(ir, nest, construct, &trips, &most);
  return trips * work;
}

void measure_work(ir_form *ir, term_code *code) {
  term_work *all = &code->all;
  *all = (term_work){ir->program.count, ir->program.count};
  IR_EACH(each, ir->program) {
    ir_nest nest = {0};
    const double algebra = algebra_in(ir, &nest, each);
    double work = each->weight;
    double rows = 1;
    if (each->kind == IR_FOR) {
      double most = 0;
      ir_count_trips(ir, &nest, each, &rows, &most);
      nest.loops[nest.depth++] = each;
      work = rows * ir_iteration_work(ir, &nest);
    }
    const double width = each->is_parallel ? fmin(rows, ROWS_AT_ONCE) : 1;
    all->total += work;
    all->span += work / width;
    code->algebra.total += fmin(algebra, work);
    code->algebra.span += fmin(algebra, work) / width;
  }
}
