"""Batches whose items take different steps, and batches whose rows are mixed."""

import numpy as np
import pytest
from batches import IMPORTING, UUID, Lent, batch, errors_of, rows_of
from harness import Daemon
from pipeline_files import photo
from raw import Connection, array_of, error_of, eventually, noise, refused, request, tensor

MIB = 1 << 20
NO_RESOURCES = -5
CORNER = [{"field": x, "uniform": {"low": 0, "high": 9}} for x in "xy"]
# Which kernels an item takes depends on three choices.
CHANCES = [
    {"crop": {"width": 24, "height": 24}, "parameters": CORNER},
    {"gaussian_blur": {"sigma": 1}, "probability": 0.5},
    {"warp": {"matrix": [0.9, 0.1, 1, -0.1, 0.9, 2]}, "probability": 0.5},
    {"gaussian_blur": {"sigma": 1}, "probability": 0.5},
    {"resize": {"width": 16, "height": 16, "filter": "LINEAR"}},
]
MIX = [{"mix_up": {"weight": 0.75}}]


@pytest.fixture(scope="module")
def faults(tmp_path_factory):
    return tmp_path_factory.mktemp("faults")


@pytest.fixture(scope="module")
def daemon(faults):
    settings = {"allow_shared_memory": "true", "jpeg_decoder": "device", "max_held_bytes": "2MiB"}
    env = IMPORTING | {"OPENCL_FAULTS": faults}
    with Daemon(env=env, as_variables=True, **settings) as running:
        yield running


@pytest.fixture
def client(daemon):
    with Connection(daemon.address) as connected:
        yield connected


def alone(client, steps, items):
    return [
        client.Run(request(steps, item, draws={"positions": [position]}))
        for position, item in enumerate(items)
    ]


def mixed(rows):
    return np.roll(rows, 1, 0) * np.float32(0.25) + rows * np.float32(0.75)


def test_a_common_mask_follows_a_common_image_into_a_mixed_batch(client):
    images, mask = noise(3, 8, 8, 3).astype(np.float32), noise(8, 8, 3).astype(np.float32)
    steps = [
        {"name": "flipped", "inputs": ["common"], "flip": {"vertical": True}},
        {"name": "mask", "inputs": ["common", "flipped"], "follow": {}},
        {"name": "mixed", "inputs": ["x"], **MIX[0]},
        {"inputs": ["mixed", "mask"], "add": {}},
    ]
    sent = batch(steps, images)
    sent.inputs["common"].CopyFrom(tensor(mask))
    np.testing.assert_array_equal(rows_of(client.RunBatch(sent)), mixed(images) + mask[::-1])


def test_unlike_plans_share_their_launches(client):
    images = noise(64, 40, 40, 3)
    response = client.RunBatch(batch(CHANCES, images))
    singles = alone(client, CHANCES, images)
    np.testing.assert_array_equal(rows_of(response), [array_of(x.outputs[0]) for x in singles])
    assert len({tuple(x.stats.kernels) for x in singles}) >= 6
    assert response.stats.batch_size == len(images)
    assert response.stats.launches == max(x.stats.launches for x in singles)


def test_files_of_both_decoders_and_bad_ones_share_a_batch(daemon, client):
    steps = [{"decode": {}}, *CHANCES]
    files = [photo(40 + i, 60 - i, "PNG" if i % 3 else "JPEG") for i in range(18)]
    expected = [array_of(x.outputs[0]) for x in alone(client, steps, files)]
    # Only the device finds this fault, and then hands the file to the host.
    files[3] = files[3][:-300]
    before = daemon.metric("pixmill_images_decoded_total", 'decoder="device"')
    response = client.RunBatch(batch(steps, files))
    assert list(errors_of(response)) == [3]
    np.testing.assert_array_equal(rows_of(response), expected[:3] + expected[4:])
    assert response.stats.batch_size == len(files)
    assert daemon.metric("pixmill_images_decoded_total", 'decoder="device"') - before == 5


def test_a_launch_that_always_fails_costs_only_the_items_that_take_it(client, faults):
    images = noise(12, 40, 40, 3)
    singles = alone(client, CHANCES, images)
    warped = [i for i, x in enumerate(singles) if "warp" in x.stats.kernels]
    (faults / "clEnqueueNDRangeKernel").write_text(f"fail {NO_RESOURCES} 1000 warp")
    response = client.RunBatch(batch(CHANCES, images))
    (faults / "clEnqueueNDRangeKernel").unlink()
    assert list(errors_of(response)) == warped != []
    others = [array_of(x.outputs[0]) for i, x in enumerate(singles) if i not in warped]
    np.testing.assert_array_equal(rows_of(response), others)


def test_files_of_several_formats_are_joined(client):
    steps = [
        {"name": "png", "encode": {"format": "PNG"}},
        {"name": "jpeg", "inputs": ["x"], "encode": {"format": "JPEG"}},
        {"inputs": ["png", "jpeg"], "one_of": {}},
    ]
    output = client.RunBatch(batch(steps, noise(12, 8, 8, 3))).outputs[0]
    starts = np.cumsum([0, *output.file_sizes[:-1]])
    assert len(starts) == 12
    assert {output.tensor.data[start] for start in starts} == {0x89, 0xFF}


@pytest.mark.parametrize("uuid", [b"", UUID], ids=["host", "device"])
@pytest.mark.parametrize("columns", [64, 61], ids=["aligned", "odd"])
def test_mixed_rows_go_to_a_region(daemon, client, uuid, columns):
    rows = noise(5, 90, columns).astype(np.float32)
    steps = [{"name": "own", "flip": {"vertical": True}}, {"name": "mixed", **MIX[0]}]
    items = [rows[0], rows[1, 0], *rows[2:]]  # The second is no image.
    flipped = rows[[0, 2, 3, 4], ::-1]
    with Lent(client, MIB, uuid) as lent:
        for offset in (0, 4):
            outputs = [{"name": "mixed", "shared": lent.span(offset, rows.nbytes)}]
            response = client.RunBatch(batch(steps, items, outputs=outputs))
            assert list(errors_of(response)) == [1]
            np.testing.assert_array_equal(rows_of(response, 0, lent), mixed(flipped))
        assert lent.untouched_but(0, rows.nbytes + 4)

        outputs.insert(0, {"name": "own", "shared": lent.span(MIB // 2, rows.nbytes)})
        response = client.RunBatch(batch(steps, items, outputs=outputs))
        np.testing.assert_array_equal(rows_of(response, 0, lent), flipped)
        np.testing.assert_array_equal(rows_of(response, 1, lent), mixed(flipped))
        assert [(x.step, x.ran[0].mix_up.weight) for x in response.batch_draws] == [(1, 0.75)]

        outputs[0]["shared"] = lent.span(MIB // 2, 1)
        with refused("INVALID_ARGUMENT", "outputs[0].shared") as failure:
            client.RunBatch(batch(steps, items, outputs=outputs))
        assert error_of(failure.value).needed_bytes == [rows.nbytes] * 2
    eventually(lambda: daemon.metric("pixmill_held_bytes") == 0)


@pytest.mark.parametrize("uuid", [b"", UUID], ids=["host", "device"])
def test_inputs_are_mixed_wherever_they_lie(client, uuid):
    rows = noise(3, 64).astype(np.float32)
    with Lent(client, MIB, uuid) as lent:
        held = request([], client.upload(rows[1])).inputs["x"]
        response = client.RunBatch(batch(MIX, [lent.put(20, rows[0]), held, rows[2]]))
        client.release(held.handle)
    np.testing.assert_array_equal(rows_of(response), mixed(rows))


def test_rows_that_cannot_be_held_together_are_refused(client):
    rows, steps = noise(9, MIB // 4), [{"mix_up": {"weight": 1}}]
    with refused("INVALID_ARGUMENT", "max-held-bytes"):
        client.RunBatch(batch(steps, rows))
    np.testing.assert_array_equal(rows_of(client.RunBatch(batch(steps, rows[:4]))), rows[:4])

    # That much would fit if nothing else were held.
    handle = client.upload(noise(MIB))
    with refused("RESOURCE_EXHAUSTED", "rows to mix") as failure:
        client.RunBatch(batch(steps, rows[:4]))
    client.release(handle)
    assert error_of(failure.value).retry_after_ms > 0
