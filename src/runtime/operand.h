/* An evaluation's arrays: their shapes are checked once, and they travel through a channel. */
#ifndef OFG_RUNTIME_OPERAND_H
#define OFG_RUNTIME_OPERAND_H

#include "base/kernels/view.h"
#include "runtime/workspace.h"

/* A zeroed operand is absent. */
typedef struct operand {
  const char *label;
  ofg_array array;  /* on the host or the device, in the shape asked for */
  bool is_present;  /* an input was given, or an output is wanted */
  bool is_shared;   /* its one item serves all members, or receives their sum */
  bool is_single;   /* it travels as floats */
  bool is_density;  /* on the device, a reject makes it -infinity */
  ofg_data *cached; /* for a cached input, whose elements are at `resident` on the device */
  double *resident;
} operand;

/* What an array must hold: `count` items of `size` elements, in that shape or as one flat run. */
typedef struct operand_shape {
  int64_t size;
  int64_t count;
  const char *item; /* what there are `count` of, such as "member" */
  bool may_share;   /* one item will also do */
} operand_shape;

/* Whether the caller has left an input out. */
bool operand_is_omitted(const ofg_array *array);

/* The number of elements in a host or cached array that has not been checked yet; -1 if it is
 * nonsense. */
int64_t operand_elements(const ofg_array *array);

/* Refuses an array that the call has set, though it is only for `owner`. */
ofg_status operand_refuse(const ofg_array *array, const char *field, const char *owner);

/* The array as it is on the host, which for cached data is the cache's. It has not been checked. */
const ofg_array *operand_peek(const ofg_array *array);

/* `on` is NULL if the input, should it be cached, is wanted only on the host. */
ofg_status operand_input(device *on, const ofg_array *array, const char *label, operand_shape shape,
                         operand *input);
ofg_status operand_output(const ofg_array *array, const char *label, operand_shape shape,
                          operand *output);
ofg_status operand_int_output(const ofg_array *array, const char *label, operand_shape shape,
                              operand *output);

/* Lets an array of floats travel as it is, to a kernel that defines OFG_MEETS_SINGLES. Not for an
 * output that receives a sum. */
void operand_keep_single(operand *given);

/* The staging bytes that `count` items take. */
int64_t operand_input_room(const operand *input, int64_t count);
int64_t operand_output_room(const operand *output, int64_t count);

/* Copies a host or device array to staging memory of its shape. */
void operand_stage(channel *on, const ofg_array *staged, const ofg_array *given);

/* Stages `count` items from item `first`, unless the kernel can read them where they are. The view
 * starts at that item. */
view operand_pack(channel *on, const operand *input, int64_t first, int64_t count);

/* Takes staging memory for `count` items of an output; `staged` is that memory, as channel_take
 * returns it. */
view operand_expect(channel *on, const operand *output, int64_t count, ofg_array *staged);

/* The same, but an array on the device may be its own staging memory, from its item `first`. */
view operand_expect_in_place(channel *on, const operand *output, int64_t first, int64_t count,
                             ofg_array *staged);

/* Delivers staged items to the caller's array, from item `first`. A shared output receives their
 * sum: `sums` then has its size, and carries that sum from one part to the next. */
void operand_unpack(channel *on, const operand *output, const ofg_array *staged, int64_t first,
                    double *sums);

/* Rejects if a delivered output has overflowed in its sum, or in a narrower type. Call it only when
 * every staged number was finite. */
ofg_status operand_check_delivered(const operand *output);

/* Rejects if an element of item `item` of the input is not finite, naming it. */
ofg_status operand_check_finite(const operand *input, int64_t item);

#endif
