#!/usr/bin/env python3
"""Times one leapfrog step of CmdStan's NUTS, with all that the sampler does in it.

Usage: time_steps.py FOLDER [--ways stan one-core gpu] [NAME ...]     prints JSON lines

A name is that of a program in models/ or in scripts/brms_models.R; by default, all are timed.
FOLDER keeps each executable and its data, and what is already there is not made again.
"""

from __future__ import annotations

import argparse
import json
import sys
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
        cmdstan.offgrad_build(model, executable)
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
            ms = 1e3 * stan_runs.time_step(executable, Path(f"{executable}.json"), WAYS[way])
            print(json.dumps({"workload": name, "peer": way, "ms": ms}), flush=True)


if __name__ == "__main__":
    main()
