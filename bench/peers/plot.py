#!/usr/bin/env python3
"""Draw how many times faster offgrad is than its fastest peer, from the files that score.py takes."""

import argparse
from pathlib import Path

from matplotlib import rcParams
from matplotlib.figure import Figure
from score import Score, read_rows, scores

COLOURS = {"gp": "#1f6fb2", "glm": "#2a8c5a", "ode": "#c8641e"}
PEERS = {"jax": "JAX", "gpytorch": "GPyTorch", "diffrax": "diffrax", "stan": "Stan, 16 threads"}


def draw(shown: list[Score], title: str) -> Figure:
    figure = Figure(figsize=(8, 0.9 + 0.21 * len(shown)), layout="constrained")
    axes = figure.add_subplot(
        xscale="log", title=title, xlabel="times faster than the fastest peer"
    )
    colours = [COLOURS[each.workload.split("-")[0]] for each in shown]
    bars = axes.barh(
        [each.workload for each in shown], [each.ratio - 1 for each in shown], left=1, color=colours
    )
    labels = [
        f"{each.ratio:,.{1 if each.ratio < 10 else 0}f}× {PEERS[each.peer.split('-')[0]]}"
        for each in shown
    ]
    axes.bar_label(bars, labels, padding=3)
    ratios = [each.ratio for each in shown]
    axes.set(xlim=(min(1, *ratios), 6 * max(ratios)), ylim=(len(shown) - 0.4, -0.6))
    axes.xaxis.set_major_formatter("{x:,.0f}")
    axes.spines[["top", "right"]].set_visible(False)
    return figure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path, help="an SVG or PNG file")
    parser.add_argument("files", nargs="+", type=Path)
    parser.add_argument("--title", default="One evaluation on the GPU")
    options = parser.parse_args()
    # A bare copy is no rival, and a wrong result has no speed.
    shown = [
        each
        for each in scores(read_rows(options.files), "cuda").values()
        if each and each.is_right and each.peer != "bare-copy"
    ]
    if not shown:
        parser.error("the files hold no workload with both offgrad and a peer")
    rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "offgrad", "font.size": 9})
    draw(shown, options.title).savefig(options.output, metadata={"Date": None})


if __name__ == "__main__":
    main()
