/* Times CVODES on ode-rod and ode-grid, and prints a JSON line like offgrad-bench's. It has the
 * Jacobian and the sensitivity equations written out, its band solver for the rod, and KLU with the
 * AMD ordering for the grid. */
#include <math.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include <cvodes/cvodes.h>
#include <nvector/nvector_serial.h>
#include <sunlinsol/sunlinsol_band.h>
#include <sunlinsol/sunlinsol_klu.h>

enum { PARAMETERS = 3, RECORDS = 10, MOST_ENTRIES_IN_ROW = 6, KLU_AMD = 0, EXIT_USAGE = 2 };

static const double A = 1, B = 3, ALPHA = 0.02;
static const double EDGES[] = {1, 3}, NO_EDGES[] = {0, 0};
static const double TIMED_SECONDS = 2;

typedef struct problem {
  long width; /* in cells, each with u and then v */
  long height;
  long states;
  double tolerance;
  int corrector;
} problem;

typedef struct result {
  double value;
  double gradient[PARAMETERS];
  long steps;
  long factorisations;
} result;

static void require(bool holds) {
  if (holds) return;
  fprintf(stderr, "cvodes: a call has failed\n");
  exit(EXIT_FAILURE);
}

static double per_area(const problem *p) { return (double)((p->width + 1) * (p->width + 1)); }

/* Sets `out` to `weight` times the second differences, with these values beyond the edges. */
static void diffuse(const problem *p, const double *restrict y, const double *edges, double weight,
                    double *restrict out) {
  const long line = 2 * p->width;
  for (long row = 0; row < p->height; row++, y += line, out += line) {
    for (long k = 0; k < 2; k++) {
      out[k] = weight * (edges[k] - 2 * y[k] + y[k + 2]);
      out[line - 2 + k] = weight * (y[line - 4 + k] - 2 * y[line - 2 + k] + edges[k]);
    }
    for (long i = 2; i < line - 2; i++) out[i] = weight * (y[i - 2] - 2 * y[i] + y[i + 2]);
    for (long i = 0; i < line && p->height > 1; i++)
      out[i] += weight * ((row > 0 ? y[i - line] : edges[i % 2]) - 2 * y[i] +
                          (row < p->height - 1 ? y[i + line] : edges[i % 2]));
  }
}

static int slope(double t, N_Vector state, N_Vector out, void *data) {
  (void)t;
  const problem *p = data;
  const double *restrict y = NV_DATA_S(state);
  double *restrict dy = NV_DATA_S(out);
  diffuse(p, y, EDGES, ALPHA * per_area(p), dy);
  for (long i = 0; i < p->states; i += 2) {
    const double made = (y[i] * y[i + 1] - B) * y[i];
    dy[i] += A - y[i] + made;
    dy[i + 1] -= made;
  }
  return 0;
}

static int sensitivity_slopes(int count, double t, N_Vector state, N_Vector state_slope,
                              N_Vector *columns, N_Vector *out, void *data, N_Vector spare,
                              N_Vector other_spare) {
  (void)t, (void)state_slope, (void)other_spare;
  const problem *p = data;
  const double *restrict y = NV_DATA_S(state);
  for (int k = 0; k < count; k++) {
    const double *restrict s = NV_DATA_S(columns[k]);
    double *restrict ds = NV_DATA_S(out[k]);
    const double in_a = k == 0, in_b = k == 1;
    diffuse(p, s, NO_EDGES, ALPHA * per_area(p), ds);
    for (long i = 0; i < p->states; i += 2) {
      const double made = (2 * y[i] * y[i + 1] - B) * s[i] + y[i] * y[i] * s[i + 1] - in_b * y[i];
      ds[i] += in_a - s[i] + made;
      ds[i + 1] -= made;
    }
  }
  diffuse(p, y, EDGES, per_area(p), NV_DATA_S(spare));
  N_VLinearSum(1, out[2], 1, spare, out[2]);
  return 0;
}

/* Column j of the Jacobian, in the order of its rows. Returns the number of entries. */
static int jacobian_column(const problem *p, const double *y, long j, sunindextype *rows,
                           double *entries) {
  const long line = 2 * p->width, u = j - j % 2;
  const double d = ALPHA * per_area(p), own = (p->height > 1 ? -4 : -2) * d;
  const double made = j == u ? 2 * y[u] * y[u + 1] - B : y[u] * y[u];
  const long along = p->height > 1 ? j % line : j;
  const long all_rows[] = {j - line, along >= 2 ? j - 2 : -1,       u,
                           u + 1,    along < line - 2 ? j + 2 : -1, j + line};
  const double all[] = {d, d, made + (j == u ? own - 1 : 0), (j == u ? 0 : own) - made, d, d};
  int count = 0;
  for (int k = 0; k < MOST_ENTRIES_IN_ROW; k++) {
    if (all_rows[k] < 0 || all_rows[k] >= p->states) continue;
    rows[count] = (sunindextype)all_rows[k];
    entries[count++] = all[k];
  }
  return count;
}

static int jacobian(double t, N_Vector state, N_Vector state_slope, SUNMatrix matrix, void *data,
                    N_Vector spare1, N_Vector spare2, N_Vector spare3) {
  (void)t, (void)state_slope, (void)spare1, (void)spare2, (void)spare3;
  const problem *p = data;
  const double *y = NV_DATA_S(state);
  if (p->height == 1) {
    for (long j = 0; j < p->states; j++) {
      sunindextype rows[MOST_ENTRIES_IN_ROW];
      double entries[MOST_ENTRIES_IN_ROW];
      for (int k = jacobian_column(p, y, j, rows, entries) - 1; k >= 0; k--)
        SM_ELEMENT_B(matrix, rows[k], j) = entries[k];
    }
    return 0;
  }
  sunindextype *starts = SM_INDEXPTRS_S(matrix);
  starts[0] = 0;
  for (long j = 0; j < p->states; j++)
    starts[j + 1] = starts[j] + jacobian_column(p, y, j, SM_INDEXVALS_S(matrix) + starts[j],
                                                SM_DATA_S(matrix) + starts[j]);
  return 0;
}

static void start(const problem *p, N_Vector state, N_Vector *columns) {
  const double angle = 2 * M_PI / (double)(p->width + 1);
  double *y = NV_DATA_S(state);
  for (long row = 1; row <= p->height; row++)
    for (long i = 1; i <= p->width; i++) {
      *y++ = 1 + sin(angle * (double)i) * (p->height > 1 ? sin(angle * (double)row) : 1);
      *y++ = 3;
    }
  for (int k = 0; k < PARAMETERS; k++) N_VConst(0, columns[k]);
}

/* The solver, its memory and KLU's ordering are kept from one solve to the next. */
typedef struct solver {
  void *memory;
  N_Vector state;
  N_Vector *columns;
} solver;

static solver new_solver(problem *p) {
  SUNContext context = NULL;
  require(SUNContext_Create(0, &context) == 0);
  const sunindextype n = (sunindextype)p->states;
  solver s = {CVodeCreate(CV_BDF, context), N_VNew_Serial(n, context)};
  require(s.memory && s.state);
  s.columns = N_VCloneVectorArray(PARAMETERS, s.state);
  start(p, s.state, s.columns);
  SUNMatrix matrix = p->height == 1
                         ? SUNBandMatrix(n, 2, 2, context)
                         : SUNSparseMatrix(n, n, MOST_ENTRIES_IN_ROW * n, CSC_MAT, context);
  SUNLinearSolver linear = p->height == 1 ? SUNLinSol_Band(s.state, matrix, context)
                                          : SUNLinSol_KLU(s.state, matrix, context);
  double tolerances[] = {p->tolerance, p->tolerance, p->tolerance};
  require(linear && (p->height == 1 || !SUNLinSol_KLUSetOrdering(linear, KLU_AMD)) &&
          !CVodeInit(s.memory, slope, 0, s.state) && !CVodeSetUserData(s.memory, p) &&
          !CVodeSStolerances(s.memory, p->tolerance, p->tolerance) &&
          !CVodeSetLinearSolver(s.memory, linear, matrix) && !CVodeSetJacFn(s.memory, jacobian) &&
          !CVodeSetMaxNumSteps(s.memory, 100000) &&
          !CVodeSensInit(s.memory, PARAMETERS, p->corrector, sensitivity_slopes, s.columns) &&
          !CVodeSensSStolerances(s.memory, p->tolerance, tolerances) &&
          !CVodeSetSensErrCon(s.memory, SUNTRUE));
  return s;
}

static double cpu_seconds(void) { return (double)clock() / CLOCKS_PER_SEC; }

static result solve(const problem *p, const solver *s, double *seconds) {
  start(p, s->state, s->columns);
  *seconds = -cpu_seconds();
  require(!CVodeReInit(s->memory, 0, s->state) &&
          !CVodeSensReInit(s->memory, p->corrector, s->columns));
  result found = {0};
  for (int record = 1; record <= RECORDS; record++) {
    double reached = 0;
    require(CVode(s->memory, record, s->state, &reached, CV_NORMAL) >= 0 &&
            !CVodeGetSens(s->memory, &reached, s->columns));
    for (long i = 0; i < p->states; i++) {
      const double miss = NV_Ith_S(s->state, i) - 1;
      found.value -= 0.5 * miss * miss;
      for (int k = 0; k < PARAMETERS; k++) found.gradient[k] -= miss * NV_Ith_S(s->columns[k], i);
    }
  }
  *seconds += cpu_seconds();
  CVodeGetNumSteps(s->memory, &found.steps);
  CVodeGetNumLinSolvSetups(s->memory, &found.factorisations);
  return found;
}

static bool parse(const char *name, problem *p) {
  const bool is_rod = strncmp(name, "ode-rod-", strlen("ode-rod-")) == 0;
  if (!is_rod && strncmp(name, "ode-grid-", strlen("ode-grid-")) != 0) return false;
  char *end = NULL;
  const long size = strtol(strchr(name + strlen("ode-"), '-') + 1, &end, 10);
  p->tolerance = *end == '@' ? strtod(end + 1, &end) : 1e-6;
  p->width = is_rod ? size / 2 : size;
  p->height = is_rod ? 1 : size;
  p->states = 2 * p->width * p->height;
  return !*end && p->width >= 2 && p->tolerance > 0;
}

int main(int argc, char **argv) {
  const bool is_staggered = argc == 3 && strcmp(argv[2], "staggered") == 0;
  problem p = {.corrector = is_staggered ? CV_STAGGERED : CV_SIMULTANEOUS};
  if (argc != 2 + is_staggered || !parse(argv[1], &p)) {
    fprintf(stderr, "usage: cvodes ode-rod-N[@TOLERANCE]|ode-grid-N[@TOLERANCE] [staggered]\n");
    return EXIT_USAGE;
  }
  const solver s = new_solver(&p);
  result found = {0};
  double least = INFINITY, total = 0;
  while (total < TIMED_SECONDS) {
    double seconds = 0;
    found = solve(&p, &s, &seconds);
    least = fmin(least, seconds);
    total += seconds;
  }
  printf("{\"workload\": \"%s\", \"peer\": \"cvodes, %s\", \"ms\": %.6g, \"steps\": %ld, "
         "\"factorisations\": %ld, \"value_sum\": %.17g, "
         "\"gradient_head\": [%.17g, %.17g, %.17g]}\n",
         argv[1], is_staggered ? "staggered" : "simultaneous", 1e3 * least, found.steps,
         found.factorisations, found.value, found.gradient[0], found.gradient[1],
         found.gradient[2]);
  return EXIT_SUCCESS;
}
