"""Stiff, algebraic, forced, dosed and large systems, against Stan and closed forms."""

import cmath
import math
import random
from collections import namedtuple
from pathlib import Path

import pytest

import stan_runs
from cmdstan import CmdStanError

MODEL = Path(__file__).parent / "models/studies.stan"
STIFF, DIAGONAL_DAE, MIXED_DAE, ROOM, OWN_DOSES, PER_MEMBER, PER_DOSE, TANK, LONG_MASS = range(
    1, 10
)
ROD, SCALED_ROD = 11, 12
PLAIN, TRAJECTORIES, SUM, MEMBERS = range(4)
all_forms = pytest.mark.parametrize("form", [TRAJECTORIES, SUM, MEMBERS])
both_methods = pytest.mark.parametrize("stiff", [0, 1])

Row = namedtuple(
    "Row", "time amt cmt rate evid ii addl ss before_records", defaults=[0, 2, 0, 1, 0, 0, 0, 0]
)


def sampled(time):
    return Row(time, evid=0)


# The event table of each member. Doses into compartment 1 have a lag.
TABLES = [
    [
        Row(0, 10, cmt=1, ii=1.5, addl=2),
        sampled(1),
        Row(2, 5),
        sampled(2),
        sampled(3),
        Row(3, 4),
        Row(3.5, 6, rate=4),
        sampled(4),
        sampled(6),
    ],
    [sampled(0.5), Row(1, 9, evid=2), sampled(2)],
    [
        Row(0.5, 8, rate=-2),
        sampled(0.75),
        Row(1, 3, cmt=1, rate=-2, ii=2, addl=5),
        sampled(3.5),
        Row(4, evid=3),
        sampled(5.5),
        Row(6, 7, cmt=1, evid=4),
        sampled(7),
    ],
]
SHARED = [Row(0, 4, cmt=1), Row(2, 5, before_records=1), Row(3, 2)]
SAMPLES = [[row.time for row in table if row.evid == 0] for table in TABLES]
M, T = len(TABLES), 4
R = sum(map(len, SAMPLES))
noise = random.Random(4)


def uniform(low, high, count):
    return [noise.uniform(low, high) for _ in range(count)]


def columns(rows):
    table = {name: [getattr(row, name) for row in rows] for name in Row._fields}
    return {**table, "D": len(rows), "A": len(rows)}


def strengths(values):
    return {"strength": values, "S": len(values)}


def wave(cells, number):
    """An eigenvector of the rod's second differences."""
    return [math.sin(math.pi * number * i / (cells + 1)) for i in range(1, cells + 1)]


def rods(count, cells):
    return {
        "rods": count,
        "cells": cells,
        "rod_y0": wave(cells, 1),
        "bump": wave(cells, cells // 3),
        "outputs": [cells - 1, 2, cells - 1],
    }


ROWS = [row for table in TABLES for row in table]
DATA = {
    "stiff": 1,
    "single_precision": 0,
    "tol": 1e-10,
    "M": M,
    "T": T,
    "ts": [0.4, 1, 2.3, 4],
    "observed": [uniform(0.5, 1.5, T) for _ in range(M)],
    "mix": [[1, 0.5, 0], [0, 2, 1], [0.25, -1, 1]],
    "K": 5,
    # An irregular grid that starts late, one with a jump, and a short one that is padded.
    "knots": [[0.3, 0.5, 1.7, 2, 3.1], [0, 1.2, 1.2, 3, 5], [0, 0.9, 2.5, 2.5, 2.5]],
    "outdoor": [uniform(-2, 2, 5), uniform(-2, 2, 5), [1, -1, 0.5, 0.5, 0.5]],
    "sun": uniform(0, 1, 5),
    "mass_dims": [2, 2],
    "mass": [[2, 0.5], [-0.25, 1]],
    "counts": list(map(len, SAMPLES)),
    "R": R,
    "record_ts": [time for times in SAMPLES for time in times],
    "record_observed": uniform(2, 8, R),
    "weight": [0.8, 1, 1.5],
    "dose_counts": list(map(len, TABLES)),
    **columns(ROWS),
    **strengths(uniform(0.5, 1.5, len(ROWS))),
    "growth": [0.25, 1, math.nan],
    **rods(M, 6),
}
PARAMETERS = {
    "p": [[1.3, 0.5, 0.9], [0.7, 1.6, 0.4], [0.9, 0.3, 1.1]],
    "uptake": [[0.8, 0.206, 0.7], [0.6, 0.1, 1.2], [0.9, 0.3, 0.45]],
    "y0": [0.5, 1.5],
    "sigma": 0.7,
}


@pytest.fixture(scope="module")
def executable(build_model):
    return build_model(MODEL, offgrad=True)


def data_for(study, form, **changes):
    """Members count unequally where the form lets them, so that one out of its place shows."""
    importance = [1, 1, 1] if form == SUM else [1, 2, 3]
    return {**DATA, "study": study, "form": form, "importance": importance, **changes}


def assert_close(result, expected, tolerance):
    assert result[0] == pytest.approx(expected[0], rel=tolerance, abs=tolerance)
    assert result[1] == pytest.approx(expected[1], rel=tolerance, abs=tolerance)


def assert_matches_stan(executable, data, tolerance):
    expected = stan_runs.log_prob(executable, {**data, "form": PLAIN}, PARAMETERS)
    assert_close(stan_runs.log_prob(executable, data, PARAMETERS), expected, tolerance)


def assert_matches_formula(executable, data, formula, tolerance):
    """`formula(data, member, p, uptake, y0, sigma)` is a member's term. A complex step gives its
    gradient, in Stan's order, where matrices are column-major."""

    def total(flat):
        terms = (
            formula(
                data, m, flat[m : 3 * M : M], flat[3 * M + m : 6 * M : M], flat[-3:-1], flat[-1]
            )
            for m in range(M)
        )
        return sum(weight * term for weight, term in zip(data["importance"], terms))

    point = [row[j] for name in ("p", "uptake") for j in range(3) for row in PARAMETERS[name]]
    point += [*PARAMETERS["y0"], PARAMETERS["sigma"]]
    gradient = [
        total([x + 1e-30j * (i == j) for j, x in enumerate(point)]).imag / 1e-30
        for i in range(len(point))
    ]
    result = stan_runs.log_prob(executable, data, PARAMETERS)
    assert_close(result, (total(point).real, gradient), tolerance)


def decayed(rate, since, duration=None):
    """What first-order loss leaves of a unit dose: a bolus, or one spread over `duration`."""
    if duration is None:
        return cmath.exp(-rate * since)
    given = since if since.real < duration.real else duration
    return (1 - cmath.exp(-rate * given)) * cmath.exp(-rate * (since - given)) / (rate * duration)


def amounts(absorption, elimination, cmt, since, duration=None):
    """The same, in the depot and in the central compartment."""
    depot, central = (decayed(rate, since, duration) for rate in (absorption, elimination))
    if cmt == 2:
        return 0, central
    return depot, absorption * (central - depot) / (absorption - elimination)


def pk_formula(tables, strength_of):
    """Superposes the doses of `tables`. `strength_of(member, row)` counts rows in the member."""

    def seen(table, index, time):
        row = table[index]
        in_order = sampled(time) in table[index:]
        return row.time < time or (row.time == time and (in_order or row.before_records))

    def formula(data, member, p, uptake, y0, sigma):
        table, term = tables[member], 0
        first = sum(data["counts"][:member])
        for record, time in enumerate(SAMPLES[member], first):
            doses = [(y0[0], 1, time, None), (y0[1], 2, time, None)]
            for index, row in enumerate(table):
                if not seen(table, index, time):
                    continue
                if row.evid in (3, 4):
                    doses = [(y0[0], 1, time - row.time, None), (y0[1], 2, time - row.time, None)]
                if row.ss == 1:
                    doses = []
                amount = row.amt * strength_of(member, index) * uptake[0]
                lag = uptake[1] + 0.125 if row.cmt == 1 else 0
                duration = amount / row.rate if row.rate > 0 else uptake[2] if row.rate else None
                earliest = -100 if row.ss else 0
                for repeat in range(earliest, row.addl + 1 if row.evid in (1, 4) else 0):
                    since = time - row.time - repeat * row.ii - lag
                    if since.real >= 0:
                        doses.append((amount, row.cmt, since, duration))
            mean = 0
            for amount, *dose in doses:
                depot, central = amounts(p[0], p[1] / data["weight"][member], *dose)
                mean += amount * (0.5 * depot + central)
            z = (data["record_observed"][record] - mean) / sigma
            term += -z * z / 2 - cmath.log(sigma * math.sqrt(2 * math.pi))
        return term

    return formula


@all_forms
@pytest.mark.parametrize("study", [STIFF, DIAGONAL_DAE, MIXED_DAE])
def test_robertson_matches_ode_bdf(executable, study, form):
    data = data_for(study, form, ts=[0.4, 40, 4e3, 4e5], tol=1e-9)
    assert_matches_stan(executable, data, 1e-6)


@all_forms
@both_methods
def test_tables_and_a_mass_matrix_match_ode_rk45(executable, stiff, form):
    assert_matches_stan(executable, data_for(ROOM, form, stiff=stiff), 1e-7)


def test_table_may_be_padded_with_what_stans_solvers_refuse(executable):
    data = data_for(ROOM, SUM)
    padded = {
        "knots": [*data["knots"][:2], [0, 0.9, 2.5, math.inf, math.nan]],
        "outdoor": [*data["outdoor"][:2], [1, -1, 0.5, math.nan, math.nan]],
    }
    expected = stan_runs.log_prob(executable, data, PARAMETERS)
    assert_close(stan_runs.log_prob(executable, {**data, **padded}, PARAMETERS), expected, 1e-8)


@all_forms
@both_methods
def test_single_precision_is_close_but_not_the_same(executable, stiff, form):
    data = data_for(ROOM, form, stiff=stiff, tol=1e-5)
    single = {**data, "single_precision": 1}
    assert_matches_stan(executable, single, 2e-3)
    values = [stan_runs.log_prob(executable, each, PARAMETERS)[0] for each in (data, single)]
    assert values[0] != values[1]


@all_forms
@both_methods
def test_event_tables_match_superposition(executable, stiff, form):
    def strength(member, row):
        return DATA["strength"][sum(DATA["dose_counts"][:member]) + row]

    data = data_for(OWN_DOSES, form, stiff=stiff)
    assert_matches_formula(executable, data, pk_formula(TABLES, strength), 1e-7)


@all_forms
def test_steady_states_match_a_long_series(executable, form):
    tables = [list(table) for table in TABLES]
    tables[0][0] = tables[0][0]._replace(ss=1)
    tables[0][6] = tables[0][6]._replace(ss=2, ii=1.25)
    tables[2][2] = tables[2][2]._replace(ss=1)
    rows = [row for table in tables for row in table]
    data = data_for(OWN_DOSES, form, stiff=0, **columns(rows), **strengths([1] * len(rows)))
    assert_matches_formula(executable, data, pk_formula(tables, lambda *_: 1), 1e-7)


def test_size_tells_that_a_dose_models_data_is_per_member(executable):
    values = [0.5, 1, 2]
    formula = pk_formula(TABLES, lambda member, _: values[member])
    assert_matches_formula(executable, data_for(OWN_DOSES, SUM, **strengths(values)), formula, 1e-7)


@pytest.mark.parametrize("study", [PER_MEMBER, PER_DOSE])
def test_name_tells_the_scope_where_the_size_cannot(executable, study):
    values = [0.5, 1, 2]
    # The second setup has only time and amt, so every dose is a bolus into compartment 1.
    table = SHARED if study == PER_MEMBER else [Row(row.time, row.amt, cmt=1) for row in SHARED]
    formula = pk_formula([table] * M, lambda m, row: values[m if study == PER_MEMBER else row])
    data = data_for(study, MEMBERS, **columns(table), **strengths(values))
    assert_matches_formula(executable, data, formula, 1e-4)


def test_study_may_have_no_doses(executable):
    data = data_for(OWN_DOSES, SUM, **columns([]), **strengths([]), dose_counts=[0] * M)
    assert_matches_formula(executable, data, pk_formula([[]] * M, None), 1e-7)


def test_switching_time_has_a_gradient_beside_plain_doses(executable):
    def formula(data, member, p, uptake, y0, sigma):
        def level(time):
            dosed = sum(r.amt * decayed(p[0], time - r.time) for r in SHARED if r.time < time)
            return y0[0] * decayed(p[0], time) + p[2] * p[1] * decayed(p[0], time, p[1]) + dosed

        return sum(a * level(time) for a, time in zip(data["observed"][member], data["ts"]))

    assert_matches_formula(
        executable, data_for(TANK, TRAJECTORIES, **columns(SHARED)), formula, 1e-7
    )


def rod_formula(data, member, p, uptake, y0, sigma):
    """Each of the two waves decays at its own rate."""
    if member >= data["rods"]:
        return 0
    cells = data["cells"]
    heights = {1: y0[0] if data["study"] == SCALED_ROD else 1}
    heights[cells // 3] = data["weight"][member] * y0[1] ** 2
    term = 0
    for time, observed in zip(data["ts"], data["observed"][member]):
        mean = 0
        for number, height in heights.items():
            rate = 4 * p[0] * math.sin(math.pi * number / (2 * cells + 2)) ** 2
            first, second, third = (wave(cells, number)[i - 1] for i in data["outputs"])
            mean += height * decayed(rate, time) * (first + 2 * second - 0.5 * third)
        term += -(((observed - mean) / sigma) ** 2) / 2 - cmath.log(sigma * math.sqrt(2 * math.pi))
    return term


@all_forms
def test_initial_state_and_outputs_match_the_closed_form(executable, form):
    assert_matches_formula(executable, data_for(ROD, form, stiff=0), rod_formula, 1e-7)


def test_y0_of_an_ensemble_has_a_gradient_through_the_initial_state(executable):
    assert_matches_formula(executable, data_for(SCALED_ROD, SUM), rod_formula, 1e-7)


@pytest.mark.parametrize(("form", "stiff"), [(TRAJECTORIES, 0), (SUM, 0), (MEMBERS, 1)])
def test_large_system_matches_the_closed_form(executable, form, stiff):
    data = data_for(ROD, form, stiff=stiff, **rods(1, 150))
    assert_matches_formula(executable, data, rod_formula, 1e-7)


def test_y0_of_a_large_system_has_a_gradient(executable):
    data = data_for(SCALED_ROD, SUM, **rods(1, 150))
    assert_matches_formula(executable, data, rod_formula, 1e-7)


@both_methods
def test_statistics_report_members_that_fail(executable, tmp_path, stiff):
    inits = stan_runs.write_json(tmp_path / "inits.json", PARAMETERS)
    once = ["sample", "num_samples=1", "num_warmup=0", "algorithm=fixed_param", f"init={inits}"]
    stan_runs.run(executable, once, data_for(10, SUM, stiff=stiff), tmp_path)
    draws = stan_runs.read_csv(tmp_path / "output.csv")
    solved, blown_up, not_finite = (
        [draws[f"statistics.{member}.{column}"][0] for column in range(1, 6)]
        for member in (1, 2, 3)
    )
    assert (solved[0], blown_up[0], not_finite[0]) == (0, 5, 1)
    for _, accepted, rejected, evaluations, _ in (solved, blown_up):
        assert 0 <= rejected < accepted
        assert 5 * (accepted + rejected) <= evaluations <= 20 * (accepted + rejected)
    assert 2 < solved[1] < blown_up[1]
    assert math.isnan(solved[4])
    assert blown_up[4] == pytest.approx(1, abs=1e-3)


def test_explicit_method_names_stiffness(executable):
    data = data_for(STIFF, SUM, stiff=0, ts=[0.4, 40, 4e3, 4e5], tol=1e-6)
    with pytest.raises(CmdStanError, match=r"member 1, .*stiff"):
        stan_runs.log_prob(executable, data, PARAMETERS)


def edited(member, row, **fields):
    """The event tables, with one row changed. Both count from 1, as messages do."""
    rows = list(ROWS)
    index = sum(DATA["dose_counts"][: member - 1]) + row - 1
    rows[index] = rows[index]._replace(**fields)
    return columns(rows)


THREE_DOSES = {**columns(SHARED), **strengths([1, 1, 1])}


@pytest.mark.parametrize(
    ("study", "changes", "cause"),
    [
        (OWN_DOSES, edited(3, 3, time=0.25), "member 3.*record 3.*sorted"),
        (OWN_DOSES, edited(3, 7, cmt=3), "member 3.*record 7.*cmt"),
        (OWN_DOSES, edited(1, 7, rate=-4), "member 1.*record 7.*rate"),
        (OWN_DOSES, edited(3, 1, ss=1), "member 3.*record 1.*ii must be positive"),
        (OWN_DOSES, edited(1, 2, time=2), "member 1: .*between two observations"),
        (OWN_DOSES, {"dose_counts": [9, 3, 9]}, "dose_counts takes member 3 to .* 21, but .* 20"),
        (OWN_DOSES, {"dose_counts": [9, 3, 7]}, "dose_counts add up to 19, but there are 20"),
        (OWN_DOSES, {"dose_counts": [9, -3, 14]}, "dose_counts gives member 2 a negative count"),
        (OWN_DOSES, {"A": 1, "amt": [1]}, "amt has 1 dosing records, but time has 20"),
        (OWN_DOSES, strengths([1, 1]), "strength has 2 items, but there are 3 members and 20 dos"),
        (OWN_DOSES, {**THREE_DOSES, "dose_counts": [2, 0, 1]}, "with _per_member or _per_dose"),
        (PER_DOSE, columns(SHARED), "strength_per_dose has 20 items, but there are 3 dosing"),
        (PER_MEMBER, columns(SHARED), "strength_per_member is sized for 20 members, but counts"),
        (ROOM, {"stiff": 2}, "stiff is 2, but must be 0 or 1"),
        (ROOM, {"single_precision": 1}, "rtol is 1e-10.*single precision"),
        (ROOM, {"mass_dims": [1, 4], "mass": [[1, 0, 0, 1]]}, "mass is 1 by 4, but there are 2 st"),
        (ROOM, {"knots": [[0, 1, 2, 3, 4], [0, 2, 1, 3, 4], [0, 1, 2, 3, 4]]}, "member 2.*knot"),
        (ROD, {"outputs": [1, 7, 2]}, r"outputs\[2\] is 7, but must be a state from 1 to 6"),
        (LONG_MASS, {}, "mass has 9 elements, but there are 3 states"),
    ],
)
def test_bad_study_is_named(executable, study, changes, cause):
    with pytest.raises(CmdStanError, match=rf"offgrad: \w+_ode_\w+: .*{cause}"):
        stan_runs.log_prob(executable, data_for(study, SUM, **changes), PARAMETERS)
