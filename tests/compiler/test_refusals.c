/* Source that is wrong or outside the subset gets its status, place and cause. */
#include "support.h"

/* Compiles the source's last function as a case. */
static ofg_status compile(const char *source) {
  lang_program *program = NULL;
  lang_graph *graph = NULL;
  lang_result result;
  ofg_status status = lang_parse(&(ofg_source){source, "m.stan", NULL}, &program);
  if (status == OFG_OK) status = lang_graph_create(&graph);
  if (status == OFG_OK)
    status = call_case(graph, program, lang_function_at(program, lang_function_count(program) - 1),
                       &result);
  lang_graph_free(graph);
  lang_program_free(program);
  return status;
}

typedef struct refusal {
  const char *body;
  const char *message;
} refusal;

/* The body starts at line 2, column 1. */
static void assert_refused(const refusal *refusals, int count, ofg_status expected) {
  for (int i = 0; i < count; i++) {
    text source = {0};
    text_printf(&source,
                "real two(real a, int b) { return 1; } real two(int a, real b) { return 2; } "
                "real fixed(data real a) { return a; } real external(real a); void nothing() {} "
                "real partial(real a) { if (a > 0) return a; } "
                "real f(vector x, array[] int n) {\n%s\nreturn 0; }",
                refusals[i].body);
    assert_error(compile(text_string(&source)), expected, refusals[i].message);
    text_free(&source);
  }
}

static void a_function_that_cannot_return_says_why(void **state) {
  (void)state;
  assert_error(compile("vector f(vector x, array[] int n) {\n"
                       "if (rows(x) < 1000) reject(\"too few: \", x[1], \" is all\");\n"
                       "return x; }"),
               OFG_ERROR_MODEL, "f never returns, but fails at m.stan:2:21: too few: ... is all");
}

static void wrong_syntax(void **state) {
  (void)state;
  const refusal refusals[] = {
      {"real a = 1 real b;", "m.stan:2:12: expected ';', but found 'real'"},
      {"real a = (1 + );", "m.stan:2:15: expected an expression"},
      {"real for;", "expected a name"},
      {"real a = 1 @ 2;", "m.stan:2:12: unexpected character '@'"},
      {"real \xC3\xA9;", "unexpected byte 0xC3; outside comments and strings"},
      {"/* open", "m.stan:2:1: unclosed comment"},
      {"print(\"open);", "unclosed string"},
      {"{", "is never closed"},
      {"int k = 2147483648;", "is above 2147483647"},
      {"int k = 100000; real a = 1.0 / (k * k);", "the result is 1e+10, which overflows an int"},
      {"real<lower=0> a;", "cannot have constraints"},
      {"matrix[2] m;", "a matrix has two sizes"},
      {"x[1] + 1;", "expected an assignment"},
  };
  assert_refused(refusals, COUNT(refusals), OFG_ERROR_MODEL);
  assert_error(compile("\xFF\xFEr"), OFG_ERROR_MODEL, "m.stan:1:1: the source is UTF-16");
  assert_error(compile("real f(real[] a) {}"), OFG_ERROR_MODEL, "array[] real");
  assert_error(compile("functions { void f() {}"), OFG_ERROR_MODEL, "but the source ends");
  assert_error(compile("void f() {}\nvoid f() {}"), OFG_ERROR_MODEL, "m.stan:2:6: f is already");
}

static void wrong_types(void **state) {
  (void)state;
  const refusal refusals[] = {
      {"real a = b;", "m.stan:2:10: there is no variable b"},
      {"{ real a; } a = 1;", "there is no variable a"},
      {"real x;", "x is already declared"},
      {"real a = expp(1);", "there is no function expp"},
      {"real a = detach__(1);", "there is no function detach__"},
      {"real a = x * x;", "m.stan:2:12: there is no operator *(vector, vector)"},
      {"real a = sum(1, n);", "there is no sum(int, array[] int)"},
      {"int k = 2 ^ 2;", "the initial value must be int, but is real"},
      {"if (x[1]) {}", "a condition must be int, but is real"},
      {"real a = x[1.0];", "an index must be int"},
      {"real a = x[1, 1];", "too many indices"},
      {"real a = n[1] ? x : 1;", "this branch must be vector"},
      {"x[1] = 1;", "x is an argument or a loop variable"},
      {"for (i in 1:2) i = 1;", "i is an argument or a loop variable"},
      {"vector[2] v; v[1:2][1] = 1;", "only the last brackets"},
      {"for (a in 1.5) {}", "a range or a container"},
      {"real a = (1, 2).3;", "tuple(int, int) has no part 3"},
      {"tuple(real, int) t = (1, 2.0);", "must be tuple(real, int), but is tuple(int, real)"},
      {"break;", "inside a loop"},
      {"return;", "f returns real"},
      {"return x;", "the returned value must be real"},
      {"return two(1, 1);", "several overloads"},
      {"return fixed(x[1]);", "the argument a of fixed must be data"},
      {"return nothing();", "nothing returns no value"},
      {"fixed(1);", "is not used"},
      {"return partial(1);", "partial can end without returning"},
      {"return normal_lpdf(1, 0, 1);", "needs | after"},
      {"return normal_lupdf(1 | 0, 1);", "only from an _lpdf"},
  };
  assert_refused(refusals, COUNT(refusals), OFG_ERROR_MODEL);
}

static void wrong_sizes(void **state) {
  (void)state;
  const refusal refusals[] = {
      {"return x[7];", "m.stan:2:10: in a dimension of size 6, the index 7 is out of range"},
      {"return sum(x[0:2]);", "the index 0 is out of range"},
      {"return sum(head(x, 7));", "m.stan:2:12: head: in a dimension of size 6, the index 7"},
      {"vector[2] v = x;", "a vector of size 6 cannot be assigned to a vector of size 2"},
      {"return sum(x + x[2:]);",
       "operator +: a vector of size 6 does not go with a vector of size 5"},
      {"return sum(to_matrix(x, 2, 3) * x);", "a matrix of size 2 x 3 does not go with"},
      {"return normal_lpdf(x | x[2:], 1);", "normal_lpdf: a vector of size 6 does not go"},
      {"return sum([[1, 2], [3]]);", "but the first is a row_vector of size 2"},
      {"vector[-1] v;", "the size -1 is negative"},
      {"return mean(x[2:1]);", "mean: the container is empty"},
  };
  assert_refused(refusals, COUNT(refusals), OFG_ERROR_MODEL);
}

static void outside_the_subset(void **state) {
  (void)state;
  const refusal refusals[] = {
      {"complex z;", "m.stan:2:1: the type complex is outside offgrad's subset of Stan"},
      {"real a = abs(2i);", "a complex number"},
      {"tuple(real, complex) t;", "the type complex"},
      {"target += 1;", "target"},
      {"x ~ normal(0, 1);", "m.stan:2:3: the ~ statement"},
      {"return normal_rng(0, 1);", "the function normal_rng"},
      {"return solve_newton(f, x)[1];", "m.stan:2:8: the function solve_newton"},
      {"return wiener_lpdf(1 | 1, 1, 1, 1);", "the function wiener_lpdf"},
      {"return sum(choose(n, n));", "choose(array[] int, array[] int)"},
      {"return external(1);", "external, a function with no body,"},
      {"vector[n[1]] v; return sum(v);", "m.stan:2:14: a size that only the run knows"},
      {"return max(softmax(x[1:n[1]]));", "a size that only the run knows"},
  };
  assert_refused(refusals, COUNT(refusals), OFG_ERROR_UNSUPPORTED);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(wrong_syntax),
      cmocka_unit_test(a_function_that_cannot_return_says_why),
      cmocka_unit_test(wrong_types),
      cmocka_unit_test(wrong_sizes),
      cmocka_unit_test(outside_the_subset),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
