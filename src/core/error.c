/* Status texts and the per-thread error message. */
#include "core/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static _Thread_local char latest[ERROR_BYTES];

void error_set(const char *format, ...) {
  char next[ERROR_BYTES]; /* the old message may be among the arguments */
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(next, sizeof next, format, arguments);
  va_end(arguments);
  memcpy(latest, next, strlen(next) + 1);
}

const char *ofg_last_error(void) { return latest; }

ofg_status ofg_fail(ofg_status status, const char *message) {
  return fail(status, "%s", message ? message : ofg_status_text(status));
}

const char *ofg_status_text(ofg_status status) {
#define STATUS_CASE(name, code, text)                                                              \
  case name:                                                                                       \
    return text;
  switch (status) {
    OFG_STATUS_LIST(STATUS_CASE)
  default:
    return "unknown status";
  }
#undef STATUS_CASE
}

const char *ofg_version(void) { return OFG_VERSION; }
