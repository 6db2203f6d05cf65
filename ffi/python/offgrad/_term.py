"""Terms: any Stan function of cached data and parameters."""

from __future__ import annotations

import ctypes
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from . import _abi
from ._arguments import (
    Parameters,
    Theta,
    Wanted,
    bind,
    function_struct,
    names_wanted,
    split,
    stored,
    swap,
    typed,
)
from ._arrays import Reals, Shape, wrong_shape
from ._errors import Error
from ._handles import Context, Plan, Recent, context_or_default
from ._native import evaluate
from ._results import TermDensity, TermPullback
from ._source import Formal, Source, Text

_LOG_DENSITY = _abi.form("term", "log_density")
_EVALUATE = _abi.form("term", "evaluate")
_PULLBACK = _abi.form("term", "pullback")


class _Layout(NamedTuple):
    """A plan, and the shape of its result, as the user sees it and as the library stores it."""

    plan: Plan
    result: Shape
    stored: Shape


def _checked_shape(formal: Formal, array: Any) -> Shape:
    if array.ndim != formal.rank:
        axes = {0: "to be one number", 1: "one axis"}.get(formal.rank, f"{formal.rank} axes")
        raise wrong_shape(formal.name, array.shape, axes)
    return tuple(array.shape)


class Term:
    """The last function of `source`, or `function`, with its derivatives.

    `data` gives values to its arguments by name, and the rest are each call's `theta`. If the
    function's name ends in _lp, its result is what it adds to `target`, constants included.
    """

    def __init__(
        self,
        source: Text,
        data: Mapping[str, ArrayLike] | None = None,
        *,
        function: str | None = None,
        include_paths: Iterable[Text] = (),
        context: Context | None = None,
    ) -> None:
        self.context = context = context_or_default(context)
        self._source = Source(source, include_paths)
        self._function = self._source.signature(function, "term", 0)
        name, formals = self._function
        self._result = self._source.result(name)
        self._data = {}
        for formal, value in split(formals, data):
            array = typed(formal, value)
            _checked_shape(formal, array)
            self._data[formal.name] = bind(context, formal, array, _abi.SHARED)
        self._parameters = Parameters([each for each in formals if each.name not in self._data])
        self._layouts: Recent[_Layout] = Recent()

    def _layout(self, values: list[Reals]) -> _Layout:
        key = tuple([value.shape for value in values])
        return self._layouts.get(key) or self._layouts.keep(key, self._make_layout(values))

    def _make_layout(self, values: list[Reals]) -> _Layout:
        shapes = {
            formal.name: _checked_shape(formal, swap(value, formal))
            for formal, value in zip(self._parameters.formals, values)
        }
        spec = _abi.TermSpec(
            source=self._source.struct(),
            function=function_struct(self._function, self._data, shapes),
        )
        plan = Plan(self.context, _abi.library.ofg_term_create, spec)
        rank, dims = ctypes.c_int64(), (ctypes.c_int64 * _abi.MAX_RANK)()
        _abi.check(_abi.library.ofg_term_result_dims(plan.handle, ctypes.byref(rank), dims))
        shape = tuple(dims[: rank.value])
        return _Layout(plan, shape, swap(np.broadcast_to(0, shape), self._result).shape)

    def plan(self, theta: Theta = None) -> Plan:
        """The plan that serves parameters of these shapes."""
        return self._layout(self._parameters.read(theta)).plan

    def _require_scalar(self, remedy: str) -> None:
        if self._result.rank:
            raise Error(f"{self._result.name} returns no scalar, so it is no log density; {remedy}")

    def _differentiate(
        self,
        form: tuple[int, int],
        theta: Theta,
        values: list[Reals],
        plan: Plan,
        arrays: dict[str, Any],
        gradient: Wanted,
    ) -> Any:
        wanted = names_wanted(gradient, self._parameters.names)
        derivatives = self._parameters.gradients(values, wanted)
        _abi.check(evaluate(form, plan._handles, arrays, values, derivatives))
        return self._parameters.write(theta, derivatives) if wanted else None

    def log_density(self, theta: Theta = None, *, gradient: Wanted = True) -> TermDensity:
        """The value of a function that returns a scalar, and its gradient."""
        self._require_scalar("use evaluate and pullback")
        values, value = self._parameters.read(theta), np.empty(())
        plan = self._layout(values).plan
        d_theta = self._differentiate(_LOG_DENSITY, theta, values, plan, {"value": value}, gradient)
        return TermDensity(float(value), d_theta)

    def evaluate(self, theta: Theta = None) -> Reals:
        """The function's result, with an axis for each of Stan's indices, in their order."""
        values = self._parameters.read(theta)
        layout = self._layout(values)
        result = np.empty(layout.stored)
        self._differentiate(_EVALUATE, theta, values, layout.plan, {"value": result}, False)
        return swap(result, self._result)[()]

    def pullback(
        self, adjoint: ArrayLike, theta: Theta, *, gradient: Wanted = True
    ) -> TermPullback:
        """The gradient of the sum of adjoint * evaluate(theta)."""
        values, adjoint = self._parameters.read(theta), stored(adjoint, self._result, "adjoint")
        layout = self._layout(values)
        if adjoint.shape != layout.stored:
            given = swap(adjoint, self._result).shape
            raise wrong_shape("adjoint", given, f"that of the result, {layout.result}")
        arrays = {"adjoint": adjoint}
        return TermPullback(
            self._differentiate(_PULLBACK, theta, values, layout.plan, arrays, gradient)
        )
