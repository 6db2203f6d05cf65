"""Draws and map_rect in a program of `offgrad build`. The reference is plain CmdStan's build."""

import math
import os
import re
import shutil
from pathlib import Path

import pytest

import cmdstan
import manual_pages
import mapped_jobs
import stan_runs
from test_build import ALWAYS, offgrad, places, reasons

MODEL = Path(__file__).parent / "models/drawn.stan"
POINT = {"z": [0.3, -0.4, 0.1, 0.9], "sigma": 1.3, "slope": 0.6}
SAMPLE = (
    "sample num_warmup=0 num_samples=4 adapt engaged=0 algorithm=hmc stepsize=0.01 engine=nuts"
    " max_depth=2 init={point}"
)

pytestmark = pytest.mark.skipif(
    os.environ.get("OFFGRAD_PREBUILT") == "1", reason="these tests compile their models"
)


def data_of(rows=100, **changes):
    return {
        "N": rows,
        "G": 4,
        "group": [1 + n % 4 for n in range(rows)],
        "x": [math.cos(3 * n) for n in range(rows)],
        "y": [math.sin(n) for n in range(rows)],
        "least": -1e6,
        "power": 2,
        "top": 9,
        "most": 99,
        "solves": 0,
        **changes,
    }


def both_builds(model, prefix, build_model, folder):
    variables = cmdstan.draft_variables(cmdstan.locate(), folder)
    offgrad(prefix, "build", model, "-o", folder / model.stem, "--", *variables)
    return build_model(model), folder / model.stem


@pytest.fixture(scope="module")
def drawn(prefix, build_model, tmp_path_factory):
    return both_builds(MODEL, prefix, build_model, tmp_path_factory.mktemp("drawn"))


@pytest.fixture(scope="module")
def mapped(prefix, build_model, tmp_path_factory):
    return both_builds(mapped_jobs.MODEL, prefix, build_model, tmp_path_factory.mktemp("mapped"))


@pytest.fixture
def compare(tmp_path):
    """Asserts that two builds write the same, and returns what each printed, and the columns."""

    def run(builds, method, data, point=POINT, tolerance=1e-9):
        start = stan_runs.write_json(tmp_path / "point.json", point)
        arguments = [*method.format(point=start).split(), "random", "seed=3"]
        printed, columns = [], []
        for executable in builds:
            printed.append(stan_runs.run(executable, arguments, data, tmp_path, ALWAYS))
            columns.append(stan_runs.read_csv(tmp_path / "output.csv"))
        expected, found = columns
        assert list(found) == list(expected)
        for name, column in expected.items():
            assert found[name] == pytest.approx(column, tolerance, tolerance, nan_ok=True), name
        return *printed, found

    return run


def calls_of(printed):
    """For each term of the draws, by its number, how many of its calls succeeded."""
    rows = re.findall(
        r"(?m)^ *(?:cpu|cuda)\S* +(\d+) +(\d+) .* the term offgrad_draw(\d+)", printed
    )
    return {int(term): int(calls) - int(rejects) for calls, rejects, term in rows}


@pytest.mark.parametrize(
    "method",
    [
        SAMPLE,
        "optimize iter=4 save_iterations=1 init={point}",
        "pathfinder num_paths=1 max_lbfgs_iters=4 num_draws=3 num_psis_draws=3 init={point}",
        "variational iter=10 eval_elbo=5 adapt engaged=0 eta=0.1 output_samples=2 init={point}",
        "laplace mode={point} draws=3",
    ],
    ids=lambda method: method.split()[0],
)
def test_each_method_draws_what_plain_stan_draws(drawn, compare, method):
    _, printed, found = compare(drawn, method, data_of(), tolerance=1e-6)
    assert sorted(calls_of(printed)) == list(range(7))
    assert min(calls_of(printed).values()) >= 3
    assert "runs in Stan" not in printed
    assert math.isnan(found["unset"][-1])
    assert math.isnan(found["residual.3"][-1])


def test_standalone_generated_quantities_are_plain_stans(drawn, compare, tmp_path):
    compare(drawn, SAMPLE, data_of())
    fit = (tmp_path / "output.csv").rename(tmp_path / "fit.csv")
    _, printed, found = compare(drawn, f"generate_quantities fitted_params={fit}", data_of())
    assert set(calls_of(printed).values()) == {4}
    assert len(set(found["y_rep.1"])) == 4


def test_a_solution_reaches_stans_random_numbers_and_prints_come_once(drawn, compare):
    plain, printed, found = compare(drawn, SAMPLE, data_of(solves=3), tolerance=1e-7)
    assert calls_of(printed)[6] == 4
    assert found["path.3.2"] == pytest.approx([math.exp(-3 * each) for each in found["sigma"]])
    assert len(re.findall("shift .*", plain)) == 4
    assert re.findall("shift .*", printed) == re.findall("shift .*", plain)


def test_infinities_are_written(drawn, compare):
    _, printed, found = compare(drawn, SAMPLE, data_of(power=1e4))
    assert calls_of(printed)[5] == 4
    assert found["far"] == [-math.inf] * 4


def test_a_failure_gives_stans_message_and_random_numbers(drawn, compare):
    plain, printed, found = compare(
        drawn, SAMPLE.replace("samples=4", "samples=12"), data_of(most=0)
    )
    messages = re.findall(r"the shift is too large .*", plain)
    assert 0 < len(messages) == sum(map(math.isnan, found["shift"])) < 12
    found_messages = re.findall(r"the shift is too large .*", printed)
    assert [each.replace(f"{MODEL.parent}/", "") for each in found_messages] == messages
    assert calls_of(printed)[5] == 12 - len(messages)


def test_the_guard_leaves_a_different_draw_to_stan(drawn, compare):
    """Above its upper bound, CmdStan's uniform_cdf is 0, and offgrad's is 1."""
    _, printed, found = compare(drawn, SAMPLE, data_of(top=0))
    assert len(re.findall("each draw runs in Stan, because .* is 0, and offgrad's 1", printed)) == 1
    # The first two terms, of the transformed parameters, also run once as the fit starts.
    assert calls_of(printed) == {0: 2, 1: 2, 2: 1, 3: 1, 4: 1, 5: 1, 6: 1}
    assert found["area"] == [0] * 4


def test_the_cost_rule_leaves_small_terms_and_copies_to_stan(drawn, prefix, tmp_path):
    shutil.copy(MODEL, drawn[1].parent)
    for solves, moved in [(1, []), (2000, [91])]:
        data = stan_runs.write_json(tmp_path / "data.json", data_of(9000, solves=solves))
        printed = offgrad(prefix, "explain", f"{drawn[1]}.stan", "-d", data, OFFGRAD_BACKEND="cpu")
        found = places(printed.split("When a draw")[1])
        assert [line for line in found if found[line] == "CPU"] == moved


def test_explain_says_what_stays_in_a_draw(prefix):
    printed = offgrad(prefix, "explain", MODEL).split("When a draw is written")[1]
    assert printed.count("but for what prints or depends on random numbers") == 4
    found = reasons(printed)
    assert [line for line in found if found[line]] == [29, 39, 84, 85, 88]
    assert found[39] == "it draws random numbers"
    assert found[84] == "Stan sets the integer tries"


def test_the_manuals_loop_is_divided(prefix, tmp_path):
    model = tmp_path / "model.stan"
    model.write_text(
        "data { int N; matrix[N, 2] X; vector[N] y; } parameters { vector[2] beta; real sigma; }"
        + manual_pages.find("docs/build.md", "y_rep").code
    )
    assert re.search(r": offgrad +for .*\n +but for", offgrad(prefix, "explain", model))


@pytest.mark.parametrize(("jobs", "solves"), [(0, 0), (1, 0), (5, 1), (70, 0)])
def test_map_rect_gives_plain_stans_gradient_and_draws(mapped, compare, jobs, solves):
    data, point = mapped_jobs.problem(jobs, solves=solves)
    tolerance = 1e-7 if solves else 1e-11
    _, printed, _ = compare(
        mapped, "log_prob constrained_params={point}", data, point, tolerance=tolerance
    )
    assert re.search(r" [1-9] +0 .* the term offgrad_region_lp", printed)
    _, printed, _ = compare(mapped, SAMPLE, data, point, tolerance=1e-6)
    assert calls_of(printed) == {0: 5, 1: 4}  # the first also runs as the fit starts
    assert "runs in Stan" not in printed


def test_only_the_map_rect_that_cannot_move_stays(prefix):
    found = reasons(offgrad(prefix, "explain", mapped_jobs.MODEL))
    assert ["lambert_w0" in reason for reason in found.values() if reason] == [True]
