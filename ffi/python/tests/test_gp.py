"""Gaussian processes, against dense linear algebra in NumPy and SciPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import linalg, optimize, stats

import offgrad
from offgrad import Kernel

RNG = np.random.default_rng(1)
N = 12
X, Y, THETA, NOISE = RNG.normal(size=(N, 2)), RNG.normal(size=N), np.array([1.3, 0.8]), 0.2


def matern52(theta, a=X, b=X):
    r = np.sqrt(5) * np.linalg.norm((a[:, None] - b) / theta[1:], axis=-1)
    return theta[0] ** 2 * (1 + r + r**2 / 3) * np.exp(-r)


def noisy(theta, noise=NOISE, x=X):
    return matern52(theta, x, x) + noise * np.eye(len(x))


def density(y, covariance):
    return stats.multivariate_normal(cov=covariance).logpdf(y.T).sum()


def assert_gradient(found, function, at):
    at = np.asarray(at, float)
    steps = 1e-6 * np.eye(at.size).reshape(-1, *at.shape)
    expected = np.reshape([function(at + h) - function(at - h) for h in steps], at.shape) / 2e-6
    assert np.shape(found) == at.shape
    assert_allclose(found, expected, rtol=1e-6, atol=1e-6)


@pytest.fixture(scope="module")
def gp():
    return offgrad.GP(X, kernel="matern52")


@pytest.mark.parametrize(
    "y, theta, noise",
    [(Y, THETA, NOISE), (RNG.normal(size=(N, 3)), np.array([1.3, 0.8, 2]), RNG.uniform(0.1, 1, N))],
)
def test_marginal(gp, y, theta, noise):
    r = gp.marginal(y, theta, noise)
    assert_allclose(r.value, density(y, noisy(theta, noise)), rtol=1e-12)
    assert_gradient(r.d_theta, lambda t: density(y, noisy(t, noise)), theta)
    assert_gradient(r.d_noise_variance, lambda v: density(y, noisy(theta, v)), noise)
    assert_allclose(r.d_y, -np.linalg.solve(noisy(theta, noise), y))


def test_only_the_derivatives_asked_for(gp):
    r = gp.marginal(Y, THETA, NOISE, gradient="theta")
    assert (r.d_y, r.d_noise_variance) == (None, None)
    assert_allclose(r.d_theta, gp.marginal(Y, THETA, NOISE).d_theta)
    assert gp.marginal(Y, THETA, NOISE, gradient=False).d_theta is None


def test_maximum_likelihood_finds_the_closed_form_magnitude(gp):
    def loss(magnitude):
        r = gp.marginal(Y, [magnitude[0], 0.8])
        return -r.value, -r.d_theta[:1]

    fit = optimize.minimize(loss, [1.0], jac=True, bounds=[(0.1, 50)], tol=1e-12)
    assert_allclose(fit.x**2, Y @ np.linalg.solve(matern52(np.array([1, 0.8])), Y) / N, rtol=1e-5)


def test_latent_and_factor_with_their_pullbacks(gp):
    def factor(theta):
        return np.linalg.cholesky(noisy(theta))

    z, g, square = RNG.normal(size=(N, 2)), RNG.normal(size=(N, 2)), RNG.normal(size=(N, N))
    assert_allclose(gp.cholesky(THETA, NOISE), factor(THETA), atol=1e-13)
    assert_allclose(gp.latent(z, THETA, NOISE).f, factor(THETA) @ z)
    r = gp.latent_pullback(g, z, THETA, NOISE)
    assert_allclose(r.d_z, factor(THETA).T @ g)
    assert_gradient(r.d_theta, lambda t: np.sum(g * (factor(t) @ z)), THETA)
    r = gp.cholesky_pullback(square, THETA, NOISE)
    assert_gradient(r.d_theta, lambda t: np.sum(square * factor(t)), THETA)


@pytest.mark.parametrize("k", [1, 2, 5])
def test_predict(gp, k):
    new, normals = RNG.normal(size=(k, 2)), RNG.normal(size=(k, 3))
    weights = np.linalg.solve(noisy(THETA), matern52(THETA, X, new)).T
    joint = noisy(THETA, 0.1, new) - weights @ matern52(THETA, X, new)
    r = gp.predict(new, Y, THETA, NOISE, new_noise_variance=0.1, covariance=True, normals=normals)
    assert_allclose(r.mean, weights @ Y)
    assert_allclose(r.covariance, joint)
    assert_allclose(r.draws, (weights @ Y)[:, None] + np.linalg.cholesky(joint) @ normals)
    r = gp.predict(new, np.c_[Y, 2 * Y], THETA, NOISE)
    assert_allclose(r.mean, weights @ np.c_[Y, 2 * Y])
    assert_allclose(r.variance, np.diag(joint) - 0.1)


def test_leave_one_out(gp):
    rest = [density(np.delete(Y, i), noisy(THETA, x=np.delete(X, i, 0))) for i in range(N)]
    r = gp.leave_one_out(Y, THETA, NOISE)
    assert_allclose(r.log_densities, density(Y, noisy(THETA)) - np.array(rest))
    assert_allclose(r.log_densities, stats.norm.logpdf(Y, r.mean, np.sqrt(r.variance)))


def test_a_matrix_as_the_parameter():
    r = offgrad.MatrixGP(N).marginal(Y, matern52(THETA), NOISE)
    inverse = np.linalg.inv(noisy(THETA))
    assert_allclose(r.value, density(Y, noisy(THETA)))
    assert_allclose(r.d_theta, (np.outer(inverse @ Y, inverse @ Y) - inverse) / 2)


def test_kernels_compose():
    def expected(a, b, c):
        product = (matern52(a) + b[0] ** 2 + X @ X.T) * matern52(c)
        return density(Y, product + NOISE * np.eye(N))

    kernel = (Kernel("matern52") + Kernel("dot_prod")) * Kernel("matern52")
    a, b, c = THETA, np.array([0.4]), np.array([0.9, 2.0, 3.0])
    r = offgrad.GP(X, kernel).marginal(Y, (a, b, c), NOISE)
    assert_allclose(r.value, expected(a, b, c))
    assert_gradient(r.d_theta[1], lambda b: expected(a, b, c), b)
    assert_gradient(r.d_theta[2], lambda c: expected(a, b, c), c)


def test_a_stan_kernel_with_data_and_a_matrix_parameter():
    source = """functions {
      #include gp_kernels.stan
      /* real unused(int a) { */
      real k(vector a, vector b, matrix A, data vector fixed) {  // of projected points }
        return matern52_kernel(A * a, A * b, fixed);
      }
    } model { }"""
    A = RNG.normal(size=(3, 2))
    r = offgrad.GP(X, source, data={"fixed": THETA}).marginal(Y, {"A": A}, NOISE)
    assert_gradient(r.d_theta["A"], lambda A: density(Y, noisy(THETA, x=X @ A.T)), A)


def test_groups_are_independent_and_fail_alone():
    def expected(thetas):
        return density(Y, linalg.block_diag(noisy(thetas[0], x=X[:5]), noisy(thetas[1], x=X[5:])))

    gp, thetas = offgrad.GP(X, counts=[5, 7]), np.array([[1.3, 0.8], [0.7, 1.5]])
    assert_gradient(gp.marginal(Y, thetas, NOISE).d_theta, expected, thetas)
    assert_gradient(gp.marginal(Y, THETA, NOISE).d_theta, lambda t: expected([t, t]), THETA)
    r = gp.marginal(Y, [[-1, 1], thetas[1]], NOISE)
    assert (r.ok.tolist(), r.value) == ([False, True], -np.inf)
    assert "magnitude" in r.message
    assert np.isnan(r.d_theta[0]).all() and np.isnan(r.d_noise_variance)
    assert_allclose(r.values[1], density(Y[5:], noisy(thetas[1], x=X[5:])))


def test_a_reject_leaves_the_gp_usable(gp):
    with pytest.raises(offgrad.Rejected, match="length scale"):
        gp.marginal(Y, [1, -1], NOISE)
    assert_allclose(gp.marginal(Y, THETA, NOISE).value, density(Y, noisy(THETA)))


@pytest.mark.parametrize(("per", "noise"), [("point", [1, 2, 3]), ("group", [2, 2, 2])])
def test_ambiguous_noise_is_for_what_the_caller_says(per, noise):
    r = offgrad.GP(X[:3], counts=[0, 3, 0], noise_per=per).marginal(Y[:3], THETA, [1, 2, 3])
    assert_allclose(r.value, density(Y[:3], noisy(THETA, np.array(noise), X[:3])))


def matern32(x, x_new, magnitude, length_scale):
    r = np.sqrt(3) * np.abs(x[:, None] - x_new) / length_scale
    return magnitude**2 * (1 + r) * np.exp(-r)


def series(n=90):
    t = np.random.default_rng(3).uniform(0, 20, n)
    return t, np.sin(t) + t / 10


METHODS = [{"method": "dense"}, {"method": "state_space"}, {"method": "vecchia", "neighbours": 90}]


@pytest.mark.parametrize("options", METHODS, ids=lambda options: options["method"])
def test_each_term_has_its_own_prediction(options):
    (t, y), new = series(), np.linspace(21, -1, 7)
    kernel = Kernel("matern32", length_scale=9.0, magnitude="trend") + offgrad.Kernel(
        "oscillator", magnitude="season", length_scale="memory", period=6.0
    )
    gp, theta = offgrad.GP(t, kernel, **options), {"trend": 1.2, "season": 0.7, "memory": 15.0}
    assert gp.method(theta) == options["method"]

    def oscillator(a, b):
        d, omega = np.abs(a[:, None] - b), np.pi / 3
        return 0.49 * np.exp(-d / 15) * (np.cos(omega * d) + np.sin(omega * d) / (15 * omega))

    terms = [lambda a, b: matern32(a, b, 1.2, 9), oscillator]
    whole = sum(term(t, t) for term in terms) + 0.1 * np.eye(len(t))
    for chosen in ([0], [1], [0, 1]):
        cross, prior = (sum(terms[k](new, b) for k in chosen) for b in (t, new))
        covariance = prior - cross @ np.linalg.solve(whole, cross.T)
        found = gp.predict(new, y, theta, 0.1, covariance=True, terms=chosen)
        assert_allclose(found.mean, cross @ np.linalg.solve(whole, y), atol=1e-10)
        assert_allclose(found.variance, np.diag(covariance), atol=1e-10)
        assert_allclose(found.covariance, covariance, atol=1e-10)
    with pytest.raises(offgrad.Error, match="beyond the kernel's 2"):
        gp.predict(new, y, theta, 0.1, terms=2)


def test_many_sets_of_hyperparameters_in_one_call():
    (t, y), new, random = series(), np.linspace(0, 20, 5), np.random.default_rng(1)
    gp = offgrad.GP(t, "matern32")
    thetas, normals = random.uniform(0.5, 2, (4, 2)), random.normal(size=(4, 5))
    ys = y + random.normal(size=(4, 1))
    for noises in (random.uniform(0.1, 1, 4), random.uniform(0.1, 1, (4, len(t)))):
        many = gp.predict_many(new, ys, thetas, noises, new_noise_variance=0.2, normals=normals)
        for k in range(4):
            one = gp.predict(
                new, ys[k], thetas[k], noises[k], new_noise_variance=0.2, normals=normals[k]
            )
            for name in ("mean", "variance", "draws"):
                np.testing.assert_array_equal(getattr(many, name)[k], getattr(one, name))
    with pytest.raises(offgrad.Error, match="noise_variance is for 3 sets, but theta is for 4"):
        gp.predict_many(new, y, thetas, [0.1, 0.2, 0.3])
    thetas[2, 1] = -1
    with pytest.raises(offgrad.Rejected, match="set 3.*length scale"):
        gp.predict_many(new, y, thetas, 0.1)


def test_kernels_read_their_own_columns_and_share_named_hyperparameters():
    x = np.random.default_rng(2).uniform(0, 3, (30, 3))
    first = Kernel("matern32", columns=2, magnitude="s", length_scale="l")
    second = Kernel("exp_quad", columns=[1, 0], magnitude=1, length_scale=["l", 2.0])
    gp = offgrad.GP(x, first * second + Kernel("dot_prod"))

    def covariance(s, l, sigma3):  # noqa: E741
        scaled = x[:, [1, 0]] / [l, 2]
        smooth = np.exp(-0.5 * ((scaled[:, None] - scaled) ** 2).sum(axis=2))
        return matern32(x[:, 2], x[:, 2], s, l) * smooth + sigma3**2 + x @ x.T + 0.1 * np.eye(30)

    theta = {"s": 1.1, "l": 0.8, "sigma3": 0.5}
    assert_allclose(gp.cholesky(theta, 0.1), np.linalg.cholesky(covariance(**theta)), atol=1e-12)
    values = [gp.marginal(x[:, 0], theta | {"l": 0.8 + h}, 0.1).value for h in (1e-6, -1e-6)]
    slope = gp.marginal(x[:, 0], theta, 0.1).d_theta["l"]
    assert slope == pytest.approx((values[0] - values[1]) / 2e-6, rel=1e-6)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Kernel("matern32", period=1), "matern32 has no 'period'"),
        (lambda: Kernel("matern32", magnitude="a) {"), "a name that Stan allows"),
        (lambda: Kernel("matern32 + cosine", columns=0), "not one built-in"),
        (lambda: offgrad.GP([1.0], Kernel("cosine", columns=1)), r"\[1\], but x has 1"),
        (lambda: offgrad.GP([1.0], method="kalman"), "method is 'kalman'"),
        (lambda: offgrad.GP([1.0], method="vecchia", neighbours=0), "positive integer"),
        (lambda: offgrad.GP([1.0], neighbours=5).plan([1, 1]), "only for the method vecchia"),
        (
            lambda: offgrad.GP([1.0], "exp_quad", method="state_space").plan([1, 1]),
            "no state-space",
        ),
    ],
)
def test_wrong_options_are_named(make, message):
    with pytest.raises(offgrad.Error, match=message):
        make()
