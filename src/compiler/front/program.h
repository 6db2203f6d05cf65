/* A parsed program: signatures, and the tokens of bodies that are read only when called. */
#ifndef OFG_COMPILER_FRONT_PROGRAM_H
#define OFG_COMPILER_FRONT_PROGRAM_H

#include "compiler/front/lexer.h"

typedef struct program_function {
  lang_function signature; /* first, so that a pointer to it leads here */
  const token *first;
  const token *body; /* the opening brace, or the semicolon of a declaration */
  const token *end;
} program_function;

struct lang_program {
  lang_arena arena;
  program_function *functions;
  program_function **by_name; /* the same functions, sorted by name and then by place */
  int function_count;
};

typedef struct overloads {
  program_function *const *functions;
  int count;
} overloads;

overloads program_overloads(const lang_program *program, const char *name);

/* Passes an opening bracket and everything up to its partner. */
void skip_bracketed(token_reader *reader, const char *opening, const char *closing);

/* A brace may also open an array, as in {a, b} ~ normal(0, 1). */
bool starts_block(token_reader reader);

/* Appends tokens as source, with #line directives that keep their locations. */
void write_located_tokens(const token *first, const token *end, text *out);

/* Reads a signature, and passes the body. */
program_function program_read_function(token_reader *reader);

/* The functions of this name in src/compiler/library, read for one call. Only a call inside the
 * library finds those of gp_kernels.stan, which a model must include. */
overloads library_overloads(lang_job *job, const char *name, lang_location call, bool is_inside);

static inline int program_index(const lang_program *program, const lang_function *function) {
  return (int)((const program_function *)function - program->functions);
}

#endif
