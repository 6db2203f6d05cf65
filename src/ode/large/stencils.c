/* Finds the stencils of a large system's right-hand side, and writes what an adjoint needs of them:
 *
 *   large_stencil_read_at  each of their reads of a source
 *   large_partial          a slope's derivative in that read, or its change along a direction */
#include <stdio.h>

#include "base/error.h"
#include "base/memory.h"
#include "ode/large/writer.h"

static ofg_status list_phase(const large_writer *w, large_stencils *all, large_stencil_read own,
                             lang_node value) {
  const ode_function *rhs = &w->plan->rhs;
  large_source_array arrays[LARGE_MOST_SOURCE_ARRAYS];
  const int count = large_list_sources(w->plan, w->variant, rhs, arrays);
  for (int k = 0; k < count && all->read_count >= 0; k++) {
    lang_node indices[LARGE_MOST_STENCIL_READS];
    int found = 0;
    TRY(lang_find_indices(rhs->graph, &value, 1, arrays[k].array, indices,
                          LARGE_MOST_STENCIL_READS - all->read_count, &found));
    const lang_seed seed = {arrays[k].array, .nodes = all->partials + all->read_count,
                            .indices = indices, .index_count = found};
    if (found > 0)
      TRY(lang_reverse(rhs->graph, &value, &(lang_node){lang_real(rhs->graph, 1)}, 1, &seed, 1));
    own.first_source = (int)arrays[k].first_source;
    own.sources = (int)arrays[k].size;
    for (int i = 0; i < found; i++) {
      int offset = 0;
      if (!lang_is_stencil_index(rhs->graph, indices[i], &offset, &own.stride) || own.stride < 0)
        found = -1;
      own.source = own.first_source + offset;
      all->reads[all->read_count++] = own;
    }
    if (found < 0) all->read_count = -1;
  }
  return OFG_OK;
}

/* Every variant finds the same runs. */
ofg_status large_find_stencils(large_writer *w) {
  ode_plan *plan = w->plan;
  const ode_function *rhs = &plan->rhs;
  large_stencils *all = &w->stencils;
  lang_stencils *found = &all->found;
  TRY(lang_find_stencils(rhs->graph, &rhs->passes.passes[rhs->passes.count - 1], rhs->position,
                         found));
  if (plan->large.runs)
    memory_free(found->runs);
  else if (found->runs)
    plan->large.runs = found->runs;
  const lang_node *value = found->values;
  for (int stencil = 0; stencil < found->count && w->variant->reverses; stencil++)
    for (int phase = 0; phase < found->periods[stencil]; phase++)
      TRY(list_phase(w, all, (large_stencil_read){stencil, found->periods[stencil], phase},
                     *value++));
  w->variant->shape.pulls_stencils = all->read_count > 0;
  return OFG_OK;
}

#define PARAMETERS LARGE_POINT_PARAMETERS "real *out"

static ofg_status write_partials(const large_writer *w, const lang_seed *along, int read,
                                 int *orders, text *out) {
  lang_graph *graph = w->plan->rhs.graph;
  lang_node value = w->stencils.partials[read];
  for (*orders = 0; *orders < 1 + w->variant->is_stiff; ++*orders) {
    const lang_node lower = value;
    if (*orders == 1) TRY(lang_forward(graph, &lower, 1, along, LARGE_DIRECTION_LINKS, &value));
    if (lang_is_zero(graph, value)) break;
    char name[32];
    snprintf(name, sizeof name, "large_partial_%d_%d", read, *orders + 1);
    TRY(lang_emit(
        graph, &(lang_routine){name, PARAMETERS, &(lang_output){"out", &value, 1}, 1, true}, out));
  }
  return OFG_OK;
}

ofg_status large_write_stencil_reads(const large_writer *w, const lang_seed *along, text *out) {
  const large_stencils *all = &w->stencils;
  int orders[LARGE_MOST_STENCIL_READS];
  for (int k = 0; k < all->read_count; k++) TRY(write_partials(w, along, k, &orders[k], out));
  text_printf(out, "OFG_INLINE void large_partial(int read, int order, " PARAMETERS ") {\n");
  for (int k = 0; k < all->read_count; k++)
    for (int order = 1; order <= orders[k]; order++)
      text_printf(out,
                  "  if (read == %d && order == %d) large_partial_%d_%d(at, position, t, p, data, "
                  "segment, out);\n",
                  k, order, k, order);
  text_printf(out, "}\n\nOFG_INLINE large_stencil_read large_stencil_read_at(int read) {\n");
  for (int k = 0; k < all->read_count; k++) {
    const large_stencil_read *own = &all->reads[k];
    text_printf(out,
                "  if (read == %d) return (large_stencil_read){%d, %d, %d, %d, %d, %d, %d, %d};\n",
                k, own->stencil, own->period, own->phase, own->source, own->stride,
                own->first_source, own->sources, orders[k]);
  }
  text_printf(out, "  return (large_stencil_read){0};\n}\n\n");
  return text_status(out);
}
