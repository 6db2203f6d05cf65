/* Waits for a term's evaluation, checks its results and delivers them. */
#include <string.h>

#include "base/array.h"
#include "base/error.h"
#include "runtime/transfer.h"
#include "term/term.h"

/* The value, which is checked even if nobody wants it, and then the derivatives that are wanted. */
typedef struct results {
  const operand *outputs[LANG_MAX_FORMALS + 1];
  ofg_array staged[LANG_MAX_FORMALS + 1];
  int count;
} results;

static void list_results(const term_evaluation *e, results *all) {
  const term_layout *layout = &e->variant->code.layout;
  all->outputs[0] = &e->value;
  all->staged[0] = ofg_vector(e->outputs + layout->result, e->plan->size);
  all->count = 1;
  for (int i = 0; i < e->parameters.count; i++) {
    if (!e->parameters.derivatives[i].is_present) continue;
    all->outputs[all->count] = &e->parameters.derivatives[i];
    all->staged[all->count++] =
        ofg_vector(e->outputs + layout->derivatives[i], e->plan->bound.arguments[i].size);
  }
}

static uint64_t join_parts(const uint64_t *words, int count) {
  uint64_t joined = 0;
  for (int k = 0; k < count; k++)
    joined |= (words[k] & ((1U << FAILURE_PART_BITS) - 1)) << k * FAILURE_PART_BITS;
  return joined;
}

static ofg_status report_failure(const term_evaluation *e, const uint64_t *words) {
  const uint64_t bits = join_parts(&words[FAILURE_CULPRIT], FAILURE_WORDS - FAILURE_CULPRIT);
  double culprit = 0;
  memcpy(&culprit, &bits, sizeof culprit);
  const graph_check *check =
      &e->variant->code.checks[(words[FAILURE_CHECK] & ((1U << FAILURE_CHECK_BITS) - 1)) / 2];
  return term_report(check, culprit,
                     (int32_t)join_parts(&words[FAILURE_ROW], FAILURE_CULPRIT - FAILURE_ROW));
}

static ofg_status explain(const term_evaluation *e, const operand *output,
                          const ofg_array *staged) {
  TRY(model_check_finite(&e->parameters, 0));
  TRY(operand_check_finite(&e->adjoint, 0));
  const operand found = {output == &e->value ? "the result" : output->label, *staged, true};
  return operand_check_finite(&found, 0);
}

static ofg_status finish(term_evaluation *e, workspace *space) {
  uint64_t header[HEADER_WORDS];
  TRY(term_complete(e, space, header));
  if (header[HEADER_FAILURE]) return report_failure(e, &header[HEADER_FAILURE]);
  if (e->wanted && e->plan->sites.pulled_size) TRY(term_pull_back_solvers(e, space));
  results all;
  list_results(e, &all);
  if (e->plan->is_for_values && e->goal == TERM_VALUE && !space->is_on_stream) {
    if (e->value.is_present) workspace_copy(space, &e->value.array, &all.staged[0]);
    return OFG_OK;
  }
  for (int i = 0; i < all.count; i++)
    if (!numbers_are_finite(all.staged[i].data, all.staged[i].size))
      return explain(e, all.outputs[i], &all.staged[i]);
  for (int i = 0; i < all.count; i++) {
    if (all.outputs[i]->is_present) workspace_copy(space, &all.outputs[i]->array, &all.staged[i]);
    TRY(operand_check_delivered(all.outputs[i]));
  }
  return OFG_OK;
}

ofg_status term_finish(void *evaluation, workspace *space) {
  term_evaluation *e = evaluation;
  const ofg_status status = finish(e, space);
  if (e->status.is_present) array_set(&e->status.array, 0, 0, status);
  return status;
}

ofg_status term_deliver_on_stream(const term_evaluation *e) {
  int *verdict = (int *)(e->outputs + HEADER_VERDICT);
  results all;
  list_results(e, &all);
  transfers list;
  transfers_open_strict(&list, e->channel, verdict);
  for (int i = 0; i < all.count; i++)
    transfers_add(&list, all.outputs[i]->is_present ? TRANSFER_COPY : TRANSFER_CHECK,
                  typed_view_of_operand(all.outputs[i]), typed_view_of(&all.staged[i]),
                  all.staged[i].size, 1);
  TRY(transfers_close(&list));
  return transfers_conclude(e->channel, verdict, &e->status, all.outputs, all.count);
}
