"""Gaussian processes. C = K + diag(noise_variance), and L is its lower Cholesky factor."""

from __future__ import annotations

import ctypes
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from . import _abi, _results
from ._arguments import (
    Bound,
    Parameters,
    Theta,
    Wanted,
    agree,
    bind_by_axes,
    function_struct,
    names_wanted,
    split,
)
from ._arrays import (
    Integers,
    Reals,
    columns,
    one_or_each,
    reals,
    vector_of_integers,
    wrong_shape,
)
from ._errors import Error
from ._handles import Context, Data, Plan, Recent, context_or_default, handle_of
from ._kernel import EXPRESSION, Kernel, bits_of
from ._laplace import LatentGP
from ._native import evaluate
from ._source import Formal, Signature, Source, Text

_MARGINAL = _abi.form("gp", "marginal")
_LATENT = _abi.form("gp", "latent")
_LATENT_PULLBACK = _abi.form("gp", "latent_pullback")
_CHOLESKY = _abi.form("gp", "cholesky")
_CHOLESKY_PULLBACK = _abi.form("gp", "cholesky_pullback")
_PREDICT = _abi.form("gp", "predict")
_LEAVE_ONE_OUT = _abi.form("gp", "leave_one_out")
_NOISE_PER: dict[str | None, int] = {"point": 1, "group": 2}
_METHODS = ("auto", "dense", "state_space", "vecchia")
_ORDERS = ("max_min", "given")


class _Covariance(LatentGP):
    """The forms that need only the covariance of the n points."""

    _noise_per: int | None = None
    _predicts_on_host = False

    def __init__(self, n: int, parameters: list[Formal], groups: int | None) -> None:
        self.n = n
        self._parameters = Parameters(parameters)
        self._is_grouped = groups is not None
        self._groups = 1 if groups is None else groups
        self._plans: Recent[Plan] = Recent()
        self._inputs = {
            last: [*self._parameters.names, "noise_variance", *last] for last in ("y", "z", "")
        }

    def _make_plan(self, values: list[Reals]) -> Plan:
        raise NotImplementedError

    def _plan(self, values: list[Reals]) -> Plan:
        key = tuple([value.shape for value in values])
        return self._plans.get(key) or self._plans.keep(key, self._make_plan(values))

    def plan(self, theta: Theta) -> Plan:
        """The plan that serves parameters of these shapes."""
        return self._plan(self._parameters.read(theta))

    def _call(
        self,
        form: tuple[int, int],
        theta: Theta,
        noise_variance: ArrayLike,
        arrays: dict[str, Any],
        wanted: Any = (),
    ) -> tuple[Integers, str, Any, Reals | None]:
        """Gives the statuses, the message, and the derivatives for theta and the noise."""
        values = self._parameters.read(theta)
        plan = self._plan(values)
        derivatives = self._parameters.gradients(values, wanted)
        noise = one_or_each(noise_variance, "noise_variance", self.n, self._groups)
        arrays["noise_variance"], arrays["noise_per"] = noise, self._noise_per
        d_noise = np.empty(noise.shape) if "noise_variance" in wanted else None
        arrays["d_noise_variance"] = d_noise
        status = arrays["status"] = np.zeros(self._groups, np.int32)
        code = evaluate(form, plan._handles, arrays, values, derivatives)
        if code and not self._is_grouped:
            raise _abi.failure(code)
        message = _results.verdict(code, status) if code else ""
        d_theta = self._parameters.write(theta, derivatives) if wanted else None
        return status, message, d_theta, d_noise

    def marginal(
        self,
        y: ArrayLike,
        theta: Theta,
        noise_variance: ArrayLike = 0.0,
        *,
        gradient: Wanted = True,
    ) -> _results.Marginal:
        """log N(y | 0, C), constants included, and its gradient. Columns of y are independent."""
        wanted = names_wanted(gradient, self._inputs["y"])
        y = columns(y, "y", self.n)
        d_y = np.empty(y.shape) if "y" in wanted else None
        values = np.empty(self._groups)
        status, message, d_theta, d_noise = self._call(
            _MARGINAL, theta, noise_variance, {"y": y, "d_y": d_y, "value": values}, wanted
        )
        value = _results.total(values, message)
        d_y = None if d_y is None else d_y.T
        return _results.Marginal(status, message, value, values, d_theta, d_noise, d_y)

    def latent(
        self, z: ArrayLike, theta: Theta, noise_variance: ArrayLike = 0.0
    ) -> _results.Latent:
        """f = L z."""
        z = columns(z, "z", self.n)
        f = np.empty(z.shape)
        status, message, _, _ = self._call(_LATENT, theta, noise_variance, {"z": z, "f": f})
        return _results.Latent(status, message, f.T)

    def latent_pullback(
        self,
        f_adjoint: ArrayLike,
        z: ArrayLike,
        theta: Theta,
        noise_variance: ArrayLike = 0.0,
        *,
        gradient: Wanted = True,
    ) -> _results.GPPullback:
        """The gradient of the sum of f_adjoint * f."""
        wanted = names_wanted(gradient, self._inputs["z"])
        z, f_adjoint = columns(z, "z", self.n), columns(f_adjoint, "f_adjoint", self.n)
        if f_adjoint.shape != z.shape:
            raise wrong_shape("f_adjoint", f_adjoint.T.shape, f"that of z, {z.T.shape}")
        d_z = np.empty(z.shape) if "z" in wanted else None
        arrays = {"z": z, "d_z": d_z, "f_adjoint": f_adjoint}
        results = self._call(_LATENT_PULLBACK, theta, noise_variance, arrays, wanted)
        return _results.GPPullback(*results, None if d_z is None else d_z.T)

    def cholesky(self, theta: Theta, noise_variance: ArrayLike = 0.0) -> Reals:
        """L, with zeros above the diagonal."""
        factor = np.empty((self.n, self.n))
        self._call(_CHOLESKY, theta, noise_variance, {"factor": factor})
        return factor.T

    def cholesky_pullback(
        self,
        factor_adjoint: ArrayLike,
        theta: Theta,
        noise_variance: ArrayLike = 0.0,
        *,
        gradient: Wanted = True,
    ) -> _results.GPPullback:
        """The gradient of the sum of factor_adjoint * L."""
        wanted = names_wanted(gradient, self._inputs[""])
        adjoint = reals(factor_adjoint, "factor_adjoint")
        if adjoint.shape != (self.n, self.n):
            raise wrong_shape("factor_adjoint", adjoint.shape, f"{self.n, self.n}")
        arrays = {"factor_adjoint": np.ascontiguousarray(adjoint.T)}
        results = self._call(_CHOLESKY_PULLBACK, theta, noise_variance, arrays, wanted)
        return _results.GPPullback(*results, None)

    def leave_one_out(
        self, y: ArrayLike, theta: Theta, noise_variance: ArrayLike = 0.0
    ) -> _results.LeaveOneOut:
        """The distribution of each y[i] given the rest of its group, and its log density there."""
        y = columns(y, "y", self.n)
        densities, mean, variance = np.empty(y.shape), np.empty(y.shape), np.empty(self.n)
        arrays = {"y": y, "log_densities": densities, "mean": mean, "variance": variance}
        status, message, _, _ = self._call(_LEAVE_ONE_OUT, theta, noise_variance, arrays)
        return _results.LeaveOneOut(status, message, densities.T, mean.T, variance)


def _points(x: ArrayLike, name: str) -> Reals:
    x = reals(x, name)
    if x.ndim not in (1, 2):
        raise wrong_shape(name, x.shape, "(points,) or (points, dimensions)")
    return x[:, None] if x.ndim == 1 else x


def _number_of(name: str, what: str, names: tuple[str, ...]) -> int:
    if not isinstance(name, str) or name not in names:
        raise Error(f"{what} is {name!r:.60}, but must be one of {', '.join(map(repr, names))}")
    return names.index(name)


class GP(_Covariance):
    """A GP on the points `x`, which is (n,) or (n, dimensions).

    `kernel` is a built-in's name, a Kernel, or Stan source whose last function, or `function`, is
    `real k(vector a, vector b, ...)`. `data` gives values to its arguments by name, and the rest
    are each call's `theta`. `counts` splits the points into consecutive, independent groups.
    `noise_per`, "point" or "group", says what a vector of noise variances is for.

    `method` is "dense", "state_space", or "auto" for the cheaper of those, which are both exact.
    "vecchia" approximates: each point is conditioned on the nearest `neighbours` (30) of those
    before it in the `order`, which is "max_min" or "given".
    """

    def __init__(
        self,
        x: ArrayLike,
        kernel: Kernel | Text = "matern52",
        *,
        method: str = "auto",
        neighbours: int | None = None,
        order: str = "max_min",
        counts: ArrayLike | None = None,
        noise_per: str | None = None,
        data: Mapping[str, ArrayLike] | None = None,
        function: str | None = None,
        include_paths: Iterable[Text] = (),
        context: Context | None = None,
    ) -> None:
        self.context = context = context_or_default(context)
        if noise_per not in (None, *_NOISE_PER):
            raise Error(f"noise_per is {noise_per!r:.60}, but must be 'point' or 'group'")
        self._noise_per = _NOISE_PER.get(noise_per)
        if neighbours is not None and not (
            isinstance(neighbours, (int, np.integer)) and 0 < neighbours < 2**31
        ):
            raise Error(f"neighbours must be a positive integer, but is {neighbours!r:.60}")
        self._options = {
            "method": _number_of(method, "method", _METHODS),
            "neighbours": int(neighbours or 0),
            "order": _number_of(order, "order", _ORDERS),
        }
        self._predicts_on_host = method == "vecchia"
        self._x = Data(context, _points(x, "x"), 1)
        self._counts = None
        if counts is not None:
            self._counts = Data(context, vector_of_integers(counts, "counts"))
        if isinstance(kernel, str) and EXPRESSION.fullmatch(kernel):
            kernel = Kernel(kernel)
        if isinstance(kernel, Kernel) and kernel._has_options:
            kernel, fixed = kernel._write(self._x.shape[1])
            data = {**fixed, **(data or {})}
        self._source = None
        if isinstance(kernel, Kernel):
            terms = len(kernel.terms)
            formals = [Formal(f"theta{i + 1 if terms > 1 else ''}", 1) for i in range(terms)]
            name = kernel.expression
        else:
            self._source = Source(kernel, include_paths)
            name, formals = self._source.signature(function, "kernel", 2)
            formals = formals[2:]
        self._kernel = Signature(name, formals)
        self._data: dict[str, Bound] = {
            formal.name: bind_by_axes(context, formal, value, "group")
            for formal, value in split(formals, data)
        }
        parameters = [formal for formal in formals if formal.name not in self._data]
        groups = self._counts.shape[0] if self._counts else None
        super().__init__(self._x.shape[0], parameters, groups)

    def _make_plan(self, values: list[Reals]) -> Plan:
        dims, lengths = self._parameters.measure(values, "group")
        lengths += [(name, each.data.shape[0]) for name, each in self._data.items() if each.scope]
        agree([("the GP", self._groups), *lengths], "group")
        spec = _abi.GPSpec(
            source=self._source.struct() if self._source else _abi.Source(),
            kernel=function_struct(self._kernel, self._data, dims),
            x=self._x.handle,
            counts=handle_of(self._counts),
            **self._options,
        )
        return self.context._new_plan(_abi.library.ofg_gp_create, spec, self)

    def method(self, theta: Theta) -> str:
        """The method that serves parameters of these shapes."""
        number = ctypes.c_int64()
        _abi.check(_abi.library.ofg_gp_method(self.plan(theta).handle, ctypes.byref(number)))
        return _METHODS[number.value]

    def _new_points(self, x_new: ArrayLike) -> Reals:
        x_new = _points(x_new, "x_new")
        if x_new.shape[1] != self._x.shape[1]:
            raise wrong_shape("x_new", x_new.shape, f"(new points, {self._x.shape[1]})")
        return x_new

    def predict(
        self,
        x_new: ArrayLike,
        y: ArrayLike,
        theta: Theta,
        noise_variance: ArrayLike = 0.0,
        *,
        new_noise_variance: ArrayLike = 0.0,
        covariance: bool = False,
        normals: ArrayLike | None = None,
        terms: int | Iterable[int] | None = None,
    ) -> _results.Prediction:
        """The distribution of the latent function at x_new, plus noise of `new_noise_variance`.

        Each column of `normals`, (new points, draws), gives a joint draw. `terms` picks terms of
        the kernel's sum, from 0, and the prediction is then of their part of the function.
        """
        x_new, y = self._new_points(x_new), columns(y, "y", self.n)
        k = len(x_new)
        normals = None if normals is None else columns(normals, "normals", k)
        mean, variance = np.empty((*y.shape[:-1], k)), np.empty(k)
        joint = np.empty((k, k)) if covariance else None
        draws = None if normals is None else np.empty(normals.shape)
        arrays = {
            "x_new": x_new,
            "y": y,
            "new_noise_variance": one_or_each(new_noise_variance, "new_noise_variance", k),
            "mean": mean,
            "variance": variance,
            "covariance": joint,
            "normals": normals,
            "draws": draws,
            "terms": bits_of(terms),
        }
        self._call(_PREDICT, theta, noise_variance, arrays)
        return _results.Prediction(mean.T, variance, joint, None if draws is None else draws.T)

    def predict_many(
        self,
        x_new: ArrayLike,
        y: ArrayLike,
        theta: Theta,
        noise_variance: ArrayLike = 0.0,
        *,
        new_noise_variance: ArrayLike = 0.0,
        normals: ArrayLike | None = None,
        terms: int | Iterable[int] | None = None,
    ) -> _results.Prediction:
        """As `predict`, for many sets of hyperparameters, such as a posterior's draws.

        Each input but x_new may have a leading axis for the sets, and so do the results. A set has
        one column of y and of `normals`. A noise for each point is (sets, n) or (1, n).
        """
        x_new, values = self._new_points(x_new), self._parameters.read(theta)
        k, (dims, lengths) = len(x_new), self._parameters.measure(values, "set")
        noise = reals(noise_variance, "noise_variance")
        arrays: dict[str, Any] = {"noise_per": _NOISE_PER["point"] if noise.ndim == 2 else None}
        for name, given, own in (
            ("y", y, (self.n,)),
            ("noise_variance", noise, (self.n,) if noise.ndim == 2 else ()),
            ("new_noise_variance", new_noise_variance, ()),
            ("normals", normals, (k,)),
        ):
            if given is None:
                continue
            array = arrays[name] = reals(given, name)
            if own not in (array.shape, array.shape[1:]):
                raise wrong_shape(name, array.shape, f"{own}, or that for each set")
            if array.shape != own and len(array) != 1:
                lengths.append((name, len(array)))
        sets = agree(lengths, "set")
        mean, variance = np.empty((sets, k)), np.empty((sets, k))
        draws = None if normals is None else np.empty((sets, k))
        arrays |= {"x_new": x_new, "mean": mean, "variance": variance, "draws": draws}
        arrays |= {"terms": bits_of(terms), "sets": sets}
        if sets:
            ranks = [len(dims[formal.name]) for formal in self._parameters.formals]
            plan = self._plan([v[0] if v.ndim > rank else v for v, rank in zip(values, ranks)])
            _abi.check(evaluate(_PREDICT, plan._handles, arrays, values, [None] * len(values)))
        return _results.Prediction(mean, variance, None, draws)


class MatrixGP(_Covariance):
    """A GP of n points whose `theta` is the symmetric n by n matrix K itself."""

    def __init__(self, n: int, *, context: Context | None = None) -> None:
        if not isinstance(n, (int, np.integer)) or not 0 <= n < 2**31:
            raise Error(f"n must be the number of points, but is {n!r:.60}")
        self.context = context_or_default(context)
        # K and its gradient are symmetric, so neither needs transposing.
        super().__init__(int(n), [Formal("K", 2)], None)

    def _make_plan(self, values: list[Reals]) -> Plan:
        if values[0].shape != (self.n, self.n):
            raise wrong_shape("K", values[0].shape, f"{self.n, self.n}")
        return Plan(self.context, _abi.library.ofg_gp_create_matrix, self.n)
