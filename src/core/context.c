/* A context's life, settings and counters. */
#include "core/context.h"

#include <string.h>

#include "core/device.h"
#include "core/error.h"
#include "core/memory.h"

ofg_status ofg_context_create(ofg_context **context) {
  REQUIRE(context);
  *context = NULL;
  settings initial;
  TRY(settings_init(&initial));
  ofg_context *made = memory_new(1, sizeof *made);
  if (!made) return OFG_ERROR_MEMORY;
  made->references = 1;
  made->settings = initial;
  pthread_mutex_init(&made->lock, NULL);
  pthread_mutex_init(&made->device_lock, NULL);
  *context = made;
  return OFG_OK;
}

ofg_context *context_retain(ofg_context *context) {
  context->references++;
  return context;
}

void ofg_context_destroy(ofg_context *context) {
  if (!context || --context->references > 0) return;
  device_close(context->cpu);
  for (int i = 0; i < MAX_GPUS; i++) device_close(context->gpus[i]);
  pthread_mutex_destroy(&context->lock);
  pthread_mutex_destroy(&context->device_lock);
  memory_free(context);
}

ofg_status ofg_context_set(ofg_context *context, const char *key, const char *value) {
  REQUIRE(context);
  REQUIRE(key);
  REQUIRE(value);
  pthread_mutex_lock(&context->lock);
  ofg_status status = settings_set(&context->settings, key, value);
  pthread_mutex_unlock(&context->lock);
  return status;
}

void context_settings(ofg_context *context, settings *copy) {
  pthread_mutex_lock(&context->lock);
  *copy = context->settings;
  pthread_mutex_unlock(&context->lock);
}

ofg_status ofg_context_counter(ofg_context *context, const char *name, int64_t *value) {
  REQUIRE(context);
  REQUIRE(name);
  REQUIRE(value);
#define COUNTER_READ(field)                                                                        \
  if (!strcmp(name, #field)) {                                                                     \
    *value = context->counters.field;                                                              \
    return OFG_OK;                                                                                 \
  }
  COUNTER_LIST(COUNTER_READ)
#undef COUNTER_READ
  return fail(OFG_ERROR_ARGUMENT, "there is no counter \"%.200s\"", name);
}
