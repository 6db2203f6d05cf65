/* Events, pulses and stiffness, in ensembles and in large systems. */
#include <math.h>

#include "../../support/ode_cases.h"

#define AMONG_IDLE(statements)                                                                     \
  "vector[rows(y)] d = rep_vector(0, rows(y)); " statements " return d;"

int main(void) {
  const double fall = sqrt(2 / 9.8), rise = 1 - fall, lorentz = 1e-3 * (atan(165e3) + atan(2e5));
  /* clang-format off */
  const ode_case cases[] = {
    {"a_bounce", "y[2], -p[1]", "1 0", "9.8 0.8", "1",
     {{STATE, 1, 0, 9.8 * rise * (0.8 * fall - rise / 2)}, {BY_THETA, 1, 2, 9.8 * fall * rise}},
     "-y[1]", "y[1], -p[2] * y[2]"},
    {"bounces_that_pile_up", "y[2], -p[1]", "1 0", "9.8 0.8", "10", {{0}}, "-y[1]",
     "y[1], -p[2] * y[2]", .reject = OFG_REJECT_EVENTS, .complaint = "pile"},
    {"a_dose_at_a_threshold", "-p[1] * y[1]", "2", "0.5", "10",
     {{STATE, 1, 0, 256 * exp(-5)}, {BY_THETA, 1, 1, -2560 * exp(-5)}}, "1 - y[1]", "y[1] + 1"},
    {"an_event_that_a_dose_sets_off", "-p[1] * y[1]", "1", "1", "3",
     {{STATE, 1, 0, 0.5 * exp(-3) + 2.5 * exp(-2)}, {BY_Y0, 1, 1, 0.5 * exp(-3)}}, "y[1] - 4",
     "y[1] / 2", .dose = "1 5"},
    {"a_narrow_pulse_that_moves", "exp(-0.5 * square((t - p[1]) / 0.01))", "0", "200", "365",
     {{STATE, 1, 0, 0.01 * sqrt(2 * M_PI)}, {BY_THETA, 1, 1, 0}}},
    {"a_rational_pulse", "p[1] / (1 + square((t - 200) / 0.001))", "0", "1", "365",
     {{STATE, 1, 0, lorentz}, {BY_THETA, 1, 1, lorentz}}},
    {"pulses_that_recur", "p[1] * pow(abs(sin(pi() * t)), 400)", "1", "1", "10",
     {{BY_THETA, 1, 1, 10 / sqrt(M_PI) * exp(lgamma(200.5) - lgamma(201))}}},
    {"max_step_finds_a_pulse_in_the_state", "p[1], exp(-square(y[1] - 50))", "0 1", "1", "100",
     {{STATE, 2, 0, 1 + sqrt(M_PI)}, {BY_THETA, 2, 1, -sqrt(M_PI)}}, .max_step = 1},
    {"a_state_that_cancels", "-p[1] * y[1], (y[1] + 0.1) - 0.1 - y[1]", "1 0", "1", "10",
     {{STATE, 1, 0, exp(-10)}, {BY_THETA, 1, 1, -10 * exp(-10)}}},
    {"a_given_atol_and_a_parameter_in_large_units", "p[1] / 1e6 - y[1]", "1", "1e6", "10",
     {{BY_THETA, 1, 1, -1e-6 * expm1(-10)}}, .atol = 1e-6},
    {"a_root_that_a_switch_moves",
     "real L = t < 1 ? 0.1 : 10; return [0, square(y[2]) + (1.01 - L) * y[2] - p[1] * L]';",
     "0 0.001", "0.01", "2",
     {{STATE, 2, 0, (8.99 + sqrt(81.2201)) / 2}, {BY_THETA, 2, 1, 10 / sqrt(81.2201)}},
     .mass = "1 0"},
    {"a_step_stays_on_its_branch", "-p[1], square(y[2]) + (1 + 1e-8 - y[1]) * y[2] - 1e-8 * y[1]",
     "10 9", "4.95", "2", {{STATE, 2, 0, 1e-9 / 0.9}}, .mass = "1 0"},
    {"a_dose_crosses_no_pole", "0, y[2] + y[1] - p[1] / y[2]", "-0.01 0.01", "1e-12", "2",
     {{STATE, 2, 0, 1e-10}, {BY_THETA, 2, 1, 100}}, .mass = "1 0", .dose = "1 0.02"},
    {"events_that_tie_keep_their_own_times", "-1, -p[1], y[2] > 1", "2 2 0", "1", "5",
     {{STATE, 1, 0, -11}, {BY_Y0, 1, 1, 2}, {BY_Y0, 3, 2, 1}, {BY_THETA, 3, 1, -1}, {BY_Y0, 1, 2, 0}},
     "1 - y[1], 1 - y[2]", "i == 1 ? y[1] + t - 9 : y[1], i == 2 ? -9 : y[2], y[3]"},
    {"a_logistic_written_by_hand", "1 / (1 + exp(-4 * (t - p[1])))", "0", "200", "365",
     {{STATE, 1, 0, 165}, {BY_THETA, 1, 1, -1}}},
    {"a_year_of_deep_washouts", "(fmod(t, 24) < 1) - p[1] * y[1]", "0", "15", "8736.1",
     {{STATE, 1, 0, -expm1(-1.5) / 15}}, .is_too_stiff = true},
    {"a_stiff_system_with_a_jump", "p[1] * (y[2] - y[1]), y[2] < p[2] ? 1 : 0.25", "0 0", "1e8 1",
     "3", {{STATE, 1, 0, 1.5}, {BY_THETA, 1, 2, 0.75}}, .is_too_stiff = true},
    {"a_stiff_member_of_128_states_locates_a_jump", "p[1] * (y[2] - y[1]), y[2] < p[2] ? 1 : 0.25",
     "0 0", "1e8 1", "3", {{STATE, 1, 0, 1.5}, {BY_THETA, 1, 2, 0.75}}, .idle_states = 126,
     .is_too_stiff = true},
    {"a_large_epidemic_from_one_case",
     AMONG_IDLE("d[1] = -p[1] * y[1] * y[2]; d[2] = p[1] * y[1] * y[2] - p[2] * y[2];"),
     "0.99999999 1e-8", "0.6 0.2", "40", {{STATE, 2, 0, 0.0738555}}, .idle_states = 130},
    {"a_large_system_in_a_deep_trough", AMONG_IDLE("d[1] = -p[1] * cos(pi() * t / 60) * y[1];"),
     "1", "1.5", "60", {{STATE, 1, 0, 1}}, .idle_states = 130},
    {"a_large_system_with_a_faint_pulse",
     AMONG_IDLE("d[1] = p[1] * exp(-0.5 * square((t - 200) / 0.1));"), "0", "1e-9", "365",
     {{STATE, 1, 0, 1e-10 * sqrt(2 * M_PI)}, {BY_THETA, 1, 1, 0.1 * sqrt(2 * M_PI)}},
     .idle_states = 130},
    {"a_large_system_with_a_kink_after_a_calm",
     AMONG_IDLE("d[1] = p[1] * fmax(1 - square(t - 50), 0);"), "0", "1", "100",
     {{STATE, 1, 0, 4.0 / 3}, {BY_THETA, 1, 1, 4.0 / 3}}, .idle_states = 130},
    {"a_large_system_that_proves_stiff", AMONG_IDLE("d[1] = 1e9 * (p[1] * t - y[1]);"), "1", "2",
     "3", {{STATE, 1, 0, 6}, {BY_THETA, 1, 1, 3}}, .idle_states = 130, .is_too_stiff = true},
  };
  /* clang-format on */
  return run_ode_cases("ode events", cases, COUNT(cases), ONE_FORM_EACH);
}
