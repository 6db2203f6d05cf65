"""Ensembles, against closed forms."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import linalg, optimize, stats

import offgrad

DECAY = "vector f(real t, vector y, vector theta) { return -theta .* y; }"
TIGHT = {"rtol": 1e-10, "atol": 1e-10}
RNG = np.random.default_rng(3)
TS, Y0, RATES = np.array([0.5, 1, 2, 3]), np.array([1.0, 2.0]), RNG.uniform(0.2, 1, (3, 2))
EXACT = Y0 * np.exp(-RATES[:, None] * TS[:, None])


def close(found, expected, atol=1e-7):
    assert np.shape(found) == np.shape(expected)
    assert_allclose(found, expected, rtol=1e-6, atol=atol)


@pytest.mark.parametrize("method", ["rk45", "stiff"])
def test_solve_with_sensitivities(method):
    ode = offgrad.ODE(DECAY, method, **TIGHT)
    s = ode.solve(Y0, 0, TS, RATES, sensitivities=True, statistics=True)
    close(s.y, EXACT)
    close(s.dy_dtheta, (-TS[:, None] * EXACT)[..., None] * np.eye(2))
    close(s.dy_dy0, (EXACT / Y0)[..., None] * np.eye(2))
    assert s.ok.all() and (s.statistics.evaluations > s.statistics.accepted_steps).all()


def test_times_that_change_are_not_taken_from_memory():
    ode, ts = offgrad.ODE(DECAY, **TIGHT), TS.copy()
    for _ in range(12):
        ts += 0.1
        close(ode.solve(Y0, 0, ts, RATES[0]).y[0], Y0 * np.exp(-np.outer(ts, RATES[0])))


def test_pullback_sums_over_the_members_that_share_an_input():
    weights = RNG.normal(size=EXACT.shape)
    r = offgrad.ODE(DECAY, **TIGHT).bind(0, TS).pullback(weights, Y0, RATES)
    close(r.d_theta, (-TS[:, None] * EXACT * weights).sum(1))
    close(r.d_y0, (EXACT / Y0 * weights).sum((0, 1)))


def test_matrices_keep_their_orientation():
    def exact(A):
        return np.array([linalg.expm(np.linalg.solve(mass, A @ B) * t) @ Y0 for t in TS])

    A, B, mass = RNG.normal(size=(2, 3)) / 3, RNG.normal(size=(3, 2)), np.array([[2, 1], [0, 3]])
    source = "vector f(real t, vector y, matrix A, matrix B) { return A * (B * y); }"
    ensemble = offgrad.ODE(source, mass=mass, **TIGHT).bind(0, TS, data={"B": B})
    s = ensemble.solve(Y0, A, sensitivities=True)
    close(s.y[0], exact(A))
    for i, j in np.ndindex(2, 3):
        h = 1e-6 * np.outer(np.eye(2)[i], np.eye(3)[j])
        close(s.dy_dtheta[0, :, :, i, j], (exact(A + h) - exact(A - h)) / 2e-6)


FIT = """
vector start(vector y0, real k) { return y0 * k; }
real obs(real seen, vector y, real sigma, real weight) {
  return weight * normal_lpdf(seen | y[1], sigma);
}
vector f(real t, vector y, real k, int power) { return -k ^ power * y; }
"""


def test_log_likelihood_with_ragged_times_data_outputs_and_a_parameter_in_two_functions():
    ts, member = np.array([1, 2, 0.5, 1, 3]), np.array([0, 0, 2, 2, 2])
    seen, weight, power = RNG.normal(size=5), RNG.uniform(size=5), np.array([1, 1, 2])

    def mean(k):
        return Y0[1] * k * np.exp(-(k ** power[member]) * ts)

    def exact(p):
        return weight @ stats.norm.logpdf(seen, mean(p[0]), p[1])

    ode = offgrad.ODE(FIT, observation_model="obs", initial_state="start", outputs=[2], **TIGHT)
    data = {"power": power, "weight": offgrad.PerRecord(weight)}
    ensemble = ode.bind(0, ts, counts=[2, 0, 3], observations=seen, data=data)
    theta = {"k": 0.7, "sigma": 1.2}
    r = ensemble.log_likelihood(Y0, theta)
    close(r.value, exact([0.7, 1.2]))
    close([r.d_theta["k"], r.d_theta["sigma"]], optimize.approx_fprime([0.7, 1.2], exact), 1e-6)
    assert ensemble.log_likelihood(Y0, pd.Series(theta)[::-1]).d_theta == r.d_theta
    assert ensemble.log_likelihood(Y0, (0.7, 1.2)).d_theta == tuple(r.d_theta.values())
    with pytest.raises(offgrad.Error, match="takes only k"):
        ensemble.solve(Y0, (0.7, 1.2))
    s = ensemble.solve(Y0, theta, sensitivities="k")
    close(s.y, mean(0.7)[:, None])
    close(s.dy_dtheta["k"][:, 0], (mean(0.7 + 1e-6) - mean(0.7 - 1e-6)) / 2e-6)


def test_maximum_likelihood_recovers_the_rates():
    source = "real g(vector seen, vector y) { return normal_lpdf(seen | y, 0.1); }" + DECAY
    ensemble = offgrad.ODE(source, observation_model="g", **TIGHT).bind(0, TS, observations=EXACT)

    def loss(rates):
        r = ensemble.log_likelihood(Y0, rates.reshape(3, 2), gradient="theta")
        return -r.value, -r.d_theta.ravel()

    close(optimize.minimize(loss, np.full(6, 0.5), jac=True).x, RATES.ravel(), 1e-5)
    r = ensemble.log_likelihood(Y0, [RATES[0], [np.nan, 1], RATES[2]], gradient="theta")
    assert (r.ok.tolist(), r.value) == ([True, False, True], -np.inf)


def test_a_member_that_blows_up_fails_alone():
    ode = offgrad.ODE("vector f(real t, vector y) { return y .* y; }", **TIGHT)
    s = ode.solve([[0.1], [1.0]], 0, [2], statistics=True)
    assert s.ok.tolist() == [True, False] and "member 2" in s.message
    close(s.y[:, 0, 0], [0.125, np.nan])
    close(s.statistics.failure_time, [np.nan, 1], 1e-4)


def test_an_algebraic_equation():
    source = "vector f(real t, vector y) { return [-y[2], y[2] - 2 * y[1]]'; }"
    s = offgrad.ODE(source, mass=[1, 0], **TIGHT).solve([1, 0], 0, TS)
    close(s.y[0], np.outer(np.exp(-2 * TS), [1, 2]))


def test_the_library_decides_whether_a_mass_matrix_needs_the_stiff_method():
    source = "vector f(real t, vector y) { return -y; }"
    s = offgrad.ODE(source, mass=[[1, 1], [1, 1 + 1e-13]], **TIGHT).solve([1, 1], 0, TS)
    close(s.y[0], np.outer(np.exp(-TS / 2), [1, 1]))


def test_single_precision_with_a_start_and_times_for_each_member():
    t0 = np.array([0.0, 1, 2])
    s = offgrad.ODE(DECAY, precision="float32").solve(Y0, t0, t0[:, None] + TS, RATES)
    assert 1e-9 < abs(s.y - EXACT).max() < 1e-4 and (s.y == s.y.astype(np.float32)).all()


def test_a_large_system_from_a_file(tmp_path):
    (tmp_path / "f.stan").write_text("vector f(real t, vector y, real k) { return -k * y; }")
    y0 = np.linspace(1, 2, 200)
    s = offgrad.ODE(tmp_path / "f.stan", **TIGHT).solve(y0, 0, TS, 0.5, sensitivities=True)
    close(s.dy_dtheta[0], np.outer(-TS * np.exp(-0.5 * TS), y0))
    assert s.dy_dy0 is None


def test_a_large_system_has_a_gradient_for_a_field_and_by_name_for_y0():
    ode = offgrad.ODE("vector f(real t, vector y, vector k) { return -k .* y; }", **TIGHT)
    ensemble, y0, k = ode.bind(0, [2.0]), np.linspace(1, 2, 200), np.linspace(0, 1, 200)
    assert ensemble.pullback(np.ones((1, 1, 200)), y0, k).d_y0 is None
    r = ensemble.pullback(np.ones((1, 1, 200)), y0, k, gradient=["k", "y0"])
    close(r.d_theta, -2 * y0 * np.exp(-2 * k))
    close(r.d_y0, np.exp(-2 * k))


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_a_comment_ends_with_its_line(end):
    source = f"// decay{end}vector f(real t, vector y, real k) {{ return -k * y; }}"
    close(offgrad.ODE(source, **TIGHT).solve([1], 0, TS, 0.5).y.ravel(), np.exp(-0.5 * TS))


def test_accumulators_tolerances_by_state_and_the_longest_step():
    source = "vector f(real t, vector y, real k) { return [-k * y[1], k * y[1]]'; }"
    ode = offgrad.ODE(source, "rk45", atol=[1e-12, 1e-12], accumulators=[2], max_step=0.01)
    s = ode.solve([1, 0], 0, TS, 0.5, statistics=True)
    close(s.y[0, :, 1], -np.diff(np.exp(-0.5 * TS), prepend=1))
    assert s.statistics.accepted_steps[0] >= 300
