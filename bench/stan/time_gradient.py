#!/usr/bin/env python3
"""Time a warm gradient of a Lotka-Volterra population inside CmdStan: offgrad and plain Stan.

The time is that of a whole leapfrog step, with the priors, the transforms and Stan's tape.
"""

from __future__ import annotations

import argparse
import math
import random
import re
import statistics
import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).resolve().parent
sys.path.insert(0, str(HERE.parent.parent / "scripts"))

import cmdstan  # noqa: E402
import stan_runs  # noqa: E402
from stan_runs import Values  # noqa: E402

RATES = [1.5, 1.0, 3.0, 1.0]
SAMPLES = 20
STEP = 1e-12  # so small that the sampler stays where it starts


def build(prefix: Path) -> None:
    # As a compiler flag, and not make's variable, it needs no second build of CmdStan itself.
    fast = ["CXXFLAGS_OPTIM=-DSTAN_NO_RANGE_CHECKS"]
    model = HERE / "lotka_volterra.stan"
    header = cmdstan.write_header(model, prefix / "stan/lotka_volterra_offgrad.hpp", prefix)
    cmdstan.build(model, prefix / "stan/lotka_volterra", header, make_variables=fast)
    plain = HERE / "lotka_volterra_plain.stan"
    cmdstan.build(plain, prefix / "stan/lotka_volterra_plain", make_variables=fast)


def make_problem(subjects: int) -> tuple[Values, Values]:
    """Data and parameters. The work depends on the rates, and not on what was observed."""
    noise = random.Random(1)
    data = {
        "subjects": subjects,
        "samples": SAMPLES,
        "ts": [10 * (i + 1) / SAMPLES for i in range(SAMPLES)],
        "y": [
            [[noise.lognormvariate(0.5, 0.7) for _ in range(2)] for _ in range(SAMPLES)]
            for _ in range(subjects)
        ],
    }
    parameters = {
        "mu": [math.log(rate) for rate in RATES],
        "tau": [0.15] * len(RATES),
        "log_theta": [
            [math.log(rate * noise.uniform(0.75, 1.25)) for rate in RATES] for _ in range(subjects)
        ],
        "u0": [1, 1],
        "sigma": 1,
    }
    return data, parameters


def time_steps(executable: Path, data: Values, parameters: Values, steps: int) -> float:
    """Seconds per gradient in one draw of static HMC, once a warm-up draw has set all up."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        arguments = ["sample", "num_warmup=1", "num_samples=1", "adapt", "engaged=0"]
        arguments += ["algorithm=hmc", "engine=static", f"int_time={(steps + 0.5) * STEP}"]
        arguments += [f"stepsize={STEP}"]
        arguments += [f"init={stan_runs.write_json(folder / 'inits.json', parameters)}"]
        printed = stan_runs.run(executable, arguments, data, folder)
    seconds = re.search(r"([\d.e+-]+) seconds \(Sampling\)", printed)
    if not seconds:
        raise cmdstan.CmdStanError(f"{executable.name} reported no time:\n{printed}")
    return float(seconds[1]) / (steps + 1)  # a draw starts with a gradient


def time_gradient(executable: Path, data: Values, parameters: Values) -> float:
    """The median of three runs of about a second."""
    rough = time_steps(executable, data, parameters, 3)
    steps = max(3, int(1 / (rough + 1e-4)))
    return statistics.median(time_steps(executable, data, parameters, steps) for _ in range(3))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--subjects", type=int, default=1024)
    parser.add_argument(
        "--prebuilt", action="store_true", help="use the compiled models as they are: no CmdStan"
    )
    parser.add_argument("--build-only", action="store_true", help="compile them, and stop")
    options = parser.parse_args()
    prefix = cmdstan.default_prefix()
    if not options.prebuilt:
        build(prefix)
    if options.build_only:
        return
    data, parameters = make_problem(options.subjects)
    ours, plain = prefix / "stan/lotka_volterra", prefix / "stan/lotka_volterra_plain"

    value, gradient = stan_runs.log_prob(ours, data, parameters)
    plain_value, plain_gradient = stan_runs.log_prob(plain, data, parameters)
    error = math.dist(gradient, plain_gradient) / math.hypot(*plain_gradient)
    print(
        f"log density {value:.2f}, in plain Stan {plain_value:.2f}; gradients differ by {error:.0e}"
    )
    if not (math.isclose(value, plain_value, rel_tol=1e-4) and error < 1e-3):
        raise cmdstan.CmdStanError("the two models disagree")

    seconds, plain_seconds = (time_gradient(each, data, parameters) for each in (ours, plain))
    print(f"plain Stan, one core {1e3 * plain_seconds:10.3f} ms")
    print(f"offgrad              {1e3 * seconds:10.3f} ms")
    print(f"ratio                {plain_seconds / seconds:10.1f}")


if __name__ == "__main__":
    try:
        main()
    except (cmdstan.CmdStanError, OSError) as failure:
        sys.exit(f"time_gradient: {failure}")
