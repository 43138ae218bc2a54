import pytest

from bayesd.tables.formulas import defuse


@pytest.mark.parametrize("text", ["=1+1", " =A1", "+A1", "-2+3", "@SUM(A1)", "\tx", "＝1", "-"])
def test_what_a_spreadsheet_would_run_is_marked_as_text(text):
    assert defuse(text) == f"'{text}"


@pytest.mark.parametrize("text", ["", "north", "a=b", "-3.5", "+1e-7", "-1.234,5", "-12%"])
def test_plain_text_and_signed_numbers_stay_as_they_are(text):
    assert defuse(text) == text
