/* A large system's mass matrix, which is kept as it is given, by its nonzero entries. */
#include <math.h>

#include "base/array.h"
#include "base/error.h"
#include "base/memory.h"
#include "ode/large/large.h"

/* A row that elimination shrinks by this much is a combination of the earlier ones. */
static const double DEPENDENT = 1e-12;

typedef struct sparse {
  int *starts;
  int *columns;
  double *entries;
} sparse;

static double entry_of(const ofg_data *mass, int64_t n, int64_t i, int64_t j) {
  if (data_elements(mass) != n) return data_entry(mass, n, i, j);
  return i != j ? 0 : array_get(&mass->values, 0, i);
}

/* With no room for them yet, it only counts the entries. */
static int gather(const ofg_data *mass, int64_t n, const sparse *to) {
  bool is_full = data_elements(mass) != n;
  int count = 0;
  for (int64_t i = 0; i < n; i++) {
    for (int64_t j = is_full ? 0 : i; j < (is_full ? n : i + 1); j++) {
      double entry = entry_of(mass, n, i, j);
      if (entry != 0 && to->entries) {
        to->columns[count] = (int)j;
        to->entries[count] = entry;
      }
      count += entry != 0;
    }
    to->starts[i + 1] = count;
  }
  return count;
}

static int64_t largest(const double *row, int64_t n) {
  int64_t found = 0;
  for (int64_t j = 1; j < n; j++)
    if (fabs(row[j]) > fabs(row[found])) found = j;
  return found;
}

/* Gaussian elimination, which skips zeros, so that a band costs little. */
static ofg_status eliminate(const sparse *mass, int64_t n, double *rows, int64_t *pivots) {
  for (int64_t i = 0; i < n; i++) {
    double *row = rows + i * n;
    for (int at = mass->starts[i]; at < mass->starts[i + 1]; at++)
      row[mass->columns[at]] = mass->entries[at];
    double size = fabs(row[largest(row, n)]);
    for (int64_t k = 0; k < i; k++) {
      if (pivots[k] < 0 || row[pivots[k]] == 0) continue;
      double multiplier = row[pivots[k]] / rows[k * n + pivots[k]];
      for (int64_t j = 0; j < n; j++) row[j] -= multiplier * rows[k * n + j];
      row[pivots[k]] = 0;
    }
    pivots[i] = size == 0 ? -1 : largest(row, n);
    if (size > 0 && fabs(row[pivots[i]]) <= DEPENDENT * size)
      return fail(OFG_ERROR_ARGUMENT,
                  "row %lld of mass is a combination of earlier rows; in a large system, write "
                  "each algebraic equation with a row of zeros",
                  (long long)i + 1);
  }
  return OFG_OK;
}

static ofg_status check_rank(const sparse *mass, int64_t n) {
  double *rows = memory_new((size_t)(n * n), sizeof *rows);
  int64_t *pivots = memory_new((size_t)n, sizeof *pivots);
  ofg_status status = rows && pivots ? eliminate(mass, n, rows, pivots) : OFG_ERROR_MEMORY;
  memory_free(rows);
  memory_free(pivots);
  return status;
}

static ofg_status upload(ode_plan *plan, const ofg_data *given, sparse *mass) {
  int64_t n = plan->states;
  if (!(mass->starts = memory_new((size_t)n + 1, sizeof(int)))) return OFG_ERROR_MEMORY;
  int64_t count = gather(given, n, mass) + 1;
  mass->columns = memory_new((size_t)count, sizeof(int));
  mass->entries = memory_new((size_t)count, sizeof(double));
  if (!mass->columns || !mass->entries) return OFG_ERROR_MEMORY;
  gather(given, n, mass);
  if (data_elements(given) != n) TRY(check_rank(mass, n));
  for (int64_t i = 0; i < n; i++)
    plan->large.has_algebraic |= mass->starts[i] == mass->starts[i + 1];
  plan->large.has_mass = true;
  buffer *buffers = plan->large.mass;
  TRY(buffer_upload(plan->base.device, &buffers[0], mass->starts, (n + 1) * (int64_t)sizeof(int)));
  TRY(buffer_upload(plan->base.device, &buffers[1], mass->columns, count * (int64_t)sizeof(int)));
  return buffer_upload(plan->base.device, &buffers[2], mass->entries,
                       count * (int64_t)sizeof(double));
}

ofg_status large_upload_mass(ode_plan *plan, const ofg_data *mass) {
  sparse made = {0};
  ofg_status status = upload(plan, mass, &made);
  memory_free(made.starts);
  memory_free(made.columns);
  memory_free(made.entries);
  return status;
}
