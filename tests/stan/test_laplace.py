"""The Laplace approximation from Stan, against Stan's own in the same executable."""

import math
import os
import random
import re
from pathlib import Path

import pytest

import cmdstan
import manual_pages
import stan_runs

pytestmark = pytest.mark.skipif(os.environ.get("OFFGRAD_PREBUILT") == "1", reason="needs stanc")

N, ROWS = 40, 60
noise = random.Random(4)
X = [[noise.uniform(0, 5), noise.uniform(0, 5)] for _ in range(N)]
INDEX = [*range(1, N + 1), *noise.choices(range(1, N + 1), k=ROWS - N)]
Y = [int(noise.uniform(0, 6) * math.exp(math.sin(X[i - 1][0]))) for i in INDEX]
DATA = {"n": N, "rows": ROWS, "x": X, "y": Y, "index": INDEX}
POINT = {"theta": [1.3, 0.9], "mu": 0.4, "phi": 2.5, "means": [noise.random() for _ in X]}
OURS, STANS = ({"OFFGRAD_PROFILE": "1", "OFFGRAD_OFFLOAD": way} for way in ("always", "never"))
NEVER_REJECTED = re.compile(r" [1-9] +0 .* a Laplace approximation of 40 points")
FORMS = {
    "a function with an index and parameters": 1,
    "a function of trials": 2,
    "Poisson, with options": 5,
    "Bernoulli": 6,
}


@pytest.fixture(scope="module")
def model(prefix):
    source = Path(__file__).parent / "models/laplace_forms.stan"
    return cmdstan.offgrad_build(source, prefix / "stan/laplace_forms", draft_level=0)


def evaluate(model, folder, form, settings):
    """The log density and its gradient, and what the model printed."""
    point = stan_runs.write_json(folder / "point.json", POINT)
    method = ["log_prob", f"constrained_params={point}"]
    printed = stan_runs.run(model, method, {**DATA, "form": form}, folder, settings)
    numbers = [column[0] for column in stan_runs.read_csv(folder / "output.csv").values()]
    return numbers, printed


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_stans_function_runs_in_offgrad_and_gives_stans_result(model, tmp_path, form):
    ours, printed = evaluate(model, tmp_path, form, OURS)
    stans, printed_by_stans = evaluate(model, tmp_path, form, STANS)
    assert NEVER_REJECTED.search(printed) and "Laplace" not in printed_by_stans
    assert bool(re.search(r"(?m) covariance$", printed)) == (form != FORMS["Bernoulli"])
    assert ours == pytest.approx(stans, rel=1e-5, abs=1e-5)  # Stan's search stops sooner


@pytest.mark.parametrize("form", [1, 2, 5])
def test_a_declared_function_is_the_same_model(model, tmp_path, form):
    declared, _ = evaluate(model, tmp_path, 10 + form, STANS)
    assert declared == pytest.approx(evaluate(model, tmp_path, form, OURS)[0], rel=1e-8, abs=1e-8)


def test_a_likelihood_that_may_have_several_modes_is_stans(model, tmp_path):
    assert evaluate(model, tmp_path, 3, OURS)[0] == evaluate(model, tmp_path, 3, STANS)[0]


def test_a_reject_has_stans_message(model, tmp_path):
    with pytest.raises(cmdstan.CmdStanError, match="the likelihood rejects"):
        evaluate(model, tmp_path, 4, OURS)


def test_a_seed_gives_stans_draws(model, tmp_path):
    def draw(form, settings):
        method = "sample num_warmup=0 num_samples=2 adapt engaged=0 algorithm=fixed_param"
        inits = stan_runs.write_json(tmp_path / "point.json", POINT)
        method += f" init={inits} random seed=5"
        printed = stan_runs.run(model, method.split(), {**DATA, "form": form}, tmp_path, settings)
        columns = stan_runs.read_csv(tmp_path / "output.csv")
        return [x for i in range(N) for x in columns[f"f.{i + 1}"]], printed

    ours, printed = draw(1, OURS)
    assert "a GP of 80 points" in printed
    assert ours == pytest.approx(draw(1, STANS)[0], abs=1e-5)
    assert ours == pytest.approx(draw(11, STANS)[0], abs=1e-7)  # the declared function


def test_the_manual_quotes_the_example():
    block = manual_pages.find("docs/laplace.md", "matern32_gp_setup")
    assert block.code in (manual_pages.ROOT / "examples/trees.stan").read_text()
