"""The daemon as a process: its settings, probes, standard gRPC services and signals."""

import json
import signal
import socket
import time
import urllib.error
from concurrent.futures import ThreadPoolExecutor

import grpc
import numpy as np
import pytest
from google.protobuf import descriptor_pb2, empty_pb2, unknown_fields
from harness import TRANSPOSE, Daemon, failed_start, pixmill

SERVICE = "pixmill.v1.Pixmill"


def connect(daemon):
    return grpc.insecure_channel(daemon.address, [("grpc.enable_http_proxy", 0)])


def text_field(number, text):
    return bytes([number << 3 | 2, len(text)]) + text.encode()


def fields(message, number):
    """A field's values. Debian has no Python classes for gRPC's health and reflection."""
    parsed = unknown_fields.UnknownFieldSet(empty_pb2.Empty.FromString(message))
    return [field.data for field in parsed if field.field_number == number]


def reflect(daemon, request, version="v1"):
    with connect(daemon) as channel:
        method = f"/grpc.reflection.{version}.ServerReflection/ServerReflectionInfo"
        return next(channel.stream_stream(method)(iter([request]), timeout=10))


def transpose(daemon, source="in.npy"):
    return pixmill("run", daemon.address, "-s", TRANSPOSE, "-i", source, "-o", "out.npy")


@pytest.mark.parametrize("service", ["", SERVICE])
def test_grpc_health_says_serving(daemon, service):
    with connect(daemon) as channel:
        check = channel.unary_unary("/grpc.health.v1.Health/Check")
        assert fields(check(text_field(1, service), timeout=10), 1) == [1]


@pytest.mark.parametrize("version", ["v1", "v1alpha"])
def test_reflection_lists_the_services_and_describes_each(daemon, version):
    [listing] = fields(reflect(daemon, text_field(7, "*"), version), 6)
    names = [fields(service, 1)[0].decode() for service in fields(listing, 1)]
    assert {SERVICE, f"grpc.reflection.{version}.ServerReflection"} <= set(names)
    for name in names:
        assert fields(reflect(daemon, text_field(4, name), version), 4), name


def frame(kind, payload=b"", flags=0, stream=0):
    """Of HTTP/2."""
    size = len(payload).to_bytes(3, "big")
    return size + bytes([kind, flags]) + stream.to_bytes(4, "big") + payload


def outlives_pings(daemon, seconds_apart, in_a_call):
    """gRPC drops a client at its third ping that comes too soon."""
    headers, settings, ping, go_away = 1, 4, 6, 7
    call = {":method": "POST", ":scheme": "http", ":path": f"/{SERVICE}/RunStream"}
    call |= {":authority": "pixmill", "te": "trailers", "content-type": "application/grpc"}
    block = "".join(f"\0{chr(len(k))}{k}{chr(len(v))}{v}" for k, v in call.items()).encode()
    host, port = daemon.address.split(":")
    with socket.create_connection((host, port), 30) as peer, peer.makefile("rb") as answers:
        peer.sendall(
            b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + frame(settings) + frame(settings, flags=1)
        )
        if in_a_call:
            peer.sendall(frame(headers, block, flags=4, stream=1))
        for _ in range(6):
            time.sleep(seconds_apart)
            peer.sendall(frame(ping, bytes(8)))
            while (head := answers.read(9))[3:5] != bytes([ping, 1]):
                if not head or head[3] == go_away:
                    return False
                answers.read(int.from_bytes(head[:3], "big"))
            answers.read(8)
    return True


def test_keepalive_pings_are_welcome_and_a_flood_is_not(daemon):
    with ThreadPoolExecutor() as pool:
        assert all(
            pool.map(lambda in_a_call: outlives_pings(daemon, 0.7, in_a_call), [True, False])
        )
    assert not outlives_pings(daemon, 0, in_a_call=False)


def test_reflection_describes_health_so_that_grpcurl_can_call_it(daemon):
    assert fields(reflect(daemon, text_field(4, "grpc.health.v1.Health")), 4)


def test_reflection_describes_the_whole_contract(daemon):
    [answer] = fields(reflect(daemon, text_field(4, SERVICE)), 4)
    files = [descriptor_pb2.FileDescriptorProto.FromString(file) for file in fields(answer, 1)]
    assert {file.name.removeprefix("pixmill/v1/") for file in files} == {
        "service.proto",
        "ops.proto",
        "tensor.proto",
    }
    methods = {method.name for file in files for s in file.service for method in s.method}
    assert methods >= {"Run", "Upload", "Download", "Release", "Describe"}


def test_probes_answer_and_other_paths_do_not(daemon):
    assert daemon.get("/healthz")
    assert daemon.get("/readyz")
    with pytest.raises(urllib.error.HTTPError, match="404"):
        daemon.get("/other")


def test_metrics_count_requests_by_status(pixels):
    np.save("flat.npy", pixels.ravel())
    with Daemon() as daemon:
        codes = [transpose(daemon, name).returncode for name in ("in.npy", "in.png", "flat.npy")]
        assert codes == [0, 0, 2]
        assert daemon.metric("pixmill_requests_total", 'code="OK"') == 2
        assert daemon.metric("pixmill_requests_total", 'code="INVALID_ARGUMENT"') == 1
        assert daemon.metric("pixmill_batch_size_sum") == 2
        assert daemon.metric("pixmill_request_duration_seconds_count") >= 2


def test_every_flag_is_also_a_variable():
    with Daemon(as_variables=True, max_steps=7, queues=3, device="cpu") as daemon:
        info = json.loads(pixmill("info", daemon.address, "--json").stdout)
        assert info["devices"][0]["name"] in daemon.log()
    assert info["limits"]["max-steps"] == "7"
    assert [(device["gpu"], device["queues"]) for device in info["devices"]] == [(False, 3)]


def test_asking_for_a_gpu_without_one_says_what_to_do(tmp_path):
    (tmp_path / "pocl.icd").write_text("libpocl.so.2\n")
    said = failed_start("--device", "gpu", env={"OCL_ICD_VENDORS": str(tmp_path)})
    assert "GPU" in said
    assert "install" in said.lower()
    assert "OCL_ICD_VENDORS" in said


def test_a_port_in_use_fails_the_start(daemon):
    assert daemon.address in failed_start(listen=daemon.address)


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_lets_accepted_work_finish(pixels, stop):
    with Daemon(batch_delay_us=1_000_000) as daemon, ThreadPoolExecutor() as pool:
        call = pool.submit(transpose, daemon)
        while daemon.metric("pixmill_queue_depth") == 0:
            assert not call.done(), "the request never showed in the queue"
            time.sleep(0.01)
        daemon.process.send_signal(stop)
        assert call.result().returncode == 0
        assert daemon.process.wait(40) == 0
    np.testing.assert_array_equal(np.load("out.npy"), pixels.swapaxes(0, 1))
