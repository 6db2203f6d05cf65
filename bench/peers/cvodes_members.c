/* Solves an ensemble's members in turn with CVODES, for stiff_members.py. That writes the model's
 * functions, with exact derivatives, and builds them with this file into a library. */
#include <stdbool.h>
#include <time.h>

#include <cvodes/cvodes.h>
#include <nvector/nvector_serial.h>
#include <sunlinsol/sunlinsol_band.h>
#include <sunlinsol/sunlinsol_dense.h>

enum { MOST_PARAMETERS = 16 };

void model_slope(const double *y, const double *p, double *out);
void model_jacobian(const double *y, const double *p, double *const *columns);
void model_sensitivities(const double *y, const double *p, double *const *s, double *const *out);

typedef struct study {
  int states;
  int parameters;
  int records;
  int members;
  int bandwidth; /* 0 for a dense matrix */
  int is_staggered;
  double rtol;
  double atol;
  const double *y0;
  const double *times;
  const double *thetas;
  double *trajectories; /* [member][record][1 + parameter][state] */
} study;

static int slope(double t, N_Vector state, N_Vector out, void *theta) {
  (void)t;
  model_slope(NV_DATA_S(state), theta, NV_DATA_S(out));
  return 0;
}

static int sensitivity_slopes(int count, double t, N_Vector state, N_Vector state_slope,
                              N_Vector *columns, N_Vector *out, void *theta, N_Vector spare,
                              N_Vector other_spare) {
  (void)t, (void)state_slope, (void)spare, (void)other_spare;
  double *from[MOST_PARAMETERS], *to[MOST_PARAMETERS];
  for (int k = 0; k < count; k++) from[k] = NV_DATA_S(columns[k]), to[k] = NV_DATA_S(out[k]);
  model_sensitivities(NV_DATA_S(state), theta, from, to);
  return 0;
}

static int jacobian(double t, N_Vector state, N_Vector state_slope, SUNMatrix matrix, void *theta,
                    N_Vector spare1, N_Vector spare2, N_Vector spare3) {
  enum { MOST_STATES = 128 };
  (void)t, (void)state_slope, (void)spare1, (void)spare2, (void)spare3;
  double *columns[MOST_STATES];
  for (int j = 0; j < NV_LENGTH_S(state); j++)
    columns[j] =
        SUNMatGetID(matrix) == SUNMATRIX_BAND ? SM_COLUMN_B(matrix, j) - j : SM_COLUMN_D(matrix, j);
  model_jacobian(NV_DATA_S(state), theta, columns);
  return 0;
}

/* Each column's absolute tolerance is divided by its parameter's size. */
static bool solve_member(const study *s, int member, void *memory, double *theta, N_Vector state,
                         N_Vector *columns) {
  for (int k = 0; k < s->parameters; k++) theta[k] = s->thetas[member * s->parameters + k];
  double atols[MOST_PARAMETERS], reached = 0;
  for (int i = 0; i < s->states; i++) NV_Ith_S(state, i) = s->y0[i];
  for (int k = 0; k < s->parameters; k++) N_VConst(0, columns[k]), atols[k] = s->atol / theta[k];
  if (CVodeReInit(memory, 0, state) ||
      CVodeSensReInit(memory, s->is_staggered ? CV_STAGGERED : CV_SIMULTANEOUS, columns) ||
      CVodeSensSStolerances(memory, s->rtol, atols))
    return false;
  double *out = s->trajectories + (long)member * s->records * (1 + s->parameters) * s->states;
  for (int record = 0; record < s->records; record++) {
    if (CVode(memory, s->times[record], state, &reached, CV_NORMAL) < 0 ||
        CVodeGetSens(memory, &reached, columns))
      return false;
    for (int k = -1; k < s->parameters; k++)
      for (int i = 0; i < s->states; i++)
        *out++ = k < 0 ? NV_Ith_S(state, i) : NV_Ith_S(columns[k], i);
  }
  return true;
}

/* Returns the processor's seconds, without those of making the solver, or -1 after a failure. */
double solve_members(const study *s);
double solve_members(const study *s) {
  SUNContext context = NULL;
  if (SUNContext_Create(0, &context)) return -1;
  void *memory = CVodeCreate(CV_BDF, context);
  N_Vector state = N_VNew_Serial(s->states, context);
  N_Vector *columns = N_VCloneVectorArray(s->parameters, state);
  SUNMatrix matrix = s->bandwidth ? SUNBandMatrix(s->states, s->bandwidth, s->bandwidth, context)
                                  : SUNDenseMatrix(s->states, s->states, context);
  SUNLinearSolver linear =
      (s->bandwidth ? SUNLinSol_Band : SUNLinSol_Dense)(state, matrix, context);
  double theta[MOST_PARAMETERS];
  bool works =
      !CVodeInit(memory, slope, 0, state) && !CVodeSetUserData(memory, theta) &&
      !CVodeSStolerances(memory, s->rtol, s->atol) &&
      !CVodeSetLinearSolver(memory, linear, matrix) && !CVodeSetJacFn(memory, jacobian) &&
      !CVodeSetMaxNumSteps(memory, 1000000) &&
      !CVodeSensInit(memory, s->parameters, CV_SIMULTANEOUS, sensitivity_slopes, columns) &&
      !CVodeSetSensErrCon(memory, SUNTRUE);
  const clock_t start = clock();
  for (int member = 0; member < s->members && works; member++)
    works = solve_member(s, member, memory, theta, state, columns);
  const double seconds = (double)(clock() - start) / CLOCKS_PER_SEC;
  CVodeFree(&memory);
  SUNLinSolFree(linear);
  SUNMatDestroy(matrix);
  N_VDestroyVectorArray(columns, s->parameters);
  N_VDestroy(state);
  SUNContext_Free(&context);
  return works ? seconds : -1;
}
