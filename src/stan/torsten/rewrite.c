/* Finds a program's calls of Torsten's functions, and changes the text of their tokens. */
#include <string.h>

#include "stan/outline/outline.h"
#include "stan/torsten/torsten.h"

#define LIBRARY_FILE "offgrad_torsten.stan"

enum { EVENT_COLUMNS = 8, INTEGRATE_ARGUMENTS = 7, CONTROLS = 3 };

typedef struct loop_scope {
  const char *index;
  const token *end;
  struct loop_scope *outer;
} loop_scope;

typedef struct rewriter {
  const ofg_source *source;
  torsten_program *out;
  lang_job *job;
  token *tokens;
  lang_program *own; /* the user's functions */
  loop_scope *loop;
  torsten_library library;
  text definitions;
  text model;
  text included;
  int call_count;
} rewriter;

static const char *after(const char *name, const char *prefix) {
  return strncmp(name, prefix, strlen(prefix)) == 0 ? name + strlen(prefix) : NULL;
}

/* Calls */

typedef struct torsten_call {
  token *name;
  token *closing;
  int argument_count;
} torsten_call;

static torsten_call read_call(lang_job *job, token *name) {
  torsten_call call = {name};
  token_reader reader = {job, name + 1};
  skip_bracketed(&reader, "(", ")");
  call.closing = name + (reader.next - name) - 1;
  int depth = 0;
  for (const token *each = name + 2; each <= call.closing; each++) {
    call.argument_count += depth == 0 && (each == call.closing || token_is(each, ","));
    depth += depth_change(each);
  }
  return call;
}

static _Noreturn void refuse_count(const rewriter *all, const torsten_call *call) {
  job_fail(all->job, OFG_ERROR_MODEL, call->name->location, "no %s takes %d arguments",
           call->name->text, call->argument_count);
}

/* Takes the right-hand side out of the arguments. */
static const torsten_form *take_form(rewriter *all, const torsten_call *call,
                                     const torsten_model *model) {
  if (!model->solver) return torsten_find_form(&all->library, model, NULL, false);
  token *rhs = call->name + 2;
  const overloads named = program_overloads(all->own, rhs->text);
  if (named.count == 0 || !token_is(rhs + 1, ","))
    job_fail(all->job, OFG_ERROR_MODEL, rhs->location,
             "the first argument of %s must be one of the program's functions", call->name->text);
  const torsten_form *form = torsten_find_form(&all->library, model, rhs->text,
                                               named.functions[0]->signature.result.array_rank > 0);
  rhs[0].text = rhs[1].text = "";
  return form;
}

static const char *rewrite_solve(rewriter *all, const torsten_call *call, const char *name) {
  const bool is_group = after(name, "group_") != NULL;
  const torsten_model *model = torsten_find_model(is_group ? after(name, "group_") : name);
  if (!model) return NULL;
  const int least = (model->solver ? 2 : 0) + is_group + EVENT_COLUMNS + 1;
  const char *defined = torsten_define_solve(&all->library, take_form(all, call, model), is_group,
                                             call->argument_count - least);
  if (!defined) refuse_count(all, call);
  if (!is_group)
    call->name[1].text = job_printf(all->job, "(%s, ", all->loop ? all->loop->index : "1");
  return defined;
}

static const char *rewrite_integrate(rewriter *all, const torsten_call *call, const char *name) {
  const bool is_group = after(name, "group_") != NULL;
  const torsten_model *model = torsten_find_model(is_group ? after(name, "group_") : name);
  if (!model || !model->solver || model->kinetics) return NULL;
  const int controls = call->argument_count - INTEGRATE_ARGUMENTS - is_group;
  if (controls != 0 && controls != CONTROLS) refuse_count(all, call);
  if (controls == 0)
    call->closing->text = strcmp(model->name, "rk45") == 0 ? ", 1e-6, 1e-6, 1e6)"
                          : is_group                       ? ", 1e-10, 1e-10, 1e6)"
                                                           : ", 1e-10, 1e-10, 1e8)";
  return torsten_define(&all->library, take_form(all, call, model),
                        is_group ? "offgrad_pmx_integrate_group_FORM"
                                 : "offgrad_pmx_integrate_FORM");
}

/* These have the arguments and the defaults of Stan's own. */
static const char *rewrite_ode_solver(const rewriter *all, const char *name) {
  const char *solver = job_copy(all->job, name, strcspn(name, "_"));
  const char *rest = name + strlen(solver);
  if (!word_is_in(solver, "rk45 ckrk bdf adams") || (*rest && strcmp(rest, "_ctrl") != 0))
    return NULL;
  return job_printf(all->job, "ode_%s%s", solver, *rest ? "_tol" : "");
}

/* Returns the function that is called instead, or NULL if Torsten has none of this name. */
static const char *rewrite_call(rewriter *all, token *name) {
  const torsten_call call = read_call(all->job, name);
  const char *rest = after(name->text, "pmx_solve_");
  if (rest) return rewrite_solve(all, &call, rest);
  if ((rest = after(name->text, "pmx_integrate_ode_"))) return rewrite_integrate(all, &call, rest);
  if ((rest = after(name->text, "pmx_ode_"))) return rewrite_ode_solver(all, rest);
  if (!token_is(name, "pmx_ln_interpolate")) return NULL;
  return torsten_define(&all->library, NULL, "offgrad_pmx_interpolate");
}

/* A message calls the index of the innermost loop over a range the subject. */
static void enter_loop(rewriter *all, const token *keyword) {
  token_reader reader = {all->job, keyword};
  skip_statement(&reader, 0);
  token_reader header = {all->job, keyword + 2};
  skip_until(&header, ": ? )");
  if (!token_is(header.next, ":")) return;
  loop_scope *loop = job_new(all->job, 1, sizeof *loop);
  *loop = (loop_scope){keyword[2].text, reader.next, all->loop};
  all->loop = loop;
}

static bool may_be_call(const token *each) {
  return each->kind == TOKEN_NAME && after(each->text, "pmx_") && token_is(each + 1, "(");
}

static void rewrite_calls(rewriter *all) {
  for (token *each = all->tokens; each->kind != TOKEN_END; each++) {
    while (all->loop && each >= all->loop->end) all->loop = all->loop->outer;
    if (token_is(each, "for")) enter_loop(all, each);
    if (!may_be_call(each) || program_overloads(all->own, each->text).count > 0) continue;
    const char *instead = rewrite_call(all, each);
    if (instead) each->text = instead;
    all->call_count += instead != NULL;
  }
}

/* The files for stanc, which has no #line. Each run of tokens from an included file becomes a file
 * of its own. */

static void add_file(rewriter *all, const char *name, const text *content) {
  const ofg_status status = text_status(content);
  if (status != OFG_OK) job_quit(all->job, status);
  JOB_APPEND(all->job, torsten_file, all->out->files, all->out->file_count,
             ((torsten_file){name, job_copy(all->job, text_string(content), content->length)}));
}

static void write_in_place(const token *each, lang_location *at, text *out) {
  for (; at->line < each->location.line; at->line++, at->column = 1) text_append(out, "\n", 1);
  const int blanks = each->location.column - at->column;
  text_printf(out, "%*s%s", blanks < 0 ? 0 : blanks, "", each->text);
  at->column = each->location.column + (int)strlen(each->text);
}

static const token *include_run(rewriter *all, const token *first, const token *end) {
  const char *path = first->location.file;
  const char *slash = strrchr(path, '/');
  char *name = job_printf(all->job, "%d-%.100s", all->out->file_count, slash ? slash + 1 : path);
  for (char *quote = name; (quote = strpbrk(quote, "\"\\\r\n"));) *quote = '_';
  lang_location at = {path, 1, 1};
  const token *each = first;
  text_free(&all->included);
  for (; each < end && each->location.file == path; each++)
    write_in_place(each, &at, &all->included);
  add_file(all, name, &all->included);
  text_printf(&all->model, " #include \"%s\" ", name);
  return each;
}

static void write_for_stanc(rewriter *all, const token *first, const token *end,
                            lang_location *at) {
  for (const token *each = first; each < end;) {
    if (each->location.file == at->file)
      write_in_place(each++, at, &all->model);
    else
      each = include_run(all, each, end);
  }
}

/* The definitions come first in the functions block. */
static void write_program(rewriter *all) {
  const token *first = all->tokens;
  const token *end = first;
  while (end->kind != TOKEN_END) end++;
  const bool has_block = token_is(first, "functions");
  const token *rest = has_block ? first + 2 : first;
  const char *closing = has_block ? "" : "}";

  text *source = &all->out->source;
  text_printf(source, "functions {\n#line 1 \"" LIBRARY_FILE "\"\n%s%s",
              text_string(&all->definitions), closing);
  write_located_tokens(rest, end, source);
  if (text_status(source) != OFG_OK) job_quit(all->job, OFG_ERROR_MEMORY);

  add_file(all, LIBRARY_FILE, &all->definitions);
  text_printf(&all->model, "functions { #include \"" LIBRARY_FILE "\" %s", closing);
  write_for_stanc(all, rest, end, &(lang_location){end->location.file, 1, 1});
  add_file(all, TORSTEN_MODEL_FILE, &all->model);
}

static void rewrite_program(lang_job *job, void *context) {
  rewriter *all = context;
  all->job = job;
  all->library = (torsten_library){job, &all->definitions};
  token *tokens = lex_program(job, all->source);
  const token *each = tokens;
  while (each->kind != TOKEN_END && !may_be_call(each)) each++;
  if (each->kind == TOKEN_END) return;
  all->tokens = tokens;
  const ofg_status status = lang_parse(all->source, &all->own);
  if (status != OFG_OK) job_quit(job, status);
  rewrite_calls(all);
  if (all->call_count > 0) write_program(all);
}

ofg_status torsten_rewrite(const ofg_source *source, torsten_program *out) {
  *out = (torsten_program){0};
  rewriter all = {source, out};
  const ofg_status status = job_run(rewrite_program, &all, &out->arena);
  lang_program_free(all.own);
  text_free(&all.definitions);
  text_free(&all.model);
  text_free(&all.included);
  /* A program that offgrad cannot read is stanc's to judge. */
  return all.tokens ? status : OFG_OK;
}

void torsten_free(torsten_program *program) {
  lang_arena_free(&program->arena);
  text_free(&program->source);
}
