"""Generalised linear models, and products with a cached matrix."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike

from . import _abi
from ._arguments import Wanted, names_wanted
from ._arrays import Reals, columns, one_or_each, reals, wrong_shape
from ._errors import Error
from ._handles import Context, Data, Plan, Recent, context_or_default, handle_of
from ._native import evaluate
from ._results import GLMLikelihood

_LOG_LIKELIHOOD = _abi.form("glm", "log_likelihood")
_MULTIPLY = _abi.form("glm", "multiply")
_MULTIPLY_TRANSPOSED = _abi.form("glm", "multiply_transposed")
# In the order of the library's codes, from 1.
_FAMILIES = ("normal_id", "bernoulli_logit", "binomial_logit", "poisson_log", "neg_binomial_2_log")
_INPUTS = ("alpha", "beta", "auxiliary")


class GLM:
    """A regression of `y` on the n by k matrix `x`, in one of Stan's NAME_glm families.

    With no `y` and no family, it serves the two products alone.
    """

    def __init__(
        self,
        x: ArrayLike,
        y: ArrayLike | None = None,
        family: str | None = None,
        *,
        trials: ArrayLike | None = None,
        context: Context | None = None,
    ) -> None:
        if (family is not None or y is not None) and str(family) not in _FAMILIES:
            raise Error(f"family is {family!r:.60}, but must be one of {', '.join(_FAMILIES)}")
        self.context = context = context_or_default(context)
        self.family = family
        x = reals(x, "x")
        if x.ndim != 2:
            raise wrong_shape("x", x.shape, "(rows, columns); for one predictor, pass x[:, None]")
        self.n, self.k = x.shape
        self._x, self._y, self._trials = Data(context, x, 1), None, None
        if family is not None:
            y = reals(y, "y")
            if y.shape != (self.n,):
                raise wrong_shape("y", y.shape, f"({self.n},), an outcome for each row of x")
            self._y = Data(context, y)
        if trials is not None:
            self._trials = Data(context, one_or_each(trials, "trials", self.n))
        self._plans: Recent[Plan] = Recent()
        self.plan()

    def plan(self) -> Plan:
        """The plan that serves every call."""
        return self._plans.get(()) or self._plans.keep((), self._make_plan())

    def _make_plan(self) -> Plan:
        spec = _abi.GLMSpec(
            family=_FAMILIES.index(self.family) + 1 if self.family else 0,
            x=self._x.handle,
            y=handle_of(self._y),
            trials=handle_of(self._trials),
        )
        return self.context._new_plan(_abi.library.ofg_glm_create, spec, self)

    def _read(
        self, alpha: ArrayLike, beta: ArrayLike, auxiliary: ArrayLike | None = None
    ) -> tuple[Reals, Reals, Reals | None]:
        alpha, beta = one_or_each(alpha, "alpha", self.n), reals(beta, "beta")
        if beta.shape != (self.k,):
            raise wrong_shape("beta", beta.shape, f"({self.k},), an element for each column of x")
        if auxiliary is None:
            return alpha, beta, None
        return alpha, beta, one_or_each(auxiliary, "auxiliary", self.n)

    def log_likelihood(
        self,
        alpha: ArrayLike,
        beta: ArrayLike,
        auxiliary: ArrayLike | None = None,
        *,
        gradient: Wanted = True,
        pointwise: bool = False,
    ) -> GLMLikelihood:
        """The log likelihood at alpha + x @ beta, constants included, and its gradient.

        `auxiliary` is sigma or phi. It and `alpha` are numbers, or have one for each row.
        """
        wanted = names_wanted(gradient, _INPUTS)
        alpha, beta, auxiliary = self._read(alpha, beta, auxiliary)
        d_alpha = np.empty(alpha.shape) if "alpha" in wanted else None
        d_beta = np.empty(self.k) if "beta" in wanted else None
        d_auxiliary = None
        if auxiliary is not None and "auxiliary" in wanted:
            d_auxiliary = np.empty(auxiliary.shape)
        value, terms = np.empty(()), np.empty(self.n) if pointwise else None
        arrays = {
            "alpha": alpha,
            "d_alpha": d_alpha,
            "beta": beta,
            "d_beta": d_beta,
            "auxiliary": auxiliary,
            "d_auxiliary": d_auxiliary,
            "value": value,
            "pointwise": terms,
        }
        plan = self.plan()
        _abi.check(evaluate(_LOG_LIKELIHOOD, plan._handles, arrays, [], []))
        return GLMLikelihood(float(value), d_alpha, d_beta, d_auxiliary, terms)

    def _product(self, form: tuple[int, int], right: ArrayLike, inner: int, outer: int) -> Reals:
        right = columns(right, "right", inner)
        product = np.empty((*right.shape[:-1], outer))
        plan = self.plan()
        _abi.check(evaluate(form, plan._handles, {"right": right, "product": product}, [], []))
        return product.T

    def multiply(self, right: ArrayLike) -> Reals:
        """x @ right. Its pullback is `multiply_transposed` of the adjoint."""
        return self._product(_MULTIPLY, right, self.k, self.n)

    def multiply_transposed(self, right: ArrayLike) -> Reals:
        """x.T @ right. Its pullback is `multiply` of the adjoint."""
        return self._product(_MULTIPLY_TRANSPOSED, right, self.n, self.k)
