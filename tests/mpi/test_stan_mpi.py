"""offgrad inside Stan's own map_rect, in one CmdStan built with STAN_MPI and STAN_THREADS."""

import math
import os
import re
from pathlib import Path

import pytest

import cmdstan
import stan_runs

LOOP, MAP_RECT, REDUCE_SUM, THREADED_MAP_RECT = range(4)
SHARED = [0.7, 1.2]


@pytest.fixture(scope="module")
def model():
    prefix = cmdstan.default_prefix()
    source = Path(__file__).with_name("jobs.stan")
    header = cmdstan.write_header(source, prefix / "stan/mpi_jobs_offgrad.hpp", prefix)
    variables = [*cmdstan.mpi_variables(prefix / "stan/mpi_objects"), "STAN_THREADS=true"]
    jobs = int(os.environ.get("JOBS", "2"))
    return cmdstan.build(source, prefix / "stan/mpi_jobs", header, (), variables, jobs)


def problem(way, n=6):
    return {
        "way": way,
        "n": n,
        "x_r": [[0.5, 1, 1.5 + j / 10, 0.8, 0.6 - j / 20, 0.4] for j in range(n)],
        "given": [[j + 1, 0, j, 2, 5] for j in range(n)],
        "takes_root_plan": 0,
    }


def point(n):
    return {"shared": SHARED, "own": [[0.3 + j / 10] for j in range(n)]}


@pytest.fixture
def run(mpirun, model, tmp_path):
    """run(ranks, method, data) returns the finished process. The output is in tmp_path."""

    def start(ranks, method, data, threads=1, **options):
        start_point = stan_runs.write_json(tmp_path / "point.json", point(data["n"]))
        if method == "log_prob":
            arguments = [method, f"constrained_params={start_point}"]
        else:
            arguments = [method, "num_warmup=20", "num_samples=20", "algorithm=hmc", "engine=nuts"]
            arguments += ["max_depth=4", f"init={start_point}", "random", "seed=3"]
        arguments += ["data", f"file={stan_runs.write_json(tmp_path / 'data.json', data)}"]
        arguments += ["output", f"file={tmp_path / 'output.csv'}", "sig_figs=18"]
        return mpirun(ranks, model, *arguments, f"num_threads={threads}", **options)

    return start


@pytest.fixture
def gradient(run, tmp_path):
    def evaluate(ranks, data, threads=1):
        run(ranks, "log_prob", data, threads)
        return [column[0] for column in stan_runs.read_csv(tmp_path / "output.csv").values()]

    return evaluate


@pytest.mark.parametrize("n", [6, 2])
def test_the_gradient_equals_the_serial_one_on_any_ranks(gradient, n):
    serial = gradient(1, problem(LOOP, n))
    assert len(serial) == 3 + n
    assert all(math.isfinite(each) and each != 0 for each in serial)
    one, two, four = (gradient(ranks, problem(MAP_RECT, n)) for ranks in (1, 2, 4))
    assert one == pytest.approx(serial, rel=1e-12)
    assert one == two == four


@pytest.mark.parametrize("way", [REDUCE_SUM, THREADED_MAP_RECT])
def test_setups_inside_threaded_jobs_give_the_serial_gradient(gradient, way):
    serial = gradient(1, problem(LOOP, 24))
    assert gradient(1, problem(way, 24), threads=4) == pytest.approx(serial, rel=1e-12)


def test_draws_have_the_same_bits_on_any_ranks_and_rejects_pass(run, tmp_path):
    draws = []
    for ranks in (1, 2, 4):
        done = run(ranks, "sample", problem(MAP_RECT))
        assert "about to be rejected" in done.stdout + done.stderr
        draws.append(stan_runs.read_csv(tmp_path / "output.csv"))
    assert len(set(draws[0]["own.6.1"])) > 2
    assert draws[0] == draws[1] == draws[2]


def test_each_rank_sets_up_only_its_own_jobs_and_only_once(run):
    done = run(2, "sample", problem(MAP_RECT, 2), OFFGRAD_PROFILE="1")
    assert done.stderr.count("a GP of 3 points") == 2


@pytest.mark.parametrize(("ranks", "culprit"), [(1, 0), (4, 3)])
def test_a_fatal_error_in_a_job_ends_the_run_with_its_message(run, ranks, culprit):
    data = problem(MAP_RECT)
    data["given"][5][2] = -1
    done = run(ranks, "sample", data, succeeds=False)
    pattern = rf"offgrad: poisson_log_glm_setup: row 1: .*-1.* \(rank {culprit}, latest UID 6\)"
    assert re.search(pattern, done.stderr), done.stderr
    assert "Rejecting" not in done.stdout + done.stderr


def test_a_plan_from_transformed_data_is_never_taken_for_a_workers_own(run):
    done = run(2, "sample", {**problem(MAP_RECT), "takes_root_plan": 6}, succeeds=False)
    assert "workers never run transformed data" in done.stderr
