/* A million warm calls, with requests and rejects among them, leave memory where it was. */
#include <dirent.h>
#include <malloc.h>
#include <math.h>
#include <stdio.h>
#include <unistd.h>

#include "specimen.h"

enum { CALLS = 1000000, WARM_UP = 10000, SPECIMENS = 3 };

/* Rare calls take these turns. The periods share no factor with SPECIMENS. */
enum { REQUEST_PERIOD = 101, REJECT_PERIOD = 103 };

typedef struct footprint {
  int64_t counted, heap, resident, files;
} footprint;

static footprint footprint_of(ofg_context *context) {
  struct mallinfo2 heap = mallinfo2();
  footprint now = {bytes_in_use(context), (int64_t)(heap.uordblks + heap.hblkhd)};
  long long pages = 0;
  FILE *memory = fopen("/proc/self/statm", "r");
  assert_int_equal(fscanf(memory, "%*d %lld", &pages), 1);
  fclose(memory);
  now.resident = pages * sysconf(_SC_PAGESIZE);
  DIR *files = opendir("/proc/self/fd");
  assert_non_null(files);
  while (readdir(files)) now.files++;
  closedir(files);
  return now;
}

static void call(specimen *s, ofg_plan *plan, int turn) {
  const ofg_input *input = s->gp ? s->gp->parameters : s->ode ? s->ode->parameters : &s->glm.beta;
  double *parameter = input->value.data, kept = *parameter;
  bool is_bad = turn % REJECT_PERIOD == 0;
  if (is_bad) *parameter = NAN;
  ofg_status status = specimen_run(s, plan, turn % REQUEST_PERIOD == 0);
  *parameter = kept;
  assert_int_equal(status, is_bad ? OFG_REJECT_NOT_FINITE : OFG_OK);
}

static void memory_is_flat_over_a_million_calls(UNUSED_STATE) {
  if (is_emulated()) skip();
  ofg_context *context = new_context();
  specimen *all[SPECIMENS] = {new_gp_latent_specimen(context), new_ode_ensemble_specimen(context),
                              new_glm_likelihood_specimen(context)};
  ofg_plan *plans[SPECIMENS];
  for (int i = 0; i < SPECIMENS; i++) plans[i] = new_specimen_plan(all[i], context);
  footprint before = footprint_of(context);
  for (int turn = -WARM_UP; turn < CALLS; turn++) {
    if (turn == 0) before = footprint_of(context);
    int i = (turn + WARM_UP) % SPECIMENS;
    call(all[i], plans[i], turn);
  }
  footprint after = footprint_of(context);
  print_message("the heap grew by %lld bytes, and resident memory by %lld\n",
                (long long)(after.heap - before.heap),
                (long long)(after.resident - before.resident));
  assert_int_equal(after.counted, before.counted);
  assert_int_equal(after.files, before.files);
  /* The smallest block, lost in each request or in each reject, would come to 300 KB. */
  assert_in_range(after.heap, 0, before.heap + (64 << 10));
  assert_in_range(after.resident, 0, before.resident + (1 << 20));
  for (int i = 0; i < SPECIMENS; i++) assert_specimen_right(all[i]);
}

int main(void) {
  const struct CMUnitTest tests[] = {TEST(memory_is_flat_over_a_million_calls)};
  return cmocka_run_group_tests_name("endurance", tests, NULL, NULL);
}
