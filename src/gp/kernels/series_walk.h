/* Runs the filter of gp/kernels/series_model.h through each chunk, or the smoother back.
 *
 * Code before this file defines these flags:
 *
 *   IS_LATENT     `in` is z, so that e = √d z. Going back, r and N / 2 are the adjoints of f and S.
 *   SUMMARISES    the walk leaves each chunk's element, for a scan
 *   GOES_BACK     it notes S and f at each point, and returns through those notes
 *
 * Where the noise is small, the gradient's terms cancel, and the elements for N and r must have the
 * very rounding errors of the walk that takes their edges. So one compiled walk does both jobs. */
#include "gp/kernels/series_model.h"

/* It starts from the true edges, and so judges and has results. */
enum { IS_TRUE = GOES_BACK || !SUMMARISES };

/* A note has the lower triangle of S, then f, the gap, the input and the noise. */
enum { NOTE_F = STATES * (STATES + 1) / 2, NOTE_GAP = NOTE_F + STATES, NOTE = NOTE_GAP + 3 };

#define EACH_BELOW(i, j) EACH(i) for (int j = 0; j <= i; j++)

/* Lanes past the last chunk repeat it, and shorter chunks end in points that have no effect. */
typedef struct walk {
  const gp_job *job;
  series_chunk chunks[PACK_LANES];
  ofg_index columns[PACK_LANES], parts[PACK_LANES];
  int longest;
  ofg_index next_place; /* where the block's next pack starts */
  pack counts, coefficients[COEFFICIENTS], prior, turns[MODES];
  series_step step;
  pack s[SQUARE], f[STATES], n[SQUARE], r[STATES], a[SUMMARISES ? SQUARE : 1];
  pack totals[GP_TOTAL_GRADIENT + AT_SCALES];
} walk;

/* At one place of the chunks. 1 / d is 0 past the end. */
typedef struct update {
  int at;
  pack input, noise, u[STATES], w[STATES], d, inverse, e;
} update;

#define EACH_LIVE(lane, at) PACK_EACH(lane) if ((at) < k->chunks[lane].count)

OFG_INLINE ofg_index point_at(const walk *k, int lane, int at) {
  return k->job->series.points[k->chunks[lane].first + at];
}

OFG_INLINE ofg_index item_of(const walk *k, int lane) {
  return k->columns[lane] * k->job->series.items + k->parts[lane];
}

/* `offset` is that of a field of series_edge, in doubles. */
OFG_INLINE void read_edge(const walk *k, const double *edges, int offset, int count, pack *to) {
  for (int i = 0; i < count; i++) {
    to[i] = pack_of(0);
    if (edges) PACK_EACH(lane) {
        PACK_LANE(to[i], lane) = edges[item_of(k, lane) * 2 * (SQUARE + STATES) + offset + i];
      }
  }
}

OFG_INLINE void write_lane(double *to, const pack *from, int count, int lane) {
  for (int i = 0; i < count; i++) to[i] = PACK_LANE(from[i], lane);
}

OFG_INLINE void start(walk *k, const gp_job *job, ofg_index first) {
  const ofg_index parts = job->linear.parts, last = parts * job->columns - 1;
  k->job = job;
  k->longest = 0;
  k->next_place = job->series.chunks[(first + PACK_LANES) % parts].first;
  PACK_EACH(lane) {
    const ofg_index track = first + lane < last ? first + lane : last;
    k->columns[lane] = track / parts;
    k->parts[lane] = track % parts;
    const series_chunk chunk = k->chunks[lane] = job->series.chunks[k->parts[lane]];
    PACK_LANE(k->counts, lane) = chunk.count;
    if (chunk.count > k->longest) k->longest = chunk.count;
    for (int i = 0; i < COEFFICIENTS; i++)
      PACK_LANE(k->coefficients[i], lane) =
          job->series.coefficients[(ofg_index)chunk.group * COEFFICIENTS + i];
  }
  k->prior = series_observe(k->coefficients, 1);
  EACH_MODE(m) if (mode_width(m) == 2) k->turns[m] = series_turn(k->coefficients, m);
  k->step.gap = pack_of(-1);
  read_edge(k, job->series.covariances, 0, SQUARE, k->s);
  read_edge(k, 0, SQUARE, SQUARE, k->n);
  read_edge(k, job->series.means, 2 * SQUARE, STATES, k->f);
  read_edge(k, 0, 2 * SQUARE + STATES, STATES, k->r);
  if (SUMMARISES) EACH(i) EACH(j) k->a[i * STATES + j] = pack_of(i == j);
  for (int i = 0; i < GP_TOTAL_GRADIENT + AT_SCALES; i++)
    k->totals[i] = pack_of(i < GP_TOTAL_VALUE ? OFG_INFINITY : 0);
}

/* Points are often evenly spaced. */
OFG_INLINE void set_gap(walk *k, pack gap) {
  if (!PACK_ALL(gap == k->step.gap)) series_set_step(&k->step, k->coefficients, gap);
}

OFG_INLINE pack read_column(const walk *k, view from, int at) {
  pack x = pack_of(0);
  EACH_LIVE(lane, at) PACK_LANE(x, lane) = OFG_AT(from, k->columns[lane], point_at(k, lane, at));
  return x;
}

OFG_INLINE void write_column(const walk *k, view to, int at, pack x) {
  if (to.data)
    EACH_LIVE(lane, at) OFG_AT(to, k->columns[lane], point_at(k, lane, at)) = PACK_LANE(x, lane);
}

OFG_INLINE series_state *state_at(const walk *k, int lane, int at) {
  return (series_state *)k->job->series.states + k->columns[lane] * k->job->linear.points +
         k->chunks[lane].first + at;
}

OFG_INLINE void find_update(const walk *k, update *p) {
  EACH(i) p->u[i] = k->coefficients[i] - series_observe(k->s + i * STATES, 1);
  p->d = PACK_IF(k->counts > (double)p->at, series_observe(p->u, 1) + p->noise, pack_of(1));
  p->inverse = PACK_IF(k->counts > (double)p->at, 1.0 / p->d, pack_of(0));
  EACH(i) p->w[i] = p->u[i] * p->inverse;
  p->e = IS_LATENT ? pack_sqrt(p->d) * p->input : p->input - series_observe(k->f, 1);
}

/* The weights of the quadratic form and of the determinant. */
OFG_INLINE void find_signs(const walk *k, pack *of_form, pack *of_determinant) {
  PACK_EACH(lane) {
    PACK_LANE(*of_determinant, lane) = !(k->job->series.is_contrast && k->columns[lane] == 1);
  }
  *of_form = 2.0 * *of_determinant - 1.0;
}

/* The pivot is what is left of the modes' own variances, in g and S, and has their rounding errors.
 * Modes that are each a kernel have no more than a few times the prior variance, as a dense pivot
 * does. Others can have any multiple of it. Gradients lose more digits than the pivot, which the
 * least share allows for. */
#define SERIES_HARMLESS_SWELL 32
#define SERIES_LEAST_SHARE 1e-3
#define SERIES_SOUND_PIVOT 1e-12

/* The failure of a place, if its modes cancel. It stays negative when a chunk's first is added. */
#define SERIES_CANCELLED (-1e18)

OFG_INLINE pack judge_modes(const walk *k, const update *p, pack failed) {
  /* A pivot that is only rounding says nothing of the modes. */
  const pack inverse =
      PACK_IF(p->d > SERIES_SOUND_PIVOT * pack_abs(k->prior), p->inverse, pack_of(0));
  pack size = pack_of(0);
  EACH_MODE(m) for (int c = 0; c < mode_width(m); c++) {
    const int i = mode_first(m) + c;
    const pack explained = pack_abs(k->s[i * STATES + i]) + p->u[i] * p->u[i] * inverse;
    size += c ? k->turns[m] * k->turns[m] * explained : explained + pack_abs(k->coefficients[i]);
  }
  const pack swell = SERIES_HARMLESS_SWELL * pack_abs(k->prior);
  return PACK_IF((size > swell) & (p->d < SERIES_LEAST_SHARE * size), pack_of(SERIES_CANCELLED),
                 failed);
}

OFG_INLINE void judge(walk *k, const update *p) {
  const pack noise = p->noise, infinity = pack_of(OFG_INFINITY);
  pack *failure = &k->totals[GP_TOTAL_FAILURE], *least = &k->totals[GP_TOTAL_LEAST_NOISE];
  pack failed = PACK_IF(p->d > GP_LEAST_PIVOT * (k->prior + noise), infinity, pack_of(p->at));
  if (MODES > 1) failed = judge_modes(k, p, failed);
  failed = PACK_IF((noise >= 0.0) & (noise < infinity), failed, -infinity);
  *failure = PACK_IF((failed < *failure) & (k->counts > (double)p->at), failed, *failure);
  *least = PACK_IF(noise < *least, noise, *least);
}

/* What the point adds to the chunk's element. The latent form's f does not feed back, and has no
 * curvature; its pullback wants the A of S instead. */
OFG_INLINE void summarise(walk *k, const update *p) {
  pack c[STATES];
  EACH(j) series_advance(&k->step, k->a + j, STATES, false);
  EACH(j) c[j] = series_observe(k->a + j, STATES);
  if (IS_LATENT && !IS_TRUE) {
    const pack adjoint = k->job->adjoint.data ? read_column(k, k->job->adjoint, p->at) : pack_of(0);
    EACH(j) k->r[j] += c[j] * adjoint;
    return;
  }
  EACH(i) EACH(j) k->a[i * STATES + j] -= p->w[i] * c[j];
  if (IS_LATENT) return;
  EACH(i) {
    const pack scaled = c[i] * p->inverse;
    k->r[i] += scaled * p->e;
    for (int j = 0; j <= i; j++) k->n[j * STATES + i] = k->n[i * STATES + j] += scaled * c[j];
  }
}

/* The lanes' runs through memory are too short for the CPU to foresee. */
OFG_INLINE void fetch_ahead(const walk *k, int at) {
#ifndef __CUDACC__
  const ofg_index place = k->next_place + at * PACK_LANES;
  __builtin_prefetch(k->job->series.gaps + place);
  __builtin_prefetch(k->job->series.points + place);
  __builtin_prefetch(&OFG_AT(k->job->in, k->columns[0], place));
#endif
}

OFG_INLINE void go_forward(walk *k, int at, stored_pack *note) {
  const gp_job *job = k->job;
  update p;
  p.at = at;
  fetch_ahead(k, at);
  p.input = read_column(k, job->in, at);
  p.noise = pack_of(1);
  pack gap = pack_of(0);
  EACH_LIVE(lane, at) {
    PACK_LANE(gap, lane) = job->series.gaps[k->chunks[lane].first + at];
    const ofg_index item = job->noise_per_point ? point_at(k, lane, at) : k->chunks[lane].group;
    PACK_LANE(p.noise, lane) = job->noise.data ? OFG_AT(job->noise, item, 0) : 0;
  }
  set_gap(k, gap);
  series_advance(&k->step, k->f, 1, false);
  series_advance_both(&k->step, k->s, false);
  EACH_BELOW(i, j) k->s[j * STATES + i] = k->s[i * STATES + j];
  if (GOES_BACK) {
    EACH_BELOW(i, j) note[(i * (i + 1) / 2 + j) * PACK_STRIDE] = k->s[i * STATES + j];
    EACH(i) note[(NOTE_F + i) * PACK_STRIDE] = k->f[i];
    note[NOTE_GAP * PACK_STRIDE] = gap;
    note[(NOTE_GAP + 1) * PACK_STRIDE] = p.input;
    note[(NOTE_GAP + 2) * PACK_STRIDE] = p.noise;
  }
  find_update(k, &p);
  if (SUMMARISES) summarise(k, &p);
  if (IS_TRUE) judge(k, &p);
  if (IS_LATENT && IS_TRUE && !GOES_BACK)
    write_column(k, job->out, at, series_observe(k->f, 1) + p.e);
  if (!IS_LATENT && IS_TRUE) {
    pack of_form, of_determinant;
    find_signs(k, &of_form, &of_determinant);
    const pack square = p.e * p.e * p.inverse;
    const pack spread = PACK_IF(k->counts > (double)at, pack_log(p.d) + GP_LOG_TWO_PI, pack_of(0));
    k->totals[GP_TOTAL_VALUE] -= 0.5 * (of_form * square + of_determinant * spread);
    k->totals[GP_TOTAL_SIZE] += square + p.inverse * p.d;
  }
  EACH(i) k->f[i] += p.w[i] * p.e;
  EACH_BELOW(i, j) k->s[j * STATES + i] = k->s[i * STATES + j] += p.w[i] * p.u[j];
  if (GOES_BACK && !IS_LATENT && job->series.states) EACH_LIVE(lane, at) {
      write_lane(state_at(k, lane, at)->edge.s, k->s, SQUARE, lane);
      write_lane(state_at(k, lane, at)->edge.f, k->f, STATES, lane);
      write_lane(state_at(k, lane, at)->w, p.w, STATES, lane);
      state_at(k, lane, at)->inverse = PACK_LANE(p.inverse, lane);
    }
}

/* `weight` is the point's element of C⁻¹ y, and `precision` its entry of C⁻¹. */
OFG_INLINE void write_moments(const walk *k, const update *p, pack weight, pack precision, pack wr,
                              pack wnw) {
  const gp_job *job = k->job;
  view variance = job->variance;
  pack spread = 1.0 / precision;
  if (job->series.is_smoothing) {
    const pack left = series_observe(p->u, 1) * p->inverse;
    write_column(k, job->mean, p->at, series_observe(k->f, 1) + left * p->e + p->noise * wr);
    write_column(k, job->out, p->at, job->out_scale * weight);
    spread = p->noise * (left - p->noise * wnw);
  } else {
    write_column(k, job->mean, p->at, p->input - weight * spread);
    write_column(k, job->out, p->at,
                 0.5 * (pack_log(precision) - GP_LOG_TWO_PI - weight * weight * spread));
  }
  EACH_LIVE(lane, p->at) if (variance.data && k->columns[lane] == 0) {
    OFG_AT(variance, 0, point_at(k, lane, p->at)) = PACK_LANE(spread, lane);
  }
}

/* With M = 2 S̄ S + r fᵀ just after a gap, a mode's rate has the gradient -gap tr M, and its
 * frequency gap times the trace with a quarter turn. M is N S + r mᵀ. */
OFG_INLINE void pull_back_gap(walk *k, pack of_form, pack of_determinant) {
  pack m[STATES], *gradient = k->totals + GP_TOTAL_GRADIENT;
  EACH(i) m[i] = IS_LATENT ? k->f[i] : of_form * (k->f[i] - series_dot(k->s + i * STATES, k->r));
#define ENTRY(i, j)                                                                                \
  (of_determinant * series_dot(k->n + (i)*STATES, k->s + (j)*STATES) + k->r[i] * m[j])
  EACH_MODE(mode) {
    const int first = mode_first(mode), end = first + mode_powers(mode) * mode_width(mode);
    OFG_UNROLL
    for (int i = first; i < end; i++) {
      gradient[AT_RATES + mode] -= k->step.gap * ENTRY(i, i);
      if (mode_width(mode) == 2 && (i - first) % 2)
        gradient[AT_FREQUENCIES + mode] += k->step.gap * (ENTRY(i - 1, i) - ENTRY(i, i - 1));
    }
  }
#undef ENTRY
}

OFG_INLINE void go_back(walk *k, int at, const stored_pack *note) {
  const gp_job *job = k->job;
  update p;
  p.at = at;
  p.input = note[(NOTE_GAP + 1) * PACK_STRIDE];
  p.noise = note[(NOTE_GAP + 2) * PACK_STRIDE];
  EACH_BELOW(i, j) {
    k->s[j * STATES + i] = k->s[i * STATES + j] = note[(i * (i + 1) / 2 + j) * PACK_STRIDE];
  }
  EACH(i) k->f[i] = note[(NOTE_F + i) * PACK_STRIDE];
  set_gap(k, note[NOTE_GAP * PACK_STRIDE]);
  find_update(k, &p);
  pack q[STATES], *gradient = k->totals + GP_TOTAL_GRADIENT;
  pack of_form = pack_of(1), of_determinant = pack_of(1);
  EACH(i) q[i] = series_dot(k->n + i * STATES, p.w);
  const pack wr = series_dot(p.w, k->r), wnw = series_dot(p.w, q);
  pack weight, slope; /* r gains h times the first, and the second is the adjoint of d */
  if (IS_LATENT) {
    weight = read_column(k, job->adjoint, at);
    write_column(k, job->out, at, pack_sqrt(p.d) * (weight + wr));
    slope = 0.5 * ((weight - wr) * p.e * p.inverse - wnw);
    if (MODES > 1) {
      const pack product = weight * (series_observe(k->f, 1) + p.e);
      k->totals[GP_TOTAL_VALUE] += product;
      k->totals[GP_TOTAL_ERROR] += pack_abs(k->prior * slope) + pack_abs(product);
    }
    EACH(i) q[i] += k->r[i] * (p.e * p.inverse);
    series_add_observed(q, 1, slope);
    EACH(i) gradient[i] += q[i];
  } else {
    find_signs(k, &of_form, &of_determinant);
    weight = p.e * p.inverse - wr;
    const pack precision = p.inverse + wnw;
    if (job->leaves_one_out || job->series.is_smoothing)
      write_moments(k, &p, weight, precision, wr, wnw);
    else
      write_column(k, job->out, at, job->out_scale * weight);
    k->totals[GP_TOTAL_ERROR] += (k->prior + p.noise) * (precision + weight * weight);
    slope = 0.5 * (of_form * weight * weight - of_determinant * precision);
    EACH(i) gradient[i] += of_determinant * q[i] + k->r[i] * (of_form * weight);
    series_add_observed(gradient, 1, slope);
    series_add_observed(q, 1, -0.5 * precision);
  }
  k->totals[GP_TOTAL_NOISE_SLOPE] += slope;
  if (MODES > 1) k->totals[GP_TOTAL_LOG_NOISE_SLOPE] += p.noise * slope;
  const view slopes = {job->series.slopes, 1, job->linear.points, 0};
  write_column(k, slopes, at, slope);
  series_add_observed(k->r, 1, weight);
  EACH(i) {
    series_add_observed(k->n + i * STATES, 1, -q[i]);
    series_add_observed(k->n + i, STATES, -q[i]);
  }
  if (!IS_LATENT && job->series.states) EACH_LIVE(lane, at) {
      write_lane(state_at(k, lane, at)->edge.n, k->n, SQUARE, lane);
      write_lane(state_at(k, lane, at)->edge.r, k->r, STATES, lane);
    }
  if (!IS_LATENT && job->series.states) EACH_MODE(m) {
      const pack negated = -k->n[mode_first(m) * (STATES + 1)];
      pack *least = &k->totals[GP_TOTAL_CURVATURE];
      *least = PACK_IF(negated < *least, negated, *least);
    }
  if (job->has_gradient) pull_back_gap(k, of_form, of_determinant);
  series_advance(&k->step, k->r, 1, true);
  series_advance_both(&k->step, k->n, true);
  EACH_BELOW(i, j) k->n[j * STATES + i] = k->n[i * STATES + j];
}

/* Once S is known, the recurrences that are left are linear, which a scan takes as S = 0. */
OFG_INLINE void write_element(walk *k) {
  if (IS_LATENT || IS_TRUE) EACH(i) EACH(j) k->s[i * STATES + j] = pack_of(0);
  if (IS_TRUE) EACH(i) k->f[i] = pack_of(0);
  for (int lane = 0; lane < PACK_LANES; lane++) {
    series_element *element = (series_element *)k->job->series.elements + item_of(k, lane);
    write_lane(element->a, k->a, SQUARE, lane);
    write_lane(element->s, k->s, SQUARE, lane);
    write_lane(element->n, k->n, SQUARE, lane);
    write_lane(element->f, k->f, STATES, lane);
    write_lane(element->r, k->r, STATES, lane);
  }
}

OFG_INLINE void write_totals(walk *k) {
  const gp_linear_job *all = &k->job->linear;
  PACK_EACH(lane) PACK_LANE(k->totals[GP_TOTAL_FAILURE], lane) += k->chunks[lane].first;
  for (int i = 0; i < GP_TOTAL_GRADIENT + AT_SCALES; i++) PACK_EACH(lane) {
      all->totals[(i * all->layers + k->columns[lane]) * all->parts + k->parts[lane]] =
          PACK_LANE(k->totals[i], lane);
    }
}

OFG_KERNEL(series_walk, gp_job) {
  stored_pack *notes = gp_own_scratch(job, block, job->series.longest * NOTE);
  GP_EACH_PACK(first, job->linear.parts * job->columns) {
    walk k;
    start(&k, job, first);
    for (int at = 0; at < k.longest; at++) go_forward(&k, at, notes + at * NOTE * PACK_STRIDE);
    /* The latent form's element for N is that of a return from N = 0. */
    if (GOES_BACK && (IS_LATENT || job->series.is_last)) {
      read_edge(&k, job->series.curvatures, SQUARE, SQUARE, k.n);
      read_edge(&k, job->series.gradients, 2 * SQUARE + STATES, STATES, k.r);
      for (int at = k.longest - 1; at >= 0; at--) go_back(&k, at, notes + at * NOTE * PACK_STRIDE);
    }
    if (SUMMARISES && !job->series.is_last) write_element(&k);
    if (IS_TRUE) write_totals(&k);
  }
}
