"""offgrad's primitives as PyTensor expressions with gradients, for PyMC."""

from __future__ import annotations

from typing import Any

import pytensor.tensor as pt
from pytensor.graph.basic import Variable

from ._arrays import not_reals
from ._forms import Form
from ._functions import Functions, constant
from ._ops import Evaluate


def _is_symbolic(value: Any) -> bool:
    if isinstance(value, (list, tuple)):
        return any(map(_is_symbolic, value))
    return isinstance(value, Variable)


def _convert(value: Any, name: str) -> Any:
    if not _is_symbolic(value):
        return pt.constant(constant(value, name))
    try:
        return pt.cast(pt.as_tensor_variable(value), "float64")
    except (TypeError, ValueError, NotImplementedError) as error:
        raise not_reals(name, error) from None


def _apply(form: Form, inputs: list[Any]) -> Any:
    shapes = tuple(each.type.shape for each in inputs)
    if not any(None in shape for shape in shapes):
        form.call(shapes)  # so that a mistake is refused at the line that makes it
    return Evaluate(form)(*inputs)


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
