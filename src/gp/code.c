/* Binds a GP's kernel, and writes its code. */
#include <stdio.h>

#include "base/error.h"
#include "gp/series/series.h"

static ofg_status parse(gp_plan *plan, ofg_gp_spec *spec, ofg_argument *defaults) {
  if (spec->source.text) return lang_parse(&spec->source, &plan->model.program);
  text source = {0};
  ofg_status status = gp_builtin_source(&spec->kernel, defaults, &source);
  if (status == OFG_OK)
    status = lang_parse(&(ofg_source){.text = source.bytes, .file_name = "gp_kernels.stan"},
                        &plan->model.program);
  text_free(&source);
  return status;
}

static ofg_status check_signature(const gp_plan *plan, const lang_function *kernel) {
  bool fits = (kernel->result.base == LANG_REAL || kernel->result.base == LANG_VECTOR) &&
              kernel->result.array_rank == 0;
  for (int i = 0; i < 2; i++) {
    lang_type point = kernel->formals[i].type;
    fits = fits && point.base >= LANG_REAL && point.base <= LANG_ROW_VECTOR &&
           lang_type_rank(point) <= 1;
    if (fits && lang_type_rank(point) == 0 && plan->dimensions > 1)
      return fail(OFG_ERROR_SHAPE,
                  "%s takes its points as reals, but those of x have %lld dimensions", kernel->name,
                  (long long)plan->dimensions);
  }
  return fits ? OFG_OK : model_refuse(kernel, "kernel", "real k(vector a, vector b, ...)");
}

#define KERNEL_INPUTS "const real *a, const real *b, const real *p, const model_data *data, "

/* Seeds an array with the absolute values of its own elements. */
static lang_seed sizes_of(gp_plan *plan, int array, const char *call, int64_t offset,
                          int64_t size) {
  return (lang_seed){array,
                     lang_declare(plan->graph, &(lang_array){call, offset, size, .is_call = true})};
}

/* A kernel that may not be symmetric is evaluated both ways, and needs a bound on its rounding. */
static ofg_status write_symmetry(gp_plan *plan, lang_node k, const lang_actual *actuals,
                                 bool is_symmetric) {
  const model *bound = &plan->model;
  text_printf(&plan->code, "#define GP_IS_PROVED_SYMMETRIC %d\n", is_symmetric);
  if (is_symmetric) return OFG_OK;
  lang_seed seeds[OFG_MAX_ARGUMENTS + 2];
  int count = 0;
  for (int i = 0; i < 2; i++)
    seeds[count++] =
        sizes_of(plan, actuals[i].array, i ? "GP_SIZE(b, " : "GP_SIZE(a, ", 0, plan->dimensions);
  for (int i = 0; i < bound->count; i++)
    if (!bound->arguments[i].data)
      seeds[count++] = sizes_of(plan, actuals[2 + i].array, "GP_SIZE(p, ",
                                bound->arguments[i].offset, bound->arguments[i].size);
  lang_node rounding;
  TRY(lang_bound_rounding(plan->graph, &k, 1, seeds, count, &rounding));
  text_printf(&plan->code, "#define GP_SIZE(array, i) fabs((array)[i])\n");
  return lang_emit(plan->graph,
                   &(lang_routine){"gp_kernel_rounding", KERNEL_INPUTS "real *bound",
                                   &(lang_output){"bound", &rounding, 1}, 1, .skips_checks = true},
                   &plan->code);
}

ofg_status gp_write_pullback(gp_plan *plan, const char *name, const char *inputs,
                             const lang_node *nodes, int count, const lang_actual *arguments,
                             bool checks, text *code) {
  const model *bound = &plan->model;
  lang_graph *graph = plan->graph;
  lang_node gradient[GP_MOST_HYPERPARAMETERS], adjoints[3 * MOST_STATES];
  lang_seed seeds[OFG_MAX_ARGUMENTS];
  int seed_count = 0;
  for (int i = 0; i < bound->count; i++)
    if (!bound->arguments[i].data)
      seeds[seed_count++] =
          (lang_seed){arguments[i].array, .nodes = gradient + bound->arguments[i].offset};
  const int adjoint = lang_declare(graph, &(lang_array){"adjoint", .size = count});
  for (int i = 0; i < count; i++) adjoints[i] = lang_load(graph, adjoint, i);
  TRY(lang_reverse(graph, nodes, adjoints, count, seeds, seed_count));
  char parameters[256];
  snprintf(parameters, sizeof parameters, "%sconst real *adjoint, real *gradient%s", inputs,
           checks ? ", real *culprit" : "");
  lang_output output = {"gradient", gradient, model_parameter_elements(bound, bound->count)};
  return lang_emit(graph, &(lang_routine){name, parameters, &output, 1, .skips_checks = !checks},
                   code);
}

static ofg_status write_choice(gp_plan *plan, const lang_node *terms) {
  lang_graph *graph = plan->graph;
  const int chosen = lang_declare(graph, &(lang_array){"chosen", .size = plan->terms});
  lang_node k = lang_real(graph, 0);
  for (int t = 0; t < plan->terms; t++)
    k = lang_add(graph, k, lang_multiply(graph, lang_load(graph, chosen, t), terms[t]));
  text_printf(&plan->code, "#define GP_TERMS %d\n", plan->terms);
  return lang_emit(graph,
                   &(lang_routine){"gp_chosen_kernel",
                                   KERNEL_INPUTS "const real *chosen, real *k, real *culprit",
                                   &(lang_output){"k", &k, 1}, 1},
                   &plan->code);
}

/* Writes the routines of gp/kernels/gp_entries.h for the sum of the terms. `actuals` are the two
 * points, and then the model's arguments. */
static ofg_status write_code(gp_plan *plan, const lang_node *terms, const lang_actual *actuals) {
  const model *bound = &plan->model;
  lang_graph *graph = plan->graph;
  lang_node k = terms[0];
  for (int t = 1; t < plan->terms; t++) k = lang_add(graph, k, terms[t]);
  bool is_symmetric = true;
  for (int t = 0; t < plan->terms && is_symmetric && !plan->is_matrix; t++)
    TRY(lang_prove_symmetric(graph, terms[t], actuals[0].array, actuals[1].array, &is_symmetric));
  model_write(bound, bound->count, 1, &plan->code);
  text_printf(&plan->code, "#define GP_DIMENSIONS %lld\n#define GP_IS_MATRIX %d\n\n",
              (long long)plan->dimensions, plan->is_matrix);
  TRY(lang_emit(graph,
                &(lang_routine){"gp_kernel", KERNEL_INPUTS "real *k, real *culprit",
                                &(lang_output){"k", &k, 1}, 1},
                &plan->code));
  TRY(gp_write_pullback(plan, "gp_kernel_pullback", KERNEL_INPUTS, &k, 1, actuals + 2, true,
                        &plan->code));
  TRY(write_symmetry(plan, k, actuals, is_symmetric));
  if (plan->terms > 1) TRY(write_choice(plan, terms));
  if (is_symmetric && plan->dimensions == 1) TRY(series_write_code(plan, terms, actuals));
  return text_status(&plan->code);
}

static ofg_status bind_kernel(gp_plan *plan, const ofg_gp_spec *spec) {
  model *bound = &plan->model;
  ofg_function wanted = spec->kernel;
  if (!spec->source.text) wanted.name = NULL;
  const lang_function *kernel = NULL;
  TRY(model_find(bound, &wanted, 2, "kernel", &kernel));
  TRY(check_signature(plan, kernel));
  TRY(model_add_all(bound, &plan->base, kernel, &wanted, OFG_PER_MEMBER));
  if (!spec->source.text) TRY(gp_builtin_check(spec->kernel.name, plan->dimensions, bound));
  if (model_parameter_elements(bound, bound->count) > GP_MOST_HYPERPARAMETERS)
    return fail(OFG_ERROR_LIMIT, "the kernel has %lld hyperparameters, and the limit is %d",
                (long long)model_parameter_elements(bound, bound->count), GP_MOST_HYPERPARAMETERS);

  lang_actual actuals[OFG_MAX_ARGUMENTS + 2] = {{0}};
  for (int i = 0; i < 2; i++) {
    lang_array point = {i ? "b" : "a", .size = plan->dimensions};
    actuals[i] = (lang_actual){lang_declare(plan->graph, &point), {plan->dimensions}};
  }
  for (int i = 0; i < bound->count; i++) actuals[2 + i] = model_declare(bound, plan->graph, i);
  lang_result result;
  model_keep_tables(bound, &plan->base, plan->graph);
  TRY(lang_call(plan->graph, bound->program, kernel, actuals, &result));
  if (result.size == 0) return fail(OFG_ERROR_SHAPE, "%s returns no terms", kernel->name);
  TRY(check_limit(result.size, GP_MOST_TERMS, "terms in the kernel"));
  plan->terms = (int)result.size;
  return write_code(plan, result.nodes, actuals);
}

ofg_status gp_write_code(gp_plan *plan, const ofg_gp_spec *given) {
  plan->terms = 1;
  if (!given)
    return write_code(plan, &(lang_node){lang_real(plan->graph, 0)}, (lang_actual[2]){{0}});
  ofg_gp_spec spec = *given;
  ofg_argument defaults[OFG_MAX_ARGUMENTS];
  TRY(parse(plan, &spec, defaults));
  TRY(bind_kernel(plan, &spec));
  lang_program_free(plan->model.program);
  plan->model.program = NULL;
  return OFG_OK;
}
