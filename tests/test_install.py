"""`make install` gives a prefix that works after it has moved, through pkg-config alone."""

import math
import os
import shlex
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent


def run(*command, **environment):
    return subprocess.run(
        command, env={**os.environ, **environment}, check=True, capture_output=True, text=True
    ).stdout


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("install")
    build = os.path.relpath(os.environ.get("OFFGRAD_PREFIX", ROOT / "build"), ROOT)
    run("make", "-s", "-C", ROOT, f"BUILD={build}", f"PREFIX={folder}/first", "install")
    return (folder / "first").rename(folder / "moved")


def test_the_c_example_builds_and_matches_its_closed_form(installed, tmp_path):
    search = str(installed / "lib/pkgconfig")
    flags = shlex.split(run("pkg-config", "--cflags", "--libs", "offgrad", PKG_CONFIG_PATH=search))
    run("cc", ROOT / "examples/decay.c", *flags, "-o", tmp_path / "decay")
    lines = [line.split() for line in run(tmp_path / "decay").splitlines()]
    printed = {name: [float(word) for word in words] for name, *words in lines[1:]}

    sigma, value, d_sigma, d_rates = 0.1, 0, 0, []
    for rate, measured in {0.5: (0.62, 0.35), 1.0: (0.40, 0.12), 1.5: (0.20, 0.07)}.items():
        d_rates.append(0)
        for t, m in zip((1, 2), measured):
            y = math.exp(-rate * t)
            value -= 0.5 * ((m - y) / sigma) ** 2 + math.log(sigma * math.sqrt(2 * math.pi))
            d_rates[-1] -= (m - y) / sigma**2 * t * y
            d_sigma += (m - y) ** 2 / sigma**3 - 1 / sigma
    expected = {"value": [value], "d_rates": d_rates, "d_sigma": [d_sigma]}
    assert printed == {name: pytest.approx(each, abs=2e-4) for name, each in expected.items()}


def test_the_overlap_example_builds_and_runs(installed, tmp_path):
    search = str(installed / "lib/pkgconfig")
    flags = shlex.split(run("pkg-config", "--cflags", "--libs", "offgrad", PKG_CONFIG_PATH=search))
    run("cc", ROOT / "examples/overlap.c", *flags, "-o", tmp_path / "overlap")
    printed = dict(line.split()[:2] for line in run(tmp_path / "overlap", "1").splitlines())
    value = -0.5 * math.log(2 * math.pi * (1.3**2 + 0.09))
    assert float(printed["value"]) == pytest.approx(value, abs=1e-6)
    assert printed["hidden"].endswith("%")


def test_the_sampler_example_matches_quadrature(installed, tmp_path):
    search = str(installed / "lib/pkgconfig")
    flags = shlex.split(run("pkg-config", "--cflags", "--libs", "offgrad", PKG_CONFIG_PATH=search))
    run("cc", ROOT / "examples/hmc.c", *flags, "-o", tmp_path / "hmc")
    printed = [line.split()[1:] for line in run(tmp_path / "hmc").splitlines()]

    times = [0.25, 0.5, 1, 1.5, 2, 3, 4, 6]
    measured = [0.93, 0.71, 0.66, 0.42, 0.41, 0.17, 0.19, 0.01]
    weights = {}
    for log_rate in (i / 100 for i in range(-250, 150)):
        rate = math.exp(log_rate)
        misfit = sum((m - math.exp(-rate * t)) ** 2 for t, m in zip(times, measured))
        for log_sigma in (i / 25 for i in range(-125, 25)):
            energy = misfit * math.exp(-2 * log_sigma) + log_rate**2 + log_sigma**2
            weights[log_rate, log_sigma] = math.exp(-0.5 * energy - len(times) * log_sigma)
    total = sum(weights.values())
    assert len(printed) == 2
    for axis, (mean, sd) in enumerate(printed):
        exact = sum(at[axis] * weight for at, weight in weights.items()) / total
        variance = sum((at[axis] - exact) ** 2 * weight for at, weight in weights.items()) / total
        assert float(mean) == pytest.approx(exact, abs=0.1 * math.sqrt(variance))
        assert float(sd) == pytest.approx(math.sqrt(variance), rel=0.1)


def test_the_library_exports_only_what_the_headers_declare(installed):
    headers = "".join(path.read_text() for path in (installed / "include/offgrad").glob("*.h"))
    symbols = run("nm", "-D", "--defined-only", installed / "lib/liboffgrad.so").splitlines()
    exported = {line.split()[2].split("@")[0] for line in symbols if line.split()[1] != "A"}
    assert "ofg_gp_marginal" in exported
    assert {name for name in exported if f"{name}(" not in headers} == set()


def test_the_command_looks_for_the_cuda_module_in_its_own_prefix(installed):
    (installed / "lib/offgrad/cuda.so").unlink(missing_ok=True)
    report = run(installed / "bin/offgrad", "info", OFFGRAD_BACKEND="cpu")
    assert "cpu: works" in report
    assert f"{installed}/bin/../lib/offgrad/cuda.so is missing" in report
