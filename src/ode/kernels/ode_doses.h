/* Gives the doses of an ensemble's member. */
#ifndef OFG_ODE_KERNELS_ODE_DOSES_H
#define OFG_ODE_KERNELS_ODE_DOSES_H

#include "ode/kernels/ode_progress.h"

#if ODE_HAS_DOSES

#include "ode/kernels/ode_schedule.h"

OFG_INLINE int ode_run_dose_model(const ode_job *job, ofg_index member, ode_system *system,
                                  int slot, const ode_dose *dose, ode_dose_terms *terms) {
#if ODE_HAS_DOSE_MODEL
  ODE_GATHER_MODEL(system, slot);
  model_data data = model_data_at(job->views, job->first + member, dose->row);
  return ode_dose_model(&dose->cmt, &dose->amt, p, seed, &data, terms->amount, terms->lag,
                        terms->duration, terms->rate, &system->culprit[slot]);
#else
  return 0;
#endif
}

/* Finds the next dosing event. Returns whether the solve goes on. */
OFG_INLINE bool ode_seek_dose(const ode_job *job, ode_progress *at, ode_system *system, int slot) {
  const ode_outcome outcome =
      ode_find_next_dose(job, at->results.member, at->span, &at->dosing, system, slot, &at->report);
  return outcome == ODE_DONE || ode_stop(at, outcome, system->t0[slot] + at->pace.reached);
}

/* Applies the next dosing event to z, or to the rates. */
OFG_INLINE void ode_give_dose(ode_progress *at, ode_system *system, int slot, ode_vector z) {
  ode_dosing *dosing = &at->dosing;
  if (dosing->cmt == ODE_RESET) {
    ode_initialise(&at->results, system, slot, z); /* as at the start, where it was checked */
    ODE_TAPE(ode_tape_entry(&at->results.tape, ODE_TAPED_START, 0));
    ode_cancel_doses(dosing, &system->segment[slot]);
    return;
  }
  if (dosing->cmt < 0) {
    ODE_EACH(i, ODE_SIZE) z[i][slot] = i % ODE_STATES == -dosing->cmt - 1 ? 0 : z[i][slot];
    ODE_TAPE(ode_tape_emptying(&at->results.tape, -dosing->cmt - 1));
  } else if (ODE_INLETS && dosing->infusion) {
    ode_infuse(&dosing->infusions, &system->segment[slot], dosing->cmt, dosing->infusion,
               dosing->change);
  } else {
    ODE_EACH(i, ODE_STATES) {
      real share = ODE_SHARE(i, dosing->cmt - 1);
      ODE_EACH(c, 1 + ODE_COLUMNS)
      z[c * ODE_STATES + i][slot] += (ode_real)(share * dosing->change[c]);
    }
  }
#if ODE_SKIPS_REPEATS
  at->skip.events -= ode_retire_dose(dosing);
#else
  ode_retire_dose(dosing);
#endif
}

#endif

#endif
