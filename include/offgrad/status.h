/* Status codes, error messages and the library's version. */
#ifndef OFFGRAD_STATUS_H
#define OFFGRAD_STATUS_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define OFG_VERSION "0.1.0"

/* Codes 1 to 99 reject: these parameter values are bad, and a sampler should move on. Codes from
 * 100 are fatal: the call or the machine is wrong. A code keeps its number for ever, and
 * later versions may add codes of either kind. */
enum {
  OFG_OK = 0,
  OFG_REJECT_NOT_FINITE = 1,            /* a parameter or a result is not finite */
  OFG_REJECT_NOT_POSITIVE_DEFINITE = 2, /* a matrix is not positive definite */
  OFG_REJECT_DOMAIN = 3,                /* a value is outside a function's domain */
  OFG_REJECT_TOO_MANY_STEPS = 4,        /* the solver reached its step limit */
  OFG_REJECT_STEP_TOO_SMALL = 5,        /* the solver's step size vanished */
  OFG_REJECT_INCONSISTENT = 6,          /* the algebraic equations could not be solved */
  OFG_REJECT_EVENTS = 7,                /* events pile up, or sliding cannot be followed */
  OFG_FIRST_FATAL = 100,
  OFG_ERROR_ARGUMENT = 100,    /* an argument is invalid */
  OFG_ERROR_SHAPE = 101,       /* an array has the wrong shape */
  OFG_ERROR_UID = 102,         /* a UID already names other data */
  OFG_ERROR_MODEL = 103,       /* the Stan source is wrong */
  OFG_ERROR_UNSUPPORTED = 104, /* a construct or a kind of record is not supported */
  OFG_ERROR_LIMIT = 105,       /* a size is past a stated limit */
  OFG_ERROR_COMPILER = 106,    /* code could not be compiled or loaded */
  OFG_ERROR_BACKEND = 107,     /* the back end is not available */
  OFG_ERROR_MEMORY = 108,      /* out of memory */
  OFG_ERROR_DEVICE = 109,      /* the GPU reported a fault */
  OFG_ERROR_FORK = 110,        /* CUDA was started before this process was forked */
  OFG_ERROR_INTERRUPTED = 111, /* ofg_context_interrupt stopped the evaluation */
  OFG_ERROR_NOT_FASTER = 112   /* a term's only_if_faster is set, and Stan would be as fast */
};

typedef int32_t ofg_status;

static inline int ofg_is_reject(ofg_status status) {
  return status > OFG_OK && status < OFG_FIRST_FATAL;
}

static inline int ofg_is_fatal(ofg_status status) { return status >= OFG_FIRST_FATAL; }

/* What a code means, in a few words. The string is static. Thread-safe. */
const char *ofg_status_text(ofg_status status);

/* The message of the calling thread's latest failure, naming the argument, index and value. The
 * string belongs to the thread and lasts until its next call into the library. */
const char *ofg_last_error(void);

/* Makes a copy of `message` the calling thread's latest, and returns `status`: for callbacks and
 * for libraries built on this one. NULL stands for the status's text. Thread-safe. */
ofg_status ofg_fail(ofg_status status, const char *message);

/* The loaded library's version, such as "0.1.0". The string is static. Thread-safe. */
const char *ofg_version(void);

#ifdef __cplusplus
}
#endif

#endif
