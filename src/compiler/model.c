/* Binds the arguments of Stan functions, and writes the code through which kernels read them. */
#include "compiler/model.h"

#include <stdio.h>
#include <string.h>

#include "base/array.h"
#include "base/counts.h"
#include "base/error.h"
#include "base/memory.h"

void model_clear(model *bound) {
  lang_program_free(bound->program);
  memory_free(bound->arguments);
}

ofg_status model_refuse(const lang_function *function, const char *role, const char *expected) {
  return fail(OFG_ERROR_MODEL, "%s:%d:%d: %s cannot be the %s, which must look like %s",
              function->location.file, function->location.line, function->location.column,
              function->name, role, expected);
}

ofg_status model_find(const model *bound, const ofg_function *wanted, int supplied,
                      const char *role, const lang_function **function) {
  if (wanted->argument_count < 0 || (wanted->argument_count > 0 && !wanted->arguments))
    return fail(OFG_ERROR_ARGUMENT, "the %s's arguments are NULL, or their count is negative",
                role);
  const lang_function *named = NULL;
  int matches = 0;
  for (int i = lang_function_count(bound->program) - 1; i >= 0; i--) {
    const lang_function *candidate = lang_function_at(bound->program, i);
    if (!candidate->has_body || (wanted->name && strcmp(candidate->name, wanted->name) != 0))
      continue;
    named = candidate;
    if (candidate->formal_count == supplied + wanted->argument_count && !matches++)
      *function = candidate;
    if (!wanted->name) break;
  }
  if (!named)
    return fail(OFG_ERROR_MODEL, "the source has no function %.200s to serve as the %s",
                wanted->name ? wanted->name : "at all", role);
  if (matches > 1)
    return fail(OFG_ERROR_MODEL, "the %s %s has %d overloads with that many arguments; rename one",
                role, named->name, matches);
  if (matches == 0)
    return fail(OFG_ERROR_SHAPE,
                "the %s %s takes %d arguments, but offgrad supplies %d and the plan lists %lld",
                role, named->name, named->formal_count, supplied,
                (long long)wanted->argument_count);
  return OFG_OK;
}

static int64_t items_of(const model *bound, int64_t scope) {
  const int64_t items[] = {1, bound->members, bound->records, bound->doses};
  return items[scope];
}

static const char *item_name(const model *bound, int64_t scope) {
  return scope == OFG_PER_MEMBER   ? bound->member_name
         : scope == OFG_PER_RECORD ? "record"
                                   : "dosing record";
}

static ofg_status read_dims(const model *bound, const lang_formal *formal,
                            const ofg_argument *given, model_argument *argument) {
  int rank = lang_type_rank(formal->type);
  if (rank > OFG_MAX_RANK)
    return fail(OFG_ERROR_LIMIT, "%s has %d dimensions, and the limit is %d", argument->label, rank,
                OFG_MAX_RANK);
  memcpy(argument->dims, given->dims, (size_t)rank * sizeof *given->dims);
  if (given->data && rank == 1 && given->dims[0] == 0) {
    int64_t items = items_of(bound, given->scope);
    const ofg_array *values = &given->data->values;
    bool is_flat = items > 0 && (values->count == 1 || values->size == 1);
    argument->dims[0] = is_flat ? data_elements(given->data) / items : values->size;
  }
  argument->size = 1;
  for (int d = 0; d < rank; d++)
    if (argument->dims[d] < 0 || argument->dims[d] > INT32_MAX ||
        (argument->size *= argument->dims[d]) > INT32_MAX)
      return fail(OFG_ERROR_SHAPE, "dimension %d of %s is %lld, which is impossible", d + 1,
                  argument->label, (long long)argument->dims[d]);
  return OFG_OK;
}

static ofg_status check_data(const model *bound, const model_argument *argument) {
  const ofg_array *values = &argument->data->values;
  if (argument->is_int && !array_is_int(values))
    return fail(OFG_ERROR_ARGUMENT, "%s is an integer argument, but its data is real",
                argument->label);
  int64_t items = items_of(bound, argument->scope);
  int64_t elements = data_elements(argument->data);
  /* Items may be grouped, as records are by member, or split, as a matrix is by column. */
  bool fits =
      (double)elements == (double)items * (double)argument->size &&
      (elements == 0 || values->size % argument->size == 0 || argument->size % values->size == 0);
  if (items > 1 && argument->size > 1 && items != argument->size && values->size == items &&
      values->count == argument->size)
    return fail(
        OFG_ERROR_SHAPE,
        "the data of %s has %lld items of %lld elements, but needs them the other way round; "
        "ofg_rows describes a matrix with an item in each row",
        argument->label, (long long)values->count, (long long)values->size);
  if (fits) return OFG_OK;
  if (argument->scope == OFG_SHARED)
    return fail(OFG_ERROR_SHAPE, "the data of %s has %lld elements, but needs %lld",
                argument->label, (long long)elements, (long long)argument->size);
  return fail(OFG_ERROR_SHAPE,
              "the data of %s has %lld items of %lld elements, but needs %lld elements for each of "
              "%lld %ss",
              argument->label, (long long)values->count, (long long)values->size,
              (long long)argument->size, (long long)items, item_name(bound, argument->scope));
}

/* Data that is split into items must be split as memory is. A matrix with an item in each row would
 * otherwise be read as if those were its columns. */
static ofg_status check_split(const model_argument *argument, lang_type type) {
  const ofg_array *values = &argument->data->values;
  int rank = lang_type_rank(type);
  bool is_matrix = type.base == LANG_MATRIX;
  if (rank < 2 || values->size >= argument->size) return OFG_OK;
  int64_t run = 1;
  for (int d = rank - 1; run < values->size; d--)
    run *= argument->dims[is_matrix && d >= rank - 2 ? 2 * rank - 3 - d : d];
  if (run == values->size || data_elements(argument->data) == 0) return OFG_OK;
  return fail(OFG_ERROR_SHAPE,
              "the data of %s has items of %lld elements, but its dimensions end in %lld and %lld; "
              "an item must be a whole value, or %s",
              argument->label, (long long)values->size, (long long)argument->dims[rank - 2],
              (long long)argument->dims[rank - 1],
              is_matrix ? "a column" : "run along the last dimension");
}

int64_t model_parameter_elements(const model *bound, int count) {
  int64_t elements = 0;
  for (int i = 0; i < count; i++)
    if (bound->arguments[i].is_in_p) elements += bound->arguments[i].size;
  return elements;
}

ofg_status model_add(model *bound, ofg_plan *plan, const lang_formal *formal,
                     const ofg_argument *given, int64_t widest) {
  /* A term's kernels have no view of each argument, so it may have as many as any function. */
  if (bound->count >= OFG_MAX_ARGUMENTS && bound->count >= bound->large_count)
    return fail(OFG_ERROR_LIMIT, "a plan's functions may have %d arguments in all",
                OFG_MAX_ARGUMENTS);
  model_argument *grown = memory_resize(bound->arguments, (size_t)bound->count + 1, sizeof *grown);
  if (!grown) return OFG_ERROR_MEMORY;
  bound->arguments = grown;
  model_argument *argument = &grown[bound->count++];
  *argument = (model_argument){0};
  snprintf(argument->label, sizeof argument->label, "%s", formal->name);
  snprintf(argument->derivative_label, sizeof argument->derivative_label,
           "the derivative for %.90s", formal->name);
  argument->is_int = formal->type.base == LANG_INT;
  argument->data = given->data;
  argument->scope = given->scope;
  if (given->data) TRY(plan_hold(plan, given->data, argument->label));
  if (given->data && given->scope != widest &&
      (given->scope < OFG_SHARED || given->scope > smaller(widest, OFG_PER_MEMBER)))
    return fail(OFG_ERROR_ARGUMENT, "%s has scope %lld, but here data must be shared or per %s%s",
                argument->label, (long long)given->scope,
                widest > OFG_PER_MEMBER ? "member or per " : "",
                item_name(bound, larger(widest, OFG_PER_MEMBER)));
  TRY(read_dims(bound, formal, given, argument));
  if (given->data) {
    TRY(check_data(bound, argument));
    int64_t columns =
        formal->type.base == LANG_MATRIX ? argument->dims[formal->type.array_rank + 1] : 0;
    argument->is_row_major = given->data->is_square_by_rows &&
                             columns == given->data->values.size &&
                             columns * columns == argument->size;
    return check_split(argument, formal->type);
  }
  if (argument->is_int)
    return fail(OFG_ERROR_ARGUMENT, "%s is an integer argument, so it must be data",
                argument->label);
  if (bound->count <= bound->large_count) return OFG_OK;
  argument->is_in_p = true;
  argument->offset = model_parameter_elements(bound, bound->count - 1);
  const int most = bound->most_elements ? bound->most_elements : MAX_PARAMETER_ELEMENTS;
  if (argument->offset + argument->size > most)
    return fail(
        OFG_ERROR_LIMIT,
        "with %s the parameters have %lld elements, and the limit is %d; pass what does not "
        "vary as data",
        argument->label, (long long)(argument->offset + argument->size), most);
  return OFG_OK;
}

ofg_status model_add_all(model *bound, ofg_plan *plan, const lang_function *function,
                         const ofg_function *wanted, int64_t widest) {
  const lang_formal *formals = function->formals + function->formal_count - wanted->argument_count;
  for (int64_t i = 0; i < wanted->argument_count; i++)
    TRY(model_add(bound, plan, &formals[i], &wanted->arguments[i], widest));
  return OFG_OK;
}

ofg_status model_upload(model *bound, device *on) {
  for (model_argument *each = bound->arguments; each < bound->arguments + bound->count; each++)
    if (each->data) TRY(data_address(each->data, on, each->is_int, &each->address));
  return OFG_OK;
}

lang_actual model_declare(const model *bound, lang_graph *graph, int index) {
  const model_argument *argument = &bound->arguments[index];
  char field[32];
  snprintf(field, sizeof field, "data->argument%d", index);
  lang_array array = {.expression = argument->data ? field : "p",
                      .offset = argument->offset,
                      .size = argument->size,
                      .is_int = argument->is_int,
                      .is_parameter = !argument->data,
                      .is_row_major = argument->is_row_major};
  /* Shared integers may be sizes and loop bounds. Reals stay in memory, so that one compiled kernel
   * serves other data. */
  if (argument->data && argument->is_int && argument->scope == OFG_SHARED)
    array.known = argument->data->values.data;
  lang_actual actual = {.array = lang_declare(graph, &array)};
  memcpy(actual.dims, argument->dims, sizeof actual.dims);
  return actual;
}

static ofg_status keep_table(void *context, lang_graph *graph, const ofg_array *values,
                             int *array) {
  model *bound = context;
  ofg_argument table = {.dims = {values->size}};
  TRY(ofg_data_put(bound->plan->context, OFG_UID_FROM_CONTENT, values, &table.data));
  int index = bound->first_table;
  while (index < bound->count && bound->arguments[index].data != table.data) index++;
  const bool is_new = index == bound->count;
  const lang_formal formal = {"a table", {array_is_int(values) ? LANG_INT : LANG_REAL, 1}, true};
  const ofg_status status =
      is_new ? model_add(bound, bound->plan, &formal, &table, OFG_SHARED) : OFG_OK;
  ofg_data_release(table.data);
  TRY(status);
  if (is_new) bound->arguments[index].array = model_declare(bound, graph, index).array;
  *array = bound->arguments[index].array;
  return OFG_OK;
}

void model_keep_tables(model *bound, ofg_plan *plan, lang_graph *graph) {
  bound->plan = plan;
  bound->first_table = bound->count;
  lang_keep_tables(graph, keep_table, bound);
}

static void write_data(const model *bound, int count, text *out) {
  static const char *const items[] = {"0", "member", "record", "record"};
  text_printf(out, "typedef struct model_data {\n  int unused;\n");
  for (int i = 0; i < count; i++)
    if (bound->arguments[i].data)
      text_printf(out, "  const %s *argument%d;\n", bound->arguments[i].is_int ? "int" : "real", i);
  text_printf(out, "} model_data;\n\nOFG_INLINE model_data model_data_at(const view *views, "
                   "ofg_index member, ofg_index record) {\n  model_data data = {0};\n");
  for (int i = 0; i < count; i++) {
    const model_argument *argument = &bound->arguments[i];
    if (argument->data)
      text_printf(out, "  data.argument%d = (const %s *)views[%d].data + %s * %lld;\n", i,
                  argument->is_int ? "int" : "real", i, items[argument->scope],
                  (long long)argument->size);
  }
  text_printf(out, "  return data;\n}\n\n");
}

void model_write(const model *bound, int count, int64_t width, text *out) {
  text_printf(out, "#define OFG_ARGUMENTS %d\n#define OFG_PARAMETERS %lld\n", count ? count : 1,
              (long long)model_parameter_elements(bound, count));
  text_printf(out, "#include \"base/kernels/launch.h\"\n#include \"base/kernels/math.h\"\n\n");
  write_data(bound, count, out);

  text_printf(out, "OFG_INLINE void model_parameters_at(const view *views, ofg_index member, "
                   "real *p) {\n");
  for (int i = 0; i < count; i++)
    if (bound->arguments[i].is_in_p)
      text_printf(out,
                  "  %s\n  for (int e = 0; e < %lld; e++) "
                  "p[%lld + e] = OFG_READ(views[%d], member, e);\n",
                  bound->arguments[i].size <= MAX_PARAMETER_ELEMENTS ? "OFG_UNROLL" : "",
                  (long long)bound->arguments[i].size, (long long)bound->arguments[i].offset, i);
  text_printf(out, "}\n\nOFG_INLINE view model_derivative(const view *views, int k) {\n"
                   "  view found = {0};\n  int element = 0;\n");
  for (int i = 0; i < count; i++) {
    long long offset = bound->arguments[i].offset;
    if (bound->arguments[i].is_in_p)
      text_printf(out, "  if (k >= %lld) found = views[%d], element = k - %lld;\n", offset,
                  count + i, offset);
  }
  text_printf(
      out,
      "  int bytes = OFG_MEETS_SINGLES && found.is_single ? 4 : 8;\n"
      "  if (found.data)\n"
      "    found.data = (double *)((char *)found.data + element * %lld * found.stride * bytes);\n"
      "  return found;\n}\n\n",
      (long long)width);
}

ofg_status model_read_input(const model *bound, device *on, int index, const ofg_input *given,
                            operand_shape each, model_operands *operands) {
  const model_argument *argument = &bound->arguments[index];
  operand_shape shape = {argument->size, bound->members, bound->member_name, true};
  TRY(operand_input(on, &given->value, argument->label, shape, &operands->inputs[index]));
  each.size *= argument->size;
  return operand_output(&given->derivative, argument->derivative_label, each,
                        &operands->derivatives[index]);
}

ofg_status model_read_inputs(const model *bound, device *on, int first, const ofg_input *given,
                             int64_t given_count, operand_shape each, model_operands *operands) {
  int needed = 0;
  for (int i = first; i < operands->count; i++) needed += !bound->arguments[i].data;
  if (given_count != needed)
    return fail(OFG_ERROR_SHAPE, "parameter_count is %lld, but this call takes %d parameters",
                (long long)given_count, needed);
  if (needed && !given) return fail(OFG_ERROR_ARGUMENT, "the call's parameters are NULL");
  for (int i = first; i < operands->count; i++)
    if (bound->arguments[i].data)
      operands->inputs[i] = operands->derivatives[i] = (operand){0};
    else
      TRY(model_read_input(bound, on, i, given++, each, operands));
  return OFG_OK;
}

view model_pack_one(const model *bound, const model_operands *operands, int index, channel *on,
                    int64_t first, int64_t count) {
  const model_argument *argument = &bound->arguments[index];
  return argument->data ? (view){.data = argument->address}
                        : operand_pack(on, &operands->inputs[index], first, count);
}

void model_pack(const model *bound, const model_operands *operands, channel *on, int64_t first,
                int64_t count, view *views) {
  for (int i = 0; i < operands->count; i++)
    views[i] = model_pack_one(bound, operands, i, on, first, count);
}

ofg_status model_check_finite(const model_operands *operands, int64_t member) {
  for (int i = 0; i < operands->count; i++) TRY(operand_check_finite(&operands->inputs[i], member));
  return OFG_OK;
}
