/* Writes a kernel of one dimension as a sum of modes, which is its state-space form. */
#ifndef OFG_COMPILER_GP_MODES_H
#define OFG_COMPILER_GP_MODES_H

#include "compiler/lang.h"

enum { MOST_STATES = 32 };

/* At a distance t, a mode is exp(-rate t) times the sum, over m below `powers`, of
 *
 *   t^m / m! (c[m, 0] cos(frequency t) + c[m, 1] sin(frequency t))
 *
 * It has a state for each c. One that does not turn has no sines. */
typedef struct kernel_mode {
  lang_node rate;
  lang_node frequency;
  int powers;
  bool turns;
  int first_state;
  int term; /* of the kernel */
} kernel_mode;

/* No node here depends on the points. */
typedef struct kernel_modes {
  kernel_mode modes[MOST_STATES];
  lang_node coefficients[MOST_STATES];
  int count;
  int states;      /* 0 if the kernel has no such form, or needs too many */
  bool may_cancel; /* a term has several modes, whose amplitudes are not plainly positive */
} kernel_modes;

/* The terms must be symmetric in the points, which are the arrays `a` and `b` of one element. Only
 * identities are used, so the form is exact. */
ofg_status lang_find_modes(lang_graph *graph, const lang_node *terms, int term_count, int a, int b,
                           kernel_modes *found);

#endif
