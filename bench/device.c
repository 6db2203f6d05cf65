#include "device.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

#include "workload.h"

static void *driver_function(const char *name) {
  static void *driver;
  if (!driver) driver = dlopen("libcuda.so.1", RTLD_NOW);
  void *function = driver ? dlsym(driver, name) : NULL;
  if (!function) require(ofg_fail(OFG_ERROR_BACKEND, dlerror()));
  return function;
}

#define DRIVER(name, parameters, ...)                                                              \
  require(((int(*) parameters)driver_function(name))(__VA_ARGS__)                                  \
              ? ofg_fail(OFG_ERROR_BACKEND, name " failed")                                        \
              : OFG_OK)

ofg_status device_choose(const ofg_plan *plan) {
  const char *number = strchr(ofg_plan_backend(plan), ':');
  if (!number) return ofg_fail(OFG_ERROR_BACKEND, "a resident workload needs a GPU");
  void *context = NULL;
  DRIVER("cuDevicePrimaryCtxRetain", (void **, int), &context, (int)strtol(number + 1, NULL, 10));
  DRIVER("cuCtxSetCurrent", (void *), context);
  return OFG_OK;
}

static size_t bytes_of(ofg_array array) {
  return (size_t)(array.size * array.count) * (array.type == OFG_FLOAT32 ? 4 : 8);
}

static void copy_bytes(void *to, const void *from, size_t bytes) {
  DRIVER("cuMemcpy", (void *, const void *, size_t), to, from, bytes);
  device_wait();
}

ofg_array device_copy(ofg_array host) {
  ofg_array copy = ofg_on_device(host);
  DRIVER("cuMemAlloc_v2", (void **, size_t), &copy.data, bytes_of(host));
  copy_bytes(copy.data, host.data, bytes_of(host));
  return copy;
}

void device_copy_back(ofg_array host, ofg_array copy) {
  copy_bytes(host.data, copy.data, bytes_of(host));
}

void device_free(ofg_array copy) {
  if (copy.data) DRIVER("cuMemFree_v2", (void *), copy.data);
}

void device_wait(void) { DRIVER("cuStreamSynchronize", (void *), NULL); }
