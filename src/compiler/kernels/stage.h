/* What a term's generated stages call, on either back end. */
#ifndef OFG_COMPILER_KERNELS_STAGE_H
#define OFG_COMPILER_KERNELS_STAGE_H

#include "base/kernels/launch.h"
#include "base/kernels/math.h"
#include "compiler/kernels/stage_job.h"

typedef unsigned long long stage_bits;

/* Starts the definition of a stage, whose body sees `job` and `block`. */
#define STAGE_KERNEL(name, count)                                                                  \
  typedef struct {                                                                                 \
    ofg_index words[count];                                                                        \
  } name##_job;                                                                                    \
  OFG_KERNEL(name, name##_job)

#define STAGE_MEMORY(offset) ((double *)job->words[WORD_MEMORY] + (offset))
#define STAGE_TABLE(offset) ((const char *)job->words[WORD_TABLES] + (offset))
#define STAGE_HEADER ((stage_bits *)job->words[WORD_MEMORY])
#define STAGE_POOL STAGE_HEADER, (double *)job->words[WORD_POOL], job->words[WORD_POOL_SIZE]

/* A worker has sums of its own. On the CPU it is a block, whose rows are a run of `chunk`. The last
 * takes in any that would be too few for the lanes. */
#ifdef __CUDACC__

#define STAGE_WORKER (block * blockDim.x + threadIdx.x)
#define STAGE_ROWS(at, count, chunk, step)                                                         \
  for (ofg_index at = STAGE_WORKER; at < (count); at += (chunk))

OFG_INLINE void stage_raise(stage_bits *word, stage_bits value) { atomicMax(word, value); }
OFG_INLINE stage_bits stage_advance(stage_bits *word, stage_bits by) { return atomicAdd(word, by); }
OFG_INLINE stage_bits stage_peek(const stage_bits *word) {
  return *(const volatile stage_bits *)word;
}

OFG_INLINE double stage_warp_sum(double sum) {
  OFG_UNROLL
  for (int step = 16; step > 0; step /= 2) sum += __shfl_xor_sync(~0U, sum, step);
  return sum;
}

/* Only this thread writes the element. The atomic addition just spares it the wait for a load. */
OFG_INLINE void stage_add_by_warp(double *element, double addend) {
  addend = stage_warp_sum(addend);
  if (threadIdx.x % 32 == 0) atomicAdd(element, addend);
}

/* Here a warp leaves one sum. */
OFG_INLINE void stage_leave_sum(double *sums, ofg_index worker, ofg_index workers, int element,
                                double sum) {
  sum = stage_warp_sum(sum);
  if (worker % 32 == 0) sums[element * (workers / 32) + worker / 32] = sum;
}

#else

#define STAGE_WORKER block
#define STAGE_ROWS(at, count, chunk, step)                                                         \
  for (ofg_index at = block * (chunk),                                                             \
                 end = (count)-at < (chunk) + ((step) > 1 ? STAGE_MOST_LANES : 1) ? (count)        \
                                                                                  : at + (chunk);  \
       at < end; at += (step))

OFG_INLINE stage_bits stage_peek(const stage_bits *word) {
  return __atomic_load_n(word, __ATOMIC_RELAXED);
}

OFG_INLINE void stage_raise(stage_bits *word, stage_bits value) {
  stage_bits old = stage_peek(word);
  while (old < value && !__atomic_compare_exchange_n(word, &old, value, true, __ATOMIC_RELAXED,
                                                     __ATOMIC_RELAXED)) {
  }
}

OFG_INLINE stage_bits stage_advance(stage_bits *word, stage_bits by) {
  return __atomic_fetch_add(word, by, __ATOMIC_RELAXED);
}

OFG_INLINE void stage_leave_sum(double *sums, ofg_index worker, int size, int element, double sum) {
  sums[worker * size + element] = sum;
}

#endif

OFG_INLINE int stage_clamp(int index, int size) {
  return (unsigned)index < (unsigned)size ? index : 0;
}

/* Failures */

OFG_INLINE stage_bits stage_key(int stage, ofg_index at) {
  return ~((stage_bits)stage << FAILURE_ROW_BITS | (stage_bits)at) << FAILURE_CHECK_BITS;
}

OFG_INLINE bool stage_has_failed_before(const stage_bits *header, int stage, ofg_index at) {
  return stage_peek(&header[HEADER_FAILURE]) >= stage_key(stage, at);
}

/* A row calls this once at most. `check` is twice its number, plus 1 if it is fatal. */
OFG_OUTLINE bool stage_fail(stage_bits *header, int stage, ofg_index at, int check, double culprit,
                            int row) {
  const stage_bits key = stage_key(stage, at);
  const stage_bits mask = (1 << FAILURE_PART_BITS) - 1;
  union {
    double number;
    stage_bits bits;
  } shown = {culprit};
  if (stage_has_failed_before(header, stage, at)) return true;
  stage_bits *words = header + HEADER_FAILURE;
  stage_raise(&words[FAILURE_CHECK], key | (stage_bits)check);
  for (int k = 0; k < 2; k++)
    stage_raise(&words[FAILURE_ROW + k], key | ((unsigned)row >> k * FAILURE_PART_BITS & mask));
  for (int k = 0; k < 4; k++)
    stage_raise(&words[FAILURE_CULPRIT + k], key | (shown.bits >> k * FAILURE_PART_BITS & mask));
  return true;
}

/* The pool serves arrays whose size only the run knows, and tapes. Each worker keeps what it has
 * taken for its later rows. If the pool runs out, the library makes it larger and starts again. */

typedef struct stage_region {
  double *start;
  ofg_index capacity;
  ofg_index top; /* of a tape */
  ofg_index is_lost;
} stage_region;

OFG_OUTLINE stage_region stage_grow(stage_bits *header, double *pool, ofg_index pool_size,
                                    stage_region old, ofg_index least, int loss) {
  if (old.is_lost) return old;
  stage_region grown = old;
  grown.capacity = least > 2 * old.capacity ? least : 2 * old.capacity;
  grown.capacity = (grown.capacity + STAGE_MOST_LANES - 1) / STAGE_MOST_LANES * STAGE_MOST_LANES;
  const ofg_index first =
      (ofg_index)stage_advance(&header[HEADER_POOL_USED], (stage_bits)grown.capacity);
  if (first + grown.capacity > pool_size) {
    stage_raise(&header[loss], 1);
    old.is_lost = 1;
    return old;
  }
  grown.start = pool + first;
  for (ofg_index i = 0; i < old.top && i < old.capacity; i++) grown.start[i] = old.start[i];
  return grown;
}

/* Returns how many elements, of `width` doubles each, the array has: as many as asked for, or none.
 */
OFG_INLINE int stage_reserve(stage_bits *header, double *pool, ofg_index pool_size,
                             stage_region *array, int size, int width) {
  const ofg_index doubles = (ofg_index)size * width;
  if (doubles > array->capacity)
    *array = stage_grow(header, pool, pool_size, *array, doubles, HEADER_LOST_ARRAY);
  return size > 0 && doubles <= array->capacity ? size : 0;
}

OFG_INLINE bool stage_has_top(const stage_region *tape) {
  return (stage_bits)tape->top < (stage_bits)tape->capacity;
}

/* Pushes `value`, whose type is a whole number of doubles. A tape first takes room for `least`. */
#define STAGE_PUSH(type, least, value)                                                             \
  {                                                                                                \
    if (tape.top >= tape.capacity)                                                                 \
      tape =                                                                                       \
          stage_grow(STAGE_POOL, tape, (least) * (ofg_index)(sizeof(type) / 8), HEADER_LOST_TAPE); \
    if (stage_has_top(&tape)) *(type *)(tape.start + tape.top) = value;                            \
    tape.top += sizeof(type) / 8;                                                                  \
  }

#define STAGE_POP(type)                                                                            \
  (tape.top -= sizeof(type) / 8,                                                                   \
   *(const type *)(stage_has_top(&tape) ? tape.start + tape.top : STAGE_MEMORY(HEADER_ZEROS)))

#endif
