"""The manual's Stan and C blocks, run as they stand in the contexts of manual/."""

import math
import runpy
import shlex
import statistics
import subprocess
from collections import Counter

import pytest

import manual_pages
import stan_runs
from manual_pages import PAGES, ROOT

mpirun = runpy.run_path(str(ROOT / "tests/mpi/conftest.py"))["mpirun"]

NOT_PROGRAMS = {"", "text"}
RUN_ELSEWHERE = {  # how many blocks that test takes
    **{(page, "sh"): math.inf for page in PAGES},  # test_manual_shell.py
    ("docs/python.md", "python"): math.inf,  # tests/test_python.py
    ("docs/dosing.md", "python"): math.inf,
    ("docs/laplace.md", "python"): math.inf,
    ("docs/laplace.md", "stan"): 1,  # test_laplace.py
    ("docs/jax-pymc.md", "python"): math.inf,  # tests/hosts/test_manual.py
    ("docs/julia.md", "julia"): 1,  # tests/test_julia.py
    ("docs/mpi.md", "python"): 1,  # tests/test_python.py
    ("docs/r.md", "r"): 1,  # tests/test_r.py
    ("docs/build.md", "stan"): 1,  # test_draws.py
    ("docs/interfaces.md", "python"): 1,  # tests/stan/interfaces
    ("docs/interfaces.md", "r"): 1,
}
EXAMPLES = {
    "the ported ensemble": 1,
    "blocks in reduce_sum": 3,
    "a latent GP": 4,
    "the factor itself": 5,
    "many small GPs": 6,
    "a sum and product of kernels": 7,
    "a regression": 8,
    "a stiff system": 9,
    "a mass matrix": 10,
    "a large system with an initial state": 11,
    "a forcing table": 12,
    "a dose model": 13,
    "a dose model that branches": 14,
    "a loop over doses": 15,
    "a job of map_rect": 16,
    "a term": 18,
}
AFTER_THE_FIT = 17
FREE = [0.9, 0.6, 1.3, 0.8, 0.7, 1.1, 0.5, 1.2, 0.4, 1.4, 1.0, 0.3]


@pytest.mark.parametrize("page", PAGES)
def test_every_block_has_a_test(page):
    placed, seen = manual_pages.placed(), Counter()
    for block in manual_pages.blocks(page):
        seen[block.language] += 1
        elsewhere = seen[block.language] <= RUN_ELSEWHERE.get((page, block.language), 0)
        if block.language not in NOT_PROGRAMS and not elsewhere:
            missing = [part for part in manual_pages.parts(block) if (block, part) not in placed]
            assert not missing, f"no context in {manual_pages.CONTEXTS} has:\n{block.code}"


@pytest.fixture(scope="module")
def model(build_model, prefix):
    return build_model(manual_pages.fill("manual.stan", prefix / "stan"), offgrad=True)


@pytest.mark.parametrize("name", EXAMPLES)
def test_a_stan_block_matches_plain_stan(model, name):
    (value, gradient), (expected, expected_gradient) = (
        stan_runs.log_prob(model, {"example": EXAMPLES[name], "plain": plain}, {"free": FREE})
        for plain in (0, 1)
    )
    assert expected_gradient != pytest.approx([1] * len(FREE)), "that is the Jacobian's alone"
    assert value == pytest.approx(expected, rel=2e-5, abs=2e-5)
    assert gradient == pytest.approx(expected_gradient, rel=1e-4, abs=1e-4)


def conditional(covariance, y):
    """The mean and variance of a normal vector's last element, given that the others are y."""
    rows = [[*row, residual] for row, residual in zip(covariance, [*y, 0])]
    for j in range(len(y)):
        for row in rows[j + 1 :]:
            row[:] = [a - row[j] / rows[j][j] * b for a, b in zip(row, rows[j])]
    return -rows[-1][-1], rows[-1][-2]


def test_the_generated_quantities_have_the_gps_distribution(model, tmp_path):
    x, y, count = [0, 0.4, 1.1, 1.5, 2.3, 3], [0.3, 0.7, -0.2, 0.1, 0.9, 0.5], 1000
    start = stan_runs.write_json(tmp_path / "start.json", {"free": FREE})
    method = ["sample", "algorithm=fixed_param", f"num_samples={count}", f"init={start}"]
    data = {"example": AFTER_THE_FIT, "plain": 0}
    stan_runs.run(model, [*method, "random", "seed=1"], data, tmp_path)
    draws = stan_runs.read_csv(tmp_path / "output.csv")

    def predict(known, observed, new, new_noise):
        at, noise = [*known, new], [FREE[-1] ** 2] * len(known) + [new_noise]
        rows = [[FREE[0] ** 2 * math.exp(-0.5 * ((a - b) / FREE[1]) ** 2) for b in at] for a in at]
        for i, row in enumerate(rows):
            row[i] += noise[i]
        mean, variance = conditional(rows, observed)
        return statistics.NormalDist(mean, math.sqrt(variance))

    for i in range(len(x)):
        exact = predict(x[:i] + x[i + 1 :], y[:i] + y[i + 1 :], x[i], FREE[-1] ** 2)
        assert draws[f"left_out.{i + 1}"][0] == pytest.approx(math.log(exact.pdf(y[i])), rel=1e-9)
    for i, new in enumerate([0.8, 3.4]):
        exact = predict(x, y, new, 1e-8)
        found = statistics.NormalDist.from_samples(draws[f"draw.{i + 1}"])
        assert found.mean == pytest.approx(exact.mean, abs=4 * exact.stdev / math.sqrt(count))
        assert found.stdev == pytest.approx(exact.stdev, rel=4 / math.sqrt(2 * count))


@pytest.fixture
def compile_c(prefix, tmp_path):
    def build(name, *flags):
        command = ["cc", "-std=c11", "-Wall", "-Wextra", "-Wno-missing-field-initializers"]
        command += ["-Werror", f"-I{prefix}/include", manual_pages.fill(name, tmp_path)]
        command += [f"-L{prefix}/lib", f"-Wl,--enable-new-dtags,-rpath,{prefix}/lib"]
        subprocess.run([*command, *flags, "-loffgrad", "-o", tmp_path / "program"], check=True)
        return tmp_path / "program"

    return build


def numbers(text):
    return [float(word) for word in text.split()]


def printed(*command, **settings):
    environment = stan_runs.model_environment(settings)
    return numbers(subprocess.check_output(command, env=environment, cwd=ROOT, text=True))


def test_the_regression_in_c_matches_its_closed_form(compile_c):
    expected = [0, 0, 0, 0]
    for a, b, y in [(1, -1, 1), (2, 0.5, 0), (3, 0, 1)]:
        chance = 1 / (1 + math.exp(-(0.2 - 0.3 * a + 0.7 * b)))
        terms = [math.log(chance if y else 1 - chance), *((y - chance) * x for x in (1, a, b))]
        expected = [total + term for total, term in zip(expected, terms)]
    assert printed(compile_c("glm.c")) == pytest.approx(expected, rel=1e-12)


@pytest.mark.parametrize("way", ["request", "device"])
def test_a_gp_that_returns_early_matches_its_closed_form(compile_c, prefix, way):
    settings = {}
    if way == "device":
        emulator = prefix / "tests/emulator/lib"
        assert (emulator / "liboffgrad.so.0").exists(), "`make test-programs` builds the emulator"
        settings = {"LD_LIBRARY_PATH": str(emulator), "OFFGRAD_BACKEND": "cuda"}
        settings["OFFGRAD_CACHE_DIR"] = str(prefix / "tests/code")
    correlation = math.exp(-0.5 / 0.8**2)
    second = statistics.NormalDist(0.3 * correlation, 1.2 * math.sqrt(1 - correlation**2))
    expected = math.log(statistics.NormalDist(0, 1.2).pdf(0.3) * second.pdf(-0.5))
    assert printed(compile_c("gp.c"), way, **settings) == pytest.approx([0, expected], rel=1e-12)


def test_the_sharded_ensemble_matches_its_closed_form_on_two_ranks(mpirun, compile_c):
    flags = subprocess.check_output(["pkg-config", "--cflags", "--libs", "mpi-c"], text=True)
    done = mpirun(2, compile_c("shards.c", "-loffgrad-mpi", *shlex.split(flags)))
    state = math.exp(-1)
    residuals = [i / 256 - state for i in range(256)]
    expected = [1, -0.5 * sum(r * r for r in residuals), -2 * state * sum(residuals)]
    assert numbers(done.stdout) == pytest.approx(expected, rel=1e-4), done.stderr
