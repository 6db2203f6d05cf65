/* Splits Stan source into tokens, following #include and #line. */
#include "compiler/front/lexer.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>

#include "base/embedded.h"

typedef struct lexer {
  lang_job *job;
  const ofg_source *source;
  token *tokens;
  int count;
  size_t bytes_read;
  int includes;
  int open_braces;
  bool reads_all_blocks;
  bool is_done; /* the functions block has ended, or there is none */
} lexer;

typedef struct input {
  const char *next;
  lang_location location;
  const struct input *includer;
  int depth;
  struct stat identity;
} input;

static void lex_input(lexer *lex, input *in);

/* <ctype.h> would depend on the host's locale. */
static bool is_digit(char c) { return c >= '0' && c <= '9'; }
static bool is_letter(char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); }
static bool starts_with(const char *string, const char *prefix) {
  return strncmp(string, prefix, strlen(prefix)) == 0;
}

bool word_is_in(const char *word, const char *words) {
  size_t length = strlen(word);
  while (*words) {
    size_t span = strcspn(words, " ");
    if (span == length && memcmp(words, word, length) == 0) return true;
    words += span + (words[span] == ' ');
  }
  return false;
}

static void advance(input *in, size_t count) {
  for (; count > 0; count--, in->next++) {
    bool ends_line = *in->next == '\n' || (*in->next == '\r' && in->next[1] != '\n');
    in->location.line += ends_line;
    in->location.column = ends_line ? 1 : in->location.column + 1;
  }
}

static void limit_word(lexer *lex, const input *in, size_t length) {
  if (length > LANG_MAX_WORD_BYTES)
    job_fail(lex->job, OFG_ERROR_LIMIT, in->location,
             "a name, a number or a string is longer than the limit of %d bytes",
             LANG_MAX_WORD_BYTES);
}

/* Directives */

static const char *beside(lang_job *job, const char *file, const char *name) {
  const char *slash = strrchr(file, '/');
  return job_printf(job, "%.*s%s", slash ? (int)(slash - file + 1) : 0, file, name);
}

/* Only regular files count: reading a pipe could block for ever. */
static bool is_file(const char *path, struct stat *identity) {
  return stat(path, identity) == 0 && S_ISREG(identity->st_mode);
}

/* stanc looks under its include directories even for a name that starts with a slash. */
static const char *find_include(lexer *lex, const input *in, const char *written,
                                struct stat *found) {
  const char *name = written + strspn(written, "/");
  const char *path = lex->source->file_name ? beside(lex->job, lex->source->file_name, name) : NULL;
  if (path && is_file(path, found)) return path;
  for (const char *const *folder = lex->source->include_paths; folder && *folder; folder++) {
    path = job_printf(lex->job, "%s/%s", *folder, name);
    if (is_file(path, found)) return path;
  }
  path = name != written ? written
         : in->includer  ? beside(lex->job, in->location.file, name)
                         : NULL;
  return path && is_file(path, found) ? path : NULL;
}

static _Noreturn void refuse_size(lexer *lex, lang_location where) {
  job_fail(lex->job, OFG_ERROR_LIMIT, where, "the source is longer than the limit of %d bytes",
           LANG_MAX_SOURCE_BYTES);
}

static const char *read_include(lexer *lex, const char *path, lang_location where) {
  text content = {0};
  ofg_status status = OFG_OK;
  int error = text_append_file(&content, path, LANG_MAX_SOURCE_BYTES - lex->bytes_read);
  size_t length = content.length;
  char *copy = error ? NULL : lang_arena_new(&lex->job->arena, length + 1, 1, &status);
  if (copy) memcpy(copy, text_string(&content), length);
  text_free(&content);

  if (error == EFBIG) refuse_size(lex, where);
  if (error)
    job_fail(lex->job, error == ENOMEM ? OFG_ERROR_MEMORY : OFG_ERROR_MODEL, where,
             "cannot read %s: %s", path, strerror(error));
  if (!copy) job_quit(lex->job, status);
  if (strlen(copy) != length)
    job_fail(lex->job, OFG_ERROR_MODEL, where, "%s has a NUL byte, as UTF-16 has; save it as UTF-8",
             path);
  lex->bytes_read += length;
  return copy;
}

/* The name is bare, or within "", '' or <>. */
static const char *read_include_name(lexer *lex, input *in) {
  advance(in, strspn(in->next, " \t\r\n"));
  char opening = *in->next;
  bool is_quoted = opening == '"' || opening == '\'' || opening == '<';
  char closing[] = {(char)(opening == '<' ? '>' : opening), '\r', '\n', '\0'};
  const char *name = in->next + is_quoted;
  size_t length = strcspn(name, is_quoted ? closing : " \t\r\n");
  if (length == 0 || (is_quoted && name[length] != closing[0]))
    job_fail(lex->job, OFG_ERROR_MODEL, in->location, "#include needs a file name");
  limit_word(lex, in, length);
  advance(in, is_quoted ? length + 2 : length);
  return job_copy(lex->job, name, length);
}

static void lex_include(lexer *lex, input *in) {
  lang_location where = in->location;
  if (++lex->includes > LANG_MAX_INCLUDES)
    job_fail(lex->job, OFG_ERROR_LIMIT, where, "there are more includes than the limit of %d",
             LANG_MAX_INCLUDES);
  advance(in, strlen("#include"));
  const char *name = read_include_name(lex, in);
  input inner = {.includer = in, .depth = in->depth + 1};
  const char *path = find_include(lex, in, name, &inner.identity);
  /* The Stan files that offgrad ships need no include path, and include nothing. */
  const char *suffix = strrchr(name, '.');
  if (!path && suffix && strcmp(suffix, ".stan") == 0)
    inner.next =
        embedded_find(job_printf(lex->job, "compiler/library/%s", name + strspn(name, "/")));
  if (inner.next) {
    lex->bytes_read += strlen(inner.next);
    if (lex->bytes_read > LANG_MAX_SOURCE_BYTES) refuse_size(lex, where);
    inner.location = (lang_location){name, 1, 1};
    lex_input(lex, &inner);
    return;
  }
  if (!path) job_fail(lex->job, OFG_ERROR_MODEL, where, "cannot find the included file %s", name);
  for (const input *outer = in; outer->includer; outer = outer->includer)
    if (outer->identity.st_dev == inner.identity.st_dev &&
        outer->identity.st_ino == inner.identity.st_ino)
      job_fail(lex->job, OFG_ERROR_MODEL, where, "%s includes itself", name);
  if (inner.depth > LANG_MAX_INCLUDE_DEPTH)
    job_fail(lex->job, OFG_ERROR_LIMIT, where, "#include nests deeper than the limit of %d",
             LANG_MAX_INCLUDE_DEPTH);
  inner.next = read_include(lex, path, where);
  inner.location = (lang_location){path, 1, 1};
  lex_input(lex, &inner);
}

/* #line N "file", where a backslash and three octal digits stand for a byte of the name. */
static void lex_line_directive(lexer *lex, input *in) {
  const char *at = in->next + strlen("#line");
  at += strspn(at, " \t");
  int line = 0;
  for (int digits = 0; digits < 9 && is_digit(*at); digits++) line = 10 * line + (*at++ - '0');
  at += strspn(at, " \t");
  size_t length = *at == '"' ? strcspn(at + 1, "\"\r\n") : 0;
  if (line == 0 || *at != '"' || at[length + 1] != '"')
    job_fail(lex->job, OFG_ERROR_MODEL, in->location, "#line needs a number and a quoted name");
  limit_word(lex, in, length);
  char *file = job_new(lex->job, length + 1, 1);
  char *end = file;
  for (at++; *at != '"'; at++) {
    bool is_escape = at[0] == '\\' && is_digit(at[1]) && is_digit(at[2]) && is_digit(at[3]);
    *end++ = (char)(is_escape ? (at[1] - '0') * 64 + (at[2] - '0') * 8 + (at[3] - '0') : *at);
    if (is_escape) at += 3;
  }
  in->next = at + strcspn(at, "\r\n");
  in->location = (lang_location){file, line - 1, 1};
}

/* Tokens */

static const char *skip_digits(const char *at) {
  while (is_digit(*at) || (*at == '_' && is_digit(at[-1]) && is_digit(at[1]))) at++;
  return at;
}

static size_t measure_number(const char *start, token_kind *kind) {
  const char *at = skip_digits(start);
  const char *whole_end = at;
  if (*at == '.') at = skip_digits(at + 1);
  if (*at == 'e' || *at == 'E') {
    const char *exponent = at + 1 + (at[1] == '+' || at[1] == '-');
    if (is_digit(*exponent)) at = skip_digits(exponent);
  }
  *kind = *at == 'i' ? TOKEN_IMAGINARY : at == whole_end ? TOKEN_INT : TOKEN_REAL;
  return (size_t)(at - start) + (*at == 'i');
}

static size_t measure_token(lexer *lex, const input *in, token_kind *kind) {
  static const char *const long_symbols[] = {"%/%", ".*=", "./=", ".*", "./", ".^", "+=", "-=",
                                             "*=",  "/=",  "==",  "!=", "<=", ">=", "&&", "||"};
  const char *at = in->next;
  if (is_digit(at[0]) || (at[0] == '.' && is_digit(at[1]))) return measure_number(at, kind);
  size_t length = 1;
  if (is_letter(*at)) {
    *kind = TOKEN_NAME;
    while (is_letter(at[length]) || is_digit(at[length]) || at[length] == '_') length++;
    return length;
  }
  if (*at == '"') {
    *kind = TOKEN_STRING;
    length += strcspn(at + 1, "\"\r\n");
    if (at[length] != '"') job_fail(lex->job, OFG_ERROR_MODEL, in->location, "unclosed string");
    return length + 1;
  }
  *kind = TOKEN_SYMBOL;
  for (int i = 0; i < COUNT_OF(long_symbols); i++)
    if (*at == long_symbols[i][0] && starts_with(at, long_symbols[i]))
      return strlen(long_symbols[i]);
  if (strchr("{}()[]<>,;|?:!+-*/%^'\\=~", *at)) return 1;
  if (*at > ' ' && *at <= '~')
    job_fail(lex->job, OFG_ERROR_MODEL, in->location, "unexpected character '%c'", *at);
  job_fail(lex->job, OFG_ERROR_MODEL, in->location,
           "unexpected byte 0x%02X; outside comments and strings, Stan has only printable ASCII",
           (unsigned char)*at);
}

static void lex_token(lexer *lex, input *in) {
  token next = {.location = in->location};
  size_t length = measure_token(lex, in, &next.kind);
  limit_word(lex, in, length);
  next.text = job_copy(lex->job, in->next, length);
  advance(in, length);
  if (!lex->reads_all_blocks && lex->count == 0 &&
      word_is_in(next.text, "data transformed parameters model generated")) {
    lex->is_done = true;
    return;
  }
  JOB_APPEND(lex->job, token, lex->tokens, lex->count, next);
  if (token_is(&next, "{")) lex->open_braces++;
  if (token_is(&next, "}") && --lex->open_braces == 0)
    lex->is_done = !lex->reads_all_blocks && token_is(lex->tokens, "functions");
}

static void skip_block_comment(lexer *lex, input *in) {
  const char *end = in->next + 2;
  while (*end && !(end[0] == '*' && end[1] == '/')) end++;
  if (!*end) job_fail(lex->job, OFG_ERROR_MODEL, in->location, "unclosed comment");
  advance(in, (size_t)(end + 2 - in->next));
}

static void lex_input(lexer *lex, input *in) {
  if (starts_with(in->next, "\xFF\xFE") || starts_with(in->next, "\xFE\xFF"))
    job_fail(lex->job, OFG_ERROR_MODEL, in->location, "the source is UTF-16; save it as UTF-8");
  if (starts_with(in->next, "\xEF\xBB\xBF")) in->next += 3;
  while (*in->next && !lex->is_done) {
    if (strchr(" \t\r\n\f", *in->next))
      advance(in, 1);
    else if (starts_with(in->next, "//"))
      advance(in, strcspn(in->next, "\r\n"));
    else if (starts_with(in->next, "/*"))
      skip_block_comment(lex, in);
    else if (starts_with(in->next, "#include"))
      lex_include(lex, in);
    else if (starts_with(in->next, "#line"))
      lex_line_directive(lex, in);
    else
      lex_token(lex, in);
  }
}

static token *lex_blocks(lang_job *job, const ofg_source *source, bool reads_all_blocks) {
  const char *name = source->file_name ? source->file_name : LANG_UNNAMED_SOURCE;
  lexer lex = {.job = job, .source = source, .reads_all_blocks = reads_all_blocks};
  input in = {.next = source->text, .location = {job_copy(job, name, strlen(name)), 1, 1}};
  lex.bytes_read = strnlen(source->text, LANG_MAX_SOURCE_BYTES + 1);
  if (lex.bytes_read > LANG_MAX_SOURCE_BYTES) refuse_size(&lex, in.location);
  lex_input(&lex, &in);
  JOB_APPEND(job, token, lex.tokens, lex.count, ((token){TOKEN_END, "", in.location}));
  return lex.tokens;
}

token *lex_source(lang_job *job, const ofg_source *source) {
  return lex_blocks(job, source, false);
}
token *lex_program(lang_job *job, const ofg_source *source) {
  return lex_blocks(job, source, true);
}

token *lex_formula(lang_job *job, const char *formula, lang_location call) {
  token *tokens = lex_source(job, &(ofg_source){.text = formula});
  for (token *each = tokens; each->kind != TOKEN_END; each++) each->location = call;
  return tokens;
}

/* Reading tokens */

bool token_is(const token *candidate, const char *spelling) {
  return strcmp(candidate->text, spelling) == 0;
}

bool token_accept(token_reader *reader, const char *spelling) {
  bool matches = token_is(reader->next, spelling);
  reader->next += matches;
  return matches;
}

void token_unexpected(token_reader *reader, const char *wanted) {
  const token *found = reader->next;
  if (found->kind == TOKEN_END)
    job_fail(reader->job, OFG_ERROR_MODEL, found->location, "expected %s, but the source ends",
             wanted);
  job_fail(reader->job, OFG_ERROR_MODEL, found->location, "expected %s, but found '%s'", wanted,
           found->text);
}

void token_expect(token_reader *reader, const char *spelling) {
  if (!token_accept(reader, spelling))
    token_unexpected(reader, job_printf(reader->job, "'%s'", spelling));
}

const char *token_expect_name(token_reader *reader) {
  static const char reserved[] =
      "if else for in while break continue return void int real complex vector row_vector matrix "
      "array tuple print reject fatal_error target profile functions data parameters model";
  if (reader->next->kind != TOKEN_NAME || word_is_in(reader->next->text, reserved))
    token_unexpected(reader, "a name");
  return reader->next++->text;
}
