"""Torsten's functions under `offgrad build`, in Stan and in offgrad.

The reference lists every dose, and steps from one to the next with SciPy.
"""

import math
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, linalg

import cmdstan
import stan_runs
from test_build import offgrad

MODEL = Path(__file__).parent / "models/torsten.stan"
GROUP, ONE, TWO, EFFECT, MATRIX, COUPLED, WITHOUT_EVENTS = range(1, 8)
COLUMNS = ["time", "evid", "cmt", "amt", "rate", "ii", "addl", "ss"]
STATES = {GROUP: 3, ONE: 2, TWO: 3, EFFECT: 4, MATRIX: 3, COUPLED: 3}
THETA = {
    GROUP: [5, 8, 20, 70, 1.2],
    ONE: [10, 80, 1.2],
    TWO: [5, 8, 20, 70, 1.2],
    EFFECT: [5, 8, 20, 70, 1.2, 0.7],
    MATRIX: [-1.1, 0.9, 0.1, 0.05, -0.5, 0.2, 0.01, 0.3, -0.4],
    COUPLED: [10, 80, 1.2, 0.3],
}

pytestmark = pytest.mark.skipif(
    os.environ.get("OFFGRAD_PREBUILT") == "1", reason="these tests compile their model"
)


def row(time, evid=0, cmt=1, amt=0, rate=0, ii=0, addl=0, ss=0):
    return dict(zip(COLUMNS, [time, evid, cmt, amt, rate, ii, addl, ss]))


def table(*rows, samples):
    return sorted([*rows, *map(row, samples)], key=lambda each: each["time"])


# Repeats that overlap, long infusions, and every kind of row.
DOSED = [
    table(
        row(0, 1, 1, 100, ii=6, addl=40), row(2, 1, 2, 30, 9, 8, 9), samples=[0, 1e-3, 12, 75, 99]
    ),
    table(row(1, 1, 1, 60, 4, 6, 3), row(9, 3), row(20, 2, -2), samples=[5, 9, 13, 22, 50]),
    table(row(3, 1, 2, 50), row(5, 8, 2, 7), row(8, 1, 1, 20, 40), samples=[3, 4, 8.2, 11]),
]
RESET = [table(row(0, 1, 1, 80, ii=5, addl=4), row(7, 4, 2, 10), samples=[6, 8, 16, 30])]
STEADY = [
    table(
        row(0, 1, 1, 100, ii=12, addl=2, ss=1), row(5, 1, 2, 40, 20, 8, ss=2), samples=[3, 6, 30]
    ),
    table(row(0, 1, 2, 0, 5, ss=1), row(4, 1, 1, 30, 10, 6, 3, ss=1), samples=[2, 5, 17]),
    table(row(0, 1, 1, 9, ii=4, addl=5), row(6, 1, 2, 50, ii=24, ss=1), samples=[7, 13]),
]
LONG_STEADY = [table(row(0, 1, 2, 50, 2, 8, ss=1), row(9, 4, 1, 9, ii=5, addl=2), samples=[3, 21])]


def system(form, theta):
    if form == MATRIX:
        return np.reshape(theta, (3, 3)).T
    K = np.zeros((STATES[form],) * 2)
    if form in (ONE, COUPLED):
        K[:2, :2] = [[-theta[2], 0], [theta[2], -theta[0] / theta[1]]]
        return K
    CL, Q, V2, V3, ka = theta[:5]
    K[:3, :3] = [[-ka, 0, 0], [ka, -(CL + Q) / V2, Q / V3], [0, Q / V2, -Q / V3]]
    if form == EFFECT:
        K[3, [1, 3]] = theta[5], -theta[5]
    return K


def advance(form, y, span, inflow, theta, x_r, x_i):
    K = system(form, theta)
    if form not in (GROUP, COUPLED):
        whole = np.block([[K, inflow[:, None]], [np.zeros(len(y) + 1)]])
        return (linalg.expm(span * whole) @ [*y, 1])[:-1]

    def slope(_, y):
        rates = K @ y + inflow
        if form == GROUP:
            rates[1] += theta[0] / theta[2] * y[1] * (1 - x_i[0] / (1 + x_r[0] * y[1]))
        else:
            rates[2] += theta[3] * (y[1] / (1 + y[1] / 100) - y[2])
        return rates

    return integrate.odeint(slope, y, [0, span], tfirst=True, rtol=1e-12, atol=1e-12, mxstep=9999)[
        1
    ]


def steady_state(form, dose, into, own):
    """Before a dose, after very many."""
    ii = dose["ii"] or 50
    duration = dose["amt"] / dose["rate"] if dose["amt"] * dose["rate"] else ii * bool(dose["rate"])
    running, part = divmod(duration, ii)
    y, before = 0 * into, np.inf
    while not np.allclose(y, before, rtol=1e-13, atol=1e-13):
        before, y = y, y + into * dose["amt"] * (not dose["rate"])
        y = advance(form, y, part, (running + 1) * dose["rate"] * into, *own)
        y = advance(form, y, ii - part, running * dose["rate"] * into, *own)
    return y


def amounts(form, rows, theta, biovar, tlag, x_r, x_i):
    """The other arguments have an element for each row."""
    times = [each["time"] for each in rows]
    unit = np.eye(STATES[form])

    def row_at(t):
        return min(np.searchsorted(times, t), len(rows) - 1)

    # Each is a time, whether it follows the rows of that time, a row, and what happens.
    events = [(each["time"], 0, i, "record") for i, each in enumerate(rows)]
    for i, each in enumerate(rows):
        for k in range(each["addl"] + 1 if each["evid"] in (1, 4) else 0):
            t = each["time"] + k * each["ii"]
            lag = max(tlag[row_at(t) if k else i][each["cmt"] - 1], 0)
            events.append((t + lag, bool(k or lag), i, "later" if k else "first"))
            if each["rate"]:
                events.append((t + lag + each["amt"] / each["rate"], 2, i, "stop"))
    y, rates, now, result = 0 * unit[0], 0 * unit[0], times[0], []
    for t, follows, i, kind in sorted(event for event in events if event[0] <= times[-1]):
        each, at, k = rows[i], row_at(t), abs(rows[i]["cmt"]) - 1
        if t > now:
            y = advance(form, y, t - now, rates * biovar[at], theta[at], x_r[at], x_i[at])
        now, at = t, at if follows else i
        into = biovar[at] * unit[k]
        if kind == "record":
            y = y * (each["evid"] != 3)
            if each["evid"] == 8 or each["cmt"] < 0:
                y[k] = into[k] * each["amt"]
            result.append(y.copy())
        elif kind == "stop":
            rates = rates - each["rate"] * unit[k]
        else:
            ss = each["ss"] * (kind == "first")
            y = y * (each["evid"] != 4 and ss != 1)
            if ss:
                y += steady_state(form, each, into, (theta[at], x_r[at], x_i[at]))
            y += into * each["amt"] * (not each["rate"])
            rates = rates + each["rate"] * unit[k]
    return result


class Study:
    def __init__(self, form, subjects, *, by_row=False, fits_doses=False, lag=0.0, theta=None):
        self.form, self.subjects, self.by_row = form, subjects, by_row
        draw = np.random.default_rng(form)
        rows, n = sum(subjects, []), STATES[form]
        count = len(rows) if by_row else len(subjects)
        # An ensemble's doses keep their biovar and tlag until all of each is given.
        varied = (count if form != GROUP else 1, n)
        self.biovar = np.ones((count, n)) * (1 if form == EFFECT else draw.uniform(0.5, 1, varied))
        self.tlag = np.ones((count, n)) * lag * draw.uniform(0.5, 1, varied)
        self.x_r, self.x_i = draw.uniform(0, 0.004, (count, 1)), draw.integers(1, 3, (count, 1))
        spread = draw.uniform(0.9, 1.1, (count, len(THETA[form])))
        self.point = {"theta": np.array(theta) if theta else spread * THETA[form]}
        self.point["fitted_biovar"] = self.biovar[: count * fits_doses]
        self.point["fitted_tlag"] = self.tlag[: count * fits_doses]
        self.weights = draw.normal(size=(n, len(rows)))
        self.data = {name: [each[name] for each in rows] for name in COLUMNS}
        self.data |= {"form": form, "n": n, "S": len(subjects), "N": len(rows), "P": len(spread[0])}
        self.data |= {"by_row": int(by_row), "fits_doses": int(fits_doses)}
        self.data |= {"len": list(map(len, subjects)), "weights": self.weights.tolist()}
        self.data |= {"known_biovar": self.biovar.tolist(), "known_tlag": self.tlag.tolist()}
        self.data |= {"x_r": self.x_r.tolist(), "x_i": self.x_i.tolist()}

    def expected(self, point):
        fits = self.data["fits_doses"]
        doses = [point["fitted_biovar"], point["fitted_tlag"]] if fits else [self.biovar, self.tlag]
        result = []
        for s, rows in enumerate(self.subjects):
            own = len(result) + np.arange(len(rows)) if self.by_row else [s] * len(rows)
            values = [point["theta"], *doses, self.x_r, self.x_i]
            result += amounts(self.form, rows, *(each[own] for each in values))
        return np.transpose(result)

    def run(self, executable, folder, offload):
        """The amounts, the log density, its gradient in the order of `point`, and the output."""
        settings = {"OFFGRAD_OFFLOAD": offload, "OFFGRAD_PROFILE": "1"}
        point = {name: value.tolist() for name, value in self.point.items() if value.size}
        file = stan_runs.write_json(folder / "point.json", point)
        arguments = ["log_prob", f"constrained_params={file}"]
        printed = stan_runs.run(executable, arguments, self.data, folder, settings)
        density = {k: v[0] for k, v in stan_runs.read_csv(folder / "output.csv").items()}
        arguments = ["sample", "num_samples=1", "num_warmup=0", "algorithm=fixed_param"]
        arguments += ["adapt", "engaged=0", f"init={file}"]
        stan_runs.run(executable, arguments, self.data, folder, settings)
        draw = stan_runs.read_csv(folder / "output.csv")
        x = [
            [draw[f"x.{i + 1}.{j + 1}"][0] for j in range(self.data["N"])]
            for i in range(self.data["n"])
        ]
        value, *gradient = density.values()
        return np.array(x), value, np.array(gradient), printed


@pytest.fixture(scope="module")
def executable(prefix, tmp_path_factory):
    folder = tmp_path_factory.mktemp("torsten")
    variables = cmdstan.draft_variables(cmdstan.locate(), folder)
    offgrad(prefix, "build", shutil.copy(MODEL, folder), "--", "-j1", *variables)
    return folder / "torsten"


def ran_in_offgrad(printed):
    lines = [line.split() for line in printed.splitlines() if "the term offgrad_region" in line]
    return "runs in Stan" not in printed and any(line[1] != line[2] for line in lines)


ALL = DOSED + RESET + STEADY + LONG_STEADY
STUDIES = {
    "one": lambda: Study(ONE, ALL),
    "two, with fitted lags by row": lambda: Study(TWO, ALL, by_row=True, fits_doses=True, lag=0.7),
    "effect": lambda: Study(EFFECT, RESET * 2),
    "matrix": lambda: Study(MATRIX, ALL, by_row=True, lag=0.7),
    "equal and zero rates": lambda: Study(
        TWO, DOSED, theta=[[5, 1e-9, 20, 4e-9, 0.25], [6, 2, 8, 2, 1.5], [5, 8, 20, 70, 1e-3]]
    ),
    "ensemble": lambda: Study(GROUP, DOSED + RESET),
    "ensemble with fitted lags": lambda: Study(GROUP, DOSED, fits_doses=True, lag=0.7),
    "ensemble by row": lambda: Study(GROUP, DOSED, by_row=True, lag=0.7),
    "ensemble at steady state": lambda: Study(GROUP, STEADY),
    "coupled": lambda: Study(COUPLED, DOSED + [table(row(0, 1, 3, 9, 3, 4, 2), samples=[5, 9])]),
}


@pytest.mark.parametrize("name", STUDIES)
def test_amounts_and_gradients_agree_with_scipy(executable, tmp_path, name):
    study = STUDIES[name]()
    expected = study.expected(study.point)
    draw = np.random.default_rng(0)
    step = {k: 1e-5 * v * draw.normal(size=v.shape) for k, v in study.point.items()}
    up, down = (
        study.expected({k: v + s * step[k] for k, v in study.point.items()}) for s in (1, -1)
    )
    direction = np.concatenate([each.ravel() for each in step.values()])
    tolerance = 1e-7 if study.form in (GROUP, COUPLED) else 1e-10
    for offload in "never", "always":
        x, value, gradient, printed = study.run(executable, tmp_path, offload)
        assert ran_in_offgrad(printed) == (offload == "always"), printed
        assert_allclose(x, expected, rtol=tolerance, atol=tolerance)
        assert value == pytest.approx(np.sum(study.weights * expected), rel=10 * tolerance)
        change = np.sum(study.weights * (up - down)) / 2
        assert gradient @ direction == pytest.approx(change, rel=2e-5)


def test_tiny_amounts_keep_their_digits(executable, tmp_path):
    """With ka = CL / V = 1, the amounts are exp(-t) and t exp(-t)."""
    times = [1e-9, 1, 600]
    study = Study(ONE, [table(row(0, 1, 1, 1), samples=times)], theta=[[7, 7, 1]])
    x = study.run(executable, tmp_path, "never")[0][:, 1:] / study.biovar[0, 0]
    assert_allclose(x, [np.exp(-np.array(times)), times * np.exp(-np.array(times))], rtol=1e-12)


def test_what_no_ensemble_means_stays_in_stan_with_the_reason(executable, tmp_path):
    study = Study(GROUP, DOSED[2:] + LONG_STEADY)
    x, _, _, printed = study.run(executable, tmp_path, "always")
    assert "subject 2, row 1: an infusion at steady state is longer than its interval" in printed
    assert_allclose(x, study.expected(study.point), rtol=1e-7, atol=1e-7)


def test_doses_that_outrun_the_elimination_have_no_steady_state(executable, tmp_path):
    study = Study(GROUP, [table(row(0, 1, 2, 1e6, ii=12, ss=1), samples=[3])])
    with pytest.raises(cmdstan.CmdStanError, match="no steady state for the dose at time 0"):
        study.run(executable, tmp_path, "never")


@pytest.mark.parametrize("offload", ["never", "always"])
def test_solvers_without_events_and_interpolation(executable, tmp_path, offload):
    study = Study(
        ONE, [table(samples=[0, 1, 2]), table(samples=[0.5, 3])], theta=[[0.4] * 3, [1] * 3]
    )
    study.data["form"] = WITHOUT_EVENTS
    x, _, _, printed = study.run(executable, tmp_path, offload)
    assert ran_in_offgrad(printed) == (offload == "always"), printed
    assert_allclose(x[0], 3 * np.exp([-0.4, -0.8, -1.2, -1.5, -4]), rtol=1e-8)
    assert_allclose(x[1], [3 / math.e, 2 * math.exp(0.6), 0.4, 0.55, 1], rtol=1e-7)


@pytest.mark.parametrize(("form", "offload"), [(GROUP, "always"), (TWO, "never")])
@pytest.mark.parametrize(
    ("wrong", "message"),
    [
        (row(-1), "time is -1, but must be finite, and not before the row above"),
        (row(2, 5), "evid is 5"),
        (row(2, 1, 4, 10), "cmt is 4, but there are 3 compartments"),
        (row(2, 1, 1, 10, rate=-2), "amt, rate and ii are 10, -2 and 0"),
        (row(2, 1, 1, 10, addl=3), "addl is 3, but ii is 0"),
        (row(2, 1, 1, 10, ss=1), "a steady state needs a positive ii"),
        (row(2, 1, 1, 0, 5, ii=12, ss=1), "a constant infusion must have an ii of 0"),
        (row(2, 8, 1, -3), "amt is -3, but must be finite and not negative"),
    ],
)
def test_a_senseless_row_is_named(executable, tmp_path, form, offload, wrong, message):
    study = Study(form, [DOSED[2], [row(0, 1, 1, 5), row(1), wrong]])
    with pytest.raises(cmdstan.CmdStanError, match=f"subject 2, row 3: {message}"):
        study.run(executable, tmp_path, offload)


def test_messages_keep_the_lines_of_the_model_and_its_includes(prefix, tmp_path):
    call = "pmx_solve_onecpt({0}, {1}, {0}, {0}, {1}, {1}, {0}, {0},\n {1, 2, 3}%s)"
    (tmp_path / "part.stan").write_text(f"\n\ntarget += {call % ''};\ntarget += absent;")
    model = tmp_path / "model.stan"
    model.write_text("model {\n#include part.stan\n}")
    assert "part.stan', line 5" in offgrad(prefix, "explain", model, status=1)
    model.write_text(f"model {{\ntarget += {call % ''};\ntarget += absent;\n}}")
    assert "model.stan', line 4" in offgrad(prefix, "explain", model, status=1)
    model.write_text(f"model {{\ntarget += {call % ', 1, 2, 3'};\n}}")
    assert "model.stan:2:11: no pmx_solve_onecpt takes 12" in offgrad(
        prefix, "explain", model, status=1
    )
