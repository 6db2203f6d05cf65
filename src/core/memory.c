/* Host allocation, with overflow checks and a message on failure. */
#include "core/memory.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "core/error.h"

static void *reported(void *block, size_t count, size_t size) {
  if (!block) error_set("out of host memory: %.0f bytes needed", (double)count * (double)size);
  return block;
}

void *memory_new(size_t count, size_t size) {
  return reported(calloc(count ? count : 1, size), count, size);
}

size_t memory_page_bytes(size_t bytes) {
  size_t page = (size_t)sysconf(_SC_PAGESIZE);
  return bytes ? (bytes + page - 1) / page * page : page;
}

void *memory_new_pages(size_t bytes) {
  return reported(aligned_alloc(memory_page_bytes(1), memory_page_bytes(bytes)), bytes, 1);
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
