/* Finds the Gaussian processes in a term, while that is translated.
 *
 * A matrix is translated like any other. Where a large one is factored, entries.c works out from
 * the statements so far what its entries are, and kernel.c turns those into a kernel and its
 * inputs. factors.c then has a solver factor it. Those statements are pruned unless something else
 * reads the matrix, and their checks stay in any case. */
#ifndef OFG_COMPILER_GP_COVARIANCE_H
#define OFG_COMPILER_GP_COVARIANCE_H

#include "compiler/lower/translate.h"

/* indices.c */

/* Positions from 0 in a matrix of this size. With two, 0 <= column < row < size. */
typedef struct position_space {
  ir_form *ir;
  lang_node size;
  lang_node row;
  lang_node column; /* or NO_NODE */
} position_space;

/* Sums and products of integers that are equal as polynomials become one node. */
lang_node index_normalise(ir_form *ir, lang_node integer);

/* Normalises a + factor * b. */
lang_node index_combine(ir_form *ir, lang_node a, lang_node factor, lang_node b);

/* The constant m above 0 for which whole = m * part, or 0. */
int index_ratio(ir_form *ir, lang_node whole, lang_node part);

/* Compares two integers, with a constant result if it is the same for all positions. */
lang_node index_compare(const position_space *space, graph_op op, lang_node left, lang_node right);

/* Builds nodes again from their operands, with integers normalised. `finish` may replace each
 * result. Results are remembered until the stamp is set to 0. */
typedef struct rebuilder {
  ir_form *ir;
  const position_space *space; /* may be NULL */
  lang_node (*finish)(void *context, lang_node original, lang_node built);
  void *context;
  uint32_t stamp;
} rebuilder;
lang_node rebuild(rebuilder *how, lang_node root);

/* The node with these in the place of the space's row and column. */
lang_node at_positions(const position_space *space, lang_node node, lang_node row,
                       lang_node column);

enum { ON_ROW = 1, ON_COLUMN = 2 };
int positions_in(const position_space *space, lang_node node);

/* entries.c */

/* A value of one of gp_kernels.stan's functions. Its arguments are the elements of the two points,
 * and then the hyperparameters. */
struct kernel_value {
  lang_node value;
  const char *name;
  int dimensions;
  node_list arguments;
};

/* What the statements so far leave in matrices of one size. Its nodes are in terms of the two
 * positions, of what is in scope, and of reads. A read of a local stands for a load. */
typedef struct trace trace;

typedef struct matrix_entries {
  lang_node lower;    /* at [row, column] */
  lang_node upper;    /* at [column, row] */
  lang_node diagonal; /* at [row, row], where the row may be any */
} matrix_entries;

trace *trace_statements(translator *to, lang_node size);
void trace_free(trace *known);
const position_space *trace_space(const trace *known);
bool trace_is_size(trace *known, lang_node integer);

/* Of a view. Returns false if they need a value that is no longer there to load. */
bool trace_entries(trace *known, const tensor *matrix, matrix_entries *entries);

/* NULL unless the node is the value of a built-in kernel. */
const kernel_value *trace_kernel(const trace *known, lang_node node);

/* Appends what computes a node that may depend on the row, but not on the column. */
lang_node trace_compute(const trace *known, lang_node node, lang_node row);

/* kernel.c */

/* K[i, j] = kernel(points[i], points[j], arguments) + (i == j) * noise[i], or else K itself. */
typedef struct covariance {
  const char *function; /* these two as in a solver_description */
  const char *source;
  tensor **inputs; /* those of a site, but for the columns; nothing changes them */
  int input_count;
} covariance;

/* Returns false, and appends nothing, unless the entries are certainly those of a kernel. */
bool covariance_describe(translator *to, const trace *known, const matrix_entries *entries,
                         lang_node size, covariance *found);

/* factors.c */

enum { FACTOR_MOST_COLUMNS = 4096 }; /* more are better as rows of the term */

tensor *tensor_allocate_opaque(translator *to, lang_type type, const lang_node *dims,
                               const char *name);

/* The factor of the first argument, which it may settle; or NULL if the term is to compute it. */
tensor *factor_matrix(translator *to, tensor **arguments, bool is_from_lower);

/* A matrix as diag(scales) times a factor. The scales are NULL if they are all 1. */
typedef struct scaled_factor {
  const factorisation *of;
  tensor *scales;
} scaled_factor;

/* `of` is NULL if the matrix is none, or if no site here may stand for it. With `may_share`, it may
 * come from outside this loop. */
scaled_factor factor_find(translator *to, tensor **matrix, bool may_share);

/* These make a site. */
tensor *factor_use(translator *to, solver_kind kind, const factorisation *of, tensor *columns,
                   const tensor *shape);
lang_node factor_log_density(translator *to, const factorisation *of, tensor *residuals);

#endif
