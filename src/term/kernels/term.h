/* The kernels that every term has beside its own stages. */
#include "compiler/kernels/stage.h"
#include "runtime/kernels/transfer_job.h"
#include "term/kernels/term_job.h"

OFG_INLINE double sum_terms(const double *from, const sum_piece *piece, const int *starts,
                            const int *order, int e, int lane, int step) {
  double sum = 0;
  if (!starts) {
    _Pragma("unroll 8") for (int k = lane; k < piece->terms; k += step) sum +=
        from[(ofg_index)e * piece->spacing + k];
  } else if (order) {
    _Pragma("unroll 8") for (int k = starts[e] + lane; k < starts[e + 1]; k += step) sum +=
        from[order[k]];
  } else {
    _Pragma("unroll 8") for (int k = starts[e] + lane; k < starts[e + 1]; k += step) sum += from[k];
  }
  return sum;
}

STAGE_KERNEL(term_sum, WORD_FIRST_OWN + 1) {
  const sum_piece piece = ((const sum_piece *)STAGE_TABLE(job->words[WORD_FIRST_OWN]))[block];
  const double *from = STAGE_MEMORY(piece.from);
  double *to = STAGE_MEMORY(piece.to);
#ifdef __CUDACC__
  const int *starts = piece.starts < 0 ? 0 : (const int *)STAGE_TABLE(piece.starts);
  const int *order = piece.order < 0 ? 0 : (const int *)STAGE_TABLE(piece.order);
  const int e = threadIdx.x / piece.lanes;
  const int lane = threadIdx.x % piece.lanes;
  const double old = e < piece.count && lane == 0 && piece.is_added ? to[e] : 0;
  double sum = e < piece.count ? sum_terms(from, &piece, starts, order, e, lane, piece.lanes) : 0;
  if (piece.lanes == SUM_THREADS)
    sum = ofg_combine(sum, false);
  else
    for (int step = piece.lanes / 2; step > 0; step /= 2) sum += __shfl_xor_sync(~0U, sum, step);
  if (e < piece.count && lane == 0) to[e] = old + sum;
#else
  for (int k = 0; k < piece.terms; k++, from += piece.stride)
    for (int e = 0; e < piece.count; e++) to[e] += from[e];
#endif
}

#ifdef __CUDACC__

OFG_KERNEL(term_move, term_move_job) {
  const ofg_index step = (ofg_index)gridDim.x * blockDim.x;
  for (ofg_index i = STAGE_WORKER; i < job->count; i += step) job->to[i] = job->from[i];
  for (ofg_index i = STAGE_WORKER; i < job->zero_count; i += step) job->zeros[i] = 0;
}

/* For a call on a stream. */
STAGE_KERNEL(term_judge, WORD_FIRST_OWN) {
  const stage_bits failure = STAGE_HEADER[HEADER_FAILURE + FAILURE_CHECK];
  if (failure) *(int *)&STAGE_HEADER[HEADER_VERDICT] = failure & 1 ? VERDICT_MODEL : VERDICT_DOMAIN;
}

#endif
