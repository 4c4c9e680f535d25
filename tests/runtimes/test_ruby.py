"""The oracle, on each release of Ruby that docs/ruby.md lists as tested."""

import pytest
from rubies import EveryRuby, Ruby

RELEASES = ["3.1.0", "3.2.2", "3.3.3", "3.3.6", "3.4.1", "3.4.8", "4.0.2", "4.0.6"]


@pytest.fixture(params=RELEASES)
def ruby(request, release, tmp_path):
    return Ruby(release("ruby", request.param) / "bin/ruby", tmp_path / "truths")


class TestReleases(EveryRuby):
    pass
