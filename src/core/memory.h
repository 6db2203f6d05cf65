/* The one way to allocate host memory. On failure these set the error message and return NULL. */
#ifndef OFG_CORE_MEMORY_H
#define OFG_CORE_MEMORY_H

#include <stddef.h>

/* Zeroed memory for `count` objects of `size` bytes. A count of 0 still gives a block. */
void *memory_new(size_t count, size_t size);

/* Memory, not zeroed, on pages of its own. */
void *memory_new_pages(size_t bytes);

/* The size of the pages that hold `bytes`, which is never 0. */
size_t memory_page_bytes(size_t bytes);

/* Resizes a block, which may be NULL. New bytes are not zeroed; a failure keeps the old block. */
void *memory_resize(void *block, size_t count, size_t size);

char *memory_copy_string(const char *string);

void memory_free(void *block);

#endif
