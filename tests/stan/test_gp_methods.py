"""The state-space method, Vecchia's with all neighbours, and terms, against plain Stan."""

import random
from pathlib import Path

import pytest

import stan_runs
from cmdstan import CmdStanError
from random_arrays import uniform_from
from test_gp import assert_same_gradient, generate

N = 60
METHODS = {"dense": {}, "state space": {"state_space": 1}, "vecchia": {"neighbours": N}}


def problem(**options):
    uniform = uniform_from(random.Random(3))
    data = {"N": N, "P": 6, "plain": 0, "state_space": 0, "neighbours": 0, "term": 1}
    data |= {"t": sorted(uniform(0, 9, N)), "t_new": uniform(-1, 10, 6)}
    data |= {"y": uniform(-1, 1, N), "normals": uniform(-2, 2, 6)}
    return data | options, {"theta": uniform(0.7, 2, 5), "noise": 0.2, "z": uniform(-1, 1, N)}


@pytest.fixture(scope="module")
def model(build_model):
    return build_model(Path(__file__).parent / "models/gp_methods.stan", offgrad=True)


@pytest.mark.parametrize("options", METHODS.values(), ids=METHODS.keys())
def test_each_method_is_plain_stans(model, tmp_path, options):
    data, parameters = problem(**options)
    assert_same_gradient(model, data, parameters)
    ours = generate(model, tmp_path, data, parameters)
    assert "drawn.6" in ours
    plain = generate(model, tmp_path, data | {"plain": 1}, parameters)
    assert ours == pytest.approx(plain, rel=1e-8, abs=1e-8)


def test_few_neighbours_approximate(model):
    exact, rough = (stan_runs.log_prob(model, *problem(neighbours=m))[0] for m in (N, 3))
    assert 1e-6 < abs(rough / exact - 1) < 0.3


def test_wrong_options_are_named(model, tmp_path):
    with pytest.raises(CmdStanError, match="neighbours is -2, but must be positive"):
        stan_runs.log_prob(model, *problem(neighbours=-2))
    with pytest.raises(CmdStanError, match="state_space is 2, but must be 0 or 1"):
        stan_runs.log_prob(model, *problem(state_space=2))
    with pytest.raises(CmdStanError, match="a term beyond the kernel's 2"):
        generate(model, tmp_path, *problem(term=3))
