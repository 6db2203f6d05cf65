/* Stan's ODE solvers, with their default controls. */
#include <string.h>

#include "compiler/builtins/builtins.h"

/* Where one name has two rows, the longer comes first. */
static const ode_signature signatures[] = {{"ode_rk45", "", 1e-6, 1e6},
                                           {"ode_ckrk", "", 1e-6, 1e6},
                                           {"ode_bdf", "", 1e-10, 1e8},
                                           {"ode_adams", "", 1e-10, 1e8},
                                           {"ode_rk45_tol", "ras"},
                                           {"ode_ckrk_tol", "ras"},
                                           {"ode_bdf_tol", "ras"},
                                           {"ode_adams_tol", "ras"},
                                           {"ode_adjoint_tol_ctl", "rararas----"},
                                           {"integrate_ode_rk45", "ras", .is_old = true},
                                           {"integrate_ode_bdf", "ras", .is_old = true},
                                           {"integrate_ode_adams", "ras", .is_old = true},
                                           {"integrate_ode", "", 1e-6, 1e6, true},
                                           {"integrate_ode_rk45", "", 1e-6, 1e6, true},
                                           {"integrate_ode_bdf", "", 1e-10, 1e8, true},
                                           {"integrate_ode_adams", "", 1e-10, 1e8, true}};

const ode_signature *builtin_ode_solver(const expression *call) {
  for (const ode_signature *each = signatures; each < signatures + COUNT_OF(signatures); each++) {
    const int least = 1 + ODE_INPUT_CONTROLS + (int)strlen(each->controls);
    if (strcmp(each->name, call->name) == 0 &&
        (each->is_old ? call->operand_count == least + ODE_OLD_ARGUMENTS
                      : call->operand_count >= least))
      return each;
  }
  return NULL;
}
