/* What the state-space method works out once: the modes' code, the order, and the scan's trees. */
#include <math.h>
#include <stdlib.h>

#include "base/array.h"
#include "base/counts.h"
#include "base/error.h"
#include "base/memory.h"
#include "gp/series/series.h"

/* A walk through a chunk is serial, and the scan pays for each chunk with the cube of the states.
 * The CPU's longest is no power of two, since lanes that far apart would share their cache sets. */
enum { SHORTEST_CHUNK = 16, CPU_CHUNKS = 32, GPU_CHUNKS = 32768 };
enum { CPU_CHILDREN = 64, GPU_CHILDREN = 8 };

static const double CALL_WORK = 3e5, GROUP_WORK = 5e4;

#define MODE_INPUTS "const real *p, const model_data *data, "

static void write_shape(const kernel_modes *found, text *code) {
  static const char *const names[] = {"FIRSTS", "POWERS", "WIDTHS", "TERMS"};
  text_printf(code, "#define SERIES_STATES %d\n#define SERIES_MODES %d\n", found->states,
              found->count);
  for (int list = 0; list < 4; list++) {
    text_printf(code, "#define SERIES_%s", names[list]);
    for (const kernel_mode *mode = found->modes; mode < found->modes + found->count; mode++) {
      const int fields[] = {mode->first_state, mode->powers, 1 + mode->turns, mode->term};
      text_printf(code, " %d,", fields[list]);
    }
    text_printf(code, "\n");
  }
}

ofg_status series_write_code(gp_plan *plan, const lang_node *terms, const lang_actual *actuals) {
  gp_series *series = &plan->series;
  kernel_modes found;
  TRY(lang_find_modes(plan->graph, terms, plan->terms, actuals[0].array, actuals[1].array, &found));
  if (found.states == 0) return OFG_OK;
  series->states = found.states;
  series->modes = found.count;
  series->may_cancel = found.may_cancel;
  write_shape(&found, &series->code);
  series->shape_length = series->code.length;
  lang_node nodes[3 * MOST_STATES];
  int count = 0;
  for (int i = 0; i < found.states; i++) nodes[count++] = found.coefficients[i];
  for (int i = 0; i < found.count; i++) nodes[count++] = found.modes[i].rate;
  for (int i = 0; i < found.count; i++) nodes[count++] = found.modes[i].frequency;
  TRY(lang_emit(plan->graph,
                &(lang_routine){"series_modes", MODE_INPUTS "real *modes, real *culprit",
                                &(lang_output){"modes", nodes, count}, 1},
                &series->code));
  TRY(gp_write_pullback(plan, "series_modes_pullback", MODE_INPUTS, nodes, count, actuals + 2,
                        false, &series->code));
  return text_status(&series->code);
}

double series_point_work(int states) { return 200 + 80.0 * states * states; }

double series_work(const gp_plan *plan, int64_t columns) {
  return CALL_WORK + (double)plan->model.members * GROUP_WORK +
         (double)columns * (double)plan->n * series_point_work(plan->series.states);
}

bool series_is_sorted(const gp_plan *plan, const ofg_array *x) {
  for (int64_t group = 0; group < plan->model.members; group++)
    for (int64_t i = gp_first_point(plan, group) + 1; i < gp_first_point(plan, group + 1); i++)
      if (array_get(x, i, 0) < array_get(x, i - 1, 0)) return false;
  return true;
}

static int compare_times(const void *first, const void *second, void *times) {
  const int i = *(const int *)first, j = *(const int *)second;
  const double a = ((const double *)times)[i], b = ((const double *)times)[j];
  return a != b ? (a > b) - (a < b) : i - j;
}

static ofg_status keep_order(gp_plan *plan, const ofg_array *x, int *points, double *times) {
  series_job *job = &plan->tables.series;
  const ofg_array copy = ofg_items(times, x->size, plan->n);
  array_copy(&copy, x);
  for (int i = 0; i < plan->n; i++) points[i] = i;
  for (int64_t group = 0; !plan->series.is_sorted && group < plan->model.members; group++)
    qsort_r(points + gp_first_point(plan, group), (size_t)gp_group_size(plan, group),
            sizeof *points, compare_times, times);
  for (int64_t group = 0; group < plan->model.members; group++)
    for (int64_t first = gp_first_point(plan, group), i = first;
         i < gp_first_point(plan, group + 1); i++)
      times[i] = i > first ? array_get(x, points[i], 0) - array_get(x, points[i - 1], 0) : 0;
  TRY(gp_keep_table(plan, points, plan->n * (int64_t)sizeof *points, &job->points));
  return gp_keep_table(plan, times, plan->n * (int64_t)sizeof *times, &job->gaps);
}

static int64_t chunk_length(const gp_plan *plan) {
  const bool is_gpu = plan->base.device->traits.is_gpu;
  const int64_t shortest = larger(SHORTEST_CHUNK, 4 * plan->series.states);
  const int64_t longest = is_gpu ? 2 * shortest : shortest * 15 / 2;
  return larger(shortest, smaller(divide_up(plan->n, is_gpu ? GPU_CHUNKS : CPU_CHUNKS), longest));
}

/* An empty group has an empty chunk, so that every tree has a leaf. */
static ofg_status keep_chunks(gp_plan *plan, int *firsts, text *chunks) {
  series_job *job = &plan->tables.series;
  const int64_t length = chunk_length(plan);
  for (int group = 0; group < plan->model.members; group++) {
    const int64_t n = gp_group_size(plan, group), count = larger(divide_up(n, length), 1);
    for (int64_t i = 0; i < count; i++) {
      const series_chunk chunk = {group, (int)(gp_first_point(plan, group) + i * n / count),
                                  (int)((i + 1) * n / count - i * n / count)};
      text_append(chunks, (const char *)&chunk, sizeof chunk);
      job->longest = larger(job->longest, chunk.count);
    }
    firsts[group + 1] = firsts[group] + (int)count;
  }
  TRY(text_status(chunks));
  TRY(gp_keep_parts(plan, firsts));
  return gp_keep_table(plan, chunks->bytes, (int64_t)chunks->length, &job->chunks);
}

/* `firsts` has each group's first item on the highest level so far. */
static ofg_status keep_trees(gp_plan *plan, int *firsts, text *nodes) {
  gp_series *series = &plan->series;
  const int most = plan->base.device->traits.is_gpu ? GPU_CHILDREN : CPU_CHILDREN;
  const int64_t groups = plan->model.members;
  int items = firsts[groups];
  for (series->level_ends[0] = items; firsts[groups] - firsts[0] > groups;) {
    for (int64_t group = 0; group < groups; group++) {
      const int own = items, end = firsts[group + 1];
      for (int child = firsts[group]; child < end; child += most, items++)
        text_append(nodes, (const char *)&(series_node){child, (int)smaller(most, end - child)},
                    sizeof(series_node));
      firsts[group] = own;
    }
    series->level_ends[++series->top] = firsts[groups] = items;
  }
  plan->tables.series.items = items;
  plan->tables.series.groups = groups;
  TRY(text_status(nodes));
  return gp_keep_table(plan, nodes->bytes, (int64_t)nodes->length, &plan->tables.series.nodes);
}

ofg_status series_prepare(gp_plan *plan, const ofg_array *x) {
  int *points = memory_new((size_t)plan->n, sizeof *points);
  double *times = memory_new((size_t)plan->n, sizeof *times);
  int *firsts = memory_new((size_t)plan->model.members + 1, sizeof *firsts);
  text chunks = {0}, nodes = {0};
  ofg_status status =
      points && times && firsts ? keep_order(plan, x, points, times) : OFG_ERROR_MEMORY;
  if (status == OFG_OK) status = keep_chunks(plan, firsts, &chunks);
  if (status == OFG_OK) status = keep_trees(plan, firsts, &nodes);
  memory_free(points);
  memory_free(times);
  memory_free(firsts);
  text_free(&chunks);
  text_free(&nodes);
  return status;
}
