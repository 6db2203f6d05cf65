/* Writes statements. Lanes go through a branch or a loop together, for as long as one needs to, and
 * a mask says which of them are in it. */
#include "compiler/emit/stages.h"

static void write_inner(stage_writer *out, ir_block block, int mask) {
  const int outer = out->mask;
  out->mask = mask;
  out->depth++;
  write_block(out, block);
  out->depth--;
  out->mask = outer;
}

static void write_masked(stage_writer *out, ir_block block, const char *condition) {
  if (block.count == 0) return;
  const int mask = ++out->name_count;
  WRITE_LINE(out, "const lane_mask m%d = m%d & %s;", mask, out->mask, condition);
  WRITE_LINE(out, "if (lanes_flags(m%d)) {", mask);
  write_inner(out, block, mask);
  WRITE_LINE(out, "}");
}

static void write_branch(stage_writer *out, const ir_statement *branch) {
  if (stride_of(out, branch->condition) != 0) {
    const char *condition = spell_mask(out, branch->condition);
    write_masked(out, branch->body, condition);
    write_masked(out, branch->otherwise, SPELL(out, "~%s", condition));
    return;
  }
  WRITE_LINE(out, "if (%s) {", spell_scalar(out, branch->condition));
  write_inner(out, branch->body, out->mask);
  if (branch->otherwise.count) WRITE_LINE(out, "} else {");
  write_inner(out, branch->otherwise, out->mask);
  WRITE_LINE(out, "}");
}

static void write_loop(stage_writer *out, const ir_statement *loop) {
  const bool is_ragged = stride_of(out, loop->count) != 0;
  const bool is_masked = out->has_lanes && (is_ragged || ir_has_break(loop));
  const int mask = is_masked ? ++out->name_count : out->mask;
  const char *count = spell_count(out, loop->count);
  write_definition(out, loop->result, 0, NULL);
  const char *index = spell_scalar(out, loop->result);
  if (is_masked) WRITE_LINE(out, "lane_mask m%d = m%d;", mask, out->mask);
  if (loop->is_downward)
    WRITE_LINE(out, "for (int %s = %s; %s > 0 && %s--;) {", index, count, index, index);
  else
    WRITE_LINE(out, "for (int %s = 0, %s_end = %s; %s < %s_end; %s++) {", index, index, count,
               index, index, index);
  if (is_ragged)
    WRITE_LINE(out, "  m%d = m%d & (lane_mask)((double)%s < %s);", mask,
               loop->is_downward ? out->mask : mask, index, spell_lanes(out, loop->count));
  if (is_masked && ir_has_break(loop)) WRITE_LINE(out, "  if (!lanes_flags(m%d)) break;", mask);
  /* A while loop whose test cannot change has no break, and runs until its limit fails. */
  if (loop->is_while && !ir_has_break(loop) && !out->has_whole_warps)
    WRITE_LINE(out, "  if (%s) break;",
               out->has_lanes ? SPELL(out, "!lanes_flags(m%d & ~failed)", mask) : "failed");
  write_inner(out, loop->body, mask);
  WRITE_LINE(out, "}");
}

static void write_check(stage_writer *out, const ir_statement *check) {
  const int number = 2 * check->number + out->ir->checks[check->number].is_fatal;
  const lang_node culprit = check->culprit == NO_NODE ? NODE_ZERO : check->culprit;
  const lang_node row = check->row == NO_NODE ? NODE_FALSE : check->row;
  if (!out->has_lanes) {
    WRITE_LINE(out, "if (%s && !failed) failed = stage_fail(STAGE_HEADER, %d, %s, %d, %s, %s);",
               spell_scalar(out, check->condition), out->rank, out->row, number,
               spell_scalar(out, culprit), spell_scalar(out, row));
    return;
  }
  const char *condition = spell_mask(out, check->condition);
  WRITE_LINE(out, "if (__builtin_expect(lanes_flags(%s), 0))", condition);
  WRITE_LINE(out, "  failed |= lanes_fail(STAGE_HEADER, %d, %s, m%d & %s & ~failed, %d, %s, %s);",
             out->rank, out->row, out->mask, condition, number, spell_lanes(out, culprit),
             spell_lanes(out, row));
}

static void write_tape(stage_writer *out, const ir_statement *each) {
  const char *type = out->has_lanes ? "lanes" : "double";
  if (each->kind == IR_PUSH)
    WRITE_LINE(out, "STAGE_PUSH(%s, least_tape, %s)", type,
               out->has_lanes ? spell_lanes(out, each->value) : spell_scalar(out, each->value));
  else
    write_definition(out, each->result, out->has_lanes ? STRIDE_VARYING : 0,
                     SPELL(out, "%sSTAGE_POP(%s)",
                           ir_node(out->ir, each->result).is_int && !out->has_lanes ? "(int)" : "",
                           type));
}

static void write_statement(stage_writer *out, const ir_statement *each) {
  int64_t stride = 0;
  if (each->rank) out->rank = each->rank;
  switch (each->kind) {
  case IR_LET:
    write_let(out, each);
    break;
  case IR_ALLOCATE:
    write_allocation(out, each);
    break;
  case IR_LOAD: {
    const char *value = spell_read(out, each->buffer, each->index, &stride);
    write_definition(out, each->result, stride, value);
    break;
  }
  case IR_STORE:
  case IR_ACCUMULATE:
    write_store(out, each);
    break;
  case IR_CHECK:
    write_check(out, each);
    break;
  case IR_IF:
    write_branch(out, each);
    break;
  case IR_FOR:
    write_loop(out, each);
    break;
  case IR_BREAK:
    if (out->has_lanes)
      WRITE_LINE(out, "m%d &= ~(%s | failed);", out->mask, spell_mask(out, each->condition));
    else
      WRITE_LINE(out, "if (%s || failed) break;", spell_scalar(out, each->condition));
    break;
  case IR_PUSH:
  case IR_POP:
    write_tape(out, each);
    break;
  case IR_FREEZE:
  case IR_KNOTS:
  case IR_RECORD:
    break;
  }
}

void write_block(stage_writer *out, ir_block block) {
  IR_EACH(each, block) write_statement(out, each);
}
