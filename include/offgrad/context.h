/* A context holds the settings, the back ends, the data cache and the counters. */
#ifndef OFFGRAD_CONTEXT_H
#define OFFGRAD_CONTEXT_H

#include "status.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct ofg_context ofg_context;

/* Makes a context, with its settings read from the environment. It starts no thread and does not
 * touch CUDA. Every function that takes a context is thread-safe. */
ofg_status ofg_context_create(ofg_context **context);

/* Gives up the caller's handle, which may be NULL. Data and plans keep the context alive. */
void ofg_context_destroy(ofg_context *context);

/* Changes a setting for the data and plans made from now on. Each key's default comes from the
 * environment variable OFFGRAD_ followed by the key in capitals.
 *
 *   backend    auto (default), cpu, cuda or cuda:N; or, to spread chains over a machine's GPUs,
 *              cuda:any (each context takes the next GPU) or cuda:all (each calling thread does)
 *   local_rank auto and cuda take the GPU of this number, modulo the number of GPUs; by default 0
 *   threads    the CPU back end's threads; by default, the cores that the process may use
 *   verify     1 compares all of the content whenever a UID is put again; 0 (default) as
 *              ofg_data_put says
 *   tighten    1 solves ODEs more tightly than their plans ask, to check them; by default 0
 *   ode_gradient  forward or adjoint has an ensemble take that way to its gradient wherever it
 *              can, to check the other; auto (default) takes the cheaper
 *   gp_neighbours  above 0, a term's GPs of built-in kernels take Vecchia's approximation with so
 *              many neighbours; by default 0
 *   dump       1 prints a term after each pass of the compiler, and its code; by default 0
 *   cache_dir  where compiled code is kept; by default offgrad/code in the user's cache directory
 *   cc         the C compiler of the CPU back end; by default cc
 *   shared_memory  the most bytes of a GPU's shared memory for one block; by default all
 *   memory_budget  the most that host_bytes and device_bytes may add up to, from now on: a number
 *              of bytes, which may end in K, M or G (powers of 1,024); by default 0, for no limit
 *   in_place   1 has a GPU read cached data where it lies in host memory, and 0 has it take a copy;
 *              auto (default) is 1 for an integrated GPU that is I/O-coherent
 *   profile    1 prints what each plan cost on stderr, when the context or the process ends */
ofg_status ofg_context_set(ofg_context *context, const char *key, const char *value);

/* Stops the evaluations and requests that are now running on the context's plans. They end with
 * OFG_ERROR_INTERRUPTED, and their outputs mean nothing. The plans stay usable, and later calls are
 * not affected. What a GPU has been given, it finishes first. NULL does nothing. This returns at
 * once, and is safe in a signal handler. */
void ofg_context_interrupt(ofg_context *context);

/* Reads a counter. All but the last two only grow.
 *
 *   evaluations          calls that reached a back end
 *   rejects              those that returned a reject
 *   nanoseconds          the time that the host spent in them
 *   graph_launches       times that a GPU was given their work as a CUDA graph
 *   factorisations       evaluations that computed a Cholesky factor, and did not reuse the last
 *   allocations          blocks of host or device memory taken for data, plans and workspaces
 *   data_hits            puts that found their UID in the cache
 *   data_bytes_copied    bytes of data copied into the cache
 *   data_bytes_uploaded  bytes of cached data sent to a GPU
 *   bytes_to_device      bytes of parameters sent to a GPU
 *   bytes_from_device    bytes of results fetched from a GPU
 *   compilations         runs of a compiler
 *   code_cache_hits      times that compiled code came from the cache directory instead
 *   peak_bytes           the most that the next two have added up to
 *   host_bytes           bytes of data, plans and workspaces now in host memory
 *   device_bytes         bytes of data and workspaces now in GPU memory */
ofg_status ofg_context_counter(ofg_context *context, const char *name, int64_t *value);

/* For libraries built on this one: counts their host memory in host_bytes, peak_bytes and the
 * budget, until it is refunded. `purpose` is for the message of a refusal. */
ofg_status ofg_context_charge(ofg_context *context, int64_t bytes, const char *purpose);
void ofg_context_refund(ofg_context *context, int64_t bytes);

/* Tries every back end and device, and writes a report for people: what works, and why the rest
 * does not. The text is cut to fit `capacity` bytes, the final NUL included; 8,192 is ample.
 * Returns the error of the chosen back end if that cannot run, with the report written all the
 * same. This starts CUDA. */
ofg_status ofg_context_describe(ofg_context *context, char *report, int64_t capacity);

#ifdef __cplusplus
}
#endif

#endif
