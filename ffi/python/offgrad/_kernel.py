"""Built-in covariance kernels, and their sums and products."""

from __future__ import annotations

import numbers
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ._arrays import integers
from ._errors import Error

EXPRESSION = re.compile(r"[\w+*() ]+", re.ASCII)
_NAME = re.compile(r"(?!offgrad_)[A-Za-z]\w*", re.ASCII)
_SCALED = ("magnitude", "length_scale")
_ROLES = {
    **dict.fromkeys(("exp_quad", "exponential", "matern32", "matern52"), _SCALED),
    **dict.fromkeys(("periodic", "oscillator"), (*_SCALED, "period")),
    "rational_quadratic": (*_SCALED, "shape"),
    "cosine": ("magnitude", "period"),
    "dot_prod": ("sigma",),
}

Hyperparameter = str | float


class _Options(NamedTuple):
    """Of one built-in."""

    columns: tuple[int, ...] | None = None
    given: tuple[tuple[str, tuple[Hyperparameter, ...]], ...] = ()


def _roles(name: str) -> tuple[str, ...]:
    if name not in _ROLES:
        raise Error(f"{name!r:.60} is not one built-in kernel; those are {', '.join(_ROLES)}")
    return _ROLES[name]


def _listed(value: Any) -> list[Any]:
    if isinstance(value, np.ndarray):
        value = value.tolist()
    return list(value) if isinstance(value, (list, tuple, range)) else [value]


def _read_columns(columns: Any) -> tuple[int, ...]:
    listed = _listed(columns)
    if not listed or not all(
        type(each) is not bool and isinstance(each, numbers.Integral) for each in listed
    ):
        raise Error(f"columns must be numbers of x's columns, but is {columns!r:.60}")
    return tuple(map(int, listed))


def _read_hyperparameter(name: str, role: str, value: Any) -> tuple[Hyperparameter, ...]:
    if role not in _roles(name):
        raise Error(f"{name} has no {role!r}; its hyperparameters are {', '.join(_roles(name))}")
    listed = _listed(value)
    may_be_many = role == "length_scale" and "period" not in _roles(name)
    if not listed or (len(listed) > 1 and not may_be_many):
        raise Error(f"{name} takes one {role}, but has {value!r:.60}")
    for each in listed:
        if not (_NAME.fullmatch(each) if isinstance(each, str) else isinstance(each, numbers.Real)):
            raise Error(f"{role} must be a number, or a name that Stan allows, but is {each!r:.60}")
    return tuple(each if isinstance(each, str) else float(each) for each in listed)


@dataclass(frozen=True, init=False)
class Kernel:
    """A built-in kernel by name, or an expression in them. Kernels compose with + and *.

    A GP's `theta` then has a vector for each built-in, from left to right.

    One built-in may also be given the `columns` of x that it reads, from 0, and its hyperparameters
    by keyword. A number fixes one, and a string names it. `theta` is then a mapping of those names.
    One that is left out is named by its keyword and, among several built-ins, their number from 1.
    """

    expression: str
    _options: tuple[_Options, ...]

    def __init__(
        self,
        expression: str,
        *,
        columns: int | Sequence[int] | None = None,
        **hyperparameters: Hyperparameter | Sequence[Hyperparameter],
    ) -> None:
        if not isinstance(expression, str) or not EXPRESSION.fullmatch(expression):
            raise Error(
                f"a Kernel names built-ins, but this is {expression!r:.60}. To combine Stan "
                "functions, write one that calls them; #include gp_kernels.stan has the built-ins"
            )
        if columns is not None:
            _roles(expression)
        given = tuple(
            (role, _read_hyperparameter(expression, role, value))
            for role, value in hyperparameters.items()
        )
        options = _Options(None if columns is None else _read_columns(columns), given)
        object.__setattr__(self, "expression", expression)
        object.__setattr__(self, "_options", (options,) * len(self.terms))

    @property
    def terms(self) -> list[str]:
        return re.findall(r"\w+", self.expression)

    def _joined(self, expression: str, other: Kernel) -> Kernel:
        joined = Kernel(expression)
        object.__setattr__(joined, "_options", self._options + other._options)
        return joined

    def __add__(self, other: Kernel) -> Kernel:
        if not isinstance(other, Kernel):
            return NotImplemented
        return self._joined(f"{self.expression} + {other.expression}", other)

    def __mul__(self, other: Kernel) -> Kernel:
        if not isinstance(other, Kernel):
            return NotImplemented
        factors = (self.expression, other.expression)
        return self._joined(
            " * ".join(f"({each})" if "+" in each else each for each in factors), other
        )

    @property
    def _has_options(self) -> bool:
        return any(each != _Options() for each in self._options)

    def _write(self, dimensions: int) -> tuple[str, dict[str, list[float]]]:
        """Stan source for a kernel that has options, and its data."""
        names: dict[str, None] = {}
        fixed: list[float] = []

        def spell(value: Hyperparameter) -> str:
            if isinstance(value, str):
                names[value] = None
                return value
            fixed.append(value)
            return f"offgrad_fixed[{len(fixed)}]"

        def call(name: str, number: int) -> str:
            options = self._options[number - 1]
            given, suffix = dict(options.given), number if len(self._options) > 1 else ""
            columns = options.columns or range(dimensions)
            if not all(0 <= column < dimensions for column in columns):
                raise Error(f"{name} reads the columns {list(columns)}, but x has {dimensions}")
            if len(given.get("length_scale", [1])) not in (1, len(columns)):
                raise Error(
                    f"{name} needs one length scale, or one for each of {len(columns)} columns"
                )
            theta = [
                spell(v) for role in _roles(name) for v in given.get(role, [f"{role}{suffix}"])
            ]
            chosen = ", ".join(str(column + 1) for column in columns)
            index = f"[{{{chosen}}}]" if options.columns else ""
            return f"{name}_kernel(offgrad_a{index}, offgrad_b{index}, [{', '.join(theta)}]')"

        body, depth, count = "", 0, 0
        for token in re.findall(r"\w+|\S", self.expression):
            depth += (token == "(") - (token == ")")
            if token in "+*()":
                body += ", " if token == "+" and not depth else token
            else:
                count += 1
                body += call(token, count)
        formals = [f"real {name}" for name in names] + ["vector offgrad_fixed"] * bool(fixed)
        source = (
            "#include gp_kernels.stan\n"
            f"vector kernel(vector offgrad_a, vector offgrad_b, {', '.join(formals)}) {{\n"
            f"  return [{body}]';\n}}\n"
        )
        return source, {"offgrad_fixed": fixed} if fixed else {}


def bits_of(terms: int | Iterable[int] | None) -> int | None:
    """A call's `terms`, from their numbers."""
    if terms is None:
        return None
    numbers = integers(list(terms) if isinstance(terms, Iterable) else [terms], "terms")
    if numbers.ndim != 1 or not len(numbers) or numbers.min() < 0 or numbers.max() > 63:
        raise Error(f"terms must be numbers of the kernel's terms, from 0, but is {terms!r:.60}")
    return sum(1 << number for number in set(numbers.tolist()))
