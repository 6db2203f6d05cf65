/* offgrad-chains: the calls a second of one chain, of four as threads that share a plan, and of
 * four as processes. It runs on the back end that OFFGRAD_BACKEND chooses. */
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "../workload.h"

enum { CHAINS = 4 };
static const double WARM_UP_SECONDS = 0.1, TIMED_SECONDS = 0.3;

static const struct {
  const bench_family *family;
  bench_size size;
} WORKLOADS[] = {{&gp_marginal_family, {128}},
                 {&gp_marginal_family, {512}},
                 {&gp_marginal_family, {2048}},
                 {&ode_lv_family, {1024}}};
enum { WORKLOAD_COUNT = sizeof WORKLOADS / sizeof *WORKLOADS };

/* In memory that the processes share. */
typedef struct tally {
  pthread_barrier_t barrier;
  atomic_llong calls[WORKLOAD_COUNT];
} tally;

typedef struct chain {
  tally *counts;
  int workload;
  ofg_plan *plan;
  void *problem;
} chain;

static long long call_for(const chain *self, double seconds) {
  long long calls = 0;
  for (double end = now() + seconds; now() < end; calls++)
    require(WORKLOADS[self->workload].family->evaluate(self->plan, self->problem));
  return calls;
}

static void *run_chain(void *argument) {
  const chain *self = argument;
  require(WORKLOADS[self->workload].family->evaluate(self->plan, self->problem));
  pthread_barrier_wait(&self->counts->barrier);
  call_for(self, WARM_UP_SECONDS);
  self->counts->calls[self->workload] += call_for(self, TIMED_SECONDS);
  return NULL;
}

static void run_process(tally *counts, int threads) {
  ofg_context *context = NULL;
  require(ofg_context_create(&context));
  for (int workload = 0; workload < WORKLOAD_COUNT; workload++) {
    const bench_family *family = WORKLOADS[workload].family;
    chain chains[CHAINS];
    pthread_t ids[CHAINS];
    for (int k = 0; k < threads; k++) {
      ofg_plan *own = NULL;
      ofg_status status = OFG_OK;
      void *problem = family->create(context, WORKLOADS[workload].size, &own, &status);
      require(status);
      chains[k] = (chain){counts, workload, k ? chains->plan : own, problem};
      if (k) ofg_plan_destroy(own);
    }
    for (int k = 0; k < threads; k++)
      if (pthread_create(&ids[k], NULL, run_chain, &chains[k])) exit(EXIT_FAILURE);
    for (int k = 0; k < threads; k++) pthread_join(ids[k], NULL);
    ofg_plan_destroy(chains->plan);
    for (int k = 0; k < threads; k++) family->destroy(chains[k].problem);
  }
  ofg_context_destroy(context);
  exit(EXIT_SUCCESS);
}

/* Only children start CUDA, since it does not survive a fork. */
static tally *measure(int processes, int threads) {
  tally *counts =
      mmap(NULL, sizeof *counts, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (counts == MAP_FAILED) exit(EXIT_FAILURE);
  pthread_barrierattr_t shared;
  pthread_barrierattr_init(&shared);
  pthread_barrierattr_setpshared(&shared, PTHREAD_PROCESS_SHARED);
  pthread_barrier_init(&counts->barrier, &shared, (unsigned)(processes * threads));
  pid_t children[CHAINS];
  bool has_failed = false;
  for (int k = 0; k < processes; k++) {
    children[k] = fork();
    if (children[k] == 0) run_process(counts, threads);
    has_failed = has_failed || children[k] < 0;
  }
  for (int k = 0, status = 0; k < processes && !has_failed; k++) {
    pid_t ended = wait(&status);
    for (int j = 0; j < processes; j++)
      if (children[j] == ended) children[j] = 0;
    has_failed = ended < 0 || status != 0;
  }
  if (!has_failed) return counts;
  for (int k = 0; k < processes; k++) /* the others would wait at the barrier for ever */
    if (children[k] > 0) kill(children[k], SIGTERM);
  exit(EXIT_FAILURE);
}

int main(void) {
  const tally *alone = measure(1, 1), *threads = measure(1, CHAINS),
              *processes = measure(CHAINS, 1);
  printf("%-16s %5s %15s %10s %12s\n", "family", "size", "one chain, 1/s", "4 threads",
         "4 processes");
  for (int i = 0; i < WORKLOAD_COUNT; i++) {
    double one = (double)alone->calls[i];
    printf("%-16s %5lld %15.0f %9.2fx %11.2fx\n", WORKLOADS[i].family->name,
           (long long)WORKLOADS[i].size.count, one / TIMED_SECONDS, (double)threads->calls[i] / one,
           (double)processes->calls[i] / one);
  }
  return EXIT_SUCCESS;
}
