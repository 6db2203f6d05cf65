"""The Laplace approximation, which integrates a GP's latent values out of a likelihood."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Union

import numpy as np
from numpy.typing import ArrayLike

from . import _abi
from ._arguments import (
    Parameters,
    Theta,
    Wanted,
    agree,
    bind_by_axes,
    function_struct,
    names_wanted,
    split,
    typed,
)
from ._arrays import Reals, columns, integers, one_or_each, reals, vector_of_integers, wrong_shape
from ._errors import Error
from ._glm import _FAMILIES
from ._handles import Context, Data, Plan, Recent, handle_of
from ._kernel import bits_of
from ._native import evaluate
from ._results import Prediction
from ._source import Formal, Signature, Source, Text

_MARGINAL = _abi.form("laplace", "marginal")
_PREDICT = _abi.form("laplace", "predict")
_AUXILIARY = {"normal_id": "sigma", "neg_binomial_2_log": "phi"}


class Likelihood:
    """How observations depend on eta = mean + f, for `GP.laplace`.

    `family` is a GLM's, or Stan source whose last function, or `function`, is
    `real f(real y, real eta, ...)`. `data` gives values to its arguments by name, and the rest are
    each call's `auxiliary`. `index` has each observation's point, counted from 1 as in Stan.
    """

    def __init__(
        self,
        family: Text,
        *,
        trials: ArrayLike | None = None,
        index: ArrayLike | None = None,
        data: Mapping[str, ArrayLike] | None = None,
        function: str | None = None,
        include_paths: Iterable[Text] = (),
        tolerance: float = 1e-9,
        max_steps: int = 500,
    ) -> None:
        self._source, self._family, self._function = None, 0, None
        if not (isinstance(family, os.PathLike) or "{" in str(family) or "#" in str(family)):
            if family not in _FAMILIES:
                raise Error(
                    f"family is {family!r:.60}, but must be Stan source or one of "
                    f"{', '.join(_FAMILIES)}"
                )
            self._family = _FAMILIES.index(family) + 1
            formals = [Formal(_AUXILIARY[family], 0, "real")] if family in _AUXILIARY else []
        else:
            self._source = Source(family, include_paths)
            name, formals = self._source.signature(function, "likelihood", 2)
            formals = formals[2:]
            self._function = Signature(name, formals)
        if self._family and data:
            raise Error(f"data is for a Stan function's arguments, but the family is {family}")
        self._data = [(each, typed(each, value).copy()) for each, value in split(formals, data)]
        self._parameters = Parameters([each for each in formals if each.name not in (data or {})])
        self._trials = None if trials is None else integers(trials, "trials")
        self._index = None if index is None else vector_of_integers(index, "index")
        self._tolerance = float(one_or_each(tolerance, "tolerance").item())
        self._max_steps = int(integers(one_or_each(max_steps, "max_steps"), "max_steps").item())
        if not (self._tolerance > 0 and self._max_steps > 0):
            raise Error(f"tolerance and max_steps must be positive, not {tolerance}, {max_steps}")

    def _rows(self, points: int) -> int:
        return points if self._index is None else len(self._index)

    def _listed(self, auxiliary: Any) -> list[Any]:
        names = self._parameters.names
        if auxiliary is None and names:
            raise Error(f"auxiliary is missing; it gives the likelihood's {', '.join(names)}")
        if auxiliary is not None and not names:
            raise Error("auxiliary is given, but the likelihood has no parameters")
        return self._parameters.listed(auxiliary)

    def _make_plan(self, context: Context, gp: Plan, points: int, values: list[Reals]) -> Plan:
        rows = self._rows(points)
        data = {f.name: bind_by_axes(context, f, value, "observation") for f, value in self._data}
        dims, lengths = self._parameters.measure(values, "observation")
        lengths += [(name, each.data.shape[0]) for name, each in data.items() if each.scope]
        agree([("y", rows), *lengths], "observation")
        if self._trials is not None:
            one_or_each(self._trials, "trials", rows)
        trials, index = (
            None if a is None else Data(context, a) for a in (self._trials, self._index)
        )
        spec = _abi.LaplaceSpec(
            gp=gp.handle,
            family=self._family,
            trials=handle_of(trials),
            source=self._source.struct() if self._source else _abi.Source(),
            likelihood=function_struct(self._function, data, dims),
            index=handle_of(index),
            tolerance=self._tolerance,
            max_steps=self._max_steps,
        )
        return Plan(context, _abi.library.ofg_laplace_create, spec)


Family = Union[Likelihood, Text]


@dataclass(eq=False)
class Laplace:
    """The approximate log density and its gradient, and each latent value's mode and variance."""

    value: float
    d_theta: Any
    d_mean: Reals | None
    d_auxiliary: Any
    d_noise_variance: Reals | None
    mode: Reals
    variance: Reals
    steps: int


class LatentGP:
    """What a GP has as the prior of latent values."""

    n: int
    context: Context
    _parameters: Parameters
    _plans: Recent[Plan]
    _likelihoods: Recent[Likelihood] | None = None

    def _plan(self, values: list[Reals]) -> Plan:
        raise NotImplementedError

    def _likelihood(self, family: Family) -> Likelihood:
        if isinstance(family, Likelihood):
            return family
        if self._likelihoods is None:
            self._likelihoods = Recent()
        known = self._likelihoods.get(str(family))
        return known or self._likelihoods.keep(str(family), Likelihood(family))

    def _laplace_plan(self, likelihood: Likelihood, prior: list[Reals], own: list[Reals]) -> Plan:
        key = (likelihood, *[value.shape for value in prior + own])
        return self._plans.get(key) or self._plans.keep(
            key, likelihood._make_plan(self.context, self._plan(prior), self.n, own)
        )

    def _laplace_fields(
        self, likelihood: Likelihood, y: Any, mean: Any, noise_variance: Any, start: Any = None
    ) -> dict[str, Any]:
        rows, y = likelihood._rows(self.n), reals(y, "y")
        if y.shape != (rows,):
            raise wrong_shape("y", y.shape, f"({rows},); a Likelihood's index allows other lengths")
        if start is not None and (start := reals(start, "start")).shape != (self.n,):
            raise wrong_shape("start", start.shape, f"({self.n},)")
        return {
            "y": y,
            "mean": one_or_each(mean, "mean", rows),
            "noise_variance": one_or_each(noise_variance, "noise_variance", self.n),
            "start": start,
        }

    def _laplace_values(
        self, likelihood: Likelihood, theta: Theta, auxiliary: Theta
    ) -> tuple[list[Reals], list[Reals]]:
        likelihood._listed(auxiliary)
        return self._parameters.read(theta), likelihood._parameters.read(auxiliary)

    def laplace(
        self,
        y: ArrayLike,
        theta: Theta,
        noise_variance: ArrayLike = 0.0,
        *,
        family: Family,
        mean: ArrayLike = 0.0,
        auxiliary: Theta = None,
        start: ArrayLike | None = None,
        gradient: Wanted = True,
    ) -> Laplace:
        """The Laplace approximation to log p(y), with f ~ N(0, C) integrated out, and its gradient.

        `family` is a Likelihood, or its first argument. `auxiliary` has its parameters, such as
        sigma or phi. `start` is a guess at the mode of f.
        """
        likelihood = self._likelihood(family)
        prior, own = self._laplace_values(likelihood, theta, auxiliary)
        known = [*self._parameters.names, "noise_variance", "mean", "auxiliary"]
        wanted = names_wanted(gradient, known)
        fields = self._laplace_fields(likelihood, y, mean, noise_variance, start)
        for name in ("mean", "noise_variance"):
            fields[f"d_{name}"] = np.empty(fields[name].shape) if name in wanted else None
        value, steps = np.empty(()), np.empty(1, np.int32)
        fields.update(value=value, steps=steps, mode=np.empty(self.n), variance=np.empty(self.n))
        d_prior = self._parameters.gradients(prior, wanted)
        d_own = [np.empty(each.shape) if "auxiliary" in wanted else None for each in own]
        plan = self._laplace_plan(likelihood, prior, own)
        _abi.check(evaluate(_MARGINAL, plan._handles, fields, prior + own, d_prior + d_own))
        has_own = own and "auxiliary" in wanted
        return Laplace(
            float(value),
            self._parameters.write(theta, d_prior) if wanted else None,
            fields["d_mean"],
            likelihood._parameters.write(auxiliary, d_own) if has_own else None,
            fields["d_noise_variance"],
            fields["mode"],
            fields["variance"],
            int(steps[0]),
        )

    def laplace_predict(
        self,
        x_new: ArrayLike,
        y: ArrayLike,
        theta: Theta,
        noise_variance: ArrayLike = 0.0,
        *,
        family: Family,
        mean: ArrayLike = 0.0,
        auxiliary: Theta = None,
        start: ArrayLike | None = None,
        new_noise_variance: ArrayLike = 0.0,
        covariance: bool = False,
        normals: ArrayLike | None = None,
        terms: int | Iterable[int] | None = None,
    ) -> Prediction:
        """The approximate distribution of f at x_new, without the mean; see also `predict`."""
        likelihood = self._likelihood(family)
        prior, own = self._laplace_values(likelihood, theta, auxiliary)
        fields = self._laplace_fields(likelihood, y, mean, noise_variance, start)
        x_new = reals(x_new, "x_new")
        if x_new.ndim not in (1, 2):
            raise wrong_shape("x_new", x_new.shape, "(points,) or (points, dimensions)")
        k = len(x_new)
        normals = None if normals is None else columns(normals, "normals", k)
        draws = None if normals is None else np.empty(normals.shape)
        result = Prediction(
            np.empty(k), np.empty(k), np.empty((k, k)) if covariance else None, None
        )
        fields.update(
            x_new=x_new if x_new.ndim == 2 else x_new[:, None],
            new_noise_variance=one_or_each(new_noise_variance, "new_noise_variance", k),
            new_mean=result.mean,
            new_variance=result.variance,
            new_covariance=result.covariance,
            normals=normals,
            draws=draws,
            terms=bits_of(terms),
        )
        plan, values = self._laplace_plan(likelihood, prior, own), prior + own
        _abi.check(evaluate(_PREDICT, plan._handles, fields, values, [None] * len(values)))
        result.draws = None if draws is None else draws.T
        return result
