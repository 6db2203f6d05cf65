"""When `offgrad build --if-changed` compiles. A CmdStan whose compiler is `cp` stands in."""

import os
import subprocess

import pytest

import cmdstan

MAKEFILE = """
-include make/local
%.hpp: %.stan ; bin/stanc $(STANCFLAGS) --o=$@ $<
%: %.hpp ; cp $< $@
"""


@pytest.fixture
def compiles(prefix, tmp_path):
    home = tmp_path / "cmdstan"
    (home / "make").mkdir(parents=True)
    (home / "bin").symlink_to(cmdstan.locate() / "bin")
    (home / "makefile").write_text(MAKEFILE)
    (tmp_path / "model.stan").write_text("parameters { real a; } model { a ~ normal(0, 1); }")
    (tmp_path / "own.hpp").touch()

    def compiles(*arguments, **settings):
        command = [prefix / "bin/offgrad", "build", "--if-changed", "model.stan", *arguments]
        environment = {"PATH": os.environ["PATH"], "CMDSTAN": str(home), **settings}
        printed = subprocess.check_output(command, cwd=tmp_path, env=environment, text=True)
        return "is up to date" not in printed

    assert compiles() and not compiles()
    return compiles


def test_the_environment_s_build_settings_count(compiles):
    assert not compiles(STAN_NUM_THREADS="4", XLA_FLAGS="--a", OFFGRAD_PROFILE="1")
    for name, value in {
        "STANCFLAGS": "--O1",
        "STAN_NO_RANGE_CHECKS": "true",
        "CXXFLAGS_OPTIM": "-O2",
        "LDLIBS": "-lm",
        "O": "2",
    }.items():
        assert compiles(**{name: value}) and not compiles(**{name: value})
        assert compiles()
    assert compiles(O="1", CXX="c++") and not compiles(CXX="c++", O="1")


def test_a_user_header_always_compiles(compiles, tmp_path):
    for _ in range(2):
        assert compiles("--user-header=own.hpp")
    for _ in range(2):
        assert compiles("--", "USER_HEADER=own.hpp")
    for _ in range(2):
        assert compiles(USER_HEADER="own.hpp")
    local = tmp_path / "cmdstan/make/local"
    local.write_text("USER_HEADER := own.hpp\n")
    assert compiles() and compiles()
    local.write_text("# USER_HEADER := own.hpp\n")
    assert compiles() and not compiles()
