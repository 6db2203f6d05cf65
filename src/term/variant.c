/* Compiles a term for each set of outputs, when that is first asked for. */
#include <stdio.h>
#include <string.h>

#include "base/array.h"
#include "base/error.h"
#include "base/memory.h"
#include "runtime/code.h"
#include "term/term.h"

ofg_status term_compile_for(const term_plan *plan, term_task task, bool is_gpu, term_code *code) {
  term_argument arguments[LANG_MAX_FORMALS] = {0};
  const double *next = task.point;
  for (int i = 0; i < plan->bound.count; i++) {
    const model_argument *bound = &plan->bound.arguments[i];
    if (bound->data)
      arguments[i] = (term_argument){bound->data->values.data, .is_data = true,
                                     .is_int = array_is_int(&bound->data->values),
                                     .is_row_major = bound->is_row_major};
    if (!bound->data && next) {
      arguments[i] = (term_argument){next, .is_data = true};
      next += bound->size;
    }
    memcpy(arguments[i].dims, bound->dims, sizeof bound->dims);
  }
  text dump = {0};
  const bool dumps = plan->base.settings.dump && task.goal != TERM_SURVEY;
  const term_request request = {plan->bound.program,
                                plan->function,
                                arguments,
                                task.goal,
                                task.wanted,
                                is_gpu,
                                dumps ? &dump : NULL,
                                plan->drops_constants,
                                plan->sites.count && !task.point ? &plan->sites : NULL,
                                task.gathered,
                                plan->factors};
  const ofg_status status = term_compile(&request, code);
  fputs(text_string(&dump), stderr);
  text_free(&dump);
  return status;
}

static ofg_status find_kernel(term_plan *plan, const term_variant *variant, const char *name,
                              backend_kernel **kernel) {
  return code_kernel(plan->base.device, &plan->base.settings, "term/kernels/term.h",
                     text_string(&variant->code.source), name, kernel);
}

static ofg_status fill_variant(term_plan *plan, term_variant *made) {
  device *on = plan->base.device;
  term_code *code = &made->code;
  TRY(term_compile_for(plan, made->task, on->traits.is_gpu, code));
  if (!(made->kernels = memory_new((size_t)code->stage_count + 1, sizeof(backend_kernel *))))
    return OFG_ERROR_MEMORY;
  for (int i = 0; i < code->stage_count; i++)
    TRY(find_kernel(plan, made, code->stages[i].kernel, &made->kernels[i]));
  if (on->traits.is_gpu) TRY(find_kernel(plan, made, "term_move", &made->move));
  if (on->traits.is_gpu) TRY(find_kernel(plan, made, "term_judge", &made->judge));
  if (code->tables.length)
    TRY(buffer_upload(on, &made->tables, code->tables.bytes, (int64_t)code->tables.length));
  text_free(&code->tables);
  text_free(&code->source);
  return OFG_OK;
}

static void free_variant(term_plan *plan, term_variant *variant) {
  buffer_free(plan->base.device, &variant->tables);
  term_code_clear(&variant->code);
  memory_free(variant->kernels);
  memory_free(variant);
}

static const term_variant *look_up(const term_plan *plan, term_task task) {
  const term_variant *found = plan->variants;
  while (found && (found->task.goal != task.goal || found->task.wanted != task.wanted ||
                   found->task.gathered != task.gathered))
    found = found->next;
  return found;
}

static ofg_status add_variant(term_plan *plan, term_task task) {
  term_variant *made = memory_new(1, sizeof *made);
  if (!made) return OFG_ERROR_MEMORY;
  *made = (term_variant){plan->variants, task};
  const ofg_status status = fill_variant(plan, made);
  if (status == OFG_OK)
    plan->variants = made;
  else
    free_variant(plan, made);
  return status;
}

ofg_status term_find_variant(term_plan *plan, term_task task, const term_variant **found) {
  if (!task.wanted) task.goal = TERM_VALUE;
  if ((*found = look_up(plan, task))) return OFG_OK;
  pthread_mutex_lock(&plan->base.compile_lock);
  const ofg_status status = look_up(plan, task) ? OFG_OK : add_variant(plan, task);
  pthread_mutex_unlock(&plan->base.compile_lock);
  *found = look_up(plan, task);
  return status;
}

void term_free_variants(term_plan *plan) {
  while (plan->variants) {
    term_variant *first = plan->variants;
    plan->variants = first->next;
    free_variant(plan, first);
  }
}
