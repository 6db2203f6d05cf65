// Enough of CUDA C++ to run offgrad's kernels on the CPU, one block at a time. Each thread is a
// fibre that runs until a barrier. The kernels see no __CUDA_ARCH__, so they take the paths of the
// oldest cards, which have no tensor cores.
#undef _FORTIFY_SOURCE // which forbids a jump to another stack
#include <math.h>
#include <setjmp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <ucontext.h>

#define __CUDACC__
#define __global__
#define __device__
#define __shared__
#define __align__(bytes)
#define __launch_bounds__(...)
#define __forceinline__ inline
#define __noinline__
#define __grid_constant__ & // so that a kernel takes its job by address

struct double2 {
  double x, y;
};

static struct { unsigned x; } threadIdx, blockIdx, blockDim, gridDim;

namespace emulator {

constexpr unsigned MAX_THREADS = 1024, STACK_BYTES = 1 << 18, SHARED_DOUBLES = 1 << 15;
enum state { READY, AT_WARP_BARRIER, AT_BLOCK_BARRIER, DONE };

// A context only starts a fibre. Jumps switch between them, since they need no system call.
static ucontext_t fibres[MAX_THREADS];
static jmp_buf scheduler, paused[MAX_THREADS];
static bool has_started[MAX_THREADS];
static state states[MAX_THREADS];
static char stacks[MAX_THREADS][STACK_BYTES];
static double exchanged[MAX_THREADS];
static void (*kernel)(const void *);
static const void *job;

static void wait(state until) {
  states[threadIdx.x] = until;
  if (!_setjmp(paused[threadIdx.x])) _longjmp(scheduler, 1);
}

static void run_thread() {
  kernel(job);
  wait(DONE);
}

static void resume_thread() {
  if (_setjmp(scheduler)) return;
  if (has_started[threadIdx.x]) _longjmp(paused[threadIdx.x], 1);
  has_started[threadIdx.x] = true;
  setcontext(&fibres[threadIdx.x]);
}

// Frees the threads from `first` up to `end` if all that are left have reached the barrier.
static bool release(unsigned first, unsigned end, state barrier) {
  bool any = false;
  for (unsigned i = first; i < end; i++) {
    if (states[i] != barrier && states[i] != DONE) return false;
    any = any || states[i] == barrier;
  }
  for (unsigned i = first; i < end; i++)
    if (states[i] == barrier) states[i] = READY;
  return any;
}

// Warps run as far ahead of each other as barriers allow, in an order that alternates from block to
// block, so that a missing barrier changes the result.
static void run_block() {
  for (unsigned i = 0; i < blockDim.x; i++) {
    if (fibres[i].uc_stack.ss_sp != stacks[i]) getcontext(&fibres[i]);
    fibres[i].uc_stack = {stacks[i], 0, STACK_BYTES};
    makecontext(&fibres[i], run_thread, 0);
    states[i] = READY;
    has_started[i] = false;
  }
  unsigned warps = (blockDim.x + 31) / 32;
  do {
    for (unsigned turn = 0; turn < warps; turn++) {
      unsigned first = 32 * (blockIdx.x % 2 ? warps - 1 - turn : turn);
      unsigned end = first + 32 < blockDim.x ? first + 32 : blockDim.x;
      do {
        for (threadIdx.x = first; threadIdx.x < end; threadIdx.x++)
          if (states[threadIdx.x] == READY) resume_thread();
      } while (release(first, end, AT_WARP_BARRIER));
    }
  } while (release(0, blockDim.x, AT_BLOCK_BARRIER));
}

} // namespace emulator

double ofg_shared[emulator::SHARED_DOUBLES];

// Returns 0, or what went wrong. Shared memory starts as NaN, and what lies past its end is
// watched.
extern "C" const char *emulator_launch(void (*kernel)(const void *), const void *job,
                                       long long blocks, int threads, int shared_bytes) {
  if (threads > (int)emulator::MAX_THREADS) return "a block has too many threads";
  emulator::kernel = kernel;
  emulator::job = job;
  blockDim.x = threads;
  gridDim.x = blocks;
  const unsigned char *past = (unsigned char *)ofg_shared + shared_bytes;
  for (blockIdx.x = 0; blockIdx.x < blocks; blockIdx.x++) {
    memset(ofg_shared, 0xff, shared_bytes + 1024);
    emulator::run_block();
    for (int i = 0; i < threads; i++)
      if (emulator::states[i] != emulator::DONE) return "threads wait at different barriers";
    for (int i = 0; i < 1024; i++)
      if (past[i] != 0xff) return "a block wrote past its shared memory";
  }
  return nullptr;
}

static inline void __syncthreads() { emulator::wait(emulator::AT_BLOCK_BARRIER); }
static inline void __syncwarp() { emulator::wait(emulator::AT_WARP_BARRIER); }
static inline void __threadfence() {}

template <typename type> static inline type __shfl_sync(unsigned, type value, int lane) {
  emulator::exchanged[threadIdx.x] = value;
  __syncwarp();
  value = (type)emulator::exchanged[threadIdx.x / 32 * 32 + lane % 32];
  __syncwarp();
  return value;
}

static inline double __shfl_xor_sync(unsigned all, double value, int mask) {
  return __shfl_sync(all, value, threadIdx.x ^ mask);
}

static inline unsigned __ballot_sync(unsigned, bool condition) {
  emulator::exchanged[threadIdx.x] = condition;
  __syncwarp();
  unsigned votes = 0;
  for (int lane = 0; lane < 32; lane++)
    votes |= (unsigned)emulator::exchanged[threadIdx.x / 32 * 32 + lane] << lane;
  __syncwarp();
  return votes;
}

static inline int __popc(unsigned bits) { return __builtin_popcount(bits); }

template <typename type> static inline type __ldcg(const type *address) { return *address; }
template <typename type> static inline type __ldcs(const type *address) { return *address; }
static inline int min(int a, int b) { return a < b ? a : b; }

template <typename type, typename other> static inline type atomicExch(type *address, other value) {
  type old = *address;
  *address = value;
  return old;
}

template <typename type, typename other> static inline type atomicAdd(type *address, other value) {
  return atomicExch(address, *address + value);
}

template <typename type, typename other> static inline type atomicMin(type *address, other value) {
  return atomicExch(address, (type)value < *address ? (type)value : *address);
}

template <typename type, typename other> static inline type atomicMax(type *address, other value) {
  return atomicExch(address, (type)value > *address ? (type)value : *address);
}

static inline long long __double_as_longlong(double value) {
  long long bits;
  memcpy(&bits, &value, sizeof bits);
  return bits;
}

static inline double __longlong_as_double(long long bits) {
  double value;
  memcpy(&value, &bits, sizeof value);
  return value;
}
