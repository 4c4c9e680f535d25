"""The agent's settings, through `unspool agent --check`."""

import os
import re

import pytest
from harness import ROOT, refusal, unspool

SETTINGS = """\
[agent]
frequency = 49
interval = 30s
retention-age = 2d
retention-size = 100M
metrics = 9469
push = otlp=http://127.0.0.1:4318 parca=http://127.0.0.1:7070

[labels]
host = web-1
rack = "row #4"

[push central]
kind = pyroscope
url = https://127.0.0.1:4040/base/
"""
PUSH = "[push a]\nkind = otlp\n"


@pytest.fixture
def check(tmp_path):
    def run(text, *flags, how=unspool, **options):
        path = tmp_path / "agent.conf"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return how("agent", "--check", "--config", path, *flags, **options)

    return run


def test_the_file_is_read_and_flags_win(check):
    printed = check(SETTINGS, "-F", 99, "--label", "host=web-2", "--names-only").stdout
    for line in (
        "at 99 Hz, in intervals of 30 s\n",
        "for 48 h or up to 100 MiB\n",
        "names: functions\n",
        "metrics: 127.0.0.1 port 9469\n",
        "push: central to https://127.0.0.1:4040/base\n",
        "label: host=web-2\nlabel: rack=row #4\n",
    ):
        assert line in printed
    assert printed.count("push: ") == 3


def test_a_number_that_can_only_be_seconds_or_bytes_needs_no_unit(check):
    printed = check("retention-age = 3600\nretention-size = 2097152\ninterval = 30").stdout
    assert "intervals of 30 s" in printed
    assert "for 1 h or up to 2 MiB" in printed


def test_flags_refuse_what_is_ambiguous_too(check):
    assert "minutes or months" in check("", "--retention-age", "6M", how=refusal)
    assert "minutes or months" in refusal("query", "--list", "--since", "6M")


def test_by_default_nothing_is_served_or_sent(check):
    printed = check("").stdout
    assert "at 19 Hz, in intervals of 60 s" in printed
    assert "push" not in printed
    assert "metrics" not in printed


def test_the_sample_file_shows_the_defaults(check):
    sample = (ROOT / "tools/packaging/agent.conf").read_text()
    defaults = re.sub(r"^#(?=[\w-]+ =)", "", sample.split("# To sample one")[0], flags=re.M)
    assert check(sample).stdout == check(defaults).stdout == check("").stdout


def test_every_flag_is_a_key(check):
    flags = set(re.findall(r"--([a-z-]+)", unspool("agent", "--help").stdout))
    assert {"frequency", "push"} <= flags
    for key in flags - {"help", "config", "check"}:
        assert "unknown key" not in check(f"{key} = ?", status=None).stderr


@pytest.mark.parametrize(
    "retype",
    [
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: text.replace("\n", "  ; a remark\n\n\t# another\n  "),
        lambda text: "# remark\r" + text.replace("\n", "\r").replace("= ", "=\xa0"),
        lambda text: text.replace(" = ", "=").removeprefix("[agent]").rstrip(),
        lambda text: text.replace("[agent]", "[ Agent ]").replace("retention-", "Retention_"),
    ],
)
def test_a_file_as_people_save_it_means_the_same(check, retype):
    assert check(retype(SETTINGS)).stdout == check(SETTINGS).stdout


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("\n\nfrequncy = 19", "line 3: frequncy: unknown key"),
        ("frequency = 0", "frequency: '0'"),
        ("interval = soon", "interval: 'soon'"),
        ("interval = 1\nInterval = 2", "set twice"),
        ("retention-size = 1K", "retention-size: '1K' is not between"),
        ("retention-size = 5000", "line 1: retention-size: '5000' could be bytes, K, M or G"),
        ("retention-age = 6M", "line 1: retention-age: '6M' could be minutes or months"),
        ("retention-age = 365", "write 365s or 365d"),
        (PUSH + "timeout = 1M", "minutes or months"),
        ("cgroup =", "cgroup: the path is empty"),
        ("metrics = example:80", "metrics: 'example:80'"),
        ("drop-labels = pod, pods", "drop-labels: 'pods' is not one of trace_id, process"),
        ("[agnet]\ninterval = 1", "[agnet]"),
        ("interval: 60", "line 1: expected"),
        ("[agent]\n= 60", "line 2: expected"),
        ("[agent] interval = 60", "line 1: expected"),
        ("interval = 60".encode("utf-16"), "not UTF-8"),
        ("push = jaeger=http://127.0.0.1", "'jaeger' is not"),
        ("push = otlp=file:///etc/passwd", "not of the form"),
        ("label = process=x", "sets the label 'process' itself"),
        ("push = pyroscope=http://127.0.0.1\n[labels]\nx = a,b=c", "the label 'x'"),
        ("[push ../up]\nkind = otlp", "a name is"),
        (PUSH, "[push a]: url is missing"),
        (PUSH + "tenant = a\tb", "only printable ASCII"),
        (PUSH + "url = http://127.0.0.1\ntoken-file = /absent", "/absent"),
        (PUSH + "url = http://store.invalid\ntoken-file = /absent", "unencrypted"),
    ],
)
def test_a_mistake_is_named(check, text, cause):
    assert cause in check(text, how=refusal)


@pytest.mark.parametrize(
    "text", ["hunter2", "push = otlp=http://me:hunter2@127.0.0.1", PUSH + "token = hunter2"]
)
def test_a_misplaced_secret_is_not_repeated(check, text):
    assert "hunter2" not in check(text, how=refusal)


def test_a_bare_file_name_is_a_systemd_credential(check, tmp_path):
    text = PUSH + "url = http://127.0.0.1\ntoken-file = token"
    (tmp_path / "token").write_text("hunter2\n")
    result = check(text, env={**os.environ, "CREDENTIALS_DIRECTORY": str(tmp_path)})
    assert "hunter2" not in result.stdout
    assert "absolute path" in check(text, how=refusal, env={})
