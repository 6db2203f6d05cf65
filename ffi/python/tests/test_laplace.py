"""The Laplace approximation, against SciPy's optimiser and differences of its value."""

import pickle

import numpy as np
import pytest
from scipy import optimize, stats

import offgrad

rng = np.random.default_rng(3)
X = rng.uniform(0, 5, (25, 2))
THETA = np.array([1.3, 0.9])
COUNTS = rng.poisson(np.exp(1 + np.sin(X[:, 0])))
CENSORED = """
real censored(real y, real eta, int is_above, real sigma, vector beta, data vector z) {
  real mu = eta + dot_product(z, beta);
  return is_above ? normal_lccdf(y | mu, sigma) : normal_lpdf(y | mu, sigma);
}
"""


def covariance(a, b, theta=THETA):
    r = np.sqrt(3 * ((a[:, None] - b[None]) ** 2).sum(-1)) / theta[1]
    return theta[0] ** 2 * (1 + r) * np.exp(-r)


def approximate(fit, prior):
    """The value, the mode and the covariance, for each point's log likelihood `fit`."""
    precision, h = np.linalg.inv(prior), 1e-3

    def slope(f):
        return (8 * (fit(f + h) - fit(f - h)) - fit(f + 2 * h) + fit(f - 2 * h)) / (12 * h)

    f = optimize.root(lambda f: slope(f) - precision @ f, np.zeros(len(prior)), tol=1e-12).x
    curvature = precision - np.diag(slope(f + h / 4) - slope(f - h / 4)) / (h / 2)
    value = fit(f).sum() - 0.5 * (f @ precision @ f + np.linalg.slogdet(prior @ curvature)[1])
    return value, f, np.linalg.inv(curvature)


def differences(function, at):
    steps = 1e-5 * np.eye(np.size(at)).reshape(-1, *np.shape(at))
    slopes = [(function(at + step) - function(at - step)) / 2e-5 for step in steps]
    return np.reshape(slopes, np.shape(at))


def test_counts_and_their_predictions():
    gp = offgrad.GP(X, "matern32")
    r = gp.laplace(COUNTS, THETA, family="poisson_log", mean=1.0)
    prior = covariance(X, X)
    value, mode, posterior = approximate(
        lambda f: stats.poisson.logpmf(COUNTS, np.exp(1 + f)), prior
    )
    assert r.value == pytest.approx(value, abs=1e-6)
    np.testing.assert_allclose([r.mode, r.variance], [mode, np.diag(posterior)], atol=1e-6)

    def density(at):
        return gp.laplace(COUNTS, at[:2], family="poisson_log", mean=at[2], gradient=False).value

    np.testing.assert_allclose([*r.d_theta, r.d_mean], differences(density, np.r_[THETA, 1]), 1e-6)

    new, normals = rng.uniform(0, 5, (4, 2)), rng.normal(size=(4, 3))
    p = gp.laplace_predict(
        new, COUNTS, THETA, family="poisson_log", mean=1.0, covariance=True, normals=normals
    )
    weights = np.linalg.solve(prior, covariance(X, new))
    joint = covariance(new, new) - weights.T @ (prior - posterior) @ weights
    np.testing.assert_allclose(p.mean, mode @ weights, atol=1e-6)
    np.testing.assert_allclose(p.covariance, joint, atol=1e-6)
    np.testing.assert_allclose(
        p.draws.T, p.mean + normals.T @ np.linalg.cholesky(joint).T, atol=1e-6
    )


def test_a_stan_function_with_data_parameters_and_an_index():
    index, z = rng.integers(0, 25, 60), rng.normal(size=(60, 2))
    y = np.minimum(np.sin(X[index, 0]) + 0.3 * rng.normal(size=60), 0.8)
    family = offgrad.Likelihood(CENSORED, index=index + 1, data={"is_above": y == 0.8, "z": z})
    gp, family = pickle.loads(pickle.dumps((offgrad.GP(X, "matern32"), family)))
    beta = np.array([0.1, -0.2])
    r = gp.laplace(y, THETA, family=family, auxiliary={"sigma": 0.4, "beta": beta})

    def fit(f):
        error = stats.norm(f[index] + z @ beta, 0.4)
        return np.bincount(index, np.where(y == 0.8, error.logsf(y), error.logpdf(y)), 25)

    def density(at):
        return gp.laplace(y, THETA, family=family, auxiliary=(at[0], at[1:])).value

    assert r.value == pytest.approx(approximate(fit, covariance(X, X))[0], abs=1e-6)
    gradient = [r.d_auxiliary["sigma"], *r.d_auxiliary["beta"]]
    np.testing.assert_allclose(gradient, differences(density, np.r_[0.4, beta]), 1e-6)


def test_trials_over_a_matrix():
    family, y = offgrad.Likelihood("binomial_logit", trials=12), np.minimum(COUNTS, 12)
    r = offgrad.MatrixGP(25).laplace(y, covariance(X, X), family=family)
    value, _, _ = approximate(
        lambda f: stats.binom.logpmf(y, 12, stats.logistic.cdf(f)), covariance(X, X)
    )
    assert r.value == pytest.approx(value, abs=1e-6)
    of_kernel = offgrad.GP(X, "matern32").laplace(y, THETA, family=family)
    assert (r.d_theta * covariance(X, X)).sum() * 2 / THETA[0] == pytest.approx(
        of_kernel.d_theta[0]
    )


def test_each_term_of_a_kernel_with_named_hyperparameters_is_predicted():
    kernel = offgrad.Kernel("matern32", columns=0, magnitude="a", length_scale=0.9)
    kernel += offgrad.Kernel("matern32", columns=1, magnitude="b", length_scale=0.9)
    gp, theta = offgrad.GP(X, kernel), {"a": 1.3, "b": 1.3}
    parts = [covariance(X[:, [i]], X[:, [i]]) for i in range(2)]
    r = gp.laplace(COUNTS, theta, family="poisson_log")
    assert r.d_theta.keys() == theta.keys()
    for term, part in enumerate(parts):
        p = gp.laplace_predict(X, COUNTS, theta, family="poisson_log", terms=term)
        solved = np.linalg.solve(sum(parts) + np.diag(np.exp(-r.mode)), part)
        np.testing.assert_allclose(p.mean, part @ (COUNTS - np.exp(r.mode)), atol=1e-9)
        np.testing.assert_allclose(p.variance, np.diag(part - part @ solved), atol=1e-9)


def test_vecchias_approximation_is_refused():
    with pytest.raises(offgrad.Error, match="dense or state_space"):
        offgrad.GP(X, method="vecchia").laplace(COUNTS, THETA, family="poisson_log")


def test_a_series_by_both_methods():
    times = rng.uniform(0, 100, 400)
    y, options = (
        rng.poisson(np.exp(np.sin(times))),
        {"family": "neg_binomial_2_log", "auxiliary": 5},
    )
    dense, series = (
        offgrad.GP(times, "matern52", method=method).laplace(y, THETA, **options)
        for method in ("dense", "state_space")
    )
    for name in (
        "value",
        "d_theta",
        "d_mean",
        "d_auxiliary",
        "d_noise_variance",
        "mode",
        "variance",
    ):
        np.testing.assert_allclose(getattr(series, name), getattr(dense, name), 1e-9, 1e-9)


@pytest.mark.parametrize(
    "family",
    [
        "neg_binomial_2_log",
        "real t(real y, real f, real nu) { return student_t_lpdf(y | nu, f, 9); }",
    ],
)
def test_a_shape_that_is_all_but_infinite_has_no_slope(family):
    r = offgrad.GP(X).laplace(np.full(25, 40), THETA, family=family, mean=2.0, auxiliary=1e14)
    assert abs(1e14 * r.d_auxiliary) < 1e-9


def test_a_kernel_that_is_no_covariance_is_refused():
    lopsided = offgrad.GP(
        X, "real k(vector a, vector b, real l) { return exp((b[1] - a[1]) / l); }"
    )
    with pytest.raises(offgrad.Error, match="not symmetric"):
        lopsided.laplace(COUNTS, 1.0, family="poisson_log")
    with pytest.raises(offgrad.Rejected, match="not positive definite"):
        offgrad.GP(X, "periodic").laplace(COUNTS, [1, 1, 2], family="poisson_log", mean=1.0)


def test_a_search_that_does_not_converge_is_a_reject():
    with pytest.raises(offgrad.Rejected, match="did not converge in 1 step"):
        offgrad.GP(X).laplace(COUNTS, THETA, family=offgrad.Likelihood("poisson_log", max_steps=1))


@pytest.mark.parametrize(
    "options, message",
    [
        ({"family": "poisson"}, "must be Stan source or one of"),
        ({"family": None}, "family is None"),
        ({"family": "normal_id"}, "auxiliary is missing; it gives the likelihood's sigma"),
        ({"family": "binomial_logit"}, "needs trials"),
        ({"family": "bernoulli_logit"}, "must be a whole number from 0 to 1"),
        ({"auxiliary": 2.0}, "has no parameters"),
        ({"mean": np.zeros(3)}, "mean has the shape"),
        ({"family": offgrad.Likelihood("poisson_log", index=np.arange(25))}, "go from 1 to 25"),
        ({"family": offgrad.Likelihood("poisson_log", index=[1, 2])}, "y has the shape"),
    ],
)
def test_a_mistake_is_named(options, message):
    with pytest.raises(offgrad.Error, match=message):
        offgrad.GP(X).laplace(COUNTS, THETA, **{"family": "poisson_log", **options})
