import os

import pytest
from filelock import FileLock

from tests.install.dockerfile import Image


@pytest.fixture(scope="session")
def image(tmp_path_factory):
    """Built once for all the workers of a run, because installing takes most of the time."""
    base = tmp_path_factory.getbasetemp()
    if "PYTEST_XDIST_WORKER" in os.environ:
        base = base.parent
    image, built = Image(base / "image"), base / "image.built"
    with FileLock(base / "image.lock"):
        if not built.exists():
            assert not image.directory.exists(), "the build failed; another test shows why"
            image.directory.mkdir()
            image.build()
            built.touch()
    return image
