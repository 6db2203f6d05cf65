/* The code that is generated for one variant of an ensemble. */
#ifndef OFG_ODE_ENSEMBLE_ROUTINES_H
#define OFG_ODE_ENSEMBLE_ROUTINES_H

#include "ode/ode.h"

/* The parameters that say where the right-hand side is taken. */
#define ODE_POINT_PARAMETERS                                                                       \
  "const real *t, const ode_real *z, const real *p, const ode_real *seed, "                        \
  "const model_data *data, const ode_segment *segment, "

enum { ODE_MOST_DIRECTIONS = MAX_PARAMETER_ELEMENTS + ODE_MOST_UNDIVIDED };

/* The derivatives that a variant computes. */
typedef struct ode_layout {
  int64_t parameters; /* the length of p, and then the directions of a stretch */
  int picks;
  int varied[ODE_MOST_DIRECTIONS]; /* the index in p of each wanted element, in order */
  int64_t sensitivities;           /* how many of those are columns */
  int64_t direct;                  /* and how many the observation model's own */
  int64_t columns;                 /* of one solve */
  bool pulls_doses;                /* see ode/kernels/large_doses.h */
  bool unrolls_stages;
  bool has_long_p;      /* see ode/kernels/ode_system.h */
  int64_t tape_entries; /* a power of 2 */
  int64_t checkpoints;
} ode_layout;

/* Sets the variant's fields from `parts` on, and the layout's from `columns` on. */
void ode_divide_work(const ode_plan *plan, ode_variant *variant, ode_layout *layout);

/* What the files that write an ensemble's routines share. */
typedef struct ode_writer {
  ode_plan *plan;
  const ode_variant *variant;
  const ode_layout *layout;
  text *out;
  lang_node *outputs; /* room for twice z, or for a dose's terms, or for the direct gradient */
  lang_node *seeds;   /* laid out like p, the state taking y0's place */
  lang_node rate_seeds[ODE_MOST_STATES];
  int rates; /* the array of those, with their columns */
  lang_node time_seed;
  lang_node adjoints[ODE_MOST_STATES]; /* of a record */
  lang_slots slots;
} ode_writer;

/* The tangents of a function's nodes along the writer's seeds. */
ofg_status ode_tangent(ode_writer *w, const ode_function *function, const lang_node *values,
                       int64_t count, lang_node *tangents);

/* Appends a routine of the right-hand side's graph that steps call, and its form `_in_slots`. After
 * the last of those comes ode_hold. See ode/kernels/ode_loops.h. */
ofg_status ode_emit_for_steps(ode_writer *w, const lang_routine *routine);
ofg_status ode_write_hold(ode_writer *w);

/* Declares the array `seed`, and seeds the parameters and the rates along one of its columns. With
 * `z` the state is seeded from that array, and otherwise with zeros. */
int ode_declare_directions(const ode_writer *w, lang_graph *graph);
void ode_seed_slopes(ode_writer *w, int directions, int64_t column, const int *z);

/* Appends the sizes and tables of an ensemble's variant. */
ofg_status ode_write_preamble(const ode_writer *w);

/* Appends the routines of ode/kernels/ode_guards.h. */
ofg_status ode_write_guards(ode_writer *w);

/* Appends the routines and the patterns of ode/kernels/ode_exact.h. */
ofg_status ode_write_linear(ode_writer *w);
bool ode_skips_repeats(const ode_plan *plan);

/* For ode/kernels/ode_stretches.h: list the plan's picks of the tabled arguments; give a seed for
 * each of those arguments; and append ode_picks and ode_tabled. The first two return a count. */
int ode_list_picks(const ode_plan *plan, uint64_t tabled, int *picks);
int ode_seed_picks(ode_writer *w, lang_seed *seeds);
ofg_status ode_write_picks(ode_writer *w);

/* Appends the routines of ode/kernels/ode_adjoint.h. */
ofg_status ode_write_pullbacks(ode_writer *w);

/* Appends ode_constraints; see ode/kernels/ode_branch.h. */
ofg_status ode_write_constraints(const ode_plan *plan, text *out);

/* Appends ode_depot_share, for ode/kernels/ode_tolerance.h, and ode_is_weighed, which is false for
 * an output that the observation model does not read. */
ofg_status ode_write_depots(const ode_plan *plan, int form, text *out);

void ode_define(text *out, const char *name, int64_t value);

/* Appends a function that gives entry k of a list, and -1 past its end. */
void ode_write_list(const char *name, const int *list, int64_t count, text *out);

/* Appends the model's arguments, and the sizes that small and large systems share. */
void ode_write_sizes(const ode_plan *plan, int form, const ode_layout *layout, text *out);

/* Appends all that ode/kernels/ode_ensemble.h needs before it. */
ofg_status ode_write_routines(ode_plan *plan, const ode_variant *variant, const ode_layout *layout,
                              text *out);

/* Appends ode_matrix and, for a sparse matrix, ode_sparse_solve, perhaps with its transpose; see
 * ode/kernels/ode_linear.h. */
ofg_status ode_write_matrix(ode_writer *w);

/* Bit i says that reduced equation i is algebraic. */
uint64_t ode_algebraic_set(const ode_plan *plan);

#endif
