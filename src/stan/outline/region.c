/* Decides which statements move. The region runs after all that stay, so none of those may use
 * what it computes, and what it reads from them must have its final value. */
#include <string.h>

#include "base/kernels/view.h"
#include "stan/bind/forms.h"
#include "stan/outline/outline.h"

bool tokens_call(token_range tokens, const char *function) {
  for (const token *each = tokens.first; each != tokens.end; each++)
    if (token_is(each, function) && token_is(each + 1, "(")) return true;
  return false;
}

static int line_of(const outline *program, int index) {
  return program->statements[index].tokens.first->location.line;
}

/* What a statement is, by itself */

bool variable_is_supported(const block_variable *variable) {
  return variable->type.base != LANG_OTHER && lang_type_rank(variable->type) <= OFG_MAX_RANK;
}

static const char *judge_variables(lang_job *job, const block_statement *statement) {
  if (statement->structure && !structure_condition(statement->structure->text))
    return job_printf(job, "Stan checks that it is a %s", statement->structure->text);
  for (int i = 0; i < statement->use_count; i++)
    if (!variable_is_supported(statement->uses[i].variable))
      return job_printf(job, "%s is complex, a tuple, or of more than %d dimensions",
                        statement->uses[i].variable->name, OFG_MAX_RANK);
  return NULL;
}

int outline_parse_trials(lang_job *job, outline *program) {
  ofg_status status = text_status(&program->trials);
  if (status == OFG_OK)
    status = lang_parse(&(ofg_source){text_string(&program->trials)}, &program->trial_program);
  if (status != OFG_OK) job_quit(job, status);
  const int function_count = lang_function_count(program->trial_program);
  program->is_reached = job_new(job, (size_t)function_count + 1, sizeof(bool));
  program->endings = job_new(job, (size_t)function_count + 1, 1);
  return function_count;
}

const char *outline_judge_trial(lang_job *job, outline *program, int trial) {
  const lang_program *trials = program->trial_program;
  memset(program->is_reached, 0, (size_t)trials->function_count * sizeof(bool));
  const ofg_status status =
      lang_check(trials, lang_function_at(trials, trial), program->is_reached);
  if (status == OFG_ERROR_MEMORY) job_quit(job, status);
  if (status != OFG_OK) return job_printf(job, "%s", ofg_last_error());
  for (int i = 0; i <= trial; i++) {
    const token_range body = {trials->functions[i].body, trials->functions[i].end};
    if (program->is_reached[i] && tokens_call(body, "print")) return "it prints";
    if (program->is_reached[i] && program->has_ranks && tokens_call(body, "map_rect"))
      return "with STAN_MPI, map_rect's jobs go to the ranks";
  }
  return NULL;
}

static const char *judge_trial(lang_job *job, outline *program, const block_statement *statement,
                               int trial) {
  const char *reason = outline_judge_trial(job, program, trial);
  const bool has_bound = statement->lower.first || statement->upper.first;
  return reason && has_bound && strstr(reason, "must be real") ? "its bound is a container"
                                                               : reason;
}

static void judge_each(lang_job *job, outline *program) {
  block_statement *first = program->statements + program->first_evaluated;
  block_statement *end = program->statements + program->statement_count;
  int trial_count = 0;
  for (block_statement *each = first; each < end; each++)
    trial_count += !(each->stays = judge_variables(job, each));
  outline_write_trials(program, &program->trials);
  int trial = outline_parse_trials(job, program) - trial_count;
  for (block_statement *each = first; each < end; each++)
    if (!each->stays) each->stays = judge_trial(job, program, each, trial++);
}

/* What the statements that stay need */

static bool may_read_target(const block_statement *statement, bool functions_do) {
  for (const token *each = statement->tokens.first; each < statement->tokens.end; each++)
    if (functions_do && ends_with(each->text, "_lp")) return true;
  return tokens_call(statement->tokens, "target");
}

static bool may_not_end(const outline *program, token_range tokens) {
  const lang_program *trials = program->trial_program;
  for (const token *each = tokens.first; each < tokens.end; each++) {
    if (token_is(each, "while")) return true;
    const overloads named = program_overloads(trials, each->text);
    for (int i = 0; i < named.count; i++) {
      const program_function *function = named.functions[i];
      signed char *known = &program->endings[function - trials->functions];
      if (*known == 0) {
        *known = 1; /* so it is, if the search comes back here */
        *known = may_not_end(program, (token_range){function->body, function->end}) ? 1 : -1;
      }
      if (*known > 0) return true;
    }
  }
  return false;
}

/* Some statements must run after all those before them. Returns whether another now stays. */
static bool keep_order(lang_job *job, outline *program) {
  const bool functions_do = tokens_call(program->blocks[BLOCK_FUNCTIONS], "target");
  const char *reason = NULL;
  bool has_changed = false;
  for (int i = program->statement_count - 1; i >= program->first_evaluated; i--) {
    block_statement *each = &program->statements[i];
    if (!reason && may_read_target(each, functions_do))
      reason = job_printf(job, "line %d may read target()", line_of(program, i));
    if (!reason && each->stays && may_not_end(program, each->tokens))
      reason = job_printf(job, "line %d may not end unless this has run", line_of(program, i));
    has_changed |= reason && !each->stays;
    if (!each->stays) each->stays = reason;
  }
  return has_changed;
}

static const char *judge_uses(lang_job *job, const outline *program, int index) {
  const block_statement *statement = &program->statements[index];
  for (int i = 0; i < statement->use_count; i++) {
    const block_variable *variable = statement->uses[i].variable;
    if (variable->stans_reader < 0) continue;
    if (statement->uses[i].is_write)
      return job_printf(job, "line %d needs %s", line_of(program, variable->stans_reader),
                        variable->name);
    if (variable->last_write > index)
      return job_printf(job, "line %d changes %s afterwards, in Stan",
                        line_of(program, variable->last_write), variable->name);
    if (variable->has_namesake)
      return job_printf(job, "an earlier local is also called %s", variable->name);
    if (variable->type.base == LANG_INT)
      return job_printf(job, "the integer %s is not data, and line %d needs it", variable->name,
                        line_of(program, variable->stans_reader));
  }
  return NULL;
}

/* Returns whether another variable has become Stan's. */
static bool spread(lang_job *job, outline *program) {
  bool has_changed = false;
  for (int i = program->statement_count - 1; i >= program->first_evaluated; i--) {
    block_statement *each = &program->statements[i];
    if (!each->stays) each->stays = judge_uses(job, program, i);
    for (int k = 0; k < each->use_count && each->stays; k++) {
      block_variable *variable = each->uses[k].variable;
      if (variable->block <= BLOCK_PARAMETERS || variable->stans_reader >= 0) continue;
      variable->stans_reader = i;
      has_changed = true;
    }
  }
  return has_changed;
}

static void find_inputs(lang_job *job, outline *program) {
  int input_count = 0;
  for (int i = program->first_evaluated; i < program->statement_count; i++) {
    const block_statement *each = &program->statements[i];
    program->moved_count += !each->stays;
    for (int k = 0; k < each->use_count && !each->stays; k++) {
      block_variable *variable = each->uses[k].variable;
      if (variable->is_input || (variable->block > BLOCK_PARAMETERS && variable->stans_reader < 0))
        continue;
      variable->is_input = true;
      if (++input_count > LANG_MAX_FORMALS)
        job_fail(job, OFG_ERROR_LIMIT, each->tokens.first->location,
                 "the region reads more variables than the limit of %d", LANG_MAX_FORMALS);
    }
  }
}

static void judge_all(lang_job *job, const token *tokens, outline *program) {
  outline_read_blocks(job, tokens, BLOCK_MODEL, program);
  if (program->first_evaluated == program->statement_count) return;
  judge_each(job, program);
  while (spread(job, program) || keep_order(job, program)) {
  }
}

typedef struct outline_request {
  const ofg_source *source;
  outline *program;
} outline_request;

static void find_region(lang_job *job, void *context) {
  const outline_request *request = context;
  outline *program = request->program;
  const token *tokens = lex_program(job, request->source);
  judge_all(job, tokens, program);
  if ((tokens = outline_unnest(job, program, tokens))) {
    outline_free(program);
    *program = (outline){.has_ranks = program->has_ranks};
    judge_all(job, tokens, program);
  }
  find_inputs(job, program);
}

ofg_status outline_create(const ofg_source *source, bool has_ranks, outline *out) {
  *out = (outline){.has_ranks = has_ranks};
  return job_run(find_region, &(outline_request){source, out}, &out->arena);
}

void outline_free(outline *program) {
  lang_arena_free(&program->arena);
  text_free(&program->trials);
  lang_program_free(program->trial_program);
}
