"""Dosing records from frames and files, against the superposition of exponentials."""

import io
from functools import partial

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.stats import norm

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


def left(hours):
    """Of a dose of 100, at the rate of 0.2 that `levels` has."""
    return 100 * np.exp(-0.2 * hours)


def levels(study, ode=ODE, y0=(0,)):
    bound = ode.bind(0, study.ts, counts=study.counts, doses=study.doses)
    return bound.solve(y0, 0.2).y[:, -1]


@pytest.fixture(params=["path", "frame"])
def source(request, tmp_path):
    """Makes a table of text whose rows are parted by |, as a file or as pandas loads it."""

    def make(text):
        path = tmp_path / "study.csv"
        path.write_text(text.replace("|", "\n") + "\n")
        return path if request.param == "path" else pd.read_csv(path)

    return make


INFUSED = 25 / 0.2 * (1 - np.exp(-0.2))
BASE = "ID,TIME,AMT,DV"


@pytest.mark.parametrize(
    "text, expected",
    [
        # Durations and rates
        (f"{BASE},DUR|1,0,100,.,4|1,1,.,5,.", [INFUSED]),
        (f"{BASE},TINF|1,0,100,.,4|1,1,.,5,4", [INFUSED]),
        (f"{BASE},Infusion duration|1,0,100,.,4:00|1,1,.,5,.", [INFUSED]),
        (f"{BASE},DUR|1,0,100,.,0|1,1,.,5,.", [left(1)]),
        (f"{BASE},RATE,DUR|1,0,100,.,25,4|1,1,.,5,.,.", [INFUSED]),
        (f"{BASE},RATE,DUR|1,0,100,.,-2,4|1,1,.,5,.,.", [INFUSED]),
        ("ID,Time (hours),AMT [mg],DV,RATE (mg/h)|1,0,100,.,25|1,1,.,5,.", [INFUSED]),
        (f"{BASE},II,ADDL|1,0,100,.,0:30,1|1,1,.,5,.,.", [left(1) + left(0.5)]),
        # Rows that are left out
        (f"C,{BASE}|.,1,0,100,.|C,1,0,1000,.|,1,1,.,5", [left(1)]),
        (f"{BASE}|1,0,100,.|#1,0,1000,.|1,1,.,5|@ a note", [left(1)]),
        (f"{BASE},IGNORE|1,0,100,.,0|1,0,1000,.,1|1,1,.,5,0", [left(1)]),
        ("DV,ID,TIME,AMT|#N/A,1,0,100|5,1,1,.", [left(1)]),
        (f"{BASE},MDV|1,0,100,.,1|1,1,.,5,0|1,2,.,5,100|1,3,.,5,101|1,4,.,BLQ,1", [left(1)]),
        (f"{BASE}|,h,mg,mg/L|1,0,100,.|,,,|1,1,.,5|,,,", [left(1)]),
        # Days, dates and clock times
        (f"{BASE},DATE|1,8,100,.,1|1,9,.,5,2", [left(25)]),
        (f"{BASE}|1,08:00,100,.|1,09:00,.,5", [left(1)]),
        (f"{BASE}|1,11:30:00 AM,100,.|1,12:30:00 PM,.,5", [left(1)]),
        (f"{BASE},DATE|1,23:30,100,.,12/31/99|1,0:30,.,5,1/1/00", [left(1)]),
        (f"{BASE},DAT1|1,8:00,100,.,28.02.2024|1,9:00,.,5,01.03.2024", [left(49)]),
        (f"{BASE},DAT2|1,8:00,100,.,23-02-28|1,9:00,.,5,23-03-01", [left(25)]),
        (f"{BASE},DAT3|1,8:00,100,.,2023/28/02|1,9:00,.,5,2023/01/03", [left(25)]),
        (f"{BASE},Date|1,8:00,100,.,31JAN2024|1,9:00,.,5,01FEB2024", [left(25)]),
        (f"{BASE},Date|1,8:00,100,.,20240131|1,9:00,.,5,20240201", [left(25)]),
        (f"{BASE}|1,2024-01-31 08:00,100,.|1,2024-02-01T09:00:00,.,5", [left(25)]),
        (f"{BASE},DATE|1,0,100,.,2024-01-31|1,30,.,5,2024-01-31", [left(30)]),
        (f"{BASE},DATE=DROP|1,8:00,100,.,1|1,9:00,.,5,2", [left(25)]),
        (f"{BASE},DAT2=DROP|1,8:00,100,.,23-02-28|1,9:00,.,5,23-03-01", [left(25)]),
        (f"{BASE},DATE|1,8,100,.,1|1,20,.,5,1|1,8,.,5,2|1,9,.,5,3", left(np.array([12, 24, 49]))),
        (f"{BASE},DATE|1,0,100,.,1|1,2,.,5,1|1,0,.,5,2", [left(2), left(24)]),
        # Covariates that resemble columns
        (f"{BASE},DAY,VISIT_DATE|1,0,100,.,1,2020-01-01|1,23,.,5,2,2020-01-02", [left(23)]),
        (f"{BASE},DAY|1,0:00,100,.,1|1,25:00,.,5,2", [left(25)]),
        (f"{BASE},DAY,BIRTH_DATE|1,8:00,100,.,3,1980-01-01|1,9:00,.,5,3,.", [left(1)]),
        *[
            (f"{BASE},{header}|1,0,100,.,60|1,1,.,5,70", [left(1)])
            for header in ("HEART_RATE", "Disease duration", "Duration of illness", "AUC_INF")
            + ("LLOQ", "PHASE_II", "INFANT", "DOSE_TIME", "RATE_UNIT", "CENSUS")
        ],
        (f"{BASE},RATE,INFDUR|1,0,100,.,25,4|1,1,.,5,.,4", [INFUSED]),
        (f"{BASE},EXCLUDE,BLQ_FLAG,INF_RATE|1,0,100,.,0,N,0|1,1,.,5,0,N,.", [left(1)]),
        (f"ARM,{BASE}|A,1,0,100,.|C,1,1,.,5", [left(1)]),
        (f"RACE,{BASE}|C,1,0,100,.|C,1,1,.,5|Other,2,0,100,.|Other,2,1,.,5", [left(1)] * 2),
        # Codes
        (f"{BASE},CMT|1,0,100,.,0|1,1,.,5,0", [left(1)]),
        (f"{BASE},EVID|1,0,100,.,101|1,1,.,5,0", [left(1)]),
        (f"{BASE},ADM,PCMT|1,0,100,.,1,0|1,1,.,5,.,0", [left(1)]),
        (f"{BASE},EVID,CMT|1,0,100,.,1,1|1,1,.,5,0,1|1,1,.,.,2,-1|1,2,.,5,0,1", [left(1), 0]),
        # Occasions
        (f"{BASE},EVID|1,0,100,.,1|1,9,.,5,0|1,0,50,.,4|1,1,.,5,0", [left(9), left(1) / 2]),
        (f"{BASE},EVID|1,0,100,.,4|1,1,.,5,0|1,0,50,.,4|1,2,.,5,0", [left(1), left(2) / 2]),
        (f"{BASE},EVID|1,0,100,.,1|1,1,.,.,0|1,0,50,.,4|1,2,.,5,0", [left(2) / 2]),
        (
            f"{BASE},OCC|1,0,100,.,1|1,9,.,5,1|1,-1,.,0,2|1,0,50,.,2|1,1,.,5,2",
            [left(9), 0, left(1) / 2],
        ),
        (f"{BASE},OCC|1,0,100,.,1|1,1,.,5,1|1,2,100,.,2|1,3,.,5,2", [left(1), left(3) + left(1)]),
        (f"{BASE},OCC|1,0,100,.,1|1,2,100,.,2|1,1,.,5,1|1,3,.,5,2", [left(1), left(3) + left(1)]),
        (
            f"{BASE},OCC|1,0,100,.,A|1,1,.,5,A|2,0,100,.,A|2,3,.,5,A|1,0,50,.,B|1,2,.,5,B",
            [left(1), left(2) / 2, left(3)],
        ),
        (f"{BASE},EVID,OCC|1,0,100,.,1,1|1,2,.,5,0,1|1,0,.,.,3,2|1,1,.,5,0,2", [left(2), 0]),
        # Order
        (f"{BASE}|1,0,100,.|1,1,.,5|2,0,100,.|1,2,.,5", [left(1), left(2)]),
        (f"{BASE},DVID|1,0,100,.,1|1,2,.,5,1|2,0,100,.,1|1,1,.,5,2", [left(1), left(2)]),
        (f"{BASE}|1,1,.,2|1,1,5,.|1,1,.,7|1,1,6,.|1,1,.,7|1,1,9,.", [0, 5, 11]),
        (f"{BASE}|1,0,100,.|1,0,.,2|2,0,100,.|1,1,100,.|1,1,.,2", [100, left(1) + 100]),
    ],
)
def test_a_column_or_code_is_honoured(source, text, expected):
    assert_allclose(levels(offgrad.read_study(source(text))), expected, rtol=1e-7, atol=1e-9)


@pytest.mark.parametrize(
    "text, message",
    [
        ("id,time,dose|1,0,1", "no column 'amt'.*name it with amt="),
        ("id,time,amt,AMT|1,0,1,1", "could each be amt"),
        ("id,time,amt,amt|1,0,1,1", "could each be amt"),
        ("ID,TIME,AMT,CONC|1,0,1,.|1,1,.,2", "no column 'dv' among .*'AMT', 'CONC'"),
        (f"{BASE},RATE_MG_H|1,0,1,.,2", "'RATE_MG_H' may be rate"),
        (f"{BASE},DUR,TINF|1,0,1,.,.,2", "'TINF' may be dur"),
        ("ID,TIME (h),AMT,DUR (min)|1,0,1,30", "time in h, dur in min"),
        (f"{BASE},RATE|,h,mg,mg/L,ug/h|1,0,1,.,2", "amt in mg, rate in ug"),
        (f"{BASE},ADM|1,0,1,.,1|1,1,1,.,2", "row 2.*adm is 2"),
        (f"{BASE},L2|1,1,.,5,1", "row 1.*L2 is not supported"),
        (f"C,{BASE}|x,1,0,1,.", "row 1.*'C' has 'x'"),
        (BASE, "no rows"),
        (f"{BASE}|1,0,1,.|1,1,.,.", "dv is missing in every observation"),
        (f"{BASE}|1,0,1,.|1,1,.,BLQ", "row 2.*dv is 'BLQ'"),
        (f'{BASE}|1,0,"1,000",.', "row 1.*amt is '1,000'.*thousands"),
        (f'{BASE}|1,0,1.000,.|1,1,.,"2,5"|1,2,x,.', "row 1.*amt is '1.000'.*thousands"),
        (f"{BASE}|1,0,1,3", "row 1.*it has both amt and dv"),
        (f"{BASE},RATE|1,0,.,.,5", "row 1.*a rate, but no amt"),
        (f"{BASE}|.,0,1,.", "row 1.*id is missing"),
        (f"{BASE}|1,.,1,.", "row 1.*time is missing"),
        (f"{BASE}|1,0,100,.|1,1,.,5|Total,1,100,5", "row 3.*'Total'.*total"),
        (f"{BASE}|1,0,100,.|1,1,.,5|Summe,1,100,5", "row 3.*'Summe'.*total"),
        (f"{BASE}|1,0,100,.|C1,0,1000,.", "row 2.*'C1'.*excludes"),
        (f"{BASE},EVID|1,0,.,.,1", "row 1.*it is a dose, but amt is missing"),
        *[
            (f"{BASE},EVID|1,0,9,.,1|1,1,100,5,{evid}", f"row 2.*has amt, but its evid is {evid}")
            for evid in (0, 2, 3)
        ],
        *[(f"{BASE},EVID|1,0,1,.,{evid}", f"row 1.*evid must be.*{evid}") for evid in (5, 10101)],
        (f"{BASE},EVID,CMT|1,0,1,.,201,1", "row 1.*201.*another compartment"),
        (f"{BASE},MDV|1,0,.,1,7", "row 1.*mdv is 7"),
        (f"{BASE},CENS|1,0,.,1,2", "row 1.*cens is 2"),
        (f"{BASE},DATE|1,8,1,.,01/02/2024|1,9,.,5,02/02/2024", "row 2.*month or its day first"),
        (f"{BASE},DATE|1,8,1,.,31/01/2024", "row 1.*'31/01/2024'.*dat1="),
        (f"{BASE},DATE|1,0,1,.,1|1,25,.,5,2", "row 2.*25.*no time of day"),
        (f"{BASE}|1,22:00,1,.|1,2:00,.,5", "row 2.*midnight"),
        (f"{BASE},EVID|1,0,1,.,4|1,5,.,1,0|1,2,.,1,0", "row 3.*time goes back"),
        (f"{BASE},OCC|1,0,1,.,1|1,0,2,.,2|1,1,.,5,1|1,1,.,5,2", "row 2.*two occasions"),
        (f"{BASE},OCC|1,0,1,.,1|1,25,.,5,1|1,24,1,.,2|1,26,.,5,2", "row 3.*time starts again"),
        (f"{BASE}|1,0,9,.|1,1,.,2|2,0,9,.|2,1,.,2|1,5,9,.|1,6,.,2", "row 5.*id is used again"),
        (f"{BASE}|1,0,9,.|1,1,.,2|1,0,5,.|1,2,.,3", "row 3.*time starts again"),
        ("id,time,amt|1,0,9|1,1,0|1,2,0|1,1,0|1,0,9|1,1,0", "row 5.*time starts again"),
        (f"{BASE}|1,0,9,.|1,1,.,2|1,0,5,.|1,2,.,.", "row 3.*time starts again"),
        (f"{BASE}|1,0,9,.|1,1,.,.|1,0,5,.|1,2,.,3", "row 3.*time starts again"),
        ("id,time,amt|1,0,9|1,2,0|1,1,5|1,2,0", "row 3.*time starts again"),
        (f"{BASE}|1,0,9,.|1,1,.,5|2,0,9,.|2,1,.,5|1,0,.,0|1,1,.,0", "row 5.*id is used again"),
        (f"{BASE}|1,0,.,0|1,2,.,0|2,0,9,.|2,1,.,5|1,0,9,.|1,1,.,5", "row 6.*id is used again"),
        (f"{BASE}|1,0,9,.|1,1,.,5|1,0,.,0|1,1,.,0", "row 4.*time starts again"),
        (f"{BASE},OCC|1,0,9,.,1|1,3,.,5,1|1,1,.,0,2|1,2,.,0,2", "row 3.*again at a new occ"),
        (f"{BASE},OCC|1,0,.,0,1|1,3,.,0,1|1,1,9,.,2|1,2,.,5,2", "row 3.*again at a new occ"),
        (f"{BASE},ADMID|1,0,1,.,1|1,1,1,.,2", "row 2.*adm is 2"),
        (f"{BASE},RATE,INF_RATE|1,0,1,.,0,2", "rate='INF_RATE' if it is, and rate='RATE' if"),
        (f"{BASE}|1,0,100,.|C,0,1000,.|C,1,.,5", "row 2.*'C'.*excludes"),
        (f"ROW,{BASE}|1,1,0,100,.|C2,1,0,1000,.", "row 2.*'ROW', has 'C2'"),
        (f"FLAG,{BASE}|ok,1,0,100,.|C,1,0,1000,.", "row 2.*'FLAG', has 'C'"),
        (f"{BASE},DAY|1,8,100,.,1|1,12,.,5,1|1,9,.,5,2", "'DAY' may be the date"),
    ],
)
def test_a_table_with_no_one_meaning_is_refused(source, text, message):
    with pytest.raises(offgrad.Error, match=message):
        offgrad.read_study(source(text))


@pytest.mark.parametrize(
    "text, names, message",
    [
        ("ID,TIME,AMT,DV\n1,0800,100,.\n1,0900,.,5", {}, "write hh:mm"),
        ("ID;TIME;AMT;DV\n1;0;1.000;.\n1;1;.;5", {}, "separator of thousands"),
        (
            "ID,TIME_h,AMT,TINF_min,DV\n1,0,100,30,.\n1,1,.,.,5",
            {"time": "TIME_h", "dur": "TINF_min"},
            "different units",
        ),
    ],
)
def test_a_number_with_two_readings_is_refused(tmp_path, text, names, message):
    (tmp_path / "study.csv").write_text(text)
    with pytest.raises(offgrad.Error, match=message):
        offgrad.read_study(tmp_path / "study.csv", **names)


def test_a_name_settles_what_a_column_is(source):
    table = source(f"{BASE},DATE,ADM|1,8,100,.,01/02/2024,2|1,9,.,5,02/02/2024,.")
    assert offgrad.read_study(table, dat1="DATE", adm=None).ts.tolist() == [25]
    assert offgrad.read_study(table, date="DATE", adm=None).ts.tolist() == [31 * 24 + 1]
    study = offgrad.read_study(table, date=None, cmt="ADM")
    assert (study.ts.tolist(), study.doses.cmt[0]) == ([9], 2)


@pytest.mark.parametrize(
    "role, header, expected",
    [
        *[
            ("dur", header, INFUSED)
            for header in ("INFDUR", "INF_DUR", "Infusion time", "Dose duration", "DUR1", "T_INF_H")
        ],
        *[
            ("rate", header, INFUSED * 4 / 25)
            for header in ("INF_RATE", "DOSE_RATE", "RATE1", "R=RATE")
        ],
    ],
)
def test_what_may_be_an_infusion_must_be_named(source, role, header, expected):
    table = source(f"{BASE},{header}|1,0,100,.,4|1,1,.,5,.")
    with pytest.raises(offgrad.Error, match=f"{role}='{header}' if it is, and {role}=None"):
        offgrad.read_study(table)
    assert_allclose(levels(offgrad.read_study(table, **{role: header})), [expected], rtol=1e-7)
    assert_allclose(levels(offgrad.read_study(table, **{role: None})), [left(1)], rtol=1e-7)


@pytest.mark.parametrize(
    "header, days",
    [
        *[(header, (1, 2)) for header in ("DAY", "Study day", "DAY=DROP")],
        *[(each, ("2020-01-01", "2020-01-02")) for each in ("Sample date", "VISIT_DATE", "Datum")],
    ],
)
def test_what_may_date_a_clock_must_be_named(source, header, days):
    table = source(f"{BASE},{header}|1,08:00,100,.,{days[0]}|1,09:00,.,5,{days[1]}")
    with pytest.raises(offgrad.Error, match=f"date='{header}' if it is.*date=None"):
        offgrad.read_study(table)
    assert offgrad.read_study(table, date=header).ts.tolist() == [25]
    assert offgrad.read_study(table, date=None).ts.tolist() == [1]


@pytest.mark.parametrize(
    "role, header, mark", [("c", "FLAG", "C"), ("ignore", "EXCLUDE", 1), ("ignore", "EXCL_FL", 1)]
)
def test_what_may_exclude_a_row_must_be_named(source, role, header, mark):
    table = source(f"{header},{BASE}|,1,0,100,.|{mark},1,0,1000,.|,1,1,.,5")
    with pytest.raises(offgrad.Error, match=f"{role}='{header}'.*{role}=None"):
        offgrad.read_study(table)
    assert_allclose(levels(offgrad.read_study(table, **{role: header})), [left(1)], rtol=1e-7)
    assert_allclose(levels(offgrad.read_study(table, **{role: None})), [11 * left(1)], rtol=1e-7)


@pytest.mark.parametrize("header", ["BLQ_FLAG", "BLQFL", "Below LOQ"])
def test_what_may_censor_must_be_named(source, header):
    table = source(f"{BASE},{header}|1,0,100,.,0|1,1,.,5,0|1,2,.,1,1")
    with pytest.raises(offgrad.Error, match=f"cens='{header}' if it is, and cens=None"):
        offgrad.read_study(table)
    assert offgrad.read_study(table, cens=header).cens.values.tolist() == [0, 1]


@pytest.mark.parametrize(
    "times, days",
    [
        ((0, 1, 7), (1, 2, 8)),
        ((1, 2, 8), (1, 2, 8)),
        ((0, 1, 23), (1, 1, 2)),
        ((2, 3, 5), (1, 8, 23)),
        ((8, 8.5, 15), (1, 1, 8)),
        ((0.25, 0.5, 0.375), (1, 1, 2)),
    ],
)
def test_time_that_may_be_elapsed_is_not_added_to_a_date(times, days):
    dates = [f"2020-01-{day:02}" for day in days]
    table = {"id": [1] * 3, "date": dates, "time": times, "amt": [100, 0, 0]}
    for names in ({}, {"dat2": "date"}):
        with pytest.raises(offgrad.Error, match="could count from the start.*=None"):
            offgrad.read_study(table, **names)
    assert offgrad.read_study(table, date=None).ts.tolist() == sorted(times[1:])


def two_subjects(path, a, b):
    path.write_text(f"{BASE}\n{a},0,100,.\n{a},1,.,5\n{b},2,100,.\n{b},3,.,5\n")
    return path


@pytest.mark.parametrize("a, b", [("1.1", "1.10"), ("01", "001"), ("1E2", "10E1")])
def test_two_spellings_of_one_number_are_never_one_subject(tmp_path, a, b):
    path = two_subjects(tmp_path / "study.csv", a, b)
    with pytest.raises(offgrad.Error, match=f"id has both '{a}' and '{b}'"):
        offgrad.read_study(path)
    assert offgrad.read_study(pd.read_csv(path, dtype=str)).ids == [a, b]


@pytest.mark.parametrize(
    "a, b, ids",
    [
        ("1_11", "11_1", ["1_11", "11_1"]),
        ("1_01", "101", ["1_01", 101]),
        ("1", " 1.0 ", [1]),
        ("1.0000E+00", "2.0000E+00", [1, 2]),
    ],
)
def test_an_id_is_a_number_only_if_it_is_written_as_one(tmp_path, a, b, ids):
    path = two_subjects(tmp_path / "study.csv", a, b)
    assert offgrad.read_study(path).ids == ids
    assert len(offgrad.read_study(pd.read_csv(path, dtype=str)).ids) == len(ids)


def test_pandas_own_types_of_time():
    stamps = pd.to_datetime(["2024-01-31 08:00", "2024-02-01 09:00"])
    for times in (
        {"time": stamps},
        {"time": stamps - stamps[0]},
        {"time": stamps.time, "date": stamps.normalize()},
    ):
        frame = pd.DataFrame({"id": 1, "amt": [100, 0], **times})
        assert_allclose(levels(offgrad.read_study(frame)), [left(25)], rtol=1e-7)


@pytest.mark.parametrize(
    "rows, expected",
    [
        ("1,0,100,.,.,12,1", left(3) / (1 - left(12) / 100)),
        ("1,0,100,.,.,12,1|1,1,100,.,.,12,2", (left(3) + left(2)) / (1 - left(12) / 100)),
        ("1,0,0,.,5,.,1", 25 * left(3) / 100),
        ("1,0,.,.,5,.,1|1,0,100,.,5,.,.", 25),
    ],
)
def test_rows_of_steady_state(source, rows, expected):
    study = offgrad.read_study(source(f"{BASE},RATE,II,SS|{rows}|1,3,.,5,.,.,."))
    assert_allclose(levels(study), [expected], rtol=1e-9)


@pytest.mark.parametrize(
    "row, cause",
    [
        ("100,.,.,.,1", r"ii must be positive.*\(subject 207, row 4\)"),
        ("100,.,12,.,3", r"ss is 3.*\(subject 207, row 4\)"),
        ("-100,.,12,.,1", r"amt is -100.*\(subject 207, row 4\)"),
        ("100,.,12,1.5,1", r"row 4.*addl is 1.5.*\(subject 207\)"),
    ],
)
def test_a_row_that_makes_no_sense_is_named_with_its_subject(source, row, cause):
    rows = f"101,0,1,.,.,.,.|101,1,.,1,.,.,.|207,0,.,1,.,.,.|207,0,{row}"
    with pytest.raises(offgrad.Error, match=cause):
        levels(offgrad.read_study(source(f"{BASE},II,ADDL,SS|{rows}")))


def test_a_subject_with_no_steady_state_is_named(source):
    study = offgrad.read_study(source(f"{BASE},II,SS|101,1,.,1,.,.|207,0,1,.,12,1|207,1,.,1,.,."))
    solution = ODE.bind(0, study.ts, counts=study.counts, doses=study.doses).solve([0], 0)
    assert solution.ok.tolist() == [True, False]
    assert "no steady state" in solution.message and "(subject 207, row 2)" in solution.message


def test_a_steady_state_without_a_table():
    bound = ODE.bind(0, [0, 3], doses=offgrad.Doses(0, 100, ii=12, ss=1))
    assert bound.is_exact([0], 0.2)
    expected = left(np.array([12, 3])) / (1 - left(12) / 100)
    assert_allclose(bound.solve([0], 0.2).y.ravel(), expected, rtol=1e-9)


def test_a_table_without_an_outcome_only_solves(source):
    study = offgrad.read_study(source("ID,TIME,AMT,LEVEL|1,0,100,.|1,1,.,5"))
    assert_allclose(levels(study), [left(1)], rtol=1e-7)
    with pytest.raises(offgrad.Error, match="'AMT', 'LEVEL'"):
        _ = study.dv


def test_urine_is_collected_since_the_last_sample(source):
    rows = "1,0,100,.,1,1,1|1,1,.,5,0,-2,0|1,1,.,5,0,1,0|1,2,.,.,0,-2,1|1,3,.,5,0,-2,0"
    study = offgrad.read_study(source(f"{BASE},EVID,CMT,MDV|{rows}"))
    ode = offgrad.ODE("vector f(real t, vector y, real k) { return [-k * y[1], k * y[1]]'; }")
    assert_allclose(levels(study, ode, [0, 0]), [100 - left(1), 0, left(2) - left(3)], rtol=1e-5)
    assert study.cmt.values.tolist() == [2, 1, 2]


CENSORED = """
  real obs(real seen, vector y, int cens) {
    return cens == 1 ? normal_lcdf(seen | y[1], 2) : normal_lpdf(seen | y[1], 2);
  }
  vector f(real t, vector y, real k) { return -k * y; }"""


@pytest.mark.parametrize("flag", ["CENS", "BLQ", "BLOQ"])
def test_censored_rows_are_kept_with_their_flag(source, flag):
    rows = "1,0,100,.,1,.,.|1,1,.,80,0,0,.|1,20,.,2,0,1,0|1,30,.,2,1,1,0|1,40,.,2,1,0,."
    study = offgrad.read_study(source(f"{BASE},MDV,{flag},LIMIT|{rows}"))
    assert study.cens.values.tolist() == [0, 1, 1]
    assert_allclose(study.limit.values, [np.nan, 0, 0])
    bind = partial(
        offgrad.ODE(CENSORED, observation_model="obs").bind,
        0,
        study.ts,
        counts=study.counts,
        observations=study.dv,
        doses=study.doses,
    )
    expected = norm.logpdf(80, left(1), 2) + norm.logcdf(2, left(np.array([20, 30])), 2).sum()
    assert_allclose(bind(data={"cens": study.cens}).log_likelihood([0], 0.2).value, expected, 1e-5)
    with pytest.raises(offgrad.Error, match="records differ in cens"):
        bind(data={"cens": 0})


def test_kinds_of_observation_are_numbered(source):
    study = offgrad.read_study(source(f"{BASE},DVID|1,0,100,.,.|1,1,.,5,pd|1,1,.,5,cp|1,2,.,5,pd"))
    assert (study.dvids, study.dvid.values.tolist()) == (["cp", "pd"], [2, 1, 2])
    with pytest.raises(offgrad.Error, match="records differ in dvid"):
        offgrad.ODE(CENSORED, observation_model="obs").bind(
            0, study.ts, counts=study.counts, observations=study.dv, doses=study.doses
        )


@pytest.mark.parametrize("has_first_sample", [False, True])
@pytest.mark.parametrize("lag, at_one", [(1, 50), (0, left(1) + 50)])
def test_one_rule_orders_a_frame_and_columns(has_first_sample, lag, at_one):
    rows = [(0, 100, 1), *[(0, 0, 0)] * has_first_sample, (1, 0, 0)]
    time, amt, evid = zip(*rows)
    study = offgrad.read_study({"id": [1] * len(rows), "time": time, "amt": amt, "evid": evid})
    ode = offgrad.ODE(
        """vector d(int cmt, real amt, real lag) { return [amt, lag]'; }
        vector f(real t, vector y, real k) { return -k * y; }""",
        dose_model="d",
    )
    for doses in (study.doses, offgrad.Doses(time, amt, evid=evid)):
        y = ode.bind(0, study.ts, doses=doses).solve([50 * np.exp(0.2)], (0.2, lag)).y
        assert_allclose(y[0, -1, 0], at_one, rtol=1e-5)
        assert_allclose(y[0, :-1, 0], 50 * np.exp(0.2) + 100 * (lag == 0), rtol=1e-5)


def test_an_event_follows_the_whole_of_a_bolus_of_no_duration():
    ode = offgrad.ODE(
        """vector d(int cmt, real amt, real length) { return [amt, 0, length]'; }
        vector g(real t, vector y) { return [y[1] - 60]'; }
        vector e(int i, real t, vector y) { return y / 2; }
        vector f(real t, vector y, real k) { return -k * y; }""",
        dose_model="d",
        guard="g",
        event="e",
    ).bind(0, [2], doses=offgrad.Doses(1, 100, rate=-2))
    for sensitivities in (False, True):
        y = ode.solve([0], (0.2, 0.0), sensitivities=sensitivities).y
        assert_allclose(y.ravel(), [left(1) / 2], rtol=1e-5)


def test_a_column_goes_by_its_index():
    frame = read(f"{BASE},WT\n1,0,100,.,10\n1,1,.,5,10\n2,0,100,.,70\n2,1,.,5,70\n3,0,9,.,40")
    study = offgrad.read_study(frame[frame["ID"] < 3])
    column = frame["WT"].sort_values(ascending=False)
    assert study.per_member(column).tolist() == study.per_member("wt").tolist() == [10, 70]
    assert study.per_record(column).values.tolist() == [10, 70]
    assert study.per_dose(column).values.tolist() == [10, 0, 70, 0]
    assert study.record_rows.tolist() == [1, 3]
    with pytest.raises(offgrad.Error, match="index of the column does not match"):
        study.per_member(column[1:])
    with pytest.raises(offgrad.Error, match="row 2: .*changes within a subject"):
        study.per_member(frame["TIME"])


PHENOBARBITAL = """Subject,Wt,ApgarInd,time,dose,conc
1,1.4,>= 5,0,25,
1,1.4,>= 5,2,,17.3
1,1.4,>= 5,12.5,3.5,
1,1.4,>= 5,14.125,,31
2,1.5,< 5,0,15,
2,1.5,< 5,2,,9.7
"""
SEMICOLONS = PHENOBARBITAL.replace(",", ";")
NAMES = {"id": "Subject", "amt": "dose", "dv": "conc"}


@pytest.mark.parametrize(
    "text, encoding",
    [
        (PHENOBARBITAL, "utf-8"),
        (PHENOBARBITAL.upper().replace("\n", ",\r\n"), "utf-8-sig"),
        (PHENOBARBITAL.replace("conc", "conc (µg/mL)").replace("\n", "\r"), "cp1252"),
        (PHENOBARBITAL.replace(",", "\t").replace("\n", "\n\n", 3), "utf-8"),
        (
            PHENOBARBITAL.replace(",", ", ")
            + "# time, in hours, from, the, first, dose, of, each\n",
            "utf-8",
        ),
        ("sep=;\nDoses, by subject and time;;\n;;;\n" + SEMICOLONS + ";;;;;;\n", "utf-8"),
        (SEMICOLONS.replace(".", ","), "utf-8"),
        (read(PHENOBARBITAL).drop(columns="ApgarInd").to_string(index=False, na_rep="."), "utf-8"),
    ],
    ids=["clean", "excel", "cp1252", "tabs", "spaces", "title", "decimal-comma", "aligned"],
)
def test_a_file_as_it_was_saved(tmp_path, text, encoding):
    (tmp_path / "saved.csv").write_bytes(text.encode(encoding))
    study = offgrad.read_study(tmp_path / "saved.csv", **NAMES)
    assert (study.ids, study.dv.tolist()) == ([1, 2], [17.3, 31, 9.7])
    assert study.per_member("Wt").tolist() == [1.4, 1.5]
    expected = [25 * left(2), 25 * left(14.125) + 3.5 * left(1.625), 15 * left(2)]
    assert_allclose(100 * levels(study), expected, rtol=1e-7)


@pytest.mark.parametrize(
    "content, message",
    [
        (b"", "is empty"),
        (f"{BASE}\n1,0,1,.".encode("utf-16"), "not text in UTF-8"),
        (f"A title\n{BASE}\n1,0,1,.\n1,1,.,2,5".encode(), "4 fields in line 4, saw 5"),
        (f"A title\n\n{BASE}\n1,0,1,.\n\n1,1,.,x".encode(), r"row 2 \(line 6\): dv is 'x'"),
        (b"ID TIME AMT DV\n1 0 1 .\n1 1 5", "row 2.*too few cells"),
        (b"A title\nSubject;TIME;AMT\n1;0;1", r"no column 'id' among \['Subject', 'TIME', 'AMT'\]"),
    ],
)
def test_a_file_that_cannot_be_read_says_why(tmp_path, content, message):
    (tmp_path / "saved.csv").write_bytes(content)
    with pytest.raises(offgrad.Error, match=message):
        offgrad.read_study(str(tmp_path / "saved.csv"))
