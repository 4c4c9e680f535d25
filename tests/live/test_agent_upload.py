"""Uploads to a small local store that misbehaves in each way that a real one can."""

import base64
import gzip
import json
import random
import ssl
import subprocess
import threading
import time
from collections import Counter
from contextlib import ExitStack
from urllib.parse import parse_qs, urlsplit

import pytest
from agents import CHAIN, Agent, Store, by_frames, fields, success
from contexts import emitter, samples
from harness import (
    BUILD,
    ROOT,
    TIMEOUT_SECONDS,
    folded,
    in_cgroup,
    program,
    python_with,
    running,
    tool,
)
from pprof_files import Pprof, server

SECRET = "hunter2-s3cret"
RUST = ("_ZN3app3run17h0123456789abcdefE", "_RNvCs1234_3app3run")


@pytest.fixture
def agent(tmp_path, cgroup, shared_cache):
    """An agent that has a history of several intervals, and now has nothing to sample."""
    agent = Agent(tmp_path, cgroup, shared_cache)
    with agent.run("-F", 997, "--interval", 0.05):
        work = f"{program('chain')} 0.15; for i in $(seq 20); do ls -l / >/dev/null; done"
        subprocess.run(map(str, in_cgroup(cgroup, "sh", "-c", work)), check=True)
        agent.stop()
    return agent


def uploading(agent, *flags):
    return agent.run("--interval", 0.5, "--metrics", agent.port, *flags)


def history(agent):
    agent.query()
    weights = by_frames(folded(agent.folder / "query.pb.gz"))
    assert any(CHAIN[-1] in frames for frames in weights)
    return weights


def decode(agent, captures):
    path = agent.folder / "received.pb.gz"
    weights = Counter()
    for capture in captures:
        path.write_bytes(capture)
        weights += by_frames(folded(path))
    return weights


def received(agent, store):
    return decode(agent, (request.body for request in store.accepted()))


def at_first(fault, times=2):
    """A store that has a fault for its first requests."""
    return Store(lambda _, peer: fault(peer) if len(peer.server.requests) <= times else (200, b""))


def cut_short(peer):
    peer.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: 100\r\n\r\nsome")


def take_five_samples(request, _):
    return 413 if len(fields(gzip.decompress(request.body))[2]) > 5 else 200, b""


def section(name, store, *lines):
    return "\n".join([f"[push {name}]", "kind = pyroscope", f"url = {store.url}", *lines, ""])


def test_no_fault_loses_or_repeats_a_sample(agent):
    arrivals = []
    limited = at_first(lambda _: arrivals.append(time.monotonic()) or (429, b""), times=2)
    limited.reply_headers["Retry-After"] = "1"
    stores = {
        "refused": Store(),
        "limited": limited,
        "broken": at_first(lambda _: (500, b"oops"), times=5),
        "cut": at_first(cut_short),
        "small": Store(take_five_samples),
        "locked": at_first(lambda _: (401, b"")),
        "slow": at_first(lambda _: time.sleep(1.2), times=1),
    }
    agent.configure("".join(section(*pair) for pair in stores.items()) + "timeout = 1s")
    with ExitStack() as stack:
        for store in list(stores.values())[1:]:
            stack.enter_context(store.serving())
        with uploading(agent):
            agent.wait_for_log("upload to refused failed")
            stack.enter_context(stores["refused"].serving())
            agent.wait_for_uploads()
    # On a loaded machine a good answer can be too slow as well, and that request is made again.
    stores["slow"].requests = list({r.body: r for r in stores["slow"].accepted()}.values())
    expected = history(agent)
    for name, store in stores.items():
        assert received(agent, store) == expected, name
    assert stores["small"].accepted() != stores["small"].requests
    assert arrivals[1] - arrivals[0] >= 1
    assert agent.log.read_text().count("upload to broken failed") == 1


def plant(agent, profiles):
    """Makes a history of one interval for each profile."""
    (agent.state / "intervals").mkdir(parents=True)
    for number, profile in enumerate(profiles, 1):
        profile.save(agent.state / f"intervals/{number:010}_20250102T030000.000Z_60000ms.pb.gz")


@pytest.fixture
def backlogged(tmp_path, cgroup, shared_cache):
    """An agent whose history has twelve intervals that all differ."""
    agent = Agent(tmp_path, cgroup, shared_cache)
    profiles = [server() for _ in range(12)]
    for number, profile in enumerate(profiles):
        profile.add(f"main job_{number}", 1)
    plant(agent, profiles)
    return agent


def sample_count(agent, request):
    if request.path.endswith("/writeraw"):
        series = json.loads(request.body)["series"]
        profiles = (base64.b64decode(each["samples"][0]["rawProfile"]) for each in series)
        return decode(agent, profiles).total()
    if "/ingest" in request.path:
        return decode(agent, [request.body]).total()
    resources = map(fields, fields(gzip.decompress(request.body))[1])
    samples = (s for r in resources for s in fields(fields(r[2][0])[2][0])[2])
    return sum(fields(b"\x08" + fields(sample)[4][0])[1][0] for sample in samples)


@pytest.mark.parametrize("kind", ["pyroscope", "otlp", "parca"])
def test_a_proxy_that_answers_for_the_store_costs_no_sample(backlogged, kind):
    # Each is the answer to so many requests, after the store has taken two.
    faults = {
        "bad": (40, 400, b"Bad Request"),
        "large": (40, 413, b""),
        "page": (3, 200, f"<html>Sign in <input value={SECRET}>".encode()),
        "json": (3, 200, b'{"error": "sign in"}'),
        "word": (3, 200, b"hi"),
    }

    def faulty(times, *answer):
        return Store(
            lambda request, peer: (
                answer if 2 < len(peer.server.requests) <= 2 + times else success(request)
            )
        )

    stores = {name: faulty(*fault) for name, fault in faults.items()}
    text = "".join(section(*pair) for pair in stores.items())
    backlogged.configure(text.replace("pyroscope", kind))
    with ExitStack() as stack:
        for store in stores.values():
            stack.enter_context(store.serving())
        with backlogged.run("--interval", 0.1, "--metrics", backlogged.port):
            backlogged.wait_for_uploads()
    for name, store in stores.items():
        assert sum(sample_count(backlogged, each) for each in store.accepted()) == 12 * 101, name
    assert SECRET not in backlogged.log.read_text()


def given_up(agent):
    return sum(n for name, n in agent.metrics().items() if name.startswith("upload_rejected"))


def test_a_bad_interval_blocks_no_other_and_is_given_up(backlogged):
    def refuse_the_first(*answer):
        return Store(
            lambda request, peer: (
                answer if request.body == peer.server.requests[0].body else success(request)
            )
        )

    agent = backlogged
    with (
        refuse_the_first(422, b"no").serving() as strict,
        refuse_the_first(500, b"no").serving() as frail,
        refuse_the_first(400, b"profile is outside of ingestion window").serving() as dated,
    ):
        stores = {"strict": strict, "frail": frail, "dated": dated}
        agent.configure("".join(section(*pair) for pair in stores.items()))
        first = agent.intervals()[0]
        first.with_name("0000000000" + first.name[10:]).write_bytes(b"damaged")
        with uploading(agent):
            agent.wait_for_uploads()
            assert given_up(agent) == 2 * len(stores)
    assert [received(agent, store).total() for store in stores.values()] == [11 * 101] * 3
    assert len(dated.requests) == 11 + 2


def test_pyroscope_gets_the_innermost_frames_of_a_stack_beyond_its_limit(
    tmp_path, cgroup, shared_cache
):
    agent, profile = Agent(tmp_path, cgroup, shared_cache), server()
    profile.add("main " + "deeper " * 998 + "fits", 1)
    profile.add("main " + "deeper " * 999 + "cut", 1)
    plant(agent, [profile])
    with Store().serving() as store, uploading(agent, "--push", f"pyroscope={store.url}"):
        agent.wait_for_uploads()
    deep = {(path[1], len(path) - 1, path[-1]) for path in received(agent, store) if len(path) > 99}
    assert deep == {("main", 1000, "fits"), ("[too-deep]", 1000, "cut")}


def test_a_restart_resumes_where_the_upload_stopped(agent):
    store = Store(lambda _, peer: (200 if len(peer.server.requests) <= 2 else 503, b""))
    with store.serving():
        with uploading(agent, "--push", f"pyroscope={store.url}"):
            agent.wait_for_log("HTTP 503")
        store.behave = lambda *_: (200, b"")
        with uploading(agent, "--push", f"pyroscope={store.url}"):
            agent.wait_for_uploads()
    assert received(agent, store) == history(agent)


def test_each_store_gets_its_own_protocol_with_labels(agent):
    with Store().serving() as store:
        pushes = [f"--push={kind}={store.url}/base/" for kind in ("pyroscope", "otlp", "parca")]
        with uploading(agent, *pushes, "--label=host=web-1", '--label=zone=a&b "c"'):
            agent.wait_for_uploads()

    def sent_to(path):
        return [request for request in store.requests if urlsplit(request.path).path == path]

    expected = history(agent)
    query = parse_qs(urlsplit(sent_to("/base/ingest")[0].path).query)
    assert query["name"] == ['unspool{host=web-1,zone=a&b "c"}']
    assert time.time() - 600 < int(query["from"][0]) < int(query["until"][0]) < time.time() + 2

    series = [
        s for r in sent_to("/base/api/profiles/writeraw") for s in json.loads(r.body)["series"]
    ]
    labels = {tuple(label.values()) for s in series for label in s["labels"]["labels"]}
    assert {("__name__", "process_cpu"), ("process", "chain"), ("zone", 'a&b "c"')} <= labels

    for request in sent_to("/base/v1development/profiles"):
        for resource in map(fields, fields(gzip.decompress(request.body))[1]):
            attributes = map(fields, fields(resource[1][0])[1])
            assert (b"host.name", b"web-1") in {
                (a[1][0], fields(a[2][0])[1][0]) for a in attributes
            }
    for path in ("/base/ingest", "/base/api/profiles/writeraw", "/base/v1development/profiles"):
        assert sum(sample_count(agent, request) for request in sent_to(path)) == expected.total()


def read_otlp(requests):
    """What OpenTelemetry's own library makes of each sample in them."""
    command = [python_with("otlp"), ROOT / "tests/programs/read_otlp.py"]
    bodies = json.dumps([gzip.decompress(request.body).hex() for request in requests])
    return json.loads(subprocess.check_output(command, input=bodies, text=True))


def frame_types(found):
    return dict(frame for sample in found for frame in sample["frames"])


def test_stores_get_the_mixed_frames_and_their_types(tmp_path, cgroup, shared_cache):
    agent, profile = Agent(tmp_path, cgroup, shared_cache), Pprof()
    profile.add("main eval_[interpreter] snake_[python] read_[k]", 1)
    profile.add("main eval_[interpreter] gem_[ruby] eval_[interpreter] page_[php]", 2)
    profile.add("main mapped_[j]", 3)
    profile.add("main eval_[interpreter] bean_[java] eval_[interpreter] event_[javascript]", 4)
    profile.add(f"main {' '.join(RUST)} _ZN3app3runEv _Run", 5)
    plant(agent, [profile])
    with Store().serving() as store:
        pushes = [f"--push={kind}={store.url}" for kind in ("pyroscope", "otlp", "parca")]
        with uploading(agent, *pushes):
            agent.wait_for_uploads()

    sent = {urlsplit(request.path).path: request for request in store.requests}
    series = json.loads(sent["/api/profiles/writeraw"].body)["series"]
    for body in sent["/ingest"].body, base64.b64decode(series[0]["samples"][0]["rawProfile"]):
        assert b"snake" in gzip.decompress(body)
        assert b"eval" not in gzip.decompress(body)
    assert frame_types(read_otlp([sent["/v1development/profiles"]])) == {
        "main": "native",
        "read": "kernel",
        "snake": "cpython",
        "gem": "ruby",
        "page": "php",
        "bean": "jvm",
        "event": "v8js",
        "mapped": None,
        **dict.fromkeys(RUST, "rust"),
        "_ZN3app3runEv": "native",
        "_Run": "native",
    }


def test_traces_are_links_in_otlp_and_no_store_gets_a_series_for_them(
    tmp_path, cgroup, shared_cache
):
    agent, go = Agent(tmp_path, cgroup, shared_cache), BUILD / "tests/programs/golabels_cgo"
    with Store().serving() as store:
        pushes = [f"--push={kind}={store.url}" for kind in ("pyroscope", "otlp", "parca")]
        with uploading(agent, *pushes, "--context", "-F", 997):
            if go.exists():
                subprocess.run(map(str, in_cgroup(cgroup, go, 50)), check=True)
            with running(*in_cgroup(cgroup, *emitter(tmp_path, 1000))):
                agent.wait(lambda: agent.intervals() and has_trace(agent.intervals()[-1]), "traces")
            agent.wait_for_intervals(2)
            agent.wait_for_uploads()
    agent.query()
    expected = Counter()
    for _, labels, values in samples(tmp_path / "query.pb.gz"):
        if "trace_id" in labels:
            expected[labels["trace_id"], labels["span_id"]] += values[0]

    found = read_otlp(each for each in store.requests if "/v1development" in each.path)
    linked = Counter()
    for sample in filter(lambda sample: sample["link"], found):
        linked[*sample["link"]] += sample["values"][0]
    assert linked == expected
    resources = [sample["resource"] for sample in found if sample["link"]]
    assert {each["process.executable.name"] for each in resources} == {"emitter_with_a_long_name"}
    assert "shop" in {each["service.name"] for each in resources}
    assert len({json.dumps(each) for each in resources}) <= 2
    if go.exists():
        types = frame_types(found)
        assert (types["main.large"], types["runtime.asmcgocall"]) == ("go", "go")
        assert {types[name] for name in types if name.startswith("golabels_cgo+")} == {"native"}

    for request in store.requests:
        if request.path.endswith("/writeraw"):
            series = json.loads(request.body)["series"]
            bodies = [base64.b64decode(each["samples"][0]["rawProfile"]) for each in series]
            text = request.body + b"".join(map(gzip.decompress, bodies))
        else:
            text = gzip.decompress(request.body)
        assert not any(word in text for word in (b"000000ab", b"parity", b"tenant"))


def has_trace(capture):
    text = gzip.decompress(capture.read_bytes())
    return b"000000ab" in text and b"shop" in text


def test_a_partial_success_is_reported_and_not_sent_again(agent):
    partial_success = b"\x0a\x09\x08\x01\x12\x05quota"
    store = Store(lambda *_: (200, partial_success))
    store.reply_headers["Content-Type"] = "application/x-protobuf"
    with store.serving(), uploading(agent, "--push", f"otlp={store.url}"):
        agent.wait_for_uploads()
    assert "quota" in agent.log.read_text()
    assert len({request.body for request in store.requests}) == len(store.requests)


def test_tls_is_verified_and_credentials_reach_only_their_server(agent, tmp_path):
    key, certificate, secret = tmp_path / "key.pem", tmp_path / "cert.pem", tmp_path / "secret"
    secret.write_text(f"{SECRET}\r\n")
    generate = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test"
    options = ["-addext", "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", certificate]
    subprocess.run([tool("openssl"), *generate.split(), *options], check=True, capture_output=True)
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=certificate)
    tls.load_cert_chain(certificate, key)
    tls.verify_mode = ssl.CERT_REQUIRED

    def quote_credentials(request, _):
        return 307, f"{request.headers['Authorization']} is {SECRET}".encode()

    with (
        Store().serving(tls) as secure,
        Store(quote_credentials).serving() as talkative,
        Store().serving() as elsewhere,
    ):
        talkative.reply_headers["Location"] = elsewhere.url
        secure.url = secure.url.replace("http:", "https:")
        identity = (f"token-file = {secret}", f"cert-file = {certificate}", f"key-file = {key}")
        trust = f"ca-file = {certificate}"
        agent.configure(
            section("trusted", secure, *identity, trust, "tenant = blue")
            + section("unknown", secure, *identity)
            + section("misnamed", secure, *identity, trust).replace("127.0.0.1", "localhost")
            + section("talkative", talkative, "username = me", f"password-file = {secret}")
        )
        with uploading(agent):
            agent.wait(secure.accepted, "an upload")
            agent.wait_for_log("unknown failed, and will be tried again: SSL certificate problem")
            agent.wait_for_log("misnamed failed, and will be tried again: SSL")
            agent.wait_for_log("HTTP 307 Basic *** is ***")
    for request in secure.requests:
        assert request.headers["Authorization"] == f"Bearer {SECRET}"
        assert request.headers["X-Scope-OrgID"] == "blue"
    basic = base64.b64encode(f"me:{SECRET}".encode()).decode()
    assert talkative.requests[0].headers["Authorization"] == f"Basic {basic}"
    assert not elsewhere.requests
    assert SECRET not in agent.log.read_text()


def test_stores_get_marked_stacks_few_labels_and_requests_within_the_limit(
    tmp_path, cgroup, shared_cache
):
    agent = Agent(tmp_path, cgroup, shared_cache)
    profile = server()
    for i in range(300):
        profile.add(f"main a_function_with_a_long_name_{i}", 1)
    plant(agent, [profile])
    with Store().serving() as store:
        agent.configure(section("small", store, "request-size = 4K"))
        with uploading(agent):
            agent.wait_for_uploads()
    messages = [gzip.decompress(request.body) for request in store.requests]
    assert max(map(len, messages)) <= 4096
    assert len({fields(message)[9][0] // 10**6 for message in messages}) == len(messages) > 4
    strings = {text for message in messages for text in fields(message)[6]}
    assert {b"web.service", b"c0ffee12", b"[no-cfi]", b"serve_[?]"} <= strings
    assert not {b"accept", b"/system.slice/web.service", b"db: writer", b"[kernel-only]"} & strings
    weights = received(agent, store)
    assert weights["web", "main", "serve_[?]", "script_[j]"] == 5
    assert weights.total() == 400


def test_stores_get_no_line_that_is_a_guess(tmp_path, cgroup, shared_cache):
    agent = Agent(tmp_path, cgroup, shared_cache)
    plant(agent, [Pprof().add("main@3 work@7_[line?]", 2)])
    with Store().serving() as store:
        agent.configure(section("store", store))
        with uploading(agent):
            agent.wait_for_uploads()
    (tmp_path / "received.pb.gz").write_bytes(store.requests[0].body)
    assert folded(tmp_path / "received.pb.gz", "--lines")[0].frames == ("main app.c:3", "work")


@pytest.fixture
def laden_agent(tmp_path, cgroup, shared_cache):
    """An agent whose history has one large interval, of 400 samples."""
    agent = Agent(tmp_path, cgroup, shared_cache)
    profile, noise = server(), random.Random(1)
    for _ in range(300):
        profile.add(f"main {noise.randbytes(1000).hex()}", 1)
    plant(agent, [profile])
    return agent


def test_stores_take_turns_with_a_large_interval(laden_agent):
    serving, overlaps = threading.Lock(), []

    def serve_slowly(*_):
        overlaps.append(serving.locked())
        with serving:
            time.sleep(0.2)
        return 200, b""

    with Store(serve_slowly).serving() as one, Store(serve_slowly).serving() as two:
        laden_agent.configure(section("one", one) + section("two", two))
        # A turn that was never given back would be awaited for a quarter of this.
        with laden_agent.run("--interval", 3600):
            laden_agent.wait(lambda: one.accepted() and two.accepted(), "both uploads")
    assert overlaps == [False, False]


def test_a_store_that_is_slow_with_a_large_interval_holds_up_no_other(laden_agent):
    agent = laden_agent
    both_asked = threading.Barrier(2, timeout=TIMEOUT_SECONDS / 10)

    def wait_for_the_other(_):
        both_asked.wait()
        return 200, b""

    stores = [at_first(wait_for_the_other, times=1) for _ in range(2)]
    with stores[0].serving(), stores[1].serving():
        agent.configure(section("one", stores[0]) + section("two", stores[1]))
        with uploading(agent):
            agent.wait_for_uploads()
    assert not both_asked.broken
    assert [received(agent, store).total() for store in stores] == [400, 400]
