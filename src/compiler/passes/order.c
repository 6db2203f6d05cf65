/* Orders the program's own statements so that a GPU needs few launches. Parallel loops that have
 * nothing to do with each other form a wave, which is one launch, and the serial statements gather
 * in as few of the gaps as will do. A statement's rank keeps its old place, which decides whose
 * failure is reported.
 *
 * A statement's time is even if it is serial, and odd if it is a parallel loop. */
#include <stdlib.h>

#include "compiler/passes/passes.h"

/* Additions may change places. Those of one wave must not meet, but a loop's sums are added after
 * the wave, so one loop may sum what another adds to directly. */
typedef enum touch { READS, WRITES, ADDS, SUMS, TOUCH_COUNT } touch;

/* A resource is one of these, a buffer, or a node. Serial checks keep their order, since they may
 * share a rank. */
enum { RESOURCE_TAPE, RESOURCE_FAILURE, RESOURCE_SERIAL_CHECKS, FIRST_BUFFER };

typedef struct access {
  int resource;
  touch how;
} access;

typedef struct task {
  ir_statement *statement;
  access *accesses;
  int access_count;
  int place;
  int time;
  int latest;
} task;

typedef struct orderer {
  ir_form *ir;
  task *tasks;
  task *current;
  int resource_count;
  bool must_keep_order;
} orderer;

/* What each statement touches */

static void note(orderer *order, int resource, touch how) {
  task *own = order->current;
  ir_spend(order->ir, 1);
  JOB_APPEND(order->ir->job, access, own->accesses, own->access_count, ((access){resource, how}));
}

static void note_node(orderer *order, lang_node node, touch how) {
  if (node != NO_NODE) note(order, FIRST_BUFFER + order->ir->buffer_count + node, how);
}

static touch touch_of_addition(const ir_statement *outermost, int buffer) {
  for (int i = 0; i < outermost->sum_count; i++)
    if (outermost->sums[i].buffer == buffer) return SUMS;
  return ADDS;
}

static void note_statement(void *context, ir_statement *each) {
  orderer *order = context;
  const ir_statement *outermost = order->current->statement;
  const int buffer = FIRST_BUFFER + each->buffer;
  for (int k = 0; k < 3; k++) note_node(order, each->operands[k], READS);
  /* An inner block may compute a node that the program's own block computes again later. */
  note_node(order, each->result, each == outermost ? WRITES : READS);
  for (int i = 0; i < each->sum_count; i++) note(order, FIRST_BUFFER + each->sums[i].buffer, SUMS);
  /* That must know of all earlier failures, and a buffer of such a size lives in one stage. */
  if (ir_may_take_long(order->ir, each)) note(order, RESOURCE_FAILURE, READS);
  order->must_keep_order |= !outermost->is_parallel && ir_may_take_long(order->ir, each);
  order->must_keep_order |=
      each == outermost && each->kind == IR_ALLOCATE && !ir_is_constant(order->ir, each->size);
  switch (each->kind) {
  case IR_LET:
    for (int k = 0; k < 3; k++)
      note_node(order, ir_node(order->ir, each->result).operands[k], READS);
    break;
  case IR_ALLOCATE:
  case IR_STORE:
    note(order, buffer, WRITES);
    break;
  case IR_ACCUMULATE:
    note(order, buffer, touch_of_addition(outermost, each->buffer));
    break;
  case IR_LOAD:
  case IR_FREEZE:
  case IR_KNOTS:
    note(order, buffer, READS);
    break;
  case IR_CHECK:
    note(order, RESOURCE_FAILURE, ADDS);
    if (!outermost->is_parallel) note(order, RESOURCE_SERIAL_CHECKS, WRITES);
    break;
  case IR_PUSH:
  case IR_POP:
    if (!outermost->is_parallel) note(order, RESOURCE_TAPE, WRITES);
    break;
  case IR_IF:
  case IR_FOR:
  case IR_BREAK:
  case IR_RECORD:
    break;
  }
}

/* Times */

static bool must_follow(const task *later, access own, touch earlier) {
  if (own.how == WRITES || earlier == WRITES || (own.how == READS) != (earlier == READS))
    return true;
  return own.how == earlier && earlier != READS && later->statement->is_parallel &&
         own.resource != RESOURCE_FAILURE;
}

typedef bool task_test(const task *each);

/* Gives each movable task the first time that those before it allow, or with a direction of -1 the
 * last that those after it do. Time 0 is the end, so the others are negative. */
static void settle(orderer *order, int direction, task_test *is_movable) {
  const int count = order->ir->program.count;
  const int start = direction > 0 ? -2 * count : 0;
  /* By resource and touch: how far from the start the last such task is. */
  int(*reached)[TOUCH_COUNT] = ir_hold(order->ir, order->resource_count, sizeof *reached);
  for (int i = 0; i < count; i++) {
    task *each = &order->tasks[direction > 0 ? i : count - 1 - i];
    const access *end = each->accesses + each->access_count;
    if (is_movable(each)) {
      int least = 0;
      for (const access *own = each->accesses; own != end; own++)
        for (touch other = 0; other < TOUCH_COUNT; other++)
          if (must_follow(each, *own, other) && reached[own->resource][other] > least)
            least = reached[own->resource][other];
      least += each->statement->is_parallel ? 1 + least % 2 : least % 2;
      each->time = start + direction * least;
    }
    for (const access *own = each->accesses; own != end; own++) {
      int *known = &reached[own->resource][own->how];
      if (abs(each->time - start) > *known) *known = abs(each->time - start);
    }
  }
  ir_release(order->ir, reached);
}

static bool is_any(const task *each) { return each->statement != NULL; }
static bool is_serial(const task *each) { return !each->statement->is_parallel; }

/* These mostly have no code, and a buffer that one stage has to itself can be in registers. */
static bool is_free(const task *each) {
  return each->statement->kind == IR_ALLOCATE || each->statement->kind == IR_FREEZE;
}

/* Each serial task has its first and its latest time. A gap is used only if some task can wait no
 * longer, and it then takes all that are ready. */
static void gather_serial(orderer *order) {
  const int count = order->ir->program.count;
  /* By how many gaps come later: of the tasks whose latest gap it is, the last first gap, plus 1.
   */
  int *needs = ir_hold(order->ir, count + 1, sizeof *needs);
  int *taken = ir_hold(order->ir, count + 1, sizeof *taken);
  for (const task *each = order->tasks; each < order->tasks + count; each++) {
    if (!is_serial(each) || is_free(each)) continue;
    int *need = &needs[-each->latest / 2];
    if (count + each->time / 2 + 1 > *need) *need = count + each->time / 2 + 1;
  }
  for (int later = count, last_used = -1; later >= 0; later--) {
    if (needs[later] - 1 <= last_used) continue;
    while (last_used < count - later) taken[++last_used] = -2 * later;
  }
  for (task *each = order->tasks; each < order->tasks + count; each++)
    if (is_serial(each) && !is_free(each)) each->time = taken[count + each->time / 2];
  ir_release(order->ir, taken);
  ir_release(order->ir, needs);
}

static int compare_tasks(const void *left, const void *right) {
  const task *a = left;
  const task *b = right;
  return a->time != b->time ? a->time - b->time : a->place - b->place;
}

static void rank_statements(ir_form *ir) {
  int rank = 0;
  bool is_open = false;
  IR_EACH(each, ir->program) {
    each->rank = rank += each->is_parallel || !is_open;
    is_open = !each->is_parallel;
  }
  if (rank > STAGE_MOST_STAGES)
    job_fail(ir->job, OFG_ERROR_LIMIT, ir->where, "the code has more stages than the limit of %d",
             STAGE_MOST_STAGES);
}

void pass_order(ir_form *ir, const term_request *request) {
  (void)request;
  const int count = ir->program.count;
  orderer order = {ir, ir_hold(ir, count, sizeof(task)),
                   .resource_count = FIRST_BUFFER + ir->buffer_count + ir->graph->node_count};
  rank_statements(ir);
  for (int i = 0; i < count; i++) {
    *(order.current = &order.tasks[i]) = (task){ir->program.items[i], .place = i};
    ir_for_all((ir_block){&ir->program.items[i], 1}, note_statement, &order);
  }
  if (order.must_keep_order) return;
  settle(&order, -1, is_any);
  for (int i = 0; i < count; i++) order.tasks[i].latest = order.tasks[i].time;
  settle(&order, 1, is_serial);
  gather_serial(&order);
  settle(&order, -1, is_free);
  qsort(order.tasks, (size_t)count, sizeof(task), compare_tasks);
  for (int i = 0; i < count; i++) {
    ir_statement *each = ir->program.items[i] = order.tasks[i].statement;
    each->joins_wave = each->is_parallel && i > 0 && order.tasks[i - 1].time == order.tasks[i].time;
  }
}
