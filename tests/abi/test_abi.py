"""The ABI check tells growth from a break, and misses neither."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

HERE = Path(__file__).parent
PREFIX = Path(os.environ.get("OFFGRAD_PREFIX", HERE.parents[1] / "build"))
LAST_FIELD = "  ofg_data *trials;\n"


@pytest.fixture
def copy(tmp_path):
    """A prefix and baselines to tamper with."""
    shutil.copytree(PREFIX / "include", tmp_path / "include")
    shutil.copytree(HERE / "baseline", tmp_path / "baseline")
    (tmp_path / "lib").mkdir()
    for library in PREFIX.glob("lib/liboffgrad*.so"):
        shutil.copy(library, tmp_path / "lib")
    return tmp_path


def abi(action, prefix):
    command = [sys.executable, HERE / "abi.py", action, prefix, prefix / "baseline"]
    return subprocess.run(command, capture_output=True, text=True)


def edit(prefix, header, old, new):
    path = prefix / "include/offgrad" / header
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new, 1))


def export(prefix, change):
    """Replaces the library by one that has the changed list of functions."""
    soname, *symbols = (HERE / "baseline/liboffgrad.exports").read_text().split()
    names = change([symbol.split("@")[0] for symbol in symbols])
    script = HERE.parents[1] / "src/offgrad.map"
    command = ["cc", "-shared", "-fPIC", f"-Wl,-soname,{soname},--version-script={script}"]
    subprocess.run(
        [*command, "-x", "c", "-", "-o", prefix / "lib/liboffgrad.so"],
        input="".join(f"void {name}(void) {{}}\n" for name in names),
        text=True,
        check=True,
    )


def assert_is_break(prefix, culprit):
    for action in ["check", "renew", "check"]:
        done = abi(action, prefix)
        assert done.returncode == 1
        assert culprit in done.stderr
        assert "Traceback" not in done.stderr


def test_growth_passes_once_the_baseline_is_renewed(copy):
    edit(copy, "glm.h", LAST_FIELD, LAST_FIELD + "  ofg_data *weights;\n")
    edit(copy, "glm.h", "OFG_GLM_NONE = 0,", "OFG_GLM_NONE = 0, OFG_GLM_GAMMA = 6,")
    edit(
        copy,
        "status.h",
        "const char *ofg_version(void);",
        "const char *ofg_version(void), *ofg_x(void);",
    )
    export(copy, lambda names: [*names, "ofg_x"])
    refusal = abi("check", copy)
    assert refusal.returncode == 1
    for word in ["weights", "OFG_GLM_GAMMA", "ofg_x", "make abi-baseline"]:
        assert word in refusal.stderr
    assert abi("renew", copy).stderr == ""
    assert abi("check", copy).returncode == 0


BREAKS = {
    "field in the middle": ("glm.h", "  int64_t family;", "  int64_t a, family;", "family"),
    "field renamed": ("glm.h", "ofg_data *trials;", "ofg_data *tries;", "trials"),
    "field retyped": ("ode.h", "int64_t max_steps;", "double max_steps;", "max_steps"),
    "inner struct grown": ("ode.h", "} ofg_doses;", "int64_t more;\n} ofg_doses;", "ofg_doses"),
    "listed struct grown": ("plan.h", "} ofg_argument;", "int64_t more;\n} ofg_argument;", "more"),
    "argument retyped": ("gp.h", "int64_t n, ofg_plan", "int32_t n, ofg_plan", "create_matrix"),
    "argument added": ("context.h", "int64_t capacity)", "int64_t capacity, int a)", "describe"),
    "result retyped": ("data.h", "uint64_t ofg_data_uid", "double ofg_data_uid", "ofg_data_uid"),
    "constant renumbered": ("ode.h", "OFG_ODE_STIFF = 2", "OFG_ODE_STIFF = 3", "OFG_ODE_STIFF"),
}


@pytest.mark.parametrize("kind", BREAKS)
def test_a_break_fails_even_beside_growth(copy, kind):
    header, old, new, culprit = BREAKS[kind]
    edit(copy, "glm.h", LAST_FIELD, LAST_FIELD + "  ofg_data *weights;\n")
    edit(copy, "gp.h", "} ofg_gp_spec;", "int64_t grown;\n} ofg_gp_spec;")
    edit(copy, "ode.h", "} ofg_ode_spec;", "int64_t grown;\n} ofg_ode_spec;")
    edit(copy, header, old, new)
    assert_is_break(copy, culprit)


def test_a_function_may_not_go(copy):
    export(copy, lambda names: [name for name in names if name != "ofg_gp_latent"])
    assert_is_break(copy, "gone: ofg_gp_latent@")


def test_the_baseline_names_no_directory():
    for path in (HERE / "baseline").iterdir():
        assert not re.search(r"[^<]/[^>]", path.read_text()), path
