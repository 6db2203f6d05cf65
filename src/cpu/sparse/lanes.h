/* A group of columns, side by side in a vector register. */
#ifndef OFG_CPU_SPARSE_LANES_H
#define OFG_CPU_SPARSE_LANES_H

#include "cpu/sparse/sparse.h"

/* One unknown of each column. */
typedef double sparse_lanes __attribute__((vector_size(SPARSE_GROUP * sizeof(double))));

/* A lane that has no column repeats the last. */
typedef struct sparse_group {
  double *columns[SPARSE_GROUP];
  int count;
} sparse_group;

/* These are macros, since how a function passes such a vector depends on the processor. */
#define GROUP_READ(group, i)                                                                       \
  ((sparse_lanes){(group).columns[0][i], (group).columns[1][i], (group).columns[2][i],             \
                  (group).columns[3][i]})
#define GROUP_WRITE(group, i, lanes)                                                               \
  LANES_UNROLL for (int lane_ = 0; lane_ < SPARSE_GROUP; lane_++)(group).columns[lane_][i] =       \
      (lanes)[lane_]

#define LANES_UNROLL _Pragma("GCC unroll 8")
#define LANES_INLINE static inline __attribute__((always_inline))

/* Defines a function that runs a LANES_INLINE one, with AVX and FMA where the processor has them.
 */
#ifdef __x86_64__
#define LANES_FUNCTION(name, inlined, parameters, ...)                                             \
  __attribute__((target("avx,fma"))) static void name##_wide parameters { inlined(__VA_ARGS__); }  \
  static void name parameters {                                                                    \
    if (__builtin_cpu_supports("fma"))                                                             \
      name##_wide(__VA_ARGS__);                                                                    \
    else                                                                                           \
      inlined(__VA_ARGS__);                                                                        \
  }
#else
#define LANES_FUNCTION(name, inlined, parameters, ...)                                             \
  static void name parameters { inlined(__VA_ARGS__); }
#endif

#endif
