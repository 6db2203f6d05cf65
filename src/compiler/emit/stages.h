/* Writes a program that has been placed as stages of C: one for each parallel loop, one for each
 * run of statements between those, and those that add up a loop's sums. The text is made of numbers
 * and fixed spellings, never the model's words. */
#ifndef OFG_COMPILER_EMIT_STAGES_H
#define OFG_COMPILER_EMIT_STAGES_H

#include "compiler/ir/form.h"
#include "compiler/term.h"

/* A stage's declarations and statements. They outlast a failed job, so their owner frees them. */
typedef struct stage_texts {
  text head;
  text body;
  text kernel; /* the stages of one launch */
} stage_texts;

void emit_stages(ir_form *ir, const term_request *request, stage_texts *texts, term_code *code);

/* The rest is for the files of this folder. */

typedef enum storage {
  STORAGE_UNUSED,
  STORAGE_DATA,
  STORAGE_SHARED,  /* in the memory */
  STORAGE_PRIVATE, /* an array of the worker's */
  STORAGE_REGION   /* the worker's too, but from the pool */
} storage;

typedef struct stored_buffer {
  storage kept;
  int64_t offset; /* in the memory; or for a table, in the tables */
  int first_stage;
  bool is_crossing; /* other threads, or those of another stage, use it too */
  /* In the stage in hand. */
  int stage;
  storage here;
  const char *name;
  const char *size;
  const ir_sum *sum; /* NULL unless this is a worker's copy of that */
  int mask;          /* that of its allocation */
} stored_buffer;

/* An integer's lanes are a scalar, and then each a stride further. All lanes of a stride of 0 are
 * alike, as is everything in scalar code. */
#define STRIDE_VARYING INT64_MIN

typedef struct named_node {
  int stage;
  const char *name;
  int64_t stride;
  int64_t spill; /* its place in the memory, if a later stage needs it; or 0 */
} named_node;

typedef struct stage_writer {
  ir_form *ir;
  term_code *code;
  stage_texts *texts;
  bool is_gpu;
  stored_buffer *buffers;
  named_node *nodes;
  int address_count;              /* one for each argument, and two for the solved memory */
  bool is_defined[UINT8_MAX + 1]; /* by operation: the source has its function on lanes */

  /* The stage in hand, which counts from 1. */
  int stage;
  int rank; /* of the program's own statement in hand */
  bool is_parallel;
  bool has_lanes;
  bool has_whole_warps; /* a GPU's threads go on when they have no row, since others need them */
  const char *row;      /* of the first lane */
  stage_word *words;
  int word_count;
  int name_count;
  int depth;
  int mask; /* the number in the name of the lanes' mask */
  int64_t private_count;
} stage_writer;

/* storage.c */

/* Finds where each buffer is kept, and lays out the memory. */
void lay_out_buffers(stage_writer *out, const ir_block *stages, int count);

int64_t take_memory(stage_writer *out, int64_t doubles);
int64_t add_table(stage_writer *out, const void *values, int64_t bytes);

/* Memory that lasts as long as the code. */
void *keep_in_code(stage_writer *out, const void *bytes, size_t size);

/* The buffer, declared in the stage in hand. */
stored_buffer *use_buffer(stage_writer *out, int which);

/* operations.c */

#define SPELL(out, ...) job_printf((out)->ir->job, __VA_ARGS__)
#define WRITE_HEAD(out, ...) text_printf(&(out)->texts->head, "  %s\n", SPELL(out, __VA_ARGS__))
#define WRITE_LINE(out, ...)                                                                       \
  text_printf(&(out)->texts->body, "%*s%s\n", 2 * (out)->depth, "", SPELL(out, __VA_ARGS__))

const char *new_name(stage_writer *out, char letter);

/* A number that the job holds. */
const char *spell_word(stage_writer *out, stage_word word);
static inline const char *spell_offset(stage_writer *out, int64_t offset) {
  return spell_word(out, (stage_word){offset, -1});
}

int64_t stride_of(const stage_writer *out, lang_node node);
const char *spell_scalar(stage_writer *out, lang_node id);
const char *spell_lanes(stage_writer *out, lang_node id);
const char *spell_mask(stage_writer *out, lang_node id);

/* Gives a node a name and this value, which for a stride other than STRIDE_VARYING is a scalar. */
void write_definition(stage_writer *out, lang_node id, int64_t stride, const char *value);
void write_let(stage_writer *out, const ir_statement *let);

/* accesses.c */

const char *spell_read(stage_writer *out, int which, lang_node index, int64_t *stride);

/* What an index is multiplied by, where the workers' copies of a buffer are interleaved. */
const char *spell_spacing(const stage_writer *out, const stored_buffer *used);

void write_store(stage_writer *out, const ir_statement *store);
void write_allocation(stage_writer *out, const ir_statement *allocation);

/* A count or a size, or the greatest in the lanes. A row that has failed must not take long. */
const char *spell_count(stage_writer *out, lang_node count);

/* statements.c */

void write_block(stage_writer *out, ir_block block);

/* sums.c: the stages that follow a parallel loop, and add up what it has left. */

enum { MOST_SUM_LEVELS = 8 };

typedef struct sum_levels {
  sum_piece *pieces[MOST_SUM_LEVELS];
  int counts[MOST_SUM_LEVELS];
  double work;
} sum_levels;

/* There are `copies` of the buffer, from `from` on: on the CPU one after another, and on a GPU with
 * their elements side by side. */
void add_copies(stage_writer *out, sum_levels *levels, int buffer, int64_t from, int64_t copies);
void add_sorted(stage_writer *out, sum_levels *levels, const ir_sum *sum);

#endif
