/* Writes the Stan functions that a program's calls of Torsten need, and no others.
 *
 * Stan's functions take no functions, so this folder's Stan files are templates. In them, a call of
 * offgrad_pmx_f_FORM means the first definition offgrad_pmx_f_X for which X is one of the form's
 * variants, and offgrad_pmx_f_KINETICS means the same for the model of its first compartments,
 * whose number is STATES. RHS and SOLVER are the form's own. */
#include <string.h>

#include "base/embedded.h"
#include "stan/torsten/torsten.h"

#define SOLVED "SOLVED FORM"

static const torsten_model models[] = {
    {"onecpt", "ONE LINEAR FORM", "2"},
    {"twocpt", "TWO LINEAR FORM", "3"},
    {"onecpt_effcpt", "EFFECT MATRIX LINEAR FORM", "3", NULL, "onecpt"},
    {"twocpt_effcpt", "EFFECT MATRIX LINEAR FORM", "4", NULL, "twocpt"},
    {"linode", "MATRIX LINEAR FORM", "dims(theta)[2]"},
    {"rk45", SOLVED, "n", "ode_rk45_tol"},
    {"bdf", SOLVED, "n", "ode_bdf_tol"},
    {"adams", SOLVED, "n", "ode_adams_tol"},
    {"onecpt_rk45", "COUPLED " SOLVED, "n + 2", "ode_rk45_tol", "onecpt"},
    {"onecpt_bdf", "COUPLED " SOLVED, "n + 2", "ode_bdf_tol", "onecpt"},
    {"twocpt_rk45", "COUPLED " SOLVED, "n + 3", "ode_rk45_tol", "twocpt"},
    {"twocpt_bdf", "COUPLED " SOLVED, "n + 3", "ode_bdf_tol", "twocpt"}};

static const char *const template_files[] = {"stan/torsten/events.stan", "stan/torsten/linear.stan",
                                             "stan/torsten/numerical.stan",
                                             "compiler/library/builtin_exponential.stan"};

const torsten_model *torsten_find_model(const char *name) {
  for (const torsten_model *each = models; each < models + COUNT_OF(models); each++)
    if (strcmp(each->name, name) == 0) return each;
  return NULL;
}

const torsten_form *torsten_find_form(torsten_library *library, const torsten_model *model,
                                      const char *rhs, bool has_arrays) {
  for (const torsten_form *each = library->forms; each; each = each->next)
    if (each->model == model && (!rhs || strcmp(each->rhs, rhs) == 0)) return each;
  lang_job *job = library->job;
  torsten_form *form = job_new(job, 1, sizeof *form);
  *form = (torsten_form){
      model, rhs, job_printf(job, "%s%s", has_arrays ? "ARRAYS " : "", model->variants),
      rhs ? job_printf(job, "%s_%d", model->name, ++library->form_count) : model->name,
      library->forms};
  return library->forms = form;
}

/* Returns whether the name is new. */
static bool note_written(torsten_library *library, const char *name) {
  for (int i = 0; i < library->written_count; i++)
    if (strcmp(library->written[i], name) == 0) return false;
  JOB_APPEND(library->job, const char *, library->written, library->written_count, name);
  return true;
}

/* Templates */

static void read_templates(torsten_library *library) {
  lang_job *job = library->job;
  for (int i = 0; i < COUNT_OF(template_files); i++) {
    token_reader reader = {job, lex_source(job, &(ofg_source){embedded_find(template_files[i])})};
    while (reader.next->kind != TOKEN_END)
      JOB_APPEND(job, program_function, library->templates, library->template_count,
                 program_read_function(&reader));
  }
}

static const char *substitute(torsten_library *library, const torsten_form *form,
                              const token *word) {
  if (token_is(word, "RHS")) return form->rhs;
  if (token_is(word, "SOLVER")) return form->model->solver;
  if (token_is(word, "STATES")) return torsten_find_model(form->model->kinetics)->states;
  return strncmp(word->text, "offgrad_", strlen("offgrad_")) == 0
             ? torsten_define(library, form, word->text)
             : word->text;
}

static void write_template(torsten_library *library, const torsten_form *form,
                           const program_function *template, const char *name) {
  const token *first = template->first;
  const char **words = job_new(library->job, (size_t)(template->end - first), sizeof *words);
  for (const token *each = first; each < template->end; each++)
    words[each - first] =
        token_is(each, template->signature.name) ? name : substitute(library, form, each);
  for (const token *each = first; each < template->end; each++) {
    const bool is_last = each + 1 == template->end || each[1].location.line != each->location.line;
    text_printf(library->out, "%s%c", words[each - first], is_last ? '\n' : ' ');
  }
}

/* Writes all the overloads of a template. Returns whether it has any. */
static bool write_templates(torsten_library *library, const torsten_form *form,
                            const char *template, const char *name) {
  bool has_any = false;
  for (int i = 0; i < library->template_count; i++) {
    if (strcmp(library->templates[i].signature.name, template) != 0) continue;
    write_template(library, form, &library->templates[i], name);
    has_any = true;
  }
  return has_any;
}

const char *torsten_define(torsten_library *library, const torsten_form *form, const char *name) {
  lang_job *job = library->job;
  if (!library->templates) read_templates(library);
  const char *suffix = strrchr(name, '_') + 1;
  if (!word_is_in(suffix, "FORM KINETICS")) {
    if (note_written(library, name)) write_templates(library, form, name, name);
    return name;
  }
  if (strcmp(suffix, "KINETICS") == 0)
    form = torsten_find_form(library, torsten_find_model(form->model->kinetics), NULL, false);
  const char *stem = job_copy(job, name, (size_t)(suffix - name));
  const char *own = job_printf(job, "%s%s", stem, form->suffix);
  if (!note_written(library, own)) return own;
  for (const char *variant = form->variants; *variant; variant += strspn(variant, " ")) {
    const int length = (int)strcspn(variant, " ");
    if (write_templates(library, form, job_printf(job, "%s%.*s", stem, length, variant), own))
      break;
    variant += length;
  }
  return own;
}

/* The signatures of pmx_solve. After theta come some of these, and then 0, 3 or 6 controls. */

static const struct {
  const char *name;
  const char *type;     /* NULL if it may have one row or many */
  const char *default_; /* where `states` is their number */
} optionals[] = {{"biovar", NULL, "rep_array(1.0, 1, states)"},
                 {"tlag", NULL, "rep_array(0.0, 1, states)"},
                 {"x_r", "data array[,] real", "rep_array(0.0, 1, 0)"},
                 {"x_i", "array[,] int", "rep_array(0, 1, 0)"}};

static const char *const controls[][2] = {{"rel_tol", "1e-6"},    {"abs_tol", "1e-6"},
                                          {"max_step", "1e6"},    {"as_rel_tol", "1e-6"},
                                          {"as_abs_tol", "1e-6"}, {"as_max_step", "1e2"}};

typedef struct overload {
  const torsten_form *form;
  const char *name;
  const char *callee;
  bool is_group;
  int optional_count;
  int control_count;
  unsigned by_row; /* a bit for each of theta, biovar and tlag */
} overload;

static void write_formals(const overload *each, text *out) {
  static const char *const reals[] = {"array[] real", "array[,] real"};
  static const char *const matrices[] = {"matrix", "array[] matrix"};
  const torsten_model *model = each->form->model;
  text_printf(out, "%s%s%s", each->is_group ? "" : "int subject, ", model->solver ? "int n, " : "",
              each->is_group ? "array[] int len, " : "");
  text_printf(out,
              "array[] real time, array[] real amt, array[] real rate, array[] real ii, "
              "array[] int evid, array[] int cmt, array[] int addl, array[] int ss, %s theta",
              (strcmp(model->name, "linode") == 0 ? matrices : reals)[each->by_row & 1]);
  for (int i = 0; i < each->optional_count; i++)
    text_printf(out, ", %s %s",
                optionals[i].type ? optionals[i].type : reals[each->by_row >> (i + 1) & 1],
                optionals[i].name);
  for (int i = 0; i < each->control_count; i++) text_printf(out, ", data real %s", controls[i][0]);
}

static void write_overload(const overload *each, text *out) {
  text_printf(out, "matrix %s(", each->name);
  write_formals(each, out);
  text_printf(out,
              ") {\nint states = %s;\nreturn %s(%s, states, time, amt, rate, ii, evid, cmt, addl, "
              "ss, offgrad_pmx_rows(theta)",
              each->form->model->states, each->callee, each->is_group ? "len" : "subject");
  for (int i = 0; i < COUNT_OF(optionals); i++)
    text_printf(out,
                i < each->optional_count && !optionals[i].type ? ", offgrad_pmx_rows(%s)" : ", %s",
                i < each->optional_count ? optionals[i].name : optionals[i].default_);
  for (int i = 0; i < COUNT_OF(controls); i++)
    text_printf(out, ", %s%s", i ? "" : "{", controls[i][i >= each->control_count]);
  text_printf(out, "});\n}\n");
}

const char *torsten_define_solve(torsten_library *library, const torsten_form *form, bool is_group,
                                 int extra) {
  const bool is_solved = form->model->solver != NULL;
  const int most_optionals = is_solved ? COUNT_OF(optionals) : 2;
  const int most_controls = is_solved ? COUNT_OF(controls) : 0;
  if (extra < 0 || extra > most_optionals + most_controls) return NULL;
  overload each = {
      form, job_printf(library->job, "pmx_solve_%s%s", is_group ? "group_" : "", form->suffix),
      .is_group = is_group};
  if (!note_written(library, job_printf(library->job, "%s/%d", each.name, extra))) return each.name;
  torsten_define(library, form, "offgrad_pmx_rows");
  each.callee = torsten_define(library, form,
                               is_group ? "offgrad_pmx_group_FORM" : "offgrad_pmx_subject_FORM");
  for (; each.control_count <= most_controls; each.control_count += 3) {
    each.optional_count = extra - each.control_count;
    if (each.optional_count < 0 || each.optional_count > most_optionals) continue;
    const unsigned count = 2U << (each.optional_count < 2 ? each.optional_count : 2);
    for (each.by_row = 0; each.by_row < count; each.by_row++) write_overload(&each, library->out);
  }
  return each.name;
}
