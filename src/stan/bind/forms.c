/* The table of Stan functions. To add one, add a row here and a function to stan-integration/.
 *
 * Stored headers name the roles and the glue functions, so neither is ever renamed. */
#include "stan/bind/forms.h"

#include <string.h>

#include "compiler/front/syntax.h"
#include "gp/gp.h"

bool ends_with(const char *string, const char *suffix) {
  size_t length = strlen(string);
  return length >= strlen(suffix) && strcmp(string + length - strlen(suffix), suffix) == 0;
}

bool is_from_own_file(const lang_function *function) {
  const char *slash = strrchr(function->location.file, '/');
  const char *file = slash ? slash + 1 : function->location.file;
  return strcmp(file, "gp_kernels.stan") == 0 || strcmp(file, "offgrad_tables.stan") == 0;
}

static bool is_real(lang_type type) { return type_is(type, LANG_REAL); }

bool is_state(lang_type type) {
  return type_is(type, LANG_VECTOR) || type_equals(type, (lang_type){LANG_REAL, 1});
}

static bool is_right_hand_side(const lang_function *function) {
  return function->formal_count >= 2 && is_state(function->result) &&
         is_real(function->formals[0].type) && is_state(function->formals[1].type);
}

static bool is_kernel(const lang_function *function) {
  if (function->formal_count < 2 ||
      !(is_real(function->result) || type_is(function->result, LANG_VECTOR)))
    return false;
  lang_type point = function->formals[0].type;
  return type_equals(point, function->formals[1].type) &&
         (is_real(point) || is_state(point) || type_is(point, LANG_ROW_VECTOR));
}

lang_type result_as_term(const lang_function *function) {
  return adds_to_target(function->name) ? type_of(LANG_REAL) : type_promoted(function->result);
}

static bool is_term(const lang_function *function) {
  for (int i = 0; i < function->formal_count; i++)
    if (function->formals[i].type.base >= LANG_VOID) return false;
  lang_type result = result_as_term(function);
  return result.base < LANG_VOID && lang_type_rank(result) <= OFG_MAX_RANK;
}

static bool library_has_kernel(const char *name) {
  text source = {0};
  ofg_status status = gp_builtin_source(&(ofg_function){name, .argument_count = 1}, NULL, &source);
  text_free(&source);
  return status != OFG_ERROR_ARGUMENT;
}

static const lang_function *built_in_kernel(const char *name) {
  static const lang_formal formals[] = {{"a", {LANG_VECTOR, 0}, false},
                                        {"b", {LANG_VECTOR, 0}, false},
                                        {"theta", {LANG_VECTOR, 0}, false}};
  static const lang_function signature = {
      .result = {LANG_REAL, 0}, .formals = formals, .formal_count = 3};
  return library_has_kernel(name) ? &signature : NULL;
}

static const family ode = {.name = "ode",
                           .noun = "right-hand side",
                           .shape = "vector f(real t, vector y, ...)",
                           .fits = is_right_hand_side,
                           .supplied = 2,
                           .has_companions = true};

static const family gp = {.name = "gp",
                          .noun = "kernel",
                          .shape = "real k(vector a, vector b, ...), or the same with real points",
                          .fits = is_kernel,
                          .supplied = 2,
                          .built_in = built_in_kernel,
                          .built_in_example = "exp_quad"};

const family term_family = {.name = "term",
                            .noun = "term",
                            .shape = "void f_lp(...) or T f(...), where T and each argument are "
                                     "numbers in up to 4 dimensions",
                            .fits = is_term};

static const family standalone = {.name = "standalone"};

/* clang-format off */
#define UID  {"uid", "uid", SLOT_FIXED, LANG_INT, {0, 0, 0}, SLOT_IF_NAMED}
#define PLAN {"plan", "plan", SLOT_FIXED, LANG_INT, {0, 0, 0}, SLOT_REQUIRED}
#define REQUIRED(role, name, kind, least, usual, most) \
  {role, name, kind, LANG_REAL, {least, usual, most}, SLOT_REQUIRED}
#define OWN(role, owner, kind, usual, most) \
  {role, NULL, kind, LANG_REAL, {0, usual, most}, SLOT_REQUIRED, NULL, owner}
#define COUNTS {"counts", "counts", SLOT_FIXED, LANG_INT, {1, 1, 1}, SLOT_IF_NAMED}
#define OPTION(name, base, rank) {name, name, SLOT_FIXED, base, {rank, rank, rank}, SLOT_OPTION}
#define DOSE_COLUMN(name, base, presence, needs) \
  {name, name, SLOT_FIXED, base, {1, 1, 1}, presence, needs}

static const slot ode_setup[] = {
    UID,
    REQUIRED("observations",     NULL, SLOT_OBSERVATIONS,     1, 2, 2),
    REQUIRED("t0",               "t0", SLOT_FIXED,            0, 0, 1),
    REQUIRED("ts",               "ts", SLOT_FIXED,            1, 1, 2),
    COUNTS,
    OWN("data",             PART_MAIN,              SLOT_DATA, 0, 1),
    OWN("dose_data",        PART_DOSE_MODEL,        SLOT_DATA, 0, 1),
    OWN("initial_data",     PART_INITIAL_STATE,     SLOT_DATA, 0, 1),
    OWN("guard_data",       PART_GUARD,             SLOT_DATA, 0, 1),
    OWN("event_data",       PART_EVENT,             SLOT_DATA, 0, 1),
    OWN("observation_data", PART_OBSERVATION_MODEL, SLOT_DATA, 0, 2),
    OPTION("rtol",             LANG_REAL, 0),
    {"atol", "atol", SLOT_FIXED, LANG_REAL, {0, 0, 1}, SLOT_OPTION},
    OPTION("max_steps",        LANG_INT,  0),
    OPTION("max_step",         LANG_REAL, 0),
    OPTION("accumulators",     LANG_INT,  1),
    OPTION("outputs",          LANG_INT,  1),
    OPTION("stiff",            LANG_INT,  0),
    OPTION("single_precision", LANG_INT,  0),
    {"mass", "mass", SLOT_COLUMNS, LANG_REAL, {1, 1, 1}, SLOT_OPTION},
    DOSE_COLUMN("time",           LANG_REAL, SLOT_DOSE_OPTION, "amt"),
    DOSE_COLUMN("amt",            LANG_REAL, SLOT_DOSE_OPTION, "time"),
    DOSE_COLUMN("dose_counts",    LANG_INT,  SLOT_OPTION,      "time"),
    DOSE_COLUMN("cmt",            LANG_INT,  SLOT_OPTION,      "time"),
    DOSE_COLUMN("rate",           LANG_REAL, SLOT_OPTION,      "time"),
    DOSE_COLUMN("dur",            LANG_REAL, SLOT_OPTION,      "time"),
    DOSE_COLUMN("evid",           LANG_INT,  SLOT_OPTION,      "time"),
    DOSE_COLUMN("ii",             LANG_REAL, SLOT_OPTION,      "time"),
    DOSE_COLUMN("addl",           LANG_INT,  SLOT_OPTION,      "ii"),
    DOSE_COLUMN("ss",             LANG_INT,  SLOT_OPTION,      "time"),
    DOSE_COLUMN("before_records", LANG_INT,  SLOT_OPTION,      "time"),
    {0}};

#define TO_SOLVE PLAN, REQUIRED("initial_state", "y0", SLOT_STATE, 0, 0, 1), \
  OWN("parameter",         PART_MAIN,          SLOT_PARAMETERS, 1, 1), \
  OWN("dose_parameter",    PART_DOSE_MODEL,    SLOT_PARAMETERS, 1, 1), \
  OWN("initial_parameter", PART_INITIAL_STATE, SLOT_PARAMETERS, 1, 1), \
  OWN("guard_parameter",   PART_GUARD,         SLOT_PARAMETERS, 1, 1), \
  OWN("event_parameter",   PART_EVENT,         SLOT_PARAMETERS, 1, 1)

static const slot ode_solve[]  = {TO_SOLVE, {0}};
static const slot ode_loglik[] = {
    TO_SOLVE, OWN("observation_parameter", PART_OBSERVATION_MODEL, SLOT_PARAMETERS, 0, 1), {0}};

#define POINTS        REQUIRED("points",         "x",              SLOT_POINTS,     1, 1, 1)
#define NEW_POINTS    REQUIRED("new_points",     "x_new",          SLOT_POINTS,     1, 1, 1)
#define COLUMNS(name) REQUIRED(name,             name,             SLOT_COLUMNS,    1, 1, 1)
#define NOISE         REQUIRED("noise_variance", "noise_variance", SLOT_FIXED,      0, 0, 1)
#define COVARIANCE    REQUIRED("parameter",      NULL,             SLOT_PARAMETERS, 0, 0, 1), NOISE
#define NEW_NOISE(presence) \
  {"new_noise_variance", "new_noise_variance", SLOT_FIXED, LANG_REAL, {0, 0, 1}, presence}

static const slot gp_setup[] = {
    UID, POINTS, COUNTS, REQUIRED("data", NULL, SLOT_DATA, 0, 0, 1),
    OPTION("state_space", LANG_INT, 0),
    OPTION("neighbours",  LANG_INT, 0),
    {"given_order", "given_order", SLOT_FIXED, LANG_INT, {0, 0, 0}, SLOT_OPTION, "neighbours"},
    {0}};

#define TERMS {"terms", "terms", SLOT_FIXED, LANG_INT, {0, 1, 1}, SLOT_OPTION}

static const slot gp_lpdf[]   = {COLUMNS("y"), PLAN, COVARIANCE, {0}};
static const slot gp_of_y[]   = {PLAN, COLUMNS("y"), COVARIANCE, {0}};
static const slot gp_of_z[]   = {PLAN, COLUMNS("z"), COVARIANCE, {0}};
static const slot gp_alone[]  = {PLAN, COVARIANCE, {0}};
static const slot gp_mean[]   = {PLAN, COLUMNS("y"), NEW_POINTS, COVARIANCE, TERMS, {0}};
static const slot gp_spread[] = {
    PLAN, NEW_POINTS, COVARIANCE, NEW_NOISE(SLOT_IF_NAMED), TERMS, {0}};
static const slot gp_draws[]  = {
    PLAN, COLUMNS("y"), NEW_POINTS, COLUMNS("normals"), COVARIANCE, NEW_NOISE(SLOT_REQUIRED),
    TERMS, {0}};

static const slot exp_quad_factor[] = {
    POINTS,
    REQUIRED("magnitude",    "magnitude",    SLOT_FIXED, 0, 0, 0),
    REQUIRED("length_scale", "length_scale", SLOT_FIXED, 0, 0, 1),
    NOISE,
    {0}};

static const slot matrix_factor[] = {
    {"parameter", "K", SLOT_FIXED, LANG_MATRIX, {0, 0, 0}, SLOT_REQUIRED},
    {0}};

static const slot term_setup[] = {UID,  OWN("data",      PART_MAIN, SLOT_DATA,       0, 0), {0}};
static const slot term_call[]  = {PLAN, OWN("parameter", PART_MAIN, SLOT_PARAMETERS, 0, 0), {0}};

#define PER_ROW(role, name) REQUIRED(role, name, SLOT_FIXED, 0, 0, 1)
#define PREDICTOR PLAN, PER_ROW("alpha", "alpha"), \
  {"beta", "beta", SLOT_FIXED, LANG_VECTOR, {0, 0, 0}, SLOT_REQUIRED}
#define DESIGN         {"x",      "x",      SLOT_FIXED, LANG_ROW_VECTOR, {1, 1, 1}, SLOT_REQUIRED}
#define OUTCOMES(base) {"y",      "y",      SLOT_FIXED, base,            {1, 1, 1}, SLOT_REQUIRED}
#define TRIALS         {"trials", "trials", SLOT_FIXED, LANG_INT,        {0, 1, 1}, SLOT_REQUIRED}

static const slot glm_of_reals[]  = {UID, OUTCOMES(LANG_REAL), DESIGN, {0}};
static const slot glm_of_counts[] = {UID, OUTCOMES(LANG_INT), DESIGN, {0}};
static const slot glm_of_trials[] = {UID, OUTCOMES(LANG_INT), TRIALS, DESIGN, {0}};
static const slot glm_plain[]     = {PREDICTOR, {0}};
static const slot glm_sigma[]     = {PREDICTOR, PER_ROW("auxiliary", "sigma"), {0}};
static const slot glm_phi[]       = {PREDICTOR, PER_ROW("auxiliary", "phi"), {0}};
static const slot matrix_setup[]  = {UID, DESIGN, {0}};
static const slot product[]       = {PLAN, COLUMNS("right"), {0}};

/* A Laplace approximation's arguments after y: the likelihood's, and then the covariance's. */
#define INDEX {"index", "index", SLOT_FIXED, LANG_INT, {1, 1, 1}, SLOT_IF_NAMED}
#define COUNTED {"outcomes", "y", SLOT_FIXED, LANG_INT, {1, 1, 1}, SLOT_REQUIRED}
#define MEAN PER_ROW("mean", "mean")
#define LAPLACE_SLOTS(name, ...) \
  static const slot name##_lpmf[]  = {COUNTED, PLAN, INDEX, __VA_ARGS__, COVARIANCE, {0}}; \
  static const slot name##_draws[] = {PLAN, NEW_POINTS, COLUMNS("normals"), COUNTED, INDEX, \
                                      __VA_ARGS__, COVARIANCE, NEW_NOISE(SLOT_REQUIRED), {0}}
LAPLACE_SLOTS(laplace_plain,  MEAN);
LAPLACE_SLOTS(laplace_trials, TRIALS, MEAN);
LAPLACE_SLOTS(laplace_phi,    MEAN, PER_ROW("auxiliary", "phi"));

#define LAPLACE(name, slots) \
    {"gp_laplace_" #name "_lpmf",  &gp, slots##_lpmf,  {{LANG_REAL, 0}}, 1, .is_setup = false}, \
    {"gp_laplace_" #name "_draws", &gp, slots##_draws, VECTOR, .has_no_gradient = true, "normals"}

/* Each is a family of its own, so that one's plan is refused by another's functions. */
static const family normal_id          = {.name = "normal_id_glm"};
static const family bernoulli_logit    = {.name = "bernoulli_logit_glm"};
static const family binomial_logit     = {.name = "binomial_logit_glm"};
static const family poisson_log        = {.name = "poisson_log_glm"};
static const family neg_binomial_2_log = {.name = "neg_binomial_2_log_glm"};
static const family products           = {.name = "products"};

#define GLM(name, setup, loglik) \
    {#name "_glm_setup",            &(name), setup,  {{LANG_INT, 0}},    1, .is_setup = true}, \
    {#name "_glm_loglik",           &(name), loglik, {{LANG_REAL, 0}},   1, .is_setup = false}, \
    {#name "_glm_pointwise_loglik", &(name), loglik, {{LANG_VECTOR, 0}}, 1, .is_setup = false}

#define VECTOR {{LANG_VECTOR, 0}}, 1
#define MATRIX {{LANG_MATRIX, 0}}, 1

const form forms[] = {
    {"ode_setup",         &ode, ode_setup,  {{LANG_INT, 0}},    1, .is_setup = true},
    {"ode_loglik",        &ode, ode_loglik, {{LANG_REAL, 0}},   1, .needs_observation_model = true},
    {"ode_member_loglik", &ode, ode_loglik, {{LANG_VECTOR, 0}}, 1, .needs_observation_model = true},
    {"ode_solve",         &ode, ode_solve,
     {{LANG_VECTOR, 2}, {LANG_VECTOR, 1}, {LANG_MATRIX, 0}},    3, .is_setup = false},
    {"ode_statistics",    &ode, ode_solve,  {{LANG_MATRIX, 0}}, 1, .has_no_gradient = true},
    {"gp_setup",          &gp,  gp_setup,   {{LANG_INT, 0}},    1, .is_setup = true},
    {"gp_lpdf",           &gp,  gp_lpdf,    {{LANG_REAL, 0}},   1, .is_setup = false},

    {"gp_group_loglik",       &gp, gp_of_y,   VECTOR, .has_no_gradient = false},
    {"gp_latent",             &gp, gp_of_z,   VECTOR, .has_no_gradient = false, "z"},
    {"gp_cholesky",           &gp, gp_alone,  MATRIX, .has_no_gradient = false},
    {"gp_predict_mean",       &gp, gp_mean,   VECTOR, .has_no_gradient = true, "y"},
    {"gp_predict_variance",   &gp, gp_spread, VECTOR, .has_no_gradient = true},
    {"gp_predict_covariance", &gp, gp_spread, MATRIX, .has_no_gradient = true},
    {"gp_predict_draws",      &gp, gp_draws,  VECTOR, .has_no_gradient = true, "normals"},
    {"gp_loo_loglik",         &gp, gp_of_y,   VECTOR, .has_no_gradient = true, "y"},
    {"gp_loo_mean",           &gp, gp_of_y,   VECTOR, .has_no_gradient = true, "y"},
    {"gp_loo_variance",       &gp, gp_alone,  VECTOR, .has_no_gradient = true},

    LAPLACE(bernoulli_logit,    laplace_plain),
    LAPLACE(binomial_logit,     laplace_trials),
    LAPLACE(poisson_log,        laplace_plain),
    LAPLACE(neg_binomial_2_log, laplace_phi),

    {"term_setup",       &term_family, term_setup, {{LANG_INT, 0}},  1, .is_setup = true},
    {"term_log_density", &term_family, term_call,  {{LANG_REAL, 0}}, 1, .needs_scalar = true},
    {"term_evaluate",    &term_family, term_call,  .result_count = 0},

    GLM(normal_id,          glm_of_reals,  glm_sigma),
    GLM(bernoulli_logit,    glm_of_counts, glm_plain),
    GLM(binomial_logit,     glm_of_trials, glm_plain),
    GLM(poisson_log,        glm_of_counts, glm_plain),
    GLM(neg_binomial_2_log, glm_of_counts, glm_phi),

    {"offgrad_matrix_setup",        &products, matrix_setup, {{LANG_INT, 0}}, 1, .is_setup = true},
    {"offgrad_multiply",            &products, product, VECTOR, .result_like = "right"},
    {"offgrad_multiply_transposed", &products, product, VECTOR, .result_like = "right"},

    {"cov_exp_quad_cholesky",      &standalone, exp_quad_factor, MATRIX, .is_setup = false},
    {"offgrad_cholesky_decompose", &standalone, matrix_factor,   MATRIX, .is_setup = false},
};
/* clang-format on */

const int form_count = sizeof forms / sizeof *forms;

const form *setup_of(const family *primitive) {
  for (const form *shape = forms; shape < forms + form_count; shape++)
    if (shape->is_setup && shape->family == primitive) return shape;
  return NULL;
}
