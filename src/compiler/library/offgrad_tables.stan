// Tables of a forcing against time. They are plain Stan, so they also serve Stan's own solvers.
//
// Knots never decrease, and a repeated knot makes a jump. Before the first knot a table has its
// first value, and after the last knot its last value. To pad a short table, repeat its last row.
// Later knots that are NaN or infinite also end it, though Stan's solvers refuse such data.

// The row to try first. offgrad takes the whole part of `place`, which in an even table ends the
// search at once. Stan has no such conversion.
int offgrad_guess(real place) {
  return 0;
}

// The last knot at or before t, or 1 if there is none.
int offgrad_knot(real t, vector knots) {
  int low = 1;
  int count = size(knots); // Stan's C++ has no min of an int and a size
  int high = count + 1;
  int guess = offgrad_guess(1.000001 + (t - knots[1]) * ((high - 2) / (knots[high - 1] - knots[1])));
  if (guess > 0) {
    for (next in 0 : 1) {
      int tried = min(guess + next, count);
      if (knots[tried] <= t) low = max(low, tried);
      else high = min(high, tried);
    }
  }
  while (high - low > 1) {
    int middle = (low + high) %/% 2;
    if (knots[middle] <= t) low = middle;
    else high = middle;
  }
  return low;
}

// The same, of `count` knots that are `spacing` apart from `start`.
int offgrad_knot(real t, real start, real spacing, int count) {
  if (!(spacing > 0)) reject("a table's spacing is ", spacing, ", but must be positive");
  int low = 1;
  int high = count + 1;
  int guess = offgrad_guess(1.000001 + (t - start) / spacing);
  if (guess > 0) {
    for (next in 0 : 1) {
      int tried = min(guess + next, count);
      if (start + (tried - 1) * spacing <= t) low = max(low, tried);
      else high = min(high, tried);
    }
  }
  while (high - low > 1) {
    int middle = (low + high) %/% 2;
    if (start + (middle - 1) * spacing <= t) low = middle;
    else high = middle;
  }
  return low;
}

real offgrad_table_value(vector values, int k) {
  if (is_nan(values[k]) || is_inf(values[k])) reject("row ", k, " of a table is not finite");
  return values[k];
}

// Each value holds from its knot until the next.
real offgrad_hold(real t, vector knots, vector values) {
  if (size(knots) != size(values)) fatal_error("a table has more or fewer knots than values");
  return offgrad_table_value(values, offgrad_knot(t, knots));
}

real offgrad_hold(real t, real start, real spacing, vector values) {
  int count = size(values);
  return offgrad_table_value(values, offgrad_knot(t, start, spacing, count));
}

// Each value holds from the knot before its own, as NONMEM's covariates do.
real offgrad_hold_back(real t, vector knots, vector values) {
  if (size(knots) != size(values)) fatal_error("a table has more or fewer knots than values");
  int k = offgrad_knot(t, knots);
  int count = size(knots);
  int next = min(k + 1, count);
  return offgrad_table_value(values, knots[k] < t && knots[next] < positive_infinity() ? next : k);
}

real offgrad_hold_back(real t, real start, real spacing, vector values) {
  int count = size(values);
  int k = offgrad_knot(t, start, spacing, count);
  return offgrad_table_value(values, start + (k - 1) * spacing < t ? min(k + 1, count) : k);
}

// Straight lines join the values.
real offgrad_linear(real t, vector knots, vector values) {
  if (size(knots) != size(values)) fatal_error("a table has more or fewer knots than values");
  int k = offgrad_knot(t, knots);
  int next = k < size(knots) ? k + 1 : k;
  real value = offgrad_table_value(values, k);
  if (t < knots[k] || next == k || !(knots[next] < positive_infinity())) return value;
  if (t == knots[k] && is_nan(values[next])) return value;
  return value + (t - knots[k]) * ((offgrad_table_value(values, next) - value)
                                   / (knots[next] - knots[k]));
}

real offgrad_linear(real t, real start, real spacing, vector values) {
  int count = size(values);
  int k = offgrad_knot(t, start, spacing, count);
  real knot = start + (k - 1) * spacing;
  real value = offgrad_table_value(values, k);
  if (t < start || k == size(values)) return value;
  if (t == knot && is_nan(values[k + 1])) return value;
  return value + (t - knot) * ((offgrad_table_value(values, k + 1) - value) / spacing);
}
