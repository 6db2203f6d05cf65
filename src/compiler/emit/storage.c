/* Decides where buffers are kept. What passes between threads or stages is in the memory, and there
 * integers too are doubles. */
#include <string.h>

#include "base/counts.h"
#include "compiler/emit/stages.h"
#include "compiler/passes/passes.h"

int64_t take_memory(stage_writer *out, int64_t doubles) {
  int64_t *size = &out->code->layout.size;
  const int64_t first = doubles >= STAGE_MOST_LANES ? round_up(*size, STAGE_MOST_LANES) : *size;
  *size = first + doubles;
  return first;
}

int64_t add_table(stage_writer *out, const void *values, int64_t bytes) {
  static const char padding[sizeof(double)] = {0};
  text *tables = &out->code->tables;
  const int64_t first = (int64_t)tables->length;
  text_append(tables, values, (size_t)bytes);
  text_append(tables, padding, -(size_t)bytes % sizeof padding);
  return first;
}

void *keep_in_code(stage_writer *out, const void *bytes, size_t size) {
  ofg_status status = OFG_OK;
  void *kept = lang_arena_new(&out->code->arena, size + 1, 1, &status);
  if (!kept) job_quit(out->ir->job, status);
  return size ? memcpy(kept, bytes, size) : kept;
}

static void note_use(void *context, ir_statement *statement) {
  stage_writer *out = context;
  int buffer = statement->kind == IR_FREEZE ? NO_BUFFER : statement->buffer;
  if (statement->kind == IR_LET && ir_node(out->ir, statement->result).op == OP_READ)
    buffer = ir_node(out->ir, statement->result).array;
  if (buffer == NO_BUFFER) return;
  stored_buffer *used = &out->buffers[buffer];
  if (!used->first_stage) used->first_stage = out->stage;
  used->is_crossing |= used->first_stage != out->stage;
}

static void share(stage_writer *out, int buffer) {
  out->buffers[buffer].kept = STORAGE_SHARED;
  out->buffers[buffer].offset = take_memory(out, out->ir->buffers[buffer]->capacity);
}

static void share_locals(stage_writer *out, bool are_zeros) {
  const ir_form *ir = out->ir;
  IR_EACH(each, ir->program) {
    if (each->kind != IR_ALLOCATE ||
        are_zeros != (each->fill != NO_NODE && lang_is_zero(ir->graph, each->fill)))
      continue;
    if (out->buffers[each->buffer].is_crossing ||
        ir->buffers[each->buffer]->capacity > MOST_PRIVATE_ELEMENTS)
      share(out, each->buffer);
  }
}

static bool is_solved(const ir_buffer *buffer) {
  return buffer->role == IR_PARAMETER && buffer->argument >= ARGUMENT_PULLED;
}

/* `arguments` has a place for each of the function's, and `other` is for the result or its adjoint.
 */
static void share_all(stage_writer *out, ir_role role, int64_t *arguments, int64_t *other) {
  for (int i = 0; i < out->ir->buffer_count; i++) {
    const ir_buffer *buffer = out->ir->buffers[i];
    if (buffer->role != role || i == out->ir->dims || is_solved(buffer)) continue;
    share(out, i);
    *(buffer->argument < 0 ? other : &arguments[buffer->argument]) = out->buffers[i].offset;
  }
}

void lay_out_buffers(stage_writer *out, const ir_block *stages, int count) {
  term_layout *layout = &out->code->layout;
  for (out->stage = 1; out->stage <= count; out->stage++)
    ir_for_all(stages[out->stage - 1], note_use, out);
  layout->size = HEADER_WORDS;
  share_all(out, IR_OUTPUT, layout->derivatives, &layout->result);
  layout->outputs_end = layout->size;
  share_locals(out, true);
  layout->zeros_end = layout->size;
  share_all(out, IR_PARAMETER, layout->parameters, &layout->adjoint);
  layout->inputs_end = layout->size;
  share_locals(out, false);
}

static const char *spell_data(stage_writer *out, const ir_buffer *buffer, stored_buffer *used) {
  if (buffer->argument >= 0) return spell_word(out, (stage_word){0, buffer->argument});
  if (used->kept == STORAGE_UNUSED)
    used->offset =
        add_table(out, buffer->values,
                  buffer->capacity * (int64_t)(buffer->is_int ? sizeof(int32_t) : sizeof(double)));
  return SPELL(out, "STAGE_TABLE(%s)", spell_offset(out, used->offset));
}

stored_buffer *use_buffer(stage_writer *out, int which) {
  const ir_buffer *buffer = out->ir->buffers[which];
  stored_buffer *used = &out->buffers[which];
  if (used->stage == out->stage) return used;
  used->stage = out->stage;
  used->name = new_name(out, 'b');
  used->size = NULL;
  used->sum = NULL;
  if (buffer->role == IR_DATA || is_solved(buffer)) {
    const char *type = buffer->is_int ? "int" : "double";
    WRITE_HEAD(out, "const %s *__restrict__ const %s = (const %s *)%s;", type, used->name, type,
               spell_data(out, buffer, used));
    used->kept = STORAGE_DATA;
  } else {
    WRITE_HEAD(out, "%sdouble *__restrict__ const %s = STAGE_MEMORY(%s);",
               buffer->role == IR_PARAMETER ? "const " : "", used->name,
               spell_offset(out, used->offset));
  }
  used->here = used->kept;
  return used;
}
