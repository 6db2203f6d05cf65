"""Values and gradients of every form, against CmdStan's autodiff of the same term in plain Stan."""

import random
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import stan_runs
from random_arrays import uniform_from

MODEL = Path(__file__).parent / "models/forms.stan"
FORMS = {
    "default tolerances": 1,
    "setups by UID in reduce_sum": 2,
    "all per member": 3,
    "all shared": 4,
    "only sigma is a parameter": 5,
    "member log likelihoods": 6,
    "trajectories by member and time": 7,
    "ragged counts": 8,
    "ragged trajectories": 9,
    "observation data by member and time": 10,
    "one setup for two sizes of state": 11,
    "built-in kernel": 12,
    "kernel with data, y and noise as parameters": 13,
    "real points": 14,
    "latent and factor": 15,
}
M, T, N = 5, 6, 23
COUNTS = [3, 1, 0, 4, 2]
R = sum(COUNTS)
noise = random.Random(2)
uniform = uniform_from(noise)

DATA = {
    "M": M,
    "T": T,
    "R": R,
    "N": N,
    "y": uniform(0.5, 3, M, T, 2),
    "ts": sorted(uniform(0.1, 3, T)),
    "starts": uniform(-0.5, 0, M),
    "member_ts": [sorted(uniform(0.1, 3, T)) for _ in range(M)],
    "counts": COUNTS,
    "record_ts": [time for count in COUNTS for time in sorted(uniform(0.1, 3, count))],
    "record_count": [noise.randrange(9) for _ in range(R)],
    "record_exposure": uniform(0.5, 2, R),
    "count": [[noise.randrange(9) for _ in range(T)] for _ in range(M)],
    "exposure": uniform(0.5, 2, M, T),
    "inflow": uniform(0.5, 1, M, 2),
    "power": [1, 2, 3, 2, 1],
    "masks": uniform(0, 1, M, 2, 2),
    "scale": uniform(0.1, 0.9, M),
    "known_theta": uniform(0.7, 1.5, M, 4),
    "x": uniform(0, 3, N, 2),
    "z": uniform(-1, 1, N),
}
PARAMETERS = {
    "u0": [1.2, 0.8],
    "member_u0": uniform(0.7, 1.5, M, 2),
    "theta": uniform(0.7, 1.5, M, 4),
    "sigma": 0.6,
    "member_sigma": uniform(0.5, 1, M),
    "exchange": uniform(-0.3, 0.3, 2, 2),
    "noise": uniform(0.05, 0.3, N),
}


def build_o1(build_model, prefix):
    """With --O1. Its header was written for another name, in a path full of syntax."""
    original = prefix / 'stan/a "dir" \\ ??/ é */my model.stan'
    original.parent.mkdir(parents=True, exist_ok=True)
    shutil.copy(MODEL, original)
    try:
        return build_model(
            MODEL,
            name="forms_o1",
            offgrad=True,
            header_source=original,
            stanc_flags=["--O1"],
        )
    finally:
        shutil.rmtree(original.parent.parent)


@pytest.fixture(scope="module")
def builds(build_model, prefix):
    """They compile side by side."""
    with ThreadPoolExecutor() as pool:
        default = pool.submit(build_model, MODEL, offgrad=True)
        return default, pool.submit(build_o1, build_model, prefix)


@pytest.fixture
def default_build(builds):
    return builds[0].result()


@pytest.fixture
def o1_build(builds):
    return builds[1].result()


@pytest.fixture(params=["default_build", "o1_build"])
def executable(request):
    return request.getfixturevalue(request.param)


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS.keys())
def test_gradient_matches_plain_stan(executable, default_build, form):
    data = {**DATA, "form": form}
    value, gradient = stan_runs.log_prob(executable, {**data, "plain": 0}, PARAMETERS)
    expected, slopes = stan_runs.log_prob(default_build, {**data, "plain": 1}, PARAMETERS)
    # Forms 1 and 11 leave the tolerances at 1e-6.
    tolerance = 1e-4 if form in (1, 11) else 1e-7
    assert value == pytest.approx(expected, rel=tolerance, abs=tolerance)
    assert gradient == pytest.approx(slopes, rel=tolerance, abs=tolerance)


def sample(executable, folder, data, *arguments):
    folder.mkdir()
    inits = stan_runs.write_json(folder / "inits.json", PARAMETERS)
    command = ["sample", *arguments, f"init={inits}", "random", "seed=3"]
    stan_runs.run(executable, command, {**DATA, **data}, folder)
    return [stan_runs.read_csv(path) for path in sorted(folder.glob("output*.csv"))]


def test_generated_quantities_match_plain_stan(executable, tmp_path):
    once = ["num_samples=1", "num_warmup=0", "algorithm=fixed_param"]
    (ours,) = sample(executable, tmp_path / "ours", {"form": 0, "plain": 0}, *once)
    (plain,) = sample(executable, tmp_path / "plain", {"form": 0, "plain": 1}, *once)
    assert {f"log_lik.{M}", "last_state.2", "marginal", f"smoothed.{N}"} <= ours.keys()
    for name, column in plain.items():
        assert ours[name] == pytest.approx(column, rel=1e-7), name


# Short steps keep the parameters that have no prior near their start.
SHORT_RUN = ["num_samples=20", "num_warmup=0", "num_chains=4", "adapt", "engaged=0"]
SHORT_RUN += ["algorithm=hmc", "engine=nuts", "max_depth=2", "stepsize=0.005"]


@pytest.mark.parametrize("form", [1, 7, 13])
def test_chains_in_threads_give_the_same_bits(o1_build, tmp_path, form):
    data = {"form": form, "plain": 0}
    serial = sample(o1_build, tmp_path / "1", data, *SHORT_RUN, "num_threads=1")
    parallel = sample(o1_build, tmp_path / "4", data, *SHORT_RUN, "num_threads=4")
    assert len({chain["lp__"][-1] for chain in parallel}) == 4
    assert parallel == serial


def test_threads_of_reduce_sum_share_setups(o1_build, tmp_path):
    data = {"form": 2, "plain": 0}
    serial = sample(o1_build, tmp_path / "1", data, *SHORT_RUN, "num_threads=1")
    parallel = sample(o1_build, tmp_path / "8", data, *SHORT_RUN, "num_threads=8")
    assert len(parallel) == 4
    for one, many in zip(serial, parallel):
        assert many["lp__"] == pytest.approx(one["lp__"], rel=1e-7)
