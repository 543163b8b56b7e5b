"""How the command, and the library under it, reach a daemon: tokens, TLS and DNS names."""

import contextlib
import json
import socket
import struct
import threading
from pathlib import Path

import pytest
from harness import TRANSPOSE, Daemon, execute, pixmill

pytestmark = pytest.mark.usefixtures("pixels")

NAME = "replicas.pixmill.test"
HELD = ["-s", '[{"subtract": {}}]', "--hold=y=in.npy", "--requests=20", "--warmup-seconds=0"]


def certify(name):
    """Self-signed, and for NAME alone."""
    kind = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:prime256v1", "-nodes"]
    names = ["-subj", f"/CN={name}", "-addext", f"subjectAltName=DNS:{NAME}"]
    files = ["-out", f"{name}.crt", "-keyout", f"{name}.key"]
    assert execute("openssl", "req", "-x509", *kind, *names, *files).returncode == 0


@contextlib.contextmanager
def name_server(hosts):
    """Gives `hosts` as the IPv4 addresses of any name."""

    def serve():
        while (packet := server.recvfrom(512))[0]:
            query, sender = packet
            question = query[12 : query.index(0, 12) + 5]
            found = hosts if question.endswith(b"\0\1\0\1") else []
            head = query[:2] + struct.pack(">5H", 0x8180, 1, len(found), 0, 0)
            record = struct.pack(">3HIH", 0xC00C, 1, 1, 60, 4)
            answers = b"".join(record + socket.inet_aton(host) for host in found)
            server.sendto(head + question + answers, sender)

    with socket.socket(type=socket.SOCK_DGRAM) as server:
        server.bind(("127.0.0.1", 0))
        thread = threading.Thread(target=serve)
        thread.start()
        try:
            yield f"127.0.0.1:{server.getsockname()[1]}"
        finally:
            server.sendto(b"", server.getsockname())
            thread.join()


def test_a_token_comes_from_a_flag_a_file_or_the_environment():
    token = "0123456789abcdef0123456789abcdef"
    Path("tokens").write_text(f"\n{token}\r\n")
    with Daemon(token_file="tokens") as daemon:
        assert pixmill("info", daemon.address, "--token", token).returncode == 0
        assert pixmill("info", daemon.address, "--token-file", "tokens").returncode == 0
        load = [*HELD, "--stream", "in.npy"]
        assert pixmill("bench", daemon.address, *load, env={"PIXMILL_TOKEN": token}).returncode == 0
        for flags in ([], ["--token", "wrong-secret"], ["--token", "bad\x01secret"]):
            done = pixmill("info", daemon.address, *flags)
            assert done.returncode == 2
            assert "token" in done.stderr and "secret" not in done.stderr


def test_mutual_tls_needs_the_authority_the_name_and_a_certificate():
    for name in ("server", "friend", "stranger"):
        certify(name)
    right = {
        "PIXMILL_TLS_CA": "server.crt",
        "PIXMILL_TLS_SERVER_NAME": NAME,
        "PIXMILL_TLS_CLIENT_CERT": "friend.crt",
        "PIXMILL_TLS_CLIENT_KEY": "friend.key",
    }
    with Daemon(tls_cert="server.crt", tls_key="server.key", tls_client_ca="friend.crt") as daemon:
        assert pixmill("info", daemon.address, env=right).returncode == 0
        assert pixmill("info", daemon.address).returncode == 3
        for wrong in (
            ["--tls-ca=stranger.crt"],
            ["--tls-server-name=other.pixmill.test"],
            ["--tls-client-cert=stranger.crt", "--tls-client-key=stranger.key"],
        ):
            assert pixmill("info", daemon.address, *wrong, env=right).returncode == 3
        for wrong in ("--tls-ca=in.png", "--tls-client-key=stranger.key"):
            assert pixmill("info", daemon.address, wrong, env=right).returncode == 2


def test_a_names_addresses_are_replicas_and_one_of_them_keeps_the_handles():
    certify("server")
    tls = {"tls_cert": "server.crt", "tls_key": "server.key"}
    with Daemon(**tls) as first:
        port = first.address.partition(":")[2]
        with (
            Daemon(listen=f"127.0.0.2:{port}", **tls) as second,
            name_server(["127.0.0.1", "127.0.0.2"]) as resolver,
        ):

            def served(*flags):
                before = [each.metric("pixmill_requests_total") for each in (first, second)]
                address = f"dns://{resolver}/{NAME}:{port}"
                flags = "--tls-ca=server.crt", "--json", *flags, "in.npy"
                done = pixmill("bench", address, *flags, env={"no_grpc_proxy": NAME})
                assert json.loads(done.stdout)["errors"] == 0, done.stderr
                after = [each.metric("pixmill_requests_total") for each in (first, second)]
                return sorted(b - a for a, b in zip(before, after, strict=True))

            free = "-s", TRANSPOSE, "--requests=60", "--rate=200", "--warmup-seconds=0"
            assert served(*free)[0] > 1
            assert served(*HELD)[0] <= 1  # The trial alone has its inputs inline.
