#!/usr/bin/env python3
"""Forecast CO2 at Mauna Loa, smooth a series of counts, and fit populations of ODEs."""

from __future__ import annotations

import argparse
import os
import subprocess
import sys
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "scripts"))

import charts
import cmdstan
import posterior
import problems

CHAINS = 4
DRAWS = 250
MONTHS_WITHOUT_GPU = 300
FORECAST_MONTHS = 180
DEFAULT_MODELS = ["co2", "discoveries", "theophylline"]


def choose_backend(prefix: Path) -> str:
    """The back end that the user chose, else the GPU if one works, else the CPU."""
    chosen = os.environ.get("OFFGRAD_BACKEND") or "auto"
    for backend in ["cuda", "cpu"] if chosen == "auto" else [chosen]:
        info = subprocess.run(
            [prefix / "bin/offgrad", "info"],
            env={**os.environ, "OFFGRAD_BACKEND": backend},
            capture_output=True,
            text=True,
            check=False,
        )
        if info.returncode == 0:
            print(info.stdout)
            return backend
    raise cmdstan.CmdStanError(info.stdout + info.stderr)


def build(name: str, prefix: Path) -> None:
    model = problems.HERE / f"{name}.stan"
    header = cmdstan.write_header(model, prefix / f"stan/{name}_offgrad.hpp", prefix)
    cmdstan.build(model, prefix / "stan" / name, header, make_variables=["STAN_THREADS=true"])


def build_all(models: Sequence[str], prefix: Path) -> None:
    home = cmdstan.locate()
    print(f"Compiling {', '.join(models)} with {home}. The first time takes a few minutes.\n")
    with ThreadPoolExecutor(len(models)) as pool:
        list(pool.map(build, models, [prefix] * len(models)))


class ProgressBar:
    """Redraws one line on a terminal, and writes a line for every fifth of the way to a log."""

    def __init__(self) -> None:
        self.steps = 100 if sys.stdout.isatty() else 5
        self.shown = -1

    def show(self, fraction: float) -> None:
        step = int(fraction * self.steps)
        if step != self.shown:
            self.shown = step
            end = "\r" if sys.stdout.isatty() and step < self.steps else "\n"
            bar = "#" * (40 * step // self.steps)
            print(f"  [{bar:<40}] {step / self.steps:4.0%}", end=end, flush=True)


def fit(
    executable: Path, problem: posterior.Problem, labels: Mapping[str, str], backend: str
) -> posterior.Fit:
    cores = len(os.sched_getaffinity(0))
    threads = os.environ.get("OFFGRAD_THREADS") or str(max(1, cores // CHAINS))
    result = posterior.sample(
        executable,
        problem,
        CHAINS,
        DRAWS,
        threads=CHAINS,
        settings={"OFFGRAD_BACKEND": backend, "OFFGRAD_THREADS": threads},
        show_progress=ProgressBar().show,
    )
    print(f"\n  {'':<28}{'mean':>9}{'sd':>9}{'5%':>9}{'95%':>9}{'ESS':>7}{'R-hat':>7}")
    for name, label in labels.items():
        row = posterior.summarise(result.draws(name))
        figures = "".join(f"{figure:9.3g}" for figure in (row.mean, row.sd, row.low, row.high))
        print(f"  {label:<28}{figures}{row.ess:7.0f}{row.r_hat:7.2f}")
    print(
        f"\n  {CHAINS} chains of {DRAWS} draws took {result.seconds:.0f} s on {backend}, warm-up"
        f" included.\n  The draws took {result.total('n_leapfrog__'):,} gradients;"
        f" {result.total('divergent__')} diverged.\n"
    )
    return result


def save_chart(path: Path, svg: str) -> None:
    path.write_text(svg)
    print(f"  The chart is {path}\n")


def show_co2(prefix: Path, backend: str) -> None:
    months = MONTHS_WITHOUT_GPU if backend == "cpu" else None
    co2 = problems.co2(months, FORECAST_MONTHS)
    if months:
        print(f"CO2 at Mauna Loa. Without a GPU, this fits the last {months} monthly means.")
    else:
        print(f"CO2 at Mauna Loa: all {co2.data['N']:,} weekly measurements, on the GPU.")
    result = fit(prefix / "stan/co2", co2, problems.CO2_LABELS, backend)
    save_chart(prefix / "co2_forecast.svg", charts.co2_forecast(result, months, FORECAST_MONTHS))


def show_discoveries(prefix: Path, backend: str) -> None:
    print("Great discoveries by year: Poisson counts, whose log rate is a latent Gaussian process.")
    result = fit(
        prefix / "stan/discoveries", problems.discoveries(), problems.DISCOVERIES_LABELS, backend
    )
    save_chart(prefix / "discoveries.svg", charts.discovery_rate(result))


def show_theophylline(prefix: Path, backend: str) -> None:
    print("Theophylline: 12 subjects, each with an ODE of its own.")
    fit(
        prefix / "stan/theophylline", problems.theophylline(), problems.THEOPHYLLINE_LABELS, backend
    )


def show_phenobarbital(prefix: Path, backend: str) -> None:
    print("Phenobarbital: 59 infants, with 589 doses and 155 samples between them.")
    problem = problems.phenobarbital()
    fit(prefix / "stan/phenobarbital", problem, problems.PHENOBARBITAL_LABELS, backend)


def show_buildings(prefix: Path, backend: str) -> None:
    problem = problems.buildings()
    count, hours = problem.data["buildings"], problem.data["hours"]
    print(f"Buildings: {count} simulated ones over {hours} hours, each a DAE with its own weather.")
    fit(prefix / "stan/buildings", problem, problems.BUILDINGS_LABELS, backend)


def show_plate(prefix: Path, backend: str) -> None:
    problem = problems.plate()
    n, sensors = problem.data["n"], problem.data["sensors"]
    print(f"Plate: a heat equation on a {n} by {n} grid, fitted to {sensors} simulated sensors.")
    fit(prefix / "stan/plate", problem, problems.PLATE_LABELS, backend)


EXAMPLES = {
    "co2": show_co2,
    "discoveries": show_discoveries,
    "theophylline": show_theophylline,
    "phenobarbital": show_phenobarbital,
    "buildings": show_buildings,
    "plate": show_plate,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "models", nargs="*", help=f"of {', '.join(EXAMPLES)}; by default the first three"
    )
    parser.add_argument(
        "--prebuilt", action="store_true", help="use the compiled models as they are: no CmdStan"
    )
    parser.add_argument("--build-only", action="store_true", help="compile them, and stop")
    options = parser.parse_args()
    models = list(dict.fromkeys(options.models or DEFAULT_MODELS))
    for name in models:
        if name not in EXAMPLES:
            parser.error(f"there is no example {name}; choose from {', '.join(EXAMPLES)}")
    prefix = cmdstan.default_prefix()
    backend = choose_backend(prefix)
    if not options.prebuilt:
        build_all(models, prefix)
    if not options.build_only:
        for name in models:
            EXAMPLES[name](prefix, backend)


if __name__ == "__main__":
    try:
        main()
    except (cmdstan.CmdStanError, OSError) as failure:
        sys.exit(f"demo: {failure}")
    except KeyboardInterrupt:
        sys.exit(130)
