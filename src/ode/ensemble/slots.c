/* Writes the forms of a step's routines that the CPU runs in vectors, for all slots at once. */
#include <stdio.h>

#include "base/error.h"
#include "ode/ensemble/routines.h"

/* The arrays that have an element for each slot. A long p is not among them, nor are the arrays of
 * a step that is unrolled. */
static const char *const OF_SYSTEM[] = {"p", "held", "seed", NULL};
static const char *const OF_STEP[] = {"p",      "held",    "seed",    "z",     "slope",
                                      "change", "coupled", "entries", "drift", "b",
                                      "x",      "weights", "pulled",  NULL};

/* The inputs that change within a segment. */
static const char *const VARYING[] = {"t", "z",     "change",  "entries", "drift",
                                      "b", "scale", "weights", NULL};

ofg_status ode_emit_for_steps(ode_writer *w, const lang_routine *routine) {
  TRY(lang_emit(w->plan->rhs.graph, routine, w->out));
  char name[64];
  snprintf(name, sizeof name, "%s_in_slots", routine->name);
  if (w->variant->width == 1) {
    text_printf(w->out, "#define %s(held, ...) %s(__VA_ARGS__)\n", name, routine->name);
    return OFG_OK;
  }
  char parameters[512];
  snprintf(parameters, sizeof parameters, "const real *held, %s", routine->parameters);
  w->slots.stride = w->variant->width;
  w->slots.strided = (w->layout->unrolls_stages ? OF_SYSTEM : OF_STEP) + w->layout->has_long_p;
  w->slots.varying = VARYING;
  lang_routine in_slots = *routine;
  in_slots.name = name;
  in_slots.parameters = parameters;
  in_slots.slots = &w->slots;
  return lang_emit(w->plan->rhs.graph, &in_slots, w->out);
}

ofg_status ode_write_hold(ode_writer *w) {
  ode_define(w->out, "ODE_HELD", w->slots.held_count);
  w->slots.varying = NULL;
  const lang_routine routine = {"ode_hold",
                                "const real *p, const ode_real *seed, const model_data *data, "
                                "const ode_segment *segment, real *held",
                                &(lang_output){"held", w->slots.held, w->slots.held_count},
                                1,
                                true,
                                .slots = &w->slots};
  return lang_emit(w->plan->rhs.graph, &routine, w->out);
}
