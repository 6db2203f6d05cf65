#!/usr/bin/env python3
"""Fit Stan programs to real data through `offgrad build`, and time a step beside plain Stan's."""

from __future__ import annotations

import argparse
import os
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "scripts"))

import charts
import cmdstan
import posterior
import predictive_check
import problems
import stan_runs

CHAINS = 4
DRAWS = 250
MONTHS_WITHOUT_GPU = 300
FORECAST_MONTHS = 180
DEFAULT_MODELS = ["ratings", "co2_plain", "theophylline_plain"]
UNCHANGED = {*DEFAULT_MODELS, "influenza", "rod"}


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


def build_all(models: Sequence[str], folder: Path) -> None:
    print(f"offgrad build, with {cmdstan.locate()}. Each program takes about a minute.")

    def build(name: str) -> None:
        cmdstan.offgrad_build(problems.HERE / f"{name}.stan", folder / name)
        print(f"  examples/{name}.stan", flush=True)

    with ThreadPoolExecutor(min(len(models), len(os.sched_getaffinity(0)))) as pool:
        list(pool.map(build, models))
    print()


def compare_steps(executable: Path, problem: posterior.Problem) -> None:
    """The executable also holds the program as stanc wrote it."""
    with tempfile.TemporaryDirectory() as scratch:
        data = stan_runs.write_json(Path(scratch, "data.json"), problem.data)
        inits = stan_runs.write_json(Path(scratch, "inits.json"), problem.inits)
        plain, ours = (
            1e3 * stan_runs.time_step(executable, data, settings, inits)
            for settings in ({"OFFGRAD_OFFLOAD": "never"}, {})
        )
    print(
        f"  A step takes {plain:,.2f} ms in plain Stan, and {ours:,.2f} ms with offgrad:"
        f" {plain / ours:,.1f} times as fast.\n",
        flush=True,
    )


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


def fit(executable: Path, problem: posterior.Problem, labels: Mapping[str, str]) -> posterior.Fit:
    if executable.name in UNCHANGED:
        compare_steps(executable, problem)
    result = posterior.sample(
        executable, problem, CHAINS, DRAWS, threads=CHAINS, show_progress=ProgressBar().show
    )
    print(f"\n  {'':<28}{'mean':>9}{'sd':>9}{'5%':>9}{'95%':>9}{'ESS':>7}{'R-hat':>7}")
    for name, label in labels.items():
        row = posterior.summarise(result.draws(name))
        figures = "".join(f"{figure:9.3g}" for figure in (row.mean, row.sd, row.low, row.high))
        print(f"  {label:<28}{figures}{row.ess:7.0f}{row.r_hat:7.2f}")
    print(
        f"\n  {CHAINS} chains of {DRAWS} draws took {result.seconds:.0f} s, warm-up included."
        f"\n  The draws took {result.total('n_leapfrog__'):,} gradients;"
        f" {result.total('divergent__')} diverged.\n"
    )
    return result


def save_chart(name: str, svg: str) -> None:
    path = cmdstan.default_prefix() / name
    path.write_text(svg)
    print(f"  The chart is {path}\n")


def show_ratings(executable: Path, backend: str) -> None:
    problem = problems.ratings()
    print(
        "Lectures at ETH Zurich: an ordinal regression of {N:,} ratings of {lecturers:,} lecturers"
        " by {students:,} students.".format(**problem.data)
    )
    fit(executable, problem, problems.RATINGS_LABELS)


def show_co2(executable: Path, backend: str) -> None:
    months = MONTHS_WITHOUT_GPU if backend == "cpu" else None
    co2 = problems.co2(months, FORECAST_MONTHS)
    points = "monthly means" if months else "weekly measurements"
    print(f"CO2 at Mauna Loa: a Gaussian process of {co2.data['N']:,} {points}.")
    result = fit(executable, co2, problems.CO2_LABELS)
    save_chart("co2_forecast.svg", charts.co2_forecast(result, months, FORECAST_MONTHS))


def show_births(executable: Path, backend: str) -> None:
    problem = problems.births()
    print(f"Births in the United States: {problem.data['N']:,} days, as trend, season and weekday.")
    result = fit(executable, problem, problems.BIRTHS_LABELS)
    for name, svg in charts.birth_parts(result, problem).items():
        save_chart(name, svg)


def show_discoveries(executable: Path, backend: str) -> None:
    print("Great discoveries by year: Poisson counts, whose log rate is a latent Gaussian process.")
    result = fit(executable, problems.discoveries(), problems.DISCOVERIES_LABELS)
    save_chart("discoveries.svg", charts.discovery_rate(result))


def show_trees(executable: Path, backend: str) -> None:
    print("Trees in 450 cells of a rain forest: Poisson counts, by the Laplace approximation.")
    result = fit(executable, problems.trees(), problems.TREES_LABELS)
    save_chart("trees.svg", charts.tree_map(result))


def show_theophylline(executable: Path, backend: str) -> None:
    print("Theophylline: 12 subjects, each with an ODE of its own.")
    fit(executable, problems.theophylline(), problems.THEOPHYLLINE_LABELS)


def show_phenobarbital(executable: Path, backend: str) -> None:
    print("Phenobarbital: 59 infants, with 589 doses and 155 samples between them.")
    fit(executable, problems.phenobarbital(), problems.PHENOBARBITAL_LABELS)


def show_nimotuzumab(executable: Path, backend: str) -> None:
    problem = problems.nimotuzumab()
    print(
        "Nimotuzumab: 12 patients with 10 weekly infusions each. Of their 321 samples, this"
        f" example censors those below {problems.NIMOTUZUMAB_LIMIT} mg/L."
    )
    result = fit(executable, problem, problems.NIMOTUZUMAB_LABELS)
    save_chart("nimotuzumab.svg", predictive_check.draw(predictive_check.nimotuzumab(result)))


def show_buildings(executable: Path, backend: str) -> None:
    problem = problems.buildings()
    count, hours = problem.data["buildings"], problem.data["hours"]
    print(f"Buildings: {count} simulated ones over {hours} hours, each a DAE with its own weather.")
    fit(executable, problem, problems.BUILDINGS_LABELS)


def show_plate(executable: Path, backend: str) -> None:
    problem = problems.plate()
    n, sensors = problem.data["n"], problem.data["sensors"]
    print(f"Plate: a heat equation on a {n} by {n} grid, fitted to {sensors} simulated sensors.")
    fit(executable, problem, problems.PLATE_LABELS)


def show_influenza(executable: Path, backend: str) -> None:
    print("Influenza in southern Germany, winter 2007-08: a rate of transmission for each week.")
    result = fit(executable, problems.influenza(), problems.INFLUENZA_LABELS)
    save_chart("influenza.svg", charts.influenza_cases(result))


def show_rod(executable: Path, backend: str) -> None:
    print("Rod: a diffusivity between each two of 150 cells, fitted to 50 simulated sensors.")
    result = fit(executable, problems.rod(), problems.ROD_LABELS)
    save_chart("rod.svg", charts.rod_diffusivity(result))


EXAMPLES = {
    "ratings": show_ratings,
    "co2_plain": show_co2,
    "theophylline_plain": show_theophylline,
    "co2": show_co2,
    "births": show_births,
    "discoveries": show_discoveries,
    "trees": show_trees,
    "theophylline": show_theophylline,
    "phenobarbital": show_phenobarbital,
    "nimotuzumab": show_nimotuzumab,
    "buildings": show_buildings,
    "plate": show_plate,
    "influenza": show_influenza,
    "rod": show_rod,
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
        build_all(models, prefix / "demo")
    if not options.build_only:
        for name in models:
            EXAMPLES[name](prefix / "demo" / name, backend)


if __name__ == "__main__":
    try:
        main()
    except (cmdstan.CmdStanError, OSError, subprocess.CalledProcessError) as failure:
        sys.exit(f"demo: {failure}")
    except KeyboardInterrupt:
        sys.exit(130)
