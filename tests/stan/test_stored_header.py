"""A header that an earlier release wrote still compiles, and still means the same.

stored/ keeps a model and its header for each format, and neither is ever edited. When the command
writes anything new, raise the format and store another pair: the failing test prints the header.
"""

import math
import os
import re
import subprocess
from pathlib import Path

import pytest

import cmdstan
import stan_runs

pytestmark = pytest.mark.skipif(os.environ.get("OFFGRAD_PREBUILT") == "1", reason="needs stanc")

STORED = Path(__file__).with_name("stored")
FORMATS = sorted(int(path.stem.removeprefix("format_")) for path in STORED.glob("*.stan"))
# These follow stanc's version. test_fingerprints_never_change pins how they are taken.
FINGERPRINT = re.compile(r'{"(\w+)", {0x\w+U, 0x\w+U}}')
CALLS = re.compile(r"std::vector<offgrad::CallSite>{[^;]*}(?=,\n +offgrad_file_of)")


def run_command(prefix, folder, model):
    command = [prefix / "bin/offgrad", "stan", "--stanc", cmdstan.locate() / "bin/stanc"]
    command += ["--output", "today.hpp", model]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True)


def todays_header(prefix, folder, number, edit=str):
    (folder / "model.stan").write_text(edit((STORED / f"format_{number}.stan").read_text()))
    run_command(prefix, folder, "model.stan")
    return (folder / "today.hpp").read_text()


def stored_header(number):
    return (STORED / f"format_{number}.hpp.in").read_text()


def test_the_command_writes_the_newest_stored_header(prefix, tmp_path):
    header = todays_header(prefix, tmp_path, FORMATS[-1])
    header = re.sub(r"\A(//.*\n)*", "", header).replace(f'"{prefix}', '"@PREFIX@')
    header = FINGERPRINT.sub(r"@FINGERPRINT \1@", header)
    header = CALLS.sub("@CALLS@", header).replace(str(tmp_path), "@FOLDER@")
    print(header)
    assert header == stored_header(FORMATS[-1])


def test_every_function_is_in_a_stored_header(prefix, tmp_path):
    (tmp_path / "m.stan").write_text("functions { real stranger(); }")
    listed = re.search("supplies only (.*)", run_command(prefix, tmp_path, "m.stan").stderr)[1]
    stored = re.findall(r"return offgrad::(\w+)", "".join(map(stored_header, FORMATS)))
    assert set(listed.replace("NAME_", "").split(", ")) == set(stored)


def bent(text):
    """Adds a negligible square to the systems that show options by their steps, since a linear one
    is solved exactly whatever the options."""
    return re.sub(r"(vector [gh]\(real t, vector y\) { return )", r"\g<1>1e-300 * y .* y + ", text)


def build_stored(prefix, folder, number):
    today = todays_header(prefix, folder, number, bent)
    now = {each[1]: each[0] for each in FINGERPRINT.finditer(today)}
    header = re.sub(r"@FINGERPRINT (\w+)@", lambda each: now[each[1]], stored_header(number))
    calls = iter(CALLS.findall(today))
    header = re.sub("@CALLS@", lambda _: next(calls), header).replace("@FOLDER@", str(folder))
    (folder / "stored.hpp").write_text(bent(header).replace("@PREFIX@", str(prefix)))
    model, executable = folder / "model.stan", prefix / f"stan/format_{number}"
    return cmdstan.build(model, executable, folder / "stored.hpp", draft_level=0)


@pytest.fixture(scope="module")
def format_4(prefix, tmp_path_factory):
    return build_stored(prefix, tmp_path_factory.mktemp("stored"), 4)


@pytest.fixture(scope="module")
def format_5(prefix, tmp_path_factory):
    return build_stored(prefix, tmp_path_factory.mktemp("stored"), 5)


def generated(model, data, folder):
    once = ["sample", "num_samples=1", "num_warmup=0", "algorithm=fixed_param"]
    stan_runs.run(model, once, data, folder)
    return {name: row[0] for name, row in stan_runs.read_csv(folder / "output.csv").items()}


def test_format_4_gives_the_closed_forms(format_4, tmp_path):
    draw = generated(format_4, {}, tmp_path)
    gaps = {name: gap for name, gap in draw.items() if name.startswith("gap")}
    assert len(gaps) == 22 and gaps == pytest.approx(dict.fromkeys(gaps, 0), abs=1e-8)
    # The other two count steps in a way that only a fixed default atol would show.
    assert [draw[f"is_heeded.{i}"] for i in (1, 3, 5)] == [1] * 3


def test_format_4_gives_a_gradient(format_4):
    _, gradient = stan_runs.log_prob(format_4, {}, {"level": 1})
    assert gradient == pytest.approx([(0.3 - 0.8 - 2) / (4.5 + 4 * math.exp(-0.5))])


def test_format_5_heeds_its_options(format_5, tmp_path):
    draw = generated(format_5, {"form": 1, "stiff": 0}, tmp_path)
    assert [draw[f"is_heeded.{i}"] for i in range(1, 5)] == [1] * 4


@pytest.mark.parametrize("stiff", [0, 1])
@pytest.mark.parametrize("form", [1, 2, 3])
def test_format_5_gives_the_gradient_of_events(format_5, form, stiff):
    def exact(rate, limit, refill):
        """A tank that starts at 2 is refilled at its limit. Its outflow is collected by record."""
        total = 0
        for member, (low, high) in enumerate([(limit, refill + 1), (limit / 2, refill + 2)]):
            first, period = math.log(2 / low) / rate, math.log(high / low) / rate
            before = 0
            for t in (2, 5):
                refills = math.floor((t - first) / period) + 1 if t > first else 0
                level = 2 * math.exp(-rate * t) * (high / low) ** refills
                out = 2 + refills * (high - low) - level
                total += (member + 1) * (level + 3 * (out - before))
                before = out
        return total

    point = {"rate": 0.7, "limit": 0.8, "refill": 0.5}
    value, gradient = stan_runs.log_prob(format_5, {"form": form, "stiff": stiff}, point)
    slopes = [
        (exact(**point | {name: x + 1e-6}) - exact(**point | {name: x - 1e-6})) / 2e-6
        for name, x in point.items()
    ]
    assert [value, *gradient] == pytest.approx([exact(**point), *slopes], rel=2e-5)


def test_format_6_gives_the_gradient_of_terms(prefix, tmp_path):
    model = build_stored(prefix, tmp_path, 6)
    assert stan_runs.log_prob(model, {}, {"a": [3, 5], "scale": 2}) == (22, [7, 2, 6.5])


@pytest.fixture(scope="module")
def format_7(prefix, tmp_path_factory):
    folder = tmp_path_factory.mktemp("stored")
    return generated(build_stored(prefix, folder, 7), {}, folder)


LIKELIHOODS = [
    lambda eta: eta - math.log1p(math.exp(eta)),
    lambda eta: math.log(21) + 2 * eta - 7 * math.log1p(math.exp(eta)),
    lambda eta: 7 * eta - 2 * math.exp(eta) - math.log(2 * 120),
    lambda eta: math.log(15 * 27) + 4 * eta - 7 * math.log(3 + math.exp(eta)),
]


@pytest.mark.parametrize("family", range(4))
def test_format_7_gives_the_laplace_approximation_at_one_point(format_7, family):
    def joint(f):
        return LIKELIHOODS[family](0.3 + f) - f * f / 8

    mode, step = 0, 1e-3
    for _ in range(30):
        curvature = (2 * joint(mode) - joint(mode + step) - joint(mode - step)) / step**2
        mode += (joint(mode + step) - joint(mode - step)) / (2 * step) / curvature
    expected = [joint(mode) - math.log(4 * curvature) / 2, mode + curvature**-0.5]
    found = [format_7[f"{name}.{family + 1}"] for name in ("marginal", "drawn")]
    assert found == pytest.approx(expected, abs=1e-5)


def test_format_7_takes_methods_and_terms(format_7):
    between = 4 * (1 + math.sqrt(3)) * math.exp(-math.sqrt(3))
    density = -1 / (5 - between) - math.log(2 * math.pi) - math.log(25 - between**2) / 2
    assert [format_7["by_method.1"], format_7["by_method.2"]] == pytest.approx([density] * 2)
    assert format_7["part"] == pytest.approx(2 / math.e)
