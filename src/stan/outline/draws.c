/* Decides which statements of a draw move, and gathers them into terms. */
#include "stan/outline/draws.h"

#include <limits.h>

typedef struct gatherer {
  lang_job *job;
  draws *all;
  const ofg_source *source;
  int *first_sets; /* by variable: the first statement that gives it a value */
} gatherer;

bool draws_only_declares(const draws *all, int index) {
  const piece *whole = all->statements[index].pieces;
  for (int i = 0; i < whole->declarator_count; i++)
    if (whole->declarators[i].value.first != whole->declarators[i].value.end) return false;
  return whole->kind == PIECE_DECLARATION;
}

/* A term's variables */

static draw_variable *add_variable(const gatherer *gather, draw_term *term, int index,
                                   const token *name) {
  const outline *program = &gather->all->program;
  const block_variable *variable = outline_find_variable(program, name);
  if (!variable || variable->declaration > index || token_is(name + 1, "(")) return NULL;
  for (int i = 0; i < term->variable_count; i++)
    if (term->variables[i].variable == variable) return &term->variables[i];
  const bool is_input = variable->block <= BLOCK_PARAMETERS ||
                        gather->first_sets[variable - program->variables] < term->first;
  JOB_APPEND(gather->job, draw_variable, term->variables, term->variable_count,
             ((draw_variable){variable, is_input}));
  return &term->variables[term->variable_count - 1];
}

static bool is_in_constraint(const block_statement *statement, const token *each) {
  return statement->constraint.first && each >= statement->constraint.first &&
         each < statement->constraint.end;
}

static void add_sizes(const gatherer *gather, draw_term *term, int declaration) {
  const token_range type = gather->all->statements[declaration].pieces->type_tokens;
  for (const token *at = type.first; at < type.end; at++)
    if (!is_in_constraint(&gather->all->program.statements[declaration], at))
      add_variable(gather, term, declaration, at);
}

/* Returns why the term cannot take the statement, or NULL. It is then left as it was. */
static const char *extend(const gatherer *gather, draw_term *term, int index) {
  const draw_statement *statement = &gather->all->statements[index];
  draw_term longer = {term->name, term->first, index + 1};
  for (int i = 0; i < term->variable_count; i++)
    JOB_APPEND(gather->job, draw_variable, longer.variables, longer.variable_count,
               term->variables[i]);
  for (const piece *each = statement->pieces; each < statement->pieces + statement->piece_count;
       each++) {
    for (const token *at = each->own.first; at < each->own.end && !each->is_stans; at++) {
      if (is_in_constraint(&gather->all->program.statements[index], at)) continue;
      draw_variable *used = add_variable(gather, &longer, index, at);
      if (!used) continue;
      used->is_output |= piece_sets(each, at);
      if (used->is_output || !used->is_input)
        add_sizes(gather, &longer, used->variable->declaration);
    }
  }
  if (longer.variable_count > LANG_MAX_FORMALS)
    return job_printf(gather->job, "it uses more variables than the limit of %d", LANG_MAX_FORMALS);
  *term = longer;
  return NULL;
}

static const char *judge_integers(const gatherer *gather, const draw_term *term) {
  for (int i = 0; i < term->variable_count; i++) {
    const block_variable *variable = term->variables[i].variable;
    if (term->variables[i].is_input && variable->type.base == LANG_INT &&
        !variable_is_data(variable))
      return job_printf(gather->job, "the integer %s is not data", variable->name);
  }
  return NULL;
}

/* Statements, each by itself */

static void split_each(gatherer *gather) {
  outline *program = &gather->all->program;
  const size_t count = (size_t)program->variable_count + 1;
  bool *is_withheld = job_new(gather->job, count, sizeof(bool));
  gather->first_sets = job_new(gather->job, count, sizeof(int));
  for (int i = 0; i < program->variable_count; i++) {
    is_withheld[i] = !variable_is_supported(&program->variables[i]);
    gather->first_sets[i] = INT_MAX;
  }
  for (int i = program->first_evaluated; i < program->statement_count; i++) {
    block_statement *each = &program->statements[i];
    each->stays = draws_split(gather->job, gather->all, i, is_withheld);
    if (draws_only_declares(gather->all, i)) each->stays = "it only declares";
    for (int k = 0; k < each->use_count && !draws_only_declares(gather->all, i); k++) {
      int *first = &gather->first_sets[each->uses[k].variable - program->variables];
      if (each->uses[k].is_write && *first > i) *first = i;
    }
  }
}

static void try_each(const gatherer *gather) {
  outline *program = &gather->all->program;
  int trial_count = 0;
  write_located(program->blocks[BLOCK_FUNCTIONS], &program->trials);
  for (int i = program->first_evaluated; i < program->statement_count; i++) {
    block_statement *each = &program->statements[i];
    draw_term alone = {job_printf(gather->job, "offgrad_trial%d", i), i};
    if (each->stays || (each->stays = extend(gather, &alone, i))) continue;
    draws_write_term(gather->all, &alone, &program->trials);
    trial_count++;
  }
  int trial = outline_parse_trials(gather->job, program) - trial_count;
  for (int i = program->first_evaluated; i < program->statement_count; i++)
    if (!program->statements[i].stays)
      program->statements[i].stays = outline_judge_trial(gather->job, program, trial++);
}

/* Terms */

static void close_term(const gatherer *gather, draw_term *term) {
  draws *all = gather->all;
  bool has_result = false;
  for (int i = 0; i < term->variable_count; i++) has_result |= term->variables[i].is_output;
  if (term->end && (has_result || all->statements[term->end - 1].pieces->is_needed)) {
    term->name = job_printf(gather->job, "offgrad_draw%d", all->term_count);
    term->place = "offgrad";
    JOB_APPEND(gather->job, draw_term, all->terms, all->term_count, *term);
  } else {
    for (int i = term->first; i < term->end; i++)
      if (!all->program.statements[i].stays) all->program.statements[i].stays = "it sets nothing";
  }
  *term = (draw_term){0};
}

/* A term's declarations go before all of its statements, where a local may have their name. */
static bool must_start_term(const outline *program, int index) {
  const block_statement *statement = &program->statements[index];
  for (int i = 0; i < statement->use_count; i++) {
    const block_variable *variable = statement->uses[i].variable;
    if (variable->declaration == index && variable->has_namesake) return true;
  }
  return index > 0 && statement[-1].block != statement->block;
}

static void take(const gatherer *gather, draw_term *open, int index) {
  block_statement *statement = &gather->all->program.statements[index];
  draw_term longer = *open;
  if (!open->end || extend(gather, &longer, index)) {
    close_term(gather, open);
    longer = (draw_term){.first = index};
    extend(gather, &longer, index);
  }
  statement->stays = judge_integers(gather, &longer);
  if (!statement->stays) *open = longer;
}

static void find_terms(lang_job *job, void *context) {
  gatherer *gather = context;
  draws *all = gather->all;
  outline *program = &all->program;
  gather->job = job;
  outline_read_blocks(job, lex_program(job, gather->source), BLOCK_GENERATED_QUANTITIES, program);
  if (program->first_evaluated == program->statement_count) return;
  all->statements = job_new(job, (size_t)program->statement_count, sizeof *all->statements);
  split_each(gather);
  try_each(gather);
  draw_term open = {0};
  for (int i = program->first_evaluated; i < program->statement_count; i++) {
    const block_statement *each = &program->statements[i];
    if (must_start_term(program, i)) close_term(gather, &open);
    if (draws_only_declares(all, i)) continue;
    if (!each->stays) take(gather, &open, i);
    if (each->stays || all->statements[i].pieces->is_needed) close_term(gather, &open);
  }
  close_term(gather, &open);
}

ofg_status draws_create(const ofg_source *source, bool has_ranks, draws *out) {
  *out = (draws){.program.has_ranks = has_ranks};
  const ofg_status status =
      job_run(find_terms, &(gatherer){.all = out, .source = source}, &out->program.arena);
  if (status != OFG_OK) out->term_count = out->program.statement_count = 0;
  return status;
}
