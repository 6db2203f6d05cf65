/* One small problem of each kind that the library treats differently, behind one interface. */
#ifndef FAULTS_SPECIMEN_H
#define FAULTS_SPECIMEN_H

#include "../support/glm.h"
#include "../support/gp.h"
#include "../support/laplace.h"
#include "../support/ode.h"
#include "../support/term.h"

/* clang-format off */
#define SPECIMEN_LIST(X) \
  X(gp_batch) X(gp_latent) X(gp_prediction) X(gp_matrix) X(gp_series) X(gp_vecchia) \
  X(ode_ensemble) X(ode_dosed) X(ode_stiff) X(ode_steady) X(ode_adjoint) \
  X(ode_large) X(ode_large_stiff) X(ode_large_adjoint) \
  X(glm_likelihood) X(glm_product) X(term) X(laplace)
/* clang-format on */

enum { MOST_SPECIMEN_DATA = 24 };

typedef struct specimen {
  /* Of these groups, one is set, and a Laplace approximation has a GP's spec too. A GP of a matrix
   * has no spec but its order. */
  ofg_gp_spec gp_spec;
  int64_t order;
  gp_evaluation *gp;
  ofg_ode_spec ode_spec;
  ode_evaluation *ode;
  bool takes_adjoint;
  ofg_glm_spec glm_spec;
  ofg_glm_call glm;
  term_case term_case;
  term_evaluation *term;
  laplace_evaluation *laplace;

  /* The fields of the spec that hold data. */
  ofg_data **data[MOST_SPECIMEN_DATA];
  int data_count;

  reals outputs[GP_OUTPUT_COUNT];
  reals expected[GP_OUTPUT_COUNT];
  double tolerance;
} specimen;

/* Each puts its data in the context. */
typedef specimen *specimen_maker(ofg_context *context);
#define SPECIMEN_DECLARATION(name) specimen_maker new_##name##_specimen;
SPECIMEN_LIST(SPECIMEN_DECLARATION)
#undef SPECIMEN_DECLARATION

ofg_status specimen_create(const specimen *s, ofg_context *context, ofg_plan **plan);
ofg_plan *new_specimen_plan(const specimen *s, ofg_context *context);

/* Evaluates, through a request and its wait if `as_request`. */
ofg_status specimen_run(specimen *s, ofg_plan *plan, bool as_request);

/* From now on its calls have their arrays on the GPU, and take the default stream. */
void specimen_to_device(specimen *s);

/* Compares the outputs with the reference, and then spoils them. */
void assert_specimen_right(const specimen *s);

#endif
