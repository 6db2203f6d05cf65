/* The clock and the statistic of every timing, and the end of a tool whose call fails. */
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "workload.h"

double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

static int compare_doubles(const void *left, const void *right) {
  double a = *(const double *)left, b = *(const double *)right;
  return (a > b) - (a < b);
}

double median(double *samples, int count) {
  qsort(samples, (size_t)count, sizeof *samples, compare_doubles);
  return 0.5 * (samples[(count - 1) / 2] + samples[count / 2]);
}

void require(ofg_status status) {
  if (status == OFG_OK) return;
  fprintf(stderr, "offgrad: %s\n", ofg_last_error());
  exit(EXIT_FAILURE);
}
