import contextlib
from datetime import UTC, datetime

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from protocol.errors import DataError
from server_train import ReadOptions
from server_train.data import values
from server_train.data.dates import instants
from server_train.data.records import cell_text


@pytest.mark.parametrize(
    ("cell", "options", "expected"),
    [
        ("10,000+", {"units": values.COUNTS}, 10_000),
        ("1.000.000+", {"units": values.COUNTS}, 10**6),
        ("1,00,000", {"units": values.COUNTS}, 10**5),
        ("19M", {"units": values.BYTES}, 19e6),
        ("8,7 MB", {"units": values.BYTES}, 8.7e6),
        ("201k", {"units": values.BYTES}, 201e3),
        ("$4.99", {"money": True}, 4.99),
        ("1.234,50 €", {"money": True}, 1234.5),
        ("Free", {"money": True}, 0),
        ("1,234", {"mark": "."}, 1234),
        ("1,234", {"mark": ","}, 1.234),
        ("−8,6267", {}, -8.6267),
        ("99.5%", {}, 0.995),
    ],
)
def test_numbers_as_stores_write_them(cell, options, expected):
    assert values.number(cell, **options) == expected


@pytest.mark.parametrize("cell", ["ca. 5", "1.0.19", "4-5", "1,2,3", "inf", "5 apples", "12 34"])
def test_what_is_no_number_is_not_made_into_one(cell):
    with pytest.raises(ValueError, match="not a number"):
        values.number(cell, money=True)


@given(
    st.integers(0, 10**12), st.sampled_from([",.", ".,", " ,", "'.", "\u202f,"]), st.sampled_from(["{}", "${}", "{} €"])
)
def test_any_amount_in_any_locale(cents, marks, form):
    written = f"{cents // 100:,}".replace(",", marks[0]) + f"{marks[1]}{cents % 100:02}"
    assert values.number(form.format(written), money=True) == cents / 100


@given(st.integers(0, 10**12), st.sampled_from(["", ",", ".", " "]), st.sampled_from(["", "+"]))
def test_any_count(count, mark, plus):
    assert values.number(f"{count:,}{plus}".replace(",", mark), units=values.COUNTS) == count


@given(st.floats(-1e15, 1e15))
def test_a_typed_number_is_never_ambiguous(number):
    assert values.number(cell_text(number if abs(number) > 1e-90 else 0.0), mark=",") == pytest.approx(number)


@given(st.text(max_size=30) | st.text("0123456789.,e+-$ k[]'|", max_size=12))
def test_any_text_gives_a_value_or_a_value_error(cell):
    with contextlib.suppress(ValueError):
        assert values.number(cell, money=True) < float("inf")
    with contextlib.suppress(ValueError):
        assert all(one == one.strip() != "" for one in values.values(cell))


def read(cells, zone="UTC", **options):
    return instants(pl.Series(cells, dtype=pl.String), zone, ReadOptions(**options), lambda cell: "here").to_list()


@given(
    st.datetimes(datetime(1975, 1, 1), datetime(2060, 1, 1)),
    st.sampled_from(
        ["%Y-%m-%dT%H:%M:%SZ", "%B %d, %Y %I:%M:%S %p", "%d.%m.%Y %H:%M:%S", "%d %b %Y %H:%M:%S", "s", "ms"]
    ),
)
def test_any_time_in_any_spelling(moment, form):
    moment = moment.replace(microsecond=0, tzinfo=UTC)
    epoch = {"s": f"{moment.timestamp():.0f}", "ms": f"{moment.timestamp():.0f}000"}
    assert read([epoch.get(form) or moment.strftime(form)]) == [moment]


def test_one_clear_date_settles_the_order_of_day_and_month():
    assert read(["03/04/2020", "25/04/2020"])[0].month == 4
    assert read(["03/04/2020", "04/25/2020"])[0].month == 3
    assert read(["03/04/2020"], dates="dmy")[0].month == 4
    for cells in (["03/04/2020", "05/06/2020"], ["25/04/2020", "04/25/2020"]):
        with pytest.raises(DataError, match="month first"):
            read(cells)


def test_offsets_count_and_nonsense_is_null():
    found = read(["2020-06-01T12:00+05:30", "2020-06-01 12:00", "5", "may", "1.0.19", None], "Europe/Dublin")
    assert [one and one.isoformat() for one in found] == [
        "2020-06-01T07:30:00+01:00",
        "2020-06-01T12:00:00+01:00",
        *[None] * 4,
    ]
