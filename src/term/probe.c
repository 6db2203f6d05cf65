/* Finds the inputs of a term's solvers at one arbitrary point, by a survey that takes that for
 * data.
 */
#include <math.h>
#include <string.h>

#include "base/memory.h"
#include "term/term.h"

/* No two are equal. They are positive, and a square matrix is nearly diagonal, so that they lie in
 * most functions' domains. */
static void fill_point(const term_plan *plan, double *point) {
  int64_t count = 0;
  for (int i = 0; i < plan->bound.count; i++) {
    const model_argument *each = &plan->bound.arguments[i];
    const lang_type type = plan->function->formals[i].type;
    const int64_t *sides = each->dims + type.array_rank;
    const bool is_square = type.base == LANG_MATRIX && sides[0] == sides[1];
    for (int64_t k = 0; !each->data && k < each->size; k++, count++) {
      const bool is_small = is_square && k % (sides[0] * sides[0]) % (sides[0] + 1) != 0;
      point[count] = (0.6 + 0.3 * sin((double)count + 1)) * (is_small ? 0.3 / (double)sides[0] : 1);
    }
  }
}

static ofg_status take_values(const solver_input *found, int64_t members, solver_input *input) {
  const int64_t copies = found->is_shared ? members : 1;
  if (input->is_data || !found->is_data || found->size * copies != input->size) return OFG_OK;
  double *values = input->values = memory_new((size_t)input->size + 1, sizeof(double));
  if (!values) return OFG_ERROR_MEMORY;
  for (int64_t i = 0; i < copies; i++)
    memcpy(values + i * found->size, found->values, (size_t)found->size * sizeof(double));
  return OFG_OK;
}

ofg_status term_probe_solvers(term_plan *plan) {
  int64_t size = 1;
  for (int i = 0; i < plan->bound.count; i++)
    if (!plan->bound.arguments[i].data) size += plan->bound.arguments[i].size;
  double *point = memory_new((size_t)size, sizeof(double));
  if (!point) return OFG_ERROR_MEMORY;
  fill_point(plan, point);
  term_code code;
  ofg_status status = term_compile_for(plan, (term_task){TERM_SURVEY, .point = point}, true, &code);
  const bool is_alike = status == OFG_OK && code.solvers.count == plan->sites.count;
  if (status != OFG_ERROR_MEMORY) status = OFG_OK;
  for (int k = 0; is_alike && k < plan->sites.count; k++) {
    const solver_site *found = &code.solvers.sites[k];
    const solver_site *site = &plan->sites.sites[k];
    if (found->members != site->members || found->input_count != site->input_count) continue;
    for (int i = 0; i < site->input_count && status == OFG_OK; i++)
      status = take_values(&found->inputs[i], site->members, &site->inputs[i]);
  }
  term_code_clear(&code);
  memory_free(point);
  return status;
}
