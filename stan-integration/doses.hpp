// The dosing records of an ODE setup: their number, and what the order of their rows says.
#ifndef OFFGRAD_STAN_DOSES_HPP
#define OFFGRAD_STAN_DOSES_HPP

#include <optional>

#include "call.hpp"

namespace offgrad {

// The size that all columns must have, and that dose_counts must add up to.
inline int64_t count_dosing_records(const Call &call) {
  const int64_t rows = call.find("time")->dims[0];
  for (const char *role : {"amt", "cmt", "rate", "evid", "ii", "addl", "ss", "before_records"}) {
    const Value *column = call.find(role);
    if (column && column->dims[0] != rows)
      fatal(call.caller, role, " has ", column->dims[0], " dosing records, but time has ", rows);
  }
  if (const Value *counts = call.find("dose_counts")) {
    int64_t sum = 0;
    for (size_t member = 0; member < counts->numbers.size(); member++) {
      const auto count = static_cast<int64_t>(counts->numbers[member]);
      if (count < 0)
        fatal(call.caller, "dose_counts gives member ", member + 1, " a negative count, ", count);
      sum += count;
      if (sum > rows)
        fatal(call.caller, "dose_counts takes member ", member + 1, " to dosing record ", sum,
              ", but there are ", rows);
    }
    if (sum != rows)
      fatal(call.caller, "dose_counts add up to ", sum, ", but there are ", rows,
            " dosing records");
  }
  return rows;
}

// If so, data per member and data per dosing record mean the same.
inline bool has_one_dose_each(const Call &call) {
  const Value *counts = call.find("dose_counts");
  if (!counts) return call.find("time")->dims[0] == 1;
  return std::all_of(counts->numbers.begin(), counts->numbers.end(),
                     [](double count) { return count == 1; });
}

// In an event table, an observation (evid 0) sees the doses of its time that are above it. This
// gives that order as the column before_records, unless the setup has its own. The sizes must have
// passed count_dosing_records.
inline std::optional<Value> order_of_rows(const Call &call) {
  static const Argument column = {"before_records", {Base::integer, 1}, "before_records", 1};
  if (!call.find("evid") || call.find("before_records")) return std::nullopt;
  const std::vector<double> &time = call.find("time")->numbers;
  const std::vector<double> &evid = call.find("evid")->numbers;
  const auto rows = static_cast<int64_t>(time.size());
  const Value *given = call.find("dose_counts");
  const std::vector<double> counts = given ? given->numbers : std::vector<double>(1, rows);
  std::vector<double> before(rows);
  int64_t first = 0;
  for (size_t member = 0; member < counts.size(); member++) {
    const int64_t end = first + static_cast<int64_t>(counts[member]);
    int64_t observed = -1;   // the latest observation, if it is at this row's time
    int64_t pending = first; // that observation, or else the first row of this time
    for (int64_t row = first; row < end; row++) {
      if (time[row] != time[pending]) {
        observed = -1;
        pending = row;
      }
      if (evid[row] != 0) continue;
      for (; pending < row; pending++) {
        if (evid[pending] == 0 || evid[pending] == 2) continue;
        if (observed >= 0)
          fatal(call.caller, "member ", member + 1, ", dosing record ", pending - first + 1,
                ": it lies between two observations at its own time, ", time[row],
                ", which cannot see different states; change a time, or pass before_records");
        before[pending] = 1;
      }
      observed = row;
    }
    first = end;
  }
  return Value{&column, {rows}, std::move(before), false, 0};
}

} // namespace offgrad

#endif
