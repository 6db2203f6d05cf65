/* Reads a member's reports, on the host and on the device alike. */
#ifndef OFG_KERNELS_ODE_REPORT_H
#define OFG_KERNELS_ODE_REPORT_H

#include "kernels/ode_job.h"
#include "kernels/portable.h"

OFG_INLINE ofg_index ode_report_steps(const ode_report *report) {
  return (ofg_index)report->accepted_steps + report->rejected_steps;
}

/* The report that decides a member's fate: that of its part that failed first, or else of the one
 * that worked hardest. */
OFG_INLINE const ode_report *ode_decisive_report(const ode_report *reports, int parts) {
  const ode_report *decisive = reports;
  for (const ode_report *part = reports + 1; part < reports + parts; part++)
    if (decisive->outcome == ODE_DONE
            ? part->outcome != ODE_DONE || ode_report_steps(part) > ode_report_steps(decisive)
            : part->outcome != ODE_DONE && part->time < decisive->time)
      decisive = part;
  return decisive;
}

#endif
