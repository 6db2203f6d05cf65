"""Sample a compiled Stan model, and summarise its draws. CmdStan itself is not needed."""

from __future__ import annotations

import math
import re
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from cmdstan import CmdStanError
from stan_runs import Draws, Values, model_environment, read_csv, write_json

Chains = Sequence[Sequence[float]]


@dataclass
class Problem:
    """Data, and a start for the sampler that keeps warm-up short."""

    data: Values
    inits: Values
    scales: Sequence[float]  # rough posterior deviations of the unconstrained parameters
    dense_metric: bool


@dataclass
class Fit:
    chains: list[Draws]
    seconds: float
    printed: str

    def draws(self, name: str) -> Chains:
        return [chain[name] for chain in self.chains]

    def total(self, name: str) -> int:
        return round(sum(map(sum, self.draws(name))))


@dataclass
class Summary:
    mean: float
    sd: float
    low: float  # the 5% quantile
    high: float  # the 95% quantile
    ess: float
    r_hat: float


def sampler_arguments(problem: Problem, folder: Path, chains: int, draws: int) -> list[str]:
    variances: list[object] = [scale**2 for scale in problem.scales]
    if problem.dense_metric:
        size = len(variances)
        variances = [[variances[i] if i == j else 0 for j in range(size)] for i in range(size)]
    return [
        *("sample", f"num_chains={chains}", "num_warmup=150", f"num_samples={draws}"),
        *("adapt", "init_buffer=15", "window=95", "term_buffer=40"),
        *("algorithm=hmc", f"metric={'dense_e' if problem.dense_metric else 'diag_e'}"),
        f"metric_file={write_json(folder / 'metric.json', {'inv_metric': variances})}",
        f"init={write_json(folder / 'inits.json', problem.inits)}",
        *("data", f"file={write_json(folder / 'data.json', problem.data)}"),
        *("output", f"file={folder / 'draws.csv'}", "refresh=10", "random", "seed=1958"),
    ]


def sample(
    executable: Path,
    problem: Problem,
    chains: int,
    draws: int,
    *,
    threads: int = 1,
    settings: Mapping[str, str] | None = None,
    show_progress: Callable[[float], None] | None = None,
) -> Fit:
    """Run NUTS. More than one thread needs an executable built with STAN_THREADS."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        arguments = sampler_arguments(problem, folder, chains, draws)
        start = time.monotonic()
        done: dict[str, float] = {}
        messages = []
        with subprocess.Popen(
            [str(executable), *arguments, f"num_threads={threads}"],
            env=model_environment(settings),
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        ) as process:
            for line in process.stdout or []:
                progress = re.match(r"(Chain \[\d+\] |)Iteration: +(\d+) / (\d+)", line)
                if not progress:
                    messages.append(line)
                elif show_progress:
                    done[progress[1]] = int(progress[2]) / int(progress[3])
                    show_progress(sum(done.values()) / chains)
        if process.returncode != 0:
            raise CmdStanError(f"{executable.name} failed:\n{''.join(messages[-12:])}")
        seconds = time.monotonic() - start
        paths = sorted(folder.glob("draws*.csv"))
        return Fit(list(map(read_csv, paths)), seconds, "".join(messages))


def summarise(chains: Chains) -> Summary:
    """Split R-hat and the effective sample size follow Bayesian Data Analysis, 3rd ed., 11.4-5."""
    length = len(chains[0]) // 2
    halves = [half for chain in chains for half in (chain[:length], chain[-length:])]
    pooled = [draw for half in halves for draw in half]
    within = statistics.fmean(map(statistics.variance, halves))
    between = statistics.variance(map(statistics.fmean, halves))
    variance = within * (length - 1) / length + between

    def autocorrelation(lag: int) -> float:
        steps = ((a - b) ** 2 for half in halves for a, b in zip(half, half[lag:]))
        return 1 - statistics.fmean(steps) / (2 * variance)

    ess, r_hat = math.nan, math.nan
    if within > 0:
        time_constant = -1.0
        for lag in range(0, length - 1, 2):
            pair = autocorrelation(lag) + autocorrelation(lag + 1)
            if pair < 0:
                break
            time_constant += 2 * pair
        ess = len(pooled) / max(time_constant, 1 / math.log10(len(pooled)))
        r_hat = math.sqrt(variance / within)
    low, *_, high = statistics.quantiles(pooled, n=20)
    return Summary(statistics.fmean(pooled), statistics.stdev(pooled), low, high, ess, r_hat)
