"""map_rect in a program of `offgrad build` with STAN_MPI, against plain CmdStan without MPI."""

import re

import pytest

import cmdstan
import mapped_jobs
import stan_runs
from test_build import offgrad

LOG_PROB = "log_prob constrained_params={point}"
SAMPLE = (
    "sample num_warmup=0 num_samples=5 adapt engaged=0 algorithm=hmc stepsize=0.02 engine=nuts"
    " max_depth=3 init={point} random seed=3"
)


@pytest.fixture(scope="module")
def variables():
    return cmdstan.mpi_variables(cmdstan.default_prefix() / "stan/mpi_objects")


@pytest.fixture(scope="module")
def built(variables):
    prefix = cmdstan.default_prefix()
    offgrad(prefix, "build", mapped_jobs.MODEL, "-o", prefix / "stan/mpi_mapped", "--", *variables)
    return prefix / "stan/mpi_mapped"


@pytest.fixture(scope="module")
def plain():
    return cmdstan.build(mapped_jobs.MODEL, cmdstan.default_prefix() / "stan/mapped", draft_level=0)


@pytest.fixture
def compare(mpirun, built, plain, tmp_path):
    """Asserts that the ranks write what plain Stan does. Returns that, and what they printed."""

    def run(ranks, method, problem, tolerance=1e-10, **settings):
        data, point = problem
        start = stan_runs.write_json(tmp_path / "point.json", point)
        arguments = method.format(point=start).split()
        stan_runs.run(plain, arguments, data, tmp_path)
        expected = stan_runs.read_csv(tmp_path / "output.csv")
        arguments += ["data", f"file={tmp_path / 'data.json'}"]
        arguments += ["output", f"file={tmp_path / 'ranks.csv'}", "sig_figs=18"]
        settings = {"OFFGRAD_OFFLOAD": "always", "OFFGRAD_PROFILE": "1", **settings}
        done = mpirun(ranks, built, *arguments, **settings)
        found = stan_runs.read_csv(tmp_path / "ranks.csv")
        assert list(found) == list(expected)
        for name, column in expected.items():
            assert found[name] == pytest.approx(column, tolerance, tolerance), name
        return found, done.stdout + done.stderr

    return run


def calls_of(printed):
    """The calls and the rejects of the jobs, for each rank that has made any."""
    rows = re.findall(r"(?m)^ *cpu +(\d+) +(\d+) .* the term offgrad_jobs", printed)
    return [(int(calls), int(rejects)) for calls, rejects in rows if calls != "0"]


@pytest.mark.parametrize("jobs", [2, 7])
def test_each_rank_has_one_call_for_its_jobs_and_the_bits_are_the_same(compare, jobs):
    one, printed = compare(1, SAMPLE, mapped_jobs.problem(jobs), 1e-8)
    [(calls, _)] = calls_of(printed)
    assert calls > 10 and "runs in Stan" not in printed
    three, printed = compare(3, SAMPLE, mapped_jobs.problem(jobs), 1e-8)
    assert calls_of(printed) == [(calls, 0)] * min(jobs, 3) and "runs in Stan" not in printed
    assert one == three


def test_jobs_may_solve_differential_equations(compare):
    _, without = compare(3, LOG_PROB, mapped_jobs.problem(7))
    _, printed = compare(3, LOG_PROB, mapped_jobs.problem(7, solves=1), 1e-7)
    assert calls_of(printed)[0] > calls_of(without)[0]
    assert printed.count("an ensemble of 2 members") == 2


def test_a_job_that_rejects_leaves_that_point_to_stan(compare):
    data, point = mapped_jobs.problem(7, bound=40)
    point["own"] = [[0.399]] * 7
    point["mu"] = -3
    _, printed = compare(3, SAMPLE, (data, point), 1e-8)
    assert re.search("Error during MPI evaluation|MPI error on first evaluation", printed)
    assert any(0 < rejects < calls for calls, rejects in calls_of(printed))


@pytest.mark.parametrize(("rows", "moves"), [(80, False), (900, True)])
def test_the_cost_rule_sees_all_the_jobs(compare, rows, moves):
    for ranks in (1, 3):
        _, printed = compare(ranks, LOG_PROB, mapped_jobs.problem(6, rows), OFFGRAD_OFFLOAD="auto")
        assert bool(calls_of(printed)) == moves


@pytest.mark.parametrize("setting", ["OFFGRAD_LIBRARY", "OFFGRAD_CC"])
def test_stan_takes_over_if_offgrad_cannot_run(compare, tmp_path, setting):
    settings = {setting: "/absent", "OFFGRAD_CACHE_DIR": str(tmp_path / "code")}
    _, printed = compare(3, LOG_PROB, mapped_jobs.problem(7), **settings)
    assert re.search("runs in Stan, because .*/absent", printed)


def test_explain_says_which_jobs_move(variables):
    printed = offgrad(cmdstan.default_prefix(), "explain", mapped_jobs.MODEL, "--", *variables)
    assert "its jobs of rows_of in one call of offgrad" in printed
    assert re.search("its jobs of stans in Stan, because .*lambert_w0", printed)
