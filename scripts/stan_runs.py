"""Run a CmdStan model's executable, and read what it writes. CmdStan itself is not needed."""

from __future__ import annotations

import json
import os
import re
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from cmdstan import CmdStanError, default_prefix

Values = Mapping[str, object]
Draws = dict[str, list[float]]


def model_environment(settings: Mapping[str, str] | None = None) -> dict[str, str]:
    """The environment, with this build's library, wherever the model was compiled."""
    library = default_prefix() / "lib/liboffgrad.so.0"
    return {"OFFGRAD_LIBRARY": str(library), **os.environ, **(settings or {})}


def write_json(path: Path, values: Values) -> Path:
    path.write_text(json.dumps(values))
    return path


def read_csv(path: Path) -> Draws:
    """The columns of a CmdStan output file, by name."""
    names, *rows = (line.split(",") for line in path.read_text().splitlines() if line[:1] != "#")
    return {name: [float(row[i]) for row in rows] for i, name in enumerate(names)}


def run(
    executable: Path,
    arguments: Sequence[str],
    data: Values,
    folder: Path,
    settings: Mapping[str, str] | None = None,
) -> str:
    """Run a method, which writes folder/output.csv, and return all that it printed."""
    command = [
        str(executable),
        *arguments,
        "data",
        f"file={write_json(folder / 'data.json', data)}",
    ]
    command += ["output", f"file={folder / 'output.csv'}", "sig_figs=18"]
    done = subprocess.run(
        command,
        env=model_environment(settings),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        check=False,
    )
    if done.returncode != 0:
        after_settings = re.split(r"(?m)^num_threads = .*\n", done.stdout)[-1]
        raise CmdStanError(f"{executable.name} exited with {done.returncode}:\n{after_settings}")
    return done.stdout


def log_prob(
    executable: Path, data: Values, parameters: Values, settings: Mapping[str, str] | None = None
) -> tuple[float, list[float]]:
    """The log density at constrained parameters, and its gradient in the unconstrained ones."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        point = write_json(folder / "parameters.json", parameters)
        run(executable, ["log_prob", f"constrained_params={point}"], data, folder, settings)
        value, *gradient = (column[0] for column in read_csv(folder / "output.csv").values())
    return value, gradient


def sample_from(
    executable: Path, folder: Path, data: Values, parameters: Values, *arguments: str
) -> list[Draws]:
    """Each chain's draws, from these initial values and a fixed seed."""
    inits = write_json(folder / "inits.json", parameters)
    run(executable, ["sample", *arguments, f"init={inits}", "random", "seed=3"], data, folder)
    return [read_csv(path) for path in sorted(folder.glob("output*.csv"))]


def time_step(
    executable: Path, data: Path, settings: Mapping[str, str], init: Path | float = 0.1
) -> float:
    """The seconds of one leapfrog step of NUTS, with all that the sampler does in it."""

    def time_draws(depth: int, draws: int) -> float:
        """A vanishing step never turns round, so a draw takes 2**depth of them.

        One draw of warm-up absorbs the set-up, and only one more is written.
        """
        method = f"sample num_warmup=1 num_samples={draws} thin={draws} save_warmup=1 adapt"
        method += (
            f" engaged=0 algorithm=hmc engine=nuts max_depth={depth} stepsize=1e-9 random seed=1"
        )
        with tempfile.TemporaryDirectory() as folder:
            output = Path(folder, "output.csv")
            files = [f"init={init}", "data", f"file={data}", "output", f"file={output}"]
            subprocess.run(
                [executable, *method.split(), *files],
                env=model_environment(settings),
                stdout=subprocess.DEVNULL,
                check=True,
            )
            if read_csv(output)["n_leapfrog__"] != [2**depth - 1] * 2:
                raise CmdStanError(f"a trajectory of {executable.name} ended early")
            [seconds] = re.findall(r"([\d.]+) seconds \(Sampling\)", output.read_text())
        return float(seconds) / (draws << depth)

    seconds = time_draws(2, 1)
    if seconds < 0.1:
        seconds = time_draws(6, 2 if seconds < 0.01 else 1)
    if seconds < 0.002:
        seconds = time_draws(6, int(1 / (64 * seconds + 5e-4)))
    return seconds
