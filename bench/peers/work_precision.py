#!/usr/bin/env python3
"""Time against error over a sweep of tolerances, for offgrad and for Stan's ode_bdf.

`measure` writes a JSON line for each problem, program and tolerance. `report` reads such lines,
prints the ratio of times at equal error, and can draw them.
"""

from __future__ import annotations

import argparse
import csv
import json
import math
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from html import escape
from pathlib import Path

from stan_peers import data_of

PROBLEMS = ["ode-robertson", "ode-hires", "ode-brusselator"]
CHECKED_MEMBERS = 8  # as many as offgrad-bench prints
REFERENCE_TOLERANCE = 1e-13


@dataclass
class Result:
    """The sum of some members' values, and their gradients, one after another."""

    value: float
    gradients: list[float]


@dataclass
class Point:
    problem: str
    program: str
    tolerance: float
    members: int
    ms: float
    value_error: float
    gradient_error: float

    @property
    def error(self) -> float:
        return max(self.value_error, self.gradient_error)

    @property
    def us_per_member(self) -> float:
        return 1e3 * self.ms / self.members


# Measuring


def data_rows(path: Path) -> list[list[str]]:
    return list(csv.reader(line for line in path.read_text().splitlines() if line[0] != "#"))


def run_stan(binary: Path, threads: int, workload: str, repeats: int = 1) -> tuple[Result, float]:
    """The result, and the milliseconds that Stan's profiler gives one gradient of the ensemble."""
    data = data_of(workload)
    unused, used = int(data["k"]), int(data["n"] * data["k"])
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "data.json").write_text(json.dumps(data))
        points = [[0.0] * (unused + used)] * repeats
        (folder / "at.json").write_text(json.dumps({"params_r": points}))
        command = [str(binary.resolve()), "log_prob", "unconstrained_params=at.json"]
        command += ["data", "file=data.json", f"num_threads={threads}"]
        command += ["output", "file=out.csv", "profile_file=profile.csv", "sig_figs=17"]
        subprocess.run(command, cwd=folder, check=True, stdout=subprocess.DEVNULL)
        value, *gradient = map(float, data_rows(folder / "out.csv")[-1])
        profile = dict(zip(*data_rows(folder / "profile.csv")))
    ms = 1e3 * float(profile["total_time"]) / int(profile["autodiff_calls"])
    return Result(value, gradient[unused:]), ms


def errors(result: Result, reference: Result) -> tuple[float, float]:
    """Relative errors: the value's, and the worst parameter's, in the norm over the members."""
    size = len(reference.gradients) // CHECKED_MEMBERS
    return abs(result.value / reference.value - 1), max(
        math.dist(result.gradients[j::size], reference.gradients[j::size])
        / math.hypot(*reference.gradients[j::size])
        for j in range(size)
    )


def measure_stan(options: argparse.Namespace, references: dict[str, Result]) -> Iterator[Point]:
    program, members = f"stan-{options.threads}-threads", options.stan_members or options.members
    for problem, reference in references.items():
        for tolerance in options.stan_tolerances:
            # Stan solves each member alone, so a few have the same errors as among many.
            few, _ = run_stan(
                options.stan, options.threads, f"{problem}-{CHECKED_MEMBERS}@{tolerance}"
            )
            timed = f"{problem}-{members}@{tolerance}"
            _, ms = run_stan(options.stan, options.threads, timed)
            if ms < 100:
                _, ms = run_stan(options.stan, options.threads, timed, repeats=int(300 / (ms + 1)))
            yield Point(problem, program, tolerance, members, ms, *errors(few, reference))


def measure_offgrad(options: argparse.Namespace, references: dict[str, Result]) -> Iterator[Point]:
    runs = [(problem, tolerance) for problem in references for tolerance in options.tolerances]
    names = [f"{problem}-{options.members}@{tolerance}" for problem, tolerance in runs]
    output = subprocess.check_output([options.offgrad.resolve(), *names], text=True)
    for (problem, tolerance), row in zip(runs, map(json.loads, output.splitlines())):
        found = errors(Result(sum(row["values"]), row["gradients"]), references[problem])
        program = f"offgrad-{row['backend']}"
        yield Point(problem, program, tolerance, options.members, row["ms"], *found)


def measure(options: argparse.Namespace) -> None:
    if options.members < CHECKED_MEMBERS:
        sys.exit(f"--members is {options.members}, but errors come from {CHECKED_MEMBERS} members")
    references = {
        problem: run_stan(
            options.stan, options.threads, f"{problem}-{CHECKED_MEMBERS}@{REFERENCE_TOLERANCE}"
        )[0]
        for problem in options.problems
    }
    for sweep in (measure_offgrad, measure_stan):
        for point in sweep(options, references):
            print(json.dumps(asdict(point)), flush=True)


# Reporting


def ratios(points: Sequence[Point]) -> Iterator[str]:
    """Beside each of Stan's points, offgrad's fastest that is at least as accurate."""
    ours = [point for point in points if point.program.startswith("offgrad")]
    for theirs in (point for point in points if point not in ours):
        rivals = [p for p in ours if p.problem == theirs.problem and p.error <= theirs.error]
        line = f"{theirs.problem:16} {theirs.program} {describe(theirs)}   "
        if not rivals:
            yield line + "offgrad was not as accurate at any tolerance tried"
            continue
        best = min(rivals, key=lambda point: point.ms)
        ratio = theirs.us_per_member / best.us_per_member
        yield line + f"{best.program} {describe(best)} {ratio:8.1f}x"


def describe(point: Point) -> str:
    time = f"{point.us_per_member:9.2f} us each of {point.members}"
    return f"at {point.tolerance:.0e}: error {point.error:.1e}, {time}"


PANEL, HEIGHT, LEFT, RIGHT, TOP, BOTTOM = 290, 300, 52, 14, 56, 46
COLOURS = ["#1f66b0", "#c2571a", "#2b8a3e", "#7048a8"]


class Decades:
    """Maps values to pixels on a logarithmic axis that spans whole decades."""

    def __init__(self, values: Sequence[float], start: float, end: float) -> None:
        self.low = math.floor(math.log10(min(values)))
        self.high = math.floor(math.log10(max(values))) + 1
        self.start, self.end = start, end

    def pixel(self, value: float) -> int:
        fraction = (math.log10(value) - self.low) / (self.high - self.low)
        return round(self.start + fraction * (self.end - self.start))

    def ticks(self) -> list[tuple[int, str]]:
        powers = range(self.low, self.high + 1, 1 + (self.high - self.low) // 6)
        return [(self.pixel(10.0**power), f"1e{power}") for power in powers]


def text(x: float, y: float, words: str, anchor: str = "middle", colour: str = "#444") -> str:
    return f'<text x="{x}" y="{y}" text-anchor="{anchor}" fill="{colour}">{escape(words)}</text>'


def panel(points: Sequence[Point], offset: int, colours: dict[str, str]) -> Iterator[str]:
    left, right, bottom = offset + LEFT, offset + PANEL - RIGHT, HEIGHT - BOTTOM
    across = Decades([point.error for point in points], left, right)
    up = Decades([point.us_per_member for point in points], bottom, TOP)
    yield text((left + right) / 2, TOP - 10, points[0].problem)
    yield text((left + right) / 2, HEIGHT - 10, "relative error of value and gradient")
    for x, label in across.ticks():
        yield f'<path d="M{x},{TOP}V{bottom}" stroke="#e6e6e6"/>' + text(x, bottom + 16, label)
    for y, label in up.ticks():
        yield f'<path d="M{left},{y}H{right}" stroke="#e6e6e6"/>'
        yield text(left - 6, y + 4, label, "end")
    for program, colour in colours.items():
        own = sorted((p for p in points if p.program == program), key=lambda p: p.tolerance)
        pixels = [(across.pixel(point.error), up.pixel(point.us_per_member)) for point in own]
        line = " ".join(f"{x},{y}" for x, y in pixels)
        yield f'<polyline points="{line}" fill="none" stroke="{colour}"/>'
        yield "".join(f'<circle cx="{x}" cy="{y}" r="3" fill="{colour}"/>' for x, y in pixels)


def chart(points: Sequence[Point]) -> Iterator[str]:
    problems = list(dict.fromkeys(point.problem for point in points))
    colours = dict(zip(dict.fromkeys(point.program for point in points), COLOURS))
    yield (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{PANEL * len(problems)}"'
        f' height="{HEIGHT}" font-family="sans-serif" font-size="12">'
    )
    yield '<rect width="100%" height="100%" fill="white"/>'
    yield text(LEFT, 20, "Microseconds per member:", "start")
    for k, (program, colour) in enumerate(colours.items()):
        yield text(LEFT + 180 + 120 * k, 20, program, "start", colour)
    for k, problem in enumerate(problems):
        yield from panel([p for p in points if p.problem == problem], PANEL * k, colours)
    yield "</svg>\n"


def report(options: argparse.Namespace) -> None:
    lines = [line for path in options.files for line in path.read_text().splitlines()]
    points = [Point(**json.loads(line)) for line in lines]
    print("\n".join(ratios(points)))
    if options.svg:
        options.svg.write_text("\n".join(chart(points)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)
    sweep = commands.add_parser("measure")
    sweep.set_defaults(run=measure)
    sweep.add_argument("offgrad", type=Path, help="offgrad-bench")
    sweep.add_argument("stan", type=Path, help="workloads.stan, built by CmdStan")
    sweep.add_argument("--problems", nargs="+", choices=PROBLEMS, default=PROBLEMS)
    sweep.add_argument("--members", type=int, default=4096)
    sweep.add_argument(
        "--tolerances", nargs="+", type=float, default=[1e-3, 1e-4, 1e-5, 1e-6, 1e-7]
    )
    sweep.add_argument("--threads", type=int, default=16, help="Stan's")
    sweep.add_argument("--stan-members", type=int, help="if fewer than --members, to save time")
    sweep.add_argument("--stan-tolerances", nargs="+", type=float, default=[1e-4, 1e-6, 1e-8])
    summary = commands.add_parser("report")
    summary.set_defaults(run=report)
    summary.add_argument("files", nargs="+", type=Path)
    summary.add_argument("--svg", type=Path)
    options = parser.parse_args()
    options.run(options)


if __name__ == "__main__":
    main()
