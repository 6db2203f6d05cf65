/* Gives bindings the head of one of a source's functions. */
#include <string.h>

#include "base/error.h"
#include "base/memory.h"
#include "compiler/front/syntax.h"

#define TYPES "int, real, vector, row_vector, matrix or an array of them"

_Static_assert((int)LANG_INT == OFG_TYPE_INT && (int)LANG_MATRIX == OFG_TYPE_MATRIX,
               "the ABI numbers types as the language does");

/* The names are the program's. */
typedef struct owned_signature {
  ofg_signature shown;
  lang_program *program;
  ofg_formal formals[];
} owned_signature;

static ofg_status refuse_absent(const lang_program *program, const char *name, const char *role) {
  text list = {0};
  for (int i = 0; i < lang_function_count(program); i++) {
    const lang_function *each = lang_function_at(program, i);
    if (each->has_body) text_printf(&list, "%s%s", list.length ? ", " : "", each->name);
  }
  const ofg_status status =
      fail(OFG_ERROR_MODEL, "the %s%s%.200s must be defined in the source, whose functions are: %s",
           role, name ? " " : "", name ? name : "", list.length ? text_string(&list) : "none");
  text_free(&list);
  return status;
}

static const char *last_name(const lang_program *program, const ofg_source *source) {
  const char *own_file = source->file_name ? source->file_name : LANG_UNNAMED_SOURCE;
  const char *included = NULL;
  for (int i = lang_function_count(program) - 1; i >= 0; i--) {
    const lang_function *each = lang_function_at(program, i);
    if (!each->has_body) continue;
    if (strcmp(each->location.file, own_file) == 0) return each->name;
    if (!included) included = each->name;
  }
  return included;
}

static ofg_status find(const lang_program *program, const char *name, const char *role,
                       const lang_function **function) {
  int count = 0;
  for (int i = 0; name && i < lang_function_count(program); i++) {
    const lang_function *each = lang_function_at(program, i);
    if (!each->has_body || strcmp(each->name, name) != 0) continue;
    *function = each;
    count++;
  }
  if (count <= 1) return OFG_OK;
  return fail(OFG_ERROR_MODEL, "the %s %s has %d overloads; rename all but one", role, name, count);
}

static ofg_status refuse_type(const char *name, const char *verb, lang_type type,
                              const char *needs) {
  text spelled = {0};
  lang_write_type(type, &spelled);
  const ofg_status status = fail(OFG_ERROR_MODEL, "%s %s %s, but needs %s " TYPES, name, verb,
                                 text_string(&spelled), needs);
  text_free(&spelled);
  return status;
}

static ofg_status describe(const char *name, lang_type type, bool is_data, ofg_formal *formal) {
  *formal = (ofg_formal){name, type.base, lang_type_rank(type), is_data || type.base == LANG_INT};
  if (formal->rank <= OFG_MAX_RANK) return OFG_OK;
  return fail(OFG_ERROR_MODEL, "%s has %lld dimensions, and the limit is %d", name,
              (long long)formal->rank, OFG_MAX_RANK);
}

static ofg_status describe_result(const lang_function *function, bool is_term, ofg_formal *result) {
  const lang_type type = adds_to_target(function->name) ? (lang_type){LANG_REAL} : function->result;
  if (type.base <= LANG_MATRIX) return describe(function->name, type, false, result);
  return refuse_type(function->name, "returns", type,
                     is_term ? "a name that ends in _lp, or a result that is" : "a result that is");
}

static ofg_status describe_all(const lang_function *function, const char *role, int64_t supplied,
                               owned_signature *made) {
  if (function->formal_count < supplied)
    return fail(OFG_ERROR_MODEL, "the %s %s needs at least %lld arguments", role, function->name,
                (long long)supplied);
  for (int i = 0; i < function->formal_count; i++) {
    const lang_formal *each = &function->formals[i];
    if (each->type.base > LANG_MATRIX) return refuse_type(each->name, "is", each->type, "to be");
    TRY(describe(each->name, each->type, each->is_data, &made->formals[i]));
  }
  made->shown.formals = made->formals;
  made->shown.formal_count = function->formal_count;
  return describe_result(function, supplied == 0, &made->shown.result);
}

static ofg_status read_head(const lang_program *program, const char *name, const char *role,
                            int64_t supplied, owned_signature **made) {
  const lang_function *function = NULL;
  TRY(find(program, name, role, &function));
  if (!function) return refuse_absent(program, name, role);
  *made = memory_new(1, sizeof **made + (size_t)function->formal_count * sizeof(ofg_formal));
  return *made ? describe_all(function, role, supplied, *made) : OFG_ERROR_MEMORY;
}

ofg_status ofg_source_signature(const ofg_source *source, const char *name, const char *role,
                                int64_t supplied, ofg_signature **signature) {
  REQUIRE(signature);
  *signature = NULL;
  REQUIRE(role);
  lang_program *program = NULL;
  TRY(lang_parse(source, &program));
  owned_signature *made = NULL;
  const ofg_status status =
      read_head(program, name ? name : last_name(program, source), role, supplied, &made);
  if (status == OFG_OK && made) {
    made->program = program;
    *signature = &made->shown;
    return OFG_OK;
  }
  memory_free(made);
  lang_program_free(program);
  return status;
}

void ofg_signature_free(ofg_signature *signature) {
  if (signature) lang_program_free(((owned_signature *)signature)->program);
  memory_free(signature);
}
