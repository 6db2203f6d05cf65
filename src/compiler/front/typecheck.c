/* The type checker. It needs no sizes: it resolves names and overloads, gives each expression a
 * type and each variable a slot, and refuses what is outside the subset. */
#include <string.h>

#include "compiler/builtins/builtins.h"

typedef struct variable {
  const char *name;
  lang_type type;
  bool is_data;
  bool is_fixed; /* an argument or a loop variable */
  bool is_mentioned;
  statement *declaration;
  int slot;
  struct variable *older;
  struct variable *same_bucket;
} variable;

typedef struct checker {
  lang_job *job;
  const lang_program
      *program; /* NULL in a formula or the library, which sees none of the user's functions */
  definition *definitions;
  int *queue;
  int queued;
  definition *current;
  variable **buckets;
  int bucket_count;
  variable *newest;
  int loop_depth;
  expression **sizes; /* of the latest declaration; `vector[n] a, b` shares them */
} checker;

static void check_expression(checker *check, expression *node);
static void check_statement(checker *check, statement *node);
static void check_function(checker *check, const program_function *entry);

#define WRONG(check, node, ...)                                                                    \
  job_fail((check)->job, OFG_ERROR_MODEL, (node)->location, __VA_ARGS__)

/* Variables */

static variable **bucket_of(checker *check, const char *name) {
  uint32_t hash = 0;
  for (; *name; name++) hash = hash * 31 + (unsigned char)*name;
  return &check->buckets[hash % (uint32_t)check->bucket_count];
}

static variable *find_variable(checker *check, const char *name) {
  variable *found = *bucket_of(check, name);
  while (found && strcmp(found->name, name) != 0) found = found->same_bucket;
  return found;
}

static int free_slot(const checker *check) { return check->newest ? check->newest->slot + 1 : 0; }

static void check_type(checker *check, lang_location where, lang_type type) {
  for (int i = 0; i < type.part_count; i++) check_type(check, where, type_of_part(type, i));
  if (type.base == LANG_OTHER && !type_is_tuple(type))
    refuse_construct(check->job, where, "a complex type");
  if (lang_type_rank(type) > LANG_MAX_RANK)
    job_fail(check->job, OFG_ERROR_LIMIT, where, "a value has more dimensions than the limit of %d",
             LANG_MAX_RANK);
}

static void declare(checker *check, lang_location where, variable declared) {
  check_type(check, where, declared.type);
  if (find_variable(check, declared.name))
    job_fail(check->job, OFG_ERROR_MODEL, where, "%s is already declared", declared.name);
  variable **bucket = bucket_of(check, declared.name);
  declared.slot = free_slot(check);
  declared.older = check->newest;
  declared.same_bucket = *bucket;
  check->newest = *bucket = job_new(check->job, 1, sizeof declared);
  *check->newest = declared;
  if (declared.slot >= check->current->slot_count) check->current->slot_count = declared.slot + 1;
}

static void close_scope(checker *check, int first_slot) {
  for (; check->newest && check->newest->slot >= first_slot; check->newest = check->newest->older)
    *bucket_of(check, check->newest->name) = check->newest->same_bucket;
}

/* Calls */

static bool has_suffix(const char *name, const char *suffixes) {
  const char *suffix = strrchr(name, '_');
  return suffix && word_is_in(suffix, suffixes);
}

bool adds_to_target(const char *function) { return has_suffix(function, "_lp"); }

static const definition *reach(checker *check, int function) {
  definition *reached = &check->definitions[function];
  if (!reached->signature) check->queue[check->queued++] = function;
  reached->signature = lang_function_at(check->program, function);
  return reached;
}

/* How many arguments need promotion, or -1 if the function cannot take them. */
static int count_promotions(const lang_function *function, const expression *call) {
  if (function->formal_count != call->operand_count) return -1;
  int promotions = 0;
  for (int i = 0; i < call->operand_count; i++) {
    if (!type_converts(call->operands[i]->type, function->formals[i].type)) return -1;
    promotions += !type_equals(call->operands[i]->type, function->formals[i].type);
  }
  return promotions;
}

/* Finds the overload with the fewest promotions, and returns those, or -1. */
static int choose_overload(checker *check, const expression *call, overloads named,
                           const program_function **chosen) {
  int fewest = -1;
  bool is_tied = false;
  for (int i = 0; i < named.count; i++) {
    const lang_function *function = &named.functions[i]->signature;
    int promotions = count_promotions(function, call);
    if (promotions < 0 || (fewest >= 0 && promotions > fewest)) continue;
    is_tied = promotions == fewest;
    fewest = promotions;
    *chosen = named.functions[i];
  }
  if (is_tied) WRONG(check, call, "this call fits several overloads of %s equally", call->name);
  return fewest;
}

static const char *describe_call(checker *check, const expression *call) {
  const char *types = "";
  for (int i = 0; i < call->operand_count && i < 16; i++)
    types = job_printf(check->job, "%s%s%s", types, i ? ", " : "",
                       type_name(check->job, call->operands[i]->type));
  return job_printf(check->job, "%s%s(%s)", call->symbol ? "operator " : "",
                    call->symbol ? call->symbol : call->name, types);
}

expression *typecheck_formula(lang_job *job, const expression *call, const char *formula) {
  if (!formula) return NULL;
  variable *bucket = NULL;
  definition scratch = {0};
  checker check = {.job = job, .current = &scratch, .buckets = &bucket, .bucket_count = 1};
  for (int i = 0; i < call->operand_count; i++) {
    variable formal = {.name = builtin_formal_name(check.job, call->builtin, i),
                       .type = builtin_formal_type(call, i)};
    declare(&check, call->location, formal);
  }
  expression *parsed = parse_formula(check.job, formula, call->location);
  check_expression(&check, parsed);
  return parsed;
}

/* Of these, only map_rect sees the user's functions. */
static const definition *check_library_function(checker *caller, const program_function *entry) {
  definition *made = job_new(caller->job, 1, sizeof *made);
  *made = (definition){&entry->signature, .is_built_in = true};
  checker check = {.job = caller->job, .current = made};
  if (word_is_in(entry->signature.name, "map_rect"))
    check = (checker){caller->job,   caller->program, caller->definitions,
                      caller->queue, caller->queued,  made};
  check_function(&check, entry);
  if (check.program) caller->queued = check.queued;
  return made;
}

static void check_defined_call(checker *check, expression *call, const program_function *entry,
                               bool is_built_in) {
  const lang_function *function = &entry->signature;
  for (int i = 0; i < call->operand_count; i++)
    if (function->formals[i].is_data && !call->operands[i]->is_data)
      WRONG(check, call->operands[i], "the argument %s of %s must be data",
            function->formals[i].name, function->name);
  if (adds_to_target(function->name) && !adds_to_target(check->current->signature->name))
    WRONG(check, call, "%s may be called only from a function whose name ends in _lp",
          function->name);
  call->builtin = NULL;
  call->type = function->result;
  call->definition = is_built_in ? check_library_function(check, entry)
                                 : reach(check, program_index(check->program, function));
}

/* An unnormalised density takes the name of the normalised one. */
static void check_density_spelling(checker *check, expression *call) {
  if (has_suffix(call->name, "_lupdf _lupmf")) {
    if (!has_suffix(check->current->signature->name, "_lpdf _lpmf _lp"))
      WRONG(check, call, "%s may be called only from an _lpdf, _lpmf or _lp function", call->name);
    call->is_unnormalised = true;
    int length = (int)strlen(call->name);
    call->name = job_printf(check->job, "%.*s%s", length - 4, call->name, call->name + length - 3);
  }
  bool is_density = has_suffix(call->name, "_lpdf _lpmf _cdf _lcdf _lccdf");
  if (is_density && !call->has_bar && call->operand_count > 1)
    WRONG(check, call, "%s needs | after its first argument", call->name);
  if (!is_density && call->has_bar)
    WRONG(check, call, "%s is no density, and takes no |", call->name);
}

static overloads in_library(const checker *check, const expression *call) {
  return library_overloads(check->job, call->name, call->location, !check->program);
}

static void check_as(checker *check, expression *node, lang_type wanted, const char *role);

static void check_ode(checker *check, expression *call) {
  const ode_signature *solver = call->ode;
  const lang_type state = solver->is_old ? (lang_type){LANG_REAL, 1} : type_of(LANG_VECTOR);
  check_as(check, call->operands[ODE_INPUT_Y0], state, "the initial state");
  check_as(check, call->operands[ODE_INPUT_T0], type_of(LANG_REAL), "the initial time");
  check_as(check, call->operands[ODE_INPUT_TS], (lang_type){LANG_REAL, 1}, "the output times");
  const int first_argument = ODE_INPUT_CONTROLS + (int)strlen(solver->controls);
  expression slope = {EXPRESSION_CALL, call->location, call->rhs_name};
  slope.operands = job_new(check->job, (size_t)call->operand_count, sizeof(expression *));
  slope.operands[slope.operand_count++] =
      &(expression){.location = call->location, .type = type_of(LANG_REAL)};
  slope.operands[slope.operand_count++] = &(expression){.location = call->location, .type = state};
  call->is_data = true;
  for (int i = 0; i < call->operand_count; i++) {
    expression *operand = call->operands[i];
    if (i >= ODE_INPUT_CONTROLS) check_expression(check, operand);
    if (type_is_tuple(operand->type))
      refuse_construct(check->job, operand->location, "a tuple that goes to an ODE solver");
    if (i >= first_argument) slope.operands[slope.operand_count++] = operand;
    call->is_data &= operand->is_data;
  }
  const program_function *chosen = NULL;
  if (choose_overload(check, &slope, program_overloads(check->program, slope.name), &chosen) < 0 ||
      !type_equals(chosen->signature.result, state))
    WRONG(check, call, "there is no %s that returns the state's type",
          describe_call(check, &slope));
  check_defined_call(check, &slope, chosen, false);
  call->rhs = &chosen->signature;
  call->type = (lang_type){state.base, state.array_rank + 1};
}

static void check_map_rect(checker *check, expression *call, bool is_summed) {
  const program_function *entry = rewrite_map_rect(check->job, call, is_summed);
  call->is_data = true;
  for (int i = 0; i < call->operand_count; i++) {
    check_expression(check, call->operands[i]);
    call->is_data &= call->operands[i]->is_data;
  }
  if (count_promotions(&entry->signature, call) < 0)
    WRONG(check, call, "there is no %s", describe_call(check, call));
  check_defined_call(check, call, entry, true);
}

static void check_events(checker *check, expression *call) {
  if (call->operand_count != EVENTS_INPUT_COUNT)
    WRONG(check, call, "%s takes %d arguments", call->name, EVENTS_INPUT_COUNT);
  call->is_data = true;
  for (int i = 0; i < call->operand_count; i++) {
    check_as(check, call->operands[i], events_input_type(i), "this argument");
    call->is_data &= call->operands[i]->is_data;
  }
  const char *name =
      job_printf(check->job, EVENTS_RHS_PREFIX "%s", call->name + strlen(EVENTS_PREFIX));
  const overloads slopes = program_overloads(check->program, name);
  if (slopes.count != 1) WRONG(check, call, "there must be one function %s", name);
  call->rhs = &slopes.functions[0]->signature;
  reach(check, program_index(check->program, call->rhs));
  call->type = type_of(LANG_MATRIX);
}

static void check_call(checker *check, expression *call) {
  if (check->program && strncmp(call->name, EVENTS_PREFIX, strlen(EVENTS_PREFIX)) == 0) {
    check_events(check, call);
    return;
  }
  const bool has_map_rect = check->program && !program_overloads(check->program, "map_rect").count;
  if (has_map_rect && word_is_in(call->name, "sum sum_all__") && call->operand_count == 1 &&
      is_map_rect(call->operands[0]) && !program_overloads(check->program, call->name).count)
    check_map_rect(check, call->operands[0], true);
  if (has_map_rect && is_map_rect(call)) check_map_rect(check, call, false);
  if (call->definition && word_is_in(call->name, "map_rect")) return;
  if (check->program && !call->ode && !program_overloads(check->program, call->name).count &&
      builtin_ode_solver(call))
    rewrite_ode(check->job, call, builtin_ode_solver(call));
  if (call->ode) {
    check_ode(check, call);
    return;
  }
  if (check->program && word_is_in(call->name, "reduce_sum reduce_sum_static"))
    rewrite_reduce_sum(check->job, call);
  check_density_spelling(check, call);
  bool is_from_user = check->program && !call->symbol;
  overloads users = is_from_user ? program_overloads(check->program, call->name) : (overloads){0};
  bool is_hidden = is_from_user && has_suffix(call->name, "_") && !check->current->is_built_in;
  /* This precedes the arguments, which may be functions, as an ODE solver's are. */
  if (users.count == 0 &&
      (is_hidden || !(builtin_exists(call->name) || in_library(check, call).count))) {
    if (!builtin_is_left_out(call->name)) WRONG(check, call, "there is no function %s", call->name);
    refuse_construct(check->job, call->location,
                     job_printf(check->job, "the function %s", call->name));
  }
  call->is_data = true;
  for (int i = 0; i < call->operand_count; i++) {
    check_expression(check, call->operands[i]);
    call->is_data &= call->operands[i]->is_data;
  }
  const program_function *chosen = NULL;
  int promotions = choose_overload(check, call, users, &chosen);
  int built_in = promotions == 0 ? -1 : builtin_resolve(call);
  if (promotions < 0 && (built_in < 0 || call->type.base == LANG_OTHER) &&
      choose_overload(check, call, in_library(check, call), &chosen) >= 0) {
    check_defined_call(check, call, chosen, true);
  } else if (built_in >= 0 && (promotions < 0 || built_in <= promotions)) {
    if (call->type.base == LANG_OTHER)
      refuse_construct(check->job, call->location, describe_call(check, call));
    call->formula = typecheck_formula(check->job, call, call->builtin->formula);
    call->requirement = typecheck_formula(check->job, call, call->builtin->requirement);
  } else if (promotions > 0 && builtin_left_out_takes_ints(call->name)) {
    refuse_construct(check->job, call->location, describe_call(check, call));
  } else if (promotions >= 0) {
    check_defined_call(check, call, chosen, false);
  } else {
    WRONG(check, call, "there is no %s", describe_call(check, call));
  }
}

/* Other expressions */

static void require_type(checker *check, const expression *node, lang_type wanted,
                         const char *role) {
  if (!type_converts(node->type, wanted))
    WRONG(check, node, "%s must be %s, but is %s", role, type_name(check->job, wanted),
          type_name(check->job, node->type));
}

static void check_as(checker *check, expression *node, lang_type wanted, const char *role) {
  check_expression(check, node);
  require_type(check, node, wanted, role);
}

static void check_int(checker *check, expression *node, const char *role) {
  check_as(check, node, type_of(LANG_INT), role);
}

/* Gives the node the common type of its operands from `first` on. */
static void check_alike(checker *check, expression *node, int first, const char *role) {
  node->is_data = true;
  for (int i = first; i < node->operand_count; i++) {
    expression *operand = node->operands[i];
    check_expression(check, operand);
    if (i == first) node->type = operand->type;
    if (!type_join(&node->type, operand->type)) require_type(check, operand, node->type, role);
    node->is_data &= operand->is_data;
  }
}

static bool is_single_index(const expression *index) {
  return index->kind != EXPRESSION_RANGE && type_is(index->type, LANG_INT);
}

static void check_index(checker *check, expression *index) {
  if (index->kind == EXPRESSION_RANGE) {
    for (int i = 0; i < 2; i++)
      if (index->operands[i]) check_int(check, index->operands[i], "the bound of a range");
    return;
  }
  check_expression(check, index);
  if (!type_equals(index->type, (lang_type){LANG_INT, 1}))
    require_type(check, index, type_of(LANG_INT), "an index");
}

static void check_indexing(checker *check, expression *node) {
  check_expression(check, node->operands[0]);
  lang_type whole = node->operands[0]->type;
  if (node->operand_count - 1 > lang_type_rank(whole))
    WRONG(check, node, "there are too many indices for a value of type %s",
          type_name(check->job, whole));
  node->type = whole;
  node->is_data = node->operands[0]->is_data;
  for (int axis = 0; axis < node->operand_count - 1; axis++) {
    check_index(check, node->operands[axis + 1]);
    if (!is_single_index(node->operands[axis + 1])) continue;
    if (axis < whole.array_rank)
      node->type.array_rank--;
    else if (node->type.base == LANG_MATRIX)
      node->type.base = axis == whole.array_rank ? LANG_ROW_VECTOR : LANG_VECTOR;
    else
      node->type.base = LANG_REAL;
  }
}

static void check_row(checker *check, expression *node) {
  check_alike(check, node, 0, "this element");
  bool is_matrix = type_is(node->type, LANG_ROW_VECTOR);
  if (node->operand_count > 0 && !is_matrix && !type_is_scalar(node->type))
    WRONG(check, node, "[...] holds scalars or row vectors, not %s",
          type_name(check->job, node->type));
  node->type = type_of(is_matrix ? LANG_MATRIX : LANG_ROW_VECTOR);
}

static void check_tuple(checker *check, expression *node) {
  node->type = type_of(LANG_OTHER);
  node->is_data = true;
  for (int i = 0; i < node->operand_count; i++) {
    check_expression(check, node->operands[i]);
    type_add_part(check->job, node->location, &node->type, node->operands[i]->type);
    node->is_data &= node->operands[i]->is_data;
  }
}

static void check_part(checker *check, expression *node) {
  check_expression(check, node->operands[0]);
  const lang_type whole = node->operands[0]->type;
  if (whole.array_rank > 0 || node->number < 1 || node->number > whole.part_count)
    WRONG(check, node, "a value of type %s has no part %.0f", type_name(check->job, whole),
          node->number);
  node->type = whole.parts[(int)node->number - 1];
  node->is_data = node->operands[0]->is_data;
}

static void check_variable(checker *check, expression *node) {
  variable *found = find_variable(check, node->name);
  if (!found) WRONG(check, node, "there is no variable %s", node->name);
  found->is_mentioned = true;
  node->type = found->type;
  node->slot = found->slot;
  node->is_data = found->is_data;
}

static void check_expression(checker *check, expression *node) {
  switch (node->kind) {
  case EXPRESSION_NUMBER:
  case EXPRESSION_STRING:
  case EXPRESSION_RANGE:
    node->is_data = true;
    break;
  case EXPRESSION_VARIABLE:
    check_variable(check, node);
    break;
  case EXPRESSION_CALL:
    check_call(check, node);
    if (node->type.base == LANG_VOID) WRONG(check, node, "%s returns no value", node->name);
    break;
  case EXPRESSION_CONDITIONAL:
    check_int(check, node->operands[0], "a condition");
    check_alike(check, node, 1, "this branch");
    break;
  case EXPRESSION_INDEX:
    check_indexing(check, node);
    break;
  case EXPRESSION_ARRAY:
    if (node->operand_count == 0) WRONG(check, node, "{...} needs an element");
    check_alike(check, node, 0, "this element");
    node->type.array_rank++;
    break;
  case EXPRESSION_TUPLE:
    check_tuple(check, node);
    break;
  case EXPRESSION_PART:
    check_part(check, node);
    break;
  case EXPRESSION_ROW:
    check_row(check, node);
    break;
  }
  check_type(check, node->location, node->type);
  node->is_data |= node->type.base == LANG_INT;
}

/* Statements */

static void check_declaration(checker *check, statement *node) {
  for (int i = 0; node->items != check->sizes && i < node->item_count; i++)
    check_int(check, node->items[i], "a size");
  check->sizes = node->items;
  declare(check, node->location,
          (variable){.name = node->name, .type = node->type, .declaration = node});
  if (node->value) check_as(check, node->value, node->type, "the initial value");
  node->reads_itself = check->newest->is_mentioned;
}

const expression *target_root(const expression *target) {
  while (target->kind == EXPRESSION_INDEX || target->kind == EXPRESSION_PART)
    target = target->operands[0];
  return target;
}

static void check_assigned(checker *check, const expression *target) {
  const expression *root = target_root(target);
  for (const expression *inner = target; inner != root; inner = inner->operands[0])
    for (int i = 1; inner != target && i < inner->operand_count; i++)
      if (!is_single_index(inner->operands[i]))
        WRONG(check, inner, "on the left, only the last brackets may hold a slice or multi-index");
  if (target->kind == EXPRESSION_TUPLE) {
    for (int i = 0; i < target->operand_count; i++) check_assigned(check, target->operands[i]);
    return;
  }
  if (root->kind != EXPRESSION_VARIABLE) WRONG(check, root, "only a variable can be assigned");
  if (find_variable(check, root->name)->is_fixed)
    WRONG(check, root, "%s is an argument or a loop variable, and cannot be assigned", root->name);
  find_variable(check, root->name)->declaration->is_assigned = true;
}

static void check_assignment(checker *check, statement *node) {
  check_expression(check, node->target);
  check_assigned(check, node->target);
  check_as(check, node->value, node->target->type, "the assigned value");
}

static void check_for_each(checker *check, statement *loop) {
  check_expression(check, loop->value);
  if (lang_type_rank(loop->value->type) == 0)
    WRONG(check, loop->value, "for needs a range or a container");
  rewrite_for_each(check->job, loop);
}

static void check_loop(checker *check, statement *loop) {
  if (loop->condition) {
    check_int(check, loop->condition, "a condition");
  } else {
    check_int(check, loop->value, "the bound of a loop");
    check_int(check, loop->last, "the bound of a loop");
    declare(check, loop->location,
            (variable){.name = loop->name, .type = type_of(LANG_INT), .is_fixed = true});
  }
  check->loop_depth++;
  check_statement(check, loop->body);
  check->loop_depth--;
}

static void check_return(checker *check, statement *node) {
  const lang_function *function = check->current->signature;
  if ((function->result.base == LANG_VOID) != !node->value)
    WRONG(check, node, "%s returns %s", function->name, type_name(check->job, function->result));
  if (node->value) check_as(check, node->value, function->result, "the returned value");
}

static void check_target(checker *check, statement *node) {
  if (!adds_to_target(check->current->signature->name))
    refuse_construct(check->job, node->location,
                     node->kind == STATEMENT_TARGET
                         ? "target, in a function whose name does not end in _lp,"
                         : "the ~ statement, in a function whose name does not end in _lp,");
  if (node->kind == STATEMENT_TARGET) {
    if (!is_map_rect(node->value)) check_expression(check, node->value);
    if (!is_map_rect(node->value) && type_is_scalar(node->value->type)) return;
    node->value =
        expression_new(check->job, EXPRESSION_CALL, node->location, node->value, NULL, NULL);
    node->value->name = "sum_all__";
    node->value->symbol = "+=";
    check_expression(check, node->value);
    return;
  }
  for (int i = 0; i < node->value->operand_count; i++)
    check_expression(check, node->value->operands[i]);
  const char *mass = job_printf(check->job, "%s_lpmf", node->value->name);
  const bool is_discrete = program_overloads(check->program, mass).count || builtin_exists(mass) ||
                           library_overloads(check->job, mass, node->location, false).count;
  rewrite_tilde(check->job, node, is_discrete);
  check_statement(check, node);
}

static void check_statement(checker *check, statement *node) {
  node->slot = free_slot(check);
  switch (node->kind) {
  case STATEMENT_FOR_EACH:
  case STATEMENT_BLOCK:
    if (node->kind == STATEMENT_FOR_EACH) check_for_each(check, node);
    for (statement *each = node->body; each; each = each->next) check_statement(check, each);
    break;
  case STATEMENT_BIND:
    check_expression(check, node->value);
    declare(check, node->location,
            (variable){node->name, node->value->type, node->value->is_data, .is_fixed = true});
    return;
  case STATEMENT_DECLARE:
    check_declaration(check, node);
    return;
  case STATEMENT_ASSIGN:
    check_assignment(check, node);
    break;
  case STATEMENT_CALL:
    check_call(check, node->value);
    if (node->value->type.base != LANG_VOID)
      WRONG(check, node, "the result of %s is not used", node->value->name);
    break;
  case STATEMENT_TARGET:
  case STATEMENT_TILDE:
    check_target(check, node);
    break;
  case STATEMENT_IF:
    check_int(check, node->condition, "a condition");
    check_statement(check, node->body);
    if (node->otherwise) check_statement(check, node->otherwise);
    break;
  case STATEMENT_LOOP:
    check_loop(check, node);
    break;
  case STATEMENT_BREAK:
  case STATEMENT_CONTINUE:
    if (check->loop_depth == 0) WRONG(check, node, "break and continue belong inside a loop");
    break;
  case STATEMENT_RETURN:
    check_return(check, node);
    break;
  case STATEMENT_PRINT:
  case STATEMENT_REJECT:
  case STATEMENT_FATAL_ERROR:
    for (int i = 0; i < node->item_count; i++) check_expression(check, node->items[i]);
    break;
  }
  close_scope(check, node->slot);
}

/* Functions */

bool always_returns(const statement *node, bool trusts_loops) {
  switch (node->kind) {
  case STATEMENT_BLOCK:
    for (const statement *each = node->body; each; each = each->next)
      if (always_returns(each, trusts_loops)) return true;
    return false;
  case STATEMENT_IF:
    return node->otherwise && always_returns(node->body, trusts_loops) &&
           always_returns(node->otherwise, trusts_loops);
  case STATEMENT_LOOP:
    return trusts_loops &&
           ((node->condition && node->condition->number != 0) || always_returns(node->body, true));
  default:
    return node->kind == STATEMENT_RETURN || node->kind == STATEMENT_REJECT ||
           node->kind == STATEMENT_FATAL_ERROR;
  }
}

static void check_function(checker *check, const program_function *entry) {
  const lang_function *function = &entry->signature;
  if (!function->has_body)
    refuse_construct(check->job, function->location,
                     job_printf(check->job, "%s, a function with no body,", function->name));
  check->bucket_count = (int)(entry->end - entry->first) / 2; /* a variable takes two tokens */
  check->buckets = job_new(check->job, (size_t)check->bucket_count, sizeof(variable *));
  check_type(check, function->location, function->result);
  for (int i = 0; i < function->formal_count; i++) {
    lang_formal formal = function->formals[i];
    declare(
        check, function->location,
        (variable){
            .name = formal.name, .type = formal.type, .is_data = formal.is_data, .is_fixed = true});
  }
  check->current->body = parse_body(check->job, entry->body);
  check_statement(check, check->current->body);
  close_scope(check, 0);
  if (function->result.base != LANG_VOID && !always_returns(check->current->body, true))
    WRONG(check, function, "%s can end without returning a value", function->name);
}

definition *typecheck_reachable(lang_job *job, const lang_program *program,
                                const lang_function *function) {
  size_t count = (size_t)program->function_count;
  checker check = {.job = job,
                   .program = program,
                   .definitions = job_new(job, count, sizeof(definition)),
                   .queue = job_new(job, count, sizeof(int))};
  reach(&check, program_index(program, function));
  for (int i = 0; i < check.queued; i++) {
    check.current = &check.definitions[check.queue[i]];
    check_function(&check, &program->functions[check.queue[i]]);
  }
  return check.definitions;
}

typedef struct check_request {
  const lang_program *program;
  const lang_function *function;
  bool *used;
} check_request;

static void check_and_mark(lang_job *job, void *context) {
  check_request *request = context;
  const definition *definitions = typecheck_reachable(job, request->program, request->function);
  for (int i = 0; request->used && i < request->program->function_count; i++)
    if (definitions[i].body) request->used[i] = true;
}

ofg_status lang_check(const lang_program *program, const lang_function *function, bool *used) {
  return job_run(check_and_mark, &(check_request){program, function, used}, NULL);
}
