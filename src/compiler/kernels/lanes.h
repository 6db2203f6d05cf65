/* On the CPU, a parallel stage takes several rows at once, each in a lane of a vector. Integers are
 * doubles there, and a truth value is a mask. */
#ifndef OFG_COMPILER_KERNELS_LANES_H
#define OFG_COMPILER_KERNELS_LANES_H

#include "compiler/kernels/stage.h"

#if defined(__AVX512DQ__)
#define LANES 8
#define LANES_OF(each)                                                                             \
  { each(0), each(1), each(2), each(3), each(4), each(5), each(6), each(7) }
#elif defined(__AVX__)
#define LANES 4
#define LANES_OF(each)                                                                             \
  { each(0), each(1), each(2), each(3) }
#else
#define LANES 2
#define LANES_OF(each)                                                                             \
  { each(0), each(1) }
#endif

typedef double lanes __attribute__((vector_size(8 * LANES)));
typedef long long lane_mask __attribute__((vector_size(8 * LANES)));
typedef unsigned long long lane_bits __attribute__((vector_size(8 * LANES)));
typedef int lane_ints __attribute__((vector_size(4 * LANES)));
typedef lanes loose_lanes __attribute__((aligned(8)));
typedef int loose_ints __attribute__((vector_size(4 * LANES), aligned(4), may_alias));

#define LANES_EACH(lane) OFG_UNROLL for (int lane = 0; lane < LANES; lane++)
#define LANES_NUMBER(lane) lane

OFG_INLINE lanes lanes_spread(double x) { return x - (lanes){0}; }
OFG_INLINE lanes lanes_from(int first, int stride) {
  return (double)first + (lanes)LANES_OF(LANES_NUMBER) * (double)stride;
}
OFG_INLINE lane_mask lanes_all_if(bool holds) { return (lane_mask){0} - (long long)holds; }
OFG_INLINE lanes lanes_select(lane_mask mask, lanes a, lanes b) {
  return (lanes)(((lane_mask)a & mask) | ((lane_mask)b & ~mask));
}
OFG_INLINE lanes lanes_where(lane_mask mask, lanes a) { return (lanes)((lane_mask)a & mask); }
OFG_INLINE lane_ints lanes_to_ints(lanes x) { return __builtin_convertvector(x, lane_ints); }
OFG_INLINE lanes lanes_to_reals(lane_ints x) { return __builtin_convertvector(x, lanes); }
OFG_INLINE lanes lanes_whole(lanes x) { return lanes_to_reals(lanes_to_ints(x)); }

/* A bit for each lane of the mask. */
OFG_INLINE unsigned lanes_flags(lane_mask mask) {
#if LANES == 8
  return __builtin_ia32_cvtq2mask512(mask);
#elif LANES == 4
  return (unsigned)__builtin_ia32_movmskpd256((lanes)mask);
#else
  return (mask[0] & 1) | (mask[1] & 2);
#endif
}

OFG_INLINE bool lanes_are_all(lane_mask mask) { return lanes_flags(mask) == (1U << LANES) - 1; }

OFG_INLINE double lanes_total(lanes x) {
  OFG_UNROLL
  for (int half = LANES / 2; half > 0; half /= 2)
    for (int lane = 0; lane < half; lane++) x[lane] += x[lane + half];
  return x[0];
}

/* The greatest count in the mask's lanes, or 0. */
OFG_INLINE int lanes_most(lane_mask mask, lanes counts) {
  counts = lanes_where(mask, counts);
  double most = 0;
  LANES_EACH(lane) most = counts[lane] > most ? counts[lane] : most;
  return ofg_to_int(most);
}

/* Memory that the lanes share holds ints or doubles. */

OFG_INLINE lane_mask lanes_inside(lanes index, int size) {
  return (lane_mask)((index >= 0) & (index < (double)size));
}
OFG_INLINE lanes lanes_clamp(lanes index, int size) {
  return lanes_where(lanes_inside(index, size), index);
}

#define LANES_GATHERED(lane) values[at[lane]]
#define LANES_STRIDED(lane) values[lane * stride]
#define LANES_OWN(lane) values[at[lane]][lane]

OFG_INLINE lanes lanes_run_double(const double *values) { return *(const loose_lanes *)values; }
/* A row of a wide matrix is in more streams than the processor follows by itself. */
OFG_INLINE lanes lanes_run_data(const double *values) {
  __builtin_prefetch(values + 32);
  return lanes_run_double(values);
}
OFG_INLINE lanes lanes_run_int(const int *values) {
  return lanes_to_reals(*(const loose_ints *)values);
}
OFG_INLINE lanes lanes_strided_double(const double *values, ofg_index stride) {
  return (lanes)LANES_OF(LANES_STRIDED);
}
OFG_INLINE lanes lanes_strided_int(const int *values, ofg_index stride) {
  return lanes_to_reals((lane_ints)LANES_OF(LANES_STRIDED));
}
OFG_INLINE lanes lanes_gather_double(const double *values, lane_ints at) {
  return (lanes)LANES_OF(LANES_GATHERED);
}
OFG_INLINE lanes lanes_gather_int(const int *values, lane_ints at) {
  return lanes_to_reals((lane_ints)LANES_OF(LANES_GATHERED));
}

OFG_OUTLINE void lanes_scatter_some(double *values, lane_ints at, lanes x, unsigned flags,
                                    bool adds) {
  for (int lane = 0; lane < LANES; lane++)
    if (flags >> lane & 1) values[at[lane]] = adds ? values[at[lane]] + x[lane] : x[lane];
}

OFG_INLINE void lanes_scatter(double *values, lane_ints at, lanes x, lane_mask mask, bool adds) {
  if (__builtin_expect(!lanes_are_all(mask), 0)) {
    lanes_scatter_some(values, at, x, lanes_flags(mask), adds);
    return;
  }
  /* Rows of one group would each wait for the addition before. */
  if (adds && at[0] == at[LANES - 1] &&
      lanes_are_all((lane_mask)(lanes_to_reals(at) == (double)at[0]))) {
    values[at[0]] += lanes_total(x);
    return;
  }
  LANES_EACH(lane) values[at[lane]] = adds ? values[at[lane]] + x[lane] : x[lane];
}

OFG_INLINE void lanes_write_run(double *values, lanes x, lane_mask mask, bool adds) {
  if (__builtin_expect(lanes_are_all(mask), 1))
    *(loose_lanes *)values = adds ? lanes_run_double(values) + x : x;
  else
    lanes_scatter_some(values, (lane_ints)LANES_OF(LANES_NUMBER), x, lanes_flags(mask), adds);
}

/* In an array of vectors, each lane has elements of its own. */

OFG_INLINE lanes lanes_gather_own(const lanes *values, lane_ints at) {
  return (lanes)LANES_OF(LANES_OWN);
}

OFG_INLINE void lanes_scatter_own(lanes *values, lane_ints at, lanes x, lane_mask mask, bool adds) {
  lanes_scatter((double *)values, at * LANES + (lane_ints)LANES_OF(LANES_NUMBER), x, mask, adds);
}

/* Failures. These return the lanes that have now failed. */

OFG_OUTLINE lane_mask lanes_fail(stage_bits *header, int stage, int first, lane_mask failing,
                                 int check, lanes culprit, lanes row) {
  for (int lane = 0; lane < LANES; lane++)
    if (failing[lane])
      stage_fail(header, stage, first + lane, check, culprit[lane], ofg_to_int(row[lane]));
  return failing;
}

/* Functions */

#define LANES_UNARY(function)                                                                      \
  OFG_OUTLINE lanes lanes_##function(lanes x) {                                                    \
    double numbers[LANES];                                                                         \
    *(loose_lanes *)numbers = x;                                                                   \
    _Pragma("GCC unroll 1") for (int lane = 0; lane < LANES; lane++) numbers[lane] =               \
        function(numbers[lane]);                                                                   \
    return *(loose_lanes *)numbers;                                                                \
  }

#define LANES_BINARY(function)                                                                     \
  OFG_OUTLINE lanes lanes_##function(lanes x, lanes y) {                                           \
    double numbers[LANES], others[LANES];                                                          \
    *(loose_lanes *)numbers = x;                                                                   \
    *(loose_lanes *)others = y;                                                                    \
    _Pragma("GCC unroll 1") for (int lane = 0; lane < LANES; lane++) numbers[lane] =               \
        function(numbers[lane], others[lane]);                                                     \
    return *(loose_lanes *)numbers;                                                                \
  }

OFG_INLINE double divide_ints(double a, double b) {
  return ofg_int_divide(ofg_to_int(a), ofg_to_int(b));
}
OFG_INLINE double modulus_ints(double a, double b) {
  return ofg_int_modulus(ofg_to_int(a), ofg_to_int(b));
}
LANES_BINARY(divide_ints)
LANES_BINARY(modulus_ints)

OFG_INLINE lanes lanes_to_int(lanes x) {
  return lanes_whole(lanes_where((lane_mask)((x > -2147483649.0) & (x < 2147483648.0)), x));
}

#endif
