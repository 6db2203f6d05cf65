/* Conditions new points on the states that a walk has left at the known points on either side.
 *
 * With S, f, N and r carried to a new point, and u = g - S h, its mean is h·f + u·r, and the data
 * explain hᵀ S h + uᵀ N u of its variance. A later one's covariance with it is (h - N u)ᵀ T times
 * this u, where T is the product of the Φ and the I - w hᵀ between the two. For some of the
 * kernel's terms, g and h have only their modes. */
#define GP_IS_SCALAR
#include "gp/kernels/series_model.h"

/* In sorted order. T leads here from the new point before, and is stored by columns. */
typedef struct series_new_state {
  double u[STATES], dual[STATES], t[SQUARE], index, place;
} series_new_state;

OFG_INLINE double known_time(const gp_job *job, ofg_index place) {
  return job->known.x[job->series.points[place]];
}

/* The number of known points up to this time. */
OFG_INLINE ofg_index place_after(const gp_job *job, double time) {
  ofg_index low = 0;
  for (ofg_index high = job->linear.points; low < high;) {
    const ofg_index middle = (low + high) / 2;
    if (known_time(job, middle) <= time)
      low = middle + 1;
    else
      high = middle;
  }
  return low;
}

OFG_INLINE void multiply(double *out, const double *matrix, const double *x) {
  EACH(i) out[i] = series_dot(matrix + i * STATES, x);
}

/* Points that are not finite have failed the call already, but each still needs a rank. */
OFG_INLINE ofg_index rank_of(const gp_job *job, ofg_index i) {
  const double time = fmin(job->x[i], OFG_INFINITY);
  ofg_index rank = 0;
  for (ofg_index j = 0; j < job->known.new_points; j++) {
    const double other = fmin(job->x[j], OFG_INFINITY);
    rank += other < time || (other == time && j < i);
  }
  return rank;
}

/* N has the rounding errors of the largest N that it came from. They may cost a variance this much
 * of itself, or as much as the prior's own rounding does. */
#define SERIES_VARIANCE_ERROR 1e-12
#define SERIES_ROUNDING 2.2e-16

/* N is also a little off the S that x has. So it may explain only so many times what it leaves. */
#define SERIES_MOST_EXPLAINED 16

/* Up to this product of the prior variance and the curvature, the chunks agree well enough. */
#define SERIES_MOST_PRECISION 1e5

OFG_INLINE bool is_refiltered(const gp_job *job) {
  return job->series.refiltered &&
         series_observe(job->series.coefficients, 1) * *job->series.curvature >
             SERIES_MOST_PRECISION;
}

/* A chunk starts from the scan's S, which is not quite the one that the chunk before it ends with.
 * Where points are precise, the difference can exceed a small variance. One lane then filters the
 * whole series again, so that S, w and d all belong to one factor. Means keep the first S, which
 * goes with f and r. */
OFG_KERNEL(series_refilter, gp_job) {
  const double *coefficients = job->series.coefficients;
  if (!is_refiltered(job)) return;
  GP_EACH_ITEM(only, 1) {
    double s[SQUARE] = {0}, u[STATES];
    series_step step;
    step.gap = -1;
    for (ofg_index place = 0; place < job->linear.points; place++) {
      series_state *state = (series_state *)job->series.states + place;
      const ofg_index item = job->noise_per_point ? job->series.points[place] : 0;
      const double noise = job->noise.data ? OFG_AT(job->noise, item, 0) : 0;
      if (job->series.gaps[place] != step.gap)
        series_set_step(&step, coefficients, job->series.gaps[place]);
      series_advance_both(&step, s, false);
      EACH(i) for (int j = 0; j < i; j++) s[j * STATES + i] = s[i * STATES + j];
      EACH(i) u[i] = coefficients[i] - series_observe(s + i * STATES, 1);
      const double d = series_observe(u, 1) + noise, inverse = d > 0 ? 1 / d : OFG_NAN;
      EACH(i)
      for (int j = 0; j <= i; j++) s[j * STATES + i] = s[i * STATES + j] += u[i] * inverse * u[j];
      for (int i = 0; i < SQUARE; i++) job->series.refiltered[place * SQUARE + i] = s[i];
      EACH(i) state->w[i] = u[i] * inverse;
      state->inverse = inverse;
    }
  }
}

/* About the error in xᵀ N x. */
OFG_INLINE double form_error(const gp_job *job, const double *x) {
  double size = 0;
  EACH_MODE(m) for (int k = 0; k < mode_powers(m) * mode_width(m); k++) {
    size += fabs(x[mode_first(m) + k]) *
            (k % mode_width(m) ? series_turn(job->series.coefficients, m) : 1);
  }
  return SERIES_ROUNDING * size * (size * *job->series.curvature);
}

/* Takes from x what a known point observes of it, and returns that. */
OFG_INLINE double pass_point(const series_state *state, double *x) {
  const double observed = series_observe(x, 1);
  EACH(k) x[k] -= state->w[k] * observed;
  return observed;
}

/* Returns uᵀ N u, and takes N u from `dual`, unless that is NULL. `x` is u, after the step to
 * `place`, and `left` is the variance that the earlier points leave.
 *
 * Before the first of a run of precise points, u is large, and N is what is left of far larger
 * ones. So x goes on through the points, as in a dense forward solve, until it is small. */
OFG_INLINE double explain_by_later(const gp_job *job, ofg_index place, series_step *step, double *x,
                                   double prior, double left, double *dual) {
  const series_state *states = (const series_state *)job->series.states;
  double t[SQUARE], explained = 0;
  if (dual) EACH(c) EACH(k) t[c * STATES + k] = c == k;
  for (;;) {
    const series_state *state = states + place;
    if (dual) EACH(c) series_advance(step, t + c * STATES, 1, false);
    double image[STATES];
    multiply(image, state->edge.n, x);
    const double rest = series_dot(x, image), all = explained + rest;
    double error = form_error(job, x);
    if (rest > SERIES_MOST_EXPLAINED * (left - all))
      error += SERIES_ROUNDING * fabs(prior) * *job->series.curvature * rest;
    if (!(error > fmax(SERIES_VARIANCE_ERROR * (left - all), SERIES_ROUNDING * fabs(prior)))) {
      if (dual) EACH(c) dual[c] -= series_dot(t + c * STATES, image);
      return all;
    }
    const double observed = pass_point(state, x), weight = observed * state->inverse;
    explained += weight * observed;
    if (dual) EACH(c) dual[c] -= weight * pass_point(state, t + c * STATES);
    if (++place == job->linear.points) return explained;
    series_set_step(step, job->series.coefficients, job->series.gaps[place]);
    series_advance(step, x, 1, false);
  }
}

OFG_KERNEL(series_condition, gp_job) {
  const gp_known *known = &job->known;
  const double *coefficients = job->series.coefficients;
  const series_state *states = (const series_state *)job->series.states;
  const ofg_index n = job->linear.points;
  GP_EACH_ITEM(i, known->new_points) {
    const ofg_index place = place_after(job, job->x[i]);
    double h[STATES], u[STATES], back[STATES], ahead[STATES], image[STATES], explained = 0;
    EACH_MODE(m) for (int k = 0; k < mode_powers(m) * mode_width(m); k++) {
      const bool is_chosen = gp_has_term(job, mode_term(m));
      back[mode_first(m) + k] = h[mode_first(m) + k] = is_chosen && k == 0;
      u[mode_first(m) + k] = is_chosen ? coefficients[mode_first(m) + k] : 0;
    }
    const double prior = series_dot(h, u);
    series_step step;
    EACH(k) ahead[k] = u[k];
    if (place > 0) {
      series_set_step(&step, coefficients, job->x[i] - known_time(job, place - 1));
      series_advance(&step, back, 1, true);
      const double *s = states[place - 1].edge.s;
      multiply(image, s, back);
      series_advance(&step, image, 1, false);
      EACH(k) ahead[k] -= image[k];
      multiply(image, is_refiltered(job) ? job->series.refiltered + (place - 1) * SQUARE : s, back);
      explained = series_dot(back, image);
      series_advance(&step, image, 1, false);
      EACH(k) u[k] -= image[k];
    }
    if (place < n) {
      series_set_step(&step, coefficients, known_time(job, place) - job->x[i]);
      series_advance(&step, ahead, 1, false);
      EACH(k) image[k] = u[k];
      series_advance(&step, image, 1, false);
      if (job->series.refiltered)
        explained += explain_by_later(job, place, &step, image, prior, prior - explained,
                                      job->series.new_states ? h : 0);
    }
    known->explained[i] = explained;
    for (ofg_index c = 0; c < known->columns; c++)
      known->means[i * known->rows_ld + c] =
          (place > 0 ? series_dot(back, states[c * n + place - 1].edge.f) : 0) +
          (place < n ? series_dot(ahead, states[c * n + place].edge.r) : 0);
    if (!job->series.new_states) continue;
    series_new_state *own = (series_new_state *)job->series.new_states + rank_of(job, i);
    EACH(k) own->u[k] = u[k];
    EACH(k) own->dual[k] = h[k];
    own->index = (double)i;
    own->place = (double)place;
  }
}

/* A lane finds one column of one T. */
OFG_KERNEL(series_link, gp_job) {
  const series_state *states = (const series_state *)job->series.states;
  GP_EACH_ITEM(item, (job->known.new_points - 1) * STATES) {
    series_new_state *from = (series_new_state *)job->series.new_states + item / STATES;
    double x[STATES], time = job->x[(ofg_index)from->index];
    EACH(k) x[k] = k == item % STATES;
    for (ofg_index place = (ofg_index)from->place;; place++) {
      const bool has_arrived = place >= (ofg_index)from[1].place;
      const double next = has_arrived ? job->x[(ofg_index)from[1].index] : known_time(job, place);
      series_step step;
      series_set_step(&step, job->series.coefficients, next - time);
      series_advance(&step, x, 1, false);
      if (has_arrived) break;
      pass_point(&states[place], x);
      time = next;
    }
    EACH(k) from[1].t[item % STATES * STATES + k] = x[k];
  }
}

/* Turns the new points' prior covariance into their posterior one. */
OFG_KERNEL(series_downdate, gp_job) {
  const gp_group group = job->groups[0];
  const series_new_state *sorted = (const series_new_state *)job->series.new_states;
  double *covariance = job->factor + group.matrix;
  GP_EACH_ITEM(rank, job->known.new_points) {
    const ofg_index i = (ofg_index)sorted[rank].index;
    covariance[i * (group.ld + 1)] -= job->known.explained[i];
    double x[STATES];
    EACH(k) x[k] = sorted[rank].u[k];
    for (ofg_index later = rank + 1; later < job->known.new_points; later++) {
      double next[STATES] = {0};
      EACH(c) EACH(k) next[k] += sorted[later].t[c * STATES + k] * x[c];
      EACH(k) x[k] = fabs(next[k]) < GP_NEGLIGIBLE ? 0 : next[k];
      const ofg_index j = (ofg_index)sorted[later].index;
      covariance[i < j ? i * group.ld + j : j * group.ld + i] = series_dot(sorted[later].dual, x);
    }
  }
}
