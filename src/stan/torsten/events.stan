// Torsten's event tables: their checks, and the walk through their doses. definitions.c says how
// the files of this folder are read.

// Parameters have one row, or one for each row of the table.

array[,] real offgrad_pmx_rows(array[] real values) {
  return {values};
}

array[,] real offgrad_pmx_rows(array[,] real values) {
  return values;
}

array[,] real offgrad_pmx_rows(matrix K) {
  return {to_array_1d(K)};
}

array[,] real offgrad_pmx_rows(array[] matrix K) {
  array[size(K), num_elements(K[1])] real values;
  for (i in 1 : size(K)) values[i] = to_array_1d(K[i]);
  return values;
}

int offgrad_pmx_row(int count, int i) {
  return count == 1 ? 1 : i;
}

// Checks

void offgrad_pmx_check_rows(int subject, int count, int nt) {
  if (count != 1 && count != nt)
    fatal_error("subject ", subject, " has ", nt, " rows of events, but theta, biovar, tlag, x_r ",
                "or x_i has ", count, ". Each must have 1 row, or as many as the events");
}

void offgrad_pmx_check_columns(array[] real time, array[] real amt, array[] real rate,
                               array[] real ii, array[] int evid, array[] int cmt, array[] int addl,
                               array[] int ss) {
  int nt = size(time);
  if (size(amt) != nt || size(rate) != nt || size(ii) != nt || size(evid) != nt || size(cmt) != nt
      || size(addl) != nt || size(ss) != nt)
    fatal_error("there are ", nt, " times, but amt, rate, ii, evid, cmt, addl or ss has another size");
}

void offgrad_pmx_check_codes(int subject, int i, int n, int evid, int cmt, int addl, int ss) {
  int is_dose = evid == 1 || evid == 4;
  if (evid < 0 || (evid > 4 && evid != 8))
    fatal_error("subject ", subject, ", row ", i, ": evid is ", evid, ", but must be 0 to 4, or 8");
  if (((is_dose || evid == 8) && (cmt < 1 || cmt > n)) || (evid == 2 && cmt < -n))
    fatal_error("subject ", subject, ", row ", i, ": cmt is ", cmt, ", but there are ", n,
                " compartments");
  if (is_dose && addl < 0)
    fatal_error("subject ", subject, ", row ", i, ": addl is ", addl, ", but must not be negative");
  if (is_dose && (ss < 0 || ss > 3))
    fatal_error("subject ", subject, ", row ", i, ": ss is ", ss, ", but must be 0 to 3");
}

void offgrad_pmx_check_dose(int subject, int i, real amt, real rate, real ii, int addl, int ss) {
  if (!(amt >= 0 && rate >= 0 && ii >= 0) || is_inf(amt + rate + ii))
    reject("subject ", subject, ", row ", i, ": amt, rate and ii are ", amt, ", ", rate, " and ", ii,
           ", but must be finite and not negative");
  if (addl > 0 && ii == 0)
    reject("subject ", subject, ", row ", i, ": addl is ", addl, ", but ii is 0");
  if (ss > 0 && ii == 0 && (amt > 0 || rate == 0))
    reject("subject ", subject, ", row ", i, ": a steady state needs a positive ii, or else a ",
           "constant infusion, which has a rate and an amt of 0");
  if (ss > 0 && ii > 0 && amt == 0 && rate > 0)
    reject("subject ", subject, ", row ", i, ": a constant infusion must have an ii of 0, but it is ",
           ii);
}

void offgrad_pmx_check(int subject, int n, array[] real time, array[] real amt, array[] real rate,
                       array[] real ii, array[] int evid, array[] int cmt, array[] int addl,
                       array[] int ss, array[,] real biovar, array[,] real tlag) {
  int nt = size(time);
  if (nt == 0) fatal_error("subject ", subject, " has no rows of events");
  offgrad_pmx_check_columns(time, amt, rate, ii, evid, cmt, addl, ss);
  offgrad_pmx_check_rows(subject, size(biovar), nt);
  offgrad_pmx_check_rows(subject, size(tlag), nt);
  if (dims(biovar)[2] < n || dims(tlag)[2] < n)
    fatal_error("biovar and tlag must have an element for each of the ", n, " compartments");
  for (i in 1 : nt) {
    if (is_nan(time[i]) || is_inf(time[i]) || time[i] < time[max(i - 1, 1)])
      reject("subject ", subject, ", row ", i, ": time is ", time[i],
             ", but must be finite, and not before the row above");
    offgrad_pmx_check_codes(subject, i, n, evid[i], cmt[i], addl[i], ss[i]);
    if (evid[i] == 1 || evid[i] == 4)
      offgrad_pmx_check_dose(subject, i, amt[i], rate[i], ii[i], addl[i], ss[i]);
    if (evid[i] == 8 && (!(amt[i] >= 0) || is_inf(amt[i])))
      reject("subject ", subject, ", row ", i, ": amt is ", amt[i],
             ", but must be finite and not negative");
  }
}

// Doses

// Elements are chosen by sums over this, so that a compiled term keeps the state in registers.
vector offgrad_pmx_unit(int n, int cmt) {
  vector[n] unit;
  for (k in 1 : n) unit[k] = k == cmt;
  return unit;
}

// What comes within rounding of a row's time comes after the row.
real offgrad_pmx_just_before(real t) {
  return t - 1e-14 * abs(t);
}

// The row whose lag a dose takes: its own, or for a repeat the first that is not before it.
int offgrad_pmx_lag_row(array[] real time, int count, int dose, real after) {
  if (count == 1) return 1;
  int low = dose;
  int high = size(time);
  while (low < high) {
    int middle = (low + high) %/% 2;
    if (time[middle] < offgrad_pmx_just_before(time[dose] + after)) low = middle + 1;
    else high = middle;
  }
  return low;
}

real offgrad_pmx_lag(real given) {
  if (is_nan(given)) reject("tlag is not a number");
  return given > 1e-12 ? given : 0;
}

// The state one interval after y, which is just before a dose of an endless regimen. The interval
// starts at t. A bolus has an `amount`, and an infusion an `inflow` and a duration.
vector offgrad_pmx_period_FORM(vector y, real t, real ii, vector amount, vector inflow,
                               real duration, array[] real theta, data array[] real x_r,
                               array[] int x_i, data array[] real controls) {
  real overlaps = floor(duration / ii);
  real stop = t + (duration - overlaps * ii);
  vector[rows(y)] state = y + amount;
  for (is_late in (duration > 0 ? 0 : 1) : 1) {
    real running = overlaps + 1 - is_late;
    state = offgrad_pmx_advance_FORM(state, is_late ? stop : t, is_late ? t + ii : stop, running > 0,
                                     running * inflow, theta, x_r, x_i, controls);
  }
  return state;
}

// The amounts after each row. Only the rows that still have doses to start or to stop are `active`,
// so the cost is that of the doses, and no list of them is made or sorted.
matrix offgrad_pmx_walk_FORM(int n, array[] real time, array[] real amt, array[] real rate,
                             array[] real ii, array[] int evid, array[] int cmt, array[] int addl,
                             array[] int ss, array[,] real theta, array[,] real biovar,
                             array[,] real tlag, data array[,] real x_r, array[,] int x_i,
                             data array[] real controls) {
  int nt = size(time);
  matrix[n, nt] amounts;
  vector[n] y = zeros_vector(n);
  real now = time[1];
  array[nt] int active;
  int active_count = 0;
  array[nt] real started;
  array[nt] real stopped;
  for (i in 1 : nt) {
    array[dims(theta)[2]] real own = theta[offgrad_pmx_row(size(theta), i)];
    int biovar_row = offgrad_pmx_row(size(biovar), i);
    int real_row = offgrad_pmx_row(size(x_r), i);
    int int_row = offgrad_pmx_row(size(x_i), i);
    real limit = offgrad_pmx_just_before(time[i]);
    int is_dose = evid[i] == 1 || evid[i] == 4;
    if (is_dose) {
      active_count += 1;
      active[active_count] = i;
      started[i] = 0;
      stopped[i] = 0;
    }

    // In a linear system, the repeats that lie wholly before this row add to its state at once.
    vector[n] repeated = zeros_vector(n);
    int may_add = offgrad_pmx_is_linear_FORM();
    for (k in 1 : active_count) {
      int d = active[k];
      if (d < i && (evid[d] == 4 ? started[d] <= addl[d] : ss[d] > 0 && started[d] == 0)) may_add = 0;
    }

    int has_arrived = 0;
    while (!has_arrived) {
      real next = limit;
      int dose = 0;
      int is_start = 1;
      int is_infusing = 0;
      vector[n] inflow = zeros_vector(n);
      int kept = 0;
      for (k in 1 : active_count) {
        int d = active[k];
        int is_infusion = rate[d] > 0;
        real duration = is_infusion ? amt[d] / rate[d] : 0;
        int lag_row = offgrad_pmx_lag_row(time, size(tlag), d, started[d] * ii[d]);
        real start = time[d] + started[d] * ii[d] + offgrad_pmx_lag(tlag[lag_row, cmt[d]]);
        if (may_add && started[d] > 0 && stopped[d] == started[d] && started[d] <= addl[d]
            && start + duration < limit && lag_row == offgrad_pmx_row(size(tlag), i)) {
          real count = fmin(addl[d] + 1 - started[d], ceil((limit - start - duration) / ii[d]));
          repeated += offgrad_pmx_repeats_FORM(
              biovar[biovar_row, cmt[d]] * (is_infusion ? rate[d] : amt[d]) * offgrad_pmx_unit(n, cmt[d]),
              is_infusion, duration, ii[d], count, time[i] - (start + (count - 1) * ii[d] + duration),
              own);
          started[d] += count;
          stopped[d] = started[d];
          lag_row = offgrad_pmx_lag_row(time, size(tlag), d, started[d] * ii[d]);
          start = time[d] + started[d] * ii[d] + offgrad_pmx_lag(tlag[lag_row, cmt[d]]);
        }
        if (started[d] <= addl[d] && start < next) {
          next = start;
          dose = d;
          is_start = 1;
        }
        if (stopped[d] < started[d]) {
          int first_row = offgrad_pmx_lag_row(time, size(tlag), d, stopped[d] * ii[d]);
          real stop = time[d] + stopped[d] * ii[d] + offgrad_pmx_lag(tlag[first_row, cmt[d]])
                      + duration;
          is_infusing = 1;
          inflow += (started[d] - stopped[d]) * rate[d] * biovar[biovar_row, cmt[d]]
                    * offgrad_pmx_unit(n, cmt[d]);
          if (stop < next) {
            next = stop;
            dose = d;
            is_start = 0;
          }
        }
        if (stopped[d] <= addl[d]) {
          kept += 1;
          active[kept] = d;
        }
      }
      active_count = kept;

      if (dose == 0) {
        has_arrived = 1;
        next = time[i];
        if (is_dose && offgrad_pmx_lag(tlag[offgrad_pmx_row(size(tlag), i), cmt[i]]) == 0) dose = i;
      } else if (next < now - 1e-9 * abs(now)) {
        reject("row ", dose, ": tlag falls so far that a repeat overtakes the one before it");
      }
      if (next > now) {
        y = offgrad_pmx_advance_FORM(y, now, next, is_infusing, inflow, own, x_r[real_row],
                                     x_i[int_row], controls);
        now = next;
      }
      if (has_arrived) y += repeated;

      if (dose > 0 && is_start) {
        int is_infusion = rate[dose] > 0;
        vector[n] into = biovar[biovar_row, cmt[dose]] * offgrad_pmx_unit(n, cmt[dose]);
        vector[n] bolus = (is_infusion ? 0 : amt[dose]) * into;
        int is_steady = ss[dose] > 0 && started[dose] == 0;
        if (evid[dose] == 4 || (is_steady && ss[dose] != 2)) y = zeros_vector(n);
        if (is_steady) {
          // A constant infusion fills any interval.
          int is_constant = ii[dose] == 0;
          y += offgrad_pmx_steady_FORM(now, is_constant ? 1 : ii[dose], bolus, rate[dose] * into,
                                       is_constant ? 1 : is_infusion ? amt[dose] / rate[dose] : 0,
                                       own, x_r[real_row], x_i[int_row], controls);
        }
        y += bolus;
        started[dose] += 1;
        if (!is_infusion) stopped[dose] = started[dose];
      } else if (dose > 0) {
        stopped[dose] += 1;
      }
    }

    for (k in 1 : n) {
      if (evid[i] == 3 || (evid[i] == 2 && cmt[i] == -k)) y[k] = 0;
      if (evid[i] == 8 && cmt[i] == k) y[k] = biovar[biovar_row, k] * amt[i];
    }
    amounts[ : , i] = y;
  }
  return amounts;
}

// Subjects and groups

matrix offgrad_pmx_subject_FORM(int subject, int n, array[] real time, array[] real amt,
                                array[] real rate, array[] real ii, array[] int evid, array[] int cmt,
                                array[] int addl, array[] int ss, array[,] real theta,
                                array[,] real biovar, array[,] real tlag, data array[,] real x_r,
                                array[,] int x_i, data array[] real controls) {
  offgrad_pmx_check(subject, n, time, amt, rate, ii, evid, cmt, addl, ss, biovar, tlag);
  offgrad_pmx_check_rows(subject, size(theta), size(time));
  offgrad_pmx_check_rows(subject, size(x_r), size(time));
  offgrad_pmx_check_rows(subject, size(x_i), size(time));
  return offgrad_pmx_solve_FORM(n, time, amt, rate, ii, evid, cmt, addl, ss, theta, biovar, tlag, x_r,
                                x_i, controls);
}

void offgrad_pmx_check_group(int count, int subjects, int nt) {
  if (count != 1 && count != subjects && count != nt)
    fatal_error("theta, biovar, tlag, x_r or x_i has ", count, " rows, but must have one for each ",
                "subject or for each event");
}

// A subject's part of parameters that have one row, or one for each subject, or one for each event.
array[,] real offgrad_pmx_part(array[,] real values, array[] int len, int subject, int first) {
  if (size(values) == size(len)) return {values[subject]};
  return size(values) == 1 ? values : values[first : first + len[subject] - 1];
}

array[,] int offgrad_pmx_part(array[,] int values, array[] int len, int subject, int first) {
  if (size(values) == size(len)) return {values[subject]};
  return size(values) == 1 ? values : values[first : first + len[subject] - 1];
}

matrix offgrad_pmx_group_FORM(array[] int len, int n, array[] real time, array[] real amt,
                              array[] real rate, array[] real ii, array[] int evid, array[] int cmt,
                              array[] int addl, array[] int ss, array[,] real theta,
                              array[,] real biovar, array[,] real tlag, data array[,] real x_r,
                              array[,] int x_i, data array[] real controls) {
  int nt = size(time);
  if (sum(len) != nt) fatal_error("there are ", nt, " times, but the sum of len is ", sum(len));
  offgrad_pmx_check_columns(time, amt, rate, ii, evid, cmt, addl, ss);
  offgrad_pmx_check_group(size(theta), size(len), nt);
  offgrad_pmx_check_group(size(biovar), size(len), nt);
  offgrad_pmx_check_group(size(tlag), size(len), nt);
  offgrad_pmx_check_group(size(x_r), size(len), nt);
  offgrad_pmx_check_group(size(x_i), size(len), nt);
  matrix[n, nt] amounts;
  int first = 1;
  for (s in 1 : size(len)) {
    int last = first + len[s] - 1;
    amounts[ : , first : last] = offgrad_pmx_subject_FORM(
        s, n, time[first : last], amt[first : last], rate[first : last], ii[first : last],
        evid[first : last], cmt[first : last], addl[first : last], ss[first : last],
        offgrad_pmx_part(theta, len, s, first), offgrad_pmx_part(biovar, len, s, first),
        offgrad_pmx_part(tlag, len, s, first), offgrad_pmx_part(x_r, len, s, first),
        offgrad_pmx_part(x_i, len, s, first), controls);
    first = last + 1;
  }
  return amounts;
}
