#!/usr/bin/env python3
"""Leapfrog steps a second of NumPyro's NUTS, with offgrad.jax and with each peer in its place.

The step is tiny, so that every draw takes the same 63 steps whatever computes the term.
"""

import argparse
import json
import time
from collections.abc import Iterator

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import peers
from numpyro import distributions
from numpyro.infer import NUTS, init_to_value
from peers import Array, Function

import offgrad
import offgrad.jax

LOTKA_VOLTERRA = """
real misfit(vector seen, vector y) { return -0.5 * dot_self(y - seen); }
vector lv(real t, vector y, vector p) {
  return [(p[1] - p[2] * y[2]) * y[1], (p[4] * y[1] - p[3]) * y[2]]';
}
"""
Terms = Iterator[tuple[str, Function]]


def with_known_gradient(value_and_gradient: Function) -> Function:
    """A term whose derivative is the one that a peer gives along with its value."""

    def forward(theta: Array) -> tuple[Array, Array]:
        value, gradient = value_and_gradient(theta)
        return value.sum(), gradient

    term = jax.custom_vjp(lambda theta: forward(theta)[0])
    term.defvjp(forward, lambda gradient, adjoint: (adjoint * gradient,))
    return term  # type: ignore[no-any-return, unused-ignore]


def gp_terms(n: int) -> Terms:
    x, y = peers.gp_data(n)
    gp = offgrad.GP(x, "exp_quad")
    yield "offgrad", lambda theta: offgrad.jax.gp_marginal(gp, y, theta[:2], theta[2] ** 2)
    # The barrier keeps XLA from folding the distances while it compiles, which takes minutes.
    hidden = jax.lax.optimization_barrier
    yield "jax", lambda theta: peers.jax_marginal(theta, *hidden((x, y)))
    yield (
        "jax-by-hand",
        with_known_gradient(lambda theta: peers.jax_marginal_by_hand(theta, *hidden((x, y)))),
    )


def population_terms(members: int) -> Terms:
    ode = offgrad.ODE(LOTKA_VOLTERRA, observation_model="misfit")
    seen = np.ones((members, len(peers.LV_TIMES), 2))
    ensemble = ode.bind(0, peers.LV_TIMES, observations=seen)
    yield "offgrad", lambda theta: offgrad.jax.ode_log_likelihood(ensemble, [1, 1], theta)
    for name, function in peers.lv_gradients():
        yield name, with_known_gradient(function)


def measure(term: Function, start: Array, seconds: float) -> dict[str, float]:
    """The model gives each parameter a log-normal prior about a centre that is sampled too."""

    def model() -> None:
        centre = numpyro.sample("centre", distributions.Normal(jnp.zeros(start.shape[-1])))
        theta = numpyro.sample("theta", distributions.LogNormal(centre).expand(start.shape))
        numpyro.factor("term", term(theta))

    values = {"theta": start, "centre": np.zeros(start.shape[-1])}
    kernel = NUTS(
        model, step_size=1e-6, max_tree_depth=6, init_strategy=init_to_value(values=values)
    )
    state = jax.jit(lambda key: kernel.init(key, 0, None, (), {}))(jax.random.key(1))
    energy = float(state.potential_energy)
    draw = jax.jit(lambda state: kernel.sample(state, (), {}))
    for _ in range(2):
        state = jax.block_until_ready(draw(state))
    steps, began = 0, time.perf_counter()
    while (elapsed := time.perf_counter() - began) < seconds:
        state = draw(state)
        steps += int(state.num_steps)
    return {"steps_per_second": steps / elapsed, "first_energy": energy}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--points", type=int, default=2048)
    parser.add_argument("--members", type=int, default=1024)
    parser.add_argument("--seconds", type=float, default=1.5, help="for each timing")
    options = parser.parse_args()
    population = peers.spread(peers.LV_CENTRE, options.members)
    for workload, terms, start in (
        (f"gp-marginal-{options.points}", gp_terms(options.points), peers.GP_THETA),
        (f"ode-lv-{options.members}", population_terms(options.members), population),
    ):
        for peer, term in terms:
            row = {"workload": workload, "peer": peer, **measure(term, start, options.seconds)}
            print(json.dumps(row), flush=True)


if __name__ == "__main__":
    main()
