/* The CUDA back end's queues. runtime/backend.h says what each function does. */
#ifndef OFG_GPU_QUEUE_H
#define OFG_GPU_QUEUE_H

#include "runtime/backend.h"

ofg_status queue_create(backend_device *gpu, int threads, backend_queue **queue);
void queue_destroy(backend_queue *queue);
ofg_status queue_send(backend_queue *queue, void *to, const void *from, size_t bytes);
ofg_status queue_fetch(backend_queue *queue, void *to, const void *from, size_t bytes);
ofg_status queue_zero(backend_queue *queue, void *to, size_t bytes);
ofg_status queue_launch(backend_queue *queue, backend_kernel *kernel, const void *job,
                        const launch_shape *shape);
ofg_status queue_finish(backend_queue *queue);
ofg_status queue_lu_bytes(backend_queue *queue, int n, int64_t *bytes);
ofg_status queue_lu_factor(backend_queue *queue, int n, double *matrix, void *work);
ofg_status queue_lu_solve(backend_queue *queue, int n, const double *matrix, void *work,
                          double *columns, int count);
bool queue_is_idle(backend_queue *queue);
ofg_status queue_join_stream(backend_queue *queue, void *stream);
ofg_status queue_leave_stream(backend_queue *queue);
void *queue_stream(backend_queue *queue);
void queue_hold(backend_queue *queue);
ofg_status queue_submit(backend_queue *queue, bool *is_graph);

#endif
