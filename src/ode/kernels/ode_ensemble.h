/* The ensemble kernel: it shares members among threads, and keeps each member's parts in step. The
 * generated code before this file ends by including a stepper, and ode_adjoint.h or ode_leap.h. */
#include "ode/kernels/ode_report.h"

OFG_INLINE bool ode_is_wanted(const ode_job *job, ofg_index member) {
  if (!job->is_second_launch) return true;
  return ode_decisive_report(job->reports + member * ODE_PARTS, ODE_PARTS)->outcome ==
         ODE_PROVED_STIFF;
}

/* For one of the solves that a launch has in hand at once. */
OFG_INLINE real *ode_scratch_at(const ode_job *job, ofg_index solve) {
  return (real *)(job->scratch + solve * ODE_PART_BYTES);
}

#ifdef __CUDACC__
#include "ode/kernels/ode_warps.h"
#else
#include "ode/kernels/ode_slots.h"
#endif
