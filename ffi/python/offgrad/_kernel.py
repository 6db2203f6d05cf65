"""Built-in covariance kernels, and their sums and products."""

from __future__ import annotations

import re
from dataclasses import dataclass

from ._errors import Error

EXPRESSION = re.compile(r"[\w+*() ]+", re.ASCII)


@dataclass(frozen=True)
class Kernel:
    """A built-in kernel by name, or an expression in them. Kernels compose with + and *.

    A GP's `theta` then has a vector for each term, from left to right.
    """

    expression: str

    def __post_init__(self) -> None:
        if not isinstance(self.expression, str) or not EXPRESSION.fullmatch(self.expression):
            raise Error(
                f"a Kernel names built-ins, but this is {self.expression!r:.60}. To combine Stan "
                "functions, write one that calls them; #include gp_kernels.stan has the built-ins"
            )

    @property
    def terms(self) -> list[str]:
        return re.findall(r"\w+", self.expression)

    def __add__(self, other: Kernel) -> Kernel:
        if not isinstance(other, Kernel):
            return NotImplemented
        return Kernel(f"{self.expression} + {other.expression}")

    def __mul__(self, other: Kernel) -> Kernel:
        if not isinstance(other, Kernel):
            return NotImplemented
        factors = (self.expression, other.expression)
        return Kernel(" * ".join(f"({each})" if "+" in each else each for each in factors))
