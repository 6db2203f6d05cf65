#!/usr/bin/env python3
"""Time what a user would pick instead, on the workloads of bench/README.md.

Usage: peers.py [--json FILE] [--one-core] [PREFIX ...]     e.g. peers.py gp-marginal ode-lv-1024

One timed call goes from parameters in host memory to the value and the gradient in host
memory, with the data already on the GPU and compilation finished. A peer named *-resident is
timed inside one compiled loop instead, as NumPyro runs it: it never returns to the host.
"""

import argparse
import json
import math
import os
import statistics
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, TypeAlias

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")

import diffrax
import jax
import jax.numpy as jnp
import numpy as np

jax.config.update("jax_enable_x64", True)

Array: TypeAlias = Any  # NumPy's, JAX's or torch's, or a tracer that stands for one
Function: TypeAlias = Callable[..., Any]
Call: TypeAlias = Callable[..., tuple[Array, Any]]  # one timed call: the value and the gradient
Peers: TypeAlias = Iterator[tuple[str, Call]]

GP_THETA = np.array([1.3, 0.7, 0.3])  # magnitude, length scale, noise sd
LV_CENTRE = [1.5, 1.0, 3.0, 1.0]
LV_TIMES = 0.5 * np.arange(1, 21)
LOG_2PI = math.log(2 * math.pi)


def weyl(count: int, prime: int) -> Array:
    """frac(i * sqrt(prime)) for i = 1..count: inputs that any language reproduces."""
    return np.modf(np.arange(1, count + 1) * math.sqrt(prime))[0]


def on_host(function: Function) -> Function:
    compiled = jax.jit(function)
    return lambda *args: jax.device_get(compiled(*args))


def resident(function: Function, theta: Array, *rest: Array, repeats: int = 20) -> Call:
    """Chain `repeats` dependent calls on the GPU; measure() divides the time by that count."""

    def loop(theta: Array, *rest: Array) -> Any:
        def step(theta: Array, _: None) -> tuple[Array, Any]:
            result = function(theta, *rest)
            return theta + 1e-300 * sum(leaf.sum() for leaf in jax.tree.leaves(result)), result

        return jax.tree.map(lambda leaf: leaf[-1], jax.lax.scan(step, theta, length=repeats)[1])

    compiled, theta = jax.jit(loop), jnp.asarray(theta)

    def call() -> Any:
        return jax.block_until_ready(compiled(theta, *rest))

    call.repeats = repeats  # type: ignore[attr-defined]
    return call


# Gaussian processes


def gp_data(n: int) -> tuple[Array, Array]:
    x = 10 * np.stack([weyl(n, 2), weyl(n, 3)], axis=1)
    return x, np.sin(x[:, 0]) * np.cos(x[:, 1]) + weyl(n, 5) - 0.5


def squared_distances(x: Array) -> Array:
    return ((x[:, None, :] - x[None, :, :]) ** 2).sum(-1)


def jax_factor(theta: Array, x: Array) -> Array:
    signal = theta[0] ** 2 * jnp.exp(-0.5 * squared_distances(x) / theta[1] ** 2)
    return jnp.linalg.cholesky(signal + theta[2] ** 2 * jnp.eye(len(x)), symmetrize_input=False)


def jax_marginal(theta: Array, x: Array, y: Array) -> Array:
    factor = jax_factor(theta, x)
    white = jax.scipy.linalg.solve_triangular(factor, y, lower=True)
    return -0.5 * white @ white - jnp.log(jnp.diag(factor)).sum() - 0.5 * len(y) * LOG_2PI


def jax_marginal_by_hand(theta: Array, x: Array, y: Array) -> tuple[Array, Array]:
    """The textbook trace formula, as an expert would write it."""
    d2 = squared_distances(x)
    signal = theta[0] ** 2 * jnp.exp(-0.5 * d2 / theta[1] ** 2)
    factor = jax_factor(theta, x)
    root = jax.scipy.linalg.solve_triangular(factor, jnp.eye(len(y)), lower=True)
    inverse = root.T @ root
    weights = inverse @ y
    adjoint = jnp.outer(weights, weights) - inverse
    value = -0.5 * y @ weights - jnp.log(jnp.diag(factor)).sum() - 0.5 * len(y) * LOG_2PI
    return value, jnp.array(
        [
            (adjoint * signal).sum() / theta[0],
            0.5 * (adjoint * signal * d2).sum() / theta[1] ** 3,
            jnp.trace(adjoint) * theta[2],
        ]
    )


def gpytorch_marginal(x: Array, y: Array) -> Call:
    import gpytorch
    import torch

    x, y = torch.as_tensor(x, device="cuda"), torch.as_tensor(y, device="cuda")

    class Model(gpytorch.models.ExactGP):  # type: ignore[misc]
        def __init__(self) -> None:
            super().__init__(x, y, gpytorch.likelihoods.GaussianLikelihood())
            self.kernel = gpytorch.kernels.ScaleKernel(gpytorch.kernels.RBFKernel())

        def forward(self, points: Array) -> Any:
            return gpytorch.distributions.MultivariateNormal(
                torch.zeros_like(y), self.kernel(points)
            )

    model = Model().double().cuda().train()
    model.kernel.outputscale = GP_THETA[0] ** 2
    model.kernel.base_kernel.lengthscale = GP_THETA[1]
    model.likelihood.noise = GP_THETA[2] ** 2

    def call() -> Any:
        with gpytorch.settings.fast_computations(False, False, False):
            value = model.likelihood(model(x)).log_prob(y)
            gradient = torch.autograd.grad(value, list(model.parameters()))
        return value.item(), torch.cat([g.flatten() for g in gradient]).cpu().numpy()

    return call


def gp_marginal(n: int) -> Peers:
    x, y = gp_data(n)
    xd, yd = jnp.asarray(x), jnp.asarray(y)
    automatic, by_hand = on_host(jax.value_and_grad(jax_marginal)), on_host(jax_marginal_by_hand)
    yield "jax", lambda: automatic(GP_THETA, xd, yd)
    yield "jax-by-hand", lambda: by_hand(GP_THETA, xd, yd)
    if n <= 2048:
        yield "jax-resident", resident(jax_marginal_by_hand, GP_THETA, xd, yd)
    yield "gpytorch", gpytorch_marginal(x, y)


def gp_latent(n: int) -> Peers:
    x, y = gp_data(n)
    z = 2 * weyl(n, 7) - 1

    def objective(theta: Array, z: Array, x: Array, y: Array) -> Array:
        return -0.5 * ((jax_factor(theta, x) @ z - y) ** 2).sum()

    xd, yd = jnp.asarray(x), jnp.asarray(y)
    automatic = on_host(jax.value_and_grad(objective, argnums=(0, 1)))
    yield "jax", lambda: automatic(GP_THETA, z, xd, yd)
    if n <= 2048:
        yield (
            "jax-resident",
            resident(
                jax.value_and_grad(objective, argnums=(0, 1)), GP_THETA, jnp.asarray(z), xd, yd
            ),
        )


def gp_batch(groups: int, n: int) -> Peers:
    x, y = gp_data(groups * n)
    xd, yd = jnp.asarray(x.reshape(groups, n, 2)), jnp.asarray(y.reshape(groups, n))
    theta = GP_THETA * (0.75 + 0.5 * weyl(groups, 11))[:, None]
    automatic = on_host(jax.vmap(jax.value_and_grad(jax_marginal)))
    by_hand = on_host(jax.vmap(jax_marginal_by_hand))
    yield "jax", lambda: automatic(theta, xd, yd)
    yield "jax-by-hand", lambda: by_hand(theta, xd, yd)
    yield "jax-resident", resident(jax.vmap(jax_marginal_by_hand), theta, xd, yd)


# Generalised linear models


def glm_logit(n: int, k: int) -> Peers:
    x = (2 * weyl(n * k, 2) - 1).reshape(n, k)
    y = (weyl(n, 3) < 0.5).astype(float)
    beta = (2 * weyl(k, 5) - 1) / math.sqrt(k)

    def objective(beta: Array, x: Array, y: Array) -> Array:
        eta = x @ beta
        return (y * eta - jnp.logaddexp(0.0, eta)).sum()

    xd, yd = jnp.asarray(x), jnp.asarray(y)
    automatic = on_host(jax.value_and_grad(objective))
    yield "jax", lambda: automatic(beta, xd, yd)
    yield "jax-resident", resident(jax.value_and_grad(objective), beta, xd, yd, repeats=100)


# Differential equations


def spread(centre: Sequence[float], count: int) -> Array:
    columns = [0.75 + 0.5 * weyl(count, prime) for prime in (2, 3, 5, 7)[: len(centre)]]
    return np.array(centre) * np.stack(columns, axis=1)


def member_gradients(
    rhs: Function,
    solver: Any,
    y0: Array,
    times: Array,
    rtol: float,
    atol: float,
    scale: Array = 1.0,
) -> Peers:
    """Per member: -sum((scale * y(t) - 1)^2) / 2 and its gradient, in both modes."""
    controller = diffrax.PIDController(rtol=rtol, atol=atol)

    def objective(p: Array, adjoint: Any) -> Array:
        solution = diffrax.diffeqsolve(
            diffrax.ODETerm(rhs),
            solver,
            0.0,
            times[-1],
            None,
            jnp.array(y0),
            p,
            saveat=diffrax.SaveAt(ts=times),
            stepsize_controller=controller,
            adjoint=adjoint,
            max_steps=4096,
        )
        return -0.5 * ((scale * solution.ys - 1) ** 2).sum()

    def forward(p: Array) -> Any:
        gradient, value = jax.jacfwd(
            lambda q: (objective(q, diffrax.ForwardMode()),) * 2, has_aux=True
        )(p)
        return value, gradient

    reverse = jax.value_and_grad(lambda p: objective(p, diffrax.RecursiveCheckpointAdjoint()))
    yield "diffrax-forward", jax.vmap(forward)
    yield "diffrax-reverse", jax.vmap(reverse)


def from_host(functions: Peers, theta: Array) -> Peers:
    return ((name, partial(on_host(function), theta)) for name, function in functions)


def lv_gradients() -> Peers:
    def rhs(t: Array, y: Array, p: Array) -> Array:
        return jnp.array([(p[0] - p[1] * y[1]) * y[0], (p[3] * y[0] - p[2]) * y[1]])

    return member_gradients(rhs, diffrax.Tsit5(), [1.0, 1.0], LV_TIMES, 1e-6, 1e-6)


def ode_lv(count: int) -> Peers:
    return from_host(lv_gradients(), spread(LV_CENTRE, count))


def ode_robertson(count: int) -> Peers:
    def rhs(t: Array, y: Array, p: Array) -> Array:
        a, b, c = p[0] * y[0], p[1] * y[1] ** 2, p[2] * y[1] * y[2]
        return jnp.array([c - a, a - b - c, b])

    gradients = member_gradients(
        rhs,
        diffrax.Kvaerno5(),
        [1.0, 0.0, 0.0],
        10.0 ** np.arange(-1, 6),
        1e-6,
        1e-10,
        scale=np.array([1.0, 1e4, 1.0]),
    )
    return from_host(gradients, spread([0.04, 3e7, 1e4], count))


def ode_thermal(count: int) -> Peers:
    """diffrax has no mass matrices: the algebraic state is eliminated by hand (T2 = T1)."""
    hours = 3600.0 * np.arange(1, 721)
    outdoors = jnp.asarray(5 + 10 * weyl(count * 721, 3).reshape(count, 721))
    theta = spread([1.0, 1000.0], count)
    controller = diffrax.ClipStepSizeController(
        diffrax.PIDController(rtol=1e-6, atol=1e-6), step_ts=hours
    )

    def solve(p: Array, table: Array) -> Array:
        def rhs(t: Array, y: Array, p: Array) -> Array:
            hour = jnp.clip(jnp.floor(t / 3600).astype(int), 0, 719)
            return (table[hour] + (t / 3600 - hour) * (table[hour + 1] - table[hour]) - y) / (
                p[0] * p[1]
            )

        solution = diffrax.diffeqsolve(
            diffrax.ODETerm(rhs),
            diffrax.Tsit5(),
            0.0,
            hours[-1],
            None,
            20.0,
            p,
            saveat=diffrax.SaveAt(ts=hours),
            stepsize_controller=controller,
            max_steps=1 << 16,
        )
        return solution.ys

    call = on_host(jax.vmap(solve))
    yield "diffrax", lambda: (call(theta, outdoors)[:, -1], np.zeros(0))


def ode_network(count: int, hours: int = 720) -> Peers:
    """The exact discretisation: one matrix exponential for each building, and a scan."""

    def building(p: Array, inputs: Array) -> Array:
        conductance, capacity = p[:5], p[5:]
        inner = conductance[1:]
        flow = (
            jnp.diag(inner, 1) + jnp.diag(inner, -1) - jnp.diag(conductance + jnp.append(inner, 0))
        )
        entry = jnp.zeros((5, 2)).at[0, 0].set(conductance[0]).at[4, 1].set(1)
        generator = jnp.hstack([flow, entry]) / capacity[:, None]
        hour = jax.scipy.linalg.expm(jnp.vstack([generator, jnp.zeros((2, 7))]))

        def step(rooms: Array, now: Array) -> tuple[Array, Array]:
            rooms = hour[:5, :5] @ rooms + hour[:5, 5:] @ now
            return rooms, rooms[4]

        return -0.5 * ((jax.lax.scan(step, jnp.full(5, 15.0), inputs)[1] - 20) ** 2).sum()

    tables = np.stack([5 + 10 * weyl(count * hours, 3), 20 * weyl(count * hours, 5)], axis=1)
    centre = np.array([5, 5, 5, 5, 5, 40, 20, 10, 2, 0.2])
    theta = centre * (0.75 + 0.5 * weyl(10 * count, 2).reshape(count, 10))
    call = on_host(jax.value_and_grad(lambda p, inputs: jax.vmap(building)(p, inputs).sum()))
    yield "jax-exact", partial(call, theta, jnp.asarray(tables.reshape(count, hours, 2)))


def ode_seir(regions: int, weeks: int = 100) -> Peers:
    """The classical Runge-Kutta method, with a step for each day."""

    def slope(y: Array, beta: Array) -> Array:
        infections = beta * y[0] * y[2]
        return jnp.stack([-infections, infections - 0.25 * y[1], 0.25 * y[1] - 0.2 * y[2]])

    def week(y: Array, beta: Array) -> tuple[Array, Array]:
        def day(y: Array, _: None) -> tuple[Array, None]:
            a = slope(y, beta)
            b = slope(y + a / 2, beta)
            c = slope(y + b / 2, beta)
            return y + (a + 2 * b + 2 * c + slope(y + c, beta)) / 6, None

        y = jax.lax.scan(day, y, length=7)[0]
        return y, y[2]

    def objective(beta: Array) -> Array:
        start = jnp.outer(jnp.array([0.999, 0, 0.001]), jnp.ones(regions))
        return -0.5 * ((100 * jax.lax.scan(week, start, beta.T)[1] - 1) ** 2).sum()

    beta = 0.15 + 0.2 * weyl(regions * weeks, 2).reshape(regions, weeks)
    yield "jax-scan", partial(on_host(jax.value_and_grad(objective)), beta)


def ode_thermostat(count: int) -> Peers:
    """diffrax ends a solve at an event, so a loop switches the relay and starts the next."""
    import optimistix

    hours = np.arange(1.0, 169)

    def rhs(t: Array, y: Array, args: Any) -> Array:
        p, relay = args
        stored = p[2] * (y[0] - y[1])
        lost = p[1] * (y[0] - 5 - 5 * jnp.sin(jnp.pi * t / 12))
        return jnp.array([(p[0] * relay - lost - stored) / 3, stored / p[3]])

    def guard(t: Array, y: Array, args: Any, **_: Any) -> Array:
        return y[0] - 19 - 2 * args[1]

    def solve(t0: Array, t1: Array, y: Array, args: Any, **options: Any) -> Any:
        return diffrax.diffeqsolve(
            diffrax.ODETerm(rhs),
            diffrax.Tsit5(),
            t0,
            t1,
            0.25,
            y,
            args,
            stepsize_controller=diffrax.PIDController(rtol=1e-8, atol=1e-8),
            event=diffrax.Event(guard, optimistix.Newton(rtol=1e-8, atol=1e-8)),
            adjoint=diffrax.ForwardMode(),
            **options,
        )

    def by_switch(p: Array, t: Array, y: Array, relay: Array, total: Array) -> Any:
        saveat = diffrax.SaveAt(
            subs=[
                diffrax.SubSaveAt(t1=True),
                diffrax.SubSaveAt(ts=jnp.maximum(hours, jax.lax.stop_gradient(t))),
            ]
        )
        solution = solve(t, hours[-1], y, (p, relay), saveat=saveat)
        end = solution.ts[0][0]
        air = jnp.where((hours > t) & (hours <= end), solution.ys[1][:, 0], 20)
        return end, solution.ys[0][0], 1 - relay, total - 0.5 * ((air - 20) ** 2).sum()

    def by_hour(p: Array, t: Array, y: Array, relay: Array, total: Array) -> Any:
        solution = solve(t, jnp.floor(t) + 1, y, (p, relay))
        y, fired = solution.ys[0], solution.event_mask
        total -= jnp.where(fired, 0, 0.5 * (y[0] - 20) ** 2)
        return solution.ts[0], y, jnp.where(fired, 1 - relay, relay), total

    def gradient(segment: Function, p: Array) -> Any:
        def objective(q: Array) -> Any:
            start = (0.0, jnp.array([20.0, 18.0]), 1.0, 0.0)
            end = jax.lax.while_loop(lambda at: at[0] < 168, lambda at: segment(q, *at), start)
            return end[3], end[3]

        return jax.jacfwd(objective, has_aux=True)(p)[::-1]

    ways = {"diffrax-by-switch": by_switch, "diffrax-by-hour": by_hour}
    functions = ((name, jax.vmap(partial(gradient, segment))) for name, segment in ways.items())
    return from_host(functions, spread([10, 0.2, 1, 12], count))


def ode_lorenz(count: int) -> Peers:
    rho = (21 * np.arange(count) / (count - 1)).astype(np.float32)

    def solve(r: Array) -> Array:
        def rhs(t: Array, y: Array, r: Array) -> Array:
            return jnp.array(
                [10 * (y[1] - y[0]), y[0] * (r - y[2]) - y[1], y[0] * y[1] - 8 / 3 * y[2]]
            )

        return diffrax.diffeqsolve(
            diffrax.ODETerm(rhs),
            diffrax.Tsit5(),
            np.float32(0),
            np.float32(1),
            np.float32(0.001),
            jnp.array([1, 0, 0], jnp.float32),
            r,
            stepsize_controller=diffrax.PIDController(rtol=1e-5, atol=1e-5),
        ).ys[0]

    call = on_host(jax.vmap(solve))
    yield "diffrax", lambda: (call(rho), np.zeros(0))


def ode_single(rhs: Function, n: int, *data: Array) -> Peers:
    """One large system: -sum((y(2) - 1)^2) / 2 and its gradient, in both modes."""

    def objective(p: Array, adjoint: Any, y0: Array, *data: Array) -> Array:
        solution = diffrax.diffeqsolve(
            diffrax.ODETerm(lambda t, y, p: rhs(y, p, *data)),
            diffrax.Tsit5(),
            0.0,
            2.0,
            None,
            y0,
            p,
            stepsize_controller=diffrax.PIDController(rtol=1e-6, atol=1e-6),
            adjoint=adjoint,
            max_steps=256,
        )
        return -0.5 * ((solution.ys - 1) ** 2).sum()

    def forward(p: Array, *arrays: Array) -> Any:
        gradient, value = jax.jacfwd(
            lambda q: (objective(q, diffrax.ForwardMode(), *arrays),) * 2, has_aux=True
        )(p)
        return value, gradient

    reverse = jax.value_and_grad(
        lambda p, *arrays: objective(p, diffrax.RecursiveCheckpointAdjoint(), *arrays)
    )
    arrays = [jnp.asarray(array) for array in (weyl(n, 2), *data)]
    for name, function in (("diffrax-forward", forward), ("diffrax-reverse", reverse)):
        call = on_host(function)
        yield name, lambda call=call: call(np.ones(2), *arrays)


def ode_stencil(n: int) -> Peers:
    return ode_single(
        lambda y, p: p[0] * (jnp.roll(y, 1) - 2 * y + jnp.roll(y, -1)) + p[1] * y * (1 - y), n
    )


def ode_dense(n: int) -> Peers:
    matrix = np.sin(np.outer(np.arange(1, n + 1), np.arange(2, n + 2))) / math.sqrt(n)
    return ode_single(lambda y, p, a: p[0] * (a @ y) - p[1] * y, n, matrix)


WORKLOADS: dict[str, tuple[Any, ...]] = {
    **{f"gp-marginal-{n}": (gp_marginal, n) for n in (128, 512, 2048, 8192, 16384)},
    **{f"gp-latent-{n}": (gp_latent, n) for n in (512, 2048, 8192)},
    **{f"gp-batch-{g}x{n}": (gp_batch, g, n) for g, n in ((4096, 32), (512, 128))},
    **{f"glm-logit-{n}x{k}": (glm_logit, n, k) for n, k in ((10000, 20), (2000000, 100))},
    **{f"ode-lv-{n}": (ode_lv, n) for n in (1024, 65536)},
    **{f"ode-robertson-{n}": (ode_robertson, n) for n in (1024, 16384)},
    "ode-thermal-4096": (ode_thermal, 4096),
    "ode-thermostat-4096": (ode_thermostat, 4096),
    **{f"ode-network-{n}": (ode_network, n) for n in (300, 4096)},
    **{f"ode-seir-{n}x100": (ode_seir, n) for n in (50, 4096)},
    "ode-lorenz-1048576": (ode_lorenz, 1 << 20),
    **{f"ode-stencil-{n}": (ode_stencil, n) for n in (512, 1 << 20)},
    "ode-dense-8192": (ode_dense, 8192),
}


def median_seconds(call: Function, seconds: float = 0.5) -> float:
    samples: list[float] = []
    while len(samples) < 3 or (sum(samples) < seconds and len(samples) < 200):
        start = time.perf_counter()
        call()
        samples.append(time.perf_counter() - start)
    return statistics.median(samples)


def measure(call: Call) -> dict[str, Any]:
    start = time.perf_counter()
    value, gradient = call()
    first = time.perf_counter() - start
    leading = np.ravel(jax.tree.leaves(gradient)[0])[:3]
    return {
        "ms": 1e3 * median_seconds(call) / getattr(call, "repeats", 1),
        "first_call_s": first,
        "value_sum": float(np.sum(value, dtype=float)),
        "gradient_head": leading.tolist(),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prefixes", nargs="*", default=[""])
    parser.add_argument("--json", default=os.devnull)
    parser.add_argument("--one-core", action="store_true", help="in the place of the GPU")
    options = parser.parse_args()
    if options.one_core:
        os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
        jax.config.update("jax_platforms", "cpu")
    with open(options.json, "w") as log:
        for name, (workload, *sizes) in WORKLOADS.items():
            if not name.startswith(tuple(options.prefixes)):
                continue
            for peer, call in workload(*sizes):
                try:
                    row = measure(call)
                except Exception as error:  # noqa: BLE001 - a peer that fails is a result too
                    print(f"{name:24} {peer:16} failed: {str(error)[:160]}", flush=True)
                    continue
                print(
                    f"{name:24} {peer:16} {row['ms']:11.3f} ms  first {row['first_call_s']:5.1f} s  "
                    f"value {row['value_sum']:.10g}",
                    flush=True,
                )
                print(json.dumps({"workload": name, "peer": peer, **row}), file=log, flush=True)
            if "torch" in sys.modules:
                sys.modules["torch"].cuda.empty_cache()


if __name__ == "__main__":
    main()
