"""A visual predictive check: a study's percentiles, beside those of simulated studies."""

from __future__ import annotations

import bisect
import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass

import charts
import problems
from posterior import Fit

BIN_EDGES = [12, 36, 72, 120, 156, 240]  # hours since the last dose


@dataclass
class Percentile:
    """In each bin: the study's own, and the 90% interval of the simulated studies'."""

    observed: list[float]
    low: list[float]
    high: list[float]


@dataclass
class Check:
    waits: list[float]  # each sample's hours since the last dose
    values: list[float]
    times: list[float]  # of the bins
    percentiles: dict[int, Percentile]


def nimotuzumab(fit: Fit) -> Check:
    """The simulated samples are censored as the real ones are."""
    waits, values = problems.nimotuzumab_samples()
    limit = math.log(problems.NIMOTUZUMAB_LIMIT)
    bins: list[list[int]] = [[] for _ in range(len(BIN_EDGES) + 1)]
    for index, wait in enumerate(waits):
        bins[bisect.bisect(BIN_EDGES, wait)].append(index)
    studies = list(zip(*charts.pooled(fit, "replicated", len(waits))))

    def by_bin(study: Sequence[float], percent: int) -> list[float]:
        cuts = (statistics.quantiles([study[i] for i in b], n=10, method="inclusive") for b in bins)
        return [max(limit, each[percent // 10 - 1]) for each in cuts]

    def percentile(percent: int) -> Percentile:
        simulated = zip(*(by_bin(study, percent) for study in studies))
        cuts = [statistics.quantiles(each, n=20) for each in simulated]
        return Percentile(by_bin(values, percent), [c[0] for c in cuts], [c[-1] for c in cuts])

    times = [statistics.median(waits[i] for i in each) for each in bins]
    return Check(waits, values, times, {percent: percentile(percent) for percent in (10, 50, 90)})


def draw(check: Check) -> str:
    across = charts.Axis(check.waits, charts.LEFT, charts.WIDTH - charts.RIGHT)
    heights = [*check.values, *check.percentiles[90].high]
    up = charts.Axis(heights, charts.HEIGHT - charts.BOTTOM, charts.TOP)
    marks = [*charts.frame(across, up), *charts.dots(across, up, check.waits, check.values)]
    for each in check.percentiles.values():
        line = charts.trace(across, up, check.times, each.observed)
        marks.append(charts.band(across, up, check.times, each.low, each.high))
        marks.append(f'<polyline points="{line}" fill="none" stroke="{charts.INK}"/>')
    return charts.page(
        "Nimotuzumab: log concentration, by hours since the last dose",
        "Lines are the 10th, 50th and 90th percentiles, and bands their predicted 90% intervals."
        " What is censored lies at the limit.",
        *marks,
    )
