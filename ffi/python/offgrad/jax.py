"""offgrad's primitives as JAX functions for jit, grad and vmap, and so for NumPyro and BlackJAX."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax.custom_derivatives import SymbolicZero

from ._arrays import not_reals
from ._errors import Error
from ._forms import Form, GLMProduct, GPPosterior
from ._functions import Functions, constant
from ._jax_primitive import bind, replicated


def _leaves(value: Any) -> list[Any]:
    return jax.tree.leaves(value) if isinstance(value, (list, tuple)) else [value]


def _convert(value: Any, name: str) -> jax.Array:
    if not any(isinstance(leaf, jax.Array) for leaf in _leaves(value)):
        return jnp.asarray(constant(value, name))
    try:
        array = jnp.asarray(value)
        if jnp.iscomplexobj(array):
            raise TypeError(f"its type is {array.dtype}")
        return array if array.dtype == jnp.float32 else array.astype(float)
    except (TypeError, ValueError, OverflowError) as error:
        raise not_reals(name, error) from None


def _run(form: Form, inputs: Sequence[Any], wanted: tuple[int, ...] = ()) -> list[Any]:
    inputs = [jnp.asarray(each) for each in inputs]
    call = form.call(tuple(each.shape for each in inputs), wanted)
    return call.apply(jnp, functools.partial(bind, call), inputs)


@functools.partial(jax.custom_vjp, nondiff_argnums=(0,))
def _differentiable(form: Form, inputs: list[Any]) -> Any:
    return _run(form, inputs)[0]


def _forward(form: Form, primals: list[Any]) -> Any:
    """Keeps a density's gradient, or a map's inputs. The keys of a dict stay known under jit."""
    inputs = [each.value for each in primals]
    wanted = tuple(i for i, each in enumerate(primals) if each.perturbed)
    if form.result:
        return _run(form, inputs)[0], (dict.fromkeys(wanted), inputs)
    value, *gradient = _run(form, inputs, wanted)
    return value, (dict.fromkeys(wanted), gradient)


def _backward(form: Form, kept: Any, adjoint: Any) -> Any:
    wanted, arrays = tuple(sorted(kept[0])), kept[1]
    if isinstance(adjoint, SymbolicZero) or not wanted:
        gradient = []
    elif isinstance(form, GLMProduct):
        gradient = [_differentiable(form.transposed(), [adjoint]).astype(arrays[0].dtype)]
    elif form.result:
        gradient = _run(form, [*arrays, adjoint], wanted)
    else:
        gradient = [(adjoint * each).astype(each.dtype) for each in arrays]
    by_input = dict(zip(wanted, gradient))
    return ([by_input.get(i) for i in range(len(form.inputs))],)


_differentiable.defvjp(_forward, _backward, symbolic_zeros=True)


@functools.partial(jax.custom_jvp, nondiff_argnums=(0,))
def _without_derivatives(form: Form, inputs: list[Any]) -> Any:
    return _run(form, inputs)


def _refuse_derivative(form: Form, *_: Any) -> Any:
    raise Error(f"{form.name} has no derivatives; pass its inputs through jax.lax.stop_gradient")


_without_derivatives.defjvp(_refuse_derivative)


def _apply(form: Form, inputs: list[Any]) -> Any:
    """Under shard_map, an input that the shards share needs the sum of their derivatives."""
    if not form.is_single and jax.dtypes.canonicalize_dtype(float) != jnp.float64:
        raise Error(
            "JAX is in single precision, but offgrad needs double. Before making any array, call "
            'jax.config.update("jax_enable_x64", True) or numpyro.enable_x64()'
        )
    own = [jax.typeof(each).mat.varying for each in inputs]
    missing = [tuple(frozenset().union(*own) - axes) for axes in own]
    alike = [
        jax.lax.pcast(each, axes, to="varying") if axes else each
        for each, axes in zip(inputs, missing)
    ]
    function = _without_derivatives if isinstance(form, GPPosterior) else _differentiable
    return function(form, list(map(replicated, alike)))


_functions = Functions(_convert, _apply)
term_log_density = _functions.term_log_density
term_evaluate = _functions.term_evaluate
gp_marginal = _functions.gp_marginal
gp_latent = _functions.gp_latent
gp_cholesky = _functions.gp_cholesky
gp_predict = _functions.gp_predict
gp_leave_one_out = _functions.gp_leave_one_out
gp_laplace = _functions.gp_laplace
gp_laplace_predict = _functions.gp_laplace_predict
ode_solve = _functions.ode_solve
ode_log_likelihood = _functions.ode_log_likelihood
glm_log_likelihood = _functions.glm_log_likelihood
glm_multiply = _functions.glm_multiply
glm_multiply_transposed = _functions.glm_multiply_transposed
