"""Tokens, TLS and what the log shows."""

import json
import os
import queue
import signal

import grpc
import pytest
from harness import Daemon, certify, failed_start
from raw import (
    TRANSPOSE,
    Connection,
    SharedMemory,
    eventually,
    message,
    noise,
    refused,
    request,
    span,
    tensor,
)


def bearer(token):
    return {"metadata": [("authorization", f"Bearer {token}")]}


ANN, BOB = bearer("ann-secret"), bearer("bob-secret")


@pytest.fixture
def tokens(tmp_path):
    file = tmp_path / "tokens"
    file.write_bytes(b"\xef\xbb\xbfann-secret\r\n\r\n# the other team\r\n  bob-secret  ")
    return file


@pytest.fixture
def guarded(tokens):
    with Daemon(token_file=tokens, allow_shared_memory="true", log_level="debug") as daemon:
        with Connection(daemon.address) as client:
            yield daemon, client
        assert "-secret" not in daemon.log()


def test_every_call_but_health_needs_a_token(guarded):
    _, client = guarded
    reflection = "/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo"
    reflections = [reflection, reflection.replace("v1alpha", "v1")]
    names = ["Run", "RunStream", "Upload", "Download", "Release", "Describe"]
    names += ["RegisterRegion", "UnregisterRegion", "Probe"]
    wrong = [{}, bearer("ann-secre"), bearer("ann-secret2"), bearer(""), bearer("# the other team")]
    wrong.append({"metadata": [("authorization", "Basic ann-secret")]})
    for method in [*reflections, *(f"/pixmill.v1.Pixmill/{name}" for name in names)]:
        for call in wrong:
            with refused("UNAUTHENTICATED", "token"):
                list(client.channel.stream_stream(method)(iter([b""]), timeout=10, **call))
    assert client.serving()
    assert next(client.channel.stream_stream(reflection)(iter([b"\x3a\x01*"]), **BOB))
    client.check(**ANN)
    client.check(metadata=[("authorization", "bearer bob-secret")])


def test_handles_and_regions_belong_to_their_token(guarded):
    _, client = guarded
    x = noise(6, 8, 3)
    handle = client.upload(x, **ANN)
    with refused("NOT_FOUND"):
        client.run(TRANSPOSE, handle, **BOB)
    with refused("NOT_FOUND"):
        list(client.Download(message("DownloadRequest", handle=handle), **BOB))
    client.Release(message("ReleaseRequest", handles=[handle]), **BOB)
    assert client.run(TRANSPOSE, handle, **ANN).shape == (8, 6, 3)

    with SharedMemory(4096) as memory, SharedMemory(1) as alias:
        region = client.register(memory, **ANN)
        alias.unlink()
        os.link(f"/dev/shm{memory.key}", f"/dev/shm{alias.key}")
        for name, size in [(memory, 1), (memory, 9999), (alias, 1)]:
            with refused("NOT_FOUND", "another token's"):
                client.register(name, size=size, **BOB)
        with refused("NOT_FOUND"):
            client.run(TRANSPOSE, tensor(x, shared=span(region, 0, x.nbytes)), **BOB)
        with refused("NOT_FOUND"):
            client.unregister(region, **BOB)
        client.unregister(region, **ANN)
        assert client.register(memory, **BOB) != region


def test_a_withdrawn_token_stops_working_even_on_its_open_stream(guarded, tokens):
    daemon, client = guarded
    outgoing = queue.Queue()
    answers = client.RunStream(iter(outgoing.get, None), timeout=60, **ANN)
    outgoing.put(request(TRANSPOSE, noise(6, 8, 3)))
    assert next(answers).outputs

    tokens.unlink()
    daemon.process.send_signal(signal.SIGHUP)
    eventually(lambda: "keeping the former tokens" in daemon.log())
    client.check(**ANN)

    tokens.write_text("new-secret\n")
    daemon.process.send_signal(signal.SIGHUP)
    eventually(lambda: "reloaded the tokens" in daemon.log())
    client.check(**bearer("new-secret"))
    with refused("UNAUTHENTICATED"):
        next(answers)
    outgoing.put(None)


def test_a_withdrawn_tokens_handles_and_regions_end_and_no_others(guarded, tokens):
    daemon, client = guarded
    client.upload(noise(6, 8, 3), **ANN)
    kept = client.upload(noise(6, 8, 3), **BOB)
    with SharedMemory(4096) as memory:
        client.register(memory, **ANN)
        tokens.with_name("new").write_text("bob-secret\nnew-secret\n")
        tokens.with_name("new").rename(tokens)
        daemon.process.send_signal(signal.SIGHUP)
        eventually(lambda: daemon.metric("pixmill_regions") == 0)
        assert client.register(memory, **bearer("new-secret"))
    assert daemon.metric("pixmill_handles") == 1
    assert client.run(TRANSPOSE, kept, **BOB).shape == (8, 6, 3)


@pytest.mark.parametrize("text,cause", [("# none\n", "no token"), ("a-secret b\n", "line 1")])
def test_a_bad_token_file_fails_the_start(tokens, text, cause):
    tokens.write_text(text)
    said = failed_start("--token-file", tokens)
    assert cause in said
    assert "-secret" not in said


def connects(daemon, authority, identity=()):
    own = [file.read_bytes() for file in reversed(identity)]
    credentials = authority and grpc.ssl_channel_credentials(authority, *own)
    with Connection(daemon.address, credentials) as client:
        try:
            client.check()
        except grpc.RpcError as failure:
            assert failure.code().name == "UNAVAILABLE"
            return False
        return True


def test_tls_takes_new_certificates_without_a_restart_and_keeps_good_ones(tmp_path):
    cert, key = certify(tmp_path, "server")
    first = cert.read_bytes()
    with Daemon(tls_cert=cert, tls_key=key) as daemon:
        assert connects(daemon, first)
        assert not connects(daemon, None)

        key.write_bytes(certify(tmp_path, "other")[1].read_bytes())
        daemon.process.send_signal(signal.SIGHUP)
        eventually(lambda: "is not the key of" in daemon.log())
        assert connects(daemon, first)

        certify(tmp_path, "server")
        eventually(lambda: "reloaded the certificates" in daemon.log())
        assert connects(daemon, cert.read_bytes())
        assert not connects(daemon, first)


def test_mutual_tls_lets_in_only_clients_that_the_authority_signed(tmp_path):
    (cert, key), friend, stranger = (certify(tmp_path, n) for n in ("server", "friend", "stranger"))
    with Daemon(tls_cert=cert, tls_key=key, tls_client_ca=friend[0]) as daemon:
        verdicts = [connects(daemon, cert.read_bytes(), who) for who in (friend, stranger, ())]
    assert verdicts == [True, False, False]
    assert "--tls-key" in failed_start("--tls-cert", cert)
    assert "--tls-cert" in failed_start("--tls-client-ca", cert)
    assert "no PEM certificate" in failed_start("--tls-cert", key, "--tls-key", key)


def test_listening_beyond_loopback_unguarded_is_warned_of(daemon, tokens):
    assert "beyond loopback" not in daemon.log()
    with Daemon(listen="0.0.0.0:0") as unguarded:
        assert "no authentication" in unguarded.log()
    with Daemon(listen="0.0.0.0:0", token_file=tokens) as unencrypted:
        assert "no authentication" not in unencrypted.log()
        assert "unencrypted" in unencrypted.log()


@pytest.mark.parametrize("form", ["text", "json"])
def test_a_requests_id_stays_text_in_the_log_and_out_of_the_metrics(form):
    hostile = 'é"}\n\x1b[31mFORGED {} %v \\'
    with Daemon(log_format=form, log_level="debug") as daemon, Connection(daemon.address) as client:
        with refused("NOT_FOUND"):
            client.Run(request([], noise(1), id=hostile, pipeline=hostile))
        lines = daemon.log().splitlines()
        assert "FORGED" not in daemon.get("/metrics")
    [line] = [line for line in lines if "FORGED" in line]
    assert "\x1b" not in line
    if form == "json":
        assert {"time", "level", "message"} <= set.intersection(
            *(set(json.loads(x)) for x in lines)
        )
        assert json.loads(line)["request_id"] == hostile
