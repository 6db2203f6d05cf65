/* Adds offgrad's terms, and the functions that call them, to the class that stanc wrote. A mark
 * that starts a line cannot be in a string of the user's. */
#include "stan/outline/splice.h"

#include <stdio.h>
#include <string.h>

#include "base/memory.h"
#include "stan/bind/header.h"

static const char LOG_PROB[] = "\n  // Base log prob\n";
static const char WRITE_ARRAY[] = "\n  template <typename RNG";
static const char UNCONSTRAIN[] = "\n  template <typename VecVar";
static const char RETHROW[] =
    "\n      stan::lang::rethrow_located(e, locations_array__[current_statement__]);";
static const char MAP_RECT[] = "stan::math::map_rect<";
static const char REGISTER[] = "\nSTAN_REGISTER_MAP_RECT(";

static const char LAPLACE[] = "stan::math::laplace_";

static ofg_status refuse_form(void) {
  return fail(OFG_ERROR_COMPILER, "this stanc writes its C++ in a form that offgrad does not know");
}

/* Copies what comes before stanc's namespace, and includes one of offgrad's headers there. */
static ofg_status add_header(splice *code, const char *header, text *out) {
  const char *place = strstr(code->whole, "\nnamespace ");
  if (!place) return refuse_form();
  text_append(out, code->whole, (size_t)(place + 1 - code->whole));
  code->whole = place;
  return header_include(code->prefix, header, out);
}

/* Calls */

/* The next mark outside a string, or else the end. */
static const char *find_mark(const char *next, const char *mark) {
  for (bool is_quoted = false; *next; next++) {
    if (!is_quoted && strncmp(next, mark, strlen(mark)) == 0) break;
    is_quoted ^= *next == '"';
    next += *next == '\\' && next[1];
  }
  return next;
}

/* Copies up to the next mark, and passes it. Returns false at the end. */
static bool copy_to_mark(const char **at, const char *mark, text *out) {
  const char *next = find_mark(*at, mark);
  text_append(out, *at, (size_t)(next - *at));
  *at = *next ? next + strlen(mark) : next;
  return *next != '\0';
}

/* Stan keeps the data of each call's jobs on the ranks, under the call's number. So the calls in
 * code from another program get these digits in front, and are registered under those. */
static void renumber(const char *at, const char *origin, const char *digits, text *out,
                     text *registrations) {
  while (copy_to_mark(&at, MAP_RECT, out)) {
    at += strspn(at, " \n");
    text_printf(out, "%s%s", MAP_RECT, digits);
    for (const char *line = strstr(origin, REGISTER); line; line = strstr(line, REGISTER)) {
      line += strlen(REGISTER);
      if (strncmp(line, at, strcspn(at, ",") + 1) == 0)
        text_printf(registrations, "%s%s%.*s\n", REGISTER, digits, (int)strcspn(line, "\n"), line);
    }
  }
}

/* Functions from another program */

typedef struct replacement {
  const char *mark;
  const char *instead;
  int count;
} replacement;

/* Returns whether the marks stood as often as they should. */
static bool copy_replacing(const char *at, const char *end, const replacement *list, int count,
                           text *out) {
  int missing = 0;
  for (int i = 0; i < count; i++) missing += list[i].count;
  while (at < end) {
    const replacement *each = list;
    while (each < list + count && strncmp(at, each->mark, strlen(each->mark)) != 0) each++;
    if (each < list + count) {
      text_printf(out, "%s", each->instead);
      at += strlen(each->mark);
      missing--;
    } else {
      const size_t length = 1 + strcspn(at + 1, "\n");
      text_append(out, at, length);
      at += length;
    }
  }
  return missing == 0;
}

typedef struct graft {
  const char *header;
  const char *first; /* the marks around the part's functions */
  const char *end;
  replacement in_part[2];
  replacement in_whole;
  const char *digits;
} graft;

static ofg_status add_functions(const graft *how, splice code, const text *members, text *out) {
  const char *place = strstr(code.whole, LOG_PROB);
  const char *first = strstr(code.part, how->first);
  const char *end = first ? strstr(first, how->end) : NULL;
  if (!place || !end) return refuse_form();
  TRY(text_status(members));
  TRY(add_header(&code, how->header, out));
  text_append(out, code.whole, (size_t)(place - code.whole));
  text_append(out, members->bytes, members->length);
  text functions = {0};
  text registrations = {0};
  bool is_known = copy_replacing(first, end, how->in_part, COUNT_OF(how->in_part), &functions);
  renumber(text_string(&functions), code.part, how->digits, out, &registrations);
  is_known &= copy_replacing(place, place + strlen(place), &how->in_whole, 1, out);
  text_printf(out, "%s", text_string(&registrations));
  const bool has_memory =
      text_status(&functions) == OFG_OK && text_status(&registrations) == OFG_OK;
  text_free(&functions);
  text_free(&registrations);
  return !has_memory ? OFG_ERROR_MEMORY : is_known ? text_status(out) : refuse_form();
}

/* A TermSource */

/* Takes the source, and frees it. */
static ofg_status write_source(const char *prefix, text *source, const char *function, text *out) {
  text_printf(out, "\n    ");
  header_write_literal(prefix, out);
  text_printf(out, " \"/lib/liboffgrad.so.0\",\n    ");
  header_write_literal(text_string(source), out);
  text_printf(out, ", \"%s\"", function);
  const ofg_status status = text_status(source);
  text_free(source);
  return status;
}

static void write_signatures(const draw_variable *variables, int count, text *out) {
  for (int wants_data = 1; wants_data >= 0; wants_data--) {
    text_printf(out, ",\n    offgrad::Signature{");
    for (int i = 0; i < count; i++) {
      const block_variable *each = variables[i].variable;
      if (!variables[i].is_input || variable_is_data(each) != wants_data) continue;
      text_printf(out, "\n        {\"%s\", {", each->name);
      header_write_type(each->type, out);
      text_printf(out, "}, \"%s\", 0},", wants_data ? "data" : "parameter");
    }
    text_printf(out, "}");
  }
}

/* The changes */

ofg_status splice_region(const outline *program, splice code, text *out) {
  static const graft how = {
      "region.hpp",
      LOG_PROB,
      WRITE_ARRAY,
      {{"\n  log_prob_impl(", "\n  offgrad_rest(", 2}, {RETHROW, "\n      throw;", 2}},
      {"\n    return log_prob_impl<", "\n    return offgrad_log_prob<", 2},
      "1000"};
  draw_variable inputs[LANG_MAX_FORMALS];
  int count = 0;
  int data_count = 0;
  for (const block_variable *each = program->variables;
       each < program->variables + program->variable_count; each++) {
    if (each->is_input) inputs[count++] = (draw_variable){each, true};
    data_count += each->is_input && variable_is_data(each);
  }
  text members = {0};
  text source = {0};
  text_printf(&members, "\n  OFFGRAD_REGION(%d,", data_count);
  outline_write_region(program, &source);
  ofg_status status = write_source(code.prefix, &source, REGION_NAME, &members);
  write_signatures(inputs, count, &members);
  text_printf(&members, ")");
  if (status == OFG_OK) status = add_functions(&how, code, &members, out);
  text_free(&members);
  return status;
}

static ofg_status write_draw_members(const draws *all, const char *prefix, text *out) {
  text_printf(out, "\n  OFFGRAD_DRAWS(");
  for (const draw_term *each = all->terms; each < all->terms + all->term_count; each++) {
    text source = {0};
    write_located(all->program.blocks[BLOCK_FUNCTIONS], &source);
    draws_write_term(all, each, &source);
    text_printf(out, "{");
    TRY(write_source(prefix, &source, each->name, out));
    write_signatures(each->variables, each->variable_count, out);
    text_printf(out, "},");
  }
  text_printf(out, ")");
  for (int i = 0; i < all->term_count; i++) {
    int data_count = 0;
    for (int k = 0; k < all->terms[i].variable_count; k++)
      data_count += variable_is_data(all->terms[i].variables[k].variable);
    text_printf(out, "\n  OFFGRAD_DRAW_TERM(%d, %d)", i, data_count);
  }
  return OFG_OK;
}

ofg_status splice_draws(const draws *all, splice code, text *out) {
  static const graft how = {
      "draws.hpp",
      WRITE_ARRAY,
      UNCONSTRAIN,
      {{"\n  write_array_impl(", "\n  offgrad_write_ours(", 1}, {RETHROW, "\n      throw;", 1}},
      {"\n    write_array_impl(", "\n    offgrad_write_array(", 2},
      "2000"};
  text members = {0};
  ofg_status status = write_draw_members(all, code.prefix, &members);
  if (status == OFG_OK) status = add_functions(&how, code, &members, out);
  text_free(&members);
  return status;
}

/* The number of the job function whose functor a call names first, or -1 if that stays in Stan. */
static int find_job(const job_functions *all, const char *call) {
  static const char ending[] = "_functor__>";
  const char *functor = call + strspn(call, " \n,0123456789");
  for (int i = 0; i < all->count; i++) {
    const size_t length = strlen(all->each[i].name);
    if (!all->each[i].stays && strncmp(functor, all->each[i].name, length) == 0 &&
        strncmp(functor + length, ending, strlen(ending)) == 0)
      return i;
  }
  return -1;
}

ofg_status splice_jobs(const job_functions *all, splice code, text *out) {
  TRY(add_header(&code, "jobs.hpp", out));
  text_printf(out, "const std::vector<offgrad::TermSource> offgrad::job_sources = {");
  for (int i = 0; i < all->count; i++) {
    text source = {0};
    jobs_write_term(all, &all->each[i], &source);
    text_printf(out, "offgrad::job_source(");
    TRY(write_source(code.prefix, &source, JOBS_NAME, out));
    text_printf(out, "),");
  }
  text_printf(out, "};\n");
  for (const char *at = code.whole; copy_to_mark(&at, MAP_RECT, out);) {
    if (find_job(all, at) < 0)
      text_printf(out, "%s", MAP_RECT);
    else
      text_printf(out, "offgrad::map_rect<%d, ", find_job(all, at));
  }
  return text_status(out);
}

/* Whether the rest of a name that starts with laplace_ is one of laplace_builtin.hpp's. */
static bool is_laplace_builtin(const char *rest) {
  static const char names[] = " marginal marginal_tol latent_rng latent_tol_rng"
#define FAMILY(name)                                                                               \
  " marginal_" name "_lpmf marginal_tol_" name "_lpmf latent_" name "_rng latent_tol_" name "_rng"
      FAMILY("poisson_log") FAMILY("bernoulli_logit") " ";
#undef FAMILY
  char word[64];
  snprintf(word, sizeof word, " %.*s ", (int)strcspn(rest, "<("), rest);
  return strstr(names, word) != NULL;
}

bool splice_has_laplace(const char *code) { return *find_mark(code, LAPLACE) != '\0'; }

static bool is_covariance(const lang_program *program, const lang_function *function) {
  bool fits = function->has_body && type_is(function->result, LANG_MATRIX) &&
              program_overloads(program, function->name).count == 1;
  for (const lang_formal *each = function->formals;
       each < function->formals + function->formal_count; each++)
    fits = fits && each->type.base < LANG_VOID && lang_type_rank(each->type) <= OFG_MAX_RANK;
  return fits;
}

/* Defines the function's CovarianceTerm, or fails if it is outside the subset. */
static ofg_status write_covariance(const lang_program *program, const lang_function *function,
                                   const char *prefix, text *out) {
  bool *used = memory_new((size_t)lang_function_count(program), sizeof *used);
  const ofg_status status = used ? lang_check(program, function, used) : OFG_ERROR_MEMORY;
  text source = {0};
  for (int i = 0; status == OFG_OK && i < lang_function_count(program); i++)
    if (used[i]) lang_write_source(program, lang_function_at(program, i), &source);
  memory_free(used);
  TRY(status);
  text_printf(out, "static auto *const offgrad_term_of_%s = new offgrad::CovarianceTerm(",
              function->name);
  const ofg_status written = write_source(prefix, &source, function->name, out);
  text_printf(out, ",\n    offgrad::Signature{");
  for (const lang_formal *each = function->formals;
       each < function->formals + function->formal_count; each++) {
    text_printf(out, "\n        {\"%s\", {", each->name);
    header_write_type(each->type, out);
    text_printf(out, "}, \"%s\", 0},", formal_is_data(each) ? "data" : "parameter");
  }
  text_printf(out, "});\n");
  return written;
}

/* Only a Laplace function takes a function that returns a matrix, and never as its first argument.
 */
static ofg_status add_covariance(const lang_program *program, const lang_function *function,
                                 const char *prefix, text *code, text *definitions) {
  text mark = {0};
  text changed = {0};
  text_printf(&mark, " %s_functor__()", function->name);
  ofg_status status = text_status(&mark);
  if (status == OFG_OK && *find_mark(text_string(code), mark.bytes))
    status = write_covariance(program, function, prefix, definitions);
  if (status == OFG_OK) {
    for (const char *at = text_string(code); copy_to_mark(&at, mark.bytes, &changed);)
      text_printf(&changed, " offgrad::with_term(%s, offgrad_term_of_%s)", mark.bytes + 1,
                  function->name);
    text_free(code);
    *code = changed;
  }
  text_free(&mark);
  return status == OFG_ERROR_MEMORY ? status : text_status(code);
}

ofg_status splice_laplace(const lang_program *program, splice code, text *out) {
  TRY(add_header(&code, "laplace_builtin.hpp", out));
  text_printf(out, "const char offgrad::laplace_library[] = ");
  header_write_literal(code.prefix, out);
  text_printf(out, " \"/lib/liboffgrad.so.0\";\n");
  text rest = {0};
  for (const char *at = code.whole; copy_to_mark(&at, LAPLACE, &rest);)
    text_printf(&rest, "%s", is_laplace_builtin(at) ? "offgrad::laplace_" : LAPLACE);
  ofg_status status = text_status(&rest);
  for (int i = 0; program && status == OFG_OK && i < lang_function_count(program); i++)
    if (is_covariance(program, lang_function_at(program, i)))
      status = add_covariance(program, lang_function_at(program, i), code.prefix, &rest, out);
  text_printf(out, "%s", text_string(&rest));
  text_free(&rest);
  return status == OFG_OK ? text_status(out) : status;
}
