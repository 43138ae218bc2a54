import pytest

from tests.support.commands import Commands


@pytest.fixture
def cli(server, tmp_path):
    return Commands(server, tmp_path)
