/* The passes over the structured form. passes/list.c runs them in order. */
#ifndef OFG_COMPILER_PASSES_PASSES_H
#define OFG_COMPILER_PASSES_PASSES_H

#include "compiler/ir/form.h"
#include "compiler/term.h"

typedef void ir_pass(ir_form *ir, const term_request *request);

/* simplify.c */
ir_pass pass_simplify; /* unrolls small loops, folds constants, forwards values, and prunes */
ir_pass pass_freeze;   /* the same, and reads of a buffer that is complete become nodes */
ir_pass pass_expand;   /* the same, and functions that share an exponential show it */

/* prune.c: drops what no output or check needs. */
void ir_prune(ir_form *ir);

/* precompute.c: runs the statements that depend on data alone, and leaves their results in tables.
 */
ir_pass pass_precompute;

/* tabulate.c: does so for costly functions of data. */
ir_pass pass_tabulate;

/* hoist.c: moves the statements that every iteration would repeat before their loop. */
ir_pass pass_hoist;

/* merge_sums.c: has the terms of a sum that is only added to another go straight there. */
ir_pass pass_merge_sums;

/* parallel.c: marks the program's own loops whose rows are independent. */
ir_pass pass_parallelise;

typedef enum sharing {
  SHARING_OWN,    /* no two rows touch one element */
  SHARING_SUMMED, /* rows only add to it */
  SHARING_CARRIED
} sharing;
sharing loop_sharing(ir_form *ir, ir_statement *loop, int buffer);

/* Whether no two iterations of a loop inside others touch one element, of a buffer of this size. */
bool loop_owns_within(ir_form *ir, const ir_nest *outer, const ir_statement *loop, int buffer,
                      int64_t size);

/* The loop must have been surveyed. */
bool loop_is_parallel(ir_form *ir, ir_statement *loop);

/* privatise.c: appends a loop that is not parallel, or statements that do the same with one that
 * is.
 */
void privatise_scratch(ir_form *ir, ir_statement *loop, ir_block *program);

/* flatten.c: makes a long inner loop and its outer one a single parallel loop. */
ir_pass pass_flatten;

/* fuse.c: joins parallel loops of one length. */
ir_pass pass_fuse;

/* work.c: sets the code's estimates. */
void measure_work(ir_form *ir, term_code *code);

/* localise.c: makes a buffer that only one parallel loop uses a local of each row. */
ir_pass pass_localise;

/* schedule.c: gives each node a place, outside any loop that does not change it. */
ir_pass pass_schedule;

/* The same, for emission: an input at a constant index needs no place, and a costly node that only
 * one side of a select needs has that condition. */
ir_pass pass_place;

static inline bool ir_is_placeless(const ir_form *ir, lang_node id) {
  const graph_node node = ir_node(ir, id);
  return node.op == OP_READ && node.operands[1] == NO_NODE && ir_is_constant(ir, node.operands[0]);
}

/* reverse.c: appends the derivatives to a program that has been scheduled. */
ir_pass pass_reverse;

/* scatter.c: settles how each parallel loop makes its sums. */
ir_pass pass_scatter;

/* order.c: moves the program's own statements, which have been placed, into few launches. */
ir_pass pass_order;

/* Up to this size, a buffer can be an array of a thread's own. */
enum { MOST_PRIVATE_ELEMENTS = 256 };

/* sites.c */

/* Finds the promised factors that the program reads, and those that it leaves unused. It prunes. */
factor_choices ir_review_factors(ir_form *ir);

/* For a program that only leads up to a solver. The term's own code has all the checks. */
void ir_drop_checks(ir_form *ir);

/* After pass_precompute, for a program that has recorded its calls of solvers. */
void ir_describe_sites(ir_form *ir, solver_sites *all);

/* Ends the job if a site's inputs need results that come only later. */
void ir_check_gathering(ir_form *ir, const solver_site *site);

#endif
