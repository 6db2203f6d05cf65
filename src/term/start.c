/* Enqueues a term's evaluation. The scratch memory is the code's memory, and then its pool. A GPU's
 * staging memory has the inputs, and then the header and the outputs. */
#include <string.h>

#include "base/array.h"
#include "base/counts.h"
#include "base/error.h"
#include "runtime/transfer.h"
#include "term/kernels/term_job.h"
#include "term/term.h"

/* Up to this many numbers, a kernel moves them across the bus sooner than a copy would. */
enum { MOST_MOVED = 32768, MOVE_THREADS = 256, MOST_MOVE_BLOCKS = 1056, FIRST_POOL = 4096 };

static ofg_status move(const term_evaluation *e, term_move_job job) {
  const int64_t blocks =
      smaller(divide_up(larger(job.count, job.zero_count), MOVE_THREADS), MOST_MOVE_BLOCKS);
  return channel_launch(e->channel, e->variant->move, &job,
                        (launch_shape){blocks, MOVE_THREADS, .job_bytes = sizeof job});
}

/* `memory` is where the inputs' offsets count from. */
static ofg_status stage_inputs(const term_evaluation *e, double *memory, int64_t skipped) {
  const term_layout *layout = &e->variant->code.layout;
  transfers list;
  transfers_open(&list, e->channel, NULL);
  for (int i = 0; i <= e->parameters.count; i++) {
    const bool is_adjoint = i == e->parameters.count;
    const operand *input = is_adjoint ? &e->adjoint : &e->parameters.inputs[i];
    if (!input->is_present || (is_adjoint && e->variant->task.goal != TERM_PULLBACK)) continue;
    const ofg_array staged =
        ofg_vector(memory + ((is_adjoint ? layout->adjoint : layout->parameters[i]) - skipped),
                   input->array.size);
    if (e->channel->space->is_on_stream)
      transfers_add(&list, TRANSFER_COPY, typed_view_of(&staged), typed_view_of_operand(input),
                    staged.size, 1);
    else
      workspace_copy(e->channel->space, &staged, &input->array);
  }
  return transfers_close(&list);
}

static ofg_status send_inputs(const term_evaluation *e, workspace *space) {
  const term_layout *layout = &e->variant->code.layout;
  double *memory = space->scratch.address;
  term_move_job job = {memory + layout->zeros_end, .zeros = memory,
                       .zero_count = layout->zeros_end};
  if (!space->device->traits.is_gpu) {
    memset(memory, 0, (size_t)bytes_of_doubles(layout->zeros_end));
    return stage_inputs(e, memory, 0);
  }
  if (space->is_on_stream) {
    TRY(stage_inputs(e, memory, 0));
    return move(e, job);
  }
  const int64_t count = layout->inputs_end - layout->zeros_end;
  channel_route(e->channel, 0);
  double *staged = channel_take(e->channel, bytes_of_doubles(count), (void **)&job.from);
  TRY(stage_inputs(e, staged, layout->zeros_end));
  if (count > MOST_MOVED) {
    TRY(channel_send_to(e->channel, job.to, staged, bytes_of_doubles(count)));
  } else {
    job.count = count;
    space->costs.bytes_to_device += bytes_of_doubles(count);
  }
  return move(e, job);
}

static ofg_status fetch_outputs(term_evaluation *e, workspace *space) {
  term_move_job job = {.from = space->scratch.address,
                       .count = e->variant->code.layout.outputs_end};
  e->outputs = job.from;
  if (!space->device->traits.is_gpu || space->is_on_stream || !e->fetches) return OFG_OK;
  double *staged = channel_take(e->channel, bytes_of_doubles(job.count), (void **)&job.to);
  e->outputs = staged;
  if (job.count > MOST_MOVED)
    return channel_fetch_from(e->channel, staged, job.from, bytes_of_doubles(job.count));
  space->costs.bytes_from_device += bytes_of_doubles(job.count);
  return move(e, job);
}

static int64_t pool_size(const term_evaluation *e, const workspace *space) {
  return space->scratch.bytes / bytes_of_doubles(1) - e->variant->code.layout.size;
}

static ofg_status launch_stages(const term_evaluation *e, const workspace *space) {
  const term_code *code = &e->variant->code;
  double *memory = space->scratch.address;
  ofg_index words[STAGE_MOST_WORDS];
  words[WORD_MEMORY] = (intptr_t)memory;
  words[WORD_TABLES] = (intptr_t)e->variant->tables.address;
  words[WORD_POOL] = (intptr_t)(memory + code->layout.size);
  words[WORD_POOL_SIZE] = pool_size(e, space);
  for (int i = 0; i < code->stage_count; i++) {
    const term_stage *stage = &code->stages[i];
    for (int k = 0; k < stage->word_count; k++) {
      const stage_word word = stage->words[k];
      words[WORD_FIRST_OWN + k] = word.argument < 0 ? word.number
                                  : word.argument >= ARGUMENT_PULLED
                                      ? (intptr_t)e->solved
                                      : (intptr_t)e->plan->bound.arguments[word.argument].address;
    }
    const launch_shape shape = {stage->blocks, stage->threads,
                                stage->threads == SUM_THREADS ? SUM_THREADS : 0, stage->is_light,
                                (int)sizeof *words * (WORD_FIRST_OWN + stage->word_count)};
    TRY(channel_launch(e->channel, e->variant->kernels[i], words, shape));
  }
  return space->is_on_stream
             ? channel_launch(e->channel, e->variant->judge, words, (launch_shape){1, 1})
             : OFG_OK;
}

static ofg_status enqueue(term_evaluation *e, workspace *space, int64_t least_pool) {
  const term_layout *layout = &e->variant->code.layout;
  const bool is_staged = space->device->traits.is_gpu && !space->is_on_stream;
  const int64_t staged = channel_room(bytes_of_doubles(layout->inputs_end - layout->zeros_end)) +
                         bytes_of_doubles(layout->outputs_end);
  const int64_t staging = is_staged ? e->staged_bytes + staged : 0;
  const int64_t scratch = bytes_of_doubles(layout->size + least_pool);
  if (e->solved && (channel_room(staging) > space->staging.bytes || scratch > space->scratch.bytes))
    TRY(channel_finish(e->channel));
  TRY(workspace_reserve(space, 1, staging, scratch));
  e->channel = workspace_channel(space, 0);
  e->channel->used = e->staged_bytes;
  channel_hold(e->channel);
  TRY(send_inputs(e, space));
  TRY(launch_stages(e, space));
  TRY(fetch_outputs(e, space));
  e->staged_bytes = e->channel->used;
  return space->is_on_stream ? OFG_OK : channel_submit(e->channel);
}

ofg_status term_enqueue(term_evaluation *e, workspace *space, bool fetches) {
  e->fetches = fetches;
  return enqueue(e, space, e->variant->code.layout.has_pool ? FIRST_POOL : 0);
}

ofg_status term_complete(term_evaluation *e, workspace *space, uint64_t *header) {
  const size_t bytes = HEADER_WORDS * sizeof *header;
  for (;;) {
    if (space->is_on_stream)
      TRY(channel_fetch_from(e->channel, header, e->outputs, (int64_t)bytes));
    TRY(channel_finish(e->channel));
    e->staged_bytes = 0;
    if (!space->is_on_stream) memcpy(header, e->outputs, bytes);
    /* A failure comes before any use of the tape. */
    if (!header[HEADER_LOST_ARRAY] && (!header[HEADER_LOST_TAPE] || header[HEADER_FAILURE]))
      return OFG_OK;
    TRY(enqueue(e, space, 2 * larger((int64_t)header[HEADER_POOL_USED], pool_size(e, space))));
  }
}

ofg_status term_start(void *evaluation, workspace *space) {
  term_evaluation *e = evaluation;
  e->staged_bytes = 0;
  e->solved = NULL;
  const ofg_status solved = e->plan->sites.count ? term_solve(e, space) : OFG_OK;
  if (ofg_is_reject(solved) && e->status.is_present) array_set(&e->status.array, 0, 0, solved);
  TRY(solved);
  TRY(term_find_variant(e->plan, (term_task){e->goal, e->wanted}, &e->variant));
  TRY(term_enqueue(e, space, true));
  if (!space->is_on_stream) return OFG_OK;
  uint64_t header[HEADER_WORDS];
  if (e->variant->code.layout.has_pool) TRY(term_complete(e, space, header));
  return term_deliver_on_stream(e);
}
