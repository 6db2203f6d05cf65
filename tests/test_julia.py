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
    d_mu, mean, state, derivative, dosed = map(float, done.stdout.split())
    assert d_mu == pytest.approx(0.3 + 0.4)
    assert dosed == pytest.approx(100 * math.exp(-0.2) / (1 - math.exp(-2.4)))
    assert mean == pytest.approx(math.sin(2.5), abs=5e-3)
    assert state == pytest.approx(math.exp(-3), abs=1e-5)
    assert derivative == pytest.approx(-math.exp(-1.5) - 2 * math.exp(-3), abs=1e-5)


def test_a_sampler_calibrates_buildings_with_weather_and_thermostats(julia):
    done = julia(PACKAGE / "examples/buildings.jl")
    assert done.returncode == 0, done.stderr
    coverage, percent = (float(line.split()[-1]) for line in done.stdout.splitlines())
    assert 0.8 < coverage < 0.97  # of 300 intervals, whose three of one building go together
    assert percent < 5  # the prior's is 13


STRUCTS = r"""
using Offgrad
for name in names(Offgrad; all = true)
    occursin(r"^C[A-Z]\w*[a-z]$", String(name)) || continue
    T = getfield(Offgrad, name)
    for (i, field) in enumerate(fieldnames(T))
        println(name, " ", field, " ", fieldoffset(T, i), " ", sizeof(fieldtype(T, i)))
    end
end
"""


def test_the_structs_are_those_of_the_headers(julia):
    checks = ["#include <stddef.h>", "#include <offgrad.h>"]
    for line in julia("-e", STRUCTS).stdout.splitlines():
        name, field, offset, size = line.split()
        struct = "ofg_" + re.sub(r"(?<=.)(Spec|Call)", r"_\1", name[1:]).lower()
        same = f"offsetof({struct}, {field}) == {offset}"
        checks.append(f'_Static_assert({same} && sizeof(({struct} *)0)->{field} == {size}, "");')
    assert len(checks) > 100
    command = ["cc", "-fsyntax-only", f"-I{ROOT}/include", "-x", "c", "-"]
    subprocess.run(command, input="\n".join(checks), text=True, check=True)


def test_a_missing_library_says_what_to_set(julia, tmp_path):
    done = julia("-e", "using Offgrad; GP([1.0])", prefix=tmp_path)
    assert done.returncode == 1
    assert "Set OFFGRAD_PREFIX" in done.stderr
