/* Reads a member's reports, on the host and on the device alike. */
#ifndef OFG_ODE_KERNELS_ODE_REPORT_H
#define OFG_ODE_KERNELS_ODE_REPORT_H

#include "base/kernels/portable.h"
#include "ode/kernels/ode_job.h"

/* The report that decides a member's fate: that of its part that failed first, if any has. */
OFG_INLINE const ode_report *ode_decisive_report(const ode_report *reports, int parts) {
  const ode_report *decisive = reports;
  for (const ode_report *part = reports + 1; part < reports + parts; part++)
    if (part->outcome != ODE_DONE && (decisive->outcome == ODE_DONE || part->time < decisive->time))
      decisive = part;
  return decisive;
}

OFG_INLINE void ode_raise_flag(int *flag) {
#ifdef __CUDACC__
  *(volatile int *)flag = 1;
#else
  __atomic_store_n(flag, 1, __ATOMIC_RELAXED);
#endif
}

OFG_INLINE void ode_flag_outcome(const ode_job *job, int outcome) {
  if (outcome != ODE_DONE)
    ode_raise_flag(outcome == ODE_PROVED_STIFF ? &job->flags->has_stiff_member
                                               : &job->flags->has_failure);
}

#endif
