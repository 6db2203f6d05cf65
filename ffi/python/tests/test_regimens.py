"""Random regimens, against SciPy's simulation of every dose, in which a steady state is only a long
series. rxode2_cases.py has the same regimens solved by rxode2."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.integrate import odeint

import offgrad

SOURCE = """
#include "offgrad_tables.stan"
vector given(int cmt, real amt, vector p) {
  return [amt * (cmt == 1 ? p[7] : sqrt(p[7])), p[8] / cmt, p[9], p[10]]';
}
vector f(real t, vector y, vector p, data vector weights) {
  real loss = p[2] * LOOKUP(t, 0, 16, weights) + p[3] + SATURABLE;
  return [-p[1] * y[1], p[1] * y[1] - loss * y[2] + p[4] * y[3], p[3] * y[2] - p[4] * y[3]]';
}
"""
TYPICAL = {"ka": 0.8, "ke": 0.3, "k12": 0.2, "k21": 0.4, "vmax": 8, "km": 20}
TYPICAL |= {"share": 0.7, "delay": 1.5, "span": 4, "speed": 20}
SAMPLES, KNOTS, SPACING = 12, 7, 16
END = SPACING * (KNOTS - 1)
LONG = 400  # hours, in which a series reaches its steady state


class Row(NamedTuple):
    time: float
    evid: int
    cmt: int = 0
    amt: float = 0
    rate: float = 0
    ii: float = 0
    addl: int = 0
    ss: int = 0


class Subject(NamedTuple):
    rows: list
    p: np.ndarray
    weights: np.ndarray


def random_dose(noise, time, evid, ss):
    row = Row(time, evid, noise.integers(1, 3), ss=ss)
    if ss and noise.random() < 0.15:
        return row._replace(rate=noise.uniform(1, 8))
    row = row._replace(amt=noise.uniform(20, 100), rate=noise.choice([0, 0, 4, 30, -1, -2]))
    if ss or noise.random() < 0.6:
        return row._replace(ii=noise.choice([5, 8, 12, 24]), addl=noise.integers(5))
    return row


def random_subject(noise, is_linear):
    """Lags and infusions may be several intervals long. Some later rows are at a knot."""
    rows = [random_dose(noise, 0, 1, noise.integers(2))]
    times = [*noise.uniform(0, END - 10, 4), SPACING * noise.integers(1, 5)]
    for time in noise.choice(times, noise.integers(4), replace=False):
        evid, ss = noise.choice([(1, 0), (1, 0), (3, 0), (4, 0), (4, 1), (1, 1), (1, 2), (1, 2)])
        rows.append(Row(time, 3) if evid == 3 else random_dose(noise, time, evid, ss))
    rows += [Row(time, 0) for time in noise.uniform(0, END, SAMPLES)]
    p = np.array(list(TYPICAL.values())) * noise.lognormal(0, 0.2, len(TYPICAL))
    p[4] *= not is_linear
    p[7] *= noise.choice([0, 1, 1, 10])
    return Subject(sorted(rows), p, noise.uniform(0.7, 1.4, KNOTS))


def bind(subjects, is_linear, lookup="offgrad_hold", **options):
    table = [{"id": i, **row._asdict()} for i, each in enumerate(subjects) for row in each.rows]
    study = offgrad.read_study(pd.DataFrame(table))
    source = SOURCE.replace("SATURABLE", "0" if is_linear else "p[5] / (p[6] + y[2])")
    ode = offgrad.ODE(source.replace("LOOKUP", lookup), dose_model="given", **options)
    data = {"weights": [each.weights for each in subjects]}
    return ode.bind(0, study.ts, counts=study.counts, doses=study.doses, data=data)


def changes(row, p, repeats):
    """What those repeats of a row do: each is a time, a compartment, an amount and a rate."""
    share, delay, span, speed = p[6:]
    amount = row.amt * share ** (1 / row.cmt)
    rate = {-1: speed, -2: amount / span}.get(row.rate, row.rate)
    starts = [row.time + k * row.ii + delay / row.cmt for k in repeats]
    if not rate:
        return [(start, row.cmt, amount, 0) for start in starts]
    ends = [(start + amount / rate, row.cmt, 0, -rate) for start in starts]
    return [(start, row.cmt, 0, rate) for start in starts] + ends


def advance(state, start, end, pending, p, weight_at):
    """Moves the amounts, and the rates of infusion in the second row. Returns what is to come."""
    ka, ke, k12, k21, vmax, km = p[:6].tolist()

    def slopes(y, t, loss, first, second, third):
        depot, central, peripheral = y.tolist()
        exchange = k12 * central - k21 * peripheral
        cleared = (loss + vmax / (km + central)) * central
        return first - ka * depot, second + ka * depot - cleared - exchange, exchange

    knots = [(SPACING * k, 1, 0, 0) for k in range(KNOTS)]
    due = sorted(each for each in pending + knots if start <= each[0] < end)
    for time, cmt, amount, rate in [*due, (end, 1, 0, 0)]:
        if time > start:
            held = (ke * weight_at((start + time) / 2), *state[1].tolist())
            state[0] = odeint(slopes, state[0], [0, time - start], held, rtol=1e-10, atol=1e-10)[1]
        state[:, cmt - 1] += amount, rate
        start = time
    return [each for each in pending if each[0] >= end]


def simulate(subject, rounding):
    rows, p, weights = subject
    state, now, pending, samples = np.zeros((2, 3)), 0, [], []

    def weight_at(time):
        return weights[int(rounding(time / SPACING))]

    for row in rows:
        pending, now = advance(state, now, row.time, pending, p, weight_at), row.time
        if row.evid == 0:
            samples.append(state[0].copy())
        if row.evid in (3, 4) or row.ss == 1:
            state, pending = np.zeros((2, 3)), []
        if row.ss:
            series, weight = np.zeros((2, 3)), weight_at(now)
            series[1, row.cmt - 1] = constant = 0 if row.amt else row.rate
            past = changes(row, p, range(-int(LONG / row.ii), 0)) if row.amt else []
            pending += advance(series, now - LONG - 1, now, past, p, lambda _, held=weight: held)
            series[1, row.cmt - 1] -= constant
            state += series
        if row.amt:
            pending += changes(row, p, range(row.addl + 1))
    return samples


@pytest.mark.parametrize("is_linear", [True, False], ids=["linear", "saturable"])
@pytest.mark.parametrize(
    ("lookup", "rounding"), [("offgrad_hold", np.floor), ("offgrad_hold_back", np.ceil)]
)
def test_regimens_match_a_long_simulation(is_linear, lookup, rounding):
    noise = np.random.default_rng([is_linear, len(lookup)])
    subjects = [random_subject(noise, is_linear) for _ in range(40)]
    ensemble = bind(subjects, is_linear, lookup, rtol=1e-11)
    y0, p = np.zeros(3), np.array([each.p for each in subjects])
    assert ensemble.is_exact(y0, p) == is_linear
    found = ensemble.solve(y0, p, sensitivities="p")
    assert found.ok.all(), found.message
    expected = np.concatenate([simulate(each, rounding) for each in subjects])
    assert_allclose(found.y, expected, rtol=1e-6, atol=1e-6)

    for k, step in enumerate(1e-5 * np.eye(len(TYPICAL))):
        up, down = (ensemble.solve(y0, p * (1 + each)).y for each in (step, -step))
        slope = found.dy_dtheta[..., k] * np.repeat(p[:, k], SAMPLES)[:, None]
        assert_allclose(slope, (up - down) / 2e-5, rtol=1e-4, atol=1e-3)
