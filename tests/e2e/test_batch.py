"""RunBatch: rows, errors for single items, reused plans and limits."""

import io
import os

import grpc
import numpy as np
import pytest
from batches import IMPORTING, UUID, Lent, batch, errors_of, rows_of
from harness import Daemon
from PIL import Image
from pipeline_files import added, photo, write_adder
from raw import TRANSPOSE, Connection, error_of, eventually, message, noise, refused, tensor

MIB = 1 << 20
SQUARE = [
    {"decode": {}},
    {"resize": {"shorter_side": 40, "filter": "LINEAR_ANTIALIAS"}},
    {"crop": {"width": 32, "height": 32, "center": True}},
]
TENSOR = [*SQUARE, {"normalize": {"scale": 0.5}}, {"transpose": {"perm": [2, 0, 1]}}]
GOOD = [photo(90 + 6 * (i % 3), 60, quality=50 + 4 * i) for i in range(10)]
# The first is refused when it is planned, the second only when it is decoded.
NO_IMAGE, CUT = b"no image", photo(96, 60)[:-200]
BAD_IMAGE = 2


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pipelines")
    write_adder(folder, "adder", 3)
    settings = {"allow_shared_memory": "true", "jpeg_decoder": "device", "pipelines": folder}
    with Daemon(env=IMPORTING, as_variables=True, **settings) as running:
        yield running


@pytest.fixture
def client(daemon):
    with Connection(daemon.address) as connected:
        yield connected


def each_alone(client, steps, items):
    return np.stack([client.run(steps, item) for item in items])


def turned(file, orientation):
    exif, saved = Image.Exif(), io.BytesIO()
    exif[0x112] = orientation
    Image.open(io.BytesIO(file)).save(saved, "JPEG", exif=exif)
    return saved.getvalue()


@pytest.mark.parametrize("way", ["inline", "host", "device"])
@pytest.mark.parametrize(
    "steps",
    # Rows that a kernel writes in place, that are unaligned, and that no kernel writes.
    [TENSOR, [*SQUARE[:2], {"crop": {"width": 31, "height": 7}}], [{"decode": {}}]],
    ids=["tensor", "odd", "pixels"],
)
def test_good_items_have_the_rows_that_run_gives_without_gaps(client, way, steps):
    others = [photo(96, 60, "PNG"), photo(96, 60, progressive=True), turned(GOOD[1], 3)]
    good = [*(GOOD if len(steps) > 1 else GOOD[1::3] * 3), *others]
    items = [CUT, *good[:4], NO_IMAGE, b"", *good[4:9], CUT, *good[9:]]
    expected = each_alone(client, steps, good)
    room = expected[0].nbytes * len(items)
    with Lent(client, MIB, UUID if way == "device" else b"") as lent:
        outputs = [] if way == "inline" else [{"shared": lent.span(512, room)}]
        response = client.RunBatch(batch(steps, items, outputs=outputs))
        np.testing.assert_array_equal(rows_of(response, lent=lent), expected)
        assert lent.untouched_but(512, 512 + room)
    errors = errors_of(response)
    assert list(errors) == [0, 5, 6, 12]
    assert all(error.reason == BAD_IMAGE and error.step == 0 for error in errors.values())
    assert "cut short" in errors[0].message


@pytest.mark.parametrize("uuid", [b"", UUID], ids=["host", "device"])
def test_a_bad_file_of_another_size_does_not_set_the_rows_size(client, uuid):
    steps, good = [{"decode": {}}, {"flip": {"horizontal": True}}], [photo(48, 36)] * 3
    expected = each_alone(client, steps, good)
    for bad in (photo(192, 120)[:-200], photo(36, 36)[:-50]):
        with Lent(client, MIB, uuid) as lent:
            outputs = [{"shared": lent.span(0, 4 * expected[0].nbytes)}]
            response = client.RunBatch(batch(steps, [bad, *good], outputs=outputs))
            np.testing.assert_array_equal(rows_of(response, lent=lent), expected)
            assert list(errors_of(response)) == [0]


@pytest.mark.parametrize("uuid", [b"", UUID], ids=["host", "device"])
def test_every_form_of_items_can_lie_in_a_region(client, uuid):
    arrays = noise(5, 6, 8, 3)
    with Lent(client, MIB, uuid) as lent:
        stacked = batch(TRANSPOSE, arrays)
        stacked.item_inputs[0].stacked.CopyFrom(lent.put(3, arrays))
        np.testing.assert_array_equal(rows_of(client.RunBatch(stacked)), arrays.swapaxes(1, 2))

        stacked.item_inputs[0].stacked.shape[:] = [3, 6, 4, 3]
        stacked.item_inputs[0].stacked.strides[:] = arrays[::2, :, ::2].strides
        rows = rows_of(client.RunBatch(stacked))
        np.testing.assert_array_equal(rows, arrays[::2, :, ::2].swapaxes(1, 2))

        each = [lent.put(1000, arrays[0]), arrays[1], message("Tensor", handle="gone")]
        each += [message("Tensor", handle=client.upload(arrays[2])), lent.put(2000, arrays[3])]
        response = client.RunBatch(batch(TRANSPOSE, each))
        np.testing.assert_array_equal(rows_of(response), arrays[:4].swapaxes(1, 2))
        assert list(errors_of(response)) == [2]

        files = batch(TENSOR, GOOD)
        offsets = [20_000 * i + i for i in reversed(range(len(GOOD)))]
        for offset, file in zip(offsets, GOOD, strict=True):
            lent.put(offset, np.frombuffer(file, np.uint8))
        files.item_inputs[0].files.shared.CopyFrom(message("SharedSpan", **lent.span(0, MIB // 2)))
        files.item_inputs[0].files.offsets[:] = offsets
        expected = each_alone(client, TENSOR, GOOD)
        np.testing.assert_array_equal(rows_of(client.RunBatch(files)), expected)


def test_files_and_arrays_share_a_batch(client):
    steps, array = [{"decode": {"pass_arrays": True}}, *TENSOR[1:]], noise(50, 70, 3)
    expected = [client.run(TENSOR, GOOD[0]), client.run(TENSOR[1:], array)]
    response = client.RunBatch(batch(steps, [GOOD[0], array]))
    np.testing.assert_array_equal(rows_of(response), expected)


@pytest.mark.parametrize("uuid", [None, b"", UUID], ids=["inline", "host", "device"])
def test_encoded_files_are_joined_beside_a_tensor(client, uuid):
    steps = [*SQUARE[:2], SQUARE[2] | {"name": "pixels"}, {"encode": {}}]
    with Lent(client, MIB, uuid or b"") as lent:
        outputs = [{"name": "pixels"}, {}, {"name": "pixels"}]
        for i, output in enumerate(outputs if uuid is not None else []):
            output["shared"] = lent.span(i * 100_000, 100_000)
        response = client.RunBatch(batch(steps, [NO_IMAGE, *GOOD[:3]], outputs=outputs))
        pixels, files, again = (rows_of(response, i, lent) for i in range(3))
    expected = [client.run(steps, file).tobytes() for file in GOOD[:3]]
    assert files.tobytes() == b"".join(expected)
    assert list(response.outputs[1].file_sizes) == [len(file) for file in expected]
    np.testing.assert_array_equal(pixels, each_alone(client, SQUARE, GOOD[:3]))
    np.testing.assert_array_equal(again, pixels)


def test_a_batch_is_one_launch_per_step_and_reuses_its_plans(daemon, client):
    steps = [*TENSOR, {"flip": {"vertical": True}}]
    client.RunBatch(batch(steps, GOOD))
    names = ["pixmill_requests_total", "pixmill_batch_size_count", "pixmill_items_total"]
    before = [daemon.metric(name) for name in names]
    plans = [daemon.metric("pixmill_item_plans_total", label) for label in ("made", "reused")]
    response = client.RunBatch(batch(steps, GOOD * 10))
    assert list(np.subtract([daemon.metric(name) for name in names], before)) == [1, 1, 100]
    assert daemon.metric("pixmill_item_plans_total", "made") == plans[0]
    assert daemon.metric("pixmill_item_plans_total", "reused") == plans[1] + 100
    assert response.stats.batch_size == 100
    assert response.stats.launches == len(response.stats.kernels)


def test_a_plan_is_not_reused_where_its_numbers_differ(client):
    images = noise(3, 12, 12, 3)
    for amount in (1, 2):
        wanted = batch([{"inputs": ["x", "c"], "add": {}}], images // 2)
        wanted.inputs["c"].CopyFrom(tensor(np.array([amount, 0, 5], np.uint8)))
        rows = rows_of(client.RunBatch(wanted))
        np.testing.assert_array_equal(rows, images // 2 + [amount, 0, 5])

    windows = np.array([[0, 0, 4, 4], [3, 5, 4, 4], [8, 1, 4, 4]], np.int32)
    wanted = batch([{"inputs": ["x", "w"], "crop": {}}], images)
    wanted.item_inputs.add(name="w").stacked.CopyFrom(tensor(windows))
    expected = [image[y : y + 4, x : x + 4] for image, (x, y, *_) in zip(images, windows)]  # noqa: B905
    np.testing.assert_array_equal(rows_of(client.RunBatch(wanted)), expected)

    files = [turned(photo(60, 60), orientation) for orientation in range(1, 9)]
    expected = each_alone(client, TENSOR, files)
    np.testing.assert_array_equal(rows_of(client.RunBatch(batch(TENSOR, files))), expected)


def test_weights_of_one_call_do_not_serve_the_next(client):
    steps = [{"inputs": ["x", "w"], "conv2d": {"pads": [1] * 4, "algorithm": "WINOGRAD_2X2"}}]
    images = noise(3, 1, 48, 6, 6).astype(np.float32)
    for seed in (1, 1, 2):
        weights = tensor(noise(48, 48, 3, 3, seed=seed).astype(np.float32))
        wanted, alone = batch(steps, images), message("RunRequest", steps=steps)
        wanted.inputs["w"].CopyFrom(weights)
        alone.inputs["w"].CopyFrom(weights)
        alone.inputs["x"].CopyFrom(tensor(images[2]))
        assert rows_of(client.RunBatch(wanted))[2].tobytes() == client.Run(alone).outputs[0].data


def test_a_pipeline_checks_each_item(client):
    x = np.arange(6, dtype=np.float32).reshape(3, 2)
    response = client.RunBatch(batch([], [x, x.astype(np.int32), x + 1], "any", pipeline="adder"))
    np.testing.assert_array_equal(rows_of(response), [added(x, 3), added(x + 1, 3)])
    assert 'of pipeline "adder": it must be FLOAT32' in errors_of(response)[1].message


def test_with_no_good_item_the_output_is_empty(client):
    response = client.RunBatch(batch(TENSOR, [NO_IMAGE, CUT]))
    assert list(response.outputs[0].tensor.shape) == [0]
    assert len(response.errors) == 2


def test_a_span_too_small_gives_the_size_needed_and_stays_unwritten(client):
    with Lent(client, MIB) as lent:
        with refused("INVALID_ARGUMENT", "the batch needs 122880") as failure:
            client.RunBatch(batch(TENSOR, GOOD, outputs=[{"shared": lent.span(0, 122_879)}]))
        assert list(error_of(failure.value).needed_bytes) == [122_880]
        assert lent.untouched_but(0, 0)


def test_a_call_that_learns_its_size_adds_only_its_cost(client, daemon):
    def counted(series):
        return daemon.metric(f"pixmill_method_{series}_total", "RunBatch")

    calls, seconds = counted("requests"), counted("device_seconds")
    steps = [{"decode": {}}, {"flip": {"vertical": True}}, {"encode": {"format": "PNG"}}]
    with Lent(client, MIB) as lent, refused("INVALID_ARGUMENT", "the batch needs"):
        client.RunBatch(batch(steps, GOOD, outputs=[{"shared": lent.span(0, 1)}]))
    assert counted("requests") == calls
    assert counted("device_seconds") > seconds


def changed(change, items=None):
    made = batch(TRANSPOSE, noise(2, 3, 4) if items is None else items)
    change(made)
    return made


@pytest.mark.parametrize(
    ("wanted", "cause"),
    [
        (batch(TRANSPOSE, [noise(2, 3), noise(3, 3)]), "do not stack"),
        (batch(TRANSPOSE, noise(2, 3, 4), outputs=[{"keep": True}]), "cannot be kept"),
        (batch([], noise(2, 3, 4)), "no steps"),
        (batch(TRANSPOSE, noise(0, 3, 4)), "no item"),
        (batch(TRANSPOSE, noise(65_537, 1, 1)), "limit of 65536"),
        (changed(lambda x: x.ClearField("item_inputs")), "no items"),
        (changed(lambda x: x.inputs["x"].Clear()), "given twice"),
        (changed(lambda x: x.item_inputs[0].files.sizes.append(0)), "set one of"),
        (changed(lambda x: x.item_inputs[0].stacked.shape.append(2)), "2 items of UINT8 [3,4,2]"),
        (changed(lambda x: x.item_inputs[0].stacked.strides.extend([13, 4, 1])), "strides reach"),
        (changed(lambda x: x.item_inputs[0].files.sizes.append(1), [b"ab"]), "reaches outside"),
        (changed(lambda x: x.item_inputs[0].files.offsets.append(-1), [b"ab"]), "reaches outside"),
        (changed(lambda x: x.item_inputs[0].files.offsets.extend([0, 0]), [b"ab"]), "2 offsets"),
        (b"\x3a\x05\x0a", "not a valid BatchRequest"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_call_that_can_never_succeed_is_refused_with_its_cause(client, wanted, cause):
    with refused("INVALID_ARGUMENT", cause):
        client.RunBatch(wanted)


def test_inputs_must_agree_in_their_count_and_not_overlap_outputs(client):
    wanted = batch([{"inputs": ["x", "y"], "add": {}}], noise(2, 3))
    wanted.item_inputs.add(name="y").stacked.CopyFrom(tensor(noise(3, 3)))
    with refused("INVALID_ARGUMENT", "an earlier input has 2"):
        client.RunBatch(wanted)
    with Lent(client, MIB) as lent, refused("INVALID_ARGUMENT", 'overlaps input "x"'):
        items = [noise(4, 4), lent.put(100, noise(4, 4))]
        client.RunBatch(batch(TRANSPOSE, items, outputs=[{"shared": lent.span(90, 32)}]))


def test_a_batch_larger_than_the_daemons_memory_runs_in_parts():
    steps = [{"decode": {}}, {"resize": {"width": 4, "height": 4, "filter": "NEAREST"}}]
    files = []
    for level in range(40):
        saved = io.BytesIO()
        Image.new("L", (1500, 1000), level).save(saved, "PNG")
        files.append(saved.getvalue())
    with (
        Daemon(max_queued_bytes="24MiB", max_response_bytes=4000, max_batch_size=16) as daemon,
        Connection(daemon.address) as client,
    ):
        rows = rows_of(client.RunBatch(batch(steps, files)))
        np.testing.assert_array_equal(rows[:, 3, 3, 0], range(40))
        with refused("INVALID_ARGUMENT", "max-response-bytes"):
            client.RunBatch(batch(TRANSPOSE, noise(5, 30, 30)))
        eventually(lambda: daemon.metric("pixmill_queued_bytes") == 0)


def test_small_calls_cannot_take_memory_past_the_limit():
    # AddressSanitizer would hold on to what is freed.
    env = {"ASAN_OPTIONS": os.environ.get("ASAN_OPTIONS", "") + ":quarantine_size_mb=1"}
    with (
        Daemon(env=env, max_queued_bytes="32MiB", allow_shared_memory="true") as daemon,
        Connection(daemon.address) as client,
        Lent(client, 4 * MIB) as lent,
    ):
        file = photo(258, 258, quality=10)
        client.RunBatch(batch(SQUARE, [file] * 2))
        before = daemon.peak_kib()

        steps = [{"decode": {}, "name": "pixels"}, {"encode": {"format": "JPEG"}}]
        outputs = [{"name": "pixels", "shared": lent.span(0, 9)}, {"shared": lent.span(9, 9)}]
        with refused("INVALID_ARGUMENT", f"needs {1000 * 258 * 258 * 3}"):
            client.RunBatch(batch(steps, [file] * 1000, outputs=outputs))

        columns = batch([{"inputs": ["x"], "transpose": {}}], noise(65_536, 0))
        for name in range(500):
            columns.item_inputs.add(name=str(name)).stacked.CopyFrom(tensor(noise(65_536, 0)))
        with refused("INVALID_ARGUMENT", "max-queued-bytes"):
            client.RunBatch(columns)

        sparse = batch([{"inputs": ["x"], "decode": {}}, *SQUARE[1:]], [file] * 128)
        sparse.inputs["c"].CopyFrom(tensor(noise(2), shared=lent.span(0, 3 * MIB)))
        sparse.inputs["c"].strides.append(2_000_000)
        assert len(rows_of(client.RunBatch(sparse))) == 128
        assert daemon.peak_kib() - before < 120 << 10


def test_a_waiting_batch_can_expire_be_cancelled_or_keep_another_out():
    with (
        Daemon(max_queued_bytes="16MiB", batch_delay_us=60_000_000) as daemon,
        Connection(daemon.address) as client,
    ):
        with refused("DEADLINE_EXCEEDED"):
            client.RunBatch(batch(TRANSPOSE, noise(16, 8, 8)), timeout=0.5)
        waiting = client.RunBatch.future(batch(TRANSPOSE, noise(1, 2048, 2048)))
        # The expired items leave the queue without running.
        eventually(lambda: daemon.metric("pixmill_queue_depth") == 1)
        with refused("RESOURCE_EXHAUSTED") as failure:
            client.RunBatch(batch(TRANSPOSE, noise(4, 1024, 1024), priority="LOW"))
        assert error_of(failure.value).retry_after_ms > 0
        waiting.cancel()
        with pytest.raises(grpc.FutureCancelledError):
            waiting.result()
        assert daemon.metric("pixmill_batch_size_count") == 0
