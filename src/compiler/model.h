/* A plan's Stan functions, with their arguments bound to data and parameters.
 *
 * The arguments of all the plan's functions form one list. Generated code sees the parameters as
 * one flat array `p`, in that order, and the data through a struct of pointers. */
#ifndef OFG_COMPILER_MODEL_H
#define OFG_COMPILER_MODEL_H

#include "compiler/bounds.h"
#include "compiler/lang.h"
#include "runtime/operand.h"
#include "runtime/plan.h"

enum { MAX_PARAMETER_ELEMENTS = 1024, LABEL_BYTES = 96 };

typedef struct model_argument {
  char label[LABEL_BYTES];
  char derivative_label[LABEL_BYTES + 24];
  ofg_data *data; /* NULL for a parameter */
  void *address;  /* of the data, on the device */
  int64_t scope;
  bool is_int;
  bool is_row_major; /* of its matrices */
  int64_t dims[OFG_MAX_RANK];
  int64_t size;
  int array; /* of a table that the compiler has made, in its graph */
  bool is_in_p;
  int64_t offset; /* there */
} model_argument;

/* Zero it, then set the first three: the numbers of items that data of those scopes has. */
typedef struct model {
  int64_t members;
  int64_t records;
  int64_t doses;
  const char *member_name; /* "member" or "group" */
  int large_count;         /* how many of the first arguments stay out of p, whatever their size */
  int most_elements;       /* of p; 0 for MAX_PARAMETER_ELEMENTS */
  lang_program *program;
  ofg_plan *plan; /* these two from model_keep_tables */
  int first_table;
  model_argument *arguments;
  int count;
} model;

void model_clear(model *bound);

/* Finds the function with `supplied` arguments more than `wanted` lists. NULL names the last. */
ofg_status model_find(const model *bound, const ofg_function *wanted, int supplied,
                      const char *role, const lang_function **function);

/* Refuses a function's signature, saying what is `expected` of its role. */
ofg_status model_refuse(const lang_function *function, const char *role, const char *expected);

/* Adds an argument to the list. Data may have the scope `widest`, or be per member or shared if
 * that is narrower. */
ofg_status model_add(model *bound, ofg_plan *plan, const lang_formal *formal,
                     const ofg_argument *given, int64_t widest);

/* Adds the arguments that `wanted` lists, which are the function's last. */
ofg_status model_add_all(model *bound, ofg_plan *plan, const lang_function *function,
                         const ofg_function *wanted, int64_t widest);

/* Has the tables that a graph's next call makes join the list, as shared data. */
void model_keep_tables(model *bound, ofg_plan *plan, lang_graph *graph);

/* The length of p for the first `count` arguments. */
int64_t model_parameter_elements(const model *bound, int count);

/* Puts the data on the plan's device. */
ofg_status model_upload(model *bound, device *on);

/* Declares argument `index` in a graph. */
lang_actual model_declare(const model *bound, lang_graph *graph, int index);

/* Appends what all generated code starts with, for the first `count` arguments:
 *
 *   OFG_ARGUMENTS, OFG_PARAMETERS                      the lengths of the list and of p
 *   model_data model_data_at(views, member, record)     for data per dose, the dosing record
 *   void model_parameters_at(views, member, p)
 *   view model_derivative(views, k)                    the output for p[k]; see below
 *
 * A derivative has `width` elements for each element of its argument. */
void model_write(const model *bound, int count, int64_t width, text *out);

/* A call's inputs and derivatives, by argument. Those of data arguments are absent. */
typedef struct model_operands {
  int count;
  operand inputs[LANG_MAX_FORMALS];
  operand derivatives[LANG_MAX_FORMALS];
} model_operands;

/* Checks one parameter. Its derivative has the shape `each`, with `each.size` per element. */
ofg_status model_read_input(const model *bound, device *on, int index, const ofg_input *given,
                            operand_shape each, model_operands *operands);

/* Checks a call's parameters against the arguments from `first` up to operands->count. */
ofg_status model_read_inputs(const model *bound, device *on, int first, const ofg_input *given,
                             int64_t given_count, operand_shape each, model_operands *operands);

/* Stages the parameters of `count` members, and fills a job's view of each argument. */
void model_pack(const model *bound, const model_operands *operands, channel *on, int64_t first,
                int64_t count, view *views);

/* The same for argument `index` alone. */
view model_pack_one(const model *bound, const model_operands *operands, int index, channel *on,
                    int64_t first, int64_t count);

/* Rejects if one of a member's parameters is not finite, naming it. */
ofg_status model_check_finite(const model_operands *operands, int64_t member);

#endif
