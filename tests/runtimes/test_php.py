"""Each version of PHP that docs/php.md lists, if conda-forge has it."""

from pathlib import Path

import pytest
from phps import TIERS, EveryPhp, Php
from promises import Promises


@pytest.fixture(params=["7.4", "8.0", "8.1", "8.5", "debian"])
def php(request, release, tmp_path):
    prefix = Path("/usr") if request.param == "debian" else release("php", request.param)
    return Php(prefix / "bin/php", tmp_path / "truths")


class TestReleases(EveryPhp, Promises):
    @pytest.fixture(params=TIERS)
    def tier(self, request):
        return request.param

    @pytest.fixture
    def runtime(self, php):
        return php

    def steady(self, runtime, seconds):
        return runtime.scenes("methods,callbacks,generators,deep", seconds / 20)

    def churning(self, runtime, seconds):
        forks = ",forks" if runtime.evaluate("function_exists('pcntl_fork')") else ""
        return runtime.scenes(f"churn,collections{forks}", seconds / 40, 5)

    def brief(self, runtime):
        return runtime.scenes("methods", 0.01)
