"""Dosing records from data frames, against the superposition of exponentials."""

import io

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import offgrad

ODE = offgrad.ODE("vector f(real t, vector y, real k) { return -k * y; }", rtol=1e-10, atol=1e-10)
# Subject b is seen just after its second dose and a just before; c has an infusion and a reset.
CSV = """#ID,Time,AMT,dv,evid,Rate,II,ADDL,MDV,WT
b,0,10,.,1,.,.,.,1,60
a,0,5,,1,,1,1,1,70
b,2,10,.,1,.,.,.,1,.
a,3,.,1.5,0,.,.,.,0,70
b,2,.,2.5,0,.,.,.,0,60
a,3,5,.,1,.,.,.,1,70
b,1,.,3.5,0,.,.,.,0,60
a,4,.,9,0,.,.,.,1,70
a,5,.,.,0,.,.,.,0,70
c,0,6,.,1,2,.,.,1,80
c,1,.,4.5,0,.,.,.,0,80
c,2,7,.,4,.,.,.,1,80
c,4,.,5.5,0,.,.,.,0,80
"""
E = np.exp(-0.5)
EXPECTED = [10 * E, 10 * E**2 + 10, 5 * E**3 + 5 * E**2, 4 * (1 - E), 7 * E**2]


def read(text, **options):
    return pd.read_csv(io.StringIO(text), **options)


@pytest.mark.parametrize(
    "frame",
    [
        read(CSV),
        read(CSV, dtype=str, keep_default_na=False),
        read(CSV, na_values=".").convert_dtypes().set_index(np.arange(13)[::-1]),
        read(CSV).to_dict("list"),
    ],
)
def test_a_frame_as_it_was_loaded(frame):
    study = offgrad.read_study(frame)
    assert study.ids == ["b", "a", "c"]
    assert study.dv.tolist() == [3.5, 2.5, 1.5, 4.5, 5.5]
    assert study.per_member(frame["WT"]).tolist() == [60, 70, 80]
    assert study.per_record(frame["WT"]).values.tolist() == [60, 60, 70, 80, 80]
    s = ODE.bind(0, study.ts, counts=study.counts, doses=study.doses).solve([0], 0.5)
    assert_allclose(s.y[:, 0], EXPECTED, rtol=1e-7)


def test_other_names_no_evid_and_a_dose_model():
    frame = read("Subject,t,dose,conc,F\n1,0,8,,0.5\n1,1,4,0,1\n1,3,,2,\n")
    study = offgrad.read_study(frame, id="subject", time="t", amt="dose", dv="conc")
    source = """
      vector d(int cmt, real amt, real F, real lag) { return [F * amt, lag]'; }
      vector f(real t, vector y, real k) { return -k * y; }"""
    ensemble = offgrad.ODE(source, dose_model="d", rtol=1e-10, atol=1e-10).bind(
        0, study.ts, counts=study.counts, doses=study.doses, data={"F": study.per_dose(frame["F"])}
    )
    s = ensemble.solve([0], (0.5, 1.0), sensitivities=True)
    assert_allclose(s.y, [[4 * E**2 + 4 * E]], rtol=1e-7)
    assert_allclose(s.dy_dtheta[1], 0.5 * s.y, rtol=1e-7)


def test_a_table_of_doses_above_a_table_of_observations():
    study = offgrad.read_study(read("id,time,amt\n1,0,3\n1,2,5\n2,0,7\n1,1,0\n1,3,0\n2,1,0"))
    s = ODE.bind(0, study.ts, counts=study.counts, doses=study.doses).solve([0], 0.5)
    assert_allclose(s.y[:, 0], [3 * E, 3 * E**3 + 5 * E, 7 * E], rtol=1e-7)


def test_doses_that_members_share():
    s = ODE.bind(0, [2], doses=offgrad.Doses([0, 1], amt=3)).solve([0], [0.5, 1])
    assert_allclose(s.y.ravel(), [3 * E**2 + 3 * E, 3 * E**4 + 3 * E**2], rtol=1e-7)


@pytest.mark.parametrize(
    "text, message",
    [
        ("id,time,dose\n1,0,1", "no column 'amt'.*name it with amt="),
        ("id,time,amt,AMT\n1,0,1,1", "could each be amt"),
        ("id,time,amt,dv\n1,0,1,.\n1,1,.,BLQ", "row 2: dv is 'BLQ'"),
        ("id,time,amt,dv\n1,0,1,3", "row 1: it has both amt and dv"),
        ("id,time,amt\n.,0,1", "row 1: id is missing"),
        ("id,time,amt\n1,.,1", "row 1: time is missing"),
        ("id,time,amt,evid\n1,0,.,1", "row 1: it is a dose, but amt is missing"),
        ("id,time,amt,evid\n1,0,9,1\n1,1,9,0\n2,0,9,0", "row 3: it has amt, but its evid is 0"),
        ("id,time,amt,evid\n1,0,1,7", "row 1: evid must be"),
        ("id,time,amt,evid\n1,5,.,0\n1,0,1,4", "row 2: time goes back"),
        ("id,time,amt,dv\n1,0,9,.\n1,1,.,2\n1,0,5,.\n1,2,.,3", "row 3: time starts again"),
        ("id,time,amt\n1,0,9\n1,1,0\n2,0,9\n2,1,0\n1,0,5\n1,2,0", "row 5: time starts again"),
        ("id,time,amt\n1,0,9\n1,1,0\n1,2,0\n1,1,0\n1,0,9\n1,1,0", "row 5: time starts again"),
        ("id,time,amt,dv\n1,0,9,.\n1,1,.,2\n1,0,5,.\n1,2,.,.", "row 3: time starts again"),
        ("id,time,amt,dv\n1,0,9,.\n1,1,.,.\n1,0,5,.\n1,2,.,3", "row 3: time starts again"),
        ("id,time,amt\n1,0,9\n1,2,0\n1,1,5\n1,2,0", "row 3: time starts again"),
        ("id,time,amt,dv\n1,1,.,2\n1,1,5,.\n1,1,.,7", "row 2: .*both before and after"),
    ],
)
def test_a_frame_with_no_one_meaning_is_refused(text, message):
    with pytest.raises(offgrad.Error, match=message):
        offgrad.read_study(read(text))


def test_a_covariate_that_changes_is_not_per_member():
    with pytest.raises(offgrad.Error, match="changes within a subject"):
        offgrad.read_study(read(CSV)).per_member(read(CSV)["Time"])
