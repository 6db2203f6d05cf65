/* Asks a CmdStan executable for log densities, gradients and times. It needs no CmdStan. */
#ifndef OFG_CLI_CHECK_MODEL_H
#define OFG_CLI_CHECK_MODEL_H

#include <stdio.h>

#include "cli/check.h"
#include "cli/process.h"

typedef struct built_model {
  runner *run;
  const check_options *options;
  char executable[WORD_BYTES];
  int size; /* of the unconstrained parameters */
  char **names;
  double *point;
  char *header; /* which the names point into */
} built_model;

/* Finds the unconstrained parameters, on the CPU. Fails if the model never calls offgrad. */
ofg_status built_model_start(built_model *model);
void built_model_free(built_model *model);

/* Takes one step and writes its draw, with the user's settings, and leaves offgrad's profile among
 * what was printed. */
ofg_status built_model_profile(built_model *model);

/* A displacement of the point: of one element, or with ALL_ELEMENTS along `direction`. */
typedef struct displacement {
  int element;
  const double *direction;
  double step;
} displacement;

enum { ALL_ELEMENTS = -1 };

/* The log density at each displaced point, and if `gradient` is not NULL the gradient at the
 * first. CmdStan stops at a point that the model rejects, so `reached` may be less than `count`. */
ofg_status built_model_evaluate(built_model *model, const char *backend, const displacement *moves,
                                int count, double *values, double *gradient, int *reached);

/* The seconds that a warm gradient takes inside the sampler. */
ofg_status built_model_time(built_model *model, const char *backend, double *seconds);

/* Passes on what the last run printed, and fails. */
ofg_status built_model_failure(const built_model *model, const char *backend);

#endif
