/* A pack is one number of each of several independent problems, which one piece of code solves
 * together. On the CPU it is a vector. On a GPU, or where GP_IS_SCALAR is defined, it is a double.
 *
 * A launch has few enough blocks for each to have scratch memory of its own. */
#ifndef OFG_GP_KERNELS_GP_PACK_H
#define OFG_GP_KERNELS_GP_PACK_H

#include "base/kernels/launch.h"
#include "gp/kernels/gp_job.h"

#if defined(__CUDACC__) || defined(GP_IS_SCALAR)

typedef double pack;
typedef double stored_pack;
#define PACK_LANES 1
#define PACK_LANE(x, lane) (x)
#define PACK_IF(condition, a, b) ((condition) ? (a) : (b))
#define PACK_ALL(condition) (condition)
#define pack_of(x) ((double)(x))
#define pack_exp exp
#define pack_log log
#define pack_sqrt sqrt
#define pack_cos cos
#define pack_sin sin

#else

#include "compiler/kernels/lane_functions.h"

typedef lanes pack;
typedef loose_lanes stored_pack;
#define PACK_LANES LANES
#define PACK_LANE(x, lane) ((x)[lane])
#define PACK_IF(condition, a, b) lanes_select((lane_mask)(condition), a, b)
#define PACK_ALL(condition) lanes_are_all((lane_mask)(condition))
#define pack_of lanes_spread
#define pack_exp lanes_exp
#define pack_log lanes_log
#define pack_sqrt lanes_sqrt
#define pack_cos lanes_cos
#define pack_sin lanes_sin
LANES_UNARY(cos)
LANES_UNARY(sin)

#endif

#define PACK_EACH(lane) OFG_UNROLL for (int lane = 0; lane < PACK_LANES; lane++)

OFG_INLINE pack pack_abs(pack x) { return PACK_IF(x < 0.0, -x, x); }

/* Pack k of a block's scratch memory is PACK_STRIDE * k packs from the first. */
#ifdef __CUDACC__
#define PACK_STRIDE GP_GPU_PACK
#define PACK_OFFSET threadIdx.x
#else
#define PACK_STRIDE 1
#define PACK_OFFSET 0
#endif

/* Runs `first` over the first problem of each of the block's packs. On the CPU they are a run. */
#ifdef __CUDACC__
#define GP_EACH_PACK(first, count)                                                                 \
  for (ofg_index first = block * GP_GPU_PACK + threadIdx.x; first < (count);                       \
       first += job->linear.blocks * GP_GPU_PACK)
#else
#define GP_EACH_PACK(first, count)                                                                 \
  for (ofg_index packs_ = ((count) + PACK_LANES - 1) / PACK_LANES,                                 \
                 first = packs_ * block / job->linear.blocks * PACK_LANES;                         \
       first < packs_ * (block + 1) / job->linear.blocks * PACK_LANES; first += PACK_LANES)
#endif

/* The block's scratch memory, of `size` packs. */
OFG_INLINE stored_pack *gp_own_scratch(const gp_job *job, ofg_index block, ofg_index size) {
  return (stored_pack *)job->linear.own + block * size * PACK_STRIDE + PACK_OFFSET;
}

/* For kernels with a lane for each of `count` items. */
#define GP_EACH_ITEM(item, count)                                                                  \
  for (ofg_index item = block * OFG_LANES + PACK_OFFSET;                                           \
       item < (count) && item < (block + 1) * OFG_LANES; item += OFG_LANES / OFG_SLOTS)

#endif
