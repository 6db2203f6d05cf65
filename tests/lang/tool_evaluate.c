/* Evaluates the corpus for tests/stan/test_language.py. For each point on standard input, x and
 * then n, it prints a line per result of each case: the case's name, the value and its gradient. */
#include <stdio.h>
#include <stdlib.h>

#include "support.h"

static void print_case(const compiled_cases *cases, const char *name, const double *x,
                       const int *n) {
  const evaluation *at = cases_run(cases, name, x, n);
  assert_ok(cases_report(cases, name, at));
  for (int i = 0; i < at->size; i++) {
    printf("%s %.17g", name, at->value[i]);
    for (int k = 0; k < X_SIZE; k++) printf(" %.17g", at->forward[k][i]);
    printf("\n");
  }
}

int main(void) {
  compiled_cases *cases = cases_compile("#include tests/lang/corpus.stan");
  char line[1024];
  while (fgets(line, sizeof line, stdin)) {
    char *next = line;
    double x[X_SIZE];
    int n[N_SIZE];
    for (int k = 0; k < X_SIZE; k++) x[k] = strtod(next, &next);
    for (int k = 0; k < N_SIZE; k++) n[k] = (int)strtol(next, &next, 10);
    for (int c = 0; c < cases->count; c++) print_case(cases, cases->names[c], x, n);
  }
  cases_free(cases);
  return 0;
}
