/* Makes the plan of a Laplace approximation, over that of a GP. */
#include <math.h>
#include <stdio.h>

#include "base/array.h"
#include "base/counts.h"
#include "base/error.h"
#include "laplace/laplace.h"

static const double DEFAULT_TOLERANCE = 1e-9;
enum { DEFAULT_MAX_STEPS = 500 };

static ofg_status read_prior(laplace_plan *plan, ofg_plan *given) {
  if (!given) return fail(OFG_ERROR_ARGUMENT, "gp is NULL");
  TRY(plan_check_kind(given, &gp_kind));
  if (given->context != plan->base.context)
    return fail(OFG_ERROR_ARGUMENT, "gp is a plan of another context");
  const gp_plan *gp = (const gp_plan *)given;
  if (gp->offsets)
    return fail(OFG_ERROR_ARGUMENT,
                "the Laplace approximation needs a GP of one group, made without counts");
  if (gp->method != &gp_dense_method && gp->method != &gp_series_method)
    return fail(OFG_ERROR_UNSUPPORTED,
                "the Laplace approximation needs a GP whose method is dense or state_space");
  plan_retain(plan->gp = given);
  const int gpu = plan->base.settings.gpu;
  plan->base.device =
      (gpu > 0 && gpu <= given->replica_count ? given->replicas[gpu - 1] : given)->device;
  plan->method = gp->method == &gp_series_method ? &laplace_series_method : &laplace_dense_method;
  plan->rows = plan->n = gp->n;
  snprintf(plan->base.title, TITLE_BYTES, "a Laplace approximation of %lld points",
           (long long)plan->n);
  return device_cpu(plan->base.context, &plan->host);
}

static ofg_status read_index(laplace_plan *plan, ofg_data *index) {
  if (!index) return OFG_OK;
  TRY(plan_hold(&plan->base, index, "index"));
  if (!array_is_int(&index->values)) return fail(OFG_ERROR_ARGUMENT, "index must be integers");
  plan->index = index->values.data;
  plan->rows = data_elements(index);
  TRY(check_limit(plan->rows, GP_MOST_POINTS, "observations"));
  for (int64_t row = 0; row < plan->rows; row++)
    if (plan->index[row] < 1 || plan->index[row] > plan->n)
      return fail(OFG_ERROR_ARGUMENT, "index[%lld] is %d, but the points go from 1 to %lld",
                  (long long)row + 1, plan->index[row], (long long)plan->n);
  return OFG_OK;
}

static ofg_status read_controls(laplace_plan *plan, const ofg_laplace_spec *spec) {
  if (!(spec->tolerance >= 0 && isfinite(spec->tolerance)))
    return fail(OFG_ERROR_ARGUMENT, "tolerance is %g, but must be positive and finite",
                spec->tolerance);
  if (spec->max_steps < 0)
    return fail(OFG_ERROR_ARGUMENT, "max_steps is %lld, but must be positive",
                (long long)spec->max_steps);
  plan->tolerance = spec->tolerance > 0 ? spec->tolerance : DEFAULT_TOLERANCE;
  plan->max_steps = spec->max_steps ? spec->max_steps : DEFAULT_MAX_STEPS;
  return OFG_OK;
}

static ofg_status build(ofg_plan *base, const void *given) {
  laplace_plan *plan = (laplace_plan *)base;
  const ofg_laplace_spec *spec = given;
  TRY(read_prior(plan, spec->gp));
  TRY(read_index(plan, spec->index));
  TRY(read_controls(plan, spec));
  if (spec->family || spec->source.text) return laplace_compile(plan, spec);
  if (!spec->index && !spec->trials && !spec->likelihood.name) return OFG_OK;
  return fail(OFG_ERROR_ARGUMENT, "the spec has observations, but neither a family nor a source");
}

static void clear(ofg_plan *base) {
  laplace_plan *plan = (laplace_plan *)base;
  text_free(&plan->code);
  lang_graph_free(plan->graph);
  model_clear(&plan->model);
  ofg_plan_destroy(plan->gp);
}

static void clear_workspace(workspace *space) {
  laplace_memory *memory = space->state;
  if (!memory || !memory->host) return;
  if (memory->queue) memory->host->table->queue_destroy(memory->queue);
  buffer_free(memory->host, &memory->vectors);
  buffer_free(memory->host, &memory->corrections);
  buffer_free(memory->host, &memory->prediction);
}

const plan_kind laplace_kind = {"a Laplace approximation", sizeof(laplace_plan), clear,
                                clear_workspace};

ofg_status ofg_laplace_create(ofg_context *context, const ofg_laplace_spec *spec, ofg_plan **plan) {
  TRY(plan_check_call(__func__, context, plan));
  ofg_laplace_spec known;
  TRY(PLAN_READ_STRUCT(ofg_laplace_spec, max_steps, &known, spec));
  return plan_create(context, &laplace_kind, build, &known, &known.source, plan);
}
