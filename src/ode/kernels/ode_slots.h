/* The ensemble kernel on the CPU, where each solve is a slot of a thread's vectors. */

#if ODE_IS_EXACT

/* No step has an error to share, so the parts run one after another. */
OFG_KERNEL(ode_ensemble, ode_job) {
  const ofg_index first = block * job->members_per_block;
  for (ofg_index member = first; member < first + job->members_per_block && member < job->members;
       member++) {
    for (int part = ODE_PARTS - 1; part >= 0 && !(ODE_PARTS > 1 && ofg_is_interrupted()); part--) {
      ode_progress at;
      ode_system system;
      ode_stepper stepper;
      ode_stores stores;
      ode_propagators kept;
      ode_memory memory;
      bool goes_on = ode_begin(job, member, part, &at, &stores, &system, &stepper, 0);
      ode_start_memory(&system, &memory, &kept);
      while (goes_on && ode_arrive(job, &at, &system, &stepper, 0))
        goes_on = ode_leap(job, &at, &system, &stepper, &memory, &kept);
      ode_end(job, &at, &system, 0);
      if (part == 0) ode_sum_stretches(job, &at);
    }
  }
}

#else

/* A thread has one team of ODE_WIDTH slots, with as many members as fit there. A member with more
 * parts than that has several teams to itself, which then lie in scratch memory. */
#define ODE_TEAMS ((ODE_PARTS + ODE_WIDTH - 1) / ODE_WIDTH)
#define ODE_IN_HAND (ODE_TEAMS * ODE_WIDTH / ODE_PARTS)

typedef struct ode_team {
  ode_system system;
  ode_stepper stepper;
  ode_progress at[ODE_WIDTH];
  ode_stores stores[ODE_WIDTH];
} ode_team;

_Static_assert(ODE_TEAMS == 1 || sizeof(ode_team) <= ODE_WIDTH * ODE_PART_BYTES,
               "a team outgrows its scratch");

/* Runs a statement for each part of a member in hand, with its `team` and its `slot` there. */
#define ODE_EACH_PART(part, hand)                                                                  \
  ODE_LOOP(part, ODE_PARTS)                                                                        \
  for (int slot = ((hand)*ODE_PARTS + part) % (unsigned)ODE_WIDTH, once_ = 1; once_;)              \
    for (ode_team *team = teams + (ODE_TEAMS > 1 ? part / ODE_WIDTH : 0); once_; once_ = 0)

#define ODE_SOLVE_IN(team, slot) &(team)->at[slot], &(team)->system, &(team)->stepper, slot

/* Every slot steps, busy or not, so all solves run the same instructions and a solve's bits do not
 * depend on its neighbours. */
#if ODE_WIDTH > 1
OFG_OUTLINE
#else
OFG_INLINE
#endif
void ode_step_slots(ode_stepper *__restrict__ stepper, ode_system *__restrict__ system) {
  ODE_OUTER_SLOTS stepper_try(stepper, system, slot);
}

OFG_INLINE void ode_judge_parts(const ode_job *job, ode_team *teams, int hand) {
  float error = 0;
  ODE_EACH_PART(part, hand) {
    const float own = ode_step_error(&team->system, &team->stepper, slot);
    error = ODE_PARTS == 1 || own > error ? own : error;
  }
  ODE_EACH_PART(part, hand) ode_judge(job, ODE_SOLVE_IN(team, slot), error);
}

/* Whether all of a member's parts have a step to try. */
OFG_INLINE bool ode_prepare_parts(const ode_job *job, ode_team *teams, int hand, bool is_new) {
  const bool arrives = is_new || ode_has_arrived(&teams->at[hand * ODE_PARTS]);
  bool goes_on = true;
  ODE_EACH_PART(part, hand) {
    goes_on &= (!arrives || ode_arrive(job, ODE_SOLVE_IN(team, slot))) &&
               ode_prepare(job, ODE_SOLVE_IN(team, slot));
    if (is_new || (ODE_HAS_EVENTS && arrives) || ODE_GUARDS) ode_refresh_slot(&team->system, slot);
  }
  return goes_on;
}

/* A slot that never gets a solve still needs arguments that the model can take. */
OFG_INLINE void ode_fill_team(const ode_job *job, ode_team *team, ofg_index member) {
  const ode_results any = {member};
  ODE_LOOP(slot, ODE_WIDTH) ode_load(job, &any, &team->system, slot, team->stepper.before);
}

/* Slots whose member has ended take the next one. With an adjoint they first wait for the others,
 * and all go back together. */
OFG_KERNEL(ode_ensemble, ode_job) {
  ofg_index next = block * job->members_per_block;
  const ofg_index end =
      job->members - next < job->members_per_block ? job->members : next + job->members_per_block;
  real *const scratch = ODE_PART_BYTES ? ode_scratch_at(job, block * ODE_TEAMS * ODE_WIDTH) : 0;
#if ODE_TEAMS == 1
  ode_team teams[1];
#else
  ode_team *const teams = (ode_team *)scratch;
#endif
  ode_sweeps sweeps;
  if (ODE_WIDTH > 1) {
    __builtin_memset(teams, 0, ODE_TEAMS * sizeof *teams);
    __builtin_memset(&sweeps, 0, sizeof sweeps);
  }
  teams->system.scratch = scratch;
  ODE_LOOP(k, ODE_WIDTH > 1 ? ODE_TEAMS : 0) ode_fill_team(job, teams + k, next);
  bool is_busy[ODE_IN_HAND] = {false};
  bool has_turned[ODE_IN_HAND] = {false}, runs_again[ODE_IN_HAND] = {false};
  for (;;) {
    bool has_work = false;
    /* In a loop of their own, the long chains of the step controller overlap. */
    ODE_LOOP(hand, ODE_IN_HAND) if (is_busy[hand]) ode_judge_parts(job, teams, hand);
    for (int hand = 0; hand < ODE_IN_HAND; hand++)
      while (is_busy[hand] || runs_again[hand] || (next < end && !has_turned[hand])) {
        bool goes_on = true;
        if (is_busy[hand] || runs_again[hand]) {
          runs_again[hand] = false;
        } else if (ode_is_wanted(job, next++) && !(ODE_PARTS > 1 && ofg_is_interrupted())) {
          ODE_EACH_PART(part, hand) {
            goes_on &= ode_begin(job, next - 1, part, &team->at[slot], &team->stores[slot],
                                 &team->system, &team->stepper, slot);
          }
        } else {
          continue;
        }
        is_busy[hand] = goes_on && ode_prepare_parts(job, teams, hand, !is_busy[hand]);
        has_work |= is_busy[hand];
        if (is_busy[hand]) break;
        ODE_EACH_PART(part, hand) {
          team->stepper.advances[slot] = 0;
          has_turned[hand] = ode_turn(job, &team->at[slot], &sweeps, &team->system, slot);
        }
        ode_sum_stretches(job, &teams->at[hand * ODE_PARTS]);
      }
    if (has_work) {
      ODE_LOOP(k, ODE_TEAMS) ode_step_slots(&teams[k].stepper, &teams[k].system);
      continue;
    }
    if (ODE_WIDTH > 1 || has_turned[0]) ode_pull_tapes(&sweeps, &teams->system);
    for (int slot = 0; slot < ODE_IN_HAND; slot++) {
      runs_again[slot] =
          has_turned[slot] && ode_resume(job, &teams->at[slot], &teams->stores[slot], &sweeps,
                                         &teams->system, &teams->stepper, slot);
      has_turned[slot] = false;
      has_work |= runs_again[slot];
    }
    if (!has_work && next == end) return;
  }
}

#endif
