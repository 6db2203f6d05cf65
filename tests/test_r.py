"""The R package, installed from a tarball, with cmdstanr and brms. The reference is plain brms."""

import json
import math
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

import brms
import cmdstan
import gaussian
import stan_runs

ROOT = Path(__file__).resolve().parent.parent

pytestmark = pytest.mark.skipif(
    not cmdstan.conda_tool(), reason="no micromamba, mamba or conda to install brms"
)


def run(*command, cwd, **settings):
    inherited = {k: v for k, v in os.environ.items() if not k.startswith(("MAKE", "MFLAGS"))}
    done = subprocess.run(
        command, cwd=cwd, env=inherited | settings, capture_output=True, text=True, timeout=900
    )
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
    return done.stdout


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    """Where the package is installed. Its build starts from a copy of the project's objects."""
    folder, r = tmp_path_factory.mktemp("r"), brms.locate_rscript().with_name("R")
    run(r, "CMD", "build", "--no-manual", ROOT / "ffi/r", cwd=folder)
    shutil.copytree(
        cmdstan.default_prefix() / "obj", folder / "build/obj", copy_function=shutil.copy
    )
    (folder / "my library").mkdir()
    install = (r, "CMD", "INSTALL", "--library=my library", *folder.glob("*.tar.gz"))
    run(*install, cwd=folder, OFFGRAD_BUILD=str(folder / "build"))
    return folder / "my library"


@pytest.fixture(scope="module")
def report(library, tmp_path_factory):
    folder, home = tmp_path_factory.mktemp("fits"), cmdstan.locate()
    gaussian.copy_model(folder).rename(folder / "model.stan")
    stan_runs.write_json(folder / "data.json", gaussian.DATA)
    draft = dict(each.split("=", 1) for each in cmdstan.draft_variables(home, folder))
    example = re.search(r"```r\n(.*?)```", (ROOT / "docs/r.md").read_text(), re.DOTALL)[1]
    (folder / "draft.json").write_text(json.dumps(draft))
    (folder / "fits.R").write_text(
        "draft <- jsonlite::read_json('draft.json')\n"
        "offgrad_model <- function(...) offgrad::offgrad_model(..., cpp_options = draft)\n"
        "offgrad_brm <- function(...) {\n"
        "  offgrad::offgrad_brm(..., stan_model_args = list(cpp_options = draft))\n"
        "}\n" + example + (ROOT / "tests/r/fits.R").read_text()
    )
    command = cmdstan.activated(home, [brms.locate_rscript(), "--vanilla", "fits.R"])
    run(*command, cwd=folder, R_LIBS=str(library), CMDSTAN=str(home), OFFGRAD_OFFLOAD="always")
    return json.loads((folder / "report.json").read_text())


@pytest.mark.parametrize("chains", ["processes", "threads"])
def test_a_brms_fit_agrees_with_plain_brms(report, chains):
    ours, plain = report["brms"][chains], report["brms"]["plain"]
    assert (ours["class"], ours["chains"], ours["check"]) == ("brmsfit", 4, True)
    assert ours["data_name"] == "brms::epilepsy"
    first, second = ours["estimates"], plain["estimates"]
    assert first["variable"] == second["variable"] and "b_zAge" in first["variable"]
    for moment in "mean", "sd":
        errors = map(math.hypot, first[f"mcse_{moment}"], second[f"mcse_{moment}"])
        for a, b, error in zip(first[moment], second[moment], errors):
            assert abs(a - b) < 4.5 * error
    assert ours["elpd"] == pytest.approx(plain["elpd"], abs=6)
    assert ours["predicted"] == pytest.approx(plain["predicted"], rel=0.02)


def test_plain_brms_builds_an_executable_of_its_own(report):
    sums = report["executables"]
    assert sums["before"] == sums["after"] != sums["plain"]
    assert report["has_offgrad"] == [True, False]


def test_threads_share_one_process_that_runs_offgrad(report):
    assert report["profile"].count("offgrad profile") == 1
    assert "the term offgrad_region_lp" in report["profile"]
    assert report["brms"]["threads"]["adapt_delta"] == 0.85


@pytest.mark.parametrize("chains", ["processes", "threads"])
def test_a_cmdstanr_model_draws_from_the_posterior(report, chains):
    gaussian.assert_draws(report["draws"][chains])


def test_the_model_is_cmdstanrs_and_is_built_once(report):
    assert report["is_model"] and report["is_reused"]
    assert report["compiled"].endswith("model_offgrad is up to date.")
    gaussian.assert_mode(report["mode"])


def test_every_algorithm_takes_threads(report):
    assert "thread" not in str(report["warnings"])


def test_a_fit_gives_initial_values(report):
    assert len(report["from_fits"]) == 4 and report["from_paths"] == 3
    for draws in report["from_fits"]:
        for name in gaussian.posterior():
            assert draws[name] == pytest.approx([report["mode"][name]] * 3, rel=1e-4)


def test_a_call_that_threads_cannot_honour_takes_processes(report):
    assert report["chosen"] == ["CmdStanMCMC_CSV", "CmdStanMCMC"]


def test_each_thread_takes_its_own_initial_values(report):
    assert [report["start"][name] for name in gaussian.posterior()] == [[0.1, 0.2]] * 3


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        ("argument", "do not take inv_metric. Pass one_process = FALSE"),
        ("shape", "variable name=ts"),
        ("program", "speed"),
        ("file", "stan_file must name a file"),
        ("backend", "takes no backend"),
    ],
)
def test_a_mistake_is_named(report, mistake, message):
    assert message in report["errors"][mistake]


def test_a_missing_cmdstan_says_what_to_run(library, tmp_path):
    (tmp_path / "model.stan").touch()
    code = "offgrad::offgrad_info(); try(offgrad::offgrad_model('model.stan'), outFile = stdout())"
    settings = {"R_LIBS": str(library), "CMDSTAN": str(tmp_path / "absent")}
    printed = run(brms.locate_rscript(), "--vanilla", "-e", code, cwd=tmp_path, **settings)
    assert "cpu: works" in printed and "Run cmdstanr::install_cmdstan()" in printed
