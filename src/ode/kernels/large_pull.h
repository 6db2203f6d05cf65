/* The operations of a large system's adjoint, which src/ode/large/adjoint.h puts in order.
 *
 * A pass is taken back by a gather: each element that it reads adds up, over the positions that
 * read it, the position's adjoint times its derivative in that element. So the routines of forward
 * mode serve, and the sums have a fixed order. Adjoints of states are in a vector's column 1. */
#ifndef OFG_ODE_KERNELS_LARGE_PULL_H
#define OFG_ODE_KERNELS_LARGE_PULL_H

#include "ode/kernels/large_pass.h"

#if LARGE_REVERSES

OFG_INLINE real *large_adjoint_of(const large_job *job, const large_op *op, int source) {
  return source < LARGE_FIRST_TEMP ? large_vector(job, op->to, 1) + source
         : source < LARGE_FIRST_PARAMETER
             ? large_temps(job, job->pull.to_row) + (source - LARGE_FIRST_TEMP)
             : job->parameter_adjoints + (source - LARGE_FIRST_PARAMETER);
}

/* Without a vector to go to, only the temporaries' adjoints are wanted. */
OFG_INLINE bool large_is_pulled(const large_op *op, int source) {
  return op->to != LARGE_NO_VECTOR ||
         (source >= LARGE_FIRST_TEMP && source < LARGE_FIRST_PARAMETER);
}

/* A result's are in the vector `kept`, or are 1. */
OFG_INLINE real large_weight(const large_job *job, const large_op *op, int which, int i) {
  const large_pass pass = large_pass_at(which);
  if (which == LARGE_OUTPUTS_PASS || pass.kind == LARGE_PASS_RESULT)
    return op->kept == LARGE_NO_VECTOR ? 1 : large_vector(job, op->kept, 1)[i];
  return large_temps(job, job->pull.from_row)[pass.to + (pass.kind == LARGE_PASS_SUM ? 0 : i)];
}

/* Callers give `which` and `order` as constants. */
OFG_INLINE void large_pull_pass(const large_job *given, const large_op *op, int which, int order,
                                ofg_index block) {
  const large_job *__restrict__ job = given;
  const large_reads reads = job->pull.reads;
  const model_data data = model_data_at(job->common.views, job->common.first, op->record);
  LARGE_DECLARE_P(job);
  LARGE_EACH(piece, reads.piece_count, job, block) {
    const int marked = reads.sources[piece], source = marked < 0 ? ~marked : marked;
    if (!large_is_pulled(op, source)) continue;
    const large_at at = {job, op, 1, false, 0, true, source};
    real sum = 0;
    LARGE_ROLLED for (int entry = reads.starts[piece]; entry < reads.starts[piece + 1]; entry++) {
      const int i = reads.positions[entry];
      const real weight = large_weight(job, op, which, i);
      int code = 0;
      real derivative = 1, culprit = 0;
      if (weight == 0) continue;
      large_element(which, order, &at, &i, &op->t, p, &data, (const ode_segment *)job->segment,
                    &derivative, &code, &culprit);
      sum += weight * derivative;
    }
    if (marked < 0)
      job->piece_sums[piece] = sum;
    else
      *large_adjoint_of(job, op, source) += sum;
  }
}

OFG_INLINE void large_pull(const large_job *job, const large_op *op, ofg_index block) {
  OFG_UNROLL
  for (int which = LARGE_OUTPUTS_PASS; which < LARGE_PASSES; which++) {
    if (which != op->pass) continue;
    if (LARGE_IS_STIFF && which >= 0 && which <= LARGE_RHS_RESULT && op->mode == LARGE_SECOND)
      large_pull_pass(job, op, which, 2, block);
    else
      large_pull_pass(job, op, which, 1, block);
  }
}

/* A block takes each source that has several pieces. */
OFG_INLINE void large_add_pieces(const large_job *job, const large_op *op, ofg_index block) {
#ifdef __CUDACC__
  const int lane = threadIdx.x, lanes = LARGE_THREADS;
#else
  const int lane = 0, lanes = 1;
#endif
  const large_reads reads = job->pull.reads;
  LARGE_ROLLED for (ofg_index k = block; k < reads.span_count; k += LARGE_BLOCKS(job)) {
    const int first = reads.spans[2 * k], source = ~reads.sources[first];
    if (!large_is_pulled(op, source)) continue;
    double sum = 0;
    LARGE_ROLLED for (int piece = first + lane; piece < reads.spans[2 * k + 1]; piece += lanes)
        sum += job->piece_sums[piece];
    sum = large_block_sum(sum);
    if (OFG_LEADER) *large_adjoint_of(job, op, source) += sum;
  }
}

OFG_INLINE void large_move_temps(const large_job *job, const large_op *op, ofg_index block) {
  const large_pulling *pull = &job->pull;
  real *to = large_temps(job, pull->to_row) + pull->first;
  const real *from = large_temps(job, pull->from_row) + pull->first;
  LARGE_EACH(i, (ofg_index)pull->count, job, block)
  to[i] = op->kind == LARGE_CLEAR_TEMPS ? 0
          : op->kind == LARGE_ADD_TEMPS ? to[i] + from[i]
                                        : from[i];
}

OFG_INLINE void large_copy_checkpoint(const large_job *job, const large_op *op, ofg_index block) {
  real *kept = job->checkpoints + op->record * LARGE_STRIDE, *state = large_vector(job, op->to, 0);
  real *to = op->kind == LARGE_SAVE ? kept : state;
  const real *from = op->kind == LARGE_SAVE ? state : kept;
  LARGE_EACH(i, ODE_STATES, job, block) to[i] = from[i];
}

OFG_INLINE void large_weigh_outputs(const large_job *job, const large_op *op, ofg_index block) {
  const ode_job *common = &job->common;
  LARGE_EACH(k, ODE_OUTPUTS, job, block) {
    large_vector(job, op->to, 1)[k] =
        ODE_FORM == ODE_PULLBACK ? OFG_READ(common->y, op->record - common->first_record, k) : 0;
  }
}

/* The sum is NaN unless all that is wanted is finite. */
OFG_INLINE void large_write_gradient(const large_job *job, const large_op *op, ofg_index block) {
  const view y0 = job->common.views[OFG_ARGUMENTS];
  double zero = 0;
  LARGE_EACH(i, y0.data ? (ofg_index)ODE_STATES : 0, job, block)
  zero += 0 * (OFG_AT(y0, 0, i) = large_vector(job, op->other, 1)[i]);
  LARGE_EACH(k, (ofg_index)OFG_PARAMETERS, job, block) {
    const view out = model_derivative(job->common.views, (int)k);
    if (out.data) zero += 0 * (OFG_AT(out, 0, 0) = job->parameter_adjoints[k]);
  }
  large_share(job, op, block, 0, zero);
}

OFG_INLINE void large_operate_in_reverse(const large_job *job, const large_op *op,
                                         ofg_index block) {
  if (op->kind == LARGE_PULL) large_pull(job, op, block);
  if (op->kind == LARGE_ADD_PIECES) large_add_pieces(job, op, block);
  if (op->kind == LARGE_MULTIPLY_TRANSPOSED) {
    const model_data data = model_data_at(job->common.views, job->common.first, op->record);
    large_multiply(job, ~op->pass, large_matrix(op->pass, &data), job->pull.to_row,
                   job->pull.to_row + 1, block);
  }
  if (op->kind >= LARGE_CLEAR_TEMPS && op->kind <= LARGE_ADD_TEMPS)
    large_move_temps(job, op, block);
  if (op->kind == LARGE_SAVE || op->kind == LARGE_RESTORE) large_copy_checkpoint(job, op, block);
  if (op->kind == LARGE_WEIGH_OUTPUTS) large_weigh_outputs(job, op, block);
  if (op->kind == LARGE_WRITE_GRADIENT) large_write_gradient(job, op, block);
}

#endif

#endif
