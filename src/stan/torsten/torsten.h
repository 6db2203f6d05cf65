/* Torsten's functions on stock CmdStan. stanc does not know their names, so their calls are
 * rewritten, and the program is given their definitions in plain Stan. */
#ifndef OFG_STAN_TORSTEN_TORSTEN_H
#define OFG_STAN_TORSTEN_TORSTEN_H

#include "compiler/front/program.h"

/* rewrite.c */

#define TORSTEN_MODEL_FILE "torsten_model.stan"

typedef struct torsten_file {
  const char *name;
  const char *text;
} torsten_file;

/* Both forms keep each of the user's tokens on its line. */
typedef struct torsten_program {
  lang_arena arena;
  text source;         /* for offgrad: one text, with #line directives */
  torsten_file *files; /* for stanc: TORSTEN_MODEL_FILE, and what it includes */
  int file_count;      /* 0 if the program calls none of Torsten's functions */
} torsten_program;

/* Free the result even after a failure. */
ofg_status torsten_rewrite(const ofg_source *source, torsten_program *out);
void torsten_free(torsten_program *program);

/* definitions.c */

typedef struct torsten_model {
  const char *name;     /* as in pmx_solve_twocpt_rk45 */
  const char *variants; /* the suffixes of its definitions, in the order that they are looked for */
  const char *states;   /* a Stan expression in the arguments `n` and `theta` */
  const char *solver;   /* Stan's, or NULL if it is linear */
  const char *kinetics; /* the name of the model that is its first compartments, or NULL */
} torsten_model;

/* A model with the user's right-hand side, if it takes one. */
typedef struct torsten_form {
  const torsten_model *model;
  const char *rhs;
  const char *variants;
  const char *suffix; /* of the names of its functions */
  struct torsten_form *next;
} torsten_form;

typedef struct torsten_library {
  lang_job *job;
  text *out; /* the definitions so far */
  program_function *templates;
  int template_count;
  torsten_form *forms;
  int form_count;
  const char **written; /* the functions' names */
  int written_count;
} torsten_library;

const torsten_model *torsten_find_model(const char *name);

/* `has_arrays` says that the right-hand side's state is an array. */
const torsten_form *torsten_find_form(torsten_library *library, const torsten_model *model,
                                      const char *rhs, bool has_arrays);

/* Defines a function of the templates, and all that it calls. Returns its name in the program. */
const char *torsten_define(torsten_library *library, const torsten_form *form, const char *name);

/* Defines the overloads of pmx_solve that have `extra` arguments after theta. The first argument is
 * the subject's number, unless it is a group's. Returns their name, or NULL if there are none. */
const char *torsten_define_solve(torsten_library *library, const torsten_form *form, bool is_group,
                                 int extra);

#endif
