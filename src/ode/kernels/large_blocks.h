/* How the blocks of a large system share an operation, and add up its sums in a fixed order. */
#ifndef OFG_ODE_KERNELS_LARGE_BLOCKS_H
#define OFG_ODE_KERNELS_LARGE_BLOCKS_H

#include "ode/kernels/large_access.h"

#ifdef __CUDACC__

#define LARGE_WITH_KNOWN_TERMS(point)
/* The blocks of one solve, and this one's place among them. */
#define LARGE_GRID (LARGE_IS_TOGETHER ? 1 : gridDim.x)
#define LARGE_BLOCK (LARGE_IS_TOGETHER ? 0 : blockIdx.x)
#define LARGE_BLOCKS(job) ((int)LARGE_GRID)
#define LARGE_EACH(i, count, job, block)                                                           \
  LARGE_ROLLED for (ofg_index i = (block)*LARGE_THREADS + threadIdx.x; i < (count);                \
                    i += (ofg_index)LARGE_GRID * LARGE_THREADS)

/* Every thread gets the result. Each warp combines its own, and then the warps' results. */
OFG_OUTLINE double large_block_combine(double value, bool minimum) {
  OFG_UNROLL
  for (int round = 0; round < 2; round++) {
    OFG_UNROLL
    for (int step = round ? LARGE_THREADS / 64 : 16; step > 0; step /= 2) {
      double other = __shfl_xor_sync(~0U, value, step);
      value = minimum ? fmin(value, other) : value + other;
    }
    if (round) break;
    __syncthreads();
    if (threadIdx.x % 32 == 0) ofg_shared[threadIdx.x / 32] = value;
    __syncthreads();
    value = ofg_shared[threadIdx.x % (LARGE_THREADS / 32)];
  }
  return value;
}

OFG_INLINE double large_block_sum(double value) { return large_block_combine(value, false); }
OFG_INLINE double large_block_min(double value) { return large_block_combine(value, true); }

/* Waits for all blocks of a cooperative launch. Together they flip the counter's top bit, and leave
 * the rest as it was. */
OFG_OUTLINE void large_wait(const large_job *job) {
  __syncthreads();
#ifdef __CUDA_ARCH__
  if (LARGE_GRID == 1) return;
  if (threadIdx.x == 0) {
    __threadfence();
    unsigned before = atomicAdd(job->barrier, blockIdx.x ? 1U : 0x80000001U - gridDim.x);
    while (!((before ^ *(volatile unsigned *)job->barrier) & 0x80000000U)) continue;
    __threadfence();
  }
  __syncthreads();
#endif
}

#else

/* Compiles what follows for each number of terms, since only then will it be vectorised. */
#define LARGE_WITH_KNOWN_TERMS(point)                                                              \
  OFG_UNROLL for (int known_ = 0; known_ <= LARGE_MOST_TERMS; known_++) if ((point).terms == known_)
#define LARGE_BLOCKS(job) ((job)->blocks)
#define LARGE_EACH(i, count, job, block)                                                           \
  OFG_INDEPENDENT for (ofg_index i = (count) * (block) / (job)->blocks,                            \
                       end_ = (count) * ((block) + 1) / (job)->blocks;                             \
                       i < end_; i++)

OFG_INLINE double large_block_sum(double value) { return value; }
OFG_INLINE double large_block_min(double value) { return value; }

#endif

OFG_INLINE double *large_shares(const large_job *job, const large_op *op, int total) {
  return job->shares + (op->parity * (ofg_index)job->most_sums + total) * LARGE_BLOCKS(job);
}

/* Every thread of a block gives its part of a column's sum. */
OFG_INLINE void large_share(const large_job *job, const large_op *op, ofg_index block, int column,
                            double part) {
  double sum = op->is_maximum ? -large_block_min(-part) : large_block_sum(part);
  if (OFG_LEADER) large_shares(job, op, LARGE_FIRST_SUM + column)[block] = sum;
}

/* A thread's first failed check. */
typedef struct large_failure {
  double position; /* infinite while there is none */
  int code;
  real culprit;
} large_failure;

/* A block keeps its first failure until an operation reports it. */
OFG_INLINE void large_keep_failure(const large_job *job, ofg_index block,
                                   const large_failure *own) {
#ifdef __CUDA_ARCH__
  if (!__syncthreads_or(own->code)) return;
#endif
  double first = large_block_min(own->position);
  double *kept = job->failures + 2 * block;
  if (!own->code || own->position != first || kept[LARGE_CODE] != 0) return;
  kept[LARGE_CODE] = own->code;
  kept[LARGE_CULPRIT] = own->culprit;
}

OFG_INLINE void large_share_failure(const large_job *job, const large_op *op, ofg_index block) {
  if (op->sums < LARGE_TO_TOTALS) return;
#ifdef __CUDACC__
  __syncthreads();
#endif
  if (!OFG_LEADER) return;
  double *kept = job->failures + 2 * block;
  large_shares(job, op, LARGE_CODE)[block] = op->kind == LARGE_LOAD ? 0 : kept[LARGE_CODE];
  large_shares(job, op, LARGE_CULPRIT)[block] = op->kind == LARGE_LOAD ? 0 : kept[LARGE_CULPRIT];
  kept[LARGE_CODE] = 0;
}

/* A warp adds up each total, and every block that calls this writes the same numbers. */
OFG_INLINE void large_add_up(const large_job *job, const large_op *op, ofg_index block) {
#ifdef __CUDACC__
  const int lanes = 32, lane = threadIdx.x % 32, warps = LARGE_THREADS / 32,
            warp = threadIdx.x / 32;
#else
  const int lanes = 1, lane = 0, warps = 1, warp = 0;
#endif
  const int blocks = LARGE_BLOCKS(job);
  LARGE_ROLLED for (int column = op->first_column + warp;
                    column < op->end_column + (op->sums >= LARGE_TO_TOTALS); column += warps) {
    bool is_failure = column == op->end_column;
    const double *shares =
        large_shares(job, op, is_failure ? LARGE_CODE : LARGE_FIRST_SUM + column);
    double sum = is_failure ? blocks : 0; /* or the first block that has a failure */
    LARGE_ROLLED for (int b = lane; b < blocks; b += lanes) {
      if (is_failure)
        sum = shares[b] != 0 ? fmin(sum, (double)b) : sum;
      else
        sum = op->is_maximum ? fmax(sum, shares[b]) : sum + shares[b];
    }
#ifdef __CUDACC__
    for (int step = 16; step > 0; step /= 2) {
      double other = __shfl_xor_sync(~0U, sum, step);
      sum = is_failure ? fmin(sum, other) : op->is_maximum ? fmax(sum, other) : sum + other;
    }
#endif
    if (lane > 0) continue;
    if (is_failure) {
      job->totals[LARGE_CODE] = sum < blocks ? shares[(int)sum] : 0;
      if (sum < blocks) job->totals[LARGE_CULPRIT] = large_shares(job, op, LARGE_CULPRIT)[(int)sum];
    } else if (op->sums == LARGE_TO_TEMPS) {
      large_temps(job, op->out_row + column)[large_pass_at(op->pass).to] = sum;
    } else {
      job->totals[LARGE_FIRST_SUM + column] = sum;
      if (op->sums == LARGE_TO_GRADIENT && block == 0) job->gradient[column] += sum;
    }
  }
}

#endif
