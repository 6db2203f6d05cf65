"""The model language against CmdStan: each value and gradient of tests/lang/corpus.stan."""

import random
import re
import subprocess
from pathlib import Path

import pytest

import stan_runs

ROOT = Path(__file__).resolve().parents[2]
CORPUS = (ROOT / "tests/lang/corpus.stan").read_text()
CASES = re.findall(r"^vector case_(\w+)\(", CORPUS, flags=re.MULTILINE)

# Where Stan's own arithmetic is approximate: its trigamma, and the gradient of its normal_lcdf.
TOLERANCES = {"special": 1e-7, "lower_tail": 1e-3}

# `choice` is a parameter so that one run of log_prob can visit every result of a case.
MODEL = """
data {{ int which; array[4] int n; }}
parameters {{ vector[6] x; real choice; }}
model {{
  int i = 1;
  while (i < choice) i += 1;
{calls}
}}
"""


def draw_point(seed):
    """A point in the ranges that the corpus states."""
    draw = random.Random(seed)
    x = [draw.uniform(*bounds) for bounds in ((0, 1), (1, 3), (-2, 0)) for _ in range(2)]
    return x, [draw.randint(1, 3), draw.randint(1, 3), seed % 2, draw.randint(0, 7)]


POINTS = [draw_point(seed) for seed in range(12)]


@pytest.fixture(scope="module")
def stan_model(build_model, tmp_path_factory):
    calls = [f"  if (which == {k}) target += case_{name}(x, n)[i];" for k, name in enumerate(CASES)]
    model = tmp_path_factory.mktemp("language") / "language.stan"
    model.write_text(f"functions {{\n{CORPUS}}}" + MODEL.format(calls="\n".join(calls)))
    return build_model(model)


@pytest.fixture(scope="module")
def our_rows(prefix):
    """By case: a row of the value and its gradient for each result, one point after another."""
    printed = subprocess.run(
        [prefix / "tests/lang/tool_evaluate"],
        input="".join(" ".join(map(repr, x + n)) + "\n" for x, n in POINTS),
        stdout=subprocess.PIPE,
        text=True,
        cwd=ROOT,
        check=True,
    ).stdout
    rows = {name: [] for name in CASES}
    for name, *numbers in map(str.split, printed.splitlines()):
        rows[name].append([float(number) for number in numbers])
    return rows


@pytest.mark.parametrize("case", CASES)
def test_values_and_gradients_are_stans(case, stan_model, our_rows, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # CmdStan writes profile.csv where it runs
    size = len(our_rows[case]) // len(POINTS)
    assert size > 0
    tolerance = TOLERANCES.get(case, 1e-11)
    for p, (x, n) in enumerate(POINTS):
        choices = {"params_r": [[*x, i + 1] for i in range(size)]}
        parameters = stan_runs.write_json(tmp_path / "parameters.json", choices)
        arguments = ["log_prob", f"unconstrained_params={parameters}"]
        stan_runs.run(stan_model, arguments, {"which": CASES.index(case), "n": n}, tmp_path)
        stan_rows = list(zip(*stan_runs.read_csv(tmp_path / "output.csv").values()))
        assert len(stan_rows) == size
        for i, stans in enumerate(stan_rows):
            expected = pytest.approx(stans[:-1], rel=tolerance, abs=tolerance)
            assert our_rows[case][p * size + i] == expected, f"result {i + 1} at x = {x}, n = {n}"
