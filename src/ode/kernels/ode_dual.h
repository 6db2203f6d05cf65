/* A number with its derivative for each of a solve's columns. On the CPU those lie across the lanes
 * of vectors. */
#ifndef OFG_ODE_KERNELS_ODE_DUAL_H
#define OFG_ODE_KERNELS_ODE_DUAL_H

#include "ode/kernels/ode_system.h"

#if defined(__CUDACC__) || ODE_COLUMNS <= 1
#define ODE_LANES 1
#define ODE_ALL_LANES ODE_LANE(0)
typedef real ode_lanes;
#define ODE_VALUE(dual) (dual).value
#define ODE_TANGENT(dual, c) (dual).tangents[c]
#else
#if defined(__AVX512F__) && ODE_COLUMNS > 4
#define ODE_LANES 8
#define ODE_ALL_LANES                                                                              \
  ODE_LANE(0), ODE_LANE(1), ODE_LANE(2), ODE_LANE(3), ODE_LANE(4), ODE_LANE(5), ODE_LANE(6),       \
      ODE_LANE(7)
#elif defined(__AVX__) && ODE_COLUMNS > 2
#define ODE_LANES 4
#define ODE_ALL_LANES ODE_LANE(0), ODE_LANE(1), ODE_LANE(2), ODE_LANE(3)
#else
#define ODE_LANES 2
#define ODE_ALL_LANES ODE_LANE(0), ODE_LANE(1)
#endif
typedef real ode_lanes __attribute__((vector_size(8 * ODE_LANES)));
#define ODE_VALUE(dual) (dual).value[0]
#define ODE_TANGENT(dual, c) (dual).tangents[(c) / ODE_LANES][(c) % ODE_LANES]
#endif

#define ODE_VECTORS ((ODE_COLUMNS + ODE_LANES - 1) / ODE_LANES)
#define ODE_EACH_VECTOR(v) OFG_UNROLL for (int v = 0; v < ODE_VECTORS; v++)

typedef struct ode_dual {
#if ODE_COLUMNS
  ode_lanes tangents[ODE_VECTORS];
  ode_lanes value; /* in every lane */
#else
  union {
    ode_lanes tangents[1]; /* never used */
    ode_lanes value;
  };
#endif
} ode_dual;

OFG_INLINE void ode_set_value(ode_dual *dual, real value) {
  const ode_lanes zero = {0};
  dual->value = value - zero;
}

OFG_INLINE ode_dual ode_constant(real value) {
  const ode_lanes zero = {0};
  ode_dual made;
  ODE_EACH_VECTOR(v) made.tangents[v] = zero;
  ode_set_value(&made, value);
  return made;
}

/* From a value and then its derivatives, `stride` apart. */
OFG_INLINE ode_dual ode_dual_of(const real *first, int stride) {
  ode_dual made;
#define ODE_LANE(k) (v * ODE_LANES + k < ODE_COLUMNS ? first[(1 + v * ODE_LANES + k) * stride] : 0)
  ODE_EACH_VECTOR(v) {
    const ode_lanes lanes = {ODE_ALL_LANES};
    made.tangents[v] = lanes;
  }
#undef ODE_LANE
  ode_set_value(&made, *first);
  return made;
}

/* *sum += a b */
OFG_INLINE void ode_add_product(ode_dual *sum, const ode_dual *a, const ode_dual *b) {
  ODE_EACH_VECTOR(v) {
    sum->tangents[v] += a->tangents[v] * b->value;
    sum->tangents[v] += a->value * b->tangents[v];
  }
  sum->value += a->value * b->value;
}

/* *sum += share a */
OFG_INLINE void ode_add_share(ode_dual *sum, real share, const ode_dual *a) {
  ODE_EACH_VECTOR(v) sum->tangents[v] += share * a->tangents[v];
  sum->value += share * a->value;
}

OFG_INLINE bool ode_are_equal(const ode_dual *a, const ode_dual *b) {
  bool holds = ODE_VALUE(*a) == ODE_VALUE(*b);
  ODE_EACH(c, ODE_COLUMNS) holds &= ODE_TANGENT(*a, c) == ODE_TANGENT(*b, c);
  return holds;
}

#endif
