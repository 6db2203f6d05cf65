/* The ranks and names of Stan's types. */
#include "compiler/front/types.h"

#include <string.h>

#include "compiler/front/lexer.h"

static const char *const base_names[] = {
    [LANG_INT] = "int",
    [LANG_REAL] = "real",
    [LANG_VECTOR] = "vector",
    [LANG_ROW_VECTOR] = "row_vector",
    [LANG_MATRIX] = "matrix",
    [LANG_VOID] = "void",
    [LANG_OTHER] = "complex or tuple",
};

int lang_type_rank(lang_type type) {
  if (type.base == LANG_MATRIX) return type.array_rank + 2;
  return type.array_rank + (type.base == LANG_VECTOR || type.base == LANG_ROW_VECTOR);
}

static bool matches(lang_type from, lang_type to, bool promotes) {
  if (from.array_rank != to.array_rank || from.part_count != to.part_count) return false;
  for (int i = 0; i < from.part_count; i++)
    if (!matches(from.parts[i], to.parts[i], promotes)) return false;
  return from.base == to.base || (promotes && from.base == LANG_INT && to.base == LANG_REAL);
}

bool type_equals(lang_type a, lang_type b) { return matches(a, b, false); }
bool type_converts(lang_type from, lang_type to) { return matches(from, to, true); }

bool type_join(lang_type *common, lang_type other) {
  if (type_converts(*common, other)) *common = other;
  return type_converts(other, *common);
}

static int count_parts(lang_type type) {
  int count = type.part_count;
  for (int i = 0; i < type.part_count; i++) count += count_parts(type.parts[i]);
  return count;
}

void type_add_part(lang_job *job, lang_location where, lang_type *tuple, lang_type part) {
  lang_type *parts = (lang_type *)tuple->parts;
  JOB_APPEND(job, lang_type, parts, tuple->part_count, part);
  tuple->parts = parts;
  if (count_parts(*tuple) > LANG_MAX_PARTS)
    job_fail(job, OFG_ERROR_LIMIT, where, "a tuple has more parts than the limit of %d",
             LANG_MAX_PARTS);
}

bool type_base_named(const char *keyword, lang_base *base) {
  for (*base = LANG_INT; *base != LANG_OTHER; ++*base)
    if (strcmp(keyword, base_names[*base]) == 0) return true;
  return word_is_in(keyword, "tuple complex complex_vector complex_row_vector complex_matrix");
}

void lang_write_type(lang_type type, text *out) {
  for (int i = 0; i < type.array_rank; i++) text_printf(out, "%s", i == 0 ? "array[" : ",");
  text_printf(out, "%s%s", type.array_rank > 0 ? "] " : "",
              type_is_tuple(type) ? "tuple(" : base_names[type.base]);
  for (int i = 0; i < type.part_count; i++) {
    lang_write_type(type.parts[i], out);
    text_printf(out, "%s", i + 1 < type.part_count ? ", " : ")");
  }
}

const char *type_name(lang_job *job, lang_type type) {
  const char *name = type_is_tuple(type) ? "tuple(" : base_names[type.base];
  for (int i = 0; i < type.part_count; i++)
    name = job_printf(job, "%s%s%s", name, type_name(job, type.parts[i]),
                      i + 1 < type.part_count ? ", " : ")");
  if (type.array_rank == 0) return name;
  return job_printf(job, "array[%.*s] %s", type.array_rank - 1, ",,,,,,,,,,,,,,,,", name);
}
