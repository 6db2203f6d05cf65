/* Makes a GP's plan: reads the points, has the kernel's code written, and has a method chosen. */
#include "base/counts.h"
#include "base/error.h"
#include "base/memory.h"
#include "gp/vecchia/vecchia.h"

enum { MAX_DIMENSIONS = 4096 };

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

static ofg_status start(gp_plan *plan) {
  plan->model.members = 1;
  plan->model.member_name = "group";
  return lang_graph_create(&plan->graph);
}

static ofg_status build(ofg_plan *base, const void *given) {
  gp_plan *plan = (gp_plan *)base;
  const ofg_gp_spec *spec = given;
  TRY(start(plan));
  TRY(read_points(plan, spec));
  TRY(vecchia_read_spec(plan, spec));
  TRY(gp_write_code(plan, spec));
  TRY(gp_choose_method(plan, spec->method, &spec->x->values));
  TRY(model_upload(&plan->model, base->device));
  return data_address(spec->x, base->device, false, (void **)&plan->x);
}

static ofg_status build_matrix(ofg_plan *base, const void *n) {
  gp_plan *plan = (gp_plan *)base;
  TRY(start(plan));
  plan->is_matrix = true;
  plan->n = *(const int64_t *)n;
  if (plan->n < 0) return fail(OFG_ERROR_SHAPE, "n is %lld, which is negative", (long long)plan->n);
  TRY(check_limit(plan->n, GP_MOST_POINTS, "points"));
  TRY(gp_write_code(plan, NULL));
  return gp_choose_method(plan, OFG_GP_DENSE, NULL);
}

static void clear(ofg_plan *base) {
  gp_plan *plan = (gp_plan *)base;
  memory_free(plan->offsets);
  text_free(&plan->code);
  text_free(&plan->series.code);
  tree_clear(&plan->vecchia.tree);
  for (int i = 0; i < plan->tables.buffer_count; i++)
    buffer_free(base->device, &plan->tables.buffers[i]);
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

ofg_status ofg_gp_method(const ofg_plan *plan, int64_t *method) {
  TRY(plan_check_kind(plan, &gp_kind));
  REQUIRE(method);
  *method = ((const gp_plan *)plan)->method->number;
  return OFG_OK;
}
