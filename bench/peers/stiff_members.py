#!/usr/bin/env python3
"""Time against error on one core, for offgrad, CVODES and pydiffsol, on HIRES and the Brusselator.

It writes the JSON lines that `work_precision.py report` reads. It needs SymPy, pydiffsol, and a
SUNDIALS 7 under the given prefix.
"""

from __future__ import annotations

import argparse
import ctypes
import json
import os
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pydiffsol
import sympy
from numpy.typing import NDArray
from work_precision import CHECKED_MEMBERS, Point, Result, errors, measure_offgrad

Reals = NDArray[np.float64]
# Takes the members' parameters and a tolerance to each one's value and gradient, and the seconds.
Solver = Callable[[Reals, float], tuple[Reals, float]]
PRIMES = [2, 3, 5, 7, 11, 13, 17, 19, 23, 29]


@dataclass
class System:
    slopes: list[str]  # in y0, y1, ... and p0, p1, ...
    y0: Reals
    centre: list[float]
    times: Reals
    scale: float  # of the states in the misfit
    atol_share: float  # of the relative tolerance
    bandwidth: int = 0

    def thetas(self, members: int) -> Reals:
        spread = np.arange(1, members + 1)[:, None] * np.sqrt(PRIMES[: len(self.centre)]) % 1
        return np.asarray(self.centre * (0.75 + 0.5 * spread))

    def misfit(self, z: Reals) -> Reals:
        """The value and the gradient, from the state and its sensitivities at each record."""
        miss = self.scale * z[:, 0] - 1
        return np.append(
            -0.5 * np.sum(miss**2), -self.scale * np.einsum("ri,rki->k", miss, z[:, 1:])
        )


def hires() -> System:
    net = "(p6*y5*y7 - (p1 + p7 + p8)*y6)"
    slopes = [
        "p9 - p0*y0 + p1*y1 + p5*y2",
        "p0*y0 - (p1 + p2)*y1",
        "p1*y3 + p4*y4 - (p0 + p5)*y2",
        "p2*y1 + p0*y2 - (p1 + p3)*y3",
        "p1*(y5 + y6) - (p0 + p4)*y4",
        "p3*y3 + p0*y4 - p1*y5 + p7*y6 - p6*y5*y7",
        net,
        "-" + net,
    ]
    centre = [1.71, 0.43, 8.32, 0.69, 0.035, 8.32, 280, 0.69, 0.69, 0.0007]
    y0 = np.array([1, 0, 0, 0, 0, 0, 0, 0.0057])
    return System(slopes, y0, centre, 321.8122 / 8 * np.arange(1.0, 9), 100, 1e-4)


def brusselator(cells: int = 16) -> System:
    slopes = []
    for u in range(0, 2 * cells, 2):
        left, right = max(u - 2, 0), min(u + 2, 2 * cells - 2)
        made = f"(y{u}*y{u + 1} - p1)*y{u}"
        slopes.append(f"p0 - y{u} + {made} + p2*(y{left} - 2*y{u} + y{right})")
        slopes.append(f"p3*(y{left + 1} - 2*y{u + 1} + y{right + 1}) - {made}")
    y0 = np.full(2 * cells, 3.0)
    y0[::2] = 1 + np.sin(2 * np.pi * (np.arange(cells) + 0.5) / cells)
    return System(slopes, y0, [1, 3, 5, 5000], np.arange(1.0, 11), 1, 1, bandwidth=2)


def c_source(system: System) -> str:
    n, count = len(system.y0), len(system.centre)
    f = sympy.Matrix(sympy.sympify(system.slopes))
    by_y, by_p = f.jacobian(sympy.symbols(f"y:{n}")), f.jacobian(sympy.symbols(f"p:{count}"))
    entries = [(i, j) for i in range(n) for j in range(n) if by_y[i, j] != 0]
    loads = [f"y{i} = y[{i}]" for i in range(n)] + [f"p{k} = p[{k}]" for k in range(count)]
    loads += [f"j{i}_{j} = {sympy.ccode(by_y[i, j])}" for i, j in entries]

    def function(name: str, parameters: str, lines: list[str]) -> str:
        body = ";\n".join([f"const double {', '.join(loads)}", *lines])
        return (
            f"void model_{name}(const double *y, const double *p, {parameters}) {{\n{body};\n}}\n"
        )

    columns = []
    for k in range(count):
        columns.append(f"const double *restrict s{k} = s[{k}]; double *restrict out{k} = out[{k}]")
        for row in range(n):
            terms = [f"j{i}_{j}*s{k}[{j}]" for i, j in entries if i == row]
            columns.append(f"out{k}[{row}] = {' + '.join([*terms, sympy.ccode(by_p[row, k])])}")
    return (
        function("slope", "double *out", [f"out[{i}] = {s}" for i, s in enumerate(system.slopes)])
        + function("jacobian", "double *const *m", [f"m[{j}][{i}] = j{i}_{j}" for i, j in entries])
        + function("sensitivities", "double *const *s, double *const *out", columns)
    )


class Study(ctypes.Structure):
    """As in cvodes_members.c."""

    _fields_ = (
        *(
            (name, ctypes.c_int)
            for name in ["n", "count", "records", "members", "band", "staggers"]
        ),
        *((name, ctypes.c_double) for name in ["rtol", "atol"]),
        *((name, ctypes.c_void_p) for name in ["y0", "times", "thetas", "trajectories"]),
    )


def build_cvodes(system: System, prefix: Path) -> ctypes.CDLL:
    with tempfile.TemporaryDirectory() as folder:
        model, library = Path(folder, "model.c"), Path(folder, "model.so")
        model.write_text(c_source(system))
        sources = [model, Path(__file__).with_name("cvodes_members.c")]
        flags = ["-O3", "-march=native", "-shared", "-fPIC", f"-I{prefix}/include"]
        flags += [
            f"-L{prefix}/lib",
            f"-Wl,-rpath,{prefix}/lib",
            "-lsundials_cvodes",
            "-lsundials_core",
        ]
        subprocess.run(["cc", *map(str, sources), *flags, "-o", str(library)], check=True)
        loaded = ctypes.CDLL(str(library))
    loaded.solve_members.restype = ctypes.c_double
    return loaded


def by_cvodes(
    system: System, library: ctypes.CDLL, staggers: bool, thetas: Reals, tolerance: float
) -> tuple[Reals, float]:
    n, (members, count), records = len(system.y0), thetas.shape, len(system.times)
    z = np.empty((members, records, 1 + count, n))
    arrays = [array.ctypes.data for array in (system.y0, system.times, thetas, z)]
    sizes = [n, count, records, members, system.bandwidth, staggers]
    study = Study(*sizes, tolerance, tolerance * system.atol_share, *arrays)
    seconds = library.solve_members(ctypes.byref(study))
    if seconds < 0:
        raise RuntimeError("CVODES has failed")
    return np.array([system.misfit(own) for own in z]), seconds


def build_diffsol(system: System, is_sparse: bool) -> pydiffsol.Ode:
    inputs = ", ".join(f"p{k} = 1.0" for k in range(len(system.centre)))
    states = ", ".join(f"y{i} = {value:.17f}" for i, value in enumerate(system.y0))
    code = f"in_i {{ {inputs} }}\nu_i {{ {states} }}\nF_i {{ {', '.join(system.slopes)} }}"
    matrix = pydiffsol.faer_sparse if is_sparse else pydiffsol.nalgebra_dense
    return pydiffsol.Ode(code, matrix_type=matrix, ode_solver=pydiffsol.bdf)


def by_diffsol(
    system: System, ode: pydiffsol.Ode, reverses: bool, thetas: Reals, tolerance: float
) -> tuple[Reals, float]:
    """Only the solver's own calls are timed."""
    ode.rtol = ode.sens_rtol = tolerance
    ode.atol = ode.sens_atol = tolerance * system.atol_share
    results, seconds = [], 0.0
    for theta in thetas:
        start = time.process_time()
        if reverses:
            solution, checkpoint = ode.solve_adjoint_fwd(theta, system.times)
            miss = system.scale * solution.ys - 1
            gradient = ode.solve_adjoint_bkwd(solution, checkpoint, -system.scale * miss)
            seconds += time.process_time() - start
            results.append(np.append(-0.5 * np.sum(miss**2), gradient))
        else:
            solution = ode.solve_fwd_sens(theta, system.times)
            seconds += time.process_time() - start
            results.append(system.misfit(np.transpose([solution.ys, *solution.sens], (2, 0, 1))))
    return np.array(results), seconds


def checked(found: Reals) -> Result:
    few = found[:CHECKED_MEMBERS]
    return Result(float(few[:, 0].sum()), few[:, 1:].ravel().tolist())


def measure(problem: str, system: System, options: argparse.Namespace) -> Iterator[Point]:
    cvodes = partial(by_cvodes, system, build_cvodes(system, options.sundials))
    reference = checked(cvodes(False, system.thetas(CHECKED_MEMBERS), 1e-13)[0])
    yield from measure_offgrad(options, {problem: reference})
    dense, sparse = (partial(by_diffsol, system, build_diffsol(system, s)) for s in (False, True))
    solvers: dict[str, Solver] = {
        "cvodes-simultaneous": partial(cvodes, False),
        "cvodes-staggered": partial(cvodes, True),
        "pydiffsol-dense": partial(dense, False),
        "pydiffsol-sparse": partial(sparse, False),
        "pydiffsol-adjoint": partial(dense, True),
    }
    thetas = system.thetas(options.members)
    for program, solve in solvers.items():
        for tolerance in options.peer_tolerances:
            found, seconds = min((solve(thetas, tolerance) for _ in range(3)), key=lambda r: r[1])
            missed = errors(checked(found), reference)
            yield Point(problem, program, tolerance, options.members, 1e3 * seconds, *missed)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("offgrad", type=Path, help="offgrad-bench")
    parser.add_argument("sundials", type=Path, help="the prefix of SUNDIALS")
    parser.add_argument("--members", type=int, default=64)
    parser.add_argument("--tolerances", nargs="+", type=float, default=np.logspace(-3, -9, 13))
    parser.add_argument("--peer-tolerances", nargs="+", type=float, default=[1e-4, 1e-6, 1e-8])
    options = parser.parse_args()
    os.environ.update(OFFGRAD_BACKEND="cpu", OFFGRAD_THREADS="1")
    for problem, system in {"ode-hires": hires(), "ode-brusselator": brusselator()}.items():
        for point in measure(problem, system, options):
            print(json.dumps(asdict(point)), flush=True)


if __name__ == "__main__":
    main()
