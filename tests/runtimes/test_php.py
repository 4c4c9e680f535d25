"""Each version of PHP that docs/php.md lists, if conda-forge has it."""

import pytest
from phps import EveryPhp, Php


@pytest.fixture(params=["7.4", "8.0", "8.1", "8.5"])
def php(request, release, tmp_path):
    return Php(release("php", request.param) / "bin/php", tmp_path / "truths")


class TestReleases(EveryPhp):
    pass
