"""offgrad.mpi against the same objects on one plain context. tests/test_python.py starts this under
mpirun, and compares the bits that it prints for different numbers of ranks."""

import gc
import hashlib

import numpy as np
import pytest
from mpi4py import MPI

import offgrad
import offgrad.mpi

SOURCE = """
real seen(real z, vector y, real sigma) { return normal_lpdf(z | y[1], sigma); }
vector growth(real t, vector y, vector p) {
  return [p[1] * y[1] * (1 - y[1]), y[1] - p[2] * y[2]]';
}
"""
RANDOM = np.random.default_rng(1)
MEMBERS = 300
COUNTS = RANDOM.integers(0, 6, MEMBERS) + 40 * (np.arange(MEMBERS) < 3)
TS = np.concatenate([np.linspace(0.5, 3, count) for count in COUNTS])
SEEN, ADJOINT = RANDOM.uniform(size=len(TS)), RANDOM.normal(size=(len(TS), 2))
P, Y0 = RANDOM.uniform(0.5, 2, (MEMBERS, 2)), [0.1, 0.0]
X = RANDOM.normal(size=(600, 2))


def ensemble(context, **options):
    ode = offgrad.ODE(SOURCE, rtol=1e-10, observation_model="seen", context=context, **options)
    return ode.bind(0, TS, counts=COUNTS, observations=SEEN)


def results(context):
    system, bad = ensemble(context), P.copy()
    solved = system.solve(Y0, {"p": P}, sensitivities=True, statistics=True)
    assert (solved.statistics.accepted_steps > 0).tolist() == (COUNTS > 0).tolist()
    assert np.isnan(solved.statistics.failure_time).all()
    yield from (solved.y, solved.dy_dtheta["p"], solved.dy_dy0)
    pulled = system.pullback(ADJOINT, Y0, {"p": P})
    yield from (pulled.d_theta["p"], pulled.d_y0)
    fitted = system.log_likelihood(Y0, (P, 0.3))
    yield from (fitted.values, *fitted.d_theta)

    bad[[298, 200], 0] = np.nan
    solved, fitted = system.solve(Y0, {"p": bad}), system.log_likelihood(Y0, (bad, 0.3))
    assert np.flatnonzero(~solved.ok).tolist() == [200, 298] and "member 201" in solved.message
    assert fitted.value == -np.inf
    yield from (solved.y, solved.status, fitted.values, fitted.d_theta[0])
    assert not system.log_likelihood(Y0, (P, np.nan)).ok[COUNTS > 0].any()

    shown = offgrad.ODE(SOURCE, rtol=1e-10, outputs=[2], context=context)
    yield shown.solve(Y0, 0, [1, 2], P, sensitivities=True).dy_dtheta

    glm = offgrad.GLM(X, X[:, 0] > 0, "bernoulli_logit", context=context)
    fitted = glm.log_likelihood(0.1, [0.5, -1], pointwise=True)
    yield from (fitted.pointwise, fitted.d_beta, glm.multiply([1, 2]))
    gp = offgrad.GP(X, counts=[20] * 30, context=context)
    fitted = gp.marginal(X[:, 1], [1, 1], 0.1)
    yield from (fitted.values, fitted.d_theta, fitted.d_y, gp.latent(X[:, 0], [1, 1], 0.1).f)


def check_mistakes(context):
    with pytest.raises(offgrad.Error, match="speed"):
        offgrad.ODE("vector f(real t, vector y) { return speed; }", context=context).solve(
            [1], 0, [1]
        )
    with pytest.raises(offgrad.Error, match="p is for 7 members"):
        ensemble(context).solve(Y0, {"p": P[:7]})
    with pytest.raises(offgrad.Rejected):
        offgrad.GP(X, counts=[20] * 30, context=context).marginal(X[:, 1], [np.nan, 1])


def check_plans_outlive_their_objects(context):
    for make in (
        lambda: offgrad.GLM(X + 1, X[:, 0] > 1, "bernoulli_logit", context=context).plan(),
        lambda: offgrad.GP(X + 2, counts=[30] * 20, context=context).plan([1, 1]),
    ):
        before = data_count()
        plan = make()
        assert data_count() == before + 2
        assert plan.backend.startswith(("cpu", "cuda:"))
        assert plan._whole.cache_info().currsize == 0
        assert plan.handle
        del plan
        assert data_count() == before


def data_count():
    gc.collect()
    return sum(type(each) is offgrad._handles.Data for each in gc.get_objects())


with offgrad.mpi.team(MPI.COMM_WORLD, shards=5) as team:
    if team:
        check_plans_outlive_their_objects(team)
        check_mistakes(team)
        for ours, plain in zip(results(team), results(None), strict=True):
            np.testing.assert_allclose(ours, plain, rtol=1e-7, atol=1e-8)
            print(hashlib.sha256(np.ascontiguousarray(ours)).hexdigest())
        gc.collect()
        kept = ensemble(team)
        assert kept.solve(Y0, {"p": P}).ok.all() and not kept.is_exact(Y0, {"p": P})
        assert len(team._rank.plans) == 1

if team:
    with pytest.raises(offgrad.Error, match="the team has ended"):
        kept.solve(Y0, {"p": P})

# An error on rank 0 lets the others go.
with pytest.raises(ZeroDivisionError), offgrad.mpi.team(MPI.COMM_WORLD):
    raise ZeroDivisionError
