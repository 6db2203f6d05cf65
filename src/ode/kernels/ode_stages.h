/* Where a stiff step keeps its start, its k and its factors.
 *
 * They are the step's own arrays, unless they would outgrow a GPU's registers. Then each member has
 * ODE_MEMBER_BYTES of shared memory, with the state's k and the factors once, and the columns of
 * each of its parts. All parts write the same numbers into what they have in common, once in a step
 * and before they read them, so none waits for another. */
#ifndef OFG_ODE_KERNELS_ODE_STAGES_H
#define OFG_ODE_KERNELS_ODE_STAGES_H

#include "ode/kernels/ode_linear.h"
#include "ode/kernels/rodas5p.h"

#if ODE_WIDTH > 1

typedef struct ODE_ALIGNED ode_step_factors {
  ode_real entries[ODE_FACTORS][ODE_INNER];
  ode_real drift[ODE_STATES][ODE_INNER];
} ode_step_factors;

#define ODE_DRIFT(factors, i) (factors)->drift[i][ODE_OWN]

OFG_INLINE void ode_step_factor(const ode_system *system, int slot, double elapsed,
                                const ode_real *z, ode_real scale, ode_step_factors *f) {
  ODE_MODEL_IN_SLOTS(system);
  const real t = ode_model_time(system, slot, elapsed);
  ode_matrix_in_slots(ODE_HELD_BY(system), &t, z, ODE_MODEL(system, slot), &scale,
                      ODE_PASS(f->entries), ODE_PASS(f->drift));
}

#define ode_step_substitute(f, b, x) ode_sparse_solve_in_slots(0, ODE_PASS((f)->entries), b, x)
#define ode_step_substitute_transposed(f, b, x)                                                    \
  ode_sparse_solve_transposed_in_slots(0, ODE_PASS((f)->entries), b, x)

#else

typedef ode_factors ode_step_factors;

#define ODE_DRIFT(factors, i) (factors)->drift[i]
#define ode_step_factor ode_factor
#define ode_step_substitute ode_substitute
#define ode_step_substitute_transposed ode_substitute_transposed

#endif

#if ODE_MEMBER_BYTES

/* The row after the last k is the step's start. */
typedef struct ode_common_stages {
  ode_real k[RODAS5P_STAGES + 1][ODE_STATES];
  ode_factors factors;
} ode_common_stages;

typedef struct ode_stages {
  ode_common_stages *common;
  ode_real *columns;
  ode_step_factors *factors;
} ode_stages;

/* A part has its columns' rows, and then one for the state's feedback. An odd distance puts the
 * parts in different banks. */
#define ODE_PART_ROWS ((RODAS5P_STAGES + 1) * (ODE_SIZE - ODE_STATES))
#define ODE_PART_STAGES ((ODE_PART_ROWS + ODE_STATES) | 1)

typedef char ode_stages_must_fit[sizeof(ode_common_stages) +
                                             ODE_PARTS * ODE_PART_STAGES * sizeof(ode_real) <=
                                         ODE_MEMBER_BYTES
                                     ? 1
                                     : -1];

OFG_INLINE void ode_place_stages(ode_stages *stages) {
  char *member = (char *)(ofg_shared + 32) + threadIdx.x / ODE_PARTS * ODE_MEMBER_BYTES;
  stages->common = (ode_common_stages *)member;
  stages->columns = (ode_real *)(stages->common + 1) + threadIdx.x % ODE_PARTS * ODE_PART_STAGES;
  stages->factors = &stages->common->factors;
}

#define ODE_K(stages, j, i)                                                                        \
  (*((i) < ODE_STATES ? &(stages)->common->k[j][i]                                                 \
                      : &(stages)->columns[(j) * (ODE_SIZE - ODE_STATES) + (i)-ODE_STATES]))
#define ODE_START(stages, s, i) ODE_K(stages, RODAS5P_STAGES, i)
#define ODE_GATHER_START(name, stages, s)                                                          \
  ode_real name[ODE_SIZE];                                                                         \
  ODE_WHOLE(i_, ODE_SIZE) name[i_] = ODE_START(stages, s, i_)

#else

typedef struct ODE_ALIGNED ode_stages {
  ode_real k[RODAS5P_STAGES][ODE_SIZE][ODE_INNER];
  ode_step_factors factors[1];
} ode_stages;

#define ode_place_stages(stages) (void)0
#define ODE_K(stages, j, i) (stages)->k[j][i][ODE_OWN]
#define ODE_START(stages, s, i) (s)->before[i][slot]
#define ODE_GATHER_START(name, stages, s) ODE_AS_OWN(ode_real, name, (s)->before, ODE_SIZE)

#endif

#endif
