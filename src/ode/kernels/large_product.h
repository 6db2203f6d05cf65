/* A cached matrix times several columns of temporaries, in one pass over the matrix. */
#ifndef OFG_ODE_KERNELS_LARGE_PRODUCT_H
#define OFG_ODE_KERNELS_LARGE_PRODUCT_H

#include "ode/kernels/large_blocks.h"

#define LARGE_PRODUCT_GROUP (LARGE_IS_STIFF || LARGE_WIDTH > 8 ? 8 : LARGE_WIDTH)
#define LARGE_EACH_IN_GROUP(g) OFG_UNROLL for (int g = 0; g < LARGE_PRODUCT_GROUP; g++)

/* A group that has too few columns repeats its last. */
typedef struct large_product {
  large_pass pass;
  const real *matrix;
  real *temps[LARGE_PRODUCT_GROUP];
} large_product;

#ifdef __CUDACC__

/* A thread asks for this many entries of a row before it uses any, to keep the memory busy. */
#define LARGE_BATCH 8

/* The columns of the matrix whose factors are in shared memory at a time. */
#define LARGE_PANEL (LARGE_PRODUCT_BYTES / 8 / LARGE_PRODUCT_GROUP)

/* Adds `count` entries of two rows, a warp's stride apart, times their factors. */
OFG_INLINE void large_accumulate(const real *upper, int below, ofg_index stride, int column,
                                 int count, real sums[2][LARGE_PRODUCT_GROUP]) {
  real entries[2][LARGE_BATCH];
  OFG_UNROLL
  for (int k = 0; k < count; k++) {
    entries[0][k] = __ldcs(upper + k * stride);
    entries[1][k] = __ldcs(upper + k * stride + below);
  }
  OFG_UNROLL
  for (int k = 0; k < count; k++) {
    LARGE_EACH_IN_GROUP(g) {
      real x = ofg_shared[g * LARGE_PANEL + column + k * (LARGE_THREADS / 32)];
      sums[0][g] += entries[0][k] * x;
      sums[1][g] += entries[1][k] * x;
    }
  }
}

/* A block takes a strip of rows, two for each lane, and its warps take the strip's columns in turn.
 */
OFG_INLINE void large_multiply_by_columns(const large_job *job, const large_product *m,
                                          ofg_index block) {
  const int lane = threadIdx.x % 32, warp = threadIdx.x / 32, warps = LARGE_THREADS / 32;
  const int last = m->pass.count - 1;
  const ofg_index stride = warps * (ofg_index)m->pass.column_stride;
  LARGE_ROLLED for (ofg_index top = block * LARGE_PRODUCT_ROWS; top <= last;
                    top += LARGE_GRID * LARGE_PRODUCT_ROWS) {
    const int row = top + lane < last ? (int)top + lane : last;
    const int below = row + 32 <= last ? 32 : 0;
    real sums[2][LARGE_PRODUCT_GROUP] = {{0}};
    LARGE_ROLLED for (int left = 0; left < m->pass.columns; left += LARGE_PANEL) {
      const int width = min(LARGE_PANEL, m->pass.columns - left);
      __syncthreads();
      _Pragma("unroll 2") for (int j = threadIdx.x; j < width; j += LARGE_THREADS) {
        real factors[LARGE_PRODUCT_GROUP];
        LARGE_EACH_IN_GROUP(g) factors[g] = m->temps[g][m->pass.from + left + j];
        LARGE_EACH_IN_GROUP(g) ofg_shared[g * LARGE_PANEL + j] = factors[g];
      }
      __syncthreads();
      const real *upper = m->matrix + row + (left + warp) * (ofg_index)m->pass.column_stride;
      int j = warp;
      LARGE_ROLLED for (; j + (LARGE_BATCH - 1) * warps < width;
                        j += LARGE_BATCH * warps, upper += LARGE_BATCH * stride)
          large_accumulate(upper, below, stride, j, LARGE_BATCH, sums);
      LARGE_ROLLED for (; j < width; j += warps, upper += stride)
          large_accumulate(upper, below, stride, j, 1, sums);
    }
    LARGE_EACH_IN_GROUP(g) {
      __syncthreads();
      ofg_shared[warp * LARGE_PRODUCT_ROWS + lane] = sums[0][g];
      ofg_shared[warp * LARGE_PRODUCT_ROWS + lane + 32] = sums[1][g];
      __syncthreads();
      if (threadIdx.x >= LARGE_PRODUCT_ROWS || top + threadIdx.x > last) continue;
      real sum = 0;
      for (int w = 0; w < warps; w++) sum += ofg_shared[w * LARGE_PRODUCT_ROWS + threadIdx.x];
      m->temps[g][m->pass.to + top + threadIdx.x] = sum;
    }
  }
}

/* A warp takes a row. */
OFG_INLINE void large_multiply_by_rows(const large_job *job, const large_product *m,
                                       ofg_index block) {
  const int lane = threadIdx.x % 32, warps = LARGE_THREADS / 32;
  for (ofg_index i = block * warps + threadIdx.x / 32; i < m->pass.count; i += LARGE_GRID * warps) {
    const real *row = m->matrix + i * m->pass.row_stride;
    real sums[LARGE_PRODUCT_GROUP] = {0};
    _Pragma("unroll 4") for (int j = lane; j < m->pass.columns; j += 32) {
      real a = __ldcs(row + j * (ofg_index)m->pass.column_stride);
      LARGE_EACH_IN_GROUP(g) sums[g] += a * m->temps[g][m->pass.from + j];
    }
    LARGE_EACH_IN_GROUP(g) {
      for (int step = 16; step > 0; step /= 2) sums[g] += __shfl_xor_sync(~0U, sums[g], step);
      if (lane == 0) m->temps[g][m->pass.to + i] = sums[g];
    }
  }
}

#else

#define LARGE_STRIP 256

/* A strip's columns lie far apart, so the processor does not fetch ahead by itself. */
#define LARGE_AHEAD 8

OFG_INLINE void large_multiply_by_columns(const large_job *job, const large_product *m,
                                          ofg_index block) {
  const ofg_index end = m->pass.count * (block + 1) / job->blocks;
  for (ofg_index top = m->pass.count * block / job->blocks; top < end; top += LARGE_STRIP) {
    const int rows = end - top < LARGE_STRIP ? (int)(end - top) : LARGE_STRIP;
    real sums[LARGE_PRODUCT_GROUP][LARGE_STRIP] = {{0}};
    for (ofg_index j = 0; j < m->pass.columns; j++) {
      const real *column = m->matrix + top + j * m->pass.column_stride;
      for (int i = 0; i < rows && j + LARGE_AHEAD < m->pass.columns; i += 8)
        __builtin_prefetch(column + LARGE_AHEAD * (ofg_index)m->pass.column_stride + i, 0, 2);
      LARGE_EACH_IN_GROUP(g) {
        real x = m->temps[g][m->pass.from + j];
        if (g > 0 && (x == 0 || m->temps[g] == m->temps[g - 1])) continue;
        for (int i = 0; i < rows; i++) sums[g][i] += column[i] * x;
      }
    }
    for (int g = LARGE_PRODUCT_GROUP - 1; g >= 0; g--)
      for (int i = 0; i < rows; i++) m->temps[g][m->pass.to + top + i] = sums[g][i];
  }
}

OFG_INLINE void large_multiply_by_rows(const large_job *job, const large_product *m,
                                       ofg_index block) {
  enum { PARTS = 8 };
  LARGE_EACH(i, m->pass.count, job, block) {
    const real *row = m->matrix + i * m->pass.row_stride;
    for (int g = 0; g < LARGE_PRODUCT_GROUP && (g == 0 || m->temps[g] != m->temps[g - 1]); g++) {
      const real *x = m->temps[g] + m->pass.from;
      real parts[PARTS] = {0};
      ofg_index j = 0;
      for (; j + PARTS <= m->pass.columns; j += PARTS)
        for (int k = 0; k < PARTS; k++) parts[k] += row[(j + k) * m->pass.column_stride] * x[j + k];
      real sum = 0;
      for (; j < m->pass.columns; j++) sum += row[j * m->pass.column_stride] * x[j];
      for (int k = 0; k < PARTS; k++) sum += parts[k];
      m->temps[g][m->pass.to + i] = sum;
    }
  }
}

#endif

/* It multiplies the rows of temporaries from `first_row` up to `end_row`. An inverted `pass`
 * stands for its transpose. */
OFG_OUTLINE void large_multiply(const large_job *job, int pass, const real *matrix, int first_row,
                                int end_row, ofg_index block) {
  const large_pass own = large_pass_at(LARGE_REVERSES && pass < 0 ? ~pass : pass);
  const large_pass transposed = {own.kind,          own.columns,    own.from,  0,
                                 own.column_stride, own.row_stride, own.count, own.to};
  large_product m = {LARGE_REVERSES && pass < 0 ? transposed : own, matrix};
  LARGE_ROLLED for (int first = first_row; first < end_row; first += LARGE_PRODUCT_GROUP) {
    LARGE_EACH_IN_GROUP(g)
    m.temps[g] = large_temps(job, first + g < end_row ? first + g : end_row - 1);
    if (m.pass.row_stride == 1)
      large_multiply_by_columns(job, &m, block);
    else
      large_multiply_by_rows(job, &m, block);
  }
}

#endif
