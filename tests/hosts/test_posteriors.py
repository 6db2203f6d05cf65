"""Each sampler's posterior for posterior.stan, beside one by quadrature that uses no offgrad."""

import os
from pathlib import Path

import blackjax
import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import pymc as pm
import pytensor.tensor as pt
import pytest
from numpyro import diagnostics, distributions, infer

import cmdstan
import offgrad
import offgrad.jax
import offgrad.pymc
import posterior

jax.config.update("jax_enable_x64", True)

MODEL = Path(__file__).with_name("posterior.stan")
PRIOR_SD, CHAINS, WARM_UP, DRAWS = 0.7, 2, 300, 1000
rng = np.random.default_rng(2)
X, TS, Y0 = np.linspace(0, 8, 25), np.arange(1.0, 6), np.array([[0.1], [0.3], [1], [3]])


def logistic(rate, capacity):
    return capacity / (1 + (capacity / Y0 - 1) * np.exp(-rate * TS))


Y = np.sin(X) + 0.4 * rng.normal(size=X.shape)
SEEN = logistic(0.9, 2) + 0.3 * rng.normal(size=(4, 5))


def gp_likelihood(magnitude, scale, noise):
    squares = (X[:, None] - X) ** 2
    values, vectors = np.linalg.eigh(np.exp(-0.5 * squares / scale[..., None] ** 2))
    variances = magnitude**2 * values + noise**2
    return -0.5 * ((Y @ vectors) ** 2 / variances + np.log(variances)).sum(-1)


def ode_likelihood(rate, capacity, noise):
    misfit = (logistic(rate[..., None], capacity[..., None]) - SEEN) ** 2
    return (-0.5 * misfit.sum((-1, -2))[..., None] / noise**2 - SEEN.size * np.log(noise))[..., 0]


@pytest.fixture(scope="module")
def exact():
    """The mean and the variance of each of the six parameters."""
    logs = np.meshgrid(*[np.linspace(-2.5, 2.5, 101)] * 3, indexing="ij", sparse=True)
    moments = []
    for likelihood in (gp_likelihood, ode_likelihood):
        density = likelihood(*[np.exp(each)[..., None] for each in logs])
        density -= 0.5 * sum(each**2 for each in logs) / PRIOR_SD**2
        weights = np.exp(density - density.max())
        weights /= weights.sum()
        for each in logs:
            mean = (weights * each).sum()
            moments.append((mean, (weights * (each - mean) ** 2).sum()))
    return np.array(moments).T


def errors(draws, exact):
    """How many Monte Carlo errors each mean and each variance is from the exact one."""
    assert draws.shape == (CHAINS, DRAWS, 6)
    found = []
    for series, wanted in zip((draws, (draws - exact[0]) ** 2), exact):
        ess = diagnostics.effective_sample_size(series)
        assert ess.min() > 200
        found.append((series.mean((0, 1)) - wanted) / (series.std((0, 1)) / np.sqrt(ess)))
    return np.abs(found)


def likelihood_in(host, xp):
    gp = offgrad.GP(X, "exp_quad")
    ode = offgrad.ODE(MODEL, rhs="growth", observation_model="growth_obs_lpdf")
    ensemble = ode.bind(0, TS, observations=SEEN)

    def likelihood(logs):
        p = xp.exp(logs)
        marginal = host.gp_marginal(gp, Y, p[:2], p[2] ** 2)
        return marginal + host.ode_log_likelihood(ensemble, Y0, {"p": p[3:5], "sigma": p[5]})

    return likelihood


def from_stan():
    folder = cmdstan.default_prefix() / "stan/hosts"
    header = cmdstan.write_header(MODEL, folder / "posterior.hpp", offgrad.PREFIX)
    model = cmdstan.build(MODEL, folder / "posterior", header, draft_level=0)
    data = {"x": X, "y": Y, "ts": TS, "y0": Y0, "seen": SEEN}
    data = {name: value.tolist() for name, value in data.items()}
    problem = posterior.Problem(data, {"gp": [0] * 3, "ode": [0] * 3}, [0.2] * 6, False)
    fit = posterior.sample(model, problem, CHAINS, DRAWS)
    names = [f"{part}.{i}" for part in ("gp", "ode") for i in (1, 2, 3)]
    return np.stack([fit.draws(name) for name in names], -1)


def from_numpyro(power=1):
    likelihood = likelihood_in(offgrad.jax, jnp)

    def model():
        logs = numpyro.sample("logs", distributions.Normal(jnp.zeros(6), PRIOR_SD))
        numpyro.factor("likelihood", power * likelihood(logs))

    sizes = {"num_warmup": WARM_UP, "num_samples": DRAWS, "num_chains": CHAINS}
    mcmc = infer.MCMC(infer.NUTS(model), **sizes, chain_method="vectorized", progress_bar=False)
    mcmc.run(jax.random.key(1))
    return np.asarray(mcmc.get_samples(group_by_chain=True)["logs"])


def from_blackjax():
    likelihood = likelihood_in(offgrad.jax, jnp)

    def density(logs):
        return likelihood(logs) - 0.5 * (logs**2).sum() / PRIOR_SD**2

    def chain(key):
        first, second = jax.random.split(key)
        warm_up = blackjax.window_adaptation(blackjax.nuts, density)
        (state, tuned), _ = warm_up.run(first, jnp.zeros(6), WARM_UP)

        def draw(state, key):
            state, _ = blackjax.nuts(density, **tuned).step(key, state)
            return state, state.position

        return jax.lax.scan(draw, state, jax.random.split(second, DRAWS))[1]

    return np.asarray(jax.lax.map(chain, jax.random.split(jax.random.key(1), CHAINS)))


def from_pymc(**options):
    with pm.Model():
        logs = pm.Normal("logs", 0, PRIOR_SD, shape=6)
        pm.Potential("likelihood", likelihood_in(offgrad.pymc, pt)(logs))
        options = {"nuts_sampler": "pymc", "mp_ctx": "spawn", **options}
        sizes = {"tune": WARM_UP, "chains": CHAINS, "cores": CHAINS}
        fit = pm.sample(DRAWS, **sizes, **options, random_seed=1, progressbar=False)
    return fit.posterior["logs"].values


def from_pymc_through_jax():
    return from_pymc(nuts_sampler="numpyro")


@pytest.mark.parametrize(
    "sample", [from_stan, from_numpyro, from_blackjax, from_pymc, from_pymc_through_jax]
)
def test_means_and_variances_are_within_monte_carlo_error(sample, exact):
    found = errors(sample(), exact)
    print(f"{sample.__name__}: at most {found.max():.2f} Monte Carlo errors")
    assert found.max() < 4


def test_a_likelihood_that_is_a_third_too_strong_is_caught(exact):
    assert errors(from_numpyro(4 / 3), exact).max() > 4


@pytest.mark.skipif(os.environ.get("OFFGRAD_BACKEND") != "cuda", reason="it needs a GPU")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_forked_workers_are_told_to_spawn():
    with pytest.raises(Exception, match='mp_ctx="spawn"'):
        from_pymc(mp_ctx="fork")
