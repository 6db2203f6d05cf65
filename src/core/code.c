/* The compiled-code cache.
 *
 * A file is named by the hash of its source, compiler, flags and target, and holds the binary and
 * then a checksum of the name's hash and the binary. It appears by atomic rename, since chains race
 * for it. The directory is disposable: if it cannot be trusted or written, the workshop's serves.
 */
#include "core/code.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "core/embedded.h"
#include "core/error.h"
#include "core/hash.h"
#include "core/interrupt.h"
#include "core/memory.h"
#include "core/trust.h"
#include "core/workshop.h"

enum { MAX_BINARY_BYTES = 1 << 30, PATH_BYTES = WORKSHOP_PATH_BYTES + 64 };

typedef struct loaded_code {
  struct loaded_code *next;
  digest key;
  backend_code *code;
} loaded_code;

static void file_path(const char *directory, digest key, char *path) {
  snprintf(path, PATH_BYTES, "%s/%016llx%016llx", directory, (unsigned long long)key.high,
           (unsigned long long)key.low);
}

static uint64_t checksum(digest key, const text *binary) {
  return hash_bytes(key, binary->bytes, binary->length).low;
}

/* Any failure but for want of memory means that the code is to be compiled again. */
static ofg_status load_cached(device *on, const char *path, text *binary, loaded_code *entry) {
  uint64_t stored = 0;
  int error = trust_own_file(path) ? text_append_file(binary, path, MAX_BINARY_BYTES) : ENOENT;
  TRY(text_status(binary));
  if (error || binary->length <= sizeof stored) return OFG_ERROR_COMPILER;
  binary->length -= sizeof stored;
  memcpy(&stored, binary->bytes + binary->length, sizeof stored);
  if (stored != checksum(entry->key, binary)) return OFG_ERROR_COMPILER;
  return on->table->load(on->handle, path, binary, &entry->code);
}

/* Writes the file `draft`, which then becomes `path`. */
static ofg_status store(const char *draft, const char *path, digest key, const text *binary) {
  uint64_t sum = checksum(key, binary);
  int file = open(draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR | S_IWUSR);
  errno = file < 0 ? errno : ENOSPC; /* a short write sets no errno */
  bool written = file >= 0 && write(file, binary->bytes, binary->length) == (long)binary->length &&
                 write(file, &sum, sizeof sum) == sizeof sum;
  if (file >= 0 && close(file)) written = false;
  if (written && !rename(draft, path)) return OFG_OK;
  ofg_status status = fail(OFG_ERROR_COMPILER, "cannot write %s: %s", path, strerror(errno));
  if (file >= 0) unlink(draft);
  return status;
}

static ofg_status store_and_load(device *on, const workshop *shop, const char *cache,
                                 const text *binary, loaded_code *entry) {
  char path[PATH_BYTES];
  if (cache) file_path(cache, entry->key, path);
  if (cache && store(shop->draft, path, entry->key, binary) == OFG_OK &&
      on->table->load(on->handle, path, binary, &entry->code) == OFG_OK)
    return OFG_OK;
  file_path(shop->directory, entry->key, path);
  TRY(store(path, path, entry->key, binary));
  return on->table->load(on->handle, path, binary, &entry->code);
}

/* `cache` is the cache directory, or NULL. */
static ofg_status compile(device *on, const settings *chosen, const char *source, const char *cache,
                          loaded_code *entry) {
  workshop shop;
  TRY(interrupt_status());
  TRY(workshop_open(&shop, cache));
  text binary = {0};
  on->context->counters.compilations++;
  compile_request request = {source, chosen->cc, shop.directory, shop.group};
  ofg_status status = on->table->compile(on->handle, &request, &binary);
  if (status == OFG_OK) status = store_and_load(on, &shop, cache, &binary, entry);
  workshop_close(&shop);
  text_free(&binary);
  return status;
}

static ofg_status load_or_compile(device *on, const settings *chosen, const char *source,
                                  loaded_code *entry) {
  const char *cache = chosen->cache_dir;
  if (!*cache || !trust_own_directory(cache)) return compile(on, chosen, source, NULL, entry);
  char path[PATH_BYTES];
  file_path(cache, entry->key, path);
  text binary = {0};
  ofg_status status = load_cached(on, path, &binary, entry);
  text_free(&binary);
  on->context->counters.code_cache_hits += status == OFG_OK;
  if (status == OFG_OK || status == OFG_ERROR_MEMORY) return status;
  return compile(on, chosen, source, cache, entry);
}

static ofg_status find_code(device *on, const settings *chosen, const char *source, digest key,
                            backend_code **code) {
  loaded_code *entry = on->code;
  while (entry && !digest_equal(entry->key, key)) entry = entry->next;
  if (!entry) {
    entry = memory_new(1, sizeof *entry);
    if (!entry) return OFG_ERROR_MEMORY;
    *entry = (loaded_code){.next = on->code, .key = key};
    device_push_range(on, "offgrad: compile");
    ofg_status status = load_or_compile(on, chosen, source, entry);
    device_pop_range(on);
    if (status != OFG_OK) {
      memory_free(entry);
      return status;
    }
    on->code = entry;
  }
  *code = entry->code;
  return OFG_OK;
}

ofg_status code_kernel(device *on, const settings *chosen, const char *root, const char *model,
                       const char *name, backend_kernel **kernel) {
  text keyed = {0}; /* the identity, then the source */
  ofg_status status = on->table->identify(on->handle, chosen->cc, &keyed);
  size_t source_start = keyed.length;
  embedded_expand(model, root, &keyed);
  if (status == OFG_OK) status = text_status(&keyed);
  backend_code *code = NULL;
  if (status == OFG_OK) {
    pthread_mutex_lock(&on->code_lock);
    status = find_code(on, chosen, keyed.bytes + source_start,
                       hash_bytes((digest){0}, keyed.bytes, keyed.length), &code);
    pthread_mutex_unlock(&on->code_lock);
  }
  text_free(&keyed);
  return status == OFG_OK ? on->table->find_kernel(on->handle, code, name, kernel) : status;
}

ofg_status code_plain_kernel(device *on, const settings *chosen, const char *root, const char *name,
                             backend_kernel *_Atomic *slot, backend_kernel **kernel) {
  *kernel = *slot;
  if (*kernel) return OFG_OK;
  TRY(code_kernel(on, chosen, root, "", name, kernel));
  *slot = *kernel;
  return OFG_OK;
}

void code_unload_all(device *on) {
  while (on->code) {
    loaded_code *entry = on->code;
    on->code = entry->next;
    on->table->unload(on->handle, entry->code);
    memory_free(entry);
  }
}
