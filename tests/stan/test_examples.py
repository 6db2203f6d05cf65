"""The examples' posteriors agree with those of their twins in plain Stan."""

import difflib
import math
from concurrent.futures import ThreadPoolExecutor

import pytest

import posterior
import problems

EXAMPLES = {
    "co2": (problems.co2(months=48), problems.CO2_LABELS),
    "theophylline": (problems.theophylline(), problems.THEOPHYLLINE_LABELS),
}


@pytest.mark.parametrize("name", EXAMPLES)
def test_posterior_matches_plain_stan(build_model, name):
    problem, labels = EXAMPLES[name]

    def fit(stem, **options):
        executable = build_model(problems.HERE / f"{stem}.stan", **options)
        return posterior.sample(executable, problem, 2, 400, settings={"OFFGRAD_THREADS": "1"})

    with ThreadPoolExecutor() as pool:
        ours = pool.submit(fit, name, offgrad=True, make_variables=["STAN_THREADS=true"])
        plain = pool.submit(fit, f"{name}_plain", make_variables=["O=2"])
    assert ours.result().total("divergent__") <= 2
    for parameter in labels:
        a, b = (posterior.summarise(each.result().draws(parameter)) for each in (ours, plain))
        assert a.ess > 100 and a.r_hat < 1.05, parameter
        error = math.sqrt(a.sd**2 / a.ess + b.sd**2 / b.ess)
        assert abs(a.mean - b.mean) < 4 * error, parameter
        assert a.sd == pytest.approx(b.sd, rel=0.3), parameter


@pytest.mark.parametrize("name", EXAMPLES)
def test_porting_changes_at_most_ten_lines(name):
    ours, plain = ((problems.HERE / f"{stem}.stan").read_text() for stem in (name, f"{name}_plain"))
    edits = difflib.SequenceMatcher(None, plain.splitlines(), ours.splitlines()).get_opcodes()
    changed = sum(max(b - a, d - c) for kind, a, b, c, d in edits if kind != "equal")
    assert 0 < changed <= 10


def test_weekly_record_is_whole():
    assert problems.co2().data["N"] == 2225
