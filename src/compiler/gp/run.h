/* A run of statements on one or two unknown positions; see entries.c. */
#ifndef OFG_COMPILER_GP_RUN_H
#define OFG_COMPILER_GP_RUN_H

#include "compiler/gp/covariance.h"

enum { NO_VERSION = -1 };

/* Which elements of a buffer are followed. Two indices of one layout differ if their nodes do. */
typedef enum layout {
  LAYOUT_UNWRITTEN,
  LAYOUT_CONSTANT,    /* any at constant indices */
  LAYOUT_SQUARE,      /* base + i + size * j */
  LAYOUT_INTERLEAVED, /* width * i + a constant */
  LAYOUT_PLANAR       /* i + size * a constant */
} layout;

typedef struct element {
  lang_node index;
  lang_node value;
  struct element *next;
} element;

typedef struct contents {
  layout layout;
  lang_node base;
  int width; /* its size over the matrix's, or 0 */
  element *elements;
  lang_node fill;  /* of the layout's other elements; or NO_NODE */
  int version;     /* NO_VERSION if it is allocated inside the statement in hand */
  bool is_written; /* by that statement, so far */
  int loop_count;  /* these two where it was allocated */
  lang_node guard;
} contents;

typedef struct run {
  trace *shared;
  position_space space;
  rebuilder values;
  contents *buffers;
  lang_node *variables;
  lang_node guard;    /* holds if the statement in hand runs */
  lang_node loops[2]; /* the positions of those that are open */
  int loop_count;
  int steps;
} run;

static inline lang_node value_of(run *on, lang_node node) { return rebuild(&on->values, node); }

static inline lang_node less(const run *on, lang_node index, int64_t factor, lang_node part) {
  return index_combine(on->space.ir, index, ir_int(on->space.ir, -factor), part);
}

/* elements.c */

/* NO_NODE if it is not known. */
lang_node element_peek(const run *on, int which, lang_node index);

/* What is not known is a read, which holds only for as long as the buffer keeps its version. */
lang_node element_load(const run *on, int which, lang_node index);

void element_put(run *on, int which, lang_node index, lang_node value);
void elements_forget(contents *buffer);

/* Returns false unless the open loops name the element. */
bool element_write(run *on, const ir_statement *write);

#endif
