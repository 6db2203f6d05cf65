/* Host allocation, with overflow checks and a message on failure. */
#include "core/memory.h"

#include <stdlib.h>
#include <string.h>

#include "core/error.h"

static void *reported(void *block, size_t count, size_t size) {
  if (!block) error_set("out of host memory: %.0f bytes needed", (double)count * (double)size);
  return block;
}

void *memory_new(size_t count, size_t size) {
  return reported(calloc(count ? count : 1, size), count, size);
}

void *memory_resize(void *block, size_t count, size_t size) {
  return reported(reallocarray(block, count ? count : 1, size), count, size);
}

char *memory_copy_string(const char *string) {
  size_t bytes = strlen(string) + 1;
  char *copy = memory_new(bytes, 1);
  return copy ? memcpy(copy, string, bytes) : NULL;
}

void memory_free(void *block) { free(block); }
