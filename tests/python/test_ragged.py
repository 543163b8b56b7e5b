"""Batches whose items differ in size: joined rows, and padding to the largest."""

import io

import numpy as np
import pixmill
import pytest
from batch_support import assert_same
from harness import Daemon
from PIL import Image
from pixmill import _batch_job, _file_outputs
from test_cuda import SHIM, driver  # noqa: F401

X = pixmill.Input()
PATCHES = X.normalize(scale=0.5, mean=(1, 2, 3), stddev=2).patches(
    2, merge=2, repeat=2, planar=True
)
JOINED = {"rows": PATCHES.join_rows(), "grid": X.shape_of([0, 1], divisor=2, prefix=[1])}
PADDED = {"padded": X.pad_to(largest=True, fill=7), "mask": X.pad_mask(largest=True)}
SIZES = [(4, 12), (20, 8), (4, 4), (12, 28), (8, 4)]


def arrays_of(sizes):
    random = np.random.default_rng(len(sizes))
    return [random.integers(0, 256, (*size, 3), np.uint8) for size in sizes]


def png_of(array):
    Image.fromarray(array).save(file := io.BytesIO(), "PNG")
    return file.getvalue()


def cut_png(height, width):
    """Its header is good, so it fails only when it is decoded."""
    file = png_of(arrays_of([(height, width)])[0])
    return file[: len(file) // 2]


def on_host(array):
    return array if isinstance(array, np.ndarray) else array.numpy()


def patches_of(array):
    height, width, _ = array.shape
    real = (array.astype(np.float32) * 0.5 - np.float32([1, 2, 3])) / 2
    blocks = real.reshape(height // 4, 2, 2, width // 4, 2, 2, 3, 1).repeat(2, axis=-1)
    return blocks.transpose(0, 3, 1, 4, 6, 7, 2, 5).reshape(-1, 24)


def assert_joined(batch, arrays):
    rows = list(map(patches_of, arrays))
    assert_same(on_host(batch["rows"]), np.concatenate(rows))
    assert list(batch.counts) == ["rows"]
    assert_same(batch.counts["rows"], np.array(list(map(len, rows)), np.int64))
    grids = [(1, x.shape[0] // 2, x.shape[1] // 2) for x in arrays]
    assert_same(on_host(batch["grid"]), np.array(grids, np.int64))
    assert len(batch) == len(arrays)


def assert_padded(batch, arrays):
    largest = np.max([x.shape for x in arrays], axis=0)
    padded = [np.pad(x, [(0, n) for n in largest - x.shape], constant_values=7) for x in arrays]
    assert_same(on_host(batch["padded"]), np.stack(padded))
    masks = [np.pad(x[..., 0] >= 0, [(0, n) for n in (largest - x.shape)[:2]]) for x in arrays]
    assert_same(on_host(batch["mask"]), np.stack(masks))


@pytest.fixture(scope="module")
def daemons():
    with (
        Daemon(as_variables=True, allow_shared_memory="true", env=SHIM) as sharing,
        Daemon(as_variables=True, max_response_bytes="64KiB") as remote,
    ):
        yield {"inline": remote, "host": sharing, "device": sharing}


@pytest.fixture(params=["inline", "host", "device"])
def way(request, daemons, driver):  # noqa: F811
    """A client, and the device that takes its batches the named way."""
    with pixmill.Client(daemons[request.param].address) as client:
        yield client, "cuda" if request.param == "device" else "cpu", request.param


@pytest.mark.parametrize(("work", "check"), [(JOINED, assert_joined), (PADDED, assert_padded)])
class TestBothKinds:
    def test_files_and_arrays(self, way, work, check):
        client, device, transport = way
        arrays = arrays_of(SIZES)
        batch = client.batch(work, [*map(png_of, arrays[:3]), *arrays[3:]], device)
        assert batch.transport == transport
        check(batch, arrays)
        check(client.batch(work, arrays[:1], device), arrays[:1])

    @pytest.mark.parametrize("cut", [(4, 4), (16, 40)])
    def test_a_failed_item_leaves_no_trace(self, way, work, check, cut):
        client, device, _ = way
        arrays = arrays_of(SIZES)
        batch = client.batch(work, [cut_png(*cut), *arrays[:2], b"junk", *arrays[2:]], device)
        assert {i: type(x) for i, x in batch.errors.items()} == dict.fromkeys(
            [0, 3], pixmill.BadImage
        )
        assert list(batch.indices) == [1, 2, 4, 5, 6]
        check(batch, arrays)
        assert len(client.batch(work, [cut_png(*cut), b""], device)) == 0

    def test_a_batch_that_takes_several_calls(self, way, work, check, monkeypatch):
        client, device, _ = way
        monkeypatch.setattr(_batch_job, "_ITEMS_PER_CALL", 4)
        arrays = arrays_of([(4 * n, 4 + 4 * (n % 5)) for n in range(1, 19)])
        batch = client.batch(work, arrays, device, draws=True)
        check(batch, arrays)
        assert len(batch.draws) == len(arrays)

    @pytest.mark.parametrize("items_per_call", [2, 100])
    def test_beside_encoded_files(self, way, work, check, items_per_call, monkeypatch):
        client, device, transport = way
        monkeypatch.setattr(_batch_job, "_ITEMS_PER_CALL", items_per_call)
        monkeypatch.setattr(_file_outputs, "_LEAST_SHARED_BYTES", 1)
        both = {"first": X.encode("png"), **work, "last": X.encode("webp", lossless=True, effort=1)}
        side = 16 if transport == "inline" else 240
        # The third batch outgrows the memory of its files and of its rows at once.
        sizes = [*SIZES[:4], *SIZES[:4], (4, 4), (8, 4), (side, side), (4, side), *SIZES[:3]]
        arrays = arrays_of(sizes)
        sources = [*map(png_of, arrays), cut_png(16, 40)]
        with (
            pixmill.Loader(both, sources, 4, device, client=client, prefetch=1) as loader,
            pytest.warns(match="PNG"),
        ):
            kept = list(loader)
        assert [len(batch) for batch in kept] == [4, 4, 4, 3]
        for batch in kept:
            expected = [arrays[i] for i in batch.indices]
            check(batch, expected)
            for name in ("first", "last"):
                for file, array in zip(batch[name], expected, strict=True):
                    assert_same(np.asarray(Image.open(io.BytesIO(file))), array)

    def test_sizes_that_are_known_only_after_a_step_has_run(self, way, work, check):
        client, device, _ = way
        arrays, again = arrays_of(SIZES), X.encode("png").decode()
        late = {
            "rows": again.normalize(scale=0.5, mean=(1, 2, 3), stddev=2)
            .patches(2, merge=2, repeat=2, planar=True)
            .join_rows(),
            "grid": JOINED["grid"],
            "padded": again.pad_to(largest=True, fill=7),
            "mask": PADDED["mask"],
        }
        check(client.batch({name: late[name] for name in work}, arrays, device), arrays)

    def test_a_loader_whose_batches_grow_and_shrink(self, way, work, check):
        client, device, transport = way
        side = 12 if transport == "inline" else 200
        arrays = arrays_of([(4, 4)] * 3 + [(side, side), (8, 4), (4, side)] + [(8, 8)] * 4)
        with pixmill.Loader(work, arrays, 3, device, client=client, prefetch=2) as loader:
            kept = [batch for _ in range(2) for batch in loader]
        assert len(kept) == 8
        for batch in kept:
            check(batch, [arrays[i] for i in batch.indices])


def test_rows_of_any_length_are_written_in_the_gpus_memory(driver):  # noqa: F811
    """A row that the daemon had to copy there would first be held."""
    arrays = arrays_of([(4, 4), (204, 204), (4, 12)])
    with (
        Daemon(
            as_variables=True, allow_shared_memory="true", max_held_bytes="64KiB", env=SHIM
        ) as small,
        pixmill.Client(small.address) as client,
    ):
        assert_joined(client.batch(JOINED, arrays, "cuda"), arrays)


def test_an_item_may_have_no_rows(way):
    client, device, _ = way
    arrays = [np.full((count, 2), count, np.int16) for count in (0, 3, 0, 1)]
    batch = client.batch(X.join_rows().add(1), arrays, device)
    assert_same(on_host(batch.array), np.concatenate(arrays) + 1)
    batch = client.batch(X.join_rows(), arrays, device)
    assert_same(on_host(batch.array), np.concatenate(arrays))
    assert list(batch.counts["output"]) == [0, 3, 0, 1]
    assert client.batch(X.join_rows(), arrays[:1], device).array.shape == (0, 2)


def test_padding_follows_draws_layouts_and_earlier_padding(client):
    arrays = arrays_of(SIZES)
    cut = X.crop(pixmill.uniform(1, 4), pixmill.uniform(1, 4))
    planes = X.transpose(2, 0, 1).pad_to(largest=True, multiple=8, center=True, layout="chw")
    twice = X.pad_to(largest=True).concat(X.pad_to(largest=True, height=9), axis=0)
    work = {
        "cut": cut.pad_to(largest=True),
        "size": cut.shape_of([0, 1]),
        "planes": planes,
        "tiles": X.tiles(4).pad_to(axis=0, largest=True),
        "twice": twice.pad_to(axis=0, largest=True),
    }
    batch = client.batch(work, arrays, seed=4, placements=True)
    assert batch["cut"].shape == (5, *batch["size"].max(axis=0), 3)
    assert batch["planes"].shape == (5, 3, 24, 32)
    assert_same(batch["planes"][0, :, 10:14, 10:22], arrays[0].transpose(2, 0, 1))
    assert batch.placement(0, "planes").to_output([[0, 0]]).tolist() == [[10, 10]]
    assert batch["tiles"].shape == (5, 21, 4, 4, 3)
    assert batch["twice"].shape == (5, 40, 28, 3)


def test_rows_are_padded_before_they_are_mixed(client):
    arrays = arrays_of(SIZES)
    work = {**PADDED, "padded": PADDED["padded"].mix_up(weight=1), **JOINED}
    batch = client.batch(work, [cut_png(40, 40), *arrays])
    assert_padded(batch, arrays)
    assert_joined(batch, arrays)
    with pytest.raises(pixmill.BadRequest, match="cannot be joined"):
        client.batch(X.crop(2, 2).mix_up().join_rows(), arrays)


def test_joined_rows_must_be_alike(client):
    with pytest.raises(pixmill.BadRequest, match=r"\[4,12,3\] and \[20,8,3\].* do not stack"):
        client.batch(X.join_rows(), arrays_of(SIZES[:2]))


def test_the_shape_of_a_file_is_not_remembered(client):
    files = list(map(png_of, arrays_of([(4, 4)]) + [np.zeros((4, 4, 3), np.uint8)]))
    steps = [{"decode": {}}, {"inputs": ["input"], "shape_of": {}}]
    assert [client.run(steps, file)[0] for file in files] == list(map(len, files))
