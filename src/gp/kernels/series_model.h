/* A GP in one dimension, whose kernel is k(t) = hᵀ Φ(t) g at a distance t.
 *
 * Φ has a block for each mode (compiler/gp/modes.h), and h picks each block's first state. The
 * filter carries f, the state's mean given the points so far, and S, the part of its covariance
 * that those explain. That is Cholesky's method on a semiseparable matrix, and has its rounding
 * errors, whatever the gaps are. At a point with noise v:
 *
 *   S = Φ S Φᵀ    u = g - S h    d = h·u + v      S += u uᵀ / d
 *   f = Φ f       w = u / d      e = y - h·f      f += w e
 *
 * Going back, r is the gradient in f of the later points' log density, and N is minus its Hessian
 * (the smoother of Bryson and Frazier).
 *
 * Code before this file defines SERIES_STATES, SERIES_MODES, and SERIES_FIRSTS, SERIES_POWERS,
 * SERIES_WIDTHS and SERIES_TERMS, which list the modes. */
#ifndef OFG_GP_KERNELS_SERIES_MODEL_H
#define OFG_GP_KERNELS_SERIES_MODEL_H

#include "gp/kernels/gp_pack.h"

/* Below this, arithmetic would soon be on subnormal numbers, which is slow. */
#define GP_NEGLIGIBLE 1e-290

enum { STATES = SERIES_STATES, MODES = SERIES_MODES, SQUARE = STATES * STATES };

/* Where a group's coefficients are. Their gradient has those before the scales. */
enum {
  AT_RATES = STATES,
  AT_FREQUENCIES = AT_RATES + MODES,
  AT_SCALES = AT_FREQUENCIES + MODES, /* powers are of the distance times these */
  COEFFICIENTS = AT_SCALES + MODES
};

#if SERIES_STATES <= 4
#define EACH(i) OFG_UNROLL for (int i = 0; i < STATES; i++)
#else
#define EACH(i) for (int i = 0; i < STATES; i++)
#endif
#define EACH_MODE(m) OFG_UNROLL for (int m = 0; m < MODES; m++)

#define SERIES_LIST(name, list)                                                                    \
  OFG_INLINE int name(int mode) {                                                                  \
    const int each[] = {list};                                                                     \
    return each[mode];                                                                             \
  }
SERIES_LIST(mode_first, SERIES_FIRSTS)
SERIES_LIST(mode_powers, SERIES_POWERS)
SERIES_LIST(mode_width, SERIES_WIDTHS)
SERIES_LIST(mode_term, SERIES_TERMS)

/* What a run of points does to the filter, if that enters with S = 0 and f = 0. It leaves with
 * these S and f, and N and r are those at the entry. A is the derivative of the last f in the
 * first.
 */
typedef struct series_element {
  double a[SQUARE], s[SQUARE], n[SQUARE], f[STATES], r[STATES];
} series_element;

/* The true S and f where a run of points starts, and N and r where it ends. */
typedef struct series_edge {
  double s[SQUARE], n[SQUARE], f[STATES], r[STATES];
} series_edge;

/* S, f, w and 1 / d just after a point, and N and r just before it. */
typedef struct series_state {
  series_edge edge;
  double w[STATES], inverse;
} series_state;

/* Φ over one gap. The cosines and sines include the decay. */
typedef struct series_step {
  pack gap, cosines[MODES], sines[MODES], spans[MODES];
} series_step;

OFG_INLINE void series_set_step(series_step *step, const pack *coefficients, pack gap) {
  step->gap = gap;
  EACH_MODE(m) {
    step->cosines[m] = pack_exp(-coefficients[AT_RATES + m] * gap);
    step->spans[m] = coefficients[AT_SCALES + m] * gap;
    if (mode_width(m) == 1) continue;
    const pack angle = coefficients[AT_FREQUENCIES + m] * gap;
    step->sines[m] = step->cosines[m] * pack_sin(angle);
    step->cosines[m] *= pack_cos(angle);
  }
}

/* About the most that Φ, over any gap, takes from a mode's sines to its cosines. */
OFG_INLINE pack series_turn(const pack *coefficients, int mode) {
  const pack frequency = pack_abs(coefficients[AT_FREQUENCIES + mode]);
  const pack rate = coefficients[AT_RATES + mode];
  return PACK_IF(frequency < rate, frequency / rate, pack_of(1));
}

/* Multiplies a vector by Φ, or by Φᵀ. */
OFG_INLINE void series_advance(const series_step *step, pack *x, int stride, bool is_transposed) {
  EACH_MODE(m) {
    const int powers = mode_powers(m), width = mode_width(m);
    const int next = (is_transposed ? -width : width) * stride;
    pack *at = x + (mode_first(m) + (is_transposed ? (powers - 1) * width : 0)) * stride;
    OFG_UNROLL
    for (int k = 0; k < powers; k++, at += next) {
      pack sums[2];
      OFG_UNROLL
      for (int c = 0; c < width; c++) {
        sums[c] = at[(powers - 1 - k) * next + c * stride];
        OFG_UNROLL
        for (int j = powers - 1 - k; j > 0; j--)
          sums[c] = at[(j - 1) * next + c * stride] + step->spans[m] * (1.0 / j) * sums[c];
      }
      at[0] = step->cosines[m] * sums[0];
      if (width == 1) continue;
      const pack sine = is_transposed ? -step->sines[m] : step->sines[m];
      at[0] += sine * sums[1];
      at[stride] = step->cosines[m] * sums[1] - sine * sums[0];
    }
  }
}

/* X becomes Φ X Φᵀ, or Φᵀ X Φ. */
OFG_INLINE void series_advance_both(const series_step *step, pack *x, bool is_transposed) {
  EACH(i) series_advance(step, x + i * STATES, 1, is_transposed);
  EACH(j) series_advance(step, x + j, STATES, is_transposed);
}

/* h·x */
OFG_INLINE pack series_observe(const pack *x, int stride) {
  pack sum = x[0];
  EACH_MODE(m) if (m) sum += x[mode_first(m) * stride];
  return sum;
}

OFG_INLINE pack series_dot(const pack *x, const pack *y) {
  pack sum = x[0] * y[0];
  EACH(i) if (i) sum += x[i] * y[i];
  return sum;
}

/* Adds a multiple of h. */
OFG_INLINE void series_add_observed(pack *x, int stride, pack multiple) {
  EACH_MODE(m) x[mode_first(m) * stride] += multiple;
}

#endif
