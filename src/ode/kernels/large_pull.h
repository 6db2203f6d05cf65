/* The operations of a large system's adjoint, which src/ode/large/adjoint.h puts in order.
 *
 * A pass is taken back by a gather: each element that it reads adds up, over the positions that
 * read it, the position's adjoint times its derivative in that element. So the routines of forward
 * mode serve, and the sums have a fixed order. The states' two adjoints are in a vector's
 * columns 1 and 2, and the temporaries' in two rows. */
#ifndef OFG_ODE_KERNELS_LARGE_PULL_H
#define OFG_ODE_KERNELS_LARGE_PULL_H

#include "ode/kernels/large_pass.h"

#if LARGE_REVERSES

#define LARGE_BOTH(which) OFG_UNROLL for (int which = 0; which < 2; which++)

OFG_INLINE real *large_sum_row(const large_job *job, int row) {
  return job->parameter_sums + row * (ofg_index)OFG_PARAMETERS;
}

OFG_INLINE real *large_adjoint_of(const large_job *job, const large_op *op, int w, int source) {
  return source < LARGE_FIRST_TEMP ? large_vector(job, op->to, 1 + w) + source
         : source < LARGE_FIRST_PARAMETER
             ? large_temps(job, job->pull.to_row + w) + (source - LARGE_FIRST_TEMP)
             : large_sum_row(job, LARGE_TERM + w) + (source - LARGE_FIRST_PARAMETER);
}

/* Without a vector to go to, only the temporaries' adjoints are wanted. */
OFG_INLINE bool large_is_pulled(const large_op *op, int source) {
  return op->to != LARGE_NO_VECTOR ||
         (source >= LARGE_FIRST_TEMP && source < LARGE_FIRST_PARAMETER);
}

/* A result's are in the vector `kept`, or else are 1 and 0. Those of an event's guard are the first
 * numbers. */
OFG_INLINE real large_weight(const large_job *job, const large_op *op, int which, int w, int i) {
  const large_pass pass = large_pass_at(which);
  if (ODE_EVENTS && which == LARGE_GUARD_RESULT) return i + 1 == op->event ? op->numbers[w] : 0;
  if (which == LARGE_OUTPUTS_PASS || pass.kind == LARGE_PASS_RESULT)
    return op->kept == LARGE_NO_VECTOR ? 1 - w : large_vector(job, op->kept, 1 + w)[i];
  return large_temps(job, job->pull.from_row + w)[pass.to + (pass.kind == LARGE_PASS_SUM ? 0 : i)];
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
    real sums[2] = {0, 0};
    LARGE_ROLLED for (int entry = reads.starts[piece]; entry < reads.starts[piece + 1]; entry++) {
      const int i = reads.positions[entry];
      const real weights[2] = {large_weight(job, op, which, 0, i),
                               large_weight(job, op, which, 1, i)};
      int code = 0;
      real derivative = 1, culprit = 0;
      if (weights[0] == 0 && weights[1] == 0) continue;
      large_element(which, order, &at, &i, &op->t, p, &data, (const ode_segment *)job->segment,
                    &derivative, &code, &culprit);
      LARGE_BOTH(w) sums[w] += weights[w] * derivative;
    }
    LARGE_BOTH(w) {
      if (marked < 0)
        job->piece_sums[2 * piece + w] = sums[w];
      else
        *large_adjoint_of(job, op, w, source) += sums[w];
    }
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
    LARGE_BOTH(w) {
      double sum = 0;
      for (ofg_index piece = first + lane; piece < reads.spans[2 * k + 1]; piece += lanes)
        sum += job->piece_sums[2 * piece + w];
      sum = large_block_sum(sum);
      if (OFG_LEADER) *large_adjoint_of(job, op, w, source) += sum;
    }
  }
}

OFG_INLINE void large_move_temps(const large_job *job, const large_op *op, ofg_index block) {
  const large_pulling *pull = &job->pull;
  LARGE_BOTH(w) {
    real *to = large_temps(job, pull->to_row + w) + pull->first;
    const real *from = large_temps(job, pull->from_row + w) + pull->first;
    LARGE_EACH(i, (ofg_index)pull->count, job, block)
    to[i] = op->kind == LARGE_CLEAR_TEMPS ? 0
            : op->kind == LARGE_ADD_TEMPS ? to[i] + from[i]
                                          : from[i];
  }
}

/* A checkpoint has the state, and then the rates of infusion. */
OFG_INLINE void large_copy_checkpoint(const large_job *job, const large_op *op, ofg_index block) {
  real *kept = job->checkpoints + op->record * (LARGE_STRIDE + ODE_INLETS);
  LARGE_BOTH(is_rates) {
    real *live = is_rates ? ((ode_segment *)job->segment)->rates : large_vector(job, op->to, 0);
    real *to = op->kind == LARGE_SAVE ? kept : live;
    const real *from = op->kind == LARGE_SAVE ? live : kept;
    LARGE_EACH(i, (ofg_index)(is_rates ? ODE_INLETS : ODE_STATES), job, block) to[i] = from[i];
    kept += LARGE_STRIDE;
  }
}

/* The sums are those of each adjoint in `to` times the column `pass` of `other`. */
OFG_INLINE void large_weigh_time(const large_job *job, const large_op *op, ofg_index block) {
  LARGE_BOTH(w) {
    double sum = 0;
    LARGE_EACH(i, ODE_STATES, job, block) {
      const real adjoint = large_vector(job, op->to, 1 + w)[i];
      sum += adjoint != 0 ? adjoint * large_vector(job, op->other, op->pass)[i] : 0;
    }
    large_share(job, op, block, w, sum);
  }
}

/* Takes a time's adjoints, in the first two numbers, back to p. The other two are the cursor of the
 * segment that ends then. */
OFG_INLINE void large_pull_switch(const large_job *job, const large_op *op, ofg_index block) {
#if ODE_SWITCHES
  const model_data data = model_data_at(job->common.views, job->common.first, 0);
  LARGE_DECLARE_P(job);
  LARGE_EACH(k, (ofg_index)job->pull.count, job, block) {
    const large_at at = {job, op, 1, false, 0, true, LARGE_FIRST_PARAMETER + (int)k};
    ode_segment segment = {{op->numbers[2], op->numbers[3]}};
    real end[2], shift = 0;
    large_switches(&at, p, &data, &segment, end, &shift);
    LARGE_BOTH(w) large_sum_row(job, LARGE_TERM + w)[k] += shift != 0 ? shift * op->numbers[w] : 0;
  }
#endif
}

OFG_INLINE void large_weigh_outputs(const large_job *job, const large_op *op, ofg_index block) {
  const ode_job *common = &job->common;
  LARGE_EACH(k, ODE_OUTPUTS, job, block) {
    large_vector(job, op->to, 1)[k] =
        ODE_FORM == ODE_PULLBACK ? OFG_READ(common->y, op->record - common->first_record, k) : 0;
    large_vector(job, op->to, 2)[k] = 0;
  }
}

/* Column 1's sum is that of the sizes of the adjoint in `to` times the state in `other`. */
OFG_INLINE void large_measure_adjoint(const large_job *job, const large_op *op, ofg_index block) {
  double sum = 0;
  LARGE_EACH(i, ODE_STATES, job, block)
  sum += fabs(large_vector(job, op->to, 1)[i] * large_vector(job, op->other, 0)[i]);
  large_share(job, op, block, 1, sum);
}

/* The second adjoint in `to` gains numbers[0] times the first in `other`. */
OFG_INLINE void large_add_error(const large_job *job, const large_op *op, ofg_index block) {
  LARGE_EACH(i, ODE_STATES, job, block)
  large_vector(job, op->to, 2)[i] += op->numbers[0] * large_vector(job, op->other, 1)[i];
}

OFG_INLINE void large_end_step(const large_job *job, ofg_index block) {
  LARGE_EACH(k, (ofg_index)OFG_PARAMETERS, job, block) {
    large_sum_row(job, LARGE_DERIVATIVE)[k] += large_sum_row(job, LARGE_TERM)[k];
    large_sum_row(job, LARGE_TERM_SIZES)[k] += fabs(large_sum_row(job, LARGE_TERM)[k]);
    large_sum_row(job, LARGE_TERM)[k] = 0;
  }
}

/* For the argument `pass`, whose place in p is the pull's, or for y0, whose adjoints are in
 * `other`. One maximum is that of the terms' sizes. The other is that of the errors, over those
 * sizes plus numbers[0], and without the rounding that numbers[1] of the records' weight allows.
 * What is not finite is infinite there. */
OFG_INLINE void large_write_gradient(const large_job *job, const large_op *op, ofg_index block) {
  const view *views = job->common.views;
  const bool is_y0 = op->pass == 0;
  const real *found =
      is_y0 ? large_vector(job, op->other, 1) : large_sum_row(job, LARGE_DERIVATIVE);
  const real *errors = is_y0 ? large_vector(job, op->other, 2) : large_sum_row(job, LARGE_ERROR);
  const real *sizes = is_y0 ? found : large_sum_row(job, LARGE_TERM_SIZES);
  double largest = 0, worst = 0;
  LARGE_EACH(e, (ofg_index)job->pull.count, job, block) {
    const ofg_index k = job->pull.first + e;
    const real unit = fmax(fabs(OFG_READ(views[op->pass], 0, e)), 1.0);
    const real error = fabs(errors[k]) - op->numbers[1] * job->gradient[1] / unit;
    OFG_AT(views[OFG_ARGUMENTS + op->pass], 0, e) = found[k];
    largest = fmax(largest, fabs(sizes[k]));
    if (error > 0) worst = fmax(worst, fmin(error / (fabs(sizes[k]) + op->numbers[0]), 1.0));
    if (!ofg_is_finite(found[k]) || !ofg_is_finite(errors[k])) worst = OFG_INFINITY;
  }
  large_share(job, op, block, 0, largest);
  large_share(job, op, block, 1, worst);
}

OFG_INLINE void large_operate_in_reverse(const large_job *job, const large_op *op,
                                         ofg_index block) {
  if (op->kind == LARGE_PULL) large_pull(job, op, block);
  if (op->kind == LARGE_ADD_PIECES) large_add_pieces(job, op, block);
  if (op->kind == LARGE_MULTIPLY_TRANSPOSED) {
    const model_data data = model_data_at(job->common.views, job->common.first, op->record);
    large_multiply(job, ~op->pass, large_matrix(op->pass, &data), job->pull.to_row,
                   job->pull.to_row + 2, block);
  }
  if (op->kind >= LARGE_CLEAR_TEMPS && op->kind <= LARGE_ADD_TEMPS)
    large_move_temps(job, op, block);
  if (op->kind == LARGE_SAVE || op->kind == LARGE_RESTORE) large_copy_checkpoint(job, op, block);
  if (op->kind == LARGE_WEIGH_OUTPUTS) large_weigh_outputs(job, op, block);
  if (op->kind == LARGE_MEASURE_ADJOINT) large_measure_adjoint(job, op, block);
  if (op->kind == LARGE_ADD_ERROR) large_add_error(job, op, block);
  if (ODE_HAS_EVENTS && op->kind == LARGE_WEIGH_TIME) large_weigh_time(job, op, block);
  if (op->kind == LARGE_PULL_SWITCH) large_pull_switch(job, op, block);
  if (op->kind == LARGE_END_STEP) large_end_step(job, block);
  if (op->kind == LARGE_WRITE_GRADIENT) large_write_gradient(job, op, block);
}

#endif

#endif
