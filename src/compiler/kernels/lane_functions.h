/* The functions that have a form on whole vectors. emit/operations.c lists them. Any other is
 * called for each lane. */
#ifndef OFG_COMPILER_KERNELS_LANE_FUNCTIONS_H
#define OFG_COMPILER_KERNELS_LANE_FUNCTIONS_H

#include "compiler/kernels/lanes.h"

OFG_INLINE lanes lanes_fabs(lanes x) { return (lanes)((lane_bits)x << 1 >> 1); }

OFG_INLINE lanes lanes_sqrt(lanes x) {
  LANES_EACH(lane) x[lane] = sqrt(x[lane]);
  return x;
}

/* Adding this rounds a small number to a whole one, and leaves that in the low bits. */
#define LANES_ROUNDER 0x1.8p52
#define LANES_LN2_HIGH 0x1.62e42fee00000p-1
#define LANES_LN2_LOW 0x1.a39ef35793c76p-33

/* exp(r) - 1 for |r| up to log(2) / 2, where Taylor's series to r^13 is exact to rounding. */
OFG_INLINE lanes lanes_expm1_near_zero(lanes r) {
  const lanes s = r * r;
  lanes even = s * (1.0 / 479001600) + 1.0 / 3628800;
  lanes odd = s * (1.0 / 6227020800) + 1.0 / 39916800;
  even = (((even * s + 1.0 / 40320) * s + 1.0 / 720) * s + 1.0 / 24) * s + 0.5;
  odd = (((odd * s + 1.0 / 362880) * s + 1.0 / 5040) * s + 1.0 / 120) * s + 1.0 / 6;
  return r + s * (even + r * odd);
}

/* exp(x) is 2^k exp(r). The power is applied in two halves, so that overflow and underflow come out
 * right. */
OFG_INLINE lanes lanes_exp(lanes x) {
  x = lanes_select((lane_mask)(x < -750.0), lanes_spread(-750), x);
  x = lanes_select((lane_mask)(x > 715.0), lanes_spread(715), x);
  const lanes shifted = x * 0x1.71547652b82fep0 + LANES_ROUNDER;
  const lanes k = shifted - LANES_ROUNDER;
  const lanes r = x - k * LANES_LN2_HIGH - k * LANES_LN2_LOW;
  const lanes series = 1.0 + lanes_expm1_near_zero(r);
  const lane_bits both = (lane_bits)shifted + 2046;
  const lane_bits half = both >> 1;
  return series * (lanes)(half << 52) * (lanes)((both - half) << 52);
}

/* x is 2^k (1 + f), with 1 + f within a factor sqrt(2) of 1, and log(1 + f) is 2 atanh(f / (2 +
 * f)). `lost` is what rounding took from x, relative to x. */
OFG_INLINE lanes lanes_log_with(lanes x, lanes lost) {
  const lane_mask is_tiny = (lane_mask)(x < 0x1p-1000);
  const lane_bits bits =
      (lane_bits)lanes_select(is_tiny, x * 0x1p100, x) + (0x3ff0000000000000 - 0x3fe6a09e667f3bcd);
  const lanes k = (lanes)(bits >> 52 | 0x4330000000000000) - (0x1p52 + 1023) -
                  lanes_where(is_tiny, lanes_spread(100));
  const lanes f = (lanes)((bits << 12 >> 12) + 0x3fe6a09e667f3bcd) - 1.0;
  const lanes t = f / (2.0 + f);
  const lanes s = t * t;
  const lanes q = s * s;
  const lanes even = (((q * (2.0 / 19) + 2.0 / 15) * q + 2.0 / 11) * q + 2.0 / 7) * q + 2.0 / 3;
  const lanes odd = (((q * (2.0 / 21) + 2.0 / 17) * q + 2.0 / 13) * q + 2.0 / 9) * q + 2.0 / 5;
  const lanes small = t * (s * (even + s * odd) - f) + (k * LANES_LN2_LOW + lost);
  const lanes special = lanes_select((lane_mask)(x == 0), lanes_spread(-OFG_INFINITY),
                                     lanes_select((lane_mask)(x < 0), lanes_spread(OFG_NAN), x));
  return lanes_select((lane_mask)((x > 0) & (x < OFG_INFINITY)), k * LANES_LN2_HIGH + (f + small),
                      special);
}

OFG_INLINE lanes lanes_log(lanes x) { return lanes_log_with(x, lanes_spread(-0.0)); }

OFG_INLINE lanes lanes_log1p(lanes x) {
  const lanes sum = 1.0 + x;
  return lanes_log_with(sum, (x - (sum - 1.0)) * (1.0 / sum));
}

OFG_INLINE lanes lanes_expm1(lanes x) {
  const lanes found =
      lanes_select((lane_mask)(lanes_fabs(x) < 0.34), lanes_expm1_near_zero(x), lanes_exp(x) - 1.0);
  return lanes_select((lane_mask)(x == 0), x, found);
}

OFG_INLINE lanes lanes_ofg_log1m_exp(lanes x) {
  const lanes rest = -lanes_expm1(x);
  const lanes lost = ((1.0 - rest) - lanes_exp(x)) / rest;
  return lanes_log_with(rest, lanes_where((lane_mask)(x < -0.34), lost));
}

OFG_INLINE lanes lanes_hypot(lanes x, lanes y) {
  x = lanes_fabs(x);
  y = lanes_fabs(y);
  const lanes large = lanes_select((lane_mask)(x < y), y, x);
  const lanes ratio = lanes_select((lane_mask)(x < y), x, y) / large;
  const lanes found = lanes_where((lane_mask)(x + y != 0), large * lanes_sqrt(1.0 + ratio * ratio));
  return lanes_select((lane_mask)((x == OFG_INFINITY) | (y == OFG_INFINITY)),
                      lanes_spread(OFG_INFINITY), found);
}

OFG_OUTLINE lanes lanes_pow_some(lanes x, lanes y, lanes found, unsigned flags) {
  for (int lane = 0; lane < LANES; lane++)
    if (flags >> lane & 1) found[lane] = pow(x[lane], y[lane]);
  return found;
}

/* exp(y log x) is off by about y log x units in the last place. So C's function takes what is far
 * from 1, and powers that may be exact, such as whole ones. */
OFG_INLINE lanes lanes_pow(lanes x, lanes y) {
  const lanes exponent = y * lanes_log(x);
  const lane_mask is_plain =
      (lane_mask)(((lanes_fabs(exponent) < 16.0) | (x == 0)) & (lanes_fabs(y) < 1e6) &
                  ((16.0 * y + LANES_ROUNDER) - LANES_ROUNDER != 16.0 * y));
  const lanes found = lanes_exp(exponent);
  return lanes_are_all(is_plain) ? found : lanes_pow_some(x, y, found, lanes_flags(~is_plain));
}

/* The normal distribution */

/* exp(x^2) erfc(x), for x >= 0. Times 1 + 2 x, it is a smooth function of t = (x - 4) / (x + 4)
 * (Shepherd and Laframboise, 1981). This is mpmath's chebyfit of that, whose error is 5e-17. */
OFG_INLINE lanes lanes_scaled_erfc(lanes x) {
  const double coefficients[24] = {
      1.2329951186255526,      -0.1396211168405625,    0.015379652102610162,
      0.0680970542546862,      -0.10103906603585294,   0.09373283499865172,
      -0.06633036582050367,    0.0371675155318432,     -0.01619773397992426,
      0.005031970032548695,    -0.0007577737141838885, -0.00019925700412184815,
      0.0001506231178516207,   -2.439811794207995e-05, -1.1225140354449658e-05,
      5.707239573693257e-06,   2.980596055322769e-07,  -8.218020654813044e-07,
      7.111912428010423e-08,   1.0683442926744586e-07, -1.6357383982124768e-08,
      -1.2544825403855518e-08, 1.5712153638319064e-09, 9.655408225482863e-10};
  const lanes t = 1.0 - 8.0 / (x + 4.0);
  const lanes s = t * t;
  lanes even = lanes_spread(coefficients[22]);
  lanes odd = lanes_spread(coefficients[23]);
  OFG_UNROLL
  for (int k = 20; k >= 0; k -= 2) {
    even = even * s + coefficients[k];
    odd = odd * s + coefficients[k + 1];
  }
  return (even + t * odd) * (0.5 / (0.5 + x));
}

/* The square's rounding error is put back, from a part of x whose square is exact. */
OFG_INLINE lanes lanes_erfc(lanes x) {
  const lanes size =
      lanes_select((lane_mask)(lanes_fabs(x) > 30.0), lanes_spread(30), lanes_fabs(x));
  const lanes head = (lanes)((lane_bits)size >> 27 << 27);
  const lanes d = (head - size) * (head + size);
  const lanes tail = lanes_scaled_erfc(size) * (1.0 + d * (1.0 + d * (0.5 + d * (1.0 / 6)))) *
                     lanes_exp(-head * head);
  return lanes_select((lane_mask)(x < 0), 2.0 - tail,
                      lanes_select((lane_mask)(x == 0), lanes_spread(1), tail));
}

/* Phi(-|x|) exp(x^2 / 2) */
OFG_INLINE lanes lanes_scaled_tail(lanes x) {
  return 0.5 * lanes_scaled_erfc(lanes_fabs(x) * OFG_SQRT_HALF);
}

OFG_INLINE lanes lanes_ofg_log_Phi(lanes x) {
  const lane_mask is_upper = (lane_mask)(x > 0);
  const lanes scaled = lanes_scaled_tail(x);
  const lanes tail = scaled * lanes_exp(-0.5 * x * x);
  const lanes rest = 1.0 - tail;
  return lanes_log_with(lanes_select(is_upper, rest, scaled),
                        lanes_where(is_upper, ((1.0 - rest) - tail) * (1.0 + tail))) +
         lanes_where(~is_upper, -0.5 * x * x);
}

OFG_INLINE lanes lanes_ofg_inverse_mills(lanes x) {
  const lane_mask is_upper = (lane_mask)(x > 0);
  const lanes scaled = lanes_scaled_tail(x);
  const lanes bell = lanes_exp(-0.5 * x * x);
  return 0.3989422804014327 * lanes_select(is_upper, bell, lanes_spread(1)) /
         lanes_select(is_upper, 1.0 - scaled * bell, scaled);
}

#endif
