"""What the metrics and the log tell someone on call: whose work it is, and what went wrong."""

import json
import os
import re
import signal
import subprocess
import time

import pytest
from batches import batch
from harness import BUILD, Daemon, environment, free_addresses, pixmill
from http_calls import HttpDaemon, curl, write_decoder
from pipeline_files import photo, reload, write_adder
from raw import TRANSPOSE, Connection, eventually, message, noise, refused, request, tensor

PHOTO = photo(120, 90, "PNG")
TRACE = "4bf92f3577b34da6a3ce929d0e0e4736"
TRACEPARENT = f"00-{TRACE}-00f067aa0ba902b7-01"
TOKENS = "secret-1 name=web\nsecret-2 name=trainer\nsecret-3\n"
LIMIT = 2_000_000


def headers(token="secret-1", **more):
    pairs = [(name.replace("_", "-"), value) for name, value in more.items()]
    return {"metadata": [("authorization", f"Bearer {token}"), *pairs]}


def lines(daemon, **wanted):
    entries = map(json.loads, daemon.log().splitlines())
    return [entry for entry in entries if wanted.items() <= entry.items()]


def line(daemon, request_id):
    eventually(lambda: lines(daemon, request_id=request_id))
    (found,) = lines(daemon, request_id=request_id)
    return found


class Increase:
    """Of any series, since this was made."""

    def __init__(self, daemon):
        self._daemon, self._before = daemon, daemon.get("/metrics")

    def __call__(self, name, **labels):
        def total(page):
            samples = re.findall(rf"^pixmill_{name}({{.*}})? (.*)$", page, re.M)
            wanted = [f'{label}="{value}"' for label, value in labels.items()]
            return sum(float(value) for has, value in samples if all(x in has for x in wanted))

        return total(self._daemon.get("/metrics")) - total(self._before)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("served")
    write_decoder(folder, "turn", *TRANSPOSE)
    (folder / "tokens").write_text(TOKENS)
    return folder


@pytest.fixture(scope="module")
def daemon(folder):
    settings = {"log_format": "json", "log_rate": 100, "max_request_bytes": LIMIT}
    with HttpDaemon(folder, token_file=folder / "tokens", **settings) as running:
        yield running


@pytest.fixture
def client(daemon):
    with Connection(daemon.address) as connected:
        yield connected


def post(daemon, name, body, *more):
    sent = ["Authorization: Bearer secret-1", *more]
    return daemon.post(name, body, *(word for header in sent for word in ("-H", header)))


def test_work_is_counted_by_pipeline_token_and_method(daemon, client):
    increase = Increase(daemon)
    client.Run(request([], PHOTO, pipeline="turn"), **headers())
    assert [post(daemon, "turn", body).status for body in (PHOTO, b"no")] == [200, 400]
    client.RunBatch(batch([], [PHOTO, b"no", PHOTO, PHOTO], pipeline="turn"), **headers("secret-2"))
    list(client.RunStream(iter([request(TRANSPOSE, noise(4, 4, 3))] * 2), **headers("secret-3")))

    expected = {  # Requests that succeeded, those that failed, and items.
        "pipeline": {"turn": (3, 1, 5), "(steps)": (2, 0, 2)},
        "token": {"web": (2, 1, 2), "trainer": (1, 0, 3), "(unnamed)": (2, 0, 2)},
        "method": {
            "Run": (1, 0, 1),
            "HTTP": (1, 1, 1),
            "RunBatch": (1, 0, 3),
            "RunStream": (2, 0, 2),
        },
    }
    for label, rows in expected.items():
        for value, (good, bad, items) in rows.items():
            one = {label: value}
            assert increase(f"{label}_requests_total", code="OK", **one) == good, one
            assert increase(f"{label}_requests_total", code="INVALID_ARGUMENT", **one) == bad, one
            assert increase(f"{label}_request_duration_seconds_count", **one) == good + bad, one
            assert increase(f"{label}_items_total", **one) == items, one
            assert increase(f"{label}_device_seconds_total", **one) > 0, one
    assert increase("pipeline_codec_seconds_total", pipeline="turn") > 0
    assert increase("pipeline_codec_seconds_total", pipeline="(steps)") == 0
    assert increase("requests_total") == 6


def test_a_batchs_device_time_is_shared_out_by_size():
    settings = {"log_level": "debug", "log_format": "json", "max_batch_size": 2}
    with (
        Daemon(batch_delay_us=60_000_000, **settings) as daemon,
        Connection(daemon.address) as client,
    ):
        calls = [
            client.Run.future(request(TRANSPOSE, noise(side, side, 3), id=str(side)))
            for side in (300, 900)
        ]
        assert [call.result(120).stats.batch_size for call in calls] == [2, 2]
        small, large = line(daemon, "300"), line(daemon, "900")
    whole = sum(large.get(f"{stage}_ms", 0) for stage in ("upload", "kernels", "download"))
    assert small["device_ms"] + large["device_ms"] == pytest.approx(whole, abs=0.01)
    assert large["device_ms"] == pytest.approx(9 * small["device_ms"], rel=0.2)


def test_clients_add_no_series_and_no_secret_shows(daemon, client):
    def series():
        return {line.rpartition(" ")[0] for line in daemon.get("/metrics").splitlines()}

    before, increase = series(), Increase(daemon)
    for name in ("made-up", "(steps)", 'a"b\n'):
        with refused("NOT_FOUND"):
            client.Run(request([], PHOTO, pipeline=name), **headers())
        with refused("UNAUTHENTICATED"):
            client.Run(request([], PHOTO, pipeline=name), **headers("secret-4"))
    assert series() == before
    assert increase("pipeline_requests_total", pipeline="(unknown)", code="NOT_FOUND") == 3
    assert increase("token_requests_total", token="(unknown)", code="UNAUTHENTICATED") == 3
    assert "secret-" not in daemon.get("/metrics") + daemon.log()


def test_series_come_and_go_with_their_names(daemon, folder):
    new = [
        'pixmill_pipeline_items_total{pipeline="new"} 0',
        'pixmill_token_items_total{token="new"} 0',
    ]
    write_adder(folder, "new", 2)
    (folder / "tokens").write_text(f"{TOKENS}secret-5 name=new\n")
    reload(daemon)
    eventually(lambda: all(series in daemon.get("/metrics") for series in new))
    (folder / "new.json").unlink()
    (folder / "tokens").write_text(TOKENS)
    reload(daemon)
    eventually(lambda: '"new"' not in daemon.get("/metrics"))


def test_the_process_series_agree_with_the_system(daemon):
    pid = daemon.process.pid
    assert daemon.metric("process_open_fds") == pytest.approx(
        len(os.listdir(f"/proc/{pid}/fd")), abs=4
    )
    assert daemon.metric("process_threads") == pytest.approx(
        len(os.listdir(f"/proc/{pid}/task")), abs=4
    )
    assert daemon.metric("process_max_fds") >= 1024
    resident = daemon.metric("process_resident_memory_bytes")
    assert (
        1e7
        < resident
        <= 1.05 * 1024 * daemon.peak_kib()
        < daemon.metric("process_virtual_memory_bytes")
    )
    age = time.time() - daemon.metric("process_start_time_seconds")
    assert 0 < age < 1800
    assert 0 < daemon.metric("process_cpu_seconds_total") < (age + 1) * os.cpu_count()


def test_a_failure_is_logged_with_all_that_is_known_of_it(daemon, client):
    cut = request([], PHOTO[:-500], pipeline="turn")
    with refused("INVALID_ARGUMENT") as failure:
        client.Run(cut, **headers(x_request_id="cut", traceparent=TRACEPARENT))
    entry = line(daemon, "cut")
    assert failure.value.details() in entry["message"]
    fields = {"level": "warning", "status": "INVALID_ARGUMENT", "method": "Run", "trace_id": TRACE}
    assert (fields | {"pipeline": "turn", "token": "web"}).items() <= entry.items()
    assert re.fullmatch(r"127\.0\.0\.1:\d+", entry["peer"])
    assert entry["duration_ms"] >= entry["host_queue_ms"] + entry["decode_ms"] > 0


def test_every_kind_of_call_has_an_id_that_its_client_learns(daemon, client):
    absent = request([], PHOTO, pipeline="absent")
    with refused("NOT_FOUND") as failure:
        client.Run(absent, **headers())
    assert (
        line(daemon, dict(failure.value.trailing_metadata())["x-request-id"])["pipeline"]
        == "absent"
    )

    good = request([], PHOTO, pipeline="turn")
    list(client.RunStream(iter([good, absent]), **headers(x_request_id="flow")))
    assert line(daemon, "flow.1")["method"] == "RunStream"
    client.RunBatch(batch([], [PHOTO, b"no"], pipeline="turn"), **headers(x_request_id="some"))
    entry = line(daemon, "some")
    assert (entry["items"], entry["failed_items"], "item 1: " in entry["message"]) == (2, 1, True)
    with refused("NOT_FOUND"):
        list(
            client.Download(message("DownloadRequest", handle="x"), **headers(x_request_id="down"))
        )
    assert line(daemon, "down")["method"] == "Download"
    with refused("INVALID_ARGUMENT"):
        client.Probe(message("ProbeRequest"), **headers(x_request_id="probe"))
    assert line(daemon, "probe")["method"] == "Probe"

    assert post(daemon, "turn", PHOTO, "X-Request-Id: fine").headers["x-request-id"] == "fine"
    answer = post(daemon, "turn", b"no", f"traceparent: {TRACEPARENT}")
    assert answer.headers["x-request-id"] == json.loads(answer.body)["request_id"] == TRACE
    assert {"method": "HTTP", "peer": "127.0.0.1", "token": "web"}.items() <= line(
        daemon, TRACE
    ).items()
    lost = json.loads(curl(f"{daemon.url}/nowhere").body)
    assert "/nowhere" in line(daemon, lost["request_id"])["message"]


def test_the_command_shows_the_id_and_reads_a_file_of_named_tokens(daemon, folder, tmp_path):
    (tmp_path / "cut.png").write_bytes(PHOTO[:-500])
    job = ["--pipeline=turn", "-i", "cut.png", "-o", "out.npy", "--token-file", folder / "tokens"]
    done = pixmill("run", daemon.address, *job, cwd=tmp_path)
    assert (
        line(daemon, re.search(r"cut.png: .* \(request (\w+)\)$", done.stderr)[1])["token"] == "web"
    )


def test_a_request_that_is_too_large_is_counted_and_logged(daemon, client):
    increase, large = Increase(daemon), noise(LIMIT)
    upload = message("UploadRequest")
    upload.tensor.CopyFrom(tensor(large))
    small, answers = request(TRANSPOSE, noise(4, 4, 3)), []
    calls = {
        "Run": lambda **call: client.Run(request(TRANSPOSE, large), **call),
        "RunBatch": lambda **call: client.RunBatch(batch(TRANSPOSE, [large]), **call),
        "Upload": lambda **call: client.Upload(iter([upload]), **call),
        "Probe": lambda **call: client.Probe(bytes(LIMIT + 1), **call),
        "RunStream": lambda **call: answers.extend(
            client.RunStream(iter([small, request(TRANSPOSE, large), small]), **call)
        ),
    }
    for method, call in calls.items():
        with refused("RESOURCE_EXHAUSTED", "max-request-bytes"):
            call(**headers(x_request_id=f"large-{method}"))
        entry = line(daemon, f"large-{method}{'.1' if method == 'RunStream' else ''}")
        assert (entry["method"], entry["token"]) == (method, "web")
    assert [len(answer.outputs) for answer in answers] == [1]
    assert post(daemon, "turn", bytes(LIMIT + 1), "X-Request-Id: large-HTTP").status == 413
    assert line(daemon, "large-HTTP")["pipeline"] == "turn"
    assert increase("oversized_requests_total", protocol="grpc") == 5
    assert increase("oversized_requests_total", protocol="http") == 1
    assert increase("token_requests_total", token="web", code="RESOURCE_EXHAUSTED") == 5
    with refused("INVALID_ARGUMENT"):  # The limit itself is allowed, so this is read.
        client.Run(bytes(LIMIT), **headers())


def test_a_large_message_is_not_copied_by_the_health_service():
    size = 1 << 26
    large = b"\x0a\x80\x80\x80\x20" + b"a" * size  # A service's name.
    with Daemon(max_request_bytes=LIMIT) as daemon, Connection(daemon.address) as client:
        before = daemon.peak_kib()
        with refused("INVALID_ARGUMENT"):
            client.channel.unary_unary("/grpc.health.v1.Health/Check")(large)
        assert (daemon.peak_kib() - before) * 1024 < 2 * size
        with refused("INTERNAL"):
            next(client.channel.unary_stream("/grpc.health.v1.Health/Watch")(large))
        assert client.serving()


def test_timeouts_and_slow_requests_say_where_their_time_went(folder):
    settings = {"log_format": "json", "log_slow_ms": 500, "batch_delay_us": 900_000}
    with HttpDaemon(folder, **settings) as daemon, Connection(daemon.address) as client:
        client.Run(request([], PHOTO, pipeline="turn", id="slow"))
        slow = line(daemon, "slow")
        assert (slow["status"], slow["level"], slow["queue_ms"] > 800) == ("OK", "warning", True)
        assert {"decode_ms", "kernels_ms", "device_ms"} <= set(slow)

        with refused("DEADLINE_EXCEEDED"):
            client.Run(request([], PHOTO, pipeline="turn", id="late"), timeout=0.5)
        late = line(daemon, "late")
        assert (late["status"], late["queue_ms"] > 0) == ("DEADLINE_EXCEEDED", True)
        assert daemon.post("turn", PHOTO, "--max-time", 0.4, "-H", "X-Request-Id: left").status == 0
        assert line(daemon, "left")["status"] == "CANCELLED"
        for code in ("OK", "DEADLINE_EXCEEDED", "CANCELLED"):
            assert (
                daemon.metric("pixmill_pipeline_requests_total", f'"{code}",pipeline="turn"') == 1
            )


def test_a_flood_of_one_failure_is_thinned_and_hides_no_other():
    absent = request([], PHOTO, pipeline="absent")
    with Daemon(log_format="json", log_rate=2) as daemon, Connection(daemon.address) as client:
        start = time.monotonic()
        assert len(list(client.RunStream(iter([absent] * 300)))) == 300
        with refused("INVALID_ARGUMENT"):
            client.Run(request([], PHOTO, id="rare"))
        assert len(lines(daemon, status="NOT_FOUND")) <= 2 * (1 + time.monotonic() - start)
        assert line(daemon, "rare")["status"] == "INVALID_ARGUMENT"
        time.sleep(1)
        with refused("NOT_FOUND"):
            client.Run(absent)
        assert (
            sum(1 + entry.get("skipped", 0) for entry in lines(daemon, status="NOT_FOUND")) == 301
        )


def test_a_log_that_nobody_reads_holds_up_no_request():
    address, _ = free_addresses()
    flags = [f"--listen={address}", "--metrics-listen=off", "--log-rate=100000"]
    command = [BUILD / "bin/pixmilld", *flags, f"--cache-dir={BUILD}/tests/cache"]
    with subprocess.Popen(command, env=environment(), stderr=subprocess.PIPE) as process:
        try:
            with Connection(address) as client:
                absent = iter([request([], noise(1), pipeline="absent")] * 1000)
                assert len(list(client.RunStream(absent, wait_for_ready=True, timeout=60))) == 1000
        finally:
            process.send_signal(signal.SIGTERM)
            log = process.communicate(timeout=40)[1]
    assert 0 < log.count(b"NOT_FOUND") < 1000
