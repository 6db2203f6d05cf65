/* Spells nodes, as scalars or as lanes. */
#include <math.h>

#include "compiler/emit/numbers.h"
#include "compiler/emit/stages.h"
#include "compiler/front/lexer.h"
#include "compiler/passes/passes.h"

/* A larger whole number may be a size, so the job holds it. */
enum { MOST_LITERAL = 64 };

const char *new_name(stage_writer *out, char letter) {
  return SPELL(out, "%c%d", letter, ++out->name_count);
}

const char *spell_word(stage_writer *out, stage_word word) {
  /* The last words are kept for the addresses of data. */
  if (word.argument < 0 &&
      WORD_FIRST_OWN + out->word_count + out->address_count >= STAGE_MOST_WORDS)
    return SPELL(out, "%lldLL", (long long)word.number);
  int at = word.argument < 0 ? out->word_count : 0;
  while (at < out->word_count && out->words[at].argument != word.argument) at++;
  if (at == out->word_count)
    JOB_APPEND(out->ir->job, stage_word, out->words, out->word_count, word);
  return SPELL(out, "job->words[%d]", WORD_FIRST_OWN + at);
}

static const char *spell_constant(stage_writer *out, graph_node node) {
  const double number = node.number;
  const char *type = node.is_int ? "int" : "double";
  if (isnan(number)) return "OFG_NAN";
  if (isinf(number)) return number > 0 ? "OFG_INFINITY" : "(-OFG_INFINITY)";
  if (fabs(number) > MOST_LITERAL && fabs(number) < INT32_MAX && number == floor(number)) {
    const char *name = new_name(out, 'k');
    WRITE_HEAD(out, "const %s %s = (%s)%s;", type, name, type, spell_offset(out, (int64_t)number));
    return name;
  }
  if (!node.is_int) return SPELL(out, "(%s)", spell_real(number).text);
  return number == INT32_MIN ? "(-2147483647 - 1)"
                             : SPELL(out, number < 0 ? "(%d)" : "%d", (int)number);
}

int64_t stride_of(const stage_writer *out, lang_node node) {
  return out->nodes[node].stage == out->stage ? out->nodes[node].stride : 0;
}

const char *spell_scalar(stage_writer *out, lang_node id) {
  const graph_node node = ir_node(out->ir, id);
  named_node *named = &out->nodes[id];
  if (named->stage == out->stage) return named->name;
  int64_t stride = 0;
  if (node.op == OP_CONSTANT) {
    named->name = spell_constant(out, node);
  } else if (ir_is_placeless(out->ir, id)) {
    named->name = spell_read(out, node.array, node.operands[0], &stride);
  } else {
    /* The stages are written from the last, so the one that defines it is yet to come. */
    const char *type = node.is_int ? "int" : "double";
    if (!named->spill) named->spill = take_memory(out, 1);
    named->name = new_name(out, 'v');
    WRITE_HEAD(out, "const %s %s = (%s)*STAGE_MEMORY(%s);", type, named->name, type,
               spell_offset(out, named->spill));
  }
  named->stage = out->stage;
  named->stride = 0;
  return named->name;
}

static bool is_truth(graph_op op) { return op >= OP_LESS && op <= OP_OR; }

const char *spell_lanes(stage_writer *out, lang_node id) {
  const int64_t stride = stride_of(out, id);
  const char *name = spell_scalar(out, id);
  if (stride == 0) return SPELL(out, "lanes_spread(%s)", name);
  if (stride != STRIDE_VARYING)
    return SPELL(out, "lanes_from(%s, %s)", name, stride == 1 ? "1" : spell_offset(out, stride));
  return is_truth(ir_node(out->ir, id).op) ? SPELL(out, "lanes_where(%s, lanes_spread(1))", name)
                                           : name;
}

const char *spell_mask(stage_writer *out, lang_node id) {
  if (stride_of(out, id) == 0) return SPELL(out, "lanes_all_if(%s)", spell_scalar(out, id));
  return is_truth(ir_node(out->ir, id).op)
             ? spell_scalar(out, id)
             : SPELL(out, "(lane_mask)(%s != 0)", spell_lanes(out, id));
}

void write_definition(stage_writer *out, lang_node id, int64_t stride, const char *value) {
  const graph_node node = ir_node(out->ir, id);
  named_node *named = &out->nodes[id];
  *named = (named_node){out->stage, new_name(out, 'v'), stride, named->spill};
  if (!value) return;
  const char *type = stride != STRIDE_VARYING ? node.is_int ? "int" : "double"
                     : is_truth(node.op)      ? "lane_mask"
                                              : "lanes";
  WRITE_LINE(out, "const %s %s = %s;", type, named->name, value);
  if (named->spill && !out->is_parallel && out->depth == 1)
    WRITE_LINE(out, "*STAGE_MEMORY(%s) = %s;", spell_offset(out, named->spill), named->name);
}

/* Operations */

static const char *spell_on_scalars(stage_writer *out, graph_node node) {
  static const char *const wrapping[] = {[OP_ADD] = "add",
                                         [OP_SUBTRACT] = "subtract",
                                         [OP_MULTIPLY] = "multiply",
                                         [OP_DIVIDE] = "divide"};
  const char *name = ir_op_name(node.op);
  const char *a = spell_scalar(out, node.operands[0]);
  const char *b = node.operands[1] == NO_NODE ? NULL : spell_scalar(out, node.operands[1]);
  if (node.op == OP_SELECT)
    return SPELL(out, "%s ? %s : %s", a, b, spell_scalar(out, node.operands[2]));
  if (node.op == OP_TO_REAL || node.op == OP_DETACH) return a;
  if (node.op == OP_TO_INT) return SPELL(out, "ofg_to_int(%s)", a);
  if (node.op == OP_MODULUS) return SPELL(out, "ofg_int_modulus(%s, %s)", a, b);
  if (node.op > OP_DETACH)
    return b ? SPELL(out, "%s(%s, %s)", name, a, b) : SPELL(out, "%s(%s)", name, a);
  if (!b) return SPELL(out, "%s%s", name, a);
  if (node.is_int && node.op <= OP_DIVIDE &&
      (node.op == OP_DIVIDE ||
       ir_may_overflow(out->ir, node.op, node.operands[0], node.operands[1])))
    return SPELL(out, "ofg_int_%s(%s, %s)", wrapping[node.op], a, b);
  return SPELL(out, "%s %s %s", a, name, b);
}

static const char *spell_function(stage_writer *out, graph_op op, const char *a, const char *b) {
  const char *name = ir_op_name(op);
  /* In kernels/lane_functions.h. */
  const bool is_written = word_is_in(
      name,
      "fabs sqrt exp expm1 log log1p ofg_log1m_exp hypot pow erfc ofg_log_Phi ofg_inverse_mills");
  if (!is_written && !out->is_defined[op])
    text_printf(&out->code->source, "LANES_%s(%s)\n\n", b ? "BINARY" : "UNARY", name);
  out->is_defined[op] = true;
  return b ? SPELL(out, "lanes_%s(%s, %s)", name, a, b) : SPELL(out, "lanes_%s(%s)", name, a);
}

/* Where the bounds are narrower than an int's, a quotient in doubles is exact enough. */
static const char *spell_division(stage_writer *out, graph_node node, const char *a,
                                  const char *b) {
  const bool is_plain = ir_facts_of(out->ir, node.operands[0])->low >= 0 &&
                        ir_facts_of(out->ir, node.operands[0])->high < INT32_MAX &&
                        ir_facts_of(out->ir, node.operands[1])->low > 0;
  if (!is_plain)
    return SPELL(out, "lanes_%s_ints(%s, %s)", node.op == OP_DIVIDE ? "divide" : "modulus", a, b);
  const char *quotient = SPELL(out, "lanes_whole(%s / %s)", a, b);
  return node.op == OP_DIVIDE ? quotient : SPELL(out, "%s - %s * %s", a, quotient, b);
}

static const char *spell_on_lanes(stage_writer *out, graph_node node) {
  const lang_node *operands = node.operands;
  const char *name = ir_op_name(node.op);
  if (node.op == OP_NOT) return SPELL(out, "~%s", spell_mask(out, operands[0]));
  if (node.op == OP_AND || node.op == OP_OR)
    return SPELL(out, "%s %s %s", spell_mask(out, operands[0]), name, spell_mask(out, operands[1]));
  if (node.op == OP_SELECT)
    return SPELL(out, "lanes_select(%s, %s, %s)", spell_mask(out, operands[0]),
                 spell_lanes(out, operands[1]), spell_lanes(out, operands[2]));
  const char *a = spell_lanes(out, operands[0]);
  const char *b = operands[1] == NO_NODE ? NULL : spell_lanes(out, operands[1]);
  if (node.op == OP_TO_REAL || node.op == OP_DETACH) return a;
  if (node.op == OP_TO_INT) return SPELL(out, "lanes_to_int(%s)", a);
  if (node.op > OP_DETACH) return spell_function(out, node.op, a, b);
  if (node.is_int && (node.op == OP_DIVIDE || node.op == OP_MODULUS))
    return spell_division(out, node, a, b);
  /* An integer is never -0. */
  if (!b) return SPELL(out, node.is_int ? "0.0 - %s" : "-%s", a);
  if (node.is_int && node.op == OP_MULTIPLY &&
      fmin(ir_facts_of(out->ir, operands[0])->low, ir_facts_of(out->ir, operands[1])->low) < 0)
    return SPELL(out, "%s * %s + 0.0", a, b);
  return SPELL(out, is_truth(node.op) ? "(lane_mask)(%s %s %s)" : "%s %s %s", a, name, b);
}

static int64_t find_stride(stage_writer *out, graph_node node) {
  ir_form *ir = out->ir;
  int64_t strides[3] = {0};
  for (int k = 0; k < 3 && node.operands[k] != NO_NODE; k++)
    strides[k] = stride_of(out, node.operands[k]);
  if (!strides[0] && !strides[1] && !strides[2]) return 0;
  if (!node.is_int || node.op < OP_ADD || node.op > OP_MULTIPLY || strides[0] == STRIDE_VARYING ||
      strides[1] == STRIDE_VARYING ||
      ir_may_overflow(ir, node.op, node.operands[0], node.operands[1]))
    return STRIDE_VARYING;
  if (node.op != OP_MULTIPLY)
    return node.op == OP_ADD ? strides[0] + strides[1] : strides[0] - strides[1];
  return ir_is_constant(ir, node.operands[1]) ? strides[0] * ir_number(ir, node.operands[1])
                                              : STRIDE_VARYING;
}

void write_let(stage_writer *out, const ir_statement *let) {
  const graph_node node = ir_node(out->ir, let->result);
  int64_t stride = 0;
  const char *value = NULL;
  if (node.op == OP_READ) {
    value = spell_read(out, node.array, node.operands[0], &stride);
  } else {
    stride = find_stride(out, node);
    value = stride == STRIDE_VARYING ? spell_on_lanes(out, node) : spell_on_scalars(out, node);
  }
  if (let->condition != NO_NODE) {
    const char *is_needed =
        stride_of(out, let->condition)
            ? SPELL(out, "lanes_flags(%s%s)", let->number ? "" : "~",
                    spell_mask(out, let->condition))
            : SPELL(out, "%s%s", let->number ? "" : "!", spell_scalar(out, let->condition));
    value = SPELL(out, "%s ? %s : %s", is_needed, value,
                  stride == STRIDE_VARYING ? "lanes_spread(0)" : "0.0");
  }
  write_definition(out, let->result, stride, value);
}
