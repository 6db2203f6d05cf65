#!/usr/bin/env python3
"""Score one run against the bars of bars.json. Exits 1 if a workload is wrong, slow or missing.

Usage: score.py [--cpu] [--only PREFIX ...] -- FILE.jsonl ...

Each line holds workload, peer and ms. offgrad's lines (peer "offgrad") also hold value_sum and
gradient_head, and "backend", which is "cuda" or "cpu".
"""

import argparse
import json
import math
import sys
from pathlib import Path
from typing import Any

Row = dict[str, Any]


def is_right(row: Row, expected: Row) -> bool:
    value_tolerance, gradient_tolerance = (
        (1e-5, 5e-4) if row["workload"].startswith("ode") else (1e-9, 1e-6)
    )
    gradient = expected["gradient"]
    return (
        math.isclose(row["value_sum"], expected["value"], rel_tol=value_tolerance)
        and len(row["gradient_head"]) >= len(gradient)
        and all(
            math.isclose(a, b, rel_tol=gradient_tolerance)
            for a, b in zip(row["gradient_head"], gradient, strict=False)
        )
    )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path)
    parser.add_argument("--cpu", action="store_true")
    parser.add_argument("--only", nargs="+", default=[""])
    options = parser.parse_args()
    rows = [json.loads(line) for path in options.files for line in path.read_text().splitlines()]
    backend = "cpu" if options.cpu else "cuda"
    expected = json.loads(Path(__file__).with_name("bars.json").read_text())
    bars = {name: row["bar"][backend] for name, row in expected.items() if backend in row["bar"]}
    names = [name for name in bars if name.startswith(tuple(options.only))]
    met = 0
    for name in names:
        ours = [
            r
            for r in rows
            if (r["workload"], r["peer"], r.get("backend")) == (name, "offgrad", backend)
        ]
        peers = [r for r in rows if r["workload"] == name and r["peer"] != "offgrad"]
        if not ours or not peers:
            print(f"{name:24} not measured")
            continue
        best = min(peers, key=lambda r: r["ms"])
        ratio, bar = best["ms"] / ours[-1]["ms"], bars[name]
        verdict = (
            "WRONG RESULT"
            if not is_right(ours[-1], expected[name])
            else "met"
            if ratio >= bar
            else "short"
        )
        met += verdict == "met"
        print(
            f"{name:24} {ours[-1]['ms']:10.3f} ms {ratio:8.1f}x {best['peer']:18} bar {bar:<5g} {verdict}"
        )
    print(f"{met} of {len(names)} bars met")
    return int(not names or met < len(names))


if __name__ == "__main__":
    sys.exit(main())
