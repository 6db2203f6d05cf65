/* The compiled-code cache.
 *
 * A file is named by the hash of its source, compiler, flags and target, and holds the binary and
 * then a checksum of the name's hash and the binary. It appears by atomic rename, since chains race
 * for it. The directory is disposable: if it cannot be trusted or written, a temporary one serves.
 */
#include "core/code.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "core/embedded.h"
#include "core/error.h"
#include "core/hash.h"
#include "core/memory.h"

enum { MAX_BINARY_BYTES = 1 << 30, PATH_BYTES = SETTING_BYTES + 64 };

typedef struct loaded_code {
  struct loaded_code *next;
  digest key;
  backend_code *code;
} loaded_code;

static bool is_private(const char *path) {
  struct stat info;
  return !stat(path, &info) && info.st_uid == geteuid() && !(info.st_mode & (S_IWGRP | S_IWOTH));
}

static bool prepare_directory(const char *path) {
  char partial[SETTING_BYTES];
  for (size_t end = 1; end <= strlen(path); end++) {
    if (path[end] && path[end] != '/') continue;
    memcpy(partial, path, end);
    partial[end] = '\0';
    mkdir(partial, S_IRWXU);
  }
  return is_private(path);
}

static void file_path(const char *directory, digest key, char *path) {
  snprintf(path, PATH_BYTES, "%s/%016llx%016llx", directory, (unsigned long long)key.high,
           (unsigned long long)key.low);
}

static uint64_t checksum(digest key, const text *binary) {
  return hash_bytes(key, binary->bytes, binary->length).low;
}

static bool read_binary(const char *path, digest key, text *binary) {
  uint64_t stored = 0;
  if (!is_private(path) || text_append_file(binary, path, MAX_BINARY_BYTES) ||
      binary->length <= sizeof stored)
    return false;
  binary->length -= sizeof stored;
  memcpy(&stored, binary->bytes + binary->length, sizeof stored);
  return stored == checksum(key, binary);
}

static ofg_status write_binary(const char *path, digest key, const text *binary) {
  char temporary[PATH_BYTES + 8];
  snprintf(temporary, sizeof temporary, "%s.XXXXXX", path);
  uint64_t sum = checksum(key, binary);
  int file = mkstemp(temporary);
  errno = file < 0 ? errno : ENOSPC; /* a short write sets no errno */
  bool written = file >= 0 && write(file, binary->bytes, binary->length) == (long)binary->length &&
                 write(file, &sum, sizeof sum) == sizeof sum;
  if (file >= 0 && close(file)) written = false;
  if (written && !rename(temporary, path)) return OFG_OK;
  ofg_status status = fail(OFG_ERROR_COMPILER, "cannot write %s: %s", path, strerror(errno));
  if (file >= 0) unlink(temporary);
  return status;
}

static ofg_status store_and_load(device *on, const char *path, const text *binary,
                                 loaded_code *entry) {
  TRY(write_binary(path, entry->key, binary));
  return on->table->load(on->handle, path, binary, &entry->code);
}

/* `cached` is the file to write in the cache directory, or NULL. */
static ofg_status compile(device *on, const settings *chosen, const char *source,
                          const char *cached, loaded_code *entry) {
  const char *parent = getenv("TMPDIR");
  char directory[SETTING_BYTES];
  snprintf(directory, sizeof directory, "%s/offgrad-XXXXXX", parent && *parent ? parent : "/tmp");
  if (!mkdtemp(directory))
    return fail(OFG_ERROR_COMPILER, "cannot make the temporary directory %s: %s", directory,
                strerror(errno));
  text binary = {0};
  on->context->counters.compilations++;
  ofg_status status =
      on->table->compile(on->handle, &(compile_request){source, chosen->cc, directory}, &binary);
  if (status == OFG_OK && (!cached || store_and_load(on, cached, &binary, entry) != OFG_OK)) {
    char path[PATH_BYTES];
    file_path(directory, entry->key, path);
    status = store_and_load(on, path, &binary, entry);
    unlink(path);
  }
  rmdir(directory);
  text_free(&binary);
  return status;
}

static ofg_status load_or_compile(device *on, const settings *chosen, const char *source,
                                  loaded_code *entry) {
  if (!prepare_directory(chosen->cache_dir)) return compile(on, chosen, source, NULL, entry);
  char path[PATH_BYTES];
  file_path(chosen->cache_dir, entry->key, path);
  text binary = {0};
  bool hit = read_binary(path, entry->key, &binary) &&
             on->table->load(on->handle, path, &binary, &entry->code) == OFG_OK;
  text_free(&binary);
  if (!hit) return compile(on, chosen, source, path, entry);
  on->context->counters.code_cache_hits++;
  return OFG_OK;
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
