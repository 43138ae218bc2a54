"""The guides, run as a reader runs them."""

import re

import pytest

from tests.support.pages import run_python


def test_the_forecaster_holds_its_level_and_follows_the_change(server):
    printed = run_python("docs/guides/forecasting.md", server)
    _, held, error, naive, noon, *_ = map(int, re.findall(r"\d+", printed))
    assert 86 <= held <= 94, printed
    assert error < 0.6 * naive
    # 150·exp(0.8·sin(60°) + 0.2·sin(2π·12/168))
    assert noon == pytest.approx(327, rel=0.05)


def test_the_test_finds_the_better_page_and_the_bandit_the_best_for_each_device(server):
    printed = run_python("docs/guides/bandit.md", server)
    assert re.search(r"long: rate 0.4\d, best with (99|100)%", printed), printed
    assert "On a desktop, show the long page.\nOn a phone, show the short page." in printed
