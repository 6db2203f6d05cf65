/* A queue is a stream of its own, or for a while a caller's. */
#include "queue.h"

#include "base/counts.h"
#include "base/memory.h"
#include "driver.h"
#include "replay.h"
#include "solver.h"

struct backend_queue {
  backend_device *gpu;
  CUstream own;
  CUstream stream; /* where work goes now */
  CUevent left;    /* marks the end of its work on a caller's stream; NULL before there is any */
  bool is_held;
  replayer steps;
  solver_handle *solver;
};

ofg_status queue_create(backend_device *gpu, int threads, backend_queue **queue) {
  (void)threads;
  backend_queue *made = memory_new(1, sizeof *made);
  if (!made) return OFG_ERROR_MEMORY;
  made->gpu = gpu;
  ofg_status status = driver_enter(gpu);
  if (status == OFG_OK)
    status = driver_leave(cuStreamCreate(&made->own, CU_STREAM_NON_BLOCKING), "make a stream");
  made->stream = made->own;
  if (status == OFG_OK)
    *queue = made;
  else
    memory_free(made);
  return status;
}

void queue_destroy(backend_queue *queue) {
  bool has_driver = driver_enter(queue->gpu) == OFG_OK;
  replayer_clear(&queue->steps, has_driver);
  if (has_driver) {
    solver_destroy(queue->solver);
    if (queue->left) cuEventDestroy(queue->left);
    driver_leave(cuStreamDestroy(queue->own), "free a stream");
  }
  memory_free(queue);
}

static ofg_status enqueue(backend_queue *queue, const step *next, const void *job, const char *to) {
  if (queue->is_held) {
    replayer_note(&queue->steps, next, job);
    return OFG_OK;
  }
  TRY(driver_enter(queue->gpu));
  return driver_leave(step_run(next, job, queue->stream), to);
}

ofg_status queue_send(backend_queue *queue, void *to, const void *from, size_t bytes) {
  return enqueue(queue, &(step){STEP_SEND, .to = to, from, bytes}, NULL, "send parameters");
}

ofg_status queue_fetch(backend_queue *queue, void *to, const void *from, size_t bytes) {
  return enqueue(queue, &(step){STEP_FETCH, .to = to, from, bytes}, NULL, "fetch results");
}

ofg_status queue_zero(backend_queue *queue, void *to, size_t bytes) {
  TRY(driver_enter(queue->gpu));
  return driver_leave(cuMemsetD8Async((CUdeviceptr)to, 0, bytes, queue->stream), "clear memory");
}

/* Work that cannot be noted would overtake what has been. */
static ofg_status check_not_held(const backend_queue *queue, const char *work) {
  return queue->is_held ? fail(OFG_ERROR_BACKEND, "a queue that is held cannot take %s", work)
                        : OFG_OK;
}

static ofg_status launch_cooperative(backend_queue *queue, CUfunction kernel, const void *job,
                                     const launch_shape *shape) {
  TRY(check_not_held(queue, "a cooperative launch"));
  TRY(driver_enter(queue->gpu));
  int each = 0;
  CUresult result = cuOccupancyMaxActiveBlocksPerMultiprocessor(&each, kernel, shape->threads,
                                                                (size_t)shape->shared_bytes);
  if (!result && each == 0) result = CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES;
  int64_t blocks = smaller(shape->blocks, (int64_t)each * queue->gpu->multiprocessors);
  if (!result)
    result = cuLaunchCooperativeKernel(kernel, (unsigned)blocks, 1, 1, (unsigned)shape->threads, 1,
                                       1, (unsigned)shape->shared_bytes, queue->stream,
                                       (void *[]){(void *)job});
  return driver_leave(result, "launch a cooperative kernel");
}

ofg_status queue_launch(backend_queue *queue, backend_kernel *kernel, const void *job,
                        const launch_shape *shape) {
  if (shape->is_cooperative) return launch_cooperative(queue, (CUfunction)kernel, job, shape);
  if (shape->blocks > INT32_MAX)
    return fail(OFG_ERROR_LIMIT, "a launch of %lld blocks is too large", (long long)shape->blocks);
  step launch = {STEP_LAUNCH,
                 (unsigned)shape->blocks,
                 (unsigned)shape->threads,
                 (unsigned)shape->shared_bytes,
                 (CUfunction)kernel,
                 .bytes = (size_t)shape->job_bytes};
  return enqueue(queue, &launch, job, "launch a kernel");
}

static solver_place place_of(backend_queue *queue) {
  return (solver_place){queue->gpu, &queue->solver, queue->stream};
}

ofg_status queue_lu_bytes(backend_queue *queue, int n, int64_t *bytes) {
  return solver_bytes(place_of(queue), n, bytes);
}

ofg_status queue_lu_factor(backend_queue *queue, int n, double *matrix, void *work) {
  TRY(check_not_held(queue, "a factorisation"));
  return solver_factor(place_of(queue), n, matrix, work);
}

ofg_status queue_lu_solve(backend_queue *queue, int n, const double *matrix, void *work,
                          double *columns, int count) {
  TRY(check_not_held(queue, "a solve"));
  return solver_solve(place_of(queue), n, matrix, work, columns, count);
}

void queue_hold(backend_queue *queue) {
  replayer_begin(&queue->steps);
  queue->is_held = true;
}

ofg_status queue_submit(backend_queue *queue, bool *is_graph) {
  if (!queue->is_held) return OFG_OK;
  queue->is_held = false;
  TRY(text_status(&queue->steps.noted));
  TRY(driver_enter(queue->gpu));
  return driver_leave(replayer_run(&queue->steps, queue->gpu, queue->stream, is_graph),
                      "launch an evaluation");
}

ofg_status queue_finish(backend_queue *queue) {
  queue->is_held = false;
  TRY(driver_enter(queue->gpu));
  CUresult result = queue->left ? cuEventSynchronize(queue->left) : CUDA_SUCCESS;
  return driver_leave(result ? result : cuStreamSynchronize(queue->stream), "finish an evaluation");
}

bool queue_is_idle(backend_queue *queue) {
  if (driver_enter(queue->gpu) != OFG_OK) return true;
  bool is_busy = (queue->left && cuEventQuery(queue->left) == CUDA_ERROR_NOT_READY) ||
                 cuStreamQuery(queue->stream) == CUDA_ERROR_NOT_READY;
  driver_leave(CUDA_SUCCESS, "poll");
  return !is_busy;
}

/* One handle can name several streams, as that of the per-thread default does, so the wait for the
 * queue's earlier work is needed even where the handle is the same. */
ofg_status queue_join_stream(backend_queue *queue, void *stream) {
  CUcontext owner = NULL;
  CUstreamCaptureStatus capture = CU_STREAM_CAPTURE_STATUS_NONE;
  TRY(driver_enter(queue->gpu));
  CUresult result = cuStreamIsCapturing(stream, &capture);
  if (!result && !capture) result = cuStreamGetCtx(stream, &owner);
  if (!result && owner == queue->gpu->context)
    result = queue->left ? cuStreamWaitEvent(stream, queue->left, 0)
                         : cuEventCreate(&queue->left, CU_EVENT_DISABLE_TIMING);
  TRY(driver_leave(result, "use the call's stream"));
  if (capture)
    return fail(OFG_ERROR_ARGUMENT, "the stream is capturing a graph, which cannot hold an "
                                    "evaluation: its workspace goes on to serve other calls");
  if (owner != queue->gpu->context)
    return fail(OFG_ERROR_ARGUMENT, "the stream is not of the primary context of cuda:%d",
                queue->gpu->index);
  queue->stream = stream;
  return OFG_OK;
}

void *queue_stream(backend_queue *queue) { return queue->stream; }

ofg_status queue_leave_stream(backend_queue *queue) {
  CUstream stream = queue->stream;
  queue->stream = queue->own;
  TRY(driver_enter(queue->gpu));
  return driver_leave(cuEventRecord(queue->left, stream), "mark the call's stream");
}
