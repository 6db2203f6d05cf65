/* The tolerances of a large system, and the review that sets their floors.
 *
 * With the user's atol they are an ensemble's; see ode/kernels/ode_tolerance.h. Without one, a
 * state's is  rtol (|y| + floor),  and a column's is  rtol (|S| + scale (|y| + floor)).  The
 * column's scale is a hundredth of its largest element over the largest state, but at most 1 / |θ|.
 *
 * A state's floor is a small share of what its neighbours do to it in a step, so it is in the
 * state's own units, and covers rounding and a pass through 0.
 *
 * The exception is a *tail*: a tiny state far ahead of a spreading front, where relative accuracy
 * would take thousands of steps and change nothing. Its floor is a share of the largest state. A
 * tiny state is a tail only if it is rising fast, from the inflow of other tails alone, and if
 * errors among them would not grow as it does. So an epidemic's first cases are none. One that a
 * curve in time is raising has a share of what that will soon bring. */
#ifndef OFG_ODE_KERNELS_LARGE_SCALES_H
#define OFG_ODE_KERNELS_LARGE_SCALES_H

#include "ode/kernels/large_blocks.h"
#include "ode/kernels/ode_norm.h"

#define LARGE_TINY_SHARE 1e-3
#define LARGE_COLUMN_SHARE 1e-2
#define LARGE_NEIGHBOUR_SHARE 1e-2

/* A fast rise is one whose rate would multiply it by e to this power since the last event. */
#define LARGE_FAST_RISE 4

OFG_INLINE bool large_is_algebraic(const large_job *job, ofg_index i) {
  return LARGE_HAS_MASS && job->mass.starts[i] == job->mass.starts[i + 1];
}

/* `p` has the parameters. */
OFG_INLINE void large_start_tolerances(const large_job *job, const real *p, ofg_index block) {
  LARGE_EACH(i, ODE_OWN_SCALE * ODE_STATES, job, block) large_scale_row(job, LARGE_FLOORS)[i] = 0;
  LARGE_ROLLED for (int column = 0; column < LARGE_WIDTH && block == 0 && OFG_LEADER; column++) {
    const real size = column ? fabs(p[ode_column(column - 1)]) : 1;
    job->weights[column] = ODE_OWN_SCALE ? 1 / fmax(size, (real)ODE_DEAD) : 1 / fmax(size, 1.0);
    job->scales[column] = job->idles[column] = 0;
  }
}

/* What a column's tolerances have in common. */
typedef struct large_column {
  ode_real rtol;
  ode_real weight; /* of atol, or the column's scale */
  ode_real idle;   /* the floor where the state has no size */
  bool is_state;
} large_column;

OFG_INLINE large_column large_column_at(const large_job *job, int column) {
  const double atol = ODE_HAS_ATOLS ? 1 : job->common.atol;
  const double weight = ODE_OWN_SCALE ? job->scales[column] : atol * job->weights[column];
  const large_column found = {
      (ode_real)job->common.rtol, (ode_real)fmax(weight, (double)ODE_UNDERFLOW),
      (ode_real)(ODE_OWN_SCALE ? LARGE_TINY_SHARE * job->idles[column] : 0), column == 0};
  return found;
}

/* Takes in the error of element i, which goes from `a` to `b`, where its state ends at `state`. */
OFG_INLINE void large_take_error(ode_worst *worst, const large_job *job, large_column column,
                                 ofg_index i, ode_real error, ode_real a, ode_real b,
                                 ode_real state) {
  ode_real absolute = column.weight;
  if (ODE_HAS_ATOLS) absolute = absolute * (ode_real)job->common.atols[i] + ODE_UNDERFLOW;
  if (ODE_OWN_SCALE) {
    const ode_real floor = ODE_ABS(large_scale_row(job, LARGE_FLOORS)[i]);
    const ode_real size = floor + ODE_ABS(state);
    absolute = column.rtol * (column.is_state ? floor
                              : size > 0      ? column.weight * size
                                              : column.idle) +
               ODE_UNDERFLOW;
  }
  ode_take_worst(worst, ode_rough_ratio(error, absolute + (ode_real)0.5 * column.rtol *
                                                              (ODE_ABS(a) + ODE_ABS(b))));
}

/* The review. Its numbers are the largest state, the steps of this length since the last event, and
 * a seed; `t` is its length. A tail's floor is stored negative. */

enum { LARGE_IS_OWN, LARGE_IS_CANDIDATE, LARGE_IS_TAIL };

/* The maxima are those of each column after the step, and then that of the state before it. */
OFG_INLINE void large_measure(const large_job *job, const large_op *op, ofg_index block) {
  LARGE_ROLLED for (int column = 0; column <= LARGE_WIDTH; column++) {
    const ode_real *values = column < LARGE_WIDTH ? large_vector(job, op->point.vectors[0], column)
                                                  : large_vector(job, op->other, 0);
    ode_real largest = 0;
    LARGE_EACH(i, ODE_STATES, job, block)
    largest = ODE_ABS(values[i]) > largest ? ODE_ABS(values[i]) : largest;
    large_share(job, op, block, column, largest);
  }
}

/* Marks the states that may be tails. The maximum says whether any of them is not 0. */
OFG_INLINE void large_find_tails(const large_job *job, const large_op *op, ofg_index block) {
  const ode_real *before = large_vector(job, op->other, 0);
  const ode_real *after = large_vector(job, op->point.vectors[0], 0);
  const ode_real tiny = (ode_real)(LARGE_TINY_SHARE * op->numbers[0]);
  const ode_real fast = (ode_real)exp(LARGE_FAST_RISE / op->numbers[1]);
  const ode_real rate = (ode_real)(LARGE_FAST_RISE / (op->numbers[1] * op->t));
  bool has_any = false;
  LARGE_EACH(i, ODE_STATES, job, block) {
    const ode_real y = after[i], size = ODE_ABS(y);
    /* Errors within its floor may have left a tail with any sign or slope. */
    const bool is_wild =
        large_scale_row(job, LARGE_FLOORS)[i] < 0 &&
        (size < (ode_real)job->common.rtol * 10 * tiny &&
         (ODE_ABS(large_vector(job, op->kept, 0)[i]) > rate * size || y * before[i] < 0));
    const bool is_candidate =
        size < tiny && (y == 0 || size > fast * ODE_ABS(before[i]) || is_wild);
    large_scale_row(job, LARGE_VERDICTS)[i] = is_candidate;
    large_scale_row(job, LARGE_DIRECTION)[i] = is_candidate ? y : 0;
    has_any |= is_candidate && y != 0;
  }
  large_share(job, op, block, 0, has_any);
}

/* From the maxima of large_measure. */
OFG_INLINE void large_scale_columns(const large_job *job, const large_op *op) {
  LARGE_ROLLED for (int column = 1; column < LARGE_WIDTH; column++) {
    const double largest = job->idles[column] = job->totals[LARGE_FIRST_SUM + column];
    const double scale = op->numbers[0] > 0 ? LARGE_COLUMN_SHARE * largest / op->numbers[0] : 0;
    job->scales[column] = fmin(fmax(job->scales[column], scale), job->weights[column]);
  }
}

/* A number from -1 to 1 for each state and review. */
OFG_INLINE ode_real large_scatter(ofg_index i, double seed) {
  unsigned hash = ((unsigned)i + (unsigned)seed * 0x632BE5ABU) * 0x9E3779B1U;
  hash = (hash ^ hash >> 15) * 0x85EBCA6BU;
  return (ode_real)(int)hash * (ode_real)0x1p-31;
}

/* Each stage reads the response to the last one's direction, and sets the next. */
OFG_INLINE void large_review(const large_job *job, const large_op *op, ofg_index block) {
  if (op->pass == LARGE_MEASURE) {
    large_measure(job, op, block);
    return;
  }
  if (op->pass == LARGE_SCALE_COLUMNS) {
    if (block == 0 && OFG_LEADER) large_scale_columns(job, op);
    return;
  }
  if (op->pass == LARGE_FIND_TAILS) {
    large_find_tails(job, op, block);
    return;
  }
  ode_real *direction = large_scale_row(job, LARGE_DIRECTION),
           *floors = large_scale_row(job, LARGE_FLOORS);
  ode_real *verdicts = large_scale_row(job, LARGE_VERDICTS);
  const ode_real *responses = large_scale_row(job, LARGE_RESPONSE);
  const ode_real share = (ode_real)fmax(LARGE_NEIGHBOUR_SHARE, 64 * ODE_EPSILON / job->common.rtol);
  LARGE_EACH(i, ODE_STATES, job, block) {
    const ode_real y = large_vector(job, op->point.vectors[0], 0)[i];
    const ode_real slope = large_vector(job, op->kept, 0)[i];
    const ode_real sign = y < 0 ? -1 : 1;
    if (op->pass == LARGE_TEST_INFLOW) {
      const bool is_fed_by_tails =
          large_is_algebraic(job, i) || 2 * ODE_ABS(slope - responses[i]) <= ODE_ABS(slope);
      if (verdicts[i] != LARGE_IS_OWN && is_fed_by_tails) verdicts[i] = LARGE_IS_TAIL;
      direction[i] = verdicts[i] != LARGE_IS_OWN ? sign : 0;
    } else if (op->pass == LARGE_TEST_GROWTH) {
      const bool grows = verdicts[i] == LARGE_IS_TAIL ? 2 * responses[i] * y > ODE_ABS(slope)
                                                      : responses[i] * sign * op->horizon > 3;
      if (grows && !large_is_algebraic(job, i)) verdicts[i] = LARGE_IS_OWN;
    } else if (op->pass == LARGE_STIR) {
      direction[i] = y * large_scatter(i, op->numbers[2]);
    } else if (op->pass == LARGE_LOOK_AHEAD) {
      const ode_real floor = (ode_real)(LARGE_TINY_SHARE * op->horizon) * ODE_ABS(direction[i]);
      if (verdicts[i] == LARGE_IS_CANDIDATE && y != 0 && floor > floors[i] && ofg_is_finite(floor))
        floors[i] = floor;
    } else {
      ode_real floor = share * ODE_ABS(responses[i]) * (LARGE_IS_STIFF ? 1 : (ode_real)op->t);
      if (!ofg_is_finite(floor)) floor = 0;
      /* One that is still rising keeps its floor. From 0, it has only rejected steps to go by. */
      const bool starts = large_vector(job, op->other, 0)[i] == 0;
      if (starts || (op->has_tails && verdicts[i] == LARGE_IS_CANDIDATE))
        floor = floor > floors[i] ? floor : floors[i];
      if (starts) floor = (ode_real)fmax(floor, (ode_real)LARGE_TINY_SHARE * ODE_ABS(y));
      floors[i] =
          verdicts[i] == LARGE_IS_TAIL ? (ode_real)(-LARGE_TINY_SHARE * op->numbers[0]) : floor;
    }
  }
}

#endif
