"""HTTP's tokens, TLS, limits, slow clients and shutdown."""

import contextlib
import select
import signal
import socket
import ssl
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from harness import certify
from http_calls import HttpDaemon, curl, write_decoder
from pipeline_files import photo
from raw import eventually

PHOTO = photo(96, 64, "PNG")
CONTINUE = "Expect: 100-continue\r\n"
MEGABYTE = 1_000_000


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pipelines")
    write_decoder(folder, "pixels")
    write_decoder(folder, "turn", {"transpose": {}})
    return folder


def reloaded(daemon, what):
    daemon.process.send_signal(signal.SIGHUP)
    eventually(lambda: f"reloaded the {what}" in daemon.log())


def test_tokens(folder, tmp_path):
    (tokens := tmp_path / "tokens").write_text("ann-secret\n")
    ann = "Authorization: Bearer ann-secret"
    with HttpDaemon(folder, token_file=tokens, log_level="debug") as daemon:
        for options in ([], ["-H", ann + "2"], ["-u", "ann:ann-secret"]):
            for answer in (
                daemon.post("pixels", PHOTO, *options),
                daemon.post("absent", PHOTO, *options),
                curl(f"{daemon.url}/v1/pipelines", *options),
            ):
                assert answer.refuses(401, "token")
                assert answer.headers["www-authenticate"].startswith("Bearer")
        assert b'"turn"' not in curl(daemon.url).body
        assert b'"turn"' in curl(daemon.url, "-H", ann).body
        assert curl(f"{daemon.url}/healthz").status == 200
        assert daemon.post("pixels", PHOTO, "-H", ann).status == 200

        with daemon.connect() as client:
            client.post("pixels", b"", len(PHOTO), f"{ann}\r\n{CONTINUE}")
            assert client.answer().status == 100
            tokens.write_text("bob-secret\n")
            reloaded(daemon, "tokens")
            client.send(PHOTO)
            assert client.answer().refuses(401, "token-file")
        assert daemon.post("pixels", PHOTO, "--oauth2-bearer", "bob-secret").status == 200
        assert "-secret" not in daemon.log()


def test_tls_with_client_certificates_and_a_reload(folder, tmp_path):
    (cert, key), friend, stranger = (certify(tmp_path, n) for n in ("server", "friend", "stranger"))
    (first := tmp_path / "first.crt").write_bytes(cert.read_bytes())
    large = photo(600, 500, "PNG")
    with HttpDaemon(folder, tls_cert=cert, tls_key=key, tls_client_ca=friend[0]) as daemon:

        def post(authority, who):
            identity = ["--cert", who[0], "--key", who[1]] if who else []
            return daemon.post("pixels", large, "--cacert", authority, *identity)

        assert [post(cert, who).status for who in (friend, stranger, None)] == [200, 0, 0]
        assert len(post(cert, friend).body) == 128 + 600 * 500 * 3
        assert curl(f"http://{daemon.web}/").refuses(400, "https://")

        # Browsers resume their sessions.
        context = ssl.create_default_context(cafile=cert)
        context.load_cert_chain(*friend)
        host, port = daemon.web.split(":")
        session = None
        for _ in range(2):
            plain = socket.create_connection((host, port), 60)
            with context.wrap_socket(plain, server_hostname=host, session=session) as secure:
                secure.sendall(b"GET /healthz HTTP/1.1\r\n\r\n")
                assert secure.recv(1000).endswith(b"ok\n")
                session = secure.session

        certify(tmp_path, "server")
        reloaded(daemon, "certificates")
        assert [post(authority, friend).status for authority in (cert, first)] == [200, 0]


def test_a_unix_socket_has_no_tls(folder, tmp_path):
    cert, key = certify(tmp_path, "server")
    path = tmp_path / "s"
    with HttpDaemon(folder, http_listen=f"unix:{path}", tls_cert=cert, tls_key=key):
        answer = curl("http://localhost/v1/pipelines/pixels", "--unix-socket", path, body=PHOTO)
        assert answer.status == 200
    assert not path.exists()


@pytest.fixture(scope="module")
def small(folder):
    limits = {
        "max_request_bytes": "4MB",
        "max_queued_bytes": "10MB",
        "max_image_pixels": 2 * MEGABYTE,
    }
    with HttpDaemon(folder, max_connections=40, **limits) as daemon:
        yield daemon


def test_what_is_too_large_is_refused_before_it_is_read(small):
    for length, headers in [(4 * MEGABYTE + 1, ""), (1 << 60, CONTINUE)]:
        with small.connect() as client:
            client.post("pixels", b"", length, headers)
            assert client.answer().refuses(413, "max-request-bytes")
    with small.connect() as client:  # As do clients that read only once they have sent it all.
        client.post("pixels", bytes(30 * MEGABYTE))
        assert client.answer().refuses(413, "max-request-bytes")
    chunked = ["-H", "Transfer-Encoding: chunked"]
    assert small.post("pixels", bytes(4 * MEGABYTE + 1), *chunked).refuses(413, "max-request-bytes")
    assert small.post("pixels", bytes(4 * MEGABYTE), *chunked).refuses(400, "not an image")
    assert small.post("pixels", photo(1500, 1400)).refuses(413, "max-image-pixels")


def test_bodies_take_room_as_they_come_and_a_full_daemon_says_when_to_retry(small):
    def queued():
        return small.metric("pixmill_queued_bytes")

    with small.connect() as first, small.connect() as second, small.connect() as late:
        for client in (first, second):
            client.post("pixels", b"", 3 * MEGABYTE, CONTINUE)
            assert client.answer().status == 100
        assert queued() == 0
        for client in (first, second):
            client.send(bytes(3 * MEGABYTE - 1))
        eventually(lambda: queued() == 6 * MEGABYTE)
        late.post("pixels", b"", 4 * MEGABYTE, CONTINUE)
        answer = late.answer()
        assert answer.refuses(503, "max-queued-bytes")
        assert 1 <= int(answer.headers["retry-after"]) <= 5
    eventually(lambda: queued() == 0)
    assert small.post("pixels", PHOTO).status == 200


def test_idle_connections_hold_no_thread_and_are_capped(small):
    def connections():
        return small.metric("pixmill_http_connections")

    eventually(lambda: connections() == 0)
    with contextlib.ExitStack() as stack:
        clients = [stack.enter_context(small.connect()) for _ in range(40)]
        for client in clients[1:20]:
            client.send(b"GET / HT")
        for client in clients[20:]:
            client.post("pixels", b"x", 9)
        eventually(lambda: connections() == 40)
        clients[0].post("pixels", PHOTO)
        assert clients[0].answer().status == 200
        refusal = small.post("pixels", PHOTO)
        assert refusal.refuses(503, "max-connections")
        assert refusal.headers["retry-after"] == "1"
    eventually(lambda: connections() == 0)
    assert small.post("pixels", PHOTO).status == 200


def test_slow_clients_are_cut_off_and_steady_ones_are_not(folder):
    def trickle(head):
        with daemon.connect() as client:
            client.send(head)
            for _ in range(300):
                if select.select([client.socket], [], [], 0.1)[0]:
                    return client.answer().refuses(408, "stall-seconds") and client.ended()
                client.send(b"a")
        return False

    def idle(request):
        with daemon.connect() as client:
            client.send(request)
            return (not request or client.answer().status == 200) and client.ended()

    def steady(body):
        with daemon.connect() as client:
            client.post("pixels", b"", len(body))
            for start in range(0, len(body), 3000):
                time.sleep(0.2)
                client.send(body[start : start + 3000])
            return client.answer().status == 200

    settings = {"stall_seconds": 2, "jpeg_decoder": "host"}
    with HttpDaemon(folder, **settings) as daemon, ThreadPoolExecutor(8) as pool:
        verdicts = [
            pool.submit(trickle, b"GET / HTTP/1.1\r\nCookie: "),
            pool.submit(
                trickle, b"POST /v1/pipelines/pixels HTTP/1.1\r\nContent-Length: 999\r\n\r\n"
            ),
            pool.submit(idle, b""),
            pool.submit(idle, b"GET / HTTP/1.1\r\n\r\n"),
            pool.submit(steady, photo(150, 110, "PNG", compress_level=0)),
        ]
        with daemon.connect(receive_bytes=4096) as deaf:
            deaf.post("pixels", photo(3000, 2000))
            size = int(deaf.answer(with_body=False).headers["content-length"])
            assert daemon.metric("pixmill_queued_bytes") >= size - 128
            assert [verdict.result() for verdict in verdicts] == [True] * 5
            eventually(lambda: daemon.metric("pixmill_queued_bytes") == 0)


def test_a_client_that_leaves_cancels_its_request(folder):
    with HttpDaemon(folder, batch_delay_us=1_000_000) as daemon:
        with daemon.connect() as client:
            client.post("turn", PHOTO)
            eventually(lambda: daemon.metric("pixmill_queue_depth") == 1)
        eventually(lambda: daemon.metric("pixmill_http_responses_total", "499") == 1)
        assert daemon.metric("pixmill_requests_total", "CANCELLED") == 1
        assert daemon.metric("pixmill_batch_size_count") == 0


def test_an_old_connection_is_closed_after_an_answer(folder):
    def connection():
        client.send(b"GET /healthz HTTP/1.1\r\n\r\n")
        return client.answer().headers["connection"]

    with HttpDaemon(folder, max_connection_seconds=1) as daemon, daemon.connect() as client:
        assert connection() == "keep-alive"
        eventually(lambda: connection() == "close")
        assert client.ended()


def test_a_stopping_daemon_drains_finishes_what_has_begun_and_then_cuts_off(folder):
    with (
        HttpDaemon(folder, drain_seconds=1, grace_seconds=3) as daemon,
        contextlib.ExitStack() as stack,
    ):
        idle, probe, begun, stuck = (stack.enter_context(daemon.connect()) for _ in range(4))
        for client in (begun, stuck):
            client.post("pixels", PHOTO[:100], len(PHOTO))
        daemon.process.terminate()
        eventually(lambda: "then stopping" in daemon.log())
        probe.send(b"GET /readyz HTTP/1.1\r\n\r\n")
        assert probe.answer().status == 503
        assert idle.ended()
        assert daemon.post("pixels", PHOTO).status == 0
        begun.send(PHOTO[100:])
        answer = begun.answer()
        assert (answer.status, answer.headers["connection"]) == (200, "close")
        assert daemon.process.wait(40) == 0
        assert stuck.ended()
