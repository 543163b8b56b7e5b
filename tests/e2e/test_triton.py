"""The Open Inference protocol, through NVIDIA's unmodified client."""

import contextlib
import json
import os
import queue
import shutil
import time

import grpc
import numpy as np
import pytest
import tritonclient.grpc as triton
from batches import batch, rows_of
from harness import Daemon
from pipeline_files import (
    SHIPPED,
    added,
    imagenet,
    opened,
    photo,
    reload,
    write_adder,
    write_pipeline,
)
from raw import Connection, eventually
from tritonclient.grpc import service_pb2, service_pb2_grpc
from tritonclient.utils import (
    InferenceServerException,
    deserialize_bytes_tensor,
    np_to_triton_dtype,
    serialize_byte_tensor,
    shared_memory,
)

FILES = [
    photo(300, 260),
    photo(250, 330, "PNG"),
    photo(280, 280, "WEBP"),
    photo(260, 256, "TIFF"),
    photo(420, 400, "PNG"),
]
X = np.arange(24, dtype=np.float32).reshape(4, 3, 2)
TENSOR_BYTES = 3 * 224 * 224 * 4


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    for name in ["imagenet", "thumbnail", "face-align"]:
        shutil.copy(SHIPPED / f"{name}.json", folder)
    write_adder(folder, "adder", 2)
    write_pipeline(
        folder, "decode", inputs=[{"name": "image", "image_file": True}], steps=[{"decode": {}}]
    )
    write_pipeline(
        folder,
        "ragged",
        inputs=[{"name": "image", "image_file": True}],
        steps=[
            {"name": "pixels", "decode": {}},
            {"name": "padded", "pad_to": {"largest": True}},
            {"inputs": ["pixels"], "reshape": {"shape": [-1, 3]}},
            {"name": "rows", "join_rows": {}},
        ],
        outputs=[{"name": "image", "step": "padded"}, {"name": "rows"}],
    )
    (folder / "broken.json").write_text('{"format_version": 1, "stepz": []}')
    with Daemon(pipelines=folder, allow_shared_memory=True) as running:
        yield running


@pytest.fixture
def client(daemon):
    with triton.InferenceServerClient(daemon.address) as connected:
        yield connected
        connected.unregister_system_shared_memory()


@contextlib.contextmanager
def serving_adder(folder, **settings):
    write_adder(folder, "adder", 2)
    with (
        Daemon(pipelines=folder, **settings) as daemon,
        triton.InferenceServerClient(daemon.address) as client,
    ):
        yield daemon, client


@pytest.fixture
def region():
    """Makes shared memory, and gives its handle, and the arguments that register it."""
    handles = []

    def make(name, size):
        key = f"/pixmill-triton-{os.getpid()}-{len(handles)}"
        handles.append(shared_memory.create_shared_memory_region(name, key, size, True))
        return handles[-1], (name, key, size)

    yield make
    for handle in handles:
        shared_memory.destroy_shared_memory_region(handle)


def tensor(name, array):
    made = triton.InferInput(name, array.shape, np_to_triton_dtype(array.dtype))
    return made.set_data_from_numpy(array)


def as_bytes(files):
    return np.array(files, dtype=object)


def as_padded(files):
    longest = max(map(len, files))
    return np.stack([np.frombuffer(file.ljust(longest, b"\0"), np.uint8) for file in files])


def shared_input(name, shape, datatype, *span):
    return triton.InferInput(name, shape, datatype).set_shared_memory(*span)


def shared_output(name, *span):
    output = triton.InferRequestedOutput(name)
    output.set_shared_memory(*span)
    return output


def read(handle, dtype, shape, offset=0):
    return shared_memory.get_contents_as_numpy(handle, dtype, shape, offset).copy()


@contextlib.contextmanager
def refused(code, text):
    with pytest.raises(InferenceServerException, match=text) as caught:
        yield
    assert caught.value.status() == f"StatusCode.{code}"


def test_health_and_metadata(client):
    assert client.is_server_live() and client.is_server_ready()
    server = client.get_server_metadata()
    assert server.name == "pixmill" and "system_shared_memory" in server.extensions
    assert client.is_model_ready("imagenet") and client.is_model_ready("imagenet", "1")
    assert not client.is_model_ready("imagenet", "2") and not client.is_model_ready("broken")

    model = client.get_model_metadata("face-align")
    assert [(t.name, t.datatype, t.shape) for t in [*model.inputs, *model.outputs]] == [
        ("image", "BYTES", [-1, 1]),
        ("matrices", "FP32", [-1, -1, 2, 3]),
        ("faces", "FP32", [-1, -1, 3, 112, 112]),
    ]
    config = client.get_model_config("imagenet", as_json=True)["config"]
    assert config["max_batch_size"] == 1024
    assert config["input"] == [{"name": "image", "data_type": "TYPE_STRING", "dims": ["1"]}]
    assert client.get_model_config("thumbnail").config.output[0].dims == [1]
    assert config["output"] == [
        {"name": "tensor", "data_type": "TYPE_FP32", "dims": ["3", "224", "224"]}
    ]
    with refused("NOT_FOUND", "did you mean steps"):
        client.get_model_config("broken")

    index = {model.name: model for model in client.get_model_repository_index().models}
    assert len(index) == 7 and index["adder"].state == "READY"
    assert index["broken"].state == "UNAVAILABLE" and "broken.json:1:" in index["broken"].reason
    client.unregister_cuda_shared_memory()
    assert not client.get_cuda_shared_memory_status().regions


def test_reflection_lists_the_service(daemon):
    with grpc.insecure_channel(daemon.address) as channel:
        call = channel.stream_stream(
            "/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo"
        )
        name = b"inference.GRPCInferenceService"
        services, file = call(iter([b"\x3a\x00", b"\x22" + bytes([len(name)]) + name]))
    assert name in services and b"ModelStreamInfer" in file


@pytest.mark.parametrize("form", [as_bytes, as_padded, lambda files: as_bytes(files)[:, None]])
def test_a_batch_of_image_files_matches_pillow(client, form):
    result = client.infer("imagenet", [tensor("image", form(FILES))], request_id="seven")
    np.testing.assert_allclose(result.as_numpy("tensor"), list(map(imagenet, FILES)), atol=1e-5)
    response = result.get_response()
    assert (response.id, response.model_name, response.model_version) == ("seven", "imagenet", "1")


@pytest.mark.parametrize("form", [as_bytes, as_padded])
def test_a_cut_file_fails_its_batch_by_number(client, form):
    with refused("INVALID_ARGUMENT", r"item 1: step 0 \(decode\)"):
        client.infer("imagenet", [tensor("image", form([FILES[4], FILES[0][:-2000], FILES[0]]))])


def test_files_come_back_as_bytes_beside_other_steps_and_placements(client):
    outputs = [triton.InferRequestedOutput(name) for name in ["placements", "pixels", "thumbnail"]]
    files = [photo(512, 256), photo(128, 192)]
    result = client.infer("thumbnail", [tensor("image", as_bytes(files))], outputs=outputs)
    assert result.as_numpy("placements").tolist() == [
        [[512, 256, 1, 1, -128, 0]],
        [[128, 192, 2, 2, 0, -64]],
    ]
    pixels = result.as_numpy("pixels")
    np.testing.assert_array_equal(pixels[0], np.asarray(opened(files[0]))[:, 128:384])
    for file, expected in zip(result.as_numpy("thumbnail"), pixels, strict=True):
        assert np.abs(np.asarray(opened(file), int) - expected).mean() < 10


def test_placements_alone_need_no_output_to_stack(client):
    outputs = [triton.InferRequestedOutput("placements")]
    result = client.infer("decode", [tensor("image", as_bytes(FILES[:2]))], outputs=outputs)
    assert list(result.get_output("placements").shape) == [2, 0, 6]


def test_the_batch_axis_may_be_long_or_left_out(client):
    long = np.arange(2048, dtype=np.float32).reshape(1024, 1, 2)
    for x in [X, X[0], long, X[:, :0]]:
        y = client.infer("adder", [tensor("x", x)]).as_numpy("y")
        np.testing.assert_array_equal(y, added(x, 2), strict=True)

    shifts = np.array([[[[1, 0, -x], [0, 1, 0]]] for x in (0, 50)], np.float32)
    inputs = [tensor("image", np.frombuffer(FILES[1], np.uint8)), tensor("matrices", shifts)]
    result = client.infer("face-align", inputs, outputs=[triton.InferRequestedOutput("pixels")])
    image = np.asarray(opened(FILES[1]))
    expected = [[image[:112, :112]], [image[:112, 50:162]]]
    np.testing.assert_array_equal(result.as_numpy("pixels"), expected)


def test_typed_contents(daemon):
    request = service_pb2.ModelInferRequest(model_name="face-align")
    image = request.inputs.add(name="image", datatype="BYTES", shape=[1])
    image.contents.bytes_contents.append(FILES[1])
    matrices = request.inputs.add(name="matrices", datatype="FP32", shape=[1, 1, 2, 3])
    matrices.contents.fp32_contents.extend([1, 0, -3, 0, 1, -5])
    request.outputs.add(name="pixels")
    with grpc.insecure_channel(daemon.address) as channel:
        response = service_pb2_grpc.GRPCInferenceServiceStub(channel).ModelInfer(request)
    assert response.raw_output_contents == [opened(FILES[1]).crop((3, 5, 115, 117)).tobytes()]


def test_a_bad_request_names_its_cause(client):
    x = tensor("x", X)
    with refused("NOT_FOUND", '"resnet" is not loaded'):
        client.infer("resnet", [x])
    with refused("NOT_FOUND", 'version "2"'):
        client.infer("adder", [x], model_version="2")
    with refused("INVALID_ARGUMENT", 'input "INPUT0": .* takes only "x"'):
        client.infer("adder", [tensor("INPUT0", X)])
    with refused("INVALID_ARGUMENT", r'must be FP32 \[-1,-1,2\], not "FP64" \[4,3,2\]'):
        client.infer("adder", [tensor("x", X.astype(float))])
    with refused("INVALID_ARGUMENT", 'output "z": .* gives "y"'):
        client.infer("adder", [x], outputs=[triton.InferRequestedOutput("z")])
    with refused("INVALID_ARGUMENT", "classification"):
        client.infer("adder", [x], outputs=[triton.InferRequestedOutput("y", class_count=1)])
    files = tensor("image", as_bytes(FILES[:2]))
    with refused("INVALID_ARGUMENT", 'missing: .* "matrices"'):
        client.infer("face-align", [files])
    with refused("INVALID_ARGUMENT", "its batch has 3 items"):
        client.infer("face-align", [files, tensor("matrices", np.ones((3, 1, 2, 3), np.float32))])
    with refused("INVALID_ARGUMENT", r"\[260,300,3\] and \[330,250,3\], which do not stack"):
        client.infer("decode", [files])


def test_int64_bool_and_bfloat16(tmp_path):
    np.save(tmp_path / "ignored.npy", np.int64([-100]))
    write_pipeline(
        tmp_path,
        "labels",
        inputs=[{"name": "x", "dtype": "INT64", "shape": [2]}],
        constants=[{"name": "ignored", "file": "ignored.npy"}],
        steps=[
            {"name": "ids", "inputs": ["x", "ignored"], "concat": {}},
            {"name": "mask", "convert": {"dtype": "BOOL"}},
            {"name": "weights", "convert": {"dtype": "BFLOAT16"}},
        ],
        outputs=[{"name": name} for name in ("ids", "mask", "weights")],
    )
    with Daemon(pipelines=tmp_path) as daemon, triton.InferenceServerClient(daemon.address) as own:
        result = own.infer("labels", [tensor("x", np.int64([[2**53 + 1, 0]]))])
        config = own.get_model_config("labels", as_json=True)["config"]
    assert [x["data_type"] for x in config["output"]] == ["TYPE_INT64", "TYPE_BOOL", "TYPE_BF16"]
    assert result.as_numpy("ids").tolist() == [[2**53 + 1, 0, -100]]
    assert result.as_numpy("mask").tolist() == [[True, False, True]]
    assert result.as_numpy("weights").astype(np.float32).tolist() == [[1, 0, 1]]


def test_a_stream_answers_in_order_and_outlives_an_error(client):
    answers = queue.Queue()
    client.start_stream(lambda result, error: answers.put(error or result))
    client.async_stream_infer("imagenet", [tensor("image", as_bytes(FILES))], request_id="photos")
    client.async_stream_infer("adder", [tensor("wrong", X)])
    for i in range(50):
        client.async_stream_infer("adder", [tensor("x", X + i)], request_id=str(i))
    client.stop_stream()

    assert answers.get_nowait().as_numpy("tensor").shape == (5, 3, 224, 224)
    assert 'input "wrong"' in answers.get_nowait().message()
    for i in range(50):
        result = answers.get_nowait()
        assert result.get_response().id == str(i)
        assert result.get_response().parameters["triton_final_response"].bool_param
        np.testing.assert_array_equal(result.as_numpy("y"), added(X + i, 2))
    assert answers.empty()


def test_files_and_tensors_through_shared_memory(client, region):
    files, register_files = region("files", 1 << 21)
    results, register_results = region("results", 64 + 5 * TENSOR_BYTES)
    client.register_system_shared_memory(*register_files)
    client.register_system_shared_memory(*register_results)
    output = shared_output("tensor", "results", 5 * TENSOR_BYTES, 64)
    strings = np.frombuffer(serialize_byte_tensor(as_bytes(FILES)).item(), np.uint8)
    padded = as_padded(FILES[::-1])
    for array, shape, datatype, order in [
        (strings, [5], "BYTES", FILES),
        (padded, padded.shape, "UINT8", FILES[::-1]),
    ]:
        shared_memory.set_shared_memory_region(files, [array], 3)
        image = shared_input("image", shape, datatype, "files", array.nbytes, 3)
        result = client.infer("imagenet", [image], outputs=[output])
        assert result.get_output("tensor").shape == [5, 3, 224, 224]
        assert not any(result.get_response().raw_output_contents)
        written = read(results, np.float32, [5, 3, 224, 224], 64)
        np.testing.assert_allclose(written, list(map(imagenet, order)), atol=1e-5)

    inputs = [tensor("image", as_bytes(FILES[:2]))]
    result = client.infer(
        "thumbnail", inputs, outputs=[shared_output("thumbnail", "files", 1 << 20)]
    )
    size = result.get_output("thumbnail").parameters["shared_memory_byte_size"].int64_param
    written = deserialize_bytes_tensor(read(files, np.uint8, [size]).tobytes())
    assert written.tolist() == client.infer("thumbnail", inputs).as_numpy("thumbnail").tolist()


@pytest.mark.parametrize("x", [X, X[:1]])
def test_shared_spans_are_checked_before_anything_is_written(client, region, x):
    memory, register = region("memory", 1024)
    client.register_system_shared_memory(*register)
    shared_memory.set_shared_memory_region(memory, [x])
    inputs = [shared_input("x", x.shape, "FP32", "memory", x.nbytes)]

    def infer(*span):
        wanted = [shared_output("y", *span), triton.InferRequestedOutput("sum")]
        return client.infer("adder", inputs, outputs=wanted)

    with refused("INVALID_ARGUMENT", f"needs {x.nbytes}"):
        infer("memory", x.nbytes - 1, 512)
    with refused("INVALID_ARGUMENT", "overlaps"):
        infer("memory", 512, x.nbytes - 4)
    with refused("INVALID_ARGUMENT", "outside the region"):
        infer("memory", 512, 513)
    with refused("NOT_FOUND", '"other" is unknown'):
        infer("other", 512)
    assert not read(memory, np.uint8, [1024 - x.nbytes], x.nbytes).any()

    np.testing.assert_array_equal(infer("memory", 512, 512).as_numpy("sum"), x + [2, -2])
    np.testing.assert_array_equal(read(memory, np.float32, x.shape, 512), added(x, 2))


def test_a_region_that_shrinks_fails_only_its_request(client, region):
    _, (name, key, size) = region("files", 1 << 16)
    client.register_system_shared_memory(name, key, size)
    os.truncate(f"/dev/shm{key}", 0)
    with refused("FAILED_PRECONDITION", "shrunk"):
        client.infer("imagenet", [shared_input("image", [1], "BYTES", name, size)])
    assert client.infer("adder", [tensor("x", X)]).as_numpy("y").shape == X.shape


def test_tokens_guard_all_but_health_and_own_their_regions(tmp_path, region):
    (tmp_path / "tokens").write_text("alice-0123456789abcdef\nbob-0123456789abcdef\n")
    alice, bob = ({"authorization": f"Bearer {n}-0123456789abcdef"} for n in ["alice", "bob"])
    settings = {"token_file": tmp_path / "tokens", "allow_shared_memory": True}
    with serving_adder(tmp_path, **settings) as (_, client):
        assert client.is_server_live() and client.is_server_ready()
        _, register = region("mine", 96)
        for call, *arguments in [
            (client.get_server_metadata,),
            (client.get_model_repository_index,),
            (client.is_model_ready, "adder"),
            (client.get_model_metadata, "adder"),
            (client.get_model_config, "adder"),
            (client.get_inference_statistics,),
            (client.infer, "adder", [tensor("x", X)]),
            (client.register_system_shared_memory, *register),
            (client.get_system_shared_memory_status,),
            (client.unregister_system_shared_memory,),
        ]:
            with refused("UNAUTHENTICATED", "token"):
                call(*arguments, headers={"authorization": "Bearer wrong"})
        errors = queue.Queue()
        client.start_stream(lambda result, error: errors.put(error))
        assert errors.get(timeout=30).status() == "StatusCode.UNAUTHENTICATED"
        client.stop_stream()

        client.register_system_shared_memory(*register, headers=alice)
        with refused("ALREADY_EXISTS", "mine"):
            client.register_system_shared_memory(*register, headers=alice)
        inputs = [shared_input("x", X.shape, "FP32", "mine", 96)]
        assert not client.get_system_shared_memory_status(headers=bob).regions
        with refused("NOT_FOUND", "mine"):
            client.infer("adder", inputs, headers=bob)
        client.register_system_shared_memory(*region("mine", 8)[1], headers=bob)
        client.unregister_system_shared_memory(headers=bob)

        status = client.get_system_shared_memory_status("mine", headers=alice).regions["mine"]
        assert (status.name, status.key, status.byte_size) == register
        y = client.infer("adder", inputs, headers=alice).as_numpy("y")
        np.testing.assert_array_equal(y, added(0 * X, 2))
        client.unregister_system_shared_memory("mine", headers=alice)
        with refused("NOT_FOUND", "mine"):
            client.get_system_shared_memory_status("mine", headers=alice)


def test_an_idle_regions_name_is_free_again(tmp_path, region):
    with serving_adder(tmp_path, allow_shared_memory=True, idle_seconds=1) as (_, client):
        _, register = region("idle", 64)
        client.register_system_shared_memory(*register)
        eventually(lambda: not client.get_system_shared_memory_status().regions)
        client.register_system_shared_memory(*register)


def test_limits_hold_for_the_whole_batch(tmp_path, region):
    limits = {"max_response_bytes": 100_000, "max_request_bytes": 500_000}
    with serving_adder(tmp_path, max_queued_bytes=4_000_000, **limits) as (daemon, client):
        # Together these items would be counted at far more than max-queued-bytes.
        small = np.ones((1024, 8, 2), np.float32)
        assert client.infer("adder", [tensor("x", small)]).as_numpy("y").shape == small.shape
        with refused("INVALID_ARGUMENT", "max-response-bytes"):
            client.infer("adder", [tensor("x", np.ones((16, 1000, 2), np.float32))])
        with refused("RESOURCE_EXHAUSTED", "larger than max"):
            client.infer("adder", [tensor("x", np.ones((64, 1000, 2), np.float32))])
        with refused("FAILED_PRECONDITION", "--allow-shared-memory"):
            client.register_system_shared_memory(*region("off", 64)[1])
        client.unregister_system_shared_memory()
        eventually(lambda: daemon.metric("pixmill_queued_bytes") == 0)


def test_a_cancelled_streams_batches_are_dropped(tmp_path):
    write_adder(tmp_path, "adder", 2)
    with Daemon(pipelines=tmp_path, batch_delay_us=100_000, max_queued_bytes=8_000_000) as daemon:
        with triton.InferenceServerClient(daemon.address) as client:
            client.start_stream(lambda result, error: None)
            client.async_stream_infer("adder", [tensor("x", np.ones((1024, 1, 2), np.float32))])
            eventually(lambda: daemon.metric("pixmill_queued_bytes") > 0)
            client.stop_stream(cancel_requests=True)
        eventually(lambda: daemon.metric("pixmill_requests_total", "CANCELLED") == 1)
        eventually(lambda: daemon.metric("pixmill_queued_bytes") == 0)
        assert daemon.metric("pixmill_batch_size_sum") < 1024


def test_parameters_seed_the_random_steps(tmp_path):
    inputs = [{"name": "x", "dtype": "FLOAT32", "shape": [2]}]
    scale = [{"field": "scale", "uniform": {"low": 1, "high": 2}}]
    write_pipeline(tmp_path, "drawn", inputs=inputs, steps=[{"normalize": {}, "parameters": scale}])
    write_pipeline(tmp_path, "mixed", inputs=inputs, steps=[{"mix_up": {}}])
    images = [{"name": "x", "dtype": "FLOAT32", "shape": [2, 2]}]
    crop = {"crop": {"width": 2, "height": 2}, "probability": 0.5}
    write_pipeline(tmp_path, "cropped", inputs=images, steps=[crop])
    with serving_adder(tmp_path) as (daemon, client), Connection(daemon.address) as native:
        ones = np.ones((3, 2), np.float32)

        def infer(**parameters):
            answer = client.infer("drawn", [tensor("x", ones)], parameters=parameters)
            return answer.as_numpy("output")

        sent = batch([], ones, pipeline="drawn", draws={"seed": 2**64 - 7, "epoch": 2})
        np.testing.assert_array_equal(infer(seed=-7, epoch=2), rows_of(native.RunBatch(sent)))
        assert len(np.unique([infer(), infer(seed=0), infer(seed=1), infer(epoch=1)])) == 9
        with refused("INVALID_ARGUMENT", "seed must be an integer"):
            infer(seed="7")

        many = tensor("x", np.ones((30, 2, 2), np.float32))
        with refused("INVALID_ARGUMENT", "different numbers of resizes and crops"):
            client.infer("cropped", [many], outputs=[triton.InferRequestedOutput("placements")])

        answer = client.infer("mixed", [tensor("x", np.eye(2, dtype=np.float32))])
        (drawn,) = json.loads(answer.get_response().parameters["batch_draws"].string_param)
        weight = drawn["ran"][0]["mix_up"]["weight"]
        np.testing.assert_allclose(answer.as_numpy("output")[0], [weight, 1 - weight], atol=1e-6)


def test_statistics_count_this_protocols_requests_across_a_reload(tmp_path):
    with serving_adder(tmp_path, batch_delay_us=50_000, max_batch_size=4) as (daemon, client):
        (unused,) = client.get_inference_statistics().model_stats
        assert (unused.name, unused.inference_count, unused.last_inference) == ("adder", 0, 0)
        batches = daemon.metric("pixmill_batch_size_count")
        client.infer("adder", [tensor("x", X)], priority=1, timeout=60_000_000)
        client.infer("adder", [tensor("x", X[:2])], priority=3)
        with refused("DEADLINE_EXCEEDED", "expired"):
            client.infer("adder", [tensor("x", X[:1])], timeout=1)
        batches = daemon.metric("pixmill_batch_size_count") - batches
        write_adder(tmp_path, "adder", 3)
        reload(daemon)

        (model,) = client.get_inference_statistics("adder").model_stats
        counts = model.inference_stats
        assert (model.inference_count, counts.success.count, counts.fail.count) == (6, 2, 1)
        assert model.execution_count == batches
        assert counts.success.ns > counts.queue.ns > 0
        parts = [counts.compute_input, counts.compute_infer, counts.compute_output]
        assert [part.count for part in parts] == [2, 2, 2]
        assert abs(model.last_inference / 1000 - time.time()) < 600
        assert daemon.metric("pixmill_requests_total", '"OK"') == 2
        y = client.infer("adder", [tensor("x", X)]).as_numpy("y")
        np.testing.assert_array_equal(y, added(X, 3))


def test_a_scalar_input_takes_the_axis_that_its_configuration_gives_it(tmp_path):
    inputs = [{"name": "x", "dtype": "FLOAT32", "shape": []}]
    write_pipeline(tmp_path, "twice", inputs=inputs, steps=[{"inputs": ["x", "x"], "add": {}}])
    with serving_adder(tmp_path) as (_, client):
        assert client.get_model_config("twice").config.input[0].dims == [1]
        for x in (np.float32([1, 2, 3]), np.float32([[1], [2], [3]])):
            assert client.infer("twice", [tensor("x", x)]).as_numpy("output").tolist() == [2, 4, 6]


def test_requests_count_under_their_model_and_are_logged_by_their_ids(daemon, client):
    def counts():
        labels = {"pipeline": 'pipeline="decode"', "method": 'method="ModelInfer"'}
        return np.array([daemon.metric(f"pixmill_{x}_items_total", y) for x, y in labels.items()])

    before = counts()
    client.infer("decode", [tensor("image", as_bytes([FILES[1]] * 3))])
    assert (counts() - before).tolist() == [3, 3]
    with refused("NOT_FOUND", "broken.json"):
        client.infer("broken", [], request_id="mine", headers={"x-request-id": "the-proxys"})
    (line,) = (line for line in daemon.log().splitlines() if '"mine"' in line)
    assert 'call_id="the-proxys" status="NOT_FOUND" method="ModelInfer" pipeline="broken"' in line


def test_items_may_differ_in_size(client, region):
    arrays = [np.asarray(opened(file)) for file in FILES[:2]]
    rows = np.concatenate([array.reshape(-1, 3) for array in arrays])
    files = [tensor("image", as_bytes(FILES[:2]))]
    result = client.infer("ragged", files)
    assert np.array_equal(result.as_numpy("rows"), rows)
    counts = result.get_output("rows").parameters["row_counts"].string_param
    assert json.loads(counts) == [300 * 260, 250 * 330]
    assert result.as_numpy("image").shape == (2, 330, 300, 3)
    outputs = client.get_model_metadata("ragged").outputs
    assert {x.name: list(x.shape) for x in outputs} == {"image": [-1, -1, -1, 3], "rows": [-1, 3]}

    handle, registration = region("rows", rows.nbytes)
    client.register_system_shared_memory(*registration)
    client.infer("ragged", files, outputs=[shared_output("rows", "rows", rows.nbytes)])
    assert np.array_equal(read(handle, np.uint8, rows.shape), rows)
    with refused("INVALID_ARGUMENT", f"needs {rows.nbytes}"):
        client.infer("ragged", files, outputs=[shared_output("rows", "rows", 9)])


def test_decoded_images_stand_in_for_files(client):
    array = np.asarray(opened(FILES[1]))
    expected = client.infer("imagenet", [tensor("image", as_bytes(FILES[1:2]))]).as_numpy("tensor")
    pair = client.infer("imagenet", [tensor("image", np.stack([array, array]))]).as_numpy("tensor")
    assert np.array_equal(pair, np.concatenate([expected, expected]))
    alone = client.infer("imagenet", [tensor("image", array)]).as_numpy("tensor")
    assert np.array_equal(alone, expected[0])
    with refused("INVALID_ARGUMENT", "or the decoded image"):
        client.infer("imagenet", [tensor("image", array.astype(np.float32))])
