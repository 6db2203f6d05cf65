"""A PyTensor Op for one call of the library, its rewrite, and its forms for Numba and JAX."""

from __future__ import annotations

import importlib
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.compile import optdb
from pytensor.gradient import grad_undefined
from pytensor.graph.basic import Apply
from pytensor.graph.op import Op
from pytensor.graph.rewriting.basic import GraphRewriter, in2out, node_rewriter

from ._errors import FORK, Error
from ._forms import Form, GLMProduct, GPPosterior


class Evaluate(Op):  # type: ignore[misc]
    """Has the inputs and outputs of `form.call(shapes, wanted)`."""

    __props__ = ("form", "wanted")

    def __init__(self, form: Form, wanted: tuple[int, ...] = ()) -> None:
        self.form, self.wanted = form, wanted
        self.has_result = not (form.result and wanted)

    def __str__(self) -> str:
        names = ", ".join(self.form.inputs[i].name for i in self.wanted)
        return f"offgrad.{self.form.name}" + (f"{{d: {names}}}" if names else "")

    def __reduce__(self) -> tuple[Any, ...]:
        return _restore, (self.form, self.wanted, _taught)

    def make_node(self, *inputs: Any) -> Any:
        outputs = [inputs[i].type() for i in self.wanted]
        if isinstance(self.form, GPPosterior):
            shapes = self.form.result_shapes([each.type.shape for each in inputs])
            outputs = [pt.tensor(dtype="float64", shape=shape) for shape in shapes]
        elif self.has_result:
            shape = self.form.result_shape([each.type.shape for each in inputs])
            outputs.insert(0, pt.tensor(dtype="float64", shape=shape))
        return Apply(self, list(inputs), outputs)

    def perform(self, node: Any, inputs: Sequence[Any], storage: Sequence[list[Any]]) -> None:
        try:
            call = self.form.call(tuple(map(np.shape, inputs)), self.wanted)
            outputs = call.apply(np, call.run, inputs)
        except Error as error:
            if error.code != FORK:
                raise
            raise Error(f'{error}. In PyMC: pm.sample(mp_ctx="spawn")', FORK) from None
        for cell, output in zip(storage, outputs):
            cell[0] = output

    def pullback(self, inputs: Any, outputs: Any, cotangents: Any) -> list[Any]:
        """Asks for every derivative, and leaves it to `share_and_prune` to drop the unused."""
        if self.wanted or isinstance(self.form, GPPosterior):
            reason = "offgrad has no second derivatives, and none of a prediction or leave-one-out"
            return [grad_undefined(self, i, each, reason) for i, each in enumerate(inputs)]
        adjoint = pt.cast(cotangents[0], "float64")
        if isinstance(self.form, GLMProduct):
            return [Evaluate(self.form.transposed())(adjoint)]
        wanted = tuple(i for i, each in enumerate(self.form.inputs) if not each.is_data)
        op = Evaluate(self.form, wanted)
        if self.form.result:
            return list(op(*inputs, adjoint, return_list=True))
        gradient = dict(zip(wanted, op(*inputs)[1:]))
        return [
            adjoint * gradient[i] if i in gradient else grad_undefined(self, i, each)
            for i, each in enumerate(inputs)
        ]

    if not hasattr(Op, "pullback"):  # its name before PyTensor 3
        L_op = pullback

    def by_input(self, node: Any) -> dict[int, Any]:
        """The node's outputs, by the input that each is the derivative for; the result by -1."""
        return dict(zip([-1] * self.has_result + list(self.wanted), node.outputs))


def _same_call(one: Any, other: Any) -> bool:
    is_ours = isinstance(other.op, Evaluate) and other.op.form is one.op.form
    return is_ours and other.inputs == one.inputs


@node_rewriter([Evaluate])  # type: ignore[untyped-decorator]
def share_and_prune(graph: Any, node: Any) -> dict[Any, Any] | None:
    """Has one call give a density and its gradient, and only the derivatives that are used."""
    if isinstance(node.op.form, GPPosterior):
        return None
    twins = {other for other, _ in graph.clients[node.inputs[0]] if _same_call(node, other)}
    used = [
        (i, output)
        for twin in twins
        for i, output in twin.op.by_input(twin).items()
        if graph.clients[output]
    ]
    op = Evaluate(node.op.form, tuple(sorted({i for i, _ in used} - {-1})))
    if not used or (len(twins) == 1 and op == node.op):
        return None
    outputs = op.by_input(op.make_node(*node.inputs))
    return {old: outputs[i] for i, old in used}


# Equal inputs are merged at 0, and constants are folded from 1.
optdb.register(
    "offgrad_share_and_prune", in2out(share_and_prune), "fast_run", "fast_compile", position=0.05
)


def _for_numba(op: Evaluate, node: Any = None, **_: Any) -> Any:
    from pytensor.link.numba.dispatch.basic import generate_fallback_impl

    with warnings.catch_warnings():  # of the step into Python, which is small beside such a call
        warnings.filterwarnings("ignore", "Numba will use object mode")
        return generate_fallback_impl(op, node)


def _for_jax(op: Evaluate, **_: Any) -> Any:
    from .jax import _apply, _run

    def evaluate(*inputs: Any) -> Any:
        if not op.wanted:  # the sampler may differentiate this
            return _apply(op.form, list(inputs))
        outputs = _run(op.form, inputs, op.wanted)
        return outputs if len(outputs) > 1 else outputs[0]

    return evaluate


_FORMS = {"numba": _for_numba, "jax": _for_jax}
_taught: set[str] = set()


def _teach(back_end: str) -> None:
    dispatch = importlib.import_module(f"pytensor.link.{back_end}.dispatch")
    getattr(dispatch, f"{back_end}_funcify").register(Evaluate, _FORMS[back_end])
    _taught.add(back_end)


def _restore(form: Form, wanted: tuple[int, ...], back_ends: set[str]) -> Evaluate:
    """A spawned worker links its graph without rewriting it, so it learns from its parent."""
    for back_end in back_ends - _taught:
        _teach(back_end)
    return Evaluate(form, wanted)


class Teach(GraphRewriter):  # type: ignore[misc]
    """Registers the Op with a back end when a graph is first compiled for it.

    Importing those sooner would cost seconds, and that of JAX would set JAX's precision.
    """

    def __init__(self, back_end: str) -> None:
        self._back_end = back_end

    def apply(self, graph: Any) -> None:
        _teach(self._back_end)


for _back_end in _FORMS:
    optdb.register(f"offgrad_for_{_back_end}", Teach(_back_end), _back_end, position=0.05)
