/* Compiles a whole Stan function of data and parameters into stages, which run one after another.
 * It knows of a back end only whether that is a GPU. */
#ifndef OFG_COMPILER_TERM_H
#define OFG_COMPILER_TERM_H

#include "compiler/ir/graph.h"
#include "compiler/kernels/stage_job.h"
#include "compiler/solver.h"

typedef struct term_argument {
  const void *values; /* of data, as int32_t or double */
  int64_t dims[OFG_MAX_RANK];
  bool is_data;
  bool is_int;       /* the values are, whatever the argument's type */
  bool is_row_major; /* of its matrices */
} term_argument;

typedef enum term_goal {
  TERM_SURVEY, /* only the result's dimensions, and the work */
  TERM_VALUE,
  TERM_GRADIENT,
  TERM_PULLBACK
} term_goal;

/* In a set of derivatives, the last bit stands for all the remaining arguments. */
static inline uint64_t term_bit_of(int argument) { return 1ULL << (argument < 63 ? argument : 63); }

typedef struct term_request {
  const lang_program *program;
  const lang_function *function;
  const term_argument *arguments;
  term_goal goal;
  uint64_t wanted; /* a bit for each argument whose derivative is */
  bool is_gpu;
  text *dump; /* receives the program after each pass, and the code; may be NULL */
  bool drops_constants;
  /* NULL until a survey has found any. With `gathered`, the result is that site's inputs. */
  const solver_sites *solvers;
  const solver_site *gathered;
  factor_choices factors;
} term_request;

/* A word of a stage's job: a number, or the address of an argument's data. */
typedef struct stage_word {
  int64_t number;
  int argument; /* or -1 */
} stage_word;

typedef struct term_stage {
  const char *kernel;
  int64_t blocks;
  int threads;
  bool is_light;
  stage_word *words; /* those from WORD_FIRST_OWN on */
  int word_count;
} term_stage;

/* Offsets and sizes are in doubles. The memory holds a header, the outputs, what else must start as
 * zeros, the inputs, and temporaries. The pool follows. */
typedef struct term_layout {
  int64_t result;
  int64_t derivatives[ARGUMENT_PULLED + 1]; /* 0 for those that are not wanted */
  int64_t outputs_end;
  int64_t zeros_end;
  int64_t parameters[LANG_MAX_FORMALS];
  int64_t adjoint;
  int64_t inputs_end;
  int64_t size;
  bool has_pool; /* some stage takes memory whose size only the run knows */
} term_layout;

/* In additions: all the work, and the longest chain of it that a GPU cannot share out. */
typedef struct term_work {
  double total;
  double span;
} term_work;

typedef struct term_code {
  /* From a survey that was given none. If it finds any, it gives nothing else. */
  solver_sites solvers;
  /* Choices beyond the request's. If a survey has any, it does not even give sites. */
  factor_choices factors;
  bool has_factors; /* also after a failure */
  int rank;
  int64_t dims[OFG_MAX_RANK];
  term_work all;
  term_work algebra; /* the part that is matrix products, solves and factorisations */

  text source; /* it needs term/kernels/term.h after it */
  text tables; /* bytes for the device */
  term_stage *stages;
  int stage_count;
  term_layout layout;
  graph_check *checks;
  lang_arena arena;
} term_code;

/* Clear the code afterwards, even if this fails. */
ofg_status term_compile(const term_request *request, term_code *code);
void term_code_clear(term_code *code);

/* Sets the error message for a failed check, and returns its status. `row` is 0 if it has none. */
ofg_status term_report(const graph_check *check, double culprit, int64_t row);

#endif
