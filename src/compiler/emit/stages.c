/* Cuts the program into stages, and writes each as a kernel. No choice here depends on the number
 * of threads, so neither do the bits of a result. */
#include "compiler/emit/stages.h"

#include <math.h>
#include <string.h>

#include "base/counts.h"
#include "compiler/passes/passes.h"

/* On the CPU a block has enough work to be worth handing to a thread, and far more than it takes to
 * clear and add its copies of the sums. Less work than LIGHT_WORK stays on one thread. */
static const double CPU_BLOCK_WORK = 1e5;
static const double CPU_WORK_PER_COPY = 200;
static const double LIGHT_WORK = 3e5;
enum { CPU_MOST_BLOCKS = 256 };

/* A GPU's blocks are single warps until there are enough rows to reach every multiprocessor. With
 * many sums, each of which every warp must add up at its end, there are fewer. */
enum {
  MANY_SUMS = 16,
  WARP = 32,
  GPU_THREADS = 128,
  GPU_MOST_BLOCKS = 1056,
  GPU_FEW_ROWS = 16384,
  GPU_MOST_COPIED = 1 << 25
};

/* A tape that constants bound is an array of the worker's if it is short, and else takes its room
 * at once, up to the most. Any other starts with the least. */
enum { SHORT_TAPE = 32, LEAST_TAPE = 16, MOST_FIRST_TAPE = 4096 };

typedef struct stage_list {
  term_stage *stages;
  int count;
} stage_list;

static void add_stage(stage_writer *out, stage_list *list, term_stage stage) {
  stage.kernel = keep_in_code(out, stage.kernel, strlen(stage.kernel));
  stage.words = keep_in_code(out, stage.words, (size_t)stage.word_count * sizeof *stage.words);
  JOB_APPEND(out->ir->job, term_stage, list->stages, list->count, stage);
}

static void begin_stage(stage_writer *out, ir_block block, bool has_lanes) {
  out->texts->head.length = out->texts->body.length = 0;
  out->rank = block.items[0]->rank;
  out->is_parallel = block.items[0]->is_parallel;
  out->has_lanes = has_lanes;
  out->has_whole_warps = false;
  out->name_count = out->mask = 0;
  out->private_count = 0;
  out->depth = 1;
}

static void end_stage(stage_writer *out) {
  stage_texts *texts = out->texts;
  text_append(&texts->kernel, text_string(&texts->head), texts->head.length);
  text_append(&texts->kernel, text_string(&texts->body), texts->body.length);
}

static void end_kernel(stage_writer *out, stage_list *list, term_stage stage) {
  stage.kernel = SPELL(out, "stage_%d", out->stage);
  stage.words = out->words;
  stage.word_count = out->word_count;
  text_printf(&out->code->source, "STAGE_KERNEL(%s, %d) {\n%s}\n\n", stage.kernel,
              WORD_FIRST_OWN + out->word_count, text_string(&out->texts->kernel));
  add_stage(out, list, stage);
}

/* What a stage needs at its start */

typedef struct needs {
  ir_form *ir;
  double pushes;
  bool is_tape_bounded;
  bool has_tape;
  bool may_take_long;
} needs;

static void find_needs(void *context, ir_statement *each, const ir_nest *nest) {
  needs *found = context;
  found->may_take_long |= ir_may_take_long(found->ir, each);
  found->has_tape |= each->kind == IR_PUSH || each->kind == IR_POP;
  if (each->kind != IR_PUSH) return;
  double runs = 1;
  for (int k = 0; k < nest->depth; k++) {
    if (nest->loops[k]->is_parallel) continue;
    found->is_tape_bounded &=
        ir_is_constant(found->ir, nest->loops[k]->count) && !nest->loops[k]->is_while;
    runs *= ir_facts_of(found->ir, nest->loops[k]->count)->high;
  }
  found->pushes += runs;
}

static needs declare_needs(stage_writer *out, ir_block block) {
  needs found = {out->ir, .is_tape_bounded = true};
  IR_EACH(each, block) ir_for_nested(each, find_needs, &found);
  if (!found.has_tape) return found;
  const int64_t least =
      found.is_tape_bounded ? (int64_t)fmin(fmax(found.pushes, 1), MOST_FIRST_TAPE) : LEAST_TAPE;
  WRITE_HEAD(out, "const ofg_index least_tape = %s;", spell_offset(out, least));
  if (!out->is_parallel) {
    WRITE_HEAD(out, "stage_region tape = *(stage_region *)STAGE_MEMORY(HEADER_TAPE);");
  } else if (found.is_tape_bounded && least <= SHORT_TAPE) {
    WRITE_HEAD(out, "%s own_tape[%d];", out->has_lanes ? "lanes" : "double", SHORT_TAPE);
    WRITE_HEAD(out, "stage_region tape = {(double *)own_tape, sizeof own_tape / 8};");
    return found;
  } else {
    WRITE_HEAD(out, "stage_region tape = {0};");
  }
  out->code->layout.has_pool = true;
  return found;
}

static void declare_failed(stage_writer *out, const needs *found) {
  const char *before =
      found->may_take_long
          ? SPELL(out, "stage_has_failed_before(STAGE_HEADER, %d, %s)", out->rank, out->row)
          : "false";
  WRITE_LINE(out,
             out->has_lanes         ? "lane_mask failed = lanes_all_if(%s);"
             : out->has_whole_warps ? "bool failed = !has_row || %s;"
                                    : "bool failed = %s;",
             before);
}

/* Serial stages */

static void write_serial(stage_writer *out, ir_block block, stage_list *list) {
  begin_stage(out, block, false);
  out->row = "0";
  const needs found = declare_needs(out, block);
  declare_failed(out, &found);
  const size_t length = out->texts->body.length;
  write_block(out, block);
  if (out->texts->body.length == length) return;
  if (found.has_tape) WRITE_LINE(out, "*(stage_region *)STAGE_MEMORY(HEADER_TAPE) = tape;");
  end_stage(out);
  end_kernel(out, list, (term_stage){.blocks = 1, .threads = 1, .is_light = true});
}

/* Parallel stages */

static bool is_copied(const ir_form *ir, const ir_sum *sum) {
  return sum->is_by_warp ||
         (sum->addends == NO_BUFFER && ir->buffers[sum->buffer]->capacity > MOST_PRIVATE_ELEMENTS);
}

/* The elements of a worker's copies that are in the memory, and one more. */
static double count_copied(const ir_form *ir, const ir_statement *loop) {
  double copied = 1;
  for (int i = 0; i < loop->sum_count; i++)
    if (is_copied(ir, &loop->sums[i]))
      copied += (double)ir->buffers[loop->sums[i].buffer]->capacity /
                (loop->sums[i].is_by_warp ? WARP : 1);
  return copied;
}

static int64_t most_gpu_workers(const ir_form *ir, const ir_statement *loop) {
  return smaller(ir_number(ir, loop->count), (int64_t)(GPU_MOST_COPIED / count_copied(ir, loop)));
}

/* Returns how far apart a GPU thread's rows are, or how many a CPU's block has. */
static int64_t divide_rows(const stage_writer *out, const ir_statement *loop, term_stage *stage) {
  const int64_t rows = ir_number(out->ir, loop->count);
  const double copied = count_copied(out->ir, loop);
  if (out->is_gpu) {
    stage->blocks =
        larger(1, smaller(divide_up(most_gpu_workers(out->ir, loop), stage->threads),
                          loop->sum_count < MANY_SUMS ? GPU_MOST_BLOCKS : GPU_MOST_BLOCKS / 4));
    return stage->blocks * stage->threads;
  }
  const double work = (double)rows * ir_iteration_work(out->ir, &(ir_nest){{loop}, 1});
  const double blocks =
      fmin(work / fmax(CPU_BLOCK_WORK, CPU_WORK_PER_COPY * copied), CPU_MOST_BLOCKS);
  int64_t chunk = divide_up(rows, (int64_t)fmax(blocks, 1));
  if (out->has_lanes) chunk = smaller(round_up(chunk, STAGE_MOST_LANES), rows);
  stage->blocks = divide_up(rows - (out->has_lanes ? STAGE_MOST_LANES - 1 : 0), chunk);
  stage->is_light = work < LIGHT_WORK;
  return chunk;
}

/* Gives the worker its own copy of a buffer. Returns where all the workers' copies end up. */
static int64_t declare_copy(stage_writer *out, const ir_sum *sum, int64_t workers,
                            sum_levels *levels) {
  const int64_t size = out->ir->buffers[sum->buffer]->capacity;
  const bool is_shared = is_copied(out->ir, sum);
  const int64_t copies = out->is_gpu && (!is_shared || sum->is_by_warp) ? workers / WARP : workers;
  const int64_t from = take_memory(out, copies * size);
  stored_buffer *own = &out->buffers[sum->buffer];
  add_copies(out, levels, sum->buffer, from, copies);
  own->stage = out->stage;
  own->name = new_name(out, 'b');
  own->mask = -1;
  own->sum = sum;
  out->has_whole_warps |= sum->is_by_warp;
  own->here = is_shared ? STORAGE_SHARED : STORAGE_PRIVATE;
  own->size =
      is_shared ? SPELL(out, "(int)%s", spell_offset(out, size)) : SPELL(out, "%d", (int)size);
  if (is_shared)
    WRITE_LINE(out, "double *__restrict__ const %s = STAGE_MEMORY(%s + STAGE_WORKER %s);",
               own->name, spell_offset(out, from),
               sum->is_by_warp ? "/ 32"
               : out->is_gpu   ? ""
                               : SPELL(out, "* %s", own->size));
  else
    WRITE_LINE(out, "%s %s[%d];", out->has_lanes ? "lanes" : "double", own->name,
               (int)larger(size, 1));
  WRITE_LINE(out, "for (int i = %s; i < %s; i += %d) %s[i%s] = %s;",
             sum->is_by_warp ? "threadIdx.x % 32" : "0", own->size, sum->is_by_warp ? WARP : 1,
             own->name, spell_spacing(out, own),
             out->has_lanes && !is_shared ? "lanes_spread(0)" : "0");
  if (sum->is_by_warp) WRITE_LINE(out, "__syncwarp();");
  return from;
}

static void write_rows(stage_writer *out, const ir_statement *loop, const needs *found,
                       int64_t chunk) {
  const char *count = spell_offset(out, ir_number(out->ir, loop->count));
  WRITE_LINE(out, "STAGE_ROWS(at, %s, %s, %s) {",
             out->has_whole_warps ? SPELL(out, "(%s + 31) / 32 * 32", count) : count,
             spell_offset(out, chunk), out->has_lanes ? "LANES" : "1");
  out->depth++;
  if (out->has_whole_warps) WRITE_LINE(out, "const bool has_row = at < %s;", count);
  /* The last lanes move back, so that every lane has a row, though not one of its own. */
  write_definition(out, loop->result, out->has_lanes,
                   out->has_lanes         ? "(int)(at + LANES <= end ? at : end - LANES)"
                   : out->has_whole_warps ? "has_row ? (int)at : 0"
                                          : "(int)at");
  out->row = spell_scalar(out, loop->result);
  if (out->has_lanes)
    WRITE_LINE(out, "const lane_mask m0 = (lane_mask)(lanes_from(%s, 1) >= (double)at);", out->row);
  declare_failed(out, found);
  if (found->has_tape) WRITE_LINE(out, "tape.top = 0;");
  write_block(out, loop->body);
  out->depth--;
  WRITE_LINE(out, "}");
}

/* Sets the stage's blocks, given its threads. */
static void write_parallel(stage_writer *out, ir_block alone, term_stage *stage,
                           sum_levels *levels) {
  ir_form *ir = out->ir;
  const ir_statement *loop = alone.items[0];
  begin_stage(out, alone, !out->is_gpu && ir_number(ir, loop->count) >= STAGE_MOST_LANES);
  const needs found = declare_needs(out, alone);
  const int64_t chunk = divide_rows(out, loop, stage);
  if (out->is_gpu) WRITE_HEAD(out, "const ofg_index workers = %s;", spell_offset(out, chunk));
  int64_t *copies = job_new(ir->job, (size_t)loop->sum_count + 1, sizeof *copies);
  for (int i = 0; i < loop->sum_count; i++) {
    if (loop->sums[i].addends == NO_BUFFER)
      copies[i] = declare_copy(out, &loop->sums[i], stage->blocks * stage->threads, levels);
    else
      add_sorted(out, levels, &loop->sums[i]);
  }
  write_rows(out, loop, &found, chunk);
  for (int i = 0; i < loop->sum_count; i++) {
    const stored_buffer *own = &out->buffers[loop->sums[i].buffer];
    if (loop->sums[i].addends != NO_BUFFER || own->here != STORAGE_PRIVATE) continue;
    WRITE_LINE(out,
               "for (int i = 0; i < %s; i++) stage_leave_sum(STAGE_MEMORY(%s), STAGE_WORKER, %s, "
               "i, %s(%s[i]));",
               own->size, spell_offset(out, copies[i]), out->is_gpu ? "workers" : own->size,
               out->has_lanes ? "lanes_total" : "", own->name);
  }
}

/* Writes the parallel stage in hand, and on a GPU those before it in its wave, as one kernel. Each
 * has a run of the blocks. The list runs backward. */
static void write_wave(stage_writer *out, const ir_block *stages, stage_list *list) {
  int first = out->stage;
  while (out->is_gpu && stages[first - 1].items[0]->joins_wave) first--;
  term_stage stage = {.threads = out->is_gpu ? WARP : 1};
  for (int i = first; i <= out->stage && out->is_gpu; i++)
    if (most_gpu_workers(out->ir, stages[i - 1].items[0]) > GPU_FEW_ROWS)
      stage.threads = GPU_THREADS;
  sum_levels levels = {0};
  int64_t later_blocks = 0;
  for (; out->stage > first; out->stage--) {
    write_parallel(out, stages[out->stage - 1], &stage, &levels);
    const char *blocks = spell_offset(out, stage.blocks);
    text_printf(&out->texts->kernel, "if (block < %s) {\n", blocks);
    end_stage(out);
    text_printf(&out->texts->kernel, "  return;\n}\nblock -= %s;\n", blocks);
    later_blocks += stage.blocks;
  }
  write_parallel(out, stages[first - 1], &stage, &levels);
  end_stage(out);
  stage.blocks += later_blocks;
  for (int level = MOST_SUM_LEVELS - 1; level >= 0; level--) {
    const int count = levels.counts[level];
    if (count == 0) continue;
    stage_word pieces = {add_table(out, levels.pieces[level], count * (int64_t)sizeof(sum_piece)),
                         -1};
    add_stage(out, list,
              (term_stage){"term_sum", count, SUM_THREADS, levels.work < LIGHT_WORK, &pieces, 1});
  }
  end_kernel(out, list, stage);
}

/* The program */

static ir_block *cut_program(ir_form *ir, int *count) {
  ir_block *stages = NULL;
  bool is_open = false;
  IR_EACH(each, ir->program) {
    if (each->is_parallel || !is_open) JOB_APPEND(ir->job, ir_block, stages, *count, (ir_block){0});
    ir_append(ir, &stages[*count - 1], each);
    is_open = !each->is_parallel;
  }
  return stages;
}

static void keep_checks(stage_writer *out) {
  const ir_form *ir = out->ir;
  out->code->checks = keep_in_code(out, ir->checks, (size_t)ir->check_count * sizeof *ir->checks);
  for (graph_check *each = out->code->checks; each < out->code->checks + ir->check_count; each++) {
    each->before = keep_in_code(out, each->before, strlen(each->before));
    if (each->after) each->after = keep_in_code(out, each->after, strlen(each->after));
  }
}

void emit_stages(ir_form *ir, const term_request *request, stage_texts *texts, term_code *code) {
  stage_writer out = {ir,
                      code,
                      texts,
                      request->is_gpu,
                      ir_hold(ir, ir->buffer_count, sizeof(stored_buffer)),
                      ir_hold(ir, ir->graph->node_count, sizeof(named_node)),
                      request->function->formal_count + 2};
  ir_survey(ir, ir->program);
  int count = 0;
  const ir_block *stages = cut_program(ir, &count);
  lay_out_buffers(&out, stages, count);
  text_printf(&code->source, "#include \"compiler/kernels/%s.h\"\n\n",
              request->is_gpu ? "stage" : "lane_functions");
  stage_list list = {0};
  for (out.stage = count; out.stage > 0; out.stage--) {
    const ir_block block = stages[out.stage - 1];
    texts->kernel.length = 0;
    out.words = NULL;
    out.word_count = 0;
    if (block.items[0]->is_parallel)
      write_wave(&out, stages, &list);
    else
      write_serial(&out, block, &list);
    if (code->source.length > LANG_MAX_TERM_CODE_BYTES)
      job_fail(ir->job, OFG_ERROR_LIMIT, ir->where, "the code is longer than the limit of %d bytes",
               LANG_MAX_TERM_CODE_BYTES);
  }
  code->layout.size = round_up(code->layout.size, STAGE_MOST_LANES);
  code->stage_count = list.count;
  code->stages = keep_in_code(&out, list.stages, (size_t)list.count * sizeof(term_stage));
  for (int i = 0; i < list.count; i++) code->stages[i] = list.stages[list.count - 1 - i];
  keep_checks(&out);
  const text *all[] = {&texts->head,  &texts->body,  &texts->kernel,
                       &code->source, &code->tables, NULL};
  for (int i = 0; all[i]; i++)
    if (text_status(all[i]) != OFG_OK) job_quit(ir->job, OFG_ERROR_MEMORY);
}
