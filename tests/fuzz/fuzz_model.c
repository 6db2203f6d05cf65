/* A libFuzzer target. Its input is a Stan model, which goes through `offgrad stan` up to stanc, and
 * whose functions go through the compiler as a primitive would take them. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "base/memory.h"
#include "compiler/bounds.h"
#include "compiler/term.h"
#include "stan/bind/header.h"
#include "stan/bind/suggest.h"
#include "stan/outline/outline.h"

enum { MOST_COMPILED = 3, SMALL = 3, LARGE = 70, MOST_DERIVED = 16 };

/* An input's length chooses among these. */
static const int TERM_SIDES[] = {0, 1, SMALL, 6, 9, 37, 37, LARGE, 260};

/* Includes come from the folder of the seeds. */
static const char model_path[] = "tests/fuzz/seeds/a \"model\"\r\n\\?\?/.stan";

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

static void require(bool holds, const char *what) {
  if (holds) return;
  fprintf(stderr, "%s; the latest error is: %s\n", what, ofg_last_error());
  abort();
}

/* Whether a step succeeded. If it did not, the source must be to blame. */
static bool passes(ofg_status status) {
  require(status == OFG_OK || status == OFG_ERROR_MODEL || status == OFG_ERROR_UNSUPPORTED ||
              status == OFG_ERROR_LIMIT,
          "a step failed with a status that blames the caller");
  return status == OFG_OK;
}

/* The compiler */

static void derive_and_emit(lang_graph *graph, const lang_node *values, int64_t count, int array,
                            int64_t array_size) {
  lang_node ones[MOST_DERIVED];
  lang_node tangents[MOST_DERIVED];
  lang_node gradient[MOST_DERIVED];
  lang_node curvature[MOST_DERIVED];
  for (int i = 0; i < MOST_DERIVED; i++) ones[i] = lang_real(graph, 1);
  lang_output outputs[] = {{"value", values, count},
                           {"tangent", tangents, count},
                           {"gradient", gradient, array_size},
                           {"curvature", curvature, array_size}};
  lang_seed along = {array, .nodes = ones};
  bool is_derived =
      array >= 0 && array_size <= MOST_DERIVED && count <= MOST_DERIVED &&
      passes(lang_forward(graph, values, count, &along, 1, tangents)) &&
      passes(lang_reverse(graph, values, ones, count, &(lang_seed){array, .nodes = gradient}, 1)) &&
      passes(lang_forward(graph, gradient, array_size, &along, 1, curvature));
  text code = {0};
  passes(lang_emit(graph, &(lang_routine){"f", "", outputs, is_derived ? 4 : 1}, &code));
  require(!strpbrk(text_string(&code), "\"'#\\"), "the model's text has reached the C");
  text_free(&code);
}

/* The first argument is the time if it is a real, and the second is then the state. */
static void compile(lang_graph *graph, const lang_program *program, const lang_function *function,
                    int side) {
  static const int32_t known = 2;
  lang_actual actuals[LANG_MAX_FORMALS];
  int varied = -1;
  int64_t varied_size = 0;
  for (int i = 0; i < function->formal_count; i++) {
    lang_type type = function->formals[i].type;
    lang_array array = {"a", .size = 1, .is_int = type.base == LANG_INT, .is_varying = i == 1};
    for (int axis = 0; axis < lang_type_rank(type) && axis < OFG_MAX_RANK; axis++)
      array.size *= actuals[i].dims[axis] = side;
    array.known = array.is_int && array.size == 1 && i % 2 ? &known : NULL;
    array.is_parameter = !formal_is_data(&function->formals[i]);
    array.is_time = i == 0 && type_is(type, LANG_REAL);
    actuals[i].array = lang_declare(graph, &array);
    if (!array.is_parameter) continue;
    varied = actuals[i].array;
    varied_size = array.size;
  }
  if (side == LARGE) {
    int position = lang_declare(graph, &(lang_array){"p", .size = 1, .is_int = true});
    int temps = lang_declare(graph, &(lang_array){"temp(", .is_call = true});
    lang_passes made;
    if (!passes(lang_call_large(graph, program, function, actuals, position, temps, &made))) return;
    for (const lang_pass *pass = made.passes; pass < made.passes + made.count; pass++)
      derive_and_emit(graph, &pass->value, 1, varied, varied_size);
    return;
  }
  lang_result result;
  if (!passes(lang_call(graph, program, function, actuals, &result))) return;
  if (function->formal_count >= 2 && type_is(function->formals[0].type, LANG_REAL) &&
      is_state(function->formals[1].type)) {
    lang_segment_names names = {actuals[0].array, actuals[1].array, "cursor", "reals", "ints"};
    lang_segments segments;
    if (!passes(lang_freeze(graph, &names, &result, &segments))) return;
    if (segments.has_switches) derive_and_emit(graph, segments.end, 2, varied, varied_size);
  }
  derive_and_emit(graph, result.nodes, result.size, varied, varied_size);
}

/* A term. Each size and each lone integer is `side`, and other integers are indices up to it. */

static term_argument term_argument_for(const lang_formal *formal, int place, int side) {
  const bool is_int = formal->type.base == LANG_INT;
  term_argument made = {.is_data = formal_is_data(formal), .is_int = is_int};
  size_t size = 1;
  for (int axis = 0; axis < lang_type_rank(formal->type); axis++)
    size *= (size_t)(made.dims[axis] = axis < 2 ? side : SMALL);
  if (!made.is_data) return made;
  made.is_row_major = formal->type.base == LANG_MATRIX && place % 2;
  void *values = memory_new(size + 1, sizeof(double));
  for (size_t i = 0; i < size; i++) {
    const int index = side - (int)(i * (size_t)(place + 1) % (size_t)(side ? side : 1));
    if (is_int)
      ((int32_t *)values)[i] = index;
    else
      ((double *)values)[i] = index / (side + 1.0);
  }
  if (is_int && lang_type_rank(formal->type) == 0) *(int32_t *)values = side;
  made.values = values;
  return made;
}

static bool compiles_as_term(const term_request *request, int *rank) {
  term_code code;
  const bool has_passed = passes(term_compile(request, &code));
  require(!strpbrk(text_string(&code.source), "'\\"), "the model's text has reached the C");
  *rank = code.rank;
  term_code_clear(&code);
  return has_passed;
}

static void compile_term(const lang_program *program, const lang_function *function, int side) {
  if (function->formal_count > OFG_MAX_ARGUMENTS) return;
  for (int i = 0; i < function->formal_count; i++)
    if (lang_type_rank(function->formals[i].type) > OFG_MAX_RANK) return;
  term_argument arguments[OFG_MAX_ARGUMENTS];
  text dump = {0};
  term_request request = {program, function, arguments, TERM_SURVEY, .is_gpu = true, .dump = &dump};
  uint64_t parameters = 0;
  for (int i = 0; i < function->formal_count; i++) {
    arguments[i] = term_argument_for(&function->formals[i], i, side);
    parameters |= (uint64_t)!arguments[i].is_data << i;
  }
  int rank = 0;
  const bool is_term = compiles_as_term(&request, &rank);
  request.dump = NULL;
  for (int is_gpu = 0; is_term && is_gpu <= 1; is_gpu++)
    for (term_goal goal = TERM_VALUE; goal <= TERM_PULLBACK; goal++) {
      request.is_gpu = is_gpu;
      request.goal = goal;
      /* A pullback leaves out the first parameter. */
      request.wanted = goal == TERM_VALUE ? 0 : parameters;
      if (goal == TERM_PULLBACK && parameters & (parameters - 1)) request.wanted &= parameters - 1;
      if (goal == TERM_VALUE || (parameters && (goal == TERM_PULLBACK || rank == 0)))
        compiles_as_term(&request, &(int){0});
    }
  text_free(&dump);
  for (int i = 0; i < function->formal_count; i++) memory_free((void *)arguments[i].values);
}

/* What a header would hold of a function must pass again. */
static void check_written_source(const lang_program *program, const bool *used) {
  text source = {0};
  for (int i = 0; i < lang_function_count(program); i++)
    if (used[i]) lang_write_source(program, lang_function_at(program, i), &source);
  lang_program *copy = NULL;
  ofg_status status = lang_parse(&(ofg_source){.text = text_string(&source)}, &copy);
  for (int i = 0; status == OFG_OK && i < lang_function_count(copy) && i < MOST_COMPILED; i++)
    status = lang_check(copy, lang_function_at(copy, i), NULL);
  require(status == OFG_OK || status == OFG_ERROR_LIMIT, "written source does not read back");
  lang_program_free(copy);
  text_free(&source);
}

static void compile_last_functions(const lang_program *program, int term_side) {
  int count = lang_function_count(program);
  for (int i = count - 1, compiled = 0; i >= 0 && compiled < MOST_COMPILED; i--) {
    const lang_function *function = lang_function_at(program, i);
    if (!function->has_body) continue;
    compiled++;
    bool *used = memory_new((size_t)count, sizeof *used);
    bool is_sound = passes(lang_check(program, function, used));
    if (is_sound) check_written_source(program, used);
    memory_free(used);
    if (is_sound && compiled == 1) compile_term(program, function, term_side);
    for (int is_large = 0; is_sound && is_large <= 1; is_large++) {
      lang_graph *graph = NULL;
      passes(lang_graph_create(&graph));
      /* A primitive takes only functions with a result. */
      if (function->result.base != LANG_VOID)
        compile(graph, program, function, is_large ? LARGE : SMALL);
      lang_graph_free(graph);
    }
  }
}

/* The command */

/* Outside its string literals, a header has only what C++ names and punctuation need. */
static void check_header(const char *header) {
  bool is_quoted = false;
  for (const char *at = strstr(header, "namespace"); *at; at++) {
    require((*at >= ' ' && *at <= '~') || (*at == '\n' && !is_quoted), "a raw byte in the header");
    require(is_quoted ? *at != '?' : !strchr("#\\'*?$", *at), "the model's text has become C++");
    if (*at == '"') is_quoted = !is_quoted;
    at += *at == '\\';
  }
  require(!is_quoted, "the header ends in a string");
}

static void run_command(const model *bound) {
  text out = {0};
  text code[STANC_LEVELS] = {{0}};
  for (int level = 0; level < STANC_LEVELS; level++) {
    text_printf(&code[level], "namespace model {\n");
    for (int i = 0; i < lang_function_count(bound->program); i++)
      text_printf(&code[level], "void %s() {}\n", lang_function_at(bound->program, i)->name);
  }
  if (bound->declaration_count > 0) {
    if (passes(header_write(bound, "/prefix", code, &out))) check_header(text_string(&out));
  } else if (passes(suggest_declarations(bound->program, &out))) {
    require(!strchr(text_string(&out), '\r'), "a path has left a comment");
  }
  text_free(&out);
  for (int level = 0; level < STANC_LEVELS; level++) text_free(&code[level]);
}

static void run_outliner(const ofg_source *source) {
  outline program;
  text out = {0};
  if (passes(outline_create(source, false, &program))) {
    outline_explain(&program, "CPU", &out);
    outline_write_region(&program, &out);
    outline_write_rest(&program, &out);
  }
  text_free(&out);
  outline_free(&program);
}

static bool includes_from_elsewhere(const char *source) {
  for (const char *at = source; (at = strstr(at, "#include"));) {
    at += strlen("#include");
    at += strspn(at, " \t\r\n");
    if (at[strcspn(at, "/\r\n")] == '/') return true;
  }
  return false;
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
  text source = {0};
  text_append(&source, (const char *)bytes, size);
  if (!includes_from_elsewhere(text_string(&source))) {
    model bound;
    if (passes(model_parse(&(ofg_source){text_string(&source), model_path}, &bound)))
      run_command(&bound);
    if (bound.program)
      compile_last_functions(bound.program, TERM_SIDES[size % COUNT_OF(TERM_SIDES)]);
    model_free(&bound);
    run_outliner(&(ofg_source){text_string(&source), model_path});
  }
  text_free(&source);
  return 0;
}
