"""Each function of offgrad.jax and offgrad.pymc, beside the same mathematics in plain JAX.

A case has `ours(host, *inputs)` and `plain(*inputs)`. The systems have closed forms.
"""

from collections import namedtuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy import stats

import offgrad

jax.config.update("jax_enable_x64", True)

Case = namedtuple("Case", "ours plain inputs")
CASES = {}
rng = np.random.default_rng(1)
X = rng.uniform(0, 5, (12, 2))
TIMES = np.array([0.5, 1.0, 2.0])
TIGHT = {"rtol": 1e-10, "atol": 1e-10}

DECAY = """
real seen_lpdf(real seen, vector y, real sigma, real k) {
  return normal_lpdf(seen | y[1] + k * y[2], sigma);
}
vector decay(real t, vector y, real k) { return -k * y; }
"""


def case(make):
    CASES[make.__name__] = make


def covariance(theta, noise, x=X):
    squares = ((x[:, None] - x[None]) ** 2).sum(-1)
    return theta[0] ** 2 * jnp.exp(-0.5 * squares / theta[1] ** 2) + noise * jnp.eye(len(x))


def density(y, matrix):
    return stats.multivariate_normal.logpdf(y.T, jnp.zeros(len(y)), matrix).sum()


@case
def marginal_of_two_columns():
    gp = offgrad.GP(X, "exp_quad")
    return Case(
        lambda host, y, theta, noise: host.gp_marginal(gp, y, theta, noise),
        lambda y, theta, noise: density(y, covariance(theta, noise)),
        [rng.normal(size=(12, 2)), np.array([1.3, 0.7]), np.array(0.2)],
    )


@case
def marginal_of_groups():
    gp = offgrad.GP(X, "exp_quad", counts=[5, 7])
    return Case(
        lambda host, y, theta, noise: host.gp_marginal(gp, y, theta, noise),
        lambda y, theta, noise: (
            density(y[:5], covariance(theta[0], noise[0], X[:5]))
            + density(y[5:], covariance(theta[1], noise[1], X[5:]))
        ),
        [rng.normal(size=12), np.array([[1.3, 0.7], [0.8, 1.1]]), np.array([0.2, 0.3])],
    )


@case
def latent_with_a_matrix_parameter():
    source = """real k(vector a, vector b, real scale, matrix W) {
      return square(scale) * exp(-0.5 * dot_self(W * (a - b)));
    }"""
    gp = offgrad.GP(X, source)
    return Case(
        lambda host, z, scale, W: host.gp_latent(gp, z, {"W": W, "scale": scale}, 0.1),
        lambda z, scale, W: jnp.linalg.cholesky(covariance([scale, 1], 0.1, X @ W.T)) @ z,
        [rng.normal(size=(12, 3)), np.array(1.2), rng.normal(size=(3, 2))],
    )


def latent_and_marginal_by(**method):
    t = np.sort(X[:, 0])
    kernel = offgrad.Kernel("exponential", magnitude=1.2, length_scale="scale")
    gp = offgrad.GP(t, kernel, **method)

    def ours(host, z, scale):
        f = host.gp_latent(gp, z, {"scale": scale}, 0.01)
        return host.gp_marginal(gp, f + 1, {"scale": scale}, 0.3)

    def plain(z, scale):
        prior = 1.44 * jnp.exp(-np.abs(t[:, None] - t) / scale)
        f = jnp.linalg.cholesky(prior + 0.01 * jnp.eye(12)) @ z
        return density(f + 1, prior + 0.3 * jnp.eye(12))

    return Case(ours, plain, [np.sin(np.arange(12.0)), np.array(0.8)])


@case
def state_space_with_a_named_hyperparameter():
    return latent_and_marginal_by(method="state_space")


@case
def vecchia_with_all_neighbours():
    return latent_and_marginal_by(method="vecchia", order="given")


@case
def cholesky_of_a_matrix():
    gp = offgrad.MatrixGP(4)
    return Case(
        lambda host, root, noise: host.gp_cholesky(gp, root @ root.T, noise),
        lambda root, noise: jnp.linalg.cholesky(root @ root.T + jnp.diag(noise)),
        [rng.normal(size=(4, 4)), rng.uniform(1, 2, 4)],
    )


@case
def laplace_of_overdispersed_counts():
    gp, y = offgrad.GP(X, "exp_quad"), np.arange(12.0) % 5

    def plain(theta, phi, mean):
        def fit(f):
            return stats.nbinom.logpmf(y, phi, phi / (phi + jnp.exp(mean + f))).sum()

        def newton(f, _):
            curvature = precision - jax.hessian(fit)(f)
            step = jnp.linalg.solve(curvature, jax.grad(fit)(f) - precision @ f)
            return f + step, jnp.linalg.slogdet(prior @ curvature)[1]

        prior = covariance(theta, 0.05)
        precision = jnp.linalg.inv(prior)
        f, determinants = jax.lax.scan(newton, jnp.zeros(12), length=10)
        return fit(f) - 0.5 * (f @ precision @ f + determinants[-1])

    return Case(
        lambda host, theta, phi, mean: host.gp_laplace(
            gp, y, theta, 0.05, family="neg_binomial_2_log", mean=mean, auxiliary=phi
        ),
        plain,
        [np.array([0.8, 0.7]), np.array(3.0), np.linspace(0.3, 0.9, 12)],
    )


def decayed(y0, k):
    return y0 * jnp.exp(-k[:, None, None] * TIMES[:, None])


@case
def trajectories():
    ensemble = offgrad.ODE(DECAY, **TIGHT).bind(0, TIMES)
    return Case(
        lambda host, y0, k: host.ode_solve(ensemble, y0, k),
        decayed,
        [np.array([1.0, 2.0]), rng.uniform(0.5, 1, 4)],
    )


@case
def likelihood_with_one_parameter_in_two_functions():
    seen = rng.normal(size=(4, 3))
    ode = offgrad.ODE(DECAY, "stiff", observation_model="seen_lpdf", **TIGHT)
    ensemble = ode.bind(0, TIMES, observations=seen)

    def plain(y0, k, sigma):
        y = decayed(y0[:, None], k)
        return stats.norm.logpdf(seen, y[..., 0] + k[:, None] * y[..., 1], sigma).sum()

    return Case(
        lambda host, y0, k, sigma: host.ode_log_likelihood(ensemble, y0, (k, sigma)),
        plain,
        [rng.uniform(1, 2, (4, 2)), rng.uniform(0.5, 1, 4), np.array(0.7)],
    )


def large(method, states):
    ensemble = offgrad.ODE(DECAY, method, **TIGHT).bind(0, TIMES)
    y0 = rng.uniform(1, 2, states)
    return Case(
        lambda host, k: host.ode_solve(ensemble, y0, k),
        lambda k: decayed(y0, k[None]),
        [np.array(0.8)],
    )


@case
def a_large_system():
    return large("rk45", 150)


@case
def the_start_of_a_large_system():
    ensemble = offgrad.ODE(DECAY, "rk45", **TIGHT).bind(0, TIMES)
    return Case(
        lambda host, y0, k: host.ode_solve(ensemble, y0, k),
        lambda y0, k: decayed(y0, k[None]),
        [rng.uniform(1, 2, 130), np.array(0.8)],
    )


@case
def a_large_stiff_system():
    return large("stiff", 70)


@case
def regression():
    y = rng.normal(size=12)
    glm = offgrad.GLM(X, y, "normal_id")
    return Case(
        lambda host, *inputs: host.glm_log_likelihood(glm, *inputs),
        lambda alpha, beta, sigma: stats.norm.logpdf(y, alpha + X @ beta, sigma).sum(),
        [rng.normal(size=12), rng.normal(size=2), np.array(1.5)],
    )


@case
def products():
    glm = offgrad.GLM(X)
    return Case(
        lambda host, right: host.glm_multiply_transposed(glm, host.glm_multiply(glm, right) ** 2),
        lambda right: X.T @ (X @ right) ** 2,
        [rng.normal(size=(2, 3))],
    )


TERMS = """
matrix mixed(matrix A, vector b, data matrix X) { return exp(X * diag_post_multiply(A, b)); }
real guarded(real x) {
  if (x > 1) fatal_error("x is past one");
  return square(x);
}
void groups_lp(matrix effect, real sigma, array[] int g, data matrix X, vector y) {
  for (n in 1 : rows(y)) y[n] ~ normal(X[n] * effect[g[n]]', sigma);
}
"""
GROUPS = np.arange(12) % 3


@case
def a_term_that_gathers():
    term = offgrad.Term(TERMS, {"g": GROUPS + 1, "X": X})
    return Case(
        lambda host, effect, sigma, y: host.term_log_density(term, (effect, sigma, y)),
        lambda effect, sigma, y: stats.norm.logpdf(y, (X * effect[GROUPS]).sum(1), sigma).sum(),
        [rng.normal(size=(3, 2)), np.array(1.5), rng.normal(size=12)],
    )


@case
def a_term_that_is_a_matrix():
    term = offgrad.Term(TERMS, {"X": X}, function="mixed")
    return Case(
        lambda host, A, b: host.term_evaluate(term, {"b": b, "A": A}),
        lambda A, b: jnp.exp(X @ (A * b)),
        [rng.normal(size=(2, 3)), rng.normal(size=3) / 5],
    )


def weights(result):
    """Unequal weights, which turn a result into a number that every element counts in."""
    return np.cos(np.arange(1, result.size + 1)).reshape(result.shape)


def expected(made, inputs):
    """The plain result, and the gradient of its weighted sum."""

    def both(*inputs):
        result, pullback = jax.vjp(made.plain, *inputs)
        return result, pullback(jnp.asarray(weights(result)))

    return jax.device_get(jax.jit(both)(*inputs))


def assert_close(ours, plain):
    ours, plain = jax.tree.leaves(ours), jax.tree.leaves(plain)
    assert [np.shape(each) for each in ours] == [np.shape(each) for each in plain]
    for one, other in zip(ours, plain):
        np.testing.assert_allclose(one, other, rtol=1e-7, atol=1e-7)


SEEN, X_NEW = np.cos(np.arange(24.0)).reshape(12, 2), X[:3] + 0.3


def posterior(host, gp, theta):
    """The results that have no derivatives, for a GP on X."""
    predicted = host.gp_predict(gp, X_NEW, SEEN, theta, 0.2, new_noise_variance=0.1)
    normal = {"family": "normal_id", "auxiliary": 0.2**0.5, "new_noise_variance": 0.1}
    approximated = host.gp_laplace_predict(gp, X_NEW, SEEN[:, 0] + 2, theta, mean=2.0, **normal)
    return [*predicted, *host.gp_leave_one_out(gp, SEEN, theta, 0.2), *approximated]


def plain_posterior(theta):
    joint = covariance(theta, 0, np.vstack([X, X_NEW]))
    inverse, cross = jnp.linalg.inv(covariance(theta, 0.2)), joint[12:, :12]
    new_variance = jnp.diag(joint[12:, 12:] - cross @ inverse @ cross.T) + 0.1
    variance = 1 / jnp.diag(inverse)
    mean = SEEN - variance[:, None] * (inverse @ SEEN)
    densities = stats.norm.logpdf(SEEN, mean, jnp.sqrt(variance)[:, None])
    new_mean = cross @ inverse @ SEEN
    return [new_mean, new_variance, mean, variance, densities, new_mean[:, 0], new_variance]
