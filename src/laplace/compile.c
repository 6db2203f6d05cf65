/* Compiles a family or a Stan function into the routines that kernels/laplace_rows.h lists. */
#include <stdio.h>

#include "base/error.h"
#include "laplace/laplace.h"
#include "runtime/code.h"

enum { MOST_PARAMETER_ELEMENTS = 256 };

#define ROW_INPUTS "const real *y, const real *eta, const real *p, const model_data *data, "

/* Parses a function of the family's density. `arguments` has room for that function's own. */
static ofg_status parse_family(laplace_plan *plan, const ofg_laplace_spec *spec,
                               ofg_argument *arguments, ofg_function *function) {
  if (spec->source.text)
    return fail(OFG_ERROR_ARGUMENT, "the spec has both a family and a source, but needs one");
  TRY(glm_find_family(spec->family, &plan->family));
  const glm_family *family = plan->family;
  if (family->has_trials != (spec->trials != NULL))
    return fail(OFG_ERROR_ARGUMENT,
                spec->trials ? "the spec sets trials, which %s does not have" : "%s needs trials",
                family->name);
  *function = (ofg_function){NULL, arguments, family->has_trials || family->auxiliary};
  plan->trials = arguments->data = spec->trials;
  if (spec->trials && data_elements(spec->trials) != 1) arguments->scope = OFG_PER_MEMBER;

  char own[32] = "";
  char naming[32] = "";
  if (family->has_trials) snprintf(own, sizeof own, ", int trials");
  if (family->auxiliary) {
    snprintf(own, sizeof own, ", real %s", family->auxiliary);
    snprintf(naming, sizeof naming, "real auxiliary = %s;", family->auxiliary);
  }
  char source[256];
  snprintf(source, sizeof source, "real density(%s y, real eta%s) { %s return %s; }",
           family->most_count > 0 ? "int" : "real", own, naming, family->density);
  return lang_parse(&(ofg_source){.text = source, .file_name = family->name}, &plan->model.program);
}

static bool is_scalar(lang_type type, lang_base base) {
  return type.base == base && type.array_rank == 0;
}

static ofg_status emit(laplace_plan *plan, const char *name, const char *parameters,
                       const lang_node *nodes, int64_t count, bool skips_checks) {
  return lang_emit(
      plan->graph,
      &(lang_routine){name, parameters, &(lang_output){"out", nodes, count}, 1, skips_checks},
      &plan->code);
}

/* `actuals` are y, eta, and then the model's arguments. */
static ofg_status write_code(laplace_plan *plan, lang_node value, const lang_actual *actuals) {
  const model *bound = &plan->model;
  lang_graph *graph = plan->graph;
  model_write(bound, bound->count, 1, &plan->code);
  lang_node one = lang_real(graph, 1);
  lang_node terms[4] = {value};
  for (int order = 1; order < 4; order++)
    TRY(lang_forward(graph, &terms[order - 1], 1, &(lang_seed){actuals[1].array, .nodes = &one}, 1,
                     &terms[order]));
  TRY(emit(plan, "laplace_row_slopes", ROW_INPUTS "real *out, real *culprit", terms + 1, 2, false));
  TRY(emit(plan, "laplace_row_terms", ROW_INPUTS "real *out, real *culprit", terms, 4, false));

  lang_node gradient[1 + MOST_PARAMETER_ELEMENTS];
  lang_seed seeds[1 + OFG_MAX_ARGUMENTS] = {{actuals[1].array, .nodes = gradient}};
  int seed_count = 1;
  for (int i = 0; i < bound->count; i++)
    if (!bound->arguments[i].data)
      seeds[seed_count++] =
          (lang_seed){actuals[2 + i].array, .nodes = gradient + 1 + bound->arguments[i].offset};
  const int given = lang_declare(graph, &(lang_array){"adjoints", .size = 2});
  const lang_node adjoints[] = {one, lang_load(graph, given, 0), lang_load(graph, given, 1)};
  TRY(lang_reverse(graph, terms, adjoints, 3, seeds, seed_count));
  TRY(emit(plan, "laplace_row_pullback", ROW_INPUTS "const real *adjoints, real *out", gradient,
           1 + model_parameter_elements(bound, bound->count), true));
  return text_status(&plan->code);
}

static ofg_status bind(laplace_plan *plan, const ofg_function *wanted) {
  model *bound = &plan->model;
  const lang_function *function = NULL;
  TRY(model_find(bound, wanted, 2, "likelihood", &function));
  plan->has_counts = is_scalar(function->formals[0].type, LANG_INT);
  if (!is_scalar(function->result, LANG_REAL) || !is_scalar(function->formals[1].type, LANG_REAL) ||
      !(plan->has_counts || is_scalar(function->formals[0].type, LANG_REAL)))
    return model_refuse(function, "likelihood", "real f(real y, real eta, ...), or with int y");
  TRY(model_add_all(bound, &plan->base, function, wanted, OFG_PER_MEMBER));

  const lang_array y = {"y", .size = 1, .is_int = plan->has_counts};
  const lang_array eta = {"eta", .size = 1, .is_parameter = true};
  lang_actual actuals[2 + OFG_MAX_ARGUMENTS] = {{lang_declare(plan->graph, &y)}};
  actuals[1].array = lang_declare(plan->graph, &eta);
  for (int i = 0; i < bound->count; i++) actuals[2 + i] = model_declare(bound, plan->graph, i);
  model_keep_tables(bound, &plan->base, plan->graph);
  lang_result result;
  TRY(lang_call(plan->graph, bound->program, function, actuals, &result));
  return write_code(plan, result.nodes[0], actuals);
}

ofg_status laplace_compile(laplace_plan *plan, const ofg_laplace_spec *spec) {
  model *bound = &plan->model;
  bound->members = plan->rows;
  bound->member_name = "observation";
  bound->most_elements = MOST_PARAMETER_ELEMENTS;
  TRY(lang_graph_create(&plan->graph));
  ofg_function function = spec->likelihood;
  ofg_argument own = {0};
  if (!spec->family && spec->trials)
    return fail(OFG_ERROR_ARGUMENT, "the spec sets trials, which only binomial_logit has");
  TRY(spec->family ? parse_family(plan, spec, &own, &function)
                   : lang_parse(&spec->source, &bound->program));
  TRY(bind(plan, &function));
  lang_program_free(bound->program);
  bound->program = NULL;
  TRY(code_check_compiler(plan->host, &plan->base.settings));
  return model_upload(bound, plan->host);
}
