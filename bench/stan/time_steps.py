#!/usr/bin/env python3
"""Times one leapfrog step of CmdStan's NUTS, with all that the sampler does in it.

Usage: time_steps.py FOLDER [--ways stan one-core gpu] [NAME ...]     prints JSON lines

A name is that of a program in models/ or in scripts/brms_models.R; by default, all are timed.
FOLDER keeps each executable and its data, and what is already there is not made again.
"""

from __future__ import annotations

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path

HERE = Path(__file__).resolve().parent
sys.path.insert(0, str(HERE.parents[1] / "scripts"))

import simulate  # noqa: E402

import brms  # noqa: E402
import cmdstan  # noqa: E402
import stan_runs  # noqa: E402

ROWS = 100_000
WAYS = {
    "stan": {"OFFGRAD_OFFLOAD": "never"},
    "one-core": {"OFFGRAD_BACKEND": "cpu", "OFFGRAD_THREADS": "1"},
    "gpu": {"OFFGRAD_BACKEND": "cuda"},
}


def time_draws(executable: Path, settings: Mapping[str, str], depth: int, draws: int) -> float:
    """Seconds for each step. A vanishing step never turns round, so a draw takes 2**depth of them.

    One draw of warm-up absorbs the set-up, and only one draw is written.
    """
    method = f"sample num_warmup=1 num_samples={draws} thin={draws} adapt engaged=0 algorithm=hmc"
    method += f" engine=nuts max_depth={depth} stepsize=1e-9 init=0.1 random seed=1"
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder, "output.csv")
        files = ["data", f"file={executable}.json", "output", f"file={output}", "refresh=0"]
        subprocess.run(
            [executable, *method.split(), *files],
            env=stan_runs.model_environment(settings),
            stdout=subprocess.DEVNULL,
            check=True,
        )
        if stan_runs.read_csv(output)["n_leapfrog__"] != [2**depth - 1]:
            raise SystemExit(f"a trajectory of {executable.name} ended early")
        [seconds] = re.findall(r"([\d.]+) seconds \(Sampling\)", output.read_text())
    return float(seconds) / (draws << depth)


def time_step(executable: Path, settings: Mapping[str, str]) -> float:
    seconds = time_draws(executable, settings, 2, 1)
    if seconds < 0.01:
        seconds = time_draws(executable, settings, 6, 2)
    if seconds < 0.002:
        seconds = time_draws(executable, settings, 6, int(1 / (64 * seconds + 5e-4)))
    return seconds


def prepare(name: str, folder: Path) -> Path:
    executable = folder / name
    is_ours = name in simulate.MODELS
    if not executable.with_suffix(".json").exists():
        if is_ours:
            simulate.write_data(name, folder)
        else:
            brms.write_models(folder, ROWS, name)
    if not executable.exists():
        model = (HERE / "models" if is_ours else folder) / f"{name}.stan"
        command = [cmdstan.default_prefix() / "bin/offgrad", "build", model, "-o", executable]
        environment = {**os.environ, "CMDSTAN": str(cmdstan.locate())}
        subprocess.run(list(map(str, command)), env=environment, stdout=sys.stderr, check=True)
    return executable


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--ways", nargs="+", choices=WAYS, default=list(WAYS))
    parser.add_argument("names", nargs="*")
    options = parser.parse_intermixed_args()
    for name in options.names or [*simulate.MODELS, *brms.names()]:
        executable = prepare(name, options.folder.resolve())
        for way in options.ways:
            ms = 1e3 * time_step(executable, WAYS[way])
            print(json.dumps({"workload": name, "peer": way, "ms": ms}), flush=True)


if __name__ == "__main__":
    main()
