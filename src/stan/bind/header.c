/* Writes a model's header: data, and a forwarding function for each declared name. */
#include "stan/bind/header.h"

#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "../../../stan-integration/fingerprint.h"
#include "base/error.h"
#include "base/memory.h"
#include "stan/bind/fingerprints.h"

/* Raise it, with newest_format in format.hpp, when a header may name anything new: older glue would
 * pass over a role that it does not know. */
enum { HEADER_FORMAT = 7 };

void header_write_literal(const char *string, text *out) {
  text_printf(out, "\"");
  for (const unsigned char *at = (const unsigned char *)string; *at; at++) {
    if (*at == '\n')
      text_printf(out, at[1] ? "\\n\"\n    \"" : "\\n");
    else if (*at == '"' || *at == '\\' || *at == '?')
      text_printf(out, "\\%c", *at);
    else
      text_printf(out, *at < ' ' || *at > '~' ? "\\%03o" : "%c", *at);
  }
  text_printf(out, "\"");
}

void header_write_type(lang_type type, text *out) {
  static const char *const bases[] = {[LANG_INT] = "integer",
                                      [LANG_REAL] = "real",
                                      [LANG_VECTOR] = "vector",
                                      [LANG_ROW_VECTOR] = "row_vector",
                                      [LANG_MATRIX] = "matrix"};
  text_printf(out, "offgrad::Base::%s, %d", bases[type.base], type.array_rank);
}

/* Stan's names are letters, digits and underscores, so they need no escaping. */
static void write_function(const binding *bound, part which, text *out) {
  const lang_function *function = bound->parts[which];
  int first_own = first_own_argument(bound->family, which);
  if (!function) {
    text_printf(out, "    {nullptr, {}},\n");
    return;
  }
  text_printf(out, "    {\"%s\", {", which == PART_MAIN ? bound->name : function->name);
  for (int i = first_own; i < function->formal_count; i++)
    text_printf(out, "%s%s", i > first_own ? ", " : "",
                formal_is_data(&function->formals[i]) ? "true" : "false");
  text_printf(out, "}},\n");
}

static ofg_status write_source(const lang_program *program, const binding *bound, text *out) {
  if (bound->is_built_in) {
    text_printf(out, "nullptr");
    return OFG_OK;
  }
  text source = {0};
  for (int i = 0; i < lang_function_count(program); i++)
    if (bound->used[i]) lang_write_source(program, lang_function_at(program, i), &source);
  header_write_literal(text_string(&source), out);
  ofg_status status = text_status(&source);
  text_free(&source);
  return status;
}

static ofg_status write_fingerprints(const lang_program *program, const binding *bound,
                                     const uint64_t *fingerprints, text *out) {
  /* A function that the model later defines must not lose to the built-in one, or be left out,
   * unnoticed. */
  if (bound->is_built_in) text_printf(out, "{\"%s\", {0}}", bound->name);
  if (bound->family->has_companions && !bound->parts[PART_DOSE_MODEL])
    text_printf(out, "{\"%s_dose\", {0}},\n     ", bound->name);
  if (bound->family->has_companions && !bound->parts[PART_INITIAL_STATE])
    text_printf(out, "{\"%s_init\", {0}},\n     ", bound->name);
  const char *separator = "";
  for (int i = 0; i < lang_function_count(program); i++) {
    if (!bound->used[i]) continue;
    const lang_function *function = lang_function_at(program, i);
    text_printf(out, "%s{\"%s\", {", separator, function->name);
    for (int level = 0; level < STANC_LEVELS; level++) {
      uint64_t fingerprint = fingerprints[level * lang_function_count(program) + i];
      if (fingerprint == 0)
        return fail_at(function->location, "stanc's C++ has no definition of %s", function->name);
      text_printf(out, "%s0x%016" PRIx64 "U", level ? ", " : "", fingerprint);
    }
    text_printf(out, "}}");
    separator = ",\n     ";
  }
  return OFG_OK;
}

static ofg_status write_binding(const lang_program *program, const binding *bound,
                                const uint64_t *fingerprints, text *out) {
  text_printf(out, "\nstatic const offgrad::Binding %s_%s = {\n", bound->name, bound->family->name);
  text_printf(out, "    library,\n    offgrad_compiled_model,\n");
  if (bound->parts[PART_MAIN])
    write_function(bound, PART_MAIN, out);
  else
    text_printf(out, "    {\"%s\", {}},\n", bound->family->name); /* for messages */
  write_function(bound, PART_OBSERVATION_MODEL, out);
  text_printf(out, "    ");
  TRY(write_source(program, bound, out));
  text_printf(out, ",\n    {");
  TRY(write_fingerprints(program, bound, fingerprints, out));
  text_printf(out, "},\n");
  for (part which = PART_DOSE_MODEL; which < PART_OBSERVATION_MODEL; which++)
    write_function(bound, which, out);
  text_printf(out, "};\n");
  return OFG_OK;
}

static ofg_status write_bindings(const model *bound, const text code[STANC_LEVELS], text *out) {
  size_t count = (size_t)lang_function_count(bound->program);
  uint64_t *fingerprints = memory_new(STANC_LEVELS * count, sizeof *fingerprints);
  ofg_status status = fingerprints ? OFG_OK : OFG_ERROR_MEMORY;
  for (size_t level = 0; level < STANC_LEVELS && status == OFG_OK; level++)
    fingerprints_take(bound->program, text_string(&code[level]), &fingerprints[level * count]);
  for (int i = 0; i < bound->binding_count && status == OFG_OK; i++)
    status = write_binding(bound->program, &bound->bindings[i], fingerprints, out);
  memory_free(fingerprints);
  return status;
}

static bool same_name(const declaration *a, const declaration *b) {
  return a->binding == b->binding && a->form == b->form;
}

static bool is_first_overload(const model *bound, const declaration *declared) {
  const declaration *first = bound->declarations;
  while (!same_name(first, declared)) first++;
  return first == declared;
}

static void write_calls(const char *name, const text code[STANC_LEVELS], text *out) {
  text_printf(out, "    std::vector<offgrad::CallSite>{");
  ofg_stan_call call;
  for (int level = 0; level < STANC_LEVELS; level++)
    for (const char *at = text_string(&code[level]); (at = ofg_stan_next_call(at, name, &call));)
      text_printf(out, "\n        {0x%016" PRIx64 "U, 0x%016" PRIx64 "U},", call.in_order,
                  call.in_any_order);
  text_printf(out, "}");
}

static bool can_be_quoted(const char *path) {
  for (; *path; path++)
    if (*path == '"' || *path == '?' || *path == '\\' || *path < ' ' || *path > '~') return false;
  return true;
}

/* Has the C++ compiler keep the file of a declaration as it is then, if it is still there. */
static void write_declaring_file(const lang_function *declared, text *out) {
  char path[PATH_MAX];
  struct stat file;
  if (!realpath(declared->location.file, path) || stat(path, &file) || !S_ISREG(file.st_mode) ||
      !can_be_quoted(path)) {
    text_printf(out, "\nOFFGRAD_NO_FILE(%s);", declared->name);
    return;
  }
  text_printf(out, "\n#if __has_include(\"%s\")\nOFFGRAD_KEEP_FILE(%s, \"%s\");\n", path,
              declared->name, path);
  text_printf(out, "#else\nOFFGRAD_NO_FILE(%s);\n#endif", declared->name);
}

static void write_declaration(const model *bound, const declaration *first,
                              const text code[STANC_LEVELS], text *out) {
  const char *name = first->function->name;
  text_printf(out, "\nstatic const offgrad::Declaration %s = {\n    \"%s\",\n    &%s_%s,\n    {",
              name, name, first->binding->name, first->binding->family->name);
  for (const declaration *at = first; at < bound->declarations + bound->declaration_count; at++) {
    if (!same_name(at, first)) continue;
    text_printf(out, "%soffgrad::Signature{", at == first ? "" : ",\n     ");
    for (int i = 0; i < at->function->formal_count; i++) {
      text_printf(out, "%s\n         {\"%s\", {", i ? "," : "", at->function->formals[i].name);
      header_write_type(at->function->formals[i].type, out);
      text_printf(out, "}, \"%s\", %d}", at->meanings[i].role, at->meanings[i].leading);
    }
    text_printf(out, "}");
  }
  text_printf(out, "},\n");
  write_calls(name, code, out);
  text_printf(out, ",\n    offgrad_file_of_%s};\n", name);
}

static void write_forwarder(const declaration *declared, text *out) {
  const char *name = declared->function->name;
  /* stanc tells a density whether it may drop constants. Ours keep them. */
  bool is_density = ends_with(name, "_lpdf") || ends_with(name, "_lpmf");
  text_printf(out, "\ntemplate <%stypename... Arguments>\n", is_density ? "bool Propto, " : "");
  text_printf(out, "static auto %s(const Arguments &...arguments) {\n", name);
  text_printf(out, "  return offgrad::%s", declared->form->suffix);
  if (result_varies(declared->form)) {
    text_printf(out, "<");
    header_write_type(declared->function->result, out);
    text_printf(out, ">");
  }
  text_printf(out, "(offgrad_model::%s, arguments...);\n}\n", name);
}

ofg_status header_include(const char *prefix, const char *file, text *out) {
  if (prefix[strcspn(prefix, "\"\n\r")])
    return fail(OFG_ERROR_ARGUMENT,
                "C++ cannot include a path with a double quote or a line break; move offgrad out "
                "of %s",
                prefix);
  text_printf(out, "#include \"%s/include/offgrad/stan/%s\"\n", prefix, file);
  return OFG_OK;
}

static ofg_status write_preamble(const model *bound, const char *prefix, text *out) {
  text_printf(out,
              "// Written by `offgrad stan` " OFG_VERSION ". Give it to CmdStan as USER_HEADER.\n"
              "// Do not edit it: run the command again when the model's functions change.\n");
  text_printf(out, "#define OFFGRAD_STAN_FORMAT %d\n", HEADER_FORMAT);
  TRY(header_include(prefix, "glue.hpp", out));
  for (int i = 0; i < bound->declaration_count; i++)
    if (is_first_overload(bound, &bound->declarations[i]))
      write_declaring_file(bound->declarations[i].function, out);
  text_printf(out, "\n\nnamespace offgrad_model {\n\nstatic const char library[] = ");
  header_write_literal(prefix, out);
  text_printf(out, " \"/lib/liboffgrad.so.0\";\n");
  return OFG_OK;
}

ofg_status header_write(const model *bound, const char *prefix, const text code[STANC_LEVELS],
                        text *out) {
  const declaration *end = bound->declarations + bound->declaration_count;
  TRY(write_preamble(bound, prefix, out));
  TRY(write_bindings(bound, code, out));
  for (const declaration *at = bound->declarations; at < end; at++)
    if (is_first_overload(bound, at)) write_declaration(bound, at, code, out);
  text_printf(out, "\n} // namespace offgrad_model\n");
  for (const declaration *at = bound->declarations; at < end; at++)
    if (is_first_overload(bound, at)) write_forwarder(at, out);
  return text_status(out);
}
