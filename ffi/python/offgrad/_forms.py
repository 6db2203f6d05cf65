"""The differentiable forms as functions of a flat list of arrays, for JAX and PyTensor.

A form is a log density, which gives its gradient in the same call, or a map with a pullback.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from . import _abi
from ._arguments import Parameters, swap
from ._arrays import Reals, Shape, columns, one_or_each, reals, wrong_shape
from ._errors import FIRST_FATAL, Error
from ._glm import GLM
from ._gp import GP, MatrixGP
from ._handles import Plan, Recent
from ._laplace import Family
from ._native import evaluate
from ._ode import Ensemble
from ._term import Term


class Input(NamedTuple):
    """A field of the call struct, or else a Stan function's parameter."""

    name: str
    is_parameter: bool = False
    is_matrix: bool = False  # so that the library has its last two axes swapped
    is_data: bool = False  # it has no derivative


class Layout(NamedTuple):
    """What follows from the shapes of a form's inputs."""

    plan: Plan
    members: int
    result: Shape = ()
    noise_per: int | None = None


@dataclass(eq=False)
class Call:
    """One evaluation. Its arrays are numbered: the inputs, each member's status, the outputs.

    All are in the library's order, and `swapped` says which inputs and outputs differ from it.
    """

    form: tuple[int, int]
    layout: Layout
    is_density: bool
    may_be_fatal: bool
    swapped: list[bool]
    needs_host: bool
    is_single: bool = False  # the result has no more than single precision
    outputs: list[Shape] = field(default_factory=list)
    sources: list[int | None] = field(default_factory=list)  # the input of each derivative
    fields: dict[str, int] = field(default_factory=dict)
    parameters: list[int] = field(default_factory=list)
    derivatives: list[int | None] = field(default_factory=list)

    def add_output(self, shape: Shape, is_matrix: bool, source: int | None = None) -> int:
        self.sources.append(source)
        is_swapped = is_matrix and len(shape) > 1
        self.outputs.append((*shape[:-2], shape[-1], shape[-2]) if is_swapped else shape)
        self.swapped.append(is_swapped)
        return len(self.swapped)

    def output_types(self, types: Sequence[Any]) -> list[Any]:
        """From those of the inputs. A derivative has its input's."""
        result = np.float32 if self.is_single and np.float32 in types else np.float64
        return [result if source is None else types[source] for source in self.sources]

    def with_options(self, fields: dict[str, Any]) -> dict[str, Any]:
        return {**fields, "noise_per": self.layout.noise_per}

    def run(self, inputs: Sequence[Any]) -> list[Any]:
        """The statuses and the outputs, through NumPy. What a reject leaves unwritten is NaN."""
        status = np.zeros(self.layout.members, np.int32)
        results = [status, *[np.full(shape, np.nan) for shape in self.outputs]]
        arrays = [*[reals(each, "an input") for each in inputs], *results]
        code = evaluate(
            self.form,
            self.layout.plan._handles,
            self.with_options({name: arrays[number] for name, number in self.fields.items()}),
            [arrays[number] for number in self.parameters],
            [None if number is None else arrays[number] for number in self.derivatives],
        )
        if code >= FIRST_FATAL or (code and not len(status)):
            raise _abi.failure(code)
        if code:
            status[0] = code  # a sum that overflows is no one member's failure
        return results

    def apply(self, xp: Any, run: Callable[[list[Any]], Any], inputs: Sequence[Any]) -> list[Any]:
        """The outputs in the user's order, where `run` is like the method of that name, for `xp`.

        A rejected density is -inf, with a gradient of zeros.
        """
        status, *outputs = run(_swap(inputs, self.swapped))
        if self.is_density:
            failed = status.any()
            fills = [-np.inf] + [0.0] * (len(outputs) - 1)
            if xp is not np or failed:
                outputs = [xp.where(failed, fill, each) for fill, each in zip(fills, outputs)]
        return _swap(outputs, self.swapped[len(inputs) :])


def _swap(arrays: Sequence[Any], swapped: Sequence[bool]) -> list[Any]:
    return [each.swapaxes(-1, -2) if flag else each for each, flag in zip(arrays, swapped)]


class Form:
    """One of the library's functions, on one object. `result` is None for a log density."""

    runs_user_code = False
    is_single = False

    def __init__(
        self, primitive: str, verb: str, inputs: list[Input], result: Input | None = None
    ) -> None:
        self.name = f"{primitive}_{verb}"
        self._primitive, self._verb = primitive, verb
        self.inputs, self.result = inputs, result
        self._calls: Recent[Call] = Recent()

    def _lay_out(self, blanks: list[Reals]) -> Layout:
        """Checks the shapes of these inputs, whose elements mean nothing."""
        raise NotImplementedError

    def result_shape(self, shapes: Sequence[Any]) -> tuple[int | None, ...]:
        """As much of the result's shape as is known without a plan."""
        raise NotImplementedError

    def _pullback(self, result: str) -> tuple[str, str]:
        """The verb of a map's pullback, and the field that takes the adjoint of its result."""
        return f"{self._verb}_pullback", f"{result}_adjoint"

    def _may_be_fatal(self, plan: Plan) -> bool:
        """Whether the model may raise an error that a GPU gives only as a status."""
        return self.runs_user_code

    def _needs_host(self, plan: Plan, shapes: tuple[Shape, ...], wanted: tuple[int, ...]) -> bool:
        """Whether such a call cannot take arrays on a GPU."""
        return False

    def call(self, shapes: tuple[Shape, ...], wanted: tuple[int, ...] = ()) -> Call:
        """A density and then its `wanted` derivatives; or a map's result; or else its pullback,
        which takes the adjoint as a last input, and gives the `wanted` derivatives."""
        key = (shapes, wanted)
        return self._calls.get(key) or self._calls.keep(key, self._make_call(shapes, wanted))

    def _add_results(self, call: Call, shapes: tuple[Shape, ...]) -> None:
        result = self.result or Input("value")
        call.fields[result.name] = call.add_output(call.layout.result, result.is_matrix)

    def _make_call(self, shapes: tuple[Shape, ...], wanted: tuple[int, ...]) -> Call:
        layout = self._lay_out([np.empty(shape) for shape in shapes[: len(self.inputs)]])
        inputs, verb = self.inputs, self._verb
        if self.result and wanted:
            verb, adjoint = self._pullback(self.result.name)
            inputs = [*inputs, self.result._replace(name=adjoint)]
        swapped = [each.is_matrix and len(shape) > 1 for each, shape in zip(inputs, shapes)]
        address = _abi.form(self._primitive, verb)
        needs_host = self._needs_host(layout.plan, shapes, wanted)
        may_be_fatal = self._may_be_fatal(layout.plan)
        call = Call(address, layout, not self.result, may_be_fatal, swapped, needs_host)
        call.is_single = self.is_single
        call.fields["status"] = len(inputs)
        if not (self.result and wanted):
            self._add_results(call, shapes)
        for i, each in enumerate(inputs):
            if each.is_data and i in wanted:
                raise Error(f"{self.name} has no derivative for {each.name}")
            derivative = call.add_output(shapes[i], each.is_matrix, i) if i in wanted else None
            if each.is_parameter:
                call.parameters.append(i)
                call.derivatives.append(derivative)
                continue
            call.fields[each.name] = i
            if derivative is not None:
                call.fields[f"d_{each.name}"] = derivative
        return call


def _check_kind(owner: object, name: str, wanted: str, *kinds: type) -> None:
    if not isinstance(owner, kinds):
        raise Error(f"{name} needs {wanted} as its first argument, but got {owner!r:.60}")


def _parameter_inputs(parameters: Parameters) -> list[Input]:
    return [Input(formal.name, True, formal.base == "matrix") for formal in parameters.formals]


def _in_library_order(parameters: Parameters, blanks: list[Reals]) -> list[Reals]:
    return [swap(blank, formal) for blank, formal in zip(blanks, parameters.formals)]


class GPForm(Form):
    """Its inputs are the kernel's parameters, the noise variance, and then y or z if it has one."""

    def __init__(self, gp: GP | MatrixGP, verb: str) -> None:
        _check_kind(gp, f"gp_{verb}", "an offgrad.GP or MatrixGP", GP, MatrixGP)
        rows, result = {
            "marginal": (["y"], None),
            "latent": (["z"], Input("f", is_matrix=True)),
            "cholesky": ([], Input("factor", is_matrix=True)),
        }[verb]
        self.gp, self.parameters = gp, gp._parameters
        self.runs_user_code = isinstance(gp, GP) and gp._source is not None
        inputs = [Input("noise_variance"), *[Input(name, is_matrix=True) for name in rows]]
        super().__init__("gp", verb, _parameter_inputs(self.parameters) + inputs, result)

    def _lay_out(self, blanks: list[Reals]) -> Layout:
        gp, count = self.gp, len(self.parameters.formals)
        one_or_each(blanks[count], "noise_variance", gp.n, gp._groups)
        for blank in blanks[count + 1 :]:
            columns(blank, self.inputs[-1].name, gp.n)
        plan = gp._plan(_in_library_order(self.parameters, blanks))
        result = self.result_shape([blank.shape for blank in blanks])
        return Layout(plan, gp._groups, result, noise_per=gp._noise_per)

    def result_shape(self, shapes: Sequence[Any]) -> Shape:
        if not self.result:
            return ()
        return (self.gp.n, *(shapes[-1][1:] if self.result.name == "f" else [self.gp.n]))


class GPPosterior(Form):
    """A prediction or leave-one-out, with several results and no derivatives.

    Its inputs are those of the marginal likelihood, and then any new points and their noise.
    """

    _prior: GPForm | LaplaceForm

    def __init__(self, gp: GP | MatrixGP, verb: str) -> None:
        if verb == "predict":
            _check_kind(gp, "gp_predict", "an offgrad.GP", GP)
        _check_kind(gp, f"gp_{verb}", "an offgrad.GP or MatrixGP", GP, MatrixGP)
        self._prior = prior = GPForm(gp, "marginal")
        self.parameters, self.runs_user_code = prior.parameters, prior.runs_user_code
        new = [Input("x_new"), Input("new_noise_variance")] if verb == "predict" else []
        self.results = [Input("mean", is_matrix=True), Input("variance")]
        self.results += [] if new else [Input("log_densities", is_matrix=True)]
        super().__init__("gp", verb, prior.inputs + new, self.results[0])

    def _lay_out(self, blanks: list[Reals]) -> Layout:
        gp, count = self._prior.gp, len(self._prior.inputs)
        if isinstance(gp, GP) and blanks[count:]:
            x_new, noise = blanks[count:]
            if x_new.shape[1:] != gp._x.shape[1:]:
                raise wrong_shape("x_new", x_new.shape, f"(new points, {gp._x.shape[1]})")
            one_or_each(noise, "new_noise_variance", len(x_new))
        return self._prior._lay_out(blanks[:count])

    def _needs_host(self, plan: Plan, shapes: tuple[Shape, ...], wanted: tuple[int, ...]) -> bool:
        if self._verb == "predict" and self._prior.gp._predicts_on_host:
            return True
        return self._prior._needs_host(plan, shapes[: len(self._prior.inputs)], wanted)

    def result_shapes(self, shapes: Sequence[Any]) -> list[Any]:
        y, *new = shapes[len(self._prior.inputs) - 1 :]
        points = new[0][0] if new else self._prior.gp.n
        return [(points, *y[1:]) if each.is_matrix else (points,) for each in self.results]

    def _add_results(self, call: Call, shapes: tuple[Shape, ...]) -> None:
        for each, shape in zip(self.results, self.result_shapes(shapes)):
            call.fields[each.name] = call.add_output(shape, each.is_matrix)


class LaplaceForm(Form):
    """Its inputs are the GP's parameters, the likelihood's, the noise variance, y and the mean."""

    def __init__(self, gp: GP | MatrixGP, family: Family) -> None:
        _check_kind(gp, "gp_laplace", "an offgrad.GP or MatrixGP", GP, MatrixGP)
        self.gp, self.likelihood = gp, gp._likelihood(family)
        inputs = _parameter_inputs(gp._parameters) + _parameter_inputs(self.likelihood._parameters)
        inputs += [Input("noise_variance"), Input("y", is_data=True), Input("mean")]
        super().__init__("laplace", "marginal", inputs)

    def listed(self, theta: Any, auxiliary: Any) -> list[Any]:
        return self.gp._parameters.listed(theta) + self.likelihood._listed(auxiliary)

    def _lay_out(self, blanks: list[Reals]) -> Layout:
        *values, noise_variance, y, mean = blanks
        self.gp._laplace_fields(self.likelihood, y, mean, noise_variance)
        prior = _in_library_order(self.gp._parameters, values)
        own = _in_library_order(self.likelihood._parameters, values[len(prior) :])
        return Layout(self.gp._laplace_plan(self.likelihood, prior, own), 1)

    def _needs_host(self, plan: Plan, shapes: tuple[Shape, ...], wanted: tuple[int, ...]) -> bool:
        return True

    def result_shape(self, shapes: Sequence[Any]) -> Shape:
        return ()


class LaplacePosterior(GPPosterior):
    """Its inputs are those of the approximation, and then the new points and their noise."""

    def __init__(self, gp: GP, family: Family) -> None:
        _check_kind(gp, "gp_laplace_predict", "an offgrad.GP", GP)
        self.approximation = self._prior = LaplaceForm(gp, family)
        self.results = [Input("new_mean"), Input("new_variance")]
        inputs = [*self._prior.inputs, Input("x_new"), Input("new_noise_variance")]
        Form.__init__(self, "laplace", "predict", inputs, self.results[0])


class ODEForm(Form):
    """Its inputs are the parameters, and then y0."""

    def __init__(self, ensemble: Ensemble, verb: str) -> None:
        _check_kind(ensemble, f"ode_{verb}", "an Ensemble from ODE.bind(t0, ts)", Ensemble)
        self.ensemble = ensemble
        self.is_single = verb == "solve" and ensemble._ode._settings["precision"] == _abi.FLOAT32
        self.parameters = ensemble._solving if verb == "solve" else ensemble._fitting()
        inputs = [*_parameter_inputs(self.parameters), Input("y0")]
        super().__init__("ode", verb, inputs, Input("y") if verb == "solve" else None)

    def _pullback(self, result: str) -> tuple[str, str]:
        return "pullback", "y_adjoint"

    def _lay_out(self, blanks: list[Reals]) -> Layout:
        values, y0 = _in_library_order(self.parameters, blanks), blanks[-1]
        layout = self.ensemble._layout(self.parameters, y0, values)
        return Layout(layout.plan, layout.members, layout.y if self.result else ())

    def _may_be_fatal(self, plan: Plan) -> bool:
        return bool(_abi.library.ofg_ode_has_fatal_checks(plan.handle))

    def _needs_host(self, plan: Plan, shapes: tuple[Shape, ...], wanted: tuple[int, ...]) -> bool:
        ranks = [formal.rank for formal in self.parameters.formals] + [1]
        derivatives = sum(math.prod(shapes[i][len(shapes[i]) - ranks[i] :]) for i in wanted)
        return not _abi.library.ofg_ode_takes_device_arrays(plan.handle, derivatives)

    def result_shape(self, shapes: Sequence[Any]) -> tuple[int | None, ...]:
        if not self.result:
            return ()
        ensemble, ranks = self.ensemble, [formal.rank for formal in self.parameters.formals] + [1]
        lengths = [length for _, length in ensemble._lengths]
        lengths += [shape[0] for shape, rank in zip(shapes, ranks) if len(shape) > rank]
        members = next((each for each in lengths if each is not None), None if lengths else 1)
        return ensemble._y_shape(members, shapes[-1][-1] if len(shapes[-1]) else None)


class TermForm(Form):
    """Its inputs are the parameters."""

    runs_user_code = True

    def __init__(self, term: Term, verb: str) -> None:
        _check_kind(term, f"term_{verb}", "an offgrad.Term", Term)
        self.term, self.parameters = term, term._parameters
        if not self.parameters.formals:
            raise Error(f"{term._function.name} has no parameters; Term.evaluate gives its value")
        result = None
        if verb == "evaluate":
            result = Input("value", is_matrix=term._result.base == "matrix")
        else:
            term._require_scalar("use term_evaluate")
        super().__init__("term", verb, _parameter_inputs(self.parameters), result)

    def _pullback(self, result: str) -> tuple[str, str]:
        return "pullback", "adjoint"

    def _lay_out(self, blanks: list[Reals]) -> Layout:
        layout = self.term._layout(_in_library_order(self.parameters, blanks))
        return Layout(layout.plan, 1, layout.result)

    def result_shape(self, shapes: Sequence[Any]) -> tuple[int | None, ...]:
        if any(None in shape for shape in shapes):
            return (None,) * self.term._result.rank
        return self._lay_out([np.empty(shape) for shape in shapes]).result


class GLMDensity(Form):
    """Its inputs are alpha, beta, and the auxiliary parameter if there is one."""

    def __init__(self, glm: GLM, has_auxiliary: bool) -> None:
        _check_kind(glm, "glm_log_likelihood", "an offgrad.GLM", GLM)
        self.glm = glm
        names = ["alpha", "beta", "auxiliary"][: 2 + has_auxiliary]
        super().__init__("glm", "log_likelihood", [Input(name) for name in names])

    def _lay_out(self, blanks: list[Reals]) -> Layout:
        self.glm._read(*blanks)
        return Layout(self.glm.plan(), 1)

    def result_shape(self, shapes: Sequence[Any]) -> Shape:
        return ()


class GLMProduct(Form):
    """It is linear, so its pullback is the `transposed` form."""

    def __init__(self, glm: GLM, is_transposed: bool) -> None:
        verb = "multiply_transposed" if is_transposed else "multiply"
        _check_kind(glm, f"glm_{verb}", "an offgrad.GLM", GLM)
        self.glm, self._is_transposed = glm, is_transposed
        self._inner, self._outer = (glm.n, glm.k) if is_transposed else (glm.k, glm.n)
        right, product = Input("right", is_matrix=True), Input("product", is_matrix=True)
        super().__init__("glm", verb, [right], product)

    def transposed(self) -> GLMProduct:
        return GLMProduct(self.glm, not self._is_transposed)

    def _lay_out(self, blanks: list[Reals]) -> Layout:
        columns(blanks[0], "right", self._inner)
        return Layout(self.glm.plan(), 1, self.result_shape([blanks[0].shape]))

    def result_shape(self, shapes: Sequence[Any]) -> Shape:
        return (self._outer, *shapes[0][1:])
