import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bayesd import limits
from bayesd.tables import cells
from bayesd.tables.cells import BadCell, LabelCells, NumberCells, TimestampCells, label
from bayesd.tables.columns import Column, Table
from bayesd.tables.schema import Schema


@pytest.mark.parametrize("cell", [1, 1.0, "1", "1.0", " 1 "])
def test_a_whole_number_is_one_level_however_a_format_spells_it(cell):
    assert label(cell) == "1"


@pytest.mark.parametrize("code", ["01", "1.10", "1.00", "v1.0", "2.1.0", "01.0"])
def test_a_code_that_only_resembles_a_number_keeps_its_spelling(code):
    assert label(code) == code


@settings(max_examples=300)
@given(st.text("0123456789.eE+-_ ,nafi٣", max_size=6) | st.floats().map(repr))
def test_the_fast_way_to_read_numbers_takes_nothing_that_the_careful_way_refuses(cell):
    if (fast := NumberCells().read_all([cell], text=True)) is not None:
        assert fast[0] == NumberCells().read(cell.strip(), text=True)


@pytest.mark.parametrize("cell", ["46082", "46082.3958333333", "20260301"])
def test_a_time_that_could_be_a_date_or_seconds_is_refused_with_a_mend_that_works(cell):
    with pytest.raises(BadCell, match="or epoch seconds") as refusal:
        TimestampCells().read(cell, text=True)
    mended = str(refusal.value).rpartition(" ")[2].removesuffix(".")
    assert TimestampCells().read(mended, text=True) == float(cell)
    assert TimestampCells().read(mended.upper(), text=True) == float(cell)


def test_the_nearest_level_is_sought_only_for_faults_that_are_shown(monkeypatch):
    sought = []
    monkeypatch.setattr(cells, "suggest", lambda name, known: sought.append(name))
    schema = Schema((Column("c", LabelCells(("a", "b"))),), {}, lambda inputs: ())
    batch = schema.convert(Table(1000, columns=[[f"c{n}" for n in range(1000)]]))
    assert len(batch.faults) == 1000
    assert sought == [f"c{n}" for n in range(limits.REPORTED_FAULTS)]


@pytest.mark.parametrize(
    ("typed", "known"),
    [
        ("O’Neil", "O'Neil"),
        ("O'Neil", "O’Neil"),
        ("o´neil", "O'Neil"),
        ("McDonald’s", "McDonald's"),
        ("\u200bMcDonald", "McDonald"),
        ("“iPad” 11″", '"iPad" 11"'),
        ("Leeds – McGill", "Leeds - McGill"),
    ],
)
def test_a_name_is_the_same_however_its_quotes_and_hyphens_were_typed(typed, known):
    assert LabelCells((known, "other")).read(typed, text=True) == known
    assert LabelCells((known, typed)).read(typed, text=True) == typed
    with pytest.raises(BadCell, match="not among the declared"):
        LabelCells((known,), exact=True).read(typed, text=True)


def test_a_name_without_its_apostrophe_is_another_name():
    assert cells.fold("we’re") != cells.fold("were")
