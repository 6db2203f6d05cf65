#!/usr/bin/env python3
"""Time the fused ensemble solvers modax, gradsolve and cubie beside offgrad, at equal error.

Each peer runs at the workload's tolerance, and stands beside offgrad's fastest tolerance that is at
least as accurate. A *resident* peer leaves its result on the GPU, and only beside one may offgrad
do so too. bench/README.md has the method.
"""

import argparse
import contextlib
import json
import subprocess
import sys
import types
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import peers
import sympy
from peers import Array, Function
from scipy.integrate import solve_ivp

import offgrad
from offgrad.jax import ode_solve

CHECKED_MEMBERS = 8
# A name, the timed call, and how its result becomes a row of value and gradient for each member.
Runs = Iterator[tuple[str, Function, Function]]


@dataclass
class System:
    """With a `scale`, the result is -sum((scale * y - 1)^2) / 2 and its gradient; else y's end."""

    name: str
    equations: list[str]  # in y0, y1, ... and p0, p1, ...
    y0: list[float]
    times: Array
    theta: Array
    rtol: float
    atol: float
    scale: list[float] | None = None
    is_stiff: bool = False

    def symbols(self, letter: str, count: int) -> Any:
        return sympy.symbols(f"{letter}:{count}")

    def joint(self) -> tuple[list[Any], list[float]]:
        """The slopes and the start of the states, followed by their sensitivities if needed."""
        n, count = len(self.y0), self.theta.shape[1]
        f = sympy.Matrix(self.equations)
        if not self.scale:
            return list(f), self.y0
        y, p = self.symbols("y", n * (1 + count)), self.symbols("p", count)
        slopes = f.jacobian(y[:n]) * sympy.Matrix(count, n, y[n:]).T + f.jacobian(p)
        return [*f, *slopes.T], self.y0 + [0.0] * (n * count)

    def function(self, slopes: list[Any]) -> Function:
        """The slopes as a plain function of (y, t, p), which NumPy, JAX and Numba all accept."""
        y, p = sympy.IndexedBase("y"), sympy.IndexedBase("p")
        indexed = {old: y[i] for i, old in enumerate(self.symbols("y", len(slopes)))}
        indexed |= {old: p[i] for i, old in enumerate(self.symbols("p", self.theta.shape[1]))}
        body = tuple(slope.xreplace(indexed) for slope in slopes)
        function: Function = sympy.lambdify((y, sympy.Symbol("t"), p), body, "math")
        return function

    def result(self, joint: Array) -> Array:
        """From the joint trajectories [member, time, slope]."""
        if not self.scale:
            return joint[:, -1]
        parts = joint.reshape(*joint.shape[:2], -1, len(self.y0)) * np.array(self.scale)
        misfit = parts[:, :, :1] - 1
        value, gradient = -0.5 * misfit**2, -misfit * parts[:, :, 1:]
        return jnp.concatenate([value.sum((1, 3)), gradient.sum((1, 3))], 1)


def lotka_volterra(members: int) -> System:
    theta = peers.spread(peers.LV_CENTRE, members)
    equations = ["(p0 - p1*y1)*y0", "(p3*y0 - p2)*y1"]
    return System("lv", equations, [1.0, 1.0], peers.LV_TIMES, theta, 1e-6, 1e-6, [1, 1])


def robertson(members: int) -> System:
    theta, times = peers.spread([0.04, 3e7, 1e4], members), 10.0 ** np.arange(-1, 6)
    equations = ["p2*y1*y2 - p0*y0", "p0*y0 - p1*y1*y1 - p2*y1*y2", "p1*y1*y1"]
    return System("rober", equations, [1.0, 0, 0], times, theta, 1e-6, 1e-10, [1, 1e4, 1], True)


def lorenz(members: int) -> System:
    rho = (21 * np.arange(members) / (members - 1)).astype(np.float32)[:, None]
    equations = ["10*(y1 - y0)", "y0*(p0 - y2) - y1", "y0*y1 - 8.0/3*y2"]
    return System("lorenz", equations, [1.0, 0, 0], np.ones(1), rho, 1e-5, 1e-5)


def error_against_scipy(system: System) -> Callable[[Array], float]:
    """The worst column's relative error, in the norm over members from across the ensemble."""
    chosen = np.linspace(0, len(system.theta) - 1, CHECKED_MEMBERS).astype(int)
    slopes, start = system.joint()
    f, span = system.function(slopes), (0, system.times[-1])
    options = {"method": "LSODA", "t_eval": system.times, "rtol": 1e-12, "atol": 1e-20}
    solutions = [
        solve_ivp(lambda t, y, p: f(y, t, p), span, start, args=(p,), **options).y.T
        for p in system.theta[chosen].astype(float)
    ]
    exact = np.asarray(system.result(np.array(solutions)))
    norm = np.linalg.norm
    return lambda rows: float(
        max(norm(np.asarray(rows)[chosen] - exact, axis=0) / norm(exact, axis=0))
    )


def modax(system: System) -> Runs:
    """Its Tsit5, in double precision, with the sensitivity equations written out."""
    from modax.tsit5 import solve

    if system.is_stiff:
        return
    slopes, start = system.joint()
    f, times = system.function(slopes), np.r_[0, system.times]

    def run(theta: Array) -> Array:
        y = solve(
            f, np.array(start), times, theta.astype(float), rtol=system.rtol, atol=system.atol
        )
        return system.result(y[:, 1:])

    call = peers.on_host(run)
    yield "modax", lambda: call(system.theta), np.asarray


def gradsolve(system: System) -> Runs:
    """Its CUDA kernel for Lorenz; else its gradient, on steps that are recorded before the timing."""
    import gradsolve
    from gradsolve.cuda._ffi_bridge import make_runner

    f = system.function(list(sympy.Matrix(system.equations)))
    problem = types.SimpleNamespace(name=system.name, dim=len(system.y0), is_stiff=system.is_stiff)
    problem.t0, problem.t1 = 0.0, float(system.times[-1])
    problem.f_jax = lambda t, y, p: jnp.stack(f(y, t, p))
    y0 = np.tile(system.y0, (len(system.theta), 1)).astype(system.theta.dtype)
    if not system.scale:
        kernel, start = make_runner("lorenz", 3, "float32", "cuda"), jnp.asarray(y0.T)
        solve = jax.jit(lambda y0, rho: kernel(y0, rho, 1.0, system.rtol, system.atol, 100_000)[0])
        rho = system.theta[:, 0]
        resident = jnp.asarray(rho)
        yield "gradsolve", lambda: np.asarray(solve(start, rho)), np.transpose
        yield "gradsolve-resident", lambda: solve(start, resident).block_until_ready(), np.transpose
        return
    options = {"saveat": system.times, "rtol": system.rtol, "atol": system.atol, "device": "cuda"}
    trajectories = gradsolve.grad_closure(problem, y0, system.theta, **options)

    def total(theta: Array) -> tuple[Array, Array]:
        values = -0.5 * ((np.array(system.scale) * trajectories(theta) - 1) ** 2).sum((1, 2))
        return values.sum(), values

    call = peers.on_host(jax.grad(total, has_aux=True))
    yield "gradsolve", lambda: call(system.theta), lambda pair: np.column_stack(pair[::-1])


def cubie(system: System) -> Runs:
    """Its Tsit5, with the sensitivity equations written out. It saves only at even intervals."""
    import cubie

    if system.is_stiff:
        return
    slopes, start = system.joint()
    names = [f"y{i}" for i in range(len(slopes))]
    model = cubie.create_ODE_system(
        [f"d{name} = {slope}" for name, slope in zip(names, slopes)],
        precision=system.theta.dtype.type,
        states=dict(zip(names, start)),
        parameters={f"p{i}": 1.0 for i in range(system.theta.shape[1])},
    )
    options = {"rtol": system.rtol, "atol": system.atol, "save_every": system.times[0]}
    solver = cubie.Solver(model, "tsit5", output_types=["state"], **options)
    theta = np.ascontiguousarray(system.theta.T)
    y0 = np.repeat(np.array(start, theta.dtype)[:, None], theta.shape[1], 1)
    fixed = {"duration": system.times[-1], "nan_error_trajectories": False}

    def rows(_: object) -> Array:
        solved = solver.solve(y0, theta, **fixed)
        return np.array(system.result(solved.time_domain_array[1:].transpose(2, 0, 1)))

    if not system.scale:
        yield "cubie", lambda: solver.solve(y0, theta, **fixed), rows
    import cupy

    inputs = cupy.asarray(y0), cupy.asarray(theta)

    def resident() -> None:
        solver.solve(*inputs, on_device=True, **fixed)
        cupy.cuda.runtime.deviceSynchronize()

    yield "cubie-resident", resident, rows


WORKLOADS = {
    **{f"ode-lv-{n}": (lotka_volterra, n) for n in (1024, 65536)},
    **{f"ode-robertson-{n}": (robertson, n) for n in (1024, 16384)},
    "ode-lorenz-1048576": (lorenz, 1 << 20),
}
SOLVERS = {"modax": modax, "gradsolve": gradsolve, "cubie": cubie}


def our_ode(system: System, looseness: float) -> offgrad.ODE:
    slopes = ", ".join(system.equations)
    names = "".join(f"real y{i} = y[{i + 1}]; " for i in range(len(system.y0)))
    names += "".join(f"real p{i} = p[{i + 1}]; " for i in range(system.theta.shape[1]))
    source = f"""
    real misfit(vector scale, vector y) {{ return -0.5 * dot_self(scale .* y - 1); }}
    vector f(real t, vector y, vector p) {{ {names} return [{slopes}]'; }}"""
    method = "stiff" if system.is_stiff else "rk45"
    tolerances = (system.rtol * looseness, system.atol * looseness)
    options: dict[str, Any] = {"observation_model": "misfit", "precision": system.theta.dtype.name}
    return offgrad.ODE(source, method, *tolerances, **options)


def our_rows(system: System, ode: offgrad.ODE) -> Array:
    """They give the error. offgrad-bench gives the time at the same tolerance."""
    if not system.scale:
        return ode.solve(system.y0, 0, system.times, system.theta).y[:, -1]
    scales = np.tile(system.scale, (len(system.theta), len(system.times), 1))
    fit = ode.bind(0, system.times, observations=scales).log_likelihood(
        system.y0, system.theta, gradient="p"
    )
    return np.column_stack([fit.values, fit.d_theta])


def our_jax_call(system: System, ode: offgrad.ODE) -> Function:
    """Resident, and through JAX, as gradsolve's is."""
    ensemble, theta = ode.bind(0, system.times), jnp.asarray(system.theta)
    solve = jax.jit(lambda theta: ode_solve(ensemble, system.y0, theta))
    return lambda: solve(theta).block_until_ready()


def our_bench(bench: str, name: str, tolerance: float) -> Any:
    command = [bench, f"{name}@{tolerance:g}"]
    return json.loads(subprocess.run(command, capture_output=True, check=True).stdout)


def our_points(name: str, system: System, bench: str) -> Iterator[dict[str, Any]]:
    error = error_against_scipy(system)
    for looseness in (10, 3, 1.5, 1, 0.5, 0.3, 0.1):
        row, ode = our_bench(bench, name, system.rtol * looseness), our_ode(system, looseness)
        found = error(our_rows(system, ode))
        yield {"peer": "offgrad", "ms": row["ms"], "error": found}
        if system.scale:
            continue
        resident = our_bench(bench, "-resident-".join(name.rsplit("-", 1)), system.rtol * looseness)
        if resident["value_sum"] != row["value_sum"]:
            sys.exit(f"{name}: device arrays give {resident['value_sum']}, not {row['value_sum']}")
        yield {"peer": "offgrad-resident", "ms": resident["ms"], "error": found}
        call = our_jax_call(system, ode)
        found, seconds = error(call()[:, -1]), peers.median_seconds(call)
        yield {"peer": "offgrad-jax", "ms": 1e3 * seconds, "error": found}


def peer_points(solver: str, system: System) -> Iterator[dict[str, Any]]:
    error = error_against_scipy(system)
    for peer, call, rows in SOLVERS[solver](system):
        found = error(rows(call()))
        yield {"peer": peer, "ms": 1e3 * peers.median_seconds(call), "error": found}


def report(rows: list[dict[str, Any]]) -> int:
    """Prints each peer beside offgrad, and counts those that offgrad does not match."""
    lost = 0
    for row in (row for row in rows if not row["peer"].startswith("offgrad")):
        ours = ["offgrad"] + ["offgrad-resident", "offgrad-jax"] * row["peer"].endswith("resident")
        line = (
            f"{row['workload']:20} {row['peer']:19} {row['ms']:9.3f} ms  error {row['error']:.1e}"
        )
        matching = [
            point
            for point in rows
            if point["workload"] == row["workload"]
            and point["peer"] in ours
            and point["error"] <= row["error"]
        ]
        best = min(matching, key=lambda point: point["ms"], default=None)
        lost += not best or best["ms"] > row["ms"]
        if best:
            line += f"  {best['peer']:16} {best['ms']:7.3f} ms  error {best['error']:.1e}"
        print(line, f" {row['ms'] / best['ms']:7.2f}x" if best else " offgrad is never as accurate")
    return lost


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)
    measure = commands.add_parser("measure", help="print one solver's points as JSON lines")
    measure.add_argument("solver", choices=["offgrad", *SOLVERS])
    measure.add_argument("prefixes", nargs="*", default=[""])
    measure.add_argument("--bench", default="build/bench/offgrad-bench")
    commands.add_parser("report", help="compare the points").add_argument("files", nargs="+")
    options = parser.parse_args()
    if options.command == "report":
        lines = [line for name in options.files for line in Path(name).read_text().splitlines()]
        sys.exit(report([json.loads(line) for line in lines]) > 0)
    for name, (make, members) in WORKLOADS.items():
        if not name.startswith(tuple(options.prefixes)):
            continue
        system = make(members)
        is_ours = options.solver == "offgrad"
        with contextlib.redirect_stdout(sys.stderr):  # the peers print as they compile
            points = list(
                our_points(name, system, options.bench)
                if is_ours
                else peer_points(options.solver, system)
            )
        for point in points:
            print(json.dumps({"workload": name, **point}), flush=True)


if __name__ == "__main__":
    main()
