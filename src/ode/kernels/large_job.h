/* One large system: the operations that a solve is made of, and the memory that they work on.
 *
 * A *vector* has a column for the state and one for each sensitivity. An operation is spread over
 * all blocks, and the next starts when it is over. ode/kernels/large_control.h puts them in order.
 */
#ifndef OFG_ODE_KERNELS_LARGE_JOB_H
#define OFG_ODE_KERNELS_LARGE_JOB_H

#include "ode/kernels/ode_agenda.h"

#define LARGE_THREADS 512
#define LARGE_PRODUCT_ROWS 64 /* of a matrix, for one block at a time */
/* A block's shared memory, with and without products. */
#define LARGE_PRODUCT_BYTES (48 << 10)
#define LARGE_SUM_BYTES (LARGE_THREADS / 32 * 8)
#define LARGE_MOST_COLUMNS 64
#define LARGE_MOST_TERMS 8
/* Each thread has a copy of a p of up to so many elements. */
#define LARGE_MOST_OWN_PARAMETERS 64

/* Left alone, a GPU's compiler unrolls every loop, and takes many times as long. */
#ifdef __CUDACC__
#define LARGE_ROLLED _Pragma("unroll 1")
#else
#define LARGE_ROLLED
#endif

/* The vectors. The first four take turns: `flip` or its opposite is added to the name. */
enum { LARGE_STATE = 0, LARGE_SLOPE = 2, LARGE_SCRATCH = 4, LARGE_STAGE = 5, LARGE_NO_VECTOR = -1 };
enum {
  LARGE_EXPLICIT_VECTORS = LARGE_STAGE + 5,
  LARGE_COUPLED = LARGE_STAGE + 8, /* second derivatives, and in column 0 the slope's in time */
  LARGE_STIFF_VECTORS
};

/* Where tolerances follow the states, these rows of one column follow the last vector. The first
 * two are a direction and the right-hand side's derivative along it. */
enum { LARGE_DIRECTION, LARGE_RESPONSE, LARGE_FLOORS, LARGE_VERDICTS, LARGE_SCALE_ROWS };

/* The stages of a review of the floors; see ode/kernels/large_scales.h. */
typedef enum large_review_stage {
  LARGE_MEASURE,
  LARGE_SCALE_COLUMNS,
  LARGE_FIND_TAILS,
  LARGE_TEST_INFLOW,
  LARGE_TEST_GROWTH,
  LARGE_STIR,
  LARGE_SET_FLOORS,
  LARGE_LOOK_AHEAD
} large_review_stage;

/* The model's functions. Each is a run of passes, with the meanings of src/compiler/lang.h. */
enum { LARGE_RHS, LARGE_GUARD, LARGE_EVENT, LARGE_INITIAL, LARGE_OBSERVATION, LARGE_FUNCTIONS };
enum { LARGE_PASS_STORE, LARGE_PASS_SUM, LARGE_PASS_PRODUCT, LARGE_PASS_CHECK, LARGE_PASS_RESULT };

typedef struct large_pass {
  int kind;
  int count;
  int to;
  int has_checks;
  int row_stride;
  int column_stride;
  int columns;
  int from;
} large_pass;

/* What is fixed when the code is compiled. All of it is integers. */
typedef struct large_shape {
  int states;
  int columns; /* of sensitivities */
  int direct;  /* more of them, for the observation model alone */
  int form;
  int is_stiff;
  int has_algebraic;
  int has_switches;
  int has_doses;
  int events; /* these two are counts */
  int accumulators;
  int has_curves;
  int curves_read_temps;
  int looks_ahead; /* a review does, for what the curves will bring */
  int has_own_scale;
  int has_branches;
  /* The right-hand side combines the stages as it reads them, and needs no vector for that. */
  int combines_in_place;
  int first_pass[LARGE_FUNCTIONS + 1];
  int is_sparse;      /* the stiff method's matrix is, and the host factors it */
  int reverses;       /* see src/ode/large/adjoint.h */
  int pulls_switches; /* then, whether a wanted parameter moves one, */
  int pulls_doses;    /* and whether the dose model has one */
  int has_sweeps;     /* the CPU does; see ode/kernels/large_stencils.h */
  int pulls_stencils;
  int width;       /* of a vector in memory, which has two adjoints if it reverses */
  int is_together; /* the members run side by side; see src/ode/large/members.c */
} large_shape;

typedef enum large_kind {
  LARGE_KEEP_PARAMETERS, /* where all threads can read them */
  LARGE_LOAD,            /* `to` = y0; with sums, it also starts the solve */
  LARGE_COMBINE,         /* `to` = point */
  LARGE_NORM, /* the largest element of the point, over the tolerance at `other` and `to` */
  LARGE_PASS, /* one pass of a function of the point; a result goes to `to` */
  LARGE_SHOW, /* the point's outputs, at a record, as the form wants them */
  LARGE_JUMP, /* `to` = point + numbers[0] * the last change's shift * the state's slope in `other`
               */
  LARGE_EMPTY_ACCUMULATORS, /* of `to` */
  LARGE_FINISH, /* writes the report and the totals; `other` is 1 if an adjoint was lost */
  LARGE_CURVES, /* the excess of a step from `t` to numbers[0], whose share is numbers[1] */
  LARGE_REVIEW, /* the stage `pass`, for a step from `other` to the point, whose slope is in `kept`
                 */
  /* One thread runs these, and writes the totals itself. */
  LARGE_SEGMENT,       /* enters the segment at the cursor in `numbers`, and gives its end */
  LARGE_TIME_CHANGE,   /* sets the last change's shifts to those of the action `pass` */
  LARGE_ADVANCE_DOSES, /* these three are in ode/kernels/large_doses.h */
  LARGE_REPEAT_DOSE,
  LARGE_WEIGH_RATES,
  LARGE_CHECK_GUARDS, /* and these two in ode/kernels/large_guards.h */
  LARGE_SCAN_GUARDS,
  /* For the stiff method */
  LARGE_ADD_MASS,   /* to a dense matrix */
  LARGE_RIGHT_SIDE, /* of a linear system; see large_right_side */
  LARGE_KEEP,       /* `to` = that system's solution */
  LARGE_ONES,       /* `to` = 1 */
  LARGE_TURNS, /* whether an algebraic state's sign in the point differs from that in `other` */
  /* For an adjoint; see ode/kernels/large_pull.h */
  LARGE_PULL,
  LARGE_PULL_STENCILS,
  LARGE_ADD_PIECES,
  LARGE_MULTIPLY_TRANSPOSED,
  LARGE_CLEAR_TEMPS,
  LARGE_COPY_TEMPS,
  LARGE_ADD_TEMPS,
  LARGE_SAVE, /* these two move the state of `to` to or from the checkpoint `record` */
  LARGE_RESTORE,
  LARGE_WEIGH_OUTPUTS,
  LARGE_MEASURE_ADJOINT,
  LARGE_ADD_ERROR,
  LARGE_WEIGH_TIME,
  LARGE_PULL_SWITCH,
  LARGE_PULL_DOSE,
  LARGE_END_STEP,
  LARGE_WRITE_GRADIENT
} large_kind;

OFG_INLINE bool large_is_solo(large_kind kind) {
  return kind >= LARGE_SEGMENT && kind <= LARGE_SCAN_GUARDS;
}

/* What the columns from 1 on are derivatives along. */
typedef enum large_mode {
  LARGE_VALUES, /* the point's sensitivities; column 0 is the value */
  LARGE_UNITS,  /* time, and then each state; the result makes the stiff method's matrix */
  LARGE_ALONG,  /* column 0 of `other`, and numbers[0] of time */
  LARGE_SECOND  /* both that and the sensitivities */
} large_mode;

/* Where an operation's sums go. The last two also give the first failed check since the last. */
typedef enum large_sums {
  LARGE_NO_SUMS,
  LARGE_TO_TEMPS,
  LARGE_TO_TOTALS,
  LARGE_TO_GRADIENT
} large_sums;

/* The order of `totals`, and of each block's share of them. */
enum { LARGE_CODE, LARGE_CULPRIT, LARGE_FIRST_SUM };
enum { LARGE_TOTALS = LARGE_FIRST_SUM + 1 + 2 * LARGE_MOST_COLUMNS + 2 };

/* The totals of the doses' operation, which end with the fields of the next dose. */
enum { LARGE_OUTCOME = LARGE_FIRST_SUM, LARGE_FAILED_DOSE, LARGE_NEW_RATE, LARGE_NEXT_DOSE };
enum {
  LARGE_DOSE_TIME,
  LARGE_DOSE_RECORDS_AFTER,
  LARGE_DOSE_MOVES,
  LARGE_DOSE_AMOUNT,
  LARGE_DOSE_CMT,
  LARGE_DOSE_INFUSION,
  LARGE_DOSE_EDGE,
  LARGE_DOSE_REPEAT,
  LARGE_DOSE_PIECE,
  LARGE_DOSE_FIELDS
};

/* A dosing event, with the meanings of an ode_dosing and an ode_pending. */
typedef struct large_dose {
  double amount;
  int cmt;
  int infusion;
  int edge;
  int repeat;
  int piece;
} large_dose;

/* Those of the guards' operations. Events are numbered from 1, and 0 is none. The part of a step is
 * 1 if it stands, 0 if events are due at its start, and else the fraction to try in its place. */
enum { LARGE_FIRST_EVENT = LARGE_FIRST_SUM, LARGE_HAS_CROSSED, LARGE_PART, LARGE_REPEATER };

#define LARGE_DOUBTFUL_PART 2 /* which is no rise's, and asks for shorter steps */

/* The guards have a row for each sample in a step, two for their values and rates, and then one for
 * each column. */
enum { LARGE_SAMPLES = 7, LARGE_GUARD_RATES = 7, LARGE_GUARD_TANGENTS = 9 };

/* The samples are at Chebyshev's extreme points. */
OFG_INLINE double large_sample_place(int j) {
  const double near = 0.0669872981077807;
  return j == 1 ? near : j == 5 ? 1 - near : j == 0 ? 0 : j == 6 ? 1 : 0.25 * (j - 1);
}

/* A step ends only near a crossing, so what the guard was there counts as its 0 until it has left.
 */
typedef struct large_watch {
  double level;
  double peak;   /* of its size */
  double rise;   /* the fraction of the step in hand at which it crosses */
  bool is_armed; /* it has been below its level */
  bool fires;
  bool is_set_off;  /* by a change, whose time it then shares */
  bool has_crossed; /* since the last step */
} large_watch;

/* The rows of the shifts. */
enum { LARGE_NEXT_SWITCH, LARGE_LAST_CHANGE, LARGE_SHIFT_ROWS };

/* A weighted sum of vectors. */
typedef struct large_point {
  int terms;
  int vectors[LARGE_MOST_TERMS];
  double weights[LARGE_MOST_TERMS];
} large_point;

typedef struct large_op {
  large_kind kind;
  large_point point;
  int to;
  int other;
  int first_column;
  int end_column;
  large_sums sums;
  int is_maximum; /* they are maxima, of numbers that are not negative */
  int parity;     /* of the blocks' sums, whose buffers take turns */
  int event;
  double t;
  ofg_index record;
  double numbers[4];

  int pass;
  large_mode mode;
  int is_reversed; /* it starts where the last pass ended, which is still in the cache */
  /* Rows of temporaries: the values', and the first of the tangents' and of those to write. */
  int value_row;
  int tangent_row;
  int out_row;
  /* For an explicit step's last two stages, with the slope as one more term of weight numbers[0]
   * and numbers[1]. If there is an `end`, it goes to `kept`, and `error` to LARGE_SCRATCH.
   * Otherwise the largest element of `error` is found, over the tolerance at `other` and the point.
   */
  large_point end;
  large_point error;
  int kept;
  /* These two in a review. */
  int has_tails;
  double horizon;
} large_op;

/* How far a solve has come. Times are elapsed times, unless they are said to be the model's. */
typedef struct large_progress {
  ode_report report;
  ofg_index record; /* the next, from the member's first */
  ode_pace pace;
  ode_debts debts;
  double last_step;  /* which ended where it has reached */
  double last_event; /* or the start */
  double cursor[2];  /* the next switch's time, for the model, and its rank */
  double entered[2]; /* the cursor of the present segment */
  double first;      /* the times that the model may see */
  double last;
  large_dose dose; /* these four for the next one */
  double dose_time;
  int records_after_dose;
  int dose_moves;
  int next_event;
  int has_crossed; /* its guard has, and no change set it off */
  int stutters;    /* events since the last step */
  int fired;
  int near_misses; /* short steps in a row that were aimed at a crossing, and met none */
  double window;   /* the time within which the last step met its crossing */
  int events;      /* changes of any kind */
  int reviews;
  int stiff_evidence;
  int flip;
  int sums_parity;
  int switch_moves; /* the next */
  int change_moves; /* the last */
} large_progress;

/* A sparse matrix, by rows. */
typedef struct large_mass {
  const int *starts;
  const int *columns;
  const double *entries;
} large_mass;

/* The positions of a pass that read each *source*, which is a state, or past those a temporary, or
 * past those an element of p. A piece has some of one source's. */
typedef struct large_reads {
  int piece_count;
  int span_count;
  const int *sources; /* by piece, and inverted if the source has several */
  const int *starts;  /* by piece, in `positions` */
  const int *spans;   /* the first piece and the end, for each source that has several */
  const int *positions;
} large_reads;

/* In each cell, one of a stencil's phases reads `source`, plus `stride` times the cell. */
typedef struct large_stencil_read {
  int stencil;
  int period;
  int phase;
  int source;
  int stride;
  int first_source; /* these two of the array that is read */
  int sources;
  int orders; /* of the derivatives that are not 0 */
} large_stencil_read;

/* This stands for the choice of outputs, as if that were a pass. */
#define LARGE_OUTPUTS_PASS (-1)

/* A derivative's term from the step in hand, the estimate of its error, the sum of its terms, and
 * the sum of their sizes. */
enum { LARGE_TERM, LARGE_ERROR, LARGE_DERIVATIVE, LARGE_TERM_SIZES, LARGE_SUM_ROWS };

/* What an adjoint's operation adds to a large_op. */
typedef struct large_pulling {
  int from_row; /* of temporaries */
  int to_row;
  int first;
  int count;
  large_reads reads;
  large_dose dose;
} large_pulling;

typedef struct large_job {
  unsigned *barrier;
  large_progress *progress; /* between launches */
  void *vectors;
  double *temps;
  double *shares;   /* [parity][total][block] */
  double *failures; /* [block][code, culprit] */
  double *totals;
  double *gradient; /* the value, then its derivative for each column */
  /* These three by column; see ode/kernels/large_scales.h. */
  double *weights;
  double *scales;
  double *idles;
  double *shifts; /* [row][column] */
  void *segment;
  void *dosing;
  ode_pending *queue;
  double *guards; /* [row][guard] */
  large_watch *watches;
  const int *accumulators;
  const int *outputs;
  int blocks;
  int most_sums;
  /* Where a GPU's blocks each take members, the distance from one's memory to the next's, and the
   * first one's room for its member's job. */
  ofg_index slot_bytes;
  struct large_job *own;

  double *p; /* if it is long */
  /* These five for an adjoint. The first has the rows of LARGE_SUM_ROWS, each like p. */
  double *parameter_sums;
  double *piece_sums;
  double *rate_adjoints; /* [inlet][2] */
  double *checkpoints;
  large_pulling pull;

  large_mass mass;
  double *matrix; /* by columns, or if it is sparse, by rows with this pattern */
  const int *row_starts;
  const int *entry_columns;
  const int *runs;   /* as in a lang_stencils */
  double *solutions; /* a column for the state and for each sensitivity */

  /* The member, and the records that this launch takes. */
  double t0;
  const double *times;
  ofg_index member_record; /* its first, among all */
  ofg_index records;
  ofg_index end_record;
  int resumes;
  large_op op;       /* for a launch of one operation */
  int is_adding_up;  /* and whether it is that operation's second half */
  ode_report report; /* for LARGE_FINISH there */
  ode_job common;
} large_job;

OFG_INLINE void large_skip_items(view *array, ofg_index items) {
  const ofg_index bytes = items * array->item_stride * (array->is_single ? 4 : 8);
  if (array->data) array->data = (double *)((char *)array->data + bytes);
}

/* Makes one of a launch's members its first. */
OFG_INLINE void large_narrow_to_member(ode_job *job, ofg_index member, int arguments, int form) {
  job->first += member;
  job->reports += member;
  large_skip_items(&job->value, member);
  for (int i = 0; i < (form == ODE_SOLVE ? 1 : 2) * arguments; i++)
    large_skip_items(&job->views[i], member);
}

#endif
