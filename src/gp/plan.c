/* Makes a GP's plan: binds the kernel, writes its code and chooses the device. */
#include <stdio.h>

#include "base/counts.h"
#include "base/error.h"
#include "base/memory.h"
#include "gp/gp.h"

enum { MAX_HYPERPARAMETERS = 256, MAX_DIMENSIONS = 4096 };

/* The `auto` rule (bench/tools/sweep.c), in operations of the dense algebra. On the CPU an entry of
 * K costs about ENTRY_WORK, and a group GROUP_WORK. A GPU gains sooner on a marginal likelihood,
 * which is one launch, than on a latent GP. A single GP's threshold lies between the two, and a
 * batch's is that of the first. */
static const double ENTRY_WORK = 200;
static const double GROUP_WORK = 5e4;
static const double GPU_WORK = 8e5;
static const double GPU_BATCH_WORK = 3.5e5;
static const double WEAK_GPU_FACTOR = 160;

static ofg_status read_points(gp_plan *plan, const ofg_gp_spec *spec) {
  TRY(plan_hold_finite(&plan->base, spec->x, "x"));
  TRY(check_count_before(plan->groups_before = spec->groups_before, "groups_before"));
  TRY(check_count_before(plan->points_before = spec->points_before, "points_before"));
  plan->n = spec->x->values.count;
  plan->dimensions = spec->x->values.size;
  if (plan->dimensions == 0 && plan->n > 0)
    return fail(OFG_ERROR_SHAPE, "the points of x have no dimensions");
  TRY(check_limit(plan->n, GP_MOST_POINTS, "points"));
  TRY(check_limit(plan->dimensions, MAX_DIMENSIONS, "dimensions"));
  plan->dimensions = larger(plan->dimensions, 1);
  if (!spec->counts) return OFG_OK;
  TRY(plan_hold(&plan->base, spec->counts, "counts"));
  plan->model.members = data_elements(spec->counts);
  TRY(check_limit(plan->model.members, GP_MOST_POINTS, "groups"));
  TRY(plan_offsets(spec->counts, "group", plan->n, "points", &plan->offsets));
  for (int64_t group = 0; plan->model.members == plan->n && group < plan->n; group++)
    plan->is_noise_ambiguous |= gp_group_size(plan, group) != 1;
  return OFG_OK;
}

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
  bool fits = kernel->result.base == LANG_REAL && kernel->result.array_rank == 0;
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
static ofg_status write_symmetry(gp_plan *plan, lang_node k, const lang_actual *actuals) {
  const model *bound = &plan->model;
  bool is_symmetric = plan->is_matrix;
  if (!is_symmetric)
    TRY(lang_prove_symmetric(plan->graph, k, actuals[0].array, actuals[1].array, &is_symmetric));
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

/* Writes the routines of gp/kernels/gp_entries.h for the node `k`. `actuals` are the two points,
 * and then the model's arguments. */
static ofg_status write_code(gp_plan *plan, lang_node k, const lang_actual *actuals) {
  const model *bound = &plan->model;
  lang_graph *graph = plan->graph;
  model_write(bound, bound->count, 1, &plan->code);
  text_printf(&plan->code, "#define GP_DIMENSIONS %lld\n#define GP_IS_MATRIX %d\n\n",
              (long long)plan->dimensions, plan->is_matrix);
  TRY(lang_emit(graph,
                &(lang_routine){"gp_kernel", KERNEL_INPUTS "real *k, real *culprit",
                                &(lang_output){"k", &k, 1}, 1},
                &plan->code));
  lang_node gradient[MAX_HYPERPARAMETERS];
  lang_seed seeds[OFG_MAX_ARGUMENTS];
  int seed_count = 0;
  for (int i = 0; i < bound->count; i++)
    if (!bound->arguments[i].data)
      seeds[seed_count++] =
          (lang_seed){actuals[2 + i].array, .nodes = gradient + bound->arguments[i].offset};
  lang_node adjoint = lang_load(graph, lang_declare(graph, &(lang_array){"adjoint", .size = 1}), 0);
  TRY(lang_reverse(graph, &k, &adjoint, 1, seeds, seed_count));
  lang_output output = {"gradient", gradient, model_parameter_elements(bound, bound->count)};
  TRY(lang_emit(graph,
                &(lang_routine){"gp_kernel_pullback",
                                KERNEL_INPUTS "const real *adjoint, real *gradient, real *culprit",
                                &output, 1},
                &plan->code));
  TRY(write_symmetry(plan, k, actuals));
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
  if (model_parameter_elements(bound, bound->count) > MAX_HYPERPARAMETERS)
    return fail(OFG_ERROR_LIMIT, "the kernel has %lld hyperparameters, and the limit is %d",
                (long long)model_parameter_elements(bound, bound->count), MAX_HYPERPARAMETERS);

  lang_actual actuals[OFG_MAX_ARGUMENTS + 2] = {{0}};
  for (int i = 0; i < 2; i++) {
    lang_array point = {i ? "b" : "a", .size = plan->dimensions};
    actuals[i] = (lang_actual){lang_declare(plan->graph, &point), {plan->dimensions}};
  }
  for (int i = 0; i < bound->count; i++) actuals[2 + i] = model_declare(bound, plan->graph, i);
  lang_result result;
  model_keep_tables(bound, &plan->base, plan->graph);
  TRY(lang_call(plan->graph, bound->program, kernel, actuals, &result));
  return write_code(plan, result.nodes[0], actuals);
}

double gp_group_work(int64_t points) {
  const double n = (double)points;
  return n * n * (n + ENTRY_WORK) + GROUP_WORK;
}

static ofg_status choose_device(gp_plan *plan) {
  double work = 0;
  int64_t largest = 0;
  for (int64_t group = 0; group < plan->model.members; group++) {
    work += gp_group_work(gp_group_size(plan, group));
    largest = larger(largest, gp_group_size(plan, group));
  }
  TRY(plan_choose_device(&plan->base, work / (plan->model.members > 1 ? GPU_BATCH_WORK : GPU_WORK),
                         WEAK_GPU_FACTOR));
  snprintf(plan->base.title, TITLE_BYTES,
           plan->offsets ? "a GP of %lld points in %lld groups" : "a GP of %lld points",
           (long long)plan->n, (long long)plan->model.members);
  gp_choose_tiles(plan, largest);
  /* A gradient needs twice this, but a value does not. Groups that run in one block need none. */
  double entries = 0;
  for (int64_t group = 0; group < plan->model.members; group++) {
    int64_t n = gp_group_size(plan, group);
    if (n > plan->small_limit) entries += (double)n * (double)n;
  }
  return device_check_room(plan->base.device, entries * sizeof(double));
}

static ofg_status start(gp_plan *plan) {
  plan->model.members = 1;
  plan->model.member_name = "group";
  return lang_graph_create(&plan->graph);
}

static ofg_status build(ofg_plan *base, const void *given) {
  gp_plan *plan = (gp_plan *)base;
  ofg_gp_spec spec = *(const ofg_gp_spec *)given;
  ofg_argument defaults[OFG_MAX_ARGUMENTS];
  TRY(start(plan));
  TRY(read_points(plan, &spec));
  TRY(parse(plan, &spec, defaults));
  TRY(bind_kernel(plan, &spec));
  lang_program_free(plan->model.program);
  plan->model.program = NULL;
  TRY(choose_device(plan));
  TRY(model_upload(&plan->model, base->device));
  return data_address(spec.x, base->device, false, (void **)&plan->x);
}

static ofg_status build_matrix(ofg_plan *base, const void *n) {
  gp_plan *plan = (gp_plan *)base;
  TRY(start(plan));
  plan->is_matrix = true;
  plan->n = *(const int64_t *)n;
  if (plan->n < 0) return fail(OFG_ERROR_SHAPE, "n is %lld, which is negative", (long long)plan->n);
  TRY(check_limit(plan->n, GP_MOST_POINTS, "points"));
  TRY(write_code(plan, lang_real(plan->graph, 0), (lang_actual[2]){{0}}));
  return choose_device(plan);
}

static void clear(ofg_plan *base) {
  gp_plan *plan = (gp_plan *)base;
  memory_free(plan->offsets);
  text_free(&plan->code);
  lang_graph_free(plan->graph);
  model_clear(&plan->model);
}

const plan_kind gp_kind = {"a GP", sizeof(gp_plan), clear, gp_schedules_free};

ofg_status ofg_gp_create(ofg_context *context, const ofg_gp_spec *spec, ofg_plan **plan) {
  TRY(plan_check_call(__func__, context, plan));
  ofg_gp_spec known;
  TRY(PLAN_READ_STRUCT(ofg_gp_spec, counts, &known, spec));
  return plan_create(context, &gp_kind, build, &known, &known.source, plan);
}

ofg_status ofg_gp_create_matrix(ofg_context *context, int64_t n, ofg_plan **plan) {
  TRY(plan_check_call(__func__, context, plan));
  return plan_create(context, &gp_kind, build_matrix, &n, NULL, plan);
}
