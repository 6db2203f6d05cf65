#!/usr/bin/env python3
"""Times the likelihoods of terms.stan with their gradients, from host memory to host memory.

Usage: terms.py [--scale 10] [NAME ...]     prints JSON lines
"""

import argparse
import json
import statistics
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np

import offgrad

HERE = Path(__file__).resolve().parent
sys.path.insert(0, str(HERE / "stan"))

from simulate import Data, simulate  # noqa: E402

SECONDS = 0.5

# The arguments that are data.
DATA = {
    "irt": "person item y",
    "ranking": "winner loser",
    "multilevel": "y X g h w prior_only",
    "mixture": "y",
    "hmm": "y",
    "choice": "X person y",
    "superposition": "first_record last_record first_dose last_dose time y dose_time amt limit",
}


def parameters(name: str, d: Data) -> dict[str, Any]:
    rng = np.random.default_rng(2)

    def free(*shape: int) -> np.ndarray:
        return np.asfortranarray(0.3 * rng.normal(size=shape))

    def scales(size: int) -> np.ndarray:
        return np.asarray(np.exp(free(size)) / 2)

    if name == "irt":
        return dict(ability=free(d["J"]), discrimination=scales(d["K"]), difficulty=free(d["K"]))
    if name == "ranking":
        return dict(z=free(d["P"]), spread=1.1)
    if name == "multilevel":
        factor = np.array([[1, 0], [0.6, 0.8]], order="F")
        groups = dict(sd_g=scales(2), z_g=free(2, d["G"]), L_g=factor, sd_h=0.5, z_h=free(d["H"]))
        return dict(intercept=1.0, b=free(d["K"]) / 3, shape=3.0, **groups)
    if name == "choice":
        return dict(mu=free(d["K"]), tau=scales(d["K"]), z=free(d["K"], d["P"]))
    if name == "superposition":
        return dict(mu=free(3), omega=scales(3), z=free(d["S"], 3), sigma=0.3)
    states = dict(mu=1.5 * np.arange(d["K"]), sigma=scales(d["K"]))
    if name == "mixture":
        return dict(score=free(d["K"]), **states)
    return dict(score=free(d["K"], d["K"]), level=free(d["S"]), **states)


def measure(name: str, scale: float) -> dict[str, Any]:
    d = simulate(name, scale)
    theta = parameters(name, d)
    start = time.perf_counter()
    data = {key: d[key] for key in DATA[name].split()}
    term = offgrad.Term((HERE / "terms.stan").read_text(), data, function=f"{name}_lp")
    value = term.log_density(theta).value
    first = time.perf_counter() - start
    times: list[float] = []
    while sum(times) < SECONDS and len(times) < 5000:
        start = time.perf_counter()
        term.log_density(theta)
        times.append(time.perf_counter() - start)
    ms = 1e3 * statistics.median(times)
    return dict(workload=f"term-{name}", peer="offgrad", ms=ms, first_call_s=first, value=value)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1.0, help="of the rows and the groups")
    parser.add_argument("names", nargs="*")
    options = parser.parse_args()
    for name in options.names or DATA:
        print(json.dumps(measure(name, options.scale)), flush=True)


if __name__ == "__main__":
    main()
