/* Describes a term's calls of solvers, from the lists that the data has filled. */
#include <string.h>

#include "base/memory.h"
#include "compiler/front/syntax.h"
#include "compiler/passes/passes.h"

factor_choices ir_review_factors(ir_form *ir) {
  for (int i = 0; i < ir->factor_count; i++) ir->buffers[ir->promised[i].buffer]->visit = 0;
  if (ir->factor_count) ir_prune(ir);
  factor_choices found = {0};
  for (int i = 0; i < ir->factor_count; i++) {
    const ir_promise promise = ir->promised[i];
    if (!promise.buffer) continue;
    found.needed |= (uint64_t)(ir->buffers[promise.buffer]->visit != 0) << i;
    found.unused |= (uint64_t)!promise.is_checked << i;
  }
  return found;
}

static void drop_check(void *context, ir_statement *each) {
  (void)context;
  if (each->kind == IR_CHECK) each->condition = NODE_FALSE;
}

void ir_drop_checks(ir_form *ir) { ir_for_all(ir->program, drop_check, NULL); }

static _Noreturn void refuse_site(ir_form *ir, const solver_site *site, ofg_status status,
                                  const char *reason) {
  job_quit(ir->job, fail(status, "%s: %s %s", site->place, site->is.name, reason));
}

void ir_check_gathering(ir_form *ir, const solver_site *site) {
  ir->buffers[ir->unsolved]->visit = 0;
  ir_prune(ir);
  if (ir->buffers[ir->unsolved]->visit)
    refuse_site(ir, site, OFG_ERROR_MODEL,
                "needs a result from an earlier iteration of its loop, so its calls cannot be "
                "solved together");
}

static void note_undecided(void *context, ir_statement *each) {
  ir_form *ir = context;
  if (each->kind == IR_RECORD) ir->lists[each->number].is_undecided = true;
}

static void *kept_copy(ir_form *ir, const void *from, size_t bytes) {
  void *copy = memory_new(bytes + 1, 1);
  if (!copy) job_quit(ir->job, OFG_ERROR_MEMORY);
  return bytes ? memcpy(copy, from, bytes) : copy;
}

static const char *kept_text(ir_form *ir, const char *from) {
  return from ? kept_copy(ir, from, strlen(from) + 1) : NULL;
}

/* Whether a list has the same bytes for each member. */
static bool repeats(const void *values, int64_t bytes, int64_t members) {
  const int64_t each = bytes / members;
  return bytes == 0 || memcmp(values, (const char *)values + each, (size_t)(bytes - each)) == 0;
}

static void describe_input(ir_form *ir, solver_site *site, solver_input *input,
                           const int32_t *result_sizes, const ir_list *lists) {
  const ir_list *dims = &lists[0];
  const ir_list *elements = &lists[1];
  if (dims->is_undecided || (elements->is_undecided && elements->is_int))
    refuse_site(ir, site, OFG_ERROR_MODEL, "is given a size or an integer that is not data");
  const int rank = lang_type_rank(input->type);
  int64_t members = input->is_shared ? 1 : site->members;
  input->is_data = !elements->is_undecided;
  input->is_even = repeats(dims->values, dims->count * (int64_t)sizeof(int32_t), members);
  const int64_t element_bytes = elements->is_int ? sizeof(int32_t) : sizeof(double);
  input->is_shared = input->is_data && input->is_even &&
                     repeats(elements->values, elements->count * element_bytes, members);
  if (input->is_shared) members = 1;
  input->dims = kept_copy(ir, dims->values, (size_t)(members * rank) * sizeof(int32_t));
  for (int64_t member = 0; member < members; member++) {
    int64_t size = 1;
    for (int axis = 0; axis < rank; axis++) size *= input->dims[member * rank + axis];
    if (size < 0 || size > INT32_MAX || (input->size += size) > INT32_MAX)
      refuse_site(ir, site, OFG_ERROR_MODEL, "is given a negative size, or too many elements");
    if (!input->is_data) input->jacobian_size += size * result_sizes[member];
  }
  if (input->is_data) {
    input->values = kept_copy(ir, elements->values, (size_t)(input->size * element_bytes));
  } else {
    input->offset = site->gathered_size;
    site->gathered_size += input->size;
  }
}

static void describe_site(ir_form *ir, const solver_site *found, const ir_list *lists,
                          solver_site *site) {
  site->is = (solver_description){found->is.kind, .ode = found->is.ode,
                                  .shares_matrix = found->is.shares_matrix};
  site->is.name = kept_text(ir, found->is.name);
  site->is.function = kept_text(ir, found->is.function);
  site->is.source = kept_text(ir, found->is.source);
  site->place = kept_text(ir, found->place);
  site->inputs = kept_copy(ir, found->inputs, (size_t)found->input_count * sizeof(solver_input));
  site->input_count = found->input_count;
  if (lists[0].is_undecided)
    refuse_site(ir, site, OFG_ERROR_MODEL,
                "must run as often, and with such sizes, as the data alone decides");
  site->members = lists[0].count;
  const int32_t *result_sizes = lists[0].values;
  for (int64_t member = 0; member < site->members; member++)
    site->result_size += result_sizes[member];
  for (int i = 0; i < site->input_count && site->members; i++)
    describe_input(ir, site, &site->inputs[i], result_sizes, &lists[1 + 2 * i]);
  if (site->gathered_size > INT32_MAX)
    refuse_site(ir, site, OFG_ERROR_LIMIT, "is given more elements than the limit of 2147483647");
}

void ir_describe_sites(ir_form *ir, solver_sites *all) {
  ir_for_all(ir->program, note_undecided, ir);
  if (!(all->sites = memory_new((size_t)ir->site_count, sizeof *all->sites)))
    job_quit(ir->job, OFG_ERROR_MEMORY);
  all->count = ir->site_count;
  const ir_list *lists = ir->lists;
  for (int i = 0; i < all->count; lists += 1 + 2 * ir->sites[i++].input_count)
    describe_site(ir, &ir->sites[i], lists, &all->sites[i]);
}

void solver_sites_clear(solver_sites *all) {
  for (int k = 0; k < all->count; k++) {
    const solver_site *site = &all->sites[k];
    for (int i = 0; i < site->input_count; i++) {
      memory_free(site->inputs[i].dims);
      memory_free(site->inputs[i].values);
    }
    memory_free(site->inputs);
    memory_free((void *)site->place);
    memory_free((void *)site->is.name);
    memory_free((void *)site->is.function);
    memory_free((void *)site->is.source);
  }
  memory_free(all->sites);
  *all = (solver_sites){0};
}
