"""Random loops over large values, such as a discretised PDE has.

offgrad must either find that a loop's iterations are independent, or notice that they are not.
"""

from __future__ import annotations

from random import Random

LENGTH, SIDE = 40, 13

START = f"""vector[{LENGTH}] y = sin(linspaced_vector({LENGTH}, 0, 5) * x[3] + x[1]);
vector[{LENGTH}] d = cos(y * x[2]);
matrix[{SIDE}, {SIDE}] m = y[:{SIDE}] * d[3:{SIDE + 2}]';
real total = x[4], last = x[5];
int k = 1;"""

END = f"""vector[{LENGTH}] w = cos(linspaced_vector({LENGTH}, 1, {LENGTH}));
return [dot_product(d, w), quad_form(m, w[:{SIDE}]), total, last + k]';"""


class Stencil:
    def __init__(self, draw: Random) -> None:
        self.draw = draw
        self.counters: list[str] = []  # each stays within 2:12

    def near(self) -> str:
        """An index from 1 to SIDE."""
        each = self.draw.choice(self.counters)
        return self.draw.choice([*[each] * 5, f"{each} - 1", f"{each} + 1", f"14 - {each}", "3"])

    def along(self) -> str:
        """An index from 1 to LENGTH."""
        near, other = self.near(), self.near()
        forms = [*[near] * 6, f"3 * ({near})", f"3 * ({near}) - 1", f"2 * ({near}) + {other}"]
        return self.draw.choice([*forms, f"{LENGTH} - ({near})", f"{near} + n[1]", "k % 40 + 1"])

    def place(self) -> str:
        return self.draw.choice([f"d[{self.along()}]", f"m[{self.near()}, {self.near()}]"])

    def value(self) -> str:
        terms = [f"y[{self.along()}]" for _ in range(8)]
        terms += [f"x[6] * ({self.near()})", f"mean(segment(y, {self.near()}, 10))", "k"]
        terms += [self.place(), self.draw.choice(["last", "total", "mean(d)"])]
        first, second = self.draw.sample(terms, 2)
        return f"sin({first} {self.draw.choice('+-*')} {second} * 0.3)"

    def condition(self) -> str:
        near = self.near()
        return self.draw.choice(
            [f"{near} == 3", f"({near}) % 2", f"{near} > n[4]", f"y[{near}] > 0"]
        )

    def statement(self) -> str:
        symbol, kind = self.draw.choice(["=", "=", "+=", "+=", "-=", "*="]), self.draw.random()
        if kind < 0.45:
            return f"{self.place()} {symbol} {self.value()};"
        if kind < 0.55:
            name = self.draw.choice(["total", "last"])
            return f"{name} {symbol} {self.value()};"
        if kind < 0.62:
            near, length = self.near(), self.draw.choice([1, 2, 9])
            parts = [f"d[{near}:{near} + {length}] {symbol} y[2:{2 + length}] * {self.value()};"]
            parts += [f"m[{near}] {symbol} y[:{SIDE}]' * {self.value()};"]
            parts += [f"m[:, {near}] {symbol} y[:{SIDE}] * {self.value()};"]
            return self.draw.choice(parts).replace("] *= ", "] .*= ")
        if kind < 0.67:
            return f"k += {self.draw.randint(1, 2)};"
        if kind < 0.72:
            return f"if ({self.condition()}) {self.draw.choice(['continue'] * 4 + ['break'])};"
        if kind < 0.85 or len(self.counters) == 2:
            branch = f"if ({self.condition()}) {{ {self.statement()} }}"
            return branch + self.draw.choice(["", f" else {{ {self.statement()} }}"])
        return self.loop()

    def loop(self) -> str:
        self.counters.append("ij"[len(self.counters)])
        start = f"for ({self.counters[-1]} in {self.draw.choice(['2:12', '2:12', '3:11', '2:4'])})"
        body = [self.statement() for _ in range(self.draw.randint(1, 3))]
        self.counters.pop()
        return "\n".join([start + " {", *body, "}"])


def stencil_body(draw: Random) -> list[str]:
    stencil = Stencil(draw)
    first = draw.choice(["", "", "if (n[3]) ", "for (again in 1:n[1]) "]) + stencil.loop()
    return [START, first, stencil.loop(), END]
