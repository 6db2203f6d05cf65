/* Finds the edges of each chunk from their elements, up a tree and down again, in a fixed order. */
#define GP_IS_SCALAR
#include "gp/kernels/series_model.h"

/* Entry (i, j) of a matrix or of its transpose. */
#define OF(x, is_transposed, i, j) (x)[(is_transposed) ? (j)*STATES + (i) : (i)*STATES + (j)]

/* out += x y, where either may be transposed. */
OFG_INLINE void add_product(double *__restrict__ out, const double *x, bool turns_x,
                            const double *y, bool turns_y) {
  EACH(i) EACH(k) EACH(j) out[i * STATES + j] += OF(x, turns_x, i, k) * OF(y, turns_y, k, j);
}

/* out += sign x v */
OFG_INLINE void add_image(double *__restrict__ out, double sign, const double *x, bool turns_x,
                          const double *v) {
  EACH(i) EACH(j) out[i] += sign * OF(x, turns_x, i, j) * v[j];
}

OFG_INLINE void symmetrise(double *x) {
  EACH(i) for (int j = 0; j < i; j++) {
    x[i * STATES + j] = x[j * STATES + i] = 0.5 * (x[i * STATES + j] + x[j * STATES + i]);
  }
}

OFG_INLINE void swap_if(bool swaps, double *a, double *b) {
  const double first = *a;
  *a = swaps ? *b : first;
  *b = swaps ? first : *b;
}

/* Multiplies x, y and v by the inverse of m, by Gauss and Jordan's method with pivoting. */
OFG_INLINE void solve(double *m, double *x, double *y, double *v) {
  EACH(k) {
    EACH(i) if (i > k) {
      const bool swaps = fabs(m[i * STATES + k]) > fabs(m[k * STATES + k]);
      if (STATES > 4 && !swaps) continue;
      EACH(j) {
        swap_if(swaps, &m[i * STATES + j], &m[k * STATES + j]);
        swap_if(swaps, &x[i * STATES + j], &x[k * STATES + j]);
        swap_if(swaps, &y[i * STATES + j], &y[k * STATES + j]);
      }
      swap_if(swaps, &v[i], &v[k]);
    }
    const double inverse = 1 / m[k * STATES + k];
    EACH(j) {
      m[k * STATES + j] *= inverse;
      x[k * STATES + j] *= inverse;
      y[k * STATES + j] *= inverse;
    }
    v[k] *= inverse;
    EACH(i) if (i != k) {
      const double multiple = m[i * STATES + k];
      EACH(j) {
        m[i * STATES + j] -= multiple * m[k * STATES + j];
        x[i * STATES + j] -= multiple * x[k * STATES + j];
        y[i * STATES + j] -= multiple * y[k * STATES + j];
      }
      v[i] -= multiple * v[k];
    }
  }
}

/* Makes an element that of a filter which enters with s and f. The run's points then have the
 * covariance C - U s Uᵀ, and Woodbury's identity gives, with G = (I - s N)⁻¹:
 *
 *   S += A G s Aᵀ     f += A G (f - s r)     A = A G     N = Gᵀ N     r = Gᵀ (r - N f) */
OFG_INLINE void enter(series_element *e, const double *s, const double *f) {
  double m[SQUARE] = {0}, turned[SQUARE], shift[STATES];
  add_product(m, e->n, false, s, false);
  EACH(i) EACH(j) {
    m[i * STATES + j] = (i == j) - m[i * STATES + j];
    turned[i * STATES + j] = e->a[j * STATES + i];
  }
  EACH(i) shift[i] = f[i];
  add_image(shift, -1, s, false, e->r);
  add_image(e->r, -1, e->n, false, f);
  solve(m, turned, e->n, e->r);
  EACH(i) EACH(j) m[i * STATES + j] = 0;
  add_product(m, e->a, false, s, false);
  add_product(e->s, m, false, turned, false);
  add_image(e->f, 1, turned, true, shift);
  EACH(i) EACH(j) e->a[i * STATES + j] = turned[j * STATES + i];
  symmetrise(e->s);
  symmetrise(e->n);
}

/* Adds to an element's N and r those of the points after it. */
OFG_INLINE void add_later(series_element *e, const double *n, const double *r) {
  double product[SQUARE] = {0};
  add_product(product, n, false, e->a, false);
  add_product(e->n, e->a, true, product, false);
  add_image(e->r, 1, e->a, true, r);
}

/* Runs over the level's nodes in each column. `first` is the item of the node's first child. */
#define EACH_NODE()                                                                                \
  const series_job *all = &job->series;                                                            \
  series_element *elements = (series_element *)all->elements;                                      \
  GP_EACH_ITEM(track, all->item_count * job->columns)                                              \
  for (ofg_index own = all->first_item + track % all->item_count,                                  \
                 item = track / all->item_count * all->items + own,                                \
                 first = item - own + all->nodes[own - job->linear.parts].first_child,             \
                 end = first + all->nodes[own - job->linear.parts].children, again_ = 1;           \
       again_; again_ = 0)

OFG_KERNEL(series_join, gp_job) {
  EACH_NODE() {
    series_element whole = elements[first];
    for (ofg_index child = first + 1; child < end; child++) {
      series_element next = elements[child];
      enter(&next, whole.s, whole.f);
      add_later(&whole, next.n, next.r);
      double a[SQUARE] = {0};
      add_product(a, next.a, false, whole.a, false);
      EACH(i) {
        EACH(j) whole.a[i * STATES + j] = a[i * STATES + j];
        EACH(j) whole.s[i * STATES + j] = next.s[i * STATES + j];
        whole.f[i] = next.f[i];
      }
    }
    elements[item] = whole;
  }
}

OFG_INLINE void copy_pair(double *to_matrix, double *to_vector, const double *matrix,
                          const double *vector) {
  EACH(i) {
    EACH(j) to_matrix[i * STATES + j] = matrix[i * STATES + j];
    to_vector[i] = vector[i];
  }
}

OFG_KERNEL(series_split, gp_job) {
  EACH_NODE() {
    series_edge *edges = (series_edge *)all->edges;
    series_edge at = {{0}};
    if (!all->is_top) at = edges[item];
    for (ofg_index child = first; child < end; child++) {
      series_element e = elements[child];
      copy_pair(edges[child].s, edges[child].f, at.s, at.f);
      enter(&e, at.s, at.f);
      copy_pair(at.s, at.f, e.s, e.f);
      elements[child] = e;
    }
    for (ofg_index child = end - 1; child >= first; child--) {
      series_element e = elements[child];
      copy_pair(edges[child].n, edges[child].r, at.n, at.r);
      add_later(&e, at.n, at.r);
      symmetrise(e.n);
      copy_pair(at.n, at.r, e.n, e.r);
    }
  }
}
