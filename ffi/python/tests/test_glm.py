"""Regressions, against SciPy's distributions."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special, stats

import offgrad

RNG = np.random.default_rng(2)
X, BETA, Y = RNG.normal(size=(20, 3)), RNG.normal(size=3), RNG.integers(0, 2, 20)
TERMS = {
    "normal_id": lambda eta, sigma: stats.norm.logpdf(Y, eta, sigma),
    "bernoulli_logit": lambda eta, _: stats.bernoulli.logpmf(Y, special.expit(eta)),
    "binomial_logit": lambda eta, _: stats.binom.logpmf(Y, 4, special.expit(eta)),
    "poisson_log": lambda eta, _: stats.poisson.logpmf(Y, np.exp(eta)),
    "neg_binomial_2_log": lambda eta, phi: stats.nbinom.logpmf(Y, phi, phi / (phi + np.exp(eta))),
}


@pytest.mark.parametrize("family", TERMS)
def test_families(family):
    def total(p):
        return TERMS[family](p[0] + X @ p[1:4], p[4]).sum()

    auxiliary = 1.5 if family in ("normal_id", "neg_binomial_2_log") else None
    glm = offgrad.GLM(X, Y, family, trials=4 if family == "binomial_logit" else None)
    r = glm.log_likelihood(0.3, BETA, auxiliary, pointwise=True)
    at = np.r_[0.3, BETA, 1.5]
    assert_allclose(r.value, total(at))
    assert_allclose(r.pointwise, TERMS[family](0.3 + X @ BETA, 1.5))
    found = np.r_[r.d_alpha, r.d_beta, r.d_auxiliary if auxiliary else 0]
    assert_allclose(found, optimize.approx_fprime(at, total), rtol=1e-4, atol=1e-5)


def test_an_intercept_for_each_row():
    alpha = RNG.normal(size=20)
    r = offgrad.GLM(X, Y, "bernoulli_logit").log_likelihood(alpha, BETA)
    assert_allclose(r.d_alpha, Y - special.expit(alpha + X @ BETA))


@pytest.mark.parametrize("columns", [(), (1,), (3,)])
def test_products(columns):
    glm, right, left = (
        offgrad.GLM(X),
        RNG.normal(size=(3, *columns)),
        RNG.normal(size=(20, *columns)),
    )
    assert_allclose(glm.multiply(right), X @ right)
    assert_allclose(glm.multiply_transposed(left), X.T @ left)
