/* What Vecchia's approximation works out once: each row's members, and the tables that follow. */
#include <string.h>

#include "base/array.h"
#include "base/counts.h"
#include "base/error.h"
#include "base/memory.h"
#include "gp/vecchia/vecchia.h"

enum { USUAL_NEIGHBOURS = 30, SEARCHES_IN_A_BLOCK = 1024 };

/* On the host; gp/kernels/gp_linear_job.h says what each holds. */
typedef struct tables {
  double *x;
  int *first_parts, *members, *groups, *rows;
  int *in_order, *levels; /* the points by rank, and each one's level in the plan */
  int *first_in_level, *by_level, *users;
  ofg_index *first_uses, *uses;
} tables;

ofg_status vecchia_read_spec(gp_plan *plan, const ofg_gp_spec *spec) {
  if (spec->method != OFG_GP_VECCHIA && (spec->neighbours || spec->order))
    return fail(OFG_ERROR_ARGUMENT, "%s is only for the method vecchia",
                spec->neighbours ? "neighbours" : "order");
  if (spec->neighbours < 0)
    return fail(OFG_ERROR_ARGUMENT, "neighbours is %lld, which is negative",
                (long long)spec->neighbours);
  if (spec->order != OFG_GP_MAX_MIN && spec->order != OFG_GP_GIVEN)
    return fail(OFG_ERROR_ARGUMENT,
                "order is %lld, which is neither OFG_GP_MAX_MIN nor OFG_GP_GIVEN",
                (long long)spec->order);
  plan->vecchia.neighbours =
      smaller(spec->neighbours ? spec->neighbours : USUAL_NEIGHBOURS, gp_largest_group(plan));
  plan->vecchia.is_order_given = spec->order == OFG_GP_GIVEN;
  return check_limit(plan->vecchia.neighbours, MOST_NEIGHBOURS, "neighbours");
}

int64_t vecchia_row_size(const gp_plan *plan) {
  return round_up(plan->vecchia.neighbours + 1, VECCHIA_TILE);
}

typedef struct search_job {
  const point_tree *tree;
  int *members; /* the group's */
  int size, neighbours, first_point;
} search_job;

/* Rows are in the tree's order, so that rows near each other read memory near each other. */
static void search_block(const void *argument, long long block) {
  const search_job *job = argument;
  const point_tree *tree = job->tree;
  const int64_t first = block * SEARCHES_IN_A_BLOCK;
  for (int64_t place = first; place < smaller(first + SEARCHES_IN_A_BLOCK, tree->n); place++) {
    int *found = job->members + (place + 1) * job->size - 1 - job->neighbours;
    tree_find_nearest(tree, tree->x + place * tree->dimensions, tree->ranks[place], job->neighbours,
                      found);
    found[job->neighbours] = tree->points[place];
    for (int j = 0; j <= job->neighbours; j++) found[j] += found[j] < 0 ? 0 : job->first_point;
  }
}

static ofg_status search(const gp_plan *plan, const search_job *job) {
  const launch_shape shape = {.blocks = divide_up(job->tree->n, SEARCHES_IN_A_BLOCK)};
  device *host = NULL;
  backend_queue *queue = NULL;
  TRY(device_cpu(plan->base.context, &host));
  TRY(host->table->queue_create(host->handle, plan->base.settings.threads, &queue));
  const ofg_status status = host->table->launch(queue, (backend_kernel *)search_block, job, &shape);
  host->table->queue_destroy(queue);
  return status;
}

/* The plan keeps the last group's tree, for the predictions of a plan that has one group. */
static ofg_status find_members(gp_plan *plan, tables *t, int group) {
  point_tree *tree = &plan->vecchia.tree;
  const int first = (int)gp_first_point(plan, group), size = (int)vecchia_row_size(plan);
  const int first_row = t->first_parts[group];
  tree_clear(tree);
  TRY(tree_build(tree, t->x + first * plan->dimensions, (int)gp_group_size(plan, group),
                 (int)plan->dimensions));
  if (!plan->vecchia.is_order_given) TRY(tree_rank_max_min(tree));
  TRY(search(plan, &(search_job){tree, t->members + (int64_t)first_row * size, size,
                                 (int)plan->vecchia.neighbours, first}));
  for (int place = 0; place < tree->n; place++) {
    t->rows[first + tree->points[place]] = first_row + place;
    t->in_order[first + tree->ranks[place]] = first + tree->points[place];
  }
  for (int row = first_row; row < t->first_parts[group + 1]; row += GP_CPU_PACK)
    t->groups[row / GP_CPU_PACK] = group;
  return OFG_OK;
}

static void find_levels(const gp_plan *plan, tables *t) {
  const int64_t size = vecchia_row_size(plan);
  int end = 0;
  for (int64_t group = 0; group < plan->model.members; group++) {
    const int first = end;
    for (int64_t rank = gp_first_point(plan, group); rank < gp_first_point(plan, group + 1);
         rank++) {
      const int point = t->in_order[rank], *members = t->members + t->rows[point] * size;
      int level = first;
      for (int j = 0; j < size - 1; j++)
        if (members[j] >= 0 && t->levels[members[j]] >= level) level = t->levels[members[j]] + 1;
      t->levels[point] = level;
      t->first_in_level[level + 2]++;
      if (level == end) end++;
    }
  }
  for (int level = 0; level < end; level++)
    t->first_in_level[level + 2] += t->first_in_level[level + 1];
  for (int64_t row = 0; row < t->first_parts[plan->model.members]; row++) {
    const int point = t->members[(row + 1) * size - 1];
    if (point >= 0) t->by_level[t->first_in_level[t->levels[point] + 1]++] = point;
  }
}

/* A counting sort. Each count is two places on, so that filling leaves the firsts in place. */
static void find_uses(const gp_plan *plan, tables *t) {
  const int64_t size = vecchia_row_size(plan), rows = t->first_parts[plan->model.members];
  for (int pass = 0; pass < 2; pass++) {
    for (int64_t own = size - 1; own < rows * size; own += size)
      for (int64_t at = own + 1 - size; at < own; at++) {
        if (t->members[at] < 0) continue;
        const ofg_index use = t->first_uses[t->members[at] + 2 - pass]++;
        if (pass == 0) continue;
        t->uses[use] = at;
        t->users[use] = t->members[own];
      }
    for (int64_t i = 0; pass == 0 && i < plan->n; i++) t->first_uses[i + 2] += t->first_uses[i + 1];
  }
}

#define MAKE(table, count)                                                                         \
  if (!((table) = memory_new((size_t)(count), sizeof *(table)))) return OFG_ERROR_MEMORY
#define KEEP(name, count)                                                                          \
  TRY(gp_keep_table(plan, t->name, (count) * (int64_t)sizeof *t->name, &plan->tables.vecchia.name))

/* A group has whole packs of rows, so that a pack's rows share their hyperparameters. */
static ofg_status make_tables(gp_plan *plan, const ofg_array *x, tables *t) {
  const int64_t n = plan->n, groups = plan->model.members, size = vecchia_row_size(plan);
  MAKE(t->first_parts, groups + 1);
  int64_t rows = 0;
  for (int64_t group = 0; group < groups; group++) {
    rows += round_up(gp_group_size(plan, group), GP_CPU_PACK);
    TRY(check_limit(rows, GP_MOST_POINTS, "points, with each group's rounded up"));
    t->first_parts[group + 1] = (int)rows;
  }
  const int64_t uses = n * plan->vecchia.neighbours;
  TRY(device_check_room(plan->base.device, (double)(4 * rows * size + 12 * uses)));
  MAKE(t->x, n * plan->dimensions);
  MAKE(t->members, rows * size);
  MAKE(t->groups, rows / GP_CPU_PACK);
  MAKE(t->rows, n);
  MAKE(t->in_order, n);
  MAKE(t->levels, n);
  MAKE(t->first_in_level, n + 2);
  MAKE(t->by_level, n);
  MAKE(t->first_uses, n + 2);
  MAKE(t->uses, uses);
  MAKE(t->users, uses);
  const ofg_array copy = ofg_items(t->x, x->size, n);
  array_copy(&copy, x);
  memset(t->members, -1, (size_t)(rows * size) * sizeof *t->members);
  for (int group = 0; group < groups; group++) TRY(find_members(plan, t, group));
  find_levels(plan, t);
  find_uses(plan, t);
  plan->tables.vecchia.size = size;
  KEEP(members, rows * size);
  KEEP(groups, rows / GP_CPU_PACK);
  KEEP(rows, n);
  KEEP(by_level, n);
  KEEP(first_uses, n + 1);
  KEEP(uses, uses);
  KEEP(users, uses);
  return gp_keep_parts(plan, t->first_parts);
}

ofg_status vecchia_prepare(gp_plan *plan, const ofg_array *x) {
  tables t = {0};
  const ofg_status status = make_tables(plan, x, &t);
  void *blocks[] = {t.x,      t.first_parts,    t.members,  t.groups, t.rows,       t.in_order,
                    t.levels, t.first_in_level, t.by_level, t.users,  t.first_uses, t.uses};
  for (size_t i = 0; i < sizeof blocks / sizeof *blocks; i++) memory_free(blocks[i]);
  return status;
}
