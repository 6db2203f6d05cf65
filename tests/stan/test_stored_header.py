"""A header that an earlier release wrote still compiles, and still means the same.

stored/ keeps a model and its header for each format, and neither is ever edited. When the command
writes anything new, raise the format and store another pair: the failing test prints the header.
"""

import math
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

import cmdstan
import stan_runs

pytestmark = pytest.mark.skipif(os.environ.get("OFFGRAD_PREBUILT") == "1", reason="needs stanc")

STORED = Path(__file__).with_name("stored")
FORMATS = sorted(int(path.stem.removeprefix("format_")) for path in STORED.glob("*.stan"))
# These follow stanc's version. test_fingerprints_never_change pins how they are taken.
FINGERPRINT = re.compile(r'{"(\w+)", {0x\w+U, 0x\w+U}}')


def run_command(prefix, folder, model):
    command = [prefix / "bin/offgrad", "stan", "--stanc", cmdstan.locate() / "bin/stanc"]
    command += ["--output", "today.hpp", model]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True)


def todays_header(prefix, folder, number):
    shutil.copy(STORED / f"format_{number}.stan", folder / "model.stan")
    run_command(prefix, folder, "model.stan")
    return (folder / "today.hpp").read_text()


def stored_header(number):
    return (STORED / f"format_{number}.hpp.in").read_text()


def test_the_command_writes_the_newest_stored_header(prefix, tmp_path):
    header = todays_header(prefix, tmp_path, FORMATS[-1])
    header = re.sub(r"\A(//.*\n)*", "", header).replace(f'"{prefix}', '"@PREFIX@')
    header = FINGERPRINT.sub(r"@FINGERPRINT \1@", header)
    print(header)
    assert header == stored_header(FORMATS[-1])


def test_every_function_is_in_a_stored_header(prefix, tmp_path):
    (tmp_path / "m.stan").write_text("functions { real stranger(); }")
    listed = re.search("supplies only (.*)", run_command(prefix, tmp_path, "m.stan").stderr)[1]
    stored = re.findall(r"return offgrad::(\w+)", "".join(map(stored_header, FORMATS)))
    assert set(listed.replace("NAME_", "").split(", ")) == set(stored)


@pytest.fixture(scope="module")
def format_4(prefix, tmp_path_factory):
    folder = tmp_path_factory.mktemp("stored")
    now = {each[1]: each[0] for each in FINGERPRINT.finditer(todays_header(prefix, folder, 4))}
    header = re.sub(r"@FINGERPRINT (\w+)@", lambda each: now[each[1]], stored_header(4))
    (folder / "stored.hpp").write_text(header.replace("@PREFIX@", str(prefix)))
    executable = prefix / "stan/format_4"
    return cmdstan.build(STORED / "format_4.stan", executable, folder / "stored.hpp", draft_level=0)


def test_format_4_gives_the_closed_forms(format_4, tmp_path):
    once = ["sample", "num_samples=1", "num_warmup=0", "algorithm=fixed_param"]
    stan_runs.run(format_4, once, {}, tmp_path)
    draw = {name: row[0] for name, row in stan_runs.read_csv(tmp_path / "output.csv").items()}
    gaps = {name: gap for name, gap in draw.items() if name.startswith("gap")}
    assert len(gaps) == 22 and gaps == pytest.approx(dict.fromkeys(gaps, 0), abs=1e-8)
    assert [draw[f"is_heeded.{i}"] for i in range(1, 6)] == [1] * 5


def test_format_4_gives_a_gradient(format_4):
    _, gradient = stan_runs.log_prob(format_4, {}, {"level": 1})
    assert gradient == pytest.approx([(0.3 - 0.8 - 2) / (4.5 + 4 * math.exp(-0.5))])
