"""Random regimens against rxode2. tests/test_python.py runs these, with Rscript on the PATH."""

import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.testing import assert_allclose
from test_regimens import KNOTS, SPACING, TYPICAL, Row, Subject, bind, changes, random_subject


def is_alike_in_rxode2(subject):
    """There a reset or a steady state does not cancel the doses to come. It also departs from a
    long simulation where other rows meet a steady infusion, and where a lag passes `ii`."""
    doses = [row for row in subject.rows if row.evid]
    for index, row in enumerate(doses):
        earlier = [changes(each, subject.p, [each.addl]) for each in doses[:index] if each.amt]
        if (row.evid > 1 or row.ss) and any(each[-1][0] >= row.time for each in earlier):
            return False
        if row.ss and (row.rate and len(doses) > 1 or row.amt and subject.p[7] >= row.ii):
            return False
    return True


def simplified(subject):
    """rxode2 is only given lags of boluses, and a weight that changes only beside plain doses."""
    rows, p, weights = subject
    p[7] *= not any(row.rate for row in rows)
    is_held = p[7] or any(row.ss for row in rows)
    return Subject(rows, p, np.full(KNOTS, weights[0]) if is_held else weights)


def by_rxode2(folder, subjects):
    files = [folder / name for name in ("events.csv", "parameters.csv", "result.csv")]
    knots = [Row(SPACING * k, 2) for k in range(1, KNOTS)]
    table = [
        {"id": i, **row._asdict(), "weight": each.weights[int(row.time // SPACING)]}
        for i, each in enumerate(subjects, 1)
        for row in sorted(each.rows + knots)
    ]
    pd.DataFrame(table).to_csv(files[0], index=False)
    parameters = pd.DataFrame([each.p for each in subjects], columns=list(TYPICAL))
    parameters.assign(id=parameters.index + 1).to_csv(files[1], index=False)
    subprocess.run(["Rscript", Path(__file__).with_name("rxode2_solve.R"), *files], check=True)
    return pd.read_csv(files[2]).to_numpy()


def test_regimens_match_rxode2(tmp_path):
    noise = np.random.default_rng(5)
    groups = {}
    for is_linear in (True, False):
        subjects = (simplified(random_subject(noise, is_linear)) for _ in range(300))
        groups[is_linear] = list(filter(is_alike_in_rxode2, subjects))
        assert len(groups[is_linear]) > 100
    found = [
        bind(group, is_linear, rtol=1e-10).solve(np.zeros(3), [each.p for each in group]).y
        for is_linear, group in groups.items()
    ]
    expected = by_rxode2(tmp_path, groups[True] + groups[False])
    assert_allclose(np.concatenate(found), expected, rtol=1e-6, atol=1e-6, equal_nan=False)
