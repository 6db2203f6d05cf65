#!/usr/bin/env python3
"""Simulation-based calibration of a GP and a population model, through CmdStan's sampler.

Each replication draws parameters from the prior, simulates data without offgrad, and fits them. If
the fits are right, the true value's rank among the draws is uniform. The exit status is 1 if not.
"""

from __future__ import annotations

import argparse
import os
import sys
import tempfile
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from scipy import special, stats

import cmdstan
import stan_runs

SOURCES = Path(__file__).resolve().parent.parent / "tests/stan/calibration"
DRAWS, THINNING, WARMUP = 49, 5, 200
FALSE_ALARMS = 0.001  # of a right model, over all of its tests

Array = NDArray[np.float64]
Parameters = Mapping[str, float]


@dataclass
class Replication:
    truth: Parameters
    data: stan_runs.Values
    log_likelihood: Callable[[Parameters], float]


def lognormal(random: np.random.Generator, median: float, deviation: float) -> float:
    return float(median * np.exp(deviation * random.normal()))


def simulate_gp(random: np.random.Generator) -> Replication:
    x = np.sort(random.uniform(0, 10, 20))

    def factor(at: Parameters) -> Array:
        r = np.sqrt(3) * np.abs(x[:, None] - x) / at["length_scale"]
        kernel = at["magnitude"] ** 2 * (1 + r) * np.exp(-r)
        return np.asarray(np.linalg.cholesky(kernel + at["sigma"] ** 2 * np.eye(len(x))))

    def log_likelihood(at: Parameters) -> float:
        lower = factor(at)
        return float(-np.sum(np.linalg.solve(lower, y) ** 2) / 2 - np.log(np.diag(lower)).sum())

    medians = {"magnitude": 1, "length_scale": 2, "sigma": 0.3}
    truth = {name: lognormal(random, median, 0.4) for name, median in medians.items()}
    y = factor(truth) @ random.normal(size=len(x))
    return Replication(truth, {"N": len(x), "x": x.tolist(), "y": y.tolist()}, log_likelihood)


def simulate_population(random: np.random.Generator) -> Replication:
    dose, ts = 10, np.array([0.5, 1, 2, 4, 7])
    subjects = [f"capacity.{i}" for i in range(1, 7)]

    def solution(at: Parameters) -> Array:
        """In closed form: y / K + log(y / K) falls at the rate capacity / K."""
        half = at["half_saturation"]
        removed = np.outer([at[name] for name in subjects], ts)
        return np.asarray(half * special.wrightomega(np.log(dose / half) + (dose - removed) / half))

    def log_likelihood(at: Parameters) -> float:
        misfit = np.sum(((seen - solution(at)) / at["sigma"]) ** 2)
        return float(-misfit / 2 - seen.size * np.log(at["sigma"]))

    priors = {"typical": (2, 0.3), "spread": (0.3, 0.3), "half_saturation": (3, 0.2)}
    truth = {name: lognormal(random, *prior) for name, prior in priors.items()}
    truth["sigma"] = lognormal(random, 0.5, 0.3)
    truth |= {name: lognormal(random, truth["typical"], truth["spread"]) for name in subjects}
    seen = random.normal(solution(truth), truth["sigma"])
    data = {"subjects": len(subjects), "T": len(ts), "ts": ts.tolist(), "dose": dose}
    return Replication(truth, {**data, "seen": seen.tolist()}, log_likelihood)


SIMULATORS = {"gp": simulate_gp, "population": simulate_population}


def build(name: str) -> Path:
    prefix, source = cmdstan.default_prefix(), SOURCES / f"{name}.stan"
    executable = prefix / f"stan/calibration_{name}"
    if os.environ.get("OFFGRAD_PREBUILT") == "1":
        return executable
    header = cmdstan.write_header(source, executable.with_suffix(".hpp"), prefix)
    return cmdstan.build(source, executable, header, draft_level=1)


def replicate(name: str, executable: Path, seed: int, mistaken: bool) -> dict[str, float]:
    """Each rank, spread over its cell so as to be uniform on (0, 1); and the divergent draws.

    The log likelihood has a rank too, since those of the parameters would pass a fit that ignored
    its data.
    """
    random = np.random.default_rng(seed)
    case = SIMULATORS[name](random)
    arguments = ["sample", f"num_warmup={WARMUP}", f"num_samples={DRAWS * THINNING}"]
    arguments += [f"thin={THINNING}", "init=0.5", "random", f"seed={seed}"]
    with tempfile.TemporaryDirectory() as scratch:
        data = {**case.data, "mistaken": int(mistaken)}
        stan_runs.run(executable, arguments, data, Path(scratch), {"OFFGRAD_THREADS": "1"})
        columns = stan_runs.read_csv(Path(scratch, "output.csv"))
    draws = [dict(zip(columns, row)) for row in zip(*columns.values())]
    points = [{**at, "log likelihood": case.log_likelihood(at)} for at in [case.truth, *draws]]
    ranks = {key: sum(at[key] < true for at in points[1:]) for key, true in points[0].items()}
    spread = {key: (rank + random.uniform()) / (len(draws) + 1) for key, rank in ranks.items()}
    return {**spread, "divergent__": sum(columns["divergent__"])}


@dataclass
class Calibration:
    ranks: dict[str, Array]
    divergent: int

    def p_values(self) -> dict[str, tuple[float, float]]:
        """Kolmogorov-Smirnov tests: of the ranks, for bias, and of their distances from the
        middle, for a posterior that is too wide or too narrow."""
        return {
            name: (
                stats.kstest(u, "uniform").pvalue,
                stats.kstest(abs(2 * u - 1), "uniform").pvalue,
            )
            for name, u in self.ranks.items()
        }

    def p_value(self) -> float:
        """Of all the tests together, by Bonferroni's bound."""
        every = [p for pair in self.p_values().values() for p in pair]
        return min(1.0, min(every) * len(every))

    def is_uniform(self) -> bool:
        return self.p_value() > FALSE_ALARMS

    def report(self) -> str:
        lines = [f"  {'':16} {'p: bias':>8} {'p: width':>8}  ranks in each tenth"]
        for name, (bias, width) in self.p_values().items():
            counts = np.histogram(self.ranks[name], 10, (0, 1))[0]
            lines.append(f"  {name:16} {bias:8.2g} {width:8.2g}  {' '.join(map(str, counts))}")
        verdict = "uniform" if self.is_uniform() else "NOT UNIFORM"
        lines.append(f"  {verdict}: p = {self.p_value():.2g}; {self.divergent} divergent draws")
        return "\n".join(lines)


def calibrate(name: str, replications: int, seed: int = 1, mistaken: bool = False) -> Calibration:
    executable = build(name)
    seeds = np.random.default_rng(seed).choice(2**31 - 1, replications, replace=False)
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        rows = list(pool.map(lambda each: replicate(name, executable, int(each), mistaken), seeds))
    ranks = {key: np.array([row[key] for row in rows]) for key in rows[0]}
    divergent = int(ranks.pop("divergent__").sum())
    return Calibration(ranks, divergent)


def main() -> bool:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", choices=list(SIMULATORS), help="by default, both")
    parser.add_argument("--replications", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--mistaken", action="store_true", help="fit a wrong model, which fails")
    options = parser.parse_args()
    if options.replications < 1 or options.seed < 0:
        parser.error("--replications must be positive, and --seed not negative")
    verdicts = []
    for name in [options.model] if options.model else SIMULATORS:
        print(f"{name}: {options.replications} replications of {DRAWS} draws", flush=True)
        result = calibrate(name, options.replications, options.seed, options.mistaken)
        print(result.report(), flush=True)
        verdicts.append(result.is_uniform())
    return all(verdicts)


if __name__ == "__main__":
    try:
        sys.exit(0 if main() else 1)
    except (cmdstan.CmdStanError, OSError) as failure:
        sys.exit(str(failure))
