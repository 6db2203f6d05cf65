/* The functions that code emitted from a model calls, beyond those of C. The compiler folds
 * constants with the same definitions. None traps or loops for long, whatever its arguments. */
#ifndef OFG_BASE_KERNELS_MATH_H
#define OFG_BASE_KERNELS_MATH_H

#include "base/kernels/portable.h"

#define OFG_PI ((real)3.14159265358979323846)
#define OFG_SQRT_HALF ((real)0.70710678118654752440)
#define OFG_LOG_SQRT_TWO_PI ((real)0.91893853320467274178)

/* CUDA's functions miss even exact results, such as 2^-3 and log2(8), which models round and
 * compare. So a result within their error, of two units in the last place, of a number of 41
 * significant bits becomes that number. */
#ifdef __CUDACC__
OFG_INLINE double ofg_snap(double x) {
  const unsigned long long bits = (unsigned long long)__double_as_longlong(x) + 2;
  const bool is_near = fabs(x) > 1e-300 && (bits & 4095) <= 4;
  return is_near ? __longlong_as_double((long long)(bits & ~4095ULL)) : x;
}

/* A power near 1 keeps its distance from 1. */
OFG_INLINE double ofg_snap_power(double x) { return fabs(x - 1) < 1e-9 ? x : ofg_snap(x); }

OFG_INLINE float ofg_snap(float x) { return x; }
OFG_INLINE float ofg_snap_power(float x) { return x; }

#define pow(x, y) ofg_snap_power(pow(x, y))
#define log2(x) ofg_snap(log2(x))
#define log10(x) ofg_snap(log10(x))
#endif

/* Integers wrap, and a check of the model's then fails. A compiler that assumed no overflow could
 * remove that check, or the clamp from an index. */

OFG_INLINE int ofg_int_add(int a, int b) { return (int)((unsigned)a + (unsigned)b); }
OFG_INLINE int ofg_int_subtract(int a, int b) { return (int)((unsigned)a - (unsigned)b); }
OFG_INLINE int ofg_int_multiply(int a, int b) { return (int)((unsigned)a * (unsigned)b); }

OFG_INLINE int ofg_int_divide(int a, int b) {
  return b == 0 || b == -1 ? ofg_int_multiply(a, b) : a / b;
}

OFG_INLINE int ofg_int_modulus(int a, int b) { return b == 0 || b == -1 ? 0 : a % b; }
OFG_INLINE int ofg_to_int(real x) { return x > -2147483649.0 && x < 2147483648.0 ? (int)x : 0; }
OFG_INLINE int ofg_clamp(int index, int last) { return index < 0 || index > last ? 0 : index; }

OFG_INLINE real ofg_inv_logit(real x) {
  real small = exp(-fabs(x));
  return (x < 0 ? small : 1) / (1 + small);
}

OFG_INLINE real ofg_log1p_exp(real x) { return (x > 0 ? x : 0) + log1p(exp(-fabs(x))); }

/* Each form is accurate on its side of -log 2. */
OFG_INLINE real ofg_log1m_exp(real x) {
  return x > (real)-0.693147 ? log(-expm1(x)) : log1p(-exp(x));
}

/* For enclosures. The first two pass over NaN, as fmin and fmax do, and are never calls. */

OFG_INLINE real ofg_least(real a, real b) { return a < b || b != b ? a : b; }
OFG_INLINE real ofg_greatest(real a, real b) { return a > b || b != b ? a : b; }

/* The least value of the sine from `low` to `high`. */
OFG_INLINE real ofg_least_sine(real low, real high) {
  real trough = 2 * OFG_PI * (ceil(low / (2 * OFG_PI) + (real)0.25) - (real)0.25);
  return trough <= high ? -1 : ofg_least(sin(low), sin(high));
}

/* A row at which to start searching a table. No result depends on it, so it is no switch. */
OFG_INLINE real ofg_guess(real place) { return place > 1 ? place < 1e9 ? floor(place) : 1e9 : 1; }

/* log(a / b), given their difference a - b. Near 1, the second term restores what the quotient
 * rounded away. Unlike log1p, log is fast, and has a vector form in every glibc. */
OFG_INLINE real ofg_log_ratio(real a, real b, real difference) {
  real ratio = a / b;
  real lost = (difference - (ratio - 1) * b) * (1 / a);
  return log(ratio) + (fabs(ratio - 1) + fabs(lost) < (real)0.5 ? lost : 0);
}

/* The gamma function's family */

#if !defined(__CUDACC__) && !defined(__USE_MISC)
double lgamma_r(double x, int *sign);
#endif

OFG_INLINE real ofg_lgamma(real x) {
#ifdef __CUDACC__
  return lgamma(x);
#else
  int sign; /* plain lgamma would write this to a global */
  return lgamma_r(x, &sign);
#endif
}

/* Stirling's series hold from OFG_STIRLING_FROM on, so each argument is first raised by that
 * much. The functions that use them have no loop or branch, so that a loop over rows vectorises. */
enum { OFG_STIRLING_FROM = 10, OFG_STIRLING_TERMS = 7 };

/* Beyond this, the factors by which an argument is raised no longer count, and might overflow. */
#define OFG_PRODUCT_BOUND ((real)1e25)

/* A function at x and at x + n, and their difference, which keeps its digits however small n is. */
typedef struct ofg_rise {
  real low;
  real high;
  real gap;
} ofg_rise;

OFG_INLINE ofg_rise ofg_rise_times(ofg_rise a, ofg_rise b) {
  ofg_rise product = {a.low * b.low, a.high * b.high, a.gap * b.high + a.low * b.gap};
  return product;
}

OFG_INLINE ofg_rise ofg_rise_plus(ofg_rise a, real constant) {
  ofg_rise sum = {a.low + constant, a.high + constant, a.gap};
  return sum;
}

/* The Bernoulli number B(2k). */
OFG_INLINE real ofg_bernoulli(int k) {
  const real numbers[OFG_STIRLING_TERMS] = {1.0 / 6,  -1.0 / 30,     1.0 / 42, -1.0 / 30,
                                            5.0 / 66, -691.0 / 2730, 7.0 / 6};
  return numbers[k - 1];
}

/* At r = 1 / x: lgamma(x) - (x - 1/2) log x + x - log(2 pi) / 2, or log x - digamma(x). */
OFG_INLINE ofg_rise ofg_stirling_series(ofg_rise r, bool is_digamma) {
  const ofg_rise step = ofg_rise_times(r, r);
  ofg_rise sum = {0, 0, 0};
  OFG_UNROLL
  for (int k = OFG_STIRLING_TERMS; k > 0; k--) {
    if (k < OFG_STIRLING_TERMS) sum = ofg_rise_times(sum, step);
    sum = ofg_rise_plus(sum, ofg_bernoulli(k) / (real)(2 * k * (is_digamma ? 1 : 2 * k - 1)));
  }
  sum = ofg_rise_times(sum, r);
  return is_digamma ? ofg_rise_times(ofg_rise_plus(sum, (real)0.5), r) : sum;
}

/* x (x + 1) ... (x + 9), and its derivative. Factors from opposite ends make w + j (9 - j), where
 * w = x (x + 9). The two polynomials in w share no partial result, which would hold registers. */
OFG_INLINE ofg_rise ofg_rising_product(real x, real n, ofg_rise *slope) {
  const real bounded = n > OFG_PRODUCT_BOUND ? OFG_PRODUCT_BOUND : n;
  const ofg_rise at = {x, x + bounded, bounded};
  const ofg_rise middle = {2 * x + 9, 2 * at.high + 9, 2 * bounded};
  const ofg_rise w = ofg_rise_times(at, ofg_rise_plus(at, 9));
  const real coefficients[] = {40320, 12176, 1308, 60};
  ofg_rise product = ofg_rise_plus(w, coefficients[3]);
  ofg_rise by_w = {5 * w.low, 5 * w.high, 5 * w.gap};
  by_w = ofg_rise_plus(by_w, 4 * coefficients[3]);
  OFG_UNROLL
  for (int power = 3; power > 0; power--) {
    product = ofg_rise_plus(ofg_rise_times(product, w), coefficients[power - 1]);
    by_w = ofg_rise_plus(ofg_rise_times(by_w, w), (real)power * coefficients[power - 1]);
  }
  *slope = ofg_rise_times(by_w, middle);
  return ofg_rise_times(product, w);
}

/* What the next four functions share. */
typedef struct ofg_raised {
  real low; /* x and x + n, once raised */
  real high;
  real log_ratio;
  ofg_rise inverse;
  ofg_rise product;
  ofg_rise slope;
} ofg_raised;

OFG_INLINE ofg_raised ofg_raise(real x, real n) {
  ofg_raised r;
  r.low = x + OFG_STIRLING_FROM;
  r.high = (x + n) + OFG_STIRLING_FROM;
  r.log_ratio = ofg_log_ratio(r.high, r.low, n);
  r.inverse.low = 1 / r.low;
  r.inverse.high = 1 / r.high;
  r.inverse.gap = -(n * r.inverse.high) * r.inverse.low;
  r.product = ofg_rising_product(x, n, &r.slope);
  return r;
}

/* lgamma(x + n) - lgamma(x), for x > 0 and x + n >= 0. The series are subtracted term by term,
 * since the functions themselves cancel where x is large or n is small. */
OFG_INLINABLE real ofg_log_rising_factorial(real x, real n) {
  const ofg_raised r = ofg_raise(x, n);
  const real series = (r.low - (real)0.5) * r.log_ratio + n * (log(r.high) - 1) +
                      ofg_stirling_series(r.inverse, false).gap;
  /* The quotient of the products would overflow for the least x. The flag is 0 or 1, and is no
   * comparison, for which a C compiler would copy the logarithm into two branches. */
  const real is_tiny =
      (real)0.5 + copysign((real)0.5, r.product.high * (real)1e-300 - r.product.low);
  const real divisor = r.product.low * (1 + is_tiny * (real)1e300);
  const real steps =
      ofg_log_ratio(r.product.high, divisor, r.product.gap) + is_tiny * log((real)1e300);
  return n == OFG_INFINITY ? n : series - (x < OFG_PRODUCT_BOUND ? steps : 0);
}

/* digamma(x + n) - digamma(x), the derivative in x of ofg_log_rising_factorial. */
OFG_INLINABLE real ofg_digamma_rise(real x, real n) {
  const ofg_raised r = ofg_raise(x, n);
  const real over_high = 1 / r.product.high;
  const real at_low = r.slope.low / r.product.low;
  const real steps = n < (real)-0.5 ? at_low - r.slope.high * over_high
                                    : r.product.gap * over_high * at_low - r.slope.gap * over_high;
  return r.log_ratio - ofg_stirling_series(r.inverse, true).gap +
         (x < OFG_PRODUCT_BOUND ? steps : 0);
}

/* For x > 0. Near the zeros at 1 and 2 its error is absolute, below 1e-14, which suits a density.
 */
OFG_INLINABLE real ofg_lgamma_positive(real x) {
  const ofg_raised r = ofg_raise(x, 0);
  const real series = (r.low - (real)0.5) * (log(r.low) - 1) + (OFG_LOG_SQRT_TWO_PI - (real)0.5) +
                      ofg_stirling_series(r.inverse, false).low;
  return series - (x < OFG_PRODUCT_BOUND ? log(r.product.low) : 0);
}

OFG_INLINABLE real ofg_digamma_positive(real x) {
  const ofg_raised r = ofg_raise(x, 0);
  return log(r.low) - ofg_stirling_series(r.inverse, true).low -
         (x < OFG_PRODUCT_BOUND ? r.slope.low / r.product.low : 0);
}

/* Derivative `order` > 0 of digamma, for x > 0: recurrence, then the asymptotic series. */
OFG_INLINE real ofg_polygamma_positive(int order, real x) {
  real factorial = 1;
  for (int k = 2; k <= order; k++) factorial *= (real)k;
  real sum = 0;
  while (x < 14) {
    real term = factorial / x;
    for (int k = 0; k < order; k++) term /= x;
    sum += term;
    x += 1;
  }
  real term = factorial; /* (order + 2k - 1)! / ((2k)! x^(order + 2k)), once k is at least 1 */
  for (int k = 0; k < order; k++) term /= x;
  sum += term / (real)order + term / (2 * x);
  OFG_UNROLL
  for (int k = 1; k <= OFG_STIRLING_TERMS; k++) {
    int rise = (order + 2 * k - 1) * (k == 1 ? 1 : order + 2 * k - 2);
    term *= (real)rise / ((real)(2 * k * (2 * k - 1)) * x * x);
    sum += ofg_bernoulli(k) * term;
  }
  return order % 2 ? sum : -sum;
}

/* Negative x is reflected, which needs a derivative of the cotangent: orders above 3 give NaN. */
OFG_OUTLINE real ofg_polygamma(real order, real x) {
  int n = (int)order;
  real positive = x > 0 ? x : 1 - x;
  real direct = n == 0 ? ofg_digamma_positive(positive) : ofg_polygamma_positive(n, positive);
  if (x > 0) return direct;
  if (x == floor(x)) return n % 2 ? OFG_INFINITY : OFG_NAN;
  real cotangent = 1 / tan(OFG_PI * (x - round(x)));
  real slope = OFG_PI * OFG_PI * (1 + cotangent * cotangent);
  if (n == 0) return direct - OFG_PI * cotangent;
  if (n == 1) return slope - direct;
  if (n == 2) return direct - 2 * OFG_PI * cotangent * slope;
  return n == 3 ? slope * (6 * slope - 4 * OFG_PI * OFG_PI) - direct : OFG_NAN;
}

/* x log(x / mean) + mean - x. It is what is left of a density's large terms after they have
 * cancelled (Loader, "Fast and accurate computation of binomial probabilities", 2000). */
OFG_INLINABLE real ofg_deviance(real x, real mean) {
  return mean == OFG_INFINITY ? mean : mean - x - x * ofg_log_ratio(mean, x, mean - x);
}

/* The standard normal, with density phi and distribution function Phi */

/* -x Phi(x) / phi(x), by its asymptotic series. Exact to rounding for x < -20. */
OFG_INLINE real ofg_normal_tail(real x) {
  real step = 1 / (x * x);
  real sum = 1;
  for (int k = 19; k > 0; k -= 2) sum = 1 - (real)k * step * sum;
  return sum;
}

OFG_OUTLINE real ofg_log_Phi(real x) {
  if (x < -20) return log(ofg_normal_tail(x) / -x) - x * x / 2 - OFG_LOG_SQRT_TWO_PI;
  real tail = erfc(fabs(x) * OFG_SQRT_HALF) / 2;
  return x > 0 ? log1p(-tail) : log(tail);
}

/* phi(x) / Phi(x), the derivative of log Phi. */
OFG_OUTLINE real ofg_inverse_mills(real x) {
  if (x < -20) return -x / ofg_normal_tail(x);
  return 2 * exp(-x * x / 2 - OFG_LOG_SQRT_TWO_PI) / erfc(-x * OFG_SQRT_HALF);
}

/* Newton's method on log Phi, which is concave, so that it climbs to the root from the left. */
OFG_OUTLINE real ofg_inv_Phi(real p) {
  if (p == 0 || p == 1) return p == 0 ? -OFG_INFINITY : OFG_INFINITY;
  if (2 * p == 1) return 0;
  real target = log(2 * p < 1 ? p : 1 - p);
  real x = -sqrt(-2 * target);
  for (int k = 0; k < 6; k++) x -= (ofg_log_Phi(x) - target) / ofg_inverse_mills(x);
  return 2 * p < 1 ? x : -x;
}

/* On a GPU, the reciprocal leaves the caller's loop, and Markstein's correction rounds the product
 * as a division would. */
OFG_INLINE real ofg_divide_by_steady(real x, real divisor) {
#ifdef __CUDACC__
  const real reciprocal = 1 / divisor, product = x * reciprocal;
  const real corrected = fma(fma(-product, divisor, x), reciprocal, product);
  return corrected == corrected ? corrected : product;
#else
  return x / divisor;
#endif
}

#endif
