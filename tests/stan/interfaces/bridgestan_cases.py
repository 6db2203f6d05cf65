"""offgrad.stan with BridgeStan and nutpie. tests/test_python.py runs these.

The reference is plain CmdStan's build of the same program.
"""

import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import bridgestan
import cmdstanpy
import numpy as np
import nutpie
import pytest

import gaussian
import offgrad.stan

QUICK = {"CPPFLAGS_OPTIM": "-O1"}
PROGRAM = """
data { int N, G; array[N] int g, y; vector[N] x; }
parameters { real a, b; real<lower=0> tau; vector[G] u; }
transformed parameters { vector[G] level = a + u; }
model {
  [a, b, tau] ~ std_normal();
  u ~ normal(0, tau);
  y ~ poisson_log(level[g] + b * x);
}
"""
N, G = 400, 20
RANDOM = np.random.default_rng(1)
X, GROUP = RANDOM.normal(size=N), np.arange(N) % G
COUNTS = RANDOM.poisson(np.exp(0.5 + RANDOM.normal(0, 0.6, G)[GROUP] + 0.3 * X))
DATA = {"N": N, "G": G, "g": (GROUP + 1).tolist(), "y": COUNTS.tolist(), "x": X.tolist()}
os.environ["OFFGRAD_OFFLOAD"] = "always"


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    path = tmp_path_factory.mktemp("my models") / "counts.stan"
    path.write_text(PROGRAM)
    return path


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    path = tmp_path_factory.mktemp("plain") / "counts.stan"
    path.write_text(PROGRAM)
    options = json.loads(os.environ["DRAFT_OPTIONS"])
    return cmdstanpy.CmdStanModel(stan_file=path, cpp_options=options)


def test_the_region_runs_in_offgrad(source):
    code = "import bridgestan, numpy, sys; m = bridgestan.StanModel(*sys.argv[1:]);"
    code += "[m.log_density_gradient(numpy.zeros(m.param_unc_num())) for _ in range(3)]"
    built = offgrad.stan.library(source, cpp_options=QUICK)
    command = [sys.executable, "-c", code, built, json.dumps(DATA)]
    environment = {**os.environ, "OFFGRAD_PROFILE": "1"}
    printed = subprocess.run(command, env=environment, capture_output=True, text=True).stderr
    assert "the term offgrad_region_lp" in printed and "runs in Stan" not in printed


def test_gradients_on_threads_are_cmdstans(source, plain):
    model = bridgestan.StanModel(offgrad.stan.library(source, cpp_options=QUICK), DATA)
    points = RANDOM.normal(0, 0.3, (16, G + 3))
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(model.log_density_gradient, points))
    for point, (value, gradient) in list(zip(points, found))[::5]:
        values = {"a": point[0], "b": point[1], "tau": np.exp(point[2]), "u": point[3:]}
        expected = plain.log_prob(values, DATA, sig_figs=15).to_numpy()[0]
        assert [value, *gradient] == pytest.approx(expected, rel=1e-9, abs=1e-9)
    assert model.param_constrain(points[0], include_tp=True)[-1] == points[0, 0] + points[0, -1]


def test_nutpie_agrees_with_cmdstan(source, plain):
    model = offgrad.stan.nutpie_model(source, cpp_options=QUICK).with_data(**DATA)
    ours = nutpie.sample(model, chains=4, cores=4, seed=1, progress_bar=False).posterior
    theirs = plain.sample(DATA, seed=1, show_progress=False)

    def batch_means(draws):
        return np.reshape(draws, (20, 200, -1)).mean(axis=1)

    for name in "a", "b", "tau", "level":
        for power in 1, 2:
            first = batch_means(ours[name].to_numpy() ** power)
            second = batch_means(theirs.stan_variable(name) ** power)
            error = np.sqrt((first.var(axis=0, ddof=1) + second.var(axis=0, ddof=1)) / 20)
            assert (abs(first.mean(axis=0) - second.mean(axis=0)) < 4.5 * error).all(), name


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    ported = gaussian.copy_model(tmp_path_factory.mktemp("ported"))
    return offgrad.stan.library(ported, cpp_options=QUICK)


LOAD_OFTEN = """
import bridgestan, json, numpy, sys
data = json.loads(sys.argv[2])
for _ in range(300):
    data["ts"] = [t + 0.001 for t in data["ts"]]
    bridgestan.StanModel(sys.argv[1], data, warn=False).log_density_gradient(numpy.zeros(3))
"""


def test_a_freed_model_frees_its_plans(built):
    command = [sys.executable, "-c", LOAD_OFTEN, built, json.dumps(gaussian.DATA)]
    budget = {"OFFGRAD_MEMORY_BUDGET": "2M", "OFFGRAD_BACKEND": "cpu"}
    subprocess.run(command, env=os.environ | budget, check=True)


def test_a_ported_model_has_its_hessian(built):
    _, gradient, hessian = bridgestan.StanModel(built, gaussian.DATA).log_density_hessian(
        np.zeros(3)
    )
    exact = gaussian.posterior().values()
    assert gradient == pytest.approx([each.mean / each.variance for each in exact], rel=1e-5)
    assert hessian == pytest.approx(np.diag([-1 / each.variance for each in exact]), abs=1e-3)
