/* The model language: Stan functions in, C with exact derivatives out.
 *
 * Parse a program. In a graph, declare the arrays that hold a function's arguments, and call the
 * function on them: that gives a node for each element of its result. Differentiate nodes, as often
 * as needed, and emit any set of them as a C function. Nothing here knows a primitive or a back
 * end.
 *
 * A program is immutable, so threads may share one. A graph belongs to one thread. */
#ifndef OFG_COMPILER_LANG_H
#define OFG_COMPILER_LANG_H

#include <stdbool.h>
#include <stdint.h>

#include "base/text.h"
#include "offgrad/plan.h"

/* Programs */

typedef struct lang_program lang_program;

typedef enum lang_base {
  LANG_INT,
  LANG_REAL,
  LANG_VECTOR,
  LANG_ROW_VECTOR,
  LANG_MATRIX,
  LANG_VOID,
  LANG_OTHER /* a tuple, if it has parts; or complex, which a function that is never called may use
              */
} lang_base;

typedef struct lang_type {
  lang_base base;
  int array_rank;
  int part_count;
  const struct lang_type *parts;
} lang_type;

/* The file of a source that has no name. */
#define LANG_UNNAMED_SOURCE "<source>"

typedef struct lang_location {
  const char *file;
  int line;
  int column;
} lang_location;

typedef struct lang_formal {
  const char *name;
  lang_type type;
  bool is_data;
} lang_formal;

typedef struct lang_function {
  const char *name;
  lang_type result;
  const lang_formal *formals;
  int formal_count;
  bool has_body; /* false for a declaration that no definition follows */
  lang_location location;
} lang_function;

/* Reads the signatures of a source's functions, expanding #include. A body need only have balanced
 * braces until something calls it. `#line N "file"` sets the location of the next line. */
ofg_status lang_parse(const ofg_source *source, lang_program **program);
void lang_program_free(lang_program *program);

/* The functions in source order. A forward declaration and its definition are one entry. */
int lang_function_count(const lang_program *program);
const lang_function *lang_function_at(const lang_program *program, int index);

/* Type-checks a function and all that it calls, and refuses what is outside the subset. If `used`
 * is not NULL, it has an entry per function of the program, and those reached are set. */
ofg_status lang_check(const lang_program *program, const lang_function *function, bool *used);

/* Appends a function's definition as Stan source, with #line directives that keep its locations. */
void lang_write_source(const lang_program *program, const lang_function *function, text *out);

/* The number of indices that reach one element. */
int lang_type_rank(lang_type type);

/* Appends the type as Stan spells it in a signature, such as "array[,] vector". */
void lang_write_type(lang_type type, text *out);

/* Graphs. Once an operation runs out of memory or past a limit, the graph has failed: operations
 * that return a node return a harmless one, and those that return a status return the failure. */

typedef struct lang_graph lang_graph;
typedef int32_t lang_node;

ofg_status lang_graph_create(lang_graph **graph);
void lang_graph_free(lang_graph *graph);

/* How far a graph has come. */
typedef struct lang_mark {
  int nodes;
  int arrays;
  int loops;
} lang_mark;

/* It fails if the graph has. */
ofg_status lang_set_mark(const lang_graph *graph, lang_mark *mark);

/* Drops what was added since the mark, and any failure. Only derivatives and emission may have come
 * in between. */
void lang_roll_back(lang_graph *graph, lang_mark mark);

/* An array that emitted code reads: element i is `expression[offset + i]`. */
typedef struct lang_array {
  const char *expression; /* C, written by the caller and never taken from a model; copied */
  int64_t offset;
  int64_t size;
  bool is_int;
  /* NULL, or an integer array's values, which then fold; borrowed. An index that only the run knows
   * still reads `expression`. */
  const int32_t *known;
  bool is_parameter; /* derivatives may be taken in it */
  bool is_single;    /* it holds floats, and all that depends on it is computed in floats */
  bool is_varying;   /* like the state, it must not decide a switch in time */
  bool is_time;
  bool is_call;      /* `expression` is the start of a call, whose last argument is the index */
  bool is_in_range;  /* its elements are indices, which need no clamp where they are used */
  int cell_stride;   /* if it stands for a stencil's index, which is `offset` in the first cell */
  bool is_row_major; /* it is an argument's matrices, and unlike others they lie row after row */
} lang_array;

/* Declares an array, and returns its number. */
int lang_declare(lang_graph *graph, const lang_array *array);

/* Keeps a table that a call has made, such as a long literal, where emitted code can read it, and
 * declares it. Without a keeper, a literal is a choice among constants, and a scatter is refused.
 */
typedef ofg_status lang_table_keeper(void *context, lang_graph *graph, const ofg_array *values,
                                     int *array);
void lang_keep_tables(lang_graph *graph, lang_table_keeper *keeper, void *context);

lang_node lang_load(lang_graph *graph, int array, int64_t index);
lang_node lang_real(lang_graph *graph, double value);
lang_node lang_int(lang_graph *graph, int32_t number);

/* Arithmetic for derivatives: these drop structural zeros, so 0 times anything is 0. */
lang_node lang_add(lang_graph *graph, lang_node left, lang_node right);
lang_node lang_multiply(lang_graph *graph, lang_node left, lang_node right);

lang_node lang_subtract(lang_graph *graph, lang_node left, lang_node right);
lang_node lang_invert(lang_graph *graph, lang_node node);

/* `node` where `flag` is not 0, and `otherwise` where it is. */
lang_node lang_choose(lang_graph *graph, lang_node flag, lang_node node, lang_node otherwise);

/* Whether a node is a structural zero. */
bool lang_is_zero(const lang_graph *graph, lang_node node);

/* A function's argument: a declared array, with the element order of ofg_array. */
typedef struct lang_actual {
  int array;
  int64_t dims[OFG_MAX_RANK];
} lang_actual;

/* A function's result, in the same element order. The nodes are real, and belong to the graph. */
typedef struct lang_result {
  const lang_node *nodes;
  int64_t size;
  int64_t dims[OFG_MAX_RANK];
} lang_result;

/* Checks a function and applies it to one actual per formal. Its run-time checks join the graph. */
ofg_status lang_call(lang_graph *graph, const lang_program *program, const lang_function *function,
                     const lang_actual *actuals, lang_result *result);

/* A function of large values runs as passes, one after another. In each, the positions from 0 up to
 * `count` are independent. Passes leave their results in an array of temporaries, from `to` on. */
enum {
  LANG_PASS_STORE,   /* the value at each position */
  LANG_PASS_SUM,     /* the sum of those */
  LANG_PASS_PRODUCT, /* a matrix of `count` rows, times the temporaries from `from` on */
  LANG_PASS_CHECK,   /* nothing */
  LANG_PASS_RESULT   /* the last: its values are the function's result */
};

typedef struct lang_pass {
  int kind;
  int count;
  int to;
  /* At a position: the value; 0 or a failed check, as emitted code would return it; its culprit. */
  lang_node value;
  lang_node code;
  lang_node culprit;
  /* Entry i, j of a product's matrix is first + i * row_stride + j * column_stride of this array.
   */
  int matrix;
  int first;
  int row_stride;
  int column_stride;
  int columns;
  int from;
} lang_pass;

typedef struct lang_passes {
  lang_pass *passes; /* they belong to the graph */
  int count;
  int64_t temp_count;
} lang_passes;

/* As lang_call, but the graph's size does not depend on those of large values. `position` is an
 * integer array of one element. `temps` is a real one of none, which grows. */
ofg_status lang_call_large(lang_graph *graph, const lang_program *program,
                           const lang_function *function, const lang_actual *actuals, int position,
                           int temps, lang_passes *passes);

/* Adds to *reads the loads from an array that a node needs. One in a loop counts as many. */
ofg_status lang_count_reads(lang_graph *graph, lang_node node, int array, int64_t *reads);

/* What emitted code for some nodes would have. */
typedef struct lang_census {
  int operations;
  int loads;
  bool has_loops;
} lang_census;

ofg_status lang_take_census(lang_graph *graph, const lang_node *nodes, int count,
                            lang_census *found);

/* Flags the elements of an array that the nodes read. NULL `is_read` asks only whether they read
 * any. */
ofg_status lang_find_reads(lang_graph *graph, const lang_node *nodes, int64_t count, int array,
                           bool *is_read, bool *reads_any);

/* Lists the indices at which the nodes read an array. *found is -1 if there are more than `most`,
 * or if one varies in a loop. */
ofg_status lang_find_indices(lang_graph *graph, const lang_node *nodes, int64_t count, int array,
                             lang_node *indices, int most, int *found);

/* A pass's value, at `count` positions. `visit` is given each position's elements of `array` in
 * turn, in no order and perhaps more than once, and returns whether to go on. */
typedef struct lang_pattern_query {
  lang_node value;
  int position;
  int count;
  int array;
  bool (*visit)(void *context, const int *elements, int count);
  void *context;
} lang_pattern_query;

/* Finds all elements that the value may have a derivative in, whatever the reals are. It finds none
 * if only the run knows an index, or if `visit` gives up. */
ofg_status lang_find_pattern(lang_graph *graph, const lang_pattern_query *query, bool *is_found);

enum { LANG_MOST_PHASES = 8 };

/* A stencil is a cheaper form of a pass's value, for whole cells of `period` positions. It has a
 * *phase* for each of those, and reads the cell's number from the position array's second element.
 */
typedef struct lang_stencils {
  int count;
  int periods[LANG_MOST_PHASES];
  lang_node values[LANG_MOST_PHASES]; /* of the phases, stencil after stencil */
  /* Each run's first position and its stencil, or -1 for none; and then the last run's end. It is
   * for memory_free, and NULL if there is no stencil. */
  int *runs;
  int run_count;
} lang_stencils;

/* The values may be differentiated and emitted, and nothing else. */
ofg_status lang_find_stencils(lang_graph *graph, const lang_pass *pass, int position,
                              lang_stencils *found);

/* Whether an index in such a value is offset + stride * cell. */
bool lang_is_stencil_index(const lang_graph *graph, lang_node index, int *offset, int *stride);

/* Lists up to `most` values, outside loops, that read the array and that the nodes divide by. */
ofg_status lang_find_divisors(lang_graph *graph, const lang_node *nodes, int64_t count, int array,
                              lang_node *divisors, int most, int *found);

/* Whether identities prove that a node keeps its value when two arrays change places. */
ofg_status lang_prove_symmetric(lang_graph *graph, lang_node node, int first, int second,
                                bool *is_symmetric);

/* A real array and a node for each of its elements: tangents going in, or adjoints coming out. */
typedef struct lang_seed {
  int array;
  int tangents; /* in forward mode, if `nodes` is NULL: an array that holds them */
  lang_node *nodes;
  /* These may list the indices at which the array is read, as lang_find_indices does. `nodes` then
   * has one for each of them. */
  const lang_node *indices;
  int index_count;
} lang_seed;

/* Forward mode: the tangents of `count` outputs. Arrays without a seed are constant. */
ofg_status lang_forward(lang_graph *graph, const lang_node *outputs, int64_t count,
                        const lang_seed *seeds, int seed_count, lang_node *tangents);

/* As lang_forward, but each seed is the size of an input, and each result bounds an output's
 * rounding error, in units of the precision. What depends on no seed counts as exact. */
ofg_status lang_bound_rounding(lang_graph *graph, const lang_node *outputs, int64_t count,
                               const lang_seed *seeds, int seed_count, lang_node *bounds);

/* Reverse mode: fills each seed with the gradient of the sum of adjoints[i] * outputs[i]. */
ofg_status lang_reverse(lang_graph *graph, const lang_node *outputs, const lang_node *adjoints,
                        int64_t count, const lang_seed *seeds, int seed_count);

/* Run-time checks: a density's domain, reject(), an index that only the run knows. They are
 * numbered from 1, in the order in which Stan would meet them. */

/* Sets the error message for a failed check, with its location and `culprit`, the offending value.
 * Returns OFG_REJECT_DOMAIN, or OFG_ERROR_MODEL where Stan would end the run. */
ofg_status lang_report_check(const lang_graph *graph, int check, double culprit);

/* Whether any of the graph's checks would end the run. */
bool lang_has_fatal_checks(const lang_graph *graph);

/* Emission */

/* Results that emitted code writes: node i goes to `expression[i]`. With `places`, it goes to the
 * element that the integer places[i] names, of `size`. Both may then vary in a loop, and each
 * iteration that runs writes. */
typedef struct lang_output {
  const char *expression;
  const lang_node *nodes;
  int64_t count;
  const lang_node *places;
  int64_t size;
} lang_output;

enum { LANG_MOST_HELD = 1024 };

/* For a routine whose caller is a loop over slots that is to be vectorised. It is inlined whatever
 * its size. The two lists name arrays by their expressions, and end with NULL. */
typedef struct lang_slots {
  int stride;
  const char *const *strided; /* their elements are `stride` apart */
  /* Other loads would hinder that loop. One that does not depend on these arrays joins `held` while
   * there is room, and is read from the strided array of that name. NULL holds nothing. */
  const char *const *varying;
  int held_count;
  lang_node held[LANG_MOST_HELD];
} lang_slots;

typedef struct lang_routine {
  const char *name;
  /* The C parameter list, which must include `real *culprit` if there are checks. Locals are r or i
   * and a number. */
  const char *parameters;
  const lang_output *outputs;
  int output_count;
  bool skips_checks; /* another routine makes them, so this one returns 0 */
  bool is_outlined;  /* it runs too seldom to be worth a copy for each call */
  /* If all but the time and the array of this expression stays the same over many calls, divisions
   * by the rest are made cheaper. May be NULL. */
  const char *moving;
  lang_slots *slots; /* may be NULL */
} lang_routine;

/* Appends `int name(parameters)`, which needs base/kernels/math.h before it. The function writes
 * every output, and no output may overlap an input. It returns 0, or the number of the first check
 * that failed, negated if that is fatal, and then sets *culprit. It never reads outside an array.
 * Small functions are OFG_INLINE, and have no early return, so that loops around them vectorise. */
ofg_status lang_emit(lang_graph *graph, const lang_routine *routine, text *out);

/* Time. A switch is a comparison or a rounding of values that are piecewise linear in time and free
 * of the state. Switches are ordered by their time and then by a rank, which is never negative. A
 * cursor is such a pair, and its segment lasts until the first switch beyond it. */

typedef struct lang_segment_names {
  int time;  /* the array of one element that the function reads the time from */
  int state; /* the array that must not decide a switch */
  /* C expressions for the cursor's two reals, and for what a segment holds constant. */
  const char *cursor;
  const char *reals;
  const char *ints;
  /* A cursor may then have the rank -1, for the function as it is at that very time. */
  bool has_instants;
} lang_segment_names;

/* These nodes depend on the cursor, and on neither the time nor the state. */
typedef struct lang_segments {
  bool has_switches; /* if not, the rest is zero */
  bool can_move;     /* some switch's time depends on a parameter */
  bool is_periodic;  /* some switch is a rounding, and so comes again and again */
  lang_node end[2];  /* the first switch beyond the cursor; its time is infinite if there is none */
  lang_output reals;
  lang_output ints;
} lang_segments;

/* Replaces a function's result and checks by ones whose switches stand as in the cursor's segment,
 * whatever the time. They read the segment's reals and integers. Call it before differentiating. */
ofg_status lang_freeze(lang_graph *graph, const lang_segment_names *names, lang_result *result,
                       lang_segments *segments);

/* Whether the nodes have a switch that lang_freeze must leave alone only because its time varies
 * with an array other than the state and `like_state`. */
ofg_status lang_has_varying_switch(lang_graph *graph, const lang_segment_names *names,
                                   const lang_result *result, int like_state, bool *has);

/* Whether the nodes are a + b t + c y, with none of a, b and c depending on the time or the state,
 * and the graph's checks depend on neither. */
ofg_status lang_is_affine(lang_graph *graph, const lang_node *nodes, int count, int time, int state,
                          bool *is_affine);

/* Replaces the nodes by what they are if each element of an array is the node given for it. A zero
 * is structural. */
ofg_status lang_substitute(lang_graph *graph, lang_node *nodes, int count, int array,
                           const lang_node *elements);

/* Elements of an array that a function of offgrad_tables.stan takes as knots. */
typedef struct lang_knots {
  int array;
  int64_t first;
  int64_t stride;
  int64_t count;
} lang_knots;

/* The knots that the graph's calls have met, so far as they lie in declared arrays. */
const lang_knots *lang_knots_used(const lang_graph *graph, int *count);

#endif
