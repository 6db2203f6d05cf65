"""A JAX primitive for one call of the library, lowered to the handlers of _xla.c."""

from __future__ import annotations

import functools
import sys
import weakref
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

from . import _native
from ._errors import FIRST_FATAL, Error
from ._forms import Call
from ._handles import Plan

_TARGET = "offgrad_evaluate"
jax.ffi.register_ffi_target(_TARGET, _native.xla_handler(False), platform="cpu")
jax.ffi.register_ffi_target(_TARGET, _native.xla_handler(True), platform="CUDA")

# JAX's cache of abstract evaluations would hold each plan. Without this private hook, it does so
# until jax.clear_caches().
getattr(sys.modules.get("jax._src.util"), "weakref_cache_key_types", set[type]()).add(Call)

_keys: weakref.WeakKeyDictionary[Call, int] = weakref.WeakKeyDictionary()
# JAX drops a program without waiting for its last run, so a plan outlasts its call for a while.
_retired: dict[int, Plan] = {}


def _release_retired() -> None:
    keys = list(_retired)
    if keys and all(array.is_ready() for array in jax.live_arrays()):
        for key in filter(_native.xla_forget, keys):
            _retired.pop(key, None)


def _key(call: Call) -> np.int64:
    if call not in _keys:
        _release_retired()
        plan = call.layout.plan
        key = _keys[call] = _native.xla_enrol(
            call.form,
            plan._handles,
            call.with_options(call.fields),
            call.parameters,
            call.derivatives,
        )
        weakref.finalize(call, _retired.__setitem__, key, plan)
    return np.int64(_keys[call])


def _result_types(call: Call, inputs: Sequence[Any]) -> list[Any]:
    status = jax.core.ShapedArray((call.layout.members,), np.int32)
    types = call.output_types([each.dtype for each in inputs])
    return [status, *map(jax.core.ShapedArray, call.outputs, types)]


def _run(call: Call, inputs: Sequence[Any]) -> list[Any]:
    status, *outputs = call.run(inputs)
    types = call.output_types([each.dtype for each in inputs])
    return [status, *map(np.asarray, outputs, types)]


def _through_handler(*inputs: Any, call: Call) -> Any:
    return jax.ffi.ffi_call(_TARGET, _result_types(call, inputs))(*inputs, key=_key(call))


def _through_numpy(*inputs: Any, call: Call) -> Any:
    def run(*arrays: Any) -> list[Any]:
        return _run(call, arrays)

    return jax.pure_callback(run, _result_types(call, inputs), *inputs)


def _is_on_ranks(call: Call) -> bool:
    return callable(call.layout.plan._handles)


def _on_cpu(*inputs: Any, call: Call) -> Any:
    return (_through_numpy if _is_on_ranks(call) else _through_handler)(*inputs, call=call)


def _on_gpu(*inputs: Any, call: Call) -> Any:
    if call.needs_host or _is_on_ranks(call) or call.layout.plan.backend == "cpu":
        return _through_numpy(*inputs, call=call)
    status, *outputs = _through_handler(*inputs, call=call)
    if not call.may_be_fatal:
        return [status, *outputs]
    # A model's fatal error reaches only the status. The same call from the host raises it.
    is_fatal = (status >= FIRST_FATAL).any()
    has_raised = jax.lax.cond(
        is_fatal,
        lambda flag: flag & _through_numpy(*inputs, call=call)[0].any(),
        lambda flag: flag,
        is_fatal,
    )
    return [status, *[jnp.where(has_raised, np.nan, each) for each in outputs]]


def _lowering(function: Any) -> Any:
    def lower(context: Any, *inputs: Any, call: Call) -> Any:
        context.module_context.add_keepalive(call)
        return mlir.lower_fun(functools.partial(function, call=call))(context, *inputs)

    return lower


def replicated(array: Any) -> Any:
    """The library needs whole arrays. On a mesh of explicit axes, JAX wants that said."""
    sharding = jax.typeof(array).sharding
    return jax.reshard(array, sharding.update(spec=jax.P())) if any(sharding.spec) else array


def _batch(inputs: Sequence[Any], axes: Sequence[int | None], call: Call) -> Any:
    def one(slices: dict[int, Any]) -> Any:
        return bind(call, [slices.get(i, each) for i, each in enumerate(inputs)])

    mapped = {
        i: jnp.moveaxis(replicated(inputs[i]), axis, 0)
        for i, axis in enumerate(axes)
        if axis is not None
    }
    results = jax.lax.map(one, mapped)
    return results, [0] * len(results)


def _eagerly(*inputs: Any, call: Call) -> Any:
    """Through NumPy, since compiling a program would cost more than the copies."""
    device = next((each.sharding for each in inputs if getattr(each, "committed", False)), None)
    if isinstance(device, jax.sharding.NamedSharding):
        device = device.update(spec=jax.P())  # the results have other shapes than that input
    return jax.device_put(_run(call, inputs), device)


def _abstractly(*inputs: Any, call: Call) -> list[Any]:
    """Under shard_map, the results vary over the same axes as the inputs."""
    axes = inputs[0].mat
    mesh = max((each.sharding.mesh for each in inputs), key=lambda mesh: not mesh.empty)
    return [
        each.update(manual_axis_type=axes, sharding=each.sharding.update(mesh=mesh))
        for each in _result_types(call, inputs)
    ]


def _refuse_derivative(*_: Any, **__: Any) -> Any:
    raise Error("offgrad has no second derivatives; for a Hessian, difference its gradients")


_primitive = Primitive("offgrad")
_primitive.multiple_results = True
_primitive.def_impl(_eagerly)
_primitive.def_abstract_eval(_abstractly)
mlir.register_lowering(_primitive, _lowering(_on_cpu), platform="cpu")
mlir.register_lowering(_primitive, _lowering(_on_gpu), platform="cuda")
batching.primitive_batchers[_primitive] = _batch
ad.primitive_jvps[_primitive] = _refuse_derivative


def bind(call: Call, inputs: Sequence[Any]) -> Any:
    """`call.run`, for JAX's arrays and tracers."""
    return _primitive.bind(*inputs, call=call)
