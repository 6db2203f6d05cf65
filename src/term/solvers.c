/* Makes the plans of a term's solvers, and runs them before and after its stages. */
#include <string.h>

#include "base/counts.h"
#include "base/error.h"
#include "base/memory.h"
#include "runtime/interrupt.h"
#include "term/term.h"

static const solver_table *const tables[SOLVER_KIND_COUNT] = {
    [SOLVER_ODE] = &ode_solver_table,
    [SOLVER_EVENTS] = &event_solver_table,
    [SOLVER_GP_MARGINAL] = &gp_solver_table,
    [SOLVER_GP_LATENT] = &gp_solver_table,
    [SOLVER_GP_FACTOR] = &gp_solver_table};

static ofg_status at_site(const solver_site *site, ofg_status status) {
  if (status == OFG_OK) return status;
  return fail(status, "%s: %s: %s", site->place, site->is.name, ofg_last_error());
}

/* The plan */

static void place_results(solver_sites *all, bool are_linearised) {
  for (solver_site *site = all->sites; site < all->sites + all->count; site++) {
    if (site->is_linearised != are_linearised) continue;
    site->result = all->solved_size;
    all->solved_size += site->result_size;
    for (int i = 0; i < site->input_count && are_linearised; i++) {
      site->inputs[i].jacobian = all->solved_size;
      all->solved_size += site->inputs[i].jacobian_size;
    }
  }
}

static bool any_wants_probe(const solver_sites *all) {
  for (const solver_site *site = all->sites; site < all->sites + all->count; site++) {
    const solver_table *table = tables[site->is.kind];
    if (site->members && table->wants_probe && table->wants_probe(site)) return true;
  }
  return false;
}

ofg_status term_survey_solvers(term_plan *plan) {
  solver_sites *all = &plan->sites;
  if (any_wants_probe(all)) TRY(term_probe_solvers(plan));
  for (solver_site *site = all->sites; site < all->sites + all->count; site++) {
    const solver_table *table = tables[site->is.kind];
    double work = 0;
    if (site->members) TRY(at_site(site, table->survey(site, &work)));
    site->is_linearised = !site->members || !site->gathered_size || table->is_linearised(site);
    plan->solver_work += work;
  }
  place_results(all, false);
  all->pulled_size = all->solved_size;
  place_results(all, true);
  TRY(check_limit(all->solved_size, INT32_MAX - 1, "results and derivatives of solvers"));
  for (const solver_site *site = all->sites; site < all->sites + all->count; site++) {
    if (!site->gathered_size) continue;
    term_code code;
    const ofg_status status =
        term_compile_for(plan, (term_task){TERM_SURVEY, 0, site}, true, &code);
    term_code_clear(&code);
    TRY(status);
  }
  return OFG_OK;
}

ofg_status solver_put(term_solver *solver, ofg_context *context, int input, int64_t count) {
  const solver_input *given = &solver->site->inputs[input];
  const int64_t size = count ? given->size / count : 0;
  const ofg_array array = given->type.base == LANG_INT ? ofg_int_items(given->values, size, count)
                                                       : ofg_items(given->values, size, count);
  return ofg_data_put(context, OFG_UID_FROM_CONTENT, &array, &solver->data[input]);
}

ofg_status term_create_solvers(term_plan *plan, const ofg_source *source) {
  if (plan->sites.count == 0) return OFG_OK;
  if (!(plan->solvers = memory_new((size_t)plan->sites.count, sizeof *plan->solvers)))
    return OFG_ERROR_MEMORY;
  for (int k = 0; k < plan->sites.count; k++) {
    term_solver *solver = &plan->solvers[k];
    const solver_site *site = solver->site = &plan->sites.sites[k];
    if (!site->members) continue;
    if (!(solver->data = memory_new((size_t)site->input_count, sizeof(ofg_data *))))
      return OFG_ERROR_MEMORY;
    const ofg_source own = {site->is.source, source->file_name};
    TRY(at_site(
        site, tables[site->is.kind]->create(solver, plan->base.context, own.text ? &own : source)));
  }
  return OFG_OK;
}

void term_free_solvers(term_plan *plan) {
  for (int k = 0; plan->solvers && k < plan->sites.count; k++) {
    term_solver *solver = &plan->solvers[k];
    ofg_plan_destroy(solver->plan);
    for (int i = 0; solver->data && i < solver->site->input_count; i++)
      ofg_data_release(solver->data[i]);
    memory_free(solver->data);
    lang_arena_free(&solver->arena);
  }
  memory_free(plan->solvers);
  solver_sites_clear(&plan->sites);
}

/* Evaluations */

/* A workspace's state. All but the first are on the host, and are made when they are needed. */
typedef struct solver_memory {
  buffer solved;
  buffer staged;   /* a GPU's solved memory, for a solver that takes host arrays */
  buffer totals;   /* the term's outputs, to which each pullback adds */
  buffer adjoints; /* of a site's gathered inputs */
  buffer scratch;
  buffer gathered[SOLVER_MOST_SITES]; /* for the pullbacks */
} solver_memory;

void term_clear_workspace(workspace *space) {
  solver_memory *memory = space->state;
  if (!memory) return;
  buffer_free(space->device, &memory->solved);
  buffer_free(space->device, &memory->staged);
  buffer_free(space->device, &memory->totals);
  buffer_free(space->device, &memory->adjoints);
  buffer_free(space->device, &memory->scratch);
  for (int k = 0; k < SOLVER_MOST_SITES; k++) buffer_free(space->device, &memory->gathered[k]);
}

static ofg_status reserve_on_host(workspace *space, buffer *block, int64_t doubles) {
  return buffer_reserve(space->device, block, MEMORY_STAGING, bytes_of_doubles(larger(doubles, 1)));
}

static ofg_status keep_on_host(workspace *space, buffer *block, const double *from, int64_t count) {
  TRY(reserve_on_host(space, block, count));
  memcpy(block->address, from, (size_t)bytes_of_doubles(count));
  return OFG_OK;
}

/* The solver's own evaluation ends this thread's watch. */
static ofg_status call_solver(ofg_status (*function)(const term_solver *, const solver_call *),
                              const term_solver *solver, const solver_call *call) {
  const interrupt_watch watch = interrupt_own_watch();
  const ofg_status status = function(solver, call);
  interrupt_adopt(watch);
  return at_site(solver->site, status);
}

static int64_t end_of(const solver_site *site, bool has_jacobians) {
  const solver_input *last = &site->inputs[site->input_count - 1];
  return has_jacobians ? last->jacobian + last->jacobian_size : site->result + site->result_size;
}

static ofg_status solve_on_host(term_evaluation *e, workspace *space, int number,
                                solver_call *call) {
  solver_memory *memory = space->state;
  const term_solver *solver = &e->plan->solvers[number];
  const solver_site *site = solver->site;
  if (site->gathered_size) {
    TRY(term_complete(e, space, (uint64_t[HEADER_WORDS]){0}));
    TRY(keep_on_host(space, &memory->gathered[number], e->outputs + e->variant->code.layout.result,
                     site->gathered_size));
    call->gathered = memory->gathered[number].address;
  }
  if (space->device->traits.is_gpu) {
    TRY(reserve_on_host(space, &memory->staged, e->plan->sites.solved_size));
    call->solved = memory->staged.address;
  }
  TRY(reserve_on_host(space, &memory->scratch, solver->scratch_size));
  call->scratch = memory->scratch.address;
  TRY(call_solver(tables[site->is.kind]->solve, solver, call));
  return channel_send_to(e->channel, e->solved + site->result, call->solved + site->result,
                         bytes_of_doubles(end_of(site, call->wants_jacobians) - site->result));
}

static ofg_status solve(term_evaluation *e, workspace *space, int number) {
  const term_solver *solver = &e->plan->solvers[number];
  const solver_site *site = solver->site;
  device *on = space->device;
  solver_call call = {.solved = e->solved,
                      .wants_jacobians = site->is_linearised && e->wanted,
                      .is_on_device = on->traits.is_gpu && solver->takes_device_arrays &&
                                      site->is_linearised &&
                                      plan_for_thread(solver->plan)->device == on};
  if (site->gathered_size) {
    TRY(term_find_variant(e->plan, (term_task){TERM_VALUE, 0, site}, &e->variant));
    const bool has_pool = e->variant->code.layout.has_pool;
    TRY(term_enqueue(e, space, !call.is_on_device || has_pool));
    if (call.is_on_device && has_pool) TRY(term_complete(e, space, (uint64_t[HEADER_WORDS]){0}));
    call.gathered = (const double *)space->scratch.address + e->variant->code.layout.result;
  }
  if (!call.is_on_device) return solve_on_host(e, space, number, &call);
  call.stream = on->table->stream_of(e->channel->queue);
  return call_solver(tables[site->is.kind]->solve, solver, &call);
}

ofg_status term_solve(term_evaluation *e, workspace *space) {
  TRY(workspace_reserve_state(space, sizeof(solver_memory)));
  solver_memory *memory = space->state;
  TRY(buffer_reserve(space->device, &memory->solved, MEMORY_DEVICE,
                     bytes_of_doubles(e->plan->sites.solved_size + 1)));
  e->solved = memory->solved.address;
  TRY(workspace_reserve(space, 1, 0, 0));
  e->channel = workspace_channel(space, 0);
  for (int k = 0; k < e->plan->sites.count; k++)
    if (e->plan->solvers[k].plan) TRY(solve(e, space, k));
  return OFG_OK;
}

/* Adds what a site's gathering has just given to the outputs of the term's own code. */
static void add_derivatives(const term_evaluation *e, const term_layout *own, double *totals) {
  const term_layout *layout = &e->variant->code.layout;
  for (int i = 0; i <= ARGUMENT_PULLED; i++) {
    if (!layout->derivatives[i] || !own->derivatives[i]) continue;
    const int64_t size =
        i == ARGUMENT_PULLED ? e->plan->sites.pulled_size : e->plan->bound.arguments[i].size;
    for (int64_t k = 0; k < size; k++)
      totals[own->derivatives[i] + k] += e->outputs[layout->derivatives[i] + k];
  }
}

ofg_status term_pull_back_solvers(term_evaluation *e, workspace *space) {
  solver_memory *memory = space->state;
  const term_variant *own = e->variant;
  const term_layout *layout = &own->code.layout;
  const operand adjoint = e->adjoint;
  TRY(keep_on_host(space, &memory->totals, e->outputs, layout->outputs_end));
  double *totals = memory->totals.address;
  for (int k = e->plan->sites.count - 1; k >= 0; k--) {
    const term_solver *solver = &e->plan->solvers[k];
    const solver_site *site = solver->site;
    if (site->is_linearised) continue;
    TRY(reserve_on_host(space, &memory->adjoints, site->gathered_size));
    const solver_call call = {
        memory->gathered[k].address,
        .adjoints = totals + layout->derivatives[ARGUMENT_PULLED] + site->result,
        .gathered_adjoints = memory->adjoints.address, .scratch = memory->scratch.address};
    TRY(call_solver(tables[site->is.kind]->pull_back, solver, &call));
    e->adjoint =
        (operand){"adjoint", ofg_vector(call.gathered_adjoints, site->gathered_size), true};
    TRY(term_find_variant(e->plan, (term_task){TERM_PULLBACK, e->wanted, site}, &e->variant));
    TRY(term_enqueue(e, space, true));
    TRY(term_complete(e, space, (uint64_t[HEADER_WORDS]){0}));
    add_derivatives(e, layout, totals);
  }
  e->variant = own;
  e->adjoint = adjoint;
  e->outputs = totals;
  return OFG_OK;
}
