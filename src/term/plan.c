/* Makes a term's plan: binds the arguments, runs what the data decides, and chooses the device. */
#include <stdio.h>
#include <string.h>

#include "base/array.h"
#include "base/error.h"
#include "term/term.h"

static ofg_status survey(term_plan *plan) {
  term_code code;
  const bool has_sites = plan->sites.count > 0;
  ofg_status status = term_compile_for(plan, (term_task){TERM_SURVEY}, true, &code);
  bool repeats =
      status == OFG_OK && (code.solvers.count || code.factors.needed || code.factors.unused);
  plan->factors.needed |= code.factors.needed;
  plan->factors.unused |= code.factors.unused;
  if (repeats && code.solvers.count) {
    plan->sites = code.solvers;
    code.solvers = (solver_sites){0};
    status = term_survey_solvers(plan);
  }
  /* Unlike an ODE, a factorisation that cannot be a site can be part of the term. */
  if ((status == OFG_ERROR_MODEL || status == OFG_ERROR_LIMIT) && code.has_factors && !has_sites) {
    solver_sites_clear(&plan->sites);
    plan->solver_work = 0;
    plan->factors.fallback++;
    repeats = true;
    status = OFG_OK;
  }
  if (repeats) {
    term_code_clear(&code);
    return status == OFG_OK ? survey(plan) : status;
  }
  plan->rank = code.rank;
  plan->size = 1;
  for (int axis = 0; axis < code.rank; axis++) plan->size *= plan->dims[axis] = code.dims[axis];
  plan->all = code.all;
  plan->algebra = code.algebra;
  term_code_clear(&code);
  return status;
}

static ofg_status build(ofg_plan *base, const void *given) {
  term_plan *plan = (term_plan *)base;
  const ofg_term_spec *spec = given;
  plan->bound = (model){1, .member_name = "call", .large_count = LANG_MAX_FORMALS};
  plan->drops_constants = spec->drops_constants != 0;
  plan->is_for_values = spec->is_for_values != 0;
  plan->division = spec->division;
  if (spec->division < OFG_TERM_UNDIVIDED || spec->division > OFG_TERM_PART_ON_GPU)
    return fail(OFG_ERROR_ARGUMENT, "there is no division %lld", (long long)spec->division);
  TRY(lang_parse(&spec->source, &plan->bound.program));
  TRY(model_find(&plan->bound, &spec->function, 0, "term", &plan->function));
  TRY(lang_check(plan->bound.program, plan->function, NULL));
  for (int i = 0; i < plan->function->formal_count; i++) {
    const lang_formal *formal = &plan->function->formals[i];
    const ofg_argument *argument = &spec->function.arguments[i];
    if (argument->data && argument->scope != OFG_SHARED)
      return fail(OFG_ERROR_ARGUMENT, "%s has scope %lld, but a term's data must be shared",
                  formal->name, (long long)argument->scope);
    if (!argument->data && formal->is_data)
      return fail(OFG_ERROR_ARGUMENT, "%s is declared as data, so the plan must hold it",
                  formal->name);
  }
  TRY(model_add_all(&plan->bound, base, plan->function, &spec->function, OFG_SHARED));
  snprintf(base->title, TITLE_BYTES, "the term %s", plan->function->name);
  TRY(survey(plan));
  TRY(term_choose_device(plan, spec->only_if_faster != 0));
  if (plan->division == OFG_TERM_WHOLE) return OFG_OK;
  for (model_argument *each = plan->bound.arguments;
       each < plan->bound.arguments + plan->bound.count; each++)
    if (each->data)
      TRY(data_address(each->data, base->device, array_is_int(&each->data->values),
                       &each->address));
  return term_create_solvers(plan, &spec->source);
}

static void clear(ofg_plan *base) {
  term_plan *plan = (term_plan *)base;
  term_free_variants(plan);
  term_free_solvers(plan);
  model_clear(&plan->bound);
}

const plan_kind term_kind = {"a term", sizeof(term_plan), clear, term_clear_workspace};

ofg_status ofg_term_create(ofg_context *context, const ofg_term_spec *spec, ofg_plan **plan) {
  TRY(plan_check_call(__func__, context, plan));
  ofg_term_spec known;
  TRY(PLAN_READ_STRUCT(ofg_term_spec, function.argument_count, &known, spec));
  return plan_create(context, &term_kind, build, &known, &known.source, plan);
}

ofg_status ofg_term_result_dims(const ofg_plan *plan, int64_t *rank, int64_t dims[OFG_MAX_RANK]) {
  TRY(plan_check_kind(plan, &term_kind));
  if (!rank || !dims)
    return fail(OFG_ERROR_ARGUMENT, "%s: %s is NULL", __func__, rank ? "dims" : "rank");
  const term_plan *term = (const term_plan *)plan;
  *rank = term->rank;
  memcpy(dims, term->dims, sizeof term->dims);
  return OFG_OK;
}

ofg_status ofg_term_work(const ofg_plan *plan, double *work, double *span) {
  TRY(plan_check_kind(plan, &term_kind));
  if (!work || !span)
    return fail(OFG_ERROR_ARGUMENT, "%s: %s is NULL", __func__, work ? "span" : "work");
  *work = ((const term_plan *)plan)->all.total + ((const term_plan *)plan)->solver_work;
  *span = ((const term_plan *)plan)->all.span;
  return OFG_OK;
}

int64_t ofg_term_solver_count(const ofg_plan *plan) {
  return plan && plan->kind == &term_kind ? ((const term_plan *)plan)->sites.count : 0;
}
