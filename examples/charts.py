"""Draw the examples' results as SVG: observations, and a posterior's median and 90% band."""

from __future__ import annotations

import math
import statistics
from collections.abc import Iterable, Sequence
from html import escape
from typing import Any, cast

import problems
import simulated_rod
from posterior import Fit, Problem

WIDTH, HEIGHT = 860, 460
LEFT, RIGHT, TOP, BOTTOM = 56, 24, 68, 36
INK, FAINT, GRID, ACCENT = "#222", "#666", "#e6e6e6", "#1f66b0"


class Axis:
    """Maps values to pixels, with a margin, and has ticks at round numbers."""

    def __init__(self, values: Sequence[float], start: float, end: float) -> None:
        margin = 0.03 * (max(values) - min(values)) or 1
        self.low, self.high = min(values) - margin, max(values) + margin
        self.start, self.end = start, end

    def pixel(self, value: float) -> str:
        fraction = (value - self.low) / (self.high - self.low)
        return f"{self.start + fraction * (self.end - self.start):.1f}"

    def ticks(self) -> list[float]:
        least = (self.high - self.low) / 9
        decade = 10.0 ** math.floor(math.log10(least))
        step = next(decade * factor for factor in (1, 2, 5, 10) if decade * factor >= least)
        first, last = math.ceil(self.low / step), math.floor(self.high / step)
        return [step * index for index in range(first, last + 1)]


def label(x: object, y: object, words: str, style: str) -> str:
    return f'<text x="{x}" y="{y}" {style}>{escape(words)}</text>'


def frame(across: Axis, up: Axis) -> Iterable[str]:
    for tick in up.ticks():
        yield f'<path d="M{LEFT},{up.pixel(tick)} H{WIDTH - RIGHT}" stroke="{GRID}"/>'
        yield label(LEFT - 8, up.pixel(tick), f"{tick:g}", 'text-anchor="end" dy="4"')
    for tick in across.ticks():
        yield f'<path d="M{across.pixel(tick)},{TOP} V{HEIGHT - BOTTOM}" stroke="{GRID}"/>'
        yield label(across.pixel(tick), HEIGHT - BOTTOM + 20, f"{tick:g}", 'text-anchor="middle"')


def trace(across: Axis, up: Axis, times: Iterable[float], values: Iterable[float]) -> str:
    return " ".join(f"{across.pixel(time)},{up.pixel(value)}" for time, value in zip(times, values))


def band(
    across: Axis, up: Axis, times: Sequence[float], low: Sequence[float], high: Sequence[float]
) -> str:
    outline = trace(across, up, [*times, *times[::-1]], [*high, *low[::-1]])
    return f'<polygon points="{outline}" fill="{ACCENT}" fill-opacity="0.25"/>'


def dots(across: Axis, up: Axis, times: Sequence[float], values: Sequence[float]) -> Iterable[str]:
    radius = min(2.5, max(0.8, 25 / math.sqrt(len(times) or 1)))
    for time, value in zip(times, values):
        centre = f'cx="{across.pixel(time)}" cy="{up.pixel(value)}"'
        yield f'<circle {centre} r="{radius:.1f}" fill="{INK}"/>'


def page(title: str, caption: str, *marks: str) -> str:
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{HEIGHT}"'
        f' viewBox="0 0 {WIDTH} {HEIGHT}" font-family="sans-serif" font-size="13" fill="{FAINT}">',
        '<rect width="100%" height="100%" fill="white"/>',
        label(LEFT, 28, title, f'font-size="18" fill="{INK}"'),
        label(LEFT, 50, caption, ""),
        *marks,
        "</svg>\n",
    ]
    return "\n".join(parts)


def band_chart(
    title: str,
    caption: str,
    observed: tuple[Sequence[float], Sequence[float]],
    times: Sequence[float],
    draws: Sequence[Sequence[float]],
) -> str:
    """`observed` holds times and values; `draws` has a list for each of `times`."""
    cuts = [statistics.quantiles(values, n=20) for values in draws]
    low, median, high = ([cut[index] for cut in cuts] for index in (0, 9, 18))
    across = Axis([*observed[0], *times], LEFT, WIDTH - RIGHT)
    up = Axis([*observed[1], *low, *high], HEIGHT - BOTTOM, TOP)
    return page(
        title,
        caption,
        *frame(across, up),
        band(across, up, times, low, high),
        f'<polyline points="{trace(across, up, times, median)}" fill="none" stroke="{ACCENT}"/>',
        *dots(across, up, *observed),
    )


def pooled(fit: Fit, name: str, size: int) -> list[list[float]]:
    """For each element of a vector, the draws of all chains."""
    return [[draw for chain in fit.draws(f"{name}.{i + 1}") for draw in chain] for i in range(size)]


def co2_forecast(fit: Fit, months: int | None, forecast_months: int) -> str:
    return band_chart(
        "CO2 at Mauna Loa, in ppm",
        "Dots are measurements. The line and the band are the forecast's median and 90% interval.",
        problems.co2_record(months),
        problems.forecast_years(forecast_months),
        pooled(fit, "forecast", forecast_months),
    )


def birth_parts(fit: Fit, problem: Problem) -> dict[str, str]:
    """A chart for each of the trend, the season and the weekly pattern, by its file's name."""
    data = cast("dict[str, Any]", problem.data)
    trend, season, week = data["shown"]
    years = [1989 - (data["N"] - day) / 365.25 for day in data["day"]]
    parts = {
        "trend": ("Births a day in the United States", [years[round(day)] for day in trend]),
        "season": ("The season's factor, by day of 1988", [day - season[0] + 1 for day in season]),
        "weekday": (
            "The weekday's factor, by days since Sunday 13 November 1988",
            [day - week[0] for day in week],
        ),
    }
    return {
        f"births_{name}.svg": band_chart(
            title,
            "The line and the band are the median and the 90% interval.",
            (years, data["count"]) if term == 1 else ([], []),
            times,
            pooled(fit, f"part.{term}", len(times)),
        )
        for term, (name, (title, times)) in enumerate(parts.items(), 1)
    }


def discovery_rate(fit: Fit) -> str:
    years, counts = problems.discoveries_record()
    return band_chart(
        "Great inventions and discoveries per year",
        "Dots are counts. The line and the band are the rate's median and 90% interval.",
        (years, counts),
        years,
        pooled(fit, "rate", len(years)),
    )


def tree_map(fit: Fit, columns: int = 30) -> str:
    cells = problems.tree_cells(columns)
    rates = [statistics.median(draws) for draws in pooled(fit, "rate", len(cells))]
    side = (HEIGHT - TOP - BOTTOM) / max(int(cell["row"]) for cell in cells)
    marks = []
    for cell, rate in zip(cells, rates):
        x, y = LEFT + (int(cell["column"]) - 1) * side, HEIGHT - BOTTOM - int(cell["row"]) * side
        shade = math.log(rate / min(rates)) / math.log(max(rates) / min(rates))
        marks.append(
            f'<rect x="{x:.1f}" y="{y:.1f}" width="{side:.1f}" height="{side:.1f}"'
            f' fill="{ACCENT}" fill-opacity="{shade:.2f}"/>'
        )
        style = f'text-anchor="middle" dy="3" font-size="9" fill="{INK}"'
        marks.append(label(f"{x + side / 2:.1f}", f"{y + side / 2:.1f}", cell["trees"], style))
    return page(
        "Trees of Beilschmiedia pendula on Barro Colorado Island, in cells of 33 m",
        f"Numbers are counts. The shade is the rate's median, from {min(rates):.1f} to"
        f" {max(rates):.0f} on a log scale.",
        *marks,
    )


def influenza_cases(fit: Fit) -> str:
    cases = problems.influenza_cases()
    weeks = range(1, len(cases) + 1)
    return band_chart(
        "Reported influenza in Bavaria and Baden-Württemberg, by week from December 2007",
        "Dots are counts. The line and the band are the expected count's median and 90% interval.",
        (weeks, cases),
        weeks,
        pooled(fit, "expected", len(cases)),
    )


def rod_diffusivity(fit: Fit) -> str:
    faces = range(1, simulated_rod.CELLS)
    return band_chart(
        "The log of a rod's diffusivity, by cell",
        "Dots are what was simulated. The line and the band are the median and 90% interval.",
        (faces, [simulated_rod.log_diffusivity(face) for face in faces]),
        faces,
        pooled(fit, "log_diffusivity", len(faces)),
    )
