"""Installs the Python package in each way, outside the checkout, and runs its tests there."""

import json
import math
import os
import re
import runpy
import shlex
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import cmdstan

ROOT = Path(__file__).resolve().parent.parent
PACKAGE = ROOT / "ffi/python"
BUILD = os.path.relpath(os.environ.get("OFFGRAD_PREFIX", ROOT / "build"), ROOT)
CODE_CACHE = str(ROOT / BUILD / "tests/code")
mpirun = runpy.run_path(str(ROOT / "tests/mpi/conftest.py"))["mpirun"]
# One fit of each kind, for the installs that do not take the whole suite.
FITS = ("-k", "maximum_likelihood")


def run(*command, cwd=None, **environment):
    inherited = {name: value for name, value in os.environ.items() if name != "MAKEFLAGS"}
    done = subprocess.run(
        command, cwd=cwd, env=inherited | environment, capture_output=True, text=True, timeout=600
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


class Environment:
    """A virtual environment with the tests' dependencies, and a copy of the tests."""

    def __init__(self, folder):
        self.folder, self.python = folder, folder / "venv/bin/python"
        run(sys.executable, "-m", "venv", folder / "venv")
        self.pip("install", "--no-compile", "pytest", "scipy", "mpmath", "pandas", "cmdstanpy")
        shutil.copytree(PACKAGE / "tests", folder / "tests")
        shutil.copy(ROOT / "tests/stan/exact_densities.py", folder / "tests")
        shutil.copytree(ROOT / "tests/stan/interfaces", folder / "stan/interfaces")
        shutil.copy(ROOT / "tests/stan/gaussian.py", folder / "stan")
        shutil.copy(ROOT / "docs/interfaces.md", folder / "stan/interfaces")

    def pip(self, *arguments, **environment):
        run(self.python, "-m", "pip", "--no-input", *arguments, cwd=self.folder, **environment)

    def install(self, requirement, **environment):
        self.pip("uninstall", "--yes", "offgrad")
        self.pip("install", requirement, **environment)

    def test(self, *arguments):
        command = (self.python, "-m", "pytest", "-q", "tests", *arguments)
        run(*command, cwd=self.folder, OFFGRAD_CACHE_DIR=CODE_CACHE)

    def run_with_cmdstan(self, *arguments, cwd):
        home = cmdstan.locate()
        with tempfile.TemporaryDirectory() as scratch:
            draft = dict(
                each.split("=", 1) for each in cmdstan.draft_variables(home, Path(scratch))
            )
            settings = {"CMDSTAN": str(home), "DRAFT_OPTIONS": json.dumps(draft)}
            command = cmdstan.activated(home, [self.python, *arguments])
            return run(*command, cwd=cwd, OFFGRAD_CACHE_DIR=CODE_CACHE, **settings)

    def test_stan(self, selection):
        arguments = ("-m", "pytest", "-q", "interfaces/cmdstanpy_cases.py", "-k", selection)
        self.run_with_cmdstan(*arguments, cwd=self.folder / "stan")


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    return Environment(tmp_path_factory.mktemp("python"))


def build(kind, folder):
    run(sys.executable, "-m", "build", kind, "--outdir", folder, PACKAGE, OFFGRAD_BUILD=BUILD)
    (made,) = folder.iterdir()
    return made


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    return build("--wheel", tmp_path_factory.mktemp("wheel"))


def test_the_wheel_passes_the_package_s_tests(clean, wheel):
    clean.install(wheel)
    clean.test()


def test_the_wheel_serves_cmdstanpy(clean, wheel):
    clean.install(wheel)
    with ThreadPoolExecutor() as pool:
        list(pool.map(clean.test_stan, ["TestMethods", "not TestMethods"]))


@pytest.mark.skipif("BRIDGESTAN" not in os.environ, reason="BRIDGESTAN names no sources")
def test_the_wheel_serves_bridgestan_and_nutpie(clean, wheel):
    header = Path(os.environ["BRIDGESTAN"], "src/version.hpp").read_text()
    version = ".".join(re.findall(r"define BRIDGESTAN_M[A-Z]+ (\d+)", header))
    clean.pip("install", f"bridgestan=={version}.*")
    clean.install(f"{wheel}[nutpie]")
    arguments = ("-m", "pytest", "-q", "interfaces/bridgestan_cases.py")
    clean.run_with_cmdstan(*arguments, cwd=clean.folder / "stan")


@pytest.mark.skipif(not cmdstan.conda_tool(), reason="no micromamba, mamba or conda for rxode2")
def test_the_wheel_agrees_with_rxode2(clean, wheel):
    clean.install(wheel)
    programs = cmdstan.locate_r_package("rxode2", "5.0.1")
    path = f"{programs}:{os.environ['PATH']}"  # rxode2 needs that environment's compiler too
    command = (clean.python, "-m", "pytest", "-q", "tests/rxode2_cases.py")
    run(*command, cwd=clean.folder, PATH=path, OFFGRAD_CACHE_DIR=CODE_CACHE)


def test_two_mpi4py_ranks_give_one_rank_s_bits(clean, wheel, mpirun):
    clean.install(f"{wheel}[mpi]")
    cases = (clean.python, clean.folder / "tests/mpi_cases.py")
    alone = mpirun(1, *cases).stdout
    assert len(alone.split()) > 10 and mpirun(2, *cases).stdout == alone
    example = re.search(r"```python\n(.*?)```", (ROOT / "docs/mpi.md").read_text(), re.DOTALL)[1]
    assert float(mpirun(2, clean.python, "-c", example).stdout) == pytest.approx(math.exp(-2))


def test_the_manual_s_examples_run(clean, wheel):
    clean.install(wheel)
    pages = "".join(
        (ROOT / "docs" / page).read_text() for page in ("python.md", "dosing.md", "laplace.md")
    )
    blocks = re.findall(r"```python\n(.*?)```", pages, re.DOTALL)
    checked = [block + "assert np.isfinite(r.value)\n" for block in blocks]
    assert checked
    run(clean.python, "-c", "".join(checked), cwd=ROOT, OFFGRAD_CACHE_DIR=CODE_CACHE)


def test_the_wheel_serves_the_command_stan_and_c(clean, wheel, tmp_path):
    clean.install(wheel)
    prefix = Path(run(clean.python, "-c", "import offgrad; print(offgrad.PREFIX)").strip())
    assert clean.folder.resolve() in prefix.parents
    assert "cpu: works" in run(clean.folder / "venv/bin/offgrad", "info", OFFGRAD_BACKEND="cpu")
    for header in (ROOT / "stan-integration").iterdir():
        assert (prefix / "include/offgrad/stan" / header.name).read_text() == header.read_text()
    module = "lib/offgrad/cuda.so"
    assert (prefix / module).exists() == (ROOT / BUILD / module).exists()

    search = str(prefix / "lib/pkgconfig")
    flags = shlex.split(run("pkg-config", "--cflags", "--libs", "offgrad", PKG_CONFIG_PATH=search))
    run("cc", ROOT / "examples/decay.c", *flags, "-o", tmp_path / "decay")
    assert "d_sigma" in run(tmp_path / "decay")


def test_the_manylinux_wheel_brings_its_libraries(clean, tmp_path):
    # Only the CPU back end's objects depend on the OpenBLAS.
    shutil.copytree(ROOT / BUILD / "obj", tmp_path / "build/obj", copy_function=shutil.copy)
    shutil.rmtree(tmp_path / "build/obj/src/cpu")
    run(sys.executable, ROOT / "scripts/manylinux.py", tmp_path / "build", tmp_path / "dist")
    (made,) = (tmp_path / "dist").glob("*manylinux*.whl")
    clean.install(made)
    clean.test("-k", "test_gp or maximum_likelihood")
    prefix = Path(run(clean.python, "-c", "import offgrad; print(offgrad.PREFIX)").strip())
    for program in "bin/offgrad", "lib/liboffgrad.so.0":
        found = re.findall(r"(lib\w+)\S* => (\S+)", run("ldd", prefix / program))
        foreign = {name for name, path in found if not path.startswith(str(prefix.parents[1]))}
        assert foreign <= {"libc", "libm", "libgcc_s", "libpthread", "libdl", "libz"}
        assert "libscipy_openblas" in dict(found)
    if (module := prefix / "lib/offgrad/cuda.so").exists():
        clean.pip("install", "nvidia-cuda-nvrtc>=13,<14")
        loaded = re.search(r"libnvrtc\S* => (\S+)", run("ldd", module, LD_LIBRARY_PATH=""))[1]
        assert Path(loaded).resolve().parent == prefix.parents[1] / "nvidia/cu13/lib"


def test_the_sdist_builds_by_itself(clean, tmp_path):
    clean.install(build("--sdist", tmp_path), CFLAGS="-O0")
    clean.test(*FITS)
    clean.test_stan("a_draft_fits")


@pytest.mark.skipif(not (ROOT / ".git").exists(), reason="this is not a git checkout")
def test_a_git_url_builds_even_without_cuda(clean, tmp_path):
    # A repository of its own, since pip's filtered clone of a shallow one fetches without end.
    run("git", "init", "--quiet", tmp_path)
    git = ("git", f"--git-dir={tmp_path}/.git", "-c", "user.name=test", "-c", "user.email=test")
    tracked = run("git", "ls-files", "-z", cwd=ROOT).rstrip("\0").split("\0")
    run(*git, "add", "--force", "--", *tracked, cwd=ROOT)
    run(*git, "commit", "--quiet", "--no-gpg-sign", "--message=Snapshot", cwd=ROOT)
    clean.install(f"git+{tmp_path.as_uri()}#subdirectory=ffi/python", CFLAGS="-O0", CUDA_HOME="")
    clean.test(*FITS)
    clean.test_stan("a_draft_fits")
