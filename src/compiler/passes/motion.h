/* What a solver needs to know of a right-hand side within a step, while the time and the state
 * move: its conditions, enclosures of its values, and its curves in time. All of this follows
 * lang_freeze, which takes out the switches in time. The nodes given may vary in a loop. */
#ifndef OFG_COMPILER_PASSES_MOTION_H
#define OFG_COMPILER_PASSES_MOTION_H

#include "compiler/lang.h"

/* Elements of an array that move, from `first` up to `end`. */
typedef struct lang_moving {
  int array;
  int64_t first;
  int64_t end;
} lang_moving;

typedef struct lang_motion {
  const lang_moving *moving;
  int count;
} lang_motion;

/* A *condition* is a comparison, an absolute value or a rounding of values that move. Its *guard*
 * is the difference of the two sides, or the value that is rounded. Its *mode* stands in for the
 * guard in all that decides a branch: it is the guard itself on a surface, and else the middle
 * between two surfaces. A rounding has a surface at each integer. A comparison has one at 0, and
 * the modes -0.5, 0 and 0.5. */
typedef struct lang_condition {
  lang_location where;
  lang_node guard; /* NaN for a rounding that is not used */
  lang_node place; /* of its mode. In a loop, each iteration has its own */
  int first;
  int count;
  bool is_rounding;
  bool is_continuous; /* the results are proven not to jump at its surfaces */
  bool is_edge;       /* a root or a power has its argument vanish there */
  /* What moves across the surface: the one side of a comparison that moves, or else the guard. */
  lang_node level;
  bool has_level; /* not if that varies in a loop */
} lang_condition;

typedef struct lang_conditions {
  lang_condition *list; /* it belongs to the graph */
  int count;
  int modes; /* the array that holds them */
  int mode_count;
} lang_conditions;

/* Replaces the nodes by ones whose branches follow the modes in the array `modes`. Checks are left
 * as they are. So is a loop that runs until a moving value has converged. */
ofg_status lang_hold_conditions(lang_graph *graph, lang_motion motion, const char *modes,
                                lang_node *nodes, int count, lang_conditions *conditions);

/* Replaces the nodes by ones that read, from the array `other`, the modes of the conditions that
 * `is_chosen` flags. A kink whose guard depends on those follows that guard. If a jump does, the
 * nodes stay as they are, and *is_followed is false. */
ofg_status lang_with_other_modes(lang_graph *graph, const lang_conditions *conditions,
                                 const bool *is_chosen, int other, lang_node *nodes, int count,
                                 bool *is_followed);

typedef struct lang_jump {
  bool exists;
  lang_location where;
  bool has_linear_table; /* a moving value is looked up by offgrad_linear, which counts as none */
} lang_jump;

/* Finds the first condition at which a node may jump. */
ofg_status lang_find_jump(lang_graph *graph, lang_motion motion, lang_node node, lang_jump *jump);

/* An array that moves, and two that hold the ends of each element's range. */
typedef struct lang_range {
  int array;
  int low;
  int high;
} lang_range;

/* The ends of a range that holds each node's values, by interval arithmetic. */
ofg_status lang_enclose(lang_graph *graph, const lang_range *ranges, int range_count,
                        const lang_node *nodes, int count, lang_node *lows, lang_node *highs);

/* A *curve* is a non-linear function of a value that depends on the time. The *excess* of a step is
 * how many times further the argument of a curve may run than a solver's stages would follow. It is
 * a structural zero if there is no curve. `share` is the step's part of the whole span. */
ofg_status lang_bound_curves(lang_graph *graph, lang_range time, lang_node share,
                             const lang_node *nodes, int count, lang_node *excess);

/* Whether a node takes what moves through a function that saturates or oscillates, so that samples
 * of it may miss a pulse. */
ofg_status lang_may_pulse(lang_graph *graph, lang_motion motion, lang_node node, bool *may_pulse);

#endif
