"""The oracle, on each release of Ruby that docs/ruby.md lists as tested."""

from pathlib import Path

import pytest
from promises import Promises
from rubies import CALLS, CHURN, EveryRuby, Ruby

RELEASES = ["3.1.0", "3.2.2", "3.3.3", "3.3.6", "3.4.1", "3.4.8", "4.0.2", "4.0.6"]


@pytest.fixture(params=[*RELEASES, "debian"])
def ruby(request, release, tmp_path):
    prefix = Path("/usr") if request.param == "debian" else release("ruby", request.param)
    return Ruby(prefix / "bin/ruby", tmp_path / "truths")


class TestReleases(EveryRuby, Promises):
    calls, churn = CALLS, CHURN

    @pytest.fixture
    def runtime(self, ruby):
        return ruby
