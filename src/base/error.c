/* Status texts and the per-thread error message. */
#include "base/error.h"

#include <stdarg.h>
#include <stdbool.h>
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
  static const char *const texts[] = {
      [OFG_OK] = "success",
      [OFG_REJECT_NOT_FINITE] = "a parameter or a result is not finite",
      [OFG_REJECT_NOT_POSITIVE_DEFINITE] = "a matrix is not positive definite",
      [OFG_REJECT_DOMAIN] = "a value is outside a function's domain",
      [OFG_REJECT_TOO_MANY_STEPS] = "the solver reached its step limit",
      [OFG_REJECT_STEP_TOO_SMALL] = "the solver's step size vanished",
      [OFG_REJECT_INCONSISTENT] = "the algebraic equations could not be solved",
      [OFG_REJECT_EVENTS] = "events pile up, or sliding cannot be followed",
      [OFG_ERROR_ARGUMENT] = "an argument is invalid",
      [OFG_ERROR_SHAPE] = "an array has the wrong shape",
      [OFG_ERROR_UID] = "a UID already names other data",
      [OFG_ERROR_MODEL] = "the Stan source is wrong",
      [OFG_ERROR_UNSUPPORTED] = "offgrad does not support this construct or kind of record",
      [OFG_ERROR_LIMIT] = "a size is past a stated limit",
      [OFG_ERROR_COMPILER] = "code could not be compiled or loaded",
      [OFG_ERROR_BACKEND] = "the back end is not available",
      [OFG_ERROR_MEMORY] = "out of memory",
      [OFG_ERROR_DEVICE] = "the GPU reported a fault",
      [OFG_ERROR_FORK] = "CUDA was started before this process was forked",
      [OFG_ERROR_INTERRUPTED] = "the evaluation was interrupted",
      [OFG_ERROR_NOT_FASTER] = "the term would be no faster than in Stan",
  };
  bool is_known = status >= 0 && (size_t)status < sizeof texts / sizeof *texts && texts[status];
  return is_known ? texts[status] : "unknown status";
}

const char *ofg_version(void) { return OFG_VERSION; }
