/* Graphs are built node by node. Capturing a stream instead would make another thread's
 * cudaDeviceSynchronize fail, and the host may have such a thread. */
#include "replay.h"

#include <string.h>

CUresult step_run(const step *next, const void *job, CUstream stream) {
  if (next->kind == STEP_SEND)
    return cuMemcpyHtoDAsync((CUdeviceptr)next->to, next->from, next->bytes, stream);
  if (next->kind == STEP_FETCH)
    return cuMemcpyDtoHAsync(next->to, (CUdeviceptr)next->from, next->bytes, stream);
  return cuLaunchKernel(next->kernel, next->blocks, 1, 1, next->threads, 1, 1, next->shared_bytes,
                        stream, (void *[]){(void *)job}, NULL);
}

void replayer_begin(replayer *all) {
  all->noted.length = 0;
  all->noted.failed = false;
}

void replayer_note(replayer *all, const step *next, const void *job) {
  text_append(&all->noted, (const char *)next, sizeof *next);
  if (job) text_append(&all->noted, job, next->bytes);
}

/* Reads the step at `*at` and moves past it. Returns its job, or NULL at the end. */
static const void *read_step(const text *steps, size_t *at, step *next) {
  if (*at == steps->length) return NULL;
  memcpy(next, steps->bytes + *at, sizeof *next);
  const void *job = steps->bytes + *at + sizeof *next;
  *at += sizeof *next + (next->kind == STEP_LAUNCH ? next->bytes : 0);
  return job;
}

static CUresult add_node(CUgraph graph, CUcontext context, const step *next, const void *job,
                         CUgraphNode *last) {
  CUgraphNode before = *last;
  size_t dependencies = before != NULL;
  if (next->kind == STEP_LAUNCH) {
    CUDA_KERNEL_NODE_PARAMS launch = {
        next->kernel,       next->blocks,           1, 1, next->threads, 1, 1,
        next->shared_bytes, (void *[]){(void *)job}};
    return cuGraphAddKernelNode(last, graph, &before, dependencies, &launch);
  }
  CUDA_MEMCPY3D copy = {.srcMemoryType = CU_MEMORYTYPE_UNIFIED,
                        .srcDevice = (CUdeviceptr)next->from,
                        .dstMemoryType = CU_MEMORYTYPE_UNIFIED,
                        .dstDevice = (CUdeviceptr)next->to,
                        .WidthInBytes = next->bytes,
                        .Height = 1,
                        .Depth = 1};
  return cuGraphAddMemcpyNode(last, graph, &before, dependencies, &copy, context);
}

/* Leaves the sequence without a graph if the driver cannot make one. */
static void instantiate(sequence *known, CUcontext context) {
  CUgraph graph = NULL;
  if (cuGraphCreate(&graph, 0)) return;
  CUresult result = CUDA_SUCCESS;
  CUgraphNode last = NULL;
  step next;
  size_t at = 0;
  for (const void *job; !result && (job = read_step(&known->steps, &at, &next));)
    result = add_node(graph, context, &next, job, &last);
  if (result || cuGraphInstantiateWithFlags(&known->graph, graph, 0)) known->graph = NULL;
  cuGraphDestroy(graph);
}

/* Finds the graph of the noted steps. New ones take the place of those unused for longest. */
static CUgraphExec find_graph(replayer *all, const backend_device *gpu) {
  sequence *oldest = all->kept;
  for (sequence *known = all->kept; known < all->kept + KEPT_SEQUENCES; known++) {
    if (known->last_use < oldest->last_use) oldest = known;
    if (known->steps.length != all->noted.length ||
        memcmp(known->steps.bytes, all->noted.bytes, all->noted.length) != 0)
      continue;
    known->last_use = ++all->clock;
    /* A copy in a graph is bound to its block of memory, and a new block may have an old address.
     */
    unsigned releases = gpu->releases;
    if (known->graph && known->releases == releases) return known->graph;
    if (known->graph) cuGraphExecDestroy(known->graph);
    known->graph = NULL;
    known->releases = releases;
    instantiate(known, gpu->context);
    return known->graph;
  }
  if (oldest->graph) cuGraphExecDestroy(oldest->graph);
  text_free(&oldest->steps);
  *oldest = (sequence){.last_use = ++all->clock};
  text_append(&oldest->steps, all->noted.bytes, all->noted.length);
  return NULL;
}

CUresult replayer_run(replayer *all, const backend_device *gpu, CUstream stream, bool *is_graph) {
  CUgraphExec graph = all->noted.length ? find_graph(all, gpu) : NULL;
  *is_graph = graph != NULL;
  if (graph) return cuGraphLaunch(graph, stream);
  CUresult result = CUDA_SUCCESS;
  step next;
  size_t at = 0;
  for (const void *job; !result && (job = read_step(&all->noted, &at, &next));)
    result = step_run(&next, job, stream);
  return result;
}

void replayer_clear(replayer *all, bool has_driver) {
  for (sequence *known = all->kept; known < all->kept + KEPT_SEQUENCES; known++) {
    if (known->graph && has_driver) cuGraphExecDestroy(known->graph);
    text_free(&known->steps);
  }
  text_free(&all->noted);
}
