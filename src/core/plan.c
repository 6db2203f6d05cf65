/* A plan's life, its data and its pool of workspaces. */
#include "core/plan.h"

#include <string.h>

#include "core/array.h"
#include "core/error.h"
#include "core/memory.h"

ofg_status plan_create(ofg_context *context, const plan_kind *kind,
                       ofg_status (*build)(ofg_plan *plan, const void *spec), const void *spec,
                       ofg_plan **plan) {
  ofg_plan *made = memory_new(1, kind->bytes);
  if (!made) return OFG_ERROR_MEMORY;
  made->kind = kind;
  made->context = context_retain(context);
  context_settings(context, &made->settings);
  pthread_mutex_init(&made->compile_lock, NULL);
  pthread_mutex_init(&made->idle_lock, NULL);
  context->counters.allocations++;
  ofg_status status = build(made, spec);
  if (status == OFG_OK)
    *plan = made;
  else
    ofg_plan_destroy(made);
  return status;
}

void ofg_plan_destroy(ofg_plan *plan) {
  if (!plan) return;
  while (plan->idle) {
    workspace *space = plan->idle;
    plan->idle = space->next;
    if (plan->kind->clear_workspace) plan->kind->clear_workspace(space);
    workspace_clear(space);
    memory_free(space);
  }
  plan->kind->clear(plan);
  for (int i = 0; i < plan->held_count; i++) ofg_data_release(plan->held[i]);
  pthread_mutex_destroy(&plan->compile_lock);
  pthread_mutex_destroy(&plan->idle_lock);
  ofg_context_destroy(plan->context);
  memory_free(plan);
}

const char *ofg_plan_backend(const ofg_plan *plan) { return plan ? plan->device->name : ""; }

ofg_status plan_choose_device(ofg_plan *plan, double size, double weak_size) {
  TRY(device_choose(plan->context, &plan->settings, size, weak_size, &plan->device));
  text identity = {0};
  ofg_status status =
      plan->device->table->identify(plan->device->handle, plan->settings.cc, &identity);
  text_free(&identity);
  return status;
}

ofg_status plan_check_kind(const ofg_plan *plan, const plan_kind *kind) {
  if (!plan) return fail(OFG_ERROR_ARGUMENT, "the plan is NULL");
  if (plan->kind == kind) return OFG_OK;
  return fail(OFG_ERROR_ARGUMENT, "this call needs the plan of %s, but was given that of %s",
              kind->name, plan->kind->name);
}

ofg_status plan_hold(ofg_plan *plan, ofg_data *data, const char *label) {
  if (!data) return fail(OFG_ERROR_ARGUMENT, "%s is NULL", label);
  if (data->context != plan->context)
    return fail(OFG_ERROR_ARGUMENT, "%s is data of another context", label);
  plan->held[plan->held_count++] = data_retain(data);
  return OFG_OK;
}

ofg_status plan_hold_finite(ofg_plan *plan, ofg_data *data, const char *label) {
  TRY(plan_hold(plan, data, label));
  int64_t item = 0;
  int64_t element = 0;
  if (!array_find_not_finite(&data->values, &item, &element)) return OFG_OK;
  double value = array_get(&data->values, item, element);
  if (data->values.size == 1 || data->values.count == 1)
    return fail(OFG_ERROR_ARGUMENT, "%s[%lld] is %g, but must be finite", label,
                (long long)(item + element + 1), value);
  return fail(OFG_ERROR_ARGUMENT, "%s[%lld, %lld] is %g, but must be finite", label,
              (long long)item + 1, (long long)element + 1, value);
}

ofg_status plan_offsets(const ofg_data *counts, const char *item, int64_t total,
                        const char *counted, int64_t **offsets) {
  if (!array_is_int(&counts->values)) return fail(OFG_ERROR_ARGUMENT, "counts must be integers");
  const int32_t *values = counts->values.data;
  int64_t items = data_elements(counts);
  int64_t *sums = *offsets = memory_new((size_t)items + 1, sizeof *sums);
  if (!sums) return OFG_ERROR_MEMORY;
  for (int64_t i = 0; i < items; i++) {
    if (values[i] < 0)
      return fail(OFG_ERROR_ARGUMENT, "counts gives %s %lld a negative count, %d", item,
                  (long long)i + 1, values[i]);
    sums[i + 1] = sums[i] + values[i];
  }
  if (sums[items] == total) return OFG_OK;
  return fail(OFG_ERROR_SHAPE, "counts add up to %lld, but there are %lld %s",
              (long long)sums[items], (long long)total, counted);
}

ofg_status plan_acquire(ofg_plan *plan, digest wanted, workspace **space) {
  plan->context->counters.evaluations++;
  pthread_mutex_lock(&plan->idle_lock);
  workspace **link = &plan->idle;
  while (*link && !digest_equal((*link)->kept, wanted)) link = &(*link)->next;
  if (!*link) link = &plan->idle;
  *space = *link;
  if (*space) *link = (*space)->next;
  pthread_mutex_unlock(&plan->idle_lock);
  if (*space) return OFG_OK;
  *space = memory_new(1, sizeof **space);
  if (!*space) return OFG_ERROR_MEMORY;
  (*space)->device = plan->device;
  (*space)->threads = plan->settings.threads;
  plan->context->counters.allocations++;
  return OFG_OK;
}

ofg_status plan_release(ofg_plan *plan, workspace *space, ofg_status status) {
  if (status != OFG_OK) workspace_drain(space);
  pthread_mutex_lock(&plan->idle_lock);
  space->next = plan->idle;
  plan->idle = space;
  pthread_mutex_unlock(&plan->idle_lock);
  return status;
}

ofg_status plan_read_struct(void *known, size_t known_bytes, const void *given, const char *name) {
  enum { MAX_STRUCT_BYTES = 1 << 16 };
  if (!given) return fail(OFG_ERROR_ARGUMENT, "%s is NULL", strrchr(name, '_') + 1);
  int64_t bytes = *(const int64_t *)given;
  if (bytes <= (int64_t)sizeof bytes || bytes > MAX_STRUCT_BYTES || bytes % 8)
    return fail(OFG_ERROR_ARGUMENT, "struct_size is %lld, but must be sizeof(%s)", (long long)bytes,
                name);
  for (size_t at = known_bytes; at < (size_t)bytes; at++)
    if (((const char *)given)[at])
      return fail(OFG_ERROR_ARGUMENT,
                  "struct_size is %lld, and the %s sets a field that offgrad %s does not have",
                  (long long)bytes, name, OFG_VERSION);
  memset(known, 0, known_bytes);
  memcpy(known, given, (size_t)bytes < known_bytes ? (size_t)bytes : known_bytes);
  return OFG_OK;
}
