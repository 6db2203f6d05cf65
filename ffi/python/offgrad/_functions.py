"""The functions of offgrad.jax and offgrad.pymc, which differ only in how they apply a form."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ._arrays import Reals, reals
from ._errors import Error
from ._forms import (
    Form,
    GLMDensity,
    GLMProduct,
    GPForm,
    GPPosterior,
    LaplaceForm,
    LaplacePosterior,
    ODEForm,
    TermForm,
)
from ._glm import GLM
from ._gp import GP, MatrixGP
from ._laplace import Family
from ._ode import Ensemble
from ._term import Term


class Predicted(NamedTuple):
    mean: Any
    variance: Any


class LeftOut(NamedTuple):
    mean: Any
    variance: Any
    log_densities: Any


def constant(value: Any, name: str) -> Reals:
    """An input that no sampler moves. A missing observation would else reject every proposal."""
    array = reals(value, name).copy()
    if name == "y" and not np.isfinite(array).all():
        index = tuple(np.argwhere(~np.isfinite(array))[0].tolist())
        where = [i + 1 for i in index]  # as the library's messages count
        raise Error(f"y{where} is {array[index]}; leave missing observations out of x and y")
    return array


class Functions:
    """A rejected log density is -inf. Any other rejected result is NaN."""

    def __init__(
        self, convert: Callable[[Any, str], Any], apply: Callable[[Form, list[Any]], Any]
    ) -> None:
        self._convert, self._apply = convert, apply

    def _call(self, form: Form, *inputs: Any) -> Any:
        converted = []
        for value, each in zip(inputs, form.inputs):
            if value is None:
                raise Error(f"{each.name} is missing")
            converted.append(self._convert(value, each.name))
        return self._apply(form, converted)

    def term_log_density(self, term: Term, theta: Any) -> Any:
        """The value of a function that returns a scalar, or what an _lp function adds to target."""
        form = TermForm(term, "log_density")
        return self._call(form, *form.parameters.listed(theta))

    def term_evaluate(self, term: Term, theta: Any) -> Any:
        """The function's result, with an axis for each of Stan's indices, in their order."""
        form = TermForm(term, "evaluate")
        return self._call(form, *form.parameters.listed(theta))

    def gp_marginal(self, gp: GP | MatrixGP, y: Any, theta: Any, noise_variance: Any = 0.0) -> Any:
        """log N(y | 0, C), constants included, summed over groups and over the columns of y."""
        form = GPForm(gp, "marginal")
        return self._call(form, *form.parameters.listed(theta), noise_variance, y)

    def gp_latent(self, gp: GP | MatrixGP, z: Any, theta: Any, noise_variance: Any = 0.0) -> Any:
        """f = L z, where L is the lower Cholesky factor of C."""
        form = GPForm(gp, "latent")
        return self._call(form, *form.parameters.listed(theta), noise_variance, z)

    def gp_cholesky(self, gp: GP | MatrixGP, theta: Any, noise_variance: Any = 0.0) -> Any:
        """L, with zeros above the diagonal."""
        form = GPForm(gp, "cholesky")
        return self._call(form, *form.parameters.listed(theta), noise_variance)

    def gp_predict(
        self,
        gp: GP,
        x_new: Any,
        y: Any,
        theta: Any,
        noise_variance: Any = 0.0,
        *,
        new_noise_variance: Any = 0.0,
    ) -> Predicted:
        """The latent function at x_new, plus any new noise. It has no derivatives."""
        form, x_new = GPPosterior(gp, "predict"), self._convert(x_new, "x_new")
        points = x_new[:, None] if x_new.ndim == 1 else x_new
        inputs = (*form.parameters.listed(theta), noise_variance, y, points, new_noise_variance)
        return Predicted(*self._call(form, *inputs))

    def gp_leave_one_out(
        self, gp: GP | MatrixGP, y: Any, theta: Any, noise_variance: Any = 0.0
    ) -> LeftOut:
        """The distribution of each y[i] given the rest of its group. It has no derivatives."""
        form = GPPosterior(gp, "leave_one_out")
        return LeftOut(*self._call(form, *form.parameters.listed(theta), noise_variance, y))

    def gp_laplace(
        self,
        gp: GP | MatrixGP,
        y: Any,
        theta: Any,
        noise_variance: Any = 0.0,
        *,
        family: Family,
        mean: Any = 0.0,
        auxiliary: Any = None,
    ) -> Any:
        """The Laplace approximation to log p(y), with f ~ N(0, C) integrated out."""
        form = LaplaceForm(gp, family)
        return self._call(form, *form.listed(theta, auxiliary), noise_variance, y, mean)

    def gp_laplace_predict(
        self,
        gp: GP,
        x_new: Any,
        y: Any,
        theta: Any,
        noise_variance: Any = 0.0,
        *,
        family: Family,
        mean: Any = 0.0,
        auxiliary: Any = None,
        new_noise_variance: Any = 0.0,
    ) -> Predicted:
        """The approximate distribution of f at x_new, without the mean. It has no derivatives."""
        form, x_new = LaplacePosterior(gp, family), self._convert(x_new, "x_new")
        points = x_new[:, None] if x_new.ndim == 1 else x_new
        inputs = (*form.approximation.listed(theta, auxiliary), noise_variance, y, mean)
        return Predicted(*self._call(form, *inputs, points, new_noise_variance))

    def ode_solve(self, ensemble: Ensemble, y0: Any, theta: Any = None) -> Any:
        """y[member, time, state], or with counts y[record, state]."""
        form = ODEForm(ensemble, "solve")
        return self._call(form, *form.parameters.listed(theta), y0)

    def ode_log_likelihood(self, ensemble: Ensemble, y0: Any, theta: Any = None) -> Any:
        """The sum of the observation model over all records."""
        form = ODEForm(ensemble, "log_likelihood")
        return self._call(form, *form.parameters.listed(theta), y0)

    def glm_log_likelihood(self, glm: GLM, alpha: Any, beta: Any, auxiliary: Any = None) -> Any:
        """The log likelihood at alpha + x @ beta, constants included."""
        return self._call(GLMDensity(glm, auxiliary is not None), alpha, beta, auxiliary)

    def glm_multiply(self, glm: GLM, right: Any) -> Any:
        """x @ right."""
        return self._call(GLMProduct(glm, False), right)

    def glm_multiply_transposed(self, glm: GLM, right: Any) -> Any:
        """x.T @ right."""
        return self._call(GLMProduct(glm, True), right)
