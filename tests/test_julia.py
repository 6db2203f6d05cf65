"""The Julia package's own tests, and the example of its page, in a real Julia."""

import math
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

import cmdstan

ROOT = Path(__file__).resolve().parent.parent
PACKAGE = ROOT / "ffi/julia"
OLDEST = "1.10"


@pytest.fixture(scope="module")
def executable():
    """The user's Julia, else conda-forge's build of the oldest that the package claims."""
    environment = cmdstan.cache_directory() / f"julia-{OLDEST}"
    if found := shutil.which("julia") or shutil.which("julia", path=environment / "bin"):
        return found
    tool = next(filter(shutil.which, ["micromamba", "mamba", "conda"]), None)
    if tool is None:
        pytest.skip("no julia, and no micromamba, mamba or conda to install it")
    command = [tool, "create", "--yes", "--quiet", "--prefix", environment, "--override-channels"]
    subprocess.run([*command, "--channel", "conda-forge", f"julia={OLDEST}"], check=True)
    return environment / "bin/julia"


@pytest.fixture(scope="module")
def julia(executable, tmp_path_factory):
    depot = tmp_path_factory.mktemp("depot")

    def run(*arguments, prefix=None):
        environment = {
            **os.environ,
            "JULIA_DEPOT_PATH": f"{depot}:",
            "OFFGRAD_PREFIX": str(prefix or cmdstan.default_prefix()),
        }
        command = [executable, "--startup-file=no", f"--project={PACKAGE}", *arguments]
        return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=600)

    return run


def test_the_package_passes_its_tests(julia):
    done = julia(PACKAGE / "test/runtests.jl")
    assert done.returncode == 0, done.stdout + done.stderr


def test_the_example_of_the_page_gives_its_closed_forms(julia):
    code = re.search(r"```julia\n(.*?)```", (ROOT / "docs/julia.md").read_text(), re.DOTALL)[1]
    done = julia("-e", code)
    assert done.returncode == 0, done.stderr
    mean, state, derivative = map(float, done.stdout.split())
    assert mean == pytest.approx(math.sin(2.5), abs=5e-3)
    assert state == pytest.approx(math.exp(-3), abs=1e-5)
    assert derivative == pytest.approx(-math.exp(-1.5) - 2 * math.exp(-3), abs=1e-5)


def test_a_missing_library_says_what_to_set(julia, tmp_path):
    done = julia("-e", "using Offgrad; GP([1.0])", prefix=tmp_path)
    assert done.returncode == 1
    assert "Set OFFGRAD_PREFIX" in done.stderr
