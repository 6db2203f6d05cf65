"""offgrad.stan with cmdstanpy. tests/test_python.py runs these where the package is installed.

DRAFT_OPTIONS holds make's variables for a quick compilation, as JSON.
"""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import gaussian
import offgrad
import offgrad.stan

DRAFT = json.loads(os.environ["DRAFT_OPTIONS"])
RUN = {"data": gaussian.DATA, "seed": 7}


@pytest.fixture
def source(tmp_path):
    return gaussian.copy_model(tmp_path / "my models é")


def test_a_draft_fits_and_passes_the_check(source):
    model = offgrad.stan.model(source, cpp_options=DRAFT)
    gaussian.assert_draws(model.sample(**RUN, show_progress=False).stan_variables())

    data = source.with_name("data.json")
    data.write_text(json.dumps(gaussian.DATA))
    check = [Path(sys.executable).with_name("offgrad"), "check", model.exe_file, "--data", data]
    report = subprocess.run(check, capture_output=True, text=True, check=True).stdout
    assert str(offgrad.PREFIX) in report and "All agree" in report


def test_an_unchanged_program_runs_in_offgrad(tmp_path, monkeypatch):
    source = tmp_path / "mean.stan"
    source.write_text(
        "data { vector[100000] y; } parameters { real mu; } model { y ~ logistic(mu, 1); }"
    )
    options = {"stanc_options": {"name": "other", "O1": True}, "cpp_options": DRAFT}
    model = offgrad.stan.model(source, **options)
    monkeypatch.setenv("OFFGRAD_PROFILE", "1")
    mode = model.optimize({"y": [1, 5] * 50000}, seed=7, output_dir=tmp_path / "out")
    assert mode.mu == pytest.approx(3, abs=1e-3)
    printed = "".join(path.read_text() for path in tmp_path.glob("out/*"))
    assert "the term offgrad_region_lp" in printed and "runs in Stan" not in printed
    assert "--O1" in printed
    assert model.code() == source.read_text()


def test_a_program_for_torsten_runs(tmp_path):
    source = tmp_path / "lines.stan"
    source.write_text(
        "parameters { real mu; } model { mu ~ normal(pmx_ln_interpolate(1, {0, 4}, {2, 6}), 1); }"
    )
    mode = offgrad.stan.model(source, cpp_options=DRAFT).optimize(seed=7)
    assert mode.mu == pytest.approx(3, abs=1e-3)


class TestMethods:
    """On the manual's example: CmdStan's own compiler and optimisation."""

    @pytest.fixture(scope="class")
    @classmethod
    def model(cls, tmp_path_factory):
        folder = tmp_path_factory.mktemp("methods")
        gaussian.copy_model(folder).rename(folder / "model.stan")
        (folder / "data.json").write_text(json.dumps(gaussian.DATA))
        manual = (gaussian.SOURCES / "interfaces.md").read_text()
        names = {}
        with pytest.MonkeyPatch.context() as patch:
            patch.chdir(folder)
            exec(re.search(r"```python\n(.*?)```", manual, re.DOTALL)[1], names)
        return names["model"]

    def test_chains_in_threads(self, model, tmp_path):
        fit = model.sample(**RUN, parallel_chains=4, output_dir=tmp_path, show_progress=False)
        gaussian.assert_draws(fit.stan_variables())
        settings = "".join(re.findall(r"#.*", next(tmp_path.glob("*.csv")).read_text()))
        assert "num_threads = 4" in settings and "num_chains = 4" in settings

    def test_optimisation(self, model):
        gaussian.assert_mode(model.optimize(**RUN).stan_variables())

    def test_laplace(self, model):
        gaussian.assert_draws(model.laplace_sample(**RUN, draws=4000).stan_variables())

    def test_pathfinder(self, model):
        fit = model.pathfinder(**RUN, draws=4000, num_single_draws=4000, num_threads=4)
        gaussian.assert_draws(fit.stan_variables())


def replace(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def test_it_compiles_when_an_input_has_changed_and_only_then(source, monkeypatch, tmp_path):
    executable = source.with_suffix("")

    def compiles(speed, **options):
        kept = executable.with_name("before")
        if executable.exists():
            kept.unlink(missing_ok=True)
            kept.hardlink_to(executable)
        model = offgrad.stan.model(source, cpp_options=DRAFT, **options)
        gaussian.assert_mode(model.optimize(**RUN).stan_variables(), speed)
        return not (kept.exists() and kept.samefile(executable))

    included = source.with_name("decay.stan")
    assert compiles(1)
    source.touch()
    included.touch()
    assert not compiles(1)

    replace(included, "-rate", "-2 * rate")
    os.utime(included, (1, 1))
    assert compiles(2)

    # For these it is enough that make is started.
    monkeypatch.setenv("MAKEFLAGS", "--question")

    def starts_make(path=None, **options):
        before = path and path.read_bytes()
        executable.with_name("kept").hardlink_to(executable)
        try:
            if path:
                path.write_bytes(before + b"\n")
            offgrad.stan.model(source, cpp_options=DRAFT, **options)
        except offgrad.Error as error:
            assert "did not build" in str(error)
            return True
        finally:
            executable.unlink(missing_ok=True)
            executable.with_name("kept").rename(executable)
            if path:
                path.write_bytes(before)
        return False

    assert starts_make(offgrad.PREFIX / "include/offgrad/stan/ode.hpp")
    assert starts_make(source.with_suffix(""))
    assert starts_make(stanc_options={"O1": True})
    assert not starts_make()
    assert starts_make(force_compile=True)
    monkeypatch.delenv("MAKEFLAGS")

    own = tmp_path / "my own.hpp"
    own.write_text("inline double speed(std::ostream *) { return 3; }\n")
    replace(source, "functions {", "functions {\n  real speed();")
    replace(source, "[1]', rate,", "[1]', speed() * rate,")
    assert compiles(6, user_header=own)


class TestErrors:
    @pytest.mark.parametrize(
        ("options", "cause"),
        [
            ({"exe_file": "model"}, "give exe_file to CmdStanModel"),
            ({"user_header": "absent.hpp"}, "absent.hpp, which is not a file"),
            ({"cpp_options": {"USER_HEADER": "a.hpp"}}, "as user_header"),
            ({"stanc_options": {"Oexperimental": True}}, "does not support --Oexperimental"),
            ({"stanc_options": {"include-paths": "absent"}}, "absent, which is not a directory"),
        ],
    )
    def test_bad_options(self, source, options, cause):
        with pytest.raises(offgrad.Error, match=cause):
            offgrad.stan.model(source, **options)

    def test_a_missing_model(self, tmp_path):
        with pytest.raises(offgrad.Error, match="absent.stan is not a file"):
            offgrad.stan.model(tmp_path / "absent.stan")

    def test_a_mistake_is_located(self, source):
        replace(source.with_name("decay.stan"), "-rate", "-speed")
        with pytest.raises(offgrad.Error, match=r"(?s)decay.stan.*speed"):
            offgrad.stan.model(source)

    def test_a_missing_or_old_cmdstan(self, source, tmp_path, monkeypatch):
        monkeypatch.setenv("CMDSTAN", str(tmp_path / "cmdstan"))
        with pytest.raises(offgrad.Error, match="cmdstanpy finds no CmdStan"):
            offgrad.stan.model(source)
        (tmp_path / "cmdstan/bin").mkdir(parents=True)
        (tmp_path / "cmdstan/bin/stanc").touch()
        (tmp_path / "cmdstan/makefile").write_text("CMDSTAN_VERSION := 2.35.0\n")
        with pytest.raises(offgrad.Error, match="needs CmdStan 2.36 or later, and .* is 2.35"):
            offgrad.stan.model(source)

    def test_cmdstanpy_is_needed_only_by_the_call(self, source):
        code = "import sys; sys.modules['cmdstanpy'] = None; import offgrad.stan as s; print(1);"
        code += "s.model(sys.argv[1])"
        done = subprocess.run([sys.executable, "-c", code, source], capture_output=True, text=True)
        assert done.stdout == "1\n" and "pip install cmdstanpy" in done.stderr
