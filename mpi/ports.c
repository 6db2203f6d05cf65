/* Moves numbers between a call's arrays and the messages, always in job order. */
#include "ports.h"

#include <float.h>
#include <math.h>
#include <string.h>

void port_add_absent(checked_call *call) {
  call->shapes.ports[call->shapes.count++] = (port){PORT_ABSENT};
}

/* As in the library, a flat run of the right length serves for any shape. */
static bool has_shape(const ofg_array *array, int64_t size, int64_t count) {
  if ((double)elements(array) != (double)size * (double)count) return false;
  return array->size == size || array->size == 1 || array->count == 1 || elements(array) == 0;
}

static ofg_status add(const ofg_mpi_plan *plan, checked_call *call, int64_t direction,
                      ofg_array array, const char *label, port_rule rule) {
  int64_t count = plan->totals[rule.axis];
  bool is_one = !has_shape(&array, rule.size, count);
  if (is_one && !(rule.may_be_one && has_shape(&array, rule.size, 1)))
    return fail(OFG_ERROR_SHAPE, "%s has %lld items of %lld elements, but needs %lld of %lld%s",
                label, (long long)array.count, (long long)array.size, (long long)count,
                (long long)rule.size, rule.may_be_one ? ", or one item for all" : "");
  bool travels_as_one = is_one && (direction == PORT_INPUT || rule.job_sums);
  int64_t index = call->shapes.count++;
  call->shapes.ports[index] =
      (port){direction, travels_as_one ? AXIS_NONE : rule.axis, rule.size, rule.content};
  call->arrays[index] = array;
  call->sums[index] = is_one || rule.axis == AXIS_NONE;
  return OFG_OK;
}

ofg_status port_add_input(const ofg_mpi_plan *plan, checked_call *call, const ofg_array *given,
                          const char *label, port_rule rule) {
  ofg_array array;
  TRY(array_on_host(given, label, &array));
  if (rule.may_be_one && array.item_stride == 0 && array.count == plan->totals[rule.axis] &&
      array.count > 1)
    array.count = 1;
  return add(plan, call, PORT_INPUT, array, label, rule);
}

ofg_status port_add_output(const ofg_mpi_plan *plan, checked_call *call, const ofg_array *given,
                           const char *label, port_rule rule) {
  if (!given->data) {
    port_add_absent(call);
    return OFG_OK;
  }
  const bool is_real = given->type == OFG_FLOAT64 || given->type == OFG_FLOAT32;
  if (given->location != OFG_HOST || is_real != (rule.content == PORT_REALS))
    return fail(OFG_ERROR_ARGUMENT, "%s must be %s, and in host memory", label,
                rule.content == PORT_REALS ? "floating-point" : "integers");
  ofg_array array;
  TRY(array_on_host(given, label, &array));
  if (array.item_stride == 0 && array.count > 1 && array.size > 0)
    return fail(OFG_ERROR_ARGUMENT, "%s has an item_stride of 0, so its items overlap", label);
  return add(plan, call, PORT_OUTPUT, array, label, rule);
}

int64_t layout_numbers(const layout *shapes, int64_t direction, const span *at) {
  int64_t numbers = 0;
  for (int64_t i = 0; i < shapes->count; i++)
    numbers += port_numbers(&shapes->ports[i], direction, at);
  return numbers;
}

/* Sets each posting's offset in a buffer that has one rank's jobs after another's. */
static void locate(ofg_mpi_plan *plan, int64_t direction, const int *counts, int *offsets) {
  for (posting *each = plan->postings; each < plan->postings + plan->posting_count; each++) {
    each->offset = offsets[each->rank];
    offsets[each->rank] += (int)layout_numbers(&plan->shapes, direction, &each->at);
  }
  for (int rank = 0; rank < plan->team->size; rank++) offsets[rank] -= counts[rank];
}

/* Consecutive numbers of the caller's array. */
typedef struct stretch {
  int64_t first;
  int64_t count;
} stretch;

/* A job's part of a port is one stretch, or one for each of its units if those were dealt. */
static int64_t count_stretches(const ofg_mpi_plan *plan, const span *at) {
  return plan->dealt ? at->count[AXIS_OWN] : 1;
}

static stretch stretch_at(const ofg_mpi_plan *plan, const port *each, const span *at,
                          int64_t index) {
  if (!plan->dealt)
    return (stretch){at->first[each->axis] * each->size, at->count[each->axis] * each->size};
  const int64_t unit = plan->dealt[at->first[AXIS_OWN] + index] - 1;
  const int64_t first = unit_first_item(&plan->items, each->axis, unit);
  const int64_t end = unit_first_item(&plan->items, each->axis, unit + 1);
  return (stretch){first * each->size, (end - first) * each->size};
}

void ports_pack(ofg_mpi_plan *plan, const checked_call *call) {
  locate(plan, PORT_INPUT, plan->input_counts, plan->input_offsets);
  double *shared = plan->shared.numbers;
  for (int64_t i = 0; i < call->shapes.count; i++) {
    const port *input = &call->shapes.ports[i];
    if (input->direction != PORT_INPUT) continue;
    if (input->axis == AXIS_NONE) {
      array_read(&call->arrays[i], 0, input->size, shared);
      shared += input->size;
      continue;
    }
    for (posting *each = plan->postings; each < plan->postings + plan->posting_count; each++) {
      double *to = plan->inputs.numbers + each->offset;
      each->offset += port_numbers(input, PORT_INPUT, &each->at);
      if (plan->dealt && input->axis == AXIS_OWN) {
        array_gather(&call->arrays[i], plan->dealt + each->at.first[AXIS_OWN],
                     each->at.count[AXIS_OWN], input->size, to);
        continue;
      }
      for (int64_t k = 0; k < count_stretches(plan, &each->at); k++) {
        const stretch part = stretch_at(plan, input, &each->at, k);
        array_read(&call->arrays[i], part.first, part.count, to);
        to += part.count;
      }
    }
  }
}

/* Collects the next port from every job, as the caller will get it. */
static void collect(ofg_mpi_plan *plan, const port *output, bool sums, double *to) {
  if (sums) memset(to, 0, (size_t)output->size * sizeof *to);
  for (posting *each = plan->postings; each < plan->postings + plan->posting_count; each++) {
    const double *from = plan->outputs.numbers + each->offset;
    int64_t numbers = port_numbers(output, PORT_OUTPUT, &each->at);
    each->offset += numbers;
    for (int64_t item = 0; sums && item < numbers; item += output->size)
      for (int64_t e = 0; e < output->size; e++) to[e] += from[item + e];
    for (int64_t k = 0; !sums && k < count_stretches(plan, &each->at); k++) {
      const stretch part = stretch_at(plan, output, &each->at, k);
      memcpy(to + part.first, from, (size_t)part.count * sizeof *to);
      from += part.count;
    }
  }
}

static void pass_over(ofg_mpi_plan *plan, const port *output) {
  for (posting *each = plan->postings; each < plan->postings + plan->posting_count; each++)
    each->offset += port_numbers(output, PORT_OUTPUT, &each->at);
}

/* Such an output cannot overflow, and is collected in the caller's array. */
static bool is_direct(const checked_call *call, int64_t index) {
  const ofg_array *array = &call->arrays[index];
  return !call->sums[index] && array->data && array_is_plain(array);
}

static ofg_status check_range(const ofg_array *array, const double *results, bool sums,
                              bool has_rejects) {
  bool is_single = array->type == OFG_FLOAT32;
  for (int64_t e = 0; (sums || is_single) && e < elements(array); e++)
    if (isnan(results[e]) ? sums && !has_rejects
                          : fabs(results[e]) > (is_single ? FLT_MAX : DBL_MAX))
      return fail(OFG_REJECT_NOT_FINITE, "a result overflows in its sum or its type: it is %g",
                  results[e]);
  return OFG_OK;
}

/* No output is written until all are known to be good. */
ofg_status ports_deliver(ofg_mpi_plan *plan, const checked_call *call, bool has_rejects) {
  locate(plan, PORT_OUTPUT, plan->output_counts, plan->output_offsets);
  double *results = plan->delivery.numbers;
  for (int64_t i = 0; i < call->shapes.count; i++) {
    const port *output = &call->shapes.ports[i];
    if (output->direction != PORT_OUTPUT) continue;
    if (is_direct(call, i)) {
      pass_over(plan, output);
      continue;
    }
    collect(plan, output, call->sums[i], results);
    TRY(check_range(&call->arrays[i], results, call->sums[i], has_rejects));
    results += elements(&call->arrays[i]);
  }
  locate(plan, PORT_OUTPUT, plan->output_counts, plan->output_offsets);
  results = plan->delivery.numbers;
  for (int64_t i = 0; i < call->shapes.count; i++) {
    const port *output = &call->shapes.ports[i];
    const ofg_array *array = &call->arrays[i];
    if (output->direction != PORT_OUTPUT) continue;
    if (is_direct(call, i)) {
      collect(plan, output, false, array->data);
      continue;
    }
    pass_over(plan, output);
    if (array->data) array_write(array, 0, elements(array), results);
    results += elements(array);
  }
  return OFG_OK;
}
