/* Lists transfers for the kernel in runtime/kernels/transfer.h. */
#include "runtime/transfer.h"

#include "base/array.h"
#include "base/counts.h"
#include "base/error.h"
#include "runtime/code.h"

#define SAME(kernel, abi) ((int)(kernel) == (int)(abi))
_Static_assert(SAME(TYPED_FLOAT64, OFG_FLOAT64) && SAME(TYPED_FLOAT32, OFG_FLOAT32) &&
                   SAME(TYPED_INT32, OFG_INT32) && SAME(TYPED_INT64, OFG_INT64) &&
                   SAME(VERDICT_NOT_FINITE, OFG_REJECT_NOT_FINITE) &&
                   SAME(VERDICT_NOT_POSITIVE_DEFINITE, OFG_REJECT_NOT_POSITIVE_DEFINITE) &&
                   SAME(VERDICT_DOMAIN, OFG_REJECT_DOMAIN) &&
                   SAME(VERDICT_FIRST_FATAL, OFG_FIRST_FATAL) &&
                   SAME(VERDICT_MODEL, OFG_ERROR_MODEL),
               "runtime/kernels/transfer_job.h repeats the ABI's numbers");

typed_view typed_view_of(const ofg_array *array) {
  return (typed_view){array->data, array->stride, array->item_stride, array->type};
}

typed_view typed_view_of_operand(const operand *given) {
  if (!given->is_present) return (typed_view){0};
  typed_view seen = typed_view_of(&given->array);
  seen.is_density = given->is_density;
  if (given->is_shared) seen.item_stride = 0;
  if (given->cached) {
    seen.data = given->resident;
    seen.type = TYPED_FLOAT64;
  }
  return seen;
}

void transfers_open(transfers *list, channel *on, const operand *status) {
  *list = (transfers){.channel = on};
  if (status && status->array.count > 0) list->job.verdict = typed_view_of_operand(status);
}

void transfers_open_strict(transfers *list, channel *on, int *verdict) {
  *list = (transfers){on, .job = {.verdict = {verdict, .type = TYPED_INT32}, .is_strict = true}};
}

static ofg_status launch(const transfers *list) {
  const transfer_job *job = &list->job;
  if (job->count == 0) return OFG_OK;
  workspace *space = list->channel->space;
  backend_kernel *kernel = NULL;
  TRY(code_plain_kernel(space->device, space->settings, "runtime/kernels/transfer.h",
                        "transfer_arrays", &space->device->transfer_kernel, &kernel));
  return channel_launch(list->channel, kernel, job,
                        (launch_shape){job->transfers[job->count - 1].end_block, OFG_LANES,
                                       OFG_LANES * sizeof(double)});
}

ofg_status transfers_close(transfers *list) {
  if (list->status == OFG_OK) list->status = launch(list);
  list->job.count = 0;
  return list->status;
}

static void turn(typed_view *array) {
  ofg_index stride = array->stride;
  array->stride = array->item_stride;
  array->item_stride = stride;
}

static void add(transfers *list, transfer next) {
  transfer_job *job = &list->job;
  next.end_block = next.form == TRANSFER_SUM
                       ? next.size
                       : divide_up(next.size * next.count, TRANSFER_BLOCK_ELEMENTS);
  bool is_check = next.form == TRANSFER_CHECK || next.form == TRANSFER_CHECK_POSITIVE;
  if (!(is_check ? next.from : next.to).data || next.end_block == 0) return;
  /* Neighbouring lanes take neighbouring elements, so those should be the contiguous run. */
  if (next.form == TRANSFER_COPY && next.to.item_stride == 1) {
    turn(&next.to);
    turn(&next.from);
    next = (transfer){next.to, next.from, next.count, next.size, .end_block = next.end_block};
  }
  if (job->count == MAX_TRANSFERS) transfers_close(list);
  if (job->count > 0) next.end_block += job->transfers[job->count - 1].end_block;
  job->transfers[job->count++] = next;
}

void transfers_add(transfers *list, transfer_form form, typed_view to, typed_view from,
                   int64_t size, int64_t count) {
  add(list, (transfer){to, from, size, count, .form = form});
}

void transfers_check(transfers *list, transfer_form form, const operand *input) {
  transfers_add(list, form, (typed_view){0}, typed_view_of_operand(input), input->array.size,
                input->array.count);
}

void transfers_deliver(transfers *list, const operand *output, const ofg_array *staged,
                       int64_t first, double *sums) {
  typed_view to = typed_view_of_operand(output);
  if (!output->is_shared && to.data) to.data = array_items(&output->array, first, 0).data;
  if (to.data == staged->data) return;
  add(list, (transfer){to, typed_view_of(staged), staged->size, staged->count, sums, first > 0,
                       output->is_shared ? TRANSFER_SUM : TRANSFER_COPY});
}

ofg_status transfers_conclude(channel *on, int *verdict, const operand *status,
                              const operand *const *outputs, int count) {
  transfers list;
  transfers_open_strict(&list, on, verdict);
  transfers_add(&list, TRANSFER_COPY, typed_view_of_operand(status), list.job.verdict, 1, 1);
  for (int i = 0; i < count; i++)
    transfers_add(&list, TRANSFER_SPOIL, typed_view_of_operand(outputs[i]), (typed_view){0},
                  outputs[i]->array.size, outputs[i]->array.count);
  return transfers_close(&list);
}
