/* Events, accumulators and moving switches in large systems, by sensitivities and by the adjoint.
 */
#include <math.h>

#include "../../support/ode_cases.h"
#include "../../support/ode_large.h"

#define LARGE .idle_states = 130, .takes_adjoint = true

int main(void) {
  const double fall = sqrt(2 / 9.8), rise = 1 - fall;
  /* A thermostat between 1 and 2, which heats toward 3 and cools toward 0, both for log 2. */
  const double cooled = 2 * exp(-(4 - 5 * M_LN2));
  const double touch = asin(0.999999);
  /* clang-format off */
  const ode_case cases[] = {
    {"a_bounce", "y[2], -p[1]", "1 0", "9.8 0.8", "1",
     {{STATE, 1, 0, 9.8 * rise * (0.8 * fall - rise / 2)}, {BY_THETA, 1, 2, 9.8 * fall * rise},
      {BY_Y0, 2, 1, 1.8 / fall}}, "-y[1]", "y[1], -p[2] * y[2]", LARGE},
    {"bounces_that_pile_up", "y[2], -p[1]", "1 0", "9.8 0.8", "10", {{0}}, "-y[1]",
     "y[1], -p[2] * y[2]", .reject = OFG_REJECT_EVENTS, .complaint = "pile", LARGE},
    {"dead_bounces_that_pile_up", "y[2], -p[1]", "1 0", "9.8 0.05", "10", {{0}}, "-y[1]",
     "y[1], -p[2] * y[2]", .reject = OFG_REJECT_EVENTS, .complaint = "pile", LARGE},
    {"a_thermostat_whose_thresholds_are_parameters", "3 * y[2] - y[1], 0", "1 1", "1 2", "1 4",
     {{STATE, 1, 0, cooled}, {BY_THETA, 1, 1, cooled * (-2.0 / 2 - 2)},
      {BY_THETA, 1, 2, cooled * (3 + 3.0 / 2)}, {BY_Y0, 1, 1, -cooled / 2}},
     "p[1] - y[1], y[1] - p[2]", "y[1], i == 1", LARGE},
    {"a_guard_on_the_sum_of_all_states", "-p[1] * y[1]", "2", "0.5", "10",
     {{STATE, 1, 0, 256 * exp(-5)}, {BY_THETA, 1, 1, -2560 * exp(-5)}}, "131 - sum(y)",
     "y[1] + mean(y)", LARGE},
    {"an_event_that_a_dose_sets_off", "-p[1] * y[1]", "1", "1", "3",
     {{STATE, 1, 0, 0.5 * exp(-3) + 2.5 * exp(-2)}, {BY_Y0, 1, 1, 0.5 * exp(-3)},
      {BY_THETA, 1, 1, -1.5 * exp(-3) - 5 * exp(-2)}}, "y[1] - 4", "y[1] / 2", .dose = "1 5", LARGE},
    {"an_event_that_another_sets_off_reads_the_time", "1, 0, 0", "0 0 0", "2", "5",
     {{STATE, 3, 0, 6}, {BY_THETA, 3, 1, 5}, {BY_Y0, 3, 1, -4}}, "y[1] - p[1], y[2] - 1",
     "y[1], i == 1 ? t : y[2], i == 2 ? t * y[2] + y[1] : y[3]", LARGE},
    {"an_event_that_a_moving_switch_sets_off", "t > p[1] ? 2 : 1, 0", "0 0", "1.5", "4",
     {{STATE, 2, 0, 2.25}, {BY_THETA, 2, 1, 3}, {BY_THETA, 1, 1, -1}}, "t > p[1] ? 1 : -1",
     "y[1], t * y[1]", LARGE},
    {"a_crossing_that_comes_back_within_a_step", "y[2], -y[1], 0", "0 1 0", "1", "3",
     {{STATE, 3, 0, touch}}, "y[1] - 0.999999", "y[1], y[2], p[1] * t", .atol = 1e-12,
     .rtol = 1e-10, LARGE},
    {"a_narrow_pulse_in_the_guard", "0", "0", "200", "365",
     {{STATE, 1, 0, 200 - 0.1 * sqrt(M_LN2)}, {BY_THETA, 1, 1, 1}},
     "exp(-square((t - p[1]) / 0.1)) - 0.5", "t", LARGE},
    {"a_guard_that_starts_at_0_and_one_that_starts_above", "1, 0", "0 0", "3", "2",
     {{STATE, 2, 0, 3}, {BY_THETA, 2, 1, 1}}, "y[1], y[1] + 1", "y[1], y[2] + i * p[1]", LARGE},
    {"guards_that_cross_together_keep_their_own_times", "p[1], p[2]", "0 0", "1 1", "1.5",
     {{STATE, 2, 0, -0.5}, {BY_THETA, 2, 2, 0.5}, {BY_THETA, 2, 1, 0}, {BY_THETA, 1, 1, 0.5}},
     "y[1] - 1, y[2] - 1", "i == 1 ? t - 2 : y[1], i == 2 ? t - 2 : y[2]", LARGE},
    {"a_record_at_the_time_of_a_crossing_follows_it", "-y[1], 0", "1 0", "1", "0.7 3",
     {{STATE, 2, 0, 1}}, "t - 3", "y[1], y[2] + p[1]", LARGE},
    {"a_guard_that_is_positive_only_near_a_kink", "p[1], 0", "0 0", "1", "365",
     {{STATE, 2, 0, 199.9}, {BY_THETA, 2, 1, -199.9}}, "0.1 - abs(y[1] - 200)", "y[1], t", LARGE},
    {"single_precision_meets_a_guard_that_rounding_hides", "p[1], 0", "1000 0", "1", "9",
     {{STATE, 2, 0, 7.00001}}, "y[1] - 1007.00001", "y[1], t", .is_single = true, .idle_states = 130},
    {"an_accumulator", "-p[1] * y[1], p[1] * y[1]", "1 0", "0.5", "1 2 4",
     {{STATE, 2, 0, exp(-1) - exp(-2)}, {BY_THETA, 2, 1, 4 * exp(-2) - 2 * exp(-1)},
      {BY_Y0, 2, 2, 0}}, .accumulator = 2, LARGE},
  };
  /* clang-format on */
  return run_ode_cases("large events", cases, COUNT(cases),
                       wants_large_tests() ? EVERY_FORM : ONE_FORM_EACH);
}
