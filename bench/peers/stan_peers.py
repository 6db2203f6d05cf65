#!/usr/bin/env python3
"""Time one gradient of workloads.stan, or for gp-laplace of laplace.stan, compiled by CmdStan.

Usage: stan_peers.py BINARY THREADS WORKLOAD... > stan.jsonl

Build BINARY with STAN_THREADS=true, STAN_NO_RANGE_CHECKS=true and -O3 -march=haswell.
Static HMC with a vanishing step stays at the stated parameters, and warm-up absorbs set-up costs.
"""

import json
import re
import subprocess
import sys
import tempfile
from pathlib import Path

KINDS = {
    "gp-marginal": (1, 3),
    "gp-latent": (2, 3),
    "glm-logit": (3, 0),
    "ode-lv": (4, 4),
    "ode-robertson": (5, 3),
    "ode-hires": (6, 10),
    "ode-brusselator": (7, 4),
    "gp-laplace": (0, 2),
}


def data_of(name: str) -> dict[str, float]:
    """The data of workloads.stan for a name such as glm-logit-100x5 or ode-hires-64@1e-8."""
    name, _, tolerance = name.partition("@")
    kind, size = name.rsplit("-", 1)
    n, _, k = size.partition("x")
    workload, usual_k = KINDS[kind]
    return {
        "workload": workload,
        "n": int(n),
        "k": int(k or usual_k),
        "tolerance": float(tolerance or 1e-6),
    }


def run(binary: str, threads: str, folder: str, draws: int) -> tuple[float, float]:
    """Return (seconds per gradient, log density). Each draw takes two gradients."""
    subprocess.run(
        [
            binary,
            "sample",
            "num_warmup=1",
            f"num_samples={draws}",
            "adapt",
            "engaged=0",
            "algorithm=hmc",
            "engine=static",
            "int_time=1.5e-12",
            "stepsize=1e-12",
            "init=0",
            "data",
            f"file={folder}/data.json",
            "output",
            f"file={folder}/out.csv",
            f"profile_file={folder}/profile.csv",
            "sig_figs=10",
            "refresh=0",
            f"num_threads={threads}",
        ],
        check=True,
        stdout=subprocess.DEVNULL,
    )
    text = Path(folder, "out.csv").read_text()
    seconds = float(re.findall(r"([\d.]+) seconds \(Sampling\)", text)[0])
    last = [line for line in text.splitlines() if line and line[0] != "#"][-1]
    return seconds / (2 * draws), float(last.split(",", 1)[0])


def main() -> None:
    binary, threads, *names = sys.argv[1:]
    for name in names:
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "data.json").write_text(json.dumps(data_of(name)))
            seconds, value = run(binary, threads, folder, 1)
            if seconds < 0.1:
                seconds, value = run(binary, threads, folder, int(0.4 / (seconds + 0.001)))
        row = {
            "workload": name,
            "peer": f"stan-{threads}-threads",
            "ms": 1e3 * seconds,
            "value_sum": value,
        }
        print(json.dumps(row), flush=True)


if __name__ == "__main__":
    main()
