/* The deterministic inputs of the workloads, and the memory that holds them. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "workload.h"

double weyl(int64_t i, int prime) {
  /* volatile keeps the product out of a fused multiply-add, which the peers do not use. */
  volatile double product = (double)i * sqrt(prime);
  return product - floor(product);
}

static bool is_prime(int number) {
  for (int factor = 2; factor * factor <= number; factor++)
    if (number % factor == 0) return false;
  return true;
}

double spread(double centre, int j, int64_t member) {
  int prime = 2;
  for (int passed = 0; passed < j; passed += is_prime(prime)) prime++;
  return centre * (0.75 + 0.5 * weyl(member + 1, prime));
}

void *allocate(int64_t count, int64_t size) {
  void *block = calloc((size_t)count, (size_t)size);
  if (block) return block;
  fprintf(stderr, "offgrad-bench: no memory for %lld items of %lld bytes\n", (long long)count,
          (long long)size);
  exit(EXIT_FAILURE);
}

ofg_status put(ofg_context *context, ofg_array array, ofg_data **data) {
  return ofg_data_put(context, OFG_UID_FROM_CONTENT, &array, data);
}
