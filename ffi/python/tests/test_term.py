"""Terms against closed forms: their arguments, the order of their indices, and their failures."""

import pickle
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import offgrad

SOURCE = """
tuple(real, real) pair(real a) { return (a, 2 * a); }
array[] matrix scaled(array[] matrix A, real s, data matrix W) {
  array[size(A)] matrix[rows(A[1]), cols(W)] result;
  for (i in 1 : size(A)) result[i] = s * i * A[i] * W;
  return result;
}
array[,] real outer(vector a, row_vector b) { return to_array_2d(a * b); }
array[] int doubled(array[] int n) { return {2 * n[1], 2 * n[2]}; }
real total(matrix A) { return sum(A); }
real guarded(real x) {
  if (x > 1) fatal_error("x is past one");
  return x;
}
void positive_lp(real mu, data vector y) { for (n in 1 : rows(y)) y[n] ~ normal(mu, 1) T[0, ]; }
void groups_lp(vector a, real sigma, array[] int g, vector y) { y ~ normal(a[g], sigma); }
"""
rng = np.random.default_rng(1)
G, Y, A = rng.integers(1, 6, 40), rng.normal(size=40), rng.normal(size=5)


def named(function, **data):
    return offgrad.Term(SOURCE, data, function=function)


@pytest.fixture(scope="module")
def groups():
    return offgrad.Term(SOURCE, data={"g": G, "y": Y})


def exact(a, sigma):
    residuals = Y - a[G - 1]
    d_a = np.bincount(G - 1, residuals, len(a)) / sigma**2
    d_sigma = (residuals**2 / sigma**3 - 1 / sigma).sum()
    return stats.norm.logpdf(residuals, 0, sigma).sum(), d_a, d_sigma


def test_a_density_keeps_its_constants_and_arranges_its_gradient_as_theta(groups):
    value, d_a, d_sigma = exact(A, 0.7)
    by_name, in_order = groups.log_density({"sigma": 0.7, "a": A}), groups.log_density((A, 0.7))
    assert by_name.value == in_order.value == pytest.approx(value, rel=1e-13)
    assert groups.evaluate([list(A), 0.7]) == pytest.approx(value, rel=1e-13)
    for ours in (by_name.d_theta["a"], by_name.d_theta["sigma"]), in_order.d_theta:
        assert_allclose(ours[0], d_a, rtol=1e-12)
        assert ours[1].shape == () and ours[1] == pytest.approx(d_sigma, rel=1e-12)
    assert_allclose(groups.pullback(-2, (A, 0.7)).d_theta[0], -2 * d_a, rtol=1e-12)


def test_only_the_derivatives_asked_for_come_back(groups):
    d_a, d_sigma = groups.log_density((A, 0.7), gradient="sigma").d_theta
    assert d_a is None and d_sigma == pytest.approx(exact(A, 0.7)[2], rel=1e-12)
    assert groups.log_density((A, 0.7), gradient=False).d_theta is None


def test_each_size_of_the_parameters_has_a_plan(groups):
    longer = np.append(A, 3.0)
    assert_allclose(groups.log_density((longer, 0.7)).d_theta[0], exact(longer, 0.7)[1], rtol=1e-12)
    assert groups.plan((A, 1)) is groups.plan((-A, 2)) is not groups.plan((longer, 1))


def test_no_rows_add_nothing():
    r = named("groups_lp", g=[], y=[]).log_density(([], 1))
    assert (r.value, r.d_theta[0].shape, r.d_theta[1]) == (0, (0,), 0)


def test_truncation_divides_by_the_mass():
    r = named("positive_lp", y=abs(Y)).log_density(0.3)
    assert r.value == pytest.approx(stats.truncnorm.logpdf(abs(Y), -0.3, np.inf, 0.3).sum())
    slope = (abs(Y) - 0.3 - stats.norm.pdf(0.3) / stats.norm.cdf(0.3)).sum()
    assert r.d_theta == pytest.approx(slope)


@pytest.mark.parametrize("order", ["C", "F"])
def test_matrices_keep_stans_indices(order):
    matrices, W, adjoint = (
        np.asarray(rng.normal(size=shape), order=order) for shape in [(2, 3, 4), (4, 4), (2, 3, 4)]
    )
    term, numbers = named("scaled", W=W), np.array([1, 2])[:, None, None]
    assert_allclose(term.evaluate((matrices, 1.5)), 1.5 * numbers * matrices @ W)
    d_theta = term.pullback(adjoint, {"A": matrices.tolist(), "s": 1.5}).d_theta
    assert_allclose(d_theta["A"], 1.5 * numbers * adjoint @ W.T)
    assert_allclose(d_theta["s"], (adjoint * (numbers * matrices @ W)).sum())


def test_arrays_keep_stans_indices():
    term, adjoint = named("outer"), rng.normal(size=(5, 2))
    assert_allclose(term.evaluate((A, [2, 3])), np.outer(A, [2, 3]))
    assert_allclose(term.pullback(adjoint, (A, [2, 3])).d_theta[1], A @ adjoint)
    with pytest.raises(offgrad.Error, match=r"adjoint has the shape \(2, 5\).*result, \(5, 2\)"):
        term.pullback(adjoint.T, (A, [2, 3]))


def test_a_function_may_have_no_parameters():
    assert named("doubled", n=[3, 4]).evaluate().tolist() == [6, 8]


def test_a_column_major_matrix_is_not_copied():
    term, matrix = named("total"), np.ones((300, 200), order="F")
    assert term.evaluate(matrix) == matrix.size
    tracemalloc.start()
    term.evaluate(matrix)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < matrix.nbytes / 10


def test_threads_and_pickled_copies_give_the_same_bits(groups):
    copy = pickle.loads(pickle.dumps(groups))
    scales = np.linspace(0.5, 2, 32)
    with ThreadPoolExecutor(4) as pool:
        values = list(pool.map(lambda sigma: copy.log_density((A, sigma)).value, scales))
    assert values == [groups.log_density((A, sigma)).value for sigma in scales]


def test_a_reject_leaves_the_term_usable(groups):
    for theta in (A, -1), (A * np.nan, 1):
        with pytest.raises(offgrad.Rejected):
            groups.log_density(theta)
    assert groups.log_density((A, 1)).value == pytest.approx(exact(A, 1)[0])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda t: t.log_density((A[:4], 1)), "16:.* the index 5 is out of range, in row 4"),
        (lambda t: t.log_density((A[None], 1)), r"a has the shape \(1, 5\), but needs one axis"),
        (lambda t: t.log_density((A, [1, 2])), "sigma has the shape .*needs to be one number"),
        (lambda t: t.log_density({"a": A}), "sigma is missing"),
        (lambda t: t.log_density(A), r"the parameters are \(a, sigma\)"),
        (lambda t: t.log_density((A, 1), gradient="y"), "no derivative for 'y'"),
        (lambda t: named("groups_lp", y=Y), "g must be data"),
        (lambda t: named("groups_lp", g=G + 0.5), "g must hold whole numbers"),
        (lambda t: named("groups_lp", g=G, z=Y), "data has 'z'"),
        (lambda t: named("scaled", W=Y), r"W has the shape \(40,\), but needs 2 axes"),
        (lambda t: named("outer").log_density((A, A)), "outer returns no scalar"),
        (lambda t: named("pair"), r"pair returns tuple\(real, real\), but needs"),
        (lambda t: named("guarded").evaluate(2), "x is past one"),
        (lambda t: named("absent"), "the term absent must be defined"),
        (lambda t: offgrad.Term("void f(real x) {}"), "f returns void, but needs a name that"),
    ],
)
def test_a_mistake_is_named(groups, call, message):
    with pytest.raises(offgrad.Error, match=message):
        call(groups)


def test_matrix_exp_keeps_the_digits_of_every_element_of_a_chain():
    """With equal rates, each compartment holds the Poisson probability of that many transfers."""
    term = offgrad.Term(
        "vector f(data matrix K, real t) { return log(matrix_exp(t * K)[:, 1]); }",
        data={"K": np.eye(25, k=-1) - np.eye(25)},
    )
    transfers = np.arange(25)
    for t in 1e-6, 0.3, 40, 600:
        exact = stats.poisson.logpmf(transfers, t)
        assert_allclose(term.evaluate({"t": t}), exact, rtol=0, atol=2e-12)
        slope = term.pullback(np.ones(25), {"t": t}).d_theta["t"]
        assert_allclose(slope, sum(transfers / t - 1), rtol=1e-11)
