"""The daemon as a process: its settings, probes, standard gRPC services and signals."""

import json
import signal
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


def reflect(daemon, request):
    with connect(daemon) as channel:
        method = "/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo"
        return next(channel.stream_stream(method)(iter([request]), timeout=10))


def transpose(daemon, source="in.npy"):
    return pixmill("run", daemon.address, "-s", TRANSPOSE, "-i", source, "-o", "out.npy")


@pytest.mark.parametrize("service", ["", SERVICE])
def test_grpc_health_says_serving(daemon, service):
    with connect(daemon) as channel:
        check = channel.unary_unary("/grpc.health.v1.Health/Check")
        assert fields(check(text_field(1, service), timeout=10), 1) == [1]


def test_reflection_lists_the_service(daemon):
    [listing] = fields(reflect(daemon, text_field(7, "*")), 6)
    assert SERVICE.encode() in [fields(service, 1)[0] for service in fields(listing, 1)]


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
