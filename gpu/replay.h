/* Replays a sequence of copies and launches as a CUDA graph, once it has come up before. Functions
 * that call the driver need the device to be current. */
#ifndef OFG_GPU_REPLAY_H
#define OFG_GPU_REPLAY_H

#include "driver.h"

typedef enum step_kind { STEP_SEND, STEP_FETCH, STEP_LAUNCH } step_kind;

/* It has no padding, since sequences are compared as bytes. */
typedef struct step {
  step_kind kind;
  unsigned blocks;
  unsigned threads;
  unsigned shared_bytes;
  CUfunction kernel;
  void *to;
  const void *from;
  size_t bytes; /* of a copy, or of a launch's job */
} step;

CUresult step_run(const step *next, const void *job, CUstream stream);

enum { KEPT_SEQUENCES = 12 };

typedef struct sequence {
  text steps; /* each launch is followed by its job */
  CUgraphExec graph;
  unsigned releases; /* the device's count when the graph was made */
  uint64_t last_use;
} sequence;

/* Zero it before the first use. */
typedef struct replayer {
  text noted;
  uint64_t clock;
  sequence kept[KEPT_SEQUENCES];
} replayer;

void replayer_begin(replayer *all);
void replayer_note(replayer *all, const step *next, const void *job);

/* Enqueues what has been noted. */
CUresult replayer_run(replayer *all, const backend_device *gpu, CUstream stream, bool *is_graph);

void replayer_clear(replayer *all, bool has_driver);

#endif
