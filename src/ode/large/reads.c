/* Lists, for each pass of a large system, the positions that read each element. An adjoint gathers
 * along those; see ode/kernels/large_pull.h. */
#include "base/counts.h"
#include "base/error.h"
#include "base/memory.h"
#include "ode/large/large.h"
#include "runtime/interrupt.h"

enum { PIECE_ENTRIES = 32, MOST_ENTRIES = 1 << 29 };

/* Where only the run knows an index, each position is taken to read each element. */
enum { MOST_BLIND_ENTRIES = 1 << 24 };

typedef struct entry {
  int source;
  int position;
} entry;

typedef struct entry_list {
  entry *entries; /* by position, array after array */
  int64_t count;
  int64_t room;
  int *last_reader; /* by source: its last position, from 1 */
  int source_count;
  int first_source; /* these two of the array in hand */
  int position;
  const int *runs; /* NULL, or those of the stencils, whose positions are left out */
  const int *run;  /* the position's */
  ofg_status status;
} entry_list;

static bool add_position(void *context, const int *elements, int count) {
  entry_list *list = context;
  const int position = list->position++;
  if (position == 0) list->run = list->runs;
  if (list->run && position == list->run[2]) list->run += 2;
  if (list->run && list->run[1] >= 0) return true;
  if (list->count + count > list->room) {
    list->room = 2 * (list->count + count);
    list->status = check_limit(list->count + count, MOST_ENTRIES, "reads in a large system's pass");
    entry *grown = list->status == OFG_OK
                       ? memory_resize(list->entries, (size_t)list->room, sizeof *grown)
                       : NULL;
    if (grown) list->entries = grown;
    if (!grown && list->status == OFG_OK) list->status = OFG_ERROR_MEMORY;
  }
  if (list->status == OFG_OK) list->status = interrupt_status();
  for (int k = 0; k < count && list->status == OFG_OK; k++) {
    const int source = list->first_source + elements[k];
    if (list->last_reader[source] == position + 1) continue;
    list->last_reader[source] = position + 1;
    list->entries[list->count++] = (entry){source, position};
  }
  return list->status == OFG_OK;
}

static ofg_status list_array(const ode_function *function, const lang_pass *pass,
                             large_source_array read, entry_list *list, const char **obstacle) {
  bool is_read = false, is_found = false;
  TRY(lang_find_reads(function->graph, &pass->value, 1, read.array, NULL, &is_read));
  if (!is_read) return OFG_OK;
  const int64_t before = list->count;
  list->first_source = (int)read.first_source;
  list->position = 0;
  const lang_pattern_query query = {pass->value, function->position, pass->count,
                                    read.array,  add_position,       list};
  TRY(lang_find_pattern(function->graph, &query, &is_found));
  TRY(list->status);
  if (is_found) return OFG_OK;
  if (pass->count * read.size > MOST_BLIND_ENTRIES) {
    *obstacle = "a long value is read, for many elements, at an index that shared integers do not "
                "decide";
    return OFG_OK;
  }
  for (; list->count > before; list->count--)
    list->last_reader[list->entries[list->count - 1].source] = 0;
  for (int element = 0; element < read.size; element++)
    for (list->position = 0; list->position < pass->count;)
      if (!add_position(list, &element, 1)) return list->status;
  return OFG_OK;
}

/* Sorts the entries by source into the fields of a large_reads, which follow each other in `all`.
 * `ends` has each source's count. */
static void arrange(const entry_list *list, int *ends, large_reads *reads, int *all) {
  int *sources = all, *starts = sources + reads->piece_count;
  int *spans = starts + reads->piece_count + 1, *positions = spans + 2 * (int64_t)reads->span_count;
  int piece = 0, start = 0;
  for (int source = 0; source < list->source_count; source++) {
    const int count = ends[source];
    ends[source] = start;
    if (count > PIECE_ENTRIES) *spans++ = piece;
    for (int done = 0; done < count; done += PIECE_ENTRIES, piece++) {
      sources[piece] = count > PIECE_ENTRIES ? ~source : source;
      starts[piece] = start + done;
    }
    if (count > PIECE_ENTRIES) *spans++ = piece;
    start += count;
  }
  starts[piece] = start;
  for (const entry *each = list->entries; each < list->entries + list->count; each++)
    positions[ends[each->source]++] = each->position;
}

/* Empties the list. */
static ofg_status keep_table(const ode_plan *plan, entry_list *list, large_adjoint *adjoint,
                             int pass) {
  large_reads *reads = &adjoint->reads[pass - LARGE_OUTPUTS_PASS];
  buffer *table = &adjoint->tables[pass - LARGE_OUTPUTS_PASS];
  if (list->count == 0) return OFG_OK;
  int *counts = list->last_reader;
  for (int source = 0; source < list->source_count; source++) counts[source] = 0;
  for (int64_t k = 0; k < list->count; k++) counts[list->entries[k].source]++;
  for (int source = 0; source < list->source_count; source++) {
    reads->piece_count += (int)divide_up(counts[source], PIECE_ENTRIES);
    reads->span_count += counts[source] > PIECE_ENTRIES;
  }
  adjoint->most_pieces = larger(adjoint->most_pieces, reads->piece_count);
  const int64_t size = 2 * ((int64_t)reads->piece_count + reads->span_count) + 1 + list->count;
  int *all = memory_new((size_t)size, sizeof *all);
  if (!all) return OFG_ERROR_MEMORY;
  arrange(list, counts, reads, all);
  const ofg_status status =
      buffer_upload(plan->base.device, table, all, size * (int64_t)sizeof *all);
  memory_free(all);
  TRY(status);
  reads->sources = table->address;
  reads->starts = reads->sources + reads->piece_count;
  reads->spans = reads->starts + reads->piece_count + 1;
  reads->positions = reads->spans + 2 * (int64_t)reads->span_count;
  for (int source = 0; source < list->source_count; source++) counts[source] = 0;
  list->count = 0;
  return OFG_OK;
}

int large_list_sources(const ode_plan *plan, const ode_variant *variant,
                       const ode_function *function, large_source_array *arrays) {
  const int64_t first_temp = large_stride(plan), first_in_p = first_temp + large_temp_count(plan);
  int count = 0;
  if (function != &plan->initial || variant->wanted & 1)
    arrays[count++] = (large_source_array){
        function->state, 0, function == &plan->observation ? plan->output_count : plan->states};
  arrays[count++] = (large_source_array){function->temps, first_temp, function->passes.temp_count};
  for (int i = function->first; i < function->end; i++) {
    const model_argument *argument = &plan->model.arguments[i];
    if (variant->wanted >> i & 1)
      arrays[count++] =
          (large_source_array){function->arrays[i], first_in_p + argument->offset, argument->size};
  }
  return count;
}

static ofg_status list_function(const ode_plan *plan, ode_variant *variant, int role,
                                entry_list *list) {
  const ode_function *function = large_function(plan, role);
  const int *first_pass = variant->shape.first_pass;
  large_source_array arrays[LARGE_MOST_SOURCE_ARRAYS];
  const int array_count = large_list_sources(plan, variant, function, arrays);
  for (int number = first_pass[role]; number < first_pass[role + 1]; number++) {
    const lang_pass *pass = &function->passes.passes[number - first_pass[role]];
    if (pass->kind == LANG_PASS_PRODUCT || pass->kind == LANG_PASS_CHECK) continue;
    const bool is_slope = role == LARGE_RHS && pass->kind == LANG_PASS_RESULT;
    list->runs = is_slope && variant->shape.pulls_stencils ? plan->large.runs : NULL;
    for (int k = 0; k < array_count && !variant->obstacle; k++)
      TRY(list_array(function, pass, arrays[k], list, &variant->obstacle));
    if (variant->obstacle) return OFG_OK;
    if (role == LARGE_RHS) variant->adjoint->slope_entries += list->count;
    TRY(keep_table(plan, list, variant->adjoint, number));
  }
  return OFG_OK;
}

static ofg_status list_all(const ode_plan *plan, ode_variant *variant, entry_list *list) {
  for (int role = 0; role < LARGE_FUNCTIONS; role++) TRY(list_function(plan, variant, role, list));
  if (variant->obstacle || !plan->outputs) return OFG_OK;
  list->first_source = list->position = 0;
  list->runs = NULL;
  for (int64_t k = 0; k < plan->output_count; k++)
    if (!add_position(list, &(int){(int)ode_output_state(plan, k)}, 1)) return list->status;
  return keep_table(plan, list, variant->adjoint, LARGE_OUTPUTS_PASS);
}

ofg_status large_list_reads(const ode_plan *plan, ode_variant *variant) {
  const int64_t sources = large_stride(plan) + large_temp_count(plan) +
                          model_parameter_elements(&plan->model, plan->model.count);
  TRY(check_limit(sources, INT32_MAX, "states, temporaries and parameters"));
  variant->adjoint = memory_new(1, sizeof *variant->adjoint);
  entry_list list = {.last_reader = memory_new((size_t)sources, sizeof(int)),
                     .source_count = (int)sources};
  const ofg_status status =
      variant->adjoint && list.last_reader ? list_all(plan, variant, &list) : OFG_ERROR_MEMORY;
  memory_free(list.entries);
  memory_free(list.last_reader);
  return status;
}

void large_free_reads(device *on, ode_variant *variant) {
  for (int i = 0; variant->adjoint && i < LARGE_MOST_TABLES; i++)
    buffer_free(on, &variant->adjoint->tables[i]);
  memory_free(variant->adjoint);
  variant->adjoint = NULL;
}
