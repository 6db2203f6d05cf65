/* Adds the rest's log density, and the region, to the class that stanc wrote for the whole program.
 * Each mark starts a line, so no string of the user's can pass for one. */
#include <string.h>

#include "stan/bind/header.h"
#include "stan/outline/outline.h"

static const char LOG_PROB[] = "\n  // Base log prob\n";
static const char WRITE_ARRAY[] = "\n  template <typename RNG";

/* Both of stanc's definitions of log_prob_impl have one of these, or both of log_prob. */
typedef struct replacement {
  const char *mark;
  const char *instead;
} replacement;

static const replacement in_rest[] = {
    {"\n  log_prob_impl(", "\n  offgrad_rest("},
    {"\n      stan::lang::rethrow_located(e, locations_array__[current_statement__]);",
     "\n      throw;"}};
static const replacement in_whole[] = {
    {"\n    return log_prob_impl<", "\n    return offgrad_log_prob<"}};

/* Returns whether each mark stood twice. */
static bool copy_replacing(const char *at, const char *end, const replacement *list, int count,
                           text *out) {
  int found = 0;
  while (at < end) {
    const replacement *each = list;
    while (each < list + count && strncmp(at, each->mark, strlen(each->mark)) != 0) each++;
    if (each < list + count) {
      text_printf(out, "%s", each->instead);
      at += strlen(each->mark);
      found++;
    } else {
      const size_t length = 1 + strcspn(at + 1, "\n");
      text_append(out, at, length);
      at += length;
    }
  }
  return found == 2 * count;
}

static void write_signature(const outline *program, bool wants_data, text *out) {
  text_printf(out, ",\n    offgrad::Signature{");
  for (int i = 0; i < program->variable_count; i++) {
    const block_variable *each = &program->variables[i];
    if (!each->is_input || variable_is_data(each) != wants_data) continue;
    text_printf(out, "\n        {\"%s\", {", each->name);
    header_write_type(each->type, out);
    text_printf(out, "}, \"%s\", 0},", wants_data ? "data" : "parameter");
  }
  text_printf(out, "}");
}

static ofg_status write_members(const outline *program, const char *prefix, text *out) {
  int data_count = 0;
  for (int i = 0; i < program->variable_count; i++)
    data_count += program->variables[i].is_input && variable_is_data(&program->variables[i]);
  text source = {0};
  outline_write_region(program, &source);
  text_printf(out, "\n  OFFGRAD_REGION(%d,\n    ", data_count);
  header_write_literal(prefix, out);
  text_printf(out, " \"/lib/liboffgrad.so.0\",\n    ");
  header_write_literal(text_string(&source), out);
  text_printf(out, ", \"" REGION_NAME "\"");
  write_signature(program, true, out);
  write_signature(program, false, out);
  text_printf(out, ")");
  const ofg_status status = text_status(&source);
  text_free(&source);
  return status;
}

ofg_status outline_splice(const outline *program, const char *prefix, const char *whole,
                          const char *rest, text *out) {
  const char *place = strstr(whole, LOG_PROB);
  const char *first = strstr(rest, LOG_PROB);
  const char *end = first ? strstr(first, WRITE_ARRAY) : NULL;
  if (place && end) {
    TRY(header_include(prefix, "region.hpp", out));
    text_append(out, whole, (size_t)(place - whole));
    TRY(write_members(program, prefix, out));
    if (copy_replacing(first, end, in_rest, COUNT_OF(in_rest), out) &&
        copy_replacing(place, place + strlen(place), in_whole, COUNT_OF(in_whole), out))
      return text_status(out);
  }
  return fail(OFG_ERROR_COMPILER, "this stanc writes its C++ in a form that offgrad does not know");
}
