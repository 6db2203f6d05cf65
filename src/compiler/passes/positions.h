/* Runs a pass's value, position by position, on what shared integers and the position decide.
 *
 * Every real is unknown, so nothing is concluded from a zero or from rounding. An integer is one of
 * a few values, or unknown, and a real has the set of an array's elements that it depends on. A
 * select that may go either way has both sides'. */
#ifndef OFG_COMPILER_PASSES_POSITIONS_H
#define OFG_COMPILER_PASSES_POSITIONS_H

#include "compiler/ir/graph.h"

enum { MOST_CHOICES = 9, NO_ARRAY = -1 };

typedef struct position_fact {
  int set;
  int count; /* of the choices; 0 if it may be anything */
  int choices[MOST_CHOICES];
} position_fact;

typedef struct position_run position_run;

/* It follows what leads from `array` to the value, or with NO_ARRAY all integers. */
position_run *positions_open(lang_job *job, lang_graph *graph, lang_node value, int position,
                             int array);

/* Returns the facts by node, or NULL if the array is read at an index that only the run knows. */
const position_fact *positions_visit(position_run *run, int position);

#endif
