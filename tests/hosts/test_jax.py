"""offgrad.jax under JAX's transformations, on whichever devices JAX and offgrad choose."""

import gc
import re

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from cases import (
    CASES,
    DECAY,
    GROUPS,
    SEEN,
    TERMS,
    TIMES,
    X,
    assert_close,
    expected,
    plain_posterior,
    posterior,
    weights,
)

import offgrad
import offgrad.jax as host

Y = np.sin(X[:, 0])
ON_GPU = jax.default_backend() == "gpu"


@pytest.mark.parametrize("name", CASES)
def test_results_and_gradients_eager_compiled_and_mapped(name):
    made = CASES[name]()
    wanted = expected(made, made.inputs)

    def both(*inputs):
        result, pullback = jax.vjp(lambda *inputs: made.ours(host, *inputs), *inputs)
        return result, pullback(jnp.asarray(weights(result)))

    assert_close(made.ours(host, *made.inputs), wanted[0])
    assert_close(both(*made.inputs), wanted)
    assert_close(jax.jit(both)(*made.inputs), wanted)

    first, *rest = made.inputs
    axes = (-1, *[None] * len(rest))
    mapped = jax.jit(jax.vmap(both, axes))(np.stack([first, 1.1 * first], -1), *rest)
    assert_close(jax.tree.map(lambda each: each[0], mapped), wanted)
    assert_close(jax.tree.map(lambda each: each[1], mapped), expected(made, [1.1 * first, *rest]))


def test_a_gradient_passes_through_jit_scan_and_vmap():
    made = CASES["marginal_of_two_columns"]()
    y, theta, noise = made.inputs

    def objective(density):
        def step(scale, _):
            each = jax.vmap(jax.jit(lambda noise: density(y, scale * theta, noise)))
            return 1.1 * scale, each(noise * jnp.arange(1, 3) * scale).sum()

        return jax.value_and_grad(lambda scale: jax.lax.scan(step, scale, length=3)[1].sum())(0.9)

    assert_close(objective(lambda *inputs: made.ours(host, *inputs)), objective(made.plain))


def test_shards_add_up_the_gradient_of_what_they_share():
    made = CASES["latent_with_a_matrix_parameter"]()
    z, scale, W = made.inputs
    mesh = jax.make_mesh((jax.device_count(),), ("shard",), (jax.sharding.AxisType.Auto,))
    columns = np.tile(z, mesh.size) * np.arange(1, 3 * mesh.size + 1)

    def total(z, scale):
        return jax.lax.psum((made.ours(host, z, scale, W) ** 2).sum(), "shard")

    sharded = jax.shard_map(
        total, mesh=mesh, in_specs=(jax.P(None, "shard"), jax.P()), out_specs=jax.P()
    )
    plain = jax.value_and_grad(lambda z, scale: (made.plain(z, scale, W) ** 2).sum(), (0, 1))
    assert_close(
        jax.jit(jax.value_and_grad(sharded, (0, 1)))(columns, scale), plain(columns, scale)
    )


@pytest.mark.parametrize("kind", [jax.sharding.AxisType.Auto, jax.sharding.AxisType.Explicit])
@pytest.mark.parametrize("transform", [lambda f: f, jax.jit], ids=["eager", "jit"])
def test_an_input_may_be_sharded(kind, transform):
    mesh = jax.make_mesh((jax.device_count(),), ("shard",), (kind,))
    n = 3 * mesh.size
    gp, y = offgrad.GP(np.arange(n)), np.sin(np.arange(n))
    sharded = jax.device_put(y, jax.NamedSharding(mesh, jax.P("shard")))
    chains = jax.device_put(np.tile(y, (mesh.size, 1)), sharded.sharding)
    expected = gp.marginal(y, [1, 2], 0.1)

    def marginal(y):
        return host.gp_marginal(gp, y, [1, 2], 0.1)

    assert_close(transform(marginal)(sharded), expected.value)
    latent = transform(lambda z: host.gp_latent(gp, z, [1, 2], 0.1) + z)
    assert_close(latent(sharded), gp.latent(y, [1, 2], 0.1).f + y)
    with jax.set_mesh(mesh):
        both = jax.value_and_grad(marginal)
        assert_close(transform(both)(sharded), (expected.value, expected.d_y))
        assert_close(np.asarray(transform(jax.vmap(both))(chains)[1])[-1], expected.d_y)


@pytest.mark.parametrize("transform", [lambda f: f, jax.jit], ids=["eager", "jit"])
def test_ambiguous_noise_is_for_what_the_caller_says(transform):
    gp = offgrad.GP([0.0, 1, 2], counts=[0, 3, 0], noise_per="group")
    slope = jax.grad(lambda noise: host.gp_marginal(gp, [1, 2, 4], [1, 1], noise))
    alone = offgrad.GP([0.0, 1, 2]).marginal([1, 2, 4], [1, 1], 2).d_noise_variance
    assert_close(transform(slope)(jnp.array([1.0, 2, 3])), np.array([0, alone, 0]))


def test_a_density_and_its_gradient_take_one_evaluation():
    context = offgrad.Context()
    gp = offgrad.GP(X, context=context)
    both = jax.jit(jax.value_and_grad(lambda theta: host.gp_marginal(gp, Y, theta, 0.1)))
    jax.block_until_ready(both(jnp.ones(2)))
    assert context.counter("evaluations") == 1


@pytest.mark.parametrize("transform", [lambda f: f, jax.jit], ids=["eager", "jit"])
def test_a_reject_is_minus_infinity_and_spares_other_chains(transform):
    gp = offgrad.GP([0.0, 0.0], "exp_quad")
    both = jax.value_and_grad(lambda noise: host.gp_marginal(gp, [0, 0], [1, 1], noise))
    values, slopes = transform(jax.vmap(both))(jnp.array([0.0, 1.0, np.nan]))
    assert_close(values, np.array([-np.inf, -np.log(2 * np.pi) - np.log(3) / 2, -np.inf]))
    assert_close(slopes, np.array([0, -2 / 3, 0]))
    assert np.isnan(transform(lambda v: host.gp_latent(gp, [1, 1], [1, 1], v))(0.0)).all()

    glm = offgrad.GLM(X, Y, "normal_id")
    assert transform(lambda sd: host.glm_log_likelihood(glm, 0, [0, 0], sd))(-1.0) == -np.inf


def test_a_member_that_fails_leaves_the_others():
    source = """real seen(real v, vector y) { return -square(v - y[1]); }
                vector f(real t, vector y, real p) { return p * y .* y; }"""
    ensemble = offgrad.ODE(source, observation_model="seen").bind(0, [2], observations=[[0], [0]])
    p = jnp.array([0.25, 1])
    y = jax.jit(lambda p: host.ode_solve(ensemble, [1], p))(p)
    np.testing.assert_allclose(y.ravel(), [2, np.nan], rtol=1e-5)
    assert jax.jit(lambda p: host.ode_log_likelihood(ensemble, [1], p))(p) == -np.inf


def test_a_fatal_error_in_the_model_is_raised():
    source = """vector f(real t, vector y, real k) {
                  if (k > 1) fatal_error("k is past one");
                  return -k * y; }"""
    ensemble = offgrad.ODE(source).bind(0, [1])
    solve = jax.jit(lambda k: host.ode_solve(ensemble, [1], k))
    with pytest.raises(Exception, match="k is past one"):
        solve(2.0).block_until_ready()
    np.testing.assert_allclose(solve(1.0).ravel(), np.exp(-1), rtol=1e-5)


@pytest.mark.parametrize("function", [host.term_log_density, host.term_evaluate])
def test_a_terms_fatal_error_is_raised(function):
    term = offgrad.Term(TERMS, function="guarded")
    both = jax.jit(jax.value_and_grad(lambda x: function(term, x)))
    with pytest.raises(Exception, match="x is past one"):
        jax.block_until_ready(both(2.0))
    assert both(0.5) == (0.25, 1)


def test_a_terms_reject_spares_other_chains():
    term, effect = offgrad.Term(TERMS, {"g": GROUPS + 1, "X": X, "y": Y}), np.ones((3, 2))
    both = jax.value_and_grad(lambda sigma: host.term_log_density(term, (effect, sigma)))
    values, slopes = jax.jit(jax.vmap(both))(jnp.array([-1.0, 2.0]))
    valid = term.log_density((effect, 2))
    assert_close(values, np.array([-np.inf, valid.value]))
    assert_close(slopes, np.array([0, valid.d_theta[1]]))
    mixed = offgrad.Term(TERMS, {"X": X, "A": effect.T}, function="mixed")
    assert np.isnan(jax.jit(lambda b: host.term_evaluate(mixed, b))(jnp.full(3, 1e3))).all()


def test_inputs_may_be_lists_of_tracers_columns_and_other_types():
    gp = offgrad.GP(X)
    ours = jax.jit(
        lambda a, b: host.gp_marginal(gp, pd.Series(Y, dtype=object), [a, b], np.float32(0.5))
    )(1, 2.0)
    assert_close(ours, gp.marginal(Y, [1, 2], 0.5).value)


def test_no_points_have_a_density_of_zero():
    gp = offgrad.GP(np.zeros(0))
    assert jax.jit(lambda theta: host.gp_marginal(gp, np.zeros(0), theta))(jnp.ones(2)) == 0


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (
            lambda gp: host.gp_marginal(gp, Y[1:], [1, 1]),
            r"y has the shape \(11,\), but needs \(12",
        ),
        (lambda gp: host.gp_latent(gp, Y, [1, 1], [1, 2]), "noise_variance has the shape"),
        (lambda gp: host.gp_marginal(gp, Y, [1, 1, 1, 1]), "4"),
        (lambda gp: host.gp_marginal(gp, Y * 1j, [1, 1]), "y must be .* real numbers"),
        (lambda gp: host.gp_marginal(gp, "y", [1, 1]), "y must be .* real numbers"),
        (lambda gp: host.gp_marginal(gp, [0, np.nan] * 6, [1, 1]), r"y\[2\] is nan"),
        (lambda gp: jax.jit(offgrad.GP)(X), "x is symbolic"),
        (lambda gp: host.gp_marginal(gp, Y, None), "theta is missing"),
        (lambda gp: host.gp_marginal(X, Y, [1, 1]), "needs an offgrad.GP"),
        (lambda gp: host.term_evaluate(gp, 1), "needs an offgrad.Term"),
        (lambda gp: host.term_evaluate(offgrad.Term("real f() { return 1; }"), ()), "no param"),
        (
            lambda gp: host.term_log_density(offgrad.Term("vector f(vector a) { return a; }"), Y),
            "no scalar.*use term_evaluate",
        ),
        (lambda gp: host.ode_solve(offgrad.ODE(DECAY), [1], 1), "ODE.bind"),
        (lambda gp: host.ode_log_likelihood(offgrad.ODE(DECAY).bind(0, TIMES), [1], 1), "observ"),
        (lambda gp: jax.hessian(lambda v: host.gp_marginal(gp, Y, [1, 1], v))(1.0), "second"),
    ],
)
def test_a_mistake_is_named_while_tracing(call, message):
    with pytest.raises(offgrad.Error, match=message):
        jax.eval_shape(lambda: call(offgrad.GP(X)))


def test_single_precision_is_refused_with_the_remedy():
    with jax.enable_x64(False), pytest.raises(offgrad.Error, match="jax_enable_x64"):
        host.gp_marginal(offgrad.GP(X), Y, [1, 1], 0.1)


def test_a_program_keeps_its_plan_and_memory_stays_flat():
    context = offgrad.Context()
    right = offgrad.GP(X).marginal(Y, [1, 1], 0.1).value
    held = []
    for _ in range(12):
        traced = jax.jit(lambda v: host.gp_marginal(offgrad.GP(X, context=context), Y, [1, 1], v))
        compiled = traced.lower(0.1).compile()
        del traced
        gc.collect()
        assert_close(compiled(0.1), right)
        held.append(context.counter("host_bytes") + context.counter("device_bytes"))
    assert max(held[6:]) <= max(held[:6])


def test_a_program_whose_plan_is_gone_fails_cleanly():
    gp = offgrad.GP(X)
    traced = jax.jit(lambda v: host.gp_marginal(gp, Y, [1, 1], v))
    assert np.isfinite(traced(0.1))
    for key in list(offgrad._jax_primitive._keys.values()):
        offgrad._native.xla_forget(key)
    with pytest.raises(Exception, match="trace the function again"):
        traced(0.1).block_until_ready()
    jax.clear_caches()


@pytest.mark.skipif(not ON_GPU, reason="JAX has no GPU")
@pytest.mark.parametrize("backend", ["cuda", "cpu"])
def test_a_plan_on_the_gpu_moves_nothing_and_one_on_the_cpu_still_serves(backend):
    context = offgrad.Context(backend=backend)
    ensemble = offgrad.ODE(DECAY, context=context).bind(0, TIMES)
    slope = jax.jit(jax.grad(lambda k: host.ode_solve(ensemble, [1], k).sum()))(1.0)
    np.testing.assert_allclose(slope, -TIMES @ np.exp(-TIMES), rtol=1e-5)
    assert context.counter("bytes_to_device") == context.counter("bytes_from_device") == 0


@pytest.mark.skipif(not ON_GPU, reason="JAX has no GPU")
def test_a_term_on_the_gpu_moves_nothing():
    context = offgrad.Context(backend="cuda")
    term = offgrad.Term(TERMS, {"g": GROUPS + 1, "X": X, "y": Y}, context=context)
    theta = (np.ones((3, 2)), 2.0)
    slopes = jax.jit(jax.grad(lambda theta: host.term_log_density(term, theta)))(theta)
    jax.block_until_ready(slopes)
    assert context.counter("bytes_to_device") == context.counter("bytes_from_device") == 0
    assert_close(slopes, term.log_density(theta).d_theta)


@pytest.mark.parametrize("wrap", [jax.jit, lambda f: f])
def test_single_precision_inputs_keep_their_type(wrap):
    x = np.array([[1.0, 2.0], [0.5, -1.0], [3.0, 0.25]])
    glm, beta = offgrad.GLM(x, [1.0, 0.0, 2.0], "normal_id"), jnp.array([0.5, 0.25], jnp.float32)

    def total(beta):
        return host.glm_log_likelihood(glm, 0.0, beta, 1.0) + host.glm_multiply(glm, beta).sum()

    value, gradient = wrap(jax.value_and_grad(total))(beta)
    residuals = [1.0, 0.0, 2.0] - x @ np.float64(beta)
    assert (value.dtype, gradient.dtype) == (jnp.float64, jnp.float32)
    np.testing.assert_allclose(gradient, x.T @ (residuals + 1), rtol=1e-6)


@pytest.mark.parametrize("has_doubles", [False, True])
def test_a_single_precision_solve_converts_nothing(has_doubles):
    source = "vector f(real t, vector y, real k) { return -k * square(y); }"
    ensemble = offgrad.ODE(source, rtol=1e-5, precision="float32").bind(0, [1.0])
    with jax.enable_x64(has_doubles):
        k, solve = (
            jnp.array([0.5, 1, np.nan], jnp.float32),
            lambda k: host.ode_solve(ensemble, [1.0], k),
        )
        y, slope = jax.jit(solve)(k), jax.jit(jax.grad(lambda k: solve(k).sum()))(k[:2])
        assert y.dtype == slope.dtype == solve(k).dtype == jnp.float32
        assert not re.search(r"convert.*f(32|64)>", jax.jit(solve).lower(k).as_text())
        np.testing.assert_allclose(y.ravel(), 1 / (1 + k), rtol=1e-4)
        np.testing.assert_allclose(slope, -1 / (1 + k[:2]) ** 2, rtol=1e-4)


def test_predictions_for_many_draws():
    gp, draws = offgrad.GP(X, "exp_quad"), np.array([[1.3, 0.7], [0.8, 1.1], [np.nan, 1.0]])
    both = jax.jit(jax.vmap(lambda theta: posterior(host, gp, theta)))(draws)
    for i in 0, 1:
        for found, exact in zip(both, plain_posterior(draws[i]), strict=True):
            np.testing.assert_allclose(found[i], exact, rtol=1e-9)
    assert all(np.isnan(each[2]).all() for each in both)
    with pytest.raises(offgrad.Error, match="gp_predict has no derivatives"):
        jax.grad(lambda theta: posterior(host, gp, theta)[0].sum())(draws[0])
    with pytest.raises(offgrad.Error, match=r"x_new has the shape \(3, 1\)"):
        host.gp_predict(gp, np.ones(3), SEEN, draws[0])
    line = offgrad.GP([0.0, 1.0])
    assert host.gp_predict(line, [1.0], [2.0, 3.0], draws[0]).mean == pytest.approx([3.0])
