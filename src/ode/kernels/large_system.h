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
  large_add_up(job, op, blockIdx.x);
  __syncthreads();
}

OFG_OUTLINE void large_do_any(const large_job *job, const large_op *op) {
  if (op->kind == LARGE_SEGMENT) large_wait(job); /* for any block that still reads the totals */
  large_operate(job, op, blockIdx.x);
  large_complete(job, op);
}

/* A stage is compiled where it stands, with all that is constant there. */
OFG_INLINE void large_do(large_solver *s, large_op *op, bool is_stage) {
  if (op->sums != LARGE_NO_SUMS) op->parity = s->at.sums_parity = 1 - s->at.sums_parity;
  if (is_stage) {
    large_run_pass(s->job, op, op->pass, true, blockIdx.x);
    large_share_failure(s->job, op, blockIdx.x);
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

extern "C" __global__ void __launch_bounds__(LARGE_THREADS)
    large_system(const large_job __grid_constant__ job) {
  large_progress at = {};
#ifdef __CUDA_ARCH__
  /* This keeps it in memory, and leaves the registers to the stages, which batch their loads. */
  asm volatile("" : : "l"(&at) : "memory");
#endif
  large_solver s = {&job, LARGE_SHAPE, at};
  if (job.resumes) s.at = *job.progress;
  large_advance(&s);
  large_wait(&job);
  if (blockIdx.x > 0 || !OFG_LEADER) return;
  *job.progress = s.at;
  large_finish(&job, &s.at.report);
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
