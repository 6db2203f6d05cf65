/* What all plans have in common: Stan functions, their arguments, and inputs with derivatives.
 *
 * A struct that starts with `struct_size` grows at its end in later versions. Zero it, then set
 * struct_size to its sizeof; a field left at zero takes its default. */
#ifndef OFFGRAD_PLAN_H
#define OFFGRAD_PLAN_H

#include "data.h"
#include "request.h"

#ifdef __cplusplus
extern "C" {
#endif

/* A checked problem, bound to its data and to one back end. Any number of threads may evaluate one
 * plan at once: each borrows a workspace of its own. The first evaluation that asks for a given set
 * of outputs compiles code for it and sizes a workspace; later ones allocate nothing, but for a
 * large system's adjoint of over 256 steps. A plan stays usable after a reject. */
typedef struct ofg_plan ofg_plan;

/* Stan source: bare function definitions, a functions block, or a whole program. */
typedef struct ofg_source {
  const char *text;
  /* The name in messages. Its directory is searched first for #include. May be NULL. */
  const char *file_name;
  /* More directories for #include, ended by NULL. May be NULL. */
  const char *const *include_paths;
} ofg_source;

/* A plan reads its source's includes as it is made, and never again. To make several plans of one
 * model, at other times or in other processes, expand the source once. The result has its functions
 * with no #include, and messages about it give the original files and lines. Thread-safe. */
ofg_status ofg_source_expand(const ofg_source *source, char **expanded);

/* Frees such a text, which may be NULL. */
void ofg_source_free(char *expanded);

/* For libraries built on this one. While a context has a watcher, which NULL removes, each plan
 * whose source has an #include shows it the expanded text, and is made only if it returns OFG_OK.
 * Its calls never overlap. Of the context, it may use only ofg_context_charge and its refund. */
typedef ofg_status ofg_include_watcher(void *user, const ofg_source *source, const char *expanded);
ofg_status ofg_context_watch_includes(ofg_context *context, ofg_include_watcher *watcher,
                                      void *user);

enum { OFG_MAX_RANK = 4 };

/* Stan's types, apart from array dimensions. */
enum { OFG_TYPE_INT, OFG_TYPE_REAL, OFG_TYPE_VECTOR, OFG_TYPE_ROW_VECTOR, OFG_TYPE_MATRIX };

/* An argument or the result of a Stan function. */
typedef struct ofg_formal {
  const char *name;
  int64_t type;
  int64_t rank;    /* the indices that reach one element: 3 for an array[] matrix */
  int64_t is_data; /* it is declared so, or holds integers */
} ofg_formal;

typedef struct ofg_signature {
  /* It has the function's name. If that ends in _lp, it is the real that is added to `target`. */
  ofg_formal result;
  const ofg_formal *formals;
  int64_t formal_count;
} ofg_signature;

/* For bindings, which match their users' arrays to arguments. It reads the head of the function
 * `name`. NULL means the last that the source defines itself, or else the last that it includes.
 * The function must have no overloads, and at least `supplied` arguments. Messages call it by its
 * `role`, such as "kernel". Thread-safe. */
ofg_status ofg_source_signature(const ofg_source *source, const char *name, const char *role,
                                int64_t supplied, ofg_signature **signature);

/* Frees a signature, which may be NULL, and its names. */
void ofg_signature_free(ofg_signature *signature);

/* How many items an argument's data has: one, or one for each member, record or dosing record. */
enum { OFG_SHARED = 0, OFG_PER_MEMBER = 1, OFG_PER_RECORD = 2, OFG_PER_DOSE = 3 };

/* One of a Stan function's own arguments. Integer arguments must be data. */
typedef struct ofg_argument {
  /* The argument's values, or NULL for a parameter, which each evaluation then passes. A matrix
   * is one item, or has an item for each column. A square one may also come from ofg_rows. */
  ofg_data *data;
  /* The scope of `data`. A parameter's follows from the array that an evaluation passes. */
  int64_t scope;
  /* Stan's dims() of one value. Scalars need none, nor does data with one dimension. */
  int64_t dims[OFG_MAX_RANK];
} ofg_argument;

/* A function of the source, and those of its arguments that the primitive does not supply. */
typedef struct ofg_function {
  const char *name;
  const ofg_argument *arguments;
  int64_t argument_count;
} ofg_function;

/* An input of an evaluation, and where to write the derivative with respect to it. Only the
 * derivatives that have somewhere to go are computed. */
typedef struct ofg_input {
  ofg_array value;
  ofg_array derivative;
} ofg_input;

/* Where the plan runs for the calling thread: "cpu" or "cuda:N". The string lasts as long as the
 * plan. Thread-safe. */
const char *ofg_plan_backend(const ofg_plan *plan);

/* Frees a plan, which may be NULL, and its workspaces. No thread may still be in a call on it. It
 * waits for the plan's work on callers' streams; requests stay valid, and free it at the last wait.
 */
void ofg_plan_destroy(ofg_plan *plan);

#ifdef __cplusplus
}
#endif

#endif
