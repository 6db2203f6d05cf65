"""A missing CmdStan or BridgeStan. Small scripts stand in for the programs that download."""

import os
import pty
import shutil
import subprocess

import pytest

MICROMAMBA = """
while [ "$1" != --prefix ]; do shift; done
mkdir -p "$2/bin/cmdstan/bin" && touch "$2/bin/cmdstan/makefile" "$2/bin/cmdstan/bin/stanc"
"""
CURL = """
cd "$HOME"; mkdir release; echo 'build: ; mkdir bin; touch bin/stanc' > release/makefile
tar -czf "$3" release
"""


@pytest.fixture
def run(prefix, tmp_path):
    """Runs the command on a machine that has only the usual tools, and these scripts."""
    tools = tmp_path / "bin"
    tools.mkdir()
    for name in ("sh", "mkdir", "flock", "rm", "touch", "uname", "nproc", "tar", "gzip", "make"):
        (tools / name).symlink_to(shutil.which(name))
    (tmp_path / "model.stan").touch()

    def run(*arguments, stdin=subprocess.DEVNULL, stderr=subprocess.PIPE, **scripts):
        for name, code in {"g++": "", **scripts}.items():
            (tools / name).write_text(f"#!/bin/sh\n{code}")
            (tools / name).chmod(0o755)
        settings = {"HOME": str(tmp_path), "PATH": str(tools)}
        streams = {"stdin": stdin, "stdout": subprocess.PIPE, "stderr": stderr}
        command = [prefix / "bin/offgrad", *arguments]
        return subprocess.run(command, cwd=tmp_path, env=settings, text=True, timeout=60, **streams)

    return run


@pytest.mark.parametrize(
    ("scripts", "place"),
    [
        ({"micromamba": MICROMAMBA}, "conda/bin/cmdstan"),
        ({"curl": CURL}, "cmdstan"),
        ({"micromamba": "exit 1", "curl": CURL}, "cmdstan"),
    ],
)
def test_it_is_installed_once(run, tmp_path, scripts, place):
    home = tmp_path / ".cache/offgrad" / place
    assert run("install-cmdstan", **scripts).stdout == f"{home}\n"
    assert (home / "bin/stanc").exists()
    again = run("install-cmdstan", **dict.fromkeys(scripts, "exit 1"))
    assert (again.stdout, again.stderr) == (f"{home}\n", "")


@pytest.mark.parametrize(
    ("scripts", "cause"),
    [({}, "apt install curl"), ({"curl": CURL.replace("touch", "absent")}, "absent")],
)
def test_a_failure_says_why_and_leaves_no_cmdstan(run, tmp_path, scripts, cause):
    done = run("install-cmdstan", **scripts)
    assert done.returncode == 1 and cause in done.stderr
    assert not (tmp_path / ".cache/offgrad/cmdstan").exists()


@pytest.mark.parametrize("answer", [b"y\n", b"\n"])
def test_build_offers_it_at_a_terminal(run, tmp_path, answer):
    ours, theirs = pty.openpty()
    os.write(ours, answer)
    run("build", "model.stan", stdin=theirs, stderr=theirs, micromamba=MICROMAMBA)
    assert b"Install it" in os.read(ours, 4096)
    assert (tmp_path / ".cache/offgrad/conda").exists() == (answer == b"y\n")
    os.close(ours)
    os.close(theirs)


def test_info_names_the_commands_that_mend_a_bare_machine(run):
    report = run("info").stdout
    assert "`apt install gcc libc6-dev`" in report and "`offgrad install-cmdstan`" in report


def test_elsewhere_build_says_what_to_run(run):
    assert "Run `offgrad install-cmdstan`" in run("build", "model.stan").stderr
    assert "Set BRIDGESTAN to its sources" in run("build", "--library", "model.stan").stderr


@pytest.mark.parametrize(
    ("tool", "cause"), [("make", "there is no make"), ("c++", "there is no C++ compiler c++")]
)
@pytest.mark.parametrize("command", [("info",), ("build", "model.stan")])
def test_a_missing_tool_is_named_with_its_package(run, tmp_path, tool, cause, command):
    home = tmp_path / ".cache/offgrad/cmdstan"
    home.mkdir(parents=True)
    (home / "makefile").write_text("CXX = c++\n")
    whole = run(*command, **{"c++": ""})
    assert "apt install make" not in whole.stdout + whole.stderr
    (tmp_path / "bin" / tool).unlink()
    done = run(*command)
    assert cause in done.stdout + done.stderr
    assert "`apt install make g++`" in done.stdout + done.stderr
