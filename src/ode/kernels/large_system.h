/* The kernel of a large system: a whole solve in one launch, or else one operation of it. */
#include "ode/kernels/large_operations.h"

#if LARGE_IS_RESIDENT

typedef struct large_solver {
  const large_job *job;
  large_shape shape;
  large_progress &at;
} large_solver;

OFG_INLINE void large_complete(const large_job *job, const large_op *op) {
  large_wait(job);
  if (op->sums == LARGE_NO_SUMS) return;
  large_add_up(job, op, LARGE_BLOCK);
  __syncthreads();
}

OFG_OUTLINE void large_do_any(const large_job *job, const large_op *op) {
  if (large_is_solo(op->kind)) large_wait(job); /* for any block that still reads the totals */
  large_operate(job, op, LARGE_BLOCK);
  large_complete(job, op);
}

/* A stage is compiled where it stands, with all that is constant there. */
OFG_INLINE void large_do(large_solver *s, large_op *op, bool is_stage) {
  if (op->sums != LARGE_NO_SUMS) op->parity = s->at.sums_parity = 1 - s->at.sums_parity;
  if (is_stage) {
    large_run_pass(s->job, op, op->pass, true, LARGE_BLOCK);
    large_share_failure(s->job, op, LARGE_BLOCK);
    large_complete(s->job, op);
  } else {
    const large_op copy = *op;
    large_do_any(s->job, &copy);
  }
}

OFG_INLINE double large_total(const large_solver *s, int index) { return s->job->totals[index]; }
OFG_INLINE int large_pass_kind(const large_solver *s, int pass) { return large_pass_at(pass).kind; }

#define LARGE_IS_ON_HOST 0
#include "ode/kernels/large_control.h"

OFG_INLINE void large_solve(const large_job &job) {
  large_progress at = {};
#ifdef __CUDA_ARCH__
  /* This keeps it in memory, and leaves the registers to the stages, which batch their loads. */
  asm volatile("" : : "l"(&at) : "memory");
#endif
  large_solver s = {&job, LARGE_SHAPE, at};
  if (job.resumes) s.at = *job.progress;
  large_advance(&s);
  large_wait(&job);
  if (LARGE_BLOCK > 0 || !OFG_LEADER) return;
  *job.progress = s.at;
  large_finish(&job, &s.at.report);
}

template <typename type> OFG_INLINE type *large_in_slot(const large_job &all, type *first) {
  return first ? (type *)((char *)first + blockIdx.x * all.slot_bytes) : first;
}

/* Writes the job of one of a launch's members, with this block's memory. */
OFG_OUTLINE void large_take_member(const large_job &all, ofg_index member, large_job *job) {
  *job = all;
  double **const arrays[] = {&job->temps,    &job->shares,  &job->failures, &job->totals,
                             &job->gradient, &job->weights, &job->scales,   &job->idles,
                             &job->shifts,   &job->p,       &job->guards};
  for (double **array : arrays) *array = large_in_slot(all, *array);
  job->progress = large_in_slot(all, all.progress);
  job->vectors = large_in_slot(all, all.vectors);
  job->segment = large_in_slot(all, all.segment);
  job->dosing = large_in_slot(all, all.dosing);
  job->queue = large_in_slot(all, all.queue);
  job->watches = large_in_slot(all, all.watches);
  ode_job *common = &job->common;
  large_narrow_to_member(common, member, OFG_ARGUMENTS, ODE_FORM);
  const ofg_index *offsets = common->offsets, own = common->first;
  job->t0 = common->t0.data ? OFG_AT(common->t0, own, 0) : 0;
  job->member_record = offsets ? offsets[own] : own * common->records_each;
  job->end_record = job->records = offsets ? offsets[own + 1] - offsets[own] : common->records_each;
  job->times = common->times + (common->shares_times ? 0 : job->member_record);
}

extern "C" __global__ void __launch_bounds__(LARGE_THREADS)
    large_system(const large_job __grid_constant__ job) {
#if LARGE_IS_TOGETHER
  large_job *const own = large_in_slot(job, job.own);
  for (ofg_index member = blockIdx.x; member < job.common.members; member += gridDim.x) {
    if (job.common.is_second_launch && job.common.reports[member].outcome != ODE_PROVED_STIFF)
      continue;
    __syncthreads();
    if (OFG_LEADER) large_take_member(job, member, own);
    __syncthreads();
    large_solve(*own);
  }
#else
  large_solve(job);
#endif
}

#else

OFG_INLINE void large_system_block(const large_job *job, ofg_index block) {
  if (!job->is_adding_up)
    large_operate(job, &job->op, block);
  else if (block == 0)
    large_add_up(job, &job->op, 0);
}

#ifdef __CUDACC__
extern "C" __global__ void __launch_bounds__(LARGE_THREADS)
    large_system(const large_job __grid_constant__ job) {
  large_system_block(&job, blockIdx.x);
}
#else
OFG_ENTRY(large_system, large_job)
#endif

#endif
