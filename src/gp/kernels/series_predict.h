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
    series_step step;
    if (place > 0) {
      series_set_step(&step, coefficients, job->x[i] - known_time(job, place - 1));
      series_advance(&step, back, 1, true);
      multiply(image, states[place - 1].edge.s, back);
      explained = series_dot(back, image);
      series_advance(&step, image, 1, false);
      EACH(k) u[k] -= image[k];
    }
    if (place < n) {
      series_set_step(&step, coefficients, known_time(job, place) - job->x[i]);
      EACH(k) ahead[k] = u[k];
      series_advance(&step, ahead, 1, false);
      multiply(image, states[place].edge.n, ahead);
      explained += series_dot(ahead, image);
      series_advance(&step, image, 1, true);
      EACH(k) h[k] -= image[k];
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
      const double observed = series_observe(x, 1);
      EACH(k) x[k] -= states[place].w[k] * observed;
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
