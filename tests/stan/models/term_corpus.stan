// Terms of the arguments that tests/stan/term_inputs.py describes. Each starts at a blank line, and
// may call the functions of PRELUDE in term_rules.py.

// The right side is read in full before the left is written, and the last of equal indices wins.
vector term_aliasing(int N, array[] int order, array[] int g, vector u, vector a) {
  vector[N] v = u;
  vector[rows(a)] latest = a;
  if (N > 1) v[2:] += v[:N - 1];
  v[order] = v;
  v = reverse(v) .* v;
  latest[g] = v;
  latest[g] += u;
  return append_row(v, latest);
}

// A local is filled with NaN anew in each row.
real term_unset(int N, int K, array[] int hit, array[] int label, vector u) {
  real total = 0;
  for (n in 1:N) {
    vector[K] slot;
    real one;
    if (hit[n]) slot[label[n]] = u[n];
    if (u[n] > 0) one = u[n];
    total += (is_nan(slot[1]) ? -7 : square(slot[1])) + (is_nan(one) ? 1 : one);
  }
  return total;
}

real term_negative_integers(int N, array[] int count, vector u) {
  real total = 0;
  for (n in 1:N)
    total += ((-n) %/% 3 + (-n) % 3 + (count[n] - 3) % 2) * u[n] * pow(u[n], 1 %/% 2) / N;
  return total;
}

// A side that is not taken has a NaN, an infinite slope or an index out of range.
real term_sides_not_taken(int N, array[] int count, vector y, vector u, real s) {
  real total = 0;
  for (n in 1:N) {
    total += u[n] > 0 ? log(u[n]) * s : sqrt(-u[n]);
    if (count[n] > 0) total += s / count[n] + 12 %/% count[n];
    if (n < N && u[n + 1] > 0) total += normal_lpdf(y[n] | s, u[n + 1]) * square(u[n + 1]);
  }
  return total;
}

real capped(real x, real top) {
  if (x > top) reject("over the cap");
  return x;
}
real term_unused_reject(int N, vector u) {
  for (n in 1:N) {
    real unused = capped(u[n], 1.497);
  }
  return dot_self(u);
}

void term_regressions_lp(int N, matrix X, array[] int count, array[] int hit, vector b, real s) {
  count ~ poisson_log_glm(X, s, b / 4);
  target += bernoulli_logit_glm_lpmf(hit | rep_matrix(0, N, 0), s, head(b, 0));
}

matrix term_products(int N, matrix X, array[] int g, matrix A, matrix W, matrix B) {
  return (X * A + X .* W[g]) * B + X * (W' * W) * B / (1 + N);
}

real term_hidden_states(int G, int H, int K, array[,] real Y, matrix A, vector b, vector a) {
  matrix[K, K] log_move;
  for (k in 1:K) log_move[k] = log_softmax(A[k]')';
  real total = 0;
  for (j in 1:G) {
    vector[K] forward = rep_vector(-log(K), K);
    for (i in 1:H) {
      vector[K] next;
      for (k in 1:K)
        next[k] = log_sum_exp(forward + log_move[:, k]) + normal_lpdf(Y[j, i] | b[k] + a[j], 1.5);
      forward = next;
    }
    total += log_sum_exp(forward);
  }
  return total;
}

// Each group's rows are one risk set.
real term_ragged_softmax(int G, array[] int first, array[] int last, matrix X, vector b, vector u) {
  vector[rows(u)] score = X * b + u;
  real total = 0;
  for (j in 1:G)
    if (last[j] >= first[j]) total += score[first[j]] - log_sum_exp(score[first[j]:last[j]]);
  return total;
}

vector term_ragged_filter(int G, array[] int length, vector y, vector a, real s) {
  vector[rows(y)] level;
  int pos = 1;
  for (j in 1:G) {
    real variance_now = 1;
    for (i in 1:length[j]) {
      real before = i == 1 ? a[j] : level[pos - 1];
      real gain = variance_now / (variance_now + exp(s));
      level[pos] = before + gain * (y[pos] - before);
      variance_now = variance_now * (1 - gain) + 0.1;
      pos += 1;
    }
  }
  return level;
}

// The parameters decide how many rows are kept, and where each goes.
real term_compaction(int N, int H, vector u, vector c) {
  vector[N] kept;
  vector[H] bins = c;
  int found = 0;
  for (n in 1:N)
    if (u[n] > c[1]) {
      found += 1;
      kept[found] = u[n] * n / N;
    }
  for (n in 1:N) bins[bin(u[n], H)] += square(u[n]) / N;
  return found == 0 ? 0 : log_sum_exp(kept[:found]) + dot_self(bins);
}

real term_triangle(int G, matrix W, vector a) {
  real total = 0;
  for (i in 1:G) {
    vector[i] earlier = a[:i] * a[i];
    for (j in 1:i - 1) total += exp(-squared_distance(W[i], W[j])) * earlier[j] / G;
    total += log_sum_exp(earlier);
  }
  return total;
}

// The last row's values outlast the loop.
real term_last_row(int N, array[] int hit, vector u, real s) {
  real latest = s, marked = s, largest = -1, product = 1;
  int where = 0;
  for (n in 1:N) latest = u[n] * s;
  for (n in 1:N)
    if (hit[n]) {
      marked = square(u[n]);
      where = n;
    }
  for (n in 1:N) largest = fmax(largest, u[n]);
  for (n in 1:N) product *= 1 + u[n] / N;
  return latest + marked * where + largest * product;
}

// Rows read what other rows write, in one loop and from one loop to the next.
vector term_neighbours(int N, array[] int order, vector u) {
  vector[N] v = u, other = u;
  for (n in 1:N - 1) v[n] = v[n + 1] * u[n];
  for (n in 1:N) other[n] = v[N + 1 - n] + v[n];
  for (n in 1:N) v[n] = sin(other[order[n]]);
  for (n in 1:N) other[order[n]] *= v[n];
  for (n in 1:N) v[n] += other[1];
  for (n in 1:N %/% 2) v[2 * n] *= v[2 * n - 1];
  return v + other;
}

array[] vector term_sweeps(int G, int H, array[] vector V, matrix A) {
  array[G] vector[rows(A)] now = V;
  for (sweep in 1:min(H, 6)) {
    array[G] vector[rows(A)] before = now;
    for (j in 1:G) now[j] = tanh(A * before[j % G + 1] / 4) + before[j] / 2;
  }
  return now;
}

// A costly function of data reads, under a condition, an array that is shorter than its index.
real term_guarded_data(int G, array[] int first, array[] int last, array[] int parent, vector w,
                       vector u) {
  real total = 0;
  for (j in 1:G)
    for (n in first[j]:last[j]) {
      total += u[n] * log(2 + (w[1] > w[1] + 0.1 ? parent[n] : w[n]));
      total += u[n] * lgamma(2 + (n <= G && parent[n] > 1) + w[n]);
    }
  return total;
}

// An integer that is 0 has no sign.
real term_integer_zeros(int N, array[] int count, vector u) {
  real total = 0;
  for (n in 1:N)
    total += atan2(count[n] * (count[n] - 1), -exp(u[n])) + atan2(-count[n], -2 - u[n]);
  return total;
}

real term_integer_counts(int N, int H, int G, array[] int h, array[] int g, vector u, vector c,
                         vector a) {
  array[H] int seen = rep_array(0, H);
  array[G] int positive = rep_array(0, G);
  array[N] int place;
  int largest = 0;
  for (n in 1:N) {
    seen[h[n]] += 1;
    place[n] = seen[h[n]];
  }
  for (n in 1:N) positive[g[n]] += u[n] > 0;
  for (n in 1:N) largest = max(largest, positive[g[n]]);
  real total = largest * c[1];
  for (n in 1:N) total += u[n] * c[h[n]] * place[n] / seen[h[n]] + a[g[n]] * positive[g[n]] / N;
  return total;
}

vector some_of(vector v, real x) {
  if (x > 0.7) return v;
  if (x > 0) return append_row(v, [x, 2]');
  for (k in 1:rows(v))
    if (v[k] < x) return v[:k] * x;
  return [x]';
}
real term_results_of_any_length(int N, matrix X, vector u, vector b) {
  real total = 0;
  for (n in 1:N) total += log_sum_exp(some_of(b + X[n]', u[n])) * rows(some_of(b, u[n]));
  return total;
}

// Everything has a size that a parameter decides.
real term_unsized_algebra(int N, int K, int H, matrix X, vector u, matrix A, matrix B, real s) {
  real total = 0;
  int m = bin(s, H);
  matrix[K, m] part = B[:, :m];
  for (n in 1:N) {
    int k = bin(u[n], K);
    matrix[k, k] L = cholesky_decompose(spd(A[:k, :k] * u[n]));
    matrix[k, m] solved = mdivide_left_tri_low(L, part[:k]);
    total += sum(log(diagonal(L))) + sum(X[n, :k] * solved) + determinant(L + L');
    part[k, m] *= 0.999;
  }
  return total + sum(part);
}

vector term_dense_algebra(int H, int K, matrix B, vector c) {
  matrix[H, H] S = spd(B'), L = cholesky_decompose(S);
  matrix[H, H] M = S + reverse(c) * c' / (4 * H);
  return append_row(mdivide_left_tri_low(L, c) + M \ c + inverse_spd(S) * c + (c' / M)',
                    [log_determinant(M), multi_normal_lpdf(c | reverse(c), S), trace(inverse(M))]');
}

// The same element is changed under branches, added to, and read, in one row.
real term_updates(int N, array[] int hit, array[] int g, vector u, vector a, real s) {
  vector[N] v = u;
  vector[rows(a)] sums = a;
  real total = 0, twice = s;
  for (n in 1:N) {
    v[n] += v[n];
    if (hit[n]) v[n] = v[n] - a[g[n]] + v[n] * s;
    else v[n] = s - v[n];
    if (v[n] > 0) v[n] = 1;
    total = total - v[n] * u[n] + s;
    sums[g[n]] = u[n] + sums[g[n]] - s;
  }
  for (n in 1:N) {
    twice = twice + u[n] / N;
    total += twice / N;
  }
  for (n in 1:N) {
    real old = sums[g[n]];
    sums[g[N + 1 - n]] += u[n];
    sums[g[n]] = old + s / 4;
  }
  return total + dot_self(v) + dot_self(sums) / (1 + N);
}

// A few long rows, with work before and after the inner loop.
matrix term_long_rows(int N, int K, matrix X, vector u, vector b, array[] int hit) {
  matrix[N, K] out;
  for (k in 1:K) {
    vector[2] moments = [b[k], 1]';
    real unset;
    int found = 0;
    if (b[k] > 0) unset = b[k];
    for (n in 1:N) {
      out[n, k] = lgamma(2 + inv_logit(X[n, k] * u[n] + b[k]));
      moments[hit[n] + 1] += exp(out[n, k]);
    }
    for (n in 1:N) found += out[n, k] > 0.3;
    for (n in 1:N) out[n, k] /= moments[2] + found + (is_nan(unset) ? 0 : unset);
    if (N > 0) out[1, k] += moments[1] / N;
  }
  return out;
}

real term_nested_exits(int G, int H, int K, array[,] real Y, matrix W, vector c) {
  real total = 0;
  for (j in 1:G) {
    real level = W[j, 1];
    for (i in 1:H) {
      int k = 0;
      if (Y[j, i] > 1.2) continue;
      while (1) {
        k += 1;
        if (k > K) break;
        if (W[j, k] < c[i]) continue;
        level = sin(level + W[j, k]) / 2;
        if (level > 0.45) break;
        total += level * k;
      }
      if (level < -0.49) break;
      if (j > 40 && level > 0.499) return total * level;
    }
    total += level;
  }
  return total;
}

real term_three_dimensions(int G, int H, int K, array[] int parent, matrix W, matrix B) {
  array[H] matrix[K, K] scatter = rep_array(identity_matrix(K), H);
  array[G, 2, K] real copies;
  for (j in 1:G) {
    scatter[parent[j]] += W[j]' * W[j];
    copies[j] = {to_array_1d(W[j]), to_array_1d(B[:, parent[j]])};
  }
  copies[:, 1, K] = copies[:, 2, 1];
  real total = 0;
  for (each in scatter) total += log_determinant_spd(each);
  for (pair in copies) total += dot_product(pair[1], pair[2]);
  return total;
}

matrix term_matrix_parts(int N, int K, array[] int order, array[] int label, matrix X, matrix A, vector u) {
  matrix[N, K] M = X * A;
  M[order] = M;
  M[:, 1] = M[:, K] .* u;
  M[order, K] = M[:, 1];
  if (N > 2) M[2:N - 1, :] = M[1:N - 2] - M[3:];
  M += A[label];
  for (n in 1:N) M[n] = M[n] * A / K + M[n, label[n]];
  return append_col(M, to_matrix(M', N, K));
}

// Log probabilities of 0 stand among the others.
real term_impossible_states(int N, int K, array[] int label, array[] int hit, vector u, vector b) {
  real total = 0;
  for (n in 1:N) {
    vector[K + 1] terms = rep_vector(negative_infinity(), K + 1);
    terms[label[n]] = b[label[n]] * u[n];
    if (hit[n]) terms[K + 1] = u[n];
    total += log_sum_exp(terms) + log_sum_exp(terms[K + 1], u[n]) + softmax(terms)[label[n]];
  }
  return total;
}

// The guard fails in some rows, where what follows it would not end, or would read out of range.
real term_guards(int N, int H, vector u, vector c) {
  real total = 0;
  for (n in 1:N) {
    real left = u[n] + 1.49;
    int steps = 0;
    if (left < 0) reject("no rate");
    while (left < 3) {
      left += u[n] + 1.49;
      steps += 1;
    }
    vector[steps] path = rep_vector(left, steps);
    total += sum(path) / 100 + c[left < 0 ? 0 : H];
  }
  return total;
}

void add_prior_lp(vector v, real scale) {
  v ~ normal(0, scale);
  if (scale > 2) return;
  target += -scale * v;
}
void term_nested_targets_lp(int G, array[] vector V, matrix W, vector a) {
  for (j in 1:G) add_prior_lp(V[j], exp(a[j]));
  target += V;
  target += -square(W);
}

real term_sums_of_sums(int N, int G, int H, array[] int g, array[] int parent, vector u, vector c) {
  vector[G] groups = rep_vector(0, G);
  vector[H] regions = c;
  real whole = 0, total = 0;
  for (n in 1:N) groups[g[n]] += exp(u[n]);
  for (j in 1:G) regions[parent[j]] += log1p(groups[j]);
  for (i in 1:H) whole += square(regions[i]);
  for (n in 1:N) total += exp(u[n]) / groups[g[n]] * regions[parent[g[n]]] / sqrt(whole);
  total *= 3;
  for (n in 1:N) total -= square(u[n] - mean(groups)) / N;
  return -2 * total + whole / (1 + N);
}

// The columns are in order, since CmdStan's gradient is wrong if they are not.
vector term_sparse_product(int N, int G, array[] int first, vector u) {
  if (N == 0) return rep_vector(0, G);
  return csr_matrix_times_vector(G, N, u, linspaced_int_array(N, 1, N), append_array(first, {N + 1}),
                                 reverse(u));
}

real term_insertion_sort(int G, vector a) {
  vector[G] v = a;
  for (i in 2:G) {
    int j = i;
    while (j > 1 && v[j - 1] > v[j]) {
      v[j - 1:j] = v[{j, j - 1}];
      j -= 1;
    }
  }
  return digest(v);
}

real term_data_loops(int N, array[] int count, vector y, vector u, real s) {
  real total = 0, clock = 0;
  for (n in 1:N) {
    real wait = y[n] + 2;
    int halvings = 0;
    while (wait > 0.3) {
      wait /= 2;
      halvings += 1;
      total += wait * u[n];
    }
    clock += wait;
    if (u[n] > 0)
      for (k in count[n] - 2:halvings) total += s * clock * k / N;
    else
      for (k in 1:count[n] - 3) {
        array[k] int up = linspaced_int_array(k, 1, k);
        total += s * sum(up) * u[n];
      }
  }
  return total * clock / (1 + N);
}

// Neighbouring rows take different sides, and each side has a recurrence to reverse.
real term_both_sides(int N, array[] int count, vector u, real s) {
  real total = 0;
  for (n in 1:N) {
    real level = u[n];
    if (level > 0)
      for (k in 1:count[n]) level = sin(level) * s;
    else
      for (k in 0:count[n]) level = cos(level * u[n]);
    total += level;
  }
  return total;
}

tuple(real, vector) filtered(tuple(real, vector) state, real x) {
  if (x > 1) return (state.1, state.2 * x / 2);
  return (state.1 + x * state.2[1], tanh(reverse(state.2) + x));
}
real term_tuples(int G, int H, int K, array[,] real Y, array[] vector V, vector a) {
  array[G] tuple(real, vector[K]) states;
  for (j in 1:G) {
    states[j] = (a[j], V[j]);
    for (i in 1:H) states[j] = filtered(states[j], Y[j, i]);
  }
  real total = 0;
  for (j in 1:G) total += states[j].1 * sum(states[G + 1 - j].2);
  return total;
}

// A system for each row. The second has equal rates, and a state that nothing leaves.
real term_exponentials(int N, int K, array[] int count, vector w, vector u, real s, matrix A,
                       matrix B) {
  real total = sum(matrix_exp_multiply(A, B)) + sum(matrix_power(A, K)[1]);
  for (n in 1:N) {
    real k = exp(u[n]);
    matrix[3, 3] chain = [[-k, 0, 0], [k, -k, 0], [0, k, 0]];
    total += matrix_exp(w[n] * chain)[3, 1] * matrix_power(A / K, count[n])[K, 1];
    total += scale_matrix_exp_multiply(s * w[n] / K, A, B)[1, 1] / 10;
  }
  return total;
}
