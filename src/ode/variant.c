/* Writes and compiles the code for one form and one set of derivatives.
 *
 * Each wanted element of y0 or of the right-hand side's parameters is a column of sensitivities,
 * which forward mode advances. The observation model is differentiated in reverse mode. */
#include "core/code.h"
#include "core/counts.h"
#include "core/error.h"
#include "core/memory.h"
#include "ode/ode.h"

/* The most components that one solve carries, if a state and one column do not exceed it. On a GPU
 * each takes 18 of a thread's 255 registers; on the CPU the bound is the time to compile. */
enum { GPU_COMPONENTS = 12, CPU_COMPONENTS = 96 };

/* A GPU has room to run this many solves at full speed. Up to that, a solve for each column is
 * quicker than one for all, though it repeats the state's work. */
enum { GPU_SOLVES_AT_ONCE = 16384 };

/* With several parts, the code grows as columns times parameters. */
enum { MOST_SEEDS = 1024 };

/* Solves that step together on the CPU: four doubles fill a vector register. */
enum { CPU_WIDTH = 4 };

typedef struct writer {
  ode_plan *plan;
  ode_variant *variant;
  int64_t parameters;                 /* the length of p */
  int64_t columns;                    /* of one solve */
  int varied[MAX_PARAMETER_ELEMENTS]; /* the index in p of each wanted element, in order */
  int64_t sensitivities;              /* how many of those are columns */
  int64_t direct;                     /* and how many the observation model's own */
  lang_node *outputs;
  lang_node seeds[MAX_PARAMETER_ELEMENTS]; /* laid out like p, the state taking y0's place */
  text code;
} writer;

static bool is_wanted(const writer *w, int argument) { return w->variant->wanted >> argument & 1; }

static void list_derivatives(writer *w) {
  const model *bound = &w->plan->model;
  for (int i = 0; i < bound->count; i++)
    for (int64_t e = 0; is_wanted(w, i) && e < bound->arguments[i].size; e++) {
      w->varied[w->sensitivities + w->direct] = (int)(bound->arguments[i].offset + e);
      *(i < w->plan->rhs.end ? &w->sensitivities : &w->direct) += 1;
    }
}

static void divide_work(writer *w) {
  bool is_gpu = w->plan->base.device->traits.is_gpu;
  int64_t members = w->plan->model.members;
  int64_t most = larger(1, (is_gpu ? GPU_COMPONENTS : CPU_COMPONENTS) / w->plan->states - 1);
  if (w->sensitivities > most) most = smaller(most, larger(1, MOST_SEEDS / w->parameters));
  if (is_gpu && members * w->sensitivities <= GPU_SOLVES_AT_ONCE) most = 1;
  w->variant->parts = (int)larger(1, divide_up(w->sensitivities, most));
  w->columns = divide_up(w->sensitivities, w->variant->parts);
  bool is_small = w->plan->states * (1 + w->columns) <= ODE_MOST_UNROLLED &&
                  w->parameters <= ODE_MOST_UNROLLED && w->variant->parts == 1;
  w->variant->width = !is_gpu && is_small && members >= CPU_WIDTH ? CPU_WIDTH : 1;
}

/* Writes a function that gives entry k of a list, and -1 past its end. */
static void write_list(const char *name, const int *list, int64_t count, text *out) {
  text_printf(out, "OFG_INLINE int %s(int k) {\n", name);
  for (int64_t end = 1; end <= count; end++)
    if (end == count || list[end] != list[end - 1] + 1)
      text_printf(out, "  if (k < %lld) return k + %lld;\n", (long long)end,
                  (long long)(list[end - 1] - (end - 1)));
  text_printf(out, "  return -1;\n}\n\n");
}

/* Points a seed at the writer's nodes for the state and for each wanted argument. */
static int gather_seeds(writer *w, const ode_function *function, lang_seed *seeds) {
  int count = 0;
  seeds[count++] = (lang_seed){function->state, w->seeds};
  for (int i = function->first; i < function->end; i++)
    if (is_wanted(w, i))
      seeds[count++] =
          (lang_seed){function->arrays[i], w->seeds + w->plan->model.arguments[i].offset};
  return count;
}

/* The tangent of the right-hand side along the writer's seeds. */
static ofg_status tangent(writer *w, lang_node *tangents) {
  const ode_function *rhs = &w->plan->rhs;
  lang_seed seeds[OFG_MAX_ARGUMENTS];
  int seed_count = gather_seeds(w, rhs, seeds);
  return lang_forward(rhs->graph, rhs->result.nodes, w->plan->states, seeds, seed_count, tangents);
}

/* Adds the Jacobian in the state, times each column of sensitivities, to that column's slope. */
static ofg_status add_jacobian_products(writer *w, int z) {
  lang_graph *graph = w->plan->rhs.graph;
  int64_t states = w->plan->states;
  lang_node jacobian_column[CPU_COMPONENTS];
  for (int64_t j = 0; j < states; j++) {
    for (int64_t k = 0; k < w->parameters; k++) w->seeds[k] = lang_real(graph, k == j);
    TRY(tangent(w, jacobian_column));
    for (int64_t at = states; at < states * (1 + w->columns); at += states)
      for (int64_t i = 0; i < states; i++)
        w->outputs[at + i] =
            lang_add(graph, w->outputs[at + i],
                     lang_multiply(graph, jacobian_column[i], lang_load(graph, z, at + j)));
  }
  return OFG_OK;
}

static ofg_status write_rhs(writer *w) {
  const ode_function *rhs = &w->plan->rhs;
  lang_graph *graph = rhs->graph;
  int64_t states = w->plan->states;
  int64_t size = states * (1 + w->columns);
  int z = lang_declare(graph, &(lang_array){"z", .size = size});
  int directions = lang_declare(graph, &(lang_array){"seed", .size = w->columns * w->parameters});
  /* With more columns than states, forming the Jacobian once beats a sweep for each column. */
  bool shares_jacobian = w->columns > states;
  for (int64_t i = 0; i < states; i++) w->outputs[i] = rhs->result.nodes[i];
  for (int64_t column = 0; column < w->columns; column++) {
    /* One part knows its directions now, so their zeros drop out. Several share one code. */
    for (int64_t k = 0; k < w->sensitivities; k++)
      w->seeds[w->varied[k]] =
          w->variant->parts == 1
              ? lang_real(graph, k == column)
              : lang_load(graph, directions, column * w->parameters + w->varied[k]);
    for (int64_t i = 0; i < states; i++)
      w->seeds[i] =
          shares_jacobian ? lang_real(graph, 0) : lang_load(graph, z, (1 + column) * states + i);
    TRY(tangent(w, w->outputs + (1 + column) * states));
  }
  if (shares_jacobian) TRY(add_jacobian_products(w, z));
  lang_routine routine = {"ode_rhs",
                          "const real *t, const real *z, const real *p, const real *seed, "
                          "const model_data *data, real *slope, real *culprit",
                          &(lang_output){"slope", w->outputs, size}, 1};
  return lang_emit(graph, &routine, &w->code);
}

static ofg_status write_observation_model(writer *w) {
  const ode_function *density = &w->plan->observation;
  lang_seed seeds[OFG_MAX_ARGUMENTS];
  int seed_count = gather_seeds(w, density, seeds);
  lang_node one = lang_real(density->graph, 1);
  TRY(lang_reverse(density->graph, density->result.nodes, &one, 1, seeds, seed_count));
  for (int64_t k = 0; k < w->direct; k++) w->outputs[k] = w->seeds[w->varied[w->sensitivities + k]];
  lang_output outputs[] = {{"value", density->result.nodes, 1},
                           {"adjoint", w->seeds, w->columns ? w->plan->states : 0},
                           {"direct", w->outputs, w->direct}};
  lang_routine routine = {"ode_observe",
                          "const real *z, const real *p, const model_data *data, real *value, "
                          "real *adjoint, real *direct, real *culprit",
                          outputs, 3};
  return lang_emit(density->graph, &routine, &w->code);
}

static ofg_status compile(writer *w) {
  ode_plan *plan = w->plan;
  ode_variant *variant = w->variant;
  int arguments = ode_argument_count(plan, variant->form);
  w->parameters = model_parameter_elements(&plan->model, arguments);
  list_derivatives(w);
  divide_work(w);
  w->outputs = memory_new((size_t)(plan->states * (1 + w->columns) + w->direct), sizeof(lang_node));
  if (!w->outputs) return OFG_ERROR_MEMORY;
  model_write(&plan->model, arguments, variant->form == ODE_SOLVE ? plan->states : 1, &w->code);
  text_printf(&w->code,
              "#define ODE_FORM %d\n#define ODE_STATES %lld\n#define ODE_COLUMNS %lld\n"
              "#define ODE_PARTS %d\n#define ODE_DIRECT %lld\n#define ODE_WIDTH %d\n\n",
              variant->form, (long long)plan->states, (long long)w->columns, variant->parts,
              (long long)w->direct, variant->width);
  write_list("ode_column", w->varied, w->sensitivities, &w->code);
  write_list("ode_direct", w->varied + w->sensitivities, w->direct, &w->code);
  TRY(write_rhs(w));
  if (variant->form == ODE_LOG_LIKELIHOOD) TRY(write_observation_model(w));
  TRY(text_status(&w->code));
  return code_kernel(plan->base.device, &plan->base.settings, "kernels/ode_ensemble.h",
                     text_string(&w->code), "ode_ensemble", &variant->kernel);
}

static ofg_status add_variant(ode_plan *plan, int form, uint64_t wanted) {
  ode_variant *variant = memory_new(1, sizeof *variant);
  if (!variant) return OFG_ERROR_MEMORY;
  *variant = (ode_variant){.next = plan->variants, .form = form, .wanted = wanted};
  writer w = {.plan = plan, .variant = variant};
  ofg_status status = compile(&w);
  memory_free(w.outputs);
  text_free(&w.code);
  if (status == OFG_OK)
    plan->variants = variant;
  else
    memory_free(variant);
  return status;
}

ofg_status ode_variant_for(ode_plan *plan, int form, uint64_t wanted, const ode_variant **variant) {
  pthread_mutex_lock(&plan->base.compile_lock);
  const ode_variant *found = plan->variants;
  while (found && (found->form != form || found->wanted != wanted)) found = found->next;
  ofg_status status = found ? OFG_OK : add_variant(plan, form, wanted);
  *variant = found ? found : plan->variants;
  pthread_mutex_unlock(&plan->base.compile_lock);
  return status;
}
