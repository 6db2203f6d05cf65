/* What the primitives' plans share. Each primitive's plan starts with an ofg_plan. */
#ifndef OFG_RUNTIME_PLAN_H
#define OFG_RUNTIME_PLAN_H

#include "offgrad/plan.h"
#include "runtime/data.h"
#include "runtime/workspace.h"

typedef struct plan_kind {
  const char *name; /* such as "a GP" */
  size_t bytes;
  /* Frees what the primitive added to a plan, which may be half made. */
  void (*clear)(ofg_plan *plan);
  /* Frees what a workspace's `state` points to. May be NULL. */
  void (*clear_workspace)(workspace *space);
} plan_kind;

/* A term's arguments are the most. */
enum { MAX_HELD_DATA = 256 };

struct ofg_plan {
  const plan_kind *kind;
  ofg_context *context;
  settings settings;
  device *device;
  atomic_int references;   /* the caller's, and one for each request */
  char title[TITLE_BYTES]; /* in the profile; the primitive may say more than its kind's name */
  profile_row *row;
  /* Under cuda:all, the same plan on each later GPU. */
  ofg_plan **replicas;
  int replica_count;
  ofg_data *held[MAX_HELD_DATA];
  int held_count;
  pthread_mutex_t compile_lock; /* for the primitive, while it finds or compiles kernels */
  pthread_mutex_t idle_lock;
  workspace *idle;
  /* That lock guards these too: the host memory that the plan keeps apart from its buffers, and how
   * much of that the context counts. */
  int64_t kept_bytes;
  int64_t charged_bytes;
};

/* The first step of a public `function` that makes a plan: it checks both, and clears the handle.
 */
ofg_status plan_check_call(const char *function, const ofg_context *context, ofg_plan **plan);

typedef ofg_status plan_builder(ofg_plan *plan, const void *spec);

/* Makes a zeroed plan of the kind's size, and has `build` fill it from the spec and choose its
 * device. If that fails, there is no plan. `source` is the spec's, or NULL, and may be changed. */
ofg_status plan_create(ofg_context *context, const plan_kind *kind, plan_builder *build,
                       const void *spec, ofg_source *source, ofg_plan **plan);

/* Counts against the budget what this thread has kept for the plan since memory_tally was `tally`.
 * Returns `status`, unless that is OFG_OK and the budget is passed. */
ofg_status plan_count_memory(ofg_plan *plan, int64_t tally, ofg_status status);

/* Takes a reference, which ofg_plan_destroy gives back. */
void plan_retain(ofg_plan *plan);

/* The plan itself, or the replica that serves the calling thread. */
ofg_plan *plan_for_thread(const ofg_plan *plan);

/* Sets the plan's device, as device_choose does, and makes sure that it has a compiler. */
ofg_status plan_choose_device(ofg_plan *plan, double size, double weak_size);

ofg_status plan_check_kind(const ofg_plan *plan, const plan_kind *kind);

/* Keeps data alive for as long as the plan. */
ofg_status plan_hold(ofg_plan *plan, ofg_data *data, const char *label);

/* Holds real data that must be finite. */
ofg_status plan_hold_finite(ofg_plan *plan, ofg_data *data, const char *label);

/* Turns the counts of `item`s into offsets, one more than there are counts, ending at `total`. */
ofg_status plan_offsets(const ofg_data *counts, const char *item, int64_t total,
                        const char *counted, int64_t **offsets);

/* Borrows an idle workspace, by preference one that has kept the result `wanted`, or a new one. One
 * that is still at work on a caller's stream serves only a call on the same `*stream`. */
ofg_status plan_acquire(ofg_plan *plan, digest wanted, void *const *stream, workspace **space);

/* Returns a workspace after an evaluation that ended with `status`, and passes that on. */
ofg_status plan_release(ofg_plan *plan, workspace *space, ofg_status status);

/* The most shared memory that a block of the plan's GPU may have. */
static inline int plan_shared_bytes(const ofg_plan *plan) {
  const int most = plan->device->traits.shared_bytes, chosen = plan->settings.shared_memory;
  return chosen && chosen < most ? chosen : most;
}

/* Whether some version of the ABI could have this struct_size. */
static inline bool plan_is_struct_size(int64_t bytes) {
  return bytes > (int64_t)sizeof bytes && bytes <= 1 << 16 && bytes % 8 == 0;
}

/* Copies a size-prefixed struct from any version of the ABI into this version's. `name` is its
 * type, which ends with the name of the argument, such as ofg_gp_call. */
ofg_status plan_read_struct(void *known, size_t known_bytes, size_t least_bytes, const void *given,
                            const char *name);

/* `last` is the type's last word in the first release, and stays that when the type grows. */
#define PLAN_READ_STRUCT(type, last, known, given)                                                 \
  plan_read_struct(known, sizeof(type), offsetof(type, last) + sizeof(int64_t), given, #type)

#endif
