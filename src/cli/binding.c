/* Finds and checks the functions of a binding. */
#include "cli/binding.h"

#include <string.h>

#include "core/error.h"
#include "core/memory.h"

/* Sets *found to the definition of `stem` followed by `suffix`, if there is one. */
static ofg_status find_definition(const lang_program *program, const char *stem, const char *suffix,
                                  const lang_function **found) {
  size_t split = strlen(stem);
  for (int i = 0; i < lang_function_count(program); i++) {
    const lang_function *function = lang_function_at(program, i);
    if (!function->has_body || strncmp(function->name, stem, split) != 0 ||
        strcmp(function->name + split, suffix) != 0)
      continue;
    if (*found)
      return fail_at(function->location,
                     "offgrad finds functions by name, and cannot choose between this %s and the "
                     "%s of line %d; rename one",
                     function->name, (*found)->name, (*found)->location.line);
    *found = function;
  }
  return OFG_OK;
}

static ofg_status check_function(const lang_program *program, const lang_function *function,
                                 bool *used) {
  TRY(lang_check(program, function, used));
  for (int i = 0; i < function->formal_count; i++) {
    if (lang_type_rank(function->formals[i].type) > OFG_MAX_RANK)
      return fail_at(function->location, "the argument %s of %s has more than %d dimensions",
                     function->formals[i].name, function->name, OFG_MAX_RANK);
  }
  return OFG_OK;
}

static ofg_status find_observation_model(const lang_program *program, binding *out) {
  TRY(find_definition(program, out->name, "_obs_lpdf", &out->observation_model));
  TRY(find_definition(program, out->name, "_obs_lpmf", &out->observation_model));
  const lang_function *model = out->observation_model;
  if (!model) return OFG_OK;
  lang_type state = {LANG_VOID, 0};
  if (model->formal_count >= FIRST_OWN_ARGUMENT) state = model->formals[1].type;
  if (!is_state(state))
    return fail_at(model->location,
                   "an observation model takes the observation and then the state, as in "
                   "real %s(%s observed, vector y, ...)",
                   model->name, ends_with(model->name, "_lpmf") ? "int" : "real");
  return check_function(program, model, out->used);
}

static ofg_status find_dose_model(const lang_program *program, binding *out) {
  TRY(find_definition(program, out->name, "_dose", &out->dose_model));
  const lang_function *model = out->dose_model;
  if (!model) return OFG_OK;
  if (model->formal_count < FIRST_OWN_ARGUMENT || !type_is(model->result, LANG_VECTOR) ||
      !type_is(model->formals[0].type, LANG_INT) || !type_is(model->formals[1].type, LANG_REAL))
    return fail_at(model->location,
                   "by its name %s is the dose model of %s, so it must have the form "
                   "vector %s(int cmt, real amt, ...), or another name",
                   model->name, out->name, model->name);
  return check_function(program, model, out->used);
}

/* The first argument's name sets this apart from a helper whose result the model itself passes as
 * y0, which would silently be applied twice. */
static ofg_status find_initial_state(const lang_program *program, binding *out) {
  TRY(find_definition(program, out->name, "_init", &out->initial_state));
  const lang_function *function = out->initial_state;
  if (!function) return OFG_OK;
  if (function->formal_count < FIRST_OWN_INITIAL_ARGUMENT || !is_state(function->result) ||
      !is_state(function->formals[0].type) || strcmp(function->formals[0].name, "y0") != 0)
    return fail_at(function->location,
                   "by its name %s gives the initial state of %s, so it must have the form "
                   "vector %s(vector y0, ...) with its first argument called y0, or another name",
                   function->name, out->name, function->name);
  return check_function(program, function, out->used);
}

ofg_status binding_create(const lang_program *program, const family *primitive, const char *name,
                          lang_location cause, binding *out) {
  *out = (binding){.family = primitive, .name = memory_copy_string(name)};
  out->used = memory_new((size_t)lang_function_count(program), sizeof *out->used);
  if (!out->name || !out->used) return OFG_ERROR_MEMORY;
  if (!primitive->fits) return OFG_OK;
  TRY(find_definition(program, name, "", &out->function));
  if (!out->function) {
    out->function = primitive->built_in ? primitive->built_in(name) : NULL;
    out->is_built_in = true;
    if (out->function) return OFG_OK;
    return fail_at(cause, "this declaration needs a %s named %s, but the model defines none%s",
                   primitive->noun, name, primitive->built_in ? ", and none is built in" : "");
  }
  if (!primitive->fits(out->function))
    return fail_at(out->function->location, "%s cannot be a %s, which has the form %s", name,
                   primitive->noun, primitive->shape);
  TRY(check_function(program, out->function, out->used));
  if (primitive->has_dose_model) TRY(find_dose_model(program, out));
  if (primitive->has_initial_state) TRY(find_initial_state(program, out));
  return primitive->has_observation_model ? find_observation_model(program, out) : OFG_OK;
}

void binding_free(binding *bound) {
  memory_free(bound->name);
  memory_free(bound->used);
}
