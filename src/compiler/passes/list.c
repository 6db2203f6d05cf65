/* The list of passes, from a checked function to a term's code. */
#include <math.h>

#include "base/memory.h"
#include "compiler/emit/stages.h"
#include "compiler/lower/translate.h"
#include "compiler/passes/passes.h"

/* Takes the stores of the result's dimensions out of the program. */
static void settle_result(ir_form *ir, term_code *code) {
  ir_block kept = {0};
  double size = 1;
  code->rank = (int)ir->buffers[ir->dims]->capacity;
  IR_EACH(each, ir->program) {
    if (each->buffer != ir->dims) {
      ir_append(ir, &kept, each);
      continue;
    }
    if (!ir_is_constant(ir, each->value))
      refuse_construct(ir->job, ir->where, "a result whose size the data does not decide");
    size *= (double)(code->dims[ir_number(ir, each->index)] =
                         (int64_t)fmax(graph_number(ir->graph, each->value), 0));
  }
  if (size > INT32_MAX)
    job_fail(ir->job, OFG_ERROR_LIMIT, ir->where,
             "the result has more elements than the limit of %d", INT32_MAX);
  ir->buffers[ir->result]->size = ir_int(ir, (int64_t)size);
  ir->buffers[ir->result]->capacity = (int64_t)size;
  ir->program = kept;
}

typedef struct listed_pass {
  const char *name;
  ir_pass *run;
  void (*then)(ir_form *ir, term_code *code); /* notes what is now known; may be NULL */
  term_goal least_goal;
} listed_pass;

static const listed_pass passes[] = {
    {"translate", translate_term},
    {"simplify", pass_simplify},
    {"precompute", pass_precompute, settle_result},
    {"hoist", pass_hoist},
    {"merge sums", pass_merge_sums},
    {"parallelise", pass_parallelise},
    {"flatten", pass_flatten},
    {"fuse", pass_fuse},
    {"localise", pass_localise, measure_work},
    {"tabulate", pass_tabulate, NULL, TERM_VALUE},
    {"freeze", pass_freeze, NULL, TERM_GRADIENT},
    {"schedule", pass_schedule, NULL, TERM_GRADIENT},
    {"reverse", pass_reverse, NULL, TERM_GRADIENT},
    {"expand", pass_expand, NULL, TERM_VALUE},
    {"scatter", pass_scatter, NULL, TERM_VALUE},
    {"place", pass_place, NULL, TERM_VALUE},
    {"order", pass_order, NULL, TERM_VALUE},
};

typedef struct compilation {
  const term_request *request;
  term_code *code;
  ir_form ir;
  stage_texts texts;
} compilation;

static void run_passes(lang_job *job, void *context) {
  compilation *all = context;
  const term_request *request = all->request;
  ir_form *ir = &all->ir;
  ir->job = job;
  ir->where = request->function->location;
  ir->awaits_flattening = request->is_gpu;
  for (const listed_pass *pass = passes; pass < passes + COUNT_OF(passes); pass++) {
    if (request->goal < pass->least_goal) continue;
    pass->run(ir, request);
    if (pass->run == translate_term && request->goal == TERM_SURVEY && !request->solvers) {
      all->code->factors = ir_review_factors(ir);
      if (all->code->factors.needed || all->code->factors.unused) return;
    }
    if (pass->run == pass_simplify) tensor_refuse_unstorable(ir);
    const bool finds_sites = ir->site_count > 0 && !request->solvers;
    if (pass->run == translate_term && (finds_sites || request->gathered)) ir_drop_checks(ir);
    if (pass->run == pass_precompute && finds_sites) {
      ir_describe_sites(ir, &all->code->solvers);
      return;
    }
    if (pass->run == pass_precompute && request->gathered)
      ir_check_gathering(ir, request->gathered);
    if (pass->then) pass->then(ir, all->code);
    if (request->dump) {
      text_printf(request->dump, "== %s, after %s\n", request->function->name, pass->name);
      ir_print(ir, ir->program, request->dump);
    }
    ir_verify(ir, pass->name);
  }
  if (request->goal == TERM_SURVEY) return;
  emit_stages(ir, request, &all->texts, all->code);
  if (request->dump)
    text_printf(request->dump, "== %s, as code\n%s", request->function->name,
                text_string(&all->code->source));
}

ofg_status term_compile(const term_request *request, term_code *code) {
  *code = (term_code){0};
  compilation *all = memory_new(1, sizeof *all);
  if (!all) return OFG_ERROR_MEMORY;
  all->request = request;
  all->code = code;
  ofg_status status = lang_graph_create(&all->ir.graph);
  if (status == OFG_OK) status = job_run(run_passes, all, NULL);
  code->has_factors = all->ir.factor_count > 0;
  text_free(&all->texts.head);
  text_free(&all->texts.body);
  text_free(&all->texts.kernel);
  ir_clear(&all->ir);
  memory_free(all);
  return status;
}

void term_code_clear(term_code *code) {
  solver_sites_clear(&code->solvers);
  text_free(&code->source);
  text_free(&code->tables);
  lang_arena_free(&code->arena);
}
