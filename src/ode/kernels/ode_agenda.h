/* The order of what happens at one time, for ensembles and large systems alike:
 *
 *   1. records that lie inside the last step
 *   2. the crossing of a guard that ended the step
 *   3. switches in time
 *   4. doses that are flagged to come before records
 *   5. records, and doses that an event table has between them
 *   6. other doses
 *
 * The events that any of these sets off come straight after it.
 *
 * Changes pass one at a time. If a parameter moves one from its time τ, the sensitivities jump:
 *
 *   S after = S before + (y' before - y' after) dτ/dθ
 *
 * The first term is added before the change, and the second is owed until the next restart. */
#ifndef OFG_ODE_KERNELS_ODE_AGENDA_H
#define OFG_ODE_KERNELS_ODE_AGENDA_H

#include "ode/kernels/ode_pace.h"

typedef enum ode_action {
  ODE_TAKE_STEP,
  ODE_TAKE_RECORD,
  ODE_PASS_SWITCH,
  ODE_GIVE_DOSE,
  ODE_PASS_CROSSING,
  ODE_FIRE_EVENT
} ode_action;

/* A guard that crosses this often without getting clear of its surface has crossings that pile up.
 */
#define ODE_MOST_STUTTERS 12

/* The next of each kind. Times that differ by no more than `slack` count as one. */
typedef struct ode_agenda {
  double reached;
  double slack;
  double record;
  double next_switch;
  double dose;
  bool dose_is_before_records;
  bool has_crossing;
  bool has_event;
} ode_agenda;

OFG_INLINE bool ode_record_is_at_end(const ode_agenda *next) {
  return next->record >= next->reached - next->slack;
}

OFG_INLINE ode_action ode_next_action(const ode_agenda *next) {
  const double now = next->reached + next->slack;
  if (!ode_record_is_at_end(next)) return ODE_TAKE_RECORD;
  if (next->has_event) return ODE_FIRE_EVENT;
  if (next->has_crossing) return ODE_PASS_CROSSING;
  if (next->next_switch <= now) return ODE_PASS_SWITCH;
  if (next->dose_is_before_records && next->dose <= now) return ODE_GIVE_DOSE;
  if (next->record <= now) return ODE_TAKE_RECORD;
  return next->dose <= next->reached ? ODE_GIVE_DOSE : ODE_TAKE_STEP;
}

/* A restart finds the slope, and makes the algebraic states consistent. It waits until something
 * needs it, since the changes at one time may pass through states that the model never has. */
typedef struct ode_debts {
  bool is_stale; /* the slope and the algebraic states are those before a change */
  bool owes_jump;
} ode_debts;

/* `moves`: a parameter moves the time of the action. */
OFG_INLINE bool ode_must_restart(ode_debts debts, ode_action action, bool moves,
                                 bool has_algebraic) {
  return debts.is_stale && (debts.owes_jump || moves || action == ODE_TAKE_STEP ||
                            (action == ODE_TAKE_RECORD && has_algebraic));
}

/* The jump changes the sensitivities' slopes, so it takes one more restart. */
OFG_INLINE ode_debts ode_after_restart(ode_debts debts) {
  const ode_debts left = {debts.owes_jump, false};
  return left;
}

/* Past the last record the model need not make sense, as when a table ends there. */
OFG_INLINE bool ode_is_excused(ode_outcome outcome, const ode_agenda *next, ode_debts debts,
                               double span) {
  return (outcome == ODE_RHS_CHECK || outcome == ODE_RHS_NOT_FINITE) && !debts.owes_jump &&
         next->reached + next->slack >= span;
}

#endif
