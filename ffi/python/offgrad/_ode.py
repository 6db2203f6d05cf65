"""Systems of differential equations, and ensembles: a system bound to its times and data."""

from __future__ import annotations

import copy
import math
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from . import _abi, _results
from ._arguments import (
    Bound,
    Parameters,
    PerDose,
    PerRecord,
    Theta,
    Wanted,
    agree,
    bind,
    bind_by_axes,
    function_struct,
    names_wanted,
    split,
    typed,
)
from ._arrays import Integers, Reals, Shape, reals, vector_of_integers, wrong_shape
from ._dosing import Doses
from ._errors import Error
from ._handles import Context, Data, Plan, Recent, context_or_default, handle_of
from ._native import evaluate
from ._source import Formal, Signature, Source, Text

_SOLVE = _abi.form("ode", "solve")
_PULLBACK = _abi.form("ode", "pullback")
_LOG_LIKELIHOOD = _abi.form("ode", "log_likelihood")
_METHODS = {"auto": 0, "rk45": 1, "stiff": 2}
_PRECISIONS = {"float64": _abi.FLOAT64, "float32": _abi.FLOAT32}


def _positive(value: ArrayLike, name: str) -> float:
    number = reals(value, name)
    if number.ndim or not 0 < number < math.inf:
        raise Error(f"{name} must be one positive number, but is {value!r:.60}")
    return float(number)


class ODE:
    """The system mass * y' = f(t, y, ...), where f is the last function of `source`, or `rhs`.

    `method` is "rk45", "stiff" or "auto", which takes the second for members that prove stiff.
    `atol` is one number or one for each state; by default it follows each state's own scale.
    `observation_model`, `dose_model`, `initial_state`, `guard` and `event` name further functions
    of the source. `outputs` lists the states that a record shows, and `accumulators` those that
    restart from 0 after each record, counted from 1 as in the Stan source.
    """

    def __init__(
        self,
        source: Text,
        method: str | None = "auto",
        rtol: float = 1e-6,
        atol: ArrayLike | None = None,
        mass: ArrayLike | None = None,
        *,
        rhs: str | None = None,
        observation_model: str | None = None,
        dose_model: str | None = None,
        initial_state: str | None = None,
        guard: str | None = None,
        event: str | None = None,
        outputs: ArrayLike | None = None,
        accumulators: ArrayLike | None = None,
        max_step: float = math.inf,
        max_steps: int = 100_000,
        precision: str = "float64",
        include_paths: Iterable[Text] = (),
        context: Context | None = None,
    ) -> None:
        mass = None if mass is None else reals(mass, "mass")
        method = "auto" if method is None else method
        if str(method) not in _METHODS:
            raise Error(f"method is {method!r:.60}, but must be 'auto', 'rk45' or 'stiff'")
        if str(precision) not in _PRECISIONS:
            raise Error(f"precision is {precision!r:.60}, but must be 'float64' or 'float32'")
        if not 1 <= _positive(max_steps, "max_steps") < 2**31:
            raise Error(f"max_steps is {max_steps}, but must be from 1 and below 2^31")
        self.context = context = context_or_default(context)
        self._settings = {
            "method": _METHODS[method],
            "precision": _PRECISIONS[precision],
            "rtol": _positive(rtol, "rtol"),
            "max_steps": int(max_steps),
        }
        if not np.array_equal(max_step, math.inf):
            self._settings["max_step"] = _positive(max_step, "max_step")
        self._state_atol = None
        if atol is not None and reals(atol, "atol").ndim == 1:
            self._state_atol = Data(context, reals(atol, "atol"))
        elif atol is not None:
            self._settings["atol"] = _positive(atol, "atol")
        self._source = Source(source, include_paths)
        self._rhs = self._function(rhs, "right-hand side", 2)
        if self._rhs.name in (observation_model, dose_model, initial_state, guard, event):
            raise Error(f"{self._rhs.name} cannot be the right-hand side too; name that with rhs=")
        self._dose = self._initial = self._density = self._observation = None
        if dose_model is not None:
            self._dose = self._function(dose_model, "dose model", 2)
        if initial_state is not None:
            self._initial = self._function(initial_state, "initial state", 1)
        if (guard is None) != (event is None):
            raise Error("events need both guard= and event=")
        self._guard = None if guard is None else self._function(guard, "guard", 2)
        self._event = None if event is None else self._function(event, "event function", 3)
        if observation_model is not None:
            self._density = self._function(observation_model, "observation model", 2)
            first = self._source.signature(observation_model, "observation model", 2).formals[0]
            self._observation = first._replace(name="observations")
        self._mass = self._outputs = self._accumulators = None
        if mass is not None:
            self._mass = Data(context, np.require(mass.T, requirements="C"))
        if outputs is not None:
            self._outputs = Data(context, vector_of_integers(outputs, "outputs"))
        if accumulators is not None and np.size(accumulators):
            self._accumulators = Data(context, vector_of_integers(accumulators, "accumulators"))
        self._ensembles: Recent[Ensemble] = Recent()

    def _function(self, name: str | None, role: str, supplied: int) -> Signature:
        name, formals = self._source.signature(name, role, supplied)
        return Signature(name, formals[supplied:])

    def bind(
        self,
        t0: ArrayLike,
        ts: ArrayLike,
        *,
        counts: ArrayLike | None = None,
        observations: ArrayLike | None = None,
        doses: Doses | None = None,
        data: Mapping[str, ArrayLike | PerRecord | PerDose] | None = None,
    ) -> Ensemble:
        """Copies the times and data to the cache, once for any number of evaluations.

        `ts` is (times,) or (members, times); or with `counts`, each member's times in turn.
        `data` gives values to the functions' arguments by name, and the rest are `theta`.
        """
        return Ensemble(self, t0, ts, counts, observations, doses, data)

    def solve(
        self,
        y0: ArrayLike,
        t0: ArrayLike,
        ts: ArrayLike,
        theta: Theta = None,
        *,
        sensitivities: Wanted = False,
        statistics: bool = False,
    ) -> _results.Solution:
        """`bind(t0, ts).solve(y0, theta)`, which remembers its last few sets of times."""
        t0, ts = reals(t0, "t0"), reals(ts, "ts")
        key = (t0.shape, ts.shape, t0.tobytes(), ts.tobytes())
        ensemble = self._ensembles.get(key)
        if ensemble is None:
            # One that referred back to `self` would hold its memory until a collection of cycles.
            twin = copy.copy(self)
            twin._ensembles = Recent()
            ensemble = self._ensembles.keep(key, twin.bind(t0, ts))
        return ensemble.solve(y0, theta, sensitivities=sensitivities, statistics=statistics)


class _Layout(NamedTuple):
    """A plan, and the shapes that follow from those of a call's inputs."""

    plan: Plan
    members: int
    y: Shape
    inputs: list[str]  # that have a derivative if all are wanted
    # For y0 and then each parameter: the sensitivities as stored, and the axes that the user sees.
    sensitivities: list[tuple[Shape, Shape]]


class Ensemble:
    """An ODE with its times and data; see `ODE.bind`. A member that fails only clears `ok`."""

    def __init__(
        self, ode: ODE, t0: Any, ts: Any, counts: Any, observations: Any, doses: Any, data: Any
    ) -> None:
        self._ode, self.context = ode, ode.context
        self._lengths: list[tuple[str, int]] = []  # of the member axes
        self._bind_times(reals(t0, "t0"), reals(ts, "ts"), counts)
        self._bind_doses(doses)
        self._observations = None
        if observations is not None:
            if ode._observation is None:
                raise Error("there are observations, so give the ODE an observation_model")
            self._observations = self._bind_records(ode._observation, observations)
            if doses and not ode._observation.rank:
                doses.check_record_data(data)
        self._density = ode._density if self._observations else None
        functions = (ode._rhs, ode._dose, ode._initial, ode._guard, ode._event)
        solving = [f for each in functions if each for f in each.formals]
        formals = solving + (self._density.formals if self._density else [])
        self._data = {
            formal.name: self._bind(formal, value) for formal, value in split(formals, data)
        }
        agree(self._lengths, "member")
        self._all = Parameters([formal for formal in formals if formal.name not in self._data])
        self._solving = Parameters(
            [f for f in solving if f.name not in self._data], self._all.names
        )
        self._layouts: Recent[_Layout] = Recent()

    def _bind_times(self, t0: Reals, ts: Reals, counts: ArrayLike | None) -> None:
        if t0.ndim > 1:
            raise wrong_shape("t0", t0.shape, "() or (members,)")
        if ts.ndim != 1 and (ts.ndim != 2 or counts is not None):
            raise wrong_shape("ts", ts.shape, "(times,), (members, times), or with counts one axis")
        self._t0, self._ts = Data(self.context, t0), Data(self.context, ts, ts.ndim - 1)
        self._counts = None
        if counts is not None:
            self._counts = Data(self.context, vector_of_integers(counts, "counts"))
            self._lengths.append(("counts", self._counts.shape[0]))
        if t0.ndim == 1:
            self._lengths.append(("t0", len(t0)))
        if ts.ndim == 2:
            self._lengths.append(("ts", len(ts)))

    def _bind_doses(self, doses: Doses | None) -> None:
        if doses is not None and not isinstance(doses, Doses):
            raise Error("doses must be an offgrad.Doses; for a data frame, see offgrad.read_study")
        if doses is None and self._ode._dose:
            raise Error("the ODE has a dose model, so it needs bind(t0, ts, doses=...)")
        columns = doses.columns() if doses else {}
        self._locate: Callable[[str], str] = doses.locate if doses else str
        self._doses = {name: Data(self.context, column) for name, column in columns.items()}
        if "counts" in columns:
            self._lengths.append(("the doses' counts", len(columns["counts"])))

    def _bind_records(self, formal: Formal, value: ArrayLike) -> Bound:
        array, times = typed(formal, value), self._ts.shape[-1]
        axes = 1 if self._counts else 2
        if array.ndim != axes + formal.rank or array.shape[axes - 1] != times:
            leading = f"{times} records" if self._counts else f"members, {times} times"
            raise wrong_shape(formal.name, array.shape, f"({leading}{', *' * formal.rank})")
        if not self._counts:
            self._lengths.append((formal.name, len(array)))
        return bind(self.context, formal, array, _abi.PER_RECORD)

    def _bind(self, formal: Formal, value: Any) -> Bound:
        if isinstance(value, PerRecord):
            return self._bind_records(formal, value.values)
        if isinstance(value, PerDose):
            array = typed(formal, value.values)
            count = self._doses["time"].shape[0] if self._doses else 0
            if array.ndim != 1 + formal.rank or len(array) != count:
                raise wrong_shape(formal.name, array.shape, f"({count} doses{', *' * formal.rank})")
            return bind(self.context, formal, array, _abi.PER_DOSE)
        bound = bind_by_axes(self.context, formal, value, "member")
        if bound.scope == _abi.PER_MEMBER:
            self._lengths.append((formal.name, bound.data.shape[0]))
        return bound

    def _make_plan(self, states: int, members: int, dims: dict[str, Shape], fits: bool) -> Plan:
        ode = self._ode
        if ode._mass and ode._mass.shape not in ((states,), (states, states)):
            raise wrong_shape("mass", ode._mass.shape[::-1], f"{states, states} or ({states},)")
        doses = {name: column.handle for name, column in self._doses.items()}
        dur = doses.pop("dur", None)
        spec = _abi.ODESpec(
            source=ode._source.struct(),
            rhs=function_struct(ode._rhs, self._data, dims),
            initial_state=function_struct(ode._initial, self._data, dims),
            doses=_abi.Doses(model=function_struct(ode._dose, self._data, dims), **doses),
            dose_dur=dur,
            guard=function_struct(ode._guard, self._data, dims),
            event=function_struct(ode._event, self._data, dims),
            states=states,
            members=members,
            t0=self._t0.handle,
            ts=self._ts.handle,
            counts=handle_of(self._counts),
            mass=handle_of(ode._mass),
            outputs=handle_of(ode._outputs),
            state_atol=handle_of(ode._state_atol),
            accumulators=handle_of(ode._accumulators),
            **ode._settings,
        )
        if fits and self._observations:
            spec.observation_model = function_struct(self._density, self._data, dims)
            spec.observations = self._observations.struct()
        try:
            return self.context._new_plan(_abi.library.ofg_ode_create, spec, self)
        except Error as error:
            raise Error(self._locate(str(error)), error.code) from None

    def _y_shape(self, members: Any, states: Any) -> Shape:
        records = self._ts.shape if self._counts else (members, self._ts.shape[-1])
        return (*records, self._ode._outputs.shape[0] if self._ode._outputs else states)

    def _make_layout(self, parameters: Parameters, y0: Reals, values: list[Reals]) -> _Layout:
        if y0.ndim not in (1, 2):
            raise wrong_shape("y0", y0.shape, "(states,) or (members, states)")
        states = y0.shape[-1]
        dims, lengths = parameters.measure(values, "member")
        lengths += [("y0", len(y0))] if y0.ndim == 2 else []
        members = agree(self._lengths + lengths, "member")
        plan = self._make_plan(states, members, dims, parameters is self._all)
        *records, outputs = self._y_shape(members, states)
        stored = [v.shape[v.ndim - f.rank :] for f, v in zip(parameters.formals, values)]
        sensitivities = []
        for own in [(states,), *stored]:
            last = len(records) + len(own)
            axes = (*range(len(records)), last, *range(len(records), last))
            sensitivities.append(((*records, *own, outputs), axes))
        # A large system's derivative for y0 is given only if that is named.
        inputs = parameters.names + ([] if _abi.library.ofg_ode_is_large(plan.handle) else ["y0"])
        return _Layout(plan, members, (*records, outputs), inputs, sensitivities)

    def _layout(self, parameters: Parameters, y0: Reals, values: list[Reals]) -> _Layout:
        key = (parameters is self._all, y0.shape, *[value.shape for value in values])
        layout = self._layouts.get(key)
        return layout or self._layouts.keep(key, self._make_layout(parameters, y0, values))

    def _read(
        self, parameters: Parameters, y0: ArrayLike, theta: Theta
    ) -> tuple[_Layout, Reals, list[Reals]]:
        y0, values = reals(y0, "y0"), parameters.read(theta)
        return self._layout(parameters, y0, values), y0, values

    def _fitting(self) -> Parameters:
        if not self._observations:
            raise Error("a log likelihood needs an observation_model, and bind(observations=...)")
        return self._all

    def plan(self, y0: ArrayLike, theta: Theta = None, *, log_likelihood: bool = False) -> Plan:
        """The plan that serves inputs of these shapes, for trajectories or the log likelihood."""
        return self._read(self._all if log_likelihood else self._solving, y0, theta)[0].plan

    def is_exact(self, y0: ArrayLike, theta: Theta = None) -> bool:
        """Whether, for inputs of these shapes, the system is linear and is solved exactly."""
        plan = self.plan(y0, theta)
        return bool(_abi.library.ofg_ode_is_exact(plan.handle))

    def _call(
        self,
        form: tuple[int, int],
        layout: _Layout,
        arrays: dict[str, Any],
        values: list[Reals],
        derivatives: list[Any],
        statistics: bool,
    ) -> tuple[Integers, str, _results.Statistics | None]:
        status = arrays["status"] = np.zeros(layout.members, np.int32)
        counted = None
        if statistics:
            accepted, rejected, evaluations = np.zeros((3, layout.members), np.int32)
            counted = _results.Statistics(accepted, rejected, evaluations, np.empty(layout.members))
            arrays.update(vars(counted))
        code = evaluate(form, layout.plan._handles, arrays, values, derivatives)
        return status, self._locate(_results.verdict(code, status)) if code else "", counted

    def solve(
        self,
        y0: ArrayLike,
        theta: Theta = None,
        *,
        sensitivities: Wanted = False,
        statistics: bool = False,
    ) -> _results.Solution:
        """y[member, time, state], or with counts y[record, state]. Sensitivities add axes."""
        parameters = self._solving
        layout, y0, values = self._read(parameters, y0, theta)
        wanted = names_wanted(sensitivities, layout.inputs)
        stored, seen = [], []
        for name, (shape, axes) in zip(("y0", *parameters.slots), layout.sensitivities):
            each = np.empty(shape) if name in wanted else None
            stored.append(each)
            seen.append(None if each is None else each.transpose(axes))
        y = np.empty(layout.y)
        arrays = {"y0": y0, "d_y0": stored[0], "y": y}
        verdicts = self._call(_SOLVE, layout, arrays, values, stored[1:], statistics)
        dy_dtheta = parameters.write(theta, seen[1:]) if wanted else None
        return _results.Solution(*verdicts, y, dy_dtheta, seen[0])

    def pullback(
        self,
        y_adjoint: ArrayLike,
        y0: ArrayLike,
        theta: Theta = None,
        *,
        gradient: Wanted = True,
        statistics: bool = False,
    ) -> _results.ODEPullback:
        """The gradient of the sum of y_adjoint * y. It needs no earlier solve."""
        layout, y0, values = self._read(self._solving, y0, theta)
        y_adjoint = reals(y_adjoint, "y_adjoint")
        if y_adjoint.shape != layout.y:
            raise wrong_shape("y_adjoint", y_adjoint.shape, f"that of y, {layout.y}")
        wanted = names_wanted(gradient, layout.inputs, "y0")
        derivatives = self._solving.gradients(values, wanted)
        d_y0 = np.empty(y0.shape) if "y0" in wanted else None
        arrays = {"y0": y0, "d_y0": d_y0, "y_adjoint": y_adjoint}
        verdicts = self._call(_PULLBACK, layout, arrays, values, derivatives, statistics)
        d_theta = self._solving.write(theta, derivatives) if wanted else None
        return _results.ODEPullback(*verdicts, d_theta, d_y0)

    def log_likelihood(
        self,
        y0: ArrayLike,
        theta: Theta = None,
        *,
        gradient: Wanted = True,
        statistics: bool = False,
    ) -> _results.ODELikelihood:
        """The sum of the observation model over the records, and its gradient."""
        layout, y0, values = self._read(self._fitting(), y0, theta)
        wanted = names_wanted(gradient, layout.inputs, "y0")
        derivatives = self._all.gradients(values, wanted)
        d_y0 = np.empty(y0.shape) if "y0" in wanted else None
        each = np.empty(layout.members)
        arrays = {"y0": y0, "d_y0": d_y0, "value": each}
        verdicts = self._call(_LOG_LIKELIHOOD, layout, arrays, values, derivatives, statistics)
        d_theta = self._all.write(theta, derivatives) if wanted else None
        value = _results.total(each, verdicts[1])
        return _results.ODELikelihood(*verdicts, d_theta, d_y0, value, each)
