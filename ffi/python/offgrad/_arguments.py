"""Binds Stan functions' own arguments to data, and a call's `theta` to the rest."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Union

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _abi
from ._arrays import Reals, Shape, integers, reals, wrong_shape
from ._errors import SHAPE, Error
from ._handles import Context, Data
from ._source import Formal, Signature

# One parameter's array; or for any number, a sequence in order or a mapping by name.
Theta = Union[ArrayLike, Collection[ArrayLike], Mapping[str, ArrayLike], None]
# Which derivatives to compute: all, none, or those of the inputs named.
Wanted = Union[bool, str, Collection[str]]


@dataclass(frozen=True)
class PerRecord:
    """Data for the observation model, with a value for each record."""

    values: ArrayLike


@dataclass(frozen=True)
class PerDose:
    """Data for the dose model, with a value for each dosing record."""

    values: ArrayLike


def swap(array: NDArray[Any], formal: Formal) -> NDArray[Any]:
    """To or from the library's order, in which matrices are column-major."""
    return array.swapaxes(-1, -2) if formal.base == "matrix" and array.ndim > 1 else array


def stored(value: Any, formal: Formal, name: str) -> Reals:
    """Reals in the library's order. A matrix that is column-major already is not copied."""
    if formal.base != "matrix":
        return reals(value, name)
    if type(value) is np.ndarray:
        return reals(swap(value, formal), name)
    return reals(swap(reals(value, name), formal), name)


def own_shape(formal: Formal, shape: Shape, member: str) -> Shape:
    """The shape of one value: what is left of `shape` without a leading member axis."""
    if len(shape) - formal.rank not in (0, 1):
        wanted = f"{formal.rank} axes, or {formal.rank + 1} with a value for each {member}"
        raise wrong_shape(formal.name, shape, wanted)
    return shape[len(shape) - formal.rank :]


def agree(lengths: Iterable[tuple[str, int]], member: str) -> int:
    """The number of members, from the leading axes of the inputs that have one."""
    first, count = "", 1
    for name, length in lengths:
        if first and length != count:
            raise Error(
                f"{name} is for {length} {member}s, but {first} is for {count}; leave the leading "
                f"axis out of an input that all {member}s share",
                SHAPE,
            )
        first, count = first or name, length
    return count


def names_wanted(wanted: Wanted, known: Collection[str], *by_name: str) -> Collection[str]:
    """True wants all that are `known`, but none of those that come only `by_name`."""
    if wanted is True or wanted is False:
        return known if wanted else ()
    if isinstance(wanted, str):
        wanted = [wanted]
    if not isinstance(wanted, Collection):
        return known if wanted else ()
    for name in wanted:
        if name not in known and name not in by_name:
            raise Error(f"there is no derivative for {name!r}; the inputs are {', '.join(known)}")
    return wanted


class Bound(NamedTuple):
    """An argument that is data."""

    data: Data
    scope: int
    dims: Shape

    def struct(self) -> _abi.Argument:
        return _abi.Argument(self.data.handle, self.scope, self.dims)


def typed(formal: Formal, value: Any) -> NDArray[Any]:
    return integers(value, formal.name) if formal.base == "int" else reals(value, formal.name)


def bind(context: Context, formal: Formal, array: NDArray[Any], scope: int) -> Bound:
    leading = array.ndim - formal.rank
    data = Data(context, np.require(swap(array, formal), requirements="C"), leading)
    return Bound(data, scope, array.shape[leading:])


def bind_by_axes(context: Context, formal: Formal, value: Any, member: str) -> Bound:
    """Data that is shared, or with one more axis, per member."""
    array = typed(formal, value)
    is_shared = own_shape(formal, array.shape, member) == array.shape
    return bind(context, formal, array, _abi.SHARED if is_shared else _abi.PER_MEMBER)


def split(formals: list[Formal], data: Mapping[str, Any] | None) -> list[tuple[Formal, Any]]:
    """The arguments that are data, with their values. One name is one value in every function."""
    if data is not None and not isinstance(data, Mapping):
        raise Error("data must be a mapping from the names of arguments to their values")
    data = data or {}
    by_name: dict[str, Formal] = {}
    for formal in formals:
        if by_name.setdefault(formal.name, formal)[:3] != formal[:3]:
            raise Error(f"two functions have an argument {formal.name}, of two types; rename one")
        if formal.is_data and formal.name not in data:
            raise Error(f"{formal.name} must be data; pass data={{'{formal.name}': ...}}")
    for name in data:
        if name not in by_name:
            raise Error(f"data has {name!r}, but the arguments are: {', '.join(by_name) or 'none'}")
    return [(by_name[name], value) for name, value in data.items()]


def function_struct(
    signature: Signature | None, data: Mapping[str, Bound], dims: Mapping[str, Shape]
) -> _abi.Function:
    if signature is None:
        return _abi.Function()
    arguments = [
        data[name].struct() if name in data else _abi.Argument(None, 0, dims[name])
        for name, *_ in signature.formals
    ]
    array = (_abi.Argument * len(arguments))(*arguments)
    return _abi.Function(_abi.c_string(signature.name, "a function's name"), array, len(array))


class Parameters:
    """The arguments that a call passes. Those of one name share a value, and sum derivatives."""

    def __init__(self, formals: list[Formal], spare: Collection[str] = ()) -> None:
        self.formals = formals
        self.names = list(dict.fromkeys(formal.name for formal in formals))
        self._known = {*self.names, *spare}
        self.slots = [formal.name for formal in formals]
        self._matrices = [i for i, formal in enumerate(formals) if formal.base == "matrix"]
        # Two short cuts, for a lone array and for a tuple, whose values pass as they are.
        is_plain = not self._matrices and self.names == self.slots
        self._only = self.names[0] if is_plain and len(formals) == 1 else None
        self._tuple_length = len(formals) if is_plain and len(formals) > 1 else None

    def read(self, theta: Any) -> list[Reals]:
        """An array for each argument, in the library's order."""
        if self._only and type(theta) is np.ndarray:
            return [reals(theta, self._only)]
        if type(theta) is tuple and len(theta) == self._tuple_length:
            return list(map(reals, theta, self.slots))
        if not self._matrices:
            return list(map(reals, self.listed(theta), self.slots))
        return list(map(stored, self.listed(theta), self.formals, self.slots))

    def listed(self, theta: Any) -> list[Any]:
        """What `theta` gives for each argument, or None."""
        named = theta if type(theta) is dict else self._by_name(theta)
        if not self._known.issuperset(named):
            raise self._refuse(f"has {', '.join(repr(n) for n in named if n not in self._known)}")
        return [named.get(name) for name in self.slots]

    def _is_named(self, theta: Any) -> bool:
        """Whether it is a mapping, or a pandas Series with several parameters' names."""
        if not hasattr(theta, "keys"):
            return False
        return isinstance(theta, Mapping) or (
            len(self._known) > 1 and not self._known.isdisjoint(theta.keys())
        )

    def _by_name(self, theta: Any) -> Mapping[str, Any]:
        if self._is_named(theta):
            return dict(theta)
        if len(self.names) == 1:
            if type(theta) is tuple and len(theta) == len(self._known) > 1:
                raise Error(
                    f"this call takes only {self.names[0]}, but the tuple may hold the observation "
                    "model's parameters too; pass an array, or a dict by name"
                )
            return {self.names[0]: theta}
        try:
            listed = [] if theta is None else list(theta)
        except TypeError:
            raise self._refuse("is one number") from None
        if len(listed) != len(self.names):
            raise self._refuse(f"has {len(listed)} entries")
        return dict(zip(self.names, listed))

    def _refuse(self, problem: str) -> Error:
        return Error(
            f"theta {problem}, but the parameters are ({', '.join(self.names)}); pass a tuple with "
            "a value for each, or a dict",
            SHAPE,
        )

    def measure(
        self, values: list[Reals], member: str
    ) -> tuple[dict[str, Shape], list[tuple[str, int]]]:
        """Each parameter's own shape, and the lengths of the member axes."""
        dims, lengths = {}, []
        for formal, value in zip(self.formals, values):
            dims[formal.name] = own_shape(formal, swap(value, formal).shape, member)
            if value.ndim > formal.rank:
                lengths.append((formal.name, len(value)))
        return dims, lengths

    def gradients(self, values: list[Reals], wanted: Collection[str]) -> list[Reals | None]:
        return [np.empty(v.shape) if n in wanted else None for n, v in zip(self.slots, values)]

    def write(self, theta: Any, derivatives: list[Any]) -> Any:
        """The derivatives, arranged as `theta` was."""
        if self._only and type(theta) is np.ndarray:
            return derivatives[0]
        if type(theta) is tuple and self._tuple_length:
            return tuple(derivatives)
        for i in self._matrices:
            if derivatives[i] is not None:
                derivatives[i] = swap(derivatives[i], self.formals[i])
        named: dict[str, Any] = {}
        for name, each in zip(self.slots, derivatives):
            named[name] = named[name] + each if name in named and each is not None else each
        if type(theta) is dict or self._is_named(theta):
            return named
        return named[self.names[0]] if len(named) == 1 else tuple(named.values())
