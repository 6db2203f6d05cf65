/* Writes allocations, reads and stores. Unless bounds prove an index, a read outside its buffer
 * takes the first element, and a store there is skipped. */
#include "compiler/emit/stages.h"
#include "compiler/passes/passes.h"

/* Of all a worker's arrays. A GPU reserves the room for every thread that it could run. */
enum { MOST_PRIVATE_IN_ALL = 2 * MOST_PRIVATE_ELEMENTS };

static bool is_own(const stored_buffer *used) { return used->here >= STORAGE_PRIVATE; }

static bool is_proved(stage_writer *out, int buffer, lang_node index) {
  return out->buffers[buffer].here != STORAGE_REGION && ir_is_in_range(out->ir, buffer, index);
}

static const char *spell_size(stage_writer *out, int buffer) {
  stored_buffer *used = &out->buffers[buffer];
  if (!used->size)
    used->size = SPELL(out, "(int)%s", spell_offset(out, out->ir->buffers[buffer]->capacity));
  return used->size;
}

/* The array and the indices for a gather or a scatter. A constant goes to the array, so that
 * neighbouring elements share their indices. */
static const char *spell_places(stage_writer *out, int buffer, lang_node index) {
  const char *name = out->buffers[buffer].name;
  if (!is_proved(out, buffer, index))
    return SPELL(out, "%s, lanes_to_ints(lanes_clamp(%s, %s))", name, spell_lanes(out, index),
                 spell_size(out, buffer));
  const graph_node node = ir_node(out->ir, index);
  if (node.op != OP_ADD || stride_of(out, node.operands[1]) != 0)
    return SPELL(out, "%s, lanes_to_ints(%s)", name, spell_lanes(out, index));
  return SPELL(out, "%s + %s, lanes_to_ints(%s)", name, spell_scalar(out, node.operands[1]),
               spell_lanes(out, node.operands[0]));
}

const char *spell_read(stage_writer *out, int which, lang_node index, int64_t *stride) {
  const ir_buffer *buffer = out->ir->buffers[which];
  *stride = 0;
  if (buffer->capacity == 0) return "0";
  const stored_buffer *used = use_buffer(out, which);
  const int64_t step = stride_of(out, index);
  if (out->has_lanes && (step != 0 || is_own(used))) *stride = STRIDE_VARYING;
  if (step == 0) {
    const char *at = spell_scalar(out, index);
    if (!is_proved(out, which, index))
      at = SPELL(out, "stage_clamp(%s, %s)", at, spell_size(out, which));
    return SPELL(out, "%s%s[%s]", buffer->is_int && !*stride ? "(int)" : "", used->name, at);
  }
  if (is_own(used)) return SPELL(out, "lanes_gather_own(%s)", spell_places(out, which, index));
  const char *type = buffer->is_int && used->here == STORAGE_DATA ? "int" : "double";
  if (step == STRIDE_VARYING || !is_proved(out, which, index))
    return SPELL(out, "lanes_gather_%s(%s)", type, spell_places(out, which, index));
  if (step == 1 && used->here == STORAGE_DATA && !buffer->is_int) type = "data";
  const char *start = SPELL(out, "%s + %s", used->name, spell_scalar(out, index));
  return step == 1 ? SPELL(out, "lanes_run_%s(%s)", type, start)
                   : SPELL(out, "lanes_strided_%s(%s, %s)", type, start, spell_offset(out, step));
}

const char *spell_spacing(const stage_writer *out, const stored_buffer *used) {
  if (!out->is_gpu || !used->sum || is_own(used)) return "";
  return used->sum->is_by_warp ? " * (workers / 32)" : " * workers";
}

/* The index is the same in all lanes. */
static void write_element(stage_writer *out, const ir_statement *store, const stored_buffer *used) {
  const bool adds = store->kind == IR_ACCUMULATE;
  const char *at = spell_scalar(out, store->index);
  const char *element = SPELL(out, "%s[%s%s]", used->name, at, spell_spacing(out, used));
  const char *value =
      out->has_lanes ? spell_lanes(out, store->value) : spell_scalar(out, store->value);
  if (out->has_lanes && (!is_own(used) || used->mask != out->mask))
    value = adds ? SPELL(out, "lanes_where(m%d, %s)", out->mask, value)
                 : SPELL(out, "lanes_select(m%d, %s, %s)", out->mask, value, element);
  if (out->has_lanes && !is_own(used)) value = SPELL(out, "lanes_total(%s)", value);
  const char *guard =
      is_proved(out, store->buffer, store->index)
          ? ""
          : SPELL(out, "if ((unsigned)%s < (unsigned)%s) ", at, spell_size(out, store->buffer));
  if (used->sum && used->sum->is_by_warp)
    WRITE_LINE(out, "%sstage_add_by_warp(&%s, has_row ? %s : 0);", guard, element, value);
  else
    WRITE_LINE(out, "%s%s%s %s %s;",
               out->has_whole_warps && (used->sum || !is_own(used)) ? "if (has_row) " : "", guard,
               element, adds ? "+=" : "=", value);
}

void write_store(stage_writer *out, const ir_statement *store) {
  if (out->ir->buffers[store->buffer]->capacity == 0) return;
  const stored_buffer *used = use_buffer(out, store->buffer);
  const int64_t step = stride_of(out, store->index);
  const bool adds = store->kind == IR_ACCUMULATE;
  if (!out->has_lanes || (step == 0 && (adds || is_own(used)))) {
    write_element(out, store, used);
    return;
  }
  const bool is_safe = is_proved(out, store->buffer, store->index);
  const char *mask = is_safe
                         ? SPELL(out, "m%d", out->mask)
                         : SPELL(out, "m%d & lanes_inside(%s, %s)", out->mask,
                                 spell_lanes(out, store->index), spell_size(out, store->buffer));
  const char *rest =
      SPELL(out, "%s, %s, %s", spell_lanes(out, store->value), mask, adds ? "true" : "false");
  if (step == 1 && is_safe && !is_own(used))
    WRITE_LINE(out, "lanes_write_run(%s + %s, %s);", used->name, spell_scalar(out, store->index),
               rest);
  else
    WRITE_LINE(out, "lanes_scatter%s(%s, %s);", is_own(used) ? "_own" : "",
               spell_places(out, store->buffer, store->index), rest);
}

const char *spell_count(stage_writer *out, lang_node count) {
  if (ir_facts_of(out->ir, count)->is_data)
    return stride_of(out, count)
               ? SPELL(out, "lanes_most(m%d, %s)", out->mask, spell_lanes(out, count))
               : spell_scalar(out, count);
  if (out->has_lanes)
    return SPELL(out, "lanes_most(m%d & ~failed, %s)", out->mask, spell_lanes(out, count));
  return SPELL(out, "(failed ? 0 : %s)", spell_scalar(out, count));
}

static void declare_own(stage_writer *out, const ir_statement *allocation, stored_buffer *made) {
  const ir_buffer *buffer = out->ir->buffers[allocation->buffer];
  const char *type = out->has_lanes ? "lanes" : "double";
  const double most = ir_facts_of(out->ir, allocation->size)->high;
  made->stage = out->stage;
  made->name = new_name(out, 'b');
  made->mask = out->mask;
  made->sum = NULL;
  if (most <= MOST_PRIVATE_ELEMENTS &&
      (most <= 1 || (double)out->private_count + most <= MOST_PRIVATE_IN_ALL)) {
    const int size = most < 1 ? 1 : (int)most;
    made->here = STORAGE_PRIVATE;
    made->size = SPELL(out, "%d", size);
    out->private_count += size > 1 ? size : 0;
    WRITE_LINE(out, "%s %s[%d];", buffer->is_int && !out->has_lanes ? "int" : type, made->name,
               size);
    return;
  }
  const char *region = new_name(out, 'r');
  made->here = STORAGE_REGION;
  made->size = new_name(out, 'n');
  out->code->layout.has_pool = true;
  WRITE_HEAD(out, "stage_region %s = {STAGE_MEMORY(HEADER_ZEROS)};", region);
  WRITE_LINE(out, "const int %s = stage_reserve(STAGE_POOL, &%s, %s, %s);", made->size, region,
             spell_count(out, allocation->size), out->has_lanes ? "LANES" : "1");
  WRITE_LINE(out, "%s *const %s = (%s *)%s.start;", type, made->name, type, region);
}

void write_allocation(stage_writer *out, const ir_statement *allocation) {
  stored_buffer *made = &out->buffers[allocation->buffer];
  lang_node fill = allocation->fill;
  if (made->kept != STORAGE_SHARED) declare_own(out, allocation, made);
  /* A masked store reads the old lanes, and a compiler may do anything if those are undefined. */
  if (fill == NO_NODE && out->has_lanes && made->here == STORAGE_PRIVATE) fill = NODE_ZERO;
  if (fill == NO_NODE || (made->kept == STORAGE_SHARED && lang_is_zero(out->ir->graph, fill)))
    return;
  const char *name = use_buffer(out, allocation->buffer)->name;
  WRITE_LINE(out, "for (int i = 0; i < %s; i++) %s[i] = %s;", spell_size(out, allocation->buffer),
             name, out->has_lanes ? spell_lanes(out, fill) : spell_scalar(out, fill));
}
