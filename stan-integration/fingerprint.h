/* The fingerprint of a Stan function: a hash of the C++ that stanc writes for it.
 *
 * `offgrad stan` stores it in the header, and the model compares it with that of the C++ it was
 * compiled from. Stored headers depend on every bit, so the result may never change. This file is
 * both C and C++. */
#ifndef OFFGRAD_STAN_FINGERPRINT_H
#define OFFGRAD_STAN_FINGERPRINT_H

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

typedef struct ofg_stan_token {
  const char *start;
  size_t length; /* 0 at the end of the code */
} ofg_stan_token;

static inline bool ofg_stan_in_word(char c) {
  return c == '_' || (c >= '0' && c <= '9') || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z');
}

/* The word, string literal or single character that follows `token`. */
static inline ofg_stan_token ofg_stan_next(ofg_stan_token token) {
  const char *at = token.start + token.length;
  for (;;) {
    at += strspn(at, " \t\r\n");
    if (at[0] != '/' || (at[1] != '/' && at[1] != '*')) break;
    const char *closer = at[1] == '/' ? "\n" : "*/";
    const char *close = strstr(at + 2, closer);
    at = close ? close + strlen(closer) : at + strlen(at);
  }
  const char *end = at;
  if (*at == '"') {
    for (end++; *end && *end != '"'; end++)
      if (end[0] == '\\' && end[1]) end++;
  }
  while (ofg_stan_in_word(*end)) end++;
  if (*end && !ofg_stan_in_word(*at)) end++;
  token.start = at;
  token.length = (size_t)(end - at);
  return token;
}

/* Whether the token is `prefix` followed by `word`. */
static inline bool ofg_stan_spells(ofg_stan_token token, const char *prefix, const char *word) {
  size_t split = strlen(prefix);
  return token.length == split + strlen(word) && memcmp(token.start, prefix, split) == 0 &&
         memcmp(token.start + split, word, token.length - split) == 0;
}

/* FNV-1a, with a zero byte after each token. */
static inline uint64_t ofg_stan_mix(uint64_t hash, ofg_stan_token token) {
  const uint64_t prime = 0x100000001b3U;
  for (size_t i = 0; i < token.length; i++) hash = (hash ^ (unsigned char)token.start[i]) * prime;
  return hash * prime;
}

/* The sum of the hashes of all definitions of `name` in the model's namespace; 0 if there is none.
 * Layout, comments and statement numbers are left out, as edits elsewhere in a model move them. */
static inline uint64_t ofg_stan_fingerprint(const char *code, const char *name) {
  const uint64_t basis = 0xcbf29ce484222325U;
  uint64_t sum = 0;
  uint64_t hash = basis;
  int depth = 0;
  bool wanted = false;
  ofg_stan_token token = {code, 0};
  while ((token = ofg_stan_next(token)).length > 0) {
    char first = *token.start;
    hash = ofg_stan_mix(hash, token);
    depth += (first == '{') - (first == '}');
    if (ofg_stan_spells(token, "", "current_statement__") && *ofg_stan_next(token).start == '=')
      token = ofg_stan_next(ofg_stan_next(token));
    if (depth > 1) continue;
    /* stanc puts _stan_ before a name that C++ reserves. */
    if (ofg_stan_spells(token, "", name) || ofg_stan_spells(token, "_stan_", name))
      wanted = wanted || *ofg_stan_next(token).start == '(';
    if (first == '}' && wanted) sum += hash;
    if (first == '}' || first == ';') {
      hash = basis;
      wanted = false;
    }
  }
  return sum;
}

#endif
