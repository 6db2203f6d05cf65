/* Checks an evaluation's arrays, and moves them through staging memory. */
#include "runtime/operand.h"

#include <string.h>

#include "base/array.h"
#include "base/error.h"
#include "runtime/data.h"
#include "runtime/transfer.h"

bool operand_is_omitted(const ofg_array *array) {
  return !array->data && array->location == OFG_HOST && array->size == 0 && array->count == 0;
}

int64_t operand_elements(const ofg_array *array) {
  if (array->location == OFG_CACHED) return array->data ? data_elements(array->data) : -1;
  int64_t elements = 0;
  return __builtin_mul_overflow(array->size, array->count, &elements) ? -1 : elements;
}

ofg_status operand_refuse(const ofg_array *array, const char *field, const char *owner) {
  if (!array->data) return OFG_OK;
  return fail(OFG_ERROR_ARGUMENT, "the call sets %s, which is only for %s", field, owner);
}

const ofg_array *operand_peek(const ofg_array *array) {
  return array->location == OFG_CACHED && array->data ? &((const ofg_data *)array->data)->values
                                                      : array;
}

/* Gives the array `count` items of `size` elements, if it has that shape or is such a flat run. */
static bool reshape(ofg_array *array, int64_t size, int64_t count) {
  if (array->size == size && array->count == count) return true;
  int64_t elements = 0;
  if (__builtin_mul_overflow(size, count, &elements) || array->size * array->count != elements)
    return false;
  if (array->size == 1) *array = array_transpose(array);
  if (array->count != 1 && elements != 0) return false;
  array->size = size;
  array->count = count;
  array->item_stride = size * array->stride;
  return true;
}

static ofg_status check_fields(const ofg_array *array, const char *label) {
  ofg_array fields = *array;
  if (fields.location == OFG_DEVICE) fields.location = OFG_HOST;
  return array_check(&fields, label);
}

static ofg_status fit(operand *given, operand_shape shape) {
  ofg_array *array = &given->array;
  given->is_present = true;
  if (shape.may_share && array->item_stride == 0 && array->count == shape.count && shape.count > 1)
    array->count = 1;
  if (reshape(array, shape.size, shape.count)) return OFG_OK;
  given->is_shared = shape.may_share && reshape(array, shape.size, 1);
  if (given->is_shared) return OFG_OK;
  if (shape.count == 1)
    return fail(OFG_ERROR_SHAPE, "%s has %lld x %lld elements, but needs %lld", given->label,
                (long long)array->count, (long long)array->size, (long long)shape.size);
  return fail(OFG_ERROR_SHAPE,
              "%s has %lld items of %lld elements, but needs %lld elements for each of %lld %ss%s",
              given->label, (long long)array->count, (long long)array->size, (long long)shape.size,
              (long long)shape.count, shape.item, shape.may_share ? ", or one item for all" : "");
}

ofg_status operand_input(device *on, const ofg_array *array, const char *label, operand_shape shape,
                         operand *input) {
  *input = (operand){.label = label, .array = *array};
  if (array->location == OFG_CACHED) {
    input->cached = array->data;
    if (!input->cached || (on && input->cached->context != on->context))
      return fail(OFG_ERROR_ARGUMENT, "%s is not cached data of this plan's context", label);
    input->array = input->cached->values;
    if (on) TRY(data_address(input->cached, on, false, (void **)&input->resident));
  }
  TRY(check_fields(&input->array, label));
  return fit(input, shape);
}

static ofg_status take_output(const ofg_array *array, const char *label, operand_shape shape,
                              bool is_int, operand *output) {
  *output = (operand){.label = label, .array = *array};
  if (!array->data) return OFG_OK;
  TRY(check_fields(array, label));
  if (array_is_int(array) != is_int)
    return fail(OFG_ERROR_ARGUMENT, "%s must have %s type", label,
                is_int ? "an integer" : "a floating-point");
  TRY(fit(output, shape));
  if (output->array.item_stride == 0 && output->array.count > 1 && output->array.size > 0)
    return fail(OFG_ERROR_ARGUMENT, "%s has an item_stride of 0, so its items overlap", label);
  return OFG_OK;
}

ofg_status operand_output(const ofg_array *array, const char *label, operand_shape shape,
                          operand *output) {
  return take_output(array, label, shape, false, output);
}

ofg_status operand_int_output(const ofg_array *array, const char *label, operand_shape shape,
                              operand *output) {
  return take_output(array, label, shape, true, output);
}

void operand_keep_single(operand *given) {
  given->is_single = given->is_present && !given->cached && given->array.type == OFG_FLOAT32;
}

static int64_t staged_bytes(const operand *given, int64_t count) {
  return given->array.size * count * (int64_t)(given->is_single ? sizeof(float) : sizeof(double));
}

int64_t operand_output_room(const operand *output, int64_t count) {
  return output->is_present ? channel_room(staged_bytes(output, count)) : 0;
}

static bool is_readable_on_device(const operand *input) {
  return input->array.location == OFG_DEVICE &&
         (input->array.type == OFG_FLOAT64 || input->is_single);
}

int64_t operand_input_room(const operand *input, int64_t count) {
  if (input->cached || is_readable_on_device(input)) return 0;
  return operand_output_room(input, input->is_shared ? 1 : count);
}

/* Staging memory has the caller's order, by rows or by items, so that copies are contiguous. */
view operand_expect(channel *on, const operand *output, int64_t count, ofg_array *staged) {
  *staged = (ofg_array){0};
  if (!output->is_present) return (view){0};
  const ofg_array *array = &output->array;
  void *mirror = NULL;
  double *host = channel_take(on, staged_bytes(output, count), &mirror);
  bool by_rows = array->item_stride == 1 && array->count > 1;
  *staged = by_rows ? ofg_rows(host, array->size, count) : ofg_items(host, array->size, count);
  if (output->is_single) staged->type = OFG_FLOAT32;
  return (view){mirror, staged->stride, staged->item_stride, output->is_single};
}

view operand_expect_in_place(channel *on, const operand *output, int64_t first, int64_t count,
                             ofg_array *staged) {
  if (!output->is_present || output->is_shared || !is_readable_on_device(output))
    return operand_expect(on, output, count, staged);
  *staged = array_items(&output->array, first, count);
  return (view){staged->data, staged->stride, staged->item_stride, output->is_single};
}

void operand_stage(channel *on, const ofg_array *staged, const ofg_array *given) {
  if (given->location == OFG_HOST) {
    workspace_copy(on->space, staged, given);
    return;
  }
  transfers list;
  transfers_open(&list, on, NULL);
  transfers_add(&list, TRANSFER_COPY, typed_view_of(staged), typed_view_of(given), given->size,
                given->count);
  if (on->status == OFG_OK) on->status = transfers_close(&list);
}

view operand_pack(channel *on, const operand *input, int64_t first, int64_t count) {
  if (!input->is_present) return (view){0};
  const ofg_array *array = &input->array;
  if (input->is_shared) {
    first = 0;
    count = 1;
  }
  view packed;
  ofg_array part = array_items(array, first, count);
  if (input->cached) {
    packed =
        (view){input->resident + first * array->item_stride, array->stride, array->item_stride};
  } else if (is_readable_on_device(input)) {
    packed = (view){part.data, part.stride, part.item_stride, input->is_single};
  } else {
    ofg_array staged;
    packed = operand_expect(on, input, count, &staged);
    operand_stage(on, &staged, &part);
  }
  if (input->is_shared) packed.item_stride = 0;
  return packed;
}

void operand_unpack(channel *on, const operand *output, const ofg_array *staged, int64_t first,
                    double *sums) {
  if (!output->is_present) return;
  if (!output->is_shared) {
    ofg_array part = array_items(&output->array, first, staged->count);
    workspace_copy(on->space, &part, staged);
    return;
  }
  const double *values = staged->data;
  for (int64_t element = 0; element < staged->size; element++) {
    double sum = first ? sums[element] : 0;
    for (int64_t item = 0; item < staged->count; item++)
      sum += values[item * staged->item_stride + element * staged->stride];
    sums[element] = sum;
    array_set(&output->array, 0, element, sum);
  }
}

ofg_status operand_check_delivered(const operand *output) {
  int64_t item = 0;
  int64_t element = 0;
  bool can_overflow =
      output->is_shared || (output->array.type == OFG_FLOAT32 && !output->is_single);
  if (!output->is_present || !can_overflow ||
      !array_find_not_finite(&output->array, &item, &element))
    return OFG_OK;
  return fail(OFG_REJECT_NOT_FINITE, "%s is too large for its floating-point type", output->label);
}

ofg_status operand_check_finite(const operand *input, int64_t item) {
  if (!input->is_present) return OFG_OK;
  ofg_array one = array_items(&input->array, input->is_shared ? 0 : item, 1);
  int64_t element = 0;
  if (!array_find_not_finite(&one, &item, &element)) return OFG_OK;
  double value = array_get(&one, 0, element);
  if (one.size == 1)
    return fail(OFG_REJECT_NOT_FINITE, "%s is %g, but must be finite", input->label, value);
  return fail(OFG_REJECT_NOT_FINITE, "%s[%lld] is %g, but must be finite", input->label,
              (long long)element + 1, value);
}
