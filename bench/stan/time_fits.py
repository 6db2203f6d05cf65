#!/usr/bin/env python3
"""Time whole CmdStan fits of two examples, with offgrad and in plain Stan. Prints JSON lines.

Four chains run as threads. The time includes warm-up, and the ESS is the least over parameters.
"""

from __future__ import annotations

import argparse
import dataclasses
import json
import sys
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]
sys.path[:0] = [str(ROOT / "scripts"), str(ROOT / "examples")]

import cmdstan  # noqa: E402
import posterior  # noqa: E402
import problems  # noqa: E402

CHAINS, DRAWS = 4, 200
PROGRAMS = {"offgrad": "{}", "stan": "{}_plain"}


def population(copies: int) -> posterior.Problem:
    """The theophylline study, with each of its twelve subjects repeated."""
    study = problems.theophylline()
    data: dict[str, Any] = dict(study.data)
    inits: dict[str, Any] = dict(study.inits)
    for name in ("subjects", "dose", "ts", "concentration"):
        data[name] = data[name] * copies
    inits["log_own"] = inits["log_own"] * copies
    *first, last = [scale / copies**0.5 for scale in (*study.scales[:6], study.scales[-1])]
    scales = [*first, *[scale for scale in study.scales[6:-1] for _ in range(copies)], last]
    return dataclasses.replace(study, data=data, inits=inits, scales=scales)


def build(name: str, prefix: Path) -> None:
    model, executable = ROOT / f"examples/{name}.stan", prefix / "stan" / name
    header = None
    if not name.endswith("_plain"):
        header = cmdstan.write_header(model, prefix / f"stan/{name}_offgrad.hpp", prefix)
    cmdstan.build(model, executable, header, make_variables=["STAN_THREADS=true"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--months", type=int, default=300, help="of the CO2 record")
    parser.add_argument("--copies", type=int, default=8, help="of the theophylline study")
    parser.add_argument("--models", nargs="+", default=["co2", "theophylline"])
    parser.add_argument("--programs", nargs="+", choices=PROGRAMS, default=list(PROGRAMS))
    parser.add_argument(
        "--prebuilt", action="store_true", help="use the compiled models: no CmdStan"
    )
    parser.add_argument("--build-only", action="store_true", help="compile them, and stop")
    options = parser.parse_args()
    prefix = cmdstan.default_prefix()
    fits = {
        "co2": (options.months, problems.co2(options.months, 1), problems.CO2_LABELS),
        "theophylline": (
            12 * options.copies,
            population(options.copies),
            problems.THEOPHYLLINE_LABELS,
        ),
    }
    for model in options.models:
        size, problem, names = fits[model]
        for program in options.programs:
            name = PROGRAMS[program].format(model)
            if not options.prebuilt:
                build(name, prefix)
            if options.build_only:
                continue
            fit = posterior.sample(prefix / "stan" / name, problem, CHAINS, DRAWS, threads=CHAINS)
            summaries = [posterior.summarise(fit.draws(each)) for each in names]
            ess = min(summary.ess for summary in summaries)
            row = {"fit": f"{model}-{size}", "program": program, "seconds": fit.seconds, "ess": ess}
            row |= {"ess_per_second": ess / fit.seconds, "means": [s.mean for s in summaries]}
            print(json.dumps(row), flush=True)


if __name__ == "__main__":
    try:
        main()
    except (cmdstan.CmdStanError, OSError) as failure:
        sys.exit(f"time_fits: {failure}")
