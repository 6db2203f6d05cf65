/* Evaluations that return before they are done. Every call struct has the two fields `request` and
 * `stream`, so any function that takes one can run in these two ways.
 *
 * Requests. If `request` is not NULL, the function checks the call, starts it and stores a handle
 * there. The call struct and its list of parameters may then go, but the arrays are borrowed until
 * ofg_request_wait. If the function fails, it stores NULL. Requests overlap, on either back end.
 *
 * Device arrays. If the call's arrays have the location OFG_DEVICE, the function puts all its work
 * on `stream`, a cudaStream_t of the plan's GPU (NULL is the default stream), and returns. Only a
 * call that compiles or allocates waits for the GPU: the first of its kind, or the first to overlap
 * the plan's work on another stream.
 *
 *   - Every array must be on that GPU or cached, `request` must be NULL, and the stream must not be
 *     capturing. The arrays are borrowed until the stream has done the work.
 *   - OFG_OK means only that the work is on the stream. The verdict goes to the output `status`,
 *     with no message; the same call with host arrays gives the message.
 *   - Every output is written. Where a member, a group or the whole call is rejected, `value` is
 *     -infinity and the other results are NaN, as are the sums that take them in.
 *   - Sums over members have a fixed order, which is not member order. One that overflows, like a
 *     result that is too large for a float, is reported in the first element of `status`.
 *   - A pullback or a prediction computes its factor again. */
#ifndef OFFGRAD_REQUEST_H
#define OFFGRAD_REQUEST_H

#include "status.h"

#ifdef __cplusplus
extern "C" {
#endif

/* An evaluation in flight, which keeps its plan alive. Any thread may use it, but one at a time. */
typedef struct ofg_request ofg_request;

/* 1 if the work is over, so that ofg_request_wait has only to hand the results over; otherwise 0.
 * It never blocks. */
int32_t ofg_request_poll(ofg_request *request);

/* Waits, and gives the outputs, the status and the message that the function would have given. It
 * ends the handle, so call it exactly once for each request. */
ofg_status ofg_request_wait(ofg_request *request);

#ifdef __cplusplus
}
#endif

#endif
