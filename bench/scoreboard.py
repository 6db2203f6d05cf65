#!/usr/bin/env python3
"""Run offgrad and its peers on this machine, score the results, and draw the plot.

The JSON lines and speed.svg go into build/scoreboard. A program that fails is named, and the rest
go on. The exit status is 1 if one failed, or a bar was not met.
"""

from __future__ import annotations

import argparse
import json
import os
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).resolve().parent
sys.path.insert(0, str(HERE.parent / "scripts"))

import cmdstan  # noqa: E402

PARTS = ["gpu", "cpu", "stiff", "fused", "numpyro", "fits"]
STAN_THREADS = "16"
STAN_FLAGS = ["STAN_THREADS=true", "STAN_NO_RANGE_CHECKS=true", "PRECOMPILED_HEADERS=false"]
STAN_FLAGS += ["CXXFLAGS_OPTIM=-O3 -march=haswell"]
BARS = json.loads((HERE / "peers/bars.json").read_text())
AT_EQUAL_ERROR = ["ode-hires-4096", "ode-brusselator-4096"]
ONE_CORE_IN_JAX = ["ode-network-300", "ode-seir-50x100"]
LINEAR_GPS = ["gp-series-1000000", "gp-vecchia-100000"]
LAPLACE = ["gp-laplace-512", "gp-laplace-2048"]
THREADED_IN_STAN = ["ode-lv-1024", "ode-robertson-1024"]


class Scoreboard:
    def __init__(self, prebuilt: bool) -> None:
        self.prefix, self.prebuilt = cmdstan.default_prefix(), prebuilt
        self.folder = self.prefix / "scoreboard"
        self.folder.mkdir(exist_ok=True)
        self.bench = self.prefix / "bench/offgrad-bench"
        self.failed: list[str] = []

    def run(self, output: str | None, program: Path, *arguments: object, **settings: str) -> Path:
        """Gives the file that has what it printed. With no `output`, that goes to the terminal."""
        command = [sys.executable] * (program.suffix == ".py") + [
            str(program),
            *map(str, arguments),
        ]
        print(f"\n$ {' '.join([program.name, *map(str, arguments)])}", flush=True)
        path = self.folder / f"{output}.jsonl" if output else Path(os.devnull)
        with path.open("w") as lines:
            done = subprocess.run(
                command, env=os.environ | settings, stdout=lines if output else None
            )
        if done.returncode:
            self.failed.append(output or program.name)
        return path

    def stan_model(self, name: str = "workloads") -> Path:
        executable = self.prefix / "stan" / name
        if not self.prebuilt:
            # Eigen's alignment follows -march, so CmdStan's shared main.o would crash this model.
            flags = [*STAN_FLAGS, cmdstan.own_main(self.folder)]
            cmdstan.build(HERE / f"peers/{name}.stan", executable, make_variables=flags, jobs=2)
        return executable

    def stan(self, threads: str, workloads: list[str], name: str = "workloads") -> Path:
        program = HERE / "peers/stan_peers.py"
        output = f"stan-{threads}" if name == "workloads" else f"stan-{name}"
        return self.run(output, program, self.stan_model(name), threads, *workloads)

    def linear_gps(self, threads: str) -> Path:
        program = HERE / "peers/gp_peers.py"
        return self.run(f"gp-peers-{threads}", program, *LINEAR_GPS, OMP_NUM_THREADS=threads)

    def gpu(self) -> None:
        files = [
            self.run("offgrad-gpu", self.bench, OFFGRAD_BACKEND="cuda"),
            self.folder / "jax.jsonl",
        ]
        self.run(None, HERE / "peers/peers.py", "--json", files[1])
        files.append(self.run("bare-copy", HERE / "peers/bare_copy.py"))
        files.append(self.stan(STAN_THREADS, THREADED_IN_STAN))
        files.append(self.linear_gps(STAN_THREADS))
        files.append(self.run("laplace-peers", HERE / "peers/gp_peers.py", *LAPLACE))
        names = [name for name in BARS if name not in AT_EQUAL_ERROR]
        self.run(None, HERE / "peers/score.py", "--only", *names, "--", *files)
        self.run(None, HERE / "peers/plot.py", self.folder / "speed.svg", *files)

    def cpu(self) -> None:
        names = [name for name, row in BARS.items() if "cpu" in row["bar"]]
        ours = self.run(
            "offgrad-cpu", self.bench, *names, OFFGRAD_BACKEND="cpu", OFFGRAD_THREADS="1"
        )
        jax = self.folder / "jax-one-core.jsonl"
        self.run(None, HERE / "peers/peers.py", "--one-core", "--json", jax, *ONE_CORE_IN_JAX)
        elsewhere = ONE_CORE_IN_JAX + LINEAR_GPS + LAPLACE
        stan = self.stan("1", [name for name in names if name not in elsewhere])
        others = (self.linear_gps("1"), self.stan("1", LAPLACE[:1], "laplace"))
        self.run(None, HERE / "peers/score.py", "--cpu", ours, jax, stan, *others)

    def stiff(self) -> None:
        program, fewer = HERE / "peers/work_precision.py", ("--stan-members", 256)
        points = self.run("stiff", program, "measure", self.bench, self.stan_model(), *fewer)
        self.run(None, program, "report", points, "--svg", self.folder / "work-precision.svg")

    def fused(self) -> None:
        program = HERE / "peers/fused.py"
        files = [
            self.run(
                f"fused-{name}",
                program,
                "measure",
                name,
                "--bench",
                self.bench,
                OFFGRAD_BACKEND="cuda",
            )
            for name in ("offgrad", "modax", "gradsolve", "cubie")
        ]
        self.run(None, program, "report", *files)

    def numpyro(self) -> None:
        print(self.run("numpyro", HERE / "peers/numpyro_steps.py").read_text())

    def fits(self) -> None:
        print(
            self.run(
                "fits", HERE / "stan/time_fits.py", *["--prebuilt"] * self.prebuilt
            ).read_text()
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument(
        "--prebuilt", action="store_true", help="use the compiled models: no CmdStan"
    )
    options = parser.parse_args()
    board = Scoreboard(options.prebuilt)
    for part in options.parts:
        getattr(board, part)()
    if board.failed:
        sys.exit(f"These failed or fell short: {', '.join(board.failed)}")


if __name__ == "__main__":
    try:
        main()
    except (cmdstan.CmdStanError, OSError) as failure:
        sys.exit(f"scoreboard: {failure}")
